"""x86-64: the instructions that may be admitted, and corrections to their specification."""

import re
from itertools import takewhile

from rfverify.harness.proof.software.machine.decoding import decode
from rfverify.harness.proof.software.machine.pcode import CONSTANT, Op, Place
from rfverify.harness.proof.software.machine.processors import CANARY, X86_64, Processor, named_registers
from rfverify.harness.proof.software.machine.vectors import LANEWISE, Lanewise, assign, interleaved, swapped
from rfverify.harness.proof.software.machine.writing import Decoded, Refused, Writer, constant, lanes, part

_KNOWN = re.compile(
    r"mov([sz]x|sxd)?|lea|push|pop|leave|xchg|nop|endbr64|call|ret|jmp|(j|set|cmov)(n?[ospzc]|[ablg]e?)"
    r"|ad[dc]|sub|sbb|and|x?or|not|neg|inc|dec|cmp|test|i?mul|i?div|s[ah][lr]|ro[lr]|sh[lr]d|bt[src]?|bswap"
    r"|c(bw|wde?|dqe?|qo)|(stos|movs)[bwdq](\.rep)?"
    r"|mov([dq]|s[sd]|[hl]p[sd]|hlps|lhps)|u?comis[sd]|sqrt[sp][sd]"
    r"|cvt(si2s[sd]|ts[sd]2si|ss2sd|sd2ss|ps2pd|pd2ps|dq2p[sd]|tp[sd]2dq)"
)
_SEGMENTS, _VARIANTS = {0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65}, {0x66, 0xF2, 0xF3}
_PREFIXES = {*_SEGMENTS, *_VARIANTS, 0x67, 0xF0}  # The specification has none after REX.
# The flags that Intel's manual leaves undefined. Shifts depend on their count.
_UNDEFINED = {"mul": "SF ZF", "imul": "SF ZF", "div": "CF OF SF ZF", "idiv": "CF OF SF ZF"}
_UNDEFINED |= dict.fromkeys(("bt", "bts", "btr", "btc"), "OF SF PF")
_SIZES = {
    "b": 1,
    "w": 2,
    "d": 4,
    "q": 8,
    "dq": 16,
    "byte": 1,
    "word": 2,
    "dword": 4,
    "qword": 8,
    "xmmword": 16,
}
_NAMES = {"cmpeq": "cmeq", "cmpgt": "cmgt", "mull": "mul", "mins": "smin", "maxs": "smax", "minu": "umin"}
_NAMES |= {"maxu": "umax", "sll": "shl", "srl": "ushr", "sra": "sshr", "or": "orr", "xor": "eor"}
_FLOAT_NAMES = {
    "min": "sse min",
    "max": "sse max",
    "cmpunord": "sse unord",
    "cmpeq": "fcmeq",
    "cmplt": "fcmlt",
}
_FLOAT_NAMES |= {"cmple": "fcmle", "add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_NEGATIONS = {"cmpneq": "cmpeq", "cmpnlt": "cmplt", "cmpnle": "cmple", "cmpord": "cmpunord"}


def _register(name: str) -> Place:
    return named_registers(X86_64)[name]


def lift(processor: Processor, code: bytes, address: int, writer: Writer) -> Decoded:
    decoded = decode(processor, code, address, writer)
    mnemonic, operands, ops = decoded.mnemonic, decoded.operands, decoded.ops
    if mnemonic.startswith("v"):
        raise Refused("AVX is not understood; build without -march=native and the like")
    _check_encoding(decoded)
    if operands.endswith(",qword ptr FS:[0x28]"):
        ops = [Op("COPY", op.output, (CANARY,)) if op.code == "LOAD" else op for op in ops]
    if "XMM" in operands and _Vector(decoded, writer).lift():
        return decoded
    if not _KNOWN.fullmatch(mnemonic):
        raise Refused.unknown(decoded)
    if "xmmword" in operands:
        writer.require_aligned(_address(operands, writer), 16)
    parity = _register("PF")
    for op in ops:
        if op.code in ("INT_DIV", "INT_SDIV") and op.output:
            writer.emit("REQUIRE", None, writer("INT_NOTEQUAL", op.inputs[1], 0))
            writer.ops.append(op)
            low = writer("SUBPIECE", op.output, constant(0, 4), size=op.output[2] // 2)
            fitted = writer("INT_ZEXT" if op.code == "INT_DIV" else "INT_SEXT", low, size=op.output[2])
            writer.emit("REQUIRE", None, writer("INT_EQUAL", fitted, op.output))
        elif op.output == parity and "comis" not in mnemonic:
            writer.poison(parity)  # Compilers read it only after comparing floats.
        else:
            writer.ops.append(op)
    undefined = _UNDEFINED.get(mnemonic, "") + (" PF" if mnemonic.endswith(("mul", "div")) else "")
    if re.fullmatch("s[ah][lr]d?|ro[lr]", mnemonic):
        count = operands.rpartition(",")[2]
        small = count != "CL" and 0 < int(count, 0) < 8
        if not small and re.match(r"(byte|word|[A-D][LHX]|[SD]IL?|[SB]PL?|R\d+[BW])\b", operands):
            if mnemonic.endswith("d"):
                raise Refused("its result may be undefined")
            undefined = "CF"
        undefined += (
            " CF SF ZF OF" if count == "CL" else " OF"
        )  # A shift by 1 defines OF, but the specification errs.
    writer.poison(*map(_register, undefined.split()))
    return decoded


def _check_encoding(decoded: Decoded) -> None:
    """The specification and the emulator can agree on these, while a processor traps or does something else."""
    code, mnemonic = decoded.code, decoded.mnemonic
    prefixes = bytes(takewhile(_PREFIXES.__contains__, code))
    # Padding repeats a segment, or 0x66 before a nop. In `rep stosw`, 0x66 only gives the size.
    rest = prefixes.replace(b"\x66", b"") if mnemonic in ("nop", "stosw.rep", "movsw.rep") else prefixes
    if len(_SEGMENTS.intersection(rest)) > 1 or sum(map(rest.count, _VARIANTS)) > 1 or rest.count(0x67) > 1:
        raise Refused("its prefixes repeat or contradict each other")
    if 0x66 in prefixes and re.match("j|call|ret", mnemonic):
        raise Refused("processors differ on a jump with the prefix for 16 bits")
    if 0x65 in prefixes:  # The specification ignores gs before movs, and the emulator's gs starts at 0.
        raise Refused("it uses a segment register")
    if 0xF3 in prefixes and mnemonic == "nop":
        raise Refused("newer processors give it a meaning, such as rdsspd")
    if mnemonic.startswith("movmsk") and code[-1] < 0xC0:
        raise Refused("it has no form that reads memory")


def _address(operands: str, write: Writer) -> Place:
    match = re.search(r"ptr \[(.*)\]", operands)
    if not match:
        raise Refused("it uses a segment register")
    total = constant(0, 8)
    for term in match[1].split(" + "):
        name, _, scale = term.partition("*")
        if not re.fullmatch(r"R(\d+|[A-Z]{2})|-?0x\w+", name):
            raise Refused("its address has 32 bits")
        value = _register(name) if name[0] == "R" else constant(int(name, 16), 8)
        total = write("INT_ADD", total, write("INT_MULT", value, int(scale or "1", 0)))
    return total


class _Vector:
    """SSE2, lane by lane. The specification often makes a lane depend on the others, or is wrong if operands alias."""

    def __init__(self, decoded: Decoded, write: Writer) -> None:
        self.name, self.write = decoded.mnemonic, write
        self.operands = [operand.strip() for operand in decoded.operands.split(",")]

    def _memory(self, text: str, size: int) -> Place:
        address = _address(text, self.write)
        if size == 16 and not re.fullmatch("movup[sd]|movdqu", self.name):
            self.write.require_aligned(address, 16)
        return address

    def _value(self, index: int, size: int = 16) -> Place:
        text = self.operands[index]
        if "[" in text:
            return self.write("LOAD", self._memory(text, size), size=size)
        return constant(int(text, 0), 1) if re.match(r"-?\d", text) else part(_register(text), 0, size)

    def _lanes(self, index: int, size: int) -> list[Place]:
        return lanes(self._value(index), size)

    def lift(self) -> bool:
        if re.fullmatch("mov([au]p[sd]|dq[au])", self.name) and "[" in self.operands[0]:
            self.write.emit("STORE", None, self._memory(self.operands[0], 16), self._value(1))
        elif size := {"pmovmskb": 1, "movmskps": 4, "movmskpd": 8}.get(self.name):
            write, signs = self.write, constant(0, 8)
            for bit, lane in enumerate(self._lanes(1, size)):
                sign = write("INT_ZEXT", write("INT_SLESS", lane, 0), size=8)
                signs = write("INT_OR", signs, write("INT_LEFT", sign, bit))
            write.put(self._value(0, 8), signs)
        elif self.name == "pextrw" and "[" not in self.operands[0]:
            lane = self._lanes(1, 2)[self._value(2)[1] & 7]
            self.write.emit("INT_ZEXT", self._value(0, 8), lane)
        elif self.operands[0].startswith("XMM") and (values := self._arithmetic() or self._shuffle()):
            assign(self.write, self._value(0), values)
        else:
            return False
        return True

    def _each(self, operation: Lanewise, size: int, width: int = 16) -> list[Place]:
        pairs = zip(lanes(self._value(0, width), size), lanes(self._value(1, width), size), strict=True)
        return [operation(self.write, a, b) for a, b in pairs]

    def _arithmetic(self) -> list[Place]:
        write, name = self.write, self.name
        if match := re.fullmatch("p?(and|andn|or|xor)(p[sd])?", name):
            job = match[1]
            return self._each(
                swapped(LANEWISE["bic"]) if job == "andn" else LANEWISE[_NAMES.get(job, job)], 8
            )
        if match := re.fullmatch("p(add|sub|cmpeq|cmpgt|mull|min[su]|max[su])([bwdq])", name):
            return self._each(LANEWISE[_NAMES.get(match[1], match[1])], _SIZES[match[2]])
        if match := re.fullmatch("p(sll|srl|sra)([wdq])", name):
            count = self._value(1)
            count = count if count[0] == CONSTANT else part(count, 0, 8)
            return [
                LANEWISE[_NAMES[match[1]]](write, lane, count) for lane in self._lanes(0, _SIZES[match[2]])
            ]
        if (match := re.fullmatch("(.*)([sp])([sd])", name)) and _NEGATIONS.get(
            match[1], match[1]
        ) in _FLOAT_NAMES:
            size = 4 if match[3] == "s" else 8
            operation = LANEWISE[_FLOAT_NAMES[_NEGATIONS.get(match[1], match[1])]]
            values = self._each(operation, size, size if match[2] == "s" else 16)
            return [write("INT_NEGATE", value) for value in values] if match[1] in _NEGATIONS else values
        if name == "pmuludq":
            a, b = (
                [write("INT_ZEXT", lane, size=8) for lane in self._lanes(index, 4)[::2]] for index in (0, 1)
            )
            return [write("INT_MULT", *pair) for pair in zip(a, b, strict=True)]
        if match := re.fullmatch("pack([su])s(wb|dw)", name):
            size = _SIZES[match[2][0]]
            return [
                self._saturated(lane, match[1] == "s") for lane in self._lanes(0, size) + self._lanes(1, size)
            ]
        return []

    def _saturated(self, lane: Place, signed: bool) -> Place:
        size, count = lane[2], 1 << 4 * lane[2]
        least = -count // 2 if signed else 0
        lane = LANEWISE["smax"](self.write, lane, constant(least, size))
        lane = LANEWISE["smin"](self.write, lane, constant(least + count - 1, size))
        return self.write("SUBPIECE", lane, constant(0, 4), size=size // 2)

    def _shuffle(self) -> list[Place]:
        name = self.name
        if re.fullmatch("mov([au]p[sd]|dq[au])", name):
            return self._lanes(1, 8)
        if match := re.fullmatch("punpck([lh])([bwdq]).*|unpck([lh])p([sd])", name):
            size = _SIZES[match[2]] if match[2] else 4 if match[4] == "s" else 8
            return interleaved(self._lanes(0, size), self._lanes(1, size), "h" in (match[1], match[3]))
        if name in ("psrldq", "pslldq"):
            count = min(self._value(1)[1], 16)
            size = min(count & -count or 8, 8)
            zeros, values = [constant(0, size)] * (count // size), self._lanes(0, size)
            return (values + zeros)[len(zeros) :] if name == "psrldq" else (zeros + values)[: len(values)]
        if name not in ("pinsrw", "shufpd", "shufps", "pshufd", "pshuflw", "pshufhw"):
            return []
        choice = self._value(2)[1]
        picks = [choice >> bit & 3 for bit in (0, 2, 4, 6)]
        if name == "pinsrw":
            values = self._lanes(0, 2)
            values[choice & 7] = self._value(1, 2)
            return values
        if name == "shufpd":
            return [self._lanes(index, 8)[choice >> index & 1] for index in (0, 1)]
        if name in ("shufps", "pshufd"):
            second = self._lanes(1, 4)
            first = self._lanes(0, 4) if name == "shufps" else second
            return [source[pick] for source, pick in zip((first, first, second, second), picks, strict=True)]
        low, high = self._lanes(1, 8)
        shuffled = [lanes(low if name == "pshuflw" else high, 2)[pick] for pick in picks]
        return [*shuffled, high] if name == "pshuflw" else [low, *shuffled]
