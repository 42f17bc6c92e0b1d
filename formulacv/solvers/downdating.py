"""Least squares without a block of rows, from the fit to all of them. No training set is factored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads
from formulacv.solvers.lstsq import Floats, Solution, lengths

# Digits are lost to the whole fit's condition number, times that of taking the block out.
_MOST_CONDITION = 1e6


def without_blocks(whole: Solution, blocks: Sequence[Floats], columns: NDArray[np.intp]) -> Floats | None:
    """For each block: the RSS on the other rows and on its own, and then the kept columns' coefficients.

    A block is rows or their triangle, and `columns` are its kept columns and then its response. The result
    is None if it would lose digits for any block, as when that holds all the rows of a level.
    """
    from scipy.linalg.lapack import dpocon, dpotrs, dtrtri

    if not whole.rank:
        return None
    inverse = dtrtri(whole.r)[0]
    slopes = inverse @ whole.effects
    condition = (lengths(inverse.T) * lengths(whole.r)).max()

    def without(block: Floats) -> Floats:
        x = block[:, columns[:-1]]
        y = block[:, columns[-1]]
        q = x @ inverse
        residuals = y - x @ slopes
        if not len(q):
            return np.concatenate([[whole.rss, 0], slopes])
        # One less the block's hat matrix, in the space of its rows or of the columns, whichever is smaller.
        short = len(q) < whole.rank
        room = -(q @ q.T if short else q.T @ q)
        room.flat[:: len(room) + 1] += 1
        root = np.linalg.cholesky(room).T
        if not dpocon(root, 1.0)[0] > condition / _MOST_CONDITION:
            raise np.linalg.LinAlgError
        pull = dpotrs(root, residuals)[0] @ q if short else dpotrs(root, residuals @ q)[0]
        left_out = residuals + q @ pull
        if (train := whole.rss - residuals @ left_out) < whole.rss / _MOST_CONDITION:
            raise np.linalg.LinAlgError
        return np.concatenate([[train, left_out @ left_out], slopes - inverse @ pull])

    try:
        return np.array(list(in_threads(without, blocks))) if condition < _MOST_CONDITION else None
    except np.linalg.LinAlgError:
        return None
