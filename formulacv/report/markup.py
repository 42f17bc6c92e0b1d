"""What LaTeX, Markdown, HTML and spreadsheets need in order to show text as text."""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import cache

from formulacv.errors import check_flag, warn
from formulacv.report.cells import plain

# Jupyter typesets whatever lies between two dollars, except inside these classes.
NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'

HEADINGS = {
    "adj_r2": "Adj. R²",
    "aic": "AIC",
    "aicc": "AICc",
    "bias": "Bias",
    "bias2": "Bias²",
    "bic": "BIC",
    "cp": "Cp",
    "cv_gap": "CV gap",
    "cv_gap_se": "Gap SE",
    "in_set": "In set",
    "set": "Set",
    "cv_naive": "Naive CV",
    "conf_high": "Upper",
    "conf_low": "Lower",
    "noise": "Noise",
    "variance": "Variance",
    "dev_ratio": "Dev. ratio",
    "deviance": "Deviance",
    "estimate": "Estimate",
    "lambda": "λ",
    "nzero": "Non-zero",
    "p_value": "p-value",
    "r2": "R²",
    "rss": "RSS",
    "statistic": "Statistic",
    "std_error": "Std. error",
    "win_rate": "Win rate",
}
_SAMPLES = {"train": "Train", "test": "Test", "validation": "Validation", "cv": "CV"}
_MEASURES = {"mse": "MSE", "mae": "MAE", "auc": "AUC", "se": "SE", "r2": "R²", "class": "error rate"}
_MEASURES |= {"deviance": "deviance", "adjusted": "adjusted", "rmse": "RMSE", "log_score": "log score"}
_MEASURES |= {"pinball": "pinball loss"}
HEADINGS |= {f"{a}_{b}": f"{_SAMPLES[a]} {_MEASURES[b]}" for a in _SAMPLES for b in _MEASURES}

_LATEX_SPECIALS = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    # At the start of a row, these would be read as options of the line break before it.
    | {char: "{" + char + "}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"$\sim$",  # The text tilde is a small raised accent in the default font.
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)
# Characters that pylatexenc lacks, or spells with a command from some package.
_LATEX_SYMBOLS = {
    "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}",
    "¹": r"\textsuperscript{1}",
    "‑": "-",
    "✓": r"\ensuremath{\surd}",
    "✔": r"\ensuremath{\surd}",
    "✗": r"\ensuremath{\times}",
    "∅": r"\ensuremath{\emptyset}",
    "⩽": r"\ensuremath{\leq}",
    "⩾": r"\ensuremath{\geq}",
    "≰": r"\ensuremath{\not\leq}",
    "≱": r"\ensuremath{\not\geq}",
    "ℝ": r"\textbf{R}",
    "ș": r"\textcommabelow{s}",
    "Ș": r"\textcommabelow{S}",
    "ț": r"\textcommabelow{t}",
    "Ț": r"\textcommabelow{T}",
}
# LaTeX's default font encoding has none of these, but T1 has.
_NEED_T1 = "«»‹›‚„ÐÞðþĄąĐđĘęĮįŊŋŲų"
_CYRILLIC = range(0x400, 0x530)
# A command, an escaped special character, or mathematics between dollars that are not prices.
_LOOKS_LIKE_LATEX = re.compile(r"\\[A-Za-z]{2}|\\[%&$#_]|\$[A-Za-z^_{]([^$]*[^\s$(])?\$(?!\d)")
_NUMBER = re.compile(r"((?<![\w.])-?(?:\d[\d,]*\.?\d*|\.\d+|Inf)(?:e[+-]\d+)?)")


class Markup(str):
    """The caller's own LaTeX, HTML or Markdown, which is written out as it is."""


class Joined(str):
    """Text made of pieces, so that a caller's markup can stand beside a name from the data."""

    pieces: tuple[str, ...]

    @classmethod
    def of(cls, *pieces: str) -> "Joined":
        text = cls("".join(pieces))
        text.pieces = pieces
        return text


def own_text(value: object, escape: bool) -> str:
    """A label or note that the caller wrote: markup if `escape` is off, and otherwise plain text."""
    text = plain(value)
    if not check_flag("escape", escape):
        return Markup(text)
    if _LOOKS_LIKE_LATEX.search(text):
        warn(f"'{text}' looks like LaTeX, but is printed as plain text. To typeset it, pass escape=False.")
    return text


def heading(name: str) -> str:
    """A column's name as a paper would print it."""
    return HEADINGS.get(name, name)


def has_markup(text: str) -> bool:
    return any(map(has_markup, text.pieces)) if isinstance(text, Joined) else isinstance(text, Markup)


def escaped(text: str, escape: Callable[[str], str]) -> str:
    """The text with `escape` applied to every piece that is not markup."""
    if isinstance(text, Joined):
        return "".join(escaped(piece, escape) for piece in text.pieces)
    return text if isinstance(text, Markup) else escape(text)


@cache
def _latex_unicode() -> dict[int, str]:
    """How pdflatex spells each character beyond ASCII. Cyrillic needs its own fonts, so it is left alone."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    spellings = {}
    for code, command in get_builtin_uni2latex_dict().items():
        if code > 127 and code not in _CYRILLIC:
            encoding = r"\fontencoding{T1}\selectfont" if chr(code) in _NEED_T1 else ""
            spellings[code] = "{" + encoding + command + "}"
    for code in range(ord("⅓"), ord("⅞") + 1):
        spellings[code] = unicodedata.normalize("NFKD", chr(code)).replace("⁄", "/")
    return spellings | str.maketrans(_LATEX_SYMBOLS)


def latex_text(text: str) -> str:
    """Text as pdflatex must get it in order to print it."""
    source = escaped(text, lambda piece: re.sub("-(?=-)", "-{}", piece.translate(_LATEX_SPECIALS)))
    return source if source.isascii() else unicodedata.normalize("NFC", source).translate(_latex_unicode())


def latex_number(text: str) -> str:
    """Text with formatted numbers in it, which get a real minus sign and a real power of ten."""
    pieces = _NUMBER.split(text)
    pieces[::2] = map(latex_text, pieces[::2])
    pieces[1::2] = map(_latex_digits, pieces[1::2])
    return "".join(pieces)


def _latex_digits(text: str) -> str:
    text = re.sub(r"e([+-]\d+)", lambda power: rf"$\times$10\textsuperscript{{{int(power[1])}}}", text)
    return text.replace("-", "$-$")


def markdown_text(text: str) -> str:
    return escaped(text, lambda piece: re.sub(r"[\\`*_\[\]<>|~^$&#]", r"\\\g<0>", piece))


def markdown_line(text: str) -> str:
    """Text that starts a line, where it could also open a list or underline a heading."""
    if isinstance(text, Markup):
        return text
    return re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", markdown_text(text).strip())


def html_text(text: str) -> str:
    return escaped(text, html.escape)


def spreadsheet_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    # The CSV writer leaves a lone carriage return unquoted, where it would start a new row.
    text = re.sub("\r\n?", "\n", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
