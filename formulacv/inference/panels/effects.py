"""The tests that choose among pooling, random effects and fixed effects."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_choice, checked, listed
from formulacv.inference.needs import panel_of
from formulacv.inference.results import chisq_result, f_result, in_full, result
from formulacv.inputs import Data, TimeIndex
from formulacv.models.plm.estimate import WAYS, PlmEstimate
from formulacv.models.plm.plm import plm
from formulacv.solvers.distributions import f_tail, two_sided_p


@checked
def pftest(
    within: object,
    pooling: object = None,
    *,
    data: Data | None = None,
    index: TimeIndex | None = None,
    effect: str | None = None,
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
            within, cast(Data | None, pooling) if data is None else data, index, effect, "within", "pooling"
        )
    else:
        check_unused("pftest", data=data, index=index, effect=effect)
    within, pooling = panel_pair("pftest", within, pooling)
    df = pooling.df_residual - within.df_residual
    fewer = set(pooling.absorbed) < set(within.absorbed)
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
    fit: object,
    *args: Any,
    data: Data | None = None,
    index: TimeIndex | None = None,
    effect: str | None = None,
    type: str | None = None,
) -> pd.Series:
    """A Lagrange multiplier test for effects, from the pooled residuals of a fit, or of a formula and data.

    `effect` is "individual", the default, or "time" or "twoways". `type` is "honda", the default, or "kw"
    (King and Wu), which are one-sided and normal; "bp" (Breusch and Pagan); or "ghm" (Gourieroux, Holly and
    Monfort), which is for two-way effects. As in R, a fit may be followed by `effect` and `type`, and a
    formula by `data`.

    R: ``plm::plmtest(fit, effect, type)``

    >>> from formulacv import load_data, plm, plmtest
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> plmtest(fit, type="bp").round(3).tolist()
    [874.752, 1.0, 0.0]
    """
    if isinstance(fit, str):
        (data,) = by_position("plmtest", args, data=data)
        (fit,) = fit_each(fit, data, index, "individual", "pooling")
    else:
        effect, type = by_position("plmtest", args, effect=effect, type=type)
        check_unused("plmtest", data=data, index=index)
    effect = "individual" if effect is None else in_full(effect, WAYS)
    type = "honda" if type is None else type
    fit = panel_of("plmtest", fit)
    ways = WAYS[check_choice("effect", effect, WAYS)]
    if check_choice("type", type, ["honda", "bp", "kw", "ghm"]) == "ghm" and len(ways) == 1:
        raise ArgumentError("type='ghm' needs effect='twoways'.")
    if fit.sample.weights is not None:
        raise ArgumentError("plmtest is for a fit without weights.")
    if fit.model.kind != "pooling":
        fit = replace(fit.model, model="pooling").estimate(fit.problem.on(fit.sample))
    errors = fit.working.residuals
    groups = [fit.panel.groups[way] for way in ways]
    pairs = np.array([grouping.sizes @ (grouping.sizes - 1.0) for grouping in groups])
    if not pairs.all():
        raise DataError(f"a test of {effect} effects needs groups of more than one row.")
    shares = np.array([np.square(np.bincount(grouping.codes, errors)).sum() for grouping in groups]) / (
        errors @ errors
    )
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


def fit_each(
    formula: str, data: Data | None, index: TimeIndex | None, effect: str | None, *models: str
) -> list[PlmEstimate]:
    """The estimate of a formula by each of some kinds of panel model."""
    effect = "individual" if effect is None else effect
    return [panel_of("plm", plm(formula, data, index=index, model=model, effect=effect)) for model in models]


def by_position(name: str, args: tuple[Any, ...], /, **options: Any) -> list[Any]:
    """The values of `options`, with `args` in the places of those that were not named, as R matches them.

    plm's tests give a position one meaning after a formula, and another after a fit.
    """
    unnamed = [option for option, value in options.items() if value is None]
    if len(args) > len(unnamed):
        raise ArgumentError(
            f"{name} has too many arguments. Here it takes {listed(options)} by position, and other "
            "options by name."
        )
    return list((options | dict(zip(unnamed, args))).values())


def check_unused(name: str, /, **options: Any) -> None:
    """Refuse the options that say how to fit a formula, when a fit was given in its place."""
    given = [option for option, value in options.items() if value is not None]
    if given:
        raise ArgumentError(f"{name} takes {listed(given)} only with a formula, since a fit has its own.")


def panel_pair(name: str, fit: object, other: object) -> tuple[PlmEstimate, PlmEstimate]:
    """The estimates of two panel fits, which must be of the same rows and response."""
    fit = panel_of(name, fit)
    other = panel_of(name, other)
    fit.sample.check_same_rows(other.sample)
    if not np.array_equal(fit.problem.y, other.problem.y):
        raise ArgumentError(f"{name} needs fits of the same response.")
    return fit, other
