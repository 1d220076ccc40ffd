"""Samples for what follows the trees. The races are counted again here, in plain Python."""

from collections import Counter

import numpy as np
import pytest

from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.stumps import stumps
from rfverify.model.numbers import number_format
from rfverify.oracle.reference import as_model_values, evaluate, path
from rfverify.oracle.witnesses.coverage import measure
from rfverify.oracle.witnesses.regions import Domain
from tests.support import fitted_forest, grown


def planned(forest, numbers):
    plan = plan_for_model(forest, Domain(number_format(numbers)), "per-tree")
    return plan.samples, measure(plan.regions, plan.witnesses, plan.samples).closest_races


def stopping_early(votes, enough, first_tree):
    counts = Counter()
    for tree, vote in enumerate(votes):
        counts[vote] += 1
        if tree >= first_tree and counts[vote] == enough:
            return vote
    return min(counts, key=lambda vote: (-counts[vote], vote))


@pytest.mark.parametrize("data", ["digits", "breast_cancer"])
def test_stopping_at_any_count_short_of_a_majority_changes_a_class(data):
    forest = fitted_forest(data, depth=4, mode="vote")
    samples, closest = planned(forest, "float64")
    ballots = [
        [forest.leaf_value[path(forest, sample, root)[-1]] for root in forest.tree_roots]
        for sample in samples[-150:]
    ]
    assert closest["votes_of_early_loser"] == closest["majority"] - 1 == 12
    for first_tree in (0, 12):
        noticed = [
            enough
            for enough in range(1, 14)
            if any(
                stopping_early(votes, enough, first_tree) != stopping_early(votes, 26, 0) for votes in ballots
            )
        ]
        assert noticed == list(range(1, 13))


@pytest.mark.parametrize("numbers", ["float64", "float32", "q16.16"])
def test_margins_lie_close_on_both_sides_of_a_cutoff_and_the_report_says_how_close(numbers):
    forest = grown("sum", trees=20, features=12, classes=2)
    forest = forest.replace(
        leaf_value=forest.leaf_value / 100, base_scores=[0.1], score_index=None, link=None, cutoff=0.3
    )
    samples, closest = planned(forest, numbers)
    scores = evaluate(forest, samples, number_format(numbers)).scores
    margins = as_model_values(scores, forest, number_format(numbers))[:, 0] - 0.3
    assert closest == {
        "below_cutoff": -margins[margins <= 0].max(),
        "above_cutoff": margins[margins > 0].min(),
    }
    assert max(closest.values()) < 3e-4


def test_each_pair_of_classes_has_a_close_race_both_ways():
    forest = grown("soft_vote", trees=12, features=8)
    answers = evaluate(forest, planned(forest, "float64")[0])
    ranked = np.argsort(-answers.scores, axis=1, kind="stable")[:, :2]
    gaps = -np.diff(np.take_along_axis(answers.scores, ranked, axis=1))[:, 0]
    assert len(np.unique(ranked[gaps < 1e-3], axis=0)) == 6


def test_a_race_that_no_input_has_is_not_claimed():
    assert planned(stumps("vote", [(0, 1)] * 5), "int16")[1] == {
        "earlier_class_wins_by": 5,
        "later_class_wins_by": 5,
        "votes_of_early_loser": 0,
        "majority": 3,
    }
    assert planned(stumps("sum", [(1, 2)], cutoff=0.5), "float64")[1] == {
        "below_cutoff": None,
        "above_cutoff": 0.5,
    }
    assert planned(grown("average", trees=2), "float64")[1] == {}
