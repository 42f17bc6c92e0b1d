"""The estimate of an lm or a glm as a statsmodels result.

statsmodels is given our estimates, since its own solver is not accurate on ill-conditioned designs.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.regression.estimate import Regression
from formulacv.verbs.coefficients import covariance_matrix

if TYPE_CHECKING:
    from statsmodels.base.model import LikelihoodModelResults
    from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper
    from statsmodels.regression.linear_model import RegressionResultsWrapper

    from formulacv.models.regression.generalised import GlmEstimate


class _Exported(NamedTuple):
    """A fit's rows that have weight, and its columns that are not collinear."""

    rows: np.ndarray
    y: pd.Series
    x: pd.DataFrame
    offset: Floats | None
    weights: Floats | None
    estimates: Floats
    # The covariance at a dispersion of 1.
    unscaled: Floats


def linear_result(fit: Regression) -> "RegressionResultsWrapper":
    """The result of `OLS` or `WLS`. Those take no offset, so it is subtracted from the response."""
    from statsmodels.regression import linear_model as linear

    data = _exported(fit, fit.sample.weights)
    y = data.y if data.offset is None else data.y - data.offset
    if data.weights is None:
        model = linear.OLS(y, data.x, hasconst=fit.terms.intercept)
    else:
        model = linear.WLS(y, data.x, data.weights, hasconst=fit.terms.intercept)
    model.rank = fit.rank
    model.normalized_cov_params = data.unscaled
    model.pinv_wexog = data.unscaled @ model.wexog.T
    kind = linear.OLSResults if data.weights is None else linear.RegressionResults
    result = kind(model, data.estimates, data.unscaled)
    _give_covariance(result, fit)
    return linear.RegressionResultsWrapper(result)


def generalised_result(fit: "GlmEstimate") -> "GLMResultsWrapper":
    """The result of `GLM`."""
    from statsmodels.genmod import generalized_linear_model as generalised

    if fit.separated:
        raise FitError(
            "statsmodels cannot hold infinite estimates; drop the rows that are predicted perfectly."
        )
    response = fit.response
    data = _exported(fit, response.weights)
    y: pd.Series | pd.DataFrame = data.y
    weights = response.weights[data.rows]
    if fit.family.name == "binomial" and (y * (1 - y)).any():
        # Only from counts does statsmodels get the binomial coefficients of the likelihood right.
        trials = weights if response.trials is None else response.trials[data.rows]
        y = pd.DataFrame({y.name: y * trials, "failures": (1 - y) * trials})
        weights = weights / trials
    constant = fit.terms.intercept
    family = fit.family.statsmodels
    model = generalised.GLM(y, data.x, family, data.offset, var_weights=weights, hasconst=constant)
    model.df_model = fit.rank - constant
    model.df_resid = fit.df_residual
    model.scaletype = fit.dispersion
    use_t = fit.test_df < np.inf
    result = generalised.GLMResults(model, data.estimates, data.unscaled, fit.dispersion, use_t=use_t)
    result.method = "IRLS"
    result.fit_history = {"iteration": fit.scoring.iterations}
    _give_covariance(result, fit)
    return generalised.GLMResultsWrapper(result)


def _exported(fit: Regression, weights: Floats | None) -> _Exported:
    design = fit.linear.design
    sample = fit.sample
    kept = fit.linear.solution.kept
    rows = np.ones(len(sample), bool) if weights is None else weights > 0
    x = pd.DataFrame(design.matrix(sample.frame, sample.rows), sample.index, design.names).iloc[rows, kept]
    y = pd.Series(fit.y, sample.index, name=str(fit.terms.response))[rows]
    offset = design.offset(sample.frame, sample.rows)
    offset = None if offset is None else offset[rows]
    estimates = fit.estimates[kept]
    predictor = x @ estimates + (0.0 if offset is None else offset)
    if np.abs(predictor - fit.eta[rows]).max() > 1e-6 * np.abs(fit.eta).max():
        raise FitError(
            "statsmodels would lose its digits when it multiplies out these raw powers. "
            "Use poly() without raw, or centre the variable."
        )
    root = fit.linear.as_written(fit.linear.whitener)[kept]
    return _Exported(rows, y, x, offset, None if weights is None else weights[rows], estimates, root @ root.T)


def _give_covariance(result: "LikelihoodModelResults", fit: Regression) -> None:
    """Makes a result use the fit's robust covariance, if it has one."""
    if fit.covariance:
        kept = fit.linear.solution.kept
        result.cov_params_default = covariance_matrix(fit).to_numpy()[np.ix_(kept, kept)]
        result.df_resid_inference = fit.covariance.df
        result.cov_type = fit.covariance.label
        result.cov_kwds = {"description": f"Standard errors: {fit.covariance.label}"}
