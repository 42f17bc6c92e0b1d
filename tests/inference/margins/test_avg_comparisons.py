"""`avg_comparisons` against what tests/recorded/comparisons.R recorded, and against plain predictions."""

import pytest

from conftest import assert_close, read_recorded
from formulacv import avg_comparisons, feols, glm, lm, load_data, multinom

R = read_recorded("comparisons")
AUTO = load_data("auto").assign(
    region=lambda data: data["origin"].map({1: "US", 2: "EU", 3: "JP"}),
    late=lambda data: data["year"] > 76,
    four=lambda data: 1 * (data["cylinders"] == 4),
)
FORMULA = "mpg ~ log(weight) * region + horsepower + I(horsepower^2) + late + four"
CALLS = {
    "default": {},
    "steps": {"variables": {"horsepower": 10, "region": "pairwise", "weight": "sd"}},
    "spans": {"variables": {"horsepower": "iqr", "region": "sequential", "weight": "2sd"}},
    "pairs": {
        "variables": {"four": [1, 0], "horsepower": [150, 100], "region": ["US", "JP"], "weight": "minmax"}
    },
    "ratio": {"variables": ["horsepower", "region"], "comparison": "ratio"},
    "lnratio": {"variables": "region", "comparison": "lnratio", "vcov": "HC0"},
    "by": {"variables": {"weight": 500}, "by": "region"},
    "new": {"variables": {"horsepower": "sd"}, "newdata": AUTO.head(30)},
}


@pytest.mark.parametrize("name", R)
def test_it_equals_marginaleffects(name):
    ours, theirs = avg_comparisons(glm(FORMULA, AUTO, family="Gamma", link="log"), **CALLS[name]), R[name]
    assert ours["term"].tolist() == theirs["term"] and ours["contrast"].tolist() == theirs["contrast"]
    assert_close(ours["estimate"], theirs["estimate"], 1e-7)
    assert_close(ours["std_error"], theirs["std.error"], 1e-4)


def test_each_class_has_a_ratio_of_its_weighted_predictions():
    fit = multinom("region ~ poly(weight, 2)", AUTO, weights="cylinders")
    low, high = (
        AUTO["cylinders"] @ fit.predict(AUTO.assign(weight=AUTO["weight"] + step), type="probs")
        for step in (0, 100)
    )
    assert_close(avg_comparisons(fit, {"weight": 100}, comparison="ratio")["estimate"], high / low)


def test_absorbed_effects_cancel_in_a_difference_but_not_in_a_ratio():
    fit, dummies = feols("mpg ~ log(weight) | region", AUTO), lm("mpg ~ log(weight) + region", AUTO)
    assert_close(*(avg_comparisons(one, {"weight": 500}).iloc[:, 2:] for one in (fit, dummies)), 1e-7)
    assert avg_comparisons(fit, comparison="ratio")["std_error"].isna().all()


def test_ratios_are_plotted_around_one():
    ax = avg_comparisons(lm(FORMULA, AUTO), "region", comparison="ratio").plot()
    assert ax.get_xlabel().startswith("Ratio") and list(ax.lines[-1].get_xdata()) == [1, 1]
