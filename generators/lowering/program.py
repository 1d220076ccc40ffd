"""The lowering: a forest with its constants in the target's number format and every operator as data.

A mutant is an edit of a `Program`, so the templates know nothing of mutants.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.meaning import Decision, Leaf, Link, Outputs
from rfverify.model.numbers import FLOAT64, FixedFormat, FloatFormat, IntegerFormat, NumberFormat


class Comparison(NamedTuple):
    """The test that sends a sample left."""

    operator: str
    negated: bool = False


AT_MOST = Comparison("<=")
NOT_ABOVE = Comparison(">", negated=True)  # The same, but true for NaN.

Constant = float | int
"""A float in the floating-point formats; in fixed point, the integer on the wires."""
Intervals = tuple[tuple[Constant, Constant], ...]
"""What a split on a set sends left, as (low, high). In fixed point, an infinity stands for the format's end."""
Terms = tuple[tuple[int, Constant], ...]
"""What a leaf adds to the scores, as (score, amount), without the zeros that change nothing."""


@dataclass(frozen=True)
class Program:
    forest: Forest
    numbers: NumberFormat
    roots: list[int]
    left: list[int]
    right: list[int]
    feature: list[int]
    threshold: list[Constant]
    comparison: list[Comparison]
    intervals: list[Intervals | None]
    """At a split on a set, these replace the threshold, and `comparison.negated` says that NaN goes left."""
    leaf: list[Any]
    """A `Constant`, a class or `Terms`, as `adds` says."""

    # The steps that combine the trees, in their order.
    starts: list[Constant]
    adds: Leaf
    sum_of_root: dict[int, int]
    divisor: int | None
    link: Link | None
    link_divisor: float
    decision: Decision
    cutoff: Constant
    scale_shift: int
    """Outside floating point, a leaf is its value times 2 to this power."""

    beats: str = ">"
    """The operator by which a later class displaces an earlier one, or a score passes the cut-off."""
    scaling: Literal["divide", "multiply"] = "divide"
    """How a sum becomes a mean. A mutant multiplies by the format's nearest value to 1/T."""
    sum_bits: int | None = None
    """The accumulator's width; by default the float format's own, or the least that cannot overflow."""
    column_edits: Mapping[str, Callable[[Sequence[Constant]], list[Constant]]] = field(default_factory=dict)
    """For a mutant of a software table: by a column's name, what becomes of its values once they are laid out."""
    exported: Mapping[str, int] = field(default_factory=dict)
    """For a mutant: by name, counts and scales to export in place of the right ones."""
    stops_at: int | None = None
    """For a mutant: the votes at which code that counts only until it has a majority stops instead."""

    @property
    def majority(self) -> int:
        return self.stops_at or len(self.roots) // 2 + 1

    @property
    def outputs(self) -> Outputs:
        return self.forest.meaning.outputs(self.numbers)

    @property
    def nonzero_starts(self) -> list[tuple[int, Constant]]:
        """As (sum, start). -0.0 is one of them."""
        return [
            (index, start) for index, start in enumerate(self.starts) if start or math.copysign(1, start) < 0
        ]


