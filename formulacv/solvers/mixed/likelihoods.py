"""The deviance of a mixed model as a function of its variance parameters.

Those are the entries of a lower triangle for each random term, through sinh. A variance of 0 is then an
ordinary point and no boundary, and a large one is on a log scale. The fixed columns are orthonormal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats
from formulacv.solvers.likelihood.irls import Likelihood
from formulacv.solvers.mixed.factorised import Eliminated, Factorised, by_level
from formulacv.solvers.mixed.structure import Structure

_MOST_KNOWN = 5
_MAX_STEPS = 100
_MAX_HALVINGS = 30


@dataclass(frozen=True)
class Shape:
    """For each grouping, the number of columns of each of its terms. Different terms are uncorrelated."""

    widths: tuple[tuple[int, ...], ...]

    @property
    def start(self) -> Floats:
        """Parameters at which the effects are uncorrelated, and vary a little less than the errors."""
        return np.concatenate(
            [0.6 * np.eye(width)[np.tril_indices(width)] for own in self.widths for width in own]
        )

    def roots(self, parameters: Floats) -> list[Floats]:
        """For each grouping, a root of its effects' covariance over the errors' variance."""
        entries = iter(np.sinh(parameters))
        roots = []
        for own in self.widths:
            root = np.zeros((sum(own), sum(own)))
            for start, width in zip(np.cumsum([0, *own]), own):
                for row in range(start, start + width):
                    root[row, start : row + 1] = [next(entries) for _ in range(start, row + 1)]
            roots.append(root)
        return roots


class Solution(NamedTuple):
    """The coefficients that fit best at some variance parameters."""

    coefficients: Floats
    # The sum of the squares of the weighted residuals and of the standardised effects.
    misfit: float
    log_determinant: float
    # The coefficients' information, with the effects integrated out.
    information: Floats


class _Reduced(NamedTuple):
    """The cross-products of the fixed columns and the response, once the first grouping is eliminated."""

    first: Eliminated
    gram: Floats
    # Those with the other groupings' columns.
    crossed: Floats


@dataclass(eq=False)
class LinearMixed:
    """A linear mixed model. One pass over the rows gives all that its deviance needs."""

    structure: Structure
    shape: Shape
    fixed: Floats
    y: Floats
    weights: Floats
    # Most trials change one grouping's parameters, so the first's elimination can often be used again.
    _known: dict[bytes, _Reduced] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Working with the residuals of least squares keeps the digits of a response that is far from 0.
        self._plain = (self.weights * self.y) @ self.fixed
        columns = np.vstack([self.fixed.T, self.y - self.fixed @ self._plain])
        weighted = columns * self.weights
        self._products = self.structure.products(self.weights)
        self._crossed = self.structure.sums(weighted)
        self._gram = columns @ weighted.T

    def factorised(self, roots: Sequence[Floats]) -> Factorised:
        return Factorised.of(self.structure, self._reduced(roots[0]).first, roots)

    def solve(self, parameters: Floats, scale: float = 1.0) -> Solution:
        """`scale` multiplies every effect's standard deviation."""
        roots = [scale * root for root in self.shape.roots(parameters)]
        _, gram, crossed = self._reduced(roots[0])
        factorised = self.factorised(roots)
        crossed = factorised.root.T @ crossed
        left = gram - crossed.T @ factorised.solve_rest(crossed)
        information = left[:-1, :-1]
        change = np.linalg.solve(information, left[:-1, -1])
        misfit = float(left[-1, -1] - left[-1, :-1] @ change)
        return Solution(self._plain + change, misfit, factorised.log_determinant, information)

    def effects(self, parameters: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """The standardised effects at some coefficients, and how they give way as each coefficient grows."""
        roots = self.shape.roots(parameters)
        effects = self.factorised(roots).solve(
            self.structure.times([root.T for root in roots], self._crossed)
        )
        return effects @ np.append(self._plain - coefficients, 1), effects[:, :-1]

    def df(self, is_restricted: bool) -> int:
        """The rows that estimate the errors' variance."""
        return len(self.y) - is_restricted * self.fixed.shape[1]

    def deviance(self, parameters: Floats, is_restricted: bool, variance: float | None = None) -> float:
        """Minus twice the log-likelihood, less the weights' part. The default `variance` is the best."""
        solution = self.solve(parameters)
        df = self.df(is_restricted)
        if not solution.misfit > 0:
            return np.inf
        variance = solution.misfit / df if variance is None else variance
        of_fixed = np.linalg.slogdet(solution.information)[1] if is_restricted else 0.0
        of_errors = df * np.log(2 * np.pi * variance) + solution.misfit / variance
        return float(solution.log_determinant + of_fixed + of_errors)

    def effective_df(self, parameters: Floats) -> float:
        """The trace of the hat matrix, from how the determinants grow when every variance is scaled up."""
        sizes = []
        for scale in np.exp([1e-4, -1e-4]):
            solution = self.solve(parameters, scale)
            sizes.append(solution.log_determinant + np.linalg.slogdet(solution.information)[1])
        return float(self.fixed.shape[1] + (sizes[0] - sizes[1]) / 4e-4)

    def _reduced(self, root: Floats) -> _Reduced:
        key = root.tobytes()
        if key not in self._known:
            if len(self._known) > _MOST_KNOWN:
                del self._known[next(iter(self._known))]
            first = Eliminated.of(self._products, root)
            size = first.crossed.shape[0]
            half = by_level(first.weighing, self._crossed[:size])
            crossed = self._crossed[size:] - first.crossed.T @ half
            self._known[key] = _Reduced(first, self._gram - half.T @ half, crossed)
        return self._known[key]


@dataclass(eq=False)
class GeneralisedMixed:
    """A mixed model of a family with no dispersion. Its deviance is Laplace's approximation."""

    structure: Structure
    shape: Shape
    fixed: Floats
    y: Floats
    weights: Floats
    offset: Floats
    family: Likelihood
    # The last effects that were found, from which the next search starts.
    effects: Floats

    def deviance(self, parameters: Floats, coefficients: Floats) -> float:
        """It is infinite if the effects' modes cannot be found."""
        roots = self.shape.roots(parameters)
        transposed = [root.T for root in roots]
        matrix = self.structure.matrix
        known = self.fixed @ coefficients + self.offset
        effects = self.effects
        eta, misfit = self._at(known, roots, effects)
        if not np.isfinite(misfit):
            effects = np.zeros_like(effects)
            eta, misfit = self._at(known, roots, effects)
        for _ in range(_MAX_STEPS if np.isfinite(misfit) else 0):
            weights, residuals = self._working(eta)
            first = Eliminated.of(self.structure.products(weights), roots[0])
            factorised = Factorised.of(self.structure, first, roots)
            gradient = self.structure.times(transposed, matrix.T @ (weights * residuals)) - effects
            step = factorised.solve(gradient[:, None])[:, 0]
            if np.abs(step).max() < 1e-10:
                self.effects = effects
                return misfit + factorised.log_determinant
            for _ in range(_MAX_HALVINGS):
                eta, trial = self._at(known, roots, effects + step)
                if trial <= misfit + 1e-12 * (abs(misfit) + 1):
                    break
                step /= 2
            else:
                break
            effects = effects + step
            misfit = trial
        return np.inf

    def linearised(self, parameters: Floats, coefficients: Floats) -> LinearMixed:
        """The linear mixed model of one step of Fisher scoring, from the last effects."""
        known = self.fixed @ coefficients + self.offset
        eta, _ = self._at(known, self.shape.roots(parameters), self.effects)
        weights, residuals = self._working(eta)
        return LinearMixed(self.structure, self.shape, self.fixed, eta - self.offset + residuals, weights)

    @np.errstate(all="ignore")
    def _at(self, known: Floats, roots: Sequence[Floats], effects: Floats) -> tuple[Floats, float]:
        """The linear predictor, and the deviance plus the effects' squares."""
        eta = known + self.structure.matrix @ self.structure.times(roots, effects)
        deviance = self.family.deviance_at(self.y, eta, self.family.mean(eta), self.weights)
        return eta, deviance + float(effects @ effects)

    @np.errstate(all="ignore")
    def _working(self, eta: Floats) -> tuple[Floats, Floats]:
        weights, residuals = self.family.working(self.y, eta, self.family.mean(eta))
        return weights * self.weights, residuals
