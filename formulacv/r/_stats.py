"""R's generic functions, from stats and broom."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers, require
from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    check_choice,
    check_flag,
    checked,
    listed,
    suggest,
)
from formulacv.formula import api
from formulacv.formula.design.design import Design
from formulacv.inference.covariances import estimated, parametric
from formulacv.inference.margins.table import Margins
from formulacv.inference.needs import OfQuantile, TransformsColumns, has_instruments
from formulacv.inference.results import HypothesisTest, HypothesisTests, as_list, in_full
from formulacv.inputs import Data
from formulacv.r._augment import beside, with_predictions
from formulacv.r._summary import (
    OWN_OPTIONS,
    Summary,
    in_equation,
    named_equation,
    root_weighted,
    with_correlations,
    with_own_option,
    without_diagnostics,
)
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import exponentiated, wald_intervals
from formulacv.verbs.fit import Fit, as_fit, estimate_of
from formulacv.verbs.parametric_fit import ParametricFit


def _call(name: str, fit: object, *args: Any, **options: Any) -> Any:
    """The public method or field of this name, of whatever result the user passed."""
    if not hasattr(fit, name):
        raise ArgumentError(f"this needs a fit that has {name}; got {type(fit).__name__}.")
    found = getattr(fit, name)
    if not callable(found):
        if options or any(arg is not None for arg in args):
            raise ArgumentError(f"{name} takes no options for this {type(fit).__name__}.")
        return found
    try:
        inspect.signature(found).bind_partial(*args)
    except TypeError:
        raise ArgumentError(
            f"{name} has too many arguments for this fit; give its options by name."
        ) from None
    return found(*args, **options)


class _ShowsSigma(Protocol):
    @property
    def sigma(self) -> float: ...


class _ShowsDispersion(Protocol):
    """A fit whose users can read its dispersion, as those of a glm can."""

    @property
    def dispersion(self) -> float: ...


def summary(
    object: object,
    vcov: object = None,
    *,
    diagnostics: bool = True,
    correlation: bool = False,
    **options: Any,
) -> Any:
    """A fit's printout, with R's fields. Of a test, the test; of other data, its description.

    `diagnostics` says whether to print the tests of any instruments, and `correlation` the coefficients'
    correlations. A `glm` fit takes a known `dispersion`, and an `ivreg` fit takes ``df=np.inf`` for z tests.
    """
    if isinstance(object, pd.DataFrame | pd.Series) and (vcov is not None or options):
        raise ArgumentError("the summary of a test, or of data, takes no options.")
    if isinstance(object, HypothesisTest | HypothesisTests | Margins):
        return object
    if isinstance(object, pd.DataFrame | pd.Series):
        return object.describe(include="all") if isinstance(object, pd.DataFrame) else object.describe()
    if "se" in options and hasattr(object, "_with_se"):
        object = object._with_se(options.pop("se"))
    own = {name: options.pop(name) for name in OWN_OPTIONS if name in options}
    object = _given("summary", object, vcov, options)
    for name, value in own.items():
        object = object if value is None else with_own_option(object, name, value)
    if not isinstance(object, Fit):
        return _call("summary", object) if hasattr(object, "summary") else object
    shown = object.summary()
    if not isinstance(shown, Printout):
        return shown
    text = shown.text if check_flag("diagnostics", diagnostics) else without_diagnostics(shown.text, object)
    return Summary(
        with_correlations(text, object) if check_flag("correlation", correlation) else text, object
    )


def coef(object: object, *args: Any, **options: Any) -> Any:
    """The coefficients; of a summary, their table."""
    if isinstance(object, Summary):
        return object._coef(*args, **options)
    return _call("coef", object, *args, **options)


@checked
def residuals(object: object, type: str | None = None, *, part: str | None = None) -> Any:
    """The residuals, of a `type` if the fit has several. `part` names one of `heckit`'s equations."""
    types = [in_full(type, ["response", "deviance", "pearson", "working"])] if type else []
    return _call("residuals", object, *types, **({"part": part} if part else {}))


@checked
def weighted_residuals(object: object) -> Any:
    """The residuals times the root of their weights; for a glm, the deviance residuals."""
    return root_weighted(as_fit(parametric("weighted_residuals", object)))


@checked
def fitted(object: object, part: str | None = None) -> Any:
    """The fitted means. `part` names one of `heckit`'s equations."""
    return _call("fitted", object, **({"part": part} if part else {}))


