"""Cross-validates least squares without refitting, wherever that equals the refit.

Each block of rows is factored once, over the union of the candidates' columns. A training fit is then a
merge of small triangles, and a test error is one small product. Merging wide triangles is slow, so
there each fold is taken out of the fit to all rows instead. Leave-one-out uses the leverages.

A candidate qualifies if its span is the same whichever rows it learns from. A split is left to the plain
refit if its training rows lose rank, as when a level occurs only in the test rows.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from formulacv.formula.design.design import Block, Layout, crossed
from formulacv.formula.design.stable import Basis, shared_span
from formulacv.formula.frame import Frame
from formulacv.formula.polynomial_basis import Newton
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import Linear, basis_tolerance, check_range
from formulacv.resampling.folds import Blocks, Folds
from formulacv.sample.problem import Problem, triangles
from formulacv.sample.sample import chunks
from formulacv.solvers.downdating import without_blocks
from formulacv.solvers.lstsq import solve, solve_stack
from formulacv.solvers.triangles import merged, small_triangle

# The most numbers to hold in stacks of triangles at once.
_STACK_CELLS = 2**25
# Up to this width, one QR of a whole stack is quicker than merging its triangles pair by pair.
_NARROW = 24


@dataclass(frozen=True, eq=False)
class Squares:
    """One candidate's fit to all rows, and its sums of squares by side and split (NaN if unknown)."""

    linear: Linear
    sums: Floats
    # A row for each split, in the basis's columns; or, under leave-one-out, each row's left-out residual.
    coefficients: Floats | None = None
    left_out: Floats | None = None

    def by_split(self, problem: Problem, folds: Folds) -> Floats:
        """The coefficients of each split's fit."""
        if self.left_out is None:
            assert self.coefficients is not None
            return self.coefficients
        pulls = self.linear.orthonormal(problem.sample) * (problem.weights * self.left_out)[:, None]
        return self.linear.working - pulls[folds.tested] @ self.linear.whitener.T

    def predictions(self, problem: Problem, folds: Folds) -> Floats:
        """For the test rows, split after split."""
        if self.left_out is not None:
            return (problem.y - self.left_out)[folds.tested]
        split, sample = np.repeat(np.arange(len(folds)), folds.n_test), problem.sample
        if folds.n * len(folds) <= min(12 * len(split), _STACK_CELLS):
            # Predicting every row from every split is quicker than gathering each split's rows.
            every = self.linear.predictor_of(self.by_split(problem, folds).T, sample.frame, sample.rows)
            return every[folds.tested, split]
        return self.means(problem, folds, problem.sample.frame, problem.sample.rows_at(folds.tested), split)

    def means(
        self, problem: Problem, folds: Folds, frame: Frame, rows: Rows, split: NDArray[np.intp]
    ) -> Floats:
        """For some rows of a frame, each by the fit of its own `split`."""
        coefficients, offset = self.by_split(problem, folds), problem.design.offset(frame, rows)
        predicted = np.zeros(len(split)) + (0 if offset is None else offset)
        for chunk, z in zip(chunks(len(split), self.linear.design.width), self.linear.columns(frame, rows)):
            predicted[chunk] += np.einsum("ij,ij->i", z, coefficients[split[chunk]])
        return predicted


def squares_by_split(problems: Sequence[Problem], folds: Folds) -> dict[int, Squares]:
    """The results of those problems that qualify, by their positions. They share one sample."""
    found: dict[int, Squares] = {}
    alone = len(folds) == folds.n and len(folds.rounds) == 1 and folds.are_partitions
    for union in _unions(problems):
        factored = _round_triangles(union.responses, union.layout, Folds(0, (), "") if alone else folds)
        if factored is None:
            continue
        whole, rounds = factored
        fits = {at: union.fit(at, whole) for at in union.members}
        if alone:
            found |= {at: _leave_one_out(linear, problems[at], folds) for at, linear in fits.items()}
            continue
        pieces = {at: [(np.empty((0, 2)), np.empty((0, linear.design.width)))] for at, linear in fits.items()}
        wide = whole.shape[1] > _NARROW and folds.are_partitions
        for some in ([one] for one in rounds) if wide else [rounds]:
            left = {}
            for at, linear in fits.items():
                if wide and (piece := _downdated(linear, union.columns(at), some[0][1])):  # type: ignore[index]
                    pieces[at].append(piece)
                else:
                    left[at] = linear
            for trains, tests in _batches(some, whole.shape[1]) if left else ():
                for at, linear in left.items():
                    pieces[at].append(_solved(linear, union.columns(at), trains, tests))
        for at, linear in fits.items():
            sums, coefficients = map(np.concatenate, zip(*pieces[at]))
            found[at] = Squares(linear, sums.T, coefficients)
    return found


