"""The benchmarks' data: the shipped sets, and larger ones drawn from a fixed seed."""

import numpy as np
import pandas as pd

import formulacv as fcv


def auto() -> pd.DataFrame:
    return fcv.load_data("auto").drop(columns="name")


def wage() -> pd.DataFrame:
    return fcv.load_data("wage")


def hitters() -> pd.DataFrame:
    """The 263 complete rows, with the salary as `y`."""
    return fcv.load_data("hitters").dropna().rename(columns={"Salary": "y"}).reset_index(drop=True)


def regression(rows: int, columns: int, family: str = "gaussian", correlation: float = 0) -> pd.DataFrame:
    """`y` and standard normal columns, equally correlated, of which the first ten matter."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((columns, rows))
    if correlation:
        x = np.sqrt(1 - correlation) * x + np.sqrt(correlation) * rng.standard_normal(rows)
    signal = (np.linspace(1, 0.1, 10) * np.tile([1, -1], 5)) @ x[:10]
    frame = pd.DataFrame(x.T, columns=[f"x{j + 1}" for j in range(columns)], copy=False)
    if family == "binomial":
        frame["y"] = (signal + rng.logistic(size=rows) > 0).astype(float)
    elif family == "poisson":
        frame["y"] = rng.poisson(np.exp(signal / 4)).astype(float)
    else:
        frame["y"] = signal + 2 * rng.standard_normal(rows)
    return frame


def panel(rows: int, levels: int = 30, text: bool = False) -> pd.DataFrame:
    """A curve in `x`, slopes in `z` and `w`, factors `g` and `h` (five levels), and 1,000 `firm`s."""
    rng = np.random.default_rng(1)
    x, (z, w, noise) = rng.uniform(0, 10, rows), rng.standard_normal((3, rows))
    g, h, firm = (rng.integers(count, size=rows) for count in (levels, 5, 1000))
    y = np.sin(x) + z * (1 + h / 5) - w / 2 + rng.standard_normal(levels)[g] + noise
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "firm": firm})
    for name, codes, count in [("g", g, levels), ("h", h, 5)]:
        labels = pd.Categorical.from_codes(codes, [f"{name}{code:03}" for code in range(count)])
        frame[name] = labels.astype("str") if text else labels
    return frame
