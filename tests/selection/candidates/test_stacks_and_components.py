"""Stacking, components, and lambdas that a criterion picks."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import norm

from conftest import assert_close, inner, read_recorded
from formulacv import (
    FormulaCVError,
    compare,
    cv_glmnet,
    elastic_net,
    glm,
    glmnet,
    kfold,
    lasso,
    lm,
    load_data,
    pcr,
    plsr,
    rq,
    stack,
    validate,
)

R = read_recorded("choice")
AUTO, HITTERS = load_data("auto"), load_data("hitters").dropna()
MEMBERS = ["mpg ~ poly(weight, 2)", "mpg ~ horsepower + year", "mpg ~ acceleration"]


def test_stacking_is_the_quadratic_programme():
    cv = compare(stack(MEMBERS), AUTO, folds=3)
    fit = pickle.loads(pickle.dumps(cv.fit()))
    assert_close(fit.weights, R["stack"], atol=1e-10)
    members = np.array([lm(one, AUTO).predict(AUTO.head()) for one in MEMBERS])
    assert_close(cv.predict(AUTO.head()), fit.weights.values @ members)
    assert_close(fit.fitted() + fit.residuals(), AUTO.mpg)
    assert_close(compare(fit, folds=3).table, cv.table)
    assert "acceleration" in str(fit) and list(fit.fits) == MEMBERS


@pytest.mark.parametrize(
    ("response", "family", "measure"),
    [
        ("mpg", "gaussian", "mae"),
        ("mpg", "gaussian", "log_score"),
        ("I(mpg > 25)", "binomial", "deviance"),
        ("cylinders", "poisson", "deviance"),
    ],
)
def test_stacking_minimises_other_measures(response, family, measure):
    members, options = [f"{response} ~ weight", f"{response} ~ horsepower + year"], {"family": family}
    share = compare(stack(members), AUTO, folds=2, type_measure=measure, **options).fit().weights.iloc[0]
    tuning = compare(members, AUTO, type_measure=measure, **options)
    y, fit = inner(lm(members[0], AUTO)).problem.y, glm(members[0], AUTO, **options)

    def error(share):
        if measure == "log_score":
            return -np.log(np.exp(-tuning.losses()) @ [share, 1 - share]).mean()
        mean = tuning.predictions().to_numpy() @ [share, 1 - share]
        return np.mean(abs(y - mean) if measure == "mae" else inner(fit).family.unit_deviance(y, mean))

    assert error(share) <= min(map(error, np.linspace(0, 1, 201))) * (1 + 1e-6)


def test_a_stack_mixes_scales_and_densities():
    members = ["mpg ~ horsepower + year", "log(mpg) ~ weight"]
    cv = compare(stack(members, folds=3), AUTO, folds=3, type_measure="log_score")
    fit, (level, logs) = cv.fit(), (lm(one, AUTO).residuals() for one in members)
    densities = [norm.pdf(level, 0, level.std(ddof=0)), norm.pdf(logs, 0, logs.std(ddof=0)) / AUTO.mpg]
    assert_close(cv.test(AUTO)["test_log_score"], -np.log(fit.weights.values @ densities).mean())
    assert_close(compare(fit, folds=3, type_measure="log_score").table, cv.table)
    assert fit.weights.min() > 0.05


def test_stacks_at_the_edges():
    alone = compare([stack("mpg ~ weight"), stack(["mpg ~ weight"] * 2), "mpg ~ weight"], AUTO, folds=3)
    assert_close(alone.table["cv_mse"], alone.table["cv_mse"].iloc[-1])
    exact = compare(stack(["I(2 * year) ~ weight", "I(2 * year) ~ year"]), AUTO, folds=3)
    assert_close(exact.fit().weights, [0, 1], atol=1e-9)
    grid = stack("mpg ~ poly(weight, d)", grid={"d": [1, 2]})
    assert list(validate([grid, "mpg ~ 1"], AUTO).fit().weights.index) == ["d=1", "d=2"]


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("function", [pcr, plsr])
def test_components_are_those_of_pls(function, scale):
    theirs, fit = R[f"{function.__name__} {str(scale).upper()}"], function("Salary ~ .", HITTERS, scale=scale)
    assert_close(fit.table["x_explained"][1:], theirs["explained"])
    assert_close(fit.table["cv_mse"][1:], theirs["cv_mse"], 1e-7)
    assert_close(fit.predict(HITTERS.head(), ncomp=3), theirs["fitted"])
    assert_close(fit.coef(3)[1:], theirs["slopes"])
    assert_close(fit.coef(19), lm("Salary ~ .", HITTERS).coef(), 1e-7)
    assert fit.ncomp == 1 + np.argmin(theirs["cv_mse"]) and f"{fit.ncomp} components in use" in str(fit)
    fixed = compare(function("Salary ~ .", ncomp=4, scale=scale), HITTERS)
    assert_close(fixed.table["cv_mse"], theirs["cv_mse"][3])
    assert fit.plot().get_xlabel() == "Components"
    pyplot.close("all")


@pytest.mark.parametrize("function", [pcr, plsr])
def test_components_with_weights_offsets_and_lost_rank(function):
    formula = "mpg ~ weight + I(2 * weight) + I(0.1 + 0 * year) + acceleration + year + offset(cylinders)"
    weighted = function(formula, AUTO, ncomp=2, scale=True, weights="origin")
    assert_close(
        weighted.coef(),
        function(formula, AUTO.loc[AUTO.index.repeat(AUTO.origin)], ncomp=2, scale=True).coef(),
        atol=1e-12,
    )
    assert_close(function(formula, AUTO, ncomp=3).fitted(), lm(formula, AUTO).fitted())
    with pytest.raises(FormulaCVError, match="only 3 components"):
        function(formula, AUTO, ncomp=4)
    wide = function("Salary ~ .", HITTERS.head(12), scale=True, folds=4)
    assert len(wide.table) == 12 and np.isfinite(wide.table["cv_mse"]).all()
    cv = compare(
        [function("log(mpg) ~ weight + year"), "mpg ~ weight + year"], AUTO, folds=kfold(3, group="year")
    )
    assert cv.table["cv_mse"].is_monotonic_increasing


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic"])
def test_criteria_pick_lambda(criterion):
    cv = cv_glmnet("Salary ~ .", HITTERS, alpha=0.5)
    row = cv.table.loc[cv.table[criterion].idxmin()]
    assert_close(cv.coef(criterion), cv.coef(row["lambda"]))
    assert_close(cv.glmnet_fit.predict(HITTERS, [criterion, 3]), cv.predict(HITTERS, [row["lambda"], 3]))
    assert f"\n{criterion} " in str(cv)
    table = compare(elastic_net("Salary ~ .", s=criterion), HITTERS, folds=3)
    assert_close(table.table[["df", criterion]].iloc[0], row[["df", criterion]], 1e-7)
    assert_close(table.fit().coef(), cv.coef(criterion))
    assert_close(compare(table.fit(), folds=3).table, table.table)
    best = min(glmnet("Salary ~ .", HITTERS, alpha=alpha).table[criterion].min() for alpha in (0, 1))
    both = compare(elastic_net("Salary ~ .", alpha=[0, 1], s=criterion), HITTERS, folds=3)
    assert_close(both.table[criterion], best, 1e-7)


def test_a_number_as_s_is_rs():
    cv = compare(lasso("mpg ~ weight + year + horsepower", s=0.7), AUTO)
    assert_close(cv.table["cv_mse"], R["fixed_lambda"])
    assert cv.best() == "lasso(mpg ~ weight + year + horsepower, s = 0.7)"


def test_wide_fits_warn_of_aic():
    x = np.random.default_rng(1).normal(size=(30, 80))
    assert "reward a nearly exact fit" in str(cv_glmnet(x[:, 1:], x[:, 0] + x[:, 1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lasso("y ~ x", s="aci"), "'aic'"),
        (lambda: lasso("y ~ x", s=[1, 2]), "one lambda"),
        (lambda: elastic_net("y ~ x", alpha=[0, 1], s=1), "one alpha"),
        (lambda: pcr("y ~ x", weights="w"), "pass it to compare"),
        (lambda: pcr("mpg ~ weight", AUTO, ncomp=1).plot(), "not cross-validated"),
        (lambda: plsr("mpg ~ weight", AUTO).coef(2), "too many"),
        (lambda: stack([]), "at least one"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()


def test_a_stack_of_quantile_fits_is_scored_at_their_quantile():
    fits = [rq(formula, AUTO, tau=0.9) for formula in MEMBERS[:2]]
    cv = compare([stack(fits), *fits], AUTO, folds=3, type_measure="pinball")
    miss = AUTO.mpg - cv.predictions().iloc[:, 0]
    assert_close(cv.table["cv_pinball"].iloc[0], (miss * (0.9 - (miss < 0))).mean())
    assert cv.best() == "stack of 2"
    with pytest.raises(FormulaCVError, match="one tau"):
        compare(stack([fits[0], MEMBERS[1]]), AUTO, folds=3, type_measure="pinball")
