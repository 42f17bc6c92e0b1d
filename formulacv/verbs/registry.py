"""The one list of models, and the decorator that puts a model's public function on it."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from formulacv.contract.call import Call
from formulacv.contract.model import Model
from formulacv.errors import checked
from formulacv.formula.language.claims import CLAIMANT_FINDERS

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Example:
    """A call of a model on `check_model`'s simulated data, whose columns that function lists.

    `{terms}` in the formula stands for the regressors, which the checks vary.
    """

    formula: str = "y ~ {terms}"
    options: Mapping[str, Any] = field(default_factory=dict)
    # The invariants that the model's own definition breaks, each with the reason.
    exempt: Mapping[str, str] = field(default_factory=dict)
    # The regressors. A model that cannot take a factor leaves out the last.
    terms: tuple[str, ...] = ("x", "w", "g")


@dataclass(frozen=True)
class Registration:
    """A public function that fits a model."""

    function: Callable[..., Any]
    # The class whose `of` reads the function's formula and options, for a call in quotes.
    model: type[Model] | None
    examples: tuple[Example, ...]

    @property
    def is_shipped(self) -> bool:
        return self.function.__module__.startswith("formulacv.")

    @property
    def takes_family(self) -> bool:
        return "family" in inspect.signature(self.function).parameters


_REGISTRY: dict[str, Registration] = {}


def register(model: type[Model] | None = None, *examples: Example) -> Callable[[Function], Function]:
    """Lists a function that takes a formula and data, and returns a fit.

    Its fits then remember their call, and it answers a misspelt option with the nearest one. `check_model`
    tries each of the `examples`.
    """

    def decorate(function: Function) -> Function:
        public = remembering_its_call(function)
        _REGISTRY[function.__name__] = Registration(public, model, examples or (Example(),))
        return public

    return decorate


def remembering_its_call(function: Function) -> Function:
    """Makes the fits of a function remember its arguments, for `update`. It is not listed as a model."""
    names = list(inspect.signature(function).parameters)
    strict = checked(function)

    @wraps(function)
    def public(*args: Any, **options: Any) -> Any:
        arguments = dict(zip(names, args)) | options
        # The fit keeps the data, whatever the function calls it. glmnet's is `x`, or `y` after a formula.
        first = arguments.pop(names[0], None)
        if isinstance(first, str):
            arguments["formula"] = first
            arguments.pop(names[1], None)
        arguments.pop("data", None)
        # The arguments are copied first, since the function may use up a random stream.
        call = Call.of(public, arguments)
        result = strict(*args, **options)
        # Without data, some functions give a candidate for a comparison.
        if isinstance(result, Model):
            return result
        # A function that was given a series, as R's are, calls itself again with a formula.
        inner = getattr(result, "_call", None)
        return result if inner and inner.function is public else result._made_by(call)

    return public  # type: ignore[return-value]


def registration(name: str) -> Registration | None:
    """The model of this name, if there is one."""
    # The package imports a model, which registers it, when its name is first used.
    getattr(importlib.import_module("formulacv"), name, None)
    return _REGISTRY.get(name)


def registered() -> dict[str, Registration]:
    """Every model, by the name of its function."""
    for name in importlib.import_module("formulacv").__all__:
        registration(name)
    return dict(sorted(_REGISTRY.items()))


def claimants(*terms: str) -> dict[str, Registration]:
    """The models that claim all of these special terms. Finding them imports every model.

    A user's own come first, and then those that take no family, as `lmer` comes before `glmer`.
    """
    found = [
        (name, entry)
        for name, entry in registered().items()
        if entry.model and entry.model.claims.issuperset(terms)
    ]
    return dict(sorted(found, key=lambda pair: (pair[1].is_shipped, pair[1].takes_family)))


CLAIMANT_FINDERS.append(lambda term: list(claimants(term)))
