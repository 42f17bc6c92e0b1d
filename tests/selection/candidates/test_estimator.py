"""scikit-learn's less usual models as candidates."""

import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, PoissonRegressor, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from conftest import assert_close
from formulacv import FormulaCVError, compare, estimator, kfold, lm, load_data

AUTO = load_data("auto")


def classified(model, measure):
    candidate = estimator("I(mpg > 25) ~ weight + year", model)
    return compare(candidate, AUTO, family="binomial", type_measure=measure, folds=4).table


@pytest.mark.parametrize("model", [RidgeClassifier(), make_pipeline(StandardScaler(), SVC())])
def test_auc_ranks_by_the_decision_function(model):
    table = classified(model, ["auc", "class"])
    x, y = AUTO[["weight", "year"]], AUTO["mpg"] > 25
    assert_close(table["cv_auc"], [cross_val_score(model, x, y, cv=kfold(4), scoring="roc_auc").mean()])
    assert_close(table["cv_class"], classified(model, "class")["cv_class"])


@pytest.mark.parametrize("measure", ["deviance", "log_score", ["auc", "mse"]])
def test_labels_are_not_probabilities(measure):
    with pytest.raises(FormulaCVError, match="no probabilities"):
        classified(RidgeClassifier(), measure)


def test_intercepts():
    def fitted(formula, model):
        return compare(estimator(formula, model), AUTO, folds=2).fit()

    assert_close(
        fitted("mpg ~ weight + year", PLSRegression(2)).coef(), lm("mpg ~ weight + year", AUTO).coef()
    )
    poisson = fitted("mpg ~ scale(weight)", PoissonRegressor())
    assert poisson.coef().iloc[0] == poisson.estimator.intercept_


PIPELINE = make_pipeline(StandardScaler(), LinearRegression())


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(PIPELINE, {"standardscaler__with_mean": [True, False]}, cv=2),
        make_pipeline(StandardScaler(), PIPELINE),
        TransformedTargetRegressor(PIPELINE, transformer=StandardScaler()),
    ],
)
@pytest.mark.filterwarnings("ignore:.*sample_weight")
def test_weights_reach_the_innermost_model(model):
    table = compare(
        ["mpg ~ weight", estimator("mpg ~ weight", model)], AUTO, weights="cylinders", folds=3
    ).table
    assert_close(*table["cv_mse"])
