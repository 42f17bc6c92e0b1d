"""The result of comparing candidates: a table, its picks, and the ways to look closer."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, listed, suggest, warn
from formulacv.models.core.criteria import r_squared
from formulacv.models.core.fit import Fit
from formulacv.models.glm import SEPARATED
from formulacv.models.regression.exports import plot_curves
from formulacv.models.regression.fit import Regression
from formulacv.report.cells import is_number
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds
from formulacv.sample.gather import new_sample
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.comparison.table import CRITERIA, Judge
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.forecasts import forecast_notes
from formulacv.selection.engine.loop import Entry, score
from formulacv.selection.engine.losses import LOSSES
from formulacv.selection.engine.scoring import TEST

_SHORT = {"adj_r2": "Adj. R²", "aic": "AIC", "aicc": "AICc", "bic": "BIC", "1se": "1 SE"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """What `cv_lm`, `cv_glm` and `compare` return. `table` has a row for each candidate."""

    table: pd.DataFrame
    entries: tuple[Entry, ...]
    errors: FoldErrors
    setting: Setting

    @property
    def measure(self) -> str:
        """The name of the measure that decides."""
        return self.setting.loss.name

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return self.errors.totals.nobs

    @property
    def folds(self) -> Folds:
        return self.errors.folds

    @property
    def foldid(self) -> np.ndarray:
        """The fold that tested each row used, from 1 (0 if none did); under repeats, a column for each."""
        return self.folds.foldid

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        """A row for each candidate and split, with its training and test error."""
        folds, count, totals = self.folds, len(self.entries), self.errors.totals
        means = dict(
            zip(
                self.errors.scoring.losses,
                self.errors.means.swapaxes(2, 3).reshape(-1, 2, count * len(folds)),
            )
        )
        sides = {"n_{}": np.tile(totals.rows.astype(int), count), "{}_mse": means[LOSSES["mse"]]}
        sides["{}_r2"] = r_squared(sides["{}_mse"], np.tile(totals.variance, count))
        sides |= {"{}_" + loss.name: loss.finished(both) for loss, both in means.items()}
        columns = {
            "model": self.table.index.repeat(len(folds)),
            "fold": np.tile(np.arange(len(folds)) + 1, count),
        }
        columns |= {
            name.format(side): one
            for name, both in sides.items()
            for side, one in zip(["train", "test"], both)
        }
        if len(folds.rounds) > 1:
            columns["repeat"] = np.tile(
                np.repeat(np.arange(len(folds.rounds)) + 1, np.diff(folds.starts)), count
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
        unranked = ["df", "cv_se", "cv_gap", "cv_gap_se", "cv_naive"]
        choices = ["1se", *self.table.loc[:, "df":].columns.difference(unranked, sort=False)]
        name = check_choice("criterion", criterion or self._judge.error, choices)
        return self.table.index[self._judge.required(self.table, name)]

    def fit(self, label: Hashable = None) -> Any:
        """A candidate, by default the best, trained on all the rows used.

        A formula gives an `lm` or `glm` fit, `lasso` and its kin a `cv_glmnet` result, and a search its
        winner's fit. That of `estimator` has the fitted model as `.estimator`.
        """
        return self._fit(self._place(label)).shown

    def predict(self, newdata: Any = None, label: Hashable = None) -> Any:
        """A candidate's predictions, by default the best one's, of just the kind that were scored.

        They are means on the table's scale: probabilities from a logit, and levels from a model of ``log(y)``
        that stands beside one of ``y``.

        R: ``predict(fit, newdata, type = "response")``

        >>> from formulacv import cv_lm, load_data
        >>> cv = cv_lm(["mpg ~ weight", "log(mpg) ~ weight"], load_data("auto"))
        >>> cv.best(), cv.predict({"weight": [3000]}).round(2).tolist()
        ('log(mpg) ~ weight', [22.29])
        """
        return self._fit(self._place(label)).expected(newdata)

    def test(self, newdata: Any, *, weights: Any = None) -> pd.DataFrame:
        """Every candidate's error on new rows: `n`, the rows that are complete for all, and `test_<measure>`.

        The comparison's `weights` and `subset` carry over if they were given by name.

        R: ``mean((newdata$y - predict(fit, newdata))^2)``

        >>> from formulacv import cv_lm, load_data, split
        >>> train, test = split(load_data("auto"), 0.5)
        >>> cv_lm("mpg ~ poly(horsepower, d)", train, grid={"d": [1, 2]}).test(test).round(2)
               n  test_mse
        d=1  196     23.27
        d=2  196     18.72
        """
        fits = [self._fit(at) for at in range(len(self.entries))]
        formulas = [design.terms for fit in fits for design in fit.designs]
        formulas.append(replace(formulas[0], response=self.setting.target))
        sample = new_sample(self.errors.sample, formulas, newdata, weights)
        errors = score(fits, sample, np.arange(len(sample)), self.errors.scoring, self.errors.folds.steps)
        for note in doubt_notes(errors, self.table.index):
            warn(note)
        means = zip(self.setting.losses, errors.means[:, TEST, 0])
        columns = {f"test_{loss.name}": loss.finished(mean) for loss, mean in means}
        return pd.DataFrame({"n": len(sample)} | columns, self.table.index)

    def predictions(self) -> pd.DataFrame:
        """Each tested row's out-of-fold prediction, a column for each candidate; by repeat, under repeats."""
        return self._by_row(self.errors.predictions())

    def losses(self) -> pd.DataFrame:
        """Each tested row's loss by the measure that decides, laid out as `predictions` is.

        For "rmse" these are the squared errors.
        """
        if self.setting.loss.of_fold:
            raise ArgumentError(f"{self.measure} is a statistic of a whole fold, so rows have no losses.")
        return self._by_row(self.errors.row_losses())

    def _by_row(self, values: np.ndarray) -> pd.DataFrame:
        folds, rounds = self.folds, self.folds.rounds
        repeat = np.repeat(np.arange(len(rounds)) + 1, [one.n_test.sum() for one in rounds])
        order = np.lexsort((folds.tested, repeat))
        index = self.errors.sample.index[folds.tested[order]]
        if len(rounds) > 1:
            index = pd.MultiIndex.from_arrays([repeat, index.to_flat_index()], names=["repeat", index.name])
        return pd.DataFrame(values[order], index, self.table.index)

    def plot(self, ax: Any = None) -> Any:
        """Training and CV error, with SE bars and the picks marked; returns the axes."""
        from formulacv.report.plots.curves import error_curve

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
        from formulacv.report.plots.curves import criteria_panels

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
        picks = self.table.index[list(self._judge.picks(self.table, ["1se", self._judge.error]).values())]
        chosen = picks if labels is None else [labels] if isinstance(labels, str) else labels
        fits = {label: self.fit(label) for label in chosen}
        if not fits or not all(isinstance(fit, Regression) for fit in fits.values()):
            raise ArgumentError("only lm and glm fits can be drawn as curves; choose some with labels=.")
        return plot_curves(fits, x, ax)

    @property
    def _criteria(self) -> list[str]:
        return [*CRITERIA, *(f"cv_{loss.name}" for loss in self.setting.losses)]

    @property
    def _grid(self) -> list[str]:
        return list(self.table.columns[: self.table.columns.get_loc("df")])

    @cached_property
    def _judge(self) -> Judge:
        return Judge.of(self.errors)

    def _pick(self, criterion: str) -> int | None:
        return self._judge.pick(self.table, criterion)

    def _place(self, label: Hashable) -> int:
        labels = list(self.table.index)
        if label is not None and label not in labels:
            hint = suggest(label, labels) or f" The labels are {listed(labels)}."
            raise ArgumentError(f"no candidate is labelled {label!r}.{hint}")
        return labels.index(self.best() if label is None else label)

    def _fit(self, at: int) -> Fit:
        if at not in self._fits:
            self._fits[at] = self.errors.fits[at] or self.entries[at].fit()
        return self._fits[at]

    @cached_property
    def _fits(self) -> dict[int, Fit]:
        return {}

    def _table(self) -> Table:
        errors, one_grid = self._criteria[len(CRITERIA) :], is_one_grid(self.entries)
        shown = [
            *self._grid * one_grid,
            "df",
            *CRITERIA,
            f"train_{self.measure}",
            errors[0],
            "cv_se",
            *errors[1:],
        ]
        shown += [name for name in ("cv_naive", "win_rate") if name in self.table]
        picks = {(at, name) for name, at in self._judge.picks(self.table, self._criteria).items()}
        return Table(
            self.table[shown],
            picks if len(self.table) > 1 else frozenset(),
            self._notes(),
            index=not one_grid,
            legend="each criterion's pick",
        )

    def _notes(self) -> list[str]:
        errors, labels, notes = self.errors, self.table.index, []
        # Repeats of a holdout sharpen the mean but not the SE, so the rule would be far too cautious.
        repeated_holdout = len(self.folds.rounds) == len(self.folds) > 1
        if len(labels) > 1 and not repeated_holdout and (simplest := self._pick("1se")) is not None:
            notes.append(f"The one-SE rule picks {labels[simplest]}.")
        notes += [f"Model: {self.entries[0].model.label}"] * is_one_grid(self.entries)
        notes += setting_notes(errors, self.setting)
        notes.append(
            f"{len(errors.sample):,} rows used, {errors.sample.dropped:,} dropped as incomplete; "
            f"{self.folds.description}." + " The SE is from single rows." * errors.by_rows()
        )
        tunes = any(isinstance(one, int) for entry in self.entries for one in entry.model.schemes)
        if tunes and self.setting.scheme.opaque:
            notes.append(
                "Candidates tune on random rows of each training set, unless their own folds= is given."
            )
        if "cv_naive" in self.table:
            notes.append("cv_naive is the winner's own CV error, which ignores that it won a search.")
        parts = [terms for entry in self.entries for terms in entry.problem.parts]
        notes += forecast_notes(errors.sample, parts, errors.folds) + doubt_notes(errors, labels)
        if separated := [label for label, one in zip(labels, errors.wholes) if SEPARATED in one.remarks]:
            notes.append(
                f"With separation on all rows, the criteria of {listed(separated)} are their limits."
            )
        if impossible := list(labels[np.isinf(self.table[self._judge.error])]):
            notes.append(f"Some predictions of {listed(impossible)} are outside the response's range.")
        return notes


