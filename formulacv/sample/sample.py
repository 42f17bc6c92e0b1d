"""The sample that models are fitted on: the rows that all of them can use, and their weights."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError, DataError, FormulaCVError, FormulaError
from formulacv.formula.api import captured
from formulacv.formula.design import Design, make_design
from formulacv.formula.frame import Frame
from formulacv.formula.functions.vectors import positions
from formulacv.formula.parser import Formula, parse_expression, parse_formula
from formulacv.formula.rows import complete_rows, usable_rows
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.syntax import Node
from formulacv.formula.table import Scope, Table, caller_scope
from formulacv.formula.terms import OFFSET_ARGUMENT, Terms, expand
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Floats,
    Logical,
    Matrix,
    Rows,
    Value,
    numbers,
    stray_text,
    take,
)

# The name under which an offset that is given as a vector enters the formula.
_OFFSET = "(offset)"


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of a model frame. A *position* counts within the sample; a *row* counts within the frame."""

    frame: Frame
    rows: Rows
    weights: Floats | None
    # How many rows were lost to missing values.
    dropped: int = 0
    # The weights and subset as they were given, for refitting with another formula.
    given: tuple[Any, Any] = (None, None)
    in_fold: bool = False
    # Whether we chose the rows (a training part, a resample, a common sample), so a refit must keep them.
    pinned: bool = False
    # The rows whose levels the design has, if they are others than ours.
    coded_on: Rows | None = None

    def __len__(self) -> int:
        return len(self.frame) if isinstance(self.rows, slice) else len(self.rows)

    @property
    def index(self) -> pd.Index:
        return self.frame.table.data.index[self.rows]

    @property
    def nobs(self) -> int:
        """The rows that count: those whose weight is above zero."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def rows_at(self, positions: Rows) -> Rows:
        return positions if isinstance(self.rows, slice) else self.rows[positions]

    def weights_at(self, positions: Rows) -> Floats | None:
        return None if self.weights is None else self.weights[positions]

    def part(self, positions: NDArray[np.intp]) -> "Sample":
        """A training set: these positions alone, with every term learned again from them."""
        rows = self.rows_at(positions)
        frame = self.frame.relearned(rows)
        return Sample(frame, rows, self.weights_at(positions), given=self.given, in_fold=True, pinned=True)

    def resampled(self, positions: NDArray[np.intp]) -> "Sample":
        """These positions, with the terms and levels of the whole, so that every column keeps its meaning."""
        rows, weights = self.rows_at(positions), self.weights_at(positions)
        return replace(self, rows=rows, weights=weights, pinned=True, coded_on=self.rows)

    def with_fixed(self, nodes: Sequence[Node]) -> "Sample":
        """This sample, with `nodes` no longer learned again in its parts.

        Errors in `scale(y)` can be added up only if every fold means the same by it.
        """
        return replace(self, frame=self.frame.fixing(nodes))

    def design(self, terms: Terms) -> Design:
        rows = self.rows if self.coded_on is None else self.coded_on
        return make_design(terms, self.frame, rows, in_fold=self.in_fold)

    def response(self, node: Node) -> Value:
        """The response as it is: numbers, a logical, a factor or a matrix."""
        return take(self.frame[node], self.rows)

    def numeric_response(self, node: Node) -> Floats:
        value = self.response(node)
        if isinstance(value, Factor):
            raise node.error(
                f"the response {node.text} is {'text' if value.text else 'a factor'}, not numbers. "
                "For two classes use family='binomial' (in glm, cv_glm or glmnet), or compare it with ==.",
                DataError,
            )
        if isinstance(value, Matrix) and len(value.suffixes) > 1:
            raise node.error(
                "the response has several columns. Fit one at a time; for counts of successes and failures, "
                "use family='binomial'."
            )
        return numbers(value)

    def weights_from(self, given: Any) -> Floats:
        weights = as_weights(_vector("weights", given, self.frame.table, caller_scope()))[self.rows]
        check_weights(weights)
        return weights

    def vector(self, name: str, given: Any) -> pd.Series:
        """An argument such as `cluster=` on the sample's rows: a column, an expression or a vector."""
        table = self.frame.table
        if not isinstance(given, str) and hasattr(given, "__len__") and len(given) == len(self) != len(table):
            # One value for each row in use, as a result's own fold ids have.
            return as_series(_vector(name, given, Table(pd.DataFrame(index=self.index)), {}))
        return as_series(take(_vector(name, given, table, caller_scope()), self.rows))


