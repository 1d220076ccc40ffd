"""The shapes `compact` and `fast`, and the pruning that all software shapes share."""

import itertools
import math
import re
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import rfverify
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering.program import Comparison, lower
from rfverify.generators.lowering.pruning import pruned
from rfverify.generators.software.tables import compact_table, fast_table
from rfverify.harness.engine.stumps import BOTH_SIDES, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64, number_format
from tests import support
from tests.support import assert_agree, grown, need, outcomes, witnessed

INT16, INT32 = number_format("int16"), number_format("int32")
CELLS = [("c", "gcc"), ("cpp", "g++"), ("rust", "rustc"), ("java", "javac"), ("python", "python")]
INF, LARGEST = math.inf, 1.7976931348623157e308


def in_shapes(trials, shapes):
    return [trial.with_code(CodeOptions(shape=shape)) for shape in shapes for trial in trials]


def tables_of(target):
    return LANGUAGES[target].shapes[1:]


def tree(nested, mode="average", **fields):
    """A leaf is a number, and a split is (feature, threshold, left, right, whether NaN goes left)."""
    nodes, rows = [nested], []
    for node in nodes:
        if isinstance(node, tuple):
            rows.append((node[0], node[1], len(nodes), len(nodes) + 1, node[4], 0))
            nodes += node[2:4]
        else:
            rows.append((0, 0, -1, -1, False, node))
    names = ("feature_index", "threshold", "left_child", "right_child", "missing_left", "leaf_value")
    return Forest(
        aggregation=mode, tree_roots=[0], **dict(zip(names, zip(*rows, strict=True), strict=True)), **fields
    )


def staircase(splits, mode="average", *, first=0, feature=0, **fields):
    """A balanced tree in which each whole number from `first` on has a leaf of its own, numbered from 0."""

    def steps(low, high):
        middle = (low + high) // 2
        return (
            low
            if low == high
            else (feature, first + middle, steps(low, middle), steps(middle + 1, high), False)
        )

    return tree(steps(0, splits), mode, **fields)


def splits_left(forest, numbers=FLOAT64):
    program = pruned(lower(forest, numbers))
    rows = program.roots.copy()
    for row in rows:
        rows += [program.left[row], program.right[row]] if program.left[row] >= 0 else []
    return len(rows) // 2


@pytest.mark.parametrize(
    ("nested", "kept"),
    [
        ((0, 5, (1, 2, 7, 7, False), 7, False), 0),
        ((0, 5, (1, 2, 7, 8, False), (1, 2, 7, 8, False), False), 1),
        ((0, 5, (1, 2, 7, 8, False), (1, 2, 7, 8, True), False), 3),
        ((0, 5, 0.0, -0.0, False), 1),
        ((0, 5, (0, 5, 1, 2, False), (0, 5, 3, 4, False), False), 1),
        ((0, 5, (0, 9, 1, 2, False), 3, True), 2),  # Only NaN reaches the 2.
        ((0, INF, 1, 2, True), 0),
        ((0, INF, 1, 2, False), 1),
        ((0, -INF, 1, 2, False), 1),
    ],
)
def test_pruning_keeps_just_the_splits_that_matter(nested, kept):
    assert splits_left(tree(nested)) == kept


@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_infinite_thresholds_sets_and_nan(target, runner):
    ends = (-INF, -LARGEST, 0.0, LARGEST, INF)
    forests = [tree((0, end, 1, 2, nan_left)) for end in ends for nan_left in (False, True)]
    sets = (
        [(-INF, -INF)],
        [(INF, INF)],
        [(-INF, INF)],
        [(-LARGEST, 0)],
        [(n, n + 0.5) for n in range(0, 40, 2)],
    )
    forests += [
        tree((0, 0, 1, 2, nan_left), left_intervals=[intervals, None, None])
        for intervals in sets
        for nan_left in (False, True)
    ]
    samples = np.array([*ends, -0.0, -5e-324, 5e-324, math.nan, *np.arange(0, 40, 0.25)])[:, None]
    trials = [Trial(forest, FLOAT64, samples) for forest in (*forests, tree(3.5))]
    assert_agree(outcomes(target, runner, in_shapes(trials, tables_of(target))))


