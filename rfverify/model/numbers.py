"""Number formats, as data only.

The lowering and the reference each do their own rounding, so that one mistake cannot sit on both sides
of a comparison.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from rfverify.common.errors import InputError

MAX_FIXED_BITS = 48
MAX_LEAF_BITS = 32
_DEFAULT_LEAF_BITS = 16


@dataclass(frozen=True)
class FloatFormat:
    """IEEE 754 binary64 or binary32."""

    bits: int
    is_float: ClassVar[Literal[True]] = True  # mypy tells the kinds of format apart by this.
    is_integer: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return f"float{self.bits}"

    @property
    def result(self) -> "FloatFormat":
        return self


@dataclass(frozen=True)
class FixedFormat:
    """A two's-complement integer that stands for value * 2**fraction_bits. The sign is an integer bit."""

    integer_bits: int
    fraction_bits: int
    is_float: ClassVar[Literal[False]] = False
    is_integer: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return f"q{self.integer_bits}.{self.fraction_bits}"

    @property
    def bits(self) -> int:
        return self.integer_bits + self.fraction_bits

    @property
    def quantum(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def lowest(self) -> float:
        return -(2.0 ** (self.integer_bits - 1))

    @property
    def highest(self) -> float:
        return self.lowest + 2.0**self.integer_bits - self.quantum

    @property
    def result(self) -> "FixedFormat":
        """The format of the outputs. It holds every input too, so samples travel in it."""
        return self


@dataclass(frozen=True, kw_only=True)
class IntegerFormat(FixedFormat):
    """Inputs are whole numbers. Outputs are classes, counts, or exact sums of leaves scaled to fit `leaf_bits`."""

    fraction_bits: int = 0
    signed: bool = True
    leaf_bits: int = _DEFAULT_LEAF_BITS
    is_integer: ClassVar[bool] = True

    @property
    def type_name(self) -> str:
        if self.bits == 1:
            return "bool"
        return f"int{self.bits}" if self.signed else f"uint{self.bits}"

    @property
    def name(self) -> str:
        is_default = self.leaf_bits == _DEFAULT_LEAF_BITS
        return self.type_name if is_default else f"{self.type_name}-leaf{self.leaf_bits}"

    @property
    def lowest(self) -> float:
        return super().lowest if self.signed else 0.0

    @property
    def highest(self) -> float:
        """The highest that binary64 holds too, since samples travel as that."""
        return float(math.floor(math.nextafter(self.lowest + 2.0**self.bits, 0)))

    @property
    def result(self) -> "IntegerFormat":
        return IntegerFormat(integer_bits=32 if self.leaf_bits <= 16 and self.bits <= 32 else 64)


NumberFormat = FloatFormat | FixedFormat

FLOAT64 = FloatFormat(64)
FLOAT32 = FloatFormat(32)
Q16_16 = FixedFormat(16, 16)

_FLOAT_NAMES = {"float64": FLOAT64, "binary64": FLOAT64, "float32": FLOAT32, "binary32": FLOAT32}


def type_name(numbers: NumberFormat) -> str:
    """The name of the type that holds a value, which is also numpy's."""
    return numbers.type_name if isinstance(numbers, IntegerFormat) else numbers.name


def with_leaf_bits(names: Sequence[str], leaf_bits: int | None) -> list[str]:
    """The formats' names, with `--leaf-bits` applied to the integer one."""
    if leaf_bits is None:
        return list(names)
    formats = list(map(number_format, names))
    if not any(numbers.is_integer for numbers in formats):
        raise InputError("--leaf-bits needs an integer format, such as --numbers int16")
    return [f"{type_name(one)}-leaf{leaf_bits}" if one.is_integer else one.name for one in formats]


def number_format(name: str) -> NumberFormat:
    """The format called `float64`, `float32`, `qI.F`, `int16` and its kin, or such as `int16-leaf8`."""
    key = name.strip().lower()
    if key in _FLOAT_NAMES:
        return _FLOAT_NAMES[key]
    if match := re.fullmatch(r"(u?int8|u?int16|int32)(?:-leaf([0-9]{1,9}))?", key):
        leaf_bits = int(match[2] or _DEFAULT_LEAF_BITS)
        if not 2 <= leaf_bits <= MAX_LEAF_BITS:
            raise InputError(f"leaves take 2 to {MAX_LEAF_BITS} bits, not {leaf_bits}")
        bits = int(match[1].lstrip("uint"))
        return IntegerFormat(integer_bits=bits, signed=not key.startswith("u"), leaf_bits=leaf_bits)
    match = re.fullmatch(r"q([0-9]{1,9})\.([0-9]{1,9})", key)
    if not match:
        raise InputError(
            f"unknown number format {name!r}: use float64, float32, int8, uint8, int16, uint16, int32, "
            "or qI.F such as q16.16"
        )
    fixed = FixedFormat(int(match[1]), int(match[2]))
    if fixed.integer_bits < 2 or fixed.bits > MAX_FIXED_BITS:
        raise InputError(
            f"{fixed.name} is not supported: it needs at least 2 integer bits, the sign included, "
            f"and at most {MAX_FIXED_BITS} bits in all"
        )
    return fixed
