"""`nls`, against R, against `lm` where the curve is a line, and against plain refits."""

import pickle
import re

import numpy as np
import pytest
from scipy import stats

from conftest import assert_close, read_recorded
from formulacv import anova, avg_slopes, bptest, compare, lm, load_data, lrtest, nls, resettest, step
from formulacv.errors import FormulaCVError, FormulaCVWarning
from formulacv.r import Anova, model_matrix, nls_control

RECORDED = read_recorded("nls")
NUMBER = np.arange(1, 393)
WAVE = 0.2 * np.sin(NUMBER)
DATA = load_data("auto").assign(
    w=1 + NUMBER % 3,
    t=lambda d: (d["horsepower"] - 40) / 50,
    rising=lambda d: 10 / (1 + np.exp(-2 * (d["t"] - 1.5))) + WAVE,
    falling=lambda d: 8 * np.exp(-4 * d["t"]) + 3 * np.exp(-0.3 * d["t"]) + WAVE / 4,
)
CURVE = "mpg ~ a + b * exp(-k * horsepower)"
START = {"a": 10, "b": 60, "k": 0.015}


def ported(call):
    formula, rest = re.split(r", d\b", call.removeprefix("nls(").removesuffix(")"))
    words = {"list": dict, "c": lambda *items: items}
    given = re.findall(r", (\w+) = (list\(.*?\)|c\(.*?\)|[^,]+)", rest)
    return nls(
        formula,
        DATA,
        **{name: text if name in ("weights", "subset") else eval(text, words) for name, text in given},
    )


@pytest.mark.parametrize("call", RECORDED["fits"])
def test_numbers_are_rs(call):
    fit = ported(call)
    theirs = RECORDED["fits"][call]
    # From another start, or by another method, a search stops at another point within its tolerance.
    tolerance = 2e-4 if "SS" in call or "port" in call else 2e-6
    assert_close(fit.coef(), theirs["coef"], tolerance)
    assert_close(fit.se(), theirs["se"], tolerance)
    assert_close(fit.robust("HC0").se(), theirs["robust"], tolerance)
    assert_close(fit.residuals("pearson").head(6), theirs["pearson"], tolerance)
    assert_close(
        fit.glance()[["aic", "bic", "deviance"]], [theirs["aic"], theirs["bic"], theirs["deviance"]], 1e-8
    )
    if "mean(" not in call:
        assert_close(fit.predict(DATA.head()), theirs["predicted"], tolerance)
    if "port" not in call:
        # R interpolates between a few points of the profile.
        assert_close(fit.confint(), theirs["confint"], 1e-2)


@pytest.mark.parametrize("call", list(RECORDED["fits"])[1:5])
def test_printouts_are_rs(call):
    def kept(lines):
        return [line for line in lines if not re.match("Signif|Achieved|   data", line)]

    fit = ported(call)
    assert kept(repr(fit).splitlines()) == kept(RECORDED["fits"][call]["print"])
    assert kept(str(fit.summary()).splitlines()) == kept(RECORDED["fits"][call]["summary"])


def test_anova_is_rs():
    small = nls("mpg ~ b * exp(-k * horsepower)", DATA, {"b": 60, "k": 0.01})
    assert_close(anova(small, nls(CURVE, DATA, START)).iloc[1], RECORDED["anova"], 1e-6)


def test_a_profile_limit_is_where_the_f_test_rejects():
    fit = nls(CURVE, DATA, START)
    for limit in fit.confint(level=0.9).loc["k"]:
        held = lm(f"mpg ~ exp(-{limit!r} * horsepower)", DATA)
        assert_close(
            (held.deviance - fit.deviance) / fit.sigma**2, stats.f.ppf(0.9, 1, fit.df_residual), 1e-6
        )


def test_a_line_is_lm():
    line = nls("mpg ~ a + b * t + c * log(year)", DATA, {"a": 0, "b": 0, "c": 0}, weights="w")
    plain = lm("mpg ~ t + log(year)", DATA, weights="w")
    for result in (
        lambda fit: fit.tidy(conf_int=True),
        lambda fit: fit.robust().se(),
        lambda fit: fit.robust("CR2", cluster="year").tidy(),
        lambda fit: fit.predict(DATA.head(), interval="prediction"),
        lambda fit: avg_slopes(fit)[["estimate", "std_error"]],
        lambda fit: compare([fit]).table[["aic", "cv_mse"]],
        model_matrix,
        bptest,
        resettest,
    ):
        assert_close(result(line), result(plain), 1e-6)


