"""glm and its inference, against values recorded from R by tests/recorded/models.R and glm_edges.R."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from conftest import assert_close, inner, read_recorded
from formulacv import FormulaCVWarning, anova, glm, linear_hypothesis, lm, load_data
from formulacv.contract.families import make_family
from formulacv.errors import ArgumentError, DataError, FitError
from formulacv.extend import as_fit
from formulacv.sample.gather import gather
from formulacv.verbs.refits import refit_to

R, EDGES = read_recorded("models"), read_recorded("glm_edges")
ROWS = [0, 49, 199]
AUTO = load_data("auto")


@pytest.fixture(scope="module", params=R["glm"], ids=lambda case: f"{case['family']} {case['formula']}")
def pair(request):
    case = request.param
    return glm(case["formula"], AUTO, family=case["family"], weights=case["weights"]), case


def in_a_fold(fit):
    """The same fit, made as a training set's is."""
    sample = inner(fit).sample
    return as_fit(refit_to(inner(fit), sample.part(np.arange(len(sample)))))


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


@pytest.mark.parametrize("response", ["factor(origin)", "name"])
def test_more_than_two_classes_are_refused(response):
    with pytest.raises(DataError, match=r"two classes.* has (3|301): .*I\(") as caught:
        glm(f"{response} ~ year", AUTO, family="binomial")
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("rows", [{"subset": "origin > 1"}, {"weights": "as.numeric(origin > 1)"}])
def test_only_the_classes_in_use_count(rows):
    fit = glm("factor(origin) ~ year", AUTO, family="binomial", **rows)
    assert (inner(fit).response.failure, inner(fit).response.event) == ("2", "3")
    assert_close(fit.coef(), glm("I(origin == 3) ~ year", AUTO.query("origin > 1"), family="binomial").coef())
    fold = in_a_fold(fit)
    assert_close(fold.coef(), fit.coef())


def test_new_rows_are_read_as_the_fit_read_them():
    def read(values):
        (terms,), sample = gather(["y ~ 1"], pd.DataFrame({"y": values}))
        return make_family("binomial").response(terms.left, sample, "no", "yes").y.tolist()

    assert read(["yes", "yes"]) == [1, 1]
    assert read(pd.Categorical(["yes", "no"], ["yes", "maybe", "no"])) == [1, 0]
    with pytest.raises(DataError, match="'maybe'"):
        read(["no", "maybe"])


def test_log_density_and_deviance():
    y, mu = np.array([[1.0], [4.0]]), np.array([[0.5, 2, 3], [1, 5, 6]])
    densities = {
        "gaussian": stats.norm.logpdf(y, mu, 0.3**0.5),
        "poisson": stats.poisson.logpmf(y, mu),
        "Gamma": stats.gamma.logpdf(y, 1 / 0.3, scale=0.3 * mu),
        "inverse.gaussian": stats.invgauss.logpdf(y, 0.3 * mu, scale=1 / 0.3),
    }
    for name, expected in densities.items():
        family, dispersion = make_family(name), 1 if name == "poisson" else 0.3
        assert_close(family.log_density(y, mu, dispersion), expected)
        assert_close(
            family.unit_deviance(y, mu), 2 * dispersion * (family.log_density(y, y, dispersion) - expected)
        )
    shares = make_family("binomial").log_density(y / 8, mu / 8, 1, np.full((2, 1), 8))
    assert_close(shares, stats.binom.logpmf(y, 8, mu / 8))
    assert np.isnan(make_family("quasipoisson").log_density(y, mu, 1)).all()


@pytest.mark.parametrize("link", ["log", "inverse", "sqrt"])
def test_a_quasi_family_takes_zeros(link):
    fit, r = glm("I(cylinders - 3) ~ weight", AUTO, family=f"quasi({link}, mu^2)"), EDGES["zeros"][link]
    assert_close(fit.tidy().iloc[:, :2], r["tidy"], 1e-6)
    assert_close([fit.deviance, fit.null_deviance], r["deviances"], 1e-6)


def test_start():
    fit = partial(glm, "I(mpg > 25) ~ weight + year", AUTO, family="binomial")
    for start in ([0, 0, 0], [5, 0, 0], [1, 1, 1], fit().coef()[::-1]):
        assert_close(fit(start=start).tidy().iloc[:, :2], fit().tidy().iloc[:, :2], 1e-6)
    with pytest.raises(ArgumentError, match="3 numbers"):
        fit(start=[0, 0])
    with pytest.raises(ArgumentError, match="cannot have"):
        fit(start=[1, 0, 0], link="log")


