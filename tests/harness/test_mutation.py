import math
import operator
from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest

from rfverify.common.options import MODES, VOTE_LAYOUTS, CodeOptions
from rfverify.generators.lowering.program import Comparison
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.mutation import mutate
from rfverify.harness.mutation.mutant import set_fields
from rfverify.model.numbers import FLOAT64, Q16_16
from rfverify.oracle.ports import from_bits
from tests.support import (
    ONE_RUNNER_EACH,
    checked,
    fitted,
    fitted_forest,
    grown,
    need,
    outcomes,
    saved,
    stand_in,
)

MODELS = [("diabetes", None), ("breast_cancer", "vote"), ("digits", None)]
KINDS = {
    "comparison flipped",
    "== for <=",
    "!= for <=",
    ">= for <=",
    "> for <=",
    "always true",
    "always false",
    "threshold one step up",
    "threshold one step down",
    "wrong feature",
    "branches swapped",
    "wrong leaf",
    "leaf off by one step",
    "tree dropped",
    "tree doubled",
    "tie to the highest class",
    "multiply by 1/T",
    "narrow accumulator or counter",
    "wrong sampling time",
}


def constant_kinds(target):
    """A core exports no texts, and it and a PLC's block no counts."""
    if target in ("vhdl", "verilog", "sv"):
        return {"wrong latency or offset"}
    return {"wrong name or label"} | ({"wrong exported count"} if target != "st" else set())


@pytest.mark.parametrize(("index", "cell"), list(enumerate(ONE_RUNNER_EACH)), ids=str)
def test_every_kind_is_planted_and_killed_on_every_target(index, cell):
    (target, runner), (data, mode) = cell, MODELS[index % 3]
    need(runner)
    model = saved(fitted_forest(data, 5, 3, mode))
    report = checked("mutate", model, "--target", target, "--runner", runner, "--mutants", "16")
    assert report["verdict"] == "pass", report["output"]
    mutants = report["mutants"]
    assert mutants["kinds"].keys() == KINDS | constant_kinds(target) | {
        "unsigned comparison" if runner in ("ghdl", "icarus") else "NaN direction"
    }
    assert mutants["killed"] + mutants["equivalent"] == mutants["planted"] > 16


@pytest.mark.parametrize("numbers", ["float64", "float32"])
@pytest.mark.parametrize(("data", "mode"), MODELS)
def test_witnesses_catch_what_the_data_rows_miss(data, mode, numbers):
    np.save("rows.npy", fitted(data)[1][:200])
    model = saved(fitted_forest(data, 5, 4, mode))
    mutants = checked("mutate", model, "--target", "python", "--numbers", numbers, "--samples", "rows.npy")[
        "mutants"
    ]
    assert mutants["survived"] == 0
    flipped = mutants["kinds"]["comparison flipped"]
    assert flipped["caught_by_your_samples"] < flipped["killed"]


def with_sets(forest):
    """On whole numbers, with a split on a set at the top of each tree."""
    sets = [
        [(-90, -70), (3, 3), (30, 90)] if row in forest.tree_roots else None
        for row in range(forest.row_count)
    ]
    return forest.replace(left_intervals=sets, threshold=np.floor(np.abs(forest.threshold) / 5) + 0.5)


def summed(**fields):
    plain = grown("average", trees=3, splits=3)
    return plain.replace(aggregation="sum", leaf_value=plain.leaf_value / 64, **fields)


