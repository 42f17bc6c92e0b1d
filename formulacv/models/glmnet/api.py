"""Ridge, lasso and elastic-net regression along a path of penalties."""

from typing import Any

import numpy as np

from formulacv.errors import FitError, warn
from formulacv.models.glmnet.criteria import Scored, scored_by_moments, scored_by_rows
from formulacv.models.glmnet.fit import GlmnetFit, finished
from formulacv.models.glmnet.inputs import read_problem, response_fault
from formulacv.models.glmnet.options import Options
from formulacv.models.glmnet.problem import Problem, started
from formulacv.solvers.elnet.path import Settings, path_from_moments


def glmnet(
    x: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    family: str = "gaussian",
    alpha: float = 1.0,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    lambda_: Any = None,
    nlambda: int | None = None,
    lambda_min_ratio: float | None = None,
    penalty_factor: Any = None,
    lower_limits: Any = None,
    upper_limits: Any = None,
    standardize: bool = True,
    intercept: bool | None = None,
    thresh: float = 1e-7,
    maxit: int = 100_000,
    engine: str = "native",
) -> GlmnetFit:
    """Fit a lasso (`alpha` = 1), a ridge (0) or an elastic net (between) at each of many lambdas.

    Pass ``(formula, data)``, or ``(x, y)`` with `x` an array, a numeric frame or a SciPy sparse matrix.

    - `family` is "gaussian", "binomial" or "poisson". A binomial response has two classes, the second
      being the event, or is two columns of counts, the events second.
    - `weights`, `offset` and `subset` are vectors or, beside a formula, also expressions.
    - `lambda_` is your own sequence. Otherwise `nlambda` (100) values run from the least that keeps every
      column out to `lambda_min_ratio` of that (0.0001; 0.01 if columns outnumber rows), and may stop early.
    - `penalty_factor` (0 leaves a column unpenalised; infinity leaves it out), `lower_limits` and
      `upper_limits` are each a number, a vector, or a dict by column or term.
    - `standardize` penalises each coefficient in units of its column's SD. Results keep the data's units.
    - `intercept` is True unless the formula removes it.
    - `thresh` is how small a change ends the iteration, and `maxit` limits the sweeps of the whole path.
    - ``engine="glmnet"`` runs glmnet's own core, from the glmstar package.

    R: ``glmnet(model.matrix(Salary ~ ., hitters)[, -1], hitters$Salary)``

    >>> from formulacv import glmnet, load_data
    >>> fit = glmnet("Salary ~ .", load_data("hitters"))
    >>> len(fit.lambda_), fit.coef(100).loc[lambda b: b != 0].index.tolist()
    (80, ['(Intercept)', 'Hits', 'Walks', 'CRuns', 'CRBI', 'PutOuts'])
    """
    options = Options(
        family=family,
        alpha=alpha,
        lambda_=lambda_,
        nlambda=nlambda,
        lambda_min_ratio=lambda_min_ratio,
        penalty_factor=penalty_factor,
        lower_limits=lower_limits,
        upper_limits=upper_limits,
        standardize=standardize,
        intercept=intercept,
        thresh=thresh,
        maxit=maxit,
        engine=engine,
    )
    problem, _ = read_problem(x, y, formula, data, family, weights, offset, subset)
    return finished(fit_all_rows(problem, settings_for(problem, options), engine), problem)


def settings_for(problem: Problem, options: Options) -> Settings:
    """The solver's settings, once it is clear that the response can be fitted."""
    if not problem.names:
        raise FitError("there is no column to penalise. Add a predictor, or use lm or glm.")
    settings = options.settings(problem.names, problem.terms, problem.intercept)
    y, weights = problem.y, problem.weights_at()
    if np.count_nonzero(weights) < 2:
        raise FitError(f"a fit needs at least 2 rows with weight; there are {np.count_nonzero(weights)}.")
    if fault := response_fault(y, weights, settings.family, problem.classes):
        raise FitError(f"{fault}, so there is nothing to fit.")
    if settings.family == "binomial":
        trials = (weights > 0) * (1 if problem.trials is None else problem.trials)
        count, rare = min([(trials @ (1 - y), 0), (trials @ y, 1)])
        words = f"class {problem.classes[rare]!r} of the response has only {count:.3g} observation"
        if count <= 1 and problem.trials is None:
            raise FitError(f"{words}; each class needs at least 2.")
        if count < 8:
            warn(f"{words}s, so the fit rests on very little.")
    elif settings.family == "gaussian" or problem.offset is None:
        left = y if problem.offset is None else y - problem.offset
        level = left[weights.argmax()]
        if not ((left != level) & (weights > 0)).any() and (settings.intercept or level == 0):
            less = " less the offset" * (problem.offset is not None)
            raise FitError(f"the response{less} is constant, always {level:g}, so there is nothing to fit.")
    return settings


def fit_all_rows(problem: Problem, settings: Settings, engine: str) -> Scored:
    if engine == "native" and problem.suits_moments(settings):
        (moments,) = problem.moments_by(np.zeros(len(problem.y), np.int8), 1)
        return scored_by_moments(started(path_from_moments(moments, settings)), settings, moments)
    return scored_by_rows(started(problem.path(settings, engine)), settings, problem)
