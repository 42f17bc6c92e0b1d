"""The design: which columns a formula's terms give, under R's names, and the matrix of them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import compress, product
from math import prod
from operator import and_

import numpy as np
from numpy.typing import NDArray

from formulacv.contrasts import Contrast
from formulacv.errors import ArgumentError, DataError, FormulaCVError, listed, warn
from formulacv.formula.design.parts import Coded, Dummies, FullContrasts, Numeric, Part
from formulacv.formula.external.codings import PatsyContrast
from formulacv.formula.frame import Frame
from formulacv.formula.functions.factors import in_python_order
from formulacv.formula.functions.indicators import Selection
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import (
    Factor,
    Floats,
    Logical,
    Matrix,
    Rows,
    categories,
    numbers,
    take,
)
from formulacv.memory import ALWAYS_FITS, check_fits

# A block is one term's variables, each with its coding in that term. The intercept's block is empty.
Block = tuple[Part, ...]

# A design narrower than this is never refused for its height, since it can be read in chunks.
_NARROW = 500


class Layout:
    """Blocks of columns, side by side, that can be built for any rows."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = tuple(blocks)
        self.widths = [prod([part.width for part in block]) for block in blocks]
        self.width = sum(self.widths)

    def __reduce__(self) -> tuple[type, tuple[tuple[Block, ...]]]:
        return Layout, (self.blocks,)

    def matrix(self, frame: Frame, rows: Rows, spare: int = 0) -> Floats:
        """The columns for `rows`, stored by column, with `spare` unset columns after them."""
        n = len(range(len(frame))[rows]) if isinstance(rows, slice) else len(rows)
        if n * self.width > ALWAYS_FITS:
            what = f"a design of {n:,} rows and {self.width:,} columns"
            check_fits(n * self.width, what, "Use fewer rows or terms.")
        out = np.empty((self.width + spare, n)).T
        # Each part's columns, transposed, so that a part in several terms is evaluated once.
        evaluated: dict[Part, Floats] = {}
        start = 0
        with np.errstate(all="ignore"):
            for block, width in zip(self.blocks, self.widths):
                target = out[:, start : start + width]
                start += width
                if not block:
                    target[:] = 1
                elif len(block) == 1:
                    block[0].write(frame, rows, target)
                    evaluated[block[0]] = target.T
                elif target.size:
                    for part in block:
                        if part not in evaluated:
                            evaluated[part] = np.empty((part.width, n))
                            part.write(frame, rows, evaluated[part].T)
                    _multiply_out([evaluated[part] for part in block], target.T)
        return out


def _multiply_out(variables: Sequence[Floats], out: Floats) -> None:
    """Write an interaction: every product of one column from each variable, the first varying fastest.

    All the arrays are transposed, so that each of their rows is a column of the design.
    """
    n = out.shape[1]
    products = variables[0]
    for columns in variables[1:-1]:
        products = (columns[:, None] * products).reshape(-1, n)
    last = variables[-1]
    np.multiply(last[:, None], products, out=out.reshape(len(last), len(products), n))


@dataclass(frozen=True, eq=False)
class Design:
    """A formula's terms with their factors coded: all that is needed to build its columns on any data."""

    terms: Terms
    blocks: tuple[tuple[Numeric | Coded, ...], ...]

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.blocks)

    @property
    def width(self) -> int:
        return self.layout.width

    @cached_property
    def names(self) -> list[str]:
        labelled = ([part.names for part in block] for block in self.blocks)
        return [":".join(column) or "(Intercept)" for block in labelled for column in crossed(block)]

    @cached_property
    def column_terms(self) -> list[str]:
        """The label of the term that each column belongs to."""
        labels = ["(Intercept)"] * self.terms.intercept + self.terms.labels
        return [label for label, width in zip(labels, self.layout.widths) for _ in range(width)]

    @cached_property
    def factors(self) -> list[Coded]:
        """Each factor in the design, once."""
        coded = (part for block in self.blocks for part in block if isinstance(part, Coded))
        return list({part.node.key: part for part in coded}.values())

    def matrix(self, frame: Frame, rows: Rows) -> Floats:
        """R's model matrix for `rows`. A level that the design lacks gets the average of those it has."""
        return self.layout.matrix(frame, rows)

    def predictor(self, coefficients: Floats, frame: Frame, rows: Rows) -> Floats:
        """The columns on some rows times their coefficients, plus any offset."""
        offset = self.offset(frame, rows)
        return self.matrix(frame, rows) @ coefficients + (0 if offset is None else offset)

    def offset(self, frame: Frame, rows: Rows) -> Floats | None:
        if not self.terms.offsets:
            return None
        return reduce(np.add, (numbers(take(frame[node], rows)) for node in self.terms.offsets))

    def unseen(self, frame: Frame, rows: Rows) -> NDArray[np.bool_] | bool:
        """Which rows have a level that the design lacks."""
        return reduce(
            np.logical_or, (factor.codes(frame, rows) == len(factor.levels) for factor in self.factors), False
        )


