"""Each smooth's effective df, and the test that it is zero."""

import numpy as np
import pandas as pd

from formulacv.formula.values import Floats
from formulacv.models.gam.estimate import GamEstimate
from formulacv.report.labels import labels
from formulacv.solvers.smooths.significance import SmoothTest, variance_test, wald_test


def effective_df(estimate: GamEstimate) -> pd.Series:
    """The edf of each smooth."""
    shares = estimate.influence.diagonal()
    values = [shares[own].sum() for own in _solved_columns(estimate).values()]
    return pd.Series(values, labels(estimate.spans), float, "edf")


def smooth_tests(estimate: GamEstimate) -> pd.DataFrame:
    """A row for each smooth. The statistic is F if the dispersion is estimated, and otherwise chi-squared."""
    solved = estimate.chosen.solved
    influence = estimate.influence
    corrected = 2 * influence.diagonal() - (influence * influence.T).sum(axis=1)
    covariance = solved.root @ estimate.whitened_covariance @ solved.root.T
    rows = []
    for label, own in _solved_columns(estimate).items():
        if (solved.penalty[own] > 0).all() and not estimate.covariance:
            test = _of_variance(estimate, own)
        else:
            # These coordinates have the length of the smooth's values on the rows.
            span = estimate.spans[label]
            columns = _root(estimate.column_products[span, span]) @ estimate.to_columns[span]
            spread = columns @ covariance @ columns.T
            test = wald_test(columns @ solved.coefficients, spread, corrected[own].sum(), estimate.test_df)
        statistic = test.statistic if estimate.test_df == np.inf else test.statistic / test.df
        rows.append((influence.diagonal()[own].sum(), test.df, statistic, test.p_value))
    return pd.DataFrame(rows, labels(estimate.spans), ["edf", "ref_df", "statistic", "p_value"], float)


def _solved_columns(estimate: GamEstimate) -> dict[str, np.ndarray]:
    """Which of the solved coefficients belong to each smooth. Each is the last column of its combination."""
    owners = len(estimate.to_columns) - 1 - (estimate.to_columns[::-1] != 0).argmax(axis=0)
    return {label: (owners >= span.start) & (owners < span.stop) for label, span in estimate.spans.items()}


def _of_variance(estimate: GamEstimate, own: np.ndarray) -> SmoothTest:
    """The test of a smooth that has no unpenalised part, which is a test that a variance is zero."""
    solved = estimate.chosen.solved
    information = solved.information
    columns = _solved_columns(estimate)
    is_random = np.zeros(len(own), bool)
    for smooth in (smooth for smooth in estimate.smooths if smooth.is_random):
        for label in smooth.labels:
            is_random |= columns[label]
    is_random &= ~own
    # The variance of the columns' products with the response has a part from the other random effects.
    of_products = information + information[:, is_random] / solved.penalty[is_random] @ information[is_random]
    to_own = solved.root[own] @ solved.root.T
    root = np.linalg.inv(np.linalg.cholesky(to_own[:, own]))
    values = root @ solved.coefficients[own] / np.sqrt(estimate.dispersion)
    return variance_test(values, root @ to_own @ of_products @ to_own.T @ root.T, estimate.test_df)


def _root(products: Floats) -> Floats:
    """Columns that have these cross-products, which may be singular."""
    units = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    sizes, vectors = np.linalg.eigh(products / np.outer(units, units))
    return np.sqrt(np.where(sizes > 1e-12 * sizes[-1], sizes, 0))[:, None] * vectors.T * units
