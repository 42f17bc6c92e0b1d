"""R's generic functions, from stats and broom."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.errors import ArgumentError, UnknownAttributeError, check_flag, checked, listed, suggest
from formulacv.formula import api
from formulacv.inference.covariances import by_coefficient, parametric
from formulacv.inference.margins import Margins
from formulacv.inference.needs import PanelRegression
from formulacv.inference.results import HypothesisTest, HypothesisTests, as_list, in_full
from formulacv.models.transformed.estimate import Transformed
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import two_sided_p
from formulacv.verbs.coefficients import coefficient_table, wald_intervals
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.parametric_fit import ParametricFit


def _call(name: str, fit: Any, *args: Any, **options: Any) -> Any:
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


def _r_table(fit: Any, df: Any = None) -> pd.DataFrame:
    """The coefficients that have estimates, under R's headings. `df` replaces that of the fit's own tests."""
    table = coefficient_table(fit)
    df = fit.coefficient_df if df is None else df
    # A p-value that the fit withholds is no more valid on other df.
    table["p_value"] = np.where(fit.withheld, np.nan, two_sided_p(table["statistic"].to_numpy(), df))
    letter = "t" if np.isfinite(fit.test_df if np.isnan(df).all() else df).any() else "z"
    headings = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    return table[~np.isnan(fit.estimates)].set_axis(headings, axis=1)


@dataclass(frozen=True, repr=False)
class Summary(Printout):
    """A fit's printout with R's fields, such as `coefficients`, `r_squared`, `sigma` and `fstatistic`."""

    fit: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        fit = self.fit
        estimate: Any = estimate_of("summary", fit)
        values = dict(fit.glance())
        values = {key.replace("r2", "r_squared"): value for key, value in values.items()}
        fields = {
            "coefficients": lambda: _r_table(parametric("coefficients", fit)),
            "coef": lambda: self.coefficients,
            "residuals": lambda: weighted_residuals(fit),
            "deviance_resid": lambda: fit.residuals(),
            "df": lambda: [fit.rank, fit.df_residual, len(estimate.names)],
            "cov_unscaled": lambda: by_coefficient(estimate, np.eye(fit.rank)),
            "cov_scaled": lambda: by_coefficient(estimate, estimate.whitened_covariance),
            "aliased": lambda: fit.tidy()["estimate"].isna(),
        }
        if "statistic" in values:
            f = [values["statistic"], values["df"], estimate.denominator_df]
            fields["fstatistic"] = lambda: pd.Series(f, ["value", "numdf", "dendf"])
        if hasattr(fit, "diagnostics"):
            fields["diagnostics"] = fit.diagnostics
        if name not in (known := [*fields, *values]):
            hint = suggest(name, known) or f" It has {listed(dict.fromkeys(known), 30)}."
            raise UnknownAttributeError(f"this summary has no {name!r}.{hint}")
        return fields[name]() if name in fields else values[name]


def summary(object: Any, vcov: Any = None, *, diagnostics: bool = True, **options: Any) -> Any:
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


def _without_diagnostics(text: str, fit: Any) -> str:
    """A printout less its table of the instruments' tests, if it has one."""
    lines = text.split("\n")
    if "Diagnostic tests:" in lines:
        title = lines.index("Diagnostic tests:")
        # A blank line comes before the title, and the headings after it.
        end = title + 2 + len(fit.diagnostics())
        if lines[end : end + 1] == ["---"] and not (fit.tidy()["p_value"] < 0.1).any():
            # Only those tests had stars for the legend to explain.
            end += 2
        del lines[title - 1 : end]
    return "\n".join(lines)


def coef(object: Any, *args: Any, **options: Any) -> Any:
    """The coefficients; of a summary, their table."""
    return _call("coef", object, *args, **options)


def residuals(object: Any, type: str | None = None) -> Any:
    """The residuals, of a `type` if the fit has several."""
    types = [in_full(type, ["response", "deviance", "pearson", "working"])] if type else []
    return _call("residuals", object, *types)


def weighted_residuals(object: Any) -> Any:
    """The residuals times the root of their weights; for a glm, the deviance residuals."""
    found = residuals(object)
    estimate = parametric("weighted_residuals", object)
    if estimate.conventions.joint_test != "F" or estimate.sample.weights is None:
        return found
    return found * np.sqrt(estimate.sample.weights)


def fitted(object: Any) -> Any:
    """The fitted means."""
    return _call("fitted", object)


def predict(object: Any, newdata: Any = None, **options: Any) -> Any:
    """Predictions. As in R, `interval` and `type` may be shortened."""
    types = ["link", "response", "probs", "class"]
    if isinstance(object, Fit) and len(own := estimate_of("predict", object).prediction_types) > 2:
        types = list(dict.fromkeys([*own, "prob"]))
    choices = {"interval": ["none", "confidence", "prediction"], "type": types}
    options = {key: in_full(one, choices.get(key, [])) for key, one in options.items()}
    return _call("predict", object, newdata, **options)


def _given(name: str, fit: Any, vcov: Any, options: dict[str, Any]) -> Any:
    """The fit with any covariance that the call names, as fixest's functions allow."""
    if vcov is None and not options:
        return fit
    estimate = parametric(name, fit, vcov, **options)
    return replace(fit, _estimate=estimate)


