"""What a test returns, which is a Series named for the test; and how R reads some options."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import UnknownAttributeError, check_choice, checked, listed
from formulacv.formula.values import Floats
from formulacv.report.labels import labels
from formulacv.report.rformat import format_number
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import f_tail


class HypothesisTest(pd.Series):
    """A test's statistic, df and p-value. Any ``attrs["note"]`` is printed under them."""

    @property
    def _constructor(self) -> type["HypothesisTest"]:
        return HypothesisTest

    @property
    def parameter(self) -> float | pd.Series:
        """The df, of which an F test has two. R: ``test$parameter``."""
        return self._entries("parameter", "df", "df_residual").squeeze()

    @property
    def conf_int(self) -> pd.Series:
        """The two limits of the confidence interval. R: ``test$conf.int``."""
        return self._entries("conf_int", "conf_low", "conf_high")

    @property
    def stderr(self) -> float:
        """The estimate's standard error. R: ``test$stderr``."""
        return self._entries("stderr", "std_error").item()

    @checked
    def tidy(self) -> pd.DataFrame:
        """The test as a table of one row. R: ``broom::tidy(test)``."""
        return pd.DataFrame(self.to_dict(), [self.name])

    def glance(self) -> pd.Series:
        """The test itself, which is already one row. R: ``broom::glance(test)``."""
        return self

    def _entries(self, field: str, *names: str) -> pd.Series:
        """The entries that make up one of R's fields."""
        found = {name: self[name] for name in names if name in self.index}
        if not found:
            raise UnknownAttributeError(f"this test has no {field}. It has {listed(self.index, 20)}.")
        return pd.Series(found, name=field)

    def __repr__(self) -> str:
        # In one shared format, a small p-value would put every number in scientific notation.
        with pd.option_context("display.float_format", pd.get_option("display.float_format") or _as_in_r):
            return super().__repr__() + _printed_note(self)


class HypothesisTests(pd.DataFrame):
    """Several tests, with a row for each. Any ``attrs["note"]`` is printed under them."""

    @property
    def _constructor(self) -> type["HypothesisTests"]:
        return HypothesisTests

    def __repr__(self) -> str:
        return super().__repr__() + _printed_note(self)

    def _repr_html_(self) -> str | None:
        if "note" in self.attrs:
            return Printout(repr(self))._repr_html_()
        return super()._repr_html_()


def _as_in_r(value: float) -> str:
    """A number to seven digits, or in full if it is whole."""
    return f"{value:.0f}" if abs(value) < 1e15 and value % 1 == 0 else format_number(value)


def _printed_note(test: pd.Series | pd.DataFrame) -> str:
    return "\n" + textwrap.fill(test.attrs["note"], 100) if "note" in test.attrs else ""


def result(name: str, **values: object) -> pd.Series:
    """A test called `name`, with these numbers in this order."""
    return HypothesisTest(np.array(list(values.values()), float), labels(values), name=name, copy=False)


def table_of(tests: list[pd.Series], names: list[str]) -> pd.DataFrame:
    """A row for each test, with all their notes."""
    table = HypothesisTests([test.to_numpy() for test in tests], names, tests[0].index)
    notes = dict.fromkeys(test.attrs["note"] for test in tests if "note" in test.attrs)
    if notes:
        table.attrs["note"] = " ".join(notes)
    return table


def noted(test: pd.Series, note: str) -> pd.Series:
    """The test with a note for its printout."""
    test.attrs["note"] = note
    return test


def withheld(test: pd.Series, reason: str) -> pd.Series:
    """The test without its p-value. The `reason` says why that would be invalid, and what to use."""
    test["p_value"] = np.nan
    return noted(test, f"No p-value: {reason}")


def mended(test: pd.Series, p_value: float, reason: str) -> pd.Series:
    """The test with a valid p-value in place of the usual one."""
    test["p_value"] = p_value
    return noted(test, f"The p-value is not R's: {reason}")


def chisq_result(name: str, statistic: float | Floats, df: float) -> pd.Series:
    """A test whose statistic is chi-squared under the null."""
    return result(name, statistic=statistic, df=df, p_value=f_tail(statistic / df, df, np.inf))


def f_result(name: str, statistic: float, df: float, df_residual: float) -> pd.Series:
    """A test whose statistic is F under the null."""
    p_value = f_tail(statistic, df, df_residual)
    return result(name, statistic=statistic, df=df, df_residual=df_residual, p_value=p_value)


def sided(alternative: str, greater: float, less: float) -> float:
    """The p-value for R's `alternative`, from those of its two sides."""
    sides = {"greater": greater, "less": less, "two.sided": min(1, 2 * min(greater, less))}
    return sides[check_choice("alternative", alternative, sides)]


def in_full(value: object, choices: Iterable[str]) -> Any:
    """R lets an option be any start of its name that fits no other."""
    found = [choice for choice in choices if isinstance(value, str) and choice.startswith(value)]
    return found[0] if len(found) == 1 else value


def as_list(items: Any) -> list[Any]:
    """An option that may be None, one item or several."""
    return [] if items is None else list(items) if pd.api.types.is_list_like(items) else [items]
