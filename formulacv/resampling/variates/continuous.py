"""Normal, exponential and gamma draws, and those that are made of them.

A draw uses as many uniforms as it needs. It reads them from the `words` of the stream, at the place that
`cursor[0]` holds. Each kernel fills `out` until the words run out, and returns how many draws it made and how
many words those used.
"""

import math

import numpy as np
from numpy.typing import NDArray

from formulacv.jit import inner, kernel
from formulacv.resampling.variates.parameters import Floats

Words = NDArray[np.int64]

# Wichura's (1988) algorithm AS 241: a numerator and a denominator for each range, highest power first.
# fmt: off
_CENTRE = np.array([
    [2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4, 4.5921953931549871457e4,
     1.3731693765509461125e4, 1.9715909503065514427e3, 1.3314166789178437745e2, 3.3871328727963666080],
    [5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4, 2.1213794301586595867e4,
     5.3941960214247511077e3, 6.8718700749205790830e2, 4.2313330701600911252e1, 1.0],
])
_TAIL = np.array([
    [7.7454501427834140764e-4, 2.2723844989269184583e-2, 2.4178072517745061177e-1, 1.2704582524523683826,
     3.6478483247632046050, 5.7694972214606914055, 4.6303378461565452959, 1.4234371107496835773],
    [1.0507500716444168432e-9, 5.4759380849953449460e-4, 1.5198666563616457197e-2, 1.4810397642748007459e-1,
     6.8976733498510000455e-1, 1.6763848301838038494, 2.0531916266377588219, 1.0],
])
_FAR_TAIL = np.array([
    [2.0103343992922881327e-7, 2.7115555687434875782e-5, 1.2426609473880784386e-3, 2.6532189526576123093e-2,
     2.9656057182850489123e-1, 1.7848265399172913358, 5.4637849111641143699, 6.6579046435011037772],
    [2.0442631033899397856e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5, 7.8686913114561325910e-4,
     1.4875361290850614853e-2, 1.3692988092273580531e-1, 5.9983220655588793769e-1, 1.0],
])
# fmt: on
# The partial sums of log(2)^k / k!, which tend to 1.
_LOG_2_SUMS = np.cumsum(np.cumprod(math.log(2) / np.arange(1, 17)))
# Algorithm GD's series for its constant, in 1 / shape, and for its quotient near zero.
_CONSTANT_SERIES = np.array([2.424e-4, 2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669])
_QUOTIENT_SERIES = np.array([0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333])


@inner
def uniform(words: Words, cursor: Words) -> float:
    """The next uniform. Past the last word they start again, so that a draw ends and can be discarded."""
    at = cursor[0]
    cursor[0] = at + 1
    word = words[at] if at < len(words) else words[at % len(words)]
    return max(word / 2**32, 0.5 / (2**32 - 1))


