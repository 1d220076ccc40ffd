"""Lifts a large forest quickly. Its code repeats a few instructions, with other addresses and immediates.

Where an instruction's ops hold these only in constants that are linear in them, its ops are filled in, not decoded
again. `movk x1, #7, lsl 16` has the constant 7 * 65536; two more liftings give the slopes, and a third checks them.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from rfverify.harness.proof.software.machine.pcode import CONSTANT, MEMORY, Op
from rfverify.harness.proof.software.machine.processors import AARCH64, RV32, THUMB, X86_64
from rfverify.harness.proof.software.machine.writing import Refused


class Immediate(NamedTuple):
    """Where an instruction has one, without its sign bit."""

    length: int
    """Of the instruction, in bytes."""
    shift: int
    bits: int
    page: int = 1
    """The instruction rounds its own address down to this."""


_RIP = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
# What comes before an immediate that ends the instruction, and its size.
_X86 = [
    (re.compile(rb"\x0f[\x80-\x8f]|[\xe9\xb8-\xbf]|\x41[\xb8-\xbf]"), 4),  # jumps and mov
    (re.compile(rb"([\xf2\xf3]\x44?\x0f[\x10\x58\x5c]|\x66?\x44?\x0f[\x2e\x2f])" + _RIP), 4),  # scalar floats
    (re.compile(rb"[\x48\x49][\xb8-\xbf]"), 8),  # movabs
    (re.compile(rb"\x66\x81([\x78-\x7b\x7d-\x7f].|[\xf8-\xff])", re.DOTALL), 2),  # cmp
]
# The bits that tell the instruction, their value, and its immediate.
_WORDS = {
    AARCH64: [
        (0x5F800000, 0x52800000, Immediate(4, 5, 16)),  # movz, movk
        (0x9F000000, 0x90000000, Immediate(4, 5, 18, page=4096)),  # adrp
        (0x1F800000, 0x11000000, Immediate(4, 10, 12)),  # add, sub, cmp
        (0x3B000000, 0x39000000, Immediate(4, 10, 12)),  # ldr, str
        (0x7C000000, 0x14000000, Immediate(4, 0, 25)),  # b, bl
        (0xFF000010, 0x54000000, Immediate(4, 5, 18)),  # b.cond
    ],
    THUMB: [
        (0x9000F800, 0x9000F000, Immediate(4, 16, 11)),  # b.w, bl
        (0x8000FB70, 0x0000F240, Immediate(4, 16, 8)),  # movw, movt
    ],
    RV32: [
        (0x5F, 0x17, Immediate(4, 12, 19)),  # lui, auipc
        (0x707F, 0x13, Immediate(4, 20, 11)),  # addi
        (0x707F, 0x2003, Immediate(4, 20, 11)),  # lw
        (0x707F, 0x67, Immediate(4, 21, 10)),  # jalr
        (0x7F, 0x6F, Immediate(4, 21, 10)),  # jal
    ],
}


def find_immediate(language: str, code: bytes) -> Immediate | None:
    if language == X86_64:
        for pattern, size in _X86:
            if match := pattern.match(code):
                return Immediate(match.end() + size, 8 * match.end(), 8 * size - 1)
        return None
    word = int.from_bytes(code[:4], "little")
    for mask, value, immediate in _WORDS[language]:
        if word & mask == value:
            return immediate
    return None


class Template(NamedTuple):
    ops: tuple[Op, ...]
    varying: tuple[tuple[int, int, int, int, int], ...]
    """The index of an op and of its input, that constant at zero, and its slopes in the address and the immediate."""

    def fill(self, address: int, immediate: int) -> tuple[Op, ...]:
        if not self.varying:
            return self.ops
        ops = list(self.ops)
        for index, position, start, by_address, by_immediate in self.varying:
            code, output, inputs = ops[index]
            space, _, size = inputs[position]
            value = (start + by_address * address + by_immediate * immediate) % (1 << 8 * size)
            ops[index] = Op(code, output, (*inputs[:position], (space, value, size), *inputs[position + 1 :]))
        return tuple(ops)


def learn(
    lift: Callable[[int, int], tuple[Op, ...]], address: int, step: int, bits: int, word: int
) -> Template | None:
    """`lift` takes an address, which may move by multiples of `step`, and an immediate of so many bits."""
    first, large = (5, (1 << bits) - 3) if bits else (0, 0)
    # An address that is cut to 32 bits, as by `lea eax, [rip + 5]`, is linear only nearby.
    far = address + 0x1235 * step + (1 << 32 if word == 8 else 0)
    try:
        ops, moved, raised = (
            lift(address, first),
            lift(address + step, first),
            lift(address, first + bool(bits)),
        )
        expected = lift(far, large)
    except Refused:
        return None
    if len({tuple(op.code for op in each) for each in (ops, moved, raised)}) > 1:
        return None
    varying = []
    for index, (op, op_moved, op_raised) in enumerate(zip(ops, moved, raised, strict=True)):
        for position, (space, value, size) in enumerate(op.inputs):
            if space == CONSTANT and op.code == "REQUIRE":  # It may hold at other addresses than these.
                return None
            by_address = int(op_moved.inputs[position][1] != value)
            by_immediate = op_raised.inputs[position][1] - value
            if space in (CONSTANT, MEMORY) and size and (by_address or by_immediate):
                start = value - by_address * address - by_immediate * first
                varying.append((index, position, start, by_address, by_immediate))
    template = Template(ops, tuple(varying))
    return (
        template
        if template.fill(address + step, first) == moved and template.fill(far, large) == expected
        else None
    )
