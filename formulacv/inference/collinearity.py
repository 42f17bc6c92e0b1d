"""Variance inflation factors."""

from itertools import chain

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, FitError, check_choice, checked
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.each_term import term_variables
from formulacv.inference.hypothesis import unestimated
from formulacv.inference.margins.averages import leaves, name_of
from formulacv.inference.results import in_full

_TYPES = ["terms", "predictor"]


@checked
def vif(fit: object, type: str = "terms") -> pd.DataFrame:
    """How much collinearity inflates each term's variance: Fox and Monette's `gvif`, and its `df`.

    With one df it is the usual VIF. `inflation` is ``gvif ** (1 / (2 * df))``, the factor on the SE.
    With `type` "predictor" there is a row for each variable, which takes in the variables that it interacts
    with and all their terms. That does not depend on how an interaction is centred or coded.

    R: ``car::vif(fit, type = )``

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
    if lacking := unestimated(fit):
        raise FitError(f"{lacking[0]} is collinear with other columns; drop it first.")
    owners = np.array(fit.coefficient_terms)
    slopes = np.isin(owners, list(term_variables(fit)))
    owners = owners[slopes]
    groups = {label: [label] for label in owners.tolist()}
    if len(groups) < 2:
        raise ArgumentError("vif needs a fit with at least two terms.")
    if check_choice("type", in_full(type, _TYPES), _TYPES) == "predictor":
        groups = _by_predictor(fit, list(groups))
    # The columns of `factor` have the slopes' covariances as their inner products, and the rows of `inverse`
    # have the entries of its inverse. A term's GVIF is the product of the determinants of its two blocks.
    factor = np.asarray(np.linalg.qr(fit.bread_root[slopes].T, "r"))
    inverse = solve_triangular(factor, np.eye(len(factor)))
    blocks = [np.isin(owners, labels) for labels in groups.values()]
    gvif = np.exp([_log_determinant(factor[:, own]) + _log_determinant(inverse[own].T) for own in blocks])
    df = np.sum(blocks, axis=1)
    return pd.DataFrame({"gvif": gvif, "df": df, "inflation": gvif ** (0.5 / df)}, list(groups))


def _by_predictor(fit: Parametric, labels: list[str]) -> dict[str, list[str]]:
    """For each variable, the terms that have only it and the variables that it interacts with."""
    frame = fit.sample.frame
    terms = {label: term for part in fit.problem.parts for label, term in zip(part.labels, part.terms)}
    variables = {
        label: [
            name_of(leaf)
            for node in terms[label]
            for leaf in leaves(node, frame)
            if len(frame[leaf]) == len(frame)
        ]
        for label in labels
    }
    groups = {}
    for name in chain.from_iterable(variables.values()):
        related = {other for names in variables.values() if name in names for other in names}
        groups[name] = [label for label, names in variables.items() if related.issuperset(names)]
    return groups


def _log_determinant(columns: Floats) -> float:
    """That of the columns' inner products."""
    return 2 * np.log(np.abs(np.diag(np.linalg.qr(columns, "r")))).sum()
