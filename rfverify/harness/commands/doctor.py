"""`rfverify doctor`: which runners are installed, and whether a tiny forest gets through each."""

from dataclasses import replace

from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.stumps import stump
from rfverify.harness.report import Failure, Report
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.runners.registry import all_runners


def doctor(settings: Settings) -> Report:
    """A runner that is absent is an error only if it was named; one that is there must work."""
    asked = settings.runners or settings.targets
    everything = replace(settings, runners=list(all_runners()))
    backends = choose_backends(settings if asked else everything, any_numbers=True)
    backends = [replace(backend, required=backend.required and bool(asked)) for backend in backends]
    report = Report("doctor")
    present = [backend for backend in backends if not backend.missing]
    tally = Tally(report, backends, ["average"])
    with BuildPool(settings, total=len(present)) as builds:
        for backend in present:
            builds.submit(stump(backend.numbers), [backend])
        for backend, outcome in builds.finish():
            tally.add(backend, outcome)
            if outcome.failed:
                cause, log = (
                    str(outcome.error or "a wrong result"),
                    outcome.error.log if outcome.error else "",
                )
                report.failures.append(Failure(cause, backend.language.name, backend.runner.name, log=log))
    working = {result.runner for result in report.results if result.status == "pass"}
    listed = {backend.runner.name for backend in backends}
    report.conclusion = f"{len(working)} of {len(listed)} runners are installed and work"
    return report
