"""Load what another scikit-learn release saved, where the installed one lacks a class or has changed it."""

import re
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

import sklearn.ensemble  # noqa: F401  Its compiled modules must bind the real `Tree`, before any swap.
from sklearn._loss import _loss
from sklearn.compose import _column_transformer
from sklearn.tree import _tree

from rfverify.common.errors import InputError

_SWAPPING = threading.Lock()
# A node's fields in the file, and the names that `Tree` gives them.
_COLUMNS = {
    "left_child": "children_left",
    "right_child": "children_right",
    "feature": "feature",
    "threshold": "threshold",
    "missing_go_to_left": "missing_go_to_left",
    "impurity": "impurity",
    "n_node_samples": "n_node_samples",
    "weighted_n_node_samples": "weighted_n_node_samples",
}
_SINCE_1_10 = {"left_cat_bitset": "_left_cat_bitset", "split_kind": "split_kind"}
_OTHER_LAYOUT = (
    "its trees were saved by scikit-learn 1.2 or older, or by a release newer than rfverify knows; "
    "fit the model again with the installed version"
)
# Boosting's compiled losses hold at most one number, and only fitting calls them.
_LOSSES = [f"Cy{name}Loss" for name in ("Exponential", "Huber", "Pinball")]
_LOSSES += [f"CyHalf{name}Loss" for name in ("Binomial", "Gamma", "Multinomial", "Poisson")]
_LOSSES += ["CyAbsoluteError", "CyHalfSquaredError"]
LOSS_TYPES = tuple(f"{module}.{name}" for module in ("_loss", "sklearn._loss._loss") for name in _LOSSES)


class _SavedColumns(list[Any]):
    """1.5 and 1.6 kept a `ColumnTransformer`'s remainder in a list of their own, only to warn when it was read."""

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.extend(state["data"])


class SavedTree:
    """A tree's arrays, under `Tree`'s names. It cannot predict."""

    def __init__(self, features: int, classes: Any, outputs: int, *_: object) -> None:
        self.n_features, self.n_classes, self.n_outputs = features, classes, outputs

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        nodes = state["nodes"]
        if set(nodes.dtype.names) - _SINCE_1_10.keys() != _COLUMNS.keys():
            raise InputError(_OTHER_LAYOUT)
        count = len(nodes)
        shape = (count, self.n_outputs, max(self.n_classes))
        if state["node_count"] != count or state["values"].shape != shape:
            raise InputError("a tree does not have the size it states")
        vars(self).update({(_COLUMNS | _SINCE_1_10)[name]: nodes[name] for name in nodes.dtype.names})
        self.value, self.max_depth = state["values"], state["max_depth"]
        self.node_count = self.capacity = count


def from_any_release(load: Callable[[], Any]) -> Any:
    """What `load` returns. If the installed `Tree` does not fit the file, it has `SavedTree`s instead."""
    vars(_column_transformer).setdefault("_RemainderColsList", _SavedColumns)
    sys.modules.setdefault("_loss", _loss)  # Its name in 1.5 to 1.8, which also put it there.
    for name in _LOSSES:  # 1.4 pickled them through functions that Cython wrote.
        vars(_loss).setdefault(f"__pyx_unpickle_{name}", lambda kind, _checksum, state: kind(*state or ()))
    with _SWAPPING:
        try:
            return load()
        except (TypeError, ValueError) as error:
            # 1.3 changed the nodes and 1.10 the constructor.
            if not re.search(r"node array from the pickle|__cinit__\(\) takes exactly", str(error)):
                raise
        # Pickle, joblib and skops all look the class up in its module, and have no other hook in common.
        installed, _tree.Tree = _tree.Tree, SavedTree
        try:
            return load()
        finally:
            _tree.Tree = installed
