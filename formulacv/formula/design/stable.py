"""A well-conditioned basis with the same span as a design.

Powers of years or dollars, and columns far from zero, are nearly collinear however they are solved.
Each numeric column is read as a product of powers of simpler expressions. Where the design also spans
all the lower powers, the power is swapped for a polynomial of the same degree from `newton`. The fit is
the same in exact arithmetic, and one matrix takes its coefficients back to the columns as written.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from math import prod

import numpy as np
from numpy.typing import NDArray

from formulacv.formula.design.design import Block, Design, Layout, crossed
from formulacv.formula.design.monomials import Monomials, monomials
from formulacv.formula.design.parts import Coded, Numeric, Part
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.polynomial_basis import Newton, newton
from formulacv.formula.values import Floats, Rows, numbers, take

# A column is far from zero if its size is this many times its range.
_FAR = 10
_MOST_LOWER_POWERS = 4096

# A column is a product of powers of expressions, as {(expression, power)}, and of columns that are not
# powers, such as dummies and splines, as {their keys}.
_Powers = frozenset[tuple[str, int]]
_Others = frozenset[Hashable]
_Combination = dict[int, float]


@dataclass(frozen=True, eq=False)
class Conditioned:
    """A part whose powers of some expressions are swapped for Newton polynomials."""

    written: Monomials
    swapped: dict[str, Newton]

    @property
    def width(self) -> int:
        return len(self.written.powers)

    @property
    def keys(self) -> Sequence[Hashable]:
        return [
            (constant, frozenset([(base, power, base in self.swapped) for base, power in column.items()]))
            for constant, column in zip(self.written.constants, self.written.powers)
        ]

    def write(self, frame: Frame, rows: Rows, out: Floats) -> None:
        columns = {}
        for base, node in self.written.bases.items():
            x = numbers(take(frame[node], rows))
            degree = self.written.degree(base)
            basis = self.swapped.get(base)
            columns[base] = (
                basis.columns(x, degree) if basis else [x**power for power in range(1, degree + 1)]
            )
        for target, constant, powers in zip(out.T, self.written.constants, self.written.powers):
            first, *others = (columns[base][power - 1] for base, power in powers.items())
            np.multiply(first, constant, out=target)
            for other in others:
                target *= other


@dataclass(frozen=True, eq=False)
class Basis:
    """The stable columns, in which a model is solved, and how they relate to the design's columns."""

    layout: Layout
    # The stable columns are the design's columns times this; None if they are the same.
    to_design: Floats | None = None
    # The rounding error that the stable columns inherit from the data, relative to their size.
    noise: float = 0.0
    # Shifting a column of decimals towards zero shrinks it but not its rounding error. This is the factor
    # by which each column shrank, for the test of rank.
    shortened: Floats | float = 1.0

    @property
    def in_order(self) -> bool:
        """Whether every leading set of columns has the span that it has in the design."""
        return not self.reordered.any()

    @property
    def reordered(self) -> NDArray[np.bool_]:
        """Marks each stable column that is built from later columns of the design, and those columns."""
        if self.to_design is None:
            return np.zeros(self.layout.width, bool)
        below = np.tril(self.to_design, -1) != 0
        return below.any(axis=0) | below.any(axis=1)


def stable_basis(design: Design, frame: Frame, rows: Rows, *, in_order: bool = False) -> Basis:
    """The basis to fit in. With `in_order`, a column may be built only from the columns before it."""
    if _is_plain(design, frame, rows):
        return Basis(design.layout)
    search = _Search(design, frame, rows, {}, in_order=in_order, span_only=False)
    return (
        Basis(Layout(search.blocks), search.to_design(), search.noise, search.shortened)
        if search.swaps
        else Basis(design.layout)
    )


def shared_span(design: Design, frame: Frame, rows: Rows, known: dict[str, Newton]) -> Basis | None:
    """One set of columns that has the design's span in every training fold, or None if there is none.

    `poly(x, 3)` learns its basis, but beside an intercept it always spans the cubics in x. `ns(x, 3)` has
    no such columns. Designs that share `known` get the same columns for the same powers.
    """
    if not design.terms.offsets and _is_plain(design, frame, rows):
        return Basis(design.layout)
    search = _Search(design, frame, rows, known, in_order=False, span_only=True)
    for part in (part for block in search.blocks for part in block):
        if isinstance(part, Conditioned):
            mixed = part.written.mixed and part.swapped.keys() != part.written.bases.keys()
            nodes = list(part.written.bases.values()) if part.written.mixed else [part.written.node]
            if mixed or any(map(frame.learns, nodes)):
                return None
        elif isinstance(part, Numeric | Coded) and frame.learns(part.node):
            return None
    return (
        None
        if any(map(frame.learns, design.terms.offsets))
        else Basis(Layout(search.blocks), None, search.noise, search.shortened)
    )


