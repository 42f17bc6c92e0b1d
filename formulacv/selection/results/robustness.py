"""The methods of a comparison that look past its winner: one effect in every candidate, and their average.

Each imports its own machinery, so that a plain comparison starts quickly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FormulaCVError, check_choice, check_fraction, listed
from formulacv.report.tables import Table, Tabular
from formulacv.selection.results.sureness import Sureness
from formulacv.verbs.fit import Fit, as_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Robustness(Sureness):
    """Whether a finding survives the choice of model."""

    def effects(
        self, variable: str, *, vcov: object = None, level: float = 0.95, contrast: str | None = None
    ) -> pd.DataFrame:
        """A variable's average marginal effect in each candidate, beside that candidate's CV error.

        The columns are `response estimate std_error conf_low conf_high`, the error, and `in_set` for the 90%
        confidence set. Each effect is on its own candidate's `response`. `vcov` is as in `avg_slopes`,
        such as "HC1" or "~ firm". If a factor has several contrasts, `contrast` names one.

        R: ``marginaleffects::avg_slopes`` in a loop, or ``specr::specr``

        >>> from formulacv import cv_lm, load_data
        >>> cv = cv_lm(["mpg ~ year", "mpg ~ year + weight"], load_data("auto"))
        >>> cv.effects("year")["estimate"].round(2).tolist()
        [1.23, 0.76]
        """
        from formulacv.selection.averaging.specifications import effect_table

        fits = [self._fit(at).unwrapped for at in range(len(self.entries))]
        table = effect_table(fits, self.table.index, variable, contrast, vcov, check_fraction("level", level))
        error = f"cv_{self.measure}"
        table[error] = self.table[error]
        try:
            table["in_set"] = self.confidence_set()["in_set"]
        except FormulaCVError as reason:
            table.attrs["note"] += f" There is no in_set, since {reason}"
        return table

    def plot_effects(
        self,
        variable: str,
        *,
        vcov: object = None,
        level: float = 0.95,
        contrast: str | None = None,
        response: str | None = None,
        axes: "Sequence[Axes] | None" = None,
    ) -> np.ndarray:
        """The specification curve: the sorted `effects` above, and each candidate's terms below.

        The confidence set is picked out. If the candidates have several responses, `response` says which
        one's effects to draw. Returns the two axes.

        R: ``plot(specr::specr(...))``
        """
        from formulacv.report.plots.specifications import specification_curve
        from formulacv.selection.averaging.specifications import terms_of

        table = self.effects(variable, vcov=vcov, level=level, contrast=contrast)
        responses = list(dict.fromkeys(table["response"][table["estimate"].notna()]))
        if response is None and len(responses) != 1:
            raise ArgumentError(f"the effects are on {listed(responses)}; choose one with response=.")
        response = check_choice("response", response or responses[0], responses)
        places = np.flatnonzero((table["response"] == response) & table["estimate"].notna())
        terms = [terms_of(self._fit(at)) for at in places.tolist()]
        label = f"Effect of {variable} on {response}, {100 * level:g}% CI"
        return specification_curve(table.iloc[places], terms, label, axes)

    def average(self, by: str = "cv") -> Fit:
        """The weighted average of the candidates, as a fit with `weights`, `inclusion`, `coef` and `predict`.

        `by` is "aic", "aicc", "bic", "mallows", or "cv" for the weights with the least error on this
        comparison's folds. To see whether an average beats choosing, compare a `stack`.

        R: ``MuMIn::model.avg(fits, rank = "AIC")``

        >>> from formulacv import cv_lm, load_data
        >>> cv = cv_lm("mpg ~ weight + mvsw(year, acceleration)", load_data("auto"))
        >>> cv.average("aic").inclusion.round(2).to_dict()
        {'weight': 1.0, 'year': 1.0, 'acceleration': 0.37}
        """
        from formulacv.selection.candidates.stack import Stack

        model, problem = Stack.of_entries(self.entries, self.setting, by)
        return as_fit(model.weighed(problem, self.entries, self.errors))


@dataclass(frozen=True, eq=False, repr=False)
class EffectsReport(Tabular):
    """A comparison's `effects`, as the command prints, exports and plots them."""

    comparison: Robustness
    variable: str
    vcov: str | None

    def plot(self) -> "Axes":
        return self.comparison.plot_effects(self.variable, vcov=self.vcov)[0]

    def _table(self) -> Table:
        effects = self.comparison.effects(self.variable, vcov=self.vcov)
        return Table(pd.DataFrame(effects), notes=[effects.attrs["note"]])
