"""The printouts of an additive model, in mgcv's layout."""

from collections.abc import Sequence

import pandas as pd

from formulacv.report.rformat import format_block, format_number, format_p_values, r_round
from formulacv.report.summary import DIGITS, LEGEND, STARS, coefficient_lines
from formulacv.report.terminal import align, text_width


def gam_heading(family: str, link: str, formula: str) -> list[str]:
    return ["", f"Family: {family} ", f"Link function: {link} ", "", "Formula:", formula, ""]


def gam_print(heading: Sequence[str], edf: pd.Series, glance: pd.Series) -> str:
    """R's `print(fit)`."""
    each = " ".join(format_block([r_round(value, 4) for value in edf], 3))
    total = f"{each}  total = {format_number(r_round(glance['df'], 2))} "
    return "\n".join([*heading, "Estimated degrees of freedom:", total, "", _score(glance, 7, " score: ")])


def gam_summary(
    heading: Sequence[str],
    coefficients: pd.DataFrame,
    statistic: str,
    smooths: pd.DataFrame,
    glance: pd.Series,
    notes: Sequence[str],
) -> str:
    """R's `print(summary(fit))`. `statistic` is "z" or "t"."""
    lines = list(heading)
    if len(coefficients):
        title, *table = coefficient_lines(coefficients, statistic)
        lines += [title.replace("Coefficients", "Parametric coefficients"), *table, ""]
    if len(smooths):
        lines += ["Approximate significance of smooth terms:", *_smooth_lines(smooths, statistic), ""]
    explained = format_number(100 * glance["r2"], 3)
    scale = format_number(glance["dispersion"], 5)
    adjusted = format_number(glance["response_adj_r2"], 3)
    lines.append(f"R-sq.(adj) = {adjusted:>6}   Deviance explained = {explained:>4}%")
    lines.append(f"{_score(glance, 5, ' = ')}  Scale est. = {scale:<8}  n = {glance['nobs']:.0f}")
    return "\n".join([*lines, *notes])


def _score(glance: pd.Series, digits: int, sign: str) -> str:
    """The criterion. The restricted likelihood has none to show, since its constant depends on the basis."""
    for name in ("gcv", "ubre"):
        if name in glance:
            return f"{name.upper()}{sign}{format_number(glance[name], digits)}"
    return "By REML"


def _smooth_lines(tests: pd.DataFrame, statistic: str) -> list[str]:
    degrees = format_block([r_round(value, 3) for value in (*tests["edf"], *tests["ref_df"])], DIGITS)
    statistics = format_block([r_round(value, 3) for value in tests["statistic"]], DIGITS)
    p_values = list(tests["p_value"])
    stars = [next((mark for level, mark in STARS.items() if p <= level), "") for p in p_values]
    columns = [
        ["", *tests.index],
        ["edf", *degrees[: len(tests)]],
        ["Ref.df", *degrees[len(tests) :]],
        ["F" if statistic == "t" else "Chi.sq", *statistics],
        ["p-value", *format_p_values(p_values, DIGITS - 1)],
        ["", *stars],
    ]
    aligned = [
        [align(cell, max(map(text_width, column)), right=0 < at < 5) for cell in column]
        for at, column in enumerate(columns)
    ]
    return [*map(" ".join, zip(*aligned)), *(["---", LEGEND] if any(stars) else [])]
