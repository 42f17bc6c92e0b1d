"""Several models in one call, sunab, i() and first stages, against fixest and against single fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from conftest import read_recorded
from formulacv import compare, cv_lm, feols, ivreg, load_data, r, regression_table
from formulacv.errors import FormulaCVError, FormulaCVWarning
from formulacv.solvers.absorb.equations import Equations

R = read_recorded("several")
STUDY = "invest ~ sunab(cohort, year) | firm + year"


@pytest.fixture
def firms():
    data = load_data("grunfeld")
    number = pd.factorize(data["firm"])[0]
    cohort = np.array([1940, 1945, 1945, 10000, 1950, 1940, 10000, 1940, 0, 10000, 1950])[number]
    return data.assign(
        cohort=cohort,
        early=np.where(number == 1, 1935, cohort),
        since=np.where(np.isin(cohort, [0, 10000]), -1000, data["year"] - cohort),
        third=(number + 1) % 3,
        gappy=data["capital"].where(np.arange(1, len(data) + 1) % 7 != 0),
    )


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_equals_fixest(case, firms):
    controls = ["value", "log(capital)"]  # noqa: F841
    result = getattr(r, case["fitter"])(case["formula"], firms, **dict(case["options"]))
    if case["after"]:
        result = r.summary(result, **case["after"])
    fits = list(result) if len(case["fits"]) > 1 else [getattr(result, "fit", result)]
    assert len(fits) == len(case["fits"])
    for fit, expected in zip(fits, case["fits"]):
        table = r.coeftable(fit)
        assert list(table.index) == expected["names"]
        assert fit.nobs == expected["nobs"]
        assert_allclose(table.iloc[:, 0], expected["coef"], 1e-6, 1e-7)
        assert_allclose(table.iloc[:, 1], expected["se"], 1e-5)


def test_statistics_equal_fixests(firms):
    expected = R["statistics"]
    staged = feols("invest ~ year | firm | value ~ capital + log(capital)", firms, vcov="hetero")
    plain = feols("invest ~ value + capital + year | firm", firms, vcov="hetero")
    assert_allclose(r.fitstat(staged, "~ ivf + ivwald + wh + sargan"), expected["fitstat"], 1e-7)
    assert_allclose(r.r2(plain), expected["r2"], 1e-7)
    assert_allclose(r.wald(plain, "val|cap"), expected["wald"], 1e-7)
    assert_allclose(r.pvalue(plain), expected["pvalue"], 1e-7)


def test_shared_work_changes_nothing(firms):
    formula = (
        "c(invest, gappy) ~ mvsw(poly(value, 2), year * capital, I(year^2), i(third, value)) | sw0(firm)"
    )
    for fit in feols(formula, firms.iloc[19:], weights="capital"):
        alone = feols(fit.formula, firms.iloc[19:], weights="capital")
        assert_allclose(fit.tidy(), alone.tidy(), 1e-6, 1e-9)
        assert_allclose(fit.predict(firms.iloc[20:]), alone.predict(firms.iloc[20:]), 1e-7, 1e-7)


def test_each_column_is_swept_once(firms, monkeypatch):
    widths = []
    sweep = Equations.sweep

    def counting(equations, columns, *options):
        widths.append(columns.shape[1])
        return sweep(equations, columns, *options)

    monkeypatch.setattr(Equations, "sweep", counting)
    feols("c(invest, log(invest)) ~ csw(value, capital) | firm + year", firms)
    assert widths == [3, 1]


def test_small_regressions_equal_their_fits(firms):
    firms.loc[firms["year"] == 1950, "value"] = 1.0
    fits = feols("invest ~ value + gappy", firms, split="year", subset="year > 1936", offset="capital")
    assert list(fits.index) == [str(year) for year in range(1937, 1955)]
    assert_allclose(fits.coef(), [fit.coef() for fit in fits], 1e-9)
    assert_allclose(fits.se(), [fit.se() for fit in fits], 1e-9)
    alone = feols("invest ~ value", firms, subset="year == 1940", offset="capital")
    assert_allclose(fits[3].update(". ~ value").coef(), alone.coef())
    assert_allclose(pickle.loads(pickle.dumps(fits))[-1].coef(), fits[-1].coef())


def test_tables_and_comparisons_take_several_fits(firms):
    fits = feols("invest ~ csw(value, capital) | sw0(firm)", firms)
    expanded = cv_lm("invest ~ csw(value, capital) | sw0(firm)", firms, folds=5)
    assert list(expanded.table.index) == list(fits.index)
    assert_allclose(compare(fits, folds=5).table["cv_mse"], expanded.table["cv_mse"])
    assert "third: 2" in str(regression_table(feols("invest ~ value", firms, fsplit="third")))
    assert_allclose(r.se(fits, cluster="firm").iloc[1], r.se(fits[1], cluster="firm"))


def test_a_refit_keeps_the_terms_of_a_macro(firms):
    controls = ["value"]
    fit = feols("invest ~ .[controls]", firms)
    controls.append("capital")
    assert list(fit.update(subset="year > 1940").coef().index) == ["(Intercept)", "value"]


def test_sunab_recovers_effects_that_differ_by_cohort(firms):
    treated = firms["since"] >= 0
    effect = treated * (firms["since"] + 1.0) * (firms["cohort"] - 1935)
    fit = feols(STUDY, firms.assign(invest=effect + firms["year"] ** 0.5 + firms["third"]))
    assert fit.aggregate("att").coef()["ATT"] == pytest.approx(effect[treated].mean())
    assert fit.coef()["year::2"] == pytest.approx(effect[firms["since"] == 2].mean())


def test_sunab_in_tables_plots_and_comparisons(firms):
    fit = feols(STUDY, firms)
    assert "ATT" in str(r.etable(fit, feols("invest ~ value", firms), agg="att"))
    assert list(fit.aggregate().update(". ~ . + value").coef().index) == ["ATT", "value"]
    assert fit.iplot().get_xlabel() == r.iplot(fit).get_xlabel() == "year"
    cells = "invest ~ i(since, i.cohort, ref = c(-1, -1000)) | firm + year"
    table = compare([fit, STUDY + " ", cells], firms, folds=5).table
    assert_allclose(table["aic"], table["aic"].iloc[0])
    assert np.isfinite(table["cv_mse"]).all()


def test_always_treated_units_are_left_out(firms):
    with pytest.warns(FormulaCVWarning, match="in 20 of the rows"):
        fit = feols("invest ~ sunab(early, year) | firm + year", firms)
    assert_allclose(fit.tidy(), feols(STUDY, firms[firms["early"] != 1935]).tidy())


def test_a_cohort_before_the_data_is_pointed_out(firms):
    with pytest.warns(FormulaCVWarning, match="counts it as never treated"):
        feols(STUDY, firms.replace({"cohort": {0: 1920}}))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("invest ~ mvsw(" + ", ".join(["value"] * 14) + ")", {}, "more than 10,000 models"),
        ("invest ~ log(sw(value, capital))", {}, "must be added with"),
        ("invest ~ .[absent]", {}, "no Python variable 'absent'"),
        ("invest ~ value", {"split": "year", "fsplit": "year"}, "not both"),
        ("invest ~ value", {"split": np.full(220, np.nan)}, "nothing to fit"),
        ("invest ~ gappy", {"split": "is.na(gappy)"}, "is TRUE is empty"),
        (STUDY, {"subset": "since > -1000"}, "no untreated group"),
        (STUDY, {"subset": "year != 1945"}, "falls between the periods"),
        ("invest ~ sunab(cohort, year, bin = 1:2)", {}, "only bin.rel"),
        ("invest ~ value:sunab(cohort, year)", {}, "cannot be in an interaction"),
        ("invest ~ i(year, bin = list(a = 1935:1937, b = 1937))", {}, "in two bins"),
    ],
)
def test_bad_input_is_refused(formula, options, message, firms):
    with pytest.raises(FormulaCVError, match=message):
        feols(formula, firms, **options).coef()


def test_global_settings_name_the_argument_to_use():
    with pytest.raises(FormulaCVError, match="Pass dict="):
        r.setFixest_dict({"x": "X"})


def test_felm(firms):
    for rest, expected in R["statistics"]["felm"].items():
        assert r.felm(f"invest ~ value + capital | {rest}", firms).se()["value"] == pytest.approx(expected)
    ours = r.felm("invest ~ 1 | firm | (value | year ~ capital + log(capital)) | firm", firms)
    same = feols("invest ~ 1 | firm | value + year ~ capital + log(capital)", firms, cluster="firm")
    assert_allclose(ours.tidy(), same.tidy())


def weakly_instrumented(seed, strength):
    z, other, w, error, noise = np.random.default_rng(seed).normal(size=(5, 200))
    x = strength * z + 0.95 * error + 0.3 * noise
    return pd.DataFrame(
        {"y": x + w + error, "x": x, "w": w, "z": z, "other": other, "g": np.arange(200) % 40}
    )


@pytest.mark.parametrize("options", [{}, {"vcov": "hetero"}, {"cluster": "g"}])
@pytest.mark.parametrize("strength", [0.15, 1])
def test_anderson_rubin_limits_are_where_the_test_rejects(options, strength):
    data = weakly_instrumented(3, strength)
    limits = feols("y ~ w | g | x ~ z + other", data, **options).confint(method="anderson-rubin", level=0.9)
    finite = limits.to_numpy()[np.isfinite(limits.to_numpy())]
    assert len(finite) == 2
    for limit in finite:
        reduced = feols("left ~ z + other + w | g", data.assign(left=data.y - limit * data.x), **options)
        assert r.wald(reduced, "z|other")["p_value"] == pytest.approx(0.1)


def test_anderson_rubin_covers_with_a_weak_instrument():
    sets = [
        ivreg("y ~ x + w | z + w", weakly_instrumented(seed, 0.05)).confint(method="anderson-rubin")
        for seed in range(300)
    ]
    covered = [((limits["conf_low"] <= 1) & (limits["conf_high"] >= 1)).any() for limits in sets]
    assert 0.92 < np.mean(covered) < 0.98
    assert {len(limits) for limits in sets} == {1, 2}
