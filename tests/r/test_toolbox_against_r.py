"""Covariances, tests and margins against R's recorded output, through R's own spellings."""

# ruff: noqa: E501

import re
import warnings
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest

import formulacv
import formulacv.r
from conftest import assert_close, read_recorded
from formulacv.solvers.null_distributions import sup_f_tail

R = read_recorded("toolbox")

FITS = """
from formulacv.r import *
auto, grunfeld, hitters = map(load_data, ["auto", "grunfeld", "hitters"])
auto["region"] = auto["origin"].map({1: "us", 2: "eu", 3: "jp"})
auto["late"], auto["heavy"] = 1.0 * (auto["year"] > 75), auto["weight"] > 3000
m, small = lm("mpg ~ weight + year + region", auto), lm("mpg ~ weight", auto)
rival = lm("mpg ~ log(weight) + horsepower", auto)
crossed = lm("mpg ~ weight * region + poly(year, 2)", auto)
wm = lm("mpg ~ weight + year", auto, weights="1 / horsepower")
aliased = lm("mpg ~ weight + region + I(origin == 1) + year", auto)
logit = glm("I(mpg > 25) ~ weight * region + year", auto, family="binomial")
gamma = glm("mpg ~ weight + region", auto, family="Gamma", link="log")
counts = glm("HmRun ~ Hits + League", hitters, family="poisson")
g = lm("invest ~ value + capital", grunfeld)
panel = lm("invest ~ value + capital", grunfeld.sample(frac=1, random_state=1), index=["firm", "year"])
t, short, tw = lm("y ~ x + z", series), lm("y ~ x + z", series[:40]), lm("y ~ x + z", series, weights="w")
curved = glm(
    "I(mpg > 25) ~ log(weight) * region + poly(year, 2) + late + heavy", auto, family="binomial", link="probit"
)
s, rows, x, y, z = summary(m), [0, 49, 199], series["x"], series["y"], series["z"]
"""

