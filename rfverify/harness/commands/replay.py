"""`rfverify replay`: run a saved failure again."""

from dataclasses import replace

from rfverify.common.errors import InputError
from rfverify.harness.audit.check import replay_audit
from rfverify.harness.audit.subjects import COMMAND
from rfverify.harness.commands import net
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.failures.cases import SOURCES_DIFFER, Case
from rfverify.harness.report import Report, describe_model
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally


def replay(
    case: Case, settings: Settings, *, saved_sources: bool = False, command: str | None = None
) -> Report:
    """Code that rfverify emitted is emitted afresh, so that a mended generator passes."""
    if command is not None and case.target != COMMAND:
        raise InputError("--command is only for a case that `audit --command` saved")
    if "audit" in case.record:
        return replay_audit(case, settings, command)
    if "proof" in case.record:
        from rfverify.harness.proof.software.refutations import replay_refutation

        return replay_refutation(case, settings, saved_sources=saved_sources)
    if case.target == net.TARGET:
        report = net.net_report("replay", case.trial.forest)
        net.compare_with_net(report, case.trial, settings)
        return report
    trial = replace(case.trial, sources=case.sources) if saved_sources else case.trial
    if trial.sources is not None and not trial.sources:  # 0.1.0 saved such cases when a tool was broken.
        raise InputError(
            f"{trial.saved_case} was saved without the code that failed, and fresh code would say nothing "
            "about it; run the command that saved it again"
        )
    settings = replace(
        settings,
        targets=[case.target],
        runners=settings.runners or [case.runner],
        numbers=[trial.numbers.name],
        flags=case.flags_with(settings),
        code=trial.code,
    )
    # Sources that an earlier release saved failed for another cause, and may keep their constants elsewhere.
    reads_constants = trial.sources is None or "checks_constants" in case.record
    backends = [replace(backend, reads_constants=reads_constants) for backend in choose_backends(settings)]
    report = Report("replay", model=describe_model(trial.forest))
    if case.sources and trial.files(backends[0].language) != case.sources:
        report.notes.append(SOURCES_DIFFER)
    tally = Tally(report, backends, [trial.forest.aggregation])
    with BuildPool(settings, total=len(backends)) as builds:
        builds.submit(trial, [backend for backend in backends if not backend.missing])
        tally.add_all(builds.finish())
        tally.save_failures(builds)
    return report
