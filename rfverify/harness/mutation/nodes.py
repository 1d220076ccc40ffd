"""Faults in one node or one tree, each with an argument from the table for whether it can be noticed.

A faulty split can be noticed exactly when some input that it sends the wrong way ends in leaves of
different value on the two sides. That is decided before anything runs.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from random import Random
from typing import Any, assert_never

import numpy as np

from rfverify.generators.lowering.program import (
    AT_MOST,
    NOT_ABOVE,
    Comparison,
    Constant,
    Intervals,
    Program,
    input_range,
)
from rfverify.harness.mutation.mutant import SOFTWARE, Mutant, set_cells, set_fields, stepped
from rfverify.model.codes import on_codes
from rfverify.oracle.witnesses.ranges import Range, between, exactly, intersect
from rfverify.oracle.witnesses.regions import ABOVE, AT, BELOW, NAN, WELL_ABOVE, Regions

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
# Each wrong operator, and the one that says the same when it is negated, but for NaN.
_WRONG_OPERATORS = {
    "comparison flipped": ("<", ">="),
    "== for <=": ("==", "!="),
    "!= for <=": ("!=", "=="),
    ">= for <=": (">=", "<"),
    "> for <=": (">", "<="),
}
# Each probe, as a value to compare with a threshold of zero.
_PROBE_VALUES = {BELOW: -1.0, AT: 0.0, ABOVE: 1.0, WELL_ABOVE: 2.0, NAN: math.nan}


def _goes_left(comparison: Comparison, value: float) -> bool:
    return bool(_OPERATORS[comparison.operator](value, 0.0)) != comparison.negated


def node_mutants(
    program: Program, regions: Regions, count: int, random: Random
) -> tuple[list[Mutant], list[str]]:
    """Up to `count` different mutants, the kinds taking turns, and the kinds that have no place here."""
    kinds = _Faults(program, regions, random).kinds()
    mutants: list[Mutant] = []
    while len(mutants) < count and (
        turn := [mutant for kind in kinds.values() for mutant in islice(kind, 1)]
    ):
        mutants += turn
    absent = [kind for kind in kinds if all(mutant.kind != kind for mutant in mutants)]
    return mutants[:count], absent


class _Faults:
    def __init__(self, program: Program, regions: Regions, random: Random) -> None:
        self.program, self.regions, self.random = program, regions, random
        self.forest, self.effects, self.trees = (
            on_codes(program.forest),
            regions.effects,
            regions.effects.trees,
        )
        self.inputs = self.effects.types.inputs
        self.fixed = not self.inputs.is_float

    def kinds(self) -> dict[str, Iterator[Mutant]]:
        program, forest = self.program, self.forest
        sets = [node for node in forest.set_splits if program.intervals[node] is not None]
        # In fixed point an infinite threshold is decided beforehand, and is no comparison in the code.
        is_compared = np.isfinite if self.fixed else lambda thresholds: ~np.isnan(thresholds)
        plain = forest.splits[is_compared(forest.threshold[forest.splits])].tolist()
        splits, leaves, roots = plain + sets, forest.leaves.tolist(), program.roots
        signedness = "signed comparison" if self.regions.domain.sign_change else "unsigned comparison"
        makers: dict[str, tuple[list[int], Callable[[str, int], Mutant | None]]] = {
            **dict.fromkeys(_WRONG_OPERATORS, (plain, self._wrong_operator)),
            "always true": (splits, partial(self._constant, outcome=True)),
            "always false": (splits, partial(self._constant, outcome=False)),
            "threshold one step up": (plain, lambda kind, node: self._moved(kind, node, +1)),
            "threshold one step down": (plain, lambda kind, node: self._moved(kind, node, -1)),
            "wrong feature": (splits, self._wrong_feature),
            "branches swapped": (splits, self._swapped),
            "NaN direction": ([] if self.fixed else plain, self._nan_direction),
            signedness: (plain if self.fixed else [], self._wrong_signedness),
            "wrong leaf": (leaves, lambda kind, node: self._wrong_leaf(kind, node, leaves)),
            "leaf off by one step": (leaves, self._nudged_leaf),
            "tree dropped": (roots if roots[1:] else [], lambda kind, root: self._copies(kind, root, 0)),
            "tree doubled": (roots, lambda kind, root: self._copies(kind, root, 2)),
        }
        if forest.set_splits:
            makers |= {
                "interval's end moved out": (sets, partial(self._end_moved, outward=True)),
                "interval's end opened": (sets, partial(self._end_moved, outward=False)),
                "interval dropped": (sets, self._interval_dropped),
                "NaN direction on a set": ([] if self.fixed else sets, self._nan_direction),
            }
        if forest.base_scores:
            makers["wrong base score"] = list(range(len(program.starts))), self._wrong_start
        if forest.score_index:
            makers["tree on the wrong score"] = roots, self._wrong_score

        def each(kind: str, nodes: list[int], make: Callable[[str, int], Mutant | None]) -> Iterator[Mutant]:
            return filter(None, (make(kind, node) for node in self.random.sample(nodes, len(nodes))))

        return {kind: each(kind, *maker) for kind, maker in makers.items()}

    def _at(self, kind: str, node: int, equivalent: bool, **cells: Any) -> Mutant:
        return Mutant(
            kind, f"tree {self.trees[node]}, node {node}", set_cells(node, **cells), node, equivalent
        )

    def _split(self, kind: str, node: int, misrouted: list[dict[int, Range]], **cells: Any) -> Mutant:
        """`misrouted` lists the inputs that the fault sends the other way."""
        mutant = self._at(kind, node, not self._is_noticeable(node, misrouted), **cells)
        if self.program.encoder and not mutant.equivalent:
            own = [
                {one: intersect(ranges[one], self._own_range(one)) for one in ranges} for ranges in misrouted
            ]
            if not self._is_noticeable(node, own):
                # It shows only on a number that is no code. A core has no bits for one, and a table no test.
                return replace(mutant, only=SOFTWARE, is_optional=True)
        return mutant

    def _is_noticeable(self, node: int, misrouted: Sequence[Mapping[int, Range | None]]) -> bool:
        reaching = self.regions.reaching(node)
        for ranges in misrouted:
            box = reaching
            for feature, allowed in ranges.items():
                box = None if box is None or allowed is None else self.regions.narrowed(box, feature, allowed)
            if self.regions.differing_leaves(node, box) is not None:
                return True
        return False

    def _own_range(self, feature: int) -> Range:
        own = self.program.types.features[feature]
        assert not own.is_float
        return between(self.regions.point_of(own.lowest), self.regions.point_of(own.highest + 1) - 2)

    def _only(self, node: int, values: Range) -> list[dict[int, Range]]:
        return [{self.program.feature[node]: values}]

    def _compared(self, kind: str, node: int, wrong: Comparison) -> Mutant:
        right = self.program.comparison[node]
        misrouted = [
            {self.program.feature[node]: self.regions.probe_range(node, probe)}
            for probe, value in _PROBE_VALUES.items()
            if _goes_left(wrong, value) != _goes_left(right, value)
        ]
        return self._split(kind, node, misrouted, comparison=wrong)

    def _wrong_operator(self, kind: str, node: int) -> Mutant:
        """The form that sends NaN the right way, which is the harder to catch; either, where NaN cannot tell."""
        plain, opposite = _WRONG_OPERATORS[kind]
        forms, right = [Comparison(plain), Comparison(opposite, negated=True)], self.program.comparison[node]
        harder = [form for form in forms if _goes_left(form, math.nan) == _goes_left(right, math.nan)]
        return self._compared(kind, node, self.random.choice(forms if self.fixed else harder or forms))

    def _constant(self, kind: str, node: int, *, outcome: bool) -> Mutant:
        """A threshold that nothing exceeds makes the test constant, and draws no warning from a compiler."""
        misrouted = self._only(node, self.regions.sides(node)[outcome])
        cells: dict[str, Any] = {"threshold": math.inf, "comparison": Comparison(">", negated=outcome)}
        if self.fixed:
            cells = {"threshold": (1 if outcome else -1) << self.inputs.bits}
        return self._split(kind, node, misrouted, intervals=None, **cells)

    def _point(self, value: Constant) -> int:
        quantum = 1 if self.inputs.is_float else self.inputs.quantum
        return self.regions.point_of(value * quantum)

    def _moved(self, kind: str, node: int, direction: int) -> Mutant | None:
        threshold = self.program.threshold[node]
        if (moved := stepped(self.inputs, direction, threshold)) == threshold:
            return None
        crossed = self.regions.probe_range(node, ABOVE if direction > 0 else AT)
        return self._split(kind, node, self._only(node, crossed), threshold=moved)

    def _on_set(self, kind: str, node: int, crossed: Range | None, intervals: Intervals) -> Mutant:
        """A split that sends these intervals left, in the form that the lowering gives them."""
        if not self.inputs.is_float:
            first, last = input_range(self.inputs)
            intervals = tuple(
                (-math.inf if low <= first else low, math.inf if high >= last else high)
                for low, high in intervals
            )
            if not intervals or (-math.inf, math.inf) in intervals:
                return self._constant(kind, node, outcome=bool(intervals))
        return self._split(kind, node, self._only(node, crossed) if crossed else [], intervals=intervals)

    def _end_moved(self, kind: str, node: int, *, outward: bool) -> Mutant | None:
        """Move an interval's end by one step. Inward, that is `<` for `<=`, and it drops an interval of one value."""
        intervals = self.program.intervals[node] or ()
        ends = [end for pair in intervals for end in pair]
        if not (finite := [index for index, end in enumerate(ends) if math.isfinite(end)]):
            return None
        index = self.random.choice(finite)
        old = ends[index]
        ends[index] = stepped(self.inputs, 1 if bool(index % 2) == outward else -1, old)
        crossed = intersect(
            exactly(self._point(ends[index] if outward else old)), self.regions.sides(node)[outward]
        )
        pairs = tuple((low, high) for low, high in zip(ends[::2], ends[1::2], strict=True) if low <= high)
        return self._on_set(kind, node, crossed, pairs)

    def _interval_dropped(self, kind: str, node: int) -> Mutant | None:
        if not (intervals := list(self.program.intervals[node] or ())):
            return None
        low, high = intervals.pop(self.random.randrange(len(intervals)))
        return self._on_set(kind, node, between(self._point(low), self._point(high)), tuple(intervals))

    def _wrong_feature(self, kind: str, node: int) -> Mutant | None:
        features, right_one = self.forest.feature_count, self.program.feature[node]
        if features == 1:
            return None
        other = (right_one + self.random.randrange(1, features)) % features
        left, right = self.regions.sides(node)
        misrouted = [{right_one: left, other: right}, {right_one: right, other: left}]
        return self._split(kind, node, misrouted, feature=other)

    def _swapped(self, kind: str, node: int) -> Mutant:
        return self._split(kind, node, [{}], left=self.program.right[node], right=self.program.left[node])

    def _nan_direction(self, kind: str, node: int) -> Mutant:
        return self._compared(
            kind, node, AT_MOST if self.program.comparison[node] == NOT_ABOVE else NOT_ABOVE
        )

    def _wrong_signedness(self, kind: str, node: int) -> Mutant:
        """The values whose highest bit differs from the threshold's change sides."""
        threshold, change = self.program.threshold[node], round(self.regions.domain.sign_change)
        wrong = (
            ((change, threshold),) if threshold >= change else ((-math.inf, threshold), (change, math.inf))
        )
        return self._on_set(kind, node, self.regions.other_sign(node), wrong)

    def _wrong_leaf(self, kind: str, node: int, leaves: list[int]) -> Mutant | None:
        if self.forest.formula and not self.forest.class_count:
            # A formula can hide any difference, but the witnesses are to tell each leaf from its baseline.
            other = int(self.effects.baselines[node])
            nothing = 0.0 if self.forest.combining.leaf == "number" else ()
            leaf = self.program.leaf[other] if other in leaves else nothing
            wrong = self._at(kind, node, self.regions.reaching(node) is None, leaf=leaf)
            return None if other == node else wrong
        for other in self.random.choices(leaves, k=20):
            if self.effects.is_clear(node, other):
                return self._at(
                    kind, node, self.regions.reaching(node) is None, leaf=self.program.leaf[other]
                )
        return None

    def _nudged_leaf(self, kind: str, node: int) -> Mutant | None:
        leaf = self.program.leaf[node]
        match self.forest.combining.leaf:
            case "class":
                nudged = (leaf + 1) % self.forest.combining.sum_count
            case "number":
                nudged = self._nudged(leaf)
            case "vector":
                index, amount = max(leaf, key=lambda term: abs(term[1]), default=(0, 0))
                nudged = tuple(
                    (other, self._nudged(amount) if other == index else same) for other, same in leaf
                )
            case _:
                assert_never(self.forest.combining.leaf)
        return (
            None if nudged == leaf else self._at(kind, node, self.regions.reaching(node) is None, leaf=nudged)
        )

    def _nudged(self, value: Constant) -> Constant:
        """The nearest value, in the direction of zero, whose difference cannot vanish in the rounded result."""
        direction = -1 if value > 0 else 1
        sums, bound = self.effects.types.sums, self.effects.bound
        if not sums.is_float:
            return value + direction * (round(bound) + 1)
        if not math.isfinite(bound):  # The sum may overflow, and then no change is certain to show.
            return value
        close = np.dtype(sums.name).type(value + direction * bound)
        return float(np.nextafter(close, direction * math.inf))

    def _wrong_start(self, kind: str, index: int) -> Mutant | None:
        starts = self.program.starts.copy()
        starts[index] = self._nudged(starts[index])
        mutant = Mutant(kind, f"score {index}", set_fields(starts=starts))
        return None if starts == self.program.starts else mutant

    def _in_tree(self, kind: str, root: int, **fields: Any) -> Mutant:
        leaves = [node for node, _ in self.regions.reachable([root]) if self.program.left[node] < 0]
        adds_nothing = self.forest.combining.leaf != "class" and not self.effects.sizes[leaves].any()
        place = f"tree {self.trees[root]}"
        return Mutant(kind, place, set_fields(**fields), equivalent=adds_nothing, leaves=tuple(leaves))

    def _copies(self, kind: str, root: int, copies: int) -> Mutant:
        tree, roots = int(self.trees[root]), self.program.roots
        return self._in_tree(kind, root, roots=[*roots[:tree], *[root] * copies, *roots[tree + 1 :]])

    def _wrong_score(self, kind: str, root: int) -> Mutant:
        sums, right = len(self.program.starts), self.program.sum_of_root
        wrong = (right[root] + self.random.randrange(1, sums)) % sums
        return self._in_tree(kind, root, sum_of_root=right | {root: wrong})
