"""A response with several classes goes through the engine as any other does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix, log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB

from conftest import assert_close
from formulacv import FormulaCVError, best_of, compare, estimator, lm, load_data, stack, validate

AUTO = load_data("auto").assign(made=lambda d: d.origin.map({1: "US", 2: "Europe", 3: "Japan"}))
LEVELS, COLUMNS = ["Europe", "Japan", "US"], ["weight", "displacement"]
MODELS = {
    "linear": estimator("made ~ weight + displacement", LinearDiscriminantAnalysis()),
    "naive": estimator("made ~ weight + displacement", GaussianNB()),
}


def worst(y, prediction):
    return np.abs(y - prediction).max(axis=1)


def test_measures_of_several_classes():
    measures = ["log_score", "mse", "class", "deviance", worst]
    cv = compare(MODELS, AUTO, family="multinomial", type_measure=measures, folds=4)
    folds, y = PredefinedSplit(cv.foldid), pd.get_dummies(AUTO.made).to_numpy(float)
    p = cross_val_predict(
        LinearDiscriminantAnalysis(), AUTO[COLUMNS], AUTO.made, cv=folds, method="predict_proba"
    )
    assert_close(cv.predictions()["linear"][LEVELS], p)
    called, row = np.array(LEVELS)[p.argmax(axis=1)], cv.table.loc["linear"]
    expected = [log_loss(y, p), ((y - p) ** 2).sum(axis=1).mean(), np.mean(called != AUTO.made)]
    assert_close(row[["cv_log_score", "cv_mse", "cv_class"]], expected)
    assert_close(row[["cv_deviance", "cv_worst"]], [2 * expected[0], worst(y, p).mean()])
    assert_close(row["r2"], 1 - row["train_mse"] / y.var(axis=0).sum())
    assert_close(cv.confusion("linear").loc[LEVELS, LEVELS], confusion_matrix(AUTO.made, called))
    assert list(cv.predict(AUTO.head())) == LEVELS and "confidence set" in str(cv)
    assert_close(cv.test(AUTO)["test_mse"], cv.table["train_mse"])
    assert_close(cv.fit().fitted() + cv.fit().residuals(), y, atol=1e-12)
    assert np.isfinite(cv.confint(repeats=1)).all(axis=None)


def test_a_class_that_a_training_set_lacks_gets_no_probability():
    cv = compare(MODELS, AUTO, family="multinomial", folds="origin", type_measure=["class", "log_score"])
    assert_close(cv.table[["cv_class", "cv_log_score"]], [[1, np.inf]] * 2)


@pytest.mark.parametrize("measure", ["mse", "deviance", "log_score"])
def test_searches_and_averages_of_classifiers(measure):
    candidates = MODELS | {"stack": stack(MODELS, folds=3), "best": best_of(MODELS, folds=3)}
    cv = compare(candidates, AUTO, family="multinomial", folds=2, type_measure=measure)
    share = cv.fit("stack").weights
    assert_close(cv.predict(AUTO, "stack"), sum(share[one] * cv.predict(AUTO, one) for one in MODELS))
    assert validate(MODELS, AUTO, family="multinomial", type_measure=measure).best() in MODELS


def test_refusals():
    with pytest.raises(FormulaCVError, match="one number for each row"):
        compare(
            [lm("origin ~ weight", AUTO), estimator("origin ~ weight", GaussianNB())], family="multinomial"
        )
    with pytest.raises(FormulaCVError, match="two classes"):
        compare(MODELS, AUTO, family="multinomial", folds=2).roc()
    with pytest.raises(FormulaCVError, match="at most 200"):
        compare(estimator("weight ~ mpg", GaussianNB()), AUTO, family="multinomial")
