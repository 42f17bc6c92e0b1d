"""The statistics under texreg's coefficients."""

from collections.abc import Collection, Sequence

import numpy as np

from formulacv.inference.tables import facts, layout
from formulacv.inference.tables.columns import Column
from formulacv.inference.tables.measures import measure
from formulacv.report.paper.model import Row

# Each row's label, with the end of the include_ option that turns it off, and its name in `glance`.
_STATISTICS = {
    "R²": ("rsquared", "r2"),
    "Adj. R²": ("adjrs", "adj_r2"),
    "Num. obs.": ("nobs", "nobs"),
    "F statistic": ("fstatistic", "statistic"),
    "RMSE": ("rmse", "sigma"),
    "AIC": ("aic", "aic"),
    "BIC": ("bic", "bic"),
    "Log Likelihood": ("loglik", "log_lik"),
    "Deviance": ("deviance", "deviance"),
    "R² (full model)": ("rsquared", "r2"),
    "R² (proj model)": ("rsquared", "within_r2"),
    "Adj. R² (full model)": ("adjrs", "adj_r2"),
    "Adj. R² (proj model)": ("adjrs", "adj_within_r2"),
    "Pseudo R²": ("rsquared", "pseudo_r2"),
    "Percentile": ("", "tau"),
}
_GROUPS = "Num. groups: "
_LEAST_SQUARES = ["R²", "Adj. R²", "Num. obs.", "F statistic", "RMSE"]
_LIKELIHOOD = ["AIC", "BIC", "Log Likelihood", "Deviance", "Num. obs."]
_OF_FUNCTION = {
    "feols": [
        "Num. obs.",
        _GROUPS,
        *(label for label in _STATISTICS if "model" in label),
        *_LEAST_SQUARES[3:],
    ],
    "fepois": ["Num. obs.", _GROUPS, "Deviance", "Log Likelihood", "Pseudo R²"],
    "feglm": ["Num. obs.", _GROUPS, "Deviance", "Log Likelihood", "Pseudo R²"],
    "zeroinfl": ["AIC", "Log Likelihood", "Num. obs."],
    "hurdle": ["AIC", "Log Likelihood", "Num. obs."],
    "rq": ["Num. obs.", "Percentile"],
}


def statistic_rows(columns: Sequence[Column], included: Collection[str], number: layout.Format) -> list[Row]:
    """Each kind of fit has its own statistics, and the rows come in order of appearance."""
    found = [_values(column, included) for column in columns]
    rows = []
    for label in dict.fromkeys(label for values in found for label in values):
        format = layout.fixed(0) if label.startswith("Num.") else number
        rows += layout.number_row(label, [values.get(label, np.nan) for values in found], format)
    return rows


def _values(column: Column, included: Collection[str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for label in _OF_FUNCTION.get(column.function, _LEAST_SQUARES if "r2" in column.glance else _LIKELIHOOD):
        if label == _GROUPS:
            counts = facts.level_counts(column.our_fit) if "groups" in included else {}
            values |= {label + name: count for name, count in counts.items()}
            continue
        option, name = _STATISTICS[label]
        if not option or option in included:
            values[label] = _pseudo_r2(column) if name == "pseudo_r2" else measure(column, name)
    return values


def _pseudo_r2(column: Column) -> float:
    """McFadden's, with each likelihood less its number of parameters."""
    log_lik = measure(column, "log_lik")
    null = log_lik / (1 - measure(column, "pseudo_r2"))
    return 1 - (log_lik - measure(column, "nobs") + measure(column, "df_residual")) / (null - 1)
