"""Which of the user's samples get another answer from the code than from their model.

A number format can move an answer in two ways: a rounded input takes another branch, or the rounded leaves add up to
another sum. To tell them apart, the format's leaves are added along the path that the model takes. What that gives
too is the leaves' doing. It is a near-tie for a classifier and rounding for a regressor; all else is a change.
"""

from dataclasses import dataclass

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.harness.fidelity.coarse import blurs_leaves
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, FixedFormat, IntegerFormat, NumberFormat
from rfverify.oracle.ports import carried
from rfverify.oracle.reference import Answers, Walker, as_model_values, combine, evaluate

NEAR_TIE_BITS = 16
"""With leaves of fewer bits, or fewer fraction bits, a class that their rounding turns is a change."""


@dataclass(frozen=True)
class Changes:
    fits: Flags
    """For each sample, whether the format can carry it."""
    answers: Answers
    """The code's, for the samples that fit."""
    changed: Indices
    """These include the samples that do not fit."""
    near_ties: Indices


def find_changes(forest: Forest, numbers: NumberFormat, samples: Floats, exact: Floats) -> Changes:
    """`exact` is the model's `y` for each sample. The forest is that model, or its hard vote."""
    fits = carried(samples, numbers)
    places, answers = np.flatnonzero(fits), evaluate(forest, samples[fits], numbers)
    is_class = forest.meaning.gives_class

    def errors(y: Floats, at: Indices) -> Floats:
        ours, theirs = y if is_class else as_model_values(y, forest, numbers), exact[at]
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(ours == theirs, 0.0, np.abs(ours - theirs))

    def anywhere(flags: Flags) -> Flags:
        return np.asarray(flags.any(axis=1)) if flags.ndim > 1 else flags

    differs = anywhere(errors(answers.y, places) != 0)
    places, y = places[differs], answers.y[differs]
    excused = np.zeros(len(places), dtype=np.bool_)
    if len(places) and _may_round(forest, numbers):
        leaves = Walker(forest).leaves_by_tree(samples[places])
        on_own_path = combine(forest, leaves, len(places), numbers).y
        if is_class:
            excused = y == on_own_path
        else:
            error = errors(y, places)
            excused = ~anywhere(~np.isfinite(error) | (error > errors(on_own_path, places)))
    changed = np.union1d(np.flatnonzero(~fits), places[~excused])
    return Changes(fits, answers, changed, places[excused & is_class])


def _may_round(forest: Forest, numbers: NumberFormat) -> bool:
    """Whether the rounding of the leaves is small enough to excuse a difference. Votes are not rounded."""
    if numbers == FLOAT64 or forest.meaning.leaf == "class":
        return False
    if not isinstance(numbers, FixedFormat):
        return True
    bits = numbers.leaf_bits if isinstance(numbers, IntegerFormat) else numbers.fraction_bits
    return (bits >= NEAR_TIE_BITS or not forest.meaning.gives_class) and not blurs_leaves(forest, numbers)
