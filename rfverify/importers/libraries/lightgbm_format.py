"""Read LightGBM's model text as a forest."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.options import MAX_CLASSES
from rfverify.importers.libraries.boosting import Node, Split, Table, find_cutoff
from rfverify.importers.split_sets import Categories, SetSplit, as_missing, below, bits_set, with_categories
from rfverify.importers.stated import Stated
from rfverify.model.forest import Forest
from rfverify.model.steps import LinkFunction

_LINKS: dict[str, LinkFunction | None] = {
    "binary": "sigmoid",
    "cross_entropy": "sigmoid",
    "custom": None,
    "fair": None,
    "gamma": "exp",
    "huber": None,
    "lambdarank": None,
    "mape": None,
    "multiclass": "softmax",
    "multiclassova": "sigmoid",
    "poisson": "exp",
    "quantile": None,
    "rank_xendcg": None,
    "regression": None,
    "regression_l1": None,
    "tweedie": "exp",
    "xentropy": "sigmoid",
}
_ZERO = float(np.float32(1e-35))
"""LightGBM reads every input up to this magnitude as 0."""
_ENDING = r"\A\s*\Z|\nend of parameters\s*\Z|\npandas_categorical:"
_SPLIT_COLUMNS = ("split_feature", "decision_type", "left_child", "right_child")
# A decision_type holds two flags, and above them what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)


class ModelText:
    """A damaged one can raise `InputError`, or the errors of a failed look-up or conversion."""

    def __init__(self, text: str, stated: Stated) -> None:
        text = text.replace("\r\n", "\n").lstrip()
        if not (end := re.search(r"^(end of trees|feature importances:)$", text, re.MULTILINE)):
            raise InputError("this LightGBM model is cut short: it has no line 'end of trees'")
        header, *self.trees = re.split(r"^(?=Tree=)", text[: end.start()], flags=re.MULTILINE)
        self.header, footer = _entries(header), text[end.end() :]
        # The categories come last, and without them the inputs would mean something else.
        if end[0] == "end of trees" and not re.search(_ENDING, footer):
            raise InputError("this LightGBM model is cut short after its trees")
        if self.header.get("version", "v2") not in ("v2", "v3", "v4"):
            raise InputError(f"its LightGBM format is {self.header['version']}, and rfverify reads v2 to v4")
        # Given the sizes, LightGBM reads the trees in threads, where an error ends the whole process.
        self.for_library = re.sub(r"(?m)^tree_sizes=.*\n", "", text[: end.start()]) + "end of trees\n"
        self.features = int(self.header["max_feature_idx"]) + 1
        self.names, self.ranges = (
            self.header[name].split(" ") for name in ("feature_names", "feature_infos")
        )
        if {len(self.names), len(self.ranges)} != {self.features}:
            raise InputError(f"it states {self.features} features, and does not list that many")
        self.sums = int(self.header.get("num_tree_per_iteration", self.header["num_class"]))
        self._check_counts()
        self.divisor = len(self.trees) // self.sums if "average_output" in self.header else 1
        self._read_objective()
        self.categories = self._categories(footer, stated)

    def forest(self, is_classifier: bool | None = None, class_labels: Any = None) -> Forest:
        """A `Booster` does not say whether it is a classifier, and then its objective does."""
        table, zero_missing = Table(), list[int]()
        for position, tree in enumerate(self.trees):
            zero_missing += _add_tree(table, _entries(tree), position)
        is_mean = self.divisor > 1 and not self.link
        made_up = self.names == [f"Column_{feature}" for feature in range(self.features)]
        forest = table.forest(
            **self._decision(is_classifier, class_labels),
            aggregation="average" if is_mean else "sum",
            score_index=[tree % self.sums for tree in range(len(self.trees))],
            link=self.link,
            link_divisor=self.divisor / self.sigmoid if self.link else None,
            feature_count=self.features,
            feature_names=None if made_up else self.names,
        )
        if zero_missing:
            marked = set(forest.feature_index[zero_missing].tolist())
            marks = [0 if at in marked else None for at in range(self.features)]
            forest = forest.replace(missing_marks=marks)
        return with_categories(as_missing(forest, zero_missing, -_ZERO, _ZERO), self.categories)

    def probability(self, margin: float) -> float:
        """LightGBM's sigmoid, step by step."""
        exponent = -self.sigmoid * (float(margin) / self.divisor)
        return 1 / (1 + math.exp(exponent)) if exponent < 709.78 else 0.0

    def _check_counts(self) -> None:
        if not self.trees:
            raise InputError("the model has no trees")
        if not 0 < self.sums <= MAX_CLASSES or len(self.trees) % self.sums:
            raise InputError(f"its {len(self.trees)} trees are not whole rounds of {self.sums}")
        if self.sums != int(self.header["num_class"]):
            raise InputError(f"it has {self.sums} trees a round and num_class={self.header['num_class']}")
        sizes = self.header.get("tree_sizes", "").split()
        if "tree_sizes" in self.header and len(sizes) != len(self.trees):
            raise InputError(f"it states {len(sizes)} trees and holds {len(self.trees)}")
        # A lost digit leaves a sound tree, and only its size shows the loss.
        for position, size in enumerate(sizes):
            if int(size) != len(self.trees[position].rstrip("\n") + "\n\n\n"):
                raise InputError(
                    f"tree {position} does not have the size that the line tree_sizes states; "
                    "if you edited the tree, delete that line"
                )

    def _read_objective(self) -> None:
        self.objective, *words = self.header.get("objective", "custom").split()
        if self.objective not in _LINKS:
            raise InputError(
                f"LightGBM's objective {self.objective!r} is not read; these are: {', '.join(_LINKS)}"
            )
        options = {name: value for name, _, value in (word.partition(":") for word in words)}
        if "sqrt" in options:
            raise InputError(
                "with reg_sqrt, LightGBM squares its sum, which no link does; fit without reg_sqrt"
            )
        self.link, self.is_multiclass = _LINKS[self.objective], self.objective.startswith("multiclass")
        self.sigmoid = float(options.pop("sigmoid")) if self.objective in ("binary", "multiclassova") else 1.0
        classes = int(options.pop("num_class")) if self.is_multiclass else 1
        if options or (classes != self.sums and self.objective != "custom") or not self.sigmoid > 0:
            raise InputError(f"its line objective={self.header['objective']} does not fit the model")

    def _decision(self, is_classifier: bool | None, labels: Any) -> dict[str, Any]:
        if self.is_multiclass:
            if is_classifier is False:
                raise InputError(
                    f"the objective {self.objective} is for LGBMClassifier, and this is a regressor"
                )
            return {"class_count": self.sums, "class_labels": labels}
        if not (self.objective == "binary" if is_classifier is None else is_classifier):
            return {"output_count": self.sums}
        if self.link != "sigmoid":
            raise InputError(f"the objective {self.objective} is for LGBMRegressor, and this is a classifier")
        return {
            "class_count": 2,
            "class_labels": None if labels is None or len(labels) != 2 else labels,
            "cutoff": find_cutoff(lambda margin: self.probability(margin) > 0.5),
        }

    def _categories(self, footer: str, stated: Stated) -> dict[int, Categories]:
        """The file lists a data frame's categorical columns in order, and does not say which features they are."""
        line = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
        if not line or not (lists := json.loads(line[1])):
            return {}
        self.for_library += f"\n{line[0]}\n"
        places = self._places(lists, range(self.features)) or self._places(
            lists, sorted(stated.categories_by_feature(self.names))
        )
        if not places:
            longest = max(map(len, lists))
            names = ",".join(name for at, name in enumerate(self.names) if self._could_be_codes(at, longest))
            raise InputError(
                f"LightGBM does not say which features have the pandas categories {shorten(str(lists)[1:-1], 60)}; "
                f"of {names}, name those that had the type category in training with --categories"
            )
        return {at: Categories(labels) for at, labels in zip(places, lists, strict=True) if labels}

    def _places(self, lists: Sequence[Any], features: Sequence[int]) -> list[int]:
        """The feature of each list, if the features' ranges leave only one way to place them all in order.

        Which are split by category does not tell: ordered ones are not, and `categorical_feature` may name others.
        """

        def first_fits(way: int) -> list[int]:
            """Each list in turn takes the next feature that could hold its codes, or -1."""
            rest = iter(features[::way])
            return [
                next((at for at in rest if self._could_be_codes(at, len(each))), -1) for each in lists[::way]
            ]

        earliest, latest = first_fits(1), first_fits(-1)[::-1]
        return earliest if earliest == latest and -1 not in earliest else []

    def _could_be_codes(self, feature: int, count: int) -> bool:
        if self.ranges[feature] == "none":  # The feature was constant.
            return True
        values = map(float, self.ranges[feature].strip("[]").split(":"))
        return all(value.is_integer() and -1 <= value < count for value in values)