# Each line has the name of a case in tests/recorded/toolbox.R, and its port.
CASES = """
hc4                vcovHC(m, "HC4")
hc4_glm            vcovHC(logit, "HC4")
const              vcovHC(m, "const")
hc_aliased         vcovHC(aliased)
sandwich           sandwich(gamma)
hccm               hccm(m, "hc1")
opg                vcovOPG(logit)
opg_gamma          vcovOPG(gamma, adjust=True)
estfun             estfun(wm).iloc[rows]
estfun_gamma       estfun(gamma).iloc[rows, :2]
bread              bread(wm)
bread_gamma        bread(gamma)
meat               meat(wm)
cl_hc2             vcovCL(g, "~ firm", "HC2")
cl_hc3             vcovCL(g, "~ firm", "HC3")
cl_two             vcovCL(g, "~ firm + year", "HC2")
cl_rows            vcovCL(g)
cl_unadjusted      vcovCL(g, "~ firm", "HC3", cadjust=False)
cl_weighted        vcovCL(update(g, weights="capital"), "firm", "HC3")
cl_fixed           vcovCL(lm("invest ~ value + factor(year %/% 5)", grunfeld), "~ firm + year", fix=True)
cr2                robust(lm_robust("invest ~ value + capital", grunfeld, clusters="firm"))
cr2_weighted       robust(lm_robust("invest ~ value + capital", grunfeld, clusters="firm", weights="capital"))
cr2_unequal        robust(lm_robust("mpg ~ weight + region", auto, clusters=auto.name.str.split().str[0]))
cr2_dummies        robust(lm_robust("invest ~ value + firm + factor(year)", grunfeld, clusters="firm"))[1]
cr0                robust(lm_robust("invest ~ value", grunfeld, clusters="firm", se_type="CR0"))
stata              robust(lm_robust("invest ~ value", grunfeld, clusters="firm", se_type="stata"))
lm_robust          robust(lm_robust("mpg ~ weight", auto))
nw                 NeweyWest(t)
nw_plain           t.robust("HAC").vcov()
nw_two             NeweyWest(t, lag=3, prewhite=2, adjust=True)
nw_mean            NeweyWest(lm("y ~ 1", series))
nw_ordered         NeweyWest(t, order_by="~ w")
nw_glm             NeweyWest(logit)
nw_long            NeweyWest(t, lag=90, prewhite=False)
hac                vcovHAC(t)
hac_glm            vcovHAC(counts)
kern               kernHAC(t)
kernels            side(*(np.diag(kernHAC(t, kernel=one, prewhite=0)) for one in KERNELS))
kern_nw            side(*(np.diag(kernHAC(t, kernel=one, bw="bwNeweyWest")) for one in SMOOTH))
kern_bw            kernHAC(t, bw=2.5)
dk                 panel.robust("DK").vcov()
dk_sss             vcovSCC(panel, type="sss", maxlag=4)
panel_nw           vcovNW(panel, type="HC1")
pl                 vcovPL(g, "~ firm + year")
coeftest           coeftest(m, vcovHC, type="HC1")
coeftest_matrix    coeftest(g, vcovCL(g, "~ firm"))
coeftest_glm       coeftest(gamma)
coeftest_df        coeftest(m, df=np.inf)
coefci             coefci(m, [2, 3], 0.9, vcovHC)
confint            confint(m, "year", 0.9)
confint_default    confint_default(logit)
summary            s.r_squared, s.adj_r_squared, s.sigma, s.fstatistic, s.df
summary_table      coef(summary(aliased))
cov_unscaled       s.cov_unscaled
summary_glm        attrgetter(*GLM_FIELDS)(summary(gamma))
summary_resid      summary(wm).residuals[rows]
numbers            AIC(m), AIC(m, k=3), BIC(logit), logLik(wm), nobs(m), deviance(logit), df_residual(m), sigma(m)
criteria           AIC(m, small)
vectors            side(fitted(m), resid(m), residuals(logit, "pear"), hatvalues(m), predict(logit, type="r"))[rows]
predict            predict(m, auto.iloc[rows], interval="conf")
model_matrix       model_matrix(m).iloc[rows]
update             coefficients(update(m, ". ~ . - year"))
influence          influence_measures(m).iloc[rows, :-1]
influential        np.flatnonzero(influence_measures(m)["influential"]) + 1
deletion           side(rstandard(wm), rstandard(wm, "pred"), *(one(wm) for one in DELETIONS))[rows]
deletion_glm       side(rstandard(logit), rstandard(logit, "pearson"), rstudent(logit), rstudent(gamma), cooks_distance(logit))[rows]
dfbeta_glm         side(dfbeta(logit), dfbetas(logit), dffits(logit), covratio(logit))[rows]
outliers           outlierTest(m)
hypothesis         linearHypothesis(m, matchCoefs(m, "region"), white_adjust="hc1")[TEST]
hypothesis_matrix  lht(m, [[0, 0, 1, 0, 0], [0, 0, 0, 1, -1]], [0.7, 1], vcov_=vcovHC)[TEST]
delta              deltaMethod(m, "-year / (2 * weight) + exp(regionus)")
wald               waldtest(small, m, vcov=vcovHC)[TEST]
wald_null          waldtest(m, test="Chisq")[TEST]
wald_term          waldtest(m, "region")[TEST]
wald_glm           waldtest(logit, 3)[TEST]
wald_three         waldtest(m, ". ~ . - region", ". ~ . - year")[TEST]
lr                 lrtest(small, m)[TEST]
lr_glm             lrtest(logit, "year")[TEST]
vif                vif(m)
vif_glm            vif(counts)["gvif"]
vif_weighted       vif(wm)["gvif"]
anova2             Anova(crossed)
anova3             Anova(crossed, type=3)
anova_white        Anova(crossed, white_adjust=True)
anova_aliased      Anova(aliased)
anova_lr           Anova(logit)
anova_lr3          Anova(logit, type="III")
anova_wald         Anova(logit, test_statistic="Wald")
anova_gamma        Anova(gamma)
anova_f            Anova(counts, test_statistic="F")
bp                 bptest(m)
bp_plain           bptest(m, studentize=False)
bp_white           bptest(m, "~ fitted(m) + I(fitted(m)^2)")
bp_other           bptest("mpg ~ weight", "~ horsepower * region", data=auto)
ncv                ncvTest(wm)
bp_weighted        bptest(wm, studentize=False)
gq                 gqtest(m, order_by=auto["horsepower"])
gq_gap             gqtest(t, point=0.4, fraction=0.15, alternative="two.sided")
gq_rows            gqtest(t, point=70, fraction=11, alternative="less")
gq_weighted        gqtest(tw)
bg                 bgtest(t)
bg_f               bgtest(t, 4, type="F")
bg_fill            bgtest(t, 3, fill=None), bgtest(t, 3, type="F", fill=np.nan)
bg_ordered         bgtest(t, order_by="w")
bg_weighted        bgtest(tw, 2)
dw                 dwtest(t)
dw_exact           dwtest(short)
dw_sides           dwtest(short, alternative="two.sided"), dwtest(t, alternative="less")
dw_tiny            dwtest("z ~ x", data=series[:30])
dw_weighted        dwtest(tw)
reset              resettest(m)
reset_regressor    reset(m, 2, type="regressor")
reset_princomp     resettest(t, 2, type="princomp")
reset_robust       resettest(m.robust())[TEST]
reset_weighted     resettest(wm)[TEST]
rain               raintest(t)
rain_off           raintest(m, 0.37, order_by="weight", center=0.4)
rain_row           raintest(t, 0.3, center=60)
rain_weighted      raintest(tw)
harvey             harvtest(t)
harvey_ordered     harvtest(t, order_by="x")
harvey_weighted    harvtest(tw)
j                  jtest(m, rival)
j_robust           jtest(m, rival, vcov=vcovHC)
cox                coxtest(m, rival)
encompassing       encomptest(m, rival, vcov=sandwich)[TEST]
dispersion         dispersiontest(counts), dispersiontest(counts, trafo=2, alternative="two.sided")
chow               sctest(t, type="Chow", point=60)[TEST]
chow_half          sctest(tw, type="Chow")[TEST]
fstats             Fstats(t)
fstats_range       Fstats("y ~ x + z", 2, 31, data=series[:41])
fstats_odd         Fstats("y ~ x", data=series[:47])
fstats_robust      Fstats(t, 60, 70, vcov=sandwich)
sup_f              sctest(Fstats(t))[["statistic", "breakpoint"]]
cusum              sctest("y ~ x + z", data=series), sctest(t, type="OLS-CUSUM"), sctest("y ~ x", data=series)
box                Box_test(x), Box_test(resid(t), 8, "Ljung", 2)
ur                 unit_root(z), unit_root(z[:50], "drift", 0), unit_root(y, "trend", 3)
ur_chosen          unit_root(y, "drift", 8, "AIC"), unit_root(y, "trend", 8, "BIC")
adf                adf_test(z), adf_test(y[:40], "explosive", 1)
adf_table          [[adf_test(bent(z[:n]), k=k)["p_value"] for n in (20, 35, 70, 150)] for k in range(6)]
wild               wild_bootstrap(g, "capital = 0.1", cluster="firm")[TEST]
wild_drawn         wild_bootstrap(g.update(weights="sqrt(capital)"), "capital", cluster="firm", R=199, seed=7)[TEST]
"""

