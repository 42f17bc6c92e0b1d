"""Cross-validates least squares without refitting, wherever that equals the refit.

Each block of rows is factored once, over the union of the candidates' columns. A training fit is then a
merge of small triangles, and a test error is one small product. Merging wide triangles is slow, so
there each fold is taken out of the fit to all rows instead. Leave-one-out uses the leverages.
Nested candidates are solved together.

A candidate qualifies if its span is the same whichever rows it learns from. A split is left to the plain
refit if its training rows lose rank, as when a level occurs only in the test rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from formulacv.formula.design.design import Layout
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import Linear, basis_tolerance
from formulacv.models.regression.unions import Member, nests, unions, with_columns
from formulacv.resampling.folds import Blocks, Folds
from formulacv.sample.problem import Problem, triangles
from formulacv.sample.sample import chunks
from formulacv.solvers.least_squares.downdating import without_blocks
from formulacv.solvers.least_squares.lstsq import solve_leading
from formulacv.solvers.least_squares.triangles import merged, small_triangle

# The most numbers to hold in stacks of triangles at once.
_STACK_CELLS = 2**25
# Up to this width, one QR of a whole stack is quicker than merging its triangles pair by pair.
_NARROW = 24

# For some splits: the training and test RSS, by side and split, and the coefficients by split.
_Piece = tuple[Floats, Floats]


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
        scores = self.linear.orthonormal(problem.sample) * (problem.weights * self.left_out)[:, None]
        return self.linear.in_basis - scores[folds.tested] @ self.linear.whitener.T

    def predictions(self, problem: Problem, folds: Folds) -> Floats:
        """For the test rows, split after split."""
        if self.left_out is not None:
            return (problem.y - self.left_out)[folds.tested]
        split = np.repeat(np.arange(len(folds)), folds.n_test)
        sample = problem.sample
        if folds.n * len(folds) <= min(12 * len(split), _STACK_CELLS):
            # Predicting every row from every split is quicker than gathering each split's rows.
            every = self.linear.predictor_of(self.by_split(problem, folds).T, sample.frame, sample.rows)
            return every[folds.tested, split]
        return self.means(problem, folds, problem.sample.frame, problem.sample.rows_at(folds.tested), split)

    def means(
        self, problem: Problem, folds: Folds, frame: Frame, rows: Rows, split: NDArray[np.intp]
    ) -> Floats:
        """For some rows of a frame, each by the fit of its own `split`."""
        coefficients = self.by_split(problem, folds)
        offset = problem.design.offset(frame, rows)
        predicted = np.zeros(len(split)) + (0 if offset is None else offset)
        for chunk, z in zip(chunks(len(split), self.linear.design.width), self.linear.columns(frame, rows)):
            predicted[chunk] += np.einsum("ij,ij->i", z, coefficients[split[chunk]])
        return predicted


def squares_by_split(problems: Sequence[Problem], folds: Folds) -> dict[int, Squares]:
    """The results of those problems that qualify, by their positions. They share one sample."""
    found: dict[int, Squares] = {}
    alone = len(folds) == folds.n and len(folds.rounds) == 1 and folds.are_partitions
    for union in unions(problems):
        factored = _round_triangles(union.responses, union.layout, Folds(0, (), "") if alone else folds)
        if factored is None:
            continue
        whole, rounds = factored
        members = union.fitted(whole)
        if alone:
            for nest in nests(members, _STACK_CELLS // (8 * folds.n)):
                found |= _leave_one_out(nest, folds)
            continue
        pieces: dict[int, list[_Piece]] = {member.number: [] for member in members}
        wide = whole.shape[1] > _NARROW and folds.are_partitions
        for some in ([round] for round in rounds) if wide else [rounds]:
            left = []
            for member in members:
                if wide and (piece := _downdated(member, some[0][1])):  # type: ignore[index]
                    pieces[member.number].append(piece)
                else:
                    left.append(member)
            for trains, tests in _batches(some, whole.shape[1]) if left else ():
                for nest in nests(left):
                    for member, piece in zip(nest, _solved(nest, trains, tests)):
                        pieces[member.number].append(piece)
        for number, _, linear, _ in members:
            found[number] = Squares(linear, *_joined(pieces[number], linear.solution.width))
    return found


def _joined(pieces: list[_Piece], width: int) -> _Piece:
    if len(pieces) == 1:
        return pieces[0]
    sums, coefficients = zip((np.empty((2, 0)), np.empty((0, width))), *pieces)
    return np.hstack(sums), np.vstack(coefficients)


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
    rounds = folds.blocks
    width = layout.width + len(problems)
    if rounds is None:
        return None
    if not rounds:
        return triangles(problems, layout)[0][0], iter(())
    most = max(round.count for round in rounds)
    if most * width * min(width, folds.n) > 8 * _STACK_CELLS:
        return None
    step = max(_STACK_CELLS // (most * width**2), 1)
    read = (triangles(problems, layout, *rounds[at : at + step]) for at in range(0, len(rounds), step))
    first = next(read)
    return merged(*first[0]), zip(rounds, chain(first, chain.from_iterable(read)))


def _batches(rounds: Iterable[tuple[Blocks, list[Floats]]], width: int) -> Iterator[tuple[Floats, Floats]]:
    merge = _piled if width <= _NARROW else merged
    splits = (split for round, blocks in rounds for split in round.merged(blocks, merge))
    while batch := list(islice(splits, max(_STACK_CELLS // (16 * width**2), 1))):
        trains, tests = map(_stacked, zip(*batch))
        yield small_triangle(trains) if merge is _piled else trains, tests


def _piled(upper: Floats, lower: Floats) -> Floats:
    """Rows that stand for both, factored only once they are many."""
    rows = np.concatenate([upper, lower])
    return small_triangle(rows) if len(rows) > 12 * rows.shape[1] else rows


def _stacked(matrices: Sequence[Floats]) -> Floats:
    stack = np.zeros((len(matrices), max(1, *map(len, matrices)), matrices[0].shape[1]))
    for layer, matrix in zip(stack, matrices):
        layer[: len(matrix)] = matrix
    return stack


def _solved(nest: list[Member], trains: Floats, tests: Floats) -> list[_Piece]:
    """Each member's results in a batch of splits."""
    columns = nest[0].columns
    tolerances = [basis_tolerance(member.linear.basis) for member in nest]
    slopes, train_rss = solve_leading(
        with_columns(trains, columns),
        [tolerance[member.linear.solution.kept] for tolerance, member in zip(tolerances, nest)],
    )
    with np.errstate(all="ignore"):
        residuals = tests[:, :, columns[-1], None] - tests.take(columns[:-1], axis=-1) @ slopes
    sums = np.array([train_rss, np.einsum("sim,sim->sm", residuals, residuals)])
    return [(sums[:, :, at], _spread(member.linear, slopes[:, :, at])) for at, member in enumerate(nest)]


