"""A table's column: one result's estimates, and what the table says about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_fraction, listed
from formulacv.inference.results import as_list
from formulacv.solvers.distributions import critical_value, two_sided_p
from formulacv.verbs.fit import Fit

INTERCEPT = "(Intercept)"
LIMITS = ["conf_low", "conf_high"]
TIDY = ["estimate", "std_error", "statistic", "p_value"]


@dataclass(frozen=True)
class Column:
    """`tidy` has a row for each coefficient, and `glance` the statistics of the whole."""

    tidy: pd.DataFrame
    glance: Mapping[str, float] = field(default_factory=dict)
    # The heading that the caller gave it.
    name: str = ""
    response: str = ""
    estimator: str = ""
    # The covariance in a word or two, and in full.
    errors: tuple[str, str] = ("", "")
    absorbed: Sequence[str] = ()
    # Takes a level to the limits of each row of `tidy`. Without it, they are from the normal distribution.
    limits: Callable[[float], np.ndarray] | None = None
    # For a fit of ours: the fit, and the name of the function that made it.
    fit: Fit | None = None
    function: str = ""
    # What a table has taken off the start of some names, such as fixest's "fit_".
    prefix: str = "fit_"

    @property
    def our_fit(self) -> Fit:
        """The fit, for a column that is known to have one."""
        assert self.fit is not None
        return self.fit._unpadded()

    @property
    def terms(self) -> list[str]:
        """The coefficients that have estimates."""
        return list(self.tidy["estimate"].dropna().index)

    def renamed(self, names: Mapping[str, str]) -> "Column":
        """Coefficients of different fits share a row if they have the same name."""
        tidy = self.tidy.rename(index=names)
        if tidy.index.has_duplicates:
            twice = tidy.index[tidy.index.duplicated()].unique()
            raise ArgumentError(f"two coefficients of one fit would both be called {listed(twice)}.")
        return replace(self, tidy=tidy)

    def with_limits(self, level: float) -> "Column":
        """With the intervals in `tidy`, unless it has them already."""
        level = check_fraction("level", level)
        if LIMITS[0] in self.tidy:
            return self
        limits = self.limits(level) if self.limits else symmetric_limits(self.tidy, level)
        return replace(self, tidy=self.tidy.assign(conf_low=limits[:, 0], conf_high=limits[:, 1]))

    def with_values(self, option: str, **given: Any) -> "Column":
        """With the caller's numbers in some columns of `tidy`. `option` names them in an error."""
        values = {name: self.aligned(option, item) for name, item in given.items() if item is not None}
        errors = ("given", "") if "std_error" in values else self.errors
        limits = None if values.keys() & {"estimate", "std_error"} else self.limits
        return replace(self, tidy=self.tidy.assign(**values), errors=errors, limits=limits)

    def retested(self, *, statistic: bool = True, p_value: bool = True) -> "Column":
        """With z tests of the estimates over their standard errors, as they now stand."""
        ratio = self.tidy["estimate"] / self.tidy["std_error"]
        tidy = self.tidy.copy()
        if statistic:
            tidy["statistic"] = ratio
        if p_value:
            tidy["p_value"] = two_sided_p(ratio.to_numpy(), np.inf)
        return replace(self, tidy=tidy)

    def transformed(self, option: str, function: Callable[[Any], Any]) -> "Column":
        """On another scale, as for odds ratios. SEs follow by the delta method, and the tests stay."""
        tidy = self.tidy.copy()
        step = 1e-5 * np.minimum(tidy["std_error"], np.maximum(tidy["estimate"].abs(), 1))
        above, below = (applied(option, function, tidy["estimate"] + sign * step) for sign in (1, -1))
        tidy["std_error"] *= ((above - below) / (2 * step)).abs()
        tidy["estimate"] = applied(option, function, tidy["estimate"])
        if LIMITS[0] in tidy:
            # A falling function swaps the limits.
            tidy[LIMITS] = np.sort([applied(option, function, tidy[side]) for side in LIMITS], axis=0).T
        return replace(self, tidy=tidy)

    def aligned(self, option: str, values: object) -> pd.Series:
        """The caller's numbers for the coefficients: by name if they have names, and otherwise in order."""
        try:
            numbers = pd.Series(values, dtype=float)
        except (TypeError, ValueError):
            raise ArgumentError(f"each item of {option} must be a vector of numbers, or None.") from None
        if any(isinstance(name, str) for name in numbers.index):
            numbers = numbers.rename(lambda name: self._own_name(str(name)))
            if lacking := [term for term in self.terms if term not in numbers.index]:
                raise ArgumentError(f"{option} has no value for {listed(lacking)}.")
            if numbers.index.has_duplicates:
                raise ArgumentError(f"{option} names a coefficient twice.")
            return numbers.reindex(self.tidy.index)
        for names in (self.tidy.index, self.terms):
            if len(numbers) == len(names):
                return numbers.set_axis(names).reindex(self.tidy.index)
        raise ArgumentError(
            f"an item of {option} has {len(numbers)} values for {len(self.terms)} coefficients: "
            f"{listed(self.terms)}."
        )

    def _own_name(self, name: str) -> str:
        return name if name in self.tidy.index else name.removeprefix(self.prefix)


def symmetric_limits(tidy: pd.DataFrame, level: float, df: Any = np.inf) -> np.ndarray:
    """A coefficient whose p-value is withheld gets no interval either."""
    reach = critical_value(level, df) * tidy["std_error"].where(tidy["p_value"].notna())
    return np.column_stack([tidy["estimate"] - reach, tidy["estimate"] + reach])


def applied(option: str, function: Callable[[Any], Any], values: pd.Series) -> pd.Series:
    """The caller's function of each value that is not missing."""
    if not callable(function):
        raise ArgumentError(f"{option} must be a function, such as np.exp; got {function!r}.")
    with np.errstate(all="ignore"):
        found = [value if np.isnan(value) else function(value) for value in values.to_numpy(float)]
    return pd.Series(found, values.index, dtype=float)


def for_each(option: str, given: object, count: int) -> list[Any]:
    """An option that has a vector or None for each column. A bare vector is the first column's."""
    is_vector = isinstance(given, pd.Series | pd.DataFrame | np.ndarray | Mapping)
    items = [given] if is_vector else as_list(given)
    if items and all(isinstance(item, int | float | np.number) for item in items):
        items = [items]
    if len(items) > count:
        raise ArgumentError(f"{option} has {len(items)} items for {count} columns.")
    return items + [None] * (count - len(items))
