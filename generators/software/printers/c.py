"""C. It gives an array through a parameter, and every name begins with the code's own."""

from rfverify.generators.languages.literals import sentence
from rfverify.generators.lowering.program import FirstBest
from rfverify.generators.software import statements as s
from rfverify.generators.software.printer import ORDER, Printer
from rfverify.generators.software.tables import Column


class C(Printer):
    comment, choice = " /* %s */", "(%(test)s) ? (%(then)s) : (%(otherwise)s)"
    whole_types = {"class": "int", "decision": "int", "index": "size_t", "offset": "size_t", "truth": "bool"}
    conversions = {
        "narrow": "({sum}){x}",
        "widen": "({output})({x})",
        "one_if": "(({x}) ? 1U : 0U)",
        "class_if": "({x}) ? 1 : 0",
    }

    def prototype(self, entry: s.Function) -> str:
        """With its comment, for the header."""
        result, features = entry.result, f", for {self.length(self.code.u)} features"
        assert result
        about = sentence(entry.about)
        if result.length:
            what = {"y": "outputs, each", "scores": "scores:"}.get(result.name, "values:")
            about = f"Writes {self.length(result)} {what} {entry.about}"
        return f"/* {about}{features if result.name == 'y' else ''}. */\n{self._head(entry, result.name)};"

    def _head(self, function: s.Function, array: str) -> str:
        result = function.result
        parameters = [
            f"{'const ' * (one.type == 'input')}{self.types[one.type]} {self.text(one)}{'[]' if one.length else ''}"
            if one != result
            else f"{self.types[one.type]} start"
            for one in function.parameters
        ]
        if result and result.length:
            parameters.append(f"{self.types[result.type]} {array}[]")
        given = "void" if not result or result.length else self._type(result.type)
        head = f"{given} {self.callee(function.name)}({', '.join(parameters)})"
        return head if function.name in self.code.entries else f"static {head}"

    def _type(self, kind: s.Type) -> str:
        is_byte = kind == "class" and not self.floating and self.program.forest.class_count <= 256
        return "uint8_t" if is_byte else self.types[kind]

    @property
    def _array(self) -> str:
        """The parameter that takes the result. The sums are added up in it, if it has their name."""
        name = self.current.result.name if self.current.result else ""
        return "result" if name == "scores" and self.narrowed else name

    def definition(self, function: s.Function) -> list[str]:
        about = [] if function.name in self.code.entries else self.about(function)
        lines = (
            ["/*", *(f" * {line}" for line in about), " */"]
            if about[1:]
            else [f"/* {one} */" for one in about]
        )
        body = list(function.body)
        if self._counts_apart and self.adds_trees(function):
            lines += *self._add_up(body[1:-2]), ""
            call = f"{'(void)' * self._stops}{self.callee('add_up')}(u, scores{', 0' * self._stops});"
            body = [self._declared(self.code.sums), call, body[-1]]
        elif self.adds_to_total(function):
            body.insert(0, f"/* {ORDER} */")
        elif self.ignores_inputs(function):
            body.insert(0, "(void)u;")
        elif function.result and function.result in function.parameters:
            body.insert(0, function.result.var(s.Variable("start", "sum")))
        return [*lines, self._head(function, self._array), *self.nested("{", body)]

    @property
    def _counts_apart(self) -> bool:
        """Whether `predict` chooses among whole sums in their own narrow type, which is quicker on a small chip."""
        return self.narrowed and not self.floating and bool(self.program.step(FirstBest))

    @property
    def _stops(self) -> bool:
        return self._counts_apart and self.code.cascades.result == "class" and len(self.code.trees) > 2

    def _add_up(self, starts: list[s.Statement]) -> list[str]:
        code, trees, majority = self.code, self.code.trees, self.program.majority
        head = f"{self.callee('add_up')}(const {self.types['input']} u[], {self.types['sum']} scores[]"
        if not self._stops:
            return [f"static void {head})", *self.nested("{", [self.zeroing(), *starts, *trees])]
        body = [f"{self._type('class')} choice;", self.zeroing(), *starts, *trees[: majority - 1]]
        choice, suffix = s.Variable("choice", "class"), "U" * self.types["sum"].startswith("u")
        test = f"if ((scores[choice] == {majority}{suffix}) && (may_stop != 0U)) {{"
        stop = self.nested(test, [f"return {'(int)' * (self._type('class') != 'int')}choice;"])
        for vote in code.trees[majority - 1 :]:
            assert isinstance(vote, s.Vote)
            body += s.Assign(choice, vote.choice, remark=vote.remark), s.Vote(choice), *stop
        return [
            "/* Counts the votes. If `may_stop`, it gives the first class to have a majority, which no later tree can"
            " undo. Otherwise -1. */",
            f"static int {head}, uint8_t may_stop)",
            *self.nested("{", [*body, "return -1;"]),
        ]

    def give_first_best(self, fetch: s.Assign, beats: str) -> list[str]:
        scores = self.code.sums if self._counts_apart else fetch.target
        assert isinstance(scores, s.Variable)
        is_byte = not self.floating and self.program.forest.class_count < 256
        counter, end, index = ("uint8_t", "(uint8_t)", "(int)index") if is_byte else ("int", "", "index")
        upset = self.nested(
            f"if (scores[index] {beats} top) {{", ["top = scores[index];", f"best = {index};"]
        )
        opening = f"for ({counter} index = 1; index < {end}{self.length(scores)}; index++) {{"
        search = [f"{self.types[scores.type]} top = scores[0];", *self.nested(opening, upset)]
        callee = self.callee("add_up" if self._counts_apart else "scores")
        lines = ["int best = 0;", f"{callee}(u, scores);", *search]
        if self._stops:
            lines = [
                f"int best = {callee}(u, scores, 1);",
                *self.nested("if (best < 0) {", ["best = 0;", *search]),
            ]
        return [self._declared(scores), *lines, "return best;"]

    def _declared(self, array: s.Variable) -> str:
        return f"{self.types[array.type]} {self.text(array)}[{self.length(array)}];"

    def declare(self, array: s.Variable) -> list[str]:
        lines = [] if self.text(array) == self._array else [self._declared(array)]
        return lines + self.loop(self.zeroing()) if array.type == "sum" else lines

    def assign(self, statement: s.Assign) -> list[str]:
        array = statement.target
        if isinstance(array, s.Variable) and array.length and isinstance(call := statement.value, s.Call):
            return [self._declared(array), self.perform(s.Call(call.name, [*call.arguments, array]))]
        return super().assign(statement)

    def vote(self, choice: s.Expression) -> list[str]:
        return super().vote(choice) if self.floating else [f"{self.text(self.code.sums[choice])}++;"]

    def loop(self, loop: s.For) -> list[str]:
        name, first, end = map(self.text, loop[:3])
        return self.nested(
            f"for ({self.types[loop.counter.type]} {name} = {first}; {name} < {end}; {name}++) {{", loop.body
        )

    def give(self, value: s.Expression) -> list[str]:
        return [] if isinstance(value, s.Variable) and value.length else super().give(value)

    def give_each(self, value: s.Expression) -> list[str]:
        return self.fill(self._array, value)

    def number(self, number: s.Number) -> str:
        return super().number(number) + "U" * (number.type in ("index", "offset"))

    def constant(self, number: s.Number) -> str:
        return f"{self.spec.options.name.upper()}_{number.name}"

    def cell(self, column: Column, place: str) -> str:
        return f"{self.callee(column.name)}({place})"

    def callee(self, name: str) -> str:
        return f"{self.spec.options.name}_{name}"