def predict(object: object, newdata: Data | None = None, *newxreg: object, **options: Any) -> Any:
    """Predictions. As in R, `interval` and `type` may be shortened, and `arima` and `VAR` fits forecast."""
    usual_n_ahead = getattr(object, "_usual_n_ahead", None)
    if newxreg and usual_n_ahead is None:
        raise ArgumentError("predict takes the fit and newdata by position, and its options by name.")
    if usual_n_ahead and newdata is None and not newxreg and options.keys() <= {"ci", "se_fit"}:
        options["n_ahead"] = usual_n_ahead
    types = ["link", "response", "probs", "class"]
    own = estimate_of("predict", object).prediction_types if isinstance(object, Fit) else ()
    if len(own) > 2:
        types = list(dict.fromkeys([*own, "prob"]))
    choices = {"interval": ["none", "confidence", "prediction"], "type": types}
    options = {key: in_full(value, choices.get(key, [])) for key, value in options.items()}
    return _call("predict", object, newdata, *newxreg, **options)


def _given(name: str, fit: object, vcov: object, options: dict[str, Any]) -> object:
    """The fit with any covariance that the call names, as fixest's functions allow."""
    if vcov is None and not options:
        return fit
    estimate = parametric(name, fit, vcov, **options)
    return replace(fit, _estimate=estimate) if isinstance(fit, Fit) else as_fit(estimate)


def vcov(object: object, vcov: object = None, *, complete: bool = True, **options: Any) -> pd.DataFrame:
    """The coefficients' covariance. Unless it is `complete`, those that have no estimate are left out.

    For a fit of two equations, `part` or `model` names one.
    """
    equation, vcov = named_equation(_unwrapped(object), vcov, options)
    fit = _given("vcov", _unwrapped(object), vcov, options)
    whole = _call("vcov", fit) if check_flag("complete", complete) else estimated(parametric("vcov", fit))
    return in_equation(fit, in_equation(fit, whole, equation).T, equation) if equation else whole


def _unwrapped(object: object) -> object:
    """In fixest a summary is still a fit, and keeps the covariance that it was given."""
    return object.fit if isinstance(object, Summary) else object


def confint(object: object, parm: object = None, level: float = 0.95, **options: Any) -> pd.DataFrame:
    """Confidence intervals, for all coefficients or those that `parm` names or numbers from 1."""
    named: dict[str, Any] = {name: options.pop(name) for name in ("cluster", "se", "ssc") if name in options}
    fit = _given("confint", _unwrapped(object), options.pop("vcov", None), named)
    estimate = parametric("confint", fit) if isinstance(fit, ParametricFit) else None
    if estimate and estimate.conventions.confint_is_normal and not (estimate.tests_as_lm or options):
        # plm and AER leave this to R's default method.
        return confint_default(fit, parm, level)
    return _chosen(_call("confint", fit, level=level, **options), parm)


@checked
def confint_default(object: object, parm: object = None, level: float = 0.95) -> pd.DataFrame:
    """Intervals from the normal distribution."""
    return _chosen(wald_intervals(parametric("confint_default", object), level, np.inf), parm)


def _chosen(table: pd.DataFrame, parm: object) -> pd.DataFrame:
    """The rows of a table that R's `parm` names, or numbers from 1."""
    if parm is None:
        return table
    names = list(table.index)
    parms = as_list(parm)
    for nuisance in parms:
        if nuisance not in names and nuisance not in range(1, len(names) + 1):
            hint = suggest(nuisance, names) or f" They are {listed(names)}, numbered from 1."
            raise ArgumentError(f"there is no coefficient {nuisance!r}.{hint}")
    return table.iloc[
        [names.index(nuisance) if nuisance in names else int(nuisance) - 1 for nuisance in parms]
    ]


@checked
def logLik(object: object) -> float:
    """The log-likelihood."""
    return _call("log_lik", object)


@checked
def AIC(*fits: object, k: float = 2) -> float | pd.DataFrame:
    """A number for one fit, and a table of `df` and `AIC` for several."""
    # As in quantreg, a k of 0 or less asks for Schwarz's penalty.
    return _criterion("AIC", fits, lambda fit: np.log(fit.nobs) if k <= 0 and offers(fit, OfQuantile) else k)


@checked
def BIC(*fits: object) -> float | pd.DataFrame:
    """As `AIC`, with a penalty of the log of the number of rows."""
    return _criterion("BIC", fits, lambda fit: np.log(fit.nobs))


def _criterion(
    name: str, given: Sequence[object], penalty: Callable[[Estimate], float]
) -> float | pd.DataFrame:
    """Minus twice the log-likelihood, plus a fit's `penalty` for each parameter."""
    fits = [estimate_of(name, fit) for fit in given]
    values = [-2 * as_fit(fit).log_lik + penalty(fit) * fit.parameters for fit in fits]
    columns = {"df": [fit.parameters for fit in fits], name: values}
    return values[0] if len(fits) == 1 else pd.DataFrame(columns, [fit.formula for fit in fits])


