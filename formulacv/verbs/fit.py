"""The fit that users hold. Its verbs are written here once, for every model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, singledispatch, wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from formulacv.contract.call import Call
from formulacv.contract.capabilities import COEFFICIENTS, PREDICTIONS
from formulacv.contract.estimate import Estimate, Search
from formulacv.errors import (
    ArgumentError,
    UnknownAttributeError,
    check_choice,
    check_methods,
    missing_attribute,
)
from formulacv.formula.storage import is_dask
from formulacv.formula.table import Table as DataTable
from formulacv.inputs import Data
from formulacv.report.tables import Printout, Table, Tabular
from formulacv.sample.partitioned.passes import lazily
from formulacv.sample.sample import Sample
from formulacv.verbs.refits import UNCHANGED, call_again, refit_with
from formulacv.verbs.rows import on_own_rows, padded, predictions, without_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method = TypeVar("Method", bound=Callable[..., Any])


def by_partition(predict: Method) -> Method:
    """Makes a fit's `predict` lazy for a Dask DataFrame. The fit goes to the workers without its own rows.

    With no new data, the predictions are padded as `na_action` asks.
    """

    @wraps(predict)
    def method(self: Fit, newdata: Data | None = None, *args: Any, **options: Any) -> Any:
        if newdata is None:
            return padded(self._estimate, predict(self, None, *args, **options))
        if not is_dask(newdata):
            return predict(self, newdata, *args, **options)
        for name in {"weights", "newoffset"} & options.keys():
            if not isinstance(options[name], str | None):
                raise ArgumentError(f"with a Dask DataFrame, {name} cannot be a vector; make it a column.")
        light = type(self)(without_rows(self._estimate))
        return lazily(partial(_predict_partition, light, args, options), newdata)

    return method  # type: ignore[return-value]


def _predict_partition(fit: Fit, args: tuple[Any, ...], options: dict[str, Any], data: Data | None) -> Any:
    return fit.predict(data, *args, **options)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. Every model's fit has these methods."""

    _estimate: Estimate
    # The user's call, unless a comparison, a validation or a resample made the fit.
    _call: Call | None = None

    @property
    def formula(self) -> str:
        """The formula as R prints it, with any dot written out. R: ``formula(fit)``."""
        return self._estimate.formula

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight. R: ``nobs(fit)``."""
        return self._estimate.nobs

    @property
    def df(self) -> float:
        """The number of coefficients that were estimated, or its effective equivalent; NaN if unknown."""
        return self._estimate.df

    @property
    def log_lik(self) -> float:
        """The log-likelihood; NaN if the model has none. R: ``logLik(fit)``."""
        return self._estimate.log_lik

    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients; NaN for a column that is collinear with earlier ones. R: ``coef(fit)``."""
        coefficients = self._estimate.coefficients()
        if coefficients is None:
            raise COEFFICIENTS.unmet("coef", self._estimate)
        return coefficients

    @by_partition
    def predict(self, newdata: Data | None = None, *, type: str | None = None) -> pd.Series | pd.DataFrame:
        """Predictions, NaN for an incomplete row. R: ``predict(fit, newdata)``."""
        estimate = self._predicting("predict")
        types = estimate.prediction_types
        type = check_choice("type", type or types[0], types)
        return predictions(estimate, newdata, type)

    def fitted(self) -> pd.Series | pd.DataFrame:
        """The fitted values, under the data's row labels. R: ``fitted(fit)``."""
        estimate = self._predicting("fitted")
        return padded(estimate, on_own_rows(estimate, estimate.fitted(), "fitted"))

    def residuals(self, type: str | None = None) -> pd.Series | pd.DataFrame:
        """The residuals, under the data's row labels. R: ``resid(fit, type)``.

        The `type` "response" is the response less the fitted values. Some models also have "pearson",
        "deviance" or "working". As in R, the default is "deviance" for `glm` and `glm_nb`, "pearson" for
        `zeroinfl` and `hurdle`, and otherwise "response".
        """
        estimate = self._predicting("residuals")
        types = estimate.residual_types
        values = estimate.residuals(check_choice("type", type or types[0], types))
        return padded(estimate, on_own_rows(estimate, values, "residual"))

    def tidy(self) -> pd.DataFrame:
        """A row for each coefficient. R: ``broom::tidy(fit)``."""
        return self.coef().to_frame("estimate")

    def glance(self) -> pd.Series:
        """The fit in one row, such as its R2, likelihood and criteria. R: ``broom::glance(fit)``."""
        return pd.Series(self._estimate.measures(), dtype=float)

    def augment(self, newdata: Data | None = None) -> pd.DataFrame:
        """The rows used, with `.fitted` and `.resid`; or `newdata`, with `.fitted`.

        New data gets `.resid` too if it has the response, and that is on the scale of `.fitted`.

        R: ``broom::augment(fit, newdata = )``

        >>> from formulacv import lm, load_data
        >>> lm("mpg ~ weight", load_data("auto")).augment({"weight": [3000], "mpg": [20]}).round(2)
           weight  mpg  .fitted  .resid
        0    3000   20    23.27   -3.27
        """
        estimate = self._predicting("augment")
        if newdata is None:
            rows = estimate.sample.table.whole().iloc[estimate.sample.rows].iloc[estimate.residual_rows]
            added = self._unpadded()._own_columns()
        else:
            rows = DataTable(newdata).whole()
            added = self._new_columns(newdata)
        # A response of several classes, or a path of fits, has a column for each.
        frames = (
            values.to_frame(name) if values.ndim == 1 else values.add_prefix(f"{name}_")
            for name, values in added.items()
        )
        columns = pd.concat(frames, axis=1).set_axis(rows.index)
        return pd.concat([rows.drop(columns=columns.columns, errors="ignore"), columns], axis=1)

    def update(self, formula: str = UNCHANGED, **changes: object) -> Self:
        """Refit with another formula, other `data`, or any other argument of the call that made the fit.

        A dot stands for that side of the old formula. A robust covariance carries over. A fit from a
        comparison, a validation or a resample keeps to its rows, unless you pass `data`.

        R: ``update(fit, . ~ . + x, subset = )``

        >>> from formulacv import lm, load_data
        >>> lm("mpg ~ weight * year", load_data("auto")).update("log(.) ~ . - weight:year").formula
        'log(mpg) ~ weight + year'
        """
        return cast(Self, self._updated(formula, changes))

    def plot(self, axes: Any = None) -> np.ndarray | Axes:
        """The residuals and the response against the fitted values; returns the axes. R: ``plot(fit)``.

        For a response of several classes, it draws each class's share against its fitted probability.
        """
        from formulacv.verbs.plots import goodness_of_fit

        return goodness_of_fit(self._predicting("plot"), axes)

    def summary(self) -> Printout:
        """A printout of the fit. R: ``summary(fit)``."""
        return Printout(Table(self.glance().to_frame(self._estimate.model.label).T).to_text())

    # Only the result of `step` has these two.

    @property
    def path(self) -> Tabular:
        """The models that `step` went through, which print and plot."""
        return self._search("path").path

    @property
    def anova(self) -> pd.DataFrame:
        """The steps that `step` took. R: ``fit$anova``."""
        return self._search("anova").path.table  # type: ignore[attr-defined]

    def __init_subclass__(cls) -> None:
        check_methods(cls)

    if not TYPE_CHECKING:
        __getattr__ = missing_attribute

    def __dir__(self) -> list[str]:
        absent = () if self._estimate.search else ("path", "anova")
        return [name for name in super().__dir__() if name not in absent]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return Printout(repr(self))._repr_html_()

    def _made_by(self, call: Call) -> Self:
        return replace(self, _call=call)

    def _unpadded(self) -> Self:
        """This fit with values for the rows used alone, whatever its `na_action`."""
        estimate = self._estimate
        if estimate.sample.padded_to is None:
            return self
        problem = replace(estimate.problem, sample=replace(estimate.sample, padded_to=None))
        return replace(self, _estimate=replace(estimate, problem=problem))

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        if self._call:
            return call_again(self._estimate, self._call, formula, changes)
        return as_fit(refit_with(self._estimate, formula, **changes))

    def _search(self, name: str) -> Search:
        if not self._estimate.search:
            raise UnknownAttributeError(
                f"only the result of step has {name!r}. For R's table, use anova(fit)."
            )
        return self._estimate.search

    def _predicting(self, verb: str) -> Estimate:
        if not self._estimate.predicts:
            raise PREDICTIONS.unmet(verb, self._estimate)
        return self._estimate

    def _own_columns(self) -> Mapping[str, Any]:
        """What `augment` adds to the rows used."""
        return {".fitted": self.fitted(), ".resid": self.residuals()}

    def _new_columns(self, newdata: Data | None) -> Mapping[str, Any]:
        """What `augment` adds to new rows."""
        fitted = self.predict(newdata)
        if self._estimate.prediction_types[0] != "response":
            return {".fitted": fitted}
        return with_residuals(self._estimate, fitted, newdata)


