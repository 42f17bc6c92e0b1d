"""The relaxed lasso, the multinomial family, dfmax, several alphas and exact coefficients."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from scipy.sparse import csr_array

from conftest import assert_close, inner, no_shortcuts, read_recorded
from formulacv import FormulaCVError, compare, cv_glmnet, glm, glmnet, lasso, lm, load_data

R = read_recorded("glmnet_more")
AUTO, HITTERS = load_data("auto"), load_data("hitters")
X = AUTO.iloc[:, 1:7]
RIGHT = " ~ " + " + ".join(X)
CLASSES = {
    "lasso": ("origin", {}),
    "ridge": ("origin", {"alpha": 0, "type_measure": "mse"}),
    "four": ("I((mpg >= 17) + (mpg >= 23) + (mpg >= 29))", {"alpha": 0.5, "type_measure": "class"}),
    "weights": ("origin", {"weights": "year - 69", "type_measure": "mae"}),
    "factors": ("origin", {"penalty_factor": [0, 1, 1, 2, 1, 1]}),
    "raw": ("origin", {"standardize": False, "intercept": False}),
    "limits": ("origin", {"lower_limits": -0.05, "upper_limits": 0.05}),
    "counts": ("cbind(a = origin, b = cylinders, c = year - 70)", {}),
    "short": ("origin", {"dfmax": 2}),
}
RELAXED = {
    "gaussian": ("mpg", {"weights": "origin"}),
    "limits": ("mpg", {"upper_limits": 0.3, "alpha": 0.5}),
    "binomial": ("I(origin == 1)", {"family": "binomial"}),
    "poisson": ("round(mpg)", {"family": "poisson"}),
    "multinomial": ("origin", {"family": "multinomial"}),
}


@pytest.mark.parametrize("case", CLASSES)
def test_multinomial_paths_have_rs_digits(case):
    (response, options), theirs = CLASSES[case], R["multinomial"][case]
    cv = cv_glmnet(response + RIGHT, AUTO, family="multinomial", nlambda=25, nfolds=4, **options)
    for name in ("cvm", "cvsd", "lambda_1se", "nzero"):
        assert_close(getattr(cv, name), theirs[name], 1e-6)
    assert_close(cv.lambda_, theirs["lambda"])
    assert cv.glmnet_fit.npasses == theirs["sweeps"]
    assert_close(cv.coef("lambda.min"), theirs["coef"], 1e-6, 1e-7)
    assert_close(cv.predict(AUTO.head(3)), theirs["link"], 1e-6, 1e-7)
    assert cv.predict(AUTO.head(30), type="class").tolist() == theirs["class"]


def test_multinomial_criteria_and_verbs():
    exact = sm.MNLogit(AUTO.origin, sm.add_constant(X)).fit(disp=0)
    for alpha in (0, 0.5, 1):
        fit = glmnet(X, AUTO.origin, family="multinomial", alpha=alpha, lambda_=[0.1, 1e-11], thresh=1e-14)
        assert_close(fit.table.loc[1, ["df", "aic", "bic"]], [14, exact.aic, exact.bic], 1e-5)
        assert 2 < fit.table.loc[0, "df"] < 10
    assert_close(fit.fitted(0), exact.predict(), atol=1e-4)
    assert_close(fit.fitted() + fit.residuals(), np.tile(pd.get_dummies(AUTO.origin), 2), atol=1e-12)
    assert fit.predict(X.to_numpy()).shape == (392, 3, 2) and fit.predict(X.head(0), 0.1).shape == (0, 3)
    assert_close(fit.tidy(0.1).query("`class` == '2'")["estimate"], fit.coef()[0.1, "2"])
    assert fit.predict(X.head(2).assign(year=[np.nan, 70]), 0.1, type="class").isna().tolist() == [
        True,
        False,
    ]


def test_multinomial_inputs_and_shortcuts_agree():
    options = {"family": "multinomial", "nlambda": 8, "nfolds": 3}
    cv = pickle.loads(pickle.dumps(cv_glmnet("origin" + RIGHT, AUTO, **options)))
    assert_close(cv_glmnet(csr_array(X.to_numpy(float)), AUTO.origin, **options).cvm, cv.cvm, 1e-6)
    with no_shortcuts():
        assert_close(cv_glmnet("origin" + RIGHT, AUTO, **options).cvm, cv.cvm)
    assert_close(cv.coef(["lambda.min", "bic"])["bic"], cv.coef("bic"))
    candidate = lasso("origin" + RIGHT, s="bic", nlambda=8)
    table = compare([cv, candidate], family="multinomial", folds=3, type_measure="log_score").table
    assert_close(table["bic"], [cv.summary().loc["lambda.1se", "bic"], cv.table["bic"].min()], 1e-7)
    assert "1: displacement" in [text.get_text() for text in cv.glmnet_fit.plot().get_legend().get_texts()]
    pyplot.close("all")


@pytest.mark.parametrize("case", RELAXED)
def test_relaxed_paths_are_rs(case):
    """R's gamma is never below 1e-5, and its refits stop short of the exact ones."""
    (response, options), theirs = RELAXED[case], R["relaxed"][case]
    options = options | {
        "nlambda": 12,
        "lambda_min_ratio": 0.02,
        "nfolds": 4,
        "thresh": 1e-15,
        "maxit": 10**7,
    }
    cv = cv_glmnet(response + RIGHT, AUTO, relax=True, **options)
    assert_close(cv.table.iloc[:, -2].to_numpy().reshape(-1, 5), theirs["cvm"], 1e-4)
    assert_close([cv.lambda_min, cv.gamma_min, cv.lambda_1se, cv.gamma_1se], theirs["picks"])
    assert_close(
        cv.predict(AUTO.head(), 0.9 * cv.lambda_[5], gamma=0.4, type="response"), theirs["mean"], 1e-4
    )
    assert_close(cv.cvm, cv_glmnet(response + RIGHT, AUTO, **options).cvm)
    with no_shortcuts():
        assert_close(
            inner(cv_glmnet(response + RIGHT, AUTO, relax=True, **options)).error, inner(cv).error, 1e-6
        )


