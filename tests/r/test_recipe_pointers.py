"""R's names that are left to other libraries point to their recipes."""

import inspect
import pickle
import re

import pytest

from conftest import PROJECT
from formulacv import FormulaCVError, r
from formulacv.r._recipes import POINTERS


@pytest.mark.parametrize("name", POINTERS)
def test_a_name_imports_and_its_call_points_to_the_recipe(name):
    scope = {}
    exec(f"from formulacv.r import {name}", scope)
    with pytest.raises(FormulaCVError, match=f"leaves R's {name} to another library") as caught:
        scope[name]("y ~ x", data=None)
    assert inspect.getdoc(scope[name]) == str(caught.value)
    assert pickle.loads(pickle.dumps(scope[name])) is scope[name]


@pytest.mark.parametrize(
    "page", sorted({re.search(r"docs/\S+", item.__doc__)[0] for item in POINTERS.values()})
)
def test_the_page_exists(page):
    assert (PROJECT / page).exists()


def test_a_star_import_has_the_pointers_but_hides_no_librarys_function():
    scope = {"rdrobust": "the library's"}
    exec("from formulacv.r import *", scope)
    assert scope["rdrobust"] == "the library's"
    assert scope["att_gt"] is r.att_gt
    assert not hasattr(r, "att_gtt")
