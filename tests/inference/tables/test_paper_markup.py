"""In a table for a paper, text stays text unless the caller asks for markup, and the LaTeX compiles."""

import csv
import shutil
import subprocess

import numpy as np
import pytest

from formulacv import FormulaCVWarning, compare, load_data, r, regression_table

HOSTILE = r"<i>&_$|\x"
DATA = load_data("grunfeld").assign(odd=lambda rows: np.where(rows["year"] % 2, HOSTILE, "!"))
FIT = r.feols("invest ~ value * odd | firm", DATA, cluster="firm")
LABEL = r"<b>$\beta_1$</b>"
UNICODE = "CO₂ m³ x⁻¹ ≥ ≤ ≈ ≠ ± × − ‰ € £ ° µ ½ ⅓ – — “a” ‘b’ … é ñ ő ș ą ß Ø «c» ✓ → ∞ √ ∑ αβγδεςοπω ΑΓΔΣΩ"
TABLES = {
    "regression_table": lambda **options: regression_table(FIT, labels={"value": LABEL}, **options),
    "stargazer": lambda **options: r.stargazer(FIT, covariate_labels=[LABEL], **options),
    "etable": lambda **options: r.etable(FIT, dict={"value": LABEL, "firm": LABEL}, **options),
    "modelsummary": lambda **options: r.modelsummary(FIT, coef_rename={"value": LABEL}, **options),
    "texreg": lambda **options: r.texreg(FIT, custom_coef_names=[LABEL, None, None], **options),
    "skim": lambda **options: r.datasummary_skim(DATA, notes=LABEL, **options),
    "balance": lambda **options: r.datasummary_balance("value ~ odd", DATA, title=LABEL, **options),
}


def formats(table):
    return table.to_latex(), table.to_html(), table.to_markdown()


@pytest.mark.parametrize("name", TABLES)
def test_only_the_callers_own_text_can_be_markup(name):
    with pytest.warns(FormulaCVWarning, match="escape=False"):
        escaped = TABLES[name]()
    assert not any(LABEL in text or HOSTILE in text for text in formats(escaped))
    assert all(LABEL in text and HOSTILE not in text for text in formats(TABLES[name](escape=False)))
    assert HOSTILE in str(escaped.to_text())


def test_a_later_caption_follows_its_table():
    assert LABEL in regression_table(FIT, escape=False).to_latex(caption=LABEL)
    comparison = compare(["invest ~ value", "invest ~ 1"], DATA)
    assert LABEL in comparison.to_latex(caption=LABEL, escape=False)
    with pytest.warns(FormulaCVWarning, match="escape=False"):
        assert LABEL not in comparison.to_latex(caption=LABEL)


@pytest.mark.parametrize("label", ["Price ($) per unit ($)", "$5 to $10", "50% of R&D", "US$ a year"])
def test_prices_are_not_taken_for_latex(label):
    assert label in str(regression_table(FIT, labels={"value": label}))


def test_a_spreadsheet_runs_nothing():
    table = regression_table(
        {"=a": FIT}, labels={"value": "@b"}, rows={"+c": ["-d"], "e": [-1.5]}, escape=False
    )
    cells = {cell for row in csv.reader(table.to_csv().splitlines()) for cell in row}
    assert {"'=a", "'@b", "'+c", "'-d", "-1.500"} <= cells


def test_unicode_is_spelt_for_pdflatex():
    assert regression_table(FIT, notes=UNICODE).to_latex().isascii()
    with pytest.warns(FormulaCVWarning, match="xelatex"):
        assert "价" in regression_table(FIT, notes="价").to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_compile_with_booktabs_alone(tmp_path):
    tables = [make(escape=False) for make in TABLES.values()]
    tables += [
        regression_table([FIT, FIT], title=UNICODE, notes=UNICODE, headers={UNICODE: 2}, align=True),
        regression_table(FIT, labels={"value": "[CO₂]"}, rows={"*": ["$x²$"]}, conf_int=True, escape=False),
        r.stargazer(FIT, FIT, column_sep_width="-3pt", font_size="tiny", star_char="†", single_row=True),
        r.stargazer(DATA.head(), summary=False, label="tab:rows"),
        r.texreg(FIT, booktabs=False, custom_header={"A": 1}, stars=[0.001, 0.01, 0.05, 0.9]),
        r.modelsummary(FIT, statistic="p.value", stars=True),
    ]
    body = "\\clearpage\n".join(table.to_latex() for table in tables)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "t.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]
