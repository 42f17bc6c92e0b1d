"""R's functions that are left to other libraries. Each name here points to its recipe when it is called.

They are real functions, so that importing or inspecting one works, and a script stops at the line to change.
"""

from collections.abc import Callable
from typing import NoReturn

from formulacv.errors import FormulaCVError

# For each page of the manual: R's names, and the Python call that takes the place of each.
_CALLS = {
    "recipe-did": {
        "att_gt": "diff_diff.CallawaySantAnna().fit(data, outcome, unit, time, first_treat)",
        "aggte": 'cells.aggregate("event_study"), on the result of diff_diff.CallawaySantAnna().fit',
        "ggdid": 'diff_diff.plot_event_study(cells.aggregate("event_study"))',
    },
    "recipe-discontinuity": {
        "rdrobust": "rdrobust.rdrobust(y, x, c=0)",
        "rdbwselect": "rdrobust.rdbwselect(y, x, c=0)",
        "rdplot": "rdrobust.rdplot(y, x, c=0)",
        "rddensity": "rddensity.rddensity(x, c=0)",
        "rdplotdensity": "rddensity.rdplotdensity(rddensity.rddensity(x, c=0), x)",
    },
    "recipe-garch": {
        "garchFit ugarchspec ugarchfit": 'arch.arch_model(y, p=1, q=1).fit(cov_type="classic")',
        "ugarchforecast": "fit.forecast(horizon=10), on the result of arch.arch_model(y).fit",
    },
    "recipe-systems": {
        "systemfit": 'linearmodels.SUR.from_formula(equations, data).fit(method="gls", '
        'cov_type="unadjusted", debiased=True)',
        "gmm": 'linearmodels.IVGMM.from_formula("y ~ 1 + [x ~ z1 + z2]", data, center=True).fit()',
    },
    "recipe-cox": {
        "coxph": 'statsmodels.formula.api.phreg("time ~ x", data, status="event", ties="efron").fit()',
    },
    "recipe-cointegration": {
        "ca_jo": "statsmodels.tsa.vector_ar.vecm.coint_johansen(y, det_order=0, k_ar_diff=K - 1)",
        "cajorls": 'statsmodels.tsa.api.VECM(y, k_ar_diff=K - 1, coint_rank=r, deterministic="co").fit()',
    },
    "recipe-stl": {
        "stl": "statsmodels.tsa.api.STL(y, period=4, seasonal=7, seasonal_deg=0).fit(inner_iter=2)"
    },
    "forecasting": {"ets": 'forecaster("y ~ 1", lambda y: statsmodels.tsa.api.ETSModel(y).fit(disp=False))'},
}
# The Python libraries have these very names, which a star import must not hide.
SAME_IN_PYTHON = tuple(_CALLS["recipe-discontinuity"])


def _pointer(name: str, call: str, page: str) -> Callable[..., NoReturn]:
    message = (
        f"formulacv leaves R's {name} to another library. In Python, write\n    {call}\n"
        f"Its defaults can differ from R's, so read the recipe in docs/{page}.md first."
    )

    def pointer(*arguments: object, **options: object) -> NoReturn:
        raise FormulaCVError(message)

    pointer.__name__ = name
    pointer.__qualname__ = name
    pointer.__module__ = "formulacv.r"
    pointer.__doc__ = message
    return pointer


POINTERS = {
    name: _pointer(name, call, page)
    for page, calls in _CALLS.items()
    for names, call in calls.items()
    for name in names.split()
}
