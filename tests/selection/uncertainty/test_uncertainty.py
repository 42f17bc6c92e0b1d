"""How sure a comparison is: sets, intervals, forecast tests, classification, and caret's folds."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import stdtr
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from conftest import assert_close, no_shortcuts, read_recorded
from formulacv import (
    FormulaCVError,
    RRandom,
    compare,
    cv_glm,
    cv_glmnet,
    cv_lm,
    holdout,
    kfold,
    lasso,
    load_data,
    regsubsets,
    rolling,
)
from formulacv.report.plots.axes import literal

R = read_recorded("choice")
AUTO, GRUNFELD = load_data("auto"), load_data("grunfeld")
IBM = GRUNFELD.query("firm == 'IBM'")
POLY, PAIR = "mpg ~ poly(horsepower, d)", {"a": "invest ~ value", "b": "invest ~ capital"}
THRIFTY = {"small": "I(mpg > 25) ~ acceleration", "large": "I(mpg > 25) ~ weight + year"}


def plain_set(mean, covariance):
    """Hansen, Lunde and Nason's steps, one by one."""
    draws = np.random.default_rng(5).multivariate_normal(0 * mean, covariance, 100_000).T
    left, p_values, so_far = list(range(len(mean))), np.ones(len(mean)), 0

    def se(i, j):
        return np.sqrt(covariance[i, i] + covariance[j, j] - 2 * covariance[i, j])

    while len(left) > 1:
        t, worst = max(((mean[i] - mean[j]) / se(i, j), i) for i in left for j in left if i != j)
        null = np.max([abs(draws[i] - draws[j]) / se(i, j) for i, j in combinations(left, 2)], axis=0)
        p_values[worst] = so_far = max(so_far, np.mean(null >= t))
        left.remove(worst)
    return p_values


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_set_follows_the_definition(repeats):
    cv = cv_lm(POLY, AUTO, grid={"d": range(1, 8)}, folds=kfold(repeats=repeats))
    losses = cv.losses().groupby(level=-1).mean()
    found = cv.confidence_set()
    assert_close(found["p_value"], plain_set(losses.mean().values, losses.cov().values / 392), atol=0.01)
    assert found.equals(pickle.loads(pickle.dumps(cv)).confidence_set())
    assert cv.confidence_set(0.2)["in_set"].equals(found["p_value"] > 0.8)


def two_sided(gap, variance, df):
    return 2 * stdtr(df, -abs(gap) / np.sqrt(variance))


def test_the_set_allows_for_groups_and_weights():
    cv = cv_lm(PAIR, GRUNFELD, folds=kfold(5, group="firm"), weights="1 / value")
    gaps, shares = cv.losses().eval("a - b"), 1 / GRUNFELD.value / (1 / GRUNFELD.value).sum()
    by_firm = (shares * (gaps - shares @ gaps)).groupby(GRUNFELD.firm, observed=True).sum()
    expected = two_sided(shares @ gaps, by_firm @ by_firm * 11 / 10, 10)
    assert_close(cv.confidence_set()["p_value"].min(), expected, atol=0.01)


@pytest.mark.parametrize("folds", [rolling("t", initial=192), TimeSeriesSplit(200, test_size=1)])
def test_the_set_allows_for_time(folds):
    data = AUTO.assign(t=range(392))
    cv = cv_lm({"a": "mpg ~ weight", "b": "mpg ~ displacement"}, data, folds=folds)
    gaps = cv.losses().eval("a - b").to_numpy()
    u = gaps - gaps.mean()
    variance = (u @ u + 2 * sum((1 - lag / 5) * u[lag:] @ u[:-lag] for lag in range(1, 5))) / 200 / 199
    assert_close(cv.confidence_set()["p_value"].min(), two_sided(gaps.mean(), variance, 60), atol=0.005)


