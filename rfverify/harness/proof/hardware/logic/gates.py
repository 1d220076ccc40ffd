"""What each kind of gate computes. A bit is a set: the values of one feature for which it is 1."""

from collections.abc import Sequence
from functools import reduce

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.logic.netlist import Gate
from rfverify.harness.proof.model.sets import Sets

Bits = Sequence[int]

ORDERS = {"$lt": {-1}, "$le": {-1, 0}, "$eq": {0}, "$ne": {-1, 1}, "$ge": {0, 1}, "$gt": {1}}
"""For each comparison, the signs of a - b that make it true."""


def outputs(sets: Sets, gate: Gate, a: Bits, b: Bits, select: Bits) -> Bits:
    bits = _result(sets, gate, a, b, select)
    return [*bits, *[0] * len(gate.y)][: len(gate.y)]


def _result(sets: Sets, gate: Gate, a: Bits, b: Bits, select: Bits) -> Bits:
    match gate.kind:
        case "$mux":
            return [sets.ite(select[0], high, low) for low, high in zip(a, b, strict=True)]
        case kind if kind in ORDERS:
            return [_compare(sets, ORDERS[kind], a, b, signed=gate.signed)]
        case "$not":
            return list(map(sets.not_, a))
        case "$and":
            return list(map(sets.and_, a, b))
        case "$or":
            return list(map(sets.or_, a, b))
        case "$xor":
            return list(map(sets.xor, a, b))
        case "$reduce_and":
            return [reduce(sets.and_, a, 1)]
        case "$reduce_or" | "$reduce_bool" | "$logic_or":
            return [reduce(sets.or_, [*a, *b], 0)]
        case "$logic_not":
            return [sets.not_(reduce(sets.or_, a, 0))]
        case "$logic_and":
            return [sets.and_(reduce(sets.or_, a, 0), reduce(sets.or_, b, 0))]
        case "$add":
            return _add(sets, a, b, carry=0)
        case "$sub":
            return _add(sets, a, list(map(sets.not_, b)), carry=1)
        case "$neg":
            return _add(sets, [0] * len(a), list(map(sets.not_, a)), carry=1)
    raise NotProved(f"a tree has a {gate.kind} cell, which the proof cannot follow")


def _compare(sets: Sets, signs: set[int], a: Bits, b: Bits, *, signed: bool) -> int:
    result = int(0 in signs)
    for place, (first, second) in enumerate(zip(a, b, strict=True), start=1):
        weight = -1 if signed and place == len(a) else 1
        if_one = sets.ite(second, result, int(weight in signs))
        if_zero = sets.ite(second, int(-weight in signs), result)
        result = sets.ite(first, if_one, if_zero)
    return result


def _add(sets: Sets, a: Bits, b: Bits, *, carry: int) -> Bits:
    total = []
    for first, second in zip(a, b, strict=True):
        odd = sets.xor(first, second)
        total.append(sets.xor(odd, carry))
        carry = sets.ite(odd, carry, first)
    return total
