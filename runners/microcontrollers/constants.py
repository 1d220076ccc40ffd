"""Read the exported constants on a chip, in a program of their own, so that they add nothing to the code's size."""

import numpy as np

from rfverify.runners.base import CONSTANTS_FILE
from rfverify.runners.microcontrollers.board import Board
from rfverify.runners.process import ToolError, excerpt

_STACK = 128


def show_constants(board: Board) -> None:
    """After the units are compiled. Texts that the chip has no room for are not shown."""
    build, chip = board.build, board.chip
    sources = ["chip_constants.c", *build.sources]
    every = [(unit.name, export) for unit in build.units for export in unit.exports]
    for asked in (every, [(unit, export) for unit, export in every if not export.is_list]):
        build.write_driver("chip_constants.c", asked=asked)
        board.compile_support("chip_constants.c")
        size = board.linked_size(sources)
        if size.flash <= chip.flash and size.ram + _STACK <= chip.ram:
            break
    text = chip.emulate(build)
    *shown, end = text.decode("latin-1").replace("\n", "").split(";")
    if (len(shown), end) != (len(asked), "end"):
        raise ToolError(f"reading the constants on the {chip.name} did not run to its end", excerpt(text))
    lines = []
    for (unit, export), words in zip(asked, shown, strict=True):
        if not export.is_list:
            digits, _, precision = words.partition(" ")
            words = f"{np.frombuffer(bytes.fromhex(digits), f'<f{len(digits) // 2}').item()!r} {precision}"
        lines.append(f"{unit} {export.name} {words}\n")
    (build.folder / CONSTANTS_FILE).write_text("".join(lines), encoding="latin-1")
