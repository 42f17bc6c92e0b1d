"""R's generic functions, from stats and broom."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers, require
from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, UnknownAttributeError, check_flag, checked, listed, suggest
from formulacv.formula import api
from formulacv.formula.values import Floats
from formulacv.inference.covariances import by_coefficient, parametric
from formulacv.inference.margins.averages import Margins
from formulacv.inference.needs import OfQuantile, TransformsColumns
from formulacv.inference.results import HypothesisTest, HypothesisTests, as_list, in_full
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import two_sided_p
from formulacv.verbs.coefficients import coefficient_table, wald_intervals
from formulacv.verbs.fit import Fit, as_fit, estimate_of
from formulacv.verbs.parametric_fit import ParametricFit


def _call(name: str, fit: object, *args: Any, **options: Any) -> Any:
    """The public method or field of this name, of whatever result the user passed."""
    if not hasattr(fit, name):
        raise ArgumentError(f"this needs a fit that has {name}; got {type(fit).__name__}.")
    found = getattr(fit, name)
    if not callable(found):
        return found
    try:
        inspect.signature(found).bind_partial(*args)
    except TypeError:
        raise ArgumentError(
            f"{name} has too many arguments for this fit; give its options by name."
        ) from None
    return found(*args, **options)


def _r_table(fit: Parametric, df: float | Floats | None = None) -> pd.DataFrame:
    """The coefficients that have estimates, under R's headings. `df` replaces that of the fit's own tests."""
    table = coefficient_table(fit)
    df = fit.coefficient_df if df is None else df
    # A p-value that the fit withholds is no more valid on other df.
    table["p_value"] = np.where(fit.withheld, np.nan, two_sided_p(table["statistic"].to_numpy(), df))
    letter = "t" if np.isfinite(fit.test_df if np.isnan(df).all() else df).any() else "z"
    headings = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    return table[~np.isnan(fit.estimates)].set_axis(headings, axis=1)


class _ShowsSigma(Protocol):
    @property
    def sigma(self) -> float: ...


class _ShowsDispersion(Protocol):
    """A fit whose users can read its dispersion, as those of a glm can."""

    @property
    def dispersion(self) -> float: ...


class _TestsInstruments(Protocol):
    """A fit that has tests of its instruments."""

    def diagnostics(self) -> pd.DataFrame: ...


@dataclass(frozen=True, repr=False)
class Summary(Printout):
    """A fit's printout with R's fields, such as `coefficients`, `r_squared`, `sigma` and `fstatistic`."""

    fit: Fit

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        fit = self.fit
        estimate = estimate_of("summary", fit)
        values = {str(key).replace("r2", "r_squared"): value for key, value in fit.glance().items()}
        fields: dict[str, Callable[[], object]] = {
            "coefficients": lambda: _r_table(parametric("coefficients", fit)),
            "coef": lambda: self.coefficients,
            "residuals": lambda: weighted_residuals(fit),
            "deviance_resid": lambda: fit.residuals(),
            "aliased": lambda: fit.tidy()["estimate"].isna(),
        }
        if isinstance(estimate, Parametric):
            fields["df"] = lambda: [estimate.rank, estimate.df_residual, len(estimate.names)]
            fields["cov_unscaled"] = lambda: by_coefficient(estimate, np.eye(estimate.rank))
            fields["cov_scaled"] = lambda: by_coefficient(estimate, estimate.whitened_covariance)
            if "statistic" in values:
                test = [values["statistic"], values["df"], estimate.denominator_df]
                fields["fstatistic"] = lambda: pd.Series(test, ["value", "numdf", "dendf"])
        if offers(fit, _TestsInstruments):
            fields["diagnostics"] = fit.diagnostics
        known = [*fields, *values]
        if name not in known:
            hint = suggest(name, known) or f" It has {listed(dict.fromkeys(known), 30)}."
            raise UnknownAttributeError(f"this summary has no {name!r}.{hint}")
        return fields[name]() if name in fields else values[name]


def summary(object: object, vcov: object = None, *, diagnostics: bool = True, **options: Any) -> Any:
    """A fit's printout, with R's fields. Of a test, the test; of other data, its description.

    `diagnostics` says whether to print the tests of any instruments.
    """
    if isinstance(object, pd.DataFrame | pd.Series) and (vcov is not None or options):
        raise ArgumentError("the summary of a test, or of data, takes no options.")
    if isinstance(object, HypothesisTest | HypothesisTests | Margins):
        return object
    if isinstance(object, pd.DataFrame | pd.Series):
        return object.describe(include="all")
    if "se" in options and hasattr(object, "_with_se"):
        object = object._with_se(options.pop("se"))
    object = _given("summary", object, vcov, options)
    if not isinstance(object, Fit):
        return _call("summary", object) if hasattr(object, "summary") else object
    shown = object.summary()
    if not isinstance(shown, Printout):
        return shown
    return Summary(
        shown.text if check_flag("diagnostics", diagnostics) else _without_diagnostics(shown.text, object),
        object,
    )


def _without_diagnostics(text: str, fit: Fit) -> str:
    """A printout less its table of the instruments' tests, if it has one."""
    lines = text.split("\n")
    if "Diagnostic tests:" in lines:
        title = lines.index("Diagnostic tests:")
        # A blank line comes before the title, and the headings after it.
        end = title + 2 + len(_call("diagnostics", fit))
        if lines[end : end + 1] == ["---"] and not (fit.tidy()["p_value"] < 0.1).any():
            # Only those tests had stars for the legend to explain.
            end += 2
        del lines[title - 1 : end]
    return "\n".join(lines)


