"""A sample file gives the clean file's numbers, or a message that names the line and the cause."""

import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from rfverify.common.errors import InputError
from rfverify.samples import bulk
from rfverify.samples.loading import Samples, load_samples
from tests.samples.support import NAMES, VALUES, forest

HEADER = ",".join(NAMES) + "\n"
ROWS = "21.5,0.25,1200\n-3.25,,15300.5\n19,1e-3,980\n"
GERMAN = (HEADER + ROWS).replace(",", ";").replace(".", ",")

Read = Callable[..., Samples]


@pytest.fixture(params=["by row", "in bulk"])
def read(tmp_path, request, monkeypatch):
    for limit in ("_LEAST_BYTES", "_LEAST_BYTES_PER_COLUMN"):
        monkeypatch.setattr(bulk, limit, 0 if request.param == "in bulk" else 2**40)

    def read(text: str, features: int | list[str], saved_as: str = "utf-8", **options: Any) -> Samples:
        (tmp_path / "s.csv").write_bytes(text.encode(saved_as))
        return load_samples(tmp_path / "s.csv", forest(features), **options)

    return read


SAME = {
    "clean": HEADER + ROWS,
    "no header": ROWS,
    "CRLF and no last line end": (HEADER + ROWS).replace("\n", "\r\n").strip(),
    "CR": (HEADER + ROWS).replace("\n", "\r"),
    "tabs": (HEADER + ROWS).replace(",", "\t"),
    "bars": (HEADER + ROWS).replace(",", " | "),
    "aligned": "  21.5   0.25    1200\n -3.25    nan 15300.5 \n    19  0.001     980\n",
    "decimal commas": GERMAN,
    "decimal commas and spaces": "21,5 0,25 1200\n-3,25 NaN 15300,5\n19,0 0,001 980\n",
    "Octave": "# name: X\n# type: matrix\n# rows: 3\n# columns: 3\n"
    + ROWS.replace(",,", ",NaN,").replace(",", " "),
    "quoted decimal commas": '"21,5","0,25",1200\n"-3,25",,"15300,5"\n19,"0,001",980\n',
    "thousands": HEADER + ROWS.replace("1200", '"1,200"').replace("15300", '"15,300').replace("0.5", '0.5"'),
    "thousands with points": GERMAN.replace("1200", "1.200").replace("15300", "15.300"),
    "thousands with spaces": GERMAN.replace("1200", "1\u00a0200").replace("15300", "15 300"),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Plant 7, March 2024\n\n" + HEADER + ROWS,
    "padded title": "Measurements,,\nRows,3,\n,,\n" + HEADER + ROWS,
    "title and no header": "Measurements of 2024\n" + ROWS,
    "numpy's header": "# made by hand, at noon, today\n# " + HEADER + ROWS,
    "blank rows": "\n" + HEADER + ROWS.replace("\n", "\n\n") + ",,\n",
    "trailing separators": (HEADER + ROWS).replace("\n", ",\n"),
    "margin": "".join(f",{line}\n" for line in ROWS.splitlines()),
    "letter case": HEADER.upper().replace(" R", "_R") + ROWS,
    "index": pd.DataFrame(VALUES, columns=NAMES).to_csv(),
    "index saved twice": pd.DataFrame(VALUES, columns=NAMES).reset_index(names="Unnamed: 0").to_csv(),
    "minus sign": HEADER + ROWS.replace("-3.", "\u22123."),
    **{
        mark: HEADER + ROWS.replace(",,", f",{mark},")
        for mark in ("NA", "NaN", "#N/A", "#N/D", "null", "?", "-nan(ind)")
    },
}


@pytest.mark.parametrize("features", [3, NAMES], ids=["unnamed", "named"])
@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it(name: str, features: Any, read: Read) -> None:
    np.testing.assert_array_equal(read(SAME[name], features).values, VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["°C", "Größe", "é", "€", "x²"])
def test_names_match_in_each_encoding(name: str, encoding: str, read: Read) -> None:
    assert read(f"a,{name}\n1,2\n", [name], encoding).values.tolist() == [[2]]


def test_another_encoding_can_be_named(read: Read) -> None:
    assert read("温度,b\n1,2\n", ["温度"], "shift_jis", encoding="shift_jis").values.tolist() == [[1]]
    with pytest.raises(InputError, match="--encoding"):
        read("1,2\n", 2, "utf-16-le")
    with pytest.raises(InputError, match="no text encoding called 'klingon'"):
        read("1,2\n", 2, encoding="klingon")


