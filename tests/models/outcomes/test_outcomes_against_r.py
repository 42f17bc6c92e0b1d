"""Counts, and censored, ordered, unordered and quantile outcomes, against R (tests/recorded/outcomes.R)."""

import pickle
import re
from functools import cache

import numpy as np
import pytest

from conftest import assert_close, inner, read_recorded
from formulacv import r
from formulacv.r import (
    Anova,
    anova,
    avg_slopes,
    boot,
    glm,
    glm_nb,
    hurdle,
    load_data,
    lrtest,
    multinom,
    polr,
    rq,
    tobit,
    zeroinfl,
)

R = read_recorded("outcomes")


def numbered(frame):
    row = np.arange(1, len(frame) + 1)
    return frame.assign(w=1 + row % 3, town=row % 20, years=1 + row % 4 / 4)


visits, wage, auto = numbered(load_data("visits")[::23]), numbered(load_data("wage")[:600]), load_data("auto")
COUNTS, TWO = "mdvis ~ lncoins + disea + idp", "mdvis ~ lncoins + disea | idp + disea"
SCHOOL, FUEL = "education ~ logwage + jobclass", "mpg ~ log(weight) + acceleration"
FITS = {
    "nb": lambda: glm_nb(COUNTS, visits),
    "known": lambda: glm(COUNTS, visits, family="negative.binomial(1.5)"),
    "nb_weighted": lambda: glm_nb("mdvis ~ lncoins + offset(log(years))", visits, weights="w"),
    "nb_sqrt": lambda: glm_nb("mdvis ~ lncoins + disea", visits, link="sqrt"),
    "zip": lambda: zeroinfl(TWO, visits),
    "hnb": lambda: hurdle(TWO, visits, dist="negbin"),
    "zinb": lambda: zeroinfl("mdvis ~ disea | lncoins", visits, dist="negbin"),
    "zip_weighted": lambda: zeroinfl(
        "mdvis ~ lncoins + offset(log(years))", visits, weights="w", link="probit"
    ),
    "hurdle_offset": lambda: hurdle("mdvis ~ lncoins", visits, offset="log(years)", link="cloglog"),
    "hurdle_geometric": lambda: hurdle(
        "mdvis ~ lncoins | 1", visits, dist="geometric", zero_dist="poisson", weights="w"
    ),
    "hurdle_cauchit": lambda: hurdle("mdvis ~ 1 | lncoins", visits, link="cauchit"),
    "tob": lambda: tobit("mdvis ~ lncoins + disea", visits),
    "tobit_both": lambda: tobit("mdvis ~ lncoins + disea", visits, left=1, right=6, weights="w"),
    "tobit_logistic": lambda: tobit(
        "mdvis ~ lncoins + offset(years)", visits, left=-np.inf, right=4, dist="logistic"
    ),
    "ord": lambda: polr(SCHOOL, wage),
    "probit": lambda: polr(SCHOOL, wage, method="probit"),
    "loglog": lambda: polr(SCHOOL, wage, method="loglog"),
    "cloglog": lambda: polr(SCHOOL, wage, method="cloglog"),
    "polr_weighted": lambda: polr("education ~ jobclass + offset(logwage)", wage, weights="w"),
    "many": lambda: multinom(SCHOOL, wage),
    "two": lambda: multinom("jobclass ~ logwage", wage, weights="w"),
    "q9": lambda: rq(FUEL, auto, tau=0.9),
    "weighted": lambda: rq(FUEL, auto, tau=0.3, weights="cylinders"),
    "taus": lambda: rq(FUEL, auto, tau=[0.25, 0.9]),
}


@cache
def fitted(name):
    return FITS[name]()


@pytest.mark.parametrize("name", R["fits"])
def test_fits_agree_with_r(name):
    """pscl and polr stop short of the maximum, and take their Hessians by differences. glm.nb's error
    of theta is from its last step but one.
    """
    fit, theirs = fitted(name), R["fits"][name]
    near, se = (1e-6, 1e-6) if "deviance" in theirs or "sigma" in theirs else (1e-4, 5e-4)
    assert list(fit.vcov().index) == theirs["names"]
    assert_close(np.ravel(fit.coef()), theirs["coef"], near)
    assert_close(fit.tidy()["std_error"], theirs["se"], se)
    assert_close([fit.log_lik, fit.glance()["aic"]], [theirs["log_lik"], theirs["aic"]])
    if theirs["robust"]:
        assert_close(fit.robust("HC0").tidy()["std_error"], theirs["robust"], 2 * se)
        assert_close(np.diag(r.vcovCL(fit, "town")) ** 0.5, theirs["clustered"], 2 * se)
    for field in ("theta", "se_theta", "sigma", "zeta"):
        if theirs.get(field):
            assert_close(getattr(fit, field), theirs[field], 2e-4 if field == "se_theta" else near)
    if "deviance" in theirs:
        assert_close([fit.deviance, fit.null_deviance], theirs["deviance"], near)
    if "class" in theirs:
        assert list(fit.predict(wage.head(20))) == theirs["class"]
    else:
        assert_close(fit.residuals().head(6), theirs["residuals"], near)
    for type, values in theirs["predicted"].items():
        assert_close(
            fit.predict((wage if "class" in theirs else visits).head(6), type=type), values, near, 1e-9
        )


