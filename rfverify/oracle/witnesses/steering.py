"""Samples on which one node decides the class, for code that gives nothing but the class.

A witness changes a score, which changes the class only in a close race. So for each *goal*, a site and a probe or else
a leaf, a sample climbs towards one. It starts from a close race, clipped into the goal's box. A step borrows features
from a *donor*, a sample won by the class that needs more votes, and is kept unless the race gets less close. The goal
is met when the other branch, or the loss of the leaf, would give another class.

- Every step is clipped into the box, so the sample still reaches the node with its probe.
- Goals are credited by walking the finished samples, so one sample can meet many.
- The climb is random and limited, and a goal may be impossible. `Steering` counts how many were met.

Example: three trees vote, tree i for class 0 if `u[i] <= 5` and else for class 1. (5, 9, 9) tests the first threshold,
but class 1 wins on either branch. With u[2] borrowed from a donor of class 0 it becomes (5, 9, 0), where class 0 wins
by two to one, and a wrong turn gives class 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, assert_never

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.model.forest import Forest
from rfverify.oracle.reference import Traversal
from rfverify.oracle.witnesses.plan import SamplePlan
from rfverify.oracle.witnesses.ranges import Box
from rfverify.oracle.witnesses.regions import ABOVE, AT, FAR_PROBES, NAN, PROBES, Regions

LEAF = len(PROBES)
_BATCH = 1_024
_ROUNDS, _LAST_ROUNDS, _MOST_TRIES = 12, 60, 16
_STARTS_COMPARED = 12
_BREEDING_ROUNDS, _BRED_PER_CLASS = 50, 12


@dataclass(frozen=True)
class Steering:
    samples: Floats
    splits: int
    """Splits whose two sides can end in different leaves."""
    splits_decisive: int
    """Those that decide the class on each side where they can differ."""
    leaves: int
    leaves_decisive: int


class Contributions:
    """What each tree adds to each class's score. Where a cut-off decides, it is the score of class 0."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.traversal, combining = forest, Traversal(forest), forest.combining
        self.starts: Floats = np.array(combining.starts)
        self.amounts: Floats
        sums = np.arange(combining.sum_count)
        match combining.leaf:
            case "number":
                fed = np.array(combining.tree_sums)[forest.tree_of_nodes()]
                self.amounts = np.where(fed[:, None] == sums, forest.leaf_value[:, None], 0.0)
            case "class":
                self.amounts = (forest.leaf_value[:, None] == sums).astype(np.float64)
            case "vector":
                self.amounts = forest.leaf_cells
            case _:
                assert_never(combining.leaf)
        if combining.decision == "cutoff":
            self.starts = np.array([combining.cutoff * (combining.divisor or 1), self.starts[-1]])
            self.amounts = np.column_stack([np.zeros(forest.row_count), self.amounts[:, -1]])
        # With two shares of one vote, what one class loses the other gains. Otherwise no gain may be counted on.
        self._is_zero_sum = forest.class_count == 2 and np.allclose(self.amounts[forest.leaves].sum(1), 1)

    def count(self, samples: Floats) -> tuple[Indices, Floats]:
        """The leaves, by tree and sample, and the summed scores."""
        leaves = np.empty((self.forest.tree_count, len(samples)), dtype=np.intp)
        sums = np.tile(self.starts, (len(samples), 1))
        for tree, ends in enumerate(self.traversal.leaves_by_tree(samples)):
            leaves[tree] = ends
            sums += self.amounts.take(ends, axis=0)
        return leaves, sums

    def change(self, samples: Floats, which: Indices, nodes: Indices) -> Floats:
        """What the sums gain if sample `which[i]` turns the other way at `nodes[i]`, or loses that leaf."""
        traversal = self.traversal
        left = traversal.goes_left(nodes, samples[which, traversal.feature[nodes]])
        taken, other = (
            traversal.descend(samples, which, traversal.child(nodes, way)) for way in (left, ~left)
        )
        lost = self.amounts[taken]
        instead = lost[:, ::-1] * (lost[:, :1] != lost[:, -1:]) if self._is_zero_sum else 0.0
        return np.asarray(np.where(traversal.is_split[nodes, None], self.amounts[other], instead) - lost)


