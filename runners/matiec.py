"""Structured Text through matiec, the compiler behind Beremiz and OpenPLC, and then gcc."""

from pathlib import Path

from rfverify.common.arrays import Words
from rfverify.common.errors import CannotHold
from rfverify.runners.base import Build, Runner, Unit
from rfverify.runners.process import ToolError
from rfverify.runners.tools import Tool


def _library(iec2c: str) -> Path:
    return Path(iec2c).resolve().parent / "lib"


def _lacks(iec2c: str) -> str | None:
    is_whole = all((_library(iec2c) / file).exists() for file in ("ieclib.txt", "C/iec_std_lib.h"))
    return None if is_whole else "the folder lib beside it, with ieclib.txt and C"


class MatiecRunner(Runner):
    name = "matiec"
    targets = ("st",)
    tools = (
        Tool("iec2c", "matiec; put the folder where you built it on PATH", version_flag="-v", lacks=_lacks),
        Tool("gcc", "the Debian package gcc"),
    )
    is_host = False

    def run(self, build: Build) -> list[Words]:
        # iec2c takes one file.
        (build.folder / "driver.st").write_text("\n".join(map(_text, build.units)), encoding="utf-8")
        build.written.add("driver.st")
        build.write_samples()
        build.write_driver("driver_matiec.c")
        library = _library(build.tools["iec2c"].path)
        build.execute("iec2c", "-I", str(library), "driver.st")
        build.execute(
            "gcc", "-pipe", "-w", "-I", str(library / "C"), "driver_matiec.c", "-lm", "-o", "driver"
        )
        return build.results(build.execute("./driver"))


def _text(unit: Unit) -> str:
    from rfverify.runners.plc import StError, plain_text  # Every check loads this runner, and few use it.

    ((file, content),) = unit.files.items()
    try:
        text, dialect = plain_text(file, content.removeprefix("\ufeff"))
    except StError as error:
        raise ToolError(f"{file}:{error}") from None
    if dialect:
        raise CannotHold(f"matiec does not compile the dialect {dialect}; use --runner st")
    return text
