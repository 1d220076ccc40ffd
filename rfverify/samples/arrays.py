"""Columns of arrays, lists and data frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.model.columns import shown
from rfverify.samples.columns import Columns, distinct
from rfverify.samples.notation import number


def array_columns(source: Any, feature_count: int) -> Columns:
    if hasattr(source, "to_frame") and hasattr(source, "index") and feature_count > 1:
        source = source.to_frame().T  # One row of a data frame, which keeps its names.
    if hasattr(source, "column_names"):  # Arrow's `columns` are the data.
        return replace(
            picked(source.column_names, source.num_columns, partial(_from_arrow, source)), in_memory=None
        )
    if hasattr(source, "columns"):
        labels = list(source.columns)
        pick = (lambda at: source.iloc[:, at]) if hasattr(source, "iloc") else (lambda at: source[labels[at]])
        return picked([str(label) for label in labels], len(labels), pick)
    if sparse := hasattr(source, "toarray"):
        source = source.toarray()
    if isinstance(source, np.ma.MaskedArray):
        source = np.where(np.ma.getmaskarray(source), np.array(None), source.data)
    table = np.asarray(source, dtype=None if hasattr(source, "dtype") else object)
    if names := table.dtype.names:
        return picked(names, len(names), lambda at: table[names[at]].ravel())
    if table.ndim == 1 and any(np.ndim(row) for row in table[:1]):
        raise InputError("the samples do not all have the same length")
    if table.ndim == 1:  # One sample, or one feature: the model says which.
        table = table[:, None] if feature_count == 1 else table[None, :]
    if table.ndim != 2:
        raise InputError(f"samples must be a table of rows and columns, not of shape {table.shape}")
    columns = picked(None, table.shape[1], lambda at: table[:, at])
    # A list of float32 rows is a float32 array to numpy, and so to some steps.
    return replace(
        columns, dtypes=lambda wanted: [_numeric_type(np.asarray(source))] * len(wanted), sparse=sparse
    )


def is_table(source: Any) -> bool:
    """Whether a model could take it as it is. Libraries overlook a mask."""
    if isinstance(source, list | tuple):
        return np.ndim(source[0]) == 1
    is_arrow = hasattr(source, "column_names")
    return len(getattr(source, "shape", ())) == 2 and not (is_arrow or isinstance(source, np.ma.MaskedArray))


def picked(header: Sequence[str] | None, count: int, pick: Callable[[int], Any]) -> Columns:
    def dtypes(columns: Sequence[int]) -> list[Any]:
        return [_numeric_type(pick(column)) for column in columns]

    def cells(at: int) -> tuple[list[Any], Any]:
        return distinct(map(_as_label, np.asarray(pick(at)).tolist()))

    return Columns(header, count, partial(_numbers, pick), cells, dtypes=dtypes, in_memory=pick)


def _from_arrow(table: Any, at: int) -> Any:
    column = table.column(at)
    if hasattr(column.type, "index_type"):  # Left as a dictionary, it would lose its missing values.
        column = column.cast(column.type.value_type)
    return column.to_numpy()


def _numeric_type(cells: Any) -> Any:
    """scikit-learn reads pandas' nullable types, and all that is not a number already, as float64."""
    dtype, nullable = np.asarray(cells).dtype, hasattr(getattr(cells, "dtype", None), "na_value")
    return dtype if dtype.kind in "biuf" and not nullable else np.dtype(np.float64)


def _numbers(pick: Callable[[int], Any], columns: Sequence[int]) -> Floats:
    values = np.empty((len(columns), len(pick(columns[0]))))
    for position, column in enumerate(columns):
        cells = np.asarray(pick(column))
        if cells.dtype.kind in "biuf":
            values[position] = cells
            continue
        for row, cell in enumerate(cells):
            if (value := _number(cell)) is None:
                raise InputError(f"row {row}, column {column + 1}: {shown(cell)} is not a number")
            values[position, row] = value
    return values.T


def _number(cell: object) -> float | None:
    if isinstance(cell, float | np.floating):
        return float(cell)
    text = str(cell)  # None and pandas' NA print as marks for a missing value.
    return None if "," in text else number(text, ".")


def _as_label(cell: Any) -> str | int | float:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str | int):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    value = _number(cell)
    return str(cell) if value is None else math.nan if math.isnan(value) else value
