"""Make any kind of code callable: another tool's, our own after editing or compiling, or a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import CannotHold, InputError, MissingTool
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.audit.edited import GENERATOR, changed_directives, is_edited, spec_of
from rfverify.harness.audit.evidence import AuditJob
from rfverify.harness.engine.backends import Backend, first_installed
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.provenance import without_own_folders
from rfverify.harness.report import Report
from rfverify.harness.settings import Settings
from rfverify.model.combining import Combining
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.links import linked
from rfverify.oracle.ports import from_bits, input_bits, nearest
from rfverify.runners.foreign.base import Call, Signature
from rfverify.runners.foreign.binary import BINARY, Binary
from rfverify.runners.foreign.command import Command
from rfverify.runners.foreign.on_chip import OnChip
from rfverify.runners.foreign.registry import ADAPTERS
from rfverify.runners.microcontrollers.chips import Chip
from rfverify.runners.microcontrollers.runners import RUNNERS as CHIP_RUNNERS
from rfverify.runners.process import ToolError

_COMPILERS = {"c": ("gcc", "clang"), "cpp": ("g++", "clang++")}
"""The runners that can build another tool's code, beside those of microcontrollers."""


class Caller:
    """Gives a row for each sample: `y`, then whatever else the code shows."""

    def __init__(self, call: Call, combining: Combining, *, is_scaled: bool = False) -> None:
        self._call, self._combining, self._is_scaled = call, combining, is_scaled
        self.columns: list[int] = []
        """Which of the model's outputs the rows hold, once the code has answered."""

    def __call__(self, samples: Floats) -> Floats:
        columns, table = self._call(samples)
        if self._combining.formula and self._combining.gives_class and columns[:2] != [0, 1]:
            raise ToolError("a formula can hide a wrong tree, so the code must give both y and the scores")
        if columns[0]:
            columns, table = [0, *columns], np.column_stack([self.decide(columns, table), table])
        if self.columns not in ([], columns):
            raise ToolError("the code showed other outputs when it was run again")
        self.columns = columns
        return table

    def decide(self, columns: list[int], table: Floats) -> Floats:
        """Code that shows no class leaves the choice to its caller, who chooses as the model does."""
        combining = self._combining
        values = table[:, : combining.sum_count]
        if combining.decision != "cutoff":
            return np.asarray(values.argmax(axis=1), dtype=np.float64)
        if self._is_scaled:
            raise ToolError("fixed-point and integer scores cannot be held against the cut-off: print y too")
        if columns[0] <= combining.score_count:
            return (values[:, -1] > combining.cutoff).astype(np.float64)
        beyond = (table[:, -1] - _linked_cutoff(combining)) * combining.link_divisor
        return (beyond > 0).astype(np.float64)


def _linked_cutoff(combining: Combining) -> float:
    assert combining.link
    cutoff = np.array([[combining.cutoff]], dtype=combining.sum_type.name)
    return float(linked(combining.link, cutoff, combining.link_divisor)[0, 0])


def _second_of_two(call: Call, samples: Floats) -> tuple[list[int], Floats]:
    """As the only score. The library's own `predict_proba` gives 1 - margin beside the margin."""
    first, second = call(samples)[1].T
    if not ((first == 1 - second) | (first == nearest(1 - second, FLOAT32))).all():
        raise ToolError("the code gives two values for one margin, and they do not add up to 1")
    return [1], second[:, None]


def chip_of(settings: Settings) -> Chip | None:
    """The microcontroller that the runner stands for, if it is one."""
    named = [runner for runner in CHIP_RUNNERS if runner.name in map(str.lower, settings.runners)]
    return named[0].chip(settings.flags.get("cflags", ())) if named else None


def _require_working(backend: Backend) -> None:
    if backend.missing or backend.broken:
        raise backend.broken or MissingTool(backend.missing)


def _read_constants_on_host(builds: BuildPool, trial: Trial, target: str, report: Report) -> None:
    """A chip may have no room for the texts, and a plugin may not read them. In edited code they must be read."""
    host = first_installed(
        replace(builds.settings, runners=[], flags={}, numbers=[trial.numbers.name]), target
    )
    if host.missing or host.broken:
        raise host.broken or MissingTool(f"the edited code's constants were not read: {host.missing}")
    (outcome,) = builds.build(host, [trial])
    if outcome.got is None:
        raise outcome.error or CannotHold(outcome.refusal)
    report.notes.append(f"the exported constants were read with {host.runner.name} too")


