"""The stepwise search itself: which terms may move, and R's criterion for each move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from formulacv.contract.criteria import information_criteria
from formulacv.contract.families import Family
from formulacv.errors import ArgumentError, FitError, check_choice, check_count, listed
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, expand
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.search.moves import GlmMoves, LinearMoves, Score

Term = tuple[Node, ...]

# Changes in AIC that differ by less are equal, and the first of them wins.
_TIE = 1e-8


@dataclass(frozen=True)
class Rules:
    direction: str
    k: float
    steps: int
    scale: float

    @classmethod
    def checked(cls, direction: str, k: Any, steps: int, scale: Any) -> "Rules":
        for name, value in [("k", k), ("scale", scale)]:
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise ArgumentError(f"{name} must be a finite number of at least 0; got {value!r}.")
        direction = check_choice("direction", direction, ["both", "backward", "forward"])
        return cls(direction, float(k), check_count("steps", steps, 0), float(scale))


class Visit(NamedTuple):
    step: str
    resid_df: int
    resid_dev: float
    aic: float


@serial_blas()
def search(
    start: Terms,
    lower: Terms | None,
    upper: Terms | None,
    sample: Sample,
    family: Family | None,
    rules: Rules,
) -> tuple[Terms, list[Visit]]:
    """The terms that the search ends on, and its visits. `family` is None for an `lm`."""
    kept, allowed = _keyed(lower), _keyed(upper)
    _check_within(kept, _keyed(start), "the lower scope has {}, which the starting model lacks")
    if upper is not None:
        _check_within(_keyed(start), allowed, "the starting model has {}, which the upper scope lacks")
    widest = _having(start, list(allowed.values())) if allowed and rules.direction != "backward" else start
    judge = _Judge(widest, sample, family, rules)
    terms, label, visits = start, "", list[Visit]()
    while True:
        present = _keyed(terms)
        free = {key: term for key, term in present.items() if key not in kept}
        drops = [] if rules.direction == "forward" else _outermost(free)
        absent = {key: term for key, term in allowed.items() if key not in present}
        adds = [] if rules.direction == "backward" else _innermost(absent)
        here, options = judge.options(terms, terms, drops)
        visits.append(Visit(label, judge.nobs - here.rank, here.deviance, judge.aic(here)))
        if not visits[0].resid_df:
            raise FitError(
                f"{start.text[:200]} has as many coefficients as rows, so its AIC is minus infinity. "
                "Start from a smaller model, and search forward."
            )
        # A move is chosen without recoding the other terms, so it can turn out no better.
        if len(visits) > rules.steps or (len(visits) > 1 and visits[-1].aic >= visits[-2].aic + 1e-7):
            break
        # As in R, terms that add nothing go first, from the last.
        term = next((one.term for one in reversed(options) if not one.df), None)
        if term is None:
            if adds:
                options += judge.options(terms, _having(terms, [*terms.terms, *adds]), adds)[1]
            options = [one for one in options if one.df]
            least = min((one.change for one in options), default=0.0)
            if least > -_TIE:
                break
            term = next(one.term for one in options if one.change <= least + _TIE)
        dropping = _key(term) in present
        label = f"{'-' if dropping else '+'} {_label(term)}"
        others = [one for one in terms.terms if one is not term]
        # R's update writes the formula out and reads it again, which can reorder an interaction.
        terms = expand(_having(terms, others if dropping else [*others, term]).formula())
    return terms, visits


class _Option(NamedTuple):
    term: Term
    df: int
    change: float


class _Judge:
    """R's criterion for a model, and for a move from it."""

    def __init__(self, widest: Terms, sample: Sample, family: Family | None, rules: Rules) -> None:
        if family and family.name.startswith("quasi"):
            raise ArgumentError(
                f"the {family.name} family has no AIC to search by; use best_of, with its CV."
            )
        if family and rules.scale:
            raise ArgumentError("scale= is the error variance of an lm; leave it out for a glm.")
        self.sample, self.rules = sample, rules
        self.moves = (
            GlmMoves(Problem(sample, (widest,)), family, rules.k)
            if family
            else LinearMoves(Problem(sample, (widest,)))
        )
        self.nobs, y = self.moves.sample.nobs, self.moves.y
        # Below this an RSS is rounding error, and must not decide between exact fits.
        self.floor = max(1e-28 * float(y @ (y if sample.weights is None else y * sample.weights)), 1e-300)

    def options(self, terms: Terms, within: Terms, moved: Sequence[Term]) -> tuple[Score, list[_Option]]:
        """The score of `terms`, and of dropping or adding each of `moved`, all coded as they are `within`."""
        place = {key: at for at, key in enumerate(_keyed(within), within.intercept)}
        base = sorted([*range(within.intercept), *(place[key] for key in _keyed(terms))])
        here, scores = self.moves.around(
            self.sample.design(within), base, [place[_key(one)] for one in moved]
        )
        dispersion = self._dispersion(here)
        level = self._misfit(here.deviance, dispersion)
        return here, [
            _Option(term, df, self._misfit(one.deviance, dispersion) - level + self.rules.k * df)
            for term, one in zip(moved, scores)
            for df in [one.rank - here.rank]
            # A saturated model is never a pick.
            if one.rank < self.nobs
        ]

    def aic(self, model: Score) -> float:
        """R's extractAIC, which counts a row of zero weight as a row and as a coefficient."""
        edf, moves = model.rank + len(self.sample) - self.nobs, self.moves
        if not isinstance(moves, GlmMoves):
            return self._misfit(model.deviance, 1.0) + self.rules.k * edf
        assert model.eta is not None
        family = moves.family
        log_lik = family.log_lik(moves.response, family.mean(model.eta), model.deviance)
        aic = information_criteria(log_lik, model.rank + family.scale_parameters, self.nobs)["aic"]
        return float(aic + (self.rules.k - 2) * edf)

    def _misfit(self, deviance: float, dispersion: float) -> float:
        n = len(self.sample)
        if self.rules.scale:
            return deviance / self.rules.scale - n
        if isinstance(self.moves, GlmMoves) and self.moves.family.name != "gaussian":
            return deviance / dispersion
        return float(n * np.log(max(deviance, self.floor) / n))

    def _dispersion(self, model: Score) -> float:
        moves = self.moves
        if not isinstance(moves, GlmMoves) or not moves.family.has_dispersion or model.eta is None:
            return 1.0
        weights, residuals = moves.family.working(moves.y, model.eta, moves.family.mean(model.eta))
        pearson = float(moves.response.weights @ (weights * residuals**2))
        return max(pearson / max(self.nobs - model.rank, 1), 1e-300)


