"""The result of comparing candidates, with its printout and its plots."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FormulaCVError, check_choice
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.selection.comparison.table import CRITERIA, candidate_axis, is_one_grid
from formulacv.selection.engine.scoring import TEST
from formulacv.selection.results.notes import run_notes, set_note
from formulacv.selection.results.robustness import Robustness

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHORT = {"adj_r2": "Adj. R²", "aic": "AIC", "aicc": "AICc", "bic": "BIC", "1se": "1 SE"}
WIDTH = 121
# A gap of more standard errors than this looks decisive, although the set may still hold its candidate.
_LARGE_GAP = 2
# Past this many candidates or row losses, a printout would have to wait for the confidence set.
_QUICK_CANDIDATES = 200
_QUICK_CELLS = 2_000_000


class Comparison(Tabular, Robustness):
    """What `cv_lm`, `cv_glm` and `compare` return. `table` has a row for each candidate."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Training and CV error, with SE bars, the picks and the confidence set marked; returns the axes."""
        from formulacv.report.plots.curves import error_curve

        error = f"cv_{self.measure}"
        x, xlabel = candidate_axis(self.entries)
        picks = {"CV": self._pick(error)} | {_SHORT[name]: self._pick(name) for name in ("1se", "aic", "bic")}
        return error_curve(
            x,
            self.table[f"train_{self.measure}"],
            self.table[error],
            self.table["cv_se"],
            {name: at for name, at in picks.items() if at is not None},
            xlabel=xlabel,
            ylabel=heading(error).removeprefix("CV "),
            inside=self._inside,
            ax=ax,
        )

    def plot_criteria(
        self, criteria: Sequence[str] | None = None, *, axes: "Sequence[Axes] | None" = None
    ) -> np.ndarray:
        """Each criterion in its own panel, with its pick marked; returns the axes."""
        from formulacv.report.plots.curves import criteria_panels

        usual = [*self._in_sample_criteria, f"train_{self.measure}", f"cv_{self.measure}"]
        names = usual if criteria is None else [criteria] if isinstance(criteria, str) else criteria
        names = [check_choice("criteria", name, list(self.table.columns)) for name in names]
        picks = self._judge.picks(self.table, [name for name in names if name in self._criteria])
        x, xlabel = candidate_axis(self.entries)
        return criteria_panels(x, self.table[names], picks, xlabel=xlabel, axes=axes)

    def plot_fit(
        self, x: str | None = None, ax: "Axes | None" = None, *, labels: Sequence[Hashable] | None = None
    ) -> "Axes":
        """Fitted curves over the data, against column `x`; returns the axes.

        `labels` are the candidates to draw: by default the picks of CV and of the one-SE rule.
        """
        from formulacv.verbs.curves import plot_curves

        picks = self.table.index[list(self._judge.picks(self.table, ["1se", self._judge.error]).values())]
        fits = {label: self._fit(self._place(label)).unwrapped for label in _as_list(labels, list(picks))}
        if not fits:
            raise ArgumentError("there is nothing to draw; choose some candidates with labels=.")
        return plot_curves(fits, x, ax)

    def plot_horizons(self, ax: "Axes | None" = None) -> "Axes":
        """Each candidate's error against the number of periods ahead, from `by_horizon`; returns the axes."""
        from formulacv.report.plots.forecasts import horizon_curves

        return horizon_curves(self.by_horizon, heading(f"cv_{self.measure}").removeprefix("CV "), ax)

    def plot_roc(self, labels: object = None, ax: "Axes | None" = None) -> "Axes":
        """Out-of-fold ROC curves, of the best candidate or of those in `labels`; returns the axes."""
        from formulacv.report.plots.classes import roc_curves

        chosen = _as_list(labels, [self.best()])
        return roc_curves({label: found.roc() for label, found in zip(chosen, self._classified(chosen))}, ax)

    def plot_calibration(self, labels: object = None, ax: "Axes | None" = None, *, bins: int = 10) -> "Axes":
        """The share of events against their out-of-fold probability, for `labels` as in `plot_roc`."""
        from formulacv.report.plots.classes import calibration_curves

        chosen = _as_list(labels, [self.best()])
        tables = [found.calibration(bins) for found in self._classified(chosen)]
        return calibration_curves(dict(zip(chosen, tables)), ax)

    def __str__(self) -> str:
        return self._table().to_text(WIDTH)

    @property
    def _in_sample_criteria(self) -> list[str]:
        return [name for name in CRITERIA if name in self.table]

    @property
    def _cv_errors(self) -> list[str]:
        return [f"cv_{loss.name}" for loss in self.setting.losses]

    @property
    def _criteria(self) -> list[str]:
        return [*self._in_sample_criteria, *self._cv_errors]

    @property
    def _grid(self) -> list[str]:
        return list(self.table.columns[: self.table.columns.get_loc("df")])

    @property
    def _set_is_slow(self) -> bool:
        count = len(self.entries)
        rows = self.errors.totals.rows[TEST].sum()
        return "_set_p_values" not in vars(self) and (
            count > _QUICK_CANDIDATES or count * rows > _QUICK_CELLS
        )

    @property
    def _inside(self) -> pd.Series | None:
        """Which candidates are in the confidence set, if there is one that is quick to find."""
        with suppress(FormulaCVError):
            return None if len(self.entries) < 2 or self._set_is_slow else self.confidence_set()["in_set"]
        return None

    def _table(self) -> Table:
        errors = self._cv_errors
        one_grid = is_one_grid(self.entries)
        shown = [
            *self._grid * one_grid,
            "df",
            *self._in_sample_criteria,
            f"train_{self.measure}",
            errors[0],
            "cv_se",
            *["cv_gap", "cv_gap_se"] * (len(self.table) > 1),
            *errors[1:],
        ]
        shown += [name for name in ("cv_naive", "win_rate") if name in self.table]
        picks = {(at, name) for name, at in self._judge.picks(self.table, self._criteria).items()}
        frame = self.table[shown]
        inside = self._inside
        if inside is not None:
            frame = frame.assign(set=np.where(inside, "in", "out"))
        return Table(
            frame,
            picks if len(self.table) > 1 else frozenset(),
            self._notes(),
            index=not one_grid,
            legend="each criterion's pick",
        )

    def _notes(self) -> list[str]:
        labels = self.table.index
        notes = []
        inside = self._inside
        if inside is not None:
            notes.append(set_note(inside))
            gaps = self.table["cv_gap"] / self.table["cv_gap_se"]
            if (inside & (gaps > _LARGE_GAP)).any():
                notes.append("Judge by the set. Unlike cv_gap_se, it allows for the number of comparisons.")
        elif (
            len(labels) > 1
            and self._set_is_slow
            and self.errors.sample.has_rows
            and not self.setting.loss.of_fold
        ):
            notes.append("Call confidence_set() to see which candidates cannot be told from the best.")
        # Repeats of a holdout sharpen the mean but not the SE, so the rule would be far too cautious.
        repeated_holdout = len(self.folds.rounds) == len(self.folds) > 1
        simplest = self._pick("1se") if len(labels) > 1 and not repeated_holdout else None
        if simplest is not None:
            is_outside = inside is not None and not inside.iloc[simplest]
            notes.append(
                f"The one-SE rule picks {labels[simplest]}{', which is outside the set' * is_outside}."
            )
        notes += [f"Model: {self.entries[0].point.candidate}"] * is_one_grid(self.entries)
        return notes + run_notes(self.entries, self.errors, self.setting, self.table)


def _as_list(labels: object, default: list[Hashable]) -> list[Hashable]:
    """From one label, several or None."""
    if labels is None:
        return default
    return [labels] if np.isscalar(labels) else list(cast(Iterable[Hashable], labels))
