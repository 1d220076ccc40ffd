"""The one place that says what passes."""

from itertools import product
from pathlib import Path

import pytest

from rfverify.harness.engine.stumps import stumps
from rfverify.harness.report import Report, Result
from rfverify.harness.verdict import Counts, exit_code
from rfverify.runners.registry import all_runners
from tests.support import checked, need, saved

PASSED = Counts(samples=1)


def test_only_samples_that_ran_with_nothing_wrong_pass():
    harms = ("mismatches", "faults", "changed", "errors", "lacks_tool")
    for samples, refused, *some in product((0, 1), repeat=2 + len(harms)):
        counts = Counts(samples=samples, refused=refused, **dict(zip(harms, some, strict=True)))
        is_clean = bool(samples) and not any(some)
        assert (counts.status == "pass") == is_clean
        assert (exit_code([PASSED, counts], failures=0) == 0) == is_clean


@pytest.mark.parametrize(
    ("counts", "status", "beside_a_pass", "if_required"),
    [
        ({"samples": 5, "changed": 2, "max_changed": 2}, "pass", 0, 0),
        ({"samples": 5, "changed": 3, "max_changed": 2}, "fail", 1, 1),
        ({"samples": 5, "mismatches": 1, "errors": 1}, "error", 1, 1),
        ({"faults": 1, "lacks_tool": True}, "fail", 1, 1),
        ({"refused": 1, "changed": 3}, "refused", 0, 2),
        ({"lacks_tool": True}, "skipped", 0, 3),
    ],
)
def test_statuses_and_exit_codes(counts, status, beside_a_pass, if_required):
    assert Counts(**counts).status == status
    assert exit_code([PASSED, Counts(**counts, required=False)], failures=0) == beside_a_pass
    assert exit_code([PASSED, Counts(**counts)], failures=0) == if_required


def test_nothing_checked_or_a_failure_apart_is_no_pass():
    assert (exit_code([], failures=0), exit_code([PASSED], failures=1)) == (2, 1)


def test_no_command_can_set_a_status():
    result = Result("c", "gcc", "vote", "float64")
    with pytest.raises(AttributeError):
        result.status = "pass"
    assert Report("verify", results=[result]).to_json()["results"][0]["status"] == "skipped"


def test_a_result_that_is_refused_for_changed_samples_counts_them(monkeypatch):
    need("icarus")
    Path("samples.csv").write_text("x\n0.3\n0.30000001\n1\n")
    model = saved(stumps("average", [(1, 2)], threshold=0.3))
    few = {name: all_runners()[name] for name in ("python", "icarus")}
    monkeypatch.setattr("rfverify.harness.engine.backends.all_runners", lambda: few)
    report = checked("verify", model, "--samples", "samples.csv")
    refused = [result for result in report["results"] if result["runner"] == "icarus"]
    assert [(one["status"], one["changed"]) for one in refused] == [("refused", 1)] * 2
    assert (report["costs"][0]["changed"], report["exit_code"]) == (1, 0)
