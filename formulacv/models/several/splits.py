"""One model on each part of a split sample. Small regressions are solved together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, DataError, FormulaCVError
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.storage import to_value
from formulacv.formula.table import Table
from formulacv.formula.values import Floats, categories
from formulacv.inputs import Column
from formulacv.models.several.fits import Coefficients, Made, Member
from formulacv.parallel import serial_blas
from formulacv.sample.arguments import subset_rows
from formulacv.sample.partitioned.passes import PartitionedTable
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.verbs.fit import as_fit
from formulacv.verbs.parametric_fit import ParametricFit

if TYPE_CHECKING:
    from formulacv.models.fixest.formula import Absorbing

Positions = NDArray[np.intp]

# The variable under which the table keeps each row's part.
_PART = Node("name", "(part of the split)")
# A part gets the plain fit if some column keeps less than this share of its length beside the earlier ones.
_LEAST_SHARE = 1e-5


@dataclass(frozen=True, eq=False)
class Split:
    """The parts of a table. `codes` has each row's part, or -1 for a row that is in none."""

    name: str
    labels: tuple[str, ...]
    codes: Positions
    table: Table

    @classmethod
    def of(cls, by: object, table: Table, subset: Column | None) -> "Split":
        """The parts that the argument `split` makes of the rows that meet `subset`."""
        if isinstance(table, PartitionedTable) or not table.has_data:
            raise ArgumentError("split= needs data= as a frame in memory.")
        sample = Sample(Frame(table)).capturing("split", by).capturing("subset", subset)
        factor = categories(to_value(sample.vector("split", by, ids=True)))
        codes = factor.codes.astype(np.intp)
        if subset is not None:
            chosen = np.zeros(len(codes), bool)
            chosen[subset_rows(sample.argument("subset", subset), subset, len(codes))[0]] = True
            codes[~chosen] = -1
        used = np.bincount(codes + 1, minlength=len(factor.levels) + 1)[1:] > 0
        if not used.any():
            raise DataError("split is missing in every row that is used, so there is nothing to fit.")
        labels = tuple(level for level, is_used in zip(factor.levels, used) if is_used)
        name = by.strip("~ ") if isinstance(by, str) else str(getattr(by, "name", None) or "sample")
        codes = np.append(np.cumsum(used) - 1, -1)[codes]
        return cls(name, labels, codes, table.capturing([_PART], {_PART.value: codes}))

    def condition(self, at: int) -> str:
        """The `subset` that selects one part, with which its fit can be made again."""
        return f"{_PART.text} == {at}"

    def members(
        self, function: Callable[..., ParametricFit], formula: str, options: Mapping[str, Any]
    ) -> list[Member]:
        """The formula's fit to each part. `function` fits the first, which shows what model it means."""
        fit_first = partial(function, formula, self.table, **{**options, "subset": self.condition(0)})
        first = _naming(self.name, self.labels[0], fit_first)
        model = cast("Absorbing", first._estimate.model)
        arguments = {name: options.get(name) for name in ("weights", "offset")}
        index = first._estimate.sample.table.indexed_by
        every = None if self.codes.min() >= 0 else self.codes >= 0
        whole = model.problem(self.table, subset=every, index=index, **arguments)
        whole = whole.on(whole.sample.capturing("cluster", options.get("cluster")))

        sizes = np.bincount(self.codes + 1)[1:].tolist()
        positions = _grouped(self.codes[whole.sample.rows], len(self.labels))
        for label in (label for label, own in zip(self.labels, positions) if not len(own)):
            raise DataError(
                f"the part where {self.name} is {label} is empty, since each of its rows has a missing "
                "value. Leave it out with subset=."
            )
        is_plain = model.function == "feols" and not (model.others or model.sandwich)
        solved = _solved_together(whole, positions) if is_plain else [None] * len(sizes)
        members = []
        for at, size in enumerate(sizes):
            fit = partial(_fit_part, model, whole, self.condition(at), size, positions[at])
            make = partial(_naming, self.name, self.labels[at], fit)
            members.append(Member(formula, self.labels[at], make if solved[at] else Made(make()), solved[at]))
        return members


def _naming(name: str, label: str, fit: Callable[[], ParametricFit]) -> ParametricFit:
    """The fit, with any error saying which part it is from."""
    try:
        return fit()
    except FormulaCVError as error:
        raise type(error)(f"in the part where {name} is {label}: {error}") from None


def _grouped(codes: Positions, count: int) -> list[Positions]:
    """The positions that have each code from 0, in their order."""
    # NumPy sorts 16-bit numbers by counting.
    order = np.argsort(codes.astype(np.int16 if count < 2**15 else np.intp), kind="stable")
    ends = np.cumsum(np.bincount(codes + 1, minlength=count + 1)).tolist()
    return [order[start:stop] for start, stop in pairwise(ends)]


def _fit_part(model: Model, whole: Problem, subset: str, size: int, positions: Positions) -> ParametricFit:
    """`positions` has the complete rows among the part's `size`. As in fixest, terms learn from all parts."""
    sample = whole.sample
    part = replace(
        sample.at(positions),
        dropped=size - len(positions),
        given=(sample.given[0], subset),
    )
    fit = as_fit(model.estimate(Problem(part, whole.parts)))
    assert isinstance(fit, ParametricFit)
    return fit


@serial_blas()
def _solved_together(whole: Problem, positions: list[Positions]) -> list[Coefficients | None]:
    """Each part's least squares, or None for a part that needs the plain fit's care."""
    sample = whole.sample
    design = whole.design
    width = design.width
    solved: list[Coefficients | None] = [None] * len(positions)
    if not width or design.factors:
        return solved
    columns = design.layout.matrix(sample.frame, sample.rows, spare=1)
    columns[:, -1] = whole.y_less_offset
    if sample.weights is not None:
        if not sample.weights.all():
            return solved
        columns *= np.sqrt(sample.weights)[:, None]

    names = tuple(design.names)
    sizes = pd.Series([len(own) for own in positions])
    # Parts of one size make a stack of matrices, which NumPy factors in one call.
    for size, parts in sizes[sizes > width].groupby(sizes):
        stack = columns.T.take(np.array([positions[at] for at in parts.index]), axis=1)
        triangles = np.linalg.qr(stack.transpose(1, 2, 0), mode="r")
        with np.errstate(over="ignore"):
            lengths = np.linalg.norm(triangles, axis=1)
        left = np.abs(np.diagonal(triangles, axis1=1, axis2=2))
        is_sound = ((left > _LEAST_SHARE * lengths) & (lengths > 1e-100)).all(axis=1)
        estimates, errors = _from_triangles(triangles[is_sound], size - width)
        for at, own_estimates, own_errors in zip(parts.index[is_sound], estimates, errors):
            solved[at] = Coefficients(names, own_estimates, own_errors)
    return solved


def _from_triangles(triangles: Floats, df: int) -> tuple[Floats, Floats]:
    """The estimates and SEs, from a stack of QR triangles whose last column is the response."""
    inverses = np.linalg.inv(triangles[:, :-1, :-1])
    estimates = (inverses @ triangles[:, :-1, -1:])[..., 0]
    sigma = np.abs(triangles[:, -1, -1:]) / np.sqrt(df)
    return estimates, sigma * np.linalg.norm(inverses, axis=2)
