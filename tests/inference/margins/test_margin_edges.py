"""Margins: how rows are weighed, what a fit cannot determine, and the step of a derivative."""

import numpy as np
import pandas as pd
import pytest

import formulacv as f
from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, avg_comparisons, avg_predictions, avg_slopes, glm, lm
from formulacv.errors import FormulaCVWarning

EVERY = pytest.mark.parametrize("average", [avg_slopes, avg_comparisons, avg_predictions])
NUMBERS = ["estimate", "std_error"]
CELLS = pd.DataFrame(
    {"t": [0, 1, 0, 1], "site": list("aabb"), "n": [2000, 2000, 100, 100], "k": [400, 460, 40, 20]}
)


def make_panel():
    rng = np.random.default_rng(1)
    firm = np.repeat(range(20), 12)
    data = pd.DataFrame({"firm": firm, "year": np.tile(range(12), 20), "u": rng.normal(size=20)[firm]})
    data = data.assign(x=rng.normal(size=240), w=rng.uniform(1, 9, 240), k=rng.poisson(3, 240))
    data["income"] = (rng.random(240) > 0.2) * rng.lognormal(13, 1, 240).round()
    return data.assign(y=data.x * (1 + data.u) + rng.normal(size=240), treated=firm % 2)


PANEL = make_panel()


@EVERY
@pytest.mark.parametrize("rows", [None, [0, 3]])
def test_trials_count_as_rows_do(average, rows):
    each = CELLS.loc[CELLS.index.repeat(CELLS.n)]
    each = each.assign(y=each.groupby(level=0).cumcount().to_numpy() < each.k.to_numpy())
    counts = glm("cbind(k, n - k) ~ t * site", CELLS, family="binomial")
    ours = average(counts, newdata=rows and CELLS.loc[rows])
    theirs = average(glm("y ~ t * site", each, family="binomial"), newdata=rows and each.loc[rows])
    assert_close(ours[NUMBERS], theirs[NUMBERS], 1e-4)


def test_counts_of_several_classes_are_trials():
    fit = f.multinom("cbind(k, t + 9, n) ~ site", CELLS)
    totals = np.array([CELLS.k.sum(), (CELLS.t + 9).sum(), CELLS.n.sum()])
    assert_close(avg_predictions(fit)["estimate"], totals / totals.sum(), 1e-6)


@EVERY
@pytest.mark.parametrize("model", [lm, f.feols, f.rq, f.glm_nb])
def test_new_rows_keep_their_weights(average, model):
    data = PANEL.assign(k=PANEL.k**2)
    fit = model("k ~ x * u", data, weights="1 / w")
    own = average(fit)[NUMBERS]
    assert_close(average(fit, newdata=data)[NUMBERS], own, 1e-6)
    assert_close(average(fit, newdata=data[["x", "u"]], wts=1 / data.w)[NUMBERS], own, 1e-6)
    assert_close(average(fit, wts="1 / w")[NUMBERS], own, 1e-6)
    assert_close(average(fit, wts=False)[NUMBERS], average(fit, wts=np.ones(240))[NUMBERS])


def test_several_new_rows_need_their_weights():
    new = pd.DataFrame({"x": [0, 1], "t": [0, 1]})
    fits = [lm("y ~ x", PANEL, weights=weights) for weights in ("w", PANEL.w)]
    for fit in [*fits, glm("cbind(k, n - k) ~ t", CELLS, family="binomial")]:
        with pytest.raises(FormulaCVError, match="wts="):
            avg_predictions(fit, newdata=new)
        each = avg_predictions(fit, newdata=new, by="x")["estimate"]
        assert_close(avg_predictions(fit, newdata=new.head(1))["estimate"], each[:1])
        assert_close(avg_predictions(fit, newdata=new, wts=False)["estimate"], [each.mean()])


@pytest.mark.parametrize("wts", ["-w", "factor(firm)", [1, 2], np.zeros(240), "nothing"])
def test_bad_wts_are_refused(wts):
    with pytest.raises(FormulaCVError, match="wts"):
        avg_slopes(lm("y ~ x", PANEL), wts=wts)


ABSORBING = {
    "feols": lambda: f.feols("y ~ x + x:u | firm", PANEL),
    "feols, dropped": lambda: f.feols("y ~ x * u | firm + year", PANEL.iloc[5:], weights="w"),
    "feols, a curve": lambda: f.feols("y ~ x * poly(u, 2) | firm", PANEL),
    "fepois": lambda: f.fepois("k ~ x * u | firm", PANEL),
    "plm": lambda: f.plm("y ~ x * u", PANEL, index=["firm", "year"]),
    "lm": lambda: lm("y ~ factor(firm) + x * u", PANEL),
    "lm, u first": lambda: lm("y ~ x * u + factor(firm)", PANEL),
    "lm, no main effect": lambda: lm("y ~ x + x:u + factor(firm)", PANEL),
    "glm": lambda: glm("k ~ x * u + factor(firm)", PANEL, family="poisson"),
    "ivreg": lambda: f.ivreg("y ~ x + u + factor(firm) | I(x + w) + factor(firm)", PANEL),
    "tobit": lambda: f.tobit("y ~ x * u + factor(firm)", PANEL, left=-2),
    "rq": lambda: f.rq("y ~ x * u + factor(firm)", PANEL),
    "polr": lambda: f.polr("factor(pmin(k, 4)) ~ x * u + factor(firm)", PANEL),
}


