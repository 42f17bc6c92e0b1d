"""The methods that the fits of feols, fepois, plm and ivreg add to those of any with standard errors."""

from dataclasses import dataclass

import pandas as pd

from formulacv.errors import ArgumentError, check_choice, check_fraction
from formulacv.models.transformed.anderson_rubin import anderson_rubin
from formulacv.models.transformed.estimate import Transformed
from formulacv.models.transformed.instruments import instrument_tests
from formulacv.report.summary import lm_print
from formulacv.verbs.coefficients import call_text, covariance_notes
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.rows import on_own_rows, padded


@dataclass(frozen=True, eq=False, repr=False)
class TransformedFit(ParametricFit):
    """A fit from `feols`, `fepois`, `plm` or `ivreg`.

    `predict` gives NaN for a row whose level of a fixed effect is new or was dropped.
    """

    _estimate: Transformed

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the fixed effects."""
        return self._estimate.absorbed

    @property
    def deviance(self) -> float:
        """The residual sum of squares, or for `fepois` the deviance. R: ``deviance(fit)``."""
        return self._estimate.deviance

    def confint(self, *, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Confidence intervals, as columns `conf_low` and `conf_high`. The usual `method` is "wald".

        For one endogenous regressor, "anderson-rubin" gives a set that is valid even if the instruments are
        weak. It has a row for each of its pieces, which may be unbounded, and is NaN if it is empty.

        R: ``confint(fit)``, ``ivmodel::AR.test``
        """
        if (
            check_choice("method", method or "wald", ["wald", "anderson-rubin", "profile"])
            != "anderson-rubin"
        ):
            return super().confint(level=level, method=method)
        return anderson_rubin(self._estimate.with_own_instruments(), check_fraction("level", level))

    def hatvalues(self) -> pd.Series:
        """Each row's leverage, with any fixed effects counted as their dummies. R: ``hatvalues(fit)``."""
        leverages = on_own_rows(self._estimate, self._estimate.working.leverage, "hat")
        # As in R, a row that na.exclude left out has no leverage.
        return padded(self._estimate, leverages, fill=0.0)

    def fixef(self) -> dict[str, pd.Series]:
        """The fixed effects, as a Series for each.

        All but the first have a level at zero: the first row's, as in fixest, or for `plm` the earliest.

        R: ``fixef(fit)``
        """
        return self._estimate.fixed_effects()

    def diagnostics(self) -> pd.DataFrame:
        """Tests of the instruments: their strength, Wu and Hausman's of endogeneity, and Sargan's.

        The first two are F tests that use the fit's kind of covariance. Sargan's assumes equal variances,
        and is NaN unless there are more instruments than endogenous regressors. With several of those, a
        last row has Cragg and Donald's statistic of their joint strength, which assumes equal variances too.

        R: ``summary(fit, diagnostics = TRUE)``
        """
        if not self._estimate.is_instrumented:
            raise ArgumentError(f"{self.formula} has no instruments to test.")
        return instrument_tests(self._estimate.with_own_instruments())

    def __repr__(self) -> str:
        return lm_print(call=self._call_text(), coefficients=self.coef()).removesuffix("\n")

    def _instrument_tests(self) -> pd.DataFrame | None:
        """For a summary."""
        return self.diagnostics() if self._estimate.is_instrumented else None

    def _notes(self) -> list[str]:
        covariance = self._estimate.covariance
        are_plain = bool(self._estimate.is_instrumented and covariance and covariance.bare)
        note = "The diagnostic tests use the plain covariance. For robust ones, give vcov= as a function."
        return covariance_notes(self._estimate) + [note] * are_plain

    def _call_text(self, *options: str) -> str:
        return call_text(self._estimate.model.function, self.formula, self._estimate.sample, *options)
