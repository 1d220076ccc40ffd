"""MATLAB. It counts from 1, and one function has the statements of all the entry points."""

from rfverify.generators.lowering.program import FirstBest
from rfverify.generators.lowering.sets import Logic
from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import Printer
from rfverify.generators.software.tables import Column


class Matlab(Printer):
    comment, returning, zero = " %% %s", "leaf = %s;", s.Number(0, "class")
    opening_if, else_if, otherwise, end_if = "if %s", "elseif %s", "else", "end"
    opening_while, end_while, element, first_index = "while %s", "end", "%s(%s)", 1
    negation, logic, operators = "~(%s)", Logic(" && ", " || ", "~(%s)"), {"!=": "~="}
    renamed = {"totals": "scores", "split": "place", "feature": "tested", "score": "index"}
    inlined = ("threshold", "end")
    conversions = {
        "narrow": "{sum}({x})",
        "widen": "{output}({x})",
        "reciprocal": "({sum}(1) / {x})",
        "whole": "round({x})",
        "class_if": "double({x})",
        "decision": "{x} - 1",
    }

    @property
    def picks_best(self) -> bool:
        return bool(self.program.step(FirstBest))

    def definition(self, function: s.Function) -> list[str]:
        parameters = ["~" if self.ignores_inputs(function) else self.text(function.parameters[0])]
        parameters += map(self.text, function.parameters[1:])
        head = f"function {self.text(function.result or self.code.sums)} = {function.name}({', '.join(parameters)})"
        return [
            head,
            *(f"% {line}" for line in self.about(function)),
            *self.nested("", function.body, "end")[1:],
        ]

    def declare(self, array: s.Variable) -> list[str]:
        return [f"{self.text(array)} = zeros(1, {self.length(array)}, '{self.types[array.type]}');"]

    def assign(self, statement: s.Assign) -> list[str]:
        target, value = statement.target, self.text(statement.value)
        if isinstance(target, s.Variable) and target.length:
            return []  # The scores are there already.
        if target.type in ("class", "index"):
            value = self.place(statement.value)
        elif target.type == "sum" and (statement.declares == "variable" or self.current in self.code.links):
            value = f"{self.types['sum']}({value})"  # A variable takes the type of what it is given.
        return [f"{self.text(target)} = {value};"]

    def add(self, target: s.Variable | s.Element, amount: str) -> str:
        return f"{(name := self.text(target))} = {name} + {amount};"

    def vote(self, choice: s.Expression) -> list[str]:
        if choice.type == "index":
            return [self.add(self.code.sums[choice], f"{self.types['sum']}(1)")]
        one = "1" if self.floating else self.text(s.Number(1, "sum"))
        return [
            f"voted = {self.text(choice)} + 1;",
            self.add(self.code.sums[s.Variable("voted", "class")], one),
        ]

    def perform(self, call: s.Call) -> str:
        return f"sums = {self.text(call)};"

    def loop(self, loop: s.For) -> list[str]:
        first = self.place(loop.first) if isinstance(loop.first, s.Number) else f"({self.place(loop.first)})"
        return self.nested(f"for {self.text(loop.counter)} = {first}:{self.text(loop.end)}", loop.body, "end")

    def give(self, value: s.Expression) -> list[str]:
        return [] if value == self.current.result else [f"y = {self.text(value)};"]

    def give_each(self, value: s.Expression) -> list[str]:
        result = self.current.result
        if result and result.name == "y":
            return self.declare(result) + self.fill("y", value)
        return [f"scores = {self.of_sum(value, 'sums')};"]

    def number(self, number: s.Number) -> str:
        return str(number.value) if number.type == "divisor" or number.name else super().number(number)

    def place(self, place: s.Expression) -> str:
        if isinstance(place, s.Number):
            return str(place.value + 1)
        return self.text(place) + " + 1" * (place.type == "offset")

    def cell(self, column: Column, place: str) -> str:
        cell = f"{column.name}_table({place})"
        return cell if column.kind == "input" else f"{self.types.get(column.kind, 'double')}({cell})"

    def listed(self, column: Column, values: list[str]) -> str:
        return "; ".join(values)

    def operand(self, operand: s.Expression) -> str:
        if isinstance(operand, s.Binary) and (operand.type, operand.operator) == ("index", "*"):
            return f"({self.text(operand.left)} - 1) * {self.text(operand.right)}"
        return super().operand(operand)
