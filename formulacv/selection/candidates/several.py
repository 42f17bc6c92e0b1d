"""What a choice among models and an average of them share: members that are fitted on the same rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import FitError
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import Terms
from formulacv.resampling.schemes import Scheme
from formulacv.sample.problem import Problem
from formulacv.selection.comparison.entries import entries_of, reading_family
from formulacv.selection.comparison.grids import (
    Listed,
    check_grid,
    fits_among,
    list_candidates,
    name_candidates,
)
from formulacv.selection.comparison.setting import Setting, check_inner_folds
from formulacv.selection.engine.loop import Entry


@dataclass(frozen=True, eq=False, repr=False)
class Several(Model):
    rows: tuple[Listed, ...]
    folds: Scheme | int
    member_estimates: tuple[Estimate, ...] = field(default=(), kw_only=True)
    # Once in a comparison: the inner setting, and the members as they are within it.
    setting: Setting | None = field(default=None, kw_only=True)
    members: tuple[Listed, ...] = field(default=(), kw_only=True)

    @classmethod
    def among(cls, candidates: object, grid: object, folds: object, **fields: Any) -> Self:
        rows = tuple(list_candidates(named := name_candidates(candidates), grid))
        first, *others = (formula for _, model, _ in rows for formula in model.formulas)
        family = reading_family(model.family for _, model, _ in rows)
        fields |= {"others": tuple(others), "family": family, "member_estimates": fits_among(named)}
        return cls(first, rows, check_inner_folds(folds), **fields)

    @property
    def schemes(self) -> list[Scheme | int]:
        return [self.folds, *(scheme for _, model, _ in self.rows for scheme in model.schemes)]

    @property
    def needs_order(self) -> bool:
        return any(model.needs_order for _, model, _ in self.rows)

    @property
    def quantile(self) -> float:
        """The quantile that the pinball loss scores a stack at."""
        taus = {model.quantile for _, model, _ in self.rows}
        if len(taus) > 1:
            raise FitError("the models in a stack must predict the same quantile; give them one tau.")
        return taus.pop()

    @property
    def likelihood_kind(self) -> Hashable:
        kinds = frozenset(model.likelihood_kind for _, model, _ in self.members)
        return next(iter(kinds)) if len(kinds) == 1 else kinds

    def predicting_terms(self, parts: Sequence[Terms]) -> Sequence[Terms]:
        remaining = iter(parts)
        models = (model for _, model, _ in self.members or self.rows)
        return [
            terms
            for model in models
            for terms in model.predicting_terms(list(islice(remaining, len(model.formulas))))
        ]

    def rewritten(self, change: Callable[[Formula], Formula]) -> Self:
        rows = tuple((label, model.rewritten(change), point) for label, model, point in self.rows)
        first, *others = (formula for _, model, _ in rows for formula in model.formulas)
        return replace(self, formula=first, others=tuple(others), rows=rows)

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        """Every member gets the same update."""
        if changes[0].left and changes[0].left.text != ".":
            raise changes[0].left.error(f"{self.label} keeps its response. For another, run compare again.")

        def each_updated(listed: Sequence[Listed]) -> tuple[Listed, ...]:
            remaining = iter(parts)
            return tuple(
                (label, model.updated(list(islice(remaining, len(model.formulas))), changes), point)
                for label, model, point in listed
            )

        rows = each_updated(self.rows)
        members = each_updated(self.members)
        first, *others = (formula for _, model, _ in rows for formula in model.formulas)
        return replace(self, formula=first, others=tuple(others), rows=rows, members=members)

    def within(self, setting: Setting) -> Model:
        inner = setting.tuning(self.folds)
        members = tuple((label, model.within(inner), point) for label, model, point in self.rows)
        return replace(self, members=members, setting=inner, member_estimates=())

    def entries(self, problem: Problem) -> list[Entry]:
        check_grid(self.rows, problem.sample.table)
        return entries_of(self.members, problem)
