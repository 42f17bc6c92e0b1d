"""The plug-in lasso and post-lasso of R's hdm package."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_flag, check_fraction, checked
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.fit import Fit
from formulacv.models.core.model import Model
from formulacv.parallel import serial_blas
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout, Table
from formulacv.sample.problem import Problem
from formulacv.solvers.elnet.plugin_lasso import Centred, Penalty, Selection


@checked
def rlasso(
    formula: str,
    data: Any = None,
    *,
    post: bool = True,
    c: float | None = None,
    gamma: float | None = None,
    weights: Any = None,
    subset: Any = None,
    index: Any = None,
) -> Any:
    """A lasso whose penalty comes from theory: a fit, or without `data` a candidate for `compare` or `dml`.

    The penalty is just high enough to keep out columns of pure noise, and allows for heteroskedasticity.
    With `post`, the selected columns are refitted by least squares. `c` multiplies the penalty (1.1, or 0.5
    without `post`), and `gamma` bounds the chance of letting noise in (0.1 / log n).

    It gives no standard errors, which selection would make wrong. For those, use `rlasso_effects`.

    R: ``hdm::rlasso(Salary ~ ., data = hitters)``

    >>> from formulacv import load_data, rlasso
    >>> rlasso("Salary ~ .", load_data("hitters")).selected
    ['Hits', 'RBI', 'Walks', 'CHits', 'CRuns', 'CRBI', 'DivisionW']
    """
    model = PluginLasso(parse_formula(formula), checked_penalty(post, c, gamma))
    rows = {"weights": weights, "subset": subset, "index": index}
    return model.without_data("rlasso", rows) if data is None else model.fit_to(data, **rows)


def checked_penalty(post: Any, c: Any, gamma: Any) -> Penalty:
    if c is not None and not (isinstance(c, Real) and 0 < float(c) < np.inf):
        raise ArgumentError(f"c must be a number above 0; got {c!r}.")
    gamma = None if gamma is None else check_fraction("gamma", gamma)
    return Penalty(check_flag("post", post), None if c is None else float(c), gamma)


@dataclass(frozen=True, eq=False, repr=False)
class PluginLasso(Model):
    penalty: Penalty

    @property
    def label(self) -> str:
        options = [f", {name} = {value:g}" for name in ("c", "gamma") if (value := vars(self.penalty)[name])]
        return f"rlasso({self.formula.text}{', post = FALSE' * (not self.penalty.post)}{''.join(options)})"

    @serial_blas()
    def fit(self, problem: Problem) -> "RlassoFit":
        y, weights, intercept = problem.y_less_offset, problem.weights, problem.terms.intercept
        columns = Centred(problem.matrix()[:, intercept:], weights, intercept=intercept)
        found = columns.lasso(y, self.penalty)
        constant = [np.average(y, weights=weights) - columns.mean @ found.slopes] * intercept
        return RlassoFit(self, problem, found, np.append(constant, found.slopes))


@dataclass(frozen=True, eq=False, repr=False)
class RlassoFit(Fit):
    """What `rlasso` returns."""

    selection: Selection
    coefficients: Floats

    @property
    def selected(self) -> list[str]:
        """The names of the columns that were selected. R: ``names(which(fit$index))``."""
        return self.loadings.index[self.selection.selected].tolist()

    @property
    def lambda0(self) -> float:
        """The level of the penalty. A column's own penalty is this times its loading."""
        return self.selection.lambda0

    @property
    def loadings(self) -> pd.Series:
        """Each column's penalty loading, which estimates the noise in its score."""
        names = self.design.names[self.terms.intercept :]
        return pd.Series(self.selection.loadings, names, name="loading", copy=True)

    def coef(self) -> pd.Series:
        """The coefficients, with 0 for a column that was not selected. R: ``coef(fit)``."""
        return pd.Series(self.coefficients, self.design.names, name="estimate", copy=True)

    def summary(self) -> Printout:
        """A printout of the selected columns' coefficients. R: ``summary(fit, all = FALSE)``."""
        kind = "Post-lasso" if self.model.penalty.post else "Lasso"
        notes = [
            f"{kind} of {self.terms.left} on {self.nobs:,} rows: {len(self.selected):,} of "
            f"{len(self.loadings):,} columns selected, at lambda0 = {self.lambda0:.4g}.",
            *map(str.strip, dropped_lines(self.sample.dropped)),
        ]
        return Printout(Table(self.tidy()[self.coefficients != 0], notes=notes).to_text())

    # What follows is for the package's own use.

    def means(self, frame: Frame, rows: Rows) -> Floats:
        offset = self.design.offset(frame, rows)
        return self.design.matrix(frame, rows) @ self.coefficients + (0 if offset is None else offset)

    @property
    def df(self) -> float:
        return int(self.selection.selected.sum()) + self.terms.intercept

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()