def test_names_order_the_columns_and_the_rest_is_mentioned(read: Read) -> None:
    samples = read('site,b,t,a\n"x,\ny",2,0,1\n\nz,4,0.5,3\n', ["a", "b"], time_column="T")
    assert samples.values.tolist() == [[1, 2], [3, 4]]
    assert samples.times is not None and samples.times.tolist() == [0, 0.5]
    assert samples.notes == ("dropped 1 blank row, from line 4 on", "ignored column 'site'")
    assert read("b,t,a\n2,0,1\n", 2, time_column="t").values.tolist() == [[2, 1]]
    assert read("x,X\n1,2\n", ["X", "x"]).values.tolist() == [[2, 1]]


def test_without_a_header_only_blank_margins_are_dropped(read: Read) -> None:
    for text in ("1,,3,\n", ",1,,3,,\n"):
        np.testing.assert_array_equal(read(text, 3).values, [[1, np.nan, 3]])
    np.testing.assert_array_equal(read("1,2,,\n", 3).values, [[1, 2, np.nan]])


def test_truth_values_in_a_spreadsheets_language(read):
    assert read("WAHR;FALSCH\nFAUX;VRAI\n", 2).values.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("0,5", "1.234,5", 1234.5),
        ("0,5", "1,234", 1.234),
        ("7", "0,25", 0.25),
        ("", "0,25", 0.25),
        ("7", "1.234", "line 152.*could be a fraction or thousands"),
        ("0,5", "1.234", "line 152.*could be a fraction or thousands"),
        ("0.5", "0,5", "line 152.*has a decimal comma"),
    ],
)
def test_the_decimal_mark_is_judged_on_every_row(first, last, expected, read):
    text = "a;b\n" + f"{first};1\n" * 150 + f"{last};1\n"
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read(text, 2)
    else:
        assert read(text, 2).values[-1, 0] == expected


def test_a_header_of_numbers_is_mentioned(read: Read) -> None:
    assert "read as the header" in read("1,2\n1,0\n", ["1", "2"]).notes[0]


def test_numbered_columns_are_a_header_only_where_that_is_certain(read: Read) -> None:
    np.testing.assert_array_equal(read(pd.DataFrame(VALUES).to_csv(), 3).values, VALUES)
    np.testing.assert_array_equal(read("0,1,2\n" + ROWS, ["0", "1", "2"]).values, VALUES)
    short = read("0,1\n1,0\n", 2)
    assert short.values.tolist() == [[0, 1], [1, 0]]
    assert "line 1 is read as a sample" in short.notes[0]


def test_wavelengths_as_headings(read):
    assert read("410,400\n0.5,0.25\n", ["400", "410"]).values.tolist() == [[0.25, 0.5]]
    counts = np.random.default_rng(0).integers(4096, size=(5, 8))
    for text, features in [
        ("400,410\n0.5,0.25\n", 2),
        ('"21.5","20.5"\n21.25,20.75\n', 2),
        ("4000,5;3990,5;3980,5\n" + "0,5;0,25;1\n" * 3, 3),
        ("1,2,3\n0.5,4.25,2.0\n", 3),
        (pd.DataFrame(counts, columns=range(400, 480, 10)).to_csv(index=False), 8),
    ]:
        with pytest.raises(InputError, match="line 1 could be headings or a sample"):
            read(text, features)
    for text in (
        "1,2\n30,31\n",
        "400,410\n" + "390,420\n" * 3,
        "1,2\n1.5,2.5\n",
        "0,0\n" + "20.5,21.5\n" * 3,
        "19.5,20.1\n" + "80.2,79.4\n" * 3,  # A cold start.
        "19,20\n" + "80,79\n" * 3,
        '"1.5","2.5"\nNA,NA\n',
    ):
        assert len(read(text, 2).values) == text.count("\n")


