"""Bring a term into the form of a sum of trees and the steps that follow it, without changing its value."""

from contextlib import suppress
from itertools import product

from rfverify.harness.proof.software.equivalence.specification import Specification
from rfverify.harness.proof.software.equivalence.totals import Totals
from rfverify.harness.proof.software.machine.pcode import from_float, to_float
from rfverify.harness.proof.software.symbolic.boxes import Sides
from rfverify.harness.proof.software.symbolic.ranges import Varies
from rfverify.harness.proof.software.symbolic.terms import EQUAL, Term, Value, compared, merger_in, sign_bit
from rfverify.harness.proof.software.symbolic.widths import Widths

_ADDS = ("INT_ADD", "FLOAT_ADD")
_AFTER_SUMS = frozenset(
    {"INT_ZEXT", "INT_SEXT", "FLOAT_FLOAT2FLOAT", "FLOAT_INT2FLOAT", "FLOAT_MULT", "FLOAT_DIV"}
)
_FEW_ARMS = 12  # So few may fit another tree by chance.


class Factoring:
    def __init__(self, specification: Specification, widths: Widths) -> None:
        self.cases, self.terms = specification.cases, specification.terms
        self.widths, self.totals = widths, Totals(specification, widths)
        self._factored: dict[Term, Value] = {}

    def factored(self, value: Value) -> Value:
        return self._operand(self._within(value))

    def _within(self, value: Value) -> Value:
        if isinstance(value, int) or not value.args:
            return value
        if value not in self._factored:
            self.cases.deadline.check()
            kept = 1 if value.op == "SELECT" and value.detail else 0  # A merger's condition is seldom needed.
            args = value.args[:kept] + tuple([self._within(arg) for arg in value.args[kept:]])
            args = args if kept else tuple([self._operand(arg, is_added=value.op in _ADDS) for arg in args])
            self._factored[value] = self._rewritten(value, args)
        return self._factored[value]

    def _rewritten(self, term: Term, args: tuple[Value, ...]) -> Value:
        terms, op, size, first = self.terms, term.op, term.size, args[0]
        if op == "FLOAT_ADD":
            return terms.rebuilt(term, tuple([self._constant(arg) for arg in args]))
        if op == "SELECT":
            return self._select(size, first, args[1], args[2], term.detail)
        if (
            op == "ORDER"
            and isinstance(first, Term)
            and _is_widened(first)
            and (test := self._narrow_order(first.args[0], args[1], term.detail)) is not None
        ):
            return test
        is_in_array = op == "LOAD" and not term.detail.is_constant
        is_of_walk = isinstance(place := term.args[0], Term) and place.loads and self.widths.is_narrow(first)
        if is_in_array and isinstance(first, Term) and not is_of_walk:
            return self._each_place(term, first)
        return terms.rebuilt(term, args)

    def _narrow_order(self, narrow: Value, other: Value, ways: int) -> Value | None:
        """A float compares with a double as it does with the nearest float, except where it equals that."""
        if isinstance(other, Term):
            return self.terms.order(4, narrow, other.args[0], ways) if _is_widened(other) else None
        if (nearest := from_float(to_float(other, 8), 4)) is None:
            return None
        is_met = ways & compared(from_float(to_float(nearest, 4), 8) or 0, other, 8)
        return self.terms.order(4, narrow, nearest, ways | EQUAL if is_met else ways & ~EQUAL)

    def _constant(self, amount: Value) -> Value:
        """A tree whose leaves are all alike is a number in the model's sums."""
        with suppress(Varies):
            if (
                self.widths.trees(amount) == 1
                and not merger_in(amount)
                and len(values := self.cases.values(amount, {})) == 1
            ):
                return values.pop()
        return amount

    def _each_place(self, load: Term, offset: Term) -> Value:
        """`scores[best]` as a choice among the scores."""
        try:
            *others, last = sorted(self.cases.possible_values(offset, {}))
        except Varies:
            return load
        value = self.factored(self.terms.rebuilt(load, (last,)))
        for place in others:
            is_here = self.terms.binary("INT_EQUAL", offset.size, offset, place)
            value = self.terms.select(
                load.size, is_here, self.factored(self.terms.rebuilt(load, (place,))), value
            )
        return value

    def _select(
        self, size: int, condition: Value, then: Value, otherwise: Value, sides: Sides | None
    ) -> Value:
        terms = self.terms
        if isinstance(then, Term) and isinstance(otherwise, Term) and then.op in _AFTER_SUMS:
            is_alike = (then.op, then.sizes, then.args[1:]) == (
                otherwise.op,
                otherwise.sizes,
                otherwise.args[1:],
            )
            if is_alike and (sides or then.op == "FLOAT_FLOAT2FLOAT" or self.widths.is_narrow(condition)):
                inner = self._select(then.sizes[0], condition, then.args[0], otherwise.args[0], sides)
                return terms.rebuilt(
                    then, (self._operand(inner) if sides and sides.both else inner, *then.args[1:])
                )
        if not sides:
            then, otherwise = self.totals.as_addend(then), self.totals.as_addend(otherwise)
        value = terms.select(size, condition, then, otherwise, sides)
        if isinstance(value, int) or value.op != "SELECT" or value.detail is not sides:
            return value
        if sides:
            return self.totals.recognised(value) if _is_of_all_paths(sides) else value
        for add in _ADDS if self.widths.is_narrow(condition) else ():
            # `scores[choice]++` leaves SELECT(c, total + 1, total), which is total + SELECT(c, 1, 0).
            nothing = sign_bit(size) if add == "FLOAT_ADD" else 0  # x + -0.0 is x, even for x = -0.0.
            ours, theirs = (
                [
                    (one, nothing),
                    *([one.args, one.args[::-1]] if isinstance(one, Term) and one.op == add else []),
                ]
                for one in (then, otherwise)
            )
            for (total, first), (other, second) in product(ours, theirs):
                is_shared = total is other and isinstance(total, Term)
                if is_shared and (add == "INT_ADD" or self.totals.takes_no_nan(value, size)):
                    return terms.binary(
                        add,
                        size,
                        total,
                        self._operand(terms.select(size, condition, first, second), is_added=True),
                    )
        return value

    def _operand(self, value: Value, *, is_added: bool = False) -> Value:
        """A merger of only some paths waits for the others, unless it is used first."""
        if isinstance(value, Term) and (is_added or value.op in _ADDS or merger_in(value, depth=0)):
            count, merger = self.totals.count_arms(value), None if value.op in _ADDS else merger_in(value)
            if count > _FEW_ARMS or (merger and _is_of_all_paths(merger.detail)):
                value = self.totals.recognised(value)
        return self.totals.as_addend(value) if is_added else value


def _is_of_all_paths(sides: Sides) -> bool:
    return bool(sides.both and not sides.both.box)


def _is_widened(value: Value) -> bool:
    return isinstance(value, Term) and value.op == "FLOAT_FLOAT2FLOAT" and value.sizes == (4,)
