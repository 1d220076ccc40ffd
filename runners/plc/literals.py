"""The values of number, duration and string tokens."""

import re
from fractions import Fraction

from rfverify.runners.plc.errors import Token, error_at

# Well below the length at which Python refuses to convert digits.
MAX_LITERAL_LENGTH = 400

_DIGITS = r"\d+(?:_\d+)*"
_INTEGER = re.compile(_DIGITS)
_REAL = re.compile(rf"({_DIGITS}\.{_DIGITS})(?:[eE][+-]?\d{{1,9}})?")
_BASED = re.compile(r"2#[01](_?[01])*|8#[0-7](_?[0-7])*|16#[\dA-F](_?[\dA-F])*", re.IGNORECASE)

_SECONDS_PER_UNIT = {
    "d": Fraction(86400),
    "h": Fraction(3600),
    "m": Fraction(60),
    "s": Fraction(1),
    "ms": Fraction(1, 10**3),
    "us": Fraction(1, 10**6),
    "ns": Fraction(1, 10**9),
}
# Units come largest first, and only the last may have a fraction.
_DURATION = re.compile(
    r"-?(?=\d)"
    + "".join(rf"(?:({_DIGITS}(?:\.{_DIGITS}(?={unit}$))?){unit}(?:_(?=\d))?)?" for unit in _SECONDS_PER_UNIT)
)

_ESCAPES = {"$": "$", "'": "'", "L": "\n", "N": "\n", "P": "\f", "R": "\r", "T": "\t"}


def number(token: Token) -> int | float:
    _check_length(token)
    if real := _REAL.fullmatch(token):
        value = float(token)
        # The digits decide what is zero, because 1.0E-999 also converts to 0.0.
        if not 1e-38 <= value <= 1e38 and real[1].strip("0._"):
            raise error_at(token, f"real literal {token} is outside 1.0E-38..1.0E+38")
        return value
    if _INTEGER.fullmatch(token):
        return int(token)
    if _BASED.fullmatch(token):
        base, digits = token.split("#")
        return int(digits, int(base))
    hint = "" if "#" in token else ": a real literal needs digits on both sides of its point"
    raise error_at(token, f"malformed number {token}{hint}")


def duration(token: Token) -> Fraction:
    """The exact number of seconds."""
    _check_length(token)
    text = token.partition("#")[2].lower()
    parts = _DURATION.fullmatch(text)
    if not parts:
        raise error_at(token, f"malformed duration {token}")
    seconds = Fraction(0)
    for count, unit in zip(parts.groups(), _SECONDS_PER_UNIT.values(), strict=True):
        if count:
            seconds += Fraction(count.replace("_", "")) * unit
    return -seconds if text.startswith("-") else seconds


def string(token: Token) -> str:
    """One character, of code 0 to 255, for each byte of the string."""

    def unescape(escape: re.Match[str]) -> str:
        code = escape[1].upper()
        if len(code) == 2:
            return chr(int(code, 16))
        if code not in _ESCAPES:
            raise error_at(token, f"unknown escape {escape[0]} in a string")
        return _ESCAPES[code]

    if not (token.isascii() and token.isprintable()):
        raise error_at(token, "a string holds only printable ASCII: write other bytes as $hh")
    return re.sub(r"\$([0-9A-Fa-f]{2}|.)", unescape, token[1:-1])


def _check_length(token: Token) -> None:
    if len(token) > MAX_LITERAL_LENGTH:
        raise error_at(token, f"literal is longer than {MAX_LITERAL_LENGTH} characters")
