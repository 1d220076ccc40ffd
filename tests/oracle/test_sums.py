"""The mode sum, splits on sets, links and integer formats, against values worked out apart from the reference."""

import json
import math
from decimal import Context, Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfverify
from rfverify import CannotHold, Forest, strategies
from rfverify.generators.lowering.program import lower
from rfverify.harness.engine.stumps import stumps
from rfverify.model.forest_file import dump_forest
from rfverify.model.numbers import number_format
from rfverify.oracle.class_changes import class_changes
from rfverify.oracle.links import exp
from rfverify.oracle.reference import Traversal, as_model_values, evaluate, leaf_shift, path
from tests import support

SIDES = np.array([[0.0], [1.0]])


def boosted(leaves, **fields):
    return stumps("average", leaves).replace(aggregation="sum", **fields)


def test_each_tree_adds_to_its_own_margin_after_the_base_score():
    forest = boosted(
        [(1, 2), (10, 20), (100, -200)], class_count=2, base_scores=[0.5, 0.25], score_index=[0, 1, 0]
    )
    assert evaluate(forest, SIDES).table().tolist() == [[0, 101.5, 10.25], [1, -197.5, 20.25]]


def test_a_float32_sum_rounds_at_each_tree_whatever_the_inputs_are():
    forest = boosted([(1, 0.1), (1, 0.2)], base_scores=[2.0**24], sum_type="float32")
    assert evaluate(forest, SIDES).y.tolist() == [2.0**24, 2.0**24]
    assert evaluate(forest.replace(base_scores=[0]), SIDES).y[1] == np.float32(0.1) + np.float32(0.2)
    assert evaluate(forest.replace(sum_type=None), SIDES).y[0] == 2.0**24 + 2


@pytest.mark.parametrize("numbers", ["float64", "float32", "q8.8", "int8"])
def test_a_margin_on_the_cutoff_is_class_0(numbers):
    forest = boosted([(0.25, 0.5)], class_count=2, cutoff=0.25)
    assert rfverify.predict(forest, SIDES, numbers=numbers).y.tolist() == [0, 1]


def test_a_soft_votes_cutoff_is_on_the_mean():
    forest = stumps("soft_vote", [(0.25, 0.25), (0.25, 0.5)], cutoff=0.3)
    for numbers in ("float64", "q8.8", "int16"):
        assert rfverify.predict(forest, SIDES, numbers=numbers).y.tolist() == [0, 1]


def test_several_outputs_are_each_the_mean_of_their_own_trees():
    forest = stumps("average", [(1, 2), (10, 20), (3, 4), (30, 40)], output_count=2, score_index=[0, 1, 0, 1])
    assert evaluate(forest, SIDES).y.tolist() == [[2, 20], [3, 30]]
    Path("rows.csv").write_text("0.0\n1.0\n")
    assert (
        support.rfverify("predict", support.saved(forest), "rows.csv").stdout
        == "y_0,y_1\n2.0,20.0\n3.0,30.0\n"
    )


@pytest.mark.parametrize(("real", "lowest", "highest"), [(np.float64, -708, 709.7), (np.float32, -87, 88.7)])
def test_exp_is_within_one_and_a_half_last_places(real, lowest, highest):
    x = np.random.default_rng(0).uniform(lowest, highest, 3000).astype(real)
    x[:1000] /= 100
    for argument, got in zip(x.tolist(), exp(x), strict=True):
        true = Context(prec=40).exp(Decimal(argument))
        assert abs(Decimal(float(got)) - true) <= Decimal(1.5 * float(np.spacing(got)))
    assert exp(np.array([-np.inf, lowest - 1, 0, highest + 0.2, np.inf], real)).tolist() == [
        0,
        0,
        1,
        np.inf,
        np.inf,
    ]


def test_links_give_probabilities():
    binary = boosted([(0, math.log(3))], class_count=2, link="sigmoid")
    assert evaluate(binary, SIDES).probabilities == pytest.approx(
        np.array([[0.5, 0.5], [0.25, 0.75]]), abs=2e-16
    )
    three = boosted(
        [(1e308, 2 * math.log(2))] * 2, class_count=3, score_index=[1, 1], link="softmax", link_divisor=4
    )
    assert evaluate(three, SIDES).probabilities == pytest.approx(
        np.array([[0, 1, 0], [0.25, 0.5, 0.25]]), abs=2e-16
    )
    Path("rows.csv").write_text("0.0\n")
    printed = support.rfverify(
        "predict", support.saved(binary), "rows.csv", "--scores", "--probabilities"
    ).stdout
    assert printed == "y,score_0,probability_0,probability_1\n0,0.0,0.5,0.5\n"


@pytest.mark.parametrize("numbers", ["q16.16", "int16"])
def test_without_floating_point_a_link_is_left_out_or_refused(numbers):
    classifier = boosted([(-1, 1)], class_count=2, link="sigmoid")
    assert rfverify.predict(classifier, SIDES, numbers=numbers).probabilities.shape == (2, 0)
    with pytest.raises(CannotHold, match="has no exp"):
        rfverify.predict(boosted([(-1, 1)], link="exp"), SIDES, numbers=numbers)


