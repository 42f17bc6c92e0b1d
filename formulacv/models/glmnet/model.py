"""The elastic net as a model: its path on all rows, and cv.glmnet's way through the splits.

Each training set gets its own sequence of lambdas, and is interpolated at those of the fit on all rows.
"""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from formulacv.contract.classes import any_family
from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.errors import ArgumentError, FitError, warn
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.values import Rows
from formulacv.models.glmnet.criteria import ScoredPath, scored_by_moments, scored_by_rows
from formulacv.models.glmnet.estimate import CUT_SHORT, PathEstimate, cut_short
from formulacv.models.glmnet.inputs import FormulaInput
from formulacv.models.glmnet.options import Options
from formulacv.models.glmnet.problem import Arrays, moments_path, predictor, suits_moments
from formulacv.models.glmnet.response import response_fault
from formulacv.parallel import in_threads
from formulacv.resampling.folds import Blocks, Folds
from formulacv.resampling.resamples import Integers
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers import moments
from formulacv.solvers.elnet.path import Path, Settings, mean_of
from formulacv.solvers.elnet.state import Floats
from formulacv.solvers.moments import Moments

# With more folds than this, merging all the others for each costs more than reading its rows again.
_MOST_MERGED = 100
# A path on so few columns, that makes so few updates of a coefficient, is not worth a thread.
_FEW_COLUMNS = 24
_FEW_UPDATES = 20_000
_WEIGHTLESS = "the training rows of a fold all have weight 0. Drop such rows before making the folds."


