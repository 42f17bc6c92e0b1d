import pickle

import numpy as np
import pandas as pd
import pytest

from formulacv import (
    FormulaCVError,
    RRandom,
    best_of,
    compare,
    cv_lm,
    glm,
    lasso,
    lm,
    load_data,
    step,
    stepwise,
)

AUTO = load_data("auto")
DEGREES = [f"mpg ~ poly(horsepower, {d})" for d in range(1, 7)]


def assert_searched_in_each_fold(result, data, predictor):
    expected = pd.concat([predictor(data.iloc[train], data.iloc[test]) for train, test in result.folds])
    np.testing.assert_allclose(result.predictions().iloc[:, 0], expected.loc[data.index], rtol=1e-7)


@pytest.mark.parametrize("by", ["cv", "1se", "aic", "aicc", "bic", "adj_r2"])
def test_best_of_equals_the_search_by_hand(by):
    formulas = [*DEGREES, "mpg ~ ns(horsepower, 4)"]

    def predictor(train, test):
        inner = cv_lm(formulas, train, seed=3, weights="origin")
        return inner.fit(inner.best(None if by == "cv" else by)).predict(test)

    result = compare(best_of(formulas, by=by), AUTO, folds=4, seed=3, weights="origin")
    assert_searched_in_each_fold(result, AUTO, predictor)
    naive = cv_lm(result.fit().formula, AUTO, folds=4, seed=3, weights="origin")
    assert result.table["cv_naive"].iloc[0] == pytest.approx(naive.table["cv_mse"].iloc[0])


def test_a_search_among_noise_fools_naive_cv_and_not_nested_cv():
    rng, naive, nested = RRandom(1), [], []
    search = best_of([f"x0 ~ x{j}" for j in range(1, 101)], folds=5)
    for _ in range(12):
        data = pd.DataFrame(rng.rnorm(40 * 101).reshape(40, -1)).add_prefix("x")
        # Each sample's variance is set to 1, so that a dozen of them are enough.
        data["x0"] /= data["x0"].std()
        row = compare(search, data, folds=5).table.iloc[0]
        naive.append(row["cv_naive"])
        nested.append(row["cv_mse"])
    assert np.mean(naive) < 0.95 and np.mean(nested) > 1.05


def test_grids_inside_and_outside():
    inside = best_of("mpg ~ poly(horsepower, d)", grid={"d": range(1, 7)})
    table = compare([inside, best_of(DEGREES)], AUTO, folds=3).table
    np.testing.assert_allclose(table.iloc[0], table.iloc[1])
    outside = compare(best_of(["mpg ~ poly(weight, d)", "mpg ~ year"], by="aic"), AUTO, grid={"d": [1, 3]})
    assert outside.table["df"].tolist() == [2, 4]


def test_best_of_takes_any_candidates_and_scales():
    members = [
        "mpg ~ weight",
        "log(mpg) ~ weight + year",
        lasso("mpg ~ weight + year"),
        stepwise("mpg ~ year"),
    ]
    result = compare(best_of(members, folds=3), AUTO, folds=3)
    assert result.fit().formula == "log(mpg) ~ weight + year"
    assert result.table["cv_mse"].iloc[0] == pytest.approx(
        compare(members, AUTO, folds=3).table["cv_mse"].iloc[1]
    )


@pytest.mark.parametrize(
    ("formula", "options", "start", "scope"),
    [
        ("mpg ~ weight * year + acceleration + cylinders", {}, None, None),
        (
            "mpg ~ weight + year + offset(origin)",
            {"scope": "~ .^2 + acceleration", "k": 4},
            None,
            "~ .^2 + acceleration",
        ),
        (
            "mpg ~ weight + year + cylinders",
            {"direction": "forward"},
            "mpg ~ 1",
            "~ weight + year + cylinders",
        ),
    ],
)
def test_stepwise_equals_step_by_hand(formula, options, start, scope):
    def predictor(train, test):
        return step(lm(start or formula, train), **options | {"scope": scope}).predict(test)

    result = compare(stepwise(formula, **options), AUTO, folds=4)
    assert_searched_in_each_fold(result, AUTO, predictor)
    assert result.fit().anova["aic"].is_monotonic_decreasing


def test_stepwise_follows_the_family():
    formula = "I(mpg > 25) ~ weight + year + acceleration + cylinders"
    assert_searched_in_each_fold(
        compare(stepwise(formula), AUTO, folds=3, family="binomial"),
        AUTO,
        lambda train, test: step(glm(formula, train, family="binomial")).predict(test, type="response"),
    )


def test_a_scope_shares_the_sample_and_survives_a_lost_level():
    data = AUTO.assign(gappy=AUTO["year"].mask(AUTO.index > 381), rare=np.where(AUTO.index == 0, "a", "b"))
    result = compare(stepwise("mpg ~ weight + rare", "~ . + gappy"), data)
    assert result.nobs == 382 and "gappy" in result.fit().formula


def test_workers_and_pickling_change_nothing():
    candidates = [best_of(DEGREES), stepwise("mpg ~ weight + year + cylinders")]
    result = pickle.loads(pickle.dumps(compare(candidates, AUTO, folds=3, n_jobs=2)))
    assert result.table.equals(compare(candidates, AUTO, folds=3).table)


def test_bad_options():
    for call, message in [
        (lambda: best_of(DEGREES, by="AIC"), "Did you mean 'aic'"),
        (lambda: best_of(DEGREES, by="aic", folds=5), "uses no folds"),
        (lambda: best_of([]), "at least one formula"),
        (lambda: compare(best_of(DEGREES, by="cv_mae"), AUTO), "does not match"),
        (
            lambda: compare(best_of("mpg ~ poly(weight, year)", grid={"year": [1]}), AUTO),
            "is a column of the data",
        ),
    ]:
        with pytest.raises(FormulaCVError, match=message):
            call()
