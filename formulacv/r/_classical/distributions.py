"""R's d, p and q functions, on SciPy's distributions.

Each family is one function, which turns R's parameters into SciPy's distribution and its arguments. Its
signature gives the three functions theirs.
"""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, check_flag, checked
from formulacv.formula.values import Floats

# The name of a distribution in scipy.stats, and its arguments.
Distribution = tuple[str, dict[str, Any]]
Family = Callable[..., Distribution]

# By name, such as "qnorm".
FUNCTIONS: dict[str, Callable[..., Any]] = {}
# Each function's first argument, what it gives, and its flags with their defaults.
_KINDS = {
    "d": ("x", "density, or probability, at `x`", {"log": False}),
    "p": ("q", "chance of at most `q`, or of more unless `lower_tail`", {"lower_tail": True, "log_p": False}),
    "q": ("p", "quantile that has the chance `p` in its tail", {"lower_tail": True, "log_p": False}),
}
# A lower log of a chance underflows.
_LEAST_LOG = -700


def _family(suffix: str, title: str) -> Callable[[Family], Family]:
    """Defines the three functions of a family."""

    def define(family: Family) -> Family:
        FUNCTIONS.update({kind + suffix: _function(kind, suffix, title, family) for kind in _KINDS})
        return family

    return define


def _function(kind: str, suffix: str, title: str, family: Family) -> Callable[..., Any]:
    first, gives, flags = _KINDS[kind]
    own = inspect.signature(family).parameters.values()
    signature = inspect.Signature(
        [
            Parameter(first, Parameter.POSITIONAL_OR_KEYWORD),
            *(parameter.replace(annotation=Parameter.empty) for parameter in own),
            *(Parameter(flag, Parameter.POSITIONAL_OR_KEYWORD, default=on) for flag, on in flags.items()),
        ]
    )

    def function(*args: Any, **options: Any) -> Any:
        bound = signature.bind(*args, **options)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if value is not None or name == first}
        switches = {flag: check_flag(flag, given.pop(flag, None)) for flag in flags}
        values = _evaluated(kind + suffix, family, _broadcast(given), switches)
        return _like(values, list(given.values()))

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = kind + suffix
    r_arguments = ", ".join(name.rstrip("_").replace("_", ".") for name in signature.parameters)
    function.__doc__ = f"The {title} distribution's {gives}.\n\nR: ``{kind}{suffix}({r_arguments})``"
    return checked(function)


def _broadcast(given: dict[str, ArrayLike]) -> dict[str, Floats]:
    """The arguments as arrays of one shape. As in R, a short vector is repeated."""
    arrays = []
    for name, value in given.items():
        try:
            if value is None or isinstance(value, str):
                raise TypeError
            arrays.append(np.asarray(value.astype(float) if isinstance(value, pd.Series) else value, float))
        except (TypeError, ValueError):
            raise ArgumentError(f"{name} must hold numbers; got {type(value).__name__}.") from None
    if all(array.ndim < 2 and array.size for array in arrays):
        longest = max(array.size for array in arrays)
        arrays = [np.resize(array, longest) if 1 < array.size < longest else array for array in arrays]
    try:
        return dict(zip(given, np.broadcast_arrays(*arrays)))
    except ValueError:
        raise ArgumentError(f"the shapes {[array.shape for array in arrays]} do not fit together.") from None


def _evaluated(name: str, family: Family, arrays: dict[str, Floats], switches: dict[str, bool]) -> Floats:
    """The function's values, which are NaN only where an argument is."""
    from scipy import stats

    (_, x), *parameters = arrays.items()
    known = ~np.isnan(list(arrays.values())).any(axis=0)
    # A parameter of 0 or infinity can make another distribution, so each such case is taken by itself.
    cases = sum(3**at * ((value == 0) + 2 * np.isinf(value)) for at, (_, value) in enumerate(parameters))
    found = np.full(x.shape, np.nan)
    for case in np.flatnonzero(np.bincount(np.asarray(cases)[known])):
        part = known & (cases == case)
        with np.errstate(all="ignore"):
            scipy_name, options = family(**{key: value[part] for key, value in parameters})
            compute: Any = {"d": _density, "p": _chance, "q": _quantile}[name[0]]
            found[part] = compute(getattr(stats, scipy_name), x[part], options, **switches)
    undefined = np.isnan(found) & known
    if undefined.any():
        shown = ", ".join(f"{key}={value.flat[undefined.argmax()]:g}" for key, value in arrays.items())
        raise ArgumentError(f"{name} has no value for {shown}: an argument is outside its range.")
    return found


def _density(distribution: object, x: Floats, options: dict[str, Any], log: bool) -> Floats:
    method = "pmf" if hasattr(distribution, "pmf") else "pdf"
    finite = np.isfinite(x)
    found = getattr(distribution, f"log{method}" if log else method)(np.where(finite, x, 0), **options)
    return np.where(finite, found, -np.inf if log else 0)


def _chance(
    distribution: object, q: Floats, options: dict[str, Any], lower_tail: bool, log_p: bool
) -> Floats:
    if hasattr(distribution, "pmf"):
        # A count that was worked out may fall just short of its whole number.
        q = np.floor(q + 1e-7)
    method = "cdf" if lower_tail else "sf"
    return getattr(distribution, f"log{method}" if log_p else method)(q, **options)


