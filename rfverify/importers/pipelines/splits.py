"""Turn each split on a column that the steps make into a split on the raw column behind it.

The cuts from tracing.py divide a raw column's values into *pieces*, on which no made column decreases. So within a
piece, `made <= threshold` holds up to some last raw value, the *crossing*. It is found by bisection through the real
steps, over the floats in order, since inverting a formula would round differently. The pieces' parts that go left
are then joined into a threshold or a set. Every raw value, and NaN, reaches the leaf that it reached before.

Say that an imputer replaces -999 by 20, a scaler makes (x - 10) / 4, and a tree tests `made <= 0.5`:

    piece         made          goes left
    below -999    below -252    all of it
    -999          2.5           none
    above -999    rising        up to the crossing, 12

The folded split sends left the set of all values up to 12 but -999.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.common.errors import InputError
from rfverify.common.options import MAX_INTERVALS
from rfverify.importers.folding import bisect_ranks, largest_rank, value_of_rank
from rfverify.importers.pipelines.preprocessing import Preprocessing, running_steps
from rfverify.importers.pipelines.tables import UNSEEN, dense
from rfverify.importers.pipelines.tracing import Column, Feed
from rfverify.model.forest import Forest
from rfverify.model.rules import Intervals

_CELLS_AT_ONCE = 4_000_000


@dataclass
class _Pieces:
    """One raw column's values by rank: a float's place among the finite floats, or a label's index."""

    lows: Indices
    highs: Indices
    dtype: Any
    """None for labels."""

    def value(self, ranks: Any) -> Floats:
        return np.asarray(ranks if self.dtype is None else value_of_rank(ranks, self.dtype), dtype=np.float64)

    def cut_after(self, ranks: Indices) -> None:
        self.highs = np.union1d(self.highs, ranks[ranks >= self.lows[0]])
        self.lows = np.concatenate([self.lows[:1], self.highs[:-1] + 1])

    def ends(self, ranks: Any) -> Floats:
        """Values, with an infinity for a rank at or past either end."""
        inside = self.value(np.clip(ranks, self.lows[0], self.highs[-1]))
        return np.where(ranks >= self.highs[-1], np.inf, np.where(ranks < self.lows[0], -np.inf, inside))


class _Crossings(NamedTuple):
    """Where one made column crosses each bound, which is a threshold or an end of a set."""

    bounds: Floats
    last: Indices
    """By piece and bound, the last rank at which the column is at most the bound; one before the piece if none."""
    is_missing: Any
    """By piece, whether the column is NaN there."""
    of_missing: float
    """The column where the raw value is missing."""


class _Split(NamedTuple):
    threshold: float
    intervals: Intervals
    swapped: bool = False
    """Whether the children change places, because the other side is simpler to state."""


