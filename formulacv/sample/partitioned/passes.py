"""Passes over a Dask DataFrame's partitions. Nothing else in the package calls Dask."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar
from uuid import uuid4

import pandas as pd

from formulacv.errors import DataError, FormulaCVError
from formulacv.formula.storage import is_dask
from formulacv.formula.table import Table
from formulacv.inputs import Data
from formulacv.parallel import serial_blas

Result = TypeVar("Result")
Change = Callable[[pd.DataFrame, Any], pd.DataFrame]

_FAN_IN = 8
# Exists only once `distributed` is imported, and setting it before would spoil that package's defaults.
_LARGE_GRAPH = "distributed.admin.large-graph-warning-threshold"


class PartitionedTable(Table):
    """A Dask DataFrame's columns with no rows, and the DataFrame itself as `source`."""

    source: Any

    @classmethod
    def of(cls, data: Any) -> "PartitionedTable":
        table = cls(_no_rows(data))
        table.source = data
        return table

    def timed(self) -> NoReturn:
        raise DataError("lags cannot cross Dask's partitions. Make the columns first, or call compute().")

    def renewed(self, data: Any, names: Iterable[str]) -> Table:
        source = self.source if data is None else data
        if not is_dask(source):
            return super().renewed(source, names)
        table = self.of(source)
        kept = super().renewed(None, names)
        table.outside = kept.outside
        table.functions = kept.functions
        table.contrasts = kept.contrasts
        return table


@dataclass(frozen=True, eq=False)
class Partitions:
    """The columns of a table that are among `names`, after each of `changes` in turn."""

    table: PartitionedTable
    names: frozenset[str]
    changes: tuple[tuple[Change, Sequence[Any]], ...] = ()

    @cached_property
    def pieces(self) -> list[Any]:
        import dask

        data = self.table.source
        columns = [label for label in dict.fromkeys(data.columns) if str(label) in self.names]
        # Full optimising joins small files, so the partitions would depend on which columns are read.
        pieces = data[columns].simplify().to_delayed(optimize_graph=False)
        for change, extras in self.changes:
            pieces = list(map(dask.delayed(change), pieces, extras))
        return list(pieces)

    def __len__(self) -> int:
        return len(self.pieces)

    def reading(self, names: Iterable[str]) -> "Partitions":
        return replace(self, names=self.names.union(names))

    def map(self, change: Change, extras: Sequence[Any]) -> "Partitions":
        """Each partition changed, given its own item of `extras`, whenever a pass reads it."""
        return replace(self, changes=(*self.changes, (change, extras)))

    def reduce(
        self,
        of_piece: Callable[..., Result | None],
        merge: Callable[[list[Result]], Result],
        extras: Sequence[Any] | None = None,
    ) -> Result | None:
        """Merge `of_piece` of each partition that has rows, given also its own item of `extras`, if any.

        The tree of merges is fixed by the partitions alone, so the result, and which error is raised, never
        depend on the workers.
        """
        import dask

        # Dask would search plain arguments, however large, for its own collections.
        read = dask.delayed(partial(_read, of_piece))
        join = dask.delayed(partial(_join, merge))
        own = [()] * len(self.pieces) if extras is None else [(extra,) for extra in extras]
        level = [read(piece, at, *own[at]) for at, piece in enumerate(self.pieces)]
        while len(level) > 1:
            level = [join(*level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        # Drawn folds travel in the graph, a byte a row, where a worker's death cannot lose them.
        with dask.config.set({_LARGE_GRAPH: "1TB"} if dask.config.get(_LARGE_GRAPH, None) else {}):
            result = level[0].compute()
        if isinstance(result, FormulaCVError):
            raise result
        return result


def _read(of_piece: Callable[..., Any], data: pd.DataFrame, at: int, *extra: Any) -> Any:
    try:
        with serial_blas():
            return of_piece(data, *extra) if len(data) else None
    except FormulaCVError as error:
        return type(error)(f"in partition {at}, {error}")


def _join(merge: Callable[[list[Any]], Any], *results: Any) -> Any:
    found = [result for result in results if result is not None]
    if errors := [result for result in found if isinstance(result, FormulaCVError)]:
        return errors[0]
    try:
        with serial_blas():
            return merge(found) if found else None
    except FormulaCVError as error:
        return error


def lazily(predict: Callable[[pd.DataFrame], Any], data: Any) -> Any:
    """`predict` of each partition, as a Dask Series or DataFrame that has not been computed."""
    return data.map_partitions(_Sealed(predict), meta=predict(_no_rows(data)))


class _Sealed:
    """A function that Dask names without looking through all that it holds."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = uuid4().hex

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __dask_tokenize__(self) -> str:
        return self.name


def _no_rows(data: Data) -> pd.DataFrame:
    from dask.dataframe.utils import make_meta

    return make_meta(data)
