"""The random terms of a formula, such as `(1 + x | firm)`, gathered by their grouping factor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from formulacv.errors import DataError, LimitError
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import ClaimedTerm, Terms
from formulacv.formula.values import Floats, Rows, categories, take
from formulacv.memory import check_fits
from formulacv.sample.copies import is_within, told_apart
from formulacv.sample.sample import Sample
from formulacv.solvers.arrays import Integers
from formulacv.solvers.least_squares.triangles import small_triangle
from formulacv.solvers.mixed.structure import Grouping

MAX_PARAMETERS = 40
# The effects of groupings that cross the largest one are factorised together, in time that is cubic in them.
MAX_CROSSED = 5000


@dataclass(frozen=True, eq=False)
class Levels:
    """The combinations of some variables' values that the fit's rows have."""

    variables: tuple[Node, ...]
    labels: tuple[tuple[str, ...], ...]
    # Each combination's place among all the possible ones, in order.
    keys: Integers

    @classmethod
    def of(cls, variables: tuple[Node, ...], frame: Frame, rows: Rows) -> tuple["Levels", Integers]:
        """The levels of some rows, and each row's code."""
        factors = [categories(take(frame.variable(variable), rows)) for variable in variables]
        labels = tuple(factor.levels for factor in factors)
        places = np.ravel_multi_index([factor.codes for factor in factors], [len(own) for own in labels])
        codes, keys = pd.factorize(places, sort=True)
        return cls(variables, labels, keys), codes

    def codes(self, frame: Frame, rows: Rows) -> Integers:
        """Each row's level, or -1 if it is new."""
        factors = (categories(take(frame.variable(variable), rows)) for variable in self.variables)
        codes = np.array([factor.codes_in(own) for factor, own in zip(factors, self.labels)])
        places = np.ravel_multi_index(np.maximum(codes, 0), [len(own) for own in self.labels])
        return np.where((codes >= 0).all(axis=0), pd.Index(self.keys).get_indexer(places), -1)

    @property
    def names(self) -> list[str]:
        codes = np.unravel_index(self.keys, [len(own) for own in self.labels])
        return list(map(":".join, zip(*(np.array(own, object)[at] for own, at in zip(self.labels, codes)))))


@dataclass(frozen=True, eq=False)
class Group:
    """A grouping factor, and the columns of each term whose coefficients differ between its levels."""

    name: str
    levels: Levels
    designs: tuple[Design, ...]
    # Takes each term's columns to uncorrelated ones with a mean square of 1, in which the solver works.
    scaling: Floats

    @property
    def column_names(self) -> list[str]:
        return [name for design in self.designs for name in design.names]

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(design.width for design in self.designs)

    def at(self, frame: Frame, rows: Rows) -> Grouping:
        """The levels and the scaled columns of some rows."""
        return Grouping(self.levels.codes(frame, rows), len(self.levels.keys), self.columns(frame, rows))

    def columns(self, frame: Frame, rows: Rows) -> Floats:
        return self.scaling.T @ np.vstack([design.matrix(frame, rows).T for design in self.designs])


def read_groups(terms: Terms, sample: Sample, has_errors: bool) -> tuple[list[Group], list[Grouping]]:
    """The formula's groups and their groupings on a sample, from the one with the most effects down.

    `has_errors` is whether each row has an error of its own, which effects must be told apart from.
    """
    sides: dict[frozenset[str], tuple[tuple[Node, ...], list[tuple[Node, Terms]]]] = {}
    for term in terms.claimed:
        for variables in _factors(term):
            key = frozenset(variable.key for variable in variables)
            sides.setdefault(key, (variables, []))[1].extend((term.node, side) for side in _sides(term))
    found = [_group(variables, own, sample, has_errors) for variables, own in sides.values()]
    found.sort(key=lambda pair: -pair[1].size)
    groups = [group for group, _ in found]
    groupings = [grouping for _, grouping in found]
    _check_size(groups, groupings)
    return groups, groupings


