"""glm and its inference, against values recorded from R by tests/r/models.R."""

import numpy as np
import pytest

from conftest import assert_close, read_recorded
from formulacv import FormulaCVWarning, anova, glm, linear_hypothesis, lm, load_data
from formulacv.errors import FitError

R = read_recorded("models")
ROWS = [0, 49, 199]
AUTO = load_data("auto")


@pytest.fixture(scope="module", params=R["glm"], ids=lambda case: f"{case['family']} {case['formula']}")
def pair(request):
    case = request.param
    return glm(case["formula"], AUTO, family=case["family"], weights=case["weights"]), case


def test_estimates(pair):
    fit, r = pair
    assert_close(fit.tidy().iloc[:, :3], np.array(r["tidy"])[:, :3], 1e-6)
    assert_close(
        fit.glance()[["null_deviance", "df_null", "aic", "bic", "deviance", "dispersion"]], r["glance"], 1e-7
    )
    assert f"iterations: {r['iterations']}\n" in str(fit.summary())


def test_residuals_influence_and_prediction(pair):
    fit, r = pair
    for kind, values in r["residuals"].items():
        assert_close(fit.residuals(kind).iloc[ROWS], values, 1e-6)
    assert_close(fit.augment().iloc[ROWS][[".hat", ".sigma", ".cooksd", ".std_resid"]], r["influence"], 1e-6)
    assert_close(fit.predict(AUTO.iloc[ROWS], type="response", se_fit=True), r["predict"], 1e-6)


def test_profile_intervals(pair):
    fit, r = pair
    # R reads its limits off a spline through a coarse profile.
    assert (np.abs(fit.confint() - np.array(r["confint"])).max(axis=1) < 2e-3 * fit.se()).all()


def test_analysis_of_deviance(pair):
    fit, r = pair
    assert list(anova(fit).columns) == r["columns"]
    assert_close(anova(fit), r["anova"], 1e-4)
    assert_close(anova(fit.update(". ~ . - year"), fit), r["smaller"], 1e-4)


@pytest.mark.filterwarnings("ignore:multi-way")
def test_robust_covariances(pair):
    fit, r = pair
    for kind in ["HC0", "HC1", "HC2", "HC3"]:
        assert_close(fit.robust(kind).tidy().iloc[:, :3], np.array(r["robust"][kind])[:, :3], 1e-6)
    assert_close(fit.robust(cluster="year").tidy(), r["robust"]["one"], 1e-3)
    assert_close(fit.robust(cluster=["year", "cylinders"]).vcov(), r["robust"]["two"], 1e-5)
    assert_close(fit.robust("HAC", lag=3).vcov(), r["robust"]["hac"], 1e-5)


def test_to_statsmodels(pair):
    fit, _ = pair
    result = fit.to_statsmodels()
    assert_close(np.c_[result.params, result.bse, result.pvalues], fit.tidy().iloc[:, [0, 1, 3]])
    assert_close(result.fittedvalues, fit.fitted())
    assert "year" in str(result.summary())


def test_summary_and_wald_test():
    fit = glm("I(mpg > 25) ~ acceleration + year", AUTO, family="binomial")
    # R was run to full convergence, so its last line counts more iterations.
    assert "\n".join(R["logit"][:-2]) in str(fit.summary())
    assert_close(linear_hypothesis(fit, ["acceleration", "year"])[["statistic", "p_value"]], R["chisq"], 1e-6)


def test_gaussian_is_lm_even_on_raw_powers_of_years():
    data, formula = load_data("grunfeld"), "invest ~ poly(year, 6, raw = TRUE)"
    assert_close(glm(formula, data).tidy(), lm(formula, data).tidy(), 1e-7)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    ("formula", "blamed"),
    [
        ("I(weight > 3000) ~ weight", "'weight'"),
        ("I(weight > 3000) ~ weight + year", "'weight'"),
        ("I(mpg > 27) ~ year + I(cylinders == 8)", r"'I\(cylinders == 8\) = TRUE' can"),
        ("I(mpg > 0) ~ year", "only one value"),
    ],
)
def test_separation_is_an_error(formula, blamed, link):
    with pytest.raises(FitError, match=blamed):
        glm(formula, AUTO, family="binomial", link=link)


def test_a_level_with_no_counts_is_separation():
    with pytest.raises(FitError, match=r"separation.*factor\(origin\) = 3"):
        glm("I(cylinders * (origin < 3)) ~ factor(origin) + year", AUTO, family="poisson")


def test_separation_in_the_baseline_level_names_it():
    with pytest.raises(FitError, match=r"'education = 1\. < HS Grad' can"):
        glm("I(wage > 250) ~ age + education", load_data("wage"), family="binomial")


def test_extreme_probabilities_are_not_separation():
    fit = glm("I(wage > 250) ~ poly(age, 6)", load_data("wage"), family="binomial")
    assert fit.fitted().min() < 1e-10
    assert abs(fit.residuals("response").sum()) < 1e-8


def test_a_fit_on_the_edge_does_not_converge():
    with pytest.raises(FitError, match="did not converge"):
        glm("I(mpg > 20) ~ weight", AUTO, family="binomial", link="identity")


def test_doubtful_responses_warn():
    with pytest.warns(FormulaCVWarning, match="quasipoisson"):
        assert np.isnan(glm("mpg ~ year", AUTO, family="poisson").glance()["aic"])
    with pytest.warns(FormulaCVWarning, match="all but the first"):
        fit = glm("factor(origin) ~ year", AUTO, family="binomial")
    assert_close(fit.coef(), glm("I(origin > 1) ~ year", AUTO, family="binomial").coef())
