"""Rewrite splits as splits on sets: for categories, and for a value that stands for a missing one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rfverify.common.errors import InputError
from rfverify.model.forest import Forest

Interval = tuple[float, float]


class SetSplit(NamedTuple):
    """The numbers in the intervals go to one side, and all other numbers to the other. NaN keeps its side."""

    intervals: Iterable[Interval]
    go_left: bool


def below(value: float) -> float:
    return math.nextafter(value, -math.inf)


def with_sets(forest: Forest, sets: Mapping[int, SetSplit]) -> Forest:
    """The forest with these splits, by node, in place of its own."""
    if not sets:
        return forest
    cells: list[Any] = list(forest.left_intervals or [None] * forest.row_count)
    threshold, swapped = forest.threshold.copy(), np.zeros(forest.row_count, dtype=np.bool_)
    for node, split in sets.items():
        intervals = _merged(split.intervals)
        swapped[node] = split.go_left != bool(intervals)
        intervals = intervals or [(-math.inf, math.inf)]  # A set cannot be empty, but its complement serves.
        is_threshold = len(intervals) == 1 and intervals[0][0] == -math.inf
        cells[node], threshold[node] = None if is_threshold else intervals, intervals[0][1]
    return forest.replace(
        threshold=threshold,
        left_intervals=cells,
        left_child=np.where(swapped, forest.right_child, forest.left_child),
        right_child=np.where(swapped, forest.left_child, forest.right_child),
        missing_left=forest.missing_left ^ swapped,
    )


def as_missing(forest: Forest, nodes: Iterable[int], low: float, high: float) -> Forest:
    """The forest in which these splits send the numbers from `low` to `high` where they send NaN."""
    sets = {}
    outside = [(-math.inf, below(low))] if low > -math.inf else []
    outside += [(-below(-high), math.inf)] if high < math.inf else []
    for node in nodes:
        left = _left_intervals(forest, node)
        if forest.missing_left[node]:
            sets[node] = SetSplit([*left, (low, high)], go_left=True)
        else:
            cut = [(max(a, start), min(b, end)) for a, b in left for start, end in outside]
            sets[node] = SetSplit([(a, b) for a, b in cut if a <= b], go_left=True)
    return with_sets(forest, sets)


def require_plain_category(label: Any) -> None:
    """A sample could not name any other kind, such as a date or an interval of `pandas.cut`."""
    if label is None:
        raise InputError(
            "it takes None for a category, not a missing value; replace None by NaN and fit it again"
        )
    if not (isinstance(label, str | np.bool_) or (isinstance(label, Real) and float(label) == label)):
        raise InputError(
            f"the category {label!r} is neither text nor a number that binary64 holds; "
            "turn the column into text and fit the model again"
        )


@dataclass(frozen=True)
class Categories:
    """A column that the library turns into codes before its trees see it: a category's place in `labels`.

    The forest takes a number as it is, and any other category as that place, from i to below i + 1.
    """

    labels: Sequence[Any]
    unseen: float = math.nan
    """The code of any other input."""

    def __post_init__(self) -> None:
        if len(set(self.labels)) != len(self.labels):
            raise ValueError("a category is listed twice")
        for label in self.labels:
            require_plain_category(label)

    @cached_property
    def are_numbers(self) -> bool:
        return all(isinstance(label, Real | np.bool_) and abs(float(label)) <= 2**53 for label in self.labels)

    @cached_property
    def inputs(self) -> list[Interval]:
        """By code, the inputs that have it."""
        if self.are_numbers:
            return [(float(label), float(label)) for label in self.labels]
        return [(code, below(code + 1)) for code in range(len(self.labels))]


def with_categories(forest: Forest, columns: Mapping[int, Categories]) -> Forest:
    """From a forest that takes these columns' codes, the one that takes their categories."""
    if not columns:
        return forest
    sets = {}
    for node in np.flatnonzero(np.isin(forest.feature_index, list(columns))).tolist():
        column = columns[int(forest.feature_index[node])]
        codes = np.append(np.arange(len(column.labels)), column.unseen)
        lows, highs = np.array(_left_intervals(forest, node)).T
        inside = lows.searchsorted(codes, side="right") > highs.searchsorted(codes)
        left = np.where(np.isnan(codes), forest.missing_left[node], inside)
        apart = np.flatnonzero(left != left[-1]).tolist()
        sets[node] = SetSplit([column.inputs[code] for code in apart], go_left=not left[-1])
    named = {feature: column.labels for feature, column in columns.items() if not column.are_numbers}
    marks = forest.missing_marks
    return with_sets(forest, sets).replace(
        feature_categories=list(map(named.get, range(forest.feature_count))),
        # There the mark was a code, which is no longer the input.
        missing_marks=marks and [None if at in columns else mark for at, mark in enumerate(marks)],
    )


def numeric_categories(columns: Mapping[int, Categories]) -> dict[int, Sequence[Any]]:
    return {feature: column.labels for feature, column in columns.items() if column.are_numbers}


def bits_set(words: Any) -> list[int]:
    """The members of a bit set that is kept in unsigned words, lowest first."""
    words = np.ascontiguousarray(words)
    octets = words.astype(words.dtype.newbyteorder("<")).view(np.uint8)
    return list(np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist())


def _left_intervals(forest: Forest, node: int) -> Sequence[Interval]:
    return forest.set_splits.get(node) or [(-math.inf, float(forest.threshold[node]))]


def _merged(intervals: Iterable[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for low, high in sorted(intervals):
        if merged and below(low) <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return merged
