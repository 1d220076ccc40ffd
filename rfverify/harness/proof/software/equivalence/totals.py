"""Recognise the running totals of code that adds each leaf in a branch of its own.

Merging such branches leaves SELECT(c, total + 1.5, total + 2.5), with the inputs that take each *arm*. If the model's
next tree gives 1.5 on the first arm's inputs and 2.5 on the other's, the whole is total + that tree, and is replaced.

The conditions are never looked at, which is what makes this hold up. A compiler may jump from a leaf straight into the
middle of the next tree, or add two trees' leaves in advance, and the conditions then involve many trees. Each arm still
has a plain box, and its amount is that of a few trees.
"""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from rfverify.harness.proof.software.equivalence.specification import Addend, Specification
from rfverify.harness.proof.software.machine.pcode import to_float
from rfverify.harness.proof.software.symbolic.boxes import Box, Inputs
from rfverify.harness.proof.software.symbolic.ranges import Varies
from rfverify.harness.proof.software.symbolic.terms import Term, Value, Values, merger_in, ones, sign_bit
from rfverify.harness.proof.software.symbolic.widths import Widths

_TOO_MANY = 10**7
_MOST_SUBSETS = 256
_MOST_LEAVES = 64
_MOST_MISSES = 2


class _Arm(NamedTuple):
    inputs: Inputs
    amounts: Values
    """They are added in this order."""


