"""The tables of the shapes `compact` and `fast`, in no language. walks.py has the loops that walk them.

Both hold plain splits and the look-ups of set_tables.py, in columns that each have the narrowest type for their values.
Equal leaves are stored once.
Every child comes after its split, so a walk always ends, and leaves are added in the model's order of trees.

Take the tree `u[0] <= 5 ? A : (u[1] <= 7 ? B : A)`, whose leaves A and B get the numbers 0 and 1.

`compact` has a row for each split. A child's code is its leaf's number, or else the number of leaves plus how much
further on its split is. So feature = [0, 1], threshold = [5, 7], left = [0, 1] and right = [3, 0].

`fast` has a row for each node, and a step is `node = left[node] + (value > threshold[node])`, with no branch. A leaf
stays where it is, so trees of unlike depths can step together: left = [1, 1, 3, 3, 4], threshold = [5, inf, 7, inf,
inf] and leaf = [0, 0, 0, 1, 0].

With encodings, NaN's code lies above the highest, so it goes right. For the splits that send it left, `compact` may
read copies of the inputs. The first are as given, and the second have the lowest code in place of NaN's.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from rfverify.generators.lowering.lookups import Lookup, lookups
from rfverify.generators.lowering.plain_trees import Split, depth, plain_trees
from rfverify.generators.lowering.program import Constant, Program
from rfverify.generators.lowering.remarks import Remarks
from rfverify.generators.software.columns import Column as Column
from rfverify.generators.software.set_tables import Bit, bit_columns, set_columns


def _size(columns: Iterable[Column]) -> int:
    return sum(column.bytes for column in columns)


class Kind(NamedTuple):
    """How a split reads its feature. Outside floating point there is one kind."""

    negated: bool
    nan_left: bool

    @classmethod
    def of(cls, split: Split, program: Program) -> "Kind":
        return cls(split.negated, split.nan_left and program.types.inputs.is_float)

    @property
    def about(self) -> str:
        return "it is negated and " * self.negated + f"NaN goes {'left' if self.nan_left else 'right'}"


_ROWS = "First finds the row of bits for each feature whose sets are looked up."

LeafForm = Literal["class", "number", "dense", "sparse"]
"""How leaf number `leaf` of tree number `tree` adds to the sums:

class   sums[leaf] += 1
number  sums[score[tree]] += amount[leaf], or sums[0] if there is no column `score`
dense   sums[index] += amount[leaf * len(sums) + index], for every index
sparse  sums[score[term]] += amount[term], for term from first_term[leaf] up to but not including first_term[leaf + 1]
"""


@dataclass(frozen=True)
class CompactTable:
    """A split's kind is `kinds[feature // FEATURE_COUNT]`. If each tree has its own leaves, `first_leaf` says where."""

    columns: dict[str, Column]
    trees: int
    depth: int
    """The most splits on the way to a leaf."""
    leaf_codes: int
    kinds: list[Kind]
    """Only those that some split has."""
    leaves: LeafForm
    lowest_code: int | None = None
    """If the walk reads copies of the inputs: what the second holds in place of a code above the column `top`."""
    first_set: int | None = None
    """If there are look-ups: the column `feature` numbers the looked-up splits from here."""

    @property
    def about(self) -> list[str]:
        """For a comment."""
        leaf = "a class" if self.leaves == "class" else "a leaf"
        lines = [
            "Walks each tree in turn, and adds its leaf. Every split has a code for each of its children.",
            f"A code below {self.leaf_codes} is {leaf}. {self.leaf_codes} + n is the split n places further on.",
        ]
        sets = f"The feature {self.first_set} + n stands for set n."
        return lines if self.first_set is None else [_ROWS, *lines, sets]


MOST_COPIED = 64
"""Features. Their copies are on the stack, of which a small chip has little."""


def compact_table(program: Program) -> CompactTable:
    """With copies of the inputs, if that saves more splits than there are features."""
    count, sets = program.forest.feature_count, lookups(program)
    if program.encoder and count <= MOST_COPIED:
        trees = plain_trees(program, sets, may_wrap=True)
        if sum(split.feature >= count for tree in trees for split in tree) > count:
            table, highest = _compact_table(program, trees, sets), [one.highest for one in program.encoder]
            about = f"For each split, the feature that it tests, plus {count} if NaN's code is to count as the lowest."
            table.columns["feature"] = replace(table.columns["feature"], about=about)
            table.columns["top"] = Column(
                "top",
                "For each feature, the highest code of a number.",
                highest,
                "input",
                program.types.inputs,
            )
            return replace(table, lowest_code=min(one.lowest for one in program.encoder))
    return _compact_table(program, plain_trees(program, sets), sets)


