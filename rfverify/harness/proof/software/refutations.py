"""Describe wrong compiled code, save it as a case, and run that case again.

The case keeps the inputs as bits, since a fault may wait for one NaN among many, and is built as the proof built it.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rfverify.common.arrays import Words
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Outcome
from rfverify.harness.failures.cases import (
    SOURCES_DIFFER,
    Case,
    read_sources,
    reading_case,
    save_case,
    save_failure,
)
from rfverify.harness.failures.explain import explain
from rfverify.harness.failures.shrink import Reduction, shrink
from rfverify.harness.failures.turns import condition
from rfverify.harness.proof.software.claims import Differs
from rfverify.harness.proof.software.examining import Counterexample, Examination, rerun
from rfverify.harness.proof.software.subjects import Subject, binary_subject, require_provable
from rfverify.harness.report import Failure, Report, describe_model
from rfverify.harness.settings import Settings
from rfverify.oracle.ports import to_bits
from rfverify.runners.foreign.base import Code
from rfverify.runners.foreign.binary import BINARY
from rfverify.runners.foreign.registry import ADAPTERS
from rfverify.runners.process import ToolError


def failure_of(found: Examination, subject: Subject, builds: BuildPool) -> Failure:
    """Why the code is not proved. It is saved if a build or a run showed it."""
    result, obstacle, trial = found.result, found.obstacle, subject.trial
    inputs, settings = trial.inputs, builds.settings
    if found.wrong_part and subject.backend:  # It ran as in `verify`, and is saved so.
        failure = save_failure(
            result, shrink(partial(builds.build, subject.backend), found.wrong_part), settings
        )
        return replace(failure, cause=f"{found.status}: {failure.cause}")
    if wrong := found.counterexample:
        failure, trial, inputs = _described(found, wrong), wrong.trial, wrong.inputs
    elif found.wrong_constants:
        first, *others = found.wrong_constants
        failure = result.failure(f"refuted: the exported {first}", log="\n".join(others))
        trial, inputs = replace(trial, samples=trial.samples[:1]), inputs[:1]
    elif isinstance(obstacle, ToolError):
        failure = result.failure(f"not proved: {obstacle}", log=obstacle.log)
    else:
        tried = "; it was right on the inputs that were tried for that" * isinstance(obstacle, Differs)
        return result.failure(f"not proved: {obstacle}{tried}")
    code, files = subject.code, subject.files
    record: dict[str, Any] = {"inputs": [" ".join(f"{word:x}" for word in row) for row in inputs.tolist()]}
    if code:
        trial = replace(trial, sources={})
        record |= {"generator": code.generator, "files": list(files), "functions": list(code.functions)}
    more = {"files": [] if code else list(files), "commands": result.commands, "proof": record}
    sources = {f"sources/{name}": data for name, data in files.items()}
    save_case([failure], result, trial, settings, more, sources)
    return failure


def _described(found: Examination, wrong: Counterexample) -> Failure:
    trial, obstacle = wrong.trial, found.obstacle
    whole = Reduction(Outcome(trial, wrong.got), np.arange(trial.forest.row_count), trial.forest)
    failure = explain(replace(found.result, target="c"), whole)  # A binary's target is no language.
    failure.target = found.result.target
    if trial.numbers.is_float:
        usual = to_bits(np.array([np.nan]), trial.numbers)[0]
        for feature in np.flatnonzero(np.isnan(trial.samples[-1]) & (wrong.inputs[-1] != usual)):
            failure.sample[feature] = f"nan ({int(wrong.inputs[-1, feature]):#x})"
    if isinstance(obstacle, Differs) and wrong.is_suspect:
        # The proof has followed the code. A wrong turn is only a guess from the result, and many can give the same.
        parting, places = failure.parting, {"tree": obstacle.tree, "node": obstacle.node}
        if not parting or (parting.tree, parting.row) != (obstacle.tree, obstacle.node):
            unsaid = [
                f"{kind} {number}"
                for kind, number in places.items()
                if number is not None and f"{kind} {number}" not in str(obstacle)
            ]
            failure.parting, failure.cause = None, ": ".join(filter(None, [", ".join(unsaid), str(obstacle)]))
            if obstacle.node is not None and obstacle.node in (forest := trial.compared).splits:
                test = f"feature {forest.feature_index[obstacle.node]} {condition(forest, obstacle.node)}"
                failure.log = f"The model goes left at that node if {test}."
    elif obstacle:
        failure.log = f"The proof had stopped: {obstacle}"
    elif found.proved:
        failure.log = "The proof went through all the same. Please report that: it is a bug in rfverify."
    failure.cause = f"refuted: {failure.cause}"
    return failure


def replay_refutation(case: Case, settings: Settings, *, saved_sources: bool) -> Report:
    with reading_case(case.trial.saved_case or settings.out):
        code, inputs = _read(case)
    trial = replace(case.trial, sources=case.sources) if saved_sources and not code else case.trial
    settings = replace(
        settings, numbers=[trial.numbers.name], flags=case.flags_with(settings), code=trial.code
    )
    if code and code.generator == BINARY:
        subjects = [binary_subject(trial, code, settings)]
    else:
        chosen = replace(settings, targets=[case.target], runners=settings.runners or [case.runner])
        backends = choose_backends(chosen)
        require_provable([backend.runner for backend in backends])
        subjects = [Subject(trial, backend, code) for backend in backends]
    report = Report("replay", model=describe_model(trial.forest))
    if not code and subjects[0].files != case.sources:
        report.notes.append(SOURCES_DIFFER)
    with BuildPool(settings) as builds:
        for subject in subjects:
            if subject.backend and subject.backend.missing:
                report.results.append(subject.new_result())
                continue
            found = rerun(builds, subject, inputs)
            report.results.append(found.result)
            if found.obstacle or found.status == "refuted":
                found.result.errors = int(found.obstacle is not None)
                report.failures.append(failure_of(found, subject, builds))
    return report


def _read(case: Case) -> tuple[Code | None, Words]:
    record, trial = case.record["proof"], case.trial
    rows = [[int(word, 16) for word in str(row).split()] for row in record["inputs"]]
    if any(not 0 <= word < 1 << trial.numbers.result.bits for row in rows for word in row):
        raise ValueError(f"an input has more bits than {trial.numbers.name}")
    if (inputs := np.array(rows, dtype=np.uint64)).shape != trial.samples.shape:
        raise ValueError("its inputs are not those of its samples")
    if "generator" not in record:
        return None, inputs
    assert trial.saved_case
    generator, files = record["generator"], read_sources(trial.saved_case, record["files"])
    if generator not in (BINARY, *ADAPTERS) or not files or (generator == BINARY and len(files) > 1):
        raise ValueError(f"it does not hold the code of {generator}")
    functions = list(map(str, record["functions"]))
    return Code(generator, case.target, trial.numbers, files, trial.name, functions=functions), inputs
