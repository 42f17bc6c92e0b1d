"""glmnet's options as users give them: checked at once, and later matched to the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import (
    ArgumentError,
    check_choice,
    check_count,
    check_fraction,
    check_harmless,
    listed,
    quoted,
    suggest,
)
from formulacv.other_arguments import other_argument
from formulacv.solvers.elnet.path import FAMILIES, Settings
from formulacv.solvers.elnet.state import Floats

MOST_LAMBDAS = 10_000
MOST_SHARES = 101
_DEFAULTS = {"penalty_factor": 1.0, "lower_limits": -np.inf, "upper_limits": np.inf}


@dataclass(frozen=True, eq=False)
class Options:
    """See `glmnet` for their meanings."""

    family: str = "gaussian"
    alpha: float = 1.0
    lambda_: Any = None
    nlambda: int | None = None
    lambda_min_ratio: float | None = None
    penalty_factor: Any = None
    lower_limits: Any = None
    upper_limits: Any = None
    standardize: bool = True
    intercept: bool | None = None
    thresh: float = 1e-7
    maxit: int = 100_000
    dfmax: int | None = None
    relax: bool = False
    gamma: Any = None
    engine: str = "native"
    exclude: Any = None

    @classmethod
    def named(cls, options: Mapping[str, Any], others: Sequence[str] = ()) -> "Options":
        """From keywords that may be misspelt; `others` are the caller's own, for the suggestion."""
        known = [option.name for option in fields(cls)]
        for name, value in options.items():
            if name not in known and other_argument("cv_glmnet", name):
                check_harmless("cv_glmnet", name, value)
            elif name not in known:
                hint = suggest(f"{name}_", [*known, *others]) or f" They are {listed([*others, *known], 30)}."
                raise ArgumentError(f"there is no option {name!r}.{hint}")
        return cls(**{name: value for name, value in options.items() if name in known})

    def __post_init__(self) -> None:
        check_choice("family", self.family, FAMILIES)
        check_choice("engine", self.engine, ["native", "glmnet"])
        if not isinstance(self.alpha, Real) or not 0 <= float(self.alpha) <= 1:
            raise ArgumentError(
                f"alpha must be one number from 0 (ridge) to 1 (lasso); got {self.alpha!r}. "
                "The size of the penalty is lambda_."
            )
        for name, value in [
            ("standardize", self.standardize),
            ("intercept", self.intercept),
            ("relax", self.relax),
        ]:
            if not isinstance(value, bool | np.bool_) and (name, value) != ("intercept", None):
                raise ArgumentError(f"{name} must be True or False; got {value!r}.")
        check_fraction("thresh", self.thresh)
        check_count("maxit", self.maxit)
        if self.nlambda is not None and check_count("nlambda", self.nlambda, 2) > MOST_LAMBDAS:
            raise ArgumentError(f"nlambda must be at most {MOST_LAMBDAS:,}; got {self.nlambda!r}.")
        if self.lambda_min_ratio is not None:
            check_fraction("lambda_min_ratio", self.lambda_min_ratio)
        if self.gamma is not None and not self.relax:
            raise ArgumentError("gamma blends a relaxed fit with the penalised one; pass relax=True.")
        self.gammas  # noqa: B018  (checked now)
        if self.dfmax is not None:
            check_count("dfmax", self.dfmax, 0)
        if self.engine == "glmnet" and (self.dfmax is not None or self.family == "multinomial"):
            raise ArgumentError(
                'engine="glmnet" has no dfmax or multinomial family here; leave `engine` out.'
            )
        if self.lambda_ is not None:
            penalties("lambda_", self.lambda_)
            if {self.nlambda, self.lambda_min_ratio, self.dfmax} != {None}:
                raise ArgumentError(
                    "nlambda, lambda_min_ratio and dfmax shape the automatic sequence, so do nothing beside "
                    "lambda_. Leave them out, or leave out lambda_."
                )

    @property
    def gammas(self) -> tuple[float, ...]:
        given = [0.0, 0.25, 0.5, 0.75, 1.0] if self.gamma is None else shares("gamma", self.gamma).tolist()
        return tuple(sorted(set(given), reverse=True)) * bool(self.relax)

    @property
    def by_column(self) -> list[str]:
        """The options that were given a value for each column."""
        given = [name for name in _DEFAULTS if not isinstance(getattr(self, name), Real | None)]
        return given if self.exclude is None else list(dict.fromkeys([*given, "penalty_factor"]))

    def _values(self, name: str, names: Sequence[str], terms: Sequence[str]) -> Floats:
        """An option's value for each column. To exclude a column is to give it an infinite penalty."""
        values = _by_column(name, getattr(self, name), names, terms)
        if name != "penalty_factor" or self.exclude is None:
            return values
        return np.where(_excluded(self.exclude, names, terms), np.inf, values)

    def for_columns(self, names: Sequence[str], terms: Sequence[str], kept: Sequence[str]) -> "Options":
        """Options given for the columns `names`, for a fit that has only `kept`."""
        places = {name: at for at, name in enumerate(names)}
        # As many columns are the same ones, although the labels of learned bins may differ.
        at = range(len(names)) if len(kept) == len(names) else [places[name] for name in kept]
        given = {name: self._values(name, names, terms)[at] for name in self.by_column}
        return replace(self, exclude=None, **given)  # type: ignore[arg-type]

    def settings(self, names: Sequence[str], terms: Sequence[str] = (), intercept: bool = True) -> Settings:
        """The solver's settings for columns called `names`, from `terms`; `intercept` is the default."""
        factor, lower, upper = (self._values(name, names, terms) for name in _DEFAULTS)
        for name, values, side, rule in [
            ("penalty_factor", factor, 1, "0 or more"),
            ("lower_limits", lower, -1, "0 or less, since the path starts at 0"),
            ("upper_limits", upper, 1, "0 or more, since the path starts at 0"),
        ]:
            if not (allowed := side * values >= 0).all():
                at = int(allowed.argmin())
                raise ArgumentError(f"{name} must be {rule}; got {values[at]:g} for {names[at]!r}.")
        if not (np.isfinite(factor) & (factor > 0)).any():
            raise ArgumentError(
                "penalty_factor leaves no column penalised: each is 0 or infinite. "
                "Give some a positive factor, or use lm or glm."
            )
        return Settings(
            family=self.family,
            alpha=float(self.alpha),
            penalty_factor=factor,
            lower_limits=lower,
            upper_limits=upper,
            lambda_=None if self.lambda_ is None else -np.sort(-penalties("lambda_", self.lambda_)),
            nlambda=int(self.nlambda or 100),
            lambda_min_ratio=self.lambda_min_ratio,
            standardize=bool(self.standardize),
            intercept=bool(intercept if self.intercept is None else self.intercept),
            thresh=float(self.thresh),
            maxit=int(self.maxit),
            dfmax=None if self.dfmax is None else int(self.dfmax),
            gammas=self.gammas,
        )


