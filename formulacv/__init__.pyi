from .causal.dml import dml
from .causal.double_selection import rlasso_effects
from .errors import FormulaCVError, FormulaCVWarning
from .extend.checks import check_model
from .files.datasets import load_data
from .files.read import read_data
from .formula.api import cycle, model_matrix, time
from .inference.anova import anova
from .inference.bootstrap.resampling import boot
from .inference.bootstrap.wild import wild_bootstrap
from .inference.collinearity import vif
from .inference.diagnostics.breaks import sctest
from .inference.diagnostics.dispersion import dispersiontest
from .inference.diagnostics.form import coxtest, encomptest, harvtest, jtest, raintest, resettest
from .inference.diagnostics.residuals import bgtest, bptest, dwtest, gqtest
from .inference.hypothesis import linear_hypothesis
from .inference.margins.comparisons import avg_comparisons
from .inference.margins.slopes import avg_predictions, avg_slopes
from .inference.nested import lrtest, waldtest
from .inference.panels.dependence import pbgtest, pcdtest, pwartest
from .inference.panels.effects import pftest, plmtest
from .inference.panels.hausman import phtest
from .inference.tables.regression_table import regression_table
from .models.censored.heckit import heckit
from .models.censored.survreg import survreg
from .models.dynlm import dynlm
from .models.fixest.feglm import feglm
from .models.fixest.feols import feols
from .models.fixest.fepois import fepois
from .models.fixest.small_sample import ssc
from .models.gam.gam import gam
from .models.glm import glm
from .models.glmnet.api import glmnet
from .models.ivreg import ivreg
from .models.lm import lm
from .models.loess import loess
from .models.mixed.fit import glmer, lmer
from .models.nls.nls import nls
from .models.outcomes.glm_nb import glm_nb
from .models.outcomes.hurdle import hurdle
from .models.outcomes.multinom import multinom
from .models.outcomes.polr import polr
from .models.outcomes.rq import rq
from .models.outcomes.tobit import tobit
from .models.outcomes.zeroinfl import zeroinfl
from .models.plm.plm import plm
from .models.rlasso import rlasso
from .models.series.arima import arima
from .models.series.auto_arima import auto_arima
from .models.series.forecaster import forecaster
from .models.series.var import VAR, VARselect
from .resampling.schemes import holdout, kfold, rolling
from .resampling.stream import RRandom
from .selection.candidates.best_of import best_of
from .selection.candidates.components import pcr, plsr
from .selection.candidates.estimator import estimator
from .selection.candidates.penalised import cv_glmnet, elastic_net, lasso, ridge
from .selection.candidates.stack import stack
from .selection.results.compare import compare, cv_glm, cv_lm
from .selection.search.step import step, stepwise
from .selection.search.subsets import regsubsets
from .selection.validation.holdback import Holdback
from .selection.validation.simulation import bias_variance
from .selection.validation.validate import split, validate

__version__: str
__all__ = [
    "VAR",
    "FormulaCVError",
    "FormulaCVWarning",
    "Holdback",
    "RRandom",
    "VARselect",
    "anova",
    "arima",
    "auto_arima",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "best_of",
    "bgtest",
    "bias_variance",
    "boot",
    "bptest",
    "check_model",
    "compare",
    "coxtest",
    "cv_glm",
    "cv_glmnet",
    "cv_lm",
    "cycle",
    "dispersiontest",
    "dml",
    "dwtest",
    "dynlm",
    "elastic_net",
    "encomptest",
    "estimator",
    "feglm",
    "feols",
    "fepois",
    "forecaster",
    "gam",
    "glm",
    "glm_nb",
    "glmer",
    "glmnet",
    "gqtest",
    "harvtest",
    "heckit",
    "holdout",
    "hurdle",
    "ivreg",
    "jtest",
    "kfold",
    "lasso",
    "linear_hypothesis",
    "lm",
    "lmer",
    "load_data",
    "loess",
    "lrtest",
    "model_matrix",
    "multinom",
    "nls",
    "pbgtest",
    "pcdtest",
    "pcr",
    "pftest",
    "phtest",
    "plm",
    "plmtest",
    "plsr",
    "polr",
    "pwartest",
    "raintest",
    "read_data",
    "regression_table",
    "regsubsets",
    "resettest",
    "ridge",
    "rlasso",
    "rlasso_effects",
    "rolling",
    "rq",
    "sctest",
    "split",
    "ssc",
    "stack",
    "step",
    "stepwise",
    "survreg",
    "time",
    "tobit",
    "validate",
    "vif",
    "waldtest",
    "wild_bootstrap",
    "zeroinfl",
]
