"""Anderson and Rubin's confidence set, which holds its level however weak the instruments are."""

import numpy as np
import pandas as pd

from formulacv.contract.informing import few_inform
from formulacv.errors import ArgumentError, warn
from formulacv.formula.values import Floats
from formulacv.models.transformed.estimate import Transformed
from formulacv.models.transformed.instruments import auxiliary, roles_of


def anderson_rubin(fit: Transformed, level: float) -> pd.DataFrame:
    """The values b at which the instruments do not explain y - b x, with a row for each piece of the set."""
    from scipy.special import fdtri

    roles = roles_of(fit) if fit.is_instrumented else None
    if roles is None or len(roles.endogenous) != 1:
        count = len(roles.endogenous) if roles else "none"
        raise ArgumentError(f"an Anderson-Rubin interval is for one endogenous regressor; this has {count}.")
    if fit.covariance and fit.covariance.bare:
        raise ArgumentError("this needs the covariance of other regressions too; give vcov= as a function.")
    (at,) = roles.endogenous
    regressor = roles.written[:, at]
    # Steps from the estimate are in a unit that makes both parts of the response equally long.
    beyond = fit.columns.regress(regressor, roles.exogenous).residual
    unit = np.sqrt(fit.columns.squares(fit.solved.residual) / fit.columns.squares(beyond))
    columns = np.hstack([roles.exogenous, roles.instruments])
    reduced = [auxiliary(fit, fit.solved.residual - step * unit * beyond, columns) for step in (-1, 0, 1, 2)]
    solution = reduced[0].solved.solution
    tested = solution.kept >= roles.exogenous.shape[1]
    critical = tested.sum() * fdtri(tested.sum(), reduced[0].denominator_df, level)

    def margin(form: Transformed) -> Floats:
        """A matrix that is positive definite just where the test does not reject."""
        slopes = form.solved.solution.whitened[tested]
        return critical * form.whitened_covariance[np.ix_(tested, tested)] - np.outer(slopes, slopes)

    below, middle, above, further = map(margin, reduced)
    linear = (above - below) / 2
    square = (above + below) / 2 - middle
    if not np.allclose(middle + 2 * linear + 4 * square, further, 0, 1e-6 * np.abs(further).max()):
        raise ArgumentError(
            "this covariance chooses a lag or repairs its matrix afresh for each response, so its test "
            "cannot be inverted. Give the lag, or cluster one way."
        )
    name = fit.names[at]
    pieces = _positive_where(middle, linear, square)
    if few_inform(reduced[1], reduced[1].bread_root[solution.kept[tested]]).any():
        warn(f"only one or two clusters inform the instruments' coefficients, so {name} has no interval.")
        pieces = []
    elif not pieces:
        warn(f"the test rejects every value for {name}, which suggests that an instrument is invalid.")
    limits = fit.estimates[at] + unit * np.array(pieces or [[np.nan, np.nan]])
    return pd.DataFrame(limits, [name] * len(limits), ["conf_low", "conf_high"])


def _positive_where(constant: Floats, linear: Floats, square: Floats) -> list[list[float]]:
    """The intervals of t in which constant + t linear + t^2 square is positive definite."""
    from scipy.linalg import eigvals

    identity = np.abs(constant).max() * np.eye(len(constant))
    zero = np.zeros_like(identity)
    # Its determinant is zero at the eigenvalues of this pair, so only there can a piece begin or end.
    roots = eigvals(
        np.block([[zero, identity], [-constant, -linear]]), np.block([[identity, zero], [zero, square]])
    )
    ends = np.unique(roots[np.isfinite(roots) & (roots.imag == 0)].real)
    reach = 2 * np.abs(ends).max(initial=1)
    padded = np.array([-reach, *ends, reach])
    pieces: list[list[float]] = []
    for low, high, step in zip([-np.inf, *ends], [*ends, np.inf], (padded[1:] + padded[:-1]) / 2):
        if np.linalg.eigvalsh(constant + step * linear + step**2 * square)[0] <= 0:
            continue
        if pieces and pieces[-1][1] == low:
            pieces[-1][1] = high
        else:
            pieces.append([low, high])
    return pieces
