"""Model matrices against those recorded from R by tests/recorded/formulas.R."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from conftest import RECORDED
from formulacv import FormulaCVError, FormulaCVWarning, lm, model_matrix

R = json.loads((RECORDED / "formulas.json").read_text("utf-8"))


def framed(columns):
    frame = pd.DataFrame(columns)
    return frame.assign(o=pd.Categorical.from_codes(frame["o"] - 1, ["low", "mid", "high"], ordered=True))


DATA, NEW = framed(R["data"]), framed(R["new"])


def cases(*groups):
    return pytest.mark.parametrize("case", [c for g in groups for c in R[g]], ids=lambda c: c["formula"])


@cases("random", "written", "extrapolated")
@pytest.mark.filterwarnings("ignore:.* is undefined in")
def test_names_and_values_are_rs(case):
    matrix = model_matrix(case["formula"], DATA)
    assert list(matrix.columns) == case["names"]
    assert_allclose(np.array(R["probe"])[matrix.index] @ matrix, case["sums"], rtol=1e-9, atol=1e-9)


@cases("extrapolated")
def test_predictions_outside_the_data_are_rs(case):
    assert_allclose(lm(case["formula"], DATA).predict(NEW), case["new"], rtol=1e-8)


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("I(x**2) + np.log(x) + numpy.sqrt(x)", "I(x^2) + log(x) + sqrt(x)"),
        ("C(k) + C(factor(b), Sum)", "factor(k) + C(b, contr.sum)"),
        ("C(factor(b), Treatment('no'))", "relevel(factor(b), 'no')"),
        ("C(b, levels=['no', 'maybe', 'Yes'])", "relevel(factor(b), 'no')"),
        ("Q('gdp per head')", "`gdp per head`"),
        ("poly(x, 2, raw=True)", "poly(x, 2, raw = T)"),
        ("bs(x, knots=[3, 6])", "bs(x, knots = c(3, 6))"),
        ("np.where(~l, x, 0)", "ifelse(!l, x, 0)"),
        ("x +\n  z  # the controls", "x + z"),
    ],
)
def test_python_spellings(python, r):
    assert_allclose(model_matrix(f"y ~ {python}", DATA), model_matrix(f"y ~ {r}", DATA))


def test_columns_come_before_the_callers_variables():
    x, degree = np.zeros(len(DATA)), 2  # noqa: F841
    expected = model_matrix("y ~ poly(x, 2)", DATA)
    assert_allclose([model_matrix("y ~ poly(x, degree)", DATA) for _ in range(2)], [expected] * 2)


def test_vectors_matrices_and_frames_from_the_caller():
    frame, both = DATA, DATA[["x", "z"]].to_numpy()  # noqa: F841
    shuffled = DATA["z"].iloc[::-1]  # noqa: F841
    expected = lm("y ~ x + z", DATA).coef()
    for formula in ["frame$y ~ frame$x + frame[['z']]", "frame[, 1] ~ both"]:
        assert_allclose(lm(formula).coef(), expected)
    assert_allclose(lm("y ~ x + shuffled", DATA).coef(), expected)
    assert list(lm("y ~ both", DATA).coef().index) == ["(Intercept)", "both1", "both2"]
    assert_allclose(lm("frame$y ~ frame$x").predict(NEW), lm("y ~ x", DATA).predict(NEW))


def test_the_callers_functions():
    def hinge(v, at):
        return (v - at).clip(lower=0)

    def spread(v):
        return v.std()

    fit = lm("y ~ hinge(x, at = 4) + I(z / spread(z))", DATA)
    assert_allclose(fit.predict(NEW), lm("y ~ pmax(x - 4, 0) + z", DATA).predict(NEW))


def test_what_a_term_learns_is_frozen():
    for right in [
        "I(x - mean(x))",
        "cut(x, 3)",
        "ave(x, b)",
        "I(x > median(x))",
        "as.numeric(factor(b))",
        "factor(b, labels = 1:3)",
    ]:
        fit = lm(f"y ~ {right}", DATA)
        assert_allclose(fit.predict(DATA.head(2)), fit.fitted().head(2))


def test_a_function_of_the_whole_column_is_not_applied_to_new_rows():
    fit = (lambda above: lm("y ~ above(k)", DATA))(lambda v: v - v.min())
    with pytest.raises(FormulaCVError, match="depends on the other rows"):
        fit.predict({"k": [3]})


def test_new_data_takes_the_fits_column_types():
    fit = lm("y ~ I(o >= 'mid') + as.numeric(k) + factor(a)", DATA)
    typed_otherwise = DATA.assign(o=DATA["o"].astype(str), k=pd.Categorical(DATA["k"] + 0.0))
    assert_allclose(fit.predict(typed_otherwise.tail(3)), fit.fitted().tail(3))


def test_learned_outer_bins_are_open_ended():
    fit = lm("y ~ cut(x, 3)", DATA)
    ends = fit.predict({"x": [DATA["x"].min(), DATA["x"].max()]})
    assert_allclose(fit.predict({"x": [-100, 100]}), ends)
    assert lm("y ~ cut(x, c(0, 5, 10))", DATA).predict({"x": [100]}).isna().all()


def test_rows_that_a_transform_loses_are_reported():
    with pytest.warns(FormulaCVWarning, match=r"sqrt\(z\) is undefined in \d+ of the rows"):
        fit = lm("y ~ sqrt(z)", DATA)
    assert f"({(DATA['z'] < 0).sum()} observations deleted" in str(fit.summary())
    assert lm("y ~ log(z)", DATA, subset="z > 0").nobs == (DATA["z"] > 0).sum()
