"""Double machine learning's estimates, and each row's influence on them, from out-of-fold predictions."""

import numpy as np

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.solvers.least_squares.lstsq import lengths


def partialled(residuals: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """The effects and their influence, from the residuals of the outcome, treatments and any instruments."""
    root = np.sqrt(weights)[:, None]
    units = lengths(residuals * root) + np.finfo(float).tiny
    y, d, z = np.split(residuals * root / units, [1, 1 + count], axis=1)
    if z.shape[1] > count:
        # As in DoubleML, a first stage with instruments to spare has an intercept.
        z = np.c_[root / lengths(root), z]
        z = z @ np.linalg.lstsq(z, d, None)[0]
    slope = (z if z.size else d).T @ d
    if np.linalg.matrix_rank(slope, tol=1e-12) < count:
        raise FitError(
            "given the controls, the instruments do not move each treatment separately; add one that does."
            if z.size
            else "given the controls, the treatments are collinear; leave one out."
        )
    row_weights = np.linalg.solve(slope, (z if z.size else d).T).T
    effects = row_weights.T @ y
    back = units[0] / units[1 : 1 + count]
    return effects[:, 0] * back, row_weights * (y - d @ effects) * back


def average_effect(
    y: Floats, d: Floats, weights: Floats, propensity: Floats, untreated: Floats, treated: Floats
) -> tuple[Floats, Floats]:
    """The average effect of a binary treatment and its influence, by the doubly robust score."""
    scores = (
        treated - untreated + d * (y - treated) / propensity - (1 - d) * (y - untreated) / (1 - propensity)
    )
    shares = weights / weights.sum()
    return np.array([shares @ scores]), (shares * (scores - shares @ scores))[:, None]
