"""The tests that choose among pooling, random effects and fixed effects."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FitError, check_choice, checked, warn
from formulacv.inference.results import chisq_result, f_result, result
from formulacv.models.plm.plm import WAYS, PlmFit, plm
from formulacv.solvers.distributions import f_tail, two_sided_p


@checked
def phtest(
    fit: Any, other: Any = None, *, data: Any = None, index: Any = None, effect: str = "individual"
) -> pd.Series:
    """Hausman's test that two fits, usually within and random, estimate the same slopes.

    It uses their plain covariances, and warns if the difference of those is not positive definite. Given a
    formula and data, it fits the within and random models first.

    R: ``plm::phtest(within, random)``

    >>> from formulacv import load_data, phtest, plm
    >>> data, formula = load_data("grunfeld"), "invest ~ value + capital"
    >>> within, random = (plm(formula, data, index=["firm", "year"], model=m) for m in ["within", "random"])
    >>> phtest(within, random).round(3).tolist()
    [3.968, 2.0, 0.138]
    """
    if isinstance(fit, str):
        fit, other = fit_each(fit, other if data is None else data, index, effect, "within", "random")
    check_pair("phtest", fit, other)
    if fit.covariance or other.covariance:
        raise ArgumentError(
            "phtest holds only under the plain covariances. For a robust test, add each regressor's "
            "ave(x, firm) to the random-effects model, and test those terms with linear_hypothesis."
        )
    gaps = (fit.coef() - other.coef()).dropna().drop("(Intercept)", errors="ignore")
    if gaps.empty or (fit.model.kind, fit.model.effect) == (other.model.kind, other.model.effect):
        raise ArgumentError(
            "phtest needs two different models that share a slope, such as within and random."
        )
    # In units in which the first covariance is the identity, raw powers of a year lose no digits.
    ours, theirs = (one.root[[one.names.index(name) for name in gaps.index]] for one in (fit, other))
    unit = np.linalg.qr(ours.T * np.sqrt(fit.dispersion)).R.T
    scaled = np.linalg.solve(unit, np.column_stack([gaps, theirs * np.sqrt(other.dispersion)]))
    sizes, axes = np.linalg.eigh(np.eye(len(gaps)) - scaled[:, 1:] @ scaled[:, 1:].T)
    if np.abs(sizes).min() < 1e-12:
        raise FitError(
            "the two fits' covariances do not differ in some direction, so there is no Hausman test."
        )
    if sizes[0] < 0 < sizes[-1]:
        warn(
            "the difference of the two covariances is not positive definite, so the statistic, which is R's, "
            "need not be chi-squared."
        )
    statistic = abs((axes.T @ scaled[:, 0]) ** 2 @ (1 / sizes))
    return chisq_result("Hausman test", statistic, len(gaps))


@checked
def pftest(
    within: Any, pooling: Any = None, *, data: Any = None, index: Any = None, effect: str = "individual"
) -> pd.Series:
    """The F test that a within model's effects add nothing to a pooled model, or to fewer effects.

    Given a formula and data, it fits both models first.

    R: ``plm::pFtest(within, pooling)``

    >>> from formulacv import load_data, pftest, plm
    >>> data, formula = load_data("grunfeld"), "invest ~ value + capital"
    >>> within, pooled = (plm(formula, data, index=["firm", "year"], model=m) for m in ["within", "pooling"])
    >>> pftest(within, pooled).round(3).tolist()
    [49.207, 10.0, 207.0, 0.0]
    """
    if isinstance(within, str):
        within, pooling = fit_each(
            within, pooling if data is None else data, index, effect, "within", "pooling"
        )
    check_pair("pftest", within, pooling)
    df, fewer = pooling.df_residual - within.df_residual, set(pooling.absorbed) < set(within.absorbed)
    nested = fewer and set(pooling.terms.labels) <= set(within.terms.labels)
    if not (nested and pooling.is_of_levels and df > 0) or within.model.others or pooling.model.others:
        raise ArgumentError(
            "pftest takes a within model, and then the same formula pooled or with fewer effects. Neither "
            "may have instruments."
        )
    statistic = (pooling.deviance - within.deviance) / df / within.dispersion
    return f_result(f"F test for {within.model.effect} effects", statistic, df, within.df_residual)


@checked
def plmtest(
    fit: Any, data: Any = None, *, index: Any = None, effect: str = "individual", type: str = "honda"
) -> pd.Series:
    """A Lagrange multiplier test for effects, from the pooled residuals of a fit, or of a formula and data.

    `type` is "honda" or "kw" (King and Wu), which are one-sided and normal; "bp" (Breusch and Pagan); or
    "ghm" (Gourieroux, Holly and Monfort), which is for two-way effects.

    R: ``plm::plmtest(fit, effect, type)``

    >>> from formulacv import load_data, plm, plmtest
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> plmtest(fit, type="bp").round(3).tolist()
    [874.752, 1.0, 0.0]
    """
    if isinstance(fit, str):
        (fit,) = fit_each(fit, data, index, "individual", "pooling")
    check_pair("plmtest", fit, fit)
    ways = WAYS[check_choice("effect", effect, WAYS)]
    if check_choice("type", type, ["honda", "bp", "kw", "ghm"]) == "ghm" and len(ways) == 1:
        raise ArgumentError("type='ghm' needs effect='twoways'.")
    if fit.sample.weights is not None:
        raise ArgumentError("plmtest is for a fit without weights.")
    if fit.model.kind != "pooling":
        fit = replace(fit.model, kind="pooling").fit(fit.problem.on(fit.sample))
    errors, groups = fit.errors, [fit.panel.groups[way] for way in ways]
    pairs = np.array([one.sizes @ (one.sizes - 1.0) for one in groups])
    if not pairs.all():
        raise DataError(f"a test of {effect} effects needs groups of more than one row.")
    shares = np.array([np.square(np.bincount(one.codes, errors)).sum() for one in groups]) / (errors @ errors)
    scores = len(errors) * (shares - 1) / np.sqrt(2 * pairs)
    name = f"Lagrange multiplier test for {effect} effects ({type})"
    if type == "bp":
        return chisq_result(name, scores @ scores, len(ways))
    if type == "ghm":
        statistic = np.square(np.maximum(scores, 0)).sum()
        p_value = (
            f_tail(statistic, 1, np.inf) / 2 + f_tail(statistic / 2, 2, np.inf) / 4 + (statistic <= 0) / 4
        )
        return result(name, statistic=statistic, p_value=p_value)
    weights = pairs if type == "kw" else np.ones(len(ways))
    statistic = np.sqrt(weights / weights.sum()) @ scores
    tail = two_sided_p(statistic, np.inf) / 2
    return result(name, statistic=statistic, p_value=tail if statistic > 0 else 1 - tail)


def fit_each(formula: str, data: Any, index: Any, effect: str, *models: str) -> list[PlmFit]:
    return [plm(formula, data, index=index, model=model, effect=effect) for model in models]


def check_pair(name: str, fit: Any, other: Any) -> None:
    if others := [one for one in (fit, other) if not isinstance(one, PlmFit)]:
        raise ArgumentError(f"{name} needs fits from plm; got {type(others[0]).__name__}.")
    fit.sample.check_same_rows(other.sample)
    if not np.array_equal(fit.problem.y, other.problem.y):
        raise ArgumentError(f"{name} needs fits of the same response.")
