"""The forest: one checked, immutable table of nodes."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.common.options import Mode
from rfverify.common.text import counted
from rfverify.model.combining import PRESETS, Combining
from rfverify.model.encodings import Encoding, as_json
from rfverify.model.formula import Formula
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.model.rules import Intervals, checked
from rfverify.model.steps import Argmax, Cutoff, Divide, Link, LinkFunction, Step

# A model's SHA-256 is of these fields in this order, and must never change.
VERSION_1_FIELDS = (
    "aggregation",
    "class_count",
    "feature_count",
    "sampling_time",
    "feature_names",
    "class_labels",
    "tree_roots",
    "feature_index",
    "threshold",
    "left_child",
    "right_child",
    "missing_left",
    "leaf_value",
    "leaf_probabilities",
)
# Later fields are None in a forest that does not use them, and are then no part of its SHA-256. Add new ones last.
VERSION_2_FIELDS = (
    "output_count",
    "base_scores",
    "score_index",
    "sum_type",
    "link",
    "link_divisor",
    "cutoff",
    "feature_categories",
    "left_intervals",
    "leaf_vector",
)
VERSION_3_FIELDS = ("feature_readings", "missing_marks")
VERSION_4_FIELDS = ("feature_encodings", "default_numbers", "formula")
FIELDS = VERSION_1_FIELDS + VERSION_2_FIELDS + VERSION_3_FIELDS + VERSION_4_FIELDS


class Forest:
    """A table that keeps every rule of docs/semantics.md; the constructor raises `MalformedForest`.

    Cells that are not read are blanked, so junk in them can reach nothing else. `class_count` is 0
    for a regressor.
    """

    aggregation: Mode
    class_count: int
    feature_count: int
    sampling_time: float
    feature_names: tuple[str, ...] | None
    class_labels: tuple[str | int | float, ...] | None
    tree_roots: Indices
    feature_index: Indices
    threshold: Floats
    """NaN at a split on a set."""
    left_child: Indices
    right_child: Indices
    missing_left: Flags
    leaf_value: Floats
    leaf_probabilities: Floats
    output_count: int | None
    base_scores: tuple[float, ...] | None
    score_index: tuple[int, ...] | None
    sum_type: str | None
    link: LinkFunction | None
    link_divisor: float | None
    cutoff: float | None
    feature_categories: tuple[tuple[str | int | float, ...] | None, ...] | None
    left_intervals: tuple[Intervals | None, ...] | None
    leaf_vector: Floats | None
    feature_readings: tuple[tuple[float, ...] | None, ...] | None
    """For each feature, rising: ordinary inputs that lie on its thresholds. Once rounded, they keep their way."""
    missing_marks: tuple[float | None, ...] | None
    """For each feature, a number that the splits already treat as missing. It changes no result."""
    feature_encodings: tuple[Encoding, ...] | None
    """With these the code takes codes, in an integer format. The thresholds, and float64, stay in the user's units."""
    formula: Formula | None
    default_numbers: str | None
    """With encodings, the format that was chosen for them, such as `int16-leaf8`."""
    reached: Flags
    """Nodes that some root leads to."""

    def __init__(self, **fields: Any) -> None:
        if unknown := fields.keys() - FIELDS:
            raise TypeError(f"a forest has no field {min(unknown)!r}; its fields are {', '.join(FIELDS)}")
        for name, value in checked(fields).items():
            if isinstance(value, np.ndarray):
                # An array over bytes cannot be made writable again.
                value = np.frombuffer(value.tobytes(), dtype=value.dtype).reshape(value.shape)
            self.__dict__[name] = value

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELDS}

    def replace(self, **changes: Any) -> "Forest":
        """A copy with some fields changed, checked afresh."""
        return Forest(**(self.fields() | changes))

    def without_formula(self) -> "Forest":
        """A regressor whose outputs are the sums that the formula is given."""
        return self.replace(formula=None, class_count=0, output_count=self.combining.sum_count, cutoff=None)

    @cached_property
    def combining(self) -> Combining:
        preset = PRESETS[self.aggregation]
        starts = self.base_scores or (0.0,) * (self.class_count or self.output_count or 1)
        steps: list[Step] = []
        if preset.divided:
            steps.append(Divide(self.tree_count // (len(starts) if self.score_index else 1)))
        if self.class_count and not (self.formula and self.formula.ranks):
            steps.append(Argmax() if self.cutoff is None else Cutoff(self.cutoff))
        if self.link:
            steps.append(Link(self.link, self.link_divisor or 1.0))
        if self.formula:
            steps.append(self.formula)
        return Combining(
            leaf=preset.leaf if self.leaf_vector is None else "vector",
            starts=starts,
            tree_sums=self.score_index or (0,) * self.tree_count,
            steps=tuple(steps),
            sum_type=FLOAT32 if self.sum_type else FLOAT64,
        )

    @cached_property
    def set_splits(self) -> Mapping[int, Intervals]:
        """By node, the intervals that each split on a set sends left."""
        return MappingProxyType({node: cell for node, cell in enumerate(self.left_intervals or ()) if cell})

    @property
    def leaf_cells(self) -> Floats:
        """What each node holds as a leaf: a vector, or its one number or class."""
        if self.leaf_vector is not None:
            return self.leaf_vector
        return self.leaf_probabilities if self.combining.leaf == "vector" else self.leaf_value[:, None]

    @property
    def row_count(self) -> int:
        return len(self.left_child)

    @property
    def tree_count(self) -> int:
        return len(self.tree_roots)

    @property
    def splits(self) -> Indices:
        return np.flatnonzero(self.left_child >= 0)

    @property
    def leaves(self) -> Indices:
        return np.flatnonzero(self.reached & (self.left_child < 0))

    @property
    def unreached_count(self) -> int:
        return self.row_count - int(self.reached.sum())

    def tree_of_nodes(self) -> Indices:
        """Each node's tree, or -1 where no root reaches it."""
        trees = [-1] * self.row_count
        for tree, root in enumerate(self.tree_roots.tolist()):
            trees[root] = tree
        left, right = self.left_child.tolist(), self.right_child.tolist()
        for node in self.splits.tolist():
            trees[left[node]] = trees[right[node]] = trees[node]
        return np.array(trees, dtype=np.intp)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of all that is read. It is the same on every machine and for every file format."""
        sha = hashlib.sha256()
        for name, value in self.fields().items():
            if name not in VERSION_1_FIELDS:
                if value is None:
                    continue
                sha.update(name.encode())
            if isinstance(value, np.ndarray):
                sha.update(str(value.shape).encode())
                sha.update(value.astype("<f8", copy=False).tobytes())
            elif isinstance(value, Formula):
                sha.update(json.dumps(value.as_json()).encode())
            else:
                sha.update(json.dumps(value, default=as_json).encode())
        return sha.hexdigest()

    def summary(self) -> str:
        counts = {
            "tree": self.tree_count,
            "node": self.row_count,
            "feature": self.feature_count,
            "class": self.class_count,
            "output": self.output_count,
        }
        parts = [counted(count, noun) for noun, count in counts.items() if count]
        if self.unreached_count:
            parts.append(f"{self.unreached_count:,} of the nodes unreached")
        return f"{self.aggregation}: {', '.join(parts)}"

    def __repr__(self) -> str:
        return f"<Forest {self.summary()}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Forest) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Forest is immutable: use replace()")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a Forest is immutable")

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Forest, **self.fields()), ()
