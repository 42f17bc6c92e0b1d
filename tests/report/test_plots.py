import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from formulacv.errors import ArgumentError
from formulacv.report.plots.curves import criteria_panels, diagnostics, error_curve, fitted_curves

# Older matplotlib calls pyparsing by deprecated names, whose warnings are UserWarnings too.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")

TRAIN, TEST, SE = [24, 19, 18.5, 18, 17.9], [24.3, 19.2, 19.1, 19.4, 19.6], [1, 1, 1, 1, 2]
NAMES = {"xlabel": "degree", "ylabel": "MSE"}
# matplotlib would fail to read the first as mathematics, and would leave the second out of a legend.
LABELS = [r"d$y ~ d$x_^\bad", "_hidden", "y ~ " + " + ".join(f"x{number}" for number in range(90)), "a", "b"]


@pytest.fixture(autouse=True)
def drawn_and_closed(monkeypatch):
    """Every figure must draw, and no plot may show itself or change a setting."""
    monkeypatch.setattr(pyplot, "show", lambda: pytest.fail("show() was called"))
    settings = dict(matplotlib.rcParams)
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).draw_without_rendering()
    finally:
        pyplot.close("all")
    assert dict(matplotlib.rcParams) == settings


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rings(ax):
    return [tuple(line.get_xydata()[0]) for line in ax.lines if line.get_markersize() > 10]


def influence(x, y):
    design = np.column_stack([np.ones(len(y)), x])
    q = np.linalg.qr(design).Q
    fitted, hat, rank = q @ (q.T @ y), (q**2).sum(axis=1), design.shape[1]
    resid = y - fitted
    standard = resid / np.sqrt(resid @ resid / (len(y) - rank) * (1 - hat))
    cooksd = standard**2 * hat / (1 - hat) / rank
    return pd.DataFrame(
        {"fitted": fitted, "resid": resid, "std_resid": standard, "hat": hat, "cooksd": cooksd}
    )


def test_importing_does_not_load_matplotlib():
    code = "import sys, formulacv.report.plots.curves; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_error_curve_sorts_its_points_and_rings_the_picks():
    ax = error_curve(
        [1, 2, 3, 5, 4], TRAIN, TEST, SE, {"CV": 2, "1 SE": 1, "BIC": 1}, **NAMES, test_label="CV"
    )
    assert legend(ax) == ["Training", "CV ± 1 SE", "Picked by CV", "Picked by 1 SE, BIC"]
    assert rings(ax) == [(3, 19.1), (2, 19.2)]
    line, _, (bars,) = ax.containers[1]
    assert list(line.get_ydata()) == [24.3, 19.2, 19.1, 19.6, 19.4]
    assert bars.get_segments()[3].tolist() == [[4, 17.6], [4, 21.6]]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale(), ax.get_yscale()) == (
        "degree",
        "MSE",
        "linear",
        "linear",
    )


def test_text_labels_give_a_dot_plot():
    ax = error_curve(LABELS, TRAIN, TEST, None, {"CV": 2}, **NAMES, test_label="CV")
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert labels[0] == LABELS[0].replace("$", r"\$")
    assert labels[2].count("\n") == 3
    assert labels[2].endswith("x89")
    assert ax.yaxis_inverted()
    assert (ax.get_xlabel(), rings(ax), legend(ax)[1]) == ("MSE", [(19.1, 2)], "CV")


def test_many_labels_are_thinned_but_not_the_picks():
    ax = error_curve([f"m{row}" for row in range(500)], np.ones(500), np.ones(500), None, {"CV": 77}, **NAMES)
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert "m77" in labels
    assert len(labels) <= 41


@pytest.mark.parametrize("x", [range(5), LABELS])
def test_an_exploding_candidate_does_not_flatten_the_rest(x):
    test = [*TEST[:4], 3e9]
    frame = pd.DataFrame({"cv_mse": test})
    curve = error_curve(x, [*TRAIN[:4], 0], test, [*SE[:4], 4e9], {"CV": 2}, **NAMES)
    for ax in (curve, criteria_panels(x, frame, {}, xlabel="")[0]):
        axis = ax.xaxis if x is LABELS else ax.yaxis
        low, high = axis.get_view_interval()
        assert axis.get_scale() == "log"
        assert 15 < low < 19.1 < 24.3 < high < 30
        assert [text.get_text() for text in ax.texts] == ["3e+09"]


