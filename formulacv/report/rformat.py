"""Numbers and vectors laid out as R lays them out."""

import math
import sys
from collections.abc import Iterable, Sequence

from formulacv.report.terminal import align, text_width

EPSILON = sys.float_info.epsilon
LINE = 80


def r_round(value: float, decimals: int) -> float:
    """R's `round`: the nearer neighbour as doubles measure it, so 0.45 is a tie and goes to even."""
    if not math.isfinite(value) or decimals > 300 or abs(value) * 10.0**decimals > 1e15:
        return value
    # R's large powers of ten carry the rounding of repeated squaring, which decides ties.
    scale, square = 1.0, 10.0
    for bit in reversed(f"{decimals:b}"):
        scale, square = scale * square if bit == "1" else scale, square * square
    below = math.floor(abs(value) * scale)
    down, up = below / scale, math.ceil(abs(value) * scale) / scale
    under, over = abs(value) - down, up - abs(value)
    return math.copysign(down if under < over or (under == over and below % 2 == 0) else up, value)


def format_block(values: Iterable[float], digits: int, *, nan: str = "NaN") -> list[str]:
    """R's `format`: the fewest shared decimals that give each entry `digits`, or scientific if narrower."""
    values = [float(value) for value in values]
    finite = [value for value in values if math.isfinite(value)]
    shapes = [_shape(value, digits) for value in finite]
    decimals = max([0, *(figures - 1 - power for figures, power in shapes)])
    mantissa = max([0, *(figures - 1 for figures, _ in shapes)])
    fixed, scientific = f"z.{decimals}f", f"z.{mantissa}e"

    # The whole part is measured after rounding to `digits`, so 9.99996 takes the room of 10.
    wholes = (f"{value:z.{max(0, digits - 1 - power)}f}" for value, (_, power) in zip(finite, shapes))
    fixed_width = max((len(text.partition(".")[0]) for text in wholes), default=0) + decimals + bool(decimals)
    # R leaves room for a sign and for a long exponent, whichever entries have them.
    scientific_width = max((len(format(abs(value), scientific)) for value in finite), default=0)
    scientific_width += any(value < 0 for value in finite)
    style, width = (fixed, fixed_width) if fixed_width <= scientific_width else (scientific, scientific_width)

    words = {"nan": nan, "inf": "Inf", "-inf": "-Inf"}
    texts = [words.get(str(value)) or format(value, style) for value in values]
    width = max([width, *map(len, texts)])
    return [text.rjust(width) for text in texts]


def _shape(value: float, digits: int) -> tuple[int, int]:
    """How many significant figures the rounded value needs, and its power of ten."""
    mantissa, power = f"{abs(value):.{digits - 1}e}".split("e")
    return max(1, len(mantissa.replace(".", "").rstrip("0"))), int(power)


def format_number(value: float, digits: int = 7, *, nan: str = "NaN") -> str:
    return format_block([value], digits, nan=nan)[0]


def format_c(value: float, digits: int) -> str:
    """R's `formatC(value, digits=)`."""
    text = f"{value:.{digits}g}".replace("nan", "NaN").replace("inf", "Inf")
    return text.rjust(digits + 1)


def format_p_values(values: Iterable[float], digits: int, *, nan: str = "NaN") -> list[str]:
    """R's `format.pval`, for 3 or 4 digits: ordinary, small and vanishing values are formatted apart."""
    values = list(values)
    texts: dict[float, str] = {}
    for block in ([p for p in values if p >= 1e-4], [p for p in values if EPSILON <= p < 1e-4]):
        texts.update(zip(block, format_block(block, digits)))
    if digits > 3:
        vanishing = "< 2.2e-16"
    else:
        vanishing = "< 2e-16" if any(len(text) > 6 for text in texts.values()) else "<2e-16"
    return [nan if math.isnan(p) else texts.get(p, vanishing) for p in values]


def named_vector(names: Sequence[str], texts: Sequence[str], *, gap: int = 1) -> list[str]:
    """Lines of names over values, all of one width, wrapped as on R's console."""
    width = max(map(text_width, [*names, *texts]))
    across = max(1, LINE // (width + gap))
    return [
        "".join(align(text, width, right=True) + " " * gap for text in row[start : start + across])
        for start in range(0, len(names), across)
        for row in (names, texts)
    ]
