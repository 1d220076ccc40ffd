"""Thresholds that lie on ordinary readings, as fixed point compares with them.

XGBoost tests `u < 0.7`, where 0.7 is a value from the training data. In q16.16 the reading 0.7 becomes 45875 steps,
a little less than 0.7, so the threshold rounded down would send it left. Instead the first value that goes right is
rounded as a sample is, and the threshold is one step below that: 45874. Whole numbers need no rounding, so they
always go as they do in the model.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat, NumberFormat
from rfverify.oracle.ports import nearest


def as_compared(forest: Forest, numbers: NumberFormat) -> Forest:
    """A forest with the same nodes, whose plain comparisons send each value of the format as its code must."""
    if forest.thresholds_on_readings and isinstance(numbers, FixedFormat) and numbers.fraction_bits:
        return _moved(forest, numbers)
    return forest


@lru_cache(maxsize=4)  # The search for witnesses asks again for each batch of samples.
def _moved(forest: Forest, numbers: FixedFormat) -> Forest:
    def last_up_to(limits: Floats) -> Floats:
        """The last value of the format that counts as at most each limit."""
        near = np.clip(limits, numbers.lowest - 1, numbers.highest + 1)
        last = np.maximum(nearest(np.nextafter(near, np.inf), numbers) - numbers.quantum, np.floor(near))
        return np.where(np.isinf(limits), limits, last)

    moves = np.array(forest.thresholds_on_readings)[np.maximum(forest.feature_index, 0)]
    cells: list[Any] = list(forest.left_intervals or ())
    for row, pairs in forest.set_splits.items():
        if moves[row]:
            lows, highs = np.array(pairs).T
            with np.errstate(over="ignore"):
                firsts = last_up_to(np.nextafter(lows, -np.inf)) + numbers.quantum
            ends = zip(firsts, last_up_to(highs), strict=True)
            # A set cannot be empty, so -inf stands in.
            cells[row] = [(low, high) for low, high in ends if low <= high] or [(-np.inf, -np.inf)]
    return forest.replace(
        threshold=np.where(moves, last_up_to(forest.threshold), forest.threshold),
        left_intervals=cells or None,
        thresholds_on_readings=None,
    )
