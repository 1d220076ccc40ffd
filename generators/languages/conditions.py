"""A split's test in each family of languages."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from rfverify.generators.languages.literals import Literal, verilog_signed, vhdl_bits
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import Comparison, Constant
from rfverify.model.numbers import NumberFormat

ConditionText = Callable[[NumberFormat, Comparison, int, Constant], str]


def infix(
    literal: Literal,
    *,
    element: str = "u[{}]",
    negation: str = "!({})",
    base: int = 0,
    spellings: Mapping[str, str] = {},
) -> ConditionText:
    def condition(numbers: NumberFormat, comparison: Comparison, feature: int, threshold: Constant) -> str:
        operator, limit = flush_proof(comparison.operator, threshold, numbers)
        test = (
            f"{element.format(feature + base)} {spellings.get(operator, operator)} {literal(limit, numbers)}"
        )
        return negation.format(test) if comparison.negated else test

    return condition


def structured_text(literal: Literal, element: str = "u[{}]") -> ConditionText:
    finite = infix(literal, element=element, negation="NOT ({})", spellings={"==": "=", "!=": "<>"})

    def condition(numbers: NumberFormat, comparison: Comparison, feature: int, threshold: Constant) -> str:
        """ST has no literal for infinity, so a test against it is put another way."""
        if math.isfinite(threshold):
            return finite(numbers, comparison, feature, threshold)
        if comparison.operator == "!=":
            comparison = Comparison("==", negated=not comparison.negated)
        inward, outward = ("<", ">") if threshold > 0 else (">", "<")
        if comparison.operator == outward:  # Nothing lies beyond infinity.
            return "TRUE" if comparison.negated else "FALSE"
        if comparison.operator == inward + "=":  # Anything but NaN.
            either = " OR ".join(finite(numbers, Comparison(side), feature, 0.0) for side in ("<=", ">"))
            return f"({either}) = FALSE" if comparison.negated else f"({either})"
        operator = inward + "=" if comparison.operator == inward else outward
        largest = math.copysign(float(np.finfo(numbers.name).max), threshold)
        return finite(numbers, comparison._replace(operator=operator), feature, largest)

    return condition


def _hardware(literal: Callable[[int, int], str], negation: str, conjunction: str) -> ConditionText:
    """Tests go through the core's own `at_most`, which needs no carry chain."""

    def condition(numbers: NumberFormat, comparison: Comparison, feature: int, threshold: Constant) -> str:
        value, limit = f"u_{feature}", literal(int(threshold), numbers.bits)
        at_most, at_least = f"at_most({value}, {limit})", f"at_most({limit}, {value})"
        equal = f"({at_most} {conjunction} {at_least})"
        test, negated = {
            "<=": (at_most, False),
            ">": (at_most, True),
            ">=": (at_least, False),
            "<": (at_least, True),
            "==": (equal, False),
            "!=": (equal, True),
        }[comparison.operator]
        return negation + test if negated != comparison.negated else test

    return condition


verilog = _hardware(verilog_signed, "!", "&&")
vhdl = _hardware(vhdl_bits, "not ", "and")
