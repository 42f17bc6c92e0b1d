"""What the loop gives: each candidate's losses by split, and from those its error and SE."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Shortcut
from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.engine.losses import Loss
from formulacv.selection.engine.scoring import TEST, Scoring, SplitScores, Totals


@dataclass(frozen=True, eq=False)
class InSample:
    """A candidate on all the rows. `fit` is None if it is quick to make again."""

    fit: Estimate | None
    df: float = np.nan
    log_lik: float = np.nan
    parameters: float = np.nan
    # The weighted sum of each loss.
    sums: Floats | None = None
    caveats: Sequence[str] = ()
    # The model that gave the fit, which for a search is the one that it chose.
    model: Model | None = None
    winner: tuple[Model, Problem] | None = None
    # The rows in the likelihood, which are fewer than the sample's if the model takes differences.
    nobs: float = np.nan

    @classmethod
    def of(cls, fit: Estimate, model: Model, scoring: Scoring, keep: bool) -> "InSample":
        if not scoring.training:
            return cls(fit)
        sums = scoring.in_sample(fit)
        kept = fit if keep else None
        winner = model.winner(fit)
        return cls(kept, fit.df, fit.log_lik, fit.parameters, sums, fit.caveats, fit.model, winner, fit.nobs)


class Results(NamedTuple):
    """One entry's results. A split that is not in `scored` has its squares in `shortcut`, or is `missing`."""

    whole: InSample
    # What is refitted in the splits.
    model: Model
    scored: dict[int, SplitScores]
    missing: Sequence[int] = ()
    shortcut: Shortcut | None = None


@dataclass(frozen=True, eq=False)
class FoldErrors:
    """Every entry's errors in every split. A *column* is a candidate, or one point of a path."""

    # The mean losses, by loss, side (training, test), split and column.
    means: Floats
    totals: Totals
    folds: Folds
    scoring: Scoring
    sample: Sample
    results: Sequence[Results] = field(repr=False)

    @classmethod
    def of(
        cls, results: Sequence[Results], totals: Totals, folds: Folds, scoring: Scoring, sample: Sample
    ) -> "FoldErrors":
        blocks = []
        for result in results:
            squares = result.shortcut.squares if result.shortcut else None
            width = 1 if squares is None else squares.shape[-1]
            width = next((scored.sums.shape[-1] for scored in result.scored.values()), width)
            sums = np.empty((len(scoring.losses), 2, len(folds), width))
            sums[:] = np.nan if squares is None else squares
            for split, scored in result.scored.items():
                sums[:, :, split] = scored.sums
            blocks.append(sums)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.concatenate(blocks, axis=-1) / totals.weight[..., None]
        return cls(means, totals, folds, scoring, sample, results)

    @property
    def loss(self) -> Loss:
        """The loss that decides."""
        return self.scoring.losses[0]

    @property
    def wholes(self) -> list[InSample]:
        """Each entry on all the rows."""
        return [result.whole for result in self.results]

    @property
    def fits(self) -> list[Any]:
        """The fits to all rows, each of its model's own class; None for one that the loop did not keep."""
        return [result.whole.fit for result in self.results]

    @cached_property
    def caveats(self) -> list[Counter[str]]:
        """For each entry, what a reader should know about its splits, and how often it applies."""
        return [
            sum(
                (scored.caveats for scored in result.scored.values()),
                Counter(result.shortcut.caveats if result.shortcut else ()),
            )
            for result in self.results
        ]

    def kinds(
        self, kind: Callable[[Model], Hashable] | None, among: Sequence[bool] | np.ndarray | None = None
    ) -> set[Hashable]:
        """The distinct values of `kind` for the models, or for those that `among` marks."""
        chosen = (whole for at, whole in enumerate(self.wholes) if among is None or among[at])
        return {kind(whole.model) for whole in chosen if kind and whole.model}

    def predictions(self) -> Floats:
        """For the test rows, split after split, in each column."""
        return self._rows(0)

    def row_losses(self) -> Floats:
        """The deciding loss of those predictions."""
        return self._rows(1)

    def _rows(self, which: int) -> Floats:
        """The predictions (0) or the losses (1), from what was kept or else from the shortcuts."""
        folds = self.folds
        y = self.scoring.response(self.sample).y[folds.tested, None]
        ends = folds.n_test.cumsum()
        found = []
        for result in self.results:
            kept = {
                split: cast(Floats, scored.rows[which])
                for split, scored in sorted(result.scored.items())
                if scored.rows
            }
            if not result.shortcut:
                found.append(np.concatenate(list(kept.values())))
                continue
            predictions = result.shortcut.predictions(self.sample, folds)
            values = (y - predictions) ** 2 if which else predictions
            for split, rows in kept.items():
                values[ends[split] - len(rows) : ends[split]] = rows
            found.append(values)
        return np.hstack(found)

    def by_rows(self, at: int = 0) -> bool:
        """Whether a round's SE must come from single rows, because it has one fold, or very small ones."""
        sizes = self.totals.rows[TEST, self.folds.starts[at] : self.folds.starts[at + 1]]
        return not self.loss.of_fold and bool(len(sizes) == 1 or sizes.sum() < 3 * len(sizes))

    def rounds(self, loss: int = 0, grouped: bool = True) -> list[tuple[Floats, Floats]]:
        """For each round, the losses of its units (folds, or else single rows) and the units' weights."""
        starts = self.folds.starts
        sizes = self.totals.rows[TEST].astype(int)
        found = []
        losses = None
        for at, splits in enumerate(map(slice, starts, starts[1:])):
            single = not loss and not self.loss.of_fold and (not grouped or self.by_rows(at))
            if single and sizes[splits].max() > 1:
                losses = self.row_losses() if losses is None else losses
                rows = slice(sizes[: splits.start].sum(), sizes[: splits.stop].sum())
                found.append(
                    (losses[rows], self.scoring.response(self.sample).weights[self.folds.tested[rows]])
                )
                continue
            means = self.means[loss, TEST, splits]
            weights = self.totals.weight[TEST, splits]
            if self.scoring.losses[loss].of_fold:
                # A fold with one class has no AUC.
                weights = weights * ~np.isnan(means).all(axis=1)
            found.append((means, weights))
        if not all(weights.any() for _, weights in found):
            raise FitError(
                "no test set can be scored: each has no weight or, for AUC, only one class. "
                "Use fewer folds, or folds=kfold(k, strata=...)."
            )
        return found


def mean_and_se(losses: Floats, weights: Floats, count_all: bool = False) -> tuple[Floats, Floats]:
    """cv.glmnet's rule, down the first axis. With `count_all`, units of no weight count in the divisor."""
    used = weights > 0
    losses = losses[used]
    share = weights[used] / weights.sum()
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mean = share @ losses
        return mean, np.sqrt(share @ (losses - mean) ** 2 / (len(weights if count_all else share) - 1))


def estimate(
    loss: Loss, rounds: Sequence[tuple[Floats, Floats]], count_all: bool = False
) -> tuple[Floats, Floats, Floats]:
    """The error and its SE, which under repeats are the means over them; and each round's mean loss."""
    by_round = np.array([mean_and_se(losses, weights, count_all) for losses, weights in rounds])
    mean, se = by_round.mean(axis=0)
    return loss.finished(mean), se * np.abs(loss.slope(mean)), by_round[:, 0]
