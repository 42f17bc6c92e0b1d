"""All that a model of your own is made of. `docs/adding-a-model.md` shows how to write one."""

from formulacv.contract.conventions import LEAST_SQUARES, MAXIMUM_LIKELIHOOD, Conventions
from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Family, make_family
from formulacv.contract.model import Model
from formulacv.contract.parametric import Parametric
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.contract.working import WorkingProblem
from formulacv.extend.checks import check_model
from formulacv.formula.frame import Frame
from formulacv.sample.problem import Problem
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.parametric_fit import ParametricFit, Profiled
from formulacv.verbs.registry import Example, register, registered

__all__ = [
    "LEAST_SQUARES",
    "MAXIMUM_LIKELIHOOD",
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
    "Shortcut",
    "SplitFit",
    "WorkingProblem",
    "as_fit",
    "check_model",
    "make_family",
    "register",
    "registered",
]
