"""A sample's paths through a forest, and where a wrong turn would take it."""

from collections.abc import Sequence

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.model.forest import Forest
from rfverify.oracle.reference import path


def tree_paths(forest: Forest, sample: Floats) -> list[list[int]]:
    return [path(forest, sample, root) for root in forest.tree_roots.tolist()]


def wrong_turn(forest: Forest, sample: Floats, split: int) -> list[int]:
    """The nodes that the sample passes after it takes the wrong branch of the split."""
    taken = path(forest, sample, split)[1]
    return path(forest, sample, int(forest.left_child[split] + forest.right_child[split]) - taken)


def nearest_splits(forest: Forest, sample: Floats, paths: Sequence[list[int]]) -> list[int]:
    """The splits on the paths, likeliest to go wrong first: NaN and sets, then by distance from the threshold."""
    splits = np.array([node for nodes in paths for node in nodes[:-1]], dtype=np.intp)
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.nan_to_num(np.abs(sample[forest.feature_index[splits]] - forest.threshold[splits]))
    return list(splits[distance.argsort(kind="stable")].tolist())


def condition(forest: Forest, split: int) -> str:
    """What goes left, such as `<= 2.5`."""
    if intervals := forest.set_splits.get(split):
        return "in " + " or ".join(f"[{low!r}, {high!r}]" for low, high in intervals)
    return f"<= {float(forest.threshold[split])!r}"
