"""The reference: what a forest computes, by walking its table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any, assert_never

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.common.errors import InputError
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.formula import Formula
from rfverify.model.numbers import FLOAT64, IntegerFormat, NumberFormat
from rfverify.model.steps import Argmax, Cutoff, Divide, Link
from rfverify.model.types import Types, types_of
from rfverify.oracle.formula import worked_out
from rfverify.oracle.links import linked
from rfverify.oracle.ports import as_inputs, nearest
from rfverify.oracle.readings import as_compared

# Walks that advance together: enough to hide numpy's cost per call, few enough to stay in cache.
_BLOCK = 32_768
_LEVELS_BETWEEN_SWEEPS = 3
_WALKS_FOR_A_NODE = 32  # With fewer, numpy's cost per call outweighs the gain of going node by node.
_FEW_INTERVALS = 4_096  # Up to here, trying them all takes fewer calls of numpy than a binary search.
_WHOLE = IntegerFormat(integer_bits=64)


@dataclass(frozen=True)
class Answers:
    y: Floats
    """A value for each sample, or a row of them if the forest has several outputs."""
    scores: Floats
    """A classifier's votes, mean probabilities or margins. A regressor has no columns here."""
    probabilities: Floats
    """A classifier's margins through its link or formula. Without those, and in fixed point, there are no columns."""

    def table(self) -> Floats:
        """One row for each sample: `y`, the scores, then the probabilities."""
        return np.column_stack([self.y, self.scores, self.probabilities])