def test_sets_at_the_edges():
    assert cv_lm("mpg ~ weight", AUTO).confidence_set().values.tolist() == [[1, True]]
    same = ["mpg ~ poly(weight, 2)", "mpg ~ weight + I(weight^2)", "mpg ~ poly(weight, 2)"]
    assert cv_lm([*same, "mpg ~ 1"], AUTO).confidence_set()["p_value"].tolist() == [1, 1, 1, 0]
    p_values = cv_lm([*same, "mpg ~ ns(weight, 3)"], AUTO).confidence_set()["p_value"]
    assert np.ptp(p_values.iloc[:3]) == 0
    exact = AUTO.assign(y=2 * AUTO.weight)
    inside = cv_lm(["y ~ weight", "y ~ weight + year", "y ~ year"], exact).confidence_set()["in_set"]
    assert inside.tolist() == [True, True, False]

    def wild(y, prediction):
        return np.where(prediction < 9, np.inf, abs(y - prediction))

    cv = cv_lm(["mpg ~ weight", "mpg ~ 1"], AUTO, type_measure=wild)
    assert cv.confidence_set()["p_value"].tolist() == [0, 1] and "holds only mpg ~ 1." in str(cv)
    assert np.isfinite(cv.confint(repeats=2)).all(axis=1).tolist() == [False, True]


def test_hundreds_of_candidates_print_without_the_set():
    cv = cv_lm("mpg ~ I(weight > c)", AUTO, grid={"c": range(2000, 4000, 6)}, folds=3)
    assert "Call confidence_set()" in str(cv)
    inside = cv.confidence_set()["in_set"]
    assert inside[cv.best()] and 10 < inside.sum() < 300 and " more." in str(cv)


def test_the_interval_is_rs():
    cv = cv_lm("mpg ~ weight + year", AUTO, folds=5, seed=RRandom(2), type_measure="mae")
    assert_close(cv.confint(0.95, repeats=4).iloc[0], R["interval"])


@pytest.mark.parametrize(
    "options",
    [
        {"folds": 4, "weights": "pmax(year - 70, 0)"},
        {"folds": kfold(4, group="year"), "type_measure": "log_score"},
        {"folds": kfold(3, strata="origin", repeats=2), "family": "Gamma", "type_measure": "deviance"},
        {"folds": "year"},
    ],
)
def test_the_interval_equals_that_of_plain_refits(options):
    cv = compare(["mpg ~ poly(weight, 2)", "mpg ~ weight + factor(cylinders)"], AUTO, **options)
    ours = cv.confint(repeats=2)
    with no_shortcuts():
        assert_close(ours, cv.confint(repeats=2), 1e-6)
    assert (ours["lower"] < ours["estimate"]).all() and (ours["estimate"] < ours["upper"]).all()


def test_intervals_follow_the_measure_and_the_units(monkeypatch):
    def interval(formula="mpg ~ weight", data=AUTO, **options):
        return compare([formula, formula + " + year"], data, **options).confint(repeats=3)

    plain = interval()
    assert_close(interval(type_measure="rmse") ** 2, plain)
    assert_close(interval(folds="loo"), plain)
    assert_close(interval(folds=holdout(), weights=np.full(392, 3.0)), plain)
    shifted = interval("I(mpg / 1000) ~ weight", type_measure="log_score") + np.log(1000)
    assert_close(shifted, interval(type_measure="log_score"))
    # Copies of a row that stay together add nothing, but groups get Student's t.
    copies = interval(data=pd.concat([AUTO.assign(id=range(392))] * 2), folds=kfold(group="id"))
    assert_close(copies["estimate"], plain["estimate"])
    assert_close(copies, plain, 1e-3)
    monkeypatch.setattr("formulacv.selection.uncertainty.nested._CELLS", 1)
    assert_close(interval(), plain)


