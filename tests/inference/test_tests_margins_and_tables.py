"""What R's recorded numbers cannot show: shortcuts against plain refits, test sizes, tables and refusals."""

import pickle
import tracemalloc
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from conftest import assert_close, inner
from formulacv import FormulaCVError, FormulaCVWarning, r
from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.parametric import Parametric
from formulacv.extend import as_fit
from formulacv.r import avg_predictions, avg_slopes, glm, lm, regression_table, wild_bootstrap

AUTO, GRUNFELD, HITTERS = map(r.load_data, ["auto", "grunfeld", "hitters"])
FIT = lm("mpg ~ weight + year", AUTO)
LOGIT = glm("I(mpg > 25) ~ weight + year", AUTO, family="binomial")
INVEST = lm("invest ~ value + capital", GRUNFELD)

RESULTS = {
    **{test.__name__: test for test in (r.bptest, r.bgtest, r.dwtest, r.resettest, r.gqtest, r.raintest)},
    "harvtest": r.harvtest,
    "chow": lambda fit: r.sctest(fit, type="Chow"),
    "supF": lambda fit: r.sctest(fit, type="supF"),
    "CR2": lambda fit: fit.robust("CR2", cluster="year").tidy(),
    "HC4": lambda fit: fit.robust("HC4").se(),
    "HAC": lambda fit: fit.robust("HAC", prewhite=True).se(),
    "DK": lambda fit: fit.robust("DK", order_by="year").se(),
    "wild": lambda fit: wild_bootstrap(fit, "weight = -0.005", cluster="year", R=99),
    "slopes": lambda fit: avg_slopes(fit)[["estimate", "std_error"]],
}


@pytest.mark.parametrize("name", RESULTS)
def test_zero_weights_are_absent_rows_and_the_weights_scale_is_nothing(name):
    weights, formula = 1 / AUTO["horsepower"] * (AUTO.index % 7 > 0), "mpg ~ weight * acceleration"
    absent = lm(formula, AUTO[weights > 0], weights=50 * weights[weights > 0])
    assert_close(RESULTS[name](lm(formula, AUTO, weights=weights)), RESULTS[name](absent), 1e-6)


@pytest.mark.parametrize("name", [name for name in RESULTS if name not in ("slopes", "HAC", "supF")])
def test_absorbed_effects_give_what_their_dummies_do(name):
    absorbed = r.feols("mpg ~ weight | year + origin", AUTO, weights="acceleration")
    dummies = lm("mpg ~ weight + factor(year) + factor(origin)", AUTO, weights="acceleration")
    ours, theirs = (RESULTS[name](fit) for fit in (absorbed, dummies))
    # A clustered t statistic has fixest's small-sample factor, which changes neither p-value nor interval.
    shared = ours.index.drop("statistic") if name == "wild" else ours.index
    assert_close(ours.loc[shared], theirs.loc[shared], 1e-6)


def test_absorbed_effects_have_no_margins_and_leave_only_a_linear_slopes_errors():
    linear, poisson = (one("invest ~ log(value) | firm + year", GRUNFELD) for one in (r.feols, r.fepois))
    dummies = avg_slopes(lm("invest ~ log(value) + firm + factor(year)", GRUNFELD), "value")
    assert_close(avg_slopes(linear).iloc[:, 2:], dummies.iloc[:, 2:], 1e-6)
    assert avg_slopes(poisson)["std_error"].isna().all() and avg_predictions(linear)["std_error"].isna().all()
    within = r.plm("invest ~ log(value)", GRUNFELD, index=["firm", "year"], effect="twoways")
    assert_close(*(wild_bootstrap(fit, "log(value)", cluster="firm")[1:] for fit in (linear, within)), 1e-6)


def test_a_table_names_absorbed_effects_and_shares_an_instrumented_row():
    fits = [INVEST, r.feols("invest ~ value | firm | capital ~ year", GRUNFELD, cluster="firm")]
    rows = [line.split() for line in str(regression_table(fits)).splitlines()]
    assert ["firm", "effects", "No", "Yes"] in rows and ["Std.", "errors", "IID", "by", "firm"] in rows
    assert [len(row) for row in rows if "capital" in row[0]] == [3]


