"""In-sample criteria for many candidates at once, and the error on rows that were set aside."""

from collections.abc import Sequence

import numpy as np

from formulacv.crossval.loop import Whole, in_sample
from formulacv.crossval.losses import mean_and_se
from formulacv.crossval.shortcuts import whole_fits
from formulacv.crossval.tabulate import in_sample_columns, variance_of
from formulacv.crossval.task import Entry, Task
from formulacv.formula.values import Floats, Rows


def in_sample_all(entries: Sequence[Entry], task: Task) -> list[Whole]:
    """`in_sample` for each entry, with the linear ones sharing one pass over the rows."""
    plain = task.by_rss(entries)
    solved = {at: linear.solution for at, linear in whole_fits(plain, task).items()}
    return [
        Whole.from_rss(plain[at], solved[at].rank, solved[at].rss, task)
        if at in solved
        else in_sample(one, task)
        for at, one in enumerate(entries)
    ]


def criteria_columns(wholes: Sequence[Whole], task: Task) -> dict[str, Floats]:
    return in_sample_columns(wholes, task.measure, task.nobs, variance_of(task.y, task.weights))


def standard_error(task: Task, predicted: Floats, positions: Rows) -> float:
    """The SE of the mean loss at `positions`, from single rows. An AUC has none."""
    weights = task.weights[positions]
    if task.measure == "auc" or np.count_nonzero(weights) < 2:
        return np.nan
    return float(mean_and_se(task.losses(predicted, positions)[:, None], weights)[1][0])