check_methods(Fit)


def with_residuals(estimate: Estimate, fitted: pd.Series, newdata: Data | None) -> dict[str, pd.Series]:
    """`.fitted` for new rows, on the response's scale, and `.resid` if they have a numeric response."""
    is_number = estimate.family.kind.has_squared_error and not estimate.family.of_classes
    if fitted.ndim > 1 or not is_number or not estimate.problem.parts:
        return {".fitted": fitted}
    response = estimate.terms.left
    frame = estimate.sample.frame.applied_to(newdata)
    if not all(name in frame.table for name in response.names()):
        return {".fitted": fitted}
    return {".fitted": fitted, ".resid": Sample(frame).numeric_response(response) - fitted}


@singledispatch
def as_fit(estimate: Estimate) -> Fit:
    """The fit that users hold for an estimate.

    To give a model's fits more methods, or R's printout, derive a class from `Fit` and put
    ``@as_fit.register(ItsEstimate)`` above it.
    """
    return Fit(estimate)


def estimate_of(verb: str, fit: object) -> Estimate:
    """The estimate inside a fit that was passed to `verb`. The package's own code may pass an estimate."""
    if isinstance(fit, Fit):
        return fit._estimate
    if not isinstance(fit, Estimate):
        raise ArgumentError(f"{verb} needs a fit, such as lm's; got {type(fit).__name__}.")
    return fit
