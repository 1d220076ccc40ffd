"""Signs, in the model alone, that a number format is too coarse for it. They stand in where there are no samples."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, FixedFormat, IntegerFormat, NumberFormat
from rfverify.model.whole_numbers import lost_branches
from rfverify.oracle.ports import carried, nearest
from rfverify.oracle.reference import leaf_shift

_FLOAT32_SLACK = 2.0**-20
"""How far, for its size, a threshold can be from a value of the data once a library has cast and scaled both."""
_BESIDE_ZERO = 1e-30
"""Libraries put thresholds this near to zero to split on the sign."""
_TELLING = 3
"""Fewer thresholds than this say little about a feature's scale."""
_FEW_LEAVES, _SMALL_SHARE = 8, 0.05
_NODES_SEARCHED = 20_000


def why_too_coarse(model: Model, numbers: NumberFormat) -> str | None:
    if numbers == FLOAT64:
        return None
    signs = [_lost_category(model, numbers)]
    if isinstance(numbers, FixedFormat):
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
    for feature, thresholds in _thresholds(forest):
        if model.thresholds_follow_data or _is_on_readings(forest, feature):
            # XGBoost adds 1e-5 to the threshold past the last value.
            slack = _FLOAT32_SLACK * np.abs(thresholds).max() + 1e-4
            if (strays := thresholds[~_on_grid(thresholds, 0.5, slack)]).size * 2 > len(thresholds):
                return f"{_name(forest, feature)} is split at {strays[0]:.6g}, so the model was fitted on fractions"
    return None


def blurs_leaves(forest: Forest, numbers: FixedFormat) -> bool:
    """Whether rounding moves the leaves by over a quarter of how far they lie from their trees' means."""
    if forest.meaning.leaf == "class":
        return False
    trees = forest.tree_of_rows()[forest.leaves]
    steps = np.ldexp(forest.leaf_cells[forest.leaves], leaf_shift(forest, numbers))
    means = np.zeros((forest.tree_count, steps.shape[1]))
    np.add.at(means, trees, steps / np.bincount(trees)[trees, None])
    spread, error = (np.abs(steps - other).sum() for other in (means[trees], np.rint(steps)))
    is_constant = (steps == steps[np.unique(trees, return_index=True)[1]][trees]).all()
    return bool(4 * error > spread and not is_constant)


def _unresolved(forest: Forest, numbers: FixedFormat) -> str | None:
    step = numbers.quantum
    for feature, thresholds in _thresholds(forest):
        thresholds = thresholds[np.abs(thresholds) > _BESIDE_ZERO]
        if len(thresholds) < _TELLING:
            continue
        size = np.abs(thresholds).max()
        slack = np.spacing(np.abs(thresholds)) * 2**29  # A float32's last place.
        on_halves = _on_grid(thresholds, step / 2, slack).all()
        if size < min(2 * step, 0.5) and not on_halves:
            return f"all the thresholds of {_name(forest, feature)} lie within two of its steps of zero"
        # Readings there share a step with their neighbours. Midpoints there must be rounded down, and an XGBoost
        # file does not say which it has.
        on_odd_halves = on_halves and slack.max() < step / 16 and not _on_grid(thresholds, step, slack).all()
        if on_odd_halves and _is_on_readings(forest, feature) and not _on_grid(thresholds, 0.5, slack).all():
            return f"{_name(forest, feature)} has thresholds halfway between two of its steps"
    return None


def _lost_leaves(forest: Forest, numbers: FixedFormat) -> str | None:
    """A large forest is judged by its first trees."""
    if isinstance(numbers, IntegerFormat):  # It has refused a single one already.
        return None
    trees = forest.tree_of_rows()
    count = 1 + int(np.bincount(trees[forest.reached]).cumsum().searchsorted(_NODES_SEARCHED))
    todo = [branch.child for branch in lost_branches(forest, numbers.quantum, trees=count)]
    for row in todo:  # The list grows as children are found.
        if forest.left_child[row] >= 0:
            todo += int(forest.left_child[row]), int(forest.right_child[row])
    lost, leaves = (
        np.count_nonzero(forest.left_child[todo] < 0),
        np.count_nonzero(trees[forest.leaves] < count),
    )
    if lost > max(_FEW_LEAVES, _SMALL_SHARE * leaves):
        return f"{lost / leaves:.0%} of the leaves lie between two of its steps, where no input reaches them"
    return None


def _lost_category(model: Model, numbers: NumberFormat) -> str | None:
    """A set that singles out one number, such as the category 0.1, needs that very number in the format."""
    forest = model.forest
    if not (forest.set_splits and (model.library or forest.thresholds_on_readings or forest.missing_marks)):
        return None
    cells = [(row, *ends) for row, pairs in forest.set_splits.items() for ends in pairwise(chain(*pairs))]
    rows, lows, highs = np.array(cells).T
    with np.errstate(invalid="ignore", over="ignore"):
        values = lows / 2 + highs / 2
        is_point = (highs - lows <= _FLOAT32_SLACK * np.abs(values)) & (np.abs(values) > _BESIDE_ZERO)
    delivered = nearest(values, numbers)
    if (
        lost := is_point & carried(values[:, None], numbers) & ((delivered < lows) | (delivered > highs))
    ).any():
        first = lost.argmax()
        feature = _name(forest, int(forest.feature_index[int(rows[first])]))
        return f"it has no {values[first]:.7g}, which the model singles out in {feature}"
    return None


def _thresholds(forest: Forest) -> Iterator[tuple[int, Floats]]:
    """Each feature's different finite thresholds."""
    splits = forest.splits[np.isfinite(forest.threshold[forest.splits])]
    splits = splits[np.argsort(forest.feature_index[splits], kind="stable")]
    features, starts = np.unique(forest.feature_index[splits], return_index=True)
    for feature, some in zip(features.tolist(), np.split(forest.threshold[splits], starts[1:]), strict=False):
        yield feature, np.unique(some)


def _on_grid(values: Floats, step: float, slack: Any) -> Flags:
    return np.asarray(np.abs(values - np.rint(values / step) * step) <= slack)


def _is_on_readings(forest: Forest, feature: int) -> bool:
    return bool(forest.thresholds_on_readings and forest.thresholds_on_readings[feature])


def _name(forest: Forest, feature: int) -> str:
    return f"feature {forest.feature_names[feature]!r}" if forest.feature_names else f"feature {feature}"
