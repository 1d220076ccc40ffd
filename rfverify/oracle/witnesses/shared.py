"""Witnesses for a value that several splits share, as a cut or a row of bits in a table.

If it is wrong, the code reads one value of a feature as another, and all those splits turn at once. Their changes can
cancel out, as two votes do, on the very samples that show each split alone. So the values that could be confused form a
*group*, which is tried in one context after another, and parted wherever the forest's output tells them apart.
Every group is tried, since even leaves that all differ can have equal differences. That search is not exhaustive.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.model.forest import Forest
from rfverify.model.quantizing import splits_by_feature
from rfverify.oracle.reference import combine
from rfverify.oracle.witnesses.ranges import Box
from rfverify.oracle.witnesses.regions import Regions
from rfverify.oracle.witnesses.sweep import ends_of

_TRIES = 64  # Contexts in a row that part nothing.
_STEERED_TRIES = 8, 16, 32, 64  # These contexts are made to reach one of the group's splits.
_TREES_AVOIDED = 8
_CELLS_IN_A_ROUND = 200_000


class _Group(NamedTuple):
    feature: int
    splits: list[int]
    stretches: Floats
    """Rows of a first and a last value, between which no split turns."""
    tries: int = 0


def shared_witnesses(
    regions: Regions, earlier: Floats, looked_up: Flags, random: np.random.Generator, *, shares_cuts: bool
) -> Floats:
    """Those that are not among the earlier samples. Look-ups always share their cuts, and other splits may."""
    effects, found = regions.effects, [earlier[:0]]
    groups = list(_groups(regions, looked_up, shares_cuts))
    orders = {feature: np.argsort(earlier[:, feature]) for feature in {group.feature for group in groups}}
    columns = {feature: earlier[order, feature] for feature, order in orders.items()}
    forest, parents = regions.forest, np.full(regions.forest.row_count, -1)
    parents[forest.left_child[forest.splits]] = parents[forest.right_child[forest.splits]] = forest.splits

    def reaching_one(splits: list[int], turn: int) -> Floats:
        """A sample that reaches one of them, if any does, in each of their trees by turns. It avoids some others."""
        owners = effects.trees[splits]
        own, *others = np.roll(np.unique(owners), turn)
        chosen = int(random.choice(np.array(splits)[owners == own]))
        roots = forest.tree_roots[others[:_TREES_AVOIDED]].tolist()
        box: Box = {}
        for node in (chosen, *(_leaf_avoiding(forest, root, set(splits), random) for root in roots)):
            while (parent := int(parents[node])) >= 0:
                side = regions.sides(parent)[node == regions.right[parent]]
                box, node = regions.narrowed(box, regions.feature[parent], side) or box, parent
        sample: Floats = random.choice(regions.points, forest.feature_count)
        sample[list(box)] = regions.bounds([box])[0, 0, list(box)]
        return sample

    def in_contexts(group: _Group, most: int) -> Floats:
        """By context and stretch. A sample that has one of the values is most likely to reach a split that parts them.

        A group that has long held together gets several contexts at once, which spares most rounds.
        """
        feature, splits, stretches, tries = group
        count = max(1, min(tries, _TRIES - tries, most))
        own, among, other = random.random((3, count))
        values = stretches[:, 0].take((own * len(stretches)).astype(np.intp))
        first, end = columns[feature].searchsorted(values), columns[feature].searchsorted(values, "right")
        contexts = earlier[orders[feature].take(end - 1 - (among * (end - first)).astype(np.intp))]
        if tries > 1:  # Then half of its features come from any other.
            others = earlier[(other * len(earlier)).astype(np.intp)]
            contexts = np.where(random.random(contexts.shape) < 0.5, others, contexts)
        # All the earlier samples that reach one of the splits may reach another too.
        for turn, steered in enumerate(_STEERED_TRIES):
            if tries < steered <= tries + count:
                contexts[steered - tries - 1] = reaching_one(splits, turn)
        samples: Floats = contexts[:, None].repeat(len(stretches), axis=1)
        samples[:, :, feature] = stretches[:, 0]
        return samples

    while groups:
        most = _CELLS_IN_A_ROUND // (earlier.shape[1] * sum(len(group.stretches) for group in groups))
        tried = [in_contexts(group, most) for group in groups]
        rows = np.concatenate([samples.reshape(-1, earlier.shape[1]) for samples in tried])
        answers = combine(forest, effects.traversal.leaves_by_tree(rows), len(rows), effects.numbers)
        keys, still_open, start = list(map(np.ndarray.tobytes, answers.table())), list[_Group](), 0
        for (feature, splits, stretches, tries), contexts in zip(groups, tried, strict=True):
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
            elif tries + len(contexts) < _TRIES:
                still_open.append(_Group(feature, splits, stretches, tries + len(contexts)))
        groups = still_open
    new = {sample.tobytes(): sample for sample in np.concatenate(found)}
    for sample in earlier if new else ():
        new.pop(sample.tobytes(), None)
    return np.reshape(list(new.values()), (-1, earlier.shape[1]))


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
