"""Regression on a response that is censored below, above or both."""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.contract.families import Response
from formulacv.contract.model import Limits, Model
from formulacv.errors import ArgumentError, DataError, check_choice, quoted
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import Formula, parse_expression
from formulacv.formula.language.syntax import Node, backticked
from formulacv.formula.table import Table
from formulacv.formula.values import Floats, Rows, numbers, take
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.outcomes.base import Outcome, written_call
from formulacv.models.outcomes.likelihood import Prediction
from formulacv.models.outcomes.location_scale import LocationScaleEstimate, LocationScaleFit
from formulacv.models.regression.separation import takes_limit
from formulacv.report.outcomes import tobit_print, tobit_summary
from formulacv.report.tables import Printout
from formulacv.sample.gather import as_table
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.likelihood.censored import ABOVE, BELOW, EXACT, LOG_ROOT_TWO_PI
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

# How the name starts under which a vector of limits is kept with the data.
_VECTOR = "(limits "

# One number for all rows, or one for each.
Limit = float | Floats


@dataclass(frozen=True, eq=False, repr=False)
class Censored(Outcome):
    """A limit is a number, or an expression in the data. `others` then has a formula that names it."""

    left: float | str = 0
    right: float | str = np.inf
    dist: str = "gaussian"
    # Whether the comparison that it is in censors the response as it does.
    scored_as_seen: bool = field(default=False, kw_only=True)

    function = "tobit"
    transforms_back = False

    def __post_init__(self) -> None:
        check_choice("dist", self.dist, ["gaussian", "logistic"])
        left = -np.inf if isinstance(self.left, str) else self.left
        right = np.inf if isinstance(self.right, str) else self.right
        if not (isinstance(left, Real) and isinstance(right, Real) and left < right):
            raise ArgumentError(
                f"left and right must be numbers or columns, with left the smaller; got {quoted(self.left)} "
                f"and {quoted(self.right)}. For no limit, give -np.inf or np.inf."
            )
        if self._expressions and not self.others:
            # As removed variables, the limits drop rows where they are missing, and may be infinite.
            removed = (parse_expression(f"1 - I({text})") for text in self._expressions)
            object.__setattr__(self, "others", tuple(Formula(None, side) for side in removed))

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return self.formula, *(Formula(self.formula.left, other.right) for other in self.others)

    def with_options(self, **options: Any) -> Self:
        changed = super().with_options(**options)
        return replace(changed, others=()) if options.keys() & {"left", "right"} else changed

    @property
    def written_options(self) -> list[str]:
        written = super().written_options
        return [f"{text.partition(' ')[0]} = <vector>" if _VECTOR in text else text for text in written]

    @property
    def likelihood_kind(self) -> Hashable:
        if isinstance(self.left, str) or isinstance(self.right, str):
            return self.left, self.right
        return Limits(self.left, self.right) if np.isfinite([self.left, self.right]).any() else False

    def within(self, setting: Any) -> Model:
        return setting.on_target(replace(self, scored_as_seen=setting.limits == self.likelihood_kind))

    def limits_on(self, frame: Frame, rows: Rows) -> tuple[Limit, Limit]:
        """The lower and the upper limit of some rows."""
        nodes = (other.right.args[1].args[0] for other in self.others)
        left, right = (
            _read_limit(next(nodes), frame, rows) if isinstance(limit, str) else limit
            for limit in (self.left, self.right)
        )
        if crossed := np.count_nonzero(left >= right):
            raise DataError(f"left must be below right, and in {crossed:,} of the rows it is not.")
        return left, right

    def observed(self, y: Floats, frame: Frame, rows: Rows) -> Floats:
        """Two columns: the response within its limits, and the side on which it is censored."""
        left, right = self.limits_on(frame, rows)
        return np.array([np.clip(y, left, right), BELOW * (y <= left) + ABOVE * (y >= right)]).T

    def estimate(self, problem: Problem) -> "TobitEstimate":
        observed = self.observed(problem.y, problem.sample.frame, problem.sample.rows)
        if not problem.weights @ (observed[:, 1] == EXACT):
            node = problem.terms.left
            raise node.error(
                f"every value of {node.text} is censored, at left={_shown(self.left)} or "
                f"right={_shown(self.right)}. Give the limits that the data has.",
                DataError,
            )
        return TobitEstimate.of(self, problem, observed, self.dist)

    @property
    def _expressions(self) -> list[str]:
        return [limit for limit in (self.left, self.right) if isinstance(limit, str)]


