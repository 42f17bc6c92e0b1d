"""Tests of correlation, and Pearson's chi-squared tests of counts."""

from functools import reduce
from itertools import permutations
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, DataError, LimitError, check_choice, check_flag, checked, warn
from formulacv.formula.values import Floats
from formulacv.inference.results import HypothesisTest, chisq_result, in_full, result, sided
from formulacv.inputs import Column, Data
from formulacv.r._classical.samples import (
    check_paired,
    check_same_order,
    complete_pairs,
    data_of,
    limits,
    model_frame,
    side_of,
)

_METHODS = ["pearson", "kendall", "spearman"]
# As in R: Spearman's p-value counts permutations up to the first size, and uses a series up to the second.
_COUNTED_UP_TO = 9
_SERIES_UP_TO = 1290
# Kendall's is exact by default below the first size, and on request up to the second.
_EXACT_BELOW = 50
_MAX_EXACT = 1000


@checked
def cor_test(
    x: object,
    y: object = None,
    alternative: str = "two.sided",
    method: str = "pearson",
    exact: bool | None = None,
    conf_level: float = 0.95,
    continuity: bool = False,
    *,
    data: Data | None = None,
    subset: Column | None = None,
) -> pd.Series:
    """The test that two vectors, or the two of a formula "~ x + y", have no correlation.

    "pearson" gives t, with Fisher's interval. "spearman" gives S, the sum of squared differences of ranks.
    "kendall" gives the number of concordant pairs if its p-value is `exact`, and otherwise z. Ties rule out
    exact p-values, and `continuity` corrects the others. Incomplete pairs are left out.

    R: ``cor.test(x, y, alternative, method, exact, conf.level, continuity)``

    >>> from formulacv.r import cor_test, load_data
    >>> cor_test("~ mpg + year", load_data("auto"))[["estimate", "conf_low", "conf_high"]].round(3).tolist()
    [0.581, 0.511, 0.643]
    """
    side = side_of(alternative)
    method = check_choice("method", in_full(method, _METHODS), _METHODS)
    data = data_of(x, y, data, subset)
    if isinstance(x, str):
        frame = model_frame(x, data, subset)
        if frame.shape[1] != 2:
            raise ArgumentError("cor_test needs a formula of two variables, such as '~ x + y'.")
        x, y = (frame.iloc[:, at] for at in range(2))
    elif y is None:
        raise ArgumentError("cor_test needs two vectors, or a formula such as '~ x + y' and its data.")
    first, second = complete_pairs(x, y)
    if len(first) < 3:
        raise DataError(f"{len(first)} complete pairs are too few to test a correlation.")
    if not np.ptp(first) or not np.ptp(second):
        raise DataError("one of the variables is constant, so it has no correlation.")
    if method == "pearson":
        if exact is not None or continuity:
            raise ArgumentError("exact and continuity are only for the methods 'kendall' and 'spearman'.")
        return _pearson(first, second, side, conf_level)
    if conf_level != 0.95:
        raise ArgumentError("only the method 'pearson' has a confidence interval, so leave out conf_level.")
    has_ties = any(len(np.unique(values)) < len(values) for values in (first, second))
    if exact is not None and check_flag("exact", exact) and has_ties:
        warn("the values have ties, so the p-value is not exact.")
    usual = method == "spearman" or len(first) < _EXACT_BELOW
    is_exact = (usual if exact is None else exact) and not has_ties
    test = _spearman if method == "spearman" else _kendall
    return test(first, second, side, is_exact, check_flag("continuity", continuity))


def _t_ratio(correlation: float, n: int) -> float:
    with np.errstate(divide="ignore"):
        return correlation * np.sqrt((n - 2) / np.float64(max(1 - correlation**2, 0)))


def _pearson(x: Floats, y: Floats, side: str, conf_level: float) -> pd.Series:
    from scipy.special import ndtri, stdtr

    n = len(x)
    r = np.corrcoef(x, y)[0, 1]
    t = _t_ratio(r, n)
    # Fisher's transformation needs four pairs. A perfect correlation is kept just inside its range.
    centre = np.arctanh(np.clip(r, -1 + 1e-16, 1 - 1e-16))
    low, high = np.tanh(limits(centre, (n - 3) ** -0.5 if n > 3 else np.nan, ndtri, conf_level, side))
    return result(
        "Pearson's product-moment correlation",
        statistic=t,
        df=n - 2,
        p_value=sided(side, stdtr(n - 2, -t), stdtr(n - 2, t)),
        conf_low=low,
        conf_high=high,
        estimate=r,
    )


