"""Heckman's model of an outcome that is seen only in the rows that select themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.call import Call
from formulacv.errors import ArgumentError, FormulaError, check_choice
from formulacv.formula.language.parser import parse_formula
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.censored.selected import PREFIXES, RATIO, HeckitEstimate, Heckman
from formulacv.report.censored import selection_print, selection_summary
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import call_text, covariance_notes
from formulacv.verbs.fit import Fit, as_fit, by_partition
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.refits import UNCHANGED
from formulacv.verbs.registry import Example, register, remembering_its_call
from formulacv.verbs.rows import on_own_rows

# R's names for the selection's types of prediction, and the estimate's own.
_SELECTION_TYPES = {"response": "prob", "link": "index", "prob": "prob", "index": "index"}


@as_fit.register(HeckitEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class HeckitFit(ParametricFit):
    """What `heckit` returns. The names of the selection's coefficients start with `selection_`, and the
    outcome's with `outcome_`. Then come `invMillsRatio` (in two steps), `sigma` and `rho`.

    In `update`, a formula changes the outcome's equation; `selection` and `outcome` change either by name.
    """

    _estimate: HeckitEstimate

    @property
    def sigma(self) -> float:
        """The standard deviation of the outcome's errors. R: ``coef(fit)["sigma"]``."""
        return float(self._estimate.estimates[-2])

    @property
    def rho(self) -> float:
        """The correlation of the two equations' errors. R: ``coef(fit)["rho"]``."""
        return float(self._estimate.estimates[-1])

    def coef(self, part: str = "full") -> pd.Series:
        """All the estimates, or those of the "selection" or the "outcome". R: ``coef(fit, part)``."""
        return self._estimate.of_equation(super().coef(), part)

    def se(self, part: str = "full") -> pd.Series:
        """The standard errors, laid out as `coef` is. R: ``sqrt(diag(vcov(fit, part)))``."""
        return self._estimate.of_equation(super().se(), part)

    def vcov(self, part: str = "full") -> pd.DataFrame:
        """The covariance of the estimates that `coef` gives. R: ``vcov(fit, part)``."""
        rows = self._estimate.of_equation(super().vcov(), part)
        return self._estimate.of_equation(rows.T, part)

    @by_partition
    def predict(
        self, newdata: Data | None = None, *, part: str | None = None, type: str | None = None, **errors: Any
    ) -> pd.Series | pd.DataFrame:
        """Predictions of a `type`, NaN for an incomplete row. R: ``predict(fit, newdata, part, type)``.

        For the outcome, "unconditional" is the mean whether or not a row is selected, and is the default.
        "conditional" has two columns: the means if it is not selected, and if it is. For the `part`
        "selection", "response" is the probability of being selected, and "link" is the probit's predictor.
        All can have `se_fit` and an `interval`.
        """
        types = {"outcome": ["unconditional", "conditional", "unselected"], "selection": [*_SELECTION_TYPES]}
        part = check_choice("part", part or ("selection" if type in _SELECTION_TYPES else "outcome"), types)
        type = check_choice(f"type, for the {part},", type or types[part][0], types[part])
        type = _SELECTION_TYPES.get(type, type)
        fit = ParametricFit(replace(self._estimate, only_type=type))
        found = fit.predict(newdata, type=type, **errors)
        if type != "conditional":
            return found
        unselected = fit.predict(newdata, type="unselected", **errors)
        table = pd.concat({"E[yo|ys=0]": unselected, "E[yo|ys=1]": found}, axis=1)
        return table if found.ndim == 1 else table.swaplevel(axis=1)[list(found.columns)]

    def fitted(self, part: str = "outcome") -> pd.Series:
        """The outcome's unconditional mean, or the probability of "selection". R: ``fitted(fit, part)``."""
        return self.predict(part=part).rename("fitted")

    def residuals(self, type: str | None = None, *, part: str = "outcome") -> pd.Series:
        """The outcome less `fitted`, NaN where it is not seen. R: ``residuals(fit, part, type)``.

        Those of the "selection" have the `type` "deviance", "pearson" or "response".
        """
        if check_choice("part", part, PREFIXES) == "outcome":
            return super().residuals(type)
        type = check_choice("type", type or "deviance", ["deviance", "pearson", "response"])
        chance = self.fitted("selection").to_numpy()
        errors = self._estimate.selected - chance
        if type == "pearson":
            errors = errors / np.sqrt(chance * (1 - chance))
        elif type == "deviance":
            errors = np.sign(errors) * np.sqrt(-2 * np.log1p(-np.abs(errors)))
        weights = 1 if type == "response" else self._estimate.problem.weights
        return on_own_rows(self._estimate, errors * np.sqrt(weights), "residual")

    def plot(self, axes: Any = None) -> np.ndarray:
        """The selected rows' residuals and outcomes, against their conditional means; returns the axes."""
        from formulacv.report.plots.residuals import fit_panels

        estimate = self._estimate
        sample = estimate.sample
        means = estimate.predicted("conditional", sample.frame, sample.rows)
        y = estimate.response_on(sample).y
        frame = pd.DataFrame({"fitted": means, "resid": y - means, "observed": y}, sample.index)
        shown = estimate.selected & (estimate.problem.weights > 0)
        return fit_panels(frame[shown], response=estimate.response_name, axes=axes)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        tidy = self.tidy()
        equations = [estimate.of_equation(tidy, part).drop(RATIO, errors="ignore") for part in PREFIXES]
        tables = [*equations, tidy.iloc[sum(map(len, equations)) :]]
        notes = [*covariance_notes(estimate), *self._doubts(), *dropped_lines(estimate.sample.dropped)]
        return Printout(selection_summary(tables, self.glance(), estimate.solution.steps, notes))

    def __repr__(self) -> str:
        estimate = self._estimate
        selection, outcome = (equation.text for equation in estimate.model.equations)
        options = [f"outcome = {outcome}", *estimate.model.written_options]
        call = call_text("heckit", selection, estimate.sample, *options).replace("formula", "selection", 1)
        short = self.coef().rename(lambda name: re.sub("^selection_", "S:", re.sub("^outcome_", "O:", name)))
        return selection_print(call, short)

    def _doubts(self) -> list[str]:
        outcome, selection = (
            {name for node in terms.predictors for name in node.names()}
            for terms in self._estimate.problem.parts
        )
        doubts = {
            "The selection has no variable that the outcome lacks, so only normality tells them apart.": (
                selection <= outcome
            ),
            "rho is beyond -1 or 1, which no correlation can be. The model may not suit these data.": (
                abs(self.rho) > 1
            ),
        }
        return [words for words, holds in doubts.items() if holds]

    def _made_by(self, call: Call) -> Self:
        """`update` works on one text, so the call is kept as one of both equations together."""
        if call.function is not heckit:
            return super()._made_by(call)
        options = {name: value for name, value in call.arguments.items() if name not in PREFIXES}
        return super()._made_by(Call.of(_of_one_text, options | {"formula": self._estimate.model.text}))

    def _updated(self, formula: str, changes: dict[str, Any]) -> Fit:
        others = {name: value for name, value in changes.items() if name not in PREFIXES}
        if len(others) < len(changes):
            if formula != UNCHANGED:
                raise ArgumentError("give the outcome's formula as outcome=, beside selection=.")
            formula = " | ".join(_equation(name, changes.get(name, UNCHANGED)) for name in PREFIXES)
        elif "|" not in formula:
            formula = formula if formula == UNCHANGED else f"{UNCHANGED} | {_equation('outcome', formula)}"
        return super()._updated(formula, others)

    def _new_columns(self, newdata: Data | None) -> Mapping[str, Any]:
        return {".fitted": self.predict(newdata)}


