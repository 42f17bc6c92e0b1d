"""The simulated data that models are checked on, and one call of a model on it."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import FormulaCVError
from formulacv.resampling.schemes import Scheme, rolling
from formulacv.selection.engine.forecasts import uses_lags
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.registry import Example

FIRMS = 36
YEARS = 12
FOLDS = 3
RESPONSES = ["y", "count", "event", "grade", "censored", "positive", "duration", "ended"]
INDEX = ["firm", "year"]
# A model that needs ordered rows is tested on the last periods, in this many windows.
WINDOWS = 2
# What a user can add to any call, if the function takes it.
_OF_ROWS = {"weights": "weight", "subset": "year != 2003", "offset": "exposure"}


def simulated(seed: int) -> pd.DataFrame:
    """A balanced panel with a response of every kind. `check_model` describes the columns."""
    stream = np.random.default_rng(seed)
    n = FIRMS * YEARS
    firm, year = np.divmod(np.arange(n), YEARS)
    x, w, z, error, other = stream.normal(size=(5, n))
    g = stream.permutation(np.arange(n) % 3)
    dose = z + 0.5 * error + other
    predictor = 0.5 * x - 0.4 * w + 0.3 * (g == 1) + 0.3 * stream.normal(size=FIRMS)[firm]
    y = 1 + predictor + error
    counts = stream.poisson(np.exp(1 + predictor) * stream.gamma(3, 1 / 3, n))
    columns = {
        "y": y,
        "count": counts * (stream.random(n) < 0.75),
        "event": (y > 1).astype(int),
        "grade": np.digitize(y, [0.4, 1.6]),
        "censored": np.maximum(y, 0),
        "positive": np.exp(predictor) * stream.gamma(4, 1 / 4, n),
        "x": x,
        "w": w,
        "g": np.array(["a", "b", "c"])[g],
        "dose": dose,
        "z": z,
        "firm": firm,
        "year": 2000 + year,
        "weight": stream.integers(1, 4, n).astype(float),
        "exposure": 0.2 * stream.normal(size=n),
        # Every fold has every firm and every year, and so has every fold of a training set.
        "fold": 1 + (firm + year) % FOLDS,
        "inner_fold": 1 + (firm + year // FOLDS) % FOLDS,
    }
    lifetime = stream.exponential(np.exp(predictor))
    followed_for = stream.exponential(3, n)
    columns["duration"] = np.minimum(lifetime, followed_for)
    columns["ended"] = (lifetime <= followed_for).astype(int)
    columns["period"] = np.arange(n) + 1
    return pd.DataFrame(columns, index=pd.Index(np.arange(n) * 2 + 7))


@dataclass(frozen=True, eq=False)
class Trial:
    """One example of a model, with some data, regressors and further arguments."""

    function: Callable[..., Fit]
    example: Example
    data: pd.DataFrame
    terms: tuple[str, ...]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # What sets it apart from the plain call, in words.
    setting: str = "plain"

    @property
    def formula(self) -> str:
        products = (f"{name} * {_one_column(term)}" for name, term in zip(self._slopes, self.terms))
        return self.example.formula.format(terms=" + ".join(self.terms), products=" + ".join(products))

    @property
    def _slopes(self) -> list[str]:
        """A name for each term's parameter, in a formula that writes its parameters out."""
        return ["b_" + re.sub(r"\W", "", term) for term in self.terms]

    @property
    def has_lags(self) -> bool:
        """Whether the terms, or the model itself, read earlier rows."""
        problem = estimate_of("check_model", self.fit).problem
        return uses_lags(problem.sample, problem.parts)

    @cached_property
    def fit(self) -> Fit:
        options = {**self.example.options, **self.arguments}
        if "{products}" in self.example.formula:
            options["start"] = options.get("start", {}) | dict.fromkeys(self._slopes, 0.0)
        # A function of several equations takes each as an argument.
        equations = self.formula.split(" | ") if self.formula.count("~") > 1 else []
        leading = list(inspect.signature(self.function).parameters)[len(equations) :][:1]
        formulas = equations if equations and leading == ["data"] else [self.formula]
        return self.function(*formulas, self.data, **options)

    @property
    def needs_order(self) -> bool:
        return estimate_of("check_model", self.fit).model.needs_order

    @property
    def index(self) -> str | list[str]:
        """What orders the rows for lags: the example's own index, or else the panel's."""
        return self.example.options.get("index", INDEX)

    @property
    def folds(self) -> Scheme | str:
        """The folds of a comparison, which are rolling windows if the model needs ordered rows."""
        if not self.needs_order:
            return "fold"
        periods = self._periods.nunique()
        horizon = periods // (3 * WINDOWS)
        return rolling(self._periods.name, initial=periods - WINDOWS * horizon, horizon=horizon)

    def training_rows(self, is_test: pd.Series) -> pd.DataFrame:
        """The rows that train the split in which the marked ones, among those `used`, are tested."""
        if self.needs_order:
            return self.used[self._periods < self._periods[is_test].min()]
        return self.used[~is_test]

    @property
    def _periods(self) -> pd.Series:
        return self.used[np.atleast_1d(self.index)[-1]]

    def takes(self, argument: str) -> bool:
        """Whether the function has an argument, and does not refuse it for this example."""
        if argument not in inspect.signature(self.function).parameters:
            return False
        try:
            self.given(**{argument: {**_OF_ROWS, "index": self.index}[argument]}).fit  # noqa: B018
        except FormulaCVError:
            return False
        return True

    def given(self, **arguments: Any) -> "Trial":
        """This trial with more arguments. None takes one away."""
        merged = {**self.arguments, **arguments}
        return replace(self, arguments={name: value for name, value in merged.items() if value is not None})

    def on(self, data: pd.DataFrame) -> "Trial":
        return replace(self, data=data)

    def having(self, *terms: str) -> "Trial":
        return replace(self, terms=terms)

    @property
    def used(self) -> pd.DataFrame:
        """The rows that are complete and meet the subset."""
        return self.data.query(self.arguments.get("subset", "year > 0")).dropna()


def _one_column(term: str) -> str:
    return f"{term}[, 1]" if term.startswith("ns(") else term


def trials(function: Callable[..., Fit], example: Example, seed: int) -> Iterator[Trial]:
    """The example as it is; with every argument that it takes, and missing rows; and with a lag."""
    plain = Trial(function, example, simulated(seed), example.terms)
    yield plain
    arguments = {name: value for name, value in _OF_ROWS.items() if plain.takes(name)}
    gaps = plain.data.assign(w=plain.data["w"].mask(np.arange(len(plain.data)) % 29 == 5))
    setting = f"with {', '.join([*arguments, 'missing rows'])}"
    yield replace(plain, data=gaps, arguments=arguments, setting=setting)
    if plain.takes("index"):
        yield replace(
            plain,
            terms=("x", "L(w)", *example.terms[2:]),
            arguments={"index": plain.index},
            setting="with a lag",
        )
