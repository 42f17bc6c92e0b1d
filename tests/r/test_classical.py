"""Distributions, classical tests and model frames, against tests/recorded/classical.R."""

import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import Table

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, FormulaCVWarning, feols, ivreg, lm, lmer, load_data, r
from formulacv.r import chisq_test, cor_test, model_frame, t_test

R = read_recorded("classical")
auto = load_data("auto")
hitters = load_data("hitters")


@pytest.mark.parametrize("theirs", R["distributions"], ids=lambda r: f"{r['name']} {r['placed']}")
def test_a_distribution_is_rs(theirs):
    def at(kind, first, **flags):
        function = getattr(r, kind + theirs["name"])
        return function(first, *map(float, theirs["placed"]), **dict(theirs["named"]), **flags)

    x = [-1, 0.25, 1, 3, 6.5]
    p = [0, 0.001, 0.31, 0.975, 1]
    logs = np.log(p[1:])
    ours = {
        "d": at("d", x),
        "p": at("p", x),
        "log_upper": at("p", x, lower_tail=False, log_p=True),
        "q": at("q", p),
        "upper_q": at("q", logs, lower_tail=False, log_p=True),
    }
    # R's own non-central F is good to about nine decimals.
    rtol = 1e-6 if theirs["name"] == "f" and len(theirs["placed"]) == 3 else 1e-8
    for name, values in ours.items():
        assert_close(values, list(map(float, theirs[name])), rtol, 1e-14)
    assert_close(np.exp(at("d", x, log=True)), ours["d"])


def test_arguments_recycle_and_keep_their_labels():
    assert isinstance(r.qnorm(0.975), float)
    assert r.pnorm([1, 2, 3, 4], [1, 2]).tolist() == [0.5, 0.5, r.pnorm(2), r.pnorm(2)]
    assert r.qf(0.95, 2, [10, np.inf]).tolist() == [r.qf(0.95, 2, 10), r.qf(0.95, 2, np.inf)]
    assert r.pnorm(1, 0, 1, False) == r.pnorm(-1)
    found = r.pt(pd.Series({"a": 0, "b": None}, dtype="Float64"), 5)
    assert found["a"] == 0.5
    assert np.isnan(found["b"])
    assert pickle.loads(pickle.dumps(r.qt)) is r.qt
    assert r.dnorm([]).shape == (0,)


def test_the_star_import_leaves_common_names_alone():
    scope = {"df": 1, "dt": 2, "pf": 3}
    exec("from formulacv.r import *", scope)
    assert [scope[name] for name in ("df", "dt", "pf")] == [1, 2, 3]
    assert {"pt", "qf", "dnorm"} < set(scope)
    exec("from formulacv.r import df, dt, pf", scope)
    assert scope["pf"](1, 4, 4) == pytest.approx(0.5)


def test_t_tests_are_rs():
    ours = {
        "one": t_test(hitters["Salary"], mu=500, alternative="g", conf_level=0.9),
        "welch": t_test("Salary ~ League", hitters),
        "pooled": t_test(auto["mpg"][:30], auto["mpg"][30:50], "less", 1, var_equal=True),
        "paired": t_test(hitters["Salary"], hitters["AtBat"], paired=True, mu=100),
        "alone": t_test("mpg ~ 1", data=auto, mu=23),
        "logical": t_test("log(mpg) ~ I(year > 75)", auto, subset="origin == 2"),
        "single": t_test([3], [1, 2, 6], var_equal=True),
    }
    for name, theirs in R["means"].items():
        assert_close(ours[name].head(5), list(map(float, theirs)), atol=1e-14)
    assert "group 'A' less that of 'N'" in repr(ours["welch"])
    assert ours["welch"]["estimate1"] == pytest.approx(hitters.query("League == 'A'")["Salary"].mean())


@pytest.mark.parametrize("method", ["pearson", "kendall", "spearman"])
def test_tests_of_correlation_are_rs(method):
    cases = [case for case in R["correlations"] if case["method"] == method]
    assert len(cases) >= 30
    for case in cases:
        jitter = np.sin(np.arange(1, case["n"] + 1)) / 100 * (not case["tied"])
        x, y = (hitters[name].head(case["n"]) for name in ("Years", "Errors"))
        test = cor_test(
            x + jitter, y + jitter[::-1], case["alternative"], method, continuity=case["continuity"]
        )
        assert_close(test, case["numbers"], atol=1e-12)


def test_a_correlation_takes_a_formula_and_drops_incomplete_pairs():
    test = cor_test("~ Salary + Hits", hitters)
    assert test.equals(cor_test(hitters["Salary"], hitters["Hits"]))
    assert test["df"] == hitters["Salary"].count() - 2
    assert cor_test([1, 2, 3, 4], [2, 4, 6, 8])["p_value"] < 1e-15


