from itertools import product
from xml.etree import ElementTree

import pytest

from rfverify.front.reports.junit import junit_text
from rfverify.harness.report import Failure, Report, Result
from tests import support

PASSED = Result("c", "gcc", "vote", "float64", samples=9)
COUNTS = {
    "pass": {"samples": 9},
    "fail": {"mismatches": 1},
    "error": {"errors": 1},
    "refused": {"refused": 1},
    "skipped": {},
}


def suite_of(report):
    return ElementTree.fromstring(junit_text(report).encode()).find("testsuite")


def outcomes(suite):
    return [case[0].tag.replace("system-out", "pass") for case in suite.iter("testcase")]


def test_the_command_writes_a_case_for_each_cell_and_may_write_again():
    forest = support.grown("vote")
    for _ in range(2):
        result = support.rfverify(
            "verify", support.saved(forest), "--target", "python,st", "--junit", "r.xml"
        )
        assert result.exit_code == 0
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert [case.get("classname") for case in suite.iter("testcase")] == ["rfverify.python", "rfverify.st"]
    assert outcomes(suite) == ["pass", "pass"]
    assert suite.find(".//property[@name='model.sha256']").get("value") == forest.digest


@pytest.mark.parametrize(
    ("status", "required", "outcome"),
    [
        ("fail", False, "failure"),
        ("error", False, "error"),
        ("skipped", True, "error"),
        ("refused", True, "error"),
        ("skipped", False, "skipped"),
        ("refused", False, "skipped"),
    ],
)
def test_a_cell_is_skipped_only_if_nobody_asked_for_it(status, required, outcome):
    other = Result("vhdl", "ghdl", "vote", "q16.16", **COUNTS[status], required=required, note="the reason")
    suite = suite_of(Report("verify", results=[PASSED, other]))
    assert outcomes(suite) == ["pass", outcome]
    assert "the reason" in suite.find(f".//{outcome}").get("message")


def test_it_is_green_exactly_when_the_report_passes():
    cells = [
        [Result("c", "gcc", "vote", "float64", **c, required=r)]
        for c in COUNTS.values()
        for r in (True, False)
    ]
    failures = ([], [Failure("of no cell")], [Failure("of this cell", "c", "gcc", "vote")])
    for first, second, some in product([[], *cells], [[], *cells], failures):
        report = Report("verify", results=first + second, failures=some)
        suite = suite_of(report)
        seen = outcomes(suite)
        assert bool({"failure", "error"} & set(seen)) == (report.exit_code != 0)
        totals = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
        assert totals == [len(seen), *map(seen.count, ("failure", "error", "skipped"))]
        red = [element.text or "" for tag in ("failure", "error") for element in suite.iter(tag)]
        assert all(failure.cause in "".join(red) for failure in some)


def test_text_stays_text():
    text = "]]><a b='\"&\0\x1b\ud800\uffff"
    result = Result(text, text, text, text, errors=1, note=text, flags=[text], tools={text: text})
    failure = Failure(text, text, text, text, log=text)
    suite = suite_of(Report(text, results=[result], failures=[failure], notes=[text]))
    assert suite.find(".//error").get("message") == "]]><a b='\"&\\x00\\x1b\\ud800\\uffff"
