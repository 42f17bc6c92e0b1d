"""Four small models, written with `formulacv.extend` alone.

They claim special terms, have a censored response, or need their rows in order.
"""

import subprocess
import sys
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest

import formulacv as fcv
from formulacv import FormulaCVError, best_of, check_model, compare, kfold, lm, rolling, stack
from formulacv.extend import (
    DURATIONS,
    LEAST_SQUARES,
    Estimate,
    Example,
    Family,
    Model,
    Parametric,
    as_fit,
    read_option,
    read_times,
    read_variable,
    register,
    registered,
)

model_class = dataclass(frozen=True, eq=False, repr=False)


def fit_of(model, data, **rows):
    return as_fit(model.estimate(model.problem(data, **rows)))


def weighted_solution(x, y, weights, penalties=0):
    """The coefficients of a ridge regression, its bread and its effective df."""
    gram = x.T @ (x * weights[:, None])
    bread = np.linalg.inv(gram + np.diag(penalties + np.zeros(len(gram))))
    return bread @ x.T @ (weights * y), bread, np.trace(bread @ gram)


# A penalised smooth: a line with kinks, whose sizes are penalised.


def smooth_columns(problem, knots, frame, rows):
    blocks = [problem.design.matrix(frame, rows)]
    for term, places in zip(problem.terms.claimed, knots):
        x = read_variable(frame, term.positional[0], rows)
        by = read_variable(frame, term.named["by"], rows) if "by" in term.named else np.ones(len(x))
        blocks.append(by[:, None] * np.c_[x, np.maximum(x[:, None] - places, 0)] / np.ptp(places))
    return np.hstack(blocks)


@model_class
class Smooth(Model):
    penalty: float = 0.1

    function = "smooth"
    claims = frozenset({"s", "te"})

    def estimate(self, problem):
        problem.full_rank_matrix()
        frame, rows = problem.sample.frame, problem.sample.rows
        knots = []
        penalties = [0] * problem.design.width
        for term in problem.terms.claimed:
            k = read_option(frame, term.named["k"]) if "k" in term.named else 4
            x = read_variable(frame, term.positional[0], rows)[problem.weights > 0]
            knots.append(np.quantile(x, np.arange(1, k + 1) / (k + 1)))
            penalties += [0] + [self.penalty] * k
        x = smooth_columns(problem, knots, frame, rows)
        solution = weighted_solution(x, problem.y_less_offset, problem.weights, np.array(penalties))
        return SmoothEstimate(self, problem, knots, *solution)


@model_class
class SmoothEstimate(Parametric):
    knots: list
    slopes: np.ndarray
    bread: np.ndarray
    trace: float

    conventions = LEAST_SQUARES

    def means(self, frame, rows):
        offset = self.design.offset(frame, rows)
        columns = smooth_columns(self.problem, self.knots, frame, rows)
        return columns @ self.slopes + (0 if offset is None else offset)

    @property
    def names(self):
        pairs = zip(self.terms.claimed, self.knots)
        return self.design.names + [
            f"{term.node}.{at}" for term, knots in pairs for at in range(len(knots) + 1)
        ]

    @property
    def estimates(self):
        return self.slopes

    @property
    def bread_root(self):
        return np.linalg.cholesky(self.bread)

    def scores(self):
        columns = smooth_columns(self.problem, self.knots, self.sample.frame, self.sample.rows)
        return (columns * (self.problem.weights * self.residuals("response"))[:, None]) @ self.bread_root

    @property
    def dispersion(self):
        return self.problem.weights @ self.residuals("response") ** 2 / self.df_residual

    @property
    def df(self):
        return self.trace

    @property
    def log_lik(self):
        return self.family_log_lik()

    def with_estimates(self, estimates):
        return replace(self, slopes=estimates)


def smooth(formula, data, *, penalty=0.1, weights=None, subset=None, offset=None, index=None):
    model = Smooth.of(formula, penalty=penalty)
    return fit_of(model, data, weights=weights, subset=subset, offset=offset, index=index)


