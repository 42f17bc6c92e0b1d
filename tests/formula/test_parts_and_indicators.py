"""Formulas in parts, and fixest's i(), against what tests/recorded/indicators.R recorded."""

import numpy as np
import pytest

from conftest import assert_close, inner, read_recorded
from formulacv import FormulaCVError, cv_lm, lm, load_data
from formulacv.errors import FormulaError
from formulacv.extend import as_fit
from formulacv.formula.language.bars import joined_text, split_formula
from formulacv.formula.language.parser import parse_formula
from formulacv.models.lm import LeastSquares

R = read_recorded("indicators")
DATA = load_data("grunfeld").query("year < 1940").reset_index(drop=True)
DATA = DATA.assign(l=DATA["firm"].astype(str) < "G", value=DATA["value"].mask(DATA.index == 2))
DATA = DATA.assign(t=DATA["l"] * 1.0, h=np.where(DATA["l"], "a", "b"))


@pytest.mark.parametrize(
    "parts",
    [
        ["y ~ x"],
        ["y ~ x + w", "~z + w"],
        ["y ~ 1", "p + q ~ z"],
        ["y ~ x", "~a + b^c", "log(p) ~ z + I(u | v)"],
        ["a | b ~ (x | g)", "~1", "~."],
        ["~x", "~g"],
    ],
)
def test_a_formula_splits_at_its_own_bars_and_joins_again(parts):
    text = " | ".join([parts[0], *(part.removeprefix("~") for part in parts[1:])])
    assert [part.text for part in split_formula(text)] == parts
    assert joined_text(split_formula(text)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [("y ~ x ~ z", "one ~"), ("y ~ x | p ~ z | g", "comes last"), ("y ~ x | p ~ z | q ~ u", "one ~")],
)
def test_a_misplaced_tilde_is_refused(text, message):
    with pytest.raises(FormulaError, match=message):
        split_formula(text)


@pytest.mark.parametrize("right", R)
def test_indicators_have_fixests_names_and_values(right):
    fit = lm(f"invest ~ {right}", DATA)
    assert list(fit.coef().index) == R[right]["names"]
    assert_close(fit.coef(), R[right]["coef"], 1e-7)
    assert_close(fit.predict(DATA.tail(1)), fit.fitted().tail(1))


def test_indicators_have_the_levels_of_the_rows_used():
    assert list(lm("invest ~ i(year)", DATA, subset="year > 1937").coef().index)[1:] == ["year::1939"]
    with pytest.raises(FormulaCVError, match="never saw"):
        lm("invest ~ i(year, t)", DATA).predict(DATA.assign(year=1950))


def test_indicators_cross_validate_as_the_same_factor_does():
    formulas = ["invest ~ i(year, ref = 1937) + i(h, capital)", "invest ~ factor(year) + h:capital"]
    assert_close(*cv_lm(formulas, DATA).table[["df", "aic", "cv_mse"]].to_numpy(float))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("i(year, t, ref = 1900)", "not a level"),
        ("i(year, keep = 1:3)", "not a level"),
        ("i(year, t, ref2 = 0)", "second factor"),
        ("i(year, 1 / t)", "infinite"),
        ("i(year, ifelse(year > 1935, t, NA), ref = 1935)", "none of the rows"),
    ],
)
def test_bad_indicators_are_refused(right, message):
    with pytest.raises(FormulaCVError, match=message):
        lm(f"invest ~ {right}", DATA)


def test_an_update_keeps_a_models_other_formulas():
    model = LeastSquares(parse_formula("invest ~ capital"), others=(parse_formula("invest ~ value"),))
    fit = as_fit(model.estimate(model.problem(DATA))).update(". ~ . + year")
    assert [part.text for part in inner(fit).model.formulas] == ["invest ~ capital + year", "invest ~ value"]
    assert fit.nobs == len(DATA) - 1
    with pytest.raises(FormulaError, match="no part after a bar"):
        fit.update(". ~ . | firm")


def test_ivreg_can_be_written_as_its_call():
    table = cv_lm(["ivreg(invest ~ value | capital)", "invest ~ 1 | value ~ capital"], DATA).table
    assert_close(table["cv_mse"].iloc[0], table["cv_mse"].iloc[1])
