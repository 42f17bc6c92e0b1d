"""Each argument that R scripts often use is taken, or is refused with what to write instead."""

import inspect
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from formulacv import r
from formulacv.errors import ArgumentError, DataError, FitError, FormulaCVError, FormulaCVWarning
from tests.conftest import assert_close

# Each call is run here, among R's names.
SETUP = """
from formulacv.r import *
auto, panel, visits = load_data("auto"), load_data("grunfeld"), load_data("visits")[:2000]
auto["o"] = pd.Categorical(auto["origin"])
ix = ["firm", "year"]
F = "mpg ~ weight + year"
P = "invest ~ value + capital"
fit = lm(F, auto)
logit = glm("I(mpg > 25) ~ weight + year", auto, family="binomial")
staged = ivreg("mpg ~ weight | horsepower", auto)
within = plm(P, panel, index=ix)
absorbed = feols(P + " | firm", panel)
D = "Surv(mpg, mpg < 35) ~ weight"
S = "I(year > 73) ~ weight + cylinders"
"""
TAKEN = """
lm(F, auto, na_action="na.exclude", model=True, x=True, y=True, singular_ok=True)
glm(F, auto, na_action="na.omit", control=dict(maxit=50, epsilon=1e-10), maxit=100)
glm_nb("mdvis ~ lncoins", visits, control=glm_control(maxit=100), init_theta=1)
hurdle("mdvis ~ lncoins", visits, control=hurdle_control(maxit=500, method="BFGS"))
zeroinfl("mdvis ~ lncoins", visits, control=zeroinfl_control(EM=True), EM=True)
polr("o ~ weight", auto, start=[0, -1, 1], Hess=True)
multinom("o ~ weight", auto, trace=False, Hess=True, maxit=200)
ivreg("mpg ~ weight", auto, instruments="~ horsepower", x=True)
plm(P, panel, index=ix, model="random", random_method="walhus", inst_method="bvk", na_action="na.omit")
survreg(D, auto, x=True, model=True, na_action="na.omit", control=survreg_control(100), maxiter=100)
tobit(F, auto, right=35, robust=True, control={"rel.tolerance": 1e-10}, scale=0)
heckit(S, "mpg ~ weight", auto, print_level=0, na_action="na.omit")
selection(S, "mpg ~ weight + o", auto, method="2step", iterlim=500, contrasts={"o": "contr.sum"})
nls("mpg ~ a * weight^b", auto, dict(a=9e4, b=-1), trace=False, model=True)
t_test("mpg ~ 1", auto, na_action="na.omit")
cor_test(auto["mpg"], auto["year"], use="complete.obs")
chisq_test([20, 30], simulate_p_value=False)
avg_comparisons(logit, "year", comparison="lnratioavg")
pdata_frame(panel, ix, drop_index=True, row_names=True)
phtest(P, panel, index=ix, model=["within", "random"], method="aux", vcov=vcovHC)
lm_robust(F, auto, alpha=0.05)
iv_robust("mpg ~ weight | horsepower", auto, diagnostics=True)
feols(P + " | firm", panel, se="hetero", ssc=ssc(adj=False), split="year > 1944", nthreads=2, notes=False)
feols(P, panel, fsplit="year > 1944")
fepois("mdvis ~ lncoins", visits, se="hetero", ssc=ssc(adj=False), split="idp")
coeftable(absorbed, ssc=ssc(adj=False), keep="a", drop="value")
se(absorbed, ssc=ssc(adj=False))
summary(absorbed, ssc=ssc(adj=False))
summary(feols("invest ~ 1 | value ~ capital", panel), stage=1)
summary(logit, dispersion=2, correlation=True)
summary(staged, vcov=sandwich, df=np.inf, diagnostics=True)
vcov(fit, complete=False)
tidy(fit, exponentiate=True)
tidy(logit, exponentiate=True)
augment(fit, data=auto, se_fit=True, interval="confidence")
augment(fit, newdata=auto[:2], interval="prediction")
Anova(fit, singular_ok=True)
linearHypothesis(fit, "year = 0", singular_ok=True)
vif(fit, type="predictor")
NeweyWest(fit, data=auto)
kernHAC(fit, data=auto)
meatCL(fit, "~ year + origin", multi0=True)
vcovSCC(within, cluster="time")
avg_slopes(fit, slope="eyex", wts="cylinders", hypothesis="b1 = b2", df=30)
avg_comparisons(logit, "year", comparison="lnratio", transform="exp", wts="cylinders", hypothesis=0)
avg_predictions(fit, by="o", wts="cylinders", hypothesis="~ pairwise")
boot(fit, R=5, sim="ordinary", parallel="multicore")
glmnet(F, auto, exclude=1)
cv_glmnet(F, auto, keep=True, parallel=True)
pcr(F, auto, validation="CV")
plsr(F, auto, ncomp=1, validation="LOO")
regsubsets(F, auto, nbest=2, really_big=True)
rlasso(F, auto, intercept=False, penalty={"homoscedastic": False, "X.dependent.lambda": False, "c": 1.2})
"""
# Each call, and a part of the advice that it must get.
REFUSED = """
linearHypothesis(fit, "year = 0", vcov=vcovHC, type="HC1") -> gives HC3 whatever type is named
linearHypothesis(fit, "year = 0", vcov=vcovHC, type="HC1") -> vcov=vcovHC(fit, type='HC1')
lm(F, auto, na_action="na.pass") -> 'na.exclude'
lm(F, auto, singular_ok=False) -> fit.coef().isna()
glm(F, auto, control=dict(maxit=1)) -> until it has converged
glm(F, auto, control=dict(epsilon=0.1)) -> until it has converged
glm(F, auto, control=dict(trace=True)) -> leave it out
glm(F, auto, control=dict(maxiter=50)) -> Did you mean 'maxit'
glm(F, auto, control=50) -> dict(maxit=50)
glm(F, auto, mustart=auto["mpg"]) -> start=
glm_nb("mdvis ~ lncoins", visits, init_theta=-1) -> above 0
polr("o ~ weight", auto, start=[0]) -> needs 3 numbers
polr("o ~ weight", auto, start=[0, -1, 1], method="cauchit") -> leave out start=
ivreg("mpg ~ weight | year", auto, instruments="~ horsepower") -> once
plm(P, panel, index=ix, na_action="na.exclude") -> reindex(data.index)
plm(P, panel, index=ix, inst_method="am") -> inst_method='baltagi'
plm(P, panel, index=ix, model="random", random_method="ht") -> 'walhus'
plm("invest ~ Within(value, 'twoways')", panel, index=ix) -> effect='twoways'
lm("invest ~ Between(value)", panel) -> ave(x, firm)
survreg(D, auto, control=dict(maxiter=1)) -> until it has converged
survreg(D, auto, init=[1, 0]) -> its own start
tobit(F, auto, scale=2) -> survreg
heckit(S, "mpg ~ weight", auto, inst="~ year") -> ivreg
nls("mpg ~ a * weight^b", auto, dict(a=9e4)) -> a value in start=
anova(nls("mpg ~ a / weight", auto, dict(a=9e4))) -> a second fit
chisq_test([20, 30], simulate_p_value=True) -> fisher_exact
coef(summary(fit), "zero") -> no such option
ercomp(within, method="walhus") -> ercomp(formula(fit), data)
waldtest(lm("mpg ~ 1", auto)) -> no slopes
arima_sim({}) -> argument: 'n'
cycle(x=auto) -> 'data'
cycle([1, 2]) -> periods or dates
lm_robust(F, auto, alpha=0.1) -> level=0.9
vcovSCC(within, cluster="group") -> vcovHC(fit, cluster='group')
boot(fit, sim="parametric") -> wild_bootstrap
summary(staged, df=20) -> coeftest(fit, df=)
summary(fit, df=np.inf) -> coeftest(fit, df=)
summary(fit, dispersion=2) -> glm fits
summary(logit, vcov="HC1", dispersion=2) -> leave out one
model_matrix(fit, component="instruments") -> ivreg
augment(fit, data=auto[:5]) -> newdata=
anova(fit, vcov=vcovHC) -> Anova(fit, vcov=)
anova(fit, joint=False) -> rq fits
anova(rq(F, auto, tau=0.23), rq("mpg ~ weight", auto, tau=0.77)) -> not in both
avg_slopes(fit, hypothesis="b1 > b2") -> one-sided
avg_slopes(fit, hypothesis="b1 = b3") -> b1 to b2
avg_slopes(fit, hypothesis="wait = year") -> 'weight', 'year'
avg_slopes(fit, hypothesis=[1, 2, 3]) -> each of the 2 rows
avg_slopes(fit, "year", hypothesis="~ pairwise") -> at least two rows
avg_slopes(fit, hypothesis="~ pairwise | region") -> 'term'
avg_slopes(fit, slope="elasticity") -> 'eyex'
avg_slopes(fit, df=0) -> 'residual'
avg_slopes(fit, transform=np.sum) -> a number for each
avg_slopes(fit, equivalence=[0, 1]) -> conf_level=0.9
glmnet(F, auto, exclude=0) -> from 1 to 2
cv_glmnet(F, auto, pmax=1) -> dfmax=
pcr(F, auto, validation="none") -> ncomp=
regsubsets(F, auto, nbest=2, method="forward") -> leave out method=
rlasso(F, auto, penalty=dict(homoscedastic=True)) -> use glmnet
rlasso(F, auto, c=1, penalty=dict(c=2)) -> twice
predict(fit, terms="year") -> model_matrix(fit)
cooks_distance(fit, infl=1) -> pass that alone
"""


