"""Read XGBoost's model document, from its JSON or UBJSON, as a forest."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.options import MAX_CLASSES, MAX_FEATURES
from rfverify.importers.folding import fold_input_cast
from rfverify.importers.libraries.boosting import Node, Split, Table, find_cutoff
from rfverify.importers.split_sets import Categories, SetSplit, as_missing, below, with_categories
from rfverify.importers.stated import Stated
from rfverify.model.forest import Forest
from rfverify.model.steps import LinkFunction

_LINKS: dict[str, LinkFunction | None] = {
    "binary:hinge": None,
    "binary:logistic": "sigmoid",
    "binary:logitraw": None,
    "count:poisson": "exp",
    "multi:softmax": "softmax",
    "multi:softprob": "softmax",
    "rank:map": None,
    "rank:ndcg": None,
    "rank:pairwise": None,
    "reg:absoluteerror": None,
    "reg:gamma": "exp",
    "reg:linear": None,
    "reg:logistic": "sigmoid",
    "reg:pseudohubererror": None,
    "reg:quantileerror": None,
    "reg:squarederror": None,
    "reg:squaredlogerror": None,
    "reg:tweedie": "exp",
    "survival:aft": "exp",
    "survival:cox": "exp",
}
_BOOSTER_FIELDS = {"gbtree", "model", "name", "weight_drop"}
_MODEL_FIELDS = {"cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"}
_NODE_COLUMNS = (
    "left_children",
    "right_children",
    "split_indices",
    "split_conditions",
    "default_left",
    "parents",
)
_CATEGORY_COLUMNS = ("categories_nodes", "categories_segments", "categories_sizes")
_CATEGORY_LIMIT = 2**24
_ARRAY_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))
_LEAST_PROBABILITY = np.float32(1e-6)
_GIVE_CATEGORIES = "give each column's cat.categories, in order, with --categories FILE.json"
NEWEST_RELEASE = (3, 4)


@dataclass(frozen=True)
class Wrapper:
    """What XGBoost's scikit-learn classes add to a `Booster`'s way of predicting."""

    is_classifier: bool
    missing: float = math.nan
    class_labels: Any = None


class Document:
    """A damaged one can raise `InputError`, or the errors of a failed look-up or conversion."""

    def __init__(
        self, document: Mapping[str, Any], stated: Stated, *, is_exact: bool = False, is_file: bool = False
    ) -> None:
        """The tree method `exact` splits midway between training values, and the others on them."""
        self.stated, self.is_exact, self.is_file = stated, is_exact, is_file
        if "Model" in document or "learner_train_param" in document["learner"]:
            raise InputError(
                "it holds XGBoost's settings or a memory snapshot; save the model with save_model"
            )
        self.learner, self.version = document["learner"], document["version"]
        booster = self.learner["gradient_booster"]
        if booster["name"] not in ("gbtree", "dart"):
            raise InputError(f"XGBoost's booster {booster['name']!r} has no trees; fit with booster='gbtree'")
        self.model = booster.get("gbtree", booster)["model"]
        if unknown := (self.model.keys() - _MODEL_FIELDS) | (booster.keys() - _BOOSTER_FIELDS):
            raise InputError(
                f"its XGBoost model has a field {min(unknown)!r} that rfverify does not know, so it may predict "
                "in another way; fit it with XGBoost 3.4 or older"
            )
        self.is_old_dart = booster["name"] == "dart"
        # DART's weights have moved twice: in XGBoost 3.3, which dropped that name, and in 3.4.
        self.weights = (
            booster["weight_drop"] if self.is_old_dart else {**booster, **self.model}.get("weight_drop")
        )
        self.objective = self.learner["objective"]["name"]
        if self.objective not in _LINKS:
            raise InputError(
                f"XGBoost's objective {self.objective!r} is not read; these are: {', '.join(_LINKS)}"
            )
        self.link = _LINKS[self.objective]
        self.parameters = self.learner["learner_model_param"]
        self.attributes = self.learner.get("attributes", {})
        self.features = int(self.parameters["num_feature"])
        self.sums = max(int(self.parameters["num_class"]), int(self.parameters.get("num_target", 1)))
        if not (0 < self.features <= MAX_FEATURES and 0 < self.sums <= MAX_CLASSES):
            raise InputError(
                f"it has {self.features:,} features and {self.sums:,} outputs, "
                f"and the limits are 1 to {MAX_FEATURES:,} and 1 to {MAX_CLASSES:,}"
            )
        self.release = tuple(map(int, self.version[:2]))
        if self.has_several_quantiles and self.release >= (3, 4):
            raise InputError(
                "since 3.4 XGBoost sorts a model's quantiles after adding them up, which a forest does not do; "
                "fit one model for each quantile_alpha"
            )
        self.notes: list[str] = []
        kinds = self.learner.get("feature_types", ())
        self.categorical = [feature for feature, kind in enumerate(kinds) if kind == "c"]
        self.assumed_codes: dict[int, int] = {}
        self.categories = self._categories()

    @property
    def has_several_quantiles(self) -> bool:
        return bool(self.objective == "reg:quantileerror" and self.sums > 1)

    def features_with_gaps(self) -> tuple[int, ...]:
        """Those at which training sent missing values left. Without any, `exact` does so everywhere."""
        sides = {
            (feature, bool(is_left))
            for tree in self.model["trees"]
            for feature, is_left, child in zip(
                tree["split_indices"], tree["default_left"], tree["left_children"], strict=True
            )
            if child != -1 and feature not in self.categorical
        }
        left = sorted(feature for feature, is_left in sides if is_left)
        return tuple(left) if len(left) < len(sides) else ()

    def missing_value(self, wrapper: Wrapper | None) -> float:
        own, stated = wrapper.missing if wrapper else math.nan, self.stated.missing_value
        if stated is not None and not math.isnan(own) and stated != own:
            raise InputError(f"the model has missing={own:g}, not {stated:g}; leave out --missing-value")
        return own if stated is None else stated

    def saved_wrapper(self) -> Wrapper | None:
        """The scikit-learn class whose `save_model` wrote the file, if one did."""
        if "scikit_learn" not in self.attributes:
            return None
        saved = json.loads(self.attributes["scikit_learn"])
        kind = saved.get("_estimator_type") or saved.get("type") or ""
        missing = math.nan if saved.get("missing") is None else float(saved["missing"])
        return Wrapper(kind.lower().endswith("classifier"), missing, saved.get("classes_"))

    def vector_trees(self) -> list[Any]:
        """The trees whose leaves add to every output."""
        return list(filter(_has_vectors, self.model["trees"]))

    def base_margins(self) -> Any:
        """XGBoost takes these through its C library's `logf`, whose last bit can differ from this one's."""
        stated = self._base_scores()
        with np.errstate(all="ignore"):
            if self.link == "sigmoid":
                stated = _clamped(stated) if self.release >= (3, 2) else stated
                stated = -np.log((1 / stated - 1).astype(np.float64))
            elif self.link == "exp":
                stated = np.log(stated.astype(np.float64))
        return np.broadcast_to(stated.astype(np.float32), self.sums)

    @property
    def has_extreme_base_score(self) -> bool:
        """Whether it is a probability that XGBoost clamps since 3.2."""
        return self.link == "sigmoid" and bool((_clamped(self._base_scores()) != self._base_scores()).any())

    def _base_scores(self) -> Any:
        stated = np.array(json.loads(self.parameters["base_score"]), dtype=np.float32).ravel()
        if len(stated) not in (1, self.sums):
            raise InputError(f"its base_score has {len(stated)} values, and the model {self.sums} outputs")
        return stated

    def without_trees(self) -> bytes:
        """A model file that predicts the base margins. It keeps a leaf of -0, or XGBoost takes it as unfitted."""
        size = {"num_deleted": "0", "num_nodes": "1", "size_leaf_vector": "1"}
        size["num_feature"] = str(self.features)
        tree = {"id": 0, "tree_param": size, "split_indices": [0], "split_type": [0], "default_left": [0]}
        tree |= dict.fromkeys(("categories", *_CATEGORY_COLUMNS), ())
        tree |= dict.fromkeys(("left_children", "right_children", "parents"), (-1,))
        tree |= dict.fromkeys(("base_weights", "loss_changes", "split_conditions", "sum_hessian"), (-0.0,))
        counts = {"num_parallel_tree": "1", "num_trees": "1"}
        model = {"gbtree_model_param": counts, "iteration_indptr": [0, 1], "tree_info": [0], "trees": [tree]}
        learner = {
            "attributes": {},
            "gradient_booster": {"name": "gbtree", "model": model},
            "learner_model_param": self.parameters,
            "objective": self.learner["objective"],
        }
        return json.dumps({"learner": learner, "version": list(self.version)}).encode()

    def forest(self, wrapper: Wrapper | None, base_margins: Any, rounds: int) -> Forest:
        trees, score_index = self.model["trees"], list(self.model["tree_info"])
        stated = int(self.model["gbtree_model_param"]["num_trees"])
        if {len(trees), len(score_index), len(self.weights or trees)} != {stated}:
            raise InputError(f"it states {stated} trees, and its lists do not have one entry for each")
        if not set(score_index) <= set(range(self.sums)):
            raise InputError(f"its tree_info names an output that is not among its {self.sums}")
        table, used = Table(), self._round_ends()[rounds]
        for position, tree in enumerate(trees):
            self._check_tree(tree, position)
        for position, tree in enumerate(trees[:used]):
            leaves = self._leaves(tree)
            if self.weights:
                if leaves.ndim > 1:
                    raise InputError("DART with a vector in each leaf is not read; fit with booster='gbtree'")
                # Until 3.3, the wrappers added each leaf to the base and took the base off again.
                is_rounded = wrapper and self.is_old_dart
                start = base_margins[score_index[position]] if is_rounded else np.float32(0)
                leaves = ((start + leaves) - start) * np.float32(self.weights[position])
            _add_tree(table, tree, leaves)
        forest = table.forest(
            **self._decision(wrapper),
            aggregation="sum",
            sum_type="float32",
            base_scores=base_margins,
            score_index=None if self.vector_trees() else score_index[:used],
            link=self.link,
            feature_count=self.features,
            feature_names=self.learner.get("feature_names") or None,
        )
        missing = self.missing_value(wrapper)
        mark = missing if math.isfinite(missing) else None
        forest = forest.replace(missing_marks=[mark] * self.features)
        if not math.isnan(missing):
            missing = float(np.float32(missing))
            forest = as_missing(forest, forest.splits.tolist(), missing, missing)
        return with_categories(fold_input_cast(forest), self.categories)

    def _decision(self, wrapper: Wrapper | None) -> dict[str, Any]:
        labels = wrapper.class_labels if wrapper else None
        if self.link == "softmax":
            if wrapper and not wrapper.is_classifier:
                raise InputError(
                    f"the objective {self.objective} is for XGBClassifier, and this is a regressor"
                )
            return {"class_count": self.sums, "class_labels": labels}
        is_hinge = self.objective == "binary:hinge"
        if not (is_hinge or (wrapper.is_classifier if wrapper else self.objective == "binary:logistic")):
            return {"output_count": self.sums}
        if self.sums > 1:
            raise InputError(
                f"it is a multi-label classifier ({self.sums} labels); fit one model for each label"
            )
        if self.link == "exp":
            raise InputError(f"the objective {self.objective} is for XGBRegressor, and this is a classifier")
        # XGBClassifier compares whatever the objective gives with 0.5.
        cutoff = find_cutoff(_above_half, np.float32) if self.link else 0.0 if is_hinge else 0.5
        return {"class_count": 2, "class_labels": labels, "cutoff": cutoff}

    def _round_ends(self) -> list[int]:
        total = len(self.model["trees"])
        per_round = self.sums * int(self.model["gbtree_model_param"].get("num_parallel_tree", 1))
        ends = list(self.model.get("iteration_indptr", range(0, total + 1, per_round)))
        if ends != sorted(ends) or (ends[0], ends[-1]) != (0, total):
            raise InputError(f"its rounds do not add up to its {total} trees")
        return list(map(int, ends))

    def rounds_used(self, usual: str | None) -> int:
        """`usual` is what the model's own `predict` takes: "best", "all", or None if that is not known."""
        total, choice = len(self._round_ends()) - 1, self.stated.rounds or usual
        best = int(self.attributes.get("best_iteration", total - 1)) + 1
        if self.stated.rounds == "best" and "best_iteration" not in self.attributes:
            raise InputError(f"it records no best round; give --rounds all, or a number up to {total}")
        if choice == "best" and not 0 <= best <= total:
            raise InputError(f"its best_iteration is {best - 1}, and it has {total} rounds")
        if isinstance(choice, int) and choice > total:
            raise InputError(f"it has {total} rounds, not {choice}")
        if best < total and choice is None:
            raise InputError(
                f"it stopped early, and its file does not say which rounds you predict with; add --rounds best "
                f"for the first {best}, as in R and XGBoost's scikit-learn classes, "
                f"or --rounds all for all {total}, as in Python's Booster.predict"
            )
        if best < total and not self.stated.rounds:
            self.notes.append(
                f"it stopped early, and its best {best} of {total} rounds are used, "
                "as XGBoost's scikit-learn classes do"
                if choice == "best"
                else f"it stopped early, and all {total} rounds are used, as Booster.predict does; "
                "for the best ones alone, add --rounds best"
            )
        return choice if isinstance(choice, int) else best if choice == "best" else total

    def _check_tree(self, tree: Mapping[str, Any], position: int) -> None:
        """XGBoost trusts these numbers, and reads outside its arrays where a file has them wrong."""
        count = int(tree["tree_param"]["num_nodes"])
        columns = [*_NODE_COLUMNS, *(["split_type"] if "split_type" in tree else [])]
        if not _has_vectors(tree) or self.release >= (3, 2):
            columns += "loss_changes", "sum_hessian"
        if not tree["base_weights"]:
            raise InputError(f"tree {position} is damaged: it has no base_weights")
        if short := [name for name in columns if len(tree[name]) != count]:
            raise InputError(f"tree {position} is damaged: its {short[0]} does not have {count} entries")
        if tree["id"] != position or not all(0 <= parent < count for parent in tree["parents"][1:]):
            raise InputError(f"tree {position} is damaged: its id or its parents are wrong")
        if int(tree["tree_param"]["size_leaf_vector"]) not in (0, 1, self.sums):
            raise InputError(f"tree {position} is damaged: its leaves do not have {self.sums} values")

    def _leaves(self, tree: Mapping[str, Any]) -> Any:
        """By node, what it adds if it is a leaf."""
        if not _has_vectors(tree):
            return np.array(tree["split_conditions"], dtype=np.float32)
        if self.release < (3, 2):
            return np.array(tree["base_weights"], dtype=np.float32).reshape(len(tree["parents"]), self.sums)
        # Since 3.2, a leaf's right child is its place in a list of the leaves alone.
        places = np.where(np.array(tree["left_children"]) == -1, tree["right_children"], 0)
        if places.min() < 0:
            raise InputError(f"tree {tree['id']} is damaged: a leaf has no values")
        return np.array(tree["leaf_weights"], dtype=np.float32).reshape(-1, self.sums)[places]

    def _categories(self) -> dict[int, Categories]:
        """Since 3.1 a model keeps the categories of the data frame that it was fitted on."""
        listed = self.model.get("cats", {}).get("enc", [])
        if len(listed) not in (0, self.features):
            raise InputError(f"it lists categories for {len(listed)} of its {self.features} features")
        names = self.learner.get("feature_names") or ()
        given = self.stated.categories_by_feature(names)
        lists = {at: labels for at, labels in given.items() if labels and at in self.categorical}
        for feature, column in enumerate(listed):
            if "offsets" not in column:
                # XGBoost takes them only in the same type.
                lists[feature] = list(np.array(column["values"], _ARRAY_TYPES.get(column.get("type"))))
                continue
            text, ends = bytes(octet % 256 for octet in column["values"]), list(column["offsets"])
            if ends and (ends != sorted(ends) or (ends[0], ends[-1]) != (0, len(text))):
                raise InputError(f"the categories of feature {feature} are damaged")
            pieces = [text[start:end] for start, end in pairwise(ends)]
            is_clear = len(set(pieces)) == len(pieces)  # Otherwise XGBoost itself takes one for another.
            if text.isascii() or self.release >= (3, 4):
                lists[feature] = [piece.decode() for piece in pieces]
            elif not is_clear or (text, ends) != _garbled(given.get(feature, ())):
                raise InputError(
                    "before 3.4 XGBoost garbles categories outside ASCII, as in feature "
                    f"{names[feature] if names else feature!r}; rename them in ASCII and fit it again"
                    + (f", or {_GIVE_CATEGORIES}" if is_clear else "")
                )
        columns = {at: Categories(labels) for at, labels in lists.items() if labels}
        if unnamed := [feature for feature in self.categorical if feature not in columns]:
            # An older model that is unpickled states the new release. A newer Booster's file, as R writes, has codes.
            has_codes = self.is_file and self.release >= (3, 1) and not self.saved_wrapper()
            if names and self.stated.categories != {} and not (has_codes and self.stated.categories is None):
                raise InputError(
                    f"it lacks the categories of {names[unnamed[0]]!r}, which XGBoost keeps only from 3.1 on; "
                    f"{_GIVE_CATEGORIES}, or add --categories '' if it was fitted on codes"
                )
            if names and self.stated.categories is None:
                codes = (int(code) for tree in self.model["trees"] for code in tree.get("categories", ()))
                self.assumed_codes = dict.fromkeys(unnamed, max(codes, default=0))
            self.notes.append(
                f"XGBoost has no names for the categories of feature {', '.join(map(str, unnamed))}, "
                "so the input is the code that XGBoost is given"
            )
        return {at: each if each.are_numbers else replace(each, unseen=-1) for at, each in columns.items()}


