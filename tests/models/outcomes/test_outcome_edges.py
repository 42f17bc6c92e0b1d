"""The same models at their limits, in comparisons, and against checks that need no R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from conftest import assert_close, inner, no_shortcuts
from formulacv import (
    FormulaCVError,
    FormulaCVWarning,
    avg_predictions,
    avg_slopes,
    boot,
    compare,
    glm,
    glm_nb,
    hurdle,
    lm,
    multinom,
    polr,
    regression_table,
    rq,
    tobit,
    zeroinfl,
)
from formulacv.cli import main
from formulacv.errors import FitError
from formulacv.solvers import quantile
from formulacv.solvers.likelihood import newton
from formulacv.solvers.likelihood.counts import count_density

rng, N = np.random.default_rng(0), 300
d = pd.DataFrame({"x": rng.normal(size=N), "z": rng.normal(size=N), "g": rng.choice(list("abc"), N)})
d["tight"] = rng.binomial(6, special.expit(d.x / 3 - 1))
d["count"] = rng.negative_binomial(2, 2 / (2 + np.exp(1 + d.x / 2))) * (rng.random(N) < 0.7)
d["y"] = 1 + d.x + rng.normal(size=N)
d["grade"] = pd.cut(d.y, [-99, 0, 1, 2, 99], labels=list("pqrs"))
d["w"], d["fold"] = np.arange(N) % 3, np.arange(N) % 4
MODELS = {
    "glm_nb": (glm_nb, "count", {}),
    "zeroinfl": (zeroinfl, "count", {"dist": "negbin"}),
    "hurdle": (hurdle, "count", {"dist": "negbin", "link": "probit"}),
    "tobit": (tobit, "y", {"right": 2}),
    "logistic": (tobit, "y", {"right": 2, "dist": "logistic"}),
    "polr": (polr, "grade", {"method": "cauchit"}),
    "loglog": (polr, "grade", {"method": "loglog"}),
    "multinom": (multinom, "grade", {}),
    "rq": (rq, "y", {"tau": 0.37}),
}
LIKELIHOODS = [name for name in MODELS if name not in ("glm_nb", "rq")]


def fit_of(name, terms="x + z", data=d, **options):
    function, response, own = MODELS[name]
    return function(f"{response} ~ {terms}", data, **own, **options)


@pytest.mark.parametrize("name", MODELS)
def test_units_and_origins_change_nothing(name):
    plain, odd = fit_of(name), fit_of(name, data=d.assign(x=d.x * 1e-9, z=1e6 + d.z))
    assert_close(odd.log_lik, plain.log_lik)
    assert_close(odd.fitted(), plain.fitted(), 1e-6, 1e-9)
    slopes = np.array(inner(plain).coefficient_terms) == "x"
    assert_close(odd.tidy()[slopes].iloc[:, :2] * 1e-9, plain.tidy()[slopes].iloc[:, :2], 1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_weights_count_rows_and_subset_picks_them(name):
    weighted = fit_of(name, "x + I(2 * x)", weights="w", subset="z < 1")
    repeated = fit_of(name, "x", d.loc[d.index.repeat(d.w * (d.z < 1))])
    ours = weighted.tidy().dropna()
    assert_close(ours["estimate"], repeated.tidy()["estimate"], 1e-7)
    if name != "rq":
        assert_close(ours["std_error"], repeated.tidy()["std_error"], 1e-6)
        assert_close(weighted.log_lik, repeated.log_lik)
    doubled = fit_of(name, "x", weights="2 * w", subset="z < 1")
    assert_close(doubled.robust("HC0").tidy(), weighted.robust("HC0").tidy().dropna(), 1e-6)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_derivatives_equal_differences(name, monkeypatch):
    fit = fit_of(name)
    objective, at = inner(fit).objective, inner(fit).maximum.parameters + 0.05
    here, steps = objective.at(at), 1e-5 * np.eye(len(at))
    ups, downs = ([objective.at(at + way * step) for step in steps] for way in (1, -1))
    assert_close([(a.value - b.value) / 2e-5 for a, b in zip(ups, downs)], here.gradient, 1e-6, 1e-9)
    assert_close([(b.gradient - a.gradient) / 2e-5 for a, b in zip(ups, downs)], here.information, 1e-6, 1e-9)
    assert_close(objective.scores(at).sum(axis=0), here.gradient, 1e-9, 1e-14)
    monkeypatch.setattr(newton, "_CHUNK", 20)
    assert_close(objective.at(at).information, here.information, 1e-9, 1e-14)


@pytest.mark.parametrize("theta", [0.01, 3, 99, 101, 1e4])
def test_the_count_density_is_scipys(theta):
    y, mu = np.array([0, 1, 7, 250, 10**6]), np.array([0.5, 3, 5, 200, 9e5])
    here, up, down = (count_density([np.log(mu), np.log([theta]) + step], y) for step in (0, 1e-4, -1e-4))
    assert_close(here.value, stats.nbinom.logpmf(y, theta, theta / (theta + mu)), 1e-8)
    assert_close(((up.value - down.value) / 2e-4)[:4], here.first[1][:4], 1e-5, 1e-8)
    assert_close((up.first[1] - down.first[1]) / 2e-4, here.second[2], 1e-5, 1e-9)


def test_a_hurdle_margin_counts_the_error_of_theta():
    fit = hurdle("count ~ x | 1", d, dist="negbin")

    def mean(values):
        mu, theta = np.exp(values[0] + values[1] * d.x), np.exp(values[3])
        return np.mean(special.expit(values[2]) * mu / (1 - (theta / (theta + mu)) ** theta))

    gradient = optimize.approx_fprime(inner(fit).values, mean)
    found = avg_predictions(fit).iloc[0]
    assert_close(
        found[["estimate", "std_error"]],
        [mean(inner(fit).values), np.linalg.norm(gradient @ inner(fit).whole_root)],
        1e-6,
    )


@pytest.mark.parametrize(("dist", "law"), [("gaussian", stats.norm), ("logistic", stats.logistic)])
def test_the_censored_mean_is_an_integral(dist, law):
    fit, row = tobit("y ~ x", d, right=2, dist=dist), d.head(1)
    errors = law(fit.predict(row).item(), fit.sigma)
    mean = errors.expect(lambda y: y, lb=0, ub=2) + 2 * errors.sf(2)
    assert_close(fit.predict(row, type="censored"), [mean], 1e-7)
    assert_close(fit.predict(row, type="prob"), [errors.cdf(2) - errors.cdf(0)])
    slope = fit.coef()["x"] * fit.predict(type="prob").mean()
    assert_close(avg_slopes(fit, type="censored")["estimate"], [slope], 1e-7)


# Limits.


@pytest.mark.parametrize("function", [glm_nb, hurdle])
def test_without_overdispersion_the_fit_is_the_poisson(function):
    options = {} if function is glm_nb else {"dist": "negbin"}
    with pytest.warns(FormulaCVWarning, match="not overdispersed"):
        fit = function("tight ~ x", d, **options)
    plain = glm("tight ~ x", d, family="poisson") if function is glm_nb else hurdle("tight ~ x", d)
    assert fit.theta == np.inf
    assert_close(fit.tidy(), plain.tidy(), 1e-7)
    assert_close(fit.glance()["aic"], plain.glance()["aic"] + 2)
    assert "Inf" in str(fit.summary())


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_without_excess_zeros_the_fit_is_the_plain_one(link):
    few = d.assign(tight=np.where(d.index > 20, np.maximum(d.tight, 1), d.tight))
    with pytest.warns(FormulaCVWarning, match="no excess zeros"):
        fit = zeroinfl("tight ~ x | g", few, link=link)
    plain = glm("tight ~ x", few, family="poisson")
    assert_close(fit.tidy()[:2], plain.tidy(), 1e-6)
    assert_close(fit.coef("zero"), [-np.inf, np.nan, np.nan])
    assert_close(fit.log_lik, plain.log_lik)
    assert_close(fit.predict(type="zero"), 0, atol=1e-9)


def test_a_hurdle_with_no_theta_is_the_logarithmic_distribution():
    heavy = d.assign(count=np.minimum(np.random.default_rng(1).zipf(1.9, N), 300) * (d.z > -0.5))
    with pytest.warns(FormulaCVWarning, match="logarithmic"):
        fit = hurdle("count ~ 1", heavy, dist="negbin")
    positive = heavy["count"][heavy["count"] > 0]
    p = optimize.brentq(lambda p: stats.logser.mean(p) - positive.mean(), 0.01, 0.9999, xtol=1e-15)
    assert fit.theta == 0
    assert_close(
        fit.predict(d[:1], type="prob", at=[1, 2, 3]),
        [stats.logser.pmf([1, 2, 3], p) * len(positive) / N],
        1e-6,
    )


def test_with_nothing_censored_tobit_is_least_squares():
    fit, plain = tobit("y ~ x", d, left=-99), lm("y ~ x", d)
    assert_close([*fit.coef(), fit.glance()["aic"]], [*plain.coef(), plain.glance()["aic"]])


@pytest.mark.parametrize("name", ["glm_nb", "hurdle", "tobit", "loglog", "multinom"])
def test_separation_is_an_error_or_the_fit_to_the_other_rows(name):
    out = d.g == "c"
    data = d.assign(count=d["count"] * ~out, y=d.y * ~out, grade=d.grade.where(~out, "p"))
    with pytest.raises(FitError, match="separation='limit'"):
        fit_of(name, "x + g", data)
    limit, rest = fit_of(name, "x + g", data, separation="limit"), fit_of(name, "x + g", data[~out])
    assert limit.separated and np.isinf(inner(limit).estimates).any()
    assert_close(limit.tidy().loc[inner(rest).names], rest.tidy(), 1e-6)
    assert_close(limit.robust("HC0").tidy().loc[inner(rest).names], rest.robust("HC0").tidy(), 1e-6)
    assert_close(limit.log_lik, rest.log_lik)


@pytest.mark.parametrize("function", [polr, multinom])
def test_complete_separation_predicts_every_row(function):
    fit = function("cut(x, c(-9, -0.5, 0.5, 9)) ~ x + z", d, separation="limit")
    assert_close(fit.predict(type="probs").max(axis=1), 1)
    assert_close(fit.log_lik, 0, atol=1e-12)


@pytest.mark.parametrize("function", [polr, multinom])
@pytest.mark.parametrize("order", ["tpqrs", "pqtrs", "pqrst"])
def test_a_class_that_a_fold_lacks_has_no_probability(function, order):
    grade = d.grade.cat.set_categories(list(order)).where(d.index != 5, "t")
    data, test = d.assign(grade=grade), d.fold == d.fold[5]
    cv = compare(function("grade ~ x", data), folds="fold", type_measure="log_score")
    chances = function("grade ~ x", data[~test]).predict(data[test], type="probs").assign(t=0.0)
    with np.errstate(divide="ignore"):
        scores = [-np.log(chances.loc[row, level]) for row, level in grade[test].items()]
    assert_close(cv.losses()[test].iloc[:, 0], scores, 1e-6)
    assert "lack a class" in str(cv)


def test_a_resample_that_loses_a_baseline_has_no_contrasts():
    data = d.assign(g=d.g.where(d.index > 0, "_"))
    with pytest.warns(FormulaCVWarning, match="lost a factor level"):
        found = boot(tobit("y ~ x + g", data, left=-9), R=12).replicates
    assert found["x"].notna().all()
    assert 0 < found["ga"].isna().sum() == found["(Intercept)"].isna().sum() == found["gc"].isna().sum()


def test_counts_of_classes_are_so_many_rows():
    table = pd.crosstab(d.g, d.grade).rename(columns=str).reset_index()
    assert_close(multinom("cbind(p, q, r, s) ~ g", table).tidy(), multinom("grade ~ g", d).tidy(), 1e-6, 1e-9)


# Quantiles.


def programme(x, y, weights, tau):
    """The least loss, and whether more than one fit has it."""
    n, p = x.shape
    cost, sums = np.r_[np.zeros(p), tau * weights, (1 - tau) * weights], np.c_[x, np.eye(n), -np.eye(n)]
    bounds = [(None, None)] * p + [(0, None)] * 2 * n
    least = optimize.linprog(cost, A_eq=sums, b_eq=y, bounds=bounds).fun
    way = np.r_[np.sqrt([2, 3, 5])[:p], np.zeros(2 * n)]
    ends = [optimize.linprog(side * way, [cost], [least + 1e-9], sums, y, bounds).fun for side in (1, -1)]
    return least, -sum(ends) > 1e-4


@pytest.mark.filterwarnings("ignore:the solution")
@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.25, 0.5, 0.8]), st.booleans())
def test_quantiles_solve_the_linear_programme_despite_ties(seed, tau, weighted):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(0, 4, (rng.integers(12, 40), 4)), columns=list("yabw"))
    data["w"] = 1 + data.w * weighted
    fit = rq("y ~ a + b", data, tau=tau, weights="w")
    least, several = programme(np.c_[np.ones(len(data)), data.a, data.b], data.y, data.w, tau)
    assert_close(fit.rho, least)
    assert (np.abs(fit.residuals()) < 1e-12).sum() >= 3
    assert fit.unique != several


@pytest.mark.filterwarnings("ignore:the solution")
@pytest.mark.parametrize("response", ["y", "round(y)", "y + 1e12 * (x > 3)", "1e8 + y"])
@pytest.mark.parametrize("tau", [0.02, 0.5])
def test_setting_far_rows_aside_changes_nothing(response, tau, monkeypatch):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.standard_t(3, 6000), "g": rng.choice(4, 6000, p=[0.6, 0.39, 0.009, 0.001])})
    data["y"] = data.x + data.g + rng.standard_cauchy(6000)
    quick = rq(f"I({response}) ~ x + factor(g)", data, tau=tau)
    monkeypatch.setattr(quantile, "_FEW", 10**6)
    assert_close(quick.rho, quick.update().rho, 1e-9)
    pulls = inner(quick).solver.subgradients(inner(quick).vertex, tau)
    assert tau - 1 - 1e-9 <= pulls.min() and pulls.max() <= tau + 1e-9


def test_several_quantiles_are_the_single_ones():
    fits = rq("y ~ x", d, tau=[0.75, 0.2])
    assert list(fits.coef()) == ["tau= 0.20", "tau= 0.75"]
    assert_close(fits.predict(d.head()).iloc[:, 1], rq("y ~ x", d, tau=0.75).predict(d.head()))
    assert list(fits.tidy()["tau"]) == [0.2, 0.2, 0.75, 0.75]
    assert "Quantile" in (table := str(regression_table(fits))) and "nid" in table
    with pytest.warns(FormulaCVWarning, match="not unique"):
        assert not rq("y ~ 1", d).unique


# Comparisons.


def log_density(name, fit, rows):
    if name == "glm_nb":
        return stats.nbinom.logpmf(
            rows["count"], fit.theta, 1 / (1 + fit.predict(rows, type="response") / fit.theta)
        )
    if name == "tobit":
        law = stats.norm(fit.predict(rows), fit.sigma)
        return np.select([rows.y <= 0, rows.y >= 2], [law.logcdf(0), law.logsf(2)], law.logpdf(rows.y))
    if name == "rq":
        kappa, scale = np.sqrt(0.37 / 0.63), fit.rho / fit.nobs / np.sqrt(0.37 * 0.63)
        return stats.laplace_asymmetric.logpdf(rows.y, kappa, fit.predict(rows), scale)
    response = rows[MODELS[name][1]]
    chances = fit.predict(
        rows, **({"type": "prob", "at": range(99)} if response.name == "count" else {"type": "probs"})
    )
    return np.log([chances.loc[row] for row in response.items()])


@pytest.mark.parametrize("name", ["glm_nb", "zeroinfl", "hurdle", "tobit", "polr", "multinom", "rq"])
def test_a_comparison_scores_plain_refits(name):
    whole = fit_of(name, "scale(x)")
    cv = compare(whole, folds="fold", type_measure="log_score")
    for fold in range(4):
        test = d.fold == fold
        assert_close(
            -cv.losses()[test].iloc[:, 0], log_density(name, fit_of(name, "x", d[~test]), d[test]), 1e-6
        )
    assert_close(cv.table[["aic", "train_log_score"]], [[whole.glance()["aic"], -whole.log_lik / N]])


def test_the_shortcut_for_a_known_theta_equals_the_refit():
    fit = glm("count ~ x + g", d, family="negative.binomial(0.7)")
    quick = compare(fit, type_measure=["deviance", "log_score"]).table
    with no_shortcuts():
        assert_close(quick, compare(fit, type_measure=["deviance", "log_score"]).table, 1e-7)


def test_calls_and_families_stand_for_their_fits():
    texts = ["glm.nb(count ~ x)", "hurdle(count ~ poly(x, k) | z, dist = 'negbin', zero.dist = 'poisson')"]
    fits = [glm_nb("count ~ x", d), hurdle("count ~ poly(x, 2) | z", d, dist="negbin", zero_dist="poisson")]
    assert_close(compare(texts, d, grid={"k": [2]}).table["cv_mse"], compare(fits).table["cv_mse"])
    assert_close(compare("grade ~ x", d, family="multinomial").table, compare(multinom("grade ~ x", d)).table)


@pytest.mark.parametrize("formula", ["count ~ x", "count ~ x | x"])
def test_an_offset_argument_stays_in_the_count_part(formula):
    fit = hurdle(formula, d, offset="z / 9")
    written = hurdle("count ~ x + offset(z / 9) | x", d)
    assert_close(fit.update().coef(), written.coef())
    assert_close(*compare([fit, written]).table["cv_mse"])


def test_likelihoods_and_deviances_of_different_kinds_are_not_ranked():
    with pytest.raises(FormulaCVError, match="share no scale"):
        compare([lm("count ~ x", d), tobit("count ~ x", d)]).best("aic")
    known = [glm("count ~ x", d, family=f"negative.binomial({theta})") for theta in (1, 2)]
    assert "no pick by deviance" in str(compare(known, type_measure="deviance"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["auto", "origin ~ mpg", "polr(origin ~ mpg)", "--family", "multinomial", "--measure", "class"],
        ["auto", "rq(MPG ~ poly(weight, d), tau=0.9)", "--grid", "d=1:2", "--measure", "pinball"],
        ["hitters", "HmRun ~ Hits", "zeroinfl(HmRun ~ Hits | 1)", "--family", "negative.binomial(1.5)"],
    ],
)
def test_the_command(arguments, capsys):
    assert main([*arguments, "--folds", "3"]) == 0
    assert "* marks" in capsys.readouterr().out
