"""`rfverify prove` for compiled code: find the code and its toolchains, examine each build, and report."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rfverify.common.errors import InputError
from rfverify.common.reading import reading
from rfverify.common.text import counted
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import read_spec
from rfverify.harness.audit.edited import GENERATOR, is_stale, read_emitted, spec_of
from rfverify.harness.audit.subjects import find_subject, without_encodings
from rfverify.harness.engine.backends import Backend, choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.software.examining import Examination, examine
from rfverify.harness.proof.software.refutations import failure_of
from rfverify.harness.proof.software.subjects import Subject, binary_subject, require_provable
from rfverify.harness.proof.verdicts import check_codes, note_other_model, record_verdict, require_format
from rfverify.harness.report import Report, describe_model
from rfverify.harness.settings import Settings
from rfverify.importers.loading import Model
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat, number_format
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.foreign.base import Code
from rfverify.runners.foreign.binary import read_binary
from rfverify.runners.foreign.registry import ADAPTERS
from rfverify.runners.registry import all_runners


def prove_software(
    model: Model,
    settings: Settings,
    source: Path | None,
    generator: str | None,
    binary: Path | None,
    functions: Sequence[str],
    *,
    gaps: bool,
) -> Report:
    report = Report("prove", notes=list(model.notes))
    advice = ""
    if binary:
        if source or generator:
            raise InputError("give either --binary, or --source and --generator")
        code = read_binary(binary, settings.numbers, settings.code.name, functions)
        subjects = [
            binary_subject(_trial(model.forest, code.numbers, settings, gaps), code, settings, gaps=gaps)
        ]
        if not settings.numbers:
            advice = "a binary does not state its number format; if it is not float64, give --numbers"
    elif generator and generator.lower() != GENERATOR:
        subjects = _exported(model, settings, generator.lower(), source, gaps, report)
        advice = "`rfverify audit` names the cause of a difference, and can accept rounding"
    elif source:
        subjects = _edited(model.forest, settings, source, gaps, report)
    elif generator:
        raise InputError("--generator rfverify needs --source")
    else:
        backends = _backends(settings)
        trial = _trial(model.forest, backends[0].numbers, settings, gaps)
        subjects = [Subject(trial, backend, gaps=gaps) for backend in backends]

    trial = subjects[0].trial
    report.model, report.sections["proof"] = describe_model(trial.forest), {}
    proved = []
    with BuildPool(settings, total=len(subjects)) as builds:
        for subject in subjects:
            if subject.backend and subject.backend.missing:
                report.results.append(subject.new_result())
            else:
                proved.append(examine(builds, subject))
                _record(report, proved[-1], subject, builds)
            builds.advance()
    check_codes(report, trial.forest)
    refuted = [failure for failure in report.failures if failure.sample]
    if refuted and advice:
        report.notes.append(advice)
    if subjects[0].code and any(value.startswith("nan") for one in refuted for value in one.sample):
        report.notes.append("if no input can be NaN, add --no-missing")
    report.conclusion = _conclusion(proved, trial, gaps)
    return report


def _trial(forest: Forest, numbers: NumberFormat, settings: Settings, gaps: bool) -> Trial:
    require_room(forest, numbers)
    settings.status("finding the witnesses")
    plan = plan_for_model(
        forest, Domain(numbers, gaps), settings.code.layout, settings.seed, shape=settings.code.shape
    )
    return Trial(forest, numbers, plan.samples, settings.code)


def _backends(settings: Settings) -> list[Backend]:
    """The runners are held against the proof first, so that nobody is told to mend what cannot help."""
    known = {name.lower(): runner for name, runner in all_runners().items()}
    require_provable([known[name] for name in map(str.lower, settings.runners) if name in known])
    backends = choose_backends(settings)
    require_provable([backend.runner for backend in backends])
    return backends


def _edited(forest: Forest, settings: Settings, source: Path, gaps: bool, report: Report) -> list[Subject]:
    """Our own code. Its header gives the options that it was emitted with."""
    if len(settings.targets) > 1:
        raise InputError(f"--source {source} needs exactly one --target")
    with reading(source):
        text = source.read_text(errors="replace")
    require_format(source, text, settings, ", or --generator if another tool wrote it")
    target = settings.targets[0].lower() if settings.targets else None
    code = read_emitted(source, target, number_format(settings.numbers[-1]) if settings.numbers else None)
    sources = {name: data.decode() for name, data in code.files.items()}
    for name, text in sources.items():
        if (
            "Numbers: " in text
            and (own := read_spec(text, LANGUAGES[code.target])[0].numbers) != code.numbers
        ):
            raise InputError(f"the header of {name} states {own.name}, and not {code.numbers.name}")
    if is_stale(code, forest):
        note_other_model(report, source)
    numbers = settings.numbers or [code.numbers.name]
    settings = replace(settings, targets=[code.target], numbers=numbers, code=spec_of(code).options)
    backends = _backends(settings)
    trial = replace(_trial(forest, code.numbers, settings, gaps), sources=sources)
    return [Subject(trial, backend, gaps=gaps) for backend in backends]


def _exported(
    model: Model, settings: Settings, generator: str, source: Path | None, gaps: bool, report: Report
) -> list[Subject]:
    """Another tool's code. It is held to the reference in the type of its inputs."""
    provable = [name for name, adapter in ADAPTERS.items() if {"c", "cpp"} & {*adapter.targets}]
    if generator not in provable:
        raise InputError(f"prove takes the C and C++ of {', '.join(provable)}, and not {generator}'s code")
    report.notes = list((model := without_encodings(model)).notes)
    found = find_subject(model, settings, generator, source, None)
    code: Code = found.code
    if code.target not in ("c", "cpp"):
        raise InputError(f"prove takes {generator}'s C and C++; test its {code.target} with `rfverify audit`")
    report.notes += [note.replace("audited", "examined") for note in found.notes]
    code = replace(code, numbers=number_format(code.numbers.name))
    settings = replace(settings, targets=[code.target], numbers=[code.numbers.name])
    backends = _backends(settings)
    trial = _trial(found.model.forest, code.numbers, settings, gaps)
    return [Subject(trial, backend, code, gaps) for backend in backends]