def lower(forest: Forest, numbers: NumberFormat) -> Program:
    require_room(forest, numbers)
    meaning = forest.meaning
    floating = isinstance(numbers, FloatFormat)
    summed_in = meaning.sum_type if floating and meaning.sum_type.bits < numbers.bits else numbers
    if isinstance(numbers, IntegerFormat):  # Scaled leaves are fixed point, with the point wherever they fit.
        shift = _scale_shift(forest, numbers)
        summed_in = FixedFormat(numbers.result.bits - shift, shift)
    starts = _rounded_to_nearest(np.array(meaning.starts), summed_in)
    threshold, intervals = _splits(forest, numbers)
    if isinstance(summed_in, FixedFormat):
        # The scores are left undivided, and a cut-off past the format's ends acts like the nearest of them.
        reach = 1 << summed_in.bits - 1
        scaled = Fraction(meaning.cutoff) * (meaning.divisor or 1) * Fraction(2) ** summed_in.fraction_bits
        # An integer format's sums never reach its ends, and compilers warn of a comparison with those.
        spare = 2 if isinstance(numbers, IntegerFormat) else 0
        cutoff: Constant = min(max(math.floor(scaled), spare - reach - 1), reach - 1 - spare)
    else:
        (cutoff,) = _rounded_down(np.array([meaning.cutoff]), numbers)
    return Program(
        forest=forest,
        numbers=numbers,
        roots=forest.tree_roots.tolist(),
        left=forest.left_child.tolist(),
        right=forest.right_child.tolist(),
        feature=forest.feature_index.tolist(),
        threshold=threshold,
        comparison=[NOT_ABOVE if left and floating else AT_MOST for left in forest.missing_left.tolist()],
        intervals=intervals,
        leaf=_leaves(forest, summed_in, starts),
        starts=starts,
        adds=meaning.leaf,
        sum_of_root=dict(zip(forest.tree_roots.tolist(), meaning.tree_sums, strict=True)),
        divisor=meaning.divisor
        if floating or not (meaning.gives_class or isinstance(numbers, IntegerFormat))
        else None,
        link=meaning.link if floating else None,
        link_divisor=_rounded_to_nearest(np.array([meaning.link_divisor]), summed_in)[0] if floating else 1,
        decision=meaning.decision,
        cutoff=cutoff,
        scale_shift=summed_in.fraction_bits if isinstance(summed_in, FixedFormat) else 0,
        sum_bits=summed_in.bits if floating and summed_in != numbers else None,
    )


def _scale_shift(forest: Forest, numbers: IntegerFormat) -> int:
    """The largest at which every leaf fits its bits, and every base score a quarter of the sums' range."""
    if forest.meaning.leaf == "class":
        return 0
    least, most = float(forest.leaf_cells.min()), float(forest.leaf_cells.max())
    leaf_limit, start_limit = 1 << numbers.leaf_bits - (least < 0), 1 << min(numbers.result.bits - 3, 50)
    shifts = []
    for value, limit in [
        (least, leaf_limit),
        (most, leaf_limit),
        *((one, start_limit) for one in forest.meaning.starts),
    ]:
        if value:
            shift = limit.bit_length() - math.frexp(value)[1]
            while not -limit <= math.floor(Fraction(value) * Fraction(2) ** shift + Fraction(1, 2)) < limit:
                shift -= 1
            shifts.append(shift)
    return min(shifts, default=0)


def _splits(forest: Forest, numbers: NumberFormat) -> tuple[list[Constant], list[Intervals | None]]:
    thresholds, sets = _with_readings(forest, numbers)
    intervals: list[Intervals | None] = [None] * forest.row_count
    for row, pairs in sets.items():
        intervals[row], thresholds[row] = _intervals(pairs, numbers), 0
        if isinstance(numbers, FixedFormat) and intervals[row] in ((), ((-math.inf, math.inf),)):
            # No input or every input is in the set, which an infinite threshold says too.
            thresholds[row], intervals[row] = math.inf if intervals[row] else -math.inf, None
    return _rounded_down(thresholds, numbers), intervals


def _with_readings(forest: Forest, numbers: NumberFormat) -> tuple[Floats, dict[int, Intervals]]:
    """The thresholds and sets, with each end moved that would part a listed reading from its rounded value."""
    thresholds, sets = forest.threshold.copy(), dict(forest.set_splits)
    if not forest.feature_readings or numbers == FLOAT64:
        return thresholds, sets
    step = numbers.quantum if isinstance(numbers, FixedFormat) else 1
    # For each feature, rising: the spans from a reading to its value, and the value. A whole number is its own reading.
    spans: list[list[tuple[float, float, float]]] = []
    for listed in forest.feature_readings:
        fractions = [reading for reading in listed or () if abs(reading) < 2.0**52]
        values = (value * step for value in _rounded_to_nearest(np.array(fractions), numbers))
        highest = dict(zip(values, fractions, strict=True))
        spans.append([(min(pair), max(pair), pair[0]) for pair in highest.items() if pair[0] % 1])

    def moved(feature: int, last_below: float) -> float:
        place = bisect_right(spans[feature], (last_below, math.inf))
        low, high, value = spans[feature][place - 1] if place else (0, -math.inf, 0)
        if last_below >= high:
            return last_below
        return math.nextafter(value, -math.inf) if value == low else value

    features = forest.feature_index.tolist()
    for row in forest.splits.tolist():
        if row in sets:
            sets[row] = tuple(
                (
                    math.nextafter(moved(features[row], math.nextafter(low, -math.inf)), math.inf)
                    if math.isfinite(low)
                    else low,
                    moved(features[row], high),
                )
                for low, high in sets[row]
            )
        elif spans[features[row]]:
            thresholds[row] = moved(features[row], float(thresholds[row]))
    return thresholds, sets


