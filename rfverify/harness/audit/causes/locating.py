"""Which single nodes of the forest could, if they were wrong, give the code's answers.

Each node on a mismatch's paths is a suspect. A split explains the sample if its other branch gives the code's answer,
and a leaf if all its mismatches are off by one amount. A right answer that the fault would have spoilt clears it.

Say `u[0] <= 2.5` has leaves 1 and 4, and the code's sum is 3 too high at u[0] = 2.5 and right at 2.4. The other branch
explains that. So would a left leaf of 4, but the right answer at 2.4 clears the leaf, and the split is named.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.common.text import counted
from rfverify.harness.audit.evidence import Evidence
from rfverify.harness.failures.turns import condition, wrong_turn
from rfverify.harness.report import Divergence
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32
from rfverify.oracle.reference import Traversal, path
from rfverify.oracle.witnesses.regions import Domain
from rfverify.oracle.witnesses.steering import decides

_EXAMINED, _SUSPECTS = 200, 2_000
# The narrower the fault, the earlier: a tie goes to the first.
_AT, _ABOVE, _NAN, _LEAF, _ANY = range(5)
_WORDS = (
    "the last value that should go left goes right",
    "the first value that should go right goes left",
    "NaN goes the wrong way",
    "this leaf seems to hold another value",
    "the code takes the other branch",
)


@dataclass(frozen=True)
class Suspect:
    sample: int
    """One of those that it explains."""
    divergence: Divergence
    text: str
    explains_all: bool
    is_clear: bool
    """Whether it explains so much that it is wrong, whatever else is."""


class NodeFaults:
    """Faults of one node each, on top of code that would otherwise answer `expected`, give or take `noise`.

    A fault explains an answer that it predicts to within `slack`.
    """

    def __init__(self, evidence: Evidence, expected: Floats, noise: Floats, slack: Floats) -> None:
        self.evidence, self.forest, self.expected = evidence, evidence.forest, expected
        self.right = np.flatnonzero(evidence.distance(evidence.got, expected) <= noise)
        self.slack, self._trees = slack, self.forest.tree_of_nodes()

    def likeliest(self, mismatches: Flags) -> Suspect | None:
        """The node that explains the most mismatches, and then is contradicted by the fewest right answers."""
        forest, examined = self.forest, _some(mismatches)
        samples, nodes, values = self._explaining(examined)
        possible = self._uncontradicted(nodes, values, nodes[forest.left_child[nodes] < 0])
        hits: dict[tuple[int, int], list[int]] = {}
        for sample, key in self._by_way(samples[possible], nodes[possible], values[possible]):
            hits.setdefault(key, []).append(sample)
        for (way, node), some in sorted(hits.items(), key=lambda item: -len(item[1]))[:_SUSPECTS]:
            if way == _LEAF:
                hits[way, node] = self._off_alike(np.array(some)).tolist()
        if not (most := max(map(len, hits.values()), default=0)):
            return None
        leaders = sorted(key for key, some in hits.items() if len(some) == most)[:_SUSPECTS]
        against = Counter(key for _, key in self._by_way(*self._contradicting([node for _, node in leaders])))
        way, node = best = min(leaders, key=lambda key: against[key])
        tree = int(self._trees[node])
        test = f" (feature {forest.feature_index[node]} {condition(forest, node)})"
        text = "look at " if most == len(examined) else "no single node explains it all, and the closest is "
        text += f"tree {tree}, node {node}{'' if way == _LEAF else test}: {_WORDS[way]}; "
        text += f"that fits {most} of {counted(len(examined), 'mismatch')} examined"
        if others := {key[1] for key in leaders if against[key] == against[best]} - {node}:
            text += f", and so would a fault in {counted(len(others), 'other node')}"
        sample = min(hits[best])
        divergence = _divergence(forest, self.evidence.samples[sample], tree, node)
        # A wrong turn predicts the very values. A leaf or a class can fit by chance, so right answers must test it.
        predicts = way != _LEAF and not self.evidence.shows_only_class and 5 * most >= 2 * len(examined)
        is_tested = 5 * most >= len(examined) and not against[best] and mismatches.mean() < 0.5
        return Suspect(sample, divergence, text, most == len(examined), bool(predicts or is_tested))

    def _off_alike(self, index: Indices) -> Indices:
        """The most of these samples whose sums are off by one amount, as a wrong leaf makes them."""
        errors, slack = self._errors_in_sums(index)
        if not errors.size or not np.isfinite(errors).all():
            return index
        apart = np.abs(errors[:, None] - errors).max(axis=2)
        alike = apart <= slack[:, None] + slack + 1e-3 * np.abs(errors).max(axis=1)
        return np.asarray(index[alike[alike.sum(axis=1).argmax()]])

    def _errors_in_sums(self, index: Indices) -> tuple[Floats, Floats]:
        """With how far rounding may put each off. The errors are not finite where a flat link hides them."""
        evidence, slack = self.evidence, self.slack[index]
        if evidence.shows_only_class:
            return self._errors(index), slack
        got, expected = evidence.got[index], self.expected[index]
        with np.errstate(invalid="ignore", over="ignore"):
            if not evidence.numbers.is_float:
                slack = slack + evidence.numbers.quantum
            errors = evidence.sums(got) - evidence.sums(expected)
            if evidence.is_linked.all():  # Through the link, the slack grows as the error does.
                moved = np.abs(evidence.sums(got) - evidence.sums(got - slack[:, None])).max(axis=1)
                grown = np.abs(errors).max(axis=1) * slack / evidence.error(got, expected)
                slack = np.nan_to_num(moved + grown, nan=np.inf)
        return errors, slack

    def could_explain(self, mismatches: Flags, most_nodes: int) -> bool:
        """Whether so few wrong nodes could give these mismatches, and the code's right answers too."""
        examined = _some(mismatches)
        samples, nodes, values = self._explaining(examined)
        if np.sort(np.bincount(nodes))[::-1][:most_nodes].sum() < len(examined):
            return False
        possible = self._uncontradicted(nodes, values, nodes)
        samples, nodes = samples[possible], nodes[possible]
        chosen: list[int] = []
        unexplained = examined
        while len(unexplained):
            counts = np.bincount(nodes[np.isin(samples, unexplained)], minlength=self.forest.row_count)
            if len(chosen) == most_nodes or not counts.any():
                return False
            chosen.append(int((2 * counts + (self.forest.left_child >= 0)).argmax()))  # A split wins a tie.
            unexplained = np.setdiff1d(unexplained, samples[nodes == chosen[-1]])
        reached = {node: np.isin(examined, samples[nodes == node]) for node in chosen}
        return self._leaves_add_up(examined, reached)

    def _leaves_add_up(self, examined: Indices, explained_by: dict[int, Flags]) -> bool:
        """A wrong leaf is wrong by the same amount on every sample that reaches it."""
        leaves = [mask for node, mask in explained_by.items() if self.forest.left_child[node] < 0]
        splits = [mask for node, mask in explained_by.items() if self.forest.left_child[node] >= 0]
        rest = ~np.any([np.zeros(len(examined), dtype=np.bool_), *splits], axis=0)
        errors, slack = self._errors_in_sums(examined[rest])
        clear = np.isfinite(errors).all(axis=1) & (slack < 0.1 * np.abs(errors).max(axis=1, initial=0))
        if not leaves or not (errors := errors[clear]).size:
            return True
        reaches = np.column_stack(leaves)[rest][clear].astype(np.float64)
        left_over = np.abs(errors - reaches @ np.linalg.lstsq(reaches, errors, rcond=None)[0])
        return bool(left_over.max() <= slack[clear].max() + 1e-3 * np.abs(errors).max())

    def _errors(self, index: Indices) -> Floats:
        """Of the prediction or of each score. There are no columns if only the class shows."""
        with np.errstate(invalid="ignore", over="ignore"):
            return self.evidence.values(self.evidence.got[index] - self.expected[index])

    def _uncontradicted(self, nodes: Indices, values: Floats, checked: Indices) -> Flags:
        """For each fault, whether no right answer rules it out. Only the `checked` nodes can be ruled out.

        A leaf is ruled out by any right answer that depends on it. A wrong turn on a value is ruled out by
        a right turn nearer the threshold, since a moved threshold would have caught that value as well.
        """
        _, right_nodes, right_values = self._contradicting(checked.tolist())
        count, left = self.forest.row_count, right_values <= self.forest.threshold[right_nodes]
        highest_left, lowest_right = np.full((2, count), np.nan)
        with np.errstate(invalid="ignore"):  # NaN stands for no value.
            np.fmax.at(highest_left, right_nodes[left], right_values[left])
            np.fmin.at(lowest_right, right_nodes[~left], right_values[~left])
        ruled_out = np.select(
            [self.forest.left_child[nodes] < 0, np.isnan(values)],
            [np.isin(nodes, right_nodes), np.isin(nodes, right_nodes[np.isnan(right_values)])],
            ((values <= highest_left[nodes]) | (values >= lowest_right[nodes]))
            & ~np.isnan(self.forest.threshold[nodes]),
        )
        return np.asarray(~ruled_out)

    def _explaining(self, index: Indices) -> tuple[Indices, Indices, Floats]:
        """(samples, nodes, values tested) wherever a fault in the node would give what the code gave."""
        evidence, numbers = self.evidence, self.evidence.numbers
        which, nodes, values, sums, change = self._visits(index, np.arange(self.forest.row_count))
        is_leaf, slack = self.forest.left_child[nodes] < 0, self.slack[which]
        if evidence.shows_only_class:
            answered = evidence.got[which, :1] == np.arange(sums.shape[1])
            lost = evidence.contributions.amounts[nodes]
            # At most, a leaf gives its whole vote to the class that the code answered. A margin has no bound.
            reach = 1.0 if self.forest.combining.divisor or self.forest.combining.leaf == "class" else np.inf
            gain = np.where(answered, reach, 0.0) - lost
            changed = sums + np.where(is_leaf[:, None], gain, change)
            fits = changed.argmax(axis=1) == evidence.got[which, 0]
            fits &= changed.argmax(axis=1) != sums.argmax(axis=1)
            if self.forest.combining.leaf == "number" and numbers.is_float:
                least, most = self._amounts_for_class(which, nodes, sums)
                lowest, highest = self._amounts_allowed
                fits &= ~is_leaf | (np.maximum(least, lowest[nodes]) <= np.minimum(most, highest[nodes]))
        else:
            if not numbers.is_float:
                slack = slack + 2 * numbers.quantum
            elif numbers == FLOAT32:
                slack = slack + 1e-5 * np.abs(sums).max(axis=1, initial=0) / evidence.divisor
            errors = self._errors(which)
            with np.errstate(invalid="ignore"):
                close = np.abs(errors - evidence.effect(sums, change)).max(axis=1, initial=0) <= slack
            fits = errors.any(axis=1) & (is_leaf | (close & change.any(axis=1))) & self._keeps_link(which)
        return which[fits], nodes[fits], values[fits]

    def _keeps_link(self, index: Indices) -> Flags:
        """Whether what shows can have come through the model's link, as it has whichever node is wrong."""
        evidence, got = self.evidence, self.evidence.got[index]
        if not evidence.is_linked.any():
            return np.ones(len(index), dtype=np.bool_)
        with np.errstate(invalid="ignore", over="ignore"):
            again = evidence.table(np.clip(evidence.sums(got), -1e4, 1e4))
            is_flat = np.isin(evidence.values(got), (0, 1)).any(axis=1)
            return np.asarray(is_flat | (evidence.error(got, again) <= 1e-2 * np.abs(got).max(axis=1)))

    def _amounts_for_class(self, which: Indices, leaves: Indices, sums: Floats) -> tuple[Floats, Floats]:
        """The least and the most that each leaf of a boosted tree can be off by, to give the code's class."""
        combining, each = self.forest.combining, np.arange(len(which))
        fed = np.array(combining.tree_sums)[self._trees[leaves]] + (combining.decision == "cutoff")
        own, others, answered = sums[each, fed], sums.copy(), self.evidence.got[which, 0]
        others[each, fed] = -np.inf
        tie, slack = others.max(axis=1) - own, 1e-5 * np.abs(sums).max(axis=1)
        is_top = others >= (others.max(axis=1) - slack)[:, None]
        can_win = (is_top & (answered[:, None] == np.arange(sums.shape[1]))).any(axis=1)
        least = np.select([answered == fed, can_win], [tie - slack, -np.inf], np.inf)
        return least, np.select([answered == fed, can_win], [np.inf, tie + slack], -np.inf)

    @cached_property
    def _amounts_allowed(self) -> tuple[Floats, Floats]:
        """The same for each leaf, if the code's right answers are to stay right."""
        lowest, highest = (np.full(self.forest.row_count, end) for end in (-np.inf, np.inf))
        by_tree, sums = self.evidence.contributions.count(self.evidence.samples[self.right])
        for leaves in by_tree:
            least, most = self._amounts_for_class(self.right, leaves, sums)
            np.maximum.at(lowest, leaves, least)
            np.minimum.at(highest, leaves, most)
        return lowest, highest

    def _contradicting(self, wanted: list[int]) -> tuple[Indices, Indices, Floats]:
        """(samples, nodes, values tested) wherever a fault in a wanted node would have spoilt a right answer."""
        which, nodes, values, sums, change = self._visits(self.right, np.array(wanted, dtype=np.intp))
        is_leaf = self.forest.left_child[nodes] < 0
        if self.evidence.shows_only_class:
            # A leaf of probabilities can be wrong by too little to show, so nothing rules that out.
            shows = decides(sums, change) & (~is_leaf | (self.forest.combining.leaf == "class"))
        elif self.evidence.is_linked.all():  # Where the link is flat, a right answer rules nothing out.
            shows = np.abs(self.evidence.effect(sums, change)).max(axis=1) > self.slack[which]
        else:
            shows = change.any(axis=1) | is_leaf
        return which[shows], nodes[shows], values[shows]

    def _visits(self, index: Indices, wanted: Indices) -> tuple[Indices, Indices, Floats, Floats, Floats]:
        """Each passage through a wanted node: sample, node, value tested, sums, and their change by a fault."""
        contributions, samples = self.evidence.contributions, self.evidence.samples[index]
        is_wanted = np.isin(np.arange(self.forest.row_count), wanted)
        leaves, sums = contributions.count(samples)
        which, nodes = split_visits(contributions.traversal, samples)
        which = np.concatenate([np.nonzero(is_wanted[leaves])[1], which[is_wanted[nodes]]])
        nodes = np.concatenate([leaves[is_wanted[leaves]], nodes[is_wanted[nodes]]])
        values = samples[which, contributions.traversal.feature[nodes]]
        return index[which], nodes, values, sums[which], contributions.change(samples, which, nodes)

    def _by_way(
        self, samples: Indices, nodes: Indices, values: Floats
    ) -> Iterator[tuple[int, tuple[int, int]]]:
        """(sample, (way, node)) for each way of being wrong that covers the visit."""
        at, above = Domain(self.evidence.code.numbers).around(self.forest.threshold[nodes])
        tests = [self.forest.left_child[nodes] < 0, values == at, values == above, np.isnan(values)]
        ways = np.select(tests, [_LEAF, _AT, _ABOVE, _NAN], _ANY)
        for sample, node, way in zip(samples.tolist(), nodes.tolist(), ways.tolist(), strict=True):
            yield sample, (way, node)
            if way < _LEAF:
                yield sample, (_ANY, node)


