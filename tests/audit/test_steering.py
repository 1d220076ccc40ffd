"""A slice of benchmarks/steering.py, and a check of what steering says it did."""

import pytest

from rfverify.model.forest import Forest
from rfverify.oracle.witnesses.steering import steer
from tests.audit.planting import KINDS, found_by_class, plans_for
from tests.support import fitted, fitted_forest


@pytest.mark.parametrize(("data", "donors"), [("breast_cancer", 569), ("digits", 0)])
def test_the_class_alone_shows_99_in_100_planted_faults(data, donors):
    plans = plans_for(fitted_forest(data))
    steering = steer(plans, fitted(data)[1][:donors])
    assert steering.splits_decisive >= 0.99 * steering.splits
    assert found_by_class(plans[1], steering.samples, 35).total() >= 0.99 * 35 * len(KINDS)


def test_witnesses_alone_do_not():
    plan = plans_for(fitted_forest("breast_cancer"))[1]
    assert found_by_class(plan, plan.samples, 20).total() < 0.7 * 20 * len(KINDS)


def test_a_split_that_is_always_outvoted_is_not_called_decisive():
    forest = Forest(
        aggregation="vote",
        class_count=2,
        tree_roots=[0, 3, 4],
        feature_index=[0] * 5,
        threshold=[0.5] * 5,
        left_child=[1, -1, -1, -1, -1],
        right_child=[2, -1, -1, -1, -1],
        leaf_value=[0, 0, 1, 1, 1],
    )
    plans = plans_for(forest)
    steering = steer(plans, plans[0].samples[:0])
    assert (steering.splits, steering.splits_decisive) == (1, 0)
