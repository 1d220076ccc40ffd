"""The types that a number format gives to a forest's inputs, sums and outputs."""

from dataclasses import dataclass
from itertools import groupby

from rfverify.model.forest import Forest
from rfverify.model.numbers import IntegerFormat, NumberFormat


@dataclass(frozen=True)
class Types:
    inputs: NumberFormat
    """The type of the array `u`. It holds every feature's values."""
    features: tuple[NumberFormat, ...]
    """The values that each feature can take. No format gives one fewer than `inputs` yet."""
    sums: NumberFormat
    """The type of the leaves and their sums."""
    outputs: NumberFormat
    leaf_bits: int | None = None
    """If set, leaves are scaled to fit so many bits, and sums stay scaled and undivided. Each side finds the scale."""

    def runs(self) -> list[tuple[slice, NumberFormat]]:
        """Each run of features that have one type, so that arrays need not be taken column by column."""
        found, end = [], 0
        for numbers, run in groupby(self.features):
            start, end = end, end + len(list(run))
            found.append((slice(start, end), numbers))
        return found


def types_of(forest: Forest, numbers: NumberFormat) -> Types:
    own = forest.combining.sum_type
    sums = own if numbers.is_float and own.bits < numbers.bits else numbers.result
    leaf_bits = numbers.leaf_bits if isinstance(numbers, IntegerFormat) else None
    return Types(numbers, (numbers,) * forest.feature_count, sums, numbers.result, leaf_bits)
