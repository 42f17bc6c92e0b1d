"""lm and its inference, against values recorded from R by tests/recorded/models.R."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import formulacv
from conftest import assert_close, read_recorded
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    anova,
    cv_glmnet,
    cv_lm,
    glm,
    glmnet,
    linear_hypothesis,
    lm,
    load_data,
    regsubsets,
)

R = read_recorded("models")
ROWS = [0, 49, 199]
AUTO, GRUNFELD = load_data("auto"), load_data("grunfeld")


@pytest.fixture(params=R["lm"], ids=lambda case: case["formula"])
def pair(request):
    case = request.param
    data = load_data(case["data"])
    if "firm" in data:
        data["firm"] = data["firm"].astype(str)
    return lm(case["formula"], data, weights=case["weights"], subset=case["subset"]), case, data


def test_estimates(pair):
    fit, r, _ = pair
    assert list(fit.coef().index) == r["names"]
    assert_close(fit.coef(), r["coef"], 1e-7)
    assert_close(fit.confint(level=0.9), r["confint"], 1e-7)
    assert_close(
        fit.glance()[["r2", "adj_r2", "sigma", "statistic", "log_lik", "aic", "bic", "nobs"]], r["glance"]
    )


def test_summary_is_rs_printout(pair):
    fit, r, _ = pair
    assert f"{fit.summary()}\n".endswith("\n".join(r["summary"]) + "\n")


def test_influence_and_prediction(pair):
    fit, r, data = pair
    rows = fit.augment().iloc[ROWS]
    assert_close(rows[[".hat", ".sigma", ".cooksd", ".std_resid"]], r["influence"])
    assert_close(fit.predict(data.loc[rows.index], interval="prediction"), r["predict"])


def test_anova_of_one_fit(pair):
    fit, r, _ = pair
    assert list(anova(fit).index) == r["terms"]
    assert_close(anova(fit), r["anova"], 1e-6)


def test_anova_of_updated_fits():
    small = lm("mpg ~ weight", AUTO)
    middle = small.update(". ~ . + year")
    large = middle.update(". ~ . * factor(origin)")
    assert list(large.coef().index) == R["updated"]
    assert_close(anova(small, large, middle), R["nested"])


def test_update_keeps_weights_subset_and_variables():
    d, w = 2, AUTO["origin"].to_numpy()
    fit = lm("mpg ~ poly(weight, d)", AUTO, weights="w", subset=AUTO["year"] > 72)
    d = w = None  # noqa: F841
    direct = lm("mpg ~ poly(weight, 2) + year", AUTO, weights="origin", subset="year > 72")
    assert_close(fit.update("~ . + year").coef(), direct.coef())
    d = 3  # noqa: F841
    assert fit.update(". ~ poly(year, d)").rank == 4
    assert direct.update(data=AUTO.tail(100), weights=None).nobs == 100


def test_update_aligns_a_series_with_new_data_and_reads_new_weights():
    fit = lm("mpg ~ weight", AUTO, weights=AUTO["cylinders"], subset=AUTO["origin"] == 1)
    assert_close(fit.update(data=AUTO.sort_values("horsepower")).coef(), fit.coef())
    w = AUTO["year"]
    first = lm("mpg ~ weight", AUTO, weights="w")
    w = AUTO["origin"]
    assert_close(first.update(weights="w").coef(), lm("mpg ~ weight", AUTO, weights=w).coef())


def test_offset_as_an_argument():
    expected = lm("mpg ~ weight + offset(log(year))", AUTO)
    assert_close(lm("mpg ~ weight", AUTO, offset="log(year)").predict(AUTO.head()), expected.fitted().head())
    assert_close(lm("mpg ~ weight", AUTO, offset=np.log(AUTO["year"])).coef(), expected.coef())


def test_an_offset_argument_adds_to_the_formulas_and_outlives_an_update():
    fit = lm("mpg ~ weight + offset(year)", AUTO, offset="year")
    assert_close(fit.coef(), lm("mpg ~ weight + offset(2 * year)", AUTO).coef())
    assert_close(fit.update("~ 1").coef(), lm("mpg ~ offset(year)", AUTO).coef())


def test_a_control_function_is_fitted_but_not_cross_validated():
    first = lm("weight ~ displacement", AUTO)
    expected = lm("mpg ~ weight + e", AUTO.assign(e=first.residuals())).coef()
    assert_close(lm("mpg ~ weight + resid(first)", AUTO).coef(), expected)
    with pytest.raises(FormulaCVError, match="saw every row"):
        cv_lm("mpg ~ fitted(first)", AUTO)


@pytest.mark.parametrize("term", ["fitted(first)", "I(fitted(first)^2)", "offset(fitted(first))"])
@pytest.mark.parametrize("cross_validate", [cv_lm, cv_glmnet, regsubsets])
def test_no_cross_validation_takes_an_earlier_fits_values(cross_validate, term):
    first = lm("mpg ~ displacement", AUTO)  # noqa: F841
    with pytest.raises(FormulaCVError, match="saw every row"):
        cross_validate(f"mpg ~ weight + year + {term}", AUTO, folds=5)


def test_searches_without_folds_take_an_earlier_fits_values():
    first = lm("mpg ~ displacement", AUTO)
    formula, plain, data = "mpg ~ year + fitted(first)", "mpg ~ year + f", AUTO.assign(f=first.fitted())
    assert_close(glmnet(formula, AUTO).coef(0.1), glmnet(plain, data).coef(0.1))
    assert_close(regsubsets(formula, AUTO).table["rss"], regsubsets(plain, data).table["rss"])


def test_dates_in_new_data_and_in_plots():
    data = GRUNFELD.assign(day=pd.to_datetime(GRUNFELD["year"].astype(str)))
    fit = lm("invest ~ day", data)
    assert_close(fit.predict({"day": ["1935-01-01"]}), fit.fitted().head(1))
    assert_close(fit.plot_fit().lines[-1].get_ydata()[0], fit.fitted().iloc[0])
    with pytest.raises(FormulaCVError, match="was dates in the fit"):
        fit.predict({"day": [1950]})


def test_a_fits_residuals_and_fitted_values_in_a_formula():
    fit = lm("mpg ~ weight", AUTO)
    data = AUTO.assign(e=fit.residuals(), f=fit.fitted())
    expected = lm("I(e^2) ~ I(f^2)", data, weights="1 / f").coef()
    assert_close(
        lm("I(resid(fit)^2) ~ I(fit$fitted.values^2)", AUTO, weights="1 / fitted(fit)").coef(), expected
    )


def test_update_crosses_the_terms_but_not_the_offset():
    fit = lm("mpg ~ weight + year + offset(origin)", AUTO).update("~ .^2")
    assert fit.formula == "mpg ~ weight + year + weight:year + offset(origin)"


def test_the_callers_variables_reach_cluster_and_warnings_point_at_the_caller():
    decade = AUTO["year"] // 5
    fit = lm("mpg ~ weight", AUTO)
    assert_close(fit.robust(cluster="decade").se(), fit.robust(cluster=decade).se())
    with pytest.warns(FormulaCVWarning) as caught:
        lm("mpg ~ sqrt(year - 75)", AUTO)
    assert caught[0].filename == __file__


def test_robust_covariances():
    fit, r = lm("invest ~ value + capital", GRUNFELD, weights="sqrt(capital)"), R["robust"]
    for kind in ["HC0", "HC1", "HC2", "HC3"]:
        assert_close(fit.robust(kind).tidy(), r[kind])
    # R's coeftest takes the residual df, where we take one less than the 11 firms.
    clustered, theirs = fit.robust(cluster=GRUNFELD["firm"]).tidy(), np.array(r["one"])
    assert_close(clustered, np.c_[theirs[:, :3], 2 * stats.t.sf(np.abs(theirs[:, 2]), 10)])
    for ways in (["firm", "year"], "~ firm + year", GRUNFELD[["firm", "year"]]):
        assert_close(fit.robust(cluster=ways).vcov(), r["two"])
    assert_close(fit.robust("HAC", lag=3).vcov(), r["hac"])


def test_a_robust_fit_uses_its_covariance_and_says_so():
    fit = lm("invest ~ value + capital", GRUNFELD, weights="sqrt(capital)").robust("HC1")
    assert_close(fit.glance()[["statistic", "p_value"]], R["wald"])
    test = linear_hypothesis(fit, ["value", "2 capital = 0"])
    assert_close(test[["statistic", "p_value"]], R["wald"])
    assert "HC1" in test.name
    assert "Standard errors: heteroskedasticity-robust (HC1)" in str(fit.summary())
    assert_close(fit.confint().diff(axis=1).iloc[:, 1] / fit.se(), [2 * 1.970956301] * 3)


def test_hypotheses_take_any_coefficient_name():
    fit = lm("wage ~ poly(age, 2, raw = TRUE) + jobclass * year", load_data("wage"))
    for name, t in fit.tidy()["statistic"].items():
        assert_close(linear_hypothesis(fit, name.replace(" = ", "="))["statistic"], t**2, 1e-7)
    shifted = linear_hypothesis(fit, "(year - 1) / 2 = 0.25")["statistic"]
    assert_close(shifted, ((fit.coef()["year"] - 1.5) / fit.se()["year"]) ** 2)


def test_zero_weights_equal_leaving_the_rows_out():
    kept = GRUNFELD["firm"] != "IBM"
    weighted, plain = lm("invest ~ value", GRUNFELD, weights=kept), lm("invest ~ value", GRUNFELD[kept])
    assert_close(weighted.glance(), plain.glance())
    for options in [{"type": "HC1"}, {"cluster": "firm"}, {"type": "HAC", "lag": 2}]:
        assert_close(weighted.robust(**options).se(), plain.robust(**options).se())


def test_subset_as_r_row_numbers():
    rows = np.array([5, 1, 9, 9, 30])
    assert_close(
        lm("mpg ~ weight", AUTO, subset="rows").coef(), lm("mpg ~ weight", AUTO.iloc[rows - 1]).coef()
    )
    assert lm("mpg ~ weight", AUTO, subset="-(1:10)").nobs == 382


def test_a_series_is_aligned_by_label():
    weights = AUTO["weight"].sample(frac=1, random_state=0)
    assert_close(
        lm("mpg ~ year", AUTO, weights=weights).coef(), lm("mpg ~ year", AUTO, weights="weight").coef()
    )


def test_a_fit_is_apart_from_the_callers_data():
    data, weights = AUTO.copy(), np.ones(len(AUTO))
    fit = lm("mpg ~ weight", data, weights=weights)
    pd.testing.assert_frame_equal(data, AUTO)
    data.loc[:, "weight"], weights[:5] = 1, 9
    for series in (fit.coef(), fit.se()):
        series.iloc[0] = 0
    assert_close(fit.augment()[[".fitted", ".hat"]], lm("mpg ~ weight", AUTO).augment()[[".fitted", ".hat"]])
    assert fit.tidy().iloc[0, :2].all()


def test_predicting_from_a_collinear_fit():
    fit = lm("mpg ~ weight + double", AUTO.assign(double=2 * AUTO["weight"]))
    assert_close(
        fit.predict({"weight": [3000], "double": [6000]}),
        fit.update(". ~ weight").predict({"weight": [3000]}),
    )
    with pytest.warns(FormulaCVWarning, match="break a collinearity"):
        fit.predict({"weight": [3000], "double": [1]})


@pytest.mark.parametrize("weights", [None, "origin"])
def test_to_statsmodels(weights):
    fit = lm("mpg ~ poly(horsepower, 8, raw = TRUE) + year + I(2 * year)", AUTO, weights=weights)
    for one in (fit, fit.robust(cluster="year")):
        result = one.to_statsmodels()
        assert_close(
            np.c_[result.params, result.bse, result.pvalues], one.tidy().dropna().iloc[:, [0, 1, 3]], 1e-6
        )
        assert_close([result.rsquared, result.llf], one.glance()[["r2", "log_lik"]])
    assert "year" in str(fit.update(". ~ year").robust().to_statsmodels().summary())


def test_to_statsmodels_refuses_what_it_would_get_wrong():
    with pytest.raises(FormulaCVError, match="without raw"):
        lm("invest ~ poly(year, 6, raw = TRUE)", GRUNFELD).to_statsmodels()


def test_maketables():
    import maketables

    fit = lm("invest ~ value", GRUNFELD).robust(cluster="firm")
    html = maketables.ETable([fit], model_stats=["N", "r2", "se_type"]).make(type="gt").as_raw_html()
    for text in [f"({fit.se()['value']:.3f})", "invest", "220", "clustered by firm"]:
        assert text in html


def test_plots():
    fit = lm("mpg ~ poly(horsepower, 2) + factor(origin)", AUTO)
    assert len(fit.plot()) == 4
    x, y = fit.plot_fit("horsepower").lines[-1].get_data()
    assert_close(y, fit.predict({"horsepower": x, "origin": 1}))
    with pytest.raises(FormulaCVError, match="'horsepower', 'origin'"):
        fit.plot_fit()


def test_clustered_tests_count_the_clusters():
    fit = lm("invest ~ value + capital", GRUNFELD).robust(cluster=["firm", "year"])
    assert_close(fit.confint()["conf_high"], fit.coef() + stats.t.ppf(0.975, 10) * fit.se())
    test = linear_hypothesis(fit, ["value", "capital"])
    assert_close(test, [fit.glance()["statistic"], 2, 10, stats.f.sf(test["statistic"], 2, 10)])
    assert_close(fit.glance()["p_value"], test["p_value"])
    assert "on 2 and 10 DF" in str(fit.summary())


def test_a_row_of_zero_weight_has_no_standardised_residual():
    fit = lm("mpg ~ weight", AUTO, weights="origin - 1")
    absent = fit.augment().query("origin == 1")
    assert absent[".std_resid"].isna().all() and not absent[[".hat", ".cooksd"]].any(axis=None)
    assert_close(absent[".sigma"], fit.glance()["sigma"])


def test_contrasts_are_an_option_of_lm_and_glm():
    expected = lm("mpg ~ C(factor(origin), contr.sum)", AUTO).coef()
    for make in (lm, glm):
        assert_close(
            make("mpg ~ factor(origin)", AUTO, contrasts={"factor(origin)": "contr.sum"}).coef(), expected
        )


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (
            lambda fit: lm("mpg ~ year", AUTO, weight="year"),
            TypeError,
            "lm has no option 'weight'. Did you mean 'weights'",
        ),
        (lambda fit: fit.robust(clusters="year"), TypeError, "Did you mean 'cluster'"),
        (lambda fit: fit.predict(new_data=AUTO), TypeError, "Did you mean 'newdata'"),
        (lambda fit: fit.sumary(), AttributeError, "Did you mean 'summary'"),
        (lambda fit: fit.coefficients, AttributeError, r"Use coef\(\)"),
        (lambda fit: formulacv.cvlm, AttributeError, "Did you mean 'cv_lm'"),
    ],
)
def test_a_misspelling_gets_a_suggestion(call, kind, words):
    with pytest.raises(FormulaCVError, match=words) as raised:
        call(lm("mpg ~ year", AUTO))
    assert isinstance(raised.value, kind)
