"""Gives the ops of the instruction at an address, once it is admitted."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.machine import aarch64, linked_routines, riscv, thumb, x86
from rfverify.harness.proof.software.machine.admission import Admission
from rfverify.harness.proof.software.machine.image import Image
from rfverify.harness.proof.software.machine.pcode import Instruction, Op
from rfverify.harness.proof.software.machine.processors import AARCH64, RV32, THUMB, X86_64
from rfverify.harness.proof.software.machine.routines import Routine, readings
from rfverify.harness.proof.software.machine.templates import Immediate, Template, find_immediate, learn
from rfverify.harness.proof.software.machine.tidying import tidy
from rfverify.harness.proof.software.machine.writing import Decoded, Refused, Writer

_LIFT = {X86_64: x86.lift, AARCH64: aarch64.lift, THUMB: thumb.lift, RV32: riscv.lift}
_WORTH_LEARNING = 3


@dataclass
class _Kind:
    """The instructions that have the same bytes, but for an immediate."""

    mnemonic: str
    count: int = 0
    template: Template | None = None


class Lifter:
    def __init__(self, image: Image) -> None:
        self.image = image
        self.assumptions = set(image.assumptions)
        self._admission = Admission(image.processor)
        self._lifted: dict[int, Instruction] = {}
        # Thumb rounds its own address down to a word, and the others need theirs aligned.
        self._step = 1 if image.processor.language == X86_64 else 4
        self._kinds: dict[tuple[bytes, int, int], _Kind] = {}
        self._seen: set[bytes] = set()
        self._lengths: dict[bytes, set[int]] = defaultdict(set)
        """Of the instructions in `_seen`, by their first two bytes."""
        self._names: dict[int, list[str]] = defaultdict(list)
        for name, address in sorted(image.symbols.items()):
            self._names[address].append(name)

    def lift(self, address: int) -> Instruction:
        instruction = self._lifted.get(address)
        if instruction is None:
            named = address in self._names or address in self.image.imports
            try:
                instruction = (self._routine(address) if named else None) or self._instruction(address)
            except Refused as reason:
                where = self.image.describe(address)
                raise NotProved(f"`{self.text(address)}` at {where} is not admitted: {reason}") from None
            self._lifted[address] = instruction
        return instruction

    def text(self, address: int) -> str:
        if address in self.image.imports:
            return self.image.imports[address]
        code, writer, processor = self.image.code(address), Writer(), self.image.processor
        with suppress(Refused):
            writer.decoded = _LIFT[processor.language](processor, code, address, writer)
        return (
            f"{writer.decoded.mnemonic} {writer.decoded.operands}".strip()
            if writer.decoded
            else code[:4].hex(" ")
        )

    def _translate(self, code: bytes, address: int) -> tuple[Decoded, tuple[Op, ...]]:
        processor, writer = self.image.processor, Writer()
        return _LIFT[processor.language](processor, code, address, writer), tidy(writer)

    def _instruction(self, address: int) -> Instruction:
        code = self.image.code(address)
        field = find_immediate(self.image.processor.language, code)
        word = int.from_bytes(code[: field.length], "little") if field else 0
        immediate = word >> field.shift & (1 << field.bits) - 1 if field else 0
        if field and immediate > 1 and field.length <= len(code):  # With 0 or 1, the ops may be simpler.
            start = (word - (immediate << field.shift)).to_bytes(field.length, "little")
        else:
            field, immediate = Immediate(0, 0, 0), 0
            start = next((code[:n] for n in self._lengths.get(code[:2], ()) if code[:n] in self._seen), b"")
        origin = address - address % field.page
        kind = self._kinds.get((start, field.bits, address % self._step))
        if kind and kind.template:
            ops = kind.template.fill(origin, immediate)
            kind.count += 1
            if kind.count & (kind.count - 1) == 0:
                self._admission.admit(Decoded(address, code[: len(start)], kind.mnemonic, "", []), ops)
            return Instruction(ops, address + len(start))
        decoded, ops = self._translate(code, address)
        self._admission.admit(decoded, ops)
        if decoded.mnemonic == "it":
            self._admit_each(decoded.code[2:], address + 2)
        if not field.bits:
            start = decoded.code
            self._seen.add(start)
            self._lengths[code[:2]].add(len(start))
        kind = self._kinds.setdefault((start, field.bits, address % self._step), _Kind(decoded.mnemonic))
        kind.count += 1
        if kind.count == _WORTH_LEARNING and len(start) == len(decoded.code):
            kind.template = self._learn(start, field, origin)
        return Instruction(ops, address + len(decoded.code))

    def _admit_each(self, code: bytes, address: int) -> None:
        """The trials of a whole IT block can miss an instruction, if those before it change the flags."""
        while code:
            decoded, ops = self._translate(code, address)
            self._admission.admit(decoded, ops)
            code, address = code[len(decoded.code) :], address + len(decoded.code)

    def _learn(self, start: bytes, field: Immediate, origin: int) -> Template | None:
        def lift(address: int, immediate: int) -> tuple[Op, ...]:
            word = int.from_bytes(start, "little") | immediate << field.shift
            return self._translate(word.to_bytes(len(start), "little"), address)[1]

        return learn(lift, origin, max(self._step, field.page), field.bits, self.image.processor.word)

    def _routine(self, address: int) -> Instruction | None:
        if name := self.image.imports.get(address):
            if not (routine := Routine(self.image.processor, name)).ops:
                raise NotProved(f"the code calls {name}, which is not in the file")
            self.assumptions.add(f"{name}, which is not in the file, does what its standard says.")
            return Instruction(routine.ops, address)
        failure = ""
        for name in self._names[address]:
            for routine in readings(self.image.processor, name):
                try:
                    linked_routines.hold(self.image, address, routine)
                except Refused as reason:
                    failure = f"{name} at {address:#x} does not do what its standard says: {reason}"
                else:
                    self.assumptions.add(f"{name} does what its standard says; it was tested, not proved.")
                    return Instruction(routine.ops, address)
        if failure:
            raise NotProved(failure)
        return None
