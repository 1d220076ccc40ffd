"""Type-check expressions and translate them to Python.

No source text reaches the Python code: variables become slot numbers, numbers are printed from
their values, and anything else is bound to a made-up global name.
"""

import math
import re
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

from rfverify.runners.plc import runtime, syntax
from rfverify.runners.plc.datatypes import (
    ANY_INT,
    ANY_REAL,
    BOOL,
    ELEMENTARY,
    LREAL,
    REAL,
    TIME,
    Array,
    DataType,
    Integer,
    Pointer,
    Real,
    String,
    widens,
)
from rfverify.runners.plc.errors import Token, error_at
from rfverify.runners.plc.names import undeclared
from rfverify.runners.plc.portability import Pitfall
from rfverify.runners.plc.units import Scope, Unit, Variable

# Each level can take three of the 200 nested brackets that CPython parses.
MAX_EXPRESSION_DEPTH = 50

_COMPARISONS = {"<": "<", ">": ">", "<=": "<=", ">=": ">=", "=": "==", "<>": "!="}
# Both sides are always evaluated, because the standard does not promise a short circuit.
_LOGICAL = {"AND": "&", "&": "&", "OR": "|", "XOR": "^"}
_CONVERTIBLE = {name: known for name, known in ELEMENTARY.items() if known is not TIME}
_NEARLY_LARGEST = math.ldexp(1 - 2**-24, 1024)
_STRUCT_CODES: dict[object, str] = {REAL: "f", LREAL: "d"}
_DIGIT_AFTER_ESCAPE = re.compile(r"'(?:[^$]|\$[^0-9A-F]|\$[0-9A-F]{2})*?\$[0-9A-F]{3}", re.IGNORECASE)


class Value(NamedTuple):
    """A translated expression. `constant` is None unless the value is known at compile time."""

    code: str
    type: DataType | Unit
    constant: Any = None


def position(token: Token) -> str:
    """The last two arguments of a run-time check."""
    return f"{token.line}, {token.column}"


def range_checked(code: str, integer: Integer, token: Token) -> str:
    return f"in_range({code}, {integer.low}, {integer.high}, {position(token)})"


def storage(variable: Variable) -> str:
    """Arrays and instances are only changed in place, so a body keeps them in Python locals."""
    return f"v{variable.slot}" if isinstance(variable.type, Array | Unit) else f"frame[{variable.slot}]"


