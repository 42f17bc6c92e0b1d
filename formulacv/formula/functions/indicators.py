"""fixest's `i()`: a dummy for each level but the reference, alone or times another variable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formulacv.contrasts import Contrast
from formulacv.errors import DataError, FormulaError, listed
from formulacv.formula.functions.factors import interaction
from formulacv.formula.functions.registry import Frozen, define, word
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Logical, Value, categories, missing, numbers

# Joins the labels of two factors' levels into the label of their cell.
JOINT = " :: "

# For each level that is pooled with others, the label of its bin.
Bins = dict[str, str]


@dataclass(frozen=True)
class Selection(Contrast):
    """For each factor of an `i()` term, its reference levels and the levels to keep (none means all)."""

    refs: tuple[tuple[str, ...], ...] = ()
    keeps: tuple[tuple[str, ...], ...] = ()
    # Whether the dummies multiply a variable, as in `i(year, treated)`.
    multiplied: bool = False

    def labels_of(self, cell: str) -> list[str]:
        return cell.split(JOINT, len(self.refs) - 1)

    def name_of(self, cell: str, inputs: Sequence[Node]) -> str:
        """A cell's column, as fixest names it. `i.group` is named as `group`."""
        variables = (node.text.removeprefix("i.") if node.args else node.text for node in inputs)
        return ":".join(f"{variable}::{label}" for variable, label in zip(variables, self.labels_of(cell)))

    def takes(self, cell: str) -> bool:
        choices = zip(self.labels_of(cell), self.refs, self.keeps)
        return all(level not in ref and (level in keep or not keep) for level, ref, keep in choices)


@define("i")
def indicators(
    factor_var: Value,
    var: Value | None = None,
    ref: Value | None = None,
    keep: Value | None = None,
    *,
    ref2: Value | None = None,
    keep2: Value | None = None,
    bin: Value | None = None,
    bin2: Value | None = None,
) -> Frozen:
    if var is not None and len(var) != len(factor_var):
        if ref is not None:
            raise FormulaError("the second argument needs a value for each row.")
        ref = var
        var = None
    bins = [read_bins("bin", bin, factor_var)]
    refs = [_levels("ref", ref, binned(factor_var, bins[0]) if bins[0] else factor_var)]
    keeps = [_levels("keep", keep, binned(factor_var, bins[0]) if bins[0] else factor_var)]
    if isinstance(var, Factor):
        bins.append(read_bins("bin2", bin2, var))
        refs.append(_levels("ref2", ref2, binned(var, bins[1])))
        keeps.append(_levels("keep2", keep2, binned(var, bins[1])))
    elif ref2 is not None or keep2 is not None or bin2 is not None:
        raise FormulaError(
            "ref2=, keep2= and bin2= go with a second factor, as in i(year, i.group, ref2 = 0)."
        )
    inputs = (factor_var,) if var is None else (factor_var, var)
    selection = Selection("i", refs=tuple(refs), keeps=tuple(keeps), multiplied=len(inputs) > len(refs))
    return Frozen(partial(_cells, selection, bins), *inputs)


def read_bins(name: str, given: Value | list[tuple[str | None, Value]] | None, x: Value) -> Bins:
    """Reads `list(early = 1:3)`, levels to pool under the first, or `"bin::3"` for every three."""
    if given is None:
        return {}
    levels = categories(x).used_levels()
    if isinstance(given, Factor) and len(given) == 1:
        every = re.fullmatch(r"bin::([1-9]\d*)", word(name, given))
        if not every:
            raise FormulaError(f'{name} must be like list(early = 1:3), c(1, 2) or "bin::3".')
        values = np.arange(len(levels)) if isinstance(x, Factor) else np.array(levels, float)
        firsts: dict[object, str] = {}
        return {level: firsts.setdefault(key, level) for level, key in zip(levels, values // int(every[1]))}
    bins: Bins = {}
    for label, members in given if isinstance(given, list) else [(None, given)]:
        places = categories(members).codes_in(levels)
        pooled = [levels[at] for at in places if at >= 0]
        if not pooled:
            raise FormulaError(f"a bin of {name} has none of the levels, which are {listed(levels)}.")
        if bins.keys() & pooled:
            raise FormulaError(f"{name} puts {listed(sorted(bins.keys() & pooled))} in two bins.")
        bins |= dict.fromkeys(pooled, label or pooled[0])
    return bins


def binned(x: Value, bins: Bins) -> Factor:
    """A variable as a factor, in which each bin stands where its first level did."""
    factor = categories(x)
    if not bins:
        return factor
    labels = [bins.get(level, level) for level in factor.levels]
    places = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    return Factor(np.array([*map(places.get, labels), -1])[factor.codes], tuple(places))


def _levels(name: str, given: Value | None, x: Value) -> tuple[str, ...]:
    if given is None:
        return ()
    found = categories(x)
    is_ref = name.startswith("ref")
    if is_ref and isinstance(given, Logical) and not isinstance(x, Logical):
        return found.used_levels()[: int(given.values[0] == 1)]
    places = categories(given).codes_in(found.levels)
    # A range to keep may run past the data, but a mistyped reference would change every coefficient.
    if (places < 0).any() if is_ref else (places < 0).all():
        raise FormulaError(
            f"{name} has {listed(categories(given).labels()[places < 0])}, which is not a level. "
            f"The levels are {listed(found.used_levels())}."
        )
    return tuple(found.levels[at] for at in places if at >= 0)


def _cells(selection: Selection, bins: list[Bins], x: Value, var: Value | None = None) -> Factor:
    """The factor that the dummies stand for. The design multiplies them by a `var` of numbers."""
    if var is None or selection.multiplied:
        found = binned(x, bins[0])
    else:
        found = interaction(binned(x, bins[0]), binned(var, bins[1]), sep=JOINT, lex_order=True)
    if var is None or not selection.multiplied:
        return Factor(found.codes, found.levels, contrast=selection)
    if np.isinf(numbers(var)).any():
        raise DataError("the second variable is infinite in some rows; leave them out of the data.")
    return Factor(np.where(missing(var), -1, found.codes), found.levels, contrast=selection)
