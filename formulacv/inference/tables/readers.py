"""Any result as a column: a fit of ours, a frame of estimates, or another library's result."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, listed
from formulacv.inference.margins.averages import Margins
from formulacv.inference.tables import facts
from formulacv.inference.tables.columns import INTERCEPT, LIMITS, TIDY, Column, symmetric_limits
from formulacv.models.several.fits import Fits
from formulacv.report.cells import plain
from formulacv.report.labels import glm_name
from formulacv.report.markup import own_text
from formulacv.verbs.fit import Fit
from formulacv.verbs.parametric_fit import ParametricFit

# What R, statsmodels and others call the columns of `tidy`, in lower case and without punctuation.
_HEADINGS = {
    "estimate": "estimate coef coefficient dydx",
    "std_error": "stderror stderr se",
    "statistic": "statistic tvalue zvalue t z",
    "p_value": "pvalue prt prz pt pz",
    "conf_low": "conflow",
    "conf_high": "confhigh",
}
# The entries of `glance` that a table's foot takes from elsewhere, with other libraries' names for them.
_STATISTICS = {
    "nobs": "nobs",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "pseudo_r2": "prsquared",
    "log_lik": "llf",
    "aic": "aic",
    "df_residual": "df_resid",
}
_INTERCEPTS = {"Intercept": INTERCEPT, "const": INTERCEPT}


def read_columns(caller: str, results: object, escape: bool = True) -> list[Column]:
    """A column for each result in any nesting of lists. A dict's keys are the headings."""
    columns = [
        replace(read_column(caller, result), name="" if name is None else own_text(name, escape))
        for name, result in _flattened(results, None)
    ]
    if not columns:
        raise ArgumentError(f"{caller} needs at least one fit.")
    return columns


def _flattened(results: object, name: object) -> Iterator[tuple[Any, Any]]:
    if isinstance(results, Mapping):
        for key, item in results.items():
            yield from _flattened(item, key)
    elif isinstance(results, Fits):
        for heading, fit in zip(results._headings, results):
            yield name if heading is None else heading if name is None else f"{name}, {heading}", fit
    elif isinstance(results, Sequence | Iterator | type({}.values())) and not isinstance(
        results, str | bytes
    ):
        for item in results:
            yield from _flattened(item, name)
    else:
        yield name, results


def read_column(caller: str, result: Any) -> Column:
    fit = facts.fit_in(result)
    if fit is not None:
        return _of_fit(caller, fit)
    if isinstance(result, pd.DataFrame):
        return _of_frame(caller, result)
    if isinstance(result, pd.Series) and has_estimates(result):
        return _of_frame(caller, result.to_frame(result.name or "Estimate").T)
    if hasattr(result, "params") and hasattr(result, "pvalues"):
        return _of_statsmodels(caller, result)
    if hasattr(result, "replicates") and hasattr(result, "confint"):
        column = _of_frame(caller, result.table[["estimate", "std_error"]])
        return replace(
            column, errors=("bootstrap", ""), limits=lambda level: result.confint(level=level).to_numpy()
        )
    if hasattr(result, "tidy"):
        return _of_frame(caller, result.tidy())
    raise ArgumentError(
        f"{caller} takes fits, margins, statsmodels' results, and frames of estimate and std_error; "
        f"got {type(result).__name__}."
    )


def with_covariance(caller: str, column: Column, vcov: object) -> Column:
    """The column of the same fit under another covariance."""
    if vcov is None:
        return column
    if column.fit is None:
        raise ArgumentError(f"{caller} can change the covariance only of formulacv's own fits.")
    return replace(_of_fit(caller, facts.with_covariance(caller, column.fit, vcov)), name=column.name)


def without_prefix(column: Column) -> Column:
    """fixest's `fit_x`, and heckit's `outcome_x`, share a row with the `x` of other fits."""
    return column if column.fit is None else column.renamed(facts.plain_names(column.fit))


def _of_fit(caller: str, fit: Fit) -> Column:
    tidy = fit.tidy()
    if "estimate" not in tidy or tidy.index.has_duplicates:
        raise ArgumentError(
            f"{caller} needs one estimate for each name; choose one fit of a path or a stack."
        )
    has_errors = "std_error" in tidy
    if not has_errors:
        # A lasso's zeros are variables that it left out.
        tidy = tidy[tidy["estimate"] != 0]
    return Column(
        tidy.reindex(columns=TIDY).set_axis([plain(name) for name in tidy.index]),
        dict(fit.glance()),
        response=plain(facts.response(fit)),
        estimator=facts.estimator(fit),
        errors=facts.standard_errors(fit),
        absorbed=facts.effects(fit),
        limits=partial(_limits_of_fit, fit, tidy) if isinstance(fit, ParametricFit) else None,
        fit=fit,
        function=facts.function_of(fit),
    )


def _limits_of_fit(fit: ParametricFit, tidy: pd.DataFrame, level: float) -> np.ndarray:
    # An ordered model's profile intervals leave out its cut points.
    usual = pd.DataFrame(symmetric_limits(tidy, level), tidy.index, LIMITS)
    own = fit.confint(level=level)
    usual.loc[own.index] = own[LIMITS]
    return usual.to_numpy()


