"""What tables and plots need to know of a fit beyond its public verbs. Nothing else here looks inside one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.inference.margins import averages
from formulacv.inference.needs import has_instruments
from formulacv.models.fixest.averages import cohort_term
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import covariance_matrix
from formulacv.verbs.fit import Fit, as_fit, estimate_of
from formulacv.verbs.parametric_fit import parametric_of

if TYPE_CHECKING:
    from formulacv.models.fixest.fit import FeolsFit
    from formulacv.models.outcomes.glm_nb import NegbinFit
    from formulacv.models.transformed.absorbed import Absorbed
    from formulacv.models.transformed.fit import TransformedFit


class _Absorbs(Protocol):
    """An estimate that may have fixed effects."""

    @property
    def effects(self) -> "Absorbed | None": ...


class _NamesResponse(Protocol):
    """An estimate whose formula's left side is more than the variable that it explains."""

    @property
    def response_name(self) -> str: ...


class _HasMainEquation(Protocol):
    """An estimate of several equations, of which one is comparable with a plain regression."""

    @property
    def main_names(self) -> dict[str, str]: ...


def fit_in(result: object) -> Fit | None:
    """The fit that a result is, or that it is R's `summary` of; otherwise None."""
    inner = result.fit if isinstance(result, Printout) and hasattr(result, "fit") else result
    return inner if isinstance(inner, Fit) else None


def function_of(fit: Fit) -> str:
    """The name of the function that made the fit, such as "feols". R's table functions go by it."""
    model = _inside(fit).model
    return model.function or model.label.partition("(")[0]


def estimator(fit: Fit) -> str:
    """What a paper calls the method, such as "2SLS" or "Probit"."""
    return _inside(fit).estimator_name


def is_instrumented(fit: Fit) -> bool:
    return has_instruments(_inside(fit))


def instrument_tests(fit: Fit) -> pd.DataFrame:
    """The first stages and the other tests of a fit with instruments."""
    return cast("TransformedFit", fit).diagnostics()


def theta_error(fit: Fit) -> float:
    """The standard error of a negative binomial fit's theta."""
    return cast("NegbinFit", fit).se_theta


def covariance(fit: Fit) -> pd.DataFrame:
    return covariance_matrix(_with_errors(fit))


def response(fit: Fit) -> str:
    estimate = _inside(fit)
    if offers(estimate, _NamesResponse):
        return estimate.response_name
    # A glmnet fit to a matrix has no formula.
    return str(estimate.terms.left) if estimate.problem.parts else ""


def response_values(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The response less any offset, and the rows' weights."""
    problem = _inside(fit).problem
    return problem.y_less_offset, problem.weights


def response_residuals(fit: Fit) -> np.ndarray:
    """The response less its fitted value. A model of several classes, or of censored times, has one NaN."""
    if not _inside(fit).family.kind.has_squared_error:
        return np.array([np.nan])
    residuals = np.asarray(fit.residuals("response"), float)
    return residuals if residuals.ndim == 1 else np.array([np.nan])


def standard_errors(fit: Fit) -> tuple[str, str]:
    """The covariance in a word or two, and in full unless it is the model's usual one."""
    estimate = _inside(fit)
    if not isinstance(estimate, Parametric):
        return "", ""
    if estimate.covariance:
        return estimate.covariance.short or estimate.covariance.label, estimate.covariance.label
    return estimate.conventions.plain_errors, ""


def effects(fit: Fit) -> tuple[str, ...]:
    """The names of the absorbed effects."""
    return _inside(fit).absorbed


def has_dummies(fit: Fit, variable: str) -> bool:
    """Whether the fit has a coefficient for each level of the variable, instead of absorbing it."""
    estimate = _inside(fit)
    if not estimate.problem.parts:
        return False
    spellings = [variable, *(f"{function}({variable})" for function in ("factor", "as.factor", "C", "i"))]
    columns = zip(estimate.design.names, estimate.design.column_terms)
    return any(term in spellings and name != term for name, term in columns)


def level_counts(fit: Fit) -> dict[str, int]:
    """How many levels each absorbed effect has in the fit's rows."""
    estimate = _inside(fit)
    absorbed = estimate.effects if estimate.absorbed and offers(estimate, _Absorbs) else None
    if not absorbed:
        return {}
    counts = absorbed.levels.effects.counts
    return {name: int(np.count_nonzero(counts[span])) for name, span in zip(effects(fit), absorbed.spans)}


def instrumented_names(fit: Fit) -> dict[str, str]:
    """fixest's name of each instrumented coefficient, `fit_x`, with its column's name."""
    if not is_instrumented(fit):
        return {}
    estimate = _with_errors(fit)
    return {name: column for name, column in zip(estimate.names, estimate.design.names) if name != column}


def plain_names(fit: Fit) -> dict[str, str]:
    """The coefficients that a plain regression would name otherwise, such as `fit_x`, with those names."""
    estimate = _inside(fit)
    return estimate.main_names if offers(estimate, _HasMainEquation) else instrumented_names(fit)


def denominator_df(fit: Fit) -> float:
    """The second df of the fit's F statistic; infinite if that is a chi-squared over its df."""
    estimate = _with_errors(fit)
    return np.inf if estimate.test_df == np.inf else estimate.denominator_df


def nested_df(fit: Fit) -> float:
    """How many absorbed effects lie within the fit's clusters."""
    estimate = _with_errors(fit)
    robust = estimate.covariance
    groups = robust.groups if robust and robust.clusters else ()
    return estimate.df_within(groups) - estimate.df_residual if groups else 0


def with_covariance(caller: str, fit: Fit, vcov: object) -> Fit:
    """The fit with the covariance that R's `vcov` gives: a name, "~ firm", a matrix or a function."""
    if isinstance(vcov, str) and vcov.lower() == "iid":
        return as_fit(replace(parametric_of(caller, fit), covariance=None))
    named = "HC1" if isinstance(vcov, str) and vcov == "hetero" else vcov
    return as_fit(averages.with_covariance(caller, fit, named))


def has_cohorts(fit: Fit) -> bool:
    """Whether the fit can average the effects of a `sunab()` term."""
    return hasattr(fit, "aggregate") and cohort_term(_inside(fit).design) is not None


def cohort_averages(fit: Fit, agg: str | bool) -> Fit:
    """The same fit, with the effects of its `sunab()` term averaged as `agg` says."""
    return cast("FeolsFit", fit).aggregate(agg)


def rows_with_each_column(fit: Fit) -> pd.Series:
    """For each coefficient, the total weight of the rows in which its column is not zero."""
    estimate = _inside(fit)
    matrix = estimate.design.matrix(estimate.sample.frame, estimate.sample.rows)
    return pd.Series(estimate.problem.weights @ (matrix != 0), estimate.design.names)


def combined(fit: Fit, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float | np.ndarray]:
    """The estimate, SE and df of each row's combination of the coefficients. A withheld test has NaN df."""
    estimate = _with_errors(fit)
    combinations, estimates = estimate.restricted(weights, np.zeros(len(weights)))
    return estimates, estimate.error_of(combinations), estimate.df_of(combinations)


def _inside(fit: Fit) -> Estimate:
    return estimate_of("a table", fit)


def _with_errors(fit: Fit) -> Parametric:
    return parametric_of("a table", fit)
