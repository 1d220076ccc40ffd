"""Prove from the guards that every input enables exactly one transition of each tree.

Neighbouring guards that share no input and differ in one feature are merged, which never changes how many hold on an
input. A right tree ends as the one guard that always holds. Whatever else is left is searched, by cutting the inputs
along the guards, for a cell on which none holds or several do.

Leaving NaN aside, `a <= 1`, `a > 1 and b <= 2` and `a > 1 and b > 2` merge to `a <= 1` and `a > 1`, and then to `true`.
Without the last guard nothing merges, and the cuts find the cell `a > 1 and b > 2`.

The other invariants follow. A tree has one ready token, so it fires once and the collector gets one token
with each index. The combining transition needs all of those, so it fires last and once. It orders them by
index, and no firing changes the input, so the order of firing cannot show in the result.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rfverify.oracle.petri.guards import ANYTHING, NOTHING, Guard, Span, can_hold, only, with_span
from rfverify.oracle.petri.net import Net, Transition


@dataclass(frozen=True)
class Violation:
    """An input on which a tree has no enabled transition, or several."""

    tree: int
    sample: tuple[float, ...]
    nodes: tuple[int, ...]
    """Of the transitions that are enabled."""

    def __str__(self) -> str:
        if not self.nodes:
            return f"a guard is missing: no transition of tree {self.tree} is enabled"
        return f"guards overlap: nodes {', '.join(map(str, self.nodes))} of tree {self.tree} are all enabled"


def violations(net: Net) -> Iterator[Violation]:
    """One for each tree whose guards do not partition the inputs. None at all is the proof."""
    for tree, subnet in enumerate(net.subnets()):
        cell = _miscovered(merged(transition.guard for transition in subnet))
        if cell is not None:
            sample = tuple(cell.get(feature, ANYTHING).example() for feature in range(net.feature_count))
            point = {feature: only(value) for feature, value in enumerate(sample)}
            nodes = tuple(one.node for one in subnet if not _cuts(one.guard, point))
            yield Violation(tree, sample, nodes)


def never_enabled(net: Net) -> list[Transition]:
    return [transition for transition in net.transitions if not can_hold(transition.guard)]


def merged(guards: Iterable[Guard]) -> list[Guard]:
    """Fewer guards, of which just as many hold on every input.

    Two disjoint neighbours are replaced by their union wherever that is a guard. This is sound for any
    guards in any order. A tree's, from left to right, end as the one guard that always holds, after work
    in proportion to their total length.
    """
    stack: list[Guard] = []
    for guard in filter(can_hold, guards):
        while stack and (union := _union(stack[-1], guard)) is not None:
            stack.pop()
            guard = union
        stack.append(guard)
    return stack


def _union(first: Guard, second: Guard) -> Guard | None:
    differing = {feature for feature, _ in first.items() ^ second.items()}
    if len(differing) != 1:
        return None
    feature = differing.pop()
    span = first.get(feature, ANYTHING).join(second.get(feature, ANYTHING))
    return None if span is None else with_span(first, feature, span)


def _miscovered(guards: list[Guard]) -> Guard | None:
    """A cell of inputs on all of which no guard holds, or more than one.

    Cells are cut along the guards that touch them, so the search is exact for any guards.
    """
    cells: list[tuple[Guard, list[Guard]]] = [({}, guards)]
    while cells:
        cell, touching = cells.pop()
        # What is left of a tree has its topmost branch at one end, and a cut along that divides no other.
        ends = [cuts for guard in touching[:1] + touching[-1:] if (cuts := _cuts(guard, cell))]
        if not ends:
            if len(touching) != 1:
                return cell
            continue
        feature, span = min(ends, key=len)[0]
        for side in (span.outside(), span):
            part = cell.get(feature, ANYTHING).meet(side)
            if part != NOTHING:
                inside = [one for one in touching if feature not in one or one[feature].meet(part) != NOTHING]
                cells.append((with_span(cell, feature, part), inside))
    return None


def _cuts(guard: Guard, cell: Guard) -> list[tuple[int, Span]]:
    """The guard's conditions that fail somewhere in the cell."""
    return [
        (feature, span)
        for feature, span in guard.items()
        if (values := cell.get(feature, ANYTHING)) != span and values.meet(span) != values
    ]