def decides(sums: Floats, change: Floats) -> Flags:
    return np.asarray(sums.argmax(axis=1) != (sums + change).argmax(axis=1))


def champions(plan: SamplePlan, donors: Floats, seed: int = 0) -> Floats:
    """For each class in turn, as many samples on which it wins by as much as could be found."""
    forest, random = plan.regions.forest, np.random.default_rng(seed)
    contributions = Contributions(forest)
    pool = np.concatenate([plan.samples[: plan.packed], donors])
    pool = np.where(np.isnan(pool), 0.0, pool)
    each = max(1, min(_BRED_PER_CLASS, _BATCH // forest.class_count))
    classes = np.repeat(np.arange(forest.class_count), each)

    def leads(samples: Floats) -> Floats:
        sums = contributions.count(samples)[1]
        return np.asarray(sums - sums.mean(axis=1, keepdims=True))

    ranking = np.argsort(-leads(pool), axis=0, kind="stable")
    best = pool[ranking[np.arange(len(classes)) % each % len(pool), classes]]
    scores = np.full(len(best), -np.inf)
    for _ in range(_BREEDING_ROUNDS):
        others = pool[random.integers(len(pool), size=len(best))]
        same_class = best[classes * each + random.integers(each, size=len(best))]
        for lender in (others, same_class):
            tries = np.where(random.random(best.shape) < max(0.12, 1 / best.shape[1]), lender, best)
            new = leads(tries)[np.arange(len(best)), classes]
            better = new > scores
            best[better], scores[better] = tries[better], new[better]
    return np.asarray(best)


def steer(plans: Sequence[SamplePlan], donors: Floats, seed: int = 0) -> Steering:
    """`plans` are of one forest, the one without NaN first. Features are borrowed from `donors`."""
    search, forest = _Search(plans[0], donors, seed), plans[0].regions.forest
    asked = np.zeros_like(search.met)
    for plan in plans:
        wanted = np.column_stack([plan.witnesses.testable, np.zeros(len(asked), dtype=np.bool_)])
        wanted[forest.leaves, LEAF] = plan.witnesses.reachable[forest.leaves]
        search.pursue(plan.regions, wanted & ~asked)
        asked |= wanted
    nodes = plans[0].regions.node_of
    splits, missed = (np.unique(nodes[goals[:, :NAN].any(axis=1)]) for goals in (asked, asked & ~search.met))
    return Steering(
        np.concatenate(search.found),
        splits=len(splits),
        splits_decisive=len(splits) - len(missed),
        leaves=int(asked[:, LEAF].sum()),
        leaves_decisive=int((asked & search.met)[:, LEAF].sum()),
    )


class _Goal(NamedTuple):
    node: int
    site: int
    probe: int
    box: Box
    """Where the sample must stay."""
    start: Box
    """The part of it where the sides are known to differ."""


class _ByClass:
    """Samples to draw from, each filed under a class."""

    def __init__(self, samples: Floats, classes: Indices, random: np.random.Generator) -> None:
        order = np.argsort(classes, kind="stable")
        self.samples, self.classes, self.random = samples[order], classes[order], random

    def draw(self, classes: Indices) -> Floats:
        """A sample of each class; of any class where there is none."""
        first, end = self.classes.searchsorted(classes), self.classes.searchsorted(classes, side="right")
        some = first < end
        return self.samples[self.random.integers(first * some, np.where(some, end, len(self.classes)))]


class _Search:
    def __init__(self, plan: SamplePlan, donors: Floats, seed: int) -> None:
        self.forest = forest = plan.regions.forest
        self.contributions, self.random = Contributions(forest), np.random.default_rng(seed)
        self.probes_of = plan.regions.probes_of
        self.vote = float(np.abs(self.contributions.amounts[forest.leaves]).max(axis=1).mean()) or 1.0
        """The size of a usual leaf, in which distances are counted."""
        self.parent = np.arange(forest.row_count)
        self.parent[forest.left_child[forest.splits]] = forest.splits
        self.parent[forest.right_child[forest.splits]] = forest.splits
        self.met = np.zeros((len(plan.regions.node_of), LEAF + 1), dtype=np.bool_)
        self.found: list[Floats] = [donors[:0]]
        self.solution: dict[int, Floats] = {}
        """For a split, a sample on which it decides. Its other goals and its leaves start from there."""

        donors = donors[~np.isnan(donors).any(axis=1)]
        bred = champions(plan, donors, seed)
        donors = np.concatenate([np.repeat(bred, 1 + len(donors) // len(bred), axis=0), donors])
        self.donors = _ByClass(donors, self.contributions.count(donors)[1].argmax(axis=1), self.random)
        self.close_races = self.donors
        self.witnesses = np.nan_to_num(plan.samples[: plan.packed])

    def pursue(self, regions: Regions, wanted: Flags) -> None:
        boxes = {node: regions.reaching(node) or {} for node in regions.node_of[wanted.any(axis=1)].tolist()}
        unmet: list[_Goal] = []
        for probe in (AT, ABOVE, LEAF, NAN, *FAR_PROBES):
            # Deep nodes first: their samples meet many shallow goals on the way.
            todo = self.random.permutation(np.flatnonzero(wanted[:, probe]))
            depths = [len(boxes[node]) for node in regions.node_of[todo].tolist()]
            todo = todo[np.argsort(np.negative(depths), kind="stable")]
            while len(todo := todo[~self.met[todo, probe]]):
                goals = [_goal(regions, site, probe, boxes) for site in todo[:_BATCH].tolist()]
                unmet += self._climb(regions, goals, _ROUNDS)
                todo = todo[_BATCH:]
        for rounds in (_LAST_ROUNDS // 2, _LAST_ROUNDS):
            goals, unmet = unmet, []
            while goals := [goal for goal in goals if not self.met[goal.site, goal.probe]]:
                unmet += self._climb(regions, goals[:_BATCH], rounds)
                goals = goals[_BATCH:]

    def _climb(self, regions: Regions, goals: Sequence[_Goal], rounds: int) -> list[_Goal]:
        """Hill-climb all goals together, and return those not met."""
        nodes = np.array([goal.node for goal in goals])
        low, high = regions.bounds([goal.box for goal in goals])[:2]
        samples = self._starts(nodes, *regions.bounds([goal.start for goal in goals])[:2])
        distance, needs = self._distance(samples, nodes)
        for _ in range(rounds):
            if not len(active := np.flatnonzero(distance)):
                break
            # The fewer goals are left, the more tries each gets: numpy's cost per call is then the same.
            which = np.repeat(active, max(1, min(_MOST_TRIES, _BATCH // 4 // len(active))))
            borrowed = self.donors.draw(needs[which])
            at_random = self.random.random(len(which)) < 0.15
            borrowed[at_random] = self.witnesses[
                self.random.integers(len(self.witnesses), size=at_random.sum())
            ]
            # Far from a tie, borrow much; near one, a feature or two.
            share = np.minimum(distance[which] / self.forest.tree_count, 0.4) + 1.2 / samples.shape[1]
            share *= self.random.uniform(0.3, 2.0, len(which))
            mask = self.random.random(borrowed.shape, dtype=np.float32) < share[:, None]
            tries = np.where(mask, np.clip(borrowed, low[which], high[which]), samples[which])
            new_distance, new_needs = self._distance(tries, nodes[which])
            best = new_distance.reshape(len(active), -1).argmin(axis=1)
            best += np.arange(0, len(which), len(which) // len(active))
            best = best[new_distance[best] <= distance[active]]
            moved = which[best]
            samples[moved], distance[moved], needs[moved] = tries[best], new_distance[best], new_needs[best]
        self._keep(samples[distance == 0], nodes[distance == 0])
        return [goal for goal in goals if not self.met[goal.site, goal.probe]]

    def _starts(self, nodes: Indices, low: Floats, high: Floats) -> Floats:
        """For each goal, a close race that needs few changes to fit its box."""
        best = np.clip(self.witnesses[0], low, high)
        classes = self.contributions.change(best, np.arange(len(nodes)), nodes).argmin(axis=1)
        changes = np.full(len(nodes), np.inf)
        for _ in range(_STARTS_COMPARED):
            drawn = self.close_races.draw(classes)
            count = ((drawn < low) | (drawn > high)).sum(axis=1)
            fewer = count < changes
            best[fewer], changes[fewer] = drawn[fewer], count[fewer]
        splits = np.where(self.contributions.traversal.is_split[nodes], nodes, self.parent[nodes])
        for index, node in enumerate(splits):
            best[index] = self.solution.get(node, best[index])
        return np.asarray(np.clip(best, low, high))

    def _distance(self, samples: Floats, nodes: Indices) -> tuple[Floats, Indices]:
        """How many votes each sample is from meeting its goal, and the class that needs more of them."""
        index = np.arange(len(nodes))
        sums, change = self.contributions.count(samples)[1], self.contributions.change(samples, index, nodes)
        distances, needs, far = [], [], 100.0 * self.forest.tree_count
        # The class that loses by the turn must barely lead, or the class that gains must barely trail.
        for sign in (-1, 1):
            own = (sign * change).argmax(axis=1)
            others = sums.copy()
            others[index, own] = -np.inf
            excess = sums[index, own] - others.max(axis=1) + change[index, own] / 2
            moves = sign * change[index, own] > 0
            distances.append(np.where(moves, np.minimum(np.abs(excess) / self.vote + 0.25, far), far))
            needs.append(np.where(excess < 0, own, others.argmax(axis=1)))
        distance = np.where(decides(sums, change), 0.0, np.minimum(*distances))
        return distance, np.where(distances[0] <= distances[1], *needs)

    def _keep(self, samples: Floats, goal_nodes: Indices) -> None:
        """Credit every goal that the samples meet, and keep them as starts for other goals."""
        if not len(samples):
            return
        self.found.append(samples)
        leaves, sums = self.contributions.count(samples)
        unmet = np.nonzero(~self.met[leaves, LEAF])
        visits = [(unmet[1], leaves[unmet], leaves[unmet], np.full(len(unmet[1]), LEAF))]
        for which, nodes, values in self.contributions.traversal.visits(samples):
            sites, probes = self.probes_of(nodes, values)
            new = ~self.met[sites, probes]
            visits.append((which[new], nodes[new], sites[new], probes[new]))
        which, nodes, sites, probes = map(np.concatenate, zip(*visits, strict=True))
        decisive = decides(sums[which], self.contributions.change(samples, which, nodes))
        self.met[sites[decisive], probes[decisive]] = True

        if (plain := ~np.isnan(samples).any(axis=1)).any():
            self.solution.update(zip(goal_nodes[plain].tolist(), samples[plain], strict=True))
            leaders = np.argsort(-sums[plain], axis=1, kind="stable")[:, :2]
            known = self.close_races
            older = self.random.permutation(len(known.samples))[: 0 if known is self.donors else 8 * _BATCH]
            self.close_races = _ByClass(
                np.concatenate([known.samples[older], np.repeat(samples[plain], leaders.shape[1], axis=0)]),
                np.concatenate([known.classes[older], leaders.ravel()]),
                self.random,
            )


def _goal(regions: Regions, site: int, probe: int, boxes: dict[int, Box]) -> _Goal:
    node = int(regions.node_of[site])
    if probe == LEAF:
        return _Goal(node, site, probe, boxes[node], boxes[node])
    box = regions.narrowed(boxes[node], regions.feature[node], regions.probe_range(site, probe))
    leaves = regions.differing_leaves(node, box)
    assert box and leaves, "the witness search found differing leaves here"
    return _Goal(node, site, probe, box, leaves.box)
