"""How far Brownian bridges, and their moving increments, stray: the limits of fluctuation processes."""

from functools import lru_cache

import numpy as np

from formulacv.solvers.arrays import Floats

# Moving increments have no formula, so they are simulated on this many paths, of this many steps.
PATHS = 40_000
_STEPS = 400
# The published tables watch the process at this many points.
_TABLES_STEPS = 2000


def range_tail(width: float) -> float:
    """The chance that a bridge's highest and lowest points are further apart than `width` (Kuiper 1960)."""
    squares = (np.arange(1, 101) * width) ** 2
    return float(np.clip(2 * (4 * squares - 1) @ np.exp(-2 * squares), 0, 1)) if width > 0.2 else 1.0


def largest_square_tail(square: float, k: int) -> float:
    """The chance that the sum of `k` squared bridges ever passes `square` (Kiefer 1959)."""
    from scipy.optimize import brentq
    from scipy.special import gammaln, jv

    order = k / 2 - 1
    # Later zeros of the Bessel function add nothing. Zeros are about 3 apart, so the grid misses none.
    grid = np.arange(max(order, 0.5), order + (np.sqrt(k) + 12) * np.sqrt(square) + 10)
    signs = np.signbit(jv(order, grid))
    before = grid[:-1][signs[1:] != signs[:-1]]
    zeros = np.array([brentq(lambda x: jv(order, x), start, start + 1) for start in before])
    logs = (k - 2) * np.log(zeros) - zeros**2 / (2 * square) - np.log(jv(order + 1, zeros) ** 2)
    inside = 4 * np.exp(logs - gammaln(k / 2) - k / 2 * np.log(2 * square)).sum()
    return float(np.clip(1 - inside, 0, 1))


def mean_square_tail(square: float, k: int) -> float:
    """The chance that the sum of `k` squared bridges averages more than `square`.

    The characteristic function is inverted by the midpoint rule (Davies 1973).
    """
    if square > k + 20:
        return 0.0
    step = np.pi / (k + 20)
    t = np.arange(step / 2, 5000, step)
    z = np.sqrt(-2j * t)
    # This is log(z / sinh z), in a form that stays on one branch.
    log_ratio = np.log(2 * z) - z - np.log1p(-np.exp(-2 * z))
    terms = np.exp(k / 2 * log_ratio - 1j * t * square).imag / t
    return float(np.clip(0.5 + step / np.pi * terms.sum(), 0, 1))


def increments_tail(statistic: float, window: float, *, bridge: bool, of_range: bool = False) -> float:
    """The chance that the increments of Brownian motion, or of a `bridge`, pass `statistic` in size or range.

    `window` is the share of the whole time that each increment spans. The result is never below 1 / `PATHS`.
    """
    extremes = _increments(window, bridge)[of_range]
    return float((PATHS + 1 - extremes.searchsorted(statistic)) / (PATHS + 1))


@lru_cache(maxsize=8)
def _increments(window: float, bridge: bool) -> tuple[Floats, Floats]:
    """The sorted largest sizes, and ranges, of simulated paths. They are the same in every run."""
    span = max(round(window * _STEPS), 1)
    step = window / span
    steps = max(round(1 / step), span)
    # Watching a path more often raises its peak by a known amount (Siegmund).
    unseen = 0.5826 * (np.sqrt(2 * step) - np.sqrt(2 / _TABLES_STEPS))
    generator = np.random.default_rng(1)
    highs = []
    lows = []
    for _ in range(PATHS // 1000):
        paths = generator.standard_normal((steps + 1, 1000), np.float32)
        paths[0] = 0
        paths = paths.cumsum(axis=0)
        moves = paths[span:] - paths[:-span]
        drift = paths[-1] * span / steps if bridge else 0
        highs.append((moves.max(axis=0) - drift) * np.sqrt(step) + unseen)
        lows.append((moves.min(axis=0) - drift) * np.sqrt(step) - unseen)
    high = np.concatenate(highs, dtype=float)
    low = np.concatenate(lows, dtype=float)
    return np.sort(np.maximum(high, -low)), np.sort(high - low)
