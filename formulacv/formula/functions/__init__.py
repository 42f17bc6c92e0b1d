"""The functions and operators that a formula can use. Importing a module registers its definitions."""

from formulacv.formula.functions import factors, mathematics, operators, polynomials, splines, summaries
from formulacv.formula.functions.registry import FUNCTIONS, Frozen, Seen, advice_for, builtin

__all__ = ["FUNCTIONS", "Frozen", "Seen", "advice_for", "builtin"]
_DEFINED_IN = (factors, mathematics, operators, polynomials, splines, summaries)
