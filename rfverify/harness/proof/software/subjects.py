"""The code that is to be proved, whoever wrote it, and the way to make a `Program` of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from rfverify.common.errors import InputError
from rfverify.generators.batch_calls import batch_calls_in
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.backends import Backend, first_installed
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.software.binaries import Emulator
from rfverify.harness.proof.software.building import Program, link_foreign, link_ours
from rfverify.harness.proof.software.machine import elf
from rfverify.harness.provenance import without_own_folders
from rfverify.harness.report import Result
from rfverify.harness.settings import Settings
from rfverify.runners.base import Build, CompilingRunner, Runner
from rfverify.runners.foreign.base import Code
from rfverify.runners.foreign.binary import BINARY, ELF, Binary
from rfverify.runners.tools import Package

_OTHER_PROCESSORS = {
    "avr": "AVR",
    "armhf": "32-bit ARM under Linux",
    "riscv64": "RV64",
    "s390x": "s390x",
    "i686": "32-bit x86",
}
"""By the end of a runner's name. They are refused before any build; any other is refused by its ELF header."""
_EMULATOR = Package("unicorn", "`pip install unicorn`")


@dataclass(frozen=True)
class Subject:
    trial: Trial
    """The model with its samples. For our own code it has the files too, or emits them."""
    backend: Backend | None
    """None for a binary that runs in the emulator."""
    code: Code | None = None
    """Another tool's code, or a binary."""
    gaps: bool = True
    """Whether NaN is among the inputs."""

    def new_result(self) -> Result:
        mode = self.trial.forest.aggregation
        if not self.backend:
            tools = {_EMULATOR.name: _EMULATOR.find().version}
            return Result(ELF, _EMULATOR.name, mode, self.trial.numbers.name, tools=tools)
        result = self.backend.new_result(mode)
        return replace(result, target=ELF) if self.is_binary else result

    @property
    def is_binary(self) -> bool:
        return self.code is not None and self.code.generator == BINARY

    @cached_property
    def has_batches(self) -> bool:
        """Whether it is our code, with calls for many samples."""
        if self.code or not self.backend:
            return False
        texts = map(str, self.files.values())
        return bool(batch_calls_in(texts, self.trial.name, self.backend.language, self.trial.outputs))

    @cached_property
    def files(self) -> dict[str, str | bytes]:
        if self.code:
            return dict(self.code.files)
        assert self.backend
        return dict(self.trial.files(self.backend.language))


def require_provable(runners: Sequence[Runner]) -> None:
    for runner in runners:
        if processor := _OTHER_PROCESSORS.get(runner.name.rpartition("-")[2]):
            problem = f"builds for {processor}, and proofs cover x86-64, AArch64, Cortex-M and RV32IMC"
        elif not isinstance(runner, CompilingRunner):
            problem = "makes no program of machine code to prove"
        else:
            continue
        raise InputError(f"the runner {runner.name} {problem}; test its code with `rfverify verify`")


def binary_subject(trial: Trial, code: Code, settings: Settings, *, gaps: bool = True) -> Subject:
    """This machine runs the file if it can, behind a driver that its C compiler builds."""
    settings.require_no_build()
    backend = first_installed(settings, "c") if Binary(code, trial.outputs).is_native else None
    return Subject(trial, backend and replace(backend, required=True), code, gaps)


@contextmanager
def opened(builds: BuildPool, subject: Subject, result: Result) -> Iterator[Program]:
    """The files and the commands go in `result`. Raises `ToolError` or `CannotHold`."""
    trial, backend, code = subject.trial, subject.backend, subject.code
    if backend and backend.broken:
        raise backend.broken
    result.hash_files(files := subject.files)
    if code:
        language, tools = (backend.language, backend.tools) if backend else (LANGUAGES["c"], {})
        given = () if subject.is_binary else files.items()
        seconds, flags = trial.weight / 50, backend.flags if backend else ()
        folder = builds.open(given, language, trial.numbers, tools, seconds, flags)
    else:
        assert backend
        folder = builds.prepare(backend, {trial: {name: str(text) for name, text in files.items()}})
    with folder as build:
        try:
            if code and subject.is_binary:
                yield _binary_program(build, trial, Binary(code, trial.outputs))
            elif code:
                assert backend
                yield link_foreign(build, backend, trial, code)
            else:
                assert backend
                yield replace(
                    link_ours(build, backend, trial), left_out=_edited_headers(trial, backend, files)
                )
        finally:
            result.commands = list(map(without_own_folders, dict.fromkeys(build.commands)))


def _edited_headers(trial: Trial, backend: Backend, files: Mapping[str, str | bytes]) -> list[str]:
    emitted = replace(trial, sources=None).files(backend.language) if trial.sources else files
    return [
        f"{name}, which is not as emitted, and so may lead a caller to other code than was proved"
        for name in backend.language.file_names(trial.name)[:-1]
        if files[name].splitlines() != emitted[name].splitlines()
    ]


def _binary_program(build: Build, trial: Trial, binary: Binary) -> Program:
    path, forest = binary.write(build), trial.forest
    left_out = [f"{symbol}, {binary.why_absent}" for symbol in binary.absent]
    left_out += [f"{symbol}, which the file also has" for symbol in binary.others]
    left_out += [
        f"what other files get for {symbol}, which this one does not export" for symbol in binary.private
    ]
    left_out += ["any copy of the code that a compiler has inlined in a caller"] * (not binary.is_object)
    left_out += ["the exported constants, names and labels"]
    if binary.is_native:
        return Program(path, binary.entries, binary.start(build, forest.feature_count), left_out=left_out)
    try:
        image = elf.load(path)
    except (NotProved, InputError) as error:
        raise InputError(f"{binary.name}: {str(error).replace(str(path), 'it')}") from None
    steps = 10**6 + 1_000 * (trial.weight + forest.tree_count * forest.combining.sum_count)
    return Program(path, binary.entries, Emulator(image, binary, steps), left_out=left_out)
