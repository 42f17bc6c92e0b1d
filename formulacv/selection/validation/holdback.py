"""A sample that is held back from the search, and a record of each look at it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, DataError, check_fraction, checked, warn
from formulacv.formula.table import Table as Columns
from formulacv.formula.values import Factor, Rows, numbers
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.ids import codes
from formulacv.resampling.parts import parts_of
from formulacv.resampling.schemes import KFold, Rolling, Scheme
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.sample.gather import new_sample
from formulacv.sample.sample import Sample
from formulacv.sample.tables import as_rows, rows_at
from formulacv.selection.comparison.entries import set_up
from formulacv.selection.comparison.setting import scoring_for
from formulacv.selection.comparison.table import held_out_columns
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.forecasts import ALL_STEPS
from formulacv.selection.engine.loop import Entry, hold_out, score
from formulacv.selection.engine.losses import read_losses
from formulacv.selection.results.notes import forecast_notes
from formulacv.verbs.fit import Fit, estimate_of

_WORN = (
    "The held-back rows have been looked at {} times, so this estimate is no longer clean: "
    "any choice made after an earlier look flatters it."
)
_REFIT = "Fit it on .explore, or pass its formula."


@dataclass(frozen=True, repr=False)
class Look(Tabular):
    """One model's error on the held-back rows. `error` is by `measure`, and `se` is its standard error."""

    look: int
    model: str
    n: int
    mse: float
    measure: str
    error: float
    se: float
    notes: tuple[str, ...] = ()

    @property
    def clean(self) -> bool:
        """Whether this was the first look."""
        return self.look == 1

    def __float__(self) -> float:
        return self.error

    def _table(self) -> Table:
        columns = {"n": self.n, "test_mse": self.mse, f"test_{self.measure}": self.error, "test_se": self.se}
        verdict = "This is the first look at the held-back rows." if self.clean else _WORN.format(self.look)
        return Table(pd.DataFrame(columns, [self.model]), notes=[verdict, *self.notes])