@pytest.mark.parametrize("name", R["quantiles"])
def test_quantiles_agree_with_r(name):
    fit, theirs = fitted(name), R["quantiles"][name]
    assert list(fit.coef().index) == theirs["names"]
    assert_close(fit.coef(), theirs["coef"])
    if name != "weighted":
        # R's leave the weights out.
        assert_close([fit.rho, fit.log_lik, r.AIC(fit)], [theirs[one] for one in ("rho", "log_lik", "aic")])
    assert_close(fit.se(), theirs["se"], 1e-6)
    assert_close(fit.tidy()["p_value"], theirs["p"], 1e-5, 1e-14)
    assert_close(r.summary(fit, se="ker").coefficients["Std. Error"], theirs["ker"], 1e-6)
    assert_close(fit.predict(auto.head(6), interval="confidence"), theirs["interval"], 1e-6)


@pytest.mark.parametrize("name", R["printed"])
@pytest.mark.parametrize("kind", ["fit", "summary"])
def test_printouts_have_the_words_and_numbers_of_r(name, kind):
    def body(lines):
        """Without the call or the count of iterations."""
        starts = [line.startswith(("Coeff", "Count", "Pearson", "Observ", "tau:")) for line in lines]
        kept = (line for line in lines[starts.index(True) :] if not re.search(r"terations|Call|auto\)", line))
        return [line.replace("‘", "'").replace("’", "'").split() for line in kept if line.strip()]

    ours = repr(fitted(name)) if kind == "fit" else str(fitted(name).summary())
    for own, theirs in zip(body(ours.splitlines()), body(R["printed"][name][kind]), strict=True):
        for word, other in zip(own, theirs, strict=True):
            assert word == other or float(word) == pytest.approx(float(other), rel=2e-3)


@pytest.mark.parametrize("name", R["slopes"])
def test_margins_agree_with_r(name):
    ours, theirs = avg_slopes(fitted(name)), R["slopes"][name]
    assert list(ours["term"]) == [row["term"] for row in theirs]
    assert_close(ours["estimate"], [row["estimate"] for row in theirs], 5e-4, 1e-6)
    # R's errors for a hurdle leave out theta's. Ours are checked in test_outcome_edges.py.
    if name != "hnb":
        assert_close(ours["std_error"], [row["std.error"] for row in theirs], 2e-3)


def test_profile_intervals_agree_with_r():
    for name, theirs in R["profile"].items():
        assert_close(fitted(name).confint(), theirs, 1e-3)


def test_likelihood_ratios_agree_with_r():
    nb, theirs = fitted("nb"), R["anova"]
    assert_close(anova(nb)["Deviance"], theirs["nb"], 1e-6)
    assert_close(anova(nb.update(". ~ . - idp"), nb)["LR stat."].iloc[1], theirs["pair"], 1e-6)
    for fit, name in ((nb, "terms"), (fitted("ord"), "ord"), (fitted("many"), "many")):
        assert_close(Anova(fit)["statistic"], theirs[name], 1e-6)
    for name, (df, statistic) in R["lrtest"].items():
        ours = lrtest(fitted(name), ". ~ 1 | 1" if name == "zip" else ". ~ 1")
        assert_close(ours[["statistic", "df"]], [statistic, -df], 1e-6)


def test_the_bootstrap_estimates_theta_again_in_each_resample():
    assert_close(boot(fitted("nb"), R=10).replicates, R["boot"], 1e-6)


@pytest.mark.parametrize("name", ["nb", "known", "zinb", "hnb", "tob", "ord", "many", "q9"])
def test_every_verb_works_and_survives_pickling(name):
    fit = fitted(name)
    again = pickle.loads(pickle.dumps(fit))
    assert str(again.summary()) == str(fit.summary()) == str(fit.update().summary())
    assert len(fit.augment()) == len(fit.fitted()) == len(fit.residuals()) == fit.nobs
    assert_close(r.coeftest(fit, r.sandwich(fit))["std_error"], fit.robust("HC0").tidy()["std_error"])
    assert_close(r.estfun(fit).sum(), 0, atol=1e-5)
    assert r.waldtest(fit)["p_value"] < 0.05
    assert r.waldtest(fit)["df"] == sum(
        owner not in ("", "(Intercept)") for owner in inner(fit).coefficient_terms
    )
    assert inner(fit).names[1] in str(r.regression_table([fit]))
    assert list(boot(fit, R=4).se().index) == inner(fit).names
    gaps = (
        fit.augment().head(3).assign(disea=[1, np.nan, 1], logwage=[4, np.nan, 4], weight=[2e3, np.nan, 2e3])
    )
    assert list(fit.predict(gaps).isna()) == [False, True, False]
    assert fit.predict(gaps[1:2]).isna().all()
