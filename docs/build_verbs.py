"""Writes docs/verbs.md, by trying each verb on each registered model. Run: python docs/build_verbs.py"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

import formulacv
from formulacv.extend import Fit, registered
from formulacv.extend.trials import Trial, simulated

INTRODUCTION = """\
# Which verb works on which model

Every fit has `summary`, `tidy`, `glance`, `update` and `plot`. The table shows the other verbs. Where a
cell is empty, the model lacks what the verb needs, such as standard errors or a likelihood, and you get an
error or a note that says so.

The table is made by trying each verb on each model with its usual options. A few options take a verb away:
for example, `glm` with a quasi family has no likelihood.

`arima`, `auto_arima` and `VAR` need their rows in order of time. So they are compared only on
[rolling windows](forecasting.md), and `boot` refuses them. Like `dynlm` and `lm`, they have `forecast`."""

# Each is given a fit, and the trial that made it.
VERBS: dict[str, Callable[[Fit, Trial], object]] = {
    "`predict`, `augment`": lambda fit, _: (fit.predict(), fit.augment()),
    "`compare`": lambda fit, trial: formulacv.compare([fit], folds=trial.folds),
    "`se`, `confint`": lambda fit, _: (fit.se(), fit.confint()),
    "`robust`": lambda fit, _: fit.robust(cluster="firm"),
    "`se_fit`": lambda fit, _: fit.predict(type=_continuous(fit), se_fit=True),
    "`avg_slopes`": lambda fit, _: formulacv.avg_slopes(fit),
    "`boot`": lambda fit, _: formulacv.boot(fit, R=20),
    "`anova` of two": lambda fit, trial: _p_value(formulacv.anova(trial.having(*trial.terms[:-1]).fit, fit)),
    "`step`": lambda fit, _: formulacv.step(fit),
    "`regression_table`": lambda fit, _: formulacv.regression_table([fit]),
}


def table_of_verbs() -> str:
    """The whole page, in Markdown."""
    rows = [["Model", *VERBS], ["---", *[":-:"] * len(VERBS)], *_rows()]
    return "\n".join([INTRODUCTION, "", *(f"| {' | '.join(row)} |" for row in rows), ""])


def _rows() -> Iterator[list[str]]:
    for name, entry in registered().items():
        if name in formulacv.__all__:
            example = entry.examples[0]
            trial = Trial(entry.function, example, simulated(1), example.terms)
            yield [f"[`{name}`](api.md#{name.lower()})", *_marks(trial)]


def _marks(trial: Trial) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=formulacv.FormulaCVWarning):
        return ["yes" if _works(verb, trial) else "" for verb in VERBS.values()]


def _works(verb: Callable[[Fit, Trial], object], trial: Trial) -> bool:
    try:
        verb(trial.fit, trial)
    except formulacv.FormulaCVError:
        return False
    return True


def _p_value(tests: pd.DataFrame) -> float:
    """The last test's p-value. A table that withholds it counts as a refusal."""
    p_value = tests.iloc[-1, -1]
    if pd.isna(p_value):
        raise formulacv.FormulaCVError("there is no p-value.")
    return p_value


def _continuous(fit: Fit) -> str:
    """A type of prediction that is a number, and not a class."""
    return "probs" if fit.fitted().ndim > 1 and hasattr(fit, "levels") else "response"


if __name__ == "__main__":
    Path(__file__).with_name("verbs.md").write_text(table_of_verbs(), "utf-8")
