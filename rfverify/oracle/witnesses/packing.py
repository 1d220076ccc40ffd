"""Pack many witnesses into few samples: boxes that overlap share a bin.

A bin is the intersection of its boxes, and gives one sample, or two if it holds a pair. Packing is greedy (first fit),
a bin at a time. Pairs go first, then the boxes that clash with most others. A set of witnesses is the bits of an int,
so a few ANDs tell which of thousands still fit in a bin.

- A bin only shrinks and is never empty, so every witness has its samples inside its box. Of a range with holes, only
  the first span is used.
- At most two features of a bin straddle the same gap, and they cross it in opposite directions. If two crossed
  together, code that tests one in place of the other would pass.

Example, in uint8: three trees test `u[0] <= 5`, `u[1] <= 5` and `u[2] <= 5`. The first two pairs share the samples
(5, 6, x) and (6, 5, x), where x is drawn at random. The third needs a new bin, which gives (y, z, 5) and (y, z, 6).
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rfverify.common.arrays import Floats, Indices, distinct
from rfverify.oracle.witnesses.bounds import SIGNS, Bounds, free_bounds
from rfverify.oracle.witnesses.ranges import Box, Range, cells_of, intersect
from rfverify.oracle.witnesses.regions import Regions
from rfverify.oracle.witnesses.search import Witness

# Witnesses are packed in batches. A batch has a set for each bound, so its memory grows as ranges times witnesses.
_MOST_BITS = 2**29
# A batch tries only so many of the latest bins, which keeps the time linear in the number of witnesses.
_OPEN_BINS = 4_096
_ROOM = 2**33  # For any bound, in a key that sorts by feature first.


def pack(regions: Regions, witnesses: Sequence[Witness]) -> tuple[Bounds, Indices]:
    """The bins, and each witness's."""
    owners, features, ranges = cells_of([one.box for one in witnesses])
    straddling = [one.pair_feature for one in witnesses]
    clashes = np.bincount(owners, _clashes(features, ranges, regions.top), len(witnesses))
    # Pairs first, since a bin for them costs two samples. Boxes with few clashes fit in what is left.
    order = np.lexsort((-clashes, np.array([one is None for one in straddling])))
    sizes, cells = np.bincount(owners, minlength=len(order)), np.vstack([features, ranges]).T
    starts, bins, bin_of = sizes.cumsum() - sizes, list[_Bin](), np.zeros_like(order)
    while len(order):
        count = 1 + (sizes[order].cumsum() * np.arange(len(order))).searchsorted(_MOST_BITS)
        taken, order = (
            order[:count][::-1],
            order[count:],
        )  # Backwards: an int's highest bit is the quickest to find.
        ends = sizes[taken].cumsum()
        own = np.repeat(starts[taken] + sizes[taken] - ends, sizes[taken]) + np.arange(ends[-1])
        batch = _Batch(cells[own], sizes[taken], [straddling[index] for index in taken.tolist()])
        bin_of[taken] = batch.packed_into(bins)
    bounds, (owners, features, ranges) = free_bounds(regions, len(bins)), cells_of([one.box for one in bins])
    bounds[owners, :, features] = (ranges * SIGNS).T
    return bounds, bin_of


def _clashes(features: Indices, ranges: NDArray[np.int32], top: int) -> Floats:
    """For each range, about how many of the others it cannot share a sample with."""
    base = features * (top + 3) + 1  # Lays the features end to end, so that one sort serves them all.
    low, high = (base + np.clip(bound, -1, top + 1) for bound in ranges[:2])
    apart = np.sort(high).searchsorted(low) + len(low) - np.sort(low).searchsorted(high, side="right")
    peers = np.bincount(features)[features]
    apart = np.minimum(apart - (len(low) - peers), peers)
    without_nan = np.bincount(features, 1 - ranges[2])[features] / peers
    return np.asarray(apart * np.where(ranges[2], without_nan, 1))


@dataclass
class _Bin:
    box: Box = field(default_factory=dict)
    gaps: dict[int, set[int]] = field(default_factory=dict)
    """The features that straddle each gap."""


