"""Draw more samples in the bins whose first samples hid a maskable witness.

A fixed-point mean of T trees shows a difference of d steps on about d samples in T, by the remainder of their sum.
So a small difference takes many tries, and the witnesses of one bin share theirs.

A bin's own pair of samples differs in all the features that straddle a gap, so its two remainders are unrelated.
Here a sample that shows a pair's split gets a partner that differs in that split's feature alone.
"""

from collections.abc import Sequence

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.oracle.witnesses.bounds import Bounds, filled
from rfverify.oracle.witnesses.effects import CELLS_AT_ONCE
from rfverify.oracle.witnesses.regions import Regions
from rfverify.oracle.witnesses.search import Witness

_DRAWS_FOR_A_WITNESS, _MOST_DRAWS, _PARTNERS = 3, 64, 3


def redraw(
    regions: Regions, hidden: Sequence[Witness], bins: Bounds, bin_of: Indices, random: np.random.Generator
) -> tuple[Floats, Flags]:
    """Samples that show some of the witnesses, and which they show."""
    nodes = np.array([one.node for one in hidden])
    gaps = np.array([-1 if one.pair_feature is None else one.box[one.pair_feature][0] for one in hidden])
    draws = min(_MOST_DRAWS, _DRAWS_FOR_A_WITNESS * len(hidden) // len(np.unique(bin_of)))
    step = max(
        1, 4 * CELLS_AT_ONCE // (draws * (regions.forest.feature_count + regions.forest.combining.sum_count))
    )
    found, solved, order = [], np.zeros(len(hidden), dtype=np.bool_), np.argsort(bin_of, kind="stable")
    for part in np.array_split(order, -(-len(order) // step)):
        used, owners = np.unique(bin_of[part], return_inverse=True)
        samples = filled(regions, _widened(bins[used]).repeat(draws, axis=0), random)[0]
        tries = owners[:, None] * draws + np.arange(draws)
        kept, solved[part] = _showing(regions, samples, tries, nodes[part], gaps[part])
        found.append(kept)
    return np.concatenate(found), solved


def _widened(bins: Bounds) -> Bounds:
    """A feature that straddles a gap may take the point on either side."""
    bins[:, :2] -= ((bins[:, 0] == -bins[:, 1]) & (bins[:, 0] % 2 == 1))[:, None]
    return bins


def _showing(
    regions: Regions, samples: Floats, tries: Indices, nodes: Indices, gaps: Indices
) -> tuple[Floats, Flags]:
    """`tries` has a row of samples for each witness. A witness that is no pair has the gap -1."""
    effects = regions.effects
    shows = effects.node_shows(samples, tries.ravel(), nodes.repeat(tries.shape[1])).reshape(tries.shape)
    # Each witness prefers the samples that show most others, which keeps them few.
    worth = np.bincount(tries[shows], minlength=len(samples))[tries] * shows
    best = np.argsort(-worth, axis=1, kind="stable")[:, :_PARTNERS]
    tries, shows = np.take_along_axis(tries, best, 1), np.take_along_axis(shows, best, 1)
    solved = shows[:, 0] & (gaps < 0)
    chosen, partners = [tries[solved, 0]], []
    for place in range(tries.shape[1]):
        pairs = np.flatnonzero(shows[:, place] & ~solved)
        across, own = samples[tries[pairs, place]], np.arange(len(pairs))
        at, above = regions.points[gaps[pairs] // 2], regions.points[gaps[pairs] // 2 + 1]
        features = regions.forest.feature_index[nodes[pairs]]
        across[own, features] = np.where(across[own, features] == at, above, at)
        solved[pairs] = good = effects.node_shows(across, own, nodes[pairs])
        chosen.append(tries[pairs[good], place])
        partners.append(across[good])
    return np.concatenate([samples[np.unique(np.concatenate(chosen))], *partners]), solved
