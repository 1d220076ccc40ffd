"""The one error that compiling or running Structured Text raises, and the token that it points at."""


class Token(str):
    __slots__ = ("column", "line", "type")
    type: str
    """The name of its terminal in grammar.lark."""
    line: int
    column: int
    # Lark copies these from the last token to the end of the text.
    start_pos = end_pos = end_line = end_column = None

    def part(self, kind: str, text: str) -> "Token":
        """Errors about it point at the whole."""
        part = Token(text)
        part.type, part.line, part.column = kind, self.line, self.column
        return part


class StError(Exception):
    """A fault at a line and column of the source, both counted from 1."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message, line, column)
        self.message = message
        self.line = line
        self.column = column

    def __str__(self) -> str:
        return f"{self.line}:{self.column}: {self.message}"


def error_at(token: Token, message: str) -> StError:
    return StError(message, token.line, token.column)
