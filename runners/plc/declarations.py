"""Check a unit's declarations and lay out its variables."""

from dataclasses import replace

from rfverify.runners.plc import syntax
from rfverify.runners.plc.datatypes import ELEMENTARY, LREAL, REAL, Array, DataType, Pointer, Scalar, String
from rfverify.runners.plc.errors import Token, error_at
from rfverify.runners.plc.expressions import Expressions
from rfverify.runners.plc.names import new_name, undeclared
from rfverify.runners.plc.portability import Pitfall
from rfverify.runners.plc.units import Scope, Unit, Variable

DEFAULT_STRING_LENGTH = 80
MAX_STRING_LENGTH = 65535
MAX_ARRAY_LENGTH = 2**24
_LEFT_OVER = 0x5A


def named_array(source: syntax.NamedArray, scope: Scope) -> Array:
    array = _array(source.type, Expressions(Unit("TYPE", source.name), scope, constants_only=True))
    return replace(array, declared_as=source.name.lower())


def declare_variables(source: syntax.Unit, unit: Unit, scope: Scope) -> None:
    expressions = Expressions(unit, scope, constants_only=True)
    if source.result is not None:
        result = _scalar(source.result, expressions)
        unit.variables[source.name.lower()] = Variable(source.name, "VAR_OUTPUT", result, 0, result.zero)
    for section, declarations in source.sections:
        for declaration in declarations:
            if unit.kind == "FUNCTION" and section == "VAR_OUTPUT":
                raise error_at(declaration.names[0], "VAR_OUTPUT is not supported in a function")
            if section == "VAR CONSTANT" and declaration.initial is None:
                raise error_at(declaration.names[0], "a constant needs a value")
            datatype = _type(declaration.type, expressions)
            if isinstance(datatype, Array):
                scope.avoid(
                    Pitfall.TEMPORARY_ARRAY,
                    declaration.names[0],
                    when=section == "VAR_TEMP" and not declaration.at,
                )
            if isinstance(datatype, Pointer) and (
                unit.kind != "FUNCTION" or section not in ("VAR", "VAR_INPUT")
            ):
                raise error_at(
                    declaration.names[0], "a pointer is supported only in VAR or VAR_INPUT of a function"
                )
            at = _overlaid(declaration.at, datatype, expressions) if declaration.at else None
            if isinstance(datatype, Unit):
                _check_instance(declaration, section, unit)
                unit.uses.setdefault(datatype, declaration.type.token)
                initial = None
            elif section == "VAR_TEMP" and scope.dialect == "scl":
                initial = _left_over(declaration, datatype)
            else:
                initial = _initial(declaration.initial, datatype, declaration.names[0], expressions)
            for token in declaration.names:
                name = new_name(token, unit.variables, scope.lines)
                unit.variables[name] = Variable(token, section, datatype, len(unit.variables), initial, at)


def _overlaid(name: Token, overlay: DataType | Unit, expressions: Expressions) -> Variable:
    if expressions.scope.dialect != "scl":
        raise error_at(name, "AT is supported only in SCL")
    variable = expressions.variable(name)
    words = [(real, Array(0, last, ELEMENTARY["uint"])) for real, last in ((REAL, 1), (LREAL, 3))]
    if (variable.type, overlay) not in words:
        raise error_at(name, "AT is supported only for the UINTs of a REAL or LREAL, counted from 0")
    return variable


def _type(
    node: syntax.TypeName | syntax.ArrayOf | syntax.PointerTo, expressions: Expressions
) -> DataType | Unit:
    scope = expressions.scope
    if isinstance(node, syntax.ArrayOf):
        return _array(node, expressions)
    if isinstance(node, syntax.PointerTo):
        if scope.dialect != "codesys":
            raise error_at(node.token, "a pointer is supported only in the dialect codesys")
        return Pointer(_scalar(node.target, expressions))
    block = scope.units.get(name := node.token.lower())
    declared = block if block and block.kind == "FUNCTION_BLOCK" else scope.types.get(name)
    if declared is None or node.length is not None:
        return _scalar(node, expressions)
    scope.used(node.token)
    return declared


