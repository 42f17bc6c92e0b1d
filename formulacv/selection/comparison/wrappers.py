"""What a comparison puts around a model whose response is not the one that errors are measured in."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.formula.design.design import Design
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.resampling.schemes import Scheme
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper(Model):
    """A model that fits the `inner` one, and changes only the scale of its predictions."""

    inner: Model

    @property
    def label(self) -> str:
        return self.inner.label

    @property
    def needs_order(self) -> bool:
        return self.inner.needs_order

    @property
    def likelihood_kind(self) -> Hashable:
        return self.inner.likelihood_kind

    @property
    def schemes(self) -> list[Scheme | int]:
        return self.inner.schemes

    def predicting_terms(self, parts: Sequence[Terms]) -> Sequence[Terms]:
        return self.inner.predicting_terms(parts)

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        inner = self.inner.updated(parts, changes)
        formula, *others = inner.formulas
        return replace(self, formula=formula, others=tuple(others), inner=inner)

    def around(self, fit: Estimate) -> Self:
        """This wrapper around the model of an inner fit, which for a search is the one that it chose."""
        return self if fit.model is self.inner else replace(self, inner=fit.model)

    def winner(self, estimate: Estimate) -> tuple[Model, Problem] | None:
        found = self.inner.winner(cast(WrappedEstimate, estimate).inner)
        return found and (replace(self, inner=found[0]), found[1])


@dataclass(frozen=True, eq=False, repr=False)
class WrappedEstimate(Estimate):
    """The estimate of a `Wrapper`. All but its predictions and its likelihood are the `inner` fit's."""

    inner: Estimate

    def inner_log_density(self, sample: Sample, positions: Rows) -> Floats:
        """The log density of the inner fit's own response."""
        response = self.inner.response_on(sample).at(positions)
        return self.inner.log_density(sample, positions, response, self.inner.means_at(sample, positions))

    @property
    def df(self) -> float:
        return self.inner.df

    @property
    def parameters(self) -> float:
        return self.inner.parameters

    @property
    def nobs(self) -> int:
        return self.inner.nobs

    @property
    def weighted_rows(self) -> Rows:
        return self.inner.weighted_rows

    @property
    def designs(self) -> list[Design]:
        return self.inner.designs

    @property
    def unwrapped(self) -> Estimate:
        return self.inner.unwrapped

    @property
    def caveats(self) -> list[str]:
        return self.inner.caveats

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        return self.inner.row_caveats(sample, positions)
