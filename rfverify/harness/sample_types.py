"""Refuse samples that the user's model answers otherwise because of their type, which a forest cannot see."""

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.oracle.reference import evaluate
from rfverify.samples.loading import Samples

_FLOAT32_IS_WHOLE_UP_TO = 2**24
_LIGHTGBM_ROUNDS = (
    "LightGBM rounds an array of integers to float32; add --input-type float32, or convert them to float64"
)
_SPARSE_ROUNDS = "a scaler rounds a sparse matrix in its own way; use toarray()"


def require_same_answers(model: Model, samples: Samples) -> None:
    """The model was read for dense tables of its input type, with the missing value that it was fitted on."""
    may_round = model.library.startswith("LightGBM") and _has_large_integers(samples)
    if not (front := model.front):
        if may_round and samples.is_array:
            rounded = samples.values.astype(np.float32).astype(np.float64)
            _compare(model.given, samples.values, rounded, [_LIGHTGBM_ROUNDS])
        return
    causes = []
    if marks := front.other_marks(samples):
        at = min(marks)
        fitted = front.raw[at].missing_mark
        causes.append(
            f"{front.feature_name(at)} holds {marks[at]!s}, and the pipeline's missing value there is {fitted}; "
            f"use {fitted}"
        )
    narrow = {dtype.name for dtype in samples.dtypes if dtype.kind == "f" and dtype.itemsize < 8}
    if has_other_type := bool(narrow) and set(samples.dtypes) != {np.dtype(model.input_type)}:
        causes.append(_on_types(model.input_type, narrow))
    if may_round:
        causes.append(_LIGHTGBM_ROUNDS)
    if samples.sparse:
        causes.append(_SPARSE_ROUNDS)
    if causes:
        as_read, as_given = front.prepared_both_ways(
            samples, own_types=has_other_type or may_round, rounds_integers=may_round
        )
        _compare(front.imported.forest, as_read, as_given, causes)


def _has_large_integers(samples: Samples) -> bool:
    columns = [at for at, dtype in enumerate(samples.dtypes) if dtype.kind in "iu"]
    return bool((np.abs(samples.values[:, columns]) > _FLOAT32_IS_WHOLE_UP_TO).any())


def _compare(forest: Forest, as_read: Floats, as_given: Floats, causes: list[str]) -> None:
    differs = (as_read != as_given).any(axis=1)
    ours, theirs = (evaluate(forest, rows[differs]).table() for rows in (as_read, as_given))
    if count := np.count_nonzero((ours != theirs).any(axis=1)):
        raise InputError(
            f"on {count:,} of these samples the model's answer would not be the code's: {'. Or '.join(causes)}, "
            "here and wherever you call the model"
        )


def _on_types(input_type: str, narrow: set[str]) -> str:
    if narrow == {input_type}:
        return f"only some columns are {input_type}; convert every column of numbers to {input_type}"
    option = "add --input-type float32, or " if narrow == {"float32"} else ""
    return (
        f"the pipeline computes in their type, {' and '.join(sorted(narrow))}, and was read for {input_type}; "
        f"{option}convert the numbers to {input_type}"
    )
