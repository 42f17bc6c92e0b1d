"""The functions that go with `heckit` and `nls` in R."""

from typing import Any

import formulacv
from formulacv.errors import checked
from formulacv.inputs import Column, Data, TimeIndex


@checked
def selection(
    selection: str,
    outcome: str,
    data: Data | None = None,
    *,
    method: str = "ml",
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
) -> Any:
    """`heckit`, by maximum likelihood unless the `method` is "2step"."""
    return formulacv.heckit(selection, outcome, data, method, weights=weights, subset=subset, index=index)


@checked
def nls_control(
    maxiter: int = 50,
    tol: float = 1e-5,
    minFactor: float = 1 / 1024,
    printEval: bool = False,
    warnOnly: bool = False,
    scaleOffset: float = 0,
    nDcentral: bool = False,
) -> dict[str, float]:
    """The settings of the search, as the `control` of `nls`."""
    return dict(locals())
