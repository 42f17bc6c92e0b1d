import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    Holdback,
    RRandom,
    compare,
    cv_glmnet,
    glm,
    glmnet,
    lasso,
    lm,
    load_data,
    regsubsets,
    split,
    step,
    stepwise,
    validate,
)

AUTO, GRUNFELD = load_data("auto"), load_data("grunfeld")


def mse(rows, predicted, weights=None):
    return np.average((rows["mpg"] - predicted) ** 2, weights=weights and rows[weights])


def test_split_deals_rs_permutation():
    order = RRandom(3).positions(392)
    parts = split(AUTO, (0.5, 0.3, 0.2), seed=3)
    assert [part.index.tolist() for part in parts] == [sorted(one) for one in np.split(order, [196, 313])]
    polar = split(pl.DataFrame({"row": np.arange(392)}), (0.5, 0.3, 0.2), seed=3)
    assert [part["row"].to_list() for part in polar] == [part.index.tolist() for part in parts]
    assert [len(part) for part in split(np.arange(100), 0.29)] == [28, 72]  # as floor(0.29 * 100) is in R


def test_split_keeps_groups_whole():
    first, second = split(GRUNFELD, 0.5, group="firm")
    assert (first["firm"].nunique(), second["firm"].nunique(), len(first)) == (5, 6, 100)


@pytest.mark.parametrize("fractions", [(0.5, 0.25), (50, 50), "half", (1,), (0.001, 0.999), ()])
def test_bad_fractions(fractions):
    with pytest.raises(FormulaCVError, match="fractions"):
        split(AUTO, fractions)


@pytest.mark.parametrize("weights", [None, "cylinders"])
def test_validate_equals_the_steps_by_hand(weights):
    formulas = [
        "mpg ~ poly(weight, 3)",
        "mpg ~ ns(weight, 4) + year",
        "mpg ~ factor(origin) + offset(year / 9)",
    ]
    found, (train, check, test) = validate(formulas, AUTO, seed=2, weights=weights), split(AUTO, seed=2)
    for formula, (_, row) in zip(formulas, found.table.iterrows()):
        fit = lm(formula, train, weights=weights)
        np.testing.assert_allclose(row[["aic", "aicc", "bic"]], fit.glance()[["aic", "aicc", "bic"]])
        assert row["train_mse"] == pytest.approx(mse(train, fit.fitted(), weights))
        assert row["validation_mse"] == pytest.approx(mse(check, fit.predict(check), weights))
    winner = lm(formulas[1], pd.concat([train, check]), weights=weights)
    np.testing.assert_allclose(found.fit().coef(), winner.coef())
    assert found.test_mse == pytest.approx(mse(test, winner.predict(test), weights))
    assert found.part[found.part == "test"].index.equals(test.index)


def test_the_test_rows_touch_nothing_but_the_test_error():
    candidates = ["mpg ~ scale(weight)", "log(mpg) ~ bs(weight, 4)", lasso("mpg ~ weight + year")]
    candidates.append(stepwise("mpg ~ weight + cylinders"))
    changed = AUTO.astype({"weight": float})
    changed.loc[split(AUTO)[2].index, ["mpg", "weight"]] *= 1.5
    first, second = validate(candidates, AUTO), validate(candidates, changed, n_jobs=2)
    pd.testing.assert_frame_equal(first.table, second.table)
    assert first.test_mse != second.test_mse


def test_two_fractions_mean_no_test_part():
    found = validate(["mpg ~ weight", "mpg ~ year"], AUTO, fractions=(0.7, 0.3))
    assert found.test_mse is None and found.fit().nobs == 392 and "no test part" in str(found)


def test_validate_a_glm_and_show_it():
    formula = "I(mpg > 25) ~ poly(weight, d)"
    found = validate(formula, AUTO, grid={"d": [1, 2]}, family="binomial", type_measure="auc")
    found = pickle.loads(pickle.dumps(found))
    assert found.best() == found.table["validation_auc"].idxmax()
    fit = glm("I(mpg > 25) ~ weight", split(AUTO)[0], family="binomial")
    assert found.table["aic"].iloc[0] == pytest.approx(fit.glance()["aic"])
    assert "Test AUC" in str(found) and "<b>" in found.to_html() and found.plot().get_xlabel() == "d"


def test_holdback_records_every_look():
    held, (explore, rest) = Holdback(AUTO, 0.3, seed=4), split(AUTO, (0.7, 0.3), seed=4)
    assert held.explore.equals(explore) and "No looks yet" in str(held)
    with pytest.raises(FormulaCVError):
        held.evaluate("mpg ~ wieght")
    fit = lm("mpg ~ ns(weight, 3)", held.explore)
    first = held.evaluate(fit)
    assert first.clean and first.mse == pytest.approx(mse(rest, fit.predict(rest)))
    assert first.se == pytest.approx(((rest["mpg"] - fit.predict(rest)) ** 2).sem())
    held = pickle.loads(pickle.dumps(held))
    with pytest.warns(FormulaCVWarning, match="no longer clean"):
        second = held.evaluate(fit.formula)
    assert second.mse == pytest.approx(first.mse) and "no longer clean" in str(second)
    assert held.looks["clean"].tolist() == [True, False] and "no longer clean" in held.to_markdown()