class Totals:
    def __init__(self, specification: Specification, widths: Widths) -> None:
        self.specification, self.cases, self.terms = specification, specification.cases, specification.terms
        self.widths = widths
        self._last_tree = 0
        self._never_minus_zero: dict[Term, bool] = {}
        self._takes_no_nan: dict[Term, bool] = {}
        self._amounts: dict[Term, Values | None] = {}
        self._counts: dict[Term, int] = {}
        self._recognised: dict[Value, Value] = {}
        self._misses: dict[Value, int] = {}
        """How many additions in a row, up to this one, were not recognised."""
        self._some = cache(Inputs.some)

    def recognised(self, merger: Term) -> Value:
        """A term with no branches that equals it on all the inputs that reach it; or else itself."""
        if merger not in self._recognised:
            self._recognised[merger] = merger
            # A link's sum of exponentials is no sum of trees, and each further term would double the work.
            misses = max(self._misses.get(arg, 0) for arg in merger.args) if merger.op == "FLOAT_ADD" else 0
            is_likely = misses < _MOST_MISSES and self.count_arms(merger) < _TOO_MANY
            for add, sums in self.specification.addends(merger.size).items() if is_likely else ():
                with suppress(Varies):
                    if (found := self._as_sum(merger, add, sums)) is not None:
                        self._recognised[merger] = found
                        break
            else:
                self._misses[merger] = misses + 1
            self._some.cache_clear()
        return self._recognised[merger]

    def as_addend(self, amount: Value) -> Value:
        """The model's own term, if this is another function of the same tree with the same values."""
        if isinstance(amount, int):
            return amount
        specification, core = self.specification, self.cases.core(amount)
        if (tree := specification.tree_of.get(core)) is not None:
            with suppress(Varies):
                table = self.cases.function(amount, core, self.cases.values(core, {}))
                for add in specification.addends(amount.size):
                    for one in specification.by_term(amount.size, add).values():
                        if one.tree == tree and all(
                            one.patterns[leaf] & ones(amount.size) == value for leaf, value in table.items()
                        ):
                            return one.term
        return amount

    def count_arms(self, value: Value) -> int:
        """At most; and never more than could be gone through."""
        if isinstance(value, int):
            return 1
        if value not in self._counts:
            merger = None if value.op in ("INT_ADD", "FLOAT_ADD") else merger_in(value)
            if merger is value or value.op in ("INT_ADD", "FLOAT_ADD"):
                first, second = self.count_arms(value.args[-2]), self.count_arms(value.args[-1])
                self._counts[value] = min(first + second if merger else first * second, _TOO_MANY)
            else:
                self._counts[value] = self.count_arms(merger or 0)
        return self._counts[value]

    def _as_sum(self, merger: Term, add: str, sums: list[list[Addend]]) -> Value | None:
        arms = self._limited(self._arms(merger, Inputs({}), add))
        if (found := self._of_arms(arms, add, sums, merger.size)) is not None:
            return found
        real = self._limited(arm for arm in arms if self._some(arm.inputs) is not None)
        return self._of_arms(real, add, sums, merger.size, with_care=True)

    def _of_arms(
        self, arms: list[_Arm], add: str, sums: list[list[Addend]], size: int, *, with_care: bool = False
    ) -> Value | None:
        common, arms = _without_common(arms, any_order=add == "INT_ADD")
        if add == "FLOAT_ADD" and not all(self.takes_no_nan(one, size) for one in common):
            return None
        own = self.specification.by_term(size, add)
        present = sorted(
            {own[one] for arm in arms for one in arm.amounts if one in own}, key=lambda one: one.tree
        )
        latest = max((own[one] for one in common if one in own), key=lambda one: one.tree, default=None)
        hint = present[0].tree if present else latest.tree + 1 if latest else self._last_tree
        if guide := next(iter(present), latest):
            sums = [sums[guide.sum], *sums[: guide.sum], *sums[guide.sum + 1 :]]
        # A tree may have fitted an earlier merger only by chance. The second try takes no such tree on trust.
        for kept in (own, {}) if present and with_care else (own if present else {},):
            parts = self._limited(part for arm in arms for part in self._settled(arm, kept))
            if not common and not kept and (found := self._of_choice(parts, hint, add, size)) is not None:
                return found
            for addends in sums:
                self.cases.deadline.check()
                if add == "INT_ADD":
                    found = self._whole_sum(
                        parts, common, present if kept else [], _from(hint, addends), size
                    )
                else:
                    found = self._float_sum(parts, common, addends, hint, size)
                if found is not None:
                    return found
        return None

    def _arms(self, value: Value, inputs: Inputs, add: str) -> Iterator[_Arm]:
        value = self._recognised.get(value, value)
        if (amounts := self._plain_sum(value, add)) is not None:
            yield _Arm(inputs, amounts)
            return
        assert isinstance(value, Term)
        if value.op != add:
            if not (merger := merger_in(value)):
                raise Varies("its arms lie too deep")
            for within, _, arm in self.terms.on_each_side(value, merger, inputs):
                yield from self._arms(arm, within, add)
            return
        total, amount = self._in_order(value)
        for first in self._arms(total, inputs, add):
            for second in self._arms(amount, first.inputs, add):
                if add == "FLOAT_ADD" and second.amounts[1:]:
                    raise Varies("it is added in another order")
                yield _Arm(second.inputs, first.amounts + second.amounts)

    def _in_order(self, addition: Term) -> tuple[Value, Value]:
        """The total so far, and what is added to it."""
        first, second = addition.args
        ranks = [
            (self.widths.trees(one), isinstance(one, Term) and one.op == addition.op) for one in addition.args
        ]
        return (second, first) if ranks[0] < ranks[1] else (first, second)

    def _plain_sum(self, value: Value, add: str) -> Values | None:
        """Its amounts, unless it has arms."""
        if isinstance(value, int) or value.op != add:
            return None if self.count_arms(value) > 1 else (value,)
        if value not in self._amounts:
            total, amount = self._in_order(value)
            first, second = self._plain_sum(total, add), self._plain_sum(amount, add)
            is_plain = first is not None and second is not None
            self._amounts[value] = (
                (*(first or ()), *(second or () if add == "INT_ADD" else [amount])) if is_plain else None
            )
        return self._amounts[value]

    def _settled(self, arm: _Arm, kept: Container[Value]) -> Iterator[_Arm]:
        """Cut the arm until each amount is a number, or is the only one of its kind among those kept."""
        for at, amount in enumerate(arm.amounts):
            if isinstance(amount, Term) and (amount not in kept or amount in arm.amounts[:at]):
                if not self.widths.is_narrow(amount):
                    raise Varies("it is no single tree")
                for inputs, value in self.cases.each_of(amount, arm.inputs):
                    if self._some(inputs) is not None:
                        yield from self._settled(
                            _Arm(inputs, (*arm.amounts[:at], value, *arm.amounts[at + 1 :])), kept
                        )
                return
        yield arm

    def _limited(self, arms: Iterable[_Arm]) -> list[_Arm]:
        found = list(islice(arms, self.cases.limit))
        if not 0 < len(found) < self.cases.limit:
            raise Varies("it has no arms, or too many")
        return found

    def _only_amount(self, addend: Addend, inputs: Inputs, size: int) -> int | None:
        """The tree's amount, if it is the same on all these inputs."""
        amount = self._amount_in(addend, inputs.box, size)
        if amount is not None or not inputs.mergers:
            return amount
        if (wanted := self._amount_in(addend, self._some(inputs) or {}, size)) is None:
            return None
        todo = inputs.parts()
        for _ in range(self.cases.limit):
            if not todo:
                return wanted
            if self._amount_in(addend, (part := todo.pop()).box, size) != wanted:
                if not part.mergers:
                    break
                todo += part.parts()
        return None

    def _amount_in(self, addend: Addend, box: Box, size: int) -> int | None:
        """The same for a whole box. It gives up after many leaves."""
        leaves, mask = self.specification.reached(addend.tree, box), ones(size)
        amount = addend.patterns[next(leaves)] & mask
        for count, leaf in enumerate(leaves, 2):
            if count > _MOST_LEAVES or addend.patterns[leaf] & mask != amount:
                return None
        return amount

    def _on_each(self, addend: Addend, arms: list[_Arm], size: int) -> list[Value] | None:
        """For each arm, the tree's amount: a number, unless the arm adds the tree's own term."""
        found: list[Value] = []
        for inputs, amounts in arms:
            is_own = isinstance(addend.term, int) or addend.term in amounts
            if (amount := addend.term if is_own else self._only_amount(addend, inputs, size)) is None:
                return None
            found.append(amount)
        return found

    def _of_choice(self, arms: list[_Arm], hint: int, add: str, size: int) -> Value | None:
        """In a vote, a function of the class that one tree chooses, such as the address of its count."""
        values = [self._sum(arm.amounts, add, size) for arm in arms]
        for choice in _from(hint, self.specification.choices):
            by_class: dict[int, Value] = {}
            for arm, value in zip(arms, values, strict=True):
                chosen = self._only_amount(choice, arm.inputs, 8)
                if chosen is None or by_class.setdefault(chosen, value) != value:
                    break
            else:
                self._last_tree = choice.tree
                return self.specification.of_choice(choice.tree, by_class, size)
        return None

    def _whole_sum(
        self, arms: list[_Arm], common: Values, present: list[Addend], others: list[Addend], size: int
    ) -> Value | None:
        """Compilers add whole numbers in any order. Find the trees whose amounts leave the same rest on each arm."""

        def less(rests: Sequence[int], amounts: Sequence[Value]) -> list[int]:
            pairs = zip(rests, amounts, strict=True)
            return [
                (rest - amount) & ones(size) if isinstance(amount, int) else rest for rest, amount in pairs
            ]

        rests = [sum(one for one in arm.amounts if isinstance(one, int)) & ones(size) for arm in arms]
        for addend in present:
            if (amounts := self._on_each(addend, arms, size)) is None:
                return None
            rests = less(rests, amounts)

        def subsets() -> Iterator[tuple[list[Addend], list[int]]]:
            found = [(present, rests)]
            yield from found
            for addend in others:
                amounts = (
                    addend not in present
                    and len(found) <= _MOST_SUBSETS
                    and self._on_each(addend, arms, size)
                )
                if amounts and len(set(amounts)) > 1:
                    more = [([*chosen, addend], less(left, amounts)) for chosen, left in found]
                    yield from more
                    found += more

        for chosen, left in subsets():
            if len(set(left)) == 1:
                self._last_tree = chosen[-1].tree if chosen else self._last_tree
                return self._sum((*common, *(one.term for one in chosen), left[0]), "INT_ADD", size)
        return None

    def _float_sum(
        self, arms: list[_Arm], common: Values, addends: list[Addend], hint: int, size: int
    ) -> Value | None:
        """Floats keep their order. Find the trees in a row that, added to what is common, give each arm's total."""
        base = (self._sum(common, "FLOAT_ADD", size),) if common else ()
        wanted = [self._sum(base + arm.amounts, "FLOAT_ADD", size) for arm in arms]
        starts = [(at, base) for at in sorted(range(len(addends)), key=lambda at: addends[at].tree < hint)]
        if addends and not common:
            starts.insert(0, (0, (self.specification.float_start(addends[0].sum),)))
        for first, start in starts:
            totals = [start] * len(arms)
            for last in range(first, len(addends)):
                if (amounts := self._on_each(addends[last], arms, size)) is None:
                    break
                sums = [
                    self._sum((*total, one), "FLOAT_ADD", size)
                    for total, one in zip(totals, amounts, strict=True)
                ]
                if sums == wanted:
                    self._last_tree = addends[last].tree
                    return self._sum(
                        (*start, *(one.term for one in addends[first : last + 1])), "FLOAT_ADD", size
                    )
                totals = [(total,) for total in sums]
        return None

    def _sum(self, amounts: Values, add: str, size: int) -> Value:
        """Additions that change nothing are left out, as code may leave them out."""
        total = amounts[0] if amounts else 0
        for amount in amounts[1:]:
            is_nothing = amount == sign_bit(size) or (amount == 0 and self.is_never_minus_zero(total, size))
            if add == "FLOAT_ADD" and total == 0 and self.is_never_minus_zero(amount, size):
                total = amount
            elif add != "FLOAT_ADD" or not is_nothing:
                total = self.terms.binary(add, size, total, amount)
        return total

    def takes_no_nan(self, value: Value, size: int) -> bool:
        """Whether none goes into this float. Its bits would show the order of two operands, and an added zero."""
        if isinstance(value, int):
            return not math.isnan(to_float(value, size))
        if value not in self._takes_no_nan:
            parts: Iterable[Value] = [ones(size)]  # What is not known may be a NaN.
            if value.op in ("SELECT", "FLOAT_ADD", "FLOAT_MULT", "FLOAT_DIV", "FLOAT_FLOAT2FLOAT"):
                parts, size = value.args[-2:], value.sizes[-1]
            elif self.widths.is_narrow(value):
                with suppress(Varies):
                    parts = self.cases.values(value, {})
            found = [self.takes_no_nan(part, size) for part in parts]  # A generator would use C's stack.
            self._takes_no_nan[value] = all(found)
        return self._takes_no_nan[value]

    def is_never_minus_zero(self, value: Value, size: int) -> bool:
        if isinstance(value, int):
            return value != sign_bit(size)
        if value not in self._never_minus_zero:
            if value.op == "FLOAT_ADD":
                first, second = value.args[::-1] if isinstance(value.args[1], int) else self._in_order(value)
                never = self.is_never_minus_zero(first, size) or self.is_never_minus_zero(second, size)
            elif value.op == "SELECT":
                never = self.is_never_minus_zero(value.args[1], size) and self.is_never_minus_zero(
                    value.args[2], size
                )
            else:
                try:
                    never = self.widths.is_narrow(value) and sign_bit(size) not in self.cases.values(
                        value, {}
                    )
                except Varies:
                    never = False
            self._never_minus_zero[value] = never
        return self._never_minus_zero[value]


def _from(tree: int, addends: list[Addend]) -> list[Addend]:
    """All of them, starting at this tree."""
    return sorted(addends, key=lambda addend: addend.tree < tree)


def _without_common(arms: list[_Arm], *, any_order: bool) -> tuple[Values, list[_Arm]]:
    """What all arms add alike, and the rest of each."""
    first = arms[0].amounts
    count = min(len(arm.amounts) for arm in arms)
    for arm in arms:
        while arm.amounts[:count] != first[:count]:
            count -= 1
    common, rests = list(first[:count]), [list(arm.amounts[count:]) for arm in arms]
    for one in first[count:] if any_order else ():
        if isinstance(one, Term) and all(one in rest for rest in rests):
            common.append(one)
            for rest in rests:
                rest.remove(one)
    return tuple(common), [_Arm(arm.inputs, tuple(rest)) for arm, rest in zip(arms, rests, strict=True)]
