"""Tests of whether two models forecast equally well."""

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, check_count
from formulacv.inference.results import result, sided
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.uncertainty.scores import comparable_losses, long_run, mean_and_scores


def diebold_mariano(errors: FoldErrors, pair: list[int], alternative: str, h: int | None) -> pd.Series:
    """The t test that the two candidates at the positions `pair` have the same mean loss."""
    from scipy.special import stdtr

    losses = comparable_losses(errors)[:, pair]
    gap, statistic, units = _studentised(errors, losses[:, 0], losses[:, 1], h)
    p_value = sided(alternative, *stdtr(units - 1, [-statistic, statistic]))
    return result("Diebold-Mariano test", statistic=statistic, df=units - 1, p_value=p_value, gap=gap)


def clark_west(errors: FoldErrors, pair: list[int], h: int | None) -> pd.Series:
    """`pair` has the smaller model first. The larger is forgiven the noise of its extra estimates."""
    from scipy.special import ndtr

    if errors.loss.name not in ("mse", "rmse"):
        raise ArgumentError(
            f"Clark and West's test is for squared errors, not {errors.loss.name}. Put 'mse' first in "
            "type_measure, or leave out nested=."
        )
    small, large = comparable_losses(errors)[:, pair].T
    predictions = errors.predictions()[:, pair]
    gap, statistic, _ = _studentised(errors, small, large - np.diff(predictions)[:, 0] ** 2, h)
    return result("Clark-West test", statistic=statistic, df=np.inf, p_value=ndtr(-statistic), gap=gap)


def _studentised(
    errors: FoldErrors, first: np.ndarray, second: np.ndarray, h: int | None
) -> tuple[float, float, int]:
    """The mean difference of two losses, its t ratio for forecasts `h` steps ahead, and the units tested."""
    with np.errstate(invalid="ignore"):
        (gap, size), scores = mean_and_scores(errors, np.c_[first - second, np.abs(first)])
    if not np.isfinite(scores).all():
        raise FitError("one of the two has an infinite loss, so there is nothing to test.")
    if h is not None and not errors.folds.steps:
        raise ArgumentError("h is for forecasts; leave it out, or use folds=rolling(...).")
    n = len(scores)
    own = scores[:, 0]
    h = max(errors.folds.steps, 1) if h is None else check_count("h", h)
    if h >= n:
        raise ArgumentError(f"forecasts {h} steps ahead need more than {h} tested periods; there are {n}.")
    # Errors up to h - 1 periods apart share their shocks.
    variance = own @ own + 2 * sum(own[lag:] @ own[:-lag] for lag in range(1, h))
    if variance <= 0:
        variance = (long_run(scores, h - 1)[:, 0] ** 2).sum()
    if max(abs(gap), np.sqrt(variance)) <= 1e-9 * size:
        return 0.0, 0.0, n
    # Harvey, Leybourne and Newbold's correction for a short sample.
    with np.errstate(divide="ignore"):
        return gap, gap * np.sqrt((n + 1 - 2 * h + h * (h - 1) / n) / n / variance), n
