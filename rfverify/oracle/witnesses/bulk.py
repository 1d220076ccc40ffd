"""A shortcut for large forests: witnesses found and packed a whole tree at a time, with numpy.

For each tree it works out the box of every split, level by level. Then for each kind of witness (the pair, NaN or the
other sign, and the two far probes) it narrows all the boxes at once. Each box takes a bin that it overlaps, or a new
one. Only then are its leaves chosen, by a few partly random descents on both sides of the split.

The pairs of all trees come first, in bins of their own, since a bin with a pair costs two samples. Those samples meet
most of the other witnesses by chance, and only the rest are packed.

- A split is *settled* only if it got a pair, and a clear difference for every other kind that can reach it. A leaf is
  settled if a pair ends in it and it is not maskable. So nothing made here needs a check for masking.
- A failed descent proves nothing. Whatever is not settled is left to `search.py`, as are small trees and trees with
  splits on sets. The shortcut costs samples, and never coverage.

Example, in uint8 and with the size limits lifted: all five nodes of `1 if u[0] <= 5 else (1 if u[1] <= 2 else 3)` are
settled, by nine samples where the exhaustive search needs seven. With `u[0] <= 6` as the second test, the root has no
pair, so it and its left leaf are left over.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfverify.common.arrays import Flags, Floats, Indices, distinct
from rfverify.oracle.reference import Traversal
from rfverify.oracle.witnesses.bounds import SIGNS, Bounds, filled, free_bounds, has_value
from rfverify.oracle.witnesses.regions import ABOVE, AT, BELOW, NAN, PROBES, WELL_ABOVE, Regions

# Below these counts of splits, the exhaustive search is quick enough, and makes as few as a third of the samples.
_LEAST_IN_FOREST, _LEAST_IN_TREE = 10_000, 128
_LEAST_FOR_SLOW_RUNNERS = 100_000
_MOST_FEATURES, _MOST_CELLS = 1_000, 10_000_000
_OPEN_BINS_PER_SPLIT, _WALKS_PER_SPLIT = 10, 4
# How often a descent turns away from the nearest leaf. If the first fails, the others are tried together.
_STRAYINGS = np.zeros(1), np.arange(1, 6) / 12
# The bins that a box tries, counted from the nearest, in rounds of growing size: 0, then -1, then 1 and -2...
_OFFSETS = np.split(np.array(sorted(range(-256, 256), key=abs)), 2 ** np.arange(9))


class Bulk:
    def __init__(
        self, regions: Regions, random: np.random.Generator, wanted: Flags, *, runs_slowly: bool = False
    ) -> None:
        self._regions, self._random, forest = regions, random, regions.forest
        self.reachable: Flags = np.zeros(forest.row_count, dtype=np.bool_)
        """In the trees that were taken, the nodes that some input reaches."""
        self.settled: Flags = ~wanted
        """Nodes that need no other witness."""
        self.testable: Flags = np.zeros((forest.row_count, len(PROBES)), dtype=np.bool_)
        """For each settled split, the probes that can reach it. Each has a sample with a clear difference."""
        self.samples: Floats = np.zeros((0, forest.feature_count))
        self.meant_for: dict[int, list[Indices]] = defaultdict(list)
        """By root, the samples that hold the tree's witnesses, in parts."""
        least = _LEAST_FOR_SLOW_RUNNERS if runs_slowly else _LEAST_IN_FOREST
        if roots := _large_trees(regions, forest.splits[wanted[forest.splits]], least):
            self._take(roots)

    def _take(self, roots: list[int]) -> None:
        regions = self._regions
        self._at, self._above = (np.clip(edge, -2, regions.top + 2) for edge in (regions.at, regions.above))
        nan_left = regions.forest.missing_left
        self._to_left = _ranges(0, self._at[: len(nan_left)], nan_left)
        self._to_right = _ranges(self._above[: len(nan_left)], regions.top, ~nan_left)
        children = np.stack([regions.forest.left_child, regions.forest.right_child])
        self._left_is_nearer: Flags = np.less_equal(*np.array(regions.nearest_leaf)[children])
        self._has_choice: Flags = np.logical_or(*regions.effects.traversal.is_split[children])
        """For each split, whether there are more than two leaves under it."""
        self._place = np.zeros(regions.forest.row_count)
        """A number that puts a tree's leaves in order from left to right."""
        self._visitor = np.full(regions.forest.row_count, -1)
        """A sample that passes each node, where one is known."""
        self._is_served = np.zeros(regions.forest.row_count, dtype=np.bool_)
        """The splits that have got every witness so far."""
        for step in (self._pairs, self._singles):
            bins = _Bins(regions, self._random)
            bin_of = {root: step(root, bins) for root in roots}
            samples, spans = filled(regions, bins.bounds[: bins.count], self._random)
            for root, some in bin_of.items():
                self.meant_for[root].append(len(self.samples) + distinct(spans[:, some]))
            self.samples = np.concatenate([self.samples, samples])
        self.settled |= self._is_served
        self.testable[~self._is_served] = False

    def _pairs(self, root: int, bins: "_Bins") -> Indices:
        """Like `_singles`, it returns the bins that were used."""
        levels, boxes = self._reach(root)
        nodes = np.concatenate(levels)
        bins.sort_by(root, len(nodes), self._place)
        gaps = self._at[nodes] + 1
        is_possible = _narrow(boxes, self._regions.forest.feature_index[nodes], _ranges(gaps, gaps, False))
        which = np.flatnonzero(is_possible & (self._above[nodes] == gaps + 1))
        found, leaves, used = self._pack(nodes[which], boxes[which], bins, are_pairs=True)
        self._is_served[nodes[which]] = found
        self.testable[nodes, AT] = self.testable[nodes, ABOVE] = True
        self.settled[leaves] = ~self._regions.effects.is_maskable[leaves]  # Pairs end in both leaves.
        return used

    def _singles(self, root: int, bins: "_Bins") -> Indices:
        levels, boxes = self._reach(root)
        nodes = np.concatenate(levels)
        bins.sort_by(root, len(nodes), self._place)
        features, (probes, values) = self._regions.forest.feature_index[nodes], self._kinds(nodes)
        own = boxes.take(_cells(boxes, np.arange(len(nodes)), features))
        wanted = has_value(np.maximum(own[:, None], values)) & self._is_served[nodes]
        for probe, flags in zip(probes, wanted, strict=True):
            self.testable[nodes[flags, None], probe] = True
        kinds, which = np.nonzero(wanted & ~self._met(levels, values))
        _narrow(boxes := boxes[which], features[which], values[:, kinds, which])
        found, _, used = self._pack(nodes[which], boxes, bins, are_pairs=False)
        self._is_served[nodes[which[~found]]] = False
        return used

    def _met(self, levels: list[Indices], values: Bounds) -> Flags:
        """By kind and split, whether a sample of the pairs was found to have such a value and a clear difference.

        Some samples walk the tree, and each split looks at one that went left and one that went right.
        """
        regions, forest, effects = self._regions, self._regions.forest, self._regions.effects
        nodes, visitor = np.concatenate(levels), self._visitor
        count = min(len(self.samples), _WALKS_PER_SPLIT * len(nodes))
        walkers = np.sort(self._random.choice(len(self.samples), count, replace=False, shuffle=False))
        visitor[effects.traversal.descend(self.samples, walkers, levels[0].repeat(count))] = walkers
        for level in levels[::-1]:
            visitor[level] = np.maximum(visitor[forest.left_child[level]], visitor[forest.right_child[level]])
        met = np.zeros(values.shape[1:], dtype=np.bool_)
        for children in (forest.left_child[nodes], forest.right_child[nodes]):
            visited = np.flatnonzero(visitor[children] >= 0)
            which, splits = visitor[children[visited]], nodes[visited]
            points = 2 * regions.points.searchsorted(self.samples[which, forest.feature_index[splits]])
            meets = has_value(
                np.maximum(values.take(visited, axis=2), _ranges(points, points, False)[:, None])
            )
            meets &= effects.is_clear(*effects.both_ways(self.samples, which, splits))
            met[:, visited] |= meets
            self.meant_for[int(nodes[0])].append(which[meets.any(axis=0)])
        return met

    def _pack(
        self, nodes: Indices, boxes: Bounds, bins: "_Bins", *, are_pairs: bool
    ) -> tuple[Flags, Indices, Indices]:
        """Narrow each box to differing leaves, in a bin. Returns which have some, and for those the leaves and bins."""
        # The leaves are chosen after the bin, since any pair will do and most bins have room for only a few.
        features = self._regions.forest.feature_index[nodes]
        bin_of = bins.fitting(boxes, features, self._place[nodes], are_pairs=are_pairs)
        shared = np.flatnonzero(bin_of >= 0)
        found, leaves = np.zeros(len(nodes), dtype=np.bool_), np.zeros((2, len(nodes)), dtype=np.intp)
        both = _intersections(bins.bounds, bin_of[shared], boxes, shared)
        found[shared], leaves[:, shared] = self._differing_leaves(nodes[shared], both)
        bins.narrow(bin_of[found], both[found[shared]])

        alone = np.flatnonzero(~found)
        found[alone], leaves[:, alone] = self._differing_leaves(nodes[alone], own := boxes[alone])
        bin_of[alone[found[alone]]] = bins.open(
            own[found[alone]], self._place[leaves[0, alone[found[alone]]]]
        )
        return found, leaves[:, found], bin_of[found]

    def _sides(self, nodes: Indices) -> tuple[Bounds, Bounds]:
        return self._to_left.take(nodes, axis=1), self._to_right.take(nodes, axis=1)

    def _reach(self, root: int) -> tuple[list[Indices], Bounds]:
        """The splits that some input reaches, level by level, and their boxes."""
        forest, nodes, boxes = self._regions.forest, np.array([root]), free_bounds(self._regions, 1)
        splits, split_boxes = [], []
        while len(nodes):
            self.reachable[nodes], inner = True, forest.left_child[nodes] >= 0
            splits.append(nodes := nodes[inner])
            split_boxes.append(boxes := boxes[inner])
            children = np.concatenate([forest.left_child[nodes], forest.right_child[nodes]])
            step = 0.5 ** len(splits)
            self._place[children] = np.concatenate([self._place[nodes] - step, self._place[nodes] + step])
            boxes, features = np.concatenate([boxes, boxes]), np.tile(forest.feature_index[nodes], 2)
            reached = _narrow(boxes, features, np.hstack(self._sides(nodes)))
            nodes, boxes = children[reached], boxes[reached]
        return splits, np.concatenate(split_boxes)

    def _kinds(self, nodes: Indices) -> tuple[list[list[int]], Bounds]:
        """The probes that each kind of single witness brings; and by kind, what each split's feature must be."""
        regions, is_float = self._regions, self._regions.domain.numbers.is_float
        if is_float:
            first = _ranges(np.full(len(nodes), regions.top + 2), -2, True)
        else:
            first = _ranges(*np.reshape([regions.other_sign(node)[:3] for node in nodes.tolist()], (-1, 3)).T)
        below = _ranges(0, self._at[nodes] - 2, False)
        well_above = _ranges(self._above[nodes] + 2, regions.top, False)
        return [[NAN] * is_float, [BELOW], [WELL_ABOVE]], np.stack([first, below, well_above], axis=1)

    def _differing_leaves(self, nodes: Indices, boxes: Bounds) -> tuple[Flags, Indices]:
        """Narrow each box to two clearly different leaves under its split. Returns which have two, and those."""
        forest, leaves = self._regions.forest, np.zeros((2, len(nodes)), dtype=np.intp)
        found, todo = np.zeros(len(nodes), dtype=np.bool_), np.arange(len(nodes))
        for strayings in _STRAYINGS:
            if not len(todo):
                break
            which, straying = np.tile(todo, len(strayings)), np.repeat(strayings, len(todo))
            tried = boxes[which]
            left, right = (
                self._descend(child[nodes[which]], tried, straying)
                for child in (forest.left_child, forest.right_child)
            )
            good = np.flatnonzero((left >= 0) & (right >= 0) & self._regions.effects.is_clear(left, right))
            done, first = np.unique(which[good], return_index=True)
            good = good[first]
            found[done], boxes[done], leaves[:, done] = True, tried[good], (left[good], right[good])
            todo = np.flatnonzero(~found & self._has_choice[nodes])
        return found, leaves

    def _descend(self, nodes: Indices, boxes: Bounds, straying: Floats) -> Indices:
        """Narrow each box to a leaf under its node, mostly the nearest. -1 stands for a box that fits neither side."""
        traversal = self._regions.effects.traversal
        walking = np.flatnonzero(traversal.is_split.take(nodes))
        while len(walking):
            here = nodes.take(walking)
            cells = _cells(boxes, walking, traversal.feature.take(here))
            to_left, to_right = np.maximum(self._sides(here), boxes.take(cells))
            strays = self._random.random(len(here)) < straying.take(walking)
            may_left, may_right = has_value(to_left), has_value(to_right)
            goes_left = may_left & ((self._left_is_nearer.take(here) != strays) | ~may_right)
            boxes.put(cells, np.where(goes_left, to_left, to_right))
            fits, children = may_left | may_right, traversal.child(here, goes_left)
            nodes[walking] = np.where(fits, children, -1)
            walking = walking[fits & traversal.is_split.take(children)]
        return nodes


