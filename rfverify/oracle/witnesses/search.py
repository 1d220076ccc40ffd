"""The inputs that expose any fault in a single node, as boxes for packing to turn into samples."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.model.numbers import FixedFormat
from rfverify.oracle.witnesses.bulk import Bulk
from rfverify.oracle.witnesses.ranges import ONLY_NAN, Box, Range, between, exactly, meet
from rfverify.oracle.witnesses.regions import (
    ABOVE,
    AT,
    FAR_PROBES,
    NAN,
    PROBES,
    WELL_ABOVE,
    Contrast,
    Regions,
)
from rfverify.oracle.witnesses.seen import Seen


class Witness(NamedTuple):
    row: int
    box: Box
    """Inputs on which a fault in the row changes its tree's leaf."""
    twin: int | None = None
    """A feature whose range is the gap at a threshold. This asks for two samples that differ only there, so
    code that tests another feature treats both alike and fails one."""
    scope: Box | None = None
    """Only where the difference is faint, so that the witness counts once the output is seen to change:
    all the inputs that would serve as well. For twins, all that reach the row."""


class Witnesses:
    """The search, and what it has shown to be possible.

    Given `earlier` samples, it asks only for what shows more than they do, and its record is of no use for coverage.
    """

    def __init__(self, regions: Regions, bulk: Bulk, earlier: Floats | None = None) -> None:
        self.regions, self.bulk = regions, bulk
        self._seen = Seen(regions, bulk.samples[:0] if earlier is None else earlier, ~bulk.settled)
        rows = regions.forest.row_count
        self.reachable: Flags = bulk.reachable.copy()
        """For each row, whether any input reaches it."""
        self.contrasts: Flags = np.zeros((len(regions.row_of), len(PROBES)), dtype=np.bool_)
        """For each site and probe, whether an input can bring it with different leaf values on the two sides."""
        self.contrasts[:rows] = bulk.contrasts
        self.masked: Flags = np.zeros(rows, dtype=np.bool_)
        """For each row, whether it has a faint witness that no sample shows. Whoever makes the samples sets it."""
        self.sample_count = 0
        """How many samples hold the witnesses, those made in bulk first. It is set with `masked`."""
        self.races: Floats | None = None
        """The samples with close races between the classes, if they were sought at length."""
        self._asked: list[Witness] = []
        self._visited: set[int] = set()
        self._open_ends: dict[int, list[int]] = {}
        """For a split on a set, the stretches whose upper end has no twins."""
        self._usual: tuple[int, Contrast | None] = -1, None

    def near(self) -> list[Witness]:
        """Witnesses for everything but the far probes and the open ends."""
        regions, self._asked = self.regions, []
        is_faint = regions.effects.is_faint.tolist()
        for row, box in self._unsettled():  # A split comes before its leaves.
            self.reachable[row] = True
            if regions.left[row] >= 0:
                self._split(row, box)
            elif row in self._seen.leaves:
                continue
            elif is_faint[row]:
                self._asked.append(Witness(row, box.copy(), scope=box.copy()))
            elif row not in self._visited:
                self._asked.append(Witness(row, box.copy()))
        return self._asked

    def far(self, met: Flags) -> list[Witness]:
        """Witnesses for the far probes, except those that other samples have `met` already, as most are."""
        regions, self._asked = self.regions, []
        self.contrasts[:, FAR_PROBES] |= met[:, FAR_PROBES]
        unmet = ~met[:, FAR_PROBES] & regions.effects.walker.is_split[regions.row_of, None]
        unmet[regions.forest.row_count :, FAR_PROBES.index(WELL_ABOVE)] = False  # A stretch has none.
        is_unmet = unmet.tolist()
        for row, box in self._unsettled():
            for site in regions.stretches.get(row, (row,)):
                for probe in compress(FAR_PROBES, is_unmet[site]):
                    self._probe(row, site, box, probe)
        return self._asked

    def open_ends(self, samples: Floats | None = None) -> list[Witness]:
        """Witnesses against the wrong feature at the ends of sets that have no twins.

        Most are among the `samples` already, and are left out.
        """
        regions, self._asked = self.regions, []
        if self._open_ends and regions.forest.feature_count > 1:
            if samples is not None:
                self._seen = Seen(
                    regions, samples, np.isin(np.arange(len(self.masked)), list(self._open_ends))
                )
            for row, box in self._unsettled():
                if row in self._open_ends:
                    self._ends_without_twins(row, box)
        return self._asked

    def in_place_of(self, twins: list[Witness]) -> list[Witness]:
        """Single witnesses for the splits of faint twins that no pair of samples shows."""
        self._asked = []
        for twin in twins:
            self._without_twins(twin.row, twin.scope or {})
        return self._asked

    def _unsettled(self) -> Iterator[tuple[int, Box]]:
        settled = self.bulk.settled.tolist()
        return (pair for pair in self.regions.reachable(without=self.bulk.finished) if not settled[pair[0]])

    def _usual_contrast(self, row: int, box: Box) -> Contrast | None:
        """The row's first contrast. Here and below, `box` is all that reaches the row."""
        if self._usual[0] != row:
            self._usual = row, self.regions.contrast(row, box)
        return self._usual[1]

    def _contrast(self, row: int, box: Box, values: Range, *, only_clear: bool = False) -> Contrast | None:
        """A contrast with one of these values of the split's feature. Mostly the usual one has room for them."""
        regions, feature = self.regions, self.regions.feature[row]
        if not (usual := self._usual_contrast(row, box)) or (only_clear and not usual.is_clear):
            return None
        if within := regions.narrowed(usual.box, feature, values):
            return Contrast(within, *usual[1:])
        return regions.contrast(row, regions.narrowed(box, feature, values), only_clear=only_clear)

    def _ask(self, row: int, contrast: Contrast, box: Box, values: Range) -> None:
        """Ask for a sample on the contrast. Any in the box with one of these values would serve as well."""
        scope = None if contrast.is_clear else self.regions.narrowed(box, self.regions.feature[row], values)
        self._asked.append(Witness(row, contrast.box, scope=scope))

    def _ask_on(self, row: int, box: Box, values: Range) -> Contrast | None:
        """Ask for a contrast on one of the values, if there is one and none has been seen."""
        if self._seen.on(row, values) or not (contrast := self._contrast(row, box, values)):
            return None
        self._ask(row, contrast, box, values)
        return contrast

    def _probe(self, row: int, site: int, box: Box, probe: int) -> Contrast | None:
        if contrast := self._ask_on(row, box, self.regions.probe_range(site, probe)):
            self.contrasts[site, probe] = True
        return contrast

    def _split(self, row: int, box: Box) -> None:
        regions, at = self.regions, self.regions.at[row]
        if not self._usual_contrast(row, box):
            return
        # Twins are not enough for a set: another feature that straddles another of its ends could mimic them.
        if regions.above[row] == at + 2 and (twin := self._twin(row, box, at, only_clear=False)):
            self.contrasts[row, :NAN] = True
            self._visited.update((twin.left_leaf, twin.right_leaf))
        else:
            self._without_twins(row, box)
        if not isinstance(regions.domain.numbers, FixedFormat):
            self._probe(row, row, box, NAN)
        elif row not in regions.stretches:
            self._ask_on(row, box, regions.other_sign(row))

    def _twin(self, row: int, box: Box, at: int, *, only_clear: bool) -> Contrast | None:
        """Ask for twins on a point and the next, if there are any and neither point has been seen."""
        if self._seen.on(row, between(at, at + 2)):
            return None
        if twin := self._contrast(row, box, exactly(at + 1), only_clear=only_clear):
            scope = None if twin.is_clear else box.copy()
            self._asked.append(Witness(row, twin.box, self.regions.feature[row], scope))
        return twin

    def _without_twins(self, row: int, box: Box) -> None:
        regions = self.regions
        if row in regions.stretches:
            served = self._ends_of_set(row, box)
            sides = [
                (site, probe, regions.stretch(site))
                for site in regions.stretches[row]
                for probe in (AT, ABOVE)
                if (site, probe) not in served
            ]
        else:
            sides = [(row, probe, side) for probe, side in zip((AT, ABOVE), regions.sides(row), strict=True)]
        for site, probe, side in sides:
            if side[0] == side[1] and probe == ABOVE and site != row:
                continue  # A stretch of one value has only AT.
            if self._seen.on(row, regions.probe_range(site, probe)):
                continue
            contrast = self._probe(row, site, box, probe) or self._nearest(
                row, box, probe, side, only_clear=False
            )
            if contrast and not contrast.is_clear:
                self._nearest(row, box, probe, side, only_clear=True)
        left, right = regions.sides(row)
        cases = (left, right), (right, left)
        others = self._other_features(row, box, cases, only_clear=True)
        if others and regions.effects.bound:
            self._other_features(row, box, cases, others, only_clear=False)

    def _ends_of_set(self, row: int, box: Box) -> set[tuple[int, int]]:
        """Code tests a set one end at a time, so each end gets witnesses against the wrong feature.

        These are twins if it can have them. Returns the sites and probes that they bring.
        """
        regions = self.regions
        served: set[tuple[int, int]] = set()
        for site, following in pairwise(regions.stretches[row]):
            parts_ways = regions.goes_left[site] != regions.goes_left[following]
            if parts_ways and self._twin(row, box, regions.at[site], only_clear=True):
                first, last = regions.stretch(following)[:2]
                served |= {(site, AT), (following, AT if first == last else ABOVE)}
            else:
                self._open_ends.setdefault(row, []).append(site)
        for place in served:
            self.contrasts[place] = True
        return served

    def _ends_without_twins(self, row: int, box: Box) -> None:
        regions = self.regions
        lower: dict[int, Range] = {}
        upper: dict[int, Range] = {}
        pending: set[int] = set()
        for site in self._open_ends[row]:
            below, above = between(0, regions.at[site]), between(regions.at[site] + 2, regions.top)
            cases = (regions.stretch(site), above), (regions.stretch(site + 1), below)
            # Where two stretches that touch go the same way, each has a comparison of its own.
            parts_ways = regions.goes_left[site] != regions.goes_left[site + 1]
            for some in [cases] if parts_ways else [cases[:1], cases[1:]]:
                if others := self._other_features(row, box, some, only_clear=True):
                    upper[site], lower[site + 1] = above, below
                    pending.update(others)
        if pending:
            self._from_afar(row, box, regions.stretches[row][::-1], upper, sorted(pending))
            self._from_afar(row, box, regions.stretches[row], lower, sorted(pending))

    def _from_afar(
        self, row: int, box: Box, sites: list[int], beyond: dict[int, Range], pending: list[int]
    ) -> None:
        """Witnesses for the ends at which the stretches beside them cannot show the wrong feature.

        The sites come in order, and `beyond` has the values past such an end of each. However the code is laid out,
        a fault that shows at all does so on NaN or in the nearest stretch that can show it, of those that go one way.
        """
        regions = self.regions
        owed: dict[bool, list[Range]] = {True: [], False: []}
        for site in sites:
            for opposites in owed.values() if site in beyond else ():
                opposites.append(beyond[site])
            opposites, side = owed[regions.goes_left[site]], regions.stretch(site)
            if opposites and self._contrast(row, box, side):
                is_met = [self._furthest(row, box, side, some, pending) for some in (opposites, [ONLY_NAN])]
                if all(is_met):
                    opposites.clear()
        if self._contrast(row, box, ONLY_NAN):
            self._furthest(row, box, ONLY_NAN, [beyond[site] for site in sites if site in beyond], pending)

    def _furthest(self, row: int, box: Box, side: Range, opposites: list[Range], pending: list[int]) -> bool:
        """Put each pending feature in the first of the ranges that has a contrast. Each holds those before it.

        Returns whether each has a clear one as far out as the box allows.
        """
        regions, is_met = self.regions, True
        start = regions.narrowed(box, regions.feature[row], side) or {}

        def has_contrast(one: int, only_clear: bool, opposite: Range) -> bool:
            return bool(regions.contrast(row, regions.narrowed(start, one, opposite), only_clear=only_clear))

        for only_clear in (True, False) if regions.effects.bound else (True,):
            pending = self._other_features(row, box, [(side, opposites[0])], pending, only_clear=only_clear)
            for one in pending:
                place = bisect_left(opposites, True, lo=1, key=partial(has_contrast, one, only_clear))
                if place < len(opposites):
                    self._other_features(row, box, [(side, opposites[place])], [one], only_clear=only_clear)
                is_met = is_met and not regions.narrowed(box, one, opposites[place - 1])
        return is_met

    def _nearest(self, row: int, box: Box, probe: int, side: Range, *, only_clear: bool) -> Contrast | None:
        """Where the sides agree at the threshold, a moved threshold first shows at the nearest value where not."""
        feature, (first, last), best = self.regions.feature[row], side[:2], None
        while contrast := self._contrast(row, box, between(first, last), only_clear=only_clear):
            low, high = contrast.box[feature][:2]
            best = contrast._replace(box=contrast.box | {feature: exactly(high if probe == AT else low)})
            first, last = (high + 2, last) if probe == AT else (first, low - 2)
        if best and not self._seen.on(row, best.box[feature]):
            self._ask(row, best, box, best.box[feature])
        return best

    def _other_features(
        self,
        row: int,
        box: Box,
        cases: Sequence[tuple[Range, Range]],
        pending: list[int] | None = None,
        *,
        only_clear: bool,
    ) -> list[int]:
        """Put each other feature on the opposite side from the split's own. Returns those with no contrast.

        A case is a range for the split's feature and one for the other. Any one case will do.
        """
        regions, feature = self.regions, self.regions.feature[row]
        if pending is None:
            pending = [one for one in range(regions.forest.feature_count) if one != feature]
        for side, opposite in cases:
            pending = self._seen.lacking(row, side, pending, opposite)

        def within(box: Box, features: list[int], side: Range) -> Box:
            ranges = {one: meet(box.get(one, regions.anything), side) for one in features}
            return {one: both for one, both in ranges.items() if both}

        for side, opposite in cases:
            if not pending or not (contrast := self._contrast(row, box, side, only_clear=only_clear)):
                continue
            start, untried, pending = box | within(box, [feature], side), pending, []
            while untried:
                if contrast and (served := within(contrast.box, untried, opposite)):
                    turned = contrast._replace(box=contrast.box | served)
                    self._ask(row, turned, start | within(start, list(served), opposite), side)
                    untried = [one for one in untried if one not in served]
                if untried:
                    scope = regions.narrowed(start, untried[-1], opposite)
                    if not (contrast := regions.contrast(row, scope, only_clear=only_clear)):
                        pending.append(untried.pop())
        return pending
