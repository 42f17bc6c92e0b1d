"""Formulas with the instruments after a bar, `y ~ x + w | z + w`, as `ivreg` and `plm` take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from formulacv.contract.model import Model, written_out
from formulacv.formula.design.design import Design
from formulacv.formula.language.bars import joined_text, split_formula, with_dot
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, updated
from formulacv.sample.problem import Problem


class TwoParts(Model):
    """`others` has the instruments' formula, if there is one."""

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        first, *others = split_formula(formula)
        sides = [first.right, *(part.right for part in others)]
        if len(others) > 2 or any(part.left for part in others):
            raise sides[-1].error(
                "the instruments follow one bar, as in y ~ x + w | z + w. For y ~ w | x ~ z, use feols."
            )
        if len(others) == 2:
            sides = [Node("chain", ("+",), (side, sides[0])) for side in sides[1:]]
        elif others:
            sides[1] = with_dot(sides[1], Node("group", None, (sides[0],)))
        main, *instruments = (Formula(first.left, side) for side in sides)
        return cls(main, others=tuple(instruments), **options)

    @property
    def parts(self) -> list[Formula]:
        """What is written after the bar."""
        return [Formula(None, part.right) for part in self.others]

    @property
    def text(self) -> str:
        return joined_text([self.formula, *self.parts])

    def instruments(self, problem: Problem, intercept: bool = False) -> Design | None:
        """Their design, which with `intercept` has one whatever the formula says."""
        if not self.others:
            return None
        terms = problem.parts[1]
        return problem.sample.design(replace(terms, intercept=True) if intercept else terms)

    def written(self, parts: Sequence[Terms]) -> str:
        return joined_text([parts[0].formula() if parts[0].dotted else self.formula, *self.parts])

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        formula, *instruments = map(written_out, parts)
        return replace(self, formula=formula, others=tuple(instruments))

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        if len(changes) > 2 or any(change.left for change in changes[1:]):
            raise changes[-1].right.error("an update has one bar at most, as in . ~ . + w | . + w.")
        formula = updated(parts[0], changes[0]).formula()
        sides = [other.right for other in self.others]
        if len(changes) == 2:
            sides = [updated(replace(parts[-1], offsets=()), changes[1]).formula().right]
        return replace(self, formula=formula, others=tuple(Formula(formula.left, side) for side in sides))
