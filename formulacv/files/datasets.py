"""The data sets that ship with formulacv."""

from importlib.resources import files

import pandas as pd

from formulacv.compat import EXACT_FLOATS
from formulacv.errors import check_choice, checked

DATASETS = ("auto", "gapminder", "grunfeld", "hitters", "macro", "visits", "wage")

# R keeps these factors' levels in the order of the rows. The others are sorted.
_IN_ROW_ORDER = ("country", "firm")


@checked
def load_data(name: str) -> pd.DataFrame:
    """Load a shipped data set: auto, gapminder, grunfeld, hitters, macro, visits or wage, in any letter case.

    Columns, rows and factor levels are in R's order. Each call returns a new frame. `macro` is a US
    quarterly time series, indexed by its quarters. `visits` counts visits to a doctor in the RAND Health
    Insurance Experiment.

    R: ``ISLR2::Auto``, ``ISLR2::Hitters``, ``ISLR2::Wage``, ``gapminder::gapminder``,
    ``data(Grunfeld, package = "AER")``.

    >>> hitters = load_data("Hitters")
    >>> hitters.shape
    (322, 20)
    >>> list(hitters["League"].cat.categories)
    ['A', 'N']
    """
    key = check_choice("the data set's name", name.lower() if isinstance(name, str) else name, DATASETS)
    with (files("formulacv_data") / f"{key}.csv").open("rb") as file:
        frame = pd.read_csv(file, **EXACT_FLOATS)
    for column in frame.select_dtypes(exclude="number"):
        levels = list(frame[column].unique())
        frame[column] = pd.Categorical(frame[column], levels if column in _IN_ROW_ORDER else sorted(levels))
    if key == "macro":
        frame.index = pd.PeriodIndex.from_fields(year=frame["year"], quarter=frame["quarter"], freq="Q")
    return frame
