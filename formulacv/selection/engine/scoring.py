"""Scores a fit's predictions against the response, wherever the rows are."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.shortcuts import Predictor
from formulacv.errors import ArgumentError, DataError
from formulacv.formula.values import EVERY_ROW, Floats
from formulacv.resampling.folds import Folds, Round, Rows
from formulacv.sample.sample import Sample, chunks
from formulacv.selection.engine.losses import Loss

# The two sides of a split, as places on an axis.
TRAIN = 0
TEST = 1


class SplitScores(NamedTuple):
    """One fit on one split. The last axis of each array has one entry, or one for each point of a path."""

    # The weighted sums, by loss and side.
    sums: Floats
    caveats: Counter[str]
    # The test rows' predictions and their first loss, if rows are kept.
    rows: tuple[Floats, Floats | None] | None = None


class Totals(NamedTuple):
    """The rows, their weight and the response's variance, by side and split; and those of all the rows."""

    rows: Floats
    weight: Floats
    variance: Floats
    nobs: int
    whole_weight: float
    whole_variance: float


@dataclass(frozen=True, eq=False)
class Scoring:
    """How every candidate is scored: on one response, by some losses, of which the first decides."""

    read: Callable[[Sample], Response]
    losses: tuple[Loss, ...]
    # Whether training rows are scored too.
    training: bool = True
    keep_rows: bool = True

    @cached_property
    def squared(self) -> bool:
        """Whether every loss follows from the squared errors, which shortcuts know without predicting."""
        return all(loss.squared for loss in self.losses)

    def response(self, sample: Sample) -> Response:
        """The response on a sample's rows, which is read once."""
        if self.read not in sample.cache:
            sample.cache[self.read] = self.read(sample)
        return sample.cache[self.read]

    def on_split(
        self, fit: Predictor, sample: Sample, round: Round, split: int, tester: Predictor | None = None
    ) -> Callable[[], SplitScores]:
        """Score a fit to a split's training rows. On Dask this waits for the next pass.

        `tester` predicts the test rows in its place, if those are forecasts that build on each other.
        """
        keep = self.keep_rows and sample.has_rows
        return sample.reduce_later(partial(self._on_split, fit, tester, split, keep), _merged, round)

    def in_sample(self, fit: Estimate) -> Floats:
        """A fit's weighted sums on its own rows, by loss and column."""
        if self.squared and fit.rss is not None:
            return np.array([fit.rss] * len(self.losses)).reshape(len(self.losses), -1)
        return fit.sample.reduce(partial(self._in_sample, fit), add)

    def totals(self, sample: Sample, folds: Folds) -> Callable[[], Totals]:
        """What gives the sizes and variances of the splits. On Dask it waits for the next pass."""
        # Measured from a typical value, the response's squares keep their digits.
        typical = self.response(sample.exemplar)
        centre = typical.weights @ typical.y / (typical.weights.sum() or 1)
        sums = sample.reduce_later(partial(self._totals, centre), _added, *folds.rounds)

        def totals() -> Totals:
            (nobs, *whole), (rows, *by_split) = sums()
            return Totals(
                rows, by_split[0], _variance(*by_split), int(nobs), whole[0], float(_variance(*whole))
            )

        return totals

    def _on_split(
        self, fit: Predictor, tester: Predictor | None, split: int, keep: bool, share: Sample, round: Round
    ) -> SplitScores:
        view = fit.view(share)
        response = self.response(share)
        train, test = round[split] if self.training else (None, round.test(split))
        # It is quicker to predict every row than to gather the training rows, if they are most of them.
        # A model of a series would have to forecast all the way to the last row.
        are_most = train is not None and 2 * len(train) > len(share) and not fit.model.needs_order
        every = fit.means_at(view, EVERY_ROW) if are_most else None
        tested, rows = self._sums(tester or fit, view, response, test, None if tester else every, keep, True)
        trained = tested * np.nan if train is None else self._sums(fit, view, response, train, every)[0]
        return SplitScores(np.stack([trained, tested], axis=1), Counter(fit.row_caveats(view, test)), rows)

    def _in_sample(self, fit: Predictor, share: Sample) -> Floats:
        view = fit.view(share)
        return self._sums(
            fit, view, self.response(share), np.arange(len(share)), fit.means_at(view, EVERY_ROW)
        )[0]

    def _sums(
        self,
        fit: Predictor,
        view: Sample,
        whole: Response,
        at: Rows,
        every: Floats | None,
        keep: bool = False,
        must_exist: bool = False,
    ) -> tuple[Floats, tuple[Floats, Floats | None] | None]:
        """Each loss's weighted sum at some positions, and with `keep` the predictions and the first loss.

        `every` has the predictions for all the rows, if those are known.
        """
        # A path's predictions for many rows are scored a piece at a time.
        pieces = not (keep or self.training or any(loss.of_fold for loss in self.losses)) and len(at) > 2048
        parts = list(chunks(len(at), 100)) if pieces else []
        if len(parts) > 1:
            by_part = (self._sums(fit, view, whole, at[part], every, False, must_exist)[0] for part in parts)
            return reduce(add, by_part), None
        response = whole.at(at)
        means = fit.means_at(view, at) if every is None else every[at]
        y = response.y
        weights = response.weights
        columns = means[:, None] if means.ndim == y.ndim else means
        if must_exist and np.isnan(means).any():
            raise DataError(
                "some test rows have no prediction: a learned term, or the link, is undefined there."
            )

        def density() -> Floats:
            if fit.family.name.startswith("quasi"):
                raise ArgumentError(
                    f"the {fit.family.name} family has no likelihood, so no log_score; use deviance."
                )
            per_row = fit.log_density(view, at, response, means)
            return (per_row if response.trials is None else per_row / response.trials)[:, None]

        sums: list[Floats | list[Floats]] = []
        # A measure of a whole fold has no losses by row.
        first: Floats | None = None
        for loss in self.losses:
            if loss.of_fold:
                sums.append([loss.function(y, column, weights) * weights.sum() for column in columns.T])
                continue
            with np.errstate(all="ignore"):
                asked = {name: density() if name == "density" else fit.model for name in loss.needs}
                losses = loss.function(y[:, None], columns, **asked)
                # With several classes, each adds its part.
                losses = losses.sum(axis=2) if losses.ndim > 2 else losses
                first = losses if loss is self.losses[0] else first
                sums.append(
                    weights @ (losses if weights.all() else np.where(weights[:, None] > 0, losses, 0))
                )
        return np.array(sums), (columns, first) if keep else None

    def _totals(self, centre: Floats | float, share: Sample, *rounds: Round) -> tuple[Floats, Floats]:
        """The count, the weight and the response's weighted powers: on all rows, and by side and split."""
        response = self.response(share)
        weights = response.weights
        y = np.atleast_2d((response.y - centre).T)
        columns = [np.ones(len(weights)), weights, weights * np.einsum("ij,ij->j", y, y), *(weights * y)]
        whole = np.array([np.count_nonzero(weights), *(column.sum() for column in columns[1:])])
        by_split = [
            np.concatenate([np.empty((2, 0)), *(round.totals(column) for round in rounds)], 1)
            for column in columns
        ]
        return whole, np.array(by_split)


def _variance(weight: Floats, second: Floats, *firsts: Floats) -> Floats:
    """From weighted sums of powers. What is only rounding error counts as 0."""
    with np.errstate(all="ignore"):
        variance = second / weight - sum((first / weight) ** 2 for first in firsts)
        return np.where(variance <= 1e-12 * second / weight, 0, variance)[()]


def _merged(*shares: SplitScores) -> SplitScores:
    sums = reduce(add, (share.sums for share in shares))
    return SplitScores(sums, sum((share.caveats for share in shares), Counter()))


def _added(*shares: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    wholes, by_split = zip(*shares)
    return reduce(add, wholes), reduce(add, by_split)