def test_a_set_holds_its_ends():
    forest = stumps("average", [(1, 0)], left_intervals=[[["-inf", -1], [0, 0], [2, 3]], None, None])
    values = [-math.inf, -1, -0.5, -0.0, 5e-324, 2, 3, math.nextafter(3, 4), math.nan]
    assert rfverify.predict(forest, values).y.tolist() == [1, 1, 0, 1, 0, 1, 1, 0, 0]


@given(strategies.forests(max_splits=6, version=2), st.integers(0, 99))
def test_the_two_walks_agree_on_sets(forest, seed):
    ends = [end for pairs in forest.set_splits.values() for pair in pairs for end in pair]
    samples = np.random.default_rng(seed).choice([*ends, math.nan, 0.5], (8, forest.feature_count))
    walked = np.array(list(Traversal(forest).leaves_by_tree(samples))).T.tolist()
    assert walked == [
        [path(forest, sample, root)[-1] for root in forest.tree_roots.tolist()] for sample in samples
    ]


def test_version_2_is_written_only_where_it_is_needed():
    plain = stumps("average", [(1, 2)], output_count=1, left_intervals=[None] * 3, feature_categories=[None])
    assert plain == stumps("average", [(1, 2)])
    assert [json.loads(dump_forest(one))["version"] for one in (plain, boosted([(1, 2)]))] == [1, 2]


def test_every_new_field_is_in_the_hash_and_the_hash_is_frozen():
    forest = boosted([(1, 2)], class_count=2, link="sigmoid")
    changes = [
        {"base_scores": [1]},
        {"sum_type": "float32"},
        {"link": "exp"},
        {"link_divisor": 2},
        {"cutoff": 1},
        {"feature_categories": [["a"]]},
        {"left_intervals": [[[0, 1]], None, None]},
    ]
    assert len({forest.digest, *(forest.replace(**change).digest for change in changes)}) == len(changes) + 1
    everything = forest.replace(**{name: value for change in changes for name, value in change.items()})
    assert everything.digest == "20a62bd43f2455e649ccd9bbc21252d40af58189d28230920d40757e0fd6c9fd"


def test_only_margins_within_t_plus_1_quanta_are_a_near_tie():
    numbers, quantum = number_format("q8.8"), 2.0**-8
    for margin, is_near in ((2 * quantum, True), (2.5 * quantum, False)):
        forest = boosted([(margin, margin)], class_count=2)
        (change,) = class_changes(forest, SIDES[:1], numbers, np.zeros(1))
        assert bool(change.cause) == is_near


@pytest.mark.parametrize(
    ("forest", "numbers", "shift", "outputs"),
    [
        (stumps("average", [(1.5, -100), (0.25, 3)]), "int16", 8, [448, -24832]),
        (stumps("average", [(1, -128)]), "int16-leaf8", 0, [1, -128]),
        (stumps("average", [(-1, 127.5)]), "int16-leaf8", -1, [0, 64]),
        (stumps("average", [(1e6, 3e5)]), "uint8-leaf8", -12, [244, 73]),
        (boosted([(0.01, -0.01)], base_scores=[1e6]), "int16", 9, [512_000_005, 511_999_995]),
    ],
)
def test_integer_leaves_take_the_largest_power_of_two_that_fits(forest, numbers, shift, outputs):
    numbers = number_format(numbers)
    assert leaf_shift(forest, numbers) == lower(forest, numbers).scale_shift == shift
    assert evaluate(forest, SIDES, numbers).y.tolist() == outputs
    values = as_model_values(np.array(outputs, dtype=float), forest, numbers)
    assert values == pytest.approx(evaluate(forest, SIDES).y, abs=2.0**-shift)
    namespace = {}
    exec(rfverify.emit(forest, "python", numbers=numbers.name)["forest.py"], namespace)
    assert (
        namespace["predict"]([1]) / 2.0 ** namespace["SCALE_SHIFT"] / namespace["SCALE_DIVISOR"] == values[1]
    )


def test_an_integer_format_takes_a_forest_fitted_on_whole_numbers_and_no_other():
    digits, rows = support.fitted("digits", 5)
    assert (rfverify.predict(digits, rows, numbers="uint8").y == digits.predict(rows)).all()
    with pytest.raises(CannotHold, match="fitted on fractions"):
        rfverify.emit(support.fitted("diabetes", 5)[0], "c", numbers="int16")
    with pytest.raises(CannotHold, match=r"uint8 has no value on one side of the threshold 300\.5 at node 0"):
        rfverify.emit(stumps("vote", [(0, 1)], threshold=300.5), "c", numbers="uint8")


def test_a_branch_that_only_an_imputed_value_takes_is_allowed():
    table = {
        "aggregation": "average",
        "tree_roots": [0],
        "feature_index": [0] * 5,
        "leaf_value": [0, 1, 0, 2, 3],
    }
    table |= {
        "threshold": [3.2, 0, 3.7, 0, 0],
        "left_child": [1, -1, 3, -1, -1],
        "right_child": [2, -1, 4, -1, -1],
    }
    assert rfverify.emit(Forest(**table, missing_left=[0, 0, 1, 0, 0]), "c", numbers="int8")
    with pytest.raises(CannotHold, match=r"3\.2 < u\[0\] <= 3\.7 at node 2"):
        rfverify.emit(Forest(**table), "c", numbers="int8")
