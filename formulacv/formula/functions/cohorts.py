"""fixest's `sunab()`: a dummy for each treated cohort in each period relative to its treatment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formulacv.errors import DataError, FormulaError, listed, warn
from formulacv.formula.functions.indicators import JOINT, Bins, Selection, binned, read_bins
from formulacv.formula.functions.registry import Frozen, Seen, define, scalar
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Floats, Value, categories, numbers

# The label of the rows that have no dummy: the controls, and the reference periods.
_REFERENCE = "reference"


@dataclass(frozen=True)
class CohortCells(Selection):
    """The cells of a `sunab()` term, each labelled by its relative period and its cohort."""

    # How the term asks for its coefficients to be averaged: "period", "att", or False for not at all.
    agg: str | bool = "period"
    # The labels of the relative periods, in order, with the references; and those from treatment on.
    periods: tuple[str, ...] = ()
    treated: tuple[str, ...] = ()

    def name_of(self, cell: str, inputs: Sequence[Node]) -> str:
        period, cohort = self.labels_of(cell)
        return f"{inputs[1].text}::{period}:cohort::{cohort}"


@dataclass(frozen=True, eq=False)
class _Timing:
    """What `sunab` learns of its cohorts."""

    # Whether the periods are already counted from treatment.
    is_relative: bool
    treated: Floats
    # The cohorts that are never seen untreated, whose rows are left out.
    always: Floats
    reference_periods: Floats
    bins: Bins

    def relative(self, cohort: Floats, period: Floats) -> Floats:
        return period if self.is_relative else np.round(period - cohort, 9)


@define("sunab")
def sunab(
    cohort: Value,
    period: Value,
    ref_c: Value | None = None,
    ref_p: Value | None = None,
    *,
    bin: Value | None = None,
    bin_c: Value | None = None,
    bin_p: Value | None = None,
    bin_rel: Value | None = None,
    att: Value | bool = False,
    no_agg: Value | bool = False,
    seen: Seen,
) -> Frozen:
    if any(given is not None for given in (bin, bin_c, bin_p)):
        raise FormulaError("only bin.rel is supported. To pool cohorts or periods, recode their columns.")
    if len(cohort) != len(period):
        raise FormulaError("sunab() takes two columns: each row's cohort, and then its period.")
    cohorts = numbers(seen(cohort))
    periods = numbers(seen(period))
    complete = ~np.isnan(cohorts) & np.isfinite(periods)
    cohorts = cohorts[complete]
    periods = periods[complete]
    is_relative = bool(np.isin([-1, 0, 1], periods).all())
    relative = periods if is_relative else np.round(periods - cohorts, 9)
    every = np.unique(cohorts)
    if is_relative or seen.relearning:
        treated = np.intersect1d(cohorts[relative >= 0], cohorts[relative < 0])
    else:
        treated = every[np.isin(every, periods)]
        _check_timing(np.setdiff1d(every, treated), periods)
    always = np.setdiff1d(every if is_relative else treated, cohorts[relative < 0])
    treated = np.setdiff1d(treated, always)
    if ref_c is not None:
        if not (np.isin(numbers(ref_c), every).all() or seen.relearning):
            raise FormulaError(f"ref.c must be among the cohorts, which are {_listed(every)}.")
        treated = np.setdiff1d(treated, numbers(ref_c))

    references = np.array([-1.0]) if ref_p is None else numbers(ref_p)
    observed = np.unique(relative[np.isin(cohorts, treated)])
    if not seen.relearning:
        _check_identified(every, treated, always, references, observed)
    bins = read_bins("bin.rel", bin_rel, observed)
    grouped = binned(np.setdiff1d(observed, references), bins).labels()
    labels = dict(zip(np.setdiff1d(observed, references), grouped))
    after = {label for value, label in labels.items() if value >= 0}
    if after & {label for value, label in labels.items() if value < 0}:
        raise FormulaError("a bin of bin.rel has periods both before and after treatment; split it at 0.")
    in_order = [labels.get(value, label) for value, label in zip(observed, categories(observed).labels())]
    cells = CohortCells(
        "i",
        refs=((_REFERENCE,), ()),
        keeps=((), ()),
        agg=False if scalar("no_agg", no_agg) else "att" if scalar("att", att) else "period",
        periods=tuple(dict.fromkeys(in_order)),
        treated=tuple(sorted(after)),
    )
    # A training set leaves out no rows of its own.
    timing = _Timing(is_relative, treated, always[:0] if seen.relearning else always, references, bins)
    return Frozen(partial(_cells, cells, timing), cohort, period)


def _listed(values: Floats) -> str:
    return listed(int(value) if value.is_integer() else value for value in values.tolist())


def _check_timing(controls: Floats, periods: Floats) -> None:
    """A cohort that is no period counts as never treated, which is a mistake for some."""
    if not len(periods):
        raise DataError("the cohort or the period is missing in every row.")
    between = controls[(controls > periods.min()) & (controls < periods.max())]
    if len(between):
        raise DataError(
            f"the cohort {_listed(between)} falls between the periods, so it would count as never treated. "
            "Give each unit the first period in which it is seen treated."
        )
    earlier = controls[(controls > 0) & (controls < periods.min())]
    if len(earlier):
        warn(
            f"the cohort {_listed(earlier)} is before the first period, and sunab counts it as never "
            "treated, as fixest does. If those units were treated then, leave them out."
        )


def _check_identified(
    every: Floats, treated: Floats, always: Floats, references: Floats, observed: Floats
) -> None:
    if not len(treated):
        raise DataError(
            "no cohort is seen both before and after its treatment. The first argument must be the period "
            "in which each unit is first treated."
        )
    if not np.isin(references, observed).any():
        raise DataError(f"no cohort is seen in the reference period {_listed(references)}; choose ref.p.")
    if len(treated) + len(always) == len(every) and np.isin(references, observed).sum() < 2:
        raise DataError(
            "there is no untreated group to compare with. Give never-treated units a cohort after the last "
            "period, such as 10000, and not a missing value. If all are treated in the end, keep only the "
            "periods before the last cohort's treatment."
        )


def _cells(cells: CohortCells, timing: _Timing, cohort: Value, period: Value) -> Factor:
    cohorts = numbers(cohort)
    periods = numbers(period)
    relative = timing.relative(cohorts, periods)
    unknown = np.isnan(cohorts) | ~np.isfinite(periods) | np.isin(cohorts, timing.always)
    has_dummy = np.isin(cohorts, timing.treated) & ~np.isin(relative, timing.reference_periods) & ~unknown
    times = binned(relative[has_dummy], timing.bins)
    groups = categories(cohorts[has_dummy])
    count = len(groups.levels)
    pairs, places = np.unique(times.codes.astype(np.intp) * count + groups.codes, return_inverse=True)
    codes = np.where(unknown, -1, 0)
    codes[has_dummy] = places + 1
    labels = (times.levels[pair // count] + JOINT + groups.levels[pair % count] for pair in pairs)
    return Factor(codes, (_REFERENCE + JOINT + _REFERENCE, *labels), contrast=cells)
