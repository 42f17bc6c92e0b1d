"""What a prediction costs. A new measure is one function under `@define`."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from formulacv.contract.families import Family
from formulacv.contract.model import Model, OfDifferences
from formulacv.errors import ArgumentError, FormulaCVError, check_choice
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.values import Floats

Function = TypeVar("Function", bound=Callable[..., Floats | float])

# cv.glmnet's bound on probabilities, so that one confident miss cannot make the deviance infinite.
_SURE = 1e-5


@dataclass(frozen=True)
class Loss:
    """A measure of how far predictions are from the response.

    `function(y, prediction)` gives each row's loss. It may also ask, by keyword, for the `model` that
    predicted, or for `density`: each row's log density under the fit, per trial.
    """

    name: str
    function: Callable[..., Floats]
    needs: tuple[str, ...] = ()
    # Applied to the mean of the rows' losses, as the root is for rmse.
    final: Callable[[Floats], Floats] | None = None
    # Whether `function(y, prediction, weights)` gives one number for a whole fold instead.
    of_fold: bool = False
    larger_is_better: bool = False
    # Whether it is the squared error when the family is gaussian, which shortcuts know without predicting.
    squared: bool = False
    # The distributions that it is for, if it is not for all.
    only: tuple[str, ...] = ()
    # Two models' losses can be compared only if this is the same for both.
    kind: Callable[[Model], Hashable] | None = None

    def finished(self, means: Floats) -> Floats:
        """The measure, from the mean of the rows' losses."""
        return means if self.final is None else self.final(means)

    def slope(self, means: Floats) -> Floats:
        """How fast the finished value moves with the mean, which carries an SE over to it."""
        if self.final is None:
            return np.ones(np.shape(means))
        with np.errstate(all="ignore"):
            return np.nan_to_num(
                (self.final(means * 1.000001) - self.final(means * 0.999999)) / (2e-6 * means)
            )


LOSSES: dict[str, Loss] = {}


def define(name: str, **options: Any) -> Callable[[Function], Function]:
    """A decorator that lists a function as a measure. `options` are fields of `Loss`."""

    def register(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        needs = tuple(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY)
        LOSSES[name] = Loss(name, cast(Callable[..., Floats], function), needs, **options)
        return function

    return register


@define("rmse", squared=True, final=np.sqrt)
@define("mse", squared=True)
def squared_error(y: Floats, prediction: Floats) -> Floats:
    return (y - prediction) ** 2


@define("mae")
def absolute_error(y: Floats, prediction: Floats) -> Floats:
    return np.abs(y - prediction)


def _distribution(model: Model) -> Hashable:
    return model.family.distribution, model.family.theta


@define("deviance", squared=True, kind=_distribution)
def deviance(y: Floats, prediction: Floats, *, model: Model) -> Floats:
    family = model.family
    if family.distribution == "gaussian" or family.of_classes:
        return family.unit_deviance(
            y, np.clip(prediction, _SURE, 1 - _SURE) if family.discrete else prediction
        )
    # A mean outside the family's range makes the data impossible.
    possible = (prediction > 0) | ((prediction == 0) & (y == 0))
    return np.where(possible, family.unit_deviance(y, np.maximum(prediction, 1e-300)), np.inf)


def density_kind(model: Model) -> Hashable:
    """Two models' densities for a test row share a scale only if this is the same for both."""
    kind = model.likelihood_kind
    return kind.of_levels if isinstance(kind, OfDifferences) else kind


@define("log_score", kind=density_kind)
def log_score(y: Floats, prediction: Floats, *, density: Floats) -> Floats:
    return -density


def _quantile(model: Model) -> float:
    return model.quantile


@define("pinball", kind=_quantile)
def pinball(y: Floats, prediction: Floats, *, model: Model) -> Floats:
    return (y - prediction) * (_quantile(model) - (y < prediction))


@define("class", only=("binomial", "multinomial"))
def misclassified(y: Floats, prediction: Floats) -> Floats:
    if y.ndim > 2:
        return y * (np.arange(y.shape[2]) != prediction.argmax(axis=2, keepdims=True))
    return np.where(prediction > 0.5, 1 - y, y)


@define("auc", of_fold=True, larger_is_better=True, only=("binomial",))
def auc(y: Floats, prediction: Floats, weights: Floats) -> float:
    """The weighted chance that an event outscores a non-event, ties counting half; NaN with one class."""
    rank = np.unique(prediction, return_inverse=True)[1]
    events = np.bincount(rank, weights * y)
    others = np.bincount(rank, weights * (1 - y))
    pairs = events.sum() * others.sum()
    return float(events @ (np.cumsum(others) - others / 2) / pairs) if pairs > 0 else np.nan


def mse_first(losses: Sequence[Loss]) -> list[Loss]:
    """The losses in the order of a table's columns."""
    return sorted(losses, key=lambda loss: loss != LOSSES["mse"])


def read_losses(measures: object, family: Family) -> tuple[Loss, ...]:
    """From a name, the user's function or a list of those, for this family. None is its default."""
    measures = family.kind.default_measure if measures is None else measures
    asked = measures if isinstance(measures, list | tuple) else [measures]
    losses = [_loss(measure, family) for measure in asked]
    names = [loss.name for loss in losses]
    if not names or len(set(names)) < len(names):
        raise ArgumentError(
            f"type_measure must name each measure once; got {names}. Define functions with def."
        )
    return tuple(losses)


def _loss(measure: object, family: Family) -> Loss:
    if not callable(measure):
        known = [
            name
            for name, loss in LOSSES.items()
            if family.kind.takes(name) and (family.distribution in loss.only or not loss.only)
        ]
        return LOSSES[check_choice(f"type_measure, for the {family.name} family,", measure, known)]
    name = getattr(getattr(measure, "func", measure), "__name__", "loss").replace("<lambda>", "loss")
    if name in ("se", "gap", "gap_se", "adjusted", "naive", "r2"):
        raise ArgumentError(f"a measure cannot be called {name}, since the table uses that name; rename it.")
    return Loss(name, partial(_users_loss, Pickled(measure), name))


def _users_loss(function: Pickled, name: str, y: Floats, prediction: Floats) -> Floats:
    return np.array([_users_rows(function, name, y[:, 0], column) for column in prediction.swapaxes(0, 1)]).T


def _users_rows(function: Pickled, name: str, y: Floats, prediction: Floats) -> Floats:
    try:
        losses = np.asarray(function.item(y.copy(), prediction.copy()), float)
    except FormulaCVError:
        raise
    except Exception as error:
        raise ArgumentError(f"your measure {name} raised {type(error).__name__}: {error}") from error
    if losses.shape != y.shape[:1]:
        raise ArgumentError(
            f"your measure {name} must give a loss for each row, and not their mean: it gave the shape "
            f"{losses.shape} for {len(y)} rows. Write it as in abs(y - prediction)."
        )
    return losses
