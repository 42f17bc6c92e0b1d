"""Stepwise search over a model's terms, by AIC."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.estimate import Estimate, Search
from formulacv.contract.model import Model, written_out
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, DataError, check_choice, checked, warn
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, expand, updated
from formulacv.formula.rows import usable_rows
from formulacv.formula.values import missing, take
from formulacv.inference.needs import check_refittable
from formulacv.report.tables import Table, Tabular
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.grids import bare_model
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.search.judges import AN_AIC, FitsColumns, Rules, fit_with
from formulacv.selection.search.stepping import Visit, search
from formulacv.verbs.fit import Fit, as_fit, estimate_of
from formulacv.verbs.refits import UNCHANGED, updated_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scope = str | Fit | Mapping[str, str | Fit] | None


@checked
def step(
    fit: Fit,
    scope: Scope = None,
    *,
    direction: str | None = None,
    k: float = 2,
    steps: int = 1000,
    scale: float = 0,
    trace: bool = False,
) -> Fit:
    """Drop or add one term at a time while the AIC falls, and return the last fit.

    - `scope` is the largest model (a formula or a fit), or a dict with "lower" and "upper". A dot there
      means the fit's terms.
    - `direction` is "both", "backward" or "forward"; by default "both" with a scope and "backward" without.
    - `k` is the penalty for a coefficient: ``np.log(n)`` gives BIC. A `scale` above 0 is a known error
      variance for an `lm`, and gives Mallows' Cp.

    It takes any fit with a likelihood. A term stays while an interaction holds it, and whatever follows a
    bar stays throughout. Every model is fitted on the rows of `fit`. The result is a fit of the same kind,
    with the same covariance, that also has `anova`, the steps taken, and `path`, which prints and plots them.
    Its p-values ignore the search: `stepwise` and `Holdback` give an honest error.

    R: ``step(fit, scope, direction = "both", k = 2, trace = 0)``

    >>> from formulacv import lm, load_data, step
    >>> found = step(lm("mpg ~ weight + year + acceleration + cylinders", load_data("auto")))
    >>> found.formula
    'mpg ~ weight + year'
    >>> found.anova["step"].tolist()
    ['', '- cylinders', '- acceleration']
    """
    start = estimate_of("step", fit)
    # A quasi family is refused later, in words of its own.
    if not offers(start.model, FitsColumns) and (np.isnan(start.log_lik) or np.isnan(start.df)):
        raise AN_AIC.unmet("step", start)
    check_refittable("step", start)
    terms = _written_terms(start)
    sample = start.sample
    rules = Rules.checked(direction or ("backward" if scope is None else "both"), k, steps, scale)
    limits = {name: updated(terms, Formula(None, bound.right)) for name, bound in read_scope(scope).items()}
    upper = limits.get("upper", terms if scope is None else None)
    if "upper" in limits:
        sample = _reaching(sample, limits["upper"])
    only_adds = rules.direction == "forward" or not (terms.terms or scope is None)
    if only_adds and (upper is None or len(upper.terms) == len(terms.terms)):
        warn(
            "the search has nothing to add, since the scope has only the fit's own terms. Start from a "
            "smaller fit, and name the terms in scope=. A dot there means the fit's terms, not all columns."
        )
    # As a candidate it needs an upper scope of its own, or else a forward search would start from nothing.
    limits |= {"upper": upper} if upper and rules.direction == "forward" else {}
    others = (*map(written_out, limits.values()), *start.model.others)
    model = Stepwise(
        written_out(terms), tuple(limits), rules, start.model, others=others, family=start.model.family
    )
    found = model.search(Problem(sample, (terms, *start.problem.parts[1:])), limits.get("lower"), upper)
    if isinstance(found, Parametric) and isinstance(start, Parametric):
        found = found.with_covariance_like(start)
    stepped = as_fit(found)
    if trace:
        print(stepped.path)
    if not fit._call:
        return stepped
    return stepped._made_by(fit._call.having(formula=updated_text(found, fit._call, UNCHANGED)))


@checked
def stepwise(
    formula: str,
    scope: Scope = None,
    *,
    direction: str | None = None,
    k: float = 2,
    steps: int = 1000,
) -> Model:
    """A `step` search from `formula`, as a candidate for `compare`, run again in each training fold.

    The options are those of `step`, except that a forward search with no upper scope starts from the
    intercept (or the lower scope) and chooses among the terms of `formula`. As in `compare`, the formula may
    have fixed effects after a bar, or be a model's call, such as ``"glm_nb(y ~ x + z)"``.

    R: ``predict(step(lm(formula, data[train, ]), trace = 0), data[test, ])`` in each fold.

    >>> from formulacv import compare, load_data, stepwise
    >>> cv = compare(stepwise("mpg ~ weight + year + acceleration + cylinders"), load_data("auto"))
    >>> cv.fit().formula
    'mpg ~ weight + year'
    """
    plain = bare_model(formula)
    start = plain.formula
    bounds = read_scope(scope)
    rules = Rules.checked(direction or ("backward" if scope is None else "both"), k, steps, 0)
    # A dot may be crossed, as in .^2, which an offset cannot be.
    dot = Node("group", None, (_swapped(start.right, "offset", Node("literal", 1.0)),))
    limits = (Formula(start.left, _swapped(bound.right, ".", dot)) for bound in bounds.values())
    return Stepwise(start, tuple(bounds), rules, plain, others=(*limits, *plain.others), family=plain.family)


@dataclass(frozen=True, eq=False, repr=False)
class Stepwise(Model):
    """A search as a model. Its other formulas are the limits of its scope, and then those of `plain`."""

    # Which limits the scope has: "lower" or "upper".
    bounds: tuple[str, ...]
    rules: Rules
    # What is fitted at each step.
    plain: Model

    @property
    def label(self) -> str:
        options = [self.formula.text if offers(self.plain, FitsColumns) else self.plain.label]
        options += [self.rules.direction] * (self.rules.direction != "backward")
        options += [f"k={self.rules.k:.3g}"] * (self.rules.k != 2)
        return f"stepwise({', '.join(options)})"

    @property
    def likelihood_kind(self) -> Hashable:
        return self.plain.likelihood_kind

    @property
    def needs_order(self) -> bool:
        return self.plain.needs_order

    @property
    def transforms_back(self) -> bool:  # type: ignore[override]
        return self.plain.transforms_back

    def within(self, setting: Setting) -> Model:
        # It is the whole search that is put on the target's scale, and not each of its models.
        plain = self.plain.within(replace(setting, scales={}, sums={}))
        return setting.on_target(replace(self, plain=plain, family=plain.family))

    def estimate(self, problem: Problem) -> Estimate:
        start = problem.terms
        limits = dict(zip(self.bounds, problem.parts[1:]))
        lower = limits.get("lower")
        upper = limits.get("upper", None if limits else start)
        if self.rules.direction == "forward" and "upper" not in limits:
            upper = start
            start = replace(start, terms=lower.terms if lower else ())
            start = replace(start, text=start.formula().text)
        later_parts = problem.parts[1 + len(self.bounds) :]
        return self.search(Problem(problem.sample, (start, *later_parts)), lower, upper)

    def search(self, start: Problem, lower: Terms | None, upper: Terms | None) -> Estimate:
        """The fit that the search ends on, which remembers the search."""
        # A grid may have rewritten this model's formulas.
        plain = replace(self.plain, formula=self.formula, others=self.others[len(self.bounds) :])
        terms, visits = search(plain, start, lower, upper, self.rules)
        fit = fit_with(plain, start, terms)
        path = StepPath(tuple(visits), start.terms.text, terms.text, self.rules)
        candidate = plain.as_candidate(start.parts)
        others = (*self.others[: len(self.bounds)], *candidate.others)
        return replace(fit, search=Search(replace(self, plain=candidate, others=others), path))

    def winner(self, estimate: Estimate) -> tuple[Model, Problem]:
        return estimate.model, estimate.problem


def _written_terms(fit: Estimate) -> Terms:
    """The fit's terms as a scope would name them. A model may have recoded some, as plm does its index."""
    if offers(fit.model, FitsColumns):
        return fit.terms
    written = expand(fit.model.updated(fit.problem.parts, [parse_formula(UNCHANGED)]).formula)
    return replace(fit.terms, terms=written.terms)


