"""Java. A class file holds 65,535 constants and a method 64 KiB, so large code is spread over nested classes."""

from collections.abc import Iterable
from functools import cached_property

from rfverify.common.errors import CannotHold
from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import Printer
from rfverify.generators.software.tables import Column


class Java(Printer):
    zero = s.Number(0, "class")
    whole_types = {"class": "int", "decision": "int", "index": "int", "offset": "int", "truth": "boolean"}
    conversions = {
        "narrow": "({sum}){x}",
        "widen": "({output})({x})",
        "one_if": "({x} ? 1 : 0)",
        "class_if": "{x} ? 1 : 0",
    }

    @cached_property
    def parts(self) -> list[list[s.Function]]:
        """The routines of each class."""
        parts: list[list[s.Function]] = [[]]
        load = 0
        for routine, function in zip(self.code.cascades.functions, self.code.routines, strict=True):
            if routine.weight > 5_000:
                raise CannotHold(
                    f"the leaf in node {routine.node} has {routine.weight:,} probabilities, too many for one "
                    "Java method; use --vote-layout per-class"
                )
            load += routine.weight + 2
            if load > 15_000:
                parts.append([])
                load = routine.weight + 2
            parts[-1].append(function)
        return parts

    @cached_property
    def _owners(self) -> dict[str, str]:
        parts = self.parts if self.parts[1:] else []
        return {function.name: f"Part{number}." for number, part in enumerate(parts) for function in part}

    @cached_property
    def groups(self) -> list[s.Function]:
        """Each adds some of the trees. There are none if one method can add them all."""
        trees, sums = self.code.trees, self.code.sums
        result, end = (None, []) if sums.length else (sums, [s.Return(sums)])
        firsts = range(0, len(trees), 500) if trees[500:] else ()
        return [
            s.Function("add", [self.code.u, sums], result, [*trees[at : at + 500], *end]) for at in firsts
        ]

    @cached_property
    def slices(self) -> list[tuple[Column, int, int]]:
        """As (column, first, end), or none if one method can fill all columns. A value takes up to 8 bytes of code."""
        assert self.code.table
        step, most, columns = 6_000, 6_000 * 9_000, self.code.table.columns.values()
        if (values := sum(len(column.values) for column in columns)) > most:
            raise CannotHold(f"the tables have {values:,} values, and a Java class can fill {most:,}")
        slices = [(column, at, at + step) for column in columns for at in range(0, len(column.values), step)]
        return slices if values > step else []

    def type_of(self, variable: s.Variable) -> str:
        if variable.length:
            return f"{self.types[variable.type]}[]"
        return "int" if variable.type == "input" and not self.floating else self.types[variable.type]

    def definition(self, function: s.Function) -> list[str]:
        about, name, result = self.about(function), function.name, function.result
        lines = (
            ["/**", *(f" * {line}" for line in about), " */"]
            if about[1:]
            else [f"/** {one} */" for one in about]
        )
        access = (
            "public "
            if name in self.code.entries
            else ""
            if name in self._owners or name == "add"
            else "private "
        )
        parameters = ", ".join(f"{self.type_of(one)} {self.text(one)}" for one in function.parameters)
        head = f"{access}static {self.type_of(result) if result else 'void'} {_camel_case(name)}({parameters}) {{"
        return lines + self.nested(head, function.body)

    def declare(self, array: s.Variable) -> list[str]:
        return [
            f"{self.type_of(array)} {self.text(array)} = new {self.types[array.type]}[{self.length(array)}];"
        ]

    def declared(self, statement: s.Assign) -> str:
        assert isinstance(statement.target, s.Variable)
        return f"{self.type_of(statement.target)} {self.text(statement.target)}"

    def loop(self, loop: s.For) -> list[str]:
        name, first, end = map(self.text, loop[:3])
        return self.nested(f"for (int {name} = {first}; {name} < {end}; {name}++) {{", loop.body)

    def add_trees(self, trees: Iterable[s.Statement]) -> list[str]:
        sums, count = self.code.sums, self.program.forest.feature_count
        refusal = f'throw new java.lang.IllegalArgumentException("expected {count} features");'
        calls = [s.Call(f"Group{number}.add", group.parameters) for number, group in enumerate(self.groups)]
        adding = self.lines([call if sums.length else sums.set(call) for call in calls] or trees)
        return self.nested("if (u.length != FEATURE_COUNT) {", [refusal]) + adding

    def give_each(self, value: s.Expression) -> list[str]:
        if not self.narrowed:
            return [*self.fill("scores", value), "return scores;"]
        result = s.Variable("result", "output", self.code.sums.length)
        return [*self.declare(result), *self.fill("result", value), "return result;"]

    def cell(self, column: Column, place: str) -> str:
        return f"{column.name.upper()}[{place}]"

    def listed(self, column: Column, values: list[str]) -> str:
        suffix = "L" * (self.spec.language.types[column.type] == "long")
        return super().listed(column, [value + suffix for value in values])

    def callee(self, name: str) -> str:
        return self._owners.get(name, "") + _camel_case(name)


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
