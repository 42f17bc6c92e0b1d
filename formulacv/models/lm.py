"""Linear models."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulacv.covariance.clusters import sums_by
from formulacv.errors import ArgumentError, check_choice, check_fraction, checked
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.table import Table
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.core.criteria import adjusted_r2, gaussian_log_lik, r_squared
from formulacv.models.core.model import Model, Predicted, Shortcut
from formulacv.models.regression.fit import Regression
from formulacv.models.regression.linear import least_squares
from formulacv.models.regression.squares import Squares, squares_by_split
from formulacv.report.summary import lm_print, lm_summary
from formulacv.report.tables import Printout
from formulacv.resampling.folds import Folds
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value, f_tail


@checked
def lm(
    formula: str,
    data: Any = None,
    *,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    contrasts: dict[str, Any] | None = None,
    index: Any = None,
) -> "LinearFit":
    """Fit a linear model by least squares.

    Names in the formula are the data's columns, or else the caller's variables. `weights`, `subset` and
    `offset` are each a column's name, an R expression or a vector. Rows with a missing value are dropped and
    counted. `contrasts` codes some factors another way, as in ``{"region": "contr.sum"}``. `data` may be a
    Dask DataFrame, whose rows then stay on the workers.

    `index` names the time's column, or the unit's and the time's, for lags such as ``L(x, 1:4)``. By default
    it is the frame's own index, if that holds periods or dates or has two levels.

    R: ``lm(formula, data, subset, weights, offset, contrasts)``

    >>> from formulacv import lm, load_data
    >>> fit = lm("mpg ~ horsepower", load_data("auto"))
    >>> fit.coef().round(4)
    (Intercept)    39.9359
    horsepower     -0.1578
    Name: estimate, dtype: float64
    """
    model = LeastSquares(parse_formula(formula))
    return model.fit_to(data, contrasts, weights=weights, subset=subset, offset=offset, index=index)


class LeastSquares(Model):
    repeatable = True

    @property
    def label(self) -> str:
        return self.formula.right.source.strip() or self.formula.text

    def fit(self, problem: Problem) -> "LinearFit":
        problem.sample.exemplar.numeric_response(problem.terms.left)
        return LinearFit(self, problem, least_squares(problem))

    @classmethod
    def shortcuts(
        cls, models: Sequence[Model], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        found = squares_by_split(problems, folds)
        return [
            _FromSquares(LinearFit(model, problem, found[at].linear), found[at], folds)
            if at in found
            else None
            for at, (model, problem) in enumerate(zip(models, problems))
        ]

    def smoother(self, problem: Problem, frame: Frame) -> Callable[[Floats], tuple[float, Floats]]:
        # With the predictors fixed, least squares is one linear map of the response.
        fit = self.fit(problem)
        q, offset = fit.linear.orthonormal(Sample(frame)), fit.design.offset(frame, EVERY_ROW)
        rows, offset = problem.sample.rows, np.zeros(len(q)) if offset is None else offset
        return lambda ys: (fit.rank, ((ys - offset[rows]) * problem.weights) @ q[rows] @ q.T + offset)


@dataclass(frozen=True, eq=False)
class _FromSquares(Shortcut):
    """`fit` is in columns that the candidates share, so it predicts, but its coefficients mean nothing."""

    fit: "LinearFit"
    found: Squares
    folds: Folds

    predicts_any_frame = True

    @property
    def squares(self) -> Floats:  # type: ignore[override]
        return self.found.sums[..., None]

    def fits(self) -> Generator[Any, None, None]:
        yield (fit := self.fit)
        for split, working in enumerate(self.found.by_split(fit.problem, self.folds)):
            known = not np.isnan(self.found.sums[0, split])
            mse = partial(self._mse, split)
            yield Predicted(fit.model, partial(_predicted, fit, working), mse) if known else None

    def means_by_split(self, frame: Frame, rows: Rows, splits: Any) -> Floats:
        return self.found.means(self.fit.problem, self.folds, frame, rows, splits)

    def _mse(self, split: int) -> float:
        round, number = self.folds.find(split)
        return self.found.sums[0, split] / self.fit.problem.weights[round[number][0]].sum()

    def predictions(self, sample: Sample, folds: Folds) -> Floats:
        return self.found.predictions(self.fit.problem, folds)[:, None]


def _predicted(fit: "LinearFit", working: Floats, sample: Sample, positions: Rows) -> Floats:
    return fit.linear.predictor_of(working, sample.frame, sample.rows_at(positions))


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(Regression):
    """What `lm` returns."""

    cluster_type = "HC1"
    usual_test = "F"

    def residuals(self, type: str = "response") -> pd.Series:
        """The response less the fit; "pearson" multiplies by the root of the weight. R: ``resid(fit)``."""
        return self._residuals(type)

    @by_partition
    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "response",
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        weights: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Predictions, NaN for an incomplete row. Terms keep what they learned in the fit.

        `interval` is "confidence" or "prediction", and gives the columns `fit lwr upr`. A prediction
        interval is for a row of weight 1, unless `weights` says otherwise or there is no `newdata`.
        A Dask DataFrame gives a lazy result.

        R: ``predict(fit, newdata, interval, level)``

        >>> from formulacv import lm, load_data
        >>> fit = lm("mpg ~ horsepower", load_data("auto"))
        >>> fit.predict({"horsepower": [98]}, interval="prediction").round(2)
             fit    lwr    upr
        0  24.47  14.81  34.12
        """
        check_choice("type", type, ["response", "link"])
        kind = check_choice("interval", interval or "none", ["none", "confidence", "prediction"])
        if weights is not None and kind != "prediction":
            raise ArgumentError("weights only matter to interval='prediction'.")
        (fit, *errors), index = self.predicted(newdata, with_se=se_fit or kind != "none")
        if not errors:
            return pd.Series(fit, index, name="fit", copy=False)
        columns, spread = {"fit": fit}, errors[0]
        if kind == "prediction":
            among = self.sample if newdata is None else Sample(Frame(Table(newdata, kept=False)))
            precision = among.weights
            if weights is not None:
                precision = among.capturing("weights", weights).weights_from(weights)
            with np.errstate(divide="ignore"):
                spread = np.sqrt(spread**2 + self.dispersion / (1 if precision is None else precision))
        if kind != "none":
            reach = critical_value(check_fraction("level", level), self.test_df) * spread
            columns |= {"lwr": fit - reach, "upr": fit + reach}
        return pd.DataFrame(columns | ({"se_fit": errors[0]} if se_fit else {}), index)

    def glance(self) -> pd.Series:
        """One row of R2, sigma, the F test, the likelihood and criteria. R: ``broom::glance(fit)``."""
        sizes = {"deviance": self.deviance, "df_residual": self.df_residual, "nobs": self.nobs}
        return pd.Series(
            {**self._statistics(), "log_lik": self.log_lik, **self.criteria, **sizes}, dtype=float
        )

    def _statistics(self) -> dict[str, Any]:
        """Those that the summary prints."""
        constant, effects = int(self.terms.intercept), self.linear.solution.effects
        explained, df = float(effects[constant:] @ effects[constant:]), self.rank - constant
        r2 = statistic = np.nan
        if df == 0:
            r2 = 0.0
        elif not self._is_flat():
            r2 = r_squared(self.deviance, self.deviance + explained)
            with np.errstate(divide="ignore", over="ignore"):
                statistic = explained / df / np.float64(self.dispersion)
            if self.covariance:
                statistic = self.wald(np.eye(self.rank)[constant:], effects[constant:])
        return {
            "r2": r2,
            "adj_r2": adjusted_r2(r2, self.rank, self.nobs, constant) if df else 0.0,
            "sigma": np.sqrt(self.dispersion),
            "statistic": statistic,
            "p_value": np.nan
            if self.withheld[constant:].any()
            else f_tail(statistic, df, self.denominator_df),
            "df": df,
        }

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        whole, local = self._statistics(), self.sample.has_rows
        test = (whole["statistic"], whole["df"], self.denominator_df, whole["p_value"])
        text = lm_summary(
            call=self._call("lm"),
            coefficients=self.tidy(),
            residuals=self.residuals("pearson") if local else None,
            weighted=local and bool(np.ptp(self.problem.weights)),
            sigma=whole["sigma"],
            df_residual=self.df_residual,
            dropped=self.sample.dropped,
            r2=whole["r2"],
            adj_r2=whole["adj_r2"],
            f=test if whole["df"] else None,
            notes=self._notes(),
        )
        return Printout(text.removesuffix("\n"))

    def __repr__(self) -> str:
        return lm_print(call=self._call("lm"), coefficients=self.coef()).removesuffix("\n")

    def mean(self, eta: Floats) -> Floats:
        return eta

    @property
    def y(self) -> Floats:
        return self.problem.y

    @property
    def deviance(self) -> float:
        return self.linear.solution.rss if self.df_residual else 0.0

    @property
    def dispersion(self) -> float:
        return self.deviance / self.df_residual if self.df_residual else np.nan

    @property
    def log_lik(self) -> float:
        effects = self.linear.solution.effects
        return float(gaussian_log_lik(self.deviance, self.nobs, self.sample.log_weights, effects @ effects))

    @property
    def is_least_squares(self) -> bool:
        return True

    @property
    def rss(self) -> float:
        return self.linear.solution.rss

    @property
    def test_df(self) -> float:
        return self.denominator_df

    @property
    def working(self) -> tuple[Floats | None, Floats]:
        return self.sample.weights, self.y - self.eta

    def working_rows(self, clusters: Any = None) -> tuple[Floats | None, Floats, Floats]:
        q = self.working_columns()
        return self.sample.weights, self.problem.y_less_offset - q @ self.linear.solution.effects, q

    def effect_scores(self) -> Floats:
        weights, residuals, q = self.working_rows()
        q *= (residuals if weights is None else weights * residuals)[:, None]
        return q

    def score_sums(self, groups: Any) -> Floats:
        return self._sums_by(groups)[0] if self._sums_quickly(groups) else super().score_sums(groups)

    def working_sums(self, groups: Any, direction: Floats) -> list[Floats]:
        if not self._sums_quickly(groups):
            return super().working_sums(groups, direction)
        return list(self._sums_by(groups, self.linear.whitener @ direction))

    def _sums_quickly(self, groups: Any) -> bool:
        return len(groups) == len(self.sample) and groups.max() < 2048

    def _sums_by(self, groups: Any, *combinations: Floats) -> Floats:
        """With few groups, each chunk is summed while in the cache, and only the sums are whitened."""
        linear, y, weights, count = (
            self.linear,
            self.problem.y_less_offset,
            self.sample.weights,
            groups.max() + 1,
        )

        def of_chunk(z: Floats, at: slice) -> list[Floats]:
            sides = [y[at] - z @ linear.working, *(z @ one for one in combinations)]
            return [
                sums_by(groups[at], z, one if weights is None else one * weights[at], count) for one in sides
            ]

        return (
            np.sum(linear.over_rows(of_chunk, self.sample.frame, self.sample.rows), axis=0) @ linear.whitener
        )

    @property
    def counted(self) -> Any:
        return slice(None) if self.nobs == len(self.sample) else np.flatnonzero(self.problem.weights)

    @property
    def deviance_residuals(self) -> Floats:
        return self.pearson_residuals

    def _is_flat(self) -> bool:
        """Whether the response is constant to rounding, so that R2 would be a ratio of two errors."""
        effects, constant = self.linear.solution.effects, int(self.terms.intercept)
        variation = self.deviance + effects[constant:] @ effects[constant:]
        return bool(variation <= 1e-29 * (effects @ effects))