@EVERY
@pytest.mark.parametrize("name", ABSORBING)
@pytest.mark.filterwarnings("ignore:.*(collinear|not unique)")
def test_an_absorbed_variable_has_no_margin(average, name):
    fit = ABSORBING[name]()
    with pytest.warns(FormulaCVWarning, match="does not determine"):
        assert average(fit, "u")[[*NUMBERS, "p_value", "conf_low"]].isna().all(axis=None)
    assert average(fit, "x")["estimate"].notna().all()


def test_two_effects_absorb_an_age_and_a_group():
    data = PANEL.eval("age = year + firm")
    with pytest.warns(FormulaCVWarning, match="'age', 'treated'"):
        table = avg_slopes(f.feols("y ~ x + I(age^2) + i(year, treated, ref = 0) | firm + year", data))
    assert table["estimate"].isna().tolist() == [True, True, False]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_empty_cell_spoils_only_the_groups_that_need_it(family):
    data = PANEL.assign(era=PANEL.year // 4).query("era < 2 or treated == 0")
    fit = glm("k ~ treated * factor(era)", data, family=family)
    means = data.groupby(["era", "treated"]).k.mean().unstack()
    with pytest.warns(FormulaCVWarning, match="does not determine"):
        assert_close(avg_slopes(fit, "treated", by="era")["estimate"], means[1] - means[0], 1e-6)
    with pytest.warns(FormulaCVWarning, match="does not determine"):
        ratios = avg_comparisons(fit, "treated", by="era", comparison="lnratio")
    assert_close(ratios["estimate"], np.log(means[1] / means[0]), 1e-6)


def test_a_collinearity_within_one_variable_does_no_harm():
    assert_close(
        avg_slopes(lm("y ~ x + I(2 * x)", PANEL))["estimate"], lm("y ~ x", PANEL).coef()[["x"]], 1e-7
    )


@pytest.mark.filterwarnings("ignore:.*collinear")
def test_new_rows_that_break_a_collinearity_with_the_effects():
    fit = f.feols("y ~ x + u | firm", PANEL)
    assert_close(avg_predictions(fit, newdata=PANEL.head(24))["estimate"], [PANEL.y.head(24).mean()])
    with pytest.warns(FormulaCVWarning, match="does not determine"):
        assert avg_predictions(fit, newdata=PANEL.assign(u=5))["estimate"].isna().all()


@pytest.mark.parametrize(
    ("term", "derivative"),
    [
        ("asinh(income)", lambda x: 1 / np.sqrt(1 + x**2)),
        ("asinh(1000 * income)", lambda x: 1000 / np.sqrt(1 + 1e6 * x**2)),
        ("log1p(income)", lambda x: 1 / (1 + x)),
        ("log(income + 0.001)", lambda x: 1 / (x + 0.001)),
        ("sqrt(income + 1)", lambda x: 0.5 / np.sqrt(x + 1)),
        ("I(income^3)", lambda x: 3 * x**2),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e6])
def test_slopes_of_money_with_zeros(term, derivative, unit):
    data = PANEL.assign(income=PANEL.income * unit)
    fit = lm(f"y ~ {term} + x", data)
    want = np.array([fit.coef()[term], fit.se()[term]]) * derivative(data.income).mean()
    assert_close(avg_slopes(fit, "income")[NUMBERS], [want], 1e-4)


def test_a_step_stops_short_of_a_kink():
    fit = lm("y ~ pmax(income - 1, 0)", PANEL)
    assert_close(avg_slopes(fit)["estimate"], [fit.coef().iloc[1] * (PANEL.income > 1).mean()], 1e-6)


def test_a_root_has_no_slope_at_zero():
    with pytest.raises(FormulaCVError, match="sqrt at 0"):
        avg_slopes(lm("y ~ sqrt(income)", PANEL))


def test_lags_of_a_curve_move_together():
    data = PANEL.assign(z=np.exp(3 * PANEL.x))
    fit = lm("y ~ L(log(z))", data, index=["firm", "year"])
    want = fit.coef().iloc[1] * (1 / data.groupby("firm").z.shift()).mean()
    assert_close(avg_slopes(fit)["estimate"], [want], 1e-5)


@pytest.mark.parametrize(
    "term", ["I(k %% 2)", "I(k %/% 2)", "floor(k / 2)", "np.floor(k / 2)", "np.ceil(k / 2)"]
)
def test_jumps_are_not_differentiated(term):
    alone = lm(f"y ~ {term}", PANEL)
    table = avg_slopes(alone)
    assert table["contrast"].tolist() == ["+1"]
    assert_close(table["estimate"], [(alone.predict(PANEL.eval("k = k + 1")) - alone.fitted()).mean()])
    beside = lm(f"y ~ k + {term}", PANEL)
    assert_close(avg_slopes(beside)["estimate"], beside.coef()[["k"]], 1e-6)


@pytest.mark.parametrize(("name", "error"), read_recorded("margins").items())
def test_covariances_are_named_as_in_marginaleffects(name, error):
    fit = lm("unemp ~ infl", f.load_data("macro"))
    for average in avg_slopes, avg_comparisons:
        assert_close(average(fit, vcov=name)["std_error"], [error], 1e-5)