@pytest.mark.parametrize(
    "part",
    [
        *(f"{name}(b * t / 9)" for name in ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh"]),
        *(f"{name}(b * t / 9)" for name in ["atan", "plogis", "pnorm", "lgamma", "log10", "-"]),
        "t^b + b^t",
        "(t - min(t))^b",
        "sqrt(b * (t - min(t)))",
        "1 / (b + t) / b",
        "ifelse(t > b, b * t, b^2)",
    ],
)
def test_gradients_are_the_curves_own(part):
    def at(b):
        return nls(f"mpg ~ {part}", DATA, {"b": b}, algorithm="port", lower=b, upper=b)

    slopes = (at(1.2501).fitted() - at(1.2499).fitted()) / 2e-4
    assert_close(model_matrix(at(1.25))["b"], slopes, 1e-6, 1e-9)


def test_the_callers_functions_and_constants_are_kept():
    def decay(x, rate):
        return np.exp(-rate * x)

    unit = 2  # noqa: F841
    fit = nls("mpg ~ a + b * unit * decay(horsepower, rate = k)", DATA, START)
    plain = nls(CURVE, DATA, START)
    assert_close(fit.coef() * [1, 2, 1], plain.coef(), 1e-4)
    assert_close(pickle.loads(pickle.dumps(fit)).predict(DATA.head()), plain.predict(DATA.head()), 1e-5)


def test_a_summary_of_a_column_is_learned_in_training():
    formula = "mpg ~ a * (weight / mean(weight))^b / max(t)"
    start = {"a": 80, "b": -1}
    errors = []
    for fold in (1, 2, 3):
        train, test = (DATA[(DATA["w"] == fold) == side] for side in (False, True))
        a, b = nls(formula, train, start).coef()
        errors += list(test["mpg"] - a * (test["weight"] / train["weight"].mean()) ** b / train["t"].max())
    cv = compare([nls(formula, DATA, start), f"nls({formula}, start = list(a = 80, b = -1))"], folds="w")
    assert_close(cv.table["cv_mse"], np.mean(np.square(errors)))


def test_bounds_hold_and_are_named():
    fit = nls(CURVE, DATA, START, algorithm="port", upper={"k": 0.015})
    assert_close(fit.coef(), [*lm("mpg ~ exp(-0.015 * horsepower)", DATA).coef(), 0.015], 1e-6)
    assert fit.confint().loc["k", "conf_high"] == 0.015
    assert "At a bound" in str(fit.summary())


def test_exact_data_and_stalled_steps_still_converge():
    assert_close(nls("I(2 * exp(t)) ~ a * exp(b * t)", DATA, {"a": 1, "b": 0.5}).coef(), [2, 1])
    rescued = nls(CURVE, DATA, {"a": 0, "b": 10, "k": 0.001}, nls_control(minFactor=1))
    assert_close(rescued.coef(), nls(CURVE, DATA, START).coef(), 1e-4)


def test_update_keeps_the_arithmetic():
    fit = nls(CURVE, DATA, START)
    assert list(fit.update(". ~ b * exp(-k * horsepower)").coef().index) == ["b", "k"]
    doubled = fit.update(". ~ 2 * .")
    assert_close(doubled.fitted(), fit.fitted(), 1e-4)
    for verb in (step, lrtest, Anova, lambda fit: fit.update(". ~ . - horsepower")):
        with pytest.raises(FormulaCVError, match=r"arithmetic|no terms"):
            verb(fit)


def test_warn_only_returns_the_last_step():
    with pytest.warns(FormulaCVWarning, match="maxiter = 1"):
        assert not nls(CURVE, DATA, START, {"maxiter": 1, "warnOnly": True}).converged


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (CURVE, {}, "needs start="),
        (CURVE, {"start": START | {"b": 0}}, "singular gradient at the start.*'k'"),
        (CURVE, {"start": START | {"k": -50}}, "infinite at the start"),
        (CURVE, {"start": START | {"z": 1}}, "start has 'z'"),
        (CURVE, {"start": START | {"a": [1, 2]}}, "one finite number"),
        (CURVE, {"start": [1, 2, 3]}, "name each parameter"),
        (CURVE, {"start": START, "control": {"maxiter": 1}}, "did not converge"),
        (CURVE, {"start": START, "control": {"maxit": 1}}, "maxiter"),
        (CURVE, {"start": START, "lower": 0}, "algorithm='port'"),
        (CURVE, {"start": START, "algorithm": "port", "lower": 1}, "outside"),
        (CURVE, {"start": START, "algorithm": "plinear"}, "linear parameters"),
        ("mpg ~ a[origin]", {"start": {"a": 1}}, "cannot be a vector"),
        ("mpg ~ max(a, t)", {"start": {"a": 1}}, "pmax"),
        ("mpg ~ SSlogis(t, a, b)", {}, "Asym, xmid, scal"),
    ],
)
def test_bad_input_is_refused(formula, options, words):
    with pytest.raises(FormulaCVError, match=words):
        nls(formula, DATA, **options)
