import runpy
import sys
from types import SimpleNamespace

import pytest

import rfverify.harness.commands.verify  # noqa: F401  pytester unloads what a run imports, and numpy cannot load twice.
from rfverify.front import pytest_plugin
from rfverify.generators.languages import LANGUAGES
from rfverify.runners.python import PythonRunner
from tests import support


@pytest.fixture
def suite(pytester):
    """Runs a user's suite whose one test has this marker and this body."""

    def run(marker, *arguments, body='verify_model("model.json")', forest=None, start=pytester.runpytest):
        support.saved(forest or support.grown("average"))
        mark = "" if marker is None else f"@pytest.mark.rfverify({marker})"
        pytester.makepyfile(test_mine=f"import pytest\n{mark}\ndef test_model(verify_model):\n    {body}\n")
        return start("--strict-markers", *arguments)

    return run


@pytest.fixture
def no_toolchains(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def test_there_is_one_test_for_each_target(suite):
    listed = suite(None, "--collect-only", "-q").outlines
    assert listed[:10] == [f"test_mine.py::test_model[{target}]" for target in LANGUAGES]


def test_stacked_markers_add_up(suite):
    listed = suite('"st")\n@pytest.mark.rfverify("python"', "--collect-only", "-q").outlines
    assert sorted(listed[:2]) == [f"test_mine.py::test_model[{target}]" for target in ("python", "st")]


def test_it_runs_side_by_side(suite, pytester):
    suite('"python,st"', "-n", "2", start=pytester.runpytest_subprocess).assert_outcomes(passed=2)


def test_other_suites_load_nothing_for_it(pytester):
    pytester.makepyfile("""
        import sys

        def test_modules():
            ours = {name for name in sys.modules if name.startswith("rfverify")}
            assert ours == {"rfverify", "rfverify.front", "rfverify.front.pytest_plugin"}
            assert not {"numpy", "click", "jinja2", "rich"} & sys.modules.keys()
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_mismatch_fails_and_shows_the_report(suite, monkeypatch):
    run = PythonRunner.run
    monkeypatch.setattr(PythonRunner, "run", lambda self, build: [words ^ 1 for words in run(self, build)])
    result = suite('"python", "st"', "--rfverify-skip-missing")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*y: expected*got*", "*rfverify replay*", "FAIL: 1 failure."])


def test_a_missing_toolchain_fails_unless_the_user_says_otherwise(suite, no_toolchains):
    result = suite('"c"')
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*gcc is not installed*"])
    suite('"c"', "--rfverify-skip-missing").assert_outcomes(skipped=1)


def test_a_refusal_always_fails(suite):
    forest = support.grown("average")
    huge = forest.replace(leaf_value=forest.leaf_value * 1e200)
    body = 'verify_model("model.json", numbers="float32")'
    result = suite('"python"', "--rfverify-skip-missing", body=body, forest=huge)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["Refused by python*"])


def test_a_test_that_checks_nothing_fails(suite):
    result = suite('"python"', body="pass")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*never called verify_model*"])


@pytest.mark.parametrize("marker", ['"cobol"', "[]", 'targets="c"', '"c", samples="rows.csv"'])
def test_a_wrong_marker_is_an_error(suite, marker):
    suite(marker).assert_outcomes(errors=1)


def test_options_reach_the_targets_that_take_them(suite):
    support.need("gcc", "icarus")
    body = """
    report = verify_model("model.json", numbers="float32,q12.8", runners="icarus", flags={"cflags": "-O1"})
    assert [(one.runner, one.numbers, one.flags) for one in report.results] == [
        {"c": ("gcc", "float32", ["-O1"]), "sv": ("icarus", "q12.8", [])}[verify_model.target]
    ]"""
    suite('["c", "sv"]', body=body).assert_outcomes(passed=2)


@pytest.mark.parametrize("option", ['numbers="q8.8"', 'runners="gcc"', 'flags={"cflags": "-O2"}'])
def test_an_option_that_no_target_takes_is_not_ignored(suite, option):
    suite('"python"', body=f'verify_model("model.json", {option})').assert_outcomes(failed=1)


def test_a_suites_own_verify_model_is_left_alone(pytester):
    pytester.makeconftest("""
        import pytest

        @pytest.fixture(params=[1, 2])
        def verify_model(request):
            return request.param
    """)
    pytester.makepyfile("""
        import pytest

        def test_fixture(verify_model):
            assert verify_model in (1, 2)

        @pytest.mark.parametrize("verify_model", [3])
        def test_parameter(verify_model):
            assert verify_model == 3
    """)
    pytester.runpytest().assert_outcomes(passed=3)


def test_a_suite_may_wrap_the_fixture(suite, pytester):
    pytester.makeconftest("""
        import pytest

        @pytest.fixture
        def verify_model(verify_model):
            return lambda: verify_model("model.json")
    """)
    suite('"python,st"', body="verify_model()").assert_outcomes(passed=2)
    suite('"python"', body="pass").assert_outcomes(failed=1)


def test_it_loads_with_only_the_names_that_pytest_6_has(monkeypatch):
    monkeypatch.setitem(
        sys.modules, "pytest", SimpleNamespace(fixture=pytest.fixture, hookimpl=pytest.hookimpl)
    )
    assert "verify_model" in runpy.run_path(pytest_plugin.__file__)
