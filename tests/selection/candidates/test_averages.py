"""A comparison's `effects`, `plot_effects` and `average`, against their definitions."""

import pickle
from unittest import mock

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize

import formulacv as fcv
from conftest import assert_close
from formulacv import FormulaCVError, avg_slopes, cv_lm, lm
from formulacv.extend.trials import simulated
from formulacv.solvers.simplex import squares_on_simplex

DATA = simulated(1)
SUBSETS = "y ~ x + mvsw(w, g, z)"
CV = cv_lm(SUBSETS, DATA, folds="fold")
FITS = [CV.fit(label) for label in CV.table.index]


def mixture(weights, values, errors):
    mean = weights @ values
    return mean, np.sqrt(weights @ (errors**2 + (values - mean) ** 2))


def by_name(tables, names):
    return np.array([table.reindex(names, fill_value=0) for table in tables])


@pytest.mark.parametrize("by", ["aic", "aicc", "bic"])
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_criterions_average_is_a_mixture(by, cluster):
    weights = np.exp(-(CV.table[by] - CV.table[by].min()).to_numpy() / 2)
    weights /= weights.sum()
    average = CV.average(by)
    fits = FITS
    if cluster:
        average = average.robust(cluster=cluster)
        fits = [fit.robust(cluster=cluster) for fit in FITS]
    names = average.coef().index
    expected = mixture(
        weights, by_name([fit.coef() for fit in fits], names), by_name([fit.se() for fit in fits], names)
    )
    assert_close(average.weights, weights)
    assert_close([average.coef(), average.se()], expected)
    assert_close(np.diag(average.vcov()), average.se() ** 2)
    assert_close(average.inclusion["g"], weights[["gb" in fit.coef() for fit in FITS]].sum())
    predicted = np.array([fit.predict(DATA.head(), se_fit=True) for fit in fits])
    assert_close(
        average.predict(DATA.head(), se_fit=True).T, mixture(weights, predicted[..., 0], predicted[..., 1])
    )


def test_margins_average_where_coefficients_cannot():
    formulas = ["event ~ x", "event ~ s(x) + w", "event ~ poly(x, 2) + w"]
    cv = fcv.cv_glm(formulas, DATA, family="binomial", folds="fold")
    average = cv.average("aic")
    each = np.array(
        [avg_slopes(cv.fit(formula), "x")[["estimate", "std_error"]].iloc[0] for formula in formulas]
    )
    assert_close(
        avg_slopes(average, "x")[["estimate", "std_error"]].iloc[0],
        mixture(average.weights.to_numpy(), *each.T),
        1e-5,
    )
    assert "cannot be averaged" in str(average)


@pytest.mark.parametrize(
    "comparison",
    [
        lambda: cv_lm("y ~ ns(x, d)", DATA, grid={"d": [2, 3]}),
        lambda: cv_lm(["y ~ x", "y ~ x | firm"], DATA),
        lambda: cv_lm(["positive ~ x", "log(positive) ~ x"], DATA),
        lambda: fcv.compare(["y ~ x", fcv.lasso("y ~ x + w")], DATA),
        lambda: fcv.compare(
            [fcv.glm("event ~ x", DATA, family="binomial", link=link) for link in ("logit", "probit")]
        ),
    ],
)
def test_coefficients_of_different_columns_or_scales_are_not_averaged(comparison):
    cv = comparison()
    average = cv.average("cv")
    with pytest.raises(FormulaCVError, match=r"cannot be averaged.*effects\(\)"):
        average.coef()
    each = np.array([cv.predict(DATA.head(), label) for label in cv.table.index])
    assert_close(average.predict(DATA.head()), average.weights @ each)


def least_by_search(function, count):
    bounds = [(0, 1)] * count
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    return minimize(function, np.full(count, 1 / count), bounds=bounds, constraints=total, tol=1e-14).fun


def test_mallows_and_jackknife_weights_reach_their_minima():
    residuals = np.array([fit.residuals() for fit in FITS])
    df = np.array([fit.rank for fit in FITS])
    left_out = residuals / (1 - np.array([fit.hatvalues() for fit in FITS]))

    def mallows(weights):
        return (np.square(weights @ residuals).sum() + 2 * FITS[-1].dispersion * weights @ df) / len(DATA)

    def jackknife(weights):
        return np.square(weights @ left_out).mean()

    assert mallows(CV.average("mallows").weights.to_numpy()) < least_by_search(mallows, 8) + 1e-10
    found = cv_lm(SUBSETS, DATA, folds="loo").average("cv")
    assert jackknife(found.weights.to_numpy()) < least_by_search(jackknife, 8) + 1e-10


@pytest.mark.parametrize("cost", [0, 1])
def test_the_simplex_solution_has_no_better_column_among_many(cost):
    stream = np.random.default_rng(1)
    errors = stream.normal(size=(200, 12)) @ stream.normal(size=(12, 300)) + 3 * stream.normal(size=(200, 1))
    costs = cost * stream.uniform(0, 50, 300)
    weights = squares_on_simplex(errors, costs)
    slopes = 2 * (errors @ weights) @ errors + costs
    assert_close(weights.sum(), 1)
    assert_close(slopes[weights > 0], slopes.min(), 1e-5)


