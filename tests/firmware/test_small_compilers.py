"""SDCC and tcc: the code is exact, or its build stops for the true reason."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import rfverify
from rfverify.common.options import SHAPES, CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.model.numbers import FLOAT32, FLOAT64, number_format
from rfverify.runners.tools import Tool
from tests.generators.test_compiler_flags import delicate
from tests.generators.test_links import trials as linked
from tests.support import grown, need_tools, witnessed

SDCC = Tool("sdcc", "the Debian package sdcc")
TCC = Tool("tcc", "the Debian package tcc", version_flag="-v")
# For each of SDCC's ports: its options, its simulator, and the memory through which a program talks to that.
PORTS = {
    "mcs51": (["--model-large"], "s51", "xram", "__xdata "),
    "stm8": ([], "sstm8", "rom", ""),
    "z80": ([], "sz80", "rom", ""),
}
CALLER = """#include "forest.h"
%(prelude)s
static const union { unsigned char bytes[%(size)d]; %(feature)s u[FOREST_FEATURE_COUNT]; } samples[] = {%(samples)s};
static %(real)s out[%(outputs)d];
int main(void)
{
    for (unsigned sample = 0; sample < sizeof samples / sizeof samples[0]; sample++) {
        out[0] = forest_predict(samples[sample].u);
        %(arrays)s
        for (unsigned byte = 0; byte < sizeof out; byte++) {
            PUT(((const unsigned char *)out)[byte]);
        }
    }
    STOP;
    return 0;
}
"""


def write_program(trial, order, prelude):
    """The trial's code, and main.c, which writes its outputs' bytes. Returns the bytes that are right."""
    c, numbers = LANGUAGES["c"], trial.numbers
    for name, text in trial.files(c).items():
        Path(name).write_text(text)
    rows = [row.tobytes() for row in trial.inputs.astype(f"{order}u{numbers.bits // 8}")]
    starts = np.cumsum([1, *(array.length for array in trial.outputs.arrays)])
    arrays = zip(trial.outputs.arrays, starts, strict=False)
    parts = c.type_names(numbers) | {
        "prelude": prelude,
        "size": len(rows[0]),
        "samples": ",\n".join("{{" + ",".join(map(str, row)) + "}}" for row in rows),
        "outputs": trial.outputs.total,
        "arrays": "".join(
            f"forest_{one.function}(samples[sample].u, out + {start});" for one, start in arrays
        ),
    }
    Path("main.c").write_text(CALLER % parts)
    return trial.expected.astype(f"{order}u{numbers.result.bits // 8}").tobytes()


def on_sdcc(trial, port):
    options, simulator, memory, space = PORTS[port]
    need_tools(SDCC, Tool(simulator, "the Debian package sdcc-ucsim", version_flag="-v"))
    prelude = f"#define PORT (*(volatile {space}unsigned char *)0x7FFF)\n"
    prelude += "#define PUT(byte) (PORT = 'w', PORT = byte)\n#define STOP PORT = 's'"
    expected = write_program(trial, ">" if port == "stm8" else "<", prelude)
    sdcc = ["sdcc", f"-m{port}", "--std-c99", *options]
    subprocess.run([*sdcc, "-c", "forest.c"], check=True)
    subprocess.run([*sdcc, "main.c", "forest.rel"], check=True)
    command = [simulator, "-I", f"if={memory}[0x7fff],out=out.bin", "main.ihx"]
    subprocess.run(command, input=b"run\nquit\n", check=True, capture_output=True, timeout=60)
    return Path("out.bin").read_bytes(), expected


@pytest.mark.parametrize(
    ("port", "shape", "mode", "numbers"),
    [
        ("mcs51", "nested", "vote", "int16"),
        ("stm8", "compact", "sum", "int32"),
        ("z80", "fast", "soft_vote", "int16"),
    ],
)
def test_sdcc_is_exact_in_integers(port, shape, mode, numbers):
    forest = grown(mode, trees=3, splits=2)
    got, expected = on_sdcc(witnessed(forest, number_format(numbers), code=CodeOptions(shape=shape)), port)
    assert got == expected


@pytest.mark.parametrize("numbers", ["float32", "float64"])
def test_sdcc_stops_at_floating_point_and_names_a_format_that_works(numbers):
    need_tools(SDCC)
    rfverify.emit(grown("vote"), "c", ".", numbers=numbers, shape="fast")
    done = subprocess.run(["sdcc", "-c", "forest.c"], capture_output=True, text=True)
    assert done.returncode != 0
    assert "is not IEEE 754" in done.stderr and "--numbers int16" in done.stderr
    assert "--numbers float32" not in done.stderr


@pytest.mark.parametrize("numbers", [FLOAT32, FLOAT64], ids=lambda numbers: numbers.name)
@pytest.mark.parametrize("shape", SHAPES)
def test_tcc_is_exact(shape, numbers):
    need_tools(TCC)
    for trial in (*delicate(numbers), *linked(numbers)[:4]):
        prelude = "#include <stdio.h>\n#define PUT putchar\n#define STOP"
        expected = write_program(trial.with_code(CodeOptions(shape=shape)), "=", prelude)
        subprocess.run(["tcc", "-Wall", "-Werror", "main.c", "forest.c", "-o", "main"], check=True)
        assert subprocess.check_output("./main") == expected
