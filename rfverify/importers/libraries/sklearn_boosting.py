"""Import scikit-learn's `GradientBoosting*` and `HistGradientBoosting*`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble._gb import _init_raw_predictions

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.importers.imported import Imported, as_table, class_index, quietly
from rfverify.importers.libraries.boosting import Node, Split, Table
from rfverify.importers.libraries.sklearn_models import is_before_1_4
from rfverify.importers.libraries.sklearn_parts import is_plain, name_of
from rfverify.importers.libraries.sklearn_trees import (
    accepts,
    categories_of,
    members_of,
    object_features,
    table_of,
)
from rfverify.importers.split_sets import SetSplit, below, bits_set, with_categories
from rfverify.model.forest import Forest

_LINKS: dict[str, dict[str, Any]] = {
    "IdentityLink": {},
    "LogLink": {"link": "exp"},
    "LogitLink": {"link": "sigmoid"},
    "HalfLogitLink": {"link": "sigmoid", "link_divisor": 0.5},
    "MultinomialLogit": {"link": "softmax"},
}


def import_gradient_boosting(estimator: Any, saved_by: str | None) -> Imported:
    _require_recent(estimator, saved_by)
    members = members_of(estimator)
    values = np.concatenate([member.tree_.value for member in members])[:, 0, 0]
    rounds, sums = estimator.estimators_.shape
    forest = table_of(
        estimator,
        members,
        **_combining(estimator, rounds, _initial_margins(estimator, sums), cutoff=below(0.0)),
        leaf_value=float(estimator.learning_rate) * values,
    )
    return replace(_imported(estimator, forest), accepts=partial(accepts, estimator))


def import_histogram_boosting(estimator: Any, saved_by: str | None) -> Imported:
    _require_recent(estimator, saved_by)
    columns, table = categories_of(estimator), Table()
    # Its trees see the categorical columns first.
    features = sorted(range(estimator.n_features_in_), key=lambda feature: feature not in columns)
    for trees in estimator._predictors:
        for tree in trees:
            table.add_tree(partial(_node, tree, features), range(len(tree.nodes)))
    starts = 0.0 + estimator._baseline_prediction.ravel()
    forest = table.forest(
        **_combining(estimator, len(estimator._predictors), starts, cutoff=0.0),
        feature_count=estimator.n_features_in_,
        feature_names=getattr(estimator, "feature_names_in_", None),
    )
    return _imported(estimator, with_categories(forest, columns))


def _require_recent(estimator: Any, saved_by: str | None) -> None:
    if is_before_1_4(saved_by):
        raise InputError(
            f"this {name_of(estimator)} was saved by scikit-learn {saved_by}, and boosting is read from 1.4 on; "
            "fit the model again with the installed version"
        )


def _initial_margins(estimator: Any, sums: int) -> Any:
    first = estimator.init_
    if isinstance(first, str):  # "zero"
        return np.zeros(sums)
    if not is_plain(first, (DummyClassifier, DummyRegressor)) or first.strategy == "stratified":
        raise InputError(
            f"{name_of(estimator)} starts from a {name_of(first)}, whose answer is not a constant; fit it without init"
        )
    row = np.zeros((1, estimator.n_features_in_), dtype=np.float32)
    with quietly():
        return _init_raw_predictions(row, first, estimator._loss, is_classifier(estimator))[0]


def _combining(estimator: Any, rounds: int, starts: Any, cutoff: float) -> dict[str, Any]:
    link = type(estimator._loss.link)
    if link.__name__ not in _LINKS or link.__module__ != "sklearn._loss.link":
        raise InputError(
            f"the loss of this {name_of(estimator)} has the link {link.__name__}, which is not read"
        )
    fields = {"aggregation": "sum", "base_scores": starts, "score_index": list(range(len(starts))) * rounds}
    if is_classifier(estimator):
        fields |= {"class_count": len(estimator.classes_), "class_labels": estimator.classes_}
        fields |= {"cutoff": cutoff if len(starts) == 1 else None}
    return fields | _LINKS[link.__name__]


def _node(tree: Any, features: list[int], number: int) -> Node:
    node = tree.nodes[number]
    if node["is_leaf"]:
        return float(node["value"])
    test: float | SetSplit = float(node["num_threshold"])
    if node["is_categorical"]:
        codes = bits_set(tree.raw_left_cat_bitsets[node["bitset_idx"]])
        test = SetSplit([(code, code) for code in codes], go_left=True)
    if node["feature_idx"] < 0:
        raise InputError(f"a tree is damaged: it tests feature {node['feature_idx']}")
    feature = features[node["feature_idx"]]
    return Split(feature, test, bool(node["missing_go_to_left"]), int(node["left"]), int(node["right"]))


def _imported(estimator: Any, forest: Forest) -> Imported:
    return Imported(
        forest,
        predict=partial(_predict, estimator, forest.link is not None),
        estimator=estimator,
        probabilities=getattr(estimator._loss, "predict_proba", None),
        object_features=object_features(estimator),
        thresholds_follow_data=True,
    )


def _predict(estimator: Any, has_link: bool, rows: Any) -> Floats:
    with quietly():
        y = estimator.predict(rows)
        if is_classifier(estimator):
            index = class_index(y, estimator.classes_)
            return as_table(index, estimator.decision_function(rows), estimator.predict_proba(rows))
        return as_table(y, estimator._raw_predict(rows)) if has_link else as_table(y)
