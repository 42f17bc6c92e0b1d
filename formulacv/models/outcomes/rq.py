"""Quantile regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.call import Call
from formulacv.errors import ArgumentError, Suggesting, check_choice, check_fraction
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.outcomes.base import written_call
from formulacv.models.outcomes.quantile import Quantile, RqEstimate
from formulacv.report.outcomes import rq_print, rq_summary
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import call_text, covariance_notes
from formulacv.verbs.fit import as_fit
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.refits import UNCHANGED
from formulacv.verbs.registry import Example, register


@as_fit.register(RqEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class RqFit(ParametricFit):
    """What `rq` returns for one quantile. Its likelihood is the asymmetric Laplace's."""

    _estimate: RqEstimate

    @property
    def tau(self) -> float:
        """The quantile."""
        return self._estimate.tau

    @property
    def unique(self) -> bool:
        """Whether no other coefficients have as small a loss."""
        return self._estimate.unique

    @property
    def rho(self) -> float:
        """The weighted sum of the check losses, which the fit minimises."""
        return self._estimate.rho

    def summary(self, *, se: str | None = None) -> Printout:
        """R's printout of ``summary(fit, se = "nid")``."""
        fit = self._with_se(se) if se else self
        notes = covariance_notes(fit._estimate) + ["The solution is not unique."] * (not self.unique)
        notes += dropped_lines(self._estimate.sample.dropped)
        return Printout(rq_summary(written_call(self._estimate), self.tau, fit.tidy(), notes))

    def __repr__(self) -> str:
        return rq_print(written_call(self._estimate), self.coef(), self.nobs, int(self.df_residual))

    def _with_se(self, se: str) -> Self:
        model = self._estimate.model.with_options(se=se)
        return replace(self, _estimate=replace(self._estimate, model=model, covariance=None))


@dataclass(frozen=True, eq=False, repr=False)
class RqFits(Suggesting, Sequence[RqFit]):
    """What `rq` returns for several quantiles: a sequence of fits, whose results it sets side by side."""

    fits: tuple[RqFit, ...]

    def coef(self) -> pd.DataFrame:
        """The coefficients, with a column for each quantile. R: ``coef(fit)``."""
        return self._beside(fit.coef() for fit in self)

    def se(self) -> pd.DataFrame:
        """The standard errors, with a column for each quantile."""
        return self._beside(fit.se() for fit in self)

    def predict(self, newdata: Data | None = None) -> pd.DataFrame:
        """The predictions, with a column for each quantile. R: ``predict(fit, newdata)``."""
        return self._beside(fit.predict(newdata) for fit in self)

    def fitted(self) -> pd.DataFrame:
        """The fitted quantiles. R: ``fitted(fit)``."""
        return self._beside(fit.fitted() for fit in self)

    def residuals(self) -> pd.DataFrame:
        """The response less each fitted quantile. R: ``resid(fit)``."""
        return self._beside(fit.residuals() for fit in self)

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient at each `tau`. R: ``broom::tidy(fit)``."""
        return pd.concat([fit.tidy(conf_int=conf_int, level=level).assign(tau=fit.tau) for fit in self])

    def glance(self) -> pd.DataFrame:
        """A row for each quantile."""
        return self._beside(fit.glance() for fit in self).T

    def summary(self, *, se: str | None = None) -> Printout:
        """Each fit's summary in turn. R: ``summary(fit, se = "nid")``."""
        return Printout("\n".join(fit.summary(se=se).text for fit in self))

    def augment(self, newdata: Data | None = None) -> pd.DataFrame:
        """Each fit's `augment` in turn, with its `.tau`. R: ``broom::augment(fit, newdata = )``."""
        return pd.concat([fit.augment(newdata).assign(**{".tau": fit.tau}) for fit in self])

    def update(self, formula: str = UNCHANGED, **changes: object) -> "RqFit | RqFits":
        """As for one fit, at every quantile. R: ``update(fit, . ~ . + x)``."""
        return self[0].update(formula, **{"tau": [fit.tau for fit in self], **changes})

    def plot(self, axes: Any = None) -> np.ndarray:
        """Each coefficient and its 95% interval against the quantile; returns the axes.

        R: ``plot(summary(fit))``
        """
        from formulacv.report.plots.estimates import quantile_process

        return quantile_process(self.tidy(conf_int=True), axes)

    def _made_by(self, call: Call) -> "RqFits":
        return RqFits(tuple(fit._made_by(call.having(tau=fit.tau)) for fit in self))

    def _with_se(self, se: str) -> "RqFits":
        return RqFits(tuple(fit._with_se(se) for fit in self))

    def __repr__(self) -> str:
        first = self[0]
        taus = ", ".join(f"{fit.tau:g}" for fit in self)
        call = call_text("rq", first._estimate.model.text, first._estimate.sample, f"tau = c({taus})")
        return rq_print(call, self.coef(), first.nobs, int(first.df_residual))

    def __getitem__(self, at: Any) -> Any:
        return self.fits[at]

    def __len__(self) -> int:
        return len(self.fits)

    def _beside(self, columns: Iterator[pd.Series]) -> pd.DataFrame:
        decimals = max(len(np.format_float_positional(round(fit.tau, 10))) - 2 for fit in self)
        return pd.concat(columns, axis=1, keys=[f"tau= {fit.tau:.{decimals}f}" for fit in self])


# At a quantile that falls exactly between two rows, the solution would not be unique.
@register(Quantile, Example(options={"tau": 0.3719}))
def rq(
    formula: str,
    data: Data | None = None,
    *,
    tau: float | Sequence[float] = 0.5,
    se: str = "nid",
    weights: Column | None = None,
    subset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    method: str = "br",
) -> RqFit | RqFits:
    """Fit the `tau` quantile of the response, exactly. Several values of `tau` give a sequence of fits.

    If other coefficients fit as well, there is a warning, and the fit's `unique` is False. The standard
    errors allow for heteroskedasticity: `se` is "nid" (Hendricks and Koenker's) or "ker" (Powell's). R's
    `method` "br", "fn" and "pfn" all give the same exact solution here.

    R: ``quantreg::rq(formula, tau, data)``, ``summary(fit, se = "nid")``

    >>> from formulacv import load_data, rq
    >>> rq("Salary ~ CHits", load_data("hitters"), tau=[0.25, 0.75]).coef().round(3)
                 tau= 0.25  tau= 0.75
    (Intercept)     84.455    112.753
    CHits            0.304      0.815
    """
    check_choice("method", method, ["br", "fn", "pfn"])
    several = pd.api.types.is_list_like(tau)
    taus = sorted({check_fraction("tau", quantile) for quantile in (tau if several else [tau])})  # type: ignore[union-attr]
    if not taus:
        raise ArgumentError("tau needs at least one quantile, such as 0.5.")
    model = Quantile.of(formula, tau=taus[0], se=se, limits=False)
    first = model.estimate(
        model.problem(
            data, weights=weights, subset=subset, contrasts=contrasts, index=index, na_action=na_action
        )
    )
    others = (replace(model, tau=other).solved(first.problem, first.part, first.solver) for other in taus[1:])
    return RqFits(tuple(map(RqFit, (first, *others)))) if several else RqFit(first)
