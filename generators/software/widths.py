"""The types in which software keeps its sums and its tables."""

from collections import Counter

import numpy as np

from rfverify.generators.lowering.program import Program

_WHOLE_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "uint32", "int64")


def narrowest(least: int, most: int) -> str:
    """The numpy name of the smallest integer type that holds both."""
    return next(name for name in _WHOLE_TYPES if np.iinfo(name).min <= least and most <= np.iinfo(name).max)


def narrowest_sum(program: Program) -> str:
    """In an integer format, a type that holds every leaf and every sum on the way, and is no wider than the outputs."""
    leaves = [leaf for leaf, child in zip(program.leaf, program.left, strict=True) if child < 0]
    if program.adds == "number":
        amounts, addends = leaves, max(Counter(program.sum_of_root[root] for root in program.roots).values())
    else:
        amounts = [1] if program.adds == "class" else [amount for leaf in leaves for _, amount in leaf]
        addends = len(program.roots)
    least, most = (int(end([0, *program.starts]) + addends * end([0, *amounts])) for end in (min, max))
    widest = np.iinfo(f"int{program.types.sums.bits}")
    return narrowest(max(least, widest.min), min(most, widest.max))
