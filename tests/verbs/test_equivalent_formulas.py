"""What is worked out after a fit must not change when the same model is written another way."""

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, inner, read_recorded
from formulacv import (
    dynlm,
    feols,
    glm,
    glm_nb,
    hurdle,
    ivreg,
    lm,
    load_data,
    lrtest,
    phtest,
    plm,
    resettest,
    sctest,
    waldtest,
    zeroinfl,
)
from formulacv.r import Anova, rstudent, sigma, vcovHC

INDEX = ["firm", "year"]


def simulated(n=240):
    random = np.random.default_rng(1)
    x, z, z2, u, v = random.normal(size=(5, n))
    firm, year = np.divmod(np.arange(n), 12)
    data = pd.DataFrame({"firm": firm, "year": 2000 + year, "x": x, "z": z, "z2": z2, "e": z + z2 + u + v})
    data = data.assign(born=random.integers(1990, 2010, n), w=random.uniform(0.5, 2, n))
    data["q"] = pd.Categorical(random.integers(0, 4, n))
    data["y"] = x + data["e"] + u + random.normal(size=20)[firm]
    data["count"] = random.poisson(3 * data["w"] * np.exp(x / 3)) * (random.random(n) > 0.25)
    return data


DATA = simulated()
CENTRED = DATA.assign(born=DATA["born"] - 2000)
POWERS = "born + I(born^2) + I(born^3)"


@pytest.mark.parametrize(
    "fitted",
    [
        lambda data: ivreg(f"y ~ e + {POWERS} | z + z2 + {POWERS}", data, weights="w"),
        lambda data: ivreg(f"y ~ e + born | z + {POWERS}", data),
        lambda data: feols(f"y ~ {POWERS} | firm | e ~ z + z2", data),
        lambda data: plm(f"y ~ e + q * born + {POWERS} | . - e + z + z2", data, index=INDEX),
    ],
)
def test_instruments_keep_raw_powers_of_a_year(fitted):
    raw, centred = fitted(DATA).robust(cluster="firm"), fitted(CENTRED).robust(cluster="firm")
    assert raw.coef().notna().all()
    assert_close(raw.tidy().filter(regex="e$", axis=0), centred.tidy().filter(regex="e$", axis=0), 1e-6)
    assert_close(raw.predict(DATA), centred.predict(CENTRED), 1e-7)
    assert_close(raw.diagnostics(), centred.diagnostics(), 1e-6)


@pytest.mark.parametrize(
    "formula", ["y ~ e + born + e:born | z + z2 + born + z:born", "y ~ e + e:born | z + z2 + e:born"]
)
def test_first_stages_are_of_the_regressors_as_written(formula):
    products = DATA.assign(eb=DATA["e"] * DATA["born"], zb=DATA["z"] * DATA["born"])
    ours, plain = ivreg(formula, DATA), ivreg(formula.replace(":born", "b"), products)
    assert_close(ours.tidy(), plain.tidy(), 1e-6)
    assert_close(ours.diagnostics(), plain.diagnostics(), 1e-6)


def test_an_instrument_may_share_a_name_with_a_dummy():
    clashing = ivreg("y ~ e + q | q2 + z2 + q", DATA.assign(q2=DATA["z"]))
    assert_close(clashing.tidy(), ivreg("y ~ e + q | z + z2 + q", DATA).tidy())


def test_first_differences_keep_raw_powers_of_a_year():
    raw, centred = (plm(f"y ~ x + {POWERS}", data, index=INDEX, model="fd") for data in (DATA, CENTRED))
    same = ["(Intercept)", "x", "I(born^3)"]
    assert_close(raw.tidy().loc[same], centred.tidy().loc[same], 1e-6)


def test_hausman_keeps_its_digits_with_raw_powers():
    raw, centred = (phtest(f"y ~ x + {POWERS}", data=data, index=INDEX) for data in (DATA, CENTRED))
    assert_close(raw, centred, 1e-4)


@pytest.mark.parametrize("test", [lrtest, waldtest])
def test_the_null_model_loses_only_the_slopes(test):
    def poisson(formula):
        return glm(formula, DATA, family="poisson")

    fit = poisson("count ~ x + q + offset(log(w))")
    assert_close(test(fit), test(poisson("count ~ offset(log(w))"), fit))
    fit = poisson("count ~ 0 + x + w")
    assert_close(test(fit), test(poisson("count ~ 0"), fit))
    for model in (hurdle, zeroinfl):
        fit = model("count ~ x | w", DATA)
        assert_close(test(fit), test(model("count ~ 1", DATA), fit))


def test_waldtest_without_an_intercept_is_the_summarys_test():
    fit = lm("y ~ 0 + x + w", DATA)
    assert_close(waldtest(fit)[["statistic", "p_value"]], fit.glance()[["statistic", "p_value"]])


