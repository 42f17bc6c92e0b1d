"""Train, validate, test: choose a model on one part of the data, and score it on another."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulacv.crossval.compare import labelled
from formulacv.crossval.comparison import CRITERIA, candidate_axis
from formulacv.crossval.entries import set_up
from formulacv.crossval.loop import DOUBTS, Refit, Whole, refit
from formulacv.crossval.shortcuts import shortcuts
from formulacv.crossval.tabulate import eligible, pick
from formulacv.crossval.task import Entry, Task
from formulacv.errors import ArgumentError, DataError, FitError, FormulaCVError, check_choice
from formulacv.parallel import check_jobs, run_all
from formulacv.report.cells import format_numbers
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds, Listed
from formulacv.resampling.stream import RRandom, as_stream
from formulacv.sample.tables import Positions, as_rows, check_fractions, deal, rows_at
from formulacv.search.scoring import criteria_columns, standard_error

_PARTS = ("training", "validation", "test")


def split(
    data: Any,
    fractions: float | Sequence[float] = (0.5, 0.25, 0.25),
    *,
    seed: int | RRandom = 1,
    group: Any = None,
) -> tuple[Any, ...]:
    """Deal the rows at random into parts, each of the same type as `data`, with its order and labels.

    Sizes are rounded down, and the last part takes the rest. One number is the first of two fractions.
    `group`, a column or a vector, deals whole groups.

    R: ``set.seed(1); split(sample(n), rep(1:3, sizes))``

    >>> from formulacv import load_data, split
    >>> [len(part) for part in split(load_data("auto"), (0.6, 0.2, 0.2))]
    [235, 78, 79]
    """
    data, sample = as_rows(data)
    return tuple(rows_at(data, at) for at in deal(sample, check_fractions(fractions), as_stream(seed), group))


def validate(
    candidates: Any,
    data: Any = None,
    *,
    grid: dict[str, Any] | None = None,
    fractions: float | Sequence[float] = (0.5, 0.25, 0.25),
    seed: int | RRandom = 1,
    group: Any = None,
    weights: Any = None,
    subset: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: str = "mse",
    n_jobs: int | None = None,
) -> "Validation":
    """Fit on a training part, choose on a validation part, refit the winner on both, and test it once.

    The rows that are complete for all candidates are dealt as `split` deals them. Two `fractions` mean no
    test part. The candidates and the other options are as in `compare`.

    R: ``part <- split(sample(n), rep(1:3, sizes))``, then `lm` and `predict` on the parts.

    >>> from formulacv import load_data, validate
    >>> v = validate("mpg ~ poly(horsepower, d)", load_data("auto"), grid={"d": range(1, 6)}, seed=3)
    >>> v.best(), round(v.test_mse, 2)
    ('d=5', 20.94)
    """
    check_jobs(n_jobs)
    shares = check_fractions(fractions)
    if len(shares) > 3:
        raise ArgumentError(f"fractions are for training, validation and perhaps test; got {len(shares)}.")
    options = {"weights": weights, "subset": subset, "family": family, "link": link}
    entries, task = set_up(candidates, data, grid=grid, seed=seed, type_measure=type_measure, **options)
    parts = deal(task.sample, shares, as_stream(seed), group)
    for name in (name for name, part in zip(_PARTS, parts) if not task.weights[part].any()):
        raise DataError(f"the {name} part has no rows of weight above zero; drop the rows of zero weight.")
    both = np.sort(np.concatenate(parts[:2]))
    train, check = (np.searchsorted(both, part) for part in parts[:2])
    # The search is handed a task that has no test rows.
    searched = task.part(both)
    trials = _trials(entries, searched, train, check, n_jobs)
    training, error = searched.part(train), f"validation_{task.measure}"
    columns = criteria_columns([trial.whole for trial in trials], training)
    errors = np.array([trial.scored.errors for trial in trials])
    columns |= {"validation_mse": errors[:, 1], error: errors[:, 3]}
    columns["validation_se"] = np.array(
        [standard_error(searched, t.scored.predictions, check) for t in trials]
    )
    winner = pick(columns[error], error, eligible(columns["df"], training.nobs))
    if winner is None:
        raise FitError(
            "no candidate can be picked: each is saturated, or the validation part has only one class. "
            "Use smaller models or other fractions."
        )
    entry, test, scored = entries[winner], None, [trials[winner].scored]
    with _about(entry, "training and validation parts"):
        if len(parts) == 2:
            trained = entry.candidate.train(entry.terms, task)
        else:
            trained, last = refit(entry, task, both, parts[2])
            se = standard_error(task, last.predictions, parts[2])
            test = {"test_mse": last.errors[1], f"test_{task.measure}": last.errors[3], "test_se": se}
            scored.append(last)
    scored += [trial.scored for at, trial in enumerate(trials) if at != winner]
    notes = [f"{words}." for field, words in DOUBTS.items() if any(getattr(one, field) for one in scored)]
    table = labelled(entries, columns)
    return Validation(table, test, winner, trained.result, tuple(entries), task, tuple(parts), tuple(notes))


class _Trial(NamedTuple):
    """A candidate on its training rows, and on the validation rows."""

    whole: Whole
    scored: Refit


def _trials(
    entries: Sequence[Entry], task: Task, train: Positions, check: Positions, n_jobs: int | None
) -> list[_Trial]:
    folds, training = Folds(len(task.sample), (Listed(((train, check),)),), ""), task.part(train)
    plain, found = task.by_rss(entries), {}
    for at, quick in (shortcuts(plain, task, folds) if plain else {}).items():
        if not np.isnan(quick.train_rss[0]):
            whole = Whole.from_rss(plain[at], quick.linear.solution.rank, quick.train_rss[0], training)
            errors = (whole.mse, quick.test_rss[0] / task.weights[check].sum())
            found[at] = _Trial(whole, Refit((*errors, *errors), quick.predictions(task, folds)))
    rest = [at for at in range(len(entries)) if at not in found]
    refitted = run_all(
        partial(_trial, task, train, check), [entries[at] for at in rest], n_jobs, doing="Fitting"
    )
    found |= zip(rest, refitted)
    return [found[at] for at in range(len(entries))]


def _trial(task: Task, train: Positions, check: Positions, entry: Entry) -> _Trial:
    with _about(entry, "training part"):
        trained, scored = refit(entry, task, train, check)
    df, fitted = trained.df(), trained.predict(task.sample.rows_at(train))
    criteria = task.part(train).criteria(trained.design.terms, df, fitted=fitted)
    return _Trial(
        Whole(df, criteria, scored.errors[0], scored.errors[2], separated=trained.separated), scored
    )


@contextmanager
def _about(entry: Entry, rows: str) -> Iterator[None]:
    try:
        yield
    except FormulaCVError as error:
        raise type(error)(f"{entry.label}, fitted on the {rows}: {error}") from error.__cause__


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Tabular):
    """What `validate` returns. `table` has each candidate's training criteria and validation error.

    `test` holds the winner's `test_mse`, its error by `type_measure` and that error's `test_se`; it is None
    without a test part.
    """

    table: pd.DataFrame
    test: dict[str, float] | None
    winner: int
    result: Any
    entries: tuple[Entry, ...]
    task: Task
    parts: tuple[Positions, ...]
    remarks: tuple[str, ...]

    @property
    def test_mse(self) -> float | None:
        """The winner's MSE on the test part, if there is one."""
        return self.test["test_mse"] if self.test else None

    @property
    def part(self) -> pd.Series:
        """Each row's part: "training", "validation" or "test"."""
        numbers = np.empty(len(self.task.sample), int)
        for number, positions in enumerate(self.parts):
            numbers[positions] = number
        return pd.Series(np.array(_PARTS)[numbers], self.task.sample.index, name="part")

    def best(self, criterion: str | None = None) -> Hashable:
        """The winner's label, or the pick of "aic", "aicc", "bic" or "adj_r2" on the training part."""
        name = check_choice("criterion", criterion or self._error, [self._error, *CRITERIA])
        if name not in (picks := self._picks()):
            raise FitError(f"no candidate can be picked by {name}: each lacks it, or is saturated.")
        return self.table.index[picks[name]]

    def fit(self) -> Any:
        """The winner, refitted on the training and validation parts."""
        return self.result

    def plot(self, ax: Any = None) -> Any:
        """Training and validation error, with SE bars and the picks marked; returns the axes."""
        from formulacv.report.plots import error_curve

        (x, xlabel), picks = candidate_axis(self.entries), self._picks()
        shown = {"validation": self.winner} | {
            name.upper(): picks[name] for name in ("aic", "bic") if name in picks
        }
        train, error, se = (self.table[name] for name in (self._training, self._error, "validation_se"))
        ylabel = heading(self._error).removeprefix("Validation ")
        return error_curve(
            x, train, error, se, shown, xlabel=xlabel, ylabel=ylabel, test_label="Validation", ax=ax
        )

    @property
    def _error(self) -> str:
        return f"validation_{self.task.measure}"

    @property
    def _training(self) -> str:
        return f"train_{self.task.measure}"

    def _picks(self) -> dict[str, int]:
        allowed = eligible(
            self.table["df"].to_numpy(), int(np.count_nonzero(self.task.weights[self.parts[0]]))
        )
        picks = {name: pick(self.table[name].to_numpy(), name, allowed) for name in (*CRITERIA, self._error)}
        return {name: at for name, at in picks.items() if at is not None}

    def _table(self) -> Table:
        task, outcome = self.task, f"The winner is {self.best()}, refitted on training and validation."
        if self.test:
            measure, se = heading(f"test_{task.measure}"), self.test["test_se"]
            outcome += f" {measure}: {self.test[f'test_{task.measure}']:.6g}"
            outcome += "." if np.isnan(se) else f" (SE {format_numbers('test_se', [se])[0]})."
        else:
            outcome += " With no test part, its error is optimistic."
        sizes = ", ".join(f"{len(part):,} {name}" for name, part in zip(_PARTS, self.parts))
        notes = [
            outcome,
            f"Rows: {sizes}; {task.sample.dropped:,} dropped as incomplete; seed {task.stream.seed}.",
        ]
        notes += [f"Family: {task.family.text}."] * (not task.family.is_linear)
        notes += [f"Errors and criteria are on the scale of {task.target.text}."] * bool(task.scales)
        return Table(
            self.table[["df", *CRITERIA, self._training, self._error, "validation_se"]],
            {(at, name) for name, at in self._picks().items() if len(self.table) > 1},
            [*notes, *self.remarks],
            legend="each criterion's pick",
        )
