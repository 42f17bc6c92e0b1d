"""Cross-validates least squares without refitting, wherever that equals the refit.

Each fold's rows are factored once, over the union of the candidates' columns. A training fit is then a
merge of small triangles, and a test error is one small product. Leave-one-out uses the leverages.

A candidate qualifies if its span is the same whichever rows it learns from. A split is left to the plain
refit if its training rows lose rank, as when a level occurs only in the test rows.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from formulacv.crossval.task import Task
from formulacv.formula.design import Block, Design, Layout, crossed
from formulacv.formula.newton import Newton
from formulacv.formula.stable import Basis, shared_span
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.models.linear import Linear, basis_tolerance, check_range, weighted_rows
from formulacv.resampling.folds import Folds, Partition, Round
from formulacv.sample.sample import Sample, chunks
from formulacv.solvers.lstsq import solve, solve_stack
from formulacv.solvers.triangles import all_but_one, block_triangles, merged, small_triangle

# The most numbers to hold in stacks of triangles at once.
_STACK_CELLS = 2**25
# Below this, the whole matrix is built once and rows are taken from it.
_SMALL_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Shortcut:
    """One candidate's sums of squares by split. They are NaN in the splits that must be refitted."""

    linear: Linear
    train_rss: Floats
    test_rss: Floats
    # A row for each split, in the basis's columns; or, under leave-one-out, the predictions themselves.
    coefficients: Floats | None = None
    left_out: Floats | None = None

    def predictions(self, task: Task, folds: Folds) -> Floats:
        """For the test rows, split after split."""
        tested = folds.tested
        if self.coefficients is None:
            assert self.left_out is not None
            return self.left_out[tested]
        frame, rows = task.sample.frame, task.sample.rows_at(tested)
        split, predicted = np.repeat(np.arange(len(folds)), folds.n_test), np.empty(len(tested))
        for chunk, z in zip(chunks(len(tested), self.linear.design.width), self.linear.columns(frame, rows)):
            predicted[chunk] = np.einsum("ij,ij->i", z, self.coefficients[split[chunk]])
        offset = self.linear.design.offset(frame, rows)
        return predicted if offset is None else predicted + offset


@dataclass(eq=False)
class Union:
    """The distinct columns, then the distinct responses, of several candidates."""

    members: dict[int, tuple[Design, Basis, list[int]]] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    places: dict[Hashable, int] = field(default_factory=dict)
    width: int = 0
    # A design for each distinct set of offsets, since those are taken off the response.
    responses: dict[tuple[str, ...], Design] = field(default_factory=dict)

    def add(self, number: int, design: Design, basis: Basis) -> bool:
        """Take a candidate in, unless the union would cost more to factor than its members apart."""
        keys = [
            [frozenset(key) for key in crossed([part.keys for part in block])]
            for block in basis.layout.blocks
        ]
        new = [
            (block, own)
            for block, own in zip(basis.layout.blocks, keys)
            if not self.places.keys() >= set(own)
        ]
        width = self.width + sum(len(own) for _, own in new)
        apart = design.width**2 + sum(one.width**2 for one, _, _ in self.members.values())
        if self.members and width > 48 and width**2 > 2 * apart:
            return False
        for block, own in new:
            self.blocks.append(block)
            for at, key in enumerate(own, self.width):
                self.places.setdefault(key, at)
            self.width += len(own)
        self.responses.setdefault(_offsets(design), design)
        self.members[number] = design, basis, [self.places[key] for own in keys for key in own]
        return True

    def rows(self, sample: Sample, y: Floats) -> tuple[Callable[[Rows], Floats], int]:
        """What builds the weighted columns and responses at any positions, and how many there are."""
        offsets = (design.offset(sample.frame, sample.rows) for design in self.responses.values())
        ys = (y if offset is None else y - offset for offset in offsets)
        return weighted_rows(Layout(self.blocks), sample, *ys), self.width + len(self.responses)

    def columns(self, number: int) -> list[int]:
        """A member's columns, then its response."""
        design, _, columns = self.members[number]
        return [*columns, self.width + list(self.responses).index(_offsets(design))]


def _offsets(design: Design) -> tuple[str, ...]:
    return tuple(node.key for node in design.terms.offsets)


def shortcuts(candidates: dict[int, Terms], task: Task, folds: Folds) -> dict[int, Shortcut]:
    """The results of those of the plain linear `candidates` that qualify."""
    n = len(task.sample)
    if len(folds.rounds) == 1 and len(folds) == n and isinstance(folds.rounds[0], Partition):
        return {at: _leave_one_out(fit, task, folds) for at, fit in whole_fits(candidates, task).items()}
    found: dict[int, Shortcut] = {}
    for union in unions(candidates, task.sample):
        build, width = union.rows(task.sample, task.y)
        if n * width <= _SMALL_CELLS:
            build = _from_memory(build(slice(None)))
        if max(map(len, folds.rounds)) * width * min(width, n) <= 8 * _STACK_CELLS:
            found |= from_triangles(union, *split_triangles(build, width, folds))
    return found


def whole_fits(candidates: dict[int, Terms], task: Task) -> dict[int, Linear]:
    """The qualifying candidates' fits to all the rows, which they share one pass over."""
    found: dict[int, Linear] = {}
    for union in unions(candidates, task.sample):
        build, width = union.rows(task.sample, task.y)
        (whole,) = block_triangles(build, len(task.sample), width)
        found |= {number: _whole_fit(union, number, whole) for number in union.members}
    return found


