"""Reads one instruction's ops from Ghidra's specification."""

import re
from functools import cache
from typing import Any

import pypcode

from rfverify.harness.proof.software.machine.pcode import (
    CONSTANT,
    MEMORY,
    REGISTER,
    TEMPORARY,
    Op,
    Place,
    signed,
)
from rfverify.harness.proof.software.machine.processors import Processor, named_registers, specification
from rfverify.harness.proof.software.machine.writing import LABEL, Decoded, Refused, Writer, constant

_SPACES = {"register": REGISTER, "unique": TEMPORARY, "const": CONSTANT, "ram": MEMORY}
_CODES = {code: name for name, code in vars(pypcode.OpCode).items() if isinstance(code, pypcode.OpCode)}
# Registers that carry nothing from one instruction to the next. If one is read unwritten, admission fails.
_SCRATCH = re.compile(r"(?i:tmp.*|xmmtmp.*)|mult_.*|shift_carry|pc|RIP|ISAModeSwitch|TB|AF")


@cache
def _scratch(language: str) -> frozenset[int]:
    places = [place for name, place in named_registers(language).items() if _SCRATCH.fullmatch(name)]
    return frozenset(byte for _, start, size in places for byte in range(start, start + size))


def scratch(register: Place) -> Place:
    """The temporary that stands for a scratch register."""
    return (TEMPORARY, register[1] + (1 << 32), register[2])


def decode(processor: Processor, code: bytes, address: int, writer: Writer) -> Decoded:
    """An operation that the specification leaves opaque has its name as its code."""
    context = specification(processor.language)
    try:
        padded = code.ljust(32, b"\0")
        text = context.disassemble(padded, address, max_instructions=1).instructions[0]
        raw = context.translate(padded, address, max_instructions=1).ops[1:]
    except (pypcode.BadDataError, pypcode.UnimplError, pypcode.LowlevelError, IndexError) as error:
        raise Refused("the processor's specification does not have it") from error
    length = text.length
    if length > len(code):
        raise Refused("it runs past the end of the code")
    writer.decoded = Decoded(address, code[:length], text.mnem.lower(), text.body.strip(), [])
    writer.decoded.ops.extend(_convert(processor, raw, address + length, writer))
    return writer.decoded


def _convert(processor: Processor, raw: list[Any], following: int, writer: Writer) -> list[Op]:
    scratch_bytes, word = _scratch(processor.language), processor.word

    def place(varnode: Any) -> Place:
        space, offset, size = _SPACES.get(varnode.space.name), varnode.offset, varnode.size
        if space is None:
            raise Refused("it uses the processor's system state")
        if space == REGISTER and offset in scratch_bytes:
            return scratch((space, offset, size))
        return constant(offset, size) if space == CONSTANT else (space, offset, size)

    ops: list[Op] = []
    starts = []
    loaded: dict[tuple[int, int], Place] = {}
    labels: dict[int, Place] = {}
    for index, op in enumerate(raw):
        starts.append(len(ops))
        code, given, output = _CODES[op.opcode], op.inputs, op.output
        output = None if output is None else place(output)
        if code == "CALLOTHER":
            code, given = given[0].getUserDefinedOpName(), given[1:]
        elif code in ("LOAD", "STORE"):
            if given[0].getSpaceFromConst().name != "ram":
                raise Refused("its specification picks a register as it runs")
            given = given[1:]
        inputs = [place(varnode) for varnode in given]
        direct = code in ("BRANCH", "CBRANCH", "CALL")
        if direct:
            space, target, size = inputs[0]
            if code != "CALL" and (space == CONSTANT or target == following):
                to = index + signed(target, size) if space == CONSTANT else len(raw)
                if not 0 <= to <= len(raw):
                    raise Refused("its specification jumps to nowhere")
                inputs[0] = labels.setdefault(to, writer.label())
        for position, (space, offset, size) in enumerate(inputs):
            if space == MEMORY and not (direct and position == 0):
                # One operand is read once, however many ops use it.
                operand = (offset, size)
                if operand not in loaded:
                    loaded[operand] = writer.temporary(size)
                    ops.append(Op("LOAD", loaded[operand], (constant(offset, word),)))
                inputs[position] = loaded[operand]
        if code == "STORE" or (output and output[0] == MEMORY):
            loaded.clear()
        if output and output[0] == MEMORY:
            stored = writer.temporary(output[2])
            ops += [Op(code, stored, tuple(inputs)), Op("STORE", None, (constant(output[1], word), stored))]
        else:
            ops.append(Op(code, output, tuple(inputs)))
    starts.append(len(ops))
    for to in sorted(labels, reverse=True):
        ops.insert(starts[to], Op(LABEL, None, (labels[to],)))
    return ops