def _downdated(member: Member, blocks: list[Floats]) -> _Piece | None:
    """As `_solved`, for the splits of a partition."""
    found = without_blocks(member.linear.solution, blocks, np.array(member.columns))
    return None if found is None else (found[:, :2].T, _spread(member.linear, found[:, 2:]))


def _spread(linear: Linear, slopes: Floats) -> Floats:
    """The coefficients of all the basis's columns, from the leading `slopes`, which are the kept ones'."""
    coefficients = np.zeros((len(slopes), linear.solution.width))
    coefficients[:, linear.solution.kept] = slopes[:, : linear.solution.rank]
    return coefficients


def _leave_one_out(nest: list[Member], folds: Folds) -> dict[int, Squares]:
    """The first member's orthonormal columns serve them all, since each has the leading ones."""
    _, problem, linear, _ = nest[0]
    sample = problem.sample
    weights = problem.weights
    within = 1.0 * (np.arange(linear.solution.rank) < [[member.linear.solution.rank] for member in nest])

    def of_chunk(z: Floats, _: slice) -> Floats:
        q = linear.whitened(z).T
        return np.array([within @ np.square(q), within * linear.solution.whitened @ q])

    leverage, fitted = np.concatenate(linear.over_rows(of_chunk, sample.frame, sample.rows), axis=-1)
    room = 1 - weights * np.where(weights > 0, leverage, 0)
    # A row that nearly decides a coefficient alone would lose its digits here.
    room[room < 1e-6] = np.nan
    residuals = problem.y_less_offset - fitted
    left_out = residuals / room
    rss = [[member.linear.solution.rss] for member in nest]
    sums = np.array([np.maximum(rss - weights * residuals * left_out, 0), (np.sqrt(weights) * left_out) ** 2])
    sums = sums.take(folds.tested, axis=-1)
    return {
        member.number: Squares(member.linear, sums[:, at], left_out=left_out[at])
        for at, member in enumerate(nest)
    }
