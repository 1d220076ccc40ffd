"""Verilog and SystemVerilog under Verilator.

Verilator's runtime takes longer to compile than most forests, so it is built once and cached.
"""

import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

from rfverify.runners.base import Build
from rfverify.runners.process import Output, Stopped
from rfverify.runners.simulation import COCOTB, Simulator
from rfverify.runners.tools import Tool

_UNOPTIMISED = ("OPT_FAST=-O0", "OPT_SLOW=-O0", "OPT_GLOBAL=-O0", "VM_PARALLEL_BUILDS=0")
_RUNTIME = "runtime.a"


class VerilatorRunner(Simulator):
    name = "verilator"
    targets = ("verilog", "sv")
    tools = (
        # cocotb 2 does not compile against Debian 12's 5.006.
        Tool("verilator", "Debian 13's or conda-forge's package verilator", minimum="5.032"),
        Tool("make", "the Debian package make"),
        COCOTB,
    )
    flags_option = "verilatorflags"
    batch_rows = 30_000
    cost = 20

    def simulate(self, build: Build, env: dict[str, str]) -> Output:
        from cocotb_tools import config

        build.execute(
            "verilator",
            *("--cc", "--exe", "--vpi", "--prefix", "Vtop"),
            *("--top-module", "bench", "--Mdir", "obj", "-o", "bench"),
            *("+1364-2005ext+v", "--timescale", "1ns/1ns", "--output-split", "0", "--unroll-count", "1"),
            # A class for each module halves the C++, and keeps its compile time linear in the batch.
            *("-fno-inline", "--output-split-cfuncs", "300", "--no-decoration"),
            "-fno-dfg",  # This pass takes a quarter of the time, to speed up a run that is over in a moment.
            # Verilator has no X. With these, one becomes a random value instead of a plausible zero.
            *("--x-assign", "unique", "--x-initial", "unique"),
            # A module may be called `queue` or `stack`: Verilator renames what C++ reserves.
            *(["-Wall", "-Wno-SYMRSVDWORD"] if build.strict else ["-Wno-fatal"]),
            *("-LDFLAGS", "-Wl,-rpath,obj/cocotb -Lcocotb -lcocotbvpi_verilator"),
            *build.flags,
            *build.sources,
            "bench.v",
        )
        # make cannot take a path with a space or a quote, so it gets only relative ones.
        (build.folder / "obj/cocotb").symlink_to(config.libs_dir)
        # cocotb's main program joins the model's translation unit: Verilator's headers take a second to parse.
        with (build.folder / "obj/Vtop.cpp").open("ab") as model:
            model.write((config.share_dir / "lib/verilator/verilator.cpp").read_bytes())
        _fetch_runtime(build)
        _make(build, "VM_GLOBAL_FAST=", "VM_GLOBAL_SLOW=", f"USER_LDLIBS={_RUNTIME}")
        return build.execute("obj/bench", "+verilator+rand+reset+2", "+verilator+seed+1", env=env)


def _make(build: Build, *arguments: str) -> None:
    # conda-forge's Verilator names the compiler that lies beside it. That folder also has a Python,
    # which must not come first.
    path = os.pathsep.join([*os.get_exec_path(), str(Path(build.tools["verilator"].path).resolve().parent)])
    env = {"PATH": path, "MAKEFLAGS": ""}
    # Verilator's makefile refuses a CURDIR with a space, though it needs no absolute path.
    build.execute("make", "-s", "-C", "obj", "-f", "Vtop.mk", "CURDIR=.", *_UNOPTIMISED, *arguments, env=env)


def _fetch_runtime(build: Build) -> None:
    """Put the runtime's archive in the build, from the cache if it holds a whole one for these very tools."""
    from filelock import FileLock, Timeout

    verilator = build.tools["verilator"]
    settings = [
        line for line in (build.folder / "obj/Vtop_classes.mk").read_text().splitlines() if _is_global(line)
    ]
    changed_at = Path(verilator.path).stat().st_mtime_ns
    identity = repr((verilator, changed_at, build.tools["cocotb"].version, build.flags, settings)).encode()
    cached = user_cache_path("rfverify", ensure_exists=True) / f"verilator-{_digest(identity).hex()[:24]}"
    archive = build.folder / "obj" / _RUNTIME
    lock = FileLock(cached.with_suffix(".lock"))
    try:
        held = lock.acquire(cancel_check=build.stop.is_set if build.stop else None)
    except Timeout:
        raise Stopped from None
    with held:
        stored = cached.read_bytes() if cached.exists() else b""
        if stored[:32] == _digest(identity + stored[32:]):
            archive.write_bytes(stored[32:])
            return
        (build.folder / "obj/runtime.mk").write_text(f"{_RUNTIME}: $(VK_GLOBAL_OBJS)\n\t$(AR) rcs $@ $^\n")
        _make(build, "-f", "runtime.mk", "-j2", _RUNTIME)
        built = archive.read_bytes()
        cached.write_bytes(_digest(identity + built) + built)


def _is_global(line: str) -> bool:
    """Whether a line of Verilator's makefile bears on the runtime: a switch, or one of its files."""
    return line.startswith(("VM_COVERAGE", "VM_TIMING", "VM_TRACE")) or line.strip().startswith("verilated")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
