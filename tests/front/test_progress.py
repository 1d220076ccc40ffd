"""Every command says what it is doing where standard error is a file, as in a CI log."""

import sys
import threading

import pytest

import rfverify as api
from rfverify.front.reports import progress
from rfverify.importers import loading
from tests.support import fitted_forest, rfverify, saved


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["verify", "--target", "python"], "verify"),
        (["mutate", "--target", "python", "--mutants", "1"], "mutate"),
        (["net"], "net"),
        (["emit", "--target", "c"], "emitting"),
        (["convert", "copy.json"], "converting"),
        (["predict", "absent.csv"], "reading the model"),
    ],
)
def test_a_log_hears_from_a_command_that_names_no_step(monkeypatch, arguments, said):
    file, spoken, load_model = saved(fitted_forest("diabetes", 2)), threading.Event(), loading.load_model

    def printing(*words, **options):
        print(*words, **options)
        if options["file"] is sys.stderr:
            spoken.set()

    def slow_to_load(*given, **options):
        assert spoken.wait(20)
        return load_model(*given, **options)

    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    monkeypatch.setattr(progress, "print", printing, raising=False)
    monkeypatch.setattr(loading, "load_model", slow_to_load)
    first = rfverify(arguments[0], file, *arguments[1:]).stderr.splitlines()[0]
    assert first.startswith("[")
    assert first.endswith(said)


def test_verify_names_its_steps_and_the_runners_that_it_waits_for():
    steps = []
    assert api.verify(fitted_forest("diabetes", 2), ["python", "st"], status=steps.append)
    assert steps[0].startswith("finding the witnesses")
    waits = [step.removeprefix("building and running with ") for step in steps if "building" in step]
    assert waits in (["python, st", "python"], ["python, st", "st"])
