"""Principal components regression and partial least squares, with the number of components tuned."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, check_choice, check_count, check_flag
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.given import FoldRule
from formulacv.resampling.schemes import KFold, Scheme
from formulacv.resampling.seeds import Seed
from formulacv.sample.problem import Problem
from formulacv.selection.comparison.entries import set_up
from formulacv.selection.comparison.setting import Setting, check_inner_folds
from formulacv.selection.comparison.table import least
from formulacv.selection.engine.fold_errors import estimate
from formulacv.selection.engine.loop import Entry, cross_validate
from formulacv.selection.engine.losses import LOSSES
from formulacv.selection.engine.scoring import Scoring
from formulacv.solvers.least_squares.components import Path, component_path, partial, principal
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.registry import Example, register
from formulacv.verbs.rows import predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = {"pcr": principal, "plsr": partial}
_IN_UNITS = {"units": "As in R, the components depend on the columns' units unless scale=True."}


@register(None, Example(options={"folds": "inner_fold"}, exempt=_IN_UNITS))
def pcr(
    formula: str,
    data: Data | None = None,
    *,
    ncomp: int | None = None,
    scale: bool = False,
    folds: FoldRule = 10,
    seed: Seed = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    validation: str | None = None,
) -> "ComponentsFit | Model":
    """Principal components regression: a fit, or without `data` a candidate for `compare`.

    It regresses on the first `ncomp` principal components of the formula's columns, which ``scale=True``
    standardises first. If `ncomp` is not given, the number with the least error on `folds` is used.
    R's `validation`, "CV" or "LOO", gives `table` the errors even if `ncomp` is given.

    R: ``pls::pcr(Salary ~ ., data = hitters, scale = TRUE, validation = "CV")``

    >>> from formulacv import load_data, pcr
    >>> fit = pcr("Salary ~ .", load_data("hitters"), ncomp=2, scale=True)
    >>> fit.table["x_explained"].round(4).tolist()
    [0.0, 0.3831, 0.6016]
    """
    return _components(
        "pcr",
        formula,
        data,
        ncomp,
        scale,
        folds,
        validation,
        seed=seed,
        weights=weights,
        subset=subset,
        index=index,
    )


@register(None, Example(options={"folds": "inner_fold"}, exempt=_IN_UNITS))
def plsr(
    formula: str,
    data: Data | None = None,
    *,
    ncomp: int | None = None,
    scale: bool = False,
    folds: FoldRule = 10,
    seed: Seed = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    validation: str | None = None,
) -> "ComponentsFit | Model":
    """Partial least squares, with the options of `pcr`.

    Its components are chosen with the help of the response, so it has no simple df, and no AIC.

    R: ``pls::plsr(Salary ~ ., data = hitters, scale = TRUE, validation = "CV")``

    >>> from formulacv import compare, load_data, plsr
    >>> compare(plsr("Salary ~ .", scale=True), load_data("hitters"), folds=5).fit().ncomp
    11
    """
    return _components(
        "plsr",
        formula,
        data,
        ncomp,
        scale,
        folds,
        validation,
        seed=seed,
        weights=weights,
        subset=subset,
        index=index,
    )


def _components(
    name: str,
    formula: str,
    data: Any,
    ncomp: Any,
    scale: Any,
    folds: Any,
    validation: str | None,
    **rows: Any,
) -> "ComponentsFit | Model":
    ncomp = None if ncomp is None else check_count("ncomp", ncomp, 0)
    if validation is not None and check_choice("validation", validation, ["none", "CV", "LOO"]) == "LOO":
        if not (isinstance(folds, int) and folds == 10):
            raise ArgumentError("validation='LOO' and folds= both set the folds; give only one of them.")
        folds = "loo"
    if validation == "none" and ncomp is None:
        raise ArgumentError("without validation nothing chooses the number of components; give ncomp=.")
    is_validated = validation in ("CV", "LOO")
    scale = check_flag("scale", scale)
    model = Components(
        parse_formula(formula), name, ncomp, scale, check_inner_folds(folds), is_validated=is_validated
    )
    if data is None:
        return model.without_data(rows)
    given = {option: value for option, value in rows.items() if value is not None}
    (entry,), _ = set_up(model, data, KFold(10), **given)
    return ComponentsFit(cast(ComponentsEstimate, entry.estimate()))


@dataclass(frozen=True, eq=False, repr=False)
class Components(Model):
    """The model of `pcr` or `plsr`, whichever `name` is."""

    name: str
    ncomp: int | None
    scale: bool
    folds: Scheme | int
    setting: Setting | None = None
    # Whether it predicts with every number of components up to `ncomp`, as it does while tuning.
    every: bool = False
    # Whether the errors are cross-validated even though `ncomp` is given.
    is_validated: bool = False

    @property
    def label(self) -> str:
        return f"{self.name}({self.formula.text}{f', ncomp = {self.ncomp}' * (self.ncomp is not None)})"

    @property
    def schemes(self) -> list[Scheme | int]:
        return [self.folds] * (self.ncomp is None or self.is_validated)

    def within(self, setting: Setting) -> Model:
        return setting.on_target(replace(self, setting=setting.tuning(self.folds)))

    def estimate(self, problem: Problem) -> "ComponentsEstimate":
        x = problem.matrix()[:, problem.terms.intercept :]
        shares = problem.weights / problem.weights.sum()
        y = problem.y_less_offset
        # Measured from a row in use, a constant column is exactly 0, and cannot be scaled up to noise.
        origin = x[shares.argmax()]
        shift = shares @ (x - origin)
        root = np.sqrt(shares)
        x = (x - origin - shift) * root[:, None]
        spread = np.linalg.norm(x, axis=0) if self.scale else np.ones(x.shape[1])
        spread[spread == 0] = 1
        path = component_path(x / spread, (y - shares @ y) * root, _KINDS[self.name], self.ncomp)
        slopes = path.slopes / spread[:, None]
        most = len(path.r2) - 1
        if (self.ncomp or 0) > most and not (problem.sample.in_fold or self.every):
            raise ArgumentError(f"ncomp={self.ncomp} is too many: these columns have only {most} components.")
        coefficients = np.vstack([shares @ y - (origin + shift) @ slopes, slopes])
        fit = ComponentsEstimate(self, problem, path._replace(slopes=coefficients), most)
        if self.ncomp is None:
            return self._tuned(fit)
        return replace(self._tuned(fit), ncomp=most) if self.is_validated else fit

    def _tuned(self, fit: "ComponentsEstimate") -> "ComponentsEstimate":
        assert self.setting
        loss = self.setting.loss
        path = replace(self, ncomp=fit.ncomp, every=True, is_validated=False)
        # It tunes on its own response, by the squared error unless the measure needs only predictions.
        loss = LOSSES["mse"] if loss.needs or self.setting.target.key != fit.terms.left.key else loss
        folds = self.setting.inner_folds(fit.sample)
        scoring = Scoring(fit.response_on, (loss,), training=False)
        errors = cross_validate([Entry("", path, fit.problem)], folds, scoring, wholes=False)
        error, se, _ = estimate(loss, errors.rounds())
        best = least(-error if loss.larger_is_better else error) or 0
        columns = {f"cv_{loss.name}": error, "cv_se": se}
        return replace(
            fit, ncomp=best, picked=best, errors=columns, notes=(f"Cross-validation: {folds.description}.",)
        )


@dataclass(frozen=True, eq=False, repr=False)
class ComponentsEstimate(Estimate):
    model: Components
    # The slopes have the intercept above them.
    path: Path
    ncomp: int
    errors: dict[str, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # The number of components with the least error, if there are `errors`.
    picked: int = 0

    @property
    def estimator_name(self) -> str:
        return "PCR" if self.model.name == "pcr" else "PLS"

    def coefficients(self) -> pd.Series:
        names = ["(Intercept)", *self.design.names[self.terms.intercept :]]
        return pd.Series(self.path.slopes[:, self.ncomp], names, copy=True)

    def means(self, frame: Frame, rows: Rows) -> Floats:
        # A training set of lower rank has no later components to add.
        at = np.arange((self.model.ncomp or 0) + 1).clip(max=self.ncomp) if self.model.every else self.ncomp
        slopes = self.path.slopes[:, at]
        offset = self.design.offset(frame, rows)
        means = self.design.matrix(frame, rows)[:, self.terms.intercept :] @ slopes[1:] + slopes[0]
        return means if offset is None else (means.T + offset).T

    @property
    def df(self) -> float:
        return self.ncomp + 1 if self.model.name == "pcr" else np.nan

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()

    def with_components(self, ncomp: int | None) -> "ComponentsEstimate":
        if ncomp is not None and check_count("ncomp", ncomp, 0) >= len(self.path.r2):
            raise ArgumentError(
                f"ncomp={ncomp} is too many: this fit has {len(self.path.r2) - 1} components."
            )
        return self if ncomp is None else replace(self, ncomp=ncomp)


@as_fit.register(ComponentsEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class ComponentsFit(Tabular, Fit):
    """What `pcr` and `plsr` return."""

    _estimate: ComponentsEstimate

    @property
    def ncomp(self) -> int:
        """The number of components in use."""
        return self._estimate.ncomp

    @property
    def table(self) -> pd.DataFrame:
        """For each number of components, the shares of x and y explained, and any CV error."""
        columns = {
            "x_explained": self._estimate.path.x_explained,
            "r2": self._estimate.path.r2,
            **self._estimate.errors,
        }
        return pd.DataFrame(columns).rename_axis("ncomp")

    def coef(self, ncomp: int | None = None) -> pd.Series:
        """The coefficients, in the columns' own units. With ``scale = TRUE``, R's are per SD instead."""
        return self._estimate.with_components(ncomp).coefficients()

    def predict(
        self, newdata: Data | None = None, ncomp: int | None = None, *, type: str | None = None
    ) -> Any:
        """Predictions, by default with the fit's own `ncomp`. R: ``predict(fit, newdata, ncomp = 5)``."""
        check_choice("type", type or "response", ["response"])
        return predictions(self._estimate.with_components(ncomp), newdata)

    def summary(self) -> pd.DataFrame:
        """The same as `table`."""
        return self.table.copy()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The CV error by number of components; returns the axes. R: ``validationplot(fit)``."""
        from formulacv.report.plots.curves import error_curve

        if not self._estimate.errors:
            raise ArgumentError("this fit was not cross-validated; leave out ncomp= to have it tuned.")
        (name, error), (_, se) = self._estimate.errors.items()
        labels = {"xlabel": "Components", "ylabel": heading(name).removeprefix("CV ")}
        return error_curve(
            self.table.index, np.nan * error, error, se, {"CV": self._estimate.picked}, **labels, ax=ax
        )

    def _table(self) -> Table:
        picks = {(self._estimate.picked, name) for name in list(self._estimate.errors)[:1]}
        notes = [
            f"{self._estimate.model.label}: {self.nobs:,} rows, {self.ncomp} components in use.",
            *self._estimate.notes,
        ]
        return Table(self.table, picks, notes, legend="the least error")
