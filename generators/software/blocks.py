"""The tables with which `fast` takes a block of samples through the trees at once. batches.py has the loops.

A binary search finds each input's place among its feature's cuts. A *row* has that place as a byte, the *rank*, for a
stretch of 255 cuts and for one way of sending NaN. Every split is then `rank > limit`, which a vector instruction does
for 16 or more samples. A split on a set has a search of its own, and tests whether the place is odd.

Each tree begins as one leaf, and its splits are applied in turn, parents first. A split cuts leaf number `parted` in
two, and the leaves after it move up by one: `leaf += (leaf + (rank > limit) > parted)`. In a symmetric tree, as
CatBoost's are, one split cuts every leaf: `leaf = 2 * leaf + (rank > limit)`.

The work grows with all the splits, and a walk's only with the depth. So large trees keep the walk.

No table has a value that stands for anything but splits or leaves, so the witnesses for those show any that is wrong.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from rfverify.generators.batch_calls import LARGEST_BLOCK
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import Constant, Program
from rfverify.generators.lowering.pruning import extremes, sides
from rfverify.generators.software.tables import Column

MOST_STACK = 60 * 1024
"""The bytes that a block's arrays may take."""
GROUP = 8
"""The trees whose leaves are added in one pass over the sums."""
_SIZES = [LARGEST_BLOCK >> halvings for halvings in range(4)]
LOWEST, HIGHEST = -128, 127
"""The ranks. They are signed, since x86 compares only such bytes in one instruction."""
_MOST_SPLITS = 7  # In a pass. The constants of more no longer fit in x86's registers.
_MOST_LEAVES = 1 << 10
_MOST_AMOUNTS = 1 << 22


class _Test(NamedTuple):
    """Values above an odd number of the cuts go to the high child."""

    feature: int
    cuts: tuple[Constant, ...]
    nan_high: bool


class _Search(NamedTuple):
    feature: int
    cuts: list[Constant]
    rows: dict[tuple[int, bool], list[tuple[_Test, int]]]
    """By its first cut and `nan_high`, the tests that each row serves, with their limits counted from 0."""
    is_set: bool


class _Tree(NamedTuple):
    splits: list[tuple[_Test, int]]
    """Each with the number of the leaf that it parts."""
    leaves: list[Any]
    depth: int
    first_sum: int


@dataclass(frozen=True)
class BlockTable:
    columns: dict[str, Column]
    size: int
    """The samples in a block."""
    least: int
    """Fewer samples than this are quicker one by one."""
    searches: int
    rows: int
    groups: int
    splits: int
    """How many are applied in one pass over the block."""
    width: int
    """The sums that a leaf adds to."""
    is_symmetric: bool
    rank_type: str
    leaf_type: str
    """numpy's names for the types of a rank, and of a leaf's number in its tree."""
    first_leaf: int
    """What those numbers count from."""
    stack: int
    """The bytes in a block's arrays."""


def block_table(
    whole: Program, pruned: Program, greatest: Constant, vectorises_bytes: bool
) -> BlockTable | None:
    """None where the walk is quicker, or no block fits. Pruning spoils symmetry, so that is sought before it."""
    symmetric = _all_of(_symmetric_tree, whole)
    trees = symmetric or _all_of(_any_tree, pruned)
    searches = _searches({test for tree in trees for test, _ in tree.splits})
    # tcc cannot put minus infinity in a table.
    if not searches or any(-math.inf in search.cuts[:1] for search in searches):
        return None
    row_count, sums = sum(len(search.rows) for search in searches), len(whole.starts)
    width = 1 if whole.adds == "number" else sums
    leaf_bytes = 1 if all(len(tree.leaves) <= 256 for tree in trees) else 2
    room = row_count + GROUP * leaf_bytes + 20 + 8 * sums
    size = next((size for size in _SIZES if size * room <= MOST_STACK), 0)
    if not size or width * sum(len(tree.leaves) for tree in trees) > _MOST_AMOUNTS:
        return None

    rank_type, leaf_type, most_splits = "int8", f"{'u' * bool(symmetric)}int{8 * leaf_bytes}", _MOST_SPLITS
    if not vectorises_bytes:
        rank_type, leaf_type, most_splits = "int32", "int32", 1
    rank_bytes, leaf_bytes = np.dtype(rank_type).itemsize, np.dtype(leaf_type).itemsize

    # Processor cycles for each sample, as measured on x86-64, between SSE2 and AVX2.
    def selecting(splits: int) -> float:
        passes = sum(math.ceil(len(tree.splits) / splits) for tree in trees)
        return passes * (splits + 0.75) * leaf_bytes / 16

    splits = min(range(1, most_splits + 1), key=selecting)
    searching = sum(3 + 2 * len(search.cuts).bit_length() for search in searches) + row_count / 2
    cycles = searching + selecting(splits) + len(trees) * (1 + width / 3)
    walking = (
        100
        + 2 * len({search.feature for search in searches})
        + sum(2.7 * tree.depth + 1 + min(width, 8) / 3 for tree in trees)
    )
    if cycles >= walking:
        return None

    trees, first_leaf = _in_groups(trees, whole), LOWEST * (leaf_type == "int8")
    ranking, places = _ranking(searches, whole, greatest)
    *choosing, parted = _selecting(trees, places, splits, first_leaf)
    columns = [*ranking, *choosing, *[parted] * (not symmetric), *_adding(trees, whole)]
    return BlockTable(
        columns={column.name: column for column in columns},
        size=size,
        least=math.ceil(size * cycles / walking),
        searches=len(searches),
        rows=row_count,
        groups=len(trees) // GROUP,
        splits=splits,
        width=width,
        is_symmetric=bool(symmetric),
        rank_type=rank_type,
        leaf_type=leaf_type,
        first_leaf=first_leaf,
        stack=size * (row_count * rank_bytes + GROUP * leaf_bytes + 20 + 8 * sums),
    )


