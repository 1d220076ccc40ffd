"""`rfverify mutate`: build and run each mutant on each target, and count those that the samples catch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from random import Random
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.common.errors import CannotHold
from rfverify.harness.engine.backends import Backend, choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.mutation.clocked import CLOCKED_FAULTS, ClockedFault, clocked_trial
from rfverify.harness.mutation.combining import exposed_mutants, exposing_trials, kinds_for
from rfverify.harness.mutation.constants import constant_mutants
from rfverify.harness.mutation.mutant import HARDWARE, Mutant
from rfverify.harness.mutation.nodes import node_mutants
from rfverify.harness.mutation.tables import table_mutants
from rfverify.harness.report import Failure, Report, describe_model
from rfverify.harness.sections import MutantSection
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.ports import carried, nearest
from rfverify.oracle.reference import Walker
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.base import WrongConstant
from rfverify.runners.streams import BrokenStream

_VERDICTS = ("planted", "killed", "equivalent", "survived")
# Where a sample came from. Only rfverify's own can kill; the others are run beside them for comparison.
_OURS, _USERS, _UNIFORM = range(3)
_COMPARED = {_USERS: "caught_by_your_samples", _UNIFORM: "caught_by_uniform_samples"}
_MASKED = "; rounding masks this place, and no input was found on which the fault changes the output"


@dataclass(frozen=True)
class _Subject:
    """Unmutated code, and the mutants to plant in it."""

    trial: Trial
    origins: Indices
    mutants: list[Mutant]
    is_model: bool = True
    masked: frozenset[int] = frozenset()
    """Rows where rounding hid a witness on every input that was tried."""


def mutate(model: Model, settings: Settings, *, count: int = 100, samples: Floats | None = None) -> Report:
    backends = choose_backends(settings)
    present = [backend for backend in backends if not backend.missing]
    report = Report("mutate", settings.seed, describe_model(model.forest), notes=list(model.notes))
    tally = Tally(report, backends, [model.forest.aggregation], total=len(present) * (count + 1))
    scores = _Scores(tally, compare=samples is not None)
    with BuildPool(settings) as builds:
        for forest, numbers, takers in tally.formats_with_room(backends, model):
            subjects = _subjects(forest, numbers, samples, count, settings, scores.left_out)
            # A mismatch shows a mutant only if the same code without the fault has none.
            tally.check(builds, [(subjects[0].trial, takers)])
            takers = [
                backend for backend in takers if tally.results[backend, forest.aggregation].status == "pass"
            ]
            _plant(builds, subjects, takers, scores)
            _plant_clocked(builds, numbers, takers, scores)
        report.failures += scores.failures()
        tally.save_failures(builds)
    if totals := scores.section():
        report.sections["mutants"] = totals
        report.conclusion = f"all {totals['killed']:,} mutants that an input can notice were caught"
    return report


def _subjects(
    forest: Forest,
    numbers: NumberFormat,
    own: Floats | None,
    count: int,
    settings: Settings,
    left_out: list[str],
) -> list[_Subject]:
    """The model first, then the small forests for the combining stage, the tables and the constants."""
    seed = settings.seed
    plan = plan_for_model(forest, Domain(numbers), settings.code.layout, seed)
    ours = Trial(forest, numbers, plan.samples, settings.code)
    mutants, absent = node_mutants(ours.program, plan.regions, count, Random(seed))
    kinds = kinds_for(forest, numbers)
    mutants += exposed_mutants(ours, kinds, "the model")
    groups = [plan.samples]
    if own is not None:
        groups += [some[carried(some, numbers)] for some in (own, _uniform_like(own, seed))]
    origins = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    masked = frozenset(np.flatnonzero(plan.witnesses.masked).tolist())
    subjects = [_Subject(replace(ours, samples=np.concatenate(groups)), origins, mutants, masked=masked)]
    for trial in exposing_trials(kinds, numbers, settings.code):
        place = f"a small forest ({trial.forest.summary()})"
        subjects.append(
            _Subject(trial, np.full(len(trial.samples), _OURS), exposed_mutants(trial, kinds, place), False)
        )
    for trial, some in (*table_mutants(numbers, settings.code), constant_mutants(numbers, settings.code)):
        subjects.append(_Subject(trial, np.full(len(trial.samples), _OURS), some, False))

    on_model, anywhere = (
        {mutant.kind for subject in some for mutant in subject.mutants} for some in (subjects[:1], subjects)
    )
    left_out += [
        f"{kind} in {numbers.name}, which has no place in this code"
        for kind in [*absent, *kinds]
        if kind not in anywhere
    ]
    left_out += [
        f"{kind} on the model in {numbers.name}, where no sample exposes it; it was planted on small forests"
        for kind in kinds
        if kind in anywhere - on_model
    ]
    return subjects


def _uniform_like(own: Floats, seed: int) -> Floats:
    """As many samples, drawn evenly over each feature's range."""
    finite = np.where(np.isfinite(own), own, np.nan)
    low, high = (np.nan_to_num(bound.reduce(finite, axis=0)) for bound in (np.fmin, np.fmax))
    share = np.random.default_rng(seed).random(own.shape)
    return np.asarray(low * (1 - share) + high * share)


