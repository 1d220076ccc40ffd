"""A check does no work that it need not do, and leaves no core idle at its end."""

import subprocess
import sys

from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.stumps import stump, stumps
from rfverify.harness.engine.trials import Outcome
from rfverify.harness.settings import Settings
from tests.support import need, saved


def test_the_longest_build_starts_first(monkeypatch):
    settings = Settings(runners=["python", "st"], jobs=1)
    backends, started = choose_backends(settings), []

    def attempt(_, backend, trials):
        started.append(backend.label)
        return list(map(Outcome, trials))

    monkeypatch.setattr(BuildPool, "attempt", attempt)
    with BuildPool(settings) as builds:
        builds.submit(stump(backends[0].numbers), backends)
        assert {backend for backend, _ in builds.finish()} == set(backends)
    assert started == ["st-st", "python-python"]


def test_a_check_of_c_loads_nothing_that_only_other_targets_need():
    need("gcc")
    saved(stumps("average", [(1, 2)]))
    script = "import sys, rfverify; assert rfverify.verify('model.json', 'c'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    others = {"lark", "filelock", "cocotb_tools", "hypothesis", "rfverify.generators.hardware.core"}
    assert not others & set(done.stdout.split())