def _compact_table(program: Program, trees: list[list[Split]], sets: list[Lookup]) -> CompactTable:
    """The smallest of the ways to store the leaves: for each tree or shared by all, and dense or sparse."""
    remarks = Remarks(program)
    splits = [split for tree in trees for split in tree]
    features = program.forest.feature_count
    searches, bits = set_columns(sets, program.types.inputs)
    compared = [split for split in splits if split.node not in bits]
    examples = {(split.negated, split.nan_left): split for split in compared}
    kinds = sorted({Kind.of(split, program) for split in examples.values()}) or [
        Kind(negated=False, nan_left=False)
    ]
    offsets = "".join(
        f", plus {place * features} if {kind.about}" for place, kind in enumerate(kinds) if place
    )
    sign = ", negated" if kinds[0].negated else ""
    offset = {key: features * kinds.index(Kind.of(split, program)) for key, split in examples.items()}
    first_set = 1 + max((one.feature + offset[one.negated, one.nan_left] for one in compared), default=0)
    looked_up = {node: first_set + place for place, node in enumerate(bits)}
    tested = [
        looked_up[one.node] if one.node in bits else one.feature + offset[one.negated, one.nan_left]
        for one in splits
    ]
    notes = [_remark(split, program, remarks) for split in splits]
    deepest = max(map(depth, trees))
    tests = [
        Column("root", "For each tree, its first split.", _starts(map(len, trees))[:-1]),
        Column("feature", f"For each split, the feature that it tests{sign}{offsets}.", tested),
        _thresholds("split", [split.threshold for split in splits], program, notes),
        *searches,
        *bit_columns("set", list(bits.values())),
    ]

    children = np.array([[split.left for split in splits], [split.right for split in splits]]).T
    is_leaf, counts = children < 0, list(map(len, trees))
    further = children - np.concatenate(list(map(np.arange, counts)))[:, None]
    leaf_nodes = (~children[is_leaf]).tolist()
    tree_starts = np.append(0, is_leaf.sum(axis=1).cumsum())[_starts(counts)].tolist()

    def table(starts: list[int]) -> CompactTable:
        """The trees from one start to the next share their leaves."""
        numbered = [_numbered_leaves(program, leaf_nodes[first:end]) for first, end in pairwise(starts)]
        numbers = np.concatenate([own for own, _ in numbered])
        leaf_codes = 1 + int(numbers.max())
        codes = leaf_codes + further
        codes[is_leaf] = numbers
        columns = tests.copy()
        for side, values in zip(("left", "right"), codes.T.tolist(), strict=True):
            columns.append(Column(side, f"For each split, the code of its {side} child.", values))
        if numbered[1:]:
            firsts = _starts(len(leaves) for _, leaves in numbered)[:-1]
            columns.append(Column("first_leaf", "For each tree, the leaf that has the code 0.", firsts))
        form, stored = _leaf_columns(program, [leaf for _, leaves in numbered for leaf in leaves], remarks)
        named = {column.name: column for column in columns + stored}
        return CompactTable(
            named, len(trees), deepest, leaf_codes, kinds, form, first_set=first_set if bits else None
        )

    all_shared = [0, len(leaf_nodes)]
    groupings = [all_shared] if program.adds == "class" else [all_shared, tree_starts]
    return min(map(table, groupings), key=lambda one: _size(one.columns.values()))


@dataclass(frozen=True)
class FastTable:
    """Trees of about the same depth are walked side by side, with no branch that depends on the input."""

    columns: dict[str, Column]
    trees: int
    groups: int
    lanes: int
    """The trees in a group."""
    copies: list[tuple[Kind, int, int]]
    """In floating point the walk reads x, a copy of the inputs. Each kind has a part of it, as (kind, first, end)."""
    leaves: LeafForm

    @property
    def about(self) -> list[str]:
        """For a comment."""
        lines = [
            f"Walks the trees in groups of {self.lanes}, side by side, for as many levels as the group's deepest has.",
            "A right child follows its left one. A leaf is its own left child, and no input exceeds its threshold.",
            "The leaves are then added in the model's order of trees.",
        ]
        if "set_bits" in self.columns:
            lines = [_ROWS, *lines, "A split on a set has a leaf's threshold, and any other node has no bit."]
        nan = "NaN exceeds no threshold, so for splits that send it right, x holds +infinity in its place."
        return [*lines, nan] if any(not kind.nan_left for kind, _, _ in self.copies) else lines


# A step waits about 20 cycles for the one before it. More lanes than this no longer fit in x86's registers.
_MOST_LANES = 12


