"""What scoring needs of a family and a response: weights, a line search, and proofs of separation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.families import Family
from formulacv.formula.values import Floats
from formulacv.solvers.absorb.effects import Effects
from formulacv.solvers.arrays import Mask

# A step proves separation if it takes some rows far towards their bounds, and moves no other row by this.
_STILL = 1e-5
# How far that is. The other links have thin tails, in which steps are short.
_FAR = {"log": 0.5, "logit": 0.5, "cauchit": 0.5}
# The links whose scale depends on the response's units.
_WITH_UNITS = ("identity", "inverse", "1/mu^2", "sqrt")
# The link of each distribution under which the observed information is the expected.
_CANONICAL = {
    "gaussian": "identity",
    "binomial": "logit",
    "poisson": "log",
    "Gamma": "inverse",
    "inverse.gaussian": "1/mu^2",
}


class Point(NamedTuple):
    """The linear predictor, the means, and the log-likelihood up to a constant."""

    eta: Floats
    mu: Floats
    fitness: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family and a response. Poisson's log link and the logit have shorter formulas than the rest."""

    family: Family
    y: Floats

    @property
    def is_poisson(self) -> bool:
        family = self.family
        return (family.distribution, family.link, family.theta) == ("poisson", "log", np.inf)

    @property
    def is_logit(self) -> bool:
        return (self.family.distribution, self.family.link) == ("binomial", "logit")

    @cached_property
    def escape(self) -> NDArray[np.int8] | None:
        """1 or -1 for a row that is fitted ever better as its predictor rises or falls without end."""
        signs = self.family.escape(self.y)
        return None if signs is None else signs.astype(np.int8)

    def inside(self) -> dict[int, Mask]:
        """For the sign of each bound that a mean can run off to, the rows that are not at that bound."""
        if self.escape is None:
            return {}
        has_top = self.family.distribution == "binomial" and self.family.link != "log"
        return {sign: self.escape != sign for sign in ([-1, 1] if has_top else [-1])}

    def start(self, weights: Floats) -> Point:
        y = self.y
        if self.is_poisson:
            mu = y + 0.2 * min(np.average(y, weights=weights), np.median(y[:10_000]) + 1)
            return Point(np.log(mu), mu, -np.inf)
        if self.is_logit:
            mu = (y + 0.5) / 2
            return Point(np.log(mu / (1 - mu)), mu, -np.inf)
        eta = self.family.start(y, np.ones(len(y)))
        return Point(eta, self.family.mean(eta), -np.inf)

    def at(self, eta: Floats, weights: Floats) -> Point:
        """Its `fitness` is NaN if a mean is outside the family's range."""
        if self.is_poisson:
            mu = np.exp(np.clip(eta, -300, 300))
            return Point(eta, mu, float(weights @ (self.y * eta - mu)))
        if self.is_logit:
            mu = 1 / (1 + np.exp(-np.clip(eta, -30, 30)))
            # The last term makes up for the bound on the mean's logarithm.
            by_row = (self.y - 1) * eta + np.log(mu) + np.minimum(eta + 30, 0)
            return Point(eta, mu, float(weights @ by_row))
        with np.errstate(all="ignore"):
            mu = self.family.mean(eta)
            counted = slice(None) if weights.all() else weights > 0
            deviance = self.family.deviance_at(self.y[counted], eta[counted], mu[counted], weights[counted])
        return Point(eta, mu, -deviance / 2)

    def working(self, point: Point, weights: Floats) -> tuple[Floats, Floats]:
        """The working weights and residuals."""
        with np.errstate(all="ignore"):
            own, residuals = self.family.working(self.y, point.eta, point.mu)
        own *= weights
        if not weights.all():
            # A row without weight may have a mean outside the family's range.
            own[weights == 0] = 0
            residuals[~np.isfinite(residuals) & (weights == 0)] = 0
        return own, residuals

    @property
    def is_canonical(self) -> bool:
        return self.family.link == _CANONICAL[self.family.distribution] and self.family.theta == np.inf

    def observed(self, point: Point, weights: Floats) -> tuple[Floats, Floats]:
        """The weights and residuals of Newton's method, which uses the observed information.

        In a level with few rows, that can be over twice the expected, and Fisher's steps then swing for ever.
        """
        expected, residuals = self.working(point, weights)
        scores = expected * residuals
        change = 1e-6 * (point.eta if self.family.link in _WITH_UNITS else 1.0)
        with np.errstate(all="ignore"):
            nearby = Point(point.eta - change, self.family.mean(point.eta - change), np.nan)
            curvature = (np.multiply(*self.working(nearby, weights)) - scores) / change
        # Where the likelihood is not concave, a share of the expected information keeps the step uphill.
        own = np.fmax(curvature, expected / 10)
        return own, np.divide(scores, own, out=residuals, where=own > 0)

    def sizes(self, point: Point, step: Floats, weights: Floats) -> tuple[float, float]:
        """A step's root mean square, and its largest move of a row that has weight, free of units."""
        total = weights.sum()
        unit = (np.sqrt(weights @ point.eta**2 / total) or 1) if self.family.link in _WITH_UNITS else 1
        moves = step if weights.all() else step[weights > 0]
        return np.sqrt(weights @ step**2 / total) / unit, max(-moves.min(), moves.max()) / unit

    def levels_running_off(self, effects: Effects, changes: Floats, weights: Floats) -> Floats | None:
        """The `changes` of those levels whose own intercept and slopes prove separation; None if none does.

        With varying slopes, thousands of short levels may be separated. Each needs a proof of its own, since
        the first to run off lose all their weight before the last have settled.
        """
        if self.escape is None:
            return None
        direction = np.zeros(len(changes))
        counted = weights > 0
        for factor in set(effects.factors):
            chosen = [effect for effect, own in enumerate(effects.factors) if own == factor]
            first = effects.spans[chosen[0]]
            moves = effects.only(chosen).total(changes[first.start : effects.spans[chosen[-1]].stop])
            outward = moves * self.escape
            proven = np.zeros(len(changes), bool)
            codes = effects.codes[chosen[0]]
            proven[codes[counted & (outward > _FAR.get(self.family.link, 0.02))]] = True
            proven[codes[counted & (np.abs(moves) > _STILL) & (outward <= 0)]] = False
            direction += changes * effects.with_slopes(proven)
        return direction if direction.any() else None

    def runs_off(self, step: Floats, weights: Floats) -> bool:
        """Whether the step proves separation."""
        if self.escape is None:
            return False
        counted = slice(None) if weights.all() else weights > 0
        outward = (step * self.escape)[counted]
        if outward.min() < -_STILL or outward.max() < _FAR.get(self.family.link, 0.02):
            return False
        return np.abs(step[(self.escape == 0) & (weights > 0)]).max(initial=0) <= _STILL

    def leaving(self, step: Floats) -> Mask:
        """The rows that a step takes towards their bounds."""
        assert self.escape is not None
        return step * self.escape > 1e-2

    def line_search(self, point: Point, step: Floats, weights: Floats) -> tuple[float, Point]:
        """Halve the step until the likelihood is no worse. Gives the share taken, and where that leads."""
        for share in 0.5 ** np.arange(60):
            new = self.at(point.eta + share * step, weights)
            if new.fitness >= point.fitness - 1e-10 * abs(point.fitness):
                break
        return share, new
