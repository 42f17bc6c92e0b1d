"""`survreg`, and `tobit` with a limit for each row, against R and against plain arithmetic."""

import re

import numpy as np
import pytest
from scipy import stats

from conftest import assert_close, read_recorded
from formulacv import anova, avg_slopes, compare, load_data, lrtest, survreg, tobit
from formulacv.errors import FormulaCVError
from formulacv.r import stargazer
from formulacv.solvers.likelihood.censored import ABOVE, BELOW, BETWEEN, EXACT, SHAPES, censored_density

RECORDED = read_recorded("censored")
NUMBER = np.arange(1, 501)
WAGE = load_data("wage").iloc[:500]
BAND = 20 * np.floor(WAGE["wage"] / 20)
DATA = WAGE.assign(
    w=1 + NUMBER % 3,
    town=NUMBER % 20,
    cap=110 + 15 * (NUMBER % 5),
    o=NUMBER % 4 / 20,
    code=NUMBER % 4,
    time=lambda d: np.minimum(d["wage"], d["cap"]),
    ended=lambda d: d["wage"] < d["cap"],
    low=BAND.where(WAGE["wage"] >= 60),
    high=(BAND + 20).where(WAGE["wage"] <= 160),
)
FORMULA = "Surv(time, ended) ~ age + jobclass"


def ported(call):
    formula, rest = call.removeprefix("survreg(").removesuffix(")").split(", d", 1)
    options = dict(re.findall(r", (\w+) = ([^,]+)", rest))
    readers = {"dist": lambda text: text.strip("'"), "scale": float, "robust": bool}
    return survreg(formula, DATA, **{name: readers.get(name, str)(text) for name, text in options.items()})


@pytest.mark.parametrize("call", RECORDED["durations"])
def test_numbers_are_rs(call):
    fit = ported(call)
    theirs = RECORDED["durations"][call]
    quantiles = fit.predict(type="quantile", p=[0.25, 0.5], se_fit=True).head(12)
    ours = {
        "coef": fit.coef(),
        "se": fit.tidy()["std_error"],
        "scale": fit.scale,
        "loglik": fit.loglik,
        "aic": fit.glance()["aic"],
        "response": fit.predict().head(12),
        "response_se": fit.predict(se_fit=True)["se_fit"].head(12),
        "quantile": quantiles["fit"],
        "quantile_se": quantiles["se_fit"],
    }
    for name, values in ours.items():
        assert_close(values, theirs[name], rtol=1e-6)
    for type, values in theirs["residuals"].items():
        # R centres a Weibull's interval at a point outside it. The next test has the right centre.
        if type == "working" or not ("interval2" in call and "weibull" in call):
            assert_close(fit.residuals(type).head(12), values, rtol=1e-6)


def test_an_intervals_residual_is_from_its_likeliest_location():
    fit = survreg("Surv(low, high, type = 'interval2') ~ age", DATA)
    rows = DATA.dropna(subset=["low", "high"]).head(5)
    centres = (fit.fitted() + fit.residuals())[rows.index].to_numpy()
    ends = rows[["low", "high"]].to_numpy().T

    def chances(scales):
        return np.diff(stats.weibull_min(1 / fit.scale, scale=scales).cdf(ends), axis=0)

    assert (chances(centres) > np.maximum(chances(centres * 1.001), chances(centres / 1.001))).all()


@pytest.mark.parametrize("call", [call for call in RECORDED["durations"] if "extreme" not in call])
def test_printouts_are_rs(call):
    def kept(lines):
        start = next(at for at, line in enumerate(lines) if re.search("Coefficients|Value", line))
        return [line for line in lines[start:] if not re.match("Number of|Standard errors|With so few", line)]

    fit = ported(call)
    assert kept(repr(fit).splitlines()) == kept(RECORDED["durations"][call]["print"])
    assert kept(str(fit.summary()).splitlines()) == kept(RECORDED["durations"][call]["summary"])


@pytest.mark.parametrize("shape", SHAPES)
def test_derivatives_are_those_of_the_density(shape):
    y = np.tile([-6.0, -1, 0.3, 2.5], 4)
    observed = np.column_stack([y, np.repeat([EXACT, BELOW, ABOVE, BETWEEN], 4), y + 0.7])

    def at(location, log_scale):
        return censored_density([np.full(16, location), np.full(16, log_scale)], observed, shape)

    middle = at(0.1, 0.2)
    for j, step in enumerate(1e-5 * np.eye(2)):
        up, down = (at(*([0.1, 0.2] + side * step)) for side in (1, -1))
        assert_close((up.value - down.value) / 2e-5, middle.first[j], 1e-6, 1e-8)
        for k in range(2):
            assert_close((up.first[k] - down.first[k]) / 2e-5, middle.second[j + k], 1e-6, 1e-8)


def test_the_sandwich_of_intervals_is_that_of_their_likelihood():
    rows = DATA.dropna(subset=["low", "high"])
    fit = survreg("Surv(low, high, type = 'interval2') ~ age", rows)

    def log_liks(values):
        law = stats.weibull_min(np.exp(-values[2]), scale=np.exp(values[0] + values[1] * rows["age"]))
        return np.log(law.cdf(rows["high"]) - law.cdf(rows["low"]))

    values = fit.tidy()["estimate"].to_numpy()
    scores = np.array([log_liks(values + step) - log_liks(values - step) for step in 1e-6 * np.eye(3)]) / 2e-6
    influence = fit.vcov().to_numpy() @ scores
    assert_close(fit.update(robust=True).vcov(), influence @ influence.T, 1e-5)


