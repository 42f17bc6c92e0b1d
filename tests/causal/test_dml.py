"""Double machine learning, against the DoubleML package and against plain loops."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from conftest import assert_close, no_shortcuts, read_recorded
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    RRandom,
    best_of,
    compare,
    cv_glmnet,
    cv_lm,
    dml,
    feols,
    glm,
    holdout,
    kfold,
    lasso,
    linear_hypothesis,
    lm,
    load_data,
    pcr,
    regression_table,
    rlasso,
    stack,
    stepwise,
)
from formulacv.r import coeftest

THEIRS = read_recorded("doubleml")
AUTO = load_data("auto").head(390).drop(columns="name")
AUTO = AUTO.assign(late=1.0 * (AUTO["year"] > 76), group=np.arange(390) // 13)
IDS, CONTROLS = np.array(THEIRS["by_row"][0]), "horsepower + acceleration + origin"
LEAVES = {"max_depth": 3, "min_samples_leaf": 20, "random_state": 0}
TREE, CLASSES = DecisionTreeRegressor(**LEAVES), DecisionTreeClassifier(**LEAVES)
BOTH = {"outcome": TREE, "treatment": CLASSES}


def fitted(formula="mpg ~ weight", data=AUTO, **options):
    return dml(formula, data, **{"controls": CONTROLS, "learner": lm, "folds": IDS, **options})


def numbers(fit):
    return fit.tidy()[["estimate", "std_error"]].to_numpy()


def out_of_fold(predict, ids=IDS):
    return pd.concat(predict(AUTO[ids != k], AUTO[ids == k]) for k in set(ids)).loc[AUTO.index]


@pytest.mark.parametrize(
    ("name", "treatment", "options"),
    [
        ("plr", "weight", {}),
        ("plr-trees", "weight", {"learner": TREE}),
        ("plr-classifier", "late", {"learner": BOTH}),
        ("plr-clusters", "weight", {"learner": TREE, "cluster": "group", "folds": THEIRS["by_group"]}),
        ("iv", "weight", {"learner": TREE, "instrument": "displacement"}),
        ("iv-two", "weight", {"learner": TREE, "instrument": ["displacement", "cylinders"]}),
        ("irm", "late", {"model": "irm"}),
        ("irm-trees", "factor(late)", {"model": "irm", "learner": BOTH}),
    ],
)
def test_doubleml_agrees(name, treatment, options):
    theirs = THEIRS[name]
    assert_close(numbers(fitted(f"mpg ~ {treatment}", **options)), [theirs["estimate"] + theirs["se"]], 1e-8)


def test_the_learners_errors_are_doublemls():
    errors = THEIRS["plr-trees"]["errors"]
    assert_close(fitted(learner=TREE).learners["cv_mse"] ** 0.5, errors["ml_l"] + errors["ml_m"])
    errors, arms = THEIRS["irm"]["errors"], fitted("mpg ~ late", model="irm").learners[:2]
    assert_close(arms["cv_mse"] ** 0.5, errors["ml_g0"] + errors["ml_g1"])


def test_repeats_are_pooled_by_the_median():
    rounds = np.array(THEIRS["by_row"])
    splits = [(np.flatnonzero(one != k), np.flatnonzero(one == k)) for one in rounds for k in range(5)]
    fit, theirs = fitted(learner=TREE, folds=splits), THEIRS["plr-repeats"]
    estimates, errors = np.array(theirs["estimate"]), np.array(theirs["se"])
    middle = np.median(estimates)
    assert_close(fit.by_repeat["weight"], estimates)
    assert_close(numbers(fit), [[middle, np.median(errors**2 + (estimates - middle) ** 2) ** 0.5]])
    assert_close(fit.robust("HC0").se(), fit.se())


def test_folds_come_from_the_seed_and_keep_clusters_whole():
    fit = fitted(folds=4, repeats=2, seed=7, cluster="group")
    same = cv_lm("mpg ~ 1", AUTO, folds=kfold(4, repeats=2, group="group"), seed=7)
    assert np.array_equal(fit.foldid, same.folds.foldid)
    assert "Pr(>|t|)" in str(fit)
    stream = RRandom(7)
    first, second = (fitted(folds=4, seed=stream, cluster="group").coef() for _ in range(2))
    assert_close([first, second], fit.by_repeat)


def test_a_lasso_is_tuned_inside_each_training_set():
    def predictor(response, family="gaussian", rows="mpg > 0"):
        def predict(train, test):
            cv = cv_glmnet(f"{response} ~ {CONTROLS}", train.query(rows), family=family)
            return cv.predict(test, s="lambda.min", type="response")

        return predict

    fit = fitted("mpg ~ late", learner=lasso, model="irm", folds=3)
    each = [
        predictor("mpg", rows="late == 0"),
        predictor("mpg", rows="late == 1"),
        predictor("late", "binomial"),
    ]
    assert_close(fit.predictions().T, [out_of_fold(one, fit.foldid) for one in each], 1e-7)


@pytest.mark.parametrize(
    ("learner", "candidate"),
    [
        (rlasso, lambda y, x: rlasso(f"{y} ~ {x}")),
        (partial(lasso, s="bic"), lambda y, x: lasso(f"{y} ~ {x}", s="bic")),
        ("y ~ .^2 + ns(horsepower, 3)", lambda y, x: f"{y} ~ ({x})^2 + ns(horsepower, 3)"),
        ("y ~ . | cylinders", lambda y, x: f"{y} ~ {x} | cylinders"),
        (feols("mpg ~ origin | year", AUTO), lambda y, x: f"{y} ~ origin | year"),
        (stepwise, lambda y, x: stepwise(f"{y} ~ {x}")),
        (stack(["y ~ .", "y ~ .^2"]), lambda y, x: stack([f"{y} ~ {x}", f"{y} ~ ({x})^2"])),
        (best_of(["y ~ 1", "y ~ ."], by="bic"), lambda y, x: best_of([f"{y} ~ 1", f"{y} ~ {x}"], by="bic")),
    ],
)
def test_any_candidate_has_the_error_that_compare_gives_it(learner, candidate):
    errors = [
        compare(candidate(y, CONTROLS), AUTO, folds=3).table["cv_mse"].iloc[0] for y in ("mpg", "weight")
    ]
    assert_close(fitted(learner=learner, folds=3).learners["cv_mse"], errors, 1e-8)


def test_of_a_list_each_variable_gets_its_best():
    fit = fitted("mpg ~ late", learner=[lm, TREE, CLASSES])
    table = fit.learners
    assert table["predicted"].tolist() == ["mpg"] * 2 + ["late"] * 3
    assert (
        table.index[table["used"]].tolist()
        == table.groupby("predicted", sort=False)["cv_mse"].idxmin().tolist()
    )
    known = {"lm": lm, "DecisionTreeRegressor": TREE, "DecisionTreeClassifier": CLASSES}
    best = dict(zip(["outcome", "treatment"], table["learner"][table["used"]].map(known)))
    assert_close(numbers(fitted("mpg ~ late", learner=best)), numbers(fit))
    assert "* marks the learner that was used" in str(fit)


@pytest.mark.parametrize("model", ["plr", "irm"])
def test_shortcuts_equal_the_refit(model):
    options = {"model": model, "folds": 3, "controls": "poly(horsepower, 2) + factor(origin)", "repeats": 2}
    quick = fitted("mpg ~ late", **options)
    with no_shortcuts():
        assert_close(numbers(quick), numbers(fitted("mpg ~ late", **options)), 1e-7)


def test_several_treatments_with_weights_are_least_squares_on_the_residuals():
    fit = fitted("mpg ~ weight + late + late:origin", weights="cylinders / 7")
    left = {
        name: AUTO.eval(column)
        - out_of_fold(lambda a, b, y=column: lm(f"I({y}) ~ {CONTROLS}", a, weights="cylinders").predict(b))
        for name, column in {"y": "mpg", "a": "weight", "b": "late", "c": "late * origin"}.items()
    }
    plain = lm("y ~ 0 + a + b + c", AUTO.assign(**left), weights="cylinders")
    assert_close(fit.coef(), plain.coef())
    assert_close(fit.vcov(), plain.robust("HC0").vcov())
    assert_close(fit.robust(cluster="group").vcov(), plain.robust("HC0", cluster="group").vcov())


def test_whole_weights_stand_for_copies_of_rows():
    times = AUTO["origin"].to_numpy().astype(int) - (IDS == 0)
    copies = np.repeat(np.arange(390), times)
    weighted = fitted("mpg ~ late", model="irm", weights=times / 3)
    assert_close(
        weighted.coef(), fitted("mpg ~ late", AUTO.iloc[copies], model="irm", folds=IDS[copies]).coef(), 1e-7
    )


def test_the_dot_and_the_rows():
    data = AUTO[["mpg", "weight", "displacement", "group", *CONTROLS.split(" + ")]]
    data = data.assign(origin=data["origin"].where(IDS > 0))
    options = {"folds": 3, "instrument": "displacement", "cluster": "group"}
    fit = fitted(data=data, controls=".", subset="weight > 2000", **options)
    assert_close(numbers(fit), numbers(fitted(data=AUTO[(IDS > 0) & (AUTO["weight"] > 2000)], **options)))
    assert "deleted due to missingness" in str(fit)


def test_lags_of_the_treatment_and_outcome_may_be_controls():
    firms = load_data("grunfeld")
    fit = dml("invest ~ capital", firms, controls="L(invest) + L(value)", learner=lm, index=["firm", "year"])
    lags = (
        firms.sort_values("year")
        .groupby("firm", observed=True)[["invest", "value"]]
        .shift()
        .add_prefix("last_")
    )
    plain = dml("invest ~ capital", firms.join(lags), controls=list(lags), learner=lm)
    assert_close(numbers(fit), numbers(plain))


def test_trimmed_propensities_are_counted():
    with pytest.warns(FormulaCVWarning, match="overlap little"):
        fit = fitted("mpg ~ late", model="irm", trim=0.3)
    p = out_of_fold(lambda a, b: glm(f"late ~ {CONTROLS}", a, family="binomial").predict(b, type="response"))
    assert fit.trimmed == ((p < 0.3) | (p > 0.7)).sum()
    assert f"Propensities trimmed to [0.3, 0.7]: {fit.trimmed}." in str(fit)


def test_doubtful_predictions_are_warned_of():
    with pytest.warns(FormulaCVWarning, match="below 0 or above 1"):
        fitted("mpg ~ late", model="irm", learner=partial(pcr, ncomp=3))
    with pytest.warns(FormulaCVWarning, match="only the learner's error"):
        fitted("mpg ~ near", AUTO.assign(near=AUTO["horsepower"] ** 1.1))


def test_the_toolbox_takes_the_result():
    first = fitted(learner=[lambda formula: lasso(formula, s="bic"), TREE], folds=2, repeats=2)
    fit = pickle.loads(pickle.dumps(first))
    assert str(fit) == str(first)
    assert_close(coeftest(fit), fit.tidy())
    assert_close(linear_hypothesis(fit, "weight")["p_value"], fit.tidy()["p_value"])
    assert f"{fit.coef().iloc[0]:.3f}***" in str(regression_table([lm("mpg ~ weight", AUTO), fit], digits=3))
    assert_close(numbers(fit.update()), numbers(fit))
    for call in (fit.predict, fit.residuals, partial(compare, fit)):
        with pytest.raises(FormulaCVError, match="cannot predict"):
            call()


DERIVED = AUTO.assign(total=AUTO.horsepower - 3 * AUTO.origin, strong=AUTO.horsepower > 100)
DERIVED = DERIVED.assign(either=AUTO.horsepower > 7 * AUTO.acceleration, middle=AUTO.origin == 2)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mpg ~ horsepower", {}, "treatment horsepower is also among the controls"),
        ("mpg ~ log(horsepower)", {}, "also among the controls"),
        ("mpg ~ weight", {"learner": "y ~ . + weight:year"}, "also among the controls"),
        ("log(origin) ~ weight", {}, "outcome log.origin. is also among"),
        ("mpg ~ weight", {"instrument": "origin"}, "instrument origin is also among"),
        ("mpg ~ total", {"learner": TREE}, "predict the treatment total perfectly"),
        ("mpg ~ total", {"learner": lasso}, "perfectly"),
        ("mpg ~ weight", {"instrument": "total"}, "instrument total perfectly"),
        ("mpg ~ strong", {}, "perfectly"),
        ("mpg ~ either", {"model": "irm"}, "perfectly"),
        ("mpg ~ either", {"model": "irm", "learner": lasso}, "perfectly"),
        ("mpg ~ middle", {"learner": TREE}, "perfectly"),
        ("mpg ~ weight + I(2 * weight)", {}, "collinear"),
        ("mpg ~ weight + year", {"instrument": "cylinders"}, "as many instruments"),
        ("mpg ~ weight", {"model": "irm"}, "0 or 1"),
        ("mpg ~ I(weight > 5000)", {"model": "irm"}, "fewer than 2 rows"),
        ("mpg ~ late", {"model": "irm", "instrument": "year"}, "belongs to"),
        ("mpg ~ weight", {"cluster": "group"}, "split a cluster"),
        ("mpg ~ weight", {"folds": holdout()}, "each row once"),
        ("mpg ~ weight", {"repeats": 2}, "number of folds"),
        ("mpg ~ weight", {"learner": "lasso"}, "not in quotes"),
        ("mpg ~ weight", {"learner": DecisionTreeRegressor}, "object with fit and predict"),
        ("mpg ~ weight", {"learner": cv_glmnet}, "from a formula alone"),
        ("mpg ~ weight", {"learner": CLASSES}, "classifier cannot predict"),
        ("mpg ~ weight", {"learner": {"outcome": lm}}, "'treatment' too"),
        ("mpg ~ weight", {"learner": "log(y) ~ ."}, "cannot be transformed"),
        ("mpg ~ weight", {"learner": []}, "empty"),
        ("mpg ~ weight", {"trim": 0.5}, "below 0.5"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(FormulaCVError, match=message):
        fitted(formula, DERIVED, **options)
