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
    scale = _ten_to(decimals)
    below = math.floor(abs(value) * scale)
    down = below / scale
    up = math.ceil(abs(value) * scale) / scale
    under = abs(value) - down
    over = up - abs(value)
    return math.copysign(down if under < over or (under == over and below % 2 == 0) else up, value)


def _ten_to(power: int) -> float:
    """R's large powers of ten carry the rounding of repeated squaring, which decides ties."""
    scale = 1.0
    square = 10.0
    for bit in reversed(f"{power:b}"):
        scale = scale * square if bit == "1" else scale
        square = square * square
    return scale


def format_block(values: Iterable[float], digits: int, *, nan: str = "NaN") -> list[str]:
    """R's `format`: the fewest shared decimals that give each entry `digits`, or scientific if narrower."""
    values = list(map(float, values))
    decimals = mantissa_digits = whole_width = negative = long_exponent = 0
    for value in filter(math.isfinite, values):
        rounded, _, exponent = f"{abs(value):.{digits - 1}e}".partition("e")
        after_point = len(rounded[2:].rstrip("0"))
        power = int(exponent)
        # The whole part is measured after rounding to `digits`, so 9.99996 takes the room of 10.
        before_point = len(f"{abs(value):.0f}") if power >= digits else power + 1 if power > 0 else 1
        decimals = max(decimals, after_point - power)
        mantissa_digits = max(mantissa_digits, after_point)
        whole_width = max(whole_width, before_point + (value < 0))
        negative = negative or value < 0
        long_exponent = long_exponent or len(exponent) > 3
    style = f"z.{decimals}f"
    width = whole_width + decimals + bool(decimals)
    # R leaves room for a sign and for a long exponent, whichever entries have them.
    scientific = negative + 1 + bool(mantissa_digits) + mantissa_digits + 4 + long_exponent
    if scientific < width:
        style = f"z.{mantissa_digits}e"
        width = scientific
    texts = [
        format(value, style) if math.isfinite(value) else {math.inf: "Inf", -math.inf: "-Inf"}.get(value, nan)
        for value in values
    ]
    width = max([width, *map(len, texts)])
    return [text.rjust(width) for text in texts]


def format_number(value: float, digits: int = 7, *, nan: str = "NaN") -> str:
    """R's `format` of a single number, to `digits` significant digits."""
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
        texts.update(zip(block, format_block(block, digits) if block else ()))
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
