"""The syntax tree. A node's `token` is where errors about it point."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from rfverify.runners.plc.errors import Token


class Literal(NamedTuple):
    token: Token
    value: bool | int | float | Fraction | str


class TypedLiteral(NamedTuple):
    """As in `REAL#1.5`."""

    token: Token
    type: str
    number: Literal | Unary


class Dereference(NamedTuple):
    token: Token


class Access(NamedTuple):
    """`name`, `name[subscript]`, `name.member` or `name.member[subscript]`."""

    token: Token
    member: Token | None
    subscript: Expression | None


class Unary(NamedTuple):
    token: Token
    operand: Expression


class Binary(NamedTuple):
    token: Token
    left: Expression
    right: Expression


class Argument(NamedTuple):
    name: Token | None
    value: Expression


class Call(NamedTuple):
    token: Token
    arguments: list[Argument]


Expression = Literal | TypedLiteral | Dereference | Access | Unary | Binary | Call


class Assignment(NamedTuple):
    target: Access
    value: Expression


class If(NamedTuple):
    token: Token
    branches: list[tuple[Expression, list[Statement]]]
    otherwise: list[Statement] | None


class CaseLabel(NamedTuple):
    low: Expression
    high: Expression | None


class Case(NamedTuple):
    token: Token
    selector: Expression
    arms: list[tuple[list[CaseLabel], list[Statement]]]
    otherwise: list[Statement] | None


class For(NamedTuple):
    token: Token
    counter: Token
    start: Expression
    end: Expression
    step: Expression | None
    body: list[Statement]


class While(NamedTuple):
    token: Token
    condition: Expression
    body: list[Statement]


class Jump(NamedTuple):
    """EXIT or RETURN."""

    token: Token


Statement = Assignment | Call | If | Case | For | While | Jump


class TypeName(NamedTuple):
    token: Token
    length: Expression | None


class ArrayOf(NamedTuple):
    token: Token
    low: Expression
    high: Expression
    element: TypeName


class PointerTo(NamedTuple):
    token: Token
    target: TypeName


class NamedArray(NamedTuple):
    name: Token
    type: ArrayOf


class Declaration(NamedTuple):
    names: list[Token]
    type: TypeName | ArrayOf | PointerTo
    initial: Expression | list[Expression] | None
    at: Token | None = None
    """The variable whose memory it shares."""


class Section(NamedTuple):
    kind: str
    declarations: list[Declaration]


class Unit(NamedTuple):
    keyword: Token
    name: Token
    result: TypeName | None
    sections: list[Section]
    body: list[Statement]


class Task(NamedTuple):
    name: Token
    interval: Token
    priority: Token


class ProgramInstance(NamedTuple):
    keyword: Token
    name: Token
    task: Token | None
    program: Token


class Resource(NamedTuple):
    name: Token
    processor: Token
    tasks: list[Task]
    programs: list[ProgramInstance]


class Configuration(NamedTuple):
    name: Token
    resources: list[Resource]


Element = NamedArray | Unit | Configuration
