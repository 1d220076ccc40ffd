"""The one cocotb bench for all hardware.

cocotb drives the clock and the bench streams the samples from a file, which is far quicker than a round
trip through Python for each. All combinational units step together: each clock edge writes their outputs
and gives each its next sample. streams.py drives and checks the clocked ones.
"""

import sys
from abc import abstractmethod
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from rfverify.common.arrays import Indices, Words
from rfverify.generators.hardware.streams import is_clocked
from rfverify.model.numbers import FixedFormat
from rfverify.runners.base import Build, Runner
from rfverify.runners.process import Output, ToolError, excerpt
from rfverify.runners.streams import StreamRun, ports_of, read_trace
from rfverify.runners.tools import Package

COCOTB = Package(
    "cocotb", '`pip install "cocotb>=2.1,<3"`, and 2.1 needs Python 3.14 or older', minimum="2.1"
)
_WORDS_AT_ONCE = 1 << 16  # Unpacked, a bit takes a byte.


class Simulator(Runner):
    bench = "bench.v"
    cost = 5
    is_slow = True

    @abstractmethod
    def simulate(self, build: Build, env: dict[str, str]) -> Output:
        """Compile the units with the bench, and run it under cocotb with these environment variables."""

    def run(self, build: Build) -> list[Words]:
        plain = replace(build, units=[unit for unit in build.units if not is_clocked(unit.code.shape)])
        clocked = [unit for unit in build.units if is_clocked(unit.code.shape)]
        streams = [StreamRun(build, unit, number) for number, unit in enumerate(clocked)]
        steps = max((unit.samples for unit in plain.units), default=0)
        ports = [_packed(unit.inputs, ports_of(unit).feature_bits) for unit in plain.units]
        files = {run.file: run.stimulus(_packed(run.unit.inputs, run.ports.feature_bits)) for run in streams}
        files["samples.bin"] = b"".join(
            port[step].tobytes() for step in range(steps) for port in ports if step < len(port)
        )
        for name, data in files.items():
            (build.folder / name).write_bytes(data)
            build.written.add(name)
        plain.write_driver(self.bench, steps=steps, streams=streams)
        build.write_driver("clock.py")
        output = self.simulate(build, _cocotb_environment() | {"PYTHONPATH": "."})

        # cocotb's own verdict does not reach the exit status, so its last act is to leave a file.
        if not all((build.folder / name).exists() for name in ("clock.done", "results.txt", "trace.txt")):
            raise ToolError("the simulation did not run to its end", excerpt(output.stdout + output.stderr))
        of_plain = iter(_read_results(plain) if plain.units else [])
        of_clocked = iter(read_trace(build.folder / "trace.txt", streams))
        results = (next(of_clocked if is_clocked(unit.code.shape) else of_plain) for unit in build.units)
        # A class alone is a plain index. The caller takes it in the result's format, like any other class.
        point = np.uint64(cast(FixedFormat, build.numbers.result).fraction_bits)
        pairs = zip(build.units, results, strict=True)
        return [words << point if unit.code.class_alone else words for unit, words in pairs]


def _read_results(build: Build) -> list[Words]:
    with (build.folder / "results.txt").open("rb") as file:
        streamed = build.read_words(file.read(32 * build.result_count))
    words = np.empty_like(streamed)
    words[_step_by_step([(unit.samples, unit.outputs) for unit in build.units])] = streamed
    return build.split(words)


def _packed(inputs: Words, widths: list[int]) -> NDArray[np.uint8]:
    """Each sample as the bytes of `u`, the highest first, so that a bench reads it in one go."""
    rows = np.empty((len(inputs), -(-sum(widths) // 8)), dtype=np.uint8)
    bits = max(widths)
    is_used = np.arange(bits) < np.array(widths)[:, None]
    at_once = 1 + _WORDS_AT_ONCE // inputs.shape[1]
    for first in range(0, len(inputs), at_once):
        part = np.ascontiguousarray(inputs[first : first + at_once], dtype="<u8")
        digits = np.unpackbits(part[..., None].view(np.uint8), axis=2, count=bits, bitorder="little")
        lowest_first = np.packbits(digits[:, is_used], axis=1, bitorder="little")
        rows[first : first + at_once] = lowest_first[:, ::-1]
    return rows


def _step_by_step(shapes: list[tuple[int, int]]) -> Indices:
    """Reorders words from unit after unit to sample after sample."""
    steps = np.concatenate(
        [np.repeat(np.arange(samples, dtype=np.int32), width) for samples, width in shapes]
    )
    return np.argsort(steps, kind="stable")


def cocotb_library(simulator: str) -> str:
    from cocotb_tools import config

    return config.lib_entry("vpi", simulator)


@cache
def _cocotb_environment() -> dict[str, str]:
    from cocotb_tools import config
    from find_libpython import find_libpython

    if not (libpython := find_libpython()):
        raise ToolError("cocotb needs Python's shared library; on Debian it comes with python3-dev")
    return {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "COCOTB_TOPLEVEL": "bench",
        "COCOTB_TEST_MODULES": "clock",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_RESULTS_FILE": "results.xml",
    }
