"""Contrasts: the codings that turn a factor's levels into columns. A column can store one, as in R."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice

KINDS = ["treatment", "sum", "helmert", "poly", "SAS"]


@dataclass(frozen=True)
class Contrast:
    """How a factor is coded beside an intercept: one of `KINDS`, "matrix", or a subclass's own kind."""

    kind: str
    # For treatment contrasts, the level that gets no dummy.
    base: str | int | None = None
    # How many of the columns to keep, if not all.
    how_many: int | None = None
    # Whether dummies are named by their levels' positions, and not by their labels.
    numbered: bool = False
    # For a matrix: a row for each level, and the names of its columns and rows.
    rows: tuple[tuple[float, ...], ...] = ()
    names: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    # The levels of the column that it is stored with. It holds only for that whole set.
    stored_for: tuple[object, ...] = ()


def as_contrast(given: object) -> Contrast:
    """A contrast from the name of R's function, or from a matrix with a row for each level."""
    if isinstance(given, str):
        name = check_choice("a contrast's name", given, [f"contr.{kind}" for kind in KINDS])
        return Contrast(name.removeprefix("contr."))
    try:
        matrix = np.asarray(given, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ArgumentError(
            "contrasts must be a name such as 'contr.sum', or a matrix of finite numbers with a row for "
            "each level."
        )
    columns = list(getattr(given, "columns", []))
    if columns in ([], list(range(len(columns)))):
        columns = list(range(1, matrix.shape[1] + 1))
    rows = tuple(map(tuple, matrix.tolist()))
    labels = tuple(map(str, given.index)) if isinstance(given, pd.DataFrame) else ()
    return Contrast("matrix", rows=rows, names=tuple(map(str, columns)), labels=labels)


def stored_contrast(dtype: pd.CategoricalDtype) -> Contrast | None:
    """What `with_contrasts` stored, unless the categories have changed since."""
    found = dtype.categories.name
    return found if isinstance(found, Contrast) and found.stored_for == tuple(dtype.categories) else None


def with_contrasts(column: pd.Series, contrasts: str | pd.DataFrame) -> pd.Series:
    """`column` as a categorical that every formula codes with `contrasts`.

    `contrasts` is the name of R's function, or a matrix with a row for each category, in their order.
    Changing the categories removes the contrasts.

    R: ``contrasts(column, ncol(m)) <- m``

    >>> import pandas as pd
    >>> from formulacv import model_matrix
    >>> data = pd.DataFrame({"g": with_contrasts(pd.Series(["a", "b", "c"]), "contr.sum")})
    >>> model_matrix("~ g", data)
       (Intercept)   g1   g2
    0          1.0  1.0  0.0
    1          1.0  0.0  1.0
    2          1.0 -1.0 -1.0
    """
    factor = column.astype("category")
    levels = factor.cat.categories
    contrast = replace(as_contrast(contrasts), stored_for=tuple(levels))
    if len(contrast.rows) not in (0, len(levels)):
        raise ArgumentError(f"the contrasts have {len(contrast.rows)} rows, for {len(levels)} levels.")
    # pandas keeps the name of the categories through merges, concatenation and pickling; it loses `attrs`.
    coded = pd.Categorical.from_codes(factor.cat.codes, levels.rename(contrast), factor.cat.ordered)
    return pd.Series(coded, column.index, name=column.name)
