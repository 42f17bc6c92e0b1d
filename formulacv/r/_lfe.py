"""lfe's `felm`, as a translation into `feols`."""

from dataclasses import replace
from functools import partial

from formulacv.contract.covariance import Covariance
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import clustered
from formulacv.errors import checked
from formulacv.formula.language.bars import joined_text, split_formula
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import expand
from formulacv.inputs import Column, Data
from formulacv.verbs.fit import Fit


@checked
def felm(
    formula: str, data: Data | None = None, *, weights: Column | None = None, subset: Column | None = None
) -> Fit:
    """`feols`, for lfe's formula ``y ~ x | effects | (endogenous ~ instruments) | clusters``.

    A part that is not needed is 0. As in lfe, rows that are alone in a level are kept, and clustered
    standard errors have its small-sample factors. Their tests have one df less than the fewest clusters.
    """
    from formulacv.models.fixest.feols import feols

    first, *others = split_formula(formula)
    if len(others) > 3 or (others and others[-1].left):
        raise others[-1].right.error("write felm's formula as y ~ x | firm | (price ~ cost) | cluster.")
    sides = [None if part.right.text == "0" else part.right for part in others]
    effects, staged, clusters = [*sides, None, None, None][:3]
    for node in effects.walk() if effects else ():
        if node.kind == "chain" and ":" in node.value:
            raise node.error("use feols, with a^b for crossed effects or firm[[x]] for slopes.")
    # lfe expands (a + b)^2 as lm does, where fixest would square the sum.
    has_powers = any(node.kind == "chain" and "^" in node.value for node in first.right.walk())
    parts = [expand(first).formula() if has_powers and "." not in first.right.names() else first]
    if effects:
        parts.append(Formula(None, effects))
    if staged:
        parts.append(_instruments(staged))
    cluster = clusters.text if clusters else None
    fit = feols(joined_text(parts), data, weights=weights, subset=subset, fixef_rm="none")
    if cluster is None:
        return fit
    return replace(fit, _estimate=fit._estimate.with_covariance(partial(_clustered, cluster=cluster)))


def _clustered(fit: Parametric, cluster: str) -> Covariance:
    """If one effect lies within the clusters, lfe counts none of the effects among the parameters."""
    found = clustered(fit, cluster, "HC0", own=False)
    is_nested = fit.df_within(found.groups) > fit.df_residual
    df = fit.nobs - fit.rank - 1 if is_nested else fit.df_residual
    return replace(found, matrix=found.matrix * (fit.nobs - 1) / df)


def _instruments(part: Node) -> Formula:
    """lfe writes `(a | b ~ z)` for fixest's `a + b ~ z`."""
    inside = part.bare
    if inside.kind != "chain" or inside.value != ("~",):
        raise part.error("the third part is 0, or instruments such as (price ~ cost).")
    left, right = inside.args
    if left.kind == "chain" and set(left.value) == {"|"}:
        left = Node("chain", ("+",) * len(left.value), left.args)
    return Formula(left, right)
