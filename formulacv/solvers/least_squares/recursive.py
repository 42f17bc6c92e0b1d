"""Least squares a row at a time, by Givens rotations."""

import numpy as np

from formulacv.jit import kernel
from formulacv.solvers.arrays import Floats


@kernel
def recursive_residuals(columns: Floats, y: Floats) -> Floats:
    """Each row's recursive residual: what is left of its response once it is rotated into the triangle.

    `columns` has a row for each column, and they are of one scale. A row that opens a new direction, as the
    first few do, cannot be predicted and gets NaN.
    """
    k, n = columns.shape
    triangle = np.zeros((k, k + 1))
    row = np.empty(k + 1)
    residuals = np.empty(n)
    for i in range(n):
        squares = 0.0
        opened = False
        for j in range(k):
            row[j] = columns[j, i]
            squares += row[j] ** 2
        row[k] = y[i]
        for j in range(k):
            if triangle[j, j] == 0:
                if row[j] ** 2 <= 1e-20 * squares:
                    continue
                opened = True
            length = np.sqrt(triangle[j, j] ** 2 + row[j] ** 2)
            cosine = triangle[j, j] / length
            sine = row[j] / length
            for at in range(j, k + 1):
                above = triangle[j, at]
                triangle[j, at] = cosine * above + sine * row[at]
                row[at] = cosine * row[at] - sine * above
            if opened:
                break
        residuals[i] = np.nan if opened else row[k]
    return residuals
