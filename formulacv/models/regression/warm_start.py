"""Cross-validates a glm on columns that are built once, starting each split from the fit to all rows.

Scoring runs to full convergence, so this equals the plain refit. That is used instead for a model whose span
depends on the training rows, and for a split that loses rank, does not converge, or has separation of any but
the simplest kind: a level or a rare column whose rows all have one outcome.
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from formulacv.contract.families import Family
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.formula.design.parts import Coded
from formulacv.formula.design.stable import shared_span
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.generalised import GlmEstimate
from formulacv.models.regression.linear import Linear
from formulacv.models.regression.separation import SEPARATED, LimitingLinear
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.irls import by_known_information, score

# Up to this many columns, working the information out at every step is the quicker way.
_FEW = 20
# A column with more rows than about this against its usual outcome will hardly lose them all to a split.
_DISSENT = 100


@dataclass(frozen=True, eq=False)
class WarmStart(Shortcut):
    model: Model
    problem: Problem
    folds: Folds

    def fits(self) -> Generator[Predictor | None, None, None]:
        fit = self.model.estimate(self.problem)
        assert isinstance(fit, GlmEstimate)
        yield fit
        sample = fit.sample
        family = fit.family
        whole = fit.response
        if not self.folds.rounds or fit.linear.solution.rank < fit.design.width:
            return
        if not shared_span(fit.design, sample.frame, sample.rows, {}):
            return
        limiting = fit.linear if isinstance(fit.linear, LimitingLinear) else None
        linear = limiting.plain if limiting else fit.linear
        offset = np.broadcast_to(fit.offset, len(sample))
        every = linear.orthonormal(sample)
        rare = _Rare.of(linear, sample, family, whole.y)
        centre = limiting.limit.scoring.coefficients if limiting else linear.solution.whitened
        fitted = family.mean(every @ centre + offset)
        information = np.eye(len(centre))
        y, weights, _ = rare.set_aside(whole.weights, fitted)
        if fit.separated:
            found = score(every, y, weights, offset, family, centre)
            if found.outcome != "converged":
                return
            centre = found.coefficients
            information = found.root.T @ found.root
        eta = every @ centre + offset
        curvature, residuals = family.working(y, eta, family.mean(eta))
        lengths = np.einsum("ij,ij->i", every, every)

        for train, _ in self.folds:
            counted = np.bincount(train, minlength=len(y)) * whole.weights
            own_y, own, runs = rare.set_aside(counted, fitted)
            # The first step needs only the rows that differ from those of the whole fit.
            changed = np.flatnonzero(own != weights)
            q = every.T.take(changed, axis=1)
            extra = (own - weights)[changed] * curvature[changed]
            here = information + (q * extra) @ q.T
            if np.isnan(runs).any() or np.linalg.eigvalsh(here).min(initial=1) < 1e-6:
                yield None
                continue
            # A rare column can throw that step far out, where scoring is slow to come back.
            step = np.linalg.solve(here, q @ (extra * residuals[changed]))
            start = centre + step * (np.abs(every @ step).max() < 3 * eta.std() + 1)
            rows = np.flatnonzero(own)
            split = every.T.take(rows, axis=1).T, own_y[rows], own[rows], offset[rows], family, start
            known = here, curvature[rows], lengths[rows]
            found = by_known_information(*split, *known) if len(here) > _FEW else score(*split)
            with np.errstate(all="ignore"):
                means = np.where(runs, runs > 0, family.mean(every @ found.coefficients + offset))
            sound = found.outcome == "converged" and not np.isnan(means).any()
            mean_deviance = partial(float, found.deviance / counted.sum())
            notes = (SEPARATED,) * bool(runs.any())
            yield SplitFit(self.model, partial(_taken, means), mean_deviance, notes) if sound else None


def _taken(means: Floats, sample: Sample, positions: Rows) -> Floats:
    return means[positions]


@dataclass(frozen=True, eq=False)
class _Rare:
    """The `signs` of the columns and levels that could be separated, on the `rows` where any is not."""

    y: Floats
    rows: Any
    signs: Floats
    # The way in which each of those rows can run off.
    free: Floats

    @classmethod
    def of(cls, linear: Linear, sample: Sample, family: Family, y: Floats) -> "_Rare":
        if (free := family.escape(y)) is None:
            return cls(y, np.empty(0, int), np.empty((0, 0)), np.empty(0))
        frame = sample.frame
        design = linear.design
        signs = np.vstack(linear.over_rows(lambda z, _: np.sign(z).astype(np.int8), frame, sample.rows))
        # A level can run off alone even if it has no column of its own, as the baseline has none.
        for part in (block[0] for block in design.blocks if len(block) == 1):
            if isinstance(part, Coded) and part.width + design.terms.intercept >= len(part.levels):
                signs = np.c_[signs, part.codes(frame, sample.rows)[:, None] == np.arange(len(part.levels))]
        counts = np.count_nonzero(signs, axis=0)
        signs = signs[
            :, (counts <= len(y) / 2) & (counts - np.abs(np.einsum("i,ij", free, signs)) <= _DISSENT)
        ]
        signs = signs[:, list({column.tobytes(): at for at, column in enumerate(signs.T)}.values())]
        rows = np.flatnonzero(signs.any(axis=1))
        return cls(y, rows, signs[rows].astype(np.float32), free[rows])

    def set_aside(self, weights: Floats, fitted: Floats) -> tuple[Floats, Floats, Floats]:
        """A response and weights without the rows that a column predicts perfectly; and each row's way off.

        One row of each such column stays, with its `fitted` mean as the response, and so fixes its
        coefficient without moving any other. A way is NaN where the columns alone do not settle it.
        """
        used = weights[self.rows] > 0
        runs = np.zeros(len(weights))
        agree = (used * self.free) @ self.signs
        columns = np.flatnonzero((agree != 0) & (np.abs(agree) == used @ np.abs(self.signs)))
        if not len(columns):
            return self.y, weights, runs
        ways = self.signs[:, columns] * np.sign(agree[columns])
        y = self.y.copy()
        weights = weights.copy()
        moved = np.abs(ways).sum(axis=1)
        total = ways.sum(axis=1)
        alone = (ways != 0) & ((moved == 1) & used)[:, None]
        # Under the log link a mean that runs upward has no limit.
        unsettled = (np.abs(total) < moved) | ((total > 0) & (self.free.max() < 1)) | ~alone.any(axis=0).all()
        runs[self.rows] = np.where(unsettled, np.nan, np.sign(total))
        kept = self.rows[alone.argmax(axis=0)]
        weights[np.setdiff1d(self.rows[moved > 0], kept)] = 0
        y[kept] = fitted[kept]
        return y, weights, runs
