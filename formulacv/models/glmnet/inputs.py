"""glmnet's two kinds of problem: a formula with data, or a matrix with a response."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.compat import snapshot
from formulacv.contract.families import Response
from formulacv.errors import ArgumentError, DataError, FormulaCVError, listed
from formulacv.formula.design.design import Layout
from formulacv.formula.frame import Frame
from formulacv.formula.storage import as_frame, is_frame, refuse_dask, to_value
from formulacv.formula.table import Table
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Rows,
    Value,
    numbers,
)
from formulacv.models.glmnet.problem import CHUNK, Arrays, LazyMatrix, rows_of
from formulacv.models.glmnet.response import finite_numbers, read_response
from formulacv.resampling.schemes import Scheme
from formulacv.sample.arguments import check_weights
from formulacv.sample.gather import OFFSET_VECTOR, gather, new_rows
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.elnet.state import Floats


@dataclass(frozen=True, eq=False)
class FormulaInput(Problem):
    """A problem as glmnet sees it, with no column for the intercept."""

    family: str = "gaussian"
    # Of two columns of counts, glmnet takes the second as the events, and glm the first.
    events_first: bool = False

    @property
    def intercept(self) -> bool:
        return self.terms.intercept

    @property
    def names(self) -> list[str]:
        return self.design.names[self.intercept :]

    @property
    def labels(self) -> list[str]:
        """Each column's term."""
        return self.design.column_terms[self.intercept :]

    @property
    def sparse(self) -> bool:
        return False

    @property
    def needs_newoffset(self) -> bool:
        """Whether the offset was given as a vector, so that new data does not hold it."""
        return any(OFFSET_VECTOR in node.names() for node in self.terms.offsets)

    @cached_property
    def coded(self) -> tuple[Response, Sequence[Any]]:
        """The response, and its classes if it has any."""
        sample = self.sample
        if self.family == "multinomial" and sample.origin is not None:
            return self._coded(sample, self._coded(Sample(sample.frame, sample.origin), None)[1])
        return self._coded(sample, None)

    @property
    def classes(self) -> Sequence[Any]:
        return self.coded[1] if self.family.endswith("nomial") else (0, 1)

    def outcome(self, sample: Sample) -> Any:
        """The response as folds are stratified on it, with classes by name."""
        y = self.response(sample).y
        if y.ndim > 1:
            return np.array(self.classes)[y.argmax(axis=1)]
        return np.array(self.classes)[y.astype(int)] if self.family == "binomial" and not (y % 1).any() else y

    def response(self, sample: Sample) -> Response:
        """The response on any rows, with its classes coded as they are here."""
        return self.coded[0] if sample is self.sample else self._coded(sample, self.classes)[0]

    def _coded(self, sample: Sample, classes: Sequence[Any] | None) -> tuple[Response, Sequence[Any]]:
        node = self.terms.left
        value = sample.response(node) if self.family.endswith("nomial") else sample.numeric_response(node)
        return read_response(node.text, value, self.family, sample.weights, classes, self.events_first)

    def arrays(self) -> Arrays:
        """The numbers to fit to. They are made afresh, so that no result holds on to the matrix."""
        x, offset = self.columns(self.sample.frame, self.sample.rows)
        response = self.coded[0]
        unweighted = self.sample.weights is None and response.trials is None
        return Arrays(x, self.names, response.y, None if unweighted else response.weights, offset)

    def columns(self, frame: Frame, rows: Rows) -> tuple[Any, Floats | None]:
        """The matrix for some rows, built as it is read, and their offset."""
        layout = self._layout
        among = Sample(frame, rows)
        x = LazyMatrix((len(among), layout.width), lambda at: layout.matrix(frame, among.rows_at(at)))
        return x, self.design.offset(frame, rows)

    def read(self, newdata: Any, means: Any = None) -> tuple[Any, Floats | None, Rows, Any]:
        """As `columns`, for the complete rows of new data; then which those are, and all the rows' labels."""
        if newdata is None:
            return *self.columns(self.sample.frame, self.sample.rows), EVERY_ROW, self.sample.index
        named = tuple(node for node in self.terms.offsets if OFFSET_VECTOR not in node.names())
        design = replace(self.design, terms=replace(self.terms, offsets=named))
        frame, rows = new_rows([design], self.sample.frame, newdata, means)
        return *self.having(design=design).columns(frame, rows), rows, frame.table.index

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.design.blocks[self.intercept :])


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixInput(FormulaInput):
    """It has no formula. The user's own `x` is not copied, and is left out of a pickle."""

    x: Any
    given_names: list[str] | None
    width: int
    given: tuple[Response, Sequence[Any]]
    given_offset: Floats | None
    # Some of the matrix's values, which show whether it has been changed since.
    probe: Floats = field(default_factory=lambda: np.empty(0))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"x": None}

    @property
    def terms(self) -> Any:
        raise ArgumentError("this needs a glmnet fit from a formula, and not from a matrix.")

    @property
    def intercept(self) -> bool:
        return True

    @cached_property
    def names(self) -> list[str]:
        return self.given_names or [f"V{j + 1}" for j in range(self.width)]

    @property
    def labels(self) -> list[str]:
        return []

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray | LazyMatrix)

    @property
    def needs_newoffset(self) -> bool:
        return self.given_offset is not None

    def _coded(self, sample: Sample, classes: Sequence[Any] | None) -> tuple[Response, Sequence[Any]]:
        return self.given

    def own_matrix(self) -> Any:
        """The user's `x`, if it is still as it was fitted."""
        if self.x is None or not np.array_equal(_probe(self.x), self.probe, equal_nan=True):
            raise DataError("the fit's own x has been changed, or left out of a pickle; pass it again.")
        return self.x

    def columns(self, frame: Frame, rows: Rows) -> tuple[Any, Floats | None]:
        x = self.own_matrix()
        offset = None if self.given_offset is None else self.given_offset[rows]
        return x if rows is EVERY_ROW else rows_of(x, rows), offset

    def read(self, newdata: Any, means: Any = None) -> tuple[Any, Floats | None, Rows, Any]:
        """A frame's columns go by name, if the fit's had names."""
        if newdata is None:
            return super().read(None)
        if isinstance(newdata, pd.Series) and self.width > 1:
            newdata = newdata.to_frame().T.infer_objects()
        if self.given_names and is_frame(newdata):
            table = Table(newdata, kept=False)
            if table.columns != self.names:
                if lacking := [name for name in self.names if name not in table.columns]:
                    raise DataError(f"the new data lacks the fit's columns {listed(lacking)}.")
                newdata = pd.concat([table.series(name) for name in self.names], axis=1)
        matrix, _, index = _matrix("the new data", newdata, one_row=self.width > 1)
        if matrix.shape[1] != self.width:
            raise DataError(f"the new data has {matrix.shape[1]} columns, but the fit has {self.width}.")
        return matrix, None, EVERY_ROW, index


