"""Arguments that R's functions have and ours do not, each with what to write instead.

`errors.checked` looks here when a call names an option that the function lacks. A value that cannot change
any result, such as R's own default, is let through. Any other is refused with the advice.
"""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import NamedTuple


class Other(NamedTuple):
    """What to say of an argument, and which of its values change nothing."""

    advice: str
    is_harmless: Callable[[object], bool] = lambda value: False


def _one_of(*values: object) -> Callable[[object], bool]:
    return lambda given: isinstance(given, str | Real | None) and given in values


def _between(low: float, high: float) -> Callable[[object], bool]:
    return lambda given: isinstance(given, Real) and low <= float(given) <= high


def _asks_to_converge(control: object) -> bool:
    """Whether the `control` of R's `optim` asks only for a search at least as long as its default."""
    harmless = {"maxit": _between(100, float("inf")), "reltol": _between(0, 1.5e-8), "trace": _one_of(0)}
    return isinstance(control, dict) and all(
        name in harmless and harmless[name](value) for name, value in control.items()
    )


_FLAG = _one_of(True, False)
_ANY_COUNT = _between(0, float("inf"))
_MODELS = (
    "lm glm glm_nb ivreg plm dynlm hurdle zeroinfl polr multinom rq tobit survreg heckit selection nls "
    "pcr plsr rlasso"
)
_FIXEST = "feols fepois feglm"
_ITERATED = "glm glm_nb hurdle zeroinfl multinom polr"
_INFLUENCE = "cooks_distance covratio dfbeta dfbetas dffits hatvalues influence_measures rstandard rstudent"
_MARGINS = "avg_slopes avg_comparisons avg_predictions"
_SANDWICHES = "NeweyWest kernHAC vcovHAC vcovHC vcovCL vcovPL"
_CONVERGES = "The fit always runs until it has converged, so leave it out."
# R's defaults are about 25 steps and a tolerance of 1e-8. Much less than those asks for an unfinished fit.
_STEPS = Other(_CONVERGES, _between(10, float("inf")))
_TOLERANCE = Other(_CONVERGES, _between(0, 1e-4))
_OWN_START = Other("Leave it out: the fit finds its own start.")
_SILENT = Other("No steps are printed, so leave it out.", _one_of(False))


def _is_harmless_control(given: object) -> bool:
    """Whether the survival package's `control` lets a fit converge."""
    known = {"maxiter": _STEPS, "iter_max": _STEPS, "rel_tolerance": _TOLERANCE}
    if not isinstance(given, Mapping):
        return given is None
    settings = {str(name).replace(".", "_"): value for name, value in given.items()}
    return all(name in known and known[name].is_harmless(value) for name, value in settings.items())


