"""Cut source text into the terminals of grammar.lark, several times as fast as Lark's own lexer."""

import re
from collections.abc import Iterator
from itertools import accumulate

from lark.common import LexerConf
from lark.lexer import Lexer

from rfverify.runners.plc.errors import Token, error_at

_BLANKS = " \t\r\n"


class Scanner(Lexer):
    def __init__(self, grammar: LexerConf) -> None:
        terminals = sorted(grammar.terminals, key=lambda one: (-one.priority, -one.pattern.max_width))
        self._fixed = {one.pattern.value: one.name for one in terminals if one.pattern.type == "str"}
        patterns = {one.name: one.pattern.to_regexp() for one in terminals if one.pattern.type == "re"}
        # A keyword is matched as a NAME and then looked up, so it can never pass as a name.
        patterns["symbol"] = "|".join(re.escape(text) for text in self._fixed if not text.isidentifier())
        patterns["stray"] = "."
        choices = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items())
        self._token = re.compile(f"[{_BLANKS}]*(?:{choices})", re.ASCII)

    def lex(self, text: str) -> Iterator[Token]:  # type: ignore[override]  # Lark gives a custom lexer the text.
        line_ends = accumulate(len(line) + 1 for line in text.split("\n"))
        line = line_start = line_end = 0
        for match in self._token.finditer(text.rstrip(_BLANKS)):
            kind = match.lastgroup or ""
            token, start = Token(word := match[kind]), match.start(kind)
            while start >= line_end:
                line, line_start, line_end = line + 1, line_end, next(line_ends)
            token.line, token.column = line, start - line_start + 1
            if kind == "COMMENT":
                _check_comment(token)
            elif kind == "stray":
                raise error_at(
                    token, "string is not closed" if word == "'" else f"unexpected character {word!r}"
                )
            else:
                token.type = self._fixed.get(word.upper(), kind)
                yield token


def _check_comment(token: Token) -> None:
    if not token.endswith("*)", 2):
        raise error_at(token, "comment is not closed")
    if "(*" in token[2:-1]:
        raise error_at(token, "comment holds another '(*', and compilers disagree on whether comments nest")
