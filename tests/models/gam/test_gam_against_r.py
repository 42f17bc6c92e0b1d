"""`gam` against mgcv (tests/recorded/smooths.R)."""

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, read_recorded
from formulacv import RRandom, anova, gam, load_data

R = read_recorded("smooths")
AUTO = load_data("auto")
SETS = {
    "auto": AUTO.assign(g=pd.Categorical(AUTO["origin"]), o=pd.Categorical(AUTO["origin"], ordered=True)),
    "wage": load_data("wage").head(1200),
    "hitters": load_data("hitters"),
}


def assert_near(ours, theirs, share):
    """Equal to within a share of the largest of them."""
    assert_close(ours, theirs, 0, share * np.abs(np.asarray(theirs, float)).max(initial=0))


def new_rows(data):
    """The last has every number beyond its range."""
    new = data.iloc[[*np.linspace(1, len(data) - 1, 12).astype(int), 1]].reset_index(drop=True)
    for name in {"weight", "horsepower", "age", "Hits"} & set(data):
        new[name] = new[name].astype(float)
        new.loc[12, name] = 1.1 * data[name].max()
    return new


@pytest.mark.parametrize(
    "case", R["cases"], ids=lambda case: f"{case['formula']}, {case['family']}, {case['method']}"
)
def test_a_fit_has_mgcvs_numbers(case):
    data = SETS[case["data"]]
    options = {name: case[name] for name in ("family", "method", "weights", "knots")}
    fit = gam(case["formula"], data, **options)
    # Under GCV and a link that is not canonical, mgcv's criterion counts the df a little differently.
    share = 2e-3 if (case["method"], case["family"]) == ("GCV.Cp", "Gamma(link = 'log')") else 2e-5
    predicted = fit.predict(new_rows(data), se_fit=True)
    assert_near(predicted["fit"], case["link"], share)
    assert_near(predicted["se_fit"], case["se_fit"], share)
    terms = fit.predict(new_rows(data), type="terms", se_fit=True)
    assert list(terms["fit"]) == case["labels"]
    assert_near(terms["fit"], case["terms"], share)
    assert_near(terms["se_fit"], case["term_errors"], share)
    count = len(case["plain"])
    assert_near(fit.coef()[:count], case["plain"], share)
    assert_near(fit.se()[:count], case["plain_errors"], share)
    glance = fit.glance()
    assert_close(
        glance[["dispersion", "response_adj_r2", "r2"]],
        [case[name] for name in ("dispersion", "adj_r2", "explained")],
        share,
    )

    tests = fit.smooth_tests().to_numpy()
    theirs = np.array(case["smooths"])
    assert_near(tests[:, :2], theirs[:, :2], share)
    assert_near(fit.edf, theirs[:, 0], share)
    # The manual lists both of these differences: the statistic's arbitrary sign, and several random effects.
    assert_near(tests[:, 2], theirs[:, 2], 0.1)
    assert_close(tests[:, 3], theirs[:, 3], 0, 0.05 if case["formula"].count("'re'") > 1 else 1e-4)
    if case["method"] != "REML":
        assert_close(glance.get("gcv", glance.get("ubre")), case["score"], share, 1e-7)
    if case["family"].startswith(("gaussian", "binomial", "poisson")):
        assert_close(fit.log_lik, case["log_lik"], 1e-6)
        # What a REML fit's AIC adds for choosing the smoothness depends on the basis.
        assert_close(glance["aic"], case["aic"], 0, 0.5 if case["method"] == "REML" else 1e-3)


def test_anova_counts_the_df_of_mgcvs_tests():
    table = anova(gam("mpg ~ s(horsepower)", AUTO), gam("mpg ~ s(horsepower) + s(acceleration)", AUTO))
    assert_close(table.iloc[1], R["anova"], 1e-5)


def test_a_sandwich_keeps_the_allowance_for_bias():
    assert_close(gam("mpg ~ s(horsepower) + year", AUTO).robust().se()[:2], R["sandwich"], 1e-5)


def test_the_summary_is_rs():
    theirs = "\n".join(R["summary"]).replace("‘", "'").replace("’", "'")
    assert str(gam("mpg ~ s(horsepower) + year", AUTO).summary()).strip() == theirs.strip()


@pytest.mark.parametrize(("formula", "name"), [("y ~ s(x)", "many"), ("y ~ s(x, z)", "many_points")])
def test_knots_are_drawn_from_many_points_as_mgcv_draws_them(formula, name):
    stream = RRandom(5)
    x = np.exp(stream.rnorm(3000) / 2)
    z = stream.runif(3000)
    data = pd.DataFrame({"x": x, "z": z, "y": np.sin(3 * x) * z + stream.rnorm(3000)})
    assert_near(gam(formula, data, method="REML").fitted()[:20], R[name], 1e-4)