# A random intercept, at a known ratio of the variances.


@model_class
class Pooled(Model):
    ratio: float = 5.0

    function = "pooled"
    claims = frozenset({"|", "||"})

    def estimate(self, problem):
        (term,) = problem.terms.claimed
        (group,) = term.sides[1].predictors
        labels = read_variable(problem.sample.frame, group, problem.sample.rows)
        levels, codes = np.unique(labels, return_inverse=True)
        width = problem.design.width
        x = np.c_[problem.matrix(), np.eye(len(levels))[codes]]
        penalties = self.ratio * (np.arange(x.shape[1]) >= width)
        slopes, _, trace = weighted_solution(x, problem.y_less_offset, problem.weights, penalties)
        return PooledEstimate(self, problem, group, slopes[:width], pd.Series(slopes[width:], levels), trace)


@model_class
class PooledEstimate(Estimate):
    group: object
    slopes: np.ndarray
    effects: pd.Series
    trace: float

    def means(self, frame, rows):
        effects = self.effects.reindex(read_variable(frame, self.group, rows), fill_value=0)
        return self.design.predictor(self.slopes, frame, rows) + effects.to_numpy()

    def coefficients(self):
        return pd.Series(self.slopes, self.design.names)

    @property
    def df(self):
        return self.trace


def pooled(formula, data, *, ratio=5.0, weights=None, subset=None, offset=None, index=None):
    model = Pooled.of(formula, ratio=ratio)
    return fit_of(model, data, weights=weights, subset=subset, offset=offset, index=index)


# Exponential lifetimes, some of which are censored.


@model_class
class Survival(Model):
    family: Family = field(default=DURATIONS, kw_only=True)

    function = "survival"

    def estimate(self, problem):
        response = self.family.response(problem.terms.left, problem.sample)
        x = problem.full_rank_matrix()
        offset = 0 if problem.offset is None else problem.offset
        slopes = weighted_solution(x, np.log(response.y) - offset, response.weights)[0]
        for _ in range(30):
            hazard = response.y / np.exp(x @ slopes + offset)
            step, bread, _ = weighted_solution(x, 1 - response.observed / hazard, response.weights * hazard)
            slopes = slopes + step
        return SurvivalEstimate(self, problem, slopes, bread)


@model_class
class SurvivalEstimate(Parametric):
    slopes: np.ndarray
    bread: np.ndarray

    def means(self, frame, rows):
        return np.exp(self.design.predictor(self.slopes, frame, rows))

    def log_density(self, sample, positions, response, means):
        return -response.observed * np.log(means) - response.y / means

    @property
    def log_lik(self):
        response = self.response_on(self.sample)
        return response.weights @ self.log_density(self.sample, slice(None), response, self.fitted())

    @property
    def estimates(self):
        return self.slopes

    @property
    def bread_root(self):
        return np.linalg.cholesky(self.bread)

    def scores(self):
        response = self.response_on(self.sample)
        slope = response.weights * (response.y / self.fitted() - response.observed)
        return (self.problem.matrix() * slope[:, None]) @ self.bread_root

    def with_estimates(self, estimates):
        return replace(self, slopes=estimates)


def survival(formula, data, *, weights=None, subset=None, offset=None, index=None):
    return fit_of(Survival.of(formula), data, weights=weights, subset=subset, offset=offset, index=index)


# A regression whose error follows that of an earlier row. It reads the rows just as they arrive.


@model_class
class Autoregression(Model):
    order: tuple = (1,)

    function = "autoregression"
    needs_order = True

    def estimate(self, problem):
        x = problem.matrix()
        slopes = weighted_solution(x, problem.y_less_offset, problem.weights)[0]
        errors = problem.y_less_offset - x @ slopes
        lag = int(np.sum(self.order))
        rho = errors[lag:] @ errors[:-lag] / (errors @ errors)
        times = read_times(problem.sample.frame, problem.sample.rows)
        assert (np.diff(times) > 0).all()
        return AutoregressionEstimate(self, problem, slopes, rho, times, errors)


