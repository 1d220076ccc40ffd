"""A compiled program can be had without running it."""

import pytest

from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.stumps import stump
from rfverify.harness.settings import Settings
from rfverify.runners.base import CONSTANTS_FILE
from tests.support import need


@pytest.mark.parametrize("runner", ["gcc", "g++", "rustc", "cortex-m0", "avr"])
def test_a_runner_builds_without_running(runner):
    need(runner)
    settings = Settings(runners=[runner], numbers=["float32"])
    (backend,) = choose_backends(settings)
    trial = stump(backend.numbers)
    with (
        BuildPool(settings) as builds,
        builds.prepare(backend, {trial: trial.files(backend.language)}) as build,
    ):
        program = backend.runner.compile(build).read_bytes()
        assert not (build.folder / CONSTANTS_FILE).exists()
    assert program.startswith(b"\x7fELF")
    assert b"predict" in program
    assert all(command.split()[0].endswith(("gcc", "g++", "rustc", "-size")) for command in build.commands)
