"""Python. It has no float32 arithmetic, so the code rounds each result instead."""

from rfverify.generators.lowering.sets import WORD_LOGIC
from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import Printer
from rfverify.model.numbers import FLOAT32


class Python(Printer):
    comment, negation, logic, choice = "  # %s", "not %s", WORD_LOGIC, "{1} if {0} else {2}"
    assigning, adding, performing, returning = "%s = %s", "{0} += {1}", "%s", "return %s"
    opening_if, otherwise, end_if, opening_while, end_while = "if %s:", "else:", "", "while %s:", ""
    constant, variable, cell = "{name}", "{name}", "_{NAME}[{place}]"
    conversions, renamed = {"class_if": "int({x})", "float32": "_single({x})"}, {"sums": "totals"}

    def rounds(self, value: s.Expression) -> bool:
        own = {"sum": self.program.types.sums, "output": self.program.types.outputs}.get(value.type)
        return own == FLOAT32

    def definition(self, function: s.Function) -> list[str]:
        about, body = self.about(function), list(function.body)
        head = f"def {self.callee(function.name)}({', '.join(map(self.text, function.parameters))}):"
        quoted = [f'"""{about[0]}', *about[1:], '"""'] if about[1:] else [f'"""{line}"""' for line in about]
        if "scores" in function.variables:  # That would hide the function that gives them.
            outer = self.nested(head, [*quoted, f"return _{function.name}(scores(u))"], "")
            return [*outer, "", "", *self.nested(f"def _{function.name}(scores):", body[1:], "")]
        return self.nested(head, [*quoted, *["u = _features(u)"] * function.adds_trees, *body], "")

    def declare(self, array: s.Variable) -> list[str]:
        zeros = ('array("f", [%s])' if array == self.sums and self.rounds(array) else "[%s]") % self.text(
            array.like(0)
        )
        return [self.spelt(f"{{name}} = {zeros} * {{length}}", array)]

    def add(self, target: str, amount: str) -> str:
        if self.sums.length:  # The array rounds what it is given.
            return super().add(target, amount)
        return f"{target} = {self.text(self.sums + s.Variable(amount, 'sum'))}"

    def loop(self, loop: s.For) -> list[str]:
        name, first, end = map(self.text, loop[:3])
        ends = end if loop.first == s.Number(0, "class") else f"{first}, {end}"
        return self.nested(f"for {name} in range({ends}):", loop.body, "")

    def give_each(self, value: s.Expression) -> list[str]:
        each = f"[{self.of_sum(value, 'total')} for total in totals]"
        return [self.returning % ("list(totals)" if value == s.SUM else each)]

    def text(self, expression: s.Expression) -> str:
        if expression.type == "divisor" and expression == expression.like(self.program.forest.tree_count):
            return "TREE_COUNT"
        is_reciprocal = isinstance(expression, s.Converted) and expression.conversion == "reciprocal"
        is_rounded = (isinstance(expression, s.Binary) or is_reciprocal) and self.rounds(expression)
        return ("_single(%s)" if is_rounded else "%s") % super().text(expression)

    def operand(self, operand: s.Expression) -> str:
        return self.text(operand) if self.rounds(operand) else super().operand(operand)

    def callee(self, name: str) -> str:
        return name if name in self.code.entries else f"_{name}"