def unions(candidates: dict[int, Terms], sample: Sample) -> list[Union]:
    found = [Union()]
    known: dict[str, Newton] = {}
    designs = {number: sample.design(terms) for number, terms in candidates.items()}
    # Widest first, so that nested candidates find their columns already there.
    for number, design in sorted(designs.items(), key=lambda item: -item[1].width):
        basis = shared_span(design, sample.frame, sample.rows, known)
        if basis and not found[-1].add(number, design, basis):
            found.append(Union())
            found[-1].add(number, design, basis)
    return [union for union in found if union.members]


def from_triangles(
    union: Union, whole: Floats, batches: Iterator[tuple[list[Floats], list[Floats]]]
) -> dict[int, Shortcut]:
    """Every member's results, from the triangle of all rows and batches of training and test ones."""
    fits = {number: _whole_fit(union, number, whole) for number in union.members}
    pieces: dict[int, list[tuple[Floats, ...]]] = {number: [] for number in fits}
    for batch in batches:
        trains, tests = map(_stacked, batch)
        for number, linear in fits.items():
            kept, columns = linear.solution.kept, np.array(union.columns(number))
            columns = np.append(columns[kept], columns[-1])
            slopes, train_rss, _ = solve_stack(
                _narrowed(trains, columns), basis_tolerance(linear.basis)[kept]
            )
            residuals = tests[:, :, columns[-1]] - np.einsum("sij,sj->si", tests[:, :, columns[:-1]], slopes)
            coefficients = np.zeros((len(trains), linear.design.width))
            coefficients[:, kept] = slopes
            pieces[number].append((train_rss, np.einsum("si,si->s", residuals, residuals), coefficients))
    return {number: Shortcut(fits[number], *map(np.concatenate, zip(*pieces[number]))) for number in fits}


def _whole_fit(union: Union, number: int, whole: Floats) -> Linear:
    design, basis, _ = union.members[number]
    columns = np.array(union.columns(number))
    check_range(whole[:, columns], design)
    return Linear(design, basis, solve(_narrowed(whole, columns), basis_tolerance(basis)))


def _narrowed(triangles: Floats, columns: NDArray[np.intp]) -> Floats:
    """Some columns of one triangle or a stack, made triangular again but for the last."""
    chosen = triangles[..., columns]
    return chosen if (columns[:-1] == np.arange(len(columns) - 1)).all() else small_triangle(chosen)


def _stacked(triangles: Sequence[Floats]) -> Floats:
    stack = np.zeros((len(triangles), max(map(len, triangles)), triangles[0].shape[1]))
    for layer, one in zip(stack, triangles):
        layer[: len(one)] = one
    return stack


def _from_memory(matrix: Floats) -> Callable[[Rows], Floats]:
    by_row = np.ascontiguousarray(matrix)
    return lambda positions: by_row[positions].copy()


def split_triangles(
    build: Callable[[Rows], Floats], width: int, folds: Folds
) -> tuple[Floats, Iterator[tuple[list[Floats], list[Floats]]]]:
    """The triangle of all the rows, and batches of the splits' training and test triangles."""

    def of(positions: NDArray[np.intp]) -> Floats:
        return block_triangles(lambda at: build(positions[at]), len(positions), width)[0]

    def of_round(one: Round) -> tuple[list[Floats], list[Floats]]:
        if isinstance(one, Partition):
            tests = block_triangles(build, folds.n, width, one.block, len(one))
            return all_but_one(tests), tests
        trains: list[Floats] = []
        before = np.empty(0, np.intp)
        for train, _ in one:
            # An expanding window needs only its new rows factored.
            added = np.setdiff1d(train, before, assume_unique=True) if len(before) else train
            grown = len(before) and len(added) + len(before) == len(train)
            trains.append(merged(trains[-1], of(added)) if grown else of(train))
            before = train
        return trains, [of(test) for _, test in one]

    def batches() -> Iterator[tuple[list[Floats], list[Floats]]]:
        trains, tests = first
        for one in folds.rounds[1:]:
            if len(trains) * width**2 > _STACK_CELLS:
                yield trains, tests
                trains, tests = [], []
            more = of_round(one)
            trains += more[0]
            tests += more[1]
        yield trains, tests

    first = of_round(folds.rounds[0])
    train, test = folds.rounds[0][0]
    covered = len(train) + len(test) == folds.n
    return merged(first[0][0], first[1][0]) if covered else of(np.arange(folds.n)), batches()


def _leave_one_out(linear: Linear, task: Task, folds: Folds) -> Shortcut:
    sample, weights = task.sample, task.weights
    room = 1 - weights * np.where(weights > 0, linear.leverage(sample.frame, sample.rows), 0)
    # A row that nearly decides a coefficient alone would lose its digits here.
    room[room < 1e-6] = np.nan
    residuals = task.y - linear.predictor(sample.frame, sample.rows)
    left_out = residuals / room
    train_rss = np.maximum(linear.solution.rss - weights * residuals * left_out, 0)
    order = folds.tested
    losses = (np.sqrt(weights) * left_out) ** 2
    return Shortcut(linear, train_rss[order], losses[order], left_out=task.y - left_out)
