"""A report's sentences and its grid, the same in the terminal and in every file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rfverify.common.text import counted
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.report import Failure, Report, Result
from rfverify.harness.sections import Comparison, CoverageSection, NetSection, Sections

_NODES_NAMED, _VALUES_SHOWN, _LOG_LINES = 8, 40, 25
_MASKED = "Rounding masked {} on every input tried, so a small fault there may pass"
_MASKED_TOGETHER = "Turning {} at a shared cut changed no output tried, so a wrong cut in a table may pass"
_SET_UP = "`rfverify doctor` says what each needs, and ci/setup in a clone installs them"


def grid(report: Report) -> tuple[list[str], list[tuple[tuple[str, str, str], list[Result | None]]]]:
    """The modes, and a row for each (target, runner, numbers and flags) with its result in each mode."""
    modes = list(dict.fromkeys(result.mode for result in report.results))
    rows: dict[tuple[str, str, str], list[Result | None]] = {}
    for result in report.results:
        heading = result.target, result.runner, " ".join([result.numbers, *result.flags])
        rows.setdefault(heading, [None] * len(modes))[modes.index(result.mode)] = result
    return modes, list(rows.items())


def mutant_table(report: Report) -> list[list[str]]:
    """The headings, then a row for each kind of fault. Empty if none was planted."""
    if not (kinds := report.sections.get("mutants", {}).get("kinds")):
        return []
    counters = list(next(iter(kinds.values())))
    rows = [[kind, *(f"{counts[name]:,}" for name in counters)] for kind, counts in kinds.items()]
    return [["fault", *(name.replace("_", " ") for name in counters)], *rows]


def cell_text(result: Result) -> str:
    if result.status == "pass":
        amount = (
            counted(result.forests, "forest") if result.forests > 1 else counted(result.samples, "sample")
        )
        return f"pass ({amount}, {result.refused:,} refused)" if result.refused else f"pass ({amount})"
    if result.status == "fail" and result.mismatches:
        return f"FAIL ({counted(result.mismatches, 'mismatch')})"
    if result.status == "fail" and result.changed > result.max_changed:
        return f"FAIL ({result.changed:,} of your samples changed)"
    return {"fail": "FAIL", "error": "ERROR", "skipped": "not installed"}.get(result.status, result.status)


def failure_title(failure: Failure) -> str:
    parts = failure.target, failure.runner and f"on {failure.runner}", failure.mode and f"in {failure.mode}"
    place = " ".join(filter(None, parts))
    return f"{place}: {failure.cause}" if place else failure.cause


def failure_lines(failure: Failure) -> Iterator[str]:
    if failure.sample:
        yield f"sample: {_some(failure.sample, _VALUES_SHOWN)}"
    for one in failure.differences:
        yield f"{one.output}: expected {one.expected} ({one.expected_bits}), got {one.got} ({one.got_bits})"
    log = failure.log.splitlines()
    yield from (line[:400] for line in log[:_LOG_LINES])
    if log[_LOG_LINES:]:
        yield "..."
    if failure.case:
        counts = failure.rows, failure.trees, failure.samples
        size = ", ".join(map(counted, counts, ("node", "tree", "sample")))
        yield f"saved with its sources ({size}); run it again with: rfverify replay {failure.case}"


def findings(report: Report) -> Iterator[str]:
    """All that the grid does not show, a line each."""
    yield from report.findings
    yield from _coverage(report.sections.get("coverage", {}))
    yield from _other_checks(report.sections)
    yield from _cost_of_formats(report)
    if report.command != "doctor":
        yield from _not_checked(report.results)
    yield from (f"Note: {note}" for note in report.notes)


def _coverage(coverage: CoverageSection) -> Iterator[str]:
    for numbers, counts in coverage.get("formats", {"": coverage} if coverage else {}).items():
        splits = f"{counts['splits_tested']:,} of {counted(counts['splits'], 'split')} tested"
        leaves = f"{counts['leaves_reached']:,} of {counted(counts['leaves'], 'leaf')} reached"
        yield f"Coverage{f' in {numbers}' if numbers else ''}: {splits}, {leaves}."
        for kind, count, nodes, sentence in (
            ("split", counts["splits_masked"], counts.get("masked_splits"), _MASKED),
            ("leaf", counts["leaves_masked"], counts.get("masked_leaves"), _MASKED),
            ("split", counts.get("splits_masked_together"), counts.get("masked_together"), _MASKED_TOGETHER),
        ):
            if count:
                named = f": {_some(nodes, _NODES_NAMED)}" if nodes else ""
                yield f"  {sentence.format(counted(count, kind))}{named}."
        yield from (f"  {line}" for line in _closest_races(counts.get("closest_races", {})))
        if nodes := counts.get("unreachable_rows"):
            yield f"  No input can reach {counted(len(nodes), 'node')}: {_some(nodes, _NODES_NAMED)}."
        if nodes := counts.get("unreachable_by_format"):
            yield f"  Of those, binary64 inputs reach {len(nodes):,}: {_some(nodes, _NODES_NAMED)}."


def _closest_races(races: Mapping[str, Any]) -> Iterator[str]:
    """What may pass because no sample was found that could show it."""

    def gap(name: str) -> str:
        return "none" if races[name] is None else f"{races[name]:.2g}"

    if "above_cutoff" in races:
        yield (
            f"The nearest scores were {gap('below_cutoff')} below the cut-off and {gap('above_cutoff')} above it, "
            "so a cut-off that is off by less may pass."
        )
    elif races:
        earlier, later = races["earlier_class_wins_by"], races["later_class_wins_by"]
        if "majority" not in races or (earlier, later) != (0, 1):
            yield (
                f"The narrowest wins were {gap('earlier_class_wins_by')} for an earlier class and "
                f"{gap('later_class_wins_by')} for a later one, so a fault in a closer race may pass."
            )
    if "majority" in races and (votes := races["votes_of_early_loser"]) < races["majority"] - 1:
        found = (
            f"A class that led with {counted(votes, 'vote')} still" if votes else "No class that led at first"
        )
        counts = " to ".join(dict.fromkeys(map(str, (votes + 1, races["majority"] - 1))))
        yield f"{found} lost. A majority is {races['majority']}, so code that stops at {counts} may pass."


def _other_checks(sections: Sections) -> Iterator[str]:
    def compared(counts: Comparison | NetSection) -> str:
        return f"{counted(counts['mismatches'], 'mismatch')} in {counted(counts['samples'], 'sample')}"

    if estimator := sections.get("estimator"):
        yield f"The estimator's own predictions: {compared(estimator)}."
        if places := estimator.get("last_places"):
            yield f"Its margins were compared bit for bit, and what passes through exp within {places} last places."
        if ties := estimator.get("ties"):
            yield (
                f"In {counted(ties, 'sample')} it names another class, because two margins differ and their "
                "probabilities round to the same number. The code takes the higher margin."
            )
    if recorded := sections.get("expected"):
        within = f", to within {recorded['tolerance']:.1g}" if recorded["tolerance"] else ""
        yield f"The answers that you recorded: {compared(recorded)}{within}."
    if malformed := sections.get("malformed"):
        refused = f"{malformed['refused']:,} of {malformed['tried']:,}"
        yield f"Malformed tables: {refused} refused by the rule that they break."
    if (net := sections.get("net")) and net["samples"]:
        yield f"The Petri net against the reference: {compared(net)} of {counted(net['forests'], 'forest')}."
    if saved := sections.get("saved_failures"):
        yield f"Saved failures tried first: {saved['tried']:,}."
    if mutants := sections.get("mutants"):
        verdicts = (f"{mutants[name]:,} {name}" for name in ("planted", "killed", "equivalent", "survived"))
        yield f"Mutants: {', '.join(verdicts)}."
        yield from (f"  Left out: {line}." for line in mutants.get("left_out", ()))


def _cost_of_formats(report: Report) -> Iterator[str]:
    for cost in report.costs:
        cause = f"the hard vote in {cost.numbers}" if cost.hard_vote else cost.numbers
        line = f"Cost of {cause} on your {counted(cost.samples + cost.left_out, 'sample')}: {cost.changed:,} changed"
        if cost.left_out:
            line += f", {cost.left_out:,} of them since it cannot carry a value"
        yield f"{line}. The largest error against the {cost.against} is {cost.largest_error:.3g}."
        if cost.near_ties:
            yield (
                f"  Near-ties: {counted(cost.near_ties, 'sample')} with scores so close that rounding the leaves "
                "gives another class."
            )
    for result in report.results:
        if used := result.footprint:
            yield (
                f"On the {used.chip}, predict takes {used.flash_bytes:,} bytes of flash, {used.ram_bytes:,} of static "
                f"RAM and {used.stack_bytes:,} of stack, and at most {used.most_time:,} {used.time_unit} "
                f"(mean {used.mean_time:,.0f})."
            )


def _not_checked(results: Sequence[Result]) -> Iterator[str]:
    missing = {result.runner: result.note for result in results if result.status == "skipped"}
    yield from (f"Not installed: {runner}: {note}." for runner, note in missing.items())
    refusals = {result.target: result.note for result in results if result.refused and not result.errors}
    for note in dict.fromkeys(refusals.values()):
        yield f"Refused by {', '.join(target for target in refusals if refusals[target] == note)}: {note}."
    installed = {result.target for result in results if result.status != "skipped"}
    if absent := dict.fromkeys(result.target for result in results if result.target not in installed):
        yield f"No runner is installed for {', '.join(absent)}; {_SET_UP}."


def verdict_line(report: Report) -> str:
    passed = [result for result in report.results if result.status == "pass"]
    seed = f" (seed {report.seed})" if report.command in ("run", "nightly") else ""
    if report.exit_code:
        why = {
            1: counted(max(1, len(report.failures)), "failure"),
            2: "a target that was asked for cannot hold the model" if passed else "nothing could be checked",
            3: "a toolchain that was asked for is missing",
        }
        return f"FAIL: {why[report.exit_code]}{seed}."
    accepted = ""
    if changed := max((result.changed for result in passed), default=0):
        accepted = f"; {changed:,} of your samples changed, which --max-changed accepts"
    if report.conclusion:
        return f"PASS: {report.conclusion}{accepted}."
    samples = counted(sum(result.samples for result in passed), "sample")
    targets = f"{len({result.target for result in passed})} of the {len(LANGUAGES)} targets"
    return f"PASS: every bit agrees on {samples}, in {targets}{seed}{accepted}."


def _some(values: Sequence[object], limit: int) -> str:
    shown = ", ".join(map(str, values[:limit]))
    return f"{shown} and {len(values) - limit:,} more" if len(values) > limit else shown
