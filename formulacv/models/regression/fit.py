"""What lm and glm share: a linear predictor that solves a weighted least-squares problem."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError, FitError, check_choice, warn
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression import exports
from formulacv.models.regression.linear import Linear
from formulacv.sample.sample import Sample

Result = TypeVar("Result")

INESTIMABLE = "Test rows that a rank-deficient fit cannot determine take its NA coefficients as 0"


class FromLinear(exports.Exported):
    """A fit whose estimates are those of a least-squares solution, which a subclass gives as `linear`."""

    linear: Linear

    def hatvalues(self) -> pd.Series:
        """Each row's leverage, with any fixed effects counted as their dummies. R: ``hatvalues(fit)``."""
        return self._by_row(self.leverage, "hat")

    @property
    def estimates(self) -> Floats:
        return self.linear.as_written(self.linear.working)

    @cached_property
    def root(self) -> Floats:
        return self.linear.as_written(self.linear.whitener)


@dataclass(frozen=True, eq=False, repr=False)
class Regression(FromLinear):
    """A fitted `lm` or `glm`."""

    linear: Linear

    robust_type = "HC3"

    def fitted(self) -> pd.Series:
        """The fitted means, under the data's row labels. R: ``fitted(fit)``."""
        return self._by_row(self.mean(self.eta), "fitted")

    def augment(self) -> pd.DataFrame:
        """The rows used, with `.fitted .resid .hat .sigma .cooksd .std_resid`. R: ``broom::augment(fit)``."""
        added = {f".{name}": column.to_numpy() for name, column in self.influence.items()}
        return self.sample.table.whole().iloc[self.sample.rows].assign(**added)

    def plot(self, axes: Any = None) -> Any:
        """The four diagnostic panels; returns their axes. R: ``plot(fit)``."""
        from formulacv.report.plots.curves import diagnostics

        return diagnostics(self.influence.iloc[self.counted], rank=self.rank, axes=axes)

    def plot_fit(self, x: str | None = None, ax: Any = None) -> Any:
        """The fitted curve over the data, against column `x`; returns the axes.

        `x` may be left out if the formula has only one. Others are held at their median or mode.
        """
        return exports.plot_curves({self.terms.text: self}, x, ax)

    def to_statsmodels(self) -> Any:
        """The same fit, with the same covariance, as a statsmodels result. Aliased columns are left out."""
        return exports.to_statsmodels(self)

    # What follows is for the package's own use.

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The response's mean at these values of the linear predictor."""

    @property
    @abstractmethod
    def y(self) -> Floats: ...

    @property
    @abstractmethod
    def deviance(self) -> float: ...

    @property
    @abstractmethod
    def deviance_residuals(self) -> Floats: ...

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.linear.solution.rank

    @property
    def undefined(self) -> NDArray[np.bool_]:
        return self.linear.undefined

    @cached_property
    def eta(self) -> Floats:
        return self.linear.predictor(self.sample.frame, self.sample.rows)

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.mean(self.linear.predictor(frame, rows))

    @property
    def pearson_residuals(self) -> Floats:
        weights, residuals = self.working
        return residuals if weights is None else np.sqrt(weights) * residuals

    @cached_property
    def leverage(self) -> Floats:
        hat, weights = self.linear.leverage(self.sample.frame, self.sample.rows), self.working[0]
        hat = hat if weights is None else np.where(weights > 0, hat, 0) * weights
        return np.where(hat > 1 - 1e-12, 1.0, hat)

    @property
    def counted(self) -> Any:
        weights = self.working[0]
        return slice(None) if weights is None or weights.all() else np.flatnonzero(weights)

    @property
    def _pulls(self) -> Floats:
        """A row's scores are this times its columns."""
        weights, residuals = self.working
        return residuals if weights is None else residuals * weights

    def working_columns(self, clusters: NDArray[np.intp] | None = None) -> Floats:
        return self.linear.orthonormal(self.sample)

    def total(self, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        return self.linear.total(frame, rows, weights, self.mean, self.family.slope)

    def effect_scores(self) -> Floats:
        scores = self.linear.orthonormal(self.sample)
        scores *= self._pulls[:, None]
        return scores

    def row_pulls(self, combinations: Floats) -> Floats:
        pulls = np.empty((len(combinations), len(self.sample))).T
        directions = combinations @ self.linear.whitener.T
        frame, rows = self.sample.frame, self.sample.rows
        self.linear.over_rows(lambda z, at: np.matmul(directions, z.T, out=pulls[at].T), frame, rows)
        # Least squares has its weights at hand, without a pass for the residuals.
        weights = self.sample.weights if self.is_least_squares else self.working[0]
        if weights is not None:
            pulls *= np.sqrt(weights * self.problem.weights)[:, None]
        return pulls[self.counted]

    def over_scores(self, function: Callable[[Floats, slice], Result]) -> list[Result]:
        linear, pulls, sample = self.linear, self._pulls[:, None], self.sample
        return linear.over_rows(
            lambda z, at: function(linear.whitened(z) * pulls[at], at), sample.frame, sample.rows
        )

    def restricted(self, weights: Floats, constants: Floats) -> tuple[Floats, Floats]:
        # Restrictions on raw powers are nearly parallel. They keep their digits if they are made orthonormal
        # in the stable basis, over just the columns that they touch.
        linear = self.linear
        weights = weights if linear.basis.to_design is None else weights @ linear.basis.to_design
        touched = weights.any(axis=0)
        q, r = np.linalg.qr(weights[:, touched].T)
        if len(r) < len(weights) or not (np.abs(np.diag(r)) > 0).all():
            raise FitError("these coefficients are too small or too large to test; rescale the variables.")
        return q.T @ linear.whitener[touched], q.T @ linear.working[touched] + np.linalg.solve(r.T, constants)

    def refit(self, terms: Terms, sample: Sample) -> Any:
        fit = super().refit(terms, sample)
        return fit.strictly() if loses_levels([fit.design], sample) else fit

    def strictly(self) -> Self:
        """This fit with no estimate for any column in a collinearity, so that none changes its meaning."""
        return replace(self, linear=replace(self.linear, strict=True))

    def doubts(self, sample: Sample, positions: Rows) -> dict[str, int]:
        frame, rows = sample.frame, sample.rows_at(positions)
        inestimable = self.linear.inestimable(frame, rows)
        count = (inestimable & ~np.asarray(self.design.unseen(frame, rows))).sum() if inestimable.any() else 0
        return super().doubts(sample, positions) | {INESTIMABLE: int(count)}

    def predicted(self, newdata: Any, with_se: bool) -> tuple[Floats, pd.Index]:
        """The linear predictor and, in a second row if asked, its SE; NaN where the data is incomplete."""
        linear = self.linear

        def columns(frame: Frame, rows: Rows) -> Floats:
            if with_se and frame.forecasts_lags:
                raise ArgumentError(
                    "some of these forecasts build on earlier ones, whose errors an interval or SE would "
                    "leave out. Forecast one period, or measure the errors with folds=rolling(horizon=)."
                )
            if newdata is not None:
                self._check_estimable(frame, rows)
            errors = (
                [linear.by_row(lambda z: self.error_of(linear.whitened(z)), frame, rows)] if with_se else []
            )
            return np.array([linear.predictor(frame, rows), *errors]).T

        values, index = self.over(columns, newdata)
        return values.T, index

    def _check_estimable(self, frame: Frame, rows: Rows) -> None:
        if count := int(self.linear.inestimable(frame, rows).sum()):
            if self.linear.strict:
                raise FitError("this resample lacks a level that these predictions need.")
            warn(
                f"{count} of the new rows break a collinearity that the fit's rows have, so their "
                "predictions depend on which column was dropped. They take its coefficient as 0, as in R."
            )

    @cached_property
    def influence(self) -> pd.DataFrame:
        hat, residuals = self.leverage, self.deviance_residuals
        counted = self.problem.weights > 0
        with np.errstate(all="ignore"):
            room = np.where(hat < 1, 1 - hat, np.nan)
            left = self.deviance - np.where(hat < 1, residuals**2 / room, 0)
            columns = {
                "fitted": self.eta,
                "resid": self.residuals().to_numpy(),
                "hat": hat,
                "sigma": np.sqrt(left / (self.df_residual - counted)),
                "cooksd": (self.pearson_residuals / room) ** 2 * hat / (self.dispersion * self.rank),
                "std_resid": np.where(counted, residuals / np.sqrt(self.dispersion * room), np.nan),
            }
        return pd.DataFrame(columns, index=self.sample.index)

    def _residuals(self, type: str) -> pd.Series:
        kinds = {
            "response": lambda: self.y - self.mean(self.eta),
            "deviance": lambda: self.deviance_residuals,
            "pearson": lambda: self.pearson_residuals,
            "working": lambda: self.working[1],
        }
        return self._by_row(kinds[check_choice("type", type, kinds)](), "residual")

    def _call(self, function: str, *options: str) -> str:
        return call_text(function, self.terms.text, self.sample, *options)


def loses_levels(designs: Sequence[Design], sample: Sample) -> bool:
    """Whether the sample is a resample that lacks a level of the designs."""
    factors = [one for design in designs for one in design.factors] if sample.coded_on is not None else []
    # A logical has both of its levels, even if the fit's own rows lack one.
    present = ((np.unique(one.codes(sample.frame, sample.rows)), one.counts) for one in factors)
    return any(len(codes) < np.count_nonzero(counts) for codes, counts in present)


def call_text(function: str, formula: str, sample: Sample, *options: str) -> str:
    """The call that a printout shows."""
    named = (
        f"{name} = {given if isinstance(given, str) else '<vector>'}"
        for name, given in zip(["subset", "weights"], sample.given[::-1])
        if given is not None
    )
    return f"{function}({', '.join([f'formula = {formula}', *options, *named])})"


def check_fit(name: str, fit: Any) -> Regression:
    if not isinstance(fit, Regression):
        raise ArgumentError(f"{name} needs a fit from lm or glm; got {type(fit).__name__}.")
    return fit
