"""The standard errors that estimatr calls `se_type`, for `lm_robust` and `iv_robust`."""

from dataclasses import replace
from functools import partial
from typing import Any

import formulacv
from formulacv.contract.covariance import Covariance
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import clustered
from formulacv.covariance.sandwich import sandwich
from formulacv.errors import ArgumentError, check_choice
from formulacv.formula.language.terms import Terms, expand
from formulacv.inference.covariances import parametric
from formulacv.inputs import Column, Data
from formulacv.models.ivreg import TwoStage
from formulacv.models.transformed.estimate import Transformed
from formulacv.sample.gather import as_table
from formulacv.verbs.fit import Fit, as_fit


def with_se_type(fit: Fit, clusters: Column | None, se_type: str | None) -> Fit:
    """The fit with the covariance that estimatr calls `se_type`."""
    unclustered = ["HC2", "HC0", "HC1", "stata", "HC3", "classical"]
    choices = unclustered if clusters is None else ["CR2", "CR0", "stata"]
    type = check_choice("se_type", se_type or choices[0], choices)
    if type == "classical":
        return fit
    return as_fit(parametric("se_type", fit).with_covariance(partial(_covariance, clusters, type)))


def absorbed(
    formula: str, data: Data | None, clusters: Column | None, se_type: str | None, **rows: Any
) -> Fit:
    """The same for a formula of fixest's."""
    # estimatr counts the rows that are alone in a level, but HC2 and HC3 cannot weigh them.
    removed = "perfect_fit" if clusters is None and se_type in (None, "HC2", "HC3") else "none"
    return with_se_type(formulacv.feols(formula, data, fixef_rm=removed, **rows), clusters, se_type)


def as_fixest_formula(formula: str, effects: str, data: Data | None) -> str:
    """``y ~ x + w | z + w`` as fixest writes it with fixed effects, ``y ~ w | effects | x ~ z``."""
    model = TwoStage.of(formula)
    if not model.others:
        raise ArgumentError("iv_robust needs instruments after a bar; without any, use lm_robust.")
    regressors, instruments = (expand(part, as_table(data).columns) for part in model.formulas)
    shared = {frozenset(node.key for node in term) for term in regressors.terms}
    shared &= {frozenset(node.key for node in term) for term in instruments.terms}

    def side(terms: Terms, is_shared: bool) -> str:
        kept = (term for term in terms.terms if (frozenset(node.key for node in term) in shared) == is_shared)
        offsets = terms.offsets if is_shared else ()
        return replace(terms, terms=tuple(kept), intercept=True, offsets=offsets).formula().right.text

    first_stage = f"{side(regressors, False)} ~ {side(instruments, False)}"
    return f"{regressors.left.text} ~ {side(regressors, True)} | {effects} | {first_stage}"


def _covariance(clusters: Column | None, type: str, fit: Parametric) -> Covariance:
    if isinstance(fit, Transformed) and fit.is_instrumented:
        fit = replace(fit, has_second_stage_hat=True)
    if clusters is None or type == "CR2":
        return sandwich(fit, type.replace("stata", "HC1"), clusters)
    found = clustered(fit, clusters, "HC0", cadjust=type == "stata")
    # Unlike fixest, estimatr counts the effects that lie within the clusters.
    return (
        replace(found, matrix=found.matrix * (fit.nobs - 1) / fit.df_residual) if type == "stata" else found
    )
