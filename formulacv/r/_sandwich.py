"""The covariances of sandwich and plm, as bare matrices, and estimatr's `lm_robust` and `iv_robust`."""

from typing import Any

import numpy as np
import pandas as pd

import formulacv
from formulacv.contract.capabilities import offers
from formulacv.contract.covariance import inverse_root
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import cluster_ids, clustered, groupings
from formulacv.covariance.sandwich import robust
from formulacv.errors import ArgumentError, check_choice, checked, listed
from formulacv.formula.frame import Frame
from formulacv.formula.table import Table
from formulacv.inference import covariances
from formulacv.inference.covariances import (
    by_coefficient,
    estimated,
    parametric,
    plm_factor,
    plm_sandwich,
    score_dispersion,
)
from formulacv.inference.needs import PanelRegression, panel_of
from formulacv.inputs import Column, Data
from formulacv.r._estimatr import absorbed, as_fixest_formula, with_se_type
from formulacv.sample.sample import Sample
from formulacv.verbs.fit import Fit
from formulacv.verbs.registry import remembering_its_call


def _robust(name: str, fit: object, type: str | None, **options: Any) -> pd.DataFrame:
    return estimated(robust(parametric(name, fit), type, **options))


def _serial(name: str, x: object, order_by: object, data: Data | None, **options: Any) -> pd.DataFrame:
    """sandwich knows nothing of an index, so it takes a panel's rows as one series. It has no plm method."""
    x = parametric(name, x)
    table = x.sample.table
    if data is not None and isinstance(order_by, str):
        order_by = (
            Sample(Frame(Table(data))).capturing("order_by", order_by).vector("order_by", order_by).to_numpy()
        )
    if order_by is None and len(table.indexed_by) == 2 and not offers(x, PanelRegression):
        order_by = np.arange(len(table))
    return _robust(name, x, "HAC", order_by=order_by, **options)


@checked
def vcovHC(
    x: object, *args: str, type: str | None = None, method: str | None = None, cluster: str | None = None
) -> pd.DataFrame:
    """The `type`, which may come second, is "HC3" by default, or "HC0" to "HC4", or "const".

    As in plm, a `plm` fit's is "HC0" and is clustered by "group" or by "time", unless `method` is "white1".
    Its arguments are then in plm's order: `method`, `type`, `cluster`.
    """
    fit = parametric("vcovHC", x)
    given = {"method": method, "type": type, "cluster": cluster}
    # No method has the name of a type.
    has_method = offers(fit, PanelRegression) and not (
        len(args) == 1 and str(args[0]).startswith(("HC", "sss"))
    )
    places = list(given) if has_method else ["type"]
    if len(args) > len(places) or any(given[name] for name in places[: len(args)]):
        raise ArgumentError(f"after this fit, vcovHC takes {listed(places)}, each by position or by name.")
    method, type, cluster = (given | dict(zip(places, args))).values()
    if offers(fit, PanelRegression):
        return plm_sandwich(panel_of("vcovHC", fit), type or "HC0", method or "arellano", cluster or "group")
    if method or cluster:
        raise ArgumentError("method= and cluster= are for plm fits; to cluster another, use vcovCL.")
    if type == "const":
        return by_coefficient(fit, covariances.constant_meat(fit))
    return _robust("vcovHC", fit, "HC0" if type == "HC" else type or "HC3")


@checked
def vcovSCC(x: object, type: str = "HC0", cluster: str = "time", maxlag: int | None = None) -> pd.DataFrame:
    """Driscoll and Kraay's covariance, for a fit with `index=`. It sums the scores by "time"."""
    if check_choice("cluster", cluster, ["time", "group"]) == "group":
        raise ArgumentError(
            "with cluster='group', R takes lags across the units, whose order means nothing. To cluster by "
            "unit, write vcovHC(fit, cluster='group'); for lags within units, vcovNW(fit)."
        )
    fit = robust(parametric("vcovSCC", x), "DK", lag=maxlag)
    return plm_factor(fit, type, fit.denominator_df + 1) * estimated(fit)


