"""The test of a split on a set, as plain comparisons joined by "and" and "or"."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rfverify.generators.lowering.program import Comparison, Constant, Intervals, Program

Condition = Callable[[Comparison, int, Constant], str]

_GROUP = 16  # Some compilers recurse once for each operator of a chain.


class Logic(NamedTuple):
    both: str
    either: str
    negation: str


C_LOGIC, WORD_LOGIC = Logic(" && ", " || ", "!(%s)"), Logic(" and ", " or ", "not (%s)")


def node_test(program: Program, condition: Condition, logic: Logic, node: int) -> str:
    """The test of any split."""
    comparison, feature = program.comparison[node], program.feature[node]
    if (intervals := program.intervals[node]) is None:
        return condition(comparison, feature, program.threshold[node])
    return set_test(intervals, comparison.negated, feature, condition, logic)


def set_test(intervals: Intervals, nan_left: bool, feature: int, condition: Condition, logic: Logic) -> str:
    """NaN fails every comparison. So where it goes left, the test is that the value is in no gap."""
    ends = [end for pair in intervals for end in pair]
    if nan_left:
        ends = [-math.inf, *ends, math.inf]
    from_low, to_high = (">", "<") if nan_left else (">=", "<=")
    clauses = []
    for index, (low, high) in enumerate(zip(ends[::2], ends[1::2], strict=True)):
        # The outermost gaps hold the infinities, as do intervals that end at one.
        open_below = index == 0 if nan_left else low == -math.inf
        open_above = index == len(intervals) if nan_left else high == math.inf
        if nan_left and low == high:
            continue
        tests = [] if open_below else [(from_low, low)]
        tests += [] if open_above else [(to_high, high)]
        tests = tests or [("<=", math.inf)]
        clauses.append(logic.both.join(condition(Comparison(one), feature, end) for one, end in tests))
    clauses = clauses or [condition(Comparison(">"), feature, math.inf)]
    while len(clauses) > 1:
        groups = (clauses[first : first + _GROUP] for first in range(0, len(clauses), _GROUP))
        clauses = [logic.either.join(map("({})".format, some)) if some[1:] else some[0] for some in groups]
    return logic.negation % clauses[0] if nan_left else clauses[0]


def needs_infinity(intervals: Intervals | None) -> bool:
    """Whether the test may have to name it: the set is empty, is everything, or has one infinity alone."""
    return intervals is not None and (
        not intervals or any(math.isinf(a) and math.isinf(b) for a, b in intervals)
    )
