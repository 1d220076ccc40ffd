"""Cut a program's trees into routines that stay inside a compiler's limits, as flat lists of steps.

Nothing here recurses, so a tree may have any depth.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rfverify.common.errors import CannotHold
from rfverify.common.options import MAX_ROWS
from rfverify.generators.lowering.program import Constant, Program, input_range
from rfverify.model.meaning import Leaf
from rfverify.model.numbers import FixedFormat

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}

Step = tuple[str, str, Any]
"""(kind, indentation, operand). A plain tuple, because templates unpack a great many of them.

The operand of "if" is the condition's text; of "leaf", the routine's result; of "call", the `Routine`
that carries on from there. "else" and "end" have none.
"""


@dataclass(frozen=True)
class Limits:
    depth: int = 60
    """Nested ifs in one routine. C99 promises 127 blocks, and each `if` with braces makes two."""
    weight: int = 2_000
    """Statements in one routine, since optimisers slow down faster than functions grow."""
    routines: int | None = None
    """If set, trees are cut further, until the forest has about this many routines or each has 60 rows."""
    calls: int | None = None
    """Routines active at once, where the language has a limit."""


@dataclass
class Routine:
    name: str
    row: int
    steps: list[Step] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    """The row of each step. It is negative for "else" and "end"."""
    tested: set[int] = field(default_factory=set)
    """The features that its own steps read."""
    weight: int = 0
    calls: int = 1
    sum: int | None = None
    """The one score that this cascade feeds, where it gives a number and the code has scores."""
    in_place: bool = False
    """Whether software adds its one leaf where it would call it."""

    @property
    def is_constant(self) -> bool:
        return len(self.steps) == 1


@dataclass(frozen=True)
class Cascades:
    result: Leaf
    """What every routine gives. One that has vectors adds their terms to the scores itself."""
    groups: list[list[Routine]]
    """Each cascade's routines, callees first, so its entry is last. Cascades are in the order of combining."""

    @property
    def entries(self) -> list[Routine]:
        return [group[-1] for group in self.groups]

    @property
    def routines(self) -> list[Routine]:
        return [routine for group in self.groups for routine in group]

    @property
    def functions(self) -> list[Routine]:
        return [routine for routine in self.routines if not routine.in_place]


Condition = Callable[[int], str]
"""The text of the test at a row."""


def cascades(program: Program, layout: str, limits: Limits, condition: Condition, indent: str) -> Cascades:
    forest = program.forest
    per_class = layout == "per-class" and program.adds != "number"
    result = "number" if per_class else program.adds
    if per_class and (nodes := forest.row_count * len(program.starts)) > MAX_ROWS:
        raise CannotHold(f"the per-class layout would have {nodes:,} nodes; use --vote-layout per-tree")
    printer = _Printer(program, limits, condition, indent, leaves_have_terms=result == "vector")
    groups: list[list[Routine]] = []
    for tree, root in enumerate(program.roots):
        if not per_class:
            groups.append(printer.group(f"tree_{tree}", root, program.leaf.__getitem__))
            if result == "number" and program.outputs.arrays:
                groups[-1][-1].sum = program.sum_of_root[root]
            continue
        for index in range(len(program.starts)):
            groups.append(printer.group(f"tree_{tree}_class_{index}", root, _share_of(program, index)))
            groups[-1][-1].sum = index
    if limits.calls and (calls := max(group[-1].calls for group in groups)) > limits.calls:
        raise CannotHold(
            f"a tree is too deep: it needs {calls:,} nested calls, and the limit is {limits.calls:,}"
        )
    # If no tree splits, they all keep their functions: compilers warn of inputs that go nowhere.
    if not all(group[-1].is_constant for group in groups):
        for *_, entry in groups:
            entry.in_place = entry.is_constant and entry.weight == 1
    return Cascades(result, groups)


