"""Tell a table's title and header from its data."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count
from typing import NamedTuple

from rfverify.common.errors import InputError
from rfverify.samples.names import NO_UNIT, is_unit, name_key, split_unit
from rfverify.samples.notation import number

_MISTYPED_NUMBER = re.compile(r"[^\w#]*\d|\S?[.,]\d+$")
_PROSE = re.compile(r"[^\W\d_]{3}")
_COMMENT = re.compile(r"#+(?:\s|$)|#[a-z]{2}")
_ERROR_VALUE = re.compile(r"#[A-Z/0]+[!?]$|-?1[.,]#")  # Such as #DIV/0! and 1.#INF.
_DETAIL = re.compile(
    r"avg|smp|min|max|tot|std|float(?:32|64)?|double|l?real|[du]?int(?:16|32|64)?|bool", re.IGNORECASE
)
"""What loggers say of a column beside its unit: how it was sampled, and its type."""


class Row(NamedTuple):
    line: int
    last_line: int
    """It differs from `line` where a quoted cell holds a line end."""
    cells: list[str]
    text: str
    """The last line, as it was written."""

    def trimmed(self) -> "Row":
        return self._replace(cells=[" ".join(cell.splitlines()).strip() for cell in self.cells])


def find_start(rows: Sequence[Row], names: Collection[str], labels: Collection[str]) -> tuple[int, int]:
    """How many of a file's first non-blank rows are a title, and how many after those are the header.

    A row that might be a mistyped sample counts as data, so that it is reported and not dropped.
    """
    if rows[0].cells[0] == "TOA5" and len(rows) > 1:  # Campbell's loggers: station, names, units, sampling.
        return 1, sum(row.line <= rows[0].line + 3 for row in rows[1:4])
    lengths = Counter(len(row.cells) for row in reversed(rows))  # In a tie, the later rows are the data.
    width = lengths.most_common(1)[0][0]
    filled = [[cell for cell in row.cells if cell] for row in rows]
    fullest = max(len(cells) for cells, row in zip(filled, rows, strict=True) if len(row.cells) == width)
    keys = {name_key(name) for name in names} - {""}

    def has_names(at: int) -> bool:
        if not keys:
            return False
        found = {key for cell in filled[at] for key in (name_key(cell), split_unit(cell)[0])}
        return 2 * len(keys & found) > len(keys)

    def has_label(at: int) -> bool:
        return any(cell in labels for cell in filled[at])

    def describes_columns(at: int) -> bool:
        """No numbers, and mostly units that stand above numbers."""
        if at >= len(rows) or has_label(at) or any(map(_is_number, filled[at])):
            return False
        said = {place: cell for place, cell in enumerate(rows[at].cells) if cell_value(cell) is None}
        known = {place for place, cell in said.items() if is_unit(cell) or _DETAIL.fullmatch(cell)}
        # Loggers also write a dash for no reading. So it vouches for no other cell, and is no unit if it recurs.
        dashes = {place for place in known if NO_UNIT.fullmatch(said[place])}
        below = [cell for row in rows[at + 1 :] for place, cell in enumerate(row.cells) if place in known]
        if known == dashes and any(map(NO_UNIT.fullmatch, below)):
            return False
        return 2 * len(known - dashes) >= len(said) - len(dashes) and any(map(_is_number, below))

    def is_header(at: int) -> bool:
        cells = rows[at].cells
        if has_names(at) or cells == ["", *map(str, range(len(cells) - 1))]:  # pandas, with no names.
            return True
        words = sum(map(_is_word, filled[at]))
        spans = 2 * (words + (not cells[0])) > fullest and len(cells) >= fullest - 1
        return words > 0 and spans and not any(map(_is_number, filled[at])) and not has_label(at)

    def is_caption(at: int) -> bool:
        """It may look like a header or hold numbers, but a blank line or a comment sign sets it apart."""
        if at + 1 == len(rows) or has_names(at):
            return False
        first = filled[at][0]
        if first == "#" and (filled[at + 1][0] == "#" or not is_header(at)):  # Such as Octave's "# rows: 2".
            return True
        apart = _COMMENT.match(first) or (_is_word(first) and rows[at + 1].line > rows[at].line + 1)
        return bool(apart) and (len(rows[at].cells) != width or is_header(at + 1))

    def could_be_sample(at: int) -> bool:
        cells = filled[at]
        if has_label(at):
            return True
        if len(cells) >= fullest:
            return fullest == 1 or any(map(_is_number, cells))
        return _is_number(cells[0]) or (len(cells) > 1 and not _is_word(cells[0]))

    def with_details(at: int) -> tuple[int, int]:
        return at, next(below for below in count(1) if not describes_columns(at + below))

    # A logger's settings start with a word, and may hold numbers. Only the wanted names vouch for those.
    for at in range(len(rows) if keys else 0):
        if has_names(at):
            return with_details(at)
        if has_label(at) or not _is_word(filled[at][0]):
            break
    for at in range(len(rows)):
        if not is_caption(at):
            if is_header(at):
                return with_details(at)
            if could_be_sample(at):
                break
    # With no header below to vouch for it, only plain prose is a title.
    for at, cells in enumerate(filled):
        if has_label(at) or not (is_caption(at) or (_PROSE.search(cells[0]) and all(map(_is_word, cells)))):
            return at, 0
        if len(keys) > 1 and keys <= set(map(name_key, re.split("[,;\t|]", ",".join(cells)))):
            raise InputError(
                f"line {rows[at].line} names the columns, but with another separator than the rows"
            )
    return 0, 0


def headings(row: Row, body: Sequence[Row], separator: str) -> tuple[str, ...]:
    """A heading for each column. numpy's and MATLAB's comment signs head none, and R's row names have none."""
    cells = row.cells[1:] if separator == " " and row.cells[0] in ("#", "%") else row.cells[:]
    while not cells[-1]:
        cells.pop()
    return ("", *cells) if _has_row_names(cells, body, separator) else tuple(cells)


def _has_row_names(header: Sequence[str], rows: Sequence[Row], separator: str) -> bool:
    """R's write.table starts each row with a name that has no heading: quoted, or counting from 1."""
    if any(len(row.cells) != len(header) + 1 for row in rows) or not any(row.cells[-1] for row in rows):
        return False
    names = [row.cells[0] for row in rows]
    if all(row.text.startswith('"') and row.text.count('"') < 2 * len(row.cells) for row in rows):
        # Between commas, the cell too many may come from a decimal comma.
        is_plain = (
            separator != "," or all(map(str.isdecimal, names)) or any("." in row.cells[-1] for row in rows)
        )
        return is_plain and len(set(names)) == len(names)
    return separator != "," and len(rows) > 1 and names == [str(at + 1) for at in range(len(rows))]


def cell_value(cell: str) -> float | None:
    value = number(cell, ".")
    return number(cell, ",") if value is None else value


def _is_number(cell: str) -> bool:
    return (value := cell_value(cell)) is not None and not math.isnan(value)


def _is_word(cell: str) -> bool:
    """Neither a number, nor a mark for a missing one, nor a slip such as 1.5x or O.5."""
    is_slip = _MISTYPED_NUMBER.match(cell) and not _PROSE.search(cell)
    has_letters = any(map(str.isalpha, cell)) and not _ERROR_VALUE.match(cell)
    return has_letters and not is_slip and cell_value(cell) is None
