"""Faults in what follows the trees, and in the constants that the code exports."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rfverify
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering import interface
from rfverify.generators.lowering.program import Program
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import number_format
from rfverify.oracle.constants import exported
from rfverify.runners.base import WrongConstant
from rfverify.runners.yosys import YOSYS
from tests.generators.test_testbench import Bench, assert_fails, assert_passes
from tests.support import ONE_RUNNER_EACH, checked, fitted_forest, need, need_tools, outcomes, saved

INT16 = number_format("int16")
NAMED = stumps(
    "sum",
    [(0.25, -0.5)],
    feature_count=2,
    feature_names=["µm° */ '\"\\", ""],
    class_labels=[3, "worn"],
    feature_categories=[None, ["day", "night"]],
    sampling_time=5.0,
)
OTHERS = {
    "SAMPLING_TIME": {"sampling_time": 5.001},
    r"FEATURE_NAMES\[0\]": {"feature_names": ["µm· */ '\"\\", ""]},
    r"CLASS_LABELS\[0\]": {"class_labels": ["worn", 3]},
    "FEATURE_1_LABELS": {"feature_categories": [None, ["day", "night", "dusk"]]},
}


def wrong_programs(target):
    """By the constant that is wrong, code that gives the right bits."""
    right = Trial(NAMED, INT16, np.zeros((0, 2))).program
    programs = {"SCALE_SHIFT": replace(right, exported={"SCALE_SHIFT": 15})}
    programs |= {name: replace(right, forest=NAMED.replace(**fields)) for name, fields in OTHERS.items()}
    return dict(list(programs.items())[: 2 if LANGUAGES[target].is_hardware else None])


def test_the_constants_are_those_that_the_manual_lists():
    texts = {
        "FEATURE_NAMES": ("µm° */ '\"\\".encode(), b""),
        "CLASS_LABELS": (b"3", b"worn"),
        "FEATURE_1_LABELS": (b"day", b"night"),
    }
    scale, counts = (
        {"SCALE_SHIFT": 16, "SCALE_DIVISOR": 1},
        {"FEATURE_COUNT": 2, "CLASS_COUNT": 2, "SCORE_COUNT": 1},
    )
    assert exported(NAMED, INT16, "c") == counts | scale | texts | {"SAMPLING_TIME": 5.0}
    assert exported(NAMED, INT16, "sv") == scale | {"SAMPLING_TIME_NS": 5_000_000_000}


@pytest.mark.parametrize(("target", "runner"), [*ONE_RUNNER_EACH, ("c", "avr"), ("st", "matiec")])
def test_each_wrong_constant_is_named_and_spares_the_rest_of_its_build(target, runner):
    trial, programs = Trial(NAMED, INT16, np.array([[0.0, 0], [1, 1]])), wrong_programs(target)
    right, *wrong = outcomes(
        target, runner, [trial, *(replace(trial, mutant=one) for one in programs.values())]
    )
    assert not right.failed, right.error
    for name, outcome in zip(programs, wrong, strict=True):
        assert isinstance(outcome.error, WrongConstant) and outcome.blamed
        assert re.match(f"the exported {name}", str(outcome.error))


@pytest.mark.parametrize(
    ("target", "file", "old", "new", "cause"),
    [
        ("c", "forest.h", "FEATURE_COUNT 2", "FEATURE_COUNT 1", "FEATURE_COUNT is 1, and the model's is 2"),
        (
            "c",
            "forest.h",
            r"#endif\s*\Z",
            "#undef FOREST_SAMPLING_TIME\n#define FOREST_SAMPLING_TIME 2\n#endif\n",
            "TIME is 2,",
        ),
        (
            "python",
            "forest.py",
            r"\Z",
            "CLASS_LABELS = CLASS_LABELS[::-1]\n",
            "CLASS_LABELS[0] is \"'worn'\"",
        ),
        ("python", "forest.py", "    3,", "    '3',", "CLASS_LABELS[0]"),
        ("python", "forest.py", "TREE_COUNT = 1", "TREE_COUNT = 2", "TREE_COUNT is 2"),
        ("python", "forest.py", "SAMPLING_TIME = ", "# SAMPLING_TIME = ", "SAMPLING_TIME is missing"),
        (
            "st",
            "forest.st",
            "END_FUNCTION_BLOCK",
            "class_labels[1] := 'new';\nEND_FUNCTION_BLOCK",
            "CLASS_LABELS[1] is 'new'",
        ),
    ],
)
def test_an_audit_reads_the_constants_as_a_caller_does(target, file, old, new, cause):
    need(dict(ONE_RUNNER_EACH)[target])
    rfverify.emit(NAMED, target, ".")
    text, count = re.subn(old, new, Path(file).read_text())
    Path(file).write_text(text)
    report = checked("audit", saved(NAMED), "--generator", "rfverify", "--source", file)
    for each in (report, checked("replay", report["failures"][0]["case"])):
        assert (count, each["exit_code"]) == (1, 1)
        assert cause in each["failures"][0]["cause"]


def test_a_time_is_judged_in_the_precision_that_the_compiler_gives_its_literal():
    forest = NAMED.replace(sampling_time=0.1)
    trial = Trial(forest, INT16, np.zeros((1, 2)))
    late = replace(trial, mutant=replace(trial.program, forest=forest.replace(sampling_time=0.1000001)))
    results = outcomes("c", "gcc", [trial, late], flags={"cflags": ["-fsingle-precision-constant"]})
    assert [outcome.failed for outcome in results] == [False, True]


def test_a_generator_that_exports_a_wrong_count_fails_and_its_case_replays(monkeypatch):
    need("gcc")
    counts = interface.counts
    with monkeypatch.context() as patch:
        patch.setattr(interface, "counts", lambda program: counts(program) | {"FEATURE_COUNT": 9})
        (failure,) = checked("verify", saved(NAMED), "--target", "c")["failures"]
    assert "FEATURE_COUNT is 9" in failure["cause"]
    assert checked("replay", failure["case"])["exit_code"] == 0
    assert checked("replay", failure["case"], "--saved-sources")["exit_code"] == 1
    # An earlier release's case is judged by what it failed on.
    file = Path(failure["case"], "case.json")
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "checks_constants"})
    )
    assert checked("replay", failure["case"], "--saved-sources")["exit_code"] == 0


@pytest.mark.parametrize(
    ("target", "old", "new"),
    [
        ("verilog", "module forest", "`define FOREST_SCALE_SHIFT 15\nmodule forest"),
        ("sv", "SCALE_DIVISOR = 1", "SCALE_DIVISOR = 2"),
        ("vhdl", 'x"000000012A05F200"', 'x"000000002A05F200"'),
    ],
)
def test_a_core_with_a_wrong_constant_is_refuted(target, old, new):
    need("icarus", dict(ONE_RUNNER_EACH)[target])
    need_tools(YOSYS)
    ((file, text),) = rfverify.emit(NAMED, target, numbers="int16").items()
    Path(file).write_text(text.replace(old, new))
    report = checked("prove", saved(NAMED), "--source", file)
    assert report["proof"][target]["status"] == "refuted"
    assert "the exported S" in report["failures"][0]["cause"]


def test_a_majority_that_is_one_short_fails_an_audit_on_a_sample():
    need("gcc")
    forest = fitted_forest("digits", depth=4, mode="vote")
    rfverify.emit(forest, "c", ".", numbers="int16")
    Path("forest.c").write_text(Path("forest.c").read_text().replace("== 13U", "== 12U"))
    assert rfverify.audit(forest, "rfverify", source="forest.c").results[0].mismatches


def test_mutants_of_the_cutoff_and_the_constants_are_killed():
    need("gcc")
    forest = stumps("sum", [(0.25, 1), (0.125, -0.25)], cutoff=0.5)
    report = checked("mutate", saved(forest), "--target", "c", "--numbers", "int16", "--mutants", 1)
    killed = {kind: counts["killed"] for kind, counts in report["mutants"]["kinds"].items()}
    expected = {
        "wrong exported count": 2,
        "wrong exported scale": 2,
        "wrong name or label": 3,
        "wrong sampling time": 1,
    }
    assert report["exit_code"] == 0
    assert killed.items() >= (expected | {"cut-off moved up": 2, "cut-off moved down": 3}).items()


@pytest.mark.parametrize("target", LANGUAGES)
def test_a_testbench_checks_the_constants(target):
    bench = Bench(target, ("sum", "int16", "int16", "per-tree"), NAMED)
    assert_passes(bench.run())
    name = "SAMPLING_TIME" if bench.language.is_hardware else r"FEATURE_NAMES\[0\]"
    bench.plant(lambda _: wrong_programs(target)[name])
    assert_fails(bench.run(), f"FAIL: .*{name}")


def test_texts_that_a_chip_has_no_room_for_are_reported_as_unchecked():
    need("avr")
    forest = NAMED.replace(class_labels=["long" * 600, "worn"])
    report = checked("verify", saved(forest), "--runner", "avr", "--numbers", "int16")
    assert report["exit_code"] == 0
    assert "avr did not show CLASS_LABELS, FEATURE_1_LABELS, FEATURE_NAMES," in report["output"]


def test_a_majority_that_no_sample_can_fault_is_reported_and_compared_as_text():
    need("gcc")
    forest = stumps("vote", [(0, 1)] * 5)
    rfverify.emit(forest, "c", ".", numbers="int16")
    text, reports = Path("forest.c").read_text(), []
    for votes in (4, 2):
        Path("forest.c").write_text(text.replace("== 3U", f"== {votes}U"))
        reports.append(checked("audit", saved(forest), "--generator", "rfverify", "--source", "forest.c"))
    assert [report["exit_code"] for report in reports] == [0, 1]
    assert "code that stops at 1 to 2 may pass" in reports[0]["output"]
    assert "the majority is not the model's" in reports[1]["failures"][0]["cause"]


def test_a_mutant_of_the_majority_is_killed():
    need("gcc")
    forest = stumps("vote", [(0, 1), (1, 0), (1, 0)])
    report = checked("mutate", saved(forest), "--target", "c", "--numbers", "int16", "--mutants", 1)
    counts = report["mutants"]["kinds"]["majority too small"]
    assert report["exit_code"] == 0 and counts["killed"] == counts["planted"] >= 2


def test_the_default_run_fails_a_generator_whose_majority_is_one_short(monkeypatch):
    need("gcc")
    monkeypatch.setattr(Program, "majority", property(lambda program: max(1, len(program.roots) // 2)))
    monkeypatch.setattr("rfverify.harness.failures.shrink._SECONDS", 0)
    report = checked("run", "--target", "c", "--mode", "vote", "--examples", 4, "--seed", 1)
    assert {one["numbers"]: one["status"] for one in report["results"]} == {
        "float64": "pass",
        "int16": "fail",
    }


def test_a_tolerance_accepts_no_wrong_constant():
    forest = stumps("average", [(0.1, 0.7)] * 3 + [(1.1, 2.3)] * 4, sampling_time=0.5)
    text = rfverify.emit(forest, "python")["forest.py"].replace(
        "total / TREE_COUNT", "total * (1 / TREE_COUNT)"
    )
    causes = []
    for seconds, tolerance in (("0.5", None), ("0.5", 1e-9), ("0.6", 1e-9)):
        Path("forest.py").write_text(text.replace("TIME = 0.5", f"TIME = {seconds}"))
        report = rfverify.audit(forest, "rfverify", source="forest.py", tolerance=tolerance)
        causes.append([failure.cause for failure in report.failures])
    assert causes[0] and causes[1:] == [[], ["the exported SAMPLING_TIME is 0.6, and the model's is 0.5"]]


def test_the_board_testbench_checks_the_constants():
    need("gcc")
    rfverify.emit(NAMED, "c", ".", testbench=True)
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "forest_tb_board.h"\n'
        "static void say(const char *text) { fputs(text, stdout); }\n"
        "int main(void) { return !forest_tb_run(say); }\n"
    )
    said = []
    for label in ("worn", "warm"):
        Path("forest.c").write_text(Path("forest.c").read_text().replace('"worn"', f'"{label}"'))
        subprocess.run(["gcc", "forest.c", "forest_tb_board.c", "main.c", "-o", "board"], check=True)
        said.append(subprocess.run(["./board"], capture_output=True, text=True).stdout)
    assert said[0].startswith("PASS")
    assert said[1] == "FAIL: in forest.c, CLASS_LABELS[1] is not the model's\n"
