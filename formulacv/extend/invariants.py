"""What must hold of every model. Each function raises `Broken` if its invariant does not."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import FormulaCVError
from formulacv.extend.trials import RESPONSES, Trial
from formulacv.formula.values import EVERY_ROW
from formulacv.inference.bootstrap import boot
from formulacv.inference.hypothesis import linear_hypothesis
from formulacv.inference.tables.regression_table import regression_table
from formulacv.selection.results.compare import compare
from formulacv.selection.results.result import Comparison
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.rows import predictions

MOST_NAMES = 45
# Two routes to one number agree to this share of its size. Iterative solvers stop a little short of it.
_TOLERANCE = 1e-6
# The two estimates of an SE each have an error of their own, which is largest for a quantile.
_RESAMPLES = 200
_BOOTSTRAP_FACTOR = 1.7
# The simulated counts are overdispersed, so a Poisson model's plain SEs are under half the robust ones.
_SANDWICH_FACTOR = 4

INVARIANTS: dict[str, Callable[[Trial], None]] = {}


class Broken(Exception):
    """An invariant does not hold. The message says what differs."""


class NotApplicable(Exception):
    """An invariant is about something that the model, or this trial of it, does not have."""


def invariant(check: Callable[[Trial], None]) -> Callable[[Trial], None]:
    INVARIANTS[check.__name__] = check
    return check


@invariant
def row_order(trial: Trial) -> None:
    """The order of the rows changes nothing."""
    shuffled = trial.on(trial.data.sample(frac=1, random_state=1))
    _same_fit(trial.fit, shuffled.fit)


@invariant
def term_order(trial: Trial) -> None:
    """The order of the terms changes nothing."""
    _same_fit(trial.fit, trial.having(*trial.terms[::-1]).fit)


@invariant
def units(trial: Trial) -> None:
    """A regressor's units change no prediction, likelihood or test."""
    scaled = trial.on(trial.data.assign(x=1000 * trial.data["x"])).fit
    _same_predictions(trial.fit, scaled)
    if isinstance(scaled, ParametricFit):
        _same("the statistics", trial.fit.tidy()["statistic"], scaled.tidy()["statistic"])


@invariant
def origin(trial: Trial) -> None:
    """A regressor's origin changes no prediction or likelihood."""
    _same_predictions(trial.fit, trial.on(trial.data.assign(x=trial.data["x"] + 100)).fit)


@invariant
def collinear_column(trial: Trial) -> None:
    """A collinear column has no estimate and changes nothing else, or is refused."""
    fit = trial.fit
    _needs(isinstance(fit, ParametricFit) and estimate_of("check_model", fit).predicts)
    try:
        wider = trial.on(trial.data.assign(twice=2 * trial.data["x"])).having(*trial.terms, "twice").fit
    except FormulaCVError:
        return
    _same_predictions(fit, wider)
    errors = wider.tidy()["std_error"].dropna()
    _same("the other SEs", fit.tidy()["std_error"].dropna(), errors)


@invariant
def zero_weight(trial: Trial) -> None:
    """A row of weight zero is a deleted row."""
    _needs(trial.takes("weights") and not trial.has_lags)
    kept = np.arange(len(trial.data)) % 7 != 0
    weighted = trial.given(weights="weight")
    zeroed = weighted.on(trial.data.assign(weight=trial.data["weight"] * kept)).fit
    _same_estimates(zeroed, weighted.on(trial.data[kept]).fit)


@invariant
def rows_left_out(trial: Trial) -> None:
    """A row that is incomplete, or outside the subset, is a deleted row, unless a lag can still read it."""
    _needs(len(trial.used) < len(trial.data) and not trial.has_lags)
    _same_fit(trial.fit, trial.on(trial.used).given(subset=None).fit)


@invariant
def offset_argument(trial: Trial) -> None:
    """The argument `offset` is an `offset()` term."""
    _needs("offset" in trial.arguments)
    term = trial.having(*trial.terms, f"offset({trial.arguments['offset']})").given(offset=None)
    _same_fit(trial.fit, term.fit)