def test_a_candidate_that_tunes_gets_an_interval():
    cv = compare(lasso("mpg ~ weight + year", folds=3, nlambda=5), AUTO, folds=3)
    lower, upper = cv.confint(repeats=1).iloc[0, 1:]
    assert lower < cv.table["cv_mse"].iloc[0] < upper


def test_forecast_tests_are_rs():
    def run(models=PAIR, horizon=1, type_measure="mse", **options):
        cv = cv_lm(models, IBM, folds=rolling("year", initial=8, horizon=horizon), type_measure=type_measure)
        return cv.dm_test("a", "b", **options)[["statistic", "p_value"]]

    assert_close(run(), R["forecasts"]["one"])
    assert_close(run(horizon=2), R["forecasts"]["two"])
    assert_close(run(alternative="less"), R["forecasts"]["less"])
    assert_close(run(type_measure="mae"), R["forecasts"]["absolute"])
    nested = ["invest ~ value", "invest ~ value + capital"]
    for order in ("ab", "ba"):
        assert_close(run(dict(zip(order, nested)), nested=True), R["forecasts"]["nested"])
    assert run({"a": "invest ~ value", "b": "invest ~ I(3 * value)"}).tolist() == [0, 1]


def test_a_panels_periods_are_the_units_of_a_forecast_test():
    cv = cv_lm(PAIR, GRUNFELD, folds=rolling("year"))
    gaps = cv.losses().eval("a - b").groupby(GRUNFELD.year).mean()
    assert_close(cv.dm_test("a", "b")[["statistic", "df", "gap"]], [gaps.mean() / gaps.sem(), 9, gaps.mean()])


def test_classification_tables_are_scikit_learns():
    cv = cv_glm(THRIFTY, AUTO, family="binomial", weights="origin")
    y, p, weights = AUTO.mpg > 25, cv.predictions()["small"], AUTO.origin
    fpr, tpr, _ = roc_curve(y, p, sample_weight=weights, drop_intermediate=False)
    roc = cv.roc("small")
    assert_close(roc[["fpr", "tpr"]].T, [fpr, tpr])
    assert_close(cv.confusion("small", 0.3), confusion_matrix(y, p > 0.3, sample_weight=weights))
    at = cv.confusion("small", roc["threshold"][40])
    assert_close(at[1] / at.sum(axis=1), roc.loc[40, ["fpr", "tpr"]])
    bins = cv.calibration("small", 5)
    assert len(bins) == 5 and bins["predicted"].is_monotonic_increasing
    assert_close(bins["n"] @ bins[["predicted", "observed"]], [weights @ p, weights @ y])
    legend = cv.plot_roc(["small", "large"]).get_legend().get_texts()
    assert legend[0].get_text() == f"small (AUC {roc_auc_score(y, p, sample_weight=weights):.3f})"
    assert_close(cv.plot_calibration("small", bins=5).lines[-1].get_ydata(), bins["observed"])
    pyplot.close("all")


