"""Bates, Hastie and Tibshirani's nested cross-validation: an interval for the error of the fit to all rows.

Each fold in turn plays the part of new data, and a cross-validation of the other folds tries to predict its
error. How far those predictions miss is the measure of how far the whole cross-validation may miss.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats
from formulacv.parallel import serial_blas
from formulacv.resampling.folds import Blocks, Folds, Part, Rows, Split
from formulacv.selection.engine.loop import Entry, cross_validate
from formulacv.selection.engine.scoring import Scoring
from formulacv.selection.uncertainty.scores import unit_sums
from formulacv.solvers.distributions import critical_value

# The most row losses to hold at once.
_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class Pairs(Blocks):
    """A split that tests each block, and one for each pair. A pair's fit serves both of its inner folds."""

    @cached_property
    def pairs(self) -> Rows:
        return np.transpose(np.triu_indices(self.count))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, split: int) -> Split:
        test = np.isin(self.block, self.pairs[split])
        return np.flatnonzero(~test), np.flatnonzero(test)

    def totals(self, values: Floats) -> Floats:
        sums = np.bincount(self.block, values, self.count)
        first, second = self.pairs.T
        test = sums[first] + sums[second] * (first != second)
        return np.array([sums.sum() - test, test])

    def merged(self, parts: Sequence[Part], merge: Callable[..., Part]) -> Iterator[tuple[Part, Part]]:
        later = [[], *([part] for part in accumulate(parts[::-1], merge))][::-1]
        before: list[Part] = []
        for first, own in enumerate(parts):
            between = before
            for second in range(first, self.count):
                test = own if first == second else merge(own, parts[second])
                yield reduce(merge, between + later[second + 1]), test
                between = between if first == second else [reduce(merge, [*between, parts[second]])]
            before = [reduce(merge, [*before, own])]

    @cached_property
    def _cells(self) -> tuple[Rows, Rows]:
        """For the test rows, split after split: the row, and the split."""
        split, row = np.nonzero((self.block == self.pairs[:, :1]) | (self.block == self.pairs[:, 1:]))
        return row, split

    @cached_property
    def tested(self) -> Rows:
        return self._cells[0]

    @cached_property
    def n_test(self) -> Rows:
        return np.bincount(self._cells[1])

    def arranged(self, losses: Floats) -> Floats:
        """The test rows' losses by the other block that was left out, which may be the row's own, and row."""
        row, split = self._cells
        table = np.empty((self.count, len(self.block), losses.shape[1]))
        table[self.pairs.sum(axis=1)[split] - self.block[row], row] = losses
        return table