def crossed(columns: Sequence[Sequence]) -> list[tuple]:
    """One item from each sequence, in every way, the first varying fastest as in R's interactions."""
    return [combination[::-1] for combination in product(*reversed(columns))]


def product_key(keys: Sequence[Hashable]) -> Hashable:
    """Identifies a product of columns in any order. A column that comes twice is a square."""
    distinct = frozenset(keys)
    return distinct if len(distinct) == len(keys) else frozenset(Counter(keys).items())


def make_design(
    terms: Terms, frame: Frame, rows: Rows, *, in_fold: bool = False, keep_levels: bool = False
) -> Design:
    """Code the terms for the levels that `rows` have. In a fold, a factor left with one level drops out."""
    if all(isinstance(frame[node], np.ndarray) for node in terms.predictors):
        design = _of_vectors(terms)
    else:
        design = Design(terms, _coded_blocks(terms, frame, rows, in_fold, keep_levels))
    if not in_fold:
        _check_size(design, len(frame) if isinstance(rows, slice) else len(rows))
    return design


@lru_cache(maxsize=32)
def _of_vectors(terms: Terms) -> Design:
    """The design of terms with no factor or matrix, which depends on the formula alone.

    With thousands of terms it takes many milliseconds to build, so folds and refits share it.
    """
    parts = {node.key: Numeric(node, ("",)) for node in terms.predictors}
    blocks = (tuple([parts[node.key] for node in term]) for term in terms.terms)
    return Design(terms, (*[()] * terms.intercept, *blocks))


def _coded_blocks(
    terms: Terms, frame: Frame, rows: Rows, in_fold: bool, keep_levels: bool
) -> tuple[tuple[Numeric | Coded, ...], ...]:
    """A block for each term, in which R's rule gives each factor either contrasts or all its dummies."""
    parts: dict[tuple[str, bool], Numeric | Coded] = {}

    def part(node: Node, full: bool) -> Numeric | Coded:
        if (node.key, full) not in parts:
            parts[node.key, full] = _part(node, frame, rows, full, in_fold, keep_levels)
        return parts[node.key, full]

    blocks: list[tuple[Numeric | Coded, ...]] = [()] * terms.intercept
    # For each variable, a bit mask of the earlier terms that contain it.
    earlier: dict[str, int] = defaultdict(int)
    needs_constant = not terms.intercept
    for at, term in enumerate(terms.terms):
        block: list[Numeric | Coded] = []
        for node in term:
            full = False
            coding = getattr(frame[node], "contrast", None) if node.function in ("i", "sunab") else None
            selection = coding if isinstance(coding, Selection) else None
            if isinstance(frame[node], Factor | Logical) and not (selection and selection.multiplied):
                # Contrasts are enough if the term without this factor lies within an earlier term.
                covered = reduce(and_, (earlier[other.key] for other in term if other is not node), -1)
                full = needs_constant or not covered
                needs_constant = False
            block += (
                _dummies(node, selection, frame, rows, full, in_fold) if selection else [part(node, full)]
            )
        blocks.append(tuple(block))
        for node in term:
            earlier[node.key] |= 1 << at
    return tuple(blocks)