def gather(
    formulas: Sequence[str | Formula],
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    tested: bool = False,
    relearn: bool = False,
    within: Sample | None = None,
) -> tuple[list[Terms], Sample]:
    """Expand the formulas and find the rows that are complete for all of them.

    As in R, a term such as `scale(x)` learns from every row of the data; with `relearn`, from the sample's
    alone. `tested` says that some rows will be held out. `within` is a sample of the same data, whose rows
    are the only ones to use.
    """
    parsed, table = with_responses(formulas), data if isinstance(data, Table) else Table(data)
    parsed = [with_offset(formula, offset, table) for formula in parsed]
    options = [expression(*option, table) for option in [("weights", weights), ("subset", subset)]]
    nodes = [*(side for formula in parsed for side in formula.sides), *filter(None, options)]
    table = captured(table, nodes, ChainMap({_OFFSET: offset}, caller_scope()))  # type: ignore[arg-type]
    expanded = [expand(formula, table.columns) for formula in parsed]
    sample = _sample(Frame(table), expanded, weights, subset, EVERY_ROW if within is None else within.rows)
    if tested:
        _refuse_fitted(expanded, table)
    relearn = relearn or (within is not None and within.frame.parent is not None)
    if relearn and not isinstance(sample.rows, slice):
        sample = replace(sample, frame=sample.frame.relearned(sample.rows))
    if within is not None:
        return expanded, replace(sample, pinned=True, coded_on=within.coded_on)
    return expanded, replace(sample, pinned=relearn)


def _refuse_fitted(formulas: Sequence[Terms], table: Table) -> None:
    """An earlier fit's values would carry the test rows' responses into the predictors."""
    for node in (inner for terms in formulas for outer in terms.predictors for inner in outer.walk()):
        if node.key in table.of_fits:
            raise node.error(
                f"{node.text} comes from a fit that saw every row, so it cannot be cross-validated. "
                "Put that fit's own terms in the formula instead."
            )


def as_series(value: Value) -> pd.Series:
    """Ids or times for pandas. Text comes as a categorical, so that it sorts as in R."""
    if isinstance(value, np.ndarray):
        return pd.Series(value)
    series = to_python(replace(value, text=False) if isinstance(value, Factor) else value)
    series.attrs["text"] = isinstance(value, Factor) and value.text
    return series


def with_offset(formula: Formula, offset: Any, table: Table) -> Formula:
    """As a term, an offset is checked like any other, and `predict` reads it from the new data."""
    if offset is None:
        return formula
    name = offset if isinstance(offset, str) else _OFFSET
    inner = expression("offset", offset, table) or Node("name", name, source=name, end=len(name))
    term = replace(
        inner,
        kind="call",
        value=OFFSET_ARGUMENT,
        args=(inner,),
        labels=(None,),
        spelling=f"offset({inner.text})",
    )
    return Formula(
        formula.left,
        replace(formula.right, kind="chain", value=("+",), args=(formula.right, term), labels=()),
    )


def with_responses(formulas: Sequence[str | Formula]) -> list[Formula]:
    parsed = [one if isinstance(one, Formula) else parse_formula(one) for one in formulas]
    for formula in parsed:
        if formula.left is None:
            raise FormulaError(f"{formula.text} has no response; put it before the ~, as in y ~ x.")
    return parsed


def new_rows(design: Design, frame: Frame, newdata: Any) -> tuple[Frame, Rows]:
    """New data as a frame with everything learned frozen, and the rows that can be predicted."""
    new = frame.applied_to(newdata)
    rows = complete_rows(new, design.terms.predictors)
    for factor in design.factors:
        factor.check_known(new, rows)
    return new, rows


