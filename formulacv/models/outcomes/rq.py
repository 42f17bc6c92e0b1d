"""Quantile regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, Suggesting, check_choice, check_fraction, checked, warn
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.families import Response
from formulacv.models.outcomes.base import Outcome, OutcomeFit, Part, counted
from formulacv.models.regression.fit import call_text
from formulacv.parallel import serial_blas
from formulacv.report.outcomes import rq_print, rq_summary
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value
from formulacv.solvers.quantile import Quantiles, Vertex


@checked
def rq(
    formula: str,
    data: Any = None,
    *,
    tau: float | Sequence[float] = 0.5,
    se: str = "nid",
    weights: Any = None,
    subset: Any = None,
    contrasts: dict[str, Any] | None = None,
    index: Any = None,
    method: str = "br",
) -> "RqFit | RqFits":
    """Fit the `tau` quantile of the response, exactly. Several values of `tau` give a sequence of fits.

    If other coefficients fit as well, there is a warning, and the fit's `unique` is False. The standard
    errors allow for heteroskedasticity: `se` is "nid" (Hendricks and Koenker's) or "ker" (Powell's). R's
    `method` "br", "fn" and "pfn" all give the same exact solution here.

    R: ``quantreg::rq(formula, tau, data)``, ``summary(fit, se = "nid")``

    >>> from formulacv import load_data, rq
    >>> rq("Salary ~ CHits", load_data("hitters"), tau=[0.25, 0.75]).coef().round(3)
                 tau= 0.25  tau= 0.75
    (Intercept)     84.455    112.753
    CHits            0.304      0.815
    """
    check_choice("method", method, ["br", "fn", "pfn"])
    several = pd.api.types.is_list_like(tau)
    taus = sorted({check_fraction("tau", one) for one in (tau if several else [tau])})  # type: ignore[union-attr]
    if not taus:
        raise ArgumentError("tau needs at least one quantile, such as 0.5.")
    model = Quantile.of(formula, tau=taus[0], se=se)
    first = model.fit_to(data, contrasts, weights=weights, subset=subset, index=index)
    others = (
        replace(first.model, tau=one).solved(first.problem, first.parts[0], first.solver) for one in taus[1:]
    )
    return RqFits((first, *others)) if several else first


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(Outcome):
    tau: float = 0.5
    se: str = "nid"

    function = "rq"
    transforms_back = False

    def __post_init__(self) -> None:
        check_fraction("tau", self.tau)
        if self.se not in ("nid", "ker"):
            raise ArgumentError(
                f"se must be 'nid' or 'ker'; got {self.se!r}. For a bootstrap, use boot(fit)."
            )

    @serial_blas()
    def fit(self, problem: Problem) -> "RqFit":
        part, rows = Part.of(problem, problem.y), counted(problem.sample)
        own = problem.at(rows)
        return self.solved(problem, part, Quantiles(part.columns(rows), own.y_less_offset, own.weights))

    @serial_blas()
    def solved(self, problem: Problem, part: Part, solver: Quantiles) -> "RqFit":
        fit = RqFit(self, problem, [part], solver, solver.solve(self.tau))
        if not self.takes_limits(problem.sample) and not fit.unique:
            warn(f"the solution at tau = {self.tau:g} is not unique: other coefficients fit exactly as well.")
        return fit


@dataclass(frozen=True, eq=False, repr=False)
class RqFit(OutcomeFit):
    """What `rq` returns for one quantile."""

    solver: Quantiles
    vertex: Vertex

    @property
    def tau(self) -> float:
        """The quantile."""
        return self.model.tau

    @cached_property
    def unique(self) -> bool:
        """Whether no other coefficients have as small a loss."""
        return self.solver.is_unique(self.vertex, self.tau)

    @cached_property
    def rho(self) -> float:
        """The weighted sum of the check losses, which the fit minimises."""
        errors = self.solver.residuals(self.vertex.coefficients)
        return float(self.problem.weights[self.counted] @ (errors * (self.tau - (errors < 0))))

    @by_partition
    def predict(self, newdata: Any = None, *, interval: str | None = None, level: float = 0.95) -> Any:
        """The predicted quantile. ``interval="confidence"`` adds `lwr` and `upr`.

        R: ``predict(fit, newdata, interval = "confidence", se = "nid")``
        """
        if check_choice("interval", interval or "none", ["none", "confidence"]) == "none":
            return self.expected(newdata)
        reach = critical_value(check_fraction("level", level), self.test_df) * np.array([0, -1, 1])

        def limits(frame: Frame, rows: Rows) -> Floats:
            errors = self.error_of(self.parts[0].columns(Sample(frame, rows)).T @ self._roots[0])
            return self.means(frame, rows)[:, None] + errors[:, None] * reach

        return pd.DataFrame(*self.over(limits, newdata), ["fit", "lwr", "upr"])

    def glance(self) -> pd.Series:
        """The fit in one row. The likelihood is the asymmetric Laplace's. R: ``broom::glance(fit)``."""
        return pd.Series(
            {"tau": self.tau, "rho": self.rho, **super().glance(), "df_residual": self.df_residual}
        )

    def summary(self, *, se: str | None = None) -> Printout:
        """R's printout of ``summary(fit, se = "nid")``."""
        fit = self.with_se(se) if se else self
        notes = fit._notes() + ["The solution is not unique."] * (not self.unique)
        return Printout(
            rq_summary(self._call(), self.tau, fit.tidy(), notes + dropped_lines(self.sample.dropped))
        )

    def __repr__(self) -> str:
        return rq_print(self._call(), self.coef(), self.nobs, self.df_residual)

    # What follows is for the package's own use.

    @property
    def usual_errors(self) -> str:
        return self.model.se

    def with_se(self, se: str) -> Self:
        return replace(self, model=replace(self.model, se=se), covariance=None)

    @property
    def estimates(self) -> Floats:
        return self.parts[0].to_coefficients @ self.vertex.coefficients + np.where(self.undefined, np.nan, 0)

    @property
    def undefined(self) -> Any:
        return self.parts[0].linear.undefined

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.parts[0].width

    @property
    def test_df(self) -> float:
        return self.denominator_df

    @property
    def log_lik(self) -> float:
        """The log-likelihood of asymmetric Laplace errors, whose scales are inverse to the weights."""
        with np.errstate(divide="ignore"):
            each = np.log(self.tau * (1 - self.tau) * self.nobs) - np.log(self.rho) - 1
        return float(self.nobs * each + self.sample.log_weights)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        errors, scale = response.y - means, np.float64(self.rho / self.problem.weights.sum())
        return np.log(self.tau * (1 - self.tau) / scale) - errors * (self.tau - (errors < 0)) / scale

    def means(self, frame: Frame, rows: Rows) -> Floats:
        linear, size = self.parts[0].linear, self.parts[0].size
        return linear.predictor_of(linear.whitener @ self.vertex.coefficients * size, frame, rows)

    def total(self, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        slopes = self.parts[0].columns(Sample(frame, rows)) @ weights @ self._roots[0]
        return np.append(weights @ self.means(frame, rows), slopes)

    @cached_property
    def root(self) -> Floats:
        return self.parts[0].to_coefficients @ self._roots[0]

    def effect_scores(self) -> Floats:
        scores = self.solver.columns * (self.solver.weights * self.solver.pulls(self.vertex, self.tau))
        return self.on_every_row(np.linalg.solve(self._roots[1], scores).T)

    def row_pulls(self, combinations: Floats) -> Floats:
        weighed = self.solver.columns * self.solver.weights
        return (combinations @ np.linalg.solve(self._roots[1], weighed)).T

    @cached_property
    @serial_blas()
    def _roots(self) -> tuple[Floats, Floats]:
        """Roots of the covariance of the solver's coefficients, and of the variance of their scores."""
        x, weights, tau = self.solver.columns, self.solver.weights, self.tau
        weighed = x * weights
        curvature = (weighed * self._densities()) @ x.T
        sizes = np.linalg.eigvalsh(curvature) if np.isfinite(curvature).all() else np.zeros(1)
        if not sizes.min(initial=np.inf) > 1e-12 * sizes.max(initial=0):
            raise FitError(
                f"the errors' density at tau = {tau:g} cannot be estimated for every coefficient, as happens "
                "with few rows or many ties, so there are no standard errors. Try se='ker', or boot(fit)."
            )
        scores = np.linalg.cholesky(tau * (1 - tau) * (weighed @ weighed.T)).astype(float)
        return np.linalg.solve(curvature, scores).astype(float), scores

    @np.errstate(all="ignore")
    def _densities(self) -> Floats:
        """Each row's density at its quantile, with Hall and Sheather's bandwidth."""
        from scipy.special import ndtri

        solver, tau, own, z = self.solver, self.tau, self.vertex.coefficients, ndtri(self.tau)
        width = np.cbrt(1.5 * ndtri(0.975) ** 2 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1) / self.nobs)
        while not width < tau < 1 - width:
            width /= 2
        if self.model.se == "ker":
            errors = solver.residuals(own) * solver.weights
            spread = min(errors.std(ddof=1), np.subtract(*np.quantile(errors, [0.75, 0.25])) / 1.34)
            reach = (ndtri(tau + width) - ndtri(tau - width)) * spread
            return solver.weights * np.exp(-((errors / reach) ** 2) / 2) / (np.sqrt(2 * np.pi) * reach)
        low, high = (solver.solve(tau + way * width, own).coefficients for way in (-1, 1))
        gaps = (high - low) @ solver.columns
        # Where the two fits cross, or pass through the same row, they say nothing of the density.
        return np.where(gaps > 10 * solver.rounding(own) + 1e-9 * np.abs(gaps).mean(), 2 * width / gaps, 0)


