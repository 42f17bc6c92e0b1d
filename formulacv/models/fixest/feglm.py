"""Generalised linear models with absorbed fixed effects."""

from dataclasses import dataclass

import numpy as np

from formulacv.contract.families import make_family
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.fixest.estimate import index_of, options_of
from formulacv.models.fixest.fit import FeolsFit
from formulacv.models.fixest.formula import with_effects
from formulacv.models.fixest.generalised import FeglmEstimate, GeneralisedWithin, family_text
from formulacv.models.fixest.small_sample import SmallSample
from formulacv.models.regression.separation import takes_limit
from formulacv.models.several.call import several_models
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register


@as_fit.register(FeglmEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class FeglmFit(FeolsFit):
    """What `feglm` and `fepois` return. `predict` has the types "response" and "link"."""

    _estimate: FeglmEstimate

    @property
    def _title(self) -> str:
        return "Poisson" if self._estimate.model.function == "fepois" else "GLM"

    def _footer(self) -> dict[str, float]:
        estimate = self._estimate
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(estimate.problem.y, estimate.mu)[0, 1]
        of_likelihood = {
            "Log-Likelihood": self.log_lik,
            "Adj. Pseudo R2": estimate.r2_measures()["adj_pseudo_r2"],
            "BIC": estimate.criteria["bic"],
        }
        return ({} if np.isnan(self.log_lik) else of_likelihood) | {"Squared Cor.": correlation**2}

    def _notes(self) -> list[str]:
        estimate = self._estimate
        perfect = np.count_nonzero((estimate.mu == 0) | ((estimate.mu == 1) & estimate.family.of_classes))
        note = f"Separation: {perfect:,} {estimate.at_bounds} are predicted perfectly."
        return super()._notes() + [note] * bool(estimate.directions)


@register(
    GeneralisedWithin,
    Example("event ~ {terms} | year", {"family": "probit"}),
    # Some training sets have a firm whose outcome never varies, which a comparison keeps.
    Example("event ~ {terms} | firm", {"family": "binomial", "fixef_rm": "none"}),
    Example("positive ~ {terms} | firm[year]", {"family": "Gamma(log)"}),
)
@several_models
def feglm(
    formula: str,
    data: Data | None = None,
    family: str = "gaussian",
    *,
    link: str | None = None,
    cluster: Column | None = None,
    vcov: str | None = None,
    se: str | None = None,
    ssc: SmallSample | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    index: TimeIndex | None = None,
    panel_id: TimeIndex | None = None,
    fixef: str | list[str] | None = None,
    fixef_rm: str = "perfect_fit",
    separation: str = "error",
) -> FeglmFit:
    """Fit a generalised linear model with any number of fixed effects and varying slopes.

    `family`, `link` and `separation` are as in `glm`, and "logit" and "probit" are families too. The other
    options are those of `feols`. A binomial response is 0/1, a logical, a factor of two levels, or a share
    with its trials as `weights`.

    A level with only zeros, or with only ones in a binomial model, has an infinite effect. Its rows are
    dropped and counted. With few rows in each level, a binomial model's coefficients are biased away from
    zero, as they are in fixest.

    R: ``fixest::feglm(fml, data, family = binomial("logit"), cluster = ~ firm)``

    >>> from formulacv import feglm, load_data
    >>> fit = feglm("I(mpg > 25) ~ I(weight / 1000) | year", load_data("auto"), "logit")
    >>> fit.coef().round(1).tolist()
    [-6.3]
    """
    options = options_of(cluster, vcov, fixef_rm, se, ssc) | {"limits": takes_limit(separation)}
    options["family"] = make_family(family_text(family), link)
    model = GeneralisedWithin.of(with_effects(formula, fixef), **options)
    index = index_of(index, panel_id)
    problem = model.problem(data, weights=weights, subset=subset, offset=offset, index=index)
    return FeglmFit(model.estimate(problem))
