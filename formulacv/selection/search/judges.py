"""The criterion of a stepwise search, for a model and for each move from it.

Any model with a likelihood is refitted for each move. One that offers `FitsColumns` has a quicker way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, Protocol

import numpy as np

from formulacv.contract.capabilities import Need, offers
from formulacv.contract.criteria import information_criteria
from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Family
from formulacv.contract.model import Model
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, check_choice, check_count
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, expand
from formulacv.inference.needs import HasDeviance, misfit_of
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.search.moves import GlmMoves, LinearMoves, Score

Term = tuple[Node, ...]
# The variables of a term, in whatever order they were written.
TermKey = frozenset[str]

# Two fits of one model differ in AIC by less than this, whatever their solver's tolerance.
_SAME_AIC = 1e-4

AN_AIC = Need("a likelihood", "Choose among formulas with best_of, by cross-validation.")


class FitsColumns(Protocol):
    """A model that regresses on its design's columns alone, so that a search can factor them once."""

    # Whether it is fitted by Fisher scoring in its family, and not by least squares.
    needs_scoring: bool


@dataclass(frozen=True)
class Rules:
    """The options of `step`."""

    direction: str
    k: float
    steps: int
    scale: float

    @classmethod
    def checked(cls, direction: str, k: float, steps: int, scale: float) -> "Rules":
        options: dict[str, object] = {"k": k, "scale": scale}
        for name, value in options.items():
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise ArgumentError(f"{name} must be a finite number of at least 0; got {value!r}.")
        direction = check_choice("direction", direction, ["both", "backward", "forward"])
        return cls(direction, float(k), check_count("steps", steps, 0), float(scale))


class Standing(NamedTuple):
    """How well a model fits. `aic` is R's extractAIC."""

    resid_df: float
    resid_dev: float
    aic: float


class Move(NamedTuple):
    """Dropping or adding a term, with the change that this makes to the criterion."""

    term: Term
    change: float
    # Whether the model stays the same, as it does if the term is collinear with others.
    is_idle: bool


class Judge(Protocol):
    """What scores the models of a search. It offers no move to a saturated model."""

    def drops(self, terms: Terms, dropped: Sequence[Term]) -> tuple[Standing, list[Move]]:
        """The standing of the model with `terms`, and the move that drops each of `dropped`."""

    def additions(self, terms: Terms, added: Sequence[Term]) -> list[Move]:
        """The move that adds each of `added`."""


def judge_for(model: Model, start: Problem, widest: Terms, rules: Rules) -> Judge:
    """The judge of a search from `start`, whose models have some of the terms of `widest`."""
    is_quick = offers(model, FitsColumns)
    is_least_squares = offers(model, FitsColumns) and not model.needs_scoring
    if rules.scale and not is_least_squares:
        raise ArgumentError(
            f"scale= is the error variance of an lm; leave it out for a {model.function or 'model'}."
        )
    if is_quick:
        return ColumnJudge(widest, start.sample, None if is_least_squares else model.family, rules)
    return RefitJudge(model, start, rules.k)


def fit_with(model: Model, start: Problem, terms: Terms) -> Estimate:
    """The model on the rows of `start`, with other terms before any bar."""
    changed = model.updated(start.parts, [terms.formula()])
    return changed.estimate(Problem(start.sample, (terms, *start.parts[1:])))


class RefitJudge:
    """Fits each model afresh, as R's default `drop1` and `add1` do."""

    def __init__(self, model: Model, start: Problem, penalty: float) -> None:
        # A candidate spends no time on a covariance, and gives no warnings about fits that nobody sees.
        self.model = model.as_candidate(start.parts)
        self.start = start
        self.penalty = penalty
        # The model in which the moves are scored, and its fit with the current terms.
        self.nested = self.model
        self.base: Estimate | None = None

    def drops(self, terms: Terms, dropped: Sequence[Term]) -> tuple[Standing, list[Move]]:
        fit = fit_with(self.model, self.start, terms)
        if np.isnan(self._aic(fit)):
            raise AN_AIC.unmet("step", fit)
        # As in R, a negative binomial's moves are scored at the theta of the current fit.
        self.nested = fit.nested_model if isinstance(fit, Parametric) else fit.model
        self.base = fit if self.nested is fit.model else fit_with(self.nested, self.start, terms)
        moves = self._moves({term: without(terms, term) for term in dropped})
        return Standing(_residual_df(fit), misfit_of(fit), self._aic(fit)), moves

    def additions(self, terms: Terms, added: Sequence[Term]) -> list[Move]:
        return self._moves({term: having(terms, [*terms.terms, term]) for term in added})

    def _moves(self, results: dict[Term, Terms]) -> list[Move]:
        """`results` has the terms that each move leads to."""
        assert self.base
        moves = []
        for term, terms in results.items():
            fit = fit_with(self.nested, self.start, terms)
            if _residual_df(fit) > 0:
                change = self._aic(fit) - self._aic(self.base)
                # The df alone cannot tell, since a lasso may take up one column as it loses another.
                moves.append(Move(term, change, fit.df == self.base.df and abs(change) < _SAME_AIC))
        return moves

    def _aic(self, fit: Estimate) -> float:
        return float(-2 * fit.log_lik + self.penalty * (fit.nobs - _residual_df(fit)))


