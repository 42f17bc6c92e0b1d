"""The vignettes run, their pages are fresh, and their numbers are the ones that Python and R printed."""

import re
import runpy
from decimal import Decimal

import pytest

from conftest import PROJECT

HOME = PROJECT / "vignettes"
build = runpy.run_path(str(HOME / "build.py"))

# Digits inside a name, such as x16 or HC1, are not a number.
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3}\b)*(?:\.\d+)?(?:e[-+]?\d+)?)")
R_BLOCK = re.compile(r"```r\n.*?```", re.DOTALL)


def numbers(text):
    return [Decimal(found.replace(",", "")) for found in NUMBER.findall(text)]


def last_place(number):
    return Decimal(1).scaleb(number.as_tuple().exponent)


def is_count(number):
    """Whether this is a small whole number, such as a pick or a size, in which rounding plays no part."""
    return last_place(number) == 1 and abs(number) < 1000


def agree(one, other, units):
    """Whether two numbers are within so many units of the coarser one's last digit."""
    if is_count(one) or is_count(other):
        return one == other
    return abs(one - other) <= Decimal(units) * max(last_place(one), last_place(other))


def stale_lines(old, new):
    """The pairs of lines that differ by more than padding and noise in a last digit."""

    def words(line):
        return re.sub(r" +|-{2,}", "", NUMBER.sub("#", line))

    def same(one, other):
        return words(one) == words(other) and all(agree(*two, 1) for two in zip(numbers(one), numbers(other)))

    pairs = zip([*old.splitlines(), "(the end)"], [*new.splitlines(), "(the end)"])
    return [pair for pair in pairs if not same(*pair)]


def unsupported(claims, evidence):
    """The numbers in `claims` that are not in `evidence`, even as a rounding of one there."""

    def supports(known, claim):
        # R often prints more digits than we do, but a bare 0.5 is no evidence for 0.53.
        precise = last_place(known) <= last_place(claim) or len(known.as_tuple().digits) >= 4
        return known == claim or (precise and agree(known, claim, 0.5))

    known = numbers(evidence)
    return [str(claim) for claim in numbers(claims) if not any(supports(one, claim) for one in known)]


@pytest.fixture(scope="module", params=build["SOURCES"], ids=lambda source: source.stem)
def page(request):
    return build["run"](request.param)


def committed(page):
    return page.path.read_text(encoding="utf-8")


def without(text, page, *kinds):
    for kind, block in page.blocks:
        if kind in kinds:
            text = text.replace(block, "")
    return text


def test_page_is_fresh(page):
    advice = "run python vignettes/build.py"
    assert not stale_lines(committed(page), page.markdown())[:3], advice
    assert all(block in committed(page) for kind, block in page.blocks if kind != "output"), advice
    drawn = {f"figures/{path.name}" for path in HOME.glob(f"figures/{page.source.stem[:2]}-*")}
    assert drawn == set(page.figures) != set(), advice


def test_numbers_in_the_prose_are_in_the_code_or_its_output(page):
    prose = re.sub(r"\]\(.*?\)", "", R_BLOCK.sub("", page.text("prose")))
    missing = unsupported(prose, without(committed(page), page, "prose", "figure"))
    assert not missing


def test_r_printed_what_python_printed(page):
    # Each R block is held to the output between it and the R block before it.
    text = without(committed(page), page, "code", "figure")
    blocks = R_BLOCK.findall(text)
    assert blocks
    for before, block in zip(R_BLOCK.split(text), blocks):
        output = "\n".join(re.findall(r"^[|>].*?$|^```text.*?```", before, re.MULTILINE | re.DOTALL))
        from_r = re.sub(r"\[[\d,]+\]", "", "\n".join(re.findall(r"^#>.*", block, re.MULTILINE)))
        assert numbers(from_r), "run Rscript vignettes/record.R"
        assert not unsupported(from_r, output), block


def test_index_lists_every_page_and_links_lead_somewhere():
    pages = [f"{source.stem}.md" for source in build["SOURCES"]]
    assert len(pages) >= 8
    assert re.findall(r"\((\d\d-.*?\.md)\)", (HOME / "README.md").read_text(encoding="utf-8")) == pages
    for path in HOME.glob("*.md"):
        for target in re.findall(r"\]\((?!https:)([\w./-]+)\)", path.read_text(encoding="utf-8")):
            assert (HOME / target).exists(), f"{path.name} links to {target}"


@pytest.mark.parametrize(
    ("new", "stale"),
    [
        ("| d=7 |  **19.1265** | 113581 |", False),
        ("| d=7 | **19.1266** | 113582 |", True),
        ("| d=8 | **19.1264** | 113582 |", True),
        ("| d=7 | 19.1264 | 113582 |", True),
        ("| d=7 | **-19.1264** | 113582 |", True),
        ("| d=7 | **19.1264** | 113582 |\nA new line.", True),
    ],
)
def test_only_last_digit_noise_is_forgiven(new, stale):
    assert bool(stale_lines("| d=7 | **19.1264** | 113582 |", new)) == stale


def test_a_claim_may_round_a_printed_number_but_not_change_it():
    assert not unsupported("19.13 on 1,704 rows, or 55%", "19.1264 1704 55")
    assert unsupported("19.12, 19 and 0.53", "19.1264 0.5") == ["19.12", "19", "0.53"]
