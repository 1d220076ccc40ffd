"""Witnesses for splits on sets that code looks up in a table, where each bit can be wrong by itself.

The splits on a feature cut its values into *stretches*. A looked-up split wants a sample in each stretch at which its
leaves can differ, NaN and zero among them, and the last value before each of its own ends. That is millions of goals,
so they are met in *sweeps*: the other features are fixed in a *context*, and the split's feature takes all values that
some split reached there still wants. A set of values is the bits of an int, so one walk serves a whole sweep.

- A context starts from the box of `Regions.differing_leaves` for one split, so it meets some of that split's goals. A
  goal is given up only if that exhaustive search finds no box, or if rounding hid it in several contexts.
- The context is then narrowed to reach as many of the other splits on the feature as it can.
- A split is *settled* if one sweep showed it on both sides, which exposes a wrong feature. `search.py` has the rest.

Example, in uint8: `(1 if u[0] in {2, 4} else 2) if u[1] <= 5 else 3`. One context, such as u[1] = 5, gives the samples
with u[0] = 0, 1, 2, 3, 4 and 5.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.oracle.witnesses.ranges import Range, union
from rfverify.oracle.witnesses.regions import Regions

_TRIES = 24  # Contexts in a row in which rounding may hide all that a split wants.
_TINY = 2.0**-126

Values = int
"""A set of one feature's values: bit i for its point i, and the bit after those for NaN."""
_Box = dict[int, Values]


