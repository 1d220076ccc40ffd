"""Pack many witnesses into few samples: boxes that overlap share a bin.

A bin is the intersection of its boxes, and gives one sample, or two if it holds a pair. Packing is greedy. Pairs go
first, then the boxes that clash with most others. Each prefers the bin that it narrows least, and opens one if need be.

- A bin only shrinks and is never empty, so every witness has its samples inside its box. Of a range with holes, only
  the first span is used.
- At most two features of a bin straddle the same gap, and they cross it in opposite directions. If two crossed
  together, code that tests one in place of the other would pass.

Example, in uint8: three trees test `u[0] <= 5`, `u[1] <= 5` and `u[2] <= 5`. The first two pairs share the samples
(5, 6, x) and (6, 5, x), where x is drawn at random. The third needs a new bin, which gives (y, z, 5) and (y, z, 6).
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from rfverify.common.arrays import Floats, Indices
from rfverify.oracle.witnesses.bounds import SIGNS, Bounds, filled, free_bounds, has_value
from rfverify.oracle.witnesses.ranges import without_holes
from rfverify.oracle.witnesses.regions import Regions
from rfverify.oracle.witnesses.search import Witness

# Only so many of the latest bins are tried, which keeps the time linear in the number of witnesses.
_OPEN_BINS = 4_096
_LARGE_BOX = 32


def pack(
    regions: Regions, witnesses: Sequence[Witness], random: np.random.Generator
) -> tuple[Floats, Indices]:
    """The samples, and the indices of each witness's first and last. Only a pair has two."""
    boxes = [one.box for one in witnesses]
    sizes = np.array([len(box) for box in boxes])
    features = np.fromiter(chain.from_iterable(boxes), np.intp)
    allowed = chain.from_iterable(map(dict.values, boxes))
    cells = chain.from_iterable(without_holes(one)[:3] for one in allowed)
    ranges = np.fromiter(cells, np.int32).reshape(-1, 3).T
    owners = np.repeat(np.arange(len(boxes)), sizes)
    clashes = np.bincount(owners, _clashes(features, ranges, regions.top), len(boxes))
    is_pair, ends = (
        np.array([one.pair_feature is not None for one in witnesses]),
        [0, *sizes.cumsum().tolist()],
    )
    bounds = ranges * SIGNS

    bins, bin_of = _Bins(regions), np.zeros(len(boxes), dtype=np.intp)
    # Pairs first, since a bin for them costs two samples. Boxes with few clashes fit in what is left.
    for index in np.lexsort((-clashes, ~is_pair)).tolist():
        part = slice(ends[index], ends[index + 1])
        feature = witnesses[index].pair_feature
        straddle = None if feature is None else (feature, boxes[index][feature][0])
        bin_of[index] = bins.add(features[part], bounds[:, part], straddle)
    samples, spans = filled(regions, bins.bounds[:, :, : bins.count].transpose(2, 0, 1), random)
    return samples, np.stack([spans[0, bin_of], spans[is_pair.astype(np.intp), bin_of]])


def _clashes(features: Indices, ranges: NDArray[np.int32], top: int) -> Floats:
    """For each range, about how many of the others it cannot share a sample with."""
    base = features * (top + 3) + 1  # Lays the features end to end, so that one sort serves them all.
    low, high = (base + np.clip(bound, -1, top + 1) for bound in ranges[:2])
    apart = np.sort(high).searchsorted(low) + len(low) - np.sort(low).searchsorted(high, side="right")
    peers = np.bincount(features)[features]
    apart = np.minimum(apart - (len(low) - peers), peers)
    without_nan = np.bincount(features, 1 - ranges[2])[features] / peers
    return np.asarray(apart * np.where(ranges[2], without_nan, 1))


def _fitting(both: Bounds) -> Indices:
    """The bins in which every feature has a value left."""
    return np.flatnonzero(has_value(both).all(axis=0))


class _Bins:
    def __init__(self, regions: Regions) -> None:
        self.count = 0
        self.free = free_bounds(regions, 1).transpose(1, 2, 0)
        self.bounds = np.tile(self.free, 32)
        """By bound, feature and bin."""
        self.gaps: dict[int, dict[int, list[int]]] = {}
        """For each bin of pairs, the features that straddle each gap."""

    def add(self, features: Indices, wanted: Bounds, straddle: tuple[int, int] | None) -> int:
        """Put a box in a bin, and return the bin."""
        # The bin after the last is empty, so something always fits.
        first, end = max(0, self.count - _OPEN_BINS), self.count + 1
        bins: Sequence[int]
        if len(features) <= _LARGE_BOX:
            bins, open_bins = range(first, end), self.bounds[:, features, first:end]
        else:  # The deepest ranges rule out most bins, which spares a long path all its others.
            tail = slice(-_LARGE_BOX, None)
            deepest = np.maximum(self.bounds[:, features[tail], first:end], wanted[:, tail, None])
            bins = (first + _fitting(deepest)[-2 * _LARGE_BOX :]).tolist()
            open_bins = self.bounds[:, features[:, None], bins]
        both = np.maximum(open_bins, wanted[:, :, None])
        fitting = _fitting(both)
        if len(fitting) > 2:  # Prefer the bin that gives up the least freedom.
            changes = (both.take(fitting, axis=2) != open_bins.take(fitting, axis=2)).sum(axis=(0, 1))
            fitting = fitting[changes.argsort(kind="stable")]
        index = int(fitting[0])
        if straddle:
            index = next(i for i in fitting.tolist() if self._claim(bins[i], *straddle))
        self.bounds[:, features, bins[index]] = both[:, :, index]
        if bins[index] == self.count:
            self._open()
        return bins[index]

    def _claim(self, index: int, feature: int, gap: int) -> bool:
        """Let the feature straddle the gap in this bin, unless two others do."""
        users = self.gaps.setdefault(index, {}).setdefault(gap, [])
        if len(users) < 2 and feature not in users:
            users.append(feature)
        return feature in users

    def _open(self) -> None:
        self.count += 1
        if self.count == self.bounds.shape[2]:
            more = np.broadcast_to(self.free, (*self.bounds.shape[:2], self.count // 2))
            self.bounds = np.concatenate([self.bounds, more], axis=2)
