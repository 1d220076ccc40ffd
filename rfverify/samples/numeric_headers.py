"""A first line of numbers may be a header, such as pandas' 0,1,2 or a spectrum's wavelengths."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.samples.headers import Row, cell_value
from rfverify.samples.table import Table

_WHOLE = re.compile(r"[+-]?\d+")
_SELDOM_IN_ORDER = 8
"""So many measurements are in order by chance once in 20,000 samples."""
_ROWS_TO_JUDGE_BY = 3


def with_numeric_header(table: Table) -> Table:
    """Take the first line as the header where that is certain, and refuse it where that is likely."""
    if table.header:
        return table
    first, *below = table.head
    if first.cells == list(map(str, range(table.width))):
        return _with_column_numbers(table)
    if sign := _sign_of_headings(first, below):
        raise InputError(
            f"line {first.line} could be headings or a sample, as its numbers are {sign}; "
            "delete the line if it is a header, or put a line of names above it if it is a sample"
        )
    return table


def _with_column_numbers(table: Table) -> Table:
    """0,1,2 is how pandas heads unnamed columns. As a sample it is plausible only when it is short."""
    line, count = table.head[0].line, table.width
    if count > 1 and (below := [cell for row in table.head[1:] for cell in row.cells]):
        all_are_floats = not any(map(_WHOLE.fullmatch, below))
        # What writes 7.0 would not write a sample as 0,1,2.
        if all_are_floats and count > 2 and (count > 4 or any(cell.endswith((".0", ",0")) for cell in below)):
            return replace(table.without([line]), header=tuple(table.head[0].cells), head=table.head[1:])
        if all_are_floats or count > 2:
            raise InputError(
                f"line {line} (0, 1, ...) could be pandas' column numbers or a sample; "
                "delete the line if it is a header, or write its 0 as 0.0 if it is a sample"
            )
    return table.noting(f"line {line} is read as a sample; if it is pandas' column numbers, delete it")


def _sign_of_headings(first: Row, below: Sequence[Row]) -> str | None:
    """What sets the first row's numbers apart. To be far from the others is not enough: a cold start is too."""
    values = np.array(list(map(cell_value, first.cells)), dtype=np.float64)
    places = np.flatnonzero(np.isfinite(values)).tolist()  # An index or a label may stand beside them.
    axis, cells = values[places], [[row.cells[place] for place in places] for row in below]
    rows = np.array([list(map(cell_value, row)) for row in cells], dtype=np.float64)
    if not len(known := rows[np.isfinite(rows)]):
        return None
    if first.text.count('"') == 2 * len(values) and not any('"' in row.text for row in below):
        return "quoted and those below are not"
    if len(axis) < 2 or not _is_in_order(axis):
        return None
    is_whole_above_decimals = all(_WHOLE.fullmatch(first.cells[place]) for place in places) and not any(
        _WHOLE.fullmatch(cell) for row in cells for cell in row
    )
    with np.errstate(over="ignore"):
        spread = np.ptp(known)
        is_far = ((axis > known.max() + spread) | (axis < known.min() - spread)).all()
        has_even_steps = len(axis) > 2 and len(set(np.diff(axis))) == 1
    if is_whole_above_decimals and (is_far or has_even_steps):
        return "whole and in order, above rows of decimals"
    if len(rows) >= _ROWS_TO_JUDGE_BY:
        if is_far and has_even_steps:
            return "in even steps and far from those below"
        if len(axis) >= _SELDOM_IN_ORDER and not any(map(_is_in_order, rows)):
            return "in order and those below are not"
    return None


def _is_in_order(values: Floats) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
