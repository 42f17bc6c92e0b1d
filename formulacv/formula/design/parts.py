"""The ways in which one variable enters a term: as its own numbers, or as a coded factor."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from formulacv.contrasts import Contrast
from formulacv.errors import DataError, LimitError, listed
from formulacv.formula.frame import Frame
from formulacv.formula.functions.polynomials import MAX_DEGREE, orthogonal
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Floats, Matrix, Rows, categories, numbers, take


class Part(Protocol):
    """One variable's columns within a term. An interaction multiplies the columns of its parts."""

    @property
    def width(self) -> int: ...

    @property
    def keys(self) -> Sequence[Hashable]:
        """One for each column. On one sample, equal keys mean equal columns."""

    def write(self, frame: Frame, rows: Rows, out: Floats) -> None:
        """Put the columns for `rows` in `out`."""


@dataclass(frozen=True, eq=False)
class Numeric:
    """A variable that enters as its own numbers: one column, or one for each of `suffixes`."""

    node: Node
    suffixes: tuple[str, ...]
    # The columns' names, if they are not the node's text and a suffix.
    given_names: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.suffixes)

    @property
    def keys(self) -> Sequence[Hashable]:
        return [(self.node.key, at) for at in range(len(self.suffixes))]

    @property
    def names(self) -> list[str]:
        return list(self.given_names) or [self.node.text + suffix for suffix in self.suffixes]

    def write(self, frame: Frame, rows: Rows, out: Floats) -> None:
        value = frame[self.node]
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and len(self.suffixes) == 1:
            if isinstance(rows, slice) or value.dtype != out.dtype or not value.flags.c_contiguous:
                out[:, 0] = value[rows]
            else:
                # The rows are in range. In this mode NumPy writes them straight to their place.
                value.take(rows, out=out[:, 0], mode="wrap")
            return
        if isinstance(value, Factor):
            raise self.node.error(f"{self.node.text} was numbers in the fit, but is text here.", DataError)
        columns = value.at(rows) if isinstance(value, Matrix) else numbers(take(value, rows))[:, None]
        if columns.shape != out.shape:
            raise self.node.error(f"{self.node.text} had {out.shape[1]} columns in the fit.", DataError)
        out[:] = columns


