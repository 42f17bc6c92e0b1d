"""Student's and Welch's tests of means."""

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_flag, checked, listed
from formulacv.formula.values import Floats, categories, numbers, take
from formulacv.inference.results import noted, result, sided
from formulacv.inputs import Column, Data
from formulacv.r._classical.samples import complete_pairs, data_of, limits, observed, side_of
from formulacv.sample.model_frame import complete_sample


@checked
def t_test(
    x: object,
    y: object = None,
    alternative: str = "two.sided",
    mu: float = 0,
    paired: bool = False,
    var_equal: bool = False,
    conf_level: float = 0.95,
    *,
    data: Data | None = None,
    subset: Column | None = None,
) -> pd.Series:
    """The t test that the mean of `x`, less that of any `y`, is `mu`. Missing values are left out.

    A formula "y ~ group" with its data compares the first group with the second. Two samples get Welch's test
    unless `var_equal` or `paired`, and their own means are `estimate1` and `estimate2`.

    R: ``t.test(x, y, alternative, mu, paired, var.equal, conf.level)`` or ``t.test(y ~ group, data)``

    >>> from formulacv.r import load_data, t_test
    >>> test = t_test("mpg ~ origin", load_data("auto"), subset="origin > 1")
    >>> test[["statistic", "p_value"]].round(4).tolist()
    [-2.7075, 0.0076]
    """
    from scipy.special import stdtr, stdtrit

    side = side_of(alternative)
    if isinstance(mu, bool) or not isinstance(mu, int | float | np.number) or not np.isfinite(mu):
        raise ArgumentError(f"mu must be one number; got {mu!r}.")
    data = data_of(x, y, data, subset)
    names: list[str] = []
    if check_flag("paired", paired):
        if isinstance(x, str) or y is None:
            raise ArgumentError("a paired test needs two vectors in one order: t_test(x, y, paired=True).")
        samples = [np.subtract(*complete_pairs(x, y))]
    elif isinstance(x, str):
        samples, names = _groups(x, data, subset)
    else:
        samples = [observed(values) for values in ([x] if y is None else [x, y])]
    std_error, df = _standard_error(samples, check_flag("var_equal", var_equal))
    estimate = samples[0].mean() - sum(values.mean() for values in samples[1:])
    statistic = (estimate - mu) / std_error
    low, high = limits(estimate, std_error, lambda chance: stdtrit(df, chance), conf_level, side)
    of_one = "Paired t-test" if paired else "One Sample t-test"
    of_two = "Two Sample t-test" if var_equal else "Welch Two Sample t-test"
    test = result(
        of_one if len(samples) == 1 else of_two,
        statistic=statistic,
        df=df,
        p_value=sided(side, stdtr(df, -statistic), stdtr(df, statistic)),
        conf_low=low,
        conf_high=high,
        estimate=estimate,
        std_error=std_error,
        **({"estimate1": samples[0].mean(), "estimate2": samples[1].mean()} if len(samples) == 2 else {}),
    )
    if names:
        return noted(test, f"The estimate is the mean of group {names[0]!r} less that of {names[1]!r}.")
    return test


def _groups(formula: str, data: Data | None, subset: Column | None) -> tuple[list[Floats], list[str]]:
    """The response in each of the two groups, and their names; or all of it, for "y ~ 1"."""
    terms, sample = complete_sample(formula, data, subset)
    if terms.response is None or len(terms.variables) != 1 + len(terms.terms) or len(terms.terms) > 1:
        raise ArgumentError("t_test needs a formula such as 'y ~ group', or 'y ~ 1' for one sample.")
    response, *grouping = (take(sample.frame.variable(node), sample.rows) for node in terms.variables)
    values = numbers(response)
    if not grouping:
        return [values], []
    groups = categories(grouping[0])
    present = np.unique(groups.codes)
    names = [groups.levels[code] for code in present]
    if len(present) != 2:
        raise DataError(f"t_test needs two groups, and {terms.labels[0]} has {listed(names)}. Pass subset=.")
    return [values[groups.codes == code] for code in present], names


def _standard_error(samples: list[Floats], var_equal: bool) -> tuple[float, float]:
    """The standard error of a mean, or of the difference of two, and its df."""
    sizes = np.array([len(values) for values in samples])
    if sizes.min() < (1 if var_equal else 2) or sizes.sum() <= len(sizes):
        raise DataError(f"there are too few values for a t test: {' and '.join(map(str, sizes))}.")
    squares = np.array([values.var() for values in samples]) * sizes
    if np.sqrt(squares.sum() / sizes.sum()) <= 1e-15 * max(abs(values.mean()) for values in samples):
        raise DataError("the values are constant, so there is nothing to test.")
    if var_equal:
        df = sizes.sum() - len(sizes)
        return np.sqrt(squares.sum() / df * (1 / sizes).sum()), df
    variances = squares / (sizes - 1) / sizes
    shares = variances / variances.sum()
    return np.sqrt(variances.sum()), sizes[0] - 1 if len(sizes) == 1 else 1 / (shares**2 / (sizes - 1)).sum()
