"""Cortex-M: the instructions that may be admitted, and corrections to their specification."""

import re

from rfverify.harness.proof.software.machine.decoding import decode, scratch
from rfverify.harness.proof.software.machine.pcode import JUMPS, REGISTER, Op, Place
from rfverify.harness.proof.software.machine.processors import FLOAT_FLAGS, THUMB, Processor, named_registers
from rfverify.harness.proof.software.machine.writing import Decoded, Refused, Writer, constant

_CONDITIONS = ("eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
_KNOWN = re.compile(
    r"((ad[cd]|s[ub][bc]|rsb|and|orr|orn|eor|bic|mov|mvn|ls[lr]|asr|ror|rrx|mul)s?|addw|subw|adr|mov[wt]|cpy|nop"
    r"|cm[pn]|tst|teq|ml[as]|[su]m(ul|la)l|smul[bt][bt]|smla[bt][bt]|[su]div|[su]xta?[bh]|[su]bfx|bf[ci]|clz|rev(16|sh)?"
    rf"|ldr(s?[bh]|d)?|str[bhd]?|(ld|st)m(ia|db)?|push|pop|b({'|'.join(_CONDITIONS)})?|bl|bl?x|cbn?z|tb[bh]|pkh(bt|tb)"
    r"|v(ldr|str|(ld|st)m(ia|db)|push|pop|mov|add|sub|n?mul|div|neg|abs|sqrt|cvt|ml[as]))(\..*)?"
)
_WORD_ALIGNED = ("ldm", "stm", "ldrd", "strd", "push", "pop", "v")


def lift(processor: Processor, code: bytes, address: int, writer: Writer) -> Decoded:
    if address % 2:
        raise Refused("its address is odd")
    if code[1:2] != b"\xbf" or not code[0] & 15:
        return _single(processor, code, address, writer)
    # The specification would remember an IT block by its address, so it is never shown one.
    state, length, texts = code[0], 2, []
    while state & 15:
        if state >> 4 >= len(_CONDITIONS):
            raise Refused("its IT block has no condition")
        with writer.unless(_holds(writer, state >> 4 ^ 1)):
            first = len(writer.ops)
            inner = _single(processor, code[length:], address + length, writer)
            ops = writer.ops[first:]
            if len(inner.code) == 2 and inner.mnemonic not in (
                "cmp",
                "cmn",
                "tst",
            ):  # These alone set flags here.
                writer.ops[first:] = [op for op in ops if op.output not in _flags()]
        texts.append(f"{inner.mnemonic} ({_CONDITIONS[state >> 4]}) {inner.operands}")
        state, length = state & 0xE0 | state << 1 & 0x1F, length + len(inner.code)
        # The ops of a branch to the next instruction do not leave.
        leaves = inner.mnemonic in ("b", "b.w") or any(op.code in JUMPS and op.inputs[0][2] for op in ops)
        if (leaves and state & 15) or re.match(rf"cb|b({'|'.join(_CONDITIONS)})", inner.mnemonic):
            raise Refused("a branch in that place of an IT block is unpredictable")
        # The last is the 16-bit movs of a register. The emulator runs them all.
        if inner.mnemonic in ("vsel", "vminnm", "vmaxnm") or (inner.code[1:] == b"\0" and inner.code[0] < 64):
            raise Refused(f"{inner.mnemonic} in an IT block is unpredictable")
    return Decoded(address, code[:length], "it", "; ".join(texts), [])


def _flags() -> list[Place]:
    return [named_registers(THUMB)[name] for name in ("NG", "ZR", "CY", "OV")]


def _holds(writer: Writer, condition: int) -> Place:
    negative, zero, carry, overflow = _flags()
    if condition < 8:
        test = (zero, carry, negative, overflow)[condition // 2]
    elif condition < 10:
        test = writer("BOOL_AND", carry, writer("BOOL_NEGATE", zero))
    else:
        test = writer("INT_EQUAL", negative, overflow)
        if condition >= 12:
            test = writer("BOOL_AND", writer("BOOL_NEGATE", zero), test)
    return writer("BOOL_NEGATE", test) if condition & 1 else test


def _single(processor: Processor, code: bytes, address: int, writer: Writer) -> Decoded:
    first, second = (int.from_bytes(code[at : at + 2], "little") for at in (0, 2))
    # Each of these would change how the specification decodes another address: it, mov lr, pc and blx to ARM code.
    if (
        (first >> 8 == 0xBF and first & 15)
        or first == 0x46FE
        or (first >> 11 == 30 and second & 0xD000 == 0xC000)
    ):
        raise Refused("it is not among the instructions that are understood")
    if _runs_past_last_register(first << 16 | second):  # That would crash the decoder.
        raise Refused("its list of registers is not valid")
    if len(code) >= 4 and (own := _floating(first << 16 | second, writer)):
        return Decoded(address, code[:4], own, "", [])
    decoded = decode(processor, code, address, writer)
    if not _KNOWN.fullmatch(decoded.mnemonic):
        raise Refused.unknown(decoded)
    ops = []
    for op in decoded.ops:
        if op.code == "setISAMode":
            ops.append(Op("REQUIRE", None, (scratch(named_registers(THUMB)["ISAModeSwitch"]),)))
        elif op.code in ("VectorSignedToFloat", "VectorUnsignedToFloat"):
            wide = writer.temporary(8)
            ops.append(Op("INT_ZEXT" if "Unsigned" in op.code else "INT_SEXT", wide, op.inputs[:1]))
            ops.append(Op("FLOAT_INT2FLOAT", op.output, (wide,)))
        elif op.code == "BRANCHIND":  # mov pc and add pc ignore the lowest bit.
            target = writer.temporary(4)
            ops += [Op("INT_AND", target, (op.inputs[0], constant(~1, 4))), Op(op.code, None, (target,))]
        else:
            ops.append(op)
    if len(decoded.code) == 4 and re.match("(and|or[rn]|eor|bic|mvn|mov)s|tst|teq", decoded.mnemonic):
        # The carry comes from the shift of the operand. The specification often has it wrong, and compilers ignore it.
        ops.append(Op("UNDEFINED", _flags()[2], ()))
    writer.copy_aligned(ops, 4 if processor.aligned_only or decoded.mnemonic.startswith(_WORD_ALIGNED) else 1)
    if any(op.output == processor.stack_pointer for op in ops) and not re.match(
        "v?(push|pop)", decoded.mnemonic
    ):
        writer.require_aligned(processor.stack_pointer, 4)  # The processor would drop the lowest two bits.
    return decoded


def _runs_past_last_register(word: int) -> bool:
    """Whether it is a vldm or vstm whose list goes beyond s31."""
    if word & 0xEE000E00 != 0xEC000A00 or word & 0x01200000 == 0x01000000 or not word & 0x01A00000:
        return False  # The last two are vldr or vstr, and vmov.
    four, one = word >> 12 & 15, word >> 22 & 1
    first = 2 * (one << 4 | four) if word >> 8 & 1 else four << 1 | one
    return not 0 < word & 255 <= 32 - first


def _floating(word: int, writer: Writer) -> str | None:
    """Lifts the floating-point instructions that the specification lacks or has wrong, and gives the mnemonic."""
    size = 8 if word >> 8 & 1 else 4

    def register(four_bits: int, one_bit: int) -> Place:
        four, one = word >> four_bits & 15, word >> one_bit & 1
        return (
            REGISTER,
            named_registers(THUMB)["s0"][1] + size * (one << 4 | four if size == 8 else four << 1 | one),
            size,
        )

    d, n, m = register(12, 22), register(16, 7), register(0, 5)
    if word == 0xEEF1FA10:
        for flag, source in zip(_flags(), FLOAT_FLAGS, strict=True):
            writer.put(flag, source)
        return "vmrs"
    if word & 0xFFBF0E50 == 0xEEB40A40 or word & 0xFFBF0E7F == 0xEEB50A40:
        other = constant(0, size) if word >> 16 & 1 else m
        negative, zero, carry, overflow = FLOAT_FLAGS
        writer.emit("FLOAT_LESS", negative, d, other)
        writer.emit("FLOAT_EQUAL", zero, d, other)
        writer.emit("BOOL_NEGATE", carry, negative)
        writer.put(overflow, writer.unordered(d, other))
        return "vcmp"
    if word & 0xFFB00E10 in (0xEEA00A00, 0xEE900A00):
        subtracts, negated = bool(word >> 6 & 1), bool(word >> 20 & 1)
        writer.put(d, writer.fused(n, m, d, subtracts, negated))
        return ("vfma", "vfms", "vfnms", "vfnma")[2 * negated + subtracts]
    if word & 0xFF800E50 == 0xFE000A00:
        writer.put(d, writer.select(_holds(writer, (0, 6, 10, 12)[word >> 20 & 3]), n, m))
        return "vsel"
    if word & 0xFFB00E10 == 0xFE800A00:
        least = bool(word >> 6 & 1)
        writer.put(d, writer.extreme(n, m, least, numbers_win=True))
        return "vminnm" if least else "vmaxnm"
    return None
