"""Cross-validated error along an elastic-net path, by cv.glmnet's rules.

Each training set gets its own sequence of lambdas, and is interpolated at those of the fit on all rows.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from formulacv.crossval.losses import auc, by_rows, row_loss
from formulacv.errors import FitError
from formulacv.models.glmnet.api import fit_all_rows
from formulacv.models.glmnet.criteria import Scored, scored_by_moments
from formulacv.models.glmnet.inputs import response_fault
from formulacv.models.glmnet.problem import Problem, started
from formulacv.parallel import in_threads
from formulacv.resampling.folds import Folds, Partition, Round, Rows
from formulacv.sample.sample import chunks
from formulacv.solvers.elnet.path import Path, Settings, mean_of, path_from_moments
from formulacv.solvers.elnet.state import Floats
from formulacv.solvers.moments import Moments, merge

# With more folds than this, merging all the others for each costs more than reading its rows again.
_MOST_MERGED = 100
_WEIGHTLESS = "the training rows of a fold all have weight 0. Drop such rows before making the folds."


class Loss(NamedTuple):
    """Of some test rows: their weight and, at each lambda, their mean loss and its variance among them."""

    weight: float
    mean: Floats
    variance: Any = 0.0


@dataclass(frozen=True, eq=False)
class Curve:
    """The cross-validated error at each lambda, and how many training fits ran out of sweeps."""

    error: Floats
    se: Floats
    cut_short: int


def curve(
    problem: Problem, settings: Settings, engine: str, folds: Folds, measure: str, grouped: bool
) -> tuple[Scored, Curve]:
    """The fit on all rows and its cross-validated error, which under repeats is the mean over them."""
    squared = settings.family == "gaussian" and measure != "mae"
    rounds, cut_short = [], 0
    with closing(_fits(problem, settings, engine, folds)) as fits:
        scored = next(fits)
        lambdas = scored.path.lambda_
        for splits in folds.rounds:
            by_row, losses = se_by_rows(splits, measure, grouped), []
            for split in range(len(splits)):
                path, tested = next(fits)
                cut_short += not path.converged
                if squared and tested is not None and not by_row:
                    losses.append(_loss_from_moments(tested, path, lambdas))
                else:
                    losses.append(_loss(problem, splits[split][1], path, lambdas, settings.family, measure))
            rounds.append(_mean_and_se(losses, int(splits.n_test.sum()) if by_row else None))
    error, se = np.mean(rounds, axis=0)
    return scored, Curve(error, se, cut_short)


def curve_from_moments(parts: Sequence[Moments], settings: Settings) -> tuple[Scored, Curve]:
    """The gaussian fit and its cross-validated MSE, from nothing but the moments of each fold's rows."""
    scored, *fits = _fits_from_moments(parts, settings, whole=True)
    losses = [_loss_from_moments(tested, path, scored.path.lambda_) for path, tested in fits]
    return scored, Curve(*_mean_and_se(losses), sum(not path.converged for path, _ in fits))


def se_by_rows(splits: Round, measure: str, grouped: bool) -> bool:
    """Whether the SE comes from single rows' losses and not from the folds' means. AUC has no such losses."""
    return measure != "auc" and (not grouped or by_rows(int(splits.n_test.sum()), len(splits)))


def _fits(problem: Problem, settings: Settings, engine: str, folds: Folds) -> Generator[Any, None, None]:
    """First the fit on all rows; then each split's path, with its test rows' moments if they are known."""
    most = max(map(len, folds.rounds))
    partitions = [splits for splits in folds.rounds if isinstance(splits, Partition)]
    merges = engine == "native" and len(partitions) == len(folds.rounds) and most <= _MOST_MERGED
    if merges and problem.suits_moments(settings, most):
        for splits in partitions:
            parts = problem.moments_by(splits.block, len(splits))
            yield from _fits_from_moments(parts, settings, whole=splits is partitions[0])
        return

    def fit(job: tuple[Round, int] | None) -> Any:
        if job is None:
            return fit_all_rows(problem, settings, engine)
        train = job[0][job[1]][0]
        weights = problem.weights_at(train)
        if not weights.any():
            raise FitError(_WEIGHTLESS)
        if fault := response_fault(problem.y[train], weights, settings.family, problem.classes):
            raise FitError(
                f"in the training rows of fold {job[1] + 1}, {fault}. Spread such rows over the folds, "
                "with folds=kfold(k, strata=...) or fewer folds."
            )
        return started(problem.path(settings, engine, train)), None

    if engine == "native" and not problem.suits_moments(settings):
        problem.layout  # noqa: B018  (made once, before the threads share it)
    jobs = [None, *((splits, split) for splits in folds.rounds for split in range(len(splits)))]
    # glmstar is not known to be safe on threads.
    yield from in_threads(fit, jobs) if engine == "native" else map(fit, jobs)


