"""The calls for many samples: their methods, their bounds, and that a wrong one cannot pass."""

import ctypes
import itertools
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rfverify
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.software.entry_points import Software
from rfverify.harness.engine.header import understated
from rfverify.harness.engine.planning import plan_for_model
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32, FLOAT64
from rfverify.oracle.witnesses.regions import Domain
from tests.support import assert_agree, checked, grown, need, outcomes, saved, witnessed

FAST = CodeOptions(shape="fast")
CELLS = [("c", "gcc"), ("cpp", "g++"), ("rust", "rustc"), ("java", "javac")]
SANITIZERS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def symmetric(depth, trees=2):
    """Every second level tests feature 0 again, so pruning would spoil the symmetry."""
    forest = grown("average", trees=trees, splits=2**depth - 1, features=depth)
    levels = np.tile(np.log2(np.arange(2 ** (depth + 1) - 1) + 1).astype(int) % depth, trees)
    return forest.replace(
        feature_index=levels * (levels % 2),
        threshold=levels + forest.tree_of_nodes(),
        missing_left=levels % 3 == 0,
    )


def with_sets():
    forest = grown("average", trees=3, splits=2, features=2)
    return forest.replace(left_intervals=[[(-3.0, 2.0), (7.0, 9.0)], *[None] * 14])


def blocks_of(trial, target="c"):
    return Software(trial.program, CodeSpec(LANGUAGES[target], trial.numbers, FAST)).blocks


@pytest.fixture(scope="module")
def each_method():
    forests = {
        "symmetric": symmetric(3, trees=9),
        "two bytes a leaf": symmetric(9, trees=1),
        "256 leaves, and more cuts than a row has": grown(
            "sum", trees=2, splits=255, features=1, chain=True
        ).replace(threshold=np.arange(1022.0)),
        "257 leaves": grown("vote", splits=256, features=2, chain=True),
        "sets": with_sets(),
        "the walk": grown("soft_vote", splits=3, classes=400),
    }
    return {name: witnessed(forest, FLOAT32, code=FAST) for name, forest in forests.items()}


def test_the_method_follows_the_trees_shape(each_method):
    tables = map(blocks_of, each_method.values())
    assert [one and (one.is_symmetric, one.leaf_type) for one in tables] == [
        (True, "uint8"),
        (True, "uint16"),
        (False, "int8"),
        (False, "int16"),
        (False, "int8"),
        None,
    ]
    assert not blocks_of(Trial(grown("average", trees=9, splits=1000), FLOAT64, np.zeros((0, 3))))


@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_each_method_gives_the_single_calls_bits(each_method, target, runner):
    assert_agree(
        outcomes(
            target, runner, list(each_method.values()), flags={"cflags": SANITIZERS} if target == "c" else {}
        )
    )


def test_the_witnesses_show_every_wrong_value_in_a_blocks_tables_that_any_input_does():
    """The tables are made writable, and each value is moved a step either way. A grid stands for all inputs."""
    need("gcc")
    forest = with_sets()
    trial = Trial(forest, FLOAT64, plan_for_model(forest, Domain(FLOAT64), "per-tree").samples, FAST)
    files, columns = trial.files(LANGUAGES["c"]), blocks_of(trial).columns
    Path("forest.h").write_text(files["forest.h"])
    Path("forest.c").write_text(re.sub(r"static const (\w+ forest_block_)", r"\1", files["forest.c"]))
    subprocess.run(["gcc", "-shared", "-fPIC", "forest.c", "-o", "forest.so"], check=True)
    library = ctypes.CDLL("./forest.so")

    def answers(samples):
        rows, results = np.resize(samples, (len(samples) + 255 & -256, 2)), np.zeros(len(samples) + 255)
        library.forest_predict_many(rows.ctypes, ctypes.c_size_t(len(rows)), results.ctypes)
        return results.tobytes()

    cuts = np.unique(columns["block_cut"].values)
    near = [np.nan, *cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf)]
    inputs = trial.samples, np.array(list(itertools.product(near, near)))
    right, shown = list(map(answers, inputs)), 0
    # A step in the other columns can lead outside an array. `mutate` has mutants of those.
    for name in ("cut", "base", "nan", "limit", "parted", "row", "feature", "member", "amount"):
        column = columns[f"block_{name}"]
        kind = np.ctypeslib.as_ctypes_type(column.type) * len(column.values)
        cells = np.ctypeslib.as_array(kind.in_dll(library, f"forest_block_{name}_table"))
        for (place, value), step in itertools.product(enumerate(column.values), (-1, 1)):
            wrong = np.nextafter(value, step * np.inf) if name == "cut" else value + step
            if name == "nan":
                wrong = -1 - value
            elif name in ("row", "feature", "member", "limit", "parted") and wrong not in column.values:
                continue
            cells[place] = wrong
            on_witnesses, on_grid = (answers(some) != own for some, own in zip(inputs, right, strict=True))
            assert on_witnesses or not on_grid, (name, place, wrong)
            cells[place], shown = value, shown + on_witnesses
    assert shown > 60


