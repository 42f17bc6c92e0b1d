"""The printout of a mixed model, in the layout of lme4 and lmerTest."""

from collections.abc import Mapping, Sequence

import pandas as pd

from formulacv.report.rformat import format_block
from formulacv.report.summary import DIGITS, coefficient_lines
from formulacv.report.terminal import align, text_width


def mixed_summary(
    heading: Sequence[str],
    formula: str,
    variances: pd.DataFrame,
    levels: Mapping[str, int],
    coefficients: pd.DataFrame,
    statistic: str,
    glance: pd.Series,
    notes: Sequence[str],
) -> str:
    """`variances` is as the fit's method gives it, and `levels` has each grouping's number of them."""
    if "REML" in heading[0]:
        criteria = f"REML criterion at convergence: {-2 * glance['log_lik']:.1f}"
    else:
        criteria = f"AIC: {glance['aic']:.1f}   BIC: {glance['bic']:.1f}   logLik: {glance['log_lik']:.1f}"
    groups = "; ".join(f"{name}, {count}" for name, count in levels.items())
    title, *table = coefficient_lines(coefficients, statistic)
    return "\n".join(
        [
            *heading,
            f"Formula: {formula}",
            "",
            criteria,
            "",
            "Random effects:",
            *_variance_lines(variances),
            f"Number of obs: {glance['nobs']:.0f}, groups:  {groups}",
            "",
            title.replace("Coefficients", "Fixed effects"),
            *table,
            *notes,
        ]
    )


def _variance_lines(variances: pd.DataFrame) -> list[str]:
    is_variance = variances["var2"].isna()
    own = variances[is_variance]
    pairs = variances[~is_variance]
    correlations = [
        " ".join(
            f"{value:5.2f}" for value in pairs["sdcor"][(pairs["grp"] == group) & (pairs["var2"] == name)]
        )
        for group, name in zip(own["grp"], own["var1"])
    ]
    columns = [
        ["Groups", *own["grp"].mask(own["grp"].duplicated(), "")],
        ["Name", *own["var1"].fillna("")],
        ["Variance", *format_block(own["vcov"], DIGITS)],
        ["Std.Dev.", *format_block(own["sdcor"], DIGITS)],
        [" Corr" if len(pairs) else "", *correlations],
    ]
    aligned = [
        [align(cell, max(map(text_width, column)), right=False) for cell in column] for column in columns
    ]
    return [" " + " ".join(cells).rstrip() for cells in zip(*aligned)]
