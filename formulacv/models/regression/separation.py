"""The limit that a glm tends to under separation, when some rows can be predicted perfectly.

The coefficients run off in a direction that leaves the other rows' predictions alone. Those rows have an
ordinary fit, which settles every coefficient that stays finite.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import check_choice, listed
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import Linear
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE, lengths
from formulacv.solvers.least_squares.triangles import triangle
from formulacv.solvers.likelihood.irls import Likelihood, Scoring, score

SEPARATED = "Training sets with separation give their limiting predictions"
# A row is predicted perfectly if it moves by more than this share of the largest move.
_MOVES = 1e-6


class Limit(NamedTuple):
    """Coefficients of the columns `q`. Each matrix has such coefficients as its columns."""

    # The fit to the rows that are not predicted perfectly.
    scoring: Scoring
    # The combinations that those rows estimate, each with variance 1, and the ones that they cannot.
    estimable: Floats
    inestimable: Floats
    # The directions in which the coefficients run off, each infinitely faster than the next.
    directions: Floats


def limit(
    q: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats | float,
    family: Likelihood,
    direction: Floats | None,
) -> Limit:
    """Set aside the rows that `direction` predicts perfectly and fit the rest, until none is separated."""
    rows = np.flatnonzero(weights)
    directions = []
    while True:
        before = rows
        if direction is not None:
            rows = _unmoved(q, direction, before)
            directions.append(direction / np.abs(q @ direction)[before].max())
        if not len(rows):
            estimable = np.empty((q.shape[1], 0))
            inestimable = np.eye(q.shape[1])
            found = Scoring(np.empty(0), np.eye(0), 0.0, 0, "converged")
            break
        estimable, inestimable = row_space(q[rows], weights[rows])
        # Scoring's direction is not exact, and may move some rows that the others pin down.
        if direction is not None and inestimable.size:
            still = np.union1d(rows, _unmoved(q, inestimable @ (direction @ inestimable), before))
            if len(rows) < len(still) < len(before):
                rows = still
                estimable, inestimable = row_space(q[still], weights[still])
        shift = np.broadcast_to(offset, len(y))[rows]
        found = score((estimable.T @ q[rows].T).T, y[rows], weights[rows], shift, family)
        if found.direction is None:
            break
        direction = estimable @ found.direction
    # The projection clears the error that scoring left in the directions.
    exact = inestimable @ (inestimable.T @ np.reshape(directions, (-1, q.shape[1])).T)
    found = replace(found, coefficients=estimable @ found.coefficients)
    return Limit(found, estimable @ np.linalg.inv(found.root), inestimable, exact)


def _unmoved(q: Floats, direction: Floats, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    move = np.abs(q @ direction)[rows]
    return rows[move < _MOVES * move.max()]


def row_space(q: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Combinations of `q`'s columns: those that are orthonormal on these rows, and those that vanish."""
    _, sizes, combinations = np.linalg.svd(triangle(q * np.sqrt(weights)[:, None]))
    rank = int((sizes > LM_TOLERANCE).sum())
    return combinations[:rank].T / sizes[:rank], combinations[rank:].T


def drifts(to_coefficients: Floats, combinations: Floats) -> NDArray[np.bool_]:
    """Which coefficients change along any of these combinations, each of which has length 1."""
    return lengths((to_coefficients @ combinations).T) > LM_TOLERANCE * lengths(to_coefficients.T)


def at_limit(values: Floats, to_coefficients: Floats, reached: Limit) -> Floats:
    """`values` where a coefficient has a finite estimate. The rest are infinite, or NaN if left open."""
    directions = reached.directions / lengths(reached.directions)
    with np.errstate(invalid="ignore"):
        moves = to_coefficients @ directions / lengths(to_coefficients.T)[:, None]
    return np.where(drifts(to_coefficients, reached.inestimable), _run_off(np.nan * values, moves), values)


