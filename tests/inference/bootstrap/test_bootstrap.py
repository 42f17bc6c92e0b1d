import pickle
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from conftest import assert_close
from formulacv import FormulaCVError, FormulaCVWarning, RRandom, boot, glm, lm, load_data, model_matrix
from formulacv.inference.bootstrap import replicates as estimators
from formulacv.resampling import resamples

AUTO, GRUNFELD = load_data("auto"), load_data("grunfeld")
RUNS = {
    "lm": lambda seed: boot(lm("mpg ~ horsepower + I(horsepower^2)", AUTO), R=1000, seed=seed),
    "weighted": lambda seed: boot(
        lm("mpg ~ year + offset(-weight / 150)", AUTO, weights="cylinders"), R=600, seed=seed
    ),
    "strata": lambda seed: boot(lm("mpg ~ weight", AUTO), R=700, seed=seed, strata="origin"),
    "glm": lambda seed: boot(glm("I(mpg > 25) ~ weight", AUTO, family="binomial"), R=500, seed=seed),
    "few_lm": lambda seed: boot(
        lm("mpg ~ horsepower", AUTO, weights="year"), R=391, seed=seed, strata="origin"
    ),
    "few_glm": lambda seed: boot(glm("I(mpg > 25) ~ weight", AUTO, family="binomial"), R=200, seed=seed),
    "few_statistic": lambda seed: boot(AUTO["mpg"], pd.Series.std, R=200, seed=seed),
    "statistic": lambda seed: boot(AUTO, lambda d: d["mpg"].corr(d["weight"]), R=500, seed=seed),
    "cluster": lambda seed: boot(lm("invest ~ value", GRUNFELD), R=300, seed=seed, cluster="firm"),
}


def drawn(n, count, seed=1):
    return RRandom(seed).positions(n, n * count, True).reshape(n, count).T


@pytest.mark.parametrize("name", RUNS)
def test_replicates_and_intervals_are_those_of_r(name, recorded):
    expected, stream = recorded("search")["boot"][name], RRandom(5)
    found = RUNS[name](stream)
    np.testing.assert_allclose(found.replicates.iloc[-1], expected["last"], rtol=1e-7)
    np.testing.assert_allclose(found.se(), expected["se"], rtol=1e-7)
    for method in ["normal", "basic", "percentile", "bca"]:
        limits = [one[method] for one in expected["limits"]]
        np.testing.assert_allclose(found.confint(level=0.9, method=method), limits, rtol=1e-7, err_msg=method)
    assert stream.runif(1)[0] == pytest.approx(expected["after"])


@pytest.mark.parametrize("family", ["gaussian", "Gamma(link = 'log')"])
@pytest.mark.parametrize("cluster", [None, "year"])
def test_the_jackknife_equals_the_refits(family, cluster):
    data = AUTO[::8].assign(rare=lambda d: 1.0 * (d.index == 0))
    fit = partial(lm if family == "gaussian" else partial(glm, family=family), "mpg ~ weight + rare")
    units = data[cluster] if cluster else data.index.to_series()
    refits = [fit(data[units != unit], weights="origin").coef() for unit in units.unique()]
    with pytest.warns(FormulaCVWarning, match="collinear"):
        found = boot(fit(data, weights="origin"), R=10, cluster=cluster)
    np.testing.assert_allclose(found.estimator.left_out(), refits, rtol=1e-6)


