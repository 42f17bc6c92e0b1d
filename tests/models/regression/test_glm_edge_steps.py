"""Scoring near the edge of a family's range does not halve every step from the start."""

from contextlib import suppress
from unittest import mock

import numpy as np
import pandas as pd

from formulacv import FormulaCVError, glm
from formulacv.solvers.likelihood import irls


def test_a_hard_gamma_fit_takes_few_passes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abe")).eval("y = exp(5 * a + 3 * e)")
    with mock.patch.object(irls, "_point", wraps=irls._point) as passes, suppress(FormulaCVError):
        glm("y ~ a + b", data, family="Gamma", link="identity")
    assert passes.call_count < 7 * irls.MAX_ITERATIONS
