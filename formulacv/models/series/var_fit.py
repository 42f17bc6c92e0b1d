"""The fit that `VAR` returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, LimitError, check_choice, check_count, check_flag, check_fraction
from formulacv.formula.language.syntax import backticked
from formulacv.inputs import Data
from formulacv.models.lm import LinearEstimate, LinearFit, lm
from formulacv.models.series.series_fit import forecast_as_r, steps_asked
from formulacv.models.series.var_dynamics import (
    resampled_systems,
    response_array,
    response_table,
    variance_table,
)
from formulacv.models.series.var_estimate import VarEstimate
from formulacv.report.forecasters import equation_summary, var_print, var_summary
from formulacv.report.rformat import format_number, r_round
from formulacv.report.tables import Printout
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.vector_autoregression import root_moduli
from formulacv.verbs.coefficients import call_text, covariance_notes
from formulacv.verbs.fit import as_fit
from formulacv.verbs.forecasts import MOST_AHEAD, forecast_table
from formulacv.verbs.parametric_fit import ParametricFit

if TYPE_CHECKING:
    from formulacv.report.plots.forecasts import Panels

Names = str | Sequence[str] | None


class Forecasts(dict[str, pd.DataFrame]):
    """Each series' forecasts under R's names for the columns, by the name of the series."""

    def __init__(self, tables: dict[str, pd.DataFrame]) -> None:
        """`tables` has what `forecast` gives for each series."""
        self._tables = tables
        for name, table in tables.items():
            limits = table[["fit", "lwr", "upr"]].set_axis(["fcst", "lower", "upper"], axis=1)
            self[name] = limits.assign(CI=table["upr"] - table["fit"])

    @property
    def fcst(self) -> "Forecasts":
        """R's name for them."""
        return self

    def plot(self, axes: "Panels" = None) -> np.ndarray:
        """A fan chart for each series; returns the axes."""
        from formulacv.report.plots.forecasts import fan_charts

        return fan_charts([table.plot for table in self._tables.values()], axes)

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}\n{table}" for name, table in self.items())


@dataclass(frozen=True, eq=False, repr=False)
class _Equation(LinearEstimate):
    """One equation in R's order, where the constant is a regressor like any other."""

    # The same fit with an intercept in the constant's place, which has the right R2 and F test.
    centred: LinearEstimate

    def overall_fit(self) -> dict[str, float]:
        return self.centred.with_covariance_like(self).overall_fit()


