"""Poisson and binomial draws. The kernels work as those of `continuous` do."""

import math

import numpy as np

from formulacv.jit import inner, kernel
from formulacv.resampling.variates.continuous import Words, exponential, gamma, normal, uniform
from formulacv.resampling.variates.parameters import Floats

# From these means on, rejection takes the place of inverting one uniform.
POISSON_REJECTS_FROM = 10
BINOMIAL_REJECTS_FROM = 30


@inner
def _inverted_poisson(words: Words, cursor: Words, mean: float) -> int:
    while True:
        level = uniform(words, cursor)
        chance = math.exp(-mean)
        total = chance
        for count in range(36):
            if level <= total:
                return count
            chance *= mean / (count + 1)
            total += chance


@inner
def _chances(count: int, mean: float) -> tuple[float, float]:
    """Algorithm PD's procedure F: a count's chance under the Poisson, and under the normal rounded down."""
    if count < 10:
        exact = math.exp(-mean) * mean**count / math.gamma(count + 1.0)
    else:
        stirling = 1 / (12 * count)
        stirling -= 4.8 * stirling**3
        exponent = count * math.log1p((mean - count) / count) - (mean - count) - stirling
        exact = math.exp(exponent) / math.sqrt(2 * math.pi * count)
    b1 = 1 / (24 * mean)
    b2 = 0.3 * b1 * b1
    c3 = b1 * b2 / 7
    c2 = b2 - 15 * c3
    c1 = b1 - 6 * b2 + 45 * c3
    c0 = 1 - b1 + 3 * b2 - 15 * c3
    square = (count + 0.5 - mean) ** 2 / mean
    series = ((c3 * square + c2) * square + c1) * square + c0
    return exact, series * math.exp(-square / 2) / math.sqrt(2 * math.pi * mean)


@inner
def poisson(words: Words, cursor: Words, mean: float) -> int:
    """A Poisson count, by Ahrens and Dieter's (1982) algorithm PD, which corrects a normal draw."""
    if mean < POISSON_REJECTS_FROM:
        return _inverted_poisson(words, cursor, mean) if mean else 0
    sd = math.sqrt(mean)
    count = math.floor(mean + sd * normal(words, cursor))
    if count >= math.floor(mean - 1.1484):
        return count
    if count >= 0:
        level = uniform(words, cursor)
        if 6 * mean * mean * level >= (mean - count) ** 3:
            return count
        exact, rounded = _chances(count, mean)
        if rounded * (1 - level) <= exact:
            return count
    while True:
        distance = exponential(words, cursor)
        signed = 2 * uniform(words, cursor) - 1
        t = 1.8 + math.copysign(distance, signed)
        if t > -0.6744:
            count = math.floor(mean + sd * t)
            exact, rounded = _chances(count, mean)
            if 0.1069 / mean * abs(signed) <= (exact - rounded) * math.exp(distance):
                return count


@inner
def _inverted_binomial(words: Words, cursor: Words, n: float, p: float) -> int:
    odds = p / (1 - p)
    of_none = 1 - p if n == 1 else math.exp(n * math.log1p(-p))
    while True:
        level = uniform(words, cursor)
        chance = of_none
        for count in range(112):
            if level < chance:
                return count
            level -= chance
            chance *= odds * (n - count) / (count + 1)


@inner
def _stirling_error(x: float) -> float:
    square = x * x
    return (13860 - (462 - (132 - (99 - 140 / square) / square) / square) / square) / x / 166320


@inner
def _is_under_binomial(height: float, count: int, mode: int, n: float, p: float) -> bool:
    """Algorithm BTPE's step 5: whether `height` is under the chance of `count`, as a share of the mode's."""
    q = 1 - p
    variance = n * p * q
    distance = abs(count - mode)
    if distance <= 20 or distance >= variance / 2 - 1:
        ratio = 1.0
        for step in range(min(count, mode) + 1, max(count, mode) + 1):
            ratio *= p / q * (n + 1 - step) / step
        return height <= (ratio if count > mode else 1 / ratio)
    log_height = math.log(height)
    as_normal = -distance / (2 * variance) * distance
    margin = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
    if abs(log_height - as_normal) > margin:
        return log_height < as_normal
    log_ratio = (
        (mode + 0.5) * math.log((mode + 1) / (count + 1))
        + (n - mode + 0.5) * math.log((n + 1 - mode) / (n + 1 - count))
        + (count - mode) * math.log((n + 1 - count) * p / ((count + 1) * q))
    )
    for x in (mode + 1.0, n + 1 - mode, count + 1.0, n + 1 - count):
        log_ratio += _stirling_error(x)
    return log_height <= log_ratio


@inner
def _rejected_binomial(words: Words, cursor: Words, n: float, p: float) -> int:
    """Kachitvichyanukul and Schmeiser's (1988) algorithm BTPE.

    It draws under a triangle, two parallelograms above that, and two exponential tails.
    """
    q = 1 - p
    peak = n * p + p
    mode = int(peak)
    radius = int(2.195 * math.sqrt(n * p * q) - 4.6 * q) + 0.5
    middle = mode + 0.5
    left = middle - radius
    right = middle + radius
    thickness = 0.134 + 20.5 / (15.3 + mode)
    slope = (peak - left) / (peak - left * p)
    left_rate = slope * (1 + slope / 2)
    slope = (right - peak) / (right * q)
    right_rate = slope * (1 + slope / 2)
    # The areas, added up. The triangle's is its radius.
    body = radius * (1 + 2 * thickness)
    with_left = body + thickness / left_rate
    total = with_left + thickness / right_rate
    while True:
        area = total * uniform(words, cursor)
        height = uniform(words, cursor)
        if area <= radius:
            return int(middle - radius * height + area)
        if area <= body:
            x = left + (area - radius) / thickness
            height = height * thickness + 1 - abs(middle - x) / radius
        elif area <= with_left:
            x = left + math.log(height) / left_rate
            height *= (area - body) * left_rate
        else:
            x = right - math.log(height) / right_rate
            height *= (area - with_left) * right_rate
        count = int(x)
        if 0 <= count <= n and 0 < height <= 1 and _is_under_binomial(height, count, mode, n, p):
            return count


@kernel
def poissons(words: Words, out: Floats, mean: Floats) -> tuple[int, int]:
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        out[at] = poisson(words, cursor, mean[at])
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]


@kernel
def binomials(words: Words, out: Floats, size: Floats, prob: Floats) -> tuple[int, int]:
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        # The rarer outcome is counted.
        p = min(prob[at], 1 - prob[at])
        if size[at] * p >= BINOMIAL_REJECTS_FROM:
            count = _rejected_binomial(words, cursor, size[at], p)
        else:
            count = _inverted_binomial(words, cursor, size[at], p) if size[at] * p else 0
        out[at] = size[at] - count if prob[at] > 0.5 else count
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]


@kernel
def noncentral_chi_squares(words: Words, out: Floats, df: Floats, ncp: Floats) -> tuple[int, int]:
    """Each is a central chi-squared, plus another on twice a Poisson count of df."""
    cursor = np.zeros(1, np.int64)
    for at in range(len(out)):
        used = cursor[0]
        count = poisson(words, cursor, ncp[at] / 2)
        out[at] = 0
        for shape in (float(count), df[at] / 2):
            out[at] += 2 * gamma(words, cursor, shape)
        if cursor[0] > len(words):
            return at, used
    return len(out), cursor[0]
