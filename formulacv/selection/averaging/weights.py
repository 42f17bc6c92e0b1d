"""The weights of an average of models. They are at least 0, and sum to 1."""

from collections.abc import Sequence

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import FitError
from formulacv.formula.values import EVERY_ROW, Floats
from formulacv.selection.comparison.table import Judge, in_sample_columns
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.solvers.simplex import least_on_simplex, squares_on_simplex

# Each way to weigh, with its name in a sentence.
WAYS = {"cv": "cross-validation", "aic": "AIC", "aicc": "AICc", "bic": "BIC", "mallows": "Mallows' criterion"}
BY_CRITERIA = ("aic", "aicc", "bic")


def by_criterion(errors: FoldErrors, name: str) -> Floats:
    """Each model's weight falls by a factor of e for every 2 that its criterion is worse."""
    columns = in_sample_columns(errors)
    # This refuses likelihoods that are missing, or that are of different kinds.
    best = Judge.of(errors).required(columns, name, "model")
    values = columns[name]
    lacking = np.isnan(values)
    if lacking.any():
        raise FitError(
            f"{lacking.sum()} of the models have no {WAYS[name]}. Leave them out, or weigh by 'cv'."
        )
    if np.isinf(values[best]):
        raise FitError(f"a model fits exactly, so {WAYS[name]} gives no weights. Weigh by 'cv'.")
    # A saturated model's criterion is below the best one's, and means nothing.
    shares = np.exp(-np.where(values < values[best], np.inf, values - values[best]) / 2)
    return shares / shares.sum()


def by_mallows(errors: FoldErrors, fits: Sequence[Estimate]) -> Floats:
    """Hansen's (2007): the least squared error, plus twice the largest model's variance for each df."""
    df = np.array([fit.df for fit in fits])
    if not all(fit.family.is_linear and fit.unwrapped is fit for fit in fits) or np.isnan(df).any():
        raise FitError("Mallows' weights are for least squares on one response. Weigh by 'cv' or 'aic'.")
    response = errors.scoring.response(errors.sample)
    fitted = np.array([fit.means_at(fit.view(errors.sample), EVERY_ROW) for fit in fits])
    residuals = ((response.y - fitted) * np.sqrt(response.weights)).T
    largest = df.argmax()
    if df[largest] >= errors.totals.nobs:
        raise FitError("the largest model is saturated, so it has no variance for Mallows' weights.")
    variance = np.square(residuals[:, largest]).sum() / (errors.totals.nobs - df[largest])
    return squares_on_simplex(residuals, 2 * variance * df)


def by_cross_validation(errors: FoldErrors, model: Model) -> Floats:
    """The weights with the least loss out of fold. `model` is the average, which some losses ask about."""
    response = errors.scoring.response(errors.sample).at(errors.folds.tested)
    used = response.weights > 0
    predictions = errors.predictions()
    # The members go on the last axis, after any classes.
    y = response.y[used]
    weights = response.weights[used]
    predictions = predictions[used].swapaxes(1, -1)
    finite = (~np.isfinite(predictions)).reshape(-1, predictions.shape[-1]).sum(axis=0) == 0
    if not finite.any():
        raise FitError("every model in the stack has an infinite prediction; check for extreme values.")
    predictions = predictions[..., finite]
    loss = errors.loss
    shares = np.zeros(len(finite))
    shares[finite] = squares_on_simplex(
        ((y.T - predictions.T) * np.sqrt(weights)).reshape(finite.sum(), -1).T
    )
    if loss.only or (loss.squared and (model.family.is_linear or not loss.needs)):
        return shares
    logs = -errors.row_losses()[used][:, finite] if "density" in loss.needs else None

    def total_loss(at: Floats) -> float:
        if logs is not None:
            return -float(weights @ mixture(logs, at))
        losses = loss.function(y[:, None], (predictions @ at)[:, None], **dict.fromkeys(loss.needs, model))
        return float(np.sum(weights @ losses[:, 0]))

    shares[finite] = least_on_simplex(total_loss, shares[finite])
    return shares


def mixture(log_densities: Floats, shares: Floats) -> Floats:
    """The log density of a mixture, from a column of log densities for each of its parts."""
    with np.errstate(divide="ignore"):
        return np.logaddexp.reduce(log_densities + np.log(shares), axis=1)
