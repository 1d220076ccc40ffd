"""What earlier samples already show at each node, so that the search does not ask for it again."""

from bisect import bisect_left, bisect_right

import numpy as np

from rfverify.common.arrays import Flags, Floats, distinct
from rfverify.oracle.witnesses.ranges import BEYOND, Range, holds, spans
from rfverify.oracle.witnesses.regions import Regions

# Every visit is followed both ways, so a large forest has only its first samples looked at. That costs only samples.
_MOST_CELLS = 300_000


class Seen:
    """The samples whose output would change if a split turned the other way, or if a leaf were lost.

    They must be values of the domain. Only the `wanted` nodes are looked at.
    """

    def __init__(self, regions: Regions, samples: Floats, wanted: Flags) -> None:
        forest, effects, traversal = regions.forest, regions.effects, regions.effects.traversal
        self.leaves: set[int] = set()
        self._starts = [0] * (forest.row_count + 1)
        """Where each node's visits start in the two lists below."""
        self._points: list[int] = []
        """For each visit that shows, the point of the split's feature. A split's are in order."""
        self._owners: list[int] = []
        """The sample that has each."""
        samples = np.ascontiguousarray(samples[: _MOST_CELLS // (forest.tree_count + forest.feature_count)])
        if not len(samples):
            return
        # A value between two points gets the odd number of their gap.
        points = regions.points.searchsorted(samples) + regions.points.searchsorted(samples, side="right") - 1
        points[np.isnan(samples)] = BEYOND
        self._samples: list[list[int]] = points.tolist()

        visits = [visit[:2] for visit in traversal.visits(samples)]
        if wanted[forest.leaves].any():
            leaves = np.concatenate(list(traversal.leaves_by_tree(samples)))
            self.leaves.update(distinct(leaves[~effects.is_maskable[leaves]]).tolist())
            maskable = np.flatnonzero(effects.is_maskable[leaves])
            visits.append((maskable % len(samples), leaves[maskable]))
        if not visits:
            return
        which, nodes = np.concatenate(visits, axis=1)
        which, nodes = which[wanted[nodes]], nodes[wanted[nodes]]
        shows = effects.node_shows(samples, which, nodes)
        self.leaves.update(nodes[shows & ~traversal.is_split[nodes]].tolist())

        which, nodes = which[shows], nodes[shows]
        own = points[which, traversal.feature[nodes]]
        order = np.lexsort((own, nodes))
        self._starts = nodes[order].searchsorted(np.arange(forest.row_count + 1)).tolist()
        self._points, self._owners = own[order].tolist(), which[order].tolist()

    def on(self, node: int, values: Range) -> list[int]:
        """The samples that show the split with one of these values of its feature."""
        if (start := self._starts[node]) == (end := self._starts[node + 1]):
            return []
        points, owners = self._points, self._owners
        found = owners[bisect_left(points, BEYOND, start, end) : end] if values[2] else []
        for first, last in spans(values) if values[3] else (values[:2],):
            found += owners[bisect_left(points, first, start, end) : bisect_right(points, last, start, end)]
        return found

    def lacking(self, node: int, values: Range, features: list[int], opposite: Range) -> list[int]:
        """The features that none of those samples has in the opposite range."""
        for sample in self.on(node, values) if features else ():
            points = self._samples[sample]
            if not (features := [one for one in features if not holds(opposite, points[one])]):
                break
        return features
