"""Take out of a program what cannot change a result. It reads only the program, so a mutant keeps its fault.

One pass goes down each tree, and keeps for each feature the span of values that can have come that far. A split that
the whole span passes on one side gives way to that child. A second pass goes up, and a split whose two subtrees are
now alike gives way to one of them.

A span may be too wide but never too narrow, so every input reaches a leaf of the same value as before.

Take `x <= 5 ? (x <= 7 ? A : B) : A`. Only x <= 5 reaches the inner split, which so becomes A. Both sides of the root
are then A, and the tree is that one leaf.
"""

import math
from bisect import bisect_left, bisect_right
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from rfverify.generators.lowering.program import AT_MOST, NOT_ABOVE, Constant, Intervals, Program, input_range
from rfverify.model.numbers import FixedFormat, NumberFormat


class Sides(NamedTuple):
    """Where any kind of split sends its feature's values."""

    cuts: tuple[Constant, ...]
    """Ascending. The values up to the first cut go one way, those up to the second the other way, and so on."""
    first_left: bool
    nan_left: bool


_USUAL = AT_MOST, NOT_ABOVE


@cache
def extremes(numbers: NumberFormat) -> tuple[Constant, Constant]:
    """The least and the greatest input."""
    return input_range(numbers) if isinstance(numbers, FixedFormat) else (-math.inf, math.inf)


def is_plain(program: Program, node: int, least: Constant, greatest: Constant) -> bool:
    """Whether the split is `value <= threshold` for numbers, and some go each way."""
    is_usual = program.intervals[node] is None and program.comparison[node] in _USUAL
    return is_usual and least <= program.threshold[node] < greatest


def sides(program: Program, node: int, least: Constant, greatest: Constant) -> Sides:
    comparison, intervals = program.comparison[node], program.intervals[node]
    if is_plain(program, node, least, greatest):
        return Sides((program.threshold[node],), True, comparison.negated)
    inside_left, nan_left = True, comparison.negated
    if intervals is None:
        intervals, inside_left = _compared(program, node)
        nan_left = (comparison.operator == "!=") != comparison.negated
    cuts: list[Constant] = []
    first_inside = False
    for low, high in sorted(intervals):  # A mutant's may overlap.
        if max(low, least) > min(high, greatest):
            continue
        if low <= least:
            first_inside, cuts = True, [max([high, *cuts])]
        elif cuts and _below(low, program.types.inputs) <= cuts[-1]:
            cuts[-1] = max(cuts[-1], high)
        else:
            cuts += _below(low, program.types.inputs), high
    return Sides(tuple(cut for cut in cuts if cut < greatest), first_inside == inside_left, nan_left)


def _compared(program: Program, node: int) -> tuple[Intervals, bool]:
    """Any comparison as a set of values, and whether those go left."""
    comparison, threshold = program.comparison[node], program.threshold[node]
    up_to, at, onwards = (-math.inf, threshold), (threshold, threshold), (threshold, math.inf)
    interval = {"<=": up_to, ">": up_to, "==": at, "!=": at, ">=": onwards, "<": onwards}[comparison.operator]
    return (interval,), (comparison.operator in ("<=", "==", ">=")) != comparison.negated


def _below(value: Constant, numbers: NumberFormat) -> Constant:
    if not numbers.is_float:
        return value - 1
    if numbers.bits == 64:
        return math.nextafter(value, -math.inf)
    kind = np.dtype(numbers.name).type
    with np.errstate(over="ignore"):
        return float(np.nextafter(kind(value), kind(-np.inf)))


