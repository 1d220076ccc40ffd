"""What a runner is given and what it must give back."""

import os
import re
import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rfverify.common.arrays import Words
from rfverify.common.options import CodeOptions
from rfverify.common.text import counted
from rfverify.generators.batch_calls import CHECKING, BatchCall, batch_calls_in
from rfverify.generators.constants import Export
from rfverify.generators.environment import templates_of
from rfverify.generators.hardware.streams import Ports
from rfverify.generators.languages import Language
from rfverify.model.combining import Outputs
from rfverify.model.numbers import NumberFormat
from rfverify.runners.footprint import Footprint
from rfverify.runners.process import LOG_LIMIT, Output, ToolError, excerpt, run_process
from rfverify.runners.tools import Found, Tool

CONSTANTS_FILE = "constants.txt"
"""Where a driver shows the exported constants: a line for each, with its unit's name, its own, and its words."""

BATCHES_FILE = "batches.txt"
"""A line for each unit and batch call: their names, and `same` or how the call differs from the single one."""


@dataclass(frozen=True)
class Unit:
    """One forest's code and inputs. It holds nothing of the forest or of the right answers."""

    name: str
    files: Mapping[str, str]
    inputs: Words
    """One row of bit patterns for each sample."""
    shows: Outputs
    """How many values the code gives of each kind."""
    code: CodeOptions = field(default_factory=CodeOptions)
    """What it was emitted with, where that bears on how it is called."""
    exports: Sequence[Export] = ()
    """The constants to show."""
    encodes: bool = False
    """The inputs are float32 values for its encoder, whose codes it is called on. Those follow its outputs."""
    ports: Ports | None = None
    """For a core."""

    @property
    def samples(self) -> int:
        return len(self.inputs)

    @property
    def features(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def outputs(self) -> int:
        return self.shows.total + self.features * self.encodes


@dataclass
class Build:
    """A fresh folder that already holds the units' files, and the means to run tools in it."""

    folder: Path
    language: Language
    numbers: NumberFormat
    units: Sequence[Unit]
    tools: Mapping[str, Found]
    timeout: float
    flags: Sequence[str] = ()
    """The user's own flags for this runner's compiler."""
    strict: bool = True
    """Whether a warning is an error. It is for code that rfverify emitted."""
    stop: threading.Event | None = None
    commands: list[str] = field(default_factory=list)
    written: set[str] = field(default_factory=set)
    """The drivers and sample files, which a saved failure keeps."""
    footprint: Footprint | None = None
    """What a microcontroller's runner measured, in a build of one unit."""

    @property
    def sources(self) -> list[str]:
        """Each unit's main file."""
        return [self.language.file_names(unit.name)[-1] for unit in self.units]

    @property
    def batch_calls(self) -> list[list[BatchCall]]:
        """For each unit, those in the files of its name."""
        calls = []
        for unit in self.units:
            texts = [unit.files.get(file, "") for file in self.language.file_names(unit.name)]
            calls.append(batch_calls_in(texts, unit.name, self.language, unit.shows))
        return calls

    @property
    def word_bytes(self) -> int:
        return 4 if self.numbers.result.bits <= 32 else 8

    @property
    def word_digits(self) -> int:
        return -(-self.numbers.result.bits // 4)

    @property
    def result_count(self) -> int:
        return sum(unit.samples * unit.outputs for unit in self.units)

    def execute(
        self,
        tool: str,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        stdin: Path | None = None,
        stdout_limit: int | None = None,
    ) -> Output:
        """Run one of the runner's tools, or a program in the folder."""
        argv = [self.tools[tool].path if tool in self.tools else tool, *arguments]
        settings = [f"{name}={shlex.quote(value)}" for name, value in (env or {}).items()]
        self.commands.append(" ".join([*settings, shlex.join(argv)]))
        try:
            return run_process(
                argv,
                cwd=self.folder,
                # The tools' own temporary files go when the folder goes, even if the tools are killed.
                # No tool is told the folder's path: some hand it to a shell unquoted.
                env={**os.environ, "TMPDIR": ".", "TMP": ".", **(env or {})},
                stdin=stdin,
                timeout=self.timeout,
                stdout_limit=stdout_limit or LOG_LIMIT + 32 * self.result_count,
                stop=self.stop,
            )
        except ToolError as error:
            # The folder's name is random, and the log goes in a report.
            error.log = error.log.replace(str(self.folder.resolve()), ".")
            raise

    def write_driver(self, file: str, **context: Any) -> None:
        """Write the file from templates/FILE.j2."""
        text = (
            _drivers()
            .get_template(f"{file}.j2")
            .render(
                {
                    "build": self,
                    "language": self.language,
                    **CHECKING,
                    "units": self.units,
                    **self.language.type_names(self.numbers),
                }
                | context
            )
        )
        (self.folder / file).write_text(text, encoding="utf-8", newline="")
        self.written.add(file)

    def write_samples(self) -> None:
        """Write samples.bin: each unit's samples in turn, as big-endian words."""
        words = np.concatenate([unit.inputs.ravel() for unit in self.units])
        words.astype(f">u{self.word_bytes}").tofile(self.folder / "samples.bin")
        self.written.add("samples.bin")

    def read_words(self, text: bytes) -> Words:
        return read_words(text, self.word_digits, self.result_count)

    def split(self, words: Words) -> list[Words]:
        """Each unit's results, from all of them in turn."""
        ends = np.cumsum([unit.samples * unit.outputs for unit in self.units])
        parts = np.split(words, ends[:-1])
        return [
            part.reshape(unit.samples, unit.outputs) for unit, part in zip(self.units, parts, strict=True)
        ]

    def results(self, output: Output) -> list[Words]:
        return self.split(self.read_words(output.stdout))

    def batch_findings(self) -> dict[tuple[str, str], str]:
        """By unit and batch call, what the driver found wrong, or nothing. A chip's or a plugin's may call none."""
        file = self.folder / BATCHES_FILE
        lines = file.read_text(encoding="latin-1").splitlines() if file.exists() else ()
        found = {}
        for line in lines:
            if not (parts := re.fullmatch(r"(\w+) (\w+) (?:same|(\w.+))", line)):
                raise ToolError(f"{BATCHES_FILE} has an unreadable line: {line[:60]!r}")
            found[parts[1], parts[2]] = parts[3] or ""
        return found

    def shown_constants(self) -> dict[str, dict[str, list[str]]]:
        """By unit and name, the words that the driver wrote. A plugin's own driver may write none."""
        file = self.folder / CONSTANTS_FILE
        shown: dict[str, dict[str, list[str]]] = {unit.name: {} for unit in self.units}
        asked = {(unit.name, one.name): one for unit in self.units for one in unit.exports}
        for line in file.read_text(encoding="latin-1").splitlines() if file.exists() else ():
            unit, name, *words = line.split() if " " in line.strip() else (line, "")
            export = asked.pop((unit, name), None)
            if not export or (
                export.is_list and not all(re.fullmatch(r"x([0-9a-f]{2})*|missing", word) for word in words)
            ):
                raise ToolError(f"{CONSTANTS_FILE} has an unreadable line: {line[:60]!r}")
            shown[unit][name] = words
        return shown


class WrongConstant(ToolError):
    """The code ran and gave the right bits, but a constant that it exports is not the model's."""


class WrongBatch(WrongConstant):
    """Likewise, but a call for many samples does not give the bits of the call for one."""


def read_words(text: bytes, digits: int, count: int) -> Words:
    """Exactly `count` results, each a line of hexadecimal digits, and nothing else."""
    text = text.replace(b"\r\n", b"\n")
    size = digits + 1
    lines = np.frombuffer(text, dtype=np.uint8)
    if len(text) == size * count:
        values = _HEX_DIGITS[lines.reshape(-1, size)[:, :-1]]
        if (lines[size - 1 :: size] == ord("\n")).all() and (values < 16).all():
            words = np.zeros(count, dtype=np.uint64)
            for column in values.T:
                words = words << np.uint64(4) | column
            return words
    for number, line in enumerate(text.splitlines(), start=1):
        if not re.fullmatch(rb"[0-9a-fA-F]{%d}" % digits, line):
            kind = (
                "has an X or Z bit"
                if re.fullmatch(rb"[0-9a-fA-FxXzZ]+", line) and re.search(rb"[xXzZ]", line)
                else "is unreadable"
            )
            raise ToolError(
                f"line {number} of the output {kind}: {line[:60].decode(errors='replace')!r}", excerpt(text)
            )
    lines_seen = text.count(b"\n")
    raise ToolError(f"expected {counted(count, 'line')} of output and got {lines_seen}", excerpt(text))


_HEX_DIGITS = np.full(256, 255, dtype=np.uint8)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@cache
def _drivers() -> Any:
    return templates_of("rfverify.runners", "rfverify.generators")


class Runner(ABC):
    """One toolchain. Other packages add theirs under the entry point group `rfverify.runners`."""

    name: str
    targets: tuple[str, ...]
    tools: tuple[Tool, ...] = ()
    is_host: bool = True
    """Host runners run by default; the others only when named."""
    flags_option: str | None = None
    """The option that holds the user's flags for it, such as "cflags"."""
    batch_rows: int = 12_000
    """Nodes worth gathering in one build. The dearer a start, the more."""
    cost: float = 1
    """Roughly its time for a node, in units of a C compiler's. The longest of the waiting builds starts first."""
    is_slow: bool = False
    """Whether it takes long over each sample, as a simulator does."""
    has_float64: bool = True
    calls_batches: bool = False
    """Whether its driver must report on the batch calls."""

    @abstractmethod
    def run(self, build: Build) -> list[Words]:
        """Execute the units' files. Return for each a row per sample: the bits of `y`, then of the arrays.

        All are in the format `numbers.result`, as the samples are. Raise `ToolError` on any failure, or
        `CannotHold` if the code is too big for the machine.
        """


class CompilingRunner(Runner):
    """A toolchain that makes a program of machine code, which can be had without running it."""

    launcher: tuple[str, ...] = ()
    """The emulator that runs the program, if it needs one."""

    @abstractmethod
    def compile(self, build: Build) -> Path:
        """Link the units with a driver, and return the program, which is in the build's folder. Run nothing."""

    def run(self, build: Build) -> list[Words]:
        program = self.compile(build)
        build.write_samples()
        return build.results(build.execute(*self.launcher, f"./{program.name}"))
