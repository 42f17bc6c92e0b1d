"""Mean out-of-fold losses, and the pieces from which their covariance is made."""

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats
from formulacv.resampling.folds import Rows
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.losses import LOSSES, Loss
from formulacv.selection.engine.scoring import TEST
from formulacv.solvers.group_sums import sums_by


def check_row_losses(loss: Loss) -> None:
    """Refuse a measure that gives single rows no loss."""
    if loss.of_fold:
        raise ArgumentError(
            f"{loss.name} is a statistic of a whole fold, so rows have no losses. Put a measure such as "
            "'deviance' first in type_measure."
        )


def comparable_losses(errors: FoldErrors) -> Floats:
    """The rows' losses. Exact fits differ only by rounding, so they are given the same ones."""
    check_row_losses(errors.loss)
    losses = errors.row_losses()
    if LOSSES["mse"] not in errors.scoring.losses:
        return losses
    mse = errors.means[errors.scoring.losses.index(LOSSES["mse"]), TEST]
    exact = np.flatnonzero(~(mse > 1e-20 * errors.totals.whole_variance).any(axis=0))
    losses[:, exact] = losses[:, exact[:1]]
    return losses


def mean_and_scores(errors: FoldErrors, losses: Floats) -> tuple[Floats, Floats]:
    """The mean of each column, as the table takes it; and how much each unit moves it, a row for each.

    A unit is a group or a period if the folds are made of those, and otherwise a row with all its repeats.
    """
    folds = errors.folds
    weights = errors.scoring.response(errors.sample).weights[folds.tested]
    repeat = np.repeat(np.arange(len(folds.rounds)), [round.n_test.sum() for round in folds.rounds])
    shares = weights / np.bincount(repeat, weights)[repeat] / len(folds.rounds)
    unit = folds.tested if folds.unit is None else folds.unit[folds.tested]
    used = shares > 0
    if not used.all():
        shares = shares[used]
        unit = unit[used]
        losses = losses[used]
    with np.errstate(all="ignore"):
        mean = shares @ losses
        scores = shares[:, None] * (losses - mean)
        if folds.unit is not None or folds.steps or len(folds.rounds) > 1:
            scores = unit_sums(unit, scores)
    if len(scores) < 2:
        raise ArgumentError(
            "only one row, group or period was tested, so errors cannot be compared. Test more."
        )
    return mean, scores


def unit_sums(unit: Rows, values: Floats) -> Floats:
    """The sum of the rows of `values` for each unit that occurs, in the units' order."""
    return sums_by(unit, values)[np.bincount(unit) > 0]


def long_run(scores: Floats, lag: int) -> Floats:
    """Scores whose cross-products are Newey and West's sum, with Bartlett's weights up to `lag`."""
    if not lag:
        return scores
    sums = np.pad(scores, ((lag + 1, lag), (0, 0))).cumsum(axis=0)
    return (sums[lag + 1 :] - sums[: -lag - 1]) / np.sqrt(lag + 1)