# By the functions' names, and then by the arguments'.
_TABLE: dict[str, dict[str, Other]] = {
    _MODELS: {
        "model x y qr": Other("A fit always keeps its data: see model_matrix(fit) and fit.augment().", _FLAG),
        "na_action": Other(
            "Incomplete rows are dropped, as by na.omit. To line results up with the data, write "
            "fit.residuals().reindex(data.index).",
            _one_of("na.omit", "na_omit"),
        ),
        "singular_ok": Other(
            "A collinear column gets a NaN coefficient. To check for one, write fit.coef().isna().any().",
            _one_of(True),
        ),
    },
    "lm dynlm": {"method": Other("For the model frame, use model_frame(fit).", _one_of("qr"))},
    "glm glm_nb": {
        "method": Other("The fit is always by Fisher scoring, so leave it out.", _one_of("glm.fit")),
        "etastart mustart": Other("Leave it out: the fit finds its own start, and glm also takes start=."),
    },
    "glm_nb": {"start": _OWN_START},
    _ITERATED: {"maxit": _STEPS, "epsilon reltol": _TOLERANCE, "trace": _SILENT},
    "survreg tobit": {
        "control": Other(_CONVERGES, _is_harmless_control),
        "maxiter iter_max": _STEPS,
        "rel_tolerance": _TOLERANCE,
        "init": _OWN_START,
        "score": Other("For each row's scores, use estfun(fit).", _FLAG),
    },
    "tobit": {"scale": Other("To hold the scale fixed, use survreg with dist='gaussian'.", _one_of(0))},
    "heckit selection": {
        "iterlim": _STEPS,
        "tol reltol gradtol": _TOLERANCE,
        "print_level printLevel": _SILENT,
        "start": _OWN_START,
        "maxMethod": Other("The fit is by Newton's method, so leave it out.", _one_of("NR", "BFGS")),
        "ys xs yo xo mfs mfo": Other("A fit always keeps its data: see model_frame(fit).", _FLAG),
        "inst": Other(
            "The outcome's equation takes no instruments. Fit the probit with glm, and give ivreg its "
            "inverse Mills ratio as a regressor and an instrument.",
            _one_of(None),
        ),
    },
    "nls": {"trace": _SILENT},
    "t_test cor_test model_frame": {
        "na_action": Other("Incomplete rows are always left out.", _one_of("na.omit", "na_omit")),
    },
    "cor_test": {
        "use": Other("Incomplete pairs are left out.", _one_of("complete.obs", "pairwise.complete.obs"))
    },
    "chisq_test": {
        "simulate_p_value B": Other(
            "The p-value is always chi-squared. For small counts, use SciPy's stats.fisher_exact.",
            _one_of(False),
        ),
    },
    "hurdle zeroinfl": {
        "EM separate": Other("It takes True or False, and the maximum is the same with either.", _FLAG),
        "method": Other("The fit is by Newton's method, so leave it out.", _one_of("BFGS", "Nelder-Mead")),
        "hessian": Other("The fit always has standard errors, so leave it out.", _one_of(True)),
        "start": _OWN_START,
    },
    "multinom": {
        "Hess": Other("The fit always has standard errors, so leave it out.", _FLAG),
        "MaxNWts": Other("There is no limit to raise, so leave it out.", _ANY_COUNT),
    },
    _FIXEST: {
        "nthreads": Other("The fits choose their own threads, so leave it out.", _ANY_COUNT),
        "notes warn verbose": Other("A fit's printout counts what was dropped, so leave it out.", _FLAG),
        "lean mem_clean data_save": Other("It takes True or False, and changes no result.", _FLAG),
        "fixef": Other("Write the effects in the formula, as in y ~ x | firm + year."),
        "fixef_tol fixef_iter fixef_algo glm_iter glm_tol": Other(_CONVERGES),
        "only_coef": Other("Write coef(fit).", _one_of(False)),
        "split_keep split_drop": Other("Choose the groups with subset=."),
    },
    "plm": {
        "random_models random_dfcor": Other("Choose the variances' estimator with random_method=."),
        "restrict_matrix restrict_rhs": Other("Write the restriction into the terms, as in I(x + w)."),
    },
    "linearHypothesis lht linear_hypothesis": {
        "type": Other(
            "R ignores type= here, so with vcov = vcovHC it gives HC3 whatever type is named. Put the type "
            "in the covariance: vcov=vcovHC(fit, type='HC1'). To match R's numbers, write vcov=vcovHC alone."
        ),
    },
    _INFLUENCE: {"infl res sd hat": Other("The measures are worked out from the fit, so pass that alone.")},
    _MARGINS: {
        "eps numderiv": Other("Each row gets a step that is short enough for it, so leave it out."),
        "equivalence": Other(
            "Set the margin against the interval at conf_level=0.9, which is the same test."
        ),
        "cross": Other("Use avg_predictions with several variables, and hypothesis=.", _one_of(False)),
        "byfun": Other("The rows are averaged. For a total, multiply by their number."),
    },
    _SANDWICHES: {
        "sandwich": Other("For the meat alone, use meat(fit) or meatCL(fit).", _one_of(True)),
        "verbose diagnostics": Other("The summary of fit.robust('HAC') names the lag.", _one_of(False)),
    },
    "NeweyWest kernHAC vcovHAC": {
        "ar_method": Other("Prewhitening is by least squares, so leave it out.", _one_of("ols")),
        "weights": Other("Choose the weights with NeweyWest(fit, lag=) or kernHAC(fit, kernel=, bw=)."),
    },
    "vcovHC": {"omega": Other("Choose the weights with type=, from 'HC0' to 'HC4'.")},
    "predict": {
        "terms": Other("Multiply the columns of model_matrix(fit) by their coefficients."),
        "na_action": Other("An incomplete row is predicted as NaN.", _one_of("na.pass", "na_pass")),
    },
    "logLik": {"REML": Other("For a mixed model, choose it in the fit: lmer(..., REML=).", _one_of(False))},
    "update": {"evaluate": Other("For the new formula, write fit.update(...).formula.", _one_of(True))},
    "lm_robust iv_robust": {
        "ci return_vcov try_cholesky": Other("It takes True or False, and changes no estimate.", _FLAG),
        "alpha": Other(
            "An interval's level is chosen when you ask for it. For alpha = 0.1, write confint(fit, "
            "level=0.9), or tidy(fit, conf_int=True, conf_level=0.9).",
            _one_of(0.05),
        ),
    },
    "iv_robust": {"diagnostics": Other("The tests are always there: see fit.diagnostics().", _FLAG)},
    "boot": {
        "sim": Other(
            "Rows are drawn with replacement, which is 'ordinary'. For draws from a model, see "
            "wild_bootstrap, or write the loop with RRandom.",
            _one_of("ordinary"),
        ),
        "parallel": Other(
            "The results are the same on any number of cores, which n_jobs= sets.",
            _one_of("no", "multicore", "snow"),
        ),
        "ncpus cl": Other("Write n_jobs=."),
        "stype": Other("The statistic gets the resampled rows, or their numbers.", _one_of("i")),
    },
    "glmnet cv_glmnet": {
        "parallel": Other("The folds already share the cores, so leave it out.", _FLAG),
        "trace_it": Other("No progress is printed, so leave it out.", _one_of(0)),
        "type_gaussian": Other("The solver chooses its own method.", _one_of("covariance", "naive")),
        "pmax": Other("To limit the number of columns, write dfmax=."),
        "control": Other("Pass its entries by themselves, as in thresh=1e-10 or maxit=10**6."),
    },
    "regsubsets": {
        "really_big": Other("It takes True or False, and changes no result.", _FLAG),
        "force_out": Other("Take those terms out of the formula, as in y ~ . - x."),
        "intercept": Other("To leave it out, write y ~ 0 + x.", _one_of(True)),
    },
    # The entries of rlasso's argument of this name.
    "penalty": {
        "homoscedastic X_dependent_lambda": Other(
            "The penalty is always hdm's default, which holds whether or not the errors have one variance. "
            "To choose lambda yourself, use glmnet.",
            _one_of(False),
        ),
        "lambda_start": Other("To choose lambda yourself, use glmnet.", _one_of(None)),
    },
    "pdata_frame": {
        "row_names": Other("The unit and the time always label the rows, so leave it out.", _FLAG),
    },
    # Forecasting.
    "arima Arima auto_arima": {
        "optim_control": Other(_CONVERGES, _asks_to_converge),
        "optim_method": Other(_CONVERGES, _one_of("BFGS", "L-BFGS-B", "Nelder-Mead", "CG")),
        "kappa": Other("The start is exactly diffuse, so leave it out.", _between(1e6, float("inf"))),
        "SSinit": Other("The start is exact, so leave it out.", _one_of("Gardner1980", "Rossignol2011")),
    },
    "Arima auto_arima forecast": {
        "lambda lambda_": Other(
            "Transform the series yourself. For lambda = 0, fit np.log(y), and take np.exp of the forecasts "
            "and their limits. For another lambda, use boxcox and inv_boxcox from scipy.special.",
            _one_of(None),
        ),
        "biasadj": Other("From logs, the mean is np.exp(ahead.fit + ahead.se_fit**2 / 2).", _one_of(False)),
    },
    "Arima": {
        "model": Other("To keep a fit's coefficients, give its orders and fixed=fit.coef().", _one_of(None)),
    },
    "Arima auto_arima": {"x": Other("Pass the series first, or as y=.")},
    "auto_arima": {
        "test": Other("The test is KPSS. To use another, such as adf_test, give d=.", _one_of("kpss")),
        "seasonal_test": Other("The seasons' strength decides. To overrule it, give D=.", _one_of("seas")),
        "test_args seasonal_test_args": Other("The tests have no options, so give d= or D=.", _one_of(None)),
        "method": Other("Refit the chosen orders with arima(..., method=).", _one_of(None, "CSS-ML")),
        "truncate": Other("To search on fewer periods, pass only those.", _one_of(None)),
        "parallel num_cores": Other("The search uses one core, so leave it out.", _ANY_COUNT),
    },
    "forecast": {
        "simulate bootstrap": Other("The limits are always normal, so leave it out.", _one_of(False)),
        "npaths": Other("No paths are simulated, so leave it out.", _ANY_COUNT),
        "innov": Other("No paths are simulated, so leave it out.", _one_of(None)),
        "ts": Other("The forecasts have the data's times if it has any, so leave it out.", _FLAG),
        "xreg": Other("Name each regressor in newdata=, as in {'x': [1, 2]}, or use formulacv.r.forecast."),
        "n_ahead": Other("Write h=."),
    },
    "ndiffs": {
        "test": Other("The test is KPSS. For others, use adf_test or pp_test.", _one_of("kpss")),
        "type": Other("For a trend, use kpss_test(x, 'Trend').", _one_of("level")),
        "alpha": Other("For another level, read the p-value of kpss_test(x).", _one_of(0.05)),
    },
    "nsdiffs": {
        "test": Other("The seasons' strength always decides, so leave it out.", _one_of("seas")),
        "alpha": Other("The seasons' strength has no level, so leave it out.", _between(0, 1)),
    },
    "checkresiduals": {"test": Other("For Breusch and Godfrey's test, use bgtest.", _one_of("LB"))},
    "causality": {
        "vcov vcov_": Other("Choose the covariance on the fit: causality(fit.robust('HC1')).", _one_of(None)),
        "boot": Other("For errors of unequal variance, use causality(fit.robust('HC1')).", _one_of(False)),
        "boot_runs": Other("There is no bootstrap, so leave it out.", _ANY_COUNT),
    },
    "roots": {"modulus": Other("Only the moduli are given, so leave it out.", _one_of(True))},
}


def other_argument(function: str, name: str) -> Other | None:
    """What is known of an argument that R's function of this name has, and ours lacks."""
    for functions, arguments in _TABLE.items():
        for names, other in arguments.items() if function in functions.split() else ():
            if name in names.split():
                return other
    return None
