"""lme4's functions."""

import pandas as pd

from formulacv.errors import checked
from formulacv.r._stats import _call


@checked
def ranef(object: object) -> dict[str, pd.DataFrame]:
    """For each grouping factor, its levels' random effects."""
    return _call("ranef", object)


@checked
def VarCorr(x: object) -> pd.DataFrame:
    """The random effects' variances and correlations, as R's `as.data.frame(VarCorr(fit))`."""
    return _call("variances", x)


@checked
def isSingular(x: object) -> bool:
    """Whether a variance is 0, or a correlation is 1 or -1."""
    return _call("is_singular", x)
