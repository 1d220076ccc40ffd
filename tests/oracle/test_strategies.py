"""The forests of a default `run` have every shape that is claimed, and provoke the faults seen in the field."""

import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import find, settings

from rfverify import Forest, strategies
from rfverify.common.options import MODES
from rfverify.generators.lowering.plain_trees import depth as depth_of
from rfverify.generators.lowering.plain_trees import plain_trees
from rfverify.generators.lowering.program import lower
from rfverify.generators.lowering.pruning import pruned
from rfverify.harness.commands import run
from rfverify.model.capacity import require_room
from rfverify.model.numbers import FLOAT64, Q16_16, number_format
from rfverify.oracle.drawing.seeded_draws import drawer
from rfverify.oracle.reference import Traversal, evaluate
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain, Regions


@cache
def drawn(numbers=FLOAT64):
    draws = {mode: drawer(strategies.forest_fields(mode, numbers=numbers)) for mode in MODES}
    tables = [draws[mode](f"0/{mode}/{numbers.name}/{index}") for mode in MODES for index in range(100)]
    return [(fields, Forest(**fields)) for fields in tables]


def forests(numbers=FLOAT64):
    return [forest for _, forest in drawn(numbers)]


def tree_shapes(forest):
    """(splits, depth) of each tree."""
    depth, trees = np.zeros(forest.row_count, dtype=int), forest.tree_of_nodes()
    for row in forest.splits:
        depth[[forest.left_child[row], forest.right_child[row]]] = depth[row] + 1
    return [((trees == tree).sum() // 2, depth[trees == tree].max()) for tree in range(forest.tree_count)]


def thresholds(forest):
    return forest.threshold[forest.splits]


def has_tie(forest):
    scores = np.sort(evaluate(forest, plan_samples(forest, Domain()).samples).scores)
    return forest.class_count > 1 and (scores[:, -1] == scores[:, -2]).any()


SHAPES = {
    "single leaf": lambda f: (0, 0) in tree_shapes(f),
    "stump": lambda f: (1, 1) in tree_shapes(f),
    "chain deeper than one routine": lambda f: any(splits == depth > 60 for splits, depth in tree_shapes(f)),
    "bushy": lambda f: any(
        splits >= 15 and depth == int(splits).bit_length() for splits, depth in tree_shapes(f)
    ),
    "interleaved": lambda f: (np.diff(f.tree_of_nodes()[f.reached]) < 0).any(),
    "roots out of order": lambda f: (np.diff(f.tree_roots) < 0).any(),
    "unreached rows": lambda f: f.unreached_count,
    "repeated threshold": lambda f: len(set(thresholds(f))) < len(f.splits),
    "contradictory thresholds": lambda f: len(list(Regions(f, Domain()).reachable())) < f.reached.sum(),
    "zero": lambda f: any(t == 0 and not np.signbit(t) for t in thresholds(f)),
    "negative zero": lambda f: any(t == 0 and np.signbit(t) for t in thresholds(f)),
    "subnormal": lambda f: any(0 < abs(t) < sys.float_info.min for t in thresholds(f)),
    "+infinity": lambda f: math.inf in thresholds(f),
    "-infinity": lambda f: -math.inf in thresholds(f),
    "tie": has_tie,
    "one class": lambda f: f.class_count == 1,
    "many classes": lambda f: f.class_count > 256,
    "hundreds of trees": lambda f: f.tree_count >= 256,
    "tree count that is no power of two, with negative leaves": lambda f: (
        f.tree_count == 3 and f.leaf_value.min() < 0
    ),
    "labels that are not indices": lambda f: (
        f.class_labels and {type(label) for label in f.class_labels} >= {str, int}
    ),
    "sampling time": lambda f: f.sampling_time,
}


def test_every_claimed_shape_is_drawn():
    assert [name for name, has in SHAPES.items() if not any(map(has, forests()))] == []
    assert any("n/a" in fields["threshold"] for fields, _ in drawn())
    assert np.mean([forest.reached.sum() for forest in forests()]) >= 100


def test_fixed_point_gets_as_many_forests_and_their_ends():
    for forest in forests(Q16_16):
        require_room(forest, Q16_16)
    assert np.mean([forest.reached.sum() for forest in forests(Q16_16)]) >= 100
    for end in (Q16_16.lowest, Q16_16.highest):
        assert any(end in thresholds(forest) for forest in forests(Q16_16))
        assert any(end in forest.leaf_value for forest in forests(Q16_16))
    for name in ("q2.0", "q4.3", "q47.1", "float32"):
        draw = drawer(strategies.forests(numbers=name))
        for index in range(30):
            require_room(draw(str(index)), number_format(name))


@pytest.mark.parametrize("numbers", [FLOAT64, Q16_16], ids=lambda numbers: numbers.name)
@pytest.mark.parametrize("shape", dict.fromkeys(run._TURNS))
def test_each_shape_meets_each_extreme_in_every_run(shape, numbers):
    def at_zero(forest):
        return evaluate(forest, np.zeros((1, forest.feature_count)), numbers)

    def depth(forest):
        return max(map(depth_of, plain_trees(pruned(lower(forest, numbers)))))

    turns = [index for index in range(14, 31) if run._TURNS[index % len(run._TURNS)] == shape]
    for seed in range(2):
        votes, soft_votes, averages = (
            [forest for _, forest in run._draw(seed, [mode], numbers, turns)]
            for mode in ("vote", "soft_vote", "average")
        )
        assert any(at_zero(forest).scores.max() > 255 for forest in votes)
        assert all(any(at_zero(forest).y.max() > 255 for forest in some) for some in (votes, soft_votes))
        assert any(forest.tree_count > 255 for forest in averages)
        assert any(depth(forest) > 50 for forest in averages)


def answers(forest, samples, **changes):
    return evaluate(forest.replace(**changes), samples).table()


def low_bits_all_ones(samples):
    return (samples.view(np.uint64) & 0xFFFFFFFF == 0xFFFFFFFF) & np.isfinite(samples)


def times_reciprocal(forest, samples):
    if forest.class_count:
        return answers(forest, samples)
    total = sum(forest.leaf_value[leaves] for leaves in Traversal(forest).leaves_by_tree(samples))
    return (total * (1 / forest.tree_count))[:, None]


def hard_vote(forest, samples):
    table = answers(forest, samples)
    if forest.aggregation == "soft_vote":
        table[:, 0] = answers(
            forest, samples, aggregation="vote", leaf_value=forest.leaf_probabilities.argmax(axis=1)
        )[:, 0]
    return table


FIELD_FAULTS = {
    "< for <=": lambda f, u: answers(f, u, threshold=np.nextafter(f.threshold, -np.inf)),
    "a float32 cast on one side only": lambda f, u: answers(f, u.astype(np.float32).astype(float)),
    "threshold cut to six decimals": lambda f, u: answers(
        f, u, threshold=[float(f"{t:f}") for t in f.threshold]
    ),
    "hard vote for soft": hard_vote,
    "NaN direction dropped": lambda f, u: answers(f, u, missing_left=None),
    "a finite input read as missing": lambda f, u: answers(f, np.where(low_bits_all_ones(u), np.nan, u)),
    "vote counter wraps": lambda f, u: (
        np.where((t := answers(f, u)) >= 256 * (f.aggregation == "vote" or np.inf), 0, t)
        if f.class_count < 256
        else answers(f, u)
    ),
    "multiply by 1/T": times_reciprocal,
}


def test_every_field_fault_that_a_small_forest_can_show_is_provoked():
    def provoked(fault, forest):
        samples = plan_samples(forest, Domain()).samples
        return (fault(forest, samples) != evaluate(forest, samples).table()).any()

    with np.errstate(all="ignore"):
        assert [
            name for name, fault in FIELD_FAULTS.items() if not any(provoked(fault, f) for f in forests())
        ] == []


def test_a_key_gives_the_same_forest_in_another_process_with_other_modules():
    script = (
        "from rfverify.oracle.drawing.seeded_draws import drawer; from rfverify.strategies import forests;"
        "print(drawer(forests('vote'))('7').digest)"
    )
    elsewhere = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    draw = drawer(strategies.forests("vote"))
    assert draw("7").digest == elsewhere.strip() != draw("8").digest


def test_forests_shrink_to_a_stump():
    smallest = find(
        strategies.forests("average"),
        lambda forest: len(forest.splits) > 0,
        settings=settings(max_examples=200),
    )
    assert (smallest.row_count, smallest.feature_count) == (3, 1)
