"""Terms: expressions over the inputs. Equal terms are one object, and a known value is a plain unsigned int.

A term's op is one of p-code's, or one of these:

- INPUT is the feature `detail`, and IN is 1 if that feature is in the set `detail`.
- ORDER (a, b) is 1 if the way that these floats compare is among the bits of `detail`. It stands for any such test.
- SELECT (condition, then, otherwise) needs only the one that it chooses. It may have `Sides` in `detail`.
- LOAD (offset) reads the `Memory` in `detail`.
- STEPS (input) is the step function in `detail`: what a table holds at a place that this one feature decides.
- POINTER (offset) is an address in the `Region` in `detail`. Where a region lies is unknown, so no proof depends on it.
- JUNK is an unknown value. Two are equal only if they are the same term.

`make` simplifies as it builds. Its rules undo what compilers do to move values about, such as splitting a double over
two registers. Each keeps the value exactly.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from rfverify.harness.proof.software.machine.pcode import compute, from_float, signed, to_float
from rfverify.harness.proof.software.symbolic.boxes import Inputs, Patterns, Sides

MANY = -1
_NEAR = 10  # The most ops between a register and a branch on it.

BELOW, EQUAL, ABOVE, UNORDERED = 1, 2, 4, 8
_ORDERS = {
    "FLOAT_LESS": BELOW,
    "FLOAT_LESSEQUAL": BELOW | EQUAL,
    "FLOAT_EQUAL": EQUAL,
    "FLOAT_NOTEQUAL": 15 ^ EQUAL,
}

TESTS = frozenset(
    {"IN", "INT_EQUAL", "INT_LESS", "INT_LESSEQUAL", "INT_SLESS", "INT_SLESSEQUAL"}
    | {"INT_CARRY", "INT_SCARRY", "INT_SBORROW", "ORDER"}
)
BITWISE = frozenset({"INT_AND", "INT_OR", "INT_XOR"})
_COMMUTATIVE = BITWISE | {"INT_ADD", "INT_MULT", "INT_EQUAL"}
_SHIFTS = "INT_LEFT", "INT_RIGHT", "INT_SRIGHT"
_SAME_AS = {"BOOL_AND": "INT_AND", "BOOL_OR": "INT_OR", "BOOL_XOR": "INT_XOR"}


class Term:
    __slots__ = ("args", "detail", "feature", "loads", "op", "size", "sizes", "sole")

    def __init__(self, op: str, size: int, args: "Values", sizes: tuple[int, ...], detail: Any) -> None:
        self.op, self.size, self.args, self.sizes, self.detail = op, size, args, sizes, detail
        feature = MANY if op in ("LOAD", "POINTER", "JUNK") else detail if op == "INPUT" else None
        loads = op == "LOAD"
        sole = None if loads and detail.is_constant else feature
        for arg in args:
            if isinstance(arg, Term):
                feature = arg.feature if feature is None or feature == arg.feature else MANY
                sole = arg.sole if sole is None or sole == arg.sole else MANY
                loads = loads or arg.loads
        assert feature is not None and sole is not None
        self.feature: int = feature
        """The one feature that gives the value, or MANY."""
        self.loads: bool = loads
        self.sole: int = sole
        """The same, but it sees through loads of constants."""


Value = int | Term
Values = tuple[Value, ...]


class Outcomes(NamedTuple):
    """A term's values where the float `a` is below, equal to, above and unordered with `b`."""

    width: int
    a: Value
    b: Value
    values: tuple[int, ...]


class Memory(Protocol):
    is_constant: bool
    has_rows: bool
    """Whether the place that is read takes a value for each of many categories, too many to go through by cases."""

    def load(self, offset: int, size: int) -> Value | None:
        """None outside its bounds."""


@dataclass(frozen=True, eq=False)
class Steps:
    starts: tuple[int, ...]
    """Rising patterns. Each value holds from its start to the next."""
    values: tuple[int, ...]

    def at(self, pattern: int) -> int:
        return self.values[bisect_right(self.starts, pattern) - 1]


