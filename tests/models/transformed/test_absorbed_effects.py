"""Absorbed effects against the same effects as dummies, in fits and in comparisons."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from conftest import assert_close, inner, no_shortcuts
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    avg_slopes,
    compare,
    cv_glm,
    cv_lm,
    feols,
    fepois,
    glm,
    holdout,
    ivreg,
    kfold,
    linear_hypothesis,
    lm,
    load_data,
    plm,
    rolling,
    validate,
    wild_bootstrap,
)
from formulacv.cli import main
from formulacv.r import pdata_frame

GRUNFELD = load_data("grunfeld").assign(z=lambda d: d["value"] ** 0.5 + np.arange(220) % 7)
INDEX = ["firm", "year"]
COLUMNS = ["df", "adj_r2", "aic", "aicc", "bic", "cv_mse", "cv_se"]


@st.composite
def panels(draw, most=3):
    """Unbalanced panels that may be weighted and disconnected, and their effects, absorbed and as dummies."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, blocks = draw(st.integers(70, 140)), draw(st.integers(1, 2))
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "e"])
    block = random.integers(blocks, size=n)
    data["a"] = (random.integers(draw(st.integers(2, 14)), size=n) + 20 * block) * draw(
        st.sampled_from([1, 0.1, 1e9])
    )
    data["b"] = np.array(list("abcdefgh"))[random.integers(4, size=n) + 4 * block]
    data["c"], data["g"] = random.integers(3, size=n), random.integers(2, size=n)
    data["y"] = data["x"] + data["e"] + np.sin(data["a"]) + data["c"]
    data["count"] = random.poisson(np.exp(1 + data["y"] / 4))
    names = draw(st.lists(st.sampled_from(["a", "b", "c^g"]), min_size=1, max_size=most, unique=True))
    dummies = " + ".join("interaction(c, g)" if name == "c^g" else f"factor({name})" for name in names)
    return data, " + ".join(names), dummies, random.uniform(0.2, 3, n) if draw(st.booleans()) else None


@given(panels())
def test_an_absorbed_fit_equals_the_fit_with_dummies(panel):
    data, effects, dummies, weights = panel
    right, slopes = "x * z + offset(e / 2)", ["x", "z", "x:z"]
    ours = feols(f"y ~ {right} | {effects}", data, weights=weights, fixef_rm="none")
    theirs = lm(f"y ~ {right} + {dummies}", data, weights=weights)
    assert_close(ours.tidy(), theirs.tidy().loc[slopes], 1e-6)
    assert_close(ours.robust().se(), theirs.robust("HC1").se()[slopes], 1e-7)
    assert_close([ours.fitted(), ours.predict(data)], [theirs.fitted()] * 2, 0, 1e-7)
    names = ["sigma", "log_lik", "aicc", "df_residual", "nobs"]
    assert_close(ours.glance()[names], theirs.glance()[names], 1e-8)
    assert_close(feols(f"y ~ {right} | {effects}", data, weights=weights).tidy(), ours.tidy(), 1e-6)


@given(panels())
def test_an_absorbed_poisson_fit_equals_the_fit_with_dummies(panel):
    data, effects, dummies, weights = panel
    options = {"weights": weights, "offset": "e / 9"}
    ours = fepois(f"count ~ x + z | {effects}", data, fixef_rm="none", **options)
    theirs = glm(f"count ~ x + z + {dummies}", data, family="poisson", separation="limit", **options)
    assert_close(ours.coef(), theirs.coef()[["x", "z"]], 0, 1e-8)
    assert_close(ours.robust("HC0").se(), theirs.robust("HC0").se()[["x", "z"]], 1e-6)
    assert_close([ours.fitted(), ours.predict(data)], [theirs.fitted()] * 2, 1e-6, 1e-9)
    assert_close([ours.log_lik, ours.df], [theirs.log_lik, theirs.df], 1e-8)


@given(panels())
def test_instruments_with_absorbed_effects_equal_those_with_dummies(panel):
    data, effects, dummies, weights = panel
    data = data.assign(x=data["x"] + data["z"])
    ours = feols(f"y ~ e | {effects} | x ~ z + z^2", data, weights=weights, fixef_rm="none").robust("HC1")
    theirs = ivreg(f"y ~ x + e + {dummies} | . - x + z + I(z^2)", data, weights=weights).robust("HC1")
    assert_close(ours.tidy(), theirs.tidy().loc[["x", "e"]], 1e-6, 1e-12)
    assert_close(ours.diagnostics(), theirs.diagnostics(), 1e-6)


