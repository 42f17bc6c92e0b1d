"""The sequence of fits that one call of several models returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, overload

import numpy as np
import pandas as pd

from formulacv.contract.call import Call
from formulacv.contract.parametric import Parametric
from formulacv.formula.values import Floats
from formulacv.verbs.parametric_fit import ParametricFit

# A printout shows every fit's summary up to this many fits, and otherwise a table of their coefficients.
_MOST_SUMMARIES = 12


class Coefficients(NamedTuple):
    """One fit's estimates and their standard errors."""

    names: tuple[str, ...]
    estimates: Floats
    errors: Floats


@dataclass(eq=False)
class Member:
    """One of several fits. If its `coefficients` are already known, the rest is made on first use."""

    formula: str
    # The label of its part of a split sample, or "".
    sample: str
    make: Callable[[], ParametricFit]
    coefficients: Coefficients | None = None

    @cached_property
    def fit(self) -> ParametricFit:
        return self.make()

    def known(self) -> Coefficients:
        if self.coefficients is not None:
            return self.coefficients
        estimate = self.fit._estimate
        return Coefficients(tuple(estimate.names), estimate.estimates, estimate.standard_errors)


@dataclass(frozen=True, eq=False, repr=False)
class Fits(Sequence[ParametricFit]):
    """Several fits from one call, in fixest's order. Index it or loop over it, or pass it to a table."""

    _members: tuple[Member, ...]
    # The variable that splits the sample, or "".
    _split: str = ""
    _call: Call | None = field(default=None)

    def __len__(self) -> int:
        return len(self._members)

    @overload
    def __getitem__(self, at: int) -> ParametricFit: ...

    @overload
    def __getitem__(self, at: slice) -> Self: ...

    def __getitem__(self, at: int | slice) -> ParametricFit | Self:
        if isinstance(at, slice):
            return replace(self, _members=self._members[at])
        member = self._members[at]
        if self._call is None:
            return member.fit
        # `update` then fits this one model, to these rows.
        arguments = self._call.arguments | {"formula": member.formula, "split": None, "fsplit": None}
        if member.sample:
            arguments["subset"] = member.fit._estimate.sample.given[1]
        return member.fit._made_by(Call.of(self._call.function, arguments))

    @property
    def index(self) -> pd.Index:
        """What tells the fits apart: the part of a split sample, the formula, or both."""
        formulas = pd.Index([member.formula for member in self._members], name="formula")
        if not self._split:
            return formulas
        samples = pd.Index([member.sample for member in self._members], name=self._split)
        return samples if formulas.nunique() == 1 else pd.MultiIndex.from_arrays([samples, formulas])

    def coef(self) -> pd.DataFrame:
        """The coefficients, with a row for each fit; NaN where a fit lacks one. R: ``coef(fits)``."""
        return self._by_fit(lambda known: known.estimates)

    def se(self) -> pd.DataFrame:
        """The standard errors, laid out as `coef` is. R: ``se(fits)``."""
        return self._by_fit(lambda known: known.errors)

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Each fit's table of coefficients, one under another. R: ``coeftable(fits)``."""
        tables = [member.fit.tidy(conf_int=conf_int, level=level) for member in self._members]
        return pd.concat(tables, keys=list(self.index), names=[*self.index.names, "term"])

    def glance(self) -> pd.DataFrame:
        """The measures of fit, with a row for each fit. R: ``lapply(fits, broom::glance)``."""
        return pd.DataFrame([member.fit.glance() for member in self._members]).set_axis(self.index)

    def __repr__(self) -> str:
        if len(self) > _MOST_SUMMARIES:
            return f"Coefficients of {len(self):,} fits\n{self.coef()}"
        titles = (f"{self._split}: {member.sample}; " * bool(member.sample) for member in self._members)
        return "\n\n".join(
            f"### {title}{member.formula}\n{member.fit!r}" for title, member in zip(titles, self._members)
        )

    def _by_fit(self, read: Callable[[Coefficients], Floats]) -> pd.DataFrame:
        each = [member.known() for member in self._members]
        layouts = dict.fromkeys(known.names for known in each)
        columns = pd.Index(list(dict.fromkeys(name for names in layouts for name in names)))
        places = {names: columns.get_indexer(pd.Index(names)) for names in layouts}
        table = np.full((len(each), len(columns)), np.nan)
        for row, known in zip(table, each):
            row[places[known.names]] = read(known)
        return pd.DataFrame(table, self.index, columns)

    def _changed(self, change: Callable[[ParametricFit], ParametricFit]) -> Self:
        """The same models, with a change made to each fit."""
        members = [Member(old.formula, old.sample, Made(change(old.fit))) for old in self._members]
        return replace(self, _members=tuple(members))

    def _with_covariance_like(self, other: Parametric) -> Self:
        return self._changed(lambda fit: fit._with_covariance_like(other))

    def _made_by(self, call: Call) -> Self:
        return replace(self, _call=call)

    @property
    def _headings(self) -> list[str | None]:
        """For a table's columns."""
        return [f"{self._split}: {member.sample}" if member.sample else None for member in self._members]


@dataclass(frozen=True, eq=False)
class Made:
    """The `make` of a member whose fit exists."""

    fit: ParametricFit

    def __call__(self) -> ParametricFit:
        return self.fit