def _all_of(shape: Callable[[Program, int], _Tree | None], program: Program) -> list[_Tree]:
    """Every tree in that shape, or none."""
    trees = []
    for root in program.roots:
        if not (tree := shape(program, root)):
            return []
        trees.append(tree)
    return trees


def _split(program: Program, node: int) -> tuple[_Test, int, int]:
    """Its test, and its low and high child."""
    feature, children = program.feature[node], (program.left[node], program.right[node])
    cuts, first_left, nan_left = sides(program, node, *extremes(program.types.features[feature]))
    low, high = children if first_left else children[::-1]
    return _Test(feature, cuts, program.types.inputs.is_float and nan_left != first_left), low, high


def _first_sum(program: Program, root: int) -> int:
    return program.sum_of_root[root] if program.adds == "number" else 0


def _symmetric_tree(program: Program, root: int) -> _Tree | None:
    splits: list[tuple[_Test, int]] = []
    level = [root]
    while all(program.left[node] >= 0 for node in level):
        own = [_split(program, node) for node in level]
        if len({test for test, _, _ in own}) > 1 or len(splits) == 16:
            return None
        splits.append((own[0][0], 0))
        level = [child for _, low, high in own for child in (low, high)]
    if any(program.left[node] >= 0 for node in level):
        return None
    return _Tree(splits, [program.leaf[node] for node in level], len(splits), _first_sum(program, root))


def _any_tree(program: Program, root: int) -> _Tree | None:
    splits: list[tuple[_Test, int]] = []
    leaves: list[Any] = []
    deepest, todo = 0, [(root, 0)]
    while todo and len(leaves) < _MOST_LEAVES:
        node, depth = todo.pop()
        if program.left[node] < 0:
            leaves.append(program.leaf[node])
            deepest = max(deepest, depth)
        else:
            test, low, high = _split(program, node)
            splits.append((test, len(leaves)))
            todo += (high, depth + 1), (low, depth + 1)
    return None if todo else _Tree(splits, leaves, deepest, _first_sum(program, root))


def _searches(tests: set[_Test]) -> list[_Search]:
    alike = defaultdict[tuple[int, _Test | None], list[_Test]](list)
    for test in sorted(tests):
        alike[test.feature, None if len(test.cuts) == 1 else test].append(test)
    searches = []
    for (feature, on_set), own in alike.items():
        search = _Search(feature, sorted({cut for test in own for cut in test.cuts}), {}, bool(on_set))
        for test in own:
            place = 0 if on_set else bisect_left(search.cuts, test.cuts[0])
            limit = place % (HIGHEST - LOWEST)
            search.rows.setdefault((place - limit, test.nan_high), []).append((test, limit))
        searches.append(search)
    return searches


def _in_groups(trees: list[_Tree], program: Program) -> list[_Tree]:
    """Each sum keeps its order of trees, and has whole groups. Adding -0.0 changes no sum, not even -0.0."""
    grouped: list[_Tree] = []
    for tree in sorted(trees, key=lambda tree: tree.first_sum):
        if grouped and grouped[-1].first_sum != tree.first_sum:
            grouped += _filling(grouped)
        grouped.append(tree)
    return grouped + _filling(grouped)


def _filling(trees: list[_Tree]) -> list[_Tree]:
    return [_Tree([], [None], 0, trees[-1].first_sum)] * (-len(trees) % GROUP)


def _starts(lengths: Iterable[int]) -> list[int]:
    return [0, *accumulate(lengths)]


