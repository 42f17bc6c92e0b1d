"""The estimate of an lm or a glm as a statsmodels result."""

from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import FitError
from formulacv.verbs.coefficients import covariance_matrix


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
    estimates, unscaled, constant = fit.estimates[kept], root @ root.T, fit.terms.intercept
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
        result.cov_params_default = covariance_matrix(fit).to_numpy()[np.ix_(kept, kept)]
        result.df_resid_inference = fit.covariance.df
        result.cov_type = fit.covariance.label
        result.cov_kwds = {"description": f"Standard errors: {fit.covariance.label}"}
    return wrapped
