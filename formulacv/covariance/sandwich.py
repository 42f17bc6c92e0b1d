"""Sandwich covariances, with the small-sample factors of R's sandwich package.

They are formed for a fit's whitened coefficients, whose bread is the identity, so each one is just its meat.
"""

from functools import partial
from operator import add
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from formulacv.contract.capabilities import offers
from formulacv.contract.covariance import Covariance
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import clustered
from formulacv.covariance.hac import driscoll_kraay, hac
from formulacv.errors import ArgumentError, FitError, UnknownOptionError, check_choice, listed, suggest
from formulacv.formula.values import Floats
from formulacv.inputs import Column
from formulacv.parallel import serial_blas
from formulacv.sample.sample import Sample

SomeParametric = TypeVar("SomeParametric", bound=Parametric)

_SERIAL = {"HAC": hac, "DK": driscoll_kraay}
_OF_SERIAL = {"lag", "prewhite", "kernel", "bw", "adjust", "order_by"}


class NamesCovariances(Protocol):
    """An estimate whose package has names of its own for covariances, as fixest has."""

    def with_named_covariance(self, vcov: str, **options: Any) -> Self | None:
        """This fit with that covariance, or None if the name is not one of the package's."""


def robust(
    fit: SomeParametric, type: str | None = None, cluster: Column | None = None, **serial: Any
) -> SomeParametric:
    """The fit with a sandwich covariance. The options are those of the verb `robust`."""
    return fit.with_covariance(
        partial(sandwich, type=type, cluster=fit.clusters_for(type, cluster), **serial)
    )


def with_named(fit: SomeParametric, vcov: str, **options: Any) -> SomeParametric:
    """The fit with the covariance that R's `vcov` names: a type, or clusters as in "~ firm"."""
    if offers(fit, NamesCovariances) and (named := fit.with_named_covariance(vcov, **options)):
        return named
    if vcov.lstrip().startswith("~"):
        return robust(fit, cluster=vcov, **options)
    return robust(fit, vcov, **options)


@serial_blas()
def sandwich(
    fit: Parametric, type: str | None = None, cluster: Column | None = None, **serial: Any
) -> Covariance:
    """`serial` has the options of "HAC" and "DK"."""
    if type == "CR2" and cluster is None:
        raise ArgumentError("CR2 needs cluster=. Without clusters, it is robust('HC2').")
    if type is not None:
        plain = ["HC0", "HC1", "HC2", "HC3"]
        check_choice("type", type, [*plain, "HC4", *_SERIAL] if cluster is None else [*plain, "CR2"])
    for name in serial.keys() - _OF_SERIAL:
        raise UnknownOptionError(f"robust has no option {name!r}.{suggest(name, [*_OF_SERIAL, 'cluster'])}")
    given = {name: value for name, value in serial.items() if value is not None and value is not False}
    if given and type not in _SERIAL:
        raise ArgumentError(f"{next(iter(given))}= belongs to robust('HAC') and robust('DK').")
    if fit.df_residual == 0:
        raise FitError("the fit is saturated, so it has no residuals to estimate a covariance from.")
    if cluster is not None:
        return clustered(fit, cluster, type or fit.conventions.cluster_sandwich)
    if type in _SERIAL:
        return _SERIAL[type](fit, **given)
    usual = fit.conventions.sandwich
    # The other types need leverages, which a model that gives only its scores does not have.
    type = type or (usual if usual == "HC0" or fit.working_problem else "HC1")
    meat = fit.sample.reduce(partial(_squared_scores, fit, type), add)
    meat *= fit.nobs / fit.df_residual if type == "HC1" else 1
    return Covariance(meat, f"heteroskedasticity-robust ({type})", fit.df_residual, short=type)


def inflation(type: str, hat: Floats, mean: float) -> Floats:
    """A column of what HC2, HC3 or HC4 multiplies the scores by, given the leverages and their mean."""
    power = np.minimum(4, hat / mean) if type == "HC4" else int(type[-1]) - 1
    return ((1 - hat) ** (-power / 2))[:, None]


def _squared_scores(whole: Parametric, type: str, share: Sample) -> Floats:
    fit = whole.on(share)
    factor = None
    if type not in ("HC0", "HC1"):
        hat = fit.working.leverage
        alone = hat > 1 - 1e-9
        if alone.any():
            raise FitError(
                f"{type} divides by 1 - leverage, and the rows labelled "
                f"{listed(share.index[alone].tolist())} have leverage 1 (each may be alone in its "
                "level). Use HC1, or leave those rows out."
            )
        factor = inflation(type, hat, 1 - whole.df_residual / whole.nobs)

    def squares(scores: Floats, chunk: slice) -> Floats:
        if factor is not None:
            scores *= factor[chunk]
        return scores.T @ scores

    return np.sum(fit.over_scores(squares), axis=0)
