"""Random calls of R's table functions give R's rows, in R's order, with R's numbers and stars."""

import re

import numpy as np
import pytest

from conftest import read_recorded
from formulacv import r

NUMBER = re.compile(r"<?-?\d[\d,]*(?:\.\d+)?(?:e-\d+)?(?:\s?\*+|\+|\.(?!\d))?")
# Rows that describe the fits, which are laid out in our own way.
DESCRIPTIONS = re.compile(
    r"dependentvar|setype|se:|vcovtype|family|estimator|fixed-effects|firm$|big$|fe:|stderrors|note"
)


def sample():
    data = r.load_data("grunfeld")
    row = np.arange(1, len(data) + 1)
    return data.assign(
        u=np.sin(row),
        w=np.cos(2 * row) + data["invest"] / 1500,
        era=np.array(["a", "b", "c"])[data["year"] % 3],
        z=np.sqrt(data["capital"]) + 5 * np.sin(3 * row),
        big=(data["invest"] + 200 * np.cos(row) > 80).astype(int),
        count=data["invest"] // 40,
    )


SCOPE = {name: getattr(r, name) for name in r.__all__} | {"d": sample()}


def bare(label):
    label = (
        re.sub(r"\(df.*|\(1st.*|, capital$|, Capital$", "", label)
        .replace("²", "2")
        .replace(" × ", ":")
        .replace(" x ", ":")
    )
    label = label.replace("-squared", "2").replace("Adjusted", "Adj")
    return re.sub(r"[ .^]", "", label).lower()


def numbers(text):
    text = re.sub(r"\((χ², )?df[^)]*\)", "", text).replace(", ", " ").replace("<1e-04", "<0.0001")
    return [
        found.replace(" ", "").replace(",", "")
        for found in NUMBER.findall(re.sub(r"([)\]]) ?\*+", r"\1", text))
    ] + re.findall(r"[)\]] ?(\*+)", text)


def by_label(rows):
    """The numbers under each label, which takes in the rows below it that have none."""
    found = {}
    label = None
    for text, cells in rows:
        label = bare(text) or label
        if label:
            found.setdefault(label, []).extend(numbers(cells))
    return {label: cells for label, cells in found.items() if cells and not DESCRIPTIONS.match(label)}


def their_rows(lines):
    for line in lines:
        if not re.search(r"p ?< ?0?\.|Signif|outside the|^[-= _]*$", line):
            # Where a label fills its column, one space parts it from the first number.
            yield re.fullmatch(r"(.*?)((?:  |(?<![=;]) (?=[-(\[]?\s?\d)(?!\d+\)|\(1st)|$).*)", line).groups()


def agree(ours, theirs, slack):
    """R stops a glm a step early and etable rounds twice, which can each move the last digits."""
    if slack is None or ours == theirs:
        return ours == theirs
    (own, marks), (other, their_marks) = (
        re.fullmatch(r"<?(.*?)([*+.]*)", cell).groups() for cell in (ours, theirs)
    )
    decimals = len(own.partition(".")[2])
    unit = 0.1 * 10.0 ** int(own.partition("e")[2]) if "e" in own else 10.0**-decimals
    return marks == their_marks and abs(float(own) - float(other)) <= 1.01 * unit + slack * abs(float(own))


def differences(call, lines):
    paper = eval(call, SCOPE).paper
    ours = by_label(
        (row.label, "  ".join(cell.whole for cell in row.cells)) for block in paper.blocks for row in block
    )
    theirs = by_label(their_rows(lines))
    skipped = {"first-stagef"}
    if "capital ~ z" in call:
        # fixest measures these by the first stage's fitted values, and we by the regressors.
        skipped |= {label for label in ours | theirs if re.search("r2|cor$|[ab]ic|likelihood", label)}
        if "vcov" in call:
            # Its first stage also keeps the covariance that the fit was made with.
            skipped |= {"f-test", "wald"}
    if "fepois" in call and "modelsummary" in call:
        skipped |= {"r2within", "r2withinadj"}
    ours, theirs = (
        {label: cells for label, cells in rows.items() if label not in skipped} for rows in (ours, theirs)
    )
    count = len({bare(row.label) for row in paper.blocks[0]} & ours.keys())
    if list(ours)[:count] != list(theirs)[:count] or ours.keys() != theirs.keys():
        return [(list(ours), list(theirs))]
    slack = 1e-3 if "glm(" in call else 0 if "etable" in call or "fepois" in call else None
    return [
        (label, cells, theirs[label])
        for label, cells in ours.items()
        if len(cells) != len(theirs[label])
        or not all(agree(*pair, slack) for pair in zip(cells, theirs[label]))
    ]


@pytest.mark.parametrize(
    "case", read_recorded("paper_tables"), ids=lambda case: case["call"].partition("(")[0]
)
def test_a_random_call_prints_rs_numbers(case):
    assert differences(case["call"], case["lines"]) == []