def _shown(limit: float | str) -> str:
    if isinstance(limit, str):
        return "<vector>" if _VECTOR in limit else limit
    return f"{limit:.15g}"


def _read_limit(node: Node, frame: Frame, rows: Rows) -> Floats:
    if _VECTOR in node.text and node.key not in frame.table.outside:
        raise ArgumentError(
            "the fit's limits were a vector, so other rows have none. Fit again with a column, as in "
            "left='floor', and give the new data that column."
        )
    return numbers(take(frame.variable(node), rows))


def _as_option(side: str, limit: Any, table: Table) -> tuple[Any, Table]:
    """A limit as the model takes it, and the table that has it if it is a vector."""
    if isinstance(limit, str):
        return backticked(limit) if limit in table else limit, table
    if np.ndim(limit) != 1:
        return limit, table
    values = limit if isinstance(limit, pd.Series) else np.asarray(limit)
    if len(values) != len(table) and not isinstance(limit, pd.Series):
        raise ArgumentError(
            f"{side} has {len(values):,} values, but the data has {len(table):,} rows. Give one number, or "
            "one for each row."
        )
    # Named by its contents, so that two fits share their limits only if those are equal.
    name = f"{_VECTOR}{zlib.crc32(pd.util.hash_array(np.asarray(values)).tobytes()):x})"
    return backticked(name), table.capturing([Node("name", name)], {name: values})


@dataclass(frozen=True, eq=False, repr=False)
class TobitEstimate(LocationScaleEstimate):
    model: Censored

    # The last three are R's other names for the first.
    prediction_types = ("response", "censored", "prob", "lp", "link", "linear")

    def fitted(self) -> Floats:
        return self.predicted("response", self.sample.frame, self.sample.rows)

    def residuals(self, type: str) -> Floats:
        return self.model.observed(self.problem.y, self.sample.frame, self.sample.rows)[:, 0] - self.fitted()

    def prediction_range(self, type: str) -> tuple[float, float]:
        left = -np.inf if isinstance(self.model.left, str) else self.model.left
        right = np.inf if isinstance(self.model.right, str) else self.model.right
        return {"censored": (left, right), "prob": (0.0, 1.0)}.get(type, (-np.inf, np.inf))

    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        return self.location_and_scale(predictors)[0]

    def prediction_on(self, type: str, frame: Frame, rows: Rows) -> Prediction:
        if type not in ("censored", "prob"):
            return super().prediction_on(type, frame, rows)
        return partial(self._between_limits, type, *self.model.limits_on(frame, rows))

    def _between_limits(self, type: str, left: Limit, right: Limit, predictors: list[Floats]) -> Floats:
        from scipy.special import expit, ndtr

        mean, scale = self.location_and_scale(predictors)
        normal = self.model.dist == "gaussian"
        if type == "prob":
            return np.subtract(*(ndtr if normal else expit)([(mean - left) / scale, (mean - right) / scale]))

        def overshoot(limit: Limit) -> Floats:
            """The mean distance by which an error passes a limit that is this far from the mean."""
            z = np.minimum(np.abs(limit - mean) / scale, 1000)
            if normal:
                return scale * (np.exp(-z * z / 2 - LOG_ROOT_TWO_PI) - z * ndtr(-z))
            return scale * np.log1p(np.exp(-z))

        return np.clip(mean, left, right) + overshoot(left) - overshoot(right)

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.predicted("censored", frame, rows)

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        """Refuses to be scored on values that the model says cannot be seen."""
        node = self.terms.left
        left, right = self.model.limits_on(sample.frame, sample.rows)
        y = sample.numeric_response(node)
        below = (y < left).any()
        above = (y > right).any()
        if (below or above) and not self.model.scored_as_seen:
            censored = f"pmax({node.text}, {_shown(self.model.left)})" if below else node.text
            censored = f"pmin({censored}, {_shown(self.model.right)})" if above else censored
            raise DataError(
                f"{node.text} has values beyond the limits of tobit, which predicts the censored response. "
                f"Give every candidate the response {censored}."
            )
        return super().row_caveats(sample, positions)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        observed = self.model.observed(response.y, sample.frame, sample.rows_at(positions))
        return self.density_of(sample, positions, observed)


