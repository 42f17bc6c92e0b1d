"""`etable`'s `agg`, which averages groups of coefficients."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError
from formulacv.inference.tables import facts
from formulacv.inference.tables.columns import TIDY, Column, symmetric_limits
from formulacv.inference.tables.readers import read_column
from formulacv.solvers.distributions import two_sided_p


def aggregated(columns: list[Column], agg: object) -> list[Column]:
    """Coefficients whose names give the same captures are averaged, each weighted by its share of rows.

    `agg` is a regular expression with groups, or a dict of one name and the expression that it stands for.
    For `sunab`, it may be "att", "cohort", "period" or False.
    """
    if agg is None:
        return columns
    if isinstance(agg, bool) or (isinstance(agg, str) and agg.lower() in ("att", "cohort", "period")):
        staggered = [column.fit is not None and facts.has_cohorts(column.fit) for column in columns]
        if agg and not any(staggered):
            raise ArgumentError(f"agg={agg!r} averages the effects of a sunab() term, and no fit has one.")
        return [_by_cohorts(column, agg) if has else column for column, has in zip(columns, staggered)]
    groups = [_groups(column.terms, agg) for column in columns]
    if not any(groups):
        raise ArgumentError(f"agg={agg!r} matches no coefficient.")
    return [_averaged(column, own) if own else column for column, own in zip(columns, groups)]


def _by_cohorts(column: Column, agg: str | bool) -> Column:
    return replace(read_column("etable", facts.cohort_averages(column.our_fit, agg)), name=column.name)


def _averaged(column: Column, groups: dict[str, list[str]]) -> Column:
    if column.function not in ("feols", "fepois", "feglm", "lm"):
        raise ArgumentError("agg is for fits by feols, fepois or lm, whose rows weigh the coefficients.")
    if facts.has_cohorts(column.our_fit):
        raise ArgumentError("for a fit with sunab(), agg is 'att', 'cohort', 'period' or False.")
    sizes = facts.rows_with_each_column(column.our_fit)
    weights = pd.DataFrame(0.0, list(groups), column.tidy.index)
    for name, terms in groups.items():
        weights.loc[name, terms] = sizes[terms] / sizes[terms].sum()
    estimates, errors, df = facts.combined(column.our_fit, weights.to_numpy())
    values = [estimates, errors, estimates / errors, two_sided_p(estimates / errors, df)]
    averages = pd.DataFrame(np.column_stack(values), weights.index, TIDY)

    names = {term: name for name, terms in groups.items() for term in terms}
    order = list(dict.fromkeys(names.get(term, term) for term in column.tidy.index))
    tidy = pd.concat([column.tidy.drop(list(names)), averages]).loc[order]
    return replace(
        column, tidy=tidy, limits=partial(symmetric_limits, tidy, df=facts.denominator_df(column.our_fit))
    )


def _groups(terms: list[str], agg: Any) -> dict[str, list[str]]:
    name, pattern = next(iter(agg.items())) if isinstance(agg, Mapping) and len(agg) == 1 else (None, agg)
    try:
        expression = re.compile(pattern)
    except (re.error, TypeError):
        expression = None
    if expression is None or not (name or expression.groups):
        raise ArgumentError(
            "agg must be a regular expression with a group, such as '(year)::19', or a dict such as "
            f"{{'ATT': 'year::19'}}; got {agg!r}."
        )
    groups: dict[str, list[str]] = {}
    for term in terms:
        if found := expression.search(term):
            groups.setdefault(name or "::".join(filter(None, found.groups())), []).append(term)
    return groups
