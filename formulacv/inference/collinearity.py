"""Variance inflation factors."""

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, checked
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.nested import term_variables


@checked
def vif(fit: object) -> pd.DataFrame:
    """How much collinearity inflates each term's variance: Fox and Monette's `gvif`, and its `df`.

    With one df it is the usual VIF. `inflation` is ``gvif ** (1 / (2 * df))``, the factor on the SE.

    R: ``car::vif(fit)``

    >>> from formulacv import lm, load_data, vif
    >>> vif(lm("mpg ~ weight + horsepower + factor(origin)", load_data("auto"))).round(3)
                     gvif  df  inflation
    weight          4.858   1      2.204
    horsepower      4.045   1      2.011
    factor(origin)  1.614   2      1.127
    """
    from scipy.linalg import solve_triangular

    fit = parametric("vif", fit)
    if not fit.predicts:
        raise ArgumentError(f"{fit.model.label} is not one regression, so it has no VIFs; use those of lm.")
    if fit.undefined.any():
        raise FitError(f"{fit.names[fit.undefined.argmax()]} is collinear with other columns; drop it first.")
    owners = np.array(fit.coefficient_terms)
    slopes = np.isin(owners, list(term_variables(fit)))
    owners = owners[slopes]
    labels = list(dict.fromkeys(owners.tolist()))
    if len(labels) < 2:
        raise ArgumentError("vif needs a fit with at least two terms.")
    # The columns of `factor` have the slopes' covariances as their inner products, and the rows of `inverse`
    # have the entries of its inverse. A term's GVIF is the product of the determinants of its two blocks.
    factor = np.asarray(np.linalg.qr(fit.bread_root[slopes].T, "r"))
    inverse = solve_triangular(factor, np.eye(len(factor)))
    blocks = [owners == label for label in labels]
    gvif = np.exp([_log_determinant(factor[:, own]) + _log_determinant(inverse[own].T) for own in blocks])
    df = np.sum(blocks, axis=1)
    return pd.DataFrame({"gvif": gvif, "df": df, "inflation": gvif ** (0.5 / df)}, labels)


def _log_determinant(columns: Floats) -> float:
    """That of the columns' inner products."""
    return 2 * np.log(np.abs(np.diag(np.linalg.qr(columns, "r")))).sum()
