"""Synthesis with Yosys, which reads VHDL through GHDL."""

import json
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from rfverify.runners.base import Build
from rfverify.runners.process import ToolError
from rfverify.runners.tools import Tool

YOSYS = Tool("yosys", "the Debian or conda-forge package yosys", minimum="0.23", version_flag="-V")

# Only passes that keep adders and multipliers whole, and that never choose a value for an X.
_TO_WORDS = (
    # The passes of `proc`. proc_dlatch would take twice the memory of all the others if it came after proc_mux.
    # Before it, it finds no latch, so a latch is left as a loop in the logic, which `check` refuses.
    "proc_clean; proc_rmdead; proc_prune; proc_init; proc_arst; proc_dlatch; proc_mux; proc_dff; proc_memwr; "
    "proc_clean; flatten; opt_clean -purge; opt_muxtree; opt_merge -keepdc; pmuxtree; opt_clean -purge; "
    "check -assert"
)
_GHDL_BYTES = 1 << 30
_ROM = re.compile(rb" +initial begin\n((?: +\w+\[\d+\] = \d+'b[01]+;\n)+) +end\n")


def synthesize(build: Build) -> tuple[dict[str, Any], str]:
    """The one unit's word-level netlist, as a module of Yosys's JSON and as Verilog."""
    run_yosys(
        build,
        f"{_TO_WORDS}; write_json net-list.json; write_verilog -noattr net-list.v",
        # A warning may be all that is left of a second driver or of a bit out of range.
        *("-w", "Deep recursion", "-e", "."),
    )
    module = json.loads((build.folder / "net-list.json").read_bytes())["modules"][build.units[0].name]
    return module, (build.folder / "net-list.v").read_text(encoding="utf-8")


def run_yosys(build: Build, passes: str, *options: str) -> None:
    """Read the build's one unit, and run the passes on it."""
    name, source = build.units[0].name, build.sources[0]
    reading = _READERS[PurePath(source).suffix](build, source, name)
    # In a file, because Yosys 0.52 cuts its -p option at each comma.
    (build.folder / "to-run.ys").write_text(f"{reading}; {passes}\n")
    build.commands.append(f"# to-run.ys: {reading}; {passes}")
    try:
        build.execute(YOSYS.name, "-q", *options, "-s", "to-run.ys")
    except ToolError as error:
        if not (place := re.search(r"from-ghdl\.v:(\d+): ERROR: syntax error", error.log)):
            raise
        line = (build.folder / "from-ghdl.v").read_text(encoding="latin-1").split("\n")[int(place[1]) - 1]
        raise ToolError(
            f"Yosys cannot read {line.strip()[:80]!r} in GHDL's translation to Verilog; "
            "rename any VHDL signal there whose name is a Verilog keyword",
            error.log,
        ) from None


def _through_ghdl(build: Build, source: str, name: str) -> str:
    arguments = "--synth", "--std=08", "--out=verilog", source, "-e", name
    verilog = build.execute("ghdl", *arguments, stdout_limit=_GHDL_BYTES).stdout
    # GHDL 2.0 leaves constants of over 32 bits in VHDL's quotes, which Verilog would read as text.
    verilog = re.sub(rb'"([01XZ]+)"', lambda bits: b"%d'b%s" % (len(bits[1]), bits[1]), verilog)
    # The time that Yosys takes for a block grows with the square of its length, so each row of a ROM gets its own.
    verilog = _ROM.sub(lambda rom: re.sub(rb"(?m)^ +", b"  initial ", rom[1]), verilog)
    (build.folder / "from-ghdl.v").write_bytes(verilog)
    # GHDL's versions differ in the case that they give the name.
    return f"read_verilog from-ghdl.v; hierarchy -check -auto-top; rename -top {name}"


_READERS: dict[str, Callable[[Build, str, str], str]] = {
    ".vhd": _through_ghdl,
    ".v": lambda _, source, name: f"read_verilog {source}; hierarchy -check -top {name}",
    ".sv": lambda _, source, name: f"read_verilog -sv {source}; hierarchy -check -top {name}",
}