@checked
def vcovNW(x: object, type: str = "HC0", maxlag: int | None = None) -> pd.DataFrame:
    """Newey and West's covariance within each unit, for a fit with `index=`."""
    fit = parametric("vcovNW", x)
    fit.sample.table.timed()
    # For "sss", plm counts each row as a cluster.
    return plm_factor(fit, type, fit.nobs) * _robust("vcovNW", fit, "HAC", lag=maxlag)


@checked
def vcovBK(x: object, type: str = "HC0", cluster: str = "group", diagonal: bool = False) -> pd.DataFrame:
    """Beck and Katz's panel-corrected covariance, for a `plm` fit.

    With `cluster` "time", as in their paper, the units' errors have the same covariance in every period.
    With "group", the periods' errors have the same in every unit. `diagonal` keeps only the variances.
    """
    return covariances.beck_katz(panel_of("vcovBK", x), type, cluster, diagonal)


@checked
def vcovPL(
    x: object,
    cluster: Column | None = None,
    order_by: object = None,
    kernel: str | None = None,
    *,
    lag: int | None = None,
    adjust: bool = True,
) -> pd.DataFrame:
    """Driscoll and Kraay's covariance. The time is `order_by`, or the second of ``"~ firm + year"``.

    With neither, and no index, each cluster's rows are taken to be its periods in order.
    """
    x = parametric("vcovPL", x)
    sample = x.sample
    ways = [] if cluster is None else groupings(cluster, sample)
    if len(ways) + (order_by is not None) > 2:
        raise ArgumentError("vcovPL takes one time: give it as order_by=, or second in cluster=.")
    if len(ways) == 2:
        order_by = ways[1]
    elif order_by is None and sample.table.timeline is None:
        ids = cluster_ids(x, ways[0]) if ways else np.zeros(x.nobs)
        order_by = np.zeros(len(sample.table))
        order_by[np.arange(len(order_by))[sample.rows][x.weighted_rows]] = (
            pd.Series(ids).groupby(ids).cumcount()
        )
    return _robust("vcovPL", x, "DK", order_by=order_by, kernel=kernel, lag=lag, adjust=adjust)


@checked
def vcovCL(
    x: object,
    cluster: Column | None = None,
    type: str | None = None,
    *,
    cadjust: bool = True,
    fix: bool = False,
    multi0: bool = False,
) -> pd.DataFrame:
    """Clustered in one way or several. `fix` makes a multi-way one positive semi-definite.

    With `multi0`, the term for the crossing of all the groupings is White's HC0.
    """
    fit = parametric("vcovCL", x)
    usual = fit.conventions.vcov_cl_type or fit.conventions.cluster_sandwich
    type = check_choice("type", "HC0" if type == "HC" else type or usual, ["HC0", "HC1", "HC2", "HC3"])
    ids = np.arange(len(fit.sample.table)) if cluster is None else cluster
    matrix = by_coefficient(fit, clustered(fit, ids, type, cadjust, own=False, multi0=multi0).matrix)
    return covariances.positive_part(matrix) if fix else matrix


@checked
def NeweyWest(
    x: object,
    lag: int | None = None,
    order_by: object = None,
    prewhite: int = True,
    adjust: bool = False,
    *,
    data: Data | None = None,
) -> pd.DataFrame:
    """With an automatic lag, and prewhitened. `order_by` is looked up in `data`, or else in the fit's."""
    return _serial("NeweyWest", x, order_by, data, lag=lag, prewhite=prewhite, adjust=adjust)


@checked
def kernHAC(
    x: object,
    order_by: object = None,
    prewhite: int = 1,
    bw: float | str = "Andrews",
    kernel: str = "Quadratic Spectral",
    *,
    adjust: bool = True,
    data: Data | None = None,
) -> pd.DataFrame:
    """Andrews' estimator, prewhitened. `bw` is a number, "bwAndrews" or "bwNeweyWest"."""
    bw = bw.removeprefix("bw") if isinstance(bw, str) else bw
    return _serial("kernHAC", x, order_by, data, prewhite=prewhite, bw=bw, kernel=kernel, adjust=adjust)


