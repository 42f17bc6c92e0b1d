"""R's printouts of ARIMA models and of vector autoregressions."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from formulacv.report.rformat import (
    LINE,
    format_block,
    format_c,
    format_number,
    format_p_values,
    named_vector,
    r_round,
)
from formulacv.report.summary import coefficient_lines
from formulacv.report.terminal import align, text_width


def arima_print(
    call: str, coefficients: pd.DataFrame, sigma2: float, log_lik: float, aic: float, notes: Sequence[str]
) -> str:
    """R's `print` of an `arima` fit. `coefficients` has a row of estimates and a row of SEs."""
    variance = f"sigma^2 estimated as {format_number(sigma2, 4)}:"
    if math.isnan(aic):
        fit = f"{variance}  part log likelihood = {_two_places(log_lik)}"
    else:
        fit = f"{variance}  log likelihood = {_two_places(log_lik)},  aic = {_two_places(aic)}"
    return "\n".join(["", "Call:", call, "", *_coefficient_lines(coefficients), "", fit, *notes])


def chosen_arima_print(
    series: str, title: str, coefficients: pd.DataFrame, whole: pd.Series, notes: Sequence[str]
) -> str:
    """The forecast package's `print` of an ARIMA fit. `whole` is its `glance`."""
    criteria = (f"{name}={_two_places(whole[name.lower()])}" for name in ("AIC", "AICc", "BIC"))
    lines = [f"Series: {series} ", f"{title} "]
    if len(coefficients.columns):
        has_own = title.startswith("Regression")
        lines += [
            "",
            *_coefficient_lines(coefficients.rename(columns={} if has_own else {"intercept": "mean"})),
        ]
    variance = format_number(whole["sigma"] ** 2, 4)
    lines += ["", f"sigma^2 = {variance}:  log likelihood = {_two_places(whole['log_lik'])}"]
    return "\n".join([*lines, "   ".join(criteria), *notes])


def _two_places(value: float) -> str:
    return format_number(r_round(value, 2))


def _coefficient_lines(table: pd.DataFrame) -> list[str]:
    if not len(table.columns):
        return []
    return ["Coefficients:", *matrix_lines(table.map(lambda value: r_round(value, 4)), 7, gap=2)]


def matrix_lines(table: pd.DataFrame, digits: int, gap: int = 1) -> list[str]:
    """A matrix as R prints it: each column is formatted apart, and those that do not fit go underneath."""
    names = ["", *map(str, table.index)]
    margin = [align(name, max(map(text_width, names)), right=False) for name in names]
    blocks = [margin]
    for name, values in table.items():
        texts = [str(name), *format_block(values, digits)]
        width = max(map(text_width, texts)) + gap
        if text_width(blocks[-1][0]) + width > LINE and blocks[-1] != margin:
            blocks.append(margin)
        blocks[-1] = [line + align(text, width, right=True) for line, text in zip(blocks[-1], texts)]
    return [line for block in blocks for line in block]


def var_print(coefficients: pd.DataFrame) -> str:
    """The vars package's `print` of a VAR. `coefficients` has a column for each equation."""
    lines = ["", *_heading("VAR Estimation Results:")]
    names = list(map(str, coefficients.index))
    for series, values in coefficients.items():
        lines += ["", *_heading(f"Estimated coefficients for equation {series}: ")]
        lines += [
            "Call:",
            f"{series} = {' + '.join(names)} ",
            "",
            *named_vector(names, format_block(values, 7)),
            "",
        ]
    return "\n".join(lines)


def equation_summary(series: str, coefficients: pd.DataFrame, whole: pd.Series, notes: Sequence[str]) -> str:
    """One equation in the summary of a VAR. `whole` is its `glance`, with or without the F `statistic`."""
    df = f"{whole['df_residual']:.0f}"
    lines = [f"{series} = {' + '.join(coefficients.index)} ", "", *coefficient_lines(coefficients, "t")[1:]]
    lines += [
        *notes,
        "",
        "",
        f"Residual standard error: {format_number(whole['sigma'], 4)} on {df} degrees of freedom",
    ]
    r2, adjusted = (format_c(whole[name], 4) for name in ("r2", "adj_r2"))
    lines += [f"Multiple R-Squared: {r2},\tAdjusted R-squared: {adjusted} "]
    if "statistic" in whole:
        test = f"{format_c(whole['statistic'], 4)} on {whole['df']:.0f} and {df} DF"
        lines += [f"F-statistic: {test},  p-value: {format_p_values([whole['p_value']], 4)[0]} "]
    return "\n".join(lines)


def var_summary(
    facts: Mapping[str, str],
    roots: Sequence[float],
    call: str,
    equations: Mapping[str, str],
    covariance: pd.DataFrame,
) -> str:
    """The vars package's `summary` of a VAR. `equations` has the text under each series' heading."""
    lines = ["", *_heading("VAR Estimation Results:"), *(f"{name}: {fact} " for name, fact in facts.items())]
    shown = " ".join(format_number(root, 4) for root in roots)
    lines += ["Roots of the characteristic polynomial:", shown, "Call:", call]
    for series, text in equations.items():
        lines += ["", "", *_heading(f"Estimation results for equation {series}: "), text]
    spread = covariance.to_numpy().diagonal() ** 0.5
    lines += ["", "", "Covariance matrix of residuals:", *matrix_lines(covariance, 4)]
    lines += ["", "Correlation matrix of residuals:", *matrix_lines(covariance / spread / spread[:, None], 4)]
    return "\n".join([*lines, ""])


def _heading(title: str) -> list[str]:
    return [title, "=" * text_width(title.rstrip()) + " "]