def _plant(builds: BuildPool, subjects: list[_Subject], backends: list[Backend], scores: "_Scores") -> None:
    planted: WeakKeyDictionary[Trial, tuple[_Subject, Mutant | None, Indices]] = WeakKeyDictionary()
    if not all(backend.language.is_hardware for backend in backends):
        kinds = {mutant.kind for subject in subjects for mutant in subject.mutants if mutant.only == HARDWARE}
        scores.left_out += [
            f"{kind} in software, whose sums of whole numbers take whole bytes" for kind in kinds
        ]

    def work() -> Iterator[tuple[Trial, Sequence[Backend]]]:
        for number, subject in enumerate(subjects):
            whole = subject.trial
            # The small forests go in unmutated too, as a control.
            for index, mutant in enumerate(subject.mutants if subject.is_model else [*subject.mutants, None]):
                if not (takers := _takers(whole, mutant, backends) if mutant else backends):
                    continue
                chosen = _passing(whole, mutant.row if mutant else None)
                program = mutant.edit(whole.program) if mutant else None
                trial = replace(whole, samples=whole.samples[chosen], mutant=program).renamed(
                    f"mutant_{index}_of_{number}"
                )
                planted[trial] = subject, mutant, subject.origins[chosen]
                yield trial, takers

    for backend, outcome in builds.stream(work() if backends else ()):
        scores.add(backend, outcome, *planted[outcome.trial])
        scores.tally.advance(builds)


def _takers(trial: Trial, mutant: Mutant, backends: list[Backend]) -> list[Backend]:
    takers = [backend for backend in backends if backend.language.name in mutant.only]
    if not mutant.is_optional:
        return takers
    faulty = replace(trial, mutant=mutant.edit(trial.program))
    try:
        return [one for one in takers if faulty.files(one.language) != trial.files(one.language)]
    except CannotHold:  # The build says so.
        return takers


def _plant_clocked(
    builds: BuildPool, numbers: NumberFormat, backends: list[Backend], scores: "_Scores"
) -> None:
    """Each has a build of its own, because a broken rule of the stream ends a build."""
    code = builds.settings.code
    cores = [backend for backend in backends if backend.language.is_hardware and code.shape in CLOCKED_FAULTS]
    if not cores:
        return
    trial = clocked_trial(numbers, code)

    def run(job: tuple[Backend, ClockedFault | None]) -> Outcome:
        backend, fault = job
        return builds.build(backend, [fault.planted(trial, backend.language) if fault else trial])[0]

    # The core goes in unmutated too, as a control.
    jobs = [(backend, fault) for backend in cores for fault in (None, *CLOCKED_FAULTS[code.shape])]
    for (backend, fault), outcome in zip(jobs, builds.map(run, jobs), strict=True):
        scores.add_clocked(backend, outcome, fault)


def _passing(trial: Trial, row: int | None) -> Indices:
    """The samples that pass a row. The others run the same instructions with or without a fault there."""
    forest: Forest = trial.forest
    everything = np.arange(len(trial.samples))
    if row is None:
        return everything
    # Made a leaf, the row is where those samples end.
    walker = Walker(trial.compared)
    walker.is_split[row], walker.next_node[2 * row : 2 * row + 2] = False, row
    root = np.full(len(everything), forest.tree_roots[forest.tree_of_rows()[row]])
    ends = walker.descend(np.ascontiguousarray(nearest(trial.samples, trial.numbers)), everything, root)
    return everything[ends == row] if row in ends else everything[:1]


