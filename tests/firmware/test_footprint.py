"""The figures for a chip agree with a count made another way, and what does not fit is refused."""

import re
from pathlib import Path

import numpy as np
import pytest

from rfverify.common.errors import CannotHold
from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import BOTH_SIDES, stumps
from rfverify.harness.engine.trials import Trial
from rfverify.model.numbers import FLOAT32
from rfverify.runners.footprint import Footprint
from rfverify.runners.microcontrollers.chips import AVRS
from rfverify.runners.microcontrollers.firmware import Firmware, Subject
from tests.firmware.support import SMALL_CHIPS, board_here
from tests.support import assert_agree, checked, grown, need, outcomes, rfverify, saved

# Each goes round a loop as often as its input says. The sizes and cycles are from the instruction set's manual.
# The last return is not timed, since an empty function has it too. A call on an AVR stacks its return address.
THUMB = """
    push {r4, r5, lr}
    ldrh r0, [r0]
1:  subs r0, #1
    bne 1b
    pop {r4, r5}
    pop {pc}
"""
RISC_V = """
    .option norvc
    addi sp, sp, -16
    sw ra, 12(sp)
    lhu a0, 0(a0)
1:  addi a0, a0, -1
    bnez a0, 1b
    addi sp, sp, 16
    ret
"""
AVR = """
    push r2       ; 2 cycles
    movw r30, r24 ; 1
    ld r24, Z+    ; 2
    ld r25, Z     ; 2
1:  sbiw r24, 1   ; 2
    brne 1b       ; 2, and 1 the last time
    pop r2        ; 2
    ret
"""


def assembled(board, body):
    kind = ".syntax unified\n.thumb_func" if board.chip.prefix == "arm-none-eabi" else ""
    Path("loop.S").write_text(f"""
        .section .text.predict, "ax"
        .global rfverify_predict_0_, rfverify_finish_0_
        {kind}
    rfverify_predict_0_:
        {body}
        .section .text.finish, "ax"
        {kind}
    rfverify_finish_0_:
        {"bx lr" if kind else "ret"}
    """)
    board.build.write_driver("chip_calls.h")
    board.compile(["loop.S"], [])
    return Firmware(board, ["loop.S"], [Subject(input_bytes=2, outputs=1)], word_bytes=4)


@pytest.mark.parametrize(
    ("runner", "flags", "body", "flash", "stack", "once", "each_round"),
    [
        ("avr", (), AVR, 16, 3, 8, 4),
        ("avr", ("-mmcu=atmega2560",), AVR, 16, 4, 8, 4),
        ("cortex-m0", (), THUMB, 12, 12, 3, 2),
        ("cortex-m3", (), THUMB, 12, 12, 3, 2),
        ("rv32imc", (), RISC_V, 28, 16, 4, 2),
    ],
    ids=["atmega328p", "atmega2560", "cortex-m0", "cortex-m3", "rv32imc"],
)
def test_the_figures_of_a_routine_in_assembly(runner, flags, body, flash, stack, once, each_round):
    board = board_here(runner, *flags)
    firmware = assembled(board, body)
    # Around 16,380 rounds an AVR's timer wraps.
    rounds = np.array([*range(1, 30), *range(16_370, 16_390), 60_000], dtype=np.uint16)
    firmware.run([rounds[:, None]])
    times = once + each_round * rounds.astype(int)
    chip = board.chip
    assert firmware.footprint == Footprint(
        chip.name, flash, 0, stack, chip.time_unit, times.max(), times.mean()
    )


def edited(statements, before=""):
    """A stump's code, which runs some statements first."""
    trial = Trial(stumps("average", [(1, 2)]), FLOAT32, BOTH_SIDES)
    files = dict(trial.files(LANGUAGES["c"]))
    files["forest.c"] = re.sub(
        r"(?m)^float forest_predict.*\n\{",
        lambda found: f"{before}\n{found[0]}{statements}",
        files["forest.c"],
    )
    return Trial(trial.forest, FLOAT32, BOTH_SIDES, sources=files)


