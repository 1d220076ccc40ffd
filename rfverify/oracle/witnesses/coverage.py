"""What some samples have tested, counted by walking them, so that a mistake in the packing is noticed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices, distinct
from rfverify.oracle.ports import nearest
from rfverify.oracle.reference import Traversal
from rfverify.oracle.witnesses.effects import Changes
from rfverify.oracle.witnesses.races import Closeness, closeness, samples_at_once
from rfverify.oracle.witnesses.regions import PROBES, Regions
from rfverify.oracle.witnesses.search import Witnesses

_VISITS_AT_ONCE = 200_000
_Visits = tuple[Any, ...]
"""Samples, the splits that they pass, and the values tested there."""


@dataclass(frozen=True)
class Coverage:
    splits: int
    """Splits that some input reaches."""
    splits_tested: int
    """Those where the other branch would have changed the output, on every probe for which the leaves can differ."""
    leaves: int
    leaves_reached: int
    unreachable: tuple[int, ...]
    """Nodes in a tree that no input reaches, because the splits above them contradict each other."""
    masked_splits: tuple[int, ...]
    """Splits with a witness that rounding hid on every input that was tried. They do not count as tested."""
    masked_leaves: tuple[int, ...]
    masked_together: tuple[int, ...]
    """Splits that share a value in a table, and changed no output that was tried when it turned them all."""
    is_complete: bool
    """The samples did all that the search showed to be possible."""
    closest_races: Closeness

    def counts(self) -> dict[str, int]:
        names = ("splits", "splits_tested", "leaves", "leaves_reached")
        masked = {"splits_masked": len(self.masked_splits), "leaves_masked": len(self.masked_leaves)}
        masked["splits_masked_together"] = len(self.masked_together)
        return {name: getattr(self, name) for name in names} | masked

    def nodes(self) -> dict[str, Any]:
        """What a report on one model names, under its JSON names."""
        return {
            "unreachable_rows": list(self.unreachable),
            "masked_splits": list(self.masked_splits),
            "masked_leaves": list(self.masked_leaves),
            "masked_together": list(self.masked_together),
        } | ({"closest_races": self.closest_races} if self.closest_races else {})


def measure(regions: Regions, witnesses: Witnesses, samples: Floats) -> Coverage:
    forest, is_split, masked = regions.forest, regions.effects.traversal.is_split, witnesses.masked
    samples = nearest(samples, regions.domain.numbers)
    samples = samples[regions.domain.holds(samples)]
    samples, has_sweeps = _without(samples, witnesses.sweep.samples)
    # A large tree is first walked by the samples that are meant for it. Only if those fall short must all be.
    guided = [_OwnTreesTraversal(witnesses, samples)] if len(witnesses.bulk.samples) and len(samples) else []
    for traversal in (*guided, regions.effects.traversal):
        simulation = FaultSimulation(witnesses, samples, traversal, thorough=~masked)
        simulation.reached[witnesses.sweep.settled] = has_sweeps
        if (done := _done(simulation, witnesses))[witnesses.reachable].all():
            break
    splits, leaves = witnesses.reachable & is_split, witnesses.reachable & ~is_split
    races: Closeness = {}
    if witnesses.races is not None and len(samples):
        latest = samples[-samples_at_once(forest) :]
        races = closeness(regions.effects, np.concatenate([witnesses.races, latest]))

    def named(flags: Flags) -> tuple[int, ...]:
        return tuple(np.flatnonzero(flags).tolist())

    return Coverage(
        splits=int(splits.sum()),
        splits_tested=int((splits & done & ~masked).sum()),
        leaves=int(leaves.sum()),
        leaves_reached=int((leaves & simulation.reached).sum()),
        unreachable=named(forest.reached & ~witnesses.reachable),
        masked_splits=named(splits & masked),
        masked_leaves=named(leaves & masked),
        masked_together=named(witnesses.masked_together),
        is_complete=bool(done[witnesses.reachable].all()),
        closest_races=races,
    )


def _without(samples: Floats, swept: Floats) -> tuple[Floats, bool]:
    """The other samples, and whether the sweeps were among them. Those were walked as they were made."""
    for first in _places_of(swept[0], samples).tolist() if len(swept) else ():
        if np.array_equal(samples[first : first + len(swept)], swept, equal_nan=True):
            return np.concatenate([samples[:first], samples[first + len(swept) :]]), True
    return samples, False


def _places_of(sample: Floats, samples: Floats) -> Indices:
    return np.flatnonzero(((samples == sample) | np.isnan(sample)).all(axis=1))


def _done(simulation: "FaultSimulation", witnesses: Witnesses) -> Flags:
    """The nodes at which the samples did all that is possible."""
    node_of = witnesses.regions.node_of
    # A sample that does what the search called impossible shows the search to be wrong.
    if (simulation.reached & ~witnesses.reachable).any() or (simulation.differed & ~witnesses.testable).any():
        raise AssertionError(f"the witness search missed an input of {witnesses.regions.forest!r}")
    achieved = np.where(witnesses.masked[node_of, None], simulation.differed, simulation.shown)
    done = simulation.reached.copy()
    done[node_of[(achieved < witnesses.testable).any(axis=1)]] = False
    return done


class _OwnTreesTraversal(Traversal):
    """It takes a sample that was made in bulk only down the trees that it is meant for."""

    def __init__(self, witnesses: Witnesses, samples: Floats) -> None:
        super().__init__(witnesses.regions.forest)
        self._meant_for, in_bulk = witnesses.bulk.meant_for, witnesses.bulk.samples
        self._others = np.arange(len(in_bulk), witnesses.sample_count)
        # Other samples may have been put before the witnesses.
        self._first = int(next(iter(_places_of(in_bulk[0], samples)), 0))

    def blocks(self, count: int) -> Iterator[tuple[Indices, Indices]]:
        for root in self.forest.tree_roots.tolist():
            which = self._first + distinct(np.concatenate([*self._meant_for.get(root, ()), self._others]))
            yield which[which < count], np.full(np.count_nonzero(which < count), root)


def _joined(visits: Iterator[_Visits]) -> Iterator[_Visits]:
    """Small bunches of visits, joined into ones that hide numpy's cost per call."""
    parts, size = [], 0
    for part in visits:
        parts.append(part)
        if (size := size + len(part[0])) > _VISITS_AT_ONCE:
            yield tuple(map(np.concatenate, zip(*parts, strict=True)))
            parts, size = [], 0
    if parts:
        yield tuple(map(np.concatenate, zip(*parts, strict=True)))