@dataclass(frozen=True, eq=False)
class Coded:
    """A factor, by contrasts or (when `contrast` is None) with a column for each level."""

    node: Node
    levels: tuple[str, ...]
    counts: NDArray[np.intp]
    contrast: Contrast | None

    @property
    def spans_intercept(self) -> bool:
        """Whether there is a column for each level, so that some combination of them is constant."""
        return self.contrast is None

    @property
    def width(self) -> int:
        if self.contrast is None:
            return len(self.levels)
        if self.contrast.rows:
            return len(self.contrast.names)
        return min(len(self.levels) - 1, self.contrast.how_many or len(self.levels))

    @property
    def keys(self) -> Sequence[Hashable]:
        return [(self.node.key, self.contrast is None, at) for at in range(self.width)]

    @cached_property
    def _indicated(self) -> NDArray[np.intp] | None:
        """The level that each column indicates, for the codings that are plain dummies."""
        every = np.arange(len(self.levels))
        if self.contrast is None:
            return every
        if self.contrast.kind not in ("treatment", "SAS"):
            return None
        base = self.levels.index(str(self.contrast.base)) if self.contrast.base in self.levels else 0
        return every[every != (every[-1] if self.contrast.kind == "SAS" else base)][: self.width]

    @property
    def suffixes(self) -> tuple[str, ...]:
        if self._indicated is not None:
            numbered = self.contrast and self.contrast.numbered
            return tuple(str(at + 1) if numbered else self.levels[at] for at in self._indicated.tolist())
        if self.contrast and self.contrast.kind == "poly":
            return tuple("." + "LQC"[at] if at < 3 else f"^{at + 1}" for at in range(self.width))
        return (self.contrast and self.contrast.names) or tuple(str(at + 1) for at in range(self.width))

    @property
    def names(self) -> list[str]:
        return [self.node.text + suffix for suffix in self.suffixes]

    @cached_property
    def coding(self) -> Floats:
        """A row for each level, and a last row, their average, for a level that the fit never saw."""
        level, column = np.ogrid[: len(self.levels), : self.width]
        if self._indicated is not None or self.contrast is None or not self.width:
            matrix = level == (column if self._indicated is None else self._indicated)
        elif self.contrast.rows:
            matrix = np.array(self.contrast.rows)
        elif self.contrast.kind == "sum":
            matrix = np.where(level == len(self.levels) - 1, -1, level == column)
        elif self.contrast.kind == "helmert":
            matrix = np.where(level <= column, -1, level * (level == column + 1))
        elif self.width > MAX_DEGREE:
            raise self.node.error(
                f"{self.node.text} is ordered, with too many levels for polynomial contrasts (at most "
                f"{MAX_DEGREE + 1}). Write factor({self.node.text}, ordered = FALSE).",
                LimitError,
            )
        else:
            scores = np.arange(float(len(self.levels)))
            matrix = orthogonal(scores, self.width)(scores)
        return np.vstack([matrix, self.counts @ matrix / self.counts.sum()])

    @cached_property
    def inverse(self) -> Floats | None:
        """A column for each level: its dummy as a combination of one and the contrasts, if they span it."""
        square = np.column_stack([np.ones(len(self.levels)), self.coding[:-1]])
        given = self.contrast is not None and self.contrast.rows
        if self.width != len(self.levels) - 1 or (given and np.linalg.matrix_rank(square) < len(square)):
            return None
        return np.linalg.inv(square)

    def codes(self, frame: Frame, rows: Rows) -> NDArray[Any]:
        """Each row's place among our levels; one past the last for a level that we lack."""
        return categories(take(frame[self.node], rows)).codes_in(self.levels, unknown=len(self.levels))

    def check_known(self, frame: Frame, rows: Rows) -> None:
        """Refuse rows that have a level which the fit never saw."""
        new = self.codes(frame, rows) == len(self.levels)
        if new.any():
            labels = dict.fromkeys(categories(take(frame[self.node], rows)).labels()[new])
            raise self.node.error(
                f"{self.node.text} has a level that the fit never saw: {listed(labels)}. Drop those rows, "
                f"or refit with them. The fit has {listed(self.levels)}.",
                DataError,
            )

    def write(self, frame: Frame, rows: Rows, out: Floats) -> None:
        codes = self.codes(frame, rows)
        if self._indicated is None or codes.max(initial=0) == len(self.levels):
            out[:] = self.coding[codes]
        else:
            np.equal(codes, self._indicated[:, None].astype(codes.dtype), out=out.T)


class FullContrasts(Coded):
    """A factor under one of patsy's contrasts where R would give every level a dummy.

    Its columns are a constant and then the contrasts, so they span the same space as those dummies.
    """

    @property
    def spans_intercept(self) -> bool:
        return True

    @property
    def keys(self) -> Sequence[Hashable]:
        return [(f"{self.node.key} with a constant", False, at) for at in range(self.width)]


@dataclass(frozen=True, eq=False)
class Dummies(Coded):
    """The factor of an `i()` term: dummies for some of its levels."""

    # Each dummy's place among the levels, and its name, such as `year::1980`.
    chosen: dict[int, str]

    @property
    def width(self) -> int:
        return len(self.chosen)

    @property
    def keys(self) -> Sequence[Hashable]:
        return [(self.node.key, False, self.levels[at]) for at in self.chosen]

    @cached_property
    def _indicated(self) -> NDArray[np.intp] | None:
        return np.array(list(self.chosen), np.intp)

    @property
    def names(self) -> list[str]:
        return list(self.chosen.values())