def _garbled(labels: Sequence[Any]) -> tuple[bytes, list[int]]:
    """XGBoost's record of these, which counts characters where it should count bytes."""
    ends = [0, *accumulate(len(str(label)) for label in labels)]
    return "".join(map(str, labels)).encode()[: ends[-1]], ends


def _clamped(probabilities: Any) -> Any:
    return probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)


def _has_vectors(tree: Mapping[str, Any]) -> bool:
    return int(tree["tree_param"]["size_leaf_vector"]) > 1


def _add_tree(table: Table, tree: Mapping[str, Any], leaves: Any) -> None:
    values = leaves.tolist()
    # XGBoost tests with <.
    thresholds = np.nextafter(np.array(tree["split_conditions"], np.float32), np.float32(-np.inf)).tolist()
    sets = {}
    for node, start, size in zip(*(tree.get(name, ()) for name in _CATEGORY_COLUMNS), strict=True):
        members = tree["categories"][start : start + size]
        if start < 0 or len(members) != size or not all(0 <= code < _CATEGORY_LIMIT for code in members):
            raise InputError(f"tree {tree['id']} is damaged: node {node} has no valid categories")
        sets[node] = SetSplit([(code, below(code + 1)) for code in members], go_left=False)
    kinds = [(node, kind) for node, kind in enumerate(tree.get("split_type", ())) if kind]
    if kinds != [(node, 1) for node in sets]:
        raise InputError(f"tree {tree['id']} is damaged: its split_type does not fit its categories")

    def node_at(node: int) -> Node:
        left, right = tree["left_children"][node], tree["right_children"][node]
        if left == -1:
            leaf: Node = values[node]
            return leaf
        test = sets.get(node, thresholds[node])
        return Split(tree["split_indices"][node], test, tree["default_left"][node], left, right)

    reached = table.add_tree(node_at, range(len(values)))
    if reached + int(tree["tree_param"].get("num_deleted", 0)) != len(values):
        raise InputError(f"tree {tree['id']} is damaged: some of its nodes are not reached")


def _above_half(margin: np.float32) -> bool:
    return bool(1 / (np.float32(math.exp(-margin)) + 1) > 0.5)