def test_comparison_scores_the_density_of_the_times():
    cv = compare([survreg(FORMULA, DATA), f"survreg({FORMULA}, dist = 'gaussian')"], folds="code")
    assert "cv_mse" not in cv.table
    total = np.zeros(2)
    for fold in range(4):
        train, test = (DATA[(DATA["code"] == fold) == side] for side in (False, True))
        weibull, normal = (survreg(FORMULA, train, dist=dist) for dist in ("weibull", "gaussian"))
        laws = [
            stats.weibull_min(1 / weibull.scale, scale=weibull.predict(test)),
            stats.norm(normal.predict(test), normal.scale),
        ]
        total -= [
            np.where(test["ended"], law.logpdf(test["time"]), law.logsf(test["time"])).sum() for law in laws
        ]
    assert_close(cv.table["cv_log_score"], total / len(DATA), 1e-8)


def test_events_coded_1_and_2_keep_their_meaning_in_rows_with_no_event():
    data = DATA.assign(status=DATA["ended"] + 1, fold=np.where(DATA["ended"], NUMBER % 2, NUMBER % 3))
    coded, plain = (
        compare(f"survreg(Surv(time, {event}) ~ age)", data, folds="fold") for event in ("status", "ended")
    )
    assert_close(coded.table["cv_log_score"], plain.table["cv_log_score"])


def test_an_interval_from_zero_is_censored_on_the_left():
    fits = (
        survreg("Surv(low, high, type = 'interval2') ~ age", data) for data in (DATA, DATA.fillna({"low": 0}))
    )
    assert_close(*(fit.coef() for fit in fits))


def test_tests_margins_and_tables():
    fit = survreg(FORMULA, DATA)
    assert_close(anova(fit)["Deviance"].iloc[-1], lrtest(fit, "jobclass")["statistic"])
    assert_close(anova(fit)["Deviance"].sum(), fit.glance()["statistic"])
    median = fit.predict(type="quantile", p=0.5).mean()
    assert_close(avg_slopes(fit, "age", type="quantile")["estimate"], fit.coef()["age"] * median, 1e-6)
    assert np.isnan(fit.robust(cluster="town").glance()["p_value"])
    assert_close(survreg(FORMULA, DATA, robust=True).update(robust=False).se(), fit.se())
    table = str(stargazer(fit, type="text"))
    assert f"{fit.glance()['statistic']:.3f}***" in table
    assert "Log(scale)" not in table


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("Surv(time, 0 * ended) ~ age", {}, "no events"),
        ("Surv(time, code) ~ age", {}, "Code it as 0 and 1"),
        ("Surv(time, jobclass) ~ age", {}, "which level"),
        ("time ~ age", {}, r"Surv\(time, event\)"),
        ("Surv(age, time, ended) ~ year", {}, "Late entry"),
        ("Surv(time - 50, ended) ~ age", {}, "times above 0"),
        ("Surv(high, low, type = 'interval2') ~ age", {}, "end before they start"),
        ("Surv(time, ended & code > 0) ~ factor(code)", {}, "separation"),
        (FORMULA, {"dist": "exponential", "scale": 2}, "scale of 1"),
        (FORMULA, {"scale": -1}, "above 0"),
        (FORMULA, {"cluster": "town", "robust": False}, "leave out robust"),
    ],
)
def test_bad_input_is_refused(formula, options, words):
    with pytest.raises(FormulaCVError, match=words):
        survreg(formula, DATA, **options)


@pytest.mark.parametrize("right", ["cap", "cap + 0", DATA["cap"].iloc[::-1], DATA["cap"].tolist()])
def test_tobit_takes_a_limit_for_each_row(right):
    fit = tobit("time ~ age + jobclass", DATA, left=60, right=right)
    theirs = RECORDED["limited"]
    assert_close(fit.coef(), theirs["coef"], 1e-7)
    assert_close(fit.tidy()["std_error"], theirs["se"], 1e-6)
    assert_close(fit.update().log_lik, theirs["log_lik"])


def test_a_column_of_one_limit_is_that_limit():
    data = DATA.assign(top=150.0, none=-np.inf, seen=np.minimum(DATA["wage"], 150))
    fits = [
        tobit("seen ~ age", data, left="none", right="top"),
        tobit("seen ~ age", data, left=-np.inf, right=150),
    ]
    for type in ("censored", "prob"):
        assert_close(*(fit.predict(data.head(), type=type, se_fit=True) for fit in fits))
    assert_close(*compare(fits, type_measure="log_score").table["cv_log_score"])


def test_row_limits_drop_gaps_and_refuse_what_they_cannot_mean():
    assert tobit("time ~ age", DATA.assign(cap=DATA["cap"].where(NUMBER > 7)), right="cap").nobs == 493
    fit = tobit("time ~ age", DATA, right=DATA["cap"])
    with pytest.raises(FormulaCVError, match="limits were a vector"):
        fit.predict(DATA.head(), type="censored")
    with pytest.raises(FormulaCVError, match="different data"):
        lrtest(fit, tobit("time ~ age + year", DATA, right=DATA["cap"] - 5))
    with pytest.raises(FormulaCVError, match="below right"):
        tobit("time ~ age", DATA, left=120, right="cap")
    with pytest.raises(FormulaCVError, match=r"pmin\(wage, cap\)"):
        compare([tobit("wage ~ age", DATA, right="cap")])
