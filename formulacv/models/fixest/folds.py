"""Cross-validation of `feols` without building or sweeping the columns again.

The effects are swept out once, on all the rows. A training set differs from those only by the rows that it
leaves out, so its cross-products, and the further effects that its columns have, follow from those rows and
one more solve. Leave-one-out uses the leverages.
"""

from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from formulacv.contract.estimate import UNSEEN
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.errors import FormulaCVError
from formulacv.formula.design.stable import shared_span
from formulacv.formula.values import Floats, Rows
from formulacv.models.fixest.estimate import FixestEstimate
from formulacv.models.transformed.absorbed import Absorbed
from formulacv.parallel import in_threads
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.absorb import kernels
from formulacv.solvers.absorb.effects import TALL
from formulacv.solvers.absorb.equations import Equations
from formulacv.solvers.absorb.rank import Freedom

if TYPE_CHECKING:
    from formulacv.models.fixest.feols import Within

# The most effects to keep, over all the splits.
_MOST_VALUES = 2**26
# A training set is refitted if some direction keeps less than this share of its sum of squares.
_LEAST_SHARE = 1e-4
# The error allowed in a split's fitted values, relative to the residuals.
_TOLERANCE = 1e-9


class _Split(NamedTuple):
    # The combination of the swept columns, and the effects, whose sum is the residual.
    combination: Floats
    effects: Floats
    # The weighted squared errors in training and in the test, and the training rows' weight.
    squares: tuple[float, float]
    weight: float
    caveats: Counter[str]


def shortcut(model: "Within", problem: Problem, folds: Folds) -> Shortcut | None:
    sample = problem.sample
    if model.instrumented or not 0 < model.count == model.intercepts or not len(folds) or not sample.has_rows:
        return None
    try:
        fit = model.estimate(problem)
    except FormulaCVError:
        # The plain fit raises it again, and says which candidate it is from.
        return None
    if (
        any(sample.frame.learns(node) for nodes in model.variables(problem) for node in nodes)
        or not shared_span(fit.problem.design, sample.frame, sample.rows, {})
        or not fit.deviance > 1e-20 * fit.columns.sizes[-1] ** 2
    ):
        return None
    if len(folds) == folds.n and len(folds.rounds) == 1 and folds.are_partitions:
        # The leverages are refused if the effects after the first have too many levels.
        with suppress(FormulaCVError):
            # The refit takes any row that nearly decides an estimate alone, or that has no weight.
            room = np.where(
                (fit.working.leverage < 1 - _LEAST_SHARE) & (fit.problem.weights > 0),
                1 - fit.working.leverage,
                np.nan,
            )
            return _LeftOut(fit, folds, fit.working.residuals / room)
    return _Downdated(fit, folds) if _has_room(fit, folds) else None


def _effects_of(fit: FixestEstimate) -> Absorbed:
    assert fit.effects, "the shortcut is only for a fit with effects"
    return fit.effects


def _has_room(fit: FixestEstimate, folds: Folds) -> bool:
    """Whether every split's effects can be kept."""
    return len(folds) * len(_effects_of(fit).raw) <= _MOST_VALUES


@dataclass(frozen=True, eq=False)
class _LeftOut(Shortcut):
    fit: FixestEstimate
    folds: Folds
    # Each row's error under the fit to all the others.
    errors: Floats

    @cached_property
    def squares(self) -> Floats:  # type: ignore[override]
        weighted_errors = self.fit.problem.weights * self.errors
        sums = [
            np.maximum(self.fit.deviance - weighted_errors * self.fit.working.residuals, 0),
            weighted_errors * self.errors,
        ]
        return np.array(sums)[:, self.folds.tested, None]

    def predictions(self, sample: Sample, folds: Folds) -> Floats:
        return (self.fit.problem.y - self.errors)[folds.tested, None]

    def fits(self) -> Generator[Predictor | None, None, None]:
        # Other losses need each fit's errors in training too, so they take the longer way.
        if _has_room(self.fit, self.folds):
            yield from _Downdated(self.fit, self.folds).fits()
        else:
            yield self.fit
            yield from [None] * len(self.folds)


