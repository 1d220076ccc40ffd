"""`rfverify run`: random forests, well-formed and malformed, through the targets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise, product
from typing import cast

from rfverify.common.errors import InputError, MalformedForest
from rfverify.common.options import MODES, SHAPES
from rfverify.generators.hardware.streams import is_clocked
from rfverify.harness.commands.net import compare_with_net
from rfverify.harness.engine.backends import Backend, by_format, choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.encoded import encoder_trial, with_encoders
from rfverify.harness.engine.planning import for_emitted_code, shape_to_plan
from rfverify.harness.engine.trials import Trial
from rfverify.harness.failures.cases import saved_cases
from rfverify.harness.report import Failure, Report
from rfverify.harness.sections import CoverageSection
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, IntegerFormat, NumberFormat, number_format
from rfverify.model.rules import RULES
from rfverify.oracle.drawing.malformed import Malformed, malformed_tables
from rfverify.oracle.drawing.seeded_draws import drawer
from rfverify.oracle.drawing.strategies import (
    Extreme,
    encoded_forests,
    extreme_forests,
    forests,
    formula_forests,
)
from rfverify.oracle.encoder import wrong_splits
from rfverify.oracle.witnesses.coverage import measure
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain

# The per-class layout has a copy of each tree for each class, so it goes to the forests where that is cheap.
_PER_CLASS_NODES = 400
# The default shape has the most turns: most users ship it, and a clocked core takes five times as long to simulate.
_TURNS = (*SHAPES, *[SHAPES[0]] * 4)
# So many forests, from the first, meet each shape, and the default one in both layouts.
FULL_TURN = len(SHAPES) + 1
_SECOND_SIMULATOR_ONE_IN = 20
_SIDEBANDS, _CLASS_ALONE_ONE_IN = ("tlast,tuser=5", "", "tlast", "tuser=16"), 5
_INTEGERS, _INTEGERS_ONE_IN = number_format("int16"), 6
# Left to chance, most runs would lack some extreme in some shape. So these rounds of `_TURNS` open with one in each
# shape. They are slow to simulate, so each goes only to the modes whose code it strains.
_EXTREMES: dict[tuple[str, int], Extreme] = {
    ("vote", 2): "trees",
    ("vote", 4): "classes",
    ("soft_vote", 4): "classes",
    ("average", 2): "trees",
    ("average", 4): "depth",
    ("sum", 1): "categories",
    ("vote", 1): "categories",
}
_Drawn = Iterable[tuple[int, Forest]]
"""Forests with their indices."""


def run(
    settings: Settings,
    *,
    examples: int,
    modes: Sequence[str] = MODES,
    shapes: Sequence[str] = SHAPES,
    shard: tuple[int, int] = (1, 1),
) -> Report:
    """A forest is named by the seed, its mode, its number format and its index, and by nothing else."""
    indices = range(shard[0] - 1, examples, shard[1])
    if not indices:
        raise InputError(f"shard {shard[0]}/{shard[1]} has none of the {examples} examples")
    # Any language has the default shape. With one other shape, `all` means the languages that have it.
    first_shape = min(shapes, key=SHAPES.index)
    backends = choose_backends(replace(settings, code=replace(settings.code, shape=first_shape)))
    present = [backend for backend in backends if not backend.missing]
    second_simulators = _second_simulators(settings, present)
    in_integers = [] if settings.numbers else _in_integers(present, second_simulators)
    backends, present = backends + in_integers, present + in_integers
    seed = settings.seed
    report = Report("run", seed)
    saved = _saved_failures(settings, present, modes)
    share = indices[: max(FULL_TURN, len(indices) // _SECOND_SIMULATOR_ONE_IN)]
    given = {backend: share if backend in second_simulators else indices for backend in present}
    whole = indices[: max(FULL_TURN, len(indices) // _INTEGERS_ONE_IN)]
    given |= dict.fromkeys(in_integers, whole)
    total = len(modes) * sum(map(len, given.values())) + sum(len(some) for _, some in saved)
    tally, coverage = Tally(report, backends, modes), Counter[str]()

    # Every drawer is made before a worker starts. The forests are then drawn as they are needed.
    drawn = {
        numbers: (
            chain(_draw(seed, modes, numbers, own), _draw_formulas(seed, modes, numbers, own)),
            _draw_encoded(seed, modes, numbers, own),
        )
        for numbers, own in ((numbers, given[takers[0]]) for numbers, takers in by_format(backends).items())
    }
    malformed = _draw_malformed(seed, range(shard[0] - 1, max(2 * examples, len(RULES)), shard[1]))

    with BuildPool(settings, total=total) as builds:
        for trial, takers in saved:
            builds.submit(trial, takers)
        for numbers, takers in by_format(backends).items():
            builds.flush()
            plain, encoded = drawn[numbers]
            for index, forest in plain:
                by_shape = _by_shape([one for one in takers if index in given[one]], shapes, index)
                trial = _random_trial(forest, numbers, settings, index, coverage, by_shape)
                if numbers == FLOAT64:
                    compare_with_net(report, trial, settings)
                for shape, alike in by_shape.items():
                    shaped = trial.with_code(replace(trial.code, shape=shape))
                    cores = [backend for backend in alike if backend.language.is_hardware]
                    builds.submit(shaped, [backend for backend in alike if backend not in cores])
                    builds.submit(_with_drawn_ports(shaped, index), cores)
                tally.add_all(builds.ready())
            for turn, (index, forest) in enumerate(encoded):
                report.failures += map(Failure, wrong_splits(forest))
                by_shape = _by_shape([one for one in takers if index in given[one]], shapes, turn)
                trial = _random_trial(forest, numbers, settings, index, coverage, by_shape)
                for shape, alike in by_shape.items():
                    _submit_encoded(builds, trial.with_code(replace(trial.code, shape=shape)), alike, index)
                tally.add_all(builds.ready())
        builds.flush()
        _check_malformed(report, malformed)
        tally.add_all(builds.finish())
        tally.save_failures(builds)
    if any(result.samples for result in report.results):
        report.sections["coverage"] = cast(CoverageSection, dict(coverage))
    if share != indices:
        report.notes += (
            f"{name}, a second simulator, ran the first {len(share):,} of each mode's {len(indices):,} forests; "
            f"--runner {name} gives it all."
            for name in dict.fromkeys(backend.runner.name for backend in second_simulators)
        )
    if saved:
        report.sections["saved_failures"] = {"tried": len(saved)}
    if shard != (1, 1):
        report.sections["shard"] = f"{shard[0]}/{shard[1]}"
    return report


def _second_simulators(settings: Settings, present: Sequence[Backend]) -> list[Backend]:
    """Those whose target has an earlier one, unless the user asked for them by name or with flags."""
    return [
        backend
        for earlier, backend in pairwise(present)
        if backend.language is earlier.language
        and backend.language.is_hardware
        and backend.runner.name.lower() not in map(str.lower, settings.runners)
        and not backend.flags
    ]


def _in_integers(present: Sequence[Backend], second_simulators: Sequence[Backend]) -> list[Backend]:
    """Integer code is written otherwise, so it gets forests too. A plugin's own driver may take no integers."""
    return [
        replace(backend, numbers=_INTEGERS)
        for backend in present
        if backend not in second_simulators and type(backend.runner).__module__.startswith("rfverify.")
    ]


