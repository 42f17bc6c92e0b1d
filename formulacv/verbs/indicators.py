"""The `i()` terms of a fit, which an event study draws."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError, check_count
from formulacv.formula.design.parts import Dummies
from formulacv.formula.functions.cohorts import CohortCells
from formulacv.formula.functions.indicators import Selection
from formulacv.verbs.fit import Fit, estimate_of


class Indicators(NamedTuple):
    """One `i()` term: its variable, the levels to draw, and the coefficient of each that is no reference."""

    variable: str
    levels: list[str]
    coefficients: dict[str, str]


def indicator_term(fit: Fit | None, which: int = 1) -> Indicators:
    """The fit's first `i()` term, or the one that `which` counts to."""
    terms = [] if fit is None else _indicators(estimate_of("iplot", fit), list(fit.tidy().index))
    if len(terms) < check_count("i_select", which):
        count = f"there are only {len(terms)}" if terms else "there is none"
        raise ArgumentError(f"iplot draws an i() term, such as i(year, treated, ref = 1980), and {count}.")
    return terms[which - 1]


def _indicators(estimate: Estimate, names: list[str]) -> list[Indicators]:
    design = estimate.design
    # Averages take the place of a sunab() term's columns, which moves the later coefficients.
    own_names = names if len(names) == design.width else list(design.names)
    found = []
    for block, start in zip(design.blocks, np.cumsum([0, *design.layout.widths])):
        part = block[0] if block else None
        if not isinstance(part, Dummies):
            continue
        selection = part.contrast
        assert isinstance(selection, Selection)
        if isinstance(selection, CohortCells):
            variable = estimate.sample.frame.inputs(part.node)[1].text
            averages = {period: f"{variable}::{period}" for period in selection.periods}
            averages = {period: name for period, name in averages.items() if name in names}
            if not averages:
                raise ArgumentError("iplot draws sunab's effects by period; use fit.aggregate('period').")
            found.append(Indicators(variable, list(selection.periods), averages))
            continue
        # Crossed with another variable by a colon, the term has no one coefficient for a level.
        if len(block) - 1 != selection.multiplied:
            continue
        # A level that keep= leaves out is no reference.
        unkept = replace(selection, keeps=((),) * len(selection.keeps))
        levels = [level for level in part.levels if selection.takes(level) or not unkept.takes(level)]
        chosen = (part.levels[at] for at in part.chosen)
        coefficients = dict(zip(chosen, own_names[start : start + part.width]))
        found.append(Indicators(estimate.sample.frame.inputs(part.node)[0].text, levels, coefficients))
    return found