def _probe(x: Any) -> Floats:
    """A frame is copied on write, but an array can be changed in place."""
    return x[:: len(x) // 8 + 1].astype(float) if isinstance(x, np.ndarray) else np.empty(0)


def read_problem(
    x: Any, y: Any, formula: Any, data: Any, family: str, schemes: Sequence[Scheme] = (), **rows: Any
) -> FormulaInput:
    """From glmnet's arguments. `schemes`, and `rows` such as `weights`, are as in `gather`."""
    if formula is None and isinstance(x, str):
        formula = x
        x = None
    if formula is not None and data is None:
        data = y
        y = None
    if formula is not None and x is None and y is None:
        parts, sample = gather([formula], data, schemes=schemes, **rows)
        return FormulaInput(sample, tuple(parts), family)
    if formula is not None or data is not None or x is None or y is None or isinstance(y, str):
        raise ArgumentError(
            "pass either a formula and its data, as in ('y ~ .', frame), or a matrix and its response, "
            "as in (x, y)."
        )
    if rows["subset"] is not None:
        raise ArgumentError("subset= goes with a formula. Pass only the rows of x and y that you want.")
    if rows.get("index") is not None:
        raise ArgumentError("index= goes with a formula, whose lags it orders; leave it out.")
    matrix, names, index = _matrix("x", x)
    n, width = matrix.shape
    weights, offset = (
        None if rows[name] is None else vector(name, rows[name], n, index) for name in ("weights", "offset")
    )
    if weights is not None:
        check_weights(weights)
    named = [column for scheme in schemes for column in scheme.columns if isinstance(column, str)]
    if named and not is_frame(x):
        raise ArgumentError(f"folds must be a vector, since x has no named columns; got {named[0]!r}.")
    table = Table(x if named else pd.DataFrame(index=range(n) if index is None else index))
    sample = Sample(Frame(table), weights=weights).capturing("folds", *named)
    given = read_response("y", _value("y", y, n, index), family, weights)
    return MatrixInput(
        sample,
        (),
        family,
        x=matrix,
        given_names=names,
        width=width,
        given=given,
        given_offset=offset,
        probe=_probe(matrix),
    )


def vector(name: str, given: object, n: int, index: pd.Index | None, complete: bool = True) -> Floats:
    """A number for each of `n` rows, matched by label if it has those of `index` in another order."""
    return finite_numbers(name, _value(name, given, n, index), complete)


def _matrix(name: str, x: Any, one_row: bool = False) -> tuple[Any, list[str] | None, Any]:
    """The numbers, copied only if need be, with the column names and row labels if there are any."""
    refuse_dask(x)
    if hasattr(x, "tocsr"):
        from scipy.sparse import csr_array

        x = csr_array(
            x if x.ndim == 2 else x.reshape((1, -1) if one_row else (-1, 1)), dtype=float, copy=True
        )
        x.sum_duplicates()
        return x, None, None
    if isinstance(x, pd.Series) or is_frame(x):
        frame = x.to_frame("V1" if x.name is None else x.name) if isinstance(x, pd.Series) else as_frame(x)
        names = [str(label) for label in frame.columns]
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes))
        # Taking a frame's columns one by one is slow if it is wide, but copies nothing if it is tall.
        if not names or (plain and (frame.size < 4 * CHUNK or len(frame) < 50 * len(names))):
            return frame.to_numpy(float), names, frame.index
        columns = [_column(label, column) for label, (_, column) in zip(names, frame.items())]
        return LazyMatrix(frame.shape, lambda rows: _gathered(columns, rows)), names, frame.index
    try:
        array = np.asarray(np.ma.filled(x.astype(float), np.nan) if isinstance(x, np.ma.MaskedArray) else x)
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a matrix of numbers: {error}. {_USE_A_FORMULA}") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        got = f"{array.ndim} dimensions of {array.dtype}"
        raise DataError(f"{name} must be a matrix of numbers; got {got}. {_USE_A_FORMULA}")
    return array if array.ndim == 2 else array[None] if one_row else array[:, None], None, None