def _share_of(program: Program, index: int) -> Callable[[int], Constant]:
    """What each leaf adds to one class's score."""
    number = int if isinstance(program.numbers, FixedFormat) else float
    if program.adds == "class":
        return lambda row: number(program.leaf[row] == index)
    return lambda row: next((amount for owner, amount in program.leaf[row] if owner == index), number(0))


def _decided(program: Program, row: int, first: int, last: int) -> bool | None:
    """Whether every whole number from `first` to `last` goes left at the row, or None if they part there."""
    comparison, threshold = program.comparison[row], program.threshold[row]
    if first < threshold < last or program.intervals[row] is not None:
        return None
    holds = _OPERATORS[comparison.operator]
    ways = {holds(value, threshold) != comparison.negated for value in (first, last)}
    return ways.pop() if len(ways) == 1 else None


class _Printer:
    def __init__(
        self, program: Program, limits: Limits, condition: Condition, indent: str, *, leaves_have_terms: bool
    ) -> None:
        self.pads = [indent * depth for depth in range(limits.depth + 1)]
        self.left, self.right = left, right = program.left.copy(), program.right.copy()
        self.feature = program.feature
        rows = len(left)
        self.stand_in = stand_in = list(range(rows))
        self.conditions = conditions = [""] * rows
        self.cut: set[int] = set()
        self.weight = weight = (
            [len(terms) or 1 for terms in program.leaf] if leaves_have_terms else [1] * rows
        )
        heaviest = limits.weight
        if limits.routines:
            heaviest = min(heaviest, max(60, rows // limits.routines) * sum(weight) // rows)
        height = [0] * rows
        ends = input_range(program.numbers) if isinstance(program.numbers, FixedFormat) else None

        # Children have higher rows, so a backward pass meets them before their split.
        for row in range(rows - 1, -1, -1):
            if left[row] < 0:
                continue
            low, high = left[row], right[row] = stand_in[left[row]], stand_in[right[row]]
            if ends and (goes_left := _decided(program, row, *ends)) is not None:
                stand_in[row] = low if goes_left else high
                continue
            conditions[row] = condition(row)
            own = 2 * len(program.intervals[row] or ()) or 1
            depth, size = 1 + max(height[low], height[high]), own + weight[low] + weight[high]
            if depth > limits.depth or size > heaviest:
                depth, size = 1, own
                for child in (low, high):
                    if height[child] >= limits.depth or 2 * weight[child] >= heaviest:
                        self.cut.add(child)
                        size += 1
                    else:
                        depth, size = max(depth, 1 + height[child]), size + weight[child]
            height[row], weight[row] = depth, size

    def group(self, name: str, root: int, result_of: Callable[[int], Any]) -> list[Routine]:
        """One cascade's routines, callees first."""
        routines = [Routine(name, self.stand_in[root])]
        callers: list[Routine | None] = [None]
        for routine in routines:  # The list grows as calls are found.
            for callee in self._fill(routine, name, result_of):
                routines.append(callee)
                callers.append(routine)
        for routine, caller in zip(reversed(routines), reversed(callers), strict=True):
            if caller:
                caller.calls = max(caller.calls, routine.calls + 1)
        return routines[::-1]

    def _fill(self, routine: Routine, name: str, result_of: Callable[[int], Any]) -> list[Routine]:
        left, right, pads, cut, conditions = self.left, self.right, self.pads, self.cut, self.conditions
        otherwise, end = -1, -2
        add, callees = routine.steps.append, []
        routine.weight = self.weight[routine.row]
        todo = [(routine.row, 0)]
        while todo:
            row, depth = todo.pop()
            routine.rows.append(row)
            if row < 0:
                add(("else" if row == otherwise else "end", pads[depth], None))
            elif depth and row in cut:
                callees.append(Routine(f"{name}_row_{row}", row))
                add(("call", pads[depth], callees[-1]))
            elif left[row] < 0:
                add(("leaf", pads[depth], result_of(row)))
            else:
                add(("if", pads[depth], conditions[row]))
                routine.tested.add(self.feature[row])
                todo += (end, depth), (right[row], depth + 1), (otherwise, depth), (left[row], depth + 1)
        return callees
