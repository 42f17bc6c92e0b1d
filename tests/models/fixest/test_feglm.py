"""`feglm`, against what tests/recorded/slopes.R recorded and against `glm` with dummies."""

import numpy as np
import pandas as pd
import pytest
from ragged_panel import ragged_panel
from scipy.stats import norm

from conftest import assert_close, read_recorded
from formulacv import avg_slopes, compare, feglm, fepois, glm
from formulacv.errors import FitError, FormulaError

DATA = ragged_panel()
VARYING = DATA[DATA.groupby("firm", observed=True)["high"].transform("std") > 0]


@pytest.mark.parametrize("theirs", read_recorded("slopes")["feglm"], ids=lambda case: case["family"])
def test_as_fixest(theirs):
    fit = feglm(theirs["formula"], DATA, theirs["family"], weights="w" if theirs["weighted"] else None)
    assert fit.nobs == theirs["nobs"]
    assert_close(fit.deviance, theirs["deviance"], 1e-8)
    # fixest stops on a change in the deviance, which leaves its estimates about five digits.
    assert_close(fit.coef(), theirs["coef"], 5e-5)
    assert_close(fit.se(), theirs["iid"], 5e-5)
    assert_close(np.log(fit.tidy()["p_value"]), np.log(theirs["p"]), 1e-4)
    assert_close(fit.robust(cluster="firm").se(), theirs["firm"], 5e-5)
    assert_close(fit.fitted()[:6], theirs["fitted"], 5e-5)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("high", "binomial"),
        ("high", "binomial(cauchit)"),
        ("invest", "Gamma"),
        ("invest", "Gamma(identity)"),
        ("I(invest * 1e9)", "Gamma"),
        ("I(invest * 1e-9)", "gaussian"),
        ("invest", "inverse.gaussian"),
        ("I(count + 1)", "poisson(sqrt)"),
    ],
)
def test_as_dummies(response, family):
    fit = feglm(f"{response} ~ z | firm", VARYING, family, weights="w")
    dummies = glm(f"{response} ~ z + firm", VARYING, family=family, weights="w")
    assert_close(fit.coef()["z"], dummies.coef()["z"], 1e-4)
    assert_close(fit.glance()[["log_lik", "aic", "bic"]], dummies.glance()[["log_lik", "aic", "bic"]], 1e-8)
    assert_close(fit.predict(VARYING), dummies.fitted(), 1e-5)
    assert_close(fit.residuals("pearson"), dummies.residuals("pearson"), 1e-4, 1e-6)


def test_levels_that_never_vary_are_dropped_and_counted():
    fit = feglm("high ~ z | firm", DATA, "logit")
    assert fit.nobs == len(VARYING)
    assert f"Dropped: {len(DATA) - len(VARYING)} rows in a level whose outcome never varies." in str(fit)
    assert str(fit).startswith("GLM estimation, Dep. Var.: high\nFamily: binomial\n")
    kept = feglm("high ~ z | firm", DATA, "logit", fixef_rm="none")
    constant = DATA.drop(VARYING.index)
    assert_close(kept.coef(), fit.coef(), 1e-7)
    assert_close(kept.predict(constant), constant["high"])
    assert fit.predict(constant).isna().all()


def test_dropping_repeats_until_every_level_varies():
    # Without the level of ones in `a`, the first level of `b` has only zeros.
    chain = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 0], "y": [1, 1, 0, 0]})
    rest = pd.DataFrame({"a": [1, 2] * 8, "b": [1, 1, 2, 2] * 4, "y": [0] * 4 + [1] * 8 + [0] * 4})
    data = pd.concat([chain, rest], ignore_index=True).assign(x=np.sin(np.arange(20)))
    assert feglm("y ~ x | a + b", data, "logit").nobs == 16


def test_kinds_of_response():
    expected = feglm("high ~ z | firm", DATA, "probit").coef()
    data = DATA.assign(word=np.where(DATA["high"] > 0, "yes", "no"))
    for response in ["word", "I(high > 0)"]:
        assert_close(feglm(f"{response} ~ z | firm", data, "binomial", link="probit").coef(), expected)
    with pytest.raises(FormulaError, match="share of successes"):
        feglm("cbind(high, w) ~ z | firm", DATA, "binomial")
    with pytest.raises(FitError, match="one in every row"):
        feglm("I(w > 0) ~ z | firm", DATA, "binomial")


