"""Every shortcut equals the plain refit, and no test row's response reaches its own prediction."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from conftest import assert_close, no_shortcuts
from formulacv import compare, cv_glm, cv_lm, estimator, glm, holdout, kfold, lasso, lm, ridge, rolling
from formulacv.models.regression import squares
from formulacv.sample import problem
from formulacv.solvers.least_squares import triangles
from formulacv.solvers.least_squares.triangles import triangle

TERMS = [
    *[
        "x",
        "z",
        "year",
        "g",
        "rare",
        "l",
        "I(x^2)",
        "I(2 * x)",
        "x + I(x^2 / 100)",
        "log(w)",
        "offset(z)",
        "x:g",
        "x:year",
        "g * l",
    ],
    *["poly(x, 3)", "poly(x, 2):g", "poly(x, 2) * g", "poly(year, 3, raw = TRUE)", "poly(x, z, degree = 2)"],
    *[
        "scale(z)",
        "scale(z):x",
        "scale(z) * l",
        "ns(x, 2)",
        "cut(x, 2)",
        "I(z - mean(z))",
        "poly(scale(x), 2)",
    ],
    *["poly(x - mean(x), 2)", "I(x * mean(z))", "ordered(g)", "0"],
]
SCHEMES = [3, "loo", kfold(4, repeats=2), kfold(3, group="year"), holdout(0.8, repeats=2)]
SCHEMES += [rolling("year", initial=9), rolling("year", window=10, gap=1)]
formulas = st.lists(st.sampled_from(TERMS), min_size=1, max_size=4).map(
    lambda terms: "y ~ " + " + ".join(terms)
)


def frame(seed, n=48):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    columns = {"x": x, "z": z, "y": x + rng.normal(size=n), "w": rng.uniform(0.5, 2, n), "l": z > 0.2}
    rare = np.where(np.arange(n) == n - 3, "c", rng.choice(["a", "b"], n))
    return pd.DataFrame(
        columns | {"year": 2000 + np.arange(n) // 4, "g": rng.choice(list("pqr"), n), "rare": rare}
    )


@settings(max_examples=80)
@given(
    st.lists(formulas, min_size=1, max_size=3),
    st.sampled_from(SCHEMES),
    st.sampled_from([None, "w"]),
    st.integers(0, 99),
)
def test_shortcuts_equal_the_plain_refit(candidates, folds, weights, seed):
    quick = cv_lm(candidates, frame(seed), folds=folds, weights=weights)
    with no_shortcuts():
        plain = cv_lm(candidates, frame(seed), folds=folds, weights=weights)
    assert_close(quick.predictions(), plain.predictions(), 1e-6, 1e-8)
    assert_close(quick.by_fold.iloc[:, 1:], plain.by_fold.iloc[:, 1:], 1e-6, 1e-8)
    assert_close(quick.table.iloc[:, :10], plain.table.iloc[:, :10], 1e-6, 1e-8)


@pytest.mark.filterwarnings("ignore::formulacv.FormulaCVWarning")
@given(
    formulas,
    st.sampled_from(SCHEMES[:5]),
    st.sampled_from(["binomial", "binomial(probit)", "poisson"]),
    st.integers(0, 99),
)
def test_the_glm_shortcut_equals_the_plain_refit(formula, folds, family, seed):
    data = frame(seed, 80).assign(y=lambda d: 1 * (np.sin(9 * d["y"]) > 0))
    options = {"folds": folds, "weights": "w", "family": family, "type_measure": "deviance"}
    quick = cv_glm([formula, "y ~ 1"], data, **options)
    with no_shortcuts():
        plain = cv_glm([formula, "y ~ 1"], data, **options)
    assert_close(quick.predictions(), plain.predictions(), 1e-6, 1e-8)
    assert_close(quick.table, plain.table, 1e-6, 1e-8)


@pytest.mark.parametrize("folds", [4, "loo"])
def test_candidates_whose_powers_differ_by_a_constant_keep_their_own_coefficients(folds):
    rights = ["x + I(x^2)", "x + I(x^2 / 100)", "I(-x) + I((x / 3)^2)", "year", "I(year / 10)"]
    rights += ["g * (x + I(x^2))", "g * (x + I(2 * x^2))"]
    arguments = [f"y ~ {right}" for right in rights], frame(2)
    quick = cv_lm(*arguments, folds=folds, type_measure="mae")
    with no_shortcuts():
        plain = cv_lm(*arguments, folds=folds, type_measure="mae")
    assert_close(quick.table.iloc[:, :10], plain.table.iloc[:, :10], 1e-8)
    assert_close(quick.predictions(), plain.predictions(), 1e-8)


def test_a_tall_glm_meets_its_score_equations():
    data = frame(5, 90_000).assign(y=lambda d: d["y"] > 0.5)
    for link in ("logit", "cloglog"):
        fit = glm("y ~ x + z + g", data, family="binomial", link=link)
        other = fit.to_statsmodels().model.fit(tol=1e-12)
        assert_close(fit.tidy().iloc[:, :2], np.c_[other.params, other.bse], 1e-6)


@pytest.mark.parametrize(
    ("right", "taken"),
    [
        ("poly(x, 3) * g", True),
        ("scale(z)", True),
        ("0 + g / poly(x, 2)", True),
        ("0 + poly(x, 2)", False),
        ("ns(x, 2)", False),
    ],
)
def test_which_candidates_take_the_shortcut(right, taken):
    (results,) = cv_lm(f"y ~ {right}", frame(1, 200)).errors.results
    assert (not results.missing) == taken


@pytest.mark.parametrize("folds", [5, holdout(repeats=3), rolling("year", horizon=40), "loo"])
def test_chunks_and_batches_do_not_change_the_result(folds):
    data = frame(3, 3000)
    candidates = [
        "y ~ poly(x, 3) + g",
        "y ~ z * g + offset(x)",
        "y ~ factor(year %% 50)",
        "y ~ factor(year %% 53)",
    ]
    expected = cv_lm(candidates, data, folds=folds, weights="w").table
    with (
        mock.patch.multiple(triangles, _SMALL=50, _CHUNK_CELLS=500, _MOST_CHUNK_CELLS=9000),
        mock.patch.multiple(squares, _NARROW=0, _STACK_CELLS=20_000),
        mock.patch.object(problem, "_SMALL_CELLS", 0),
    ):
        assert_close(cv_lm(candidates, data, folds=folds, weights="w").table, expected, 1e-8, 1e-12)


def test_tall_data_equals_numpy():
    data = frame(4, 150_000)
    fit = lm("y ~ x * g + z", data)
    x = np.column_stack(
        [
            np.ones(len(data)),
            data["x"],
            *(d := [data["g"] == v for v in "qr"]),
            data["z"],
            *(data["x"] * v for v in d),
        ]
    )
    assert_close(fit.coef(), np.linalg.lstsq(x, data["y"], None)[0])
    assert_close(fit.hatvalues().sum(), 7)


@pytest.mark.filterwarnings("ignore:.*limit of maxit")
@settings(max_examples=10)
@given(formulas, st.integers(1, 3), st.integers(0, 99))
def test_a_test_folds_response_never_reaches_its_predictions(formula, fold, seed):
    wide = f"{formula} + w + I(w^2)"
    tree = estimator(wide, DecisionTreeRegressor(max_depth=2, random_state=0))
    candidates = [
        formula,
        formula.replace("y ~", "log(y) ~"),
        lasso(wide, nlambda=10),
        ridge(wide, nlambda=10),
        tree,
    ]
    data = frame(seed).assign(y=lambda d: np.exp(d["y"] / 3))
    before = compare(candidates, data, folds=3)
    held = before.foldid == fold
    after = compare(candidates, data.assign(y=np.where(held, 3 * data["y"] + data["w"], data["y"])), folds=3)
    assert_close(after.predictions()[held], before.predictions()[held], 1e-8, 1e-10)
    assert not np.allclose(after.predictions()[~held], before.predictions()[~held])


@pytest.mark.parametrize("rows", [90, 2500])
@pytest.mark.parametrize("extra", ["", " + I(x1 - x2)", " + lone", " + I(x1 + 1e-6 * z)"])
def test_wide_least_squares_takes_folds_out_of_the_whole_fit(rows, extra):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, 42)), columns=[*(f"x{j}" for j in range(40)), "y", "z"])
    data = data.assign(lone=1.0 * (data.index == 3), w=rng.integers(3, size=rows))
    formulas = [f"y ~ {' + '.join(data.columns[start:40])}{extra}" for start in (0, 20)]
    ours = cv_lm(formulas, data, folds=kfold(7, repeats=2), weights="w")
    with no_shortcuts():
        plain = cv_lm(formulas, data, folds=kfold(7, repeats=2), weights="w")
    assert_close(ours.table, plain.table, 1e-7)
    assert_close(ours.predictions(), plain.predictions(), 1e-7, 1e-8)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", ["binomial", "binomial(probit)", "poisson"])
def test_rare_columns_that_separate_give_the_limit_of_the_refit(family, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(300, 5)) * (rng.random((300, 5)) < 0.015), columns=list("abcde"))
    data = data.assign(a=data.a != 0, b=-abs(data.b), c=data.c != 0, x=rng.normal(size=300))
    data = data.assign(y=1.0 * (data.x + rng.logistic(size=300) > 0.7), w=rng.integers(4, size=300))
    options = {"family": family, "weights": "w", "folds": 5, "type_measure": ["mae", "deviance"]}
    ours = cv_glm(["y ~ x + a + b", "y ~ x + c + d + e"], data, **options)
    with no_shortcuts():
        plain = cv_glm(["y ~ x + a + b", "y ~ x + c + d + e"], data, **options)
    assert_close(ours.predictions(), plain.predictions(), 1e-6, 1e-6)
    assert ours.errors.caveats == plain.errors.caveats


@pytest.mark.parametrize("events", [0, 1])
@pytest.mark.parametrize("family", ["binomial", "binomial(probit)", "poisson"])
@pytest.mark.parametrize("right", ["g + x", "0 + g + x", "ordered(g) + l + offset(x / 3)", "C(g, sum) + x"])
def test_a_level_without_a_column_of_its_own_is_set_aside_when_it_separates(right, family, events):
    data = frame(events, 900).sort_values("g", ignore_index=True)
    data = data.assign(y=np.where(data.g == "p", data.index < events, data.y > 0.5), w=1 + data.index % 3)
    options = {"family": family, "weights": "w", "folds": 5, "type_measure": ["mae", "deviance"]}
    ours = cv_glm(f"y ~ {right}", data, **options)
    with no_shortcuts():
        plain = cv_glm(f"y ~ {right}", data, **options)
    assert not ours.errors.results[0].missing and ours.errors.caveats == plain.errors.caveats
    assert_close(ours.predictions(), plain.predictions(), 1e-7, 1e-9)
    assert_close(ours.table, plain.table, 1e-7, 1e-9)


@pytest.mark.parametrize("inflation", [1, 1e3, 1e8])
def test_a_triangle_from_cross_products_keeps_its_digits(inflation):
    x = np.random.default_rng(1).normal(size=(9000, 6)) * [1, 1, 0, 1e-100, 1e100, 1]
    x[:, 1] += np.sqrt(inflation) * x[:, 0]
    ours, plain = (abs(one) for one in (triangle(x.copy()), np.linalg.qr(np.delete(x, 2, axis=1), "r")))
    assert_close(ours.diagonal()[:2], plain.diagonal()[:2], 1e-11)
    assert_close(np.linalg.norm(ours[2:], axis=0)[3:], np.linalg.norm(plain[2:], axis=0)[2:], 1e-11)


@pytest.mark.parametrize("rows", [150, 3000])
@pytest.mark.parametrize("family", ["binomial", "binomial(cloglog)", "poisson"])
@pytest.mark.parametrize("rare", [0, 6])
def test_a_wide_glm_reuses_its_information(family, rows, rare):
    rng = np.random.default_rng(rows)
    columns = np.c_[rng.normal(size=(rows, 24)), rng.random((rows, rare)) < 8 / rows]
    data = pd.DataFrame(columns).add_prefix("x")
    data["y"] = 1.0 * (data.x0 + rng.logistic(size=rows) > 0)
    ours = cv_glm("y ~ .", data, family=family, type_measure="log_score")
    with no_shortcuts():
        plain = cv_glm("y ~ .", data, family=family, type_measure="log_score")
    assert_close(ours.losses(), plain.losses(), 1e-6, 1e-8)


@pytest.mark.parametrize("folds", [4, "loo", rolling("t", initial=30), rolling("t", initial=30, horizon=3)])
def test_nested_candidates_equal_the_plain_refit_where_only_the_wider_lose_rank(folds):
    data = frame(4).assign(t=range(48), few=lambda d: (d["x"] > 0) + 1.0 * (d["rare"] == "c"))
    rights = [f"poly(few, {degree}, raw = TRUE)" for degree in (1, 2, 3)]
    rights += ["1", "x", "x + rare", "x + rare + z", "L(y)", "L(y, 1:2)"]
    rights += ["L(x, 1)", "L(x, 1:2)", "L(x, 1:3) + z", "L(x, 2:1)", "d(x, 1:2)", "f(x, 1:2)"]
    rights += ["L(x, 1:2) + L(x, 1:2):L(x, 1)", "L(x, 1):L(x)"]
    arguments = [f"y ~ {right}" for right in rights], data
    quick = cv_lm(*arguments, folds=folds, weights="w", index="t")
    with no_shortcuts():
        plain = cv_lm(*arguments, folds=folds, weights="w", index="t")
    assert_close(quick.table.iloc[:, :10], plain.table.iloc[:, :10], 1e-7, 1e-9)
    assert_close(quick.predictions(), plain.predictions(), 1e-7, 1e-9)