@dataclass(eq=False)
class Region:
    name: str
    alignment: int
    offsets: range = range(0)
    """Those that are known to be real addresses, and so not null."""


def ones(size: int) -> int:
    return (1 << 8 * size) - 1


def sign_bit(size: int) -> int:
    return 1 << 8 * size - 1


def is_op(value: Value, op: str) -> bool:
    return isinstance(value, Term) and value.op == op


def compared(a: int, b: int, size: int) -> int:
    first, second = to_float(a, size), to_float(b, size)
    return BELOW if first < second else EQUAL if first == second else ABOVE if first > second else UNORDERED


def _mirrored(ways: int) -> int:
    return ways & (EQUAL | UNORDERED) | (ABOVE if ways & BELOW else 0) | (BELOW if ways & ABOVE else 0)


def _is_test(value: Value) -> bool:
    return isinstance(value, Term) and value.op in TESTS


def _is_nan_test(test: Term) -> bool:
    return test.op == "ORDER" and test.args[0] is test.args[1] and test.detail == UNORDERED


def _low_zeros(value: Value) -> int:
    """So many of its lowest bits are surely 0."""
    if isinstance(value, int):
        return (value & -value).bit_length() - 1 if value else 64
    if value.op not in ("INT_LEFT", "INT_MULT", "INT_ADD") or not isinstance(number := value.args[1], int):
        return 0
    if value.op == "INT_MULT":
        return _low_zeros(number)
    zeros = _low_zeros(value.args[0])
    return zeros + number if value.op == "INT_LEFT" else min(zeros, _low_zeros(number))


def _arms_on(value: Value, condition: Value, *, or_merger: bool = False) -> Values:
    """Its arms where the condition holds and where not, if it is a SELECT on that or on its opposite."""
    if not isinstance(value, Term) or value.op != "SELECT":
        return ()
    if value.args[0] is condition:
        return value.args[1:] if or_merger or not value.detail else ()
    return value.args[:0:-1] if not value.detail and _are_opposite(value.args[0], condition) else ()


def _are_opposite(a: Value, b: Value) -> bool:
    """As the conditions of Thumb's `it gt` and `it le` after one comparison of floats."""
    if isinstance(a, int) or isinstance(b, int) or not a.op == b.op == "ORDER":
        return False
    return (a.args, a.sizes, a.detail) == (b.args, b.sizes, b.detail ^ 15)


def _line(term: Term) -> tuple[Value, int, int]:
    """As another term, times 1 or -1, plus a constant."""
    first, second = (term.args[0], term.args[-1]) if term.args else (term, term)
    if term.op == "INT_ADD" and isinstance(second, int) and isinstance(first, Term):
        base, sign, offset = _line(first)
        return base, sign, offset + second
    if term.op == "INT_SUB" and isinstance(first, int) and isinstance(second, Term):
        base, sign, offset = _line(second)
        return base, -sign, first - offset
    return term, 1, 0


def merger_in(
    value: Value, accepts: Callable[[Term, Term], bool] | None = None, depth: int = _NEAR
) -> Term | None:
    """A SELECT with sides a few ops down. `accepts` is asked about it and each term on the way there."""
    if isinstance(value, int) or depth < 0:
        return None
    if value.op == "SELECT" and value.detail:
        return value
    for arg in value.args:
        if (merger := merger_in(arg, accepts, depth - 1)) and (not accepts or accepts(merger, value)):
            return merger
    return None


