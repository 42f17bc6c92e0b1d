"""The distributions of a latent error, whose distribution functions are the inverses of the binary links."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arrays import Floats, Mask


class Tails(NamedTuple):
    """A distribution's two tail areas and its density at some points, which may be infinite.

    Each tail is worked out for itself, so that it keeps its digits.
    """

    below: Floats
    above: Floats
    density: Floats
    # The derivative of the density's log.
    bend: Floats


def _logistic(x: Floats) -> Tails:
    odds = np.exp(x)
    below = 1 / (1 + 1 / odds)
    above = 1 / (1 + odds)
    return Tails(below, above, below * above, above - below)


def _normal(x: Floats) -> Tails:
    from scipy.special import ndtr

    x = np.clip(x, -40, 40)
    smaller_tail = ndtr(-np.abs(x))
    negative = x < 0
    density = np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)
    return Tails(
        np.where(negative, smaller_tail, 1 - smaller_tail),
        np.where(negative, 1 - smaller_tail, smaller_tail),
        density,
        -x,
    )


def _least_extreme(x: Floats) -> Tails:
    rate = np.exp(np.minimum(x, 10))
    above = np.exp(-rate)
    return Tails(-np.expm1(-rate), above, rate * above, 1 - rate)


def _greatest_extreme(x: Floats) -> Tails:
    above, below, density, bend = _least_extreme(-x)
    return Tails(below, above, density, -bend)


def _cauchy(x: Floats) -> Tails:
    near = np.clip(x, -1e300, 1e300)
    height = 1 / (1 + near * near)
    return Tails(np.arctan2(1, -x) / np.pi, np.arctan2(1, x) / np.pi, height / np.pi, -2 * near * height)


LINKS: dict[str, Callable[[Floats], Tails]] = {
    "logit": _logistic,
    "probit": _normal,
    "cloglog": _least_extreme,
    "loglog": _greatest_extreme,
    "cauchit": _cauchy,
}


def near_logit(log_odds: Floats, link: str) -> Floats:
    """Roughly the values at which a link has these log odds, as a start for Newton's method."""
    return log_odds if link == "logit" else 0.6 * log_odds + {"cloglog": -0.5, "loglog": 0.5}.get(link, 0)


def working_logits(events: Floats | Mask, weights: Floats) -> Floats:
    """Values whose regression is a logit's first step from the events' share. The weights sum to 1."""
    share = min(max(float(weights @ events), 0.02), 0.98)
    return np.log(share / (1 - share)) + (events - share) / (share * (1 - share))
