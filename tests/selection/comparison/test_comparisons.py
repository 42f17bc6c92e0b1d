"""Comparisons: R's numbers (tests/recorded/crossval.R), and the rules that make them fair."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conftest import assert_close, read_recorded
from formulacv import (
    FormulaCVError,
    RRandom,
    compare,
    cv_glm,
    cv_glmnet,
    cv_lm,
    elastic_net,
    estimator,
    glm,
    holdout,
    kfold,
    lasso,
    lm,
    load_data,
    parallel,
    ridge,
)

R = read_recorded("crossval")
AUTO, HITTERS = load_data("auto"), load_data("hitters").dropna()
POLY = "mpg ~ poly(horsepower, d, raw=TRUE)"


def out_of_fold(data, foldid, predict):
    out = np.empty(len(data))
    for fold in np.unique(foldid):
        out[foldid == fold] = predict(data[foldid != fold], data[foldid == fold])
    return out


def test_the_table_is_rs():
    cv = cv_lm(POLY, AUTO, grid={"d": range(1, 5)}, seed=17, weights="cylinders")
    assert cv.foldid.tolist() == R["foldid"]
    for name, values in R["table"].items():
        assert_close(cv.table[name], values, 1e-8)
    assert (
        " ".join(cv.table)
        == "d df r2 adj_r2 aic aicc bic train_mse cv_mse cv_se cv_adjusted cv_gap cv_gap_se"
    )
    assert " ".join(cv.by_fold) == "model fold n_train n_test train_mse test_mse train_r2 test_r2"


@pytest.mark.filterwarnings("ignore:using 11 folds")
@pytest.mark.parametrize("r", R["cv_glm"], ids=lambda r: r["formula"])
def test_both_deltas_of_cv_glm(r):
    folds = kfold(r["K"], draw="cv.glm")
    cv = cv_glm(r["formula"], AUTO.head(r["rows"]), family=r["family"], folds=folds, seed=r["seed"])
    assert_close(cv.table[["cv_mse", "cv_adjusted", "aic"]].iloc[0], [*r["delta"], r["aic"]], 1e-7)


def test_an_empty_fold_is_skipped():
    cv = cv_lm("mpg ~ weight", AUTO.head(25), folds=kfold(12, draw="cv.glm"), seed=0)
    assert len(cv.by_fold) == len(set(cv.foldid)) < cv.foldid.max()
    assert_close(cv.table["cv_mse"], ((cv.predictions().iloc[:, 0] - AUTO["mpg"].head(25)) ** 2).mean())


def test_the_printout():
    text = str(cv_lm(POLY, AUTO, grid={"d": range(1, 11)}, seed=17))
    assert (
        " 2   3  0.6860   2274.35   2274.46   2290.24*    18.9848  19.2363   1.491  " in text
        and "cv_gap_se" in text
    )
    assert "holds d=2, d=3, d=4, d=5, d=6, d=7, d=8, d=9 and d=10." in text
    assert "The one-SE rule picks d=2." in text
    assert text.endswith("392 rows used, 0 dropped as incomplete; 10 folds, seed 17.")


def test_grids():
    formulas = ["mpg ~ 1", "mpg ~ ns(weight, df) + poly(year, d)"]
    cv = cv_lm(formulas, AUTO, grid={"df": [2, 3], "d": np.array([1, 2])})
    assert_close(
        cv.table[["grid_df", "d", "df"]], [[None, None, 1], [2, 1, 4], [2, 2, 5], [3, 1, 5], [3, 2, 6]]
    )
    assert_close(cv.fit(cv.table.index[3]).fitted(), lm("mpg ~ ns(weight, 3) + year", AUTO).fitted())
    knots = cv_lm("mpg ~ bs(weight, knots = k)", AUTO, grid={"k": [[3000], (2500, 3500)]})
    assert knots.table["df"].tolist() == [5, 6]


def test_one_sample_with_terms_learned_on_it():
    data = AUTO.assign(year=AUTO["year"].mask(AUTO["weight"] > 4000))
    formulas = ["mpg ~ ns(weight, 3)", "mpg ~ year + cut(weight, 3)"]
    cv = cv_lm(formulas, data, subset="origin < 3")
    pd.testing.assert_frame_equal(cv.table, cv_lm(formulas, data.dropna().query("origin < 3")).table)
    assert f"{data['year'].isna().sum()} dropped" in str(cv)


@pytest.mark.parametrize("folds", [4, "loo", holdout(repeats=2)])
def test_by_fold_is_each_plain_refit(folds):
    data = AUTO.head(120)
    cv = cv_lm("mpg ~ weight", data, folds=folds, weights="cylinders")
    for (train, test), row in list(zip(cv.folds, cv.by_fold.itertuples()))[:4]:
        fit, held = lm("mpg ~ weight", data.iloc[train], weights="cylinders"), data.iloc[test]
        mse = np.average((held["mpg"] - fit.predict(held)) ** 2, weights=held["cylinders"])
        variance = np.cov(held["mpg"], aweights=held["cylinders"], ddof=0)
        expected = [len(train), fit.glance()["r2"], mse, 1 - mse / variance if len(held) > 1 else np.nan]
        assert_close([row.n_train, row.train_r2, row.test_mse, row.test_r2], expected)


@pytest.mark.parametrize("right", ["factor(cylinders)", "ordered(cylinders)", "C(factor(cylinders), sum)"])
def test_an_unseen_level_gets_the_average_prediction(right):
    formula = f"mpg ~ weight * {right}"

    def averaged(train, test):
        fit, shares = lm(formula, train), train["cylinders"].value_counts(normalize=True)
        return sum(share * fit.predict(test.assign(cylinders=level)) for level, share in shares.items())

    cv = cv_lm(formula, AUTO, folds="cylinders")
    assert_close(cv.predictions().iloc[:, 0], out_of_fold(AUTO, cv.foldid, averaged), 1e-8)
    assert "average over levels: 392." in " ".join(str(cv).split())


def test_a_factor_with_one_level_in_a_fold_drops_out():
    data = AUTO.assign(rare=np.where(AUTO.index == 7, "yes", "no"))
    predicted = cv_lm(["mpg ~ weight + rare", "mpg ~ weight"], data, folds="loo").predictions()
    assert_close(*predicted.loc[7])


@pytest.mark.parametrize(
    ("left", "back", "slope"),
    [
        ("log(mpg)", np.exp, lambda y: 1 / y),
        ("100 * log10(mpg / 2)", lambda v: 2 * 10 ** (v / 100), lambda y: 100 / np.log(10) / y),
        ("log1p(mpg)", np.expm1, lambda y: 1 / (1 + y)),
        ("log(50 - mpg, 3)", lambda v: 50 - 3**v, lambda y: 1 / np.log(3) / (50 - y)),
        ("sqrt(mpg + 2)", lambda v: v**2 - 2, lambda y: 0.5 / np.sqrt(y + 2)),
        ("I(mpg^0.5)", np.square, lambda y: 0.5 / np.sqrt(y)),
        ("I(-mpg / 10 + 1)", lambda v: 10 * (1 - v), lambda y: y * 0 + 0.1),
    ],
)
def test_transformed_responses_are_put_on_one_scale(left, back, slope):
    formula = f"{left} ~ weight"

    def smeared(train, test):
        fit = lm(formula, train, weights="origin")
        spread = back(fit.predict(test).to_numpy()[:, None] + fit.residuals().to_numpy())
        return np.average(spread, axis=1, weights=train["origin"])

    cv = cv_lm([formula, "mpg ~ weight"], AUTO, folds=3, weights="origin")
    assert_close(cv.predictions()[formula], out_of_fold(AUTO, cv.foldid, smeared))
    aic = lm(formula, AUTO, weights="origin").glance()["aic"] - 2 * np.log(slope(AUTO["mpg"])).sum()
    assert_close(cv.table["aic"].iloc[0], aic)


def test_one_response_stays_on_its_own_scale():
    both = cv_lm(["log(mpg) ~ weight", "np.log(mpg) ~ year"], AUTO).table["cv_mse"]
    assert_close(both, cv_lm(["y ~ weight", "y ~ year"], AUTO.assign(y=np.log(AUTO["mpg"]))).table["cv_mse"])


def test_a_learned_response_is_the_same_in_every_fold():
    data = AUTO.assign(y=(AUTO["mpg"] - AUTO["mpg"].mean()) / AUTO["mpg"].std())
    assert_close(
        cv_lm("scale(mpg) ~ ns(weight, 2)", data).table, cv_lm("y ~ ns(weight, 2)", data).table, atol=1e-12
    )


def test_a_saturated_model_is_never_a_pick():
    cv = cv_lm("mpg ~ poly(weight, d, raw=TRUE)", AUTO.iloc[::60], grid={"d": [1, 5, 6, 7]}, folds="loo")
    assert cv.table["aicc"].iloc[1:].tolist() == [np.inf] * 3
    assert {cv.best(name) for name in ["aic", "aicc", "bic", "adj_r2", "r2", "cv_mse", "1se"]} <= {
        "d=1",
        "d=5",
    }


@pytest.mark.parametrize("measure", ["mae", "deviance", "class", "auc"])
def test_other_measures(measure):
    formulas, y = ["I(mpg > 25) ~ weight", "I(mpg > 25) ~ year"], (AUTO["mpg"] > 25).to_numpy()
    cv = cv_glm(formulas, AUTO, family="binomial", type_measure=measure, folds=4)
    p = out_of_fold(
        AUTO, cv.foldid, lambda a, b: glm(formulas[0], a, family="binomial").predict(b, type="response")
    )
    expected = {
        "mae": np.abs(y - p).mean(),
        "deviance": -2 * np.log(np.clip(np.where(y, p, 1 - p), 1e-5, 1 - 1e-5)).mean(),
        "class": ((p > 0.5) != y).mean(),
        "auc": np.mean([roc_auc_score(y[cv.foldid == k], p[cv.foldid == k]) for k in range(1, 5)]),
    }
    assert_close(cv.table[f"cv_{measure}"].iloc[0], expected[measure], 1e-7)
    assert cv.best() == cv.best("1se") == formulas[0]
    assert cv.table["cv_gap"].iloc[1] > 0


def test_a_training_fold_with_one_class_predicts_that_class():
    data = pd.DataFrame({"y": ["yes"] * 2 + ["no"] * 10, "x": [5, 7, *range(1, 11)]})
    cv = cv_glm("y ~ x", data, family="binomial", folds=np.repeat([1, 2, 3], 4))
    assert cv.predictions().iloc[:4, 0].max() < 1e-8
    assert "separation" in str(cv)


def test_a_separated_candidate_does_not_stop_the_others():
    formulas = ["I(mpg > 27) ~ year", "I(mpg > 27) ~ year + I(cylinders == 8)"]
    cv = cv_glm(formulas, AUTO, family="binomial")
    limit = glm(formulas[1], AUTO, family="binomial", separation="limit")
    assert_close(cv.table["aic"].iloc[1], limit.glance()["aic"])
    assert cv.best("aic") == formulas[1] and "are their limits" in " ".join(str(cv).split())
    assert_close(cv.fit(formulas[1]).coef(), limit.coef())
    assert_close(cv_glm(formulas[1], AUTO, family="binomial").table["cv_mse"], cv.table["cv_mse"].iloc[1])


def test_an_impossible_prediction_costs_infinity():
    candidates = ["HmRun ~ RBI", estimator("HmRun ~ RBI", LinearRegression())]
    cv = compare(candidates, HITTERS, family="poisson", type_measure="deviance")
    assert np.isinf(cv.table["cv_deviance"]).tolist() == [False, True]
    assert "outside the response's range" in " ".join(str(cv).split())


def test_rows_that_a_fold_cannot_determine_are_counted():
    cv = cv_lm("mpg ~ weight + I(weight == 3504)", AUTO)
    assert "take its NA coefficients as 0: 1." in " ".join(str(cv).split())


def test_a_candidates_fit_keeps_the_common_rows_when_updated():
    cv = cv_lm(["Hits ~ Runs", "Hits ~ Salary"], load_data("hitters"))
    assert cv.fit("Hits ~ Runs").update("~ . + Walks").nobs == 263


def test_penalty_factors_survive_a_fold_that_lacks_a_level():
    formula, data = "mpg ~ weight + factor(cylinders)", AUTO.query("cylinders != 5 or weight > 3500")
    factors = [[0, 1, 2, 1, 1], {"weight": 0, "factor(cylinders)5": 2}]
    errors = compare([lasso(formula, penalty_factor=one) for one in factors], data, folds=3).table["cv_mse"]
    assert_close(*errors)


def test_a_candidate_can_tune_on_its_own_measure():
    cv = compare(lasso("League ~ Hits + Runs", type_measure="class"), HITTERS, family="binomial", folds=2)
    assert cv.fit().type_measure == "class"


def test_penalised_candidates_tune_inside_each_fold():
    options = {"penalty_factor": {"Hits": 0}, "nlambda": 20}
    candidates = [lasso("Salary ~ .", **options), ridge("Salary ~ .", s="lambda.1se", folds=4)]
    cv = compare(candidates, HITTERS, folds=3, seed=RRandom(6), weights="Years")
    for label, s, own in zip(
        cv.table.index, ["lambda.min", "lambda.1se"], [options, {"alpha": 0, "folds": 4}]
    ):

        def tuned(train, own=own):
            return cv_glmnet("Salary ~ .", train, seed=6, weights="Years", **own)

        expected = out_of_fold(HITTERS, cv.foldid, lambda a, b, s=s: tuned(a).predict(b, s=s))
        assert_close(cv.predictions()[label], expected)
        columns = ["df", "adj_r2", "aic", "bic", "train_mse"]
        assert_close(cv.table.loc[label, columns], tuned(HITTERS).summary().loc[s, columns], 1e-8)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("League ~ Hits + Runs + Errors", "binomial"),
        ("Errors ~ Assists + Hits + offset(log(AtBat))", "poisson"),
    ],
)
def test_a_penalised_glm_with_no_penalty_is_the_glm(formula, family):
    table = compare(
        [formula, lasso(formula, lambda_=[1e-9, 0], thresh=1e-14)], HITTERS, family=family, folds=3
    ).table
    assert_close(*table[["df", "aic", "train_mse", "cv_mse"]].to_numpy(), 1e-5)


def test_alphas_are_tuned_too():
    errors = {a: cv_glmnet("Salary ~ .", HITTERS, alpha=a).cvm.min() for a in (0.0, 0.3, 1.0)}
    cv = compare(elastic_net("Salary ~ .", alpha=list(errors)), HITTERS, folds=2)
    assert cv.fit().glmnet_fit.alpha == min(errors, key=errors.get)


def test_estimators_get_the_matrix_weights_and_offset():
    formula, model = "log(mpg) ~ ns(weight, 2) + factor(origin) + offset(year / 50)", LinearRegression()
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    cv = compare([formula, estimator(formula, model), estimator(formula, pipeline)], AUTO, weights="year")
    assert_close(cv.table["cv_mse"].iloc[1:3], cv.table["cv_mse"].iloc[0])
    assert cv.table[["df", "adj_r2", "aic", "aicc", "bic"]].iloc[1].isna().all()
    assert not hasattr(model, "coef_")


def test_a_classifier_gives_probabilities():
    formula, model = "League ~ scale(Hits) + scale(Runs)", LogisticRegression(C=1e12, tol=1e-12)
    errors = compare([formula, estimator(formula, model)], HITTERS, family="binomial").table["cv_mse"]
    assert_close(*errors, 1e-6)


def test_workers_do_not_change_the_result():
    candidates = ["Salary ~ ns(Years, 3)", lasso("Salary ~ Hits + Walks + Years")]
    tables = [compare(candidates, HITTERS, folds=3, n_jobs=n_jobs).table for n_jobs in (1, 2)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(parallel, "_PATIENCE", 0)
    cv_lm("mpg ~ ns(weight, 2)", AUTO)
    assert ("Cross-validating" in stream.getvalue()) == terminal


def test_plots_and_exports():
    cv = cv_lm(POLY, AUTO, grid={"d": range(1, 11)}, seed=17)
    assert cv.plot().get_xlabel() == "d"
    assert len(cv.plot_criteria()) == 6
    assert len(cv.plot_fit().lines) >= 2
    assert r"\textbf{2290.24}" in cv.to_latex()
    assert "**19.1264**" in cv.to_markdown()
    assert "&lt;b&gt;" in cv_lm({"<b>": "mpg ~ 1"}, AUTO).to_html()
    with pytest.raises(FormulaCVError, match="Did you mean 'd=2'"):
        cv.fit("d = 2")
