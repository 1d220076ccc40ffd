"""Prove that a port's word is the correctly rounded mean: read the reciprocal's constants, then use integers.

A core divides by T as `((sum + offset) * multiplier >> shift) + base`. sums.py proves the dividend, which must not
wrap. What is left is arithmetic on one integer. Among sums with the same remainder by T, both the rounded mean and the
product before its shift are linear. So an error that is the same at the first and the last of them is the same in
between, and it is enough to try the first T sums and the last T.

With 3 trees and sums of 0 to 30, `(sum + 1) * 11 >> 5` gives 0, 0, 1 for the first three and 9, 10, 10 for the last.
Those are the rounded means, so it is right for all. Were 31 a possible sum, it would give 11, and the proof would fail.
"""

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.logic.circuit import Circuit
from rfverify.harness.proof.hardware.logic.netlist import Word, constant, trimmed
from rfverify.harness.proof.hardware.logic.sums import Wanted, addends, prove_sum


def prove_mean(circuit: Circuit, port: Word, wanted: Wanted, count: int) -> None:
    bits = len(port)
    base, terms = addends(circuit, port)
    slices = [
        (gate, shift)
        for gate in circuit.netlist.multipliers
        for shift in range(len(gate.y))
        if terms == [gate.y[shift : shift + bits]]
    ]
    if not slices:
        raise NotProved(f"the mean of {wanted.name} is not a constant plus a slice of a product")
    gate, shift = slices[0]
    operand, factor = (gate.b, gate.a) if constant(gate.b) is None else (gate.a, gate.b)
    dividend, multiplier = trimmed(operand), constant(factor)
    assert multiplier is not None  # `Netlist` allows no other multiplier.
    offset, least, most = prove_sum(circuit, dividend, wanted)

    lowest = (least + offset) % (1 << len(dividend))
    if lowest + most - least >= 1 << len(dividend):
        raise NotProved(f"{wanted.name} can overflow its {len(dividend)} bits")
    sums = range(least, most + 1)
    errors = {
        ((total - least + lowest) * multiplier >> shift) + base - (2 * total + count) // (2 * count)
        for total in (*sums[:count], *sums[-count:])
    }
    if len(errors) > 1 or errors.pop() % (1 << bits):
        raise NotProved(
            f"multiplying by {multiplier} / 2^{shift} does not give the rounded mean of every sum"
        )
