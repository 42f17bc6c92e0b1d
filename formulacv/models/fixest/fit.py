"""The fits of `feols`, `fepois` and `feglm`, with fixest's printout and event-study plot."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from formulacv.contract.call import Call
from formulacv.errors import ArgumentError, check_choice
from formulacv.models.fixest.averages import cohort_term
from formulacv.models.fixest.estimate import FixestEstimate
from formulacv.models.fixest.stages import first_stages
from formulacv.models.several.fits import Fits, Made, Member
from formulacv.models.transformed.fit import TransformedFit
from formulacv.models.transformed.slope_terms import covariate_of
from formulacv.report.panels import fixest_summary
from formulacv.report.tables import Printout
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.indicators import indicator_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@as_fit.register(FixestEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class FeolsFit(TransformedFit):
    """What `feols` returns."""

    _estimate: FixestEstimate

    @property
    def _title(self) -> str:
        return "TSLS" if self._estimate.model.instrumented else "OLS"

    def summary(self) -> Printout:
        """fixest's printout, with a count of the rows and columns that were left out. R: ``summary(fit)``."""
        estimate = self._estimate
        about = {"Family": estimate.family.text} if self._title == "GLM" else {}
        about["Observations"] = f"{self.nobs:,}"
        if (weights := estimate.sample.given[0]) is not None:
            about["Weights"] = weights if isinstance(weights, str) else "<vector>"
        if estimate.terms.offsets:
            about["Offset"] = " + ".join(offset.args[0].text for offset in estimate.terms.offsets)
        if estimate.model.instrumented:
            about |= dict(zip(["Endogenous", "Instruments"], map(str, estimate.model.parts[-1].sides)))
        about |= self._effect_lines()
        about["Standard-errors"] = estimate.covariance.label if estimate.covariance else "IID"
        text = fixest_summary(
            title=self._title,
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

    def aggregate(self, agg: str | bool = "att") -> Self:
        """The same fit, with the effects of its `sunab()` term averaged another way.

        `agg` is "att" for one average of the effects from treatment on, "cohort" for one such average for
        each cohort, "period" for the event study, or False for each cohort's effect in each period.

        R: ``summary(fit, agg = "att")``
        """
        estimate = self._estimate
        if cohort_term(estimate.design) is None:
            raise ArgumentError(f"agg averages the effects of a sunab() term, and {self.formula} has none.")
        kind: Any = "period" if agg is True else agg
        if kind is not False:
            kind = check_choice("agg", str(kind).lower(), ["att", "cohort", "period"])
        return replace(self, _estimate=replace(estimate, model=replace(estimate.model, agg=kind)))

    def first_stage(self) -> "FeolsFit | Fits":
        """The first stage as a fit of its own; with several endogenous regressors, a sequence of them.

        R: ``summary(fit, stage = 1)``
        """
        stages = [FeolsFit(stage) for stage in first_stages(self._estimate)]
        members = tuple(Member(stage.formula, "", Made(stage)) for stage in stages)
        return stages[0] if len(stages) == 1 else Fits(members)

    def _made_by(self, call: Call) -> Self:
        # A refit keeps the terms that `.[controls]` stood for, whatever becomes of that variable.
        has_macros = ".[" in call.arguments.get("formula", "")
        return super()._made_by(call.having(formula=self._estimate.model.label) if has_macros else call)

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        refit = super()._updated(formula, changes)
        agg = self._estimate.model.agg
        if agg is not None and isinstance(refit, FeolsFit) and cohort_term(refit._estimate.design):
            return refit.aggregate(agg)
        return refit

    def iplot(self, ax: "Axes | None" = None, *, level: float = 0.95) -> "Axes":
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

    def _effect_lines(self) -> dict[str, str]:
        """The printout's counts of intercepts and of slopes."""
        if not self._estimate.effects:
            return {}
        levels = self._estimate.effects.levels
        cells: dict[str, list[str]] = {"Fixed-effects": [], "Varying slopes": []}
        for name, variables, span in zip(levels.factor_names, levels.variables, levels.effects.spans):
            count = np.count_nonzero(levels.effects.counts[span])
            if covariate := covariate_of(variables):
                cells["Varying slopes"].append(f"{covariate} ({name}): {count:,}")
            else:
                cells["Fixed-effects"].append(f"{name}: {count:,}")
        return {title: ",  ".join(own) for title, own in cells.items() if own}

    def _footer(self) -> dict[str, float]:
        """The measures that the printout ends with."""
        r2 = self._estimate.r2_measures()
        within = {"Within R2": r2["within_r2"]} if self.absorbed and self.rank else {}
        rmse = np.sqrt(self.deviance / self._estimate.problem.weights.sum())
        return {"RMSE": rmse, "Adj. R2": r2["adj_r2"], **within}
