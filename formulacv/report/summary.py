"""What R prints for a fit and for its summary, character for character.

A `coefficients` frame is indexed by name and has the columns estimate, std_error, statistic and p_value.
An aliased row has a NaN estimate. Each text ends with a newline, as R's does.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulacv.report.rformat import (
    format_block,
    format_c,
    format_number,
    format_p_values,
    named_vector,
    r_round,
)
from formulacv.report.terminal import align, text_width

DIGITS = 4
STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def lm_summary(
    *,
    call: str,
    coefficients: pd.DataFrame,
    residuals: pd.Series | None,
    weighted: bool,
    sigma: float,
    df_residual: int,
    dropped: int,
    r2: float,
    adj_r2: float,
    f: tuple[float, float, float, float] | None,
    notes: Sequence[str] = (),
) -> str:
    """R's `print(summary(fit))` for `lm`. `f` is the statistic, its two df and its p-value."""
    lines = ["", "Call:", call, ""]
    if residuals is not None:
        lines += ["Weighted Residuals:" if weighted else "Residuals:"]
        lines += [*residual_lines(residuals, df_residual), ""]
    lines += [*coefficient_lines(coefficients, "t"), *notes, ""]
    lines += [f"Residual standard error: {_signif(sigma)} on {df_residual:.0f} degrees of freedom"]
    lines += dropped_lines(dropped)
    if f is not None:
        statistic, df1, df2, p_value = f
        lines += [
            f"Multiple R-squared:  {format_c(r2, DIGITS)},\tAdjusted R-squared:  {format_c(adj_r2, DIGITS)} ",
            f"F-statistic: {format_c(statistic, DIGITS)} on {format_number(df1)} and {format_number(df2)} DF,"
            f"  p-value: {format_p_values([p_value], DIGITS, nan='NA')[0]}",
        ]
    return _text([*lines, ""])


def glm_summary(
    *,
    call: str,
    coefficients: pd.DataFrame,
    statistic: str,
    family: str,
    dispersion: float,
    null_deviance: float,
    df_null: int,
    deviance: float,
    df_residual: int,
    dropped: int,
    aic: float,
    iterations: int,
    notes: Sequence[str] = (),
) -> str:
    """R's `print(summary(fit))` for `glm`. `statistic` is "z" or "t"."""
    deviances = format_block([null_deviance, deviance], DIGITS + 1)
    dfs = [str(int(df_null)), str(int(df_residual))]
    return _text(
        [
            *("", "Call:", call, ""),
            *coefficient_lines(coefficients, statistic),
            *notes,
            "",
            f"(Dispersion parameter for {family} family taken to be {format_number(dispersion)})",
            "",
            *(
                f"{name:>8} deviance: {value}  on {df:>{max(map(len, dfs))}}  degrees of freedom"
                for name, value, df in zip(("Null", "Residual"), deviances, dfs)
            ),
            *dropped_lines(dropped),
            f"AIC: {format_number(aic, DIGITS + 1, nan='NA')}",
            "",
            f"Number of Fisher Scoring iterations: {iterations}",
            "",
        ]
    )


def lm_print(*, call: str, coefficients: pd.Series) -> str:
    """R's `print(fit)` for `lm`."""
    return _text(["", "Call:", call, "", *_estimates(coefficients), ""])


def glm_print(
    *,
    call: str,
    coefficients: pd.Series,
    df_null: int,
    df_residual: int,
    dropped: int,
    null_deviance: float,
    deviance: float,
    aic: float,
) -> str:
    """R's `print(fit)` for `glm`."""
    return _text(
        [
            *("", f"Call:  {call}", ""),
            *_estimates(coefficients),
            *([""] if len(coefficients) else ["", ""]),
            f"Degrees of Freedom: {df_null:.0f} Total (i.e. Null);  {df_residual:.0f} Residual",
            *dropped_lines(dropped),
            f"Null Deviance:\t    {_signif(null_deviance)} ",
            f"Residual Deviance: {_signif(deviance)} \tAIC: {_signif(aic, nan='NA')}",
        ]
    )


def coeftest_print(coefficients: pd.DataFrame, statistic: str) -> str:
    """R's `print(coeftest(fit))`, which has one more digit than a summary."""
    return _text(
        [
            "",
            f"{statistic} test of coefficients:",
            "",
            *coefficient_lines(coefficients, statistic, DIGITS + 1)[1:],
        ]
    )


