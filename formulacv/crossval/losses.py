"""What a prediction costs, and how costs become a cross-validated error with its SE."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# cv.glmnet's bound on probabilities, so that one confident miss cannot make the deviance infinite.
_SURE = 1e-5


def row_loss(measure: str, family: str, y: Floats, mu: Floats) -> Floats:
    """Each row's loss for the predicted mean `mu`; `y` and `mu` broadcast. A binomial `y` is a share.

    These are cv.glm's losses. cv.glmnet's binomial "mse" and "mae" count both classes, so are twice these.
    """
    if measure == "mse" or (measure, family) == ("deviance", "gaussian"):
        return (y - mu) ** 2
    if measure == "mae":
        return np.abs(y - mu)
    if measure == "class":
        return np.where(mu > 0.5, 1 - y, y)
    if family == "binomial":
        mu = np.clip(mu, _SURE, 1 - _SURE)
        return 2 * (_y_log_ratio(y, mu) + _y_log_ratio(1 - y, 1 - mu))
    return 2 * (_y_log_ratio(y, mu) - y + mu)


def auc(y: Floats, score: Floats, weights: Floats) -> float:
    """The weighted chance that an event outscores a non-event, ties counting half; NaN with one class."""
    rank = np.unique(score, return_inverse=True)[1]
    events, others = np.bincount(rank, weights * y), np.bincount(rank, weights * (1 - y))
    pairs = events.sum() * others.sum()
    return float(events @ (np.cumsum(others) - others / 2) / pairs) if pairs > 0 else np.nan


def by_rows(n_tested: int, n_folds: int) -> bool:
    """Whether the SE must come from single rows, the folds being one, or too small for their means."""
    return n_folds == 1 or n_tested < 3 * n_folds


def mean_and_se(losses: Floats, weights: Floats) -> tuple[Any, Any]:
    """cv.glmnet's rule, down the first axis, whose entries are folds (mean loss, total weight) or rows."""
    used = weights > 0
    losses, share = losses[used], weights[used] / weights.sum()
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mean = share @ losses
        return mean, np.sqrt(share @ (losses - mean) ** 2 / (len(share) - 1))


def _y_log_ratio(y: Floats, mu: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return y * np.log(np.where(y > 0, y, 1) / np.where(y > 0, mu, 1))
