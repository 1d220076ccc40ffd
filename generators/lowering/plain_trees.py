"""A program's trees with one kind of split, `value <= threshold`, which a table can hold, beside look-ups."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rfverify.generators.lowering.lookups import Lookup
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import Constant, Program
from rfverify.generators.lowering.pruning import Sides, extremes, is_plain, sides
from rfverify.model.numbers import NumberFormat


class Split(NamedTuple):
    node: int
    """The program's split that this one is, or is a part of."""
    feature: int
    threshold: Constant
    """Never infinite."""
    nan_left: bool
    left: int
    right: int
    """A child is a later split of the tree, by its place. Below zero, it is the program's leaf ~child."""
    negated: bool = False
    """Whether the value is minus the feature, and not the feature itself. Only floating point has such splits."""


def plain_trees(
    program: Program, sets: Sequence[Lookup] = (), *, may_wrap: bool = False
) -> list[list[Split]]:
    """Each tree's splits, the root first. A tree that is only a leaf has one split, with that leaf on both sides.

    A split that sends left both the low codes and NaN's, above the highest, takes two of them. With `may_wrap`
    it takes one, on its feature plus the count of features: a copy in which NaN's code has wrapped round to the lowest.

    Each split in `sets` stays one. Its left child is the one that the lowest values take, and it has no threshold.
    """
    ends = list(map(extremes, program.types.features))
    looked_up = {node: own for lookup in sets for node, own in lookup.splits.items()}
    return [_plain_tree(program, root, ends, looked_up, may_wrap) for root in program.roots]


def depth(tree: list[Split]) -> int:
    """The most splits on the way to a leaf."""
    depths = [0] * len(tree)
    for place in reversed(range(len(tree))):
        left, right = tree[place].left, tree[place].right
        depths[place] = 1 + max(0 if left < 0 else depths[left], 0 if right < 0 else depths[right])
    return depths[0]


def _plain_tree(
    program: Program,
    root: int,
    ends: list[tuple[Constant, Constant]],
    looked_up: Mapping[int, Sides],
    may_wrap: bool,
) -> list[Split]:
    left, right = program.left, program.right
    if left[root] < 0:
        return [Split(root, 0, 0, False, ~root, ~root)]
    numbers, features, thresholds = program.types.inputs, program.feature, program.threshold
    nodes: list[int] = []
    # For each node that is no plain split as it stands, the feature and the splits that replace it.
    searches: dict[int, tuple[int, list[_Part]]] = {}
    places: dict[int, int] = {}
    todo, size = [root], 0
    while todo:
        node = todo.pop()
        if left[node] < 0:
            places[node] = ~node
            continue
        nodes.append(node)
        todo += right[node], left[node]
        places[node], feature = size, features[node]
        if is_plain(program, node, *ends[feature]):
            size += 1
            continue
        own = (
            looked_up[node]._replace(cuts=(0,)) if node in looked_up else sides(program, node, *ends[feature])
        )
        coder = program.encoder[feature] if may_wrap else None
        if coder and own.cuts[1:] == (coder.highest,) and own.cuts[0] >= coder.lowest:
            feature, own = feature + len(ends), own._replace(cuts=own.cuts[:1])
        searches[node] = feature, _search(own)
        size += len(searches[node][1])
    splits = []
    for node in nodes:
        low, high = places[left[node]], places[right[node]]
        if node in searches:
            feature, parts = searches[node]
            ways = [*range(places[node], places[node] + len(parts)), low, high]
            splits += [Split(node, feature, cut, nan, ways[a], ways[b]) for cut, nan, a, b in parts]
        else:
            nan_left = program.comparison[node].negated
            splits.append(Split(node, features[node], thresholds[node], nan_left, low, high))
    return [_portable(split, numbers) if split.threshold < 0 else split for split in splits]


def _portable(split: Split, numbers: NumberFormat) -> Split:
    """Some splits are better put as `u < limit`. A table holds that as `-u <= -limit`, with the children exchanged."""
    operator, limit = flush_proof("<=", split.threshold, numbers)
    if limit == -math.inf:  # Structured Text cannot write it.
        operator, limit = "<", float(np.finfo(numbers.name).min)
    if operator == "<=":
        return split
    exchanged = split._replace(left=split.right, right=split.left, nan_left=not split.nan_left)
    return exchanged._replace(threshold=0.0 - limit, negated=True)


_Part = tuple[Constant, bool, int, int]
"""(threshold, whether NaN goes left, left, right). A child is a later part, or one of these two."""
_LEFT, _RIGHT = -2, -1


def _search(split: Sides) -> list[_Part]:
    """A binary search among the cuts."""
    cuts, nan_way = split.cuts, _LEFT if split.nan_left else _RIGHT
    ways = ((_LEFT, _RIGHT) if split.first_left else (_RIGHT, _LEFT)) * (len(cuts) // 2 + 1)
    if len(cuts) == 1:
        return [(cuts[0], ways[0] == nan_way, ways[0], ways[1])]
    if not cuts:  # Only NaN is neither at most zero nor above it.
        return [(0, False, ways[0], 1), (0, True, nan_way, ways[0])]
    parts: list[_Part] = []
    nan_stretch = ways.index(nan_way)

    def among(first: int, last: int) -> int:
        if first == last:
            return ways[first]
        place, middle = len(parts), (first + last) // 2
        parts.append((math.nan, False, 0, 0))
        low, high = among(first, middle), among(middle + 1, last)
        parts[place] = cuts[middle], first <= nan_stretch <= middle, low, high
        return place

    among(0, len(cuts))
    return parts
