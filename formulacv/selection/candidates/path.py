"""The fit of `cv_glmnet`, whose verbs take a lambda or the name of a pick."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import FitError
from formulacv.inputs import Column, Data
from formulacv.models.glmnet.criteria import BY_CRITERIA
from formulacv.models.glmnet.fit import GlmnetFit, matrix_again
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.selection.candidates.tuned_path import TunedPath
from formulacv.solvers.elnet.state import Floats, Integers
from formulacv.verbs.fit import Fit, as_fit, by_partition, with_residuals

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@as_fit.register(TunedPath)
@dataclass(frozen=True, eq=False, repr=False)
class CVGlmnet(Tabular, Fit):
    """An elastic-net path with its cross-validated error, as `cv_glmnet` returns it."""

    _estimate: TunedPath

    @cached_property
    def glmnet_fit(self) -> GlmnetFit:
        """The path on all the rows. R: ``cv$glmnet.fit``."""
        return GlmnetFit(self._estimate.path)

    @property
    def type_measure(self) -> str:
        return self._estimate.loss.name

    @property
    def alpha(self) -> float:
        """Of several alphas, the one with the least error. The rest of the result is for that one."""
        return self.glmnet_fit.alpha

    @property
    def lambda_(self) -> Floats:
        return self.glmnet_fit.lambda_

    @property
    def nzero(self) -> Integers:
        return self.glmnet_fit.nzero

    @property
    def cvm(self) -> Floats:
        """The cross-validated error at each lambda; in a relaxed fit, with the largest gamma."""
        return self._estimate.error[:: self._n_gammas].copy()

    @property
    def cvsd(self) -> Floats:
        """The standard error of `cvm`."""
        return self._estimate.error_se[:: self._n_gammas].copy()

    @property
    def foldid(self) -> Any:
        """The fold in which each row was tested, from 1; under repeats, a column for each."""
        return None if self._estimate.folds is None else self._estimate.folds.foldid

    @cached_property
    def fit_preval(self) -> np.ndarray:
        """Each row's linear predictor from the fit that left its fold out, with a column for each lambda.

        It is worked out when first asked for. R: ``cv.glmnet(x, y, keep = TRUE)$fit.preval``
        """
        return self._estimate.held_out_predictors()[:, :: self._n_gammas]

    @property
    def index(self) -> dict[str, int]:
        """The rows of `table` that "lambda.min" and "lambda.1se" stand for."""
        return dict(self._estimate.index)

    @property
    def lambda_min(self) -> float:
        """The largest lambda that has the best cross-validated error."""
        return float(self._estimate.points("lambda.min")[0, 0])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose error is within one SE of the best."""
        return float(self._estimate.points("lambda.1se")[0, 0])

    @property
    def gamma_min(self) -> float:
        """In a relaxed fit, the gamma that is picked together with `lambda_min`."""
        return float(self._estimate.points("lambda.min")[1, 0])

    @property
    def gamma_1se(self) -> float:
        """In a relaxed fit, the largest gamma that is within one SE of the best at `lambda_1se`."""
        return float(self._estimate.points("lambda.1se")[1, 0])

    @property
    def by_alpha(self) -> pd.DataFrame:
        """The row of `table` at lambda.min, for each alpha that was tried."""
        rows = {rival.alpha: rival.summary().iloc[0] for rival in (self, *self._rivals)}
        return pd.DataFrame(rows).T.astype({"nzero": int}).rename_axis("alpha").sort_index()

    @cached_property
    def table(self) -> pd.DataFrame:
        """The in-sample criteria and the cross-validated error at each lambda, and each gamma if relaxed."""
        return self._with_errors(self.glmnet_fit.table)

    def summary(self) -> pd.DataFrame:
        """The rows of `table` at lambda.min and lambda.1se, without the cost of all the others.

        R: ``print(cv)``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).summary()["nzero"].to_dict()
        {'lambda.min': 15, 'lambda.1se': 6}
        """
        return self._rows(self.index)

    def coef(self, s: Any = None, *, gamma: Any = None, exact: bool = False) -> pd.Series | pd.DataFrame:
        """The coefficients at `s`: "lambda.1se", "lambda.min", "aic", "aicc", "bic", a lambda, or a list.

        The default is "lambda.1se", or for the fit of a candidate such as `lasso`, the `s` that was scored.
        In a relaxed fit a pick brings its own `gamma`, and a number takes that of the default. `exact` is as
        in `glmnet`'s `coef`.

        R: ``coef(cv, s = "lambda.min")``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).coef("lambda.min")[["Hits", "Walks"]].round(2)
        Hits     6.19
        Walks    5.15
        Name: lambda.min, dtype: float64
        """
        return self._at(partial(self.glmnet_fit.coef, exact=exact), s, gamma)

    @by_partition
    def predict(
        self,
        newdata: Data | None = None,
        s: Any = None,
        *,
        type: str | None = "link",
        newoffset: Column | None = None,
        gamma: Any = None,
        exact: bool = False,
    ) -> pd.Series | pd.DataFrame:
        """Predictions at `s`, which is as in `coef`. The rest is as in `glmnet`'s `predict`.

        A Dask DataFrame gives a lazy result.

        R: ``predict(cv, newx, s = "lambda.min")``

        >>> from formulacv import cv_glmnet, load_data
        >>> hitters = load_data("hitters")
        >>> cv_glmnet("Salary ~ .", hitters).predict(hitters.head(2), s="lambda.min").round().tolist()
        [195.0, 408.0]
        """
        return self._at(
            partial(self.glmnet_fit.predict, newdata, type=type, newoffset=newoffset, exact=exact), s, gamma
        )

    def fitted(self, s: Any = None, *, gamma: Any = None) -> pd.Series | pd.DataFrame:
        """The fitted means at `s`, which is as in `coef`."""
        return self._at(self.glmnet_fit.fitted, s, gamma)

    def residuals(self, s: Any = None, *, gamma: Any = None) -> pd.Series | pd.DataFrame:
        """The response less the fitted means at `s`, which is as in `coef`."""
        return self._at(self.glmnet_fit.residuals, s, gamma)

    def tidy(self, s: Any = None, *, gamma: Any = None) -> pd.DataFrame:
        """A row for each coefficient at `s`, which is as in `coef`: `lambda estimate`."""
        return self._at(self.glmnet_fit.tidy, s, gamma, named=False)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The error against lambda, with each rule's pick. `glmnet_fit.plot()` draws the coefficients.

        R: ``plot(cv)``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).plot().get_ylabel()
        'CV MSE'
        """
        from formulacv.report.plots.paths import cv_curve

        def name(gamma: float, alpha: float) -> str:
            parts = [f"alpha = {alpha:g}"] * bool(self._rivals) + [f"gamma = {gamma:g}"] * (
                self._n_gammas > 1
            )
            return ", ".join(parts) or "Cross-validated"

        curves = {name(gamma, self.alpha): curve for gamma, curve in self._curves.groupby("gamma")}
        for rival in self._rivals:
            curves[name(rival.gamma_min, rival.alpha)] = rival._curves[
                rival._curves["gamma"] == rival.gamma_min
            ]
        picks = self._curves.iloc[list(self._picks.values())].set_axis(list(self._picks))
        best = name(self.gamma_min, self.alpha)
        ylabel = heading(f"cv_{self.type_measure}")
        return cv_curve(curves.pop(best), curves, picks, label=best, ylabel=ylabel, ax=ax)

    def notes(self) -> list[str]:
        """The lines under a printout."""
        notes = [*self.glmnet_fit.notes(), *self._estimate.cv_notes]
        if self._rivals:
            errors = {
                rival.alpha: rival._estimate.error[rival.index["lambda.min"]]
                for rival in (self, *self._rivals)
            }
            each = "; ".join(f"{errors[alpha]:.6g} at {alpha:g}" for alpha in sorted(errors))
            notes.append(f"The best error by alpha: {each}.")
        best = self.index["lambda.min"] // self._n_gammas
        lambdas = self.lambda_
        given = self._estimate.path.scored.settings.lambda_ is not None
        if len(lambdas) > 1 and best == len(lambdas) - 1 and lambdas[-1] > 0:
            notes.append(
                "lambda.min is at the path's edge, the smallest lambda tried, so a smaller one may do "
                "better. Pass a lambda_ that goes lower."
            )
        elif len(lambdas) > 1 and best == 0:
            meaning = "a larger one may do better" if given else "the penalised columns do not help"
            notes.append(f"lambda.min is at the path's edge, the largest lambda tried, so {meaning}.")
        if not self._estimate.path.scored.is_quick:
            notes.append("The picks of AIC, AICc and BIC are left out for speed; coef('bic') works one out.")
        wide = len(self.glmnet_fit.names) + 1 >= self.nobs
        if doubtful := [
            name
            for name in BY_CRITERIA
            if wide and self._picks.get(name, 0) >= 0.9 * len(self._estimate.error)
        ]:
            notes.append(
                f"With as many columns as rows, {' and '.join(doubtful)} can reward a nearly exact fit. "
                "Prefer aicc or the cross-validated picks."
            )
        return notes

    def _new_columns(self, newdata: Data | None) -> Mapping[str, Any]:
        return with_residuals(self._estimate, self.predict(newdata, type="response"), newdata)

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        if self._estimate.problem.parts:
            return super()._updated(formula, changes)
        return matrix_again(self._estimate.problem, self._call, formula, changes)

    @cached_property
    def _rivals(self) -> list[CVGlmnet]:
        return [CVGlmnet(rival) for rival in self._estimate.rivals]

    def _at(self, function: Any, s: str | ArrayLike, gamma: ArrayLike, named: bool = True) -> Any:
        """`function` of the points that `s` stands for, labelled by the picks' names where it gave those."""
        lambdas, gammas = self._estimate.points(s, gamma)
        s = self._estimate.s if s is None else s
        relaxed = self._estimate.path.scored.path.relaxed
        values = function(lambdas if np.ndim(s) else lambdas[0], gamma=gammas if relaxed else None)
        if isinstance(values, pd.Series) and isinstance(s, str):
            return values.rename(s)
        if named and isinstance(values, pd.DataFrame) and isinstance(s, list | tuple):
            names: pd.Index = pd.Index(s, name="lambda")
            if values.columns.nlevels > 1:
                classes = pd.Index(self._estimate.path.problem.classes, name="class")
                names = pd.MultiIndex.from_product([names, classes])
            return values.set_axis(names, axis=1)
        return values

    @property
    def _n_gammas(self) -> int:
        return len(self._estimate.error) // len(self.lambda_)

    @cached_property
    def _curves(self) -> pd.DataFrame:
        lambdas, gammas = self._estimate.path.scored.points
        nzero = self.nzero.repeat(self._n_gammas)
        return pd.DataFrame(
            {
                "lambda": lambdas,
                "gamma": gammas,
                "nzero": nzero,
                "error": self._estimate.error,
                "se": self._estimate.error_se,
            }
        )

    @cached_property
    def _picks(self) -> dict[str, int]:
        picks = dict(self.index)
        scored = self._estimate.path.scored
        for name in BY_CRITERIA if scored.is_quick else ():
            with suppress(FitError):
                picks[name] = scored.pick(name)
        return picks

    def _rows(self, picks: dict[str, int]) -> pd.DataFrame:
        return self._with_errors(self._estimate.path.scored.table(list(picks.values()))).set_axis(list(picks))

    def _with_errors(self, table: pd.DataFrame) -> pd.DataFrame:
        at = table.index.to_numpy()
        return table.assign(
            **{f"cv_{self.type_measure}": self._estimate.error[at], "cv_se": self._estimate.error_se[at]}
        )

    def _table(self) -> Table:
        hidden = ["r2"] if self._estimate.family.is_linear else ["r2", "adj_r2"]
        return Table(self._rows(self._picks).drop(columns=hidden), notes=self.notes())
