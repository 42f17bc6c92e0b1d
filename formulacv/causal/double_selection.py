"""Effects after the lasso has chosen the controls, as in Belloni, Chernozhukov and Hansen (2014)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.causal.absorbing import FixedEffects, Ids, cluster_ids, on_captured_clusters
from formulacv.causal.effects import Effects, EffectsFit
from formulacv.causal.roles import (
    among_controls,
    check_apart,
    check_varies,
    columns_of,
    control_formulas,
    effect_formula,
    in_memory,
    predicted_perfectly,
)
from formulacv.contract.model import Model
from formulacv.errors import FitError, check_choice
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.rlasso import checked_penalty
from formulacv.parallel import serial_blas
from formulacv.report.tables import Table
from formulacv.sample.problem import Problem
from formulacv.solvers.elnet.plugin_lasso import Centred, Penalty
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

METHODS = ("double selection", "partialling out")


@register(None, Example(options={"controls": "z + dose"}))
def rlasso_effects(
    formula: str,
    data: Data | None = None,
    *,
    controls: object,
    method: str = "double selection",
    cluster: Column | None = None,
    post: bool = True,
    c: float | None = None,
    gamma: float | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
) -> "RlassoEffects":
    """The effect of a treatment, with a valid standard error, after `rlasso` has chosen the controls.

    `formula` is the outcome on one or more treatments. `controls` is the right side of a formula, whose dot
    stands for the columns that have no other role. Each treatment's controls include the other treatments.
    Fixed effects follow a bar, as in ``"x + z | firm"``. A factor nested in `cluster` is absorbed too.

    "double selection" regresses the outcome on the treatment, and on every control that is selected for
    either of the two. "partialling out" regresses the residuals of one lasso on those of the other.
    `cluster` enters both the penalty and the standard errors. The other options are those of `rlasso`.

    R: ``hdm::rlassoEffect(x, y, d)``, or ``rlassoEffects(x, y, index, method = "double selection")``

    >>> from formulacv import load_data, rlasso_effects
    >>> fit = rlasso_effects("mpg ~ weight", load_data("auto"), controls="(. - name)^2")
    >>> fit.tidy()[["estimate", "std_error"]].round(5)
            estimate  std_error
    weight  -0.00387    0.00083
    """
    effect = effect_formula(formula)
    table = in_memory("rlasso_effects", data)
    on_controls, on_effects = control_formulas(controls, [effect], table, cluster=cluster, weights=weights)
    others = (on_controls, *on_effects)
    method = check_choice("method", method, METHODS)
    model = DoubleSelection(effect, method, checked_penalty(post, c, gamma), cluster, others=others)
    return RlassoEffects(model.estimate(model.problem(table, weights=weights, subset=subset, index=index)))


@dataclass(frozen=True, eq=False, repr=False)
class DoubleSelection(Model):
    """Its other formulas are the controls', and then one for each fixed effect."""

    method: str
    penalty: Penalty
    cluster: Column | None

    @property
    def label(self) -> str:
        return f"rlasso_effects({self.formula.text})"

    @serial_blas()
    def estimate(self, problem: Problem) -> "SelectedEffects":
        problem = on_captured_clusters(problem, self.cluster)
        clusters = None if self.cluster is None else cluster_ids(problem.sample, self.cluster)
        fixed = FixedEffects.of(problem, problem.parts[1], problem.parts[2:], clusters)
        columns, raw, names = self._columns(problem, fixed, clusters)
        outcome = fixed.within(f"the outcome {problem.terms.left}", problem.y)
        y, _, unit = columns.standardised(outcome)
        count = raw.shape[1]
        estimates = np.empty(count)
        influence = np.zeros((len(problem.sample), count))
        chosen = np.empty((count, 2, len(names)), bool)
        for at, name in enumerate(names[:count]):
            lassos = [columns.lasso(target, self.penalty, at) for target in (outcome, raw[:, at])]
            chosen[at] = [lasso.selected for lasso in lassos]
            either = chosen[at].any(axis=0)
            room = columns.n - either.sum() - 1
            if room - fixed.cost() < 2:
                raise FitError(f"the controls selected for {name} leave no residuals; raise c, or use fewer.")
            left, v = (columns.least_squares(target, either)[1] for target in (y, columns.x[:, at]))
            if v @ v < 1e-12 * columns.n:
                raise predicted_perfectly("treatment", name, "the controls" + " and treatments" * (count > 1))
            factor = np.sqrt(columns.n / room)
            if self.method == "partialling out":
                left = lassos[0].residuals
                v = lassos[1].residuals
                factor = 1
            slope = v @ left / (v @ v)
            units = unit / columns.scale[at]
            estimates[at] = slope * units
            influence[columns.used, at] = v * (left - slope * v) * (factor * units / (v @ v))
        fit = SelectedEffects(
            self, problem, estimates[None], influence[None], pd.Index(names), chosen, fixed_effects=fixed
        )
        return fit.with_errors(self.cluster)

    def _columns(
        self, problem: Problem, fixed: FixedEffects, clusters: Ids | None
    ) -> tuple[Centred, Floats, list[str]]:
        """The treatments and then the controls; the treatments in their own units; and the names of both."""
        effect, controls = problem.parts[:2]
        sample = problem.sample
        weights = problem.weights
        check_apart("outcome", [[effect.left]], [controls], sample.table)
        # The model is linear in the terms, so a treatment may be a function of the controls' variables.
        known = {frozenset(node.key for node in term) for term in controls.terms}
        for term in effect.terms:
            if frozenset(node.key for node in term) in known:
                raise among_controls("treatment", term)
        check_varies(f"the outcome {effect.left}", problem.y[weights > 0])
        d, treatments = columns_of(problem, effect, "treatment")
        d = np.transpose(
            [fixed.within(f"the treatment {name}", column) for name, column in zip(treatments, d.T)]
        )
        x, names = columns_of(problem, fixed.taken_out(controls), "control")
        x = fixed.swept(x)
        if clusters is not None:
            clusters = clusters[weights > 0]
        return Centred(np.vstack([d.T, x.T]).T, weights, clusters=clusters), d, [*treatments, *names]


@dataclass(frozen=True, eq=False, repr=False)
class SelectedEffects(Effects):
    """The estimate of `rlasso_effects`, with the controls that each lasso chose."""

    model: DoubleSelection
    columns: pd.Index
    # By treatment, lasso (the outcome's, the treatment's) and column.
    chosen: NDArray[np.bool_]

    @property
    def estimator_name(self) -> str:
        return self.model.method.capitalize()


@as_fit.register(SelectedEffects)
@dataclass(frozen=True, eq=False, repr=False)
class RlassoEffects(EffectsFit):
    """What `rlasso_effects` returns."""

    _estimate: SelectedEffects

    @property
    def selected(self) -> dict[str, list[str]]:
        """For each treatment, the controls that were selected for it or for the outcome."""
        return {
            name: self._estimate.columns[own.any(axis=0)].tolist()
            for name, own in zip(self._estimate.names, self._estimate.chosen)
        }

    def _described(self) -> tuple[str, Sequence[str]]:
        estimate = self._estimate
        counts = np.c_[estimate.chosen.sum(axis=2), estimate.chosen.any(axis=1).sum(axis=1)]
        table = pd.DataFrame(counts, estimate.names, ["for the outcome", "for the treatment", "for either"])
        heading = f"Effects on {estimate.terms.left} by {estimate.model.method}, from {self.nobs:,} rows"
        return heading, [
            f"Controls selected, of {len(estimate.columns) - 1:,}:",
            Table(table).to_text(),
        ]
