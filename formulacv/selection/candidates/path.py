"""An elastic-net path with its cross-validated error."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from formulacv.errors import FitError, check_choice
from formulacv.formula.frame import Frame
from formulacv.formula.values import Rows
from formulacv.models.core.families import Response
from formulacv.models.core.fit import Fit
from formulacv.models.glmnet.criteria import BY_CRITERIA
from formulacv.models.glmnet.fit import GlmnetFit
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.sample import Sample
from formulacv.selection.engine.losses import Loss
from formulacv.solvers.elnet.state import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICKS = ("lambda.min", "lambda.1se")


@dataclass(frozen=True, eq=False, repr=False)
class CVGlmnet(Tabular, Fit):
    """An elastic-net path with its cross-validated error, as `cv_glmnet` returns it."""

    glmnet_fit: GlmnetFit
    loss: Loss
    error: Floats
    error_se: Floats
    folds: Folds | None
    cv_notes: tuple[str, ...] = ()
    # The lambda that is meant when none is named.
    s: Any = "lambda.1se"

    @property
    def type_measure(self) -> str:
        return self.loss.name

    @property
    def lambda_(self) -> Floats:
        return self.glmnet_fit.lambda_

    @property
    def nzero(self) -> Integers:
        return self.glmnet_fit.nzero

    @property
    def cvm(self) -> Floats:
        """The cross-validated error at each lambda."""
        return self.error.copy()

    @property
    def cvsd(self) -> Floats:
        """The standard error of `cvm`."""
        return self.error_se.copy()

    @property
    def foldid(self) -> Any:
        """The fold in which each row was tested, from 1; under repeats, a column for each."""
        return None if self.folds is None else self.folds.foldid

    @cached_property
    def index(self) -> dict[str, int]:
        """The rows of `table` that "lambda.min" and "lambda.1se" stand for."""
        loss = -self.error if self.loss.larger_is_better else self.error
        # Equal errors can differ in their last bits, and a tie must go to the larger lambda.
        least = np.nanmin(loss)
        best = int(np.argmax(loss <= least + 4e-15 * abs(least)))
        within = int(np.argmax(loss <= loss[best] + np.nan_to_num(self.error_se[best])))
        return dict(zip(PICKS, [best, within]))

    @property
    def lambda_min(self) -> float:
        """The largest lambda that has the best cross-validated error."""
        return float(self.lambda_[self.index["lambda.min"]])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose error is within one SE of the best."""
        return float(self.lambda_[self.index["lambda.1se"]])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The in-sample criteria and the cross-validated error at each lambda."""
        return self._with_errors(self.glmnet_fit.table)

    def summary(self) -> pd.DataFrame:
        """The rows of `table` at lambda.min and lambda.1se, without the cost of all the others.

        R: ``print(cv)``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).summary()["nzero"].to_dict()
        {'lambda.min': 15, 'lambda.1se': 6}
        """
        return self._rows(self.index)

    def coef(self, s: Any = None) -> Any:
        """The coefficients at `s`: "lambda.1se", "lambda.min", "aic", "aicc", "bic", a lambda, or a list.

        The default is "lambda.1se", or for the fit of a candidate such as `lasso`, the `s` that was scored.

        R: ``coef(cv, s = "lambda.min")``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).coef("lambda.min")[["Hits", "Walks"]].round(2)
        Hits     6.19
        Walks    5.15
        Name: lambda.min, dtype: float64
        """
        return self._at(self.glmnet_fit.coef, s)

    @by_partition
    def predict(
        self, newdata: Any = None, s: Any = None, *, type: str = "link", newoffset: Any = None
    ) -> Any:
        """Predictions at `s`, which is as in `coef`. The rest is as in `glmnet`'s `predict`.

        A Dask DataFrame gives a lazy result.

        R: ``predict(cv, newx, s = "lambda.min")``

        >>> from formulacv import cv_glmnet, load_data
        >>> hitters = load_data("hitters")
        >>> cv_glmnet("Salary ~ .", hitters).predict(hitters.head(2), s="lambda.min").round().tolist()
        [195.0, 408.0]
        """
        return self._at(lambda at: self.glmnet_fit.predict(newdata, at, type=type, newoffset=newoffset), s)

    def fitted(self, s: Any = None) -> Any:
        """The fitted means at `s`, which is as in `coef`."""
        return self._at(self.glmnet_fit.fitted, s)

    def residuals(self, s: Any = None) -> Any:
        """The response less the fitted means at `s`, which is as in `coef`."""
        return self._at(self.glmnet_fit.residuals, s)

    def tidy(self, s: Any = None) -> pd.DataFrame:
        """A row for each coefficient at `s`, which is as in `coef`: `lambda estimate`."""
        return self.glmnet_fit.tidy(self._lambdas(s))

    def glance(self) -> pd.Series:
        """Both picks, and the df and criteria at the default `s`. R: ``broom::glance(cv)``."""
        return pd.concat(
            [pd.Series({"lambda_min": self.lambda_min, "lambda_1se": self.lambda_1se}), super().glance()]
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """The error against lambda, with each rule's pick. `glmnet_fit.plot()` draws the coefficients.

        R: ``plot(cv)``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).plot().get_ylabel()
        'CV MSE'
        """
        from formulacv.report.plots.paths import cv_curve

        label = heading(f"cv_{self.type_measure}")
        return cv_curve(self.lambda_, self.cvm, self.cvsd, self.nzero, self._picks, ylabel=label, ax=ax)

    def notes(self) -> list[str]:
        """The lines under a printout."""
        notes = [*self.glmnet_fit.notes(), *self.cv_notes]
        best, lambdas = self.index["lambda.min"], self.lambda_
        given = self.glmnet_fit.scored.settings.lambda_ is not None
        if len(lambdas) > 1 and best == len(lambdas) - 1 and lambdas[-1] > 0:
            notes.append(
                "lambda.min is at the path's edge, the smallest lambda tried, so a smaller one may do "
                "better. Pass a lambda_ that goes lower."
            )
        elif len(lambdas) > 1 and best == 0:
            meaning = "a larger one may do better" if given else "the penalised columns do not help"
            notes.append(f"lambda.min is at the path's edge, the largest lambda tried, so {meaning}.")
        if not self.glmnet_fit.scored.is_quick:
            notes.append("The picks of AIC, AICc and BIC are left out for speed; coef('bic') works one out.")
        wide = len(self.glmnet_fit.names) + 1 >= self.nobs
        if doubtful := [
            name for name in BY_CRITERIA if wide and self._picks.get(name, 0) >= 0.9 * len(lambdas)
        ]:
            notes.append(
                f"With as many columns as rows, {' and '.join(doubtful)} can reward a nearly exact fit. "
                "Prefer aicc or the cross-validated picks."
            )
        return notes

    # What follows is for the package's own use.

    @cached_property
    def _chosen(self) -> Fit:
        return replace(self.glmnet_fit, at=np.array([self._lambdas(None)]))

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self._chosen.means(frame, rows)

    def read(self, sample: Sample) -> Response:
        return self.glmnet_fit.read(sample)

    @property
    def df(self) -> float:
        return self._chosen.df

    @cached_property
    def log_lik(self) -> float:
        return self.family_log_lik()

    @property
    def remarks(self) -> list[str]:
        return self.glmnet_fit.remarks

    def narrowed(self, s: Any = None, **others: Any) -> tuple[Fit, str]:
        fit = self.glmnet_fit.narrowed(self._lambdas(s), **others)[0]
        return fit, f"glmnet({self.terms.text}, s = {self.s if s is None else s})"

    def on(self, share: Sample) -> Self:
        return replace(super().on(share), glmnet_fit=self.glmnet_fit.on(share), folds=None)

    def _at(self, function: Any, s: Any) -> Any:
        """`function` of the lambdas that `s` stands for, labelled by the picks' names where it gave those."""
        values, s = function(self._lambdas(s)), self.s if s is None else s
        if isinstance(values, pd.Series) and isinstance(s, str):
            return values.rename(s)
        if isinstance(values, pd.DataFrame) and isinstance(s, list | tuple):
            return values.set_axis(pd.Index(s, name="lambda"), axis=1)
        return values

    @cached_property
    def _picks(self) -> dict[str, int]:
        picks, scored = dict(self.index), self.glmnet_fit.scored
        for name in BY_CRITERIA if scored.is_quick else ():
            with suppress(FitError):
                picks[name] = scored.pick(name)
        return picks

    def _rows(self, picks: dict[str, int]) -> pd.DataFrame:
        return self._with_errors(self.glmnet_fit.scored.table(list(picks.values()))).set_axis(list(picks))

    def _with_errors(self, table: pd.DataFrame) -> pd.DataFrame:
        at = table.index.to_numpy()
        return table.assign(**{f"cv_{self.type_measure}": self.error[at], "cv_se": self.error_se[at]})

    def _lambdas(self, s: Any) -> Any:
        s = self.s if s is None else s
        if isinstance(s, str):
            name = check_choice("s", s.lower().replace("lambda_", "lambda."), [*PICKS, *BY_CRITERIA])
            return self.lambda_[self.index[name]] if name in PICKS else self.glmnet_fit.lambdas(name)
        return [self._lambdas(one) for one in s] if isinstance(s, list | tuple) else s

    def _table(self) -> Table:
        hidden = ["r2"] if self.family.is_linear else ["r2", "adj_r2"]
        return Table(self._rows(self._picks).drop(columns=hidden), notes=self.notes())
