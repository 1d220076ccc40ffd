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


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Saved failures of one test must not reach another, or the checkout."""
    monkeypatch.chdir(tmp_path)
