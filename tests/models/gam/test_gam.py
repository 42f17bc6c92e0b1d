"""`gam` where no recorded number is needed: its search, comparisons, plots and refusals."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import formulacv as fcv
from conftest import assert_close, inner
from formulacv import FormulaCVError, gam, lm
from formulacv.extend.trials import simulated

DATA = simulated(4).assign(y=lambda rows: rows["y"] + np.sin(2 * rows["z"]))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_with_no_smooth_it_is_a_glm(family):
    ours = gam("count ~ x + g", DATA, family=family, weights="weight")
    assert_close(ours.tidy(), fcv.glm("count ~ x + g", DATA, family=family, weights="weight").tidy(), 1e-6)


def test_a_fixed_cubic_spline_is_the_natural_spline_with_its_knots():
    knots = [DATA["z"].min(), -0.5, 0.7, DATA["z"].max()]
    ours = gam('y ~ s(z, bs = "cr", k = 4, fx = TRUE)', DATA, knots={"z": knots})
    theirs = lm("y ~ ns(z, knots = c(-0.5, 0.7))", DATA)
    assert_close(
        ours.predict({"z": [-9, 0, 9]}, se_fit=True), theirs.predict({"z": [-9, 0, 9]}, se_fit=True), 1e-7
    )
    assert_close(ours.glance()["aic"], theirs.glance()["aic"])


@pytest.mark.parametrize("method", ["GCV.Cp", "REML"])
def test_a_straight_line_gets_one_df(method):
    data = DATA.assign(y=DATA["z"] + lm("x ~ poly(z, 12)", DATA).residuals())
    assert_close(gam("y ~ s(z)", data, method=method).edf, [1], 1e-5)


def test_an_exact_fit_is_no_error():
    assert_close(gam("I(2 * z) ~ s(z)", DATA).fitted(), 2 * DATA["z"], 0, 1e-8)


@pytest.mark.parametrize("term", ["s(z)", "s(z, dose)", "te(z, dose)", 's(z, bs = "ps")'])
@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e7, 0), (1, 1e6)])
def test_units_and_origins_of_a_smooth_change_nothing(term, unit, origin):
    moved = DATA.assign(z=DATA["z"] * unit + origin, dose=DATA["dose"] * unit + origin)
    # As in mgcv, a surface's leading eigenvectors depend a little on the units.
    tolerance = 0.2 if term == "s(z, dose)" and unit != 1 else 1e-5
    assert_close(gam(f"y ~ {term}", moved).fitted(), gam(f"y ~ {term}", DATA).fitted(), 0, tolerance)


def test_both_ways_to_the_eigenvectors_agree():
    with mock.patch("formulacv.solvers.smooths.thin_plate._DENSE_RATIO", 10**6):
        dense = gam("y ~ s(z) + s(x, w)", DATA).fitted()
    assert_close(gam("y ~ s(z) + s(x, w)", DATA).fitted(), dense, 0, 1e-7)


def test_rows_in_several_chunks_give_the_fit_of_one():
    fit = gam("y ~ s(z) + g", DATA)
    many = pd.concat([DATA] * 100, ignore_index=True)
    assert_close(fit.predict(many, se_fit=True)[-len(DATA) :], fit.predict(se_fit=True))
    fixed = "y ~ s(z, fx = TRUE) + g"
    assert_close(gam(fixed, many).fitted()[: len(DATA)], gam(fixed, DATA).fitted(), 1e-7)


def test_a_variable_beside_its_own_smooth_costs_the_smooth_its_line():
    fit = gam("y ~ z + s(z)", DATA)
    assert_close(fit.fitted(), gam("y ~ s(z)", DATA).fitted(), 1e-6)
    assert fit.coef().isna().sum() == 1
    assert_close(fit.edf + 1, gam("y ~ s(z)", DATA).edf, 1e-6)


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ s(z) + g", "gaussian"), ("event ~ s(z, k = 5) + x", "binomial")]
)
def test_a_bare_formula_learns_its_smooths_in_each_fold(formula, family):
    cv = fcv.compare(formula, DATA, folds="fold", family=family)
    for fold, test in DATA.groupby("fold"):
        fit = gam(formula, DATA[DATA["fold"] != fold], family=family)
        assert_close(cv.predictions().loc[test.index].squeeze(), fit.predict(test, type="response"), 1e-7)
    assert_close(cv.table["aic"], gam(formula, DATA, family=family).glance()["aic"])


def test_a_grid_reaches_a_smooths_options():
    cv = fcv.cv_lm("y ~ s(z, k = size, fx = TRUE)", DATA, grid={"size": [3, 6]})
    assert_close(cv.table["df"], [3, 6])


def test_a_smooth_joins_a_stack():
    fit = fcv.compare(fcv.stack(["y ~ z", "y ~ s(z)"]), DATA, folds=3).fit()
    assert fit.weights.iloc[1] > 0.8


def test_a_separated_training_set_gives_the_limit():
    data = DATA.assign(event=DATA["event"].where(DATA["g"] != "c", 0))
    data.loc[data.index[(data["g"] == "c") & (data["fold"] == 1)][0], "event"] = 1
    cv = fcv.cv_glm("event ~ s(z, k = 4) + g", data, family="binomial", folds="fold")
    assert cv.predictions()[(data["g"] == "c") & (data["fold"] == 1)].max(axis=None) < 1e-6
    assert "separation" in str(cv).lower()


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_resample_keeps_the_smoothness(response, family):
    fit = gam(f"{response} ~ s(z)", DATA, family=family)
    assert_close(fcv.boot(fit, lambda refit: inner(refit).smoothing, R=5).replicates, inner(fit).smoothing[0])


def test_the_average_slope_is_that_of_the_predictions():
    fit = gam("count ~ s(z) + x", DATA, family="poisson")
    up, down = (fit.predict(DATA.assign(z=DATA["z"] + step), type="response") for step in (1e-5, -1e-5))
    assert_close(fcv.avg_slopes(fit, "z")["estimate"], (up - down).mean() / 2e-5, 1e-4)


def test_the_test_of_a_smooth_has_about_its_size():
    stream = np.random.default_rng(1)
    fits = (
        gam("y ~ s(z) + x", DATA.assign(y=stream.normal(size=len(DATA))), method="REML") for _ in range(300)
    )
    assert 0.02 < np.mean([fit.smooth_tests()["p_value"].iloc[0] < 0.05 for fit in fits]) < 0.09


def test_plot_draws_each_smooth_with_its_band():
    fit = gam('y ~ s(z) + te(x, w) + s(g, bs = "re")', DATA)
    curve, surface, effects = fit.plot(Figure().subplots(1, 3))
    grid, values = curve.lines[1].get_data()
    terms = fit.predict(DATA.head(len(grid)).assign(z=grid), type="terms", se_fit=True)
    assert_close(values, terms["fit"]["s(z)"])
    top = (terms["fit"] + 1.966 * terms["se_fit"])["s(z)"].max()
    assert_close(curve.collections[0].get_paths()[0].vertices[:, 1].max(), top, 1e-3)
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("x", "w")
    assert_close(effects.lines[0].get_ydata(), np.sort(fit.coef().filter(like="s(g)")))


def test_a_new_level_has_no_random_effect_and_no_smooth():
    new = DATA.head(2).assign(g="d")
    assert not gam('y ~ s(g, bs = "re")', DATA).predict(new, type="terms").any(axis=None)
    with pytest.raises(FormulaCVError, match="no smooth"):
        gam("y ~ s(z, by = g)", DATA).predict(new)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ s(z, 4)", {}, r"other package, gam.*k = 4 \+ 1, fx = TRUE"),
        ("y ~ s(z, df = 4)", {}, "other package, gam"),
        ("y ~ s(z, sp = 4)", {}, "no option 'sp'"),
        ("y ~ s(weight)", {}, "only 3 distinct values.*k = 3 or less"),
        ("y ~ s(event)", {}, "only 2 distinct values.*plain term"),
        ("y ~ s(g)", {}, "not numeric.*by = g"),
        ('y ~ s(z, bs = "ad")', {}, "bs must be one of"),
        ('y ~ s(z, x, bs = "cr")', {}, "bs must be one of"),
        ("y ~ s(z, k = 2.5)", {}, "k must be a whole number"),
        ("y ~ te(z, x, k = c(3, 4, 5))", {}, "one for each of the 2"),
        ("y ~ te(z, x, w, k = 20)", {}, "8,000 columns"),
        ("y ~ s(z, z)", {}, "twice"),
        ("y ~ s(z) + s(z, k = 5)", {}, "twice"),
        ("y ~ s(z):g", {}, "cannot be in an interaction"),
        ('y ~ s(g, bs = "re", k = 3)', {}, "leave out k and fx"),
        ("y ~ s(z)", {"method": "ML"}, "method must be"),
        ("y ~ s(z)", {"knots": {"z": [0, 1]}}, "takes no knots"),
        ("y ~ s(z)", {"knots": {"x": [0, 1]}}, "no smooth has"),
        ('y ~ s(z, bs = "cr")', {"knots": {"z": [0, 1]}}, "takes 10 knots"),
        ("y ~ s(z)", {"knots": [0, 1]}, "knots must map"),
        ("I(z > 0) ~ s(z)", {"family": "binomial"}, "separation"),
        ("I(g == 'a' & x > 0) ~ s(z) + g", {"family": "binomial"}, "separation.*merge the levels"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(FormulaCVError, match=words):
        gam(formula, DATA, **options)


def test_lm_points_to_gam():
    with pytest.raises(FormulaCVError, match="only gam can fit"):
        lm("y ~ s(z)", DATA)