@pytest.mark.parametrize(
    ("text", "features", "cause"),
    [
        ("1,5\n2,5\n", 1, "line 1 has 2 columns.*decimal comma"),
        ("x\n1,5\n2,5\n", ["x"], "line 2 has 2 cells.*decimal comma"),
        ("a;b\n1,234;5\n", 2, "line 2, column 'a': '1,234' could be a fraction or thousands"),
        ("a;b\n1.234;5\n", 2, "line 2, column 'a': '1.234' could be a fraction or thousands"),
        ("a;b\n1.234;0,5\n", 2, "'1.234' could be a fraction or thousands"),
        ("a;b\n1.5;0,5\n", 2, "'0,5' has a decimal comma, but other cells have a decimal point"),
        ("0,1,2\n" + ROWS, 3, "line 1 .* could be pandas' column numbers"),
        ("0,1\n0.5,1.0\n", 2, "line 1 .* could be pandas' column numbers"),
        (",a,b\n0,1,2\n", 3, "2 columns of samples, but the model has 3"),
        (HEADER + ROWS, 2, "name any target.*--drop-columns"),
        (HEADER + ROWS, ["Na", "K"], "no column for the model's feature 'K'"),
        (HEADER + ROWS, ["a", "b", "c"], "no column for the model's feature 'a', 'b', 'c'"),
        ("Na;flow rate;temp °C\n" + ROWS, NAMES, "line 1 names the columns, but with another separator"),
        ("a,b,a\n1,2,3\n", ["a", "b"], "columns 1 and 3 are both named 'a'"),
        (HEADER + ROWS + "1,2\n", NAMES, "line 5 has 2 cells, but line 1 has 3"),
        ("1,2\n" + ROWS, 3, "line 2 has 3 cells, but line 1 has 2"),
        ("7\n" + HEADER + ROWS, 3, "line 2 has 3 cells, but line 1 has 1"),
        ("1.5,abc,2\n" + ROWS, 3, "line 1, column 2: 'abc' is not a number"),
        ("abc,5,\n" + ROWS, 3, "line 1, column 1: 'abc' is not a number"),
        ("1.5 2.5 3.5\n" + ROWS, 3, "line 2 has 3 cells, but line 1 has 1"),
        ("O.5\n1\n2\n", 1, "line 1, column 1: 'O.5' is not a number"),
        ("1.5x\n1\n2\n", 1, "line 1, column 1: '1.5x' is not a number"),
        ("#DIV/0!\n1\n2\n", 1, "line 1, column 1: '#DIV/0!' is not a number"),
        ("x\nabc\n1\n", 1, "line 2, column 'x': 'abc' is not a number"),
        ("x\n1_0\n", 1, "'1_0' is not a number"),
        ('a,note\n1,"open\n2,b\n3,c\n', ["a"], "line 2: a quote is left open"),
        ("site,a\nx,1\ny,2\nTotal,3\n", ["a"], "line 4.*summary"),
        ("site,a\nx,1\nSumme,1\nMittelwert,1\n", ["a"], "line 4.*summary"),
        ("1,5 250,5\n3,5 450,5\n", 3, "2 columns of samples"),
        ("1.#INF,1.#QNAN\n1,2\n", 2, "line 1, column 1: '1.#INF' is not a number"),
        ("% a b\n7 2 3\n4 5 6\n", ["a", "b"], "line 2 has 3 cells"),
        ("a\tb\n1.234\t1,5\n", ["a"], "'1.234' could be a fraction or thousands"),
        ("7,,0\n8,,0\n", 2, "3 columns of samples"),
        (",1,2,\n,3,4,\n", 3, "2 columns of samples"),
        (HEADER, NAMES, "no rows"),
        ("", 1, "empty"),
    ],
)
def test_an_unclear_file_is_refused(text: str, features: Any, cause: str, read: Read) -> None:
    with pytest.raises(InputError, match=rf"s\.csv: .*{cause}"):
        read(text, features)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("t,a\n1,5\n0,5\n", "line 3: the time is before"), ("t,a\n,5\n", "line 2: the time is missing")],
)
def test_bad_times_name_their_line(text: str, cause: str, read: Read) -> None:
    with pytest.raises(InputError, match=cause):
        read(text, 1, time_column="t")


def test_numbers_are_read_to_the_last_bit_in_memory_that_follows_the_file(read: Read) -> None:
    values = np.random.default_rng(0).integers(2**64, size=(20_000, 5), dtype=np.uint64).view(np.float64)
    values[np.isnan(values)] = -0.0
    text = "".join(";".join(map(repr, row)) + "\n" for row in values.tolist())
    assert read(text.replace(".", ","), 5).values.tobytes() == values.tobytes()
    tracemalloc.start()
    try:
        assert read(text, 5).values.tobytes() == values.tobytes()
        assert tracemalloc.get_traced_memory()[1] < 8 * len(text)
    finally:
        tracemalloc.stop()


