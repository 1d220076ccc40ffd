"""Every runner executes the emitted file, in every mode, layout and format, and notices a wrong one."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from rfverify import Forest
from rfverify.common.errors import MissingTool
from rfverify.common.options import MODES, VOTE_LAYOUTS, CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import BOTH_SIDES, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32, FLOAT64, number_format
from rfverify.oracle.drawing.seeded_draws import drawer
from rfverify.oracle.ports import from_bits
from rfverify.runners.registry import all_runners
from rfverify.runners.tools import Tool
from rfverify.strategies import forests
from tests.support import (
    HOST_CELLS,
    assert_agree,
    checked,
    grown,
    need,
    outcomes,
    saved,
    specified,
    witnessed,
)

CROSS_CELLS = [(runner.targets[0], name) for name, runner in all_runners().items() if not runner.is_host]


@cache
def some_trials(numbers, count):
    draws = [drawer(forests(mode, numbers=numbers, max_splits=6, version=2)) for mode in MODES]
    drawn = [draw(f"{numbers.name}/{index}") for draw in draws for index in range(count)]
    return [
        witnessed(forest, numbers, code=CodeOptions(layout=VOTE_LAYOUTS[index % 2]))
        for index, forest in enumerate(drawn)
    ]


def wrong_source(target, numbers):
    """The code of a forest whose threshold is one step too low, offered as the code of the right one."""
    right = Trial(stumps("vote", [(0, 1)]), numbers, BOTH_SIDES)
    return replace(right, mutant=replace(right, forest=stumps("vote", [(0, 1)], threshold=-5e-324)).program)


@pytest.mark.parametrize("target", ["verilog", "sv"])
def test_a_class_whose_sum_is_constant_passes_the_lint(target):
    def one_leaf_for_class(constant):
        return Forest(
            aggregation="vote",
            class_count=3,
            tree_roots=[0, 1],
            feature_index=[0] * 4,
            threshold=[0] * 4,
            left_child=[-1, 2, -1, -1],
            right_child=[-1, 3, -1, -1],
            leaf_value=[constant, 0, (constant + 1) % 3, (constant + 2) % 3],
        )

    numbers = LANGUAGES[target].default_numbers
    trials = [
        Trial(one_leaf_for_class(k), numbers, BOTH_SIDES, code=CodeOptions(layout=way))
        for k in range(3)
        for way in VOTE_LAYOUTS
    ]
    assert_agree(outcomes(target, "verilator", trials))


@pytest.mark.parametrize(("target", "runner"), HOST_CELLS)
def test_a_host_runner_gives_the_specified_answers_and_catches_a_wrong_source(target, runner):
    numbers = LANGUAGES[target].default_numbers
    cases = [case for case in (param.values[0] for param in specified("answers")) if numbers.name in case] * 2
    trials = [
        Trial(
            Forest(**case["forest"]),
            numbers,
            np.array(case["samples"], dtype=float),
            code=CodeOptions(layout=VOTE_LAYOUTS[2 * index // len(cases)]),
        )
        for index, case in enumerate(cases)
    ]
    *results, wrong = outcomes(
        target, runner, [*trials, *some_trials(numbers, 2), wrong_source(target, numbers)]
    )
    assert_agree(results)
    for case, outcome in zip(cases, results, strict=False):
        assert from_bits(outcome.got, numbers).tobytes() == np.array(case[numbers.name]).tobytes(), case[
            "name"
        ]
    assert wrong.mismatches.tolist() == [0]


@pytest.mark.parametrize(
    ("target", "runner", "numbers"),
    [
        (target, runner, numbers)
        for target, runner in HOST_CELLS
        for numbers in (
            ("q3.2", "q30.18", "uint8")
            if LANGUAGES[target].is_hardware
            else ("float32", "int16", "uint8-leaf24")
        )
        if (target, runner, numbers) not in (("verilog", "verilator", "q3.2"), ("sv", "verilator", "q30.18"))
    ],
)
def test_other_number_formats(target, runner, numbers):
    assert_agree(outcomes(target, runner, some_trials(number_format(numbers), 2)))


@pytest.mark.parametrize(("target", "runner"), CROSS_CELLS)
def test_a_cross_runner_agrees_and_catches_a_wrong_source(target, runner):
    for numbers in [FLOAT32] + [FLOAT64] * (runner != "avr"):
        *results, wrong = outcomes(target, runner, [*some_trials(numbers, 1), wrong_source(target, numbers)])
        assert_agree(results)
        assert wrong.mismatches.tolist() == [0]


@pytest.mark.parametrize(
    ("runner", "flags", "reason"),
    [
        ("gcc", "--cflags=-ffast-math", "under -ffast-math"),
        ("gcc", "--cflags=-O2 -funsafe-math-optimizations", "under -ffast-math"),
        ("clang", "--cflags=-ffinite-math-only", "under -ffast-math"),
        ("g++", "--cxxflags=-Ofast", "under -ffast-math"),
        ("gcc-i686", "--cflags=-mfpmath=387", "x87"),
        ("g++-i686", "--cxxflags=-mfpmath=387", "x87"),
    ],
)
def test_c_refuses_to_compile_where_it_cannot_be_exact(runner, flags, reason):
    need(runner)
    report = checked("verify", saved(grown("average")), "--runner", runner, flags)
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "error")
    assert report["results"][0]["flags"] == flags.partition("=")[2].split()
    assert reason in report["failures"][0]["log"]


def test_c_refuses_to_compile_with_a_32_bit_double():
    (outcome,) = outcomes(
        "c",
        "avr",
        [
            Trial(
                stumps("average", [(1, 2)]),
                FLOAT32,
                BOTH_SIDES,
                sources=witnessed(grown("average"), FLOAT64).files(LANGUAGES["c"]),
            )
        ],
    )
    assert "cannot be exact with a 32-bit double" in outcome.error.log


def test_a_tool_that_is_too_old_gives_way_to_one_in_the_set_up_folder(monkeypatch, tmp_path):
    for folder, version in ((tmp_path / "bin", "5.006"), (tmp_path / "rfverify/tools/bin", "5.052")):
        folder.mkdir(parents=True)
        (folder / "tool").write_text(f"#!/bin/sh\necho Tool {version} 2023-01-22\n")
        (folder / "tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert Tool("tool", "").find().version == "5.006"
    assert Tool("tool", "", minimum="5.032").find().version == "5.052"
    with pytest.raises(MissingTool, match=r"is 5\.006, older than 6"):
        Tool("tool", "", minimum="6").find()


def test_a_wrapper_is_asked_for_the_version_that_a_build_would_start(monkeypatch, tmp_path):
    tool, default = Tool("tool", ""), tmp_path / "default"
    monkeypatch.setenv("PATH", ".")
    Path("tool").write_text(
        f'#!/bin/sh\n. "{default}"\n[ -f pinned ] && own=9.0\necho Tool ${{CHOSEN:-$own}}\n'
    )
    Path("tool").chmod(0o755)
    Path("pinned").touch()  # As rust-toolchain.toml, which no build's folder has.
    for version in ("1.0", "2.0"):
        default.write_text(f"own={version}")
        assert tool.find().version == version
    monkeypatch.setenv("CHOSEN", "3.0")
    assert tool.find().version == "3.0"


PLUGIN = """
from rfverify.runners.python import PythonRunner

