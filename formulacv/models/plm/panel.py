"""The units and periods of a panel's rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats
from formulacv.sample.copies import told_apart
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.group_sums import sums_by

Integers = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Groups:
    """The units, or the periods: each row's, numbered from 0, and how many rows each has."""

    codes: Integers
    sizes: Integers

    @classmethod
    def of(cls, ids: Integers) -> "Groups":
        codes = np.unique(ids, return_inverse=True)[1] if ids.max() > 4 * len(ids) else ids
        sizes = np.bincount(codes)
        return cls(codes, sizes) if sizes.all() else cls((np.cumsum(sizes > 0) - 1)[codes], sizes[sizes > 0])

    @cached_property
    def first(self) -> Integers:
        """Each group's first row."""
        first = np.empty(len(self.sizes), np.intp)
        first[self.codes[::-1]] = np.arange(len(self.codes))[::-1]
        return first

    def sums(self, matrix: Floats) -> Floats:
        return sums_by(self.codes, matrix)

    def means(self, matrix: Floats) -> Floats:
        return self.sums(matrix) / self.sizes[:, None]

    def theta(self, variances: dict[Any, float], way: int) -> Floats:
        """The share of each group's mean that random effects take off its rows."""
        return 1 - np.sqrt(variances[None] / (variances[None] + self.sizes * variances[way]))


@dataclass(frozen=True, eq=False)
class Panel:
    """`names` and `groups` have the unit, and then the time."""

    sample: Sample
    names: tuple[str, ...]
    groups: tuple[Groups, Groups]

    @classmethod
    def complete(cls, problem: Problem) -> tuple[Problem, "Panel"]:
        """The problem less any rows whose unit or time is missing, and their panel."""
        sample = problem.sample
        table = sample.table
        timeline = sample.table.timed()
        if timeline.units is None or None in (
            names := table.indexed_by or (timeline.units.name, timeline.times.name)
        ):
            raise ArgumentError(
                "plm needs a unit and a time, each with a name, as in index=['firm', 'year']."
            )
        if not (placed := timeline.placed[sample.rows]).all():
            sample = replace(sample.at(np.flatnonzero(placed)), dropped=sample.dropped + int((~placed).sum()))
            problem = problem.on(sample)
        units = Groups.of(told_apart(timeline.unit[sample.rows], sample))
        periods = Groups.of(told_apart(timeline.period[sample.rows], sample))
        return problem, cls(sample, names, (units, periods))

    def earlier(self) -> Integers:
        """The position of each row's unit one period before; -1 if that is not among the rows used."""
        sample = self.sample
        position = np.full(len(sample.frame) + 1, -1)
        position[:-1][sample.rows] = np.arange(len(sample))
        return position[sample.table.timed().earlier(1)[sample.rows]]
