"""Reads glmnet's response as numbers, by its own rules for classes and counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.classes import class_response
from formulacv.contract.families import Response
from formulacv.errors import DataError, FormulaCVError, listed
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Logical,
    Matrix,
    Value,
    missing,
    numbers,
)
from formulacv.models.glmnet.problem import not_finite
from formulacv.solvers.elnet.state import Floats


def finite_numbers(name: str, value: Value, complete: bool = True) -> Floats:
    try:
        values = numbers(value)
    except FormulaCVError as error:
        raise DataError(f"{name}: {error}") from None
    if complete and not (finite := np.isfinite(values)).all():
        raise not_finite(name, values[finite.argmin()], int(finite.argmin()))
    return values


def _not_negative(name: str, values: Floats) -> Floats:
    if (values < 0).any():
        raise DataError(f"{name} must be 0 or more; got {values.min():g}.")
    return values


def read_response(
    name: str,
    y: Value,
    family: str,
    weights: Floats | None,
    classes: Sequence[Any] | None = None,
    events_first: bool = False,
) -> tuple[Response, Sequence[Any]]:
    """The response as numbers, and its classes: those that are given, or else its own."""
    weights = np.ones(len(y)) if weights is None else weights
    if family == "multinomial":
        response = class_response(name, y, weights, [str(level) for level in classes or ()])
        return response, response.levels
    if family != "binomial":
        if isinstance(y, Factor) and len(y.used_levels()) == 2:
            raise DataError(f'{name} has two classes, {listed(y.used_levels())}; pass family="binomial".')
        values = finite_numbers(name, y)
        if family == "poisson":
            _not_negative(f"{name}, a poisson response,", values)
        return Response(values, weights), (0, 1)

    if isinstance(y, Matrix) and len(y.suffixes) == 2:
        order = -1 if events_first else 1
        counts = [
            _not_negative(f"the counts in {name}", finite_numbers(name, column))
            for column in y.at(EVERY_ROW).T[::order]
        ]
        trials = counts[0] + counts[1]
        names = [suffix or str(at + 1) for at, suffix in enumerate(y.suffixes)][::order]
        return Response(counts[1] / np.where(trials > 0, trials, 1), weights * trials, trials), tuple(names)

    if isinstance(y, Factor):
        if missing(y).any():
            raise not_finite(name, np.nan, int(missing(y).argmax()))
        classes = classes or y.used_levels()
        codes = y.codes_in(classes)
    else:
        codes, distinct = pd.factorize(finite_numbers(name, y), sort=True)
        kind = bool if isinstance(y, Logical) else float if (distinct % 1).any() else int
        classes = classes or [kind(level) for level in distinct]
        codes = pd.Index(np.array(classes, float)).get_indexer(distinct)[codes]
    if (codes < 0).any():
        raise DataError(f"{name} has other values than the fit's classes, {listed(classes)}.")
    if len(classes) > 2:
        raise DataError(
            f'family="binomial" needs two classes, but {name} has {len(classes)}: {listed(classes, 4)}. '
            "Pass family='multinomial', or for shares pass two columns of counts, the events second."
        )
    return Response(codes.astype(float), weights), tuple(classes)


def response_fault(y: Floats, weights: Floats, family: str, classes: Sequence[Any]) -> str | None:
    """Why even the intercept has no finite estimate on these rows, if so."""
    if family == "poisson" and not weights @ y:
        return "the response is always 0"
    if family == "binomial" and not (weights @ y and weights @ (1 - y)):
        return f"the response has only one class, {classes[int(weights @ y > 0)]!r}"
    if family == "multinomial" and not (counts := weights @ y).all():
        return f"the response has no row of class {classes[int(counts.argmin())]!r}"
    return None
