"""What a model is fitted to: its formulas, expanded, on a sample."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np

from formulacv.errors import ArgumentError, DataError, listed
from formulacv.formula.design.design import Design, Layout
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.reading import read_times
from formulacv.formula.values import Floats, Rows
from formulacv.resampling.folds import Blocks
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.lstsq import solve
from formulacv.solvers.least_squares.triangles import block_triangles, merged, small_triangle

# Below this many numbers, a matrix that several rounds read is built once.
_SMALL_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Problem:
    """`parts` has the terms of each of the model's formulas. Most models have one."""

    sample: Sample
    parts: tuple[Terms, ...]

    @property
    def terms(self) -> Terms:
        return self.parts[0]

    @cached_property
    def design(self) -> Design:
        """The columns, coded for the levels that these rows have."""
        return self.sample.design(self.terms)

    @cached_property
    def y(self) -> Floats:
        return self.sample.numeric_response(self.terms.left)

    @cached_property
    def offset(self) -> Floats | None:
        return self.design.offset(self.sample.frame, self.sample.rows)

    @property
    def y_less_offset(self) -> Floats:
        return self.y if self.offset is None else self.y - self.offset

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.sample)) if self.sample.weights is None else self.sample.weights

    def matrix(self) -> Floats:
        """R's model matrix, whole."""
        return self.design.matrix(self.sample.frame, self.sample.rows)

    def full_rank_matrix(self) -> Floats:
        """The `matrix`, for a model that cannot estimate collinear columns. Those are an error."""
        matrix = self.matrix()
        weighted = np.column_stack([matrix, np.zeros(len(matrix))]) * np.sqrt(self.weights)[:, None]
        if collinear := list(compress(self.design.names, solve(small_triangle(weighted)).aliased)):
            raise DataError(
                f"in {self.terms.text}, other columns explain {listed(collinear, 5)}. Leave out a term."
            )
        return matrix

    def on(self, sample: Sample) -> Self:
        """The same formulas on other rows, from which the columns are coded afresh."""
        return replace(self, sample=sample)

    def in_time_order(self) -> Self:
        """The same rows, from the earliest to the latest. A panel's rows of one period keep their order."""
        sample = self.sample
        if not sample.has_rows:
            raise ArgumentError("this model needs its rows in order, so in memory. Pass data.compute().")
        period = sample.table.timed().period[sample.rows]
        if period.min() < 0:
            raise DataError(
                f"this model needs its rows in order, and {np.count_nonzero(period < 0):,} of them have no "
                "time or no unit. Drop those rows."
            )
        # A frame that has read the time places new data after its own rows.
        read_times(sample.frame, sample.rows)
        if (np.diff(period) >= 0).all():
            return self
        return self.on(sample.at(np.argsort(period, kind="stable")))

    def at(self, share: Sample) -> Self:
        """The same columns on a share of the sample's rows."""
        return self if share is self.sample else self.on(share).having(design=self.design)

    def having(self, **known: Any) -> Self:
        """This problem with another `design`, such as some of its columns, or another `y`."""
        problem = copy(self)
        vars(problem).update(known)
        return problem

    def leaks(self, ordered: bool = False) -> bool:
        """Whether columns that were built on all the rows would tell a training set about its test rows.

        They would if a term learns from the response, or learns at all when the test rows are the future.
        """
        frame = self.sample.frame
        response = _variables(self.terms.left)
        nodes = (node for terms in self.parts for node in terms.predictors)
        learning = (node for node in nodes if node.args and frame.learns(node))
        return any(ordered or response & _variables(node) for node in learning)

    def triangle(self, layout: Layout) -> Floats:
        """The QR triangle of `layout`'s weighted columns, and then the response less any offset."""
        return triangles([self], layout)[0][0]


def _variables(node: Node) -> set[Any]:
    """The columns that an expression names, whether as `x`, `frame$x` or `frame[["x"]]`."""
    if node.kind in ("name", "member"):
        return {node.value}
    if node.kind == "index" and node.args[-1].kind == "literal" and node.args[0].kind == "name":
        return {node.args[-1].value if isinstance(node.args[-1].value, str) else node.args[0].value}
    return set().union(*map(_variables, node.args))


def triangles(problems: Sequence[Problem], layout: Layout, *rounds: Blocks) -> list[list[Floats]]:
    """For each round, the triangle of each block of rows; with no round, that of all the rows.

    The columns are `layout`'s, and then each problem's response less its offset. The problems share a sample.
    """
    for problem in problems:
        problem.design  # noqa: B018  (coded here, and not by each share for itself)
    return problems[0].sample.reduce(partial(_triangles, problems, layout), _merged, *rounds)


def _triangles(
    problems: Sequence[Problem], layout: Layout, share: Sample, *rounds: Blocks
) -> list[list[Floats]]:
    local = [problem.at(share) for problem in problems]
    responses = [problem.y_less_offset for problem in local]
    n = len(share)
    width = layout.width + len(responses)

    def weighted(positions: Rows) -> Floats:
        matrix = layout.matrix(share.frame, share.rows_at(positions), spare=len(responses))
        for at, response in enumerate(responses, layout.width):
            matrix[:, at] = response[positions]
        if share.weights is not None:
            matrix *= np.sqrt(share.weights[positions])[:, None]
        return matrix

    build: Callable[[Rows], Floats] = weighted
    if not rounds:
        return [block_triangles(build, n, width)]
    if len(rounds) > 1 and n * width <= _SMALL_CELLS:
        build = np.ascontiguousarray(weighted(slice(None))).__getitem__
    return [block_triangles(build, n, width, round.block, round.count) for round in rounds]


def _merged(*shares: list[list[Floats]]) -> list[list[Floats]]:
    return [[merged(*block) for block in zip(*of_round)] for of_round in zip(*shares)]
