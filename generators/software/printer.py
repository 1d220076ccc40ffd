"""Print statements. This class spells them as C's family does, and each language's printer overrides what differs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any

from rfverify.generators.languages.literals import sentence
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.cascades import Routine
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import Comparison, Constant
from rfverify.generators.lowering.sets import C_LOGIC, Condition, needs_infinity, node_test
from rfverify.generators.software import statements as s
from rfverify.generators.software.functions import Software
from rfverify.generators.software.statements import Expression, Function, Variable
from rfverify.generators.software.tables import Column
from rfverify.generators.software.widths import narrowest_sum
from rfverify.model.numbers import FloatFormat, type_name

ORDER = "The order of the additions decides the last bit."


class Printer(ABC):
    indent, terminator, comment, returning = "    ", ";", " // %s", "return %s;"
    opening_if, otherwise, end_if = "if (%s) {", "} else {", "}"
    opening_while, end_while = "while (%s) {", "}"
    element, first_index = "%s[%s]", 0
    zero = s.Number(0, "sum")
    negation, logic = "!(%s)", C_LOGIC
    choice = "(%(test)s) ? %(then)s : %(otherwise)s"
    else_if = ""
    """If the language has no conditional expression, a choice becomes an `if` that has these."""
    operators: Mapping[str, str] = {}
    whole_types: Mapping[s.Type, str] = {}
    """The language's names for the types that no number format decides."""
    conversions: Mapping[s.Conversion, str] = {}
    """Formats of `x`, the operand, and the types `sum` and `output`. One that is left out changes nothing."""
    renamed: Mapping[str, str] = {"sums": "scores", "totals": "scores"}
    inlined: tuple[str, ...] = ("score",)
    """Constants whose value is written wherever they are read."""

    def __init__(self, code: Software, spec: CodeSpec) -> None:
        language, program, formats = spec.language, code.program, code.program.types
        assert language.literal
        self.code, self.program, self.spec, self.literal = code, program, spec, language.literal
        self.floating = isinstance(formats.sums, FloatFormat)
        is_packed = language.for_microcontrollers and not self.floating
        sums, outputs = (
            narrowest_sum(program) if is_packed else type_name(formats.sums),
            type_name(formats.outputs),
        )
        self.types: dict[s.Type, str] = dict(self.whole_types)
        if names := language.types:
            self.types |= {
                "input": names[type_name(formats.inputs)],
                "sum": names[sums],
                "output": names[outputs],
            }
        self.narrowed = bool(names) and sums != outputs
        self.names = dict(self.renamed)
        self.current = Function("", [], None, [])

    # What the templates call.

    def function(self, function: Function, margin: str = "") -> str:
        self.current = function
        return "\n".join(indented(self.definition(function), margin))

    def body(self, function: Function, margin: str) -> str:
        """Only its statements, each line ended."""
        self.current = function
        return "".join(f"{line}\n" for line in indented(self.lines(function.body), margin))

    def values(self, column: Column, margin: str = "    ", first: int = 0, end: int | None = None) -> str:
        """A column's values, one to a line if they have remarks."""
        values, numbers = column.values[first:end], column.numbers
        is_real = isinstance(numbers, FloatFormat)
        texts = [self.literal(value, numbers) if numbers and is_real else str(value) for value in values]
        step = 1 if column.remarks else 4 if is_real else 16
        lines = [margin + self.listed(column, texts[at : at + step]) for at in range(0, len(texts), step)]
        return "\n".join(map(self.remarked, lines, column.remarks[first:end] or [""] * len(lines)))

    @property
    def predict_first(self) -> list[Function]:
        return sorted(self.code.entries.values(), key=lambda entry: entry.name != "predict")

    @property
    def has_infinity(self) -> bool:
        program, table = self.program, self.code.table
        thresholds = table.columns["threshold"].values if table else program.threshold
        return self.floating and (
            math.inf in map(abs, thresholds) or any(map(needs_infinity, program.intervals))
        )

    # Functions.

    @abstractmethod
    def definition(self, function: Function) -> list[str]: ...

    def about(self, function: Function) -> list[str]:
        """The lines of its comment."""
        if function.name not in self.code.entries:
            return function.about.splitlines()
        return [f"{sentence(function.about)}.{f' {ORDER}' if self.adds_to_total(function) else ''}"]

    def adds_trees(self, function: Function) -> bool:
        return any(isinstance(one, s.AddTrees) for one in function.body)

    def adds_to_total(self, function: Function) -> bool:
        return self.adds_trees(function) and not self.code.sums.length

    def ignores_inputs(self, function: Function) -> bool:
        return bool(function.routine and function.routine.is_constant)

    # Statements.

    def lines(self, statements: Iterable[s.Statement]) -> list[str]:
        lines: list[str] = []
        for statement in statements:
            lines += self.statement(statement)
        return lines

    def nested(self, opening: str, body: Iterable[s.Statement], end: str = "}") -> list[str]:
        return [opening, *indented(self.lines(body), self.indent), *([end] if end else [])]

    def statement(self, statement: s.Statement) -> list[str]:
        match statement:
            case str():
                return [statement]
            case s.Assign(Variable(name), value) if name in self.inlined:
                self.names[name] = self.text(value)
                return []
            case s.Assign(target, s.Choice(test, then, otherwise)) if self.else_if:
                lines = self.nested(self.opening_if % self.text(test), [s.Assign(target, then)], "")
                while isinstance(otherwise, s.Choice):
                    opening = self.else_if % self.text(otherwise.test)
                    lines += self.nested(opening, [s.Assign(target, otherwise.then)], "")
                    otherwise = otherwise.otherwise
                return lines + self.nested(self.otherwise, [s.Assign(target, otherwise)], self.end_if)
            case s.Assign():
                return [self.remarked(line, statement.remark) for line in self.assign(statement)]
            case s.Declare(variable):
                return self.declare(variable) if variable.length else self.assign(variable.var(self.zero))
            case s.Add(target, amount, remark):
                return [self.remarked(self.add(target, self.text(amount)), remark)]
            case s.Vote(choice, remark):
                *before, last = self.vote(choice)
                return [*before, self.remarked(last, remark)]
            case s.Call():
                return [self.perform(statement)]
            case s.Block(keyword, test, body):
                if keyword == "if":
                    return self.nested(self.opening_if % self.text(test), body, self.end_if)
                return self.nested(self.opening_while % self.text(test), body, self.end_while)
            case s.For():
                return self.loop(statement)
            case s.Return(value):
                return self.give(value)
            case s.AddTrees(trees):
                return self.add_trees(trees)
            case s.ReturnEach(value):
                return self.give_each(value if not self.narrowed else s.Converted("widen", value, "output"))
            case s.ReturnFirstBest(fetch, beats):
                return self.give_first_best(fetch, beats)
            case Routine():
                return self.cascade(statement)

    def remarked(self, line: str, remark: str) -> str:
        return line + self.comment % remark if remark else line

    def assign(self, statement: s.Assign) -> list[str]:
        target = self.declared(statement) if statement.declares else self.text(statement.target)
        return [f"{target} = {self.text(statement.value)}{self.terminator}"]

    def declared(self, statement: s.Assign) -> str:
        """The left side of an assignment that declares its target."""
        constant = "const " if statement.declares == "constant" else ""
        return f"{constant}{self.types[statement.target.type]} {self.text(statement.target)}"

    @abstractmethod
    def declare(self, array: Variable) -> list[str]: ...

    def zeroing(self) -> s.For:
        sums = self.code.sums
        assert sums.length
        return s.each(s.INDEX, sums.length, s.Assign(sums[s.INDEX], self.zero))

    def add(self, target: Variable | s.Element, amount: str) -> str:
        return f"{self.text(target)} += {amount}{self.terminator}"

    def vote(self, choice: Expression) -> list[str]:
        return [self.add(self.code.sums[choice], self.text(s.Number(1, "sum")))]

    def perform(self, call: s.Call) -> str:
        return self.text(call) + self.terminator

    @abstractmethod
    def loop(self, loop: s.For) -> list[str]: ...

    def give(self, value: Expression) -> list[str]:
        return [self.returning % self.text(value)]

    def add_trees(self, trees: Iterable[s.Statement]) -> list[str]:
        return self.lines(trees)

    @abstractmethod
    def give_each(self, value: Expression) -> list[str]: ...

    def of_sum(self, value: Expression, text: str) -> str:
        self.names[s.SUM.name] = text
        return self.text(value)

    def fill(self, array: str, value: Expression) -> list[str]:
        """A loop that puts the value of each sum in the array, unless that would change nothing."""
        sums = self.code.sums
        assert sums.length
        if value == s.SUM and array == self.text(sums):
            return []
        self.names[s.SUM.name] = self.text(sums[s.INDEX])
        return self.loop(s.each(s.INDEX, sums.length, s.Assign(Variable(array, "output")[s.INDEX], value)))

    def give_first_best(self, fetch: s.Assign, beats: str) -> list[str]:
        scores, best = fetch.target, Variable("best", "class")
        assert isinstance(scores, Variable) and scores.length
        upset = s.Block("if", s.Binary(scores[s.INDEX], beats, scores[best], "truth"), [best.set(s.INDEX)])
        search = s.each(s.INDEX, scores.length, upset, first=1)
        return self.lines([fetch, best.var(0), search, s.Return(s.Converted("decision", best, "decision"))])

    # Trees. This runs for every node, so it builds no statements.

    def cascade(self, routine: Routine) -> list[str]:
        openings, otherwise, end = self.openings, self.otherwise, self.end_if
        lines: list[str] = []
        for kind, depth, operand in routine.lines:
            pad = self.indent * depth
            if kind == "if":
                lines.append(pad + openings[operand])
            elif kind == "else":
                lines.append(pad + otherwise)
            elif kind == "leaf":
                lines += self.leaf(operand, pad)
            elif kind == "call":
                lines.append(pad + self.carry_on(operand))
            elif end:
                lines.append(pad + end)
        return lines

    @cached_property
    def openings(self) -> list[str]:
        """For each node that is a split, the line with its test."""
        program, opening = self.program, self.opening_if
        compare = cache(self.compare)  # Trees fitted on the same samples repeat their tests.
        nodes = reversed(range(len(program.left)))
        lines = [opening % self.test(compare, node) if program.left[node] >= 0 else "" for node in nodes][
            ::-1
        ]
        if self.floating and not program.forest.feature_names:
            return lines
        return [
            line and self.remarked(line, self.code.remarks.model_test(node))
            for node, line in enumerate(lines)
        ]

    def test(self, compare: Condition, node: int) -> str:
        return node_test(self.program, compare, self.logic, node)

    def compare(self, comparison: Comparison, feature: int, threshold: Constant) -> str:
        numbers = self.program.types.inputs
        operator, limit = flush_proof(comparison.operator, threshold, numbers)
        value = self.element % (self.names.get("u", "u"), feature + self.first_index)
        test = f"{value} {self.operators.get(operator, operator)} {self.literal(limit, numbers)}"
        return self.negation % test if comparison.negated else test

    def leaf(self, leaf: Any, pad: str) -> list[str]:
        code, numbers = self.code, self.program.types.sums
        if code.cascades.result != "vector":
            value = leaf if code.cascades.result == "class" else self.literal(leaf, numbers)
            return [self.remarked(pad + self.returning % value, code.leaf_remark(leaf))]
        lines: list[str] = []
        for index, amount in leaf or [(0, 0)]:  # Some languages allow no empty branch.
            adding = pad + self.add(code.sums[index], self.literal(amount, numbers))
            lines += "", self.remarked(adding, code.leaf_remark(amount))
        return lines

    def carry_on(self, routine: Routine) -> str:
        call = self.code.call(routine)
        return (
            self.perform(call) if self.code.cascades.result == "vector" else self.returning % self.text(call)
        )

    # Expressions.

    def text(self, expression: Expression) -> str:
        match expression:
            case s.Number():
                return self.number(expression)
            case Variable(name):
                return self.names.get(name, name)
            case s.Element(array, place):
                if isinstance(array, Column):
                    return self.cell(array, self.place(place))
                return self.element % (self.text(array), self.place(place))
            case s.Binary():
                return self.binary(expression)
            case s.Converted(conversion, operand):
                return self.converted(conversion, self.text(operand))
            case s.Choice(test, then, otherwise):
                parts = {"test": test, "then": then, "otherwise": otherwise}
                return self.choice % {name: self.text(part) for name, part in parts.items()}
            case s.GoesLeft():
                return self.goes_left(expression)
            case s.Call(name, arguments):
                return f"{self.callee(name)}({', '.join(self.argument(name, one) for one in arguments)})"

    def number(self, number: s.Number) -> str:
        formats = self.program.types
        real = {
            "input": formats.inputs,
            "sum": formats.sums,
            "divisor": formats.sums,
            "output": formats.outputs,
        }
        if number.type in real:
            return self.literal(number.value, real[number.type])
        return self.constant(number) if number.name else str(number.value)

    def constant(self, number: s.Number) -> str:
        return number.name

    def length(self, array: Variable) -> str:
        assert array.length
        return self.text(array.length)

    def place(self, place: Expression) -> str:
        return self.text(place)

    @abstractmethod
    def cell(self, column: Column, place: str) -> str:
        """A table's value, in the type that the column's kind names."""

    def listed(self, column: Column, values: list[str]) -> str:
        return ", ".join(values) + ","

    def binary(self, binary: s.Binary) -> str:
        operator = self.operators.get(binary.operator, binary.operator)
        return f"{self.operand(binary.left)} {operator} {self.operand(binary.right)}"

    def operand(self, operand: Expression) -> str:
        return f"({self.text(operand)})" if isinstance(operand, s.Binary) else self.text(operand)

    def converted(self, conversion: s.Conversion, x: str) -> str:
        if conversion in ("narrow", "widen") and not self.narrowed:
            return x
        form = self.conversions.get(
            conversion, {"minus": "-{x}", "reciprocal": "({one} / {x})"}.get(conversion, "{x}")
        )
        return form.format(x=x, one=self.text(s.Number(1, "sum")), **self.types)

    def goes_left(self, test: s.GoesLeft) -> str:
        value, limit = "-" * test.negated + self.text(self.code.u[test.feature]), self.text(test.limit)
        return self.negation % f"{value} > {limit}" if test.nan_left else f"{value} <= {limit}"

    def callee(self, name: str) -> str:
        return name

    def argument(self, callee: str, argument: Expression) -> str:
        return self.text(argument)


def indented(lines: list[str], margin: str) -> list[str]:
    return [margin + line if line else line for line in lines] if margin else lines
