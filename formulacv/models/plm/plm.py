"""Linear panel models: each transforms the columns within or between units, and then fits least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, DataError, check_choice
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.plm.components import ESTIMATORS
from formulacv.models.plm.estimate import TITLES, WAYS, PlmEstimate, PlmFit
from formulacv.models.plm.panel import Panel
from formulacv.models.plm.random import Variances, quasi_demeaned, with_both_components
from formulacv.models.transformed.columns import Columns, Equation, in_stable_basis
from formulacv.models.transformed.two_parts import TwoParts
from formulacv.parallel import serial_blas
from formulacv.sample.gather import as_table
from formulacv.sample.problem import Problem
from formulacv.solvers.least_squares.lstsq import lengths
from formulacv.verbs.registry import Example, register

_PANEL = {"index": ["firm", "year"]}
_TRANSFORMED = {
    "predict_equals_fitted": "As in plm, the fitted values are those of the transformed regression."
}
_OF_CHANGES = dict.fromkeys(
    ["predict_equals_fitted", "prediction_errors", "comparison_equals_loop", "no_leak"],
    "A first-difference model predicts changes, and not the response.",
)
_RANDOM = {
    "comparison_equals_loop": "A comparison adds a known unit's predicted effect, and plm's predict does not."
}
_OF_MEANS = {"row_order": "A unit's fitted mean has the label of its first row."}
_EXAMPLES = [
    Example(options=_PANEL | {"effect": "twoways"}, exempt=_TRANSFORMED),
    Example(options=_PANEL | {"model": "random"}, exempt=_TRANSFORMED | _RANDOM),
    Example(options=_PANEL | {"model": "between"}, exempt=_TRANSFORMED | _OF_MEANS),
    Example(options=_PANEL | {"model": "fd"}, exempt=_OF_CHANGES),
    Example(options=_PANEL | {"model": "pooling"}),
]


def _indexed(data: Data, index: Any) -> Any:
    """The table with a unit and a time, by plm's rules."""
    table = as_table(data)
    if index is None and (table.indexed_by or table.index.nlevels == 2):
        return table
    table = table.with_index(table.columns[:2] if index is None else index)
    if len(table.indexed_by) == 2:
        return table
    (unit,) = table.indexed_by
    frame = table.whole()
    time = pd.Series(0, frame.index).groupby(table.series(unit).to_numpy()).cumcount() + 1
    return as_table(frame.assign(**{".time": time.to_numpy()})).with_index([unit, ".time"])


def _with_factors(terms: Terms, index: tuple[str, ...]) -> Terms:
    """In plm the unit and the time are factors, so `year` gives dummies and `as.numeric(year)` codes.

    With no `index`, this puts the terms back as they were written.
    """

    def read(node: Node, bare: bool = True) -> Node:
        if node.function == "factor" and node.args and node.text == node.args[0].text:
            node = node.args[0]
        if node.kind == "name" and node.value in index and bare:
            return replace(
                node, kind="call", value="factor", args=(node,), labels=(None,), spelling=node.text
            )
        args = tuple(read(arg, node.function in ("as.numeric", "as.integer")) for arg in node.args)
        return node if args == node.args else replace(node, args=args)

    return replace(terms, terms=tuple(tuple(map(read, term)) for term in terms.terms))


