"""The Wald and likelihood-ratio tests between nested fits."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    FormulaCVWarning,
    checked,
    listed,
    quoted,
    suggest,
)
from formulacv.formula.design.parts import Coded
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.values import Factor, Matrix, numbers
from formulacv.inference.covariances import parametric
from formulacv.inference.diagnostics.validity import LEVEL, MAX_SIZE, chisq_size, fixed_effects
from formulacv.inference.hypothesis import wald_test
from formulacv.inference.needs import check_refittable, quantile_of
from formulacv.inference.results import as_list, chisq_result, mended, table_of, withheld
from formulacv.inputs import Data
from formulacv.models.lm import lm
from formulacv.solvers.distributions import f_tail
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.refits import refit_with


@checked
def waldtest(
    fit: object, *others: object, vcov: object = None, test: str | None = None, data: Data | None = None
) -> pd.Series | pd.DataFrame:
    """The Wald test between two nested fits, with the larger one's covariance. `test` is "F" or "Chisq".

    In place of the second fit, give the terms to drop (by name, or by number from 1) or an update such as
    ``". ~ . - x"``. With none, every slope is tested. More fits give a row for each against the one before.

    R: ``lmtest::waldtest(small, large, vcov = , test = )``

    >>> from formulacv import lm, load_data, waldtest
    >>> fit = lm("mpg ~ weight + factor(origin)", load_data("auto"))
    >>> waldtest(fit.robust("HC1"), "factor(origin)").round(4).tolist()
    [4.7801, 2.0, 388.0, 0.0089]
    """

    def tested(large: Parametric, places: list[int]) -> pd.Series:
        large = parametric("waldtest", large, vcov)
        usual = "F" if large.conventions.known_to_lmtest or large.tests_as_lm else "Chisq"
        return wald_test(large, np.eye(len(large.names))[places], np.zeros(len(places)), test or usual)

    def compared(*pair: Estimate) -> pd.Series:
        small, large = sorted(
            (parametric("waldtest", member) for member in pair), key=lambda member: member.rank
        )
        if small.covariance and not large.covariance and vcov is None:
            large = large.with_covariance_like(small)
        # Only the larger fit's numbers are used, so the smaller may have rows that it lacks.
        ours = small.sample
        theirs = large.sample
        if not (ours.has_rows and len(ours) > len(theirs) and theirs.index.isin(ours.index).all()):
            ours.check_same_rows(theirs)
        kept = _estimated(small)
        every = _estimated(large)
        # A coefficient that is infinite in the smaller fit is still one of its own.
        infinite = map(_unordered, np.compress(np.isinf(small.estimates), small.names))
        kept |= {name: every[name] for name in infinite if name in every}
        absorbed = [set(member.absorbed) for member in pair]
        if not kept.keys() < every.keys() or absorbed[0] != absorbed[1] or _offsets(small) != _offsets(large):
            raise ArgumentError(
                f"waldtest needs the coefficients of {small.formula} to be some of those of {large.formula}. "
                "If it is nested in another way, use anova, lrtest or linear_hypothesis."
            )
        return tested(large, [at for name, at in every.items() if name not in kept])

    first = _first_fit(fit, data)
    if others:
        return _in_turn(compared, first, others)
    whole = parametric("waldtest", first)
    slopes = ~whole.undefined & ~np.isin(whole.coefficient_terms, ["", "(Intercept)"])
    if not slopes.any():
        raise ArgumentError(
            f"waldtest finds no slopes in {whole.formula}. Give it a second fit, or name the coefficients in "
            "linear_hypothesis."
        )
    return tested(whole, np.flatnonzero(slopes).tolist())


@checked
def lrtest(fit: object, *others: object, data: Data | None = None) -> pd.Series | pd.DataFrame:
    """The likelihood-ratio test between two nested fits. They are given as in `waldtest`.

    R: ``lmtest::lrtest(small, large)``

    >>> from formulacv import glm, load_data, lrtest
    >>> fit = glm("I(mpg > 25) ~ weight + factor(origin)", load_data("auto"), family="binomial")
    >>> lrtest(fit, "factor(origin)").round(4).tolist()
    [0.0395, 2.0, 0.9804]
    """

    def compared(*pair: Estimate) -> pd.Series:
        for member in pair:
            _check_likelihood(member)
        small, large = sorted(pair, key=lambda member: member.parameters)
        check_same_data(small, large)
        gain = 2 * (large.log_lik - small.log_lik)
        df = large.parameters - small.parameters
        if not df or gain < -1e-6:
            raise ArgumentError(
                f"{small.formula} is not nested in {large.formula}. Use compare, or for lm fits jtest."
            )
        test = chisq_result("Likelihood ratio test", max(gain, 0), df)
        if quantile_of(large) is not None:
            return withheld(
                test,
                "a quantile regression's likelihood is not the errors' own, so the ratio is not "
                "chi-squared. Use waldtest.",
            )
        if not (small.maximises_likelihood and large.maximises_likelihood):
            return withheld(
                test,
                "a fit that is penalised, or that chose its own terms, does not simply maximise its "
                "likelihood, so the ratio is not chi-squared. Use compare.",
            )
        return _allowing_for_effects(test, small, large)

    first = _first_fit(fit, data)
    _check_likelihood(first)
    if not others:
        # Any warning would be about a fit that the caller never sees.
        with warnings.catch_warnings(action="ignore", category=FormulaCVWarning):
            others = (_changed(first, _without_slopes(first)),)
    return _in_turn(compared, first, others)


def _check_likelihood(fit: Estimate) -> None:
    if isinstance(fit, Parametric) and fit.covariance:
        raise ArgumentError("lrtest ignores a robust covariance; use waldtest, or the plain fits.")
    if np.isnan(fit.log_lik):
        raise ArgumentError(f"this fit of {fit.formula} has no likelihood; use waldtest.")


def check_same_data(small: Estimate, large: Estimate) -> None:
    """Refuse two fits whose likelihoods are not of the same observations, on the same scale."""
    small.sample.check_same_rows(large.sample)
    if small.model.likelihood_kind != large.model.likelihood_kind or quantile_of(small) != quantile_of(large):
        raise ArgumentError(
            f"the likelihoods of {small.model.label} and {large.model.label} are of different data, so "
            "neither is nested in the other. Give both the same limits, quantile or differences, and do not "
            "set a density against a probability."
        )
    if small.sample.has_rows:
        ours, theirs = (_observed(fit) for fit in (small, large))
        if not np.array_equal(ours, theirs):
            raise ArgumentError(
                f"the two fits have different values of {small.terms.left}; use the same data."
            )


def _observed(fit: Estimate) -> np.ndarray:
    """The response as the data has it, whatever the model makes of it."""
    value = fit.sample.response(fit.terms.left)
    if isinstance(value, Factor):
        return value.labels()
    return value.at(slice(None)) if isinstance(value, Matrix) else numbers(value)


def _trials(fit: Estimate) -> float:
    """The total of a response of successes and failures; 0 for any other."""
    values = _observed(fit)
    return values.sum() if values.ndim == 2 else 0


def _allowing_for_effects(test: pd.Series, small: Estimate, large: Estimate) -> pd.Series:
    """The likelihood-ratio test, mended or withheld if fixed effects with few rows each inflate it."""
    from scipy.special import chdtri

    if not (isinstance(small, Parametric) and isinstance(large, Parametric)):
        return test
    effects = fixed_effects(large)
    if not effects or large.df_residual < 1:
        return test
    df = test["df"]
    n = large.nobs
    left = large.df_residual
    if all(fit.conventions.joint_test == "F" for fit in (small, large)):
        # For least squares, the ratio is a function of the F statistic, whose distribution is exact.
        critical, statistic = np.expm1(np.array([chdtri(df, LEVEL), test["statistic"]]) / n) * left / df
        if f_tail(critical, df, left) > MAX_SIZE:
            reason = "chi-squared ignores the df that the fixed effects use, so it is the exact F test's."
            return mended(test, f_tail(statistic, df, left), reason)
        return test
    if large.family.name == "poisson":
        # A Poisson's effects cost its slopes nothing. A test of the effects needs many counts in each level.
        tested = effects.count_beyond(fixed_effects(small))
        inflation = 1 + tested / float(6 * large.problem.weights @ large.problem.y)
    else:
        # Trials and frequencies count as rows.
        rows = max(large.problem.weights.sum(), _trials(large), n)
        inflation = rows / (rows - (n - left) + df / 2)
    if chisq_size(df, inflation) > MAX_SIZE:
        return withheld(
            test,
            "with so few rows in each level of the fixed effects, the ratio is not chi-squared. To test "
            "slopes, use waldtest on feols or fepois, with clusters.",
        )
    return test


def _first_fit(first: object, data: Data | None) -> Estimate:
    """As in lmtest, a formula stands for its `lm`."""
    if isinstance(first, str):
        first = lm(first, data)
    elif data is not None:
        raise ArgumentError(
            "data= is for a first model that is a formula, since a fit has its own rows. Leave it out, or "
            "call update(data=...) on the fit first."
        )
    if not isinstance(first, Fit | Estimate):
        raise ArgumentError(
            f"the first model must be a fit, or a formula with data=; got {type(first).__name__}."
        )
    return estimate_of("the test", first)


def _in_turn(
    compared: Callable[..., pd.Series], first: Estimate, others: tuple[object, ...]
) -> pd.Series | pd.DataFrame:
    """The test `compared` of each fit against the one before."""
    fits = [first]
    for other in others:
        is_fit = isinstance(other, Fit | Estimate)
        fits.append(estimate_of("the test", other) if is_fit else _changed(fits[-1], other))
        response = fits[-1].terms.left
        if response.key != fits[0].terms.left.key:
            raise ArgumentError(f"the fits have different responses: {fits[0].terms.left} and {response}.")
    tests = [compared(*pair) for pair in pairwise(fits)]
    return tests[0] if len(tests) == 1 else table_of(tests, [larger.formula for larger in fits[1:]])


def _without_slopes(fit: Estimate) -> str | list[int]:
    """The change that drops every term of each linear predictor. Offsets, effects and instruments stay.

    An intercept takes the place of a factor that has a dummy for every level, as in y ~ 0 + g.
    """
    if len(fit.designs) > len(fit.problem.parts) and fit.terms.claimed:
        # The further designs are random effects, which stay.
        return list(range(1, len(fit.terms.terms) + 1))
    alone = (block[0] for block in fit.design.blocks if len(block) == 1)
    intercept = any(isinstance(part, Coded) and part.spans_intercept for part in alone)
    parts = [fit.terms, *(design.terms for design in fit.designs[1:] if design.blocks)]
    # No term is named, since `update` would read its variables from the caller anew.
    return ". ~ " + " | ".join(f". - . + {int(intercept or part.intercept)}" for part in parts)


def _changed(fit: Estimate, change: object) -> Estimate:
    """The fit after an update, or without some terms, on the same rows."""
    check_refittable("the test", fit)
    if not (isinstance(change, str) and "~" in change):
        # As they would be written, with brackets around a comparison.
        bare = replace(fit.terms, intercept=True, offsets=(), claimed=())
        labels = [replace(bare, terms=(term,)).formula().right.text for term in bare.terms]
        dropped = []
        for term in as_list(change):
            if isinstance(term, int | np.integer) and 1 <= term <= len(labels):
                term = labels[term - 1]
            if not isinstance(term, str) or _unordered(parse_expression(term).text) not in map(
                _unordered, labels
            ):
                hint = suggest(term, labels) or f" Its terms are {listed(labels)}."
                raise ArgumentError(f"{fit.formula} has no term {quoted(term)}.{hint}")
            dropped.append(term)
        change = " - ".join([". ~ .", *dropped])
    pinned = replace(fit, problem=fit.problem.at(fit.sample.kept_to())) if fit.sample.dropped else fit
    changed = refit_with(pinned, change)
    if isinstance(fit, Parametric) and isinstance(changed, Parametric) and changed.rank > fit.rank:
        return changed.with_covariance_like(fit)
    return changed


def _unordered(name: str) -> tuple[str, ...]:
    """A name in a form that is the same for a:b and for b:a."""
    return tuple(sorted(name.split(":")))


def _estimated(fit: Parametric) -> dict[tuple[str, ...], int]:
    """The place of each coefficient that has an estimate, by its `_unordered` name."""
    return {_unordered(name): at for at, name in enumerate(fit.names) if not fit.undefined[at]}


def _offsets(fit: Estimate) -> set[str]:
    return {node.text for node in fit.terms.offsets}