def vcov(object: Any, vcov: Any = None, **options: Any) -> pd.DataFrame:
    """The coefficients' covariance."""
    return _call("vcov", _given("vcov", _unwrapped(object), vcov, options))


def _unwrapped(object: Any) -> Any:
    """In fixest a summary is still a fit, and keeps the covariance that it was given."""
    return object.fit if isinstance(object, Summary) else object


def confint(object: Any, parm: Any = None, level: float = 0.95, **options: Any) -> pd.DataFrame:
    """Confidence intervals, for all coefficients or those that `parm` names or numbers from 1."""
    named: Any = {name: options.pop(name) for name in ("cluster", "se", "ssc") if name in options}
    fit = _given("confint", _unwrapped(object), options.pop("vcov", None), named)
    estimate = parametric("confint", fit) if isinstance(fit, ParametricFit) else None
    if estimate and estimate.conventions.confint_is_normal and not (estimate.tests_as_lm or options):
        # plm and AER leave this to R's default method.
        return confint_default(fit, parm, level)
    return _chosen(_call("confint", fit, level=level, **options), parm)


@checked
def confint_default(object: Any, parm: Any = None, level: float = 0.95) -> pd.DataFrame:
    """Intervals from the normal distribution."""
    return _chosen(wald_intervals(parametric("confint_default", object), level, np.inf), parm)


def _chosen(table: pd.DataFrame, parm: Any) -> pd.DataFrame:
    if parm is None:
        return table
    names, parms = list(table.index), as_list(parm)
    for one in parms:
        if one not in names and one not in range(1, len(names) + 1):
            hint = suggest(one, names) or f" They are {listed(names)}, numbered from 1."
            raise ArgumentError(f"there is no coefficient {one!r}.{hint}")
    return table.iloc[[names.index(one) if one in names else int(one) - 1 for one in parms]]


def logLik(object: Any) -> float:
    """The log-likelihood."""
    return _call("log_lik", object)


@checked
def AIC(*fits: Any, k: float = 2) -> Any:
    """A number for one fit, and a table of `df` and `AIC` for several."""
    # As in quantreg, a k of 0 or less asks for Schwarz's penalty.
    return _criterion(
        "AIC", fits, lambda fit: np.log(fit.nobs) if k <= 0 and hasattr(fit.model, "tau") else k
    )


def BIC(*fits: Any) -> Any:
    """As `AIC`, with a penalty of the log of the number of rows."""
    return _criterion("BIC", fits, lambda fit: np.log(fit.nobs))


def _criterion(name: str, fits: Any, penalty: Any) -> Any:
    fits = [estimate_of(name, fit) for fit in fits]
    values = [-2 * fit.log_lik + penalty(fit) * fit.parameters for fit in fits]
    columns = {"df": [fit.parameters for fit in fits], name: values}
    return values[0] if len(fits) == 1 else pd.DataFrame(columns, [fit.formula for fit in fits])


def nobs(object: Any) -> int:
    """The number of rows used."""
    return _call("nobs", object)


def deviance(object: Any) -> float:
    """The deviance, which for `lm` is the residual sum of squares."""
    return _call("deviance", object)


def df_residual(object: Any) -> int:
    """The residual df."""
    return _call("df_residual", object)


def sigma(object: Any) -> float:
    """The root of a glm's dispersion, and otherwise that of the deviance over its df."""
    if hasattr(object, "dispersion"):
        return float(np.sqrt(object.dispersion))
    return float(np.sqrt(deviance(object) / df_residual(object)))


def formula(object: Any) -> str:
    """The formula, as text."""
    return _call("formula", object)


def model_matrix(object: Any, *args: Any, **options: Any) -> pd.DataFrame:
    """The design matrix of a fit, or of a formula and its data."""
    if not isinstance(object, Fit) or args or options:
        return api.model_matrix(getattr(object, "formula", object), *args, **options)
    estimate = estimate_of("model_matrix", object)
    if isinstance(estimate, Transformed) and estimate.conventions.confint_is_normal:
        return estimate.model_columns(projected=not offers(estimate, PanelRegression))
    matrix = estimate.design.matrix(estimate.sample.frame, estimate.sample.rows)
    return pd.DataFrame(matrix, estimate.sample.index, estimate.design.names)


def update(object: Any, formula: str = ". ~ .", **options: Any) -> Any:
    """A refit with changes."""
    return _call("update", object, formula, **options)


def plot(x: Any, *args: Any, **options: Any) -> Any:
    """A result's own plot; returns the axes."""
    return _call("plot", x, *args, **options)


def tidy(x: Any, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
    """A row for each coefficient."""
    return _call("tidy", _unwrapped(x), **({"conf_int": True, "level": conf_level} if conf_int else {}))


def glance(x: Any) -> pd.Series:
    """The fit in one row."""
    return _call("glance", x)


def augment(x: Any, *, newdata: Any = None) -> pd.DataFrame:
    """The rows used, or `newdata`, with their fitted values and residuals."""
    return _call("augment", x, newdata)


def hatvalues(model: Any) -> pd.Series:
    """Each row's leverage."""
    return _call("hatvalues", model)
