"""A split's test in an HDL. It is made of calls of the core's own `at_most`, which needs no carry chain."""

from collections.abc import Callable

from rfverify.generators.languages.literals import verilog_signed, vhdl_bits
from rfverify.generators.lowering.program import Comparison, Constant, Program
from rfverify.generators.lowering.sets import C_LOGIC, WORD_LOGIC, node_test

_GRAMMARS = {"vhdl": (vhdl_bits, "not ", WORD_LOGIC), "verilog": (verilog_signed, "!", C_LOGIC)}
AtMost = Callable[[str, str], str]
"""Given a feature's signal and the two operands, the text that stands for that call."""
NodeTest = Callable[[int, AtMost], str]


def hdl_test(
    program: Program, hdl: str, node: int, at_most: AtMost = lambda _, operands: f"at_most({operands})"
) -> str:
    literal, negation, logic = _GRAMMARS[hdl]

    def compare(comparison: Comparison, feature: int, threshold: Constant) -> str:
        value, limit = f"u_{feature}", literal(int(threshold), program.types.features[feature].bits)
        operator = comparison.operator
        tests = [] if operator in (">=", "<") else [at_most(value, f"{value}, {limit}")]
        tests += [] if operator in ("<=", ">") else [at_most(value, f"{limit}, {value}")]
        test = f"({logic.both.join(tests)})" if tests[1:] else tests[0]
        return negation + test if (operator in (">", "<", "!=")) != comparison.negated else test

    return node_test(program, compare, logic, node)
