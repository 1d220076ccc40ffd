"""Compile a whole source text."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from rfverify.common.memory import collector_paused
from rfverify.runners.plc import syntax
from rfverify.runners.plc.configuration import Task, configured_tasks
from rfverify.runners.plc.declarations import declare_variables, named_array
from rfverify.runners.plc.errors import StError, error_at
from rfverify.runners.plc.instance import Instance
from rfverify.runners.plc.names import new_name
from rfverify.runners.plc.parser import parse
from rfverify.runners.plc.portability import Pitfall
from rfverify.runners.plc.statements import translate_body
from rfverify.runners.plc.units import Dialect, Scope, Unit

# Keeps a cycle well inside Python's recursion limit.
MAX_CALL_DEPTH = 64


class Library:
    """The checked units and tasks of one source text."""

    def __init__(self, scope: Scope, tasks: Sequence[Task]) -> None:
        self._scope = scope
        self.tasks = tuple(tasks)
        lists = (unit for unit in scope.units.values() if unit.kind == "VAR_GLOBAL")
        self.shared_bytes = sum(unit.declared_bytes(scope.dialect) for unit in lists)

    def instantiate(self, name: str) -> Instance:
        unit = self._scope.units.get(name.lower())
        if unit is None or unit.kind == "VAR_GLOBAL":
            raise StError(f"there is no function block or program '{name}'", 1, 1)
        if unit.kind == "FUNCTION":
            raise error_at(unit.name, f"'{name}' is a function, which has no instances")
        return Instance(unit, self._scope)


@collector_paused()
def compile_source(text: str, *, dialect: Dialect = "", portable: bool = False) -> Library:
    """Check and translate Structured Text, or raise StError at its first fault.

    With `portable`, what is known to trip a real compiler is a fault too.
    """
    elements, scope = parse(text), Scope(dialect, portable)
    for element in elements:
        scope.lines[new_name(element.name, scope.lines)] = element.name.line
    sources = {element.name.lower(): element for element in elements if isinstance(element, syntax.Unit)}
    units = scope.units
    units.update({name: Unit(source.keyword.type, source.name) for name, source in sources.items()})
    for element in elements:
        if isinstance(element, syntax.NamedArray):
            scope.types[element.name.lower()] = named_array(element, scope)
    for name, unit in units.items():
        if unit.kind == "VAR_GLOBAL" and not scope.dialect:
            raise error_at(unit.name, "a list of globals is supported only in the dialects codesys and scl")
        declare_variables(sources[name], unit, scope)
    for name, unit in units.items():
        unit.run = translate_body(sources[name], unit, scope)
    _check_calls(units.values())
    configurations = [element for element in elements if isinstance(element, syntax.Configuration)]
    has_block = any(unit.kind == "FUNCTION_BLOCK" for unit in units.values())
    for configuration in configurations:
        scope.avoid(Pitfall.CONFIGURATION_BESIDE_BLOCK, configuration.name, when=has_block)
    return Library(scope, [task for each in configurations for task in configured_tasks(each, units)])


def _check_calls(units: Iterable[Unit]) -> None:
    try:
        callees_first = list(TopologicalSorter({unit: unit.uses for unit in units}).static_order())
    except CycleError as error:
        cycle: list[Unit] = error.args[1][::-1]
        path = " -> ".join(unit.name for unit in cycle)
        raise error_at(cycle[0].uses[cycle[1]], f"recursion is not allowed: {path}") from None
    depths: dict[Unit, int] = {}
    for unit in callees_first:
        depths[unit] = 1 + max((depths[callee] for callee in unit.uses), default=0)
        if depths[unit] > MAX_CALL_DEPTH:
            raise error_at(unit.name, f"calls are nested deeper than {MAX_CALL_DEPTH}")
