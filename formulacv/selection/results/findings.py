"""What a comparison found: its table, its picks, and its candidates' fits, predictions and losses."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulacv.contract.criteria import r_squared
from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError, check_choice, listed, suggest, warn
from formulacv.inputs import Column, Data
from formulacv.resampling.folds import Folds
from formulacv.sample.gather import new_sample
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.comparison.table import Judge
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.forecasts import steps_ahead
from formulacv.selection.engine.loop import Entry, score
from formulacv.selection.engine.losses import LOSSES
from formulacv.selection.engine.scoring import TEST
from formulacv.selection.results.notes import caveat_notes
from formulacv.selection.uncertainty.scores import check_row_losses
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.rows import predictions


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A comparison's table, with the entries, errors and setting that it was made from."""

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
        """The splits into training and test rows."""
        return self.errors.folds

    @property
    def foldid(self) -> np.ndarray:
        """The fold that tested each row used, from 1 (0 if none did); under repeats, a column for each."""
        return self.folds.foldid

    @cached_property
    def by_fold(self) -> pd.DataFrame:
        """A row for each candidate and split, with its training and test error."""
        folds = self.folds
        count = len(self.entries)
        totals = self.errors.totals
        losses = self.errors.scoring.losses
        means = dict(zip(losses, self.errors.means.swapaxes(2, 3).reshape(-1, 2, count * len(folds))))
        # Each of these has a row for the training side and a row for the test side, whose name fills the gap.
        sides = {"n_{}": np.tile(totals.rows.astype(int), count)}
        if LOSSES["mse"] in means:
            sides["{}_mse"] = means[LOSSES["mse"]]
            sides["{}_r2"] = r_squared(sides["{}_mse"], np.tile(totals.variance, count))
        sides |= {"{}_" + loss.name: loss.finished(both) for loss, both in means.items()}
        columns = {
            "model": self.table.index.repeat(len(folds)),
            "fold": np.tile(np.arange(len(folds)) + 1, count),
        }
        for name, (train, test) in sides.items():
            columns[name.format("train")] = train
            columns[name.format("test")] = test
        if len(folds.rounds) > 1:
            columns["repeat"] = np.tile(
                np.repeat(np.arange(len(folds.rounds)) + 1, np.diff(folds.starts)), count
            )
        return pd.DataFrame(columns)

    @cached_property
    def by_horizon(self) -> pd.DataFrame:
        """The error of the forecasts: a row for each candidate, and a column for each step ahead.

        R: ``colMeans(forecast::tsCV(y, f, h = 4)^2, na.rm = TRUE)``

        >>> from formulacv import cv_lm, load_data, rolling
        >>> cv = cv_lm("unemp ~ L(unemp, 1:2)", load_data("macro"), folds=rolling(horizon=3))
        >>> cv.by_horizon.round(2)
        ahead                     1     2     3
        unemp ~ L(unemp, 1:2)  0.04  0.12  0.31
        """
        if not self.folds.steps:
            raise ArgumentError("by_horizon is for forecasts; compare with folds=rolling(horizon=).")
        loss = self.setting.loss
        check_row_losses(loss)
        sample = self.errors.sample
        steps, step = np.unique(steps_ahead(sample, self.folds), return_inverse=True)
        weights = self.errors.scoring.response(sample).weights[self.folds.tested]
        weighted = np.where(weights[:, None] > 0, self.errors.row_losses(), 0) * weights[:, None]
        sums = np.array([np.bincount(step, column) for column in weighted.T])
        with np.errstate(invalid="ignore"):
            means = sums / np.bincount(step, weights)
        return pd.DataFrame(loss.finished(means), self.table.index, pd.Index(steps, name="ahead"))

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

    def fit(self, label: Hashable = None) -> Fit:
        """A candidate, by default the best, trained on all the rows used.

        A formula gives an `lm` or `glm` fit, `lasso` and its kin a `cv_glmnet` result, and a search its
        winner's fit. That of `estimator` has the fitted model as `.estimator`.
        """
        return as_fit(self._fit(self._place(label)).unwrapped)

    def predict(self, newdata: Data | None = None, label: Hashable = None) -> pd.Series | pd.DataFrame:
        """A candidate's predictions, by default the best one's, of just the kind that were scored.

        They are means on the table's scale: probabilities from a logit, and levels from a model of ``log(y)``
        that stands beside one of ``y``.

        R: ``predict(fit, newdata, type = "response")``

        >>> from formulacv import cv_lm, load_data
        >>> cv = cv_lm(["mpg ~ weight", "log(mpg) ~ weight"], load_data("auto"))
        >>> cv.best(), cv.predict({"weight": [3000]}).round(2).tolist()
        ('log(mpg) ~ weight', [22.29])
        """
        return predictions(self._fit(self._place(label)), newdata)

    def test(self, newdata: Data | None, *, weights: Column | None = None) -> pd.DataFrame:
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
        errors = score(fits, sample, np.arange(len(sample)), self.errors.scoring, self.folds.steps)
        for note in caveat_notes(errors, self.table.index):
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
        check_row_losses(self.setting.loss)
        return self._by_row(self.errors.row_losses())

    def _by_row(self, values: np.ndarray) -> pd.DataFrame:
        """Values for the test rows, split after split, put in the data's order under its labels."""
        folds = self.folds
        rounds = folds.rounds
        repeat = np.repeat(np.arange(len(rounds)) + 1, [round.n_test.sum() for round in rounds])
        order = np.lexsort((folds.tested, repeat))
        index = self.errors.sample.index[folds.tested[order]]
        if len(rounds) > 1:
            index = pd.MultiIndex.from_arrays([repeat, index.to_flat_index()], names=["repeat", index.name])
        columns = self.table.index
        if values.ndim > 2:
            columns = pd.MultiIndex.from_product(
                [columns, self.errors.scoring.response(self.errors.sample).levels]
            )
        return pd.DataFrame(values[order].reshape(len(order), -1), index, columns)

    @cached_property
    def _judge(self) -> Judge:
        return Judge.of(self.errors)

    def _pick(self, criterion: str) -> int | None:
        return self._judge.pick(self.table, criterion)

    def _place(self, label: Hashable) -> int:
        """A candidate's position in the table. None stands for the best."""
        labels = list(self.table.index)
        if label is not None and label not in labels:
            hint = suggest(label, labels) or f" The labels are {listed(labels)}."
            raise ArgumentError(f"no candidate is labelled {label!r}.{hint}")
        return labels.index(self.best() if label is None else label)

    def _fit(self, at: int) -> Estimate:
        """A candidate's fit to all rows, which is made again if the loop did not keep it."""
        if at not in self._fits:
            self._fits[at] = self.errors.wholes[at].fit or self.entries[at].estimate()
        return self._fits[at]

    @cached_property
    def _fits(self) -> dict[int, Estimate]:
        return {}