def for_sparse_rows(forest: Forest) -> Forest:
    """There LightGBM does not read -_ZERO as 0, so that value is left of the threshold between negatives and 0."""
    has_mark = np.array([mark is not None for mark in forest.missing_marks or [None] * forest.feature_count])
    is_at_zero = (forest.threshold == below(-_ZERO)) & ~has_mark[forest.feature_index.clip(0)]
    return forest.replace(threshold=np.where(is_at_zero, -_ZERO, forest.threshold))


def _entries(block: str) -> dict[str, str]:
    lines = [line.partition("=") for line in block.split("\n") if line]
    entries = {name: value for name, _, value in lines}
    if len(entries) != len(lines):
        raise InputError(f"the part that starts with {block.split()[0]!r} has a line twice")
    return entries


def _add_tree(table: Table, tree: Mapping[str, str], position: int) -> list[int]:
    """Returns its splits that take 0 as missing."""

    def column(name: str, kind: type, length: int) -> list[Any]:
        if len(values := tree[name].split() if length else []) != length:
            raise InputError(f"tree {position} is damaged: its {name} does not have {length} entries")
        return list(map(kind, values))

    if tree.get("is_linear", "0") != "0":
        raise InputError(
            "its leaves hold linear models, and a forest's hold numbers; fit without linear_tree"
        )
    if "num_cat" not in tree:
        raise InputError("it was saved by LightGBM 2.0.5 or older, whose splits differ; fit the model again")
    count, set_count = int(tree["num_leaves"]), int(tree["num_cat"])
    leaves, thresholds = column("leaf_value", float, count), column("threshold", float, count - 1)
    features, kinds, lefts, rights = (column(name, int, count - 1) for name in _SPLIT_COLUMNS)
    ends = column("cat_boundaries", int, set_count + 1) if set_count else [0]
    words = np.array(column("cat_threshold", int, ends[-1]), dtype=np.uint32)
    zero_missing = []

    def node_at(node: int) -> Node:
        if node < 0:
            return float(leaves[~node])
        kind, threshold = kinds[node], thresholds[node]
        if (missing := kind >> 2) not in (_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING):
            raise InputError(f"tree {position} is damaged: {kind} is no decision_type")
        if kind & _CATEGORICAL:
            if threshold not in range(set_count) or ends != sorted(ends) or ends[0]:
                raise InputError(f"tree {position} is damaged: node {node} has no valid categories")
            members = bits_set(words[ends[int(threshold)] : ends[int(threshold) + 1]])
            # The input is cut towards 0, so category 0 starts just above -1.
            intervals = [(code or -below(1), below(code + 1)) for code in members]
            return Split(features[node], SetSplit(intervals, go_left=True), False, lefts[node], rights[node])
        if missing == _ZERO_MISSING:
            zero_missing.append(len(table.nodes))
        missing_left = threshold >= 0 if missing == _NOTHING_MISSING else bool(kind & _DEFAULT_LEFT)
        if abs(threshold) <= _ZERO:
            threshold = _ZERO if threshold >= 0 else below(-_ZERO)
        return Split(features[node], threshold, missing_left, lefts[node], rights[node])

    # Splits count up from 0, and leaves down from -1.
    if table.add_tree(node_at, range(-count, count - 1), root=0 if count > 1 else -1) != 2 * count - 1:
        raise InputError(f"tree {position} is damaged: some of its nodes are not reached")
    return zero_missing
