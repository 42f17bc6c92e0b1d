"""Heckman's two equations as the solvers take them, and their estimation in two steps or all at once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from formulacv.errors import DataError, FitError, listed
from formulacv.formula.values import EVERY_ROW, Floats, Matrix
from formulacv.models.outcomes.base import Part
from formulacv.models.regression.separation import SEPARATED, drifts
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.censored import log_normal_tail
from formulacv.solvers.likelihood.latent import working_logits
from formulacv.solvers.likelihood.newton import LinearPredictor, Maximum, Objective, maximise
from formulacv.solvers.likelihood.selection import probit_density, selection_density

# A density needs a correlation inside (-1, 1). This stands in for one that is not.
LARGEST_RHO = 0.99
AT_EDGE = f"Training sets whose rho reaches -1 or 1 are scored with it at {LARGEST_RHO} in size"


class Solution(NamedTuple):
    """Estimates of the selection's coefficients, the outcome's, and then the error terms."""

    estimates: Floats
    bread_root: Floats
    # Gives the whitened scores, which most fits never need.
    scores: Callable[[], Floats]
    log_lik: float = np.nan
    steps: int | None = None
    # The second step's R2.
    r2: float = np.nan
    caveats: tuple[str, ...] = ()


class _SecondStep(NamedTuple):
    """The regression on the outcome's columns and the inverse Mills ratio, in the solvers' units."""

    # With a row for each column, and zeros where the outcome is not seen.
    columns: Floats
    inverse: Floats
    slopes: Floats
    residuals: Floats
    # The share by which selection shrinks the variance of each row's selection error.
    shrinkage: Floats
    sigma: float

    @property
    def rho(self) -> float:
        return float(self.slopes[-1] / self.sigma)


@dataclass(frozen=True, eq=False)
class Equations:
    """The outcome's part is coded on the selected rows alone, and is in units of about its errors' size."""

    sample: Sample
    selection: Part
    outcome: Part
    # The outcome in that unit, and whether it is seen.
    observed: Floats
    # The selected rows.
    chosen: Sample

    @classmethod
    def of(cls, problem: Problem) -> "Equations":
        """`problem` has the outcome's terms, and then the selection's."""
        sample = problem.sample
        response = problem.terms.left
        value = sample.response(response)
        assert isinstance(value, Matrix)
        y, seen = value.at(EVERY_ROW).T
        weights = problem.weights / problem.weights.sum()
        indicator = response.args[0]
        if not weights @ seen:
            raise indicator.error(
                f"no row is selected: {indicator.text} is never true in a row that has the outcome and its "
                "regressors. It must be 1 or TRUE where the outcome is seen.",
                DataError,
            )
        if not weights @ (1 - seen):
            raise indicator.error(
                f"every row is selected, so there is no selection to model. Keep the rows in which "
                f"{indicator.text} is false, whose outcome may be missing; or use lm.",
                DataError,
            )
        chosen = sample.at(np.flatnonzero(seen))
        if sample.coded_on is not None:
            whole = np.arange(len(sample.frame))[sample.coded_on]
            chosen = replace(chosen, coded_on=whole[sample.frame[response].inputs[1][whole] == 1])
        outcome = Part.of(Problem(chosen, problem.parts[:1]), y[seen == 1])
        unit = np.sqrt(outcome.linear.solution.rss) / outcome.size
        if unit <= 1e-14 * np.abs(y).max() or chosen.nobs <= outcome.width + 1:
            raise FitError(
                f"the outcome's equation fits its {chosen.nobs:,} selected rows exactly; use fewer terms."
            )
        selection = Part.of(Problem(sample, problem.parts[1:]), 0.6 * working_logits(seen, weights))
        return cls(sample, selection, replace(outcome, unit=unit), np.array([y / unit, seen]).T, chosen)

    def two_step(self) -> Solution:
        """Heckman's covariance allows for the estimated ratio, and for the unequal variances."""
        from scipy.linalg import block_diag

        step = self._second_step
        weighted = step.columns * self._weights
        shrunk = weighted * step.shrinkage
        # How the second step's estimates move with the probit's.
        carried = step.slopes[-1] * step.inverse @ (shrunk @ self._indexes[0].columns.T)
        first = self._probit.root
        carried = carried @ first
        scaled = step.sigma * step.inverse
        plain = scaled @ (weighted @ step.columns.T) @ scaled
        lost = scaled @ (shrunk @ step.columns.T) @ scaled
        shared, own = _second_step_root(plain, lost, step.rho, carried)
        root = block_diag(first, own)
        root[len(first) :, : len(first)] = shared
        to_values = self._to_values(self.outcome.unit)
        estimates = to_values @ np.append(self._probit.parameters, step.slopes)
        y = self._outcome_less_offset
        seen = self._weights * self.observed[:, 1]
        centred = y - self.outcome.design.terms.intercept * np.average(y, weights=seen)
        return Solution(
            np.append(estimates, [step.sigma * self.outcome.unit, step.rho]),
            np.vstack([to_values @ root / self.selection.size, np.full((2, len(root)), np.nan)]),
            partial(self._two_step_scores, own, carried - shared),
            r2=float(1 - (seen @ step.residuals**2) / (seen @ centred**2)),
            caveats=self._caveats(abs(step.rho) >= 1),
        )

    def maximum_likelihood(self) -> Solution:
        """As in R, the search starts from the two-step estimates, and finds the maximum nearest to them."""
        if self._ratio_is_collinear:
            outcome = np.append(self.outcome.start, [0, 0.1])
        else:
            step = self._second_step
            outcome = np.append(
                step.slopes[:-1], [np.log(step.sigma), np.arctanh(np.clip(step.rho, -0.9, 0.9))]
            )
        start = np.append(self._probit.parameters, outcome)
        constants = (
            LinearPredictor(np.ones((1, len(self.sample))), slice(at, at + 1))
            for at in range(len(start) - 2, len(start))
        )
        objective = Objective(selection_density, [*self._indexes, *constants], self.observed, self._weights)
        found = maximise(objective, start)
        at_edge = abs(found.parameters[-1]) > 7
        side = np.sign(found.parameters[-1])
        if at_edge and self.sample.in_fold:
            found = _with_rho_held(objective, start, side * LARGEST_RHO)
        elif at_edge:
            raise FitError(
                f"the likelihood rises all the way to rho = {side:.0f}, so it has no maximum. "
                "Use method='2step', or give the selection a regressor that the outcome lacks."
            )
        if not found.converged or (found.flat.size and not self.sample.in_fold):
            raise FitError(
                "the likelihood of the selection model has no clear maximum. Use method='2step', or give the "
                "selection a regressor that the outcome lacks."
            )
        sigma = self.outcome.unit * np.exp(found.parameters[-2])
        rho = np.tanh(found.parameters[-1])
        to_values = self._to_values(sigma, 1 - rho**2)
        size = self.selection.size
        selected = self._weights @ self.observed[:, 1]
        return Solution(
            np.append(to_values[:-2] @ found.parameters, [sigma, rho]),
            to_values @ found.root / size,
            partial(_whitened_scores, objective, found, size),
            float(size**2 * (found.value - selected * np.log(self.outcome.unit))),
            found.steps,
            caveats=self._caveats(at_edge),
        )

    def _caveats(self, at_edge: bool) -> tuple[str, ...]:
        return (AT_EDGE,) * bool(at_edge) + (SEPARATED,) * bool(self._probit.flat.size)

    def _to_values(self, *rates: float) -> Floats:
        """The derivatives of the coefficients, and of some error terms, by the solver's parameters."""
        from scipy.linalg import block_diag

        return block_diag(self.selection.to_coefficients, self.outcome.to_coefficients, *rates)

    @cached_property
    def _weights(self) -> Floats:
        weights = np.ones(len(self.sample)) if self.sample.weights is None else self.sample.weights
        return weights / weights.sum()

    @cached_property
    def _indexes(self) -> list[LinearPredictor]:
        """The two linear predictors. The outcome's is 0 where it is not seen, whatever the data has there."""
        seen = np.flatnonzero(self.observed[:, 1])
        columns = np.zeros((self.outcome.width, len(self.sample)))
        columns[:, seen] = self.outcome.columns(self.chosen)
        offset = None
        if self.outcome.design.terms.offsets:
            offset = np.zeros(len(self.sample))
            offset[seen] = self.outcome.offset(self.chosen)
        width = self.selection.width
        return [
            LinearPredictor(
                self.selection.columns(self.sample), slice(width), self.selection.offset(self.sample)
            ),
            LinearPredictor(columns, slice(width, width + len(columns)), offset),
        ]

    @property
    def _outcome_less_offset(self) -> Floats:
        offset = self._indexes[1].offset
        return self.observed[:, 0] - (0 if offset is None else offset)

    @cached_property
    def _probit_objective(self) -> Objective:
        return Objective(probit_density, self._indexes[:1], self.observed[:, 1], self._weights)

    @cached_property
    def _probit(self) -> Maximum:
        found = maximise(self._probit_objective, self.selection.start)
        if not found.converged:
            raise FitError("the probit of the selection did not converge. Try fewer terms.")
        if found.flat.size and not self.sample.in_fold:
            rows = np.nan_to_num(self.selection.to_coefficients)
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
            names = np.compress(drifts(rows, found.flat), self.selection.design.names).tolist()
            raise FitError(
                f"separation in the selection: some rows can be predicted perfectly, so the estimates of "
                f"{listed(names, 5)} are infinite. Drop those terms or rows, or merge the levels."
            )
        return found

    @cached_property
    def _with_ratio(self) -> tuple[Floats, Floats, Floats]:
        """The second step's columns, their weighted cross-products, and each row's `shrinkage`."""
        columns, _, offset = self._indexes[0]
        _, ratio, bend = log_normal_tail(
            self._probit.parameters @ columns + (0 if offset is None else offset)
        )
        seen = self.observed[:, 1]
        columns = np.vstack([self._indexes[1].columns, seen * ratio])
        return columns, (columns * self._weights) @ columns.T, -seen * bend

    @property
    def _ratio_is_collinear(self) -> bool:
        products = self._with_ratio[1]
        # The other columns are orthogonal, so what they explain of the ratio is a plain sum.
        explained = np.sum(products[-1, :-1] ** 2 / np.diag(products)[:-1])
        return bool(products[-1, -1] - explained <= 1e-11 * products[-1, -1])

    @cached_property
    def _second_step(self) -> _SecondStep:
        if self._ratio_is_collinear:
            raise FitError(
                "the outcome's regressors explain the inverse Mills ratio exactly, so the two steps cannot "
                "tell them apart. Give the selection a regressor that the outcome lacks."
            )
        columns, products, shrinkage = self._with_ratio
        inverse: Floats = np.linalg.inv(products).astype(float)
        y = self._outcome_less_offset
        slopes = inverse @ (columns @ (self._weights * y))
        residuals = y - slopes @ columns
        variance = self._weights @ (residuals**2 + slopes[-1] ** 2 * shrinkage)
        sigma = float(np.sqrt(variance / (self._weights @ self.observed[:, 1])))
        return _SecondStep(columns, inverse, slopes, residuals, shrinkage, sigma)

    def _two_step_scores(self, own: Floats, unshared: Floats) -> Floats:
        """Those of each step. The bread's root carries the first's into the second, less `unshared`."""
        step = self._second_step
        size = self.selection.size
        first = _whitened_scores(self._probit_objective, self._probit, size)
        influence = step.inverse @ step.columns * (size * self._weights * step.residuals) + unshared @ first.T
        return np.hstack([first, np.linalg.solve(own, influence).T])


def _second_step_root(plain: Floats, lost: Floats, rho: float, carried: Floats) -> tuple[Floats, np.ndarray]:
    """A root of Heckman's covariance: the columns that it shares with the probit's, and its own.

    Beyond a rho of 1 the two steps may have no valid joint covariance. Less is then shared, which keeps
    each step's own. If even that has a negative variance, rho is taken as 1.
    """
    from_probit = carried @ carried.T
    for share in (1, 0.75, 0.5, 0):
        with suppress(np.linalg.LinAlgError):
            return share * carried, np.linalg.cholesky(plain - rho**2 * lost + (1 - share**2) * from_probit)
    return carried, np.linalg.cholesky(plain - lost)


def _whitened_scores(objective: Objective, found: Maximum, size: float) -> Floats:
    return objective.scores(found.parameters) @ (found.root * size)


def _with_rho_held(objective: Objective, start: Floats, rho: float) -> Maximum:
    """The maximum over the other parameters."""
    others = np.eye(len(start))[:, :-1]
    origin = np.append(np.zeros(len(start) - 1), np.arctanh(rho))
    found = maximise(objective.within(origin, others), start[:-1])
    return replace(found, parameters=origin + others @ found.parameters, root=others @ found.root)