def _key(term: Term) -> frozenset[str]:
    return frozenset(node.key for node in term)


def _label(term: Term) -> str:
    return ":".join(node.text for node in term)


def _keyed(terms: Terms | None) -> dict[frozenset[str], Term]:
    return {_key(term): term for term in terms.terms} if terms else {}


def _having(terms: Terms, chosen: Sequence[Term]) -> Terms:
    """The same response, intercept and offsets, with other terms."""
    return expand(replace(terms, terms=tuple(chosen)).formula())


def _outermost(terms: dict[frozenset[str], Term]) -> list[Term]:
    """Those that no other holds."""
    crossed = [key for key in terms if len(key) > 1]
    return [term for key, term in terms.items() if not any(map(key.__lt__, crossed))]


def _innermost(terms: dict[frozenset[str], Term]) -> list[Term]:
    """Those that hold no other. Terms come in order of degree, so only the ones found need be tried."""
    found: dict[frozenset[str], Term] = {}
    for key, term in terms.items():
        if len(key) == 1 or not any(map(key.__gt__, found)):
            found[key] = term
    return list(found.values())


def _check_within(inner: dict[frozenset[str], Term], outer: dict[frozenset[str], Term], fault: str) -> None:
    if strays := [_label(term) for key, term in inner.items() if key not in outer]:
        raise ArgumentError(
            f"{fault.format(listed(strays))}. The starting model must lie between the two scopes; "
            "in a scope, '~ . + x' means its terms and x."
        )