def _of_frame(caller: str, frame: pd.DataFrame) -> Column:
    found = _recognised(frame)
    if not has_estimates(frame):
        raise ArgumentError(
            f"{caller} needs a frame with columns estimate and std_error; got {listed(frame.columns)}."
        )
    try:
        numbers = pd.DataFrame({name: frame[heading].to_numpy(float) for name, heading in found.items()})
    except (TypeError, ValueError):
        raise ArgumentError(f"the columns {listed(found.values())} must hold numbers.") from None
    numbers.index = _row_names(frame, found["estimate"])
    if numbers.index.has_duplicates:
        raise ArgumentError(f"{caller} needs one estimate for each name, but this frame repeats a name.")
    if (numbers["std_error"] < 0).any():
        raise ArgumentError("a standard error cannot be negative.")
    column = Column(numbers.reindex(columns=TIDY), _statistics_of_frame(frame))
    column = column.retested(statistic="statistic" not in found, p_value="p_value" not in found)
    if isinstance(frame, Margins) or found.get("p_value") == "Pr(>|t|)":
        limits = partial(symmetric_limits, column.tidy, df=_df_of_tests(column.tidy))
        return replace(column, limits=limits, estimator="Margins" if isinstance(frame, Margins) else "")
    if set(LIMITS) <= found.keys():
        return replace(column, limits=partial(_given_limits, numbers[LIMITS].to_numpy()))
    return column


def _statistics_of_frame(frame: pd.DataFrame) -> dict[str, float]:
    """Columns such as `nobs` that hold one number throughout, and so describe the whole fit."""
    numbers = frame.select_dtypes("number")
    names = [name for name in (*_STATISTICS, "bic") if name in numbers]
    return {name: float(numbers[name].iloc[0]) for name in names if numbers[name].nunique(dropna=False) == 1}


def has_estimates(result: pd.DataFrame | pd.Series) -> bool:
    """Whether this is a frame of estimates with their SEs, or one row of such a frame."""
    frame = result.to_frame().T if isinstance(result, pd.Series) else result
    return {"estimate", "std_error"} <= _recognised(frame).keys()


def _recognised(frame: pd.DataFrame) -> dict[str, Any]:
    """The frame's heading for each column of `tidy` that it has."""
    bare = {re.sub("[^a-z]", "", str(heading).lower()): heading for heading in frame.columns}
    # A first column called t or z is a variable that names the rows.
    bare = {name: heading for at, (name, heading) in enumerate(bare.items()) if at or len(name) > 1}
    found = {}
    for name, spellings in _HEADINGS.items():
        headings = [bare[spelling] for spelling in spellings.split() if spelling in bare]
        if headings:
            found[name] = headings[0]
    return found


def _row_names(frame: pd.DataFrame, estimate: object) -> pd.Index:
    """The index if it has names. Otherwise the columns before the estimates, such as `term`."""
    keys = list(frame.columns[: list(frame.columns).index(estimate)])
    if "term" in frame.columns:
        keys = ["term", *(key for key in keys if key != "term")]
    elif not pd.api.types.is_integer_dtype(frame.index) or not (keys or isinstance(frame, Margins)):
        return pd.Index([_INTERCEPTS.get(plain(name), plain(name)) for name in frame.index])
    names = []
    for at in range(len(frame)):
        parts = {key: plain(frame[key].iloc[at]) for key in keys}
        term = parts.pop("term", "")
        contrast = parts.pop("contrast", "")
        details = [contrast] if contrast not in ("", "dY/dX") else []
        details += [f"{key} = {value}" for key, value in parts.items()]
        if term and details:
            names.append(f"{term} ({', '.join(details)})")
        else:
            names.append(_INTERCEPTS.get(term, term) or ", ".join(details) or "Average")
    return pd.Index(names)


def _df_of_tests(tidy: pd.DataFrame) -> np.ndarray:
    """The df that took each statistic to its p-value. Margins and coeftest do not record it."""
    from scipy.special import ndtr, stdtridf

    sizes = tidy["statistic"].abs().to_numpy()
    tails = tidy["p_value"].to_numpy() / 2
    df = np.where(np.isclose(tails, ndtr(-sizes), 1e-9, 0), np.inf, stdtridf(tails, -sizes))
    # A p-value of 0 or 1 says nothing, so it goes by the other rows.
    telling = (tails > 0) & (tails < 0.5) & (df > 0)
    return np.where(telling, df, df[telling].min(initial=np.inf))


def _given_limits(limits: np.ndarray, level: float) -> np.ndarray:
    if level != 0.95:
        raise ArgumentError(
            "a frame's own conf_low and conf_high are taken as a 95% interval. Drop them for another level."
        )
    return limits


def _of_statsmodels(caller: str, result: Any) -> Column:
    """linearmodels' results have nearly the same fields."""
    if np.ndim(result.params) != 1:
        raise ArgumentError(f"{caller} needs one estimate for each name; pass a frame for each equation.")
    if not hasattr(result, "bse") and not hasattr(result, "std_errors"):
        raise ArgumentError(
            f"{caller} finds no standard errors in this {type(result).__name__}. "
            "Pass a frame with the columns estimate and std_error."
        )
    # One equation of a system has no model of its own.
    model = getattr(result, "model", None)
    names = result.params.index if isinstance(result.params, pd.Series) else result.model.data.param_names
    errors = result.bse if hasattr(result, "bse") else result.std_errors
    values = np.column_stack([result.params, errors, result.params / errors, result.pvalues])
    tidy = pd.DataFrame(values, [_INTERCEPTS.get(name, plain(name)) for name in names], TIDY)
    glance = {}
    for name, theirs in _STATISTICS.items():
        try:
            glance[name] = float(getattr(result, theirs))
        except (AttributeError, NotImplementedError):
            continue
    estimator = "" if model is None else type(model).__name__
    if estimator == "GLM":
        family = result.model.family
        estimator = glm_name(type(family).__name__.lower(), type(family.link).__name__.lower())
    covariance = str(getattr(result, "cov_type", "")).replace("nonrobust", "IID")

    def limits(level: float) -> np.ndarray:
        return np.asarray(result.conf_int(1 - level if hasattr(result, "bse") else level), float)

    response = plain(getattr(model, "endog_names", ""))
    return Column(tidy, glance, "", response, estimator, (covariance, ""), limits=limits)
