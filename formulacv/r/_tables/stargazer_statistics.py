"""The statistics under stargazer's coefficients."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from formulacv.errors import check_choice
from formulacv.inference.results import as_list
from formulacv.inference.tables import facts, layout
from formulacv.inference.tables.columns import INTERCEPT, Column
from formulacv.inference.tables.measures import measure
from formulacv.report.paper.model import Cell, Row
from formulacv.solvers.distributions import f_tail, two_sided_p

# R's code for each row, with its label and its name in `glance`.
_STATISTICS = {
    "n": ("Observations", "nobs"),
    "rsq": ("R²", "r2"),
    "adj.rsq": ("Adjusted R²", "adj_r2"),
    "ll": ("Log Likelihood", "log_lik"),
    "theta": ("θ", "theta"),
    "aic": ("Akaike Inf. Crit.", "aic"),
    "bic": ("Bayesian Inf. Crit.", "bic"),
    "ser": ("Residual Std. Error", "sigma"),
    "f": ("F Statistic", "statistic"),
    "wald": ("Wald Test", ""),
    "chi2": ("χ²", "statistic"),
    "rho": ("ρ", "rho"),
    "mills": ("Inverse Mills Ratio", "invMillsRatio"),
    "res.dev": ("Residual Deviance", "deviance"),
    "null.dev": ("Null Deviance", "null_deviance"),
}
_STYLED = {"qje": {"n": "N"}} | {
    style: {"n": "N", "aic": "AIC"} for style in ("ajps", "apsr", "asr", "jpam", "demography")
}
# R's codes for models that are not here. Scripts list them in omit.stat.
_OTHER_CODES = ["max.rsq", "scale", "ubre", "sigma2", "lr", "logrank"]
_WITH_ERRORS = ("theta", "rho", "mills")
_OF_FUNCTION = {
    "ivreg": "n rsq adj.rsq ser",
    "plm": "n rsq adj.rsq f",
    "glm": "n ll aic res.dev null.dev",
    "glm_nb": "n ll theta aic res.dev null.dev",
    "tobit": "n ll wald",
    "survreg": "n ll chi2",
    "heckit": "n rsq adj.rsq ll rho mills",
    "polr": "n",
    "rq": "n",
    "multinom": "aic",
    "zeroinfl": "n ll",
    "hurdle": "n ll",
}


class Entry(NamedTuple):
    value: float = np.nan
    p_value: float = np.nan
    # Its df, or its SE.
    detail: str = ""


def statistic_rows(columns: Sequence[Column], options: SimpleNamespace, style: layout.Style) -> list[Row]:
    codes = [*_STATISTICS, "first.stage.f", "all", *_OTHER_CODES]
    kept, omitted = (
        {check_choice(name, str(code).lower(), codes) for code in as_list(getattr(options, name))}
        for name in ("keep_stat", "omit_stat")
    )
    if "all" in omitted:
        return []
    wanted = set(codes) if "all" in kept else kept or set(codes)
    if not kept and not str(options.style).startswith("all"):
        wanted -= {"res.dev", "null.dev"}
    wanted -= omitted
    rows = []
    for code in (code for code in _STATISTICS if code in wanted):
        having = [code in _usual(column) for column in columns]
        if kept and not any(having):
            # R would drop the row that was asked for.
            having = [True] * len(columns)
        entries = [_entry(column, code, style) if has else Entry() for column, has in zip(columns, having)]
        label = _STYLED.get(str(options.style).lower(), {}).get(code, _STATISTICS[code][0])
        rows += _rows(code, label, entries, style, options.df or code in _WITH_ERRORS)
    return rows + (layout.first_stage_rows(columns, style.number) if "first.stage.f" in wanted else [])


def _usual(column: Column) -> list[str]:
    """The codes that R prints for this kind of fit."""
    function = "ivreg" if column.estimator == "2SLS" else column.function
    general = "n rsq adj.rsq ser f" if "r2" in column.glance else "n ll aic"
    return _OF_FUNCTION.get(function, general).split()


def _entry(column: Column, code: str, style: layout.Style) -> Entry:
    if code == "wald":
        return _wald(column) if column.function == "tobit" else Entry()
    if code in ("rho", "mills"):
        return _error_term(column, _STATISTICS[code][1], style) if column.function == "heckit" else Entry()
    if code == "chi2" and column.function != "survreg":
        return Entry()
    value = measure(column, _STATISTICS[code][1])
    if np.isnan(value):
        return Entry()
    if code == "theta":
        error = facts.theta_error(column.our_fit)
        p_value = float(two_sided_p(np.array(value / error), np.inf))
        return Entry(value, p_value, f"({layout.written(error, style.number)})")
    if code == "chi2":
        return Entry(value, measure(column, "p_value"), f"(df = {measure(column, 'df') - 1:.0f})")
    if code == "f":
        df = measure(column, "df")
        second = facts.denominator_df(column.our_fit)
        if np.isinf(second):
            return Entry(value * df, measure(column, "p_value"), f"(χ², df = {df:.0f})")
        return Entry(value, measure(column, "p_value"), f"(df = {df:.0f}; {second:.10g})")
    if code in ("ser", "res.dev", "null.dev"):
        df = measure(column, "df_null" if code == "null.dev" else "df_residual")
        return Entry(value, detail="" if np.isnan(df) else f"(df = {df:.0f})")
    return Entry(value)


def _error_term(column: Column, name: str, style: layout.Style) -> Entry:
    value, error, _, p_value = column.our_fit.tidy().reindex([name]).iloc[0]
    return Entry(value, p_value, "" if np.isnan(error) else f"({layout.written(error, style.number)})")


def _wald(column: Column) -> Entry:
    slopes = [term for term in column.terms if term not in (INTERCEPT, "Log(scale)")]
    if not slopes:
        return Entry()
    estimates = column.our_fit.tidy()["estimate"][slopes]
    value = estimates @ np.linalg.solve(facts.covariance(column.our_fit).loc[slopes, slopes], estimates)
    return Entry(value, f_tail(value / len(slopes), len(slopes), np.inf), f"(df = {len(slopes)})")


def _rows(code: str, label: str, entries: Sequence[Entry], style: layout.Style, detailed: bool) -> list[Row]:
    """The df go in the label if every column has the same, and otherwise in a row below."""
    number = layout.fixed(0, commas=True) if code == "n" else style.number
    cells = [
        Cell(layout.written(entry.value, number), style.stars_for(entry.p_value), True) for entry in entries
    ]
    if not any(cell.text for cell in cells):
        return []
    details = {entry.detail for entry in entries if entry.detail and detailed}
    if len(details) == 1 and code not in _WITH_ERRORS:
        return [Row(f"{label} {details.pop()}", cells)]
    return [Row(label, cells), *(layout.word_row("", [entry.detail for entry in entries]) if details else [])]
