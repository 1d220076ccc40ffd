"""Sets of inputs, as ranges of small whole numbers.

A forest can only tell apart values that have a threshold or an interval's end between them. So `Regions` keeps only
the values on both sides of each, the ends of the inputs' type, and the two where its highest bit changes. These
*points*, which all features share, are numbered 0, 2, 4... An odd number stands for the gap between two neighbours.

- Ranges include their ends. Where the first is above the last there is no number, but there may be NaN.
- A split's sides end on points, so they hold a gap exactly when they hold both its neighbours. A box that is narrowed
  to a gap therefore takes both values down the same path, which is how a pair is asked for.

In uint8, the thresholds 2 and 5 give:

    value   0  2  3  5  6  127  128  255
    point   0  2  4  6  8   10   12   14

`u <= 5` sends `between(0, 6)` left and `between(8, 14)` right. `exactly(7)` is the pair of values 5 and 6.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfverify.common.arrays import Indices

Range = tuple[int, int, bool, tuple[int, ...]]
"""The first and last point that a feature may take, whether it may be NaN, and its holes.

Only splits on sets make holes. Each is given as the point before it and the point after it.
"""
Box = dict[int, Range]
"""A range for each feature that has one. Most features have none, so boxes stay small."""

BEYOND = 2**31 - 2
ONLY_NAN: Range = (BEYOND, -BEYOND, True, ())


def between(first: int, last: int) -> Range:
    return first, last, False, ()


def exactly(point: int) -> Range:
    return point, point, False, ()


def union(ends: Sequence[int], nan: bool) -> Range:
    """The range of some spans that do not touch, given as first, last, first, last... in order."""
    return (ends[0], ends[-1], nan, tuple(ends[1:-1])) if ends else (BEYOND, -BEYOND, nan, ())


def spans(allowed: Range) -> list[tuple[int, int]]:
    first, last, _, holes = allowed
    ends = (first, *holes, last) if first <= last else ()
    return list(zip(ends[::2], ends[1::2], strict=True))


def intersect(one: Range, other: Range) -> Range | None:
    low = one[0] if one[0] > other[0] else other[0]
    high = one[1] if one[1] < other[1] else other[1]
    nan = one[2] and other[2]
    if low <= high:
        if not (one[3] or other[3]):
            return low, high, nan, ()
        simpler, harder = (one, other) if len(one[3]) <= len(other[3]) else (other, one)
        if simpler[3]:
            ends = [end for span in spans(simpler) for end in _clipped(harder, *span)]
        else:
            ends = _clipped(harder, low, high)
        if ends:
            return union(ends, nan)
    return ONLY_NAN if nan else None


def holds(allowed: Range, point: int) -> bool:
    """BEYOND stands for NaN."""
    if point == BEYOND:
        return allowed[2]
    return allowed[0] <= point <= allowed[1] and (not allowed[3] or bool(_clipped(allowed, point, point)))


def _clipped(allowed: Range, low: int, high: int) -> list[int]:
    """The ends of what the range holds from `low` to `high`."""
    low, high, holes = max(low, allowed[0]), min(high, allowed[1]), allowed[3]
    if low > high:
        return []
    # An odd number of the holes' ends lie before a point that is inside a hole.
    start, stop = bisect_left(holes, low), bisect_right(holes, high)
    return [*(() if start % 2 else (low,)), *holes[start:stop], *(() if stop % 2 else (high,))]


def cells_of(boxes: Sequence[Box]) -> tuple[Indices, Indices, NDArray[np.int32]]:
    """For each range of some boxes: its box, its feature, and in three rows its first span's ends and its NaN flag."""
    owners = np.repeat(np.arange(len(boxes)), list(map(len, boxes)))
    features = np.fromiter(chain.from_iterable(boxes), np.intp, len(owners))
    flat: list[Any] = list(chain.from_iterable(chain.from_iterable(map(dict.values, boxes))))
    cells, holes = np.stack([np.fromiter(flat[part::4], np.int32) for part in range(3)]), flat[3::4]
    for place in compress(range(len(holes)), holes):
        cells[1, place] = holes[place][0]
    return owners, features, cells