@pytest.mark.parametrize("r", EDGES["limits"], ids=lambda r: f"{r['family']} {r['formula']}")
def test_the_limiting_fit_is_where_r_is_heading(r):
    fit = glm(r["formula"], AUTO, family=r["family"], separation="limit")
    finite = np.array(r["tidy"])[:, 1] < 100
    assert fit.separated and "limiting fit" in str(fit.summary()) and "Inf" in repr(fit)
    assert_close(fit.tidy()[finite].iloc[:, :2], np.array(r["tidy"])[finite], 1e-6)
    assert (fit.coef()[~finite] == np.copysign(np.inf, r["tidy"])[~finite, 0]).all()
    assert fit.se()[~finite].isna().all()
    assert_close(fit.glance()[["deviance", "null_deviance", "df_residual", "aic"]], r["glance"], 1e-7)
    assert_close(fit.robust(cluster="year").se()[finite], np.array(r["clustered"])[finite], 1e-5)
    np.testing.assert_allclose(fit.predict(AUTO[::20], type="response"), r["fitted"], atol=1e-7)
    in_fold = in_a_fold(fit)
    np.testing.assert_allclose(in_fold.fitted(), fit.fitted())
    assert np.isfinite(fit.augment()[[".resid", ".hat", ".cooksd"]]).all(axis=None)
    assert_close(anova(fit).iloc[-1]["Resid. Dev"], fit.deviance)


def test_the_limiting_fit_has_profile_intervals():
    data = AUTO.assign(y=AUTO["mpg"] > 27, eight=1.0 * (AUTO["cylinders"] == 8))
    fit = glm("y ~ year + eight", data, family="binomial", separation="limit")
    limits = fit.confint()
    assert_close(limits[:2], glm("y ~ year", data.query("eight == 0"), family="binomial").confint(), 1e-5)
    low, high = limits.loc["eight"]
    held = glm("y ~ year", data, family="binomial", offset=high * data["eight"])
    assert low == -np.inf
    assert_close(held.deviance - fit.deviance, stats.chi2.ppf(0.95, 1), 1e-5)


@pytest.mark.parametrize("formula", ["I(weight > 3000) ~ weight + year", "I(mpg > 0) ~ year"])
def test_complete_separation_predicts_every_row(formula):
    fit = glm(formula, AUTO, family="binomial", separation="limit")
    assert (fit.fitted() == inner(fit).y).all() and fit.deviance == fit.log_lik == 0
    assert fit.glance()["aic"] == 2 * len(fit.coef()) and not np.isfinite(fit.coef()).any()
    assert fit.predict(AUTO[:3], se_fit=True)["se_fit"].isna().all()
    assert fit.update(". ~ . + acceleration").separated


def test_separation_is_found_where_scoring_breaks_down():
    rng = np.random.default_rng(1)
    for _ in range(150):
        data = pd.DataFrame({"x": rng.normal(size=12), "z": rng.normal(size=12), "g": list("abcd") * 3})
        data["y"] = data["x"] > 0
        fit = glm("y ~ x + z + g", data, family="binomial(probit)", separation="limit")
        assert (fit.fitted() == data["y"]).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_wild_start_never_passes_for_the_fit(link):
    fit = partial(glm, "I(mpg > 25) ~ weight + year", load_data("auto"), family="binomial", link=link)
    expected, rng = fit().coef(), np.random.default_rng(1)
    for start in rng.normal(size=(30, 3)) * 10.0 ** rng.integers(-2, 3, (30, 1)):
        assert_close(fit(start=start).coef(), expected, 1e-6)


def test_a_square_root_cannot_be_negative():
    x = np.linspace(-1, 3, 41)
    data = pd.DataFrame({"x": x, "y": np.round(20 * x**2)})
    with pytest.raises(FitError, match="edge of what the sqrt link allows"):
        glm("y ~ x", data.assign(y=data["y"] * (x > 0)), family="poisson(sqrt)")
    assert glm("y ~ x", data, family="poisson(sqrt)").predict(type="link").min() > 0
