"""How often does each 5% test reject a true null? Prints tables in Markdown, for docs/test-sizes.md.

Every test is run on every kind of fit that it accepts, on short and long panels of two sizes. The errors are
independent and normal, or follow the outcome model's own distribution. size_cases.py has the fits and tests.
"""

import argparse
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import markdown
from scipy.stats import binom
from size_cases import KINDS, TESTS, Kind, Trial, draw_panel

from formulacv import FormulaCVError

LEVEL = 0.05
# A test that rejects more often than this, however many rows there are, must not give a p-value.
LIMIT = 0.15
# Units and periods. A short panel grows by units, and a long one by periods.
SHAPES = {"short": (30, 3), "short, large": (120, 3), "long": (6, 20), "long, large": (6, 80)}
# The draws in each round. A cell goes on to the next round only while it may be over the limit.
ROUNDS = (20, 20, 60, 200)
# A test that few kinds of fit accept gets more draws of each, so that it has this many for each shape.
LEAST_DRAWS = 200


def p_values(
    kind: Kind, shape: tuple[int, int], tests: list[str], seed: list[int]
) -> Iterator[tuple[str, float]]:
    """Each test's p-value in one sample: NaN if it is withheld, and nothing if the test refuses the fit."""
    trial = Trial(kind, draw_panel(*shape, np.random.default_rng(seed)))
    for name in tests:
        try:
            yield name, float(TESTS[name](trial))
        except AttributeError:
            # A missing attribute is a FormulaCVError too, but it is a fault here, and no refusal.
            raise
        except FormulaCVError:
            continue


def simulate(
    kind: Kind, shape: tuple[int, int], least: dict[str, float], seed: list[int], scale: int
) -> dict[str, list[float]]:
    """The p-values of each test that accepts this kind of fit. `least` has each test's fewest draws."""
    found: dict[str, list[float]] = defaultdict(list)
    tests = list(least)
    for number, draws in enumerate(ROUNDS):
        for draw in range(draws * scale):
            for name, p_value in p_values(kind, shape, tests, [*seed, number, draw]):
                found[name].append(p_value)
        given = [name for name in tests if not np.isnan(found.get(name, [])).all()]
        tests = [name for name in given if len(found[name]) < least[name] or is_in_doubt(found[name])]
        if not tests:
            break
    return found


def is_in_doubt(values: list[float]) -> bool:
    """Whether a test that rejects at the limit's rate could well reject this seldom."""
    return binom.cdf(np.count_nonzero(np.less(values, LEVEL)), len(values), LIMIT) > 0.1


def measure(kinds: str = "", tests: str = "", scale: int = 1) -> pd.DataFrame:
    """A row for each test, kind of fit and shape of panel whose names match the patterns."""
    chosen = [name for name in TESTS if re.search(tests, name)]
    accepted = Counter(
        name for kind in KINDS.values() for name, _ in p_values(kind, SHAPES["long"], chosen, [0])
    )
    least = {name: LEAST_DRAWS / accepted[name] for name in chosen}
    rows = []
    for kind_number, (label, kind) in enumerate(KINDS.items()):
        if not re.search(kinds, label):
            continue
        for shape_number, (shape, sizes) in enumerate(SHAPES.items()):
            found = simulate(kind, sizes, least, [kind_number, shape_number], scale)
            for test, values in found.items():
                rejected = np.count_nonzero(np.less(values, LEVEL))
                rows.append([test, label, shape, len(values), rejected, np.isnan(values).sum()])
    return pd.DataFrame(rows, columns=["test", "fit", "shape", "draws", "rejected", "withheld"])


def by_test(cells: pd.DataFrame) -> str:
    """Each test's rate over all the fits that get a p-value, and the fits that mostly get none."""
    rows = []
    for test in filter(set(cells["test"]).__contains__, TESTS):
        own = cells[cells["test"] == test]
        is_withheld = own["withheld"] > own["draws"] / 2
        # The counts are pooled, since a cell that stops early has a rate that is biased low.
        totals = own[~is_withheld].groupby("shape")[["rejected", "draws"]].sum()
        rates = totals["rejected"] / totals["draws"]
        shown = [f"{rates[shape]:.0%}" if shape in rates else "" for shape in SHAPES]
        rows.append([test, str(own["fit"].nunique()), *shown, ", ".join(own["fit"][is_withheld].unique())])
    return markdown(["Test", "Kinds of fit", *map(str.capitalize, SHAPES), "No p-value in some panels"], rows)


def too_often(cells: pd.DataFrame) -> str:
    """The tests that reject over the limit in a cell that ran every round, with each shape's worst rate."""
    cells = cells.assign(rate=cells["rejected"] / cells["draws"])
    flagged = cells[(cells["rate"] > LIMIT) & (cells["draws"] >= sum(ROUNDS))]
    rows = []
    for test, own in flagged.groupby("test"):
        worst = own.groupby("shape")["rate"].max()
        shown = [f"{worst[shape]:.0%}" if shape in worst else "" for shape in SHAPES]
        fits = own["fit"].unique()
        rows.append([test, ", ".join(fits) if len(fits) < 6 else f"{len(fits)} kinds", *shown])
    return markdown(["Test", "Fits", *map(str.capitalize, SHAPES)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", default="", help="a regular expression for the kinds of fit to run")
    parser.add_argument("--tests", default="", help="the same for the tests")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of draws")
    parser.add_argument("--csv", help="a file for the counts of every cell")
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        cells = measure(options.fits, options.tests, options.scale)
    if options.csv:
        cells.to_csv(options.csv, index=False)
    print(by_test(cells), too_often(cells), sep="\n\n")


if __name__ == "__main__":
    main()
