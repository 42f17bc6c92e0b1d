"""Zero-inflated counts: a mixture of a count distribution and certain zeros."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from formulacv.errors import check_control, listed
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.outcomes.counts import first_guess
from formulacv.models.outcomes.zeros import Zeros, ZerosEstimate
from formulacv.models.outcomes.zeros_fit import ZerosFit
from formulacv.solvers.likelihood.counts import count_density
from formulacv.solvers.likelihood.latent import LINKS, near_logit, working_logits
from formulacv.solvers.likelihood.newton import Density, Maximum, Objective
from formulacv.verbs.registry import Example, register


class ZeroinflEstimate(ZerosEstimate):
    titles = "", "Zero-inflation"

    estimator_name = "Zero-inflated"

    def factor(self, predictors: list[Floats]) -> Floats:
        return LINKS[self.model.link](predictors[1]).above

    def zero_part(self, predictors: list[Floats]) -> Floats:
        return LINKS[self.model.link](predictors[1]).below

    def prediction_range(self, type: str) -> tuple[float, float]:
        return (0, 1) if type == "zero" else (0, np.inf)

    @property
    def limit_warning(self) -> str:
        return (
            f"the estimates of {listed(self._infinite, 5)} are infinite, since some rows have no excess "
            "zeros, or only zeros. This is the limiting fit; a simpler zero part may do as well."
        )


class Inflated(Zeros):
    function = "zeroinfl"
    result = ZeroinflEstimate

    def zero_guess(self, y: Floats, weights: Floats) -> Floats:
        # Not all of the zeros are in excess.
        return near_logit(working_logits(y == 0, weights) - 0.5, self.link)

    def search(self, full: Objective, slopes: Floats) -> tuple[Objective, Maximum]:
        """A mixture can have several maxima, so a search that ends at a limit is tried from another start."""
        objective, found = first = super().search(full, slopes)
        if found.converged and not found.flat.size and objective is full:
            return first
        other = self.climb(full, *first_guess(full, slopes), near_logit(np.array(-3.0), self.link))
        better = other[1].converged and (other[1].value > found.value + 1e-8 or not found.converged)
        return other if better else first

    def density(self, predictors: list[Floats], y: Any, theta: float | None) -> Density:
        count = count_density(predictors[::2], y, theta)
        zero = y == 0
        excess, rest, height, bend = LINKS[self.link](predictors[1])
        # Above zero, the count's probability is a factor that can stay a logarithm.
        inside = count.value * zero
        chance = np.exp(inside)
        mixed = excess * zero + rest * chance
        # The probability, given y, that the row is from the count distribution.
        share = rest * chance / mixed
        rate = height / mixed
        slope = rate * (zero - chance)
        shift = -rate * chance - share * slope
        spread = share * (1 - share)
        a, *others = count.first
        aa, *seconds = count.second
        first = [share * a, slope]
        second = [share * aa + spread * a * a, shift * a, slope * (bend - slope)]
        for b in others:
            first.append(share * b)
            second[2:] = [
                share * seconds[0] + spread * a * b,
                second[2],
                shift * b,
                share * seconds[1] + spread * b * b,
            ]
        return Density(np.log(mixed) + (count.value - inside), first, second)


@register(Inflated, Example("count ~ {terms} | 1"))
def zeroinfl(
    formula: str,
    data: Data | None = None,
    *,
    dist: str = "poisson",
    link: str = "logit",
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    control: Mapping[str, object] | None = None,
) -> ZerosFit:
    """Fit a count model in which some rows are certain to be zero, by maximum likelihood.

    In ``y ~ x + w | z``, the terms before the bar model the count's mean, and those after it the probability
    of an excess zero. With no bar, both parts have the same terms. `dist` is "poisson", "negbin" or
    "geometric", and `link` is "logit", "probit", "cloglog" or "cauchit".

    Where the data has no excess zeros, some estimates are infinite. The result is then the limiting fit,
    with a warning.

    R: ``pscl::zeroinfl(formula, data, dist = , link = )``

    >>> from formulacv import load_data, zeroinfl
    >>> zeroinfl("mdvis ~ lncoins | idp", load_data("visits")).coef().round(3)
    count_(Intercept)    1.455
    count_lncoins       -0.030
    zero_(Intercept)    -0.957
    zero_idp             0.392
    Name: estimate, dtype: float64
    """
    check_control("zeroinfl", control)
    model = Inflated.of(formula, dist=dist, link=link, limits=False)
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