@serial_blas()
def nested_interval(
    entries: Sequence[Entry],
    scoring: Scoring,
    draw: Callable[[], Folds],
    repeats: int,
    level: float,
    n_jobs: int | None,
) -> Floats:
    """The estimate and the two ends, a row for each entry."""
    scoring = replace(scoring, losses=scoring.losses[:1], training=False)
    weights = scoring.response(entries[0].problem.sample).weights
    drawn = [draw()]
    unit = drawn[0].unit
    k = len(drawn[0])
    n = len(weights)
    units = int(np.count_nonzero(weights if unit is None else np.bincount(unit, weights)))
    if k < 3:
        raise ArgumentError("nested cross-validation needs at least three groups; there are two.")
    # With a fold for each unit, every draw makes the same folds.
    drawn += [draw() for _ in range(repeats - 1 if units > k else 0)]
    rounds = [Pairs(round.block, round.count) for folds in drawn for round in folds.blocks or ()]
    if any(
        round.count < 3 or np.count_nonzero(np.bincount(round.block, weights)) < round.count
        for round in rounds
    ):
        raise ArgumentError("some folds have no rows of weight above zero; drop those rows first.")
    wide = max(_CELLS // (n * k), 1)
    # Groups are often few, so they get Student's t.
    reach = critical_value(level, np.inf if unit is None else units - 1)
    found = []
    for some in (entries[at : at + wide] for at in range(0, len(entries), wide)):
        runs = []
        lowest = np.full(len(some), np.inf)
        step = max(wide // len(some), 1)
        for batch in (tuple(map(replace, rounds[at : at + step])) for at in range(0, len(rounds), step)):
            folds = Folds(n, batch, "")
            losses = cross_validate(some, folds, scoring, n_jobs, doing="Nesting", wholes=False).row_losses()
            losses[weights[folds.tested] == 0] = 0
            lowest = np.minimum(lowest, losses.min(axis=0))
            parts = np.split(losses, np.cumsum([len(round.tested) for round in batch])[:-1])
            runs += [_runs(round, round.arranged(part), weights, unit) for round, part in zip(batch, parts)]
        # The log score of a density moves with the response's units, so its sign means nothing.
        signed = [
            bool("density" in scoring.losses[0].needs and not entry.model.family.discrete) for entry in some
        ]
        positive = (lowest >= 0) & ~np.array(signed)
        found.append(_interval(np.concatenate(runs, axis=1).mean(axis=1), k, positive, reach))
    with np.errstate(invalid="ignore"):
        return scoring.losses[0].finished(np.vstack(found))


@np.errstate(all="ignore")
def _runs(round: Pairs, losses: Floats, weights: Floats, unit: Rows | None) -> Floats:
    """By outer fold and candidate: the inner error, the outer one, their squared miss, and three moments."""
    sums = losses * weights[:, None]
    fold = round.block
    if unit is not None:
        sums = np.array([unit_sums(unit, layer) for layer in sums])
        weights = unit_sums(unit, weights[:, None])[:, 0]
        fold = fold[np.unique(unit, return_index=True)[1]]
    own = (fold == np.arange(round.count)[:, None]) * (weights > 0).astype(float)
    rest = (weights > 0) - own
    tested = sums[fold, np.arange(len(fold))]
    own_weight = own @ weights
    rest_weight = rest @ weights
    count = own.sum(axis=1)

    def inside(values: Floats, by: Floats | int = 1) -> Floats:
        return ((rest * by)[:, None] @ values)[:, 0]

    inner = inside(sums) / rest_weight[:, None]
    outer = own @ tested / own_weight[:, None]
    # The outer error has noise of its own, which is no fault of the inner one. A lone unit cannot show it.
    within = own @ (tested - weights[:, None] * outer[fold]) ** 2 * (count / (count - 1))[:, None]
    pooled = ((tested - np.outer(weights, tested.sum(axis=0) / weights.sum())) ** 2).sum(axis=0)
    noise = np.where(count[:, None] > 1, within, pooled / (count.sum() - 1)) / own_weight[:, None] ** 2
    # These give the naive variance, about a mean that is known only after all the repeats.
    scale = ((1 - count / count.sum()) / rest_weight**2)[:, None]
    moments = [inside(sums**2), inside(sums, weights), (rest @ weights**2)[:, None] + 0 * inner]
    return np.array([inner, outer, (inner - outer) ** 2 - noise, *(scale * moment for moment in moments)])


@np.errstate(all="ignore")
def _interval(means: Floats, k: int, positive: NDArray[np.bool_], reach: float) -> Floats:
    """The estimate and its limits, `reach` SEs away, from the means of `_runs`. Positive losses use logs."""
    inner, outer, miss, second, first, zeroth = means
    naive = np.sqrt(np.maximum(second - 2 * inner * first + inner**2 * zeroth, 0))
    se = np.clip(np.sqrt(np.maximum(miss, 0) * (k - 1) / k), naive, np.sqrt(k) * naive)
    # The inner fits lack two folds and the outer ones one. The trend is carried on to a fit that lacks none.
    stretch = 1 + (k - 2) / k
    estimate = inner - stretch * (inner - outer)
    estimate = np.where(
        positive & (estimate <= 0) & (inner > 0), inner * (outer / inner) ** stretch, estimate
    )
    steps = np.outer(reach * se, [0, -1, 1])
    logs = (positive & (estimate > 0))[:, None]
    ends = np.where(logs, estimate[:, None] * np.exp(steps / estimate[:, None]), estimate[:, None] + steps)
    return np.where(np.isfinite(inner + outer)[:, None], ends, [np.inf, np.nan, np.inf])
