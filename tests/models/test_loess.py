"""`loess` against R's (tests/recorded/mixed.R), and in comparisons."""

from unittest import mock

import pytest

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, compare, load_data, loess

pytest.importorskip("skmisc")

AUTO = load_data("auto")


@pytest.mark.parametrize(
    "case", read_recorded("mixed")["loess"], ids=lambda case: f"{case['formula']} {case['options']}"
)
def test_a_fit_has_rs_numbers(case):
    fit = loess(case["formula"], AUTO, **case["options"])
    assert_close(fit.fitted()[:20], case["fitted"], 1e-8)
    assert_close(fit.glance()[["enp", "sigma", "df"]], [case["enp"], case["sigma"], case["df"]], 1e-7)
    # R's direct surface finds its own robustness weights, where ours keeps those of the fit.
    tolerance = 1e-3 if "family" in case["options"] else 1e-8
    assert_close(fit.predict(AUTO.head(2).assign(weight=[1500, 5300])), case["beyond"], tolerance)


def test_the_approximate_df_of_many_rows_are_near_the_exact_ones():
    with mock.patch("formulacv.models.loess._EXACT_DF_ROWS", 0):
        rough = loess("mpg ~ weight", AUTO, span=0.4).df
    assert_close(rough, loess("mpg ~ weight", AUTO, span=0.4).df, 0.1)


def test_a_grid_over_the_span_predicts_every_row():
    cv = compare("loess(mpg ~ weight, span = share)", AUTO, grid={"share": [0.3, 0.8]})
    assert cv.predictions().notna().all(axis=None)
    assert_close(cv.table["df"], [loess("mpg ~ weight", AUTO, span=span).df for span in (0.3, 0.8)])


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("mpg ~ factor(origin)", {}, "only numeric"),
        ("mpg ~ 1", {}, "1 to 4 predictors"),
        ("mpg ~ weight", {"span": 2}, "at most 1"),
        ("mpg ~ weight", {"degree": 3}, "degree must be"),
        ("mpg ~ weight", {"span": 0.002}, "Raise span"),
        ("mpg ~ origin", {"span": 0.2}, "Raise span"),
        ("mpg ~ weight", {"family": "symmetric", "weights": "year"}, "takes no weights"),
        ("mpg ~ year", {"subset": "year == 70"}, "constant"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(FormulaCVError, match=words):
        loess(formula, AUTO, **options)
