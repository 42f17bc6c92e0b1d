"""What an additive model learned."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.contract.covariance import Covariance
from formulacv.contract.criteria import adjusted_r2, r_squared
from formulacv.contract.families import Family, Response
from formulacv.contract.parametric import Parametric
from formulacv.errors import DataError
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.gam.smooths import Smooth
from formulacv.models.regression.fisher import family_residuals
from formulacv.models.regression.linear import Linear
from formulacv.models.regression.separation import SEPARATED
from formulacv.parallel import in_threads
from formulacv.sample.sample import Sample, chunks
from formulacv.solvers.likelihood.irls import score
from formulacv.solvers.smooths.criteria import coefficient_slopes
from formulacv.solvers.smooths.search import Chosen

if TYPE_CHECKING:
    from formulacv.models.gam.model import Additive

NO_SMOOTH = "Test rows with a level of a smooth's `by` that their training rows lack get no smooth"


def knows_dispersion(family: Family) -> bool:
    """Whether the dispersion is 1. As in mgcv, it is for a negative binomial with a known theta."""
    return not family.has_dispersion or np.isfinite(family.theta)


@dataclass(frozen=True, eq=False, repr=False)
class GamEstimate(Parametric):
    """Its *columns* are the plain terms' orthonormal ones, and then each smooth's.

    The covariance is the Bayesian one, which allows for the bias that smoothing brings.
    """

    model: "Additive"
    response: Response
    # The plain terms.
    linear: Linear
    smooths: tuple[Smooth, ...]
    # Takes the coefficients that were solved for to those of the columns.
    to_columns: Floats
    # Which columns are collinear with earlier ones, and so have no estimate.
    unknown: np.ndarray
    chosen: Chosen
    # The columns' cross-products under the working weights.
    column_products: Floats
    # The smoothing parameters, for the smooths' penalties as they are.
    smoothing: Floats
    # Whether some rows of a training set are predicted perfectly.
    is_separated: bool = False

    prediction_types = ("link", "response")
    residual_types = ("deviance", "pearson", "working", "response")
    estimator_name = "GAM"

    # Predictions.

    def columns(self, frame: Frame, rows: Rows) -> Floats:
        plain = self.linear.whitened(self.linear.matrix(frame, rows))
        blocks = (block for smooth in self.smooths for block in smooth.blocks(frame, rows))
        return np.hstack([plain, *blocks])

    def by_row(self, function: Callable[[Floats], Floats], frame: Frame, rows: Rows) -> Floats:
        """A function of some rows' columns, which are built a chunk at a time."""
        among = Sample(frame, rows)
        if not len(among):
            return function(np.empty((0, len(self.to_columns))))
        pieces = chunks(len(among), len(self.to_columns))
        return np.concatenate(
            list(in_threads(lambda at: function(self.columns(frame, among.rows_at(at))), pieces))
        )

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        offset = self.design.offset(frame, rows)
        eta = self.by_row(lambda columns: columns @ self.of_columns, frame, rows)
        return eta if offset is None else eta + offset

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.inverse_link(self.predictor(frame, rows))

    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        for smooth in self.smooths:
            if (
                smooth.request.by
                and np.any(smooth.lacks_level(frame, rows))
                and frame is not self.sample.frame
            ):
                raise smooth.request.by.error(
                    "the new data has a level that has no smooth in the fit.", DataError
                )
        return self.means(frame, rows) if type == "response" else self.predictor(frame, rows)

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        return self.by_row(lambda columns: self.error_of(columns @ self.whitener), frame, rows)

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        eta = self.predictor(frame, rows)
        is_curved = type == "response" and not self.family.is_linear
        slopes = weights * self.family.slope(eta) if is_curved else weights
        among = Sample(frame, rows)
        pieces = chunks(len(among), len(self.to_columns))
        gradient = sum(slopes[at] @ self.columns(frame, among.rows_at(at)) for at in pieces)
        return np.append(weights @ (self.inverse_link(eta) if is_curved else eta), gradient @ self.whitener)

    @property
    def caveats(self) -> list[str]:
        return [SEPARATED] if self.is_separated else []

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        rows = sample.rows_at(positions)
        lacking = [smooth.lacks_level(sample.frame, rows) for smooth in self.smooths]
        count = int(np.sum(np.any(np.broadcast_arrays(False, *lacking), axis=0)))
        return super().row_caveats(sample, positions) | {NO_SMOOTH: count}

    @cached_property
    def eta(self) -> Floats:
        return self.predictor(self.sample.frame, self.sample.rows)

    def fitted(self) -> Floats:
        return self.inverse_link(self.eta)

    def residuals(self, type: str) -> Floats:
        return family_residuals(self.family, self.response, self.eta, type)

    # Coefficients and their covariance.

    @cached_property
    def of_columns(self) -> Floats:
        """The columns' coefficients, with 0 for the `unknown`."""
        return self.to_columns @ self.chosen.solved.coefficients

    @cached_property
    def whitener(self) -> Floats:
        """Takes the whitened coefficients to the columns'."""
        return self.to_columns @ self.chosen.solved.root

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each smooth's columns."""
        spans = {}
        start = self.linear.solution.rank
        for smooth in self.smooths:
            for label in smooth.labels:
                spans[label] = slice(start, start + smooth.shapes.shape[1])
                start = spans[label].stop
        return spans

    @property
    def names(self) -> list[str]:
        widths = {label: span.stop - span.start for label, span in self.spans.items()}
        return [*self.design.names, *(f"{label}.{at + 1}" for label in widths for at in range(widths[label]))]

    @property
    def coefficient_terms(self) -> list[str]:
        of_smooths = (label for label, span in self.spans.items() for _ in range(span.start, span.stop))
        return [*self.design.column_terms, *of_smooths]

    @cached_property
    def estimates(self) -> Floats:
        return self._as_written(self.of_columns)

    @cached_property
    def bread_root(self) -> Floats:
        return self._as_written(self.whitener)

    def scores(self) -> Floats:
        weights, residuals = self.family.working(self.response.y, self.eta, self.fitted())
        whitened = self.by_row(lambda columns: columns @ self.whitener, self.sample.frame, self.sample.rows)
        return whitened * (self.response.weights * weights * residuals)[:, None]

    def with_covariance(self, covariance_of: Callable[[Parametric], Covariance]) -> Self:
        """As in mgcv, a sandwich keeps the allowance for smoothing's bias that the usual covariance has."""
        fit = super().with_covariance(covariance_of)
        sandwich = fit.covariance
        assert sandwich
        if sandwich.is_given:
            return fit
        solved = self.chosen.solved
        bias = self.dispersion * solved.root.T @ (solved.penalty[:, None] * solved.root)
        return replace(fit, covariance=replace(sandwich, matrix=sandwich.matrix + bias))

    @property
    def resampled_model(self) -> "Additive":
        """A resample keeps the smoothness. Chosen anew, it would take the copies of a row for a real bend."""
        return replace(self.model, smoothing=self.smoothing)

    @property
    def conventions(self) -> Conventions:
        return Conventions(
            "z" if knows_dispersion(self.family) else "t",
            "F" if self.family.is_linear else "Chisq",
            known_to_lmtest=True,
            sandwich="HC1",
            cluster_sandwich="HC1",
        )

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate, with Fletcher's (2012) correction for a skewed response."""
        if knows_dispersion(self.family):
            return 1.0
        if self.family.is_linear:
            return self.deviance / self.df_residual
        rows = self.weighted_rows
        mu = self.fitted()[rows]
        variance = self.family.statsmodels.variance
        slope = (variance(mu * (1 + 1e-6)) - variance(mu * (1 - 1e-6))) / (2e-6 * mu)
        skew = max(np.mean(slope * (self.response.y[rows] - mu) / variance(mu)), -0.9)
        return float(np.square(self.residuals("pearson")).sum() / self.df_residual / (1 + skew))

    # Degrees of freedom, and the likelihood.

    @cached_property
    def influence(self) -> Floats:
        """Takes the solved coefficients without a penalty to those with it. Its diagonal has their edf."""
        solved = self.chosen.solved
        return solved.root @ (solved.root.T @ solved.information)

    @cached_property
    def df(self) -> float:
        return float(np.trace(self.influence))

    @property
    def test_rank(self) -> float:
        """The df that a test counts, which are those of the fit once its bias is corrected."""
        return float(2 * self.df - np.sum(self.influence * self.influence.T))

    @property
    def nested_df_residual(self) -> float:
        return self.nobs - self.test_rank - (self._corrected_df - self.df)

    @property
    def parameters(self) -> float:
        return self._corrected_df + self.family.scale_parameters

    @property
    def maximises_likelihood(self) -> bool:
        return not len(self.chosen.penalties)

    @property
    def nobs(self) -> int:
        return int(np.count_nonzero(self.response.weights))

    @property
    def weighted_rows(self) -> Rows:
        weights = self.response.weights
        return slice(None) if weights.all() else np.flatnonzero(weights)

    @property
    def deviance(self) -> float:
        return self.chosen.solved.deviance

    @property
    def rss(self) -> float | None:
        return self.deviance if self.family.is_linear else None

    @cached_property
    def log_lik(self) -> float:
        return self.family_log_lik()

    def measures(self) -> dict[str, float]:
        """`r2` is the share of the deviance explained, and `response_adj_r2` is mgcv's "R-sq.(adj)"."""
        n = self.nobs
        r2 = r_squared(self.deviance, self._null_deviance())
        roots = np.sqrt(self.response.weights[self.weighted_rows])
        y = self.response.y[self.weighted_rows]
        errors = roots * (y - self.fitted()[self.weighted_rows])
        about_mean = roots * (y - np.average(y, weights=roots**2))
        found = {
            "r2": r2,
            "adj_r2": adjusted_r2(r2, self.df, n),
            "response_adj_r2": adjusted_r2(r_squared(errors.var(), about_mean.var()), self.df, n),
            "deviance": self.deviance,
            "dispersion": self.dispersion,
        }
        if self.model.method != "REML" and knows_dispersion(self.family):
            found["ubre"] = (self.deviance + 2 * self.df) / n - 1
        elif self.model.method != "REML":
            found["gcv"] = n * self.deviance / self.df_residual**2
        return found | super().measures() | {"df_residual": self.df_residual}

    def _null_deviance(self) -> float:
        """That of an intercept and the offset alone, even if the model has no intercept."""
        y = self.response.y
        weights = self.response.weights
        offset = 0.0 if self.problem.offset is None else self.problem.offset
        constant = np.full((len(y), 1), weights.sum() ** -0.5)
        eta = offset + constant @ score(constant, y, weights, offset, self.family).coefficients
        return self.family.deviance(y, self.inverse_link(eta), weights)

    @cached_property
    def _corrected_df(self) -> float:
        """Under REML, the edf with Wood, Pya and Säfken's (2016) allowance for choosing the smoothness."""
        solved, penalties, hessian = self.chosen
        if self.model.method != "REML" or not len(penalties):
            return self.df
        sizes, vectors = np.linalg.eigh(hessian / 2)
        # The coefficients move with the smoothing parameters.
        moves = vectors.T @ coefficient_slopes(solved, penalties)
        squares = np.einsum("ij,ij->i", moves @ solved.information, moves)
        extra = squares @ np.where(sizes > 0, 1 / np.maximum(sizes, 1e-300), 0) / self.dispersion
        # So does the root of their covariance. A weak prior bounds the variance of a flat direction.
        for size, penalty in zip(sizes, vectors.T @ penalties):
            change = solved.root.T @ (penalty[:, None] * solved.root)
            slope = solved.root @ (np.triu(change) - np.diag(change.diagonal()) / 2)
            extra += np.sum(slope * (solved.information @ slope)) / (max(size, 0) + 0.1)
        return float(min(self.df + extra, self.test_rank))

    def _as_written(self, of_columns: Floats) -> Floats:
        """Coefficients of the columns, or a row for each, as those of the `names`."""
        count = self.linear.solution.rank
        plain = self.linear.as_written(self.linear.whitener @ of_columns[:count])
        smooth = of_columns[count:].copy()
        smooth[self.unknown[count:]] = np.nan
        return np.concatenate([plain, smooth])
