"""Reads which variables are the outcome, the treatments, the instruments and the controls."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, DataError, FitError, FormulaError
from formulacv.formula.language.bars import with_dot
from formulacv.formula.language.parser import Formula, parse_expression, parse_formula
from formulacv.formula.language.syntax import Node, backticked
from formulacv.formula.language.terms import Terms, expand
from formulacv.formula.storage import is_dask
from formulacv.formula.table import Table
from formulacv.formula.values import Floats
from formulacv.inputs import Data
from formulacv.sample.arguments import expression
from formulacv.sample.gather import as_table
from formulacv.sample.problem import Problem
from formulacv.selection.comparison.grids import bare_model


def in_memory(name: str, data: Data | None) -> Table:
    """The user's data as a table, unless it is Dask's."""
    if is_dask(data):
        raise ArgumentError(f"{name} needs the rows in memory; pass data.compute().")
    return as_table(data)


def effect_formula(text: str) -> Formula:
    """The formula of the outcome on the treatments."""
    formula = parse_formula(text)
    if formula.left is None:
        raise FormulaError(f"{formula.text} has no outcome; put it before the ~, as in y ~ d.")
    return formula


def right_side(name: str, given: object) -> Node:
    """From "a + b", "~ a + b" or a list of columns' names."""
    if not isinstance(given, str):
        names = list(given) if isinstance(given, Iterable) else []
        if not names or not all(isinstance(item, str) for item in names):
            raise ArgumentError(
                f"{name} must be the right side of a formula, such as 'x1 + x2', or a list of columns' "
                f"names; got {type(given).__name__}."
            )
        given = " + ".join(map(backticked, names))
    side = parse_expression(given.strip().removeprefix("~"))
    if side.kind == "chain" and "~" in side.value:
        raise side.error(f"{name} is only the right side of a formula, such as 'x1 + x2'.")
    return side


def control_formulas(
    controls: object, others: Sequence[Formula], table: Table, **options: Any
) -> tuple[Formula, tuple[Formula, ...]]:
    """The outcome on the controls, and on each fixed effect that follows their bar."""
    ways = options.get("cluster")
    if isinstance(ways, list | tuple) and len(ways) != len(table) and len(ways) < 5:
        raise ArgumentError(
            "cluster takes one grouping here. For several, call robust(cluster=) on the result."
        )
    side = right_side("controls", controls)
    effects: tuple[Formula, ...] = ()
    if side.kind == "chain" and set(side.value) == {"|"}:
        if len(side.args) > 2:
            raise side.args[2].error("controls takes one bar, before all the effects: 'x + z | firm + year'.")
        side, absorbed = side.args
        effects = bare_model(f"{others[0].left} ~ 1 | {absorbed}").others
    return _without_roles(side, [*others, *effects], table, options), effects


def _without_roles(side: Node, others: Sequence[Formula], table: Table, options: dict[str, Any]) -> Formula:
    """The controls' dot leaves out the columns that `others` and `options` give a role.

    A variable that is only multiplied by a treatment, as x is in `d + d:x`, stays a control.
    """
    if "." not in side.names():
        return Formula(others[0].left, side)
    terms = (term for formula in others for term in expand(formula, table.columns).terms)
    taken = [name for first, *rest in terms if not rest for name in first.names()]
    nodes = (expression(name, given, table) for name, given in options.items())
    taken += [node.value for node in nodes if node and node.kind == "name"]
    removed = [Node("name", name) for name in dict.fromkeys(taken) if name in table.columns]
    dot = next(node for node in side.walk() if node.kind == "name" and node.value == ".")
    rest = Node("group", None, (Node("chain", ("-",) * len(removed), (dot, *removed)),)) if removed else dot
    return Formula(others[0].left, with_dot(side, rest))


def columns_of(problem: Problem, terms: Terms, role: str) -> tuple[Floats, list[str]]:
    """The columns of one role, without the intercept, and their names."""
    if terms.offsets:
        raise terms.offsets[0].error("an offset has no meaning here; subtract it from the outcome in I(...).")
    if not terms.intercept:
        raise FormulaError(f"an intercept is always fitted, so take the 0 or the -1 out of the {role}s.")
    design = problem.sample.design(terms)
    sample = problem.sample
    matrix = design.matrix(sample.frame, sample.rows)[:, 1:]
    names = design.names[1:]
    if role == "control":
        return matrix, names
    if not names:
        raise FormulaError(f"{terms.text} names no {role}.")
    for name, column in zip(names, matrix.T):
        check_varies(f"the {role} {name}", column[problem.weights > 0])
    return matrix, names


def check_varies(what: str, values: Floats) -> None:
    """Refuse a variable that is constant."""
    if not np.ptp(values):
        raise DataError(f"{what} is {values[0]:g} in every row used, so there is no effect to estimate.")


def check_apart(role: str, terms: Iterable[Sequence[Node]], controls: Sequence[Terms], table: Table) -> None:
    """Refuse a term whose variables are all among the controls', since a flexible model could rebuild it."""
    known = set().union(*(_variables(node, table) for terms in controls for node in terms.predictors))
    for term in terms:
        own = set().union(*(_variables(node, table) for node in term))
        if own and own <= known:
            raise among_controls(role, term)


def among_controls(role: str, term: Sequence[Node]) -> Exception:
    """The error for a term that has a role of its own, and is a control too."""
    name = ":".join(node.text for node in term)
    return term[0].error(f"the {role} {name} is also among the controls; take it out of them.")


def predicted_perfectly(role: str, name: str, by: str = "the controls") -> FitError:
    """The error for a variable that has no variation of its own."""
    return FitError(
        f"{by} predict the {role} {name} perfectly, so its effect cannot be told from theirs. "
        "Leave out whatever determines it, or is a consequence of it."
    )


def _variables(node: Node, table: Table) -> set[str]:
    """What a node reads in its own row. A lag counts as another variable."""
    if node.kind in ("member", "index") or table.is_timed(node):
        return {node.key}
    if node.kind == "name":
        return {node.key} if node.value in table or len(table.outside.get(node.key, ())) > 1 else set()
    return set().union(*(_variables(arg, table) for arg in node.args))
