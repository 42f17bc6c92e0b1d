"""Candidates for `compare` that are not plain fits: penalised regressions, and any scikit-learn model."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formulacv.crossval.cv_glmnet import PICKS, cross_validate
from formulacv.crossval.splits import check_inner_folds, inner_folds
from formulacv.crossval.task import Candidate, Task, Trained
from formulacv.errors import ArgumentError, FitError, check_choice
from formulacv.formula.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.parser import parse_formula
from formulacv.formula.table import Pickled
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.models.glmnet.inputs import problem_of
from formulacv.models.glmnet.options import Options
from formulacv.solvers.elnet.path import mean_of


def lasso(formula: str, *, s: str = "lambda.min", folds: Any = 10, **options: Any) -> Candidate:
    """A lasso for `compare`, whose lambda is chosen by `cv_glmnet` inside each training fold.

    `s` is "lambda.min" or "lambda.1se". `folds` are the inner folds: a number or a scheme, such as
    ``kfold(5, group="firm")``. Other options, such as `penalty_factor` and `type_measure`, go to `cv_glmnet`.

    R: ``predict(cv.glmnet(x[train, ], y[train]), x[test, ], s = "lambda.min")`` in each fold.

    >>> from formulacv import compare, lasso, load_data
    >>> compare(lasso("Salary ~ .", s="lambda.1se"), load_data("hitters"), folds=5).table["df"].tolist()
    [7.0]
    """
    return _penalised("lasso", formula, [1.0], s, folds, options)


def ridge(formula: str, *, s: str = "lambda.min", folds: Any = 10, **options: Any) -> Candidate:
    """A ridge regression for `compare`. The options are those of `lasso`.

    R: ``cv.glmnet(x[train, ], y[train], alpha = 0)`` in each fold.

    >>> from formulacv import compare, load_data, ridge
    >>> compare(ridge("Salary ~ ."), load_data("hitters"), folds=5).table["df"].round(1).tolist()
    [13.9]
    """
    return _penalised("ridge", formula, [0.0], s, folds, options)


def elastic_net(
    formula: str, *, alpha: Any = 0.5, s: str = "lambda.min", folds: Any = 10, **options: Any
) -> Candidate:
    """An elastic net for `compare`. Of a list of alphas, the one with the least inner CV error is used.

    The other options are those of `lasso`.

    R: ``cv.glmnet(x[train, ], y[train], alpha = a, foldid = inner)`` for each `a`, in each fold.

    >>> from formulacv import compare, elastic_net, load_data
    >>> cv = compare(elastic_net("Salary ~ .", alpha=[0.1, 0.5, 1]), load_data("hitters"), folds=5)
    >>> cv.fit().glmnet_fit.alpha
    0.1
    """
    alphas = np.ravel(alpha).tolist()
    if not alphas:
        raise ArgumentError("alpha must be a number from 0 to 1, or a list of them.")
    return _penalised("elastic_net", formula, alphas, s, folds, options)


def estimator(formula: str, model: Any) -> Candidate:
    """Any scikit-learn regressor, pipeline or grid search, as a candidate for `compare`.

    A fresh copy is fitted in each training fold, on the formula's matrix without its intercept column.
    Under a binomial family, a classifier's `predict_proba` is used. It has no df, so no AIC either.

    R: ``rpart(formula, data[train, ])``, or any other fit, in each fold.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from formulacv import compare, estimator, load_data
    >>> tree = estimator("mpg ~ weight + year", DecisionTreeRegressor(max_depth=4, random_state=0))
    >>> compare(["mpg ~ weight + year", tree], load_data("auto")).table["cv_mse"].round(1).tolist()
    [11.8, 10.1]
    """
    if isinstance(model, type) or not all(
        callable(getattr(model, name, None)) for name in ("fit", "predict")
    ):
        raise ArgumentError(f"model must be an object with fit and predict, such as Ridge(); got {model!r}.")
    return _Estimator((parse_formula(formula),), Pickled(model))


def _penalised(
    name: str, formula: str, alphas: list[float], s: str, folds: Any, options: dict[str, Any]
) -> Candidate:
    for taken in options.keys() & {"alpha", "family", "weights", "subset", "seed"}:
        advice = "use elastic_net" if taken == "alpha" else "pass it to compare, for all the candidates"
        raise ArgumentError(f"{name} does not take {taken}=; {advice}.")
    measure, own = options.pop("type_measure", "default"), ["s", "folds", "type_measure"]
    checked = tuple(Options.named({**options, "alpha": alpha}, own) for alpha in alphas)
    formulas = (parse_formula(formula),)
    return _Penalised(formulas, name, checked, check_choice("s", s, PICKS), check_inner_folds(folds), measure)


@dataclass(frozen=True, eq=False, repr=False)
class _Penalised(Candidate):
    name: str
    options: tuple[Options, ...]
    s: str
    folds: Any
    measure: str

    @property
    def label(self) -> str:
        return f"{self.name}({self.formulas[0].text}{', lambda.1se' * (self.s == 'lambda.1se')})"

    def train(self, terms: Sequence[Terms], task: Task) -> Trained:
        family, sample = task.family, task.sample
        if family.text not in ("gaussian", "binomial", "poisson"):
            raise ArgumentError(
                f"{self.name} needs the gaussian, binomial or poisson family, with its usual link."
            )
        design = sample.design(terms[0])
        problem = problem_of(terms[0], sample, family.name, design)
        if family.name == "binomial":
            # The event is the one that glm takes, which for cbind is not glmnet's.
            classes = problem.classes[::-1] if problem.trials is not None else problem.classes
            problem = replace(problem, y=task.y, weights=task.weights, classes=classes)
        inner, options = (
            inner_folds(self.folds, task),
            [replace(one, family=family.name) for one in self.options],
        )
        if sample.in_fold and any(one.by_column for one in options):
            # Values were given for the columns of all the rows, of which this fold may lack some.
            whole = replace(sample, rows=task.all_rows).design(terms[0])
            names, labels = (each[terms[0].intercept :] for each in (whole.names, whole.column_terms))
            options = [one.narrowed(names, labels, problem.names) for one in options]
        paths = [cross_validate(problem, one, inner, self.measure) for one in options]
        sign = -1 if paths[0].type_measure == "auc" else 1
        best = min(paths, key=lambda path: sign * path.cvm[path.index["lambda.min"]])
        predict = partial(penalised_means, best.coef(self.s).to_numpy(), design, family.name, sample.frame)
        return Trained(best, design, predict, lambda: float(best.summary().loc[self.s, "df"]))


def penalised_means(coefficients: Floats, design: Design, family: str, frame: Frame, rows: Rows) -> Floats:
    """Predictions from glmnet's coefficients, which begin with an intercept even if the design has none."""
    eta = coefficients[0] + design.matrix(frame, rows)[:, design.terms.intercept :] @ coefficients[1:]
    offset = design.offset(frame, rows)
    return mean_of(family, eta if offset is None else eta + offset)