@as_fit.register(VarEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class VarFit(ParametricFit):
    """What `VAR` returns. `coef` has a row for each equation. `fitted` and `residuals` are the first's."""

    _estimate: VarEstimate

    # How far R's `predict` forecasts when it is given only the fit.
    _usual_n_ahead: ClassVar[int] = 10

    @property
    def p(self) -> int:
        """The number of lags. R: ``fit$p``."""
        return self._estimate.system.order

    @property
    def varresult(self) -> dict[str, LinearFit]:
        """Each equation as an `lm` fit, with this fit's kind of covariance. R: ``fit$varresult``."""
        estimate = self._estimate
        system = estimate.system
        sample = estimate.sample
        columns = np.hstack([system.values(sample.frame, sample.rows), system.regressors()])
        data = pd.DataFrame(columns, sample.index, [*system.names, *system.regressor_names])
        right = " + ".join(map(backticked, system.regressor_names))
        equations = {}
        for name in system.names:
            fit = lm(f"{backticked(name)} ~ 0 + {right}", data)
            if "const" in system.regressor_names:
                own = fit._estimate
                centred = fit.update(". ~ . + 1 - const")._estimate
                fit = replace(fit, _estimate=_Equation(own.model, own.problem, own.linear, centred))
            equations[name] = fit._with_covariance_like(estimate)
        return equations

    def roots(self) -> np.ndarray:
        """The companion matrix's eigenvalues' moduli, all below 1 if it is stable. R: ``roots(fit)``."""
        return root_moduli(self._estimate.lags)

    def forecast(
        self,
        h: int | None = None,
        newdata: Data | None = None,
        *,
        level: float | Iterable[float] = 0.95,
        response: str | None = None,
    ) -> pd.DataFrame:
        """As `arima`'s, for the first series or the one that `response` names. `newdata` gives any `exogen`.

        R: ``predict(fit, n.ahead = )$fcst$y``
        """
        target = self._places("response", response)[0]
        return forecast_table(replace(self._estimate, target=target), h, newdata, level, series=response)

    def predict(  # type: ignore[override]
        self,
        newdata: Data | None = None,
        *,
        n_ahead: int | None = None,
        ci: float = 0.95,
        dumvar: object = None,
        type: str | None = None,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
    ) -> pd.Series | pd.DataFrame | Forecasts:
        """The first series' predictions for the periods of `newdata`, which after the fit's are forecasts.

        As in R, `n_ahead` gives a dict of every series' `fcst lower upper CI`, with any `exogen` in `dumvar`.

        R: ``predict(fit, n.ahead = , ci = , dumvar = )``
        """
        if not steps_asked(newdata, n_ahead, dumvar, [type, interval, se_fit, level != 0.95]):
            if ci != 0.95:
                raise ArgumentError("ci goes with n_ahead. Give that too, or use level=.")
            return super().predict(newdata, type=type, interval=interval, level=level, se_fit=se_fit)
        steps = newdata if n_ahead is None else n_ahead
        tables = {
            name: forecast_as_r(
                replace(self._estimate, target=target), steps, "dumvar", dumvar, ci, series=name
            )
            for target, name in enumerate(self._estimate.system.names)
        }
        return Forecasts(tables)

    def irf(
        self,
        impulse: Names = None,
        response: Names = None,
        n_ahead: int = 10,
        *,
        ortho: bool = True,
        cumulative: bool = False,
        boot: bool = True,
        ci: float = 0.95,
        runs: int = 100,
        seed: Seed = None,
    ) -> pd.DataFrame:
        """The responses to shocks, from step 0: `estimate conf_low conf_high`. The result has `plot()`.

        `impulse` and `response` name some of the series, by default all. With `ortho`, a shock is one SD, and
        moves at once only its own series and those after it in the formula. Without, it is one unit of one
        equation's error. The limits are the percentiles of `runs` bootstraps of the residuals.

        R: ``vars::irf(fit, impulse, response, n.ahead, seed = )``

        >>> from formulacv import VAR, load_data
        >>> VAR("unemp ~ tbilrate", load_data("macro"), p=2).irf("tbilrate", "unemp", 2).round(3)
              estimate  conf_low  conf_high
        step
        0        0.000     0.000      0.000
        1       -0.015    -0.047      0.029
        2       -0.007    -0.060      0.060
        """
        estimate = self._estimate
        impulses = self._places("impulse", impulse)
        series = self._places("response", response)
        options = (_check_steps(n_ahead, 0), check_flag("ortho", ortho), check_flag("cumulative", cumulative))
        columns = {"estimate": response_array(estimate.lags, estimate.shock_covariance, *options)}
        if check_flag("boot", boot):
            tail = (1 - check_fraction("ci", ci)) / 2
            systems = resampled_systems(estimate, check_count("runs", runs, 2), as_stream(seed))
            drawn = [response_array(lags, covariance, *options) for lags, covariance in systems]
            columns["conf_low"], columns["conf_high"] = np.quantile(drawn, [tail, 1 - tail], axis=0)
        return response_table(columns, estimate.system.names, impulses, series)

    def fevd(self, n_ahead: int = 10) -> pd.DataFrame:
        """Each orthogonal shock's share of each series' forecast error variance. The result has `plot()`.

        R: ``vars::fevd(fit, n.ahead)``
        """
        return variance_table(self._estimate, _check_steps(n_ahead, 1))

    def causality(self, cause: Names = None) -> pd.DataFrame:
        """Tests that `cause`, by default the first series, tells nothing of the other series.

        The row "Granger" is the F test of its lags in their equations, under the fit's covariance. The row
        "Instant" is the chi-squared test that its shocks are uncorrelated with theirs.

        R: ``vars::causality(fit, cause, vcov. = )``
        """
        estimate = self._estimate
        count = len(estimate.system.names)
        causes = self._places("cause", cause)[: 1 if cause is None else None]
        others = [at for at in range(count) if at not in causes]
        if not others:
            raise ArgumentError("cause names every series, so none is left to be caused.")
        width = len(estimate.solved.coefficients)
        tested = [
            width * other + count * lag + own for other, lag, own in product(others, range(self.p), causes)
        ]
        granger = estimate.wald(estimate.bread_root[tested], estimate.estimates[tested])
        # As in R, each equation adds its residual df, unless the covariance has df of its own.
        df_residual = estimate.denominator_df * (
            count if estimate.denominator_df == estimate.df_residual else 1
        )
        # For normal shocks, the covariance of two sample covariances is a sum of two products of the shocks'.
        rows, columns = np.array(list(product(causes, others))).T
        shocks = estimate.shock_covariance
        spread = shocks[np.ix_(rows, rows)] * shocks[np.ix_(columns, columns)]
        spread += shocks[np.ix_(rows, columns)] * shocks[np.ix_(columns, rows)]
        instant = estimate.nobs * shocks[rows, columns] @ np.linalg.solve(spread, shocks[rows, columns])
        tests = {
            "Granger": [granger, len(tested), df_residual, f_tail(granger, len(tested), df_residual)],
            "Instant": [instant, len(rows), np.nan, f_tail(instant / len(rows), len(rows), np.inf)],
        }
        return pd.DataFrame(tests, ["statistic", "df", "df_residual", "p_value"]).T

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        system = estimate.system
        facts = {
            "Endogenous variables": ", ".join(system.names),
            "Deterministic variables": system.type,
            "Sample size": str(estimate.nobs),
            "Log Likelihood": format_number(r_round(estimate.log_lik, 3)),
        }
        table = self.tidy()
        width = len(system.regressor_names)
        plain = replace(self, _estimate=replace(estimate, covariance=None))
        equations = {
            name: equation_summary(
                name,
                table.iloc[at * width : (at + 1) * width].set_axis(system.regressor_names),
                fit.glance().drop(["statistic"] if estimate.covariance else []),
                covariance_notes(estimate),
            )
            for at, (name, fit) in enumerate(plain.varresult.items())
        }
        call = call_text("VAR", self.formula, estimate.sample, *estimate.model.written_options)
        # As in R, these are about the residuals' own means, which are zero if there is a constant.
        centred = np.cov(estimate.shocks.T) * (estimate.nobs - 1) / estimate.df_residual
        covariance = pd.DataFrame(centred, system.names, system.names)
        return Printout(var_summary(facts, self.roots().tolist(), call, equations, covariance))

    def __repr__(self) -> str:
        return var_print(pd.DataFrame(self.coef()).T)

    def _places(self, argument: str, names: Names) -> list[int]:
        """The positions of the series that an argument names, or of them all."""
        known = self._estimate.system.names
        chosen = known if names is None else [names] if np.isscalar(names) else list(names) or [""]
        return [known.index(check_choice(argument, name, known)) for name in dict.fromkeys(chosen)]


def _check_steps(n_ahead: int, least: int) -> int:
    if check_count("n_ahead", n_ahead, least) > MOST_AHEAD:
        raise LimitError(f"n_ahead={n_ahead:,} is past the limit of {MOST_AHEAD:,} periods.")
    return int(n_ahead)