def test_a_grid_of_penalties_gets_a_log_axis():
    assert error_curve(np.logspace(-2, 2, 5), TRAIN, TEST, SE, {}, **NAMES).get_xscale() == "log"
    assert error_curve(range(1, 200, 40), TRAIN, TEST, SE, {}, **NAMES).get_xscale() == "linear"


@pytest.mark.parametrize("test", [[1.0], [0.0, 0.0], [np.nan, np.inf], [1, np.inf, 1e9], [1e-30, 1, 2]])
def test_degenerate_errors_still_draw(test):
    blank = [np.nan] * len(test)
    ax = error_curve(range(len(test)), blank, test, blank, {"CV": 0}, **NAMES, test_label="CV")
    assert legend(ax) == ["CV", "Picked by CV"]


def test_each_criterion_has_a_panel():
    frame = pd.DataFrame({"aic": [-5, 2, 3, 4, np.inf], "adj_r2": np.nan, "cv_mse": TEST})
    panels = criteria_panels(range(1, 6), frame, {"aic": 0, "cv_mse": 2}, xlabel="degree")
    assert [ax.get_ylabel() for ax in panels] == ["AIC", "Adj. R²", "CV MSE"]
    assert [rings(ax) for ax in panels] == [[(1, -5)], [], [(3, 19.1)]]


def test_fitted_curves_differ_in_grey_and_keep_the_data_in_view():
    x = np.linspace(0, 1, 20)
    ax = fitted_curves(x, x, x, {LABELS[0]: x, "_hidden": 1e6 * x}, xlabel=LABELS[0], ylabel="y")
    assert legend(ax)[1] == "_hidden"
    assert ax.lines[1].get_linestyle() != ax.lines[2].get_linestyle()
    assert 1 < ax.get_ylim()[1] < 1.5


def test_plots_draw_on_the_axes_given():
    _, axes = pyplot.subplots(2, 3)
    assert error_curve(range(5), TRAIN, TEST, SE, {}, **NAMES, ax=axes[0, 0]) is axes[0, 0]
    frame = pd.DataFrame({"aic": TEST, "bic": TEST})
    assert list(criteria_panels(range(5), frame, {}, xlabel="", axes=axes[1])) == list(axes[1, :2])
    assert len(pyplot.get_fignums()) == 1
    with pytest.raises(ArgumentError, match="axes must be at least 4 matplotlib Axes"):
        diagnostics(frame, rank=1, axes=axes[0])
    with pytest.raises(ArgumentError, match="ax must be a matplotlib Axes"):
        error_curve(range(5), TRAIN, TEST, SE, {}, **NAMES, ax=axes)


def test_diagnostics_match_rs_panels():
    x = np.array([1, 2, 3, 4, 5, 6, 7, 20.0])
    frame = influence(x, np.array([1, 3, 2, 6, 4, 5, 9, 3.0])).set_axis([*"abcdefg", "$_$"])
    residuals, normal, _, leverage = diagnostics(frame, rank=2)
    assert {text.get_text() for text in residuals.texts} == {"a", "c", "g"}
    assert {text.get_text() for text in leverage.texts} == {"a", "g", r"\$_\$"}
    # R: lowess(fitted(fit), resid(fit))$y and qqnorm(rstandard(fit))$x
    lowess = [-2.6649325, -1.6904396, -0.5529052, 0.1206358, 0.7183925, 2.1597731, 4.0014766, -1.7809858]
    scores = [-0.852495, -0.152506, -0.4727891, 0.852495, 0.152506, 0.4727891, 1.4342002, -1.4342002]
    assert residuals.lines[1].get_ydata() == pytest.approx(lowess, abs=1e-6)
    assert normal.lines[0].get_xdata() == pytest.approx(scores, abs=1e-6)
    hat, bound = leverage.lines[3].get_data()
    assert bound**2 * hat / (1 - hat) / 2 == pytest.approx(0.5)


@pytest.mark.parametrize(
    "changes", [{"fitted": 1.0, "hat": 0.1}, {"resid": 0.0, "std_resid": np.nan, "hat": 1.0}]
)
def test_degenerate_fits_still_draw(changes):
    frame = influence(np.arange(10.0), np.arange(10.0) % 3).assign(**changes)
    assert len(diagnostics(frame, rank=2)[0].lines[0].get_xdata()) == 10


def test_diagnostics_of_many_rows_keep_every_point():
    x, noise = np.random.default_rng(1).normal(size=(2, 20_000))
    points, line = diagnostics(influence(x, x + noise), rank=2)[0].lines[:2]
    assert (len(points.get_xdata()), points.get_rasterized()) == (20_000, True)
    assert np.abs(line.get_ydata()).max() < 0.3