@pytest.fixture(scope="module")
def names():
    scope = {"np": np, "pd": pd}
    exec(SETUP, scope)
    return scope


@pytest.fixture(scope="module")
def auto(names):
    return names["auto"]


@pytest.mark.parametrize("call", TAKEN.strip().split("\n"))
def test_a_common_argument_is_taken(call, names):
    assert len(repr(eval(call, names))) > 20


@pytest.mark.parametrize("line", REFUSED.strip().split("\n"))
def test_another_is_refused_with_advice(line, names):
    call, advice = line.split(" -> ")
    with pytest.raises(FormulaCVError) as error:
        eval(call, names)
    assert advice in str(error.value)


def test_no_function_answers_an_unknown_option_with_a_bare_type_error(names):
    bare = []
    for name in r.__all__:
        function = getattr(r, name)
        if not inspect.isfunction(function):
            continue
        parameters = inspect.signature(function).parameters.values()
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
            try:
                function(no_such_option=1)
            except FormulaCVError:
                continue
            except TypeError:
                bare.append(name)
    # cycle takes one series, and no options.
    assert set(bare) <= {"cycle"}


@pytest.mark.parametrize(
    "verb", ["coef", "vcov", "summary", "predict", "confint", "plot", "coeftest", "se", "update"]
)
def test_nor_does_a_verb_that_passes_its_options_on(verb, names):
    with pytest.raises(ArgumentError, match="no_such_option"):
        names[verb](names["fit"], no_such_option=1)


