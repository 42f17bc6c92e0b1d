"""patsy's transforms and contrasts in a formula, against statsmodels and against plain refits."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

from conftest import assert_close, no_shortcuts
from formulacv import FormulaCVError, cv_glm, cv_lm, lm, model_matrix


def frame(seed=0, n=240):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({name: random.normal(size=n) for name in ["x", "z", "u"]})
    data["g"] = random.choice(["no", "Yes", "maybe", "Always"], n)
    data["k"] = random.choice([2, 5, 10], n)
    data["o"] = pd.Categorical(random.choice(["low", "mid", "high"], n), ["low", "mid", "high"], ordered=True)
    data["w"] = random.uniform(1, 2, n)
    data["y"] = np.sin(data["x"]) + data["z"] * (data["k"] == 5) + random.normal(size=n)
    return data


class Rank:
    """The share of the training values that lie below each value."""

    def __init__(self):
        self.values = []

    def memorize_chunk(self, x, power=1):
        self.values += list(x)

    def memorize_finish(self):
        self.values = np.sort(self.values)

    def transform(self, x, power=1):
        return (np.searchsorted(self.values, x) / len(self.values)) ** power


class Simple:
    """Each level against the first, with the mean of the levels as the intercept."""

    def code_without_intercept(self, levels):
        return patsy.ContrastMatrix(
            np.eye(len(levels))[:, 1:] - 1 / len(levels), [f".{a}" for a in levels[1:]]
        )

    def code_with_intercept(self, levels):
        return patsy.ContrastMatrix(np.eye(len(levels)), [f".{a}" for a in levels])


share_below = patsy.stateful_transform(Rank)
omit_no = patsy.Sum(omit="no")

TRANSFORMS = [
    "center({})",
    "standardize({})",
    "standardize({}, ddof=1, center=False)",
    "center(np.exp({}))",
    "I(center({}) ** 2)",
    "cr({}, df=3, constraints='center')",
    "cr({}, knots=[-0.5, 0.5], constraints='center')",
    "cc({}, df=3, constraints='center')",
    "bs({}, df=4, include_intercept=False, lower_bound=-6, upper_bound=6)",
    "te(cr({}, df=3), cc(u, df=2), constraints='center')",
    "share_below({}, power=2)",
]
CODINGS = ["Diff", "Diff()", "Sum", "Sum(omit=0)", "Helmert", "patsy.Helmert()", "Poly", "patsy.Poly"]
CODINGS += ["Treatment", "Treatment()", "Treatment(reference=1)", "Treatment(-1)", "contrast=Diff", "Simple"]
FACTORS = [f"C({name}, {coding})" for name in "gko" for coding in CODINGS]
FACTORS += ["C(k, Treatment(5))", "C(k, Treatment(2))", "C(g, Treatment(reference='no'))", "C(g, omit_no)"]
FACTORS += ["C(k, Poly(scores=[2, 5, 10]))", "C(g, Diff, levels=['no', 'maybe', 'Yes', 'Always'])"]
SHAPES = [
    "{a} + {f}",
    "{a} * {f} + {b}",
    "0 + {f} + {a}",
    "{f} + {f}:{a}",
    "{a} * {b}",
    "{f} * C(u > 0, Sum)",
]
SHAPES += ["{a}:{f}", "0 + {f} * {a}"]
formulas = st.builds(
    lambda shape, a, b, f: "y ~ " + shape.format(a=a.format("x"), b=b.format("z"), f=f),
    st.sampled_from(SHAPES),
    st.sampled_from(TRANSFORMS),
    st.sampled_from(TRANSFORMS[:-2]),
    st.sampled_from(FACTORS),
)


@given(formulas, st.integers(0, 99))
def test_random_formulas_give_statsmodels_numbers(formula, seed):
    data = frame(seed)
    new = frame(seed + 1, 9)
    ours = lm(formula, data)
    theirs = smf.ols(formula, data).fit()
    # R and patsy put the terms in different orders.
    assert_close(np.sort(ours.coef()), np.sort(theirs.params), 1e-6, 1e-8)
    assert_close(np.sort(ours.tidy().iloc[:, 1]), np.sort(theirs.bse), 1e-6)
    assert_close(pickle.loads(pickle.dumps(ours)).predict(new), theirs.predict(new), 1e-6, 1e-8)


@pytest.mark.filterwarnings("ignore::formulacv.FormulaCVWarning")
@given(st.lists(formulas, min_size=2, max_size=2, unique=True), st.integers(0, 99), st.booleans())
def test_shortcuts_equal_the_plain_refit(candidates, seed, rare_level):
    data = frame(seed)
    data.loc[:4, "x"] = np.nan
    if rare_level:
        data.loc[data.index[data["g"] == "Always"][:-1], "g"] = "no"
    quick = cv_lm(candidates, data, folds=3, weights="w")
    with no_shortcuts():
        plain = cv_lm(candidates, data, folds=3, weights="w")
    assert_close(quick.predictions(), plain.predictions(), 1e-6, 1e-7)


@pytest.mark.parametrize("right", ["0 + C(g, Sum) + poly(x, 2)", "C(k, Diff) * center(x)", "x:C(o, Helmert)"])
def test_leave_one_out_and_the_glm_shortcut_equal_the_plain_refit(right):
    data = frame(n=60)

    def predictions():
        left_out = cv_lm([f"y ~ {right}", "y ~ C(g, Sum)"], data, folds="loo")
        logit = cv_glm(f"y > 0 ~ {right}", data, family="binomial", folds=5)
        return np.c_[left_out.predictions(), logit.predictions()]

    quick = predictions()
    with no_shortcuts():
        assert_close(quick, predictions(), 1e-6, 1e-7)


@pytest.mark.parametrize("term", TRANSFORMS)
def test_each_fold_learns_from_its_own_complete_rows(term):
    formula = f"y ~ z:{term.format('x')}"
    data = frame()
    data.loc[::7, "x"] = np.nan
    complete = data.dropna()
    if "te(" not in term:
        # Within te(), the spline of u learns from rows that lack x, as it would in R.
        assert_close(lm(formula, data).fitted(), smf.ols(formula, complete).fit().fittedvalues, 1e-7)
    cv = cv_lm(formula, data, folds=3)
    test = np.ravel(cv.foldid) == 1
    expected = smf.ols(formula, complete[~test]).fit().predict(complete[test])
    assert_close(np.ravel(cv.predictions())[test], expected, 1e-7)


@pytest.mark.parametrize("name", ["center", "patsy.center", "patsy.builtins.center", "renamed"])
def test_a_transform_is_frozen_however_it_is_named(name):
    renamed = patsy.center  # noqa: F841
    data = frame()
    fit = pickle.loads(pickle.dumps(lm(f"y ~ 0 + {name}(x)", data)))
    expected = (np.array([1, np.nan, 3]) - data["x"].mean()) * fit.coef().iloc[0]
    assert_close(fit.predict({"x": [1, np.nan, 3]}), expected)
    assert_close(fit.predict({"x": [np.nan]}), [np.nan])


def test_a_fresh_process_predicts_from_a_pickle():
    class Shifted:
        def memorize_chunk(self, x):
            self.least = x.min()

        def memorize_finish(self):
            pass

        def transform(self, x):
            return x - self.least

    shifted = patsy.stateful_transform(Shifted)  # noqa: F841
    data = frame()
    fit = lm(
        "y ~ cc(x, df=3, constraints='center') + patsy.center(z):shifted(u) + g",
        data,
        contrasts={"g": patsy.Diff()},
    )
    code = "import pickle, sys; fit, new = pickle.load(sys.stdin.buffer); print(fit.predict(new).iloc[0])"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((fit, data[:1])), capture_output=True, check=True
    )
    assert_close(float(done.stdout), fit.fitted().iloc[0])


def test_the_users_own_function_comes_before_patsys():
    def center(x):
        return x - 100

    def Diff(x):
        return 2 * x

    data = frame()
    assert_close(model_matrix("~ 0 + center(x) + Diff(x)", data), np.c_[center(data["x"]), Diff(data["x"])])


def test_r_spellings_keep_their_meaning():
    data = frame()
    assert_close(model_matrix("~ 0 + scale(x)", data).std(), [1])
    assert_close(model_matrix("~ 0 + patsy.scale(x)", data).std(ddof=0), [1])
    dummies = model_matrix("~ 0 + C(g, contr.sum)", data)
    assert list(dummies) == [f"C(g, contr.sum){level}" for level in ["Always", "maybe", "no", "Yes"]]
    assert list(model_matrix("~ 0 + C(k, Sum)", data)) == ["C(k, Sum).mean", "C(k, Sum)1", "C(k, Sum)2"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("Diff", "Diff"),
        ("patsy.Helmert", "Helmert"),
        (patsy.Poly, "Poly"),
        (patsy.Treatment(reference="no"), "Treatment('no')"),
        (omit_no, "Sum('no')"),
        (Simple(), "Simple"),
        (patsy.Diff().code_without_intercept(list("abcd")), "Diff"),
    ],
)
def test_contrasts_can_be_an_argument(given, written):
    data = frame().assign(g=lambda data: data["g"].replace({"Yes": "Also"}))
    if isinstance(given, patsy.ContrastMatrix):
        data["g"] = data["g"].str.lower()
    expected = smf.ols(f"y ~ C(g, {written})", data).fit().params
    assert_close(lm("y ~ g", data, contrasts={"g": given}).coef(), expected)


def test_c_takes_a_matrix():
    coding = np.array([[1.0, 0], [2, 1], [0, 3]])  # noqa: F841
    assert_close(lm("y ~ C(k, coding)", frame()).coef(), smf.ols("y ~ C(k, coding)", frame()).fit().params)


def test_a_variable_that_is_constant_in_one_training_set_is_treated_as_scale_treats_it():
    data = frame(n=30).assign(rare=np.arange(30) == 0).astype({"rare": float})
    both = cv_lm(["y ~ x + standardize(rare)", "y ~ x + scale(rare)"], data, folds=3).predictions()
    assert_close(*np.asarray(both).T)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("te(x, z)", "only gam can fit"),
        ("cr(x)", "'df' or 'knots'"),
        ("center(g)", "numbers are needed"),
        ("center(3)", "a value for each row"),
        ("center(1 / (k - 2))", "is infinite in"),
        ("standardize(0 * x)", "constant"),
        ("C(g, Treatment('nope'))", "not a level"),
        ("C(g, Sum(omit=7))", "not a level"),
        ("C(g, Diff(3))", "the contrast raised"),
        ("C(k, Poly([1, 2]))", "scores must be"),
        ("C(k, Sum, base=2)", "base and how.many"),
        ("Diff(x)", "second argument of C"),
    ],
)
def test_bad_input_is_refused(right, message):
    with pytest.raises(FormulaCVError, match=message):
        lm(f"y ~ {right}", frame())


def test_on_dask_contrasts_are_obeyed_and_transforms_refused():
    dd = pytest.importorskip("dask.dataframe")
    data = frame().sort_values("g", ignore_index=True)
    parts = dd.from_pandas(data, npartitions=3)
    for right in ["C(g, Diff) * x", "0 + C(g, patsy.Sum(omit=1))", "C(k, Treatment(5)) + C(g, omit_no)"]:
        assert_close(lm(f"y ~ {right}", parts).coef(), lm(f"y ~ {right}", data).coef())
    for term in [*TRANSFORMS, "patsy.center({})", "patsy.scale({})"]:
        with pytest.raises(FormulaCVError, match="stateful transform"):
            lm(f"y ~ {term.format('x')}", parts)
