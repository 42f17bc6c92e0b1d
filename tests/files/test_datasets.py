import numpy as np
import pytest

from formulacv.errors import ArgumentError
from formulacv.files.datasets import DATASETS, load_data

SHAPES = {
    "auto": (392, 9),
    "gapminder": (1704, 6),
    "grunfeld": (220, 5),
    "hitters": (322, 20),
    "macro": (203, 14),
    "visits": (20190, 10),
    "wage": (3000, 11),
}


@pytest.mark.parametrize("name", DATASETS)
def test_each_data_set_holds_only_numbers_and_unordered_factors(name):
    frame = load_data(name)
    assert frame.shape == SHAPES[name]
    for column in frame.select_dtypes(exclude="number"):
        assert not frame[column].cat.ordered
    assert frame.isna().sum().sum() == (59 if name == "hitters" else 0)


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("gapminder", "continent", ["Africa", "Americas", "Asia"]),
        ("gapminder", "country", ["Afghanistan", "Albania", "Algeria"]),
        ("grunfeld", "firm", ["General Motors", "US Steel", "General Electric"]),
        ("hitters", "Division", ["E", "W"]),
        ("wage", "education", ["1. < HS Grad", "2. HS Grad", "3. Some College"]),
    ],
)
def test_levels_are_in_the_order_of_r(name, column, first):
    assert list(load_data(name)[column].cat.categories[:3]) == first


def test_auto_gives_the_textbook_regression():
    auto = load_data("auto")
    assert np.polyfit(auto.horsepower, auto.mpg, 1) == pytest.approx([-0.157845, 39.935861], abs=1e-6)


def test_any_letter_case_gives_a_new_frame():
    changed = load_data("AUTO")
    changed.loc[0, "mpg"] = 0
    assert load_data("Auto").loc[0, "mpg"] == 18


@pytest.mark.parametrize(("name", "message"), [("hiters", "Did you mean 'hitters'"), (None, "'auto'")])
def test_an_unknown_name_lists_the_choices(name, message):
    with pytest.raises(ArgumentError, match=message):
        load_data(name)
