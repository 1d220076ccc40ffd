"""The numbers that source code compares its inputs with. They only suggest more samples."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat, NumberFormat
from rfverify.runners.foreign.base import Code, text_of

_COMPARES = re.compile(r"[<>]|[=!~/]=|at_most|\bif\b", re.IGNORECASE)
_FEATURE = re.compile(
    r"\b(?:u|x|input|features|data)\s*(?:\[\s*(\d{1,6})\s*\]|\((\d{1,6})\))|\bu_(\d{1,6})\b"
)
_NUMBER = re.compile(
    r"""(?P<minus>-\s*)?(?<![\w.])(?:
        (?:0x|\d*'s?h|x")(?P<hex>[0-9a-f]{1,16})
      | "(?P<binary>[01]{1,64})"
      | (?:\d*'s?d)?(?P<decimal>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)
    )""",
    re.IGNORECASE | re.VERBOSE,
)


class SourceConstant(NamedTuple):
    feature: int | None
    """The feature that the constant seems to belong to, if its line names any."""
    value: float


def lines_of(files: Iterable[bytes]) -> Counter[str]:
    return Counter(filter(None, (line.strip() for data in files for line in text_of(data).splitlines())))


def comparisons(lines: Iterable[str], code: Code, forest: Forest) -> list[list[SourceConstant]]:
    """For each line that compares an input with constants, those constants."""
    found = (list(_on_line(line, code, forest.feature_count)) for line in lines if _COMPARES.search(line))
    return [line for line in found if line]


def _on_line(line: str, code: Code, feature_count: int) -> Iterator[SourceConstant]:
    named = [
        (match.end(), feature)
        for match in _FEATURE.finditer(line)
        if 0 <= (feature := int(match[1] or match[2] or match[3]) - bool(match[2])) < feature_count
    ]
    for number in _NUMBER.finditer(_FEATURE.sub(lambda match: "_" * len(match[0]), line)):
        if number["decimal"]:
            value = float(number["decimal"])
        else:
            value = int(number["hex"], 16) if number["hex"] else int(number["binary"], 2)
        value = -value if number["minus"] else value
        if not code.numbers.is_float:
            if value >= 2 ** (code.numbers.bits - 1):
                value -= 2**code.numbers.bits
            value *= code.numbers.quantum
        before = [feature for end, feature in named if end <= number.start()]
        after = [feature for end, feature in named if end > number.start()]
        # In `u[0] > 1 and 2 < u[1]`, the operator that follows the 2 ties it to the next feature.
        leads = after and re.match(r"\s*(?:[<>]|[=!]=)", line[number.end() :])
        if math.isfinite(value):
            yield SourceConstant(
                after[0] if leads else before[-1] if before else next(iter(after), None), value
            )


def unknown_to(
    lines: list[list[SourceConstant]], forest: Forest, numbers: NumberFormat
) -> list[list[SourceConstant]]:
    """The lines with a comparison that is not one of the model's own, give or take rounding."""
    splits, slack = forest.splits, numbers.quantum if isinstance(numbers, FixedFormat) else 1e-6
    by_feature = {
        feature: forest.threshold[splits[forest.feature_index[splits] == feature]]
        for feature in {one.feature for line in lines for one in line}
    }

    def is_known(one: SourceConstant) -> bool:
        return bool((np.abs(by_feature[one.feature] - one.value) <= slack + 1e-6 * abs(one.value)).any())

    return [line for line in lines if not all(map(is_known, line))]


def before_folding(lines: list[list[SourceConstant]], forest: Forest) -> Floats:
    """For each threshold, the code's constant that divides the float32 values in the same place, if any.

    A forest file has scikit-learn's cast folded in, and no longer knows the thresholds that exporters print.
    """

    def place(feature: int | None, value: float) -> tuple[int | None, float]:
        near = np.float32(value)
        return feature, float(near if float(near) <= value else np.nextafter(near, np.float32(-np.inf)))

    with np.errstate(over="ignore"):
        printed = {place(*one): one.value for line in lines for one in line}
        pairs = zip(forest.feature_index.tolist(), forest.threshold.tolist(), strict=True)
        return np.array([printed.get(place(*pair), pair[1]) for pair in pairs])
