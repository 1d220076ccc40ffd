"""A forest's splits as ranges of inputs, and the search for the inputs on which a split matters."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, NumberFormat
from rfverify.oracle.readings import as_compared
from rfverify.oracle.witnesses.effects import Effects
from rfverify.oracle.witnesses.ranges import (
    BEYOND,
    ONLY_NAN,
    Box,
    Range,
    between,
    cells_of,
    exactly,
    intersect,
    union,
)

PROBES = AT, ABOVE, NAN, BELOW, WELL_ABOVE = range(5)
"""What a split is tested on: the last value that goes left, the first that goes right, NaN, any value lower than
the first of these, and any higher than the second. A comparison with either, by any operator, treats all the
values of one probe alike.

Sites are numbered with the nodes first, and then the segments. A split on a set has only NAN at its node. In a
segment, AT is the last value, ABOVE the first, and BELOW any between them.

A split that only parts NaN from the numbers counts as one on a set. Code that cannot name infinity or test for NaN
compares with zero there, so a segment ends at zero."""
FAR_PROBES = [BELOW, WELL_ABOVE]


@dataclass(frozen=True)
class Domain:
    """The inputs that some code can be given."""

    numbers: NumberFormat = FLOAT64
    """The format, which is also the type of the inputs. `Effects` knows the type of the sums."""
    nan: bool = True
    largest: float = math.inf

    @property
    def has_nan(self) -> bool:
        return self.nan and self.numbers.is_float

    @property
    def ends(self) -> tuple[float, float]:
        if not self.numbers.is_float:
            return max(self.numbers.lowest, -self.largest), min(self.numbers.highest, self.largest)
        return -self.largest, self.largest

    @property
    def sign_change(self) -> float:
        """The value at which the highest bit changes."""
        lowest, highest = self.ends
        return 0.0 if lowest else (highest + 1) / 2

    def holds(self, samples: Floats) -> Flags:
        lowest, highest = self.ends
        inside = (samples >= lowest) & (samples <= highest) | np.isnan(samples) & self.has_nan
        return np.asarray(inside.all(axis=1))

    def around(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """The last value that goes left and the first that goes right; NaN where there is none."""
        numbers, (lowest, highest) = self.numbers, self.ends
        with np.errstate(over="ignore"):
            if not numbers.is_float:
                at = np.floor(thresholds / numbers.quantum) * numbers.quantum
                above = at + numbers.quantum
            else:
                close = thresholds.astype(numbers.name)
                too_high = close > thresholds
                at = np.where(too_high, np.nextafter(close, -np.inf), close).astype(np.float64)
                above = np.where(too_high, close, np.nextafter(close, np.inf)).astype(np.float64)
        return (
            np.where(thresholds >= lowest, np.minimum(at, highest), np.nan),
            np.where(thresholds < highest, np.maximum(above, lowest), np.nan),
        )


class DifferingLeaves(NamedTuple):
    """Inputs that end in leaves of different value on the two sides of a split."""

    box: Box
    left_leaf: int
    right_leaf: int
    is_clear: bool


class _Segments(NamedTuple):
    """The intervals and gaps of all splits on sets that hold a value of the domain, in order."""

    nodes: Indices
    first: Floats
    last: Floats
    is_left: Flags


def _segments(forest: Forest, domain: Domain) -> _Segments:
    endless = forest.splits[(forest.threshold[forest.splits] == math.inf) & domain.numbers.is_float].tolist()
    sets = dict.fromkeys(endless, ((-math.inf, math.inf),)) | dict(forest.set_splits)
    cells = [
        (node, low, high, index % 2)
        for node, pairs in sorted(sets.items())
        for index, (low, high) in enumerate(pairwise([-math.inf, *chain.from_iterable(pairs), math.inf]))
    ]
    nodes, low, high, inside = np.array(cells, dtype=np.float64).reshape(-1, 4).T
    is_left: Flags = inside > 0
    is_outermost: Flags = np.diff(nodes, prepend=-1, append=-1) != 0
    # An interval has both its ends, and a gap has only the number line's.
    has_low, has_high = is_left | is_outermost[:-1], is_left | is_outermost[1:]
    with np.errstate(over="ignore"):
        first = domain.around(np.where(has_low, np.nextafter(low, -np.inf), low))[1]
        last = domain.around(np.where(has_high, high, np.nextafter(high, -np.inf)))[0]
    first[has_low & (low == -np.inf)] = domain.ends[0]
    kept = (first <= last) & (has_high | (high > -np.inf))
    segments = _Segments(nodes[kept].astype(np.intp), first[kept], last[kept], is_left[kept])
    return _cut_at_zero(segments, domain) if domain.numbers.is_float and sets else segments


def _cut_at_zero(segments: _Segments, domain: Domain) -> _Segments:
    """Cut in two the segment around zero, in each split that sends all numbers one way."""
    nodes, first, last, is_left = segments
    is_cut = ~np.isin(nodes, np.intersect1d(nodes[is_left], nodes[~is_left])) & (first <= 0) & (last > 0)
    copies = np.repeat(np.arange(len(nodes)), 1 + is_cut)
    cut = _Segments(nodes[copies], first[copies], last[copies], is_left[copies])
    lower = np.flatnonzero(np.diff(copies) == 0)
    cut.last[lower], cut.first[lower + 1] = domain.around(np.zeros(1))
    return cut


class Regions:
    """A forest's splits as ranges of points."""

    def __init__(self, forest: Forest, domain: Domain) -> None:
        forest = as_compared(forest, domain.numbers)
        self.forest, self.domain = forest, domain
        self.left, self.right = forest.left_child.tolist(), forest.right_child.tolist()
        self.feature: list[int] = forest.feature_index.tolist()
        parents = np.full(forest.row_count, -1)
        parents[forest.left_child[forest.splits]] = parents[forest.right_child[forest.splits]] = forest.splits
        self._parents: list[int] = parents.tolist()
        self._boxes: dict[int, Box | None] = {root: {} for root in forest.tree_roots.tolist()}

        at, above = domain.around(forest.threshold)
        segments = _segments(forest, domain)
        sign_change = np.concatenate(domain.around(np.nextafter([domain.sign_change], -np.inf)))
        values = np.concatenate([at[forest.splits], above[forest.splits], domain.ends, sign_change])
        inside = domain.around(segments.first)[1]
        values = np.concatenate([values, segments.first, inside, segments.last])
        self.points: Floats = np.unique(values[~np.isnan(values)])
        self.top = 2 * len(self.points) - 2  # The last point.
        self._sign_change = self.point_of(domain.sign_change)
        self.anything: Range = (0, self.top, domain.has_nan, ())

        self.node_of: Indices = np.concatenate([np.arange(forest.row_count), segments.nodes])
        """Each site's node."""
        at = np.concatenate([at, segments.last])
        above = np.concatenate([above, np.where(segments.first < segments.last, segments.first, np.nan)])
        self._edges = at, above
        self.at: list[int] = np.where(np.isnan(at), -BEYOND, 2 * self.points.searchsorted(at)).tolist()
        self.above: list[int] = np.where(
            np.isnan(above), BEYOND, 2 * self.points.searchsorted(above)
        ).tolist()
        self.nan_left: list[bool] = forest.missing_left.tolist()

        self.segments: dict[int, list[int]] = {}
        """For each split on a set, the sites of its segments."""
        for site, node in enumerate(segments.nodes.tolist(), forest.row_count):
            self.segments.setdefault(node, []).append(site)
        self._segment_keys = self._key(segments.nodes, segments.first)
        self._is_set = np.isin(np.arange(forest.row_count), segments.nodes)
        self.goes_left: dict[int, bool] = dict(enumerate(segments.is_left.tolist(), forest.row_count))
        """For each segment's site."""
        self._set_sides = {node: self._sides_of_set(node) for node in self.segments}
        self._take(Effects(forest, domain.numbers))

    def for_score(self, score: int) -> "Regions":
        """The same regions, where only what the leaves add to one sum counts."""
        twin = copy(self)
        twin._take(Effects(self.forest, self.domain.numbers, score))
        return twin

    def _take(self, effects: Effects) -> None:
        self.effects, forest = effects, self.forest
        self._clear_pairs: dict[tuple[float, float], bool] = {}
        # For each subtree, the range of its leaves' keys, and how many levels down its nearest leaf is.
        keys = self.effects.keys.tolist()
        least, most, nearest = keys, keys.copy(), [0] * forest.row_count
        for node in forest.splits[::-1].tolist():  # `min` and `max` would be slower.
            left, right = self.left[node], self.right[node]
            least[node] = least[right if least[right] < least[left] else left]
            most[node] = most[right if most[right] > most[left] else left]
            nearest[node] = 1 + nearest[right if nearest[right] < nearest[left] else left]
        self._least, self._most, self.nearest_leaf = least, most, nearest

    def sides(self, node: int) -> tuple[Range, Range]:
        """The values that a split sends left, and those that it sends right."""
        if node in self._set_sides:
            return self._set_sides[node]
        nan_left = self.nan_left[node]
        return (0, self.at[node], nan_left, ()), (self.above[node], self.top, not nan_left, ())

    def _sides_of_set(self, node: int) -> tuple[Range, Range]:
        left: list[int] = []
        right: list[int] = []
        for site in self.segments[node]:
            ends = left if self.goes_left[site] else right
            first, last = self.segment(site)[:2]
            if ends and ends[-1] + 2 == first:  # The format has no value between two intervals.
                ends[-1] = last
            else:
                ends += first, last
        return union(left, self.nan_left[node]), union(right, not self.nan_left[node])

    def segment(self, site: int) -> Range:
        return between(min(self.above[site], self.at[site]), self.at[site])

    def probe_range(self, site: int, probe: int) -> Range:
        at, above = self.at[site], self.above[site]
        if probe == NAN:
            return ONLY_NAN
        if probe in (AT, ABOVE):
            return exactly(at if probe == AT else above)
        if site >= self.forest.row_count:
            return between(above + 2 if probe == BELOW else BEYOND, at - 2)
        return between(0, at - 2) if probe == BELOW else between(above + 2, self.top)

    def probes_of(self, nodes: Indices, values: Floats) -> tuple[Indices, Indices]:
        """Which site of its split each value comes to, and which probe it is there."""
        sites, is_nan = nodes, np.isnan(values)
        if self.segments:
            sites, on_sets = nodes.copy(), np.flatnonzero(self._is_set.take(nodes) & ~is_nan)
            found = self._segment_keys.searchsorted(self._key(nodes[on_sets], values[on_sets]), side="right")
            sites[on_sets] = self.forest.row_count + found - 1
        at, above = (edge.take(sites) for edge in self._edges)
        probes = np.where(values < at, BELOW, WELL_ABOVE)
        probes[values == at], probes[values == above], probes[is_nan] = AT, ABOVE, NAN
        return sites, probes

    def _key(self, nodes: Indices, values: Floats) -> Indices:
        """A number that sorts by node, and then by the point at or below the value."""
        return nodes * len(self.points) + np.maximum(self.points.searchsorted(values, side="right") - 1, 0)

    def point_of(self, value: float) -> int:
        """The first point at or above the value."""
        return 2 * int(self.points.searchsorted(value))

    def other_sign(self, node: int) -> Range:
        """The values that a comparison of the wrong signedness would send the wrong way."""
        change = self._sign_change
        return between(0, change - 2) if self.at[node] >= change else between(change, self.top)

    def narrowed(self, box: Box, feature: int, allowed: Range) -> Box | None:
        both = intersect(box.get(feature, self.anything), allowed)
        return None if both is None else box | {feature: both}

    def bounds(self, boxes: Sequence[Box]) -> Floats:
        """By box and feature: the lowest value, the highest (both NaN if only NaN will do), and 1 if NaN is allowed.

        A range with holes is narrowed to its first span.
        """
        bounds = np.empty((3, len(boxes), self.forest.feature_count))
        bounds[0], bounds[1], bounds[2] = *self.domain.ends, self.domain.has_nan
        index, feature, (first, last, nan) = cells_of(boxes)
        ends = np.where(first <= last, np.stack([first, last]) // 2, -1)
        bounds[:, index, feature] = *np.append(self.points, np.nan)[ends], nan
        return bounds

    def reaching(self, node: int) -> Box | None:
        """The inputs that reach a node, if any do. A split's box is remembered and shared, so do not change it."""
        boxes, path = self._boxes, []
        while node >= 0 and node not in boxes:
            path.append(node)
            node = self._parents[node]
        box = boxes.get(node)
        for child in reversed(path):
            if box is not None:
                box = self.narrowed(box, self.feature[node], self.sides(node)[child == self.right[node]])
            if self.left[child] >= 0:
                boxes[child] = box
            node = child
        return box

    def reachable(
        self, roots: list[int] | None = None, within: Box | None = None
    ) -> Iterator[tuple[int, Box]]:
        """Every node that some input reaches, with those inputs. The box is only lent: copy it to keep it."""
        for root in roots or self.forest.tree_roots.tolist():
            box = dict(within or {})
            for node in self._explore(root, box, math.inf, -math.inf):
                yield node, box

    def differing_leaves(
        self, node: int, box: Box | None, *, only_clear: bool = False
    ) -> DifferingLeaves | None:
        """Inputs within the box on which the way taken at `node` changes the leaf's value, if there are any.

        Each leaf that the box reaches on the left narrows it, and is tried with each that it then reaches on the right.
        A clear difference is given if there is one.
        """
        if box is None:
            return None
        bound = self.effects.bound
        if bound < math.inf and (clear := self._first_differing(node, box, bound)):
            return clear
        return self._first_differing(node, box, 0.0) if bound and not only_clear else None

    def _first_differing(self, node: int, box: Box, margin: float) -> DifferingLeaves | None:
        """The first pair of leaves that differ by more than the margin, which is zero or the rounding bound."""
        left, right, box, effects = self.left[node], self.right[node], box.copy(), self.effects
        # Other keys say only whether leaves are equal, so each pair is measured when it is met.
        slack = margin if effects.keys_are_amounts else 0.0
        for first in self._explore(left, box, self._most[right] - slack, self._least[right] + slack):
            if self.left[first] < 0:
                key = self._least[first]
                for second in self._explore(right, box, key - slack, key + slack):
                    if self.left[second] < 0 and (slack == margin or self.is_clear(first, second)):
                        return DifferingLeaves(box.copy(), first, second, is_clear=margin == effects.bound)
        return None

    def is_clear(self, first: int, second: int) -> bool:
        """Remembered by the leaves' keys, since a classifier's leaves are mostly the same few vectors."""
        pair = self._least[first], self._least[second]
        if self.effects.keys_are_amounts:
            return bool(abs(pair[0] - pair[1]) > self.effects.bound)
        if pair not in self._clear_pairs:
            self._clear_pairs[pair] = bool(self.effects.is_clear(first, second))
        return self._clear_pairs[pair]

    def _explore(self, start: int, box: Box, skip_from: float, skip_to: float) -> Iterator[int]:
        """Yield the nodes under `start` that inputs in the box reach, with the box narrowed to each in turn.

        Subtrees whose keys all lie from `skip_from` to `skip_to` are passed over. The nearest leaves come first.
        """
        least, most, nearest_leaf, anything = self._least, self._most, self.nearest_leaf, self.anything
        todo: list[tuple[int, int, Range | None]] = [(start, -1, None)]
        while todo:
            node, feature, allowed = todo.pop()
            if allowed:
                box[feature] = allowed
            elif feature >= 0:
                box.pop(feature, None)
            if node < 0 or (skip_from <= least[node] and most[node] <= skip_to):
                continue
            yield node
            if (left := self.left[node]) < 0:
                continue
            right, feature = self.right[node], self.feature[node]
            before = box.get(feature)
            todo.append((-1, feature, before))  # Puts the box back once both children are done.
            to_left, to_right = self.sides(node)
            ways = (right, to_right), (left, to_left)
            for child, side in ways if nearest_leaf[left] <= nearest_leaf[right] else ways[::-1]:
                if both := intersect(before or anything, side):
                    todo.append((child, feature, both))
