"""Which coefficients stargazer shows, in what order, and with which numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, listed
from formulacv.inference.results import as_list
from formulacv.inference.tables import facts
from formulacv.inference.tables.columns import INTERCEPT, LIMITS, Column, applied, for_each, symmetric_limits
from formulacv.inference.tables.readers import without_prefix
from formulacv.inference.tables.terms import moved_to_front, picked
from formulacv.report.cells import is_missing
from formulacv.report.markup import own_text

_TRANSFORMED = "The stars, p-values and intervals come from the estimates before they were transformed."


def equations(columns: Sequence[Column], options: SimpleNamespace) -> list[Column]:
    """A multinomial fit has a column for each class, and a two-part count model shows one of its parts."""
    found = []
    for column in map(without_prefix, columns):
        if column.function == "multinom" and np.ndim(column.our_fit.coef()) == 2:
            classes = column.our_fit.coef().index
            found += [replace(_part(column, f"{name}:"), response=str(name)) for name in classes]
        elif column.function in ("zeroinfl", "hurdle"):
            found.append(_part(column, "zero_" if options.zero_component else "count_"))
        elif column.function == "heckit" and options.selection_equation:
            found.append(
                replace(_part(column, "selection_"), response=column.our_fit.formula.split(" ~ ")[0])
            )
        elif column.function == "heckit":
            outcome = list(facts.plain_names(column.our_fit).values())
            found.append(replace(column, tidy=column.tidy.loc[outcome], prefix="outcome_"))
        else:
            found.append(column)
    return found


def _part(column: Column, prefix: str) -> Column:
    tidy = column.tidy[column.tidy.index.str.startswith(prefix)]
    return replace(column, tidy=tidy.rename(index=lambda name: name.removeprefix(prefix)), prefix=prefix)


def with_given(
    columns: Sequence[Column], options: SimpleNamespace, intervals: bool
) -> tuple[list[Column], list[str]]:
    """The columns with the caller's numbers and transforms, and a note if those need one."""
    names = ["coef", "se", "t", "p", "ci_custom"]
    given = [for_each(name, getattr(options, name), len(columns)) for name in names]
    changed = [_changed(column, options, intervals, *items) for column, *items in zip(columns, *given)]
    return [column for column, _ in changed], [_TRANSFORMED] * any(curved for _, curved in changed)


def _changed(
    column: Column,
    options: SimpleNamespace,
    intervals: bool,
    coef: object,
    se: object,
    t: object,
    p: object,
    limits: object,
) -> tuple[Column, bool]:
    """One column, and whether its estimates were transformed in a way that its SEs were not.

    R then tests the new estimate against the old SE, which rejects every true null for an odds ratio.
    """
    before = column.with_values("coef", estimate=coef).with_values("se", std_error=se)
    if coef is not None or se is not None:
        before = before.retested(statistic=options.t_auto, p_value=options.p_auto)
    after = _applied(before, options, estimate="apply_coef", std_error="apply_se")
    curved = bool(options.apply_coef) and not _in_proportion(before.tidy, after.tidy)
    if options.apply_coef or options.apply_se:
        after = after.retested(statistic=options.t_auto, p_value=options.p_auto and not curved)
        after.tidy.loc[before.tidy["p_value"].isna(), "p_value"] = np.nan
    after = after.with_values("t", statistic=t).with_values("p", p_value=p)

    if intervals:
        source = before if curved else after
        normal = symmetric_limits(source.tidy, options.ci_level)
        values = normal if limits is None else _custom_limits(column, limits)
        after = replace(after, tidy=after.tidy.assign(conf_low=values[:, 0], conf_high=values[:, 1]))
        option = "apply_coef" if curved and limits is None and not options.apply_ci else "apply_ci"
        after = _applied(after, options, conf_low=option, conf_high=option)
        after.tidy[LIMITS] = np.sort(after.tidy[LIMITS], axis=1)
    return _applied(after, options, statistic="apply_t", p_value="apply_p"), curved and p is None