EDITS = {
    "one position": (r"results\[done \+ sample\] =", "if (sample != 200U) \\g<0>", "as number 200 of 255"),
    "a short last block": (
        r"add_block\(u, done, taken,",
        "add_block(u, taken < 256U ? 0U : done, taken,",
        "of 511",
    ),
    "the samples left over": (r"sample = done;", "sample = done + 1U;", "as number 0 of 1 "),
    "past the end": (r"done = done \+ taken;", "\\g<0> results[done] = 0;", "outside the results of "),
    "no samples": (r"size_t done = 0U;", "\\g<0> results[0] = 0;", "outside the results of 0 samples"),
}


@pytest.mark.parametrize(("old", "new", "cause"), EDITS.values(), ids=EDITS)
def test_an_audit_and_the_testbench_fail_a_wrong_batch_call(old, new, cause):
    need("gcc")
    forest = stumps("average", [(1, 2), (4, 8)])
    text = rfverify.emit(forest, "c", ".", shape="fast", testbench=True)["forest.c"]
    Path("forest.c").write_text(re.sub(old, new, text))
    report = checked("audit", saved(forest), "--generator", "rfverify", "--source", "forest.c")
    assert report["verdict"] == "fail" and "predict_many" in report["output"]
    assert cause in report["failures"][0]["cause"]
    subprocess.run(["gcc", "forest.c", "forest_tb.c", "-o", "bench"], check=True)
    bench = subprocess.run(["./bench"], capture_output=True, text=True)
    assert bench.returncode == 1 and bench.stdout.startswith("FAIL: predict_many")


@pytest.mark.parametrize(
    ("target", "runner", "commands"),
    [
        ("cpp", "g++", "g++ -std=c++17 forest_tb.cpp -o tb && ./tb"),
        ("rust", "rustc", "rustc --edition=2021 forest_tb.rs -o tb && ./tb"),
        ("java", "javac", "javac Forest.java ForestTb.java && java -cp . ForestTb"),
    ],
)
def test_the_other_languages_fail_one_too(target, runner, commands):
    need(runner)
    forest = stumps("soft_vote", [(0.25, 0.75)])
    (file,) = LANGUAGES[target].file_names("forest")
    text = rfverify.emit(forest, target, ".", shape="fast", testbench=True)[file]
    Path(file).write_text(text.replace("results[done + sample]", "results[done + sample / 2]"))
    report = rfverify.audit(forest, "rfverify", source=file)
    assert not report and report.failures[0].cause.startswith("predict_many differs")
    bench = subprocess.run(commands, shell=True, capture_output=True, text=True)
    assert bench.returncode == 1 and bench.stdout.startswith("FAIL: predict")


@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_each_place_in_a_block_must_give_two_classes(target, runner):
    """Nearly all the samples have class 0, which the faulty place always gives."""
    trial = Trial(stumps("vote", [(0, 1)] * 3, threshold=1), FLOAT64, np.eye(1, 700).T * 2, FAST)
    old = r"results\[done \+ sample\] = (.*best.*);"
    new = "if sample == 200 { 0 } else { \\1 }" if target == "rust" else "sample == 200 ? 0 : \\1"
    files = {
        name: re.sub(old, f"results[done + sample] = {new};", text)
        for name, text in trial.files(LANGUAGES[target]).items()
    }
    (outcome,) = outcomes(target, runner, [replace(trial, sources=files)])
    assert "as number 200 of 513" in str(outcome.error)


