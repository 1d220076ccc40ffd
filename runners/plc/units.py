"""Compiled functions, function blocks and programs, and the layout of their variables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any, Literal

from rfverify.runners.plc.datatypes import Array, DataType, size
from rfverify.runners.plc.errors import Token, error_at
from rfverify.runners.plc.portability import Pitfall

# The values of a unit's variables, by slot. An array that can change is a list, and an instance is its own frame.
Frame = list[Any]

Dialect = Literal["", "codesys", "scl"]
"""CODESYS adds pointers to the standard, and SCL adds AT. Both add named lists of global constants."""


@dataclass(frozen=True)
class Scope:
    """What the units of one source text share."""

    dialect: Dialect
    portable: bool
    types: dict[str, Array] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """Where each type and unit is declared. All three are by lower-cased name."""
    tick: Callable[[], int] = field(default_factory=lambda: count(1).__next__)
    """Running code calls it for each comparison, and for each turn of a FOR loop. It gives the count so far."""

    def avoid(self, pitfall: Pitfall, token: Token, *, when: object = True) -> None:
        if self.portable and when:
            raise error_at(token, pitfall.message)

    def used(self, name: Token) -> None:
        self.avoid(Pitfall.FORWARD_REFERENCE, name, when=self.lines[name.lower()] > name.line)


@dataclass(frozen=True)
class Variable:
    token: Token
    section: str
    type: DataType | Unit
    slot: int
    initial: Any
    """A tuple for an array, and None for an instance."""
    at: Variable | None = None
    """The real number whose 16-bit words it shows, high word first."""

    def fresh(self) -> Any:
        if isinstance(self.type, Unit):
            return self.type.new_frame()
        return list(self.initial) if isinstance(self.initial, tuple) else self.initial


class Unit:
    """A program organisation unit. That of a function block is also the type of its instances."""

    run: Callable[[Frame], None]
    """The translated body."""

    def __init__(self, kind: str, name: Token) -> None:
        self.kind = kind
        self.name = name
        self.variables: dict[str, Variable] = {}
        """By lower-cased name, in slot order. A function's result comes first."""
        self.uses: dict[Unit, Token] = {}
        """The units that this one calls or holds an instance of, and where."""

    def section(self, section: str) -> dict[str, Variable]:
        return {name: variable for name, variable in self.variables.items() if variable.section == section}

    def declared_bytes(self, dialect: Dialect) -> int:
        """Of the variables that last from call to call, with no padding."""
        kept = (variable.type for variable in self.variables.values() if variable.section != "VAR_TEMP")
        return sum(
            one.declared_bytes(dialect) if isinstance(one, Unit) else size(one, is_siemens=dialect == "scl")
            for one in kept
        )

    def new_frame(self) -> Frame:
        frame = self._initial.copy()
        for variable in self._changed_in_place:
            frame[variable.slot] = variable.fresh()
        return frame

    @cached_property
    def _initial(self) -> Frame:
        return [variable.initial for variable in self.variables.values()]

    @cached_property
    def _changed_in_place(self) -> list[Variable]:
        """A function gets a new frame for each call, and need not copy its constant tables."""
        variables = (one for one in self.variables.values() if one.section != "VAR CONSTANT")
        return [one for one in variables if isinstance(one.type, Array | Unit)]
