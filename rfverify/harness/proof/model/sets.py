"""Exact sets of one feature's values, as reduced, ordered binary decision diagrams (BDDs) over its bits.

A set is the number of its diagram's top node, so equal sets are equal numbers. A set is also the logic
function that is 1 on it, and NOTHING and EVERYTHING are the bits 0 and 1. Features of any width share the diagrams:
only `at_most` and `member`, which read bits as numbers, need a feature's type.
"""

from rfverify.model.numbers import FixedFormat

NOTHING, EVERYTHING = 0, 1

InputSet = dict[int, int]
"""A box of inputs: for some features a set that is not empty, and any value for the others."""


class Undecided(Exception):
    """A test goes both ways within a box, which must be split by this set."""

    def __init__(self, feature: int, values: int) -> None:
        self.feature, self.values = feature, values


class Sets:
    def __init__(self) -> None:
        self._nodes = [(-1, NOTHING, NOTHING), (-1, EVERYTHING, EVERYTHING)]
        """(position, if that bit is 0, if it is 1). Higher positions are tested first."""
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._ites: dict[tuple[int, int, int], int] = {}

    def bit(self, position: int) -> int:
        return self._node(position, NOTHING, EVERYTHING)

    def at_most(self, limit: int, numbers: FixedFormat) -> int:
        """The values up to any whole number of quanta."""
        lowest = int(numbers.lowest / numbers.quantum)
        if not 0 <= limit - lowest < 1 << numbers.bits:
            return EVERYTHING if limit > 0 else NOTHING
        rest = EVERYTHING
        for position in range(numbers.bits):
            lesser, greater = (EVERYTHING, rest) if limit - lowest >> position & 1 else (rest, NOTHING)
            is_sign = lowest and position == numbers.bits - 1
            rest = self._node(position, *((greater, lesser) if is_sign else (lesser, greater)))
        return rest

    def ite(self, test: int, inside: int, outside: int) -> int:
        """If-then-else: `inside` where `test` holds and `outside` elsewhere. The other operations are cases of it."""
        if test <= EVERYTHING or inside == outside:
            return inside if test else outside
        if (inside, outside) == (EVERYTHING, NOTHING):
            return test
        key = test, inside, outside
        if (result := self._ites.get(key)) is None:
            nodes = self._nodes
            top = max(nodes[test][0], nodes[inside][0], nodes[outside][0])
            lows, highs = zip(*[nodes[n][1:] if nodes[n][0] == top else (n, n) for n in key], strict=True)
            result = self._ites[key] = self._node(top, self.ite(*lows), self.ite(*highs))
        return result

    def not_(self, values: int) -> int:
        return self.ite(values, NOTHING, EVERYTHING)

    def and_(self, first: int, second: int) -> int:
        return self.ite(first, second, NOTHING)

    def or_(self, first: int, second: int) -> int:
        return self.ite(first, EVERYTHING, second)

    def xor(self, first: int, second: int) -> int:
        return self.ite(first, self.not_(second), second)

    def split(self, box: InputSet, feature: int, values: int) -> tuple[InputSet | None, InputSet | None]:
        """The parts of a box in which the feature is and is not in the set; None for an empty part."""
        whole = box.get(feature, EVERYTHING)
        inside, outside = self.and_(values, whole), self.ite(values, NOTHING, whole)
        return box | {feature: inside} if inside else None, box | {feature: outside} if outside else None

    def decide(self, box: InputSet, feature: int, values: int) -> int:
        """1 if the feature is in the set on all of the box, and 0 if nowhere. Otherwise raises `Undecided`."""
        whole = box.get(feature, EVERYTHING)
        if (inside := self.and_(values, whole)) not in (whole, NOTHING):
            raise Undecided(feature, values)
        return int(inside == whole)

    def member(self, values: int, like: int, numbers: FixedFormat) -> int:
        """A value of a set that is not empty. It has the bits of `like` wherever the set allows."""
        lowest, word = int(numbers.lowest / numbers.quantum), like % (1 << numbers.bits)
        while values != EVERYTHING:
            position, *branches = self._nodes[values]
            if branches[word >> position & 1] == NOTHING:
                word ^= 1 << position
            values = branches[word >> position & 1]
        return (word - lowest) % (1 << numbers.bits) + lowest

    def _node(self, position: int, low: int, high: int) -> int:
        if low == high:
            return low
        key = position, low, high
        if key not in self._numbers:
            self._numbers[key] = len(self._nodes)
            self._nodes.append(key)
        return self._numbers[key]
