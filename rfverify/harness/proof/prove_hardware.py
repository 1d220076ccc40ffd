"""`rfverify prove` for hardware: choose the cores and their tools, examine each, and report."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rfverify.common.errors import InputError, MissingTool
from rfverify.generators.languages import LANGUAGES, Language
from rfverify.generators.languages.choices import chosen_languages
from rfverify.generators.languages.spec import read_spec
from rfverify.harness.engine.backends import Backend, find_tools, first_installed
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.trials import Trial
from rfverify.harness.failures.explain import explain
from rfverify.harness.failures.shrink import shrink
from rfverify.harness.proof.hardware.core import ProofResult, Prover
from rfverify.harness.proof.verdicts import note_other_model, record_verdict, require_format
from rfverify.harness.provenance import without_own_folders
from rfverify.harness.report import Failure, Report, Result, describe_model
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.importers.loading import Model
from rfverify.model.capacity import require_room
from rfverify.model.types import types_of
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.fpga import PARTS, described
from rfverify.runners.process import ToolError
from rfverify.runners.tools import Found
from rfverify.runners.verilator import VerilatorRunner
from rfverify.runners.yosys import YOSYS

_HARDWARE = [record for record in LANGUAGES.values() if record.is_hardware]
_VERILATOR = VerilatorRunner.tools[0]


def prove_hardware(
    model: Model,
    settings: Settings,
    *,
    source: Path | None = None,
    stated: Collection[str] = (),
    area: bool = False,
) -> Report:
    """`source` is a file to prove in place of the emitted one. It gives the code options that are not `stated`."""
    languages = _languages(settings.targets, source)
    sources, spec, digest = None, None, None
    if source:
        text = _read(source)
        require_format(source, text, settings)
        spec, digest = read_spec(text, languages[0])
        code = replace(
            spec.options, **{key: value for key, value in vars(settings.code).items() if key in stated}
        )
        settings = replace(settings, code=code, numbers=settings.numbers or [spec.numbers.name])
        sources = {languages[0].file_names(code.name)[0]: text}
    required = bool(settings.targets or source)
    backends = [replace(first_installed(settings, record.name), required=required) for record in languages]
    numbers, forest = backends[0].numbers, model.forest
    report = Report("prove", model=describe_model(forest), notes=list(model.notes))
    if spec and digest and spec.numbers != numbers:
        report.notes.append(f"{source} was emitted in {spec.numbers.name}, but --numbers is {numbers.name}.")
    if digest not in (None, forest.digest):
        note_other_model(report, source)
    netlist_backend = replace(first_installed(settings, "verilog"), reads_constants=False)
    try:
        tools = _tools(settings, area=area)
        if netlist_backend.missing:
            raise MissingTool(f"netlists need a Verilog simulator: {netlist_backend.missing}")
    except ToolError as error:
        report.failures.append(Failure(f"not proved: {error}", log=error.log))
        return report
    except MissingTool as error:
        absent = [replace(one, missing=str(error), required=True) for one in backends]
        report.results += (backend.new_result(forest.aggregation) for backend in absent)
        return report
    require_room(forest, numbers)

    samples = plan_for_model(forest, Domain(numbers), settings.code.layout, settings.seed).samples
    trial = Trial(forest, numbers, samples, settings.code, sources=sources)
    present = [backend for backend in backends if not backend.missing]
    tally = Tally(report, backends, [forest.aggregation])
    report.sections["proof"] = {}
    with BuildPool(settings, total=len(present)) as builds:
        examined = builds.map(
            partial(_examine, Prover(builds, tools, netlist_backend, area), tally, trial), present
        )
        for backend, (found, failures) in zip(present, examined, strict=True):
            report.failures += failures
            tally.add(backend, found.source)
            result = tally.results[backend, forest.aggregation]
            result.tools |= {name: tool.version for name, tool in tools.items()}
            result.tools |= netlist_backend.versions if found.netlist else {}
            result.commands = list(map(without_own_folders, found.commands))
            _record(report, result, found)
    proved = ", ".join(backend.language.name for backend in present)
    bits = sum(own.bits for own in types_of(forest, numbers).features)
    report.conclusion = f"proved for all 2^{bits} inputs in {proved}"
    if settings.code.shape == "compact":
        report.conclusion = f"the synthesized circuit is {report.conclusion}; the source is only simulated"
    return report


def _languages(targets: Sequence[str], source: Path | None) -> list[Language]:
    named = chosen_languages(target for target in targets if target.lower() != "all")
    languages = named if targets and "all" not in map(str.lower, targets) else _HARDWARE
    if source and not targets:
        suffix = source.suffix.lower().removeprefix(".").replace("vhdl", "vhd")
        languages = [record for record in _HARDWARE if suffix in record.suffixes]
    if source and len(languages) != 1:
        raise InputError(f"--source {source} needs exactly one --target: c, cpp, rust, vhdl, verilog or sv")
    return languages


def _read(source: Path) -> str:
    try:
        return source.read_bytes().decode()
    except UnicodeDecodeError:
        raise InputError(f"--source {source} is not UTF-8 text") from None


def _tools(settings: Settings, *, area: bool) -> dict[str, Found]:
    """Yosys, and those of the optional tools that are installed. One that is broken is an error."""
    placers = [tool for part in PARTS for tool in part.placers] if area else []
    found = find_tools([YOSYS, _VERILATOR, *placers], settings.timeout)
    for tool, result in found.items():
        if isinstance(result, Exception) and (tool is YOSYS or not isinstance(result, MissingTool)):
            raise result
    return {tool.name: result for tool, result in found.items() if isinstance(result, Found)}


def _examine(
    prover: Prover, tally: Tally, trial: Trial, backend: Backend
) -> tuple[ProofResult, list[Failure]]:
    found = replace(prover, tools={**backend.tools, **prover.tools}).examine(backend, trial)
    prover.builds.advance()
    return found, _failures(prover, tally, backend, found)


def _failures(prover: Prover, tally: Tally, backend: Backend, found: ProofResult) -> list[Failure]:
    builds, netlist_backend = prover.builds, prover.netlist_backend
    target, mode = backend.language.name, found.source.trial.forest.aggregation
    log = found.obstacle.log if isinstance(found.obstacle, ToolError) else ""
    if found.status == "refuted":
        failure = tally.save(builds, backend, found.source)
        return [replace(failure, cause=f"refuted: {found.obstacle or failure.cause}", log=log)]
    if found.obstacle:
        return [Failure(f"not proved: {found.obstacle}", target, mode=mode, log=log)]
    if found.source.failed:
        failure = tally.save(builds, backend, found.source)
        return [replace(failure, cause=f"not proved: simulating the file: {failure.cause}")]
    if found.netlist and found.netlist.failed:
        # No case is saved: `replay` would give its verdict on the netlist, which is not the user's code.
        reduction = shrink(partial(builds.build, netlist_backend), found.netlist)
        failure = explain(netlist_backend.new_result(mode), reduction)
        return [replace(failure, target=target, cause=f"not proved: simulating the netlist: {failure.cause}")]
    return []


def _record(report: Report, result: Result, found: ProofResult) -> None:
    result.note = str(found.obstacle or "")
    record_verdict(report, result, result.target, found.status, found.steps)
    for step, shown in found.steps.items():
        if step == "area":
            report.findings += [f"  {part}: {described(figures)}." for part, figures in shown.items()]
        else:
            report.findings.append(f"  {step}: {shown}.")