@model_class
class AutoregressionEstimate(Estimate):
    slopes: np.ndarray
    rho: float
    times: np.ndarray
    errors: np.ndarray

    def means(self, frame, rows):
        times = read_times(frame, rows)
        latest = self.times.searchsorted(times) - 1
        steps = np.abs(times - self.times[latest])
        carried = (latest >= 0) * self.rho**steps * self.errors[latest]
        return self.design.predictor(self.slopes, frame, rows) + carried

    def coefficients(self):
        return pd.Series([*self.slopes, self.rho], [*self.design.names, "rho"])


def autoregression(formula, data, *, order=(1,), subset=None, offset=None, index=None):
    return fit_of(Autoregression.of(formula, order=order), data, subset=subset, offset=offset, index=index)


EXAMPLES = {
    "smooth": (Smooth, Example("y ~ s(z, k=3) + {terms}")),
    "pooled": (Pooled, Example("y ~ {terms} + (1 | firm)")),
    "survival": (Survival, Example("cbind(duration, ended) ~ {terms}")),
    "autoregression": (Autoregression, Example(options={"index": "period"})),
}


@pytest.fixture(autouse=True)
def registering(monkeypatch):
    """Lists the models as `@register` would, for one test alone."""
    monkeypatch.setattr("formulacv.verbs.registry._REGISTRY", registered())
    for name, arguments in EXAMPLES.items():
        monkeypatch.setitem(globals(), name, register(*arguments)(globals()[name]))


def simulated(n=150):
    stream = np.random.default_rng(3)
    x, w, shock = stream.normal(size=(3, n))
    firm = stream.integers(15, size=n)
    lifetime = stream.exponential(np.exp(x))
    columns = {
        "y": 9 + np.sin(2 * x) + w + stream.normal(size=15)[firm] + 0.3 * shock,
        "series": w + np.convolve(shock, 0.8 ** np.arange(n))[:n],
        "time": np.minimum(lifetime, 2),
        "died": lifetime < 2,
    }
    return pd.DataFrame(columns).assign(x=x, w=w, firm=[f"f{at}" for at in firm], t=np.arange(n))


DATA = simulated()
SHUFFLED = DATA.sample(frac=1, random_state=1)
LIFE = "cbind(time, died) ~ x"
FORWARD = rolling("t", initial=120, horizon=10)


def same_tables(ours, theirs):
    ours, theirs = (cv.table.loc[:, "df":].to_numpy(float) for cv in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_passes_check_model(name):
    table = check_model(name)
    passed = set(table.query("result == 'passed'")["invariant"])
    assert {"row_order", "comparison_equals_loop", "no_leak", "update_equals_fresh_fit", "pickles"} <= passed


def test_an_effective_df_reaches_the_residual_df_and_the_tests():
    from scipy import stats

    fit = smooth("y ~ w + s(x)", DATA, penalty=1)
    assert 3 < fit.df < len(fit.coef()) - 1
    assert fit.df_residual == pytest.approx(150 - fit.df)
    row = fit.tidy().loc["s(x).1"]
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(row["statistic"]), 150 - fit.df))


def test_a_bare_formula_becomes_the_model_that_claims_its_term():
    formulas = ["y ~ w + x", "y ~ w + s(x)", "y ~ w + x + (1 | firm)", "y ~ w + (1 || firm)"]
    cv = compare(formulas, DATA)
    assert list(cv.table.index) == formulas
    fits = [model(formula, DATA) for model, formula in zip([lm, smooth, pooled, pooled], formulas)]
    same_tables(cv, compare(fits))
    assert cv.table["cv_mse"].iloc[1:3].max() < cv.table["cv_mse"].iloc[0]


