"""Take plain Structured Text from a file in any dialect."""

from pathlib import PurePath

from rfverify.runners.plc import plcopen, scl
from rfverify.runners.plc.units import Dialect

_READERS = {".xml": plcopen.read, ".scl": scl.read}


def plain_text(file_name: str, content: str) -> tuple[str, Dialect]:
    """The text, and the dialect whose extensions it may use."""
    reader = _READERS.get(PurePath(file_name).suffix)
    return reader(content) if reader else (content, "")
