"""Structured Text. One block has the statements of the entry points and of the trees; its template declares all."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from rfverify.generators.languages import plc
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.cascades import Routine
from rfverify.generators.lowering.program import AT_MOST, NOT_ABOVE, Comparison, Constant
from rfverify.generators.lowering.sets import Condition, Logic, set_test
from rfverify.generators.software import statements as s
from rfverify.generators.software.functions import Software
from rfverify.generators.software.printer import Printer, indented
from rfverify.generators.software.tables import Column


class StructuredText(Printer):
    indent, comment = "  ", " (* %s *)"
    opening_if, else_if, otherwise, end_if = "IF %s THEN", "ELSIF %s THEN", "ELSE", "END_IF;"
    opening_while, end_while = "WHILE %s DO", "END_WHILE;"
    negation, operators = "NOT (%s)", {"==": "=", "!=": "<>"}
    logic = Logic(" AND ", " OR ", "(%s) = FALSE")  # STruC++ cannot compile NOT over AND or OR.
    whole_types, inlined = {"offset": "DINT"}, ("end",)
    conversions = {
        "narrow": "{output}_TO_{sum}({x})",
        "widen": "{sum}_TO_{output}({x})",
        "whole": "DINT_TO_{sum}({sum}_TO_DINT({x}))",
        "class_if": "BOOL_TO_DINT({x})",
    }
    renamed = {name: f"{name}_index" for name in ("tree", "split", "feature", "leaf", "term")} | {
        "index": "class_index",
        "score": "class_index",
        "code": "child_code",
        "threshold": "split_threshold",
        "totals": "scores",
        "p": "probabilities",
    }

    def __init__(self, code: Software, spec: CodeSpec) -> None:
        super().__init__(code, spec)
        self.guarded = self.floating and spec.language.guards_inputs
        self.names |= {"u": "known_u"} if self.guarded else {}
        self.names |= {"sums": "scores"} if self.program.outputs.scores and not self.narrowed else {}
        self._target: s.Variable | s.Element = code.sums
        """What the tree that is being printed adds to, if its leaves are numbers."""

    @cached_property
    def stored(self) -> dict[str, plc.Stored]:
        assert self.code.table and isinstance(self.literal, plc.Literals)
        return {
            name: self.literal.stored(one.values, one.numbers)
            for name, one in self.code.table.columns.items()
        }

    def stored_type(self, column: Column) -> str:
        return self.types["input"] if column.kind == "input" else self.spec.language.types[column.type]

    def definition(self, function: s.Function) -> list[str]:
        return [f"(* {function.about} *)", *self.lines(function.body)]

    def assign(self, statement: s.Assign) -> list[str]:
        target, value = statement.target, statement.value
        if isinstance(target, s.Variable) and target.length:
            return []  # The scores are there already.
        remark = "NaN goes left." if isinstance(value, s.GoesLeft) and value.nan_left else ""
        return [self.remarked(f"{self.text(target)} := {self.text(value)};", remark)]

    def declare(self, array: s.Variable) -> list[str]:
        return self.loop(self.zeroing()) if array.type == "sum" else []

    def add(self, target: s.Variable | s.Element, amount: str) -> str:
        name = self.text(target)
        return f"{name} := {name} - {amount[1:]};" if amount[0] == "-" else f"{name} := {name} + {amount};"

    def loop(self, loop: s.For) -> list[str]:
        counter, first, end, body = loop
        if not (isinstance(first, s.Number) and isinstance(end, s.Number)):
            stepping = s.Block("while", counter < end, [*body, counter.set(counter + 1)])
            return self.lines([counter.set(first), stepping])
        if end.value - first.value == 1:  # matiec skips a FOR loop that should run once.
            margin = self.indent * (self.current.name == "probabilities")
            return self.assign(counter.set(first)) + indented(self.lines(body), margin)
        return self.nested(
            f"FOR {self.text(counter)} := {first.value} TO {end.value - 1} DO", body, "END_FOR;"
        )

    def give(self, value: s.Expression) -> list[str]:
        if self.current in self.code.links:
            return [f"{self.spec.options.name}_{self.current.name} := {self.text(value)};"]
        return [] if isinstance(value, s.Variable) else [f"y := {self.text(value)};"]

    def give_each(self, value: s.Expression) -> list[str]:
        return self.fill("scores" if self.program.outputs.scores else "y", value)

    def give_first_best(self, fetch: s.Assign, beats: str) -> list[str]:
        count = self.program.outputs.scores
        later, best = ("1", "0") if count == 2 else ("class_index", "y")
        upset = self.nested(
            f"IF scores[{later}] {beats} scores[{best}] THEN", [f"y := {later};"], self.end_if
        )
        return [
            "y := 0;",
            *(self.loop(s.each(s.INDEX, count, *upset, first=1)) if count > 2 else upset * (count - 1)),
        ]

    def add_trees(self, trees: Iterable[s.Statement]) -> list[str]:
        lines, walk = [], self.code.walk
        if walk:
            remark = self.comment % "Not every compiler takes it as an initial value."
            lines.append("")
            for name, stored in self.stored.items():
                lines += (f"{name}_table[{at}] := {value};{remark}" for at, value in stored.assigned.items())
            lines += f"(* {walk.about} *)".replace("\n", "\n   ").splitlines() + self.lines(walk.body)
        for *continuations, tree in self.code.cascades.groups:
            self._target = self.code.sums if tree.sum is None else self.code.sums[tree.sum]
            lines += "", f"(* {tree.name.replace('_', ' ')} *)", *["next_row := -1;"] * bool(continuations)
            lines += self.cascade(tree)
            for routine in reversed(continuations):
                lines += self.nested(f"IF next_row = {routine.node} THEN", [routine], self.end_if)
        return [*lines, ""]

    def leaf(self, leaf: Any, pad: str) -> list[str]:
        sums, numbers = self.code.sums, self.program.types.sums
        if self.code.cascades.result == "number":
            return [pad + self.add(self._target, self.literal(leaf, numbers))]
        terms = [(leaf, 1)] if self.code.cascades.result == "class" else leaf or [(0, 0)]
        return [pad + self.add(sums[index], self.literal(amount, numbers)) for index, amount in terms]

    def carry_on(self, routine: Routine) -> str:
        return f"next_row := {routine.node};"

    def test(self, compare: Condition, node: int) -> str:
        """A guarded block has noted which inputs are NaN, and compares a copy that has none."""
        if not self.guarded:
            return super().test(compare, node)
        program = self.program
        comparison, feature = program.comparison[node], program.feature[node]
        if (intervals := program.intervals[node]) is not None:
            return _guard(
                feature, set_test(intervals, False, feature, compare, self.logic), comparison.negated
            )
        test = compare(AT_MOST if comparison == NOT_ABOVE else comparison, feature, program.threshold[node])
        return _guard(feature, test, comparison.negated != (comparison.operator == "!="))

    def goes_left(self, test: s.GoesLeft) -> str:
        if not self.guarded:
            return super().goes_left(test)
        plain = super().goes_left(s.GoesLeft(test.feature, test.limit, test.negated, nan_left=False))
        return _guard(self.text(test.feature), plain, test.nan_left)

    def compare(self, comparison: Comparison, feature: int, threshold: Constant) -> str:
        """ST has no literal for infinity, so a test against it is put another way."""
        finite = super().compare
        if math.isfinite(threshold):
            return finite(comparison, feature, threshold)
        if comparison.operator == "!=":
            comparison = Comparison("==", negated=not comparison.negated)
        inward, outward = ("<", ">") if threshold > 0 else (">", "<")
        if comparison.operator == outward:  # Nothing lies beyond infinity.
            return "TRUE" if comparison.negated else "FALSE"
        if comparison.operator == inward + "=":  # Anything but NaN.
            either = " OR ".join(finite(Comparison(side), feature, 0.0) for side in ("<=", ">"))
            return f"({either}) = FALSE" if comparison.negated else f"({either})"
        operator = inward + "=" if comparison.operator == inward else outward
        largest = math.copysign(float(np.finfo(self.program.types.inputs.name).max), threshold)
        return finite(comparison._replace(operator=operator), feature, largest)

    def cell(self, column: Column, place: str) -> str:
        cell, own, wanted = f"{column.name}_table[{place}]", self.stored_type(column), self.types[column.kind]
        if self.stored[column.name].rests:
            return f"({cell} + {column.name}_rest[{place}])"
        return cell if own == wanted else f"{own}_TO_{wanted}({cell})"

    def operand(self, operand: s.Expression) -> str:
        return self.text(operand) if operand.type == "index" else super().operand(operand)

    def callee(self, name: str) -> str:
        own = f"{self.spec.options.name}_{name}"
        return f'"{own}"' if self.spec.options.dialect == "scl" else own


def _guard(feature: int | str, test: str, nan_left: bool) -> str:
    return f"is_missing[{feature}] OR ({test})" if nan_left else f"NOT is_missing[{feature}] AND ({test})"
