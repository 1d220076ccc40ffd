"""Cut one feature's patterns into the sets on which a term of that feature alone is constant.

The term is evaluated on a whole run of patterns at once, and gives a range that holds all its values there. A range of
one value settles the run. Otherwise the run is cut in two. For `u <= 5` on a byte, 0..255 gives 0..1, so it is cut near
the term's constant: 0..5 gives 1, and 6..255 gives 0. Where the cuts fall affects only the speed.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise, product

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.machine.pcode import compute, from_float, signed, to_float
from rfverify.harness.proof.software.symbolic.boxes import Patterns, from_runs, runs, split
from rfverify.harness.proof.software.symbolic.terms import (
    ABOVE,
    BELOW,
    BITWISE,
    EQUAL,
    TESTS,
    UNORDERED,
    Term,
    Terms,
    compared,
    is_op,
    ones,
    sign_bit,
)

Range = tuple[int, int]
"""The least and the greatest pattern."""

INFINITY = {4: 0x7F800000, 8: 0x7FF0000000000000}
_QUIET = {4: 0x7FC00000, 8: 0x7FF8000000000000}
_FLOAT_RESULTS = frozenset({"FLOAT_ADD", "FLOAT_SUB", "FLOAT_MULT", "FLOAT_DIV", "FLOAT_FLOAT2FLOAT"})
# While no operand changes its sign, these rise or fall with each operand, so their extremes are at the corners.
_MONOTONE = _FLOAT_RESULTS | {"INT_ZEXT", "INT_SEXT", "INT_RIGHT", "INT_SRIGHT", "LZCOUNT", "PIECE"}
_MONOTONE |= TESTS - {"IN", "INT_EQUAL", "ORDER"}
_MOST_RUNS = 1500
_MOST_VALUES = 300
_MOST_NANS = 4  # In one term. Each doubles the work.


class Varies(NotProved):
    """A term has too many values, or depends on something unknown."""


def partition(terms: Terms, term: Term, within: Patterns) -> list[tuple[int, Patterns]]:
    """Each value that the term has on these patterns, with those that give it."""
    if term.op == "IN":
        return _by_truth(within, term.detail)
    if term.op == "ORDER" and is_op(term.args[0], "INPUT") and isinstance(limit := term.args[1], int):
        return _around(limit, terms.input_size, term.detail, within)
    steps: dict[Term, None] = {}
    _order(term, steps)
    if tables := [step for step in steps if step.op == "STEPS"]:
        return _step_by_step(terms, term, tables, within)
    likely, possible = _cuts(terms, steps)
    todo = _cut_at(within, likely)
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    order = list(steps)
    for _ in range(_MOST_RUNS + 200 * len(likely)):
        if not todo:
            return [(value, from_runs(parts)) for value, parts in found.items()]
        start, end = todo.pop()
        least, greatest = _evaluate(order, 0, {}, (start, end - 1))
        if least == greatest:
            found[least].append((start, end))
        elif end - start == 1 or len(found) > _MOST_VALUES:
            break
        else:
            hints = [cut for cut in possible if start < cut < end]
            # Without a hint, cut at the roundest number, since that is where bytes and words of the input change.
            place = (start ^ end - 1).bit_length() - 1
            cut = hints[len(hints) // 2] if hints else end - 1 >> place << place
            todo += (start, cut), (cut, end)
    raise Varies(
        f"it uses the value of feature {term.feature}, and not just how that compares with constants"
    )


def _around(limit: int, size: int, ways: int, within: Patterns) -> list[tuple[int, Patterns]]:
    """The commonest term needs no search. A float's order with the limit changes only at its size and at NaN."""
    sign = sign_bit(size)
    magnitude = limit & sign - 1
    cuts = {
        half + cut for half in (0, sign) for cut in (0, magnitude, magnitude + 1, INFINITY[size] + 1, sign)
    }
    holds = from_runs(run for run in pairwise(sorted(cuts)) if ways & compared(run[0], limit, size))
    return _by_truth(within, holds)


