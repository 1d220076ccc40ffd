import atexit
import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

# Before numpy loads: with two workers on two cores, its threads only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# pytester moves the home folder, and the tools that ci/setup installed must still be found.
os.environ.setdefault("XDG_DATA_HOME", str(Path.home() / ".local/share"))
# As in the command line's `main`, which tests that run in this process pass by.
gc.set_threshold(100_000)

settings.register_profile(
    "suite",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("suite")


def pytest_collection_finish():
    """The libraries are loaded for good, so the garbage collector need not walk them again."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # Or pyslang's bindings would report their objects as leaked.


@pytest.fixture(scope="session", autouse=True)
def _installed_tools_are_asked_once(tmp_path_factory):
    """They stay the same while the suite runs. A tool that a test makes is asked every time."""
    from rfverify.runners import tools

    run, answers = tools.run_process, {}

    def ask(command, **options):
        if Path(command[0]).is_relative_to(tmp_path_factory.getbasetemp()):
            return run(command, **options)
        environment = [pair for pair in os.environ.items() if pair[0] != "PYTEST_CURRENT_TEST"]
        if (key := repr((command, options, sorted(environment)))) not in answers:
            answers[key] = run(command, **options)
        return answers[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tools, "run_process", ask)
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Saved failures of one test must not reach another, or the checkout."""
    monkeypatch.chdir(tmp_path)
