"""Build and run trials: many to a build, builds side by side, and each failure traced to its own forest."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import PriorityQueue
from typing import Self, TypeVar

import numpy as np

from rfverify.common.errors import CannotHold
from rfverify.common.text import as_bytes
from rfverify.generators.constants import exports
from rfverify.generators.hardware.streams import Ports
from rfverify.generators.languages import Language
from rfverify.harness.engine.backends import Backend
from rfverify.harness.engine.constants import expected_constants
from rfverify.harness.engine.stumps import stump
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.settings import Settings
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.constants import Value, wrong_constants, wrong_listed_labels
from rfverify.runners.base import Build, Runner, Unit, WrongBatch, WrongConstant
from rfverify.runners.process import Stopped, ToolError
from rfverify.runners.tools import Found

T = TypeVar("T")
U = TypeVar("U")

_BASE_TIMEOUT = 120.0
_MOST_UNITS = 400


@dataclass(order=True)
class _Batch:
    priority: float
    backend: Backend = field(compare=False)
    trials: list[Trial] = field(compare=False)


class BuildPool:
    """`submit` trials, go on with other work while they build, and take their outcomes from `finish`.

    It is a context manager. Leaving it, by Ctrl-C too, ends every process and removes every folder.
    """

    def __init__(self, settings: Settings, *, total: int = 0) -> None:
        """`total` is how many outcomes to expect, for the progress bar."""
        self.settings, self._total, self._done = settings, total, 0
        self._batches: dict[Backend, list[Trial]] = {}
        self._waiting = PriorityQueue[_Batch]()
        self._running: set[Future[tuple[Backend, list[Outcome]]]] = set()
        self.stop = threading.Event()
        self._pool = ThreadPoolExecutor(settings.jobs)
        self._broken: dict[Backend, ToolError | None] = {}
        self.wrong_constant: WrongConstant | None = None
        """The last one that a wrong result hid. An audit may accept that result, within its tolerance."""
        self._unread: dict[str, set[str]] = {}
        self._uncalled: dict[str, set[str]] = {}

    def __enter__(self) -> Self:
        self.settings.progress(0, self._total)
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop.set()
        self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[T], U], items: Iterable[T]) -> list[U]:
        return list(self._pool.map(work, items))

    def submit(self, trial: Trial, backends: Sequence[Backend]) -> None:
        """Add the trial to each backend's batch, and start the batches that are full."""
        for backend in backends:
            self._batches.setdefault(backend, []).append(trial)
        self._start(filter(self._is_full, backends))

    def flush(self) -> None:
        """Start every batch, full or not."""
        self._start(self._batches)

    def ready(self) -> Iterator[tuple[Backend, Outcome]]:
        """The outcomes so far. It waits only while many builds are queued, which bounds the memory."""
        return self._collect(down_to=8 * self.settings.jobs)

    def finish(self) -> Iterator[tuple[Backend, Outcome]]:
        """All the outcomes that are left."""
        self.flush()
        return self._collect(down_to=0)

    def advance(self) -> None:
        self._done += 1
        self.settings.progress(self._done, max(self._done, self._total))

    def _is_full(self, backend: Backend) -> bool:
        batch = self._batches[backend]
        if self.settings.batch_size:
            return len(batch) >= self.settings.batch_size
        return sum(trial.weight for trial in batch) >= backend.runner.batch_rows or len(batch) >= _MOST_UNITS

    def _start(self, backends: Iterable[Backend]) -> None:
        """A free worker takes the longest build that waits, so that no core is left alone with one at the end."""
        batches = [(backend, self._batches.pop(backend)) for backend in list(backends)]
        for backend, trials in batches:
            self._waiting.put(
                _Batch(-backend.runner.cost * sum(one.weight for one in trials), backend, trials)
            )
        self._running.update(self._pool.submit(self._attempt_longest) for _ in batches)

    def _attempt_longest(self) -> tuple[Backend, list[Outcome]]:
        batch = self._waiting.get_nowait()
        return batch.backend, self.attempt(batch.backend, batch.trials)

    def _collect(self, down_to: int) -> Iterator[tuple[Backend, Outcome]]:
        while done := wait(self._running, None if len(self._running) > down_to else 0, FIRST_COMPLETED).done:
            for future in done:
                self._running.remove(future)
                backend, outcomes = future.result()
                for outcome in outcomes:
                    self.advance()
                    yield backend, outcome

    def attempt(self, backend: Backend, trials: Sequence[Trial], *, culprits: int = 3) -> list[Outcome]:
        """The trials' outcomes, in order. A failed build is bisected to find up to `culprits` failing forests."""
        if error := backend.broken or self._broken.get(backend):
            emitted = [self._emit(backend, trial) for trial in trials]
            return [one if one.refusal else replace(one, error=error, blamed=False) for one in emitted]
        outcomes = self.build(backend, trials)
        failed = [one for one in outcomes if one.error and not isinstance(one.error, WrongConstant)]
        if failed and (culprits <= 0 or self._is_broken(backend)):
            return [replace(outcome, blamed=False) for outcome in outcomes]
        too_big_together = any(outcome.refusal and outcome.commands for outcome in outcomes)
        if len(trials) == 1 or not (failed or too_big_together):
            return outcomes
        halves: list[Outcome] = []
        for half in (trials[: len(trials) // 2], trials[len(trials) // 2 :]):
            blamed = sum(1 for outcome in halves if outcome.error and outcome.blamed)
            halves += self.attempt(backend, half, culprits=culprits - blamed)
        if failed and not any(one.error and not isinstance(one.error, WrongConstant) for one in halves):
            # It failed once and then did not. That is still not a pass.
            return [replace(outcome, blamed=False) for outcome in outcomes]
        return halves

    def _is_broken(self, backend: Backend) -> bool:
        """Whether even a stump fails, in which case no forest is to blame and no more builds are worth trying."""
        if backend not in self._broken:
            error = self.build(backend, [stump(backend.numbers)])[0].error
            self._broken[backend] = None if isinstance(error, WrongConstant) else error
        return self._broken[backend] is not None

    def build(self, backend: Backend, trials: Sequence[Trial]) -> list[Outcome]:
        """One build in a fresh folder. If it fails, every trial in it has the error."""
        outcomes = {trial: self._emit(backend, trial) for trial in trials}
        if files := {trial: outcome.files for trial, outcome in outcomes.items() if not outcome.refusal}:
            with self.prepare(backend, files) as build:
                outcomes |= zip(files, self._run(backend, build, list(files)), strict=True)
        return [outcomes[trial] for trial in trials]

    @contextmanager
    def prepare(self, backend: Backend, files: Mapping[Trial, Mapping[str, str]]) -> Iterator[Build]:
        """What a runner is given for these trials and their files. Nothing is built or run yet."""
        language, seconds = backend.language, sum(map(_seconds_allowed, files))
        every = [file for some in files.values() for file in some.items()]
        with self.open(every, language, backend.numbers, backend.tools, seconds, backend.flags) as build:
            build.strict = all(trial.sources is None for trial in files)
            units = []
            for one, some in files.items():
                constants = exports(language, one.name, _constants(backend, one, some))
                ports = Ports.of(one.forest, one.numbers, one.code) if language.is_hardware else None
                units.append(
                    Unit(
                        one.name,
                        some,
                        one.inputs_for(language),
                        one.outputs,
                        one.code,
                        constants,
                        one.encodes,
                        ports=ports,
                    )
                )
            build.units = units
            yield build

    @contextmanager
    def open(
        self,
        files: Iterable[tuple[str, str | bytes]],
        language: Language,
        numbers: NumberFormat,
        tools: Mapping[str, Found],
        extra_seconds: float,
        flags: Sequence[str] = (),
    ) -> Iterator[Build]:
        """A build with no units yet, in a fresh folder that holds the files."""
        with tempfile.TemporaryDirectory(prefix="rfverify-") as folder:
            for name, data in files:
                with Path(folder, name).open("xb") as file:
                    file.write(as_bytes(data))
            timeout = self.timeout(extra_seconds)
            yield Build(
                Path(folder), language, numbers, [], tools, timeout, flags, strict=False, stop=self.stop
            )

    def unread_constants(self) -> list[str]:
        """A note for each runner that has not shown some exported constants."""
        return [
            f"{runner} did not show {', '.join(sorted(names))}, so check the constants with another runner"
            for runner, names in sorted(self._unread.items())
        ]

    def uncalled_batches(self) -> list[str]:
        """A note for each runner that has only made the single calls."""
        return [
            f"{runner} did not call {', '.join(sorted(names))}, so check those with another runner if you use them"
            for runner, names in sorted(self._uncalled.items())
        ]

    def timeout(self, extra_seconds: float) -> float:
        return self.settings.timeout or _BASE_TIMEOUT + extra_seconds

    def _emit(self, backend: Backend, trial: Trial) -> Outcome:
        """An outcome so far: the files, or why there can be none."""
        if self.stop.is_set():
            raise Stopped
        try:
            return Outcome(trial, files=trial.files(backend.language))
        except CannotHold as refusal:
            return Outcome(trial, refusal=str(refusal))

    def _run(self, backend: Backend, build: Build, trials: Sequence[Trial]) -> list[Outcome]:
        runner, folder = backend.runner, build.folder
        try:
            results = runner.run(build)
            _require_shapes(build, results)
            shown, findings, outcomes = build.shown_constants(), build.batch_findings(), []
            for trial, got, unit, calls in zip(trials, results, build.units, build.batch_calls, strict=True):
                outcome = self._with_constants(
                    backend, Outcome(trial, got, files=unit.files), shown[trial.name]
                )
                found = {call.name: findings.get((unit.name, call.name)) for call in calls}
                outcomes.append(self._with_batches(backend, outcome, found))
        except Stopped:
            raise
        except CannotHold as refusal:
            outcomes = [Outcome(trial, refusal=str(refusal)) for trial in trials]
        except Exception as error:
            if _is_our_bug(error, runner):
                raise
            failure = error if isinstance(error, ToolError) else ToolError(f"the runner raised {error!r}")
            outcomes = [Outcome(trial, error=failure) for trial in trials]
        keep = len(outcomes) == 1 and outcomes[0].failed
        drivers = {
            name: (folder / name).read_bytes() for name in build.written if keep and (folder / name).exists()
        }
        commands = tuple(command.replace(str(folder), ".") for command in build.commands)
        return [
            replace(outcome, files=unit.files, commands=commands, drivers=drivers, footprint=build.footprint)
            for outcome, unit in zip(outcomes, build.units, strict=True)
        ]

    def _with_constants(self, backend: Backend, outcome: Outcome, shown: Mapping[str, list[str]]) -> Outcome:
        """A wrong result says more than a wrong constant, so it is reported first."""
        expected = _constants(backend, outcome.trial, outcome.files)
        if unread := expected.keys() - shown.keys():
            self._unread.setdefault(backend.runner.name, set()).update(unread)
        listed = wrong_listed_labels(outcome.trial.forest, (outcome.trial.sources or {}).values())
        if not (wrong := [*wrong_constants(expected, shown), *listed]):
            return outcome
        return self._with_error(outcome, WrongConstant(f"the exported {wrong[0]}", "\n".join(wrong[1:])))

    def _with_batches(self, backend: Backend, outcome: Outcome, found: Mapping[str, str | None]) -> Outcome:
        """The driver holds each batch call to the single one, whose every bit is held to the reference."""
        if uncalled := [name for name, fault in found.items() if fault is None]:
            if backend.runner.calls_batches:
                raise ToolError(f"the driver did not finish its calls of {uncalled[0]}")
            self._uncalled.setdefault(backend.runner.name, set()).update(uncalled)
        wrong = [f"{name} {fault}" for name, fault in found.items() if fault]
        return self._with_error(outcome, WrongBatch(wrong[0], "\n".join(wrong[1:]))) if wrong else outcome

    def _with_error(self, outcome: Outcome, error: WrongConstant) -> Outcome:
        if not outcome.failed:
            return Outcome(outcome.trial, error=error)
        self.wrong_constant = error
        return outcome


def _constants(backend: Backend, trial: Trial, files: Mapping[str, str]) -> Mapping[str, Value]:
    return expected_constants(trial, backend.language, files) if backend.reads_constants else {}


def _is_our_bug(error: Exception, runner: Runner) -> bool:
    """A plugin's bug is its backend's error, and the other backends go on. So is a file that a tool left out."""
    return type(runner).__module__.startswith("rfverify.") and not isinstance(error, ToolError | OSError)


def _seconds_allowed(trial: Trial) -> float:
    """Many times what the slowest tool needs, since a time-out is a verdict."""
    forest = trial.forest
    # A compact core takes clock cycles for every split on a sample's way, and no way has more than all the nodes.
    steps = forest.row_count if trial.code.shape == "compact" else forest.tree_count
    return (
        trial.weight / 100 + len(trial.samples) * (steps + forest.feature_count + forest.class_count) / 1_000
    )


def _require_shapes(build: Build, results: Sequence[object]) -> None:
    """numpy would broadcast a short result over the expected one, and could call it equal."""
    shapes = [
        got.shape if isinstance(got, np.ndarray) and got.dtype == np.uint64 else None for got in results
    ]
    if shapes != [(unit.samples, unit.outputs) for unit in build.units]:
        raise ToolError("the runner did not return one uint64 array of samples by outputs for each forest")
