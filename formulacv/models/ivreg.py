"""Two-stage least squares, with the formula of R's AER package."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulacv.errors import checked
from formulacv.models.transformed.columns import Columns, Equation, in_stable_basis
from formulacv.models.transformed.two_parts import TwoPartFit, TwoParts
from formulacv.parallel import serial_blas
from formulacv.report.panels import ivreg_summary
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem


@checked
def ivreg(
    formula: str,
    data: Any = None,
    *,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    contrasts: dict[str, Any] | None = None,
    index: Any = None,
) -> "IvFit":
    """Fit a linear model by two-stage least squares. The options are those of `lm`.

    In ``y ~ x + w | z + w``, the regressors come before the bar and all the instruments after it, so an
    exogenous regressor such as `w` is on both sides. After the bar, a dot stands for the regressors, as in
    ``y ~ x + w | . - x + z``. The form ``y ~ w | x | z`` means the same.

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
    return model.fit_to(data, contrasts, weights=weights, subset=subset, offset=offset, index=index)


class TwoStage(TwoParts):
    @property
    def label(self) -> str:
        return f"ivreg({self.text})"

    @serial_blas()
    def fit(self, problem: Problem) -> "IvFit":
        def fit_with(equation: Equation) -> IvFit:
            columns = Columns(equation.matrix(problem), problem.sample.weights)
            return IvFit(self, problem, equation, columns, equation.solve(columns))

        return in_stable_basis(fit_with, problem, self.instruments(problem), absorbing=False)


@dataclass(frozen=True, eq=False, repr=False)
class IvFit(TwoPartFit):
    """What `ivreg` returns."""

    robust_type = "HC3"
    function = "ivreg"

    def summary(self) -> Printout:
        """R's printout of ``summary(fit, diagnostics = TRUE)``."""
        whole, weights = self.glance(), self.problem.weights
        text = ivreg_summary(
            call=self._call(),
            residuals=self.residuals() * np.sqrt(weights),
            weighted=bool(np.ptp(weights)),
            coefficients=self.tidy(),
            tests=self.diagnostics() if self.equation.instruments else None,
            whole=whole,
            wald_df=self.denominator_df,
            dropped=self.sample.dropped,
            notes=self._notes(),
        )
        return Printout(text)