def test_code_from_before_the_batch_calls_still_passes():
    need("gcc")
    forest = stumps("average", [(1, 2)])
    files = rfverify.emit(forest, "c", shape="fast")
    Path("forest.c").write_text(re.sub(r"(?s)/\* A chip with 16-bit.*\n}\n", "", files["forest.c"]))
    Path("forest.h").write_text(re.sub(r"void forest_predict_many.*", "", files["forest.h"]))
    assert "_many" not in Path("forest.c").read_text()
    assert rfverify.audit(forest, "rfverify", source="forest.c")


def test_an_audit_fails_a_lower_figure_for_the_stack():
    need("gcc")
    forest = stumps("average", [(1, 2)])
    header = rfverify.emit(forest, "c", ".", shape="fast")["forest.h"]
    Path("forest.h").write_text(re.sub(r"\d+ KiB", "1 KiB", header))
    assert "1 KiB of stack" in rfverify.audit(forest, "rfverify", source="forest.c").failures[0].cause


def test_each_call_is_held_to_its_own_figure_for_the_stack():
    header = rfverify.emit(grown("vote", classes=200), "c", ".", shape="fast")["forest.h"]
    least = min(map(int, re.findall(r"(\d+) KiB", header)))
    assert not understated(header, header)
    assert f"{least} KiB of stack" in understated(re.sub(r"\d+ KiB", f"{least} KiB", header), header)


def test_a_proof_says_that_it_leaves_them_out():
    need("gcc")
    report = checked("prove", saved(stumps("average", [(1, 2)])), "--target", "c", "--shape", "fast")
    assert report["verdict"] == "pass" and "left out: the entry points for many samples" in report["output"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_stack_is_as_stated_and_the_single_calls_link_without_the_blocks(level):
    need("gcc")
    files = rfverify.emit(grown("soft_vote", trees=9, features=30), "c", ".", shape="fast")
    Path("main.c").write_text(
        '#include "forest.h"\nint main(void) { static double u[30]; return forest_predict(u); }'
    )
    flags = [level, "-fstack-usage", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    subprocess.run(["gcc", *flags, "main.c", "forest.c", "-o", "main"], check=True)
    assert b"forest_block_cut_table" not in Path("main").read_bytes()
    assert b"forest_threshold_table" in Path("main").read_bytes()
    frames = dict(re.findall(r":(forest_\w+)\S*\t(\d+)", "".join(map(Path.read_text, Path().glob("*.su")))))
    taken = int(frames["forest_predict_many"]) + int(frames.get("forest_add_block", 0))
    stated = int(re.search(r"(\d+) KiB", files["forest.h"])[1])
    assert stated - 8 < taken / 1024 <= stated


def test_rust_s_debug_build_stays_within_the_stated_stack():
    """The stack is painted, and the call wears the paint off as far as it goes."""
    need("rustc")
    text = rfverify.emit(grown("soft_vote", trees=9), "rust", ".", shape="fast")["forest.rs"]
    Path("main.rs").write_text("""
        mod forest;
        fn paint() -> usize {
            let canvas = [0xA5u8; 200_000];
            canvas.as_ptr() as usize
        }
        fn main() {
            let (u, mut results) = (vec![0.0; 3 * 256], vec![0; 256]);
            let bottom = paint();
            forest::predict_many(&u, 256, &mut results);
            let mut worn = bottom;
            while unsafe { *(worn as *const u8) } == 0xA5 {
                worn += 1;
            }
            println!("{}", bottom + 200_000 - worn);
        }
    """)
    subprocess.run(["rustc", "--edition=2021", "-Awarnings", "main.rs"], check=True)
    stated = int(re.search(r"(\d+) KiB", text)[1])
    assert stated - 8 < int(subprocess.check_output(["./main"])) / 1024 <= stated


def test_the_driver_of_an_empty_batch_builds_without_a_warning():
    need("gcc-aarch64")
    forest = saved(grown("average", trees=4, splits=1))
    options = ["--runner", "gcc-aarch64", "--cflags=-O2", "--numbers", "float32", "--shape", "fast"]
    report = checked("verify", forest, *options)
    assert report["exit_code"] == 0, report["output"]
