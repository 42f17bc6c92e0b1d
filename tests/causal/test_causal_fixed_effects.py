"""Fixed effects among the controls of dml and rlasso_effects, and factors that are nested in the clusters."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from conftest import assert_close
from formulacv import FormulaCVError, dml, feols, kfold, lm, rlasso_effects

BOTH = pytest.mark.parametrize("estimate", [dml, rlasso_effects])


def panel(seed=1, units=50, periods=10):
    """The true effect of the dose is 0. Both the firm and v confound it."""
    rng = np.random.default_rng(seed)
    firm = np.repeat(range(units), periods)
    u = rng.normal(size=units)[firm]
    v, x, e = rng.normal(size=(3, len(firm)))
    columns = {"firm": firm, "year": np.tile(range(periods), units), "v": v + u, "dose": u + v + x}
    return pd.DataFrame(columns).assign(y=2 * u + v + e, name=[f"f{k}" for k in firm])


PANEL = panel()


@pytest.mark.parametrize("weights", [None, "1 + year %% 3"])
def test_double_selection_of_a_strong_control_is_feols(weights):
    data = PANEL.iloc[3:]
    ours = rlasso_effects("y ~ dose", data, controls="v | firm + year", cluster="firm", weights=weights)
    theirs = feols("y ~ dose + v | firm + year", data, cluster="firm", weights=weights)
    assert_close(ours.coef(), theirs.coef()[["dose"]], 1e-6)
    assert_close(ours.se(), theirs.se()[["dose"]], 3e-3)
    assert ours.absorbed == ("firm", "year") and "Fixed effects: firm, year" in str(ours)


@BOTH
@pytest.mark.parametrize("controls", ["factor(firm) + v", "name + v", "i(firm) + v", ". - year"])
def test_a_nested_factor_is_absorbed(estimate, controls):
    written = estimate("y ~ dose", PANEL, controls="v | firm", cluster="firm")
    found = estimate("y ~ dose", PANEL, controls=controls, cluster="firm")
    assert_close(found.tidy(), written.tidy(), 1e-6)
    assert abs(found.coef()["dose"]) < 2 * found.se()["dose"] < 0.12


@BOTH
def test_nesting_is_found_in_crossings_and_despite_movers(estimate):
    data = PANEL.assign(
        state=PANEL.firm // 2, half=PANEL.firm % 2, odd=PANEL.firm // 2 % 5, top=PANEL.firm // 10
    )
    data.loc[[0, 15, 33], "state"] = 20
    assert estimate("y ~ dose", data, controls="name + v", cluster="state").absorbed == ("name",)
    crossed = estimate("y ~ dose", data, controls="factor(odd):factor(top) + v", cluster="firm %/% 2")
    assert crossed.absorbed == ("factor(odd)^factor(top)",)
    assert (
        estimate("y ~ dose", data, controls="factor(year) + factor(half) + v", cluster="firm").absorbed == ()
    )


def test_grouped_folds_hide_a_factor_as_clusters_do():
    assert dml("y ~ dose", PANEL, controls="name + v", folds=kfold(5, group="firm")).absorbed == ("name",)


@BOTH
def test_what_cannot_be_absorbed_is_refused(estimate):
    dummies = pd.get_dummies(PANEL, columns=["name"])
    for data, controls in [(PANEL, "name * v"), (PANEL, "i(firm, v)"), (dummies, ".")]:
        with pytest.raises(FormulaCVError, match=r"x \+ z \| firm"):
            estimate("y ~ dose", data, controls=controls, cluster="firm")
    with pytest.raises(FormulaCVError, match=r"predict the treatment I\(firm"):
        estimate("y ~ I(firm > 9)", PANEL, controls="v | name")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "irm"}, "cannot absorb"),
        ({"learner": LogisticRegression()}, "use a regressor"),
        ({"learner": RidgeClassifier()}, "predicts labels"),
        ({"controls": "1 | firm"}, "use feols"),
        ({"controls": "v", "learner": "y ~ . | firm"}, "Absorb it in the controls"),
    ],
)
def test_dml_says_what_it_cannot_do(options, message):
    with pytest.raises(FormulaCVError, match=message):
        dml("y ~ I(dose > 0)", PANEL, **{"controls": "v | firm", "cluster": "firm"} | options)


def test_a_tree_finds_a_bend_within_firms():
    data = panel(units=200).eval("dose = dose + 2 * abs(v)").eval("y = y + 2 * abs(v)")
    learner = HistGradientBoostingRegressor(max_iter=60, max_depth=3)
    assert dml("y ~ dose", data, controls="v | firm", cluster="firm", learner=lm).coef()["dose"] > 0.4
    assert (
        abs(dml("y ~ dose", data, controls="v | firm", cluster="firm", learner=learner).coef()["dose"]) < 0.1
    )


@BOTH
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_intervals_cover_in_a_panel_of_two_periods(estimate, cluster):
    options = {"controls": "v | firm", "cluster": cluster} | ({"learner": lm} if estimate is dml else {})
    scores = [
        estimate("y ~ dose", panel(seed, 150, 2), **options).tidy()["statistic"].item() for seed in range(100)
    ]
    assert abs(np.mean(scores)) < 0.3 and 0.8 < np.std(scores) < 1.2
