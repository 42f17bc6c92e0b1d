"""Simulated panels for the tests."""

import numpy as np
import pandas as pd

INDEX = ["firm", "year"]


def panel(units, periods, seed=1):
    """`u` is constant within a firm, and `x`, `v`, `z` and `e` are independent."""
    rng = np.random.default_rng(seed)
    columns = {
        "firm": np.repeat(range(units), periods),
        "year": np.tile(2000 + np.arange(periods), units),
        "u": np.repeat(rng.normal(size=units), periods),
    }
    columns |= {name: rng.normal(size=units * periods) for name in "xvze"}
    return pd.DataFrame(columns).assign(w=rng.uniform(1, 3, units * periods))
