"""Turn a column of category labels into their indices."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.model.columns import shown
from rfverify.samples.columns import Columns, listed
from rfverify.samples.notation import number

Label = str | int | float
_UNSEEN, _UNCLEAR = -1, -2


def indices(
    columns: Columns, column: int, labels: Sequence[Label], *, is_array: bool
) -> tuple[Floats, list[str], bool]:
    """The feature's values, what to tell the user, and whether the column holds labels and not those values already."""
    cells, which = columns.cells(column)
    name, known = columns.shown([column]), _spellings(labels, columns.is_text)
    if columns.is_text:
        cells = [_read(cell, known) for cell in cells]
        if _has_text(cells) and not _has_text(labels):  # Decimal commas, or else a slip to report.
            numbers, which = np.unique(columns.numbers([column])[:, 0], return_inverse=True)
            cells = numbers.tolist()
    present = [cell for cell in cells if isinstance(cell, str) or not math.isnan(cell)]
    unseen = [cell for cell in present if cell not in known]
    no_index = [cell for cell in present if cell not in range(_UNSEEN, len(labels))]
    labels_are_words = all(isinstance(label, str) for label in known)

    if not _has_text(present) and (labels_are_words or (is_array and unseen)):
        if no_index and not is_array:
            raise InputError(
                f"column {name}: {shown(no_index[0])} is not one of {listed(labels)}, nor an index of one"
            )
        notes = (
            []
            if labels_are_words
            else [f"column {name} is read as indices, since {shown(unseen[0])} is no category"]
        )
        return np.array(cells, dtype=np.float64)[which], notes, False
    if is_array and not no_index and any(known[cell] != cell for cell in present):
        raise InputError(
            f"column {name} could hold the categories {listed(labels)} or their indices; "
            "give the categories in a data frame"
        )
    found = {cell: known.get(cell, _UNSEEN) for cell in present}
    if unclear := [cell for cell in present if found[cell] == _UNCLEAR]:
        raise InputError(f"column {name}: {shown(unclear[0])} could be more than one of {listed(labels)}")
    notes = [f"column {name} has categories that the model has not seen: {listed(unseen)}"] if unseen else []
    return np.array([found.get(cell, math.nan) for cell in cells], dtype=np.float64)[which], notes, True


def label_indices(cells: Sequence[Label], labels: Sequence[Label], *, in_text: bool) -> list[int]:
    """The index of the label that each cell spells. It is negative where that is none, or more than one."""
    known = _spellings(labels, in_text)
    return [known.get(_read(cell, known) if isinstance(cell, str) else cell, _UNSEEN) for cell in cells]


def _has_text(cells: Sequence[Label]) -> bool:
    return any(isinstance(cell, str) for cell in cells)


def _spellings(labels: Sequence[Label], in_text: bool) -> dict[Label, int]:
    """The index of each label, and of its other forms."""
    texts = [(label, index) for index, label in enumerate(labels) if isinstance(label, str)]
    # A spreadsheet saves the label "01" as 1, and in a text file spaces around a cell mean nothing.
    others: list[tuple[Label, int]] = [
        (value, index)
        for text, index in texts
        if (value := number(text, ".")) is not None and not math.isnan(value)
    ]
    others += [(text.strip(), index) for text, index in texts if in_text]
    counts = Counter(form for form, _ in others)
    clear = {form: index if counts[form] == 1 else _UNCLEAR for form, index in others}
    return clear | {label: index for index, label in enumerate(labels)}


def _read(cell: str, known: dict[Label, int]) -> Label:
    """A text file's cell as a label or a number. NA is a missing value unless it is a label."""
    cell = cell if cell in known else cell.strip()
    value = None if "," in cell or (cell and cell in known) else number(cell, ".")
    return cell if value is None else value
