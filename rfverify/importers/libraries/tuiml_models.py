"""Read tuiml's two random forests, its `Workflow` and its files by their attributes, without importing tuiml."""

from functools import partial
from typing import Any

import numpy as np

from rfverify.common.errors import InputError, MalformedForest
from rfverify.importers.imported import Imported, predictions
from rfverify.importers.library_names import package_of
from rfverify.model.forest import Forest

_MODULE = "tuiml.algorithms.trees.random_forest"
_FORESTS = ("RandomForestClassifier", "RandomForestRegressor")


def is_tuiml(model: object) -> bool:
    return package_of(type(model)) == "tuiml"


def without_envelope(content: Any) -> Any:
    """tuiml's `save` writes a dict, with the model beside its class's name, the time and the user's notes."""
    is_envelope = isinstance(content, dict) and {"model", "model_class", "model_module"} <= content.keys()
    return content["model"] if is_envelope else content


def is_workflow(model: object) -> bool:
    return (type(model).__module__, type(model).__name__) == ("tuiml.workflow", "Workflow")


def import_tuiml(model: Any) -> Imported:
    kind = type(model)
    if kind.__module__ != _MODULE or kind.__name__ not in _FORESTS:
        raise InputError(
            f"{kind.__module__}.{kind.__name__} cannot be imported: "
            f"of tuiml, rfverify reads its own {' and '.join(_FORESTS)}, alone or in a Workflow"
        )
    if not model.estimators_:
        raise InputError(f"{kind.__name__} is not fitted")

    nodes = list(model.estimators_)
    left_child, seen = [], set()
    for number, node in enumerate(nodes):  # The list grows as it is read, so children get higher numbers.
        if id(node) in seen:
            raise MalformedForest("shared_row", "left_child", "a node is linked more than once", number)
        seen.add(id(node))
        left_child.append(-1 if node.is_leaf else len(nodes))
        if not node.is_leaf:
            nodes += [node.left, node.right]

    classes = getattr(model, "classes_", None)
    values = np.zeros((len(nodes), 1 if classes is None else len(classes)))
    for number, node in enumerate(nodes):
        if node.is_leaf:
            value = np.ravel(node.value)[: values.shape[1]]
            values[number, : len(value)] = value  # A tree that never saw the last classes leaves them out.
    fields: dict[str, Any] = {"aggregation": "average", "leaf_value": values[:, 0]}
    if classes is not None:
        fields = {
            "aggregation": "soft_vote",
            "class_count": len(classes),
            "class_labels": classes,
            "leaf_probabilities": values,
        }
    forest = Forest(
        **fields,
        tree_roots=np.arange(len(model.estimators_)),
        feature_count=model.n_features_,
        feature_index=[node.feature_index for node in nodes],
        threshold=[node.threshold for node in nodes],
        left_child=left_child,
        right_child=np.add(left_child, 1),
    )
    return Imported(forest, predict=partial(predictions, model, classes), thresholds_follow_data=True)
