"""The types that a number format gives to a forest's inputs, sums and outputs."""

from dataclasses import dataclass

from rfverify.model.forest import Forest
from rfverify.model.numbers import FloatFormat, NumberFormat


@dataclass(frozen=True)
class Types:
    inputs: NumberFormat
    """The type of the array `u`. It holds every feature's values."""
    features: tuple[NumberFormat, ...]
    """The values that each feature can take. No format gives one fewer than `inputs` yet."""
    sums: NumberFormat
    """The type of the leaves and their sums. In an integer format they are scaled, which each side works out itself."""
    outputs: NumberFormat


def types_of(forest: Forest, numbers: NumberFormat) -> Types:
    own = forest.meaning.sum_type
    sums = own if isinstance(numbers, FloatFormat) and own.bits < numbers.bits else numbers.result
    return Types(numbers, (numbers,) * forest.feature_count, sums, numbers.result)