@checked
def nobs(object: object) -> int:
    """The number of rows used."""
    return _call("nobs", object)


@checked
def deviance(object: object) -> float:
    """The deviance, which for `lm` is the residual sum of squares."""
    return _call("deviance", object)


@checked
def df_residual(object: object) -> int:
    """The residual df."""
    return _call("df_residual", object)


@checked
def sigma(object: object) -> float:
    """The root of a glm's dispersion, and otherwise that of the deviance over its df."""
    if offers(object, _ShowsSigma):
        return object.sigma
    if offers(object, _ShowsDispersion):
        return float(np.sqrt(object.dispersion))
    return float(np.sqrt(deviance(object) / df_residual(object)))


@checked
def formula(object: object) -> str:
    """The formula, as text."""
    return _call("formula", object)


def model_matrix(object: object, *args: Any, component: str | None = None, **options: Any) -> pd.DataFrame:
    """The design matrix of a fit, or of a formula and its data.

    For an `ivreg` fit, `component` is "projected" (the default), "regressors" or "instruments".
    """
    if component is not None:
        return _component(object, component, has_options=bool(args or options))
    if not isinstance(object, Fit) or args or options:
        text = object if isinstance(object, str) else formula(object)
        return api.model_matrix(text, *args, **options)
    estimate = estimate_of("model_matrix", object)
    kind = estimate.conventions.model_matrix if isinstance(estimate, Parametric) else "design"
    if kind != "design":
        return require("model_matrix", estimate, TransformsColumns).model_columns(kind == "projected")
    return _columns(estimate, estimate.design)


def _columns(estimate: Estimate, design: Design) -> pd.DataFrame:
    sample = estimate.sample
    return pd.DataFrame(design.matrix(sample.frame, sample.rows), sample.index, design.names)


def _component(fit: object, component: str, has_options: bool) -> pd.DataFrame:
    """One of the three matrices of two-stage least squares."""
    estimate = parametric("component=", fit)
    if estimate.conventions.model_matrix != "projected" or has_options:
        raise ArgumentError("component= is for an ivreg fit, on its own rows; leave it out.")
    choices = ["projected", "regressors", "instruments"]
    component = check_choice("component", in_full(component, choices), choices)
    if component == "projected":
        return model_matrix(fit)
    if component == "regressors":
        return _columns(estimate, estimate.design)
    if not has_instruments(estimate):
        raise ArgumentError(f"{estimate.formula} has no instruments; they follow a bar.")
    return _columns(estimate, estimate.sample.design(estimate.problem.parts[1]))


def update(object: object, formula: str = ". ~ .", **options: Any) -> Any:
    """A refit with changes."""
    return _call("update", object, formula, **options)


def plot(x: object, *args: Any, **options: Any) -> Any:
    """A result's own plot; returns the axes."""
    return _call("plot", x, *args, **options)


@checked
def tidy(
    x: object, conf_int: bool = False, conf_level: float = 0.95, exponentiate: bool = False
) -> pd.DataFrame:
    """A row for each coefficient. `exponentiate` turns the estimates and limits into ratios."""
    table = _call("tidy", _unwrapped(x), **({"conf_int": True, "level": conf_level} if conf_int else {}))
    return exponentiated(table) if check_flag("exponentiate", exponentiate) else table


@checked
def glance(x: object) -> pd.Series:
    """The fit in one row."""
    return _call("glance", x)


@checked
def augment(
    x: object,
    data: Data | None = None,
    newdata: Data | None = None,
    *,
    se_fit: bool = False,
    interval: str = "none",
    conf_level: float = 0.95,
    type_predict: str | None = None,
) -> pd.DataFrame:
    """The rows used, or `newdata`, with their fitted values and residuals.

    `data` is the fit's data with other columns. `se_fit` adds `.se_fit`, and `interval` adds `.lower` and
    `.upper`. `type_predict` is the `type` of `predict`, for `.fitted`.
    """
    table = _call("augment", x, newdata)
    asked: dict[str, Any] = {"type": type_predict} if type_predict else {}
    if check_flag("se_fit", se_fit) or interval != "none":
        parametric("augment's se_fit= or interval=", x)
        asked |= {"se_fit": se_fit, "interval": interval, "level": conf_level}
    # As in broom, newdata comes before data.
    has_data = data is not None and newdata is None
    if not (asked or has_data):
        return table
    fit = as_fit(estimate_of("augment with these options", x))
    if asked:
        table = with_predictions(table, predict(fit._unpadded(), newdata, **asked))
    return beside(data, table, fit) if has_data else table


@checked
def hatvalues(model: object) -> pd.Series:
    """Each row's leverage."""
    return _call("hatvalues", model)