def split_visits(traversal: Traversal, samples: Floats) -> tuple[Indices, Indices]:
    """(samples, splits), with an entry for each time that a sample passes a split."""
    visits = [(np.zeros(0, dtype=np.intp),) * 2, *(visit[:2] for visit in traversal.visits(samples))]
    return np.concatenate([which for which, _ in visits]), np.concatenate([splits for _, splits in visits])


def _some(mask: Flags) -> Indices:
    return np.random.default_rng(0).permutation(np.flatnonzero(mask))[:_EXAMINED]


def _divergence(forest: Forest, sample: Floats, tree: int, node: int) -> Divergence:
    nodes = path(forest, sample, int(forest.tree_roots[tree]))
    if node == nodes[-1]:
        return Divergence(tree, node, nodes, nodes)
    return Divergence(tree, node, nodes, nodes[: nodes.index(node) + 1] + wrong_turn(forest, sample, node))


def first_divergence(forest: Forest, sample: Floats, traversal: Traversal, seen: Floats) -> Divergence | None:
    """The first split at which a faulty traversal, which reads the sample as `seen`, leaves the reference."""
    for tree, root in enumerate(forest.tree_roots.tolist()):
        for node, taken in pairwise(path(forest, sample, root)):
            nodes = np.array([node])
            if (
                traversal.child(nodes, traversal.goes_left(nodes, seen[forest.feature_index[nodes]]))[0]
                != taken
            ):
                return _divergence(forest, sample, tree, node)
    return None
