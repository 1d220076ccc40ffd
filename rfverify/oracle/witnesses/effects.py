"""Whether it shows in a forest's output that one tree ended in another leaf.

A difference above `bound` is clear: it always shows. Of a maskable one, only the reference can tell.
"""

import math
from functools import cached_property
from typing import Any, assert_never

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices, distinct
from rfverify.model.forest import Forest
from rfverify.model.formula import Formula
from rfverify.model.numbers import FixedFormat, NumberFormat
from rfverify.model.steps import Argmax, Cutoff, Divide, Link
from rfverify.model.types import types_of
from rfverify.oracle.ports import nearest
from rfverify.oracle.reference import Traversal, from_sums, leaf_shift, sums_of

CELLS_AT_ONCE = 1_000_000
# For arguments up to 80, the errors of two results of a link add up to under 16 units in the last place.
_EXP_REACH, _LINK_ERROR = 80, 16


class Effects:
    """With `score`, only what the leaves add to that one sum counts."""

    def __init__(self, forest: Forest, numbers: NumberFormat, score: int | None = None) -> None:
        self.forest, self.numbers, self.traversal = forest, numbers, Traversal(forest)
        self.score, gives_class = score, forest.combining.gives_class
        is_shown = gives_class or not forest.formula  # A regressor's formula gives none of its sums.
        self.outputs = [gives_class + score] if score is not None and is_shown else slice(None)
        self.types = types_of(forest, numbers)
        self.amounts: Floats
        """For each node, what its leaf holds: one column, or one for each sum. Outside floating point, in steps."""
        self.bound: float
        """A difference larger than this is clear."""
        cells = forest.leaf_cells
        match forest.combining.leaf:
            case "class":
                self.amounts, self.bound = cells if score is None else (cells == score) * 1.0, 0.0
            case "number" | "vector":
                self.amounts = self._in_format(cells if score is None else cells[:, [score]])
                self.bound = self._rounding_bound()
            case _:
                assert_never(forest.combining.leaf)
        # Adding 0.0 and adding -0.0 differ only if the sum is -0.0, which it can be only if it starts there.
        starts = nearest(np.array(forest.combining.starts), self.types.sums)
        self._zeros_differ = self.types.sums.is_float and np.signbit(starts[starts == 0]).any()
        self.keys_are_amounts = self.amounts.shape[1] == 1 and not self._zeros_differ

    def _in_format(self, cells: Floats) -> Floats:
        if self.types.sums.is_float:
            return nearest(cells, self.types.sums)
        return nearest(np.ldexp(cells, leaf_shift(self.forest, self.numbers)), FixedFormat(64, 0))

    def _rounding_bound(self) -> float:
        """The most that rounding can hide, in the sums and in the steps after them."""
        combining, sums = self.forest.combining, self.types.sums
        bound = largest_sum = eps = 0.0  # A sum in fixed point is exact.
        if sums.is_float:
            limits = np.finfo(sums.name)
            largest_sum = max(map(abs, combining.starts)) + sum(self.largest_leaves.tolist())
            if largest_sum > float(limits.max) / 2:  # A sum that overflows hides any difference.
                return math.inf
            # Both sums are rounded for each tree and then divided, each time by at most half a last place.
            eps = float(limits.eps)
            bound = (self.forest.tree_count + 2) * max(largest_sum * eps, float(limits.smallest_subnormal))
        for step in combining.steps:
            match step:
                case Argmax() | Cutoff():  # The sums are shown as scores, so later steps hide nothing.
                    break
                case Divide(count):
                    if not (combining.gives_class or sums.is_float or self.types.leaf_bits):
                        bound += count - 1
                case Link(function, divisor):  # It errs by a few last places, and far out it levels off.
                    if (reach := largest_sum / abs(divisor)) > _EXP_REACH:
                        return math.inf
                    flatness = 1 if function == "exp" else 1 + math.exp(reach)
                    bound += _LINK_ERROR * eps * abs(divisor) * flatness
                case Formula():  # It can hide any difference, unless the sums are shown as scores.
                    return bound if combining.gives_class else math.inf
                case _:
                    assert_never(step)
        return bound

    @cached_property
    def trees(self) -> Indices:
        """Each node's tree."""
        return self.forest.tree_of_nodes()

    @cached_property
    def sizes(self) -> Floats:
        """For each node, the largest magnitude in its leaf."""
        return np.asarray(np.abs(self.amounts).max(axis=1))

    @cached_property
    def largest_leaves(self) -> Floats:
        """For each tree, its largest size."""
        forest, largest = self.forest, np.zeros(self.forest.tree_count)
        np.maximum.at(largest, self.trees[forest.leaves], self.sizes[forest.leaves])
        return largest

    @cached_property
    def keys(self) -> Floats:
        """One number for each node, equal for equal leaves. It is the amount, or only numbers the distinct leaves."""
        if self.keys_are_amounts:
            return self.amounts[:, 0]
        kinds: dict[bytes, int] = {}
        vectors = self.amounts if self._zeros_differ else self.amounts + 0.0  # -0.0 + 0.0 is 0.0.
        return np.array([kinds.setdefault(one.tobytes(), len(kinds)) for one in vectors], dtype=np.float64)

    def is_clear(self, first: Indices | int, second: Indices | int) -> Flags:
        """Whether each pair of leaves differs by more than rounding can hide."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.abs(self.amounts[first] - self.amounts[second]).max(axis=-1) > self.bound)

    @cached_property
    def baselines(self) -> Indices:
        """For each leaf, a node to tell it from: one that adds nothing, or for such a leaf the smallest other.

        A leaf is its own baseline where nothing can be hidden: without rounding, or if every input gives one output.
        """
        forest, sizes = self.forest, self.sizes
        if not (self.bound and len(forest.splits) and sizes.any()):
            return np.arange(forest.row_count)
        # A split's own amounts are blanked to zero.
        return np.where(sizes > 0, forest.splits[0], np.where(sizes > 0, sizes, np.inf).argmin())

    @cached_property
    def is_maskable(self) -> Flags:
        """For each leaf, whether rounding may hide its difference from its baseline."""
        nodes = np.arange(self.forest.row_count)
        return np.asarray((self.baselines != nodes) & ~self.is_clear(nodes, self.baselines))

    def both_ways(self, samples: Floats, which: Indices, nodes: Indices) -> tuple[Indices, Indices]:
        """The leaf where sample `which[i]` ends from `nodes[i]`, and the one where it would on turning the other way.

        Where the node is a leaf, that is its baseline.
        """
        traversal = self.traversal
        left = traversal.goes_left(nodes, samples[which, traversal.feature[nodes]])
        ways = np.concatenate([traversal.child(nodes, left), traversal.child(nodes, ~left)])
        taken, other = traversal.descend(samples, np.concatenate([which, which]), ways).reshape(2, -1)
        return taken, np.where(traversal.is_split[nodes], other, self.baselines[nodes])

    def node_shows(self, samples: Floats, which: Indices, nodes: Indices) -> Flags:
        """Whether `nodes[i]`, which sample `which[i]` passes, makes a difference to that sample's output."""
        return Changes(self, samples).show(which, *self.both_ways(samples, which, nodes))


