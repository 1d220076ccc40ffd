"""`rfverify verify`: one model through the targets, on its witnesses and the user's samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import CannotHold, InputError
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.program import lower
from rfverify.generators.render import render, render_task
from rfverify.harness.commands.drift import drift
from rfverify.harness.engine.backends import Backend, by_format, choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.encoded import encoder_trial, with_encoders
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.fidelity.codes import what_codes_keep
from rfverify.harness.fidelity.costs import report_costs
from rfverify.harness.fidelity.importer_check import check_importer, own_call
from rfverify.harness.fidelity.judge import Judge
from rfverify.harness.fidelity.recorded import check_recorded
from rfverify.harness.report import Failure, Report, describe_model
from rfverify.harness.sections import CoverageSection
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, NumberFormat, number_format
from rfverify.model.types import format_names
from rfverify.oracle.encoder import as_taken, wrong_splits
from rfverify.oracle.ports import nearest, representable
from rfverify.oracle.witnesses.coverage import Coverage, measure
from rfverify.oracle.witnesses.plan import SamplePlan
from rfverify.oracle.witnesses.regions import Domain, Regions
from rfverify.samples.loading import Samples


def verify(
    model: Model,
    settings: Settings,
    *,
    samples: Samples | None = None,
    shipped: Path | None = None,
    backends: Sequence[Backend] = (),
) -> Report:
    """`shipped` is a folder that must hold the code. It names the targets if the settings do not."""
    if shipped and not (settings.targets or settings.runners):
        settings = replace(settings, targets=_shipped_targets(shipped, settings.code))
    settings = replace(settings, numbers=format_names(model.forest, settings.numbers))
    backends = backends or choose_backends(settings)
    forest, formats = model.forest, by_format(backends)
    report = Report("verify", settings.seed, describe_model(forest), notes=list(model.notes))
    if shipped:
        _check_shipped(report, shipped, forest, backends, settings.code)
        if report.failures:
            return report
    if model.library and not model.own_answers:
        report.findings.append(
            "The estimator's own predictions were not compared: its library is missing, or is another release."
        )
    tally = Tally(report, backends, [forest.aggregation])
    own, recorded = (samples.values, samples.recorded) if samples else (None, None)
    by_scores = bool(recorded and recorded.kind == "probability")
    judge = Judge(model, own, settings.max_changed, by_scores=by_scores)
    planned, measured = list[tuple[SamplePlan, Trial]](), list[NumberFormat]()
    started: list[Backend] = []
    twins: list[tuple[Trial, list[Backend]]] = []
    with BuildPool(settings, total=sum(map(len, formats.values()))) as builds:
        for numbers, candidates in formats.items():
            is_named = numbers in map(number_format, settings.numbers)
            if fitting := [one for one in candidates if _has_fit(tally, judge, one, is_named)]:
                measured.append(numbers)
            if takers := [one for one in fitting if _keeps_answers(tally, judge, one, is_named)]:
                plan, trial = _planned(forest, own, takers, settings)
                planned.append((plan, trial))
                builds.submit(trial, takers)
                started += takers
                if trial.code.class_alone:
                    twins.append((trial.with_scores(), takers))
                builds.flush()  # They build while the next format is planned, and during the checks below.
                if software := with_encoders(trial, takers):
                    started += software
                    builds.submit(
                        encoder_trial(replace(trial, samples=plan.samples), own, settings.seed), software
                    )
                    builds.flush()
        settings.status("comparing with the model's own answers")
        called = own_call(model, samples) if measured else None
        if measured and samples:
            report_costs(report, judge, called, measured)
        if planned and model.own_answers:
            plan, trial = planned[-1]
            check_importer(report, model, nearest(plan.samples, trial.numbers), called)
        if recorded:
            check_recorded(report, judge, recorded)
        coverages = [_coverage(plan, trial, settings) for plan, trial in planned]
        tally.add_all(_announced(builds, started))
        for twin, takers in twins:
            _check_twin(tally, builds, twin, takers)
        settings.status("reducing and saving any failures")
        tally.save_failures(builds)
    _report_coverage(report, planned[::-1], coverages[::-1])
    if planned and forest.feature_encodings:
        report.failures += map(Failure, wrong_splits(forest))
        report.findings += what_codes_keep(forest)
    if not samples and (narrow := [numbers.name for numbers in measured if numbers != FLOAT64]):
        report.findings.append(
            f"Without --samples, what {' and '.join(narrow)} would change in your data is not known."
        )
    return report


def _announced(builds: BuildPool, started: Sequence[Backend]) -> Iterator[tuple[Backend, Outcome]]:
    """The outcomes. While it waits for one, the status names the runners that are not done."""
    waiting, outcomes = list(started), builds.finish()
    while True:
        names = ", ".join(dict.fromkeys(backend.runner.name for backend in waiting))
        builds.settings.status(f"building and running with {names}" if names else "counting the results")
        if not (found := next(outcomes, None)):
            return
        waiting.remove(found[0])
        yield found


def _check_twin(tally: Tally, builds: BuildPool, twin: Trial, backends: Sequence[Backend]) -> None:
    """It can fail the run, but is not the code that the report counts and names."""
    builds.settings.status("checking the core with its scores")
    runs = builds.map(lambda backend: (backend, builds.attempt(backend, [twin])[0]), backends)
    tally.add_all((backend, outcome) for backend, outcome in runs if outcome.failed or outcome.refusal)
    tally.report.findings.append(
        "A wrong leaf seldom changes the class, so the core was also emitted and checked with its scores. "
        "`rfverify prove` covers the sums of the core without them."
    )


def _check_shipped(
    report: Report, folder: Path, forest: Forest, backends: Sequence[Backend], code: CodeOptions
) -> None:
    specs = dict.fromkeys(CodeSpec(backend.language, backend.numbers, code) for backend in backends)
    emitted = {spec: render(lower(forest, spec.numbers), spec) | render_task(forest, spec) for spec in specs}
    report.failures += map(Failure, drift(folder, forest, emitted))
    if not report.failures:
        names = ", ".join(name for files in emitted.values() for name in files)
        report.findings.append(f"These files in {folder} are the code that is emitted today: {names}.")


def _planned(
    forest: Forest, own: Floats | None, backends: Sequence[Backend], settings: Settings
) -> tuple[SamplePlan, Trial]:
    """The trial has the user's samples that the backends' format can carry, and then the plan's."""
    numbers, slowly = backends[0].numbers, any(backend.runner.is_slow for backend in backends)
    code, languages = settings.code, [backend.language for backend in backends]
    settings.status(f"finding the witnesses of {forest.row_count:,} nodes in {numbers.name}")
    plan = plan_for_model(
        forest,
        Domain(numbers),
        code.layout,
        settings.seed,
        runs_slowly=slowly,
        shape=code.shape,
        languages=languages,
    )
    own = None if own is None else as_taken(forest, own, numbers)
    samples = (
        plan.samples if own is None else np.concatenate([own[representable(own, numbers)], plan.samples])
    )
    return plan, Trial(forest, numbers, samples, settings.code)


