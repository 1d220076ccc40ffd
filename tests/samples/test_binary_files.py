"""Parquet, workbooks, .npz, .mat and packed text give the numbers that were saved."""

import errno
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import rfverify
from rfverify.common.errors import InputError
from rfverify.samples import files
from rfverify.samples.loading import load_samples
from tests.samples.support import NAMES, VALUES, forest

ROWS = np.vstack([VALUES[:1], [np.nan] * 3, VALUES[1:], [0.1, 1e-300, 1 / 3]])
FRAME = pd.DataFrame(ROWS, columns=NAMES)
LABELS = np.arange(len(ROWS))


def save_hdf5(path, **variables):
    """The layout of MATLAB's -v7.3."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file.create_dataset(name, data=np.atleast_2d(array).T).attrs["MATLAB_class"] = np.bytes_("double")


WRITERS = {
    "s.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "s.csv.bz2": FRAME.to_csv,
    "s.csv.xz": FRAME.to_csv,
    "s.parquet": FRAME.to_parquet,
    "shuffled.parquet": FRAME.set_axis([5, 3, 9, 1, 0]).to_parquet,
    "unnamed.parquet": pd.DataFrame(ROWS).to_parquet,
    "s.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "indented.xlsx": lambda path: FRAME.to_excel(path, startrow=3),
    "s.npz": lambda path: np.savez_compressed(path, X=ROWS, y=LABELS),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(ROWS)),
    "s.mat": lambda path: scipy.io.savemat(path, {"X": ROWS, "y": LABELS, "site": "north", "rate": 10}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"log": {"X": ROWS, "y": LABELS}}),
    "v73.mat": lambda path: save_hdf5(path, X=ROWS, y=LABELS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_file_is_read_whole_or_refused_by_name(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    for features in (3, NAMES):
        np.testing.assert_array_equal(load_samples(path, forest(features)).values, ROWS)
    data = path.read_bytes()
    for damaged in (b"", b"a,b\n1,2\n", data[: len(data) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=rf"{name}: [^\n]+\Z"):
            load_samples(path, forest(3))


@pytest.mark.parametrize("name", ["s.csv.gz", "s.parquet", "s.xlsx", "s.npz", "s.mat", "v73.mat"])
def test_the_limit_holds_for_what_is_unpacked(name, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 50)
    with pytest.raises(InputError, match="unpacked, it is over the limit"):
        load_samples(tmp_path / name, forest(3))


def test_float32_stays_float32(tmp_path):
    FRAME.astype("float32").to_parquet(tmp_path / "s.parquet")
    scipy.io.savemat(tmp_path / "s.mat", {"X": ROWS.astype("float32")})
    assert {dtype.name for path in tmp_path.iterdir() for dtype in load_samples(path, forest(3)).dtypes} == {
        "float32"
    }


def test_a_formula_that_was_never_calculated_is_not_a_missing_value():
    pd.DataFrame({"a": [1, 2], "b": [3, "=A3*2"], "c": [5, 6]}).to_excel("s.xlsx", index=False)
    with pytest.raises(InputError, match=r"line 3, column 'b'.* is a formula with no stored result"):
        load_samples("s.xlsx", forest(3))
    assert load_samples("s.xlsx", forest(["a", "c"])).values.tolist() == [[1, 5], [2, 6]]


def test_a_sheet_is_chosen_and_its_errors_are_not_missing_values(tmp_path):
    book = openpyxl.Workbook()
    for title, cell in [("good", "#N/A"), ("bad", "#DIV/0!")]:
        sheet = book.create_sheet(title)
        for row in (["a", "b"], ["K", "Pa"], [1, cell], [True, 2.5]):
            sheet.append(row)
    book.save(path := tmp_path / "s.xlsx")
    np.testing.assert_array_equal(load_samples(path, forest(2), table="good").values, [[1, np.nan], [1, 2.5]])
    for table, cause in [
        (None, "sheets 'good', 'bad'; choose"),
        ("x", "no sheet 'x'"),
        ("bad", "line 3.*DIV/0"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_samples(path, forest(2), table=table)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("s.xlsx")
    return "s.xlsx"


DATA = [["a", "b", "c"], [1, 2, 3.5]]


@pytest.mark.parametrize("features", [3, ["a", "b", "c"]])
@pytest.mark.parametrize(
    "about",
    [
        [["Measured in March."]],
        [["Version", 2], ["Rows", 1]],
        [["Column", "Unit", "Meaning"], ["a", "-", "Ratio"], ["b", "K", "Inlet"]],
    ],
)
def test_a_sheet_that_cannot_hold_samples_is_passed_over(about, features):
    samples = load_samples(workbook(About=about, Data=DATA, Notes=about), forest(features))
    assert samples.values.tolist() == [[1, 2, 3.5]]
    assert samples.notes[0] == "read the sheet 'Data'; too few columns or no values in 'About', 'Notes'"


@pytest.mark.parametrize(
    "other",
    [
        [[4, 5, 6]],
        [["x", "y", "z"], ["4,5", "oops", None]],
        [["a", "b", "c"], ["=1+1"] * 3],
        [["a", "b", "c"], ["#DIV/0!"] * 3],
    ],
)
def test_a_faulty_sheet_of_samples_is_not_passed_over(other):
    with pytest.raises(InputError, match="the sheets 'Data', 'Other'; choose one with --table"):
        load_samples(workbook(About=[["Text"]], Data=DATA, Other=other), forest(["a", "b", "c"]))


def test_without_h5py_only_a_v73_file_is_refused(monkeypatch):
    save_hdf5("new.mat", X=ROWS)
    scipy.io.savemat("old.mat", {"X": ROWS})
    monkeypatch.setitem(sys.modules, "h5py", None)
    np.testing.assert_array_equal(load_samples("old.mat", forest(3)).values, ROWS)
    with pytest.raises(InputError, match=r"v7\.3 file needs .* h5py.* -v7, or run `pip install h5py`"):
        load_samples("new.mat", forest(3))


@pytest.mark.parametrize("name", ["s.npz", "s.mat", "v73.mat"])
def test_variables_are_never_guessed(name, tmp_path):
    def load(features, variables, **options):
        path = tmp_path / name
        save = {"s.npz": np.savez, "s.mat": lambda to, **all: scipy.io.savemat(to, all), "v73.mat": save_hdf5}
        save[name](path, **variables)
        return load_samples(path, forest(features), **options).values.tolist()

    vectors, matrices = {"b": [3, 4], "a": [1, 2]}, {"train": np.eye(2), "test": [[1, 3], [2, 4]]}
    assert load(["a", "b"], vectors | {"rate": 5}) == [[1, 3], [2, 4]]
    assert load(2, vectors, columns=["a", "b"]) == [[1, 3], [2, 4]]
    assert load(2, matrices, table="test") == [[1, 3], [2, 4]]
    assert load(1, vectors, table="b") == [[3], [4]]
    for features, variables, cause in [
        (2, vectors, "name the features in --columns"),
        (2, matrices, "choose one with --table"),
        (["a", "b"], vectors | {"b": [1, 2, 3]}, "same length"),
        (3, {"X": ROWS.T}, "transpose"),
    ]:
        with pytest.raises(InputError, match=cause):
            load(features, variables)


def test_the_command_and_the_api_take_the_options_and_text_loads_no_pandas(tmp_path):
    rfverify.save(forest(1), tmp_path / "m.json")
    (tmp_path / "s.csv").write_text("y,x\n1,NA\n\n2,0.5\n")
    assert len(rfverify.predict(tmp_path / "m.json", tmp_path / "s.csv", drop_columns="y").y) == 2
    command = [sys.executable, "-X", "importtime", "-m", "rfverify", "predict"]
    ran = subprocess.run(
        [*command, tmp_path / "m.json", tmp_path / "s.csv", "--columns", "x"], capture_output=True, text=True
    )
    assert ran.stdout.split() == ["y", "0.0", "0.0"]
    assert "pandas.core" not in ran.stderr


def test_a_full_disk_names_the_file_that_was_asked_for(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(OSError, match="No space left") as caught:
        rfverify.save(forest(1), tmp_path / "m.json")
    assert caught.value.filename == str(tmp_path / "m.json")
