"""Python. It has no float32 arithmetic, so the code rounds each result instead."""

from rfverify.generators.lowering.sets import WORD_LOGIC
from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import Printer
from rfverify.generators.software.tables import Column
from rfverify.model.numbers import FLOAT32


class Python(Printer):
    terminator, comment, returning = "", "  # %s", "return %s"
    opening_if, otherwise, end_if, opening_while, end_while = "if %s:", "else:", "", "while %s:", ""
    negation, logic, choice = "not %s", WORD_LOGIC, "%(then)s if %(test)s else %(otherwise)s"
    conversions, renamed = {"class_if": "int({x})"}, {"sums": "totals"}

    def _rounds(self, value: s.Expression) -> bool:
        return value.type == "sum" and self.program.types.sums == FLOAT32

    def definition(self, function: s.Function) -> list[str]:
        about, body = self.about(function), list(function.body)
        head = f"def {self.callee(function.name)}({', '.join(map(self.text, function.parameters))}):"
        quoted = [f'"""{about[0]}', *about[1:], '"""'] if about[1:] else [f'"""{line}"""' for line in about]
        if any(name in self.code.entries for name in function.variables):
            # Its variable `scores` would hide the function that gives them.
            outer = self.nested(head, [*quoted, f"return _{function.name}(scores(u))"], "")
            return [*outer, "", "", *self.nested(f"def _{function.name}(scores):", body[1:], "")]
        return self.nested(head, [*quoted, *["u = _features(u)"] * self.adds_trees(function), *body], "")

    def declare(self, array: s.Variable) -> list[str]:
        zero = f"[{self.text(array.like(0))}]"
        zeros = f'array("f", {zero})' if self._rounds(array) else zero
        return [f"{self.text(array)} = {zeros} * {self.length(array)}"]

    def declared(self, statement: s.Assign) -> str:
        return self.text(statement.target)

    def add(self, target: s.Variable | s.Element, amount: str) -> str:
        if isinstance(target, s.Element):  # The array rounds what it is given.
            return super().add(target, amount)
        return self.assign(target.set(target + s.Variable(amount, "sum")))[0]

    def loop(self, loop: s.For) -> list[str]:
        name, first, end = map(self.text, loop[:3])
        ends = end if loop.first == s.Number(0, "class") else f"{first}, {end}"
        return self.nested(f"for {name} in range({ends}):", loop.body, "")

    def give_each(self, value: s.Expression) -> list[str]:
        each = f"[{self.of_sum(value, 'total')} for total in totals]"
        return [self.returning % ("list(totals)" if value == s.SUM else each)]

    def number(self, number: s.Number) -> str:
        is_tree_count = number == s.Number(self.program.forest.tree_count, "divisor")
        return "TREE_COUNT" if is_tree_count else super().number(number)

    def cell(self, column: Column, place: str) -> str:
        return f"_{column.name.upper()}[{place}]"

    def text(self, expression: s.Expression) -> str:
        is_reciprocal = isinstance(expression, s.Converted) and expression.conversion == "reciprocal"
        is_inexact = isinstance(expression, s.Binary) or is_reciprocal
        text = super().text(expression)
        return f"_single({text})" if is_inexact and self._rounds(expression) else text

    def operand(self, operand: s.Expression) -> str:
        return self.text(operand) if self._rounds(operand) else super().operand(operand)

    def callee(self, name: str) -> str:
        return name if name in self.code.entries else f"_{name}"