class _Overlaps:
    """Which witnesses can share a value with a given range. One that leaves the feature free always can."""

    def __init__(self, cells: Indices, owners: Indices, count: int) -> None:
        # A group is a feature's firsts, its negated lasts, or its negated NaN flags. Each starts with an empty row.
        groups = (3 * cells[:, :1] + np.arange(3)) * _ROOM
        bounds = (groups + cells[:, 1:] * SIGNS.T).ravel()
        keys, rows = np.unique(np.append(bounds, distinct(groups) - _ROOM // 2), return_inverse=True)
        table, owners = np.zeros((len(keys), count // 64 + 1), dtype="<u8"), owners.repeat(3)
        np.add.at(table, (rows[: len(bounds)], owners // 64), np.uint64(1) << (owners % 64).astype(np.uint64))
        # A witness is in a group once, so XOR with the group's last row leaves those whose bound is above a key.
        np.bitwise_xor.accumulate(table, out=table)
        table ^= ~table[keys.searchsorted((keys + _ROOM // 2) // _ROOM * _ROOM + _ROOM // 2) - 1]
        self._keys: list[int] = keys.tolist()
        self._at_most = [
            int.from_bytes(row, "little") for row in table.view(f"V{8 * table.shape[1]}").ravel().tolist()
        ]
        self._features = set(cells[:, 0].tolist())

    def among(self, witnesses: int, feature: int, allowed: Range) -> int:
        if feature not in self._features:
            return witnesses
        keys, at_most, group = self._keys, self._at_most, 3 * feature * _ROOM
        found = witnesses & at_most[bisect_right(keys, group + allowed[1]) - 1]
        found &= at_most[bisect_right(keys, group + _ROOM - allowed[0]) - 1]
        if allowed[2]:
            found |= witnesses & at_most[bisect_right(keys, group + 2 * _ROOM - 1) - 1]
        return found


class _Batch:
    """A cell is a feature and its range: the first, the last, and the NaN flag. Each witness has `sizes` of them."""

    def __init__(self, cells: Indices, sizes: Indices, straddling: list[int | None]) -> None:
        owners = np.repeat(np.arange(len(sizes)), sizes)
        self._overlaps = _Overlaps(cells, owners, len(sizes))
        self._columns: list[list[int]] = cells.T.tolist()
        self._ends: list[int] = [0, *sizes.cumsum().tolist()]
        self._straddling, self._unpacked = straddling, (1 << len(sizes)) - 1
        self._pairs: dict[int, dict[int, int]] = defaultdict(dict)
        """By gap and feature."""
        is_gap = cells[:, 0] == np.array([-1 if one is None else one for one in straddling])[owners]
        for place, feature, gap in zip(owners[is_gap].tolist(), *cells[is_gap, :2].T.tolist(), strict=True):
            self._pairs[gap][feature] = self._pairs[gap].get(feature, 0) | 1 << place

    def packed_into(self, bins: list[_Bin]) -> list[int]:
        """Fill the open bins and then new ones. Returns each witness's bin."""
        bin_of, number = [0] * len(self._straddling), max(0, len(bins) - _OPEN_BINS)
        while self._unpacked:
            if number == len(bins):
                bins.append(_Bin())
            for place in self._fill(bins[number]):
                bin_of[place] = number
            number += 1
        return bin_of

    def _fill(self, into: _Bin) -> Iterator[int]:
        fitting, box, overlaps = self._unpacked, into.box, self._overlaps.among
        features, firsts, lasts, nans = self._columns
        for feature, allowed in box.items():
            if not (fitting := overlaps(fitting, feature, allowed)):
                return
        for gap, users in into.gaps.items():
            fitting = self._sharing(fitting, gap, users)
        while fitting:
            bit = 1 << (place := fitting.bit_length() - 1)
            fitting, self._unpacked = fitting ^ bit, self._unpacked ^ bit
            for cell in range(self._ends[place], self._ends[place + 1]):
                feature, first, last, nan = features[cell], firsts[cell], lasts[cell], nans[cell] > 0
                before = box.get(feature)
                if not before or first > before[0] or last < before[1] or nan < before[2]:
                    both = intersect(before, (first, last, nan, ())) if before else (first, last, nan, ())
                    assert both
                    box[feature], fitting = both, overlaps(fitting, feature, both)
            if (straddling := self._straddling[place]) is not None:
                into.gaps.setdefault(gap := box[straddling][0], set()).add(straddling)
                fitting = self._sharing(fitting, gap, into.gaps[gap])
            yield place

    def _sharing(self, fitting: int, gap: int, features: set[int]) -> int:
        """Less the pairs that would be a third feature to straddle the gap."""
        if len(features) < 2:
            return fitting
        return fitting & ~sum(some for feature, some in self._pairs[gap].items() if feature not in features)
