"""Hard designs, against least squares in exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close
from formulacv import RRandom, anova, cv_lm, linear_hypothesis, lm, load_data

rng = RRandom(11)
N = 90
DATA = pd.DataFrame(
    {
        "year": 1990.0 + np.arange(N) // 3,
        "dollars": np.round(np.exp(rng.rnorm(N, 10, 1.5))),
        "narrow": -np.round(rng.runif(N, 3, 9), 6),
        "z": np.round(rng.rnorm(N), 3),
        "g": np.tile(["a", "b", "c"], N // 3),
        "y": np.round(rng.rnorm(N), 3),
    }
)
YEAR, DOLLARS, NARROW, Z = (np.array([Fraction(v) for v in DATA[name]]) for name in DATA.columns[:4])
ONE = YEAR**0
A, B, C = (ONE * (DATA["g"] == level).to_numpy().astype(int).tolist() for level in "abc")


def powers(x, degree):
    return [x**power for power in range(1, degree + 1)]


def exact(columns):
    """The coefficients and their standard errors."""
    x, y, p = np.array(columns).T, np.array([Fraction(v) for v in DATA["y"]]), len(columns)
    rows = np.column_stack([x.T @ x, x.T @ y, np.eye(p, dtype=int).astype(object)])
    for at in range(p):
        rows[at] = rows[at] / rows[at, at]
        rows -= np.outer(rows[:, at] * (np.arange(p) != at).tolist(), rows[at])
    variance = ((y - x @ rows[:, p]) ** 2).sum() / (N - p)
    return rows[:, p].astype(float), np.sqrt((variance * np.diag(rows[:, p + 1 :])).astype(float))


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("poly(narrow, 10, raw = TRUE)", [ONE, *powers(NARROW, 10)]),
        ("poly(year, 10, raw = TRUE)", [ONE, *powers(YEAR, 10)]),
        ("poly(dollars, 10, raw = TRUE)", [ONE, *powers(DOLLARS, 10)]),
        ("year + I(year^2) + I(year * year * year) + I(year^4 / 8)", [ONE, *powers(YEAR, 3), YEAR**4 / 8]),
        ("I(year^4) + I(year^3) + I(year^2) + year", [ONE, *powers(YEAR, 4)[::-1]]),
        ("cbind(year, year^2, year^3, year^4)", [ONE, *powers(YEAR, 4)]),
        ("I(year / 2) + I((year / 2)^2) + I((year / 2)^3) + I((year / 2)^4)", [ONE, *powers(YEAR / 2, 4)]),
        ("0 + poly(year, 5, raw = TRUE) + g", [*powers(YEAR, 5), A, B, C]),
        ("g / poly(year, 4, raw = TRUE)", [ONE, B, C, *(x * d for x in powers(YEAR, 4) for d in (A, B, C))]),
        (
            "0 + g * poly(year, 4, raw = TRUE)",
            [A, B, C, *powers(YEAR, 4), *(x * d for x in powers(YEAR, 4) for d in (B, C))],
        ),
        ("poly(year, 4, raw = TRUE) * z", [ONE, *powers(YEAR, 4), Z, *(x * Z for x in powers(YEAR, 4))]),
        (
            "polym(year, narrow, degree = 4, raw = TRUE)",
            [YEAR**a * NARROW**b for b in range(5) for a in range(5 - b)],
        ),
        ("I(year + 1e11) * z", [ONE, YEAR + 10**11, Z, (YEAR + 10**11) * Z]),
        ("I(z^2) + I(z^3) + z:g", [ONE, Z**2, Z**3, Z * A, Z * B, Z * C]),
        ("I(z^2) + year:z", [ONE, Z**2, YEAR * Z]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nine_digits_on_ill_conditioned_designs(right, columns):
    fit, (coefficients, errors) = lm(f"y ~ {right}", DATA), exact(columns)
    assert_close(fit.coef(), coefficients)
    assert_close(fit.se(), errors)


@pytest.mark.parametrize("unit", [1e-140, 1e-12, 1e12, 1e140])
def test_units_do_not_matter(unit):
    scaled, plain = lm("y ~ z + year", DATA.assign(z=DATA["z"] * unit)), lm("y ~ z + year", DATA)
    assert_close(scaled.tidy()[["statistic", "p_value"]], plain.tidy()[["statistic", "p_value"]])


def test_raw_and_orthogonal_powers_give_one_inference():
    raw, orthogonal = (lm(f"y ~ g + poly(year, 9, raw = {raw})", DATA) for raw in "TF")
    new = {"year": [1989.5, 2021], "g": "b"}
    assert_close(raw.predict(new, interval="confidence"), orthogonal.predict(new, interval="confidence"))
    assert_close(raw.robust().glance(), orthogonal.robust().glance(), 1e-8)
    assert_close(anova(raw), anova(orthogonal))


def test_an_outlier_does_not_cost_a_degree():
    data = DATA.assign(z=np.append(DATA["z"][:-1], 1e4))
    table = cv_lm("y ~ poly(z, d, raw = TRUE)", data, grid={"d": [4, 8]}).table
    assert table["df"].tolist() == [5, 9]


@pytest.mark.parametrize(
    ("right", "dropped"),
    [
        ("year + I(2020 - year)", ["I(2020 - year)"]),
        ("z + I(z / 100 + 1e8)", ["I(z/100 + 1e+08)"]),
        ("I(z / 100 + 1e8) + z", ["z"]),
        ("I(ifelse(z > 0, 0.3, 0.1 + 0.2)) + z", ["I(ifelse(z > 0, 0.3, 0.1 + 0.2))"]),
        ("poly(year %% 3, 4, raw = TRUE)", [f"poly(year%%3, 4, raw = TRUE){power}" for power in (3, 4)]),
        ("I((year %% 2)^2) + I(year %% 2)", ["I(year%%2)"]),
        ("factor(year) + year + I(year^2)", ["year", "I(year^2)"]),
        ("I(z * 0) + z", ["I(z * 0)"]),
    ],
)
def test_truly_collinear_columns_are_na_and_the_later_one_loses(right, dropped):
    coefficients = lm(f"y ~ {right}", DATA).coef()
    assert coefficients.index[coefficients.isna()].tolist() == dropped


def test_collinearity_is_not_hidden_by_rounded_storage():
    a, b = 9 + DATA["z"] / 9, 4 + DATA["narrow"] / 99
    stored = DATA.assign(a=a, b=b, both=a + b).astype(dict.fromkeys(("a", "b", "both"), "float32"))
    assert lm("y ~ a + b + both", stored).coef().isna().tolist() == [False, False, False, True]
    whole = 1 + 3e-8 * (DATA["g"] == "a")
    assert lm("y ~ whole", DATA.assign(whole=whole)).rank == 1
    assert lm("y ~ year + months", DATA.assign(months=(DATA["year"] / 12).round(5))).rank == 2


def test_stored_powers_of_whole_numbers_are_kept():
    fit = lm("y ~ year + two + three", DATA.assign(two=DATA["year"] ** 2, three=DATA["year"] ** 3))
    assert_close(fit.coef(), exact([ONE, *powers(YEAR, 3)])[0], 1e-7)


def test_a_joint_test_of_raw_powers():
    fit = lm("y ~ z + poly(year, 8, raw = TRUE)", DATA)
    test = linear_hypothesis(fit, fit.coef().index[2:])
    assert_close(test["statistic"], anova(fit.update("~ z"), fit)["F"].iloc[1])


def test_descending_powers_beside_a_collinear_column():
    fit = lm("y ~ np.power(year, 4) + I(year^3) + I(year^2) + year + z + I(2 * z)", DATA)
    assert_close(fit.coef().dropna(), exact([ONE, *powers(YEAR, 4)[::-1], Z])[0])


def test_a_dropped_column_leaves_the_others_as_if_it_were_absent():
    data = DATA.assign(b=1.0 * (DATA["g"] == "b"))
    fit = lm("y ~ g + b * year", data)
    assert_close(fit.tidy().dropna().iloc[:, :2].T, exact([ONE, B, C, YEAR, B * YEAR]))


def test_integers_do_not_overflow():
    data = DATA.assign(year=DATA["year"].astype("int16"), dollars=DATA["dollars"].astype("int32"))
    formula = "y ~ I(year^7) + I(dollars * dollars) + year:dollars"
    assert_close(lm(formula, data).coef(), lm(formula, DATA).coef())


def test_more_columns_than_rows():
    fit = lm("mpg ~ . - name", load_data("auto").iloc[::90])
    assert (fit.rank, fit.df_residual, fit.coef().notna().sum()) == (5, 0, 5)
    assert fit.se().isna().all()
    assert fit.glance()[["r2", "aicc"]].tolist() == [1, np.inf]
    assert "ALL 5 residuals are 0" in str(fit.summary())


def test_a_constant_response_has_no_r2():
    data = DATA.assign(y=0.1)
    assert lm("y ~ z", data).glance()[["r2", "adj_r2", "statistic"]].isna().all()
    table = cv_lm(["y ~ 1", "y ~ z"], data).table
    assert table["r2"].isna().all()
    assert table["cv_mse"].max() < 1e-30


def test_a_model_with_no_columns():
    fit = lm("y ~ 0 + offset(z)", DATA)
    assert_close(fit.fitted(), DATA["z"])
    assert_close(cv_lm("y ~ 0 + offset(z)", DATA).table["cv_mse"], ((DATA["y"] - DATA["z"]) ** 2).mean())
    assert "No Coefficients" in str(fit.summary())