def test_clustered_hc3_is_the_jackknife_with_weights_too():
    fit = INVEST.update(weights="capital")
    moves = [fit.update(subset=GRUNFELD["firm"] != one).coef() - fit.coef() for one in set(GRUNFELD["firm"])]
    assert_close(fit.robust("HC3", cluster="firm").se(), np.linalg.norm(moves, axis=0))


def test_long_sorted_clusters_give_what_shuffled_ones_do():
    wage = r.load_data("wage").sort_values("education")
    fits = [lm("wage ~ age", data).robust(cluster="education") for data in (wage, wage.sort_index())]
    assert_close(*(fit.vcov() for fit in fits))
    assert_close(*(wild_bootstrap(fit, "age", level=0.8) for fit in fits), 1e-6)


def test_the_generics_forward_to_the_fit():
    for name in ["tidy", "glance", "augment", "vcov"]:
        assert getattr(r, name)(FIT).equals(getattr(FIT, name)())
    assert r.fitted_values(FIT).equals(FIT.fitted()) and r.formula(FIT) == "mpg ~ weight + year"
    assert len(r.plot(FIT)) == 4 and str(r.summary(FIT)) == str(FIT.summary())


def test_cr2_never_squares_a_clusters_rows():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.random((60_000, 3)), columns=["y", "x", "w"]).assign(g=np.arange(60_000) % 3)
    fit = lm("y ~ x", data, weights="w")
    tracemalloc.start()
    robust = fit.robust("CR2", cluster="g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert_close(inner(robust).coefficient_df, [2, 2], 0.01)
    assert pickle.loads(pickle.dumps(robust)).tidy().equals(robust.tidy())


def test_one_restriction_under_cr2_has_satterthwaites_df():
    fit = INVEST.robust("CR2", cluster="firm")
    assert_close(r.linear_hypothesis(fit, "capital")["p_value"], fit.tidy()["p_value"]["capital"])
    assert_close(avg_slopes(fit, "capital")["p_value"], fit.tidy()["p_value"]["capital"], 1e-6)


def test_eight_unequal_clusters_reject_at_most_eight_percent():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(8), [5, 8, 12, 18, 25, 40, 60, 100])
    rejected = []
    for _ in range(500):
        x, y = rng.standard_normal((2, 8))[:, g] + rng.standard_normal((2, len(g)))
        fit = lm("y ~ x", {"x": x, "y": y, "g": g})
        usual, cr2 = (fit.robust(type, cluster="g").tidy()["p_value"]["x"] for type in ("HC1", "CR2"))
        rejected.append(np.less_equal([usual, cr2, wild_bootstrap(fit, "x", cluster="g")["p_value"]], 0.05))
    usual, cr2, wild = np.mean(rejected, axis=0)
    assert usual > 0.1 and 0.02 < cr2 <= 0.08 and 0.02 < wild <= 0.08


def test_few_clusters_are_pointed_to_the_remedies():
    assert "wild_bootstrap" in str(INVEST.robust(cluster="firm").summary())
    assert "wild_bootstrap" not in str(INVEST.robust("CR2", cluster="firm").summary())
    assert "wild_bootstrap" not in str(FIT.robust(cluster="horsepower").summary())