@settings(max_examples=25)
@given(panels(2), st.sampled_from([5, kfold(3, group="c"), kfold(3, repeats=2), holdout(repeats=2)]))
def test_a_bar_in_a_comparison_gives_the_row_of_the_dummies(panel, folds):
    data, effects, dummies, weights = panel
    # The levels of a crossing are in another order than interaction()'s, which moves the references.
    assume("^" not in effects or "+" not in effects)
    formulas = [f"y ~ x + poly(z, 2) | {effects}", f"y ~ x + poly(z, 2) + {dummies}"]
    ours, theirs = cv_lm(formulas, data, folds=folds, weights=weights).table[COLUMNS].to_numpy()
    assert_close(ours, theirs, 1e-6)


@settings(max_examples=25)
@given(
    panels(),
    st.sampled_from([8, kfold(2, group="g"), holdout(repeats=3), rolling("c", initial=1)]),
    st.sampled_from(["mse", "mae"]),
)
def test_the_shortcut_equals_the_refit(panel, folds, measure):
    data, effects, _, weights = panel
    formulas = [f"y ~ {right} | {effects}" for right in ["x + z + offset(e)", "1", "x + factor(c)"]]
    quick = cv_lm(formulas, data, folds=folds, weights=weights, type_measure=measure)
    with no_shortcuts():
        plain = cv_lm(formulas, data, folds=folds, weights=weights, type_measure=measure)
    assert_close(quick.table, plain.table, 1e-6, 1e-7)
    assert [+one for one in quick.errors.caveats] == [+one for one in plain.errors.caveats]