class FaultSimulation:
    """What some samples show at each node, found by sending them both ways at the splits that they pass.

    Asking the reference about a maskable difference is slow, so only at the `thorough` nodes is every visit put to it.
    """

    def __init__(
        self, witnesses: Witnesses, samples: Floats, traversal: Traversal, *, thorough: Flags
    ) -> None:
        regions, self._swept = witnesses.regions, witnesses.sweep.settled
        self._regions, self._samples, self._traversal = regions, np.ascontiguousarray(samples), traversal
        forest, self._changes = regions.forest, Changes(regions.effects, self._samples)
        self.reached: Flags = np.zeros(forest.row_count, dtype=np.bool_)
        self.reached[forest.tree_roots] = len(samples) > 0
        self.differed: Flags = np.zeros((len(regions.node_of), len(PROBES)), dtype=np.bool_)
        """For each site and probe, whether a sample brought that probe with different leaves on the two sides."""
        self.shown: Flags = self.differed.copy()
        """Whether one did so with different outputs."""
        for which, goals in self._visits():
            # One visit settles most goals, which spares following the others both ways.
            chosen = np.full(goals.max() - goals.min() + 1, -1)
            chosen[goals - goals.min()] = np.arange(len(goals))
            chosen = chosen[chosen >= 0]
            self._follow(which[chosen], goals[chosen], np.ones_like(thorough))
            rest = ~self.shown.take(goals)
            self._follow(which[rest], goals[rest], thorough)

    def _visits(self) -> Iterator[tuple[Indices, Indices]]:
        """Bunches of (samples, goals), where a goal is the flat index of a site and a probe."""
        traversal = self._traversal
        has_open_leaf = (~traversal.is_split & ~self._swept)[traversal.next_node].reshape(-1, 2).any(axis=1)
        for which, nodes, values in _joined(traversal.visits(self._samples)):
            self.reached[nodes] = True
            ending = np.flatnonzero(has_open_leaf.take(nodes))
            last = nodes.take(ending)
            self.reached[traversal.child(last, traversal.goes_left(last, values.take(ending)))] = True
            if len(kept := np.flatnonzero(~self._swept.take(nodes))):
                sites, probes = self._regions.probes_of(nodes.take(kept), values.take(kept))
                yield which.take(kept), sites * len(PROBES) + probes

    def _follow(self, which: Indices, goals: Indices, thorough: Flags) -> None:
        effects, nodes = self._regions.effects, self._regions.node_of.take(goals // len(PROBES))
        taken, other = effects.both_ways(self._samples, which, nodes)
        self.differed.put(goals[effects.keys[taken] != effects.keys[other]], True)
        self.shown.put(goals[effects.is_clear(taken, other)], True)
        asked = np.flatnonzero(thorough[nodes] & ~self.shown.take(goals))
        shows = self._changes.show(which[asked], taken[asked], other[asked])
        self.shown.put(goals[asked[shows]], True)
