"""A cause is named only if the evidence tells it from its rivals."""

import numpy as np
import pytest

from rfverify.harness.engine.stumps import stumps
from tests.audit.causes import tally, with_sibling_leaves_swapped
from tests.audit.programs import audited, causes
from tests.support import fitted_forest, grown

UNNAMED = {("branch", None)}


def test_a_slice_of_the_benchmark_names_no_wrong_cause():
    counts = tally(range(16))
    assert [count["wrong"] for count in counts.values()] == [0] * 4
    assert counts["a known fault"]["right"] >= 2


def test_two_wrong_leaves_are_not_blamed_on_rounded_thresholds():
    forest = grown("average", splits=3)
    forest = forest.replace(threshold=np.where(np.arange(7) == 1, forest.threshold, forest.threshold.round()))
    report = audited(forest, code=with_sibling_leaves_swapped(forest, 1))
    assert causes(report) == UNNAMED
    assert report["audit"]["findings"][0]["row"] in (1, 3, 4)


def test_one_split_cannot_show_that_all_comparisons_are_wrong():
    (finding,) = audited(stumps("average", [(1.0, 2.0)], threshold=0.1), strict=True)["audit"]["findings"]
    assert (finding["cause"], finding["candidates"], finding["row"]) == (None, ["less_than"], 0)


@pytest.mark.parametrize("class_only", [False, True])
def test_thresholds_that_are_all_a_little_low_are_not_called_less_than(class_only):
    forest = grown("vote", trees=3, splits=7)
    code = forest.replace(threshold=forest.threshold - 1e-7)
    assert causes(audited(forest, code=code, class_only=class_only)) == UNNAMED


def test_faults_with_the_same_effect_are_listed_together():
    forest = fitted_forest("digits", 3, 4)  # Its thresholds are halves, moved a little by the cast.
    (finding,) = audited(forest, digits=".1f")["audit"]["findings"]
    assert finding["cause"] is None
    assert {"float32_cast_ignored", "rounded_thresholds"} <= set(finding["candidates"])


def test_a_single_tree_is_not_said_to_be_outvoted():
    report = audited(grown("soft_vote", splits=15), class_only=True)
    steering = report["audit"]["steering"]
    assert steering["splits_decisive"] < steering["splits"]
    assert ("outvoted" in report["output"], "a fault there could pass" in report["output"]) == (False, True)
