"""Every runner by name: ours, and those that other packages add."""

import sys
from functools import cache
from importlib.metadata import EntryPoints, entry_points

from rfverify.common.errors import InputError
from rfverify.runners import c, rust
from rfverify.runners.base import Runner
from rfverify.runners.ghdl import GhdlRunner
from rfverify.runners.icarus import IcarusRunner
from rfverify.runners.java import JavaRunner
from rfverify.runners.matiec import MatiecRunner
from rfverify.runners.microcontrollers.runners import RUNNERS as CHIP_RUNNERS
from rfverify.runners.octave import OctaveRunner
from rfverify.runners.python import PythonRunner, StructuredTextRunner
from rfverify.runners.verilator import VerilatorRunner

ENTRY_POINT_GROUP = "rfverify.runners"

_BUILT_IN = (
    PythonRunner(),
    OctaveRunner(),
    JavaRunner(),
    *rust.RUNNERS,
    *c.RUNNERS,
    *CHIP_RUNNERS,
    StructuredTextRunner(),
    MatiecRunner(),
    GhdlRunner(),
    IcarusRunner(),
    VerilatorRunner(),
)


@cache
def _plugins(search_path: tuple[str, ...]) -> EntryPoints:
    """Looking takes a read of every installed package's record, so it is done once for each `sys.path`."""
    return entry_points(group=ENTRY_POINT_GROUP)


def all_runners() -> dict[str, Runner]:
    runners = {runner.name: runner for runner in _BUILT_IN}
    for entry in _plugins(tuple(sys.path)):
        try:
            loaded = entry.load()
            runner = loaded() if isinstance(loaded, type) else loaded
        except Exception as error:
            raise InputError(f"the runner plugin {entry.value} did not load: {error!r}") from error
        if not isinstance(runner, Runner):
            raise InputError(f"the runner plugin {entry.value} is not an rfverify.runners.base.Runner")
        if runner.name in runners:
            raise InputError(
                f"the runner plugin {entry.value} takes the name {runner.name!r}, which is in use"
            )
        runners[runner.name] = runner
    return runners
