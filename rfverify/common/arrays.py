"""Short names for the array types that the package passes around, numpy's error state, and a quick `unique`."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Words = NDArray[np.uint64]
"""Raw bit patterns, one number to an element, in the low bits."""

default_float_errors = np.errstate(all="warn", under="ignore")
"""A decorator for each way in from other people's code, which may have told numpy to raise, as emlearn does.

It restores the caller's state afterwards. Threads need nothing: they start with the defaults or with ours.
"""


def distinct(values: Indices) -> Indices:
    """In order. Plain `np.unique` hashes whole numbers, which is several times slower."""
    values = np.sort(values, axis=None)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