class Mine(PythonRunner):
    name = "mine"
    is_host = False

class Short(Mine):
    name = "short"

    def run(self, build):
        return [results[:1] for results in super().run(build)]
"""


def test_another_package_can_add_a_runner_but_not_cut_its_results_short(monkeypatch):
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    Path("plugin-1.dist-info/entry_points.txt").write_text(
        "[rfverify.runners]\nmine = plugin:Mine\nshort = plugin:Short\n"
    )
    Path("plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "plugin", raising=False)
    report = checked("verify", saved(stumps("average", [(1, 1)])), "--runner", "mine,short")
    assert [(result["runner"], result["status"]) for result in report["results"]] == [
        ("mine", "pass"),
        ("short", "error"),
    ]


def test_one_c_file_of_a_batch_cannot_supply_a_header_that_another_lacks(monkeypatch):
    files = Trial.files

    def without_math(trial, language):
        lost = "#include <math.h>" if trial.name == "forest_1" else "nothing"
        return {name: text.replace(lost, "") for name, text in files(trial, language).items()}

    needing = Trial(stumps("vote", [(0, 1)], threshold=np.inf), FLOAT64, BOTH_SIDES)
    assert_agree(outcomes("c", "gcc", [needing] * 3))
    monkeypatch.setattr(Trial, "files", without_math)
    assert [one.failed for one in outcomes("c", "gcc", [needing] * 3)] == [False, True, False]


@pytest.mark.parametrize(
    ("runner", "unused"),
    [("gcc", "static const int spare[1] = {1};"), ("clang", "static inline int spare(void) { return 1; }")],
)
def test_a_c_file_gets_the_same_warnings_in_a_batch_as_alone(monkeypatch, runner, unused):
    files = Trial.files

    def with_unused(trial, language):
        return {
            name: f"{text}{unused}\n" if name == "forest_1.c" else text
            for name, text in files(trial, language).items()
        }

    monkeypatch.setattr(Trial, "files", with_unused)
    trial = Trial(stumps("vote", [(0, 1)]), FLOAT64, BOTH_SIDES)
    assert [one.failed for one in outcomes("c", runner, [trial] * 2)] == [False, True]