def split_triangles(
    problems: Sequence[Problem], layout: Layout, folds: Folds
) -> tuple[Floats, Iterator[tuple[Floats, Floats]]] | None:
    """The triangle of all the rows, and stacks of the splits' training and test triangles, batch by batch.

    It is None if the splits are not made of blocks, or have too many for the memory.
    """
    found = _round_triangles(problems, layout, folds)
    return found and (found[0], _batches(found[1], found[0].shape[1]))


def _round_triangles(
    problems: Sequence[Problem], layout: Layout, folds: Folds
) -> tuple[Floats, Iterator[tuple[Blocks, list[Floats]]]] | None:
    """The triangle of all the rows, and each round with the triangles of its blocks."""
    rounds, width = folds.blocks, layout.width + len(problems)
    if rounds is None:
        return None
    if not rounds:
        return triangles(problems, layout)[0][0], iter(())
    most = max(one.count for one in rounds)
    if most * width * min(width, folds.n) > 8 * _STACK_CELLS:
        return None
    step = max(_STACK_CELLS // (most * width**2), 1)
    read = (triangles(problems, layout, *rounds[at : at + step]) for at in range(0, len(rounds), step))
    first = next(read)
    return merged(*first[0]), zip(rounds, chain(first, chain.from_iterable(read)))


def _batches(rounds: Iterable[tuple[Blocks, list[Floats]]], width: int) -> Iterator[tuple[Floats, Floats]]:
    merge = _piled if width <= _NARROW else merged
    splits = (split for one, blocks in rounds for split in one.merged(blocks, merge))
    while batch := list(islice(splits, max(_STACK_CELLS // (16 * width**2), 1))):
        trains, tests = map(_stacked, zip(*batch))
        yield small_triangle(trains) if merge is _piled else trains, tests


def _piled(upper: Floats, lower: Floats) -> Floats:
    """Rows that stand for both, factored only once they are many."""
    rows = np.concatenate([upper, lower])
    return small_triangle(rows) if len(rows) > 12 * rows.shape[1] else rows


def _stacked(matrices: Sequence[Floats]) -> Floats:
    stack = np.zeros((len(matrices), max(1, *map(len, matrices)), matrices[0].shape[1]))
    for layer, one in zip(stack, matrices):
        layer[: len(one)] = one
    return stack


@dataclass(eq=False)
class _Union:
    """The distinct columns, then the distinct responses, of several candidates."""

    members: dict[int, tuple[Problem, Basis, list[int]]] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    places: dict[Hashable, int] = field(default_factory=dict)
    width: int = 0
    # A problem for each distinct response and set of offsets, since those are taken off the response.
    by_response: dict[tuple[str, ...], Problem] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return Layout(self.blocks)

    @property
    def responses(self) -> list[Problem]:
        return list(self.by_response.values())

    def add(self, number: int, problem: Problem, basis: Basis) -> bool:
        """Take a candidate in, unless the union would cost more to factor than its members apart."""
        blocks = basis.layout.blocks
        keys = [[frozenset(key) for key in crossed([part.keys for part in block])] for block in blocks]
        new = [(block, own) for block, own in zip(blocks, keys) if not self.places.keys() >= set(own)]
        width = self.width + sum(len(own) for _, own in new)
        apart = basis.layout.width**2 + sum(len(columns) ** 2 for *_, columns in self.members.values())
        if self.members and width > 48 and width**2 > 2 * apart:
            return False
        for block, own in new:
            self.blocks.append(block)
            for at, key in enumerate(own, self.width):
                self.places.setdefault(key, at)
            self.width += len(own)
        self.by_response.setdefault(_response(problem), problem)
        self.members[number] = problem, basis, [self.places[key] for own in keys for key in own]
        return True

    def columns(self, number: int) -> NDArray[np.intp]:
        """A member's columns, then its response."""
        problem, _, columns = self.members[number]
        return np.array([*columns, self.width + list(self.by_response).index(_response(problem))])

    def fit(self, number: int, whole: Floats) -> Linear:
        (problem, basis, _), columns = self.members[number], self.columns(number)
        check_range(whole[:, columns], problem.design)
        return Linear(problem.design, basis, solve(_narrowed(whole, columns), basis_tolerance(basis)))


def _response(problem: Problem) -> tuple[str, ...]:
    return tuple(node.key for node in (problem.terms.left, *problem.terms.offsets))


def _unions(problems: Sequence[Problem]) -> list[_Union]:
    found, rows = [_Union()], problems[0].sample.exemplar
    known: dict[str, Newton] = {}
    # Widest first, so that nested candidates find their columns already there.
    for number, problem in sorted(enumerate(problems), key=lambda item: -item[1].design.width):
        basis = shared_span(problem.design, rows.frame, rows.rows, known)
        if basis and not found[-1].add(number, problem, basis):
            found.append(_Union())
            found[-1].add(number, problem, basis)
    return [union for union in found if union.members]


def _solved(
    linear: Linear, columns: NDArray[np.intp], trains: Floats, tests: Floats
) -> tuple[Floats, Floats]:
    """For a batch of splits, the training and test RSS, and the coefficients."""
    kept = linear.solution.kept
    columns = np.append(columns[kept], columns[-1])
    slopes, train_rss, _ = solve_stack(_narrowed(trains, columns), basis_tolerance(linear.basis)[kept])
    residuals = tests[:, :, columns[-1]] - np.einsum("sij,sj->si", tests[:, :, columns[:-1]], slopes)
    coefficients = np.zeros((len(trains), linear.design.width))
    coefficients[:, kept] = slopes
    return np.array([train_rss, np.einsum("si,si->s", residuals, residuals)]).T, coefficients


def _downdated(
    linear: Linear, columns: NDArray[np.intp], blocks: list[Floats]
) -> tuple[Floats, Floats] | None:
    """As `_solved`, for the splits of a partition."""
    kept = linear.solution.kept
    if (found := without_blocks(linear.solution, blocks, np.append(columns[kept], columns[-1]))) is None:
        return None
    coefficients = np.zeros((len(blocks), linear.design.width))
    coefficients[:, kept] = found[:, 2:]
    return found[:, :2], coefficients


def _narrowed(stack: Floats, columns: NDArray[np.intp]) -> Floats:
    """Some columns of one triangle or a stack, made triangular again but for the last."""
    chosen = stack[..., columns]
    return chosen if (columns[:-1] == np.arange(len(columns) - 1)).all() else small_triangle(chosen)


def _leave_one_out(linear: Linear, problem: Problem, folds: Folds) -> Squares:
    sample, weights = problem.sample, problem.weights

    def of_chunk(z: Floats, _: slice) -> Floats:
        q = linear.whitened(z)
        return np.array([np.einsum("ij,ij->i", q, q), q @ linear.solution.effects])

    leverage, fitted = np.concatenate(linear.over_rows(of_chunk, sample.frame, sample.rows), axis=1)
    room = 1 - weights * np.where(weights > 0, leverage, 0)
    # A row that nearly decides a coefficient alone would lose its digits here.
    room[room < 1e-6] = np.nan
    residuals = problem.y - (fitted if problem.offset is None else fitted + problem.offset)
    left_out = residuals / room
    train_rss = np.maximum(linear.solution.rss - weights * residuals * left_out, 0)
    sums = np.array([train_rss, (np.sqrt(weights) * left_out) ** 2])
    return Squares(linear, sums[:, folds.tested], left_out=left_out)
