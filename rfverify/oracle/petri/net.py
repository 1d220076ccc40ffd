"""The net, and how it is read off a forest. Past this file there are only guards: no splits, no children."""

from dataclasses import dataclass
from typing import NamedTuple

from rfverify.common.errors import CannotHold
from rfverify.model.combining import Combining
from rfverify.model.forest import Forest
from rfverify.oracle.petri.guards import Guard, at_most, more_than, narrowed, span_of

# A guard names every feature on its path, so a deep tree on many features needs far more than its nodes.
MAX_CONDITIONS = 20_000_000


class Transition(NamedTuple):
    """One leaf. It takes its tree's ready token, reads the input and puts (tree, colour) in the collector."""

    tree: int
    node: int
    guard: Guard
    colour: tuple[float, ...]
    """The leaf's vector, or else the one class or value."""


@dataclass(frozen=True)
class Net:
    combining: Combining
    tree_count: int
    feature_count: int
    transitions: tuple[Transition, ...]

    def subnets(self) -> list[list[Transition]]:
        subnets: list[list[Transition]] = [[] for _ in range(self.tree_count)]
        for transition in self.transitions:
            subnets[transition.tree].append(transition)
        return subnets


def build_net(forest: Forest) -> Net:
    """Transitions come tree by tree, and from left to right within a tree."""
    features, thresholds = forest.feature_index.tolist(), forest.threshold.tolist()
    lefts, rights = forest.left_child.tolist(), forest.right_child.tolist()
    missing_left = forest.missing_left.tolist()
    colours = forest.leaf_cells
    transitions, conditions = [], 0
    for tree, root in enumerate(forest.tree_roots.tolist()):
        paths: list[tuple[int, Guard]] = [(root, {})]
        while paths:
            node, guard = paths.pop()
            if lefts[node] < 0:
                transitions.append(Transition(tree, node, guard, tuple(colours[node].tolist())))
                continue
            conditions += len(guard) + 1  # A split makes one guard more.
            if conditions > MAX_CONDITIONS:
                raise CannotHold(f"the net's guards would have over {MAX_CONDITIONS:,} conditions")
            feature, threshold, missing = features[node], thresholds[node], missing_left[node]
            left, right = at_most(threshold, missing), more_than(threshold, not missing)
            if node in forest.set_splits:
                left = span_of(forest.set_splits[node], missing)
                right = left.outside()
            paths.append((rights[node], narrowed(guard, feature, right)))
            paths.append((lefts[node], narrowed(guard, feature, left)))
    return Net(forest.combining, forest.tree_count, forest.feature_count, tuple(transitions))
