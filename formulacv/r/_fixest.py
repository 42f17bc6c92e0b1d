"""fixest's functions of a fit, and its own arguments of `summary`, `coef`, `coeftable` and `se`."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice, checked, listed
from formulacv.inference.covariances import parametric
from formulacv.inference.results import as_list
from formulacv.inference.tables.measures import with_overall_r2
from formulacv.inference.tables.readers import read_column
from formulacv.models.several.fits import Fits
from formulacv.r import _panels, _stats
from formulacv.r._tables.etable_statistics import _FIRST_STAGES, _STATISTICS
from formulacv.solvers.distributions import f_tail

_R2 = ["cor2", "r2", "ar2", "pr2", "apr2", "wr2", "war2"]


def summary(
    object: object, vcov: object = None, *, agg: str | bool | None = None, stage: int = 2, **options: Any
) -> Any:
    """A fit's printout, with R's fields. Of a test, the test; of other data, its description.

    `diagnostics` says whether to print the tests of any instruments, and `correlation` the coefficients'
    correlations. A `glm` fit takes a known `dispersion`, and an `ivreg` fit takes ``df=np.inf`` for z tests.
    As in fixest, `agg` averages the effects of `sunab`, and ``stage=1`` gives the first stage.
    """
    if stage not in (1, 2):
        raise ArgumentError(f"stage must be 1 or 2; got {stage!r}. For both, make two calls.")
    object = _aggregated(object, agg)
    if stage == 1:
        object = _stats._call("first_stage", _stats._unwrapped(object))
    if isinstance(object, Fits):
        return object._changed(lambda fit: _stats.summary(fit, vcov, **options).fit)
    return _stats.summary(object, vcov, **options)


def coef(object: object, *args: Any, agg: str | bool | None = None, **options: Any) -> Any:
    """The coefficients; of a summary, their table. `agg` is as in `summary`."""
    return _stats.coef(_aggregated(object, agg), *args, **options)


def coeftable(
    object: Any,
    vcov: Any = None,
    *,
    agg: str | bool | None = None,
    keep: str | int | Sequence[str | int] | None = None,
    drop: str | int | Sequence[str | int] | None = None,
    order: str | int | Sequence[str | int] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The table of coefficients. `vcov` is a name such as "hetero", or give `cluster`.

    `keep`, `drop` and `order` are regular expressions for the names to keep, to drop and to put first.
    """

    def table_of(fit: object) -> pd.DataFrame:
        table = _panels.coeftable(fit, vcov, **options)
        return table.iloc[_places(list(table.index), keep, drop, order)]

    object = _aggregated(object, agg)
    if not isinstance(object, Fits):
        return table_of(object)
    tables = [table_of(fit) for fit in object]
    return pd.concat(tables, keys=list(object.index), names=[*object.index.names, "term"])


def se(object: object, vcov: object = None, **options: Any) -> pd.Series | pd.DataFrame:
    """The standard errors of `coeftable`; for several fits, with a row for each."""
    if not isinstance(object, Fits):
        return coeftable(object, vcov, **options)["Std. Error"]
    choices = [options.pop(name, None) for name in ("keep", "drop", "order")]
    table = (summary(object, vcov, **options) if vcov is not None or options else object).se()
    return table.iloc[:, _places(list(table.columns), *choices)]


def pvalue(object: object, vcov: object = None, **options: Any) -> pd.Series:
    """The p-values of `coeftable`."""
    return coeftable(object, vcov, **options).iloc[:, 3]


def tstat(object: object, vcov: object = None, **options: Any) -> pd.Series:
    """The t or z statistics of `coeftable`."""
    return coeftable(object, vcov, **options).iloc[:, 2]


def wald(
    x: Any,
    keep: str | int | Sequence[str | int] | None = None,
    drop: str | int | Sequence[str | int] | None = None,
    vcov: object = None,
    **options: Any,
) -> pd.Series:
    """The F test that the coefficients whose names match `keep`, and not `drop`, are all zero."""
    fit = parametric("wald", _stats._unwrapped(x), vcov, **options)
    chosen = ~fit.undefined & _kept(fit.names, keep, drop)
    if not chosen.any():
        raise ArgumentError(f"keep and drop leave no coefficient to test. They are {listed(fit.names)}.")
    count = int(chosen.sum())
    statistic = fit.wald(fit.bread_root[chosen], fit.estimates[chosen])
    p_value = np.nan if fit.withheld[chosen].any() else f_tail(statistic, count, fit.denominator_df)
    return pd.Series({"statistic": statistic, "df1": count, "df2": fit.denominator_df, "p_value": p_value})