def penalties(name: str, value: object) -> Floats:
    """One or several lambdas as a vector."""
    values = _numbers(name, value)
    if not 0 < len(values) <= MOST_LAMBDAS:
        raise ArgumentError(f"{name} must hold from 1 to {MOST_LAMBDAS:,} values; got {len(values):,}.")
    if not (allowed := np.isfinite(values) & (values >= 0)).all():
        raise ArgumentError(f"{name} must be finite and 0 or more; got {values[allowed.argmin()]:g}.")
    return values


def shares(name: str, value: object) -> Floats:
    """One or several gammas or alphas as a vector."""
    values = _numbers(name, value)
    if not 0 < len(values) <= MOST_SHARES or not ((values >= 0) & (values <= 1)).all():
        raise ArgumentError(
            f"{name} must be a number from 0 to 1, or up to {MOST_SHARES} of them; got {quoted(value)}."
        )
    return values


def _numbers(name: str, value: object) -> Floats:
    try:
        values = np.array(value, float, ndmin=1)
    except (TypeError, ValueError):
        values = None
    if values is None or values.ndim > 1:
        raise ArgumentError(f"{name} must be a number or a list of numbers; got {quoted(value)}.")
    return values


def _excluded(exclude: Any, names: Sequence[str], terms: Sequence[str]) -> Floats:
    """1 for each column that `exclude` names, or numbers from 1, and 0 for the others."""
    chosen = []
    for item in exclude if pd.api.types.is_list_like(exclude) else [exclude]:
        is_number = isinstance(item, Real) and not isinstance(item, bool) and item in range(1, len(names) + 1)
        if not (is_number or isinstance(item, str)):
            raise ArgumentError(
                f"exclude takes names of columns or terms, or their numbers from 1 to {len(names)} as in R; "
                f"got {quoted(item)}."
            )
        chosen.append(item)
    flags = _by_column("exclude", {item: 1 for item in chosen if isinstance(item, str)} or 0, names, terms)
    flags[[int(item) - 1 for item in chosen if not isinstance(item, str)]] = 1
    return flags


def _by_column(name: str, value: object, names: Sequence[str], terms: Sequence[str]) -> Floats:
    """A value for each column, from one number, a vector, or a dict by column or term."""
    default = _DEFAULTS.get(name, 0.0)
    if isinstance(value, pd.Series) and not pd.api.types.is_numeric_dtype(value.index):
        value = value.to_dict()
    if not isinstance(value, Mapping):
        values = _numbers(name, default if value is None else value)
        if len(values) not in (1, len(names)):
            raise ArgumentError(
                f"{name} has {len(values)} values, but there are {len(names)} columns: {listed(names)}. "
                "Give one for each, or a dict by column or term."
            )
        return np.resize(values, len(names)) if len(values) > 1 else np.full(len(names), values[0])

    def spelling(label: object) -> str:
        return str(label).replace(" ", "").replace("`", "")

    values = np.full(len(names), default)
    found = set()
    given = dict(zip(map(str, value), _numbers(name, list(value.values()))))
    loosely = {spelling(key): key for key in given if key not in names and key not in terms}
    # Columns come second, so that one level of a factor can differ from the rest of its term.
    for labels in (terms, names):
        for at, label in enumerate(labels):
            if (key := label if label in given else loosely.get(spelling(label))) is not None:
                values[at] = given[key]
                found.add(key)
    for key in given:
        if key not in found:
            hint = suggest(key, [*names, *terms]) or f" The columns are {listed(names)}."
            raise ArgumentError(f"{name} names {key!r}, which is no column or term.{hint}")
    return values
