"""Forest files, node tables and mappings, and the options that go with them."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from rfverify.common import reading
from rfverify.common.errors import InputError, MalformedForest
from rfverify.importers.files import node_table
from rfverify.importers.loading import load_model
from rfverify.model import forest_file
from rfverify.model.forest import Forest

FIELDS: dict[str, Any] = {
    "feature_index": [0, -2, -2, -2],
    "threshold": [0.1, -2, -2, -2],
    "left_child": [1, -1, -1, -1],
    "right_child": [2, -1, -1, -1],
    "leaf_value": [0, 1, 0, 2],
    "tree_roots": [0, 3],
}
FOREST = Forest(aggregation="average", **FIELDS)
HEADER = "Feature Index,Threshold,Left Child,Right Child,Leaf Value,Tree Roots\n"
ROWS = "0,0.1,1,2,0,0\n-2,-2,-1,-1,1,3\n-2,-2,-1,-1,0,\n-2,-2,-1,-1,2,\n"


def saved(folder: Path, name: str, text: str, encoding: str = "utf-8") -> Path:
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        ROWS,
        HEADER + ROWS.replace("3\n", "3\n,,,,,\n"),
        HEADER.lower().replace(" ", "_") + ROWS.replace(",\n", "\n"),
        "Pump model;;;;;\n\n" + (HEADER + ROWS).replace(",", ";").replace(".", ","),
        HEADER + "0,0.1,1,2,n/a,0.0\n,,-1,,1,3.0\nleaf,-,-1,,0,NaN\n,,-1,,2,NaN\n",
        "," + HEADER + "".join(f"{row},{line}\n" for row, line in enumerate(ROWS.splitlines())),
    ],
)
def test_a_node_table_is_read_however_it_was_saved(text: str, tmp_path: Path) -> None:
    assert load_model(saved(tmp_path, "M.CSV", text), mode="average").forest == FOREST


def test_a_blank_row_that_may_count_is_refused(tmp_path: Path) -> None:
    text = HEADER + "0,0.5,2,3,,0\n,,,,,\n,,-1,-1,10,\n,,-1,-1,20,\n,,-1,-1,99,\n"
    with pytest.raises(InputError, match="line 3 is blank"):
        load_model(saved(tmp_path, "m.csv", text), mode="average")
    kept = load_model(saved(tmp_path, "m.csv", text.replace(",,,,,", ",,,,0,")), mode="average").forest
    assert kept.leaf_value[[2, 3]].tolist() == [10, 20]


def test_unknown_fields_are_mentioned_unless_they_could_steer_nan(tmp_path: Path) -> None:
    def load(name):
        return load_model(saved(tmp_path, "m.json", json.dumps(FIELDS | {name: [1] * 4})), mode="average")

    assert load("finance").notes == ("ignored the fields 'finance'",)
    for name in ("default_left", "nan_left", "missing_go_to_left"):
        with pytest.raises(InputError, match="did you mean 'missing_left'"):
            load(name)


def test_a_node_table_can_vote_and_send_nan_left(tmp_path: Path) -> None:
    text = "Missing Left," + HEADER + "".join(f"TRUE,{line}\n" for line in ROWS.splitlines())
    forest = load_model(saved(tmp_path, "m.csv", text), mode="vote", class_count=3).forest
    assert forest == FOREST.replace(aggregation="vote", class_count=3, missing_left=[1, 0, 0, 0])


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [
        (HEADER + ROWS, None, "pass --mode"),
        (HEADER + ROWS, "vote", "pass --class-count"),
        (
            HEADER + ROWS.replace("0.1", "O.1"),
            "average",
            "threshold, node 0: 'O.1' on line 2 is not a number",
        ),
        (HEADER + ROWS.replace(",3", ",3x"), "average", "line 3, column 'Tree Roots': '3x' is not a number"),
        ("a,b\n1,2\n", "average", "not a node table"),
        ("Missing Go Left," + HEADER + "1,,,-1,,2,0\n", "average", "did you mean 'Missing Left'"),
        ("," + HEADER + "1,,,-1,,2,0\n0,,,-1,,3,1\n", "average", "line 3.*was the table sorted"),
    ],
)
def test_a_bad_node_table_names_the_cause(text: str, mode: str | None, cause: str, tmp_path: Path) -> None:
    with pytest.raises(InputError, match=rf"m\.csv: .*{cause}"):
        load_model(saved(tmp_path, "m.csv", text), mode=mode)


@pytest.mark.parametrize(("encoding", "named"), [("utf-8-sig", None), ("utf-16", None), ("cp1252", "cp1252")])
def test_a_forest_file_keeps_its_names(encoding: str, named: str | None, tmp_path: Path) -> None:
    path = saved(
        tmp_path, "m.json", json.dumps(FIELDS | {"feature_names": ["°C"]}, ensure_ascii=False), encoding
    )
    assert load_model(path, mode="average", encoding=named).forest == FOREST.replace(feature_names=["°C"])


def test_the_mode_and_the_class_count_must_fit() -> None:
    soft = FIELDS | {"aggregation": "soft_vote", "class_count": 2}
    soft["leaf_probabilities"] = [None, [0.5, 0.5], [0.25, 0.75], [1, 0]]
    assert load_model(soft, mode="vote").forest.leaf_value.tolist() == [0, 0, 1, 0]
    for source, options, cause in [
        (FOREST, {"mode": "vote"}, "mode is average"),
        (soft, {"mode": "average"}, "mode is soft_vote"),
        (soft, {"class_count": 3}, "2 classes, not 3"),
        (FOREST, {"mode": "median"}, "unknown mode"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_model(source, **options)


@pytest.mark.parametrize("name", ["m.json", "m.csv", "m.skops", "m.pkl", "m.onnx"])
def test_a_missing_or_garbled_file_is_one_line_that_names_it(name: str, tmp_path: Path) -> None:
    for content in (None, b"", b"\x81\x00\xff garbled"):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=rf"{name}: [^\n]+\Z"):
            load_model(tmp_path / name, mode="average", trust_pickle=True)


def test_limits_are_checked_before_parsing(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for module in (forest_file, node_table):
        monkeypatch.setattr(module, "MAX_ROWS", 4)
    at_limit = json.dumps(FIELDS | {"leaf_probabilities": [[0.5, 0.5]] * 4})
    for name, text in [("m.json", at_limit), ("m.csv", HEADER + ROWS)]:
        assert load_model(saved(tmp_path, name, text), mode="average").forest == FOREST
    for name, text in [("m.json", '{"threshold": [1, 2, 3, 4, 5, 6, garbled'), ("m.csv", HEADER + ROWS * 2)]:
        with pytest.raises(MalformedForest, match=r"\(limit\)"):
            load_model(saved(tmp_path, name, text), mode="average")
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="bytes are over the limit"):
        load_model(tmp_path / "m.json")


def test_a_forest_file_loads_no_heavy_library(tmp_path: Path) -> None:
    path = saved(tmp_path, "m.json", forest_file.dump_forest(FOREST))
    script = (
        "import sys; from rfverify.importers import loading; loading.load_model(sys.argv[1]);"
        "print(*{'sklearn', 'skops', 'joblib', 'pandas', 'clevercsv'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b""
