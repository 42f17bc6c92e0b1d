"""Sums over the pairs of places that lie within some distance, by a k-d tree of points on the unit sphere.

Each node of the tree is a run of the sorted points, with the box that holds them. A node that is wholly out
of reach is passed over, and one that is wholly within reach gives its total. No list of pairs is ever made.
"""

import numpy as np

from formulacv.jit import inner, kernel
from formulacv.parallel import in_threads, stop_if_abandoned
from formulacv.solvers.arrays import Floats, Integers

# The most points in a leaf.
_LEAF = 32
# How many leaves make one piece of work for a thread.
_PIECE = 256


def products_within(degrees: Floats, columns: Floats, angle: float, flat: bool) -> Floats:
    """The sum of the `columns`' outer products, over the ordered pairs of places within `angle` radians.

    `degrees` has a row of latitudes and a row of longitudes. Each place also pairs with itself. Both arrays
    are reordered in place. If `flat`, a distance is the hypotenuse of the changes in latitude and in
    longitude, the latter times the cosine of the mean latitude.
    """
    count = degrees.shape[1]
    points = _on_sphere(degrees)
    leaves = 2 ** max(int(np.ceil(np.log2(count / _LEAF))), 0)
    order = np.arange(count)
    runs = np.empty((2 * leaves, 2), np.int64)
    boxes = np.empty((2 * leaves, 2, 3))
    _build(points, order, runs, boxes)
    for row in [*degrees, *columns]:
        row[:] = row[order]
    del order
    totals = np.empty((2 * leaves, len(columns)))
    _add_up(columns, runs, totals)

    inner_angle = outer_angle = angle
    if flat:
        inner_angle, outer_angle = _arcs(angle, np.radians(np.abs(degrees[0]).max()))
    # Pairs whose squared chords lie between these two are judged by their flat distance.
    reach = np.array([np.square(2 * np.sin(min(own, np.pi) / 2)) for own in (inner_angle, outer_angle)])
    reach[np.array([inner_angle, outer_angle]) >= np.pi] = np.inf

    def of_piece(first: int) -> Floats:
        stop_if_abandoned()
        half = np.zeros((len(columns), len(columns)))
        last = min(first + _PIECE, 2 * leaves)
        _pairs(first, last, points, degrees, columns, runs, boxes, totals, reach, angle, half)
        return half

    half = np.sum(list(in_threads(of_piece, range(leaves, 2 * leaves, _PIECE))), axis=0)
    return half + half.T + columns @ columns.T


def _arcs(angle: float, furthest: float) -> tuple[float, float]:
    """Arcs below which the flat distance is surely within `angle`, and above which it surely is not.

    `furthest` is the greatest size of a latitude. Along a short path, the cosine of the latitude stays within
    a factor of its value at the mean latitude, and so the two lengths stay within that factor of each other.
    """
    if furthest + 2 * angle >= np.pi / 2:
        return 0.0, 2 * angle
    factor = np.cos(furthest + angle) / np.cos(furthest + 2 * angle)
    return angle / factor, angle * min(factor, 2)


@kernel
def _on_sphere(degrees: Floats) -> Floats:
    points = np.empty((3, degrees.shape[1]))
    for place in range(degrees.shape[1]):
        latitude = np.radians(degrees[0, place])
        longitude = np.radians(degrees[1, place])
        points[0, place] = np.cos(latitude) * np.cos(longitude)
        points[1, place] = np.cos(latitude) * np.sin(longitude)
        points[2, place] = np.sin(latitude)
    return points


@kernel
def _build(points: Floats, order: Integers, runs: Integers, boxes: Floats) -> None:
    """Sort the points into a balanced tree, in which node i has the children 2i and 2i + 1."""
    runs[1, 0] = 0
    runs[1, 1] = len(order)
    for node in range(1, len(runs)):
        start = runs[node, 0]
        stop = runs[node, 1]
        widest = 0
        for axis in range(3):
            low = np.inf
            high = -np.inf
            for value in points[axis, start:stop]:
                low = min(low, value)
                high = max(high, value)
            boxes[node, 0, axis] = low
            boxes[node, 1, axis] = high
            if high - low > boxes[node, 1, widest] - boxes[node, 0, widest]:
                widest = axis
        if 2 * node < len(runs):
            middle = (start + stop) // 2
            _partition(points, order, widest, start, middle, stop - 1)
            runs[2 * node, 0] = start
            runs[2 * node, 1] = middle
            runs[2 * node + 1, 0] = middle
            runs[2 * node + 1, 1] = stop