def test_one_step_is_close_to_a_glms_jackknife(monkeypatch):
    fit = glm("I(mpg > 25) ~ weight", AUTO, family="binomial")
    exact = boot(fit, R=300).confint(method="bca", level=0.8)
    monkeypatch.setattr(estimators, "_MOST_REFITS", 0)
    np.testing.assert_allclose(boot(fit, R=300).confint(method="bca", level=0.8), exact, rtol=1e-3)


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ poly(I(year + 1900), 6, raw=TRUE)",
        "mpg ~ weight + I(2 * weight) + factor(origin)",
        "mpg ~ 0 + factor(year) * (weight + acceleration + horsepower)",
    ],
)
def test_the_shortcut_equals_the_refit(formula):
    refits = [lm(formula, AUTO.iloc[rows]).coef() for rows in drawn(392, 6)]
    np.testing.assert_allclose(boot(lm(formula, AUTO), R=6).replicates, refits, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("cylinders ~ weight + offset(log(year))", "poisson"),
        ("mpg ~ weight + year", "Gamma"),
        ("cbind(cylinders, origin) ~ weight", "binomial(link = 'probit')"),
    ],
)
def test_a_glm_equals_the_refit(formula, family):
    refits = [glm(formula, AUTO.iloc[rows], family=family, weights="origin").coef() for rows in drawn(392, 5)]
    found = boot(glm(formula, AUTO, family=family, weights="origin"), R=5)
    np.testing.assert_allclose(found.replicates, refits, rtol=1e-6)


def test_terms_are_frozen_and_dropped_rows_stay_out():
    data = AUTO.assign(mpg=AUTO["mpg"].mask(AUTO.index < 10))
    fit = lm("mpg ~ ns(weight, 3)", data)
    x, y = model_matrix(fit.formula, data).to_numpy(), data["mpg"].dropna().to_numpy()
    refits = [np.linalg.lstsq(x[rows], y[rows], None)[0] for rows in drawn(382, 4)]
    np.testing.assert_allclose(boot(fit, R=4).replicates, refits)
    np.testing.assert_allclose(boot(fit, lambda refit: refit.coef(), R=4).replicates, refits)


@pytest.mark.parametrize(("rare", "lost"), [("a", ["(Intercept)", "gm", "gn"]), ("z", ["gz"])])
def test_a_lost_level_never_changes_a_coefficients_meaning(rare, lost):
    data = AUTO[:60].assign(g=[rare, *["m", "n"] * 29, "m"])
    fit, rows = lm("mpg ~ g + weight", data), drawn(60, 40)
    lacking = ~(rows == 0).any(axis=1)
    with pytest.warns(FormulaCVWarning, match=f"{lacking.sum()} of 40 resamples lost a factor level"):
        found = boot(fit, R=40)
    assert found.incomplete == lacking.sum() and "lost a factor level" in str(found)
    assert (found.replicates.isna() == np.outer(lacking, fit.coef().index.isin(lost))).all(axis=None)
    slopes = [lm("mpg ~ g + weight", data.iloc[one]).coef()["weight"] for one in rows]
    np.testing.assert_allclose(found.replicates["weight"], slopes)
    with pytest.warns(FormulaCVWarning, match=f"{lacking.sum()} of 40"):
        np.testing.assert_allclose(boot(fit, lambda f: f.coef(), R=40).replicates, found.replicates)
        np.testing.assert_allclose(boot(fit, lambda f: f.update().coef(), R=40).replicates, found.replicates)
    with pytest.warns(FormulaCVWarning, match=f"{lacking.sum()} of 40"):
        by_hand = boot(data, lambda d: lm(fit.formula, d).coef(), R=40)
    assert (by_hand.replicates.isna().all(axis=1) == lacking).all()


@pytest.mark.filterwarnings("ignore:.*resamples")
def test_a_clustered_fixed_effects_fit_is_resampled_by_its_clusters():
    fit = lm("invest ~ value + firm", load_data("grunfeld"))
    expected = boot(fit, R=30, cluster="firm").replicates["value"]
    found = boot(fit.robust(cluster="firm"), lambda f: f.coef()["value"], R=30)
    np.testing.assert_allclose(found.replicates["t1"], expected)


def test_update_stays_within_a_resample():
    found = boot(lm("mpg ~ weight", AUTO), lambda f: f.update("~ . + year").coef(), R=20)
    np.testing.assert_allclose(found.replicates, boot(lm("mpg ~ weight + year", AUTO), R=20).replicates)


