"""Hausman's test that two panel models estimate the same slopes."""

from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, check_choice, checked, warn
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.diagnostics.auxiliary import regress
from formulacv.inference.diagnostics.validity import LEVEL, MAX_SIZE, chisq_size
from formulacv.inference.hypothesis import wald_test
from formulacv.inference.panels.effects import by_position, check_unused, fit_each, panel_pair
from formulacv.inference.results import as_list, chisq_result, mended, withheld
from formulacv.inputs import Data, TimeIndex
from formulacv.models.plm.estimate import WAYS, PlmEstimate
from formulacv.models.plm.plm import plm
from formulacv.solvers.distributions import f_tail

# The models, from the least efficient under the null to the most.
_BY_EFFICIENCY = ["between", "fd", "within", "pooling", "random"]
_USE_AUX = "Use method='aux' on the within and random models."


@checked
def phtest(
    fit: object,
    *args: Any,
    other: object = None,
    data: Data | None = None,
    model: object = None,
    effect: str | None = None,
    method: str | None = None,
    index: TimeIndex | None = None,
    vcov: object = None,
) -> pd.Series:
    """Hausman's test that two fits, usually within and random, estimate the same slopes.

    Give two fits, or a formula and its data. A formula is fitted by the two kinds of `model`, which are
    within and random by default.

    The default `method`, "chisq", uses the difference of the fits' plain covariances. It warns if that is not
    positive definite, and gives no p-value if the statistic is then negative. The method "aux" adds the
    within model's regressors to the random-effects regression, and tests them. It is never negative, and with
    ``vcov=vcovHC`` it is robust to unequal variances and to correlation within units.

    R: ``plm::phtest(within, random)``, ``phtest(formula, data, method = "aux", vcov = vcovHC)``

    >>> from formulacv import load_data, phtest, plm
    >>> data, formula = load_data("grunfeld"), "invest ~ value + capital"
    >>> within, random = (plm(formula, data, index=["firm", "year"], model=m) for m in ["within", "random"])
    >>> phtest(within, random).round(3).tolist()
    [3.968, 2.0, 0.138]
    >>> phtest(formula, data, index=["firm", "year"], method="aux").round(3).tolist()
    [2.628, 2.0, 0.269]
    """
    if isinstance(fit, str):
        data, model, effect, method, index, vcov = by_position(
            "phtest", args, data=data, model=model, effect=effect, method=method, index=index, vcov=vcov
        )
        models = as_list(model) or ["within", "random"]
        if len(models) != 2 or other is not None:
            raise ArgumentError("with a formula, phtest needs two models, as in model=['within', 'random'].")
        fit, other = fit_each(fit, data, index, effect, *models)
    else:
        (other,) = by_position("phtest", args, other=other)
        check_unused("phtest", data=data, model=model, effect=effect, index=index)
    fit, other = panel_pair("phtest", fit, other)
    if fit.covariance or other.covariance:
        raise ArgumentError(
            "phtest takes fits with the plain covariances. For a robust test, give those with method='aux' "
            "and vcov=vcovHC."
        )
    consistent, efficient = sorted([fit, other], key=_efficiency)
    if check_choice("method", "chisq" if method is None else method, ["chisq", "aux"]) == "aux":
        return _allowing_for_few_groups(
            _by_regression(consistent, efficient, vcov), efficient, vcov is not None
        )
    if vcov is not None:
        raise ArgumentError("vcov= needs method='aux', since the other holds only under plain covariances.")
    test = _by_contrast(consistent, efficient)
    for each in (consistent, efficient):
        if each.model.kind in ("between", "random"):
            return _allowing_for_few_groups(test, each, is_robust=False)
    return test


def _allowing_for_few_groups(test: pd.Series, fit: PlmEstimate, is_robust: bool) -> pd.Series:
    """The test, mended or withheld if the variation between groups, which `fit` uses, has few df.

    Those df do not grow with the groups' length, so the statistic is nearer to F than to chi-squared.
    """
    from scipy.special import chdtri

    df = test["df"]
    groups = min(len(fit.panel.groups[way].sizes) for way in WAYS[fit.model.effect])
    left = max(groups - df - 1, 1)
    # A sandwich shrinks once with the residuals, and again since the groups that weigh most fit best.
    shrinkage = (left / groups) ** 2 if is_robust else 1
    if np.isnan(test["p_value"]) or f_tail(shrinkage * chdtri(df, LEVEL) / df, df, left) <= MAX_SIZE:
        return test
    if is_robust:
        return withheld(
            test, f"{groups} groups are too few for a robust test of {df:.0f} slopes. Leave out vcov=."
        )
    # The p-value may have been mended already, so it is the start, and not the statistic.
    p_value = f_tail(
        chdtri(df, test["p_value"]) / df if test["p_value"] else test["statistic"] / df, df, left
    )
    return mended(test, p_value, f"with only {groups} groups, it is from F on {df:.0f} and {left:.0f} df.")


def _efficiency(fit: PlmEstimate) -> tuple[int, int]:
    """What sorts panel fits from the least efficient under the null to the most."""
    return _BY_EFFICIENCY.index(fit.model.kind), -len(fit.absorbed)