def setting_notes(errors: FoldErrors, setting: Setting) -> list[str]:
    """The lines about the candidates' families and scales, and what cannot be compared across them."""
    families, notes = [one.model.family for one in errors.wholes if one.model], []
    if len(set(families)) > 1:
        notes.append(f"Families, in order: {', '.join(family.text for family in families)}.")
    elif not families[0].is_linear:
        notes.append(f"Family: {families[0].text}.")
    barred = Judge.of(errors).barred
    for reason in dict.fromkeys(barred.values()):
        notes.append(
            f"There is no pick by {', '.join(name for name in barred if barred[name] == reason)}: {reason}."
        )
    if setting.scales:
        notes.append(
            f"Errors and criteria are on the scale of {setting.target.text}; predictions are smeared."
        )
    return notes


def doubt_notes(errors: FoldErrors, labels: Sequence[Hashable]) -> list[str]:
    notes = []
    for words in sorted({words for one in errors.doubts for words in one}):
        counts = [one[words] for one in errors.doubts]
        if len(set(counts)) > 1:
            notes.append(
                f"{words}: {'; '.join(f'{n:,} for {label}' for label, n in zip(labels, counts) if n)}."
            )
        else:
            notes.append(f"{words}: {counts[0]:,}{' for each' * (len(counts) > 1)}.")
    return notes


def is_one_grid(entries: Sequence[Entry]) -> bool:
    """Whether the entries are one candidate over a grid, so that the grid's values name them."""
    return bool(entries[0].point) and len({entry.model.label for entry in entries}) == 1


def candidate_axis(entries: Sequence[Entry]) -> tuple[list[Any], str]:
    """The candidates' places in a plot (a lone grid variable's numbers, or labels), and the axis's name."""
    if is_one_grid(entries) and len(entries[0].point) == 1:
        (name,) = entries[0].point
        if all(map(is_number, values := [entry.point[name] for entry in entries])):
            return values, name
    return [str(entry.label) for entry in entries], ""