def fold_steps(forest: Forest, preprocessing: Preprocessing) -> Forest:
    """The forest that answers for raw inputs as this one does behind the steps."""
    splits = forest.splits[np.argsort(forest.feature_index[forest.splits], kind="stable")]
    features, starts = np.unique(forest.feature_index[splits], return_index=True)
    by_feature = zip(features, np.split(splits, starts[1:]), strict=False)
    columns, raw = preprocessing.columns, preprocessing.raw
    tested = [(columns[at], nodes) for at, nodes in by_feature]
    changed = [(column, nodes) for column, nodes in tested if not column.is_raw or raw[column.source].labels]
    with running_steps():
        pieces = _cut_pieces(preprocessing, {column.source for column, _ in changed})
        wanted = [(column, _bounds(forest, nodes)) for column, nodes in changed]
        crossings = _crossings(preprocessing, pieces, wanted)

    feature, threshold = forest.feature_index.copy(), forest.threshold.copy()
    missing_left, swapped = forest.missing_left.copy(), np.zeros(forest.row_count, dtype=np.bool_)
    sets = dict(forest.set_splits)
    for column, nodes in tested:
        feature[nodes] = column.source
    for (column, nodes), crossing in zip(changed, crossings, strict=True):
        own = pieces[column.source]
        if not np.isnan(filled := crossing.of_missing):
            missing_left[nodes] = filled <= threshold[nodes]
        if len(own.lows) == 1 and not crossing.is_missing.any():  # The common case: thresholds only move.
            plain = nodes[~np.isnan(threshold[nodes])]
            threshold[plain] = own.ends(crossing.last[0, crossing.bounds.searchsorted(threshold[plain])])
            nodes = np.setdiff1d(nodes, plain)
        known: dict[tuple[Intervals, bool], _Split] = {}
        for node in nodes.tolist():
            left = forest.set_splits.get(node, ((-np.inf, forest.threshold[node]),))
            if (key := (left, bool(forest.missing_left[node]))) not in known:
                known[key] = _simplest_split(own, *_left_runs(own, crossing, *key))
            threshold[node], sets[node], swapped[node] = known[key]
            if len(sets[node]) > MAX_INTERVALS:
                raise InputError(
                    f"a split on {preprocessing.feature_name(column.source)} needs over {MAX_INTERVALS:,} intervals; "
                    "fit it on that column as text, and group its rare categories, as the encoders' min_frequency does"
                )
            if not np.isnan(filled):
                missing_left[node] = any(low <= filled <= high for low, high in left)
    return forest.replace(
        feature_index=feature,
        threshold=threshold,
        missing_left=missing_left ^ swapped,
        left_child=np.where(swapped, forest.right_child, forest.left_child),
        right_child=np.where(swapped, forest.left_child, forest.right_child),
        left_intervals=[sets.get(node) or None for node in range(forest.row_count)] if sets else None,
        feature_count=len(raw),
        feature_names=preprocessing.names,
        feature_categories=[list(each.labels) or None for each in raw],
        feature_readings=None,
        missing_marks=preprocessing.missing_numbers(),
    )


def _bounds(forest: Forest, nodes: Indices) -> Floats:
    """The values after which one of these splits changes sides."""
    pairs = [pair for node in forest.set_splits.keys() & nodes.tolist() for pair in forest.set_splits[node]]
    lows, highs = np.reshape(pairs, (-1, 2)).T
    return np.concatenate([forest.threshold[nodes], np.nextafter(lows, -np.inf), highs])


def _cut_pieces(preprocessing: Preprocessing, sources: set[int]) -> dict[int, _Pieces]:
    pieces, top = {}, largest_rank(preprocessing.input_type)
    for source in sorted(sources):
        if problem := preprocessing.trace.unfoldable.get(source):
            raise InputError(f"{problem} for {preprocessing.feature_name(source)}, which is tested")
        if labels := preprocessing.raw[source].labels:  # An index past the last label is unseen too.
            each = np.arange(UNSEEN, len(labels) + 1)
            pieces[source] = _Pieces(each, each, None)
        else:
            pieces[source] = _Pieces(np.array([-top]), np.array([top]), preprocessing.input_type)
    # In the steps' order, so a column that is cut does not decrease on the pieces that there are by then.
    for cuts in preprocessing.trace.cuts:
        if preprocessing.absent_is_missing or not cuts.only_if_absent_is_missing:
            wanted = [
                (column, values)
                for column, values in cuts.columns
                if len(values) and column.source in pieces and not preprocessing.raw[column.source].labels
            ]
            for (column, _), crossing in zip(wanted, _crossings(preprocessing, pieces, wanted), strict=True):
                pieces[column.source].cut_after(np.unique(crossing.last))
    return pieces


def _crossings(
    preprocessing: Preprocessing, pieces: dict[int, _Pieces], wanted: Sequence[tuple[Column, Floats]]
) -> list[_Crossings]:
    by_feed = defaultdict(list)
    for column, bounds in wanted:
        by_feed[column.feed].append((column, bounds))
    found = {feed: iter(_bisect(preprocessing, pieces, feed, some)) for feed, some in by_feed.items()}
    return [next(found[column.feed]) for column, _ in wanted]