@pytest.fixture(scope="module")
def gaps(auto):
    """With repeated labels, which must not confuse the padding."""
    data = auto.assign(weight=auto["weight"].mask(np.arange(392) % 50 == 1), extra=auto["cylinders"] - 4)
    return data.assign(extra=data["extra"].abs()).set_axis(np.arange(392) // 2)


MODELS = [
    (r.lm, "mpg ~ weight"),
    (r.glm, "mpg ~ weight"),
    (r.ivreg, "mpg ~ weight | horsepower"),
    (r.rq, "mpg ~ weight"),
    (r.hurdle, "extra ~ weight"),
    (r.zeroinfl, "extra ~ weight"),
    (r.polr, "o ~ weight"),
    (r.multinom, "o ~ weight"),
]


@pytest.mark.parametrize(("model", "formula"), MODELS)
def test_na_exclude_pads_the_rows_and_changes_nothing_else(model, formula, gaps):
    plain = model(formula, gaps)
    fit = pickle.loads(pickle.dumps(model(formula, gaps, na_action="na.exclude"))).update()
    complete = gaps["weight"].notna().to_numpy()
    for verb in (r.fitted, r.residuals, r.predict):
        values = verb(fit)
        assert values.index.equals(gaps.index)
        assert values[complete].equals(verb(plain))
        assert values[~complete].isna().to_numpy().all()
    assert str(r.summary(fit)) == str(r.summary(plain))
    assert fit.augment().equals(plain.augment())
    assert fit.glance().equals(plain.glance())


def test_na_exclude_leaves_tests_tables_and_comparisons_alone(gaps):
    fits = [r.lm("mpg ~ weight + year", gaps, na_action=action) for action in ("na.omit", "na.exclude")]
    jobs = [r.bptest, r.vcovHC, r.outlierTest, r.influence_measures, r.avg_slopes, r.stargazer]
    jobs += [r.modelsummary, r.etable, lambda fit: r.compare([fit], folds=3).table]
    jobs += [lambda fit: r.boot(fit, R=5).se(), lambda fit: r.summary(fit).residuals]
    for job in jobs:
        assert str(job(fits[0])) == str(job(fits[1]))


def test_na_fail(gaps, auto):
    assert r.lm("mpg ~ weight", auto, na_action="na.fail").nobs == 392
    with pytest.raises(DataError, match="8 of the rows"):
        r.lm("mpg ~ weight", gaps, na_action="na.fail")


def test_singular_ok_false_refuses_collinear_columns(auto):
    fit = r.lm("mpg ~ weight + I(2 * weight) + year", auto)
    for test in (r.Anova, lambda fit, **options: r.linearHypothesis(fit, "year = 0", **options)):
        with pytest.raises(FitError, match="singular_ok=True"):
            test(fit, singular_ok=False)


def test_a_known_dispersion_is_printed_and_leaves_the_aic_alone(auto):
    fit = r.glm("mpg ~ weight", auto, family="Gamma")
    shown = r.summary(fit, dispersion=1)
    assert "taken to be 1)" in str(shown)
    assert "z value" in str(shown)
    assert shown.aic == r.AIC(fit)


def test_a_predictors_vif_takes_in_all_its_columns(auto):
    fit = r.lm("mpg ~ weight + I(weight^2) + factor(origin) + year", auto)
    same_span = r.lm("mpg ~ poly(weight, 2) + factor(origin) + year", auto)
    assert_close(r.vif(fit, type="predictor"), r.vif(same_span))


def test_nerloves_variances_are_those_of_the_dummies_even_if_a_firm_starts_late(names):
    data = names["panel"].drop(index=[0, 1, 50, 100])
    dummies = r.lm("invest ~ 0 + firm + factor(year) + value", data).coef()
    options = {"index": ["firm", "year"], "model": "random", "effect": "twoways", "random_method": "nerlove"}
    found = r.plm("invest ~ value", data, **options).ercomp()
    assert_close(found["var"]["individual"], np.var(dummies["firm" + data["firm"].astype(str)]) * 11 / 10)


def test_between_is_the_mean_of_a_unit_in_fits_predictions_and_folds(names):
    options = {"data": names["panel"], "index": ["firm", "year"], "model": "pooling"}
    ours = r.plm("invest ~ Within(value) + Between(value)", **options)
    spelt = r.plm("invest ~ I(value - ave(value, firm)) + ave(value, firm)", **options)
    assert_close(ours.coef(), spelt.coef())
    assert_close(ours.predict(names["panel"][5:30]), spelt.predict(names["panel"][5:30]))
    assert ours.update(". ~ . - Within(value)").coef().index.tolist() == ["(Intercept)", "Between(value)"]
    assert r.avg_slopes(ours)["term"].tolist() == ["value"]
    errors = r.compare([ours, spelt], folds=5).table["cv_mse"]
    assert_close(errors.iloc[0], errors.iloc[1])


def test_an_update_reaches_instruments_that_were_given_apart(auto):
    fit = r.ivreg("mpg ~ weight", auto, instruments="~ horsepower").update(". ~ . + year | . + year")
    assert fit.formula == "mpg ~ weight + year | horsepower + year"


def test_between_and_within_of_a_column():
    data = pd.DataFrame({"firm": list("bbaa"), "year": [1, 2, 1, 2], "x": [1, 3, 5, np.nan]})
    x = r.pdata_frame(data)["x"]
    assert_close(r.Between(x), [2, 2, np.nan, np.nan])
    assert_close(r.between(x, na_rm=True), [5, 2])
    assert_close(r.Within(x, "time", na_rm=True), [-2, 0, 2, np.nan])


def test_a_panel_may_keep_its_index_as_columns(names):
    kept = r.pdata_frame(names["panel"], ["firm", "year"], drop_index=False)
    assert "year" in kept
    assert_close(r.plm(names["P"], kept).coef(), names["within"].coef())


def test_a_zero_part_that_cannot_determine_its_theta_is_refused(names):
    with pytest.raises(FitError, match="zero_dist='binomial'"):
        r.hurdle("mdvis ~ lncoins | idp", names["visits"], zero_dist="negbin")


def test_a_zero_part_whose_theta_runs_off_is_the_poissons():
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    # A probit's upper tail is no heavier than that of any negative binomial.
    passes = rng.normal(size=3000) < np.exp(x) - 1.2
    data = {"x": x, "y": passes * (1 + rng.poisson(1, 3000))}
    with pytest.warns(FormulaCVWarning, match="zero_dist='poisson'"):
        fit = r.hurdle("y ~ x", data, zero_dist="negbin")
    assert_close(fit.coef(), r.hurdle("y ~ x", data, zero_dist="poisson").coef(), rtol=1e-5)


def test_elasticities_of_classes_have_the_delta_methods_errors(auto):
    """With two classes, a multinomial fit is a logit."""
    data = auto.assign(foreign=pd.Categorical(auto["origin"] > 1))
    classes = r.avg_slopes(r.multinom("foreign ~ weight + year", data), slope="eyex")
    logit = r.avg_slopes(r.glm("foreign ~ weight + year", data, family="binomial"), slope="eyex")
    assert_close(classes[["estimate", "std_error"]][1::2], logit[["estimate", "std_error"]], rtol=1e-5)


def test_nbest_equals_a_search_of_every_subset(auto):
    terms = ["weight", "horsepower", "acceleration", "displacement", "cylinders"]
    found = r.regsubsets("mpg ~ year + " + " + ".join(terms), auto, nbest=6, force_in="year").table
    for size in range(1, 6):
        fits = (r.lm("mpg ~ year + " + " + ".join(chosen), auto) for chosen in combinations(terms, size))
        assert_close(found["rss"][found["size"] == size + 1], sorted(fit.deviance for fit in fits)[:6])


def test_validation_reports_errors_and_keeps_ncomp(auto):
    formula = "mpg ~ weight + year + horsepower + acceleration"
    fit = r.pcr(formula, auto, ncomp=3, validation="LOO")
    assert fit.ncomp == 3
    assert_close(fit.table["cv_mse"], r.pcr(formula, auto, folds="loo").table["cv_mse"][:4])


@pytest.mark.parametrize(
    "formula", ["mpg ~ weight + year + o", "mpg ~ ns(weight, 3) + year", "mpg ~ ave(mpg, o) + year"]
)
def test_fit_preval_gives_the_cross_validated_error(formula, auto):
    cv = r.cv_glmnet(formula, auto, exclude="year", lambda_=[1, 0.1], thresh=1e-16)
    assert_close(np.square(cv.fit_preval - auto[["mpg"]].to_numpy()).mean(axis=0), cv.cvm, rtol=1e-6)


def test_rlassos_penalty_and_intercept(auto):
    given = r.rlasso("mpg ~ weight + year", auto, intercept=False, penalty={"c": 2, "gamma": 0.01})
    spelt = r.rlasso("mpg ~ 0 + weight + year", auto, c=2, gamma=0.01)
    assert given.lambda0 == spelt.lambda0
    assert given.coef().equals(spelt.coef())
