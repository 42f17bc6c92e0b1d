"""Functions that make factors or choose their coding."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise
from math import prod
from typing import Any

import numpy as np

from formulacv.contrasts import KINDS, Contrast
from formulacv.errors import DataError, FormulaError, LimitError, listed, suggest
from formulacv.formula.functions.operators import alike, steps
from formulacv.formula.functions.registry import Frozen, Seen, define, finite, scalar, whole, word
from formulacv.formula.values import Factor, Floats, Value, categories, labelled, numbers

# The names that C() takes unquoted: R's, long and short, and patsy's.
CONTRASTS = {name: kind for kind in KINDS for name in [kind, f"contr.{kind}", kind.capitalize()]}


@define("factor")
def factor(
    x: Value, levels: Any = None, labels: Any = None, exclude: Any = False, ordered: Any = None
) -> Factor | Frozen:
    found = categories(x)
    if exclude is None:
        raise FormulaError("exclude = NULL is not supported; fill the missing values in with fillna first.")
    ranked = found.ordered if ordered is None else bool(scalar("ordered", ordered))
    kept = found.used_levels() if levels is None else _listed(levels)
    if exclude is not False:
        kept = tuple(level for level in kept if level not in categories(exclude).levels)
    if levels is None and labels is None and exclude is False:
        return Factor(found.codes_in(kept), kept, ranked)
    names = kept if labels is None else _labels(labels, len(kept))
    closed = levels is not None or exclude is not False
    return Frozen(partial(recoded, kept, names, ranked, closed), x)


def _listed(levels: Value) -> tuple[str, ...]:
    """The given levels, in their own order."""
    wanted = tuple(label for label in categories(levels).labels() if label is not None)
    if len(set(wanted)) < len(wanted):
        raise FormulaError("levels has a value twice.")
    return wanted


def _labels(labels: Value, count: int) -> tuple[str, ...]:
    names = tuple(map(str, categories(labels).labels()))
    if len(names) not in (1, count):
        raise FormulaError(f"there are {count} levels but {len(names)} labels.")
    return names if len(names) == count else tuple(f"{names[0]}{at + 1}" for at in range(count))


def recoded(
    levels: tuple[str, ...], labels: tuple[str, ...], ordered: bool, closed: bool, x: Value
) -> Factor:
    """Values outside a closed list of levels are missing; otherwise they are new levels."""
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
def ordered(x: Value, levels: Any = None, labels: Any = None) -> Factor | Frozen:
    return factor(x, levels, labels, ordered=True)


define("as.factor")(lambda x: replace(categories(x), text=False))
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
    object: Value, contr: Any = None, how_many: Any = None, *, base: Any = None, levels: Any = None
) -> Frozen:
    found = categories(object)
    if isinstance(contr, Contrast):
        contrast = contr
    elif contr is None:
        contrast = Contrast("poly" if found.ordered and base is None else "treatment")
    elif isinstance(contr, Factor) and word("contr", contr) in CONTRASTS:
        contrast = Contrast(CONTRASTS[word("contr", contr)])
    else:
        raise FormulaError(
            "contr must be contr.treatment, contr.sum, contr.helmert, contr.poly or contr.SAS."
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


def _as_value(base: str | int) -> Value:
    return Factor(np.zeros(1, int), (base,)) if isinstance(base, str) else np.array([base], float)


def _with_contrast(contrast: Contrast, order: tuple[str, ...] | None, x: Value) -> Factor:
    found = categories(x) if order is None else recoded(order, order, False, False, x)
    return replace(found, text=False, contrast=contrast)


@define("contr.treatment")
def _treatment(n: Value, base: Any = 1) -> Contrast:
    return Contrast("treatment", whole("base", base), numbered=len(n) == 1)


@define("Treatment")
def _patsy_treatment(reference: Value) -> Contrast:
    return Contrast("treatment", word("reference", categories(reference)))


for _kind in ["sum", "helmert", "poly"]:
    define(f"contr.{_kind}")(partial(lambda kind, n: Contrast(kind), _kind))


@define("interaction")
def interaction(*values: Value, drop: Any = False, sep: Any = ".", lex_order: Any = False) -> Factor:
    """Only the combinations that occur are levels, which is all that a fit uses."""
    factors = [categories(value) for value in alike(*values)]
    sizes = [max(len(one.levels), 1) for one in factors]
    if prod(sizes) >= 2**62:
        raise LimitError("these factors have too many combinations of levels.")
    order: Any = "C" if scalar("lex.order", lex_order) else "F"
    codes = np.array(np.broadcast_arrays(*(one.codes for one in factors)))
    complete = (codes >= 0).all(axis=0)
    cells, found = np.unique(
        np.ravel_multi_index(codes[:, complete], sizes, order=order), return_inverse=True
    )
    parts = (
        np.array(one.levels, object)[at] for one, at in zip(factors, np.unravel_index(cells, sizes, order))
    )
    joined = np.full(codes.shape[1], -1)
    joined[complete] = found
    return labelled(joined, list(map(word("sep", sep).join, zip(*parts))))


@define(":")
def colon(from_: Value, to: Value) -> Value:
    """A run of numbers, or the interaction of two factors."""
    if isinstance(from_, Factor) and isinstance(to, Factor):
        return interaction(from_, to, sep=":", lex_order=True)
    first, last = scalar("each side of :", from_), scalar("each side of :", to)
    return steps(first, last, 1 if last >= first else -1)


@define("cut")
def cut(
    x: Value,
    breaks: Value,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
    *,
    seen: Seen,
) -> Frozen:
    edges = np.sort(numbers(breaks))
    closed, lowest = bool(scalar("right", right)), bool(scalar("include.lowest", include_lowest))
    learned = len(edges) == 1 or any(breaks is value for value in seen.learned)
    known = finite(seen(x)) if learned else edges
    if len(edges) == 1:
        edges = _equal_widths(known.min(), known.max(), whole("a number of breaks", breaks, 2))
    if learned and seen.relearning:
        edges = np.unique(edges)
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise DataError(f"the breaks must be distinct numbers; they are {listed(edges.tolist())}.")
    as_codes = labels is not None and not isinstance(labels, Factor) and len(labels) == 1
    if labels is None or as_codes:
        names = _intervals(edges, closed, lowest, whole("dig.lab", dig_lab, 1, 22))
    elif len(labels) != len(edges) - 1:
        raise FormulaError(f"there are {len(edges) - 1} intervals but {len(labels)} labels.")
    else:
        names = _labels(labels, len(labels))
    # Learned breaks that cover the training values must cover any others too.
    open_ends = learned and edges[0] <= known.min(), learned and edges[-1] >= known.max()
    lowest |= learned and seen.relearning
    ranked = bool(scalar("ordered_result", ordered_result))
    return Frozen(_Bins(edges, names, closed, lowest, open_ends, ranked, as_codes), x)


@dataclass(frozen=True, eq=False)
class _Bins:
    edges: Floats
    names: tuple[str, ...]
    right: bool
    include_lowest: bool
    open_ends: tuple[bool, bool]
    ordered: bool
    as_codes: bool

    def __call__(self, x: Value) -> Value:
        values, last = numbers(x), len(self.names) - 1
        codes = np.searchsorted(self.edges, values, "left" if self.right else "right") - 1
        codes[codes > last] = -1
        if self.include_lowest:
            codes[values == self.edges[0]], codes[values == self.edges[-1]] = 0, last
        if self.open_ends[0]:
            codes[values < self.edges[0]] = 0
        if self.open_ends[1]:
            codes[values > self.edges[-1]] = last
        if self.as_codes:
            return np.where(codes < 0, np.nan, codes + 1.0)
        return labelled(codes, self.names, self.ordered)


def _equal_widths(low: float, high: float, count: int) -> Floats:
    margin = (high - low or abs(low) or 1) / 1000
    edges = (
        np.linspace(low, high, count + 1)
        if high > low
        else np.linspace(low - margin, high + margin, count + 1)
    )
    edges[[0, -1]] = low - margin, high + margin
    return edges


def _intervals(edges: Floats, right: bool, include_lowest: bool, digits: int) -> tuple[str, ...]:
    # R pads Inf to the width of -Inf, if both are there.
    infinity = " Inf" if edges[0] == -np.inf else "Inf"
    for shown in range(digits, max(digits, 12) + 1):
        ends = [f"{edge + 0:.{shown}g}".replace("-inf", "-Inf").replace("inf", infinity) for edge in edges]
        if len(set(ends)) == len(ends):
            break
    else:
        return tuple(f"Range_{at}" for at in range(1, len(edges)))
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return tuple(names)