_USE_A_FORMULA = "For text or categories, pass a formula and a data frame, which makes their dummies."


def _column(name: str, column: pd.Series) -> Any:
    value = to_value(column)
    if isinstance(value, Factor):
        raise DataError(f"column {name!r} holds text or categories, not numbers. {_USE_A_FORMULA}")
    return value if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" else numbers(value)


def _gathered(columns: list[Any], rows: Rows) -> Floats:
    block = np.empty((len(columns), len(columns[0][rows])))
    for row, column in zip(block, columns):
        row[:] = column[rows]
    return block.T


def _value(name: str, given: Any, n: int, index: pd.Index | None) -> Value:
    if isinstance(given, str):
        raise ArgumentError(f"{name} must be a vector when there is no formula; got {given!r}.")
    refuse_dask(given)
    if index is not None:
        given = Table(pd.DataFrame(index=index)).aligned(name, given)
    if isinstance(given, list | tuple) and given and np.ndim(given[0]) == 1:
        given = pd.DataFrame(given).to_numpy()
    if getattr(given, "ndim", 1) == 2 and given.shape[1] == 1:
        given = pd.DataFrame(given).iloc[:, 0]
    try:
        value = to_value(snapshot(given))
    except FormulaCVError as error:
        raise DataError(f"{name}: {error}") from None
    if len(value) != n:
        raise DataError(f"{name} must have a value for each of the {n} rows; it has {len(value)}.")
    return value
