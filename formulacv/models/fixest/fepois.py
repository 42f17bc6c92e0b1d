"""Poisson regression with absorbed fixed effects."""

from dataclasses import dataclass, field

from formulacv.contract.families import Family, make_family
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.fixest.estimate import index_of, options_of
from formulacv.models.fixest.feglm import FeglmFit
from formulacv.models.fixest.formula import with_effects
from formulacv.models.fixest.generalised import GeneralisedWithin
from formulacv.models.fixest.small_sample import SmallSample
from formulacv.models.regression.separation import takes_limit
from formulacv.models.several.call import several_models
from formulacv.verbs.registry import Example, register


@dataclass(frozen=True, eq=False, repr=False)
class PoissonWithin(GeneralisedWithin):
    """The model of `fepois`."""

    family: Family = field(default=make_family("poisson"), kw_only=True)

    function = "fepois"


@register(PoissonWithin, Example("count ~ {terms} | firm"))
@several_models
def fepois(
    formula: str,
    data: Data | None = None,
    *,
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
    """Fit a Poisson regression with any number of fixed effects. The options are those of `feols`.

    The response may be any number that is not negative, as in a gravity model; give `cluster` or `vcov` if it
    is not a count. Levels with only zeros are dropped and counted. A regressor that predicts some zeros
    perfectly has no finite estimate. That is an error, unless `separation` is "limit", as in `glm`.

    R: ``fixest::fepois(fml, data, cluster = ~ firm)``

    >>> from formulacv import fepois, load_data
    >>> fepois("invest ~ log(value) | firm + year", load_data("grunfeld"), cluster="firm").coef().round(4)
    log(value)    0.5787
    Name: estimate, dtype: float64
    """
    options = options_of(cluster, vcov, fixef_rm, se, ssc)
    model = PoissonWithin.of(with_effects(formula, fixef), limits=takes_limit(separation), **options)
    index = index_of(index, panel_id)
    problem = model.problem(data, weights=weights, subset=subset, offset=offset, index=index)
    return FeglmFit(model.estimate(problem))
