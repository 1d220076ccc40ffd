"""What only Java needs: its packages, and code cut to fit the limits of a class file."""

import re
from typing import Any

from rfverify.common.errors import CannotHold, InputError
from rfverify.generators.languages import reserved
from rfverify.generators.lowering.cascades import Cascades
from rfverify.generators.software.tables import Column, Table


def check_package(package: str) -> None:
    if not re.fullmatch(r"[a-z]\w*(\.[A-Za-z]\w*)*", package, re.ASCII) or len(package) > 200:
        raise InputError(
            f"--package {package!r} must be like com.example.models: up to 200 ASCII letters, digits, underscores "
            "and dots, with a small letter first and a letter after each dot"
        )
    words = package.split(".")
    taken = ["java"] if words[0] == "java" else sorted(reserved.JAVA_KEYWORDS.intersection(words))
    if taken:
        raise InputError(f"--package {package!r} has {taken[0]!r}, which Java reserves; choose another")


def classes(cascades: Cascades, table: Table | None) -> dict[str, Any]:
    """Spread the routines over nested classes: a class file holds 65,535 constants, a method 64 KiB."""
    parts: list[list[Any]] = [[]]
    load = 0
    for routine in cascades.functions:
        if routine.weight > 5_000:
            raise CannotHold(
                f"the leaf in row {routine.row} has {routine.weight:,} probabilities, too many for one "
                "Java method; use --vote-layout per-class"
            )
        load += routine.weight + 2
        if load > 15_000:
            parts.append([])
            load = routine.weight + 2
        parts[-1].append(routine)
    owners = {
        r.name: f"Part{number}." if len(parts) > 1 else "" for number, part in enumerate(parts) for r in part
    }
    return {"parts": parts, "owner": owners, "slices": _slices(table) if table else []}


def _slices(table: Table) -> list[tuple[Column, int, int]]:
    """As (column, first, end), or none if one method can fill all columns. A value takes up to 8 bytes of code."""
    step, most_slices = 6_000, 9_000
    columns = table.columns.values()
    if (values := sum(len(column.values) for column in columns)) > step * most_slices:
        raise CannotHold(
            f"the tables have {values:,} values, and a Java class can fill {step * most_slices:,}"
        )
    slices = [
        (column, first, first + step) for column in columns for first in range(0, len(column.values), step)
    ]
    return slices if values > step else []
