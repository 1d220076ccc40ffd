"""The pipeline's last steps: count outcomes into results, then reduce and save each backend's smallest failure."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from rfverify.common.errors import CannotHold
from rfverify.harness.engine.backends import Backend, by_format
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.failures.cases import save_failure
from rfverify.harness.failures.shrink import shrink
from rfverify.harness.provenance import without_own_folders
from rfverify.harness.report import Failure, Report
from rfverify.importers.loading import Model
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.runners.base import WrongConstant


class Tally:
    def __init__(
        self, report: Report, backends: Sequence[Backend], modes: Sequence[str], *, total: int = 0
    ) -> None:
        self.report, self.total, self.done = report, total, 0
        self.results = {(backend, mode): backend.new_result(mode) for backend in backends for mode in modes}
        report.results += self.results.values()
        self._failures: dict[tuple[Backend, str, bool], Outcome] = {}

    def formats_with_room(
        self, backends: Sequence[Backend], model: Model
    ) -> Iterator[tuple[Forest, NumberFormat, list[Backend]]]:
        """Each number format that can hold the model, with its backends. The other backends are marked refused."""
        forest = model.forest
        for numbers, takers in by_format(backends).items():
            try:
                require_room(forest, numbers)
            except CannotHold as refusal:
                for backend in takers:
                    self.refuse(backend, forest, str(refusal))
            else:
                yield forest, numbers, takers

    def refuse(self, backend: Backend, forest: Forest, reason: str) -> None:
        self.add(backend, Outcome(Trial(forest, backend.numbers, np.zeros((0, 0))), refusal=reason))

    def check(self, builds: BuildPool, work: Iterable[tuple[Trial, Sequence[Backend]] | None]) -> None:
        builds.settings.progress(self.done, self.total)
        for backend, outcome in builds.stream(work):
            self.add(backend, outcome)
            self.advance(builds)

    def advance(self, builds: BuildPool) -> None:
        self.done += 1
        builds.settings.progress(self.done, max(self.done, self.total))

    def add(self, backend: Backend, outcome: Outcome) -> None:
        trial = outcome.trial
        result = self.results[backend, trial.forest.aggregation]
        if outcome.refusal:
            result.refused += 1
            result.note = result.note or outcome.refusal
        elif isinstance(outcome.error, WrongConstant):
            result.mismatches += 1
        elif outcome.error:
            result.errors += 1
            result.note = str(outcome.error)
        # A saved case that `run` tries first can fail the run, but is none of its forests.
        if outcome.got is not None and (trial.saved_case is None or self.report.command == "replay"):
            result.count(trial.forest, samples=len(trial.samples))
        result.mismatches += len(outcome.mismatches)
        if self.report.model:  # With one model, say exactly which bytes were checked.
            result.hash_files(outcome.files)
            result.commands = list(map(without_own_folders, outcome.commands))
            result.measured(outcome.footprint)

        if outcome.failed:
            # A broken tool fails in every mode in the same way, and is reported once.
            key = backend, trial.forest.aggregation if outcome.blamed else "", outcome.error is None
            self._failures[key] = min(self._failures.get(key, outcome), outcome, key=_precedence)

    def save(self, builds: BuildPool, backend: Backend, outcome: Outcome) -> Failure:
        reduction = shrink(partial(builds.build, backend), outcome)
        return save_failure(
            self.results[backend, outcome.trial.forest.aggregation], reduction, builds.settings
        )

    def save_failures(self, builds: BuildPool) -> None:
        self.report.notes += builds.unread_constants()
        failures = sorted(self._failures.items(), key=lambda item: (item[0][0].label, *item[0][1:]))
        self.report.failures += builds.map(lambda item: self.save(builds, item[0][0], item[1]), failures)


def _precedence(outcome: Outcome) -> tuple[bool, int, str]:
    """A case that is already saved comes first, then the smallest forest."""
    return outcome.trial.saved_case is None, outcome.trial.weight, outcome.trial.name
