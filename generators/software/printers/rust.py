"""Rust. A function's last expression is its result."""

from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import Printer
from rfverify.generators.software.tables import Column


class Rust(Printer):
    opening_if, opening_while, returning = "if %s {", "while %s {", "%s"
    choice = "if %(test)s { %(then)s } else { %(otherwise)s }"
    whole_types = dict.fromkeys(("class", "decision", "index", "offset"), "usize")
    conversions = {
        "narrow": "({x} as {sum})",
        "widen": "{output}::from({x})",
        "one_if": "usize::from({x})",
        "class_if": "usize::from({x})",
    }

    def type_of(self, variable: s.Variable) -> str:
        own = self.types[variable.type]
        return f"[{own}; {self.length(variable)}]" if variable.length else own

    def definition(self, function: s.Function) -> list[str]:
        lines, result = [f"/// {line}" for line in self.about(function)], function.result
        parameters = "_" * self.ignores_inputs(function) + ", ".join(
            map(self._parameter, function.parameters)
        )
        head = f"fn {function.name}({parameters}){f' -> {self.type_of(result)}' if result else ''} {{"
        if function.name in self.code.entries:
            lines += ["#[must_use]"] + ["#[allow(unused_parens)]"] * (function.name == "probabilities")
            head = f"pub {head}"
        return lines + self.nested(head, function.body)

    def _parameter(self, one: s.Variable) -> str:
        borrow = "" if not one.length else "&" if one.type == "input" else "&mut "
        return f"{'mut ' * (one == self.current.result)}{self.text(one)}: {borrow}{self.type_of(one)}"

    def declare(self, array: s.Variable) -> list[str]:
        name, own, length = self.text(array), self.types[array.type], self.length(array)
        if array.type == "output":
            return [f"let mut {name}: {self.type_of(array)} = [{self.text(array.like(0))}; {length}];"]
        zero = self.text(self.zero) + f"_{own}" * self.narrowed if array.type == "sum" else f"0_{own}"
        return [f"let mut {name} = [{zero}; {length}];"]

    def declared(self, statement: s.Assign) -> str:
        target, changes = statement.target, statement.declares == "variable"
        is_typed = target.type == "sum" or (changes and target.type != "class")
        return (
            f"let {'mut ' * changes}{self.text(target)}{f': {self.types[target.type]}' if is_typed else ''}"
        )

    def loop(self, loop: s.For) -> list[str]:
        counter, first, end, body = loop
        if first == s.Number(1, "class"):
            return self.lines(
                [counter.var(first), s.Block("while", counter < end, [*body, s.Add(counter, first)])]
            )
        return self.nested(f"for {self.text(counter)} in {self.text(first)}..{self.text(end)} {{", body)

    def give_each(self, value: s.Expression) -> list[str]:
        text = self.of_sum(value, "sum")
        if self.narrowed:
            return [f"scores.map(|sum| -> {self.types['output']} {{ {text} }})"]
        loop = self.nested("for score in scores.as_mut_slice() {", ["let sum = *score;", f"*score = {text};"])
        return [*(loop if value != s.SUM else []), "scores"]

    def cell(self, column: Column, place: str) -> str:
        cell, wanted = f"{column.name.upper()}[{place}]", self.types[column.kind]
        return cell if wanted == self.spec.language.types[column.type] else f"{cell} as {wanted}"

    def argument(self, callee: str, argument: s.Expression) -> str:
        is_own = (
            isinstance(argument, s.Variable) and argument.length and argument not in self.current.parameters
        )
        return f"&mut {self.text(argument)}" if is_own else self.text(argument)
