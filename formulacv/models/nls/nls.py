"""`nls`, and the fit that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from formulacv.errors import FormulaCVError, listed
from formulacv.formula.language.bars import split_formula
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.nls.estimate import NlsEstimate
from formulacv.models.nls.model import Bounds, Nonlinear
from formulacv.report.nonlinear import nls_print, nls_summary
from formulacv.report.tables import Printout
from formulacv.solvers.least_squares.nonlinear import CONVERGED
from formulacv.verbs.coefficients import covariance_notes, statistic_letter
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.registry import Example, register


@as_fit.register(NlsEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class NlsFit(ParametricFit):
    """What `nls` returns. As in R, `confint` profiles the sum of squares.

    In `update`, a dot stands for that side of the formula as it is written. Give `start` with any new
    parameter.
    """

    _estimate: NlsEstimate

    @property
    def deviance(self) -> float:
        """The weighted sum of squared residuals. R: ``deviance(fit)``."""
        return self._estimate.deviance

    @property
    def sigma(self) -> float:
        """The residual standard error. R: ``sigma(fit)``."""
        return float(np.sqrt(self._estimate.dispersion))

    @property
    def converged(self) -> bool:
        """False only if `warnOnly` let an unfinished search through. R: ``fit$convInfo$isConv``."""
        return self._estimate.minimum.ending == CONVERGED

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        notes = covariance_notes(estimate)
        on_bound = (estimate.estimates == np.array(estimate.model.bounds)).any(axis=0)
        if on_bound.any():
            notes.append(
                f"At a bound, where the t test does not hold: {listed(compress(estimate.names, on_bound))}."
            )
        text = nls_summary(
            self.formula,
            self.tidy(),
            statistic_letter(estimate),
            notes,
            sigma=self.sigma,
            df_residual=self.df_residual,
            search=self._search_made,
            dropped=estimate.sample.dropped,
        )
        return Printout(text)

    def __repr__(self) -> str:
        is_weighted = self._estimate.sample.weights is not None
        return nls_print(self.formula, self.coef(), self.deviance, is_weighted, self._search_made)

    @property
    def _search_made(self) -> tuple[bool, int, float]:
        minimum = self._estimate.minimum
        return self.converged, minimum.steps, minimum.offset

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        estimate = self._estimate
        # The call's own start may have parameters that the new formula lacks.
        start = estimate.model.updated(estimate.problem.parts, split_formula(formula)).start
        return super()._updated(formula, {"start": start} | changes)


@register(Nonlinear, Example("y ~ exp(a + {products})", {"start": {"a": 0}}, terms=("x", "w", "z")))
def nls(
    formula: str,
    data: Data | None = None,
    start: Mapping[str, float] | None = None,
    control: Mapping[str, Any] | None = None,
    algorithm: str = "default",
    *,
    subset: Column | None = None,
    weights: Column | None = None,
    lower: Bounds = None,
    upper: Bounds = None,
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
) -> NlsFit:
    """Fit a curve by least squares. The right side is arithmetic, and `start` names its parameters.

    A self-starting curve, such as ``SSlogis(x, Asym, xmid, scal)``, needs no `start`. `control` is a dict of
    R's `maxiter`, `tol`, `minFactor`, `warnOnly` and `scaleOffset`. With ``algorithm="port"``, `lower` and
    `upper` are bounds: one number, one for each parameter, or a dict.

    R: ``nls(y ~ a + b * exp(-k * x), data, start = list(a = 10, b = 60, k = 0.015))``

    >>> from formulacv import load_data, nls
    >>> fit = nls("mpg ~ a + b * exp(-k * horsepower)", load_data("auto"), dict(a=10, b=60, k=0.015))
    >>> fit.coef().round(3).tolist()
    [9.453, 61.854, 0.016]
    """
    model = Nonlinear.of(formula, start=start, control=control, algorithm=algorithm, lower=lower, upper=upper)
    try:
        problem = model.problem(data, weights=weights, subset=subset, index=index, na_action=na_action)
    except FormulaCVError as error:
        # A parameter that has no start is looked for in the data.
        if not str(error).startswith("no column"):
            raise
        raise type(error)(f"{error}\nIf it is a parameter, give it a value in start=.") from None
    return NlsFit(model.estimate(problem))