def evaluate(forest: Forest, samples: Floats, numbers: NumberFormat = FLOAT64) -> Answers:
    """The answers for samples as the format delivers them."""
    if samples.ndim != 2 or samples.shape[1] != forest.feature_count:
        raise InputError(f"samples of shape {samples.shape} do not have {forest.feature_count} features each")
    if numbers != FLOAT64:
        require_room(forest, numbers)
    inputs = as_inputs(samples, types_of(forest, numbers))
    traversal = Traversal(as_compared(forest, numbers))
    # Every tree reads all of a part's samples, so a part must stay in cache too.
    parts = [
        combine(forest, traversal.leaves_by_tree(part), len(part), numbers)
        for part in np.array_split(inputs, 1 + len(samples) // _BLOCK)
    ]
    if len(parts) == 1:
        return parts[0]
    return Answers(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def combine(forest: Forest, leaves_by_tree: Iterator[Indices], count: int, numbers: NumberFormat) -> Answers:
    """The answers for `count` samples, given the leaf that each ends in, tree after tree."""
    return from_sums(forest, sums_of(forest, leaves_by_tree, count, numbers), numbers)


def from_sums(forest: Forest, sums: Any, numbers: NumberFormat) -> Answers:
    """The steps that follow the trees."""
    types, count = types_of(forest, numbers), len(sums)

    def as_output(values: Any) -> Floats:
        wide: Floats = values.astype(np.float64, copy=False)
        return wide if types.outputs.is_float else wide * types.outputs.quantum

    classes = None
    scores = probabilities = np.zeros((count, 0))
    undivided = 1  # Exact sums are this many times what the model has.
    for step in forest.combining.steps:
        match step:
            case Divide(by) if types.sums.is_float:
                sums = sums / sums.dtype.type(by)
            case Divide(by) if _rounds_means(forest, types):
                sums = (2 * sums + by) // (2 * by)
            case Divide(by):
                undivided *= by
            case Argmax():
                scores = as_output(sums)
                classes = scores.argmax(axis=1)
            case Cutoff(limit) if types.sums.is_float:
                scores = as_output(sums)
                classes = scores[:, -1] > limit
            case Cutoff(limit):
                scores = as_output(sums)
                quanta = math.floor(Fraction(limit) * undivided * Fraction(2) ** leaf_shift(forest, numbers))
                classes = sums[:, -1] > min(max(quanta, -(2**62)), 2**62)
            case Link(function, divisor) if types.sums.is_float:
                sums = linked(function, sums, divisor)
                both_classes = (function, sums.shape[1]) == ("sigmoid", 1)
                probabilities = as_output(np.hstack([1 - sums, sums]) if both_classes else sums)
            case Formula() if types.sums.is_float:
                scores = as_output(sums)
                sums, ranks = worked_out(step, sums.astype(types.outputs.name))
                classes, probabilities = ranks.argmax(axis=1) if step.ranks else classes, as_output(sums)
            case Link() | Formula():  # Fixed point gives no probabilities, and refuses a y that needs these.
                assert classes is not None
            case _:
                assert_never(step)
    if classes is not None:
        return Answers(classes.astype(np.float64), scores, probabilities)
    y, nothing = as_output(sums), np.zeros((count, 0))
    return Answers(y if y.shape[1] > 1 else y[:, 0], nothing, nothing)


def _rounds_means(forest: Forest, types: Types) -> bool:
    """Fixed point divides only a regressor's sums, and only if they are not scaled."""
    return not forest.combining.gives_class and types.leaf_bits is None


def leaf_shift(forest: Forest, numbers: NumberFormat) -> int:
    """In fixed point, leaves and base scores are multiplied by 2 to this power, and rounded to whole numbers."""
    types = types_of(forest, numbers)
    if types.leaf_bits is None:
        return 0 if types.sums.is_float else types.sums.fraction_bits
    if forest.combining.leaf == "class":
        return 0
    cells, starts = forest.leaf_cells, np.array(forest.combining.starts)
    shifts = []
    # A leaf needs a sign bit only if one is negative. A base score leaves room in the sum for the trees.
    leaf_bits, start_bits = types.leaf_bits - bool(cells.min() < 0), min(types.sums.bits - 3, 50)
    for values, bits in ((cells, leaf_bits), (starts, start_bits)):
        if (ends := np.array([values.min(), values.max()])).any():
            shift = bits + 1 - int(np.frexp(np.abs(ends).max())[1])
            while (scaled := nearest(np.ldexp(ends, shift), _WHOLE))[0] < -(2**bits) or scaled[1] >= 2**bits:
                shift -= 1
            shifts.append(shift)
    return min(shifts, default=0)


def as_model_values(outputs: Floats, forest: Forest, numbers: NumberFormat) -> Floats:
    """A regressor's `y` or a classifier's scores, less any scale and division that the format leaves out."""
    types = types_of(forest, numbers)
    if types.outputs.is_float:
        return outputs
    undivided = 1 if _rounds_means(forest, types) else forest.combining.divisor or 1
    return np.ldexp(outputs / undivided, types.outputs.fraction_bits - leaf_shift(forest, numbers))


@np.errstate(over="ignore")  # A sum may overflow to infinity; the targets must do the same.
def sums_of(forest: Forest, leaves_by_tree: Iterator[Indices], count: int, numbers: NumberFormat) -> Any:
    """The sums of each sample: floats of their type, or in fixed point a number of quanta."""
    types, shift = types_of(forest, numbers), leaf_shift(forest, numbers)

    def in_format(values: Floats) -> Any:
        if types.sums.is_float:
            return values.astype(types.sums.name, copy=False)
        quanta = nearest(np.ldexp(values, shift), _WHOLE).astype(np.int64)
        bits = (types.leaf_bits or types.sums.bits) + forest.tree_count.bit_length()
        return quanta.astype(object) if bits > 62 else quanta

    combining = forest.combining
    totals = in_format(np.array([combining.starts])).repeat(count, axis=0)
    match combining.leaf:
        case "class":
            classes, samples = forest.leaf_value.astype(np.intp), np.arange(count)
            (one,) = in_format(np.ones(1))
            for leaves in leaves_by_tree:
                totals[samples, classes.take(leaves)] += one
        case "number":
            amounts = in_format(forest.leaf_value)
            for index, leaves in zip(combining.tree_sums, leaves_by_tree, strict=False):
                totals[:, index] += amounts.take(leaves)
        case "vector":
            amounts = in_format(forest.leaf_cells)
            for leaves in leaves_by_tree:
                totals += amounts.take(leaves, axis=0)
        case _:
            assert_never(combining.leaf)
    return totals


class _Intervals:
    """The intervals of all splits on sets, end to end."""

    def __init__(self, forest: Forest) -> None:
        counts = np.array([len(pairs or ()) for pairs in forest.left_intervals or ()])
        self.is_set, self.first, self.last = counts > 0, counts.cumsum() - counts, counts.cumsum() - 1
        ends = chain.from_iterable(chain.from_iterable(forest.set_splits.values()))
        self.lows, self.highs = np.fromiter(ends, np.float64).reshape(-1, 2).T.copy()
        self._offsets = np.arange(counts.max())[:, None]
        self._steps = [1 << bit for bit in reversed(range(int(counts.max() - 1).bit_length()))]

    def hold(self, nodes: Indices, values: Floats) -> Flags:
        """Whether each value is in its node's set: in the last interval that starts at or below it."""
        place, last = self.first.take(nodes), self.last.take(nodes)
        if len(nodes) * len(self._offsets) <= _FEW_INTERVALS:
            every = np.minimum(place + self._offsets, last)
            return np.asarray(
                ((self.lows.take(every) <= values) & (values <= self.highs.take(every))).any(axis=0)
            )
        for step in self._steps:
            place += step * (self.lows.take(np.minimum(place + step, last)) <= values)
        np.minimum(place, last, out=place)
        return np.asarray((self.lows.take(place) <= values) & (values <= self.highs.take(place)))

    def in_set(self, node: int, values: Floats) -> Flags:
        """The same for one node."""
        own = slice(self.first[node], self.last[node] + 1)
        before = self.lows[own].searchsorted(values, side="right")
        return np.asarray(values <= np.append(np.nan, self.highs[own]).take(before))


class Traversal:
    """Moves many samples down a forest at once. A leaf leads to itself, so walks need not end together."""

    def __init__(self, forest: Forest, thresholds: Floats | None = None) -> None:
        self.forest, self._thresholds = forest, forest.threshold if thresholds is None else thresholds
        self.is_split = forest.left_child >= 0
        self.feature = np.maximum(forest.feature_index, 0)
        children = np.column_stack([forest.right_child, forest.left_child])
        itself = np.arange(forest.row_count)[:, None]
        self.next_node: Indices = np.where(self.is_split[:, None], children, itself).ravel()
        self._sets = _Intervals(forest) if forest.set_splits else None

    def goes_left(self, nodes: Indices, values: Floats, *, may_be_nan: bool = True) -> Flags:
        left = values <= self._thresholds.take(nodes)
        if self._sets and len((on_sets := self._sets.is_set.take(nodes).nonzero())[0]):
            left[on_sets] = self._sets.hold(nodes[on_sets], values[on_sets])
        if may_be_nan:
            left |= np.isnan(values) & self.forest.missing_left.take(nodes)
        return left

    def child(self, nodes: Indices, left: Flags) -> Indices:
        return self.next_node.take(nodes + nodes + left)

    def descend(self, samples: Floats, which: Indices, nodes: Indices, *, may_be_nan: bool = True) -> Indices:
        """The leaf where sample `which[i]` ends when it starts at `nodes[i]`."""
        flat, starts = samples.ravel(), which * samples.shape[1]
        ends, walking = np.empty_like(nodes), np.arange(len(nodes))
        while len(nodes):
            for _ in range(_LEVELS_BETWEEN_SWEEPS):
                values = flat.take(starts + self.feature.take(nodes))
                nodes = self.child(nodes, self.goes_left(nodes, values, may_be_nan=may_be_nan))
            unfinished = self.is_split.take(nodes)
            if np.count_nonzero(unfinished) < 0.75 * len(nodes):
                ends[walking] = nodes
                keep = unfinished.nonzero()[0]
                nodes, starts, walking = nodes.take(keep), starts.take(keep), walking.take(keep)
        return ends

    def blocks(self, count: int) -> Iterator[tuple[Indices, Indices]]:
        """Every pairing of a sample with a root, as (samples, nodes), a few trees at a time."""
        step = max(1, _BLOCK // max(1, count))
        for first in range(0, self.forest.tree_count if count else 0, step):
            roots = self.forest.tree_roots[first : first + step]
            yield np.arange(count)[None].repeat(len(roots), axis=0).ravel(), roots.repeat(count)

    def leaves_by_tree(self, samples: Floats) -> Iterator[Indices]:
        samples = np.ascontiguousarray(samples)
        may_be_nan = bool(self.forest.missing_left.any() and np.isnan(samples).any())
        if self._sets and len(samples) * self.forest.tree_count >= _WALKS_FOR_A_NODE * self.forest.row_count:
            columns = samples.T.copy()
            yield from (
                self._node_by_node(self._sets, columns, root) for root in self.forest.tree_roots.tolist()
            )
            return
        for which, nodes in self.blocks(len(samples)):
            yield from self.descend(samples, which, nodes, may_be_nan=may_be_nan).reshape(-1, len(samples))

    def _node_by_node(self, sets: _Intervals, columns: Floats, root: int) -> Indices:
        """Each sample's leaf. A set is searched much faster for all the samples that reach it at once."""
        forest, leaves = self.forest, np.empty(columns.shape[1], dtype=np.intp)
        todo = [(root, np.arange(len(leaves)))]
        while todo:
            node, which = todo.pop()
            if not (self.is_split[node] and len(which)):
                leaves[which] = node
                continue
            values = columns[forest.feature_index[node]].take(which)
            left = sets.in_set(node, values) if sets.is_set[node] else values <= forest.threshold[node]
            if forest.missing_left[node]:
                left |= np.isnan(values)
            todo += (forest.left_child[node], which[left]), (forest.right_child[node], which[~left])
        return leaves

    def visits(self, samples: Floats) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Every passage of a sample through a split, in bunches of (samples, splits, values tested)."""
        flat, may_be_nan = samples.ravel(), bool(np.isnan(samples).any())
        for which, nodes in self.blocks(len(samples)):
            while len(inside := self.is_split.take(nodes).nonzero()[0]):
                which, nodes = which.take(inside), nodes.take(inside)
                values = flat.take(which * samples.shape[1] + self.feature.take(nodes))
                yield which, nodes, values
                nodes = self.child(nodes, self.goes_left(nodes, values, may_be_nan=may_be_nan))


def path(forest: Forest, sample: Floats, start: int) -> list[int]:
    """The nodes that one sample passes, from `start` to its leaf."""
    nodes = [start]
    while forest.left_child[node := nodes[-1]] >= 0:
        value = sample[forest.feature_index[node]]
        intervals = forest.set_splits.get(node, [(-math.inf, forest.threshold[node])])
        left = forest.missing_left[node] if np.isnan(value) else any(a <= value <= b for a, b in intervals)
        nodes.append(int(forest.left_child[node] if left else forest.right_child[node]))
    return nodes