def _record(report: Report, found: Examination, subject: Subject, builds: BuildPool) -> None:
    result, proved = found.result, found.proved
    report.results.append(result)
    if result.refused:
        result.samples = 0
        return
    steps: dict[str, Any] = {"processor": found.processor} if found.processor else {}
    if not (proved and found.status == "proved"):
        failure = failure_of(found, subject, builds)
        report.failures.append(failure)
        result.note = failure.cause.partition(": ")[2]
        record_verdict(report, result, _name(found), found.status, steps | {"reason": result.note})
        return
    assumed = [
        *proved.assumptions,
        *["No input is NaN."] * (not subject.gaps and subject.trial.numbers.is_float),
    ]
    lists = {"claims": [*proved.claims], "left_out": found.left_out, "assumptions": assumed}
    steps |= lists | {"constants": found.constants}
    steps |= {"instructions": proved.instructions, "stack_bytes": proved.stack_bytes}
    record_verdict(report, result, _name(found), found.status, steps)
    for title, phrases in zip(("proved", "left out", "assumed"), lists.values(), strict=True):
        report.findings += [f"  {title}: {phrase.removesuffix('.')}." for phrase in phrases]
    report.findings.append(
        f"  code: {counted(proved.instructions, 'instruction')} of {found.processor}, "
        f"with at most {counted(proved.stack_bytes, 'byte')} of stack, apart from any assumed routine's."
    )
    read = f", and it exports the model's {', '.join(found.constants)}" if found.constants else ""
    report.findings.append(
        f"  run: it agrees with the reference on {counted(result.samples, 'sample')}{read}."
    )


def _name(found: Examination) -> str:
    return f"{found.result.target}-{found.result.runner}"


def _conclusion(examined: Sequence[Examination], trial: Trial, gaps: bool) -> str:
    """For a pass. It must not sound like more than was proved."""
    proved = [found for found in examined if found.status == "proved"]
    numbers = trial.numbers
    inputs = f"all 2^{numbers.bits * trial.forest.feature_count} inputs"
    inputs = "all inputs without NaN" if numbers.is_float and not gaps else inputs
    builds = ", ".join(f"{found.result.target} on {found.result.runner}" for found in proved)
    symbols = dict.fromkeys(symbol for found in proved for symbol in found.symbols)
    unproved = " ".join(phrase for found in proved if found.proved for phrase in found.proved.left_out)
    partly = [one for one in symbols if re.search(rf"(?<![\w$]){re.escape(one)}(?![\w$])", unproved)]
    whole = ", ".join(symbol for symbol in symbols if symbol not in partly)
    subjects = " and ".join(filter(None, [whole, f"part of {', '.join(partly)}" if partly else ""]))
    apart = "; see above for what is left out" * any(found.left_out for found in proved)
    return f"{subjects} proved for {inputs} in {builds}{apart}"
