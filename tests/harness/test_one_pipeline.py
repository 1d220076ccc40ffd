"""What all commands share: small cases that replay, and a report whatever is missing."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rfverify.common.errors import MissingTool
from rfverify.common.options import CodeOptions
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.failures.explain import explain
from rfverify.harness.failures.shrink import shrink
from rfverify.harness.report import Result
from rfverify.model.numbers import number_format
from rfverify.oracle.drawing.seeded_draws import drawer
from rfverify.oracle.drawing.strategies import forests
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain
from rfverify.runners.tools import Tool
from tests.audit.programs import COMMAND, audited, causes, write_program
from tests.petri.nets import TWO_TREES
from tests.petri.test_net_command import plant
from tests.support import ROOT, checked, grown, rfverify, saved


def with_children_swapped(trials):
    """Outcomes of code that turns the wrong way at every split."""
    outcomes = []
    for trial in trials:
        wrong = trial.forest.replace(left_child=trial.forest.right_child, right_child=trial.forest.left_child)
        outcomes.append(Outcome(trial, replace(trial, forest=wrong).expected))
    return outcomes


@pytest.mark.parametrize("name", ["float64", "float32", "int16", "q16.16"])
def test_every_kind_of_forest_shrinks_to_one_split_and_keeps_its_shape(name):
    numbers, causes = number_format(name), []
    draw = drawer(forests(numbers=numbers, version=2, max_splits=6))
    for index in range(25):
        forest = draw(f"shrink/{index}")
        trial = Trial(
            forest, numbers, plan_samples(forest, Domain(numbers)).samples, CodeOptions(shape="table")
        )
        if (outcome := with_children_swapped([trial])[0]).failed:
            reduction = shrink(with_children_swapped, outcome)
            small = reduction.outcome.trial
            assert (small.forest.row_count, len(small.samples), small.code) == (3, 1, trial.code)
            causes.append(explain(Result("c", "gcc", forest.aggregation, name), reduction).cause)
    assert all("and the code went" in cause for cause in causes)
    assert any("against the set [" in cause for cause in causes)


def test_a_fault_in_a_later_output_keeps_its_tree():
    forest = grown("average", trees=4).replace(
        aggregation="sum", output_count=2, score_index=[0, 1, 0, 1], link="exp"
    )
    numbers = number_format("float64")

    def last_output_wrong(trials):
        return [
            Outcome(one, one.expected ^ (np.arange(one.outputs.total) == 1).astype(np.uint64))
            for one in trials
        ]

    (outcome,) = last_output_wrong([Trial(forest, numbers, np.zeros((5, forest.feature_count)))])
    reduction = shrink(last_output_wrong, outcome)
    failure = explain(Result("c", "gcc", "sum", "float64"), reduction)
    assert (failure.forest.row_count, failure.forest.link, failure.differences[0].output) == (1, None, "y[1]")


@pytest.mark.parametrize("fault", [lambda one: [], lambda one: [one._replace(colour=(0.5, 0.125))]])
def test_a_failure_of_the_net_is_saved_and_replays(monkeypatch, fault):
    with monkeypatch.context() as patch:
        plant(patch, fault)
        (failure,) = checked("net", saved(TWO_TREES))["failures"]
        assert (failure["trees"], failure["samples"]) == (1, 1)
        again = checked("replay", failure["case"])
        assert (again["exit_code"], again["failures"][0]["case"]) == (1, failure["case"])
    assert checked("replay", failure["case"])["exit_code"] == 0


def test_an_audit_case_keeps_a_few_samples_for_each_finding():
    forest = grown("average", trees=6, splits=9)
    report = audited(forest, strict=True, nan_left=False)
    failure = report["failures"][0]
    assert failure["samples"] <= 64 + 2 * 12 < report["results"][0]["samples"] / 2
    assert causes(checked("replay", failure["case"], "--command", COMMAND)) == causes(report)


def test_an_audit_case_stays_whole_if_a_few_samples_would_pass():
    write_program(forest := grown("average", trees=6, splits=9))
    command = f"{COMMAND} | sed '150s/.*/7/'"
    report = checked("audit", saved(forest), "--command", command)
    assert report["failures"][0]["samples"] == report["results"][0]["samples"]
    assert checked("replay", report["failures"][0]["case"], "--command", command)["exit_code"] == 1


def test_an_audit_case_of_the_first_release_still_replays():
    shutil.copytree(ROOT / "tests/data/audit-case-v1", "case")
    (result,) = checked("replay", "case")["results"]
    assert (result["status"], result["samples"], result["mismatches"]) == ("fail", 292, 103)


def absent(tool, timeout=None):
    raise MissingTool(f"{tool.name} is not installed")


@pytest.mark.parametrize(
    "arguments",
    [
        "run --target c --examples 1",
        "verify model.json --target c",
        "mutate model.json --target c",
        "prove model.json",
        "audit model.json --generator m2cgen --source model.c",
        "audit model.json --generator onnx --source model.c",
        "replay case",
    ],
)
def test_a_missing_tool_still_gives_every_report(monkeypatch, arguments):
    saved(grown("average"))
    Path("model.c").write_text("double score(double * input) { return 0; }")
    shutil.copytree(ROOT / "tests/data/case-v1", "case")
    monkeypatch.setattr(Tool, "find", absent)
    monkeypatch.setitem(sys.modules, "onnx", None)
    result = rfverify(*arguments.split(), "--json", "r.json", "--html", "r.html", "--junit", "r.xml")
    assert (result.exit_code, json.loads(Path("r.json").read_text())["exit_code"]) == (3, 3), result.output
    assert "Not installed" in Path("r.html").read_text()
    assert "<error" in Path("r.xml").read_text()
