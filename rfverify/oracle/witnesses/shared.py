"""Witnesses for a value that several splits share, as a cut or a row of bits in a table.

If it is wrong, the code reads one value of a feature as another, and all those splits turn at once. Their changes can
cancel out, as two votes do, on the very samples that show each split alone. So the values that could be confused form a
*group*, which is tried in one context after another, and parted wherever the forest's output tells them apart.
Every group is tried, since even leaves that all differ can have equal differences.

If a group holds together, an exhaustive search asks whether any one tree tells its values apart. If none does, no fault
can show. Otherwise the last contexts come from that search, and if they part nothing the splits are *masked together*.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.model.forest import Forest
from rfverify.model.quantizing import splits_by_feature
from rfverify.oracle.reference import combine
from rfverify.oracle.witnesses.masking import into
from rfverify.oracle.witnesses.ranges import ONLY_NAN, Box, Range, exactly
from rfverify.oracle.witnesses.regions import Regions
from rfverify.oracle.witnesses.sweep import ends_of

_TRIES = 64  # Contexts in a row that part nothing.
_FEW_TRIES = 4  # After these, a group is dropped if no tree tells its values apart.
_STEERED_TRIES = 8, 16, 32, 64  # These contexts are made to reach one of the group's splits.
_TREES_AVOIDED = 8
_LAST_TRIES, _BOXES_FOR_A_SPLIT = 256, 64
_CELLS_IN_A_ROUND = 200_000


class _Group(NamedTuple):
    feature: int
    splits: list[int]
    stretches: Floats
    """Rows of a first and a last value, between which no split turns."""
    tries: int = 0
    boxes: dict[int, list[Box]] | None = None
    """For the last tries: by split, contexts in which it leads two of the values to leaves that differ."""


def shared_witnesses(
    regions: Regions, earlier: Floats, looked_up: Flags, random: np.random.Generator, *, shares_cuts: bool
) -> tuple[Floats, Flags]:
    """Those that are not among the earlier samples, and which splits are masked together.

    Look-ups always share their cuts, and other splits may.
    """
    effects, found, masked = regions.effects, [earlier[:0]], np.zeros_like(looked_up)
    groups = list(_groups(regions, looked_up, shares_cuts))
    orders = {feature: np.argsort(earlier[:, feature]) for feature in {group.feature for group in groups}}
    columns = {feature: earlier[order, feature] for feature, order in orders.items()}
    forest = regions.forest

    def reaching_one(splits: list[int], turn: int) -> Floats:
        """A sample that reaches one of them, if any does, in each of their trees by turns. It avoids some others."""
        owners = effects.trees[splits]
        own, *others = np.roll(np.unique(owners), turn)
        chosen = int(random.choice(np.array(splits)[owners == own]))
        roots = forest.tree_roots[others[:_TREES_AVOIDED]].tolist()
        box: Box = {}
        for node in (chosen, *(_leaf_avoiding(forest, root, set(splits), random) for root in roots)):
            for feature, allowed in (regions.reaching(node) or {}).items():
                box = regions.narrowed(box, feature, allowed) or box
        sample: Floats = random.choice(regions.points, forest.feature_count)
        sample[list(box)] = regions.bounds([box])[0, 0, list(box)]
        return sample

    def last_contexts(boxes: list[Box]) -> Floats:
        """Mixtures of the earlier samples, moved into these boxes by turns."""
        shape = _LAST_TRIES, forest.feature_count
        mixed = np.take_along_axis(earlier, random.integers(len(earlier), size=shape), axis=0)
        order = np.resize(random.permutation(len(boxes)), _LAST_TRIES).tolist()
        return into(regions.bounds([boxes[place] for place in order]), mixed)

    def contexts_of(group: _Group, most: int) -> Floats:
        """A sample that has one of the values is most likely to reach a split that parts them.

        A group that has long held together gets several contexts at once, which spares most rounds.
        """
        feature, splits, stretches, tries, boxes = group
        if boxes:
            return last_contexts([box for some in boxes.values() for box in some])
        count = max(1, min(tries, _TRIES - tries, most))
        own, among, other = random.random((3, count))
        values = stretches[:, 0].take((own * len(stretches)).astype(np.intp))
        first, end = columns[feature].searchsorted(values), columns[feature].searchsorted(values, "right")
        contexts: Floats = earlier[orders[feature].take(end - 1 - (among * (end - first)).astype(np.intp))]
        if tries > 1:  # Then half of its features come from any other.
            others = earlier[(other * len(earlier)).astype(np.intp)]
            contexts = np.where(random.random(contexts.shape) < 0.5, others, contexts)
        # All the earlier samples that reach one of the splits may reach another too.
        for turn, steered in enumerate(_STEERED_TRIES):
            if tries < steered <= tries + count:
                contexts[steered - tries - 1] = reaching_one(splits, turn)
        return contexts

    def in_contexts(group: _Group, most: int) -> Floats:
        """By context and stretch."""
        samples: Floats = contexts_of(group, most)[:, None].repeat(len(group.stretches), axis=1)
        samples[:, :, group.feature] = group.stretches[:, 0]
        return samples

    while groups:
        most = _CELLS_IN_A_ROUND // (earlier.shape[1] * sum(len(group.stretches) for group in groups))
        tried = [in_contexts(group, most) for group in groups]
        rows = np.concatenate([samples.reshape(-1, earlier.shape[1]) for samples in tried])
        answers = combine(forest, effects.traversal.leaves_by_tree(rows), len(rows), effects.numbers)
        keys, still_open, start = list(map(np.ndarray.tobytes, answers.table())), list[_Group](), 0
        for group, contexts in zip(groups, tried, strict=True):
            feature, splits, stretches, tries, boxes = group
            size = len(stretches)
            outputs = [
                keys[start + size * place : start + size * (place + 1)] for place in range(len(contexts))
            ]
            start += size * len(contexts)
            if parting := [place for place, some in enumerate(outputs) if len(set(some)) > 1]:
                samples, parts = contexts[parting[0]].copy(), defaultdict[bytes, list[int]](list)
                for place, key in enumerate(outputs[parting[0]]):
                    parts[key].append(place)
                found += samples.copy(), samples
                samples[:, feature] = stretches[:, 1]
                still_open += (
                    _Group(feature, splits, stretches[part]) for part in parts.values() if part[1:]
                )
            elif (made := tries + len(contexts)) < _TRIES:
                if not tries < _FEW_TRIES <= made or any(_telling_boxes(regions, group, 1)):
                    still_open.append(group._replace(tries=made))
            elif boxes:
                masked[list(boxes)] = True
            elif boxes := dict(_telling_boxes(regions, group, _BOXES_FOR_A_SPLIT)):
                still_open.append(group._replace(tries=_TRIES, boxes=boxes))
        groups = still_open
    new = {sample.tobytes(): sample for sample in np.concatenate(found)}
    for sample in earlier if new else ():
        new.pop(sample.tobytes(), None)
    return np.reshape(list(new.values()), (-1, earlier.shape[1])), masked


def _telling_boxes(regions: Regions, group: _Group, most: int) -> Iterator[tuple[int, list[Box]]]:
    """Some for each split that has any. If no tree tells the first value from another, none tells any two apart."""
    values, splits, found = group.stretches[:, 0], np.array(group.splits), set[int]()
    ranges = [ONLY_NAN if np.isnan(value) else exactly(regions.point_of(value)) for value in values]
    ways = (regions.effects.traversal.goes_left(splits, np.full(len(splits), value)) for value in values)
    first = next(ways)
    for other, way in zip(ranges[1:], ways, strict=True):
        for split in splits[way != first].tolist():
            if split not in found:
                differing = _differing(regions, split, ranges[0], other)
                if boxes := list(islice(differing, most)):
                    found.add(split)
                    yield split, boxes


def _differing(regions: Regions, split: int, one: Range, other: Range) -> Iterator[Box]:
    """All contexts in which both values come to the split, and go on to leaves that differ."""
    own, keys, box = regions.feature[split], regions.effects.keys, regions.reaching(split)
    if box is None or not (regions.narrowed(box, own, one) and regions.narrowed(box, own, other)):
        return
    for first, reaching in regions.reachable([split], box | {own: one}):
        if regions.left[first] < 0:
            for second, both in regions.reachable([split], reaching | {own: other}):
                if regions.left[second] < 0 and keys[first] != keys[second]:
                    yield both.copy()


def _leaf_avoiding(forest: Forest, root: int, splits: set[int], random: np.random.Generator) -> int:
    """One under none of these splits, or else the root."""
    todo = [root]
    while todo:
        if forest.left_child[node := todo.pop()] < 0:
            return node
        if node not in splits:
            children = [int(forest.left_child[node]), int(forest.right_child[node])]
            todo += children if random.random() < 0.5 else children[::-1]
    return root


def _groups(regions: Regions, looked_up: Flags, shares_cuts: bool) -> Iterator[_Group]:
    """All the stretches of a look-up. Of other features, the two sides of a shared cut, and NaN with the ends."""
    forest, nan = regions.forest, [[np.nan] * 2] * regions.domain.has_nan
    with_rows, on_feature = set(forest.feature_index[looked_up].tolist()), splits_by_feature(forest)
    sharing = defaultdict[int, defaultdict[int, list[int]]](lambda: defaultdict(list))
    for node in forest.splits.tolist():
        if shares_cuts or regions.feature[node] in with_rows:
            by_end = sharing[regions.feature[node]]
            for end in ends_of(regions, node):
                by_end[end].append(node)

    def stretches(firsts: list[int], lasts: list[int], more: list[list[float]]) -> Floats:
        return np.vstack([regions.points[np.column_stack([firsts, lasts]) // 2], *more])

    for feature, by_end in sharing.items():
        splits = on_feature[feature].tolist()
        if feature in with_rows:
            lasts = sorted(by_end)
            zero = [[0.0] * 2] * regions.domain.numbers.is_float  # It has a row of its own.
            firsts = [0, *(end + 2 for end in lasts)]
            yield _Group(feature, splits, stretches(firsts, [*lasts, regions.top], nan + zero))
        elif sum(map(len, by_end.values())) > 1:
            for end, some in by_end.items():
                if len(some) > 1:
                    yield _Group(feature, some, stretches([end, end + 2], [end, end + 2], []))
            if nan:
                yield _Group(feature, splits, stretches([0, regions.top], [0, regions.top], nan))
