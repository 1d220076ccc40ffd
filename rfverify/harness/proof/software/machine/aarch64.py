"""AArch64: the instructions that may be admitted, and corrections to their specification."""

import re
from functools import partial, reduce

from rfverify.harness.proof.software.machine.decoding import decode
from rfverify.harness.proof.software.machine.pcode import CONSTANT, REGISTER, Place
from rfverify.harness.proof.software.machine.processors import AARCH64, Processor, named_registers
from rfverify.harness.proof.software.machine.vectors import LANEWISE, assign, interleaved
from rfverify.harness.proof.software.machine.writing import Decoded, Refused, Writer, constant, lanes, part

_KNOWN = re.compile(
    r"(ad[dc]|sub|sbc|neg|ngc|and|bic)s?|or[rn]|eo[rn]|mvni?|mov[ikzn]?|adrp?|c?cm[pn]|tst|ls[lr]|asr|ror|extr|nop|bti"
    r"|[su]?(mul|madd|msub|mneg)l?|[su]mulh|[su]div|[su]?bf(m|x|i|iz|xil)|[su]xt[bhw]|clz|rev(16|32)?"
    r"|cs(el|etm?|inc|inv|neg)|c(inc|inv|neg)|(ld|st)u?r(s?[bhw])?|(ld|st)p|ldpsw|(ld|st)[1-4]|ld1r"
    r"|b(\...)?|bl|bl?r|ret|[ct]bn?z|dup|[su]mov|ins"
    r"|f(mov|add|sub|n?mul|div|neg|abs|sqrt|c?cmpe?|csel|cvt|cvtzs)|[su]cvtf"
)
_SIZES = {"b": 1, "h": 2, "s": 4, "d": 8}
_UNARY = {
    "neg": "INT_2COMP",
    "mvn": "INT_NEGATE",
    "not": "INT_NEGATE",
    "fneg": "FLOAT_NEG",
    "fabs": "FLOAT_ABS",
}
_UNARY |= {"scvtf": "FLOAT_INT2FLOAT", "fcvtzs": "FLOAT_TRUNC", "fsqrt": "FLOAT_SQRT"}
# Whether each negates the product, and the addend.
_FUSED = {"fmadd": (False, False), "fmsub": (True, False), "fnmadd": (True, True), "fnmsub": (False, True)}
_FUSED |= {"fmla": (False, False), "fmls": (True, False)}
_BITWISE = ("and", "orr", "eor", "bic", "orn", "mvn", "not", "bsl", "bit", "bif")


def lift(processor: Processor, code: bytes, address: int, writer: Writer) -> Decoded:
    if address % 4:
        raise Refused("its address is not aligned")
    decoded = decode(processor, code, address, writer)
    if re.match(r"[vbhsd]\d", decoded.operands) and _Vector(decoded, writer).lift():
        return decoded
    if not _KNOWN.fullmatch(decoded.mnemonic):
        raise Refused.unknown(decoded)
    field = re.fullmatch(r"(x\d+), (x\d+), #(\w+), #(\w+)", decoded.operands)
    if field and decoded.mnemonic == "ubfiz":
        # The specification rotates before it masks, and so depends on upper bits that compilers leave unset.
        kept = writer("INT_AND", processor.registers[field[2]], (1 << int(field[4], 0)) - 1)
        writer.put(processor.registers[field[1]], writer("INT_LEFT", kept, int(field[3], 0)))
        return decoded
    if "[sp" in decoded.operands:
        writer.require_aligned(processor.stack_pointer, 16)
    if decoded.mnemonic.startswith(("ld", "st")) and re.search(r"\]!|\], ", decoded.operands):
        moved, base = re.split(r", \[", decoded.operands)
        if (number := re.match(r"x(\d+)", base)) and re.search(rf"[wx]{number[1]}\b", moved):
            raise Refused("it is unpredictable to move a register that is also written back")
    if re.match(r"ldp\w* (\w+), \1,", f"{decoded.mnemonic} {decoded.operands}"):
        raise Refused("it is unpredictable to load a register twice")
    # The specification also clears the part of each vector register that only SVE has.
    first = named_registers(AARCH64)["q0"][1]
    for op in decoded.ops:
        space, offset, _ = op.output or (CONSTANT, 0, 0)
        if not (space == REGISTER and first <= offset < first + 32 * 32 and offset % 32 >= 16):
            writer.ops.append(op)
    if re.fullmatch("ldu?rs[bh]", decoded.mnemonic) and (narrow := re.match(r"w(\d+)", decoded.operands)):
        # The specification extends the sign into the upper half too.
        writer.put(part(processor.registers[f"x{narrow[1]}"], 4, 4), 0)
    return decoded