def test_holdback_scores_every_kind_of_model():
    (explore, rest), formula = split(AUTO, 0.75), "mpg ~ weight + year + acceleration"
    cv, path, subsets = cv_glmnet(formula, explore), glmnet(formula, explore), regsubsets(formula, explore)
    stepped, weighted = step(lm(formula, explore)), lm(formula, explore, weights="origin", subset="year > 72")
    late = rest[rest["year"] > 72]
    for model, options, expected in [
        (cv, {}, mse(rest, cv.predict(rest))),
        (path, {"s": 0.5}, mse(rest, path.predict(rest, s=0.5))),
        (lasso(formula), {}, mse(rest, compare(lasso(formula), explore).fit().predict(rest, s="lambda.min"))),
        (subsets, {"size": 1}, mse(rest, subsets.predict(rest, 1))),
        (stepped, {}, mse(rest, stepped.predict(rest))),
        (weighted, {}, mse(late, weighted.predict(late), "origin")),
    ]:
        assert Holdback(AUTO).evaluate(model, **options).mse == pytest.approx(expected)


def test_holdback_keeps_the_meaning_of_an_event():
    data = AUTO.assign(thrifty=np.where(AUTO["mpg"] > 25, "yes", "no"))
    explore, rest = split(data, 0.75)
    fit = glm("thrifty ~ weight", explore, family="binomial")
    expected = np.mean((fit.predict(rest) > 0) != (rest["mpg"] > 25))
    flipped = explore.assign(thrifty=pd.Categorical(explore["thrifty"], ["yes", "no"]))
    for model, options in [
        (fit, {}),
        (glm("thrifty ~ weight", flipped, family="binomial"), {}),
        ("thrifty ~ weight", {"family": "binomial"}),
        (glmnet("thrifty ~ weight", explore, family="binomial", lambda_=[1e-7]), {"s": 0}),
    ]:
        assert Holdback(data).evaluate(model, type_measure="class", **options).error == pytest.approx(
            expected
        )


def test_a_fit_that_saw_held_back_rows_is_refused():
    held, formula = Holdback(AUTO), "cylinders ~ origin"
    edited = AUTO.assign(name="?").astype({"origin": "Float64"})
    for model in [
        lm(formula, AUTO),
        lm(formula, AUTO.sample(100, random_state=1).reset_index(drop=True)),
        lm(formula, edited),
        regsubsets(formula, AUTO),
        cv_glmnet(formula, AUTO),
        cv_glmnet("mpg ~ weight + year", split(AUTO, 0.75, seed=2)[0]),
    ]:
        with pytest.raises(FormulaCVError, match=r"Fit it on \.explore"):
            held.evaluate(model)
    assert held.looks.empty
    assert held.evaluate(lm(formula, held.explore.reset_index(drop=True).assign(name="?"))).clean


def test_a_fit_on_edited_columns_is_refused():
    held = Holdback(AUTO)
    with pytest.raises(FormulaCVError, match="write it in the formula"):
        held.evaluate(lm("mpg ~ weight", held.explore.assign(weight=lambda d: d["weight"].clip(upper=4500))))
    assert held.evaluate(lm("mpg ~ factor(origin)", held.explore.astype({"origin": "category"}))).clean


def test_a_glmnet_fits_weights_and_subset_carry_over():
    options = {"weights": "weight", "subset": "origin == 3"}
    explore = Holdback(AUTO).explore
    plain = Holdback(AUTO).evaluate(lm("mpg ~ weight + year", explore, **options))
    path = glmnet("mpg ~ weight + year", explore, lambda_=[0], thresh=1e-20, **options)
    penalised = Holdback(AUTO).evaluate(path, s=0)
    np.testing.assert_allclose([penalised.n, penalised.mse], [plain.n, plain.mse])


def test_updating_the_winner_leaves_the_test_part_alone():
    assert validate("mpg ~ weight", AUTO).fit().update("~ . + year").nobs == 294


def test_rows_that_repeat_are_not_mistaken_for_a_leak():
    held = Holdback(pl.DataFrame({"x": [0, 1, 1, 0] * 10, "y": [0, 1, 2, 3] * 10}))
    assert held.evaluate(lm("y ~ x", held.explore)).n == 10


def test_holdback_counts_what_it_cannot_score():
    rest = split(AUTO, 0.75)[1].index
    data = AUTO.assign(
        year=AUTO["year"].mask(AUTO.index == rest[0]), origin=AUTO["origin"].mask(AUTO.index == rest[1], 9)
    )
    held = Holdback(data)
    look = held.evaluate(lm("mpg ~ year + factor(origin)", held.explore))
    assert look.n == 97 and "1 of the 98" in str(look) and "level that their training rows lack" in str(look)


def test_holdback_refuses_what_it_cannot_use():
    held = Holdback(AUTO)
    explore = held.explore
    for model, options, message in [
        (["mpg ~ year", "mpg ~ weight"], {}, "one fit, formula or candidate"),
        ("mpg ~ year", {"s": 1}, "s= is for"),
        (glmnet("mpg ~ year", explore), {}, "one lambda"),
        (glmnet(explore[["year"]], explore["mpg"]), {"s": 1}, "from a formula"),
        (lm("mpg ~ year", explore, weights=explore["origin"]), {}, "Pass weights="),
    ]:
        with pytest.raises(FormulaCVError, match=message):
            held.evaluate(model, **options)


def test_searches_predict_in_a_fresh_process():
    def halved(x):
        return x / 2

    held = Holdback(AUTO)
    formula = "mpg ~ ns(weight, 3) + halved(year) + factor(origin)"
    results = [step(lm(formula, held.explore)), regsubsets(formula, AUTO), validate(formula, AUTO)]
    code = (
        "import pickle, sys; held, a, b, c = pickle.load(sys.stdin.buffer); row = held.explore[:1]\n"
        "print(held.evaluate(a).mse, b.predict(row).iloc[0], c.fit().predict(row).iloc[0])"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps([held, *results]), capture_output=True
    )
    row = held.explore[:1]
    expected = [held.evaluate(results[0]).mse, *results[1].predict(row), *results[2].fit().predict(row)]
    assert list(map(float, run.stdout.split())) == pytest.approx(expected)
