"""Hurdle models: one model for whether a count is zero, and a truncated one for the counts above."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulacv.errors import check_choice
from formulacv.formula.values import Floats
from formulacv.models.outcomes.zeros import Zeros, ZerosEstimate
from formulacv.models.outcomes.zeros_fit import ZerosFit
from formulacv.models.regression.separation import takes_limit
from formulacv.solvers.likelihood.counts import count_density
from formulacv.solvers.likelihood.latent import LINKS, near_logit, working_logits
from formulacv.solvers.likelihood.newton import Density
from formulacv.verbs.registry import Example, register

# A count that is censored at 1 is a binary response with one of these links.
_CENSORED = {"poisson": "cloglog", "geometric": "logit"}
# A truncated count whose log mean is this low is certain to be 1.
_LOWEST = -100


@dataclass(frozen=True, eq=False, repr=False)
class HurdleEstimate(ZerosEstimate):
    model: "Hurdle"

    titles = "truncated ", "Zero hurdle"
    lowest = _LOWEST

    def factor(self, predictors: list[Floats]) -> Floats:
        theta = None if len(predictors) > 2 else self._theta
        zero = count_density([np.maximum(predictors[0], _LOWEST), *predictors[2:]], 0, theta).value
        return self.model.tails(predictors[1]).below / -np.expm1(zero)

    zero_part = factor

    @property
    def limit_warning(self) -> str:
        words = (
            "theta tends to 0 and the count part's intercept to -Inf, so the positive counts follow the "
            "logarithmic distribution. This is the limiting fit."
        )
        return words if self.theta == 0 else ""

    @property
    def zero_title(self) -> str:
        dist = self.model.zero_dist
        return f"censored {dist} with log" if dist in _CENSORED else super().zero_title


@dataclass(frozen=True, eq=False, repr=False)
class Hurdle(Zeros):
    zero_dist: str = "binomial"

    function = "hurdle"
    result = HurdleEstimate

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("zero_dist", self.zero_dist, ["binomial", *_CENSORED])

    @property
    def tails(self) -> Any:
        return LINKS[_CENSORED.get(self.zero_dist, self.link)]

    def zero_guess(self, y: Floats, weights: Floats) -> Floats:
        return near_logit(working_logits(y > 0, weights), _CENSORED.get(self.zero_dist, self.link))

    def density(self, predictors: list[Floats], y: Any, theta: float | None) -> Density:
        positive = y > 0
        own = [np.maximum(predictors[0], _LOWEST), *predictors[2:]]
        below, above, height, bend = self.tails(predictors[1])
        # Signed, so that one quotient is the slope on either side of the hurdle.
        chance = below * positive - above * ~positive
        slope = height / chance
        count = count_density(own, y, theta)
        zero = count_density(own, 0, theta)
        passes = -np.expm1(zero.value)
        odds = np.exp(zero.value) / passes
        a, *others = (positive * (slope + odds * other) for slope, other in zip(count.first, zero.first))
        pairs = [slope * other for at, slope in enumerate(zero.first) for other in zero.first[at:]]
        aa, *seconds = (
            positive * (curvature + odds * (other + pair / passes))
            for curvature, other, pair in zip(count.second, zero.second, pairs)
        )
        value = np.log(np.abs(chance)) + positive * (count.value - np.log(passes))
        second = [aa, None, *seconds[:1], slope * (bend - slope), *([None, seconds[1]] if seconds else [])]
        return Density(value, [a, slope, *others], second)


@register(Hurdle, Example("count ~ {terms} | x", {"dist": "negbin"}))
def hurdle(
    formula: str,
    data: Any = None,
    *,
    dist: str = "poisson",
    zero_dist: str = "binomial",
    link: str = "logit",
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: Any = None,
) -> ZerosFit:
    """Fit one model for whether a count is above zero, and another for its size if it is.

    In ``y ~ x + w | z``, the terms before the bar model the positive counts, and those after it the
    probability of a positive count. With no bar, both parts have the same terms. `dist` is "poisson",
    "negbin" or "geometric". `zero_dist` is "binomial" (with a `link`), "poisson" or "geometric".

    R: ``pscl::hurdle(formula, data, dist = , zero.dist = , link = )``

    >>> from formulacv import hurdle, load_data
    >>> hurdle("mdvis ~ lncoins | idp", load_data("visits"), dist="negbin").coef().round(3)
    count_(Intercept)    0.892
    count_lncoins       -0.036
    zero_(Intercept)     0.889
    zero_idp            -0.367
    Name: estimate, dtype: float64
    """
    model = Hurdle.of(formula, dist=dist, link=link, zero_dist=zero_dist, limits=takes_limit(separation))
    problem = model.problem(
        data, weights=weights, subset=subset, offset=offset, contrasts=contrasts, index=index
    )
    return ZerosFit(model.estimate(problem))
