"""What a design review asks of a core: comments that explain it, constants that reach the design, a clean lint."""

import re
import subprocess
from pathlib import Path

import pytest
from pyslang.driver import Driver

import rfverify
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.proof.hardware.admission.design import admit
from rfverify.runners.ghdl import GHDL
from rfverify.runners.icarus import IcarusRunner
from rfverify.runners.verilator import VerilatorRunner
from tests.proof.cores import HARDWARE
from tests.proof.test_ensembles import BYTE, FORESTS, Q
from tests.support import grown, need_tools

AWKWARD_NAMES = [
    "synthesis translate_off",
    "TRANSLATE - OFF",
    "synopsys full case",
    "parallel_case",
    "black_box",
    "read_comments_as_hdl",
    "compile on",
    "off",
    "a */ b /* c",
    "`include",
    'a"\nassign y = 0;\r\f',
    "ends in \\",
    "µm°",
    "x" * 500,
]


def core(forest, target, numbers="q16.16", **options):
    (text,) = rfverify.emit(forest, target, numbers=numbers, max_changed="100%", **options).values()
    return text


def run(tool, *arguments):
    need_tools(tool)
    done = subprocess.run([tool.find().path, *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("shape", ["nested", "fast"])
@pytest.mark.parametrize("target", HARDWARE)
def test_comments_give_names_and_real_values(target, shape):
    forest = stumps("average", [(-1.25, 300.5)]).replace(
        feature_names=["mean radius"], threshold=[12.5, 0, 0]
    )
    comments = re.findall(r"(?:then  --|begin  //|;  --|;  //) (.*)", core(forest, target, shape=shape))
    assert {'feature "mean radius" (0) <= 12.5', "-1.25", "300.5"} <= set(comments)


@pytest.mark.parametrize("target", HARDWARE)
def test_users_text_changes_only_comments_and_is_admitted(target):
    count = len(AWKWARD_NAMES)
    plain = grown("vote", trees=4, splits=20, features=count, classes=count)
    texts = {"feature_names": AWKWARD_NAMES, "class_labels": AWKWARD_NAMES}
    text = core(plain.replace(**texts, feature_categories=[AWKWARD_NAMES] * count), target)
    admit(text, LANGUAGES[target])
    assert text.isascii()
    assert not re.search("(?i)translate|synthesis|synopsys", text)
    named, nameless = (
        re.sub(r"(?m)^(//|--) .*\n| *(//|--) .*", "", one) for one in (text, core(plain, target))
    )
    assert named == nameless


VERILOG_USER = """module top;
  initial $display("got %0d %0d %0d", {0}SAMPLING_TIME_NS, {0}SCALE_SHIFT, {0}SCALE_DIVISOR);
endmodule"""
VHDL_USER = """library ieee; use ieee.numeric_std.all; use work.forest_pkg.all;
entity top is end;
architecture a of top is begin
  assert false report "got " & integer'image(to_integer(SAMPLING_TIME_NS)) & " " & integer'image(SCALE_SHIFT)
    & " " & integer'image(SCALE_DIVISOR) severity note;
end;"""


@pytest.mark.parametrize("target", HARDWARE)
def test_a_design_can_read_the_sampling_time_and_the_scale(target):
    forest = stumps("average", [(1, 2**17), (3, 4)], sampling_time=0.0005)
    (file,) = LANGUAGES[target].file_names("forest")
    Path(file).write_text(text := core(forest, target, "int16"))
    admit(text, LANGUAGES[target])
    if target == "vhdl":
        Path("top.vhd").write_text(VHDL_USER)
        run(GHDL, "-a", "--std=93", file, "top.vhd")
        printed = run(GHDL, "--elab-run", "--std=93", "top")
    else:
        prefix, standard = ("forest_pkg::", "-g2012") if target == "sv" else ("`FOREST_", "-g2005")
        Path("top.v").write_text(VERILOG_USER.format(prefix))
        compiler, simulator, _ = IcarusRunner.tools
        run(compiler, standard, "-o", "top.vvp", file, "top.v")
        printed = run(simulator, "top.vvp")
    assert "got 500000 -2 2" in printed


def test_slang_and_verilator_have_no_warning(capfd):
    files = []
    for forest in FORESTS.values():
        either = (Q, BYTE)[len(files) // 4 % 2]
        for numbers, shape in [(Q, "nested"), (BYTE, "nested"), (either, "fast"), (either, "compact")]:
            files.append(f"core{len(files)}.sv")
            text = core(
                forest.replace(sampling_time=1), "sv", numbers.name, name=Path(files[-1]).stem, shape=shape
            )
            Path(files[-1]).write_text(text)
            # No waiver reaches as far as the trees, or the ports' last line.
            assert not re.search(r"lint_off(?:(?!lint_on).)*(tree_0|endmodule)", text, re.DOTALL)
    assert run(VerilatorRunner.tools[0], "--lint-only", "--quiet", "-Wall", "-Wno-MULTITOP", *files) == ""
    slang = Driver()
    slang.addStandardArgs()
    # The constants in each package are for a design that is not here.
    assert slang.parseCommandLine(
        f"slang -Weverything -Wno-unused-package-parameter -Werror {' '.join(files)}"
    )
    assert slang.processOptions()
    assert slang.parseAllSources()
    assert slang.runFullCompilation(quiet=True), capfd.readouterr().err
