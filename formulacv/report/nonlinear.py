"""R's printouts of `nls`. A `search` is whether it converged, its steps, and the tolerance reached."""

from collections.abc import Sequence

import pandas as pd

from formulacv.report.rformat import format_block, format_number, named_vector
from formulacv.report.summary import DIGITS, coefficient_lines, dropped_lines

Search = tuple[bool, int, float]


def nls_print(formula: str, coefficients: pd.Series, rss: float, is_weighted: bool, search: Search) -> str:
    """R's `print(fit)`, without the name of the data."""
    lines = ["Nonlinear regression model", f"  model: {formula}"]
    lines += named_vector(list(coefficients.index), format_block(coefficients, DIGITS))
    lines.append(f" {'weighted ' * is_weighted}residual sum-of-squares: {format_number(rss, DIGITS)}")
    return "\n".join([*lines, "", *_search_lines(*search), ""])


def nls_summary(
    formula: str,
    coefficients: pd.DataFrame,
    statistic: str,
    notes: Sequence[str],
    *,
    sigma: float,
    df_residual: float,
    search: Search,
    dropped: int,
) -> str:
    """R's `print(summary(fit))`."""
    lines = ["", f"Formula: {formula}", "", "Parameters:", *coefficient_lines(coefficients, statistic)[1:]]
    error = format_number(float(f"{sigma:.{DIGITS - 1}e}"))
    lines += [*notes, "", f"Residual standard error: {error} on {df_residual:.0f} degrees of freedom", ""]
    return "\n".join([*lines, *_search_lines(*search), *dropped_lines(dropped), "", ""])


def _search_lines(converged: bool, steps: int, tolerance: float) -> list[str]:
    return [
        f"Number of iterations {'to convergence' if converged else 'till stop'}: {steps} ",
        f"Achieved convergence tolerance: {format_number(tolerance, DIGITS)}",
    ]
