"""Hyndman and Khandakar's search for the orders of an ARIMA model, and the search through them all."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arima.orders import Orders

# The moves of an AR order and its MA order, in the order in which they are tried.
_MOVES = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


class Choice(NamedTuple):
    """Some orders, with or without a constant, which is a mean or after one difference a drift."""

    orders: Orders
    has_constant: bool


# Gives a choice's criterion, which is infinite if its fit is unsound. It need only check that for a fit
# whose criterion is below the second argument.
Criterion = Callable[[Choice, float], float]


def every_choice(criterion: Criterion, largest: Choice, most_in_all: int) -> dict[Choice, float]:
    """The criterion of each choice up to the `largest` orders, with at most `most_in_all` coefficients."""
    tried: dict[Choice, float] = {}
    best = np.inf
    ranges = (range(min(order, most_in_all) + 1) for order in largest.orders.counts)
    for p, q, P, Q, has_constant in product(*ranges, range(largest.has_constant + 1)):
        if p + q + P + Q <= most_in_all:
            choice = Choice(largest.orders._replace(p=p, q=q, P=P, Q=Q), bool(has_constant))
            tried[choice] = criterion(choice, best)
            best = min(best, tried[choice])
    return tried


def stepwise_choices(criterion: Criterion, start: Orders, largest: Choice, most: int) -> dict[Choice, float]:
    """The criterion of each choice that the search tries, of which there are at most `most`.

    From the best of a few starts, it moves to the first neighbour that is better, until there is none.
    """
    limits = largest.orders
    null = start._replace(p=0, q=0, P=0, Q=0)
    only_ar = null._replace(p=min(limits.p, 1), P=min(limits.P, 1))
    only_ma = null._replace(q=min(limits.q, 1), Q=min(limits.Q, 1))
    starts = [Choice(orders, largest.has_constant) for orders in (start, null, only_ar, only_ma)]
    tried: dict[Choice, float] = {}
    for choice in dict.fromkeys([*starts, Choice(null, False)]):
        tried[choice] = criterion(choice, min(tried.values(), default=np.inf))
    best = min(tried, key=tried.__getitem__)
    # As in R, the walk starts with the constant, even from a null model that is better without it.
    pending = _neighbours(best._replace(has_constant=largest.has_constant), largest)
    while len(tried) < most and (choice := next(pending, None)):  # type: ignore[assignment]
        if choice not in tried:
            tried[choice] = criterion(choice, tried[best])
            if tried[choice] < tried[best]:
                best = choice
                pending = _neighbours(best, largest)
    return tried


def _neighbours(choice: Choice, largest: Choice) -> Iterator[Choice]:
    orders = choice.orders
    seasonal = (orders._replace(P=orders.P + ar, Q=orders.Q + ma) for ar, ma in _MOVES)
    ordinary = (orders._replace(p=orders.p + ar, q=orders.q + ma) for ar, ma in _MOVES)
    for other in (*seasonal, *ordinary):
        if all(0 <= order <= limit for order, limit in zip(other.counts, largest.orders.counts)):
            yield choice._replace(orders=other)
    if largest.has_constant:
        yield Choice(orders, not choice.has_constant)
