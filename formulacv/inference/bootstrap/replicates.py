"""The coefficients of a linear or generalised linear fit on each resample, without building it again."""

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.regression.estimate import Regression
from formulacv.models.regression.separation import at_limit, drifts, limit, row_space
from formulacv.parallel import serial_blas
from formulacv.resampling.resamples import Integers, Resamples
from formulacv.sample.sample import chunks
from formulacv.solvers.likelihood.irls import score

# Why a resample lacks some values; each is a bit of its status.
FAULTS = {
    1: "lost a factor level or became collinear",
    2: "had separation",
    4: "could not be fitted",
    8: "gave other labels than the data does, as when a level is lost",
    16: "gave a missing or infinite value, as when a level is lost",
}
LOST, SEPARATED, FAILED, RELABELLED, UNDEFINED = FAULTS

# Up to this rank, one product with every pair of columns gives all the resamples' cross-products.
_NARROW = 40
# With more units, a glm's jackknife stops after one step, whose error shrinks as they grow.
_MOST_REFITS = 5000


class Coefficients:
    """Least squares on a resample: the fit's own rows, each with its weight times how often it was drawn.

    In the fit's orthonormal columns a resample's cross-products are near the identity, so safe to solve.
    A *step* is the change from the fit in the coefficients of those columns.
    """

    # Whether one Newton step from the fit reaches a resample's estimates.
    exact = True

    @serial_blas()
    def __init__(self, fit: Regression, resamples: Resamples) -> None:
        self.fit = fit
        self.resamples = resamples
        self.original = fit.coefficients()
        if not fit.df_residual:
            raise FitError(
                f"{fit.formula[:200]} has as many coefficients as rows, so no other resample can estimate "
                "them. Use fewer terms."
            )
        # A limiting fit has columns of zeros for what is infinite, and rows that say nothing about the rest.
        self.q = fit.linear.orthonormal(fit.sample)
        columns = fit.linear.whitener.any(axis=0)
        self.q = self.q if columns.all() else self.q[:, columns]
        self.rank = int(columns.sum())
        self.to_coefficients = fit.linear.as_written(fit.linear.whitener)[:, columns]
        if fit.rank and not np.isfinite(self.original).any():
            raise FitError(f"{fit.formula[:200]} has no finite coefficient to resample.")
        weights = fit.working.weights
        self.residuals = fit.working.residuals
        self.weights = np.isfinite(fit.eta) * (1.0 if weights is None else weights)
        self.per_job = int(np.clip(2**22 // (len(self.q) + self.rank**2), 4, 250)) if self.exact else 25

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.fit, self.resamples)

    def __call__(self, drawn: Integers) -> tuple[Floats, Integers]:
        counts = self.resamples.frequencies(drawn)
        counts = counts if self.resamples.cluster is None else counts[:, self.resamples.cluster]
        weights = counts * self.weights
        squares = self._cross_products(weights)
        sound = _is_sound(squares)
        steps = np.zeros((len(drawn), self.rank))
        status = np.zeros(len(drawn), int)
        gradients = (weights @ (self.q * self.residuals[:, None]))[sound]
        steps[sound] = np.linalg.solve(squares[sound], gradients[:, :, None])[:, :, 0]
        values = self._after(steps)
        for at in np.flatnonzero(~(sound & self.exact)).tolist():
            values[at], status[at] = self._refitted(counts[at], steps[at] if sound[at] else None)
        return values, status

    def left_out(self) -> Floats:
        """The coefficients without each unit in turn."""
        resamples = self.resamples
        identity = np.eye(self.rank)
        gradients = -self.q * (self.weights * self.residuals)[:, None]
        if resamples.cluster is None:
            room = 1 - self.fit.working.leverage
            steps = gradients / np.where(room > 1e-5, room, np.nan)[:, None]
        else:
            steps = np.full((resamples.units, self.rank), np.nan)
            for step, rows in zip(steps, resamples.members):
                rest = identity - (self.q[rows].T * self.weights[rows]) @ self.q[rows]
                if _is_sound(rest):
                    step[:] = np.linalg.solve(rest, gradients[rows].sum(axis=0))
        values = self._after(steps)
        lost = np.isnan(steps.sum(axis=1))
        iterate = not self.exact and resamples.units <= _MOST_REFITS
        owner = np.arange(resamples.n) if resamples.cluster is None else resamples.cluster
        with serial_blas():
            for unit in np.flatnonzero(lost | iterate).tolist():
                values[unit] = self._refitted(1.0 * (owner != unit), None if lost[unit] else steps[unit])[0]
        return values

    def _cross_products(self, weights: Floats) -> Floats:
        rank = self.rank
        squares = np.zeros((len(weights), rank, rank))
        if rank > _NARROW or len(weights) < rank:
            for square, row in zip(squares, weights):
                scaled = self.q * np.sqrt(row)[:, None]
                square[:] = scaled.T @ scaled
            return squares
        i, j = np.triu_indices(rank)
        pairs = sum(weights[:, at] @ (self.q[at, i] * self.q[at, j]) for at in chunks(len(self.q), len(i)))
        squares[:, i, j] = squares[:, j, i] = pairs
        return squares

    def _refitted(self, counts: Floats, step: Floats | None) -> tuple[Floats, int]:
        """One resample's coefficients and status. `step` is its Newton step, if it has full rank."""
        weights = counts * self.weights
        estimable, inestimable = row_space(self.q, weights)
        step = estimable @ (estimable.T @ ((weights * self.residuals) @ self.q))
        lost = drifts(self.to_coefficients, inestimable)
        return np.where(lost, np.nan, self._after(step)), LOST * bool(inestimable.size)

    def _after(self, steps: Floats) -> Floats:
        """The coefficients after a step, or after each of a stack."""
        return self.original.to_numpy() + steps @ self.to_coefficients.T


class GlmCoefficients(Coefficients):
    """For a glm, the Newton step is only a close start for scoring."""

    exact = False

    def __init__(self, fit: Regression, resamples: Resamples) -> None:
        super().__init__(fit, resamples)
        self.prior_weights = fit.response_on(fit.sample).weights

    def _refitted(self, counts: Floats, step: Floats | None) -> tuple[Floats, int]:
        fit = self.fit
        rows = np.flatnonzero(counts * self.weights)
        problem = (
            self.q[rows],
            fit.y[rows],
            counts[rows] * self.prior_weights[rows],
            fit.eta[rows],
            fit.family,
        )
        direction = None
        status = 0
        lost = np.zeros(len(self.original), bool)
        if step is None:
            linear, status = super()._refitted(counts, None)
            lost = np.isnan(linear)
        else:
            found = score(*problem, step)
            if found.outcome == "converged":
                return self._after(found.coefficients), 0
            direction = found.direction
        reached = limit(*problem, direction)
        if reached.scoring.outcome != "converged":
            return np.full(len(lost), np.nan), status | FAILED
        values = at_limit(self._after(reached.scoring.coefficients), self.to_coefficients, reached)
        return np.where(lost, np.nan, values), status | SEPARATED * bool(reached.directions.size)


def _is_sound(squares: Floats) -> NDArray[np.bool_]:
    """Whether cross-products (or each of a stack) are far enough from singular to be solved as they are."""
    inverse = np.linalg.inv(squares + 1e-11 * np.eye(squares.shape[-1]))
    return np.abs(inverse).max(axis=(-2, -1), initial=0) < 1e5
