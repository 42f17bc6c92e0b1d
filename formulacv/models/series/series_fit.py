"""What the fits of `arima` and `VAR` share: `forecast`, and R's way of asking `predict` for one."""

from collections.abc import Iterable
from numbers import Real

import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError
from formulacv.formula.forecasts import given_columns
from formulacv.inputs import Data
from formulacv.models.series.r_calls import new_regressors
from formulacv.verbs.forecasts import MOST_AHEAD, forecast_table


def steps_asked(newdata: Data | None, n_ahead: int | None, future: object, others: Iterable[object]) -> bool:
    """Whether `predict` was called as R calls it, with a number of periods or the future regressors."""
    is_count = isinstance(newdata, Real)
    if not is_count and n_ahead is None and future is None:
        return False
    if (newdata is not None and not (is_count and n_ahead is None)) or any(others):
        raise ArgumentError(
            "predict takes either newdata with its options, or n_ahead with any future regressors. For "
            "intervals, use forecast."
        )
    return True


def forecast_as_r(
    estimate: Estimate,
    n_ahead: object,
    argument: str,
    future: object,
    level: float | Iterable[float],
    skipped: int = 0,
) -> pd.DataFrame:
    """A forecast whose regressors are given as R's `argument`, such as `newxreg`."""
    predictors = estimate.design.terms.predictors
    names = given_columns(estimate.sample.frame, predictors, estimate.terms.left, MOST_AHEAD)
    if future is not None and not names:
        raise ArgumentError(f"this fit has no regressors, so leave out {argument}.")
    return forecast_table(estimate, n_ahead, new_regressors(argument, future, names), level, skipped)  # type: ignore[arg-type]