@dataclass(frozen=True, eq=False, repr=False)
class _Estimator(Candidate):
    model: Pickled

    @property
    def label(self) -> str:
        return f"{type(self.model.item).__name__}({self.formulas[0].text})"

    def train(self, terms: Sequence[Terms], task: Task) -> Trained:
        sample, design, model = task.sample, task.sample.design(terms[0]), _fresh(self.model.item)
        linear, classifier = task.family.is_linear, hasattr(model, "predict_proba")
        if design.terms.offsets and not linear:
            raise ArgumentError("an estimator cannot use a glm's offset; leave it out of this formula.")
        if classifier and task.family.distribution != "binomial":
            raise ArgumentError(
                f"{type(model).__name__} is a classifier; pass family='binomial', or a regressor."
            )

        def parts(rows: Rows) -> tuple[Floats, Floats | float]:
            offset = design.offset(sample.frame, rows)
            return design.matrix(sample.frame, rows)[
                :, design.terms.intercept :
            ], 0.0 if offset is None else offset

        (x, offset), y = parts(sample.rows), sample.numeric_response(design.terms.left) if linear else task.y
        weighted = sample.weights is not None or task.response.trials is not None
        last_step = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
        with _blaming(model):
            model.fit(x, y - offset, **({f"{last_step}sample_weight": task.weights} if weighted else {}))

        def predict(rows: Rows) -> Floats:
            x, offset = parts(rows)
            with _blaming(model):
                means = model.predict_proba(x) @ model.classes_ if classifier else model.predict(x)
            return np.ravel(means) + offset

        return Trained(model, design, predict, lambda: np.nan)


@contextmanager
def _blaming(model: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise FitError(f"{type(model).__name__} raised {type(error).__name__}: {error}") from error


def _fresh(model: Any) -> Any:
    """An unfitted copy, so that nothing learned from other rows comes along."""
    return model.__sklearn_clone__() if hasattr(model, "__sklearn_clone__") else copy.deepcopy(model)
