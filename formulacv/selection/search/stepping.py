"""The stepwise search itself: which terms may move, and which move is taken."""

from typing import NamedTuple

from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, listed
from formulacv.formula.language.terms import Terms, expand
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.selection.search.judges import Rules, Term, TermKey, by_key, having, judge_for, key_of, without

# Changes in AIC that differ by less are equal, and the first of them wins.
_TIE = 1e-8


class Visit(NamedTuple):
    """A model that the search went through, and the step that led to it."""

    step: str
    resid_df: float
    resid_dev: float
    aic: float


@serial_blas()
def search(
    model: Model, start: Problem, lower: Terms | None, upper: Terms | None, rules: Rules
) -> tuple[Terms, list[Visit]]:
    """The terms that the search ends on, and its visits. Only the terms before any bar move."""
    terms = start.terms
    kept = by_key(lower)
    allowed = by_key(upper)
    _check_within(kept, by_key(terms), "the lower scope has {}, which the starting model lacks")
    if upper is not None:
        _check_within(by_key(terms), allowed, "the starting model has {}, which the upper scope lacks")
    widest = having(terms, list(allowed.values())) if allowed and rules.direction != "backward" else terms
    judge = judge_for(model, start, widest, rules)
    label = ""
    visits: list[Visit] = []
    while True:
        present = by_key(terms)
        free = {key: term for key, term in present.items() if key not in kept}
        drops = [] if rules.direction == "forward" else _outermost(free)
        absent = {key: term for key, term in allowed.items() if key not in present}
        adds = [] if rules.direction == "backward" else _innermost(absent)
        standing, moves = judge.drops(terms, drops)
        visits.append(Visit(label, *standing))
        if not visits[0].resid_df:
            raise FitError(
                f"{start.terms.text[:200]} has as many coefficients as rows, so its AIC is minus infinity. "
                "Start from a smaller model, and search forward."
            )
        # A move is chosen without recoding the other terms, so it can turn out no better.
        if len(visits) > rules.steps or (len(visits) > 1 and visits[-1].aic >= visits[-2].aic + 1e-7):
            break
        # As in R, terms that add nothing go first, from the last.
        term = next((move.term for move in reversed(moves) if move.is_idle), None)
        if term is None:
            if adds:
                moves += judge.additions(terms, adds)
            moves = [move for move in moves if not move.is_idle]
            least = min((move.change for move in moves), default=0.0)
            if least > -_TIE:
                break
            term = next(move.term for move in moves if move.change <= least + _TIE)
        dropping = key_of(term) in present
        label = f"{'-' if dropping else '+'} {_label(term)}"
        terms = without(terms, term) if dropping else having(terms, [*terms.terms, term])
        # R's update writes the formula out and reads it again. Only an interaction can change by that.
        has_interaction = any(len(variables) > 1 for variables in terms.terms)
        if has_interaction:
            terms = expand(terms.formula())
    return terms, visits


def _label(term: Term) -> str:
    return ":".join(node.text for node in term)


def _outermost(terms: dict[TermKey, Term]) -> list[Term]:
    """Those that no other holds."""
    crossed = [key for key in terms if len(key) > 1]
    return [term for key, term in terms.items() if not any(map(key.__lt__, crossed))]


def _innermost(terms: dict[TermKey, Term]) -> list[Term]:
    """Those that hold no other. Terms come in order of degree, so only the ones found need be tried."""
    found: dict[TermKey, Term] = {}
    for key, term in terms.items():
        if len(key) == 1 or not any(map(key.__gt__, found)):
            found[key] = term
    return list(found.values())


def _check_within(inner: dict[TermKey, Term], outer: dict[TermKey, Term], fault: str) -> None:
    """Refuse any terms of `inner` that `outer` lacks. `fault` has a place for their names."""
    strays = [_label(term) for key, term in inner.items() if key not in outer]
    if strays:
        raise ArgumentError(
            f"{fault.format(listed(strays))}. The starting model must lie between the two scopes; "
            "in a scope, '~ . + x' means its terms and x."
        )
