"""The fits of `feols` and `fepois`, with fixest's printout and event-study plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulacv.models.fixest.estimate import FixestEstimate
from formulacv.models.transformed.fit import TransformedFit
from formulacv.report.panels import fixest_summary
from formulacv.report.tables import Printout
from formulacv.verbs.fit import as_fit
from formulacv.verbs.indicators import indicator_term


@as_fit.register(FixestEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class FeolsFit(TransformedFit):
    """What `feols` returns."""

    _estimate: FixestEstimate

    _title = "OLS"

    def summary(self) -> Printout:
        """fixest's printout, with a count of the rows and columns that were left out. R: ``summary(fit)``."""
        estimate = self._estimate
        about = {"Observations": f"{self.nobs:,}"}
        if (weights := estimate.sample.given[0]) is not None:
            about["Weights"] = weights if isinstance(weights, str) else "<vector>"
        if estimate.terms.offsets:
            about["Offset"] = " + ".join(offset.args[0].text for offset in estimate.terms.offsets)
        if estimate.model.instrumented:
            about |= dict(zip(["Endogenous", "Instruments"], map(str, estimate.model.parts[-1].sides)))
        if estimate.effects:
            sizes = (
                np.count_nonzero(estimate.effects.levels.effects.counts[at]) for at in estimate.effects.spans
            )
            about["Fixed-effects"] = ",  ".join(f"{name}: {n:,}" for name, n in zip(self.absorbed, sizes))
        about["Standard-errors"] = estimate.covariance.label if estimate.covariance else "IID"
        text = fixest_summary(
            title="TSLS" if estimate.model.instrumented else self._title,
            response=estimate.terms.left.text,
            about=about,
            coefficients=self.tidy(),
            statistic="z" if estimate.test_df == np.inf else "t",
            measures=self._footer(),
            removed={"with missing values": estimate.sample.dropped} | estimate.removed,
            tests=self._instrument_tests(),
            notes=self._notes()[bool(estimate.covariance) :],
        )
        return Printout(text)

    def iplot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """The coefficients of the first `i()` term with their intervals, as in an event study.

        The reference levels are drawn at zero. Returns the axes.

        R: ``iplot(fit)``
        """
        from formulacv.report.plots.events import event_study

        variable, levels, coefficients = indicator_term(self)
        table = self.tidy(conf_int=True, level=level).loc[list(coefficients.values())]
        response = self._estimate.terms.left.text
        return event_study(table.set_axis(list(coefficients)), levels, variable, response, level, ax)

    def __repr__(self) -> str:
        return str(self.summary())

    def _footer(self) -> dict[str, float]:
        """The measures that the printout ends with."""
        r2 = self._estimate.r2_measures()
        within = {"Within R2": r2["within_r2"]} if self.absorbed and self.rank else {}
        rmse = np.sqrt(self.deviance / self._estimate.problem.weights.sum())
        return {"RMSE": rmse, "Adj. R2": r2["adj_r2"], **within}
