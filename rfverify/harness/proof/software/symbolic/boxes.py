"""Sets of one feature's bit patterns, and boxes of such sets.

A set is a rising tuple of cuts: (3, 5, 9, 10) holds 3, 4 and 9. Patterns are unsigned, whatever the type.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

_CLOSER_LOOKS, _FAR_BACK = 1000, 40

Patterns = tuple[int, ...]

Box = dict[int, Patterns]
"""For some features a set that is not empty, and any value for the others. A box is never changed once made."""


def runs(patterns: Patterns) -> Iterator[tuple[int, int]]:
    """The start of each run of patterns, and the first pattern after it."""
    return zip(patterns[::2], patterns[1::2], strict=True)


def from_runs(found: Iterable[tuple[int, int]]) -> Patterns:
    cuts: list[int] = []
    for start, end in sorted(found):
        if cuts and start <= cuts[-1]:
            cuts[-1] = max(end, cuts[-1])
        elif start < end:
            cuts += start, end
    return tuple(cuts)


@lru_cache(maxsize=1 << 16)
def split(whole: Patterns, by: Patterns) -> tuple[Patterns, Patterns]:
    """The patterns of `whole` that are in `by`, and those that are not."""
    parts: tuple[list[int], list[int]] = [], []
    for index in range(0, len(whole), 2):
        start, end = whole[index], whole[index + 1]
        first, last = bisect_right(by, start), bisect_left(by, end)
        parts[first & 1].append(start)
        if first < last:
            parts[0].extend(by[first:last])
            parts[1].extend(by[first:last])
        parts[last & 1].append(end)
    return tuple(parts[1]), tuple(parts[0])


def hull(first: Box, second: Box, everything: Patterns) -> Box:
    """The least box that holds both."""
    if first is second:
        return first
    box = {}
    for feature, ours in first.items():
        if (theirs := second.get(feature)) is ours:
            box[feature] = ours
        elif theirs and (both := from_runs([*runs(ours), *runs(theirs)])) != everything:
            box[feature] = both
    return box


@dataclass(frozen=True, eq=False, slots=True)
class Inputs:
    """Those in the box that are also on one side of each merger. A merged path keeps its sides for a closer look."""

    box: Box
    mergers: tuple["Merger", ...] = ()
    """The latest is last."""

    def copy(self) -> "Inputs":
        return Inputs(self.box, self.mergers)

    def narrowed(self, box: Box) -> "Inputs":
        """To a part of the box."""
        return self if box is self.box else Inputs(box, self.mergers)

    def within(self, other: "Inputs") -> "Inputs | None":
        """Those that are in both, or None if the boxes show that there are none."""
        box = self.box
        for feature, patterns in other.box.items():
            if (ours := box.get(feature)) is not patterns:
                if not (both := split(ours, patterns)[0] if ours else patterns):
                    return None
                box = box if both == ours else box | {feature: both}
        mergers = self.mergers or other.mergers
        if self.mergers and other.mergers:
            mergers = tuple(sorted({*self.mergers, *other.mergers}, key=attrgetter("time")))
        return self if box is self.box and mergers == self.mergers else Inputs(box, mergers)

    def parts(self) -> list["Inputs"]:
        """Undo the latest merger."""
        rest, latest = Inputs(self.box, self.mergers[:-1]), self.mergers[-1]
        return [part for side in (latest.first, latest.second) if (part := side.within(rest))]

    def some(self) -> Box | None:
        """None if there surely are none. Otherwise a box that is likely to lie wholly within them."""
        todo = [(self, 0)]
        for _ in range(_CLOSER_LOOKS):
            if not todo or not todo[-1][0].mergers or todo[-1][1] > _FAR_BACK:
                break
            inputs, depth = todo.pop()
            todo += [(part, depth + 1) for part in inputs.parts()]
        return todo[-1][0].box if todo else None

    def merged(self, other: "Inputs", everything: Patterns) -> "Inputs":
        if self is other:
            return self
        differing = {feature for feature, _ in self.box.items() ^ other.box.items()}
        if self.mergers == other.mergers and len(differing) <= 1:  # The hull then holds nothing else.
            return Inputs(hull(self.box, other.box, everything), self.mergers)
        time = 1 + max((merger.time for merger in self.mergers + other.mergers), default=0)
        return Inputs(hull(self.box, other.box, everything), (Merger(self, other, time),))


@dataclass(frozen=True, eq=False, slots=True)
class Merger:
    first: Inputs
    second: Inputs
    time: int


class Sides(NamedTuple):
    """Of a SELECT that merged two paths: wherever its value matters, each arm is chosen only by these inputs.

    An arm may hold mergers that say nothing of other inputs. So a rule that rebuilds such a SELECT must keep its sides.
    """

    then: Inputs
    otherwise: Inputs
    both: Inputs | None
    """Set if no other path was merged after these two, at that place in the code."""
