"""Rust under rustc, on this machine or under an emulator."""

from dataclasses import dataclass
from pathlib import Path

from rfverify.runners.base import Build, CompilingRunner
from rfverify.runners.tools import Tool, ask


@dataclass
class RustRunner(CompilingRunner):
    name: str
    tools: tuple[Tool, ...]
    options: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    is_host: bool = True

    targets = ("rust",)
    flags_option = "rustflags"
    batch_rows = 25_000
    calls_batches = True

    def compile(self, build: Build) -> Path:
        build.write_driver("driver.rs")
        warnings = ["-D", "warnings"] if build.strict else []
        options = ["--edition=2021", "-C", "codegen-units=1", *self.options, *warnings, *build.flags]
        build.execute("rustc", *options, "driver.rs")
        return build.folder / "driver"


_AARCH64 = "aarch64-unknown-linux-gnu"


def _lacks_aarch64(rustc: str) -> str | None:
    output = ask(rustc, "--print", "target-libdir", "--target", _AARCH64)
    present = any(Path(output.stdout.decode().strip()).glob("libstd-*"))
    return None if present else f"the standard library for {_AARCH64}"


RUNNERS = (
    RustRunner("rustc", (Tool("rustc", "the Debian package rustc", minimum="1.57"),)),
    RustRunner(
        "rustc-aarch64",
        (
            Tool("rustc", f"`rustup target add {_AARCH64}`", minimum="1.57", lacks=_lacks_aarch64),
            Tool("aarch64-linux-gnu-gcc", "the Debian package g++-aarch64-linux-gnu"),
            Tool("qemu-aarch64", "the Debian package qemu-user"),
        ),
        options=(
            "--target",
            _AARCH64,
            "-C",
            "linker=aarch64-linux-gnu-gcc",
            "-C",
            "target-feature=+crt-static",
        ),
        launcher=("qemu-aarch64",),
        is_host=False,
    ),
)
