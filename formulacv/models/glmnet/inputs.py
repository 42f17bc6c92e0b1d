"""Reads glmnet's two kinds of input, a formula with data or a matrix with a response, into a `Problem`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FormulaCVError, listed
from formulacv.formula.design import Design, Layout
from formulacv.formula.frame import Frame
from formulacv.formula.storage import as_frame, is_frame, refuse_dask, to_value
from formulacv.formula.table import Table
from formulacv.formula.terms import Terms
from formulacv.formula.values import EVERY_ROW, Factor, Logical, Matrix, Value, missing, numbers
from formulacv.models.glmnet.problem import CHUNK, LazyMatrix, Problem, not_finite
from formulacv.resampling.schemes import Lookup
from formulacv.sample.sample import Sample, check_weights, gather, new_rows
from formulacv.solvers.elnet.state import Floats


def read_problem(
    x: Any,
    y: Any,
    formula: Any,
    data: Any,
    family: str,
    weights: Any,
    offset: Any,
    subset: Any,
    *,
    tested: bool = False,
) -> tuple[Problem, Lookup]:
    """The problem, and a way to look up a column or vector, such as fold ids, on its rows."""
    if formula is None and isinstance(x, str):
        formula, x = x, None
    if formula is not None and data is None:
        data, y = y, None
    if formula is not None and x is None and y is None:
        return _from_formula(formula, data, family, weights, offset, subset, tested)
    if formula is not None or data is not None or x is None or y is None or isinstance(y, str):
        raise ArgumentError(
            "pass either a formula and its data, as in ('y ~ .', frame), or a matrix and its response, "
            "as in (x, y)."
        )
    if subset is not None:
        raise ArgumentError("subset= goes with a formula. Pass only the rows of x and y that you want.")
    matrix, names, index = _matrix("x", x)
    n, p = matrix.shape
    if weights is not None:
        check_weights(weights := vector("weights", weights, n, index))
    problem = Problem(
        x=matrix,
        names=names or [f"V{j + 1}" for j in range(p)],
        offset=None if offset is None else vector("offset", offset, n, index),
        offset_given=offset is not None,
        reader=_MatrixReader(p, names),
        **_response("y", _value("y", y, n, index), family, weights),
    )

    def lookup(name: str, value: Any) -> Any:
        if isinstance(value, str) and not is_frame(x):
            raise ArgumentError(f"{name} must be a vector, since x has no named columns; got {value!r}.")
        table = Table(x if is_frame(x) else pd.DataFrame(index=range(n) if index is None else index))
        return Sample(Frame(table), EVERY_ROW, None).vector(name, value)

    return problem, lookup


def problem_of(terms: Terms, sample: Sample, family: str, design: Design | None = None) -> Problem:
    """A formula's problem on a sample, by default in its own design. Its matrix is built as it is read."""
    design = design or sample.design(terms)
    first = int(terms.intercept)
    layout = Layout(design.blocks[first:])
    response = sample.response(terms.left) if family == "binomial" else sample.numeric_response(terms.left)
    return Problem(
        x=LazyMatrix((len(sample), layout.width), lambda at: layout.matrix(sample.frame, sample.rows_at(at))),
        names=design.names[first:],
        terms=design.column_terms[first:],
        intercept=terms.intercept,
        offset=design.offset(sample.frame, sample.rows),
        reader=FormulaReader(design, layout, sample),
        dropped=sample.dropped,
        **_response(terms.left.text, response, family, sample.weights),
    )


def _from_formula(
    formula: Any, data: Any, family: str, weights: Any, offset: Any, subset: Any, tested: bool
) -> tuple[Problem, Lookup]:
    named, offset = (offset, None) if isinstance(offset, str) else (None, offset)
    (terms,), sample = gather([formula], data, weights=weights, subset=subset, offset=named, tested=tested)
    problem = problem_of(terms, sample, family)
    if offset is not None:
        given = _numbers("offset", to_value(sample.vector("offset", offset)))
        problem = replace(
            problem, offset=given + (0 if problem.offset is None else problem.offset), offset_given=True
        )
    return problem, sample.vector


def vector(name: str, given: Any, n: int, index: Any, complete: bool = True) -> Floats:
    """A number for each of `n` rows, matched by label if it has those of `index` in another order."""
    return _numbers(name, _value(name, given, n, index), complete)


def response_fault(y: Floats, weights: Floats, family: str, classes: Sequence[Any]) -> str | None:
    """Why even the intercept has no finite estimate on these rows, if so."""
    if family == "poisson" and not weights @ y:
        return "the response is always 0"
    if family == "binomial" and not (weights @ y and weights @ (1 - y)):
        return f"the response has only one class, {classes[int(weights @ y > 0)]!r}"
    return None


