"""A fitted elastic-net path."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice
from formulacv.formula.frame import Frame
from formulacv.formula.values import Rows
from formulacv.models.core.families import Response
from formulacv.models.core.fit import Fit
from formulacv.models.core.model import Model
from formulacv.models.glmnet.criteria import BY_CRITERIA, Scored
from formulacv.models.glmnet.inputs import FormulaInput, vector
from formulacv.models.glmnet.options import penalties
from formulacv.models.glmnet.problem import predictor
from formulacv.report.tables import Table, Tabular
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.sample import Sample
from formulacv.solvers.elnet.path import mean_of
from formulacv.solvers.elnet.state import Floats, Integers

CUT_SHORT = "Training fits in which the solver reached its limit of sweeps stop early; raise maxit or thresh"

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class GlmnetFit(Tabular, Fit):
    """The fits at a descending sequence of lambdas, as `glmnet` returns them."""

    problem: FormulaInput
    scored: Scored
    # The lambdas that are meant when none are named, if they are not those of its own path.
    at: Floats | None = None

    @property
    def names(self) -> list[str]:
        return self.problem.names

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
        return self.scored.whole_table.copy()

    def coef(self, s: Any = None) -> Any:
        """The coefficients at lambda `s`, as a Series; for several, or by default for all, a column each.

        Between the path's lambdas they are interpolated, and beyond its ends they stay as they are there.
        `s` may also be "aic", "aicc" or "bic", for the lambda at which that criterion is least.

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

    @by_partition
    def predict(
        self, newdata: Any = None, s: Any = None, *, type: str = "link", newoffset: Any = None
    ) -> Any:
        """Predictions at lambda `s`; for several, or by default for all, a column each.

        `type` is "link", "response" (the mean or probability) or, for a binomial fit, "class". An offset
        in the formula is read from `newdata`; one that was passed as a vector needs `newoffset`. A frame
        gives a Series or a frame, an array gives an array, and an incomplete row gives NaN.

        R: ``predict(fit, newx, s = 1, type = "link")``

        >>> from formulacv import glmnet, load_data
        >>> fit = glmnet("mpg ~ weight + year", load_data("auto"))
        >>> fit.predict({"weight": [2000, 4000], "year": [80, 72]}, s=1).round(2).tolist()
        [31.26, 15.4]
        """
        family, problem = self.family.name, self.problem
        check_choice("type", type, ["link", "response", "class"][: 3 if family == "binomial" else 2])
        if (newoffset is not None) != (needed := newdata is not None and problem.needs_newoffset):
            raise ArgumentError(
                "the fit was given offset=, so predict needs the new rows' newoffset=."
                if needed
                else "newoffset is for a fit that was given a vector as offset=, on new data. Leave it "
                "out; an offset that was named is read from the new data."
            )
        lambdas, intercept, slopes = self._at(s)

        def forecast(frame: Frame, rows: Rows) -> Floats:
            if len(lambdas) > 1 or needed:
                raise ArgumentError("forecasts that build on earlier ones need one s=, and no newoffset=.")
            return replace(self, at=np.asarray(lambdas)).means(frame, rows).ravel()

        x, offset, rows, index = problem.read(newdata, forecast)
        values = np.full((x.shape[0] if index is None else len(index), len(lambdas)), np.nan)
        values[rows] = predictor(x, offset, self.scored.path.columns, intercept, slopes, check=True)
        if needed:
            values += vector("newoffset", newoffset, len(values), index, complete=False)[:, None]
        if type == "response":
            values = mean_of(family, values)
        elif type == "class":
            unknown, classes = np.isnan(values), problem.classes
            labels = np.array([*classes, np.nan], object) if unknown.any() else np.array(classes)
            values = labels[np.where(unknown, 2, values > 0)]
        return _labelled(values, index, lambdas, s)

    def fitted(self, s: Any = None) -> Any:
        """The fitted means, at `s` as in `predict`. R: ``predict(fit, x, s, type = "response")``."""
        return self.predict(None, s, type="response")

    def residuals(self, s: Any = None) -> Any:
        """The response less the fitted means, at `s` as in `predict`."""
        return self.fitted(s).rsub(self.read(self.sample).y, axis=0)

    def tidy(self, s: Any = None) -> pd.DataFrame:
        """A row for each coefficient and lambda: `lambda estimate`. R: ``broom::tidy(fit)``."""
        table = pd.DataFrame(self.coef(s)).melt(var_name="lambda", value_name="estimate", ignore_index=False)
        return table.astype(float)

    def glance(self) -> pd.Series:
        """The path in one row: `nulldev npasses nobs`. R: ``broom::glance(fit)``."""
        return pd.Series({"nulldev": self.nulldev, "npasses": self.npasses, "nobs": self.nobs}, dtype=float)

    def summary(self) -> pd.DataFrame:
        """The same as `table`. R: ``print(fit)``."""
        return self.table

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each coefficient against lambda, with the largest named.

        R: ``plot(fit, xvar = "lambda", label = TRUE)``

        >>> from formulacv import glmnet, load_data
        >>> glmnet("Salary ~ .", load_data("hitters")).plot().get_ylabel()
        'Coefficient'
        """
        from formulacv.report.plots.paths import coefficient_paths

        path = self.scored.path
        return coefficient_paths(path.lambda_, path.slopes, [self.names[j] for j in path.columns], ax=ax)

    def notes(self) -> list[str]:
        """The lines under a printout."""
        kind = {0.0: "Ridge", 1.0: "Lasso"}.get(self.alpha, f"Elastic net with alpha = {self.alpha:g}")
        dropped = f" ({self.sample.dropped:,} dropped as incomplete)" if self.sample.dropped else ""
        event = f" for the event {self.problem.classes[1]!r}" if self.family.name == "binomial" else ""
        size = f"{len(self.names):,} columns, {self.nobs:,} rows{dropped}"
        notes = [f"{kind}, {self.family.name}{event}: {size}.", *[cut_short(self.scored)] * len(self.remarks)]
        return notes if self.at is None else [*notes, f"Unless s is given, lambda is {self.at[0]:.6g}."]

    # What follows is for the package's own use.

    def means(self, frame: Frame, rows: Rows) -> Floats:
        path = self.scored.path
        eta = predictor(*self.problem.columns(frame, rows), path.columns, *self._at(None)[1:])
        return mean_of(self.family.name, eta[:, 0] if eta.shape[1] == 1 else eta)

    def read(self, sample: Sample) -> Response:
        return self.problem.response(sample)

    @property
    def df(self) -> float:
        lambdas = self.scored.path.lambda_
        # Between two points of the path, the smaller lambda's columns are in use.
        point = min(int(np.searchsorted(-lambdas, -self._at(None)[0][0])), len(lambdas) - 1)
        return float(self.scored.df([point])[0])

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()

    @property
    def remarks(self) -> list[str]:
        return [] if self.scored.path.converged else [CUT_SHORT]

    def narrowed(self, s: Any = None, **others: Any) -> tuple[Fit, str]:
        text = super().narrowed(**others)[1]
        if len(lambdas := self._at(s)[0]) > 1:
            raise ArgumentError(
                "s must be the one lambda to score; a whole path would be many looks at once."
            )
        return replace(self, at=lambdas), f"glmnet({text}, s = {lambdas[0]:g})"

    def candidate(self) -> Model:
        if len(self._at(None)[0]) > 1:
            raise ArgumentError(
                "a glmnet path is many models; compare its cv_glmnet, or fit it with one lambda_."
            )
        return super().candidate()

    def _at(self, s: Any) -> tuple[Floats, Floats, Floats]:
        path = self.scored.path
        if s is None and self.at is None:
            return path.lambda_, path.intercept, path.slopes
        lambdas = self.at if s is None and self.at is not None else penalties("s", self.lambdas(s))
        return lambdas, *path.at(lambdas)

    def lambdas(self, s: Any) -> Any:
        """`s`, with each criterion's name replaced by its pick."""
        if not isinstance(s, str):
            return list(map(self.lambdas, s)) if isinstance(s, list | tuple) else s
        if s.startswith("lambda"):
            raise ArgumentError(
                f"s must be a number, 'aic', 'aicc' or 'bic'; got {s!r}, which only cv_glmnet's result knows."
            )
        return self.scored.path.lambda_[self.scored.pick(check_choice("s", s.lower(), BY_CRITERIA))]

    def _table(self) -> Table:
        return Table(self.table, notes=self.notes())


def cut_short(scored: Scored) -> str:
    return (
        f"The solver reached its limit of maxit = {scored.settings.maxit:,} sweeps, so the path stops at "
        f"lambda = {scored.path.lambda_[-1]:.4g}. Raise maxit or thresh to go further."
    )


def _labelled(values: Any, index: Any, lambdas: Floats, s: Any) -> Any:
    """A vector if there is one lambda and `s` is no list, and labelled if the rows are."""
    if len(lambdas) == 1 and np.ndim(s) == 0:
        return values[:, 0] if index is None else pd.Series(values[:, 0], index, name=float(lambdas[0]))
    return values if index is None else pd.DataFrame(values, index, pd.Index(lambdas, name="lambda"))
