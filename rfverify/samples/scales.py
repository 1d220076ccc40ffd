"""Read the user's own step and offset for each feature, from a table with a row for each."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rfverify.common.errors import InputError
from rfverify.common.reading import reading
from rfverify.common.text import counted
from rfverify.model.columns import shown
from rfverify.model.forest import Forest
from rfverify.samples import files
from rfverify.samples.columns import listed
from rfverify.samples.names import match_columns
from rfverify.samples.sheets import only_table
from rfverify.samples.text import parse_table

Scales = dict[int, dict[str, Any]]
"""By feature, those fields of `Steps` that the user gave."""
_NEEDED, _OPTIONAL = ("step", "offset"), ("lowest", "highest", "missing")


def load_scales(source: object, forest: Forest, encoding: str | None = None) -> tuple[Scales, list[str]]:
    """From a file, or a mapping such as {"flow": {"step": 0.1, "offset": 0}}. Also what to tell the user."""
    if isinstance(source, str | os.PathLike):
        with reading(path := Path(source)):
            rows, notes = _read(path, forest, encoding)
            return _by_feature(rows, forest), notes
    if not isinstance(source, Mapping) or not all(isinstance(one, Mapping) for one in source.values()):
        raise InputError('scales must be a file, or a mapping such as {"flow": {"step": 0.1, "offset": 0}}')
    return _by_feature([(str(name), dict(fields)) for name, fields in source.items()], forest), []


def _read(
    path: Path, forest: Forest, encoding: str | None
) -> tuple[list[tuple[str, dict[str, Any]]], list[str]]:
    wanted = ("feature", *_NEEDED, *_OPTIONAL)
    if path.suffix.lower() in files.WORKBOOKS:
        text, notes = only_table(files.read_sheet(path, None), len(_NEEDED), ())
    else:
        text, notes = files.read_table_text(path, encoding), []
    table = parse_table(text, wanted, forest.feature_names or (), ragged=True)
    table, header = table.without(table.holes), table.header or ()
    names, *places = match_columns(header, wanted)
    if names is None or None in places[: len(_NEEDED)]:
        raise InputError("it needs a header with the columns feature, step and offset")
    columns = {field: at for field, at in zip(wanted[1:], places, strict=True) if at is not None}
    if unread := [name for at, name in enumerate(header) if name and at not in (names, *places)]:
        notes.append(f"{path}: left out {listed(unread)}; the columns are {', '.join(wanted)}")
    rows = []
    for row, values in enumerate(table.numbers(list(columns.values())).tolist()):
        fields = {field: value for field, value in zip(columns, values, strict=True) if not math.isnan(value)}
        for field in _NEEDED:
            if field not in fields:
                table.refuse(row, columns[field], "is not a number")
        if not table.cell(row, names):
            table.refuse(row, names, "names no feature")
        rows.append((table.cell(row, names), fields))
    return rows, [*notes, *(f"{path}: {note}" for note in table.notes)]


def _by_feature(rows: Sequence[tuple[str, dict[str, Any]]], forest: Forest) -> Scales:
    names = [name for name, _ in rows]
    if twice := [name for at, name in enumerate(names) if name in names[:at]]:
        raise InputError(f"the feature {shown(twice[0])} has two scales")
    known = forest.feature_names or [str(feature) for feature in range(forest.feature_count)]
    found = {row: feature for feature, row in enumerate(match_columns(names, known)) if row is not None}
    if strays := [name for row, name in enumerate(names) if row not in found]:
        features = (
            f"its features are {listed(known)}"
            if forest.feature_names
            else f"it has {counted(len(known), 'feature')} and no names, so give numbers, from 0"
        )
        raise InputError(f"the model has no feature {shown(strays[0])}; {features}")
    return {found[row]: fields for row, (_, fields) in enumerate(rows)}
