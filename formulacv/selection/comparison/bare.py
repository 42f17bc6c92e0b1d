"""Bare formulas: those given to a comparison with no model's name. Their terms and the family choose one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Family
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError
from formulacv.formula.external.transforms import is_patsy_transform
from formulacv.formula.fits import attribute
from formulacv.formula.functions import builtin
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.claims import BARS, claimable_name
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.table import caller_scope
from formulacv.models.glm import Generalised
from formulacv.models.lm import LeastSquares
from formulacv.sample.problem import Problem
from formulacv.selection.comparison.setting import Setting
from formulacv.verbs.registry import claimants


class Bare(LeastSquares):
    """A formula given alone, which becomes `lm`, or `glm` if the comparison has a family."""

    def within(self, setting: Setting) -> Model:
        return setting.on_target(plain_model(self.formula, setting.family))


@dataclass(frozen=True, eq=False, repr=False)
class BareClaimed(Model):
    """A formula with claimed terms, given alone. It becomes the model that claims them and has the family."""

    typed: str
    # The models that claim its terms, each with whether its function takes a `family`.
    choices: tuple[tuple[Model, bool], ...]

    @property
    def label(self) -> str:
        return self.typed

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return self.choices[0][0].formulas

    @property
    def needs_order(self) -> bool:
        return self.choices[0][0].needs_order

    def rewritten(self, change: Callable[[Formula], Formula]) -> Self:
        choices = tuple((model.rewritten(change), takes_family) for model, takes_family in self.choices)
        return replace(self, formula=choices[0][0].formula, choices=choices)

    def estimate(self, problem: Problem) -> Estimate:
        return self.choices[0][0].estimate(problem)

    def within(self, setting: Setting) -> Model:
        family = setting.family
        suited = [
            model for model, takes_family in self.choices if model.family == family and not takes_family
        ]
        if family != MULTINOMIAL:
            suited += [replace(model, family=family) for model, takes_family in self.choices if takes_family]
        if not suited:
            names = " or ".join(model.function for model, _ in self.choices)
            raise ArgumentError(
                f"{self.label} has a term that only {names} can fit, and not with the {family.text} family. "
                f"Change the family, or write the call, as in '{self.choices[0][0].function}({self.label})'."
            )
        return suited[0].within(setting)


def model_of_formula(text: str) -> Model:
    """The candidate that a bare formula stands for."""
    if len(split_formula(text)) > 1:
        from formulacv.selection.comparison.bare_absorbing import BareAbsorbing

        return BareAbsorbing.of(text)
    formula = parse_formula(text)
    unknown = {claimable_name(term) for term in _summands(formula.right) if _is_unknown(term)}
    # Only a formula with such a term pays for importing every model.
    choices = tuple(
        (entry.model.of(text), entry.takes_family)
        for entry in (claimants(*unknown).values() if unknown else ())
        if entry.model
    )
    return BareClaimed(choices[0][0].formula, text.strip(), choices) if choices else Bare(formula)


def plain_model(formula: Formula, family: Family) -> Model:
    """The model of `lm`, `glm` or `multinom`, whichever has this family."""
    if family == MULTINOMIAL:
        from formulacv.models.outcomes.multinom import Multinomial

        return Multinomial(formula)
    return LeastSquares(formula) if family.is_linear else Generalised(formula, family=family)


def _summands(side: Node) -> Iterator[Node]:
    """What a formula's operators join: its variables, its calls and its bars in brackets."""
    if side.kind in ("chain", "unary", "group") and not claimable_name(side):
        for operand in side.args:
            yield from _summands(operand)
    else:
        yield side


def _is_unknown(term: Node) -> bool:
    """Whether a term is a bar in brackets, or calls a function that is not ours, patsy's or the user's."""
    name = claimable_name(term)
    if not name or (builtin(name) and name not in BARS):
        return False
    return name in BARS or not (is_patsy_transform(term) or callable(attribute(caller_scope(), term.value)))
