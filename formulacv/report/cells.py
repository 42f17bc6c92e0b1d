"""A column of values as the strings that a table shows."""

import math
from numbers import Integral, Real
from statistics import median_low

import pandas as pd

# Values between 0 and 1, such as R2, always get the same number of decimals.
DECIMALS = {"r2": 4, "adj_r2": 4, "train_r2": 4, "test_r2": 4, "dev_ratio": 4, "win_rate": 3}
DECIMALS |= {"x_explained": 4}
# Standard errors and effective df are shown with fewer digits than estimates.
ROUGH = {"cv_se", "cv_gap", "cv_gap_se", "test_se", "validation_se", "std_error", "bias", "df", "statistic"}
HUGE = 1e9
TINY = 1e-4


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_missing(value: object) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def plain(value: object) -> str:
    """A label on one line, with no control characters."""
    if isinstance(value, tuple):
        return ", ".join(map(plain, value))
    if is_missing(value):
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return "".join(char if char.isprintable() else " " for char in text)


def format_numbers(name: str, values: list) -> list[str]:
    """Numbers with shared decimals, so that they line up; only the outliers go scientific."""
    if name == "p_value":
        return ["" if is_missing(p) else _p_value(p) for p in values]
    digits = 4 if name in ROUGH else 6
    sizes = [abs(float(value)) for value in values if not is_missing(value)]
    decimals = DECIMALS.get(name) or _decimals([size for size in sizes if TINY <= size < HUGE], digits)

    def cell(value: float) -> str:
        if is_missing(value):
            return ""
        if isinstance(value, Integral):
            return f"{int(value):d}" if decimals == 0 else f"{value:.{decimals}f}"
        if math.isinf(value):
            return "Inf" if value > 0 else "-Inf"
        size = abs(value)
        vanishes = (
            0 < size < max(min(TINY, 10.0 ** (2 - decimals)), 10.0**-decimals / 2) and name not in DECIMALS
        )
        if vanishes or size >= HUGE or (size >= 10.0**digits and decimals > 1):
            return f"{value:.{digits - 1}e}"
        return f"{value:z.{decimals}f}"

    return [cell(value) for value in values]


def _decimals(sizes: list[float], digits: int) -> int:
    """Decimals that give the typical entry `digits` and the smallest a few, or fewer if that is exact."""
    if not sizes:
        return 0
    typical, least = (math.floor(math.log10(size)) for size in (median_low(sizes), min(sizes)))
    most = max(0, digits - 1 - typical, digits - 3 - least)
    for fewer in range(most):
        if all(math.isclose(round(size, fewer), size, rel_tol=1e-14) for size in sizes):
            return fewer
    return most


def _p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-3 else f"{p:.2e}"
