"""The best ways to cut a regression's rows into segments, and the error of a break's date."""

import numpy as np

from formulacv.solvers.arrays import Floats


def best_partitions(q: Floats, y: Floats, least: int, most_breaks: int) -> tuple[Floats, list[list[int]]]:
    """For 0 to `most_breaks` breaks, the least sum of squares and how many rows come before each break.

    Each segment has at least `least` rows. This is Bai and Perron's (2003) dynamic programme. It takes the
    segments in order of their start, so that it need not store all their sums of squares.
    """
    from formulacv.solvers.least_squares.recursive import recursive_residuals

    n = len(y)
    # By the number of breaks and of rows: the least sum of squares, and where its last segment starts.
    best = np.full((most_breaks + 1, n + 1), np.inf)
    starts = np.zeros(best.shape, int)
    for start in [0, *range(least, n - least + 1)]:
        errors = recursive_residuals(np.ascontiguousarray(q[start:].T), y[start:])
        squares = np.nancumsum(errors**2)[least - 1 :]
        ends = slice(start + least, None)
        if not start:
            best[0, ends] = squares
            continue
        totals = best[:-1, start, None] + squares
        starts[1:, ends][totals < best[1:, ends]] = start
        np.minimum(best[1:, ends], totals, out=best[1:, ends])
    partitions = []
    for count in range(most_breaks + 1):
        cuts = [n]
        for breaks in range(count, 0, -1):
            cuts.append(int(starts[breaks, cuts[-1]]))
        partitions.append(cuts[:0:-1])
    return best[:, n], partitions


def dating_error(chance: float, variance_ratio: float) -> float:
    """How far a break's estimate strays to one side with this `chance`, in the limit (Bai 1997).

    The unit is that side's error variance, over the mean square of the change in the fitted values.
    `variance_ratio` is that side's error variance over the other's. It is 0 if even straying at all is rarer.
    """
    from scipy.optimize import brentq
    from scipy.special import log_ndtr, ndtr

    r = variance_ratio

    def excess(x: float) -> float:
        root = np.sqrt(x)
        crossing = np.exp(r * (1 + r) * x / 2 + log_ndtr(-(0.5 + r) * root))
        return (
            (x / 2 - 2 + (1 + 2 * r) ** 2 / (r * (1 + r))) * ndtr(-root / 2)
            - (1 + 2 * r) / (r * (1 + r)) * crossing
            - root * np.exp(-x / 8) / np.sqrt(2 * np.pi)
            - chance
        )

    return brentq(excess, 0, 2000) if excess(0) > 0 else 0.0