def _by_truth(within: Patterns, holds: Patterns) -> list[tuple[int, Patterns]]:
    return [(value, part) for value, part in zip((1, 0), split(within, holds), strict=True) if part]


def _cut_at(within: Patterns, cuts: list[int]) -> list[tuple[int, int]]:
    return [
        run
        for start, end in runs(within)
        for run in pairwise([start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end])
    ]


def _step_by_step(
    terms: Terms, term: Term, tables: list[Term], within: Patterns
) -> list[tuple[int, Patterns]]:
    """Where each of the term's step functions has one value, that takes its place."""
    alike: dict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
    for run in _cut_at(within, sorted({start for table in tables for start in table.detail.starts})):
        alike[tuple([table.detail.at(run[0]) for table in tables])].append(run)
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for values, some in alike.items():
        rest = terms.replaced(term, dict(zip(tables, values, strict=True)))
        if isinstance(rest, int):
            found[rest] += some
        elif rest.feature != term.feature:
            raise Varies("it depends on an undefined result")
        else:
            for value, part in partition(terms, rest, from_runs(some)):
                found[value] += runs(part)
    return [(value, from_runs(parts)) for value, parts in found.items()]


def _order(term: Term, steps: dict[Term, None]) -> None:
    for arg in term.args:
        if isinstance(arg, Term) and arg not in steps:
            _order(arg, steps)
    steps[term] = None


def _cuts(terms: Terms, steps: dict[Term, None]) -> tuple[list[int], list[int]]:
    """Where the term's value probably changes, and where else it may."""
    size = terms.input_size
    sign, mask = sign_bit(size), ones(size)
    likely, constants = {sign}, set()
    if terms.is_float:
        likely |= {INFINITY[size] + 1, sign + 1, sign + INFINITY[size] + 1}
    flips = (
        (sign,) if terms.is_float and any(step.op == "INT_XOR" and step.size > 1 for step in steps) else (0,)
    )
    for step in steps:
        if step.op == "IN":
            likely.update(step.detail)
        elif step.op in TESTS or step.op == "INT_ADD":
            for arg, width in zip(step.args, step.sizes, strict=True):
                if isinstance(arg, int):
                    if step.op == "ORDER" and terms.is_float and width != size:
                        arg = from_float(to_float(arg, width), size) or 0
                    constants.add(arg & mask)
                    if step.op != "INT_ADD":
                        likely |= {(arg & mask ^ flip) + more for flip in flips for more in (0, 1)}
    near = {cut for one in constants for cut in (one, one ^ sign, -one & mask, -one & mask ^ sign)}
    words = {(cut >> 32) + step << 32 for cut in near for step in (0, 1)} if size == 8 else set()
    return sorted(likely), sorted(near | {cut + 1 for cut in near} | words)


def _evaluate(steps: list[Term], first: int, known: dict[Term, Range], given: Range, nans: int = 0) -> Range:
    for index in range(first, len(steps)):
        step = steps[index]
        ranges = [(arg, arg) if isinstance(arg, int) else known[arg] for arg in step.args]
        result = _apply(step, ranges) if ranges else given
        if result is None and nans == _MOST_NANS:
            result = 0, ones(step.size)
        elif result is None:  # A quiet NaN, of either sign and with any payload.
            quiet, sign = _QUIET[step.size], sign_bit(step.size)
            both = [
                _evaluate(steps, index + 1, known | {step: nan}, given, nans + 1)
                for nan in ((quiet, sign - 1), (sign + quiet, ones(step.size)))
            ]
            return min(both)[0], max(high for _, high in both)
        known[step] = result
    return known[steps[-1]]


