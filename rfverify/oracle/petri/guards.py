"""Guards as exact sets of binary64 inputs."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import inf, isnan, nan, nextafter
from typing import NamedTuple

Interval = tuple[float, float]


class Span(NamedTuple):
    """The values that one feature may take: the numbers from `low` to `high`, both included, less any
    gaps, and maybe NaN.

    With closed ends a span is empty exactly when low > high, also between adjacent doubles and at the
    infinities. The two zeros are one value, as they are to every comparison.
    """

    low: float
    high: float
    missing: bool
    gaps: tuple[Interval, ...] = ()
    """In rising order, each with a number of the span on either side."""

    @property
    def intervals(self) -> list[Interval]:
        lows = [self.low, *(nextafter(last, inf) for _, last in self.gaps)]
        highs = [*(nextafter(first, -inf) for first, _ in self.gaps), self.high]
        return list(zip(lows, highs, strict=True)) if self.has_numbers else []

    @property
    def has_numbers(self) -> bool:
        return self.low <= self.high

    def example(self) -> float:
        """The member nearest to zero."""
        return min((min(max(0.0, low), high) for low, high in self.intervals), key=abs, default=nan)

    def meet(self, other: "Span") -> "Span":
        if self.gaps or other.gaps:
            excluded = self.outside().intervals + other.outside().intervals
            return span_of(excluded, not (self.missing and other.missing)).outside()
        low = self.low if self.low > other.low else other.low
        high = self.high if self.high < other.high else other.high
        missing = self.missing and other.missing
        return Span(low, high, missing) if low <= high else ONLY_MISSING if missing else NOTHING

    def join(self, other: "Span") -> "Span | None":
        """The union, if the two share no value."""
        if self.meet(other) != NOTHING:
            return None
        return span_of(self.intervals + other.intervals, self.missing or other.missing)

    def outside(self) -> "Span":
        """Every other value."""
        if not self.has_numbers:
            return Span(-inf, inf, not self.missing)
        below = [(-inf, nextafter(self.low, -inf))] if self.low > -inf else []
        above = [(nextafter(self.high, inf), inf)] if self.high < inf else []
        return span_of([*below, *self.gaps, *above], not self.missing)


def span_of(intervals: Iterable[Interval], missing: bool) -> Span:
    """The union of intervals, which may overlap or touch."""
    apart: list[Interval] = []
    for low, high in sorted(intervals):
        if apart and low <= nextafter(apart[-1][1], inf):
            apart[-1] = apart[-1][0], max(high, apart[-1][1])
        else:
            apart.append((low, high))
    gaps = tuple((nextafter(first[1], inf), nextafter(second[0], -inf)) for first, second in pairwise(apart))
    return Span(apart[0][0], apart[-1][1], missing, gaps) if apart else Span(inf, -inf, missing)


ANYTHING = Span(-inf, inf, True)
ONLY_MISSING = Span(inf, -inf, True)
NOTHING = Span(inf, -inf, False)

Guard = Mapping[int, Span]
"""Holds when every feature that it names is in its span."""


def at_most(threshold: float, missing: bool) -> Span:
    return Span(-inf, threshold, missing)


def more_than(threshold: float, missing: bool) -> Span:
    return Span(nextafter(threshold, inf), inf, missing) if threshold < inf else Span(inf, -inf, missing)


def only(value: float) -> Span:
    return ONLY_MISSING if isnan(value) else Span(value, value, False)


def with_span(guard: Guard, feature: int, span: Span) -> Guard:
    """A copy with one span replaced. A free feature is left out, so that equal sets are equal guards."""
    changed = {**guard, feature: span}
    if span == ANYTHING:
        del changed[feature]
    return changed


def narrowed(guard: Guard, feature: int, span: Span) -> Guard:
    return with_span(guard, feature, guard[feature].meet(span) if feature in guard else span)


def can_hold(guard: Guard) -> bool:
    return NOTHING not in guard.values()
