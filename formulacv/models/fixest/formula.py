"""Reads fixest's formulas, `y ~ x | firm[t] + region^year | price ~ cost`, into the engine's plain ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, Self

from formulacv.contract.model import Model, written_out
from formulacv.errors import ArgumentError
from formulacv.formula.design.design import Design
from formulacv.formula.language.bars import joined_text, split_formula, with_dot
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.stepwise import STEPWISE
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, updated
from formulacv.models.fixest.requests import Request
from formulacv.models.transformed.slope_terms import as_covariate, covariate_of, factor_key, grouping
from formulacv.sample.problem import Problem

_SEVERAL = "stands for several models, and only one can go here. Give the formula to feols itself."


@dataclass(frozen=True, eq=False, repr=False)
class Absorbing(Model):
    """`others` has a formula for each effect, and then any endogenous regressors' and instruments'."""

    instrumented: bool = field(default=False, kw_only=True)
    # How to average the coefficients of a `sunab()` term, if not as the term itself says.
    agg: Literal["period", "cohort", "att", False] | None = field(default=None, kw_only=True)
    # The formula as it was typed, which labels the model.
    typed: str = field(default="", kw_only=True)
    # Whether to drop the rows that say nothing of the slopes. A comparison keeps every row.
    dropping: bool = field(default=False, kw_only=True)
    # The covariance that the call asked for, if it is not the plain one.
    sandwich: Request | None = field(default=None, kw_only=True)

    subset_first = True

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        return cls.joining(split_formula(formula), typed=formula.strip(), **options)

    @classmethod
    def joining(cls, parts: Sequence[Formula], **options: Any) -> Self:
        first, fixed, staged = _by_role(parts)
        for node in (node for part in parts for side in part.sides for node in side.walk()):
            if node.function in STEPWISE:
                raise node.error(f"{node.function}() {_SEVERAL}")
        if first.left and first.left.function == "c":
            raise first.left.error(f"c() on the left side {_SEVERAL}")
        effects = list(chain.from_iterable(_by_factor(_effects(fixed.right)))) if fixed else []
        sides = [*effects, *map(_powers, staged.sides if staged else [])]
        right = _powers(first.right)
        if "." in right.names() and sides:
            # The dot leaves out the columns that the other parts use.
            used = [
                Node("name", name) for name in dict.fromkeys(name for side in sides for name in side.names())
            ]
            right = Node("chain", ("-",) * len(used), (right, *used))
        others = tuple(Formula(first.left, side) for side in sides)
        return cls(Formula(first.left, right), instrumented=bool(staged), others=others, **options)

    @property
    def count(self) -> int:
        """How many effects there are."""
        return len(self.others) - 2 * self.instrumented

    @property
    def intercepts(self) -> int:
        """How many of the effects are not varying slopes. Any of those absorbs the model's own intercept."""
        return sum(not covariate_of(_variables(part.right)) for part in self.others[: self.count])

    @property
    def parts(self) -> list[Formula]:
        """What is written after the first bar."""
        parts = []
        sides = [part.right for part in self.others]
        if self.count:
            written = [_as_written(effects) for effects in _by_factor(sides[: self.count])]
            parts.append(Formula(None, _joined("+", written)))
        return [*parts, Formula(*sides[-2:])] if self.instrumented else parts

    @property
    def text(self) -> str:
        return joined_text([self.formula, *self.parts])

    @property
    def label(self) -> str:
        return self.typed or self.text

    def written(self, parts: Sequence[Terms]) -> str:
        return joined_text([parts[0].formula() if parts[0].dotted else self.formula, *self.parts])

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return replace(self, formula=written_out(parts[0]), dropping=False, sandwich=None)

    def variables(self, problem: Problem) -> list[tuple[Node, ...]]:
        """What each effect crosses, and then its covariate if it is a slope."""
        return [terms.terms[0] for terms in problem.parts[1 : 1 + self.count]]

    def designs(self, problem: Problem) -> tuple[Problem, Design | None]:
        """The problem with the regressors' design, the endogenous first, and the instruments' design."""
        terms = replace(problem.terms, intercept=True) if self.intercepts else problem.terms
        if not self.instrumented:
            return problem.having(design=problem.sample.design(terms)), None
        if twice := [term[0] for term in problem.parts[-2].terms if ":".join(map(str, term)) in terms.labels]:
            raise twice[0].error(
                "this is endogenous, so leave it out of the regressors before the first bar."
            )
        regressors, instruments = (
            problem.sample.design(replace(terms, terms=own.terms + terms.terms)) for own in problem.parts[-2:]
        )
        return problem.having(design=regressors), instruments

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        """A part that is left out stays, and a dot stands for the old part."""
        _, fixed, staged = _by_role([self.formula, *self.parts])
        first, new_fixed, new_staged = _by_role(changes)
        nothing = Node("literal", 1.0)
        if new_fixed:
            fixed = Formula(None, with_dot(new_fixed.right, fixed.right if fixed else nothing))
        if new_staged:
            old = staged.sides if staged else [nothing, nothing]
            staged = Formula(*map(with_dot, new_staged.sides, old))
        first = updated(parts[0], Formula(first.left, _powers(first.right))).formula()
        new = self.joining([first, *filter(None, [fixed, staged])])
        return replace(self, formula=new.formula, others=new.others, instrumented=new.instrumented, typed="")


