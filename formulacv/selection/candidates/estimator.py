"""Any scikit-learn model as a candidate."""

import copy
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, checked
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows
from formulacv.sample.problem import Problem
from formulacv.selection.comparison.setting import Setting
from formulacv.verbs.fit import Fit, as_fit


class ScikitModel(Protocol):
    """A model with scikit-learn's two methods."""

    @property
    def fit(self) -> Callable[..., object]: ...

    @property
    def predict(self) -> Callable[..., object]: ...


@checked
def estimator(formula: str, model: ScikitModel) -> Model:
    """Any scikit-learn regressor, pipeline or grid search, as a candidate for `compare`.

    A fresh copy is fitted in each training fold, on a frame of the formula's columns without the intercept.
    Under a binomial or multinomial family, a classifier's `predict_proba` is used. One that has none is
    scored by its labels, and for "auc" by its `decision_function`. An estimator has no df or AIC.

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
    return Estimator(parse_formula(formula), Pickled(model))


@dataclass(frozen=True, eq=False, repr=False)
class Estimator(Model):
    template: Pickled
    # The names of the comparison's measures.
    measures: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{type(self.template.item).__name__}({self.formula.text})"

    @property
    def classifies(self) -> bool:
        return hasattr(self.template.item, "predict_proba")

    def within(self, setting: Setting) -> Model:
        family = setting.target_family if self.classifies else setting.family
        measures = tuple(loss.name for loss in setting.losses)
        model = replace(self, family=self.family if family.is_linear else family, measures=measures)
        return setting.on_target(model, flexible=True)

    def estimate(self, problem: Problem) -> "EstimatorEstimate":
        template = self.template.item
        sample = problem.sample
        if problem.terms.offsets and not self.family.is_linear:
            raise ArgumentError("an estimator cannot use a glm's offset; leave it out of this formula.")
        if self.classifies and not self.family.of_classes:
            raise ArgumentError(
                f"{type(template).__name__} is a classifier; pass family='binomial' or 'multinomial'."
            )
        # An unfitted copy, so that nothing learned from other rows comes along.
        fresh = getattr(template, "__sklearn_clone__", lambda: copy.deepcopy(template))()
        fit = EstimatorEstimate(self, problem, Pickled(fresh))
        response = self.family.response(problem.terms.left, sample)
        weighted = sample.weights is not None or response.trials is not None
        y = response.y if problem.offset is None else response.y - problem.offset
        if response.levels and (response.trials is not None or not self.classifies):
            raise ArgumentError("several classes need a classifier with predict_proba, and one class a row.")
        y = y.argmax(axis=1) if response.levels else y
        with _blaming(fresh):
            options = {_weight_name(fresh): response.weights} if weighted else {}
            fresh.fit(fit.columns(sample.frame, sample.rows), y, **options)
        if fit.gives_labels:
            self._check_measures(fresh)
        return fit

    def _check_measures(self, classifier: object) -> None:
        """Refuse a measure that a classifier without probabilities cannot be scored by."""
        ranks = "auc" in self.measures
        usable = {"class", "auc"} if hasattr(classifier, "decision_function") else {"class"}
        unusable = [name for name in self.measures if name not in usable]
        needy = [name for name in unusable if ranks or name in ("deviance", "log_score")]
        if needy and self.family.of_classes:
            raise ArgumentError(
                f"{type(classifier).__name__} gives no probabilities, which {needy[0]!r} needs here. Use "
                f"type_measure={sorted(usable)}, or wrap it in scikit-learn's CalibratedClassifierCV."
            )


@dataclass(frozen=True, eq=False, repr=False)
class EstimatorEstimate(Estimate):
    """A fitted scikit-learn model with its formula, so that it predicts from the data's own columns."""

    model: Estimator
    trained: Pickled

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn model."""
        return self.trained.item

    def coefficients(self) -> pd.Series | None:
        """A linear estimator's coefficients."""
        if np.size(slopes := getattr(self.estimator, "coef_", ())) != len(self._names):
            return None
        values = np.append(self._intercept(np.ravel(slopes)), slopes)
        return pd.Series(values, ["(Intercept)", *self.design.names[self.terms.intercept :]], name="estimate")

    def _intercept(self, slopes: Floats) -> Any:
        """Some models centre their columns, as PLS does, and keep in `intercept_` the centre's prediction."""
        stated = getattr(self.estimator, "intercept_", 0.0)
        if hasattr(self.estimator, "classes_") or not slopes.any():
            return stated
        x = self.columns(self.sample.frame, self.sample.rows)
        predictions = np.ravel(self.estimator.predict(x))
        constants = predictions - x.to_numpy() @ slopes
        # Under a link, as in a Poisson model, the predictions are not linear.
        is_linear = np.ptp(constants) < 1e-6 * np.ptp(predictions)
        return constants.mean() if is_linear else stated

    @property
    def gives_labels(self) -> bool:
        """Whether this is a classifier that has no probabilities."""
        return hasattr(self.estimator, "classes_") and not self.model.classifies

    def means(self, frame: Frame, rows: Rows) -> Floats:
        x = self.columns(frame, rows)
        offset = self.design.offset(frame, rows)
        model = self.estimator
        # What each class counts as. A class that the training rows lack has no column of probabilities.
        values = np.eye(len(self._coding)) if self.family == MULTINOMIAL else np.arange(2.0)
        if not len(x):
            return values[:0]
        with _blaming(model):
            if self.model.classifies:
                return model.predict_proba(x) @ values[model.classes_.astype(int)]
            if self.gives_labels and "auc" in self.model.measures:
                # Scores in the same order, which pass a half where the label changes.
                return 0.5 + np.arctan(np.ravel(model.decision_function(x))) / np.pi
            means = np.ravel(model.predict(x)).astype(float)
        return means if offset is None else means + offset

    def columns(self, frame: Frame, rows: Rows) -> pd.DataFrame:
        return pd.DataFrame(
            self.design.matrix(frame, rows)[:, self.terms.intercept :], columns=self._names, copy=False
        )

    @cached_property
    def _names(self) -> pd.Index:
        """LightGBM and XGBoost refuse some characters in a name, and scikit-learn a name that repeats."""
        names = []
        seen = Counter[str]()
        for name in self.design.names[self.terms.intercept :]:
            seen[plain := re.sub(r'[][<>{}:,"]', "_", name)] += 1
            names.append(plain if seen[plain] == 1 else f"{plain}_{seen[plain]}")
        return pd.Index(names)


@as_fit.register(EstimatorEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class EstimatorFit(Fit):
    """The fit of an `estimator`. Only a linear one has `coef`."""

    _estimate: EstimatorEstimate

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn model."""
        return self._estimate.estimator


def _weight_name(model: ScikitModel) -> str:
    """A pipeline passes weights to its last step by name, unless scikit-learn is routing them itself."""
    if hasattr(model, "steps"):
        from sklearn import get_config

        name, last = model.steps[-1]
        return "sample_weight" if get_config()["enable_metadata_routing"] else f"{name}__{_weight_name(last)}"
    if "sample_weight" not in inspect.signature(model.fit).parameters:
        # A search, or a model of a transformed target, hands its arguments to the model inside it.
        for name in ("estimator", "regressor"):
            inner = getattr(model, name, None)
            if inner is not None and hasattr(inner, "fit"):
                return _weight_name(inner)
    return "sample_weight"


@contextmanager
def _blaming(model: ScikitModel) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise FitError(f"{type(model).__name__} raised {type(error).__name__}: {error}") from error
