"""`check_model`, which holds a model to the invariants that every model shares."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from formulacv.errors import (
    ArgumentError,
    CheckError,
    FormulaCVWarning,
    check_choice,
    check_count,
    checked,
    quoted,
)
from formulacv.extend.invariants import INVARIANTS, Broken, NotApplicable
from formulacv.extend.trials import Trial, trials
from formulacv.resampling.seeds import no_shared_stream
from formulacv.verbs.registry import Example, Registration, registered

_COLUMNS = ["model", "example", "setting", "invariant", "result", "detail"]


@checked
def check_model(model: str | Callable[..., Any] | None = None, *, seed: int = 1) -> pd.DataFrame:
    """Test a model against the invariants that every model must keep, and raise an error if it breaks any.

    `model` is a function under `formulacv.extend.register`, or its name; by default every such function is
    tested. Each of its examples is tried as it is, with weights, a subset, an offset and missing rows, and
    with a lag. The result has a row for each check, whose `result` is "passed", "exempt" with the reason that
    the example gives, or "not applicable".

    The simulated data is a panel by `firm` and `year`. Its responses are `y`, `count`, `event` (0 or 1),
    `grade` (three ordered classes), `censored` (at 0), `positive`, and `duration` with its event `ended`.
    `dose` is endogenous, `z` is its instrument, and `inner_fold` has fold ids for a model that tunes itself.
    `period` makes one series of all the rows. A model that needs ordered rows gives its `index` in its
    example's options, and is compared on rolling windows. A model whose formula names its parameters writes
    `{products}` for `{terms}`. That is each term times a parameter, which is added to the option `start`.

    R: none. It is like scikit-learn's ``check_estimator``.

    >>> from formulacv import check_model, lm
    >>> set(check_model(lm)["result"]) == {"passed", "not applicable"}
    True
    """
    seed = check_count("seed", seed, 0)
    # The invariants compare separate calls, which must draw the same folds.
    with warnings.catch_warnings(action="ignore", category=FormulaCVWarning), no_shared_stream():
        rows = [
            (name, trial.example.formula, trial.setting, *outcome)
            for name, registration in _chosen(model).items()
            for example in registration.examples
            for trial in trials(registration.function, _valid(example), seed)
            for outcome in _outcomes(trial)
        ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    failed = table[table["result"] == "failed"]
    if len(failed):
        lines = (
            f"{row.model}({row.example}), {row.setting}: {row.invariant}: {row.detail}"
            for row in failed.itertuples()
        )
        raise CheckError("\n".join([f"{len(failed)} of {len(table)} checks failed.", *lines]))
    return table


def _chosen(model: str | Callable[..., Any] | None) -> dict[str, Registration]:
    known = registered()
    if model is None:
        return known
    if isinstance(model, str):
        return {model: known[check_choice("model", model, known)]}
    found = {name: entry for name, entry in known.items() if entry.function is model}
    if not found:
        raise ArgumentError(
            f"check_model needs a function with @register(...) above it, or its name; got {quoted(model)}."
        )
    return found


def _valid(example: Example) -> Example:
    if "{terms}" not in example.formula and "{products}" not in example.formula:
        raise ArgumentError(
            f"an example needs {{terms}} in its formula, as in 'y ~ {{terms}}'; got {example.formula!r}."
        )
    for name, reason in example.exempt.items():
        check_choice("an exempt invariant", name, INVARIANTS)
        if not reason:
            raise ArgumentError(f"the exemption from {name} needs its reason.")
    return example


def _outcomes(trial: Trial) -> Iterator[tuple[str, str, str]]:
    """Each invariant's name, its result, and any reason or fault."""
    for name, check in INVARIANTS.items():
        if name in trial.example.exempt:
            yield name, "exempt", trial.example.exempt[name]
        else:
            yield name, *_outcome(check, trial)


def _outcome(check: Callable[[Trial], None], trial: Trial) -> tuple[str, str]:
    try:
        check(trial)
    except NotApplicable:
        return "not applicable", ""
    except Broken as fault:
        return "failed", str(fault)
    except Exception as error:
        # Any error of a verb's is the finding, and must not hide the other checks' results.
        return "failed", f"{type(error).__name__}: {error}"
    return "passed", ""
