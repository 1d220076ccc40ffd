"""Patterns for the comments and strings of C, C++, Java and Rust. They need `re.DOTALL`.

Every kind of string must be here. A `/*` in one that was missing would hide the code that follows it.
"""

from functools import reduce

_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
# Rust's comments nest, and a pattern can follow that only to a fixed depth.
_NESTED = reduce(lambda inner, _: rf"/\*(?:(?!/\*|\*/).|{inner})*\*/", range(8), "(?!)")
COMMENTS = {"c": _COMMENT, "cpp": _COMMENT, "java": _COMMENT, "rust": rf"//[^\n]*|{_NESTED}"}

_QUOTE_CHARACTER = r"""'\\?"'"""
_STRING = _QUOTE_CHARACTER + r'|"(?:\\\r\n|\\.|[^"\\\r\n])*"'
_RAW_STRING = r'"(?:(?<=\bR")|(?<=\b[uUL]R")|(?<=\bu8R"))(?P<mark>[^\s()\\]*)\(.*?\)(?P=mark)"'
STRINGS = {
    "c": _STRING,
    "cpp": f"{_RAW_STRING}|{_STRING}",
    "java": r'"""(?:\\.|[^\\])*?"""|' + _STRING,
    "rust": _QUOTE_CHARACTER + r'|r(?P<mark>#*)".*?"(?P=mark)|"(?:\\.|[^"\\])*"',
}
