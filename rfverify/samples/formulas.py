"""Formulas that no spreadsheet program has calculated. A script saves them as blank or as 0."""

import io
import re
import zipfile
from pathlib import Path

UNCALCULATED = "#UNCALCULATED!"
_FORMULA = re.compile(rb"<c\b([^>/]*)><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v>0?</v>)?</c>")


def with_uncalculated_marked(path: Path) -> io.BytesIO | None:
    """A copy of a zipped workbook in which those cells hold `UNCALCULATED`. None if it has none."""
    with zipfile.ZipFile(path) as book:
        names = book.namelist()
        # Scripts ask for this, and a spreadsheet program that saves the file takes it out.
        if "xl/workbook.xml" not in names or b'fullCalcOnLoad="1"' not in book.read("xl/workbook.xml"):
            return None
        parts = {name: book.read(name) for name in names}
    if not any(map(_FORMULA.search, parts.values())):
        return None
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as marked:
        for name, content in parts.items():
            marked.writestr(name, _FORMULA.sub(_marked, content))
    return io.BytesIO(copy.getvalue())


def _marked(cell: re.Match[bytes]) -> bytes:
    place = re.sub(rb' t="\w*"', b"", cell[1])
    return b'<c%s t="inlineStr"><is><t>%s</t></is></c>' % (place, UNCALCULATED.encode())
