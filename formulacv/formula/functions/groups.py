"""`ave`, `reorder` and plm's `Between` and `Within`, which learn a summary of each group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from formulacv.errors import FormulaError
from formulacv.formula.functions.factors import interaction, recoded
from formulacv.formula.functions.registry import Frozen, Seen, define, finite, scalar
from formulacv.formula.functions.summaries import means
from formulacv.formula.language.syntax import Node
from formulacv.formula.times import dated
from formulacv.formula.values import Factor, Floats, Value, categories, numbers, take

# R's names for the summaries that pandas takes by group.
SUMMARIES = {name: name for name in ["mean", "median", "sum", "min", "max", "var"]}
SUMMARIES |= {"sd": "std", "length": "size"}
PANEL_MEANS = frozenset(["Between", "Within"])


@dataclass(frozen=True)
class GroupStatistic:
    """What `FUN =` names: one of `SUMMARIES`, or the caller's function from a group's values to a number."""

    function: str | Callable[[Floats], Value] = "mean"

    def by_group(self, x: Floats, groups: Factor, na_rm: bool = False) -> Floats:
        """A number for each level, NaN for one that has no rows."""
        kept = (groups.codes >= 0) & ~(na_rm & np.isnan(x))
        x = x[kept]
        codes = groups.codes[kept].astype(np.intp)
        count = len(groups.levels)
        if self.function == "mean":
            return means(x, codes, count)
        grouped = pd.Series(x).groupby(codes)
        function = self.function
        if callable(function):
            found = pd.Series({code: _one_number(function(part.to_numpy())) for code, part in grouped})
        elif function == "length":
            found = grouped.size()
        else:
            found = grouped.agg(SUMMARIES[function]).where(grouped.count() == grouped.size())
        return found.reindex(range(count)).to_numpy(float)


def _one_number(value: Value) -> float:
    if len(value) != 1:
        raise FormulaError("FUN must give one number for each group. Make the column first, with pandas.")
    return numbers(value)[0]


_MEAN = GroupStatistic()


@define("ave")
def ave(*values: Value, FUN: GroupStatistic = _MEAN, seen: Seen) -> Frozen:
    """Each row gets its group's summary. A group that was not seen gets the average over the seen rows."""
    if len({len(value) for value in values}) > 1:
        raise FormulaError("ave() takes a column, then the columns that group it.")
    x, *groups = map(seen, values)
    cells = _cells(groups or [x], bool(groups))
    found = FUN.by_group(numbers(x), cells)
    usual = means(finite(np.where(cells.codes < 0, numbers(x), np.append(found, np.nan)[cells.codes])))
    # R leaves a row with a missing group at its own value. In a fold that could be a held-out response.
    own = bool((cells.codes < 0).any()) and not seen.relearning
    table = dated(x, np.concatenate([found, usual, usual if seen.relearning else [np.nan]]))
    inputs = (*values[1:], *values[: own or not groups])
    return Frozen(partial(_looked_up, cells.levels, table, len(groups)), *inputs)


def _cells(values: Sequence[Value], grouped: bool) -> Factor:
    return interaction(*values, sep="\0") if grouped else Factor(np.zeros(len(values[0]), np.intp), ("",))


def _looked_up(levels: tuple[str, ...], table: Value, count: int, *inputs: Value) -> Value:
    codes = _cells(inputs[:count] or inputs, count > 0).codes_in(levels, unknown=len(levels))
    found = take(table, codes)
    if len(inputs) == count:
        return found
    return dated(table, np.where(codes < 0, numbers(inputs[-1]), numbers(found)))


@define("reorder")
def reorder(
    x: Value,
    X: Value,
    FUN: GroupStatistic = _MEAN,
    *,
    na_rm: Value | bool = False,
    decreasing: Value | bool = False,
    seen: Seen,
) -> Frozen:
    """The levels in the order of their summaries of `X`. Ties keep their order, and NA comes last."""
    if len(x) != len(X):
        raise FormulaError("reorder() takes a factor, then the column that orders its levels.")
    found = categories(seen(x))
    scores = FUN.by_group(numbers(seen(X)), found, bool(scalar("na.rm", na_rm)))
    order = np.argsort(-scores if scalar("decreasing", decreasing) else scores, kind="stable")
    levels = tuple(found.levels[at] for at in order)
    return Frozen(partial(recoded, levels, levels, found.ordered, False), x)


@define("Between")
def between(
    x: Value,
    effect: Value | str = "individual",
    *,
    na_rm: Value | bool = False,
    group: Value | None = None,
    seen: Seen,
) -> Frozen:
    """plm's: the mean of each row's unit, or of its period. `with_panel_groups` supplies the `group`."""
    if group is None or len(group) != len(x):
        raise FormulaError(
            "this takes a column of a panel. Pass index=['firm', 'year'], or write ave(x, firm)."
        )
    cells = _cells([seen(group)], True)
    found = _MEAN.by_group(numbers(seen(x)), cells, bool(scalar("na.rm", na_rm)))
    # As in `ave`, a group that was not seen gets the average over the seen rows.
    usual = means(finite(np.append(found, np.nan)[cells.codes]))
    return Frozen(partial(_looked_up, cells.levels, np.concatenate([found, usual, [np.nan]]), 1), group)


@define("Within")
def within(
    x: Value,
    effect: Value | str = "individual",
    *,
    na_rm: Value | bool = False,
    group: Value | None = None,
    seen: Seen,
) -> Frozen:
    """plm's: each value less its `Between`."""
    group_means = between(x, effect, na_rm=na_rm, group=group, seen=seen)
    return Frozen(partial(_less_means, group_means.transform), x, *group_means.inputs)


def _less_means(group_means: Callable[[Value], Value], x: Value, group: Value) -> Value:
    return numbers(x) - numbers(group_means(group))


def with_panel_groups(node: Node, index: Sequence[str]) -> Node:
    """The expression with a column of the index in each `Between` and `Within`. It prints as before."""
    if not PANEL_MEANS & node.mentions.functions:
        return node
    args = tuple(with_panel_groups(arg, index) for arg in node.args)
    if node.function not in PANEL_MEANS or "group" in node.labels:
        return replace(node, args=args)
    effects = [arg for at, arg in enumerate(args) if (node.labels[at] or at) in ("effect", 1)]
    effect = effects[0].value if effects else "individual"
    if effect not in ("individual", "time"):
        raise node.error("effect must be 'individual' or 'time'. For both, use plm's effect='twoways'.")
    group = replace(node, kind="name", value=index[effect == "time"], args=(), labels=())
    return replace(node, args=(*args, group), labels=(*node.labels, "group"), spelling=node.text)
