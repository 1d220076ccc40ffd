"""Faults in the tables of `compact` and `fast`: an index one bit too narrow, a lost last value, a wrong look-up.

In a user's model such a fault could hide, or lead outside a table. So they are planted on small forests that are
built to show each of them and to stay inside.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from rfverify.common.options import CodeOptions
from rfverify.generators.lowering.program import Constant
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.mutation.mutant import SOFTWARE, Mutant, set_fields, stepped
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain

NARROW_INDEX, LOST_END = "table index one bit too narrow", "table's last value lost"
WRONG_BIT, MOVED_CUT = "wrong bit in a look-up", "look-up's cut moved one step"

_Edit = Callable[[Sequence[Constant]], list[Constant]]

# For each shape, the indices of its walk, and the columns whose last value the walk needs.
_WALKS = {
    "compact": (("root", "feature", "left", "right"), ("root", "feature", "threshold", "left", "right")),
    "fast": (("root", "depth", "lane", "input", "left", "leaf"), ("root", "depth", "lane", "left", "leaf")),
}
_LEAVES = ("first_term", "score"), ("first_term", "score", "amount")


def table_mutants(numbers: NumberFormat, code: CodeOptions) -> Iterator[tuple[Trial, list[Mutant]]]:
    """Each small forest with the samples that rfverify makes for it, and its mutants."""
    if code.shape not in _WALKS:
        return
    for mode, (indices, ends) in (("vote", _WALKS[code.shape]), ("soft_vote", _LEAVES)):
        faults = [(NARROW_INDEX, name, _without_top_bit) for name in indices]
        faults += [(LOST_END, name, _without_last) for name in ends]
        mutants = [column_mutant(*fault) for fault in faults]
        yield small_trial(mode, numbers, code), mutants
    if numbers.is_float or numbers.is_integer:  # Only software has look-ups.
        yield _look_up_mutants(numbers, code)


def _look_up_mutants(numbers: NumberFormat, code: CodeOptions) -> tuple[Trial, list[Mutant]]:
    """Stumps with classes of their own, so that each bit shows. The rows of feature 1 have two words, both in use."""
    features = [0, 0, *[1] * 18]
    sets = [[(at, at + 1), (at + 3, at + 3), (at + 6, at + 8)] for at in range(len(features))]
    nodes = np.arange(3 * len(features))
    forest = stumps("vote", [(0, 1)] * len(features)).replace(
        class_count=len(nodes),
        leaf_value=nodes,
        feature_count=2,
        feature_index=np.repeat(features, 3),
        left_intervals=[cell for pairs in sets for cell in (pairs, None, None)],
        missing_left=nodes % 2,
    )

    def flipped(word: Constant) -> Constant:
        return int(word) ^ 1

    indices = ("set_feature", "set_first", "set_step", "set_row", "set_lookup", "set_word")
    faults: list[tuple[str, str, _Edit]] = [
        *((NARROW_INDEX, name, _without_top_bit) for name in indices),
        # A mask of zero would not do, since Structured Text divides by it.
        (WRONG_BIT, "set_mask", lambda masks: [min(mask, max(masks) // 2) for mask in masks]),
        *((LOST_END, name, _without_last) for name in ("set_zero_row", "set_nan_row") if numbers.is_float),
        *((WRONG_BIT, "set_bits", partial(changed_at, place, flipped)) for place in (1, -2, -1)),
        *((MOVED_CUT, "set_cut", partial(changed_at, -4, partial(stepped, numbers, way))) for way in (-1, 1)),
    ]
    mutants = [column_mutant(*fault) for fault in faults]
    return Trial(
        forest, numbers, plan_for_model(forest, Domain(numbers), code.layout, shape=code.shape).samples, code
    ), mutants


def column_mutant(kind: str, column: str, edit: _Edit) -> Mutant:
    edits = set_fields(column_edits={column: edit})
    return Mutant(kind, f"the column {column} of a small forest", edits, only=SOFTWARE)


def changed_at(
    place: int, change: Callable[[Constant], Constant], values: Sequence[Constant]
) -> list[Constant]:
    edited = list(values)
    edited[place] = change(values[place])
    return edited


def _without_top_bit(values: Sequence[Constant]) -> list[Constant]:
    return [value % (1 << int(max(values)).bit_length() - 1) for value in values]


def _without_last(values: Sequence[Constant]) -> list[Constant]:
    """C fills up with zeros an array that is given too few values."""
    return [*values[:-1], 0]


def small_trial(mode: str, numbers: NumberFormat, code: CodeOptions) -> Trial:
    """Two trees of four leaves and one of two. Each split has its own feature, and each leaf is sure of a class."""
    left = np.array([1, 3, 5, -1, -1, -1, -1, 8, 10, 12, -1, -1, -1, -1, 15, -1, -1])
    classes = np.array([0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 4, 5, 6, 1, 0, 2, 7])
    forest = Forest(
        aggregation=mode,
        class_count=8,
        tree_roots=[0, 7, 14],
        feature_index=np.cumsum(left >= 0) - 1,
        threshold=np.full(len(left), 10),
        left_child=left,
        right_child=np.where(left < 0, -1, left + 1),
        leaf_value=classes,
        leaf_probabilities=np.eye(8)[classes],
    )
    return Trial(forest, numbers, plan_samples(forest, Domain(numbers), seed=0).samples, code)
