"""The result of comparing candidates: a table, its picks, and the ways to look closer."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.crossval.loop import DOUBTS, Scores
from formulacv.crossval.losses import by_rows
from formulacv.crossval.tabulate import criterion_pick, variance_of
from formulacv.crossval.task import Entry, Task
from formulacv.errors import ArgumentError, FitError, check_choice, listed, suggest
from formulacv.models.criteria import r_squared
from formulacv.models.exports import plot_curves
from formulacv.models.fit import Fit
from formulacv.report.cells import is_number
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds

CRITERIA = ("adj_r2", "aic", "aicc", "bic")
_SHORT = {"adj_r2": "Adj. R²", "aic": "AIC", "aicc": "AICc", "bic": "BIC", "1se": "1 SE"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """What `cv_lm`, `cv_glm` and `compare` return. `table` has a row for each candidate."""

    table: pd.DataFrame
    entries: tuple[Entry, ...]
    scores: tuple[Scores, ...]
    task: Task
    folds: Folds

    @property
    def measure(self) -> str:
        return self.task.measure

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return self.task.nobs

    @property
    def foldid(self) -> np.ndarray:
        """The fold that tested each row used, from 1 (0 if none did); under repeats, a column for each."""
        return self.folds.foldid

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        """A row for each candidate and split, with its training and test error."""
        folds, count = self.folds, len(self.entries)
        errors = np.concatenate([one.errors for one in self.scores]).T
        columns = {
            "model": self.table.index.repeat(len(folds)),
            "fold": np.tile(np.arange(len(folds)) + 1, count),
        }
        columns |= {"n_train": np.tile(folds.n_train, count), "n_test": np.tile(folds.n_test, count)}
        columns |= dict(zip(["train_mse", "test_mse"], errors))
        columns |= dict(
            zip(["train_r2", "test_r2"], r_squared(errors[:2], np.tile(self._variances(), count)))
        )
        columns |= dict(zip([f"train_{self.measure}", f"test_{self.measure}"], errors[2:]))
        if len(folds.rounds) > 1:
            columns["repeat"] = np.tile(
                np.repeat(np.arange(len(folds.rounds)) + 1, list(map(len, folds.rounds))), count
            )
        return pd.DataFrame(columns)

    def best(self, criterion: str | None = None) -> Hashable:
        """The label that a criterion picks: by default the CV error, or "aic", "bic", "adj_r2" and so on.

        "1se" is the fewest df within one SE of the best CV error. A saturated model is never picked.

        >>> from formulacv import cv_lm, load_data
        >>> cv = cv_lm("mpg ~ poly(horsepower, d)", load_data("auto"), grid={"d": range(1, 11)}, seed=17)
        >>> cv.best(), cv.best("bic"), cv.best("1se")
        ('d=7', 'd=2', 'd=2')
        """
        error = f"cv_{self.measure}"
        choices = [
            error,
            "1se",
            *CRITERIA,
            "r2",
            "cv_adjusted",
            *dict.fromkeys(["train_mse", f"train_{self.measure}"]),
            *self.table.columns.intersection(["win_rate"]),
        ]
        at = self._pick(check_choice("criterion", criterion or error, choices))
        if at is None:
            raise FitError(
                f"no candidate can be picked by {criterion or error}: each lacks it, or is saturated."
            )
        return self.table.index[at]

    def fit(self, label: Hashable = None) -> Any:
        """A candidate, by default the best, trained on all the rows used.

        A formula gives an `lm` or `glm` fit, `lasso` and its kin a `cv_glmnet` result, a search its winner's
        fit, and `estimator` the fitted estimator.
        """
        at = self._place(self.best() if label is None else label)
        whole = self.scores[at].whole
        return (
            self.task.fit(whole.winner or self.entries[at].terms[0]) if whole.result is None else whole.result
        )

    def predictions(self) -> pd.DataFrame:
        """Each tested row's out-of-fold prediction, a column for each candidate; by repeat, under repeats."""
        folds, rounds = self.folds, self.folds.rounds
        repeat = np.repeat(np.arange(len(rounds)) + 1, [one.n_test.sum() for one in rounds])
        order = np.lexsort((folds.tested, repeat))
        values = np.array([one.predictions(self.task, folds)[order] for one in self.scores]).T
        index = self.task.sample.index[folds.tested[order]]
        if len(rounds) > 1:
            index = pd.MultiIndex.from_arrays([repeat, index.to_flat_index()], names=["repeat", index.name])
        return pd.DataFrame(values, index, self.table.index)

    def plot(self, ax: Any = None) -> Any:
        """Training and CV error, with SE bars and the picks marked; returns the axes."""
        from formulacv.report.plots import error_curve

        error, (x, xlabel) = f"cv_{self.measure}", candidate_axis(self.entries)
        picks = {"CV": self._pick(error)} | {_SHORT[name]: self._pick(name) for name in ("1se", "aic", "bic")}
        return error_curve(
            x,
            self.table[f"train_{self.measure}"],
            self.table[error],
            self.table["cv_se"],
            {name: at for name, at in picks.items() if at is not None},
            xlabel=xlabel,
            ylabel=heading(error).removeprefix("CV "),
            ax=ax,
        )

    def plot_criteria(self, criteria: Sequence[str] | None = None, *, axes: Any = None) -> Any:
        """Each criterion in its own panel, with its pick marked; returns the axes."""
        from formulacv.report.plots import criteria_panels

        usual = [*CRITERIA, f"train_{self.measure}", f"cv_{self.measure}"]
        names = usual if criteria is None else [criteria] if isinstance(criteria, str) else criteria
        names = [check_choice("criteria", name, list(self.table.columns)) for name in names]
        picks = {
            name: at for name in names if name in self._criteria and (at := self._pick(name)) is not None
        }
        x, xlabel = candidate_axis(self.entries)
        return criteria_panels(x, self.table[names], picks, xlabel=xlabel, axes=axes)

    def plot_fit(
        self, x: str | None = None, ax: Any = None, *, labels: Sequence[Hashable] | None = None
    ) -> Any:
        """Fitted curves over the data, against column `x`; returns the axes.

        `labels` are the candidates to draw: by default the picks of CV and of the one-SE rule.
        """
        chosen = (
            [self.best("1se"), self.best()]
            if labels is None
            else [labels]
            if isinstance(labels, str)
            else labels
        )
        fits = {label: self.fit(label) for label in chosen}
        if not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
            raise ArgumentError("only lm and glm fits can be drawn as curves; choose some with labels=.")
        return plot_curves(fits, x, ax)

    @property
    def _criteria(self) -> list[str]:
        return [*CRITERIA, f"cv_{self.measure}"]

    @property
    def _grid(self) -> list[str]:
        return list(self.table.columns[: self.table.columns.get_loc("df")])

    def _pick(self, criterion: str) -> int | None:
        return criterion_pick(lambda name: self.table[name].to_numpy(), criterion, self.measure, self.nobs)

    def _place(self, label: Hashable) -> int:
        labels = list(self.table.index)
        if label not in labels:
            hint = suggest(label, labels) or f" The labels are {listed(labels)}."
            raise ArgumentError(f"no candidate is labelled {label!r}.{hint}")
        return labels.index(label)

    def _variances(self) -> np.ndarray:
        """The response's variance in each split's training rows, then in its test rows."""
        y, weights = self.task.y, self.task.weights
        if len(self.folds) <= 100:
            return np.array(
                [[variance_of(y[rows], weights[rows]) for rows in split] for split in self.folds]
            ).T
        centred = y - weights @ y / weights.sum()
        with np.errstate(invalid="ignore"):
            total, first, second = (
                np.array(self.folds.totals(weights * centred**power)) for power in range(3)
            )
            variances = second / total - (first / total) ** 2
            return np.where(variances > 1e-12 * second / total, variances, 0)

    def _table(self) -> Table:
        error, one_grid = f"cv_{self.measure}", is_one_grid(self.entries)
        shown = [*self._grid * one_grid, "df", *CRITERIA, f"train_{self.measure}", error, "cv_se"]
        shown += [name for name in ("cv_naive", "win_rate") if name in self.table]
        picks = {(at, name) for name in self._criteria if (at := self._pick(name)) is not None}
        return Table(
            self.table[shown],
            picks if len(self.table) > 1 else frozenset(),
            self._notes(),
            index=not one_grid,
            legend="each criterion's pick",
        )

    def _notes(self) -> list[str]:
        task, notes = self.task, []
        # Repeats of a holdout sharpen the mean but not the SE, so the rule would be far too cautious.
        repeated_holdout = len(self.folds.rounds) == len(self.folds) > 1
        if len(self.table) > 1 and not repeated_holdout and (simplest := self._pick("1se")) is not None:
            notes.append(f"The one-SE rule picks {self.table.index[simplest]}.")
        if is_one_grid(self.entries):
            notes.append(f"Model: {self.entries[0].candidate.label}")
        if not task.family.is_linear:
            notes.append(f"Family: {task.family.text}.")
        notes.append(self._sample_note())
        if task.scales:
            notes.append(
                f"Errors and criteria are on the scale of {task.target.text}; predictions are smeared."
            )
        if "cv_naive" in self.table:
            notes.append("cv_naive is the winner's own CV error, which ignores that it won a search.")
        return notes + self._refit_notes()

    def _sample_note(self) -> str:
        sample, first = self.task.sample, self.folds.rounds[0]
        from_rows = self.measure != "auc" and by_rows(first.n_test.sum(), len(first))
        return (
            f"{len(sample):,} rows used, {sample.dropped:,} dropped as incomplete; {self.folds.description}."
            + " The SE is from single rows." * bool(from_rows)
        )

    def _refit_notes(self) -> list[str]:
        notes, labels = [], self.table.index
        for field, words in DOUBTS.items():
            counts = [sum(getattr(refit, field) for refit in one.refits.values()) for one in self.scores]
            if len(set(counts)) > 1:
                notes.append(
                    f"{words}: {'; '.join(f'{n:,} for {label}' for label, n in zip(labels, counts) if n)}."
                )
            elif counts[0]:
                notes.append(f"{words}: {counts[0]:,}{' for each' * (len(counts) > 1)}.")
        if separated := [label for label, one in zip(labels, self.scores) if one.whole.separated]:
            notes.append(f"Separation on all rows leaves {listed(separated)} with no estimates or criteria.")
        if impossible := list(labels[np.isinf(self.table[f"cv_{self.measure}"])]):
            notes.append(f"Some predictions of {listed(impossible)} are outside the response's range.")
        return notes


def is_one_grid(entries: Sequence[Entry]) -> bool:
    """Whether the entries are one candidate over a grid, so that the grid's values name them."""
    return bool(entries[0].point) and len({entry.candidate.label for entry in entries}) == 1


def candidate_axis(entries: Sequence[Entry]) -> tuple[list[Any], str]:
    """The candidates' places in a plot (a lone grid variable's numbers, or labels), and the axis's name."""
    if is_one_grid(entries) and len(entries[0].point) == 1:
        (name,) = entries[0].point
        if all(map(is_number, values := [entry.point[name] for entry in entries])):
            return values, name
    return [str(entry.label) for entry in entries], ""
