"""The table that users hold."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import pandas as pd

from formulacv.errors import Suggesting, check_count
from formulacv.report.markup import own_text
from formulacv.report.paper import formats, latex, text
from formulacv.report.paper.model import Paper
from formulacv.report.tables import saved

ENDINGS = {".tex": "latex", ".txt": "text", ".html": "html", ".htm": "html", ".md": "markdown", ".csv": "csv"}


@dataclass(frozen=True, repr=False)
class RegressionTable(Suggesting):
    """What `regression_table` and R's table functions return. It shows as HTML in a notebook."""

    paper: Paper
    # What `print` gives, which is LaTeX for R's stargazer.
    prints_as: str = "text"
    # Whether a caption that is given later is plain text.
    escape: bool = True
    # The longest line of the printed text. R's functions have no limit.
    width: int | None = None

    def __str__(self) -> str:
        return getattr(self, f"to_{self.prints_as}")()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_text(self, path: str | PathLike | None = None, *, width: int | None = None) -> str:
        """The table as text, also written to `path` if given. Columns past `width` continue below.

        R: ``stargazer(fit, type = "text")``.
        """
        return saved(
            text.to_text(self.paper, self.width if width is None else check_count("width", width, 20)), path
        )

    def to_latex(
        self,
        path: str | PathLike | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        escape: bool | None = None,
    ) -> str:
        """The table in LaTeX, also written to `path` if given. It needs booktabs.

        `caption` and `label` replace the table's own, and `escape` is for that caption.

        R: ``stargazer(fit)``.
        """
        paper = self.paper
        if caption is not None:
            paper = replace(paper, title=own_text(caption, self.escape if escape is None else escape))
        if label is not None:
            paper = replace(paper, page=replace(paper.page, label=label))
        return saved(latex.to_latex(paper), path)

    def to_html(self, path: str | PathLike | None = None) -> str:
        """The table in HTML, also written to `path` if given. R: ``stargazer(fit, type = "html")``."""
        return saved(formats.to_html(self.paper), path)

    def to_markdown(self, path: str | PathLike | None = None) -> str:
        """The table in Markdown, also written to `path` if given. R: ``modelsummary(fit, "markdown")``."""
        return saved(formats.to_markdown(self.paper), path)

    def to_csv(self, path: str | PathLike | None = None) -> str:
        """The printed cells as CSV, also written to `path` if given. R: ``modelsummary(fit, "t.csv")``."""
        return saved(formats.to_csv(self.paper), path)

    def to_frame(self) -> pd.DataFrame:
        """The printed cells as a frame of text. R: ``modelsummary(fit, "data.frame")``."""
        return formats.to_frame(self.paper)


def write(table: RegressionTable, path: str | PathLike, *, append: bool = False) -> None:
    """Write the table in the format that the file's ending names, or else as it prints."""
    format = ENDINGS.get(Path(str(path)).suffix.lower(), table.prints_as)
    saved(str(replace(table, prints_as=format)).rstrip("\n") + "\n", path, append=append)