def test_a_dummy_for_every_level_is_as_good_as_an_intercept():
    assert_close(*(lrtest(lm(formula, DATA)) for formula in ["y ~ 0 + q + x", "y ~ q + x"]))
    fits = (plm(formula, DATA, index=INDEX, model="random") for formula in ["y ~ 0 + q + x", "y ~ q + x"])
    assert_close(*(fit.ercomp() for fit in fits))


def test_a_glms_sigma_is_the_root_of_its_dispersion():
    plain, quasi = (glm("count ~ x", DATA, family=name) for name in ["poisson", "quasipoisson"])
    assert sigma(plain) == 1
    assert_close(sigma(quasi), quasi.se()["x"] / plain.se()["x"])


def test_an_update_of_plm_can_drop_the_time():
    fit, small = (plm(formula, DATA, index=INDEX) for formula in ["y ~ x + year", "y ~ x"])
    assert_close(fit.update(". ~ . - year").tidy(), small.tidy())
    assert inner(fit.update(". ~ . + year")).terms.labels == ["x", "year"]
    assert_close(waldtest(fit, "year"), waldtest(small, fit))
    assert waldtest(fit)["df"] == 12


def test_a_collinear_term_leaves_the_other_tests_of_random_effects_alone():
    plain, doubled = (
        Anova(plm(f"y ~ x + q + w{more}", DATA, index=INDEX, model="random")) for more in ["", " + I(2 * w)"]
    )
    assert_close(doubled.loc[["x", "q"]], plain.loc[["x", "q"]], 1e-8)


def test_a_weighted_cusum_sums_the_intercepts_scores():
    fit = lm("y ~ x", DATA, weights="w")
    path = (fit.residuals() * DATA["w"]).iloc[np.argsort(DATA["z"])].cumsum()
    expected = path.abs().max() / fit.glance()["sigma"] / DATA["w"].sum() ** 0.5
    assert_close(sctest(fit, type="OLS-CUSUM", order_by="z")["statistic"], expected)


def test_rows_without_weight_do_not_move_resets_component():
    data = DATA.assign(w=DATA["w"] * (DATA["x"] < DATA["z"] + 1))
    fits = (lm("y ~ x + z", rows, weights="w") for rows in (data, data[data["w"] > 0]))
    assert_close(*(resettest(fit, type="princomp") for fit in fits))


def test_plms_covariance_without_residual_df_is_missing():
    fit = plm("y ~ x", DATA[DATA["firm"] < 2], index=INDEX, model="between")
    assert vcovHC(fit, "HC1").isna().all(axis=None)


@pytest.mark.parametrize("test", [lrtest, waldtest])
def test_the_null_model_drops_each_slope_however_it_was_written(test):
    def fitted_elsewhere():
        size = DATA["w"].to_numpy()  # noqa: F841
        return lm("y ~ size + offset(log(size))", DATA)

    assert_close(test(fitted_elsewhere()), test(lm("y ~ w + offset(log(w))", DATA)))
    assert_close(test(lm("y ~ (x > 0) * z", DATA)), test(lm("y ~ I(x > 0) * z", DATA)))
    series = DATA.rename_axis("time")
    assert_close(test(dynlm("y ~ lag(x, -1) + z", series)), test(dynlm("y ~ L(x) + z", series)))


def test_an_update_of_dynlm_reads_lag_as_dynlm_does():
    small, large = (dynlm(f"y ~ {right}", DATA.rename_axis("time")) for right in ("z", "z + lag(x, 1)"))
    assert_close(small.update(". ~ . + lag(x, 1)").coef(), large.coef())
    assert_close(large.update(". ~ . - lag(x, 1)").coef(), small.coef())


@pytest.mark.parametrize("right", ["year | origin", "1", "year + factor(origin)"])
def test_waldtest_takes_an_endogenous_regressor_for_a_slope(right):
    fit = feols(f"mpg ~ {right} | horsepower ~ weight", load_data("auto"))
    assert_close(waldtest(fit, test="F").iloc[:2], fit.glance()[["statistic", "df"]])


def test_waldtest_drops_a_comparison_in_brackets():
    fit = lm("mpg ~ year * (weight > 3000)", auto := load_data("auto"))
    expected = waldtest(lm("mpg ~ year * I(weight > 3000)", auto), 3)
    assert_close(waldtest(fit, 3), expected)
    assert_close(waldtest(fit, "(weight > 3000):year"), expected)


def test_rstudent_of_glm_nb_and_cusum_without_an_intercept_have_rs_scale():
    theirs, data = read_recorded("scales"), load_data("grunfeld")
    counts = glm_nb("count ~ log(value)", data.assign(count=data["invest"] // 20))
    assert_close(rstudent(counts)[:20], theirs["rstudent"], 1e-6)
    cusum = sctest(lm("invest ~ 0 + value + capital", data), type="OLS-CUSUM")
    # Without an intercept, R's p-value is invalid.
    assert_close(cusum[["statistic", "p_value"]], [theirs["cusum"][0], np.nan], 1e-6)
