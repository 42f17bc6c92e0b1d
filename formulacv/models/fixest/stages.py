"""The first stages of a `feols` fit with instruments, as fits of their own."""

from dataclasses import replace

from formulacv.errors import ArgumentError
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import expand
from formulacv.models.fixest.estimate import FixestEstimate
from formulacv.sample.problem import Problem


def first_stages(fit: FixestEstimate) -> list[FixestEstimate]:
    """Each endogenous regressor on the instruments and the rest, with the fit's rows and covariance."""
    model = fit.model
    if not model.instrumented:
        raise ArgumentError(f"{fit.formula} has no instruments, so it has no first stage.")
    exogenous, *effects, endogenous, instruments = fit.problem.parts
    right = replace(exogenous, terms=instruments.terms + exogenous.terms, offsets=()).formula().right
    stages = []
    for term in endogenous.terms:
        response = term[0]
        if len(term) > 1:
            response = Node("call", "I", (Node("chain", ("*",) * (len(term) - 1), term),), (None,))
        formula = Formula(response, right)
        others = tuple(Formula(response, effect.right) for effect in model.others[: model.count])
        own = replace(model, formula=formula, others=others, instrumented=False, typed="")
        stage = own.estimate(Problem(fit.sample, (expand(formula), *effects)))
        assert isinstance(stage, FixestEstimate)
        stages.append(stage.with_covariance_like(fit))
    return stages