def test_counts_with_a_bar_give_the_row_of_the_dummies():
    data = GRUNFELD.assign(count=GRUNFELD["invest"] // 10)
    formulas = ["count ~ log(value) | firm + year", "count ~ log(value) + firm + factor(year)"]
    table = cv_glm(formulas, data, family="poisson", folds=4, type_measure="deviance").table
    assert_close(*table[["df", "aic", "cv_deviance"]].to_numpy(), 1e-6)


def test_fits_stand_in_a_comparison_with_all_their_rows():
    data = GRUNFELD.iloc[:201]
    fits = [
        feols("log(invest) ~ value | firm", data, cluster="firm"),
        plm("log(invest) ~ value", data, index=INDEX),
    ]
    fits += [
        plm("invest ~ value", data, index=INDEX, model=model) for model in ["pooling", "random", "between"]
    ]
    fits += [ivreg("invest ~ value | z", data), feols("invest ~ 1 | value ~ z", data)]
    errors = compare([*fits, "log(invest) ~ value + firm", "invest ~ value"], folds=4).table["cv_mse"]
    assert fits[0].nobs == 200 and errors.notna().all()
    assert_close(errors.iloc[[0, 1, 2, 5]], errors.iloc[[7, 7, 8, 6]], 1e-8)
    held = validate(["invest ~ value | firm", "invest ~ value + firm"], data).table["validation_mse"]
    assert_close(*held, 1e-8)


def test_the_command_takes_a_bar(capsys):
    assert main(["grunfeld", "invest ~ value | FIRM", "invest ~ value + FIRM", "--format", "csv"]) == 0
    _, ours, theirs = capsys.readouterr().out.splitlines()
    assert_close(*([float(cell) for cell in row.split(",")[1:8]] for row in (ours, theirs)), 1e-8)


def test_dropped_rows_and_columns_are_counted():
    data = GRUNFELD.iloc[:201].assign(w=lambda d: 1.0 * (d.index != 5), value=lambda d: d["value"].shift())
    text = str(feols("invest ~ value + I(year * 1e6) | firm + year", data, weights="w"))
    assert (
        "Dropped: 1 row with missing values; 1 row alone in a level of an effect; 1 row of weight zero."
        in text
    )
    assert "Absorbed or collinear: 1 column (I(year * 1e+06))." in text and "Observations: 198" in text


@pytest.mark.parametrize("store", ["int8", "float32", "Int64", "category", "str", "datetime64[s]"])
def test_levels_are_found_again_however_they_are_stored(store):
    data = GRUNFELD.assign(t=(GRUNFELD["year"] - 1945).mul(12).astype(store))
    fit, plain = feols("invest ~ value | t + firm", data), lm("invest ~ value + factor(year) + firm", data)
    new = data.iloc[::-7].assign(firm=lambda d: d["firm"].astype(object).mask(d.index < 20, "New"))
    expected = plain.fitted()[new.index].mask(new.index < 20)
    assert_close(pickle.loads(pickle.dumps(fit)).predict(new), expected, 1e-8)


def test_a_prediction_across_disconnected_sets_is_missing():
    data = GRUNFELD[(GRUNFELD.index < 100) == (GRUNFELD["year"] < 1945)]
    with pytest.warns(FormulaCVWarning, match="110 of the new rows"):
        predicted = feols("invest ~ value | firm + year", data).predict(GRUNFELD)
    assert predicted.dropna().index.equals(data.index)


def test_raw_powers_far_from_zero_keep_their_digits_and_their_effects():
    fit = feols("invest ~ year + year^2 + year^3 | firm", GRUNFELD)
    theirs = lm("invest ~ year + I(year^2) + I(year^3) + firm", GRUNFELD).coef()
    assert_close([*fit.coef(), fit.fixef()["firm"].iloc[0]], theirs.iloc[[1, 2, 3, 0]], 1e-8)


@pytest.mark.parametrize(
    "right", ["rare + log(value) | firm + year", "I(rare * capital) + log(value) | firm", "rare + log(value)"]
)
def test_a_separated_regressor_has_no_finite_estimate(right):
    data = GRUNFELD.assign(rare=1.0 * (GRUNFELD.index % 31 == 0))
    data["count"] = (1 - data["rare"]) * np.ceil(data["invest"] / 10)
    with pytest.raises(FormulaCVError, match=r"separation.*rare"):
        fepois(f"count ~ {right}", data)
    fit = fepois(f"count ~ {right}", data, separation="limit").robust("HC0")
    rest = fepois(f"count ~ {right}", data, subset="rare == 0").robust("HC0")
    assert fit.coef().filter(like="rare").item() == -np.inf
    assert_close(fit.tidy().loc["log(value)"][:3], rest.tidy().loc["log(value)"][:3], 1e-6)
    assert_close(fit.predict(data), rest.fitted().reindex(data.index, fill_value=0), 1e-6)


def test_zeros_that_the_effects_alone_separate_get_a_mean_of_zero():
    # Only zeros link the first five firms to the later years.
    data = GRUNFELD[(GRUNFELD.index < 100) | (GRUNFELD["year"] >= 1945)]
    linked = (data.index < 100) & (data["year"] >= 1945)
    data = data.assign(invest=data["invest"].mask(linked, 0))
    fit, rest = (fepois("invest ~ log(value) | firm + year", rows) for rows in (data, data[~linked]))
    assert_close(fit.coef(), rest.coef(), 1e-7)
    assert_close(fit.fitted(), rest.fitted().reindex(data.index, fill_value=0), 1e-6)


@given(st.integers(0, 2**32))
def test_sparse_counts_reach_the_limit_that_glm_does(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"a": random.integers(8, size=30), "b": random.integers(7, size=30), "x": random.normal(size=30)}
    )
    data["y"] = random.poisson(np.exp(data["x"] + random.normal(size=8)[data["a"]] - 1))
    ours = fepois("y ~ x | a + b", data, fixef_rm="none", separation="limit")
    theirs = glm("y ~ x + factor(a) + factor(b)", data, family="poisson", separation="limit")
    assert_close([ours.fitted(), ours.predict(data)], [theirs.fitted()] * 2, 1e-6, 1e-8)


def test_an_update_changes_any_part_and_keeps_the_clusters():
    fit = feols("invest ~ value | firm", GRUNFELD, cluster="firm")
    for change, expected in [
        ("log(.) ~ . + capital^2", "log(invest) ~ value + I(capital^2) | firm"),
        (". ~ . | . + year", "invest ~ value | firm + year"),
        (". ~ . | 0", "invest ~ value"),
        (". ~ 1 | . | value ~ z", "invest ~ 1 | firm | value ~ z"),
    ]:
        assert fit.update(change).formula == expected
        assert_close(fit.update(change).tidy(), feols(expected, GRUNFELD, cluster="firm").tidy())
    staged = ivreg("invest ~ value | z", GRUNFELD).update(". ~ . + capital | . + capital")
    assert_close(staged.tidy(), ivreg("invest ~ capital | value | z", GRUNFELD).tidy())
    random = plm("invest ~ value", GRUNFELD, index=INDEX, model="random").update(". ~ . + capital")
    assert_close(random.tidy(), plm("invest ~ value + capital", GRUNFELD, index=INDEX, model="random").tidy())