def _by_contrast(consistent: PlmEstimate, efficient: PlmEstimate) -> pd.Series:
    """The gaps between the slopes, as a quadratic form in the inverse of their covariance."""
    fits = consistent, efficient
    kinds = tuple(fit.model.kind for fit in fits)
    same_effect = consistent.model.effect == efficient.model.effect
    gaps = (
        (consistent.coefficients() - efficient.coefficients()).dropna().drop("(Intercept)", errors="ignore")
    )
    if gaps.empty or (kinds[0] == kinds[1] and same_effect):
        raise ArgumentError(
            "phtest needs two different models that share a slope, such as within and random."
        )
    # The between and within estimates are uncorrelated, so their covariances add.
    sign = 1 if kinds == ("between", "within") else -1
    # In units in which the first covariance is the identity, raw powers of a year lose no digits.
    ours, theirs = (fit.bread_root[[fit.names.index(name) for name in gaps.index]] for fit in fits)
    unit = np.linalg.qr(ours.T * np.sqrt(consistent.dispersion)).R.T
    scaled = np.linalg.solve(unit, np.column_stack([gaps, theirs * np.sqrt(efficient.dispersion)]))
    sizes, axes = np.linalg.eigh(np.eye(len(gaps)) + sign * scaled[:, 1:] @ scaled[:, 1:].T)
    if np.abs(sizes).min() < 1e-12:
        raise FitError(
            "the two fits' covariances do not differ in some direction, so there is no Hausman test."
        )
    form = (axes.T @ scaled[:, 0]) ** 2 @ (1 / sizes)
    test = chisq_result("Hausman test", abs(form), len(gaps))
    crossed = {fit.model.effect for fit in fits} == {"individual", "time"} and "pooling" not in kinds
    if kinds == ("between", "fd") or crossed:
        return withheld(test, f"neither of these models is efficient under the null. {_USE_AUX}")
    if sizes[0] < 0:
        warn(
            "the difference of the two covariances is not positive definite, so the statistic, which is R's, "
            f"need not be chi-squared. {_USE_AUX}"
        )
    if form < 0:
        return withheld(test, f"the statistic is negative, and R shows its absolute value. {_USE_AUX}")
    return test


def _by_regression(within: PlmEstimate, random: PlmEstimate, vcov: object) -> pd.Series:
    """Wooldridge's (2010, section 10.7.3) regression."""
    if (within.model.kind, random.model.kind) != ("within", "random") or within.model.others:
        raise ArgumentError("method='aux' needs a within and a random model, without instruments.")
    if within.model.effect != random.model.effect or within.terms.labels != random.terms.labels:
        raise ArgumentError("method='aux' needs two fits with the same terms and the same effect.")
    if not (vcov is None or callable(vcov) or isinstance(vcov, str)):
        raise ArgumentError("vcov must be a function, such as vcovHC, since the test fits a regression.")
    columns = random.model_columns()
    response = random.fitted() + random.working.residuals
    constant = np.ones((len(response), 1))
    slopes = columns.drop(columns="(Intercept)", errors="ignore").to_numpy()
    own = _wald_of_added(within, random.working.residuals, random.working.regressors(), vcov)
    # R does not transform an unbalanced panel for two-way effects at all, so there it has no test to match.
    if random.model.effect == "twoways" or regress(constant[:, 0], random.working.regressors()).rss < 1e-8:
        return own
    # In an unbalanced panel the transformed intercept varies by unit, but R puts a constant in its place.
    as_in_r = np.hstack([constant, slopes])
    test = _wald_of_added(within, response, as_in_r, vcov)
    omitted = random.fitted()
    drift = regress(omitted, as_in_r).rss - regress(omitted, as_in_r, within.working.regressors()).rss
    if chisq_size(test["df"], 1, max(drift, 0) / random.dispersion) > MAX_SIZE:
        return mended(
            test,
            own["p_value"],
            "R's regression does not transform the intercept, which biases it in this unbalanced panel. "
            f"With the intercept transformed, the statistic is {own['statistic']:.4g}.",
        )
    return test


def _wald_of_added(within: PlmEstimate, response: Floats, regressors: Floats, vcov: object) -> pd.Series:
    """The test of adding the within model's regressors to a pooled regression on the same panel."""
    kept = pd.DataFrame(regressors).add_prefix(".random")
    added = pd.DataFrame(within.working.regressors()).add_prefix(".within")
    index = {name: groups.codes for name, groups in zip(within.panel.names, within.panel.groups)}
    rows = pd.concat([kept, added, pd.DataFrame(index | {".response": response})], axis=1)
    formula = " + ".join([".response ~ 0", *kept, *added])
    pooled = parametric("phtest", plm(formula, rows, index=list(index), model="pooling"), vcov)
    # A regressor that varies only within units, as a year's dummy does, is in the regression already.
    tested = np.isin(pooled.names, added.columns) & ~pooled.undefined
    if not tested.any():
        raise FitError("no regressor varies both within and between the groups, so there is no Hausman test.")
    weights = np.eye(len(tested))[tested]
    found = wald_test(pooled, weights, np.zeros(len(weights)), "Chisq")
    name = "Regression-based Hausman test" + ", robust" * (vcov is not None)
    return chisq_result(name, found["statistic"], found["df"])
