"""Print statements. This class spells them as C's family does, and each language's printer overrides what differs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from math import inf
from typing import Any

from rfverify.generators.languages.literals import sentence
from rfverify.generators.lowering.cascades import Routine
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import Comparison, Constant
from rfverify.generators.lowering.sets import C_LOGIC, Condition, node_test
from rfverify.generators.software import statements as s
from rfverify.generators.software.entry_points import Software
from rfverify.generators.software.statements import Expression, Function, Statement, Variable
from rfverify.generators.software.tables import Column
from rfverify.model.numbers import FloatFormat, type_name

ORDER = "The order of the additions decides the last bit."
_TINY = 2.0**-126  # Up to here, a threshold may be subnormal.
_CONVERSIONS: Mapping[s.Conversion, str] = {
    "float32": "({output})({real}){x}",
    "minus": "-{x}",
    "reciprocal": "({one} / {x})",
    "narrow": "({sum}){x}",
    "widen": "({output})({x})",
    "one_if": "({x} ? 1 : 0)",
    "class_if": "{x} ? 1 : 0",
    "count": "(({x}) ? {yes} : {no})",
    "cast": "({own})({x})",
}


class Printer(ABC):
    indent, comment, negation, logic = "    ", " // %s", "!(%s)", C_LOGIC
    assigning, adding, performing, returning = "%s = %s;", "{0} += {1};", "%s;", "return %s;"
    opening_if, otherwise, opening_while = "if (%s) {", "} else {", "while (%s) {"
    end_if = end_while = "}"
    opening_for = "for ({type} {name} = {first}; {name} < {end}; {name}++) {{"
    element, first_index, zero = "%s[%s]", 0, s.Number(0, "sum")
    choice, else_if = "({0}) ? {1} : {2}", ""
    """A choice has its test and then its two values. Without one, a language gives `else_if` for a chain of ifs."""
    constant, variable = "const {type} {name}", "{type} {name}"
    parameter = "{type} {name}"
    volatile = ""
    """What keeps a compiler from fusing the operations on either side of a variable, in a language that may."""
    array_type, new_array = "{own}[]", "{own} {name}[{length}];"
    """`own` is the type of its elements."""
    new_rows = "{own} {name}[{rows}][{length}];"
    exported, cell, cell_cast = "{NAME}", "{NAME}[{place}]", "{cell}"
    """How the code reads a constant and a table. `cell_cast` makes a cell's type, `own`, into `wanted`."""
    operators: Mapping[str, str] = {}
    masked = "({word} & {mask})"
    whole_types: Mapping[s.Type, str] = {}
    """The language's names for the types that no number format decides."""
    conversions: Mapping[s.Conversion, str] = {}
    """Formats of `x`, the operand, and of the types `sum`, `output` and the result's `own`. Only the unusual ones."""
    renamed: Mapping[str, str] = {"sums": "scores", "totals": "scores"}
    inlined: tuple[str, ...] = ("score",)
    """Constants whose value is written wherever they are read."""

    def __init__(self, code: Software) -> None:
        self.language, self.name, formats = code.spec.language, code.spec.options.name, code.program.types
        assert self.language.literal
        self.code, self.program, self.sums = code, code.program, code.sums
        self.floating, own = isinstance(formats.sums, FloatFormat), self.language.types
        self.types = {**self.whole_types, "sum": own.get(code.sum_type, "")}
        self.types["input"] = own.get(type_name(formats.inputs), "")
        self.types["output"] = own.get(type_name(formats.outputs), "")
        self.types |= {"whole": own.get("int32", ""), "real": own.get("float32", "")}
        if code.blocks:
            self.types |= {"rank": own[code.blocks.rank_type], "leaf": own[code.blocks.leaf_type]}
        self._formats = {"input": formats.inputs, "output": formats.outputs}
        self._formats |= {"sum": formats.sums, "divisor": formats.sums}
        self.narrowed = bool(own) and code.sum_type != type_name(formats.outputs)
        self.literal, self.mark = self.language.literal, self.language.mark
        self.names = {name: self.mark + own for name, own in self.renamed.items()}
        self.current = Function("", [], None, [])

    # What the templates call. Each line is ended.

    def functions(self, functions: Iterable[Function], margin: str = "", gap: int = 1) -> str:
        """Each after so many empty lines."""
        texts = []
        for self.current in functions:  # One at a time, so that the lines of all are never held at once.
            self.names.pop(s.SUM.name, None)
            define = self.batch_definition if self.current.is_batch else self.definition
            texts.append("\n".join([*[""] * gap, *indented(define(self.current), margin), ""]))
        return "".join(texts)

    def body(self, function: Function, margin: str) -> str:
        self.current = function
        return "\n".join([*indented(self.lines(function.body), margin), ""])

    def values(self, column: Column, margin: str = "    ", first: int = 0, end: int | None = None) -> str:
        """A column's values, one to a line if they have remarks."""
        values, real = column.values[first:end], isinstance(column.numbers, FloatFormat) and column.numbers
        texts = [self.literal(value, real) if real else str(value) for value in values]
        step = 1 if column.remarks else 4 if real else 16
        lines = [margin + self.listed(column, texts[at : at + step]) for at in range(0, len(texts), step)]
        return "\n".join([*map(self.remarked, lines, column.remarks[first:end] or [""] * len(lines)), ""])

    def encoder_cell(self, name: str, place: str = "feature") -> str:
        return self.read(self.code.encoder[name], place)

    def listed(self, column: Column, values: list[str]) -> str:
        return ", ".join(values) + ","

    @abstractmethod
    def definition(self, function: Function) -> list[str]: ...

    def batch_definition(self, function: Function) -> list[str]:
        raise NotImplementedError(f"{self.language.title} has no shape `fast`")

    def batch_parameters(self, function: Function, read: str, written: str) -> str:
        """The two are the formats of its arrays."""
        forms = {one: read if one.length else self.parameter for one in function.parameters}
        forms[function.parameters[-1]] = written
        return ", ".join(self.spelt(form, one) for one, form in forms.items())

    def about(self, function: Function) -> list[str]:
        """The lines of its comment."""
        if function.is_batch:
            return function.about.splitlines()
        order = f" {ORDER}" if function.adds_trees and not self.sums.length else ""
        return [f"{sentence(function.about)}.{order}"] if function.is_entry else function.about.splitlines()

    # Statements.

    def lines(self, statements: Iterable[Statement]) -> list[str]:
        return [line for statement in statements for line in self.statement(statement)]

    def nested(self, opening: str, body: Iterable[Statement], end: str = "}") -> list[str]:
        lines = [opening]
        for one in body:
            if isinstance(one, Routine):
                lines += self.cascade(one, self.indent)
            else:
                lines += indented(self.statement(one), self.indent)
        return [*lines, end] if end else lines

    def statement(self, statement: Statement) -> list[str]:
        match statement:
            case str():
                return [statement]
            case s.Add(target, amount, remark):
                return [self.remarked(self.add(self.text(target), self.text(amount)), remark)]
            case s.Assign(Variable(name), value) if name in self.inlined:
                self.names[name] = self.text(value)
                return []
            case s.Assign(target, value) if self.else_if and isinstance(value, s.Choice):
                lines: list[str] = []
                while isinstance(value, s.Choice):
                    opening = (self.else_if if lines else self.opening_if) % self.text(value.test)
                    lines += self.nested(opening, [s.Assign(target, value.then)], "")
                    value = value.otherwise
                return lines + self.nested(self.otherwise, [s.Assign(target, value)], self.end_if)
            case s.Assign():
                return [self.remarked(line, statement.remark) for line in self.assign(statement)]
            case s.Declare(variable) if variable.rows:
                return [self.spelt(self.new_rows.replace("{rows}", str(variable.rows)), variable)]
            case s.Declare(variable):
                return self.declare(variable) if variable.length else self.assign(variable.var(self.zero))
            case s.Vote(choice, remark):
                *before, last = self.vote(choice)
                return [*before, self.remarked(last, remark)]
            case s.Call():
                return [self.performing % self.text(statement)]
            case s.If(test, body):
                return self.nested(self.opening_if % self.text(test), body, self.end_if)
            case s.While(test, body):
                return self.nested(self.opening_while % self.text(test), body, self.end_while)
            case s.For():
                return self.loop(statement)
            case s.Return(value):
                return self.give(value)
            case s.Slice(array, source, first):
                return self.slice(array, source, first)
            case s.RequireRoom(count, arrays):
                return [line for array, width in arrays for line in self.require_room(array, count, width)]
            case s.WithBlocks(body):
                return self.with_blocks(self.lines(body))
            case s.AddTrees():
                return self.add_trees()
            case s.ReturnEach(value):
                return self.give_each(s.Converted("widen", value, "output") if self.narrowed else value)
            case s.ReturnFirstBest(scores, source, beats):
                return self.give_first_best(scores, source, beats)
            case Routine():
                return self.cascade(statement)

    def remarked(self, line: str, remark: str) -> str:
        return line + self.comment % remark if remark else line

    def assign(self, statement: s.Assign) -> list[str]:
        target, value, declares, _ = statement
        form = self.constant if declares == "constant" else self.variable if declares else "{name}"
        form = self.volatile + form if declares == "volatile" else form
        return [self.assigning % (self.spelt(form, target), self.text(value))]

    def spelt(self, form: str, one: Variable | s.Element) -> str:
        """The format, with the variable's name and type, and an array's length and `own` type."""
        own, length = self.types.get(one.type, ""), isinstance(one, Variable) and one.length
        parts = {"name": self.text(one), "own": own, "length": length and self.text(length)}
        return form.format(type=self.array_type.format(**parts) if length else own, **parts)

    def declare(self, array: Variable) -> list[str]:
        return [self.spelt(self.new_array, array)]

    def slice(self, array: Variable, source: Variable, first: Expression) -> list[str]:
        assert array.length
        at = Variable("at", "index")
        copying = s.each(at, int(array.length.value), s.Assign(array[at], source[first + at]))
        return self.lines([s.Declare(array), copying])

    def require_room(self, array: Variable, count: Variable, width: int) -> list[str]:
        return []

    def with_blocks(self, lines: list[str]) -> list[str]:
        return lines

    def each_sum(self, array: str, value: Expression) -> list[str]:
        """A loop that puts the value of each sum in the array, unless that would change nothing."""
        assert self.sums.length
        self.names[s.SUM.name] = self.text(self.sums[s.INDEX])
        loop = s.each(s.INDEX, self.sums.length, s.Assign(Variable(array, "output")[s.INDEX], value))
        return [] if value == s.SUM and self.named(array) == self.text(self.sums) else self.loop(loop)

    def of_sum(self, value: Expression, text: str) -> str:
        self.names[s.SUM.name] = text
        return self.text(value)

    def add(self, target: str, amount: str) -> str:
        return self.adding.format(target, amount)

    def vote(self, choice: Expression) -> list[str]:
        return self.statement(s.Add(self.sums[choice], s.Number(1, "sum")))

    def loop(self, loop: s.For) -> list[str]:
        name, first, end = map(self.text, loop[:3])
        opening = self.opening_for.format(type=self.types[loop.counter.type], name=name, first=first, end=end)
        return self.nested(opening, loop.body)

    def give(self, value: Expression) -> list[str]:
        return [self.returning % self.text(value)]

    def add_trees(self) -> list[str]:
        return self.lines(self.code.trees)

    @abstractmethod
    def give_each(self, value: Expression) -> list[str]: ...

    def give_first_best(self, scores: Variable, source: s.Call, beats: str) -> list[str]:
        assert scores.length
        best = Variable("best", "class")
        upset = s.If(s.Binary(scores[s.INDEX], beats, scores[best], "truth"), [best.set(s.INDEX)])
        search = best.var(0), s.each(s.INDEX, scores.length, upset, first=1)
        return self.lines([scores.let(source), *search, s.Return(s.Converted("decision", best, "decision"))])

    # Trees. This runs for every node, so it builds no statements.

    def cascade(self, routine: Routine, margin: str = "") -> list[str]:
        left, right, callees, leaf = routine.left, routine.right, routine.callees, routine.leaf
        openings, indent, otherwise, end = self.openings, self.indent, self.otherwise, self.end_if
        returned, lines = self._returned, []
        is_bare = self.current.routine and self.code.cascades.result == "number" and not self.code.is_scaled

        def visit(node: int, pad: str) -> None:
            if node in callees:
                lines.append(pad + self.carry_on(callees[node]))
            elif left[node] >= 0:
                lines.append(pad + openings[node])
                visit(left[node], inner := pad + indent)
                lines.append(pad + otherwise)
                visit(right[node], inner)
                if end:
                    lines.append(pad + end)
            elif is_bare and (value := leaf(node)):  # The cache would take -0.0 for 0.0.
                lines.append(pad + returned(value))
            else:
                lines.extend(self.leaf(leaf(node), pad))

        visit(routine.node, margin)
        return lines

    @cached_property
    def _returned(self) -> Callable[[Constant], str]:
        """Finding a number's digits is the slowest step, and trees fitted on the same samples repeat their numbers."""
        returning, literal, numbers = self.returning, self.literal, self.program.types.sums
        return cache(lambda value: returning % literal(value, numbers))

    @cached_property
    def openings(self) -> dict[int, str]:
        """For each split, the line with its test."""
        lines = self.ifs(cache(self.compare))
        if self.floating and not self.program.forest.feature_names:
            return lines
        remark = self.code.remarks.model_test
        return {node: line + self.comment % remark(node) for node, line in lines.items()}

    def ifs(self, compare: Condition) -> dict[int, str]:
        """Most splits only put digits into their feature's form. Sets, and thresholds near 0 or infinite, need more."""
        program, literal, numbers, lines = self.program, self.literal, self.program.types.inputs, {}
        comparison, feature, threshold = program.comparison, program.feature, program.threshold
        digits = {one: literal(one, numbers) for one in dict.fromkeys(threshold) if _TINY < abs(one) < inf}
        form = cache(lambda test, feature: self.opening_if % self._test(test, feature, "%s"))
        for node in program.splits:
            if program.intervals[node] is None and (limit := digits.get(threshold[node])):
                lines[node] = form(comparison[node], feature[node]) % limit
            else:
                lines[node] = self.opening_if % node_test(program, compare, self.logic, node)
        return lines

    def compare(self, comparison: Comparison, feature: int, threshold: Constant) -> str:
        numbers = self.program.types.inputs
        operator, limit = flush_proof(comparison.operator, threshold, numbers)
        return self._test(Comparison(operator, comparison.negated), feature, self.literal(limit, numbers))

    def _test(self, comparison: Comparison, feature: int, limit: str) -> str:
        operator, negated = comparison
        value = self.element % (self.named("u"), feature + self.first_index)
        test = f"{value} {self.operators.get(operator, operator)} {limit}"
        return self.negation % test if negated else test

    def leaf(self, leaf: Any, pad: str) -> list[str]:
        code, numbers = self.code, self.program.types.sums
        if code.cascades.result != "vector":
            value = leaf if code.cascades.result == "class" else self.literal(leaf, numbers)
            return [self.remarked(pad + self.returning % value, code.leaf_remark(leaf))]
        lines = []
        for index, amount in leaf or [(0, 0)]:  # Some languages allow no empty branch.
            adding = self.add(self.sum_at(index), self.literal(amount, numbers))
            lines.append(self.remarked(pad + adding, code.leaf_remark(amount)))
        return lines

    def sum_at(self, index: int) -> str:
        return self.element % (self.named("sums"), index + self.first_index)

    def carry_on(self, routine: Routine) -> str:
        form = self.performing if self.code.cascades.result == "vector" else self.returning
        return form % self.text(self.code.call(routine))

    # Expressions.

    def text(self, expression: Expression) -> str:
        match expression:  # Python is slow to unpack a class in a pattern, so the commonest cases do not.
            case Variable():
                return self.named(expression.name)
            case s.Number():
                return self.number(expression)
            case s.Element():
                array, place = expression.array, self.place(expression.place)
                if isinstance(array, Column):
                    return self.read(array, place)
                return self.element % (self.text(array), place)
            case s.Binary():
                operator = self.operators.get(expression.operator, expression.operator)
                return f"{self.operand(expression.left)} {operator} {self.operand(expression.right)}"
            case s.Converted(conversion, operand):
                form = self.conversions.get(conversion) or _CONVERSIONS.get(conversion, "{x}")
                form = form if self.narrowed or conversion not in ("narrow", "widen") else "{x}"
                types = self.types | {"own": self.types.get(expression.type)}
                if conversion == "count":
                    types |= {"yes": self.text(expression.like(1)), "no": self.text(expression.like(0))}
                return form.format(x=self.text(operand), one=self.text(s.Number(1, "sum")), **types)
            case s.Choice(test, then, other):
                return self.choice.format(*map(self.text, (test, then, other)))
            case s.GoesLeft(feature, limit, negated, nan_left):
                value, most = "-" * negated + self.text(self.code.u[feature]), self.text(limit)
                return self.negation % f"{value} > {most}" if nan_left else f"{value} <= {most}"
            case s.Masked(word, mask):
                return self.masked.format(word=self.text(word), mask=self.text(mask))
            case s.Call(name, arguments):
                return f"{self.callee(name)}({', '.join(self.argument(name, one) for one in arguments)})"

    def named(self, name: str) -> str:
        return self.names.get(name) or self.mark + name

    def number(self, number: s.Number) -> str:
        value, name = number.value, number.name
        if real := self._formats.get(number.type):
            return self.literal(value, real)
        if not name:
            return str(value)
        return self.exported.format(CODE=self.name.upper(), NAME=name, name=name.lower(), value=value)

    def place(self, place: Expression) -> str:
        return self.text(place)

    def read(self, column: Column, place: str) -> str:
        cell = self.mark + self.cell.format(
            code=self.name, name=column.name, NAME=column.name.upper(), place=place
        )
        own, wanted = self.stored_type(column), self.types.get(column.kind)
        return cell if own == wanted else self.cell_cast.format(cell=cell, own=own, wanted=wanted)

    def stored_type(self, column: Column) -> str:
        return self.language.types.get(column.type, "")

    def operand(self, operand: Expression) -> str:
        return f"({self.text(operand)})" if isinstance(operand, s.Binary) else self.text(operand)

    def callee(self, name: str) -> str:
        return name

    def argument(self, callee: str, argument: Expression) -> str:
        return self.text(argument)


def indented(lines: list[str], margin: str) -> list[str]:
    return [margin + line if line else line for line in lines] if margin else lines


def starred(opening: str, lines: list[str]) -> list[str]:
    """A comment as C and Java have them."""
    if lines[1:]:
        return [opening, *(f" * {line}" for line in lines), " */"]
    return [f"{opening} {line} */" for line in lines]
