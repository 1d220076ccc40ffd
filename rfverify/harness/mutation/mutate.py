"""`rfverify mutate`: build and run each mutant on each target, and count those that the samples catch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from random import Random
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.common.errors import CannotHold
from rfverify.harness.engine.backends import Backend, by_format, choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.encoded import encoder_trial, with_encoders
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.mutation.batches import WRONG_BLOCK_TABLE, block_mutants
from rfverify.harness.mutation.clocked import ClockedFault, core_faults
from rfverify.harness.mutation.combining import exposed_mutants, exposing_trials, kinds_for
from rfverify.harness.mutation.constants import constant_mutants
from rfverify.harness.mutation.encoder import encoder_mutants
from rfverify.harness.mutation.mutant import HARDWARE, Mutant
from rfverify.harness.mutation.nodes import node_mutants
from rfverify.harness.mutation.tables import small_trial, table_mutants
from rfverify.harness.report import Failure, Report, describe_model
from rfverify.harness.sections import MutantSection
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.importers.loading import Model
from rfverify.model.capacity import require_room
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.model.types import format_names
from rfverify.oracle.encoder import as_taken
from rfverify.oracle.ports import nearest, representable
from rfverify.oracle.reference import Traversal
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.base import WrongConstant
from rfverify.runners.process import ToolError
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
    """Nodes where rounding hid a witness on every input that was tried."""


def mutate(model: Model, settings: Settings, *, count: int = 100, samples: Floats | None = None) -> Report:
    settings = replace(settings, numbers=format_names(model.forest, settings.numbers))
    backends = choose_backends(settings)
    forest, formats = model.forest, by_format(backends)
    report = Report("mutate", settings.seed, describe_model(forest), notes=list(model.notes))
    tally = Tally(report, backends, [forest.aggregation])
    scores = _Scores(tally, compare=samples is not None)
    with BuildPool(settings, total=sum(map(len, formats.values())) * (count + 1)) as builds:
        for numbers, takers in formats.items():
            try:
                require_room(forest, numbers)
            except CannotHold as refusal:
                for backend in takers:
                    tally.refuse(backend, forest, str(refusal))
                continue
            subjects = _subjects(forest, takers, samples, count, settings, scores.left_out)
            # A mismatch shows a mutant only if the same code without the fault has none.
            builds.submit(subjects[0].trial.with_code(settings.code), takers)
            tally.add_all(builds.finish())
            if sound := [one for one in takers if tally.results[one, forest.aggregation].status == "pass"]:
                _plant(builds, subjects, sound, scores)
                _plant_clocked(builds, numbers, sound, scores)
        report.failures += scores.failures()
        tally.save_failures(builds)
    if scores.counts:
        report.sections["mutants"] = totals = scores.section()
        report.conclusion = f"every mutant that an input can notice was caught, {totals['killed']:,} in all"
    return report


def _subjects(
    forest: Forest,
    backends: list[Backend],
    own: Floats | None,
    count: int,
    settings: Settings,
    left_out: list[str],
) -> list[_Subject]:
    """The model first, then the small forests for the combining stage, tables and constants, and any encoder."""
    # `verify` also runs a core that gives its class alone with its scores, and those show these mutants.
    settings = replace(settings, code=replace(settings.code, result=""))
    seed, code, numbers = settings.seed, settings.code, backends[0].numbers
    languages = [backend.language for backend in backends]
    plan = plan_for_model(forest, Domain(numbers), code.layout, seed, shape=code.shape, languages=languages)
    ours = Trial(forest, numbers, plan.samples, settings.code)
    mutants, absent = node_mutants(ours.program, plan.regions, count, Random(seed))
    kinds = kinds_for(forest, numbers)
    mutants += exposed_mutants(ours, kinds, "the model")
    groups = [plan.samples]
    if own is not None:
        taken = (as_taken(forest, some, numbers) for some in (own, _uniform_like(own, seed)))
        groups += [some[representable(some, numbers)] for some in taken]
    origins = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    masked = frozenset(np.flatnonzero(plan.witnesses.masked).tolist())
    subjects = [_Subject(replace(ours, samples=np.concatenate(groups)), origins, mutants, masked=masked)]
    small = [
        (trial, exposed_mutants(trial, kinds, f"a small forest ({trial.forest.summary()})"))
        for trial in exposing_trials(kinds, numbers, settings.code)
    ]
    small += [
        *table_mutants(numbers, settings.code),
        *block_mutants(numbers, settings.code),
        constant_mutants(numbers, settings.code),
    ]
    if forest.feature_encodings:
        small.append(
            (
                encoder_trial(replace(ours, samples=plan.samples[:0]), seed=seed),
                encoder_mutants(ours.program, Random(seed)),
            )
        )
    subjects += (_Subject(trial, np.full(len(trial.samples), _OURS), some, False) for trial, some in small)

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
    if not all(backend.language.is_hardware for backend in backends):
        kinds = {mutant.kind for subject in subjects for mutant in subject.mutants if mutant.only == HARDWARE}
        scores.left_out += [
            f"{kind} in software, whose sums of whole numbers take whole bytes" for kind in kinds
        ]
    for number, subject in enumerate(subjects):
        whole = subject.trial
        able = with_encoders(whole, backends) if whole.encodes else backends
        # The small forests go in unmutated too, as a control.
        for index, mutant in enumerate(subject.mutants if subject.is_model else [*subject.mutants, None]):
            if takers := _takers(whole, mutant, able) if mutant else able:
                chosen = _passing(whole, mutant.node if mutant else None)
                program = mutant.edit(whole.program) if mutant else None
                trial = replace(whole, samples=whole.samples[chosen], mutant=program)
                trial = trial.renamed(f"mutant_{index}_of_{number}")
                scores.planted[trial] = subject, mutant, subject.origins[chosen]
                builds.submit(trial, takers)
                scores.add_all(builds.ready())
    scores.add_all(builds.finish())


def _takers(trial: Trial, mutant: Mutant, backends: list[Backend]) -> list[Backend]:
    takers = [backend for backend in backends if backend.language.name in mutant.only]
    if mutant.kind == WRONG_BLOCK_TABLE:
        takers = [backend for backend in takers if backend.runner.calls_batches]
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
    cores = [backend for backend in backends if backend.language.is_hardware]
    if not cores:
        return
    trial = small_trial("vote", numbers, code)

    def run(job: tuple[Backend, ClockedFault | None]) -> Outcome:
        backend, fault = job
        return builds.build(backend, [fault.planted(trial, backend.language) if fault else trial])[0]

    # The core goes in unmutated too, as a control.
    jobs = [(backend, fault) for backend in cores for fault in (None, *core_faults(code))]
    for (backend, fault), outcome in zip(jobs, builds.map(run, jobs), strict=True):
        scores.add_clocked(backend, outcome, fault)


def _passing(trial: Trial, node: int | None) -> Indices:
    """The samples that pass a node. The others run the same instructions with or without a fault there."""
    forest, everything = trial.forest, np.arange(len(trial.samples))
    if node is None:
        return everything
    # Made a leaf, the node is where those samples end.
    traversal = Traversal(trial.compared)
    traversal.is_split[node], traversal.next_node[2 * node : 2 * node + 2] = False, node
    root = np.full(len(everything), forest.tree_roots[forest.tree_of_nodes()[node]])
    ends = traversal.descend(np.ascontiguousarray(nearest(trial.samples, trial.numbers)), everything, root)
    return everything[ends == node] if node in ends else everything[:1]


def _described(fault: Mutant | ClockedFault | None, outcome: Outcome) -> str:
    return f"{fault.kind} at {fault.place}" if fault else f"unmutated code ({outcome.trial.forest.summary()})"


class _Scores:
    def __init__(self, tally: Tally, *, compare: bool) -> None:
        self.tally = tally
        self.columns = [*_VERDICTS, *_COMPARED.values(), "killed_on_model"] if compare else _VERDICTS
        self.counts: dict[tuple[Backend, str], Counter[str]] = {}
        self.left_out: list[str] = []
        self._failures: list[tuple[Backend, str, Failure]] = []
        self.planted = WeakKeyDictionary[Trial, tuple[_Subject, Mutant | None, Indices]]()
        """For each trial under way, what is planted in it and where its samples came from."""

    def add_all(self, outcomes: Iterable[tuple[Backend, Outcome]]) -> None:
        for backend, outcome in outcomes:
            subject, mutant, origins = self.planted[outcome.trial]
            if not self._has_run(backend, outcome, what := _described(mutant, outcome), WrongConstant):
                continue
            catchers = {_OURS} if outcome.error else set(origins[outcome.mismatches].tolist())
            if catchers and (mutant is None or mutant.equivalent):
                self._fail(backend, "fail", f"{what} should change no result, and did")
            elif mutant:
                verdict = "equivalent" if mutant.equivalent else "killed" if _OURS in catchers else "survived"
                counts = self.counts.setdefault((backend, mutant.kind), Counter())
                counts.update(["planted", verdict, *(_COMPARED[origin] for origin in catchers - {_OURS})])
                counts["killed_on_model"] += subject.is_model and verdict == "killed"
                if verdict == "survived":
                    why = _MASKED if subject.masked.intersection([mutant.node, *mutant.leaves]) else ""
                    self._fail(backend, "fail", f"a mutant survived: {what}{why}")

    def add_clocked(self, backend: Backend, outcome: Outcome, fault: ClockedFault | None) -> None:
        if not self._has_run(
            backend, outcome, what := _described(fault, outcome), BrokenStream, WrongConstant
        ):
            return
        if fault:
            counts = self.counts.setdefault((backend, fault.kind), Counter())
            counts.update(["planted", "killed" if outcome.failed else "survived"])
            if not outcome.failed:
                self._fail(backend, "fail", f"a mutant survived: {what}")
        elif outcome.failed:
            self._fail(backend, "fail", f"{what} should change no result, and did")

    def _has_run(self, backend: Backend, outcome: Outcome, what: str, *catch: type[ToolError]) -> bool:
        """Only an error in `catch` shows a fault. A crash is not a kill: the samples had no part in it."""
        if outcome.refusal:
            self.left_out.append(f"{what} on {backend.runner.name}: {outcome.refusal}")
            return False
        if outcome.error and not isinstance(outcome.error, catch):
            self._fail(backend, "error", f"{what} did not build or run: {outcome.error}", outcome.error.log)
            return False
        return True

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
        by_kind, by_backend = defaultdict[str, Counter[str]](Counter), defaultdict[str, Counter[str]](Counter)
        for backend, kind in sorted(self.counts, key=lambda key: (key[1].lower(), key[0].label)):
            by_kind[kind].update(self.counts[backend, kind])
            by_backend[backend.label].update(self.counts[backend, kind])
        section = cast(MutantSection, self._shown(sum(by_kind.values(), Counter[str]())))
        section["kinds"] = {kind: self._shown(counts) for kind, counts in by_kind.items()}
        section["cells"] = {label: self._shown(counts) for label, counts in by_backend.items()}
        return section | {"left_out": sorted(self.left_out)}

    def _shown(self, counts: Counter[str]) -> dict[str, int]:
        return {column: counts[column] for column in self.columns}