def _saved_failures(
    settings: Settings, backends: Sequence[Backend], modes: Sequence[str]
) -> list[tuple[Trial, list[Backend]]]:
    work = []
    for number, case in enumerate(saved_cases(settings.out)):
        trial = case.trial.renamed(f"saved_{number}")
        takers = [
            backend
            for backend in backends
            if (backend.language.name, backend.numbers) == (case.target, trial.numbers)
        ]
        # Someone else's code says nothing about ours, so only `replay` runs it.
        if takers and trial.sources is None and trial.forest.aggregation in modes:
            work.append((trial, takers))
    return work


def _draw(seed: int, modes: Sequence[str], numbers: NumberFormat, indices: Sequence[int]) -> _Drawn:
    def extreme(mode: str, index: int) -> Extreme | None:
        if (mode, index) == ("vote", 0) and isinstance(numbers, IntegerFormat):
            return "race"  # Integer C stops at a majority, and by chance one run in ten would not test that.
        round_number, turn = divmod(index, len(_TURNS))
        return _EXTREMES.get((mode, round_number)) if turn < len(SHAPES) else None

    draws = {
        (mode, one): drawer(
            extreme_forests(mode, numbers, one) if one else forests(mode, numbers=numbers, version=3)
        )
        for mode in modes
        for one in {extreme(mode, index) for index in indices}
    }
    return (
        (index, draws[mode, extreme(mode, index)](f"{seed}/{mode}/{numbers.name}/{index}"))
        for mode, index in product(modes, indices)
    )


