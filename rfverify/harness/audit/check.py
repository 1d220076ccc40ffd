"""The audit from end to end: plan, call the code, judge, and save what failed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError, MissingTool
from rfverify.common.options import CodeOptions
from rfverify.harness.audit import inputs, saving
from rfverify.harness.audit.calling import Caller, calling, chip_of
from rfverify.harness.audit.causes.findings import Diagnosis, Finding, WithoutCauses
from rfverify.harness.audit.changed import judge_changes, judge_import
from rfverify.harness.audit.edited import (
    GENERATOR,
    changed_decisions,
    changed_leaves,
    is_stale,
    misstatement,
    require_scores_if_edited,
)
from rfverify.harness.audit.encoder import check_encoder
from rfverify.harness.audit.evidence import AuditJob, Evidence
from rfverify.harness.audit.planning import Planned, plan_audit
from rfverify.harness.audit.references import choose_reference, references
from rfverify.harness.audit.reporting import report_diagnosis, report_steering
from rfverify.harness.audit.subjects import COMMAND, Subject, find_subject, without_encodings
from rfverify.harness.audit.verdict import verdict
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.failures.cases import Case
from rfverify.harness.report import Failure, Report, Result, describe_model
from rfverify.harness.sections import CoverageSection
from rfverify.harness.settings import Settings
from rfverify.importers.loading import Model
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.encoder import as_taken
from rfverify.oracle.witnesses.coverage import measure
from rfverify.oracle.witnesses.steering import steer
from rfverify.runners.base import WrongConstant
from rfverify.runners.foreign.base import Code
from rfverify.runners.foreign.binary import BINARY
from rfverify.runners.foreign.registry import ADAPTERS
from rfverify.runners.process import ToolError
from rfverify.samples.loading import Samples

_KEPT_FOR_A_FINDING = 12


def audit(
    model: Model,
    settings: Settings,
    *,
    generator: str | None = None,
    source: Path | None = None,
    command: str | None = None,
    binary: Path | None = None,
    functions: Sequence[str] = (),
    samples: Samples | None = None,
    tolerance: float | None = None,
    missing: bool = True,
) -> Report:
    """Give a `generator`, a `command` or a `binary`. Without `missing`, only the user's own samples may hold NaN."""
    if [generator, command, binary].count(None) != 2:
        raise InputError("give either --generator NAME or --command CMD or --binary FILE")
    if model.forest.formula and (tolerance is not None or (generator or GENERATOR).lower() != GENERATOR):
        raise InputError(
            "this model computes a formula after its trees, and audit knows no other way to round that than its own; "
            "it takes rfverify's code, a --binary or a --command, without --tolerance"
        )
    if not binary and (functions or settings.code.name != CodeOptions.name):
        raise InputError("--function and --name say which entry points a --binary has")
    if command is not None and not command.strip():
        raise InputError("--command is empty")
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise InputError("--tolerance must be a finite number, 0 or more")
    generator = generator and {"skl2onnx": "onnx"}.get(generator.lower(), generator.lower())
    if generator not in (None, GENERATOR, *ADAPTERS):
        raise InputError(f"unknown generator {generator!r}; use {', '.join([*ADAPTERS, GENERATOR])}")
    if binary and source:
        raise InputError("--binary takes no --source")
    if generator != GENERATOR and not binary:
        model = without_encodings(model)
    try:
        kind, values = BINARY if binary else generator or COMMAND, samples.values if samples else None
        subject = find_subject(model, settings, kind, binary or source, values, functions)
    except MissingTool as error:
        result = Result(str(generator), str(generator), model.forest.aggregation, "", note=str(error))
        return Report("audit", settings.seed, describe_model(model.forest), [result])
    subject = _as_on_chip(subject, settings)
    code, forest = subject.code, subject.model.forest
    reference = references(code, forest)[0]
    require_room(forest, reference)
    report = _new_report("audit", code, forest, settings)
    report.notes += [*subject.model.notes, *subject.notes]
    own = _own_samples(subject, report)
    planned = plan_audit(subject, own, settings.seed, missing=missing)
    job, evidence = _run(
        replace(planned.job, tolerance=tolerance, command=command), report, settings, planned
    )
    if evidence:
        plan = planned.plans[-1]
        plan = plan if evidence.numbers == reference else planned.fixed_plans.get(evidence.floors, plan)
        coverage = measure(plan.regions, plan.witnesses, planned.job.samples)
        report.sections["coverage"] = cast(CoverageSection, coverage.counts() | coverage.nodes())
        if not coverage.is_complete:
            report.failures.append(Failure("the samples do not cover the model"))
    branches = report.sections["audit"].get("kinds", {}).get("branch")
    if subject.model.scalers and branches and branches["samples"]:
        report.notes.append(_scaler_note(subject.model, code))
    if not missing:
        with_nan = int(np.isnan(own).any(axis=1).sum())
        report.notes.append(
            f"NaN was tried in {with_nan:,} of your samples, but --no-missing leaves most splits untested on it"
            if with_nan
            else "the code was never given NaN"
        )
    if report.failures:
        saving.save(job, report, settings)
        if command:
            report.notes.append("to replay the case, give --command again")
    elif evidence and check_encoder(report, subject, planned.plans[-1].samples, settings):
        judge_import(report, model, samples, subject, evidence)
        if len(subject.samples):
            judge_changes(report, subject, evidence, settings.max_changed)
    if report and code.generator == GENERATOR:
        require_scores_if_edited(code, forest)
    return report


def _as_on_chip(subject: Subject, settings: Settings) -> Subject:
    """Where a double has 32 bits, another tool's code takes float32, whatever it declares."""
    code, chip = subject.code, chip_of(settings)
    if not chip or chip.double_bytes == 8 or code.numbers != FLOAT64 or code.generator == GENERATOR:
        return subject
    note = f"a double on the {chip.name} has 32 bits, so the code takes and computes float32"
    return replace(subject, code=replace(code, numbers=FLOAT32), notes=[*subject.notes, note])