ON_SETS = {"interval's end moved out", "interval's end opened", "interval dropped"}
ON_SUMS, ON_LINKS = {"wrong base score", "wrong sum type"}, {"wrong link", "wrong link divisor"}
WRONG_SCORE, CUTOFF = {"tree on the wrong score"}, {">= at the cut-off"}
THREE = {"base_scores": [0.5, -1, 0], "score_index": [0, 1, 2]}
VECTORS = np.random.default_rng(0).uniform(-3, 3, (21, 2))
EACH_MODE = {
    "average": (grown("average", trees=3, splits=3), set()),
    "vote": (grown("vote", trees=3, splits=3, classes=8), set()),
    "soft_vote": (grown("soft_vote", trees=3, splits=3, classes=2).replace(cutoff=0.4), CUTOFF),
    "outputs": (
        grown("average", trees=4, splits=3).replace(output_count=2, score_index=[0, 1] * 2),
        WRONG_SCORE,
    ),
    "margins": (summed(class_count=3, link="softmax", **THREE), ON_SUMS | ON_LINKS | WRONG_SCORE),
    "margin": (summed(class_count=2, link="sigmoid", sum_type="float32"), ON_SUMS | ON_LINKS | CUTOFF),
    "vectors": (summed(output_count=2, base_scores=[1, -2], leaf_vector=VECTORS), ON_SUMS),
    "counts": (summed(link="exp", link_divisor=2.0), ON_SUMS | ON_LINKS),
}
FLOATING_ONLY = {"NaN direction", "NaN direction on a set", "wrong sum type"} | ON_LINKS
LAYOUTS = [
    (mode, layout)
    for mode, (forest, _) in EACH_MODE.items()
    for layout in VOTE_LAYOUTS
    if layout == "per-tree" or forest.combining.leaf != "number"
]
# Each case runs in floating point, and in one of these. A regressor's link has only floating point.
WHOLE = [("verilog", "icarus", "q16.16"), ("python", "python", "uint8"), ("verilog", "icarus", "int8")]


def test_the_cases_below_have_every_mode():
    assert {forest.aggregation for forest, _ in EACH_MODE.values()} == set(MODES)


@pytest.mark.parametrize(
    ("target", "runner", "numbers", "mode", "layout"),
    [("python", "python", "float64", *case) for case in LAYOUTS]
    + [(*cell, *case) for cell, case in zip(cycle(WHOLE), LAYOUTS) if case[0] != "counts"],
)
def test_every_kind_is_killed_in_every_mode_and_layout(target, runner, numbers, mode, layout):
    need(runner)
    forest, more = EACH_MODE[mode]
    expected = KINDS | ON_SETS | more | {"NaN direction", "NaN direction on a set"}
    expected |= constant_kinds(target)
    if forest.combining.decision == "cutoff":
        expected |= {"cut-off moved up", "cut-off moved down"}
    if numbers != "float64":
        expected = expected - FLOATING_ONLY | {
            "signed comparison" if numbers == "uint8" else "unsigned comparison"
        }
    if "int" in numbers:
        expected |= {"wrong exported scale"}
        expected -= {"multiply by 1/T", *(["narrow accumulator or counter"] if target == "python" else [])}
    options = "--target", target, "--runner", runner, "--numbers", numbers, "--vote-layout", layout
    report = checked("mutate", saved(with_sets(forest)), *options, "--mutants", "26")
    assert report["verdict"] == "pass", report["output"]
    assert {kind for kind, counts in report["mutants"]["kinds"].items() if counts["killed"]} == expected
    assert not [line for line in report["mutants"]["left_out"] if line.startswith("wrong link on the model")]


@pytest.mark.parametrize(("target", "runner"), ONE_RUNNER_EACH)
def test_every_operator_is_printed_as_what_it_means(target, runner):
    """One tree for each comparison, worth a power of two, so that the sum shows which way each went."""
    is_hardware = runner in ("ghdl", "icarus")
    numbers, operators = Q16_16 if is_hardware else FLOAT64, ("lt", "le", "eq", "ne", "ge", "gt")
    forms = list(product(zip(("<", "<=", "==", "!=", ">=", ">"), operators, strict=True), (False, True)))
    values = np.array([-2.0, 0.5, 1.0, 3.0, *([] if is_hardware else [math.nan, math.inf, -math.inf])])
    trials, expected = [], []
    for threshold in (1.0,) if is_hardware else (1.0, math.inf, -math.inf):
        forest = stumps("average", [(2**index, 0) for index in range(len(forms))], threshold=threshold)
        trial = Trial(forest, numbers, values[:, None], CodeOptions())
        comparisons = [Comparison(sign, negated) for (sign, _), negated in forms for _ in range(3)]
        trials.append(replace(trial, mutant=set_fields(comparison=comparisons)(trial.program)))
        ways = [getattr(operator, name)(values, threshold) != negated for (_, name), negated in forms]
        expected.append((2 ** np.arange(len(forms)) @ ways).tolist())
    results = outcomes(target, runner, trials)
    assert [outcome.error for outcome in results] == [None] * len(trials)
    assert [np.rint(from_bits(one.got[:, 0], numbers) * len(forms)).tolist() for one in results] == expected