def _large_trees(regions: Regions, wanted: Indices, least: int) -> list[int]:
    forest = regions.forest
    if len(wanted) < least or forest.feature_count > _MOST_FEATURES:
        return []
    trees = regions.effects.trees
    splits, own = (
        np.bincount(trees[nodes], minlength=forest.tree_count) for nodes in (forest.splits, wanted)
    )
    taken = (own >= _LEAST_IN_TREE) & (splits * forest.feature_count <= _MOST_CELLS)
    taken[trees[list(forest.set_splits)]] = False
    return list(forest.tree_roots[taken].tolist())


def _ranges(*first_last_nan: ArrayLike) -> Bounds:
    return np.asarray(np.stack(np.broadcast_arrays(*first_last_nan)) * SIGNS, dtype=np.int32)


def _cells(boxes: Bounds, which: Indices, features: Indices) -> Indices:
    """The flat indices of one range in each of some boxes, by bound. They are much quicker than two index arrays."""
    width = boxes.shape[2]
    return np.asarray(3 * width * which + features + width * np.arange(3)[:, None])


def _narrow(boxes: Bounds, features: Indices, ranges: Bounds) -> Flags:
    """Returns where a value is left."""
    cells = _cells(boxes, np.arange(len(boxes)), features)
    boxes.put(cells, both := np.maximum(boxes.take(cells), ranges))
    return has_value(both)