@invariant
def predict_equals_fitted(trial: Trial) -> None:
    """On the fit's own rows, `predict` on the response's scale equals `fitted`, with or without new data."""
    estimate = estimate_of("check_model", trial.fit)
    _needs(estimate.predicts)
    fitted = trial.fit.fitted()
    type = _type_of_fitted(estimate)
    _same("predict() and fitted()", trial.fit.predict(type=type), fitted)
    # A lag of new data reaches back into the fit's rows, so the same rows would come twice.
    if not trial.has_lags:
        _same("predict(data) and fitted()", trial.fit.predict(trial.used, type=type), fitted)


@invariant
def update_equals_fresh_fit(trial: Trial) -> None:
    """`update` gives the fit that a new call would, and keeps a robust covariance."""
    fit = trial.fit
    _same_fit(fit.update(), fit)
    fewer_rows = trial.data[trial.data["firm"] > 3]
    _same_fit(fit.update(data=fewer_rows), trial.on(fewer_rows).fit)
    for name, value in {"subset": "firm > 3", "weights": "weight^2"}.items():
        if trial.takes(name):
            _same_fit(fit.update(**{name: value}), trial.given(**{name: value}).fit)
    fewer_terms = trial.having(*trial.terms[:-1])
    _same_fit(fit.update(fewer_terms.formula), fewer_terms.fit)
    if isinstance(fit, ParametricFit) and isinstance(fewer_terms.fit, ParametricFit):
        updated = fit.robust(cluster="firm").update(fewer_terms.formula)
        _same("the clustered SEs", updated.se(), fewer_terms.fit.robust(cluster="firm").se())


@invariant
def covariance_reaches_everything(trial: Trial) -> None:
    """Under each covariance, `se`, `vcov`, `tidy`, `confint`, tests and tables all tell one story."""
    for fit in _under_each_covariance(trial):
        table = fit.tidy(conf_int=False)
        errors = table["std_error"]
        _same("vcov() and tidy()", np.sqrt(np.diag(fit.vcov())), errors.to_numpy())
        _same("se() and tidy()", np.ravel(fit.se()), errors.to_numpy()[: fit.se().size])
        limits = fit.confint(method="wald")
        reach = (limits["conf_high"] - limits["conf_low"]) / 2 / errors[limits.index]
        reach = reach[errors[limits.index].notna()]
        _holds(
            len(reach) and reach.between(1.95, 2.3).all(), "confint() is not about two standard errors wide"
        )
        first = np.eye(len(table))[0]
        test = linear_hypothesis(fit, first, test="Chisq")
        _same("linear_hypothesis() and tidy()", test["statistic"], table["statistic"].iloc[0] ** 2)
        printed = str(regression_table([fit], digits=6))
        _holds(f"({errors.iloc[0]:.6f})" in printed, "regression_table() shows another standard error")


@invariant
def errors_match_bootstrap(trial: Trial) -> None:
    """The clustered standard errors, and so the bread and the scores, are near the bootstrap's."""
    fit = trial.fit
    _needs(isinstance(fit, ParametricFit) and not (trial.has_lags or trial.needs_order))
    assert isinstance(fit, ParametricFit)
    clustered = fit.robust(cluster="firm")
    ratios = boot(clustered, R=_RESAMPLES).se() / clustered.tidy()["std_error"]
    worst = ratios.loc[np.abs(np.log(ratios)).idxmax()]
    _holds(
        1 / _BOOTSTRAP_FACTOR < worst < _BOOTSTRAP_FACTOR,
        f"a bootstrap SE is {worst:.3g} times the clustered one",
    )


