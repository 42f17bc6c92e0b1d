"""In-sample criteria for many candidates at once, and the error on rows that were set aside."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from formulacv.crossval.loop import Whole, in_sample
from formulacv.crossval.losses import mean_and_se
from formulacv.crossval.shortcuts import shortcuts
from formulacv.crossval.tabulate import in_sample_columns, variance_of
from formulacv.crossval.task import Entry, Plain, Task
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.report.cells import is_number
from formulacv.sampling.folds import Folds, Listed


def least_squares_terms(entries: Sequence[Entry], task: Task) -> dict[int, Terms]:
    """The entries that an RSS is enough to score, by position."""
    squared = task.family.is_linear and task.measure in ("mse", "deviance")
    return {
        at: entry.terms[0]
        for at, entry in enumerate(entries)
        if squared and isinstance(entry.candidate, Plain) and entry.terms[0].left.key not in task.scales
    }


def whole_from_rss(terms: Terms, rank: int, rss: float, task: Task) -> Whole:
    mse = rss / task.weights.sum()
    return Whole(rank, task.criteria(terms, rank, rss=rss), mse, mse)


def in_sample_all(entries: Sequence[Entry], task: Task) -> list[Whole]:
    """`in_sample` for each entry, with the linear ones sharing one pass over the rows."""
    plain, n = least_squares_terms(entries, task), len(task.sample)
    # The shortcuts need a split. Only their fits to all the rows are used.
    nominal = Folds(n, (Listed(((np.arange(n - 1), np.array([n - 1])),)),), "")
    quick = shortcuts(plain, task, nominal) if plain and n > 1 else {}
    solved = {at: one.linear.solution for at, one in quick.items()}
    return [
        whole_from_rss(plain[at], solved[at].rank, solved[at].rss, task)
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


def candidate_axis(entries: Sequence[Entry]) -> tuple[list[Any], str]:
    """The candidates' places in a plot (a lone grid variable's numbers, or labels), and the axis's name."""
    names = {name for entry in entries for name in entry.point}
    if len(names) == 1 and len({entry.candidate.label for entry in entries}) == 1:
        values = [entry.point.get(*names) for entry in entries]
        if all(map(is_number, values)):
            return values, names.pop()
    return [str(entry.label) for entry in entries], ""