@checked
def vcovHAC(
    x: object,
    order_by: object = None,
    prewhite: int = False,
    *,
    adjust: bool = True,
    data: Data | None = None,
) -> pd.DataFrame:
    """Andrews' estimator, not prewhitened."""
    return kernHAC(x, order_by, prewhite, adjust=adjust, data=data)


@checked
def sandwich(x: object, *, adjust: bool = False) -> pd.DataFrame:
    """White's covariance, HC0."""
    return _robust("sandwich", x, "HC1" if adjust else "HC0")


@checked
def vcovOPG(x: object, adjust: bool = False) -> pd.DataFrame:
    """The inverse of the outer product of the likelihood's gradients."""
    fit = parametric("vcovOPG", x)
    return by_coefficient(fit, covariances.outer_product(fit) * (fit.nobs / fit.df_residual if adjust else 1))


@checked
def estfun(x: object) -> pd.DataFrame:
    """Each row's scores."""
    x = parametric("estfun", x)
    return covariances.coefficient_scores(x) / _scale(x)


@checked
def bread(x: object) -> pd.DataFrame:
    """The inverse of the average row's information."""
    x = parametric("bread", x)
    return by_coefficient(x, np.eye(x.rank)) * x.nobs * _scale(x)


@checked
def meat(x: object, adjust: bool = False) -> pd.DataFrame:
    """The average outer product of the scores."""
    fit = parametric("meat", x)
    scores = estfun(fit)
    return scores.T @ scores / (fit.df_residual if adjust else fit.nobs)


@checked
def meatCL(
    x: object,
    cluster: Column | None = None,
    type: str | None = None,
    cadjust: bool = True,
    multi0: bool = False,
) -> pd.DataFrame:
    """The meat of `vcovCL`: what gives that covariance between two slices of `bread`."""
    fit = parametric("meatCL", x)
    covariance = vcovCL(fit, cluster, type, cadjust=cadjust, multi0=multi0)
    inverse = inverse_root(fit.bread_root[~fit.undefined])
    information = inverse.T @ inverse / _scale(fit)
    return pd.DataFrame(information @ covariance.to_numpy() @ information / fit.nobs, *covariance.axes)


def _scale(fit: Parametric) -> float:
    """R divides a glm's scores by its dispersion, but not those of least squares."""
    return 1.0 if fit.conventions.joint_test == "F" else score_dispersion(fit)


@remembering_its_call
def lm_robust(
    formula: str,
    data: Data | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    clusters: Column | None = None,
    fixed_effects: str | None = None,
    se_type: str | None = None,
) -> Fit:
    """A linear fit with HC2 standard errors, or with `clusters` CR2. `se_type` "stata" is HC1."""
    if fixed_effects is None:
        return with_se_type(formulacv.lm(formula, data, weights=weights, subset=subset), clusters, se_type)
    absorbing = f"{formula} | {fixed_effects.strip('~ ')}"
    return absorbed(absorbing, data, clusters, se_type, weights=weights, subset=subset)


@remembering_its_call
def iv_robust(
    formula: str,
    data: Data | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    clusters: Column | None = None,
    fixed_effects: str | None = None,
    se_type: str | None = None,
) -> Fit:
    """An `ivreg` fit with the standard errors of `lm_robust`. Its leverages are the second stage's.

    With `fixed_effects` it is a `feols` fit, in which an endogenous `x` comes first and is named `fit_x`.
    """
    if fixed_effects is None:
        return with_se_type(formulacv.ivreg(formula, data, weights=weights, subset=subset), clusters, se_type)
    absorbing = as_fixest_formula(formula, fixed_effects.strip("~ "), data)
    return absorbed(absorbing, data, clusters, se_type, weights=weights, subset=subset)
