"""Seek samples on which a maskable witness shows, after the other trees' leaves have hidden it.

A large sum absorbs a small difference, and a fixed-point mean rounds it away for some remainders. So each try starts
from an input that ends in small leaves, or from one that has shown another witness. It borrows random features from
other samples, and is clipped into the witness's box or its wider box. Rounds grow, and stop when they gain little.

- A witness counts as shown only when the reference's output changes; for a pair, on both samples.
- The search is random and limited. A node reported as masked may still show on some input that was not tried.

Example, in float32: the mean of `1 if u[0] <= 5 else 2` and `1e20 if u[1] <= 2 else 0`. Packing puts the first split's
pair at u[1] = 2 and just above, but at 2 the sum is 1e20 on either branch. `unmask` moves u[1] above 2 in both samples.
With 1e30 in place of the 0 no input helps, and the first tree's three nodes are masked.
"""

from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.oracle.witnesses.effects import CELLS_AT_ONCE
from rfverify.oracle.witnesses.ranges import Box
from rfverify.oracle.witnesses.regions import Regions
from rfverify.oracle.witnesses.search import Witness

# Tries for each witness, round by round. The largest round is repeated while it shows a twentieth of the rest.
_FIRST_TRIES, _MOST_TRIES = (4, 32), 512
# A round's tries are cut to the size of the pool, or to this if it is larger.
_LEAST_ROUND = 1_024


def unmask(
    regions: Regions, hidden: Sequence[Witness], pool: Floats, random: np.random.Generator
) -> tuple[Floats, list[Witness]]:
    """Samples that show some of the witnesses, and the witnesses for which none was found."""
    small = into(regions.bounds([_box_of_small_leaves(regions)]), pool[:1])
    found, budget = [pool[:0]], max(_LEAST_ROUND, len(pool))
    given_up: list[Witness] = []
    for wanted in chain(_FIRST_TRIES, repeat(_MOST_TRIES)):
        before = len(hidden)
        tries = min(wanted, max(4, budget // before))
        step = max(1, CELLS_AT_ONCE // (tries * pool.shape[1]))
        parts, hidden = [hidden[first : first + step] for first in range(0, len(hidden), step)], []
        # A sample that showed one witness is likely to show others, so half of the tries start from those.
        shown_some = np.concatenate(found)
        bases = np.concatenate([np.repeat(small, max(1, len(shown_some)), axis=0), shown_some])
        for part in parts:
            starts = _starts(regions, bases, pool, len(part) * tries, random)
            samples, solved = _attempt(regions, part, starts)
            found.append(samples)
            hidden += [part[index] for index in np.flatnonzero(~solved).tolist()]
        is_largest = tries < wanted or wanted == _MOST_TRIES
        is_stuck = is_largest and len(hidden) > 0.95 * before
        if is_stuck and (pairs := [one for one in hidden if one.pair_feature is not None]):
            # Pairs have single witnesses to fall back on, so they leave the last tries to those that have nothing.
            given_up, hidden, is_stuck = pairs, [one for one in hidden if one.pair_feature is None], False
        if is_stuck or not hidden:
            break
    return np.unique(np.concatenate(found), axis=0), [*hidden, *given_up]


def _starts(regions: Regions, bases: Floats, pool: Floats, count: int, random: np.random.Generator) -> Floats:
    """Mixtures of a base, the pool's samples and any points at all. A third are the base itself."""
    donors = pool[random.integers(len(pool), size=count)]
    points = np.append(regions.points, ([np.nan] if regions.domain.has_nan else []))
    donors = np.where(random.random(donors.shape) < 0.25, random.choice(points, donors.shape), donors)
    is_lent = random.random(donors.shape) < random.uniform(-0.5, 1, (count, 1))
    return np.where(is_lent, donors, bases[random.integers(len(bases), size=count)])


def _attempt(regions: Regions, witnesses: Sequence[Witness], starts: Floats) -> tuple[Floats, Flags]:
    """Give each witness an equal share of the starts. Returns the samples that show one, and which they show."""
    index, tries = np.arange(len(starts)), len(starts) // len(witnesses)
    owners = index // tries
    nodes = np.array([one.node for one in witnesses])[owners]
    # Every other try may leave the box for the wider one, and so meet leaves that differ by more.
    boxes = [box for one in witnesses for box in (one.box, _wider_box(one))]
    first = into(regions.bounds(boxes)[:, 2 * owners + index % tries % 2], starts)
    good = regions.effects.node_shows(first, index, nodes)
    # A pair's first sample lies on the threshold, and its second a step above.
    is_pair = np.array([one.pair_feature is not None for one in witnesses])
    second, pairs = first.copy(), np.flatnonzero(good & is_pair[owners])
    above = regions.domain.around(regions.forest.threshold[nodes[pairs]])[1]
    second[pairs, regions.forest.feature_index[nodes[pairs]]] = above
    good[pairs] = regions.effects.node_shows(second, pairs, nodes[pairs])
    solved = np.asarray(good.reshape(-1, tries).any(axis=1))
    best = (index[::tries] + good.reshape(-1, tries).argmax(axis=1))[solved]
    return np.concatenate([first[best], second[np.intersect1d(best, pairs)]]), solved


def _wider_box(witness: Witness) -> Box:
    gap = {} if witness.pair_feature is None else {witness.pair_feature: witness.box[witness.pair_feature]}
    return (witness.wider_box or {}) | gap


def into(bounds: Floats, samples: Floats) -> Floats:
    """The nearest samples within the bounds. A NaN that is not allowed is taken for zero."""
    lowest, highest, allows_nan = bounds
    return np.asarray(np.clip(np.where(np.isnan(samples) & (allows_nan == 0), 0.0, samples), lowest, highest))


def _box_of_small_leaves(regions: Regions) -> Box:
    """Inputs that end in small leaves. Each tree takes its smallest that is left, those with the largest leaf first."""
    forest = regions.forest
    sizes, largest = regions.effects.sizes, regions.effects.largest_leaves
    box: Box = {}
    for root in forest.tree_roots[np.argsort(-largest, kind="stable")].tolist():
        least = None
        for node, narrowed in regions.reachable([root], within=box):
            if regions.left[node] < 0 and (least is None or sizes[node] < least):
                least, box = sizes[node], narrowed.copy()
    return box
