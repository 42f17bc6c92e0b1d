"""Every model on every route: the plain refit's numbers, or a clear error."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import formulacv as f
from conftest import assert_close, inner
from formulacv.errors import ArgumentError, DataError, FitError, LimitError

INDEX = ["firm", "year"]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 240
    frame = pd.DataFrame({"firm": np.arange(n) // 12, "year": np.arange(n) % 12, "z": rng.normal(size=n)})
    frame = frame.assign(x=frame.z + rng.normal(size=n), v=rng.normal(size=n), w=rng.uniform(0.5, 2, n))
    y = 1 + frame.x + rng.normal(size=20)[frame.firm] + rng.normal(size=n)
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(0.7 + 0.3 * frame.x))) * (rng.uniform(size=n) > 0.25)
    return frame.assign(y=y, c=counts, k=np.digitize(y, [0, 2]), fold=rng.permutation(n) % 3, d=frame.z > 0)


FITS = {
    "lm": lambda data, **rows: f.lm("y ~ ns(x, 3)", data, **rows),
    "dynlm": lambda data, **rows: f.dynlm("y ~ ns(x, 3) + trend()", data, index=INDEX, **rows),
    "feols": lambda data, **rows: f.feols("y ~ ns(x, 3) | firm", data, **rows),
    "fepois": lambda data, **rows: f.fepois("c ~ ns(x, 3) | year", data, **rows),
    "plm": lambda data, **rows: f.plm("y ~ ns(x, 3)", data, index=INDEX, model="pooling", **rows),
    "ivreg": lambda data, **rows: f.ivreg("y ~ x | ns(z, 3)", data, **rows),
    "hurdle": lambda data, **rows: f.hurdle("c ~ x | ns(z, 3)", data, **rows),
    "rq": lambda data, **rows: f.rq("y ~ ns(x, 3)", data, **rows),
    "glmnet": lambda data, **rows: f.glmnet("y ~ ns(x, 3)", data, lambda_=[0.05], **rows),
    "rlasso": lambda data, **rows: f.rlasso("y ~ ns(x, 3)", data, **rows),
    "pcr": lambda data, **rows: f.pcr("y ~ ns(x, 3)", data, ncomp=2, **rows),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_the_same_model_alone_and_inside_a_search(data, name):
    fit, predicted = FITS[name](data, weights="w"), np.empty(len(data))
    for fold in range(3):
        test = data.fold == fold
        predicted[test] = np.ravel(FITS[name](data[~test], weights="w").predict(data[test]))
    expected = np.average((data[str(inner(fit).terms.left)] - predicted) ** 2, weights=data.w)
    for candidate in (fit, f.best_of([fit], folds=2), f.stack([f.best_of([fit], folds=2)], folds=2)):
        assert_close(f.compare([candidate], folds="fold").table["cv_mse"], expected, 1e-6)


def test_fits_inside_a_search_must_agree_in_their_weights(data):
    with pytest.raises(ArgumentError, match="differ in their weights"):
        f.compare([f.lm("y ~ x", data), f.stack([f.lm("y ~ v", data, weights="w")])])


def test_a_stack_has_the_kind_of_likelihood_and_the_quantile_of_its_members(data):
    counts, censored = f.glm("c ~ x", data, family="poisson"), f.tobit("c ~ x", data)
    options = {"folds": 2, "type_measure": "log_score"}
    for other in (counts, censored):
        with pytest.raises(FitError, match="means different things"):
            f.compare([other, f.stack(["c ~ x"], folds=2)], **options).best()
        assert f.compare([other, f.stack([other], folds=2)], **options).best()
    with pytest.raises(FitError, match="densities and probabilities"):
        f.compare(f.stack([censored, "c ~ v"], folds=2), **options)
    high = f.rq("y ~ x", data, tau=0.9)
    nested = f.stack([f.best_of([high], folds=2)], folds=2)
    assert_close(*f.compare([high, nested], folds=2, type_measure="pinball").table["cv_pinball"])


@pytest.mark.parametrize("name", [*FITS, "stack", "estimator"])
def test_every_fit_augments_its_rows_and_shows_in_a_notebook(data, name):
    candidate = f.stack(["y ~ x", "y ~ v"]) if name == "stack" else f.estimator("y ~ x", Ridge())
    fit = FITS[name](data) if name in FITS else f.compare(candidate, data, folds=2).fit()
    assert_close(fit.augment().filter(like=".fitted").iloc[:, 0], np.ravel(fit.fitted()))
    assert "<" in fit._repr_html_()


def test_feols_takes_the_types_that_fixest_does(data):
    fit, dummies = f.feols("y ~ x | firm", data, weights="w"), f.lm("y ~ x + factor(firm)", data, weights="w")
    assert_close(fit.predict(data, type="link"), dummies.predict(data))
    assert_close(fit.residuals("pearson"), dummies.residuals("pearson"))


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (f.hurdle, "c ~ x | ave(c, firm)"),
        (f.ivreg, "y ~ x | ave(y, firm)"),
    ],
)
def test_a_holdback_sees_a_leak_in_any_part_of_the_formula(data, model, formula):
    held = f.Holdback(data)
    with pytest.raises(DataError, match="learned from the response in 60 of the held-back rows"):
        held.evaluate(model(formula, data, subset=data.index.isin(held.explore.index)))
    assert held.evaluate(model(formula, held.explore)).clean


@pytest.mark.parametrize("formula", ["y ~ x | I(ave(y, firm) > 1)", "y ~ v | ave(y, firm) ~ x + z"])
def test_feols_learns_nothing_from_rows_outside_its_subset(data, formula):
    held = f.Holdback(data)
    within = held.evaluate(f.feols(formula, data, subset=data.index.isin(held.explore.index)))
    assert within.mse == pytest.approx(f.Holdback(data).evaluate(f.feols(formula, held.explore)).mse)


def test_a_holdback_refuses_terms_that_learned_from_the_future(data):
    held = f.Holdback(data, time="year")
    with pytest.raises(DataError, match="learned from the future in 60 of the held-back rows"):
        held.evaluate(f.lm("y ~ ave(x, firm)", data, subset="year < 9"))
    assert held.evaluate(f.lm("y ~ x + factor(firm)", data, subset=data.year < 9)).clean


def test_a_panel_model_has_a_bias_and_a_variance(data):
    fits = [f.plm("y ~ x", data, index=INDEX), f.lm("y ~ x + factor(firm)", data)]
    table = f.bias_variance(fits, data.drop(columns="y"), truth="x^2", R=4).table
    assert_close(table.iloc[0], table.iloc[1], 1e-7)


def test_dml_refuses_a_learner_that_it_would_misread(data):
    with pytest.raises(ArgumentError, match="predicts classes"):
        f.dml("y ~ d", data, controls="x", learner=f.multinom("k ~ x", data))
    with pytest.raises(ArgumentError, match="its own weights"):
        f.dml("y ~ d", data, controls="x", learner=f.lm("y ~ x", data, weights="w"))


@pytest.fixture(scope="module")
def large():
    rng, n = np.random.default_rng(1), 120_000
    columns = {"worker": np.arange(n) // 4, "firm": rng.integers(0, 15_000, n)}
    return pd.DataFrame(columns | {"x": rng.normal(size=n), "y": rng.normal(size=n)})


def test_leave_one_out_without_a_shortcut_is_refused_on_many_rows(large):
    with pytest.raises(LimitError, match="refit it 120,000 times"):
        f.compare("y ~ x | worker + firm", large, folds="loo")


RESIDUAL_TESTS = [
    f.bptest,
    lambda fit: f.bptest(fit, "~ x"),
    f.resettest,
    lambda fit: f.resettest(fit.robust("HC1")),
    lambda fit: f.bgtest(fit, 2, order_by="x", type="F"),
    lambda fit: f.bgtest(fit, fill=None),
    lambda fit: f.jtest(fit, fit.update(". ~ . - x + I(x^3)")),
]
NEED_DUMMIES = [
    lambda fit: f.resettest(fit.robust("HC3")),
    lambda fit: f.resettest(fit.robust("CR2", cluster="fold")),
    lambda fit: f.sctest(fit, type="Chow", order_by="v"),
    lambda fit: f.encomptest(fit, fit.update(". ~ . - x + I(x^3)")),
]


@pytest.mark.parametrize("weights", [None, "w", "w * (v < 1.5)"])
def test_tests_of_residuals_count_absorbed_effects_as_their_dummies(data, weights):
    fit = f.feols("y ~ x + z | firm + year", data, weights=weights, fixef_rm="none")
    dummies = f.lm("y ~ x + z + factor(firm) + factor(year)", data, weights=weights)
    for test in RESIDUAL_TESTS + NEED_DUMMIES:
        assert_close(test(fit), test(dummies), 1e-6, 1e-12)
    assert f.resettest(fit.robust()).name.endswith("(HC1)")


def test_tests_of_residuals_take_more_levels_than_dummies_could_hold(large):
    fit = f.feols("y ~ x | worker + firm", large)
    assert f.bptest(fit)["df"] == fit.df - 1
    assert f.bgtest(fit)["df"] == 1 and f.resettest(fit)["df_residual"] == fit.df_residual - 2


def test_the_instruments_dot_keeps_its_meaning_on_wider_data(data):
    fit = f.ivreg("y ~ . - z | . - x + z", data[["y", "x", "v", "z"]])
    table = f.compare([fit, f.ivreg("y ~ x + v | v + z", data)], data, folds=3).table
    assert_close(*table["cv_mse"])
