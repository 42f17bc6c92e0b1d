"""A table for a paper in LaTeX."""

import re
from collections import Counter
from collections.abc import Sequence

from formulacv.errors import listed, warn
from formulacv.report.markup import latex_number, latex_text
from formulacv.report.paper.model import Cell, Page, Paper, Row
from formulacv.report.tables import latex_float

# In ems: the width of a usual character, and the space after a column, which its stars hang into.
_CHARACTER = 0.45
_COLUMN_GAP = 1.6
_NARROWEST_NOTES = 14
_LEGEND = re.compile(r"((?:\{\*\})+|\+) p \\textless\{\} (0\.\d+)")
_RAGGED = {"l": r"\raggedright", "c": r"\centering", "r": r"\raggedleft"}


def to_latex(paper: Paper) -> str:
    """The source needs booktabs, and graphicx too if the table is scaled."""
    page = paper.page
    lines = _sized(_tabular(paper), page)
    if page.floating is False:
        if paper.title or page.label or page.placement:
            warn("a table that does not float has no caption, label or placement, so they are left out.")
        source = latex_float(lines, None, None)
    else:
        placement = page.placement or ("!htbp" if page.floating else "")
        source = latex_float(lines, paper.title, page.label, placement, page.caption_above)
    if not source.isascii():
        unknown = dict.fromkeys(char for char in source if not char.isascii())
        warn(f"pdflatex's default fonts lack {listed(unknown)}. Use xelatex, with a font that has them.")
    packages = ["booktabs"] * page.booktabs + ["graphicx"] * bool(page.scale)
    packages += ["float"] * ("H" in (page.placement or ""))
    if page.comment or set(packages) - {"booktabs"}:
        needs = rf" It needs \usepackage{{{', '.join(packages)}}}." if packages else ""
        return f"% Table made by formulacv.{needs}\n{source}"
    return source


def _sized(lines: list[str], page: Page) -> list[str]:
    if page.scale is True:
        lines = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *lines[:-1]]
        lines.append(r"\end{tabular}}")
    elif page.scale:
        lines = [rf"\scalebox{{{page.scale:g}}}{{%", *lines[:-1], r"\end{tabular}}"]
    return [rf"\begingroup\{page.font_size}", *lines, r"\endgroup"] if page.font_size else lines


def _tabular(paper: Paper) -> list[str]:
    page = paper.page
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if page.booktabs else [r"\hline"] * 3
    lines = [rf"\begin{{tabular}}{{{_column_types(paper)}}}"]
    columns = zip(*(_column(paper.single_cells(at), page.align) for at in range(paper.width)))
    label_width = max(len(latex_text(row.label)) for row in paper.rows)
    for number, section in enumerate(paper.sections):
        lines.append(middle if number else top)
        for row in section:
            texts = next(columns)
            cells = [texts[start] if cell.span == 1 else _spanning(cell) for start, cell in row.placed()]
            label = latex_text(row.label)
            # The line break before it would take a caller's leading [ or * for its own option.
            label = "{}" + label if label.startswith(("[", "*")) else label
            gap = "[0.5ex]" if row.spaced and row is not section[-1] else ""
            lines.append(" & ".join([label.ljust(label_width), *cells]) + rf" \\{gap}")
            if row.underlined:
                lines.append(_underlines(row, page.booktabs))
    return [*lines, bottom, *_notes(paper), r"\end{tabular}"]


def _column_types(paper: Paper) -> str:
    """Stars hang to the right of their numbers, so a table that has any needs wider gaps."""
    extra = paper.page.column_gap
    has_stars = any(cell.stars and not cell.after for row in paper.rows for cell in row.cells)
    column = rf"c@{{\hspace{{{1.5 if extra else 2}em}}}}" if has_stars else "c"
    return (rf"@{{\extracolsep{{{extra}}}}}" if extra else "") + "l" + column * paper.width


def _spanning(cell: Cell) -> str:
    return rf"\multicolumn{{{cell.span}}}{{c}}{{{latex_text(cell.text)}}}"


def _underlines(row: Row, booktabs: bool) -> str:
    command = r"\cmidrule(lr)" if booktabs else r"\cline"
    return " ".join(
        f"{command}{{{start + 2}-{start + cell.span + 1}}}" for start, cell in row.placed() if cell.text
    )


def _column(cells: Sequence[Cell], align: bool) -> list[str]:
    """One column's cells, padded so that the source reads as a table too."""
    texts = [_cell(cell) for cell in cells]
    if align:
        texts = _at_decimal_points(cells, texts)
    width = max(map(len, texts))
    return [text.ljust(width) for text in texts]


def _cell(cell: Cell) -> str:
    if not cell.numeric:
        return latex_text(cell.text)
    stars = _stars(cell.stars)
    # Stars at the end hang in the margin, so that the numbers stay centred.
    hanging = rf"\rlap{{{stars}}}" if stars and not cell.after else stars
    return latex_number(cell.text) + hanging + latex_number(cell.after)


def _stars(stars: str) -> str:
    if re.fullmatch(r"[*+]+", stars):
        return f"$^{{{stars}}}$"
    return stars and rf"\textsuperscript{{{latex_text(stars)}}}"


def _at_decimal_points(cells: Sequence[Cell], texts: Sequence[str]) -> list[str]:
    """Pad each number with the invisible characters that the others have, on each side of the point."""
    halves = {
        at: [Counter(re.sub(r"\d", "0", half)) for half in cell.text.partition(".")[::2]]
        for at, cell in enumerate(cells)
        if cell.numeric and cell.text.count(".") == 1 and not cell.after
    }
    widest: list[Counter[str]] = [Counter(), Counter()]
    for sides in halves.values():
        widest = [most | side for most, side in zip(widest, sides)]
    padded = list(texts)
    for at, sides in halves.items():
        left, right = (_phantom(most - side) for most, side in zip(widest, sides))
        padded[at] = left + texts[at] + right
    return padded


def _phantom(characters: Counter[str]) -> str:
    text = latex_text("".join(characters.elements())).replace("-", "$-$")
    return text and rf"\hphantom{{{text}}}"


def _notes(paper: Paper) -> list[str]:
    """The notes wrap at about the table's width, since a longer line would stretch its last column."""
    if not paper.notes:
        return []
    longest = [max(_printed_length(row.label) for row in paper.rows)]
    for at in range(paper.width):
        longest.append(max(_printed_length(cell.whole) for cell in paper.single_cells(at)))
    width = max(_CHARACTER * sum(longest) + _COLUMN_GAP * paper.width, _NARROWEST_NOTES)
    style = rf"\footnotesize{_RAGGED[paper.page.notes_align]}"
    if paper.page.font_size in ("tiny", "scriptsize"):
        style = style.removeprefix(r"\footnotesize")
    opening = rf"\multicolumn{{{paper.width + 1}}}{{{paper.page.notes_align}}}{{\parbox[t]{{{width:.0f}em}}"
    return [f"{opening}{{{style}", *(rf"{_note(note)}\par" for note in paper.notes), r"}} \\"]


def _note(text: str) -> str:
    """The legend's stars are raised, as they are in the table."""

    def raised(found: re.Match[str]) -> str:
        return f"{_stars(re.sub('[{}]', '', found[1]))}$p<{found[2]}$"

    return _LEGEND.sub(raised, latex_text(text))


def _printed_length(text: str) -> int:
    """Roughly how many characters show, where a command of the caller's counts as one."""
    return len(re.sub(r"[${}^]", "", re.sub(r"\\[A-Za-z]+", "x", text)))
