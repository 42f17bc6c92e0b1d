"""The unbalanced panel of tests/recorded/slopes.R."""

import numpy as np
import pandas as pd

from formulacv import load_data


def ragged_panel():
    data = load_data("grunfeld")
    row = np.arange(1, 221)
    firm = pd.factorize(data["firm"])[0] + 1
    data = data.assign(w=1 + row % 3, z=np.sin(row), t=data["year"] - 1945, sector=firm % 4)
    data["count"] = data["invest"] // 20
    data["high"] = 1.0 * ((firm == 1) | ((firm != 2) & (np.cos(row**2) + np.sin(row) / 2 > 0)))
    data["lat"] = 55 + 5 * np.sin(row**2)
    data["lon"] = 180 + 9 * np.cos(3 * row)
    return data[data["year"] - 1935 >= firm % 5]
