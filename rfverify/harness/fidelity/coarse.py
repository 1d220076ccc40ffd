"""Signs, in the model alone, that a number format is too coarse for it. They stand in where there are no samples."""

from functools import lru_cache
from typing import Any

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.importers.loading import Model
from rfverify.importers.readings import BESIDE_ZERO, shortest_between, singled_out, thresholds_by_feature
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64, FixedFormat, IntegerFormat, NumberFormat
from rfverify.model.quantizing import feature_name
from rfverify.model.whole_numbers import lost_branches
from rfverify.oracle.ports import nearest
from rfverify.oracle.readings import stands_for
from rfverify.oracle.reference import leaf_shift

_FLOAT32_SLACK = 2.0**-20
"""How far, for its size, a threshold can be from a value of the data once a library has cast and scaled both."""
_TELLING = 3
"""Fewer thresholds than this say little about a feature's scale."""
_FEW_LEAVES, _SMALL_SHARE = 8, 0.05
_NODES_SEARCHED, _TREES_JUDGED, _LEAVES_JUDGED = 20_000, 200, 1_000


def why_too_coarse(model: Model, numbers: NumberFormat) -> str | None:
    if numbers == FLOAT64:
        return None
    takes_values = not model.forest.feature_encodings  # Otherwise the encoder takes them, as float32.
    signs = [_lost_category(model, numbers if takes_values else FLOAT32)]
    if takes_values and not numbers.is_float:
        signs.append(
            shows_fractions(model) if numbers.fraction_bits == 0 else _unresolved(model.forest, numbers)
        )
        signs.append(_lost_leaves(model.forest, numbers))
    if blurs_leaves(model.forest, numbers):
        signs.append("its steps are about as large as the differences between the leaves")
    return next(filter(None, signs), None)


def shows_fractions(model: Model) -> str | None:
    """Fitted on whole numbers, a library puts its thresholds on them or halfway between."""
    forest = model.forest
    for feature, thresholds in thresholds_by_feature(forest):
        if model.thresholds_follow_data or (forest.feature_readings and forest.feature_readings[feature]):
            # XGBoost adds 1e-5 to the threshold past the last value.
            slack = _FLOAT32_SLACK * np.abs(thresholds).max() + 1e-4
            strays = thresholds[~_on_grid(thresholds, 0.5, slack)]
            if model.preprocessing and (fill := model.preprocessing.raw[feature].fill) is not None:
                # The fill is a training value too: a threshold can be on it, or midway to a whole number.
                beside = fill if model.preprocessing.imported.readings_go_right else fill / 2
                strays = strays[~_on_grid(strays - beside, 0.5, slack)]
            if 2 * len(strays) > len(thresholds):
                name = feature_name(forest, feature)
                return f"{name} is split at {strays[0]:.6g}, so the model was fitted on fractions"
    return None


@lru_cache(maxsize=32)
def blurs_leaves(forest: Forest, numbers: NumberFormat) -> bool:
    """Whether, in some output, rounding moves the leaves by over a quarter of their usual distance from each other.

    Distances are medians within a tree, so that a few large leaves hide nothing. A classifier's scores count as one.
    """
    combining = forest.combining
    if combining.leaf == "class" or numbers in (FLOAT64, combining.sum_type):
        return False
    trees = forest.tree_of_nodes()[forest.leaves]
    by_tree = np.split(forest.leaves[np.argsort(trees, kind="stable")], np.bincount(trees).cumsum()[:-1])
    shift = leaf_shift(forest, numbers) if isinstance(numbers, FixedFormat) else None
    level, (spread, error) = np.array(combining.starts), np.zeros((2, combining.sum_count))
    noise = float(np.finfo(combining.sum_type.name).eps) ** 0.85  # The last few bits of the sums' type.
    stride = 1 + forest.tree_count // (_TREES_JUDGED * combining.sum_count)
    for tree, leaves in enumerate(by_tree):
        cells = forest.leaf_cells[leaves[:: 1 + len(leaves) // _LEAVES_JUDGED]]
        sums = slice(combining.tree_sums[tree], combining.tree_sums[tree] + cells.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            middle = np.sort(cells, axis=0)[(len(cells) - 1) // 2]
            if tree // combining.sum_count % stride == 0:
                if shift is None:  # A float's steps grow with the sum so far.
                    rounded = (level[sums] + cells).astype(np.float32) - level[sums].astype(
                        np.float32
                    ).astype(float)
                    rounded += cells[0] - rounded[0]
                else:
                    rounded = np.ldexp(np.rint(np.ldexp(cells, shift)), -shift)
                distances = np.abs(cells - middle)  # Means of equal targets differ in their last bits.
                distances = np.sort(np.where(distances > noise * np.abs(middle), distances, 0), axis=0)
                usual = (len(cells) - 1 + (distances == 0).sum(axis=0)) // 2
                spread[sums] += np.take_along_axis(distances, usual[None], axis=0)[0]
                error[sums] += np.abs(rounded - cells).mean(axis=0)
            level[sums] += middle
    if combining.gives_class:
        spread, error = spread.sum(keepdims=True), error.sum(keepdims=True)
    return bool(((4 * error > spread) & (spread > 0)).any())


def _unresolved(forest: Forest, numbers: FixedFormat) -> str | None:
    step = numbers.quantum
    for feature, thresholds in thresholds_by_feature(forest):
        thresholds = thresholds[np.abs(thresholds) > BESIDE_ZERO]
        if len(thresholds) < _TELLING:
            continue
        size = np.abs(thresholds).max()
        if size < min(2 * step, 0.5) and not _on_grid(thresholds, step / 2, _FLOAT32_SLACK * size).all():
            return (
                f"all the thresholds of {feature_name(forest, feature)} lie within two of its steps of zero"
            )
    return None


def _lost_leaves(forest: Forest, numbers: FixedFormat) -> str | None:
    """A large forest is judged by its first trees."""
    if isinstance(numbers, IntegerFormat):  # `require_room` refuses these for a single lost branch.
        return None
    trees = forest.tree_of_nodes()
    count = 1 + int(np.bincount(trees[forest.reached]).cumsum().searchsorted(_NODES_SEARCHED))
    todo = [branch.child for branch in lost_branches(forest, numbers.quantum, trees=count)]
    for node in todo:  # The list grows as children are found.
        if forest.left_child[node] >= 0:
            todo += int(forest.left_child[node]), int(forest.right_child[node])
    lost, leaves = (
        np.count_nonzero(forest.left_child[todo] < 0),
        np.count_nonzero(trees[forest.leaves] < count),
    )
    if lost > max(_FEW_LEAVES, _SMALL_SHARE * leaves):
        return f"{lost / leaves:.0%} of the leaves lie between two of its steps, where no input reaches them"
    return None


def _lost_category(model: Model, numbers: NumberFormat) -> str | None:
    """A number that a set singles out, such as the category 0.01, needs a value of the format that stands for it."""
    forest = model.forest
    for feature, low, high in singled_out(forest) if forest.feature_readings else ():
        value = nearest(np.array([reading := shortest_between(low, high)]), numbers)
        if (
            reading % 1
            and abs(reading) > BESIDE_ZERO
            and not low < stands_for(forest, feature, value, numbers)[0] <= high
        ):
            return f"it cannot tell {reading:.7g}, which the model singles out in {feature_name(forest, feature)}"
    return None


def _on_grid(values: Floats, step: float, slack: Any) -> Flags:
    return np.asarray(np.abs(values - np.rint(values / step) * step) <= slack)
