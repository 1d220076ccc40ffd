"""How a caller reads the constants that emitted code exports. Drivers print them, and testbenches compare them."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rfverify.generators.languages import Language

Values = Mapping[str, int | float | tuple[bytes, ...]]
"""By name, a number or a list of texts in UTF-8. They come from the oracle, never from a `Program`."""


class Export(NamedTuple):
    name: str
    expression: str
    """In Rust, Python, MATLAB and Structured Text, it follows the name of the module, `info` or the block."""
    is_list: bool


class Check(NamedTuple):
    what: str
    condition: str
    """True if the constant is right."""
    is_text: bool


def exports(language: Language, code_name: str, values: Values) -> list[Export]:
    return [_export(language, code_name, name, value) for name, value in values.items()]


def _export(language: Language, code_name: str, name: str, value: object) -> Export:
    upper, lower, is_list = f"{code_name.upper()}_{name}", name.lower(), isinstance(value, tuple)
    method = name[0].lower() + name.title().replace("_", "")[1:-1]  # CLASS_LABELS becomes classLabel.
    expressions = {
        "c": f"{code_name}_{lower}" if is_list else upper,
        "cpp": f"{code_name}::{lower}",
        "rust": f"::{name}",
        "java": language.stem(code_name) + (f"::{method}" if is_list else f".{name}"),
        "python": f'["{name}"]',
        "matlab": f".{lower}",
        "st": f".{lower}",
        "vhdl": f"work.{code_name}_pkg.{name}",
        "sv": f"{code_name}_pkg::{name}",
        "verilog": f"`{upper}",
    }
    return Export(name, expressions[language.name], is_list)


class _Words(NamedTuple):
    """A testbench's conditions, as formats."""

    number: str = "{constant} == {value}"
    length: str = ""
    text: str = ""
    escape: str = "\\{:03o}"
    """For one byte of a text."""


_WORDS = {
    "c": _Words(
        length="sizeof {constant} / sizeof {constant}[0] == {value}",
        text='strcmp({constant}[{index}], "{value}") == 0',
    ),
    "cpp": _Words(length="{constant}.size() == {value}", text='strcmp({constant}[{index}], "{value}") == 0'),
    "rust": _Words(
        "model{constant} == {value}",
        "model{constant}.len() == {value}",
        'model{constant}.get({index}).map(|text| text.as_bytes()) == Some(b"{value}")',
        "\\x{:02x}",
    ),
    "java": _Words(length="hasLength({constant}, {value})", text='hasBytes({constant}, {index}, "{value}")'),
    "python": _Words(
        "model{constant} == {value}",
        "len(model{constant}) == {value}",
        'ascii(model{constant}[{index}]) == "{value}"',
    ),
    "matlab": _Words(
        "info{constant} == {value}",
        "numel(info{constant}) == {value}",
        "has_bytes_(info{constant}{{{index} + 1}}, sprintf('{value}'))",
    ),
    "st": _Words("core{constant} = {value}", text="core{constant}[{index}] = '{value}'", escape="${:02X}"),
    "vhdl": _Words("{constant} = {value}"),
    "verilog": _Words("{constant} === {value}"),
    "sv": _Words("{constant} === {value}"),
}


def checks(language: Language, code_name: str, values: Values) -> Iterator[Check]:
    """The values are spelt here and not by literals.py, so that a fault in that cannot cancel itself out."""
    words = _WORDS[language.name]
    for name, constant, _ in exports(language, code_name, values):
        value = values[name]
        if isinstance(value, tuple):
            if words.length:
                condition = words.length.format(constant=constant, value=len(value))
                yield Check(f"the length of {name}", condition, is_text=True)
            for index, text in enumerate(value):
                is_plain = re.fullmatch(rb"[\w .-]*", text)
                spelt = text.decode() if is_plain else "".join(map(words.escape.format, text))
                condition = words.text.format(constant=constant, index=index, value=spelt)
                yield Check(f"{name}[{index}]", condition, is_text=True)
        elif not (language.name == "st" and name.startswith("SAMPLING_TIME")):  # No other block can see that.
            spelt = repr(value)
            if name == "SAMPLING_TIME_NS":  # A plain integer has only 32 bits.
                digits = f"{value:016x}"
                spelt = (
                    f'unsigned\'(x"{digits}")' if language.hdl == "vhdl" else f"{4 * len(digits)}'h{digits}"
                )
            yield Check(name, words.number.format(constant=constant, value=spelt), is_text=False)
