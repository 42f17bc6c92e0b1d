"""The printouts of `feols`, `fepois`, `plm` and `ivreg`, in the layouts of their R packages.

`coefficients` is as in `summary.py`, `tests` is a fit's `diagnostics()`, and `whole` is its `glance()`.
"""

from collections.abc import Iterable, Mapping, Sequence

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
    """fixest's printout. `about` has the lines above the table, and `measures` the figures below it.

    `removed` maps each reason for dropping rows to how many were dropped.
    """
    lines = [f"{title} estimation, Dep. Var.: {response}", *(f"{key}: {text}" for key, text in about.items())]
    lines += _tables(coefficients, statistic, None)[1:] if len(coefficients) else []
    cells = [
        f"{name}: {value:,.1f}" if abs(value) >= 1e4 else f"{name}: {value:.6g}"
        for name, value in measures.items()
    ]
    lines += ["   ".join(cells)] if len(cells) < 4 else ["   ".join(cells[:2]), "   ".join(cells[2:])]
    lines += [] if tests is None else ["", *_test_lines(tests)]
    reasons = [f"{count:,} row{'s' * (count > 1)} {why}" for why, count in removed.items() if count]
    if reasons:
        lines.append(f"Dropped: {'; '.join(reasons)}.")
    names = coefficients.index[coefficients["estimate"].isna()].tolist()
    if names:
        first_names = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
        lines.append(f"Absorbed or collinear: {len(names):,} column{'s' * (len(names) > 1)} ({first_names}).")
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
    """R's `print(summary(fit))` for `ivreg`."""
    df_residual = int(whole["df_residual"])
    lines = ["", "Call:", call, "", "Weighted " * weighted + "Residuals:"]
    is_normal = wald_df == float("inf")
    lines += [*residual_lines(residuals, df_residual), ""]
    lines += [*_tables(coefficients, "z" if is_normal else "t", tests), *notes, ""]
    lines += [f"Residual standard error: {_significant(whole['sigma'])} on {df_residual} degrees of freedom"]
    lines += dropped_lines(dropped)
    lines += [
        f"Multiple R-Squared: {_significant(whole['r2'])},"
        f"\tAdjusted R-squared: {_significant(whole['adj_r2'])}"
    ]
    if whole["df"]:
        test = f"{_significant(whole['statistic'])} on {whole['df']:.0f} and {wald_df:.0f} DF"
        if is_normal:
            test = f"{_significant(whole['statistic'] * whole['df'])} on {whole['df']:.0f} DF"
        lines += [f"Wald test: {test},  p-value: {_p_value_text(whole['p_value'])}"]
    return "\n".join([*lines, ""])


def plm_summary(
    *,
    title: str,
    call: str,
    sizes: np.ndarray,
    periods: int,
    components: pd.DataFrame | None,
    theta: np.ndarray | None,
    residuals: pd.Series,
    coefficients: pd.DataFrame,
    tests: pd.DataFrame | None,
    total: float,
    whole: pd.Series,
    wald_df: float,
    dropped: int,
    notes: Sequence[str],
) -> str:
    """R's `print(summary(fit))` for `plm`.

    `sizes` has each unit's number of rows, and `total` is the total sum of squares. Random effects have
    variance `components`, and `theta`, the share of each unit's mean that is taken off its rows.
    """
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
            lines += ["theta: " + " to ".join(dict.fromkeys(map(_significant, [theta.min(), theta.max()])))]
        lines += [""]
    lines += ["Residuals:", *residual_lines(residuals, int(whole["df_residual"])), ""]
    lines += [*_tables(coefficients, "z" if wald_df == np.inf else "t", tests), *notes, ""]
    lines += [
        f"Total Sum of Squares:    {_significant(total, 5)}",
        f"Residual Sum of Squares: {_significant(whole['deviance'], 5)}",
    ]
    lines += [
        f"R-Squared:      {_significant(whole['r2'], 5)}",
        f"Adj. R-Squared: {_significant(whole['adj_r2'], 5)}",
    ]
    df = int(whole["df"])
    if df:
        test = f"F-statistic: {_significant(whole['statistic'], 6)} on {df} and {wald_df:.0f}"
        if wald_df == np.inf:
            test = f"Chisq: {_significant(whole['statistic'] * df, 6)} on {df}"
        lines += [f"{test} DF, p-value: {_p_value_text(whole['p_value'])}"]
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


def _grid(labels: Iterable[str], columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Labels on the left, and columns aligned on the right under their names."""
    cells = [["", *labels], *([name, *texts] for name, texts in columns.items())]
    aligned = [
        [align(text, max(map(text_width, column)), right=number > 0) for text in column]
        for number, column in enumerate(cells)
    ]
    return list(map(" ".join, zip(*aligned)))


def _significant(value: float, digits: int = DIGITS) -> str:
    return format_number(float(f"{value:.{digits - 1}e}"), digits)


def _p_value_text(value: float) -> str:
    return format_p_values([value], DIGITS, nan="NA")[0]