def _is_plain(design: Design, frame: Frame, rows: Rows) -> bool:
    """Whether the columns are just the data's own, and near zero. Most designs need no search."""
    return all(
        part.node.kind == "name"
        and (
            isinstance(part, Coded)
            or (len(part.suffixes) == 1 and not _far_from_zero(frame, part.node, rows))
        )
        for block in design.blocks
        for part in block
    )


class _Search:
    """Finds the powers that can be swapped for Newton polynomials without changing the span."""

    def __init__(
        self,
        design: Design,
        frame: Frame,
        rows: Rows,
        known: dict[str, Newton],
        in_order: bool,
        span_only: bool,
    ) -> None:
        self.design = design
        self.in_order = in_order
        self.blocks: list[Block] = list(design.blocks)
        self.swaps: dict[int, dict[str, Newton]] = {}
        self.noise = 0.0
        self.shortened = np.ones(design.width)
        self._decimal: set[str] = set()
        numeric = dict.fromkeys(
            part for block in design.blocks for part in block if isinstance(part, Numeric)
        )
        read = ((part, monomials(part.node, frame)) for part in numeric)
        self.read: dict[Part, Monomials] = {
            part: written for part, written in read if written and (span_only or not written.mixed)
        }
        self.starts = [0, *accumulate(design.layout.widths)]
        self._found: dict[tuple[_Powers, _Others], _Combination | None] = {}

        candidates: dict[str, Newton] = {}
        for base, (node, degree, mixed) in self._bases().items():
            if degree > 1 or mixed or _far_from_zero(frame, node, rows):
                if base not in known or len(known[base].scales) < degree:
                    known[base] = newton(numbers(take(frame[node], rows)), degree)
                candidates[base] = known[base]
                if _is_far(known[base]) and (numbers(take(frame[node], rows)) % 1).any():
                    self._decimal.add(base)
        for at in range(len(design.blocks)) if candidates else ():
            self._swap(at, candidates)

    def _bases(self) -> dict[str, tuple[Node, int, bool]]:
        """Each expression, its highest power, and whether a learned polynomial is made of it."""
        found: dict[str, tuple[Node, int, bool]] = {}
        for written in self.read.values():
            for base, node in written.bases.items():
                _, degree, mixed = found.get(base, (node, 0, False))
                found[base] = node, max(degree, written.degree(base)), mixed or written.mixed
        return found

    def _swap(self, at: int, candidates: dict[str, Newton]) -> None:
        block = self.design.blocks[at]
        uses = Counter(base for part in block if part in self.read for base in self.read[part].bases)
        swapped: dict[str, Newton] = {}
        for base in (base for base, count in uses.items() if count == 1 and base in candidates):
            if self._spans_lower_powers(at, [*swapped, base]):
                swapped[base] = candidates[base]
        if not swapped:
            return
        self.swaps[at] = swapped
        for base in self._decimal & swapped.keys():
            columns = range(self.starts[at], self.starts[at + 1])
            linear = [column for column in columns if self.columns[column][1].get(base) == 1]
            self.shortened[linear] *= 2 * abs(swapped[base].knots[0]) / swapped[base].scales[0]
        parts = list(self.blocks[at])
        for place, part in enumerate(block):
            written = self.read.get(part)
            own = {base: swapped[base] for base in written.bases if base in swapped} if written else {}
            if written and own:
                parts[place] = Conditioned(written, own)
                noises = (noise for base in own for noise in own[base].noise[: written.degree(base)])
                self.noise = max(self.noise, *noises, 0.0)
        self.blocks[at] = tuple(parts)

    def _spans_lower_powers(self, at: int, bases: list[str]) -> bool:
        # The commonest case, a whole polynomial beside the intercept, needs no search.
        part, *crossing = self.design.blocks[at]
        whole = [{bases[0]: power + 1} for power in range(self.design.layout.widths[at])]
        if self.design.terms.intercept and not crossing and self.read[part].powers == whole:
            return True
        checked: set[tuple[_Powers, _Others]] = set()
        for column in range(self.starts[at], self.starts[at + 1]):
            _, powers, others = self.columns[column]
            if prod(powers.get(base, 0) + 1 for base in bases) > _MOST_LOWER_POWERS:
                return False
            # Lower one power at a time, skipping the products that an earlier column has checked.
            pending = [powers]
            while pending:
                above = pending.pop()
                for base in filter(above.get, bases):
                    lower = {key: power for key, power in (above | {base: above[base] - 1}).items() if power}
                    key = (frozenset(lower.items()), others)
                    if key not in checked:
                        found = self._combination(*key)
                        if found is None or (self.in_order and max(found, default=-1) >= column):
                            return False
                        checked.add(key)
                        pending.append(lower)
        return True

    def to_design(self) -> Floats:
        change = np.eye(self.design.width)
        for at, swapped in self.swaps.items():
            for column in range(self.starts[at], self.starts[at + 1]):
                constant, powers, others = self.columns[column]
                series = [basis.powers(powers.get(base, 0)).tolist() for base, basis in swapped.items()]
                change[column, column] = prod(terms[-1] for terms in series)
                for degrees, lower in _lower_powers(powers, list(swapped))[:-1]:
                    weight = constant * prod(terms[degree] for terms, degree in zip(series, degrees))
                    for source, share in (self._combination(lower, others) or {}).items():
                        change[source, column] += weight * share
        return change

    @cached_property
    def columns(self) -> list[tuple[float, dict[str, int], _Others]]:
        """Each column of the design as a constant, its powers, and its factors that are not powers."""
        columns = []
        for block in self.design.blocks:
            readings = [self.read[part] for part in block if part in self.read]
            choices = [
                range(len(self.read[part].powers)) if part in self.read else part.keys for part in block
            ]
            for choice in crossed(choices):
                chosen = [item for part, item in zip(block, choice) if part in self.read]
                powers: dict[str, int] = {}
                for written, place in zip(readings, chosen):
                    powers |= {
                        base: powers.get(base, 0) + power for base, power in written.powers[place].items()
                    }
                constant = prod(written.constants[place] for written, place in zip(readings, chosen))
                others = frozenset(item for part, item in zip(block, choice) if part not in self.read)
                columns.append((constant, powers, others))
        return columns

    @cached_property
    def _written(self) -> dict[tuple[_Powers, _Others], _Combination]:
        pairs = reversed(list(enumerate(self.columns)))
        return {(frozenset(powers.items()), others): {at: 1 / c} for at, (c, powers, others) in pairs}

    @cached_property
    def _codings(self) -> dict[tuple[str, bool], Coded]:
        coded = (part for block in self.design.blocks for part in block if isinstance(part, Coded))
        return {(part.node.key, part.contrast is None): part for part in coded}

    def _combination(self, powers: _Powers, others: _Others) -> _Combination | None:
        """This product as a combination of the design's columns, if we can find one."""
        found = self._written.get((powers, others))
        if found:
            return found
        if (powers, others) in self._found:
            return self._found[powers, others]
        for (name, full), part in self._codings.items():
            own = next((key for key in others if isinstance(key, tuple) and key[0] == name), None)
            rest = others - {own}
            if full and own is None:
                # A factor's dummies sum to one.
                pieces = [(1.0, self._written.get((powers, rest | {key}))) for key in part.keys]
            elif full and own and not own[1]:
                # A contrast is a combination of the dummies.
                weights = self._codings[name, False].coding[:-1, own[2]]
                pieces = [
                    (w, self._written.get((powers, rest | {key}))) for w, key in zip(weights, part.keys) if w
                ]
            elif not full and own and own[1] and part.inverse is not None:
                # A dummy is a combination of one and the contrasts.
                wanted = [rest, *(rest | {key} for key in part.keys)]
                weights = part.inverse[:, own[2]]
                pieces = [(w, self._combination(powers, keys)) for w, keys in zip(weights, wanted) if w]
            else:
                continue
            if all(piece for _, piece in pieces):
                found = {}
                for weight, piece in pieces:
                    for source, share in (piece or {}).items():
                        found[source] = found.get(source, 0.0) + weight * share
                break
        self._found[powers, others] = found
        return found


def _lower_powers(powers: dict[str, int], bases: list[str]) -> list[tuple[tuple[int, ...], _Powers]]:
    """Every way to lower the powers of `bases`, ending with `powers` themselves."""
    fixed = [(base, power) for base, power in powers.items() if base not in bases]
    return [
        (degrees, frozenset([*fixed, *(pair for pair in zip(bases, degrees) if pair[1])]))
        for degrees in product(*(range(powers.get(base, 0) + 1) for base in bases))
    ]


def _is_far(basis: Newton) -> bool:
    return abs(basis.knots[0]) > _FAR * basis.scales[0]


def _far_from_zero(frame: Frame, node: Node, rows: Rows) -> bool:
    # The first few rows are enough to show that most columns are near zero.
    few = numbers(take(frame[node], slice(8) if isinstance(rows, slice) else rows[:8])).tolist()
    if not _far(min(few), max(few)):
        return False
    x = numbers(take(frame[node], rows))
    low = float(x.min())
    high = float(x.max())
    # Shares that sum to 1, but for rounding, are a constant and not a variable far from zero.
    return _far(low, high) and high - low > 1e-3


def _far(low: float, high: float) -> bool:
    return low > _FAR * (high - low) or -high > _FAR * (high - low)
