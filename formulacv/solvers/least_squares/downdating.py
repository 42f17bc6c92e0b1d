"""Least squares without a block of rows, from the fit to all of them. No training set is factored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads
from formulacv.solvers.arrays import Floats
from formulacv.solvers.least_squares.lstsq import Solution, lengths

# Digits are lost to the whole fit's condition number, times that of taking the block out.
_MOST_CONDITION = 1e6


def without_blocks(whole: Solution, blocks: Sequence[Floats], columns: NDArray[np.intp]) -> Floats | None:
    """Refit without each block of rows in turn, by downdating `whole`, the fit to all of them.

    A row of the result has the RSS on the other rows, the RSS on the block, and then the kept columns'
    coefficients. A block is rows or their triangle, and `columns` are its kept columns and then its response.
    The result is None if it would lose digits for any block, as when that holds all the rows of a level.
    """
    from scipy.linalg.lapack import dpocon, dpotrs, dtrtri

    if not whole.rank:
        return None
    inverse = dtrtri(whole.r)[0]
    slopes = inverse @ whole.whitened
    condition = (lengths(inverse.T) * lengths(whole.r)).max()

    def without_block(block: Floats) -> Floats:
        x = block[:, columns[:-1]]
        y = block[:, columns[-1]]
        q = x @ inverse
        residuals = y - x @ slopes
        if not len(q):
            return np.concatenate([[whole.rss, 0], slopes])
        # One less the block's hat matrix, in the space of its rows or of the columns, whichever is smaller.
        in_row_space = len(q) < whole.rank
        complement = -(q @ q.T if in_row_space else q.T @ q)
        complement.flat[:: len(complement) + 1] += 1
        root = np.linalg.cholesky(complement).T
        if not dpocon(root, 1.0)[0] > condition / _MOST_CONDITION:
            raise np.linalg.LinAlgError
        influence = dpotrs(root, residuals)[0] @ q if in_row_space else dpotrs(root, residuals @ q)[0]
        left_out = residuals + q @ influence
        train_rss = whole.rss - residuals @ left_out
        if train_rss < whole.rss / _MOST_CONDITION:
            raise np.linalg.LinAlgError
        return np.concatenate([[train_rss, left_out @ left_out], slopes - inverse @ influence])

    try:
        return np.array(list(in_threads(without_block, blocks))) if condition < _MOST_CONDITION else None
    except np.linalg.LinAlgError:
        return None
