"""Candidates that are calls in quotes, and grids over their options."""

import pickle

import numpy as np
import pytest

import formulacv as fcv
from formulacv import FormulaCVError, best_of, compare, load_data, stack
from formulacv.cli import main

AUTO = load_data("auto").iloc[::2].assign(thrifty=lambda data: (data["mpg"] > 25) * 1)
GRUNFELD = load_data("grunfeld")
HITTERS = load_data("hitters")
INDEX = ["firm", "year"]
CARS = "mpg ~ weight + year + horsepower"
FIRMS = "invest ~ value + capital"


def same_rows(ours, theirs):
    ours, theirs = (cv.table.loc[:, "df":].to_numpy(float) for cv in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("name", "formula", "written", "options"),
    [
        ("lm", CARS, "", {}),
        ("glm", "thrifty ~ weight", ", family=binomial", {"family": "binomial"}),
        ("glm", "thrifty ~ weight", ", family='binomial'", {"family": "binomial"}),
        ("glm", "thrifty ~ weight", ", family=binomial()", {"family": "binomial"}),
        ("glm", "thrifty ~ weight", ", family=binomial(link='probit')", {"family": "binomial(probit)"}),
        ("glm", CARS, ", family=Gamma, link='log'", {"family": "Gamma(log)"}),
        ("feols", "mpg ~ weight | origin", "", {}),
        ("feols", "mpg ~ year | origin | weight ~ cylinders", "", {}),
        ("fepois", "cylinders ~ weight | origin", "", {}),
        ("ivreg", "mpg ~ weight | cylinders", "", {}),
        ("rq", CARS, ", tau=1/3", {"tau": 1 / 3}),
        ("tobit", CARS, ", left=-Inf, right=30", {"left": -np.inf, "right": 30}),
        ("rlasso", CARS, ", post=FALSE, c=0.8", {"post": False, "c": 0.8}),
        ("pcr", CARS, ", ncomp=2, scale=T", {"ncomp": 2, "scale": True}),
        ("plsr", CARS, ", folds=3, ncomp=NULL", {"folds": 3}),
    ],
)
def test_a_call_equals_its_fit(name, formula, written, options):
    fit = getattr(fcv, name)(formula, AUTO, **options)
    same_rows(compare(f"{name}({formula}{written})", AUTO, folds=3), compare(fit, AUTO, folds=3))


@pytest.mark.parametrize(
    ("name", "written", "options"),
    [
        ("lasso", "s='bic', penalty.factor=c(0, 1, 1)", {"s": "bic", "penalty_factor": [0, 1, 1]}),
        ("ridge", "lambda=c(3, 1), folds=3", {"lambda_": [3, 1], "folds": 3}),
        ("elastic_net", "alpha=c(0.2, 0.9), s='aic'", {"alpha": [0.2, 0.9], "s": "aic"}),
        ("stepwise", "k=log(196), scope=~ . + origin", {"k": np.log(196), "scope": "~ . + origin"}),
        ("stepwise", "scope=list(lower=~horsepower)", {"scope": {"lower": "~horsepower"}}),
    ],
)
def test_a_call_equals_its_candidate(name, written, options):
    candidate = getattr(fcv, name)(CARS, **options)
    same_rows(compare(f"{name}({CARS}, {written})", AUTO, folds=3), compare(candidate, AUTO, folds=3))


def test_a_grid_over_panel_models_equals_their_fits():
    kinds = ["within", "random", "pooling"]
    grid = compare(f"plm({FIRMS}, model=kind)", GRUNFELD, grid={"kind": kinds}, index=INDEX, folds=3)
    same_rows(grid, compare([fcv.plm(FIRMS, GRUNFELD, index=INDEX, model=kind) for kind in kinds], folds=3))


def test_a_calls_index_is_the_comparisons():
    call = f"plm({FIRMS}, index=c('firm', 'year'))"
    same_rows(compare(call, GRUNFELD), compare(f"plm({FIRMS})", GRUNFELD, index=INDEX))
    with pytest.raises(FormulaCVError, match="give it once"):
        compare(call, GRUNFELD, index=INDEX[::-1])
    with pytest.raises(FormulaCVError, match="pass it to the comparison"):
        best_of(call)


@pytest.mark.parametrize("formula", ["invest ~ lag(value, -1)", "invest ~ L(value) | L(capital)"])
def test_dynlm_keeps_its_lags_and_instruments(formula):
    firm = GRUNFELD[GRUNFELD["firm"] == "IBM"]
    fit = fcv.dynlm(formula, firm, index="year")
    same_rows(compare(f"dynlm({formula})", firm, index="year", folds=3), compare(fit, folds=3))


