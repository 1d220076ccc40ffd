"""Let a `ColumnTransformer` load that scikit-learn 1.5 or 1.6 saved."""

from collections.abc import Mapping
from typing import Any

from sklearn.compose import _column_transformer


class _SavedColumns(list[Any]):
    """Those releases kept the remainder's columns in a list of their own, only to warn when it was read."""

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.extend(state["data"])


def allow_older_column_lists() -> None:
    vars(_column_transformer).setdefault("_RemainderColsList", _SavedColumns)