def with_effects(formula: str, fixef: str | Sequence[str] | None) -> str:
    """The formula with the effects that the argument `fixef` names."""
    if fixef is None:
        return formula
    names = [fixef] if isinstance(fixef, str) else fixef
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
        raise ArgumentError("fixef must name columns, as in fixef=['firm', 'year'].")
    first, fixed, staged = _by_role(split_formula(formula))
    if fixed and set(names) <= set(fixed.right.names()):
        # `update` writes them into the formula, and passes `fixef` again.
        return formula
    if fixed:
        raise fixed.right.error("give the fixed effects here or in fixef=, not both.", ArgumentError)
    effects = Formula(None, _joined("+", [Node("name", name) for name in names]))
    return joined_text([first, effects, *filter(None, [staged])])


def _by_role(parts: Sequence[Formula]) -> tuple[Formula, Formula | None, Formula | None]:
    """The regression, the effects and the instruments."""
    first, *others = parts
    staged = others.pop() if others and others[-1].left else None
    if len(others) > 1:
        raise others[1].right.error(
            "there is one part for all the fixed effects, joined by +, and then one for instruments, as in "
            "y ~ x | firm + year | price ~ cost. Clusters go in cluster=."
        )
    return first, others[0] if others else None, staged


def _effects(node: Node) -> list[Node]:
    """Each effect as one term. Inside I(), text that looks like numbers is taken as ids without complaint."""
    found: dict[str, Node] = {}
    if node.kind == "group":
        return _effects(node.args[0])
    if node.kind == "chain" and node.value[0] in "+-":
        for sign, arg in zip(("+", *node.value), node.args):
            own = {effect.key: effect for effect in _effects(arg)}
            found = (
                found | own
                if sign == "+"
                else {key: effect for key, effect in found.items() if key not in own}
            )
        return list(found.values())
    if node.kind == "literal" and node.value in (0, 1):
        return []
    *variables, last = _crossed(node)
    if not _has_slopes(last):
        return [_joined(":", _as_ids([*variables, last]))]
    factor = _as_ids(
        [*variables, *_crossed(last.args[0].args[0] if last.args[0].kind == "group" else last.args[0])]
    )
    for covariate in last.args[1:]:
        if covariate.kind == "literal" or (covariate.kind == "chain" and covariate.value[0] != "^"):
            raise covariate.error(
                "separate the variables of varying slopes by commas, as in firm[year, age], and put any "
                "arithmetic inside I()."
            )
    slopes = [_joined(":", [*factor, as_covariate(_powers(covariate))]) for covariate in last.args[1:]]
    return slopes if last.value == "[[" else [_joined(":", factor), *slopes]


def _has_slopes(node: Node) -> bool:
    """Whether this is `firm[year]` or `firm[[year]]`, and not a column such as `frame[["firm"]]`."""
    return node.kind == "index" and len(node.args) > 1 and node.args[-1].kind != "literal"


def _as_ids(variables: Sequence[Node]) -> list[Node]:
    for variable in filter(_has_slopes, variables):
        raise variable.error("varying slopes come last, as in region^sector[year] or firm[year, age].")
    return [replace(node, kind="call", value="I", args=(node,), labels=(None,)) for node in variables]


def _variables(effect: Node) -> Sequence[Node]:
    return effect.args if effect.kind == "chain" else [effect]


def _by_factor(effects: Sequence[Node]) -> list[list[Node]]:
    """The effects of each factor, with its intercept first."""
    found: dict[tuple[str, ...], list[Node]] = {}
    for effect in effects:
        own = found.setdefault(factor_key(_variables(effect)), [])
        own.insert(len(own) if covariate_of(_variables(effect)) else 0, effect)
    return list(found.values())


def _crossed(node: Node) -> list[Node]:
    if node.kind == "chain" and set(node.value) <= {"^", ":"}:
        return [variable for arg in node.args for variable in _crossed(arg)]
    if (
        node.kind in ("literal", "unary")
        or node.text == "."
        or (node.kind == "chain" and node.value[0] in "*/")
    ):
        raise node.error(
            "a fixed effect is a variable, or a crossing such as region^year; join several with +."
        )
    return [node]


def _as_written(effects: Sequence[Node]) -> Node:
    """One factor's effects, as in `region^sector[year]`."""
    *variables, last = (wrapped.args[0] for wrapped in grouping(_variables(effects[0])))
    covariates = list(filter(None, (covariate_of(_variables(effect)) for effect in effects)))
    if covariates:
        last = Node("index", "[[" if len(covariates) == len(effects) else "[", (last, *covariates))
    return _joined("^", [*variables, last])


def _powers(node: Node) -> Node:
    """In fixest, x^2 is the square, and not an interaction."""
    if node.kind == "chain" and node.value[0] == "^" and node.args[-1].kind == "literal":
        return replace(node, kind="call", value="I", args=(node,), labels=(None,))
    if node.kind == "group" or (node.kind == "chain" and set(node.value) <= set("+-*:/")):
        return replace(node, args=tuple(map(_powers, node.args)))
    return node


def _joined(sign: str, parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Node("chain", (sign,) * (len(parts) - 1), tuple(parts))