def _intersections(some: Bounds, which: Indices, others: Bounds, partners: Indices) -> Bounds:
    both = some.take(which, axis=0)
    np.maximum(both, others.take(partners, axis=0), out=both)
    return both


class _Bins:
    """Bins sorted by the leaf that an input of each ends in. A box tries those that end near its own node."""

    def __init__(self, regions: Regions, random: np.random.Generator) -> None:
        self._regions, self._random, self.count = regions, random, 0
        self.bounds = free_bounds(regions, 0)
        self._inputs: Any = np.zeros((0, regions.forest.feature_count), dtype=np.float32)
        """An input in each bin, as points."""
        self._traversal = Traversal(regions.forest, np.array(regions.at) + 1.0)
        self._open, self._places = np.zeros(0, dtype=np.intp), np.zeros(0)

    def sort_by(self, root: int, splits: int, place: Floats) -> None:
        """Take up another tree. Only the latest bins are tried, which keeps the time linear."""
        self._open = np.arange(max(0, self.count - _OPEN_BINS_PER_SPLIT * splits), self.count)
        starts = np.full(len(self._open), root)
        self._places = place[self._traversal.descend(self._inputs, self._open, starts)]

    def fitting(self, boxes: Bounds, features: Indices, places: Floats, *, are_pairs: bool) -> Indices:
        """For each box a bin of its own that it overlaps, or -1. `features` are those of the boxes' splits."""
        order = np.argsort(self._places, kind="stable")
        self._open, self._places = self._open.take(order), self._places.take(order)
        bin_of, near = np.full(len(boxes), -1), self._places.searchsorted(places)
        values = boxes.take(_cells(boxes, np.arange(len(boxes)), features))
        is_taken = np.zeros(self.count, dtype=np.bool_)
        for offsets in _OFFSETS if len(order) else ():
            todo = np.flatnonzero(bin_of < 0)
            if not 0 < len(todo) * len(offsets) * boxes.shape[2] <= 4 * _MOST_CELLS:
                break
            bins = self._open.take(near[todo, None] + offsets, mode="wrap").ravel()
            free = np.flatnonzero(~is_taken.take(bins))
            which, bins = todo.take(free // len(offsets)), bins.take(free)
            # The split's own feature rules out most bins.
            own = np.maximum(
                self.bounds.take(_cells(self.bounds, bins, features.take(which))), values.take(which, axis=1)
            )
            kept = np.flatnonzero(has_value(own))
            which, bins = which.take(kept), bins.take(kept)
            both = _intersections(self.bounds, bins, boxes, which)
            fits = np.flatnonzero(has_value(both.swapaxes(0, 1)).all(axis=1))
            if are_pairs:  # At most two features may straddle one gap.
                fits = fits[(both[fits, 0] == values[0, which[fits], None]).sum(axis=1) <= 2]
            for partner in (which, bins):
                fits = fits[np.unique(partner[fits], return_index=True)[1]]
            bin_of[which[fits]], is_taken[bins[fits]] = bins[fits], True
        return bin_of

    def narrow(self, bins: Indices, boxes: Bounds) -> None:
        self.bounds[bins], first = boxes, boxes[:, 0].astype(np.float32)
        widths = -boxes[:, 1].astype(np.float32) - first
        widths[widths < 0] = np.nan
        self._inputs[bins] = first + widths * self._random.random(first.shape, dtype=np.float32)

    def open(self, boxes: Bounds, places: Floats) -> Indices:
        bins = np.arange(self.count, self.count + len(boxes))
        self.count += len(boxes)
        if self.count > len(self.bounds):
            self.bounds = np.resize(self.bounds, (2 * self.count, *self.bounds.shape[1:]))
            self._inputs = np.resize(self._inputs, (2 * self.count, self._inputs.shape[1]))
        self.narrow(bins, boxes)
        self._open, self._places = np.append(self._open, bins), np.append(self._places, places)
        return bins