class Expressions:
    """Translates the expressions of one unit."""

    def __init__(self, unit: Unit, scope: Scope, *, constants_only: bool = False) -> None:
        self.unit = unit
        self.scope = scope
        self.namespace: dict[str, Any] = runtime.namespace() | {"tick": scope.tick}
        self._serial = count()
        self._depth = 0
        # Set while declarations are checked, when other units may not have their variables yet.
        self._constants_only = constants_only

    def temporary(self) -> str:
        return f"t{next(self._serial)}"

    def bind(self, value: object) -> str:
        name = f"k{next(self._serial)}"
        self.namespace[name] = value
        return name

    def translate(self, node: syntax.Expression, real_literals: Real = ANY_REAL) -> Value:
        if isinstance(node, syntax.Literal):
            return self._literal(node, real_literals)
        if isinstance(node, syntax.TypedLiteral):
            return self._typed_literal(node)
        if isinstance(node, syntax.Dereference):
            return self._dereference(node.token)
        self._depth += 1
        if self._depth > MAX_EXPRESSION_DEPTH:
            raise error_at(node.token, f"expression is nested deeper than {MAX_EXPRESSION_DEPTH}")
        if isinstance(node, syntax.Access):
            value = self.access(node)
        elif isinstance(node, syntax.Binary):
            value = self._chain(node, real_literals)
        elif isinstance(node, syntax.Unary):
            value = self._unary(node, real_literals)
        else:
            value = self._call(node)
        self._depth -= 1
        if isinstance(value.constant, float):
            self.scope.avoid(Pitfall.EXTREME_LREAL, node.token, when=abs(value.constant) > _NEARLY_LARGEST)
        return value

    def typed(self, node: syntax.Expression, wanted: DataType | Unit) -> Value:
        return self._coerce(self.translate(node), node, wanted)

    def constant(self, node: syntax.Expression, wanted: DataType) -> Any:
        constant = self.typed(node, wanted).constant
        if constant is None:
            raise error_at(node.token, "expected a constant")
        return constant

    def variable(self, name: Token) -> Variable:
        variable = self.unit.variables.get(name.lower())
        if variable is None:
            raise undeclared(name, "variable")
        return variable

    def member(self, instance: Token, name: Token) -> Variable:
        block = self.variable(instance).type
        if not isinstance(block, Unit):
            raise error_at(instance, f"'{instance}' is not a function block instance")
        member = block.variables.get(name.lower())
        if member is None or member.section not in ("VAR_INPUT", "VAR_OUTPUT"):
            raise error_at(name, f"{block.name} has no input or output '{name}'")
        return member

    def global_constant(self, node: syntax.Access) -> Variable | None:
        """The one that `list.name` stands for. A unit's own variable hides a list."""
        owner = self.scope.units.get(name := node.token.lower())
        if not (owner and owner.kind == "VAR_GLOBAL" and node.member) or name in self.unit.variables:
            return None
        if node.member.lower() not in owner.variables:
            raise error_at(node.member, f"{owner.name} has no '{node.member}'")
        if self.scope.dialect == "scl":  # In CODESYS the objects have no order.
            self.scope.used(node.token)
        return owner.variables[node.member.lower()]

    def access(self, node: syntax.Access) -> Value:
        shared = self.global_constant(node)
        variable = shared or self.variable(node.token)
        code = self.bind(shared.initial) if shared else storage(variable)
        if node.member is not None and not shared:
            variable = self.member(node.token, node.member)
            code += f"[{variable.slot}]"
        if variable.at:
            assert isinstance(variable.type, Array)
            code = f"reread({storage(variable.at)}, '{_STRUCT_CODES[variable.at.type]}', '{variable.type.length}H')"
        known = variable.initial if variable.section == "VAR CONSTANT" else None
        array = variable.type
        if node.subscript is None:
            if known is None or isinstance(array, Array):
                return Value(code, variable.type)
            return self._known(known, variable.type)
        if not isinstance(array, Array):
            raise error_at(node.token, f"'{node.member or node.token}' is not an array")
        subscript, token = self.translate(node.subscript), node.subscript.token
        if not isinstance(subscript.type, Integer):
            raise error_at(token, f"expected an integer index, found {subscript.type.name}")
        if subscript.constant is None:
            checked = f"offset({subscript.code}, {array.low}, {array.high}, {position(token)})"
            return Value(f"{code}[{checked}]", array.element)
        offset = runtime.offset(subscript.constant, array.low, array.high, token.line, token.column)
        if known is None:
            return Value(f"{code}[{offset}]", array.element)
        return self._known(known[offset], array.element)

    def arguments(self, call: syntax.Call, callee: Unit) -> list[tuple[Variable, Value]]:
        """Match a call's arguments to inputs: any of them by name, or all of a function's in order."""
        inputs = callee.section("VAR_INPUT")
        if callee.kind == "FUNCTION" and all(name is None for name, _ in call.arguments):
            if len(call.arguments) != len(inputs):
                raise error_at(
                    call.token, f"{callee.name} takes {len(inputs)} arguments, not {len(call.arguments)}"
                )
            pairs = zip(inputs.values(), call.arguments, strict=True)
            return [(variable, self.typed(argument.value, variable.type)) for variable, argument in pairs]
        matched: dict[str, tuple[Variable, Value]] = {}
        for name, node in call.arguments:
            if name is None:
                raise error_at(node.token, "this argument needs a name, as in 'input := value'")
            variable = inputs.get(name.lower())
            if variable is None:
                raise error_at(name, f"{callee.name} has no input '{name}'")
            if name.lower() in matched:
                raise error_at(name, f"input '{name}' is given twice")
            matched[name.lower()] = variable, self.typed(node, variable.type)
        return list(matched.values())

    def _known(self, constant: Any, datatype: DataType | Unit) -> Value:
        printable = isinstance(constant, int) or (isinstance(constant, float) and math.isfinite(constant))
        return Value(repr(constant) if printable else self.bind(constant), datatype, constant)

    def _result(self, code: str, datatype: DataType | Unit, *operands: Value) -> Value:
        """Fold constants by running the very code that a cycle would run, so the two cannot differ."""
        for operand in operands:
            if operand.constant is None:
                return Value(code, datatype)
        return self._known(eval(code, self.namespace), datatype)

    def _literal(self, node: syntax.Literal, real_literals: Real) -> Value:
        value = node.value
        if isinstance(value, float):
            if real_literals is REAL:
                value = runtime.nearest_single(Decimal(node.token))
            return Value(repr(value), real_literals, value)
        if isinstance(value, bool):
            return self._known(value, BOOL)
        if isinstance(value, int):
            if value > ANY_INT.high:
                raise error_at(node.token, f"{value} does not fit any integer type")
            return Value(repr(value), ANY_INT, value)
        if isinstance(value, str):
            self.scope.avoid(
                Pitfall.DIGIT_AFTER_ESCAPE, node.token, when=_DIGIT_AFTER_ESCAPE.match(node.token)
            )
            self.scope.avoid(Pitfall.COMMENT_IN_STRING, node.token, when="(*" in node.token)
            return self._known(value, String(len(value)))
        self.scope.avoid(Pitfall.FRACTION_OF_MILLISECOND, node.token, when=value * 1000 % 1)
        return self._known(value, TIME)

    def _typed_literal(self, node: syntax.TypedLiteral) -> Value:
        wanted = ELEMENTARY[node.type]
        is_real = isinstance(wanted, Real)
        self.scope.avoid(
            Pitfall.SIGNED_TYPED_LITERAL, node.token, when=is_real and isinstance(node.number, syntax.Unary)
        )
        return self._coerce(self.translate(node.number, REAL if wanted is REAL else ANY_REAL), node, wanted)

    def _dereference(self, name: Token) -> Value:
        variable = self.variable(name)
        if not isinstance(variable.type, Pointer):
            raise error_at(name, f"'{name}' is not a pointer")
        return Value(f"pointed_at({storage(variable)}, {position(name)})", variable.type.target)

    def _address(self, node: syntax.Call) -> Value:
        match node.arguments:
            # An input cannot change while the unit runs, so its bits can stand for its address.
            case [syntax.Argument(None, syntax.Access(name, None, _) as access)]:
                value = self.access(access)
                if self.variable(name).section == "VAR_INPUT" and value.type in _STRUCT_CODES:
                    word, target = ("I", "udint") if value.type is REAL else ("Q", "ulint")
                    code = f"reread({value.code}, '{_STRUCT_CODES[value.type]}', '{word}')[0]"
                    return Value(code, Pointer(ELEMENTARY[target]))
            case _:
                pass
        raise error_at(node.token, "ADR is supported only on a REAL or LREAL input, or on an element of one")

    def _coerce(self, value: Value, node: syntax.Expression, wanted: DataType | Unit) -> Value:
        if value.type is wanted and not isinstance(wanted, Array):
            return value
        if not widens(value.type, wanted):
            raise error_at(node.token, f"expected {wanted.name}, found {value.type.name}")
        if isinstance(value.type, Array) and isinstance(wanted, Array) and self.scope.dialect != "scl":
            same_name = wanted.declared_as and wanted.declared_as == value.type.declared_as
            self.scope.avoid(Pitfall.ANONYMOUS_ARRAY, node.token, when=not same_name)
        if value.type is ANY_REAL and wanted is REAL:
            self.scope.avoid(Pitfall.UNTYPED_REAL, node.token, when=not self._constants_only)
            # Rounding the binary64 result would skip the rounding of each literal and operation.
            return self.translate(node, REAL)
        if value.type is ANY_INT and isinstance(wanted, Integer):
            if not wanted.low <= value.constant <= wanted.high:
                raise error_at(node.token, f"{value.constant} does not fit {wanted.name}")
        elif isinstance(wanted, String):
            return self._result(
                f"in_length({value.code}, {wanted.length}, {position(node.token)})", wanted, value
            )
        return Value(value.code, wanted, value.constant)

    def _unary(self, node: syntax.Unary, real_literals: Real) -> Value:
        if node.token.type == "NOT":
            self.scope.avoid(Pitfall.NEGATED_LOGIC, node.token, when=node.operand.token.upper() in _LOGICAL)
            operand = self.typed(node.operand, BOOL)
            return self._result(f"(not {operand.code})", BOOL, operand)
        operand = self.translate(node.operand, real_literals)
        if not isinstance(operand.type, Integer | Real) and operand.type is not TIME:
            raise error_at(node.token, f"'{node.token}' does not apply to {operand.type.name}")
        if node.token.type == "PLUS":
            return operand
        if isinstance(operand.type, Integer):
            code = range_checked(f"-{operand.code}", operand.type, node.token)
            return self._result(code, operand.type, operand)
        if operand.constant is not None:
            # Negative literals are too common to go through eval.
            return self._known(-operand.constant, operand.type)
        return Value(f"(-{operand.code})", operand.type)

    def _chain(self, last: syntax.Binary, real_literals: Real) -> Value:
        """Translate `a + b + c ...` with no recursion, here or in CPython's compiler."""
        if not isinstance(last.left, syntax.Binary):
            left = self.translate(last.left, real_literals)
            return self._binary(last, left, self.translate(last.right, real_literals))
        links = [last]
        while isinstance(links[-1].left, syntax.Binary):
            links.append(links[-1].left)
        value = self.translate(links[-1].left, real_literals)
        steps: list[str] = []
        partial = self.temporary()
        for link in reversed(links):
            value = self._binary(link, value, self.translate(link.right, real_literals))
            if link is not last and value.constant is None:
                steps.append(f"{partial} := {value.code}")
                value = Value(partial, value.type)
        return Value(f"({', '.join(steps)}, {value.code})[-1]", value.type) if steps else value

    def _binary(self, node: syntax.Binary, left: Value, right: Value) -> Value:
        token, operator = node.token, node.token.upper()
        common = right.type if widens(left.type, right.type) else left.type
        if not widens(right.type, common) or not _applies(operator, common):
            raise error_at(token, f"'{token}' does not apply to {left.type.name} and {right.type.name}")
        if not isinstance(common, String):
            left, right = self._coerce(left, node.left, common), self._coerce(right, node.right, common)
        if operator in _COMPARISONS and isinstance(common, Real) and self.scope.dialect:
            left, right = (
                self._result(f"comparable({side.code}, {position(token)})", common, side)
                for side in (left, right)
            )
        if python := _COMPARISONS.get(operator) or _LOGICAL.get(operator):
            counting = "tick() and " if operator in _COMPARISONS else ""
            return self._result(f"({counting}{left.code} {python} {right.code})", BOOL, left, right)
        if operator in ("/", "MOD"):
            right = self._result(f"divisor({right.code}, {position(token)})", common, right)
        if isinstance(common, Integer) and operator in ("/", "MOD"):
            code = f"{'quotient' if operator == '/' else 'remainder'}({left.code}, {right.code})"
        else:
            code = f"{left.code} {operator} {right.code}"
        if isinstance(common, Integer):
            return self._result(range_checked(code, common, token), common, left, right)
        return self._result(f"single({code})" if common is REAL else f"({code})", common, left, right)

    def _call(self, node: syntax.Call) -> Value:
        name = node.token.lower()
        source, _, target = name.partition("_to_")
        if source in _CONVERTIBLE and target in _CONVERTIBLE and source != target:
            return self._conversion(node, _CONVERTIBLE[source], _CONVERTIBLE[target])
        if name == "adr" and self.scope.dialect == "codesys":
            return self._address(node)
        function = self.scope.units.get(name)
        if function is None or function.kind != "FUNCTION":
            raise undeclared(node.token, "function")
        if self._constants_only:
            raise error_at(node.token, "expected a constant")
        self.scope.used(node.token)
        self.unit.uses.setdefault(function, node.token)
        slots = ", ".join(f"{each.slot}: {value.code}" for each, value in self.arguments(node, function))
        return Value(f"call_function({self.bind(function)}, {{{slots}}})", function.variables[name].type)

    def _conversion(self, node: syntax.Call, source: DataType, target: DataType) -> Value:
        if len(node.arguments) != 1 or (node.arguments[0].name or "IN").upper() != "IN":
            raise error_at(node.token, f"{node.token} takes one argument, named IN")
        value = self.typed(node.arguments[0].value, source)
        if isinstance(target, Integer) and widens(source, target):
            code = value.code
        elif isinstance(target, Integer):
            rounded = f"nearest_integer({value.code}, {position(node.token)})"
            whole = rounded if isinstance(source, Real) else f"int({value.code})"
            code = range_checked(whole, target, node.token)
        elif target is REAL:
            code = f"single({value.code})" if isinstance(source, Real) else f"nearest_single({value.code})"
        else:
            code = f"bool({value.code})" if target is BOOL else f"float({value.code})"
        # To matiec, no call is a constant.
        return Value(code, target) if self.scope.portable else self._result(code, target, value)


def _applies(operator: str, operands: DataType | Unit) -> bool:
    if operator in _COMPARISONS:
        return not isinstance(operands, Array | Pointer | Unit)
    if operator in _LOGICAL:
        return operands is BOOL
    if operator == "MOD":
        return isinstance(operands, Integer)
    return isinstance(operands, Integer | Real) or (operands is TIME and operator in ("+", "-"))
