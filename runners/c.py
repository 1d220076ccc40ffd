"""C and C++ on Linux. A compiler, here or for another processor under qemu-user, is one row of data."""

import re
from dataclasses import dataclass
from pathlib import Path

from rfverify.runners.base import Build, CompilingRunner
from rfverify.runners.tools import Tool, ask

_STANDARDS = {"c": "-std=c99", "cpp": "-std=c++17"}
_FLAG_OPTIONS = {"c": "cflags", "cpp": "cxxflags"}
_WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror")


def language_options(build: Build) -> list[str]:
    return [_STANDARDS[build.language.name], *(_WARNINGS if build.strict else ())]


def _translation_units(build: Build) -> list[str]:
    """The compiler takes longer to start than to compile a small forest, so a batch of our files is joined.

    Only files with the same #include lines are, so that none can supply a header that another lacks.
    Their text is copied, since compilers do not warn of an unused table or function in a file that is included.
    """
    if not build.strict or len(build.units) == 1:
        return build.sources
    groups: dict[tuple[str, ...], list[str]] = {}
    for unit, source in zip(build.units, build.sources, strict=True):
        headers = re.findall(r"(?m)^#include <.*", "".join(unit.files.values()))
        groups.setdefault(tuple(headers), []).append(unit.files[source])
    names = [f"batch-{number}.c" for number in range(len(groups))]
    for name, texts in zip(names, groups.values(), strict=True):
        (build.folder / name).write_text("".join(texts), encoding="utf-8")
    return names


@dataclass
class CRunner(CompilingRunner):
    name: str
    target: str
    compiler: Tool
    options: tuple[str, ...] = ()
    emulator: Tool | None = None
    is_host: bool = False

    batch_rows = 25_000
    calls_batches = True

    def __post_init__(self) -> None:
        self.targets = (self.target,)
        self.tools = (self.compiler, self.emulator) if self.emulator else (self.compiler,)
        self.launcher = (self.emulator.name,) if self.emulator else ()
        self.flags_option = _FLAG_OPTIONS[self.target]

    def compile(self, build: Build) -> Path:
        driver = f"driver.{self.target}"
        build.write_driver(driver)
        # C++ is all in its header. C is compiled apart from the driver and linked, as its users will do.
        sources = [driver, *(_translation_units(build) if self.target == "c" else ())]
        # The user's flags come last, so that they win.
        options = [*language_options(build), "-pipe", *self.options, *build.flags]
        build.execute(self.compiler.name, *sources, *options, "-o", "driver")
        return build.folder / "driver"


# name, GNU triple, qemu's name for the processor, options
_PROCESSORS = (
    ("aarch64", "aarch64-linux-gnu", "aarch64", ()),
    ("armhf", "arm-linux-gnueabihf", "arm", ()),
    ("riscv64", "riscv64-linux-gnu", "riscv64", ()),
    # Without this option, ISO modes compute float as double.
    ("s390x", "s390x-linux-gnu", "s390x", ("-fexcess-precision=fast",)),
    ("i686", "i686-linux-gnu", "i386", ("-msse2", "-mfpmath=sse")),
)


def _lacks_aarch64(clang: str) -> str | None:
    output = ask(clang, "--target=aarch64-linux-gnu", "-print-libgcc-file-name")
    library = Path(output.stdout.decode().strip())
    return None if library.is_absolute() and library.exists() else "the libraries for AArch64"


RUNNERS = (
    CRunner("gcc", "c", Tool("gcc", "the Debian package gcc"), is_host=True),
    CRunner("g++", "cpp", Tool("g++", "the Debian package g++", minimum="7"), is_host=True),
    CRunner("clang", "c", Tool("clang", "the Debian package clang")),
    CRunner("clang++", "cpp", Tool("clang++", "the Debian package clang", minimum="5")),
    *(
        CRunner(
            f"{compiler}-{name}",
            target,
            Tool(f"{triple}-{compiler}", f"the Debian package g++-{triple}"),
            ("-static", *options),
            Tool(f"qemu-{processor}", "the Debian package qemu-user"),
        )
        for name, triple, processor, options in _PROCESSORS
        for compiler, target in (("gcc", "c"), ("g++", "cpp"))
    ),
    CRunner(
        "clang-aarch64",
        "c",
        Tool("clang", "the Debian packages clang and g++-aarch64-linux-gnu", lacks=_lacks_aarch64),
        ("--target=aarch64-linux-gnu", "-static"),
        Tool("qemu-aarch64", "the Debian package qemu-user"),
    ),
)