def read_scope(scope: Scope) -> dict[str, Formula]:
    """The formulas of a scope, under "lower" and "upper"."""
    if not isinstance(scope, str | Fit | Mapping | None):
        raise ArgumentError(
            f"scope must be a formula such as '~ a + b', or a dict of 'lower' and 'upper'; got {scope!r}."
        )
    bounds = {"upper": scope} if isinstance(scope, str | Fit) else scope or {}
    return {
        check_choice("a key of scope", name, ["lower", "upper"]): parse_formula(
            estimate_of("step", bound).terms.formula().text if isinstance(bound, Fit) else bound
        )
        for name, bound in bounds.items()
        if bound is not None
    }


@dataclass(frozen=True, eq=False, repr=False)
class StepPath(Tabular):
    """The models that a stepwise search went through."""

    visits: tuple[Visit, ...]
    first: str
    last: str
    rules: Rules

    @property
    def table(self) -> pd.DataFrame:
        """A row a step: `step df deviance resid_df resid_dev aic`. R: ``fit$anova``."""
        table = pd.DataFrame(self.visits)
        table.insert(1, "df", table["resid_df"].diff())
        change = table["resid_dev"].diff().abs()
        table.insert(2, "deviance", change.mask(change < 1e-12 * table["resid_dev"], 0.0))
        return table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The criterion after each step; returns the axes."""
        from formulacv.report.plots.searches import step_path

        name = (
            "Cp" if self.rules.scale else "AIC" if self.rules.k == 2 else f"AIC with k = {self.rules.k:.3g}"
        )
        return step_path([visit.step or "start" for visit in self.visits], self.table["aic"], name, ax)

    def _table(self) -> Table:
        notes = [f"Start: {self.first}", f"End: {self.last}"]
        notes.append(
            f"Direction: {self.rules.direction}. aic is R's extractAIC, with k = {self.rules.k:.4g}."
        )
        return Table(self.table, notes=notes, index=False)


def _reaching(sample: Sample, upper: Terms) -> Sample:
    """The same rows, in a frame that can evaluate the scope's variables, which must be complete there."""
    nodes = upper.predictors
    frame = sample.frame.on(sample.table.capturing(nodes))
    if usable_rows(frame, nodes, nodes, sample.rows) is not sample.rows:
        gaps = {node.text: int(missing(take(frame[node], sample.rows)).sum()) for node in nodes}
        counts = ", ".join([f"{name} in {count:,}" for name, count in gaps.items() if count][:5])
        raise DataError(
            f"the scope has missing values in rows that the fit uses ({counts}), so its models cannot be "
            "compared. Fit on the complete rows, as from data.dropna(subset=[...]), or narrow the scope."
        )
    return replace(sample, frame=frame)


def _swapped(node: Node, name: str, other: Node) -> Node:
    """`node`, with `other` in place of each dot (if `name` is ".") or each call of `name`."""
    if node.function == name or node.text == name == ".":
        return other
    return replace(node, args=tuple(_swapped(arg, name, other) for arg in node.args))
