"""Predictions with their standard errors and intervals, for every model that has a covariance."""

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, check_fraction
from formulacv.formula.frame import Frame
from formulacv.formula.table import Table
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column, Data
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value
from formulacv.verbs.rows import labelled, over_rows


def with_uncertainty(
    estimate: Parametric,
    newdata: Data | None,
    type: str,
    interval: str,
    level: float,
    se_fit: bool,
    weights: Column | None,
) -> pd.DataFrame:
    """The column `fit`, then `lwr upr` unless `interval` is "none", and `se_fit` if asked.

    With several classes, each of those has a column for each class.
    """
    # As in R, a mean's limits are formed on the link's scale, where its distribution is nearer the normal.
    through_link = type == "response" and "link" in estimate.prediction_types
    values, errors, index = _values_and_errors(estimate, "link" if through_link else type, newdata)
    back = estimate.inverse_link if through_link else np.asarray
    columns = {"fit": back(values)}
    if interval != "none":
        spread = errors if interval == "confidence" else _with_noise(estimate, errors, newdata, weights)
        reach = critical_value(check_fraction("level", level), estimate.test_df) * spread
        bounds = (-np.inf, np.inf) if through_link else estimate.prediction_range(type)
        limits = [back(_moved(values, side * reach, *bounds)) for side in (-1, 1)]
        # A link may be decreasing. If only one limit is undefined, it is the upper.
        columns["lwr"] = np.fmin(*limits)
        columns["upr"] = np.maximum(*limits)
    if se_fit:
        is_curved = through_link and not estimate.family.is_linear
        columns["se_fit"] = errors * np.abs(estimate.family.slope(values)) if is_curved else errors
    if values.ndim == 1:
        return pd.DataFrame(columns, index, copy=False)
    return pd.concat({name: labelled(estimate, part, index, name) for name, part in columns.items()}, axis=1)


def _values_and_errors(
    estimate: Parametric, type: str, newdata: Data | None
) -> tuple[Floats, Floats, pd.Index]:
    def both(frame: Frame, rows: Rows) -> Floats:
        if frame.forecasts_lags:
            raise ArgumentError(
                "some of these forecasts build on earlier ones, whose errors an interval or SE would "
                "leave out. Forecast one period, or measure the errors with folds=rolling(horizon=)."
            )
        values = estimate.predicted(type, frame, rows)
        # A row that a limiting fit predicts perfectly, or cannot predict at all, has no standard error.
        errors = np.where(np.isfinite(values), estimate.prediction_errors(type, frame, rows), np.nan)
        return np.moveaxis(np.stack([values, errors]), 0, -1)

    found, index = over_rows(estimate, both, newdata)
    return found[..., 0], found[..., 1], index


def _with_noise(estimate: Parametric, errors: Floats, newdata: Data | None, weights: Column | None) -> Floats:
    """The SD of a new response about its prediction."""
    if not estimate.is_least_squares:
        raise ArgumentError(
            f"a prediction interval needs the errors of least squares, which {estimate.title} does not have. "
            "Use interval='confidence'."
        )
    among = estimate.sample if newdata is None else Sample(Frame(Table(newdata, kept=False)))
    precision = among.weights
    if weights is not None:
        precision = among.capturing("weights", weights).weights_from(weights)
    with np.errstate(divide="ignore"):
        return np.sqrt(errors**2 + estimate.dispersion / (1 if precision is None else precision))


@np.errstate(all="ignore")
def _moved(values: Floats, step: Floats, low: float, high: float) -> Floats:
    """`values + step` to first order, taken on a log or logit scale so as to stay between the bounds."""
    if low == -np.inf and high == np.inf:
        return values + step
    if high == np.inf:
        moved = low + (values - low) * np.exp(step / (values - low))
    elif low == -np.inf:
        moved = high - (high - values) * np.exp(-step / (high - values))
    else:
        share = (values - low) / (high - low)
        odds = (1 - share) / share * np.exp(-step / (high - low) / (share * (1 - share)))
        moved = low + (high - low) / (1 + odds)
    return np.where((values <= low) | (values >= high), values + 0 * step, moved)