def test_the_comparisons_family_chooses_among_the_claimants():
    with pytest.raises(FormulaCVError, match="can fit, and not with the multinomial family"):
        compare("factor(died) ~ (1 | firm)", DATA, family="multinomial")

    class OfFamily(Pooled):
        function = "any_pooled"

    @register(OfFamily)
    def any_pooled(formula, data, *, family="gaussian"):
        return fit_of(OfFamily.of(formula, family=fcv.extend.make_family(family)), data)

    assert type(compare("y ~ (1 | firm)", DATA).entries[0].model) is Pooled
    model = compare("y ~ (1 | firm)", DATA, family="Gamma").entries[0].model
    assert (type(model), model.family.name) == (OfFamily, "Gamma")


def test_claimed_terms_in_grids_searches_and_other_scales():
    fits = [smooth(f"y ~ s(x, k={k})", DATA) for k in (2, 5)]
    grid = {"size": [2, 5]}
    same_tables(compare("y ~ s(x, k=size)", DATA, grid=grid), compare(fits))
    same_tables(compare("smooth(y ~ s(x, k=size))", DATA, grid=grid), compare(fits))
    for combine in (best_of, stack):
        bare = combine("y ~ s(x, k=size)", grid=grid, folds=3)
        same_tables(compare(bare, DATA, folds=3), compare(combine(fits, folds=3), folds=3))
    cv = compare(["y ~ s(x)", "log(y) ~ s(x)"], DATA)
    assert cv.table["cv_mse"].iloc[1] == pytest.approx(cv.table["cv_mse"].iloc[0], rel=0.05)
    assert cv.fit("log(y) ~ s(x)").update(". ~ . + w").formula == "log(y) ~ w + s(x)"


def test_a_claimed_terms_variables_count_and_its_options_do_not():
    size = 3  # noqa: F841
    gaps = DATA.assign(x=DATA["x"].mask(DATA["t"] < 4), w=DATA["w"].mask(DATA["t"] > 147))
    fit = smooth("y ~ s(x, k=size, by=w)", gaps)
    assert (fit.nobs, len(fit.coef())) == (144, 5)
    assert fit.predict(gaps[["x", "w"]]).isna().sum() == 6
    with pytest.raises(FormulaCVError, match="no column 'w'"):
        fit.predict(gaps[["x"]])
    assert pooled("y ~ (1 + x | firm)", gaps).nobs == 146
    assert smooth("y ~ w + s(x) - s(x)", gaps).nobs == 144


def test_a_new_group_gets_no_effect():
    fit = pooled("y ~ (1 | firm)", DATA)
    assert fit.predict({"firm": ["new"]}).item() == pytest.approx(fit.coef().item())
    assert np.isfinite(compare(fit, folds=kfold(3, group="firm")).table["cv_mse"]).all()


def test_update_adds_and_removes_claimed_terms():
    assert smooth("y ~ s(x)", DATA).update(". ~ . + s(w) - s(x) + x").formula == "y ~ x + s(w)"
    assert pooled("y ~ (1 | firm)", DATA).update(". ~ . + x").formula == "y ~ x + (1 | firm)"
    assert smooth("y ~ . - x + s(x)", DATA[["y", "x", "w"]]).formula == "y ~ w + s(x)"