@pytest.mark.parametrize("numbers", [FLOAT32, INT16], ids=["float32", "int16"])
def test_a_mutant_has_the_same_fault_in_every_shape(numbers):
    forest = tree((0, 3, (0, 1, 1, 2, False), (0, 5, 3, 4, True), False))
    values = [*range(-1, 8), *([math.nan, INF, -INF, 3.5] if numbers == FLOAT32 else [])]
    right = Trial(forest, numbers, np.array(values, dtype=float)[:, None])
    tests = {
        "<": np.less,
        "<=": np.less_equal,
        "==": np.equal,
        "!=": np.not_equal,
        ">=": np.greater_equal,
        ">": np.greater,
    }
    u = right.samples[:, 0]
    trials, expected = [], []
    for operator, negated in itertools.product(tests, (False, True)):
        comparisons = [Comparison(operator, negated), *right.program.comparison[1:]]
        trials.append(replace(right, mutant=replace(right.program, comparison=comparisons)))
        expected.append(
            np.where(tests[operator](u, 3) != negated, np.where(u <= 1, 1, 2), np.where(u > 5, 4, 3))
        )
    for outcome, leaves in zip(
        outcomes("c", "gcc", in_shapes(trials, LANGUAGES["c"].shapes)), expected * 3, strict=True
    ):
        got = outcome.got[:, 0].astype(np.uint32)
        assert np.array_equal(
            got.view(np.float32) if numbers == FLOAT32 else got >> right.program.scale_shift, leaves
        )


def on_each_step(forest, splits, first=0, feature=0):
    """The table's ends and the steps beside each power of two, or all steps of a small tree."""
    steps = {0, 1, splits - 1, splits} | {2**power + near for power in range(17) for near in (-1, 0, 1)}
    steps = sorted(step for step in {*steps, *range(300), *range(0, splits, 97)} if step <= splits)
    samples = np.zeros((len(steps) if feature < 1_000 else 2, forest.feature_count))
    samples[:, feature] = first + np.array(steps[: len(samples)])
    return Trial(forest, INT32, samples)


