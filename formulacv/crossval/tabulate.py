"""From each candidate's errors by split to the comparison's columns, and to each criterion's pick."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from formulacv.crossval.loop import Scores, Whole
from formulacv.crossval.losses import by_rows, mean_and_se
from formulacv.crossval.task import Task
from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.criteria import adjusted_r2, r_squared
from formulacv.resampling.folds import Folds, Partition

HIGHER_IS_BETTER = {"r2", "adj_r2", "cv_auc", "train_auc", "validation_auc", "win_rate"}


def in_sample_columns(wholes: Sequence[Whole], measure: str, nobs: int, variance: float) -> dict[str, Floats]:
    df, mse = np.array([whole.df for whole in wholes]), np.array([whole.mse for whole in wholes])
    r2 = r_squared(mse, variance)
    columns = {"df": df, "r2": r2, "adj_r2": adjusted_r2(r2, df, nobs)}
    columns |= {
        name: np.array([whole.criteria[name] for whole in wholes], float) for name in wholes[0].criteria
    }
    # A fit with separation has no estimates to judge.
    separated = [whole.separated for whole in wholes]
    columns |= {name: np.where(separated, np.nan, columns[name]) for name in ("adj_r2", *wholes[0].criteria)}
    return columns | {"train_mse": mse, f"train_{measure}": np.array([whole.loss for whole in wholes])}


def variance_of(y: Floats, weights: Floats) -> float:
    """The weighted variance, exactly 0 for a constant."""
    shifted = y - y[weights.argmax()]
    with np.errstate(invalid="ignore"):
        return float(weights @ (shifted - weights @ shifted / weights.sum()) ** 2 / weights.sum())


def table_columns(scores: Sequence[Scores], task: Task, folds: Folds) -> dict[str, Floats]:
    wholes = [one.whole for one in scores]
    columns = in_sample_columns(wholes, task.measure, task.nobs, variance_of(task.y, task.weights))
    errors, (train_weight, test_weight) = (
        np.array([one.errors for one in scores]).T,
        folds.totals(task.weights),
    )
    small = [task.measure != "auc" and by_rows(one.n_test.sum(), len(one)) for one in folds.rounds]
    if any(small):
        losses = np.array([task.losses(one.predictions(task, folds), folds.tested) for one in scores]).T
    rounds, split, row = [], 0, 0
    for one, use_rows in zip(folds.rounds, small):
        splits, rows = slice(split, split := split + len(one)), slice(row, row := row + one.n_test.sum())
        rounds.append(
            (losses[rows], task.weights[one.tested]) if use_rows else (errors[3, splits], test_weight[splits])
        )
    columns |= cv_columns(rounds, task.measure, eligible(columns["df"], task.nobs))
    if task.measure != "auc" and all(isinstance(one, Partition) for one in folds.rounds):
        columns["cv_adjusted"] = adjusted(
            columns, task.measure, errors[2], errors[3], train_weight, test_weight
        )
    return columns


def cv_columns(
    rounds: Sequence[tuple[Floats, Floats]], measure: str, allowed: NDArray[np.bool_]
) -> dict[str, Floats]:
    """Each round is losses, a column for each candidate, and the weights of their rows or folds."""
    if measure == "auc":
        # A fold with one class has none.
        rounds = [(losses, weights * ~np.isnan(losses).all(axis=1)) for losses, weights in rounds]
    if not all(weights.any() for _, weights in rounds):
        raise FitError("no test set can be scored: each has no weight, or only one class. Use fewer folds.")
    name = f"cv_{measure}"
    means, errors = np.array([mean_and_se(*one) for one in rounds]).transpose(1, 0, 2)
    best = pick(means.mean(axis=0), name, allowed)
    columns = {name: means.mean(axis=0), "cv_se": errors.mean(axis=0)}
    columns |= dict.fromkeys(["cv_adjusted", "cv_gap", "cv_gap_se"], np.full(len(allowed), np.nan))
    if best is not None:
        sign = -1 if name in HIGHER_IS_BETTER else 1
        with np.errstate(invalid="ignore"):
            gaps = [mean_and_se(sign * (losses - losses[:, [best]]), weights) for losses, weights in rounds]
        columns["cv_gap"], columns["cv_gap_se"] = np.mean(gaps, axis=0) + 0.0
    if len(rounds) > 1:
        winners = [at for one in means if (at := pick(one, name, allowed)) is not None]
        columns["win_rate"] = np.bincount(np.array(winners, int), minlength=len(allowed)) / len(rounds)
    return columns


def adjusted(
    columns: dict[str, Floats],
    measure: str,
    train: Floats,
    test: Floats,
    train_weight: Floats,
    test_weight: Floats,
) -> Floats:
    """cv.glm's second delta, which allows for each training set being smaller than the sample."""
    total, used = train_weight + test_weight, test_weight > 0
    on_all = (train * (train_weight / total)[:, None] + test * (test_weight / total)[:, None])[used]
    with np.errstate(invalid="ignore"):
        return (
            columns[f"cv_{measure}"]
            + columns[f"train_{measure}"]
            - test_weight[used] @ on_all / test_weight.sum()
        )


def eligible(df: Floats, nobs: int) -> NDArray[np.bool_]:
    """A saturated model is never a pick."""
    return ~(df >= nobs)


def pick(values: Floats, name: str, allowed: NDArray[np.bool_]) -> int | None:
    """The position of the best value. Values equal but for rounding go to the first."""
    loss = np.where(allowed, -values if name in HIGHER_IS_BETTER else values, np.nan)
    if not (loss < np.inf).any():
        return None
    least = np.nanmin(loss)
    return int(np.argmax(loss <= (least + 1e-12 * abs(least) if least > -np.inf else least)))


def criterion_pick(columns: Callable[[str], Floats], criterion: str, measure: str, nobs: int) -> int | None:
    """A column's pick, or for "1se" the fewest df within one SE of the best CV error."""
    df, name = columns("df"), f"cv_{measure}"
    allowed = eligible(df, nobs)
    if criterion != "1se":
        return pick(columns(criterion), criterion, allowed)
    if (best := pick(columns(name), name, allowed)) is None:
        return None
    loss = columns(name) * (-1 if name in HIGHER_IS_BETTER else 1)
    close = np.flatnonzero(allowed & (loss <= loss[best] + np.nan_to_num(columns("cv_se")[best])))
    # A candidate with no df, such as a tree, counts as the most complex.
    return int(close[np.lexsort((loss[close], np.nan_to_num(df[close], nan=np.inf)))[0]])
