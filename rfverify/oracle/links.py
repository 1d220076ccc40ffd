"""The reference's links. Maths libraries differ in the last bit, so `exp` is spelt out in docs/semantics.md."""

from fractions import Fraction
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from rfverify.model.steps import LinkFunction

Reals = NDArray[np.floating[Any]]

_LN2 = Fraction("0.6931471805599453094172321214581765680755")
# By width: the bits kept in the high part of ln 2, the fraction's last term, and the range of the argument.
_FORMS = {8: (32, 22, -708, 710), 4: (16, 14, -87, 89)}


def exp(x: Reals) -> Reals:
    real = x.dtype.type
    bits, last_term, lowest, highest = _FORMS[x.itemsize]
    high = Fraction(int(_LN2 * 2**bits), 2**bits)
    inside = np.clip(x, real(lowest), real(highest))
    k = np.rint(inside / real(_LN2))
    r = (inside - k * real(high)) - k / real(1 / (_LN2 - high))
    s = r * r
    tail: Any = real(last_term)
    for term in range(last_term - 4, 2, -4):
        tail = real(term) + s / tail
    with np.errstate(over="ignore"):
        scaled = np.ldexp(1 + (r + r) / ((2 - r) + s / tail), k.astype(np.int32))
    return np.where(x < lowest, real(0), scaled)


def linked(link: LinkFunction, sums: Reals, divisor: float) -> Reals:
    """A row of sums for each sample, through the link, in their own type."""
    by = sums.dtype.type(divisor)
    with np.errstate(over="ignore", invalid="ignore"):
        match link:
            case "exp":
                return exp(sums / by)
            case "sigmoid":
                z = sums / by
                small = exp(-np.abs(z))
                return np.where(z < 0, small, 1) / (1 + small)
            case "softmax":
                top = sums.max(axis=1, keepdims=True)
                shares = exp(np.where(sums < top, sums - top, 0) / by)
                return np.asarray(shares / shares.cumsum(axis=1)[:, -1:])  # Unlike sum, it adds in order.
            case _:
                assert_never(link)
