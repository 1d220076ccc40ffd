"""Comparisons that stay right for an input of zero on a processor that flushes subnormal numbers to zero.

A model's `x < 0` arrives as `x <= -5e-324`, and a scaler can move that a few subnormal steps further out. Such a
processor reads it as `x <= 0`, which is true for 0. `x < 0` is the same test by IEEE 754, and is right there too.
"""

import math

from rfverify.generators.lowering.program import Constant
from rfverify.model.numbers import NumberFormat

# By width: the least normal number, and the step between those below it.
_SUBNORMALS = {32: (2.0**-126, 2.0**-149), 64: (2.0**-1022, 2.0**-1074)}
# The operators that would change their answer for zero, and what each becomes one step nearer to zero.
_BELOW_ZERO = {"<=": "<", ">": ">="}
_ABOVE_ZERO = {">=": ">", "<": "<="}


def flush_proof(operator: str, limit: Constant, numbers: NumberFormat) -> tuple[str, Constant]:
    """The test `x operator limit`, in such a form."""
    if not numbers.is_float:
        return operator, limit
    least_normal, step = _SUBNORMALS[numbers.bits]
    changes = _BELOW_ZERO if limit < 0 else _ABOVE_ZERO
    if 0 < abs(limit) < least_normal and operator in changes:
        return changes[operator], limit - math.copysign(step, limit)
    return operator, limit
