import csv
import io
import pickle
import re
import shutil
import subprocess
from dataclasses import dataclass
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from formulacv.errors import ArgumentError
from formulacv.report.cells import format_numbers
from formulacv.report.tables import Printout, Table, Tabular

AWKWARD = [
    "y ~ x_1 + I(x^2) + a %in% b",
    "[a] & <b>c</b> | d",
    r"*\input{none} $x$ #1*",
    "`a b` -- \"c\" 'd' &amp;",
    "=SUM(A1)",
    "two\nlines",
    "é λ ≤ 2",
]


@pytest.fixture
def table():
    columns = {
        "df": [2.0, 3.0, np.nan],
        "adj_r2": [0.604938, 0.685953, -1e-9],
        "aic": [2363.3237, 2274.3535, -np.inf],
        "cv_mse": [24.27121, 19.23634, 3.3e12],
    }
    frame = pd.DataFrame(columns, index=["line", "curve", "wild"])
    return Table(frame, picks={(1, "aic"), (1, "cv_mse")}, notes=["392 rows."], legend="the lowest")


@pytest.fixture
def awkward():
    frame = pd.DataFrame({"a_b|c": -1.5e-7, "text": AWKWARD[::-1]}, index=AWKWARD)
    return Table(frame, picks={(0, "a_b|c"), (4, "text")}, notes=AWKWARD)


def html_texts(markup):
    parser, texts = HTMLParser(), []
    parser.handle_data = texts.append
    parser.feed(markup)
    return texts


def test_text_is_aligned_with_picks_starred(table):
    assert table.to_text().splitlines() == [
        "       df  adj_r2      aic        cv_mse",
        "line    2  0.6049  2363.32       24.2712",
        "curve   3  0.6860  2274.35*      19.2363*",
        "wild       0.0000     -Inf   3.30000e+12",
        "",
        "* marks the lowest.",
        "392 rows.",
    ]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("cv_mse", [113581.649517, 99999.4], ["113581.6", "99999.4"]),
        ("cv_mse", [1.234567e-9, 0.0], ["1.23457e-09", "0"]),
        ("cv_mse", [19.23634, 5e5 + 0.1, 7e5 + 0.1], ["19.24", "500000.10", "700000.10"]),
        ("cv_se", [1.812345, 0.0], ["1.812", "0.000"]),
        ("alpha", [0.1, 0.25, 1.0], ["0.10", "0.25", "1.00"]),
        ("r2", [1.0], ["1.0000"]),
        ("n", [12345678901, pd.NA], ["12345678901", ""]),
        ("aicc", [np.inf, np.nan], ["Inf", ""]),
        ("p_value", [0.04321, 1.234e-9, np.nan], ["0.0432", "1.23e-09", ""]),
    ],
)
def test_numbers(name, values, expected):
    assert format_numbers(name, values) == expected


@given(st.lists(st.floats(-1e300, 1e300), max_size=8))
def test_every_number_keeps_three_digits(values):
    shown = format_numbers("cv_mse", values)
    assert [float(text) for text in shown] == pytest.approx(values, rel=5e-3, abs=0)
    assert all(len(text) <= 16 for text in shown)


def test_labels_can_be_hidden(table):
    bare = Table(table.frame, index=False)
    for text in (bare.to_text(), bare.to_markdown(), bare.to_latex(), bare.to_html(), bare.to_csv()):
        assert "curve" not in text
        assert "2274.35" in text


def test_a_shared_start_is_cut_from_long_labels():
    start = "y ~ " + " + ".join(f"control{number}" for number in range(6)) + " +"
    frame = pd.DataFrame({"df": [7, 8]}, index=[f"{start} poly(x, {degree})" for degree in (1, 2)])
    lines = Table(frame).to_text(50).splitlines()
    assert lines[1:3] == ["... 1)   7", "... 2)   8"]
    assert " ".join(" ".join(lines[4:]).split()) == f"... stands for {start} poly(x,"


@given(st.lists(st.text("ab +", min_size=1, max_size=150), min_size=1, max_size=6), st.integers(40, 120))
def test_text_fits_and_rows_stay_distinct(words, width):
    labels = list(dict.fromkeys(f"y ~ {word}z" for word in words))
    text = Table(pd.DataFrame(1.5, index=labels, columns=["aic", "bic"]), notes=["note " * 50]).to_text(width)
    lines = text.splitlines()
    assert max(map(len, lines)) <= width
    assert len(set(lines[1 : 1 + len(labels)])) == len(labels)


