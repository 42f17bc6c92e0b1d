"""Lets the models of one call share their levels and their swept columns, where they have the same rows."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from formulacv.formula.values import Floats, Rows
from formulacv.models.transformed.columns import Columns, Equation, Solved
from formulacv.sample.problem import Problem

if TYPE_CHECKING:
    from formulacv.models.transformed.absorbed import Absorbed
    from formulacv.models.transformed.levels import Levels

# A problem less the rows that tell nothing of the slopes, its levels, and the count of those rows by reason.
Kept = tuple[Problem, "Levels | None", dict[str, int]]


@dataclass(eq=False)
class SharedWork:
    """What is known of one set of effects on one set of rows."""

    rows: Rows
    kept: Kept | None = None
    absorbed: "Absorbed | None" = None
    # For each column: what the effects leave of it, its effects, and its length before.
    swept: dict[Hashable, tuple[Floats, Floats, float]] = field(default_factory=dict)

    def rows_to_fit(self, problem: Problem, find: Callable[[], Kept]) -> Kept:
        """What `find` gives, which is called only for the first of the models."""
        if self.kept is None:
            self.kept = find()
            return self.kept
        first, levels, removed = self.kept
        sample = replace(problem.sample, rows=first.sample.rows, weights=first.sample.weights)
        return problem.on(sample), levels and replace(levels, sample=sample), removed

    def absorb(
        self, equation: Equation, problem: Problem, levels: "Levels"
    ) -> tuple[Columns, Solved, "Absorbed"]:
        """As `absorb`, sweeping only the columns that no earlier model had."""
        # This loads Numba, which a fit without effects does not need.
        from formulacv.models.transformed.absorbed import absorb

        response = ("response", problem.terms.left.key, *(offset.key for offset in problem.terms.offsets))
        keys = [*equation.keys, response]
        if self.absorbed is None:
            columns, solved, self.absorbed = absorb(equation, problem, levels)
            assert columns.swept is not None
            self.swept.update(zip(keys, zip(columns.matrix.T, columns.swept.T, columns.sizes)))
            return columns, solved, self.absorbed

        new = [at for at, key in enumerate(keys) if key not in self.swept]
        if new:
            fresh = equation.matrix(problem).T[new].T
            equations = self.absorbed.freedom.equations
            effects, lengths = equations.sweep(fresh)
            equations.release()
            self.swept.update(zip((keys[at] for at in new), zip(fresh.T, effects.T, lengths)))
        matrix, found, before = (np.array(each).T for each in zip(*(self.swept[key] for key in keys)))
        columns = Columns(matrix, problem.sample.weights, before, found)
        solved = equation.solve(columns)
        slopes = solved.solution.spread(solved.solution.whitened, equation.basis.to_design)
        raw = found[:, -1] - found[:, : len(slopes)] @ slopes
        return columns, solved, replace(self.absorbed, levels=levels, raw=raw)


_WORK: ContextVar[dict[Hashable, list[SharedWork]] | None] = ContextVar("work", default=None)


@contextmanager
def sharing_work() -> Iterator[None]:
    """The fits made inside share their work. They must have the same data, weights, subset and options."""
    token = _WORK.set({})
    try:
        yield
    finally:
        _WORK.reset(token)


def shared_work(problem: Problem, count: int) -> SharedWork:
    """The work so far on a problem's rows and its `count` effects. A model fitted alone starts afresh."""
    rows = problem.sample.rows
    known = _WORK.get()
    if known is None:
        return SharedWork(rows)
    effects = tuple(tuple(node.key for node in terms.terms[0]) for terms in problem.parts[1 : 1 + count])
    # A function of the user's, inside a formula, may fit a model to other data.
    alike = known.setdefault((id(problem.sample.table.index), effects), [])
    for work in alike:
        if work.rows is rows or np.array_equal(work.rows, rows):  # type: ignore[arg-type]
            return work
    alike.append(SharedWork(rows))
    return alike[-1]
