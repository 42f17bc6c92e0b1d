"""The printouts of `feols`, `fepois`, `plm` and `ivreg`, in the layouts of their R packages.

`coefficients` is as in `summary.py`, `tests` is a fit's `diagnostics()`, and `whole` is its `glance()`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulacv.report.rformat import format_block, format_number, format_p_values
from formulacv.report.summary import (
    DIGITS,
    LEGEND,
    STARS,
    coefficient_lines,
    dropped_lines,
    residual_lines,
)
from formulacv.report.terminal import align, text_width


def fixest_summary(
    *,
    title: str,
    response: str,
    about: Mapping[str, str],
    coefficients: pd.DataFrame,
    statistic: str,
    measures: Mapping[str, float],
    removed: Mapping[str, int],
    tests: pd.DataFrame | None,
    notes: Sequence[str],
) -> str:
    lines = [f"{title} estimation, Dep. Var.: {response}", *(f"{key}: {text}" for key, text in about.items())]
    lines += _tables(coefficients, statistic, None)[1:] if len(coefficients) else []
    cells = [
        f"{name}: {value:,.1f}" if abs(value) >= 1e4 else f"{name}: {value:.6g}"
        for name, value in measures.items()
    ]
    lines += ["   ".join(cells)] if len(cells) < 4 else ["   ".join(cells[:2]), "   ".join(cells[2:])]
    lines += [] if tests is None else ["", *_test_lines(tests)]
    if gone := [f"{count:,} row{'s' * (count > 1)} {why}" for why, count in removed.items() if count]:
        lines.append(f"Dropped: {'; '.join(gone)}.")
    if names := coefficients.index[coefficients["estimate"].isna()].tolist():
        shown = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
        lines.append(f"Absorbed or collinear: {len(names):,} column{'s' * (len(names) > 1)} ({shown}).")
    return "\n".join([*lines, *notes])


def ivreg_summary(
    *,
    call: str,
    residuals: pd.Series,
    weighted: bool,
    coefficients: pd.DataFrame,
    tests: pd.DataFrame | None,
    whole: pd.Series,
    wald_df: float,
    dropped: int,
    notes: Sequence[str],
) -> str:
    df_residual = int(whole["df_residual"])
    lines = ["", "Call:", call, "", "Weighted " * weighted + "Residuals:"]
    lines += [*residual_lines(residuals, df_residual), "", *_tables(coefficients, "t", tests), *notes, ""]
    lines += [f"Residual standard error: {_short(whole['sigma'])} on {df_residual} degrees of freedom"]
    lines += dropped_lines(dropped)
    lines += [f"Multiple R-Squared: {_short(whole['r2'])},\tAdjusted R-squared: {_short(whole['adj_r2'])}"]
    if whole["df"]:
        test = f"{_short(whole['statistic'])} on {whole['df']:.0f} and {wald_df:.0f} DF"
        lines += [f"Wald test: {test},  p-value: {_p(whole['p_value'])}"]
    return "\n".join([*lines, ""])


def plm_summary(
    *,
    title: str,
    call: str,
    sizes: Any,
    periods: int,
    components: pd.DataFrame | None,
    theta: Any,
    residuals: pd.Series,
    coefficients: pd.DataFrame,
    tests: pd.DataFrame | None,
    total: float,
    whole: pd.Series,
    wald_df: float,
    dropped: int,
    notes: Sequence[str],
) -> str:
    """`sizes` has each unit's number of rows."""
    balanced = sizes.min() == periods
    rows = sizes.sum()
    spell = periods if balanced else f"{sizes.min()}-{sizes.max()}"
    lines = [title, "", "Call:", call, ""]
    lines += [f"{'Balanced' if balanced else 'Unbalanced'} Panel: n = {len(sizes)}, T = {spell}, N = {rows}"]
    lines += [f"Observations used in estimation: {whole['nobs']:.0f}"] * bool(whole["nobs"] != rows)
    lines += [*dropped_lines(dropped), ""]
    if components is not None:
        columns = {name: format_block(components[name], DIGITS) for name in ("var", "std_dev")}
        shares = [f"{share:.3f}" for share in components["share"]]
        lines += [
            "Effects:",
            *_grid(components.index, {"var": columns["var"], "std.dev": columns["std_dev"], "share": shares}),
        ]
        if theta is not None:
            lines += ["theta: " + " to ".join(dict.fromkeys(map(_short, [theta.min(), theta.max()])))]
        lines += [""]
    lines += ["Residuals:", *residual_lines(residuals, int(whole["df_residual"])), ""]
    lines += [*_tables(coefficients, "z" if wald_df == np.inf else "t", tests), *notes, ""]
    lines += [
        f"Total Sum of Squares:    {_short(total, 5)}",
        f"Residual Sum of Squares: {_short(whole['deviance'], 5)}",
    ]
    lines += [f"R-Squared:      {_short(whole['r2'], 5)}", f"Adj. R-Squared: {_short(whole['adj_r2'], 5)}"]
    if df := int(whole["df"]):
        test = f"F-statistic: {_short(whole['statistic'], 6)} on {df} and {wald_df:.0f}"
        if wald_df == np.inf:
            test = f"Chisq: {_short(whole['statistic'] * df, 6)} on {df}"
        lines += [f"{test} DF, p-value: {_p(whole['p_value'])}"]
    return "\n".join(lines)


def _tables(coefficients: pd.DataFrame, statistic: str, tests: pd.DataFrame | None) -> list[str]:
    """The coefficients and any diagnostic tests, above one legend."""
    lines = coefficient_lines(coefficients, statistic)
    if tests is None:
        return lines
    starred = lines[-1] == LEGEND
    legend = ["---", LEGEND] * bool(starred or (tests["p_value"] < 0.1).any())
    return [*lines[: -2 if starred else None], "", *_test_lines(tests), *legend]


def _test_lines(tests: pd.DataFrame) -> list[str]:
    columns = {name: [f"{df:.0f}".replace("nan", "NA") for df in tests[name]] for name in ("df1", "df2")}
    columns["statistic"] = [f"{value:.3f}".replace("nan", "NA") for value in tests["statistic"]]
    columns["p-value"] = format_p_values(tests["p_value"], DIGITS - 1, nan="NA")
    stars = ["", *(next((mark for level, mark in STARS.items() if p <= level), "") for p in tests["p_value"])]
    return [
        "Diagnostic tests:",
        *(f"{line} {mark}".rstrip() for line, mark in zip(_grid(tests.index, columns), stars)),
    ]


def _grid(labels: Any, columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Labels on the left, and columns aligned on the right under their names."""
    cells = [["", *labels], *([name, *texts] for name, texts in columns.items())]
    aligned = [
        [align(text, max(map(text_width, one)), right=at > 0) for text in one] for at, one in enumerate(cells)
    ]
    return list(map(" ".join, zip(*aligned)))


def _short(value: float, digits: int = DIGITS) -> str:
    return format_number(float(f"{value:.{digits - 1}e}"), digits)


def _p(value: float) -> str:
    return format_p_values([value], DIGITS, nan="NA")[0]
