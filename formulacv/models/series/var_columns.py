"""The series and the regressors of a vector autoregression, and their least-squares solution."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from formulacv.errors import DataError, listed
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.design.design import Design
from formulacv.formula.forecasts import uses
from formulacv.formula.frame import Frame
from formulacv.formula.values import Factor, Floats, Rows
from formulacv.models.series.span import Placed, Span
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.lstsq import solve
from formulacv.solvers.least_squares.triangles import small_triangle

# The deterministic terms of each `type`.
TRENDS = {"const": ("const",), "trend": ("trend",), "both": ("const", "trend"), "none": ()}
# A series is exactly explained if less than this share of its length is left.
_NOTHING_LEFT = 1e-12


class Solved(NamedTuple):
    """All the equations' least-squares fits, which share their regressors."""

    # A column for each equation.
    coefficients: Floats
    # The triangle of the regressors, and the cross-products of the residuals.
    triangle: Floats
    squares: Floats


@dataclass(frozen=True, eq=False)
class System:
    """The columns of a VAR with `order` lags on a sample. In R's order, the lags come before the rest."""

    problem: Problem
    span: Span
    order: int
    type: str
    season: int | None
    # The number of periods before the span that the formula's lags reach, from which R counts its trend.
    reach: int
    lags: Design
    outside: Design

    @classmethod
    def of(cls, problem: Problem, order: int, type: str, season: int | None) -> "System":
        _check_series(problem)
        lags, outside = map(problem.sample.design, problem.parts[1:])
        return cls(problem, Span.of(problem, "VAR"), order, type, season, order, lags, outside)

    @property
    def names(self) -> list[str]:
        """The series, the response first."""
        return [self.problem.terms.left.text, *self.problem.design.names[1:]]

    @property
    def regressor_names(self) -> list[str]:
        lags = [f"{name}.l{lag + 1}" for lag in range(self.order) for name in self.names]
        seasons = [f"sd{number}" for number in range(1, self.season or 1)]
        return [*lags, *TRENDS[self.type], *seasons, *self.outside.names[1:]]

    def values(self, frame: Frame, rows: Rows) -> Floats:
        """The series in some rows, with a column for each."""
        values = self.problem.design.matrix(frame, rows)
        # The response takes the place of the intercept.
        values[:, 0] = Sample(frame, rows).numeric_response(self.problem.terms.left)
        return values

    def regressors(self) -> Floats:
        """On the sample's rows."""
        sample = self.problem.sample
        lags = self.lags.matrix(sample.frame, sample.rows)[:, 1 : 1 + self.order * len(self.names)]
        outside = self.outside.matrix(sample.frame, sample.rows)[:, 1:]
        return np.hstack([lags, self._deterministic(self.span.periods), outside])

    def unlagged(self, placed: Placed, periods: Integers) -> Floats:
        """The regressors other than the lags in any periods, with NaN where they are not known."""
        outside = np.full((len(periods), self.outside.width - 1), np.nan)
        if outside.size:
            known, rows = placed.complete_in(periods, self.outside.terms.predictors)
            outside[known] = self.outside.matrix(placed.history, rows)[:, 1:]
        return np.hstack([self._deterministic(periods), outside])

    def solved(self) -> Solved:
        """The fit to the sample, unless it has too few rows or collinear columns."""
        sample = self.problem.sample
        names = self.regressor_names
        width = len(names)
        if len(sample) < width + len(self.names):
            raise DataError(
                f"the series are too short: with {self.order} lags, each of the {len(self.names)} "
                f"equations has {width} coefficients, and only {len(sample)} periods are left. Use fewer "
                "lags or series."
            )
        values = self.values(sample.frame, sample.rows)
        for name in compress(self.names, np.ptp(values, axis=0) == 0):
            raise DataError(f"{name} is constant, so it cannot be a series of a VAR. Leave it out.")
        triangle = small_triangle(np.hstack([self.regressors(), values]))
        if collinear := list(compress(names, solve(triangle[: width + 1, : width + 1]).aliased)):
            raise DataError(f"other regressors explain {listed(collinear, 5)}. Leave out a series or a term.")
        left = triangle[width:, width:]
        for name in compress(
            self.names, np.abs(left.diagonal()) <= _NOTHING_LEFT * np.linalg.norm(values, axis=0)
        ):
            raise DataError(f"the lags and the other series explain {name} exactly. Leave it out.")
        own = triangle[:width, :width]
        return Solved(np.asarray(np.linalg.solve(own, triangle[:width, width:])), own, left.T @ left)

    def _deterministic(self, periods: Integers) -> Floats:
        counts = periods + self.reach
        trends = {"const": np.ones(len(periods)), "trend": counts + 1.0}
        season = self.season or 1
        dummies = (counts[:, None] % season == np.arange(season - 1)) - 1 / season
        return np.column_stack([*(trends[name] for name in TRENDS[self.type]), dummies])


def _check_series(problem: Problem) -> None:
    """Refuse whatever is not a plain list of series, or would show a forecast its own future."""
    terms, _, outside = problem.parts
    frame = problem.sample.frame
    if not terms.terms:
        raise terms.left.error("a VAR needs two series or more. For one, use arima, or lags in dynlm.")
    is_plain = all(own.intercept and not own.offsets for own in (terms, outside))
    if not is_plain or any(len(term) > 1 for term in terms.terms):
        raise terms.left.error(
            "a VAR's formula only lists its series, as in y ~ x + z. To drop the constant, pass type='none'."
        )
    inside = set()
    for node in (terms.left, *terms.predictors):
        if isinstance(frame[node], Factor):
            raise node.error(f"{node.text} is not a series of numbers. Put it in exogen=.", DataError)
        for name, back in uses(frame, node):
            inside.add(name)
            if back < 0:
                raise node.error(f"{node.text} looks ahead, so a forecast would see its own future.")
    timeline = frame.table.timed()
    for node in outside.predictors:
        if any(
            name in inside and name in frame.table and name != timeline.times.name
            for name, _ in uses(frame, node)
        ):
            raise node.error(f"{node.text} is made of the VAR's own series, so it cannot be in exogen=.")
