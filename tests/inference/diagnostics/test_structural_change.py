"""Fluctuation processes and the dating of breaks, against tests/recorded/series_tools.R and plain refits."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, FormulaCVWarning, feols, lm, load_data, r, sctest, time
from formulacv.r import Fstats, breakdates, breakfactor, breakpoints, efp, recresid
from formulacv.solvers import bridges

R = read_recorded("series_tools")
macro = load_data("macro")
growth = pd.DataFrame(
    {"y": np.log(macro["realcons"]).diff(), "x": np.log(macro["realdpi"]).diff(), "u": macro["unemp"]}
).dropna()


@pytest.mark.parametrize("theirs", R["processes"], ids=lambda r: f"{r['type']} {r['options']}")
def test_a_process_and_its_tests_are_rs(theirs):
    options = dict(theirs["options"])
    found = efp("y ~ x + u", growth, theirs["type"], **options)
    path = found.process
    assert len(path) == min(theirs["rows"], len(growth))
    assert time(path).iloc[-1] == theirs["last"]
    assert_close(path.iloc[[-121, -51, -2]], theirs["some"], 1e-7)
    # R reads some p-values from simulated tables, which span only a range of levels.
    moves = theirs["type"].endswith(("MOSUM", "ME"))
    assert_close(r.boundary(found).iloc[-1], theirs["boundary"], 0.015 if moves else 1e-4)
    for functional, (statistic, p_value) in theirs["tests"].items():
        test = sctest(found, functional=functional)
        assert_close(test["statistic"], statistic, 1e-7)
        if not moves and not functional.endswith("L2"):
            # For Rec-CUSUM, R has only the first terms of the series.
            assert_close(test["p_value"], p_value, 1e-5, 1e-4 * (theirs["type"] == "Rec-CUSUM"))
        elif functional != "range" and 0.01 < p_value < 0.1:
            assert_close(test["p_value"], p_value, 0, 0.015)
        if "rescale" not in options:
            assert sctest("y ~ x + u", theirs["type"], functional=functional, data=growth, **options).equals(
                test
            )


@pytest.mark.parametrize("k", [1, 2, 5])
def test_the_limits_of_squared_bridges_agree_with_simulation(k):
    steps = np.random.default_rng(k).standard_normal((3000, k, 500))
    squares = np.square(np.cumsum(steps - steps.mean(axis=2, keepdims=True), axis=2)).sum(axis=1) / 500
    for chance in (0.5, 0.05):
        mean = np.quantile(squares.mean(axis=1), 1 - chance)
        # A path that is watched at 500 points peaks lower by a known amount.
        largest = (np.sqrt(np.quantile(squares.max(axis=1), 1 - chance)) + 0.5826 / np.sqrt(500)) ** 2
        room = 3 * np.sqrt(chance * (1 - chance) / 3000)
        assert abs(bridges.mean_square_tail(mean, k) - chance) < room
        assert abs(bridges.largest_square_tail(largest, k) - chance) < room


def test_one_squared_bridge_has_the_classical_limits():
    from scipy.special import kolmogorov

    assert_close(
        [bridges.largest_square_tail(x * x, 1) for x in (0.5, 1.36, 2.5)], kolmogorov([0.5, 1.36, 2.5]), 1e-6
    )
    # The 5% and 1% points of the Cramér-von Mises statistic.
    assert_close([bridges.mean_square_tail(x, 1) for x in (0.46136, 0.74346)], [0.05, 0.01], 1e-4)


def test_recursive_residuals_and_nybloms_statistic_are_rs():
    found = recresid(lm("y ~ x + u", growth.sample(frac=1, random_state=1)))
    assert_close(found, R["recresid"], 1e-7)
    assert found.index.equals(growth.index[3:])
    assert_close(sctest("y ~ x", "Nyblom-Hansen", data=growth)["statistic"], R["nyblom"])


@pytest.mark.parametrize("date", [(1973, 1), [1973, 1], "1973Q1", "1973-03", pd.Period("1973Q1")])
def test_a_date_stands_for_a_row(date):
    dated = growth.set_axis(growth.index.to_timestamp())
    in_column = lm("y ~ x", growth[::-1].assign(when=lambda d: d.index).reset_index(drop=True), index="when")
    for fit in (lm("y ~ x", growth), lm("y ~ x", dated), in_column):
        assert_close(sctest(fit, "Chow", point=date)[["statistic", "p_value"]], R["chow"])


def test_f_statistics_run_between_dates():
    assert_close(Fstats("y ~ x", (1970, 1), (1975, 4), growth), R["between"])
    assert_close(Fstats("y ~ x", "1970", "1975", growth), R["between"])
    assert len(Fstats("y ~ x", "1970Q1", data=growth)) == R["onward"]
    # The rows that a lag uses up do not move the dates.
    assert str(Fstats("y ~ L(y, 1:4)", "1970Q1", data=growth).index[0]) == "1970Q1"


@pytest.mark.parametrize("theirs", R["breaks"], ids=lambda r: r["formula"])
def test_breaks_are_rs(theirs):
    found = breakpoints(theirs["formula"], macro, **dict(theirs["options"]))
    assert found.breakpoints == theirs["chosen"]
    assert found.table["breakpoints"].tolist()[1:] == theirs["partitions"]
    assert_close(found.table[["rss", "bic"]].T, [theirs["rss"], theirs["bic"]], 1e-7)
    assert_close(time(macro)[breakdates(found)], theirs["dates"])
    assert_close(r.coef(found, breaks=2), theirs["coef"], 1e-7)
    assert_close(r.fitted(found).iloc[[0, 99, 202]], theirs["fitted"])
    assert_close(r.logLik(found), theirs["log_lik"])
    two = breakpoints(found, breaks=2)
    options = {"confint": {}, "narrow": {"level": 0.8, "het_err": False}, "pooled": {"het_reg": False}}
    for name, given in options.items():
        assert_close(r.confint(two, **given).iloc[:, :3], np.clip(theirs[name], 1, len(macro)))


def test_the_search_finds_what_trying_every_weighted_partition_does():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(24, 2)), columns=["y", "x"]).assign(w=rng.uniform(1, 4, 24))
    data["late"] = (np.arange(24) > 17) * 1.0

    def refit(start, end):
        return lm("y ~ x + late", data[start:end], weights="w")

    pairs = [cuts for cuts in combinations(range(6, 19), 2) if cuts[1] - cuts[0] >= 6]
    squares = {(a, b): refit(0, a).deviance + refit(a, b).deviance + refit(b, 24).deviance for a, b in pairs}
    found = breakpoints(breakpoints(refit(0, 24), h=6), breaks=2)
    first, second = min(squares, key=squares.get)
    assert found.breakpoints == [first, second]
    assert_close(found.rss, squares[first, second])
    assert_close(found.coef().iloc[0], refit(0, first).coef())
    assert_close(found.residuals()[second:], refit(second, 24).residuals(), atol=1e-12)


def test_a_segment_that_starts_with_tied_regressors_has_the_plain_refits_squares():
    # R gives 907.49 here.
    refits = [lm("infl ~ unemp", macro[start:end]) for start, end in [(0, 58), (58, 100), (100, 203)]]
    assert_close(breakpoints("infl ~ unemp", macro).rss, sum(fit.deviance for fit in refits))


def test_the_segments_serve_as_a_factor_in_the_datas_order():
    shuffled = macro.sample(frac=1, random_state=1)
    found = breakpoints("infl ~ unemp", shuffled)
    fit = lm("infl ~ breakfactor(found) / unemp", shuffled)
    assert_close(fit.fitted(), found.fitted())
    assert breakfactor(found, 1, ["early", "late"]).value_counts().to_dict() == {"early": 94, "late": 109}


def test_printouts_and_plots():
    found = breakpoints("infl ~ unemp", macro)
    assert "*  58 100" in str(r.summary(found))
    assert found.confint()["date_low"].astype(str).tolist() == ["1972Q4", "1983Q3"]
    left, right = Figure().subplots(2)
    assert_close(r.plot(found, ax=left).lines[0].get_ydata(), found.table["bic"])
    process = efp("infl ~ unemp", macro)
    assert_close(r.plot(process, alpha=0.1, ax=right).lines[-1].get_ydata(), -process.boundary(0.1))


def test_no_break_and_an_exact_break():
    calm = breakpoints("y ~ 1", {"y": np.tile([1.0, -1.0], 30)})
    assert calm.breakpoints == []
    assert "none" in repr(calm)
    assert calm.confint().empty
    assert breakpoints("y ~ 1", {"y": np.repeat([0.1, 0.7], 30)}).breakpoints == [30]
    with pytest.warns(FormulaCVWarning, match="room for 5"):
        breakpoints("infl ~ 1", macro, breaks=9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sctest("y ~ x", "Chow", point="1940Q1", data=growth), "run from 1959Q2 to 2009Q3"),
        (lambda: sctest("y ~ x", "Chow", point="soon", data=growth), "point must be a time"),
        (lambda: sctest("y ~ x", "Chow", point=1973, data=growth), "written as '1973'"),
        (lambda: sctest("mpg ~ weight", "Chow", point=(1973, 1), data=load_data("auto")), "one series"),
        (lambda: sctest("y ~ x", "Chow", h=0.2, data=growth), "types of efp"),
        (lambda: sctest("y ~ x", "OLS-CUSUM", h=0.2, data=growth), "has none"),
        (lambda: sctest("y ~ x", functional="range", data=growth), "one of 'max';"),
        (lambda: efp("y ~ x", growth, "OLS-MOSUM", 0.001), "less than one"),
        (lambda: efp("y ~ I(time() > 2000)", growth, "RE"), "cannot estimate"),
        (lambda: efp("y ~ I(time() == 2000)", growth, "Score-CUSUM"), "collinear"),
        (lambda: efp(lm("y ~ x", growth, weights="u"), type="OLS-MOSUM"), "with weights"),
        (lambda: efp("y ~ x", growth, dynamic=True), r"L\(y\)"),
        (lambda: efp(feols("mpg ~ weight | origin", load_data("auto"), vcov="iid"), type="RE"), "as factors"),
        (lambda: efp("y ~ x", growth.assign(y=0.3)), "constant|exactly"),
        (lambda: breakpoints("y ~ 1", growth.assign(y=0.3)), "constant|exactly"),
        (lambda: breakpoints("y ~ x", growth.head(5)), "too few"),
        (lambda: breakpoints("y ~ x", growth.head(12)), "h from 3 to 6"),
        (lambda: breakpoints(Fstats("y ~ x", data=growth)), "sctest"),
        (lambda: breakpoints("y ~ x", growth).coef(9), "up to 5"),
        (lambda: breakpoints(lm("y ~ x", growth).robust("HC1")), "no robust form"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()
