"""What is left of a sample when its rows are elsewhere: its counts, and what its terms have learned."""

from collections.abc import Mapping
from typing import Any

from formulacv.errors import ArgumentError, DataError
from formulacv.formula.frame import Frame
from formulacv.formula.table import Table
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.sample.sample import Sample


def needs_rows() -> DataError:
    return DataError(
        "this needs every row in memory, but the data is a Dask DataFrame. A fit's predict(data) gives "
        "fitted values lazily; for anything else, use data.compute() or a sample of it."
    )


class Rowless(Sample):
    """This is what a result from Dask keeps when it is pickled, and what goes to the workers with a fit."""

    has_rows = False
    totals: Mapping[str, Any]

    def __init__(
        self, frame: Frame, totals: Mapping[str, Any], dropped: int, given: tuple[Any, Any], in_fold: bool
    ) -> None:
        origin = EVERY_ROW if in_fold else None
        vars(self).update(frame=frame, totals=totals, dropped=dropped, given=given, origin=origin)

    @classmethod
    def of(cls, sample: Sample) -> "Rowless":
        totals = {"rows": len(sample), "counted": sample.nobs, "log_weights": sample.log_weights}
        given: Any = tuple(argument if isinstance(argument, str) else None for argument in sample.given)
        frame = sample.frame.applied_to(None)
        return Rowless(frame, getattr(sample, "totals", totals), sample.dropped, given, sample.in_fold)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rowless, (self.frame, self.totals, self.dropped, self.given, self.in_fold)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of a Dask DataFrame>"

    def __len__(self) -> int:
        return self.totals["rows"]

    @property
    def nobs(self) -> int:
        return self.totals["counted"]

    @property
    def log_weights(self) -> float:
        return self.totals["log_weights"]

    @property
    def rows(self) -> Rows:
        raise needs_rows()

    @property
    def weights(self) -> Floats | None:
        raise needs_rows()

    @property
    def table(self) -> Table:
        raise self._no_data()

    @property
    def exemplar(self) -> Sample:
        raise self._no_data()

    def design(self, terms: Any) -> Any:
        raise self._no_data()

    def reduce(self, *_: Any) -> Any:
        raise self._no_data()

    def kept_to(self) -> Sample:
        """Rows in partitions cannot be named. A refit that gains rows fails `check_same_rows` instead."""
        return self

    def check_same_rows(self, other: Sample) -> None:
        if self.totals != getattr(other, "totals", None):
            raise ArgumentError(
                "the fits differ in their rows, response or weights. Fit them all on one Dask DataFrame, "
                "with its incomplete rows dropped first."
            )

    def _no_data(self) -> DataError:
        return DataError(
            "this needs another pass over the Dask DataFrame, which a result does not keep when it is "
            "pickled. Call it before pickling, or fit again."
        )
