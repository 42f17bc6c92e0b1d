"""One variable's effect in each of a comparison's candidates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, listed, suggest
from formulacv.inference.margins.slopes import avg_slopes
from formulacv.inference.results import HypothesisTests
from formulacv.parallel import serial_blas

_NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


def terms_of(estimate: Estimate) -> list[str]:
    """A fit's terms as they were written, with its special terms and its fixed effects."""
    inner = estimate.unwrapped
    labels = (label for design in inner.designs if design.blocks for label in design.terms.labels)
    claimed = (term.node.text for design in inner.designs for term in design.terms.claimed)
    return list(dict.fromkeys([*labels, *claimed, *(f"| {name}" for name in inner.absorbed)]))


@serial_blas()
def effect_table(
    fits: Sequence[Estimate],
    labels: pd.Index,
    variable: str,
    contrast: str | None,
    vcov: object,
    level: float,
) -> HypothesisTests:
    """Each fit's average marginal effect, and the response that it is on. A fit without one gets NaN."""
    named = [
        {name for design in fit.designs for node in design.terms.predictors for name in node.names()}
        for fit in fits
    ]
    known = sorted(set().union(*named))
    if not isinstance(variable, str) or variable not in known:
        hint = suggest(variable, known) or f" They have {listed(known)}."
        raise ArgumentError(f"no candidate has the variable {variable!r}.{hint}")
    values = np.full((len(fits), len(_NUMBERS)), np.nan)
    lacks = np.array([variable not in names for names in named])
    has_errors = np.array([isinstance(fit, Parametric) for fit in fits])
    contrasts = set()
    for at in np.flatnonzero(~lacks & has_errors).tolist():
        margins = avg_slopes(fits[at], variable, vcov=vcov, conf_level=level)
        row = _row_of(margins, variable, contrast, labels[at])
        values[at] = [margins[name].iat[row] for name in _NUMBERS]
        contrasts.add(margins["contrast"].iat[row])
    if not contrasts:
        raise ArgumentError(
            f"no candidate with {variable} has standard errors, which its marginal effect needs."
        )
    responses = [fit.terms.left.text for fit in fits]
    table = HypothesisTests(values, labels, _NUMBERS)
    table.insert(0, "response", responses)
    notes = [
        f"The average effect of {variable} ({', '.join(sorted(contrasts))}), with {100 * level:g}% limits."
    ]
    if len(set(responses)) > 1:
        notes.append("The responses differ, so compare only the effects that are on the same one.")
    notes += [f"{lacks.sum():,} of the candidates do not have {variable}."] * bool(lacks.any())
    untestable = ~lacks & ~has_errors
    notes += [f"{untestable.sum():,} of the candidates have no standard errors, and so no effect."] * bool(
        untestable.any()
    )
    table.attrs["note"] = " ".join(notes)
    return table


def _row_of(margins: pd.DataFrame, variable: str, contrast: str | None, label: object) -> int:
    """Which of a variable's marginal effects to take."""
    found = margins["contrast"].tolist()
    if len(set(found)) < len(found):
        raise ArgumentError(f"{label} has an effect for each class, and not one. Use avg_slopes of its fit.")
    if contrast is None and len(found) == 1:
        return 0
    if contrast not in found:
        raise ArgumentError(
            f"in {label}, {variable} has the contrasts {listed(found)}. Choose one with contrast=."
        )
    return found.index(contrast)
