"""Load the trees of a scikit-learn release whose `Tree` the installed one cannot construct."""

import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import sklearn.ensemble  # noqa: F401  Its compiled modules must bind the real `Tree`, before any swap.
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


class SavedTree:
    """A tree's arrays, under `Tree`'s names. It cannot predict."""

    def __init__(self, features: int, classes: Any, outputs: int, *_: object) -> None:
        self.n_features, self.n_classes, self.n_outputs = features, classes, outputs

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        nodes = state["nodes"]
        if set(nodes.dtype.names) - _SINCE_1_10.keys() != _COLUMNS.keys():
            raise InputError(_OTHER_LAYOUT)
        count = len(nodes)
        if (state["node_count"], *state["values"].shape) != (
            count,
            count,
            self.n_outputs,
            max(self.n_classes),
        ):
            raise InputError("a tree does not have the size it states")
        vars(self).update({(_COLUMNS | _SINCE_1_10)[name]: nodes[name] for name in nodes.dtype.names})
        self.value, self.max_depth = state["values"], state["max_depth"]
        self.node_count = self.capacity = count


def with_trees_of_any_release(load: Callable[[], Any]) -> Any:
    """What `load` returns. If the installed `Tree` does not fit the file, it has `SavedTree`s instead."""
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
