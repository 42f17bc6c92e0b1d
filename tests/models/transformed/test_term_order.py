"""A square far from zero keeps its estimate if it is written before its variable."""

import pytest
from simulated import INDEX, panel

from conftest import assert_close, inner
from formulacv import feols, fepois, ivreg, lm, plm

DATA = panel(30, 8).eval("far = 1e5 + x").eval("y = abs(x + x**2 + u + e)").eval("p = z + e")
DATA = DATA.eval("two = 1e5 + (v > 0)").eval("age = 1e5 + year - firm")

FITTERS = {
    "feols": lambda right: feols(f"y ~ {right} | firm", DATA),
    "feols alone": lambda right: feols(f"y ~ {right}", DATA),
    "feols staged": lambda right: feols(f"y ~ {right} | firm | p ~ z", DATA),
    "fepois": lambda right: fepois(f"y ~ {right} | firm", DATA),
    "ivreg": lambda right: ivreg(f"y ~ {right} + p | z + {right}", DATA),
    **{
        model: lambda right, model=model: plm(f"y ~ {right}", DATA, index=INDEX, model=model)
        for model in ["within", "random", "fd", "between", "pooling"]
    },
}


@pytest.mark.parametrize("name", FITTERS)
def test_a_square_before_its_variable(name):
    fit = FITTERS[name]("I(far^2) + far")
    near = FITTERS[name]("x + I(x^2)")
    assert_close(fit.tidy().loc["I(far^2)"], near.tidy().loc["I(x^2)"], 1e-6)
    assert_close(fit.tidy(), FITTERS[name]("far + I(far^2)").tidy().loc[fit.coef().index], 1e-6)
    assert_close(fit.fitted(), near.fitted(), 1e-6, 1e-8)
    if inner(fit).equation.instruments:
        assert_close(fit.diagnostics(), near.diagnostics(), 1e-6)


def test_the_later_of_two_collinear_columns_goes():
    assert feols("y ~ I(two^2) + two | firm", DATA).coef().isna().tolist() == [False, True]
    assert lm("y ~ I(two^2) + two", DATA).coef().isna().tolist() == [False, False, True]


def test_the_square_of_an_absorbed_variable_stays():
    square = feols("y ~ I((year - firm)^2) | firm + year", DATA).coef().item()
    assert_close(feols("y ~ I(age^2) + age | firm + year", DATA).coef(), [square, None], 1e-6)
