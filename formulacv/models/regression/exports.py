"""A fit as other tools want it: statsmodels, maketables and matplotlib."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, listed
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.times import dated, is_time
from formulacv.formula.values import Factor, Times, numbers, take
from formulacv.models.core.parametric import Parametric


class Exported(Parametric):
    """A fit with maketables' plug-in hooks."""

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return coefficient_table(self)

    def __maketables_stat__(self, key: str) -> Any:
        return table_statistic(self, key)

    @property
    def __maketables_depvar__(self) -> str:
        return str(self.terms.response)


def to_statsmodels(fit: Any) -> Any:
    """Given our estimates, since statsmodels' own solver is not accurate on ill-conditioned designs."""
    from statsmodels.genmod import generalized_linear_model as generalised
    from statsmodels.regression import linear_model as linear

    if getattr(fit, "separated", False):
        raise FitError(
            "statsmodels cannot hold infinite estimates; drop the rows that are predicted perfectly."
        )
    design, sample, kept = fit.linear.design, fit.sample, fit.linear.solution.kept
    response = getattr(fit, "response", None)
    weights = response.weights if response else sample.weights
    counted = np.ones(len(sample), bool) if weights is None else weights > 0
    x = pd.DataFrame(design.matrix(sample.frame, sample.rows), sample.index, design.names).iloc[counted, kept]
    y: Any = pd.Series(fit.y, sample.index, name=str(fit.terms.response))[counted]
    offset = design.offset(sample.frame, sample.rows)
    offset, shift = (None, 0.0) if offset is None else (offset[counted], offset[counted])
    weights = None if weights is None else weights[counted]
    root = fit.linear.as_written(fit.linear.whitener)[kept]
    estimates, unscaled, constant = fit.coef().to_numpy()[kept], root @ root.T, fit.terms.intercept
    if np.abs(x @ estimates + shift - fit.eta[counted]).max() > 1e-6 * np.abs(fit.eta).max():
        raise FitError(
            "statsmodels would lose its digits when it multiplies out these raw powers. "
            "Use poly() without raw, or centre the variable."
        )
    if response:
        if fit.family.name == "binomial" and (y * (1 - y)).any():
            # Only from counts does statsmodels get the binomial coefficients of the likelihood right.
            trials = (response.weights if response.trials is None else response.trials)[counted]
            y, weights = pd.DataFrame({y.name: y * trials, "failures": (1 - y) * trials}), weights / trials
        model = generalised.GLM(y, x, fit.family.statsmodels, offset, var_weights=weights, hasconst=constant)
        model.df_model, model.df_resid, model.scaletype = fit.rank - constant, fit.df_residual, fit.dispersion
        result = generalised.GLMResults(
            model, estimates, unscaled, fit.dispersion, use_t=fit.test_df < np.inf
        )
        result.method, result.fit_history = "IRLS", {"iteration": fit.scoring.iterations}
        wrapped = generalised.GLMResultsWrapper(result)
    else:
        kind, options = (linear.OLS, {}) if weights is None else (linear.WLS, {"weights": weights})
        model = kind(y - shift, x, hasconst=constant, **options)
        model.rank, model.normalized_cov_params, model.pinv_wexog = (
            fit.rank,
            unscaled,
            unscaled @ model.wexog.T,
        )
        result = (linear.OLSResults if weights is None else linear.RegressionResults)(
            model, estimates, unscaled
        )
        wrapped = linear.RegressionResultsWrapper(result)
    if fit.covariance:
        result.cov_params_default = fit.vcov().to_numpy()[np.ix_(kept, kept)]
        result.df_resid_inference = fit.covariance.df
        result.cov_type = fit.covariance.label
        result.cov_kwds = {"description": f"Standard errors: {fit.covariance.label}"}
    return wrapped


def coefficient_table(fit: Any) -> pd.DataFrame:
    table = fit.tidy().set_axis(["b", "se", "t", "p"], axis=1)[~fit.linear.solution.aliased]
    # maketables moves the constant to the end under this name.
    return table.rename(index={"(Intercept)": "Intercept"})


def table_statistic(fit: Any, key: str) -> Any:
    if key == "se_type":
        return fit.covariance.label if fit.covariance else "iid"
    name = {
        "N": "nobs",
        "ll": "log_lik",
        "fvalue": "statistic",
        "f_pvalue": "p_value",
        "df_resid": "df_residual",
    }
    value = fit.glance().get(name.get(key, key))
    return int(value) if key in ("N", "df_resid") else value


def plot_curves(fits: Mapping[Any, Any], x: str | None, ax: Any) -> Any:
    """The fits' curves against one column, over the data of the first."""
    from formulacv.report.plots.curves import fitted_curves

    first = next(iter(fits.values()))
    table, rows = first.sample.frame.table, first.sample.rows
    if any(
        table.is_timed(one) for fit in fits.values() for node in fit.terms.predictors for one in node.walk()
    ):
        raise ArgumentError("a model with lags or trends is no curve in one column; plot fitted() instead.")
    named = (name for fit in fits.values() for node in fit.terms.predictors for name in node.names())
    columns = {name: take(to_value(table.series(name)), rows) for name in named if name in table}
    numeric = [name for name, value in columns.items() if isinstance(value, np.ndarray | Times)]
    if x is None and len(numeric) == 1:
        x = numeric[0]
    if x is None or x not in numeric:
        raise ArgumentError(f"x must name a numeric column that the formula uses: one of {listed(numeric)}.")
    if len({fit.terms.response.key for fit in fits.values() if fit.terms.response}) > 1:
        raise ArgumentError("these fits have different responses, so they cannot share a plot; choose some.")
    held = {}
    for name, value in columns.items():
        # A value that occurs, so that a number used as a factor is still one of its levels.
        middle = np.argmax(value.codes == value.counts().argmax()) if isinstance(value, Factor) else None
        at = np.argsort(numbers(value))[len(value) // 2] if middle is None else middle
        held[name] = table.series(name).iloc[rows].iloc[at]
    along = numbers(columns[x])
    coded = any(
        x in part.node.names() and part.node.function != "cut"
        for f in fits.values()
        for part in f.linear.design.factors
    )
    grid = np.unique(along) if coded else np.linspace(along.min(), along.max(), 200)
    if is_time(columns[x]):
        along, grid = (to_python(dated(columns[x], values)).array for values in (along, grid))
    elif np.asarray(columns[x]).dtype.kind == "m":
        along, grid = ((days * 86400e6).astype("m8[us]") for days in (along, grid))
    new = pd.DataFrame(held | {x: grid})
    curves = {label: fit.mean(fit.predicted(new, with_se=False)[0][0]) for label, fit in fits.items()}
    return fitted_curves(along, first.y, grid, curves, xlabel=x, ylabel=str(first.terms.response), ax=ax)
