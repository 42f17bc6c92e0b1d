"""The same path from glmnet's own C++ core, through its authors' package, glmstar."""

import warnings

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError
from formulacv.solvers.arrays import Floats, Matrix
from formulacv.solvers.elnet.path import Path, Settings, null_model, weighted_mean


def glmstar_path(x: Matrix, y: Floats, weights: Floats, offset: Floats | None, settings: Settings) -> Path:
    """The path on a dense or compressed-column `x`."""
    try:
        from glmnet import FishNet, GaussNet, LogNet
        from glmnet.paths.fastnet import FastNetControl
    except ImportError as error:
        raise ArgumentError(
            'engine="glmnet" needs the glmstar package: run `pip install glmstar`, or leave `engine` out.'
        ) from error

    rows = len(y)
    total = weights.sum()
    deviance_share = 1.0
    response = pd.DataFrame({"y": y, "weights": weights, "offset": 0.0 if offset is None else offset})
    if settings.family == "gaussian":
        y = y - response["offset"].to_numpy()
        null_deviance = weights @ (y - weighted_mean(y, weights) * settings.intercept) ** 2
    else:
        null = null_model(y, weights / total, response["offset"].to_numpy(), settings)[1]
        null_deviance = 2 * total * null.null_deviance
        if settings.family == "binomial" and null.saturated_log_lik:
            # glmstar takes only classes, so a share becomes a row of each. That adds a constant to the
            # deviance, which the rules that are relative to it must allow for.
            deviance_share = null.null_deviance / (null.null_deviance - null.saturated_log_lik)
            x = x[np.tile(np.arange(rows), 2)]
            halves = [
                response.assign(y=0.0, weights=weights * (1 - y)),
                response.assign(y=1.0, weights=weights * y),
            ]
            response = pd.concat(halves, ignore_index=True)

    model = {"gaussian": GaussNet, "binomial": LogNet, "poisson": FishNet}[settings.family](
        lambda_values=None if settings.lambda_ is None else settings.lambda_.copy(),
        lambda_min_ratio=settings.ratio(rows),
        nlambda=settings.nlambda,
        alpha=settings.alpha,
        lower_limits=settings.lower_limits.copy(),
        upper_limits=settings.upper_limits.copy(),
        penalty_factor=settings.penalty_factor.copy(),
        fit_intercept=settings.intercept,
        standardize=settings.standardize,
        control=FastNetControl(
            thresh=settings.thresh * deviance_share,
            fdev=1e-5 * deviance_share,
            devmax=0.999 * deviance_share,
            maxit=settings.maxit,
        ),
        response_id="y",
        weight_id="weights",
        offset_id=None if offset is None else "offset",
    )
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        try:
            model.fit(x.copy(), response)
        except (ValueError, RuntimeError, IndexError) as error:
            raise FitError(
                f'engine="glmnet" could not fit these data ({error}); leave `engine` out.'
            ) from error
    columns = np.flatnonzero(model.coefs_.any(axis=0))
    return Path(
        # With no usable column glmstar's lambda is infinite, where ours is 0.
        lambda_=np.nan_to_num(model.lambda_values_, posinf=0),
        intercept=np.array(model.intercepts_, float),
        columns=columns,
        slopes=model.coefs_[:, columns],
        dev_ratio=model.summary_["Fraction Deviance Explained"].to_numpy() / deviance_share,
        null_deviance=float(null_deviance),
        sweeps=0,
        converged=not any("maxit" in str(warning.message) for warning in raised),
    )