@dataclass(frozen=True, eq=False)
class _Downdated(Shortcut):
    fit: FixestEstimate
    folds: Folds

    @cached_property
    def squares(self) -> Floats:  # type: ignore[override]
        return np.array([split.squares if split else (np.nan, np.nan) for split in self._splits]).T[..., None]

    @property
    def caveats(self) -> Counter[str]:  # type: ignore[override]
        return sum((split.caveats for split in self._splits if split), Counter())

    def fits(self) -> Generator[Predictor | None, None, None]:
        yield self.fit
        for split in self._splits:
            yield split and SplitFit(
                self.fit.model,
                partial(self._predicted, split),
                partial(float, split.squares[0] / split.weight),
                tuple(split.caveats.elements()),
            )

    def _predicted(self, split: _Split, sample: Sample, positions: Rows) -> Floats:
        return self.fit.problem.y[positions] - self._errors(split.combination, split.effects, positions)

    def _errors(self, combination: Floats, effects: Floats, positions: Rows) -> Floats:
        swept = self.fit.columns.matrix.T[:, positions]
        return combination @ swept + _effects_of(self.fit).levels.effects.at(positions).total(effects)

    @cached_property
    def _splits(self) -> list[_Split | None]:
        fit = self.fit
        # With the residual, these are orthonormal on all the rows.
        basis = np.column_stack([fit.solved.orthonormal, fit.solved.residual / np.sqrt(fit.deviance)])
        each = in_threads if len(fit.sample) > TALL // 8 else map
        return list(each(partial(self._split, basis), range(len(self.folds))))

    def _split(self, basis: Floats, number: int) -> _Split | None:
        fit = self.fit
        round, at = self.folds.find(number)
        train, test = round[at]
        on_all_rows = _effects_of(fit)
        whole = on_all_rows.freedom.equations
        effects = on_all_rows.levels.effects
        # A splitter may put a row in a training set twice, or in neither set.
        times = np.bincount(train, minlength=effects.n)
        changed = np.flatnonzero(times != 1)
        lost = 1 - times[changed]
        some = effects.at(changed)
        weights = whole.weights[changed] * lost
        columns = basis.T @ fit.columns.matrix.T.take(changed, axis=1)
        sums = np.zeros((len(columns), effects.levels))
        for column, own in zip(columns, sums):
            kernels.add_up(some.codes, weights, column, own)

        equations = Equations(effects, whole.weights * times, whole, threads=False)
        sums[:, equations.totals == 0] = 0
        further = equations.solve(sums.T, np.full(len(sums), _TOLERANCE**2))
        gram = np.eye(len(sums)) - (columns * weights) @ columns.T - sums @ further
        if np.linalg.eigvalsh(gram)[0] < _LEAST_SHARE:
            return None
        solution = np.append(-np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), 1) * np.sqrt(fit.deviance)

        combination = basis @ solution
        freedom = Freedom(equations)
        on_all = fit.columns.swept @ combination
        counts = effects.counts - sum(np.bincount(codes, lost, effects.levels) for codes in some.codes)
        absorbed = replace(on_all_rows, freedom=freedom, raw=on_all - further @ solution, counts=counts)
        caveats = absorbed.row_caveats(effects.at(test))
        if caveats[UNSEEN] and (fit.rank < fit.design.width or freedom.probes.size):
            # The average effect depends on which of the equivalent solutions is taken, as the refit knows.
            return None
        if any(np.abs(freedom.referenced(probe)[freedom.present]).max() > 1e-4 for probe in freedom.probes.T):
            # The reference levels leave some effects open, so only the refit knows its own choice.
            return None
        left = on_all - absorbed.values[: effects.levels]
        errors = self._errors(combination, left, test)
        squares = float(solution @ gram @ solution), float(whole.weights[test] @ errors**2)
        return _Split(combination, left, squares, equations.totals[effects.leading].sum(), caveats)
