"""VHDL under GHDL."""

from rfverify.runners.base import Build
from rfverify.runners.process import Output
from rfverify.runners.simulation import COCOTB, Simulator, cocotb_library
from rfverify.runners.tools import Tool

GHDL = Tool("ghdl", "the Debian package ghdl", minimum="2.0")


class GhdlRunner(Simulator):
    name = "ghdl"
    targets = ("vhdl",)
    tools = (GHDL, COCOTB)
    flags_option = "ghdlflags"
    bench = "bench.vhd"

    def simulate(self, build: Build, env: dict[str, str]) -> Output:
        options = ["--std=08", *(["-Werror"] if build.strict else []), *build.flags]
        build.execute("ghdl", "-a", *options, *build.sources, "bench.vhd")
        # Signals are 'U' until time 0 has settled, which numeric_std would report once for each operator.
        settings = ["--ieee-asserts=disable-at-0", "--max-stack-alloc=0", f"--vpi={cocotb_library('ghdl')}"]
        return build.execute("ghdl", "--elab-run", *options, "bench", *settings, env=env)
