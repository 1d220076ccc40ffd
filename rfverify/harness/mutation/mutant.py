"""One planted fault."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering.program import Constant, Program, Step
from rfverify.model.numbers import NumberFormat

Edit = Callable[[Program], Program]

HARDWARE = tuple(name for name, language in LANGUAGES.items() if language.is_hardware)
SOFTWARE = tuple(name for name in LANGUAGES if name not in HARDWARE)


@dataclass(frozen=True)
class Mutant:
    kind: str
    place: str
    edit: Edit
    """Applied when the mutant is about to be built, so that hundreds need not be held at once."""
    node: int | None = None
    """Only samples that pass this node can notice it. None stands for all samples."""
    equivalent: bool = False
    """The table shows that no input can notice it."""
    leaves: tuple[int, ...] = ()
    """For a fault in a whole tree, its leaves."""
    only: Collection[str] = HARDWARE + SOFTWARE
    """The targets that have a place for it."""
    is_optional: bool = False
    """Some of their code lacks the place. Where the edit changes no file, it is not planted."""


def set_cells(node: int, **cells: Any) -> Edit:
    """An edit of one node, in the columns named."""

    def edit(program: Program) -> Program:
        columns: dict[str, Any] = {name: list(getattr(program, name)) for name in cells}
        for name, value in cells.items():
            columns[name][node] = value
        return replace(program, **columns)

    return edit


def set_fields(**fields: Any) -> Edit:
    return lambda program: replace(program, **fields)


def set_step(step: Step) -> Edit:
    return lambda program: program.with_step(step)


def stepped(numbers: NumberFormat, way: int, value: Constant) -> Constant:
    """The next value of the format, above for 1 and below for -1."""
    if not numbers.is_float:
        return value + way
    with np.errstate(over="ignore"):
        return float(np.nextafter(np.dtype(numbers.name).type(value), way * math.inf))
