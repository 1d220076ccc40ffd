import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfverify import Forest, InputError, load, strategies
from rfverify.harness.engine.stumps import stumps
from rfverify.model.numbers import FLOAT32, FLOAT64, Q16_16, number_format
from rfverify.oracle.class_changes import class_changes
from rfverify.oracle.hold import held_samples
from rfverify.oracle.ports import from_bits, nearest, representable, to_bits
from rfverify.oracle.reference import evaluate
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain
from tests.support import fitted, specified

FORMATS = [FLOAT64, FLOAT32, Q16_16, number_format("q4.3"), number_format("q24.24")]


def plain_answer(forest, sample, numbers):
    """The semantics once more, one number at a time and in exact fractions where it can be."""
    fixed = not numbers.is_float

    def held(value):
        if fixed:
            return math.floor(Fraction(value) * 2**numbers.fraction_bits + Fraction(1, 2))
        return np.dtype(numbers.name).type(value)

    unit = numbers.quantum if fixed else 1
    sums = [held(0.0)] * max(1, forest.class_count)
    for row in forest.tree_roots:
        while forest.left_child[row] >= 0:
            value = float(held(float(sample[forest.feature_index[row]]))) * unit
            left = forest.missing_left[row] if math.isnan(value) else value <= float(forest.threshold[row])
            row = forest.left_child[row] if left else forest.right_child[row]
        leaf = {
            "average": [forest.leaf_value[row]],
            "vote": np.arange(forest.class_count) == forest.leaf_value[row],
            "soft_vote": forest.leaf_probabilities[row],
        }[forest.aggregation]
        sums = [total + held(float(amount)) for total, amount in zip(sums, leaf, strict=True)]
    trees = forest.tree_count
    if fixed and forest.aggregation == "average":
        sums = [math.floor(Fraction(sums[0], trees) + Fraction(1, 2))]
    elif not fixed and forest.aggregation != "vote":
        sums = [total / held(trees) for total in sums]
    values = [float(total) * unit for total in sums]
    return [values.index(max(values)), *values] if forest.class_count else values


@pytest.mark.parametrize("case", specified("answers"))
def test_the_specified_answers(case):
    forest, samples = Forest(**case["forest"]), np.array(case["samples"], dtype=float)
    for name in case.keys() & {"float64", "q16.16"}:
        assert (
            evaluate(forest, samples, number_format(name)).table().tobytes() == np.array(case[name]).tobytes()
        )


@pytest.mark.parametrize("numbers", FORMATS, ids=lambda numbers: numbers.name)
@given(data=st.data())
def test_it_agrees_with_a_plain_walk(numbers, data):
    forest = data.draw(strategies.forests(numbers=numbers, max_splits=8))
    samples = data.draw(strategies.samples(forest, numbers=numbers))[-40:]
    with np.errstate(over="ignore"):
        plain = np.array([plain_answer(forest, sample, numbers) for sample in samples], dtype=float)
    assert evaluate(forest, samples, numbers).table().tobytes() == plain.tobytes()


@pytest.mark.parametrize("depth", [None, 4])
@pytest.mark.parametrize("data", ["diabetes", "breast_cancer", "digits"])
def test_it_has_scikit_learns_bits_on_rows_witnesses_and_nan(data, depth):
    estimator, rows = fitted(data, depth=depth)
    forest = load(estimator)
    witnesses = plan_samples(forest, Domain(largest=1e38)).samples
    holes = np.where(np.random.default_rng(0).random(rows.shape) < 0.2, np.nan, rows)
    samples = np.concatenate([rows, witnesses, holes])
    answers = evaluate(forest, samples)
    assert answers.y.tobytes() == estimator.predict(samples).astype(float).tobytes()
    if forest.class_count:
        assert answers.scores.tobytes() == estimator.predict_proba(samples).tobytes()


@pytest.mark.parametrize("data", ["diabetes", "digits"])
def test_many_samples_keep_their_order(data):
    estimator, rows = fitted(data, depth=4)
    samples = rows[np.random.default_rng(0).integers(len(rows), size=70_001)]
    answers = evaluate(load(estimator), samples)
    assert answers.y.tobytes() == estimator.predict(samples).astype(float).tobytes()
    if data == "digits":
        assert answers.scores.tobytes() == estimator.predict_proba(samples).tobytes()


def test_ports_round_ties_up_and_the_value_below_a_half_down():
    values = np.array([0.5, -0.5, 1.5, math.nextafter(0.5, 0), math.nextafter(-0.5, -1)]) / 65536
    assert (nearest(values, Q16_16) * 65536).tolist() == [1, 0, 2, 0, -1]


def test_bits_go_both_ways_and_nothing_wraps():
    assert to_bits(np.array([-32768.0, -(2.0**-16)]), Q16_16).tolist() == [0x80000000, 0xFFFFFFFF]
    assert from_bits(np.array([0x80000000], dtype=np.uint64), Q16_16).tolist() == [-32768.0]
    assert to_bits(np.array([-0.0]), FLOAT32).tolist() == [0x80000000]
    samples = np.array([[32767.99999], [32768 - 2.0**-17], [math.nan], [-32768 - 2.0**-17], [1e39]])
    assert representable(samples, Q16_16).tolist() == [True, False, False, True, False]
    assert representable(samples, FLOAT32).tolist() == [True, True, True, True, False]
    with pytest.raises(InputError, match="cannot carry sample 1"):
        evaluate(stumps("average", [(1, 2)]), samples, Q16_16)


def changes(forest, samples, fixed_y=None):
    samples = np.array(samples)
    fixed_y = evaluate(forest, samples, Q16_16).y if fixed_y is None else np.array(fixed_y)
    return class_changes(forest, samples, Q16_16, fixed_y)


def test_a_near_tie_names_its_split():
    (change,) = changes(stumps("vote", [(0, 1)], threshold=0.1), [[0.0], [0.1]])
    assert (change.sample, change.binary64, change.fixed) == (1, 0, 1)
    assert "tree 0 turns at node 0" in change.cause


def test_close_probabilities_are_a_near_tie():
    (change,) = changes(stumps("soft_vote", [(0.5 + 1e-6, 1)]), [[-1.0]])
    assert "within 1 quanta" in change.cause


@pytest.mark.parametrize("mode", ["vote", "soft_vote"])
def test_any_other_class_is_not(mode):
    (change,) = changes(stumps(mode, [(0, 1)]), [[-1.0]], fixed_y=[1.0])
    assert change.cause is None


@pytest.mark.parametrize(
    ("times", "period", "held"),
    [
        ([0, 0.4, 0.9, 1.2, 2.0, 2.5], 1.0, [0, 0, 0, 2, 4, 4]),
        ([0, 0.1, 0.2, 0.3, 0.1 * 4, 0.1 * 6, 0.7], 0.1, [0, 1, 2, 3, 4, 5, 6]),
        ([-1, 0.5, 1.5], 1.0, [-1, 0, 1]),
        ([0.5, 0.7, 1.1], 1.0, [-1, -1, 1]),
        ([0.5, 0.7], 0.0, [0, 1]),
    ],
)
def test_the_output_is_held_between_ticks(times, period, held):
    assert held_samples(np.array(times, dtype=float), period).tolist() == held


def test_time_must_not_run_backwards():
    with pytest.raises(InputError, match="sample 2"):
        held_samples(np.array([0.0, 2.0, 1.0]), 1.0)