class _Feature:
    """The first and the last point of each of its stretches."""

    def __init__(self, regions: Regions, splits: list[int]) -> None:
        firsts = {0, *(end + 2 for node in splits for end in ends_of(regions, node))}
        if regions.domain.numbers.is_float:
            firsts |= {regions.point_of(0.0), min(regions.point_of(0.0) + 2, regions.top)}
        self.points: Indices = np.array(sorted({*firsts, *(one - 2 for one in firsts if one), regions.top}))
        self.values: Floats = np.append(regions.points[self.points // 2], np.nan)
        self.nan: Values = 1 << len(self.points)
        self.numbers: Values = self.nan - 1
        self.anything: Values = self.numbers | self.nan * regions.domain.has_nan
        self.firsts: Values = _as_int(np.isin(self.points, list(firsts)))
        sizes = np.abs(self.values)
        self.usual: Values = _as_int((sizes == 0) | ((sizes > _TINY) & (sizes < np.inf)))
        """Few libraries take infinity, and not every processor a subnormal number."""

    def within(self, allowed: Range) -> Values:
        first, last, nan, holes = allowed
        ends = np.array([first, *holes, last] if first <= last else [], dtype=np.intp)
        ends[1::2] += 1
        places = self.points.searchsorted(ends).tolist()
        return sum(
            (1 << end) - (1 << start) for start, end in zip(places[::2], places[1::2], strict=True)
        ) | (self.nan * nan)

    def as_range(self, values: Values) -> Range:
        return union(self.points[_places(values & self.numbers)].repeat(2).tolist(), values >= self.nan)


def ends_of(regions: Regions, split: int) -> list[int]:
    """The last point before each place where the split's way may change."""
    ends = map(regions.at.__getitem__, regions.segments.get(split, (split,)))
    return [end for end in ends if 0 <= end < regions.top]


def _as_int(flags: Flags) -> Values:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _places(values: Values) -> Indices:
    octets = np.frombuffer(values.to_bytes((values.bit_length() + 7) // 8, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little"))


class Sweep:
    def __init__(self, regions: Regions, looked_up: Flags | None, random: np.random.Generator) -> None:
        self._regions, self._random, forest = regions, random, regions.forest
        self.settled: Flags = np.zeros(forest.row_count, dtype=np.bool_)
        """Splits that need no other witness, and those of their children that are leaves and need none."""
        self.masked: Flags = self.settled.copy()
        """Splits with a goal that rounding hid in every context that was tried."""
        self.samples: Floats = np.zeros((0, forest.feature_count))
        if looked_up is not None and looked_up.any():
            self._take(looked_up)

    def _take(self, looked_up: Flags) -> None:
        regions, forest, trees = self._regions, self._regions.forest, self._regions.effects.trees
        splits: dict[int, list[int]] = {feature: [] for feature in range(forest.feature_count)}
        for node in forest.splits.tolist():
            splits[regions.feature[node]].append(node)
        self._features = [_Feature(regions, some) for some in splits.values()]
        self._to_left: dict[int, Values] = {}
        self._boxes: dict[int, _Box] = {root: {} for root in forest.tree_roots.tolist()}
        """For each node that an input reaches."""
        wanted: dict[int, dict[int, Values]] = defaultdict(dict)
        for node in forest.splits[np.isin(trees[forest.splits], trees[looked_up])].tolist():  # Parents first.
            feature, own = regions.feature[node], self._features[regions.feature[node]]
            left = self._to_left[node] = own.within(regions.sides(node)[0])
            if (box := self._boxes.get(node)) is None:
                continue
            reaching = box.get(feature, own.anything)
            for child, side in ((regions.left[node], left), (regions.right[node], ~left)):
                if reaching & side and regions.left[child] >= 0:
                    self._boxes[child] = box | {feature: reaching & side}
            if looked_up[node]:
                ends = sum(1 << place for place in own.points.searchsorted(ends_of(regions, node)).tolist())
                wanted[feature][node] = reaching & (own.firsts | ends | own.nan)
        sweeps = (self._sweeps(feature, goals) for feature, goals in wanted.items())
        self.samples = np.concatenate([self.samples, *chain.from_iterable(sweeps)])
        children = np.concatenate([forest.left_child[self.settled], forest.right_child[self.settled]])
        self.settled[children[(forest.left_child[children] < 0) & ~regions.effects.is_maskable[children]]] = (
            True
        )

    def _sweeps(self, feature: int, wanted: dict[int, Values]) -> Iterator[Floats]:
        """The samples of each context in turn, until nothing is wanted."""
        regions, own = self._regions, self._features[feature]
        others = {
            node: [(one, values) for one, values in self._boxes[node].items() if one != feature]
            for node in wanted
        }

        def share(node: int) -> float:
            return sum(
                np.log2(values.bit_count() / len(self._features[one].values)) for one, values in others[node]
            )

        # The splits that fewest contexts reach choose first.
        wanted = {node: wanted[node] for node in sorted(wanted, key=share)}
        for node in list(wanted):
            tries = 0
            while node in wanted:
                inputs = regions.narrowed(regions.reaching(node) or {}, feature, own.as_range(wanted[node]))
                if not (found := regions.differing_leaves(node, inputs)):
                    del wanted[node]
                    break
                box = [one.anything for one in self._features]
                for one, allowed in found.box.items():
                    box[one] = self._features[one].within(allowed)
                # Where rounding hid the split, its context is drawn freely and asked about nothing else.
                sharing = [node] if tries else list(wanted)
                aimed_at, context = box[feature], self._context(box, (others[one] for one in sharing))
                reached = {
                    one: wanted[one]
                    for one in sharing
                    if all(context[other] & allowed for other, allowed in others[one])
                }
                shown, kept = self._shown(feature, context, reached), 0
                for one, values in shown.items():
                    self.settled[one] |= 0 != values & self._to_left[one] != values
                    kept |= values
                tries = 0 if shown[node] else tries + 1
                if tries >= _TRIES:  # The leaves still differ on these samples.
                    assert not found.is_clear
                    self.masked[node], shown[node], kept = True, aimed_at, kept | aimed_at
                for one, values in shown.items():
                    wanted[one] &= ~values
                    if not wanted[one]:
                        del wanted[one]
                yield self._filled(feature, context, _places(kept))

    def _context(self, box: list[Values], others: Iterator[list[tuple[int, Values]]]) -> list[Values]:
        """One value for each feature, within the box and within as many of the other boxes as fit."""
        for other in others:
            if all(box[one] & values for one, values in other):
                for one, values in other:
                    box[one] &= values
        choices = (values & own.usual or values for values, own in zip(box, self._features, strict=True))
        return [1 << int(self._random.choice(_places(values))) for values in choices]

    def _filled(self, feature: int, context: list[Values], places: Indices) -> Floats:
        fixed = [
            own.values[value.bit_length() - 1] for value, own in zip(context, self._features, strict=True)
        ]
        samples = np.tile(fixed, (len(places), 1))
        samples[:, feature] = self._features[feature].values[places]
        return samples

    def _shown(self, feature: int, context: list[Values], reached: dict[int, Values]) -> dict[int, Values]:
        """For each split, those of its values at which the other way would change the output."""
        regions, shown, doubtful = self._regions, dict.fromkeys(reached, 0), defaultdict[int, Values](int)
        for node, values in reached.items():
            for first, some in self._leaves(regions.left[node], feature, context, values):
                for second, both in self._leaves(regions.right[node], feature, context, some):
                    if regions.is_clear(first, second):
                        shown[node] |= both
                    elif regions.effects.keys[first] != regions.effects.keys[second]:
                        doubtful[node] |= both
        if (
            doubtful
        ):  # Only the reference can tell. It is quickest if the questions on one sample come together.
            places = list(map(_places, doubtful.values()))
            nodes = np.repeat(list(doubtful), list(map(len, places)))
            distinct, which = np.unique(np.concatenate(places), return_inverse=True)
            order, shows = np.argsort(which, kind="stable"), np.zeros(len(which), dtype=np.bool_)
            samples = self._filled(feature, context, distinct)
            shows[order] = regions.effects.node_shows(samples, which[order], nodes[order])
            parts = np.split(shows, np.cumsum(list(map(len, places))))
            for node, asked, answers in zip(doubtful, places, parts, strict=False):
                shown[node] |= _as_int(np.bincount(asked[answers]) > 0)
        return shown

    def _leaves(
        self, start: int, feature: int, context: list[Values], values: Values
    ) -> list[tuple[int, Values]]:
        """Where the values of a sweep end, from this node on."""
        left, right, features, to_left = (
            self._regions.left,
            self._regions.right,
            self._regions.feature,
            self._to_left,
        )
        todo, leaves = [(start, values)], []
        for node, some in todo:
            while left[node] >= 0 and some:
                if features[node] != feature:
                    node = left[node] if to_left[node] & context[features[node]] else right[node]
                    continue
                if inside := some & to_left[node]:
                    todo.append((left[node], inside))
                node, some = right[node], some ^ inside
            if some:
                leaves.append((node, some))
        return leaves
