"""The reference: what a forest computes, by walking its table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, assert_never

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.common.errors import InputError
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, FixedFormat, IntegerFormat, NumberFormat
from rfverify.oracle.links import linked
from rfverify.oracle.ports import carried, nearest
from rfverify.oracle.readings import as_compared

# Walks that advance together: enough to hide numpy's cost per call, few enough to stay in cache.
_BLOCK = 32_768
_LEVELS_BETWEEN_SWEEPS = 3
_WHOLE = IntegerFormat(integer_bits=64)


@dataclass(frozen=True)
class Answers:
    y: Floats
    """A value for each sample, or a row of them if the forest has several outputs."""
    scores: Floats
    """A classifier's votes, mean probabilities or margins. A regressor has no columns here."""
    probabilities: Floats
    """A classifier's margins through its link. Without a link, and in fixed point, there are no columns."""

    def table(self) -> Floats:
        """One row for each sample: `y`, the scores, then the probabilities."""
        return np.column_stack([self.y, self.scores, self.probabilities])


def evaluate(forest: Forest, samples: Floats, numbers: NumberFormat = FLOAT64) -> Answers:
    """The answers for samples as the format delivers them."""
    if samples.ndim != 2 or samples.shape[1] != forest.feature_count:
        raise InputError(f"samples of shape {samples.shape} do not have {forest.feature_count} features each")
    if numbers != FLOAT64:
        require_room(forest, numbers)
        if not (fits := carried(samples, numbers)).all():
            raise InputError(f"{numbers.name} cannot carry sample {int(fits.argmin())}")
    walker = Walker(as_compared(forest, numbers))
    # Every tree reads all of a part's samples, so a part must stay in cache too.
    parts = [
        combine(forest, walker.leaves_by_tree(nearest(part, numbers)), len(part), numbers)
        for part in np.array_split(samples, 1 + len(samples) // _BLOCK)
    ]
    if len(parts) == 1:
        return parts[0]
    return Answers(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def combine(forest: Forest, leaves_by_tree: Iterator[Indices], count: int, numbers: NumberFormat) -> Answers:
    """The answers for `count` samples, given the leaf that each ends in, tree after tree."""
    meaning, nothing = forest.meaning, np.zeros((count, 0))
    after_link: Any = nothing
    with np.errstate(over="ignore"):  # A sum may overflow to infinity; the targets must do the same.
        totals = _sums(forest, leaves_by_tree, count, numbers)
    if isinstance(numbers, FixedFormat):
        is_integer = isinstance(numbers, IntegerFormat)
        if meaning.divisor and not (meaning.gives_class or is_integer):
            totals = (2 * totals + meaning.divisor) // (2 * meaning.divisor)
        scores = totals.astype(np.float64) * numbers.quantum
        # The scores are not divided here, so the cut-off is multiplied instead.
        quanta = (
            Fraction(meaning.cutoff) * (meaning.divisor or 1) * Fraction(2) ** leaf_shift(forest, numbers)
        )
        above = totals[:, -1] > min(max(math.floor(quanta), -(2**62)), 2**62)
    else:
        if meaning.divisor:
            totals /= totals.dtype.type(meaning.divisor)
        scores = totals.astype(np.float64, copy=False)
        above = scores[:, -1] > meaning.cutoff
        if meaning.link:
            after_link = linked(meaning.link, totals, meaning.link_divisor)
            if meaning.outputs().probabilities > meaning.sum_count:
                after_link = np.hstack([1 - after_link, after_link])
    match meaning.decision:
        case "value":
            y = after_link.astype(np.float64) if meaning.link else scores
            return Answers(y if meaning.sum_count > 1 else y[:, 0], nothing, nothing)
        case "argmax":
            return Answers(scores.argmax(axis=1).astype(np.float64), scores, after_link.astype(np.float64))
        case "cutoff":
            return Answers(above.astype(np.float64), scores, after_link.astype(np.float64))
        case _:
            assert_never(meaning.decision)


def leaf_shift(forest: Forest, numbers: FixedFormat) -> int:
    """Leaves and base scores are multiplied by 2 to this power, and rounded to whole numbers."""
    if not isinstance(numbers, IntegerFormat):
        return numbers.fraction_bits
    if forest.meaning.leaf == "class":
        return 0
    cells, starts = forest.leaf_cells, np.array(forest.meaning.starts)
    shifts = []
    # A leaf needs a sign bit only if one is negative. A base score leaves room in the sum for the trees.
    for values, bits in (
        (cells, numbers.leaf_bits - bool(cells.min() < 0)),
        (starts, min(numbers.result.bits - 3, 50)),
    ):
        if (ends := np.array([values.min(), values.max()])).any():
            shift = bits + 1 - int(np.frexp(np.abs(ends).max())[1])
            while (scaled := nearest(np.ldexp(ends, shift), _WHOLE))[0] < -(2**bits) or scaled[1] >= 2**bits:
                shift -= 1
            shifts.append(shift)
    return min(shifts, default=0)


def as_model_values(outputs: Floats, forest: Forest, numbers: NumberFormat) -> Floats:
    """A regressor's `y` or a classifier's scores, less any scale and division that the format leaves out."""
    meaning, is_integer = forest.meaning, isinstance(numbers, IntegerFormat)
    if not isinstance(numbers, FixedFormat):
        return outputs
    divisor = meaning.divisor if meaning.gives_class or is_integer else None
    return np.ldexp(outputs / (divisor or 1), numbers.fraction_bits - leaf_shift(forest, numbers))


def _sums(forest: Forest, leaves_by_tree: Iterator[Indices], count: int, numbers: NumberFormat) -> Any:
    """A row of sums for each sample: floats of the format, or in fixed point a number of quanta."""

    def in_format(values: Floats) -> Any:
        if not isinstance(numbers, FixedFormat):
            return values.astype(f"float{min(numbers.bits, forest.meaning.sum_type.bits)}", copy=False)
        quanta = nearest(np.ldexp(values, leaf_shift(forest, numbers)), _WHOLE).astype(np.int64)
        return quanta.astype(object) if numbers.bits + forest.tree_count.bit_length() > 62 else quanta

    meaning = forest.meaning
    totals = np.tile(in_format(np.array(meaning.starts)), (count, 1))
    match meaning.leaf:
        case "class":
            classes, samples = forest.leaf_value.astype(np.intp), np.arange(count)
            (one,) = in_format(np.ones(1))
            for leaves in leaves_by_tree:
                totals[samples, classes.take(leaves)] += one
        case "number":
            amounts = in_format(forest.leaf_value)
            for index, leaves in zip(meaning.tree_sums, leaves_by_tree, strict=False):
                totals[:, index] += amounts.take(leaves)
        case "vector":
            amounts = in_format(forest.leaf_cells)
            for leaves in leaves_by_tree:
                totals += amounts.take(leaves, axis=0)
        case _:
            assert_never(meaning.leaf)
    return totals


class _Sets:
    """The intervals of all splits on sets, in one sorted list that a binary search can serve."""

    def __init__(self, forest: Forest) -> None:
        cells = [(row, *pair) for row, pairs in forest.set_splits.items() for pair in pairs]
        rows, lows, self.highs = np.array(cells).T
        self.rows, self.lows = rows.astype(np.intp), np.unique(lows)
        self.is_set = np.isin(np.arange(forest.row_count), self.rows)
        self.keys = self._key(self.rows, lows)

    def _key(self, rows: Indices, values: Floats) -> Indices:
        return rows * (len(self.lows) + 1) + self.lows.searchsorted(values, side="right")

    def hold(self, rows: Indices, values: Floats) -> Flags:
        """Whether each value is in its row's set: in the last interval that starts at or below it."""
        last = self.keys.searchsorted(self._key(rows, values), side="right") - 1
        return np.asarray((last >= 0) & (self.rows[last] == rows) & (values <= self.highs[last]))


class Walker:
    """Moves many samples down a forest at once. A leaf leads to itself, so walks need not end together."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.is_split = forest.left_child >= 0
        self.feature = np.maximum(forest.feature_index, 0)
        children = np.column_stack([forest.right_child, forest.left_child])
        self.next_row: Indices = np.where(
            self.is_split[:, None], children, np.arange(forest.row_count)[:, None]
        ).ravel()
        self._sets = _Sets(forest) if forest.set_splits else None

    def goes_left(self, rows: Indices, values: Floats, *, may_be_nan: bool = True) -> Flags:
        left = values <= self.forest.threshold.take(rows)
        if self._sets:
            on_sets = np.nonzero(self._sets.is_set.take(rows))
            left[on_sets] = self._sets.hold(rows[on_sets], values[on_sets])
        if may_be_nan:
            left |= np.isnan(values) & self.forest.missing_left.take(rows)
        return left

    def child(self, rows: Indices, left: Flags) -> Indices:
        return self.next_row.take(rows + rows + left)

    def descend(self, samples: Floats, which: Indices, rows: Indices, *, may_be_nan: bool = True) -> Indices:
        """The leaf where sample `which[i]` ends when it starts at `rows[i]`."""
        flat, starts = samples.ravel(), which * samples.shape[1]
        ends, walking = np.empty_like(rows), np.arange(len(rows))
        while len(rows):
            for _ in range(_LEVELS_BETWEEN_SWEEPS):
                values = flat.take(starts + self.feature.take(rows))
                rows = self.child(rows, self.goes_left(rows, values, may_be_nan=may_be_nan))
            unfinished = self.is_split.take(rows)
            if np.count_nonzero(unfinished) < 0.75 * len(rows):
                ends[walking] = rows
                keep = np.flatnonzero(unfinished)
                rows, starts, walking = rows.take(keep), starts.take(keep), walking.take(keep)
        return ends

    def blocks(self, count: int) -> Iterator[tuple[Indices, Indices]]:
        """Every pairing of a sample with a root, as (samples, rows), a few trees at a time."""
        step = max(1, _BLOCK // max(1, count))
        for first in range(0, self.forest.tree_count if count else 0, step):
            roots = self.forest.tree_roots[first : first + step]
            yield np.tile(np.arange(count), len(roots)), np.repeat(roots, count)

    def leaves_by_tree(self, samples: Floats) -> Iterator[Indices]:
        samples = np.ascontiguousarray(samples)
        may_be_nan = bool(self.forest.missing_left.any() and np.isnan(samples).any())
        for which, rows in self.blocks(len(samples)):
            yield from self.descend(samples, which, rows, may_be_nan=may_be_nan).reshape(-1, len(samples))

    def visits(self, samples: Floats) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Every passage of a sample through a split, in bunches of (samples, splits, values tested)."""
        for which, rows in self.blocks(len(samples)):
            while (inside := self.is_split.take(rows)).any():
                which, rows = which[inside], rows[inside]
                values = samples[which, self.feature.take(rows)]
                yield which, rows, values
                rows = self.child(rows, self.goes_left(rows, values))


def path(forest: Forest, sample: Floats, start: int) -> list[int]:
    """The rows that one sample passes, from `start` to its leaf."""
    rows = [start]
    while forest.left_child[row := rows[-1]] >= 0:
        value = sample[forest.feature_index[row]]
        intervals = forest.set_splits.get(row, [(-math.inf, forest.threshold[row])])
        left = forest.missing_left[row] if np.isnan(value) else any(a <= value <= b for a, b in intervals)
        rows.append(int(forest.left_child[row] if left else forest.right_child[row]))
    return rows
