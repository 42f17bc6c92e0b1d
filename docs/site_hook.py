"""Lays the MkDocs site out as the repository is, so that the same links work in both."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
PUBLISHED = "*.md LICENSE data/*.md docs/*.md docs/*.png vignettes/*.md vignettes/figures/*"


def on_files(files, config):
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PUBLISHED.split() for path in sorted(ROOT.glob(pattern))]
    return Files(
        theme + [File(str(path), ROOT, config.site_dir, config.use_directory_urls) for path in paths]
    )


def on_page_content(html, **_):
    """Code hosts drop the backslash before |, ~ and < outside a block of code. MkDocs leaves it."""
    return re.sub(r"(?s)(<pre.*?</pre>)|\\(?=[|~]|&lt;)", r"\1", html)