class _Vector:
    """NEON, lane by lane. The specification leaves much of it opaque."""

    def __init__(self, decoded: Decoded, write: Writer) -> None:
        self.name, self.write = decoded.mnemonic, write
        self.operands = decoded.operands.lower().split(", ")

    def _register(self, index: int) -> Place:
        return named_registers(AARCH64)["q" + self.operands[index][1:].partition(".")[0]]

    def _lanes(self, index: int, like: list[Place] | None = None) -> list[Place]:
        """An immediate or a single element is repeated, to match `like`."""
        text, like = self.operands[index], like or [constant(0, 8)]
        if text[0] not in "vbhsd":
            return [constant(int(text.lstrip("#").removesuffix(".0"), 0), like[0][2])] * len(like)
        register = self._register(index)
        if match := re.fullmatch(r"v\d+\.(.)\[(.*)\]", text):
            return [lanes(register, _SIZES[match[1]])[int(match[2], 0)]] * len(like)
        if text[0] != "v":
            return [part(register, 0, _SIZES[text[0]])]
        size = _SIZES[text[-1]]
        width = size * int(text.partition(".")[2][:-1])
        return lanes(part(register, 0, width), 8 if self.name in _BITWISE else size)

    def lift(self) -> bool:
        plain = all(
            re.fullmatch(r"v\d+\.(\d+[bhsd]|.\[\w+\])|[bhsd]\d+|#?(-?0x\w+|\d+|0\.0)", x)
            for x in self.operands
        )
        if not plain or (self.name in _BITWISE and self.operands[1][0] != "v"):
            return False
        if self.name[0] == "f" and any(x[0] == "h" or x[-1] == "h" for x in self.operands):
            raise Refused("only floats of 32 and 64 bits are understood")
        values = self._same_size() or self._across() or self._resized() or self._permuted()
        if values:
            assign(self.write, self._register(0), values, clear=True)
        return bool(values)

    def _each(self, name: str, first: list[Place], second: list[Place]) -> list[Place]:
        return [LANEWISE[name](self.write, a, b) for a, b in zip(first, second, strict=True)]

    def _same_size(self) -> list[Place]:
        write, name = self.write, self.name
        if len(self.operands) == 2 and (name in _UNARY or name in ("abs", "ucvtf")):
            source, size = self._lanes(1), self._lanes(0)[0][2]
            if name == "abs":
                return self._each("smax", source, [write("INT_2COMP", lane) for lane in source])
            if name == "ucvtf":
                source = [write("INT_ZEXT", lane, size=2 * size) for lane in source]
            return [write(_UNARY.get(name, "FLOAT_INT2FLOAT"), lane, size=size) for lane in source]
        if name == "fmov" and self.operands[0][0] == "v" and self.operands[1][0] == "#":
            return self._lanes(1, self._lanes(0))
        if name in _FUSED:
            first = self._lanes(1)
            terms = zip(
                first, self._lanes(2, first), self._lanes(3 if len(self.operands) == 4 else 0), strict=True
            )
            return [write.fused(a, b, addend, *_FUSED[name]) for a, b, addend in terms]
        accumulated = {
            "mla": ("add", "mul"),
            "mls": ("sub", "mul"),
            "usra": ("add", "ushr"),
            "ssra": ("add", "sshr"),
        }
        if len(self.operands) != 3 or not (name in LANEWISE or name in accumulated or name in _BITWISE):
            return []
        old, first = self._lanes(0), self._lanes(1)
        second = self._lanes(2, first)
        if name in LANEWISE:
            return self._each(name, first, second)
        if name in accumulated:
            return self._each(accumulated[name][0], old, self._each(accumulated[name][1], first, second))
        mask, ones, zeros = {
            "bsl": (old, first, second),
            "bit": (second, first, old),
            "bif": (second, old, first),
        }[name]
        return self._each("orr", self._each("and", ones, mask), self._each("bic", zeros, mask))

    def _across(self) -> list[Place]:
        match = re.fullmatch("([su]?)(f?add|min|max)(l?)([pv])", self.name)
        if not match:
            return []
        sign, job, longer, kind = match.groups()
        source = [lane for index in range(1, len(self.operands)) for lane in self._lanes(index)]
        if longer:
            source = self._extended(source, sign)
        operation = partial(LANEWISE[job if "add" in job else sign + job], self.write)
        return [reduce(operation, source)] if kind == "v" else list(map(operation, source[::2], source[1::2]))

    def _extended(self, source: list[Place], sign: str) -> list[Place]:
        code = {"s": "INT_SEXT", "u": "INT_ZEXT", "f": "FLOAT_FLOAT2FLOAT"}[sign]
        return [self.write(code, lane, size=2 * lane[2]) for lane in source]

    def _resized(self) -> list[Place]:
        write, name = self.write, self.name.removesuffix("2")
        if name in ("xtn", "shrn", "fcvtn"):
            source = self._lanes(1)
            source = self._each("ushr", source, self._lanes(2, source)) if name == "shrn" else source
            size = source[0][2] // 2
            kept = [part(self._register(0), 0, 8)] if name != self.name else []
            if name == "fcvtn":
                return kept + [write("FLOAT_FLOAT2FLOAT", lane, size=size) for lane in source]
            return kept + [write("SUBPIECE", lane, constant(0, 4), size=size) for lane in source]
        match = re.fullmatch("([suf])(xt|cvt|shl|add|sub|mul|mla)([lw])", name)
        if not match or name == "fmlal":
            return []
        sign, job, _ = match.groups()
        old = self._lanes(0)
        operands = []
        for index in range(1, len(self.operands)):
            source = self._lanes(index, old)[-len(old) :]  # With a 2, the upper half.
            operands.append(source if source[0][2] == old[0][2] else self._extended(source, sign))
        if job == "mla":
            return self._each("add", old, self._each("mul", *operands))
        return self._each(job, *operands) if job in LANEWISE else operands[0]

    def _permuted(self) -> list[Place]:
        if self.name == "rev64":
            source = self._lanes(1)
            return [source[index ^ (8 // source[0][2] - 1)] for index in range(len(source))]
        if not re.fullmatch("(zip|uzp|trn)[12]|ext", self.name):
            return []
        first, second, odd = self._lanes(1), self._lanes(2), self.name.endswith("2")
        if self.name == "ext":
            start = self._lanes(3)[0][1]
            size = min(start & -start or 8, 8)
            return [part(byte, 0, size) for byte in (first + second)[start : start + len(first) : size]]
        if self.name.startswith("zip"):
            return interleaved(first, second, odd)
        if self.name.startswith("uzp"):
            return (first + second)[odd::2]
        return [lane for pair in zip(first[odd::2], second[odd::2], strict=True) for lane in pair]