def test_poisson_is_fepois():
    formula = "invest ~ log(value) | firm + year"
    assert_close(feglm(formula, DATA, "poisson").tidy(), fepois(formula, DATA).tidy())


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation(link):
    data = VARYING.assign(sure=VARYING["high"] * (VARYING["year"] == 1950))
    with pytest.raises(FitError, match="'sure' can predict some outcomes perfectly"):
        feglm("high ~ z + sure | firm", data, "binomial", link=link)
    limit = feglm("high ~ z + sure | firm", data, "binomial", link=link, separation="limit")
    rest = feglm("high ~ z | firm", data[data["sure"] == 0], "binomial", link=link)
    assert_close(limit.coef(), [rest.coef()["z"], np.inf], 1e-5)
    with pytest.raises(FitError, match="perfectly"):
        feglm("high ~ I(high + z / 9) | firm", data, "binomial", link=link)


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_a_level_that_its_own_slope_separates(family):
    data = VARYING.assign(high=VARYING["high"].where(VARYING["firm"] != "IBM", 1.0 * (VARYING["t"] > 0)))
    fit = feglm("high ~ z | firm[t]", data, family)
    assert_close(fit.coef(), feglm("high ~ z | firm[t]", data[data["firm"] != "IBM"], family).coef(), 1e-5)
    assert_close(fit.predict(data), fit.fitted(), 1e-6, 1e-9)


def test_in_a_comparison():
    fit = feglm("high ~ z | firm", VARYING, "probit")
    called = 'feglm(high ~ z | firm, family = "probit")'
    dummies = glm("high ~ z + firm", VARYING, family="binomial(probit)")
    table = compare({"fit": fit, "call": called, "dummies": dummies}, VARYING, folds=10, seed=1).table
    columns = [name for name in table if name.startswith("cv_") or name == "aic"]
    assert_close(
        table.loc["fit", columns].astype(float), table.loc["dummies", columns].astype(float), 1e-5, 1e-8
    )
    assert_close(table.loc["call", columns].astype(float), table.loc["fit", columns].astype(float))


def test_margins_as_dummies():
    ours = avg_slopes(feglm("high ~ z | firm", VARYING, "logit"), variables="z")
    theirs = avg_slopes(glm("high ~ z + firm", VARYING, family="binomial"), variables="z")
    assert_close(ours["estimate"], theirs["estimate"], 1e-5)


def short_panel():
    """Four hundred workers, each seen five times, with effects that put many rows far into the tails."""
    stream = np.random.default_rng(3)
    worker, year = np.divmod(np.arange(2000), 5)
    x = 1.5 * stream.normal(size=2000)
    event = x + stream.normal(size=400)[worker] + stream.logistic(size=2000) / 2 > 0
    return pd.DataFrame({"worker": worker, "year": year, "x": x, "event": 1.0 * event})


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_short_levels_reach_the_maximum(link):
    data = short_panel()
    fit = feglm("event ~ x | worker + year", data, "binomial", link=link)
    used = data.loc[fit.fitted().index]
    eta = fit.predict(used, type="link")
    if link == "probit":
        signs = 2 * used["event"] - 1
        scores = signs * np.exp(norm.logpdf(eta) - norm.logcdf(signs * eta))
    else:
        hazard = np.exp(eta.clip(upper=5))
        scores = hazard * (used["event"] / -np.expm1(-hazard) - 1)
    assert scores.groupby(used["worker"]).sum().abs().max() < 1e-6
    assert abs(scores @ used["x"]) < 1e-6


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_many_levels_that_their_slopes_separate(family):
    data = short_panel()
    # A worker whose outcome changes at most once is predicted perfectly by a trend.
    changes = data["event"].groupby(data["worker"]).transform(lambda event: event.diff().abs().sum())
    fit = feglm("event ~ x | worker[year]", data, family)
    assert_close(fit.coef(), feglm("event ~ x | worker[year]", data[changes > 1], family).coef(), 1e-6)
    assert_close(fit.predict(data[changes == 1]), data["event"][changes == 1])
