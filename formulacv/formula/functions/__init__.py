"""The functions and operators that a formula can use. Importing a module registers its definitions."""

from formulacv.formula.functions import (  # noqa: F401
    bins,
    cohorts,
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
from formulacv.formula.functions.responses import durations, selected  # noqa: F401

# Users often give these short names to functions of their own, which are then used instead of ours.
YIELDING = lags.TIMED | {"i"}

__all__ = ["FUNCTIONS", "YIELDING", "Frozen", "Seen", "advice_for", "builtin"]
