"""In-sample criteria, by R's conventions. Each works on one fit or on arrays of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def gaussian_log_lik(rss: Any, n: int, log_weights: float = 0.0, squares: Any = 0.0) -> Any:
    """The log-likelihood at its maximum. `n` counts, and `log_weights` sums over, the weights above 0.

    An RSS that is only the rounding error of the response's `squares` counts as 0, so that it cannot decide
    between exact fits.
    """
    with np.errstate(divide="ignore"):
        return (log_weights - n * (np.log(2 * np.pi * (rss * (rss > 1e-29 * squares)) / n) + 1)) / 2


def sum_of_logs(weights: NDArray[np.float64] | None) -> float:
    return 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())


def information_criteria(log_lik: Any, k: Any, n: int | NDArray[np.float64]) -> dict[str, Any]:
    """AIC, AICc and BIC for `k` parameters, the error variance among them if there is one.

    AICc is infinite from k = n - 1 on, where its formula would reward a saturated model.
    """
    aic = -2 * log_lik + 2 * k
    spare = np.asarray(n - k - 1, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        aicc = np.where(np.isnan(aic), np.nan, np.where(spare > 0, aic + 2 * k * (k + 1) / spare, np.inf))
    return {"aic": aic, "aicc": aicc[()], "bic": -2 * log_lik + k * np.log(n)}


def r_squared(loss: Any, null_loss: Any) -> Any:
    """The share of the null model's loss that is explained; NaN if there was nothing to explain."""
    with np.errstate(all="ignore"):
        return np.where(np.asarray(null_loss) > 0, 1 - np.divide(loss, null_loss), np.nan)[()]


def adjusted_r2(r2: Any, df: Any, n: int, null_df: int = 1) -> Any:
    """R2 adjusted for `df` coefficients; NaN for a saturated model."""
    spare = np.asarray(n - df, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(spare > 0, 1 - (1 - r2) * (n - null_df) / spare, np.nan)[()]