@dataclass(frozen=True, eq=False)
class FormulaReader:
    """New data for a fit on a formula. An incomplete row is all NaN."""

    design: Design
    layout: Layout
    sample: Sample

    def read(self, new: Any) -> tuple[Any, Floats | None, Any]:
        frame, rows = new_rows(self.design, self.sample.frame, new)
        complete = np.zeros(len(frame), bool)
        complete[rows] = True

        def build(chunk: slice) -> Floats:
            if complete[chunk].all():
                return self.layout.matrix(frame, chunk)
            block = np.full((chunk.stop - chunk.start, self.layout.width), np.nan)
            block[complete[chunk]] = self.layout.matrix(frame, chunk.start + np.flatnonzero(complete[chunk]))
            return block

        matrix = LazyMatrix((len(frame), self.layout.width), build)
        return matrix, self.design.offset(frame, EVERY_ROW), frame.table.data.index


@dataclass(frozen=True, eq=False)
class _MatrixReader:
    """New rows for a fit on a matrix. A frame's columns go by name, if the fit's had names."""

    width: int
    names: list[str] | None

    def read(self, new: Any) -> tuple[Any, None, Any]:
        if isinstance(new, pd.Series) and self.width > 1:
            new = new.to_frame().T.infer_objects()
        if self.names and is_frame(new):
            table = Table(new)
            if table.columns != self.names:
                if lacking := [name for name in self.names if name not in table.columns]:
                    raise DataError(f"the new data lacks the fit's columns {listed(lacking)}.")
                new = pd.concat([table.series(name) for name in self.names], axis=1)
        matrix, _, index = _matrix("the new data", new, one_row=self.width > 1)
        if matrix.shape[1] != self.width:
            raise DataError(f"the new data has {matrix.shape[1]} columns, but the fit has {self.width}.")
        return matrix, None, index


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


def _gathered(columns: list[Any], rows: Any) -> Floats:
    block = np.empty((len(columns), len(columns[0][rows])))
    for row, column in zip(block, columns):
        row[:] = column[rows]
    return block.T


def _value(name: str, given: Any, n: int, index: Any) -> Value:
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
        value = to_value(given)
    except FormulaCVError as error:
        raise DataError(f"{name}: {error}") from None
    if len(value) != n:
        raise DataError(f"{name} must have a value for each of the {n} rows; it has {len(value)}.")
    return value


def _numbers(name: str, value: Value, complete: bool = True) -> Floats:
    try:
        values = numbers(value)
    except FormulaCVError as error:
        raise DataError(f"{name}: {error}") from None
    if complete and not (finite := np.isfinite(values)).all():
        raise not_finite(name, values[finite.argmin()], int(finite.argmin()))
    return values


def _not_negative(name: str, values: Floats) -> Floats:
    if (values < 0).any():
        raise DataError(f"{name} must be 0 or more; got {values.min():g}.")
    return values


def _response(name: str, y: Value, family: str, weights: Floats | None) -> dict[str, Any]:
    """The fields of a `Problem` that come from the response."""
    if family != "binomial":
        if isinstance(y, Factor) and len(y.used_levels()) == 2:
            raise DataError(f'{name} has two classes, {listed(y.used_levels())}; pass family="binomial".')
        values = _numbers(name, y)
        if family == "poisson":
            _not_negative(f"{name}, a poisson response,", values)
        return {"y": values, "weights": weights}

    if isinstance(y, Matrix) and len(y.suffixes) == 2:
        counts = [
            _not_negative(f"the counts in {name}", _numbers(name, column)) for column in y.at(EVERY_ROW).T
        ]
        trials = counts[0] + counts[1]
        share = counts[1] / np.where(trials > 0, trials, 1)
        weights = trials if weights is None else weights * trials
        names = tuple(suffix or str(at + 1) for at, suffix in enumerate(y.suffixes))
        return {"y": share, "weights": weights, "trials": trials, "classes": names}

    classes: Sequence[Any]
    if isinstance(y, Factor):
        if missing(y).any():
            raise not_finite(name, np.nan, int(missing(y).argmax()))
        classes = y.used_levels()
        codes = y.codes_in(classes)
    else:
        codes, distinct = pd.factorize(_numbers(name, y), sort=True)
        kind = bool if isinstance(y, Logical) else float if (distinct % 1).any() else int
        classes = [kind(level) for level in distinct]
    if len(classes) > 2:
        raise DataError(
            f'family="binomial" needs two classes, but {name} has {len(classes)}: {listed(classes, 4)}. '
            "Compare it with one of them, or for shares pass two columns of counts, the events second."
        )
    return {"y": codes.astype(float), "weights": weights, "classes": tuple(classes)}
