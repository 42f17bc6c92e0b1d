"""The printouts of MASS, pscl, AER, nnet and quantreg, in R's layouts.

A frame of coefficients is as in `summary.py`, and `whole` is a fit's `glance()`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulacv.report.rformat import LINE, format_block, format_c, format_number, named_vector, r_round
from formulacv.report.summary import DIGITS, LEGEND, coefficient_lines, residual_lines
from formulacv.report.terminal import align, text_width


def theta_lines(theta: float, error: float, log_lik: float) -> list[str]:
    """The end of a `glm_nb` summary: theta, its standard error and twice the log-likelihood."""
    decimals = max(2 - int(np.floor(np.log10(error))), 0) if 0 < error < np.inf else 3
    texts = [format_number(r_round(value, decimals), nan="NA") for value in (theta, error)]
    return [
        "",
        f"{'Theta:':>20}  {texts[0]} ",
        f"{'Std. Err.:':>20}  {texts[1]} ",
        "",
        f" 2 x log-likelihood:  {2 * log_lik:.3f} ",
    ]


def zeros_print(parts: Sequence[pd.Series], *, call: str, titles: Sequence[str], theta: float | None) -> str:
    """R's `print(fit)` for `hurdle` and `zeroinfl`. `parts` has the count and then the zero coefficients."""
    count, zero = ([title, *_vector(part, DIGITS, 2)] for title, part in zip(titles, parts))
    return "\n".join(["", "Call:", call, "", *count, *_theta(theta), "", *zero, ""])


def zeros_summary(
    parts: Sequence[pd.DataFrame],
    residuals: pd.Series,
    notes: Sequence[str],
    *,
    call: str,
    titles: Sequence[str],
    theta: float | None,
    log_lik: float,
    df: float,
    steps: float,
) -> str:
    """R's `print(summary(fit))` for `hurdle` and `zeroinfl`."""
    lines = ["", "Call:", call, "", "Pearson residuals:", *residual_lines(residuals, len(residuals) + 5)]
    tables = [coefficient_lines(part, "z")[1:] for part in parts]
    for title, table in zip(titles, tables):
        lines += ["", title, *(table[:-2] if LEGEND in table else table)]
    lines += ["---", LEGEND] * any(LEGEND in table for table in tables)
    lines += [*notes, "", *_theta(theta, ": count" * ("hurdle" in titles[1]))]
    lines.append(f"Number of Newton iterations: {steps}")
    return "\n".join([*lines, _log_lik(log_lik, df)])


def tobit_print(call: str, coefficients: pd.Series, scale: float) -> str:
    """R's `print(fit)` for `tobit`."""
    lines = ["", "Call:", call, "", "Coefficients:", *_vector(coefficients, DIGITS, 2), ""]
    return "\n".join([*lines, f"Scale: {format_number(scale, DIGITS)} ", ""])


def tobit_summary(
    *,
    call: str,
    counts: Sequence[int],
    coefficients: pd.DataFrame,
    notes: Sequence[str],
    dist: str,
    steps: int,
    whole: pd.Series,
    wald: tuple[float, int, float],
) -> str:
    """R's `print(summary(fit))` for `tobit`. `wald` is the statistic, its df and its p-value."""
    kinds = ["Total", "Left-censored", "Uncensored", "Right-censored"]
    lines = ["", "Call:", call, "", "Observations:", *named_vector(kinds, list(map(str, counts))), ""]
    lines += [
        *coefficient_lines(coefficients, "z"),
        *notes,
        "",
        f"Scale: {format_number(whole['sigma'], DIGITS)} ",
    ]
    lines += ["", f"{dist.title()} distribution", f"Number of Newton-Raphson Iterations: {steps} "]
    lines.append(_log_lik(whole["log_lik"], whole["df"] + 1))
    statistic, df, p_value = wald
    if df:
        p_text = "< 2.22e-16" if p_value < 2.22e-16 else format_number(p_value, 5)
        lines.append(f"Wald-statistic: {format_c(statistic, DIGITS)} on {df} Df, p-value: {p_text} ")
    return "\n".join([*lines, ""])


def polr_print(call: str, coefficients: pd.Series, zeta: pd.Series, whole: pd.Series) -> str:
    """R's `print(fit)` for `polr`. `zeta` has the cut points between the classes."""
    slopes = ["Coefficients:", *_vector(coefficients)] if len(coefficients) else ["No coefficients"]
    return "\n".join(["Call:", call, "", *slopes, "", "Intercepts:", *_vector(zeta), *_deviance(whole)])