def _has_fit(tally: Tally, judge: Judge, backend: Backend, is_named: bool) -> bool:
    """Whether the backend's format holds the model. If not, it is marked refused."""
    try:
        judge.require_fit(backend.numbers, hardware=backend.language.is_hardware)
    except CannotHold as refusal:
        tally.refuse(backend, judge.model.forest, str(refusal))
        tally.results[backend, judge.model.forest.aggregation].required |= is_named
        return False
    return True


def _keeps_answers(tally: Tally, judge: Judge, backend: Backend, is_named: bool) -> bool:
    """Count the samples that the backend's format changes, and say whether its code is still to be checked.

    With too many, a backend fails if it or its format `is_named`, and one that merely is installed is refused.
    """
    forest, numbers = judge.model.forest, backend.numbers
    result = tally.results[backend, forest.aggregation]
    if judge.may_change(numbers):
        changes = judge.changes(numbers)
        result.changed, result.max_changed = len(changes.changed), judge.allowed
        result.near_ties, result.left_out = len(changes.near_ties), int((~changes.fits).sum())
    if objection := judge.objection(numbers, hardware=backend.language.is_hardware):
        if not (backend.required or is_named):
            tally.refuse(backend, forest, objection)
            return False
        result.faults, result.note = 1, objection
        if Failure(objection) not in tally.report.failures:
            tally.report.failures.append(Failure(objection))
    return True


def _shipped_targets(folder: Path, code: CodeOptions) -> list[str]:
    targets = [
        name
        for name, language in LANGUAGES.items()
        if (folder / language.in_dialect(code.dialect).file_names(code.name)[-1]).exists()
    ]
    if not targets:
        raise InputError(
            f"{folder} holds no code named {code.name!r}; give its --name and any --dialect, or emit it first"
        )
    return targets


def _coverage(plan: SamplePlan, trial: Trial, settings: Settings) -> Coverage:
    """The right answers are worked out here too, since the tools are still at work."""
    settings.status(
        f"working out the answers and coverage of {len(trial.samples):,} samples in {trial.numbers.name}"
    )
    _ = trial.answers
    return measure(plan.regions, plan.witnesses, trial.samples)


def _report_coverage(
    report: Report, planned: Sequence[tuple[SamplePlan, Trial]], coverages: Sequence[Coverage]
) -> None:
    formats: dict[str, CoverageSection] = {}
    for (plan, trial), full in zip(planned, coverages, strict=True):
        ran = any(result.samples for result in report.results if result.numbers == trial.numbers.name)
        coverage = full if ran else measure(plan.regions, plan.witnesses, trial.samples[:0])
        formats[trial.numbers.name] = section = cast(CoverageSection, coverage.counts() | coverage.nodes())
        section |= {
            "unreachable_by_format": _unreachable_by_format(trial, coverage),
            "witnesses": plan.packed + len(plan.witnesses.sweep.samples),
        }
        if ran and not coverage.is_complete:
            report.failures.append(Failure(f"the samples do not cover the model in {trial.numbers.name}"))
    if formats:
        report.sections["coverage"] = next(iter(formats.values())) | {"formats": formats}


def _unreachable_by_format(trial: Trial, coverage: Coverage) -> list[int]:
    """Nodes that only the number format puts out of reach."""
    if not coverage.unreachable or trial.numbers == FLOAT64:
        return []
    in_binary64 = {node for node, _ in Regions(trial.forest, Domain()).reachable()}
    return [node for node in coverage.unreachable if node in in_binary64]
