"""`heckit`, against Heckman's formulas as R works them out, and against plain arithmetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from conftest import assert_close, read_recorded
from formulacv import (
    avg_predictions,
    avg_slopes,
    boot,
    compare,
    heckit,
    lm,
    load_data,
    regression_table,
    step,
)
from formulacv.errors import FormulaCVError
from formulacv.r import selection, stargazer

METHODS = ["2step", "ml"]


def simulated(seed, rows=400, rho=0.6):
    x, z, w, shared, own = np.random.default_rng(seed).normal(size=(5, rows))
    works = 0.3 + 0.5 * x + z + shared > 0
    pay = 1 + x - 0.5 * w + 2 * (rho * shared + np.sqrt(1 - rho**2) * own)
    number = np.arange(rows)
    columns = {"x": x, "z": z, "w": w, "works": works, "pay": np.where(works, pay, np.nan)}
    return pd.DataFrame(columns).assign(
        fold=number % 3, count=1 + number % 2, job=np.array(list("abcd"))[number % 4]
    )


DATA = simulated(1)


def fitted(method, data=DATA, outcome="pay ~ x + w", **options):
    return heckit("works ~ x + z", outcome, data, method, **options)


@pytest.mark.parametrize("theirs", read_recorded("censored")["selected"])
def test_numbers_are_rs(theirs):
    data = load_data("wage").iloc[:500]
    two = heckit(*theirs["formulas"], data)
    assert_close(two.coef(), theirs["two"], 1e-6)
    assert_close(two.se().iloc[:-2], theirs["two_se"], 1e-6)
    assert_close(two.glance()["r2"], theirs["r2"], 1e-6)
    best = selection(*theirs["formulas"], data)
    assert_close(best.coef(), theirs["ml"], 1e-6)
    assert_close(best.log_lik, theirs["log_lik"])
    # R's derivatives are by differences.
    assert_close(best.se(), theirs["ml_se"], 1e-5)
    assert_close(best.robust("HC0").se(), theirs["ml_robust"], 1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("filler", [np.nan, -np.inf, 1e9])
def test_unselected_rows_stay_whatever_their_outcome_and_its_regressors(method, filler):
    works = DATA["works"]
    data = DATA.assign(pay=DATA["pay"].fillna(filler), w=DATA["w"].where(works, filler))
    data["job"] = DATA["job"].where(works, None if np.isnan(filler) else "none")
    fit, whole = (fitted(method, rows, "pay ~ x + w + job") for rows in (data, DATA))
    assert fit.nobs == len(DATA)
    assert_close(fit.tidy(), whole.tidy())
    assert fit.fitted().isna().equals(~works)
    assert_close(*(compare([own], folds="fold").table["cv_log_score"] for own in (fit, whole)))
    assert_close(*(boot(own, R=5).se() for own in (fit, whole)))
    assert_close(avg_slopes(fit, "w", newdata=data[works])["estimate"], fit.coef("outcome")["w"], 1e-6)


def test_a_selected_row_with_a_gap_is_dropped():
    first, second = DATA.index[DATA["works"]][:2]
    data = DATA.copy()
    data.loc[first, "pay"] = np.nan
    data.loc[second, "w"] = np.nan
    fit = fitted("2step", data)
    assert_close(fit.coef(), fitted("2step", DATA.drop([first, second])).coef())
    assert "2 observations deleted" in str(fit.summary())


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), ("no", "yes")])
def test_the_second_of_two_values_is_selected(codes):
    data = DATA.assign(works=np.array(codes)[DATA["works"].astype(int)])
    assert_close(fitted("2step", data).coef(), fitted("2step").coef())


@pytest.mark.parametrize("method", METHODS)
def test_weights_count_rows_and_offsets_shift_slopes(method):
    repeated = fitted(method, DATA.loc[DATA.index.repeat(DATA["count"])].reset_index())
    assert_close(fitted(method, weights="count").tidy().iloc[:, :2], repeated.tidy().iloc[:, :2], 1e-7)
    shifted = heckit("works ~ x + z + offset(z)", "pay ~ x + w + offset(w)", DATA, method)
    plain = fitted(method).coef()
    assert_close(shifted.coef(), plain - plain.index.isin(["selection_z", "outcome_w"]), 1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_comparison_scores_the_selection_and_the_outcome_together(method):
    cv = compare([fitted(method), f"heckit(works ~ x + z, pay ~ x + w, method = '{method}')"], folds="fold")
    assert "cv_mse" not in cv.table
    total = 0
    for fold in range(3):
        fit = fitted(method, DATA[DATA["fold"] != fold])
        test = DATA[DATA["fold"] == fold]
        index = fit.predict(test, type="link")
        errors = (test["pay"] - fit.predict(test)) / fit.sigma
        seen = norm.logpdf(errors) - np.log(fit.sigma)
        seen += norm.logcdf((index + fit.rho * errors) / np.sqrt(1 - fit.rho**2))
        total -= np.where(test["works"], seen, norm.logsf(index)).sum()
    assert_close(cv.table["cv_log_score"], total / len(DATA))
    with pytest.raises(FormulaCVError, match="cannot be compared"):
        compare([fitted(method), "pay ~ x + w"])


@pytest.mark.parametrize("method", METHODS)
def test_predictions_and_their_errors(method):
    fit = fitted(method)
    row = DATA.head(1)
    x, z, w = row[["x", "z", "w"]].iloc[0]

    def by_hand(values):
        index = values[:3] @ [1, x, z]
        mean = values[3:6] @ [1, x, w]
        shift = (values[6] if method == "2step" else values[6] * values[7]) * norm.pdf(index)
        return np.array(
            [mean, mean - shift / norm.sf(index), mean + shift / norm.cdf(index), norm.cdf(index)]
        )

    values = fit.coef().to_numpy()
    slopes = np.array(
        [by_hand(values + move) - by_hand(values - move) for move in 1e-6 * np.eye(len(values))]
    )
    errors = np.sqrt(np.diag(slopes.T @ fit.vcov().fillna(0).to_numpy() @ slopes)) / 2e-6
    found = [
        fit.predict(row[["x", "w"]], se_fit=True),
        fit.predict(row, type="conditional", se_fit=True),
        fit.predict(row[["x", "z"]], part="selection", se_fit=True),
    ]
    assert_close(np.hstack([np.ravel(table["fit"]) for table in found]), by_hand(values))
    assert_close(np.hstack([np.ravel(table["se_fit"]) for table in found]), errors, 1e-6)
    assert_close(avg_predictions(fit)["estimate"], fit.fitted().mean())


@pytest.mark.parametrize("method", METHODS)
def test_plain_and_robust_errors_match_the_spread_of_the_estimates(method):
    fits = [fitted(method, simulated(seed, 1000, 0.8)) for seed in range(200)]
    spread = pd.DataFrame([fit.coef("outcome") for fit in fits]).std()
    # The spread of 200 estimates has an error of 5% itself.
    for some in (fits[:40], [fit.robust() for fit in fits[:40]]):
        assert_close(pd.DataFrame([fit.se("outcome") for fit in some]).mean(), spread, 0.15)


def test_update_and_step_change_either_equation():
    fit = fitted("ml")
    assert fit.update(". ~ . - w").formula == "works ~ x + z | pay ~ x"
    assert fit.update(selection="~ . + w", outcome="log(pay + 9) ~ .").formula == (
        "works ~ x + z + w | log(pay + 9) ~ x + w"
    )
    assert_close(fit.update(method="2step").coef(), fitted("2step").coef())
    assert step(fit.update(". ~ . + job"), k=8).formula == fit.formula


def test_printouts_and_tables():
    fit = fitted("2step")
    seen = DATA["works"].sum()
    assert (
        f"400 observations ({400 - seen} censored and {seen} observed)\n9 free parameters (df = 392)"
        in str(fit.summary())
    )
    assert "only normality" in str(heckit("works ~ x + z", "pay ~ x + z", DATA).summary())
    assert "O:w" in repr(fit)
    plain = lm("pay ~ x + w", DATA)
    for table in (regression_table([plain, fit]), stargazer(plain, fit, type="text")):
        (line,) = (line for line in str(table).splitlines() if line.startswith("w "))
        assert f"{plain.coef()['w']:.3f}" in line
        assert f"{fit.coef('outcome')['w']:.3f}" in line
    assert f"{fit.coef('selection')['z']:.3f}" in str(stargazer(fit, type="text", selection_equation=True))


def test_a_rho_of_one_is_an_error_except_in_a_fold():
    data = simulated(3, 90, 1.0)
    with pytest.raises(FormulaCVError, match="rho = 1"):
        fitted("ml", data)
    for seed in range(40):
        data = simulated(seed, 90, 0.93)
        try:
            fit = fitted("ml", data)
        except FormulaCVError:
            continue
        cv = compare([fit], folds="fold")
        assert np.isfinite(cv.table["cv_log_score"]).all()
        if "rho reaches" in str(cv):
            return
    pytest.fail("no training set reached the edge")


@pytest.mark.parametrize(
    ("equations", "words"),
    [
        (("I(z > 99) ~ x", "pay ~ x"), "no row is selected"),
        (("I(z < 99) ~ x", "w ~ x"), "every row is selected"),
        (("works ~ 1", "pay ~ x"), "inverse Mills ratio"),
        (("I(z > 0) ~ z", "w ~ x"), "separation"),
        (("fold ~ z", "w ~ x"), "two values"),
        (("works ~ z", "I(pay > 0) ~ x"), "logical"),
        (("works ~ z", "~ x"), "no response"),
        (("works ~ z", ["pay ~ x", "w ~ x"]), "each regime"),
        (("works ~ z", "I(pay / 0) ~ x"), "infinite"),
    ],
)
def test_bad_input_is_refused(equations, words):
    with pytest.raises(FormulaCVError, match=words):
        heckit(*equations, DATA)


def test_contrasts_may_be_for_a_factor_that_only_the_outcome_has():
    fit = fitted("2step", outcome="pay ~ x + job", contrasts={"job": "contr.sum"})
    assert_close(fit.coef(), fitted("2step", outcome="pay ~ x + C(job, sum)").coef(), 1e-10)
    with pytest.raises(FormulaCVError, match="not a factor in the formula"):
        fitted("2step", contrasts={"job": "contr.sum"})