def _draw_encoded(seed: int, modes: Sequence[str], numbers: NumberFormat, indices: Sequence[int]) -> _Drawn:
    """Forests with encodings come on top of the others, one beside every few, in integers."""
    if not isinstance(numbers, IntegerFormat):
        return []
    draws = {mode: drawer(encoded_forests(mode, numbers)) for mode in modes}
    return (
        (index, draws[mode](f"{seed}/{mode}/{numbers.name}/encoded/{index}"))
        for mode, index in product(modes, indices)
        if index % FULL_TURN == FULL_TURN - 1
    )


def _draw_formulas(seed: int, modes: Sequence[str], numbers: NumberFormat, indices: Sequence[int]) -> _Drawn:
    """Forests with a formula come on top too, in floating point."""
    if not ("sum" in modes and numbers.is_float):
        return []
    draw = drawer(formula_forests(numbers))
    return (
        (index, draw(f"{seed}/sum/{numbers.name}/formula/{index}")) for index in indices if index % 3 == 2
    )


def _submit_encoded(builds: BuildPool, trial: Trial, backends: Sequence[Backend], seed: int) -> None:
    """Software is called through its encoder. A plugin's own driver may call none."""
    trial, software = trial.renamed(f"{trial.name}_encoded"), with_encoders(trial, backends)
    builds.submit(trial, [one for one in backends if one not in software])
    ours = [one for one in software if type(one.runner).__module__.startswith("rfverify.")]
    builds.submit(encoder_trial(trial, seed=seed), ours)


def _random_trial(
    forest: Forest,
    numbers: NumberFormat,
    settings: Settings,
    index: int,
    totals: Counter[str],
    by_shape: dict[str, list[Backend]],
) -> Trial:
    mode = "formula" if forest.formula else forest.aggregation
    per_class = index % 2 and forest.row_count * forest.combining.sum_count <= _PER_CLASS_NODES
    code = replace(
        settings.code,
        name=f"drawn_{mode}_{index}",
        layout="per-class" if per_class else "per-tree",
    )
    needed = (shape_to_plan(shape, [one.language for one in some]) for shape, some in by_shape.items())
    shape = max(
        needed, key=SHAPES.index, default="nested"
    )  # A later shape's samples include an earlier one's.
    plan = for_emitted_code(plan_samples(forest, Domain(numbers), seed=index), code.layout, index, shape)
    coverage = measure(plan.regions, plan.witnesses, plan.samples)
    if not coverage.is_complete:
        raise AssertionError(
            f"the samples do not cover {mode} forest {index} of seed {settings.seed} in {numbers.name}"
        )
    totals.update(coverage.counts())
    return Trial(forest, numbers, plan.samples, code)


def _with_drawn_ports(trial: Trial, index: int) -> Trial:
    """Cores take turns at their options. A class alone shows fewer faults than the scores do, so it is rare."""
    round_number, code = index // len(_TURNS), trial.code
    if is_clocked(code.shape):
        code = replace(code, sideband=_SIDEBANDS[round_number % len(_SIDEBANDS)])
    if trial.forest.combining.gives_class and round_number % _CLASS_ALONE_ONE_IN == 1:
        code = replace(code, result="class")
    return trial.with_code(code)


def _by_shape(backends: Sequence[Backend], shapes: Sequence[str], index: int) -> dict[str, list[Backend]]:
    """Every target gets every forest: in the shape whose turn it is, or in its first if it lacks that one."""
    turns = [shape for shape in _TURNS if shape in shapes]
    turn = turns[index % len(turns)]
    takers: dict[str, list[Backend]] = {}
    for backend in backends:
        own = [shape for shape in backend.language.shapes if shape in shapes]
        takers.setdefault(turn if turn in own else own[0], []).append(backend)
    return takers


def _draw_malformed(seed: int, indices: range) -> Iterable[tuple[int, Malformed]]:
    draws = [drawer(malformed_tables(rule)) for rule in RULES]
    return ((index, draws[index % len(RULES)](f"{seed}/malformed/{index}")) for index in indices)


def _check_malformed(report: Report, tables: Iterable[tuple[int, Malformed]]) -> None:
    tried = refused = 0
    for index, (rule, fields) in tables:
        try:
            Forest(**fields)
            verdict = "was accepted"
        except MalformedForest as error:
            verdict = f"was refused as: {error}" if error.rule != rule else ""
        if verdict:
            report.failures.append(Failure(f"malformed table {index} breaks the rule {rule} and {verdict}"))
        tried += 1
        refused += not verdict
    report.sections["malformed"] = {"tried": tried, "refused": refused}