def _quantile(distribution: Any, p: Floats, options: dict[str, Any], lower_tail: bool, log_p: bool) -> Floats:
    own = distribution.ppf if lower_tail else distribution.isf
    other = distribution.isf if lower_tail else distribution.ppf
    if not log_p:
        found = own(p, **options)
    elif ((p < _LEAST_LOG) & np.isfinite(p)).any():
        raise ArgumentError(f"with log_p, p must be at least {_LEAST_LOG}.")
    else:
        # A chance near 1 keeps its digits in the other tail.
        found = np.where(p < -0.7, own(np.exp(p), **options), other(-np.expm1(p), **options))
    # SciPy's least quantile of a count is one below its least value.
    return np.maximum(found, distribution.support(**options)[0])


def _like(values: Floats, given: list[object]) -> Any:
    """A float for single numbers, and otherwise an array with any labels that an argument had."""
    for item in given:
        if isinstance(item, pd.Series) and item.shape == values.shape:
            return pd.Series(values, item.index)
        if isinstance(item, pd.DataFrame) and item.shape == values.shape:
            return pd.DataFrame(values, item.index, item.columns)
    return values if values.ndim else float(values)


@_family("norm", "normal")
def _normal(mean: ArrayLike = 0, sd: ArrayLike = 1) -> Distribution:
    return "norm", {"loc": mean, "scale": sd}


@_family("t", "t")
def _student(df: Any, ncp: Any = 0) -> Distribution:
    if np.isposinf(df).all():
        return "norm", {"loc": ncp}
    return ("nct", {"df": df, "nc": ncp}) if ncp.any() else ("t", {"df": df})


@_family("chisq", "chi-squared")
def _chi_squared(df: Any, ncp: Any = 0) -> Distribution:
    return ("ncx2", {"df": df, "nc": ncp}) if ncp.any() else ("chi2", {"df": df})


@_family("f", "F")
def _fisher(df1: Any, df2: Any, ncp: Any = 0) -> Distribution:
    if np.isposinf(df2).all():
        name, options = _chi_squared(df1, ncp)
        return name, options | {"scale": 1 / df1}
    if np.isposinf(df1).all():
        return "invgamma", {"a": df2 / 2, "scale": df2 / 2}
    return ("ncf", {"dfn": df1, "dfd": df2, "nc": ncp}) if ncp.any() else ("f", {"dfn": df1, "dfd": df2})


@_family("unif", "uniform")
def _uniform(min: Any = 0, max: Any = 1) -> Distribution:
    return "uniform", {"loc": min, "scale": max - min}


@_family("exp", "exponential")
def _exponential(rate: Any = 1) -> Distribution:
    return "expon", {"scale": 1 / rate}


@_family("gamma", "gamma")
def _gamma(shape: Any, rate: Any = None, scale: Any = None) -> Distribution:
    if rate is not None and scale is not None:
        raise ArgumentError("give the gamma distribution a rate or a scale, but not both.")
    return "gamma", {"a": shape, "scale": 1 / rate if rate is not None else 1 if scale is None else scale}


@_family("beta", "beta")
def _beta(shape1: Any, shape2: Any, ncp: Any = 0) -> Distribution:
    if ncp.any():
        raise ArgumentError(
            "there is no non-central beta here. Its x is an F of x / (1 - x) * shape2 / shape1, with twice "
            "the shapes as df, so use pf with ncp."
        )
    return "beta", {"a": shape1, "b": shape2}


@_family("logis", "logistic")
def _logistic(location: ArrayLike = 0, scale: ArrayLike = 1) -> Distribution:
    return "logistic", {"loc": location, "scale": scale}


@_family("cauchy", "Cauchy")
def _cauchy(location: ArrayLike = 0, scale: ArrayLike = 1) -> Distribution:
    return "cauchy", {"loc": location, "scale": scale}


@_family("lnorm", "log-normal")
def _log_normal(meanlog: ArrayLike = 0, sdlog: ArrayLike = 1) -> Distribution:
    return "lognorm", {"s": sdlog, "scale": np.exp(meanlog)}


@_family("weibull", "Weibull")
def _weibull(shape: ArrayLike, scale: ArrayLike = 1) -> Distribution:
    return "weibull_min", {"c": shape, "scale": scale}


@_family("binom", "binomial")
def _binomial(size: ArrayLike, prob: ArrayLike) -> Distribution:
    return "binom", {"n": size, "p": prob}


@_family("pois", "Poisson")
def _poisson(lambda_: ArrayLike) -> Distribution:
    return "poisson", {"mu": lambda_}


@_family("geom", "geometric")
def _geometric(prob: ArrayLike) -> Distribution:
    # R counts the failures, and SciPy the trials.
    return "geom", {"p": prob, "loc": -1}


@_family("nbinom", "negative binomial")
def _negative_binomial(size: Any, prob: Any = None, mu: Any = None) -> Distribution:
    if (prob is None) == (mu is None):
        raise ArgumentError("give the negative binomial distribution one of prob and mu.")
    if mu is not None and np.isposinf(size).all():
        return _poisson(mu)
    return "nbinom", {"n": size, "p": prob if mu is None else size / (size + mu)}


@_family("hyper", "hypergeometric")
def _hypergeometric(m: Any, n: Any, k: Any) -> Distribution:
    return "hypergeom", {"M": m + n, "n": m, "N": k}


# A function is pickled by its name in this module, as when it goes to a worker.
globals().update(FUNCTIONS)