def test_text_strata_are_drawn_in_rs_order():
    means = [
        boot(AUTO["mpg"], np.mean, R=9, strata=np.where(AUTO["origin"] == 1, *labels))
        for labels in [("no", "Yes"), (1, 2)]
    ]
    assert means[0].replicates.equals(means[1].replicates)


def test_separation_loses_only_the_coefficients_that_are_infinite():
    rng = RRandom(2)
    data = pd.DataFrame({"x": rng.rnorm(150), "g": ["a"] * 138 + ["b"] * 12})
    data["y"] = np.r_[rng.runif(138) < 0.5, True, np.zeros(11)]
    with pytest.warns(FormulaCVWarning, match="had separation"):
        found = boot(glm("y ~ x + g", data, family="binomial"), R=20)
    rows = drawn(150, 20)
    lacking = ~(rows == 138).any(axis=1)
    assert (found.replicates["gb"].isna() == lacking).all()
    rest = data.iloc[rows[lacking.argmax()]].query("g == 'a'")
    limit = glm("y ~ x", rest, family="binomial").coef()
    np.testing.assert_allclose(found.replicates.iloc[lacking.argmax(), :2], limit, rtol=1e-6)


def test_every_kind_of_data_and_of_statistic():
    means = AUTO["mpg"].to_numpy()[drawn(392, 5)].mean(axis=1)
    for data, statistic, labels in [
        (AUTO["mpg"].tolist(), np.mean, ["t1"]),
        (AUTO["mpg"], pd.Series.mean, ["t1"]),
        (AUTO[["mpg", "year"]].to_numpy(), lambda x, i: x[i].mean(axis=0), ["t1", "t2"]),
        (AUTO[["mpg", "year"]], lambda d: d.mean(), ["mpg", "year"]),
        (pl.DataFrame({"mpg": AUTO["mpg"].to_numpy()}), lambda d: {"m": d["mpg"].mean()}, ["m"]),
    ]:
        found = boot(data, statistic, R=5)
        assert list(found.replicates.columns) == labels
        np.testing.assert_allclose(found.replicates.iloc[:, 0], means)
        assert found.bagged("median").iloc[0] == pytest.approx(np.median(means))


def test_labels_in_another_order_are_matched():
    data = pd.DataFrame({"g": list("ab") * 20})
    found = boot(data, lambda d: d["g"].value_counts(), R=10)
    assert found.replicates["b"].tolist() == (drawn(40, 10) % 2).sum(axis=1).tolist()


def test_small_batches_on_disk_give_the_same_replicates(monkeypatch):
    options = {"R": 50, "cluster": "firm", "strata": "firm %in% c('IBM', 'Chrysler', 'Goodyear')"}
    fit = lm("invest ~ value", GRUNFELD)
    whole = boot(fit, **options)
    monkeypatch.setattr(resamples, "_BATCH", 120)
    monkeypatch.setattr(resamples, "_IN_MEMORY", 100)
    np.testing.assert_allclose(boot(fit, **options).replicates, whole.replicates)