def pruned(program: Program) -> Program:
    """Without the splits that all inputs which reach them pass on one side, and those whose sides are alike.

    Nodes keep their numbers. Those that are left out have no way to them from a root.
    """
    left, right = program.left.copy(), program.right.copy()
    stand_in = list(range(len(left)))
    splits, only_child = _reached(program)
    for node in reversed(splits):
        low, high = left[node], right[node] = stand_in[left[node]], stand_in[right[node]]
        if node in only_child:
            stand_in[node] = stand_in[only_child[node]]
            continue
        own = program.leaf if left[low] < 0 else program.threshold  # It tells most pairs apart at once.
        if own[low] == own[high] and _alike(program, left, right, low, high):
            stand_in[node] = low
    sums = {stand_in[root]: program.sum_of_root[root] for root in program.roots}
    roots = [stand_in[root] for root in program.roots]
    return replace(program, roots=roots, left=left, right=right, sum_of_root=sums)


def _alike(program: Program, left: list[int], right: list[int], one: int, other: int) -> bool:
    """Whether two subtrees have the same tests and leaves. It visits no more nodes than the smaller has."""
    pairs = [(one, other)]
    for a, b in pairs:
        if left[a] < 0 or left[b] < 0:
            # repr tells 0.0 from -0.0.
            leaf, twin = program.leaf[a], program.leaf[b]
            if left[a] >= 0 or left[b] >= 0 or leaf != twin or repr(leaf) != repr(twin):
                return False
            continue
        for column in (program.threshold, program.feature, program.comparison, program.intervals):
            if column[a] != column[b]:
                return False
        pairs += (left[a], left[b]), (right[a], right[b])
    return True


_Span = tuple[Constant | None, Constant, bool]
"""A feature's values: those above the first number, if there is one, and up to the second; and whether NaN too."""
_NO_NUMBER = (math.inf, -math.inf)


def _reached(program: Program) -> tuple[list[int], dict[int, int]]:
    """The splits that inputs reach, parents first; and for each that they pass on one side only, that child."""
    ends = list(map(extremes, program.types.features))
    spans: list[_Span] = [(None, greatest, greatest == math.inf) for _, greatest in ends]
    left, right = program.left, program.right
    splits: list[int] = []
    only_child: dict[int, int] = {}
    # Each entry sets one feature's span and then visits a split. With no split, it undoes a narrowing.
    todo: list[tuple[int | None, int, _Span]] = [
        (root, 0, spans[0]) for root in set(program.roots) if left[root] >= 0
    ]
    while todo:
        node, feature, span = todo.pop()
        spans[feature] = span
        if node is None:
            continue
        splits.append(node)
        feature = program.feature[node]
        above, up_to, nan = span = spans[feature]
        threshold, comparison = program.threshold[node], program.comparison[node]
        parts_span = (ends[feature][0] if above is None else above) < threshold < up_to
        if parts_span and comparison in _USUAL and program.intervals[node] is None:  # Nearly every split.
            low, high = left[node], right[node]
            if left[low] >= 0 or left[high] >= 0:
                todo.append((None, feature, span))
            if left[low] >= 0:
                todo.append((low, feature, (above, threshold, nan and comparison.negated)))
            if left[high] >= 0:
                todo.append((high, feature, (threshold, up_to, nan and not comparison.negated)))
            continue
        todo.append((None, feature, span))
        cuts, first_left, nan_left = sides(program, node, *ends[feature])
        first, last = 0 if above is None else bisect_right(cuts, above), bisect_left(cuts, up_to)
        upper: tuple[Constant | None, Constant]
        if first + 1 == last:
            lower, upper = (above, cuts[first]), (cuts[first], up_to)
        else:  # Across several cuts the span stays whole, which can only keep a split that might have gone.
            lower, upper = (above, up_to), (above, up_to) if first < last else _NO_NUMBER
        to_left, to_right = (lower, upper) if first_left == (first % 2 == 0) else (upper, lower)
        for child, sibling, numbers, gets_nan in (
            (left[node], right[node], to_left, nan and nan_left),
            (right[node], left[node], to_right, nan and not nan_left),
        ):
            if numbers == _NO_NUMBER and not gets_nan:
                only_child[node] = sibling
            elif left[child] >= 0:
                todo.append((child, feature, (*numbers, gets_nan)))
    return splits, only_child
