"""The call that made a fit, which `update` makes again with changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from formulacv.compat import snapshot
from formulacv.formula.external.pickled import Pickled
from formulacv.resampling.stream import RRandom


@dataclass(frozen=True, eq=False)
class Call:
    """A public function and the arguments that it was given by name, apart from the data.

    They are pickled by value, since the function or an argument may be the user's own.
    """

    stored: Pickled

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Mapping[str, object]) -> "Call":
        """With copies of the arguments, so that a later change to one of them does not reach a refit."""
        return cls(Pickled((function, {name: _copied(value) for name, value in arguments.items()})))

    @property
    def function(self) -> Callable[..., Any]:
        return self.stored.item[0]

    @property
    def arguments(self) -> dict[str, Any]:
        """A fresh copy, since a call uses up a random stream."""
        return {name: _copied(value) for name, value in self.stored.item[1].items()}

    def having(self, **changes: object) -> "Call":
        """This call with other arguments."""
        return Call.of(self.function, self.stored.item[1] | changes)


def _copied(argument: object) -> object:
    return argument.copy() if isinstance(argument, RRandom | dict) else snapshot(argument)
