"""Check a unit's statements and translate them to Python code that works on its frame."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from rfverify.runners.plc import syntax
from rfverify.runners.plc.datatypes import BOOL, Array, Integer
from rfverify.runners.plc.errors import Token, error_at
from rfverify.runners.plc.expressions import Expressions, Value, position, range_checked, storage
from rfverify.runners.plc.units import Frame, Scope, Unit

# The limit of matiec, the compiler behind OpenPLC.
MAX_STATEMENT_DEPTH = 32
# The limit of CPython.
MAX_LOOP_DEPTH = 20
# CPython's compiler needs about 3 kB a line, so a long body is compiled in parts.
_LINES_PER_PART = 1000

_Body = list[syntax.Statement]


def translate_body(source: syntax.Unit, unit: Unit, scope: Scope) -> Callable[[Frame], None]:
    expressions = Expressions(unit, scope)
    parts: list[Callable[[Frame], bool | None]] = []
    for code in _Statements(expressions).parts(source):
        exec(code, expressions.namespace)
        parts.append(expressions.namespace["part"])
    temporaries = unit.section("VAR_TEMP").values()

    def run(frame: Frame) -> None:
        for variable in temporaries:
            frame[variable.slot] = variable.fresh()
        for part in parts:
            if part(frame):
                return

    return run


class _Statements:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions
        self._lines: list[str] = []
        self._depth = 0
        # For each enclosing loop, the name of its counter, or None for a WHILE.
        self._loops: list[str | None] = []
        self._assigned: set[str] = set()

    def parts(self, source: syntax.Unit) -> Iterator[str]:
        """The body as Python functions to call in order, until one returns True for a RETURN."""
        header = ["def part(frame):"] + [
            f" {storage(variable)} = frame[{variable.slot}]"
            for variable in self._expressions.unit.variables.values()
            if isinstance(variable.type, Array | Unit)
        ]
        for statement in source.body:
            self._block([statement])
            if len(self._lines) >= _LINES_PER_PART + len(header) or statement is source.body[-1]:
                yield "\n".join(header + self._lines)
                self._lines.clear()
        if source.result is not None and source.name.lower() not in self._assigned:
            raise error_at(source.name, f"function '{source.name}' never assigns its result")

    def _emit(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    def _block(self, body: _Body) -> None:
        self._depth += 1
        if not body:
            self._emit("pass")
        for statement in body:
            self._statement(statement)
        self._depth -= 1

    def _statement(self, node: syntax.Statement) -> None:
        if isinstance(node, syntax.Assignment):
            self._assignment(node)
        elif isinstance(node, syntax.Call):
            self._call(node)
        elif isinstance(node, syntax.Jump):
            self._jump(node.token)
        elif self._depth > MAX_STATEMENT_DEPTH:
            raise error_at(node.token, f"statements are nested deeper than {MAX_STATEMENT_DEPTH}")
        elif isinstance(node, syntax.If):
            branches = [(self._expressions.typed(test, BOOL).code, body) for test, body in node.branches]
            self._first_match(branches, node.otherwise)
        elif isinstance(node, syntax.Case):
            self._case(node)
        elif isinstance(node, syntax.For):
            self._for(node)
        else:
            self._emit(f"while {self._expressions.typed(node.condition, BOOL).code}:")
            self._loop(node, None)

    def _target(self, node: syntax.Access) -> Value:
        name = node.token.lower()
        if self._expressions.global_constant(node):
            raise error_at(node.token, f"cannot assign to constant '{node.token}.{node.member}'")
        variable = self._expressions.variable(node.token)
        if node.member is not None:
            if self._expressions.member(node.token, node.member).section != "VAR_INPUT":
                raise error_at(node.member, f"cannot assign to output '{node.member}' from outside")
        elif isinstance(variable.type, Unit):
            raise error_at(node.token, f"cannot assign to instance '{node.token}'")
        elif variable.section == "VAR CONSTANT":
            raise error_at(node.token, f"cannot assign to constant '{node.token}'")
        elif variable.section == "VAR_INPUT":
            raise error_at(node.token, f"cannot assign to input '{node.token}'")
        elif variable.at:
            raise error_at(node.token, f"assigning to the overlay '{node.token}' is not supported")
        elif name in self._loops:
            raise error_at(node.token, f"cannot assign to FOR counter '{node.token}' inside its loop")
        self._assigned.add(name)
        return self._expressions.access(node)

    def _assignment(self, node: syntax.Assignment) -> None:
        target = self._target(node.target)
        self._store(target.code, self._expressions.typed(node.value, target.type))

    def _store(self, target: str, value: Value) -> None:
        self._emit(f"{target}{'[:]' if isinstance(value.type, Array) else ''} = {value.code}")

    def _call(self, node: syntax.Call) -> None:
        instance = self._expressions.unit.variables.get(node.token.lower())
        if instance is None or not isinstance(instance.type, Unit):
            raise error_at(node.token, f"'{node.token}' is not a function block instance")
        for variable, value in self._expressions.arguments(node, instance.type):
            self._store(f"{storage(instance)}[{variable.slot}]", value)
        self._emit(f"{self._expressions.bind(instance.type)}.run({storage(instance)})")

    def _jump(self, keyword: Token) -> None:
        if keyword.type == "EXIT" and not self._loops:
            raise error_at(keyword, "EXIT is outside any loop")
        self._emit("break" if keyword.type == "EXIT" else "return True")

    def _first_match(self, branches: list[tuple[str, _Body]], otherwise: _Body | None) -> None:
        if len(branches) == 1:
            condition, body = branches[0]
            self._emit(f"if {condition}:")
            self._block(body)
            last_resort = "else:"
        else:
            # CPython's compiler recurses on each `elif`, so a flag keeps long chains flat.
            pending = self._expressions.temporary()
            self._emit(f"{pending} = True")
            for condition, body in branches:
                self._emit(f"if {pending} and {condition}:")
                self._emit(f" {pending} = False")
                self._block(body)
            last_resort = f"if {pending}:"
        if otherwise:
            self._emit(last_resort)
            self._block(otherwise)

    def _case(self, node: syntax.Case) -> None:
        selector = self._expressions.translate(node.selector)
        if not isinstance(selector.type, Integer):
            raise error_at(node.selector.token, f"expected an integer selector, found {selector.type.name}")
        selected = self._expressions.temporary()
        self._emit(f"{selected} = {selector.code}")
        branches = []
        covered: list[tuple[int, int, Token]] = []
        for labels, body in node.arms:
            tests = []
            for label in labels:
                low = self._expressions.constant(label.low, selector.type)
                high = low if label.high is None else self._expressions.constant(label.high, selector.type)
                if low > high:
                    raise error_at(label.low.token, f"CASE range {low}..{high} is empty")
                covered.append((low, high, label.low.token))
                tests.append(f"tick() and {low} <= {selected} <= {high}")
            branches.append((f"({' or '.join(tests)})", body))
        for (_, previous_high, _), (low, _, token) in pairwise(sorted(covered, key=lambda label: label[0])):
            if low <= previous_high:
                raise error_at(token, f"CASE value {low} has two labels")
        self._first_match(branches, node.otherwise)

    def _for(self, node: syntax.For) -> None:
        counter = self._target(syntax.Access(node.counter, None, None))
        if not isinstance(counter.type, Integer):
            raise error_at(node.counter, f"expected an integer counter, found {counter.type.name}")
        start = self._expressions.typed(node.start, counter.type).code
        end = self._expressions.typed(node.end, counter.type).code
        step = "1"
        if node.step is not None:
            step, _, constant = self._expressions.typed(node.step, counter.type)
            if constant == 0:
                raise error_at(node.step.token, "the step of a FOR loop is zero")
        values = self._expressions.temporary()
        self._emit(f"{values} = counter_values({start}, {end}, {step}, {position(node.token)})")
        if self._expressions.scope.portable:
            self._emit(f"single_pass({values}, {position(node.token)})")
        self._emit(f"for {counter.code} in {values}:")
        self._emit(" tick()")
        self._loop(node, node.counter.lower())
        # A PLC steps once past the end. If that overflows, it wraps round and never leaves the loop.
        past_end = f"{values}.start + len({values}) * {values}.step"
        self._emit(f"else: {counter.code} = {range_checked(past_end, counter.type, node.counter)}")

    def _loop(self, node: syntax.For | syntax.While, counter: str | None) -> None:
        if len(self._loops) == MAX_LOOP_DEPTH:
            raise error_at(node.token, f"loops are nested deeper than {MAX_LOOP_DEPTH}")
        self._loops.append(counter)
        self._block(node.body)
        self._loops.pop()
