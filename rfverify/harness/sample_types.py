"""Refuse samples that the user's model answers otherwise because of their type, which a forest cannot see."""

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.oracle.reference import evaluate
from rfverify.samples.loading import Samples

_FLOAT32_IS_WHOLE_UP_TO = 2**24


def require_same_answers(model: Model, samples: Samples) -> None:
    """The model was read for dense tables of its input type, with the missing value that it was fitted on."""
    if model.front:
        marks = model.front.other_marks(samples)
        is_narrow = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in samples.dtypes)
        has_other_type = is_narrow and set(samples.dtypes) != {np.dtype(model.input_type)}
        if marks or has_other_type or samples.sparse:
            as_read, as_given = model.front.prepared_both_ways(samples, own_types=has_other_type)
            causes = [_on_marks(model, feature, mark) for feature, mark in marks.items()][:1]
            causes += [_on_types(model, samples)] if has_other_type else []
            causes += (
                ["a scaler rounds a sparse matrix in its own way; use toarray()"] if samples.sparse else []
            )
            _compare(model.front.imported.forest, as_read, as_given, causes)
    elif model.library.startswith("LightGBM") and samples.is_array and samples.dtypes[0].kind in "iu":
        large = samples.values[(np.abs(samples.values) > _FLOAT32_IS_WHOLE_UP_TO).any(axis=1)]
        cause = "LightGBM rounds an array of integers to float32; add --input-type float32, or use astype('float64')"
        _compare(model.given, large, large.astype(np.float32).astype(np.float64), [cause])


def _compare(forest: Forest, as_read: Floats, as_given: Floats, causes: list[str]) -> None:
    ours, theirs = (evaluate(forest, rows).table() for rows in (as_read, as_given))
    if count := np.count_nonzero((ours != theirs).any(axis=1)):
        raise InputError(
            f"on {count:,} of these samples the model's answer would not be the code's: {'. Or '.join(causes)}, "
            "here and wherever you call the model"
        )


def _on_marks(model: Model, feature: int, mark: object) -> str:
    assert model.front
    fitted = model.front.raw[feature].missing_mark
    return (
        f"{model.front.feature_name(feature)} holds {mark!s}, and the pipeline's missing value there is {fitted}; "
        f"use {fitted}"
    )


def _on_types(model: Model, samples: Samples) -> str:
    types = sorted({dtype.name for dtype in samples.dtypes if dtype.kind == "f"})
    option = "add --input-type float32, or " if types == ["float32"] else ""
    return (
        f"the pipeline computes in their type, {' and '.join(types)}, and was read for {model.input_type}; "
        f"{option}use astype({model.input_type!r})"
    )
