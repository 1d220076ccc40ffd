"""Find the model's trees in the code's terms.

A term *follows* a tree if the tree's leaf settles its value, as it does for the amount that the tree adds to a sum. To
show that, go through the term's cases, and in each case's box through the leaves that the box reaches. No leaf may meet
two values. Samples only choose which trees to try.
"""

import random
from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

import numpy as np

from rfverify.harness.proof.software.equivalence.specification import Specification
from rfverify.harness.proof.software.machine.pcode import signed
from rfverify.harness.proof.software.symbolic.boxes import Box, runs
from rfverify.harness.proof.software.symbolic.cases import Case
from rfverify.harness.proof.software.symbolic.ranges import Varies
from rfverify.harness.proof.software.symbolic.terms import Term

_SAMPLES = 16
_FOLDED_CASES = 20  # Times one tree's limit.

Table = dict[int, int]
"""A value for each leaf that an input can reach."""


class Profile(NamedTuple):
    """How a value varies with a tree's leaf, whatever its offset and scale. 7, 3, 7, 11 has the steps 0, 1, 0, -1."""

    tree: int
    steps: tuple[int, ...]


class Scaled(NamedTuple):
    profile: Profile
    offset: int
    scale: int


class Suspect(NamedTuple):
    box: Box
    tree: int
    node: int