@pytest.mark.parametrize("intercept", ["1", "0"])
@pytest.mark.parametrize(
    ("response", "family"), [("mpg", "gaussian"), ("I(origin == 1)", "binomial"), ("round(mpg)", "poisson")]
)
def test_unpenalised_refits_are_exact(response, family, intercept):
    rest = f" + {intercept} + offset(acceleration / 50)"
    fit = glmnet(response + RIGHT + rest, AUTO, family=family, relax=True, nlambda=10)
    s = fit.lambda_[3]
    ours = fit.coef(s, gamma=0).loc[lambda b: b != 0]
    plain = glm(f"{response} ~ {' + '.join(ours.index.intersection(X.columns))}{rest}", AUTO, family=family)
    assert_close(ours, plain.coef(), 1e-7)
    row = fit.table.query("`lambda` == @s and gamma == 0").iloc[0]
    assert_close(row[["df", "aic"]], [plain.df, plain.glance()["aic"]], 1e-8)
    assert_close(fit.coef(s, gamma=0.3), 0.3 * fit.coef(s) + 0.7 * fit.coef(s, gamma=0))


def test_relaxing_wide_collinear_and_separated_data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(20, 600))
    y = x[:, 0] + rng.normal(size=20)
    fit = glmnet(x, y, relax=True)
    last = np.flatnonzero(fit.nzero <= 17)[-1]
    assert last < len(fit.nzero) - 1
    assert_close(fit.coef(0, gamma=0), fit.coef(fit.lambda_[last], gamma=0))
    used = fit.coef(0, gamma=0).to_numpy() != 0
    assert_close(fit.coef(0, gamma=0)[used], np.linalg.lstsq(sm.add_constant(x)[:, used], y, None)[0], 1e-7)
    twins = glmnet("mpg ~ weight + I(2 * weight) + year", AUTO, alpha=0, relax=True)
    assert_close(twins.fitted(1, gamma=0), lm("mpg ~ weight + year", AUTO).fitted())
    apart = glmnet("I(weight > 3000) ~ weight + year", AUTO, family="binomial", relax=True, nlambda=5)
    assert "separation" in str(apart)
    assert_close(apart.fitted(apart.lambda_[1], gamma=0), AUTO.weight > 3000, atol=1e-6)


