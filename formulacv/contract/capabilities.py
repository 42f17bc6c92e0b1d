"""How a verb asks what an estimate can do, and the one wording of a refusal.

A *capability* is a small protocol. An estimate offers it by having its members, and need not name it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from formulacv.errors import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from formulacv.contract.estimate import Estimate

Capability = TypeVar("Capability")


@dataclass(frozen=True)
class Need:
    """Something that a verb cannot do without, in a refusal's words, and what the user can do instead."""

    noun: str
    advice: str

    def unmet(self, verb: str, estimate: "Estimate") -> ArgumentError:
        """The error for an estimate that lacks it."""
        return ArgumentError(f"{verb} needs {self.noun}, which {estimate.title} does not have. {self.advice}")


PREDICTIONS = Need("predictions", "It estimates effects, and cannot predict. For that, use rlasso or lasso.")
COEFFICIENTS = Need("coefficients", "Use predict to see what it has learned.")
STANDARD_ERRORS = Need(
    "standard errors", "Use a model such as lm or glm, or for an effect with many controls rlasso_effects."
)
LIKELIHOOD = Need("a likelihood", "Use waldtest, or compare by cross-validation.")
HAT_MATRIX = Need("a hat matrix", "For a covariance, use HC0 or HC1.")

_NEEDS: dict[type, Need] = {}


def capability(noun: str, advice: str) -> Callable[[type[Capability]], type[Capability]]:
    """Declares a protocol to be a capability, with the words in which `require` refuses."""

    def declare(protocol: type[Capability]) -> type[Capability]:
        _NEEDS[protocol] = Need(noun, advice)
        return protocol

    return declare


def offers(estimate: object, protocol: type[Capability]) -> "TypeIs[Capability]":
    """Whether an estimate has every member of a capability. Nothing is computed to find out."""
    return _implements(type(estimate), protocol)  # type: ignore[arg-type]


def require(verb: str, estimate: "Estimate", protocol: type[Capability]) -> Capability:
    """The estimate, if it offers the capability that `verb` needs."""
    if not offers(estimate, protocol):
        raise _NEEDS[protocol].unmet(verb, estimate)
    return estimate


@cache
def _implements(kind: type, protocol: type) -> bool:
    return _members(protocol) <= _members(kind)


def _members(kind: type) -> frozenset[str]:
    """The public methods, properties and fields of a class."""
    fields = (name for base in kind.__mro__ for name in getattr(base, "__annotations__", ()))
    return frozenset(name for name in (*dir(kind), *fields) if not name.startswith("_"))
