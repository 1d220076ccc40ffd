"""What a command found. The terminal, JSON, HTML and JUnit all print this one record."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from importlib.metadata import version
from typing import Any

from rfverify.common.arrays import Floats
from rfverify.common.text import as_bytes
from rfverify.harness.provenance import InputFile
from rfverify.harness.sections import Sections
from rfverify.harness.verdict import Counts, exit_code
from rfverify.model.forest import Forest
from rfverify.runners.footprint import Footprint


@dataclass
class Result(Counts):
    """One target on one runner in one mode."""

    target: str
    runner: str
    mode: str
    numbers: str
    forests: int = 0
    rows: int = 0
    """The forests' nodes."""
    near_ties: int = 0
    left_out: int = 0
    """The user's samples that the number format cannot carry. They count as changed."""
    note: str = ""
    flags: list[str] = field(default_factory=list)
    tools: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that was verified."""
    commands: list[str] = field(default_factory=list)
    """Those that built and ran these files."""
    flash_bytes: int | None = None
    footprint: Footprint | None = None

    def count(self, forest: Forest, *, samples: int = 0, mismatches: int = 0) -> None:
        """Add a forest that ran."""
        self.forests += 1
        self.rows += forest.row_count
        self.samples += samples
        self.mismatches += mismatches

    def to_json(self) -> dict[str, Any]:
        first = ("target", "runner", "mode", "numbers", "status")
        return {name: getattr(self, name) for name in first} | dict(to_plain(self))

    def hash_files(self, files: Mapping[str, str | bytes]) -> None:
        self.files = {name: hashlib.sha256(as_bytes(data)).hexdigest() for name, data in files.items()}

    def measured(self, footprint: Footprint | None) -> None:
        if footprint:
            self.footprint, self.flash_bytes = footprint, footprint.flash_bytes

    def failure(self, cause: str, **details: Any) -> "Failure":
        return Failure(cause, self.target, self.runner, self.mode, **details)


@dataclass
class Difference:
    output: str
    expected: str
    got: str
    expected_bits: str
    got_bits: str


@dataclass
class Divergence:
    """Where the code left the reference's path."""

    tree: int
    row: int
    """Both count in the forest as it was given. The paths count in the saved, reduced forest."""
    reference_path: list[int]
    code_path: list[int]


@dataclass
class Failure:
    cause: str
    target: str = ""
    runner: str = ""
    mode: str = ""
    case: str | None = None
    rows: int = 0
    trees: int = 0
    samples: int = 0
    sample: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    parting: Divergence | None = None
    log: str = ""
    forest: Forest | None = field(default=None, metadata={"json": False})


@dataclass
class Cost:
    """What a number format, and `--mode vote`, cost on the user's own samples."""

    numbers: str
    samples: int
    left_out: int
    largest_error: float
    """Of `y` in `average`, and of the scores in the vote modes, taken as means where the model gives means."""
    classes_changed: int
    errors: Floats = field(metadata={"json": False})
    against: str = "model"
    """`estimator` for its own predictions, or `model` for the forest as it was given, in binary64."""
    hard_vote: bool = False
    """Whether the figures include what `--mode vote` changes."""
    changed: int = 0
    near_ties: int = 0


@dataclass
class Report:
    command: str
    seed: int | None = None
    model: dict[str, Any] | None = None
    results: list[Result] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    near_ties: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    """Sentences of the command's own, printed under the grid."""
    conclusion: str = ""
    """What a pass means, for a command where that is not "every bit agrees"."""
    command_line: str = ""
    inputs: list[InputFile] = field(default_factory=list)
    library: str = ""
    """What trained the model, with its release."""
    sections: Sections = field(default_factory=Sections)

    @property
    def exit_code(self) -> int:
        return exit_code(self.results, failures=len(self.failures))

    @property
    def verdict(self) -> str:
        return "fail" if self.exit_code else "pass"

    def __bool__(self) -> bool:
        """So that `assert rfverify.verify(model)` cannot pass on a failure."""
        return self.exit_code == 0

    def to_json(self) -> dict[str, Any]:
        head = {
            "format": "rfverify-report",
            "version": 1,
            "rfverify": version("rfverify"),
            "verdict": self.verdict,
        }
        body = to_plain(self) | {"results": [result.to_json() for result in self.results]}
        sections = body.pop("sections")
        kept = {
            key: value
            for key, value in body.items()
            if key in ("results", "failures") or value not in (None, [], "")
        }
        return head | {"exit_code": self.exit_code} | kept | dict(sections)


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        return {
            f.name: to_plain(getattr(value, f.name)) for f in fields(value) if f.metadata.get("json", True)
        }
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def describe_model(forest: Forest) -> dict[str, Any]:
    return {
        "summary": forest.summary(),
        "sha256": forest.digest,
        "mode": forest.aggregation,
        "trees": forest.tree_count,
        "rows": forest.row_count,
        "unreached_rows": forest.unreached_count,
        "features": forest.feature_count,
        "classes": forest.class_count,
        "missing": describe_missing(forest),
    }


def describe_missing(forest: Forest) -> str:
    """What counts as a missing value, such as "NaN, and -999 in 'depth'"."""
    features: dict[float, list[str]] = {}
    for feature, mark in enumerate(forest.missing_marks or ()):
        if mark is not None:
            name = repr(forest.feature_names[feature]) if forest.feature_names else f"feature {feature}"
            features.setdefault(mark, []).append(name)
    places = (
        repr(mark).removesuffix(".0")
        + ("" if len(names) == forest.feature_count else f" in {', '.join(names)}")
        for mark, names in features.items()
    )
    return ", and ".join(["NaN", *places])