def test_lags_and_leaks_are_seen_inside_claimed_terms():
    lagged = DATA.assign(before=DATA["series"].shift())
    fit = smooth("series ~ s(L(series))", SHUFFLED, index="t")
    np.testing.assert_allclose(fit.coef(), smooth("series ~ s(before)", lagged).coef())
    changed = DATA.assign(series=DATA["series"].where(DATA["t"] <= 120, 50))
    before, after = (compare(fit.formula, data, folds=FORWARD).predictions() for data in (DATA, changed))
    np.testing.assert_allclose(before.iloc[:10], after.iloc[:10])
    with pytest.raises(FormulaCVError, match="uses the response's value"):
        compare("series ~ s(abs(series)) + L(w)", DATA, folds=FORWARD)
    earlier = lm("y ~ x", DATA)  # noqa: F841
    with pytest.raises(FormulaCVError, match="saw every row"):
        compare("y ~ s(fitted(earlier))", DATA)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: lm("y ~ s(x)", DATA), "only smooth or gam can fit"),
        (lambda: lm("y ~ te(x, w)", DATA), "only smooth or gam can fit"),
        (lambda: lm("y ~ x", DATA).update(". ~ . + (1 | firm)"), "only pooled or lmer or glmer can fit"),
        (lambda: fcv.feols("y ~ s(x) | firm", DATA), "only smooth or gam can fit"),
        (lambda: compare(fcv.lasso("y ~ w + (x || firm)"), DATA), "only pooled or lmer or glmer can fit"),
        (lambda: compare(["y ~ s(x)", "lm(y ~ s(x))"], DATA), "only smooth or gam can fit"),
        (lambda: smooth("y ~ s(x) + (1 | firm)", DATA), "only pooled or lmer or glmer can fit"),
        (lambda: smooth("y ~ log(s(x))", DATA), "a term of its own"),
        (lambda: smooth("y ~ s(x):w", DATA), "cannot be in an interaction"),
        (lambda: smooth("y ~ s(xx)", DATA), "no column 'xx'"),
        (lambda: lm("y ~ lo(x)", DATA), "another package's smoother"),
    ],
)
def test_a_term_out_of_place_is_refused(mistake, words):
    with pytest.raises(FormulaCVError, match=words):
        mistake()


def test_the_users_own_function_and_patsys_te_are_not_claimed():
    def s(values):
        return values**2

    np.testing.assert_allclose(lm("y ~ s(x)", DATA).coef(), lm("y ~ I(x^2)", DATA).coef())
    same_tables(compare("y ~ s(x)", DATA), compare("y ~ I(x^2)", DATA))
    tensor = "y ~ te(cr(x, df=3), cr(w, df=3)) - 1"
    same_tables(compare(tensor, DATA), compare(lm(tensor, DATA)))
    np.testing.assert_allclose(smooth(tensor, DATA).fitted(), lm(tensor, DATA).fitted())


def test_plain_formulas_import_no_other_model():
    script = (
        "import sys, formulacv as f; own = abs; "
        "f.compare('mpg ~ (log(weight) + own(year))^2 + center(origin)', f.load_data('auto')); "
        "assert 'formulacv.models.outcomes.tobit' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_censored_times_are_compared_by_log_score_alone():
    cv = compare([survival(LIFE, DATA), "survival(cbind(time, died) ~ 1)"], folds=5)
    assert cv.measure == "log_score"
    assert cv.best() == cv.best("aic") == f"survival({LIFE})"
    names = [*cv.table, *cv.by_fold, *cv.test(DATA), str(cv).lower()]
    assert not any("mse" in name or "r2" in name for name in names)
    assert cv.confidence_set()["in_set"].tolist() == [True, False]
    assert len(np.ravel(cv.plot_criteria())) >= 5
    # With no regressor, the mean lifetime is the time at risk for each event.
    test = cv.foldid == 1
    mean = DATA["time"][~test].sum() / DATA["died"][~test].sum()
    expected = DATA["died"][test] * np.log(mean) + DATA["time"][test] / mean
    np.testing.assert_allclose(cv.losses().iloc[test, 1], expected)


@pytest.mark.parametrize("combine", [best_of, stack])
def test_censored_times_in_a_search(combine):
    search = combine([f"survival({LIFE})", "survival(cbind(time, died) ~ w)"], folds=3)
    errors = compare([search, f"survival({LIFE})"], DATA, folds=3).table["cv_log_score"]
    assert errors.iloc[0] == pytest.approx(errors.iloc[1], rel=0.05)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: compare(survival(LIFE, DATA), type_measure="mse"), "log_score"),
        (lambda: compare([survival(LIFE, DATA), LIFE]), "others predict a censored time"),
        (lambda: compare([survival(LIFE, DATA), "time ~ x"]), "cannot be compared"),
        (lambda: compare(best_of(f"survival({LIFE})", by="adj_r2"), DATA), "picked by adj_r2"),
        (lambda: survival("time ~ x", DATA), "two columns"),
        (lambda: survival("cbind(time, t) ~ x", DATA), "1 for an event"),
        (lambda: survival("cbind(x, died) ~ w", DATA), "above 0"),
    ],
)
def test_what_means_nothing_for_censored_times_is_refused(mistake, words):
    with pytest.raises(FormulaCVError, match=words):
        mistake()