def _array(node: syntax.ArrayOf, expressions: Expressions) -> Array:
    low, high = (expressions.constant(bound, ELEMENTARY["dint"]) for bound in (node.low, node.high))
    array = Array(low, high, _scalar(node.element, expressions))
    if not 1 <= array.length <= MAX_ARRAY_LENGTH:
        raise error_at(node.token, f"an array has 1 to {MAX_ARRAY_LENGTH} elements, not {array.length}")
    return array


def _scalar(node: syntax.TypeName, expressions: Expressions) -> Scalar:
    name = node.token.lower()
    if node.length is not None:
        if name != "string":
            raise error_at(node.token, "only STRING takes a length")
        length = expressions.constant(node.length, ELEMENTARY["dint"])
        if not 1 <= length <= MAX_STRING_LENGTH:
            raise error_at(node.length.token, f"a string's length is 1 to {MAX_STRING_LENGTH}, not {length}")
        expressions.scope.avoid(Pitfall.STRING_LENGTH, node.token)
        return String(length)
    if name == "string":
        return String(DEFAULT_STRING_LENGTH)
    if name in expressions.scope.lines:
        kind = expressions.scope.units[name].kind if name in expressions.scope.units else "TYPE"
        raise error_at(node.token, f"{kind} '{node.token}' cannot be a type here")
    if name not in ELEMENTARY:
        raise undeclared(node.token, "type")
    return ELEMENTARY[name]


def _check_instance(declaration: syntax.Declaration, section: str, owner: Unit) -> None:
    if section != "VAR" or owner.kind == "FUNCTION":
        raise error_at(declaration.names[0], "an instance belongs in VAR of a function block or program")
    if declaration.initial is not None:
        raise error_at(declaration.names[0], "an instance takes no initial value")


def _left_over(declaration: syntax.Declaration, datatype: DataType) -> object:
    """Siemens does not always clear a temporary. Code that reads one before it writes must not look right."""
    if declaration.initial is not None:
        raise error_at(declaration.names[0], "a temporary takes no initial value in SCL")
    element = datatype.element if isinstance(datatype, Array) else datatype
    assert not isinstance(element, Pointer), "SCL has none"
    value = type(element.zero)(_LEFT_OVER)
    return (value,) * datatype.length if isinstance(datatype, Array) else value


def _initial(
    node: syntax.Expression | list[syntax.Expression] | None,
    datatype: DataType,
    name: Token,
    expressions: Expressions,
) -> object:
    if not isinstance(datatype, Array):
        if isinstance(node, list):
            raise error_at(name, f"'{name}' is not an array")
        return datatype.zero if node is None else _constant(node, datatype, expressions)
    elements = [] if node is None else node
    if not isinstance(elements, list):
        raise error_at(elements.token, "an array's initial value is written [a, b, ...]")
    if len(elements) > datatype.length:
        raise error_at(elements[datatype.length].token, f"too many initial values for {datatype.name}")
    given = tuple(_constant(element, datatype.element, expressions) for element in elements)
    return given + (datatype.element.zero,) * (datatype.length - len(given))


def _constant(node: syntax.Expression, datatype: DataType, expressions: Expressions) -> object:
    value = expressions.constant(node, datatype)
    unsigned = node.operand if isinstance(node, syntax.Unary) else node
    is_literal = isinstance(unsigned, syntax.Literal | syntax.TypedLiteral)
    expressions.scope.avoid(Pitfall.INITIAL_EXPRESSION, node.token, when=not is_literal)
    is_large = isinstance(unsigned, syntax.Literal) and isinstance(value, int) and abs(value) >= 2**31
    expressions.scope.avoid(Pitfall.UNTYPED_LARGE_INTEGER, node.token, when=is_large)
    return value
