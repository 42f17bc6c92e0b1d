"""A candidate that is written as its call, in quotes, such as "hurdle(y ~ x, dist = kind)"."""

import importlib
import inspect
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import cast

from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FormulaCVError, UnknownOptionError
from formulacv.formula.api import constant
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.inputs import TimeIndex
from formulacv.verbs.registry import registration

# The functions that give a candidate, and not a fit, when they have no data.
_GIVE_CANDIDATES = ("lasso", "ridge", "elastic_net", "rlasso", "pcr", "plsr", "stepwise")
# The arguments that a comparison takes, for all of its candidates.
_SHARED = ("data", "weights", "subset", "index", "seed")
_IN_FORMULA = {
    "offset": "write it in the formula, as in y ~ x + offset(log(exposure))",
    "contrasts": "write it in the formula, as in y ~ C(region, contr.sum)",
}
_NAMED_CONSTANTS = ("T", "F", "pi")

# The value of each of a grid's variables, at one point of it.
Values = Mapping[str, object]


@dataclass(frozen=True, eq=False)
class QuotedCall:
    """A model's call whose options are not read yet, since they may name a grid's variables."""

    node: Node
    function: Callable[..., Model]
    # The class that reads the formula and the options. Without one, `function` gives the candidate.
    model_class: type[Model] | None

    @classmethod
    def read(cls, text: str) -> "QuotedCall | None":
        """The call that a text is, or None if it is not a call of a model."""
        node = parse_expression(text)
        if not (node.function and node.args):
            return None
        name = node.function.replace(".", "_")
        node = replace(node, value=name)
        if name in _GIVE_CANDIDATES:
            return cls(node, getattr(importlib.import_module("formulacv"), name), None)
        entry = registration(name)
        if entry and not entry.model:
            raise node.error(f"{name} cannot stand in quotes. Fit it first, and pass the fit in its place.")
        return cls(node, entry.function, entry.model) if entry else None

    @property
    def name(self) -> str:
        return self.node.function

    @property
    def text(self) -> str:
        """The call as R prints it."""
        return self.node.text

    @property
    def names(self) -> set[str]:
        """The variables that the formula and the options mention."""
        return set(self.node.names())

    def apart_from_index(self) -> tuple["QuotedCall", TimeIndex | None]:
        """This call without its `index`, which is for the whole comparison; and that index, or None."""
        if "index" not in self.node.labels[1:]:
            return self, None
        labels = list(self.node.labels)
        arguments = list(self.node.args)
        at = labels.index("index", 1)
        del labels[at]
        index = cast(TimeIndex | None, _value_of(arguments.pop(at), {}))
        return replace(self, node=replace(self.node, args=tuple(arguments), labels=tuple(labels))), index

    def varies_options(self, point: Values) -> bool:
        """Whether some option depends on the grid."""
        return any(
            name in point for option in self.node.args[self._formula_count :] for name in option.names()
        )

    def model(self, point: Values) -> Model:
        """The candidate, with its options as they are at one point of a grid."""
        if self.node.labels[0] not in (None, "formula", "fml", self._arguments[0]):
            raise self.node.args[0].error(f"the formula comes first, as in {self.name}(y ~ x).")
        formula = " | ".join(map(_text_of, self.node.args[: self._formula_count]))
        options = self._options(point)
        if self.model_class is None:
            return self.function(formula, **options)
        model = self.model_class.of(formula)
        try:
            return model.with_options(**options)
        except UnknownOptionError:
            self._refuse_options_of_fits(model, options)
            raise

    @property
    def _arguments(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @property
    def _formula_count(self) -> int:
        """How many equations the call starts with. They are those that its function takes before `data`."""
        count = self._arguments.index("data") if "data" in self._arguments else 1
        given = zip(self.node.labels[1:count], self.node.args[1:], self._arguments[1:])
        return 1 + sum(label in (None, name) and "~" in value.text for label, value, name in given)

    def _options(self, point: Values) -> dict[str, object]:
        options: dict[str, object] = {}
        for label, value in list(zip(self.node.labels, self.node.args))[self._formula_count :]:
            if not label:
                defaults = list(self.model_class.defaults().items()) if self.model_class else []
                example = "".join(f", {option} = {default!r}" for option, default in defaults[:1])
                raise value.error(f"write {self.name}(y ~ x{example}), with a name for any option.")
            name = label.replace(".", "_") + "_" * keyword.iskeyword(label)
            if name in options or name == "formula":
                raise value.error(f"{self.name} was given {label}= twice.", ArgumentError)
            if name in _SHARED or name in _IN_FORMULA:
                advice = _IN_FORMULA.get(name, "pass it to the comparison, for all the candidates")
                raise value.error(f"a call in quotes takes no {name}=; {advice}.", ArgumentError)
            # R writes a family without quotes, as a name or as a call.
            is_family = name == "family"
            options[name] = _text_of(_written_at(value, point)) if is_family else _value_of(value, point)
        return options

    def _refuse_options_of_fits(self, model: Model, options: Values) -> None:
        """Some of a function's arguments, such as `cluster`, are no options of its model."""
        arguments = inspect.signature(self.function).parameters
        for name, value in options.items():
            if name in arguments and not _has_option(model, name, value):
                raise UnknownOptionError(
                    f"{self.name} takes {name}= only when it is fitted, and not in quotes. Leave it out, or "
                    f"fit with {self.name} first and pass the fit."
                ) from None


def _has_option(model: Model, name: str, value: object) -> bool:
    try:
        model.with_options(**{name: value})
    except FormulaCVError as error:
        return not isinstance(error, UnknownOptionError)
    return True


def _value_of(option: Node, point: Values) -> object:
    """An option as Python has it: a vector as a tuple, a formula as text, and a named list as a dict."""
    if option.kind in ("chain", "unary") and option.value[0] == "~":
        return option.text
    if option.function == "list" and all(option.labels):
        return {label: _value_of(item, point) for label, item in zip(option.labels, option.args)}
    for piece in option.walk():
        if piece.kind == "name" and piece.value not in (*point, *_NAMED_CONSTANTS):
            raise piece.error(
                f"{piece.text} is not in the grid. An option is a number, text in quotes, a vector such as "
                "c(1, 2), or a variable of the grid.",
                ArgumentError,
            )
    option = option.given(point)
    if option.kind == "literal" and option.value is None:
        return None
    items = constant(option)
    return items[0] if len(items) == 1 else tuple(items)


def _written_at(node: Node, point: Values) -> Node:
    """An expression with the grid's values written in place of its variables."""
    if node.kind == "name" and node.value in point:
        value = point[node.value]
        if not isinstance(value, str | int | float):
            raise node.error(f"{node.text} must be a number or text here; got {value!r}.", ArgumentError)
        return replace(node, kind="literal", value=value)
    return replace(node, args=tuple(_written_at(argument, point) for argument in node.args))


def _text_of(node: Node) -> str:
    """What is written, whether or not it is in quotes."""
    return node.value if node.kind == "literal" and isinstance(node.value, str) else node.text
