"""Choose the worksheet that holds the samples, and turn it into a text table."""

import csv
import io
from collections.abc import Collection, Mapping
from typing import Any

from rfverify.common.errors import InputError
from rfverify.model.columns import shown
from rfverify.samples.columns import listed
from rfverify.samples.headers import cell_value

Sheets = Mapping[str, Any]
"""Calamine's worksheets by name."""


def only_table(sheets: Sheets, features: int, labels: Collection[str]) -> tuple[bytes, list[str]]:
    """The one sheet that could hold samples, as CSV with a line for each row, and what to tell the user.

    A sheet is not passed over for a fault in it, or another would be checked in place of the one that is meant.
    """
    names, notes = list(sheets), []
    if len(names) > 1:
        fit = [name for name in names if _could_hold_samples(sheets[name], features, labels)]
        if len(fit) != 1:
            raise InputError(f"it has the sheets {listed(fit or names)}; choose one with --table")
        others = listed([name for name in names if name not in fit])
        names, notes = fit, [f"read the sheet {shown(fit[0])}; too few columns or no values in {others}"]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in _rows(sheets[names[0]]))
    return text.getvalue().encode(), notes


def _could_hold_samples(sheet: Any, features: int, labels: Collection[str]) -> bool:
    cells = filter(None, (_as_text(cell).strip() for row in _rows(sheet) for cell in row))
    # A formula's error, such as #DIV/0!, stands where a value should be.
    values = (
        cell in labels or cell[0] + cell[-1] in ("#!", "#?") or cell_value(cell) is not None for cell in cells
    )
    return sheet.width >= features and any(values)


def _rows(sheet: Any) -> Any:
    return sheet.to_python(skip_empty_area=False, preserve_errors=True)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(getattr(cell, "value", cell)).splitlines())  # An error's value is such as #DIV/0!.
