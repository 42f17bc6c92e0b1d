"""Run the vignettes, and write each as a Markdown page with its tables and figures in place.

python vignettes/build.py          # all of them
python vignettes/build.py 03 07    # those whose names start so
"""

import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jupytext
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from formulacv.report.plots.axes import COLOURS
from formulacv.report.tables import Table, Tabular

HOME = Path(__file__).parent
SOURCES = sorted((HOME / "source").glob("*.py"))
# Figures drawn by hand then look like formulacv's own.
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "figure.constrained_layout.use": True,
}
NOTICE = "<!-- Written by build.py from source/{}. Edit that file, not this one. -->"


@dataclass
class Page:
    """A vignette as it was run: its blocks in order, each "prose", "code", "output" or "figure"."""

    source: Path
    blocks: list[tuple[str, str]] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return HOME / f"{self.source.stem}.md"

    def text(self, *kinds: str) -> str:
        """The blocks of these kinds."""
        return "\n\n".join(text for kind, text in self.blocks if kind in kinds)

    def markdown(self) -> str:
        return "\n\n".join([NOTICE.format(self.source.name), *(text for _, text in self.blocks)]) + "\n"


def run(source: Path) -> Page:
    """Run a source's cells in order. One that draws has `figure` (a name) and `alt` in its header."""
    plt.switch_backend("Agg")
    page, printed = Page(source), list[Any]()
    # The page gets the printed objects themselves, so that a table can be set as a table.
    names = {"__name__": "__main__", "print": printed.append}
    for cell in jupytext.read(source, fmt="py:percent").cells:
        if cell.cell_type == "markdown":
            page.blocks.append(("prose", cell.source))
            continue
        with warnings.catch_warnings(), plt.rc_context(STYLE):
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            exec(compile(cell.source, f"<a cell of {source.name}>", "exec"), names)
        page.blocks.append(("code", f"```python\n{cell.source}\n```"))
        page.blocks += [("output", text) for text in shown(printed)]
        printed.clear()
        if plt.get_fignums():
            name = f"figures/{source.stem[:2]}-{cell.metadata['figure']}.png"
            page.figures[name] = plt.gcf()
            page.blocks.append(("figure", f"![{cell.metadata['alt']}]({name})"))
            plt.close("all")
    return page


def shown(printed: list[Any]) -> Iterator[str]:
    """Results and frames as Markdown tables, and each run of anything else as one block of text."""
    lines: list[str] = []
    for item in [*printed, None]:
        # A frame with a printout of its own, such as coeftest's, is shown as it prints.
        if item is not None and not (isinstance(item, Tabular) or type(item) is pd.DataFrame):
            lines.append(re.sub(r" +$", "", str(item), flags=re.MULTILINE).strip("\n"))
            continue
        if lines:
            yield "\n".join(["```text", *lines, "```"])
            lines = []
        if item is not None:
            table, *notes = (item if isinstance(item, Tabular) else Table(item)).to_markdown().split("\n\n")
            yield table.strip()
            if notes:  # Quoted, so that they stand apart from the prose.
                yield "<br>\n".join(f"> {note.strip()}" for note in notes)


def write(page: Page) -> None:
    page.path.write_text(page.markdown(), encoding="utf-8")
    for old in HOME.glob(f"figures/{page.source.stem[:2]}-*.png"):
        old.unlink()
    for name, figure in page.figures.items():
        figure.savefig(HOME / name, dpi=110, metadata={"Software": None}, pil_kwargs={"optimize": True})


if __name__ == "__main__":
    for source in SOURCES:
        if source.name.startswith(tuple(sys.argv[1:]) or ""):
            write(run(source))
            print(f"Wrote {source.stem}.md")
