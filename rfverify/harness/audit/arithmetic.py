"""The ways in which code can round while it adds up leaves, and what it then shows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.common.text import counted
from rfverify.harness.audit.evidence import Evidence
from rfverify.model.numbers import FLOAT32, FLOAT64, NumberFormat
from rfverify.model.steps import LinkFunction
from rfverify.oracle.links import Reals, linked
from rfverify.oracle.ports import nearest


@dataclass(frozen=True)
class Fault:
    name: str
    """As in the JSON report."""
    text: str
    setting: Any = None
    """What varies among faults of one name, such as the number of digits."""
    is_rounding: bool = False
    advice: str = ""


FaultSet = frozenset[Fault]

SINGLE_SUMS = Fault("float32_sums", "the trees are added up in float32", is_rounding=True)
DOUBLE_SUMS = Fault("float64_sums", "the trees are added up in float64, not float32", is_rounding=True)
BASE_LAST = Fault("base_score_last", "the base score is added after the trees", is_rounding=True)
RECIPROCAL = Fault("reciprocal", "the sum is multiplied by 1/T, not divided by T", is_rounding=True)
DIVIDED_FIRST = Fault("divided_first", "each leaf is divided by T before it is added", is_rounding=True)


def digits(name: str, what: str, *, is_rounding: bool) -> list[Fault]:
    decimals = [(f".{count}f", counted(count, "decimal") if count else "integers") for count in range(13)]
    figures = [(f".{count}g", f"{count} significant digits") for count in range(3, 17)]
    ways = sorted(decimals + figures, key=lambda way: way[0][1:-1] != "6")  # printf's default first.
    return [Fault(name, f"{what} are rounded to {words}", spec, is_rounding) for spec, words in ways]


# numpy adds in pairs and a plain loop in turn, which round differently.
RENORMALISED = [
    Fault("renormalised", "each leaf's probabilities are divided by their sum again", total, is_rounding=True)
    for total in (lambda leaves: leaves.sum(axis=1), lambda leaves: leaves.cumsum(axis=1)[:, -1])
]
LEAF_DIGITS = [
    Fault("rounded_leaves", "the leaves are rounded to float32", "float32", is_rounding=True),
    *digits("rounded_leaves", "the leaves", is_rounding=True)[:2],
]
SHORTEST_LEAVES = Fault(
    "rounded_leaves", "the float32 leaves are read from their digits as float64", "shortest", is_rounding=True
)


def _library_link(link: LinkFunction, sums: Reals, divisor: float, *, careful: bool) -> Reals:
    """As code with a maths library computes it. `careful` code avoids overflow, and adds shares in float64."""

    def exp(values: Reals) -> Reals:
        return np.asarray(np.vectorize(math.exp, [float])(np.minimum(values, 709)), dtype=values.dtype)

    z = sums / sums.dtype.type(divisor)
    match link:
        case "exp":
            return exp(z)
        case "sigmoid":
            return np.where(careful & (z < 0), exp(z) / (1 + exp(z)), 1 / (1 + exp(-z)))
        case "softmax":
            shares = exp(z - z.max(axis=1, keepdims=True))
            total = shares.cumsum(axis=1, dtype=float if careful else None)[:, -1:]
            return np.asarray(shares / total.astype(z.dtype))


OWN_LINKS = [
    Fault("library_exp", "the link uses a maths library's exp", link, is_rounding=True)
    for link in (partial(_library_link, careful=False), partial(_library_link, careful=True))
]
OUTPUT_DIGITS = digits("rounded_output", "the printed results", is_rounding=True)


def any_of(*choices: list[Fault]) -> list[FaultSet]:
    """Every way to take at most one fault from each list, the simplest first."""
    picks = product(*([None, *faults] for faults in choices))
    return sorted((frozenset(filter(None, pick)) for pick in picks), key=len)


def improved(
    faults: FaultSet, families: list[list[FaultSet]], points: Callable[[FaultSet], Indices]
) -> FaultSet:
    """Take from each family in turn the member that earns the most points. At a tie the earlier stays."""
    best, tried = points(faults), {faults}
    for family in families:
        others = faults.difference(*family)
        for trial in (others | member for member in family):
            if best.min() == 3:
                return faults
            if trial not in tried and (earned := points(trial)).sum() > best.sum():
                faults, best = trial, earned
            tried.add(trial)
    return faults


def setting(faults: FaultSet, name: str) -> Any:
    return next((fault.setting for fault in faults if fault.name == name), None)


def rounded(values: Floats, spec: str | None) -> Floats:
    if spec == "shortest":  # The fewest digits that identify each float32.
        return values.astype(np.float32).astype(str).astype(np.float64)
    if spec in (None, "cut", "float32"):
        with np.errstate(over="ignore"):
            return np.trunc(values) if spec == "cut" else values.astype(spec).astype(np.float64)
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([float(format(value, spec)) for value in distinct.tolist()])[places].reshape(values.shape)


def roundings(evidence: Evidence) -> list[list[list[Fault]]]:
    """For the sums and then for the printing, lists of ways to round that exclude each other."""
    combining = evidence.forest.combining
    if evidence.numbers != FLOAT64:  # The reference has that format's arithmetic already.
        return []
    single, soft = combining.sum_type == FLOAT32, combining.scores_are_probabilities
    sums = [
        [DOUBLE_SUMS if single else SINGLE_SUMS],
        [RECIPROCAL, DIVIDED_FIRST] if combining.divisor or combining.leaf == "class" else [],
        [SHORTEST_LEAVES] if single else LEAF_DIGITS + (RENORMALISED if soft else []),
        [BASE_LAST] if any(combining.starts) else [],
        OWN_LINKS if evidence.is_linked.any() else [],
    ]
    return [sums, [OUTPUT_DIGITS]]


@dataclass(frozen=True)
class Arithmetic:
    evidence: Evidence
    ways: FaultSet
    """Only those of `roundings` are read."""

    @property
    def width(self) -> NumberFormat:
        own = self.evidence.forest.combining.sum_type
        return FLOAT32 if SINGLE_SUMS in self.ways else FLOAT64 if DOUBLE_SUMS in self.ways else own

    @property
    def link(self) -> Callable[[LinkFunction, Reals, float], Reals]:
        return setting(self.ways, "library_exp") or linked

    def scores(
        self, leaves_by_tree: Iterable[Indices], amounts: Floats, starts: Floats, divisor: float
    ) -> Floats:
        """The divided sums. `amounts` is what each node adds as a leaf, and `starts` has a row for each sample."""
        ways, width, combining = self.ways, self.width, self.evidence.forest.combining
        if total_of := setting(ways, "renormalised"):
            amounts = amounts / total_of(amounts)[:, None]
        if DIVIDED_FIRST in ways:
            amounts, divisor = amounts / divisor, 1
        amounts, starts = nearest(amounts, combining.sum_type), nearest(starts, combining.sum_type)
        if spec := setting(ways, "rounded_leaves"):
            amounts = rounded(amounts, spec)
            amounts = amounts if spec == "shortest" else nearest(amounts, width)
        total = starts * (BASE_LAST not in ways)
        for index, leaves in zip(combining.tree_sums, leaves_by_tree, strict=False):
            fed = slice(index, index + amounts.shape[1])
            total[:, fed] = (total[:, fed] + amounts.take(leaves, axis=0)).astype(width.name, copy=False)
        if BASE_LAST in ways:
            total = nearest(total + starts, width)
        factor = nearest(np.array([1 / divisor]), width)
        return nearest(total * factor if RECIPROCAL in ways else total / divisor, width)

    def printed(self, table: Floats) -> Floats:
        first = int(self.evidence.forest.combining.gives_class)
        return np.hstack([table[:, :first], rounded(table[:, first:], setting(self.ways, "rounded_output"))])

    def answers(self, leaves_by_tree: Iterable[Indices], starts: Floats) -> Floats:
        """What the code shows if it rounds so and has no fault."""
        evidence = self.evidence
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.scores(leaves_by_tree, evidence.amounts, starts, evidence.divisor)
            return self.printed(evidence.table(scores, self.link, self.width))