def _fits_from_moments(parts: Sequence[Moments], settings: Settings, whole: bool) -> Iterator[Any]:
    def fit(split: int | None) -> Any:
        trained = merge([part for at, part in enumerate(parts) if at != split])
        if not trained.weight:
            raise FitError(_WEIGHTLESS)
        path = started(path_from_moments(trained, settings))
        return scored_by_moments(path, settings, trained) if split is None else (path, parts[split])

    return in_threads(fit, [None, *range(len(parts))] if whole else range(len(parts)))


def _loss_from_moments(tested: Moments, path: Path, lambdas: Floats) -> Loss:
    return Loss(tested.weight, tested.squared_errors(path.columns, *path.at(lambdas)) / (tested.weight or 1))


def _loss(problem: Problem, test: Rows, path: Path, lambdas: Floats, family: str, measure: str) -> Loss:
    intercept, slopes = path.at(lambdas)

    def predictor(rows: Rows) -> Floats:
        eta = intercept + problem.x_at(rows)[:, path.columns] @ slopes.T
        return eta if problem.offset is None else eta + problem.offset[rows, None]

    pieces = [test[chunk] for chunk in chunks(len(test), max(len(lambdas), len(problem.names)))]
    if measure == "auc":
        y, weights = problem.y[test], problem.weights_at(test)
        areas = np.array([auc(y, eta, weights) for eta in np.vstack([*map(predictor, pieces)]).T])
        if problem.trials is not None:
            # R weighs a fold's AUC by its rows, however many trials they hold.
            weights = weights / np.where(weights > 0, problem.trials[test], 1)
        return Loss(0.0 if np.isnan(areas[0]) else weights.sum(), areas)

    def of_piece(rows: Rows) -> Loss:
        rows = rows[problem.weights_at(rows) > 0]
        weights, mean = problem.weights_at(rows), mean_of(family, predictor(rows))
        losses = row_loss(measure, family, problem.y[rows, None], mean)
        if family == "binomial" and measure in ("mse", "mae"):
            losses *= 2
        return _pooled(weights, losses, 0.0)

    with np.errstate(invalid="ignore", over="ignore"):
        return _pool([of_piece(rows) for rows in pieces])


def _pool(losses: Sequence[Loss]) -> Loss:
    """The loss of all these rows together."""
    weighed = [loss for loss in losses if loss.weight] or losses
    weights, means, variances = (np.array(column) for column in zip(*weighed))
    return _pooled(weights, means, weights @ variances / (weights.sum() or 1))


def _pooled(weights: Floats, means: Floats, within: Any) -> Loss:
    total = float(weights.sum())
    mean = weights @ means / (total or 1)
    return Loss(total, mean, within + weights @ (means - mean) ** 2 / (total or 1))


def _mean_and_se(losses: Sequence[Loss], rows: int | None = None) -> tuple[Floats, Floats]:
    """The SE is from the folds' means, or if `rows` counts the test rows, from theirs.

    As in R, folds and rows without weight count towards the divisor.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        pooled = _pool(losses if rows else [loss._replace(variance=0.0) for loss in losses])
    if not pooled.weight:
        raise FitError(
            "no test fold can be scored: each has no weight or, for AUC, only one class. "
            "Use fewer folds, or folds=kfold(k, strata=...)."
        )
    spare = (rows or len(losses)) - 1
    return pooled.mean, np.sqrt(pooled.variance / spare) if spare else np.full(len(pooled.mean), np.nan)
