"""Admits an instruction only once its ops have agreed with an emulator on edge values.

The specifications have errors, and so may our corrections. Each encoding is tested, since a reserved one can have the
ops of a right one. Every pair of floats' edge values takes long, so only the first of a form gets those.
`add r0, r1, #5` and `add r2, r3, #9` have one form, but `add r0, r0, #5` has another.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property

from rfverify.harness.proof.software.machine.edges import Values
from rfverify.harness.proof.software.machine.pcode import (
    CONSTANT,
    JUMPS,
    MEMORY,
    REGISTER,
    VALUE_CODES,
    Op,
    Place,
)
from rfverify.harness.proof.software.machine.processors import Processor
from rfverify.harness.proof.software.machine.running import Emulator, Interpreter, Memory, NoResult
from rfverify.harness.proof.software.machine.writing import Decoded, Refused

_CODES = VALUE_CODES - {"EXP"} | JUMPS | {"LOAD", "STORE", "UNDEFINED", "REQUIRE"}
_SHIFTS = ("INT_LEFT", "INT_RIGHT", "INT_SRIGHT")

admitted: set[Hashable] = set()
"""The encodings and the forms that this process has admitted."""


class Admission:
    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self._flags = [place for place in processor.registers.values() if place[2] == 1]

    @cached_property
    def _emulator(self) -> Emulator:
        return Emulator(self.processor)

    def admit(self, decoded: Decoded, ops: Sequence[Op]) -> None:
        form = self._form(decoded, ops)
        # Thumb rounds its own address down to a word.
        if (encoding := (form, decoded.code, decoded.address & 2)) not in admitted:
            self._hold(decoded, ops, thorough=form not in admitted)
            admitted.update((encoding, form))

    def _owner(self, place: Place) -> Place:
        owner = self.processor.owners.get(place[1])
        if owner is None or place[1] + place[2] > owner[1] + owner[2]:
            raise Refused("it uses a register that holds the processor's mode or other special state")
        return owner

    def _form(self, decoded: Decoded, ops: Sequence[Op]) -> Hashable:
        numbers = {self.processor.stack_pointer: 0}
        form: list[Hashable] = [self.processor, decoded.mnemonic, len(decoded.code)]
        for code, output, inputs in ops:
            if code not in _CODES:
                raise Refused("its specification does not say what it computes")
            form.append(code)
            for place in (*inputs, output) if output else inputs:
                space, offset, size = place
                if space == REGISTER and (owner := self._owner(place))[2] > 1:
                    form.append(
                        (numbers.setdefault(owner, len(numbers)), offset - owner[1], size, "register")
                    )
                elif space == MEMORY or (space == CONSTANT and size and 1 < offset < (1 << 8 * size) - 1):
                    form.append((size, code in _SHIFTS and offset >= 8 * inputs[0][2]))
                else:
                    form.append(place)
        return tuple(form)

    def _operands(self, ops: Sequence[Op]) -> tuple[list[Place], set[Place], set[Place]]:
        """The registers that the ops read, those that they write, and those that addresses depend on."""
        read = {self._owner(x): None for op in ops for x in op.inputs if x[0] == REGISTER}
        written = {self._owner(op.output) for op in ops if op.output and op.output[0] == REGISTER}
        feeding: set[Place] = set()
        for code, output, inputs in reversed(ops):
            if code in ("LOAD", "STORE"):
                feeding.add(inputs[0])
            elif output in feeding:
                feeding.update(inputs)
        return list(read), written, {self._owner(place) for place in feeding if place[0] == REGISTER}

    def _hold(self, decoded: Decoded, ops: Sequence[Op], thorough: bool) -> None:
        processor, emulator, values = self.processor, self._emulator, Values(ops)
        address, following = decoded.address, decoded.address + len(decoded.code)
        read, written, pointers = self._operands(ops)
        used = list(dict.fromkeys([*read, *sorted(written), *self._flags]))
        flags = [place for place in read if place[2] == 1]
        operands = len(set(read) - pointers - set(flags)) + any(op.code == "LOAD" for op in ops)
        if not (thorough if values.floats else operands > 1):
            values.pairs = 0
        drawn = (24 if thorough else 8) if operands else 6
        trials = max(values.pairs + drawn, 1 << len(flags))
        emulator.put_code(address, decoded.code)
        others = {
            place: values.random.getrandbits(8 * place[2]) & (~15 if place == processor.stack_pointer else -1)
            for place in processor.registers.values()
            if place not in used
        }
        emulator.set(others)
        interpreter, agreed = Interpreter(ops, used), 0
        for attempt in range(6 * trials):
            # Values on which the ops claim nothing are drawn again, a few times.
            trial = max(agreed, attempt // 6)
            values.start(trial)
            registers = {}
            for place in used:
                if place[2] == 1:  # A flag that the ops do not read takes both values too.
                    registers[place] = trial >> (flags.index(place) if place in flags else 0) & 1
                elif place in pointers or place == processor.stack_pointer:
                    registers[place] = values.address(
                        place[2], place == processor.stack_pointer or trial < values.pairs
                    )
                else:
                    registers[place] = (
                        values.draw(place[2]) if place in read else values.random.getrandbits(8 * place[2])
                    )
            memory = Memory(values.draw)
            memory.update(zip(range(address, following), decoded.code, strict=True))
            try:
                target = interpreter.run(registers, memory, address, following)
            except NoResult:
                continue
            if self._unfit(memory, range(address, following), target):
                continue
            emulator.prepare(registers, memory)
            if decoded.mnemonic == "it" and target != following:
                emulator.stay_at(target)
            if emulator.run(address, following) != target:
                raise Refused("its specification and the emulator differ on the next address")
            emulator.compare(interpreter, used, memory)
            if emulator.written_bytes != memory.written or not emulator.read_bytes <= memory.keys():
                raise Refused("its specification and the emulator differ on the memory that it uses")
            agreed += 1
            if agreed == trials:
                break
        if agreed < (4 if thorough else 1):
            raise Refused("no values were found on which it runs without a fault")
        if any(emulator.get(place) != value for place, value in others.items()):
            raise Refused("the emulator changes a register that its specification does not")

    def _unfit(self, memory: Memory, code: range, target: int) -> bool:
        """Whether the trial rewrites its code, wraps around, or jumps to where Cortex-M returns from exceptions."""
        wraps = max(memory) >> 8 * self.processor.word
        special = self.processor.code_bit and target >= 0xF0000000
        return bool(wraps or special or target in code or not memory.written.isdisjoint(code))