class Changes:
    """Asks the reference what some samples' outputs would be if one tree ended in another leaf."""

    def __init__(self, effects: Effects, samples: Floats) -> None:
        self._effects, self._samples, self._forest = effects, samples, effects.forest
        self._has_sums = np.zeros(len(samples), dtype=np.bool_)
        self._sums: Any = None

    def show(self, which: Indices, taken: Indices, other: Indices) -> Flags:
        """Whether the output for sample `which[i]` changes if it ends in `other[i]` in place of `taken[i]`."""
        effects, forest, shown = self._effects, self._forest, self._effects.is_clear(taken, other)
        maskable = np.flatnonzero(~shown & (effects.keys[taken] != effects.keys[other]))
        cells, both_sums = forest.combining.sum_count, self._exchanged
        if effects.types.sums.is_float:
            cells, both_sums = cells + forest.tree_count, self._added_anew
        step = max(1, CELLS_AT_ONCE // (cells + forest.feature_count))
        for first in range(0, len(maskable), step):
            part = maskable[first : first + step]
            answers = from_sums(forest, both_sums(which[part], taken[part], other[part]), effects.numbers)
            outputs = answers.table().view(np.uint64)[:, effects.outputs]
            shown[part] = (outputs[: len(part)] != outputs[len(part) :]).any(axis=1)
        return shown

    def _added_anew(self, which: Indices, taken: Indices, other: Indices) -> Any:
        """The sums with the leaves taken, and below them those with the others."""
        asked, back = np.unique(which, return_inverse=True)
        leaves = np.stack(list(self._effects.traversal.leaves_by_tree(self._samples[asked])))
        both = np.hstack([leaves, leaves.take(back, axis=1)])
        changed = np.arange(len(asked), both.shape[1])
        both[self._effects.trees[taken], changed] = other
        sums = sums_of(self._forest, iter(both), both.shape[1], self._effects.numbers)
        sums = sums.take(np.concatenate([back, changed]), axis=0)
        if self._effects.score is not None:
            kept = np.arange(sums.shape[1]) != self._effects.score
            sums[len(which) :, kept] = sums[: len(which), kept]
        return sums

    def _exchanged(self, which: Indices, taken: Indices, other: Indices) -> Any:
        """The same where sums are exact. A sample walks the forest once, however often it is asked about."""
        effects, combining = self._effects, self._forest.combining
        if len(new := distinct(which[~self._has_sums[which]])):
            leaves = effects.traversal.leaves_by_tree(self._samples[new])
            found = sums_of(self._forest, leaves, len(new), effects.numbers)
            if self._sums is None:
                self._sums = np.zeros((len(self._samples), combining.sum_count), dtype=found.dtype)
            self._sums[new], self._has_sums[new] = found, True
        # With `score` the one column of gains goes to every sum, and only that score's output is read.
        gains = effects.amounts[other].astype(np.int64) - effects.amounts[taken].astype(np.int64)
        if combining.leaf == "number":
            fed = np.take(combining.tree_sums, effects.trees[taken])
            gains = gains * (fed[:, None] == np.arange(combining.sum_count))
        return np.concatenate([self._sums[which], self._sums[which] + gains])
