"""Numbers and text, spelt so that each compiler reads back the same bits and the same characters."""

import math
import re
from collections.abc import Callable

import numpy as np

from rfverify.model.numbers import FLOAT64, IntegerFormat, NumberFormat

Literal = Callable[[float, NumberFormat], str]


def decimal(
    infinity64: str,
    infinity32: str,
    float32_suffix: str | None = None,
    integer: Callable[[int, IntegerFormat], str] = lambda value, _: str(value),
) -> Literal:
    """Shortest round-trip digits. A language with no float32 literal gets the binary64 of equal value."""

    def literal(value: float, numbers: NumberFormat) -> str:
        if numbers is FLOAT64 and math.isfinite(value):  # By far the most common, so it is first.
            return repr(float(value))
        if isinstance(numbers, IntegerFormat):
            return integer(int(value), numbers)
        if math.isinf(value):
            return ("-" if value < 0 else "") + (infinity64 if numbers.bits == 64 else infinity32)
        if numbers.bits == 32 and float32_suffix is not None:
            return str(np.float32(value)) + float32_suffix
        return repr(float(value))

    return literal


def _wrapped(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def verilog_signed(value: int, bits: int) -> str:
    value = _wrapped(value, bits)
    if value == -(1 << bits - 1):  # Its magnitude does not fit, so the minus form would be positive.
        return f"{bits}'sh{-value:x}"
    return f"{'-' if value < 0 else ''}{bits}'sd{abs(value)}"


def verilog_unsigned(value: int, bits: int) -> str:
    return f"{bits}'d{value % (1 << bits)}"


def verilog_sized(value: int, bits: int, signed: bool) -> str:
    return verilog_signed(value, bits) if signed else verilog_unsigned(value, bits)


def vhdl_bits(value: int, bits: int) -> str:
    """A bit string: it has no 32-bit limit, as integers do, and costs nothing to simulate."""
    value %= 1 << bits
    return f'x"{value:0{bits // 4}X}"' if bits % 4 == 0 else f'"{value:0{bits}b}"'


def _escaped(text: str, escape_byte: Callable[[int], str]) -> str:
    """Only characters that mean nothing in any comment, string or trigraph are kept as they are."""
    return re.sub(r"[^A-Za-z0-9 _.,:;+=<>\[\]()-]", lambda m: "".join(map(escape_byte, _utf8(m[0]))), text)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", errors="replace")


def c_text(text: str) -> str:
    return '"' + _escaped(text, lambda byte: f"\\{byte:03o}") + '"'


def rust_text(text: str) -> str:
    plain = _utf8(text).decode()
    return '"' + re.sub(r'[^ -~]|["\\]', lambda m: f"\\u{{{ord(m[0]):x}}}", plain) + '"'


def java_text(text: str) -> str:
    """javac reads \\uXXXX before it reads strings, so ASCII is escaped in octal."""

    def escape(match: re.Match[str]) -> str:
        if ord(match[0]) < 128:
            return f"\\{ord(match[0]):03o}"
        units = match[0].encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    return '"' + re.sub(r'[^ -~]|["\\]', escape, text) + '"'


def matlab_text(text: str) -> str:
    if re.fullmatch(r"[ -~]*", text):
        return "'" + text.replace("'", "''") + "'"
    return f"native2unicode(uint8([{', '.join(map(str, _utf8(text)))}]), 'UTF-8')"


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]
