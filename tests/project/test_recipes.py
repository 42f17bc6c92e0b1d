"""Each recipe runs as the manual shows it, and gives the numbers that tests/recorded/recipes.R recorded."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from conftest import PROJECT, assert_close, read_recorded
from formulacv import FormulaCVError, regression_table

R = read_recorded("recipes")


def run(topic, *libraries):
    """The variables that a page's code leaves."""
    for library in libraries:
        pytest.importorskip(library)
    page = (PROJECT / "docs" / f"recipe-{topic}.md").read_text("utf-8")
    scope = {}
    for block in re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        exec(block, scope)
    return SimpleNamespace(**scope)


def assert_shown(table, numbers):
    for number in np.ravel(numbers):
        assert f"{number:.3f}" in str(table)


def local_polynomial(y, distance, bandwidth, degree):
    """The coefficients of a regression with triangular weights, from the constant up."""
    weights = np.maximum(1 - np.abs(distance) / bandwidth, 0)
    return np.polynomial.polynomial.polyfit(distance, y, degree, w=np.sqrt(weights))


def test_every_recipe_has_a_test():
    topics = [page.stem.removeprefix("recipe-") for page in (PROJECT / "docs").glob("recipe-*.md")]
    assert topics
    assert [topic for topic in topics if f"test_{topic}" not in globals()] == []


def test_did():
    page = run("did", "diff_diff")
    plain = page.CallawaySantAnna().fit(page.panel, "lifeExp", "id", "period", "cohort")
    assert_close(plain.to_dataframe()[["effect", "se"]], R["plain"])
    assert_close(page.cells.to_dataframe()[["effect", "se"]], R["cells"], 0, 1e-4)
    averages = {
        "simple": page.simple,
        "dynamic": page.dynamic,
        "group": page.cells.aggregate("group").to_dataframe(),
    }
    for name, frame in averages.items():
        assert_close(frame[["att", "se"]], R[name], 0, 1e-4)
    assert_shown(page.table, R["simple"])
    assert_shown(page.table, page.dynamic[["att", "se"]])


def test_discontinuity():
    """These are checked against plain local regressions, and not against R."""
    page = run("discontinuity", "rdrobust", "rddensity")
    distance = page.x.to_numpy() - 8
    y = page.y.to_numpy()
    distribution = (page.x.rank().to_numpy() - 1) / (len(y) - 1)
    limits = {}
    for side, rows in {"left": distance < 0, "right": distance >= 0}.items():
        limits[side] = local_polynomial(y[rows], distance[rows], page.jump.bws.loc["h", side], 1)[0]
        # The reported densities are the bias-corrected ones, of degree 3.
        density = local_polynomial(distribution[rows], distance[rows], page.bunching.h[side], 3)[1]
        assert_close(page.bunching.hat[side], density, 1e-7)
    assert_close(page.estimates.loc["Conventional", "estimate"], limits["right"] - limits["left"], 1e-7)
    assert_shown(page.table, page.estimates)
    assert re.search(rf"Observations +{sum(page.jump.N_h)}", str(page.table))


def test_garch():
    page = run("garch", "arch")
    assert_close(page.estimates, R["garch"], 3e-3)
    assert_close(page.garch.loglikelihood, R["garch_log_lik"], 1e-4)
    assert_shown(page.table, [*page.garch.params, page.garch.loglikelihood])
    with pytest.raises(FormulaCVError, match="Pass a frame"):
        regression_table(page.garch)


def test_systems():
    page = run("systems", "linearmodels")
    for name in ("sur", "three_stage"):
        fit = getattr(page, name)
        assert_close(
            pd.concat([fit.params, fit.std_errors], axis=1).loc[page.sur.params.index], R[name], 1e-8
        )
        assert_shown(page.table, R[name])
    assert_shown(regression_table(page.sur.equations), R["sur"])
    assert_close(page.moments.params, np.array(R["gmm"])[:, 0])
    assert_close(page.moments.std_errors, np.array(R["gmm"])[:, 1], 1e-4)


def test_cox():
    page = run("cox")
    assert_close(np.column_stack([page.cox.params, page.cox.bse]), R["cox"], 1e-7)
    assert_shown(page.table, np.exp(R["cox"])[:, 0])


def test_cointegration():
    page = run("cointegration")
    assert_close(page.statistic, R["engle_granger"])
    assert_close(page.johansen.lr1, R["trace"], 1e-7)
    assert_close(page.johansen.lr2, R["eigen"], 1e-7)
    assert_shown(page.table, R["trace"])
    # The page quotes both sets of critical values.
    assert_close(R["critical"], [31.52, 17.95, 8.18])
    assert_close(page.ranks["5% point"], [29.80, 15.49, 3.84], 0, 0.005)


def test_stl():
    assert_close(run("stl").components[["seasonal", "trend"]], R["stl"], 0, 1e-10)


def test_a_frames_statistics_reach_the_foot_only_if_they_are_constant():
    frame = pd.DataFrame({"estimate": [1.0, 2.0], "std_error": [0.5, 0.5]}, index=["a", "b"])
    assert re.search(r"Observations +1,234", str(regression_table(frame.assign(nobs=1234))))
    assert "Observations" not in str(regression_table(frame.assign(nobs=[10, 20])))
