"""What the bootstrap computes on each resample: a fit's coefficients, or the caller's statistic."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, FitError, FormulaCVError
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.values import Floats
from formulacv.inference.needs import GeneralisedLinear
from formulacv.models.regression.separation import at_limit, drifts, limit, row_space
from formulacv.parallel import run_all, serial_blas
from formulacv.resampling.resamples import Integers, Resamples
from formulacv.sample.copies import resample
from formulacv.sample.sample import chunks
from formulacv.sample.tables import rows_at
from formulacv.solvers.likelihood.irls import score
from formulacv.verbs.fit import as_fit
from formulacv.verbs.parametric_fit import ParametricFit, parametric_of
from formulacv.verbs.refits import refit_to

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


def coefficients(fit: Parametric, resamples: Resamples) -> "Coefficients | Refits":
    """What gives a fit's coefficients on each resample."""
    if offers(fit, GeneralisedLinear) and fit.nested_model is fit.model:
        return (Coefficients if fit.is_least_squares else GlmCoefficients)(fit, resamples)
    # The model of a comparison spends no time on a covariance, or on dropping rows.
    return Refits(replace(fit, model=fit.model.as_candidate(fit.problem.parts)), _estimates, resamples)


class Coefficients:
    """Least squares on a resample: the fit's own rows, each with its weight times how often it was drawn.

    In the fit's orthonormal columns a resample's cross-products are near the identity, so safe to solve.
    A *step* is the change from the fit in the coefficients of those columns.
    """

    # Whether one Newton step from the fit reaches a resample's estimates.
    exact = True

    @serial_blas()
    def __init__(self, fit: Any, resamples: Resamples) -> None:
        self.fit, self.resamples, self.original = fit, resamples, fit.coefficients()
        if not fit.df_residual:
            raise FitError(
                f"{fit.formula[:200]} has as many coefficients as rows, so no other resample can estimate "
                "them. Use fewer terms."
            )
        # A limiting fit has columns of zeros for what is infinite, and rows that say nothing about the rest.
        self.q, columns = fit.linear.orthonormal(fit.sample), fit.linear.whitener.any(axis=0)
        self.q, self.rank = self.q if columns.all() else self.q[:, columns], int(columns.sum())
        self.to_coefficients = fit.linear.as_written(fit.linear.whitener)[:, columns]
        if fit.rank and not np.isfinite(self.original).any():
            raise FitError(f"{fit.formula[:200]} has no finite coefficient to resample.")
        weights = fit.working.weights
        self.residuals = fit.working.residuals
        self.weights = np.isfinite(fit.eta) * (1.0 if weights is None else weights)
        self.per_job = int(np.clip(2**22 // (len(self.q) + self.rank**2), 4, 250)) if self.exact else 25

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fit, self.resamples)

    def __call__(self, drawn: Integers) -> tuple[Floats, Integers]:
        counts = self.resamples.frequencies(drawn)
        counts = counts if self.resamples.cluster is None else counts[:, self.resamples.cluster]
        weights = counts * self.weights
        squares = self._cross_products(weights)
        sound = _is_sound(squares)
        steps, status = np.zeros((len(drawn), self.rank)), np.zeros(len(drawn), int)
        gradients = (weights @ (self.q * self.residuals[:, None]))[sound]
        steps[sound] = np.linalg.solve(squares[sound], gradients[:, :, None])[:, :, 0]
        values = self._after(steps)
        for at in np.flatnonzero(~(sound & self.exact)).tolist():
            values[at], status[at] = self._refitted(counts[at], steps[at] if sound[at] else None)
        return values, status

    def left_out(self) -> Floats:
        """The coefficients without each unit in turn."""
        resamples, identity = self.resamples, np.eye(self.rank)
        pulls = -self.q * (self.weights * self.residuals)[:, None]
        if resamples.cluster is None:
            room = 1 - self.fit.working.leverage
            steps = pulls / np.where(room > 1e-5, room, np.nan)[:, None]
        else:
            steps = np.full((resamples.units, self.rank), np.nan)
            for step, rows in zip(steps, resamples.members):
                rest = identity - (self.q[rows].T * self.weights[rows]) @ self.q[rows]
                if _is_sound(rest):
                    step[:] = np.linalg.solve(rest, pulls[rows].sum(axis=0))
        values, lost = self._after(steps), np.isnan(steps.sum(axis=1))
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

    def _refitted(self, counts: Floats, step: Floats | None) -> tuple[Floats, int]:
        fit, rows = self.fit, np.flatnonzero(counts * self.weights)
        problem = (
            self.q[rows],
            fit.y[rows],
            counts[rows] * fit.response.weights[rows],
            fit.eta[rows],
            fit.family,
        )
        direction, status, lost = None, 0, np.zeros(len(self.original), bool)
        if step is None:
            linear, status = super()._refitted(counts, None)
            lost = np.isnan(linear)
        elif (found := score(*problem, step)).outcome == "converged":
            return self._after(found.coefficients), 0
        else:
            direction = found.direction
        reached = limit(*problem, direction)
        if reached.scoring.outcome != "converged":
            return np.full(len(lost), np.nan), status | FAILED
        values = at_limit(self._after(reached.scoring.coefficients), self.to_coefficients, reached)
        return np.where(lost, np.nan, values), status | SEPARATED * bool(reached.directions.size)


class Statistic:
    """The caller's function of the resampled data, of the data and row numbers, or of the refitted model."""

    per_job = 25

    def __init__(self, subject: Any, function: Callable[..., Any], resamples: Resamples) -> None:
        self.subject, self.function, self.resamples = subject, Pickled(function), resamples
        self.takes_rows = not isinstance(subject, Parametric) and _required_arguments(function) == 2
        self.original = _as_series(self._evaluate(np.arange(resamples.n)))

    def __call__(self, drawn: Integers) -> tuple[Floats, Integers]:
        values, status = zip(*(self._on(self.resamples.rows(units)) for units in drawn))
        return np.array(values), np.array(status)

    def left_out(self) -> Floats:
        """The values without each unit in turn."""
        return np.array(list(run_all(self._without, range(self.resamples.units), 1, doing="Jackknife")))

    def _without(self, unit: int) -> Floats:
        return self._on(self.resamples.rows(np.delete(np.arange(self.resamples.units), unit)))[0]

    def _evaluate(self, positions: Integers) -> Any:
        subject = self.subject
        if self.takes_rows:
            return self.function.item(subject, positions)
        if not isinstance(subject, Parametric):
            return self.function.item(rows_at(subject, positions))
        refit = refit_to(subject, resample(subject.sample, positions, self.resamples.cluster))
        if refit.rank < subject.rank:
            # Without its baseline, a factor's coefficients would keep their names and change their meaning.
            refit = refit.without_ambiguous()
        return self.function.item(as_fit(refit))

    def _on(self, positions: Integers) -> tuple[Floats, int]:
        labels, nothing = self.original.index, np.full(len(self.original), np.nan)
        try:
            result = self._evaluate(positions)
        except FormulaCVError:
            return nothing, FAILED
        if isinstance(result, Mapping | pd.Series | pd.DataFrame):
            result = _as_series(result)
            if not result.index.equals(labels):
                if not labels.is_unique or len(result) != len(labels) or set(result.index) != set(labels):
                    return nothing, RELABELLED
                result = result.reindex(labels)
        values = _numbers(result)
        if len(values) != len(labels):
            return nothing, RELABELLED
        finite = np.isfinite(values)
        if finite.all():
            return values, 0
        return np.where(finite, values, np.nan), UNDEFINED * bool(np.isfinite(self.original[~finite]).any())


class Refits(Statistic):
    """The coefficients of a model that is fitted afresh to each resample."""

    @property
    def fit(self) -> Any:
        return self.subject

    def _on(self, positions: Integers) -> tuple[Floats, int]:
        try:
            values = self._evaluate(positions).reindex(self.original.index).to_numpy()
        except FormulaCVError:
            return np.full(len(self.original), np.nan), FAILED
        own = values[np.isfinite(self.original)]
        return values, SEPARATED if np.isinf(own).any() else LOST * bool(np.isnan(own).any())


def _estimates(fit: ParametricFit) -> pd.Series:
    estimate = parametric_of("boot", fit)
    return pd.Series(estimate.estimates, estimate.names)


def _is_sound(squares: Floats) -> Any:
    """Whether cross-products (or each of a stack) are far enough from singular to be solved as they are."""
    inverse = np.linalg.inv(squares + 1e-11 * np.eye(squares.shape[-1]))
    return np.abs(inverse).max(axis=(-2, -1), initial=0) < 1e5


def _required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1
    return sum(one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters)


def _as_series(result: Any) -> pd.Series:
    result = result.stack() if isinstance(result, pd.DataFrame) else result
    if isinstance(result, pd.Series):
        return pd.Series(_numbers(result), result.index)
    if isinstance(result, Mapping):
        return pd.Series(_numbers([_numbers(one, single=True)[0] for one in result.values()]), list(result))
    values = _numbers(result)
    return pd.Series(values, [f"t{at + 1}" for at in range(len(values))])


def _numbers(result: Any, single: bool = False) -> Floats:
    try:
        values = np.array([] if result is None else np.nan if result is pd.NA else result, float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or (single and len(values) > 1):
        raise ArgumentError(
            f"statistic must return a number, or a vector, Series or dict of numbers; got {result!r:.80}."
        )
    return values
