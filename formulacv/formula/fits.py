"""An earlier fit's values inside a formula, as in a RESET or Breusch-Pagan regression."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import pandas as pd

from formulacv.errors import FormulaCVError
from formulacv.formula.calendar.timeline import Timeline
from formulacv.formula.language.syntax import Node

# R's functions of a fit, and the parts that $ takes from one, as our methods and their arguments.
_FUNCTIONS = {name: name for name in ["fitted", "residuals", "predict", "hatvalues", "breakfactor"]}
_FUNCTIONS |= {"fitted.values": "fitted", "resid": "residuals"}
_PARTS: dict[Any, tuple[str, ...]] = dict.fromkeys(["fitted", "fitted.values"], ("fitted",))
_PARTS |= dict.fromkeys(["resid", "residuals"], ("residuals", "working")) | {
    "linear.predictors": ("predict",)
}


class _Table(Protocol):
    """The data that the formula is for."""

    index: pd.Index

    @property
    def timeline(self) -> Timeline | None: ...

    def __contains__(self, name: str) -> bool: ...


def _is_fit(item: object) -> bool:
    return hasattr(type(item), "fitted") and hasattr(type(item), "coef")


def _path(scope: Mapping[str, object], name: str) -> list[object]:
    """A variable, then each public attribute along a dotted name."""
    first, *rest = name.split(".")
    items = [scope.get(first)]
    for part in rest:
        items.append(None if part.startswith("_") else getattr(items[-1], part, None))
    return items


def attribute(scope: Mapping[str, object], name: str) -> Any:
    """A variable, or a public attribute of one, as in `special.expit`."""
    return _path(scope, name)[-1]


def from_fit(node: Node, scope: Mapping[str, object], table: _Table) -> tuple[bool, Any]:
    """Whether a node draws on an earlier fit, and its values if they need none of the data's columns."""
    if node.kind in ("member", "index"):
        fit = _object(node.args[0], scope)
        part = _PARTS.get(node.value if node.kind == "member" else node.args[-1].value)
        if part and _is_fit(fit):
            return True, _by_time(_called(node, fit, part[0], part[1:], {}), fit, table)
    if node.kind not in ("name", "call"):
        return False, None
    pairs = list(zip(node.labels, node.args))
    items = _path(scope, node.value)
    fit = _object(node.args[0], scope) if node.function in _FUNCTIONS and node.args else None
    if _is_fit(fit):
        method = _FUNCTIONS[node.function]
        pairs = pairs[1:]
    # As in R, a fit that is named `poly` does not hide the function.
    elif any(map(_is_fit, items[: -1 if node.kind == "call" else None])) or _is_fit(
        getattr(items[-1], "__self__", None)
    ):
        fit = items[-1]
        method = "__call__"
    else:
        return False, None
    if node.kind == "name":
        return True, None
    named = {}
    others = []
    for label, arg in pairs:
        value = arg.value if arg.kind == "literal" else _object(arg, scope)
        if arg.kind != "literal" and (value is None or (arg.kind == "name" and arg.value in table)):
            return True, None
        if label:
            named[label.replace(".", "_")] = value
        else:
            others.append(value)
    return True, _by_time(_called(node, fit, method, others, named), getattr(fit, "__self__", fit), table)


def _by_time(values: object, fit: object, table: _Table) -> object:
    """A fit's values for its own rows, moved to the table's rows of the same times, as R's dynlm does.

    They stay as they are unless both have times, and share some.
    """
    sample = getattr(getattr(fit, "_estimate", None), "sample", None)
    if not (isinstance(values, pd.Series) and sample is not None and sample.has_rows):
        return values
    if sample.table.timeline is None or table.timeline is None or not values.index.equals(sample.index):
        return values
    theirs = _places(sample.table.timeline)[sample.rows]
    ours = _places(table.timeline)
    if theirs.nlevels != ours.nlevels or not theirs.is_unique or not ours.isin(theirs).any():
        return values
    return values.set_axis(theirs).reindex(ours).set_axis(table.index)


def _places(timeline: Timeline) -> pd.Index:
    """Each row's time, with its unit if it has one."""
    if timeline.units is None:
        return pd.Index(timeline.times)
    return pd.MultiIndex.from_arrays([timeline.units, timeline.times])


def _object(node: Node, scope: Mapping[str, object]) -> object:
    """What a name, `models$first` or `models[["first"]]` stands for."""
    if node.kind == "name":
        return attribute(scope, node.value)
    holder = _object(node.args[0], scope) if node.kind in ("member", "index") else None
    if not isinstance(holder, Mapping):
        return None
    return holder.get(node.value if node.kind == "member" else node.args[-1].value)


def _called(node: Node, fit: object, method: str, args: Sequence[object], named: dict[str, object]) -> object:
    """The result of a fit's method, with `node` underlined in any error."""
    try:
        return getattr(fit, method)(*args, **named)
    except (AttributeError, TypeError, FormulaCVError) as error:
        raise node.error(f"in {node.text}: {error}") from None
