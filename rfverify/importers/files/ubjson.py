"""Read UBJSON as XGBoost writes it.

The libraries do not serve: bjdata swaps the bytes of typed arrays, and py-ubjson misreads an empty list with a count.
"""

import struct
from typing import Any

_NUMBERS = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(data: bytes) -> Any:
    """The value, as `json.loads` would give it. Raises `ValueError`."""
    reader = _Reader(data)
    value = reader.value()
    if reader.position != len(data):
        raise ValueError(f"more follows the end, at byte {reader.position:,}")
    return value


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker == b"{":
            members = {}
            while not self._skip(b"}"):
                name = self._text()
                members[name] = self.value()
            return members
        if marker == b"[":
            return self._list()
        if marker == b"S":
            return self._text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._numbers(marker, 1)[0]

    def _list(self) -> list[Any]:
        marker = self._take(1) if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._count()
            return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]
        items = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _count(self) -> int:
        (count,) = self._numbers(self._take(1), 1)
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"{count} is no length, before byte {self.position:,}")
        return count

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        if marker not in _NUMBERS:
            raise ValueError(f"{marker!r} starts no value, before byte {self.position:,}")
        data = self._take(count * struct.calcsize(f">{_NUMBERS[marker]}"))
        return list(struct.unpack(f">{count}{_NUMBERS[marker]}", data))

    def _skip(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.position)
        self.position += found
        return found

    def _take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise ValueError(f"{size:,} more bytes should follow byte {start:,}")
        return self.data[start : self.position]
