"""Open the kinds of file that samples are kept in. Each library is loaded only for its own kind."""

import bz2
import gzip
import io
import lzma
import math
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.reading import MAX_FILE_BYTES, as_utf8, one_line
from rfverify.model.columns import shown
from rfverify.model.forest import Forest
from rfverify.samples.arrays import array_columns, picked
from rfverify.samples.columns import Columns, listed
from rfverify.samples.formulas import with_uncalculated_marked
from rfverify.samples.names import match_columns
from rfverify.samples.sheets import Sheets

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".parq", ".pq")
VARIABLES = (".npz", ".mat")
_PACKED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MATLAB_NUMBERS = {
    "double",
    "single",
    "logical",
    *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
}
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MATLAB_ADVICE = "save a matrix with -v7, or write a table with parquetwrite or writetable"


@contextmanager
def _opening(path: Path, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise InputError(
            f"it is damaged, or not a {path.suffix} file of numbers ({one_line(error)}){advice}"
        ) from None


def _require_room(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"unpacked, it is over the limit of {MAX_FILE_BYTES // 2**30} GiB")


def read_table_text(path: Path, encoding: str | None) -> bytes:
    unpack = _PACKED.get(path.suffix.lower())
    data = _unpacked(path, unpack) if unpack else path.read_bytes().rstrip(b"\x1a")  # DOS ends a file so.
    return data if data.isascii() and not encoding else as_utf8(data, encoding)


def _unpacked(path: Path, unpack: Callable[[Path], Any]) -> bytes:
    data = io.BytesIO()
    with _opening(path), unpack(path) as file:
        while block := file.read(2**22):
            data.write(block)
            _require_room(data.tell())
    return data.getvalue()


def read_sheet(path: Path, name: str | None) -> Sheets:
    """The named worksheet, or else all that have cells."""
    from python_calamine import CalamineWorkbook

    marked = None
    with _opening(path):
        if zipfile.is_zipfile(path):
            _require_room(_unzipped_size(path))
            marked = with_uncalculated_marked(path)
    with _opening(path), CalamineWorkbook.from_object(marked or path) as book:
        names = book.sheet_names if name is None else [_pick(book.sheet_names, name, "sheet")]
        read = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    if not (sheets := {name: sheet for name, sheet in read.items() if sheet.height}):
        raise InputError("it is empty")
    return sheets


def _pick(names: Sequence[str], name: str | None, kind: str) -> str:
    if name is None and len(names) > 1:
        raise InputError(f"it has the {kind}s {listed(names)}; choose one with --table")
    if name is not None and name not in names:
        raise InputError(f"it has no {kind} {shown(name)}, only {listed(names)}")
    return names[0] if name is None else name


def _unzipped_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def read_parquet(path: Path, forest: Forest) -> Columns:
    from pyarrow.parquet import ParquetFile

    with _opening(path), ParquetFile(path) as file:
        _require_room(8 * file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
        index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    margins = frozenset(at for at, name in enumerate(table.column_names) if name in index)
    return replace(array_columns(table, forest.feature_count), margins=margins)


def read_npy(path: Path, forest: Forest) -> Columns:
    with _opening(path):  # Mapped, so that a header which overstates the size allocates nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    return array_columns(array, forest.feature_count)


def read_variables(path: Path, name: str | None, forest: Forest, wanted: Collection[str]) -> Columns:
    """One array of a .npz or .mat file, or else its vectors as columns. `wanted` are names of columns."""
    is_mat = path.suffix.lower() == ".mat"
    with _opening(path, "; from Octave, save it with -v7" if is_mat else ""):
        variables = _mat_variables(path) if is_mat else _npz_variables(path)
    if name is not None:  # A struct's name stands for its fields.
        fields = {
            key.removeprefix(f"{name}."): value
            for key, value in variables.items()
            if key.startswith(f"{name}.")
        }
        variables = fields or {name: variables[_pick(list(variables), name, "variable")]}
    arrays = {key: value for key, value in variables.items() if value is not None}
    if not arrays:
        raise InputError(f"it has no array of numbers{f'; {_MATLAB_ADVICE}' if is_mat else ''}")
    vectors = {key: value.ravel() for key, value in arrays.items() if _is_vector(value)}
    header = [key.rpartition(".")[2] if is_mat else key for key in vectors]
    if wanted and None not in match_columns(header, list(wanted)):
        return _from_vectors(header, list(vectors.values()))
    # A variable that cannot be read, such as a MATLAB table, may well be the one that is meant.
    matrices = [key for key in variables if key not in vectors] or list(vectors)
    if len(matrices) > 1 and vectors.keys() == variables.keys():  # Their order in the file means nothing.
        raise InputError(
            f"it has the vectors {listed(matrices)}; name the features in --columns, or one in --table"
        )
    if (array := arrays.get(key := _pick(matrices, None, "variable"))) is None:
        raise InputError(f"{shown(key)} is not an array of numbers; {_MATLAB_ADVICE}")
    columns = array_columns(
        vectors.get(key, array) if forest.feature_count == 1 else array, forest.feature_count
    )
    if array.ndim == 2 and array.shape[0] == forest.feature_count:
        columns = replace(columns, hint="; if each column is a sample, transpose it")
    return columns.noting(f"read the variable {shown(key)}") if len(variables) > 1 else columns


def _is_vector(array: Any) -> bool:
    return (
        isinstance(array, np.ndarray) and not array.dtype.names and array.size == max(array.shape, default=1)
    )


def _from_vectors(header: list[str], vectors: list[Any]) -> Columns:
    used: dict[int, str] = {}

    def pick(at: int) -> Any:
        used.setdefault(len(vectors[at]), header[at])
        if len(used) > 1:
            raise InputError(f"the vectors {listed(list(used.values()))} do not have the same length")
        return vectors[at]

    return picked(header, len(header), pick)


def _npz_variables(path: Path) -> dict[str, Any]:
    _require_room(_unzipped_size(path))
    with np.load(path) as arrays:
        if {"format", "shape", "data"} <= {*arrays}:
            from scipy.sparse import load_npz

            _require_room(8 * math.prod(arrays["shape"].tolist()))
            return {"matrix": load_npz(path)}
        found = {}
        for name in arrays:
            with suppress(ValueError):  # Python objects, such as a list of names, would need unpickling.
                found[name] = arrays[name]
        return dict.fromkeys(arrays) | found


def _mat_variables(path: Path) -> dict[str, Any]:
    """Arrays by name, with a struct's fields as `name.field`. What cannot be read is None; text is left out."""
    from scipy.io import loadmat

    with path.open("rb") as start:
        head = start.read(520)
    if _HDF5_SIGNATURE in (head[:8], head[512:]):  # v7.3 puts a header of 512 bytes before it.
        if not find_spec("h5py"):
            raise InputError(
                "a v7.3 file needs the Python package h5py, which is not installed; save it with -v7, "
                "or run `pip install h5py`, which is easiest on Python 3.14 or older"
            )
        import h5py

        with h5py.File(path) as file:
            return dict(_hdf5_variables(file))
    found: dict[str, Any] = {}
    for name, value in loadmat(path, appendmat=False).items():
        if name.startswith("__"):
            continue
        is_struct = type(value) is np.ndarray and value.dtype.names and value.size == 1
        found |= (
            {f"{name}.{field}": value[field].item() for field in value.dtype.names}
            if is_struct
            else {name: value}
        )
    _require_room(8 * sum(math.prod(value.shape) for value in found.values()))
    return {
        name: value if value.dtype.kind in "biufc" else None
        for name, value in found.items()
        if value.dtype.kind != "U"
    }


def _hdf5_variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """MATLAB's v7.3 files, which hold each array transposed."""
    for name, item in group.items():
        kind = item.attrs.get("MATLAB_class", b"").decode()
        if kind == "struct" and not prefix:
            yield from _hdf5_variables(item, f"{name}.")
        elif kind in _MATLAB_NUMBERS and hasattr(item, "shape") and not item.dtype.names:
            _require_room(8 * item.size)
            # An empty array is stored as its dimensions.
            yield prefix + name, np.empty((0, 0)) if item.attrs.get("MATLAB_empty") else item[()].T
        elif kind != "char" and not name.startswith("#"):
            yield prefix + name, None
