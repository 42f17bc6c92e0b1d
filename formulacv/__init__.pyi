from .errors import FormulaCVError, FormulaCVWarning
from .files.datasets import load_data
from .files.read import read_data
from .formula.api import cycle, model_matrix, time
from .inference.anova import anova
from .inference.bootstrap import boot
from .inference.hypothesis import linear_hypothesis
from .models.dynlm import dynlm
from .models.glm import glm
from .models.glmnet.api import glmnet
from .models.lm import lm
from .resampling.schemes import holdout, kfold, rolling
from .resampling.stream import RRandom
from .selection.candidates.best_of import best_of
from .selection.candidates.components import pcr, plsr
from .selection.candidates.estimator import estimator
from .selection.candidates.penalised import cv_glmnet, elastic_net, lasso, ridge
from .selection.candidates.stack import stack
from .selection.comparison.compare import compare, cv_glm, cv_lm
from .selection.search.step import step, stepwise
from .selection.search.subsets import regsubsets
from .selection.validation.holdback import Holdback
from .selection.validation.simulation import bias_variance
from .selection.validation.validate import split, validate

__version__: str
__all__ = [
    "FormulaCVError",
    "FormulaCVWarning",
    "Holdback",
    "RRandom",
    "anova",
    "best_of",
    "bias_variance",
    "boot",
    "compare",
    "cv_glm",
    "cv_glmnet",
    "cv_lm",
    "cycle",
    "dynlm",
    "elastic_net",
    "estimator",
    "glm",
    "glmnet",
    "holdout",
    "kfold",
    "lasso",
    "linear_hypothesis",
    "lm",
    "load_data",
    "model_matrix",
    "pcr",
    "plsr",
    "read_data",
    "regsubsets",
    "ridge",
    "rolling",
    "split",
    "stack",
    "step",
    "stepwise",
    "time",
    "validate",
]
