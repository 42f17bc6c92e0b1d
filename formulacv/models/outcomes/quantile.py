"""The model and the estimate of quantile regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.conventions import Conventions
from formulacv.contract.families import Response
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, FitError, check_fraction, warn
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.outcomes.base import Outcome, Part, on_every_row, with_weight
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.quantile import Quantiles, Vertex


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

    @property
    def quantile(self) -> float:
        return self.tau

    @serial_blas()
    def estimate(self, problem: Problem) -> "RqEstimate":
        part = Part.of(problem, problem.y)
        rows = with_weight(problem.sample)
        own = problem.at(rows)
        return self.solved(problem, part, Quantiles(part.columns(rows), own.y_less_offset, own.weights))

    @serial_blas()
    def solved(self, problem: Problem, part: Part, solver: Quantiles) -> "RqEstimate":
        fit = RqEstimate(self, problem, part, solver, solver.solve(self.tau))
        if not self.takes_limits(problem.sample) and not fit.unique:
            warn(f"the solution at tau = {self.tau:g} is not unique: other coefficients fit exactly as well.")
        return fit


@dataclass(frozen=True, eq=False, repr=False)
class RqEstimate(Parametric):
    model: Quantile
    part: Part
    solver: Quantiles
    vertex: Vertex

    estimator_name = "Quantile"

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
        return float(self.problem.weights[self.weighted_rows] @ (errors * (self.tau - (errors < 0))))

    def measures(self) -> dict[str, float]:
        return {"tau": self.tau, "rho": self.rho, **super().measures(), "df_residual": self.df_residual}

    @property
    def parameters(self) -> float:
        return self.rank

    def without_ambiguous(self) -> Self:
        return replace(self, part=self.part.without_ambiguous())

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        return self.error_of(self.part.columns(Sample(frame, rows)).T @ self._roots[0])

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        slopes = self.part.columns(Sample(frame, rows)) @ weights @ self._roots[0]
        return np.append(weights @ self.means(frame, rows), slopes)

    @property
    def estimates(self) -> Floats:
        return self.part.to_coefficients @ self.vertex.coefficients + np.where(self.undefined, np.nan, 0)

    @property
    def undefined(self) -> NDArray[np.bool_]:
        return self.part.linear.undefined

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.part.width

    @property
    def conventions(self) -> Conventions:
        return Conventions("t", plain_errors=self.model.se)

    @property
    def log_lik(self) -> float:
        """The log-likelihood of asymmetric Laplace errors, whose scales are inverse to the weights."""
        with np.errstate(divide="ignore"):
            each = np.log(self.tau * (1 - self.tau) * self.nobs) - np.log(self.rho) - 1
        return float(self.nobs * each + self.sample.log_weights)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        errors = response.y - means
        scale = np.float64(self.rho / self.problem.weights.sum())
        return np.log(self.tau * (1 - self.tau) / scale) - errors * (self.tau - (errors < 0)) / scale

    def means(self, frame: Frame, rows: Rows) -> Floats:
        linear = self.part.linear
        size = self.part.size
        return linear.predictor_of(linear.whitener @ self.vertex.coefficients * size, frame, rows)

    @cached_property
    def bread_root(self) -> Floats:
        return self.part.to_coefficients @ self._roots[0]

    def scores(self) -> Floats:
        scores = self.solver.columns * (self.solver.weights * self.solver.subgradients(self.vertex, self.tau))
        return on_every_row(self, np.linalg.solve(self._roots[1], scores).T)

    def row_influence(self, combinations: Floats) -> Floats:
        weighed = self.solver.columns * self.solver.weights
        return (combinations @ np.linalg.solve(self._roots[1], weighed)).T

    @cached_property
    @serial_blas()
    def _roots(self) -> tuple[Floats, Floats]:
        """Roots of the covariance of the solver's coefficients, and of the variance of their scores."""
        x = self.solver.columns
        weights = self.solver.weights
        tau = self.tau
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

        solver = self.solver
        tau = self.tau
        own = self.vertex.coefficients
        z = ndtri(self.tau)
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
