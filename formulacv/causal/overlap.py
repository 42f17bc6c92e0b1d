"""Refuses a treatment or an instrument that has no variation of its own, given the controls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from formulacv.causal.learners import Nuisance, is_binary
from formulacv.causal.roles import predicted_perfectly
from formulacv.errors import DataError, warn
from formulacv.formula.values import Floats
from formulacv.resampling.folds import Folds
from formulacv.selection.engine.losses import auc
from formulacv.solvers.elnet.plugin_lasso import Centred, Penalty

# Past this many controls, only a sparse combination of them is sought.
_MOST_DENSE = 1000


def check_linear(columns: Sequence[tuple[str, str, Floats]], controls: Floats, weights: Floats) -> None:
    """A learner's own errors cannot show an exact combination of the controls, which it only approaches."""
    centred = Centred(controls, weights)
    x = centred.x
    n, p = centred.x.shape
    targets = centred.standardised(np.transpose([values for *_, values in columns]))[0]
    if p < min(n - 2, _MOST_DENSE):
        # A trace of a ridge lets the controls be collinear among themselves.
        left = targets - x @ np.linalg.solve(x.T @ x + 1e-12 * n * np.eye(p), x.T @ targets)
    else:
        left = np.transpose([centred.lasso(values, Penalty()).residuals for *_, values in columns])
    for (role, name, values), share in zip(columns, np.mean(left**2, axis=0)):
        if share < 1e-12 or (is_binary(values) and _is_threshold(values, controls, weights > 0)):
            raise predicted_perfectly(role, name)


def _is_threshold(values: Floats, controls: Floats, used: NDArray[np.bool_]) -> bool:
    """Whether one control puts all the ones on one side of all the zeros, where chance would not."""
    zeros, ones = (controls[used & (values == at)] for at in (0, 1))
    apart = (zeros.max(axis=0) < ones.min(axis=0)) | (ones.max(axis=0) < zeros.min(axis=0))
    return bool(apart.any()) and min(len(zeros), len(ones)) >= 5


def check_arms(columns: Sequence[tuple[str, str, Floats]], weights: Floats, folds: Folds) -> None:
    """Refuse a treatment for model="irm" unless it is binary, with both arms in every training set."""
    _, name, d = columns[0]
    if len(columns) > 1 or not is_binary(d):
        raise DataError(
            "model='irm' needs one treatment that is 0 or 1, a logical or a factor of two levels. "
            "For any other, use model='plr'."
        )
    for arm in (0, 1):
        if min(round_.totals(1.0 * (d == arm) * (weights > 0))[0].min() for round_ in folds.rounds) < 2:
            raise DataError(
                f"a training set has fewer than 2 rows in which {name} is {arm}. Spread them over the "
                "folds, with folds=kfold(5, strata=...)."
            )


def check_predictions(role: str, nuisance: Nuisance, values: Floats, weights: Floats) -> None:
    """Refuse a variable that its learner predicts perfectly, and warn of one that it nearly does."""
    share = nuisance.errors.min() / nuisance.variance
    if share < 1e-8 or (is_binary(values) and _is_separated(values, nuisance.predictions[0], weights)):
        raise predicted_perfectly(role, nuisance.name)
    if share < 0.01:
        warn(
            f"the controls predict {1 - share:.2%} of the variance of the {role} {nuisance.name}. What is "
            "left may be only the learner's error, and then the estimate means nothing."
        )


def _is_separated(values: Floats, predictions: Floats, weights: Floats) -> bool:
    """Each fold puts the boundary in a slightly different place, so a few rows may be on the wrong side."""
    certain = np.abs(values - predictions) < 0.01
    least = min(np.average(certain, weights=weights * (values == at)) for at in (0, 1))
    return bool(least > 0.95 or auc(values, predictions, weights) > 0.999)
