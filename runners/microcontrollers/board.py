"""Compile, link and run programs for one chip, in a build's folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rfverify.common.errors import CannotHold
from rfverify.runners.base import Build
from rfverify.runners.microcontrollers.chips import PROGRAM, Chip
from rfverify.runners.process import Output, ToolError, excerpt

_SMALL = ("-Os", "-ffunction-sections", "-fdata-sections")
# What avr-gcc says of an array of 32 KiB or more, and what emitted code says in its place.
_ARRAY_TOO_BIG = re.compile(
    r"error: (?:#error \")?(.* an array on AVR holds [^\"\n]*|size of (?:array|variable) .* is too large)"
)
_LEFT_OUT = re.compile(r"removing unused section '\.text\.([\w.]+)' in file '(\w+)\.o'", re.IGNORECASE)
_CLONE_NUMBER = re.compile(r"\.\d+")
# Those of clang's flags that also choose the GNU libraries.
_PROCESSOR = re.compile(r"-m(cpu|arch|abi|float-abi|fpu)=")


class Size(NamedTuple):
    flash: int
    ram: int


class Board:
    def __init__(self, build: Build, chip: Chip) -> None:
        self.build, self.chip = build, chip
        # avr-gcc takes one -mmcu, and the user's has chosen the chip.
        self._flags = [flag for flag in build.flags if not flag.startswith("-mmcu=")]
        self._gcc_flags = list(filter(_PROCESSOR.match, self._flags)) if chip.clang_target else self._flags
        self._link_options = chip.link_options(build)
        self._left_out: set[tuple[str, str]] = set()
        build.write_driver("board.h", chip=chip)
        build.write_driver("board.c", chip=chip)
        self.compile_support("board.c")

    def _gcc(self, *arguments: str, defaults: Sequence[str] = ()) -> Output:
        """The user's flags win over `defaults`, and `arguments` over them."""
        options = (*self.chip.options, "-pipe", *_SMALL, *defaults, *self._gcc_flags)
        return self.build.execute(f"{self.chip.prefix}-gcc", *options, *arguments)

    def _clang(self, *arguments: str) -> Output:
        said = self._gcc("-fsyntax-only", "-v", "board.c").stderr.decode(errors="replace")
        searched = re.findall(
            r"(?m)^ (\S.*?)\r?$", said.partition("#include <...>")[2].partition("End of")[0]
        )
        headers = [word for folder in searched for word in ("-idirafter", folder)]
        options = [option for option in self.chip.options if not option.startswith("--specs=")]
        target = f"--target={self.chip.clang_target}"
        # Bare-metal ARM's libraries have short enums.
        abi = ["-fshort-enums"] if self.chip.prefix == "arm-none-eabi" else []
        return self.build.execute("clang", target, *options, *abi, *headers, *_SMALL, *arguments)

    def compile(self, sources: Sequence[str], options: Sequence[str]) -> Output:
        """The code under test."""
        if self.chip.clang_target:
            return self._clang(*options, *self._flags, "-fstack-usage", "-c", *sources)
        try:
            return self._gcc("-fstack-usage", "-c", *sources, defaults=options)
        except ToolError as error:
            if found := _ARRAY_TOO_BIG.search(error.log):
                raise CannotHold(f"too big for the {self.chip.name}: {found[1]}") from None
            raise

    def compile_support(self, *sources: str) -> None:
        """Our own code around it, which must measure alike whatever the user's flags are."""
        self._gcc("-std=gnu99", "-Os", "-fno-lto", "-w", "-c", *sources)

    def frames(self) -> list[int]:
        """The bytes of stack of each function, the most first, but for those that `linked_size` last saw left out."""
        listed = defaultdict[tuple[str, str], list[int]](list)
        for file in self.build.folder.glob("*.su"):
            for name, size in re.findall(r"([^:\n]*)\t(\d+)\t", file.read_text(errors="replace")):
                listed[_CLONE_NUMBER.sub("", name), file.stem].append(int(size))
        # gcc lists a function's clones under one name, so they all count unless all were left out.
        left_out = Counter((_CLONE_NUMBER.sub("", name), file) for name, file in self._left_out)
        sizes = (size for key, some in listed.items() if left_out[key] < len(some) for size in some)
        return sorted(sizes, reverse=True)

    def link(self, sources: Sequence[str], *options: str) -> Output:
        """From the objects that the sources were compiled to. What nothing uses is left out."""
        objects = [str(Path(source).with_suffix(".o")) for source in ("board.c", *sources)]
        # Under -flto, frames are laid out only now.
        options = (*self._link_options, "-fstack-usage", "-Wl,--gc-sections", *options)
        return self._gcc(*options, *objects, "-lm", "-o", PROGRAM)

    def linked_size(self, sources: Sequence[str], *options: str) -> Size:
        """Even of a program so big that its jumps cannot reach."""
        said = self.link(sources, "-Wl,--noinhibit-exec,--print-gc-sections", *options).stderr
        self._left_out = set(_LEFT_OUT.findall(said.decode(errors="replace")))
        output = self.build.execute(f"{self.chip.prefix}-size", "--format=berkeley", PROGRAM).stdout
        if not (row := re.search(rb"(?m)^\s*(\d+)\s+(\d+)\s+(\d+)\s", output)):
            raise ToolError(f"{self.chip.prefix}-size printed no sizes", excerpt(output))
        text, data, zeroed = map(int, row.groups())
        return Size(flash=text + data, ram=data + zeroed)