@checked
def r2(x: Any, type: str | Sequence[str] = "all") -> pd.Series:
    """fixest's kinds of R2: "cor2", "r2", "ar2", "pr2", "apr2", "wr2" and "war2"."""
    kinds = _R2 if type == "all" else [check_choice("type", kind, [*_R2, "awr2"]) for kind in as_list(type)]
    return fitstat(x, kinds)


@checked
def fitstat(x: Any, type: str | Sequence[str]) -> pd.Series:
    """The statistics that `type` names, as in ``"ivwald"`` or ``"~ n + r2"``. They are those of `etable`.

    With several endogenous regressors, a first stage's statistic has an entry for each.
    """
    column = with_overall_r2(read_column("fitstat", x))
    codes = [code for text in as_list(type) for code in re.findall(r"[\w.]+", str(text))]
    values: dict[str, float] = {}
    for code in codes:
        known = code.removesuffix(".stat").replace("ivf1", "ivf").replace("ivwald1", "ivwald")
        known = check_choice("type", known, [*_STATISTICS, *_FIRST_STAGES])
        if known in _STATISTICS:
            values[code] = _STATISTICS[known][1](column)
            continue
        stages = _FIRST_STAGES[known][1](column) or {"": np.nan}
        values |= {f"{code}::{name}" if name else code: value for name, value in stages.items()}
    return pd.Series(values, dtype=float)


def _aggregated(object: object, agg: str | bool | None) -> Any:
    if agg is None:
        return object
    if isinstance(object, Fits):
        return object._changed(partial(_aggregated, agg=agg))
    return _stats._call("aggregate", _stats._unwrapped(object), agg)


def _kept(names: list[str], keep: object, drop: object) -> np.ndarray:
    """Which names match `keep`, if it is given, and do not match `drop`."""
    return (True if keep is None else _matching(keep, names)) & ~_matching(drop, names)


def _places(names: list[str], keep: object, drop: object, order: object) -> np.ndarray:
    """The places of the names that are kept. Those that match each pattern of `order` in turn come first."""
    places = np.flatnonzero(_kept(names, keep, drop))
    for pattern in as_list(order)[::-1]:
        places = places[np.argsort(~_matching(pattern, names)[places], kind="stable")]
    return places


def _matching(patterns: object, names: list[str]) -> np.ndarray:
    """Which names match any of the regular expressions. One that starts with ! matches the others."""
    found = np.zeros(len(names), bool)
    for pattern in as_list(patterns):
        try:
            expression = re.compile(pattern.removeprefix("!"))
        except (re.error, AttributeError):
            raise ArgumentError(f"{pattern!r} is not a regular expression.") from None
        found |= np.array([bool(expression.search(name)) for name in names]) != pattern.startswith("!")
    return found


def _refuse(name: str, advice: str, *_: object, **__: object) -> NoReturn:
    raise ArgumentError(f"{name} is not supported, since no setting outlasts a call. {advice}")


_INSTEAD = {
    "vcov": "Pass vcov= or cluster= to each fit.",
    "se": "Pass vcov= or cluster= to each fit.",
    "ssc": "Pass ssc= to each fit.",
    "dict": "Pass dict= to etable, iplot or coefplot.",
    "etable": "Pass the options to etable, as in etable(fits, **options).",
    "coefplot": "Pass the options to coefplot or iplot.",
    "fml": "Keep the terms in a Python list, and write .[controls] in the formula.",
    "estimation": "Pass the options, such as data= or panel_id=, to each fit.",
    "multi": "Index the sequence of fits.",
    "nthreads": "Leave it out: the fits choose their own threads.",
    "notes": "Leave it out: a fit's printout counts what was dropped.",
    "print": "Print fit.summary() or fit.tidy().",
}
SETTINGS = {
    f"setFixest_{name}": partial(_refuse, f"setFixest_{name}", advice) for name, advice in _INSTEAD.items()
}
