"""Feed samples to code on a chip, and measure it. rfverify's code and other exporters' go through the same driver."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rfverify.common.arrays import Words
from rfverify.common.errors import CannotHold
from rfverify.runners.base import read_words
from rfverify.runners.footprint import Footprint
from rfverify.runners.microcontrollers.board import Board, Size
from rfverify.runners.microcontrollers.chips import PROGRAM
from rfverify.runners.process import ToolError, excerpt

_DRIVER_STACK = 40
"""The least that the driver needs for its own frames."""
_LEAST_GUARD = 32
"""For library routines, whose frames the compiler does not report."""
_ALIGNMENT = 8
"""The most flash that padding after the samples can take."""
_MOST_WORDS = 200_000
"""Of one load, so that its output stays under the limit on a process's."""
_END_OF_SAMPLES = b"\xff\xff"
_STACK_OVERFLOW = b"the stack ran into the data"
_OUTPUT = re.compile(rb"(?P<words>(?:[0-9a-f]+\n)*+)stack (?P<stack>[0-9a-f]+)\n")


@dataclass(frozen=True)
class Subject:
    """A model that the compiled sources offer as two functions of its inputs and outputs: see chip_calls.h."""

    input_bytes: int
    outputs: int


class _Load(NamedTuple):
    """As many samples as the flash holds beside the code."""

    data: bytes
    words: int
    """How many the driver must write for them."""


def _guard_option(size: int) -> str:
    """Under -flto the frames are known only once the driver has been compiled and linked."""
    return f"-Wl,--defsym=rfverify_guard_bytes_={size}"


