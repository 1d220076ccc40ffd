"""The parts of a report that only some commands have, under their JSON names. docs/reports.md explains them."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict


class CoverageSection(TypedDict, total=False):
    """`run` has only the counts. The lists are of nodes."""

    splits: int
    splits_tested: int
    splits_masked: int
    splits_masked_together: int
    leaves: int
    leaves_reached: int
    leaves_masked: int
    masked_splits: list[int]
    masked_leaves: list[int]
    masked_together: list[int]
    unreachable_rows: list[int]
    unreachable_by_format: list[int]
    closest_races: Mapping[str, float | None]
    witnesses: int
    formats: dict[str, "CoverageSection"]


class Comparison(TypedDict):
    """The reference against the estimator, or against recorded answers."""

    samples: int
    mismatches: int
    tolerance: NotRequired[float]
    last_places: NotRequired[int]
    ties: NotRequired[int]


class NetSection(TypedDict, total=False):
    forests: int
    samples: int
    mismatches: int
    transitions: int
    trees_proved: int
    never_fire: list[dict[str, int]]
    traces: list[dict[str, object]]


class Extent(TypedDict):
    """How far some of an audit's samples are from the reference."""

    samples: int
    classes_changed: int
    own_samples: int
    own_classes_changed: int
    largest_error: float


class AuditFinding(Extent, total=False):
    kind: str
    cause: str | None
    text: str
    advice: str
    accepted: bool
    candidates: list[str]
    tree: int
    row: int


class AuditSection(TypedDict, total=False):
    generator: str
    version: str | None
    steering: dict[str, int]
    reference: str
    shows_scores: bool
    shows: list[str]
    own_samples: int
    own_samples_affected: int
    kinds: dict[str, Extent]
    findings: list[AuditFinding]
    reference_against_model: Extent


class MutantSection(TypedDict, total=False):
    """`kinds` has the same counts for each kind of fault, and `cells` for each backend."""

    planted: int
    killed: int
    equivalent: int
    survived: int
    caught_by_your_samples: int
    caught_by_uniform_samples: int
    killed_on_model: int
    kinds: dict[str, dict[str, int]]
    cells: dict[str, dict[str, int]]
    left_out: list[str]


class Sections(TypedDict, total=False):
    coverage: CoverageSection
    estimator: Comparison
    expected: Comparison
    net: NetSection
    audit: AuditSection
    mutants: MutantSection
    proof: dict[str, dict[str, Any]]
    """For each core or build, its `status` and what each step showed."""
    proofs: dict[str, dict[str, int]]
    """Of many forests: for each runner, how many were proved and how many were not, by reason."""
    malformed: dict[str, int]
    saved_failures: dict[str, int]
    shard: str