def _equation(name: str, formula: object) -> str:
    if not isinstance(formula, str):
        is_switching = isinstance(formula, list)
        advice = " For an outcome in each regime, fit one heckit for each." if is_switching else ""
        raise ArgumentError(
            f"{name} must be a formula in quotes, as in heckit('works ~ age + kids', 'wage ~ age', data); "
            f"got {type(formula).__name__}.{advice}"
        )
    return formula if parse_formula(formula).left else f". {formula}"


@remembering_its_call
def _of_one_text(formula: str, data: Data | None = None, **options: Any) -> HeckitFit:
    selection, outcome = Heckman.of(formula).equations
    return heckit(selection.text, outcome.text, data, **options)


@register(
    Heckman,
    Example("I(y + z > 1) ~ z + {terms} | y ~ {terms}"),
    Example("I(dose > 0) ~ z + {terms} | y ~ {terms}", {"method": "ml"}),
)
def heckit(
    selection: str,
    outcome: str,
    data: Data | None = None,
    method: str = "2step",
    *,
    weights: Column | None = None,
    subset: Column | None = None,
    contrasts: Mapping[str, Any] | None = None,
    index: TimeIndex | None = None,
) -> HeckitFit:
    """Fit a regression whose `outcome` is seen only in the rows that a probit, the `selection`, picks.

    The `method` is Heckman's "2step", with his corrected standard errors, or "ml" for maximum likelihood.
    The selection's response is logical, 0 and 1, or two classes of which the second is selected. In the
    other rows, the outcome and the regressors that only it has may be missing. A row of weight 2 counts as
    two rows. `compare` scores the selection and the outcome together, by their log score.

    R: ``sampleSelection::heckit(works ~ age + kids, wage ~ age, data, method = "2step")``

    >>> from formulacv import heckit, load_data
    >>> visits = load_data("visits")
    >>> fit = heckit("I(mdvis > 0) ~ lncoins + idp + disea", "log(mdvis) ~ lncoins + disea", visits)
    >>> fit.coef("outcome").round(3).tolist()
    [1.134, -0.011, 0.015, -0.549]
    """
    for name, formula in {"selection": selection, "outcome": outcome}.items():
        if _equation(name, formula) != formula:
            raise FormulaError(f"{formula} has no response; put it before the ~, as in y ~ x.")
    model = Heckman.of(f"{selection} | {outcome}", method=method)
    problem = model.problem(data, weights=weights, subset=subset, contrasts=contrasts, index=index)
    return HeckitFit(model.estimate(problem))
