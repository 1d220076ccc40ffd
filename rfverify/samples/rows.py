"""Decide which of a text table's rows are samples."""

import re
from collections.abc import Sequence

from rfverify.common.errors import InputError
from rfverify.common.text import counted
from rfverify.model.forest import Forest
from rfverify.samples.columns import Choice, Columns, distinct
from rfverify.samples.libsvm import is_libsvm, libsvm_columns
from rfverify.samples.names import is_index_name
from rfverify.samples.notation import number
from rfverify.samples.numeric_headers import with_numeric_header
from rfverify.samples.sheets import Sheets, only_table
from rfverify.samples.table import Table
from rfverify.samples.text import UNCLEAR_BLANK, parse_table

_TOTAL = re.compile(
    r"(?:(?:grand |sub)?total[se]?|totaal|sum|s[uo]mme|gesamt(?:ergebnis)?|mean|average|mittelwert|moyenne):?",
    re.IGNORECASE,
)


def text_columns(text: bytes | Sheets, forest: Forest, choice: Choice, names: Sequence[str]) -> Columns:
    labels = {
        label.strip()
        for some in forest.feature_categories or ()
        for label in some or ()
        if isinstance(label, str)
    }
    notes: list[str] = []
    if not isinstance(text, bytes):
        text, notes = only_table(text, forest.feature_count, labels)
    elif is_libsvm(text):
        return libsvm_columns(text, forest.feature_count)
    table = with_numeric_header(parse_table(text, names, labels))
    header, count = table.header, table.width
    margins = frozenset(at for at in range(count) if not (header and header[at]) and table.is_blank(at))
    # pandas would have written its index, or the time, beside a row of NaN.
    has_lead = count > forest.feature_count and (0 in margins or bool(header and is_index_name(header[0])))
    table = _settle_holes(table, are_spacers=has_lead or bool(choice.time))
    *leads, last = [""] if 0 in table.parsed else map(str.strip, table.cells(0))
    if _TOTAL.fullmatch(last) and last not in labels and last not in leads:
        table.refuse(-1, 0, "looks like a summary of the samples; delete the line")
    split_number = table.separator == "," and header is None and forest.feature_count < count
    hint = " (a decimal comma needs quotes, or semicolons between the cells)" if split_number else ""
    columns = Columns(
        header,
        count,
        table.numbers,
        lambda at: distinct(table.calculated_cells(at)),
        lambda row: f"line {table.lines[row]}",
        margins,
        (*notes, *table.notes),
        hint,
    )
    if header and header[0] and all(number(name, ".") is not None for name in header):
        return columns.noting("the first row is read as the header, although it holds only numbers")
    return columns


def _settle_holes(table: Table, *, are_spacers: bool) -> Table:
    """A row of blank cells is how pandas writes missing values, and how a spreadsheet saves an empty row."""
    if not (holes := [line for line in table.holes if line >= table.lines[0]]):
        return table
    rows = f"{counted(len(holes), 'row')} of blank cells, from line {holes[0]} on"
    if are_spacers:
        return table.without(holes).noting(f"dropped {rows}")
    if len(holes) < len(table.holes) or (holes[0] == table.lines[0] and not table.header):
        raise InputError(f"line {holes[0]} {UNCLEAR_BLANK}")
    return table.noting(f"read {rows}, as samples with every value missing; delete any that is only a spacer")
