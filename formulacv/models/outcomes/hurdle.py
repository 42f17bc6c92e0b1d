"""Hurdle models: one model for whether a count is zero, and a truncated one for the counts above."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from formulacv.errors import FitError, check_choice, check_control
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.outcomes.zeros import Zeros, ZerosEstimate
from formulacv.models.outcomes.zeros_fit import ZerosFit
from formulacv.models.regression.separation import takes_limit
from formulacv.solvers.likelihood.counts import count_density
from formulacv.solvers.likelihood.latent import LINKS, near_logit, working_logits
from formulacv.solvers.likelihood.newton import Density
from formulacv.verbs.registry import Example, register

Item = TypeVar("Item")

# A count that is censored at 1 is a binary response with one of these links. The negative binomial
# has the logit only at a theta of 1, which is where its search starts.
_CENSORED = {"poisson": "cloglog", "geometric": "logit", "negbin": "logit"}
# A truncated count whose log mean is this low is certain to be 1.
_LOWEST = -100


@dataclass(frozen=True, eq=False, repr=False)
class HurdleEstimate(ZerosEstimate):
    model: "Hurdle"

    titles = "truncated ", "Zero hurdle"
    lowest = _LOWEST

    def factor(self, predictors: list[Floats]) -> Floats:
        of_zero, of_count = self.model.places(len(predictors))
        theta = None if len(of_count) > 1 else self._theta
        passes = -np.expm1(count_density(_floored(predictors, of_count), 0, theta).value)
        if self.model.zero_extras:
            return -np.expm1(count_density(_floored(predictors, of_zero), 0).value) / passes
        return self.model.tails(predictors[1]).below / passes

    zero_part = factor

    def accepted(self, hint: str = "Try fewer terms.") -> Self:
        if not self.model.zero_extras:
            return super().accepted(hint)
        remedy = (
            "Use zero_dist='binomial', 'poisson' or 'geometric', or give that part a continuous variable."
        )
        # With a coefficient for each distinct row, any link fits the shares of zeros exactly.
        columns, _, offset = self.objective.indexes[1]
        rows = columns if offset is None else np.vstack([columns, offset])
        is_saturated = len(pd.DataFrame(rows.T.round(8)).drop_duplicates()) <= len(columns)
        if is_saturated and not self.model.takes_limits(self.sample):
            raise FitError(f"every theta fits the zero part of {self.formula} equally well. {remedy}")
        return super().accepted(f"The zero part's theta is often barely determined. {remedy}")

    @property
    def limit_warning(self) -> str:
        if self.zero_theta == np.inf and np.isfinite(self.values[: self.n_coefficients]).all():
            return "the zero part's theta is infinite, so this is the fit with zero_dist='poisson'."
        words = (
            "theta tends to 0 and the count part's intercept to -Inf, so the positive counts follow the "
            "logarithmic distribution. This is the limiting fit."
        )
        return words if self.theta == 0 else ""

    @property
    def zero_title(self) -> str:
        dist = self.model.zero_dist
        return f"censored {dist} with log" if dist != "binomial" else super().zero_title


@dataclass(frozen=True, eq=False, repr=False)
class Hurdle(Zeros):
    zero_dist: str = "binomial"

    function = "hurdle"
    result = HurdleEstimate

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("zero_dist", self.zero_dist, ["binomial", *_CENSORED])

    @property
    def zero_extras(self) -> int:
        return int(self.zero_dist == "negbin")

    @property
    def tails(self) -> Any:
        return LINKS[_CENSORED.get(self.zero_dist, self.link)]

    def zero_guess(self, y: Floats, weights: Floats) -> Floats:
        return near_logit(working_logits(y > 0, weights), _CENSORED.get(self.zero_dist, self.link))

    def density(self, predictors: list[Floats], y: Any, theta: float | None) -> Density:
        positive = y > 0
        of_zero, of_count = self.places(len(predictors))
        count = _truncated(_floored(predictors, of_count), y, theta, positive)
        if self.zero_extras:
            zero = _censored(_floored(predictors, of_zero), positive)
        else:
            below, above, height, bend = self.tails(predictors[1])
            # Signed, so that one quotient is the slope on either side of the hurdle.
            chance = below * positive - above * ~positive
            slope = height / chance
            zero = Density(np.log(np.abs(chance)), [slope], [slope * (bend - slope)])
        # The two parts share no predictor, so their mixed derivatives are zero.
        first = dict(zip([*of_count, *of_zero], [*count.first, *zero.first]))
        second = dict(zip([*_pairs(of_count), *_pairs(of_zero)], [*count.second, *zero.second]))
        every = range(len(predictors))
        return Density(
            count.value + zero.value,
            [first[at] for at in every],
            [second.get(pair) for pair in _pairs(every)],
        )

    def places(self, count: int) -> tuple[list[int], list[int]]:
        """Among `count` predictors, those of the zero part and those of the count part."""
        end = 2 + self.zero_extras
        return [*range(1, end)], [0, *range(end, count)]


def _pairs(items: Iterable[Item]) -> list[tuple[Item, Item]]:
    """In the order of a density's second derivatives."""
    return list(combinations_with_replacement(items, 2))