@pytest.mark.parametrize("runner", SMALL_CHIPS)
def test_static_data_and_library_routines_are_counted(runner):
    plain, more = (
        outcomes("c", runner, [trial])[0].footprint
        for trial in (
            edited(""),
            edited(
                "zeroed[0] = filled[0]; x = x / x;",
                "volatile char zeroed[200], filled[100] = {1}; volatile float x;",
            ),
        )
    )
    assert (plain.ram_bytes, more.ram_bytes) == (0, 304)
    assert more.flash_bytes > plain.flash_bytes + 100 + 200  # The first values, and the library's division.


DESCEND = """
__attribute__((noinline)) static void descend(unsigned char depth)
{
    volatile char frame[%d];
    for (unsigned index = 0; index < sizeof frame; index++) frame[index] = 0;
    if (depth) descend(depth - 1);
    frame[0] = 1;
}
static volatile char spare[%d];
"""


@pytest.mark.parametrize(
    ("runner", "ram"), [("avr", 2 << 10), ("cortex-m0", 16 << 10), ("rv32imc", 400 << 10)]
)
def test_a_stack_that_runs_into_the_data_is_refused(runner, ram):
    """The damage falls on data that nothing reads, so the answers would be right."""
    functions = DESCEND % (ram // 16, ram // 2)
    fits, deep, leaps = (
        outcomes("c", runner, [edited(statements, functions)], flags={"cflags": ["-flto"]})[0]
        for statements in (
            "spare[0] = 0; descend(3);",
            "spare[0] = 0; descend(8);",
            f"volatile char frame[{ram * 5 // 8}]; frame[0] = spare[0];",
        )
    )
    assert_agree([fits])
    assert ram // 4 < fits.footprint.stack_bytes < ram // 4 + 256
    assert "RAM: its stack needs more than the" in deep.refusal
    assert re.search(rf"RAM: it needs [\d,]+ bytes of {ram:,}", leaps.refusal)


@pytest.mark.parametrize(
    ("runner", "ram"), [("avr", 2 << 10), ("cortex-m0", 16 << 10), ("rv32imc", 400 << 10)]
)
def test_frames_that_are_mostly_unwritten_cannot_step_over_the_guard(runner, ram):
    functions = f"""
        static volatile char spare[{ram * 5 // 8}];
        #define STEP(name, next) __attribute__((noinline)) static void name(void) \\
            {{ volatile char frame[{ram // 9}]; frame[0] = spare[0]; next; spare[0] = frame[0]; }}
        STEP(fourth, (void)0) STEP(third, fourth()) STEP(second, third()) STEP(first, second())
    """
    (outcome,) = outcomes("c", runner, [edited("first();", functions)])
    assert "RAM: its stack needs more than the" in outcome.refusal


@pytest.mark.parametrize("runner", ["cortex-m0", "clang-cortex-m0"])
def test_the_calls_for_many_samples_take_no_room_where_they_are_not_called(runner):
    forest = grown("soft_vote", trees=40, splits=3, classes=12)
    trial = Trial(forest, FLOAT32, np.zeros((1, 3)), CodeOptions(shape="fast"))
    assert int(re.search(r"(\d+) KiB", trial.files(LANGUAGES["c"])["forest.h"])[1]) > 16
    (outcome,) = found = outcomes("c", runner, [trial])
    assert_agree(found)
    assert outcome.footprint.stack_bytes < 1_000 and outcome.footprint.flash_bytes < 14_000


CLONED = """
static __attribute__((noinline)) int cloned(int way, int x)
{
    volatile char frame[900];
    int sum = 0;
    for (int i = 0; i < x; i++) {
        sum += way == 1 ? frame[i] * x / 7 : way == 2 ? -frame[i] / x : frame[i] % way;
        frame[i] = sum / way;
    }
    return sum;
}
#define CALLER(name, way) int name(int x) { int sum = 0; while (x--) sum += cloned(way, x); return sum; }
CALLER(first, 1) CALLER(second, 2)
int main(void) { return 0; }
"""


@pytest.mark.parametrize("used", ["first", "second", "main"])
def test_the_frame_of_a_clone_counts_unless_all_clones_are_left_out(used):
    board = board_here("cortex-m3")
    Path("clones.c").write_text(CLONED)
    board.compile(["clones.c"], ["-O3"])
    assert Path("clones.su").read_text().count("cloned.constprop") == 2
    board.linked_size(["clones.c"], f"-Wl,--undefined={used}")
    assert (board.frames()[0] >= 900) == (used != "main")


@pytest.mark.parametrize(
    ("runner", "instruction"), [("cortex-m0", ".inst.w 0xfb90f0f0"), ("rv32imc", ".word 0x0001202f")]
)
def test_an_instruction_that_the_chip_lacks_is_an_error(runner, instruction):
    """The Cortex-M3's division, and an atomic addition."""
    (outcome,) = outcomes("c", runner, [edited(f'__asm__ volatile("{instruction}");')])
    assert "the processor faulted" in str(outcome.error)


def test_the_report_gives_the_figures():
    need("cortex-m0")
    report = checked("verify", saved(grown("vote")), "--runner", "cortex-m0", "--html", "report.html")
    (result,) = report["results"]
    used = result["footprint"]
    assert result["flash_bytes"] == used["flash_bytes"] > 500
    assert used["most_time"] > used["mean_time"] > 0
    for text in (report["output"], Path("report.html").read_text()):
        assert (
            f"takes {used['flash_bytes']:,} bytes of flash, 0 of static RAM and {used['stack_bytes']}" in text
        )
        assert f"at most {used['most_time']:,} instructions" in text
    assert f'<td class="number">{used["most_time"]:,}</td>' in text


def test_a_forest_that_is_too_big_for_one_avr_runs_on_another():
    need("avr")
    options = (
        "verify",
        saved(grown("soft_vote", trees=4, splits=400, features=30, classes=4)),
        "--runner",
        "avr",
    )
    options += ("--numbers", "float32", "--shape", "compact")
    report = checked(*options)
    assert (report["exit_code"], report["results"][0]["status"]) == (2, "refused")
    needed = re.search(
        r"too big for the ATmega328P's flash: it needs ([\d,]+) bytes of 32,768", report["output"]
    )
    report = checked(*options, "--cflags=-mmcu=atmega2560")
    assert report["verdict"] == "pass"
    assert abs(report["results"][0]["flash_bytes"] / int(needed[1].replace(",", "")) - 1) < 0.02
    assert "add --numbers float32" in rfverify("run", "--runner", "avr").output
    assert "cannot simulate -mmcu=attiny85" in rfverify(*options, "--cflags=-mmcu=attiny85").output


def test_tables_beyond_64_kib_and_samples_in_several_loads():
    forest = grown("average", trees=20, splits=380, features=300)
    samples = np.random.default_rng(0).integers(-1000, 1000, (300, 300)).astype(float)
    trial = Trial(forest, FLOAT32, samples, code=CodeOptions(shape="compact"))
    (outcome,) = outcomes("c", "avr", [trial], flags={"cflags": ["-mmcu=atmega2560"]})
    assert_agree([outcome])
    assert outcome.footprint.flash_bytes > 64 << 10
    assert sum("simavr" in command for command in outcome.commands) > 1


@pytest.mark.parametrize(
    ("forest", "shape", "reason"),
    [
        (grown("average", features=600), "nested", "RAM: it needs 2,404 bytes of 2,048"),
        (grown("vote", classes=400), "compact", "RAM: "),
        (grown("soft_vote", splits=500, classes=20), "compact", "an array on AVR holds 32767"),
    ],
    ids=["inputs", "scores", "table"],
)
def test_an_avr_refuses_with_the_size(forest, shape, reason):
    trial = Trial(forest, FLOAT32, np.zeros((1, forest.feature_count)), code=CodeOptions(shape=shape))
    (outcome,) = outcomes("c", "avr", [trial])
    assert reason in outcome.refusal


def test_code_whose_jumps_cannot_reach_is_refused_with_its_size():
    with pytest.raises(CannotHold, match=r"flash: it needs 300,0\d\d bytes of 8,192"):
        assembled(board_here("avr", "-mmcu=atmega88"), "rcall abort\n.skip 300000\nret")


@pytest.mark.parametrize("mcu", AVRS)
def test_each_avr_runs_and_has_the_memory_that_its_header_states(mcu):
    chip = AVRS[mcu]
    check = f"""#include <avr/io.h>
        typedef char same[FLASHEND + 1L == {chip.flash} && RAMEND + 1 - RAMSTART == {chip.ram} ? 1 : -1];"""
    assert_agree(outcomes("c", "avr", [edited("", check)], flags={"cflags": [f"-mmcu={mcu}"]}))
