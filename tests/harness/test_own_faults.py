"""Faults of rfverify or of the machine must never read as a verdict on the user's code."""

import json
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import pytest

from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine import build_pool
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.stumps import BOTH_SIDES, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.report import Report
from rfverify.harness.settings import Settings
from rfverify.harness.tally import Tally
from rfverify.model.numbers import FLOAT64
from tests.support import ROOT, checked, need, rfverify, saved, stand_in


def test_hypothesis_meets_no_module_that_a_worker_has_half_imported(monkeypatch):
    """Here a module is half imported from the moment that a build is handed out until its result is taken."""
    whole, busy, builds = sys.modules["_pytest.fixtures"], set(), []

    class Importing(ThreadPoolExecutor):
        def submit(self, *arguments):
            future = super().submit(*arguments)
            busy.add(future)
            builds.append(future)
            monkeypatch.setitem(sys.modules, "_pytest.fixtures", ModuleType("_pytest.fixtures"))

            def result(timeout=None):
                busy.remove(future)
                if not busy:
                    sys.modules["_pytest.fixtures"] = whole
                return Future.result(future, timeout)

            future.result = result
            return future

    monkeypatch.setattr(build_pool, "ThreadPoolExecutor", Importing)
    report = checked("run", "--target", "python", "--examples", 3, "--seed", 4711, "--batch-size", 1)
    assert (report["exit_code"], len(builds)) == (0, 25)


@pytest.mark.parametrize(
    "start",
    [
        "sys.argv[1:] = ['verify', 'model.json', '--target', 'python'];"
        "runpy.run_module('rfverify', run_name='__main__')",
        "sys.argv[1:] = ['run', '--cell', 'python/float64/*', '--examples', '1'];"
        f"runpy.run_path({str(ROOT / 'ci/nightly.py')!r}, run_name='__main__')",
    ],
    ids=["rfverify", "nightly"],
)
def test_a_bug_in_one_of_our_runners_has_its_own_exit_code(start):
    saved(stumps("average", [(1, 2)]))
    bug = "import runpy, sys; from rfverify.runners.base import Build; Build.write_samples = lambda _: 1 / 0"
    done = subprocess.run([sys.executable, "-c", f"{bug}; {start}"], capture_output=True, text=True)
    assert done.returncode == 4, done.stderr
    assert "ZeroDivisionError" in done.stderr
    assert "Please report it" in done.stderr
    assert "FAIL" not in done.stdout


@pytest.fixture
def case(monkeypatch):
    """Wrong code of the user's, saved after the compiler had been found broken."""
    need("gcc")
    wrong = Trial(stumps("average", [(2, 1)]), FLOAT64, BOTH_SIDES).files(LANGUAGES["c"])
    trial = Trial(stumps("average", [(1, 2)]), FLOAT64, BOTH_SIDES, sources=wrong)
    settings = Settings(targets=["c"], runners=["gcc"])
    with monkeypatch.context() as patch, build_pool.BuildPool(settings) as builds:
        stand_in(patch, "gcc", "exit 1")
        (backend,) = choose_backends(settings)
        builds.attempt(backend, [trial])
        (outcome,) = builds.attempt(backend, [trial])
        assert outcome.files == wrong
        return Path(Tally(Report("verify"), [backend], ["average"]).save(builds, backend, outcome).case)


def test_code_that_met_a_broken_tool_is_saved_and_replayed(case):
    report = checked("replay", case)
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "fail")


@pytest.mark.parametrize(
    ("code", "options"), [("given", []), ("given", ["--saved-sources"]), ("emitted", ["--saved-sources"])]
)
def test_fresh_code_never_stands_in_for_code_that_was_not_saved(case, code, options):
    record = json.loads((case / "case.json").read_text())
    (case / "case.json").write_text(json.dumps(record | {"code": code, "files": []}))
    result = rfverify("replay", case, *options)
    assert result.exit_code == 2
    assert "saved without the code" in result.output


def test_run_leaves_a_case_of_given_code_alone_even_if_it_has_no_files(case):
    record = json.loads((case / "case.json").read_text())
    (case / "case.json").write_text(json.dumps(record | {"files": []}))
    report = checked("run", "--runner", "gcc", "--mode", "average", "--examples", 1, "--seed", 0)
    assert (report["exit_code"], report.get("saved_failures")) == (0, None)


@pytest.mark.parametrize("numbers", ["int8", "uint8"])
def test_a_failed_build_is_reported_when_the_compiler_passes_its_probe(monkeypatch, numbers):
    """After a failed build a stump probes the compiler, on samples that the format must be able to carry."""
    need("gcc")
    stand_in(monkeypatch, "gcc", 'grep -qs "2 trees" *.c *.h && exit 1; exec "$REAL" "$@"')
    model = saved(stumps("average", [(1, 2), (3, 4)]))
    report = checked("verify", model, "--target", "c", "--runner", "gcc", "--numbers", numbers)
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "error")