def test_relaxed_candidates_and_plots():
    cv = cv_glmnet("Salary ~ .", HITTERS, relax=True, alpha=[1, 0.5], gamma=[0, 0.5], nfolds=3)
    assert_close(cv.coef(), cv.glmnet_fit.coef(cv.lambda_1se, gamma=cv.gamma_1se))
    assert_close(cv.coef(50, gamma="gamma.min"), cv.glmnet_fit.coef(50, gamma=cv.gamma_min))
    table = compare([cv, lasso("Salary ~ .", relax=True, gamma=0, s="bic")], folds=3).table
    best = glmnet("Salary ~ .", HITTERS, relax=True).table.query("gamma == 0")["bic"].min()
    assert_close(table["bic"], [cv.summary().loc["lambda.1se", "bic"], best])
    assert sum("gamma = " in text.get_text() for text in cv.plot().get_legend().get_texts()) == 3
    pyplot.close("all")


def test_alphas_share_their_folds():
    cv = cv_glmnet("Salary ~ .", HITTERS, alpha=[1, 0, 0.5])
    alone = {alpha: cv_glmnet("Salary ~ .", HITTERS, alpha=alpha) for alpha in (0, 0.5, 1)}
    assert_close(cv.by_alpha["cv_mse"], [one.cvm.min() for one in alone.values()])
    assert cv.alpha == cv.by_alpha["cv_mse"].idxmin() and "The best error by alpha" in str(cv)
    assert_close(cv.coef(), alone[cv.alpha].coef())


def test_exact_coefficients_and_dfmax_are_rs():
    assert_close(glmnet("Salary ~ .", HITTERS).coef(0.05, exact=True), R["exact"], 1e-8)
    assert_close(cv_glmnet("Salary ~ .", HITTERS).coef(0.05, exact=True), R["exact"], 1e-8)
    for most, nzero in zip([0, 4, 7], R["dfmax"]):
        assert glmnet("Salary ~ .", HITTERS, dfmax=most).nzero.tolist() == nzero


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glmnet(X, AUTO.mpg, gamma=0), "relax=True"),
        (lambda: glmnet(X, AUTO.mpg).coef(1, gamma=0), "relax=True"),
        (lambda: glmnet(X, AUTO.mpg, relax=True).coef(1, gamma=2), "from 0 to 1"),
        (lambda: glmnet(X, AUTO.mpg, relax=True).coef("aic", gamma=0.1), "the fit's gammas"),
        (lambda: glmnet(X, AUTO.mpg, dfmax=2, lambda_=1), "automatic sequence"),
        (lambda: cv_glmnet(X, AUTO.mpg, alpha=[0, 2]), "from 0 to 1"),
        (lambda: glmnet(X, AUTO.origin, family="binomial"), "multinomial"),
        (lambda: glmnet(X, AUTO.origin, family="multinomial", offset=AUTO.mpg), "no probability"),
        (
            lambda: glmnet(X, AUTO.origin.mask(AUTO.mpg > 46, 4), family="multinomial"),
            "class '4'.*at least 2",
        ),
        (lambda: glmnet(X, AUTO.origin.mask(AUTO.mpg > 46), family="multinomial"), "missing"),
        (
            lambda: cv_glmnet(X, AUTO.origin, family="multinomial", foldid=AUTO.origin),
            "no row of class.*strata",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()
