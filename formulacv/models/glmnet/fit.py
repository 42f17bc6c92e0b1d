"""The fit of an elastic-net path, whose verbs take a lambda."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.contract.call import Call
from formulacv.errors import ArgumentError, check_choice
from formulacv.formula.frame import Frame
from formulacv.formula.values import Rows
from formulacv.inputs import Column, Data
from formulacv.models.glmnet.estimate import PathEstimate, cut_short
from formulacv.models.glmnet.inputs import MatrixInput, vector
from formulacv.models.glmnet.problem import predictor
from formulacv.report.tables import Table, Tabular
from formulacv.sample.problem import Problem
from formulacv.solvers.elnet.path import mean_of
from formulacv.solvers.elnet.state import Floats, Integers
from formulacv.verbs.fit import Fit, as_fit, by_partition, with_residuals
from formulacv.verbs.refits import UNCHANGED

SEPARATED = "Some unpenalised refits have separation, so their largest coefficients stand for infinite ones."

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@as_fit.register(PathEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class GlmnetFit(Tabular, Fit):
    """The fits at a descending sequence of lambdas, as `glmnet` returns them."""

    _estimate: PathEstimate

    @property
    def names(self) -> list[str]:
        return self._estimate.problem.names

    @property
    def alpha(self) -> float:
        return self._estimate.scored.settings.alpha

    @property
    def lambda_(self) -> Floats:
        return self._estimate.scored.path.lambda_.copy()

    @property
    def nzero(self) -> Integers:
        """The number of columns with a coefficient at each lambda, the intercept apart. R: ``fit$df``."""
        return self._estimate.scored.path.in_use.sum(axis=1)

    @property
    def dev_ratio(self) -> Floats:
        """The share of the null deviance that each fit explains."""
        return self._estimate.scored.path.dev_ratio.copy()

    @property
    def nulldev(self) -> float:
        return self._estimate.scored.path.null_deviance

    @property
    def npasses(self) -> int:
        """The sweeps over the columns that the whole path took; 0 with ``engine="glmnet"``."""
        return self._estimate.scored.path.sweeps

    @cached_property
    def table(self) -> pd.DataFrame:
        """The in-sample criteria at each lambda, and if the fit is relaxed at each gamma."""
        return self._estimate.scored.whole_table.copy()

    def coef(self, s: Any = None, *, gamma: Any = None, exact: bool = False) -> pd.Series | pd.DataFrame:
        """The coefficients at lambda `s`, as a Series; for several, or by default for all, a column each.

        Between the path's lambdas they are interpolated, and beyond its ends they stay as they are there.
        `s` may also be "aic", "aicc" or "bic", for the lambda at which that criterion is least.
        ``exact=True`` fits the path again with `s` among its lambdas. `gamma` is the penalised fit's share in
        a relaxed one, by default 1. A multinomial fit has a column for each class.

        R: ``coef(fit, s = 50)``

        >>> from formulacv import glmnet, load_data
        >>> glmnet("mpg ~ weight + year + acceleration", load_data("auto")).coef(2).round(4)
        (Intercept)     11.8415
        weight          -0.0048
        year             0.3421
        acceleration     0.0000
        Name: 2.0, dtype: float64
        """
        columns, intercept, slopes = self._estimate.coefficients_at(
            points := self._estimate.scored.find(s, gamma, self._estimate.at), exact
        )
        values = np.zeros((1 + len(self.names), *intercept.shape))
        values[0] = intercept
        values[1 + columns] = np.moveaxis(slopes, -1, 0)
        return self._by_point(values, ["(Intercept)", *self.names], points, s)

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
        """Predictions at lambda `s`, as in `coef`; for several, or by default for all, a column each.

        `type` is "link", "response" (the mean or probability) or, for a classifier, "class". An offset
        in the formula is read from `newdata`; one that was passed as a vector needs `newoffset`. A frame
        gives a Series or a frame, an array gives an array, and an incomplete row gives NaN.

        R: ``predict(fit, newx, s = 1, type = "link")``

        >>> from formulacv import glmnet, load_data
        >>> fit = glmnet("mpg ~ weight + year", load_data("auto"))
        >>> fit.predict({"weight": [2000, 4000], "year": [80, 72]}, s=1).round(2).tolist()
        [31.26, 15.4]
        """
        family = self._estimate.family.name
        problem = self._estimate.problem
        type = check_choice(
            "type", type or "link", ["link", "response", "class"][: 2 + self._estimate.family.of_classes]
        )
        if (newoffset is not None) != (needed := newdata is not None and problem.needs_newoffset):
            raise ArgumentError(
                "the fit was given offset=, so predict needs the new rows' newoffset=."
                if needed
                else "newoffset is for a fit that was given a vector as offset=, on new data. Leave it "
                "out; an offset that was named is read from the new data."
            )
        columns, intercept, slopes = self._estimate.coefficients_at(
            points := self._estimate.scored.find(s, gamma, self._estimate.at), exact
        )

        def forecast(frame: Frame, rows: Rows) -> Floats:
            if len(intercept) > 1 or needed:
                raise ArgumentError("forecasts that build on earlier ones need one s=, and no newoffset=.")
            return mean_of(family, predictor(*problem.columns(frame, rows), columns, intercept, slopes)[:, 0])

        x, offset, rows, index = problem.read(newdata, forecast)
        values = np.full((x.shape[0] if index is None else len(index), *intercept.shape), np.nan)
        values[rows] = predictor(x, offset, columns, intercept, slopes, check=True)
        if needed:
            values += vector("newoffset", newoffset, len(values), index, complete=False)[:, None]
        if type == "response":
            values = mean_of(family, values)
        elif type == "class":
            codes = values.argmax(axis=2) if values.ndim > 2 else values > 0
            classes = problem.classes
            unknown = np.isnan(values[..., 0] if values.ndim > 2 else values)
            labels = np.array([*classes, np.nan], object) if unknown.any() else np.array(classes)
            values = labels[np.where(unknown, -1, codes)]
        return self._by_point(values, index, points, s)

    def fitted(
        self, s: str | ArrayLike | None = None, *, gamma: ArrayLike | None = None
    ) -> pd.Series | pd.DataFrame:
        """The fitted means, at `s` as in `predict`. R: ``predict(fit, x, s, type = "response")``."""
        return self.predict(None, s, type="response", gamma=gamma)

    def residuals(
        self, s: str | ArrayLike | None = None, *, gamma: ArrayLike | None = None
    ) -> pd.Series | pd.DataFrame:
        """The response less the fitted means, at `s` as in `predict`."""
        fitted = self.fitted(s, gamma=gamma)
        y = self._estimate.response_on(self._estimate.sample).y
        return fitted.rsub(y, axis=0) if y.ndim == 1 else np.tile(y, fitted.shape[1] // y.shape[1]) - fitted

    def tidy(self, s: object = None, *, gamma: object = None) -> pd.DataFrame:
        """A row for each coefficient, lambda and any class: `lambda estimate`. R: ``broom::tidy(fit)``."""
        lambdas, gammas = self._estimate.scored.find(s, gamma, self._estimate.at)
        wide = self.coef(list(lambdas), gamma=gammas if self._estimate.scored.path.relaxed else None)
        return wide.melt(value_name="estimate", ignore_index=False).astype({"lambda": float})

    def summary(self) -> pd.DataFrame:
        """The same as `table`. R: ``print(fit)``."""
        return self.table.copy()

    def plot(self, ax: Axes | None = None, *, gamma: float | None = None) -> Axes:
        """Each coefficient against lambda, with the largest named. `gamma` is as in `coef`.

        R: ``plot(fit, xvar = "lambda", label = TRUE)``

        >>> from formulacv import glmnet, load_data
        >>> glmnet("Salary ~ .", load_data("hitters")).plot().get_ylabel()
        'Coefficient'
        """
        from formulacv.report.plots.paths import coefficient_paths

        path = self._estimate.scored.path
        heads = [f"{level}: " for level in self._estimate.response_on(self._estimate.sample).levels] or [""]
        names = [head + self.names[j] for head in heads for j in path.columns]
        slopes = path.at(*self._estimate.scored.find(None, gamma))[1]
        return coefficient_paths(path.lambda_, slopes.reshape(len(slopes), -1), names, self.nzero, ax=ax)

    def notes(self) -> list[str]:
        """The lines under a printout."""
        kind = {0.0: "Ridge", 1.0: "Lasso"}.get(self.alpha, f"Elastic net with alpha = {self.alpha:g}")
        dropped = (
            f" ({self._estimate.sample.dropped:,} dropped as incomplete)"
            if self._estimate.sample.dropped
            else ""
        )
        event = (
            f" for the event {self._estimate.problem.classes[1]!r}"
            if self._estimate.family.name == "binomial"
            else ""
        )
        size = f"{len(self.names):,} columns, {self.nobs:,} rows{dropped}"
        notes = [
            f"{kind}, {self._estimate.family.name}{event}: {size}.",
            *[cut_short(self._estimate.scored)] * len(self._estimate.caveats),
        ]
        if relaxed := self._estimate.scored.path.relaxed:
            notes.append(
                "Relaxed: gamma is the penalised fit's share, and the rest is the unpenalised refit."
            )
            notes += [SEPARATED] * (not relaxed.converged)
        if self._estimate.at is not None:
            gamma = f" and gamma is {self._estimate.at[1, 0]:g}" * bool(relaxed)
            notes.append(f"Unless s is given, lambda is {self._estimate.at[0, 0]:.6g}{gamma}.")
        return notes

    def _new_columns(self, newdata: Data | None) -> Mapping[str, Any]:
        return with_residuals(self._estimate, self.predict(newdata, type="response"), newdata)

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        if self._estimate.problem.parts:
            return super()._updated(formula, changes)
        return matrix_again(self._estimate.problem, self._call, formula, changes)

    def _by_point(self, values: Any, index: pd.Index | None, points: Floats, s: str | ArrayLike) -> Any:
        """No axis for the lambdas if there is one and `s` is no list, and labels if the rows have them."""
        lambdas = pd.Index(points[0], name="lambda")
        alone = points.shape[1] == 1 and np.ndim(s) == 0
        if index is None:
            return values[:, 0] if alone else np.moveaxis(values, 1, -1)
        if values.ndim > 2:
            classes = pd.Index(self._estimate.problem.classes, name="class")
            columns = classes if alone else pd.MultiIndex.from_product([lambdas, classes])
            return pd.DataFrame(values.reshape(len(values), len(columns)), index, columns, copy=True)
        return (
            pd.Series(values[:, 0], index, name=float(lambdas[0]), copy=True)
            if alone
            else pd.DataFrame(values, index, lambdas, copy=True)
        )

    def _table(self) -> Table:
        return Table(self.table, notes=self.notes())


def matrix_again(problem: Problem, call: Call | None, formula: str, changes: dict[str, Any]) -> Fit:
    """`update` of a fit to a matrix."""
    if formula != UNCHANGED or "data" in changes or call is None:
        raise ArgumentError("this fit is to a matrix, so update takes x= and y=, and no formula or data.")
    assert isinstance(problem, MatrixInput)
    own = {} if "x" in changes else {"x": problem.own_matrix()}
    return call.function(**call.arguments | own | changes)
