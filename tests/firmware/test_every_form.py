"""Every mode, shape and format gives the right bits on the small chips. Integer formats need no arithmetic library."""

import re
from functools import cache
from pathlib import Path

import pytest

from rfverify.common.options import MODES, CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.model.numbers import number_format
from rfverify.runners.microcontrollers.runners import RUNNERS
from tests.firmware.support import SMALL_CHIPS, board_here
from tests.support import assert_agree, grown, outcomes, witnessed

SHAPES = LANGUAGES["c"].shapes


@cache
def every_form(numbers):
    forests = [grown(mode, trees=3, splits=3) for mode in MODES]
    trials = [
        witnessed(forest, number_format(numbers), code=CodeOptions(shape=shape))
        for forest in forests
        for shape in SHAPES
    ]
    return [trial.renamed(f"forest_{index}") for index, trial in enumerate(trials)]


@pytest.mark.parametrize("runner", SMALL_CHIPS)
@pytest.mark.parametrize("numbers", ["float32", "int16", "int32-leaf32"])
def test_every_mode_and_shape_agrees(runner, numbers):
    flags = {"cflags": ["-mmcu=atmega2560"]} if runner == "avr" else {}  # It holds them all at once.
    assert_agree(outcomes("c", runner, every_form(numbers), flags=flags))


# What integer code may call: start-up, copying, jump tables, scaling an index, and an AVR's 64-bit sums.
ALLOWED = re.compile(
    r"memset|memcpy|__aeabi_mem(clr|set|cpy)\d?|__gnu_thumb1_case_\w+|__do_copy_data|__do_clear_bss|__tablejump2__"
    r"|__(u|us|mu)?mul\w*[hs]i3|__(add|sub)di3(_s8)?|__cmpdi2(_s8)?"
)


@cache
def files_of_every_form(numbers):
    return {name: text for trial in every_form(numbers) for name, text in trial.files(LANGUAGES["c"]).items()}


def routines_called(runner, numbers):
    """Whatever the objects leave for the linker to find, in any entry point."""
    board, files = board_here(runner), files_of_every_form(numbers)
    for name, text in files.items():
        Path(name).write_text(text)
    Path("all.c").write_text("".join(f'#include "{name}"\n' for name in files if name.endswith(".c")))
    board.compile(["all.c"], ["-std=c99"])
    listing = board.build.execute(f"{board.chip.prefix}-nm", "--undefined-only", "all.o").stdout.decode()
    return set(listing.split()) - {"U"}


@pytest.mark.parametrize("runner", [runner.name for runner in RUNNERS])
@pytest.mark.parametrize("numbers", ["int16", "int32-leaf32"])
def test_integer_code_calls_no_floating_point_or_division_routine(runner, numbers):
    assert not [name for name in routines_called(runner, numbers) if not ALLOWED.fullmatch(name)]


def test_float_code_does_call_them():
    called = {name for name in routines_called("avr", "float32") if not ALLOWED.fullmatch(name)}
    assert {"__addsf3", "__divsf3"} <= called