def test_ordered_rows_arrive_in_order_of_time():
    fit = autoregression("series ~ w", SHUFFLED, index="t")
    assert fit.coef()["rho"] > 0.6
    assert fit.fitted().index.is_monotonic_increasing
    call = "autoregression(series ~ w)"
    candidates = ["series ~ w", call, best_of([call, "series ~ 1"]), "autoregression(log(series + 20) ~ w)"]
    same_tables(compare(candidates, SHUFFLED, folds=FORWARD), compare(candidates, DATA, folds=FORWARD))
    assert compare(candidates[:2], SHUFFLED, folds=rolling("t")).best() == call


def test_a_grid_over_a_vector_of_orders():
    cv = compare("autoregression(series ~ w, order=c(p, 0, 1))", DATA, grid={"p": [0, 2]}, folds=FORWARD)
    fits = compare(
        [autoregression("series ~ w", DATA, order=(p, 0, 1), index="t") for p in (0, 2)], folds=FORWARD
    )
    same_tables(cv, fits)
    assert fits.table.index[1] == "autoregression(series ~ w, order = c(2, 0, 1))"


@pytest.mark.parametrize(
    "shuffling",
    [
        lambda fit: compare(fit),
        lambda fit: compare(fit, folds="loo"),
        lambda fit: compare(fit, folds=fcv.holdout()),
        lambda fit: compare(fit, folds=kfold(3, group="firm")),
        lambda fit: compare(fit, folds=rolling("x", horizon=40)),
        lambda fit: compare(fit, folds=[(np.arange(100), np.arange(100, 150))]),
        lambda fit: compare(stack([fit, "series ~ w"], folds=FORWARD)),
        lambda fit: compare(best_of([fit, "series ~ w"], folds=kfold(3)), folds=FORWARD),
        lambda fit: compare("autoregression(series ~ w)", DATA),
        lambda fit: fcv.validate([fit], SHUFFLED),
    ],
)
def test_ordered_rows_are_never_tested_out_of_order(shuffling):
    with pytest.raises(FormulaCVError, match="needs its rows in order of time"):
        shuffling(autoregression("series ~ w", SHUFFLED, index="t"))


def test_ordered_rows_are_not_resampled(monkeypatch):
    monkeypatch.setattr(Smooth, "needs_order", True)
    with pytest.raises(FormulaCVError, match="boot would draw them at random"):
        fcv.boot(smooth("y ~ s(x)", DATA, index="t"))


def test_censored_times_on_held_out_rows():
    call = f"survival({LIFE})"
    found = fcv.validate([call, "survival(cbind(time, died) ~ 1)"], DATA)
    assert (found.best(), found.test_mse) == (call, None)
    assert "mse" not in str(found).lower()
    held = fcv.Holdback(DATA)
    looks = [held.evaluate(call)]
    with pytest.warns(fcv.FormulaCVWarning):
        looks.append(held.evaluate(survival(LIFE, held.explore)))
    assert looks[0].error == pytest.approx(looks[1].error)
    assert np.isnan([look.mse for look in looks]).all()
    assert ".resid" not in survival(LIFE, DATA).augment(DATA)


def test_ordered_rows_need_their_times():
    with pytest.raises(FormulaCVError, match="each row's time"):
        autoregression("series ~ w", DATA)
    with pytest.raises(FormulaCVError, match="1 of them have no time"):
        autoregression("series ~ w", DATA.assign(t=DATA["t"].replace(5, np.nan)), index="t")