def _text(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"


def _signif(value: float, nan: str = "NaN") -> str:
    """Unlike a block's entries, this also rounds before the decimal point: 123456 prints as 123500."""
    return format_number(float(f"{value:.{DIGITS - 1}e}"), nan=nan)


def dropped_lines(count: int) -> list[str]:
    """R's line about rows with missing values, or no line if there were none."""
    return [f"  ({count} observation{'s' * (count > 1)} deleted due to missingness)"] if count else []


def _estimates(coefficients: pd.Series) -> list[str]:
    if coefficients.empty:
        return ["No coefficients"]
    names = [str(name) for name in coefficients.index]
    return ["Coefficients:", *named_vector(names, format_block(coefficients, DIGITS, nan="NA"), gap=2)]


def residual_lines(residuals: pd.Series, df_residual: int) -> list[str]:
    """The residuals' quartiles, or the residuals themselves if there are at most 5 residual df."""
    if df_residual == 0:
        return [f"ALL {len(residuals)} residuals are 0: no residual degrees of freedom!"]
    if df_residual <= 5:
        return named_vector([str(label) for label in residuals.index], format_block(residuals, DIGITS))
    places = np.arange(float(len(residuals)))
    quartiles = np.interp(places[-1] * np.arange(5) / 4, places, np.sort(residuals.to_numpy(float))).tolist()
    largest = max(map(abs, quartiles))
    if 0 < largest < math.inf:
        decimals = max(0, round(DIGITS + 1 - math.log10(largest)))
        quartiles = [r_round(value, decimals) for value in quartiles]
    return named_vector(["Min", "1Q", "Median", "3Q", "Max"], format_block(quartiles, DIGITS))


def coefficient_lines(coefficients: pd.DataFrame, statistic: str, digits: int = DIGITS) -> list[str]:
    """R's table of coefficients, with its title, stars and legend. `statistic` is "z" or "t"."""
    if coefficients.empty:
        return ["No Coefficients"]
    by_column = dict(zip(coefficients.columns.tolist(), coefficients.to_numpy(float).T.tolist()))
    aliased = list(map(math.isnan, by_column["estimate"]))
    p_values = by_column["p_value"]
    estimates, errors = estimates_and_errors(by_column["estimate"], by_column["std_error"], digits)
    statistics = format_block([r_round(value, digits - 1) for value in by_column["statistic"]], digits)
    numbers = {
        "Estimate": estimates,
        "Std. Error": errors,
        **({"df": [f"{df:.3f}" for df in by_column["df"]]} if "df" in by_column else {}),
        f"{statistic} value": statistics,
        f"Pr(>|{statistic}|)": format_p_values(p_values, digits - 1),
    }
    columns = [aligned_column(["", *map(str, coefficients.index.tolist())], right=False)]
    for name, cells in numbers.items():
        columns.append(
            aligned_column(
                [name, *("NA" if is_aliased else cell for is_aliased, cell in zip(aliased, cells))]
            )
        )
    starred = any(p < 0.1 for p in p_values)
    if starred:
        stars = [next((mark for level, mark in STARS.items() if p <= level), "") for p in p_values]
        columns.append(aligned_column(["", *stars], right=False))

    title = "Coefficients:"
    if any(aliased):
        title += f" ({sum(aliased)} not defined because of singularities)"
    return [title, *map(" ".join, zip(*columns)), *(["---", LEGEND] if starred else [])]


def estimates_and_errors(
    estimates: list[float], errors: list[float], digits: int
) -> tuple[list[str], list[str]]:
    """The estimates and standard errors as text, in one format that keeps the smallest one's digits."""
    values = estimates + errors
    smallest = min((abs(value) for value in values if 0 < abs(value) < math.inf), default=1)
    decimals = max(1, digits - 1 - math.floor(math.log10(smallest)))
    texts = format_block([r_round(value, decimals) for value in values], digits)
    texts = ["NaN" if math.isnan(value) else text for value, text in zip(values, texts)]
    return texts[: len(estimates)], texts[len(estimates) :]


def aligned_column(texts: list[str], *, right: bool = True) -> list[str]:
    width = max(map(text_width, texts))
    return [align(text, width, right=right) for text in texts]