def _ranking(
    searches: list[_Search], program: Program, greatest: Constant
) -> tuple[list[Column], dict[_Test, tuple[int, int]]]:
    """The columns that take a sample to its ranks, and for each test its row and limit."""
    numbers, heaps = program.types.inputs, [_heap(search.cuts, greatest) for search in searches]
    # A search ends at the node whose number is the place plus the heap's length.
    ends = list(zip(searches, map(len, heaps), strict=True))
    bases = [end + first - LOWEST for search, end in ends for first, _ in search.rows]
    rows = [row for search in searches for row in search.rows.items()]
    columns = [
        Column("block_feature", "For each search, its feature.", [search.feature for search in searches]),
        Column("block_first_cut", "For each search, where its cuts begin.", _starts(map(len, heaps))),
        Column(
            "block_cut",
            "For each search, its cuts as a binary tree. The root is node 1, and n has the children 2n and 2n + 1.",
            [cut for heap in heaps for cut in heap],
            "input",
            numbers,
        ),
        Column(
            "block_first_row", "For each search, its first row.", _starts(len(one.rows) for one in searches)
        ),
        Column(
            "block_base", "For each row, the last node of a search that gives the rank 0.", bases, "whole"
        ),
    ]
    if numbers.is_float:
        nans = [HIGHEST if nan_high else LOWEST for (_, nan_high), _ in rows]
        columns.append(Column("block_nan", "For each row, the rank of NaN.", nans, "whole"))
    if any(search.is_set for search in searches):
        masks = [end | 1 if search.is_set else 2 * end - 1 for search, end in ends]
        about = (
            "For each search, the bits of its last node that count. A set asks only whether the place is odd."
        )
        columns.append(Column("block_mask", about, masks))
    if any(flush_proof(">", cut, numbers)[0] != ">" for search in searches for cut in search.cuts):
        zeros = [end + bisect_left(search.cuts, 0) for search, end in ends]
        about = "For each search, the last node of zero. A processor that flushes subnormal cuts would end before it."
        columns.append(Column("block_zero", about, zeros))
    return columns, {test: (row, LOWEST + limit) for row, (_, own) in enumerate(rows) for test, limit in own}


def _heap(cuts: list[Constant], greatest: Constant) -> list[Constant]:
    """Level by level, filled up with a cut that no input exceeds."""
    levels = len(cuts).bit_length()
    full = cuts + [greatest] * ((1 << levels) - 1 - len(cuts))
    steps = (1 << level for level in range(levels, 0, -1))
    return [greatest, *(cut for step in steps for cut in full[step // 2 - 1 :: step])]


def _selecting(
    trees: list[_Tree], places: dict[_Test, tuple[int, int]], splits: int, first_leaf: int
) -> list[Column]:
    """The columns that take ranks to leaves. Splits that change nothing come first, to fill whole passes."""
    filled = [
        [(0, HIGHEST, first_leaf + len(tree.leaves) - 1)] * (-len(tree.splits) % splits)
        + [(*places[test], first_leaf + leaf) for test, leaf in tree.splits]
        for tree in trees
    ]
    rows, limits, parted = zip(*(split for tree in filled for split in tree), strict=True)
    passes = [len(tree) // splits for tree in filled]
    members = [tree % GROUP for tree, count in enumerate(passes) for _ in range(count)]
    return [
        Column(
            "block_first_pass", f"For each group of {GROUP} trees, its first pass.", _starts(passes)[::GROUP]
        ),
        Column("block_member", "For each pass, its tree in the group.", members),
        Column("block_row", f"For each of the {splits} splits of each pass, the row that it tests.", rows),
        Column(
            "block_limit", "For each split, the greatest rank that goes to its first child.", limits, "rank"
        ),
        Column("block_parted", "For each split, the leaf that it cuts in two.", parted, "leaf"),
    ]


def _adding(trees: list[_Tree], program: Program) -> list[Column]:
    """The columns that take leaves to sums."""
    sums, numbers = range(len(program.starts)), program.types.sums
    nothing = -0.0 if numbers.is_float else 0

    def amounts(leaf: Any) -> list[Constant]:
        if program.adds == "number":
            return [nothing if leaf is None else leaf]
        terms = {} if leaf is None else {leaf: 1} if program.adds == "class" else dict(leaf)
        return [terms.get(index, nothing) for index in sums]

    values = [amount for tree in trees for leaf in tree.leaves for amount in amounts(leaf)]
    columns = [
        Column("block_start", "For each sum, where it starts.", program.starts, "sum", numbers),
        Column(
            "block_first_leaf",
            "For each tree, its first leaf.",
            _starts(len(tree.leaves) for tree in trees)[:-1],
        ),
        Column("block_amount", "For each leaf, what it adds.", values, "sum", numbers),
    ]
    if program.adds == "number" and sums[1:]:
        owners = [tree.first_sum for tree in trees[::GROUP]]
        columns.append(
            Column("block_score", f"For each group of {GROUP} trees, the score that it adds to.", owners)
        )
    return columns