def _bisect(
    preprocessing: Preprocessing, pieces: dict[int, _Pieces], feed: Feed, wanted: list[tuple[Column, Floats]]
) -> list[_Crossings]:
    """Columns do not depend on each other, so one row of a table probes every raw column at once."""
    read = partial(_read, preprocessing, feed)
    ends = {
        source: np.concatenate([own.value(own.lows), own.value(own.highs), [np.nan]])
        for source, own in pieces.items()
    }
    places = [_places(column, 0, len(ends[column.source])) for column, _ in wanted]
    at_ends = read(np.hstack(places), np.concatenate([ends[column.source] for column, _ in wanted]))

    found, searches, places_searched, rows_taken = [], [], [], defaultdict[int, int](int)
    for (column, values), made in zip(wanted, _per_column(at_ends, places), strict=True):
        own, bounds = pieces[column.source], np.unique(values[~np.isnan(values)])
        first, final = made[:-1].reshape(2, -1, 1)
        last = np.where(final <= bounds, own.highs[:, None], own.lows[:, None] - 1)
        piece, bound = np.nonzero((first <= bounds) & (bounds < final))  # The ends settle all others.
        found.append((_Crossings(bounds, last, np.isnan(first[:, 0]), made[-1]), piece, bound))
        searches.append((own.lows[piece], own.highs[piece], bounds[bound]))
        places_searched.append(_places(column, rows_taken[column.source], len(piece)))
        rows_taken[column.source] += len(piece)

    lows, highs, limits = map(np.concatenate, zip(*searches, strict=True))
    where = np.hstack(places_searched)
    ranks = bisect_ranks(lambda values: read(where, values) <= limits, lows, highs, preprocessing.input_type)
    for (crossing, piece, bound), own_ranks in zip(found, _per_column(ranks, places_searched), strict=True):
        crossing.last[piece, bound] = own_ranks
    return [crossing for crossing, _, _ in found]


def _places(column: Column, first_row: int, count: int) -> Indices:
    """For each probe of a column: its row in the table, its raw column and its made column."""
    return np.array(
        [first_row + np.arange(count), np.full(count, column.source), np.full(count, column.index)]
    )


def _per_column(values: Any, places: Sequence[Indices]) -> list[Any]:
    return np.split(values, np.cumsum([each.shape[1] for each in places])[:-1])


def _read(preprocessing: Preprocessing, feed: Feed, places: Indices, values: Floats) -> Floats:
    """What the steps make of each raw value."""
    width = max(len(preprocessing.raw), len(preprocessing.columns))
    made, step = np.empty(len(values)), max(1, _CELLS_AT_ONCE // width)
    for start in range(0, places[0].max() + 1, step):
        chosen = (places[0] >= start) & (places[0] < start + step)
        row, source, index = places[:, chosen]
        rows = np.zeros((row.max() + 1 - start, len(preprocessing.raw)), preprocessing.input_type)
        rows[row - start, source] = values[chosen]
        made[chosen] = dense(feed(rows))[row - start, index]
    return made


def _left_runs(
    pieces: _Pieces, crossing: _Crossings, left: Intervals, missing_left: bool
) -> tuple[Indices, Indices]:
    """The first and last rank of each run of raw values that a split sends left, in order."""
    lows, highs = np.array(left).T
    after = crossing.last[:, crossing.bounds.searchsorted(np.nextafter(lows, -np.inf))] + 1
    firsts = np.where(lows == -np.inf, pieces.lows[:, None], after)
    lasts = crossing.last[:, crossing.bounds.searchsorted(highs)]
    if missing_left:
        lasts[crossing.is_missing, 0] = pieces.highs[crossing.is_missing]
    firsts, lasts = firsts[firsts <= lasts], lasts[firsts <= lasts]
    return np.setdiff1d(firsts, lasts + 1), np.setdiff1d(lasts, firsts - 1)


def _simplest_split(pieces: _Pieces, firsts: Indices, lasts: Indices) -> _Split:
    bottom, top = pieces.lows[0], pieces.highs[-1]
    if not len(firsts):
        return _Split(-np.inf, ())
    swapped = bool(lasts[-1] == top and not (len(firsts) == 1 and firsts[0] == bottom))
    if swapped:
        firsts, lasts = np.append(bottom, lasts[:-1] + 1), firsts - 1
        firsts, lasts = firsts[firsts <= lasts], lasts[firsts <= lasts]
    highs = pieces.ends(lasts).tolist()
    if len(firsts) == 1 and firsts[0] == bottom:
        return _Split(highs[0], (), swapped)
    lows = np.where(firsts == bottom, -np.inf, pieces.value(firsts)).tolist()
    return _Split(np.nan, tuple(zip(lows, highs, strict=True)), swapped)