@dataclass(frozen=True, eq=False, repr=False)
class ElasticNet(Model):
    """The model of `glmnet`."""

    options: Options
    # In a split, the lambdas and gammas of the fit to all rows.
    at: Floats | None = None

    @classmethod
    def for_problem(cls, problem: FormulaInput, options: Options) -> "ElasticNet":
        formula: Formula = problem.terms.formula() if problem.parts else parse_formula("y ~ x")
        return cls(formula, options, family=any_family(options.family))

    @property
    def label(self) -> str:
        return f"glmnet({self.formula.text})"

    def for_splits(self, estimate: Estimate) -> Model:
        assert isinstance(estimate, PathEstimate)
        return replace(self, at=estimate.scored.points)

    def estimate(self, problem: Problem) -> PathEstimate:
        own = self.input(problem)
        settings = self.settings(own)
        if self._by_moments(own, settings, 1):
            return self.from_moments(own, settings, _moments(own)[0][0])
        arrays = own.arrays()
        _check_rows(own, arrays, settings, quiet=self.at is not None)
        return self.from_rows(own, settings, arrays)

    @classmethod
    def shortcuts(
        cls, models: Sequence["ElasticNet"], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        # The shortcuts are cv.glmnet's. In a comparison, every term is learned again in each fold.
        return [
            model._shortcut(problem, folds) if isinstance(problem, FormulaInput) else None
            for model, problem in zip(models, problems)
        ]

    def _shortcut(self, problem: FormulaInput, folds: Folds) -> Shortcut | None:
        """As in R, the columns are built once for all the splits, unless that could leak."""
        if not folds.rounds or (problem.parts and problem.leaks(folds.ordered)):
            return None
        settings = self.settings(problem)
        most = max(map(len, folds.rounds))
        if folds.are_partitions and most <= _MOST_MERGED and self._by_moments(problem, settings, most):
            return _FromMoments(self, problem, settings, folds)
        return _FromRows(self, problem, settings, folds)

    def held_out(self, problem: FormulaInput, train: Integers, test: Integers) -> Floats:
        """The linear predictors of the `test` rows at each point of `at`, from a fit to the `train` rows."""
        assert self.at is not None
        if problem.parts and problem.leaks(False):
            training = problem.sample.part(train)
            return self.estimate(problem.on(training)).predictors(
                training.frame, problem.sample.rows_at(test)
            )
        arrays = problem.arrays()
        path = arrays.path(self.settings(problem), self.options.engine, train)
        offset = None if arrays.offset is None else arrays.offset[test]
        return predictor(arrays.x_at(test), offset, path.columns, *path.at(*self.at))

    def input(self, problem: Problem) -> FormulaInput:
        """A comparison's problem has glm's coding of the response."""
        if isinstance(problem, FormulaInput):
            return problem
        return FormulaInput(problem.sample, problem.parts, self.family.name, events_first=True)

    def settings(self, problem: FormulaInput) -> Settings:
        if not problem.names:
            raise FitError("there is no column to penalise. Add a predictor, or use lm or glm.")
        options = self.options
        sample = problem.sample
        if sample.origin is not None and options.by_column:
            # Values were given for the columns of all the rows, of which a training set may lack some.
            whole = problem.on(replace(sample.exemplar, rows=sample.origin))
            options = options.for_columns(whole.names, whole.labels, problem.names)
        return options.settings(problem.names, problem.labels, problem.intercept)

    def from_moments(self, problem: FormulaInput, settings: Settings, whole: Moments) -> PathEstimate:
        _check_spread(whole, problem, settings)
        return self._finished(problem, scored_by_moments(moments_path(whole, settings), settings, whole))

    def from_rows(self, problem: FormulaInput, settings: Settings, arrays: Arrays) -> PathEstimate:
        path = arrays.path(settings, self.options.engine)
        return self._finished(problem, scored_by_rows(path, settings, arrays, problem.coded[0]))

    def _by_moments(self, problem: FormulaInput, settings: Settings, parts: int) -> bool:
        shape = len(problem.sample), len(problem.names)
        return self.options.engine == "native" and suits_moments(
            shape, settings, parts, sparse=problem.sparse
        )

    def _finished(self, problem: FormulaInput, scored: ScoredPath) -> PathEstimate:
        if self.at is None and scored.settings.lambda_ is None and scored.path.lambda_[0] == 0:
            raise FitError(
                "there is no sequence of lambdas, because every penalised column is constant or exactly "
                "unrelated to the response. Check the columns, or pass lambda_."
            )
        if self.at is None and not scored.path.converged:
            warn(cut_short(scored))
        return PathEstimate(self, problem, scored, self, self.at)


class _FromMoments(Shortcut):
    """A gaussian path, and its test errors, need nothing of a fold's rows but their cross-products."""

    def __init__(self, model: ElasticNet, problem: FormulaInput, settings: Settings, folds: Folds) -> None:
        self.model = model
        self.problem = problem
        self.paths = list[Path]()
        rounds = (_moments(problem, round)[0] for round in folds.blocks or ())
        first = next(rounds)
        self.fit = model.from_moments(problem, settings, moments.merge(first))
        points = self.fit.scored.points
        width = len(problem.names)
        is_quick = width <= _FEW_COLUMNS and self.fit.scored.path.sweeps * width < _FEW_UPDATES
        each = map if is_quick else in_threads

        def path_without(parts: list[Moments], split: int) -> Path:
            trained = moments.merge([part for at, part in enumerate(parts) if at != split])
            if not trained.weight:
                raise FitError(_WEIGHTLESS)
            return moments_path(trained, settings)

        tested: list[Floats] = []
        for parts in chain([first], rounds):
            paths = list(each(partial(path_without, parts), range(len(parts))))
            self.paths += paths
            for part, path in zip(parts, paths):
                tested.append(part.squared_errors(path.columns, *path.at(*points)))
        # A path's errors on its training rows are never asked for.
        self.squares = np.array([np.zeros(np.shape(tested)), tested])
        self.caveats = [CUT_SHORT for path in self.paths if not path.converged]

    def fits(self) -> Generator[Predictor | None, None, None]:
        yield self.fit
        for path in self.paths:
            yield _predictor(self.model, self._columns, path, self.fit.scored.points)

    def _columns(self, sample: Sample, positions: Rows) -> tuple[Any, Floats | None]:
        return self.problem.columns(sample.frame, sample.rows_at(positions))


@dataclass(frozen=True, eq=False)
class _FromRows(Shortcut):
    """All the fits share one matrix, and run on threads."""

    model: ElasticNet
    problem: FormulaInput
    settings: Settings
    folds: Folds

    predicts_any_frame = True

    def fits(self) -> Generator[Predictor | None, None, None]:
        model = self.model
        settings = self.settings
        arrays = self.problem.arrays()
        engine = self.model.options.engine
        _check_rows(self.problem, arrays, settings)

        def fit(split: int | None) -> PathEstimate | Path:
            if split is None:
                plain = model._by_moments(self.problem, settings, 1)
                return (
                    model.estimate(self.problem) if plain else model.from_rows(self.problem, settings, arrays)
                )
            round, number = self.folds.find(split)
            weights = arrays.weights_at(train := round[number][0])
            if not weights.any():
                raise FitError(_WEIGHTLESS)
            if fault := response_fault(arrays.y[train], weights, settings.family, self.problem.classes):
                raise FitError(
                    f"in the training rows of fold {number + 1}, {fault}. Spread such rows over the folds, "
                    "with folds=kfold(k, strata=...) or fewer folds."
                )
            return arrays.path(settings, engine, train)

        def columns(sample: Sample, positions: Rows) -> tuple[Any, Floats | None]:
            if sample.frame is not self.problem.sample.frame:
                return self.problem.columns(sample.frame, sample.rows_at(positions))
            return arrays.x_at(positions), None if arrays.offset is None else arrays.offset[positions]

        if engine == "native" and not model._by_moments(self.problem, settings, 1):
            arrays.layout  # noqa: B018  (made once, before the threads share it)
        jobs = [None, *range(len(self.folds))]
        # glmstar is not known to be safe on threads.
        found: Any = in_threads(fit, jobs) if engine == "native" else (fit(job) for job in jobs)
        with closing(found):
            yield (whole := next(found))
            for path in found:
                yield _predictor(model, columns, path, whole.scored.points)


def _predictor(model: Model, columns: Any, path: Path, points: Floats) -> SplitFit:
    intercept, slopes = path.at(*points)

    def means(sample: Sample, positions: Rows) -> Floats:
        x, offset = columns(sample, positions)
        return mean_of(model.family.name, predictor(x, offset, path.columns, intercept, slopes))

    return SplitFit(model, means, notes=(CUT_SHORT,) * (not path.converged))


def _moments(problem: FormulaInput, *rounds: Blocks) -> list[list[Moments]]:
    """For each round, the moments of each block of rows; with no round, those of all the rows."""
    return problem.sample.reduce(partial(_share_moments, problem), _merged, *rounds)


def _share_moments(problem: FormulaInput, share: Sample, *rounds: Blocks) -> list[list[Moments]]:
    arrays = problem.at(share).arrays()
    blocks = [(round.block, round.count) for round in rounds] or [(np.zeros(len(share), np.int8), 1)]
    return [arrays.moments_by(*grouping) for grouping in blocks]


def _merged(*shares: list[list[Moments]]) -> list[list[Moments]]:
    return [[moments.merge(block) for block in zip(*of_round)] for of_round in zip(*shares)]


def _check_rows(problem: FormulaInput, arrays: Arrays, settings: Settings, quiet: bool = False) -> None:
    """Refuse a response that cannot be fitted."""
    response, classes = problem.coded
    y = response.y
    weights = response.weights
    if response.levels and arrays.offset is not None:
        raise ArgumentError("one offset for all the classes would change no probability; leave it out.")
    if settings.family == "gaussian" or (np.count_nonzero(weights) < 2 and not response.levels):
        left = y if arrays.offset is None else y - arrays.offset
        _check_spread(moments.of_rows(np.empty((len(y), 0)), left, weights), problem, settings)
    if fault := response_fault(y, weights, settings.family, classes):
        raise FitError(f"{fault}, so there is nothing to fit.")
    if settings.family == "poisson" and arrays.offset is None:
        _check_spread(moments.of_rows(np.empty((len(y), 0)), y, weights), problem, settings)
    if settings.family in ("binomial", "multinomial") and not quiet:
        trials = (weights > 0) * (1 if response.trials is None else response.trials)
        counts = trials @ (y if response.levels else np.c_[1 - y, y])
        count = counts.min()
        rare = int(counts.argmin())
        words = f"class {classes[rare]!r} of the response has only {count:.3g} observation"
        if count <= 1 and response.trials is None:
            raise FitError(f"{words}; each class needs at least 2.")
        if count < 8:
            warn(f"{words}s, so the fit rests on very little.")


def _check_spread(whole: Moments, problem: FormulaInput, settings: Settings) -> None:
    """The response is the last of the moments' variables."""
    if whole.nobs < 2:
        raise FitError(f"a fit needs at least 2 rows with weight; there are {whole.nobs}.")
    if whole.scatter[-1, -1] == 0 and (settings.intercept or whole.mean[-1] == 0):
        less = " less the offset" * bool(problem.needs_newoffset or (problem.parts and problem.terms.offsets))
        raise FitError(
            f"the response{less} is constant, always {whole.mean[-1]:g}, so there is nothing to fit."
        )
