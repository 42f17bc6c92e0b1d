"""Train, validate, test: choose a model on one part of the data, and score it on another."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError, DataError, FitError, check_choice, checked
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.parallel import check_jobs
from formulacv.report.cells import format_numbers
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Rows
from formulacv.resampling.parts import parts_of
from formulacv.resampling.schemes import KFold, Rolling
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.sample.sample import Sample
from formulacv.sample.tables import as_rows, check_fractions, rows_at
from formulacv.selection.comparison.entries import set_up
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.comparison.table import (
    CRITERIA,
    Judge,
    candidate_axis,
    held_out_columns,
    in_sample_columns,
    labelled,
)
from formulacv.selection.engine.forecasts import ALL_STEPS
from formulacv.selection.engine.loop import Entry, about, hold_out, score
from formulacv.selection.results.notes import forecast_notes, setting_notes
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.rows import predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = ("training", "validation", "test")


@checked
def split(
    data: Data | None,
    fractions: float | Sequence[float] = (0.5, 0.25, 0.25),
    *,
    seed: Seed = None,
    group: Column | None = None,
    time: Column | None = None,
) -> tuple[Any, ...]:
    """Deal the rows at random into parts, each of the same type as `data`, with its order and labels.

    Sizes are rounded down, and the last part takes the rest. One number is the first of two fractions.
    `group`, a column or a vector, deals whole groups. `time` instead cuts the periods in order, so that each
    part comes after the one before.

    R: ``set.seed(1); split(sample(n), rep(1:3, sizes))``

    >>> from formulacv import load_data, split
    >>> [len(part) for part in split(load_data("auto"), (0.6, 0.2, 0.2))]
    [235, 78, 79]
    """
    data, sample = as_rows(data)
    lookup = sample.capturing("group", group).capturing("time", time).vector
    parts = parts_of(len(sample), check_fractions(fractions), as_stream(seed), lookup, group, time)
    return tuple(rows_at(data, at) for at in parts)


@checked
def validate(
    candidates: object,
    data: Data | None = None,
    *,
    grid: dict[str, Any] | None = None,
    fractions: float | Sequence[float] = (0.5, 0.25, 0.25),
    seed: Seed = None,
    group: Column | None = None,
    time: Column | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: str | None = None,
    n_jobs: int | None = None,
) -> "Validation":
    """Fit on a training part, choose on a validation part, refit the winner on both, and test it once.

    The rows that are complete for all candidates are dealt as `split` deals them. Two `fractions` mean no
    test part. The candidates and the other options are as in `compare`.

    With `time`, each later part is forecast as a whole: lags of the response within it are the model's own
    forecasts.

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
    options: dict[str, Any] = {
        "weights": weights,
        "subset": subset,
        "index": index,
        "family": family,
        "link": link,
    }
    scheme = KFold(10, group=group) if time is None else Rolling(time)
    entries, setting = set_up(
        candidates, data, scheme, grid=grid, seed=seed, type_measure=type_measure, **options
    )
    sample = entries[0].problem.sample
    scoring = setting.scoring
    parts = parts_of(len(sample), shares, as_stream(seed), sample.vector, group, time)
    steps = 0 if time is None else ALL_STEPS
    for name, part in zip(_PARTS, parts):
        if not scoring.response(sample).weights[part].any():
            raise DataError(f"the {name} part has no rows of weight above zero; drop rows of zero weight.")
    trained, errors = hold_out(entries, scoring, parts[0], parts[1], n_jobs, doing="Fitting", steps=steps)
    columns = in_sample_columns(trained) | held_out_columns(errors, "validation")
    judge = Judge.of(trained)
    error = f"validation_{setting.loss.name}"
    if np.isnan(columns[error]).all():
        raise FitError(
            "no candidate can be picked: the validation part has only one class. Use other fractions."
        )
    winner = entries[judge.required(columns, error)]
    with about(winner, "fitted on the training and validation parts"):
        fit = (winner.on(sample.part(np.union1d(*parts[:2]))) if len(parts) == 3 else winner).estimate()
        last = score([fit], sample, parts[2], scoring, steps) if len(parts) == 3 else None
    test = {name: float(part[0]) for name, part in held_out_columns(last, "test").items()} if last else None
    caveats = sorted(
        {words for scored in filter(None, [errors, last]) for found in scored.caveats for words in found}
    )
    forecasts = forecast_notes(sample, entries, errors.folds)
    notes = (*setting_notes(trained, setting), *forecasts, *(f"{words}." for words in caveats))
    return Validation(
        labelled(entries, columns), test, fit, tuple(entries), setting, judge, tuple(parts), notes
    )


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Tabular):
    """What `validate` returns. `table` has each candidate's training criteria and validation error.

    `test` holds the winner's `test_mse`, its error by `type_measure` and that error's `test_se`; it is None
    without a test part.
    """

    table: pd.DataFrame
    test: dict[str, float] | None
    result: Estimate
    entries: tuple[Entry, ...]
    setting: Setting
    judge: Judge
    parts: tuple[Rows, ...]
    caveats: tuple[str, ...]

    @property
    def test_mse(self) -> float | None:
        """The winner's MSE on the test part, if there is one."""
        return self.test.get("test_mse") if self.test else None

    @property
    def part(self) -> pd.Series:
        """Each row's part: "training", "validation" or "test"."""
        numbers = np.empty(len(self._sample), int)
        for number, positions in enumerate(self.parts):
            numbers[positions] = number
        return pd.Series(np.array(_PARTS)[numbers], self._sample.index, name="part")

    def best(self, criterion: str | None = None) -> Hashable:
        """The winner's label, or the pick of "aic", "aicc", "bic" or "adj_r2" on the training part."""
        name = check_choice("criterion", criterion or self._error, [self._error, *CRITERIA])
        return self.table.index[self.judge.required(self.table, name)]

    def fit(self) -> Fit:
        """The winner, refitted on the training and validation parts."""
        return as_fit(self.result.unwrapped)

    def predict(self, newdata: Data | None = None) -> Any:
        """The winner's predictions, on the scale on which it was scored."""
        return predictions(self.result, newdata)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Training and validation error, with SE bars and the picks marked; returns the axes."""
        from formulacv.report.plots.curves import error_curve

        x, xlabel = candidate_axis(self.entries)
        picks = self._picks()
        shown = {"validation": picks[self._error]} | {
            name.upper(): picks[name] for name in ("aic", "bic") if name in picks
        }
        train, error, se = (self.table[name] for name in (self._training, self._error, "validation_se"))
        ylabel = heading(self._error).removeprefix("Validation ")
        return error_curve(
            x, train, error, se, shown, xlabel=xlabel, ylabel=ylabel, test_label="Validation", ax=ax
        )

    @property
    def _error(self) -> str:
        return self._errors[0]

    @property
    def _training(self) -> str:
        return f"train_{self.setting.loss.name}"

    @property
    def _sample(self) -> Sample:
        return self.entries[0].problem.sample

    def _picks(self) -> dict[str, int]:
        return self.judge.picks(self.table, [*CRITERIA, *self._errors])

    @property
    def _errors(self) -> list[str]:
        return [f"validation_{loss.name}" for loss in self.setting.losses]

    def _table(self) -> Table:
        name = self.setting.loss.name
        outcome = f"The winner is {self.best()}, refitted on training and validation."
        if self.test:
            measure = heading(f"test_{name}")
            se = self.test["test_se"]
            outcome += f" {measure}: {self.test[f'test_{name}']:.6g}"
            outcome += "." if np.isnan(se) else f" (SE {format_numbers('test_se', [se])[0]})."
        else:
            outcome += " With no test part, its error is optimistic."
        seed = self.setting.stream.seed
        sizes = ", ".join(f"{len(part):,} {title}" for title, part in zip(_PARTS, self.parts))
        how = "in order of time" if isinstance(self.setting.scheme, Rolling) else f"seed {seed}"
        notes = [outcome, f"Rows: {sizes}; {self._sample.dropped:,} dropped as incomplete; {how}."]
        criteria = [name for name in CRITERIA if name in self.table]
        return Table(
            self.table[["df", *criteria, self._training, self._error, "validation_se", *self._errors[1:]]],
            {(at, name) for name, at in self._picks().items() if len(self.table) > 1},
            [*notes, *self.caveats],
            legend="each criterion's pick",
        )
