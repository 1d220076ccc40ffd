"""Parse a file with its language's strict grammar, and check its comments."""

import re
import string
from functools import cache
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

Node = Tree[Token]

_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

# These change Verilator's warnings and speed, and nothing else.
_HARMLESS = re.compile(r" *verilator (lint_o(n|ff) [A-Z0-9_]+|no_inline_task) *")
# A pragma opens with a word that calls its tool.
_TOOL = re.compile(
    r"""
    ^[\W_]*(pragma|synth(esis)?|synopsys|synplify|syn(?=_)|rtl_synthesis|yosys|ghdl|psl|cadence|ambit|exemplar
           |mentor|altera|quartus|xilinx|vivado|lattice|vcs|verilator\w*|(?<=\$)s)(?![a-z])
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Vendors add their own words, so commands are sought too: by name, and by the shape of a switch.
_COMMAND = re.compile(
    r"""
    (translate|synthesis|compile)[\W_]*(off|on)\b | (full|parallel)[\W_]*case | read_comments_as_hdl | black_box
    | ^[^\w"]*([a-z0-9]+[^a-z0-9"]+){1,3}(?<!\bis\ )off[^\w"]*$
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Tools differ on whether these nest, expand a macro or join two lines.
_AMBIGUOUS = re.compile(r"/\*|\*/|`|\\(?= *$)")


class Refusal(Exception):
    """The file has something that is not admitted."""

    def __init__(self, where: Node | Token | int, what: str) -> None:
        super().__init__(what)
        while isinstance(where, Tree):
            where = next(where.scan_values(lambda child: isinstance(child, Token)), 1)
        self.line = where if isinstance(where, int) else where.line or 1


def parse(text: str, *, vhdl: bool) -> Node:
    if text.startswith("\ufeff"):
        raise Refusal(1, "not every tool reads a byte order mark; save the file as UTF-8 without one")
    try:
        return _parser("vhdl").parse(text.translate(_LOWER_CASE)) if vhdl else _parser("verilog").parse(text)
    except UnexpectedCharacters as error:
        found = re.match(r"(?s).[\w']{0,30}", text[error.pos_in_stream :])
        raise Refusal(error.line, f"{found and found[0]!r} is not admitted") from None
    except UnexpectedToken as error:
        what = f"{error.token.value!r} is not admitted here" if error.token.value else "the file ends early"
        raise Refusal(error.token, what) from None


@cache
def _parser(grammar: str) -> Lark:
    return Lark(
        Path(__file__).with_name(f"{grammar}.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        lexer_callbacks={"COMMENT": _admit_comment},
    )


def _admit_comment(comment: Token) -> Token:
    # A block keeps its last star, which a slash before it would make the start of another.
    inside = comment[2:-1] if comment.startswith("/*") else comment[2:]
    lines = [line.removesuffix("\r").replace("\t", " ") for line in inside.split("\n")]
    if _HARMLESS.fullmatch("\n".join(lines).removesuffix("*")):
        return comment
    first = comment.line or 1
    for number, line in enumerate(lines, start=first):
        # A carriage return or form feed ends a comment in some tools only.
        odd = [character for character in line if not character.isprintable()]
        if odd := odd or _AMBIGUOUS.findall(line.removesuffix("*")) or re.findall(r"/\*$", line):
            raise Refusal(number, f"tools differ on {odd[0]!r} in a comment; take it out")
        if tool := _TOOL.match(line):
            raise Refusal(number, f"a comment that opens with {tool[1]!r} may be a pragma; reword it")
    # To a tool, a line break in a block is a space like any other.
    for number, text in [*enumerate(lines, start=first), (first, " ".join(lines))]:
        if command := _COMMAND.search(text):
            raise Refusal(number, f"{command[0].strip(' *')!r} in a comment may be a pragma; reword it")
    return comment
