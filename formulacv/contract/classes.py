"""A response with several classes. It and its predictions have a column for each, on their last axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from formulacv.contract.families import Family, Response, make_family
from formulacv.errors import ArgumentError, DataError, LimitError, listed
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Floats, Matrix, Value, categories, take
from formulacv.sample.sample import Sample

MAX_CLASSES = 200


class Classes(Family):
    """The multinomial distribution. A row of `y` holds the classes' shares, which are usually 0 and 1."""

    has_dispersion = False
    discrete = True
    text = "multinomial"

    def response(self, node: Node, sample: Sample, *levels: Any) -> Response:
        """The classes are a fit's `levels`, or else those of all the rows, even if these are a fold."""
        whole = next((rows for rows in (sample.origin, sample.coded_on) if rows is not None), None)
        if not levels and whole is not None:
            levels = class_names(node.text, take(sample.frame[node], whole))
        return class_response(node.text, sample.response(node), sample.weights, levels)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Each class's part of its row's deviance."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * y * np.log(np.where(y > 0, y / mu, 1))

    def deviance(self, y: Floats, mu: Floats, weights: Floats) -> float:
        return float(weights @ np.where(weights > 0, self.unit_deviance(y, mu).sum(axis=1), 0))

    def log_density(
        self, y: Floats, mu: Floats, dispersion: float | Floats, trials: Floats | None = None
    ) -> Floats:
        """As in nnet, counts are so many separate rows, so there is no multinomial coefficient."""
        with np.errstate(divide="ignore"):
            return (y * np.log(np.where(y > 0, mu, 1))).sum(axis=1) * (1 if trials is None else trials)

    def log_lik(self, response: Response, mu: Floats, deviance: float) -> float:
        weights = response.weights
        return float(weights @ np.where(weights > 0, self.log_density(response.y, mu, 1), 0))


MULTINOMIAL = Classes("multinomial", "logit", "multinomial")


def any_family(family: object, link: str | None = None) -> Family:
    """One of `glm`'s families, or the multinomial."""
    if family != "multinomial":
        return make_family(family, link)
    if link not in (None, "logit"):
        raise ArgumentError(f"the multinomial family has only the logit link; got {link!r}.")
    return MULTINOMIAL


def class_names(name: str, value: Value) -> tuple[str, ...]:
    if isinstance(value, Matrix) and len(value.suffixes) > 1:
        return tuple(suffix or str(at + 1) for at, suffix in enumerate(value.suffixes))
    if len(levels := categories(value).used_levels()) > MAX_CLASSES:
        raise LimitError(
            f"{name} has {len(levels):,} distinct values, and a model of classes takes at most "
            f"{MAX_CLASSES}. Group them, as with cut, or treat the response as a number."
        )
    if len(levels) < 2:
        raise DataError(f"{name} has only one class, {listed(levels)}, so there is nothing to fit.")
    return levels


def class_response(name: str, value: Value, weights: Floats | None, levels: Sequence[str] = ()) -> Response:
    """From a column of classes, or a column of counts for each class."""
    weights = np.ones(len(value)) if weights is None else weights
    levels = tuple(levels or class_names(name, value))
    if isinstance(value, Matrix) and len(value.suffixes) > 1:
        if not ((counts := value.at(EVERY_ROW)) >= 0).all() or not np.isfinite(counts).all():
            raise DataError(f"the counts in {name} must be finite, and 0 or more.")
        trials = counts.sum(axis=1)
        return Response(
            counts / np.where(trials > 0, trials, 1)[:, None], weights * trials, trials, levels=levels
        )
    if ((codes := categories(value).codes_in(levels)) < 0).any():
        raise DataError(f"{name} has missing values, or others than the fit's classes, {listed(levels)}.")
    return Response(np.eye(len(levels))[codes], weights, levels=levels)
