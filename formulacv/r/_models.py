"""R's `selection`, and the functions that make a model's `control`."""

from collections.abc import Mapping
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
    contrasts: Mapping[str, Any] | None = None,
    index: TimeIndex | None = None,
) -> Any:
    """`heckit`, by maximum likelihood unless the `method` is "2step"."""
    return formulacv.heckit(
        selection, outcome, data, method, weights=weights, subset=subset, contrasts=contrasts, index=index
    )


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


@checked
def survreg_control(
    maxiter: int = 30, rel_tolerance: float = 1e-9, *, iter_max: int = 30
) -> dict[str, object]:
    """The `control` of `survreg` and `tobit`."""
    return {"maxiter": maxiter, "rel_tolerance": rel_tolerance, "iter_max": iter_max}


@checked
def glm_control(epsilon: float = 1e-8, maxit: int = 25, trace: bool = False) -> dict[str, object]:
    """The `control` of `glm` and `glm_nb`."""
    return {"epsilon": epsilon, "maxit": maxit, "trace": trace}


@checked
def hurdle_control(
    method: str = "BFGS",
    maxit: int = 10_000,
    trace: bool = False,
    separate: bool = True,
    *,
    reltol: float = 1e-10,
) -> dict[str, object]:
    """The `control` of `hurdle`."""
    return {"method": method, "maxit": maxit, "trace": trace, "separate": separate, "reltol": reltol}


@checked
def zeroinfl_control(
    method: str = "BFGS", maxit: int = 10_000, trace: bool = False, EM: bool = False, *, reltol: float = 1e-10
) -> dict[str, object]:
    """The `control` of `zeroinfl`."""
    return {"method": method, "maxit": maxit, "trace": trace, "EM": EM, "reltol": reltol}
