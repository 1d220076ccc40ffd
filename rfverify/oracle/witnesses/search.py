"""The exhaustive search: for each node, the boxes of inputs that expose its faults.

It walks each tree with the box that reaches the node. At a split it narrows the split's feature to the values that a
fault would send the wrong way. `Regions.differing_leaves` then narrows the box until it ends in one leaf on the left
and one of another value on the right. That box is a witness. A split gets:

- A pair. That exposes a moved threshold and swapped branches. Code that tests another feature sends both samples the
  same way, so it exposes every wrong feature too.
- Single samples, if the leaves cannot differ for a pair: on each side the value nearest to the threshold at which they
  can, and each other feature on the opposite side from the split's own. A set is tested so at each of its ends.
- NaN; or in fixed point a value of the other sign, against a comparison of the wrong signedness.
- In a second pass, a value further out on each side, against `==` and `!=`.

A leaf gets a witness of its own if it is maskable, or if no pair ends in it.

Invariants: only the node's own tree is searched, and the other trees matter only through rounding. A clear difference
is taken before a maskable one. Nothing is random or cut short, so where `reachable` or `testable` stays false, no
input exists. `coverage.py` raises if a sample proves otherwise.

Example, in uint8: `1 if u[0] <= 5 else (1 if u[1] <= 2 else 3)`. The root's leaves differ only if u[1] >= 3, so its
first pass gives {u[0]: the pair 5 and 6, u[1] >= 3} and, for the sign, {u[0] >= 128, u[1] >= 3}. Had the second test
been `u[0] <= 6`, both sides would give 1 at 5 and at 6. The root would have no pair, and would get the nearest value
that shows, {u[0]: 7}, and against the wrong feature {u[0] >= 7, u[1] <= 5}.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.oracle.witnesses.bulk import Bulk
from rfverify.oracle.witnesses.ranges import ONLY_NAN, Box, Range, between, exactly, intersect
from rfverify.oracle.witnesses.regions import (
    ABOVE,
    AT,
    FAR_PROBES,
    NAN,
    PROBES,
    WELL_ABOVE,
    DifferingLeaves,
    Regions,
)
from rfverify.oracle.witnesses.seen import Seen
from rfverify.oracle.witnesses.sweep import Sweep


class Witness(NamedTuple):
    node: int
    box: Box
    """Inputs on which a fault in the node changes what its tree adds."""
    pair_feature: int | None = None
    """For a pair, the split's feature. Its range in the box is the gap at the threshold."""
    wider_box: Box | None = None
    """Set only if the difference is maskable: where else to seek a sample. For a pair, all that reaches the node."""