def input_range(numbers: FixedFormat) -> tuple[int, int]:
    """The least and the greatest integer on an input's wires."""
    return round(numbers.lowest / numbers.quantum), round(numbers.highest / numbers.quantum)


def _intervals(pairs: Intervals, numbers: NumberFormat) -> Intervals:
    """Each interval shrunk to the first and last value of the format in it, if it has any."""
    lows, highs = np.array(pairs).T
    if isinstance(numbers, FloatFormat):
        ends = zip(
            (0.0 - low for low in _rounded_down(-lows, numbers)), _rounded_down(highs, numbers), strict=True
        )
        return tuple((low, high) for low, high in ends if low <= high)
    first, last = input_range(numbers)
    lows, highs = np.clip([lows, highs], numbers.lowest - 1, numbers.highest + 1)
    ends = zip((-low for low in _rounded_down(-lows, numbers)), _rounded_down(highs, numbers), strict=True)
    return tuple(
        (-math.inf if low <= first else low, math.inf if high >= last else high)
        for low, high in ends
        if max(low, first) <= min(high, last)
    )


def _leaves(forest: Forest, numbers: NumberFormat, starts: list[Constant]) -> list[Any]:
    match forest.meaning.leaf:
        case "number":
            return _rounded_to_nearest(forest.leaf_value, numbers)
        case "class":
            return [int(value) for value in forest.leaf_value.tolist()]
        case "vector":
            return _terms(forest, numbers, starts)


def _terms(forest: Forest, numbers: NumberFormat, starts: list[Constant]) -> list[Terms]:
    cells, leaves = forest.leaf_cells, forest.leaves
    kept = cells != 0
    if floating := isinstance(numbers, FloatFormat):
        kept = cells.astype(numbers.name) != 0
        # Adding zero changes only a sum of -0.0, and a sum can be that only if it starts there.
        kept[leaves] |= np.signbit(starts) & np.equal(starts, 0)
    rows, indices = np.nonzero(kept)
    amounts = _rounded_to_nearest(cells[rows, indices], numbers)
    terms: dict[int, list[tuple[int, Constant]]] = {}
    for row, term in zip(rows.tolist(), zip(indices.tolist(), amounts, strict=True), strict=True):
        if floating or term[1]:
            terms.setdefault(row, []).append(term)
    return [tuple(terms.get(row, ())) for row in range(forest.row_count)]


def _rounded_down(thresholds: Floats, numbers: NumberFormat) -> list[Constant]:
    """Rounding down sends every input that the format holds the way it goes in binary64."""
    if isinstance(numbers, FixedFormat):
        past_the_end = 1 << numbers.bits
        return [
            math.floor(
                math.ldexp(t, numbers.fraction_bits) if math.isfinite(t) else math.copysign(past_the_end, t)
            )
            for t in thresholds.tolist()
        ]
    with np.errstate(over="ignore"):
        narrow = thresholds.astype(numbers.name)
        return list(np.where(narrow > thresholds, np.nextafter(narrow, -np.inf), narrow).tolist())


def _rounded_to_nearest(values: Floats, numbers: NumberFormat) -> list[Constant]:
    if isinstance(numbers, FixedFormat):
        ratios = map(float.as_integer_ratio, values.tolist())
        up, down = max(0, numbers.fraction_bits), max(0, -numbers.fraction_bits)
        return [((top << up + 1) + (bottom << down)) // (bottom << down + 1) for top, bottom in ratios]
    return list(values.astype(numbers.name).tolist())