@dataclass(frozen=True, eq=False, repr=False)
class RqFits(Suggesting, Sequence[RqFit]):
    """What `rq` returns for several quantiles: a sequence of fits, whose results it sets side by side."""

    fits: tuple[RqFit, ...]

    def coef(self) -> pd.DataFrame:
        """The coefficients, with a column for each quantile. R: ``coef(fit)``."""
        return self._beside(fit.coef() for fit in self)

    def se(self) -> pd.DataFrame:
        """The standard errors, with a column for each quantile."""
        return self._beside(fit.se() for fit in self)

    def predict(self, newdata: Any = None) -> pd.DataFrame:
        """The predictions, with a column for each quantile. R: ``predict(fit, newdata)``."""
        return self._beside(fit.predict(newdata) for fit in self)

    def fitted(self) -> pd.DataFrame:
        """The fitted quantiles. R: ``fitted(fit)``."""
        return self._beside(fit.fitted() for fit in self)

    def residuals(self) -> pd.DataFrame:
        """The response less each fitted quantile. R: ``resid(fit)``."""
        return self._beside(fit.residuals() for fit in self)

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient at each `tau`. R: ``broom::tidy(fit)``."""
        return pd.concat([fit.tidy(conf_int=conf_int, level=level).assign(tau=fit.tau) for fit in self])

    def glance(self) -> pd.DataFrame:
        """A row for each quantile."""
        return self._beside(fit.glance() for fit in self).T

    def summary(self, *, se: str | None = None) -> Printout:
        """Each fit's summary in turn. R: ``summary(fit, se = "nid")``."""
        return Printout("\n".join(fit.summary(se=se).text for fit in self))

    def with_se(self, se: str) -> "RqFits":
        return RqFits(tuple(fit.with_se(se) for fit in self))

    def __repr__(self) -> str:
        first, taus = self[0], ", ".join(f"{fit.tau:g}" for fit in self)
        call = call_text("rq", first.model.text, first.sample, f"tau = c({taus})")
        return rq_print(call, self.coef(), first.nobs, first.df_residual)

    def __getitem__(self, at: Any) -> Any:
        return self.fits[at]

    def __len__(self) -> int:
        return len(self.fits)

    def _beside(self, columns: Iterator[pd.Series]) -> pd.DataFrame:
        decimals = max(len(np.format_float_positional(round(fit.tau, 10))) - 2 for fit in self)
        return pd.concat(columns, axis=1, keys=[f"tau= {fit.tau:.{decimals}f}" for fit in self])
