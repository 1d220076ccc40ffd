"""What the core is held against: each leaf, the inputs that reach it, and what it adds to each sum.

This reads the table and rounds for itself, in exact fractions. It knows nothing of the lowering.
"""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, assert_never

from rfverify.harness.proof.model.sets import EVERYTHING, NOTHING, InputSet, Sets
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat, IntegerFormat

_EXPONENTS = range(-1200, 1200)  # Past both ends of binary64.


class Path(NamedTuple):
    row: int
    box: InputSet
    amounts: dict[int, int]
    """By sum, and 0 where absent."""
    memory: dict[int, int]
    """What the circuit has noted of this box."""


def paths(forest: Forest, numbers: FixedFormat, sets: Sets, unit: Fraction) -> list[list[Path]]:
    """For each tree, the leaves that some input reaches. Every input is in exactly one of a tree's boxes.

    Amounts are whole numbers of `unit`.
    """
    trees = []
    for tree, root in enumerate(forest.tree_roots.tolist()):
        found = []
        todo: list[tuple[int, InputSet | None]] = [(root, {})]
        while todo:
            row, box = todo.pop()
            if box is None:
                continue
            if forest.left_child[row] < 0:
                found.append(Path(row, box, leaf_amounts(forest, tree, row, unit), {}))
            else:
                left, right = sets.split(box, *left_turn(forest, row, numbers, sets))
                todo += (int(forest.right_child[row]), right), (int(forest.left_child[row]), left)
        trees.append(found)
    return trees


def left_turn(forest: Forest, row: int, numbers: FixedFormat, sets: Sets) -> tuple[int, int]:
    """A split's feature, and the values of it that go left."""
    feature, step = int(forest.feature_index[row]), Fraction(numbers.quantum)
    readings = _readings(forest, feature, step)

    def up_to(limit: float, *, inclusive: bool = True) -> int:
        if math.isinf(limit):
            return EVERYTHING if limit > 0 else NOTHING
        quanta = Fraction(limit) / step
        last = math.floor(quanta) if inclusive else math.ceil(quanta) - 1
        # A value that stands for a reading goes as that reading does. Only the one nearest to the limit can turn.
        if (near := rounded(limit, step)) in readings:
            last = near if (readings[near] <= limit if inclusive else readings[near] < limit) else near - 1
        return sets.at_most(last)

    values = NOTHING
    for low, high in forest.set_splits.get(row, [(-math.inf, float(forest.threshold[row]))]):
        values = sets.either(values, sets.choose(up_to(low, inclusive=False), NOTHING, up_to(high)))
    return feature, values


@lru_cache(maxsize=1024)
def _readings(forest: Forest, feature: int, step: Fraction) -> dict[int, float]:
    """By number of steps, the highest listed reading that rounds to it. A whole number stands for itself."""
    listed = forest.feature_readings[feature] if forest.feature_readings else None
    return {steps: reading for reading in listed or () if (steps := rounded(reading, step)) * step % 1}


def rounded(value: float, unit: Fraction) -> int:
    """The nearest whole number of units. A half goes up."""
    return math.floor(Fraction(value) / unit + Fraction(1, 2))


def unit_of_sums(forest: Forest, numbers: FixedFormat) -> Fraction:
    """What 1 stands for in a sum. In an integer format, the least power of two at which the constants fit."""
    if forest.meaning.leaf == "class":
        return Fraction(1)
    if not isinstance(numbers, IntegerFormat):
        return Fraction(numbers.quantum)
    least, most = float(forest.leaf_cells.min()), float(forest.leaf_cells.max())
    leaf_reach = 2 ** (numbers.leaf_bits - 1 if least < 0 else numbers.leaf_bits)
    limits = [(least, leaf_reach), (most, leaf_reach)]
    limits += [(start, 2 ** min(numbers.result.bits - 3, 50)) for start in forest.meaning.starts]

    def fits(exponent: int) -> bool:
        return all(-reach <= rounded(value, Fraction(2) ** exponent) < reach for value, reach in limits)

    if not any(value for value, _ in limits):
        return Fraction(1)
    return Fraction(2) ** _EXPONENTS[bisect_left(_EXPONENTS, True, key=fits)]


def leaf_amounts(forest: Forest, tree: int, row: int, unit: Fraction) -> dict[int, int]:
    meaning = forest.meaning
    match meaning.leaf:
        case "class":
            values = {int(forest.leaf_value[row]): 1.0}
        case "number":
            values = {meaning.tree_sums[tree]: float(forest.leaf_value[row])}
        case "vector":
            values = dict(enumerate(forest.leaf_cells[row].tolist()))
        case _:
            assert_never(meaning.leaf)
    return {index: rounded(value, unit) for index, value in values.items() if value}