@contextmanager
def _calling_binary(job: AuditJob, builds: BuildPool, report: Report) -> Iterator[Caller]:
    forest, numbers, (result,) = job.forest, job.code.numbers, report.results
    binary = Binary(job.code, forest.combining.outputs(numbers))
    if not binary.is_native:
        raise InputError(
            f"this machine cannot call {binary.name}: an audit takes an object or shared library for its own "
            "processor that exports the entry points; `rfverify prove --binary` takes others, and firmware"
        )
    backend = first_installed(replace(builds.settings, runners=[], flags={}, numbers=[numbers.name]), "c")
    result.runner, result.tools = backend.runner.name, backend.versions
    _require_working(backend)
    report.findings.append(f"Called: {', '.join(entry.symbol for entry in binary.entries)}.")
    report.findings += [f"Not called: {symbol}, {binary.why_absent}." for symbol in binary.absent]
    report.findings += [f"Not called: {symbol}, which the file also has." for symbol in binary.others]
    columns = [column for entry in binary.entries for column in entry.columns]
    with builds.open((), backend.language, numbers, backend.tools, forest.row_count / 50) as build:
        try:
            run = binary.start(build, forest.feature_count)

            def call(samples: Floats) -> tuple[list[int], Floats]:
                return columns, from_bits(run(input_bits(samples, numbers)), numbers.result)

            yield Caller(call, forest.combining, is_scaled=not numbers.is_float)
        finally:
            result.commands = list(map(without_own_folders, dict.fromkeys(build.commands)))


@contextmanager
def calling(job: AuditJob, builds: BuildPool, report: Report) -> Iterator[Caller]:
    """Build the code and give a `Caller` for it. The runner and its tools are recorded in `report`."""
    code, forest, settings, (result,) = job.code, job.forest, builds.settings, report.results
    combining = forest.combining
    if code.generator == BINARY:
        with _calling_binary(job, builds, report) as binary_caller:
            yield binary_caller
        return
    is_ours, seconds = code.generator == GENERATOR, forest.row_count / 50
    compilers = _COMPILERS.get(code.target, ())
    allowed = (*compilers, *(runner.name for runner in CHIP_RUNNERS)) if compilers else ()
    if not is_ours and any(runner.lower() not in allowed for runner in settings.runners):
        choice = f"is one of {', '.join(allowed)}" if allowed else "does not apply"
        raise InputError(f"for this code, --runner {choice}; for another toolchain, use --command")
    if len(settings.runners) > 1:
        raise InputError("an audit takes one --runner")
    if job.command:
        if any(settings.flags.values()):
            raise InputError("--command takes no compiler flags")
        result.commands = [without_own_folders(job.command)]
        command = Command(job.command, combining.outputs(), builds.timeout(seconds))
        yield Caller(command, combining, is_scaled=not code.numbers.is_float)
        return
    chip = None if is_ours else chip_of(settings)
    if chip:  # Its runner is for C and may lack float64. Neither bears on another tool's code.
        backend = first_installed(replace(settings, numbers=[FLOAT32.name]), "c")
        backend = replace(backend, language=LANGUAGES[code.target])
    else:
        settings = replace(settings, numbers=[code.numbers.name] if is_ours else [])
        backend = first_installed(settings, "python" if code.target == "onnx" else code.target)
    result.runner = "onnxruntime" if code.target == "onnx" else backend.runner.name
    result.tools, result.flags = backend.versions, list(backend.flags)
    _require_working(backend)

    def call_ours(samples: Floats) -> tuple[list[int], Floats]:
        sources = {name: data.decode() for name, data in code.files.items()}
        trial = Trial(forest, code.numbers, samples, spec_of(code).options, sources=sources)
        (outcome,) = builds.build(backend, [trial])
        result.commands = list(map(without_own_folders, outcome.commands))
        if outcome.got is None:
            raise outcome.error or CannotHold(outcome.refusal)
        result.measured(result.footprint or outcome.footprint)
        if not caller.columns and builds.unread_constants() and is_edited(code, forest):
            if lines := changed_directives(code, forest):
                raise CannotHold(
                    f"this runner does not read all the exported constants, and with the edit {lines[0]!r} this "
                    "machine could read others; audit the file on a runner with room for them"
                )
            _read_constants_on_host(builds, replace(trial, samples=samples[:1]), code.target, report)
        return list(range(trial.outputs.total)), from_bits(outcome.got, code.numbers.result)

    if is_ours:
        yield (caller := Caller(call_ours, combining))
        return
    at_cutoff = _linked_cutoff(combining) if combining.gives_class and combining.link == "exp" else None
    signature = Signature(
        forest.feature_count, forest.class_count, forest.class_labels, combining.outputs(), at_cutoff
    )
    # m2cgen gives every classifier a value for each class, even one that has a single margin and no link.
    doubled = code.generator == "m2cgen" and signature.classes > len(signature.values)
    if doubled:
        signature = signature._replace(outputs=signature.outputs._replace(probabilities=2))
    with builds.open(
        code.files.items(), backend.language, FLOAT64, backend.tools, seconds, backend.flags
    ) as build:
        adapter = ADAPTERS[code.generator]
        try:
            if chip:
                call: Call = OnChip(
                    build, chip, adapter.c_interface(code, signature), signature, code.numbers, report.notes
                )
            else:
                call = adapter.start(build, code, signature, report.notes)
            yield Caller(partial(_second_of_two, call) if doubled else call, combining)
        finally:
            result.measured(build.footprint)
            result.commands = list(map(without_own_folders, dict.fromkeys(build.commands)))