def test_a_grid_over_an_option_and_a_term():
    grid = {"d": [1, 2], "q": [0.25, 0.5]}
    cv = compare("rq(mpg ~ poly(weight, d), tau=q)", AUTO, grid=grid, folds=3)
    fits = [fcv.rq(f"mpg ~ poly(weight, {d})", AUTO, tau=q) for d in grid["d"] for q in grid["q"]]
    same_rows(cv, compare(fits, folds=3))
    assert list(cv.table.index) == ["d=1, q=0.25", "d=1, q=0.5", "d=2, q=0.25", "d=2, q=0.5"]
    assert "Model: rq(mpg ~ poly(weight, d), tau = q)" in str(pickle.loads(pickle.dumps(cv)))


def test_a_grid_reaches_into_vectors_and_families():
    inside = compare(f"lasso({CARS}, s=1, penalty.factor=c(p, 1, 1))", AUTO, grid={"p": [0, 5]}, folds=3)
    factors = [(0, 1, 1), (5, 1, 1)]
    same_rows(inside, compare([fcv.lasso(CARS, s=1, penalty_factor=p) for p in factors], AUTO, folds=3))
    same_rows(inside, compare(f"lasso({CARS}, s=1, penalty.factor=p)", AUTO, grid={"p": factors}, folds=3))
    links = compare("glm(thrifty ~ weight, family=binomial(link=k))", AUTO, grid={"k": ["logit", "probit"]})
    families = {"k": ["binomial", "binomial(probit)"]}
    same_rows(links, compare("glm(thrifty ~ weight, family=k)", AUTO, grid=families))
    assert links.table["aic"].nunique() == 2


@pytest.mark.parametrize("combine", [best_of, stack])
def test_a_grid_inside_a_search(combine):
    gridded = combine(f"pcr({CARS}, ncomp=k)", grid={"k": [1, 3]}, folds=3)
    listed = combine([fcv.pcr(CARS, ncomp=k) for k in (1, 3)], folds=3)
    same_rows(compare(gridded, AUTO, folds=3), compare(listed, AUTO, folds=3))


def test_labels_tell_calls_apart():
    calls = [
        "lm(cylinders ~ weight)",
        "glm(cylinders ~ weight, family = Gamma)",
        "pcr(cylinders ~ weight + year, ncomp = 1)",
        "pcr(cylinders ~ weight + year, ncomp = 1, scale = TRUE)",
        "feols(cylinders ~ weight | origin)",
        "fepois(cylinders ~ weight | origin)",
    ]
    assert list(compare(calls, AUTO, folds=3).table.index) == calls
    mixed = compare(["mpg ~ weight", "rq(mpg ~ weight, tau=q)"], AUTO, grid={"q": [0.4]}, folds=3)
    assert list(mixed.table.index) == ["mpg ~ weight", "rq(mpg ~ weight, tau = q), q=0.4"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("lm(mpg ~ weight, weights=year)", "pass it to the comparison"),
        ("pcr(mpg ~ weight, data=auto)", "pass it to the comparison"),
        ("glm(mpg ~ weight, offset=year)", "write it in the formula"),
        ("feols(mpg ~ weight | origin, cluster=~year)", "only when it is fitted"),
        ("glm(mpg ~ weight, start=c(1, 2))", "only when it is fitted"),
        ("lasso(mpg ~ weight + year, family=poisson)", "pass it to compare"),
        ("hurdle(cylinders ~ weight, dist=negbin)", "negbin is not in the grid"),
        ("hurdle(cylinders ~ weight, dist=c('poisson', 'negbin'))", "dist must be"),
        ("rq(mpg ~ weight, tau=c(0.2, 0.8))", "tau must be"),
        ("lasso(mpg ~ weight, formula=mpg ~ year)", "twice"),
        ("rq(mpg ~ weight, tau=0.2, tau=0.3)", "twice"),
        ("stepwise(mpg ~ weight, directoin='both')", "Did you mean 'direction'"),
        ("plm(mpg ~ weight)", "index="),
        ("regsubsets(mpg ~ weight + year)", "Fit it first"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(call, words):
    with pytest.raises(FormulaCVError, match=words):
        compare(call, AUTO, folds=3)


@pytest.mark.parametrize(
    ("call", "written", "grid"),
    [
        ("hurdle(HmRun ~ Hits, dist=kind)", "kind=poisson,negbin", {"kind": ["poisson", "negbin"]}),
        (
            "lasso(HmRun ~ Hits + RBI, s=1, penalty.factor=p)",
            "p=list(c(0,1),c(1,0))",
            {"p": [(0, 1), (1, 0)]},
        ),
    ],
)
def test_the_command_takes_a_grid_over_options(capsys, call, written, grid):
    assert main(["hitters", call, "--grid", written, "--folds", "3"]) == 0
    assert capsys.readouterr().out == f"{compare(call, HITTERS, grid=grid, folds=3)}\n"
