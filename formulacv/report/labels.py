"""Row and column labels."""

from collections.abc import Hashable, Iterable

import pandas as pd


def labels(names: Iterable[Hashable]) -> pd.Index:
    """An index of these names. A tuple stays one label, where pandas would make it a `MultiIndex`."""
    return pd.Index(list(names), tupleize_cols=False)


def glm_name(family: str, link: str) -> str:
    """What a paper calls a generalised linear model, such as "Probit"."""
    if family == "binomial" and link in ("logit", "probit", "cloglog", "cauchit"):
        return link.capitalize()
    if family in ("poisson", "quasipoisson") and link == "log":
        return "Poisson" if family == "poisson" else "Quasi-Poisson"
    return f"{family.capitalize()} ({link})"
