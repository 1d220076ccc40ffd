"""Which splits on sets software's tables look up, and which way each sends each stretch of its feature's values.

The cuts of all such splits on a feature part its values into *stretches*. Code finds a sample's stretch once, by a
binary search among the cuts. That only compares, so no value is converted, and none can lead outside a table.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags
from rfverify.generators.lowering.program import Constant, Program
from rfverify.generators.lowering.pruning import Sides, extremes, sides

# A set with fewer cuts is one interval. One that is far sparser than its feature is smaller as comparisons.
_LEAST_CUTS, _MOST_BITS_FOR_A_CUT = 3, 128
# The search and the longer step of the walk pay only if they replace so many comparisons, and this share of all.
_LEAST_REPLACED, _LEAST_SHARE = 32, 0.2


class Lookup(NamedTuple):
    """The looked-up splits on one feature."""

    feature: int
    cuts: list[Constant]
    """Ascending: the last value of each stretch but the last."""
    splits: dict[int, Sides]
    """By node."""

    def turns(self) -> Flags:
        """For each stretch, then zero, then NaN: whether each split sends it the other way than the first stretch."""
        turns = np.zeros((len(self.splits), len(self.cuts) + 3), dtype=np.bool_)
        edges = np.array([-np.inf, *self.cuts])
        for row, (cuts, first_left, nan_left) in zip(turns, self.splits.values(), strict=True):
            row[:-2] = np.searchsorted(cuts, edges, side="right") & 1
            row[-2:] = np.searchsorted(cuts, 0) & 1, nan_left != first_left
        return turns.T


def lookups(program: Program) -> list[Lookup]:
    """Of a pruned program."""
    if not any(program.intervals):
        return []
    numbers, nodes, comparisons = program.types.inputs, list(set(program.roots)), 0
    sets: dict[int, dict[int, Sides]] = defaultdict(dict)
    for node in nodes:
        if program.left[node] < 0:
            continue
        nodes += program.left[node], program.right[node]
        if program.intervals[node] is None:
            comparisons += 1
            continue
        feature = program.feature[node]
        own = sides(program, node, *extremes(program.types.features[feature]))
        comparisons += len(own.cuts)
        if len(own.cuts) >= _LEAST_CUTS and own.cuts[0] > -np.inf:  # Structured Text cannot write that.
            sets[feature][node] = own
    # Zero is looked up apart, so a cut just below it may as well be at it. Not every processor has such a number.
    below_zero = -float(np.finfo(numbers.name).smallest_subnormal) if numbers.is_float else 0

    def cuts_of(splits: dict[int, Sides]) -> list[Constant]:
        cuts = set[Constant]().union(*(one.cuts for one in splits.values()))
        return sorted({0 if cut in (below_zero, 0) else cut for cut in cuts})

    found = []
    for feature, splits in sorted(sets.items()):
        least = len(cuts_of(splits)) / _MOST_BITS_FOR_A_CUT
        if dense := {node: one for node, one in sorted(splits.items()) if len(one.cuts) >= least}:
            found.append(Lookup(feature, cuts_of(dense), dense))
    replaced = sum(len(one.cuts) for lookup in found for one in lookup.splits.values())
    return found if replaced >= max(_LEAST_REPLACED, _LEAST_SHARE * comparisons) else []