class Firmware:
    """Build once, to run any number of times. `CannotHold` if the chip is too small."""

    def __init__(
        self, board: Board, sources: Sequence[str], subjects: Sequence[Subject], word_bytes: int
    ) -> None:
        self.board, self._subjects, self._word_bytes = board, subjects, word_bytes
        self._sources = ["chip_driver.c", *sources, "chip_samples.S"]
        self._times: list[Words] = []
        self._stack = 0
        self._idle = 0
        """The ticks that timing a call of an empty function gives."""
        build = board.build
        input_bytes = max(subject.input_bytes for subject in subjects)
        output_bytes = max(subject.outputs for subject in subjects) * word_bytes
        self._require("RAM", input_bytes + output_bytes, board.chip.ram, " for its inputs and outputs")

        build.write_driver(
            "chip_driver.c",
            subjects=subjects,
            input_bytes=input_bytes,
            output_bytes=output_bytes,
            word_bytes=word_bytes,
            stack_overflow=_STACK_OVERFLOW.decode(),
        )
        build.write_driver("chip_samples.S")
        build.write_driver("chip_empty.c")
        board.compile_support("chip_driver.c", "chip_empty.c")
        self._size = self._size_of_predict(sources) if len(subjects) == 1 else None
        if self._size:
            self._require("flash", self._size.flash, board.chip.flash)

        self._put_in_flash(b"")
        whole = board.linked_size(self._sources, _guard_option(_LEAST_GUARD))
        self._room = board.chip.flash - whole.flash - _ALIGNMENT
        self._free_ram = board.chip.ram - whole.ram
        needed = whole.flash + _ALIGNMENT + len(_END_OF_SAMPLES) + input_bytes
        self._require("flash", needed, board.chip.flash, " with all its entry points and the driver")
        # The driver watches the bytes above the data for a write. The stack must not be able to step over them,
        # and it can go unwritten for two frames: a function's, and that of a callee which saves no register.
        self._guard = _LEAST_GUARD + sum(board.frames()[:2])
        needed = whole.ram + self._guard + _DRIVER_STACK
        self._require("RAM", needed, board.chip.ram, " with its inputs, outputs, stack and the stack's guard")

    def _size_of_predict(self, sources: Sequence[str]) -> Size:
        empty = self.board.linked_size(["chip_empty.c"])
        full = self.board.linked_size(["chip_empty.c", *sources], "-Wl,--undefined=rfverify_predict_0_")
        return Size(full.flash - empty.flash, full.ram - empty.ram)

    def _require(self, memory: str, needed: int, there: int, how: str = "") -> None:
        if needed > there:
            raise CannotHold(
                f"too big for the {self.board.chip.name}'s {memory}: it needs {needed:,} bytes of {there:,}{how}"
            )

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[Words]:
        """For each subject, from rows of its own input type, rows of output words."""
        words = np.concatenate([self._run_load(load) for load in self._loads(inputs)])
        widths = [subject.outputs + 1 for subject in self._subjects]  # The time comes last.
        ends = np.cumsum([len(rows) * width for rows, width in zip(inputs, widths, strict=True)])
        tables = [part.reshape(-1, width) for part, width in zip(np.split(words, ends), widths, strict=False)]
        self._times.append(tables[0][:, -1])
        return [table[:, :-1] for table in tables]

    @property
    def footprint(self) -> Footprint | None:
        """Over all the samples so far. Several models in one program have none."""
        times = np.concatenate([np.zeros(0), *self._times])
        if self._size is None or not len(times):
            return None
        chip = self.board.chip
        # A clock ticks over twice for each instruction, so rounding gives the exact count.
        times = np.rint(times / chip.ticks_per_unit) - np.rint(self._idle / chip.ticks_per_unit)
        return Footprint(
            chip=chip.name,
            flash_bytes=self._size.flash,
            ram_bytes=self._size.ram,
            stack_bytes=math.ceil(self._stack / chip.stack_step) * chip.stack_step,
            time_unit=chip.time_unit,
            most_time=int(times.max()),
            mean_time=float(times.mean()),
        )

    def _loads(self, inputs: Sequence[NDArray[Any]]) -> Iterator[_Load]:
        """Each sample follows its subject's number. All the chips are little-endian."""
        data, words = bytearray(), 0
        for index, (subject, rows) in enumerate(zip(self._subjects, inputs, strict=True)):
            for row in rows.astype(rows.dtype.newbyteorder("<")):
                record = index.to_bytes(2, "little") + row.tobytes()
                if len(data) + len(record) > self._room or words > _MOST_WORDS:
                    yield _Load(bytes(data), words)
                    data, words = bytearray(), 0
                data += record
                words += subject.outputs + 1
        yield _Load(bytes(data), words)

    def _put_in_flash(self, data: bytes) -> None:
        build = self.board.build
        (build.folder / "samples.bin").write_bytes(data + _END_OF_SAMPLES)
        build.written.add("samples.bin")
        self.board.compile_support("chip_samples.S")

    def link(self, samples: bytes) -> Path:
        """The program, with these samples in its flash."""
        self._put_in_flash(samples)
        self.board.link(self._sources, _guard_option(self._guard))
        return self.board.build.folder / PROGRAM

    def _run_load(self, load: _Load) -> Words:
        board, digits = self.board, 2 * self._word_bytes
        self.link(load.data)
        text = board.chip.emulate(board.build)
        if _STACK_OVERFLOW in text:
            raise CannotHold(
                f"too big for the {board.chip.name}'s RAM: its stack needs more than the "
                f"{self._free_ram - self._guard:,} bytes of {board.chip.ram:,} that the data and "
                f"a guard of {self._guard:,} leave"
            )
        if not (output := _OUTPUT.fullmatch(text)):
            said = re.search(rb"(?m)^stopped: (.*)", text)
            problem = excerpt(said[1]) if said else "it did not run to its end"
            raise ToolError(f"the program failed on the {board.chip.name}: {problem}", excerpt(text))
        self._stack = max(self._stack, int(output["stack"], 16))
        words = read_words(output["words"], digits, 1 + load.words)
        self._idle = int(words[0])
        return words[1:]
