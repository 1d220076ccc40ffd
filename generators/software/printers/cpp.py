"""C++. Entry points take and give `std::array`s, and the functions in `detail` take pointers."""

from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import Printer
from rfverify.generators.software.tables import Column

_ARRAYS = {"y": "Outputs", "scores": "Scores", "totals": "Scores", "p": "Probabilities"}
_SIZE = "std::size_t"


class Cpp(Printer):
    comment, renamed = "  // %s", {"sums": "scores"}
    whole_types = {"class": _SIZE, "decision": "int", "index": _SIZE, "offset": _SIZE, "truth": "bool"}
    conversions = {
        "narrow": "static_cast<{sum}>({x})",
        "widen": "static_cast<{output}>({x})",
        "one_if": "static_cast<std::size_t>({x})",
        "class_if": "{x} ? 1 : 0",
        "decision": "static_cast<int>({x})",
    }

    def type_of(self, variable: s.Variable) -> str:
        return _ARRAYS[variable.name] if variable.length else self.types[variable.type]

    def definition(self, function: s.Function) -> list[str]:
        result, body = function.result, list(function.body)
        parameters = ", ".join(self._parameter(function, one) for one in function.parameters)
        head = (
            f"inline {self.type_of(result) if result else 'void'} {function.name}({parameters}) noexcept {{"
        )
        if result and self.adds_trees(function):
            start = [f"{self.type_of(result)} result{{}};"] if result.length else []
            body[:0] = *start, f"const {self.types['input']}* const u = features.data();"
        head = "[[nodiscard]] " * (function.name in self.code.entries) + head
        return [*(f"// {line}" for line in self.about(function)), *self.nested(head, body)]

    def _parameter(self, function: s.Function, one: s.Variable) -> str:
        if one != self.code.u:
            return f"{self.types[one.type]}{'*' if one.length else ''} {self.text(one)}"
        if function.name in self.code.entries:
            return "const Features& features"
        return f"const {self.types[one.type]}*{'' if self.ignores_inputs(function) else ' u'}"

    def declare(self, array: s.Variable) -> list[str]:
        if array.type == "output":
            return [f"{self.type_of(array)} {array.name}{{}};"]
        if array.type == "sum" and not self.narrowed:
            return [f"{self.types['sum']}* const scores = result.data();"]
        return [
            f"{self.types[array.type]} {self.text(array)}[{self.length(array)}]{'{}' * (array.type == 'sum')};"
        ]

    def declared(self, statement: s.Assign) -> str:
        if isinstance(array := statement.target, s.Variable) and array.length:
            return f"const {self.type_of(array)} {array.name}"
        return super().declared(statement)

    def loop(self, loop: s.For) -> list[str]:
        name, first, end = map(self.text, loop[:3])
        return self.nested(f"for ({_SIZE} {name} = {first}; {name} < {end}; ++{name}) {{", loop.body)

    def give_each(self, value: s.Expression) -> list[str]:
        if self.narrowed:
            return [*self.fill("result", value), "return result;"]
        body = [f"score = {self.of_sum(value, 'score')};"]
        loop = self.nested(f"for ({self.types['output']}& score : result) {{", body)
        return [*(loop if value != s.SUM else []), "return result;"]

    def constant(self, number: s.Number) -> str:
        return number.name.lower()

    def cell(self, column: Column, place: str) -> str:
        cell, wanted = f"{column.name}_table[{place}]", self.types[column.kind]
        return cell if wanted == self.spec.language.types[column.type] else f"static_cast<{wanted}>({cell})"

    def callee(self, name: str) -> str:
        if name in self.code.entries:
            return f"::{self.spec.options.name}::{name}" if name in self.current.variables else name
        return name if self.current.routine else f"detail::{name}"

    def argument(self, callee: str, argument: s.Expression) -> str:
        return "features" if argument == self.code.u and callee in self.code.entries else self.text(argument)