def coef(object: object, *args: Any, **options: Any) -> Any:
    """The coefficients; of a summary, their table."""
    return _call("coef", object, *args, **options)


def residuals(object: object, type: str | None = None) -> Any:
    """The residuals, of a `type` if the fit has several."""
    types = [in_full(type, ["response", "deviance", "pearson", "working"])] if type else []
    return _call("residuals", object, *types)


def weighted_residuals(object: object) -> Any:
    """The residuals times the root of their weights; for a glm, the deviance residuals."""
    found = residuals(object)
    estimate = parametric("weighted_residuals", object)
    if estimate.conventions.joint_test != "F" or estimate.sample.weights is None:
        return found
    return found * np.sqrt(estimate.sample.weights)


def fitted(object: object) -> Any:
    """The fitted means."""
    return _call("fitted", object)


def predict(object: object, newdata: object = None, **options: Any) -> Any:
    """Predictions. As in R, `interval` and `type` may be shortened."""
    types = ["link", "response", "probs", "class"]
    own = estimate_of("predict", object).prediction_types if isinstance(object, Fit) else ()
    if len(own) > 2:
        types = list(dict.fromkeys([*own, "prob"]))
    choices = {"interval": ["none", "confidence", "prediction"], "type": types}
    options = {key: in_full(value, choices.get(key, [])) for key, value in options.items()}
    return _call("predict", object, newdata, **options)


def _given(name: str, fit: object, vcov: object, options: dict[str, Any]) -> object:
    """The fit with any covariance that the call names, as fixest's functions allow."""
    if vcov is None and not options:
        return fit
    estimate = parametric(name, fit, vcov, **options)
    return replace(fit, _estimate=estimate) if isinstance(fit, Fit) else as_fit(estimate)


def vcov(object: object, vcov: object = None, **options: Any) -> pd.DataFrame:
    """The coefficients' covariance."""
    return _call("vcov", _given("vcov", _unwrapped(object), vcov, options))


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


def logLik(object: object) -> float:
    """The log-likelihood."""
    return _call("log_lik", object)


@checked
def AIC(*fits: object, k: float = 2) -> float | pd.DataFrame:
    """A number for one fit, and a table of `df` and `AIC` for several."""
    # As in quantreg, a k of 0 or less asks for Schwarz's penalty.
    return _criterion("AIC", fits, lambda fit: np.log(fit.nobs) if k <= 0 and offers(fit, OfQuantile) else k)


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


def nobs(object: object) -> int:
    """The number of rows used."""
    return _call("nobs", object)


def deviance(object: object) -> float:
    """The deviance, which for `lm` is the residual sum of squares."""
    return _call("deviance", object)


def df_residual(object: object) -> int:
    """The residual df."""
    return _call("df_residual", object)


def sigma(object: object) -> float:
    """The root of a glm's dispersion, and otherwise that of the deviance over its df."""
    if offers(object, _ShowsSigma):
        return object.sigma
    if offers(object, _ShowsDispersion):
        return float(np.sqrt(object.dispersion))
    return float(np.sqrt(deviance(object) / df_residual(object)))


def formula(object: object) -> str:
    """The formula, as text."""
    return _call("formula", object)


def model_matrix(object: object, *args: Any, **options: Any) -> pd.DataFrame:
    """The design matrix of a fit, or of a formula and its data."""
    if not isinstance(object, Fit) or args or options:
        text = object if isinstance(object, str) else formula(object)
        return api.model_matrix(text, *args, **options)
    estimate = estimate_of("model_matrix", object)
    kind = estimate.conventions.model_matrix if isinstance(estimate, Parametric) else "design"
    if kind != "design":
        return require("model_matrix", estimate, TransformsColumns).model_columns(kind == "projected")
    matrix = estimate.design.matrix(estimate.sample.frame, estimate.sample.rows)
    return pd.DataFrame(matrix, estimate.sample.index, estimate.design.names)


def update(object: object, formula: str = ". ~ .", **options: Any) -> Any:
    """A refit with changes."""
    return _call("update", object, formula, **options)


def plot(x: object, *args: Any, **options: Any) -> Any:
    """A result's own plot; returns the axes."""
    return _call("plot", x, *args, **options)


def tidy(x: object, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
    """A row for each coefficient."""
    return _call("tidy", _unwrapped(x), **({"conf_int": True, "level": conf_level} if conf_int else {}))


def glance(x: object) -> pd.Series:
    """The fit in one row."""
    return _call("glance", x)


def augment(x: object, *, newdata: object = None) -> pd.DataFrame:
    """The rows used, or `newdata`, with their fitted values and residuals."""
    return _call("augment", x, newdata)


def hatvalues(model: object) -> pd.Series:
    """Each row's leverage."""
    return _call("hatvalues", model)
