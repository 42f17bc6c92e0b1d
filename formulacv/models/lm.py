"""Linear models."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from formulacv.contract.conventions import LEAST_SQUARES, Conventions
from formulacv.contract.criteria import adjusted_r2, gaussian_log_lik, r_squared
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.formula.frame import Frame
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.regression.estimate import Regression
from formulacv.models.regression.fit import RegressionFit
from formulacv.models.regression.linear import least_squares
from formulacv.models.regression.squares import Squares, squares_by_split
from formulacv.models.regression.working import LeastSquaresWorking
from formulacv.report.summary import lm_print, lm_summary
from formulacv.report.tables import Printout
from formulacv.resampling.folds import Folds
from formulacv.resampling.resamples import Integers
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import f_tail
from formulacv.verbs.coefficients import covariance_notes
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import register


class LeastSquares(Model):
    """The model of `lm`."""

    function = "lm"
    repeatable = True
    # A search may score some of its columns by least squares, without calling `estimate`.
    needs_scoring = False

    @property
    def label(self) -> str:
        return self.formula.right.source.strip() or self.formula.text

    def estimate(self, problem: Problem) -> "LinearEstimate":
        problem.sample.exemplar.numeric_response(problem.terms.left)
        return LinearEstimate(self, problem, least_squares(problem))

    @classmethod
    def shortcuts(
        cls, models: Sequence[Model], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        found = squares_by_split(problems, folds)
        return [
            _FromSquares(LinearEstimate(model, problem, found[at].linear), found[at], folds)
            if at in found
            else None
            for at, (model, problem) in enumerate(zip(models, problems))
        ]

    def smoother(self, problem: Problem, frame: Frame) -> Callable[[Floats], tuple[float, Floats]]:
        # With the predictors fixed, least squares is one linear map of the response.
        fit = self.estimate(problem)
        q = fit.linear.orthonormal(Sample(frame))
        offset = fit.design.offset(frame, EVERY_ROW)
        rows = problem.sample.rows
        offset = np.zeros(len(q)) if offset is None else offset
        return lambda ys: (fit.rank, ((ys - offset[rows]) * problem.weights) @ q[rows] @ q.T + offset)


@dataclass(frozen=True, eq=False)
class _FromSquares(Shortcut):
    """`fit` is in columns that the candidates share, so it predicts, but its coefficients mean nothing."""

    fit: "LinearEstimate"
    found: Squares
    folds: Folds

    predicts_any_frame = True

    @property
    def squares(self) -> Floats:  # type: ignore[override]
        return self.found.sums[..., None]

    def fits(self) -> Generator[Predictor | None, None, None]:
        yield (fit := self.fit)
        for split, in_basis in enumerate(self.found.by_split(fit.problem, self.folds)):
            known = not np.isnan(self.found.sums[0, split])
            mse = partial(self._mse, split)
            yield SplitFit(fit.model, partial(_predicted, fit, in_basis), mse) if known else None

    def means_by_split(self, frame: Frame, rows: Rows, splits: Integers) -> Floats:
        return self.found.means(self.fit.problem, self.folds, frame, rows, splits)

    def _mse(self, split: int) -> float:
        round, number = self.folds.find(split)
        return self.found.sums[0, split] / self.fit.problem.weights[round[number][0]].sum()

    def predictions(self, sample: Sample, folds: Folds) -> Floats:
        return self.found.predictions(self.fit.problem, folds)[:, None]


def _predicted(fit: "LinearEstimate", in_basis: Floats, sample: Sample, positions: Rows) -> Floats:
    return fit.linear.predictor_of(in_basis, sample.frame, sample.rows_at(positions))


class LinearEstimate(Regression):
    prediction_types = ("response", "link")
    residual_types = ("response", "deviance", "pearson", "working")

    @property
    def estimator_name(self) -> str:
        return "OLS" if self.sample.given[0] is None else "WLS"

    @property
    def conventions(self) -> Conventions:
        return LEAST_SQUARES

    @cached_property
    def working_problem(self) -> LeastSquaresWorking:
        return LeastSquaresWorking(self.linear, self.problem)

    @property
    def y(self) -> Floats:
        return self.problem.y

    @property
    def eta(self) -> Floats:
        return self.working_problem.eta

    @property
    def rss(self) -> float:
        return self.linear.solution.rss

    @property
    def deviance(self) -> float:
        return self.rss if self.df_residual else 0.0

    @property
    def dispersion(self) -> float:
        return self.deviance / self.df_residual if self.df_residual else np.nan

    @property
    def log_lik(self) -> float:
        whitened = self.linear.solution.whitened
        return float(gaussian_log_lik(self.deviance, self.nobs, self.sample.log_weights, whitened @ whitened))

    def measures(self) -> dict[str, float]:
        sizes = {"deviance": self.deviance, "df_residual": self.df_residual, "nobs": self.nobs}
        return {**self.overall_fit(), "log_lik": self.log_lik, **self.criteria, **sizes}

    def overall_fit(self) -> dict[str, float]:
        """R2, sigma, and the F test of all the slopes."""
        constant = int(self.terms.intercept)
        slopes = self.linear.solution.whitened[constant:]
        explained = float(slopes @ slopes)
        df = self.rank - constant
        r2 = statistic = np.nan
        if df == 0:
            r2 = 0.0
        elif not self._is_flat():
            r2 = r_squared(self.deviance, self.deviance + explained)
            with np.errstate(divide="ignore", over="ignore"):
                statistic = explained / df / np.float64(self.dispersion)
            if self.covariance:
                statistic = self.wald(np.eye(self.rank)[constant:], slopes)
        is_withheld = self.withheld[constant:].any()
        return {
            "r2": r2,
            "adj_r2": adjusted_r2(r2, self.rank, self.nobs, constant) if df else 0.0,
            "sigma": np.sqrt(self.dispersion),
            "statistic": statistic,
            "p_value": np.nan if is_withheld else f_tail(statistic, df, self.denominator_df),
            "df": df,
        }

    def _is_flat(self) -> bool:
        """Whether the response is constant to rounding, so that R2 would be a ratio of two errors."""
        whitened = self.linear.solution.whitened
        slopes = whitened[int(self.terms.intercept) :]
        return bool(self.deviance + slopes @ slopes <= 1e-29 * (whitened @ whitened))


@as_fit.register(LinearEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(RegressionFit):
    """What `lm` returns."""

    _estimate: LinearEstimate

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        overall = estimate.overall_fit()
        has_rows = estimate.sample.has_rows
        test = (overall["statistic"], overall["df"], estimate.denominator_df, overall["p_value"])
        text = lm_summary(
            call=self._call_text(),
            coefficients=self.tidy(),
            residuals=self._unpadded().residuals("pearson") if has_rows else None,
            weighted=has_rows and bool(np.ptp(estimate.problem.weights)),
            sigma=overall["sigma"],
            df_residual=int(self.df_residual),
            dropped=estimate.sample.dropped,
            r2=overall["r2"],
            adj_r2=overall["adj_r2"],
            f=test if overall["df"] else None,
            notes=covariance_notes(estimate),
        )
        return Printout(text.removesuffix("\n"))

    def __repr__(self) -> str:
        return lm_print(call=self._call_text(), coefficients=self.coef()).removesuffix("\n")


@register(LeastSquares)
def lm(
    formula: str,
    data: Data | None = None,
    *,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
) -> LinearFit:
    """Fit a linear model by least squares.

    Names in the formula are the data's columns, or else the caller's variables. `weights`, `subset` and
    `offset` are each a column's name, an R expression or a vector. Rows with a missing value are dropped and
    counted. `contrasts` codes some factors another way, as in ``{"region": "contr.sum"}``. `data` may be a
    Dask DataFrame, whose rows then stay on the workers.

    With ``na_action="na.exclude"``, the residuals, fitted values and predictions have NaN for each dropped
    row, so that they line up with the data. With "na.fail", a missing value is an error.

    `index` names the time's column, or the unit's and the time's, for lags such as ``L(x, 1:4)``. By default
    it is the frame's own index, if that holds periods or dates or has two levels.

    R: ``lm(formula, data, subset, weights, na.action, offset, contrasts)``

    >>> from formulacv import lm, load_data
    >>> fit = lm("mpg ~ horsepower", load_data("auto"))
    >>> fit.coef().round(4)
    (Intercept)    39.9359
    horsepower     -0.1578
    Name: estimate, dtype: float64
    """
    model = LeastSquares.of(formula)
    problem = model.problem(
        data,
        weights=weights,
        subset=subset,
        offset=offset,
        contrasts=contrasts,
        index=index,
        na_action=na_action,
    )
    return LinearFit(model.estimate(problem))
