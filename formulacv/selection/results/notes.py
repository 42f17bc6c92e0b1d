"""The lines under a comparison's table."""

from collections.abc import Hashable, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from formulacv.errors import listed
from formulacv.formula.forecasts import given_columns, shortest_lag
from formulacv.models.regression.separation import SEPARATED
from formulacv.resampling.folds import Folds
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.comparison.table import Judge
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.forecasts import Origins, uses_lags
from formulacv.selection.engine.loop import Entry

MOST_NAMED = 10


def set_note(inside: pd.Series) -> str:
    """The members of the confidence set, or the outsiders if those take fewer words."""
    members = list(map(str, inside.index[inside]))
    others = list(map(str, inside.index[~inside]))
    if not others:
        names = "both candidates" if len(members) == 2 else f"all {len(members):,} candidates"
    elif len(members) == 1:
        names = f"only {members[0]}"
    elif len(others) < len(members) and len(others) <= MOST_NAMED and len("".join(members)) > 40:
        names = f"all but {_joined(others)}"
    else:
        names = _joined(members)
    return f"The 90% confidence set for the best model holds {names}."


def _joined(names: Sequence[str]) -> str:
    comma = "; " if any(", " in name for name in names) else ", "
    if len(names) > MOST_NAMED:
        return f"{comma.join(names[: MOST_NAMED - 1])} and {len(names) - MOST_NAMED + 1:,} more"
    return " and ".join(filter(None, [comma.join(names[:-1]), names[-1]]))


def run_notes(
    entries: Sequence[Entry], errors: FoldErrors, setting: Setting, table: pd.DataFrame
) -> list[str]:
    """What was compared, on which rows and folds, and anything that casts doubt on it."""
    labels = table.index
    notes = setting_notes(errors, setting)
    notes.append(
        f"{len(errors.sample):,} rows used, {errors.sample.dropped:,} dropped as incomplete; "
        f"{errors.folds.description}." + " The SE is from single rows." * errors.by_rows()
    )
    tunes = any(isinstance(inner, int) for entry in entries for inner in entry.model.schemes)
    if tunes and setting.scheme.opaque:
        notes.append("Candidates tune on random rows of each training set, unless their own folds= is given.")
    if "cv_naive" in table:
        notes.append("cv_naive is the winner's own CV error, which ignores that it won a search.")
    notes += forecast_notes(errors.sample, entries, errors.folds) + caveat_notes(errors, labels)
    separated = [label for label, whole in zip(labels, errors.wholes) if SEPARATED in whole.caveats]
    if separated:
        notes.append(f"With separation on all rows, the criteria of {listed(separated)} are their limits.")
    impossible = list(labels[np.isinf(table[f"cv_{setting.loss.name}"])])
    if impossible:
        notes.append(f"Some predictions of {listed(impossible)} are outside the response's range.")
    return notes


def setting_notes(errors: FoldErrors, setting: Setting) -> list[str]:
    """The lines about the candidates' families and scales, and what cannot be compared across them."""
    families = [whole.model.family for whole in errors.wholes if whole.model]
    notes = []
    if len(set(families)) > 1:
        notes.append(f"Families, in order: {', '.join(family.text for family in families)}.")
    elif not families[0].is_linear:
        notes.append(f"Family: {families[0].text}.")
    barred = Judge.of(errors).barred
    for reason in dict.fromkeys(barred.values()):
        notes.append(
            f"There is no pick by {', '.join(name for name in barred if barred[name] == reason)}: {reason}."
        )
    if setting.sums:
        notes.append(f"Forecasts of differences are summed back, and scored as {setting.target.text}.")
    if setting.scales:
        notes.append(
            f"Errors and criteria are on the scale of {setting.target.text}; predictions are smeared."
        )
    return notes


def forecast_notes(sample: Sample, entries: Sequence[Entry], folds: Folds) -> list[str]:
    """The lines about what the forecasts took as known."""
    parts = [terms for entry in entries for terms in entry.problem.parts]
    if not (folds.steps and (uses_lags(sample, parts) or any(entry.model.needs_order for entry in entries))):
        return []
    steps = Origins.of(sample, folds).steps
    frame = sample.frame
    notes = []
    if any(shortest_lag(frame, terms.predictors, terms.left) < steps for terms in parts):
        notes.append(f"Forecasts reach {steps} periods ahead, and stand in for later lags of the response.")
    # The candidates that are given each set of columns.
    told: dict[str, list[str]] = {}
    for entry in entries:
        each = (given_columns(frame, terms.predictors, terms.left, steps) for terms in entry.predicting_terms)
        if names := list(dict.fromkeys(name for names in each for name in names)):
            told.setdefault(_joined(names), []).append(str(entry.label))
    phrases = [
        names if len(labels) == len(entries) else f"{names}, by {_joined(labels)}"
        for names, labels in islice(told.items(), MOST_NAMED)
    ]
    if phrases:
        more = "; and more" * (len(told) > MOST_NAMED)
        notes.append(f"Other regressors are taken as known in the test periods: {'; '.join(phrases)}{more}.")
    return notes


def caveat_notes(errors: FoldErrors, labels: Sequence[Hashable]) -> list[str]:
    """A line for each caveat, with how often it applies to each candidate."""
    notes = []
    for words in sorted({words for caveats in errors.caveats for words in caveats}):
        counts = [caveats[words] for caveats in errors.caveats]
        if len(set(counts)) > 1:
            notes.append(
                f"{words}: {_joined([f'{n:,} for {label}' for label, n in zip(labels, counts) if n])}."
            )
        else:
            notes.append(f"{words}: {counts[0]:,}{' for each' * (len(counts) > 1)}.")
    return notes
