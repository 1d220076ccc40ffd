"""Columns of samples from any source, and which of them are the forest's features."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.common.errors import InputError
from rfverify.common.text import counted
from rfverify.model.columns import shown
from rfverify.model.forest import Forest
from rfverify.samples.names import are_default_names, is_index_name, match_columns, name_key, split_unit


@dataclass(frozen=True)
class Columns:
    """What files, arrays and data frames have in common."""

    header: Sequence[str] | None
    count: int
    numbers: Callable[[Sequence[int]], Floats]
    cells: Callable[[int], tuple[Sequence[Any], Any]]
    """A column, as `distinct` gives it."""
    place: Callable[[int], str] = "row {}".format
    margins: frozenset[int] = frozenset()
    """Columns that are not samples unless they are named: blank ones, and a stored index."""
    notes: tuple[str, ...] = ()
    hint: str = ""
    dtypes: Callable[[Sequence[int]], Sequence[Any]] | None = None
    """One for each of these columns."""
    sparse: bool = False
    in_memory: Callable[[int], Any] | None = None
    """A column as the user's own code would hand it to the model. What a file's gaps become depends on its reader."""

    @property
    def is_text(self) -> bool:
        return self.dtypes is None

    def noting(self, *notes: str) -> "Columns":
        return replace(self, notes=(*self.notes, *notes))

    def shown(self, columns: Sequence[int]) -> str:
        return listed([(self.header[column] if self.header else "") or column + 1 for column in columns])


@dataclass(frozen=True)
class Choice:
    """The columns that the user named."""

    features: Sequence[str] = ()
    dropped: Sequence[str] = ()
    time: Sequence[str] = ()
    expected: Sequence[str] = ()


def distinct(cells: Iterable[Hashable]) -> tuple[list[Any], Any]:
    """The different cells, and which of them each row holds."""
    seen: dict[Hashable, int] = {}
    which = [seen.setdefault(cell, len(seen)) for cell in cells]
    return list(seen), np.array(which, dtype=np.intp)


def listed(names: Sequence[object]) -> str:
    return ", ".join(map(shown, names[:8])) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def choose(columns: Columns, forest: Forest, choice: Choice) -> tuple[list[int], list[int], list[str]]:
    """The features' columns, the time's column if there is one, and what to tell the user."""
    if choice.features and choice.dropped:
        raise InputError("give --columns or --drop-columns, not both")
    clock = _given(columns, choice.time, "the time")
    dropped = _given(columns, choice.dropped, "--drop-columns")
    aside = {*clock, *dropped, *expected_columns(columns, choice)}
    kept = [column for column in range(columns.count) if column not in aside]
    header, names, notes = columns.header, forest.feature_names, []
    if choice.features:
        features = _chosen(columns, forest, choice.features)
    elif header and names and not _only_counted(columns, kept, names):
        places = _named([header[at] for at in kept], names, "the model's feature", "; --columns names others")
        features = [kept[place] for place in places]
        if with_unit := [
            at for at, name in zip(features, names, strict=True) if name_key(header[at]) != name_key(name)
        ]:
            notes.append(f"units are not converted: {columns.shown(with_unit)}")
    else:
        features = _in_order(columns, forest.feature_count, kept)
        if header and names:
            notes.append(f"the headings only count the columns, so they are taken as {listed(names)}")
        elif header and not _only_counted(columns, kept, ()):
            notes.append(
                f"the model has no feature names, so these columns are taken in order: {columns.shown(features)}"
            )
        elif names and columns.is_text:
            notes.append(f"there is no header, so the columns are taken as {listed(names)}")
    if ignored := sorted({*kept} - {*features, *columns.margins}):
        notes.append(f"ignored {'columns' if ignored[1:] else 'column'} {columns.shown(ignored)}")
    return features, clock, notes


def expected_columns(columns: Columns, choice: Choice) -> list[int]:
    return _given(columns, choice.expected, "--expected")


def _only_counted(columns: Columns, kept: list[int], names: Sequence[str]) -> bool:
    header = columns.header or ()
    headings = [header[at] for at in kept if at not in columns.margins and not is_index_name(header[at])]
    return are_default_names(headings) and not {*map(name_key, header)} & {*map(name_key, names)}


def _named(header: Sequence[str], wanted: Sequence[str], role: str, advice: str = "") -> list[int]:
    if tuple(header) == tuple(wanted):  # Even where a name repeats.
        return list(range(len(wanted)))
    found = match_columns(header, wanted)
    if absent := [name for name, place in zip(wanted, found, strict=True) if place is None]:
        raise InputError(f"no column for {role} {listed(absent)}; the columns are {listed(header)}{advice}")
    return [place for place in found if place is not None]


def _given(columns: Columns, wanted: Sequence[str], role: str) -> list[int]:
    """Columns by name, or by number from 1. Where headings are numbers, a number is a heading."""
    header = columns.header
    if any(map(str.isdecimal, header or ())) or not all(map(str.isdecimal, wanted)):
        if header is None:
            raise InputError(f"there is no header, so no column is named {listed(wanted)}; count them from 1")
        return _named(header, wanted, role)
    places = [int(name[:20]) - 1 for name in wanted]
    if len({*places}) < len(places) or not all(0 <= place < columns.count for place in places):
        raise InputError(f"{role} needs different columns from 1 to {columns.count}, not {listed(wanted)}")
    return places


def _chosen(columns: Columns, forest: Forest, wanted: Sequence[str]) -> list[int]:
    if len(wanted) != forest.feature_count:
        has = counted(forest.feature_count, "feature")
        raise InputError(f"--columns names {counted(len(wanted), 'column')}, but the model has {has}")
    features = _given(columns, wanted, "--columns")
    names = forest.feature_names or ()
    keys = {*map(name_key, names)}
    for column, name in zip(features, names, strict=False):
        heading = columns.header[column] if columns.header else ""
        spellings = {name_key(heading), split_unit(heading)[0]}
        if spellings & keys and name_key(name) not in spellings:
            raise InputError(
                f"--columns puts {shown(heading)} in the place of {shown(name)}; keep the model's order"
            )
    return features


def _in_order(columns: Columns, wanted: int, kept: list[int]) -> list[int]:
    """The features' columns where names cannot say: all but the index and empty margins."""
    filled = [column for column in kept if column not in columns.margins]
    if columns.header:
        kept = filled
    elif filled and len(kept) > wanted:
        # A blank column between others is a missing value. After them, it is one if the model has room for it.
        first, end = kept.index(filled[0]), kept.index(filled[-1]) + 1
        kept = kept[first : end if first else max(wanted, end)]
    while columns.header and kept and is_index_name(name := columns.header[kept[0]]):
        if len(kept) == wanted and name and not name.startswith("Unnamed"):
            break  # A feature may be called "index" or "NO".
        del kept[0]
    if len(kept) != wanted:
        advice = "; with no names to match, name any target, index or time column in --drop-columns"
        raise InputError(
            f"{columns.place(0)} has {counted(len(kept), 'column')} of samples, but the model has "
            f"{counted(wanted, 'feature')}{advice if len(kept) > wanted else ''}{columns.hint}"
        )
    return kept
