"""The lowering: a forest with its constants in the target's number format and every operator as data.

A mutant is an edit of a `Program`, so nothing that prints one knows of mutants.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, TypeVarTuple, cast

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.generators.lowering.encoder import Coder, coder
from rfverify.model.capacity import require_room
from rfverify.model.codes import on_codes
from rfverify.model.combining import Leaf, Outputs
from rfverify.model.forest import Forest
from rfverify.model.formula import Formula, Operand
from rfverify.model.numbers import FLOAT64, FixedFormat, IntegerFormat, NumberFormat
from rfverify.model.steps import Argmax, Cutoff, Divide, Link
from rfverify.model.types import Types, types_of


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
class Division:
    count: int
    by_reciprocal: bool = False
    """A mutant multiplies by the format's nearest value to 1 / count."""


@dataclass(frozen=True)
class FirstBest:
    beats: str = ">"
    """The operator by which a later class displaces an earlier one."""


@dataclass(frozen=True)
class AboveLimit:
    limit: Constant
    beats: str = ">"


Step = Division | FirstBest | AboveLimit | Link | Formula
"""The steps of model/steps.py that the code takes, with their constants in its types."""
_Step = TypeVar("_Step", bound=Step)
_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


@dataclass(frozen=True)
class Program:
    forest: Forest
    types: Types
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
    starts: list[Constant]
    adds: Leaf
    sum_of_root: dict[int, int]
    steps: tuple[Step, ...]
    scale_shift: int
    """Outside floating point, a leaf is its value times 2 to this power."""
    scale_divisor: int
    """What the outputs have still to be divided by, where they stay exact sums."""
    encoder: tuple[Coder, ...] = ()
    """For each feature, if the forest has encodings. The thresholds here are then on codes."""

    sum_bits: int | None = None
    """For a mutant: the width of a core's sums, in place of the least that cannot overflow."""
    column_edits: Mapping[str, Callable[[Sequence[Constant]], list[Constant]]] = field(default_factory=dict)
    """For a mutant of a software table: by a column's name, what becomes of its values once they are laid out."""
    exported: Mapping[str, int] = field(default_factory=dict)
    """For a mutant: by name, counts and scales to export in place of the right ones."""
    stops_at: int | None = None
    """For a mutant: the votes at which code that counts only until it has a majority stops instead."""
    _kept: dict[object, object] = field(default_factory=dict, init=False, repr=False, compare=False)

    def once(self, work: Callable[["Program", *_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        """`work(self, *arguments)`, kept for the next language. So no caller may change the result."""
        if (key := (work, arguments)) not in self._kept:
            self._kept[key] = work(self, *arguments)
        return cast(_Result, self._kept[key])

    def step(self, kind: type[_Step]) -> _Step | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def with_step(self, new: Step) -> "Program":
        """In place of the step of its kind."""
        return replace(self, steps=tuple(new if type(step) is type(new) else step for step in self.steps))

    @property
    def numbers(self) -> NumberFormat:
        """The format that the user chose."""
        return self.types.inputs

    @cached_property
    def splits(self) -> list[int]:
        """The last first, so each comes after its children."""
        return list(self.forest.splits[::-1].tolist())

    @property
    def majority(self) -> int:
        return self.stops_at or len(self.roots) // 2 + 1

    @property
    def outputs(self) -> Outputs:
        return self.forest.combining.outputs(self.numbers)

    @property
    def has_sum_array(self) -> bool:
        """A regressor's only sum is a plain variable."""
        return bool(self.outputs.scores or self.starts[1:])

    @property
    def nonzero_starts(self) -> list[tuple[int, Constant]]:
        """As (sum, start). -0.0 is one of them."""
        return [(at, start) for at, start in enumerate(self.starts) if start or math.copysign(1, start) < 0]


def lower(forest: Forest, numbers: NumberFormat) -> Program:
    require_room(forest, numbers)
    combining, types = forest.combining, types_of(forest, numbers)
    summed_in = types.sums
    if isinstance(numbers, IntegerFormat):  # Scaled leaves are fixed point, with the point wherever they fit.
        shift = _scale_shift(forest, numbers)
        summed_in = FixedFormat(types.sums.bits - shift, shift)
    starts = _rounded_to_nearest(np.array(combining.starts), summed_in)
    threshold, intervals = _splits(on_codes(forest), types)
    steps, scale_divisor = _steps(forest, types, summed_in)
    nan_left = forest.missing_left & types.inputs.is_float
    return Program(
        forest=forest,
        types=types,
        roots=forest.tree_roots.tolist(),
        left=forest.left_child.tolist(),
        right=forest.right_child.tolist(),
        feature=forest.feature_index.tolist(),
        threshold=threshold,
        comparison=[NOT_ABOVE if left else AT_MOST for left in nan_left.tolist()],
        intervals=intervals,
        leaf=_leaves(forest, summed_in, starts),
        starts=starts,
        adds=combining.leaf,
        sum_of_root=dict(zip(forest.tree_roots.tolist(), combining.tree_sums, strict=True)),
        steps=tuple(steps),
        scale_shift=summed_in.fraction_bits if isinstance(summed_in, FixedFormat) else 0,
        scale_divisor=scale_divisor,
        encoder=tuple(map(coder, forest.feature_encodings or ())),
    )


def _steps(forest: Forest, types: Types, summed_in: NumberFormat) -> tuple[list[Step], int]:
    """The steps, and the divisor that they leave out."""
    floating, whole = summed_in.is_float, isinstance(types.sums, IntegerFormat)
    steps: list[Step] = []
    undivided = 1
    for step in forest.combining.steps:
        match step:
            case Divide(count):
                if floating or not (whole or forest.combining.gives_class):
                    steps.append(Division(count))
                else:
                    undivided *= count
            case Argmax():
                steps.append(FirstBest())
            case Cutoff(limit):
                if not summed_in.is_float:
                    scaled = math.floor(Fraction(limit) * undivided * Fraction(2) ** summed_in.fraction_bits)
                    # A cut-off past the format's ends acts like the nearest of them. An integer format's sums never
                    # reach its ends, and compilers warn of a comparison with those.
                    reach = (1 << summed_in.bits - 1) - (2 if whole else 0)
                    steps.append(AboveLimit(min(max(scaled, -reach - 1), reach - 1)))
                else:
                    steps.append(AboveLimit(_rounded_down(np.array([limit]), types.outputs)[0]))
            case Link(function, divisor):
                if floating:
                    steps.append(Link(function, _rounded_to_nearest(np.array([divisor]), summed_in)[0]))
            case Formula():
                if floating:
                    steps.append(_formula(step, types.outputs))
    return steps, undivided


def _formula(formula: Formula, numbers: NumberFormat) -> Formula:
    def rounded(operands: Sequence[Operand]) -> tuple[Any, ...]:
        return tuple(
            one if isinstance(one, str) else _rounded_to_nearest(np.array([one]), numbers)[0]
            for one in operands
        )

    operations = (
        replace(
            one,
            operands=rounded(one.operands),
            cuts=tuple(_rounded_down(np.array(one.cuts), numbers)),
            table=rounded(one.table),
        )
        for one in formula.operations
    )
    return Formula(tuple(operations), rounded(formula.outputs), rounded(formula.ranks))


def _scale_shift(forest: Forest, numbers: IntegerFormat) -> int:
    """The largest at which every leaf fits its bits, and every base score a quarter of the sums' range."""
    if forest.combining.leaf == "class":
        return 0
    least, most = float(forest.leaf_cells.min()), float(forest.leaf_cells.max())
    leaf_limit, start_limit = 1 << numbers.leaf_bits - (least < 0), 1 << min(numbers.result.bits - 3, 50)
    shifts = []
    for value, limit in [
        (least, leaf_limit),
        (most, leaf_limit),
        *((one, start_limit) for one in forest.combining.starts),
    ]:
        if value:
            shift = limit.bit_length() - math.frexp(value)[1]
            while not -limit <= math.floor(Fraction(value) * Fraction(2) ** shift + Fraction(1, 2)) < limit:
                shift -= 1
            shifts.append(shift)
    return min(shifts, default=0)


def _splits(forest: Forest, types: Types) -> tuple[list[Constant], list[Intervals | None]]:
    numbers = types.inputs
    thresholds, sets = _with_readings(forest, numbers)
    intervals: list[Intervals | None] = [None] * forest.row_count
    for node, pairs in sets.items():
        intervals[node], thresholds[node] = _intervals(pairs, numbers), 0
        if not numbers.is_float and intervals[node] in ((), ((-math.inf, math.inf),)):
            # No input or every input is in the set, which an infinite threshold says too.
            thresholds[node], intervals[node] = math.inf if intervals[node] else -math.inf, None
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
    for node in forest.splits.tolist():
        if node in sets:
            sets[node] = tuple(
                (
                    math.nextafter(moved(features[node], math.nextafter(low, -math.inf)), math.inf)
                    if math.isfinite(low)
                    else low,
                    moved(features[node], high),
                )
                for low, high in sets[node]
            )
        elif spans[features[node]]:
            thresholds[node] = moved(features[node], float(thresholds[node]))
    return thresholds, sets


def input_range(numbers: FixedFormat) -> tuple[int, int]:
    """The least and the greatest integer on an input's wires."""
    return round(numbers.lowest / numbers.quantum), round(numbers.highest / numbers.quantum)


def _intervals(pairs: Intervals, numbers: NumberFormat) -> Intervals:
    """Each interval shrunk to the first and last value of the format in it, if it has any."""
    lows, highs = np.array(pairs).T
    if numbers.is_float:
        ends = zip(_rounded_down(-lows, numbers), _rounded_down(highs, numbers), strict=True)
        return tuple((0.0 - minus_low, high) for minus_low, high in ends if -minus_low <= high)
    first, last = input_range(numbers)
    lows, highs = np.clip([lows, highs], numbers.lowest - 1, numbers.highest + 1)
    ends = zip((-low for low in _rounded_down(-lows, numbers)), _rounded_down(highs, numbers), strict=True)
    return tuple(
        (-math.inf if low <= first else low, math.inf if high >= last else high)
        for low, high in ends
        if max(low, first) <= min(high, last)
    )


def _leaves(forest: Forest, numbers: NumberFormat, starts: list[Constant]) -> list[Any]:
    match forest.combining.leaf:
        case "number":
            return _rounded_to_nearest(forest.leaf_value, numbers)
        case "class":
            return [int(value) for value in forest.leaf_value.tolist()]
        case "vector":
            return _terms(forest, numbers, starts)


def _terms(forest: Forest, numbers: NumberFormat, starts: list[Constant]) -> list[Terms]:
    cells, leaves = forest.leaf_cells, forest.leaves
    kept = cells != 0
    if floating := numbers.is_float:
        kept = cells.astype(numbers.name) != 0
        # Adding zero changes only a sum of -0.0, and a sum can be that only if it starts there.
        kept[leaves] |= np.signbit(starts) & np.equal(starts, 0)
    nodes, indices = np.nonzero(kept)
    amounts = _rounded_to_nearest(cells[nodes, indices], numbers)
    terms: dict[int, list[tuple[int, Constant]]] = {}
    for node, term in zip(nodes.tolist(), zip(indices.tolist(), amounts, strict=True), strict=True):
        if floating or term[1]:
            terms.setdefault(node, []).append(term)
    return [tuple(terms.get(node, ())) for node in range(forest.row_count)]


def _rounded_down(thresholds: Floats, numbers: NumberFormat) -> list[Constant]:
    """Rounding down sends every input that the format holds the way it goes in binary64."""
    if not numbers.is_float:
        past_the_end = 1 << numbers.bits
        shift, values = numbers.fraction_bits, thresholds.tolist()
        scaled = (
            math.ldexp(t, shift) if math.isfinite(t) else math.copysign(past_the_end, t) for t in values
        )
        return list(map(math.floor, scaled))
    with np.errstate(over="ignore"):
        narrow = thresholds.astype(numbers.name)
        return list(np.where(narrow > thresholds, np.nextafter(narrow, -np.inf), narrow).tolist())


def _rounded_to_nearest(values: Floats, numbers: NumberFormat) -> list[Constant]:
    if not numbers.is_float:
        ratios = map(float.as_integer_ratio, values.tolist())
        up, down = max(0, numbers.fraction_bits), max(0, -numbers.fraction_bits)
        return [((top << up + 1) + (bottom << down)) // (bottom << down + 1) for top, bottom in ratios]
    return list(values.astype(numbers.name).tolist())
