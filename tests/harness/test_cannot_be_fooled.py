"""Tools that misbehave give an error for their own cell, never a pass, and leave nothing behind."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import BOTH_SIDES, stump, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32, FLOAT64, Q16_16
from rfverify.oracle.class_changes import ClassChange
from tests.support import assert_agree, checked, grown, need, outcomes, saved, stand_in

RUN = ("run", "--examples", "2", "--seed", "1", "--mode", "average")


def wrapping_the_program(command):
    """A gcc whose program is run through a shell command."""
    return f"\"$REAL\" \"$@\" || exit; mv driver real; printf '#!/bin/sh\\n%s\\n' '{command}' > driver; chmod +x driver"


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo boom >&2; exit 3", "exited with status 3"),
        ("kill -SEGV $$", "ended by signal 11"),
        ("exit 0", "did not start"),
        ("sleep 60", "did not finish"),
        ("yes", "printed more than"),
        ("yes >&2", "printed more than"),
        (wrapping_the_program("true"), "and got 0"),
        (wrapping_the_program("./real | head -n -1"), "lines of output"),
        (wrapping_the_program("./real; echo 0000000000000000"), "lines of output"),
        (wrapping_the_program("./real; echo done"), "unreadable"),
        (wrapping_the_program("./real; exit 1"), "exited with status 1"),
        (wrapping_the_program("yes 0000000000000000"), "printed more than"),
    ],
)
def test_a_misbehaving_tool_is_an_error_while_other_cells_finish(monkeypatch, script, problem):
    need("gcc")
    stand_in(monkeypatch, "gcc", script)
    timeout = ("--timeout", "3") if "sleep" in script else ()
    report = checked("verify", saved(grown("average")), "--target", "c,python", *timeout)
    assert [result["status"] for result in report["results"]] == ["error", "pass"]
    assert report["exit_code"] == 1
    (failure,) = report["failures"]
    assert problem in failure["cause"]
    assert "boom" in failure["log"] or "boom" not in script
    assert Path(failure["case"], "sources/forest.c").exists()


def test_a_tool_that_cannot_tell_its_version_is_an_error_not_missing(monkeypatch):
    need("gcc")
    stand_in(monkeypatch, "gcc", "")
    Path("stand-ins/gcc").write_text("#!/bin/sh\nexit 1\n")
    report = checked(*RUN, "--target", "c")
    assert (report["exit_code"], report["results"][0]["status"]) == (1, "error")


def test_a_simulator_that_does_nothing_is_an_error(monkeypatch):
    need("icarus")
    stand_in(monkeypatch, "vvp", "exit 0")
    assert "did not run to its end" in checked(*RUN, "--runner", "icarus")["failures"][0]["cause"]


def edited(trial, target, old, new):
    files = trial.files(LANGUAGES[target])
    assert any(old in text for text in files.values())
    return replace(trial, sources={name: text.replace(old, new) for name, text in files.items()})


@pytest.mark.parametrize(
    ("target", "runner", "old", "new"),
    [
        ("verilog", "icarus", "(BASE)", "(BASE) ^ 32'b0x"),
        ("sv", "icarus", "assign y =", "wire spare ="),
        ("vhdl", "ghdl", "(sum_0_mean)", "(sum_0_mean) xor (0 => 'X', 1 to 31 => '0')"),
    ],
)
def test_an_x_or_z_bit_is_an_error(target, runner, old, new):
    (outcome,) = outcomes(target, runner, [edited(stump(Q16_16), target, old, new)])
    assert "X or Z bit" in str(outcome.error)


def test_zero_and_minus_zero_differ():
    zero = Trial(stumps("average", [(0, 0)]), FLOAT64, BOTH_SIDES)
    (outcome,) = outcomes("python", "python", [edited(zero, "python", "return total /", "return -total /")])
    assert len(outcome.mismatches) == 3


@pytest.mark.parametrize(
    ("target", "runner", "old", "new"),
    [
        ("python", "python", "return _single(total / TREE_COUNT)", "return total / 3"),
        ("matlab", "octave", "y = total", "y = double(total)"),
    ],
)
def test_a_driver_does_not_round_to_float32_for_the_code(target, runner, old, new):
    trial = Trial(stumps("average", [(1, 2), (0, 0), (0, 0)]), FLOAT32, BOTH_SIDES)
    (outcome,) = outcomes(target, runner, [edited(trial, target, old, new)])
    assert outcome.error


@pytest.mark.parametrize("output", ["y", "scores"])
def test_a_matlab_output_that_is_set_for_only_some_samples_is_an_error(output):
    trial = stump(FLOAT64)
    unset = f"if sample(1) > 0, clear {output}; end\n    if nargout > 2"
    (outcome,) = outcomes("matlab", "octave", [edited(trial, "matlab", "if nargout > 2", unset)])
    assert f"'{output}' undefined" in outcome.error.log


def test_a_class_change_that_is_no_near_tie_fails_though_the_bits_agree(monkeypatch):
    monkeypatch.setattr(
        "rfverify.harness.engine.trials.class_changes", lambda *_: [ClassChange(0, 0, 1, None)]
    )
    need("icarus")
    report = checked("verify", saved(stumps("vote", [(0, 1)])), "--target", "verilog", "--runner", "icarus")
    assert report["exit_code"] == 1
    assert "which rounding does not explain" in report["failures"][0]["cause"]


def test_one_forest_that_breaks_a_shared_build_is_blamed_alone(monkeypatch):
    need("gcc")
    stand_in(monkeypatch, "gcc", 'grep -qs 77.25 *.c && exit 1; exec "$REAL" "$@"')
    trials = [Trial(stumps("average", [(1, leaf)]), FLOAT64, BOTH_SIDES) for leaf in (2, 3, 4, 77.25, 5, 6)]
    results = outcomes("c", "gcc", trials)
    culprit = results.pop(3)
    assert culprit.error
    assert culprit.blamed
    assert_agree(results)


def test_a_build_that_fails_only_once_is_still_an_error(monkeypatch, tmp_path):
    need("gcc")
    stand_in(monkeypatch, "gcc", f'mkdir {tmp_path}/once && exit 1; exec "$REAL" "$@"')
    assert checked(*RUN, "--target", "c")["results"][0]["status"] == "error"


def test_code_that_keeps_state_is_caught(monkeypatch):
    """Right on every input the first time, and wrong only when one comes twice running."""
    need("gcc")
    memory = "static double last = 7.7; int again = u[0] == last; last = u[0]; double total = again;"
    stand_in(monkeypatch, "gcc", f'sed -i \'s/double total = 0.0;/{memory}/\' *.c; exec "$REAL" "$@"')
    (failure,) = checked("verify", saved(stumps("average", [(1, 2)], threshold=3)), "--target", "c")[
        "failures"
    ]
    assert failure["samples"] == 2


def test_a_damaged_or_foreign_cache_entry_is_never_used(monkeypatch, tmp_path):
    assert_agree(outcomes("sv", "verilator", [stump(Q16_16)]))
    from platformdirs import user_cache_path

    entries = [entry for entry in user_cache_path("rfverify").glob("verilator-*") if not entry.suffix]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "rfverify").mkdir()
    for entry in entries:
        (tmp_path / "rfverify" / entry.name).write_bytes(entry.read_bytes()[:-1] + b"!")
    # If the damaged archive were taken, make would never be asked for a new one.
    stand_in(
        monkeypatch, "make", 'case "$*" in *runtime.mk*) echo rebuilding; exit 1;; esac; exec "$REAL" "$@"'
    )
    (outcome,) = outcomes("sv", "verilator", [stump(Q16_16)])
    assert "rebuilding" in outcome.error.log


def is_gone(pid):
    status = Path(f"/proc/{pid}/stat")
    for _ in range(100):
        if not status.exists() or status.read_text().rpartition(")")[2].split()[0] == "Z":
            return True
        time.sleep(0.05)
    return False


def start(*arguments, **env):
    command = [sys.executable, "-m", "rfverify", *arguments]
    return subprocess.Popen(
        command, env=os.environ | env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_folder(monkeypatch, tmp_path, ending):
    need("gcc")
    (tmp_path / "temp").mkdir()
    stand_in(monkeypatch, "gcc", f"mktemp; sleep 60 & echo $! > pid; mv pid {tmp_path}; wait")
    with start(*RUN, "--target", "c", "--json", "report.json", TMPDIR=str(tmp_path / "temp")) as process:
        while not Path("pid").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(ending)
        assert (process.wait(30), process.stderr.read()) == (130, "rfverify: interrupted\n")
    assert is_gone(int(Path("pid").read_text()))
    assert list((tmp_path / "temp").iterdir()) == []
    assert not Path("report.json").exists()


def test_an_interrupt_that_lands_in_a_finalizer_is_not_lost():
    program = """
import signal, time
from rfverify.front.cli.main import cli, main

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

@cli.command()
def wait():
    Finalized()
    time.sleep(20)

main()
"""
    done = subprocess.run([sys.executable, "-c", program, "wait"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "rfverify: interrupted\n")


def test_two_runs_at_once_keep_their_failures_apart(monkeypatch):
    need("gcc")
    stand_in(monkeypatch, "gcc", 'sed -i \'s/ <= / < /\' *.c; exec "$REAL" "$@"')
    models = [
        saved(stumps("average", [(1, 2)], threshold=number), f"model{number}.json") for number in (1, 2)
    ]
    with (
        start("verify", models[0], "--target", "c", "--json", "1.json") as first,
        start("verify", models[1], "--target", "c", "--json", "2.json") as second,
    ):
        assert (first.wait(), second.wait()) == (1, 1)
    for number in (1, 2):
        (failure,) = json.loads(Path(f"{number}.json").read_text())["failures"]
        assert json.loads(Path(failure["case"], "case.json").read_text())["samples"] == [[f"{number}.0"]]