def test_memory_does_not_grow_with_the_resamples(monkeypatch):
    monkeypatch.setattr(resamples, "_BATCH", 2**14)
    monkeypatch.setattr(resamples, "_IN_MEMORY", 2**16)
    values = np.arange(5000.0)
    tracemalloc.start()
    boot(values, np.mean, R=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 1000


def test_workers_change_nothing():
    fit = lm("mpg ~ weight", AUTO)
    for arguments in [(fit,), (AUTO, lambda d: d["mpg"].median())]:
        assert boot(*arguments, R=300, n_jobs=2).replicates.equals(boot(*arguments, R=300).replicates)


def test_pickles_for_a_fresh_process():
    results = [boot(lm("mpg ~ weight", AUTO), R=200), boot(AUTO, lambda d: d["mpg"].std(), R=200)]
    code = (
        "import pickle, sys\nfor b in pickle.load(sys.stdin.buffer): print(b.confint(method='bca').iat[0, 0])"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(results), capture_output=True
    ).stdout
    assert list(map(float, out.split())) == pytest.approx(
        [b.confint(method="bca").iat[0, 0] for b in results]
    )


def test_shows_itself():
    found = boot(lm("mpg ~ weight + I(2 * weight)", AUTO), R=99)
    assert "99 resamples of 392 rows, seed 1" in str(found) and "Std. error" in found.to_markdown()
    assert [ax.get_xlabel() for ax in found.plot()] == ["(Intercept)", "weight"]
    with pytest.warns(FormulaCVWarning, match="raise R"):
        found.confint(level=0.999)
    constant = boot([2.0] * 5, np.mean, R=9)
    assert constant.confint(method="bca").iloc[0].tolist() == [2, 2] and len(constant.plot()) == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([AUTO], {}, "needs a fit"),
        (["mpg ~ weight", len], {}, "data must be"),
        ([AUTO, len], {"R": 1}, "R must be"),
        ([AUTO, len], {"R": 10**12}, "too large"),
        ([lm("mpg ~ weight", AUTO[:2])], {}, "as many coefficients as rows"),
        ([AUTO[:1], len], {}, "nothing to resample"),
        ([AUTO, lambda d: "text"], {}, "must return a number"),
        ([AUTO, len], {"cluster": "yeer"}, "Did you mean 'year'"),
        ([AUTO, len], {"cluster": [np.nan] * 392}, "cluster is missing"),
        ([AUTO, len], {"cluster": "year", "strata": "origin"}, "one stratum"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(FormulaCVError, match=message):
        boot(*arguments, **options)


@pytest.mark.parametrize("lag", [3, 6])
def test_a_newey_west_fit_is_resampled_as_by_tsboot(lag, recorded):
    fit, expected = lm("mpg ~ weight", AUTO).robust("HAC", lag=lag), recorded("tsboot")[str(lag)]
    found = boot(fit, R=200, seed=5)
    np.testing.assert_allclose(found.replicates.iloc[-1], expected["last"], rtol=1e-9)
    np.testing.assert_allclose(found.se(), expected["se"], rtol=1e-9)
    np.testing.assert_allclose(found.se(), fit.se(), rtol=0.15)
    np.testing.assert_allclose(boot(fit, lambda one: one.coef(), R=200, seed=5).se(), expected["se"])
    assert f"in blocks of {lag + 1}," in str(found)
    with pytest.raises(FormulaCVError, match="not defined for blocks"):
        found.confint(method="bca")
    with pytest.raises(FormulaCVError, match="leave out strata"):
        boot(fit, strata="origin")
    with pytest.raises(FormulaCVError, match="too few"):
        boot(fit.robust("HAC", lag=200))


def test_intervals_count_infinite_replicates():
    data = pd.DataFrame({"y": [0, 1] * 20 + [0] + [1] * 19, "x": [0] * 40 + [1] * 20})
    with pytest.warns(FormulaCVWarning, match="count the infinite"):
        found = boot(glm("y ~ x", data, family="binomial"), R=199)
    # The slope is infinite wherever the one failure at x = 1 is not drawn.
    assert (found.replicates["x"].isna() == (drawn(60, 199) != 40).all(axis=1)).all()
    low, high = found.confint().loc["x"]
    assert 0 < low < found.original["x"] and high == np.inf
    assert np.isfinite(found.confint(method="normal")).all(axis=None) and "Inf" in str(found)
    assert len(found.plot()) == 2


def test_a_limiting_fit_has_replicates_of_its_finite_coefficients():
    fit = glm("I(mpg > 27) ~ year + I(cylinders == 8)", AUTO, family="binomial", separation="limit")
    found = boot(fit, R=10).replicates
    np.testing.assert_allclose(found, boot(fit, lambda one: one.coef(), R=10).replicates, rtol=1e-6)
    assert found.count().tolist() == [10, 10, 0]


def test_a_logical_that_is_always_true_loses_no_level():
    fit = lm("mpg ~ weight + I(year > 0)", AUTO)
    assert_close(
        boot(fit, lambda one: one.coef().iloc[:2], R=5).replicates, boot(fit, R=5).replicates.iloc[:, :2]
    )
