"""The columns of the random effects, and their cross-products.

The effects are `root @ u`, where `u` is standard normal times the errors' standard deviation. A vector of
effects goes grouping by grouping, then column by column, and then level by level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from formulacv.solvers.arrays import Floats, Integers

# Matrices with up to this many cells are quicker to work with as dense ones.
_DENSE_CELLS = 2**17


class Grouping(NamedTuple):
    """Some columns whose coefficients differ between the levels of a factor."""

    # Each row's level, from 0. A level of -1 has no effects.
    codes: Integers
    levels: int
    # With a row for each column.
    columns: Floats

    @property
    def size(self) -> int:
        return len(self.columns) * self.levels

    def matrix(self) -> sparse.csr_array:
        """A column for each effect."""
        width, count = self.columns.shape
        places = np.maximum(self.codes, 0)[:, None] + self.levels * np.arange(width)
        values = (self.columns * (self.codes >= 0)).T
        starts = np.arange(0, count * width + 1, width)
        return sparse.csr_array((values.ravel(), places.ravel(), starts), (count, self.size))


class Products(NamedTuple):
    """The weighted cross-products of the effects' columns. The first grouping's are set apart."""

    # By column, column and level, since a grouping's levels share no row.
    first: Floats
    crossed: Floats | sparse.csr_array
    rest: Floats | sparse.csr_array


@dataclass(frozen=True, eq=False)
class Structure:
    """Some groupings, of which the first should have the most effects, since it costs the least."""

    groupings: Sequence[Grouping]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """A column for each effect."""
        return sparse.csr_array(sparse.hstack([grouping.matrix() for grouping in self.groupings], "csr"))

    @cached_property
    def _sides(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The columns of the first grouping, and of the rest."""
        size = self.groupings[0].size
        return self.matrix[:, :size], self.matrix[:, size:]

    def products(self, weights: Floats) -> Products:
        codes, levels, columns = self.groupings[0]
        first = np.empty((len(columns), len(columns), levels))
        for row, column in zip(*np.tril_indices(len(columns))):
            first[row, column] = np.bincount(codes, weights * columns[row] * columns[column], levels)
            first[column, row] = first[row, column]
        if len(self.groupings) == 1:
            return Products(first, np.empty((self.groupings[0].size, 0)), np.empty((0, 0)))
        own, others = self._sides
        weighted = sparse.diags_array(weights) @ others
        crossed = sparse.csr_array(own.T @ weighted)
        rest = sparse.csr_array(others.T @ weighted)
        if self.matrix.shape[1] * others.shape[1] <= _DENSE_CELLS:
            return Products(first, crossed.toarray(), rest.toarray())
        return Products(first, crossed, rest)

    def sums(self, vectors: Floats) -> Floats:
        """The effects' columns times some vectors, which are a row each. The result has a column for each."""
        found = np.empty((len(vectors), sum(grouping.size for grouping in self.groupings)))
        for vector, own in zip(vectors, found):
            own[:] = np.concatenate(
                [
                    np.bincount(codes, vector * column, levels)
                    for codes, levels, columns in self.groupings
                    for column in columns
                ]
            )
        return found.T

    def times(self, roots: Sequence[Floats], vectors: Floats) -> Floats:
        """Each grouping's root times its part of some vectors, which are a column each."""
        parts = np.split(vectors, np.cumsum([grouping.size for grouping in self.groupings])[:-1])
        return np.concatenate(
            [(root @ part.reshape(len(root), -1)).reshape(part.shape) for root, part in zip(roots, parts)]
        )
