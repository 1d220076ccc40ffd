"""The MATLAB is run only under Octave, so MISS_HIT, which parses MATLAB's own grammar, reads it too."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import rfverify
from rfverify.common.options import MODES, CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.program import lower
from rfverify.generators.render import render
from rfverify.model.numbers import number_format
from rfverify.oracle.drawing.seeded_draws import drawer
from tests.support import grown

# Each of these has "C/C++ Code Generation" in MathWorks' reference.
GENERATES_CODE = {
    "numel",
    "error",
    "zeros",
    "round",
    "double",
    "single",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
}


@cache
def variety():
    files = {}
    for numbers in ("float64", "float32", "int16"):
        for mode in MODES:
            drawn = drawer(
                rfverify.strategies.forests(mode, numbers=number_format(numbers), max_splits=4, version=2)
            )
            for shape in ("nested", "compact"):
                name = f"{mode}_{numbers}_{shape}"
                spec = CodeSpec(
                    LANGUAGES["matlab"], number_format(numbers), CodeOptions(name=name, shape=shape)
                )
                files |= render(lower(drawn(name), spec.numbers), spec)
    return files | rfverify.emit(grown("sum", trees=3, splits=1), "matlab", testbench=True)


def miss_hit(*paths):
    command = [sys.executable, "-m", "miss_hit_core.mh_style", "--no-style", "--single", *paths]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_an_independent_parser_accepts_it():
    Path("octave_only.m").write_text("function y = octave_only(u)\n    y = u != 1;\nend\n")
    assert miss_hit("octave_only.m").returncode
    for name, text in variety().items():
        Path(name).write_text(text)
    done = miss_hit(*(name for name in variety() if name.endswith(".m")))
    assert done.returncode == 0 and "26 file(s) analysed" in done.stdout, done.stdout


def test_it_calls_only_what_the_code_generator_supports():
    for name, text in variety().items():
        if "_tb" not in name:
            assert "\n%#codegen\n" in text
            code = re.sub(r"'(?:[^'\n]|'')*'|%.*|(?s:if nargout > 2.*?\n    end)", "", text)
            own = {*re.findall(r"(\w+) = ", code), *re.findall(r"(?m)^function .* = (\w+)", code)}
            assert set(re.findall(r"(\w+)\(", code)) - own <= GENERATES_CODE
