"""Legal Structured Text that a real compiler refuses or gets wrong. The code that rfverify emits must have none."""

from enum import Enum


class Pitfall(Enum):
    SINGLE_PASS = "matiec skips a FOR loop that should run once"
    ANONYMOUS_ARRAY = "matiec assigns a whole array only if both sides have the same named TYPE"
    TEMPORARY_ARRAY = "matiec writes broken C for an array in VAR_TEMP"
    STRING_LENGTH = "matiec and STruC++ refuse STRING[n]"
    DIGIT_AFTER_ESCAPE = "matiec takes a hexadecimal digit after $hh as part of the escape"
    COMMENT_IN_STRING = "STruC++ takes (* in a string for the start of a comment"
    NEGATED_LOGIC = "STruC++ writes broken C++ for NOT over AND or OR; compare with FALSE"
    UNTYPED_REAL = "matiec computes in LREAL where a literal lacks REAL#"
    SIGNED_TYPED_LITERAL = "STruC++ refuses a sign after REAL#; put it before"
    UNTYPED_LARGE_INTEGER = "STruC++ needs a type before an initial value whose size is 2^31 or more"
    EXTREME_LREAL = "matiec checks constants in REAL's precision, so one next to LREAL's ends overflows"
    INITIAL_EXPRESSION = "matiec takes only a literal as an initial value"
    FORWARD_REFERENCE = "matiec needs a type, function or block to be declared before its use"
    CONFIGURATION_BESIDE_BLOCK = (
        "TwinCAT has no CONFIGURATION, so it cannot share a file with a function block"
    )
    FRACTION_OF_MILLISECOND = "TIME counts whole milliseconds in CODESYS, TwinCAT and SCL"

    @property
    def message(self) -> str:
        return f"not portable: {self.value}"
