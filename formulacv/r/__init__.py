"""R's spellings with R's defaults: `from formulacv.r import *` gives these and all of the package's names.

A script ports by quoting its formulas, and writing `.` for `$` and `_` for the dots in names.
These functions only forward. The work is done by the fits and by `formulacv.inference`.
"""

from types import FunctionType as _Function

import formulacv as _package
from formulacv.errors import UnknownAttributeError as _Unknown
from formulacv.errors import suggest as _suggest
from formulacv.inference import influence as _influence
from formulacv.inference.diagnostics.breaks import Fstats
from formulacv.inference.diagnostics.correlogram import acf, pacf
from formulacv.inference.diagnostics.dating import breakdates, breakfactor, breakpoints
from formulacv.inference.diagnostics.fluctuation import boundary, efp, recresid
from formulacv.inference.diagnostics.series import (
    Box_test,
    adf_test,
    jarque_bera_test,
    kpss_test,
    pp_test,
    ur_df,
)
from formulacv.inference.each_term import Anova
from formulacv.inference.granger import grangertest
from formulacv.r import (
    _car,
    _fixest,
    _forecasts,
    _lfe,
    _lmtest,
    _mixed,
    _models,
    _panels,
    _recipes,
    _sandwich,
    _stats,
    _tables,
)
from formulacv.r._classical import distributions as _distributions
from formulacv.r._classical import draws as _draws
from formulacv.r._classical.association import chisq_test, cor_test
from formulacv.r._classical.means import t_test
from formulacv.r._classical.samples import model_frame

_OF_SERIES = (acf, pacf, Box_test, adf_test, ur_df, pp_test, kpss_test, jarque_bera_test, grangertest)
_OF_BREAKS = (Fstats, efp, boundary, recresid, breakpoints, breakdates, breakfactor)
_OF_SAMPLES = (t_test, cor_test, chisq_test, model_frame)
_OWN: dict[str, object] = {item.__name__: item for item in (Anova, *_OF_SERIES, *_OF_BREAKS, *_OF_SAMPLES)}
_OWN |= _distributions.FUNCTIONS
_OWN |= {
    name: item
    for module in (
        _stats,
        _sandwich,
        _lmtest,
        _car,
        _mixed,
        _panels,
        _influence,
        _fixest,
        _lfe,
        _draws,
        _models,
        _forecasts,
    )
    for name, item in vars(module).items()
    if isinstance(item, _Function) and item.__module__ == module.__name__ and not name.startswith("_")
}
_OWN |= {name: getattr(_tables, name) for name in _tables.__all__}
_OWN |= _fixest.SETTINGS
# R's second names for some of those.
_OWN |= {"coefficients": _fixest.coef, "resid": _stats.residuals, "fitted_values": _stats.fitted}
_OWN |= {"lht": _car.linearHypothesis}
# Other spellings of the package's own names, which are imported on first use.
_SPELLINGS = {"reset": "resettest", "pFtest": "pftest"}

_OWN |= _recipes.POINTERS

globals().update(_OWN)
# These would hide a user's data frame, datetime, pyfixest or rdrobust, so they must be imported by name.
_BY_NAME_ONLY = {"df", "dt", "pf", *_recipes.SAME_IN_PYTHON}
__all__ = sorted({*_package.__all__, *_SPELLINGS, *_OWN} - _BY_NAME_ONLY)


def __getattr__(name: str) -> object:
    # time() is not in __all__, where it would hide Python's module of that name.
    if name not in __all__ and name != "time":
        raise _Unknown(f"formulacv.r has no {name!r}.{_suggest(name, __all__)}")
    return getattr(_package, _SPELLINGS.get(name, name))


def __dir__() -> list[str]:
    return __all__
