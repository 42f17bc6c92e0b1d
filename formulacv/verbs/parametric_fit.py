"""The verbs of a fit that has standard errors."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import STANDARD_ERRORS, capability, offers, require
from formulacv.contract.parametric import Parametric
from formulacv.covariance.sandwich import robust
from formulacv.errors import ArgumentError, check_choice, check_flag, check_fraction
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data
from formulacv.report.summary import coefficient_lines, dropped_lines
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import (
    coefficient_table,
    covariance_matrix,
    covariance_notes,
    exponentiated,
    statistic_letter,
    wald_intervals,
)
from formulacv.verbs.fit import Fit, as_fit, by_partition, estimate_of
from formulacv.verbs.predictions import with_uncertainty
from formulacv.verbs.rows import predictions

# The arguments by which a model's own call chooses its covariance.
_OF_COVARIANCE = {"cluster", "clusters", "vcov", "se", "se_type", "ssc"}
# maketables' names for entries of `glance`.
_MAKETABLES = {
    "N": "nobs",
    "ll": "log_lik",
    "fvalue": "statistic",
    "f_pvalue": "p_value",
    "df_resid": "df_residual",
}


@capability("a profile likelihood", "Use method='wald'.")
class Profiled(Protocol):
    """An estimate whose intervals come from its profile likelihood by default, as in R."""

    def profile_limits(self, level: float) -> Floats:
        """The lower and the upper limit, in a row for each coefficient."""


@as_fit.register(Parametric)
@dataclass(frozen=True, eq=False, repr=False)
class ParametricFit(Fit):
    """A fit with standard errors. It has these methods as well as those of every fit."""

    _estimate: Parametric

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated. R: ``fit$rank``."""
        return self._estimate.rank

    @property
    def df_residual(self) -> float:
        """The residual df. R: ``df.residual(fit)``."""
        return self._estimate.df_residual

    def se(self) -> pd.Series | pd.DataFrame:
        """The standard errors, laid out as `coef` is. R: ``sqrt(diag(vcov(fit)))``."""
        return self._estimate.by_coefficient(self._estimate.standard_errors, "std_error")

    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix. R: ``vcov(fit)``, or the sandwich of `robust`."""
        return covariance_matrix(self._estimate)

    def confint(self, *, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Confidence intervals, as columns `conf_low` and `conf_high`.

        As in R, the `method` for `glm`, `glm_nb` and `polr` is "profile", unless the fit is robust. The
        other is "wald".

        R: ``confint(fit)``, ``confint.default(fit)``
        """
        estimate = self._estimate
        usual = "profile" if offers(estimate, Profiled) and not estimate.covariance else "wald"
        method = check_choice("method", method or usual, ["profile", "wald"])
        # R's confint.default, which these stand for when there is a profile too, is normal.
        table = wald_intervals(estimate, level, np.inf if usual == "profile" else None)
        table = table.iloc[: estimate.coefficients().size]
        if method == "wald":
            return table
        profiled = require("method='profile'", estimate, Profiled)
        if estimate.covariance:
            raise ArgumentError("a profile interval cannot use a robust covariance; pass method='wald'.")
        limits = profiled.profile_limits(check_fraction("level", level))
        return pd.DataFrame(limits, table.index, table.columns)

    def tidy(
        self, *, conf_int: bool = False, level: float = 0.95, exponentiate: bool = False
    ) -> pd.DataFrame:
        """A row a coefficient: `estimate std_error statistic p_value`. R: ``broom::tidy(fit)``.

        `exponentiate` turns the estimates and limits into odds ratios or rate ratios, but not the SEs.
        """
        table = coefficient_table(self._estimate)
        if conf_int:
            table = pd.concat([table, self.confint(level=level)], axis=1)
        return exponentiated(table) if check_flag("exponentiate", exponentiate) else table

    @by_partition
    def predict(
        self,
        newdata: Data | None = None,
        *,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        weights: Column | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Predictions, NaN for an incomplete row. Terms keep what they learned in the fit.

        - `type` is by default R's: "link" for `glm` and `glm_nb`, "class" for `polr` and `multinom`, and
          otherwise "response". Each model's own entry lists the others.
        - ``interval="confidence"`` gives the columns `fit lwr upr`, and ``se_fit=True`` adds `se_fit`. The
          limits of a probability or a count stay within its range.
        - Least squares also has ``interval="prediction"``. It is for a row of weight 1, unless `weights` says
          otherwise or there is no `newdata`.

        A Dask DataFrame gives a lazy result.

        R: ``predict(fit, newdata, type, interval, level, se.fit)``

        >>> from formulacv import lm, load_data
        >>> fit = lm("mpg ~ horsepower", load_data("auto"))
        >>> fit.predict({"horsepower": [98]}, interval="prediction").round(2)
             fit    lwr    upr
        0  24.47  14.81  34.12
        """
        self._predicting("predict")
        estimate = self._estimate
        type = check_choice("type", type or estimate.prediction_types[0], estimate.prediction_types)
        interval = check_choice("interval", interval or "none", ["none", "confidence", "prediction"])
        if weights is not None and interval != "prediction":
            raise ArgumentError("weights only matter to interval='prediction'.")
        if interval == "none" and not check_flag("se_fit", se_fit):
            return predictions(estimate, newdata, type)
        return with_uncertainty(estimate, newdata, type, interval, level, se_fit, weights)

    def robust(
        self,
        type: str | None = None,
        *,
        cluster: Column | None = None,
        lag: int | None = None,
        prewhite: bool | int = False,
        kernel: str | None = None,
        bw: float | str | None = None,
        adjust: bool = False,
        order_by: Column | None = None,
    ) -> Self:
        """The same fit with a sandwich covariance, which its tests and intervals then use.

        `type` is "HC0" to "HC4"; the default for `lm` and `glm` is "HC3". With no arguments, a `plm` fit is
        clustered by unit, as by R's ``vcovHC(fit, type = "sss")``.

        `cluster` is a column, a crossing such as ``"region^year"``, a vector, or for multi-way clustering a
        list of them or ``"firm + year"``. With G clusters, t and F tests have G - 1 df. If G is small, use
        the type "CR2", which gives each coefficient Satterthwaite's df. A coefficient that only one or two
        clusters inform keeps its SE, but has no p-value or interval.

        "HAC" is Newey and West's, with their automatic lag unless you give `lag`. Name a `kernel` for
        Andrews' estimator, whose bandwidth `bw` is a number, "Andrews" or "NeweyWest". "DK" is Driscoll and
        Kraay's, for panels. `order_by` gives the rows' times, and `adjust` multiplies by n / (n - p).

        R: ``vcovHC``, ``vcovCL``, ``NeweyWest``, ``kernHAC``, ``plm::vcovSCC``, ``estimatr::lm_robust``

        >>> from formulacv import lm, load_data
        >>> fit = lm("invest ~ value", load_data("grunfeld"))
        >>> fit.robust(cluster="firm").se().round(4).tolist()
        [12.2662, 0.014]
        """
        serial = {"lag": lag, "prewhite": prewhite, "kernel": kernel, "bw": bw, "adjust": adjust}
        return replace(self, _estimate=robust(self._estimate, type, cluster, order_by=order_by, **serial))

    def summary(self) -> Printout:
        """A printout of the coefficients and their tests, in R's layout. R: ``summary(fit)``."""
        estimate = self._estimate
        measures = ",  ".join(f"{name}: {value:.5g}" for name, value in self.glance().dropna().items())
        lines = [estimate.model.label, *dropped_lines(estimate.sample.dropped), ""]
        lines += [
            *coefficient_lines(self.tidy(), statistic_letter(estimate)),
            *covariance_notes(estimate),
            "",
            measures,
        ]
        return Printout("\n".join(lines))

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        refit = cast(Self, super()._updated(formula, changes))
        if not self._estimate.covariance or changes.keys() & _OF_COVARIANCE:
            return refit
        return refit._with_covariance_like(self._estimate)

    def _with_covariance_like(self, other: Parametric) -> Self:
        return replace(self, _estimate=self._estimate.with_covariance_like(other))

    # maketables' plug-in hooks.

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        table = self.tidy().set_axis(["b", "se", "t", "p"], axis=1).dropna(subset="b")
        # maketables moves the constant to the end under this name.
        return table.rename(index={"(Intercept)": "Intercept"})

    def __maketables_stat__(self, key: str) -> Any:
        if key == "se_type":
            return self._estimate.covariance.label if self._estimate.covariance else "iid"
        value = self.glance().get(_MAKETABLES.get(key, key))
        return int(value) if key in ("N", "df_resid") and value is not None else value

    @property
    def __maketables_depvar__(self) -> str:
        return str(self._estimate.terms.response)

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self._estimate.absorbed) or None


def parametric_of(verb: str, fit: object) -> Parametric:
    """The estimate inside a fit that was passed to `verb`, which needs it to have standard errors."""
    estimate = estimate_of(verb, fit)
    if not isinstance(estimate, Parametric):
        raise STANDARD_ERRORS.unmet(verb, estimate)
    return estimate
