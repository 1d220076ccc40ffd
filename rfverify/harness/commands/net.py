"""`rfverify net`, and the net as a second oracle: its answers are compared with the reference's."""

from dataclasses import dataclass, replace

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.text import counted
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.failures.cases import save_failure
from rfverify.harness.failures.shrink import shrink
from rfverify.harness.report import Report, Result, describe_model
from rfverify.harness.sections import NetSection
from rfverify.harness.settings import Settings
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.petri.game import Game, Marking, Unplayable
from rfverify.oracle.petri.invariants import Violation, never_enabled, violations
from rfverify.oracle.petri.net import Net, Transition, build_net
from rfverify.oracle.petri.text import conditions_text, output_text, token_text
from rfverify.oracle.ports import to_bits
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.process import ToolError

TARGET = "net"
_FAILURES_SHOWN, _DEAD_SHOWN = 5, 8


@dataclass(frozen=True)
class Trace:
    """One play of the token game, with the trees firing in their order."""

    sample: list[float]
    fired: list[Transition]
    output: list[float]


def trace(game: Game, sample: Floats) -> Trace:
    marking, fired = Marking(game, sample), []
    while transition := next(marking.enabled(), None):
        marking.fire(transition)
        fired.append(transition)
    return Trace(sample.tolist(), fired, marking.combine())


def compare_with_net(report: Report, trial: Trial, settings: Settings, game: Game | None = None) -> None:
    """Compare a binary64 trial's answers with the net's, bit for bit, and count them in the report."""
    outcome = _play(trial, game)
    mismatches = 1 if outcome.error else len(outcome.mismatches)
    counts = report.sections.setdefault("net", NetSection(forests=0, samples=0, mismatches=0))
    counts["forests"] += 1
    counts["samples"] += len(trial.samples)
    counts["mismatches"] += mismatches
    for result in report.results:
        if result.target == TARGET:
            result.count(trial.forest, samples=len(trial.samples), mismatches=mismatches)
    if outcome.failed:
        _fail(report, outcome, settings)


def net_report(command: str, forest: Forest) -> Report:
    return Report(command, model=describe_model(forest), results=[_result(forest)])


def _result(forest: Forest) -> Result:
    return Result(TARGET, "guards", forest.aggregation, FLOAT64.name)


def _play(trial: Trial, game: Game | None = None) -> Outcome:
    try:
        game = game or Game(build_net(trial.forest))
        return Outcome(trial, to_bits(game.outputs(trial.samples), FLOAT64))
    except Unplayable as error:
        return _unplayable(trial, error.violation)


def _unplayable(trial: Trial, violation: Violation) -> Outcome:
    return Outcome(replace(trial, samples=np.array([violation.sample])), error=ToolError(str(violation)))


def _fail(report: Report, outcome: Outcome, settings: Settings) -> None:
    """A fault in an oracle shows on most forests, so only the first few are saved."""
    if sum(failure.target == TARGET for failure in report.failures) < _FAILURES_SHOWN:
        reduction = shrink(lambda trials: list(map(_play, trials)), outcome)
        failure = save_failure(_result(outcome.trial.forest), reduction, settings)
        failure.cause = str(outcome.error or f"the Petri net and the reference disagree: {failure.cause}")
        failure.sample = failure.sample or list(map(repr, outcome.trial.samples[0].tolist()))
        report.failures.append(failure)


def check_net(
    forest: Forest, net: Net, settings: Settings, *, samples: Floats | None = None, traced: int = 10
) -> Report:
    """Prove the invariants, compare the net with the reference, and trace the first of the user's samples."""
    report, broken, dead = net_report("net", forest), list(violations(net)), never_enabled(net)
    report.sections["net"] = NetSection(forests=0, samples=0, mismatches=0) | {
        "transitions": len(net.transitions),
        "trees_proved": net.tree_count - len(broken),
        "never_fire": [{"tree": one.tree, "row": one.node} for one in dead],
    }
    own = np.zeros((0, forest.feature_count)) if samples is None else samples
    trial = Trial(forest, FLOAT64, np.concatenate([own, plan_samples(forest, Domain(FLOAT64)).samples]))
    if broken:
        report.results[0].count(forest, mismatches=len(broken))
        for violation in broken:
            _fail(report, _unplayable(trial, violation), settings)
        return report
    report.findings += [
        f"Proved for every input, from {counted(len(net.transitions), 'guard')}: each tree has exactly one enabled "
        f"transition, so the collector receives {net.tree_count:,} in all and the combining transition "
        "fires once.",
        f"Rules that can never fire: {len(dead):,}.",
        *(f"  {_rule_text(forest, one)}" for one in dead[:_DEAD_SHOWN]),
        *(["  The JSON report lists them all."] if len(dead) > _DEAD_SHOWN else []),
    ]
    compare_with_net(report, trial, settings, game := Game(net))
    if report.failures:
        return report
    report.conclusion = "the net's invariants hold for every input, and its answers are the reference's"
    if len(own):
        _add_traces(report, forest, [trace(game, sample) for sample in own[:traced]])
    if len(own) > traced:
        report.notes.append(f"traced {traced:,} of your {counted(len(own), 'sample')}, and compared all")
    return report


def _add_traces(report: Report, forest: Forest, traces: list[Trace]) -> None:
    records = report.sections["net"].setdefault("traces", [])
    for number, one in enumerate(traces):
        report.findings.append(f"Sample {number}: {one.sample}")
        report.findings += [
            f"  {step}. {_rule_text(forest, fired)} puts {token_text(forest, fired)} in the collector"
            for step, fired in enumerate(one.fired, 1)
        ]
        output = output_text(forest, one.output)
        report.findings.append(f"  {len(one.fired) + 1}. combine empties the collector and puts out {output}")
        steps = [{"tree": fired.tree, "row": fired.node, "token": fired.colour} for fired in one.fired]
        counts = forest.combining.outputs()
        y, scores = one.output[: counts.y], one.output[counts.y :][: counts.scores]
        records.append({"sample": one.sample, "steps": steps, "y": y if y[1:] else y[0], "scores": scores})


def _rule_text(forest: Forest, transition: Transition) -> str:
    guard = " and ".join(conditions_text(forest, transition.guard))
    return f"tree {transition.tree}, node {transition.node} [{guard}]"
