"""A text table's cells, and their values."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NoReturn

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.model.columns import shown
from rfverify.samples import notation
from rfverify.samples.formulas import UNCALCULATED
from rfverify.samples.headers import Row
from rfverify.samples.notation import OTHER, could_be_grouped, is_grouped, proves


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...] | None
    width: int
    separator: str
    head: Sequence[Row]
    """The first rows that are not blank, trimmed."""
    notes: tuple[str, ...]
    lines: Any = ()
    """Where each row is in the file, as an array."""
    cells: Callable[[int], list[str]] = lambda _: []
    """The text of a column."""
    parsed: Mapping[int, int] = field(default_factory=dict)
    """The columns that were read as numbers in bulk, with `likely_mark`, and their places in `values`."""
    values: Any = None
    holes: Sequence[int] = ()
    """The lines, above the last row, that have cells and nothing in them. Those below the header are rows."""

    @property
    def likely_mark(self) -> str:
        commas = (cell for row in self.head for cell in row.cells if "," in cell)
        return "," if self.separator != "," and any(proves(cell, ",") for cell in commas) else "."

    def cell(self, row: int, column: int) -> str:
        return self.cells(column)[row].strip()

    def calculated_cells(self, column: int) -> list[str]:
        if UNCALCULATED in (cells := self.cells(column)):
            advice = "open the workbook in a spreadsheet program, recalculate it and save it"
            self.refuse(cells.index(UNCALCULATED), column, f"is a formula with no stored result; {advice}")
        return cells

    def is_blank(self, column: int) -> bool:
        return not any(row.cells[column] for row in self.head) and not "".join(self.cells(column)).strip()

    def noting(self, note: str) -> "Table":
        return replace(self, notes=(*self.notes, note))

    def without(self, lines: Any) -> "Table":
        kept = ~np.isin(self.lines, lines)
        return replace(
            self,
            lines=self.lines[kept],
            cells=lambda at: list(compress(self.cells(at), kept)),
            values=self.values[kept] if self.parsed else None,
        )

    def refuse(self, row: int, column: int, problem: str) -> NoReturn:
        name = shown(self.header[column]) if self.header and self.header[column] else column + 1
        raise InputError(f"line {self.lines[row]}, column {name}: {shown(self.cell(row, column))} {problem}")

    def numbers(self, columns: Sequence[int], *, may_hold_text: Collection[int] = ()) -> Floats:
        """These columns' values, with NaN for a missing one."""
        mark, parsed = self.likely_mark, self.parsed
        is_usual = mark == "." and self.separator != ";"
        is_sure = is_usual or any(proves(row.cells[at], mark) for row in self.head for at in columns)
        if not is_sure or any(OTHER[mark] in "".join(self.cells(at)) for at in columns if at not in parsed):
            mark, parsed = self._decimal_mark(columns), {}
        values: Floats = (
            self.values.take([parsed.get(at, 0) for at in columns], axis=1)
            if parsed
            else np.empty((len(self.lines), len(columns)))
        )
        for place, at in enumerate(columns):
            if at not in parsed:
                values[:, place] = found = notation.numbers(self.cells(at), mark)
                if at not in may_hold_text and None in found:
                    self.calculated_cells(at)
                    self.refuse(found.index(None), at, "is not a number")
        return values

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        def find(test: Callable[[str, str], bool], mark: str) -> tuple[int, int] | None:
            cells = ((row, at, cell) for at in columns for row, cell in enumerate(self.cells(at)))
            return next(((row, at) for row, at, cell in cells if mark in cell and test(cell, mark)), None)

        point, comma = (find(proves, mark) or find(is_grouped, OTHER[mark]) for mark in ".,")
        if point and comma:
            self.refuse(*comma, "has a decimal comma, but other cells have a decimal point")
        mark = "," if comma else "."
        for suspect in OTHER[mark] if point or comma else ",.":
            if (doubtful := find(could_be_grouped, suspect)) and not find(is_grouped, suspect):
                advice = (
                    "save the file with commas between the cells, decimal points and no thousands separators"
                )
                self.refuse(*doubtful, f"could be a fraction or thousands; {advice}")
        return mark
