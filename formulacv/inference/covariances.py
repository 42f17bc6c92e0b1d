"""A fit's covariance as R's packages pass it around: as a bare matrix, or a function that makes one."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.covariance import Covariance, inverse_root
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import negative_part
from formulacv.covariance.sandwich import NamesCovariances, inflation, robust, with_named
from formulacv.errors import ArgumentError, FitError, check_choice, listed
from formulacv.formula.values import Floats
from formulacv.memory import check_fits
from formulacv.solvers.group_sums import sums_by
from formulacv.verbs.coefficients import covariance_matrix
from formulacv.verbs.fit import as_fit
from formulacv.verbs.parametric_fit import parametric_of

if TYPE_CHECKING:
    from formulacv.models.plm.estimate import PlmEstimate


def parametric(name: str, fit: object, vcov: object = None, **options: Any) -> Parametric:
    """The fit's estimate, if it has standard errors, with the covariance that `vcov` gives.

    That is a matrix, a function of the fit and `options`, a type that `robust` takes, or "~ firm".
    """
    fit = parametric_of(name, fit)
    if isinstance(vcov, str):
        return with_named(fit, vcov, **options)
    if vcov is None and options.keys() & {"cluster", "se", "ssc"} and offers(fit, NamesCovariances):
        if "se" in options:
            return with_named(fit, options.pop("se"), **options)
        return robust(fit, **options) if "type" in options else with_named(fit, "", **options)
    if options and not callable(vcov):
        raise ArgumentError(
            f"{name} has no option {listed(options)}; others go to a function given as vcov=."
        )
    if vcov is None:
        return fit
    return fit.with_covariance(partial(_given, vcov=vcov, options=options))


def car_covariance(name: str, white_adjust: bool | str, *given: object) -> object:
    """The `vcov` that car's arguments ask for. `given` has the values of the other arguments that name one.

    `white_adjust` is True for HC3, or a type such as "hc1".
    """
    asked = [vcov for vcov in given if vcov is not None]
    if white_adjust:
        asked.append(white_adjust.upper() if isinstance(white_adjust, str) else "HC3")
    if len(asked) > 1:
        raise ArgumentError(f"{name} was given more than one covariance. Keep one of vcov and white_adjust.")
    return asked[0] if asked else None


def _given(fit: Parametric, vcov: object, options: dict[str, Any]) -> Covariance:
    """The user's matrix, or what their function gives, as a covariance of the whitened coefficients."""
    matrix: pd.DataFrame | Floats = vcov(as_fit(fit), **options) if callable(vcov) else vcov
    known = ~fit.undefined
    names = [name for name, kept in zip(fit.names, known) if kept]
    if isinstance(matrix, pd.DataFrame) and matrix.index.is_unique and set(names) <= set(matrix.index):
        matrix = matrix.set_axis(matrix.index, axis=1).loc[names, names] if _is_square(matrix) else matrix
    elif isinstance(matrix, pd.DataFrame) and matrix.index.is_unique and isinstance(matrix.index[0], str):
        raise ArgumentError(
            f"vcov lacks {listed(name for name in names if name not in matrix.index)}, so it is another "
            "fit's. Pass a function, such as vcov=vcovHC, if the test fits a larger model."
        )
    if np.shape(matrix) == (len(known),) * 2:
        matrix = np.asarray(matrix, float)[np.ix_(known, known)]
    if np.shape(matrix) != (len(names),) * 2:
        raise ArgumentError(
            f"vcov must be a {len(names)} by {len(names)} matrix, or a function of the fit that gives one; "
            f"got {type(matrix).__name__} of shape {np.shape(matrix)}."
        )
    unit = np.abs(fit.bread_root[known]).max(axis=1, keepdims=True, initial=0)
    root = fit.bread_root[known] / unit
    scaled = np.asarray(matrix, float) / unit / unit.T
    # A limiting fit, or one with a theta, has more whitened coefficients than finite ones.
    solve = _solved if len(root) == fit.rank else _least_norm
    whitened = solve(root, solve(root, scaled).T)
    if len(root) < fit.rank:
        whitened += np.eye(fit.rank) - solve(root, root)
    whitened = (whitened + whitened.T) / 2
    return Covariance(
        whitened,
        "from the given covariance",
        fit.df_residual,
        short="given",
        bare=not callable(vcov),
        is_given=True,
    )


def _solved(matrix: Floats, right: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrix, right), float)


def _least_norm(matrix: Floats, right: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(matrix, right, None)[0], float)


def _is_square(frame: pd.DataFrame) -> bool:
    return len(frame) == len(frame.columns)


def estimated(fit: Parametric) -> pd.DataFrame:
    """The covariance without the coefficients that have no estimate, as R's sandwich package gives it."""
    return covariance_matrix(fit).iloc[~fit.undefined, ~fit.undefined]


def by_coefficient(fit: Parametric, matrix: Floats) -> pd.DataFrame:
    """A matrix for the whitened coefficients, as one for the coefficients."""
    return estimated(replace(fit, covariance=Covariance(matrix, "", fit.df_residual)))


