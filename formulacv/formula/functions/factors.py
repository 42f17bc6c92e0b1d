"""Functions that make factors or choose their coding."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from math import prod
from typing import Any, Literal

import numpy as np

from formulacv.contrasts import KINDS, Contrast, as_contrast
from formulacv.errors import FormulaError, LimitError, listed, suggest
from formulacv.formula.functions.operators import steps
from formulacv.formula.functions.registry import Frozen, alike, define, scalar, whole, word
from formulacv.formula.values import EVERY_ROW, Factor, Matrix, Value, categories, labelled

# The names of R's contrasts that C() takes, long and short, and the kind that each names.
CONTRASTS = {name: kind for kind in KINDS for name in [kind, f"contr.{kind}"]}


@define("factor")
def factor(
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | Literal[False] | None = False,
    ordered: Value | bool | None = None,
) -> Factor | Frozen:
    if exclude is None:
        # NA is a level like any other.
        label = _name_for_missing(x)
        wanted = None if levels is None else missing_as(label, levels)
        made = factor(missing_as(label, x), wanted, labels, False, ordered)
        if isinstance(made, Frozen):
            return Frozen(partial(_after_missing_as, label, made.transform), x)
        return Frozen(partial(_after_missing_as, label, partial(factor, ordered=made.ordered)), x)
    found = categories(x)
    ranked = found.ordered if ordered is None else bool(scalar("ordered", ordered))
    kept = found.used_levels() if levels is None else _listed(levels)
    if exclude is not False:
        kept = tuple(level for level in kept if level not in categories(exclude).levels)
    if levels is None and labels is None and exclude is False:
        return Factor(found.codes_in(kept), kept, ranked)
    names = kept if labels is None else named_levels(labels, len(kept))
    closed = levels is not None or exclude is not False
    return Frozen(partial(recoded, kept, names, ranked, closed), x)


@define("addNA")
def add_missing(x: Value, ifany: Value | bool = False) -> Frozen:
    found = categories(x)
    if scalar("ifany", ifany) and not (found.codes < 0).any():
        return Frozen(as_factor, x)
    return Frozen(partial(missing_as, _name_for_missing(found)), x)


def _name_for_missing(x: Value) -> str:
    return "<NA>" if "NA" in categories(x).levels else "NA"


def missing_as(label: str, x: Value) -> Factor:
    """A factor in which missing values are a level called `label`."""
    found = categories(x)
    codes = np.where(found.codes < 0, np.int32(len(found.levels)), found.codes)
    return labelled(codes, [*found.levels, label], found.ordered)


def _after_missing_as(label: str, transform: Callable[..., Any], x: Value) -> Value:
    return transform(missing_as(label, x))


def _listed(levels: Value) -> tuple[str, ...]:
    """The given levels, in their own order."""
    wanted = tuple(label for label in categories(levels).labels() if label is not None)
    if len(set(wanted)) < len(wanted):
        raise FormulaError("levels has a value twice.")
    return wanted


def named_levels(labels: Value, count: int) -> tuple[str, ...]:
    names = tuple(map(str, categories(labels).labels()))
    if len(names) not in (1, count):
        raise FormulaError(f"there are {count} levels but {len(names)} labels.")
    return names if len(names) == count else tuple(f"{names[0]}{at + 1}" for at in range(count))


def recoded(
    levels: tuple[str, ...], labels: tuple[str, ...], ordered: bool, closed: bool, x: Value
) -> Factor:
    """`x` with `levels` renamed to `labels`. Other values are missing if `closed`, or else new levels."""
    found = categories(x)
    new = (
        ()
        if closed
        else tuple(
            compress(found.levels, replace(found, codes=np.arange(len(found.levels))).codes_in(levels) < 0)
        )
    )
    return labelled(found.codes_in(levels + new), labels + new, ordered)


@define("ordered")
def ordered(x: Value, levels: Value | None = None, labels: Value | None = None) -> Factor | Frozen:
    return factor(x, levels, labels, ordered=True)


@define("as.factor")
def as_factor(x: Value) -> Factor:
    return replace(categories(x), text=False)


define("as.ordered")(lambda x: replace(categories(x), text=False, ordered=True, contrast=None))
define("droplevels")(lambda x: factor(x))


@define("relevel")
def relevel(x: Value, ref: Value) -> Frozen:
    found = categories(x)
    if found.ordered or not isinstance(x, Factor):
        raise FormulaError(
            "relevel needs an unordered factor; write relevel(factor(x, ordered = FALSE), ref)."
        )
    return Frozen(partial(_with_first, _level("ref", ref, found)), x)


def _with_first(first: str, x: Value) -> Factor:
    found = categories(x)
    levels = (first, *(level for level in found.levels if level != first))
    return Factor(found.codes_in(levels), levels)


def _level(name: str, choice: Value, found: Factor) -> str:
    """A level given by its label, or by its position from 1."""
    if not isinstance(choice, Factor):
        hint = f"{name}, unless quoted, is a position and"
        return found.levels[whole(hint, choice, 1, len(found.levels)) - 1]
    label = word(name, choice)
    if label not in found.levels:
        hint = suggest(label, found.levels) or f" The levels are {listed(found.levels)}."
        raise FormulaError(f"{name} is {label!r}, which is not a level.{hint}")
    return label


@define("C")
def coded(
    object: Value,
    contr: Value | Contrast | None = None,
    how_many: Value | None = None,
    *,
    base: Value | None = None,
    levels: Value | None = None,
    contrast: Value | Contrast | None = None,
) -> Frozen:
    """A factor with a chosen coding. `contrast` is patsy's name for R's `contr`."""
    if contr is not None and contrast is not None:
        raise FormulaError("C() was given two contrasts.")
    found = categories(object)
    default = Contrast("poly" if found.ordered and base is None else "treatment")
    contrast = _as_contrast(contrast if contr is None else contr) or default
    if contrast.kind not in KINDS and (base is not None or how_many is not None):
        raise FormulaError(
            "base and how.many go with R's named contrasts, such as contr.treatment. With patsy's, write "
            "Treatment(reference=...), and give the order of the levels as levels=."
        )
    order = None if levels is None else _listed(levels)
    if base is None and contrast.base is not None:
        base = _as_value(contrast.base)
    if base is not None:
        if contrast.kind != "treatment":
            raise FormulaError("base= goes with treatment contrasts only.")
        contrast = replace(contrast, base=_level("base", base, replace(found, levels=order or found.levels)))
    if how_many is not None:
        contrast = replace(contrast, how_many=whole("how.many", how_many))
    return Frozen(partial(_with_contrast, contrast, order), object)


def _as_contrast(given: Value | Contrast | None) -> Contrast | None:
    if given is None or isinstance(given, Contrast):
        return given
    if isinstance(given, Matrix):
        return replace(as_contrast(given.at(EVERY_ROW)), names=given.suffixes)
    if isinstance(given, Factor) and word("contr", given) in CONTRASTS:
        return Contrast(CONTRASTS[word("contr", given)])
    raise FormulaError(
        "contr must be contr.treatment, contr.sum, contr.helmert, contr.poly or contr.SAS, a matrix, or "
        "patsy's Treatment, Sum, Helmert, Poly or Diff, without quotes."
    )


def in_python_order(factor: Factor) -> Factor:
    """Text with its levels sorted as patsy sorts them, capitals first. Other factors keep their order."""
    if not factor.text:
        return factor
    levels = tuple(sorted(factor.levels))
    return replace(factor, codes=factor.codes_in(levels), levels=levels)


def _as_value(base: str | int) -> Value:
    return Factor(np.zeros(1, int), (base,)) if isinstance(base, str) else np.array([base], float)


def _with_contrast(contrast: Contrast, order: tuple[str, ...] | None, x: Value) -> Factor:
    found = categories(x) if order is None else recoded(order, order, False, False, x)
    if contrast.kind == "patsy":
        found = in_python_order(found)
    return replace(found, text=False, contrast=contrast)


@define("contr.treatment")
def _treatment(n: Value, base: Value | int = 1) -> Contrast:
    return Contrast("treatment", whole("base", base), numbered=len(n) == 1)


for _kind in ["sum", "helmert", "poly"]:
    define(f"contr.{_kind}")(partial(lambda kind, n: Contrast(kind), _kind))


@define("interaction")
def interaction(
    *values: Value, drop: Value | bool = False, sep: Value | str = ".", lex_order: Value | bool = False
) -> Factor:
    """A factor with a level for each combination of values that occurs."""
    factors = [categories(value) for value in alike(*values)]
    sizes = [max(len(factor.levels), 1) for factor in factors]
    if prod(sizes) >= 2**62:
        raise LimitError("these factors have too many combinations of levels.")
    order: Literal["C", "F"] = "C" if scalar("lex.order", lex_order) else "F"
    codes = np.array(np.broadcast_arrays(*(factor.codes for factor in factors)))
    complete = (codes >= 0).all(axis=0)
    cells, found = np.unique(
        np.ravel_multi_index(codes[:, complete], sizes, order=order), return_inverse=True
    )
    parts = (
        np.array(factor.levels, object)[at]
        for factor, at in zip(factors, np.unravel_index(cells, sizes, order))
    )
    joined = np.full(codes.shape[1], -1)
    joined[complete] = found
    return labelled(joined, list(map(word("sep", sep).join, zip(*parts))))


@define(":")
def colon(from_: Value, to: Value) -> Value:
    """A run of numbers, or the interaction of two factors."""
    if isinstance(from_, Factor) and isinstance(to, Factor):
        return interaction(from_, to, sep=":", lex_order=True)
    first = scalar("each side of :", from_)
    last = scalar("each side of :", to)
    return steps(first, last, 1 if last >= first else -1)
