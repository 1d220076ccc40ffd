"""Many boxes as one array, and samples inside them."""

import numpy as np
from numpy.typing import NDArray

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.oracle.witnesses.regions import Regions

Bounds = NDArray[np.int32]
"""Ranges as the first point, minus the last, and minus the NaN flag, so that `maximum` intersects two."""
SIGNS = np.array([[1], [-1], [-1]], dtype=np.int32)
# A simulator pays for each input bit that changes. So with k times this number of features, one that a
# bin leaves free keeps its value for k bins. A witness holds for any value of such a feature.
_FEATURES_REDRAWN = 500


def free_bounds(regions: Regions, count: int) -> Bounds:
    """By box, bound and feature: boxes that hold every input."""
    free = np.array([[0], [-regions.top], [-regions.domain.has_nan]], dtype=np.int32)
    return np.tile(free, (count, 1, regions.forest.feature_count))


def has_value(bounds: Bounds) -> Flags:
    """Whether anything is left in each range. The bound is the first axis."""
    return np.asarray((bounds[0] <= -bounds[1]) | (bounds[2] < 0))


def filled(regions: Regions, bins: Bounds, random: np.random.Generator) -> tuple[Floats, Indices]:
    """A sample in each bin, or a pair where it straddles a gap; and the indices of each bin's first and last."""
    values, parts, counts = np.append(regions.points, np.nan), [], []
    for part in np.array_split(bins, 1 + bins.size // 1_000_000):
        first, last = part[:, 0], -part[:, 1]
        low, high, straddles = first // 2, last // 2, (first == last) & (first % 2 == 1)
        # Keep off the ends of the number line where there is a choice: few libraries take infinity.
        inner_low = np.minimum(np.maximum(low, 1), high)
        inner_high = np.maximum(np.minimum(high, regions.top // 2 - 1), inner_low)
        points = np.where(first <= last, random.integers(inner_low, inner_high, endpoint=True), -1)
        if (held := part.shape[2] // _FEATURES_REDRAWN) > 1:
            is_free = (first == 0) & (last == regions.top)
            anywhere = random.integers(1, max(2, regions.top // 2), points.shape)
            points = np.where(is_free, anywhere[np.arange(len(part)) // held], points)
        # Two features that straddle one gap cross it in opposite directions.
        owners, features = np.nonzero(straddles)
        backward = straddles.copy()
        earliest = np.unique(owners * regions.top + first[straddles], return_index=True)[1]
        backward[owners[earliest], features[earliest]] = False
        both = np.stack([points + backward, points + (straddles & ~backward)], axis=1)
        counts.append(1 + straddles.any(axis=1))
        parts.append(values[both[np.arange(2) < counts[-1][:, None]]])
    sizes = np.concatenate(counts)
    return np.concatenate(parts), np.stack([sizes.cumsum() - sizes, sizes.cumsum() - 1])
