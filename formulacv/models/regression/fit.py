"""The methods that the fits of lm and glm have, beyond those of any fit with standard errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.inputs import Panels
from formulacv.models.regression.estimate import Regression
from formulacv.models.regression.exports import linear_result
from formulacv.verbs.coefficients import call_text
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.rows import on_own_rows, padded

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.base.wrapper import ResultsWrapper


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(ParametricFit):
    """A fit from `lm` or `glm`. Its `augment` also has `.hat .sigma .cooksd .std_resid`."""

    _estimate: Regression

    @property
    def deviance(self) -> float:
        """The deviance, which for `lm` is the residual sum of squares. R: ``deviance(fit)``."""
        return self._estimate.deviance

    @property
    def dispersion(self) -> float:
        """The errors' variance, or a glm's dispersion. R: ``summary(fit)$dispersion``."""
        return self._estimate.dispersion

    def hatvalues(self) -> pd.Series:
        """Each row's leverage. R: ``hatvalues(fit)``."""
        leverages = on_own_rows(self._estimate, self._estimate.working.leverage, "hat")
        # As in R, a row that na.exclude left out has no leverage.
        return padded(self._estimate, leverages, fill=0.0)

    def plot(self, axes: "Panels | None" = None) -> np.ndarray:
        """The four diagnostic panels; returns their axes. R: ``plot(fit)``."""
        from formulacv.report.plots.residuals import diagnostics

        estimate = self._estimate
        return diagnostics(estimate.influence.iloc[estimate.weighted_rows], rank=self.rank, axes=axes)

    def plot_fit(self, x: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """The fitted curve over the data, against column `x`; returns the axes.

        `x` may be left out if the formula has only one. Others are held at their median or mode.
        """
        from formulacv.verbs.curves import plot_curves

        return plot_curves({self._estimate.terms.text: self._estimate}, x, ax)

    def to_statsmodels(self) -> "ResultsWrapper":
        """The same fit, with the same covariance, as a statsmodels result. Aliased columns are left out."""
        return linear_result(self._estimate)

    def _own_columns(self) -> Mapping[str, Any]:
        return {f".{name}": column for name, column in self._estimate.influence.items()}

    def _call_text(self, *options: str) -> str:
        estimate = self._estimate
        return call_text(estimate.model.function, estimate.terms.text, estimate.sample, *options)