def test_other_weights_leave_the_errors_to_boot():
    average = CV.average("mallows")
    with pytest.raises(FormulaCVError, match="boot"):
        average.se()
    assert average.tidy()["std_error"].isna().all()
    assert_close(fcv.boot(average, R=60).se()["x"], FITS[-1].se()["x"], 0.3)
    assert fcv.boot(average, lambda refit: refit.weights.to_numpy(), R=5).se().max() > 0


@pytest.mark.parametrize("by", ["aic", "mallows"])
def test_a_stack_is_the_average_of_each_training_set(by):
    predictions = fcv.compare(fcv.stack(SUBSETS, by=by), DATA, folds="fold").predictions().squeeze()
    for _, test in DATA.groupby("fold"):
        average = cv_lm(SUBSETS, DATA.drop(test.index)).average(by)
        assert_close(predictions[test.index], average.predict(test), 1e-6)


def test_an_average_pickles_updates_and_stands_in_tables():
    average = pickle.loads(pickle.dumps(CV.average("bic").robust("HC1")))
    wider = cv_lm("y ~ x + dose + mvsw(w, g, z)", DATA).average("bic").robust("HC1")
    assert_close(average.update(". ~ . + dose").se().sort_index(), wider.se().sort_index())
    assert "Average by BIC" in str(fcv.regression_table([average]))


def test_effects_are_each_candidates_margins():
    formulas = ["positive ~ x", "positive ~ s(x) + w", "log(positive) ~ poly(x, 2)", "positive ~ w"]
    cv = cv_lm(formulas, DATA)
    effects = cv.effects("x", vcov="~ firm", level=0.9)
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    for formula in formulas[:3]:
        expected = avg_slopes(cv.fit(formula), "x", vcov="~ firm", conf_level=0.9)
        assert_close(effects.loc[formula, columns], expected[columns].iloc[0])
    assert effects["response"].tolist() == ["positive", "positive", "log(positive)", "positive"]
    assert np.isnan(effects["estimate"].iloc[3])
    assert "responses differ" in " ".join(repr(effects).split())
    assert effects["in_set"].tolist() == cv.confidence_set()["in_set"].tolist()
    with pytest.raises(FormulaCVError, match="response="):
        cv.plot_effects("x")


def test_a_factors_effect_needs_its_contrast():
    with pytest.raises(FormulaCVError, match="'b - a', 'c - a'"):
        CV.effects("g")
    assert_close(CV.effects("g", contrast="c - a")["estimate"].iloc[-1], FITS[-1].coef()["gc"])


def test_the_curve_has_the_sorted_effects_above_their_terms():
    top, bottom = CV.plot_effects("x", axes=Figure().subplots(2))
    effects = CV.effects("x").sort_values("estimate", kind="stable")
    points = np.vstack([line.get_xydata() for line in top.lines if line.get_marker() == "o"])
    assert_close(points[points[:, 0].argsort(), 1], effects["estimate"])
    terms = [label.get_text() for label in bottom.get_yticklabels()]
    marks = {
        (round(x), terms[round(y)])
        for lines in bottom.collections
        for x, y in (segment.mean(axis=0) for segment in lines.get_segments())
    }
    assert marks == {
        (at + 1, term) for at, label in enumerate(effects.index) for term in label.split(" + ")[1:]
    }


@pytest.mark.parametrize(
    ("name", "value"), [("_THREADED_FROM", 0), ("_PIECE_CELLS", 10**12), ("_OUT_OF_REACH", -1)]
)
@pytest.mark.parametrize("folds", [10, "firm"])
def test_the_sets_economies_change_no_p_value(name, value, folds):
    data = DATA.assign(y=DATA["y"] + 3 * DATA["z"])
    usual = cv_lm(SUBSETS, data, folds=folds).confidence_set()
    with mock.patch(f"formulacv.selection.uncertainty.confidence_set.{name}", value):
        assert_close(cv_lm(SUBSETS, data, folds=folds).confidence_set(), usual)


def test_the_printout_marks_the_set():
    lines = str(CV).splitlines()[1:9]
    assert [line.split()[-1] == "in" for line in lines] == CV.confidence_set()["in_set"].tolist()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: CV.average("r2"), "by must be"),
        (lambda: CV.effects("dose"), "no candidate has the variable"),
        (lambda: fcv.stack(SUBSETS, by="aic", folds=5), "folds= is for"),
        (lambda: fcv.cv_glm("event ~ sw(x, w)", DATA, family="binomial").average("mallows"), "least squares"),
        (lambda: fcv.compare([lm("y ~ x", DATA), fcv.ivreg("y ~ dose | z", DATA)]).average("aic"), "no AIC"),
        (lambda: fcv.compare(fcv.lasso("y ~ x + w"), DATA).effects("x"), "standard errors"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call()
