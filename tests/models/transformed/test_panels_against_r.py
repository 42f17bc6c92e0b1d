"""`feols`, `fepois`, `plm` and `ivreg` against what tests/recorded/panels.R recorded."""

import warnings

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, read_recorded
from formulacv import cv_lm, feols, fepois, ivreg, lm, load_data, lrtest, pftest, phtest, plm, plmtest
from formulacv.errors import FormulaCVWarning
from formulacv.r import fixef, lm_robust, vcovHC, vcovSCC

R = read_recorded("panels")
INDEX = ["firm", "year"]


def prepared():
    data = load_data("grunfeld")
    row, firm = np.arange(1, 221), pd.factorize(data["firm"])[0] + 1
    data = data.assign(w=1 + row % 3, z=data["value"] ** 0.5 + row % 7, z2=data["capital"] ** 0.3 + row % 5)
    data = data.assign(sector=firm % 4, count=data["invest"] // 20, age=data["year"] - 1940)
    data["shocked"] = data["invest"] + 90 * np.sin(data["year"] ** 2)
    return data, data[data["year"] - 1935 >= firm % 5]


WHOLE, RAGGED = prepared()


def check_absorbed(fit, theirs, rtol):
    assert fit.coef().index.tolist() == theirs["names"] and fit.nobs == theirs["nobs"]
    with warnings.catch_warnings(action="ignore"):
        two = fit.robust(cluster="firm + year")
    by_firm = fit.robust(cluster="firm")
    ours = {"coef": fit.coef(), "iid": fit.se(), "hetero": fit.robust().se(), "two": two.se()}
    ours |= {"firm": by_firm.se(), "p": by_firm.tidy()["p_value"]}
    for name, values in (ours | {"sector": fit.robust(cluster="sector").se()}).items():
        assert_close(values, theirs[name], 100 * rtol if name == "p" else rtol)
    assert fit.absorbed == tuple(theirs["fixef"] or ())
    for name, effects in (theirs["fixef"] or {}).items():
        assert_close(fit.fixef()[name][list(effects)], list(effects.values()), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("kind", "formula"), [(kind, one) for kind in ["feols", "weighted"] for one in R[kind]]
)
def test_feols_equals_fixest(kind, formula):
    options = {"weights": "w", "offset": "z2"} if kind == "weighted" else {}
    fit, theirs = feols(formula, RAGGED, **options), R[kind][formula]
    check_absorbed(fit, theirs, 1e-7)
    # With instruments, fixest's fitted values and R2 use the first stage's values, and ours the data's.
    if formula.count("~") == 1:
        assert_close(fit.fitted().head(6), theirs["fitted"], 1e-7)
        pairs = {"r2": "r2", "adj_r2": "ar2"} | ({"within_r2": "wr2"} if fit.absorbed else {})
        assert_close(fit.glance()[list(pairs)], [theirs["r2"][name] for name in pairs.values()], 1e-7)


@pytest.mark.parametrize("formula", R["fepois"])
def test_fepois_equals_fixest(formula):
    fit, theirs = fepois(formula, RAGGED, weights="w", offset="log(z)"), R["fepois"][formula]
    check_absorbed(fit, theirs, 1e-6)
    assert_close([*fit.fitted().head(6), fit.log_lik], [*theirs["fitted"], theirs["log_lik"]], 1e-7)
    assert_close(fit.predict(RAGGED.head(6)), theirs["fitted"], 1e-7)
    # With weights, fixest's pseudo R2 can pass 1, so it is no guide.
    null = fepois(formula.partition("~")[0] + "~ 1", fit.augment(), weights="w")
    assert_close(fit.glance()["pseudo_r2"], 1 - theirs["log_lik"] / null.log_lik, 1e-7)


@pytest.mark.parametrize("type", R["estimatr"])
def test_lm_robust_absorbs_effects_as_estimatr_does(type):
    fit = lm_robust("invest ~ value", RAGGED, fixed_effects="~ firm + year", clusters="firm", se_type=type)
    assert_close(fit.se(), [R["estimatr"][type]], 1e-6)


def plm_name(case):
    return " ".join(case[name] for name in ("data", "model", "effect", "formula"))


def plm_of(case):
    data = (WHOLE if case["data"] == "whole" else RAGGED).sample(frac=1, random_state=0)
    return plm(case["formula"], data, index=INDEX, model=case["model"], effect=case["effect"])


@pytest.mark.parametrize("case", R["plm"], ids=plm_name)
def test_plm_equals_r(case):
    fit = plm_of(case)
    assert fit.coef().index.tolist() == case["names"] and fit.nobs == case["nobs"]
    assert_close(fit.coef(), case["coef"], 1e-8)
    if case["variances"]:
        assert_close(fit.ercomp()["var"], case["variances"], 1e-8)
    if (case["data"], case["model"], case["effect"]) == ("ragged", "random", "twoways"):
        # Here plm's covariance lacks the errors' variance; the next test has the right one.
        return
    assert_close(fit.se(), case["se"], 1e-8)
    assert_close(fit.tidy()["p_value"], case["p"], 1e-6)
    assert_close(fit.glance()[["r2", "adj_r2"]], case["r2"], 1e-8)
    # plm leaves the intercept out of a first-difference model's fitted values.
    fitted = fit.fitted() - (fit.coef().get("(Intercept)", 0) if case["model"] == "fd" else 0)
    assert_close([(fit.residuals() ** 2).sum(), (fitted**2).sum()], [case["squares"], case["fitted"]], 1e-8)
    if case["sss"]:
        assert_close(fit.robust().se(), case["sss"], 1e-8)
        ours = {name: vcovHC(fit, name.replace("hc", "HC")) for name in ["sss", "hc1", "hc3"]}
        ours |= {
            "white": vcovHC(fit, method="white1"),
            "time": vcovHC(fit, cluster="time"),
            "scc": vcovSCC(fit),
        }
        for name, covariance in ours.items():
            assert_close(np.sqrt(np.diag(covariance)), case[name], 1e-7)


def test_two_way_random_effects_are_generalised_least_squares():
    fit = plm("shocked ~ value + capital", RAGGED, index=INDEX, model="random", effect="twoways")
    error, *effects = fit.ercomp()["var"]
    shared = (np.equal.outer(*[pd.factorize(RAGGED[name])[0]] * 2) for name in INDEX)
    inverse = np.linalg.inv(np.eye(len(RAGGED)) + sum(map(np.multiply, effects, shared)) / error)
    x = np.column_stack([np.ones(len(RAGGED)), RAGGED[["value", "capital"]]])
    errors = (RAGGED["shocked"] - fit.predict()).to_numpy()
    assert min(effects) > 0
    assert_close(
        fit.vcov(), np.linalg.inv(x.T @ inverse @ x) * (errors @ inverse @ errors) / fit.df_residual, 1e-8
    )


@pytest.mark.parametrize(
    "case", R["fixef"], ids=lambda case: f"{case['model']} {case['effect']} {case['type']}"
)
def test_fixef_of_a_plm_fit_equals_r(case):
    # R sorts the firms by name.
    data = (WHOLE if case["model"] == "twoways" else RAGGED).astype({"firm": str})
    fit = plm("invest ~ value + capital", data, index=INDEX, effect=case["model"])
    ours = fixef(fit, case["effect"], case["type"])
    assert ours.index.tolist() == list(case["values"])
    assert_close(ours, list(case["values"].values()), 1e-7)


def test_the_panel_tests_equal_r():
    def fit(**options):
        return plm("invest ~ value + capital", RAGGED, index=INDEX, **options)

    with warnings.catch_warnings(action="ignore"):
        assert_close(phtest(fit(), fit(model="random")), R["phtest"], 1e-7)
    assert_close(pftest(fit(), fit(model="pooling")), R["pftest"][0], 1e-7)
    assert_close(pftest(fit(effect="twoways"), fit()), R["pftest"][1], 1e-7)
    for case in R["plmtest"]:
        ours = plmtest(fit(), effect=case["effect"], type=case["type"])
        assert_close(ours[["statistic", "p_value"]], [case["result"][0], case["result"][-1]], 1e-7)


@pytest.mark.parametrize("case", R["ivreg"], ids=lambda case: case["formula"])
def test_ivreg_equals_aer(case):
    fit = ivreg(case["formula"], RAGGED, weights="w" if case["weighted"] else None)
    assert fit.coef().index.tolist() == case["names"]
    assert fit.diagnostics().index.drop("Cragg-Donald", errors="ignore").tolist() == case["labels"]
    ours = {
        "coef": fit.coef(),
        "se": fit.se(),
        "hc3": fit.robust().se(),
        "firm": fit.robust(cluster="firm").se(),
    }
    ours |= {
        "r2": fit.glance()[["r2", "adj_r2"]],
        "wald": fit.glance()["statistic"],
        "predict": fit.predict(WHOLE.head(6)),
    }
    ours |= {
        "tests": fit.diagnostics().loc[case["labels"]],
        "robust": fit.robust("HC1").diagnostics().loc[case["labels"]],
    }
    # With weights, AER's leverages do not add up to the rank. The next test has the right ones.
    for name in ours.keys() - ({"hc3"} if case["weighted"] else set()):
        assert_close(ours[name], case[name], 1e-7)


def test_a_regressor_that_instruments_itself_gives_lm():
    ours, theirs = (
        ivreg("invest ~ value | value", RAGGED, weights="w"),
        lm("invest ~ value", RAGGED, weights="w"),
    )
    assert_close(ours.robust("HC3").tidy(), theirs.robust("HC3").tidy())


@pytest.mark.parametrize(
    "right", ["firm * year", "value + firm * (year + I(year^2))", "factor(sector) * year"]
)
def test_effects_take_up_the_columns_that_they_make_collinear(right):
    dummies, fit = lm(f"invest ~ 0 + firm + {right}", WHOLE), feols(f"invest ~ {right} | firm", WHOLE)
    assert_close(fit.predict(WHOLE), dummies.fitted(), 1e-7)
    effects = fit.fixef()["firm"]
    assert_close(effects, dummies.coef()["firm" + effects.index], 1e-6)
    within = plm("invest ~ value + factor(sector) * I(1e4 + age)", WHOLE, index=INDEX)
    assert_close(within.predict(WHOLE), WHOLE["invest"] - within.residuals(), 1e-7)


def test_a_level_with_one_row_is_averaged_over_in_a_regressor_too():
    data = WHOLE.assign(kind=np.where(WHOLE.index == 7, "alone", WHOLE["firm"]))
    errors = cv_lm(["invest ~ kind:year | kind", "invest ~ kind + kind:year"], data, folds=4).table["cv_mse"]
    assert_close(errors.iloc[0], errors.iloc[1], 1e-7)


def test_fixests_terms_learn_from_the_subset():
    subset = "age > mean(age) - 3"
    fit = feols("invest ~ scale(value) + poly(capital, 2) | firm", WHOLE, subset=subset)
    assert_close(fit.coef(), R["subset"], 1e-8)
    assert_close(fit.update(". ~ .").coef(), fit.coef())
    assert_close(fit.predict(WHOLE.loc[fit.fitted().index[:3]]), fit.fitted()[:3])
    dummies = lm("invest ~ value + capital + I(capital^2) + firm", WHOLE, subset=subset)
    assert_close(*cv_lm([fit, dummies]).table["cv_mse"])


def test_a_subset_is_not_treated_as_a_training_fold():
    def centred(x):
        return x - x.mean()

    late, gappy = WHOLE[WHOLE["age"] > 0], WHOLE.assign(z=WHOLE["z"].where(WHOLE["age"] != 5))
    binned = "invest ~ cut(value, quantile(value)) | firm"
    with pytest.warns(FormulaCVWarning, match="undefined in 1 of the rows"):
        assert_close(feols(binned, WHOLE, subset="age > 0").coef(), feols(binned, late).coef())
    own = feols("invest ~ centred(value) | firm", WHOLE, subset="age > 0")
    assert_close(own.coef().iloc[0], feols("invest ~ value | firm", late).coef().iloc[0])
    scaled = "scale(invest) ~ z | firm"
    assert_close(lrtest(feols(scaled, gappy, subset="age > 0")), lrtest(feols(scaled, gappy.loc[late.index])))
