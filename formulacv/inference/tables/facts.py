"""What tables and plots need to know of a fit beyond its public verbs. Nothing else here looks inside one."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulacv.inference import averages
from formulacv.inference.covariances import parametric

_PANEL_ESTIMATORS = {
    "within": "Within",
    "random": "Random effects",
    "between": "Between",
    "fd": "First differences",
    "pooling": "Pooled OLS",
}
_ESTIMATORS = {
    "fepois": "Poisson",
    "glm_nb": "Neg. binomial",
    "tobit": "Tobit",
    "multinom": "Multinomial logit",
    "rq": "Quantile",
    "zeroinfl": "Zero-inflated",
    "hurdle": "Hurdle",
    "dml": "DML",
    "pcr": "PCR",
    "plsr": "PLS",
    "rlasso": "Rigorous lasso",
}


class Indicators(NamedTuple):
    """One `i()` term: its variable, the levels to draw, and the coefficient of each that is no reference."""

    variable: str
    levels: list[str]
    coefficients: dict[str, str]


def as_fit(result: Any) -> Any:
    """The fit that a result is, or that it is R's `summary` of; otherwise None."""
    if isinstance(result, pd.DataFrame | pd.Series):
        return None
    if hasattr(result, "problem") and hasattr(result, "model"):
        return result
    return as_fit(result.fit) if hasattr(result, "text") and hasattr(result, "fit") else None


def function_of(fit: Any) -> str:
    """The name of the function that made the fit, such as "feols"."""
    named = getattr(fit, "function", None) or getattr(fit.model, "function", None)
    if isinstance(named, str):
        return named
    if hasattr(fit, "hatvalues"):
        return "glm" if hasattr(fit, "null_deviance") else "lm"
    return fit.model.label.partition("(")[0]


def estimator(fit: Any) -> str:
    """What a paper calls the method, such as "2SLS" or "Probit"."""
    function = function_of(fit)
    if function == "plm":
        name = _PANEL_ESTIMATORS[fit.model.kind]
        return f"{name.removesuffix(' OLS')} 2SLS" if is_instrumented(fit) else name
    if is_instrumented(fit):
        return "2SLS"
    if function in ("lm", "dynlm", "feols", "ivreg"):
        return "OLS" if fit.sample.given[0] is None else "WLS"
    if function == "glm":
        return glm_name(fit.family.name, fit.family.link)
    if function == "polr":
        return f"Ordered {fit.model.method.replace('logistic', 'logit')}"
    if function == "rlasso_effects":
        return fit.model.method.capitalize()
    return _ESTIMATORS.get(function, function[:1].upper() + function[1:])


def glm_name(family: str, link: str) -> str:
    if family == "binomial" and link in ("logit", "probit", "cloglog", "cauchit"):
        return link.capitalize()
    if family in ("poisson", "quasipoisson") and link == "log":
        return "Poisson" if family == "poisson" else "Quasi-Poisson"
    return f"{family.capitalize()} ({link})"


def is_instrumented(fit: Any) -> bool:
    return hasattr(fit, "equation") and bool(fit.equation.instruments)


def response(fit: Any) -> str:
    # A glmnet fit to a matrix has no formula.
    return str(fit.terms.left) if fit.problem.parts else ""


def response_values(fit: Any) -> tuple[np.ndarray, np.ndarray]:
    """The response less any offset, and the rows' weights."""
    return fit.problem.y_less_offset, fit.problem.weights


def standard_errors(fit: Any) -> tuple[str, str]:
    """The covariance in a word or two, and in full unless it is the model's usual one."""
    if not hasattr(fit, "covariance"):
        return "", ""
    if fit.covariance:
        return fit.covariance.short or fit.covariance.label, fit.covariance.label
    return fit.usual_errors, ""


def effects(fit: Any) -> tuple[str, ...]:
    """The names of the absorbed effects."""
    return tuple(fit.absorbed)


def has_dummies(fit: Any, variable: str) -> bool:
    """Whether the fit has a coefficient for each level of the variable, instead of absorbing it."""
    spellings = [variable, *(f"{function}({variable})" for function in ("factor", "as.factor", "C", "i"))]
    if not fit.problem.parts:
        return False
    columns = zip(fit.design.names, fit.design.column_terms)
    return any(term in spellings and name != term for name, term in columns)


def level_counts(fit: Any) -> dict[str, int]:
    """How many levels each absorbed effect has in the fit's rows."""
    if not fit.absorbed:
        return {}
    counts = fit.effects.levels.effects.counts
    return {name: int(np.count_nonzero(counts[span])) for name, span in zip(fit.absorbed, fit.effects.spans)}


def instrumented_names(fit: Any) -> dict[str, str]:
    """fixest's name of each instrumented coefficient, `fit_x`, with its column's name."""
    if function_of(fit) != "feols":
        return {}
    return {name: column for name, column in zip(fit.names, fit.design.names) if name != column}


def denominator_df(fit: Any) -> float:
    """The second df of the fit's F statistic; infinite if that is a chi-squared over its df."""
    return np.inf if fit.test_df == np.inf else fit.denominator_df


def nested_df(fit: Any) -> int:
    """How many absorbed effects lie within the fit's clusters."""
    groups = fit.covariance.groups if fit.covariance and fit.covariance.clusters else ()
    return fit.df_within(groups) - fit.df_residual if groups else 0


def with_covariance(caller: str, fit: Any, vcov: Any) -> Any:
    """The fit with the covariance that R's `vcov` gives: a name, "~ firm", a matrix or a function."""
    if isinstance(vcov, str) and vcov.lower() == "iid":
        return replace(parametric(caller, fit), covariance=None)
    if isinstance(vcov, str) and vcov == "hetero":
        return parametric(caller, fit).robust("HC1")
    return averages.with_covariance(caller, fit, vcov)


def rows_with_each_column(fit: Any) -> pd.Series:
    """For each coefficient, the total weight of the rows in which its column is not zero."""
    matrix = fit.design.matrix(fit.sample.frame, fit.sample.rows)
    return pd.Series(fit.problem.weights @ (matrix != 0), fit.design.names)


def combined(fit: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """The estimate, SE and df of each row's combination of the coefficients. A withheld test has NaN df."""
    combinations, estimates = fit.restricted(weights, np.zeros(len(weights)))
    return estimates, fit.error_of(combinations), fit.df_of(combinations)


def indicators(fit: Any) -> list[Indicators]:
    """The fit's `i()` terms, in order."""
    found = []
    for block, start in zip(fit.design.blocks, np.cumsum([0, *fit.design.layout.widths])):
        selection: Any = getattr(block[0], "contrast", None) if block else None
        if len(block) - 1 != getattr(selection, "multiplied", None):
            continue
        part = block[0]
        # A level that keep= leaves out is no reference.
        unkept = replace(selection, keeps=((),) * len(selection.keeps))
        levels = [level for level in part.levels if selection.takes(level) or not unkept.takes(level)]
        names = fit.tidy().index[start : start + part.width]
        coefficients = dict(zip((part.levels[at] for at in part.chosen), names))
        found.append(Indicators(fit.sample.frame.inputs(part.node)[0].text, levels, coefficients))
    return found