MARGINS = """
slopes             avg_slopes(curved)
slopes_lm          avg_slopes(lm("mpg ~ factor(cylinders) + horsepower:weight + sqrt(displacement)", auto), vcov="HC1")
slopes_offset      avg_slopes(glm("HmRun ~ Hits + League + offset(log(AtBat))", hitters, family="poisson"))
slopes_by          avg_slopes(curved, "weight", by="region")
slopes_weighted    avg_slopes(update(wm, ". ~ .^2"))
slopes_new         avg_slopes(curved, ["region", "year"], newdata=auto.iloc[rows])
predictions        avg_predictions(curved, by=["region", "late"])
predictions_all    avg_predictions(gamma)
predictions_set    avg_predictions(curved, {"weight": [2000, 2500]})
predictions_five   avg_predictions(m, "weight")
"""


def ports(text):
    return dict(line.split(maxsplit=1) for line in text.strip().splitlines())


@pytest.fixture(scope="module")
def script():
    r = formulacv.r
    scope = {
        "np": np,
        "attrgetter": attrgetter,
        "series": pd.DataFrame(R["series"]),
        "side": lambda *columns: np.column_stack(columns),
        "robust": lambda fit: fit.tidy(conf_int=True)[["std_error", "p_value", "conf_low"]].to_numpy(),
        "unit_root": lambda *args: r.ur_df(*args).drop(["lags", "p_value"]),
        "bent": lambda z: z + np.arange(1, len(z) + 1) ** 2 / 200,
        "TEST": ["statistic", "p_value"],
        "KERNELS": ["Truncated", "Bartlett", "Parzen", "Tukey-Hanning"],
        "SMOOTH": ["Parzen", "Quadratic Spectral"],
        "DELETIONS": [r.rstudent, r.dffits, r.covratio, r.cooks_distance, r.dfbeta, r.dfbetas],
        "GLM_FIELDS": ["deviance", "null_deviance", "dispersion", "aic", "df_residual", "df_null"],
    }
    exec(FITS, scope)
    return scope