def _spearman(x: Floats, y: Floats, side: str, is_exact: bool, continuity: bool) -> pd.Series:
    from scipy.special import stdtr
    from scipy.stats import spearmanr

    n = len(x)
    rho = spearmanr(x, y).statistic
    mean = (n**3 - n) / 6
    statistic = mean * (1 - rho)
    if is_exact and n <= _SERIES_UP_TO:
        # S is symmetric about its mean, and is small if the correlation is positive.
        tails = [_spearman_tail(round(s), n) for s in (2 * mean - statistic, statistic)]
    else:
        t = _t_ratio(1 - statistic / (mean + continuity), n)
        tails = [stdtr(n - 2, -t), stdtr(n - 2, t)]
    return result(
        "Spearman's rank correlation rho", statistic=statistic, p_value=sided(side, *tails), estimate=rho
    )


def _spearman_tail(s: int, n: int) -> float:
    """The chance that S is at least `s`: by counting, or by Best and Roberts's (1975) Edgeworth series."""
    from scipy.special import ndtr

    if n <= _COUNTED_UP_TO:
        ranks = np.array(list(permutations(range(n))), np.int8)
        return float(np.mean(np.square(ranks - np.arange(n)).sum(axis=1) >= s))
    if s <= 0:
        return 1.0
    b = 1 / n
    x = (6 * (s - 1) / (n**3 - n) - 1) * np.sqrt(n - 1)
    powers_of_square = [
        0.2274 + b * (0.2531 + 0.1745 * b),
        -0.0758 + b * (0.1033 + 0.3932 * b),
        -b * (0.0879 + 0.0151 * b),
        b * (0.0072 - 0.0831 * b),
        0.0131 * b * b,
        -0.00046 * b * b,
    ]
    series = x * b * np.polyval(powers_of_square[::-1], x * x)
    return float(np.clip(ndtr(-x) + series * np.exp(-x * x / 2), 0, 1))


def _kendall(x: Floats, y: Floats, side: str, is_exact: bool, continuity: bool) -> pd.Series:
    from scipy.special import ndtr
    from scipy.stats import kendalltau

    name = "Kendall's rank correlation tau"
    n = len(x)
    if is_exact and n > _MAX_EXACT:
        raise LimitError(f"Kendall's exact p-value takes at most {_MAX_EXACT:,} pairs; pass exact=False.")
    found = kendalltau(x, y, method="exact" if is_exact else "asymptotic", alternative=side.replace(".", "-"))
    tau = found.statistic
    ordered_pairs = n * (n - 1.0)
    if is_exact:
        return result(
            name, statistic=round((tau + 1) * ordered_pairs / 4), p_value=found.pvalue, estimate=tau
        )
    # SciPy does not give z, so it is made from Kendall's variance under ties.
    ties = [np.unique(values, return_counts=True)[1].astype(float) for values in (x, y)]
    pairs = np.array([sizes @ (sizes - 1) for sizes in ties])
    triples = np.array([sizes * (sizes - 1) @ (sizes - 2) for sizes in ties])
    variance = (
        (ordered_pairs * (2 * n + 5) - (2 * triples + 9 * pairs).sum()) / 18
        + pairs.prod() / (2 * ordered_pairs)
        + triples.prod() / (9 * ordered_pairs * (n - 2))
    )
    score = np.round(tau * np.sqrt((ordered_pairs - pairs).prod()) / 2)
    z = (score - continuity * np.sign(score)) / np.sqrt(variance)
    return result(name, statistic=z, p_value=sided(side, ndtr(-z), ndtr(z)), estimate=tau)


class CountsTest(HypothesisTest):
    """What `chisq_test` returns. It also has the `observed` and `expected` counts, and their `residuals`.

    `stdres` are the residuals divided by their standard errors.
    """

    _metadata: ClassVar[list[str]] = ["_name", "observed", "expected", "residuals", "stdres"]