@dataclass(frozen=True, eq=False, repr=False)
class PanelModel(TwoParts):
    """The model of `plm`."""

    model: str = "within"
    effect: str = "individual"
    random_method: str = "swar"
    inst_method: str = "bvk"
    # Variances of random effects to hold fixed, in place of estimates.
    variances: Variances | None = field(default=None, kw_only=True)
    # Whether the means add the predicted random effects of known units and periods, as in a comparison.
    adds_effects: bool = field(default=False, kw_only=True)

    function = "plm"

    def __post_init__(self) -> None:
        choice = check_choice("model", self.model, TITLES), check_choice("effect", self.effect, WAYS)
        if choice in [("fd", "time"), ("fd", "twoways"), ("between", "twoways")]:
            raise ArgumentError(
                f"model={self.kind!r} has no effect={self.effect!r}; use 'individual', or model='within'."
            )
        if self.inst_method in ("am", "bms") or self.random_method == "ht":
            raise ArgumentError(
                "Hausman and Taylor's models are not supported. For random effects with instruments from "
                "outside the model, use random_method='swar' or 'walhus', and inst_method='baltagi'."
            )
        check_choice("random_method", self.random_method, ESTIMATORS)
        check_choice("inst_method", self.inst_method, ["bvk", "baltagi"])
        if choice == ("random", "twoways") and self.others:
            raise ArgumentError("two-way random effects take no instruments; use model='within'.")

    @property
    def kind(self) -> str:
        """The option `model`, under a name that reads better after `estimate.model`."""
        return self.model

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        return super().updated([_with_factors(terms, ()) for terms in parts], changes)

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return replace(super().as_candidate(parts), adds_effects=self.kind == "random")

    @property
    def label(self) -> str:
        effect = [self.effect] * (self.effect != "individual")
        methods = [name for name in (self.random_method, self.inst_method) if name not in ("swar", "bvk")]
        return f"plm({', '.join([self.text, self.kind, *effect, *methods])})"

    def within(self, setting: Any) -> Model:
        if self.kind == "fd":
            raise ArgumentError(
                "a first-difference model predicts changes, and not the response. Compare formulas in "
                "differences instead, such as d(y) ~ d(x), with index=."
            )
        return setting.on_target(replace(self, adds_effects=self.kind == "random"))

    @serial_blas()
    def estimate(self, problem: Problem) -> PlmEstimate:
        if problem.sample.weights is not None and self.kind not in ("within", "pooling"):
            raise ArgumentError(f"model={self.kind!r} takes no weights; only 'within' and 'pooling' do.")
        problem, panel = Panel.complete(problem)
        problem = replace(problem, parts=tuple(_with_factors(terms, panel.names) for terms in problem.parts))
        if self.kind == "within":
            return self._within(problem, panel)
        fit_with = partial(self._transformed, problem, panel)
        return in_stable_basis(fit_with, problem, self.instruments(problem), absorbing=False)

    def _transformed(self, problem: Problem, panel: Panel, equation: Equation) -> PlmEstimate:
        matrix = equation.matrix(problem)
        weights = problem.sample.weights
        variances = None
        before = lengths(matrix)
        ways = WAYS[self.effect]
        if self.kind == "random":
            variances = self.variances or ESTIMATORS[self.random_method](equation, matrix, panel, ways)
            instruments = matrix[:, equation.places]
            quasi_demeaned(matrix, panel, variances)
            if self.others and self.inst_method == "baltagi":
                matrix, before = with_both_components(matrix, instruments, panel.groups[ways[0]])
                equation = replace(equation, substitutes=2 * len(equation.places))
        elif self.kind == "between":
            # Each group's means stand in its first row, and the other rows have no weight.
            groups = panel.groups[ways[0]]
            weights = np.zeros(len(matrix))
            weights[groups.first] = 1
            matrix[groups.first] = groups.means(matrix)
            before *= np.sqrt(weights.mean())
        elif self.kind == "fd":
            earlier = panel.earlier()
            if not (weights := (earlier >= 0).astype(float)).any():
                raise DataError("no unit has two periods in a row, so there are no first differences.")
            matrix -= matrix[earlier]
            matrix[:, [at for at, name in enumerate(equation.names) if name == "(Intercept)"]] = 1
            if equation.basis.to_design is not None and problem.terms.intercept:
                # The differences have lost whatever constant the basis took off a column.
                equation.basis.to_design[0, 1:] = 0
        may_vanish = self.kind in ("between", "fd") or equation.substitutes
        columns = Columns(matrix, weights, before if may_vanish else None)
        return PlmEstimate(
            self, problem, equation, columns, equation.solve(columns), panel=panel, variances=variances
        )

    def _within(self, problem: Problem, panel: Panel) -> PlmEstimate:
        from formulacv.models.transformed.absorbed import absorb
        from formulacv.models.transformed.levels import Levels

        problem = problem.having(design=problem.sample.design(replace(problem.terms, intercept=True)))
        levels = Levels.of([(Node("name", panel.names[way]),) for way in WAYS[self.effect]], problem.sample)

        def fit_with(equation: Equation) -> PlmEstimate:
            return PlmEstimate(self, problem, equation, *absorb(equation, problem, levels), panel=panel)

        return in_stable_basis(fit_with, problem, self.instruments(problem, intercept=True), absorbing=True)


@register(PanelModel, *_EXAMPLES)
def plm(
    formula: str,
    data: Any,
    *,
    index: TimeIndex | None = None,
    model: str = "within",
    effect: str = "individual",
    subset: Column | None = None,
    weights: Column | None = None,
    random_method: str | None = None,
    inst_method: str = "bvk",
) -> PlmFit:
    """Fit a linear model to a panel.

    - `index` names the unit and the time. By default it is the frame's own index if that has two levels, and
      otherwise the first two columns. If it names only the unit, each unit's rows are in order of time.
    - `model` is "within" (fixed effects), "random", "fd" (first
      differences), "between" or "pooling". The first and the last take `weights`, which act as in `lm`.
    - `effect` is "individual", "time" or "twoways".
    - `random_method` estimates the variances of random effects: "swar" (Swamy and Arora's, the default),
      "walhus" (Wallace and Hussain's), "amemiya" or "nerlove". As in R, other models have no use for it.
    - `inst_method` is for random effects with instruments. "bvk" transforms those as it does the regressors
      (G2SLS), and "baltagi" uses their variation within and between the units separately (EC2SLS).

    The formula may have ``lag(x, 1)``, ``diff(x)``, ``Between(x)`` and ``Within(x)``, and instruments after a
    bar as in `ivreg`. As in R, the unit and the time are factors there, and `fitted`, `residuals` and R2
    are those of the transformed regression.

    R: ``plm::plm(formula, data, index = c("firm", "year"), model = "within")``

    >>> from formulacv import load_data, plm
    >>> plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"]).coef().round(4)
    value      0.1101
    capital    0.3100
    Name: estimate, dtype: float64
    """
    chosen = PanelModel.of(
        formula, model=model, effect=effect, random_method=random_method or "swar", inst_method=inst_method
    )
    return PlmFit(chosen.estimate(chosen.problem(_indexed(data, index), weights=weights, subset=subset)))
