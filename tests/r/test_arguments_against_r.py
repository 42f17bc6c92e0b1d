"""The arguments that textbook scripts use, against the numbers that tests/recorded/arguments.R recorded."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from formulacv import load_data, r
from tests.conftest import read_recorded

RECORDED = read_recorded("arguments")
INDEX = ["firm", "year"]

row = np.arange(1, 393)
auto = load_data("auto").assign(w=1 + row % 3, twin=lambda d: 2 * d["weight"], shuffled=row * 37 % 397)
auto["o"] = pd.Categorical(auto["origin"])
gaps = auto.iloc[:60].copy()
gaps.loc[gaps.index[[1, 29]], "mpg"] = np.nan
gaps.loc[gaps.index[4], "acceleration"] = np.nan
panel = load_data("grunfeld").assign(
    z=lambda d: np.sqrt(d["value"]) + row[:220] % 7,
    z2=lambda d: np.log(d["value"]) + row[:220] % 3,
    w=1 + row[:220] % 4,
)
PANELS = {"balanced": panel, "ragged": panel.drop(panel.index[[2, *range(49, 57), 99, 101]])}
linear = r.lm("mpg ~ weight * o + year", auto)
logit = r.glm("I(mpg > 25) ~ weight * o + year", auto, family="binomial", epsilon=1e-12)
gamma = r.glm("mpg ~ weight + year", auto, family="Gamma", link="log")
aliased = r.lm("mpg ~ weight + twin + year + o", auto)
plain = r.lm("mpg ~ weight + year", auto)
staged = r.ivreg("invest ~ value + capital", panel, instruments="~ z + z2 + capital")


def same(name, *parts, rtol=1e-6):
    ours = np.concatenate([np.ravel(np.asarray(part, float), "F") for part in parts])
    np.testing.assert_allclose(ours, np.array(RECORDED[name], float), rtol=rtol, atol=1e-13)


def same_margins(name, table, rtol=1e-4):
    same(name, table[table.columns.intersection(["estimate", "std_error", "conf_low"])], rtol=rtol)


def test_na_exclude_pads_a_linear_fit():
    fit = r.lm("mpg ~ weight", gaps, subset="acceleration > 9", weights="w", na_action="na.exclude")
    verbs = [r.resid, r.fitted, r.predict, r.hatvalues, r.rstandard, r.rstudent, r.cooks_distance]
    verbs += [r.dffits, r.dfbeta, r.weighted_residuals]
    same("exclude lm", *(verb(fit) for verb in verbs), fit.predict(interval="confidence"))


def test_na_exclude_pads_a_glm():
    control = r.glm_control(1e-12, 50)
    fit = r.glm("cylinders ~ mpg", gaps, family="poisson", na_action="na.exclude", control=control)
    errors = fit.predict(type="response", se_fit=True)["se_fit"]
    same("exclude glm", fit.residuals(), fit.fitted(), fit.predict(), errors)


def test_augment():
    fit = r.lm("mpg ~ weight", gaps, na_action="na.exclude")
    same("exclude augment", r.augment(fit, data=gaps)[[".fitted", ".resid"]])
    own = r.augment(linear, se_fit=True, interval="confidence")
    new = r.augment(linear, newdata=auto[:3], interval="prediction", conf_level=0.9)
    chances = r.augment(logit, type_predict="response", se_fit=True)
    same(
        "augment",
        own[[".fitted", ".lower", ".upper", ".se_fit"]][:5],
        new[[".lower", ".upper", ".resid"]],
        chances[[".fitted", ".se_fit"]][:5],
        rtol=1e-5,
    )


def test_exponentiate():
    limits = r.tidy(linear, True, 0.9, True)[["estimate", "conf_low", "conf_high"]]
    same("exponentiate", logit.tidy(exponentiate=True), limits, rtol=1e-4)


def test_options_of_summary_and_vcov():
    tables = [r.summary(fit, dispersion=value).coefficients for fit, value in [(gamma, 1), (logit, 2.5)]]
    same("dispersion", *tables, rtol=1e-4)
    same("correlation", *(r.summary(fit, correlation=True).correlation for fit in (gamma, linear)))
    same("complete", r.vcov(aliased, complete=False))
    same("df", *(r.summary(staged, vcov, df=np.inf).coefficients for vcov in (r.sandwich, None)))


def test_singular_ok():
    tests = [r.linearHypothesis(aliased, each, singular_ok=True) for each in ("year = 0.7", [0, 0, 0, 1, -1])]
    same("singular hypothesis", [test["statistic"] for test in tests])
    table = r.Anova(r.lm("mpg ~ factor(cylinders) * o + year", auto), type=3, singular_ok=True)
    same("singular Anova", table.iloc[[0, 2, 3], :3])


def test_vif_by_predictor():
    sides = ["weight * o + year + horsepower * o + acceleration", "weight * year + horsepower"]
    same("vif", *(r.vif(r.lm(f"mpg ~ {side}", auto), type="predictor") for side in sides))


def test_order_by_is_read_from_data():
    options = {"order_by": "~ when", "data": pd.DataFrame({"when": auto["shuffled"]})}
    same("data", r.NeweyWest(plain, 3, **options), r.kernHAC(plain, **options))


@pytest.mark.parametrize("type", ["HC0", "HC1"])
def test_multi0_and_the_clustered_meat(type):
    both = [function(plain, "~ year + cylinders", type, multi0=True) for function in (r.vcovCL, r.meatCL)]
    same(f"multi0 {type}", *both, r.meatCL(gamma, "~ year", type, cadjust=False))


def test_coeftable_chooses_and_orders_its_rows():
    table = r.coeftable(
        r.feols("mpg ~ weight + year + o", auto), keep="e|o", drop="Int", order=["o3", "year"]
    )
    same("coeftable", table.iloc[:, :2])


@pytest.mark.parametrize("component", ["regressors", "instruments", "projected"])
def test_the_matrices_of_two_stages(component):
    same(component, r.model_matrix(staged, component=component)[:4])


@pytest.mark.parametrize("test", ["F", "Chisq"])
def test_anova_under_a_covariance(test):
    small = r.ivreg("invest ~ value | z + z2", panel)
    same(f"anova {test}", r.anova(small, staged, vcov=r.sandwich, test=test).iloc[1])


@pytest.mark.parametrize("name", [name for name in RECORDED if name.startswith("iv_robust")])
def test_iv_robust(name):
    _, se_type, is_weighted, is_absorbed = name.split()
    weights = "w" if is_weighted == "TRUE" else None
    effects = "~ year" if is_absorbed == "TRUE" else None
    clusters = "firm" if se_type in ("CR0", "stata", "CR2") else None
    formula = "invest ~ value + capital | z + z2 + capital"
    fit = r.iv_robust(formula, PANELS["ragged"], weights, None, clusters, effects, se_type)
    same(name, fit.tidy()[["estimate", "std_error", "p_value"]])


@pytest.mark.parametrize("shape", PANELS)
@pytest.mark.parametrize("effect", ["individual", "time", "twoways"])
@pytest.mark.parametrize("method", ["walhus", "amemiya", "nerlove"])
def test_random_method(method, effect, shape):
    options = {"index": INDEX, "model": "random", "effect": effect, "random_method": method}
    fit = r.plm("invest ~ value + capital", PANELS[shape], **options)
    same(f"{method} {effect} {shape}", fit.ercomp()["var"], fit.coef())


@pytest.mark.parametrize("name", [name for name in RECORDED if name.startswith("Mundlak")])
def test_mundlaks_regression(name):
    _, method, shape = name.split()
    options = {"index": INDEX, "model": "random", "random_method": method}
    fit = r.plm("invest ~ value + Between(value) + capital", PANELS[shape], **options)
    assert "Between(value)" in fit.coef()
    same(name, fit.ercomp()["var"], fit.coef(), fit.se())


@pytest.mark.parametrize("name", [name for name in RECORDED if name.startswith("instruments ")])
def test_random_effects_with_instruments(name):
    _, method, way, shape = name.split()
    options = {"index": INDEX, "model": "random", "random_method": method, "inst_method": way}
    fit = r.plm("invest ~ value + capital | z + z2 + capital", PANELS[shape], **options)
    same(name, fit.ercomp()["var"], fit.coef(), fit.se())
    if way == "bvk":
        same(f"sandwich {method} {shape}", r.vcovHC(fit))
    else:
        usual = fit.update(inst_method="bvk")
        np.testing.assert_allclose(fit.robust().se(), usual.robust().se(), rtol=0.2)
        np.testing.assert_allclose(fit.diagnostics(), usual.diagnostics())


@pytest.mark.parametrize("shape", PANELS)
def test_within_and_between_by_time(shape):
    formula = "invest ~ Within(log(value)) + Between(value, 'time') + Within(capital, effect = 'time')"
    same(f"Within {shape}", r.plm(formula, r.pdata_frame(PANELS[shape], INDEX), model="pooling").coef())


def test_equal_slopes_across_quantiles():
    fits = r.rq("mpg ~ weight + acceleration", auto, tau=[0.23, 0.51, 0.77])
    same("equal slopes", r.anova(fits[0], fits[2]), r.anova(fits), r.anova(*fits, joint=False))


@pytest.mark.parametrize("dist", ["poisson", "negbin"])
def test_a_negative_binomial_hurdle(dist):
    fit = r.hurdle(
        "mdvis ~ lncoins | lncoins + disea + idp", load_data("visits"), dist=dist, zero_dist="negbin"
    )
    rows = [0, 49, 899]
    predictions = [fit.fitted().iloc[rows], fit.predict(type="zero").iloc[rows]]
    predictions += [fit.predict(type="prob", at=range(3)).iloc[49], fit.residuals().iloc[rows]]
    # R's standard errors come from a differenced Hessian, and theta is barely determined.
    same(f"hurdle {dist}", fit.coef(), fit.se(), fit.zero_theta, r.AIC(fit), *predictions, rtol=2e-3)


@pytest.mark.parametrize("slope", ["eyex", "eydx", "dyex"])
def test_elasticities(slope):
    same_margins(f"{slope} lm", r.avg_slopes(linear, slope=slope))
    same_margins(f"{slope} logit", r.avg_slopes(logit, "year", by="o", slope=slope))


@pytest.mark.parametrize("text", [name for name in RECORDED if " = " in name or "~" in name])
def test_hypotheses_about_margins(text):
    same_margins(text, r.avg_predictions(linear, by="o", hypothesis=text))


def test_hypotheses_by_weights_names_and_groups():
    weights = np.array([[1, -1, 0], [0.5, 0.5, -1]]).T
    same_margins("weights", r.avg_predictions(linear, by="o", hypothesis=weights))
    same_margins("by name", r.avg_slopes(linear, ["weight", "year"], hypothesis="100 * weight = -year"))
    crossed = r.lm("mpg ~ (weight + year) * o", auto)
    same_margins(
        "within terms", r.avg_slopes(crossed, ["weight", "year"], by="o", hypothesis="~ reference | term")
    )
    same_margins("order of contrasts", r.avg_comparisons(crossed, "o", by="w", hypothesis="~ sequential"))


def test_rows_are_counted_in_rs_order_with_a_warning_if_ours_differs():
    regions = pd.Categorical.from_codes(auto["origin"] - 1, ["us", "eu", "asia"])
    named = r.lm("mpg ~ weight * region + year", auto.assign(region=regions))
    crossed = r.lm("mpg ~ (weight + year) * o", auto)
    years = {"year": [80, 70]}
    calls = {
        "variables": partial(r.avg_slopes, crossed, ["year", "weight"], hypothesis="b1 = b2"),
        "names": partial(r.avg_slopes, named, hypothesis=[1, 2, 300, 4]),
        "values": partial(r.avg_predictions, named, years | {"region": ["eu", "us"]}, hypothesis=range(1, 5)),
        "groups": partial(r.avg_predictions, named, years, by=["region", "year"], hypothesis=range(1, 7)),
    }
    for name, call in calls.items():
        with pytest.warns(r.FormulaCVWarning, match="in R's order"):
            same_margins(f"order of {name}", call())


def test_the_other_options_of_margins():
    table = r.avg_slopes(linear, "year", hypothesis=0.7, df=12)
    same("null", table[["statistic", "p_value", "conf_low"]], rtol=1e-4)
    same_margins("transform", r.avg_comparisons(logit, "o", comparison="lnratio", transform=np.exp))
    same_margins("link", r.avg_slopes(logit, "year", type="link"))


def test_nbest():
    formula = "Salary ~ AtBat + Hits + HmRun + Runs + RBI + Walks + Years + CRBI + PutOuts"
    ranked = r.regsubsets(formula, load_data("hitters"), nbest=4, nvmax=9)
    same("nbest", ranked.which, ranked.table[["rss", "cp"]], ranked.coef(11))


def test_exclude_and_keep():
    names = ["weight", "year", "horsepower", "acceleration", "displacement"]
    options = {"penalty_factor": [3, 1, 2, 1, 1], "lambda_": [1, 0.1], "thresh": 1e-18}
    for exclude in ([1, 4], ["weight", "acceleration"]):
        same("exclude", r.glmnet(auto[names], auto["mpg"], exclude=exclude, **options).coef())
    options = {"exclude": 2, "foldid": auto["w"], "lambda_": [0.5, 0.1, 0.01], "keep": True, "thresh": 1e-18}
    for family in ("gaussian", "poisson"):
        for given in [(auto[names], auto["cylinders"]), (f"cylinders ~ {' + '.join(names)}", auto)]:
            same(f"keep {family}", r.cv_glmnet(*given, family=family, **options).fit_preval[:6])
