"""Exact sets of one feature's values, as reduced, ordered binary decision diagrams over its bits.

A set is the number of its diagram's top node, so equal sets are equal numbers. A set is also the logic
function that is 1 on it, and NOTHING and EVERYTHING are the bits 0 and 1.
"""

NOTHING, EVERYTHING = 0, 1

InputSet = dict[int, int]
"""A set of inputs: for some features a set that is not empty, and any value for the others."""


class Sets:
    def __init__(self, bits: int, *, signed: bool = True) -> None:
        self.bits = bits
        self._lowest = -(1 << bits - 1) if signed else 0
        self._nodes = [(-1, NOTHING, NOTHING), (-1, EVERYTHING, EVERYTHING)]
        """(position, if that bit is 0, if it is 1). Higher positions are tested first."""
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._chosen: dict[tuple[int, int, int], int] = {}

    def bit(self, position: int) -> int:
        return self._node(position, NOTHING, EVERYTHING)

    def at_most(self, limit: int) -> int:
        """The values up to any integer."""
        if not 0 <= limit - self._lowest < 1 << self.bits:
            return EVERYTHING if limit > 0 else NOTHING
        rest = EVERYTHING
        for position in range(self.bits):
            lesser, greater = (EVERYTHING, rest) if limit - self._lowest >> position & 1 else (rest, NOTHING)
            is_sign = self._lowest and position == self.bits - 1
            rest = self._node(position, *((greater, lesser) if is_sign else (lesser, greater)))
        return rest

    def choose(self, test: int, inside: int, outside: int) -> int:
        """`inside` where `test` holds and `outside` elsewhere. Every other operation is a case of this."""
        if test <= EVERYTHING or inside == outside:
            return inside if test else outside
        if (inside, outside) == (EVERYTHING, NOTHING):
            return test
        key = test, inside, outside
        if (result := self._chosen.get(key)) is None:
            nodes = self._nodes
            top = max(nodes[test][0], nodes[inside][0], nodes[outside][0])
            lows, highs = zip(*[nodes[n][1:] if nodes[n][0] == top else (n, n) for n in key], strict=True)
            result = self._chosen[key] = self._node(top, self.choose(*lows), self.choose(*highs))
        return result

    def complement(self, values: int) -> int:
        return self.choose(values, NOTHING, EVERYTHING)

    def both(self, first: int, second: int) -> int:
        return self.choose(first, second, NOTHING)

    def either(self, first: int, second: int) -> int:
        return self.choose(first, EVERYTHING, second)

    def differ(self, first: int, second: int) -> int:
        return self.choose(first, self.complement(second), second)

    def split(self, box: InputSet, feature: int, values: int) -> tuple[InputSet | None, InputSet | None]:
        """The parts of a box in which the feature is and is not in the set; None for an empty part."""
        whole = box.get(feature, EVERYTHING)
        inside, outside = self.both(values, whole), self.choose(values, NOTHING, whole)
        return box | {feature: inside} if inside else None, box | {feature: outside} if outside else None

    def member(self, values: int, like: int) -> int:
        """A value of a set that is not empty. It has the bits of `like` wherever the set allows."""
        word = like % (1 << self.bits)
        while values != EVERYTHING:
            position, *branches = self._nodes[values]
            if branches[word >> position & 1] == NOTHING:
                word ^= 1 << position
            values = branches[word >> position & 1]
        return (word - self._lowest) % (1 << self.bits) + self._lowest

    def _node(self, position: int, low: int, high: int) -> int:
        if low == high:
            return low
        key = position, low, high
        if key not in self._numbers:
            self._numbers[key] = len(self._nodes)
            self._nodes.append(key)
        return self._numbers[key]