def small_trees_around(limit):
    """Forests in which a feature or a threshold just fits below the limit, and just does not."""
    trials = [on_each_step(staircase(1, feature=most), 1, feature=most) for most in (limit - 1, limit)]
    firsts = (limit - 1, limit, -limit // 2, -limit // 2 - 1)
    return trials + [on_each_step(staircase(1, first=first), 1, first) for first in firsts]


@cache
def around_256():
    """A code is a leaf or a distance, and so passes 255 at 170 splits. A tree of n splits has nodes up to 2n."""
    return small_trees_around(256) + [on_each_step(staircase(n), n) for n in (169, 170, 127, 128, 255, 256)]


@cache
def nodes_past_65535():
    return on_each_step(staircase(32_768), 32_768)


def test_each_column_has_the_narrowest_type_that_holds_it():
    def types(column, trials, make=compact_table, *more):
        return [make(one.program, *more).columns[column].type for one in trials]

    trials, wide = around_256(), small_trees_around(65_536)
    assert types("feature", trials[:2] + wide[:2]) == ["uint8", "uint16", "uint16", "int32"]
    assert types("threshold", trials[2:6]) == ["uint8", "uint16", "int8", "int16"]
    assert types("threshold", wide[2:]) == ["uint16", "int32", "int16", "int32"]
    assert types("right", trials[6:8]) == ["uint8", "uint16"]
    assert types("left", trials[8:10], fast_table, 2**31 - 1) == ["uint8", "uint16"]
    assert types("leaf", trials[10:], fast_table, 2**31 - 1) == ["uint8", "uint16"]


@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_indices_around_256(target, runner):
    votes = [on_each_step(staircase(most, "vote", class_count=most + 1), most) for most in (255, 256)]
    counts = [Trial(stumps("vote", [(0, 1)] * trees), INT32, BOTH_SIDES) for trees in (255, 256)]
    shapes = LANGUAGES[target].shapes if target == "c" else tables_of(target)
    assert_agree(outcomes(target, runner, in_shapes([*around_256(), *votes, *counts], shapes)))


@pytest.mark.parametrize(("target", "runner"), [("c", "gcc"), ("java", "javac")])
def test_indices_past_65535(target, runner):
    """In Java these tables are also past what one method or one class holds."""
    trials = in_shapes(small_trees_around(65_536), ["compact"]) + in_shapes([nodes_past_65535()], ["fast"])
    assert_agree(outcomes(target, runner, trials))


def test_java_fills_its_tables_in_one_method_up_to_its_limit():
    """The worst case for that method: every value takes the longest instructions."""
    forests = [grown("average", splits=splits) for splits in (1_199, 1_200)]
    in_parts = ["Part0" in rfverify.emit(one, "java", shape="compact")["Forest.java"] for one in forests]
    assert in_parts == [False, True]
    samples = np.random.default_rng(0).uniform(-1000, 1000, (200, 3))
    assert_agree(
        outcomes("java", "javac", in_shapes([Trial(one, FLOAT64, samples) for one in forests], ["compact"]))
    )


@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_each_way_to_store_leaves(target, runner):
    one_hot = staircase(7, "soft_vote", class_count=8, leaf_probabilities=np.eye(8)[[0] * 7 + [*range(8)]])
    forests = {
        ("number", False): grown("sum", trees=15, splits=2),
        ("number", True): grown("average", trees=40, splits=9),
        ("dense", False): grown("soft_vote", trees=2, splits=3),
        ("sparse", False): one_hot,
        ("class", False): grown("vote", trees=13),
    }
    trials = [witnessed(forest, FLOAT32) for forest in forests.values()]
    tables = [compact_table(trial.program) for trial in trials]
    assert [(table.leaves, "first_leaf" in table.columns) for table in tables] == list(forests)
    assert_agree(outcomes(target, runner, in_shapes(trials, tables_of(target))))


def test_narrow_sums_in_c_hold_their_extremes():
    numbers = number_format("int16-leaf4")
    forests = [stumps("average", [pair] * trees) for pair in ((15, 0), (-8, 7)) for trees in (16, 17, 18)]
    forests.append(stumps("average", [(15, 0)] * 9).replace(aggregation="sum", base_scores=[-100]))
    totals = [
        re.search(r"(\w+) total", rfverify.emit(one, "c", numbers=numbers.name)["forest.c"])[1]
        for one in forests
    ]
    assert totals == ["uint8_t", "uint8_t", "uint16_t", "int8_t", "int16_t", "int16_t", "int16_t"]
    assert_agree(outcomes("c", "gcc", [Trial(forest, numbers, BOTH_SIDES) for forest in forests]))


def test_a_hard_vote_in_c_stops_only_at_a_majority():
    """Every way in which 3 to 6 trees can vote for 3 classes."""
    trials = []
    for trees in range(3, 7):
        forest = Forest(
            aggregation="vote",
            class_count=3,
            tree_roots=range(0, 5 * trees, 5),
            feature_index=np.repeat(range(trees), 5),
            threshold=[0, 0, 1, 0, 0] * trees,
            left_child=[
                child for root in range(0, 5 * trees, 5) for child in (root + 1, -1, root + 3, -1, -1)
            ],
            right_child=[
                child for root in range(0, 5 * trees, 5) for child in (root + 2, -1, root + 4, -1, -1)
            ],
            leaf_value=[0, 0, 0, 1, 2] * trees,
        )
        trials.append(Trial(forest, INT16, np.array([*itertools.product((0.0, 1, 2), repeat=trees)])))
    assert_agree(outcomes("c", "gcc", trials))


@pytest.mark.parametrize("shape", LANGUAGES["c"].shapes)
def test_comments_give_names_and_the_models_own_numbers(shape):
    forest = tree((0, 12.5, 0.25, 3, False), feature_names=["flow */ rate"])
    code = rfverify.emit(forest, "c", numbers="int16", shape=shape)["forest.c"]
    assert 'feature "flow %2A%2F rate" (0) <= 12.5 */' in code
    assert re.search(r"4096[;,] /\* (0: )?0\.25 \*/", code)


def avr_sections(main, *options):
    """The sizes of a program for AVR that calls the code in this folder."""
    need("avr")
    Path("main.c").write_text(f'#include "forest.h"\nvolatile int pin;\nint main(void) {{ {main} }}')
    flags = ["-std=c99", "-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", *options]
    subprocess.run(
        ["avr-gcc", *flags, "main.c", "forest.c", "-o", "main.elf"],
        check=True,
        capture_output=True,
        text=True,
    )
    flash, data, _ = map(int, subprocess.check_output(["avr-size", "main.elf"]).split()[6:9])
    return flash, data


@pytest.mark.parametrize("shape", tables_of("c"))
def test_tables_take_no_ram_on_avr(shape):
    rfverify.emit(staircase(200), "c", ".", numbers="int16", shape=shape)
    flash, data = avr_sections("int16_t u = pin; return forest_predict(&u);", "-mmcu=atmega328p")
    assert flash > 1_000 and data == 0


def test_an_array_that_no_avr_holds_stops_the_build():
    rfverify.emit(staircase(8_192), "c", ".", numbers="float32", shape="compact")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        avr_sections("return 0;", "-mmcu=atmega2560")
    assert "an array on AVR holds 32767: use a smaller model" in failure.value.stderr


def test_a_label_does_not_bring_the_feature_names_into_ram_and_the_guards_take_no_flash():
    forest = grown("vote", classes=2).replace(
        feature_names=[f"{'long' * 20} {n}" for n in range(3)], class_labels=["a", "b"]
    )
    rfverify.emit(forest, "c", ".", numbers="float32")
    _, data = avr_sections("return *forest_class_labels[pin];", "-mmcu=atmega328p")
    assert data == 2 * (2 + len("a\0"))
    assert b"check_optimiser" not in Path("main.elf").read_bytes()


@pytest.mark.parametrize("shape", tables_of("c"))
def test_tables_are_read_from_an_avrs_flash(shape):
    signed = staircase(300, first=-150)
    unsigned = staircase(20, first=32_760)
    for trial in (
        witnessed(grown("soft_vote", trees=3, splits=4), FLOAT32),
        witnessed(signed, INT16),
        witnessed(unsigned, number_format("uint16-leaf32")),
    ):
        assert_agree(outcomes("c", "avr", in_shapes([trial], [shape])))


def test_tables_are_read_from_past_64_kib_of_an_atmega2560():
    trial = on_each_step(staircase(7_000, first=60_000), 7_000, 60_000).with_code(
        CodeOptions(shape="compact")
    )
    (outcome,) = outcomes("c", "avr", [trial], flags={"cflags": ["-mmcu=atmega2560"]})
    assert_agree([outcome])
    assert outcome.footprint.flash_bytes > 70_000 and outcome.footprint.ram_bytes == 0


@pytest.mark.parametrize("shape", tables_of("c"))
def test_a_testbench_passes_a_table_and_fails_one_wrong_value(shape):
    need("gcc")

    def bench():
        subprocess.run(["gcc", "forest.c", "forest_tb.c", "-o", "bench"], check=True)
        return subprocess.run(["./bench"], capture_output=True, text=True).stdout

    code = rfverify.emit(staircase(9, first=40), "c", ".", numbers="int16", shape=shape, testbench=True)[
        "forest.c"
    ]
    assert bench().startswith("PASS")
    Path("forest.c").write_text(code.replace("    48, /*", "    49, /*"))
    assert bench().startswith("FAIL")


def test_packaged_java_is_verified_audited_and_called_from_another_package():
    need("javac")
    model, package = support.saved(grown("vote")), ("--package", "com.example.math")
    assert (
        support.rfverify("emit", model, "--target", "java", "--out", ".", "--testbench", *package).exit_code
        == 0
    )
    Path("Caller.java").write_text(
        "package app; class Caller { int y = com.example.math.Forest.predict(null); }"
    )
    subprocess.run(["javac", "-d", ".", "Forest.java", "ForestTb.java", "Caller.java"], check=True)
    assert "$ java -cp . com.example.math.ForestTb" in Path("ForestTb.java").read_text()
    assert subprocess.check_output(["java", "-cp", ".", "com.example.math.ForestTb"]).startswith(b"PASS")
    assert support.checked("verify", model, "--target", "java", *package)["exit_code"] == 0
    report = support.checked("audit", model, "--generator", "rfverify", "--source", "Forest.java")
    assert report["exit_code"] == 0 and "byte for byte" in report["output"]


@pytest.mark.parametrize(
    "package", ["java.util", "com.int.x", "Com.x", "com..x", "com.2x", "a;b", "é", "x." * 100 + "x"]
)
def test_a_package_that_java_cannot_have_is_refused(package):
    with pytest.raises(rfverify.InputError, match="--package"):
        rfverify.emit(grown("vote"), "java", package=package)
