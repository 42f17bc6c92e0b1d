"""Parametric regression for censored durations: the accelerated failure time model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, check_fraction
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.censored.durations import DISTRIBUTIONS, Survival, SurvregEstimate
from formulacv.models.outcomes.base import written_call
from formulacv.models.outcomes.likelihood import LikelihoodFit
from formulacv.models.outcomes.location_scale import LocationScaleFit
from formulacv.models.regression.separation import takes_limit
from formulacv.report.censored import survreg_print, survreg_summary
from formulacv.report.tables import Printout
from formulacv.verbs.fit import as_fit, by_partition
from formulacv.verbs.registry import Example, register


@as_fit.register(SurvregEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class SurvregFit(LocationScaleFit):
    """What `survreg` returns. As in R, `tidy` and `vcov` end with the log of the scale, and `coef` does not.

    The `statistic` of `glance` is the likelihood ratio against a model with no regressors. `residuals` has
    the types "response", "deviance" and "working".
    """

    _estimate: SurvregEstimate

    @by_partition
    def predict(
        self,
        newdata: Data | None = None,
        *,
        type: str | None = None,
        p: ArrayLike | None = None,
        **errors: Any,
    ) -> pd.Series | pd.DataFrame:
        """Predictions of a `type`, NaN for an incomplete row. R: ``predict(fit, newdata, type, p = )``.

        "lp" (or "link" or "linear") is the linear predictor. "response" is that on the scale of time, which
        is not the mean duration. "quantile" has a column for each probability in `p`, by default 0.1 and 0.9,
        and "uquantile" is the same on the predictor's scale. All can have `se_fit` and an `interval`.
        """
        if type not in ("quantile", "uquantile"):
            if p is not None:
                raise ArgumentError("p= is for type='quantile' and type='uquantile'; leave it out.")
            return super().predict(newdata, type=type, **errors)
        shares = [check_fraction("p", share) for share in np.ravel((0.1, 0.9) if p is None else p).tolist()]
        if not shares:
            raise ArgumentError("p needs at least one probability, such as 0.5 for the median.")
        fits = (LikelihoodFit(replace(self._estimate, share=share)) for share in shares)
        found = [fit.predict(newdata, type=type, **errors) for fit in fits]
        if len(found) == 1:
            return found[0]
        table = pd.concat(found, axis=1, keys=shares)
        return table if found[0].ndim == 1 else table.swaplevel(axis=1)[list(found[0].columns)]

    def plot(self, axes: Any = None) -> np.ndarray:
        """Two checks that allow for censoring; returns the axes. R has no plot for `survreg`.

        If the model is right, the mean residuals lie near zero, and the shares follow the diagonal.
        """
        from formulacv.report.plots.durations import duration_panels

        return duration_panels(self._estimate.checks(), axes)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        naive = replace(estimate, covariance=None).standard_errors if estimate.covariance else None
        text = survreg_summary(
            self.tidy(),
            naive,
            title=DISTRIBUTIONS[estimate.model.dist].title,
            steps=estimate.maximum.steps,
            notes=[note for note in self._notes() if "missingness" not in note],
            **self._printed(),
        )
        return Printout(text)

    def __repr__(self) -> str:
        return survreg_print(self.coef(), **self._printed())

    def _printed(self) -> dict[str, Any]:
        """What both printouts show."""
        estimate = self._estimate
        return {
            "call": written_call(estimate),
            "scale": (self.scale, bool(estimate.fixed_scale)),
            "log_liks": self.loglik,
            "test": estimate.likelihood_ratio,
            "rows": (self.nobs, estimate.sample.dropped),
        }


@register(
    Survival,
    Example("Surv(duration, ended) ~ {terms}"),
    Example(
        "Surv(duration, ifelse(ended == 1, 2 * duration, NA), type = 'interval2') ~ {terms}",
        {"dist": "lognormal"},
    ),
)
def survreg(
    formula: str,
    data: Data | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    *,
    dist: str = "weibull",
    scale: float = 0,
    robust: bool | None = None,
    cluster: Column | None = None,
    contrasts: Mapping[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
) -> SurvregFit:
    """Fit a model of durations, some of which are censored, by maximum likelihood.

    The response is ``Surv(time, event)``, where the event is logical, 0 and 1, or 1 and 2. Its `type` may
    also be "left", "interval" or "interval2". With the `dist` "weibull", "exponential", "rayleigh",
    "lognormal" or "loglogistic", the model is linear in the log of the time. With "gaussian", "logistic" or
    "extreme", it is linear in the time. A `scale` above 0 is held fixed. `robust` and `cluster` give the
    survival package's sandwich.

    R: ``survival::survreg(Surv(time, event) ~ x, data, dist = "weibull")``

    >>> from formulacv import load_data, survreg
    >>> fit = survreg("Surv(pmin(Years, 10), Years < 10) ~ Hits", load_data("hitters"))
    >>> fit.coef().round(4).tolist(), round(fit.scale, 3)
    ([2.024, 0.0012], 0.682)
    """
    model = Survival.of(formula, dist=dist, scale=scale, limits=takes_limit(separation))
    problem = model.problem(
        data, weights=weights, subset=subset, contrasts=contrasts, index=index, na_action=na_action
    )
    return SurvregFit(model.estimate(problem).with_survival_sandwich(robust, cluster))