class Witnesses:
    """The search, and what it has shown to be possible.

    Given `earlier` samples, it asks only for what shows more than they do, and its record is of no use for coverage.
    """

    def __init__(self, regions: Regions, bulk: Bulk, sweep: Sweep, earlier: Floats | None = None) -> None:
        self.regions, self.bulk, self.sweep = regions, bulk, sweep
        self._seen = Seen(regions, bulk.samples[:0] if earlier is None else earlier, ~bulk.settled)
        nodes = regions.forest.row_count
        self.reachable: Flags = bulk.reachable | sweep.settled
        """For each node, whether any input reaches it."""
        self.testable: Flags = np.zeros((len(regions.node_of), len(PROBES)), dtype=np.bool_)
        """For each site and probe, whether some input with that probe has differing leaves on the two sides."""
        self.testable[:nodes] = bulk.testable
        self.masked: Flags = sweep.masked.copy()
        """For each node, whether it has a maskable witness that no sample shows. Whoever makes the samples sets it."""
        self.masked_together: Flags = np.zeros_like(self.masked)
        """For each split, whether it shares a value in a table that no sample shows to be right (`shared.py`)."""
        self.sample_count = 0
        """How many samples hold the witnesses, those made in bulk first. It is set with `masked`."""
        self.races: Floats | None = None
        """The samples with close races between the classes, if they were sought at length."""
        self._asked: list[Witness] = []
        self._leaves_of_pairs: set[int] = set()
        self._unpaired_ends: dict[int, list[int]] = {}
        """For a split on a set, the segments whose upper end has no pair."""
        self._first: dict[int, DifferingLeaves | None] = {}

    def first_pass(self) -> list[Witness]:
        """Witnesses for everything but the far probes and the unpaired ends."""
        regions, self._asked = self.regions, []
        is_maskable = regions.effects.is_maskable.tolist()
        for node in np.flatnonzero(~self.bulk.settled).tolist():  # A split comes before its leaves.
            if (box := regions.reaching(node)) is None:
                continue
            self.reachable[node] = True
            if regions.left[node] >= 0:
                self._split(node, box)
            elif node not in self._seen.leaves and (is_maskable[node] or node not in self._leaves_of_pairs):
                self._asked.append(Witness(node, box, None, box if is_maskable[node] else None))
        return self._asked

    def far_probes(self, met: Flags) -> list[Witness]:
        """Witnesses for the far probes, except those that other samples have `met` already, as most are."""
        regions, self._asked = self.regions, []
        self.testable[:, FAR_PROBES] |= met[:, FAR_PROBES]
        is_open = np.zeros_like(self.masked)
        is_open[[node for node, leaves in self._first.items() if leaves]] = True
        unmet = ~met[:, FAR_PROBES] & is_open[regions.node_of, None]
        unmet[regions.forest.row_count :, FAR_PROBES.index(WELL_ABOVE)] = False  # A segment has none.
        sites, probes = np.nonzero(unmet)
        for node, site, probe in zip(
            regions.node_of[sites].tolist(), sites.tolist(), probes.tolist(), strict=True
        ):
            if site != node or node not in regions.segments:
                self._probe(node, site, regions.reaching(node) or {}, FAR_PROBES[probe])
        return self._asked

    def unpaired_ends(self, samples: Floats | None = None) -> list[Witness]:
        """Witnesses against the wrong feature at the ends of sets that have no pair.

        Most are among the `samples` already, and are left out.
        """
        regions, self._asked = self.regions, []
        if self._unpaired_ends and regions.forest.feature_count > 1:
            if samples is not None:
                wanted = np.isin(np.arange(len(self.masked)), list(self._unpaired_ends))
                self._seen = Seen(regions, samples, wanted)
            for node in self._unpaired_ends:
                self._unpaired_ends_of(node, regions.reaching(node) or {})
        return self._asked

    def singles_for(self, pairs: list[Witness]) -> list[Witness]:
        """Single witnesses for the splits of maskable pairs that no pair of samples shows."""
        self._asked = []
        for pair in pairs:
            self._singles(pair.node, pair.wider_box or {})
        return self._asked

    def _first_leaves(self, node: int, box: Box) -> DifferingLeaves | None:
        """The node's first differing leaves, remembered. Here and below, `box` is all that reaches the node."""
        if node not in self._first:
            self._first[node] = self.regions.differing_leaves(node, box)
        return self._first[node]

    def _leaves_on(
        self, node: int, box: Box, values: Range, *, only_clear: bool = False
    ) -> DifferingLeaves | None:
        """Differing leaves for one of these values of the split's feature. Mostly the first ones will do."""
        regions, feature = self.regions, self.regions.feature[node]
        if not (first := self._first_leaves(node, box)) or (only_clear and not first.is_clear):
            return None
        if within := regions.narrowed(first.box, feature, values):
            return DifferingLeaves(within, *first[1:])
        return regions.differing_leaves(node, regions.narrowed(box, feature, values), only_clear=only_clear)

    def _ask(self, node: int, found: DifferingLeaves, box: Box, values: Range) -> None:
        """Ask for a sample with the leaves found. Any in the box with one of these values would serve as well."""
        wider_box = None if found.is_clear else self.regions.narrowed(box, self.regions.feature[node], values)
        self._asked.append(Witness(node, found.box, wider_box=wider_box))

    def _ask_on(self, node: int, box: Box, values: Range) -> DifferingLeaves | None:
        """Ask for a sample with one of the values, if leaves can differ there and none has been seen."""
        if self._seen.on(node, values) or not (found := self._leaves_on(node, box, values)):
            return None
        self._ask(node, found, box, values)
        return found

    def _probe(self, node: int, site: int, box: Box, probe: int) -> DifferingLeaves | None:
        if found := self._ask_on(node, box, self.regions.probe_range(site, probe)):
            self.testable[site, probe] = True
        return found

    def _split(self, node: int, box: Box) -> None:
        regions, at = self.regions, self.regions.at[node]
        if not self._first_leaves(node, box):
            return
        # One pair is not enough for a set: a feature that straddles another of its ends could mimic it.
        if regions.above[node] == at + 2 and (pair := self._pair(node, box, at, only_clear=False)):
            self.testable[node, :NAN] = True
            self._leaves_of_pairs.update((pair.left_leaf, pair.right_leaf))
        else:
            self._singles(node, box)
        if regions.domain.numbers.is_float:
            self._probe(node, node, box, NAN)
        elif node not in regions.segments:
            self._ask_on(node, box, regions.other_sign(node))

    def _pair(self, node: int, box: Box, at: int, *, only_clear: bool) -> DifferingLeaves | None:
        """Ask for a pair on a point and the next, if there is one and neither point has been seen."""
        if self._seen.on(node, between(at, at + 2)):
            return None
        if pair := self._leaves_on(node, box, exactly(at + 1), only_clear=only_clear):
            wider_box = None if pair.is_clear else box
            self._asked.append(Witness(node, pair.box, self.regions.feature[node], wider_box))
        return pair

    def _singles(self, node: int, box: Box) -> None:
        """Witnesses for a split on a set, or for one that has no pair."""
        regions = self.regions
        left, right = regions.sides(node)
        if node in regions.segments:
            served = self._ends_of_set(node, box)
            sides = [
                (site, probe, regions.segment(site))
                for site in regions.segments[node]
                for probe in (AT, ABOVE)
                if (site, probe) not in served
            ]
        else:
            sides = [(node, AT, left), (node, ABOVE, right)]
        for site, probe, side in sides:
            if side[0] == side[1] and probe == ABOVE and site != node:
                continue  # A segment of one value has only AT.
            if self._seen.on(node, regions.probe_range(site, probe)):
                continue
            found = self._probe(node, site, box, probe)
            found = found or self._nearest(node, box, probe, side, only_clear=False)
            if found and not found.is_clear:
                self._nearest(node, box, probe, side, only_clear=True)
        cases = (left, right), (right, left)
        others = self._other_features(node, box, cases, only_clear=True)
        if others and regions.effects.bound:
            self._other_features(node, box, cases, others, only_clear=False)

    def _ends_of_set(self, node: int, box: Box) -> set[tuple[int, int]]:
        """Code tests a set one end at a time, so each end gets witnesses against the wrong feature.

        A pair serves, if it can have one. Returns the sites and probes that they bring.
        """
        regions = self.regions
        served: set[tuple[int, int]] = set()
        for site, following in pairwise(regions.segments[node]):
            ways_differ = regions.goes_left[site] != regions.goes_left[following]
            if ways_differ and self._pair(node, box, regions.at[site], only_clear=True):
                first, last = regions.segment(following)[:2]
                served |= {(site, AT), (following, AT if first == last else ABOVE)}
            else:
                self._unpaired_ends.setdefault(node, []).append(site)
        for place in served:
            self.testable[place] = True
        return served

    def _unpaired_ends_of(self, node: int, box: Box) -> None:
        """Put the split's feature in a segment beside each such end, and each other feature across the end."""
        regions = self.regions
        lower: dict[int, Range] = {}
        upper: dict[int, Range] = {}
        pending: set[int] = set()
        for site in self._unpaired_ends[node]:
            below, above = between(0, regions.at[site]), between(regions.at[site] + 2, regions.top)
            cases = (regions.segment(site), above), (regions.segment(site + 1), below)
            # Where two segments that touch go the same way, each has a comparison of its own.
            ways_differ = regions.goes_left[site] != regions.goes_left[site + 1]
            for some in [cases] if ways_differ else [cases[:1], cases[1:]]:
                if others := self._other_features(node, box, some, only_clear=True):
                    upper[site], lower[site + 1] = above, below
                    pending.update(others)
        if pending:
            self._in_further_segments(node, box, regions.segments[node][::-1], upper, sorted(pending))
            self._in_further_segments(node, box, regions.segments[node], lower, sorted(pending))

    def _in_further_segments(
        self, node: int, box: Box, sites: list[int], beyond: dict[int, Range], pending: list[int]
    ) -> None:
        """Witnesses for the ends at which the segments beside them cannot show the wrong feature.

        The sites come in order, and `beyond` has the values past such an end of each. However the code is laid out,
        such a fault shows on NaN or in the nearest segment where the leaves can differ. Left and right each have one.
        """
        regions = self.regions
        untested: dict[bool, list[Range]] = {True: [], False: []}
        for site in sites:
            for opposites in untested.values() if site in beyond else ():
                opposites.append(beyond[site])
            opposites, side = untested[regions.goes_left[site]], regions.segment(site)
            if opposites and self._leaves_on(node, box, side):
                is_met = [
                    self._first_range(node, box, side, some, pending) for some in (opposites, [ONLY_NAN])
                ]
                if all(is_met):
                    opposites.clear()
        if self._leaves_on(node, box, ONLY_NAN):
            opposites = [beyond[site] for site in sites if site in beyond]
            self._first_range(node, box, ONLY_NAN, opposites, pending)

    def _first_range(
        self, node: int, box: Box, side: Range, opposites: list[Range], pending: list[int]
    ) -> bool:
        """Put each pending feature in the first of the ranges where leaves differ. Each holds those before it.

        Returns whether each has a clear difference as far out as the box allows.
        """
        regions, is_met = self.regions, True
        start = regions.narrowed(box, regions.feature[node], side) or {}

        def leaves_differ(one: int, only_clear: bool, opposite: Range) -> bool:
            inputs = regions.narrowed(start, one, opposite)
            return bool(regions.differing_leaves(node, inputs, only_clear=only_clear))

        for only_clear in (True, False) if regions.effects.bound else (True,):
            pending = self._other_features(node, box, [(side, opposites[0])], pending, only_clear=only_clear)
            for one in pending:
                place = bisect_left(opposites, True, lo=1, key=partial(leaves_differ, one, only_clear))
                if place < len(opposites):
                    self._other_features(node, box, [(side, opposites[place])], [one], only_clear=only_clear)
                is_met = is_met and not regions.narrowed(box, one, opposites[place - 1])
        return is_met

    def _nearest(
        self, node: int, box: Box, probe: int, side: Range, *, only_clear: bool
    ) -> DifferingLeaves | None:
        """Ask for the value nearest to the threshold at which leaves differ. A moved threshold shows there first."""
        feature, (first, last), best = self.regions.feature[node], side[:2], None
        while found := self._leaves_on(node, box, between(first, last), only_clear=only_clear):
            low, high = found.box[feature][:2]
            best = found._replace(box=found.box | {feature: exactly(high if probe == AT else low)})
            first, last = (high + 2, last) if probe == AT else (first, low - 2)
        if best and not self._seen.on(node, best.box[feature]):
            self._ask(node, best, box, best.box[feature])
        return best

    def _other_features(
        self,
        node: int,
        box: Box,
        cases: Sequence[tuple[Range, Range]],
        pending: list[int] | None = None,
        *,
        only_clear: bool,
    ) -> list[int]:
        """Put each other feature on the opposite side from the split's own. Returns those left without a witness.

        A case is a range for the split's feature and one for the other. Any one case will do.
        """
        regions, feature = self.regions, self.regions.feature[node]
        if pending is None:
            pending = [one for one in range(regions.forest.feature_count) if one != feature]
        for side, opposite in cases:
            pending = self._seen.lacking(node, side, pending, opposite)

        def within(box: Box, features: list[int], side: Range) -> Box:
            ranges = {one: intersect(box.get(one, regions.anything), side) for one in features}
            return {one: both for one, both in ranges.items() if both}

        for side, opposite in cases:
            if not pending or not (found := self._leaves_on(node, box, side, only_clear=only_clear)):
                continue
            start, untried, pending = box | within(box, [feature], side), pending, []
            while untried:
                if found and (served := within(found.box, untried, opposite)):
                    turned = found._replace(box=found.box | served)
                    self._ask(node, turned, start | within(start, list(served), opposite), side)
                    untried = [one for one in untried if one not in served]
                if untried:
                    wider_box = regions.narrowed(start, untried[-1], opposite)
                    if not (found := regions.differing_leaves(node, wider_box, only_clear=only_clear)):
                        pending.append(untried.pop())
        return pending
