"""What a covariance needs of a fit, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from formulacv.formula.values import Floats
from formulacv.sample.sample import Sample


class Scored(Protocol):
    """`Parametric` says what each of these is."""

    robust_type: ClassVar[str]
    cluster_type: ClassVar[str]
    clusters_as_fixest: ClassVar[bool]

    @property
    def sample(self) -> Sample: ...
    @property
    def family(self) -> Any: ...
    @property
    def is_least_squares(self) -> bool: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def undefined(self) -> Any: ...
    @property
    def withheld(self) -> Any: ...
    @property
    def nobs(self) -> int: ...
    @property
    def df_residual(self) -> int: ...
    @property
    def root(self) -> Floats: ...
    @property
    def leverage(self) -> Floats: ...
    @property
    def counted(self) -> Any: ...
    @property
    def working(self) -> tuple[Floats | None, Floats]: ...
    def working_columns(self, clusters: Any = None) -> Floats: ...
    def check_clusters(self, ways: Any) -> None: ...
    def df_within(self, clusters: Sequence[Any]) -> int: ...
    def score_sums(self, groups: Any) -> Floats: ...
    def effect_scores(self) -> Floats: ...
    def row_pulls(self, combinations: Floats) -> Floats: ...
    def over_scores(self, function: Callable[[Floats, slice], Any]) -> list[Any]: ...
    def on(self, share: Sample) -> Self: ...


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of a fit's effects. `df` is what t and F tests that use it have."""

    matrix: Floats
    label: str
    df: float
    clusters: tuple[Any, ...] = ()
    lag: int | None = None
    # Gives the same kind of covariance for another fit to the same rows, such as a first stage.
    of: Any = None
    # A word or two for a table's column, if the label is too long.
    short: str = ""
    # Gives a df for each row's combination of the effects, where that is better than one df for all.
    df_of: Callable[[Floats], Floats] | None = None
    # What a summary should add.
    advice: str = ""
    # Whether the lags count in the rows' own order.
    in_row_order: bool = True
    # Whether it was given as a matrix, which says nothing about any other regression.
    bare: bool = False
    # For each grouping, the cluster or period of each row that has weight, if the rows are in memory.
    groups: tuple[Any, ...] = ()


def inverse_root(root: Floats) -> Floats:
    """Takes the coefficients to the effects. Rows are scaled first, so that units cost no digits."""
    unit = np.abs(root).max(axis=1, initial=np.finfo(float).tiny)
    return np.linalg.pinv(root / unit[:, None], rcond=0) / unit


def wald_f(covariance: Floats, combinations: Floats, values: Floats) -> float:
    """Wald's statistic over its df, for combinations that have these values; NaN if it is not defined."""
    # With orthonormal combinations, the covariance's rank does not depend on the columns' units.
    q, r = np.linalg.qr(combinations.T)
    values = np.linalg.solve(r.T, values)
    covariance = q.T @ covariance @ q
    if not np.isfinite(covariance).all():
        return np.nan
    if np.linalg.matrix_rank(covariance, 1e-12 * np.linalg.norm(covariance, 2)) < len(values):
        return np.nan
    with np.errstate(over="ignore"):
        return float(values @ np.linalg.solve(covariance, values) / len(values))


def counted_scores(whole: Scored, share: Sample) -> tuple[Floats, Any]:
    """The scores of the rows that have weight, and which rows those are."""
    fit = whole.on(share)
    return fit.effect_scores()[fit.counted], fit.counted
