"""Fold schemes, and the other things that `folds=` takes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, TimeSeriesSplit, cross_val_score

from conftest import assert_close
from formulacv import (
    FormulaCVError,
    RRandom,
    boot,
    cv_glmnet,
    cv_lm,
    holdout,
    kfold,
    lm,
    load_data,
    rolling,
    split,
)
from formulacv.resampling.ids import periods_of

PANEL = load_data("grunfeld")
FORMULA = "invest ~ value"


def test_groups_stay_whole_and_are_drawn_like_rows():
    ids = cv_lm(FORMULA, PANEL, folds=kfold(4, group="firm"), seed=5).foldid
    assert np.array_equal(ids, np.repeat((RRandom(5).sample(11) - 1) % 4 + 1, 20))


def test_strata_are_spread_evenly():
    strata = PANEL["invest"] > 300
    counts = pd.crosstab(strata, cv_lm(FORMULA, PANEL, folds=kfold(7, strata=strata)).foldid)
    assert (np.ptp(counts.to_numpy(), axis=1) <= 1).all()
    assert np.ptp(counts.sum()) <= 1


def test_strata_of_whole_groups():
    large = PANEL.groupby("firm", observed=True)["value"].transform("mean") > 500
    ids = pd.Series(cv_lm(FORMULA, PANEL, folds=kfold(2, group="firm", strata=large)).foldid)
    assert (ids.groupby(PANEL["firm"], observed=True).nunique() == 1).all()
    assert (np.ptp(pd.crosstab(large, ids).to_numpy(), axis=1) <= 20).all()


def test_repeats_continue_one_stream():
    rng = RRandom(9)
    singly = [cv_lm(FORMULA, PANEL, folds=3, seed=rng) for _ in range(2)]
    together = cv_lm(FORMULA, PANEL, folds=kfold(3, repeats=2), seed=9)
    assert np.array_equal(together.foldid.T, [one.foldid for one in singly])
    assert_close(together.table["cv_se"], np.mean([one.table["cv_se"] for one in singly]))
    assert_close(together.predictions().loc[2], singly[1].predictions())
    assert together.by_fold["repeat"].tolist() == [1, 1, 1, 2, 2, 2]


def test_holdout_sizes_are_rs_floor():
    sizes = [
        cv_lm(FORMULA, PANEL.head(100), folds=holdout(t)).by_fold["n_train"][0] for t in (0.29, 0.555, 40)
    ]
    assert sizes == [28, 55, 40]


@pytest.mark.parametrize(
    "time",
    [
        PANEL["year"],
        pd.to_datetime(PANEL["year"].astype(str)),
        PANEL["year"].astype(str) + "Q1",
        pd.Categorical.from_codes(PANEL["year"] - 1935, [f"t{at}" for at in range(20)]),
    ],
)
def test_rolling_windows_are_whole_periods(time):
    cv = cv_lm(FORMULA, PANEL, folds=rolling(time, initial=8, horizon=4, gap=2, window=5))
    years = [[PANEL["year"][rows].agg(["min", "max"]).tolist() for rows in split] for split in cv.folds]
    assert years == [[[1938, 1942], [1945, 1948]], [[1942, 1946], [1949, 1952]], [[1946, 1950], [1953, 1954]]]
    assert cv.table["cv_adjusted"].isna().all()


def test_a_column_ids_and_an_index_level_agree():
    expected = cv_lm(FORMULA, PANEL, folds=PANEL["year"].to_numpy() - 1935).table
    pd.testing.assert_frame_equal(cv_lm(FORMULA, PANEL, folds="year").table, expected)
    pd.testing.assert_frame_equal(
        cv_lm(FORMULA, PANEL.set_index(["firm", "year"]), folds="year").table, expected
    )


@pytest.mark.parametrize(
    ("splitter", "rounds"),
    [
        (TimeSeriesSplit(4), 1),
        (RepeatedKFold(n_splits=4, n_repeats=3, random_state=0), 3),
        (ShuffleSplit(9, test_size=4, random_state=0), 9),
    ],
)
def test_scikit_learn_splitters(splitter, rounds):
    cv = cv_lm(FORMULA, PANEL, folds=splitter)
    assert len(cv.folds.rounds) == rounds
    assert_close(cv.by_fold["test_mse"], sklearn_errors(splitter))


@pytest.mark.parametrize(
    "scheme", [kfold(5, repeats=2), holdout(0.7), kfold(3, group="firm"), rolling("year")]
)
def test_our_schemes_work_in_scikit_learn(scheme):
    groups = next((PANEL[name] for name in ("firm", "year") if name in vars(scheme).values()), None)
    assert_close(sklearn_errors(scheme, groups), cv_lm(FORMULA, PANEL, folds=scheme).by_fold["test_mse"])
    seeded = cv_lm(FORMULA, PANEL, folds=scheme, seed=4).by_fold["test_mse"]
    assert_close(sklearn_errors(scheme.seeded(4), groups), seeded)
    assert scheme.get_n_splits(PANEL) == len(seeded)


def test_pairs_of_rows_and_a_results_own_ids():
    data = PANEL.assign(value=PANEL["value"].mask(PANEL.index < 5))
    cv = cv_lm(FORMULA, data, folds=4)
    for folds in (list(cv.folds), cv.foldid):
        pd.testing.assert_frame_equal(cv_lm(FORMULA, data, folds=folds).table, cv.table)


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_times_that_sort_alphabetically_are_refused(dtype):
    months = pd.Series(pd.date_range("2020", periods=220, freq="MS").strftime("%b %Y"), dtype=dtype)
    with pytest.raises(FormulaCVError, match="does not sort into time order"):
        cv_lm(FORMULA, PANEL, folds=rolling(months))


def test_unpadded_text_times_are_refused():
    with pytest.raises(FormulaCVError, match="does not sort into time order"):
        cv_lm(FORMULA, PANEL, folds=rolling((PANEL["year"] - 1934).astype(str) + "_2020"))


def sklearn_errors(splitter, groups=None):
    options = {"cv": splitter, "groups": groups, "scoring": "neg_mean_squared_error"}
    return -cross_val_score(LinearRegression(), PANEL[["value"]], PANEL["invest"], **options)


def test_continuous_strata_are_cut_at_their_quartiles():
    ids = cv_lm(FORMULA, PANEL, folds=kfold(5, strata="capital", repeats=2)).foldid
    counts = pd.crosstab(pd.qcut(PANEL["capital"], 4), ids[:, 0])
    assert (np.ptp(counts.to_numpy(), axis=1) <= 1).all()
    assert pd.crosstab(*ids.T).to_numpy().max() < 25


@pytest.mark.parametrize(
    "times", [["FY98", "FY99", "FY00"], ["01-2020", "01-2021", "02-2020"], ["w1", "w2", "w3"]]
)
def test_text_times_must_start_with_a_year(times):
    with pytest.raises(FormulaCVError, match="does not sort into time order"):
        cv_lm(FORMULA, PANEL.head(30), folds=rolling(np.repeat(times, 10)))


def test_the_dot_leaves_out_only_the_fold_column():
    data = PANEL.assign(fold=PANEL.index % 4)
    assert cv_lm("invest ~ .", data, folds="fold").fit().formula == "invest ~ value + capital + firm + year"
    assert "firm" in cv_lm("invest ~ .", data, folds=kfold(3, group="firm")).fit().formula
    assert "fold" not in cv_glmnet("invest ~ .", data, foldid="fold").coef()


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_one_group_under_two_spellings_is_refused(dtype):
    data = PANEL.assign(
        firm=PANEL["firm"].astype(str).mask(PANEL.index == 3, "general motors ").astype(dtype)
    )
    for call in (
        lambda by: cv_lm(FORMULA, data, folds=kfold(3, group=by)),
        lambda by: cv_lm(FORMULA, data, folds=by),
    ):
        with pytest.raises(FormulaCVError, match="differ only by spaces or letter case"):
            call("firm")
        assert call("factor(firm)").nobs == 220
    with pytest.raises(FormulaCVError, match="differ only by spaces"):
        split(data, group="firm")


def test_ids_are_crossed_and_never_multiplied():
    data = PANEL.assign(a=PANEL.index % 6, b=PANEL["year"] % 4)
    fit, both = lm(FORMULA, data), 10 * data["a"] + data["b"]
    routes = [
        lambda ids: fit.robust(cluster=ids).se(),
        lambda ids: boot(fit, R=20, cluster=ids).se(),
        lambda ids: cv_lm(FORMULA, data, folds=kfold(3, group=ids)).foldid,
        lambda ids: cv_lm(FORMULA, data, folds=kfold(3, strata=ids)).foldid,
    ]
    for route in routes:
        for ids in ("a^b", "~ a:b", "I(10 * a + b)"):
            assert_close(route(ids), route(both))
        for ids in ["a * b", "a - b", "(a / b)", "a^2"] + ["a + b"] * (route is not routes[0]):
            with pytest.raises(FormulaCVError, match="arithmetic on the ids"):
                route(ids)
    assert_close(fit.robust(cluster="a^b + firm").se(), fit.robust(cluster=[both, "firm"]).se())


@pytest.mark.parametrize("times", [[2001, 1999, 2000, 1999], [-3, 0, -3, -1], [7], [2**63 - 1, -(2**63), 0]])
def test_whole_numbers_are_ranked_as_periods(times):
    assert periods_of(times).tolist() == np.unique(times, return_inverse=True)[1].tolist()


def test_a_training_row_listed_twice_counts_twice():
    data, (odd, even) = load_data("auto"), np.arange(392).reshape(-1, 2).T
    splits = [(np.r_[odd, odd[:50]], even), (even, odd)]
    expected = lm("mpg ~ weight", data.iloc[splits[0][0]]).predict(data.iloc[even])
    assert_close(np.ravel(cv_lm("mpg ~ weight", data, folds=splits).predictions())[even], expected)
