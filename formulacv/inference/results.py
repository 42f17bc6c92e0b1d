"""What a test returns, which is a Series named for the test; and how R reads some options."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import check_choice
from formulacv.report.labels import labels
from formulacv.solvers.distributions import f_tail


def result(name: str, **values: Any) -> pd.Series:
    return pd.Series(np.array(list(values.values()), float), labels(values), name=name, copy=False)


def chisq_result(name: str, statistic: Any, df: float) -> pd.Series:
    return result(name, statistic=statistic, df=df, p_value=f_tail(statistic / df, df, np.inf))


def f_result(name: str, statistic: float, df: float, df_residual: float) -> pd.Series:
    p_value = f_tail(statistic, df, df_residual)
    return result(name, statistic=statistic, df=df, df_residual=df_residual, p_value=p_value)


def sided(alternative: str, greater: float, less: float) -> float:
    """The p-value for R's `alternative`, from those of its two sides."""
    sides = {"greater": greater, "less": less, "two.sided": min(1, 2 * min(greater, less))}
    return sides[check_choice("alternative", alternative, sides)]


def in_full(value: Any, choices: Iterable[str]) -> Any:
    """R lets an option be any start of its name that fits no other."""
    found = [one for one in choices if isinstance(value, str) and one.startswith(value)]
    return found[0] if len(found) == 1 else value


def as_list(items: Any) -> list[Any]:
    """An option that may be None, one item or several."""
    return [] if items is None else list(items) if pd.api.types.is_list_like(items) else [items]
