"""LIBSVM files, whose lines are `label index:value index:value ...`.

The format says neither what an absent entry is nor where indices start. Only a file that lists every feature
on every line leaves no doubt about either.
"""

import io
import re
from itertools import islice

from rfverify.common.errors import InputError
from rfverify.common.reading import one_line
from rfverify.common.text import counted
from rfverify.samples.arrays import array_columns
from rfverify.samples.columns import Columns

_LABEL = re.compile(rb"[-+.,\deE]+")
_ENTRY = re.compile(rb"(?:qid|0|[1-9]\d*):(?:[-+.\deE]+|[-+]?(?i:nan|inf))")
_TIME_OF_DAY = re.compile(rb"\d\d?:[0-5]\d")  # It looks like an entry, so only other entries show the format.
_HEAD_LINES = 120


def is_libsvm(text: bytes) -> bool:
    found: list[bytes] = []
    for line in islice(io.BytesIO(text), _HEAD_LINES):
        words = line.partition(b"#")[0].split()
        entries = words[1:] if words and _LABEL.fullmatch(words[0]) else words
        if not all(map(_ENTRY.fullmatch, entries)):
            return False
        found += entries
    return not all(map(_TIME_OF_DAY.fullmatch, found))


def libsvm_columns(text: bytes, features: int) -> Columns:
    from sklearn.datasets import load_svmlight_file

    try:  # With `multilabel`, a line may have any number of labels, or none.
        matrix, _ = load_svmlight_file(io.BytesIO(text), zero_based=True, multilabel=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"it is a damaged LIBSVM file ({one_line(error)})") from None
    first = matrix.shape[1] - features
    entries = matrix.getnnz(axis=1)  # It counts the zeros that are written out.
    if (short := entries < features).any():
        raise InputError(
            f"it is a LIBSVM file, and sample {short.argmax() + 1} gives {entries[short][0]} of the model's "
            f"{counted(features, 'feature')}. An absent entry is 0 to scikit-learn and LightGBM but missing to "
            "XGBoost, and indices may start at 0 or 1; load it as you did for training, and save it as a table "
            "with 0 or NaN in each gap"
        )
    if first not in (0, 1) or matrix.indices.min() != first:
        raise InputError(
            f"it is a LIBSVM file with the indices {matrix.indices.min()} to {matrix.indices.max()}, "
            f"but the model has {counted(features, 'feature')}"
        )
    note = f"read as LIBSVM, without its labels; index {first} is the model's first feature"
    return array_columns(matrix[:, first:].toarray(), features).noting(note)
