"""`step` for the models that it refits, and `anova` of quantile regressions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import formulacv as fcv
from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, anova, compare, step, stepwise
from formulacv.extend.trials import INDEX, simulated
from formulacv.r import AIC, BIC

R = read_recorded("likelihood_steps")
HITTERS = fcv.load_data("hitters").dropna()
HITTERS = HITTERS.assign(grade=pd.cut(HITTERS["Salary"], [0, 250, 700, np.inf], labels=list("abc")))
PANEL = simulated(1)
TERMS = "log(Hits) + Years + sqrt(Walks) + League + Division + sqrt(Assists)"
MODELS = {
    "glm_nb": ("HmRun", fcv.glm_nb),
    "polr": ("grade", fcv.polr),
    "multinom": ("grade", fcv.multinom),
    "tobit": ("pmax(HmRun, 5)", partial(fcv.tobit, left=5)),
    "zeroinfl": ("HmRun", fcv.zeroinfl),
    "hurdle": ("Errors", partial(fcv.hurdle, dist="negbin")),
    "rq": ("Salary", partial(fcv.rq, tau=0.37)),
}
SEARCHES = {
    "backward": (TERMS, {}),
    "both": ("League", {"scope": "~ League + (Years + sqrt(Walks) + Division)^2"}),
    "bic": (TERMS, {"k": np.log(len(HITTERS))}),
}

pytestmark = pytest.mark.filterwarnings("ignore::formulacv.errors.FormulaCVWarning")


def fitted(model, terms):
    response, function = MODELS[model]
    return function(f"{response} ~ {terms}", HITTERS)


# R's step ignores k in choosing these models' moves.
IGNORING_K = ["multinom", "rq"]


@pytest.mark.parametrize("model", IGNORING_K)
def test_k_is_obeyed_where_r_ignores_it(model):
    found = step(fitted(model, TERMS), k=np.log(len(HITTERS)))
    assert_close(found.anova["aic"].iloc[-1], BIC(found))
    for term in found.formula.partition(" ~ ")[2].split(" + "):
        assert BIC(found.update(f". ~ . - {term}")) > BIC(found)


@pytest.mark.parametrize(
    ("model", "search"),
    [
        (model, search)
        for model in MODELS
        for search in SEARCHES
        if search != "bic" or model not in IGNORING_K
    ],
)
def test_the_steps_are_r_s(model, search):
    terms, options = SEARCHES[search]
    ours = step(fitted(model, terms), **options).anova
    theirs = R["steps"][model][search]
    # R doubles the sign of a term that it adds to a multinom.
    assert ours["step"].tolist() == [label.replace("+ +", "+ ") for label in theirs["step"]]
    assert ours["resid_df"].tolist() == theirs["resid_df"]
    assert_close(ours["aic"], theirs["aic"], rtol=1e-6)


@pytest.mark.parametrize("scope", [None, "~ (x + w + z + g)^2"])
def test_absorbed_effects_give_the_steps_of_their_dummies(scope):
    terms = "x + w + z + g"
    bounds = {"lower": "~ factor(firm)", "upper": f"{scope or '~ ' + terms} + factor(firm)"}
    dummies = step(fcv.lm(f"y ~ {terms} + factor(firm)", PANEL), bounds, k=4).anova
    assert len(dummies) > 1
    for fit in fcv.feols(f"y ~ {terms} | firm", PANEL), fcv.plm(f"y ~ {terms}", PANEL, index=INDEX):
        steps = step(fit, scope, k=4).anova
        assert steps["step"].tolist() == dummies["step"].tolist()
        assert_close(steps["aic"].diff(), dummies["aic"].diff(), rtol=1e-7)


def test_a_term_is_not_dropped_because_another_takes_its_place():
    """Without w, the lasso takes up z, so its df stay the same."""
    found = step(fcv.glmnet("y ~ x + z + w", PANEL, lambda_=0.01))
    assert found.formula == "y ~ x + w"


def test_tuned_fits_get_no_p_value_from_their_ratio():
    table = anova(fcv.cv_glmnet("y ~ x + z", PANEL), fcv.cv_glmnet("y ~ x + z + w", PANEL))
    assert table["Pr(>Chi)"].isna().all()
    assert "chose its own terms" in repr(table)


def test_a_scope_may_name_the_index_of_a_panel():
    found = step(fcv.plm("y ~ x + year", PANEL, index=INDEX), "~ x + w + year")
    assert found.formula == "y ~ x + w"


def test_what_follows_a_bar_stays():
    found = step(fcv.hurdle("count ~ x + w + exposure | exposure", PANEL), k=12)
    assert found.formula == "count ~ x + w | exposure"
    assert_close(found.coef(), fcv.hurdle(found.formula, PANEL).coef())


def test_the_result_keeps_its_covariance_and_its_offset():
    for fit in (
        fcv.feols("y ~ x + w + z | firm", PANEL, cluster="firm", offset="exposure"),
        fcv.glm_nb("count ~ x + w + z", PANEL, offset="exposure").robust("HC1"),
        fcv.lm("y ~ x + w + z", PANEL, offset="exposure").robust("HC1"),
    ):
        found = step(fit, k=12)
        assert_close(found.se(), fit.update(". ~ . - z").se(), rtol=1e-6)
        assert_close(found.update(". ~ . + z").se(), fit.se(), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "fit"),
    [
        ("glm_nb(count ~ x + z + exposure)", lambda: fcv.glm_nb("count ~ x + z + exposure", PANEL)),
        ("y ~ x + z + exposure | firm", lambda: fcv.feols("y ~ x + z + exposure | firm", PANEL)),
    ],
)
def test_stepwise_takes_a_call_or_a_bar(text, fit):
    found = step(fit())
    searched = compare(stepwise(text), PANEL, folds="fold")
    assert searched.fit().formula == found.formula
    assert_close(searched.table["cv_mse"], compare([found], folds="fold").table["cv_mse"])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: step(fcv.ivreg("y ~ x + dose | x + z", PANEL)), "step needs a likelihood"),
        (lambda: step(fcv.plm("y ~ x", PANEL, index=INDEX, model="random")), "step needs a likelihood"),
        (lambda: step(fcv.glmnet("y ~ x + w", PANEL)), "step needs a likelihood"),
        (lambda: step(fcv.cv_glmnet("y ~ x + w", PANEL)), "tunes itself"),
        (lambda: step(fcv.polr("grade ~ x", PANEL), scale=1), "error variance of an lm"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call()


def test_anova_of_quantile_regressions_is_r_s_wald_test():
    fits = [fitted("rq", terms) for terms in ("Years", "Years + Walks", "Years + Walks + League + Hits")]
    assert_close(anova(*fits), R["wald"], rtol=1e-6)
    with pytest.raises(FormulaCVError, match="terms or in their quantile"):
        anova(fits[0], fits[1].update(tau=0.6))


def test_a_negative_k_gives_schwarz_s_criterion_of_a_quantile_regression():
    assert_close(AIC(fitted("rq", "Years + Walks"), k=-1), R["schwarz"])