@inner
def _polynomial(coefficients: Floats, x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inner
def normal_quantile(level: float) -> float:
    """The standard normal's quantile."""
    centred = level - 0.5
    if abs(centred) <= 0.425:
        x = 0.180625 - centred * centred
        return centred * _polynomial(_CENTRE[0], x) / _polynomial(_CENTRE[1], x)
    x = math.sqrt(-math.log(min(level, 1 - level)))
    if x <= 5:
        size = _polynomial(_TAIL[0], x - 1.6) / _polynomial(_TAIL[1], x - 1.6)
    else:
        size = _polynomial(_FAR_TAIL[0], x - 5) / _polynomial(_FAR_TAIL[1], x - 5)
    return math.copysign(size, centred)


@inner
def normal(words: Words, cursor: Words) -> float:
    """A standard normal, by inverting a uniform that is made of two."""
    cell = math.floor(2**27 * uniform(words, cursor))
    return normal_quantile((cell + uniform(words, cursor)) / 2**27)


@inner
def exponential(words: Words, cursor: Words) -> float:
    """A standard exponential, by Ahrens and Dieter's (1972) algorithm SA."""
    # Each leading zero bit of the uniform adds log(2).
    whole = 0.0
    rest = 2 * uniform(words, cursor)
    while rest <= 1:
        whole += _LOG_2_SUMS[0]
        rest *= 2
    rest -= 1
    if rest <= _LOG_2_SUMS[0]:
        return whole + rest
    least = uniform(words, cursor)
    for bound in _LOG_2_SUMS[1:]:
        least = min(least, uniform(words, cursor))
        if rest <= bound:
            break
    return whole + least * _LOG_2_SUMS[0]


@inner
def _small_gamma(words: Words, cursor: Words, shape: float) -> float:
    """Ahrens and Dieter's (1974) algorithm GS, for a shape below 1."""
    bound = 1 + shape / math.e
    while True:
        level = bound * uniform(words, cursor)
        if level >= 1:
            x = -math.log((bound - level) / shape)
            hurdle = (1 - shape) * math.log(x)
        else:
            x = math.exp(math.log(level) / shape)
            hurdle = x
        if exponential(words, cursor) >= hurdle:
            return x


@inner
def _log_quotient(t: float, shape: float, root: float) -> float:
    """The log of the density of algorithm GD's `t`, over the normal density."""
    constant = _polynomial(_CONSTANT_SERIES, 1 / shape) / shape
    v = t / (2 * root)
    if abs(v) <= 0.25:
        return constant + t * t / 2 * _polynomial(_QUOTIENT_SERIES, v) * v
    return constant - root * t + t * t / 4 + 2 * root * root * math.log1p(v)


@inner
def _laplace_hat(shape: float, root: float) -> tuple[float, float, float]:
    """The centre, spread and height of the curve that algorithm GD draws under, if its normal is rejected."""
    if shape <= 3.686:
        return 0.463 + root + 0.178 * root * root, 1.235, 0.195 / root - 0.079 + 0.16 * root
    if shape <= 13.022:
        return 1.654 + 0.0076 * root * root, 1.68 / root + 0.275, 0.062 / root + 0.024
    return 1.77, 0.75, 0.1515 / root


@inner
def gamma(words: Words, cursor: Words, shape: float) -> float:
    """A gamma of scale 1, by Ahrens and Dieter's (1982) algorithm GD: (root + t / 2)², with t near normal."""
    if shape < 1:
        return _small_gamma(words, cursor, shape) if shape else 0.0
    root = math.sqrt(shape - 0.5)
    t = normal(words, cursor)
    x = root + t / 2
    if t >= 0:
        return x * x
    level = uniform(words, cursor)
    if (5.656854 - 12 * root) * level <= t**3:
        return x * x
    if x > 0 and math.log(1 - level) <= _log_quotient(t, shape, root):
        return x * x
    centre, spread, height = _laplace_hat(shape, root)
    while True:
        distance = exponential(words, cursor)
        signed = 2 * uniform(words, cursor) - 1
        t = centre + math.copysign(spread * distance, signed)
        if t < -0.71874483771719:
            continue
        quotient = _log_quotient(t, shape, root)
        if quotient > 0 and height * abs(signed) <= math.expm1(quotient) * math.exp(distance - t * t / 2):
            return (root + t / 2) ** 2


@inner
def _mean_square(words: Words, cursor: Words, df: float) -> float:
    """A chi-squared over its df, which is 1 if those are infinite."""
    return 2 * gamma(words, cursor, df / 2) / df if df < np.inf else 1.0


@kernel
def exponentials(words: Words, out: Floats, rate: Floats) -> tuple[int, int]:
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        out[at] = exponential(words, cursor) / rate[at]
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]


@kernel
def gammas(words: Words, out: Floats, shape: Floats, scale: Floats) -> tuple[int, int]:
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        out[at] = scale[at] * gamma(words, cursor, shape[at])
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]


@kernel
def t_ratios(words: Words, out: Floats, df: Floats) -> tuple[int, int]:
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        numerator = normal(words, cursor)
        out[at] = numerator / math.sqrt(_mean_square(words, cursor, df[at]))
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]


@kernel
def f_ratios(words: Words, out: Floats, df1: Floats, df2: Floats) -> tuple[int, int]:
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        numerator = _mean_square(words, cursor, df1[at])
        out[at] = numerator / _mean_square(words, cursor, df2[at])
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]
