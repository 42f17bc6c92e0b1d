"""Two-stage least squares, with the formula of R's AER package."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from formulacv.contract.call import Call
from formulacv.contract.conventions import Conventions
from formulacv.errors import ArgumentError
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.transformed.columns import Columns, Equation, in_stable_basis
from formulacv.models.transformed.estimate import Transformed
from formulacv.models.transformed.fit import TransformedFit
from formulacv.models.transformed.two_parts import TwoParts
from formulacv.parallel import serial_blas
from formulacv.report.panels import ivreg_summary
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register


class TwoStage(TwoParts):
    """The model of `ivreg`."""

    function = "ivreg"

    @serial_blas()
    def estimate(self, problem: Problem) -> "IvEstimate":
        def fit_with(equation: Equation) -> IvEstimate:
            columns = Columns(equation.matrix(problem), problem.sample.weights)
            return IvEstimate(self, problem, equation, columns, equation.solve(columns))

        return in_stable_basis(fit_with, problem, self.instruments(problem), absorbing=False)


@dataclass(frozen=True, eq=False, repr=False)
class IvEstimate(Transformed):
    # Whether the tests are the large-sample ones, z and chi-squared.
    is_asymptotic: bool = field(default=False, kw_only=True)

    @property
    def conventions(self) -> Conventions:
        usual = Conventions("t", "F", sandwich="HC3", confint_is_normal=True, model_matrix="projected")
        return replace(usual, statistic="z") if self.is_asymptotic else usual


@as_fit.register(IvEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class IvFit(TransformedFit):
    """What `ivreg` returns."""

    _estimate: IvEstimate

    def summary(self) -> Printout:
        """R's printout of ``summary(fit, diagnostics = TRUE)``."""
        estimate = self._estimate
        text = ivreg_summary(
            call=self._call_text(),
            residuals=self._unpadded().residuals("pearson"),
            weighted=bool(np.ptp(estimate.problem.weights)),
            coefficients=self.tidy(),
            tests=self._instrument_tests(),
            whole=self.glance(),
            wald_df=estimate.test_df,
            dropped=estimate.sample.dropped,
            notes=self._notes(),
        )
        return Printout(text)

    def _made_by(self, call: Call) -> Self:
        # An update edits both parts of the formula, however the instruments were given.
        if call.arguments.get("instruments") is not None:
            call = call.having(formula=self._estimate.model.text, instruments=None)
        return replace(self, _call=call)

    def _with_df(self, df: object) -> Self:
        """R's ``summary(fit, df = Inf)``."""
        if not isinstance(df, Real) or df not in (0, np.inf):
            raise ArgumentError(
                f"df must be np.inf, for z tests; got {df!r}. R ignores any other number here. For t tests "
                "on other df, write coeftest(fit, df=)."
            )
        return replace(self, _estimate=replace(self._estimate, is_asymptotic=True))


@register(TwoStage, Example("y ~ dose + {terms} | z + {terms}"))
def ivreg(
    formula: str,
    data: Data | None = None,
    *,
    instruments: str | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
) -> IvFit:
    """Fit a linear model by two-stage least squares. The options are those of `lm`.

    In ``y ~ x + w | z + w``, the regressors come before the bar and all the instruments after it, so an
    exogenous regressor such as `w` is on both sides. After the bar, a dot stands for the regressors, as in
    ``y ~ x + w | . - x + z``. The form ``y ~ w | x | z`` means the same, and so does
    ``"y ~ x + w"`` with ``instruments="~ z + w"``.

    R: ``AER::ivreg(formula, data = data)``

    >>> from formulacv import ivreg, load_data
    >>> fit = ivreg("mpg ~ horsepower + year | displacement + cylinders + year", load_data("auto"))
    >>> fit.diagnostics().round(2)
                      df1    df2  statistic  p_value
    Weak instruments  2.0  388.0     669.57     0.00
    Wu-Hausman        1.0  388.0      86.44     0.00
    Sargan            1.0    NaN       5.78     0.02
    """
    model = TwoStage.of(formula)
    if instruments is not None:
        if model.others or not isinstance(instruments, str):
            raise ArgumentError(
                "give the instruments once: after a bar, or as text in instruments='~ z + w'."
            )
        model = TwoStage.of(f"{formula} | {instruments.strip().removeprefix('~')}")
    problem = model.problem(
        data,
        weights=weights,
        subset=subset,
        offset=offset,
        contrasts=contrasts,
        index=index,
        na_action=na_action,
    )
    return IvFit(model.estimate(problem))