def test_long_labels_are_keyed_in_full():
    labels = [f"{name} ~ " + " + ".join(["control"] * 8) for name in "yz"]
    text = Table(pd.DataFrame(np.pi, index=labels, columns=list("abcd"))).to_text()
    assert text.splitlines()[1].startswith("[1] y ~ control")
    assert text.endswith(f"\n\n[1] {labels[0]}\n[2] {labels[1]}")


def test_a_wide_table_continues_underneath():
    frame = pd.DataFrame(np.pi, index=["row"], columns=[f"column{number}" for number in range(30)])
    text = Table(frame).to_text()
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("3.14159") == 30
    assert text.count("row") == text.count("\n\n") + 1 > 1


def test_a_long_table_shows_its_ends_and_its_picks():
    long = Table(pd.DataFrame({"aic": np.arange(5000)}), picks={(777, "aic")})
    lines = long.to_text().splitlines()
    assert [line.split()[-1] for line in lines[10:17]] == ["9", "...", "776", "777*", "778", "...", "4990"]
    assert lines[-1] == "23 of 5,000 rows shown."
    assert long.to_html().count("<tr>") == len(long.to_text(max_rows=None).splitlines()) == 5001


def test_wide_characters_line_up():
    lines = Table(pd.DataFrame({"n": [1, 2]}, index=["日本", "abcd"])).to_text().splitlines()
    assert lines[1:] == ["日本  1", "abcd  2"]


def test_an_empty_table_shows_its_headings(table):
    empty = Table(table.frame[:0])
    for text in (empty.to_text(), empty.to_markdown(), empty.to_latex(), empty.to_html(), empty.to_csv()):
        assert "aic" in text.lower()


def test_exports_have_readable_headings_and_bold_picks(table):
    bold = {
        r"\*\*(.*?)\*\*": table.to_markdown(),
        r"\\textbf{(.*?)}": table.to_latex(),
        "<b>(.*?)</b>": table.to_html(),
    }
    for pattern, text in bold.items():
        assert re.findall(pattern, text) == ["2274.35", "19.2363"]
        assert "CV MSE" in text
        assert "Bold marks the lowest." in text


def test_html_keeps_text_as_text(awkward):
    texts = html_texts(awkward.to_html())
    assert all(texts.count(label.replace("\n", " ")) == 3 for label in AWKWARD)


def test_markdown_keeps_text_as_text(awkward):
    markdown_it = pytest.importorskip("markdown_it")
    notes = ["- a", "1. b", "# c", "---", "    d"]
    source = awkward.to_markdown() + "\n" + Table(awkward.frame[:0], notes=notes).to_markdown()
    texts = html_texts(markdown_it.MarkdownIt("commonmark").enable("table").render(source))
    assert all(texts.count(label.replace("\n", " ")) == 3 for label in AWKWARD)
    assert all(note.strip() in texts for note in notes)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(table, awkward, tmp_path):
    body = table.to_latex(caption="50% of R^2", label="tab:cv_1") + "\n" + awkward.to_latex()
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout


def test_a_latex_label_is_checked(table):
    with pytest.raises(ArgumentError, match="label must be"):
        table.to_latex(label="a}b")


def test_csv_has_full_precision_and_no_formulas():
    labels = ["=1+1", "+a", "-b", "@c", "\t=d", 'e,"f"\ng', "h\r=i"]
    frame = pd.DataFrame({"=x": -1 / 3, "n": -2, "text": "-y", "none": np.nan}, index=labels)
    head, *rows = csv.reader(io.StringIO(Table(frame).to_csv(), newline=""))
    assert head == ["", "'=x", "n", "text", "none"]
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "'-b", "'@c", "'\t=d", 'e,"f"\ng', "h\n=i"]
    assert rows[0][1:] == [repr(-1 / 3), "-2", "'-y", ""]


def test_a_result_prints_and_saves_through_its_table(table, tmp_path):
    @dataclass(frozen=True, repr=False)
    class Result(Tabular):
        def _table(self):
            return table

    result = Result()
    assert str(result) == repr(result) == table.to_text()
    assert result._repr_html_() == table.to_html()
    for method in ("to_latex", "to_markdown", "to_html", "to_csv"):
        assert getattr(result, method)(tmp_path / "t") == getattr(table, method)()
        assert (tmp_path / "t").read_text("utf-8") == getattr(table, method)()
    with pytest.raises(ArgumentError, match="path must name a file"):
        result.to_csv(tmp_path / "no" / "t")


def test_a_printout_stays_text_and_pickles():
    printout = pickle.loads(pickle.dumps(Printout("x <2e-16 <b>")))
    assert str(printout) == repr(printout) == "x <2e-16 <b>"
    assert html_texts(printout._repr_html_()) == ["x <2e-16 <b>"]
