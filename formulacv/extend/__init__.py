"""All that a model of your own is made of. `docs/adding-a-model.md` shows how to write one."""

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.conventions import LEAST_SQUARES, MAXIMUM_LIKELIHOOD, Conventions
from formulacv.contract.durations import DURATIONS
from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Family, Response, make_family
from formulacv.contract.kinds import ResponseKind
from formulacv.contract.model import Model
from formulacv.contract.parametric import Parametric
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.contract.working import WorkingProblem
from formulacv.extend.checks import check_model
from formulacv.formula.frame import Frame
from formulacv.formula.language.terms import ClaimedTerm
from formulacv.formula.reading import read_option, read_times, read_variable
from formulacv.sample.problem import Problem
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.parametric_fit import ParametricFit, Profiled
from formulacv.verbs.registry import Example, register, registered

__all__ = [
    "DURATIONS",
    "LEAST_SQUARES",
    "MAXIMUM_LIKELIHOOD",
    "MULTINOMIAL",
    "ClaimedTerm",
    "Conventions",
    "Estimate",
    "Example",
    "Family",
    "Fit",
    "Frame",
    "Model",
    "Parametric",
    "ParametricFit",
    "Predictor",
    "Problem",
    "Profiled",
    "Response",
    "ResponseKind",
    "Shortcut",
    "SplitFit",
    "WorkingProblem",
    "as_fit",
    "check_model",
    "make_family",
    "read_option",
    "read_times",
    "read_variable",
    "register",
    "registered",
]
