"""Any scikit-learn model as a candidate."""

import copy
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, checked
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.table import Pickled
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.classes import MULTINOMIAL
from formulacv.models.core.fit import Fit
from formulacv.models.core.model import Model
from formulacv.sample.problem import Problem
from formulacv.selection.comparison.setting import Setting


@checked
def estimator(formula: str, model: Any) -> Model:
    """Any scikit-learn regressor, pipeline or grid search, as a candidate for `compare`.

    A fresh copy is fitted in each training fold, on a frame of the formula's columns without the intercept.
    Under a binomial or multinomial family, a classifier's `predict_proba` is used. It has no df or AIC.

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

    @property
    def label(self) -> str:
        return f"{type(self.template.item).__name__}({self.formula.text})"

    @property
    def classifies(self) -> bool:
        return hasattr(self.template.item, "predict_proba")

    def within(self, setting: Setting) -> Model:
        family = setting.target_family if self.classifies else setting.family
        return setting.on_target(
            replace(self, family=self.family if family.is_linear else family), flexible=True
        )

    def fit(self, problem: Problem) -> "EstimatorFit":
        template, sample = self.template.item, problem.sample
        if problem.terms.offsets and not self.family.is_linear:
            raise ArgumentError("an estimator cannot use a glm's offset; leave it out of this formula.")
        if self.classifies and not self.family.of_classes:
            raise ArgumentError(
                f"{type(template).__name__} is a classifier; pass family='binomial' or 'multinomial'."
            )
        # An unfitted copy, so that nothing learned from other rows comes along.
        fresh = getattr(template, "__sklearn_clone__", lambda: copy.deepcopy(template))()
        fit = EstimatorFit(self, problem, Pickled(fresh))
        response = self.family.response(problem.terms.left, sample)
        weighted = sample.weights is not None or response.trials is not None
        y = response.y if problem.offset is None else response.y - problem.offset
        if response.levels and (response.trials is not None or not self.classifies):
            raise ArgumentError("several classes need a classifier with predict_proba, and one class a row.")
        y = y.argmax(axis=1) if response.levels else y
        with _blaming(fresh):
            options = {_weight_name(fresh): response.weights} if weighted else {}
            fresh.fit(fit.columns(sample.frame, sample.rows), y, **options)
        return fit


@dataclass(frozen=True, eq=False, repr=False)
class EstimatorFit(Fit):
    """A fitted scikit-learn model with its formula, so that it predicts from the data's own columns."""

    model: Estimator
    trained: Pickled

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn model."""
        return self.trained.item

    def coef(self) -> pd.Series:
        """A linear estimator's coefficients."""
        if np.size(slopes := getattr(self.estimator, "coef_", ())) != len(self._names):
            return super().coef()
        values = np.append(getattr(self.estimator, "intercept_", 0.0), slopes)
        return pd.Series(values, ["(Intercept)", *self.design.names[self.terms.intercept :]], name="estimate")

    def means(self, frame: Frame, rows: Rows) -> Floats:
        x, offset, model = self.columns(frame, rows), self.design.offset(frame, rows), self.estimator
        # What each class counts as. A class that the training rows lack has no column of probabilities.
        values = np.eye(len(self._classes)) if self.family == MULTINOMIAL else np.arange(2.0)
        if not len(x):
            return values[:0]
        with _blaming(model):
            if self.model.classifies:
                return model.predict_proba(x) @ values[model.classes_.astype(int)]
            means = np.ravel(model.predict(x)).astype(float)
        return means if offset is None else means + offset

    def columns(self, frame: Frame, rows: Rows) -> pd.DataFrame:
        return pd.DataFrame(
            self.design.matrix(frame, rows)[:, self.terms.intercept :], columns=self._names, copy=False
        )

    @cached_property
    def _names(self) -> pd.Index:
        """LightGBM and XGBoost refuse some characters in a name, and scikit-learn a name that repeats."""
        names, seen = [], Counter[str]()
        for name in self.design.names[self.terms.intercept :]:
            seen[plain := re.sub(r'[][<>{}:,"]', "_", name)] += 1
            names.append(plain if seen[plain] == 1 else f"{plain}_{seen[plain]}")
        return pd.Index(names)


def _weight_name(model: Any) -> str:
    """A pipeline passes weights to its last step by name, unless scikit-learn is routing them itself."""
    if not hasattr(model, "steps"):
        return "sample_weight"
    from sklearn import get_config

    return (
        "sample_weight" if get_config()["enable_metadata_routing"] else f"{model.steps[-1][0]}__sample_weight"
    )


@contextmanager
def _blaming(model: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise FitError(f"{type(model).__name__} raised {type(error).__name__}: {error}") from error