@as_fit.register(TobitEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class TobitFit(LocationScaleFit):
    """What `tobit` returns. As in R, `tidy` and `vcov` end with the log of the scale, and `coef` does not.

    As in R, `fitted` and the `predict` of type "response" (or "lp") are the mean before censoring. The type
    "censored" is the mean of what is seen, which `compare` scores, and "prob" is the probability of lying
    between the limits.
    """

    _estimate: TobitEstimate

    @property
    def sigma(self) -> float:
        """The scale of the errors. R: ``fit$scale``."""
        return self._estimate.sigma

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        slopes = np.eye(len(estimate.names))[estimate.terms.intercept : -1]
        slopes = slopes[~estimate.undefined[estimate.terms.intercept : -1]]
        f = estimate.wald(*estimate.restricted(slopes, np.zeros(df))) if (df := len(slopes)) else np.nan
        withheld = estimate.withheld[estimate.terms.intercept : -1].any()
        sides = estimate.objective.y[:, 1]
        text = tobit_summary(
            call=written_call(estimate),
            counts=[len(sides), *(int((sides == side).sum()) for side in (BELOW, EXACT, ABOVE))],
            coefficients=self.tidy(),
            notes=self._notes(),
            dist=estimate.model.dist,
            steps=estimate.maximum.steps,
            whole=self.glance(),
            wald=(f * df, df, np.nan if withheld else f_tail(f, df, np.inf)),
        )
        return Printout(text)

    def __repr__(self) -> str:
        return tobit_print(written_call(self._estimate), self.coef(), self.sigma)


@register(Censored, Example("censored ~ {terms}"))
def tobit(
    formula: str,
    data: Data | None = None,
    *,
    left: float | str | ArrayLike = 0,
    right: float | str | ArrayLike = np.inf,
    dist: str = "gaussian",
    weights: Column | None = None,
    subset: Column | None = None,
    robust: bool | None = None,
    cluster: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
) -> TobitFit:
    """Fit a linear model whose response is seen only between `left` and `right`, by maximum likelihood.

    A value at or beyond a limit is censored there; use ``left=-np.inf`` for no lower limit. For a limit
    in each row, give a column's name, an expression or a vector. The errors' `dist` is "gaussian" or
    "logistic", and their scale is the fit's `sigma`. `robust` and `cluster` are as in `survreg`.

    R: ``AER::tobit(formula, left = 0, right = Inf, data = data)``

    >>> from formulacv import load_data, tobit
    >>> fit = tobit("mdvis ~ lncoins", load_data("visits"))
    >>> fit.coef().round(3).tolist(), round(fit.sigma, 3)
    ([2.038, -0.278], 5.893)
    """
    lower, table = _as_option("left", left, as_table(data))
    upper, table = _as_option("right", right, table)
    model = Censored.of(formula, left=lower, right=upper, dist=dist, limits=takes_limit(separation))
    problem = model.problem(
        table, weights=weights, subset=subset, contrasts=contrasts, index=index, na_action=na_action
    )
    return TobitFit(model.estimate(problem).with_survival_sandwich(robust, cluster))