@inner
def _partition(points: Floats, order: Integers, axis: int, low: int, middle: int, high: int) -> None:
    """Hoare's selection: no point before `middle` is then further along the axis than any after it."""
    while low < high:
        pivot = points[axis, middle]
        left = low
        right = high
        while left <= right:
            while points[axis, left] < pivot:
                left += 1
            while points[axis, right] > pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                for each in range(3):
                    points[each, left], points[each, right] = points[each, right], points[each, left]
                left += 1
                right -= 1
        if right < middle:
            low = left
        if middle < left:
            high = right


@kernel
def _add_up(columns: Floats, runs: Integers, totals: Floats) -> None:
    """Each node's sum of each column."""
    for node in range(len(runs) - 1, 0, -1):
        for column in range(len(columns)):
            if 2 * node < len(runs):
                totals[node, column] = totals[2 * node, column] + totals[2 * node + 1, column]
            else:
                totals[node, column] = columns[column, runs[node, 0] : runs[node, 1]].sum()


@kernel
def _pairs(
    first: int,
    last: int,
    points: Floats,
    degrees: Floats,
    columns: Floats,
    runs: Integers,
    boxes: Floats,
    totals: Floats,
    reach: Floats,
    angle: float,
    half: Floats,
) -> None:
    """Add to `half` the products of the points in some leaves with those in reach that come before them."""
    width = len(columns)
    waiting = np.empty(128, np.int64)
    # The leaf's own points, padded with some that are out of all reach; and the sums of their neighbours.
    own = np.empty((3, _LEAF))
    sums = np.empty((width, _LEAF))
    within = np.empty(_LEAF)
    shared = np.empty(width)
    surely = reach[0]
    perhaps = reach[1]
    for leaf in range(first, last):
        start = runs[leaf, 0]
        size = runs[leaf, 1] - start
        for axis in range(3):
            for at in range(_LEAF):
                own[axis, at] = points[axis, start + at] if at < size else 9.0
        sums[:] = 0
        shared[:] = 0
        waiting[0] = 1
        count = 1
        while count:
            count -= 1
            node = waiting[count]
            if runs[node, 0] > start:
                continue
            nearest = 0.0
            furthest = 0.0
            for axis in range(3):
                above = boxes[node, 0, axis] - boxes[leaf, 1, axis]
                below = boxes[leaf, 0, axis] - boxes[node, 1, axis]
                nearest += max(above, below, 0.0) ** 2
                furthest += min(above, below) ** 2
            if nearest > perhaps:
                continue
            if furthest <= surely and runs[node, 1] <= start:
                for column in range(width):
                    shared[column] += totals[node, column]
            elif 2 * node < len(runs):
                waiting[count] = 2 * node
                waiting[count + 1] = 2 * node + 1
                count += 2
            else:
                for other in range(runs[node, 0], runs[node, 1]):
                    x = points[0, other]
                    y = points[1, other]
                    z = points[2, other]
                    sure = 0
                    possible = 0
                    for at in range(_LEAF):
                        chord = (own[0, at] - x) ** 2 + (own[1, at] - y) ** 2 + (own[2, at] - z) ** 2
                        within[at] = 1.0 if chord <= surely else 0.0
                        sure += chord <= surely
                        possible += chord <= perhaps
                    if not possible:
                        continue
                    for at in range(size if possible > sure else 0):
                        chord = (own[0, at] - x) ** 2 + (own[1, at] - y) ** 2 + (own[2, at] - z) ** 2
                        if surely < chord <= perhaps:
                            within[at] = _flat_distance(degrees, start + at, other) <= angle
                    for at in range(other - start + 1):
                        within[at] = 0
                    for column in range(width):
                        value = columns[column, other]
                        for at in range(_LEAF):
                            sums[column, at] += within[at] * value
        for row in range(width):
            for column in range(width):
                for at in range(size):
                    half[row, column] += columns[row, start + at] * (sums[column, at] + shared[column])


@inner
def _flat_distance(degrees: Floats, first: int, second: int) -> float:
    north = degrees[0, first] - degrees[0, second]
    east = abs(degrees[1, first] - degrees[1, second]) % 360
    east = min(east, 360 - east) * np.cos((degrees[0, first] + degrees[0, second]) * np.pi / 360)
    return np.sqrt(north**2 + east**2) * np.pi / 180
