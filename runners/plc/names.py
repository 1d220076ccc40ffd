"""Which identifiers may be declared."""

import re
from collections.abc import Container

from rfverify.runners.plc.errors import Token, error_at

# The words of the whole standard, not only of the subset: a name must suit any PLC compiler.
# Those that grammar.lark uses never get this far.
_TYPES = """
    BOOL SINT INT DINT LINT USINT UINT UDINT ULINT REAL LREAL BYTE WORD DWORD LWORD STRING WSTRING CHAR WCHAR
    TIME LTIME DATE LDATE TIME_OF_DAY LTIME_OF_DAY TOD LTOD DATE_AND_TIME LDATE_AND_TIME DT LDT
"""
_KEYWORDS = """
    ABSTRACT ACTION ANY ANY_BIT ANY_CHAR ANY_CHARS ANY_DATE ANY_DERIVED ANY_DURATION ANY_ELEMENTARY ANY_INT
    ANY_MAGNITUDE ANY_NUM ANY_REAL ANY_SIGNED ANY_STRING ANY_UNSIGNED AT CLASS CONTINUE EN END_ACTION
    END_CLASS END_INTERFACE END_METHOD END_NAMESPACE END_REPEAT END_STEP END_STRUCT END_TRANSITION END_TYPE
    ENO EXTENDS F_EDGE FINAL FROM IMPLEMENTS INITIAL_STEP INTERFACE INTERNAL METHOD NAMESPACE NON_RETAIN NULL
    OVERLAP OVERRIDE PRIVATE PROTECTED PUBLIC R_EDGE READ_ONLY READ_WRITE REF REF_TO REPEAT RETAIN SINGLE STEP
    STRUCT SUPER THIS TRANSITION TYPE UNTIL USING VAR_ACCESS VAR_CONFIG VAR_EXTERNAL VAR_GLOBAL VAR_IN_OUT
"""
_FUNCTIONS_AND_BLOCKS = """
    ABS SQRT LN LOG EXP SIN COS TAN ASIN ACOS ATAN ATAN2 ADD MUL SUB DIV EXPT MOVE TRUNC SHL SHR ROL ROR
    SEL MAX MIN LIMIT MUX GT GE EQ LE LT NE LEN LEFT RIGHT MID CONCAT INSERT DELETE REPLACE FIND
    ADD_TIME ADD_TOD_TIME ADD_DT_TIME SUB_TIME SUB_DATE_DATE SUB_TOD_TIME SUB_TOD_TOD SUB_DT_TIME SUB_DT_DT
    MUL_TIME DIV_TIME MULTIME DIVTIME CONCAT_DATE CONCAT_TOD CONCAT_DT CONCAT_DATE_TOD SPLIT_DATE SPLIT_TOD
    SPLIT_DT DAY_OF_WEEK IS_VALID IS_VALID_BCD LOWER_BOUND UPPER_BOUND TO_BIG_ENDIAN TO_LITTLE_ENDIAN
    FROM_BIG_ENDIAN FROM_LITTLE_ENDIAN SR RS R_TRIG F_TRIG CTU CTD CTUD TP TON TOF
"""
_RESERVED = frozenset((_TYPES + _KEYWORDS + _FUNCTIONS_AND_BLOCKS).lower().split())
_ANY_TYPE = "|".join(_TYPES.lower().split())
_CONVERSION = re.compile(rf"(({_ANY_TYPE})_)?(to|trunc|to_bcd|bcd_to)_({_ANY_TYPE})")


def is_reserved(name: str) -> bool:
    return name.lower() in _RESERVED or _CONVERSION.fullmatch(name.lower()) is not None


def new_name(token: Token, *taken: Container[str]) -> str:
    """Check a name that is being declared, and return it in lower case."""
    name = token.lower()
    if is_reserved(name):
        raise error_at(token, f"'{token}' is reserved by the standard")
    if "__" in name or name.endswith("_"):
        raise error_at(token, f"'{token}' has a double or trailing underscore")
    if any(name in names for names in taken):
        raise error_at(token, f"'{token}' is already declared")
    return name


def undeclared(token: Token, what: str) -> Exception:
    if is_reserved(token):
        return error_at(token, f"'{token}' is not supported as a {what}")
    return error_at(token, f"'{token}' is not a declared {what}")
