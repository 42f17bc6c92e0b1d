"""The README and the manual: their examples run, their printouts are real, and their links lead somewhere."""

import re
import runpy
import shlex
import sys
import types

import numpy as np
import pandas as pd
import pytest

import formulacv
from conftest import PROJECT
from formulacv.cli import main
from formulacv.extend import registered

ROOT = PROJECT
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


# test_recipes.py runs the recipes, which need other libraries.
EXAMPLES = [page for page in PAGES if blocks(page, "python") and not page.name.startswith("recipe-")]


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    # A real module, since check_model pickles the classes that the guide defines.
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    monkeypatch.setattr("formulacv.verbs.registry._REGISTRY", registered())
    scope = vars(module)
    for block in blocks(page, "python"):
        exec(block, scope)
    printed = capsys.readouterr().out
    for table in (block for block in blocks(page, "text") if "cv_mse" in block):
        assert table in printed


def test_the_commands_run():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [found[1] for line in lines if (found := re.search(r"(?:^|/)formulacv (.*)", line))]
    assert len(commands) >= 5
    assert [main(shlex.split(command)) for command in commands] == [0] * len(commands)


def test_the_phrase_book_runs():
    page, scope = ROOT / "docs/phrasebook.md", {"np": np, "pd": pd}
    exec(blocks(page, "python")[0], scope)
    text = page.read_text("utf-8")
    assert all(
        name in scope for names in re.findall(r"As in R: `(.*?)`", text, re.DOTALL) for name in names.split()
    )
    calls = re.findall(r"\| `([^`]*)` \|$", text, re.MULTILINE)
    assert len(calls) > 25
    for call in calls:
        if not call.startswith("read_data"):
            exec(call.replace("\\|", "|"), scope)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_api_reference_is_current_and_whole():
    text = runpy.run_path(str(ROOT / "docs/build.py"))["reference"]()
    assert text == (ROOT / "docs/api.md").read_text("utf-8")
    for name in formulacv.__all__:
        assert f"### {name}\n" in text


def test_the_table_of_verbs_is_current():
    text = runpy.run_path(str(ROOT / "docs/build_verbs.py"))["table_of_verbs"]()
    assert text == (ROOT / "docs/verbs.md").read_text("utf-8")


@pytest.mark.parametrize("name", sorted(set(formulacv.__all__) - {"FormulaCVWarning"}))
def test_each_public_name_has_an_example_and_its_r_equivalent(name):
    text = getattr(formulacv, name).__doc__
    assert ">>>" in text
    assert "R: " in text
