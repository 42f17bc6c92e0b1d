"""Panel models are resampled by units, and a unit that is drawn twice counts as two."""

import numpy as np
import pandas as pd
import pytest
from simulated import INDEX, panel

from conftest import assert_close
from formulacv import FormulaCVError, boot, feols, fepois, plm

DATA = panel(20, 4).eval("y = abs(x + u + e)").eval("state = firm // 2")


@pytest.mark.parametrize("fitter", [feols, fepois])
@pytest.mark.parametrize(
    ("options", "drawn"),
    [({}, "firm"), ({"index": ["year", "firm"]}, "year"), ({"index": INDEX, "cluster": "state"}, "state")],
)
def test_what_is_drawn(fitter, options, drawn):
    fit = fitter("y ~ x | year + firm", DATA, **options)
    assert_close(boot(fit, R=5).values, boot(fit, R=5, cluster=drawn).values)


@pytest.mark.parametrize("model", ["feols", "within", "random", "between", "fd", "pooling"])
def test_a_resample_is_a_panel_of_renamed_units(model):
    def fitted(data):
        if model == "feols":
            return feols("y ~ x | firm + year", data)
        return plm("y ~ x", data, index=INDEX, model=model)

    def statistic(fit):
        return np.concatenate([fit.coef(), fit.se(), fit.robust(cluster="firm").se()])

    def by_hand(firms):
        copies = [DATA[DATA.firm == firm].assign(firm=at) for at, firm in enumerate(firms)]
        return statistic(fitted(pd.concat(copies, ignore_index=True)))

    assert_close(boot(fitted(DATA), statistic, R=4).values, boot(np.arange(20), by_hand, R=4).values, 1e-7)


def test_differences_need_whole_units():
    with pytest.raises(FormulaCVError, match="whole units"):
        boot(plm("y ~ x", DATA, index=INDEX, model="fd"), cluster="year")
