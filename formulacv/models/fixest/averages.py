"""Sun and Abraham's averages of the coefficients of a `sunab()` term, each weighted by its share of rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from formulacv.errors import warn
from formulacv.formula.design.design import Design
from formulacv.formula.design.parts import Dummies
from formulacv.formula.functions.cohorts import CohortCells
from formulacv.formula.values import Floats
from formulacv.models.transformed.estimate import Transformed

# By relative period, by cohort or over all the treated cells; or False for each cell's own coefficient.
Aggregation = Literal["period", "cohort", "att", False]


@dataclass(frozen=True, eq=False)
class Averages:
    """The averages that stand in place of the design's columns from `start` to `stop`."""

    start: int
    stop: int
    names: list[str]
    # A row for each average, and a column for each cell.
    shares: Floats

    def of(self, values: Floats) -> Floats:
        """Averages the cells' entries, or their rows. A cell that has no share may be NaN."""
        cells = values[self.start : self.stop]
        means = [shares[shares != 0] @ cells[shares != 0] for shares in self.shares]
        shaped = np.reshape(means, (len(means), *values.shape[1:]))
        return np.concatenate([values[: self.start], shaped, values[self.stop :]])

    def among(self, labels: list[str], own: list[str]) -> list[str]:
        """A label for each of the design's columns, with `own` in place of the cells'."""
        return [*labels[: self.start], *own, *labels[self.stop :]]


def cohort_term(design: Design) -> tuple[Dummies, CohortCells, int] | None:
    """A design's `sunab()` term with its cells and its first column, if it has one."""
    found = None
    for block, start in zip(design.blocks, np.cumsum([0, *design.layout.widths])):
        for part in block:
            if isinstance(part, Dummies) and isinstance(part.contrast, CohortCells):
                if found or len(block) > 1:
                    raise part.node.error(
                        "a formula has one sunab(), which cannot be in an interaction. For each group's own "
                        "effects, use split=."
                    )
                found = part, part.contrast, int(start)
    return found


def averages_of(fit: Transformed, agg: Aggregation | None) -> Averages | None:
    """The averages that `agg` names, or else those that the term asks for. None if there are none."""
    term = cohort_term(fit.design)
    if term is None:
        return None
    dummies, cells, start = term
    kind = cells.agg if agg is None else agg
    if kind is False:
        return None
    sample = fit.sample
    stop = start + dummies.width
    codes = dummies.codes(sample.frame, sample.rows)
    sizes = np.bincount(codes, sample.weights, len(dummies.levels))[list(dummies.chosen)]
    lost = np.isnan(fit.linear.coefficients[start:stop]) & (sizes > 0)
    if lost.any() and not sample.pinned:
        warn(
            f"{lost.sum():,} of the cohorts' effects in {dummies.node.text} are collinear with the other "
            "terms, so the averages leave them out and may mislead. Check that every period has untreated "
            "units, and that every cohort is seen in the reference period."
        )
    variable = sample.frame.inputs(dummies.node)[1].text
    labels = [cells.labels_of(dummies.levels[at]) for at in dummies.chosen]
    if kind == "period":
        groups = [f"{variable}::{period}" for period, _ in labels]
        names = list(dict.fromkeys(groups))
    else:
        groups = [
            "" if period not in cells.treated else "ATT" if kind == "att" else f"cohort::{cohort}"
            for period, cohort in labels
        ]
        by_cohort = sorted(zip((float(cohort) for _, cohort in labels), groups))
        names = list(dict.fromkeys(group for _, group in by_cohort if group))
    weights = (np.array(names)[:, None] == np.array(groups)) * (sizes * ~lost)
    with np.errstate(invalid="ignore"):
        return Averages(start, stop, names, weights / weights.sum(axis=1, keepdims=True))
