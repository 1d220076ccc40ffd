"""Tiny fixed forests, for checking a tool and for exposing faults in the combining stage."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rfverify.harness.engine.trials import Trial
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.ports import representable


def stumps(
    mode: str, leaves: Sequence[tuple[float, float]], *, threshold: float = 0.0, **fields: Any
) -> Forest:
    """One tree for each pair of leaves, all with the same split. In the vote modes a leaf is class 0 or 1."""
    values = [value for pair in leaves for value in (0, *pair)]
    roots = range(0, len(values), 3)
    return Forest(
        aggregation=mode,
        class_count=2,
        tree_roots=roots,
        feature_index=[0] * len(values),
        threshold=[threshold] * len(values),
        left_child=[child for root in roots for child in (root + 1, -1, -1)],
        right_child=[child for root in roots for child in (root + 2, -1, -1)],
        leaf_value=values,
        leaf_probabilities=[(1 - value, value) for value in values],
        **fields,
    )


BOTH_SIDES = np.array([[0.0], [1.0], [-1.0]])
"""Samples for `stumps` with its default threshold."""


def stump(numbers: NumberFormat) -> Trial:
    return Trial(stumps("average", [(1.0, -1.0)]), numbers, BOTH_SIDES[representable(BOTH_SIDES, numbers)])
