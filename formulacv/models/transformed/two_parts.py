"""Formulas with the instruments after a bar, `y ~ x + w | z + w`, as `ivreg` and `plm` take them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from formulacv.formula.design.design import Design
from formulacv.formula.language.bars import joined_text, split_formula, with_dot
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import updated
from formulacv.models.core.fit import written_out
from formulacv.models.core.model import Model
from formulacv.models.transformed.fit import Transformed
from formulacv.report.summary import lm_print
from formulacv.sample.problem import Problem


class TwoParts(Model):
    """`others` has the instruments' formula, if there is one."""

    @classmethod
    def of(cls, text: str, **options: Any) -> Self:
        first, *others = split_formula(text)
        sides = [first.right, *(part.right for part in others)]
        if len(others) > 2 or any(part.left for part in others):
            raise sides[-1].error(
                "the instruments follow one bar, as in y ~ x + w | z + w. For y ~ w | x ~ z, use feols."
            )
        if len(others) == 2:
            sides = [Node("chain", ("+",), (side, sides[0])) for side in sides[1:]]
        elif others:
            sides[1] = with_dot(sides[1], Node("group", None, (sides[0],)))
        formula, *instruments = (Formula(first.left, side) for side in sides)
        return cls(formula, others=tuple(instruments), **options)

    @property
    def parts(self) -> list[Formula]:
        """What is written after the bar."""
        return [Formula(None, one.right) for one in self.others]

    @property
    def text(self) -> str:
        return joined_text([self.formula, *self.parts])

    def instruments(self, problem: Problem, intercept: bool = False) -> Design | None:
        """Their design, which with `intercept` has one whatever the formula says."""
        if not self.others:
            return None
        terms = problem.parts[1]
        return problem.sample.design(replace(terms, intercept=True) if intercept else terms)


class TwoPartFit(Transformed):
    def __repr__(self) -> str:
        return lm_print(call=self._call(), coefficients=self.coef()).removesuffix("\n")

    def candidate(self) -> Any:
        formula, *instruments = map(written_out, self.problem.parts)
        return replace(self.model, formula=formula, others=tuple(instruments))

    def changed(self, changes: Sequence[Formula]) -> Any:
        if len(changes) > 2 or any(change.left for change in changes[1:]):
            raise changes[-1].right.error("an update has one bar at most, as in . ~ . + w | . + w.")
        formula, old = updated(self.terms, changes[0]).formula(), self.problem.parts[-1]
        sides = [one.right for one in self.model.others]
        if len(changes) == 2:
            sides = [updated(replace(old, offsets=()), changes[1]).formula().right]
        return replace(self.model, formula=formula, others=tuple(Formula(formula.left, one) for one in sides))
