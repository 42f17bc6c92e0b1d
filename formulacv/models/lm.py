"""Linear models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, check_fraction
from formulacv.formula.frame import Frame
from formulacv.formula.storage import is_dask
from formulacv.formula.table import Table
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.criteria import adjusted_r2, gaussian_log_lik, r_squared, sum_of_logs
from formulacv.models.fit import Fit
from formulacv.models.linear import Linear, least_squares
from formulacv.report.summary import lm_print, lm_summary
from formulacv.report.tables import Printout
from formulacv.sample.sample import Sample, gather
from formulacv.solvers.distributions import critical_value, f_tail


def lm(
    formula: str, data: Any = None, *, weights: Any = None, subset: Any = None, offset: Any = None
) -> "LinearFit":
    """Fit a linear model by least squares.

    Names in the formula are the data's columns, or else the caller's variables. `weights`, `subset` and
    `offset` are each a column's name, an R expression or a vector. Rows with a missing value are dropped and
    counted. `data` may be a Dask DataFrame, whose rows then stay on the workers.

    R: ``lm(formula, data, subset, weights, offset)``

    >>> from formulacv import lm, load_data
    >>> fit = lm("mpg ~ horsepower", load_data("auto"))
    >>> fit.coef().round(4)
    (Intercept)    39.9359
    horsepower     -0.1578
    Name: estimate, dtype: float64
    """
    if is_dask(data):
        from formulacv.models.lm_spread import lm_spread

        return lm_spread(formula, data, weights, subset, offset)
    (terms,), sample = gather([formula], data, weights=weights, subset=subset, offset=offset)
    return fit_lm(terms, sample)


def fit_lm(terms: Terms, sample: Sample) -> "LinearFit":
    y = sample.numeric_response(terms.left)
    return LinearFit(least_squares(sample.design(terms), sample, y), sample)


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(Fit):
    """What `lm` returns."""

    def residuals(self, type: str = "response") -> pd.Series:
        """The response less the fit; "pearson" multiplies by the root of the weight. R: ``resid(fit)``."""
        return self._residuals(type)

    def predict(
        self,
        newdata: Any = None,
        *,
        type: str = "response",
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        weights: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Predictions, NaN for an incomplete row. Terms keep what they learned in the fit.

        `interval` is "confidence" or "prediction", and gives the columns `fit lwr upr`. A prediction
        interval is for a row of weight 1, unless `weights` says otherwise or there is no `newdata`.
        A Dask DataFrame gives a lazy result.

        R: ``predict(fit, newdata, interval, level)``

        >>> from formulacv import lm, load_data
        >>> fit = lm("mpg ~ horsepower", load_data("auto"))
        >>> fit.predict({"horsepower": [98]}, interval="prediction").round(2)
             fit    lwr    upr
        0  24.47  14.81  34.12
        """
        check_choice("type", type, ["response", "link"])
        kind = check_choice("interval", interval or "none", ["none", "confidence", "prediction"])
        if weights is not None and kind != "prediction":
            raise ArgumentError("weights only matter to interval='prediction'.")
        if is_dask(newdata):
            from formulacv.models.lm_spread import predict_lazily

            return predict_lazily(self, newdata, weights, interval=interval, level=level, se_fit=se_fit)
        (fit, *errors), index = self.predicted(newdata, with_se=se_fit or kind != "none")
        if not errors:
            return pd.Series(fit, index, name="fit", copy=False)
        columns, spread = {"fit": fit}, errors[0]
        if kind == "prediction":
            among = self.sample if newdata is None else Sample(Frame(Table(newdata)), slice(None), None)
            precision = among.weights if weights is None else among.weights_from(weights)
            with np.errstate(divide="ignore"):
                spread = np.sqrt(spread**2 + self.dispersion / (1 if precision is None else precision))
        if kind != "none":
            reach = critical_value(check_fraction("level", level), self.test_df) * spread
            columns |= {"lwr": fit - reach, "upr": fit + reach}
        return pd.DataFrame(columns | ({"se_fit": errors[0]} if se_fit else {}), index)

    def glance(self) -> pd.Series:
        """One row of R2, sigma, the F test, the likelihood and criteria. R: ``broom::glance(fit)``."""
        return pd.Series(self._statistics(), dtype=float)

    def _statistics(self) -> dict[str, Any]:
        constant, effects = int(self.terms.intercept), self.linear.solution.effects
        explained, df = float(effects[constant:] @ effects[constant:]), self.rank - constant
        r2 = statistic = np.nan
        if df == 0:
            r2 = 0.0
        elif not self._is_flat():
            r2 = r_squared(self.deviance, self.deviance + explained)
            with np.errstate(divide="ignore", over="ignore"):
                statistic = explained / df / np.float64(self.dispersion)
            if self.covariance:
                statistic = self.wald(np.eye(self.rank)[constant:], effects[constant:])
        return {
            "r2": r2,
            "adj_r2": adjusted_r2(r2, self.rank, self.nobs, constant) if df else 0.0,
            "sigma": np.sqrt(self.dispersion),
            "statistic": statistic,
            "p_value": f_tail(statistic, df, self.df_residual),
            "df": df,
            "log_lik": self.log_lik,
            **self.criteria,
            "deviance": self.deviance,
            "df_residual": self.df_residual,
            "nobs": self.nobs,
        }

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        whole, (residuals, weighted) = self._statistics(), self._shown_residuals()
        test = (whole["statistic"], whole["df"], self.df_residual, whole["p_value"])
        text = lm_summary(
            call=self._call("lm"),
            coefficients=self.tidy(),
            residuals=residuals,
            weighted=weighted,
            sigma=whole["sigma"],
            df_residual=self.df_residual,
            dropped=self.sample.dropped,
            r2=whole["r2"],
            adj_r2=whole["adj_r2"],
            f=test if whole["df"] else None,
            notes=self._notes(),
        )
        return Printout(text.removesuffix("\n"))

    def __repr__(self) -> str:
        return lm_print(call=self._call("lm"), coefficients=self.coef()).removesuffix("\n")

    def refit(self, terms: Terms, sample: Sample) -> "LinearFit":
        return fit_lm(terms, sample)

    def solved_in_order(self) -> Linear:
        """The fit in a basis whose effects belong to the terms in turn."""
        return least_squares(self.linear.design, self.sample, self.y, in_order=True)

    def mean(self, eta: Floats) -> Floats:
        return eta

    @cached_property
    def y(self) -> Floats:
        return self.sample.numeric_response(self.terms.left)

    @property
    def deviance(self) -> float:
        return self.linear.solution.rss if self.df_residual else 0.0

    @property
    def dispersion(self) -> float:
        return self.deviance / self.df_residual if self.df_residual else np.nan

    @property
    def log_lik(self) -> float:
        return float(gaussian_log_lik(self.deviance, self.nobs, sum_of_logs(self.sample.weights)))

    @property
    def parameters(self) -> int:
        return self.rank + 1

    @property
    def test_df(self) -> float:
        return self.df_residual

    @property
    def working(self) -> tuple[Floats | None, Floats]:
        return self.sample.weights, self.y - self.eta

    @property
    def deviance_residuals(self) -> Floats:
        return self.pearson_residuals

    def _shown_residuals(self) -> tuple[pd.Series | None, bool]:
        """The residuals that `summary` describes, and whether their weights vary."""
        weights = self.sample.weights
        return self.residuals("pearson"), weights is not None and bool(np.ptp(weights))

    def _is_flat(self) -> bool:
        """Whether the response is constant to rounding, so that R2 would be a ratio of two errors."""
        effects, constant = self.linear.solution.effects, int(self.terms.intercept)
        variation = self.deviance + effects[constant:] @ effects[constant:]
        return bool(variation <= 1e-29 * (effects @ effects))
