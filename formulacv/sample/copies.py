"""In a resample of clusters, a unit that is drawn twice counts as two units."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.sample.sample import Sample


@dataclass(frozen=True, eq=False)
class OfClusters(Sample):
    """A resample of whole clusters. `drawn_by` has the cluster of each of the frame's rows."""

    drawn_by: Any = field(default=None, kw_only=True)


def resample(sample: Sample, positions: NDArray[np.intp], cluster: NDArray[np.intp] | None) -> Sample:
    """The sample at these positions, which were drawn by `cluster` if there is one."""
    drawn = sample.resampled(positions)
    if cluster is None:
        return drawn
    drawn_by = np.zeros(len(sample.frame), np.intp)
    drawn_by[sample.rows] = cluster
    given = {entry.name: getattr(drawn, entry.name) for entry in fields(drawn) if entry.init}
    given["drawn_by"] = drawn_by
    return OfClusters(**given)


def is_within(ids: NDArray[Any], cluster: NDArray[Any]) -> bool:
    """Whether the rows of each id, which count from 0, lie in one cluster."""
    owner = np.zeros(int(ids.max()) + 1, cluster.dtype)
    owner[ids] = cluster
    return bool((owner[ids] == cluster).all())


def told_apart(ids: NDArray[Any], sample: Sample, positions: Any = slice(None)) -> NDArray[Any]:
    """Ids from 0 at some positions, with new ones for each further copy of a group that was drawn whole.

    Groups that cut across the clusters, as years do across firms, keep their ids.
    """
    if not isinstance(sample, OfClusters):
        return ids
    rows = np.asarray(sample.rows)[positions]
    if not is_within(ids, sample.drawn_by[rows]):
        return ids
    copy = pd.Series(rows).groupby(rows, sort=False).cumcount().to_numpy()
    return pd.factorize(ids.astype(np.int64) * (copy.max() + 1) + copy, sort=True)[0]