def test_the_dot_leaves_out_the_effects_and_the_instruments():
    assert inner(feols("invest ~ . | firm + year | value ~ z", GRUNFELD)).names == ["fit_value", "capital"]


def test_hypotheses_and_leverages_follow_the_dummies():
    ours, theirs = (
        feols("invest ~ value + capital | firm", GRUNFELD),
        lm("invest ~ value + capital + firm", GRUNFELD),
    )
    assert_close(
        *(linear_hypothesis(one.robust("HC3"), "2 * value = capital") for one in (ours, theirs)), 1e-8
    )


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
def test_what_follows_a_fit_is_as_with_dummies(effects):
    data, terms = GRUNFELD.drop([3, 50, 51]), ["value", "capital"]
    ours = feols(f"invest ~ value + capital | {effects}", data, weights="z")
    theirs = lm(f"invest ~ value + capital + {effects.replace('year', 'factor(year)')}", data, weights="z")
    for options in [{"type": "HC2"}, {"type": "CR2", "cluster": "firm"}, {"type": "HC3", "cluster": "firm"}]:
        assert_close(ours.robust(**options).tidy(), theirs.robust(**options).tidy().loc[terms], 1e-6)
    assert_close(*(wild_bootstrap(one, "value = 0.1", cluster="firm")["p_value"] for one in (ours, theirs)))
    slopes = (avg_slopes(one.update(". ~ . + value:capital"), terms) for one in (ours, theirs))
    assert_close(*(one[["estimate", "std_error"]] for one in slopes), 1e-6)


def test_first_differences_stop_at_gaps():
    data = GRUNFELD[GRUNFELD.index % 9 != 4]
    fit, theirs = (
        plm("invest ~ value", data, index=INDEX, model="fd"),
        lm("d(invest) ~ d(value)", data, index=INDEX),
    )
    assert_close(fit.robust().tidy(), theirs.robust(cluster="firm").tidy(), 1e-8)
    assert_close(fit.augment()[".resid"], theirs.residuals(), 1e-8)


def test_plm_finds_its_index_as_r_does():
    expected, formula = plm("invest ~ lag(value)", GRUNFELD, index=INDEX).coef(), "invest ~ lag(value)"
    assert_close(plm(formula, GRUNFELD[[*INDEX, "invest", "value"]]).coef(), expected)
    assert_close(plm(formula, GRUNFELD.set_index(INDEX)).coef(), expected)
    assert_close(plm(formula, GRUNFELD, index="firm").coef(), expected)
    assert_close(plm(formula, pdata_frame(GRUNFELD, index=INDEX)).coef(), expected)


def test_the_time_in_a_panel_formula_is_a_factor():
    fit = plm("invest ~ value", GRUNFELD, index=INDEX).update(". ~ . + year")
    both = plm("invest ~ value", GRUNFELD, index=INDEX, effect="twoways")
    assert_close(fit.predict(GRUNFELD.tail(30)), both.predict(GRUNFELD.tail(30)), 1e-8)
    assert_close(*compare([fit, both]).table["cv_mse"], 1e-8)


def test_two_way_effects_of_an_unbalanced_panel_are_the_dummies_coefficients():
    data = GRUNFELD.drop([0, 1, 45, 219])
    effects = plm("invest ~ value", data, index=INDEX, effect="twoways").fixef()
    theirs = lm("invest ~ 0 + firm + factor(year) + value", data).coef()
    assert_close([*effects["firm"], *effects["year"].iloc[1:]], theirs.iloc[:-1], 1e-7)


def test_the_event_study_draws_the_reference_at_zero():
    fit = feols("invest ~ capital + i(year, I(value > 500), ref = 1940) | firm + year", GRUNFELD)
    with warnings.catch_warnings(action="error"):
        *_, estimates, reference = fit.iplot().lines
    assert_close(estimates.get_ydata(), fit.coef().iloc[1:])
    assert reference.get_xydata().tolist() == [[1940, 0]] and 1940 not in estimates.get_xdata()
