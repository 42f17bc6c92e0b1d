"""Scores the models one term away from the current one, from columns that are built and factored once."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulacv.contract.families import Family
from formulacv.errors import FitError
from formulacv.formula.design.design import Block, Design, Layout
from formulacv.formula.design.stable import stable_basis
from formulacv.formula.values import Floats
from formulacv.models.regression.fisher import GLM_TOLERANCE, weighted
from formulacv.models.regression.linear import Linear, check_range, least_squares
from formulacv.sample.problem import Problem
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE, lengths, solve
from formulacv.solvers.least_squares.triangles import small_triangle
from formulacv.solvers.likelihood.irls import score

# A column with less than this share of its length left is solved for with care, not by an update.
_DELICATE = 1e-6
# A scope wider than this is factored as the search reaches its terms, and not all at once.
_WIDE = 400


class Score(NamedTuple):
    """How many coefficients a model estimates, and its deviance or sum of squared residuals."""

    rank: int
    deviance: float
    # A glm's linear predictor.
    eta: Floats | None = None


class Pool:
    """The triangle of some blocks of columns, then the response."""

    def __init__(self, designs: Sequence[Design], problem: Problem) -> None:
        self.designs = designs
        self.sample = problem.sample
        blocks = {_key(block): block for design in designs for block in design.blocks}
        self.layout = Layout(list(blocks.values()))
        ends = np.cumsum(self.layout.widths, dtype=int).tolist()
        self.places = {key: range(start, end) for key, start, end in zip(blocks, [0, *ends], ends)}
        self.triangle = problem.triangle(self.layout)
        for design in designs:
            check_range(self.triangle[:, [*_flat(self.spans(design)), -1]], design)
        self.lengths = lengths(self.triangle)

    def spans(self, design: Design) -> list[range]:
        return [self.places[_key(block)] for block in design.blocks]

    @cached_property
    def matrix(self) -> Floats:
        return self.layout.matrix(self.sample.frame, self.sample.rows)

    @cached_property
    def has_powers(self) -> bool:
        """Whether `lm` would change basis, so that columns may only look collinear here."""
        bases = (stable_basis(design, self.sample.frame, self.sample.rows) for design in self.designs)
        return any(basis.to_design is not None for basis in bases)

    def is_sound(self, r: Floats, columns: Sequence[int]) -> bool:
        """Whether the triangle `r` of these columns is clearly of full rank."""
        return _is_sound(r, self.lengths[columns], _DELICATE)


class LinearMoves:
    """As in R's `drop1` and `add1`, a model is some of a design's blocks, coded as they are there."""

    tolerance = LM_TOLERANCE

    def __init__(self, widest: Problem) -> None:
        self.problem = widest
        self.sample = widest.sample
        design = widest.design
        self.y = widest.y
        self.offset = 0.0 if widest.offset is None else widest.offset
        self.seeds = [design] if design.width <= _WIDE else []
        self.pool: Pool | None = None
        # The design last asked about, and where its blocks are in the pool.
        self.design = design
        self.spans = list[range]()

    def around(self, design: Design, base: list[int], changes: list[int]) -> tuple[Score, list[Score]]:
        """The score of the blocks `base`, and with each of `changes` dropped from them or added."""
        pool, spans = self._pooled(design)
        columns = _flat([spans[at] for at in base])
        q, r = np.linalg.qr(pool.triangle[:, columns])
        if not pool.is_sound(r, columns):
            scores = [self._solved(design, blocks) for blocks in [base, *_changed(base, changes)]]
            return scores[0], scores[1:]
        whitened = q.T @ pool.triangle[:, -1]
        residual = pool.triangle[:, -1] - q @ whitened
        here = Score(len(columns), float(residual @ residual))
        if not changes:
            return here, []
        if changes[0] in base:
            # The rows of the inverse that belong to a block span what the model loses with it.
            rows = np.linalg.inv(r / pool.lengths[columns])
            ends = dict(zip(base, np.cumsum([len(spans[at]) for at in base]).tolist()))
            lost = (rows[ends[at] - len(spans[at]) : ends[at]] for at in changes)
            return here, [
                Score(here.rank - len(block), here.deviance + _along(block, whitened)) for block in lost
            ]
        new = _flat([spans[at] for at in changes])
        left = pool.triangle[:, new] / np.where(pool.lengths[new] > 0, pool.lengths[new], 1)
        left -= q @ (q.T @ left)
        square = np.einsum("ij,ij->j", left, left)
        after = residual[:, None] - left * (residual @ left / np.maximum(square, _DELICATE**2))
        alone = np.einsum("ij,ij->j", after, after).tolist()
        sound = (square > _DELICATE**2).tolist()
        scores = []
        start = 0
        for at in changes:
            width = len(spans[at])
            rss = alone[start] if width == 1 and sound[start] else None
            if 1 < width < len(left):
                diagonal = small_triangle(np.c_[left[:, start : start + width], residual]).diagonal()
                rss = diagonal[-1] ** 2 if (np.abs(diagonal[:-1]) > _DELICATE).all() else None
            scores.append(
                self._solved(design, sorted([*base, at])) if rss is None else Score(here.rank + width, rss)
            )
            start += width
        return here, scores

    def _pooled(self, design: Design) -> tuple[Pool, list[range]]:
        if self.pool is None or design is not self.design:
            if self.pool is None or any(_key(block) not in self.pool.places for block in design.blocks):
                self.pool = Pool([*self.seeds, design], self.problem)
            self.design = design
            self.spans = self.pool.spans(design)
        return self.pool, self.spans

    def _solved(self, design: Design, blocks: list[int]) -> Score:
        pool, spans = self._pooled(design)
        columns = _flat([spans[at] for at in blocks])
        r = small_triangle(pool.triangle[:, [*columns, -1]])
        delicate = not pool.is_sound(r, columns) and pool.has_powers
        solution = self._refitted(design, blocks).solution if delicate else solve(r)
        return Score(solution.rank, solution.rss)

    def _refitted(self, design: Design, blocks: list[int]) -> Linear:
        terms = design.terms
        kept = tuple(terms.terms[at - terms.intercept] for at in blocks[terms.intercept :])
        part = Design(replace(terms, terms=kept), tuple(design.blocks[at] for at in blocks))
        return least_squares(self.problem.having(design=part), self.tolerance)


class GlmMoves(LinearMoves):
    """Each model is fitted by scoring, from the current one's linear predictor.

    For a logit or a poisson's log link, a move is not fitted if a bound shows that its deviance, plus
    `penalty` for each coefficient, cannot be the least. It is given the bound instead.
    """

    tolerance = GLM_TOLERANCE

    def __init__(self, widest: Problem, family: Family, penalty: float) -> None:
        self.family = family
        self.response = family.response(widest.terms.left, widest.sample)
        self.penalty = penalty
        super().__init__(weighted(widest, self.response))
        self.eta: Floats | None = None

    def around(self, design: Design, base: list[int], changes: list[int]) -> tuple[Score, list[Score]]:
        here = self._scored(design, base, self.eta)
        self.eta = here.eta
        models = _changed(base, changes)
        scores = self._bounds(design, base, changes, here)
        least = self._cost(here)
        for at in sorted(range(len(scores)), key=lambda at: self._cost(scores[at])):
            if self._cost(scores[at]) < least + 1e-6 * (1 + least):
                scores[at] = self._scored(design, models[at], here.eta)._replace(eta=None)
                if here.rank != scores[at].rank < self.sample.nobs:
                    least = min(least, self._cost(scores[at]))
        return here, scores

    def _cost(self, model: Score) -> float:
        return model.deviance + self.penalty * model.rank

    def _bounds(self, design: Design, base: list[int], changes: list[int], here: Score) -> list[Score]:
        """A floor under each move's deviance, by duality; minus infinity where we have none.

        Under a canonical link, any means that satisfy a model's score equations give such a floor. One
        weighted least-squares step from the current fit gives means that do.
        """
        family = self.family
        eta = here.eta
        weights = self.response.weights
        assert eta is not None
        bounds = [Score(here.rank, -np.inf)] * len(changes)
        if not changes or family.text not in ("binomial", "poisson") or np.abs(eta).max() > 25:
            return bounds
        pool, spans = self._pooled(design)
        mu = family.mean(eta)
        columns = _flat([spans[at] for at in base])
        variance = family.slope(eta)
        root = np.sqrt(weights * variance)
        scaled = pool.matrix[:, columns] * root[:, None]
        q, r = np.linalg.qr(scaled)
        if not _is_sound(r, lengths(scaled), 1e-4):
            return bounds
        ends = dict(zip(base, np.cumsum([len(spans[at]) for at in base]).tolist()))
        rows = np.linalg.inv(r)
        ceiling = 1 if family.name == "binomial" else np.inf
        per_root = np.divide(variance, root, out=np.zeros_like(root), where=root > 0)
        for number, at in enumerate(changes):
            width = len(spans[at])
            if at in ends:
                lost = q @ np.linalg.qr(rows[ends[at] - width : ends[at]].T)[0]
                change = -per_root * (lost @ (lost.T @ (root * (eta - self.offset))))
                # Any share of this step also satisfies the smaller model's equations.
                change /= max(1, 1.01 * np.maximum(-change / mu, change / (ceiling - mu)).max())
            else:
                new = pool.matrix[:, spans[at].start : spans[at].stop] * root[:, None]
                gained, triangle = np.linalg.qr(new - q @ (q.T @ new))
                if not _is_sound(triangle, lengths(new), 1e-4):
                    continue
                change = per_root * (gained @ (gained.T @ (root * (self.y - mu) / variance)))
            means = mu + change
            if width and means.min() > 0 and means.max() < ceiling:
                gap = 2 * (self.y - means) * (eta - self.offset) - family.unit_deviance(means, mu)
                bounds[number] = Score(
                    here.rank + (-width if at in ends else width), here.deviance + weights @ gap
                )
        return bounds

    def _scored(self, design: Design, blocks: list[int], near: Floats | None) -> Score:
        pool, spans = self._pooled(design)
        columns = _flat([spans[at] for at in blocks])
        weights = self.response.weights
        r = small_triangle(pool.triangle[:, columns])
        if pool.is_sound(r, columns):
            q = (np.linalg.inv(r).T @ pool.matrix[:, columns].T).T
        else:
            q = self._refitted(design, blocks).orthonormal(self.sample)
        starts = [None] if near is None else [q.T @ (weights * (near - self.offset)), None]
        for start in starts:
            found = score(q, self.y, weights, self.offset, self.family, start)
            if found.outcome == "converged":
                break
        if found.outcome == "stuck":
            raise FitError(
                f"a model with some of the terms of {design.terms.text} did not converge. "
                "Try the family's usual link, or a smaller scope."
            )
        return Score(q.shape[1], found.deviance, q @ found.coefficients + self.offset)


def _is_sound(r: Floats, sizes: Floats, tolerance: float) -> bool:
    """Whether each column of a triangle keeps more than `tolerance` of its size, given those before."""
    diagonal = np.abs(np.diagonal(r)[: len(sizes)])
    return len(diagonal) == len(sizes) and bool((diagonal > tolerance * sizes).all())


def _key(block: Block) -> Hashable:
    """Equal for blocks with the same columns, in whatever order."""
    return frozenset(tuple(part.keys) for part in block)


def _flat(spans: Sequence[range]) -> list[int]:
    return [column for span in spans for column in span]


def _changed(base: list[int], changes: list[int]) -> list[list[int]]:
    """The blocks of each model that drops or adds one of `changes`."""
    return [sorted(set(base) ^ {at}) for at in changes]


def _along(rows: Floats, vector: Floats) -> float:
    """The squared length of the part of `vector` in the span of `rows`."""
    if len(rows) == 1:
        return float((rows[0] @ vector) ** 2 / (rows[0] @ rows[0]))
    return float(np.sum((vector @ np.linalg.qr(rows.T)[0]) ** 2))
