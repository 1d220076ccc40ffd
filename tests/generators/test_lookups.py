"""Splits on large sets, which `compact` and `fast` look up: the code, its witnesses, its mutants and its proof."""

import itertools
import math
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rfverify
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering.lookups import lookups
from rfverify.generators.lowering.program import lower
from rfverify.generators.lowering.pruning import pruned
from rfverify.generators.software.tables import compact_table
from rfverify.harness.commands import run
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.mutation.tables import MOVED_CUT, WRONG_BIT
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64, number_format
from rfverify.model.quantizing import encoded, encodings_for
from rfverify.oracle.ports import nearest, representable
from rfverify.oracle.reference import Traversal, evaluate, path
from rfverify.oracle.witnesses.coverage import measure
from rfverify.oracle.witnesses.regions import Domain
from tests.support import assert_agree, checked, grown, need, outcomes, saved

INT8 = number_format("int8")
CELLS = {
    "c": "gcc",
    "cpp": "g++",
    "rust": "rustc",
    "java": "javac",
    "python": "python",
    "matlab": "octave",
    "st": "st",
}


def categorical(mode="average", *, categories=12, trees=3, splits=7, seed=0):
    """Feature 0 has categories as LightGBM has them, feature 1 has exact labels around 0, and feature 2 is a number."""
    random, forest = np.random.default_rng(seed), grown(mode, trees=trees, splits=splits, seed=seed)
    cells = [None] * forest.row_count
    for node in forest.splits[forest.feature_index[forest.splits] < 2]:
        codes = sorted(random.choice(categories, categories // 3, replace=False).tolist())
        cut_off = [(code or math.nextafter(-1, 0), math.nextafter(code + 1, 0)) for code in codes]
        cells[node] = [(code - 2, code - 2) for code in codes] if forest.feature_index[node] else cut_off
    return forest.replace(left_intervals=cells, threshold=np.floor(np.abs(forest.threshold) % 5) + 0.5)


def looked_up(forest, numbers=FLOAT64):
    return [node for lookup in lookups(pruned(lower(forest, numbers))) for node in lookup.splits]


def awkward(numbers, categories=12):
    """Every whole number about the categories, its neighbours, a fraction, and the format's extremes."""
    whole = np.arange(-4, categories + 2)
    if not numbers.is_float:
        return np.array([*whole[whole >= numbers.lowest], numbers.lowest, numbers.highest], dtype=float)
    own, largest = whole.astype(numbers.name), np.finfo(numbers.name).max
    far = [2.0**31, 2.0**32 + 1, 2.0**64, largest, math.inf, 0.0]
    near = [np.nextafter(own, way) for way in (-math.inf, math.inf)]
    return np.concatenate([whole, whole + 0.5, *near, far, np.negative(far), [math.nan]])


def on_awkward_values(forest, numbers, shape, count=400, categories=12):
    assert looked_up(forest, numbers)
    samples = np.random.default_rng(0).choice(awkward(numbers, categories), (count, forest.feature_count))
    return Trial(forest, numbers, samples, CodeOptions(shape=shape))


@pytest.mark.parametrize(
    ("target", "name"),
    [*itertools.product(CELLS, ["float64", "int8"]), ("c", "float32"), ("c", "uint16"), ("st", "float32")],
)
def test_any_value_goes_the_way_of_the_model(target, name):
    numbers = number_format(name)
    mixed = categorical("soft_vote", trees=4)
    only_sets = mixed.replace(
        feature_index=np.minimum(mixed.feature_index, 1),
        left_intervals=[cell or [(1, 2), (4, 4), (9, math.inf)] for cell in mixed.left_intervals],
    )
    trials = [
        on_awkward_values(forest, numbers, shape, count=150 if target == "st" else 400)
        for forest in (mixed, only_sets)
        for shape in LANGUAGES[target].shapes[1:]
    ]
    assert_agree(outcomes(target, CELLS[target], trials))


@pytest.mark.parametrize("dialect", ["codesys", "scl"])
def test_a_block_that_guards_against_nan_looks_it_up(dialect):
    trial = on_awkward_values(categorical(), FLOAT64, "compact", count=150)
    samples = trial.samples[~((trial.samples != 0) & (np.abs(trial.samples) < 1e-300)).any(axis=1)]
    trial = replace(trial, samples=samples, code=CodeOptions(shape="compact", dialect=dialect))
    assert_agree(outcomes("st", "st", [trial], code=trial.code))


def test_a_large_table_has_long_words_and_a_bit_for_each_split_and_stretch():
    forest = categorical(categories=1_500, trees=40, splits=15)
    table = compact_table(pruned(lower(forest, FLOAT64)))
    assert len(table.columns["left"].values) <= len(forest.splits)
    assert max(table.columns["set_mask"].values) == 2**30
    trials = [on_awkward_values(forest, FLOAT64, shape, categories=1_500) for shape in ("compact", "fast")]
    assert_agree(outcomes("c", "gcc", trials))


def test_few_or_sparse_sets_stay_comparisons():
    def with_sets(*sets):
        forest = stumps("average", [(1, 2)] * len(sets))
        return forest.replace(
            left_intervals=[cell for codes in sets for cell in (np.c_[codes, codes], None, None)]
        )

    assert not looked_up(with_sets([1, 3, 5]))
    assert looked_up(with_sets(range(0, 2_000, 2), [1, 3], [7])) == [0]


def test_encoded_features_are_looked_up_by_their_codes():
    need("gcc")
    model = categorical("vote", trees=5)
    forest = encoded(model, encodings_for(model, "ranks", 8, signed=False, missing=[0, 1, 2]))
    assert looked_up(forest, number_format("uint8"))
    for shape in ("compact", "fast"):
        assert rfverify.verify(forest, targets=["c"], shape=shape)


def shown(forest, samples, numbers):
    """Each (split, value of its feature) at which the other way would change the output of some sample."""
    found, outputs = set(), evaluate(forest, samples, numbers).table()
    for node in forest.set_splits:
        left, right = forest.left_child.copy(), forest.right_child.copy()
        left[node], right[node] = right[node], left[node]
        changed = (
            evaluate(forest.replace(left_child=left, right_child=right), samples, numbers).table() != outputs
        )
        found |= {
            (node, repr(value)) for value in samples[changed.any(axis=1), forest.feature_index[node]].tolist()
        }
    return found


@pytest.mark.parametrize(
    ("mode", "numbers", "seed"),
    [
        ("average", FLOAT64, 0),
        ("vote", FLOAT64, 1),
        ("vote", INT8, 2),
        ("soft_vote", FLOAT32, 3),
        ("sum", INT8, 4),
    ],
)
def test_the_witnesses_expose_every_bit_that_any_input_does(mode, numbers, seed):
    forest = categorical(mode, trees=4, seed=seed)
    plan = plan_for_model(forest, Domain(numbers), "per-tree", shape="fast")
    values = [value for value in awkward(numbers).tolist() if not value % 0.5 or math.isnan(value)]
    grid = np.array([*itertools.product(values, values, range(7))])
    grid = grid[representable(grid, numbers)]
    stretches = {one.feature: one.cuts for one in lookups(pruned(lower(forest, numbers)))}
    nodes = looked_up(forest, numbers)

    def row(node, value):
        if value == 0 or math.isnan(value):
            return repr(abs(value))
        return np.searchsorted(stretches[forest.feature_index[node]], value)

    def bits(samples):
        found = shown(forest, samples, numbers)
        return {(node, row(node, float(text))) for node, text in found if node in nodes}

    assert len(possible := bits(grid)) > 100
    assert possible <= bits(plan.samples)
    assert measure(plan.regions, plan.witnesses, plan.samples).is_complete
    fewer = plan.samples[plan.samples[:, 0] != 7]
    assert not measure(plan.regions, plan.witnesses, fewer).is_complete


def test_a_bit_that_rounding_hides_is_sought_elsewhere_or_reported():
    def plan_beside(leaves):
        sets = [[(code, code) for code in range(0, 40, 2)], None, None] + [None] * 3
        forest = stumps("average", [(1, 2), leaves], threshold=5).replace(
            left_intervals=sets, feature_count=2, feature_index=[0] * 3 + [1] * 3
        )
        return forest, plan_for_model(forest, Domain(), "per-tree", shape="compact")

    forest, plan = plan_beside((1e30, 0))
    assert {(0, repr(float(code))) for code in range(0, 40, 2)} <= shown(forest, plan.samples, FLOAT64)
    assert not plan.witnesses.masked[0]
    _, plan = plan_beside((1e30, 2e30))
    assert 0 in measure(plan.regions, plan.witnesses, plan.samples).masked_splits


@pytest.mark.parametrize("shape", ["compact", "fast"])
def test_a_cut_that_splits_share_shows_even_if_their_votes_can_cancel(shape):
    """A wrong cut in a table reads a value as its neighbour. `fast` shares the cuts of plain splits too."""
    grid = np.array([*itertools.product(range(-3, 13), range(-3, 11), range(11))], dtype=float)

    def is_noticed(forest, samples, feature, own, read):
        samples = samples[samples[:, feature] == own]
        misread = np.where(np.arange(3) == feature, read, samples)
        return (evaluate(forest, misread, INT8).scores != evaluate(forest, samples, INT8).scores).any()

    for seed in range(8):
        forest = categorical("vote", trees=8, splits=3, seed=seed)
        if shape == "fast":
            forest = grown("vote", trees=12, splits=2, classes=2, seed=seed)
            forest = forest.replace(threshold=np.floor(np.abs(forest.threshold) % 10))
        samples = nearest(plan_for_model(forest, Domain(INT8), "per-tree", shape=shape).samples, INT8)
        for feature, own, step in itertools.product(range(2 + (shape == "fast")), range(10), (-1, 1)):
            fault = feature, own, own + step
            assert is_noticed(forest, samples, *fault) or not is_noticed(forest, grid, *fault), (seed, fault)


def test_leaves_that_can_cancel_are_searched_among_many_that_differ():
    """The first trees give 0 or 1, and the others test a fourth feature."""
    forest = grown("average", trees=412, splits=2, features=4, seed=8)
    rows = np.arange(forest.row_count)
    forest = forest.replace(
        feature_index=np.where(rows < 60, forest.feature_index % 3, 3),
        threshold=np.floor(np.abs(forest.threshold) % 9) + 1,
        leaf_value=np.where(rows < 60, forest.leaf_value > 0, rows**2),
    )
    samples = plan_for_model(forest, Domain(FLOAT64), "per-tree", shape="fast").samples
    for feature, cut in ((0, 6), (1, 5)):
        own = samples[samples[:, feature] == cut]
        misread = np.where(np.arange(4) == feature, cut + 0.5, own)
        assert (evaluate(forest, own, FLOAT64).y != evaluate(forest, misread, FLOAT64).y).any()


@pytest.mark.parametrize(
    ("depth", "more_trees", "is_crowded"), [(1, 600, False), (40, 0, False), (40, 0, True)]
)
def test_a_shared_cut_shows_though_its_leaves_all_differ_and_their_differences_cancel(
    monkeypatch, depth, more_trees, is_crowded
):
    """Two trees end in `u[0] <= 5`, with the leaves 10, 11 and 21, 20. Each split above has a feature of its own."""
    if is_crowded:  # As with many features and many such cuts, a round has room for one context of each.
        monkeypatch.setattr("rfverify.oracle.witnesses.shared._CELLS_IN_A_ROUND", 1)
    roots, nodes = [], []

    def add_split(feature, cut, right_leaf):
        nodes.extend([(feature, cut, len(nodes) + 2, len(nodes) + 1, 0), (0, 0, -1, -1, right_leaf)])

    ends = [(depth, 0, 10, 11), (depth, 0, 21, 20)]
    ends += [(0, 1 + 2 * depth, 10_000 + tree, 20_000 + tree**2) for tree in range(more_trees)]
    for tree, (above, feature, left, right) in enumerate(ends):
        roots.append(len(nodes))
        for level in range(above):
            add_split(1 + tree * depth + level, -5, 100 + len(nodes))
        add_split(feature, 5, right)
        nodes.append((0, 0, -1, -1, left))
    assert_a_wrong_cut_at_5_shows(nodes, roots)


def test_a_shared_cut_shows_though_it_cancels_on_all_but_one_deep_leaf():
    nodes = [(0, 5, 1, 2, 0), (0, 0, -1, -1, 10), (0, 0, -1, -1, 11)]
    for level in range(20):
        at = len(nodes)
        nodes += [(1 + level, -5, at + 4, at + 1, 0), (0, 5, at + 2, at + 3, 0)]
        nodes += [(0, 0, -1, -1, 21 + 10 * level), (0, 0, -1, -1, 20 + 10 * level)]
    assert_a_wrong_cut_at_5_shows([*nodes, (0, 0, -1, -1, 1000)], [0, 3])


def cancelling(depth, last):
    """Two roots test `u[0] <= 5`. Their changes cancel, but for the `last` leaf of a chain under the second."""
    nodes = [(0, 5, 1, 2, 0), (0, 0, -1, -1, 10), (0, 0, -1, -1, 11), (0, 5, 4, 5, 0), (0, 0, -1, -1, 21)]
    for level in range(depth):
        at = len(nodes)  # Both ends of a narrow interval, which few other samples lie in.
        nodes += [(1 + level, -5, at + 2, at + 1, 0), (0, 0, -1, -1, 20)]
        nodes += [(1 + level, -6, at + 3, at + 4, 0), (0, 0, -1, -1, 20)]
    return [*nodes, (0, 0, -1, -1, last)], [0, 3]


def test_a_shared_cut_shows_though_it_cancels_on_all_but_one_deep_leaf_under_it():
    nodes, roots = cancelling(20, 1000)
    for feature, cut in itertools.product(range(1, 21), range(20)):  # Their samples seldom come to that leaf.
        roots.append(at := len(nodes))
        nodes += [(feature, cut, at + 1, at + 2, 0), (0, 0, -1, -1, 0), (0, 0, -1, -1, cut + 1)]
    assert_a_wrong_cut_at_5_shows(nodes, roots)


@pytest.mark.parametrize(
    ("shape", "last", "named"), [("fast", 20, [0, 3]), ("fast", 9, []), ("nested", 20, [])]
)
def test_a_shared_cut_that_no_sample_shows_is_reported(shape, last, named):
    need("gcc")
    report = checked("verify", saved(of_rows(*cancelling(1, last))), "--runner", "gcc", "--shape", shape)
    assert report["verdict"] == "pass", report["output"]
    assert report["coverage"]["masked_together"] == named
    assert ("Turning 2 splits at a shared cut" in report["output"]) == bool(named)


def test_a_shared_cut_that_changes_no_tree_is_not_reported():
    forest = stumps("vote", [(0, 0), (1, 1)], threshold=5)
    assert not plan_for_model(forest, Domain(), "per-tree", shape="fast").witnesses.masked_together.any()


def of_rows(nodes, roots):
    names = "feature_index", "threshold", "left_child", "right_child", "leaf_value"
    columns = dict(zip(names, zip(*nodes, strict=True), strict=True))
    return Forest(aggregation="average", tree_roots=roots, **columns)


def assert_a_wrong_cut_at_5_shows(nodes, roots):
    forest = of_rows(nodes, roots)
    at, above = 5, np.nextafter(5, 6)
    for seed in range(6):
        samples = plan_for_model(forest, Domain(FLOAT64), "per-tree", seed, shape="fast").samples
        for value, read in ((at, above), (above, at)):
            own = samples[samples[:, 0] == value]
            misread = np.where(np.arange(forest.feature_count) == 0, read, own)
            assert (evaluate(forest, own, FLOAT64).y != evaluate(forest, misread, FLOAT64).y).any(), seed


def test_an_audit_of_a_binary_finds_a_wrong_bit_far_from_its_set_s_ends():
    need("gcc")
    far, near = ([(code, code) for code in codes] for codes in (range(100, 110, 2), range(0, 100, 2)))
    forest = Forest(
        aggregation="average",
        tree_roots=[0, 5],
        feature_index=[1, 0, 0, 0, 0, 1, 0, 0, 0, 0],
        threshold=[-5] * 10,
        left_child=[1, 3, -1, -1, -1, 6, -1, 8, -1, -1],
        right_child=[2, 4, -1, -1, -1, 7, -1, 9, -1, -1],
        leaf_value=[0, 0, 1, 2, 4, 0, 8, 0, 16, 32],
        left_intervals=[None, far, *[None] * 5, near, None, None],
    )
    text = rfverify.emit(forest, "c", ".", shape="compact", numbers="int8")["forest.c"]
    # As if 43, alone of its neighbours, were in the first set.
    wrong = text.replace("forest_predict(", "right(")
    head = re.search(r"(?m)^.* forest_predict\(.*", text)[0]
    wrong += head + "{ const int8_t v[] = {u[0] == 43 && u[1] <= -5 ? 100 : u[0], u[1]}; return right(v); }"
    for code in (text, wrong):
        Path("forest.c").write_text(code)
        subprocess.run(["gcc", "-c", "forest.c"], check=True)
        report = rfverify.audit(forest, binary="forest.o", numbers="int8")
        assert report.verdict == ("pass" if code is text else "fail")


def test_the_reference_walks_many_samples_as_it_walks_one():
    forest = categorical(trees=2)
    samples = np.random.default_rng(0).choice(awkward(FLOAT64), (600, 3))
    expected = [[path(forest, sample, root)[-1] for sample in samples] for root in forest.tree_roots]
    for count in (600, 100):  # Node by node, and level by level.
        leaves = np.stack(list(Traversal(forest).leaves_by_tree(samples[:count])))
        assert leaves.tolist() == [own[:count] for own in expected]


@pytest.mark.parametrize(("shape", "numbers"), [("compact", "float64"), ("fast", "int8")])
def test_mutants_of_sets_and_of_their_tables_are_caught(shape, numbers):
    need("gcc")
    model = saved(categorical())
    report = checked(
        "mutate", model, "--target", "c", "--shape", shape, "--numbers", numbers, "--mutants", 20
    )
    assert report["exit_code"] == 0, report["output"]
    for kind in (WRONG_BIT, MOVED_CUT):
        assert report["mutants"]["kinds"][kind]["killed"]


@pytest.mark.parametrize("numbers", [FLOAT64, number_format("int16")], ids=lambda numbers: numbers.name)
def test_run_draws_look_ups_of_several_words(numbers):
    for _, forest in run._draw(0, ["sum", "vote"], numbers, [8, 9]):
        assert max(compact_table(pruned(lower(forest, numbers))).columns["set_word"].values) > 0


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ("fast", "--runner gcc --cflags=-O2"),
        ("fast", "--runner clang --cflags=-O0"),
        ("compact", "--runner gcc --cflags=-O0"),
        ("compact", "--runner clang --cflags=-O2"),
        ("compact", "--runner cortex-m0"),
    ],
)
def test_look_ups_are_proved_and_a_flipped_bit_is_not(shape, options):
    need(options.split()[1])
    model = saved(categorical(trees=2))
    files = rfverify.emit(model, "c", ".", shape=shape)
    assert checked("prove", model, "--source", "forest.c", *options.split())["exit_code"] == 0
    # Bit 0 of each row of feature 0 or 1 belongs to a root, which every input reaches.
    flipped = re.sub(
        r"(?<=set_bits_table)(\[.*\s+\d+, )(\d+)",
        lambda m: m[1] + str(int(m[2]) ^ 1),
        files["forest.c"],
        count=1,
    )
    Path("forest.c").write_text(flipped)
    report = checked("prove", model, "--source", "forest.c", *options.split())
    assert "refuted" in report["output"]