def test_arrays_lists_frames_and_npy(tmp_path: Path) -> None:
    frame = pd.DataFrame(VALUES, columns=NAMES)
    np.save(tmp_path / "s.npy", np.asfortranarray(VALUES).astype(">f8"))
    for source in [
        VALUES,
        tmp_path / "s.npy",
        [[21.5, 0.25, 1200], [-3.25, None, 15300.5], [19, 1e-3, 980]],
        np.ma.masked_equal(np.nan_to_num(VALUES, nan=-9), -9),
        frame.assign(site="x").iloc[:, ::-1].convert_dtypes(),
        frame.to_records(),
        pd.DataFrame(VALUES),
    ]:
        np.testing.assert_array_equal(load_samples(source, forest(NAMES)).values, VALUES)
    assert load_samples(frame.iloc[0, ::-1], forest(NAMES)).values.tolist() == VALUES[:1].tolist()
    assert load_samples([1, 2], forest(2)).values.tolist() == [[1, 2]]
    assert load_samples([1, 2], forest(1)).values.tolist() == [[1], [2]]


def test_bad_arrays_are_refused(tmp_path: Path) -> None:
    np.save(tmp_path / "objects.npy", np.array([{}]))
    for source, cause in [
        (tmp_path / "objects.npy", "not a .npy file of numbers"),
        ([[1, 2], [3]], "same length"),
        ([[1, "x"]], "row 0, column 2: 'x' is not a number"),
        (np.array([[1j, 2]]), "is not a number"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((0, 2)), "no samples"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_samples(source, forest(2))


LOG = "0.25,1234.5,3.5\n0.75,2000.25,1.5\n1.5,1800.0,8\n"
LOGGED = [[0.25, 1234.5, 3.5], [0.75, 2000.25, 1.5], [1.5, 1800, 8]]
SENSORS = ["temp", "pressure", "flow"]


def led_by(*cells, rows=LOG):
    return "".join(f"{cell},{row}\n" for cell, row in zip(cells, rows.splitlines(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "time,temp,pressure,flow\ns,degC,Pa,l/min\n" + led_by(0, 1, 2),
        "temp,pressure,flow\n[°C],(kPa),m³/h\nREAL,REAL,REAL\n" + LOG,
        "temp,pressure,flow\n-,,%\n" + LOG,
        "temp,pressure,flow\n-,-,-\n" + LOG,
        "temp,pressure,flow\n\u2013,(-),[-]\n" + LOG,
        "site,temp,pressure,flow\n,-,-,-\n" + led_by("a", "-", "c"),
        "temp pressure flow\n---- -------- ----\n" + LOG.replace(",", " "),
        "temp (-),pressure [-],flow / -\n" + LOG,
        'temp [°C],pressure (kPa),"flow, l/min"\n' + LOG,
        "temp / °C,pressure in bar,flow[furlongs]\nK,Pa,\n" + LOG,
        '"TOA5","Station","CR1000","1234","Std.32","CPU:a.CR1","5678","Table1"\n'
        '"TIMESTAMP","temp","pressure","flow"\n"TS","Deg C","odd",""\n"","Avg","Smp","WVc"\n'
        + led_by(*(f'"2024-03-01 00:0{minute}:00"' for minute in range(3))),
        "Serial,4711,Rate,10\nInterval,0.5\n[Data]\ntemp,pressure,flow\n" + LOG,
        ('"temp","pressure","flow"\n' + led_by('"7"', '"2"', '"Mazda RX4"')).replace(",", " "),
        '"temp","pressure","flow"\n' + led_by('"1"', '"2"', '"3"'),
        ("temp,pressure,flow\n" + led_by(1, 2, 3)).replace(",", "\t"),
        pd.DataFrame(LOGGED).to_csv(),
        pd.DataFrame(LOGGED).to_csv(index=False),
        "Var1,Var2,Var3\n" + LOG,
        '"","V1","V2","V3"\n' + led_by('"1"', '"2"', '"3"'),
        "temp,pressure,flow\r\r\n" + LOG.replace("\n", "\r\r\n") + "\x1a",
        "temp, pressure, flow, note\n" + LOG.replace("\n", ', "a, b"\n'),
        "temp,pressure,flow\n" + LOG.replace("3.5\n", "3.5,,\n   \n"),
    ],
)
def test_headers_of_loggers_and_libraries(text, read):
    assert read(text, SENSORS).values.tolist() == LOGGED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("temp,pressure,flow\nERR,ERR,ERR\n" + LOG, "line 2, column 'temp': 'ERR' is not a number"),
        ("temp,pressure,flow\n-,5,-\n" + LOG, "line 2, column 'temp': '-' is not a number"),
        ("temp,pressure,flow\n-,-,-\n-,-,-\n" + LOG, "line 2, column 'temp': '-' is not a number"),
        ("t,temp,pressure,flow\n10:00,-,-,-\n" + led_by(1, 2, 3), "line 2, column 'temp': '-' is not"),
        ("temp,pressure,flow\nK,5,Pa\n" + LOG, "line 2, column 'temp': 'K' is not a number"),
        ("temp,pressure,flow\n" + LOG + "K,Pa,%\n", "line 5, column 'temp'"),
        ("temp (scaled),pressure,flow\n" + LOG, "no column for the model's feature 'temp'.*--columns"),
        ("temp (min),temp (max),pressure,flow\n" + led_by(0, 1, 2), "columns 1 and 2 are both named 'temp'"),
        ('"temp","pressure","flow"\n"a",1,2,5\n"b",1,2,5\n', "line 2 has 4 cells"),
        ("V2,V1,V3\n" + LOG, "no column for"),
        ("temp,pressure,flow\n" + led_by(1, 2, 3), "line 2 has 4 cells"),
        ("0,1,2\n0.5,1.5,2.5\n", "could be pandas' column numbers"),
        (",,\n" + LOG, "line 1 is blank, and could be a spacer"),
        ("Plant,,\n,,\ntemp,pressure,flow\n" + LOG + ",,\n" + LOG, "line 7 is blank, and could be a spacer"),
        ("temp,pressure,flow\n" + LOG * 50 + "\n1,2\n", "line 153 has 2 cells"),
        ("temp,pressure,flow,\n" + (LOG * 50).replace("\n", ",\n") + "1,2,3,4\n", "line 152 has 4 cells"),
        (
            "n,temp,pressure,flow\n" + led_by(1, 2, 3) * 50 + '"a\nb",1,2,3\n\n4,x,2,3\n',
            "line 155, column 'temp'",
        ),
        ("n,temp,pressure,flow\n" + led_by(1, 2, 3) * 50 + '"a,1,2,3\n' + LOG, "line 152"),
        (
            "temp,pressure,flow,n\n" + "1,2,3,a\n" * 150 + '1,2,3,"a\n1,2,3,b\n',
            "line 152: a quote is left open",
        ),
    ],
)
def test_what_only_resembles_a_header_or_a_row_is_refused(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text, SENSORS)


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("missing", ["", "NA"])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("row", [0, 1, 140])
def test_a_row_of_nan_keeps_its_place(separator, missing, width, row, read):
    frame = pd.DataFrame(np.tile(LOGGED, (50, 1)), columns=SENSORS).iloc[:, :width]
    frame.iloc[row] = np.nan
    text = frame.to_csv(index=False, sep=separator, na_rep=missing)
    if (separator, missing, width) == (" ", "", 3):
        with pytest.raises(InputError, match=f"line {row + 2} is blank"):
            read(text, SENSORS)
    else:
        np.testing.assert_array_equal(read(text, SENSORS[:width]).values, frame)


def test_a_blank_row_is_a_spacer_where_pandas_could_not_have_written_it(read):
    assert read(",a\n0,5\n,\n1,6\n", ["a"]).values.tolist() == [[5], [6]]
    assert read("t,a\n0,5\n,\n1,6\n", ["a"], time_column="t").values.tolist() == [[5], [6]]
    assert read("a\r\r\n5\r\r\n6\r\r\n", ["a"]).values.tolist() == [[5], [6]]
    with pytest.raises(InputError, match="line 3 is blank"):
        read("a\n5\n\n6\n", ["a"])


def test_columns_can_be_chosen_or_dropped(read):
    text = "y,b,a\n9,2,1\n"
    for features, options in [
        (2, {"columns": ["b", "a"]}),
        (2, {"drop_columns": "Y"}),
        (2, {"drop_columns": ["1"]}),
        (["p", "q"], {"columns": ["b", "a"]}),
        (["p", "q"], {"columns": ["2", "3"]}),
    ]:
        assert read(text, features, **options).values.tolist() == [[2, 1]]
    assert read("2,3,1\n", 2, columns=["3", "2"]).values.tolist() == [[1, 3]]
    assert read(",0,1,2\n0,5,6,7\n", ["a", "b"], drop_columns="0").values.tolist() == [[6, 7]]
    for options, cause in [
        ({"columns": ["b", "a"]}, "puts 'b' in the place of 'a'"),
        ({"columns": ["a"]}, "names 1 column, but the model has 2"),
        ({"columns": ["0", "1"]}, "from 1 to 3"),
        ({"columns": ["2", "2"]}, "different columns"),
        ({"drop_columns": [2]}, "named by text"),
        ({"drop_columns": "z"}, "no column for --drop-columns 'z'"),
        ({"drop_columns": "a"}, "no column for the model's feature 'a'"),
        ({"drop_columns": "y", "columns": ["a", "b"]}, "not both"),
        ({"table": "x"}, "needs a workbook"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(text, ["a", "b"], **options)