def _part(
    node: Node, frame: Frame, rows: Rows, full: bool, in_fold: bool, keep_levels: bool
) -> Numeric | Coded:
    """One variable as it enters a term. A `full` factor gets a column for each level."""
    value = frame[node]
    if not isinstance(value, Factor | Logical):
        several = isinstance(value, Matrix) and len(value.suffixes) > 1
        suffixes = value.suffixes if isinstance(value, Matrix) and several else ("",)
        shift = frame.shift(node) if several and node.function in ("l", "f", "d") else None
        if shift and len(shift.lags) > 1:
            # fixest names each column as if it had been asked for alone.
            alone = (f"{node.value}({frame.sources(node)[0]}, {k})" for k in suffixes)
            return Numeric(node, suffixes, tuple(alone))
        return Numeric(node, suffixes)
    factor = categories(value)
    contrast = frame.table.contrasts.get(node.text, factor.contrast)
    if isinstance(contrast, PatsyContrast):
        factor = in_python_order(factor)
    counts = factor.counts(rows)
    # A logical keeps both of its levels, as in R.
    used = (counts > 0) | (isinstance(value, Logical) or (keep_levels and not factor.text))
    levels = factor.levels if used.all() else tuple(compress(factor.levels, used))
    if len(levels) < 2 and not in_fold:
        raise node.error(
            f"{node.text} has only one level, {levels[0]!r}, in the rows used; leave it out.", DataError
        )
    if isinstance(contrast, PatsyContrast):
        try:
            coding = contrast.for_levels(factor.levels, levels, full, in_fold)
        except FormulaCVError as error:
            raise node.error(f"in {node.text}: {error}", type(error)) from error.__cause__
        return (FullContrasts if full and coding else Coded)(node, levels, counts[used], coding)
    if contrast and contrast.stored_for and not used.all():
        contrast = None
        if not in_fold:
            warn(f"the contrasts stored with {node.text} are dropped, as in R, since a level has no rows.")
    elif contrast and contrast.rows and not contrast.stored_for:
        contrast = _matched(node, contrast, factor.levels if in_fold else levels, levels)
    contrast = contrast or Contrast("poly" if factor.ordered else "treatment")
    return Coded(node, levels, counts[used], None if full else contrast)


def _dummies(
    node: Node, selection: Selection, frame: Frame, rows: Rows, full: bool, in_fold: bool
) -> list[Numeric | Coded]:
    """The parts of `i(f)` or `i(f, x)`. A lone factor with no reference loses its first level, if it must."""
    factor = categories(frame[node])
    counts = factor.counts(rows)
    levels = tuple(compress(factor.levels, counts))
    inputs = frame.inputs(node)
    cells = [selection.labels_of(level) for level in levels]
    for ref, present in zip(selection.refs, zip(*cells)):
        if ref and not set(ref) & set(present) and not in_fold:
            raise node.error(f"the reference level {listed(ref)} is in none of the rows used.", DataError)
    skipped = not (full or selection.multiplied or any(selection.refs + selection.keeps))
    chosen = {
        at: selection.name_of(level, inputs)
        for at, level in enumerate(levels)
        if at >= skipped and selection.takes(level)
    }
    dummies = Dummies(node, levels, counts[counts > 0], selection, chosen)
    return [dummies, Numeric(inputs[1], ("",))] if selection.multiplied else [dummies]


def _matched(node: Node, contrast: Contrast, every: Sequence[str], used: Sequence[str]) -> Contrast:
    """A matrix of contrasts for the levels in use. A fold may lack some of them."""
    levels = used if len(contrast.rows) == len(used) else every
    if len(contrast.rows) != len(levels) or (
        contrast.labels != tuple(levels) and set(contrast.labels) == set(levels)
    ):
        raise node.error(
            f"the contrasts for {node.text} need a row for each level in use, in this order: {listed(used)}.",
            ArgumentError,
        )
    return replace(contrast, rows=tuple(compress(contrast.rows, map(set(used).__contains__, levels))))


def _check_size(design: Design, n: int) -> None:
    """Refuse a wide design that could not be solved in memory, and name its widest term."""
    if design.width > _NARROW:
        blocks = design.blocks
        widths = design.layout.widths
        widest = max(range(len(blocks)), key=widths.__getitem__)
        label = ":".join(part.node.text for part in blocks[widest])
        check_fits(
            # Solving needs the matrix, and a few square ones.
            sum(widths) * (n + 4 * min(n, sum(widths))),
            f"the design, of {n:,} rows and {sum(widths):,} columns,",
            f"Its widest term is {label}, with {widths[widest]:,}. Use fewer levels or terms."
            if widths[widest] > 1
            else "Use fewer terms.",
        )
