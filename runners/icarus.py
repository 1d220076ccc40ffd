"""Verilog and SystemVerilog under Icarus Verilog."""

from rfverify.runners.base import Build
from rfverify.runners.process import Output, ToolError, excerpt
from rfverify.runners.simulation import COCOTB, Simulator, cocotb_library
from rfverify.runners.tools import Tool

_STANDARDS = {"verilog": "-g2005", "sv": "-g2012"}


class IcarusRunner(Simulator):
    name = "icarus"
    targets = tuple(_STANDARDS)
    tools = (*(Tool(name, "the Debian package iverilog", "11", "-V") for name in ("iverilog", "vvp")), COCOTB)
    flags_option = "iverilogflags"

    def simulate(self, build: Build, env: dict[str, str]) -> Output:
        options = [_STANDARDS[build.language.name], "-Wall", *build.flags, "-s", "bench", "-o", "bench.vvp"]
        log = build.execute("iverilog", *options, *build.sources, "bench.v").stderr
        if build.strict and b"warning" in log:  # iverilog has no -Werror.
            raise ToolError("iverilog gave a warning", excerpt(log))
        return build.execute("vvp", "-n", "-m", cocotb_library("icarus"), "bench.vvp", "-none", env=env)
