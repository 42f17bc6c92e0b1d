"""fixest's `i()`: a dummy for each level but the reference, alone or times another variable."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from formulacv.contrasts import Contrast
from formulacv.errors import DataError, FormulaError, listed
from formulacv.formula.functions.factors import interaction
from formulacv.formula.functions.registry import Frozen, define
from formulacv.formula.values import Factor, Logical, Value, categories, missing, numbers

# Joins the labels of two factors' levels into the label of their cell.
JOINT = " :: "


@dataclass(frozen=True)
class Selection(Contrast):
    """For each factor of an `i()` term, its reference levels and the levels to keep (none means all)."""

    refs: tuple[tuple[str, ...], ...] = ()
    keeps: tuple[tuple[str, ...], ...] = ()
    # Whether the dummies multiply a variable, as in `i(year, treated)`.
    multiplied: bool = False

    def labels_of(self, cell: str) -> list[str]:
        return cell.split(JOINT, len(self.refs) - 1)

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
) -> Frozen:
    if var is not None and len(var) != len(factor_var):
        if ref is not None:
            raise FormulaError("the second argument needs a value for each row.")
        ref = var
        var = None
    refs = [_levels("ref", ref, factor_var)]
    keeps = [_levels("keep", keep, factor_var)]
    if isinstance(var, Factor):
        refs.append(_levels("ref2", ref2, var))
        keeps.append(_levels("keep2", keep2, var))
    elif ref2 is not None or keep2 is not None:
        raise FormulaError(
            "ref2= and keep2= go with a second factor, as in i(year, factor(group), ref2 = 0)."
        )
    inputs = (factor_var,) if var is None else (factor_var, var)
    selection = Selection("i", refs=tuple(refs), keeps=tuple(keeps), multiplied=len(inputs) > len(refs))
    return Frozen(partial(_cells, selection), *inputs)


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


def _cells(selection: Selection, x: Value, var: Value | None = None) -> Factor:
    """The factor that the dummies stand for. The design multiplies them by a `var` of numbers."""
    if var is None or selection.multiplied:
        found = categories(x)
    else:
        found = interaction(x, var, sep=JOINT, lex_order=True)
    if var is None or not selection.multiplied:
        return Factor(found.codes, found.levels, contrast=selection)
    if np.isinf(numbers(var)).any():
        raise DataError("the second variable is infinite in some rows; leave them out of the data.")
    return Factor(np.where(missing(var), -1, found.codes), found.levels, contrast=selection)
