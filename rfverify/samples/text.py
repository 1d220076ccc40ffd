"""Split a text table, as people save it, into cells. Samples and node tables both come through here."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.options import MAX_FEATURES
from rfverify.common.text import counted
from rfverify.model.columns import shown
from rfverify.samples.bulk import read_in_bulk
from rfverify.samples.headers import Row, find_start, headings
from rfverify.samples.notation import is_plain
from rfverify.samples.table import Table

_MAX_COLUMNS = 2 * MAX_FEATURES
_HEAD_ROWS = 120
UNCLEAR_BLANK = (
    "is blank, and could be a spacer or a sample with every value missing; delete it, or write NaN in it"
)


def parse_table(
    text: bytes, names: Collection[str], labels: Collection[str] = (), *, ragged: bool = False
) -> Table:
    """`names` tell a header, and `labels` a sample. In a `ragged` table a row may leave out its last cell."""
    if b"\0" in text:
        raise InputError("it is not a text table; save it as CSV, or name its encoding with --encoding")
    declared = re.match(r'"?sep=(.)"?[,;]*(?=[\r\n])', next(_lines(text), ""), re.IGNORECASE | re.ASCII)
    separator = declared[1] if declared else _separator(text)
    data = _unpadded(text, separator)
    filled = filter(lambda row: any(row.cells), map(Row.trimmed, _rows(data, separator)))
    if not (head := list(islice(filled, bool(declared), _HEAD_ROWS))):
        raise InputError("it is empty")

    titles, header_rows = find_start(head, names, labels)
    first, above, body = head[titles], head[: titles + header_rows], head[titles + header_rows :]
    if not body:
        raise InputError(f"it has a header on line {first.line} but no rows")
    header = headings(first, body, separator) if header_rows else None
    if (width := len(header or first.cells)) > _MAX_COLUMNS:
        raise InputError(f"line {first.line} has {width:,} cells, over the limit of {_MAX_COLUMNS:,}")

    def fitted(row: Row) -> Row:
        if (count := len(row.cells)) == width:
            return row
        if "".join(row.cells[0 if count < width - ragged else width :]).strip():
            hint = "; does a cell hold the separator, as a decimal comma can?" if count > width else ""
            raise InputError(
                f"line {row.line} has {counted(count, 'cell')}, but line {first.line} has {width}{hint}"
            )
        return row._replace(cells=(row.cells + [""] * width)[:width])

    notes = tuple(
        f"skipped line {row.line} as {'a title' if row.line < first.line else 'part of the header'}: "
        + shown(separator.join(row.cells))
        for row in above
        if row is not first
    )
    skipped = above[-1].last_line if above else int(bool(declared))
    start = sum(len(line.encode()) for line in islice(_lines(data), skipped))
    table = Table(header, width, separator, list(map(fitted, body)), notes)
    rows = (fitted(row) for row in _rows(data, separator) if row.line > skipped)
    table = read_in_bulk(table, data, start, skipped + 1, len(body[0].cells)) or _read_by_row(table, rows)
    return _without_empty_lines(table, text)


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")


def _separator(text: bytes) -> str:
    from clevercsv import Detector

    head = [line.strip(" \r\n")[:400] for line in islice(filter(str.strip, _lines(text)), _HEAD_ROWS)]
    # The later lines are past any title; runs of spaces only align columns.
    sample = re.sub(" +", " ", "\n".join(head[len(head) // 2 :][-30:]))
    if re.search(r"\d,\d+ -?\d+,\d", sample) and all(
        is_plain(cell, ",") for cell in re.split("[ \n]", sample)
    ):
        return " "  # The detector takes the commas of "1,5 250,5" for separators.
    dialect = Detector().detect(sample, delimiters=",;\t| ")
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _unpadded(text: bytes, separator: str) -> bytes:
    """Without the spaces that only align columns, or that would hide a cell's opening quote."""
    if separator == " ":
        return b"\n".join(b" ".join(line.split()) for line in text.splitlines()) + b"\n"
    before_quote = rb'("[^"\r\n]*")|(?<![^\r\n' + re.escape(separator.encode()) + rb']) +(?=")'
    return re.sub(before_quote, rb"\1", text) if b'"' in text and b' "' in text else text


def _rows(text: bytes, separator: str) -> Iterator[Row]:
    line, last = 1, ""
    reader = csv.reader((last := read for read in _lines(text)), delimiter=separator)
    try:
        for cells in reader:
            if reader.line_num > line and _holds_a_row(cells, separator):
                raise InputError(f"line {line}: a quote is left open, and takes in the rows below")
            yield Row(line, reader.line_num, cells, last)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; is a quote left open?") from None


def _holds_a_row(cells: list[str], separator: str) -> bool:
    """A quoted cell may hold line ends, but one that holds a whole row comes from a stray quote."""
    below = (line for cell in cells for line in cell.splitlines()[1:])
    return any(line.count(separator) >= max(1, len(cells) - 1) for line in below)


def _read_by_row(table: Table, rows: Iterator[Row]) -> Table:
    """Cells are kept joined by NUL, which no table holds, since a string for each takes ten times the room."""
    lines, blocks = [], []
    while block := list(islice(rows, _HEAD_ROWS)):
        lines.append(np.array([row.line for row in block]))
        blocks.append(list(map("\0".join, zip(*(row.cells for row in block), strict=True))))
    columns = list(map("\0".join, zip(*blocks, strict=True)))
    return replace(table, lines=np.concatenate(lines), cells=lambda at: columns[at].split("\0"))


def _without_empty_lines(table: Table, text: bytes) -> Table:
    """Drop empty lines, and blank cells below the last row. Other rows of blank cells become `holes`."""
    if table.parsed and not np.isnan(table.values[np.isnan(table.values[:, 0])]).all(axis=1).any():
        return table
    is_blank = re.compile(rf'(?:[\s{re.escape(table.separator)}]|"\s*"(?!"))*').fullmatch
    blanks = {at: line for at, line in enumerate(_lines(text), 1) if is_blank(line)}
    is_filled = ~np.isin(table.lines, list(blanks))
    filled, empty, gaps = table.lines[is_filled], table.lines[~is_filled], table.width - 1
    holes = [
        at
        for at, line in blanks.items()
        if at < filled[-1] and (line.count(table.separator) >= gaps if gaps else '""' in line)
    ]
    dropped = empty[~np.isin(empty, holes)]
    line_ends_are_doubled = len(dropped) > 1 and (np.diff(filled) == 2).all()
    unclear = dropped[:0]
    if gaps and table.separator == " ":  # Between spaces, blank cells look like stray spaces.
        unclear = empty[np.isin(empty, holes)]
    elif not gaps and not line_ends_are_doubled:  # A spreadsheet saves a lone missing value as an empty line.
        unclear = dropped[(dropped < filled[-1]) & ((dropped > filled[0]) | bool(table.header))]
    if len(unclear):
        raise InputError(f"line {unclear[0]} {UNCLEAR_BLANK}")
    if len(dropped):
        note = f"dropped {counted(len(dropped), 'blank row')}, from line {dropped[0]} on"
        table = table.without(dropped).noting(note)
    return replace(table, holes=holes)