def test_tests_of_counts_are_rs():
    ours = {
        "yates": chisq_test(hitters["League"], hitters["Division"]),
        "plain": chisq_test([[12, 5], [7, 9]], correct=False),
        "wide": chisq_test(pd.crosstab(auto["origin"], auto["year"] > 75)),
        "even": chisq_test([20, 15, 25]),
        "given": chisq_test([[20, 15, 25]], p=[2, 1, 1], rescale_p=True),
    }
    for name, theirs in R["counts"].items():
        assert_close(ours[name], theirs)
    assert_close(ours["wide"].residuals, R["residuals"])
    assert ours["given"].expected.tolist() == [30, 15, 15]
    with pytest.warns(FormulaCVWarning, match="below 5"):
        chisq_test([[1, 2], [3, 4]])


def test_a_model_frame_is_rs():
    formula = "log(Salary) ~ League * Hits + offset(Runs)"
    frame = model_frame(formula, hitters, "Years > 3", weights="AtBat")
    assert frame.columns.tolist() == R["frame"]["names"]
    assert len(frame) == R["frame"]["rows"]
    assert_close(frame.iloc[:3, 0], R["frame"]["first"])
    assert frame.equals(model_frame(lm(formula, hitters, subset="Years > 3", weights="AtBat")))


def test_a_frame_keeps_the_users_own_i():
    assert model_frame(lm("mpg ~ I(year^2)", auto)).columns.tolist() == ["mpg", "I(year^2)"]
    assert model_frame("~ I(year^2)", auto).columns.tolist() == ["I(year^2)"]


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (feols, "mpg ~ weight | origin"),
        (ivreg, "mpg ~ weight | origin"),
        (lmer, "mpg ~ weight + (1 | origin)"),
    ],
)
def test_a_fits_frame_has_the_variables_of_all_its_parts(model, formula):
    assert model_frame(model(formula, auto)).columns.tolist() == ["mpg", "weight", "origin"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: r.qnorm(95), "p=95"),
        (lambda: r.pnorm(1, sd=-1), "sd=-1"),
        (lambda: r.pnorm("1"), "must hold numbers"),
        (lambda: r.pnorm(1, lower=False), "lower_tail"),
        (lambda: r.pt(1), "missing a required argument"),
        (lambda: r.pgamma(1, 1, 2, 3), "not both"),
        (lambda: r.pbeta(0.5, 1, 2, 3), "non-central"),
        (lambda: r.dnbinom(1, 2), "one of prob and mu"),
        (lambda: t_test("mpg ~ origin", auto), "two groups"),
        (lambda: t_test("mpg ~ origin + year", auto), "y ~ group"),
        (lambda: t_test("Hits ~ League", hitters, paired=True), "two vectors"),
        (lambda: t_test([1, 2], [1, 2, 3], paired=True), "cannot be paired"),
        (lambda: t_test([0.1] * 7), "constant"),
        (lambda: t_test([1, np.nan]), "too few"),
        (lambda: t_test([]), "too few"),
        (lambda: t_test([1, 2, np.inf]), "infinite"),
        (lambda: t_test([1, 2, 3], data=auto), "go with a formula"),
        (lambda: cor_test(auto["mpg"], auto["year"][::-1]), "different orders"),
        (lambda: cor_test([1, 2, 3], [1, 1, 1]), "constant"),
        (lambda: cor_test("~ mpg", auto), "two variables"),
        (lambda: chisq_test([[0, 0], [3, 4]]), "expected count of 0"),
        (lambda: chisq_test([10, 20], p=[1, 2]), "rescale_p"),
        (lambda: chisq_test(hitters["League"]), "crosstab"),
        (lambda: chisq_test(["a", "a"], ["b", "c"]), "two classes"),
        (lambda: model_frame(lm("mpg ~ year", auto), auto), "its own rows"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()


def test_a_small_p_value_leaves_the_other_numbers_plain():
    printed = dict(line.split() for line in repr(t_test(auto["mpg"])).split("\n")[:-1])
    assert printed["df"] == "391"
    assert printed["estimate"] == "23.44592"
    assert [name for name, text in printed.items() if "e" in text] == ["p_value"]


def test_a_test_has_rs_fields():
    test = t_test(auto["mpg"])
    assert test.conf_int.tolist() == [test["conf_low"], test["conf_high"]]
    assert (test.parameter, test.stderr) == (391, test["std_error"])
    assert r.tidy(test).iloc[0].tolist() == r.glance(test).tolist() == test.tolist()
    with pytest.raises(FormulaCVError, match="has no conf_int"):
        _ = chisq_test([20, 30]).conf_int


def test_standardised_residuals():
    table = pd.crosstab(auto["origin"], auto["year"] > 75)
    assert_close(chisq_test(table).stdres, Table(table).standardized_resids, 1e-12)
    # With two classes, each is the binomial's z.
    assert_close(chisq_test([20, 30]).stdres, np.array([-5, 5]) / np.sqrt(12.5), 1e-12)


def test_counts_are_not_silently_misread():
    counts = pd.Series({"b": 30, "a": 20})
    with pytest.raises(FormulaCVError, match="different orders"):
        chisq_test(counts, p=pd.Series({"a": 0.4, "b": 0.6}))
    with pytest.raises(FormulaCVError, match="margins=True"):
        chisq_test(pd.crosstab(auto["origin"], auto["year"] > 75, margins=True))