@pytest.mark.parametrize("name", R["cases"])
def test_a_port_gives_rs_numbers(name, script):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "multi-way|the statistic is past")
        found = eval(ports(CASES)[name], script)
    parts = found if isinstance(found, tuple) else [found]
    assert_close(np.concatenate([np.ravel(part) for part in parts]), R["cases"][name], 1e-6, 1e-15)


@pytest.mark.parametrize("name", R["margins"])
def test_margins_match_marginaleffects(name, script):
    # R's derivatives are finite differences with a step of a ten-thousandth of the range.
    table = eval(ports(MARGINS)[name], script)
    assert_close(np.ravel(table[["estimate", "std_error"]]), R["margins"][name], 1e-4)


def test_margins_are_labelled_as_in_r(script):
    table = formulacv.avg_slopes(script["curved"])
    assert (table["term"] + " " + table["contrast"]).tolist() == R["contrasts"]


def test_coeftest_prints_as_in_r(script):
    table = eval("coeftest(m, vcovHC)", script)
    assert repr(table).splitlines() == R["coeftest"][:-1]
    assert table["p_value"].equals(table["Pr(>|t|)"])


def test_stargazer_has_rs_numbers_and_stars(script):
    fits = script["m"].update(". ~ . - weight"), script["logit"].update(". ~ year")
    errors = [np.sqrt(np.diag(formulacv.r.vcovHC(fits[0]))), None]
    table = formulacv.r.stargazer(*fits, type="text", se=errors, keep_stat=["n", "rsq", "adj.rsq"])
    cells = re.compile(r"\(?-?\d+\.\d{3}\)?\**|392")
    assert cells.findall(str(table)) == cells.findall("\n".join(R["table"])) != []


def test_sup_f_is_near_hansens_approximation():
    # R's p-values come from curves fitted to a simulation, so they have about two digits.
    for row in R["sup_f"]:
        assert_close(
            sup_f_tail(row["statistic"], row["k"], row["trim"], 1 - row["trim"]), row["p"], 0.07, 5e-4
        )


def test_every_name_is_forwarded_and_documented():
    assert set(formulacv.__all__) < set(formulacv.r.__all__)
    assert all(getattr(formulacv.r, name).__doc__ for name in formulacv.r.__all__)
