"""A user's samples as their own code would hand them to the model, with each column in its own type."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from rfverify.common.arrays import Flags
from rfverify.importers.pipelines.preprocessing import Preprocessing
from rfverify.importers.pipelines.tables import RawColumn, categorical
from rfverify.samples.loading import Samples


def given_tables(
    preprocessing: Preprocessing, samples: Samples, wanted: Flags, *, rounds_inputs: bool
) -> Iterator[tuple[Flags, Any]]:
    """Rows and their table, to try in turn: all that are wanted, and then those that the model should accept."""
    for table in _tables(preprocessing, samples, rounds_inputs):
        yield wanted, table if wanted.all() else _rows_of(table, wanted)
        accepted = wanted.copy()
        accepted[wanted] = preprocessing.accepts(preprocessing.as_input_type(samples.values[wanted]))
        if accepted.any() and (accepted != wanted).any():
            yield accepted, _rows_of(table, accepted)


def _rows_of(table: Any, rows: Flags) -> Any:
    return _safe_indexing(table.tocsr() if hasattr(table, "tocsr") else table, np.flatnonzero(rows))


def _tables(preprocessing: Preprocessing, samples: Samples, rounds_inputs: bool) -> Iterator[Any]:
    """The very object, and then its features' columns under the model's names."""
    # Samples with a narrow type show what the user's code feeds the model, so they stay as they are.
    rounds = rounds_inputs and not samples.narrow_types
    # XGBoost and LightGBM take the numbers in an array for codes, and here they are the code's inputs.
    has_codes = samples.is_array and any(raw.is_categorical for raw in preprocessing.raw)
    if samples.source is not None and not has_codes:
        if not rounds:
            yield samples.source
        elif samples.sparse:
            yield samples.source.astype(np.float32)
    if samples.column is None or has_codes:
        return
    columns = [_column(samples, at, raw, rounds) for at, raw in enumerate(preprocessing.raw)]
    if samples.is_array and not (preprocessing.names and preprocessing.header):
        yield np.column_stack(columns)
    elif find_spec("pandas"):
        import pandas as pd

        typed = (pd.Series(each, dtype=each.dtype).reset_index(drop=True) for each in columns)
        yield pd.DataFrame(dict(enumerate(typed))).set_axis(
            preprocessing.names or range(len(columns)), axis=1
        )


def _column(samples: Samples, at: int, raw: RawColumn, rounds: bool) -> Any:
    assert samples.column
    own, values = samples.column(at), samples.values[:, at]
    if own is None:  # Only its labels' indices are known.
        own = raw.cells(values)
        if samples.is_text:
            own[np.isnan(values)] = np.nan
    elif rounds and not (raw.labels or raw.is_categorical):
        with np.errstate(over="ignore"):
            own = raw.cells(values.astype(np.float32))
    own = own if hasattr(own, "iloc") else np.asarray(own)
    return categorical(raw, own) if raw.is_categorical and not hasattr(own, "cat") else own
