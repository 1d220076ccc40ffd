"""The C testbench runs on a board with no files: it passes on good code and fails on wrong code."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import rfverify
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.program import lower
from rfverify.generators.render import render
from rfverify.model.numbers import number_format
from rfverify.runners.process import ToolError
from tests.firmware.support import board_here
from tests.support import grown

MAIN = """
#include "board.h"
#include "pump_tb_board.h"

int main(void)
{
    board_start_();
    board_write_(pump_tb_run(board_write_) ? "1\\n" : "0\\n");
    board_stop_();
}
"""
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def run_on(board, *defines):
    """What the testbench printed, and what it returned."""
    Path("main.c").write_text(MAIN)
    board.compile_support("main.c")
    board.compile(["pump.c", "pump_tb_board.c"], [*STRICT, *defines])
    board.link(["main.c", "pump.c", "pump_tb_board.c"])
    said, returned = board.chip.emulate(board.build).decode().splitlines()
    return said, int(returned)


def plant_fault(forest, numbers):
    """One leaf adds a little too much."""

    def nudged(leaf):
        if isinstance(leaf, tuple):
            *terms, (index, amount) = leaf
            return (*terms, (index, nudged(amount)))
        return leaf + (1 if isinstance(leaf, int) else 2.0**-10)

    program = lower(forest, number_format(numbers))
    *leaves, last = program.leaf
    spec = CodeSpec(LANGUAGES["c"], program.numbers, CodeOptions("pump"))
    Path("pump.c").write_text(render(replace(program, leaf=[*leaves, nudged(last)]), spec)["pump.c"])


def samples():
    return Path("pump_tb_c.txt").read_text().splitlines()[1:-1]


@pytest.mark.parametrize(
    ("runner", "flags", "forest", "numbers"),
    [
        ("avr", (), grown("soft_vote", trees=2, splits=3), "int16"),
        ("avr", ("-mmcu=atmega2560",), grown("sum", trees=3, splits=3, features=200), "float32"),
        ("cortex-m0", (), grown("average", trees=2, splits=3), "float64"),
        ("rv32imc", (), grown("soft_vote", trees=2, splits=3), "int32"),
    ],
    ids=["atmega328p", "atmega2560, vectors past 64 KiB", "cortex-m0", "rv32imc"],
)
def test_good_code_passes_and_one_fault_fails(runner, flags, forest, numbers):
    board = board_here(runner, *flags)
    rfverify.emit(forest, "c", ".", name="pump", numbers=numbers, testbench=True)
    assert run_on(board) == (f"PASS: pump.c gave the expected bits on all {len(samples())} samples", 1)

    plant_fault(forest, numbers)
    said, returned = run_on(board)
    failure = re.fullmatch(r"FAIL: line (\d+) of pump_tb_c.txt, \S+: expected (\w+), got (\w+)", said)
    assert failure and returned == 0, said
    assert failure[2] in samples()[int(failure[1]) - 2].split()
    assert failure[2] != failure[3]


def test_the_parts_hold_every_sample_and_none_is_empty():
    board = board_here("avr")
    rfverify.emit(grown("vote", features=40), "c", ".", name="pump", numbers="float32", testbench=True)
    counts = []
    for part in (1, 2, 3):
        said, _ = run_on(board, "-DPUMP_TB_PARTS=3", f"-DPUMP_TB_PART={part}")
        counts += re.findall(rf"^PASS: .* on part {part} of 3, (\d+) of the {len(samples())} samples$", said)
    assert sum(map(int, counts)) == len(samples())
    for defines in (["-DPUMP_TB_PART=2"], ["-DPUMP_TB_PARTS=999", "-DPUMP_TB_PART=999"]):
        with pytest.raises(ToolError) as raised:
            run_on(board, *defines)
        assert "PUMP_TB_PARTS must be from 1 to" in raised.value.log
