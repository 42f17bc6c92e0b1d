"""The guarantees that hold on every route through the engine, and what any candidate can do."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import config_context
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conftest import assert_close, no_shortcuts
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    Holdback,
    best_of,
    compare,
    cv_glmnet,
    cv_lm,
    estimator,
    glm,
    glmnet,
    holdout,
    kfold,
    lasso,
    lm,
    load_data,
    regsubsets,
    rolling,
    split,
    step,
    stepwise,
    validate,
)
from formulacv.resampling.folds import Windows

AUTO = load_data("auto").drop(columns="name")
HITTERS = load_data("hitters").dropna()
PANEL = load_data("grunfeld")
RNG = np.random.default_rng(0)
NOISE = pd.DataFrame({"y": RNG.normal(size=400), "x": RNG.normal(size=400), "g": np.arange(400) // 2})
WIDE = "mpg ~ weight + year + horsepower + acceleration"


def text(result):
    return " ".join(str(result).split())


def assert_same_rows(table):
    values = table.drop(columns=["cv_naive", "win_rate"], errors="ignore").to_numpy(float)
    assert_close(values[1:], np.broadcast_to(values[0], values[1:].shape), 1e-7, 1e-9)


# Leaks


@pytest.mark.parametrize(
    "formula", ["y ~ x + ave(y, g)", "y ~ x + ave(NOISE$y, g)", "I(2 * y) ~ x + ave(y, g)"]
)
def test_no_route_learns_from_the_test_rows_response(formula):
    variance = 4 if formula.startswith("I") else 1
    errors = [
        cv_lm(formula, NOISE).table["cv_mse"].min(),
        cv_glmnet(formula, NOISE).cvm.min(),
        regsubsets(formula, NOISE, folds=10).table["cv_mse"].min(),
        compare(lasso(formula, folds=3), NOISE, folds=3).table["cv_mse"].min(),
        validate(formula, NOISE).test_mse,
        Holdback(NOISE).evaluate(formula).mse,
    ]
    assert min(errors) > 0.75 * variance


def test_holdback_refuses_a_term_that_learned_from_its_rows():
    held = Holdback(NOISE)
    explored = NOISE.index.isin(held.explore.index)
    with pytest.raises(FormulaCVError, match="learned from the response in 100 of the held-back rows"):
        held.evaluate(lm("y ~ ave(y, g)", NOISE, subset=explored))
    assert held.evaluate(lm("y ~ poly(x, 2)", NOISE, subset=explored)).clean


def test_an_earlier_fit_is_refused_inside_a_fit_that_is_compared():
    first = lm(WIDE, AUTO)  # noqa: F841
    with pytest.raises(FormulaCVError, match="saw every row"):
        compare([lm("mpg ~ fitted(first)", AUTO)])


def test_no_knot_comes_from_the_future():
    data = pd.DataFrame({"t": np.arange(120.0), "y": np.sin(np.arange(120) / 15) + RNG.normal(size=120) / 3})
    formula, folds = "y ~ ns(t, 4)", rolling("t", horizon=10)
    plain = cv_lm(formula, data, folds=folds).table["cv_mse"]
    assert_close(regsubsets(formula, data, folds=folds).table["cv_mse"].iloc[-1:], plain, 1e-7)
    assert_close(cv_glmnet(formula, data, folds=folds, lambda_=[1, 0], thresh=1e-20).cvm[-1:], plain, 1e-5)


@pytest.mark.parametrize("folds", [4, holdout(0.8), "loo", rolling("year", horizon=4)])
def test_the_subsets_shortcut_equals_the_plain_refit(folds):
    data = AUTO.iloc[::6].assign(kind=lambda d: np.where(d["weight"] == d["weight"].max(), "a", d["origin"]))
    quick = regsubsets(f"{WIDE} + factor(kind)", data, folds=folds, weights="cylinders").table
    with no_shortcuts():
        assert_close(
            quick,
            regsubsets(f"{WIDE} + factor(kind)", data, folds=folds, weights="cylinders").table,
            1e-7,
            1e-9,
        )


# Inner folds


@pytest.mark.parametrize(
    "outer, inner",
    [
        (kfold(3, group="firm"), None),
        ("year %/% 3", None),
        (rolling("year", window=12, horizon=4, gap=1), rolling("year", horizon=4, gap=1)),
        (kfold(3, group="year"), kfold(10, group="year")),
    ],
)
def test_inner_folds_follow_the_outer_ones(outer, inner):
    candidate = lasso("invest ~ value + capital + year")
    own = compare(candidate, PANEL, folds=outer)
    if inner is None:
        # With ten groups or fewer, each one is a fold.
        ids = pd.factorize(PANEL["firm"])[0] if not isinstance(outer, str) else PANEL["year"] // 3
        assert (pd.Series(own.fit().foldid).groupby(np.asarray(ids)).nunique() == 1).all()
        assert own.fit().foldid.max() == min(10, len(set(ids)))
    else:
        told = compare(lasso("invest ~ value + capital + year", folds=inner), PANEL, folds=outer)
        assert_close(own.table, told.table)


def test_groups_for_the_rows_in_use_reach_the_inner_folds():
    data = PANEL.assign(value=PANEL["value"].mask(PANEL.index < 7))
    groups = [data["firm"], data["firm"].to_numpy()[7:]]
    tables = [
        compare(lasso("invest ~ value + capital"), data, folds=kfold(3, group=one)).table for one in groups
    ]
    assert_close(*tables)


def test_a_validation_and_a_holdback_tune_on_whole_groups():
    candidate = lasso("invest ~ value + capital")
    assert "whole firm groups" in str(validate(candidate, PANEL, group="firm").fit())
    told = lasso("invest ~ value + capital", folds=kfold(8, group="firm"))
    assert_close(*(Holdback(PANEL, group="firm").evaluate(one).mse for one in (candidate, told)))


def test_the_printout_says_when_inner_folds_cannot_follow():
    assert "tune on random rows" in text(compare(lasso(WIDE), AUTO, folds=KFold(3)))
    assert "tune on random rows" not in text(compare(WIDE, AUTO, folds=KFold(3)))


def test_the_callers_variables_reach_the_workers():
    units = PANEL["firm"].to_numpy()  # noqa: F841
    search = best_of("invest ~ poly(value, k)", grid={"k": [1, 2]}, folds=kfold(3, group="units"))
    assert_close(*(compare(search, PANEL, folds=2, n_jobs=jobs).table for jobs in (1, 2)))


# Fits as candidates


def test_a_fit_stands_for_its_formula_and_options():
    options = {"weights": "cylinders", "subset": "year > 71"}
    fits = [lm("mpg ~ poly(weight, d) + offset(year)", AUTO, **options) for d in (1, 2, 3)]
    cv, plain = (
        compare(fits),
        cv_lm("mpg ~ poly(weight, d) + offset(year)", AUTO, grid={"d": [1, 2, 3]}, **options),
    )
    assert_close(cv.table, plain.table.drop(columns="d"))
    assert cv.table.index[1] == "mpg ~ poly(weight, d) + offset(year) (2)"


def test_fits_keep_their_vectors_and_may_differ_in_their_columns():
    heavy, w = AUTO["weight"] > 3000, AUTO["cylinders"]
    fits = [
        lm("mpg ~ heavy", AUTO, weights=w),
        lm("mpg ~ large", AUTO.assign(large=heavy), weights="cylinders"),
    ]
    del heavy
    assert_same_rows(compare(fits).table)


def test_a_search_stands_for_the_whole_search():
    assert_same_rows(compare([step(lm(WIDE, AUTO)), stepwise(WIDE)], folds=4).table)
    assert_same_rows(
        compare([cv_glmnet(WIDE, AUTO, nfolds=5), lasso(WIDE, s="lambda.1se", folds=5)], folds=3).table
    )
    forward = step(lm("mpg ~ 1", AUTO), WIDE[4:], direction="forward")
    assert_same_rows(compare([forward, stepwise(WIDE, direction="forward")], folds=4).table)
    cv = compare(regsubsets(WIDE, AUTO), folds=3)
    for fold in (1, 2, 3):
        train, test = AUTO[cv.foldid != fold], AUTO[cv.foldid == fold]
        assert_close(cv.predictions().loc[test.index].iloc[:, 0], regsubsets(WIDE, train).predict(test))


def test_families_mix_but_their_likelihoods_are_not_ranked():
    formula = "HmRun ~ RBI + Hits"
    fits = [lm(formula, HITTERS), glm(formula, HITTERS, family="poisson")]
    cv = compare(fits, type_measure=["mse", "log_score", "deviance"])
    assert_close(cv.table["aic"], [fit.glance()["aic"] for fit in fits])
    assert cv.best() in cv.table.index and "Families, in order: gaussian, poisson" in text(cv)
    for criterion in ("aic", "bic", "cv_log_score", "cv_deviance"):
        with pytest.raises(FormulaCVError, match="no candidate can be picked"):
            cv.best(criterion)
    densities = [lm("log(Salary) ~ Hits", HITTERS), glm("Salary ~ Hits", HITTERS, family="Gamma(log)")]
    assert compare(densities, type_measure="log_score").best("aic")


@pytest.mark.parametrize(
    "other, words",
    [
        (lambda: lm(WIDE, AUTO, weights="year"), "differ in their weights"),
        (lambda: lm(WIDE, AUTO, subset="year > 71"), "differ in their subset"),
        (lambda: lm(WIDE, AUTO.head(100)), "different rows"),
        (lambda: lm(WIDE, AUTO.assign(weight=AUTO["weight"] ** 2)), "different things by weight"),
        (lambda: glmnet(WIDE, AUTO), "many models"),
        (lambda: cv_glmnet(AUTO[["year", "weight"]], AUTO["mpg"]), "not from a matrix"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(other, words):
    with pytest.raises(FormulaCVError, match=words):
        compare([lm(WIDE, AUTO), other()])


# Predictions and measures


def test_every_winner_predicts_what_was_scored():
    logged = WIDE.replace("mpg", "log(mpg)")
    candidates = [WIDE, logged, lasso(logged, folds=3), stepwise(logged), estimator(logged, Ridge())]
    candidates += [best_of([WIDE, logged], by="aic"), estimator(WIDE, Ridge())]
    train, test = np.arange(300), np.arange(300, len(AUTO))
    scored = compare(candidates, AUTO, folds=[(train, test)], type_measure=["mae", "mse"])
    cv = compare(candidates, AUTO.iloc[train], folds=2, type_measure=["mae", "mse"])
    for label in cv.table.index:
        assert_close(cv.predict(AUTO.iloc[test], label), scored.predictions()[label])
    assert_close(cv.test(AUTO.iloc[test]).iloc[:, 1:], scored.table[["cv_mae", "cv_mse"]])
    assert_close(pickle.loads(pickle.dumps(cv)).predict(AUTO), cv.predict(AUTO))
    lassoed = compare(lasso(WIDE), AUTO, folds=2)
    assert_close(lassoed.fit().predict(AUTO), lassoed.predict(AUTO))
    chosen = validate([logged, "mpg ~ 1"], AUTO)
    assert_close(((chosen.predict(AUTO) - AUTO["mpg"])[chosen.part == "test"] ** 2).mean(), chosen.test_mse)


def test_new_rows_are_read_as_the_training_rows_were():
    train, test = split(HITTERS, 0.7)
    cv = compare(
        "League ~ Hits + Division", train, family="binomial", type_measure="deviance", weights="Years"
    )
    one_class = test[test["League"] == test["League"].cat.categories[1]].astype({"League": str})
    one_class.loc[one_class.index[0], "Hits"] = np.nan
    rest = one_class.iloc[1:]
    expected = np.average(-2 * np.log(cv.predict(rest)), weights=rest["Years"])
    assert_close(cv.test(one_class).iloc[0], [len(rest), expected])
    with pytest.warns(FormulaCVWarning, match="average over levels"):
        cv.test(test.assign(Division="new"))


def test_a_flexible_learner_is_scaled_by_its_out_of_fold_errors():
    data = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["a", "b"])
    data["y"] = np.exp(data["a"] / 2 + RNG.normal(size=600))
    forest = estimator("log(y) ~ .", RandomForestRegressor(10, min_samples_leaf=2, random_state=0))
    predicted = compare(["y ~ .", forest], data, folds=2).predictions().iloc[:, 1]
    assert 0.85 < predicted.mean() / data["y"].mean() < 1.15


def test_an_estimator_gets_plain_names_and_weights():
    fit = compare(estimator("mpg ~ poly(weight, 2) + year:I(origin > 1)", LinearRegression()), AUTO).fit()
    assert list(fit.estimator.feature_names_in_[[0, 2]]) == ["poly(weight_ 2)1", "year_I(origin _ 1)FALSE"]
    assert_close(fit.coef(), lm(fit.formula, AUTO).coef(), 1e-6)
    with config_context(enable_metadata_routing=True):
        steps = (
            StandardScaler().set_fit_request(sample_weight=False),
            LinearRegression().set_fit_request(sample_weight=True),
        )
        errors = compare([WIDE, estimator(WIDE, make_pipeline(*steps))], AUTO, weights="year").table["cv_mse"]
    assert_close(*errors)


def test_our_splitters_take_routed_groups():
    x, y, scheme = PANEL[["value"]], PANEL["invest"], kfold(3, group="firm")
    with config_context(enable_metadata_routing=True):
        routed = cross_validate(Ridge(), x, y, cv=scheme, params={"groups": PANEL["firm"]})
    assert_close(
        routed["test_score"], cross_validate(Ridge(), x, y, cv=scheme, groups=PANEL["firm"])["test_score"]
    )


@pytest.mark.parametrize("folds", [5, "loo", holdout(repeats=2)])
def test_several_measures_equal_their_definitions(folds):
    def mape(y, prediction):
        return abs(1 - prediction / y)

    data, measures = AUTO.iloc[::5], ["log_score", "rmse", "mae", "pinball", mape]
    cv = cv_lm(["mpg ~ weight", "log(mpg) ~ weight"], data, folds=folds, type_measure=measures)
    rows = []
    for train, test in cv.folds:
        fits, new = [lm(one, data.iloc[train]) for one in cv.table.index], data.iloc[test]
        sd = [np.sqrt(np.mean(fit.residuals() ** 2)) for fit in fits]
        normal = stats.norm.logpdf(new["mpg"], fits[0].predict(new), sd[0])
        rows.append(
            -np.c_[normal, stats.lognorm.logpdf(new["mpg"], sd[1], scale=np.exp(fits[1].predict(new)))]
        )
    assert_close(cv.table["cv_log_score"], np.concatenate(rows).mean(axis=0))
    assert_close(cv.losses().mean(), cv.table["cv_log_score"])
    predicted = cv.predictions()
    errors = predicted.sub(data["mpg"].loc[predicted.index.get_level_values(-1)].to_numpy(), axis=0)
    assert_close(cv.table["cv_rmse"], np.sqrt((errors**2).mean()))
    assert_close(cv.table[["cv_mae", "cv_pinball"]], np.outer(errors.abs().mean(), [1, 0.5]))
    assert_close(cv.table["cv_mape"], (errors / (predicted - errors)).abs().mean())
    assert all(name in str(cv) for name in ("cv_rmse", "cv_mape"))


def test_the_se_of_an_rmse_follows_from_that_of_the_mse():
    mse, rmse = (cv_lm(["mpg ~ weight", WIDE], AUTO, type_measure=name).table for name in ("mse", "rmse"))
    assert_close(rmse["cv_se"], mse["cv_se"] / 2 / rmse["cv_rmse"], 1e-6)
    assert_close(rmse["cv_gap"], rmse["cv_rmse"] - rmse["cv_rmse"].min())
    assert_close(cv_glmnet(WIDE, AUTO, type_measure="rmse").cvm ** 2, cv_glmnet(WIDE, AUTO).cvm)


@pytest.mark.parametrize(
    "measure, words",
    [
        (lambda y, p: np.mean((y - p) ** 2), "a loss for each row"),
        (lambda y: y, "raised TypeError"),
        ([lambda y, p: y, lambda y, p: p], "each measure once"),
        ("logscore", "Did you mean 'log_score'"),
    ],
)
def test_a_bad_measure_is_named(measure, words):
    with pytest.raises(FormulaCVError, match=words):
        cv_lm(WIDE, AUTO, type_measure=measure)


def test_a_quasi_family_has_no_log_score():
    with pytest.raises(FormulaCVError, match="no likelihood"):
        compare("HmRun ~ RBI", HITTERS, family="quasipoisson", type_measure="log_score")


@pytest.mark.parametrize("make", [lm, glm, cv_glmnet, regsubsets, lambda *given: glmnet(*given, lambda_=0.1)])
def test_every_fit_has_the_same_verbs(make):
    fit = make(WIDE, AUTO)
    assert_close(fit.tidy()["estimate"], fit.coef())
    assert_close(fit.predict(newdata=AUTO), fit.fitted())
    assert_close(fit.fitted() + fit.residuals(), AUTO["mpg"])
    assert fit.glance()["nobs"] == len(AUTO) and len(str(fit.summary()))


def test_a_matrix_fit_knows_when_its_rows_have_changed():
    x = AUTO[["weight", "year"]].to_numpy(float, copy=True)
    fit = cv_glmnet(x, AUTO["mpg"])
    assert_close(fit.fitted(), fit.predict(x))
    stored = pickle.loads(pickle.dumps(fit))
    x -= 1
    for one in (fit, stored):
        with pytest.raises(FormulaCVError, match="pass it again"):
            one.fitted()


# Limits


@given(st.integers(1, 9), st.integers(1, 4), st.integers(0, 2), st.none() | st.integers(1, 9))
def test_windows_merge_the_blocks_of_their_rows(initial, horizon, gap, window):
    period = np.arange(40) * 7 % 13
    (windows,) = (
        rolling("t", initial=initial, horizon=horizon, gap=gap, window=window)
        .deal(40, None, lambda *_: period)
        .rounds
    )
    parts = [np.flatnonzero(windows.block == block).tolist() for block in range(windows.count)]
    assert isinstance(windows, Windows)
    for merged, rows in zip(windows.merged(parts, list.__add__), windows, strict=True):
        assert [sorted(side) for side in merged] == [side.tolist() for side in rows]
    assert_close(windows.totals(1.0 * period).T, [[period[side].sum() for side in rows] for rows in windows])


def test_expanding_windows_need_memory_in_proportion_to_the_periods():
    data = pd.DataFrame({"t": np.arange(6000), "y": RNG.normal(size=6000)})
    tracemalloc.start()
    cv = cv_lm("y ~ t", data, folds=rolling("t"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert_close(cv.predictions().iloc[-1], lm("y ~ t", data.iloc[:-1]).predict(data.tail(1)), 1e-7)


def test_work_that_would_never_end_is_refused():
    for scheme in (kfold, holdout):
        with pytest.raises(FormulaCVError, match="past the limit"):
            scheme(repeats=10**9)
    data = pd.DataFrame({"y": RNG.normal(size=5000), "x": 1.0, "id": [f"p{at}x" for at in range(5000)]})
    for route in (lm, cv_lm, cv_glmnet):
        with pytest.raises(FormulaCVError, match=r"looks like an id.*\. - id"):
            route("y ~ .", data)
    assert lm("y ~ . - id", data).nobs == 5000