def _residual_df(fit: Estimate) -> float:
    """As in R, a model with a deviance counts only its coefficients, and any other its scale too."""
    return fit.nobs - (fit.df if offers(fit, HasDeviance) else fit.parameters)


class ColumnJudge:
    """Scores some blocks of one design's columns. `family` is None for least squares."""

    def __init__(self, widest: Terms, sample: Sample, family: Family | None, rules: Rules) -> None:
        if family and family.name.startswith("quasi"):
            raise ArgumentError(
                f"the {family.name} family has no AIC to search by; use best_of, with its CV."
            )
        self.sample = sample
        self.rules = rules
        problem = Problem(sample, (widest,))
        self.glm = GlmMoves(problem, family, rules.k) if family else None
        self.moves = self.glm or LinearMoves(problem)
        self.nobs = self.moves.sample.nobs
        y = self.moves.y
        # Below this an RSS is rounding error, and must not decide between exact fits.
        self.floor = max(1e-28 * float(y @ (y if sample.weights is None else y * sample.weights)), 1e-300)

    def drops(self, terms: Terms, dropped: Sequence[Term]) -> tuple[Standing, list[Move]]:
        here, moves = self._around(terms, terms, dropped)
        return Standing(self.nobs - here.rank, here.deviance, self._aic(here)), moves

    def additions(self, terms: Terms, added: Sequence[Term]) -> list[Move]:
        return self._around(terms, having(terms, [*terms.terms, *added]), added)[1]

    def _around(self, terms: Terms, within: Terms, moved: Sequence[Term]) -> tuple[Score, list[Move]]:
        """The score of `terms`, and of dropping or adding each of `moved`, all coded as they are `within`."""
        place = {key: at for at, key in enumerate(by_key(within), within.intercept)}
        base = sorted([*range(within.intercept), *(place[key] for key in by_key(terms))])
        changes = [place[key_of(term)] for term in moved]
        here, scores = self.moves.around(self.sample.design(within), base, changes)
        dispersion = self._dispersion(here)
        level = self._misfit(here.deviance, dispersion)
        moves = []
        for term, score in zip(moved, scores):
            if score.rank < self.nobs:
                df = score.rank - here.rank
                change = self._misfit(score.deviance, dispersion) - level + self.rules.k * df
                moves.append(Move(term, change, is_idle=not df))
        return here, moves

    def _aic(self, score: Score) -> float:
        """R's extractAIC, which counts a row of zero weight as a row and as a coefficient."""
        edf = score.rank + len(self.sample) - self.nobs
        if not self.glm:
            return self._misfit(score.deviance, 1.0) + self.rules.k * edf
        assert score.eta is not None
        family = self.glm.family
        log_lik = family.log_lik(self.glm.response, family.mean(score.eta), score.deviance)
        aic = information_criteria(log_lik, score.rank + family.scale_parameters, self.nobs)["aic"]
        return float(aic + (self.rules.k - 2) * edf)

    def _misfit(self, deviance: float, dispersion: float) -> float:
        """The criterion without its penalty, up to a constant."""
        n = len(self.sample)
        if self.rules.scale:
            return deviance / self.rules.scale - n
        if self.glm and self.glm.family.name != "gaussian":
            return deviance / dispersion
        return float(n * np.log(max(deviance, self.floor) / n))

    def _dispersion(self, score: Score) -> float:
        glm = self.glm
        if not glm or not glm.family.has_dispersion or score.eta is None:
            return 1.0
        weights, residuals = glm.family.working(glm.y, score.eta, glm.family.mean(score.eta))
        pearson = float(glm.response.weights @ (weights * residuals**2))
        return max(pearson / max(self.nobs - score.rank, 1), 1e-300)


def key_of(term: Term) -> TermKey:
    return frozenset(node.key for node in term)


def by_key(terms: Terms | None) -> dict[TermKey, Term]:
    """A formula's terms, each under its variables."""
    return {key_of(term): term for term in terms.terms} if terms else {}


def having(terms: Terms, chosen: Sequence[Term]) -> Terms:
    """The same response, intercept and offsets, with other terms."""
    return expand(replace(terms, terms=tuple(chosen)).formula())


def without(terms: Terms, dropped: Term) -> Terms:
    """The same response, intercept and offsets, less one term."""
    return having(terms, [term for term in terms.terms if term is not dropped])
