"""The functions and operators that a formula can use. Importing a module registers its definitions."""

from formulacv.formula.functions import (  # noqa: F401
    bins,
    dates,
    factors,
    groups,
    indicators,
    lags,
    mathematics,
    operators,
    polynomials,
    splines,
    strings,
    summaries,
    vectors,
)
from formulacv.formula.functions.registry import FUNCTIONS, Frozen, Seen, advice_for, builtin

__all__ = ["FUNCTIONS", "Frozen", "Seen", "advice_for", "builtin"]
