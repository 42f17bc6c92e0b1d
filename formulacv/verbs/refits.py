"""Fitting again, with another formula, other rows or other options."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from formulacv.contract.call import Call
from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import FormulaCVError
from formulacv.formula.design.design import Design
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.parser import Formula, parse_expression
from formulacv.formula.language.terms import OFFSET_ARGUMENT, Terms
from formulacv.formula.table import Table
from formulacv.sample.gather import OFFSET_VECTOR, knowing_panel
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample

if TYPE_CHECKING:
    from formulacv.verbs.fit import Fit

SomeEstimate = TypeVar("SomeEstimate", bound=Estimate)

UNCHANGED = ". ~ ."
# The arguments that say which rows to fit and how to read them, and not what model to fit.
_OF_ROWS = ("weights", "subset", "offset", "index", "contrasts")


def call_again(estimate: Estimate, call: Call, formula: str, changes: Mapping[str, Any]) -> "Fit":
    """What the public function that made a fit returns with some changes, on the data as it was then."""
    arguments = call.arguments | dict(changes)
    edits = split_formula(formula)
    if formula != UNCHANGED:
        arguments["formula"] = updated_text(estimate, call, formula)
    table = _table_for(estimate.sample, edits, changes)
    # The table has the contrasts. They may name a factor that the new formula lacks.
    arguments.pop("contrasts", None)
    return call.function(**arguments | {"data": table.with_contrasts(changes.get("contrasts"))})


def updated_text(estimate: Estimate, call: Call, formula: str) -> str:
    """The call's formula after the update `formula`."""
    edits = _edits(formula, estimate.sample)
    # The call passes its `offset` again.
    parts = [_without_offset_argument(terms) for terms in estimate.problem.parts]
    model = estimate.model.updated(parts, edits)
    # Parts that the call's formula lacked came from its other arguments, such as `controls`.
    return (
        model.formula.text if len(edits) == len(split_formula(call.arguments["formula"])) == 1 else model.text
    )


def refit_with(estimate: SomeEstimate, formula: str = UNCHANGED, **changes: Any) -> SomeEstimate:
    """`update` for an estimate that no call of the user's made. It keeps to rows that were chosen for it."""
    old = estimate.sample
    edits = _edits(formula, old)
    parts = estimate.problem.parts
    if "offset" in changes:
        parts = tuple(map(_without_offset_argument, parts))
    model = estimate.model.updated(parts, edits)
    if options := {name: value for name, value in changes.items() if name not in ("data", *_OF_ROWS)}:
        model = model.with_options(**options)
    weights, subset = old.given
    rows = {"weights": weights, "subset": subset, "index": old.table.indexed_by}
    rows |= {name: changes[name] for name in _OF_ROWS if name in changes}
    keeps_rows = old.pinned and changes.get("data") is None
    problem = model.problem(_table_for(old, edits, changes), within=old if keeps_rows else None, **rows)
    return cast(SomeEstimate, _unambiguous(model.estimate(problem)))


def refit_to(estimate: SomeEstimate, sample: Sample) -> SomeEstimate:
    """The same model and terms on other rows, such as a resample."""
    refit = estimate.resampled_model.estimate(Problem(sample, estimate.problem.parts))
    return cast(SomeEstimate, _unambiguous(refit))


def _edits(formula: str, sample: Sample) -> list[Formula]:
    """The parts of an update, written as the fit's own terms are, so that a minus finds them."""
    return [knowing_panel(edit, sample.table) for edit in split_formula(formula)]


def _unambiguous(estimate: Estimate) -> Estimate:
    """Without its baseline level, a factor's coefficients would keep their names and change their meaning."""
    if isinstance(estimate, Parametric) and _loses_levels(estimate.designs, estimate.sample):
        return estimate.without_ambiguous()
    return estimate


def _loses_levels(designs: Sequence[Design], sample: Sample) -> bool:
    """Whether the sample is a resample that lacks a level of the designs."""
    if sample.coded_on is None:
        return False
    # A logical has both of its levels, even if the fit's own rows lack one.
    return any(
        len(np.unique(factor.codes(sample.frame, sample.rows))) < np.count_nonzero(factor.counts)
        for design in designs
        for factor in design.factors
    )


def _without_offset_argument(terms: Terms) -> Terms:
    return replace(terms, offsets=tuple(node for node in terms.offsets if node.value != OFFSET_ARGUMENT))


def _table_for(sample: Sample, edits: Sequence[Formula], changes: Mapping[str, Any]) -> Table:
    """The fit's data, or the new `data`. Whatever the changes name is read from the caller anew."""
    written = [side for edit in edits for side in edit.sides]
    for name in ("weights", "subset", "offset"):
        # A column's name need not be an expression, and any other fault is reported by the refit.
        with suppress(FormulaCVError):
            if isinstance(changes.get(name), str):
                written.append(parse_expression(changes[name]))
    nodes = [node for side in written for node in side.walk()]
    stale = [node.key for node in nodes] + [node.value for node in nodes if node.function]
    if "offset" in changes:
        stale += [OFFSET_VECTOR, f"`{OFFSET_VECTOR}`"]
    table = sample.table.renewed(changes.get("data"), stale)
    if "contrasts" in changes:
        table.contrasts = {}
    return table
