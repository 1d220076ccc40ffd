"""A first line of numbers may be a header, such as pandas' 0,1,2 or a spectrum's wavelengths."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.samples.headers import cell_value
from rfverify.samples.table import Table

_WHOLE = re.compile(r"[+-]?\d+")
_PLAIN = re.compile(r"[+-]?\d+(\.\d+)?")
_SELDOM_IN_ORDER = 8
"""So many measurements are in order by chance once in 20,000 samples."""


def with_numeric_header(table: Table) -> Table:
    """Take the first line as the header where that is certain, and refuse it where that is likely."""
    if table.header:
        return table
    first, *below = table.head
    is_quoted = first.text.count('"') == 2 * table.width and all(map(_PLAIN.fullmatch, first.cells))
    if is_quoted and below and not any('"' in row.text for row in below):  # As R writes headings.
        return _as_header(table)
    if first.cells == list(map(str, range(table.width))):
        return _with_column_numbers(table)
    if _could_be_an_axis(first.cells, [row.cells for row in below]):
        raise InputError(
            f"line {first.line} could be headings or a sample, as its numbers are in order and unlike those below; "
            "delete the line if it is a header, or put a line of names above it if it is a sample"
        )
    return table


def _as_header(table: Table) -> Table:
    first = table.head[0]
    return replace(table.without([first.line]), header=tuple(first.cells), head=table.head[1:])


def _with_column_numbers(table: Table) -> Table:
    """0,1,2 is how pandas heads unnamed columns. As a sample it is plausible only when it is short."""
    line, count = table.head[0].line, table.width
    if count > 1 and (below := [cell for row in table.head[1:] for cell in row.cells]):
        all_are_floats = not any(map(_WHOLE.fullmatch, below))
        # What writes 7.0 would not write a sample as 0,1,2.
        if all_are_floats and count > 2 and (count > 4 or any(cell.endswith((".0", ",0")) for cell in below)):
            return _as_header(table)
        if all_are_floats or count > 2:
            raise InputError(
                f"line {line} (0, 1, ...) could be pandas' column numbers or a sample; "
                "delete the line if it is a header, or write its 0 as 0.0 if it is a sample"
            )
    return table.noting(f"line {line} is read as a sample; if it is pandas' column numbers, delete it")


def _could_be_an_axis(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the first row's numbers rise or fall, and the rows below show that samples are not like that."""
    values = np.array(list(map(cell_value, first)), dtype=np.float64)
    places = np.flatnonzero(np.isfinite(values)).tolist()  # An index or a label may stand beside them.
    axis = values[places]
    if len(axis) < 2 or not below or not _is_in_order(axis):
        return False
    cells = [[row[place] for place in places] for row in below]
    rows = np.array([list(map(cell_value, row)) for row in cells], dtype=np.float64)
    if not len(known := rows[np.isfinite(rows)]):
        return False
    alone_whole = all(_WHOLE.fullmatch(first[place]) for place in places) and not any(
        _WHOLE.fullmatch(cell) for row in cells for cell in row
    )
    with np.errstate(over="ignore"):
        spread = np.ptp(known)
        is_far = ((axis > known.max() + spread) | (axis < known.min() - spread)).all()
        in_even_steps = len(axis) > 2 and len(set(np.diff(axis))) == 1
    return bool(
        (is_far and (alone_whole or len(rows) > 2))
        or (alone_whole and in_even_steps)
        or (len(axis) >= _SELDOM_IN_ORDER and len(rows) > 2 and not any(map(_is_in_order, rows)))
    )


def _is_in_order(values: Floats) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