class Terms:
    """Makes the terms of one proof."""

    def __init__(self, input_size: int, is_float: bool, everything: Patterns) -> None:
        self.input_size, self.is_float, self.everything = input_size, is_float, everything
        self._made: dict[tuple[Any, ...], Value] = {}
        self._by_outcome: dict[Term, Outcomes] = {}

    def input(self, feature: int) -> Value:
        return self.make("INPUT", self.input_size, (), (), feature)

    def member(self, feature: int, patterns: Patterns) -> Value:
        return self.make("IN", 1, (self.input(feature),), (self.input_size,), patterns)

    def junk(self, size: int, what: str) -> Term:
        return Term("JUNK", size, (), (), what)

    def pointer(self, region: Region, offset: Value, size: int) -> Value:
        return self.make("POINTER", size, (offset,), (size,), region)

    def binary(self, op: str, size: int, a: Value, b: Value) -> Value:
        """Of two operands of this size."""
        return self.make(op, 1 if op in TESTS or op in _ORDERS else size, (a, b), (size, size))

    def order(self, size: int, a: Value, b: Value, ways: int) -> Value:
        return self.make("ORDER", 1, (a, b), (size, size), ways)

    def negation(self, truth: Value) -> Value:
        return self.binary("INT_XOR", 1, truth, 1)

    def slice(self, value: Value, offset: int, size: int) -> Value:
        if isinstance(value, int):
            return value >> 8 * offset & ones(size)
        return self.make("SUBPIECE", size, (value, offset), (value.size, 4))

    def join(self, low: Value, low_size: int, high: Value, high_size: int) -> Value:
        return self.make("PIECE", low_size + high_size, (high, low), (high_size, low_size))

    def select(
        self, size: int, condition: Value, then: Value, otherwise: Value, sides: Sides | None = None
    ) -> Value:
        return self.make("SELECT", size, (condition, then, otherwise), (1, size, size), sides)

    def rebuilt(self, term: Term, args: Values) -> Value:
        return self.make(term.op, term.size, args, term.sizes, term.detail)

    def replaced(self, value: Value, done: dict[Value, Value]) -> Value:
        """With each of these terms replaced, at any depth. This adds to `done`."""
        if isinstance(value, int):
            return value
        if value not in done:
            args = tuple([arg if isinstance(arg, int) else self.replaced(arg, done) for arg in value.args])
            done[value] = self.make(value.op, value.size, args, value.sizes, value.detail) if args else value
        return done[value]

    def substituted(self, value: Value, old: Term, new: Value, depth: int) -> Value:
        """With the old term replaced, where it is at most `depth` ops down and under no merger."""
        done: dict[tuple[Term, int], Value] = {}

        def changed(part: Value, depth: int) -> Value:
            if part is old:
                return new
            if isinstance(part, int) or not depth or not part.args or (part.op == "SELECT" and part.detail):
                return part
            if (part, depth) not in done:
                done[part, depth] = self.rebuilt(part, tuple([changed(arg, depth - 1) for arg in part.args]))
            return done[part, depth]

        return changed(value, depth)

    def on_each_side(
        self, value: Value, merger: Term, inputs: Inputs
    ) -> Iterator[tuple[Inputs, bool, Value]]:
        """For each arm of a merger in the value: the inputs that take it, the condition there, and the value there."""
        for side, arm, holds in zip(merger.detail[:2], merger.args[1:], (True, False), strict=True):
            if within := side.within(inputs):
                yield within, holds, self.substituted(value, merger, arm, _NEAR)

    def make(self, op: str, size: int, args: Values, sizes: tuple[int, ...], detail: Any = None) -> Value:
        if op == "SELECT":
            if isinstance(args[0], int):
                return args[1] if args[0] else args[2]
            if args[1] == args[2]:
                return args[1]
        elif detail is None and Term not in map(type, args):
            known = compute(op, size, sizes, args)  # type: ignore[arg-type]
            return self.junk(size, f"the undefined result of {op}") if known is None else known
        key = op, size, args, sizes, detail
        made = self._made.get(key)
        if made is None:
            made = self._made[key] = self._new(op, size, args, sizes, detail)
        return made

    def _simpler(self, op: str, size: int, args: Values, sizes: tuple[int, ...], detail: Any) -> Value | None:
        a, b = args[0], args[-1]
        match op:
            case "SELECT":
                return self._selection(size, a, args[1], b, detail)
            case "LOAD" if isinstance(a, int):
                loaded: Value | None = detail.load(a, size)
                return self.junk(size, "a load out of bounds") if loaded is None else loaded
            case "IN" if isinstance(a, int):
                return sum(cut <= a for cut in detail) & 1
            case "STEPS":
                return int(detail.at(a)) if isinstance(a, int) else None
            case "ORDER":
                return self._order(sizes[0], a, b, detail)
            case "LOAD" | "IN" | "POINTER" | "FLOAT_FMA":
                return None
            case "SUBPIECE":
                assert isinstance(a, Term) and isinstance(b, int)
                return self._part(a, b, size)
            case "PIECE":
                return self._whole(b, sizes[1], a, sizes[0])
            case "INT_ZEXT" | "INT_SEXT":
                assert isinstance(a, Term)
                if a.size == size:
                    return a
                return self.make(a.op, size, a.args, a.sizes) if a.op in (op, "INT_ZEXT") else None
            case "BOOL_NEGATE":
                return self.negation(a)
            case "INT_NEGATE":
                return self.binary("INT_XOR", size, a, ones(size))
            case "INT_2COMP":
                return self.binary("INT_SUB", size, 0, a)
            case "INT_NOTEQUAL":
                return self.negation(self.binary("INT_EQUAL", sizes[0], a, b))
            case _ if op.startswith("FLOAT_"):
                return self._float(op, size, sizes[0], a, b)
            case _:
                return self._integer(op, size, args, sizes)

    def _integer(self, op: str, size: int, args: Values, sizes: tuple[int, ...]) -> Value | None:
        a, b = args[0], args[-1]
        if op in _SAME_AS:
            return self.make(_SAME_AS[op], size, args, sizes)
        if op in _COMMUTATIVE and (isinstance(a, int) or (is_op(b, "POINTER") and a.op != "POINTER")):
            return self.make(op, size, (b, a), sizes)
        if (op, a) == ("INT_SUB", 0) and isinstance(b, Term) and b.op == "INT_ZEXT" and _is_test(b.args[0]):
            return self.select(size, b.args[0], ones(size), 0)
        if op in BITWISE and (blend := self._blend(op, size, a, b)) is not None:
            return blend
        if isinstance(a, int) or len(args) == 1:
            return None
        if a.op == "POINTER":
            return self._on_pointer(op, a, b)
        return self._with_constant(op, size, a, b) if isinstance(b, int) else self._with_term(op, size, a, b)

    def _blend(self, op: str, size: int, a: Value, b: Value) -> Value | None:
        """Code without branches chooses by masks, as in (x & mask) | (y & ~mask)."""
        for choice, other in ((a, b), (b, a)):
            if isinstance(choice, Term) and choice.op == "SELECT" and not choice.detail:
                condition, then, otherwise = choice.args
                others = _arms_on(other, condition)
                if others or {then, otherwise} == {0, ones(size)}:
                    first, second = others or (other, other)
                    return self.select(
                        size,
                        condition,
                        self.binary(op, size, then, first),
                        self.binary(op, size, otherwise, second),
                    )
        return None

    def _order(self, size: int, a: Value, b: Value, ways: int) -> Value | None:
        if ways in (0, 15):
            return ways & 1
        if isinstance(a, int) and isinstance(b, int):
            return int(bool(ways & compared(a, b, size)))
        if isinstance(a, int):
            return self.order(size, b, a, _mirrored(ways))
        if a.op == "FLOAT_ADD" and a.args[1] in (0, sign_bit(size)):  # This only makes a NaN quiet.
            return self.order(size, a.args[0], a.args[0] if b is a else b, ways)
        return None

    def _outcomes(self, op: str, size: int, args: Values, sizes: tuple[int, ...]) -> Outcomes | None:
        """If all that the op uses comes from one comparison of floats, as flags and a routine's result do."""
        parts = {arg: self._by_outcome.get(arg) for arg in args if isinstance(arg, Term)}
        found = [part for part in parts.values() if part]
        if len(found) < len(parts):
            return None
        width, a, b, _ = max(found, key=lambda part: part.a is not part.b)
        columns: dict[Value, tuple[int, ...]] = {arg: (arg,) * 4 for arg in args if isinstance(arg, int)}
        for arg, part in zip(parts, found, strict=True):
            below, equal, above, unordered = part.values
            if part[:3] == (width, a, b):
                columns[arg] = part.values
            elif part[:3] == (width, b, a):
                columns[arg] = above, equal, below, unordered
            elif part[:3] == (width, a, a) and isinstance(b, int) and not math.isnan(to_float(b, width)):
                columns[arg] = equal, equal, equal, unordered
            else:
                return None
        results = [
            self.make(op, size, own, sizes) for own in zip(*map(columns.__getitem__, args), strict=True)
        ]
        values = tuple([result for result in results if isinstance(result, int)])
        return Outcomes(width, a, b, values) if len(values) == 4 else None

    def _new(self, op: str, size: int, args: Values, sizes: tuple[int, ...], detail: Any) -> Value:
        outcomes = None
        if op == "ORDER":
            outcomes = Outcomes(sizes[0], args[0], args[1], tuple([detail >> way & 1 for way in range(4)]))
        elif detail is None and (outcomes := self._outcomes(op, size, args, sizes)):
            if len(set(outcomes.values)) == 1:
                return outcomes.values[0]
            if max(outcomes.values) == 1 and not (op == "INT_ZEXT" and is_op(args[0], "ORDER")):
                test = self.order(
                    *outcomes[:3], sum(value << way for way, value in enumerate(outcomes.values))
                )
                return self.make("INT_ZEXT", size, (test,), (1,))
        if args and (simpler := self._simpler(op, size, args, sizes, detail)) is not None:
            return simpler
        term = Term(op, size, args, sizes, detail)
        if outcomes:
            self._by_outcome[term] = outcomes
        return term

    def _selection(
        self, size: int, condition: Value, then: Value, otherwise: Value, sides: Sides | None
    ) -> Value | None:
        if inner := _arms_on(then, condition, or_merger=bool(sides)):
            return self.select(size, condition, inner[0], otherwise, sides)
        if inner := _arms_on(otherwise, condition, or_merger=bool(sides)):
            return self.select(size, condition, then, inner[1], sides)
        if isinstance(then, int) or isinstance(otherwise, int) or not then.op == otherwise.op == "POINTER":
            return None
        offset = self.select(size, condition, then.args[0], otherwise.args[0], sides)
        return self.rebuilt(then, (offset,)) if then.detail is otherwise.detail else None

    def _part(self, term: Term, offset: int, size: int) -> Value | None:
        if size == term.size:
            return term
        op, args = term.op, term.args
        if op == "SUBPIECE":
            return self.slice(args[0], offset + args[1], size)  # type: ignore[operator]
        if op == "SELECT":
            return self.select(
                size,
                args[0],
                self.slice(args[1], offset, size),
                self.slice(args[2], offset, size),
                term.detail,
            )
        if op in BITWISE or (op in ("INT_ADD", "INT_SUB") and not offset):
            return self.binary(op, size, self.slice(args[0], offset, size), self.slice(args[1], offset, size))
        if op not in ("PIECE", "INT_ZEXT", "INT_SEXT"):
            return None
        low, low_size = args[-1], term.sizes[-1]
        if offset + size <= low_size:
            return self.slice(low, offset, size)
        if offset >= low_size and op == "PIECE":
            return self.slice(args[0], offset - low_size, size)
        if offset >= low_size:
            return 0 if op == "INT_ZEXT" else None
        kept, rest = low_size - offset, offset + size - low_size
        if op == "PIECE":
            return self.join(self.slice(low, offset, kept), kept, self.slice(args[0], 0, rest), rest)
        return self.make(op, size, (self.slice(low, offset, kept),), (kept,))

    def _whole(self, low: Value, low_size: int, high: Value, high_size: int) -> Value | None:
        size = low_size + high_size
        if high == 0:
            return self.make("INT_ZEXT", size, (low,), (low_size,))
        if isinstance(low, int) or isinstance(high, int) or low.op != high.op:
            return None
        if low.op == "SUBPIECE" and low.args[0] is high.args[0]:
            start = low.args[1]
            assert isinstance(start, int)
            return self.slice(low.args[0], start, size) if start + low_size == high.args[1] else None
        if low.op == "SELECT" and low.args[0] is high.args[0]:
            then, otherwise = [self.join(low.args[at], low_size, high.args[at], high_size) for at in (1, 2)]
            return self.select(size, low.args[0], then, otherwise, low.detail or high.detail)
        return None

    def _on_pointer(self, op: str, pointer: Term, other: Value) -> Value | None:
        size, region, (offset,) = pointer.size, pointer.detail, pointer.args
        if isinstance(other, Term) and other.op == "POINTER":
            is_relative = other.detail is region and op in ("INT_SUB", "INT_EQUAL")
            return self.binary(op, size, offset, other.args[0]) if is_relative else None
        if (
            (op, other) == ("INT_EQUAL", 0)
            and isinstance(offset, int)
            and signed(offset, size) in region.offsets
        ):
            return 0
        if op == "INT_ADD" and isinstance(other, Term):  # An index may be computed as `1 - start + pointer`.
            start, sign, constant = _line(other)
            if sign < 0 and isinstance(start, Term) and start.op == "POINTER" and start.detail is region:
                return self.binary(
                    op, size, self.binary("INT_SUB", size, pointer, start), constant & ones(size)
                )
        if op in ("INT_ADD", "INT_SUB"):
            return self.pointer(region, self.binary(op, size, offset, other), size)
        if op == "INT_OR" and isinstance(other, Term) and other.op == "SELECT":  # LLVM adds a small index so.
            then, otherwise = (self.binary(op, size, pointer, arm) for arm in other.args[1:])
            return self.select(size, other.args[0], then, otherwise, other.detail)
        if isinstance(other, int) and op in BITWISE:  # The region's start has zeros below its alignment.
            low_bits = self.binary(op, size, offset, other)
            if op == "INT_AND" and other < region.alignment:
                return low_bits
            if (other ^ ones(size) if op == "INT_AND" else other) < region.alignment:
                return self.pointer(region, low_bits, size)
        return None

    def _with_constant(self, op: str, size: int, a: Term, b: int) -> Value | None:
        if b == 0 and op in ("INT_ADD", "INT_OR", "INT_XOR", *_SHIFTS):
            return a
        if op in _SHIFTS and b >= 8 * size:  # The count may be wider than the value.
            return self.binary(op, size, a, 8 * size - 1) if op == "INT_SRIGHT" else 0
        if (op, b) in (("INT_AND", ones(size)), ("INT_MULT", 1)):
            return a
        if (op, b) in (("INT_AND", 0), ("INT_MULT", 0), ("INT_OR", ones(size))):
            return b
        if op == "INT_AND" and b.bit_length() <= _low_zeros(a):  # As in the test that an address is aligned.
            return 0
        if op == "INT_OR" and b.bit_length() <= _low_zeros(a):  # As in the address of a double's upper word.
            return self.binary("INT_ADD", size, a, b)
        # As in a rotation that is cut off.
        if (op, a.op) == ("INT_AND", "INT_OR") and b.bit_length() <= _low_zeros(a.args[1]):
            return self.binary(op, size, a.args[0], b)
        if op == "INT_SUB":
            return self.binary("INT_ADD", size, a, -b & ones(size))
        if op == a.op and (op in BITWISE or op == "INT_ADD") and isinstance(a.args[1], int):
            return self.binary(op, size, a.args[0], self.binary(op, size, a.args[1], b))
        takes_bits = op in ("INT_RIGHT", "INT_SRIGHT") or (op, b) == ("INT_SLESS", 0)
        if takes_bits and a.op in BITWISE and a.feature == MANY:  # As in a test of two signs at once.
            first, second = (self.binary(op, a.size, arg, b) for arg in a.args)
            return self.binary(a.op, size, first, second)
        if op in BITWISE and a.op == "PIECE":
            return self._piecewise(op, a, b)
        if op == "INT_AND" and b == ones(kept := b.bit_length() // 8):
            return self.join(self.slice(a, 0, kept), kept, 0, size - kept)
        if op in _SHIFTS and b % 8 == 0:
            kept = size - b // 8
            if op == "INT_LEFT":
                return self.join(0, size - kept, self.slice(a, 0, kept), kept)
            extension = "INT_ZEXT" if op == "INT_RIGHT" else "INT_SEXT"
            return self.make(extension, size, (self.slice(a, size - kept, kept),), (kept,))
        return None

    def _with_term(self, op: str, size: int, a: Term, b: Term) -> Value | None:
        if a is b and (op in BITWISE or op == "INT_SUB"):
            return a if op in ("INT_AND", "INT_OR") else 0
        if op in ("INT_ADD", "INT_SUB"):  # Small processors test for zero by adding a value to its negative.
            (first, sign, offset), (second, other_sign, other_offset) = _line(a), _line(b)
            turn = 1 if op == "INT_ADD" else -1
            if first is second and sign + turn * other_sign == 0:
                return (offset + turn * other_offset) & ones(size)
        if op == "INT_OR" and _is_nan_test(a) and _is_nan_test(b) and a.sizes == b.sizes:
            return self.order(a.sizes[0], a.args[0], b.args[0], UNORDERED)
        if a is b and op == "INT_EQUAL":
            return 1
        if op in BITWISE and "PIECE" in (a.op, b.op):
            return self._piecewise(op, *((a, b) if a.op == "PIECE" else (b, a)))
        return None

    def _piecewise(self, op: str, pieces: Term, other: Value) -> Value:
        (high, low), (high_size, low_size) = pieces.args, pieces.sizes
        low = self.binary(op, low_size, low, self.slice(other, 0, low_size))
        high = self.binary(op, high_size, high, self.slice(other, low_size, high_size))
        return self.join(low, low_size, high, high_size)

    def _float(self, op: str, size: int, width: int, a: Value, b: Value) -> Value | None:
        if op == "FLOAT_NEG":
            return self.binary("INT_XOR", size, a, sign_bit(size))
        if op == "FLOAT_ABS":
            return self.binary("INT_AND", size, a, sign_bit(size) - 1)
        if op in _ORDERS or op == "FLOAT_NAN":
            return self.order(width, a, b, _ORDERS.get(op, UNORDERED))
        if op in ("FLOAT_ADD", "FLOAT_MULT") and isinstance(a, int) and not math.isnan(to_float(a, size)):
            return self.binary(op, size, b, a)
        if op == "FLOAT_SUB" and isinstance(b, int) and not math.isnan(to_float(b, size)):
            return self.binary("FLOAT_ADD", size, a, b ^ sign_bit(size))
        if op == "FLOAT_DIV" and isinstance(b, int):
            divisor = to_float(b, size)
            if abs(math.frexp(divisor)[0]) == 0.5 and 1e-30 < abs(divisor) < 1e30:  # Its reciprocal is exact.
                return self.binary("FLOAT_MULT", size, a, from_float(1 / divisor, size) or 0)
        return None
