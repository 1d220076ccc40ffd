"""Move thresholds so that a forest on raw inputs goes the way that it went on transformed ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rfverify.common.arrays import Floats
from rfverify.model.forest import Forest


def fold_float32_cast(thresholds: Floats) -> Floats:
    """The last binary64 input that goes left, given that inputs are cast to float32 first."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        # Past float32's ends, rounding acts as if the next value were 2**128.
        ends = np.clip(np.stack([below, above]).astype(np.float64), -(2.0**128), 2.0**128)
        middle = ends.sum(axis=0) / 2
        last = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(np.isinf(thresholds), thresholds, last)


def fold_input_cast(forest: Forest) -> Forest:
    """The forest that answers as this one does on inputs that are cast to float32 first."""
    thresholds = fold_float32_cast(forest.threshold)
    cells: list[Any] = [None] * forest.row_count
    for node, intervals in forest.set_splits.items():
        lows, highs = np.array(intervals).T
        pairs = zip(-fold_float32_cast(-lows), fold_float32_cast(highs), strict=True)
        # An interval that holds no float32 vanishes. A set cannot be empty, so -inf stands in.
        cells[node] = [(low, high) for low, high in pairs if low <= high] or [(-np.inf, -np.inf)]
    return forest.replace(threshold=thresholds, left_intervals=cells if forest.set_splits else None)


def fold_transform(
    thresholds: Floats, transform: Callable[[NDArray[Any]], NDArray[Any]], dtype: type[np.floating]
) -> Floats:
    """The last input of this type that goes left, given a transform that never decreases.

    Inverting the formula would round differently, so this bisects the bit patterns through the transform.
    It gives +inf where every finite input goes left, and -inf where none does.
    """
    past = np.full(len(thresholds), largest_rank(dtype) + 1)
    last = bisect_ranks(lambda values: transform(values) <= thresholds, -past, past, dtype)
    return np.where(last + 1 == past, np.inf, value_of_rank(last, dtype)).astype(np.float64)


def bisect_ranks(holds: Callable[[NDArray[Any]], Any], left: Any, right: Any, dtype: DTypeLike) -> Any:
    """The last rank whose value something holds for, given that it does at `left` and not at `right`."""
    while (left + 1 < right).any():
        middle = (left & right) + ((left ^ right) >> 1)  # Their sum could overflow.
        held = holds(value_of_rank(middle, dtype))
        left, right = np.where(held, middle, left), np.where(held, right, middle)
    return left


def value_of_rank(ranks: Any, dtype: DTypeLike) -> NDArray[Any]:
    """Floats by their place in order, counted from zero."""
    size = np.abs(ranks).astype(f"i{np.dtype(dtype).itemsize}").view(dtype)
    return np.asarray(np.where(ranks < 0, -size, size))


def largest_rank(dtype: DTypeLike) -> int:
    """That of the largest finite float."""
    return int(np.array(np.inf, dtype).view(f"i{np.dtype(dtype).itemsize}")) - 1
