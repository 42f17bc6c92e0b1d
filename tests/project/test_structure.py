"""Limits that keep the source easy to find one's way in."""

import ast
import configparser
import importlib
import pkgutil
from pathlib import Path

import pytest

import formulacv
from formulacv.extend import Estimate, Fit, Model

ROOT = Path(formulacv.__file__).parent


def descendants(base):
    """The package's own classes that derive from `base`."""
    for folder in ("models", "causal", "selection"):
        for module in pkgutil.walk_packages([ROOT / folder], f"formulacv.{folder}."):
            importlib.import_module(module.name)
    found = {kind for child in base.__subclasses__() for kind in (child, *_below(child))}
    return {kind for kind in found if kind.__module__.startswith("formulacv.")}


def _below(base):
    return [kind for child in base.__subclasses__() for kind in (child, *_below(child))]


@pytest.mark.parametrize("base", [Fit, Estimate, Model])
def test_no_class_has_more_than_five_of_ours_in_its_ancestry(base):
    depths = {
        kind.__name__: sum(parent.__module__.startswith("formulacv.") for parent in kind.__mro__)
        for kind in descendants(base)
    }
    assert len(depths) > 10
    assert {name: depth for name, depth in depths.items() if depth > 5} == {}


def test_no_folder_has_more_than_sixteen_modules():
    sizes = {folder.parent: len(list(folder.parent.glob("*.py"))) for folder in ROOT.rglob("__init__.py")}
    assert {folder.name: size for folder, size in sizes.items() if size > 16} == {}


@pytest.mark.parametrize("folder", ["inference", "selection"])
def test_no_verb_asks_for_a_models_class(folder):
    of_models = {
        kind.__name__
        for base in (Fit, Estimate, Model)
        for kind in descendants(base)
        if kind.__module__.startswith(("formulacv.models.", "formulacv.causal."))
    }
    asked = [
        f"{path.name}:{call.lineno}"
        for path in (ROOT / folder).rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("isinstance", "issubclass")
        if of_models & {node.id for node in ast.walk(call.args[1]) if isinstance(node, ast.Name)}
    ]
    assert asked == []


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT.parent / "setup.cfg")
    folders = (file.parent.relative_to(ROOT.parent) for file in ROOT.rglob("__init__.py"))
    assert {".".join(folder.parts) for folder in folders} <= set(setup["options"]["packages"].split())
