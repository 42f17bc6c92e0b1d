"""A fitted elastic-net path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, check_choice, warn
from formulacv.models.glmnet.criteria import Scored
from formulacv.models.glmnet.inputs import vector
from formulacv.models.glmnet.options import penalties
from formulacv.models.glmnet.problem import Problem, Reader, rows_of
from formulacv.report.tables import Table, Tabular
from formulacv.sample.sample import chunks
from formulacv.solvers.elnet.path import mean_of
from formulacv.solvers.elnet.state import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class GlmnetFit(Tabular):
    """The fits at a descending sequence of lambdas, as `glmnet` returns them."""

    scored: Scored
    names: tuple[str, ...]
    reader: Reader | None = None
    classes: Sequence[Any] = (0, 1)
    has_offset: bool = False
    dropped: int = 0

    @property
    def family(self) -> str:
        return self.scored.settings.family

    @property
    def alpha(self) -> float:
        return self.scored.settings.alpha

    @property
    def lambda_(self) -> Floats:
        return self.scored.path.lambda_.copy()

    @property
    def nzero(self) -> Integers:
        """The number of non-zero coefficients at each lambda, the intercept apart. R: ``fit$df``."""
        return np.count_nonzero(self.scored.path.slopes, axis=1)

    @property
    def dev_ratio(self) -> Floats:
        """The share of the null deviance that each fit explains."""
        return self.scored.path.dev_ratio.copy()

    @property
    def nulldev(self) -> float:
        return self.scored.path.null_deviance

    @property
    def nobs(self) -> int:
        return self.scored.nobs

    @property
    def npasses(self) -> int:
        """The sweeps over the columns that the whole path took; 0 with ``engine="glmnet"``."""
        return self.scored.path.sweeps

    @cached_property
    def table(self) -> pd.DataFrame:
        """The in-sample criteria at each lambda."""
        return self.scored.table(range(len(self.scored.path.lambda_)))

    def coef(self, s: Any = None) -> Any:
        """The coefficients at lambda `s`, as a Series; for several, or by default for all, a column each.

        Between the path's lambdas they are interpolated, and beyond its ends they stay as they are there.

        R: ``coef(fit, s = 50)``

        >>> from formulacv import glmnet, load_data
        >>> glmnet("mpg ~ weight + year + acceleration", load_data("auto")).coef(2).round(4)
        (Intercept)     11.8415
        weight          -0.0048
        year             0.3421
        acceleration     0.0000
        Name: 2.0, dtype: float64
        """
        lambdas, intercept, slopes = self._at(s)
        values = np.zeros((1 + len(self.names), len(lambdas)))
        values[0], values[1 + self.scored.path.columns] = intercept, slopes.T
        return _labelled(values, ["(Intercept)", *self.names], lambdas, s)

    def predict(self, new: Any, s: Any = None, *, type: str = "link", newoffset: Any = None) -> Any:
        """Predictions for `new` at lambda `s`; for several, or by default for all, a column each.

        `type` is "link", "response" (the mean or probability) or, for a binomial fit, "class". An offset
        in the formula is read from `new`; one that was passed as a vector needs `newoffset`. A frame gives
        a Series or a frame, an array gives an array, and an incomplete row gives NaN.

        R: ``predict(fit, newx, s = 1, type = "link")``

        >>> from formulacv import glmnet, load_data
        >>> fit = glmnet("mpg ~ weight + year", load_data("auto"))
        >>> fit.predict({"weight": [2000, 4000], "year": [80, 72]}, s=1).round(2).tolist()
        [31.26, 15.4]
        """
        check_choice("type", type, ["link", "response", "class"][: 3 if self.family == "binomial" else 2])
        lambdas, intercept, slopes = self._at(s)
        x, offset, index = (new, None, None) if self.reader is None else self.reader.read(new)
        if newoffset is not None and not self.has_offset:
            raise ArgumentError(
                "newoffset is for a fit that was given a vector as offset=. Leave it out; an offset that was "
                "named is read from the new data."
            )
        if self.has_offset:
            if newoffset is None:
                raise ArgumentError("the fit was given offset=, so predict needs the new rows' newoffset=.")
            given = vector("newoffset", newoffset, x.shape[0], index, complete=False)
            offset = given if offset is None else offset + given

        values = np.empty((x.shape[0], len(lambdas)))
        for rows in chunks(*x.shape):
            block = rows_of(x, rows)
            with np.errstate(invalid="ignore"):
                values[rows] = intercept + block[:, self.scored.path.columns] @ slopes.T
                values[rows][np.isnan(block @ np.ones(x.shape[1]))] = np.nan
        if offset is not None:
            values += offset[:, None]
        if type == "response":
            values = mean_of(self.family, values)
        elif type == "class":
            unknown = np.isnan(values)
            labels = np.array([*self.classes, np.nan], object) if unknown.any() else np.array(self.classes)
            values = labels[np.where(unknown, 2, values > 0)]
        return _labelled(values, index, lambdas, s)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each coefficient against lambda, with the largest named.

        R: ``plot(fit, xvar = "lambda", label = TRUE)``

        >>> from formulacv import glmnet, load_data
        >>> glmnet("Salary ~ .", load_data("hitters")).plot().get_ylabel()
        'Coefficient'
        """
        from formulacv.report.path_plots import coefficient_paths

        path = self.scored.path
        return coefficient_paths(path.lambda_, path.slopes, [self.names[j] for j in path.columns], ax=ax)

    def notes(self) -> list[str]:
        """The lines under a printout."""
        kind = {0.0: "Ridge", 1.0: "Lasso"}.get(self.alpha, f"Elastic net with alpha = {self.alpha:g}")
        dropped = f" ({self.dropped:,} dropped as incomplete)" if self.dropped else ""
        event = f" for the event {self.classes[1]!r}" if self.family == "binomial" else ""
        notes = [f"{kind}, {self.family}{event}: {len(self.names):,} columns, {self.nobs:,} rows{dropped}."]
        return notes if self.scored.path.converged else [*notes, _cut_short(self.scored)]

    def _at(self, s: Any) -> tuple[Floats, Floats, Floats]:
        path = self.scored.path
        if s is None:
            return path.lambda_, path.intercept, path.slopes
        if isinstance(s, str) and s.startswith("lambda"):
            raise ArgumentError(f"s must be a number; got {s!r}, which only cv_glmnet's result knows.")
        lambdas = penalties("s", s)
        return lambdas, *path.at(lambdas)

    def _table(self) -> Table:
        return Table(self.table, notes=self.notes())


def finished(scored: Scored, problem: Problem) -> GlmnetFit:
    """The result for a path on all of the problem's rows, if the path is of any use."""
    path = scored.path
    if scored.settings.lambda_ is None and path.lambda_[0] == 0:
        raise FitError(
            "there is no sequence of lambdas, because every penalised column is constant or exactly "
            "unrelated to the response. Check the columns, or pass lambda_."
        )
    if not path.converged:
        warn(_cut_short(scored))
    return GlmnetFit(
        scored, tuple(problem.names), problem.reader, problem.classes, problem.offset_given, problem.dropped
    )


def _cut_short(scored: Scored) -> str:
    return (
        f"The solver reached its limit of maxit = {scored.settings.maxit:,} sweeps, so the path stops at "
        f"lambda = {scored.path.lambda_[-1]:.4g}. Raise maxit or thresh to go further."
    )


def _labelled(values: Any, index: Any, lambdas: Floats, s: Any) -> Any:
    """One column if `s` is one number, and labelled if the rows are."""
    if s is not None and np.ndim(s) == 0:
        return values[:, 0] if index is None else pd.Series(values[:, 0], index, name=float(lambdas[0]))
    return values if index is None else pd.DataFrame(values, index, pd.Index(lambdas, name="lambda"))