def test_confusion_names_classes_counts_trials_and_averages_repeats():
    data = AUTO.assign(kind=np.where(AUTO.mpg > 25, "thrifty", "greedy"))
    table = cv_glm("kind ~ weight", data, family="binomial", folds=kfold(5, repeats=3)).confusion()
    assert_close(table.sum(axis=1)[["greedy", "thrifty"]], [236, 156])
    counted = cv_glm("cbind(origin, cylinders) ~ weight", AUTO, family="binomial").confusion()
    assert_close(counted.sum(axis=1), AUTO[["cylinders", "origin"]].sum())
    assert cv_lm(THRIFTY, AUTO).confusion().to_numpy().sum() == 392


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cv_lm(PAIR, IBM, folds=rolling("year")).confint(), "confidence_set or dm_test"),
        (lambda: cv_lm(PAIR, IBM, folds=ShuffleSplit(3)).confint(), "folds=kfold"),
        (lambda: cv_lm(PAIR, IBM, folds=IBM.year % 2).confint(), "three groups"),
        (lambda: cv_lm(PAIR, IBM).confint(90), "level"),
        (lambda: cv_lm(PAIR, IBM).confint(repeats=10**9), "limit"),
        (lambda: cv_lm(PAIR, IBM).dm_test("a", "b", nested=True), "same df"),
        (lambda: cv_lm(PAIR, IBM).dm_test("a", "b", h=2), "rolling"),
        (lambda: cv_lm(PAIR, IBM).dm_test("a", "c"), "no candidate"),
        (lambda: cv_lm(PAIR, IBM, folds=rolling("year", initial=19)).confidence_set(), "only one"),
        (lambda: cv_lm(PAIR, IBM).roc(), "two classes"),
        (lambda: cv_lm(THRIFTY, AUTO).confusion(threshold=50), "from 0 to 1"),
        (lambda: cv_glm(THRIFTY, AUTO, family="binomial", type_measure="auc").confidence_set(), "whole fold"),
        (lambda: cv_glm(THRIFTY, AUTO, family="binomial", type_measure="auc").confint(), "whole fold"),
        (lambda: kfold(draw="caret", group="firm"), "single rows"),
        (lambda: kfold(draw="cv", strata="firm"), "no strata"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()


@pytest.mark.parametrize(
    ("case", "response", "rows", "k"),
    [
        ("mpg", "mpg", 392, 10),
        ("few", "mpg", 23, 7),
        ("each", "mpg", 6, 6),
        ("ties", "cylinders", 392, 5),
        ("zero_one", "as.numeric(mpg > 25)", 392, 4),
        ("logical", "I(mpg > 25)", 392, 4),
        ("classes", "factor(ifelse(mpg > 25, 'high', 'Low'), c('Low', 'high'))", 392, 4),
    ],
)
def test_carets_folds(case, response, rows, k):
    options = {
        "folds": kfold(k, draw="createFolds"),
        "seed": 3,
        "family": "binomial" if k == 4 else "gaussian",
    }
    for function in (cv_glm, cv_glmnet):
        cv = function(f"{response} ~ weight + acceleration", AUTO.head(rows), **options)
        assert cv.foldid.tolist() == R["folds"][case]


def test_other_packages_folds():
    def ids(*args, **options):
        return cv_lm("mpg ~ weight", AUTO, folds=kfold(*args, **options), seed=3).foldid

    assert_close(ids(5, repeats=2, draw="caret"), R["folds"]["repeated"])
    assert_close(ids(10, draw="createFolds", strata="factor(cylinders)"), R["folds"]["small_strata"])
    assert_close(ids(3, draw="cv")[RRandom(3).sample(392) - 1], np.repeat([1, 2, 3], [131, 131, 130]))
    _, test = next(kfold(10, draw="createFolds").seeded(3).split(AUTO, AUTO.mpg))
    assert_close(test, np.flatnonzero(np.array(R["folds"]["mpg"]) == 1))
    assert "drawn as caret does" in str(regsubsets("mpg ~ weight + year", AUTO, folds=kfold(draw="caret")))


def test_plots_shade_the_set():
    (band,) = cv_lm(POLY, AUTO, grid={"d": range(1, 5)}).plot().patches
    assert band.get_extents().transformed(band.axes.transData.inverted()).intervalx == pytest.approx(
        [1.5, 4.5]
    )
    pyplot.close("all")


def test_long_formulas_are_named_once_and_wrapped_whole():
    long = ["mpg ~ " + " + ".join(AUTO.columns[1:stop]) for stop in (7, 6)] + [
        "mpg ~ year + I(1 / weight) * origin"
    ]
    text = str(cv_lm(long, AUTO))
    assert text.count("I(1/weight)") + text.count("I(1 / weight)") == 1 and "holds only [3]." in text
    assert literal("horsepower:displacement:acceleration + year", 20).split("\n") == [
        "horsepower:",
        "displacement:",
        "acceleration + year",
    ]
