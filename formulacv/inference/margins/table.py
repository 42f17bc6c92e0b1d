"""The table of margins, with their standard errors, tests and intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, check_choice, check_fraction
from formulacv.formula.values import Floats
from formulacv.inference.margins.hypotheses import Quantities, under
from formulacv.report.tables import Table
from formulacv.solvers.distributions import critical_value, two_sided_p

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Transform = str | Callable[[Floats], Floats] | None

_TRANSFORMS = {"exp": np.exp, "ln": np.log}


class Margins(pd.DataFrame):
    """A frame of estimates with their intervals, which `plot` draws."""

    @property
    def _constructor(self) -> type["Margins"]:
        return Margins

    def __repr__(self) -> str:
        return Table(self, index=False).to_text(120) if len(self) else super().__repr__()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The estimates with their intervals; returns the axes."""
        from formulacv.report.plots.margins import margins_plot

        return margins_plot(self, ax)


@dataclass(frozen=True)
class Report:
    """The options that say what to make of the margins, under marginaleffects' names."""

    conf_level: float
    hypothesis: object = None
    df: float | str | None = None
    transform: Transform = None

    def table(self, fit: Parametric, margins: Quantities, has_errors: bool) -> Margins:
        labels, estimates, gradients, _, null = under(self.hypothesis, margins)
        errors = np.where(np.isnan(estimates) | (not has_errors), np.nan, fit.error_of(gradients))
        df = self._df(fit, gradients)
        reach = critical_value(check_fraction("conf_level", self.conf_level), df) * errors
        with np.errstate(all="ignore"):
            statistics = (estimates - null) / np.where(errors > 0, errors, np.nan)
        columns = {"estimate": estimates, "std_error": errors, "statistic": statistics}
        columns |= {"p_value": two_sided_p(statistics, df)}
        columns |= {"conf_low": estimates - reach, "conf_high": estimates + reach}
        if self.transform is not None:
            columns = self._transformed(columns)
        return Margins(pd.concat([pd.DataFrame(labels), pd.DataFrame(columns)], axis=1))

    def _df(self, fit: Parametric, gradients: Floats) -> float | Floats:
        # As in R, the tests are z tests. Clusters, and Driscoll and Kraay's periods, bring their own df.
        has_own_df = fit.sums_periods or (fit.covariance and fit.covariance.clusters)
        usual = fit.df_of(gradients) if has_own_df or fit.conventions.margins_have_df else np.inf
        if self.df is None:
            return usual
        df = fit.df_residual if isinstance(self.df, str) and self.df == "residual" else self.df
        if not isinstance(df, Real) or not float(df) > 0:
            raise ArgumentError(f"df must be a number above 0, np.inf or 'residual'; got {self.df!r}.")
        # A test that too few clusters inform is no more valid on other df.
        return np.where(np.isnan(usual), np.nan, float(df))

    def _transformed(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        """As in R, the SE and the statistic go, since they are on the old scale."""
        given = self.transform
        function = given if callable(given) else _TRANSFORMS[check_choice("transform", given, _TRANSFORMS)]
        moved = [np.asarray(function(columns[name]), float) for name in ("estimate", "conf_low", "conf_high")]
        if any(values.shape != columns["estimate"].shape for values in moved):
            raise ArgumentError("transform must give a number for each that it gets, as np.exp does.")
        estimates, *limits = moved
        low, high = np.minimum(*limits), np.maximum(*limits)
        return {"estimate": estimates, "p_value": columns["p_value"], "conf_low": low, "conf_high": high}
