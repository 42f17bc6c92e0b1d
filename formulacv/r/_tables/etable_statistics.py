"""The statistics that `etable`'s `fitstat` names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from formulacv.errors import check_choice
from formulacv.inference.results import as_list
from formulacv.inference.tables import facts, layout
from formulacv.inference.tables.columns import Column
from formulacv.inference.tables.measures import first_stages, measure, with_overall_r2
from formulacv.inference.tables.readers import with_covariance
from formulacv.report.cells import is_missing
from formulacv.report.paper.model import Row


def _from(name: str) -> Callable[[Column], float]:
    return lambda column: measure(column, name)


def _plain(column: Column) -> Column:
    """The column of the same fit under the covariance that assumes equal variances."""
    return with_covariance("etable", column, "iid") if column.errors[1] else column


def _pseudo_r2(column: Column, adjusted: bool = False) -> float:
    """McFadden's. For least squares, the null model's likelihood follows from R2."""
    name = "adj_pseudo_r2" if adjusted else "pseudo_r2"
    if name in column.glance or column.function != "feols":
        return measure(column, name)
    log_lik = measure(column, "log_lik")
    count = measure(column, "nobs")
    with np.errstate(all="ignore"):
        null = log_lik + count / 2 * np.log1p(-measure(column, "r2"))
    return 1 - (log_lik - adjusted * (count - measure(column, "df_residual") - 1)) / null


def fixest_criterion(column: Column, name: str) -> float:
    """fixest does not count the error variance among the parameters."""
    if column.function != "feols":
        return measure(column, name)
    count = measure(column, "nobs")
    penalty = 2 if name == "aic" else np.log(count)
    return penalty * (count - measure(column, "df_residual")) - 2 * measure(column, "log_lik")


def _rmse(column: Column) -> float:
    if column.function != "feols":
        return measure(column, "rmse")
    return np.sqrt(measure(column, "deviance") / facts.response_values(column.our_fit)[1].sum())


def _instrument_test(column: Column, test: str, entry: str) -> float:
    if column.fit is None or not facts.is_instrumented(column.fit):
        return np.nan
    return facts.instrument_tests(_plain(column).our_fit).loc[test, entry]


def _plain_first_stages(column: Column) -> dict[str, float]:
    """fixest's ivf assumes equal variances, and its df do not count effects that lie within the clusters."""
    if column.fit is None or not facts.is_instrumented(column.fit):
        return {}
    df = first_stages(_plain(column), "df2")
    nested = facts.nested_df(column.our_fit)
    return {
        name: value * (df[name] + nested) / df[name] for name, value in first_stages(_plain(column)).items()
    }


def _f(column: Column) -> float:
    """The F test of the slopes, which assumes equal variances."""
    return measure(_plain(column), "statistic") if "r2" in column.glance else np.nan


_STATISTICS: dict[str, tuple[str, Callable[[Column], float]]] = {
    "n": ("Observations", _from("nobs")),
    "r2": ("R²", _from("r2")),
    "ar2": ("Adj. R²", _from("adj_r2")),
    "wr2": ("Within R²", _from("within_r2")),
    "war2": ("Within Adj. R²", _from("adj_within_r2")),
    "awr2": ("Within Adj. R²", _from("adj_within_r2")),
    "cor2": ("Squared Cor.", _from("squared_correlation")),
    "pr2": ("Pseudo R²", _pseudo_r2),
    "apr2": ("Adj. Pseudo R²", partial(_pseudo_r2, adjusted=True)),
    "ll": ("Log-Likelihood", _from("log_lik")),
    "aic": ("AIC", partial(fixest_criterion, name="aic")),
    "bic": ("BIC", partial(fixest_criterion, name="bic")),
    "rmse": ("RMSE", _rmse),
    "my": ("Dep. Var. mean", _from("mean_response")),
    "theta": ("Over-dispersion", _from("theta")),
    "f": ("F-test of the slopes", _f),
    "wf": ("F-test (projected)", lambda column: _f(column) if column.absorbed else np.nan),
    "wald": ("Wald (joint nullity)", _from("wald_f")),
    "wald.p": ("Wald (joint nullity), p-value", _from("p_value")),
    "wh": ("Wu-Hausman", partial(_instrument_test, test="Wu-Hausman", entry="statistic")),
    "wh.p": ("Wu-Hausman, p-value", partial(_instrument_test, test="Wu-Hausman", entry="p_value")),
    "sargan": ("Sargan", partial(_instrument_test, test="Sargan", entry="statistic")),
    "sargan.p": ("Sargan, p-value", partial(_instrument_test, test="Sargan", entry="p_value")),
}
_FIRST_STAGES: dict[str, tuple[str, Callable[[Column], dict[str, float]]]] = {
    "first.stage.f": ("First-stage F", first_stages),
    "ivf": ("F-test (1st stage)", _plain_first_stages),
    "ivwald": ("Wald (1st stage)", first_stages),
    "ivwald.p": ("Wald (1st stage), p-value", partial(first_stages, entry="p_value")),
}


def statistic_rows(
    columns: Sequence[Column], fitstat: object, number: layout.Format, label: Callable[[str], str]
) -> list[Row]:
    # An aggregate has fewer rows than the fit has coefficients, which some statistics count.
    columns = [
        replace(column, tidy=column.fit.tidy()) if column.fit is not None else column for column in columns
    ]
    columns = [with_overall_r2(column) for column in columns]
    rows = []
    for code in _codes(columns, fitstat):
        if code in _FIRST_STAGES:
            title, tests = _FIRST_STAGES[code]
            rows += layout.first_stage_rows(columns, number, title, tests, label)
        else:
            title, value = _STATISTICS[code]
            format = layout.fixed(0, commas=True) if code == "n" else number
            rows += layout.number_row(title, map(value, columns), format)
    return rows


def _codes(columns: Sequence[Column], fitstat: object) -> list[str]:
    """From a list or a formula, in which a dot stands for the usual ones."""
    if any(column.glance and "r2" not in column.glance for column in columns):
        usual = ["n", "cor2", "pr2", "bic", "first.stage.f"]
    else:
        usual = ["n", "r2", "wr2" if any(column.absorbed for column in columns) else "ar2", "first.stage.f"]
    if fitstat is False or is_missing(fitstat):
        return []
    codes = []
    for code in (part.strip("~ ").lower() for item in as_list(fitstat) for part in str(item).split("+")):
        code = code.removesuffix(".stat").replace("ivf1", "ivf").replace("ivwald1", "ivwald")
        codes += usual if code == "." else [check_choice("fitstat", code, [*_STATISTICS, *_FIRST_STAGES])]
    return list(dict.fromkeys(codes))