def coefficient_scores(fit: Parametric) -> pd.DataFrame:
    """Each row's gradient by the coefficients themselves, and not by the whitened ones."""
    known = ~fit.undefined
    scores = fit.scores() @ inverse_root(fit.bread_root[known])
    return pd.DataFrame(scores, fit.sample.index, pd.Index(fit.names)[known])


def score_dispersion(fit: Parametric) -> float:
    """What turns least-squares scores into those of a likelihood, as the sandwich package estimates it."""
    if fit.dispersion == 1:
        return 1.0
    weights = fit.working.weights
    residuals = fit.working.residuals
    return float(
        np.mean(residuals**2) if weights is None else np.average(weights * residuals**2, None, weights)
    )


def constant_meat(fit: Parametric) -> Floats:
    """sandwich's "const", whitened. It takes the weights times the errors to have one variance."""
    weights = fit.working.weights
    residuals = fit.working.residuals
    if weights is None:
        return fit.dispersion * np.eye(fit.rank)
    weights = weights[fit.weighted_rows]
    columns = (
        fit.row_influence(np.eye(fit.rank))
        / np.sqrt(weights * fit.problem.weights[fit.weighted_rows])[:, None]
    )
    return columns.T @ columns * np.sum((weights * residuals[fit.weighted_rows]) ** 2) / fit.df_residual


def outer_product(fit: Parametric) -> Floats:
    """The inverse of the sum of the scores' outer products, for the whitened coefficients."""
    meat = np.sum(fit.over_scores(lambda scores, _: scores.T @ scores), axis=0) / score_dispersion(fit) ** 2
    if np.linalg.matrix_rank(meat, 1e-12 * np.linalg.norm(meat, 2)) < len(meat):
        raise FitError("the scores are collinear, as when a level has one row, so they have no inverse.")
    return np.linalg.inv(meat).astype(float)


def positive_part(matrix: pd.DataFrame) -> pd.DataFrame:
    """With its negative eigenvalues set to zero."""
    return matrix - negative_part(matrix.to_numpy())


def plm_sandwich(fit: "PlmEstimate", type: str, method: str, cluster: str) -> pd.DataFrame:
    """The covariance of plm's `vcovHC`."""
    ids = fit.panel.groups[check_choice("cluster", cluster, ["group", "time"]) == "time"].codes
    inflated, type = _plm_inflation(fit, type)
    scores = fit.scores() * inflated
    groups = fit.nobs
    if check_choice("method", method, ["arellano", "white1"]) == "arellano":
        fit.check_groups(ids)
        scores = sums_by(ids, scores)
        groups = len(np.unique(ids[fit.weighted_rows]))
    return plm_factor(fit, type, groups) * by_coefficient(fit, scores.T @ scores)


def beck_katz(fit: "PlmEstimate", type: str, cluster: str, diagonal: bool) -> pd.DataFrame:
    """Every cluster's errors have one covariance, each entry estimated from the clusters that have both."""
    way = check_choice("cluster", cluster, ["group", "time"]) == "time"
    clusters = fit.panel.groups[way]
    members = fit.panel.groups[not way]
    fit.check_groups(members.codes)
    inflated, type = _plm_inflation(fit, type)
    shape = (len(members.sizes), len(clusters.sizes))
    check_fits(
        2 * shape[0] * ((fit.rank + 2) * shape[1] + 2 * shape[0]), "Beck and Katz's covariance", "Use vcovHC."
    )
    weights = fit.working.weights
    errors = fit.working.residuals
    root = np.ones(len(errors)) if weights is None else np.sqrt(weights)
    table = np.zeros((fit.rank + 2, *shape))
    table[:, members.codes, clusters.codes] = np.vstack(
        [root > 0, root * errors * np.ravel(inflated), root * fit.working.regressors().T]
    )
    present = table[0]
    e = table[1]
    z = table[2:]
    shared = e @ e.T / np.maximum(present @ present.T, 1)
    meat = np.tensordot(z, (np.diag(np.diag(shared)) if diagonal else shared) @ z, ([1, 2], [1, 2]))
    return plm_factor(fit, type, present.any(axis=0).sum()) * by_coefficient(fit, meat)


def _plm_inflation(fit: "PlmEstimate", type: str) -> tuple[Floats | float, str]:
    """What the residuals are multiplied by, and the type that is then left for `plm_factor`."""
    if check_choice("type", type, ["HC0", "HC1", "HC2", "HC3", "HC4", "sss"]) not in ("HC2", "HC3", "HC4"):
        return 1.0, type
    # plm's leverages leave out the effects, and go with single rows even in clusters.
    hat = np.square(fit.working.regressors()).sum(axis=1)
    hat *= 1 if fit.columns.weights is None else fit.columns.weights
    return inflation(type, hat, fit.rank / fit.nobs), "HC0"


def plm_factor(fit: Parametric, type: str, groups: float) -> float:
    """plm's small-sample factors count the slopes, and not the effects."""
    n = fit.nobs
    left = fit.nobs - fit.rank or np.nan
    factors = {"HC0": 1, "HC1": n / left, "sss": (n - 1) / left * groups / (groups - 1)}
    return factors[check_choice("type", type, factors)]
