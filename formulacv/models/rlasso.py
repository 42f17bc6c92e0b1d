"""The plug-in lasso and post-lasso of R's hdm package."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, check_flag, check_fraction, check_harmless, quoted
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.parallel import serial_blas
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout, Table
from formulacv.sample.problem import Problem
from formulacv.solvers.elnet.plugin_lasso import Centred, Penalty, Selection
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.registry import register


@register()
def rlasso(
    formula: str,
    data: Data | None = None,
    *,
    post: bool = True,
    c: float | None = None,
    gamma: float | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    intercept: bool = True,
    penalty: Mapping[str, object] | None = None,
) -> "RlassoFit | Model":
    """A lasso whose penalty comes from theory: a fit, or without `data` a candidate for `compare` or `dml`.

    The penalty is just high enough to keep out columns of pure noise, and allows for heteroskedasticity.
    With `post`, the selected columns are refitted by least squares. `c` multiplies the penalty (1.1, or 0.5
    without `post`), and `gamma` bounds the chance of letting noise in (0.1 / log n). They may also come in
    R's `penalty`, as in ``dict(c=1.2)``. Without `intercept`, the formula has none.

    It gives no standard errors, which selection would make wrong. For those, use `rlasso_effects`.

    R: ``hdm::rlasso(Salary ~ ., data = hitters)``

    >>> from formulacv import load_data, rlasso
    >>> rlasso("Salary ~ .", load_data("hitters")).selected
    ['Hits', 'RBI', 'Walks', 'CHits', 'CRuns', 'CRBI', 'DivisionW']
    """
    given = _penalty_entries(penalty, c=c, gamma=gamma)
    parsed = parse_formula(formula if check_flag("intercept", intercept) else f"{formula} - 1")
    model = PluginLasso(parsed, penalty=checked_penalty(post, given["c"], given["gamma"]))
    rows: dict[str, Any] = {"weights": weights, "subset": subset, "index": index}
    if data is None:
        return model.without_data(rows)
    return RlassoFit(model.estimate(model.problem(data, **rows)))


def _penalty_entries(penalty: object, **own: object) -> dict[str, object]:
    """`c` and `gamma`, from the function's `own` arguments or from R's list."""
    if not isinstance(penalty, Mapping | None):
        raise ArgumentError(f"penalty must be a dict, such as dict(c=1.1); got {quoted(penalty)}.")
    for key, value in (penalty or {}).items():
        name = str(key).replace(".", "_")
        if name not in own:
            check_harmless("penalty", name, value, list(own))
        elif own[name] is not None:
            raise ArgumentError(f"{name} was given twice: by itself, and in penalty=.")
        else:
            own[name] = value
    return own


def checked_penalty(post: object, c: object, gamma: object) -> Penalty:
    if c is not None and not (isinstance(c, Real) and 0 < float(c) < np.inf):
        raise ArgumentError(f"c must be a number above 0; got {c!r}.")
    gamma = None if gamma is None else check_fraction("gamma", gamma)
    return Penalty(check_flag("post", post), None if c is None else float(c), gamma)


@dataclass(frozen=True, eq=False, repr=False)
class PluginLasso(Model):
    """The model of `rlasso`."""

    penalty: Penalty = field(kw_only=True)

    function = "rlasso"

    @property
    def label(self) -> str:
        options = [f", {name} = {value:g}" for name in ("c", "gamma") if (value := vars(self.penalty)[name])]
        return f"rlasso({self.formula.text}{', post = FALSE' * (not self.penalty.post)}{''.join(options)})"

    @serial_blas()
    def estimate(self, problem: Problem) -> "RlassoEstimate":
        y = problem.y_less_offset
        weights = problem.weights
        intercept = problem.terms.intercept
        columns = Centred(problem.matrix()[:, intercept:], weights, intercept=intercept)
        found = columns.lasso(y, self.penalty)
        constant = [np.average(y, weights=weights) - columns.mean @ found.slopes] * intercept
        return RlassoEstimate(self, problem, found, np.append(constant, found.slopes))


@dataclass(frozen=True, eq=False, repr=False)
class RlassoEstimate(Estimate):
    model: PluginLasso
    selection: Selection
    estimates: Floats

    estimator_name = "Rigorous lasso"

    def coefficients(self) -> pd.Series:
        return pd.Series(self.estimates, self.design.names, name="estimate", copy=True)

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.design.predictor(self.estimates, frame, rows)

    @property
    def df(self) -> float:
        return int(self.selection.selected.sum()) + self.terms.intercept

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()


@as_fit.register(RlassoEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class RlassoFit(Fit):
    """What `rlasso` returns. Its `coef` has 0 for a column that was not selected."""

    _estimate: RlassoEstimate

    @property
    def selected(self) -> list[str]:
        """The names of the columns that were selected. R: ``names(which(fit$index))``."""
        return self.loadings.index[self._estimate.selection.selected].tolist()

    @property
    def lambda0(self) -> float:
        """The level of the penalty. A column's own penalty is this times its loading."""
        return self._estimate.selection.lambda0

    @property
    def loadings(self) -> pd.Series:
        """Each column's penalty loading, which estimates the noise in its score."""
        names = self._estimate.design.names[self._estimate.terms.intercept :]
        return pd.Series(self._estimate.selection.loadings, names, name="loading", copy=True)

    def summary(self) -> Printout:
        """A printout of the selected columns' coefficients. R: ``summary(fit, all = FALSE)``."""
        kind = "Post-lasso" if self._estimate.model.penalty.post else "Lasso"
        notes = [
            f"{kind} of {self._estimate.terms.left} on {self.nobs:,} rows: {len(self.selected):,} of "
            f"{len(self.loadings):,} columns selected, at lambda0 = {self.lambda0:.4g}.",
            *map(str.strip, dropped_lines(self._estimate.sample.dropped)),
        ]
        return Printout(Table(self.tidy()[self._estimate.estimates != 0], notes=notes).to_text())