@checked
def chisq_test(
    x: Any, y: Any = None, correct: bool = True, p: ArrayLike | None = None, rescale_p: bool = False
) -> CountsTest:
    """Pearson's test that a table's rows and columns are independent, or that counts have the chances `p`.

    Two vectors stand for their table. `correct` is Yates's correction, which only a 2 by 2 table gets. `p` is
    even by default, and with `rescale_p` it need not add up to 1.

    R: ``chisq.test(x, y, correct, p, rescale.p)``

    >>> from formulacv.r import chisq_test
    >>> chisq_test([[12, 5], [7, 9]]).round(4).tolist()
    [1.456, 1.0, 0.2276]
    """
    if y is not None:
        if np.ndim(x) != 1 or np.ndim(y) != 1:
            raise ArgumentError("chisq_test takes a table of counts, or two vectors of classes.")
        check_paired(x, y)
        x = pd.crosstab(*(pd.Series(values).reset_index(drop=True).rename(None) for values in (x, y)))
        x = x.loc[x.any(axis=1), x.any()].rename_axis(index=None, columns=None)
        if min(x.shape) < 2:
            raise DataError("x and y must each have at least two classes.")
    observed = _counts(x)
    total = observed.to_numpy().sum()
    if observed.ndim == 1:
        title = "Chi-squared test for given probabilities"
        chances = _chances(p, len(observed), check_flag("rescale_p", rescale_p))
        check_same_order(observed, p, "the counts and p")
        shares = [chances]
    elif p is not None or rescale_p:
        raise ArgumentError("p is for one vector of counts. A table is tested for independence.")
    else:
        title = "Pearson's Chi-squared test"
        shares = [observed.sum(axis=axis).to_numpy() / total for axis in (1, 0)]
    means = total * reduce(np.outer, shares)
    if not means.all():
        raise DataError("a row, column or class has an expected count of 0; leave it out.")
    if means.min() < 5:
        warn("some expected counts are below 5, so the chi-squared approximation may be poor.")
    gaps = np.abs(observed.to_numpy() - means)
    if check_flag("correct", correct) and gaps.shape == (2, 2):
        title += " with Yates' continuity correction"
        gaps = np.maximum(gaps - 0.5, 0)
    test = CountsTest(chisq_result(title, (gaps**2 / means).sum(), np.prod(np.subtract(gaps.shape, 1))))
    test.observed = observed
    test.expected = observed * 0 + means
    test.residuals = (observed - means) / np.sqrt(means)
    test.stdres = test.residuals / np.sqrt(reduce(np.outer, [1 - share for share in shares]))
    return test


def _counts(x: Any) -> pd.Series | pd.DataFrame:
    """A table of counts, or a vector of them if it has one row or column."""
    try:
        counts = (pd.Series(x) if np.ndim(x) == 1 else pd.DataFrame(x)).astype(float).squeeze()
    except (TypeError, ValueError):
        raise ArgumentError(
            "chisq_test needs counts, as pd.crosstab gives, or two vectors of classes."
        ) from None
    if np.size(counts) < 2:
        raise DataError("chisq_test needs at least two classes.")
    values = counts.to_numpy()
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise DataError("the counts must be 0 or more, with none missing and not all 0.")
    if counts.index[-1] == "All" and np.allclose(values[-1], values[:-1].sum(axis=0)):
        raise DataError("the row 'All' holds the table's totals; make the table without margins=True.")
    return counts


def _chances(p: object, classes: int, rescale: bool) -> Floats:
    chances = np.full(classes, 1 / classes) if p is None else np.asarray(p)
    if chances.shape != (classes,) or chances.dtype.kind not in "iuf" or not (chances > 0).all():
        raise ArgumentError(f"p must have a chance above 0 for each of the {classes} classes.")
    if not rescale and abs(chances.sum() - 1) > 1.5e-8:
        raise ArgumentError(f"p adds up to {chances.sum():g}, and not to 1. Mend it, or pass rescale_p=True.")
    return chances / chances.sum()
