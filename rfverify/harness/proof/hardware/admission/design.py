"""Admit a file in which every signal settles, in any simulator, to the 0s and 1s that synthesis gives it.

That follows by induction from `u`, if each bit has one driver, each driver runs whenever something that it
reads changes and keeps nothing from one run to the next, and no driver depends on itself. A register is an
input of that induction: all of them change at one edge of one clock, to values read before any has changed.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lark import Token

from rfverify.generators.languages import Language
from rfverify.harness.proof.errors import NotProved
from rfverify.harness.proof.hardware.admission.expressions import (
    SELECTS,
    VerilogExpressions,
    VhdlExpressions,
    selected_bits,
)
from rfverify.harness.proof.hardware.admission.scope import (
    BIT,
    BOOLEAN,
    VHDL_NAMES,
    Scope,
    Symbol,
    Type,
    part,
    token,
)
from rfverify.harness.proof.hardware.admission.syntax import Node, Refusal, parse

_GHDL_NAME = re.compile(r"n\d+(_\w+)?")
# Why the VHDL grammar has no place for a line that begins with one of these words.
_VHDL_REASONS = {
    "case|with": "GHDL 2.0 loses the `others` of a `case` or `with … select`; write `if` or `when … else`",
    "library|use|architecture|configuration|package": (
        "only one entity and one architecture are admitted, with std_logic_1164 and numeric_std, "
        "after at most one package of plain constants"
    ),
}


def admit(text: str, language: Language, *, as_emitted: bool = False) -> None:
    """Raises `NotProved`, with the line and what is not admitted on it."""
    vhdl = language.hdl == "vhdl"
    try:
        _Design(vhdl=vhdl, as_emitted=as_emitted).admit(parse(text, vhdl=vhdl))
    except Refusal as refusal:
        line, why = " ".join(text.split("\n")[refusal.line - 1].split()), str(refusal)
        for words, reason in _VHDL_REASONS.items():
            if vhdl and re.match(rf"(?i)({words})\b", line):
                why = reason
        raise NotProved(f"line {refusal.line}, {line[:80]!r}: {why}") from None
    except RecursionError:
        raise NotProved("a statement or expression is nested too deeply to follow") from None


class _Statements:
    """One function, process or continuous assignment: what it reads and what it assigns."""

    def __init__(
        self,
        scope: Scope,
        *,
        vhdl: bool,
        targets: tuple[str, ...] = ("signal", "output"),
        clocked: bool = False,
    ) -> None:
        self.scope, self.vhdl, self.roles, self.clocked = scope, vhdl, targets, clocked
        self.expressions = (VhdlExpressions if vhdl else VerilogExpressions)(scope, self._read)
        self.inputs: dict[str, Token] = {}
        """What it reads without having assigned it."""
        self.targets: dict[str, Token] = {}
        self.assigned: set[str] = set()
        """On every path to the statement in hand."""

    def run(self, body: Any) -> set[str]:
        """Returns what the body adds to `assigned`."""
        added: set[str] = set()
        if self.clocked and not self.vhdl:
            _require_defaults_first(body)
        for statement in body.children:
            names = self._branch(statement) if statement.data == "branch" else {self._assignment(statement)}
            added |= names - self.assigned
            self.assigned |= names
        return added

    def require_no_memory(self) -> None:
        for name, place in self.targets.items():
            if name in self.inputs:
                raise Refusal(self.inputs[name], f"{name} is read before it has its new value")
            if name not in self.assigned:
                raise Refusal(place, f"{name} is not assigned on every path, which makes a latch")

    def _assignment(self, statement: Any) -> str:
        target, value = statement.children
        name: Token = target.children[0]
        if not self.vhdl and self.clocked != (statement.data == "nonblocking"):
            raise Refusal(name, "a clocked block must assign with <=, and any other with =")
        if target.data != "name":
            raise Refusal(name, "only a continuous assignment may assign part of a vector")
        self.expressions.assigned(value, self.scope.find(name, *self.roles).type)
        self.targets.setdefault(name, name)
        return name

    def _branch(self, statement: Any) -> set[str]:
        arms = []
        for child in statement.children:
            if child.data == "body":
                arms.append(self.run(child))
                self.assigned -= arms[-1]
            else:
                self.expressions.assigned(child, BOOLEAN)
        has_else = len(statement.children) % 2
        return set.intersection(*arms) if has_else else set()

    def _read(self, name: Token) -> None:
        # A register or a VHDL signal keeps its old value until the process ends.
        keeps = self.clocked or (self.vhdl and self.scope.symbols[name].role != "variable")
        if name not in self.assigned or keeps:
            self.inputs.setdefault(name, name)


@dataclass(eq=False)
class _Driver:
    place: Token
    inputs: dict[str, Token] = field(default_factory=dict)
    clocked: bool = False


class _Design:
    def __init__(self, *, vhdl: bool, as_emitted: bool) -> None:
        self.vhdl, self.as_emitted, self.scope = vhdl, as_emitted, Scope(VHDL_NAMES if vhdl else {})
        self.driven: dict[str, list[tuple[range, _Driver]]] = defaultdict(list)
        self.outputs: list[Token] = []
        self.clock: str | None = None
        self.copies: dict[str, str] = {}
        """For a signal that is only some bits of another, that other."""
        self.waiting: list[tuple[Node, set[str]]] = []
        """Each `always @*`, with the names that it reads whatever their values."""

    def admit(self, design: Any) -> None:
        for item in design.children:
            match item.data:
                case "port" | "signal":
                    self._signal(item)
                case "alias":
                    self._alias(item)
                case "constant":
                    self._constant(item)
                case "subtype":
                    self._declare(item, Symbol("type", self.scope.type_of(item)))
                case "record":
                    self._record(item)
                case "function":
                    self._function(item)
                case "continuous":
                    self._continuous(*item.children)
                case "process":
                    self._process(*item.children)
                case "clocked":
                    self._clocked(item)
                case other:
                    assert other in ("label", "package"), other
        self._require_one_driver_for_each_bit()
        self._require_no_loop()
        self._require_clock_unread()
        self._require_waking()

    def _declare(self, declaration: Node, symbol: Symbol, scope: Scope | None = None) -> list[Token]:
        names: list[Token] = part(declaration, "names").children
        for name in names:
            if self.vhdl and _GHDL_NAME.fullmatch(name):
                raise Refusal(name, f"GHDL may give the name {name} to a wire of its own")
            (scope or self.scope).declare(name, symbol)
        return names

    def _signal(self, item: Any) -> None:
        role = "input" if token(item, "IN") else "output" if token(item, "OUT") else "signal"
        names = self._declare(item, Symbol(role, self.scope.type_of(item)))
        if role == "output":
            self.outputs += names
        elif role == "signal" and len(item.children) > 2:
            if len(names) > 1 or not token(part(item, "type"), "WIRE"):
                raise Refusal(item, "an initial value is not admitted")
            self._continuous(Node("name", [names[0]]), item.children[-1])

    def _alias(self, item: Any) -> None:
        """An alias is read as a whole and never assigned, so it is one more input."""
        bits, type = item.children[-1], self.scope.type_of(item)
        source = self.scope.find(bits.children[0], "input", "output", "signal", "alias")
        if bits.data != "slice" or source.role != "input":
            raise Refusal(item, "an alias must name a slice of an input port")
        _Statements(self.scope, vhdl=True).expressions.require(bits, type)
        self._declare(item, Symbol("alias", type))

    def _constant(self, item: Any) -> None:
        statements, type = _Statements(self.scope, vhdl=self.vhdl), self.scope.type_of(item)
        value = item.children[-1]
        statements.expressions.require(value, type)
        # Where the type has no bounds, Icarus 11 takes the value's width and Yosys 0.23 its sign.
        if not self.vhdl and type.kind == "bit" and value.children[0] not in ("1'b0", "1'b1"):
            raise Refusal(item, "a constant without bounds must be 1'b0 or 1'b1")
        for name in statements.inputs.values():
            raise Refusal(name, f"a constant cannot depend on {name}")
        self._declare(item, Symbol("constant", type))

    def _record(self, item: Any) -> None:
        members = [child for child in item.children if child.data == "variable"]
        fields = {name: self.scope.type_of(m) for m in members for name in part(m, "names").children}
        if not self.vhdl and any(type.kind == "signed" for type in fields.values()):
            raise Refusal(item, "tools differ on the sign of a struct's signed member")
        width = sum(type.width for type in fields.values())
        self._declare(item, Symbol("type", Type("record", width, fields)))

    def _function(self, item: Node) -> None:
        name, result, inner = token(item, "NAME"), self.scope.type_of(item), Scope(self.scope.symbols)
        statements, parameters = _Statements(inner, vhdl=self.vhdl, targets=("variable",)), list[Type]()
        for parameter in part(item, "parameters").children:
            type = inner.type_of(parameter)
            parameters += [type for _ in self._declare(parameter, Symbol("parameter", type), inner)]
        for variable in part(item, "variables").children:
            type = inner.type_of(variable)
            names = self._declare(variable, Symbol("variable", type), inner)
            for value in variable.children[2:]:  # VHDL gives it this value at each call.
                statements.expressions.require(value, type)
                statements.assigned.update(names)
        if not self.vhdl:
            inner.declare(name, Symbol("variable", result))
        statements.run(part(item, "body"))
        if self.vhdl:
            statements.expressions.require(part(item, "result").children[0], result)
        elif name not in statements.assigned:
            raise Refusal(name, f"{name} does not get a value on every path")
        for read in statements.inputs.values():
            if inner.symbols[read].role == "variable":
                raise Refusal(read, f"{read} may be read before it is assigned")
            if inner.symbols[read].role != "parameter":
                raise Refusal(read, f"the function reads {read}, which is not one of its arguments")
        # Declared last, so that it cannot call itself.
        self.scope.declare(name, Symbol("function", result, tuple(parameters)))

    def _continuous(self, target: Any, value: Any) -> None:
        name, statements = target.children[0], _Statements(self.scope, vhdl=self.vhdl)
        bits = selected_bits(target, self.scope.find(name, "signal", "output").type)
        type = _Statements(self.scope, vhdl=self.vhdl).expressions.type_of(target)
        statements.expressions.assigned(value, type)
        self.driven[name].append((bits, _Driver(name, statements.inputs)))
        source = value.children[0] if value.data == "cast" else value
        if target.data == "name" and source.data in SELECTS:
            self.copies[name] = source.children[0]

    def _process(self, sensitivity: Node, body: Node) -> None:
        statements = _Statements(self.scope, vhdl=self.vhdl)
        statements.run(body)
        statements.require_no_memory()
        if listed := part(sensitivity, "names"):
            heard = set(listed.children)
            for name in statements.inputs.values():
                if name not in heard:
                    raise Refusal(name, f"the process reads {name} and is not sensitive to it")
        elif sensitivity.data == "star" and statements.targets:
            self.waiting.append((body, _always_read(body)))
        self._drive(statements)

    def _clocked(self, item: Node) -> None:
        clock, sensitivity = token(item, "NAME"), part(item, "sensitivity")
        # A copy of a clock has its edge a moment later, when other registers have already changed.
        symbol = self.scope.find(clock, "input", "output", "signal")
        if (symbol.role, symbol.type) != ("input", BIT) or self.clock not in (None, clock):
            raise Refusal(clock, "all registers must have one clock, which is an input port of one bit")
        if self.vhdl and not (sensitivity and part(sensitivity, "names").children == [clock]):
            raise Refusal(clock, f"a clocked process must be sensitive to {clock} alone")
        self.clock = clock
        statements = _Statements(self.scope, vhdl=self.vhdl, clocked=True)
        statements.run(part(item, "body"))
        self._drive(statements)

    def _drive(self, statements: _Statements) -> None:
        if not statements.targets:
            return
        driver = _Driver(next(iter(statements.targets.values())), statements.inputs, statements.clocked)
        for name in statements.targets.values():
            self.driven[name].append((range(self.scope.symbols[name].type.width), driver))

    def _drivers(self) -> list[_Driver]:
        return list(dict.fromkeys(driver for parts in self.driven.values() for _, driver in parts))

    def _require_one_driver_for_each_bit(self) -> None:
        needed = [*self.outputs, *(name for driver in self._drivers() for name in driver.inputs.values())]
        assigned = [parts[0][1].place for parts in self.driven.values()]
        for name in dict.fromkeys(needed + assigned):
            symbol, end = self.scope.symbols[name], 0
            for bits, driver in sorted(self.driven.get(name, []), key=lambda entry: entry[0].start):
                if bits.start < end:
                    raise Refusal(driver.place, f"{name} has a second driver")
                if bits.start == end:
                    end = bits.stop
            if end < symbol.type.width and symbol.role not in ("input", "alias"):
                raise Refusal(name, f"nothing drives bit {end} of {name}")

    def _require_no_loop(self) -> None:
        graph: dict[_Driver | str, list[Any]] = {
            driver: list(driver.inputs) for driver in self._drivers() if not driver.clocked
        }
        graph |= {name: [driver for _, driver in parts] for name, parts in self.driven.items()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            place = next(node.place for node in error.args[1] if isinstance(node, _Driver))
            raise Refusal(place, f"{place} depends on itself") from None

    def _require_clock_unread(self) -> None:
        for driver in self._drivers():
            if self.clock in driver.inputs:
                raise Refusal(
                    driver.inputs[self.clock], f"reading the clock {self.clock} races with its edge"
                )

    def _require_waking(self) -> None:
        """`always @*` first runs when something changes. If nothing does, what it assigns stays X.

        A register may leave X too late or never, and the proof does not see one that changes no value.
        So it counts only in emitted code, where it holds a comparison of the block's own stage.
        """
        changing = {name for name, symbol in self.scope.symbols.items() if symbol.role == "input"}
        if self.as_emitted:
            changing |= {name for name, parts in self.driven.items() if parts[0][1].clocked}
        changing |= {name for name, source in self.copies.items() if source in changing}
        for body, names in self.waiting:
            if not names & changing:
                raise Refusal(
                    body,
                    "this always @* may never run: it must first read an input or a slice of one",
                )


def _require_defaults_first(body: Any) -> None:
    """Of `if (c) r <= 1; r <= 2;` inside a branch, Yosys 0.69 lets the first assignment win."""
    branches, assigned = list[Any](), set[str]()
    for statement in body.children:
        if statement.data == "branch":
            branches.append(statement)
            continue
        while branches:
            assigned.update(
                inner.children[0].children[0] for inner in branches.pop().find_data("nonblocking")
            )
        if (name := statement.children[0].children[0]) in assigned:
            raise Refusal(name, f"Yosys may lose an assignment to {name} after an `if` that assigns it")


def _always_read(node: Any) -> set[str]:
    """Icarus is not sensitive to what a constant condition skips."""
    if node.data in SELECTS:
        return {node.children[0]}
    children = node.children
    if node.data in ("branch", "choice", "short_circuit"):
        children = children[:1]
    return {name for child in children if not isinstance(child, Token) for name in _always_read(child)}