def test_the_wild_bootstrap_equals_its_refits():
    data = AUTO.assign(g=AUTO["year"] // 2, gap=AUTO["acceleration"] + AUTO["year"])
    null, signs = lm("I(mpg - 0.7 * year) ~ gap", data), product([1, -1], repeat=7)

    def statistic(signs):
        y = data["mpg"] + (np.take(signs, data["g"] - 35) - 1) * null.residuals()
        fit = lm("y ~ acceleration + year", data.assign(y=y)).robust(cluster="g")
        return r.linear_hypothesis(fit, "year - acceleration = 0.7")["statistic"]

    draws = np.array([statistic(one) for one in signs])
    found = wild_bootstrap(lm("mpg ~ acceleration + year", data), "year = acceleration + 0.7", cluster="g")
    assert_close([found["statistic"] ** 2, found["p_value"]], [draws[0], np.mean(draws > draws[0] - 1e-9)])


@pytest.mark.parametrize("options", [{}, {"R": 499, "seed": 3}])
def test_the_wild_interval_ends_where_the_test_starts_to_reject(options):
    def test(value):
        return wild_bootstrap(INVEST.robust(cluster="firm"), f"capital = {value}", level=0.9, **options)

    for end, outward in zip(test(0)[["conf_low", "conf_high"]], [-1e-6, 1e-6]):
        assert test(end + outward)["p_value"] <= 0.1 < test(end - outward)["p_value"]


def test_too_few_clusters_to_reject_give_an_endless_interval():
    assert wild_bootstrap(FIT, "year", cluster="origin")[["conf_low", "conf_high"]].tolist() == [
        -np.inf,
        np.inf,
    ]


def test_an_index_puts_the_rows_in_time_order():
    dated = AUTO.set_index(pd.date_range("2000", periods=len(AUTO))).sample(frac=1, random_state=1)
    for name in ["HAC", "bgtest", "dwtest", "supF", "chow"]:
        assert_close(RESULTS[name](FIT.update(data=dated)), RESULTS[name](FIT), 1e-7)


def test_tests_keep_to_the_rows_of_a_fit_that_dropped_some():
    fit, whole = (lm("Hits ~ Years + Salary", data) for data in (HITTERS, HITTERS.dropna()))
    assert_close(r.bptest(fit, "~ fitted(fit) + Walks"), r.bptest(whole, "~ fitted(whole) + Walks"))
    assert_close(r.bptest(fit, "~ Walks", data=HITTERS[::-1]), r.bptest(whole, "~ Walks"))
    assert_close(r.lrtest(fit, "Salary"), r.lrtest(whole, "Salary"))
    assert_close(r.waldtest(lm("Hits ~ Years", HITTERS), fit), r.waldtest(whole, 2))


def test_bptest_has_a_constant_even_if_the_fit_has_none():
    fit = lm("mpg ~ 0 + weight + year", AUTO)
    squares = fit.residuals() ** 2
    expected = len(AUTO) * lm("squares ~ weight + year", AUTO.assign(squares=squares)).glance()["r2"]
    assert_close(r.bptest(fit)[["statistic", "df"]], [expected, 2])


def test_a_break_counts_only_the_coefficients_that_can_change():
    data = AUTO.assign(after=AUTO.index >= 100)
    small, large = (lm(f"mpg ~ (weight + I(year > 78)) {more}", data) for more in ("", "* after"))
    assert_close(r.sctest(small, type="Chow", point=100).iloc[:2], r.anova(small, large).iloc[1, [4, 2]])


@pytest.mark.parametrize(
    "term", ["ns(weight, 3)", "scale(weight):year", "I(weight - mean(weight))", "poly(log(weight), 2)"]
)
def test_a_slope_is_the_derivative_of_the_predictions(term):
    fit = glm(f"mpg ~ {term}", AUTO, family="Gamma")
    up, down = (
        fit.predict(AUTO.assign(weight=AUTO["weight"] + step), type="response").mean() for step in (0.5, -0.5)
    )
    assert_close(avg_slopes(fit, "weight")["estimate"], [up - down], 1e-5)


def test_steps_are_held_or_contrasted_and_never_differentiated():
    fit = lm("mpg ~ year + I(year > 76) + I(weight > 3000) + floor(acceleration)", AUTO)
    table = avg_slopes(fit)
    assert table["contrast"].tolist() == ["+1", "TRUE - FALSE", "dY/dX"]
    assert_close(table[["estimate", "std_error"]], fit.tidy().iloc[[4, 3, 1], :2], 1e-7)


def test_margins_of_a_limiting_fit_and_of_an_aliased_one():
    fit = glm("I(mpg > 30) ~ I(cylinders > 6)", AUTO, family="binomial", separation="limit")
    shares = (AUTO["mpg"] > 30).groupby(AUTO["cylinders"] > 6).mean()
    assert_close(avg_predictions(fit, by="cylinders > 6")["estimate"], shares, atol=1e-12)
    with pytest.warns(FormulaCVWarning, match="does not determine"):
        table = avg_slopes(lm("mpg ~ weight + tons + year", AUTO.assign(tons=AUTO["weight"] / 2000)))
    assert table["estimate"].isna().tolist() == [True, True, False]


@dataclass(frozen=True, eq=False, repr=False)
class Bare(Parametric):
    """A logit that gives only what any model must."""

    values: np.ndarray
    estimates = property(lambda self: self.values)

    def means(self, frame, rows):
        return expit(self.design.matrix(frame, rows) @ self.values)

    @property
    def bread_root(self):
        return np.linalg.cholesky(LOGIT.vcov())

    def scores(self):
        return self.problem.matrix() * LOGIT.residuals("response").to_numpy()[:, None] @ self.bread_root

    def with_estimates(self, estimates):
        return replace(self, values=estimates)


@pytest.mark.parametrize("function", [RESULTS["HAC"], RESULTS["DK"], RESULTS["slopes"], r.vcovOPG, r.vif])
def test_scores_bread_and_means_are_all_that_a_model_needs(function):
    assert_close(
        function(as_fit(Bare(inner(LOGIT).model, inner(LOGIT).problem, inner(LOGIT).estimates))),
        function(LOGIT),
        1e-5,
    )


class TwoClasses(Bare):
    family = MULTINOMIAL

    def means(self, frame, rows):
        return np.column_stack([1 - (chance := super().means(frame, rows)), chance])


def test_a_fit_of_classes_has_margins_for_each():
    table, own = (
        avg_slopes(TwoClasses(inner(LOGIT).model, inner(LOGIT).problem, inner(LOGIT).estimates)),
        avg_slopes(LOGIT),
    )
    assert table["group"].tolist() == ["FALSE", "TRUE"] * 2
    assert_close(table["estimate"], np.outer(own["estimate"], [-1, 1]).ravel(), 1e-6)
    assert_close(table["std_error"], own["std_error"].repeat(2), 1e-5)


def test_margins_plot_as_dots_or_as_curves():
    ax = avg_slopes(LOGIT).plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["weight", "year"]
    table = avg_predictions(LOGIT, {"year": range(70, 80)}, by="origin")
    assert_close(table.plot().lines[2].get_ydata(), table.query("origin == 3")["estimate"])


def test_a_table_has_each_fits_own_errors():
    clustered = INVEST.robust("CR2", cluster="firm")
    table = regression_table({"OLS": INVEST, "CR2": clustered}, digits=4, omit="Intercept", stats=["nobs"])
    assert str(table).splitlines()[1:] == [
        "                 OLS          CR2",
        "                invest      invest",
        "-------------------------------------",
        "value          0.1145***    0.1145**",
        "              (0.0055)     (0.0167)",
        "capital        0.2275***    0.2275",
        "              (0.0242)     (0.1107)",
        "-------------------------------------",
        "Estimator        OLS          OLS",
        "Std. errors      IID      CR2 by firm",
        "-------------------------------------",
        "Observations     220          220",
        "=====================================",
        "Standard errors in parentheses.",
        "* p < 0.1; ** p < 0.05; *** p < 0.01.",
        "Standard errors in CR2: CR2, clustered by firm (11 groups),",
        "Satterthwaite's df.",
    ]


def test_a_users_text_stays_text_in_every_format():
    text = r"<b>&_$^\x|"
    table = regression_table({text: FIT}, labels={"year": text}, rows={text: [text]}, title=text, notes=text)
    assert table.to_html().count(r"&lt;b&gt;&amp;_$^\x|") == 6
    assert table.to_markdown().count(r"\<b\>\&\_\$\^\\x\|") == 6
    latex = r"\textless{}b\textgreater{}\&\_\$\textasciicircum{}\textbackslash{}x\textbar{}"
    assert table.to_latex().count(latex) == 6


def test_a_wide_table_goes_on_in_panels_and_small_errors_keep_their_digits():
    text = str(regression_table([FIT, LOGIT] * 6))
    assert max(map(len, text.splitlines())) <= 100 and text.count("Observations") == 3
    assert "(0.00021)" in text and "Log likelihood" in text


def test_a_comparisons_table_has_its_criteria_on_one_scale():
    cv = r.compare(["mpg ~ weight", "log(mpg) ~ weight", r.lasso("mpg ~ weight + year")], AUTO)
    text = str(regression_table(cv))
    assert all(f"{value:.3f}" in text for value in cv.table[["aic", "cv_mse", "cv_se"]].to_numpy().flat)
    assert "scale of mpg" in text


def test_stargazer_takes_rs_options(tmp_path):
    errors = np.sqrt(np.diag(r.vcovHC(FIT)))
    options = {"covariate_labels": ["Pounds"], "add_lines": [["Trend", "Yes"]], "keep_stat": ["n"]}
    table = r.stargazer(FIT, r.coeftest(LOGIT), se=[errors, None], out=tmp_path / "t.txt", **options)
    text = (tmp_path / "t.txt").read_text("utf-8")
    assert str(table) == table.to_latex() and "R²" not in text
    assert all(
        one in text for one in ["Pounds", "Trend", f"({errors[2]:.3f})", f"({LOGIT.se()['year']:.3f})"]
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("bptest(LOGIT)", "plain least squares"),
        ("bptest(ivreg('mpg ~ weight | cylinders', AUTO))", "plain least squares"),
        ("wild_bootstrap(LOGIT, 'year', cluster='origin')", "flips least-squares residuals"),
        ("bptest(lm('mpg ~ 1', AUTO))", "no regressor"),
        ("bptest(lm('Hits ~ Years', HITTERS), '~ Salary')", "missing for 59"),
        ("dwtest(lm('I(2 * year) ~ year', AUTO))", "fits exactly"),
        ("dwtest(FIT, alternative='more')", "must be one of"),
        ("bgtest(FIT, 390)", "too few"),
        ("gqtest(FIT, point=2)", "more than 3 rows"),
        ("raintest(FIT, center=0.1)", "lie within"),
        ("resettest(lm('mpg ~ factor(origin)', AUTO))", "nothing to add"),
        ("resettest(FIT, vcov=vcovHC(FIT))", "Pass a function"),
        ("jtest(FIT, lm('mpg ~ year', AUTO))", "nested in the other"),
        ("coxtest(FIT, lm('mpg ~ year', AUTO))", "nested in the other"),
        ("encomptest(FIT, lm('log(mpg) ~ origin', AUTO))", "one response"),
        ("waldtest(FIT, lm('mpg ~ origin', AUTO))", "to be some of those"),
        ("waldtest(FIT, 'wieght')", "Did you mean 'weight'"),
        ("lrtest(FIT.robust(), 'year')", "ignores a robust covariance"),
        ("lrtest(FIT, lm('log(mpg) ~ year', AUTO))", "different responses"),
        ("lrtest(glm('mpg ~ year', AUTO, family='quasipoisson'))", "no likelihood"),
        ("vif(lm('mpg ~ year', AUTO))", "two terms"),
        ("Anova(lm('mpg ~ year + I(2 * year)', AUTO), type=3)", "has no estimate"),
        ("dispersiontest(LOGIT)", "Poisson glm"),
        ("sctest(FIT, type='Chow', point=2)", "on each side"),
        ("ur_df([1, 2, None, 4, 3, 5, 9])", "missing"),
        ("adf_test(range(50))", "exactly"),
        ("Box_test(AUTO)", "one series"),
        ("FIT.robust('CR2')", "needs cluster="),
        ("FIT.robust('CR2', cluster='year + origin')", "one grouping"),
        ("FIT.robust('HAC', lag=2, bw=3)", "not both"),
        ("FIT.robust('HC1', prewhite=True)", "belongs to"),
        ("boot(INVEST.robust('DK', order_by='year'))", "not this covariance's"),
        ("wild_bootstrap(FIT, 'year')", "one grouping"),
        ("wild_bootstrap(lm('invest ~ firm', GRUNFELD), 'firmIBM', cluster='firm')", "is zero"),
        ("linearHypothesis(FIT, [[0, 1]])", "each of the 3 coefficients"),
        ("coeftest(FIT, np.eye(2))", "3 by 3"),
        ("avg_slopes(FIT, 'yaer')", "Did you mean 'year'"),
        ("avg_slopes(lm('Hits ~ sqrt(Walks)', HITTERS))", "do not exist"),
        ("avg_predictions(lm('mpg ~ factor(origin)', AUTO), {'origin': 7})", "never saw"),
        ("regression_table([FIT, 'mpg ~ year'])", "got str"),
        ("regression_table(FIT, keep='yaer')", "Did you mean 'year'"),
        ("summary(FIT).rsquared", "Did you mean 'r_squared'"),
    ],
)
def test_what_does_not_apply_says_why(call, words):
    with pytest.raises(FormulaCVError, match=words):
        eval(call, {name: getattr(r, name) for name in r.__all__} | globals())