def _factors(term: ClaimedTerm) -> list[tuple[Node, ...]]:
    """The variables of each grouping factor. As in lme4, `a/b` stands for `a` and `b:a`."""
    factors = term.sides[1].terms
    if not factors:
        raise term.node.error("a random term needs a grouping factor after its bar, as in (1 | firm).")
    is_nested = any(node.kind == "chain" and "/" in node.value for node in term.node.args[0].args[1].walk())
    return [variables[::-1] if is_nested else variables for variables in factors]


def _sides(term: ClaimedTerm) -> Iterator[Terms]:
    """The terms before the bar. A double bar sets each one apart, so that their effects are uncorrelated."""
    side = term.sides[0]
    if side.offsets or not (side.terms or side.intercept):
        raise term.node.error("a random term needs a column before its bar, and no offset, as in (1 | firm).")
    if term.name == "|":
        yield side
        return
    if side.intercept:
        yield replace(side, terms=(), variables=())
    for own in side.terms:
        yield replace(side, terms=(own,), variables=own, intercept=False)


def _group(
    variables: tuple[Node, ...], sides: Sequence[tuple[Node, Terms]], sample: Sample, has_errors: bool
) -> tuple[Group, Grouping]:
    name = ":".join(variable.text for variable in variables)
    levels, codes = Levels.of(variables, sample.frame, sample.rows)
    copies = told_apart(codes, sample)
    count = int(copies.max()) + 1
    designs = tuple(sample.design(side) for _, side in sides)
    scalings = []
    for (node, _), design in zip(sides, designs):
        if count < 2:
            raise node.error(f"{name} has only one level in the rows used, so it has no variance.", DataError)
        if has_errors and count * design.width >= len(sample):
            raise node.error(
                f"{name} has {count:,} levels, which makes {count * design.width:,} effects for "
                f"{len(sample):,} rows. They cannot be told from the errors; leave out this term.",
                DataError,
            )
        triangle = small_triangle(design.matrix(sample.frame, sample.rows))
        if (np.abs(triangle.diagonal()) <= 1e-7 * np.linalg.norm(triangle, axis=0)).any():
            raise node.error("this term's columns are collinear in the rows used; leave one out.", DataError)
        scalings.append(np.linalg.inv(triangle) * np.sqrt(len(sample)))
    group = Group(name, levels, designs, block_diag(*scalings))
    names = group.column_names
    for repeated in compress(names, pd.Index(names).duplicated()):
        raise sides[-1][0].error(
            f"{name} has {repeated} in two terms, whose variances cannot be told apart. Write 0 + before the "
            "second, as in (1 | g) + (0 + x | g)."
        )
    return group, Grouping(copies, count, group.columns(sample.frame, sample.rows))


def _check_size(groups: Sequence[Group], groupings: Sequence[Grouping]) -> None:
    parameters = sum(width * (width + 1) // 2 for group in groups for width in group.widths)
    if parameters > MAX_PARAMETERS:
        raise LimitError(
            f"the random terms have {parameters} variances and covariances, and the limit is "
            f"{MAX_PARAMETERS}. Use || for uncorrelated effects, or (1 | g:f) in place of (f | g)."
        )
    finest = max(groupings, key=lambda grouping: grouping.levels)
    is_crossed = [not is_within(finest.codes, grouping.codes) for grouping in groupings]
    crossed = sum(grouping.size for grouping in compress(groupings, is_crossed))
    names = " and ".join(group.name for group in compress(groups, is_crossed))
    if crossed > MAX_CROSSED:
        raise LimitError(
            f"the groupings that cross the largest one ({names}) have {crossed:,} effects, and the limit is "
            f"{MAX_CROSSED:,}. Absorb them as fixed effects with feols, or merge their levels."
        )
    check_fits(8 * crossed**2, f"the crossing with {names}", "Absorb the effects with feols.")
