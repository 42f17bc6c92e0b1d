"""What a comparison predicts for new levels and for known units, however the model is written."""

import numpy as np
import pytest
from simulated import INDEX, panel

import formulacv as fcv
from conftest import assert_close, no_shortcuts

DATA = panel(24, 6).eval("treated = firm % 2").eval("t = year - 2003").eval("state = firm // 6")
DATA = DATA.eval("y = u + state + 0.2 * treated * t + e").eval("far = u + 5000").iloc[np.arange(144) % 7 > 0]
DATA = DATA.assign(count=np.exp(DATA.y / 3).round() + 1, born=DATA.firm % 5, age=DATA.year - DATA.firm % 5)
BY_FIRM = fcv.kfold(4, group="firm")


def assert_alike(candidates, folds=BY_FIRM, **options):
    candidates = dict(enumerate(candidates))
    found = fcv.compare(candidates, DATA, folds=folds, **options).predictions().to_numpy()
    with no_shortcuts():
        refitted = fcv.compare(candidates, DATA, folds=folds, **options).predictions().to_numpy()
    assert_close(found, refitted, 1e-6, 1e-6)
    assert_close(found, found[:, [0] * len(candidates)], 1e-6, 1e-6)
    return found[:, 0]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "sides",
    [
        [
            "t * treated | firm",
            "year * treated | firm",
            "year * treated + factor(firm)",
            "factor(firm) + year * treated",
        ],
        ["x + u | firm", "x + far | firm", "0 + factor(firm) + far + x", "u + x + C(factor(firm), sum)"],
        [
            "x | firm + state",
            "x | state + firm",
            "x + factor(state) | firm",
            "x + factor(firm) | state",
            "factor(firm) + factor(state) + x",
        ],
        [
            "far | firm + state^year",
            "u | state^year + firm",
            "factor(firm) + factor(state) * factor(year) + u",
        ],
        ["factor(firm) * t + treated * t", "treated * year + year * factor(firm)"],
        ["x | firm + year + age", "x | age + year + firm", "factor(age) + factor(firm) + factor(year) + x"],
    ],
)
def test_least_squares(sides, weights):
    assert_alike([f"y ~ {side}" for side in sides], weights=weights)


def test_two_factors_that_are_new_together():
    sides = [
        "far | firm + state",
        "u | state + firm",
        "u + factor(state) | firm",
        "factor(firm) + far + factor(state)",
    ]
    assert_alike([f"y ~ {side}" for side in sides], fcv.kfold(4, group="state"))


def test_the_other_columns_explain_all_that_they_can():
    within = fcv.plm("y ~ far", DATA, index=INDEX)
    assert_alike(["y ~ u", "y ~ factor(firm) + u", "y ~ u | firm", within])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["glm", "tobit", "glm_nb", "pooling"])
def test_other_models(name):
    options = {"glm": {"family": "poisson"}, "pooling": {"index": INDEX, "model": "pooling"}}.get(name, {})
    fitter = getattr(fcv, name.replace("pooling", "plm"))
    sides = ["factor(firm) + u + x", "x + far + factor(firm)"]
    fits = [fitter(f"count ~ {side}", DATA, **options) for side in sides]
    assert_alike(fits + [fcv.fepois("count ~ far + x | firm", DATA)] * (name == "glm"))


@pytest.mark.parametrize("effect", ["individual", "time", "twoways"])
def test_random_effects_add_their_best_linear_predictions(effect):
    data = DATA.eval("y = y + t % 3")
    fit = fcv.plm("y ~ x", data, index=INDEX, model="random", effect=effect)
    variances = fit.ercomp()["var"]
    shared = sum(
        variances.get(way, 0) * np.equal.outer(*[data[name].to_numpy()] * 2)
        for way, name in zip(["individual", "time"], INDEX)
    )
    fixed = fit.coef().iloc[0] + fit.coef().iloc[1] * data.x
    effects = shared @ np.linalg.solve(shared + variances.iloc[0] * np.eye(len(data)), data.y - fixed)
    cv = fcv.compare([fit], folds=3)
    assert effects.std() > 0.1
    assert_close(cv.predict(data), fixed + effects)
    assert_close(cv.predict(data.assign(firm=-1, year=1900)), fixed)
    assert_close(cv.predict(data[["x"]]), fixed)
    assert_close(fit.predict(data), fixed)
    assert_close(cv.fit().predict(data), fixed)


def test_tobit_is_not_scored_beyond_its_limits():
    with pytest.raises(fcv.FormulaCVError, match=r"pmin\(pmax\(y, 0\), 2\)"):
        fcv.compare([fcv.tobit("y ~ x", DATA, right=2), "y ~ x"])
    raw, censored = (
        fcv.compare([fcv.tobit(f"{y} ~ x", DATA, right=2)]) for y in ["y", "pmin(pmax(y, 0), 2)"]
    )
    assert_close(raw.table, censored.table)
    assert_close(raw.test(DATA), censored.test(DATA))
