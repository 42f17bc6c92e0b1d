"""The printouts of survival's `survreg` and of sampleSelection, in R's layouts.

A frame of coefficients is as in `summary.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from formulacv.report.rformat import format_block, format_number, format_p_values, named_vector, r_round
from formulacv.report.summary import (
    DIGITS,
    LEGEND,
    aligned_column,
    coefficient_lines,
    dropped_lines,
    estimates_and_errors,
)

_RULE = "-" * 44

# A likelihood ratio, its df and its p-value.
Ratio = tuple[float, float, float]


def survreg_print(
    coefficients: pd.Series,
    *,
    call: str,
    scale: tuple[float, bool],
    log_liks: Sequence[float],
    test: Ratio,
    rows: tuple[int, int],
) -> str:
    """R's `print(fit)` for `survreg`. `scale` says too if it is fixed. `rows` are those used and dropped."""
    aliased = int(coefficients.isna().sum())
    title = "Coefficients:" + f" ({aliased} not defined because of singularities)" * bool(aliased)
    lines = ["Call:", call, "", title, *_vector(coefficients, 7), "", _scale_line(*scale, 7), ""]
    return "\n".join([*lines, *_likelihood_lines(log_liks, test, 3), _rows_line(*rows), ""])


def survreg_summary(
    coefficients: pd.DataFrame,
    naive: np.ndarray | None,
    *,
    title: str,
    steps: int,
    notes: Sequence[str],
    call: str,
    scale: tuple[float, bool],
    log_liks: Sequence[float],
    test: Ratio,
    rows: tuple[int, int],
) -> str:
    """R's `print(summary(fit))` for `survreg`. Beside robust standard errors are the `naive` ones."""
    errors = {"Std. Error" if naive is None else "Std. Err": coefficients["std_error"].tolist()}
    errors |= {} if naive is None else {"(Naive SE)": naive.tolist()}
    values, texts = estimates_and_errors(
        coefficients["estimate"].tolist(), [error for column in errors.values() for error in column], 3
    )
    cells = {"Value": values} | dict(zip(errors, np.reshape(texts, (len(errors), -1)).tolist()))
    cells = {name: [text.replace("NaN", "NA") for text in own] for name, own in cells.items()}
    cells["z"] = format_block([r_round(value, 2) for value in coefficients["statistic"]], 3, nan="NA")
    cells["p"] = format_p_values(coefficients["p_value"], 2, nan="NA")
    columns = [aligned_column(["", *coefficients.index], right=False)]
    columns += [aligned_column([name, *own]) for name, own in cells.items()]
    lines = ["", "Call:", call, *map(" ".join, zip(*columns)), *notes, "", _scale_line(*scale, 3), ""]
    lines += [f"{title} distribution", *_likelihood_lines(log_liks, test, 2)]
    lines += ["(Loglikelihood assumes independent observations)"] * (naive is not None)
    return "\n".join([*lines, f"Number of Newton-Raphson Iterations: {steps} ", _rows_line(*rows), "", ""])


def _scale_line(scale: float, is_fixed: bool, digits: int) -> str:
    return f"{'Scale fixed at' if is_fixed else 'Scale='} {format_number(scale, digits)} "


def _likelihood_lines(log_liks: Sequence[float], test: Ratio, digits: int) -> list[str]:
    null, own = (format_number(r_round(value, 1)) for value in log_liks)
    lines = [f"Loglik(model)= {own}   Loglik(intercept only)= {null}"]
    statistic, df, p_value = test
    if df > 0:
        # R's print shows a tiny p-value as a bound, and its summary shows it in full.
        p_text = "<2e-16" if digits > 2 and p_value < 2.2e-16 else format_number(p_value, digits)
        ratio = format_number(r_round(statistic, 2))
        lines.append(f"\tChisq= {ratio} on {df:.0f} degrees of freedom, p= {p_text} ")
    return lines


def _rows_line(used: int, dropped: int) -> str:
    return f"n={used} {dropped_lines(dropped)[0].strip()}" if dropped else f"n= {used} "


def selection_print(call: str, coefficients: pd.Series) -> str:
    """R's `print(fit)` for a sample selection model."""
    return "\n".join(["", "Call:", f" {call} ", "", "Coefficients:", *_vector(coefficients, DIGITS, 2), ""])


def selection_summary(
    tables: Sequence[pd.DataFrame], whole: Mapping[str, float], steps: int | None, notes: Sequence[str]
) -> str:
    """R's `print(summary(fit))` for a sample selection model, whose `glance` is `whole`.

    `tables` are for the selection, the outcome and the errors. `steps` is None for the two-step estimator.
    """
    lines = [_RULE, "Tobit 2 model (sample selection model)"]
    if steps is None:
        lines.append("2-step Heckman / heckit estimation")
    else:
        lines += ["Maximum Likelihood estimation", f"Newton-Raphson maximisation, {steps} iterations"]
        lines.append(f"Log-Likelihood: {format_number(whole['log_lik'])} ")
    nobs = int(whole["nobs"])
    seen = int(whole["n_selected"])
    lines.append(f"{nobs} observations ({nobs - seen} censored and {seen} observed)")
    lines.append(f"{sum(map(len, tables))} free parameters (df = {whole['df_residual']:.0f})")
    blocks = [[line.replace("NaN", " NA") for line in coefficient_lines(table, "t")[1:]] for table in tables]
    selection, outcome, errors = (block[:-2] if LEGEND in block else block for block in blocks)
    lines += ["Probit selection equation:", *selection, "Outcome equation:", *outcome]
    if steps is None:
        r2, adjusted = (format_number(r_round(whole[name], DIGITS)) for name in ("r2", "adj_r2"))
        lines.append(f"Multiple R-Squared:{r2},\tAdjusted R-Squared:{adjusted}")
    lines += ["   Error terms:", *errors, *["---", LEGEND] * any(LEGEND in block for block in blocks)]
    return "\n".join([*lines, *notes, _RULE, ""])


def _vector(values: pd.Series, digits: int, gap: int = 1) -> list[str]:
    return named_vector(list(values.index), format_block(values, digits, nan="NA"), gap=gap)