def test_leaves_that_rounding_cannot_tell_apart_make_no_wrong_leaf():
    model = saved(stumps("soft_vote", [(1e-20, 2e-20), (0.5, 0.25)]))
    for seed in range(5):
        report = checked("mutate", model, "--target", "python", "--seed", seed)
        assert report["mutants"]["kinds"]["wrong leaf"] == {
            "planted": 4,
            "killed": 4,
            "equivalent": 0,
            "survived": 0,
        }


def test_a_masked_mutant_is_neither_killed_nor_equivalent():
    report = checked("mutate", saved(stumps("average", [(1, 2), (1e30, 1e30)])), "--target", "python")
    assert report["mutants"]["kinds"]["branches swapped"] == {
        "planted": 2,
        "killed": 0,
        "equivalent": 1,
        "survived": 1,
    }
    assert (
        "a mutant survived: branches swapped at tree 0, node 0; rounding masks this place" in report["output"]
    )
    assert "a mutant survived: tree dropped at tree 0; rounding masks this place" in report["output"]


def test_the_report_does_not_depend_on_which_build_ends_first(monkeypatch):
    arguments = "mutate", saved(stumps("average", [(1, 2), (1e30, 1e30)])), "--target", "python"
    first, finish = checked(*arguments), mutate.BuildPool.finish
    monkeypatch.setattr(mutate.BuildPool, "ready", lambda builds: ())
    monkeypatch.setattr(mutate.BuildPool, "finish", lambda builds: reversed(list(finish(builds))))
    assert len(first["failures"]) > 1
    assert checked(*arguments) == first


def test_a_mutant_is_equivalent_only_by_the_table():
    mutants = checked("mutate", saved(stumps("average", [(1, 1), (2, 3)])), "--target", "python")["mutants"]
    assert mutants["kinds"]["branches swapped"] == {"planted": 2, "killed": 1, "equivalent": 1, "survived": 0}


def test_a_survivor_is_a_failure_and_is_printed(monkeypatch):
    real = mutate.plan_for_model

    def without_witnesses(*arguments, **options):
        plan = real(*arguments, **options)
        return replace(plan, samples=np.random.default_rng(0).uniform(-1000, 1000, (50, 3)))

    monkeypatch.setattr(mutate, "plan_for_model", without_witnesses)
    report = checked("mutate", saved(grown("average")), "--target", "python", "--mutants", "10")
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "fail")
    assert "a mutant survived: comparison flipped at tree 0, node" in report["output"]


@pytest.mark.parametrize("script", ["grep -qs mutant_ driver.c && exit 1", "sed -i 's/<=/</' *.c"])
def test_neither_a_crash_nor_code_that_is_wrong_anyway_counts_as_a_kill(monkeypatch, script):
    need("gcc")
    stand_in(monkeypatch, "gcc", f'{script}; exec "$REAL" "$@"')
    report = checked("mutate", saved(stumps("average", [(1, 2)])), "--target", "c", "--mutants", "2")
    assert report["exit_code"] == 1
    assert "mutants" not in report


@pytest.mark.parametrize(
    ("target", "shape", "numbers"),
    [
        ("python", "compact", "float64"),
        ("c", "compact", "uint8-leaf2"),
        ("rust", "fast", "float32"),
        ("java", "fast", "int16"),
        ("st", "compact", "float64"),
    ],
)
def test_faults_in_a_tables_indices_and_ends_are_killed(target, shape, numbers):
    """Rust, Java and Python would stop at an index outside a table, which is an error and no kill."""
    need(dict(ONE_RUNNER_EACH)[target])
    model = saved(stumps("vote", [(0, 1), (1, 0), (1, 1)]))
    report = checked(
        "mutate", model, "--target", target, "--shape", shape, "--numbers", numbers, "--mutants", "8"
    )
    assert report["verdict"] == "pass", report["output"]
    kinds = report["mutants"]["kinds"]
    assert kinds["table index one bit too narrow"]["killed"] == (12 if shape == "compact" else 14)
    assert kinds["table's last value lost"]["killed"] == (10 if "float" in numbers else 8)
