"""R's general functions on `heckit`, `survreg`, `tobit`, `nls` and the other models of several parts."""

import numpy as np
import pytest

from conftest import assert_close
from formulacv import FormulaCVError, load_data, r

auto = load_data("auto")
visits = load_data("visits")[:2000]
TWO_STEP = r.heckit("I(mdvis > 0) ~ lncoins + idp + disea", "log(mdvis) ~ lncoins + disea", visits)
HURDLE = r.hurdle("mdvis ~ lncoins | idp", visits)


@pytest.mark.parametrize(
    ("fit", "option", "name"),
    [(TWO_STEP, "part", "outcome"), (TWO_STEP, "part", "selection"), (HURDLE, "model", "zero")],
)
def test_one_equation_is_named_second_or_by_rs_option(fit, option, name):
    estimates = fit.coef(name)
    assert len(estimates) < len(fit.coef())
    for args, options in [((name,), {}), ((), {option: name})]:
        table = r.coef(r.summary(fit), *args, **options)
        assert table["Estimate"].to_dict() == estimates.to_dict()
        assert r.se(fit, *args, **options).to_dict() == fit.se(name).to_dict()
        assert r.vcov(fit, *args, **options).equals(fit.vcov(name))
    assert r.vcov(fit, "HC0", **{option: name}).equals(fit.robust("HC0").vcov(name))


def test_the_selection_has_fitted_values_and_residuals():
    errors = r.residuals(TWO_STEP, "response", part="selection")
    assert_close(r.fitted(TWO_STEP, "selection") + errors, visits["mdvis"] > 0, 1e-12)


def test_a_heckits_model_frame_has_both_responses():
    data = visits.assign(seen=visits["mdvis"] > 0, y=visits["mdvis"].where(visits["mdvis"] > 0))
    frame = r.model_frame(r.heckit("seen ~ idp + disea", "y ~ disea", data))
    assert list(frame) == ["seen", "y", "disea", "idp"]
    assert frame["y"].equals(data["y"])


def test_two_steps_have_wald_tests_of_their_terms():
    both = r.linear_hypothesis(TWO_STEP, ["selection_disea", "outcome_disea"], test="Chisq")
    assert_close(r.Anova(TWO_STEP).loc["disea", "statistic"], both["statistic"], 1e-10)
    slopes = [name for name in TWO_STEP.coef().index[:-3] if "Intercept" not in name]
    assert_close(r.waldtest(TWO_STEP), r.linear_hypothesis(TWO_STEP, slopes, test="Chisq"), 1e-10)
    with pytest.raises(FormulaCVError, match="has no likelihood"):
        r.lrtest(TWO_STEP)
    with pytest.raises(FormulaCVError, match="rho has no standard error"):
        r.linearHypothesis(TWO_STEP, "rho = 0")
    doubled = r.deltaMethod(TWO_STEP, "2 * rho")
    assert doubled["estimate"] == 2 * TWO_STEP.rho
    assert np.isnan(doubled["std_error"])


def test_a_mixed_model_is_tested_against_no_slopes():
    fit = r.lmer("mpg ~ weight + (1 | year)", auto, REML=False)
    assert_close(r.lrtest(fit), r.lrtest(fit.update(". ~ . - weight"), fit), 1e-8)
    assert_close(r.waldtest(fit)["statistic"], fit.tidy()["statistic"]["weight"] ** 2, 1e-8)


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"cluster": "year"}])
def test_tobit_is_a_gaussian_survreg(options):
    tobit = r.tobit("pmin(mpg, 35) ~ weight + horsepower", auto, left=-np.inf, right=35, **options)
    formula = "Surv(pmin(mpg, 35), mpg < 35) ~ weight + horsepower"
    survreg = r.survreg(formula, auto, dist="gaussian", **options)
    assert_close(tobit.vcov(), survreg.vcov(), 1e-7)
    assert_close(r.summary(tobit).loglik, survreg.loglik, 1e-10)
    if not options:
        assert_close(r.anova(tobit)["Deviance"].iloc[1:], r.anova(survreg)["Deviance"].iloc[1:], 1e-8)


def test_a_likelihood_ratio_is_not_offered_as_an_f_statistic():
    summary = r.summary(r.survreg("Surv(mpg, mpg < 35) ~ weight", auto))
    assert summary.table.equals(summary.coefficients)
    assert not hasattr(summary, "fstatistic")


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (r.survreg, "Surv(mpg, mpg < 35) ~ weight", {}),
        (r.tobit, "mpg ~ weight", {"right": 35}),
        (r.nls, "mpg ~ a / weight", {"start": {"a": 9e4}}),
    ],
)
def test_na_exclude_pads(model, formula, options):
    data = auto.assign(weight=auto["weight"].mask(auto.index == 3))
    plain = model(formula, data, **options)
    padded = model(formula, data, na_action="na.exclude", **options)
    for verb in (r.residuals, r.fitted, r.predict):
        assert verb(padded).equals(verb(plain).reindex(data.index))


def test_ercomp_takes_a_formula():
    panel = load_data("grunfeld")
    fit = r.plm("invest ~ value", panel, index=["firm", "year"], model="random", random_method="amemiya")
    assert r.ercomp("invest ~ value", panel, method="amemiya", index=["firm", "year"]).equals(fit.ercomp())