class Matching:
    def __init__(self, specification: Specification) -> None:
        self.specification, self.cases = specification, specification.cases
        trees = specification.trees
        self.leaves = [sorted(self.cases.values(tree, {})) for tree in trees]
        self._ranks = np.zeros(specification.forest.row_count, np.intp)
        for leaves in self.leaves:
            self._ranks[leaves] = range(len(leaves))
        self._expected: dict[Profile, None] = {}
        self._arrays: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._pairs: dict[Term, dict[int, set[tuple[int, int]]]] = {}
        """By core and tree, each value of the core with each leaf that it occurs with."""
        self._last_tree = 0
        self._random = random.Random(0)
        self.strays: list[Term] = []
        """Terms of the code that vary as nothing in the model does."""

    def scaled(self, tree: int, table: Table, size: int) -> Scaled:
        """Patterns are read as signed, unless the model has their profile only as unsigned."""
        found = []
        for values in (
            [signed(table[leaf], size) for leaf in self.leaves[tree]],
            [table[leaf] for leaf in self.leaves[tree]],
        ):
            changes = [value - values[0] for value in values]
            scale = gcd(*changes) * (-1 if next(filter(None, changes), 0) < 0 else 1)
            found.append(
                Scaled(Profile(tree, tuple(change // (scale or 1) for change in changes)), values[0], scale)
            )
        return next((one for one in found if one.profile in self._expected), found[0])

    def expect(self, profile: Profile) -> None:
        self._expected[profile], self._arrays = None, None

    def is_expected(self, profile: Profile) -> bool:
        return profile in self._expected

    def own_table(self, term: Term) -> tuple[int, Table] | None:
        """For a fixed function of one of the specification's trees."""
        core = self.cases.core(term)
        if (tree := self.specification.tree_of.get(core)) is None:
            return None
        return tree, self.cases.function(term, core, set(self.leaves[tree]))

    def followed(self, term: Term) -> tuple[set[int], list[tuple[int, Table]]]:
        """The term's values, and the trees that it follows, with its table for each. Raises `Varies`.

        These are all the trees in which the model has the same profile; or failing that, one other; or none.
        """
        core, cases = self.cases.table(term, {})
        function = self.cases.function(term, core, {case.value for case in cases})
        if len(values := set(function.values())) == 1:
            return values, []
        tables = (
            (tree, self._table(core, cases, function, tree))
            for tree in self._likely(cases, function, term.size)
        )
        found = [(tree, table) for tree, table in tables if table]
        if not found:
            self.strays.append(term)
            count, self._last_tree = len(self.leaves), self.specification.tree_of.get(core, self._last_tree)
            for tree in [
                *self._pairs.get(core, ()),
                *((self._last_tree + step) % count for step in range(count)),
            ]:
                if table := self._table(core, cases, function, tree):
                    return values, [(tree, table)]
        return values, found

    def _table(self, core: Term, cases: list[Case], function: dict[int, int], tree: int) -> Table | None:
        known = self._pairs.setdefault(core, {})
        if core is self.specification.trees[tree]:
            known[tree] = {(leaf, leaf) for leaf in self.leaves[tree]}
        table: Table = {}
        pairs = set()
        for value, leaf in known.get(tree) or self._meetings(cases, tree):
            if table.setdefault(leaf, function[value]) != function[value]:
                return None
            pairs.add((value, leaf))
        known[tree], self._last_tree = pairs, tree
        return table

    def _meetings(self, cases: list[Case], tree: int) -> Iterator[tuple[int, int]]:
        for box, value in cases:
            for leaf in self.specification.reached(tree, box):
                yield value, leaf

    def _agreement(self, cases: list[Case], function: dict[int, int], size: int) -> np.ndarray:
        """For each expected profile, on what share of some samples it varies as the function does."""
        if self._arrays is None:
            each = [np.array(profile.steps, np.float64) for profile in self._expected]
            starts = np.cumsum([0, *map(len, each)])[:-1]
            self._arrays = (
                np.concatenate([[], *each]),
                starts,
                np.array([one.tree for one in self._expected], np.intp),
            )
        steps, starts, trees = self._arrays
        one_of_each = list({function[case.value]: case for case in cases}.values())[:_SAMPLES]
        chosen = one_of_each + self._random.choices(cases, k=_SAMPLES)
        leaves = self.specification.leaves([self.member(case.box) for case in chosen])
        theirs = steps[starts[:, None] + self._ranks[leaves[trees]]]
        theirs -= theirs[:, :1]
        shares = []
        for ours in (
            [signed(function[case.value], size) for case in chosen],
            [function[case.value] for case in chosen],
        ):
            changes = np.array([value - ours[0] for value in ours], np.float64)
            pivot = int(np.abs(changes).argmax())
            with np.errstate(divide="ignore", invalid="ignore"):
                shares.append(
                    (np.abs(theirs / theirs[:, [pivot]] - changes / changes[pivot]) < 1e-9).mean(axis=1)
                )
        return np.asarray(np.maximum(*shares))

    def _likely(self, cases: list[Case], function: dict[int, int], size: int) -> list[int]:
        agrees = self._agreement(cases, function, size) == 1
        assert self._arrays
        return list(np.unique(self._arrays[2][agrees]).tolist())

    def member(self, box: Box, *, lowest: bool = False) -> list[int]:
        """A sample in the box: any, or the one with the lowest patterns."""
        sample = []
        for feature in range(self.specification.forest.feature_count):
            patterns = box.get(feature, self.cases.terms.everything)
            sample.append(
                patterns[0] if lowest else self._random.randrange(*self._random.choice([*runs(patterns)]))
            )
        return sample

    def folded(self, term: Term) -> Term | None:
        """The model's sum of its first few trees, if the term is that."""
        cases, limit = self.cases, self.cases.limit * _FOLDED_CASES
        samples = [self.member({}) for _ in range(3)]
        try:
            ours = [cases.at(term, one) for one in samples]
            for total in self.specification.folded:
                if total.size == term.size and ours == [cases.at(total, one) for one in samples]:
                    is_equal = cases.terms.binary("INT_EQUAL", term.size, term, total)
                    if all(value for _, value, _ in cases.search(is_equal, {}, {}, limit)):
                        return total
        except Varies:
            pass
        return None

    def suspects(self, term: Term) -> Iterator[Suspect]:
        """Where a stray term departs from the tree that it is most like."""
        specification, (_, cases) = self.specification, self.cases.table(term, {})
        tree = min(range(len(self.leaves)), key=lambda tree: self._spread(cases, tree))
        # Cases that a split of the model cuts through come first.
        for case in sorted(cases, key=lambda case: -len([*specification.reached(tree, case.box)])):
            node = specification.last_common_node(tree, case.box)
            for part in self.cases.each(specification.trees[tree], case.box, self.cases.limit):
                yield Suspect(part.box, tree, node)

    def _spread(self, cases: list[Case], tree: int) -> float:
        """How far some cases are from being the tree's leaves, one for one."""
        chosen = cases[:: 1 + len(cases) // _SAMPLES]
        reached = [[*self.specification.reached(tree, case.box)] for case in chosen]
        leaves = {leaf for some in reached for leaf in some}
        return sum(map(len, reached)) / len(chosen) + len(chosen) / len(leaves)
