"""Which margins a fit determines. The others would change with the choice of a collinear column to drop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.parametric import Parametric
from formulacv.formula.frame import Frame
from formulacv.formula.functions.indicators import Selection
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Floats, Logical, Rows, categories, numbers, take
from formulacv.inference.margins.derivatives import coding_of
from formulacv.inference.needs import absorbed_effects, linear_predictors
from formulacv.models.regression.linear import Linear
from formulacv.sample.sample import Sample, chunks
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE

# Below this share of its terms' sizes, a sum is taken for rounding error.
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Identification:
    """`sample` has the rows to average over, and `groups` each group's positions and weights."""

    fit: Parametric
    sample: Sample
    groups: Sequence[tuple[Rows, Floats]]
    _absorbed: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def collinearities(self) -> list[tuple[Linear, Floats]]:
        """Each linear predictor with collinear columns, and its *null vectors*: the changes to its
        coefficients that leave the fit as it is.
        """
        return [
            (linear, _null_vectors(linear, self.fit.sample))
            for linear in linear_predictors(self.fit)
            if linear.solution.rank < linear.solution.width
        ]

    def of_level(self, frame: Frame) -> NDArray[np.bool_]:
        """For each group, whether its average prediction in `frame` is determined."""
        return self._unmoved(frame, None, 1.0)

    def of_change(self, low: Frame, high: Frame, scale: Floats | float = 1.0) -> NDArray[np.bool_]:
        """The same for the change in the predictions between two frames, times each row's `scale`."""
        determined = self._unmoved(high, low, scale)
        if self.fit.family.is_linear:
            return determined
        return determined & self.of_level(low) & self.of_level(high)

    def absorbs(self, variable: Node) -> bool:
        """Whether fixed effects or dummies stand in for the main effect of a variable, which the model lacks.

        In ``y ~ x + x:u | firm``, the firms' effects hold whatever `u` does by itself.
        """
        if variable.key not in self._absorbed:
            self._absorbed[variable.key] = self._absorbs(variable)
        return self._absorbed[variable.key]

    def _absorbs(self, variable: Node) -> bool:
        terms = [term for design in self.fit.designs if design.blocks for term in design.terms.terms]
        if any(len(term) == 1 and term[0].key == variable.key for term in terms):
            return False
        sample = self.fit.sample
        used = sample.rows_at(np.flatnonzero(self.fit.problem.weights))
        value = take(sample.frame[variable], used)
        # Roots of the codes are unevenly spaced, so they make no trend by accident.
        values = np.sqrt(value.codes + 2.0) if isinstance(value, Factor) else numbers(value)
        if not np.isfinite(values).all():
            return False
        for term in terms:
            others = all(inner.key != variable.key for node in term for inner in node.walk())
            if others and all(isinstance(sample.frame[node], Factor | Logical) for node in term):
                cells = [categories(take(sample.frame[node], used)).codes for node in term]
                if all(map(self._has_every_dummy, term)) and _is_constant_within(cells, values):
                    return True
        if not self.fit.absorbed:
            return False
        column = np.zeros((len(sample), 1), order="F")
        column[self.fit.problem.weights > 0, 0] = values - values.mean()
        self._sweep(column)
        return bool(column[self.fit.problem.weights > 0].std() < LM_TOLERANCE * values.std())

    def _has_every_dummy(self, factor: Node) -> bool:
        """`i()` may keep only some levels, or give slopes in place of dummies."""
        coding = coding_of(self.fit.sample.frame[factor])
        return not (isinstance(coding, Selection) and (coding.multiplied or any(coding.keeps)))

    def _unmoved(self, frame: Frame, less: Frame | None, scale: Floats | float) -> NDArray[np.bool_]:
        determined = np.ones(len(self.groups), bool)
        for linear, null in self.collinearities:
            moves, sizes = _moves(linear, null, self.sample.rows, frame, less)
            if less is None and self.fit.absorbed:
                moves -= self._taken_up
                sizes += np.abs(self._taken_up)
            for at, (positions, shares) in enumerate(self.groups):
                weights = shares * np.broadcast_to(scale, len(moves))[positions]
                # In a linear model, one row's move can cancel another's.
                own = moves[positions] if self.fit.family.is_linear else np.abs(moves[positions])
                if (np.abs(weights @ own) > _TOLERANCE * (weights @ sizes[positions])).any():
                    determined[at] = False
        return determined

    @cached_property
    def _taken_up(self) -> Floats:
        """For each row and null vector, the move that the fixed effects make up for."""
        ((linear, null),) = self.collinearities
        fitted = self.fit.sample
        effects = self._sweep(np.asfortranarray(_moves(linear, null, fitted.rows, fitted.frame, None)[0]))
        located = absorbed_effects(self.fit).levels.located(self.sample.frame, self.sample.rows)
        # Each effect has one more place, for its new levels.
        return located.total(np.pad(effects, [(0, len(located.codes)), (0, 0)]))

    def _sweep(self, columns: Floats) -> Floats:
        """Sweep the fixed effects out of columns on the fit's rows, and give each level's effects."""
        # Importing this loads Numba, which a fit without effects does not need.
        from formulacv.solvers.absorb.equations import Equations

        return Equations(absorbed_effects(self.fit).levels.effects, self.fit.sample.weights).sweep(columns)[0]


def _null_vectors(linear: Linear, sample: Sample) -> Floats:
    """With exact zeros for the columns that play no part in a collinearity."""
    sizes = np.sqrt(
        sum(np.square(columns).sum(axis=0) for columns in linear.columns(sample.frame, sample.rows))
    )
    null = linear.solution.null_space()
    parts = np.abs(null) * sizes[:, None]
    is_dropped = linear.solution.aliased[:, None]
    return np.where(is_dropped | (parts > _TOLERANCE * parts.max(axis=0)), null, 0)


def _moves(
    linear: Linear, null: Floats, rows: Rows, frame: Frame, less: Frame | None
) -> tuple[Floats, Floats]:
    """How far each null vector moves each row's predictor, or its change; and its terms' total size."""
    among = Sample(frame, rows)
    moves = np.empty((len(among), null.shape[1]))
    sizes = np.empty_like(moves)
    for chunk in chunks(len(among), len(null)):
        columns = linear.basis.layout.matrix(frame, among.rows_at(chunk))
        if less is not None:
            columns -= linear.basis.layout.matrix(less, among.rows_at(chunk))
        moves[chunk] = columns @ null
        sizes[chunk] = np.abs(columns) @ np.abs(null)
    return moves, sizes


def _is_constant_within(factors: Sequence[NDArray[np.integer]], values: Floats) -> bool:
    """Whether the values are equal within each combination of the factors' levels."""
    order = np.lexsort(factors)
    same_cell = np.all([np.diff(codes[order]) == 0 for codes in factors], axis=0)
    return not np.diff(values[order])[same_cell].any()
