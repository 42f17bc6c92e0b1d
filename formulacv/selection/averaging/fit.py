"""The fit of an average of models."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self, cast

import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.report.summary import coefficient_lines
from formulacv.report.tables import Printout, Table
from formulacv.selection.averaging.estimate import ParametricAverage, StackEstimate
from formulacv.selection.averaging.specifications import terms_of
from formulacv.selection.averaging.weights import WAYS
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.parametric_fit import ParametricFit

_MOST_SHOWN = 10


@as_fit.register(StackEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class StackFit(Fit):
    """The fit of a `stack`, or a comparison's `average`. Its predictions are means, on the table's scale."""

    _estimate: StackEstimate

    @property
    def weights(self) -> pd.Series:
        """Each member's weight."""
        return pd.Series(self._estimate.shares, self._estimate.labels, name="weight", copy=True)

    @property
    def fits(self) -> dict[Hashable, Fit]:
        """Each member's own fit."""
        estimate = self._estimate
        return {label: as_fit(fit.unwrapped) for label, fit in zip(estimate.labels, estimate.members)}

    @property
    def inclusion(self) -> pd.Series:
        """For each term, the total weight of the members that have it. R: ``MuMIn::sw(fit)``."""
        totals = Counter[str]()
        for share, member in zip(self._estimate.shares, self._estimate.members):
            totals.update(dict.fromkeys(terms_of(member), share))
        return pd.Series(totals, name="inclusion", dtype=float)

    def coef(self) -> pd.Series | pd.DataFrame:
        """The averaged coefficients, if a name means one column. R: ``coef(fit, full = TRUE)``."""
        if self._estimate.coefficients() is None:
            raise ArgumentError(
                "the coefficients cannot be averaged, since a model is tuned, transformed or of several "
                "classes. To set one variable's effect side by side, use the comparison's effects()."
            )
        return super().coef()

    def tidy(self) -> pd.DataFrame:
        """A row for each member, with its `weight`."""
        return self.weights.to_frame()

    def summary(self) -> Printout:
        """A printout of the largest weights, and of any averaged coefficients."""
        weights = self.weights
        notes = [f"The weights were chosen by {WAYS[self._estimate.model.by]} on {self.nobs:,} rows."]
        if len(weights) > _MOST_SHOWN:
            notes.append(f"These are the largest {_MOST_SHOWN} of {len(weights):,}.")
            weights = weights.nlargest(_MOST_SHOWN)
        return Printout(Table(weights.to_frame().round(4), notes=notes).to_text())


@as_fit.register(ParametricAverage)
@dataclass(frozen=True, eq=False, repr=False)
class AverageFit(StackFit, ParametricFit):
    """An average of models that have standard errors. It also has the methods of a `ParametricFit`.

    Under a criterion's weights, its standard errors allow for the doubt about which model is right. Under
    other weights it has none, and `boot` gives them.

    R: ``summary(MuMIn::model.avg(fits))``, its full average
    """

    _estimate: ParametricAverage

    def se(self) -> pd.Series | pd.DataFrame:
        self._check_errors()
        return super().se()

    def vcov(self) -> pd.DataFrame:
        self._check_errors()
        return super().vcov()

    def tidy(
        self, *, conf_int: bool = False, level: float = 0.95, exponentiate: bool = False
    ) -> pd.DataFrame:
        """A row for each coefficient; or if those cannot be averaged, for each member, with its `weight`."""
        if self._estimate.mismatch and not (conf_int or exponentiate):
            return super().tidy()
        return ParametricFit.tidy(self, conf_int=conf_int, level=level, exponentiate=exponentiate)

    def summary(self) -> Printout:
        lines = [super().summary().text]
        if self._estimate.mismatch:
            lines.append(f"The coefficients cannot be averaged, since {self._estimate.mismatch}.")
        elif self._estimate.has_errors:
            lines += ["", *coefficient_lines(self.tidy(), "z")]
        else:
            lines += ["", Table(self.coef().to_frame(), notes=["For standard errors, use boot."]).to_text()]
        return Printout("\n".join(lines))

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        refit = cast(Self, Fit._updated(self, formula, changes))
        return refit._with_covariance_like(self._estimate)

    def _check_errors(self) -> None:
        if not self._estimate.has_errors:
            raise ArgumentError(
                f"weights from {WAYS[self._estimate.model.by]} give no standard errors. Use boot(fit), which "
                "weighs each resample again."
            )