@dataclass(frozen=True, eq=False, kw_only=True)
class LimitingLinear(Linear):
    """A predictor that is infinite on some rows. `solution` is that of `plain`, and gives only the rank."""

    limit: Limit

    @cached_property
    def plain(self) -> Linear:
        """The least-squares fit whose orthonormal columns `limit` refers to."""
        return Linear(self.design, self.basis, self.solution, self.strict)

    @cached_property
    def in_basis(self) -> Floats:
        return self.plain.whitener @ self.limit.scoring.coefficients

    @cached_property
    def whitener(self) -> Floats:
        """A column of zeros stands for each combination that has no finite estimate."""
        return self.plain.whitener @ np.hstack([self.limit.estimable, 0 * self.limit.inestimable])

    @cached_property
    def undefined(self) -> NDArray[np.bool_]:
        return self.plain.undefined | drifts(
            self.plain.as_written(self.plain.whitener), self.limit.inestimable
        )

    def as_written(self, in_basis: Floats) -> Floats:
        written = super().as_written(in_basis)
        if in_basis.ndim > 1:
            return written
        return at_limit(written, self.plain.as_written(self.plain.whitener), self.limit)

    def combined(self, z: Floats) -> Floats:
        return _run_off(z @ self.in_basis, z @ (self.plain.whitener @ self.limit.directions))

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        values = self.by_row(self.combined, frame, rows)
        offset = self.design.offset(frame, rows)
        return values if offset is None else values + offset


def _run_off(values: Floats, moves: Floats) -> Floats:
    """Each value becomes infinite, with the sign of the first direction that moves it."""
    for move in moves.T[::-1]:
        values = np.where(np.abs(move) > _MOVES / 2, np.copysign(np.inf, move), values)
    return values


def separating_columns(plain: Linear, sample: Sample, direction: Floats) -> list[str]:
    """The columns whose coefficients run off in a direction, the fastest first, less the intercept."""
    design = plain.design
    reach = np.abs(design.matrix(sample.frame, sample.rows)).max(axis=0)
    speed = np.nan_to_num(np.abs(plain.as_written(plain.whitener @ direction)) * reach)
    names = [design.names[at] for at in np.argsort(-speed) if speed[at] > 1e-3 * speed.max()]
    return [name for name in names if name != "(Intercept)"]


def separation_message(plain: Linear, sample: Sample, direction: Floats, has_limit: bool = True) -> str:
    """The error that names what separates. `has_limit` is whether the model offers the limiting fit."""
    design = plain.design
    blamed = separating_columns(plain, sample, direction)
    # If the rows that run off are just those of some levels, name them: one may be the baseline.
    move = np.abs(plain.by_row(lambda z: plain.whitened(z) @ direction, sample.frame, sample.rows))
    runs = move > 1e-5 * move.max()
    for factor in design.factors if not runs.all() else ():
        codes = factor.codes(sample.frame, sample.rows)
        if not np.isin(codes[~runs], codes[runs]).any():
            blamed = [f"{factor.node.text} = {factor.levels[at]}" for at in np.unique(codes[runs])]
    if not blamed:
        return f"the response {design.terms.left} has only one value, which is separation: no estimate."
    remedies = "Drop those terms or rows, or merge the levels."
    if has_limit:
        remedies = (
            "Drop those terms or rows, merge the levels, penalise the fit with glmnet, or pass "
            "separation='limit' for the limiting fit."
        )
    return (
        f"separation in {design.terms.text}: {listed(blamed, 5)} can predict some rows perfectly, so the "
        f"estimates are infinite. {remedies}"
    )


def off_the_edge(y: Floats, family: Likelihood) -> Floats:
    """A response that nothing separates, and whose fit is close to the limiting fit of `y`.

    A training set must give some fit, also for a model that has no limiting fit of its own.
    """
    escape = family.escape(y)
    return y if escape is None else y - 1e-8 * escape


def takes_limit(separation: object) -> bool:
    """Whether the argument `separation` asks for the limiting fit."""
    return check_choice("separation", separation, ["error", "limit"]) == "limit"