@invariant
def errors_match_sandwich(trial: Trial) -> None:
    """The plain standard errors, and so the dispersion, are of the size of the robust ones."""
    fit = trial.fit
    _needs(isinstance(fit, ParametricFit) and trial.setting == "plain")
    assert isinstance(fit, ParametricFit)
    ratio = (fit.tidy()["std_error"] / fit.robust("HC1").tidy()["std_error"]).median()
    _holds(
        1 / _SANDWICH_FACTOR < ratio < _SANDWICH_FACTOR,
        f"the plain SEs are {ratio:.3g} times the robust ones",
    )


@invariant
def log_score_matches_likelihood(trial: Trial) -> None:
    """On the training rows, the log densities that a comparison scores add up to the log-likelihood."""
    estimate = estimate_of("check_model", trial.fit)
    _needs(trial.setting == "plain" and estimate.predicts and bool(np.isfinite(estimate.log_lik)))
    sample = estimate.sample
    means = estimate.means_at(sample, EVERY_ROW)
    densities = estimate.log_density(sample, EVERY_ROW, estimate.response_on(sample), means)
    _same("the summed log_density and log_lik", np.sum(densities), estimate.log_lik)


@invariant
def prediction_errors(trial: Trial) -> None:
    """`se_fit` is the delta method's: for a mean prediction it is that of `summed_predictions`."""
    estimate = estimate_of("check_model", trial.fit)
    _needs(isinstance(estimate, Parametric) and estimate.predicts and not estimate.absorbed)
    assert isinstance(estimate, Parametric)
    type = _type_of_fitted(estimate)
    for fit in _under_each_covariance(trial):
        own = estimate_of("check_model", fit)
        assert isinstance(own, Parametric)
        found = fit.predict(type=type, se_fit=True, interval="confidence")
        _holds(((found["lwr"] <= found["fit"]) & (found["fit"] <= found["upr"])).all(axis=None), "lwr > upr")
        # The last row is taken because a model of a series may know its first without error.
        row = own.sample.rows_at(np.array([len(own.sample) - 1]))
        gradient = own.summed_predictions(type, own.sample.frame, row, np.ones(1))[1:]
        expected = own.error_of(np.atleast_2d(gradient.T))
        _same("the two SEs", np.ravel(found["se_fit"].iloc[-1]), expected, 1e-4)


@invariant
def comparison_equals_loop(trial: Trial) -> None:
    """A comparison's predictions are those of a plain loop, with its terms learned in each training set."""
    _needs(estimate_of("check_model", trial.fit).predicts and not trial.has_lags)
    trial = trial.having("ns(x, 3)", *trial.terms[1:])
    comparison = _compared(trial)
    found = comparison.predictions()
    folds = _fold_ids(comparison)
    for fold in range(1, folds.max() + 1):
        is_test = folds.reindex(trial.used.index) == fold
        trained = estimate_of("check_model", trial.on(trial.training_rows(is_test)).fit)
        looped = predictions(trained, trial.used[is_test])
        _same(f"the predictions for fold {fold}", np.ravel(found.loc[looped.index]), np.ravel(looped))


@invariant
def no_leak(trial: Trial) -> None:
    """Test rows' responses never move their own predictions."""
    _needs(estimate_of("check_model", trial.fit).predicts)
    changed = trial.data.copy()
    comparison = _compared(trial)
    folds = _fold_ids(comparison)
    rows = folds.index[folds == 1]
    for name in RESPONSES:
        changed.loc[rows, name] = changed.loc[rows, name].to_numpy()[::-1]
    before = comparison.predictions()
    after = _compared(trial.on(changed)).predictions()
    _same("the predictions", before.loc[rows], after.loc[rows])


@invariant
def pickles(trial: Trial) -> None:
    """A pickled fit has the same estimates and predictions, and can be updated."""
    copy = pickle.loads(pickle.dumps(trial.fit))
    _same_fit(copy, trial.fit)
    _same_fit(copy.update(), trial.fit)


@invariant
def data_unchanged(trial: Trial) -> None:
    """Fitting leaves the data alone, and changing the data afterwards leaves the fit alone."""
    data = trial.data.copy()
    fit = trial.on(data).fit
    _holds(data.equals(trial.data), "fitting changed the data")
    data.loc[:, ["x", "y"]] = 0.0
    _same_fit(fit, trial.fit)


