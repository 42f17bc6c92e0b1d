"""Varying slopes, against what tests/recorded/slopes.R recorded and against `lm` with dummies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from ragged_panel import ragged_panel

from conftest import assert_close, read_recorded
from formulacv import avg_slopes, cv_lm, feols, fepois, glm, lm, rolling
from formulacv.errors import ArgumentError, DataError, FormulaCVWarning, FormulaError

DATA = ragged_panel()
AS_DUMMIES = {
    "firm[year]": "firm * t",
    "firm[year] + year": "firm * t + factor(year)",
    "firm[year, year^2] + sector^year": "firm * (t + I(t^2)) + factor(sector):factor(year)",
    "year + firm[[z]]": "factor(year) + firm:z",
    "firm[[z]] + w[[t]]": "firm:z + factor(w):t",
    "firm[z] + year[z] + w": "firm * z + factor(year) * z + factor(w)",
}


@pytest.mark.filterwarnings("ignore:the multi-way covariance")
@pytest.mark.parametrize("theirs", read_recorded("slopes")["slopes"], ids=lambda case: case["formula"])
def test_as_fixest(theirs):
    fit = feols(theirs["formula"], DATA, weights="w" if theirs["weighted"] else None)
    assert list(fit.coef().index) == theirs["names"]
    assert_close(fit.coef(), theirs["coef"], 1e-7)
    assert_close(fit.se(), theirs["iid"], 1e-7)
    assert_close(fit.robust(cluster="firm").se(), theirs["firm"], 1e-7)
    assert_close(fit.robust(cluster="firm + year").se(), theirs["two"], 1e-7)
    assert_close(fit.fitted()[:6], theirs["fitted"], 1e-7)
    assert_close(fit.predict(DATA.head(6)), theirs["fitted"], 1e-7)
    assert list(fit.fixef()) == list(theirs["fixef"])
    if "~ 1" not in theirs["formula"]:
        assert_close(fit.glance()[["r2", "adj_r2", "within_r2"]], list(theirs["r2"].values()), 1e-7)
    if "+" not in theirs["formula"].partition("|")[2]:
        for name, effects in fit.fixef().items():
            assert_close(effects, [theirs["fixef"][name][level] for level in effects.index], 1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", AS_DUMMIES)
def test_as_dummies(effects, weights):
    fit = feols(f"invest ~ value | {effects}", DATA, weights=weights, fixef_rm="none")
    dummies = lm(f"invest ~ value + {AS_DUMMIES[effects]}", DATA, weights=weights)
    assert fit.df_residual == dummies.df_residual
    assert_close(fit.tidy().loc["value"], dummies.tidy().loc["value"], 1e-6)
    assert_close(fit.hatvalues(), dummies.hatvalues(), 1e-6)
    new = DATA.iloc[5::9].assign(value=100.0)
    assert_close(fit.predict(new, se_fit=True), dummies.predict(new, se_fit=True), 1e-5)
    assert_close(pickle.loads(pickle.dumps(fit)).predict(new), fit.predict(new))


def test_small_sample_covariances_as_dummies():
    fit = feols("invest ~ value | firm[t] + w", DATA)
    dummies = lm("invest ~ value + firm * t + factor(w)", DATA)
    for options in [{"type": "HC3"}, {"type": "CR2", "cluster": "firm"}]:
        assert_close(
            fit.robust(**options).tidy().loc["value"], dummies.robust(**options).tidy().loc["value"], 1e-6
        )


@pytest.mark.parametrize(("regions", "reach"), [(1, 2), (3, 30), (30, 30)])
def test_rank_with_few_movers_or_many_regions(regions, reach):
    stream = np.random.default_rng(regions)
    worker, year = np.divmod(np.arange(1500), 5)
    firm = (worker // 3 + stream.integers(reach, size=1500) * (stream.random(1500) < 0.3)) % 100
    data = pd.DataFrame({"worker": worker, "year": year, "firm": firm, "region": worker % regions})
    data = data.assign(x=stream.normal(size=1500), y=stream.normal(size=1500))
    fit = feols("y ~ x | worker[year] + firm + region^year", data, fixef_rm="none")
    own = np.eye(300)[worker]
    others = [np.eye(100)[firm], np.eye(5 * regions)[data["region"] * 5 + year]]
    columns = np.column_stack([data["x"], own, own * year[:, None], *others])
    slopes, _, rank, _ = np.linalg.lstsq(columns, data["y"], rcond=1e-10)
    assert fit.df_residual == 1500 - rank
    assert_close(fit.coef(), slopes[:1], 1e-7)


def test_rows_on_several_threads():
    stream = np.random.default_rng(1)
    n = 140_000
    data = pd.DataFrame({"unit": stream.integers(30, size=n), "kind": stream.integers(4, size=n)})
    data = data.assign(x=stream.normal(size=n), z=stream.normal(size=n), y=stream.normal(size=n))
    dummies = feols("y ~ x + factor(unit):z | unit + kind", data)
    assert_close(feols("y ~ x | unit[z] + kind", data).tidy().loc["x"], dummies.tidy().loc["x"], 1e-7)


def test_fixef_adds_up_to_the_fit():
    fit = feols("invest ~ value | firm[year] + year", DATA)
    effects = fit.fixef()
    total = DATA["firm"].map(effects["firm"]).astype(float) + DATA["year"].astype(str).map(effects["year"])
    total += DATA["firm"].map(effects["firm[[year]]"]).astype(float) * DATA["year"]
    assert_close(total + DATA["value"] * fit.coef()["value"], fit.fitted(), 1e-7)


def test_printout_and_update():
    fit = feols("invest ~ value | firm[[t]] + year + firm + sector^w[[z]]", DATA)
    assert fit.formula == "invest ~ value | firm[t] + year + sector^w[[z]]"
    assert "Fixed-effects: firm: 11,  year: 20\nVarying slopes: t (firm): 11,  z (sector^w): 12\n" in str(fit)
    assert fit.update(". ~ . | . - firm[[t]]").absorbed == ("firm", "year", "sector^w[[z]]")


@pytest.mark.parametrize("folds", [5, rolling("year", initial=12)])
def test_comparison_as_dummies(folds):
    formulas = ["invest ~ value | firm[t] + w", "invest ~ value + firm * t + factor(w)"]
    errors = cv_lm(formulas, DATA, folds=folds).table["cv_mse"]
    assert_close(errors.iloc[0], errors.iloc[1], 1e-7)


@pytest.mark.parametrize(
    ("effects", "folds"), [("firm[{}] + year", "year"), ("firm[{}] + sector^year", "firm")]
)
def test_new_levels_do_not_depend_on_the_origin(effects, folds):
    formulas = [f"invest ~ value | {effects.format(time)}" for time in ("t", "year")]
    errors = cv_lm(formulas, DATA, folds=pd.factorize(DATA[folds])[0] % 3 + 1).table["cv_mse"]
    assert_close(errors.iloc[0], errors.iloc[1], 1e-5)


def test_poisson_as_dummies():
    fit = fepois("invest ~ log(value) | firm[year] + year", DATA)
    dummies = glm("invest ~ log(value) + firm * t + factor(year)", DATA, family="quasipoisson")
    assert fit.df_residual == dummies.df_residual
    assert_close(fit.predict(DATA), dummies.fitted(), 1e-6)


def test_a_slope_without_variation():
    data = DATA.assign(z=DATA["z"].where(DATA["firm"] != "IBM", 0.1))
    with pytest.raises(DataError, match=r"z does not vary in 1 of the 11 levels of firm \('IBM'\)"):
        feols("invest ~ value | firm[z]", data)
    fit = feols("invest ~ value | firm[z]", data, fixef_rm="none")
    dummies = lm("invest ~ value + firm * z", data)
    assert_close(fit.tidy().loc["value"], dummies.tidy().loc["value"])
    assert_close(fit.predict(data), dummies.fitted())
    assert fit.fixef()["firm[[z]]"].isna().tolist() == (fit.fixef()["firm"].index == "IBM").tolist()
    with pytest.warns(FormulaCVWarning, match="a slope that their level lacks"):
        assert (fit.predict(DATA).isna() == (DATA["firm"] == "IBM")).all()


def test_margins_do_not_vary_the_covariate_of_a_slope():
    fit = feols("invest ~ value * t | firm[log(t + 20)]", DATA)
    dummies = lm("invest ~ value * t + firm * log(t + 20)", DATA)
    columns = ["estimate", "std_error"]
    assert_close(avg_slopes(fit)[columns], avg_slopes(dummies, variables="value")[columns], 1e-5)
    with pytest.raises(ArgumentError, match="no variable 't' to vary"):
        avg_slopes(fit, variables="t")


@pytest.mark.parametrize(
    ("effects", "kind", "message"),
    [
        ("year[firm]", DataError, "numbers are needed"),
        ("firm[poly(t, 2)]", FormulaError, "one column of numbers"),
        ("firm[t + z]", FormulaError, "by commas"),
        ("firm[t]^year", FormulaError, "come last"),
        ("firm[I(1 / t)]", DataError, "nfinite"),
    ],
)
def test_bad_slopes(effects, kind, message):
    with pytest.raises(kind, match=message):
        feols(f"invest ~ value | {effects}", DATA)
