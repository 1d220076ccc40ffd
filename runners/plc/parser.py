"""From source text to a syntax tree."""

from functools import cache
from pathlib import Path
from typing import Any, cast

from lark import Lark, UnexpectedToken

from rfverify.runners.plc import literals, syntax
from rfverify.runners.plc.errors import StError, Token, error_at
from rfverify.runners.plc.lexer import Scanner

_LOOSEST_FIRST = ["OR", "XOR", "AND &", "= <>", "< > <= >=", "+ -", "* / MOD"]
_PRECEDENCE = {operator: level for level, group in enumerate(_LOOSEST_FIRST) for operator in group.split()}


def parse(text: str) -> list[syntax.Element]:
    try:
        return cast("list[syntax.Element]", _parser().parse(text))
    except UnexpectedToken as error:
        raise _unexpected(error, text) from None


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer=Scanner, transformer=_TreeBuilder())


def _unexpected(error: UnexpectedToken, text: str) -> StError:
    token = cast(Token, error.token)
    if token.type == "$END":
        found = "end of text"
    else:
        found = f"'{token}'"
        if text.split("\n")[token.line - 1].startswith(("//", "/*"), token.column - 1):
            return error_at(token, "comments are written (* like this *)")
    expected = sorted(_describe(terminal) for terminal in error.accepts or error.expected)
    return error_at(token, f"unexpected {found}; expected {', '.join(expected)}")


def _describe(terminal: str) -> str:
    if terminal == "$END":
        return "the end of the text"
    pattern = _parser().get_terminal(terminal).pattern
    return f"'{pattern.value}'" if pattern.type == "str" else f"a {terminal.lower().replace('_', ' ')}"


class _TreeBuilder:
    """Lark calls the method named after each rule as it parses, so no parse tree is ever built."""

    named_array = syntax.NamedArray._make
    unit = syntax.Unit._make
    pointer_to = syntax.PointerTo._make
    type_name = syntax.TypeName._make
    array_of = syntax.ArrayOf._make
    resource = syntax.Resource._make
    task = syntax.Task._make
    program_instance = syntax.ProgramInstance._make
    assignment = syntax.Assignment._make
    case_label = syntax.CaseLabel._make
    for_statement = syntax.For._make
    while_statement = syntax.While._make
    jump = syntax.Jump._make
    unary = syntax.Unary._make
    variable = syntax.Access._make
    argument = syntax.Argument._make
    dereference = syntax.Dereference._make

    def sequence(self, children: list[Any]) -> list[Any]:
        return children

    def start(self, children: list[Any]) -> list[syntax.Element]:
        return [element for child in children for element in (child if isinstance(child, list) else [child])]

    def nothing(self, children: list[Any]) -> None:
        return None

    def section(self, children: list[Any]) -> syntax.Section:
        *keywords, declarations = children
        return syntax.Section(" ".join(keywords).upper(), declarations)

    def global_list(self, children: list[Any]) -> syntax.Unit:
        keyword, name, _, declarations = children
        return syntax.Unit(keyword, name, None, [syntax.Section("VAR CONSTANT", declarations)], [])

    def declaration(self, children: list[Any]) -> syntax.Declaration:
        return syntax.Declaration(*children)

    def overlay(self, children: list[Any]) -> syntax.Declaration:
        name, at, array = children
        return syntax.Declaration([name], array, None, at)

    def configuration(self, children: list[Any]) -> syntax.Configuration:
        return syntax.Configuration(children[0], children[1:])

    def statements(self, children: list[Any]) -> list[syntax.Statement]:
        return [statement for statement in children if statement is not None]

    def if_statement(self, children: list[Any]) -> syntax.If:
        branches = list(zip(children[1:-1:2], children[2:-1:2], strict=True))
        return syntax.If(children[0], branches, children[-1])

    def case_statement(self, children: list[Any]) -> syntax.Case:
        return syntax.Case(children[0], children[1], children[2:-1], children[-1])

    def case_arm(self, children: list[Any]) -> tuple[list[syntax.CaseLabel], list[syntax.Statement]]:
        return children[:-1], children[-1]

    def operations(self, children: list[Any]) -> list[Any]:
        if not isinstance(earlier := children[0], list):
            return children
        earlier += children[1:]
        return earlier

    def grouped(self, operations: list[list[Any]]) -> syntax.Expression:
        """Group `operand operator operand ...` by precedence, and equals from the left."""
        (children,) = operations
        if len(children) == 3:
            return syntax.Binary(children[1], children[0], children[2])
        operands: list[syntax.Expression] = [children[0]]
        operators: list[Token] = []

        def group_down_to(level: int) -> None:
            while operators and _PRECEDENCE[operators[-1].upper()] >= level:
                right = operands.pop()
                operands[-1] = syntax.Binary(operators.pop(), operands[-1], right)

        for position in range(1, len(children), 2):
            group_down_to(_PRECEDENCE[children[position].upper()])
            operators.append(children[position])
            operands.append(children[position + 1])
        group_down_to(0)
        return operands[0]

    def call(self, children: list[Any]) -> syntax.Call:
        return syntax.Call(children[0], children[1:])

    def number(self, children: list[Token]) -> syntax.Literal:
        return syntax.Literal(children[0], literals.number(children[0]))

    def typed_number(self, children: list[Token]) -> syntax.TypedLiteral:
        (token,) = children
        type_name, signed = token.split("#", 1)
        number: syntax.Literal | syntax.Unary = self.number([token.part("NUMBER", signed.lstrip("+-"))])
        if signed[0] in "+-":
            number = syntax.Unary(token.part("MINUS" if signed[0] == "-" else "PLUS", signed[0]), number)
        return syntax.TypedLiteral(token, type_name.lower(), number)

    def duration(self, children: list[Token]) -> syntax.Literal:
        return syntax.Literal(children[0], literals.duration(children[0]))

    def string(self, children: list[Token]) -> syntax.Literal:
        return syntax.Literal(children[0], literals.string(children[0]))

    def boolean(self, children: list[Token]) -> syntax.Literal:
        return syntax.Literal(children[0], children[0].type == "TRUE")