def _floored(predictors: list[Floats], places: list[int]) -> list[Floats]:
    """A part's log mean, held above `_LOWEST`, and any log theta."""
    return [np.maximum(predictors[places[0]], _LOWEST), *(predictors[at] for at in places[1:])]


def _above_zero(zero: Density) -> Density:
    """The log probability of a count above zero, from that of zero."""
    passes = -np.expm1(zero.value)
    odds = np.exp(zero.value) / passes
    products = (slope * other for slope, other in _pairs(zero.first))
    second = [-odds * (curvature + product / passes) for curvature, product in zip(zero.second, products)]
    return Density(np.log(passes), [-odds * slope for slope in zero.first], second)


def _combined(function: Callable[[Floats, Floats], Floats], one: Density, other: Density) -> Density:
    """A linear function of two log densities, applied to their derivatives too."""
    first = list(map(function, one.first, other.first))
    return Density(function(one.value, other.value), first, list(map(function, one.second, other.second)))


def _truncated(predictors: list[Floats], y: Any, theta: float | None, positive: Any) -> Density:
    """The log density of each count given that it is above zero. A zero adds nothing."""
    passing = _above_zero(count_density(predictors, 0, theta))
    return _combined(
        lambda whole, part: positive * (whole - part), count_density(predictors, y, theta), passing
    )


def _censored(predictors: list[Floats], positive: Any) -> Density:
    """The log probability that a negative binomial count is above zero, or that it is not."""
    zero = count_density(predictors, 0)
    return _combined(lambda above, at_zero: np.where(positive, above, at_zero), _above_zero(zero), zero)


@register(Hurdle, Example("count ~ {terms} | x", {"dist": "negbin"}))
def hurdle(
    formula: str,
    data: Data | None = None,
    *,
    dist: str = "poisson",
    zero_dist: str = "binomial",
    link: str = "logit",
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    control: Mapping[str, object] | None = None,
) -> ZerosFit:
    """Fit one model for whether a count is above zero, and another for its size if it is.

    In ``y ~ x + w | z``, the terms before the bar model the positive counts, and those after it the
    probability of a positive count. With no bar, both parts have the same terms. `dist` is "poisson",
    "negbin" or "geometric". `zero_dist` is "binomial" (with a `link`), or one of those three censored at 1.
    A "negbin" zero part has a theta of its own, `zero_theta`, which only a continuous variable can determine.

    R: ``pscl::hurdle(formula, data, dist = , zero.dist = , link = )``

    >>> from formulacv import hurdle, load_data
    >>> hurdle("mdvis ~ lncoins | idp", load_data("visits"), dist="negbin").coef().round(3)
    count_(Intercept)    0.892
    count_lncoins       -0.036
    zero_(Intercept)     0.889
    zero_idp            -0.367
    Name: estimate, dtype: float64
    """
    check_control("hurdle", control)
    model = Hurdle.of(formula, dist=dist, link=link, zero_dist=zero_dist, limits=takes_limit(separation))
    problem = model.problem(
        data,
        weights=weights,
        subset=subset,
        offset=offset,
        contrasts=contrasts,
        index=index,
        na_action=na_action,
    )
    return ZerosFit(model.estimate(problem))