def replay_audit(case: Case, settings: Settings, command: str | None) -> Report:
    """The saved code on the saved samples. The tool that wrote the code is not needed."""
    job = saving.load(case, command)
    keeps_runner = job.code.generator == GENERATOR or chip_of(replace(settings, runners=[case.runner]))
    runners = settings.runners or ([case.runner] if keeps_runner else [])
    report = _new_report("replay", job.code, job.forest, settings)
    _run(job, report, replace(settings, runners=runners, flags=case.flags_with(settings)), None)
    return report


def _run(
    job: AuditJob, report: Report, settings: Settings, planned: Planned | None
) -> tuple[AuditJob, Evidence | None]:
    """Call the code and report on it. Returns the job to save, and what the code answered. A replay has no plan."""
    (result,), evidence = report.results, None
    try:
        with BuildPool(settings) as builds, calling(job, builds, report) as call:
            got = call(job.samples)
            report.notes += builds.unread_constants() + builds.uncalled_batches()
            # Like the class, a probability near 0 or 1 hides what one tree adds.
            if planned and job.forest.combining.gives_class and 1 not in call.columns:
                report_steering(report, steering := steer(planned.plans, planned.own, settings.seed))
                if len(steering.samples):
                    job = replace(job, samples=np.concatenate([job.samples, steering.samples]))
                    got = np.concatenate([got, call(steering.samples)])
            diagnosis = _judge(job, got, call)
            report_diagnosis(report, diagnosis, findings := diagnosis.findings())
            evidence = diagnosis.evidence
            if planned and result.mismatches:
                job = _shrunk(job, diagnosis, findings)
            if builds.wrong_constant and not report.failures:
                raise builds.wrong_constant
    except MissingTool as error:
        result.lacks_tool, result.note = True, str(error)
    except WrongConstant as error:
        result.mismatches += 1
        report.failures.append(result.failure(str(error), log=error.log))
    except ToolError as error:
        result.errors, result.note = 1, str(error)
        report.failures.append(result.failure(str(error), log=error.log))
    if job.code.generator == GENERATOR and (cause := _fault_in_text(job, has_failed=bool(report.failures))):
        result.faults += 1
        report.failures.append(result.failure(cause))
    if job.code.generator == GENERATOR and report.failures and is_stale(job.code, job.forest):
        first = report.failures[0]
        first.cause = f"this is another model's code, as its header says: emit it again ({first.cause})"
    return job, evidence


def _fault_in_text(job: AuditJob, *, has_failed: bool) -> str | None:
    """An edit to our own code that samples need not show."""
    code, forest = job.code, job.forest
    if lines := changed_decisions(code, forest):
        return f"the cut-off or the majority is not the model's: look at {lines[0]!r}"
    if has_failed:
        return None
    if job.tolerance is None and (lines := changed_leaves(code, forest)):
        return f"a leaf is not as rfverify emits it, though no sample shows that: look at {lines[0]!r}"
    return misstatement(code, forest)


def _judge(job: AuditJob, got: Floats, call: Caller) -> Diagnosis:
    evidence = choose_reference(Evidence(**vars(job), given=job.forest, got=got, columns=call.columns))
    return (
        WithoutCauses(evidence, call) if job.forest.formula else Diagnosis(evidence, verdict(evidence), call)
    )


def _shrunk(job: AuditJob, diagnosis: Diagnosis, findings: list[Finding]) -> AuditJob:
    """The interior samples and a few for each finding, if the code fails on those in the same ways."""
    kept, random = list(range(inputs.INTERIOR)), np.random.default_rng(0)
    for finding in findings:
        some = random.permutation(np.flatnonzero(finding.samples & diagnosis.failing))
        kept += [finding.example, *some[: _KEPT_FOR_A_FINDING - 1]]
    index = np.unique(kept)
    small = replace(job, samples=job.samples[index], own_count=int(diagnosis.evidence.is_own[index].sum()))
    with suppress(ToolError):
        again = _judge(small, diagnosis.call(small.samples), diagnosis.call)
        if again.failing_kinds == diagnosis.failing_kinds:
            return small
    return job


def _new_report(name: str, code: Code, forest: Forest, settings: Settings) -> Report:
    result = Result(code.target, "sh", forest.aggregation, code.numbers.name)
    result.hash_files(code.files)
    report = Report(name, settings.seed, describe_model(forest), [result])
    report.sections["audit"] = {"generator": code.generator, "version": code.version}
    if code.version:
        report.findings.append(f"The code was exported by {code.exporter or code.generator} {code.version}.")
    return report


def _scaler_note(model: Model, code: Code) -> str:
    note = (
        f"the model's scalers compute in {model.input_type}; code that scales otherwise moves the thresholds"
    )
    if code.numbers == FLOAT32 and model.input_type != FLOAT32.name:
        note += ". If you feed the pipeline float32 arrays, add --input-type float32"
    return note


def _own_samples(subject: Subject, report: Report) -> Floats:
    """The user's samples that the feature type can hold. No option drops any."""
    numbers = subject.code.numbers
    own = inputs.delivered(as_taken(subject.model.forest, subject.samples, numbers), numbers)
    report.results[0].left_out = left_out = len(subject.samples) - len(own)
    if left_out:
        report.notes.append(
            f"the audit left out {left_out:,} of your samples, which {numbers.name} cannot hold"
        )
    if len(own) and numbers != FLOAT64 and not subject.model.forest.feature_encodings:
        report.notes.append(f"your samples were rounded to {numbers.name} on their way into the code")
    return own
