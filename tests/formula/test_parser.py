"""The parser: R's printing, its limits, and a fuzz that may raise nothing but our errors."""

import contextlib
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from formulacv import FormulaCVError, lm, model_matrix
from formulacv.errors import LimitError
from formulacv.formula.functions import FUNCTIONS
from formulacv.formula.language.parser import parse_expression

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": rng.normal(size=12), "x": rng.uniform(1, 5, 12), "g": list("abc") * 4, "l": [True, False] * 6}
)
DATA["m"] = DATA["x"].mask(DATA.index == 2)
ATOMS = [
    "y",
    "x",
    "x",
    "g",
    "l",
    "m",
    ".",
    "0",
    "1",
    "2",
    "-1",
    "2.5",
    "1e9",
    "TRUE",
    "NA",
    "NULL",
    "Inf",
    "'a'",
    "1:3",
]
ATOMS += ["c(1, 2)", "contr.sum", "poly(x, 2)", "DATA", "DATA$x", "`a b`", "as.Date('2020-01-01')"]
SIGNS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|", "~", "$", "**", "%o%"]
NAMES = sorted(name for name in FUNCTIONS if name[0].isalpha() and " " not in name)


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("I(x*z/2)", "I(x * z/2)"),
        ("f(w,base=2L,'a\"b',raw=True,T)", 'f(w, base = 2, "a\\"b", raw = TRUE, T)'),
        ("100000*x-.05+0.0001+123456+1e-15", "1e+05 * x - 0.05 + 1e-04 + 123456 + 1e-15"),
        ("`x`+`a b`**2%%3", "x + `a b`^2%%3"),
        ("!(a)%in%-1:2|d$`e f`", "!(a) %in% -1:2 | d$`e f`"),
    ],
)
def test_expressions_print_as_in_r(typed, printed):
    assert parse_expression(typed).text == printed


def expression(r, depth):
    roll = r.random()
    if depth == 0 or roll < 0.25:
        return r.choice(ATOMS)
    if roll < 0.75:
        name = r.choice(NAMES + ["poly", "cut", "factor", "C", "bs", "ns", "scale", "I"] * 6)
        labels = ["", "", "", *(f"{label} = " for label in FUNCTIONS[name].spelling)]
        args = (
            r.choice(labels if at else [""]) + expression(r, depth - 1 - (at > 0 and depth > 1))
            for at in range(r.choice([0, 1, 1, 1, 2, 2, 3]))
        )
        return f"{name}({', '.join(args)})"
    shape = r.choice(["{} S {}", "{} S {}", "I({} S {})", "-{}", "!{}", "{}[{}]", "{}[, {}]"])
    return shape.format(expression(r, depth - 1), expression(r, depth - 1)).replace(" S ", r.choice(SIGNS), 1)


@pytest.mark.filterwarnings("ignore::formulacv.FormulaCVWarning")
@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_formulas_raise_only_our_errors(seed):
    r, fitted = random.Random(seed), 0
    for _ in range(1000):
        formula = f"{r.choice(['y', 'y', 'y', expression(r, 1)])} ~ {expression(r, r.randint(1, 3))}"
        if r.random() < 0.15:
            at = r.randrange(len(formula))
            formula = (
                formula[:at] + r.choice([*"()[],'\"`%=\\#\n\0é٣²", ""]) + formula[at + r.randint(0, 1) :]
            )
        with contextlib.suppress(FormulaCVError):
            lm(formula, DATA).predict(DATA.head(3))
            fitted += 1
    assert fitted > 50


def test_a_formula_cannot_reach_pythons_builtins_or_private_names():
    for call in ["eval('1')", "open('f')", "__import__('os')", "np.__dict__.get('log')", "rng.__class__(x)"]:
        with pytest.raises(FormulaCVError, match="no function"):
            lm(f"y ~ {call}", DATA)


def test_long_sums_are_not_deep():
    wide = pd.DataFrame(np.ones((2, 3000))).add_prefix("v")
    total = " + ".join(wide)
    assert model_matrix(f"~ {total}", wide).shape == (2, 3001)
    assert model_matrix(f"~ 0 + I({total})", wide).iloc[0, 0] == 3000


def test_nesting_just_within_the_limit():
    fit = lm("y ~ " + "abs(" * 95 + "x" + ")" * 95, DATA)
    assert np.allclose(fit.update(". ~ .").predict(DATA), lm("y ~ x", DATA).fitted())


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("(" * 5000 + "v0" + ")" * 5000, "nested more than 100"),
        ("I(" + "-" * 5000 + "v0)", "nested more than 100"),
        ("I(" + "^".join(["v0"] * 5000) + ")", "nested more than 100"),
        ("v0" + "[1]" * 5000, "nested more than 100"),
        ("v0 + " * 60_000 + "v0", "characters"),
        (".^40", r"\.\^40 expands to too many terms"),
        (" * ".join(f"v{at}" for at in range(40)), "too many terms"),
        ("(. : .) : (. : .) : (. : .)", "too many terms"),
        ("poly(v0, v1, v2, v3, v4, v5, degree = 30, raw = TRUE)", "more than 10,000 columns"),
        ("cut(v0, 1:1e12)", "more than 10,000,000 values"),
        (":".join(f"factor(v{at})" for at in range(12)), r"too large.*factor\(v0\):factor\(v1\)"),
    ],
    ids=lambda value: value[:20],
)
def test_limits(right, words):
    with pytest.raises(LimitError, match=words):
        model_matrix(f"~ {right}", pd.DataFrame(rng.normal(size=(20, 40))).add_prefix("v"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_memory_cap_is_respected():
    script = """if True:
        import resource, numpy as np, psutil
        from formulacv import FormulaCVError, cv_glmnet, cv_lm, glm, lm, model_matrix
        data = {"y": np.arange(200_000) % 7, "id": np.arange(200_000) // 100}
        lm("y ~ factor(id %% 40)", data)
        cap = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for function in (lm, glm, cv_lm, cv_glmnet, model_matrix):
            try:
                function("y ~ factor(id)", data)
            except FormulaCVError as error:
                print(error)
    """
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.count("Its widest term is factor(id), with 1,999.") == 5