def fast_table(program: Program, greatest: Constant) -> FastTable:
    """`greatest` is a value that no input of the language's type exceeds."""
    sets = lookups(program)
    trees, remarks = plain_trees(program, sets), Remarks(program)
    searches, bits = set_columns(sets, program.types.inputs)
    leaf_nodes = [~to for tree in trees for split in tree for to in (split.left, split.right) if to < 0]
    numbered, leaves = _numbered_leaves(program, leaf_nodes)
    leaf_numbers = dict(zip(leaf_nodes, numbered, strict=True))
    floating = program.types.inputs.is_float
    compared = (split for tree in trees for split in tree if split.node not in bits)
    copied = sorted({(Kind.of(split, program), split.feature) for split in compared})
    places = {key: place if floating else key[1] for place, key in enumerate(copied)}
    nodes: list[tuple[int, Constant, int, int, str, Bit]] = []
    roots, depths = [], []
    for tree in trees:
        # The root comes first, and then the two children of each split in turn.
        root = len(nodes)
        for child in (0, *(child for split in tree for child in (split.left, split.right))):
            if child < 0:
                nodes.append((0, greatest, len(nodes), leaf_numbers[~child], "a leaf", Bit()))
            else:
                split = tree[child]
                left, remark = root + 1 + 2 * child, _remark(split, program, remarks)
                if split.node in bits:
                    nodes.append((0, greatest, left, 0, remark, bits[split.node]))
                else:
                    place = places[Kind.of(split, program), split.feature]
                    nodes.append((place, split.threshold, left, 0, remark, Bit()))
        roots.append(root)
        depths.append(depth(tree))
    groups = math.ceil(len(trees) / _MOST_LANES)
    lanes = math.ceil(len(trees) / groups)
    order = sorted(range(len(trees)), key=lambda tree: -depths[tree])
    firsts = [roots[tree] for tree in order + order[-1:] * (groups * lanes - len(trees))]
    inputs, thresholds, lefts, numbers, node_remarks, node_bits = zip(*nodes, strict=True)
    form, stored = _leaf_columns(program, leaves, remarks)
    source = Column("feature", "For each value of x, the feature that it copies.", [one for _, one in copied])
    columns = [
        *([source] if floating and copied else []),
        Column("root", "For each lane of each group, its first node. Spare lanes repeat a tree.", firsts),
        Column("depth", "For each group, its levels.", [depths[tree] for tree in order[::lanes]]),
        Column("lane", "For each tree, its lane, counted through all groups.", np.argsort(order).tolist()),
        Column(
            "input",
            f"For each node, the value of {'x' if floating and copied else 'u'} that it tests.",
            inputs,
        ),
        _thresholds("node", thresholds, program, node_remarks),
        Column("left", "For each node, its left child.", lefts),
        Column(
            "leaf", f"For each node that is a leaf, its {'class' if form == 'class' else 'number'}.", numbers
        ),
        *stored,
        *searches,
        *bit_columns("node", node_bits if bits else []),
    ]
    sizes = Counter(kind for kind, _ in copied if floating)
    copies = [(kind, *span) for kind, span in zip(sizes, pairwise(_starts(sizes.values())), strict=True)]
    return FastTable({column.name: column for column in columns}, len(trees), groups, lanes, copies, form)


Table = CompactTable | FastTable


def _starts(lengths: Iterable[int]) -> list[int]:
    """Where each list begins if they lie end to end, and then where the last one ends."""
    return [0, *accumulate(lengths)]


def _thresholds(owner: str, values: Sequence[Constant], program: Program, remarks: Sequence[str]) -> Column:
    about = f"For each {owner}, the greatest value that goes left."
    numbered = [f"{place}: {remark}" for place, remark in enumerate(remarks)]
    return Column("threshold", about, values, "input", program.types.inputs, numbered)


def _remark(split: Split, program: Program, remarks: Remarks) -> str:
    if program.left[split.node] < 0:
        return "a tree that is one leaf"
    return remarks.model_test(split.node) + (", negated" if split.negated else "")


def _numbered_leaves(program: Program, nodes: list[int]) -> tuple[list[int], list[Any]]:
    """A number for each of these leaves, and the leaves so numbered. Equal leaves are stored once."""
    leaves = [program.leaf[node] for node in nodes]
    if program.adds == "class":
        return leaves, []
    # repr tells 0.0 from -0.0, but is slow.
    keys = [leaf if isinstance(leaf, float) and abs(leaf) > 0 else repr(leaf) for leaf in leaves]
    distinct = dict(zip(keys, leaves, strict=True))
    numbers = {key: number for number, key in enumerate(distinct)}
    return [numbers[key] for key in keys], list(distinct.values())


def _leaf_columns(program: Program, leaves: list[Any], remarks: Remarks) -> tuple[LeafForm, list[Column]]:
    def amounts(about: str, values: list[Any]) -> Column:
        floating = program.types.sums.is_float
        real = [] if floating else [f"{place}: {remarks.amount(value)}" for place, value in enumerate(values)]
        return Column("amount", about, values, "sum", program.types.sums, real)

    sums = len(program.starts)
    if program.adds == "class":
        return "class", []
    if program.adds == "number":
        owners = [program.sum_of_root[root] for root in program.roots]
        scores = [Column("score", "For each tree, the score that it adds to.", owners)] if sums > 1 else []
        return "number", [amounts("For each leaf, what it adds.", leaves), *scores]
    terms = [term for leaf in leaves for term in leaf] or [(0, 0)]
    sparse = [
        Column(
            "first_term", "For each leaf, its first term. The next leaf's ends it.", _starts(map(len, leaves))
        ),
        Column("score", "For each term, the score that it adds to.", [index for index, _ in terms]),
        amounts("For each term, what it adds.", [amount for _, amount in terms]),
    ]
    if _size(sparse) < len(leaves) * sums * sparse[-1].width:
        return "sparse", sparse
    dense = [own.get(index, 0) for own in map(dict, leaves) for index in range(sums)]
    return "dense", [amounts(f"For each leaf, what it adds to each of the {sums} scores.", dense)]