class _Scores:
    def __init__(self, tally: Tally, *, compare: bool) -> None:
        self.tally = tally
        self.columns = [*_VERDICTS, *(_COMPARED.values() if compare else ())]
        self.counts: dict[tuple[Backend, str], Counter[str]] = {}
        self.left_out: list[str] = []
        self._failures: list[tuple[Backend, str, Failure]] = []

    def add(
        self, backend: Backend, outcome: Outcome, subject: _Subject, mutant: Mutant | None, origins: Indices
    ) -> None:
        what = (
            f"{mutant.kind} at {mutant.place}"
            if mutant
            else f"unmutated code ({outcome.trial.forest.summary()})"
        )
        is_read = isinstance(outcome.error, WrongConstant)
        catchers = {_OURS} if is_read else set(origins[outcome.mismatches].tolist())
        if outcome.refusal:
            self.left_out.append(f"{what} on {backend.runner.name}: {outcome.refusal}")
        elif outcome.error and not is_read:  # A crash is not a kill: the samples had no part in it.
            self._fail(backend, "error", f"{what} did not build or run: {outcome.error}", outcome.error.log)
        elif catchers and (mutant is None or mutant.equivalent):
            self._fail(backend, "fail", f"{what} should change no result, and did")
        elif mutant:
            verdict = "equivalent" if mutant.equivalent else "killed" if _OURS in catchers else "survived"
            counts = self.counts.setdefault((backend, mutant.kind), Counter())
            counts.update(["planted", verdict, *(_COMPARED[origin] for origin in catchers - {_OURS})])
            counts["killed_on_model"] += subject.is_model and verdict == "killed"
            if verdict == "survived":
                why = _MASKED if subject.masked.intersection([mutant.row, *mutant.leaves]) else ""
                self._fail(backend, "fail", f"a mutant survived: {what}{why}")

    def add_clocked(self, backend: Backend, outcome: Outcome, fault: ClockedFault | None) -> None:
        what = (
            f"{fault.kind} at {fault.place}"
            if fault
            else f"unmutated code ({outcome.trial.forest.summary()})"
        )
        if outcome.refusal:
            self.left_out.append(f"{what} on {backend.runner.name}: {outcome.refusal}")
        elif outcome.error and not isinstance(outcome.error, BrokenStream):
            self._fail(backend, "error", f"{what} did not build or run: {outcome.error}", outcome.error.log)
        elif fault:
            counts = self.counts.setdefault((backend, fault.kind), Counter())
            counts.update(["planted", "killed" if outcome.failed else "survived"])
            if not outcome.failed:
                self._fail(backend, "fail", f"a mutant survived: {what}")
        elif outcome.failed:
            self._fail(backend, "fail", f"{what} should change no result, and did")

    def _fail(self, backend: Backend, status: str, cause: str, log: str = "") -> None:
        (result,) = (result for (owner, _), result in self.tally.results.items() if owner is backend)
        self._failures.append((backend, status, result.failure(cause, log=log)))
        result.errors += status == "error"
        result.faults += status == "fail"

    def failures(self) -> Iterator[Failure]:
        """In an order that does not depend on which build ended first."""
        ordered = sorted(self._failures, key=lambda one: (one[0].label, one[1], one[2].cause))
        for (_, status), group in groupby(ordered, key=lambda one: one[:2]):
            failures = [failure for _, _, failure in group]
            # A tool that broke would otherwise be reported for every mutant.
            yield from failures[:1] if status == "error" else failures

    def section(self) -> MutantSection:
        def total(counters: list[Counter[str]]) -> dict[str, int]:
            columns = [*self.columns, *(["killed_on_model"] if len(self.columns) > len(_VERDICTS) else [])]
            return {column: sum(counter[column] for counter in counters) for column in columns}

        by_kind: dict[str, list[Counter[str]]] = {}
        by_backend: dict[str, list[Counter[str]]] = {}
        for (backend, kind), counter in sorted(
            self.counts.items(), key=lambda item: (item[0][1].lower(), item[0][0].label)
        ):
            by_kind.setdefault(kind, []).append(counter)
            by_backend.setdefault(backend.label, []).append(counter)
        parts = {
            "kinds": {kind: total(some) for kind, some in by_kind.items()},
            "cells": {backend: total(some) for backend, some in by_backend.items()},
        }
        whole = {**total(list(self.counts.values())), **parts, "left_out": sorted(self.left_out)}
        return cast(MutantSection, whole) if self.counts else {}
