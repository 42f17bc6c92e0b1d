"""How often do 90% confidence sets and intervals hold what they should? Prints a table in Markdown.

The truth is a gentle curve, and the candidates are polynomials of degrees 1 to 6. A fit's true error is
worked out by quadrature. An interval should hold the true error of the fit to its own sample. A set should
hold the candidate whose true error is least on average over all the samples.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from harness import markdown
from joblib import Parallel, delayed
from scipy.signal import lfilter

from formulacv import cv_lm, kfold, rolling

DEGREES = {"d": range(1, 7)}
NODES, WEIGHTS = np.polynomial.legendre.leggauss(40)


def curve(x):
    return np.sin(2.5 * x) + 0.5 * x**2


@dataclass(frozen=True)
class Design:
    n: int
    # Noise of variance 1, from a generator and the number of rows.
    noise: Callable[[Any, int], Any] = lambda rng, n: rng.normal(size=n)
    folds: Any = 10
    group_size: int = 1
    intervals: bool = True


def by_group(rng, n):
    return (rng.normal(size=n // 10).repeat(10) + rng.normal(size=n)) / np.sqrt(2)


def persistent(rng, n):
    return lfilter([0.8], [1, -0.6], rng.normal(size=n + 50))[50:]


DESIGNS = {
    "50 rows": Design(50),
    "200 rows": Design(200),
    "2,000 rows": Design(2000),
    "200 rows, t errors with 5 df": Design(200, lambda rng, n: rng.standard_t(5, n) * np.sqrt(3 / 5)),
    "1,000 rows, t errors with 5 df": Design(1000, lambda rng, n: rng.standard_t(5, n) * np.sqrt(3 / 5)),
    "12 groups of 10": Design(120, by_group, kfold(group="g"), 10),
    "50 groups of 10": Design(500, by_group, kfold(group="g"), 10),
    "200 periods, autocorrelation 0.6": Design(200, persistent, rolling("t"), intervals=False),
}


def trial(design: Design, seed: int) -> dict[str, Any]:
    rng, t = np.random.default_rng(seed), np.arange(design.n)
    # The rows of a group share their x, as they share a part of their noise.
    x = rng.uniform(-1, 1, design.n // design.group_size).repeat(design.group_size)
    data = pd.DataFrame({"x": x, "y": curve(x) + design.noise(rng, design.n), "t": t, "g": t // 10})
    cv = cv_lm("y ~ poly(x, d)", data, grid=DEGREES, folds=design.folds, seed=seed)
    misses = [np.polyval(np.polyfit(x, data["y"], d), NODES) - curve(NODES) for d in DEGREES["d"]]
    true, table = 1 + np.square(misses) @ WEIGHTS / 2, cv.table
    found = {"true": true, "starred": table["cv_gap"] == 0, "inside": cv.confidence_set()["in_set"]}
    found["naive"] = abs(table["cv_mse"] - true) <= 1.645 * table["cv_se"]
    if design.intervals:
        ends = cv.confint()
        found["nested"] = (ends["lower"] <= true) & (true <= ends["upper"])
    return {name: np.asarray(values, float) for name, values in found.items()}


def row(title: str, samples: int) -> list[str]:
    trials = Parallel(-1)(delayed(trial)(DESIGNS[title], seed) for seed in range(samples))
    mean = {name: np.mean([one[name] for one in trials], axis=0) for name in trials[0]}
    best = mean["true"].argmin()
    cells = [f"{mean['starred'][best]:.0%}", f"{mean['inside'][best]:.0%}", f"{mean['inside'].sum():.1f}"]
    for name in ("naive", "nested"):
        cells.append(f"{mean[name].min():.0%} to {mean[name].max():.0%}" if name in mean else "")
    return [title, *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500, help="for each design; default: 500")
    samples = parser.parse_args().samples
    header = ["Design", "The star is the best", "The set holds the best", "Size of the set"]
    header += ["`cv_mse` ± 1.645 `cv_se` covers", "`confint` covers"]
    print(markdown(header, [row(title, samples) for title in DESIGNS]))
