"""Simplifies an instruction's ops, so that they are few and read no bits on which the result does not depend."""

from collections.abc import Iterator, Sequence

from rfverify.harness.proof.software.machine.pcode import (
    CONSTANT,
    JUMPS,
    REGISTER,
    TEMPORARY,
    VALUE_CODES,
    Op,
    Place,
    compute,
)
from rfverify.harness.proof.software.machine.writing import LABEL, Refused, Writer, constant, part

_BITWISE = {"COPY", "INT_AND", "INT_OR", "INT_XOR", "INT_NEGATE", "UNDEFINED"}
_OF_EQUALS = dict.fromkeys(("INT_XOR", "BOOL_XOR", "INT_SUB", "INT_LESS", "INT_SLESS", "INT_SBORROW"), 0)
_OF_EQUALS |= {"INT_NOTEQUAL": 0, "INT_EQUAL": 1, "INT_LESSEQUAL": 1, "INT_SLESSEQUAL": 1}
_ZERO_IS_NEUTRAL = {"INT_ADD", "INT_OR", "INT_XOR", "BOOL_OR", "BOOL_XOR"}
_ZERO_IS_NEUTRAL_SECOND = {"INT_SUB", "INT_LEFT", "INT_RIGHT", "INT_SRIGHT"}
_ZERO_GIVES_ZERO = {"INT_AND", "BOOL_AND", "INT_MULT"}


def tidy(writer: Writer) -> tuple[Op, ...]:
    ops, writer.ops = writer.ops, []
    for op in ops:
        _narrow(op, writer)
    ops, _ = prune(list(_propagate(writer.ops)), set())
    indices: dict[Place, Place] = {}
    kept: list[Op] = []
    for op in ops:
        if op.code == LABEL:
            indices[op.inputs[0]] = (CONSTANT, len(kept), 0)
        else:
            kept.append(op)
    if indices:
        kept = [Op(code, output, tuple(indices.get(x, x) for x in inputs)) for code, output, inputs in kept]
    return tuple(kept)


def _narrow(op: Op, writer: Writer) -> None:
    """Writes an op, in halves if it only moves or combines the bits of a vector."""
    code, output, inputs = op
    if output and output[0] not in (REGISTER, TEMPORARY):  # As in a load into RISC-V's zero register.
        raise Refused("its specification writes to a constant")
    size = output[2] if output else inputs[1][2] if code == "STORE" else 0
    if size <= 8 or size % 8:
        writer.ops.append(op)
    elif code in ("LOAD", "STORE"):
        for at in range(0, size, 8):
            address = writer("INT_ADD", inputs[0], at)
            writer.emit(code, output and part(output, at, 8), address, *(part(x, at, 8) for x in inputs[1:]))
    elif output and code in _BITWISE:
        for at in range(0, size, 8):
            writer.emit(code, part(output, at, 8), *(part(x, at, 8) for x in inputs))
    elif output and code == "INT_ZEXT" and output[0] == REGISTER and inputs[0][2] <= 8:
        writer.emit("COPY" if inputs[0][2] == 8 else code, part(output, 0, 8), *inputs)
        _narrow(Op("COPY", part(output, 8, size - 8), (constant(0, size - 8),)), writer)
    else:
        writer.ops.append(op)


def _propagate(ops: list[Op]) -> Iterator[Op]:
    """Folds constants, and reads the original of a temporary copy."""
    copies: dict[Place, Place] = {}
    for code, output, inputs in ops:
        if code == LABEL:
            copies.clear()
        elif copies:
            inputs = tuple([copies.get(x, x) for x in inputs])
        if output:
            if code != "COPY" and code in VALUE_CODES and (same := _simplify(code, output[2], inputs)):
                code, inputs = "COPY", (same,)
            if code == "COPY" and inputs[0] == output:
                continue
            if copies:
                space, start, size = output
                for copy, original in list(copies.items()):
                    if (copy[0] == space and start - copy[2] < copy[1] < start + size) or (
                        original[0] == space and start - original[2] < original[1] < start + size
                    ):
                        del copies[copy]
            if code == "COPY" and (
                inputs[0][0] == CONSTANT or (output[0] == TEMPORARY and not overlap(output, inputs[0]))
            ):
                copies[output] = inputs[0]
        elif code in ("REQUIRE", "CBRANCH") and inputs[-1][0] == CONSTANT:
            if bool(inputs[-1][1]) == (code == "REQUIRE"):
                continue
            if code == "CBRANCH":
                code, inputs = "BRANCH", inputs[:1]
        yield Op(code, output, inputs)


def overlap(a: Place, b: Place) -> bool:
    return a[0] == b[0] and a[1] - b[2] < b[1] < a[1] + a[2]


def _simplify(code: str, size: int, inputs: tuple[Place, ...]) -> Place | None:
    """A place that holds the op's result already."""
    a, b = inputs[0], inputs[-1]
    if code.startswith("FLOAT") and (size if code == "FLOAT_INT2FLOAT" else a[2]) not in (4, 8):
        raise Refused("only floats of 32 and 64 bits are understood")
    if a[0] == CONSTANT == b[0] == inputs[len(inputs) // 2][0]:
        value = compute(code, size, [x[2] for x in inputs], [x[1] for x in inputs])
        return None if value is None else (CONSTANT, value, size)
    if len(inputs) == 1:
        return None
    if a == b:
        return (
            (CONSTANT, _OF_EQUALS[code], size)
            if code in _OF_EQUALS
            else a
            if code in ("INT_AND", "INT_OR")
            else None
        )
    if code == "SUBPIECE":
        return part(a, b[1], size) if a[0] == REGISTER and b[1] + size <= a[2] else None
    for fixed, other in ((b, a), (a, b)):
        if fixed[0] == CONSTANT:
            if fixed[1] == 0 and (
                code in _ZERO_IS_NEUTRAL or (fixed is b and code in _ZERO_IS_NEUTRAL_SECOND)
            ):
                return other
            if fixed[1] == 0 and code in _ZERO_GIVES_ZERO:
                return (CONSTANT, 0, size)
            if fixed[1] == (1 << 8 * size) - 1 and code in ("INT_AND", "INT_OR"):
                return other if code == "INT_AND" else fixed
            if fixed[1] == 1 and code in ("BOOL_AND", "INT_MULT"):
                return other
    return None


def prune(ops: Sequence[Op], dead: set[Place]) -> tuple[list[Op], set[Place]]:
    """Drops an instruction's ops whose result is never read. A load stays, since it may fault.

    A register is dead where it will be overwritten before it is read. This takes those after the ops, and gives those
    before them.
    """
    read: set[int] = set()  # The bytes of temporaries that a later op reads.
    overwritten = set(dead)
    passed: set[Place] = set()
    kept = []
    for op in reversed(ops):
        code, output, inputs = op
        if code == LABEL:
            passed.add(inputs[0])
        elif code in JUMPS:
            overwritten.clear()
            if inputs[0][2] == 0 and inputs[0] not in passed:
                raise Refused("its specification has a loop")
        elif output and code != "LOAD":
            space, start, size = output
            if read.isdisjoint(range(start, start + size)) if space == TEMPORARY else output in overwritten:
                continue
            if space == REGISTER:
                overwritten.add(output)
        for place in inputs:
            if place[0] == TEMPORARY:
                read.update(range(place[1], place[1] + place[2]))
            elif place[0] == REGISTER and overwritten:
                overwritten = {other for other in overwritten if not overlap(place, other)}
        kept.append(op)
    return kept[::-1], overwritten
