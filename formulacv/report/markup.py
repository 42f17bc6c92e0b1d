"""What LaTeX, Markdown, HTML and spreadsheets need in order to show text as text."""

import html
import re
import unicodedata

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

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.capitalize() if letter.isupper() else name.lower()}$"


_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    # At the start of a row, these would be read as options of the line break before it.
    | {char: "{" + char + "}" for char in "[]*"}
    | {letter: _greek(letter) for letter in _GREEK}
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
        "²": r"\textsuperscript{2}",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "−": "$-$",
    }
)


def heading(name: str) -> str:
    """A column's name as a paper would print it."""
    return HEADINGS.get(name, name)


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def latex_number(text: str) -> str:
    """A formatted number with a real minus sign and a real power of ten."""
    text = re.sub(r"e([+-]\d+)", lambda power: rf"$\times$10\textsuperscript{{{int(power[1])}}}", text)
    return text.replace("-", "$-$")


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~^$&#]", r"\\\g<0>", text)


def markdown_line(text: str) -> str:
    """Text that starts a line, where it could also open a list or underline a heading."""
    return re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", markdown_text(text.strip()))


def html_text(text: str) -> str:
    return html.escape(text)


def spreadsheet_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    # The CSV writer leaves a lone carriage return unquoted, where it would start a new row.
    text = re.sub("\r\n?", "\n", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