def _applied(column: Column, options: SimpleNamespace, **by_name: str) -> Column:
    """Each named column of `tidy` after the function in an option, if there is one."""
    values = {
        name: applied(option, getattr(options, option), column.tidy[name])
        for name, option in by_name.items()
        if getattr(options, option) is not None
    }
    return replace(column, tidy=column.tidy.assign(**values))


def _in_proportion(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """Whether estimates and SEs were only put in other units."""
    old, new = ((tidy["estimate"] / tidy["std_error"]).abs() for tidy in (before, after))
    return np.allclose(old, new, rtol=1e-9, equal_nan=True)


def _custom_limits(column: Column, limits: Any) -> np.ndarray:
    if np.ndim(limits) != 2 or np.shape(limits)[1] != 2:
        raise ArgumentError("each item of ci_custom must have two columns, as confint gives.")
    return np.column_stack([column.aligned("ci_custom", side) for _, side in pd.DataFrame(limits).items()])


def chosen_terms(
    columns: Sequence[Column], options: SimpleNamespace
) -> tuple[dict[str, str], list[tuple[str, list[str]]]]:
    """The label of each term to show, in order, and the terms that each of `omit_labels` stands for."""
    terms = merged([_own_terms(column, options) for column in columns])
    if options.intercept_top or options.intercept_bottom:
        terms.sort(key=lambda term: (term == INTERCEPT) != options.intercept_top)
    labels, omitted = chosen(terms, options)
    names = [own_text(name, options.escape) for name in as_list(options.omit_labels)]
    if names and len(names) != len(omitted):
        raise ArgumentError(f"omit_labels needs a label for each of the {len(omitted)} items of omit.")
    return labels, list(zip(names, omitted))


def chosen(terms: list[str], options: SimpleNamespace) -> tuple[dict[str, str], list[list[str]]]:
    """`order` comes first, so positions in `keep` and `omit` count its rows. Labels go to those left."""

    def matches(option: str, among: list[str]) -> list[list[str]]:
        return [picked(option, item, among, _shown) for item in as_list(getattr(options, option))]

    terms = moved_to_front(terms, matches("order", terms))
    omitted = matches("omit", terms)
    kept = set(terms) if options.keep is None else set().union(*matches("keep", terms))
    if options.keep is not None and not kept:
        raise ArgumentError(f"keep matches none of {listed(map(_shown, terms))}.")
    kept = kept.difference(*omitted)
    labels = {term: _shown(term) for term in terms if term in kept}
    given = as_list(options.covariate_labels)
    if isinstance(options.covariate_labels, Mapping):
        given = [options.covariate_labels.get(term) for term in labels]
    if len(given) > len(labels):
        raise ArgumentError(
            f"there are {len(given)} labels for {len(labels)} rows: {listed(labels.values())}."
        )
    for term, label in zip(labels, given):
        if not is_missing(label):
            labels[term] = own_text(label, options.escape)
    return labels, omitted


def _shown(term: str) -> str:
    return "Constant" if term == INTERCEPT else term


def _own_terms(column: Column, options: SimpleNamespace) -> list[str]:
    """As in R, a collinear column keeps an empty row, which takes a label."""
    terms = list(column.tidy.index)
    if column.function == "polr" and not options.ord_intercepts:
        return [term for term in terms if term in column.our_fit.coef().index]
    if column.function in ("tobit", "survreg"):
        return [term for term in terms if term != "Log(scale)"]
    return terms if column.function in ("lm", "glm", "glm_nb", "dynlm") else column.terms


def merged(fits: Sequence[Sequence[str]]) -> list[str]:
    """stargazer's order of rows.

    In a fit, each new term follows some known one. It goes before the next known row that the fit has too.
    """
    known: list[str] = []
    for terms in fits:
        seen = set(known)
        waiting: list[str] = []
        following: dict[str, list[str]] = {}
        run = waiting
        for term in terms:
            if term in seen:
                run = following[term] = []
            else:
                run.append(term)
        rows: list[str] = []
        for term in known:
            if term in following:
                rows += waiting
                waiting = following[term]
            rows.append(term)
        known = rows + waiting
    return known
