import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from conftest import inner
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    RRandom,
    holdout,
    kfold,
    lm,
    load_data,
    model_matrix,
    regsubsets,
    rolling,
)

AUTO, HITTERS = load_data("auto"), load_data("hitters")
OPTIONS = {
    "exhaustive": {"nvmax": 12},
    "forward": {"method": "forward"},
    "backward": {"method": "backward"},
    "forced": {"force_in": ["Years", "HmRun"], "nvmax": 6},
    "weighted": {"weights": "Years"},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_equals_leaps(name, recorded):
    expected, found = recorded("search")["subsets"][name], regsubsets("Salary ~ .", HITTERS, **OPTIONS[name])
    assert found.table.index.tolist() == expected["size"]
    for column in ["rss", "cp", "adj_r2"]:
        np.testing.assert_allclose(found.table[column], expected[column], rtol=1e-9)
    coefficients = found.coef(expected["size"][-1])
    assert list(coefficients.index) == list(expected["coef"])
    np.testing.assert_allclose(coefficients, list(expected["coef"].values()), rtol=1e-9)


@pytest.mark.parametrize(
    ("terms", "extra"),
    [
        (["horsepower", *(f"I(horsepower^{d})" for d in range(2, 6))], ""),
        (["I(year + 1900)", "I((year + 1900)^2)", "I((year + 1900)^3)", "weight"], ""),
        (["far", "weight", "acceleration"], " + offset(cylinders)"),
        (["weight", "year", "acceleration"], " - 1"),
    ],
)
def test_each_size_is_the_best_lm(terms, extra):
    data = AUTO.assign(far=AUTO["year"] + 1e10)
    found = regsubsets(f"mpg ~ {' + '.join(terms)}{extra}", data, weights="origin")
    for size in range(1, len(terms) + 1):
        fits = (
            lm(f"mpg ~ {' + '.join(some)}{extra}", data, weights="origin")
            for some in combinations(terms, size)
        )
        best = min(fits, key=lambda fit: fit.deviance)
        pd.testing.assert_series_equal(found.coef(size), best.coef(), rtol=1e-6, atol=0)
        np.testing.assert_allclose(found.predict(data[:5], size), best.predict(data[:5]), rtol=1e-7)
        np.testing.assert_allclose(found.table.loc[size, ["aic", "bic"]], best.glance()[["aic", "bic"]])


def test_powers_too_close_to_rank_are_reported():
    with pytest.warns(FormulaCVWarning, match="Centre the variables"):
        regsubsets("mpg ~ poly(I(year + 1900), 7, raw=TRUE)", AUTO)


def test_factors_and_collinear_columns():
    formula = "mpg ~ weight + year + I(weight + year) + factor(origin) + I(0 * year)"
    found = regsubsets(formula, AUTO, force_in="factor(origin)")
    assert found.table.index.tolist() == [3, 4]
    assert found.which[["factor(origin)2", "factor(origin)3"]].all(axis=None)
    assert found.table.loc[4, "rss"] == pytest.approx(lm(formula, AUTO).deviance)
    assert found.table.loc[4, "cp"] == pytest.approx(5)
    forced = regsubsets(formula, AUTO, force_in=["weight", "year", "I(weight+year)"])
    assert forced.coef(4).isna().tolist() == [False, False, False, True, False]
    assert forced.table["df"].tolist() == [4, 5]


@pytest.mark.parametrize("folds", [4, kfold(3, repeats=2), holdout(0.6), rolling("year", horizon=3), "loo"])
def test_each_fold_is_searched_again(folds):
    data, formula = AUTO[::9], "mpg ~ weight + I(weight^2) + year + acceleration + offset(origin)"
    found = regsubsets(formula, data, folds=folds, weights="cylinders")
    for size in (1, 3):
        total = weight = 0
        for train, test in inner(found).folds:
            search, rows = regsubsets(formula, data.iloc[train], weights="cylinders"), data.iloc[test]
            total += rows["cylinders"] @ (rows["mpg"] - search.predict(rows, size)) ** 2
            weight += rows["cylinders"].sum()
        assert found.table.loc[size, "cv_mse"] == pytest.approx(total / weight)


def test_a_fold_that_loses_a_column_uses_its_largest_model():
    data = AUTO.assign(rare=1.0 * (AUTO.index == 0))
    found = regsubsets("mpg ~ weight + rare", data, folds=5, n_jobs=2)
    assert np.isfinite(found.table["cv_mse"]).all()
    assert found.table.equals(regsubsets("mpg ~ weight + rare", data, folds=5).table)


def test_more_columns_than_rows():
    data = pd.DataFrame(RRandom(1).rnorm(600).reshape(10, 60)).add_prefix("x")
    found = regsubsets("x0 ~ .", data, method="forward", nvmax=None)
    assert found.table.index[-1] == 9 and found.best("aic") < 9 and found.table["cp"].isna().all()
    with pytest.raises(FormulaCVError, match="method='forward'"):
        regsubsets("x0 ~ .", data, nvmax=30)


def test_pickles_predicts_and_shows_itself():
    found = pickle.loads(pickle.dumps(regsubsets("Salary ~ .", HITTERS, folds=10)))
    beta = found.coef("bic")
    expected = model_matrix("Salary ~ .", HITTERS)[beta.index] @ beta
    pd.testing.assert_series_equal(found.predict(size="bic"), expected, check_names=False)
    assert found.predict(HITTERS[:2].assign(Hits=[np.nan, 1])).isna().tolist() == [True, False]
    assert found.best() == found.table["cv_mse"].idxmin() >= found.best("1se")
    assert "263 rows used, 59 dropped" in str(found) and r"\textbf" in found.to_latex()
    assert len(found.plot()) == 4 and found.plot_which().get_xlabel() == "Size"
    with pytest.raises(FormulaCVError, match="from 1 to 8"):
        found.coef(9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"force_in": "yeer"}, "Did you mean 'year'"),
        ({"force_in": [1]}, "takes names"),
        ({"force_in": ["year", "weight"]}, "no columns to choose"),
        ({"force_in": "year", "nvmax": 1}, "nvmax counts"),
        ({"method": "seqrep"}, "method must be"),
        ({"seed": 2}, "pass folds="),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(FormulaCVError, match=message):
        regsubsets("mpg ~ weight + year", AUTO, **options)
