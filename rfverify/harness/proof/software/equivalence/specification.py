"""The model's outputs as terms, by docs/semantics.md. Nothing here knows how any code was generated."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import assert_never

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.claims import Entry
from rfverify.harness.proof.software.machine.pcode import from_float
from rfverify.harness.proof.software.symbolic.boxes import Box, Patterns, from_runs, runs, split
from rfverify.harness.proof.software.symbolic.cases import Cases
from rfverify.harness.proof.software.symbolic.ranges import INFINITY
from rfverify.harness.proof.software.symbolic.terms import Term, Value, Values, ones, sign_bit
from rfverify.model.forest import Forest
from rfverify.model.formula import Formula
from rfverify.model.numbers import FixedFormat, IntegerFormat, NumberFormat, type_name
from rfverify.model.steps import Argmax, Cutoff, Divide, Link
from rfverify.model.types import types_of
from rfverify.oracle.ports import nearest
from rfverify.oracle.readings import as_compared
from rfverify.oracle.reference import Traversal, combine, leaf_shift

_WHOLE = IntegerFormat(integer_bits=64)
_FOLDED = 4  # Compilers add up the leaves of at most so many first trees in advance.


@dataclass(frozen=True, eq=False)
class _Amounts:
    """What each node adds to one sum, as a memory whose address is the node."""

    patterns: Sequence[Value]
    is_constant: bool = True
    has_rows: bool = False

    def load(self, offset: int, size: int) -> Value:
        return self.patterns[offset]


@dataclass(frozen=True, eq=False)
class Addend:
    """What one tree adds to one sum."""

    sum: int
    tree: int
    term: Value
    patterns: Sequence[int]
    """By node."""


def nans(size: int) -> Patterns:
    return INFINITY[size] + 1, sign_bit(size), sign_bit(size) + INFINITY[size] + 1, ones(size) + 1


def at_most(limit: float, numbers: NumberFormat) -> Patterns:
    size = numbers.bits // 8
    sign = sign_bit(size)
    if numbers.is_float:
        with np.errstate(over="ignore"):
            last = np.dtype(numbers.name).type(limit)
        last = np.nextafter(last, -np.inf, dtype=numbers.name) if float(last) > limit else last
        magnitude, end = from_float(abs(float(last)), size) or 0, sign + INFINITY[size] + 1
        return (0, magnitude + 1, sign, end) if last >= 0 else (sign + magnitude, end)
    end = math.floor(min(max(limit, numbers.lowest - 1), numbers.highest)) + 1
    return from_runs([(0, end), (2 * sign + int(numbers.lowest), 2 * sign + min(end, 0))])


class Specification:
    def __init__(self, forest: Forest, numbers: NumberFormat, cases: Cases) -> None:
        self.forest, self.cases, self.terms = as_compared(forest, numbers), cases, cases.terms
        self.types, self._traversal = types_of(forest, numbers), Traversal(self.forest)
        self._numbers = numbers
        self._turns: dict[int, Patterns] = {}
        self.trees = [self._tree(root) for root in forest.tree_roots.tolist()]
        """Each gives the node at which it ends."""
        self.tree_of = {tree: index for index, tree in enumerate(self.trees) if isinstance(tree, Term)}
        classes = forest.leaf_value.astype(int).tolist() if forest.combining.leaf == "class" else []
        self.choices = [Addend(0, index, tree, classes) for index, tree in enumerate(self.trees) if classes]
        """In a vote, the class of each tree's leaves."""
        self._by_choice: dict[Values, _Amounts] = {}
        self.by_term = cache(self._by_term)
        self.folded: list[Term] = []
        """The sums of the first few trees."""
        self._addends: list[list[Addend]] = []
        self._by_size: dict[int, dict[str, list[list[Addend]]]] = {}
        self._starts: list[int] = []
        self.classes: Value | None = None
        self.is_linked = False
        """Whether a link or a formula follows the sums."""
        self.size = self.types.sums.bits // 8
        self.results = self._after_trees(self._sums(leaf_shift(forest, numbers)), leaf_shift(forest, numbers))
        """The sums, each of `size` bytes and divided if the model divides them."""

    def _left_turn(self, node: int) -> Patterns:
        forest, numbers = self.forest, self.types.inputs
        found: list[tuple[int, int]] = []
        for low, high in forest.set_splits.get(node, [(-math.inf, float(forest.threshold[node]))]):
            below = () if low == -math.inf else at_most(math.nextafter(low, -math.inf), numbers)
            found += runs(split(at_most(high, numbers), below)[1])
        if numbers.is_float and forest.missing_left[node]:
            found += runs(nans(numbers.bits // 8))
        return from_runs(found)

    def _tree(self, node: int) -> Value:
        forest = self.forest
        if forest.left_child[node] < 0:
            return node
        turn = self._turns[node] = self._left_turn(node)
        left, right = self._tree(int(forest.left_child[node])), self._tree(int(forest.right_child[node]))
        return self.terms.select(4, self.terms.member(int(forest.feature_index[node]), turn), left, right)

    def _sums(self, shift: int) -> list[Value]:
        forest, combining, terms, sums = self.forest, self.forest.combining, self.terms, self.types.sums
        is_vote = combining.leaf == "class"
        in_floats = sums.is_float and not is_vote  # Counts are exact in any type.
        size, add = (sums.bits // 8, "FLOAT_ADD") if in_floats else (8, "INT_ADD")

        def patterns(values: Floats) -> list[int]:
            exact = (
                values.astype(sums.name)
                if in_floats
                else nearest(np.ldexp(values, shift), _WHOLE).astype(np.int64)
            )
            return list(exact.view(f"uint{8 * size}").tolist())

        self._starts = patterns(np.array(combining.starts))
        totals: list[Value] = list(self._starts)
        own = patterns(forest.leaf_value) if combining.leaf == "number" else None
        for index, total in enumerate(totals):
            cells = (
                (forest.leaf_value == index) * 1.0 if is_vote else forest.leaf_cells[:, 0 if own else index]
            )
            by_node = own or patterns(cells)
            amounts, varying = _Amounts(by_node), 0
            self._addends.append([])
            for number, (tree, owner) in enumerate(zip(self.trees, combining.tree_sums, strict=True)):
                if owner == index or not own:
                    amount = terms.make("LOAD", size, (tree,), (4,), amounts)
                    if len(values := self.cases.values(amount, {})) == 1:
                        (amount,) = values
                    self._addends[-1] += (
                        [Addend(index, number, amount, by_node)] if amount or in_floats else []
                    )
                    varying += isinstance(amount, Term)
                    total = terms.binary(add, size, total, amount)
                    if in_floats and isinstance(total, Term) and 1 < varying <= _FOLDED and len(values) > 1:
                        self.folded.append(total)
            totals[index] = total
        return totals

    def of_choice(self, tree: int, by_class: Mapping[int, Value], size: int) -> Value:
        """The value for the class that the tree chooses."""
        values = tuple(by_class.get(index, 0) for index in range(self.forest.class_count))
        if values not in self._by_choice:
            self._by_choice[values] = _Amounts([values[index] for index in self.choices[tree].patterns])
        return self.terms.make("LOAD", size, (self.trees[tree],), (4,), self._by_choice[values])

    def float_start(self, index: int) -> int:
        return self._starts[index]

    def addends(self, size: int) -> dict[str, list[list[Addend]]]:
        """By the op that adds them and by sum, the trees' amounts as code may hold them in so many bytes."""
        if size not in self._by_size:
            sums, terms, found = self.types.sums, self.terms, {}
            is_vote = self.forest.combining.leaf == "class"
            if size <= 8 and (is_vote or not sums.is_float):
                found["INT_ADD"] = [
                    [replace(one, term=terms.slice(one.term, 0, size)) for one in own]
                    for own in self._addends
                ]
            if sums.is_float and size * 8 == sums.bits and not is_vote:
                found["FLOAT_ADD"] = self._addends
            elif sums.is_float and size * 8 == sums.bits:
                found["FLOAT_ADD"], one = [], from_float(1.0, size) or 0
                for own in self._addends:
                    patterns = [count * one for count in own[0].patterns] if own else []
                    floats = (terms.make("FLOAT_INT2FLOAT", size, (addend.term,), (8,)) for addend in own)
                    found["FLOAT_ADD"].append(
                        [
                            replace(addend, term=term, patterns=patterns)
                            for addend, term in zip(own, floats, strict=True)
                        ]
                    )
            self._by_size[size] = found
        return self._by_size[size]

    def _by_term(self, size: int, add: str) -> dict[Value, Addend]:
        return {one.term: one for own in self.addends(size)[add] for one in own if isinstance(one.term, Term)}

    def _after_trees(self, totals: list[Value], shift: int) -> list[Value]:
        terms, sums = self.terms, self.types.sums
        size, undivided = sums.bits // 8, 1
        if sums.is_float and self.forest.combining.leaf == "class":
            totals = [terms.make("FLOAT_INT2FLOAT", size, (total,), (8,)) for total in totals]
        elif not sums.is_float:
            totals = [terms.slice(total, 0, size) for total in totals]
        less = "FLOAT_LESS" if sums.is_float else "INT_SLESS"
        for step in self.forest.combining.steps:
            match step:
                case Divide(count) if sums.is_float:
                    divisor = from_float(count, size) or 0
                    totals = [terms.binary("FLOAT_DIV", size, total, divisor) for total in totals]
                case Divide(count):
                    undivided *= count
                case Argmax():
                    top, self.classes = totals[0], 0
                    for index, total in enumerate(totals[1:], 1):
                        is_better = terms.binary(less, size, top, total)
                        top, self.classes = (
                            terms.select(size, is_better, total, top),
                            terms.select(8, is_better, index, self.classes),
                        )
                case Cutoff(limit):
                    self.classes = terms.select(8, self._is_above(totals[-1], limit, undivided, shift), 1, 0)
                case Link() | Formula():  # Whole numbers leave these out.
                    self.is_linked = sums.is_float
                case _:
                    assert_never(step)
        return totals

    def of_entry(self, entry: Entry) -> list[Value] | None:
        """What it must give, in its own type. None if that needs a link or a formula, which have no terms."""
        wanted, terms, is_float = np.dtype(entry.result_type), self.terms, self.types.sums.is_float
        if entry.gives == "predict" and self.classes is not None:
            if wanted.kind == "f":
                return [terms.make("FLOAT_INT2FLOAT", wanted.itemsize, (self.classes,), (8,))]
            if self.forest.class_count - 1 <= np.iinfo(wanted).max:
                return [terms.slice(self.classes, 0, wanted.itemsize)]
        elif self.is_linked and entry.gives != "scores":
            return None
        elif wanted.kind == ("f" if is_float else "i") and wanted.itemsize >= self.size:
            if wanted.itemsize == self.size:
                return self.results
            widen = "FLOAT_FLOAT2FLOAT" if is_float else "INT_SEXT"
            return [terms.make(widen, wanted.itemsize, (total,), (self.size,)) for total in self.results]
        raise NotProved(f"{entry.symbol} gives {entry.result_type}, which cannot hold the model's results")

    def _is_above(self, total: Value, limit: float, undivided: int, shift: int) -> Value:
        terms, sums = self.terms, self.types.sums
        size = sums.bits // 8
        if isinstance(sums, FixedFormat):
            above, below = limit.as_integer_ratio()
            quanta = (above * undivided << max(shift, 0)) // (below << max(-shift, 0))
            if not -sign_bit(size) <= quanta < sign_bit(size):
                return int(quanta < 0)
            return terms.binary("INT_SLESS", size, quanta & ones(size), total)
        wide = total if size == 8 else terms.make("FLOAT_FLOAT2FLOAT", 8, (total,), (size,))
        return terms.binary("FLOAT_LESS", 8, from_float(limit, 8) or 0, wide)

    def leaves(self, samples: list[list[int]]) -> Indices:
        """By tree, the node at which each sample ends."""
        numbers = self.types.inputs
        with np.errstate(invalid="ignore"):
            values = np.array(samples, f"uint{numbers.bits}").view(type_name(numbers)).astype(np.float64)
        return np.array(list(self._traversal.leaves_by_tree(values)))

    def answers(self, entry: Entry, samples: list[list[int]]) -> list[bytes]:
        """For each sample, what the reference says that an entry point with a link or a formula gives."""
        answers = combine(self.forest, iter(self.leaves(samples)), len(samples), self._numbers)
        values = answers.y if entry.gives == "predict" else answers.probabilities
        return [
            row.tobytes() for row in values.astype(np.dtype(entry.result_type).newbyteorder("<"))[:, None]
        ]

    def reached(self, tree: int, box: Box) -> Iterator[int]:
        """The leaves at which the box's inputs end."""
        todo, everything = [(self.trees[tree], box)], self.terms.everything
        while todo:
            term, box = todo.pop()
            while isinstance(term, Term):
                test, left, right = term.args
                assert isinstance(test, Term)
                inside, outside = split(box.get(test.feature, everything), test.detail)
                if inside and outside:
                    todo.append((right, box | {test.feature: outside}))
                    box = box | {test.feature: inside}
                term = left if inside else right
            yield term

    def last_common_node(self, tree: int, box: Box) -> int:
        """The deepest node that all the box's inputs pass."""
        forest = self.forest
        node = int(forest.tree_roots[tree])
        while forest.left_child[node] >= 0:
            left, right = split(
                box.get(int(forest.feature_index[node]), self.terms.everything), self._turns[node]
            )
            if left and right:
                break
            node = int(forest.left_child[node] if left else forest.right_child[node])
        return node