def _apply(term: Term, ranges: list[Range]) -> Range | None:
    op, size, sizes = term.op, term.size, term.sizes
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    if op == "SELECT":
        if low or not high:
            return ranges[1] if low else ranges[2]
        return min(ranges[1][0], other_low), max(ranges[1][1], other_high)
    if op == "IN":
        inside, outside = split((low, high + 1), term.detail)
        return int(not outside), int(bool(inside))
    if op == "ORDER":
        ways = _ways(ranges[0], ranges[1], sizes[0])
        if term.args[0] is term.args[1]:  # A test for NaN.
            ways &= EQUAL | UNORDERED
        return int(not ways & ~term.detail), int(bool(ways & term.detail))
    anything = (0, 1 if op in TESTS else ones(size))
    if low == high and other_low == other_high and op not in _FLOAT_RESULTS and len(ranges) < 3:
        value = compute(op, size, sizes, (low, other_low)[: len(ranges)])
        return anything if value is None else (value, value)
    if op in _MONOTONE:
        return _at_corners(term, ranges, anything)
    if op in BITWISE:
        return _bitwise(op, size, ranges[0], ranges[1])
    match op:
        case "INT_EQUAL":
            return (0, 0) if high < other_low or other_high < low else anything
        case "INT_ADD":
            ends = [low + other_low, high + other_high]
        case "INT_SUB":
            ends = [low - other_high, high - other_low]
        case "INT_MULT" if other_low == other_high:
            ends = sorted(end * signed(other_low, size) for end in (low, high))
        case "INT_LEFT" if other_low == other_high < 8 * size:
            ends = [low << other_low, high << other_low]
        case "SUBPIECE":
            ends = [low >> 8 * other_low, high >> 8 * other_low]
        case _:
            return anything
    wraps = ends[0] >> 8 * size != ends[1] >> 8 * size
    return anything if wraps else (ends[0] & ones(size), ends[1] & ones(size))


def _ways(first: Range, second: Range, size: int) -> int:
    """Those in which floats of these ranges may compare."""
    sign, infinity, ways, spans = sign_bit(size), INFINITY[size], 0, []
    for low, high in (first, second):
        if low < sign <= high:
            return BELOW | EQUAL | ABOVE | UNORDERED
        least, most = low & sign - 1, high & sign - 1
        if least > infinity:
            return UNORDERED
        if most > infinity:
            ways, most = UNORDERED, infinity
        spans.append((least, most) if low < sign else (-most, -least))  # Its size rises with its pattern.
    (least, most), (other_least, other_most) = spans
    overlap = least <= other_most and other_least <= most
    return ways | BELOW * (least < other_most) | EQUAL * overlap | ABOVE * (most > other_least)


def _at_corners(term: Term, ranges: list[Range], anything: Range) -> Range | None:
    op, size, sizes = term.op, term.size, term.sizes
    has_nan = False
    for (low, high), width in zip(ranges, sizes, strict=True):
        sign = sign_bit(width)
        if low < sign <= high and op not in ("INT_ZEXT", "PIECE", "INT_RIGHT", "INT_LESS", "INT_LESSEQUAL"):
            return anything
        if op in _FLOAT_RESULTS and high & sign - 1 > INFINITY[width]:
            if low & sign - 1 <= INFINITY[width]:
                return anything
            has_nan = True
    if has_nan:
        return None
    values = {compute(op, size, sizes, corner) for corner in product(*map(set, ranges))}
    known = [value for value in values if value is not None]
    if len(known) < len(values) or (op in _FLOAT_RESULTS and min(known) < sign_bit(size) <= max(known)):
        return anything
    return min(known), max(known)


def _bitwise(op: str, size: int, first: Range, second: Range) -> Range:
    """A range fixes the bits above the highest in which its ends differ, and the others are free."""
    free, other_free = ((1 << (low ^ high).bit_length()) - 1 for low, high in (first, second))
    for (low, high), varying, (mask, same) in ((first, free, second), (second, other_free, first)):
        if mask == same and mask & varying in (0, varying):  # Each free bit fares alike, so the order holds.
            ends = [compute(op, size, (size, size), (end, mask)) or 0 for end in (low, high)]
            return min(ends), max(ends)
    if op == "INT_XOR":
        unknown = free | other_free
        return (first[0] ^ second[0]) & ~unknown, first[0] ^ second[0] | unknown
    least, greatest = (first[0] & ~free, second[0] & ~other_free), (first[0] | free, second[0] | other_free)
    if op == "INT_AND":
        return least[0] & least[1], greatest[0] & greatest[1]
    return least[0] | least[1], greatest[0] | greatest[1]
