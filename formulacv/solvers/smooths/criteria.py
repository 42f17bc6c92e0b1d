"""The criteria by which smoothness is chosen (Wood 2011), with derivatives by the log smoothing parameters.

Each is on the scale of a deviance. The gradients are exact. The Hessians hold the working weights fixed,
which is exact for least squares. `penalties` has a row for each smoothing parameter: its part of the
penalty's diagonal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats
from formulacv.solvers.smooths.penalised import Penalised, Solved


class Summaries(NamedTuple):
    """All that a criterion needs to know of one fit, or of each of several."""

    deviance: Floats | float
    # The penalty's value.
    roughness: Floats | float
    edf: Floats | float
    # The log determinant of the information plus the penalty, less that of the penalty where it is not zero.
    log_ratio: Floats | float

    @classmethod
    def of(cls, solved: Solved) -> "Summaries":
        penalty = solved.penalty
        edf = len(penalty) - penalty @ np.square(solved.root).sum(axis=1)
        log_ratio = -2 * np.log(solved.root.diagonal()).sum() - np.log(penalty[penalty > 0]).sum()
        return cls(solved.deviance, penalty @ solved.coefficients**2, edf, log_ratio)


def coefficient_slopes(solved: Solved, penalties: Floats) -> Floats:
    """The coefficients' derivatives, in a row for each log smoothing parameter."""
    return -(penalties * solved.coefficients) @ solved.root @ solved.root.T


@dataclass(frozen=True, eq=False)
class PredictionError:
    """Generalised cross-validation; or if the dispersion is known to be 1, the unbiased risk estimate."""

    rows: int
    knows_dispersion: bool

    @np.errstate(all="ignore")
    def value(self, fit: Summaries) -> Floats | float:
        if self.knows_dispersion:
            return fit.deviance + 2 * fit.edf
        return self.rows * np.log(fit.deviance / np.maximum(self.rows - fit.edf, 0) ** 2)

    def derivatives(self, problem: Penalised, solved: Solved, penalties: Floats) -> tuple[Floats, Floats]:
        inverse = solved.root @ solved.root.T
        sampling = inverse @ solved.information @ inverse
        moves = coefficient_slopes(solved, penalties)
        shrinking = solved.penalty * solved.coefficients
        deviance_slopes = -2 * moves @ shrinking
        crossed = (penalties * (inverse @ shrinking)) @ moves.T
        deviance_bends = 2 * (moves @ solved.information @ moves.T + crossed + crossed.T)
        deviance_bends += np.diag(deviance_slopes)
        edf_slopes = -penalties @ sampling.diagonal()
        edf_bends = np.diag(edf_slopes) + 2 * penalties @ (inverse * sampling) @ penalties.T
        edf_slopes = edf_slopes + problem.trace_slopes(solved, inverse - sampling, moves)
        if self.knows_dispersion:
            return deviance_slopes + 2 * edf_slopes, deviance_bends + 2 * edf_bends
        left = self.rows - Summaries.of(solved).edf
        of_deviance = deviance_slopes / solved.deviance
        of_edf = edf_slopes / left
        hessian = deviance_bends / solved.deviance - np.outer(of_deviance, of_deviance)
        hessian += 2 * (edf_bends / left + np.outer(of_edf, of_edf))
        return self.rows * (of_deviance + 2 * of_edf), self.rows * hessian


@dataclass(frozen=True, eq=False)
class RestrictedLikelihood:
    """Minus twice the log-likelihood with the coefficients integrated out, up to a constant."""

    rows: int
    knows_dispersion: bool
    # The number of coefficients that have no penalty.
    free: int
    # The weights of a Gamma response. Its likelihood depends on the dispersion otherwise than the normal's.
    gamma_weights: Floats | None = None

    def value(self, fit: Summaries) -> Floats | float:
        from scipy.special import gammaln

        misfit = fit.deviance + fit.roughness
        if self.knows_dispersion:
            return misfit + fit.log_ratio
        if self.gamma_weights is None:
            return (self.rows - self.free) * np.log(misfit) + fit.log_ratio
        dispersion = self._dispersion(float(misfit))
        shapes = self.gamma_weights / dispersion
        saturated = np.sum(shapes * (np.log(shapes) - 1) - gammaln(shapes))
        return misfit / dispersion - 2 * saturated - self.free * np.log(dispersion) + fit.log_ratio

    def derivatives(self, problem: Penalised, solved: Solved, penalties: Floats) -> tuple[Floats, Floats]:
        inverse = solved.root @ solved.root.T
        moves = coefficient_slopes(solved, penalties)
        misfit = solved.deviance + solved.penalty @ solved.coefficients**2
        dispersion = self._dispersion(float(misfit))
        misfit_slopes = penalties @ solved.coefficients**2
        misfit_bends = np.diag(misfit_slopes) + 2 * (penalties * solved.coefficients) @ moves.T
        if not self.knows_dispersion:
            misfit_bends -= np.outer(misfit_slopes, misfit_slopes) / misfit
        shares = penalties / np.where(solved.penalty > 0, solved.penalty, 1)
        ratio_slopes = penalties @ inverse.diagonal() - shares.sum(axis=1)
        ratio_bends = np.diag(ratio_slopes) - penalties @ inverse**2 @ penalties.T + shares @ shares.T
        gradient = misfit_slopes / dispersion + ratio_slopes + problem.trace_slopes(solved, inverse, moves)
        return gradient, misfit_bends / dispersion + ratio_bends

    def _dispersion(self, misfit: float) -> float:
        """The dispersion at which the criterion is least."""
        from scipy.special import digamma

        if self.knows_dispersion:
            return 1.0
        dispersion = misfit / (self.rows - self.free)
        if self.gamma_weights is None:
            return dispersion
        for _ in range(100):
            shapes = self.gamma_weights / dispersion
            previous = dispersion
            dispersion = misfit / (2 * shapes @ (np.log(shapes) - digamma(shapes)) - self.free)
            if abs(dispersion - previous) < 1e-12 * dispersion:
                break
        return dispersion


Criterion = PredictionError | RestrictedLikelihood