@invariant
def verbs(trial: Trial) -> None:
    """Every verb gives a result, and `dir` shows few enough names to read."""
    from matplotlib.figure import Figure

    fit = trial.fit
    names = [name for name in dir(fit) if not name.startswith("_")]
    _holds(len(names) <= MOST_NAMES, f"dir(fit) shows {len(names)} names")
    _holds(bool(repr(fit) and str(fit.summary())), "the printout is empty")
    _holds(fit.glance()["nobs"] == fit.nobs and len(fit.tidy()) > 0, "glance() or tidy() is wrong")
    if estimate_of("check_model", fit).predicts:
        _holds(len(fit.augment()) == len(fit.fitted()), "augment() has other rows than fitted()")
        _holds(len(fit.residuals()) == len(fit.fitted()), "residuals() has other rows than fitted()")
    if trial.setting == "plain":
        _holds(_plotted(fit, Figure()) is not None, "plot() gave no axes")


def _type_of_fitted(estimate: Estimate) -> str:
    """The type of prediction that is on the response's scale."""
    types = estimate.prediction_types
    return next((type for type in ("probs", "response") if type in types), types[0])


def _plotted(fit: Fit, figure: Any) -> object:
    """The fit's plot, on a figure that no window shows."""
    try:
        return fit.plot(figure.subplots(1, 4))
    except FormulaCVError:
        return fit.plot(figure.subplots())


def _under_each_covariance(trial: Trial) -> Iterator[ParametricFit]:
    fit = trial.fit
    _needs(isinstance(fit, ParametricFit))
    assert isinstance(fit, ParametricFit)
    yield from (fit, fit.robust("HC1"), fit.robust(cluster="firm"))


def _compared(trial: Trial) -> Comparison:
    return compare([trial.fit], folds=trial.folds)


def _fold_ids(comparison: Comparison) -> pd.Series:
    """The fold that tested each row used, or 0, under the data's labels."""
    return pd.Series(comparison.foldid, comparison.errors.sample.index)


def _needs(condition: bool) -> None:
    if not condition:
        raise NotApplicable


def _holds(condition: object, fault: str) -> None:
    if not condition:
        raise Broken(fault)


def _same_fit(fit: Fit, other: Fit) -> None:
    _same_estimates(fit, other)
    _same_predictions(fit, other)


def _same_estimates(fit: Fit, other: Fit) -> None:
    _same("nobs", fit.nobs, other.nobs)
    _same("the likelihoods", fit.log_lik, other.log_lik)
    columns = [name for name in ("estimate", "std_error") if name in fit.tidy()]
    _same("the estimates or their SEs", fit.tidy()[columns], other.tidy()[columns])


def _same_predictions(fit: Fit, other: Fit) -> None:
    _same("the likelihoods", fit.log_lik, other.log_lik)
    if estimate_of("check_model", fit).predicts:
        _same("the fitted values", fit.fitted(), other.fitted())


def _same(what: str, ours: Any, theirs: Any, tolerance: float = _TOLERANCE) -> None:
    """Equal numbers, which are matched by label if they have labels."""
    if isinstance(ours, pd.Series | pd.DataFrame):
        _holds(set(ours.index) == set(theirs.index), f"{what} have other labels")
        ours = ours.sort_index(kind="stable")
        theirs = theirs.sort_index(kind="stable")
    ours = np.asarray(ours, float)
    theirs = np.asarray(theirs, float)
    _holds(ours.shape == theirs.shape, f"{what} have the shapes {ours.shape} and {theirs.shape}")
    size = np.abs(ours[np.isfinite(ours)]).max(initial=0)
    if not np.allclose(ours, theirs, rtol=0, atol=tolerance * size, equal_nan=True):
        raise Broken(f"{what} differ by up to {np.abs(ours - theirs).max():.3g}")
