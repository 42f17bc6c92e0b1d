"""The effects' penalised cross-products, `root' Z'WZ root + I`, factorised so that they can be solved.

The first grouping's levels share no row, so its part is a small matrix for each level. It is eliminated in
time that is linear in the levels, and only what that leaves of the other groupings is factorised as a whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from formulacv.solvers.arrays import Floats
from formulacv.solvers.mixed.structure import Products, Structure

# A matrix with a larger share of cells that are not zero fills in when it is factorised.
_FILLS_IN = 0.02

DenseOrSparse: TypeAlias = Floats | sparse.csr_array


class Eliminated(NamedTuple):
    """What depends only on the first grouping's root."""

    # By column, column and level: the inverse of the Cholesky factor of that level's part.
    inverse: Floats
    # That inverse times the root's transpose.
    weighing: Floats
    log_determinant: float
    # The weighing of the cross-products with the other groupings.
    crossed: DenseOrSparse
    # The other groupings' cross-products, less what the first accounts for.
    left: DenseOrSparse

    @classmethod
    def of(cls, products: Products, root: Floats) -> "Eliminated":
        first = products.first
        blocks = root.T @ (root.T @ first.reshape(len(root), -1)).reshape(first.shape)
        inverse = _inverse_cholesky(blocks)
        log_determinant = -2 * float(np.log(inverse.diagonal().prod(axis=1)).sum())
        weighing = root @ inverse
        if not products.rest.shape[0]:
            return cls(inverse, weighing, log_determinant, products.crossed, products.rest)
        crossed = by_level(weighing, products.crossed)
        left = products.rest - crossed.T @ crossed
        if not isinstance(left, np.ndarray) and left.nnz >= _FILLS_IN * left.shape[0] ** 2:
            left = left.toarray()
        return cls(inverse, weighing, log_determinant, crossed, left)


@dataclass(frozen=True, eq=False)
class Factorised:
    first: Eliminated
    # The other groupings' roots, as one matrix.
    root: DenseOrSparse
    solve_rest: Callable[[Floats], Floats]
    log_determinant: float

    @classmethod
    def of(cls, structure: Structure, first: Eliminated, roots: Sequence[Floats]) -> "Factorised":
        """`roots` has every grouping's."""
        if len(roots) == 1:
            return cls(first, np.empty((0, 0)), np.asarray, first.log_determinant)
        root = _side_by_side(roots[1:], [grouping.levels for grouping in structure.groupings[1:]])
        if sparse.issparse(first.left):
            from scipy.sparse.linalg import splu

            matrix = sparse.csc_array(root.T @ first.left @ root + sparse.eye_array(root.shape[0]))
            factor = splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
            return cls(first, root, factor.solve, first.log_determinant + np.log(factor.U.diagonal()).sum())
        transposed = root.T
        triangle = cho_factor(
            transposed @ (transposed @ first.left).T + np.eye(root.shape[0]), check_finite=False
        )
        solve = partial(cho_solve, triangle, check_finite=False)
        return cls(first, root, solve, first.log_determinant + 2 * np.log(triangle[0].diagonal()).sum())

    def solve(self, vectors: Floats) -> Floats:
        """The inverse times some vectors, which are a column each."""
        inverse = self.first.inverse
        crossed = self.first.crossed
        size = crossed.shape[0]
        half = by_level(inverse, vectors[:size])
        rest = self.solve_rest(vectors[size:] - self.root.T @ (crossed.T @ half))
        half = half - crossed @ (self.root @ rest)
        return np.concatenate([by_level(inverse.swapaxes(0, 1), half), rest])

    def quadratic_forms(self, vectors: sparse.csr_array) -> Floats:
        """Each of some sparse columns, times the inverse, times itself."""
        crossed = self.first.crossed
        size = crossed.shape[0]
        half = by_level(self.first.inverse, vectors[:size])
        rest = vectors[size:] - self.root.T @ (crossed.T @ half)
        rest = rest.toarray() if sparse.issparse(rest) else rest
        return (half * half).sum(axis=0) + (rest * self.solve_rest(rest)).sum(axis=0)


def by_level(blocks: Floats, vectors: DenseOrSparse) -> DenseOrSparse:
    """Each level's matrix times that level's part of some vectors. Store those by column, for speed."""
    width, _, levels = blocks.shape
    if not sparse.issparse(vectors):
        parts = vectors.T.reshape(vectors.shape[1], width, levels)
        return np.einsum("ijl,kjl->kil", blocks, parts).reshape(vectors.shape[::-1]).T
    size = width * levels
    places = np.tile(np.arange(size).reshape(width, levels).T.ravel(), width)
    starts = np.arange(0, size * width + 1, width)
    return sparse.csr_array((blocks.swapaxes(1, 2).ravel(), places, starts), (size, size)) @ vectors


def _inverse_cholesky(blocks: Floats) -> Floats:
    """For each level, the inverse of the lower Cholesky factor of its block plus the identity.

    The loops are over the few columns, and each step works on all the levels at once.
    """
    left = blocks.copy()
    inverse = np.zeros(blocks.shape)
    for at in range(len(blocks)):
        scale = 1 / np.sqrt(left[at, at] + 1)
        inverse[at, :at] *= scale
        inverse[at, at] = scale
        column = left[at + 1 :, at, None] * scale
        left[at + 1 :, at + 1 :] -= column * column.swapaxes(0, 1)
        inverse[at + 1 :, : at + 1] -= column * inverse[at, : at + 1]
    return inverse


def _side_by_side(roots: Sequence[Floats], levels: Sequence[int]) -> sparse.csr_array:
    """The matrix that multiplies each level's effects by its grouping's root."""
    values = []
    places = []
    widths = []
    start = 0
    for root, count in zip(roots, levels):
        size = len(root) * count
        values.append(np.repeat(root, count, axis=0).ravel())
        places.append(np.tile(start + np.arange(size).reshape(len(root), count).T.ravel(), len(root)))
        widths.append(np.full(size, len(root)))
        start += size
    starts = np.append(0, np.concatenate(widths).cumsum())
    return sparse.csr_array((np.concatenate(values), np.concatenate(places), starts), (start, start))
