"""fixest's choices of small-sample factors."""

from dataclasses import dataclass
from typing import Any

from formulacv.errors import ArgumentError, check_choice, check_count, check_flag, checked


@dataclass(frozen=True)
class SmallSample:
    """What `ssc` returns."""

    K_adj: bool = True
    K_fixef: str = "nonnested"
    G_adj: bool = True
    G_df: str = "min"
    t_df: str | int = "min"


@checked
def ssc(
    K_adj: bool | None = None,
    K_fixef: str | None = None,
    K_exact: bool = True,
    G_adj: bool | None = None,
    G_df: str | None = None,
    t_df: str | int = "min",
    *,
    adj: bool | None = None,
    fixef_K: str | None = None,
    cluster_adj: bool | None = None,
    cluster_df: str | None = None,
) -> SmallSample:
    """Choose the small-sample factors of a covariance, for the `ssc` of `feols`, `fepois` and `feglm`.

    - `K_adj` (true by default) multiplies by (n - 1) / (n - K), or by n / (n - K) for "hetero" and Conley's.
    - `K_fixef` says which fixed effects K counts: "nonnested" (the default) leaves out those nested in the
      clusters, "full" counts all, and "none" counts none. Varying slopes always count.
    - `G_adj` (true by default) multiplies by G / (G - 1), for G clusters or periods.
    - `G_df` is "min" (the default) to use the least G of several groupings, or "conventional" for each one's.
    - `t_df` is the df of t: "min" for G - 1, "conventional" for n - K, or a number.

    `adj`, `fixef_K`, `cluster_adj` and `cluster_df` are the first four's names before fixest 0.13.

    R: ``fixest::ssc(K.adj = FALSE, G.adj = FALSE)``

    >>> from formulacv import feols, load_data, ssc
    >>> fit = feols("invest ~ value | firm", load_data("grunfeld"), cluster="firm", ssc=ssc(G_adj=False))
    >>> fit.se().round(3).tolist()
    [0.036]
    """
    if not check_flag("K_exact", K_exact):
        raise ArgumentError("K is always the exact rank of the effects here, so leave out K_exact=False.")
    counted = _either("K_fixef", K_fixef, "fixef_K", fixef_K, "nonnested")
    counted = "nonnested" if counted == "nested" else counted
    return SmallSample(
        check_flag("K_adj", _either("K_adj", K_adj, "adj", adj, True)),
        check_choice("K_fixef", counted, ["nonnested", "full", "none"]),
        check_flag("G_adj", _either("G_adj", G_adj, "cluster_adj", cluster_adj, True)),
        check_choice("G_df", _either("G_df", G_df, "cluster_df", cluster_df, "min"), ["min", "conventional"]),
        check_choice("t_df", t_df, ["min", "conventional"])
        if isinstance(t_df, str)
        else check_count("t_df", t_df, 1),
    )


def _either(name: str, value: object, old_name: str, old_value: object, default: object) -> Any:
    """The value of an option that has two names."""
    if value is not None and old_value is not None:
        raise ArgumentError(f"{old_name}= is an older name of {name}=; give only one of them.")
    return next(given for given in (value, old_value, default) if given is not None)