def chunks(n: int, width: int) -> Iterator[slice]:
    """Slices of `n` positions, each small enough that its `width` columns stay in the cache."""
    step = max(2**18 // max(width, 1), 2048)
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


def _sample(frame: Frame, formulas: Sequence[Terms], weigh_by: Any, subset: Any, within: Rows) -> Sample:
    weights = None if weigh_by is None else as_weights(_vector("weights", weigh_by, frame.table, {}))
    condition = None if subset is None else _vector("subset", subset, frame.table, {}, any_length=True)
    chosen, undecided = (EVERY_ROW, 0) if condition is None else _subset(condition, subset, len(frame))
    if not isinstance(within, slice):
        chosen, undecided = within if isinstance(chosen, slice) else within[np.isin(within, chosen)], 0
        if not len(chosen):
            raise DataError("subset is true for none of this fit's rows; pass data= to leave them.")
    given = _kept(weigh_by, weights), _kept(subset, condition)
    among = chosen
    if weights is not None and np.isnan(weights[chosen]).any():
        among = np.arange(len(frame))[chosen][~np.isnan(weights[chosen])]
        if not len(among):
            raise DataError("the weights are missing in every row.")
    variables = {node.key: node for terms in formulas for node in terms.variables}
    used = {node.key: node for terms in formulas for node in (terms.response, *terms.predictors) if node}
    rows = usable_rows(frame, list(variables.values()), list(used.values()), among)
    kept = None if weights is None else weights[rows]
    if kept is not None:
        check_weights(kept)
    sample = Sample(frame, rows, kept, given=given)
    return replace(sample, dropped=len(Sample(frame, chosen, None)) + undecided - len(sample))


def _kept(given: Any, value: Value | None) -> Any:
    """What a refit needs of an argument. A Series keeps its labels, for data that comes in another order."""
    return (
        given if isinstance(given, str) else given.copy(deep=False) if isinstance(given, pd.Series) else value
    )


def check_weights(weights: Floats) -> None:
    for fault, marked in [("negative", weights < 0), ("infinite", np.isinf(weights))]:
        if marked.any():
            raise DataError(
                f"weights must be finite and not negative, but {marked.sum():,} are {fault}, "
                f"such as {weights[marked][0]:g}."
            )
    if not weights.any():
        raise DataError("the weights are all zero; at least one must be above zero.")


def _vector(name: str, given: Any, table: Table, scope: Scope, any_length: bool = False) -> Value:
    """A value for each row of the table, from a column's name, an R expression or a vector."""
    node = expression(name, given, table)
    with _about(name):
        if node:
            value = Frame(captured(table, [node], scope))[node]
        elif isinstance(given, Logical):
            value = given
        else:
            value = to_value(
                table.series(given) if isinstance(given, str) else table.aligned(name, given), True
            )
    if isinstance(value, Matrix):
        value = numbers(value) if len(value.suffixes) == 1 else None
    if not hasattr(value, "__len__"):
        raise ArgumentError(f"{name} must be one column: a name, an expression or a vector.")
    if len(value) != len(table) and not (any_length and isinstance(value, np.ndarray)):
        raise ArgumentError(
            f"{name} has {len(value):,} values, but the data has {len(table):,} rows. "
            "Give one for each row, before any are dropped."
        )
    return value


def expression(name: str, given: Any, table: Table) -> Node | None:
    if not isinstance(given, str) or given in table:
        return None
    with _about(name):
        # R's packages write a column as a one-sided formula: cluster = ~ firm.
        return parse_expression(given.strip().removeprefix("~"))


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except FormulaCVError as error:
        raise type(error)(f"{name}: {error}") from None


def as_weights(value: Value) -> Floats:
    if isinstance(value, Factor):
        raise DataError(f"weights must be numbers: {stray_text(value) or 'these are categories.'}")
    return numbers(value)


def _subset(value: Value, given: Any, n: int) -> tuple[Rows, int]:
    """The chosen rows, and how many more the condition is missing for."""
    if isinstance(value, Logical):
        if not (value.values == 1).any():
            raise DataError("subset is true for no row.")
        return np.flatnonzero(value.values == 1), int(np.isnan(value.values).sum())
    if not isinstance(given, str) or isinstance(value, Factor):
        raise ArgumentError(
            "subset must be a condition or a vector of booleans. Row numbers count from 1 in R and from 0 in "
            "Python, so pass data.iloc[rows], or name them as R would: subset='rows', counting from 1."
        )
    try:
        return positions(value, n), 0
    except FormulaError as error:
        raise ArgumentError(f"subset is numbers, so it is read as row numbers: {error}") from None