class Holdback(Tabular):
    """Hold back a `fraction` of the rows. Search on `explore`, then score the final model with `evaluate`.

    The rows are those of ``split(data, (1 - fraction, fraction))``. `group` holds back whole groups.
    `time` holds back the latest periods, which a model with lags then forecasts from `explore` alone.
    Every look is kept in `looks`, and only the first is clean.

    R: ``explore <- sample(n, floor((1 - fraction) * n))``, and self-restraint.

    >>> from formulacv import Holdback, lm, load_data
    >>> held = Holdback(load_data("auto"), 0.5, seed=1)
    >>> round(held.evaluate(lm("mpg ~ horsepower", held.explore)).mse, 2)
    23.27
    >>> held.looks[["model", "clean"]]
                     model  clean
    look
    1     mpg ~ horsepower   True
    """

    @checked
    def __init__(
        self,
        data: Data | None,
        fraction: float = 0.25,
        *,
        seed: Seed = None,
        group: Column | None = None,
        time: Column | None = None,
        index: TimeIndex | None = None,
    ) -> None:
        self._columns = Columns(data).with_index(index)
        self._hashes: dict[str, np.ndarray] = {}
        self._data, sample = as_rows(data)
        share = check_fraction("fraction", fraction)
        self._stream = as_stream(seed).copy()
        lookup = sample.capturing("group", group).capturing("time", time).vector
        self._explored, self._held = parts_of(
            len(sample), [1 - share, share], as_stream(seed), lookup, group, time
        )
        # Candidates tune on whole groups too.
        scheme = KFold(10, group=None if group is None else codes("group", lookup("group", group, True)))
        self._scheme: Scheme = scheme if time is None else Rolling(time)
        self._steps = 0 if time is None else ALL_STEPS
        self._looks: list[Look] = []

    @property
    def explore(self) -> Any:
        """The rows to search on, as the same type as the data."""
        return rows_at(self._data, self._explored)

    @property
    def looks(self) -> pd.DataFrame:
        """A row for each look so far: `model n mse measure error se clean`."""
        names = ["look", "model", "n", "mse", "measure", "error", "se", "clean"]
        rows = [[getattr(look, name) for name in names] for look in self._looks]
        return pd.DataFrame(rows, columns=names).set_index("look")

    def evaluate(
        self,
        model: object,
        *,
        type_measure: str | None = None,
        weights: Column | None = None,
        family: str | None = None,
        link: str | None = None,
        s: float | str | None = None,
        size: int | str | None = None,
    ) -> Look:
        """Score `model` on the held-back rows, and record the look. From the second look on, this warns.

        `model` is any fit on `explore`. That of `glmnet` or `cv_glmnet` is taken at lambda `s`, and that of
        `regsubsets` at `size`. One that was trained on held-back rows is refused. It may also be a
        formula or a candidate of `compare`, which is then trained on `explore`, with `family` and `link`.

        A fit's `weights` and `subset` carry over if they were given by name. `weights` is a column, or a
        vector for all of the data.
        """
        if isinstance(type_measure, list | tuple):
            raise ArgumentError("a look has one type_measure, and always gives the MSE too.")
        point = {name: value for name, value in [("s", s), ("size", size)] if value is not None}
        if isinstance(model, str | Model):
            if point:
                raise ArgumentError(f"{min(point)}= is for a fit that has been made already; leave it out.")
            label, errors = self._trained_here(
                model, type_measure=type_measure, weights=weights, family=family or "gaussian", link=link
            )
        elif not isinstance(model, Fit):
            raise ArgumentError(
                "model must be one fit, formula or candidate; for a comparison, pass its .fit(). "
                f"Got {type(model).__name__}."
            )
        elif family or link:
            raise ArgumentError(
                f"{'family' if family else 'link'}= is for a formula or candidate; leave it out."
            )
        else:
            fit, label = estimate_of("evaluate", model).at_point(**point)
            errors = self._as_fitted(fit, label, type_measure, weights)
        look = self._look(label, errors)
        self._looks.append(look)
        if not look.clean:
            warn(_WORN.format(look.look))
        return look

    def _trained_here(self, model: str | Model, **options: Any) -> tuple[str, FoldErrors]:
        (entry,), setting = set_up(model, self._columns, self._scheme, seed=self._stream, **options)
        sample = entry.problem.sample
        held = np.isin(np.arange(len(self._columns))[sample.rows], self._held)
        weights = setting.scoring.response(sample).weights
        if not weights[~held].any() or not weights[held].any():
            raise DataError("the model needs complete rows, of weight above zero, in both parts of the data.")
        train = np.flatnonzero(~held)
        test = np.flatnonzero(held)
        return str(entry.label), hold_out([entry], setting.scoring, train, test, steps=self._steps)[1]

    def _as_fitted(self, fit: Estimate, label: str, measure: object, weights: Column | None) -> FoldErrors:
        scoring = scoring_for(fit.response_on, read_losses(measure, fit.family), fit.family.kind)
        self._check_rows(fit, fit.sample.rows, f"{label} was trained on")
        if fit.problem.leaks(ordered=bool(self._steps)):
            # As in R, a term may have learned from rows outside the fit's subset.
            source = "the response" if fit.problem.leaks() else "the future"
            self._check_rows(fit, fit.sample.frame.seen, f"a term of {label} learned from {source} in")
        sample = new_sample(
            fit.sample, [design.terms for design in fit.designs], self._columns, weights, self._held
        )
        return score([fit], sample, np.arange(len(sample)), scoring, self._steps)

    def _look(self, label: str, errors: FoldErrors) -> Look:
        n = int(errors.totals.rows[1, 0])
        held = len(self._held)
        name = errors.loss.name
        notes = [f"{held - n:,} of the {held:,} rows are incomplete or outside the subset."] * (n < held)
        if not isinstance(errors.fits[0].sample.given[1], str | None):
            notes.append("The fit's subset was a vector, so all of the held-back rows are scored.")
        fit = errors.fits[0]
        notes += forecast_notes(errors.sample, [Entry("", fit.model, fit.problem)], errors.folds)
        notes += [f"{words}: {count:,}." for words, count in errors.caveats[0].items()]
        found = {key: float(values[0]) for key, values in held_out_columns(errors, "test").items()}
        mse = found.get("test_mse", np.nan)
        error = found[f"test_{name}"]
        se = found["test_se"]
        return Look(len(self._looks) + 1, label, n, mse, name, error, se, tuple(notes))

    def _check_rows(self, fit: Estimate, rows: Rows, fault: str) -> None:
        """Refuse a fit on other rows than `explore`'s. They are known by value, since labels get reset."""
        theirs = fit.sample.table
        ours = self._columns
        n = len(Sample(fit.sample.frame, rows))
        shared = [
            name for name in ours.columns if ours.columns.count(name) == theirs.columns.count(name) == 1
        ]
        used = {name for terms in fit.problem.parts for node in terms.variables for name in node.names()}
        for name in set(shared) - self._hashes.keys():
            self._hashes[name] = _hashed(ours, name)

        def counts(names: list[str]) -> Iterator[np.ndarray]:
            """How often each distinct row occurs in the fit, in `explore`, and in the held-back part."""
            hashes = (np.concatenate([_hashed(theirs, name)[rows], self._hashes[name]]) for name in names)
            kind = pd.factorize(reduce(lambda a, b: a * np.uint64(1_000_003) ^ b, hashes))[0]
            parts = (kind[:n], kind[n:][self._explored], kind[n:][self._held])
            return (np.bincount(part, minlength=len(kind)) for part in parts)

        # Whole rows tell apart those that agree in the model's columns, but the others may have been edited.
        for names in filter(None, (shared, [name for name in shared if name in used])):
            fitted, explored, held = counts(names)
            leaked = int(np.clip(fitted - explored, 0, held).sum())
            if leaked:
                raise DataError(f"{fault} {leaked:,} of the held-back rows. {_REFIT}")
        strange = int(fitted[explored == 0].sum()) if used & set(shared) else 0
        if strange:
            raise DataError(
                f"{strange:,} rows of the fit are not in .explore. If you changed a column there, the "
                "held-back rows lack the change; write it in the formula."
            )

    def _table(self) -> Table:
        count = len(self._looks)
        sizes = f"{len(self._explored):,} rows to explore, {len(self._held):,} held back"
        notes = [f"{sizes}; {'the latest periods' if self._steps else f'seed {self._stream.seed}'}."]
        worn = f"{count} looks: every estimate after the first is no longer clean."
        notes.append({0: "No looks yet.", 1: "One look, which is clean."}.get(count, worn))
        return Table(self.looks.drop(columns="mse").reset_index(), notes=notes, index=False)


def _hashed(table: Columns, name: str) -> np.ndarray:
    """A hash of each value in a column, whatever its storage type."""
    try:
        value = table.value(name)
    except DataError:
        return np.zeros(len(table), np.uint64)
    if not isinstance(value, Factor):
        return pd.util.hash_array(numbers(value))
    # Codes are the same whether they are stored as numbers or as categories.
    codes = pd.to_numeric(np.array(value.levels, object), errors="coerce").astype(float)
    return pd.util.hash_array(
        value.labels() if np.isnan(codes).any() else np.append(codes, np.nan)[value.codes]
    )
