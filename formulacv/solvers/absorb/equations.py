"""The normal equations of the effects' dummies, and sweeping the effects out of columns.

The leading effect is eliminated exactly, and conjugate gradients solve for the others. On well-mixed data a
few passes over the rows are enough. Where few rows link the levels, as when few workers change firms, the
Schur complement is formed, and then factored. Each of those is done only once the steps that were tried
without it have cost as much as it will.

With varying slopes, the equations are those of covariates that are orthogonal within each level.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial, reduce
from itertools import combinations, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import FitError
from formulacv.parallel import stop_if_abandoned
from formulacv.solvers.absorb import kernels, slope_kernels
from formulacv.solvers.absorb.effects import TALL, Effects
from formulacv.solvers.absorb.lanes import LANES
from formulacv.solvers.absorb.slopes import Orthogonal, for_kernels
from formulacv.solvers.arrays import Floats, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from formulacv.solvers.absorb.envelope import Envelope

Operator = Callable[[Floats], Floats]

# The error left in a swept column, relative to its length. The error in the slopes is about its square.
TOLERANCE = 1e-10
MAX_STEPS = 10_000
# The fewest steps to try before the Schur complement is formed.
_LEAST_STEPS = 15
# The most numbers that the Schur complement or its factor may hold.
_MOST_ENTRIES = 2**26
# The most multiplications to spend on a factorisation that only counts. They take a few seconds.
_MOST_WORK = 2e10
# The Schur complement's indices take 32 bits while the rows' levels are fewer than this.
_MOST_32_BIT_ENTRIES = 2**31
_EMPTY = np.empty((0, LANES))


class Equations:
    """The normal equations of some fixed effects under some weights.

    A row of weight zero is fitted like new data, and an empty level gets 0. `like` is the same effects under
    similar weights, whose factorisation, if it has one, speeds this one.
    """

    def __init__(
        self,
        effects: Effects,
        weights: Floats | None = None,
        like: "Equations | None" = None,
        threads: bool = True,
    ) -> None:
        self.effects = effects
        self.given = weights
        self.factored: Operator | None = like.factored if like else None
        # Sums are added in pieces, which depend on the data alone, so results never depend on the cores.
        self.pieces = 4 if threads and effects.n > max(TALL, 16 * len(effects.others)) else 1

    def retire(self) -> None:
        """Free the arrays that depend on the weights and have an entry for each row."""
        for name in ("weights", "sorted_weights", "_complement", "_orthogonalised", "_sorted_covariates"):
            vars(self).pop(name, None)

    def release(self) -> None:
        """Free the arrays that have an entry for each row. They are made again if they are needed."""
        self.retire()
        for name in ("order", "sorted_others"):
            vars(self.effects).pop(name, None)

    @cached_property
    def weights(self) -> Floats:
        return np.ones(self.effects.n) if self.given is None else self.given

    @cached_property
    def sorted_weights(self) -> Floats:
        return self.weights if self.given is None else self.effects.sorted(self.given)

    @cached_property
    def _orthogonalised(self) -> tuple[Orthogonal, Effects]:
        return Orthogonal.of(self.effects, self.weights)

    @cached_property
    def orthogonal(self) -> Orthogonal:
        """How any covariates were made orthogonal."""
        return self._orthogonalised[0]

    @property
    def basis(self) -> Effects:
        """The effects, with their orthogonal covariates."""
        return self._orthogonalised[1] if self.effects.has_slopes else self.effects

    def as_given(self, values: Floats) -> Floats:
        """Turn values for the levels of the `basis` into those for the effects as given, in place."""
        return self.orthogonal.as_given(values) if self.effects.has_slopes else values

    @cached_property
    def _sorted_covariates(self) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
        """Those of the leading factor, and those of the others."""
        effects = self.effects
        ordered = for_kernels(None if own is None else effects.sorted(own) for own in self.basis.covariates)
        stop = effects.leads[-1] + 1
        return ordered[effects.lead : stop], ordered[: effects.lead] + ordered[stop:]

    @cached_property
    def totals(self) -> Floats:
        """Each level's weight; for a slope, the weighted sum of squares of its orthogonal covariate."""
        if self.effects.has_slopes:
            return self.orthogonal.totals
        if self.given is None:
            return self.effects.counts.astype(float)
        totals = np.zeros(self.effects.levels)
        for levels in self.effects.codes:
            kernels.tally(levels, self.given, totals)
        return totals

    def sweep(self, columns: Floats, tolerance: float = TOLERANCE) -> tuple[Floats, Floats]:
        """Replace `columns`, which are stored by column, by their residuals from the effects.

        Returns their effects, with a row for each level, and the columns' weighted lengths before.
        """
        effects = self.effects
        width = columns.shape[1]
        estimates = np.zeros((width, effects.levels))
        first_squares = np.zeros(width)
        add_up = partial(kernels.add_up, effects.codes, self.weights)
        take_off = partial(kernels.take_off, effects.codes, self.weights)
        if effects.has_slopes:
            covariates = for_kernels(self.basis.covariates)
            add_up = partial(slope_kernels.add_up, effects.codes, covariates, self.weights)
            take_off = partial(slope_kernels.take_off, effects.codes, covariates, self.weights)
        pending = np.arange(width)
        while len(pending):
            sums = np.zeros((len(pending), effects.levels))
            squares_before = np.array(
                list(effects.mapper(lambda pair: add_up(*pair), zip(_columns_at(columns, pending), sums)))
            )
            if not (squares_before < 1e300).all():
                # The caller says which column is too large to square.
                return estimates.T, np.sqrt(squares_before)
            step = np.ascontiguousarray(self.solve(sums.T, tolerance**2 * squares_before, out=sums.T).T)
            squares_after = np.array(
                list(effects.mapper(lambda pair: take_off(*pair), zip(_columns_at(columns, pending), step)))
            )
            for place, own in zip(pending, step):
                estimates[place] += own
            first_squares[pending] = np.maximum(first_squares[pending], squares_before)
            # A column that shrank greatly is swept again, so that its error is small beside what is left.
            pending = pending[
                (squares_after < 1e-4 * squares_before) & (squares_after > 1e-24 * first_squares[pending])
            ]
        return self.as_given(estimates.T), np.sqrt(first_squares)

    def solve(self, sums: Floats, allowed: Floats, out: Floats | None = None) -> Floats:
        """The `basis`'s effects for columns with these sums, each within its `allowed` squared error.

        They are written to `out` if it is given, which may be `sums` itself.
        """
        effects = self.effects
        width = sums.shape[1]
        if not len(effects.others):
            return np.divide(sums, np.where(self.totals > 0, self.totals, np.inf)[:, None], out=out)
        estimates = np.empty((effects.levels, width)) if out is None else out
        for start in range(0, width, LANES):
            block = slice(start, start + LANES)
            used = min(LANES, width - start)
            leading = _padded(sums[effects.leading, block])
            others = _padded(sums[effects.others, block])
            others -= self._eliminate(np.zeros_like(others), leading)
            others = self._conjugate_gradients(others, _padded(allowed[None, block])[0])
            self._eliminate(others, leading, leading)
            estimates[effects.leading, block] = leading[:, :used]
            estimates[effects.others, block] = others[:, :used]
        return estimates

    def null_part(self, others: Floats) -> Floats:
        """What the rows cannot tell from zero, of `LANES` sets of values for the levels in `others`."""
        squares = self.totals[self.effects.others] @ others**2
        return others - self._conjugate_gradients(self._eliminate(others), 1e-18 * squares)

    def squares_left(self, others: Floats) -> Floats:
        """The cross-products of what the leading factor leaves of the sums of these sets of effects."""
        blocks = (_padded(others[:, start : start + LANES]) for start in range(0, others.shape[1], LANES))
        products = np.hstack([others[:, :0], *map(self._eliminate, blocks)])
        return others.T @ products[:, : others.shape[1]]

    def completed(self, others: Floats) -> Floats:
        """Null vectors for all the effects as given, from their values on the levels in `others`."""
        effects = self.effects
        values = np.zeros((effects.levels, others.shape[1]))
        values[effects.others] = others
        leading = np.empty((effects.levels - len(others), LANES))
        for start in range(0, others.shape[1], LANES):
            block = others[:, start : start + LANES]
            self._eliminate(_padded(block), leading=leading)
            values[effects.leading, start : start + LANES] = leading[:, : block.shape[1]]
        return self.as_given(values)

    def zero_pivots(self) -> int | None:
        """The Schur complement's nullity on the levels that have weight; None if it is too large."""
        if self._complement is None:
            return None
        # A copy, so that any factor in use as a preconditioner stays as it is.
        envelope = copy(self._complement[1])
        if envelope.size >= _MOST_ENTRIES or envelope.work > _MOST_WORK:
            return None
        totals = self.totals[self.effects.others]
        return envelope.factor(np.where(totals > 0, totals, 1), 1e-9) - int((totals == 0).sum())

    def _eliminate(self, others: Floats, sums: Floats = _EMPTY, leading: Floats = _EMPTY) -> Floats:
        """The kernel `eliminate`, over all the rows. With `leading` to fill, it does nothing else."""
        starts = self.effects.starts
        codes = self.effects.sorted_others
        weights = self.sorted_weights
        covariates = self._sorted_covariates if self.effects.has_slopes else None

        def of_piece(groups: tuple[int, int]) -> Floats:
            first, last = groups
            out = _EMPTY if len(leading) else np.zeros_like(others)
            if covariates:
                lead = starts, int(first), int(last), covariates[0], self.totals[self.effects.leading]
                slope_kernels.eliminate(*lead, codes, covariates[1], weights, sums, others, leading, out)
                return out
            piece = slice(first, last)
            kernels.eliminate(
                starts[first : last + 1], codes, weights, sums[piece], others, leading[piece], out
            )
            return out

        if self.pieces == 1:
            return of_piece((0, len(starts) - 1))
        cuts = starts.searchsorted(np.arange(self.pieces, dtype=np.uint32) * (self.effects.n // self.pieces))
        return sum(self.effects.mapper(of_piece, pairwise([*cuts, len(starts) - 1])), _EMPTY.sum(axis=0))

    def _conjugate_gradients(self, right: Floats, allowed: Floats) -> Floats:
        """Solve the Schur complement's equations by conjugate gradients. `right` becomes their residual."""
        solution = np.zeros_like(right)
        for multiply, precondition, steps in self._methods():
            direction = precondition(right)
            error = _dots(right, direction)
            distance = _log_distance(error, allowed)
            for step in range(min(3 * steps + 1, MAX_STEPS)):
                if (error <= allowed).all():
                    return solution
                # A method may overrun its steps while it is on course to finish in three times as many.
                if (
                    step >= steps
                    and 3 * steps * (distance - _log_distance(error, allowed)) <= step * distance
                ):
                    break
                stop_if_abandoned()
                product = multiply(direction)
                step_length = _ratios(error, _dots(direction, product), error > allowed)
                solution += step_length * direction
                right -= step_length * product
                previous = error
                steepest = precondition(right)
                error = _dots(right, steepest)
                direction = steepest + _ratios(error, previous, previous > allowed) * direction
        raise FitError(
            f"the fixed effects did not converge in {MAX_STEPS:,} steps. Very unequal weights, or levels "
            "that very few rows link, can cause this. Trim the weights, or absorb fewer effects."
        )

    def _methods(self) -> Iterator[tuple[Operator, Operator, int]]:
        """Ways to multiply by the complement and to precondition it, and how many steps to give each."""
        effects = self.effects
        totals = self.totals[self.effects.others]
        scale = np.where(totals > 0, totals, 1)
        sizes = np.diff(effects.starts).astype(float)
        plain_steps = max(_LEAST_STEPS, int((sizes**2).sum() * (len(effects.codes) - 1) / (2 * effects.n)))
        by_totals = partial(np.multiply, np.repeat(1 / scale, LANES).reshape(-1, LANES))
        if "_complement" not in vars(self):
            yield self._eliminate, self.factored or by_totals, plain_steps
        if self._complement is None:
            yield self._eliminate, by_totals, MAX_STEPS
            return
        matrix, envelope = self._complement
        if self.factored != envelope.solve:
            diagonal = np.where(matrix.diagonal() > 1e-11 * scale, matrix.diagonal(), scale)
            steps = (
                envelope.work / (4 * matrix.nnz + 40 * len(scale))
                if envelope.size < _MOST_ENTRIES
                else np.inf
            )
            yield matrix.dot, partial(np.multiply, 1 / diagonal[:, None]), int(min(steps, MAX_STEPS))
            if envelope.size >= _MOST_ENTRIES:
                return
            envelope.factor(scale)
            self.factored = envelope.solve
        yield matrix.dot, envelope.solve, MAX_STEPS

    @cached_property
    def _complement(self) -> "tuple[csr_array, Envelope] | None":
        """The Schur complement as a sparse matrix, and its envelope; None if it would be too large."""
        from scipy.sparse import csr_array, vstack

        from formulacv.solvers.absorb.envelope import Envelope

        effects = self.effects
        codes = self.effects.sorted_others
        weights = self.sorted_weights
        width = len(effects.others)
        totals = self.totals[effects.leading]
        index = np.int32 if len(codes) * effects.n < _MOST_32_BIT_ENTRIES else np.int64
        columns = np.column_stack(codes).astype(index).ravel()
        starts = effects.starts.astype(index) * len(codes)
        lead_covariates, covariates = self._sorted_covariates
        blocks = []
        for lead_covariate in lead_covariates:
            entries = np.column_stack([_product(weights, lead_covariate, own) for own in covariates]).ravel()
            blocks.append(csr_array((entries, columns.copy(), starts.copy()), (len(starts) - 1, width)))
            blocks[-1].sum_duplicates()
        crossed = vstack(blocks, "csr")
        del blocks, columns, entries
        cells = np.diff(crossed.indptr)
        if min(width**2, (cells**2.0).sum() / len(lead_covariates)) > _MOST_ENTRIES:
            return None
        crossed.data /= np.repeat(np.sqrt(np.where(totals > 0, totals, 1)), cells)
        gram = csr_array((self.totals[effects.others], (np.arange(width, dtype=index),) * 2))
        for first, second in combinations(range(len(codes)), 2):
            places = codes[first].astype(index), codes[second].astype(index)
            products = _product(weights, covariates[first], covariates[second])
            table = csr_array((products, places), (width, width))
            gram += table + table.T
        matrix = gram - crossed.T.tocsr() @ crossed
        return matrix, Envelope(matrix)


def _product(weights: Floats, *covariates: Floats) -> Floats:
    """The weights times the covariates, of which an empty one stands for ones."""
    return reduce(np.multiply, filter(len, covariates), weights)


def _columns_at(columns: Floats, places: NDArray[np.intp]) -> list[Floats]:
    return [columns[:, place] for place in places]


def _padded(block: Floats) -> Floats:
    """A copy with columns of zeros added, so that it has `LANES` of them."""
    out = np.zeros((len(block), LANES))
    out[:, : block.shape[1]] = block
    return out


def _dots(left: Floats, right: Floats) -> Floats:
    return np.diagonal(left.T @ right)


def _log_distance(error: Floats, allowed: Floats) -> float:
    """How far the worst column is from converging, on a log scale."""
    return float(np.log(_ratios(error, allowed, error > allowed).max(initial=1)))


def _ratios(numerators: Floats, denominators: Floats, wanted: Mask) -> Floats:
    """The ratios where `wanted`. They are zero for converged columns, which thus stay as they are."""
    return np.divide(numerators, denominators, out=np.zeros(LANES), where=wanted & (denominators > 0))
