"""Read a forest from a CSV table with one row for each node."""

from pathlib import Path
from typing import Any

import numpy as np

from rfverify.common.errors import InputError, MalformedForest
from rfverify.common.options import MAX_ROWS
from rfverify.common.reading import blocks
from rfverify.importers.imported import Imported
from rfverify.model.forest import Forest
from rfverify.samples.files import read_table_text
from rfverify.samples.names import is_index_name, match_columns, name_key
from rfverify.samples.table import Table
from rfverify.samples.text import parse_table

_NEEDED = ("Feature Index", "Threshold", "Left Child", "Right Child", "Leaf Value", "Tree Roots")
_OPTIONAL = ("Missing Left",)


def read_node_table(path: Path, mode: str | None, class_count: int | None, encoding: str | None) -> Imported:
    _require_few_lines(path)
    table = parse_table(read_table_text(path, encoding), _NEEDED, ragged=True)
    holes = [line for line in table.holes if line >= table.lines[0]]
    table = table.without(holes) if holes else table
    places, notes = _places(table)
    if mode not in ("average", "vote"):
        raise InputError("a node table has one number for each leaf: pass --mode average or --mode vote")
    if mode == "vote" and class_count is None:
        raise InputError("a node table does not say how many classes there are: pass --class-count")

    # Cells that are not read may hold anything, but every root is read.
    unjudged = [place for name, place in places.items() if name != "tree_roots"]
    values = table.numbers(list(places.values()), may_hold_text=unjudged)
    fields: dict[str, Any] = dict(zip(places, values.T, strict=True))
    given = np.flatnonzero(~np.isnan(fields["tree_roots"]))
    fields["tree_roots"] = fields["tree_roots"][given]
    try:
        forest = Forest(**fields, aggregation=mode, class_count=class_count)
    except MalformedForest as error:
        if error.row is None or error.field not in places:
            raise
        row = int(given[error.row]) if error.field == "tree_roots" else error.row
        cell = table.cell(row, places[error.field])
        problem = f"{cell[:40]!r} on line {table.lines[row]} {error.problem.partition(' ')[2]}"
        raise MalformedForest(error.rule, error.field, problem, error.row) from None
    # A node's number is its row's position, so the blank row was a spacer only if every node is now reached.
    if holes and forest.unreached_count:
        raise InputError(
            f"line {holes[0]} is blank, and could be a spacer or an unused node; "
            "delete it, or write 0 in its Leaf Value if it counts as a node"
        )
    return Imported(forest, notes=notes)


def _require_few_lines(path: Path) -> None:
    feeds = returns = 0
    for block in blocks(path):
        feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
        if max(feeds, returns) > MAX_ROWS + 1:
            raise MalformedForest("limit", "left_child", f"the table is over the limit of {MAX_ROWS:,} rows")


def _places(table: Table) -> tuple[dict[str, int], tuple[str, ...]]:
    """Each field's column, and what to tell the user."""
    names, notes = _NEEDED + _OPTIONAL, table.notes
    header = table.header
    if header is None:
        filled = [column for column in range(table.width) if not table.is_blank(column)]
        if len(filled) != len(_NEEDED):
            raise InputError(
                f"it has {len(filled)} columns and no header; a node table has {', '.join(_NEEDED)}"
            )
        found: list[int | None] = [*filled, None]
    else:
        found = match_columns(header, names)
        if absent := [name for name, place in zip(_NEEDED, found, strict=False) if place is None]:
            raise InputError(f"it is not a node table: it has no column {', '.join(absent)}")
        others = [column for column in range(len(header)) if column not in found]
        for column in others:
            # Dropping a misspelt Missing Left would change results.
            if "missing" in name_key(header[column]):
                raise InputError(f"it has an unknown column {header[column]!r}; did you mean 'Missing Left'?")
            if is_index_name(header[column]) or name_key(header[column]) in ("node", "nodeid"):
                _require_in_order(table, column)
        if ignored := [repr(header[column]) for column in others if header[column]]:
            notes += (f"ignored the columns {', '.join(ignored)}",)
    fields = (name.lower().replace(" ", "_") for name in names)
    return {field: place for field, place in zip(fields, found, strict=True) if place is not None}, notes


def _require_in_order(table: Table, column: int) -> None:
    """A node's number is its row's position, so a table that was sorted or filtered is another forest."""
    index = table.numbers([column], may_hold_text=[column])[:, 0]
    if (jumps := np.abs(np.diff(index) - 1) > 0).any():
        table.refuse(int(jumps.argmax()) + 1, column, "does not follow the row above; was the table sorted?")