def polr_summary(
    call: str, slopes: pd.DataFrame, zeta: pd.DataFrame, whole: pd.Series, notes: Sequence[str]
) -> str:
    """R's `print(summary(fit))` for `polr`."""
    headings = ["Value", "Std. Error", "t value"]
    slopes = slopes.iloc[:, :3].set_axis(headings, axis=1)
    zeta = zeta.iloc[:, :3].set_axis(headings, axis=1)
    lines = [
        "Call:",
        call,
        "",
        *(["Coefficients:", *_matrix(slopes, DIGITS)] if len(slopes) else ["No coefficients"]),
    ]
    lines += ["", "Intercepts:", *_rounded(zeta, DIGITS), *notes]
    return "\n".join([*lines, *_deviance(whole)])


def multinom_print(
    call: str,
    estimates: pd.Series | pd.DataFrame,
    errors: pd.Series | pd.DataFrame | None,
    whole: pd.Series,
    notes: Sequence[str],
) -> str:
    """R's printout of `multinom`, or of its summary if there are `errors`. Two classes give a Series."""
    lines = ["Call:", call, "", "Coefficients:"]
    if estimates.ndim == 2:
        lines += _matrix(estimates) + ([] if errors is None else ["", "Std. Errors:", *_matrix(errors)])
    else:
        lines += (
            _vector(estimates)
            if errors is None
            else _matrix(pd.DataFrame({"Values": estimates, "Std. Err.": errors}))
        )
    return "\n".join([*lines, *notes, *_deviance(whole)])


def rq_print(call: str, coefficients: pd.Series | pd.DataFrame, nobs: int, df_residual: int) -> str:
    """R's `print(fit)` for `rq`. With several quantiles, `coefficients` has a column for each."""
    table = _matrix(coefficients) if coefficients.ndim == 2 else _vector(coefficients)
    return "\n".join(
        [
            "Call:",
            call,
            "",
            "Coefficients:",
            *table,
            "",
            f"Degrees of freedom: {nobs} total; {df_residual} residual",
        ]
    )


def rq_summary(call: str, tau: float, coefficients: pd.DataFrame, notes: Sequence[str]) -> str:
    """R's `print(summary(fit))` for `rq`, at one quantile."""
    table = coefficients.set_axis(["Value", "Std. Error", "t value", "Pr(>|t|)"], axis=1)
    return "\n".join(
        ["", f"Call: {call}", "", f"tau: [1] {tau:g}", "", "Coefficients:", *_rounded(table, 5), *notes]
    )


def _theta(theta: float | None, part: str = "") -> list[str]:
    return [] if theta is None else [f"Theta{part} = {format_number(r_round(theta, DIGITS))} "]


def _log_lik(value: float, df: float) -> str:
    return f"Log-likelihood: {format_number(value, DIGITS)} on {df:.0f} Df"


def _deviance(whole: pd.Series) -> list[str]:
    texts = [format_number(value) for value in (whole["deviance"], whole["aic"])]
    texts = [
        text if len(text.partition(".")[2]) > 1 else f"{whole[name]:.2f}"
        for text, name in zip(texts, ["deviance", "aic"])
    ]
    return ["", f"Residual Deviance: {texts[0]} ", f"AIC: {texts[1]} "]


def _vector(values: pd.Series, digits: int = 7, gap: int = 1) -> list[str]:
    return (
        named_vector(list(values.index), format_block(values, digits, nan="NA"), gap=gap)
        if len(values)
        else []
    )


def _matrix(table: pd.DataFrame, digits: int = 7) -> list[str]:
    """The lines of a table in which each column has a format of its own."""
    return _side_by_side(
        table, [format_block(column, digits, nan="NA") for column in table.to_numpy().T], True
    )


def _rounded(table: pd.DataFrame, decimals: int) -> list[str]:
    """The lines of a table whose cells share one format, with the headings on the left."""
    cells = format_block([r_round(value, decimals) for value in table.to_numpy().T.ravel()], 15, nan="NA")
    return _side_by_side(table, np.reshape(cells, table.shape[::-1]).tolist(), False)


def _side_by_side(table: pd.DataFrame, cells: Sequence[Sequence[str]], right: bool) -> list[str]:
    """Columns that do not fit on the line continue below, as on R's console."""

    def padded(texts: Sequence[str], right: bool) -> list[str]:
        return [align(text, max(map(text_width, texts)), right=right) for text in texts]

    labels = padded(["", *table.index], False)
    blocks = [labels]
    for column in (padded([name, *column_cells], right) for name, column_cells in zip(table.columns, cells)):
        if blocks[-1] is not labels and text_width(f"{blocks[-1][0]} {column[0]}") > LINE:
            blocks.append(labels)
        blocks[-1] = [f"{line} {cell}" for line, cell in zip(blocks[-1], column)]
    return [line for block in blocks for line in block]
