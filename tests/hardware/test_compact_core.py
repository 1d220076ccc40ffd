"""The core that walks tables in block RAM."""

import re
from dataclasses import replace

import numpy as np
import pytest

from rfverify.common.options import CodeOptions
from rfverify.generators.hardware.streams import read_timing
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.hardware.synthesis import synthesis_build
from rfverify.harness.settings import Settings
from rfverify.model.numbers import number_format
from rfverify.runners.fpga import ICE40, measure
from rfverify.runners.ghdl import GHDL
from rfverify.runners.yosys import YOSYS
from tests.proof.test_ensembles import BYTE, EVERY_BYTE, FORESTS, Q
from tests.support import assert_agree, grown, need_tools, outcomes, witnessed

COMPACT = CodeOptions(shape="compact")
CELLS = [("vhdl", "ghdl"), ("verilog", "icarus")]


@pytest.mark.parametrize("numbers", [Q, BYTE], ids=lambda one: one.name)
@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_every_kind_of_ensemble_gives_the_references_bits(target, runner, numbers):
    trials = [Trial(forest, numbers, EVERY_BYTE[::4], COMPACT) for forest in FORESTS.values()]
    assert_agree(outcomes(target, runner, trials))


def with_thresholds(thresholds):
    forest = stumps("average", [(0, 1)] * len(thresholds))
    return forest.replace(
        threshold=np.repeat(thresholds, 3), feature_index=np.zeros(forest.row_count), feature_count=1
    )


@pytest.mark.parametrize(
    ("name", "windows"),
    [
        ("int8", [(0,), (4, 12), (-8, 4), (-1, 2), (-128, 64), (-32, 16), (32,), (126,)]),
        ("uint8", [(0,), (4, 12), (128,), (64,), (32, 3), (254,)]),
    ],
)
@pytest.mark.parametrize(("target", "runner"), CELLS)
def test_folding_the_bits_that_no_threshold_has_changes_no_comparison(target, runner, name, windows):
    numbers = number_format(name)
    every_input = np.arange(numbers.lowest, numbers.highest + 1.0)[:, None]
    trials = [Trial(with_thresholds(window), numbers, every_input, COMPACT) for window in windows]
    assert_agree(outcomes(target, runner, trials))


def test_the_stated_latency_is_the_least_that_holds():
    trial = witnessed(grown("average", splits=5, chain=True), number_format("q16.16"), code=COMPACT)
    ((file, text),) = trial.files(LANGUAGES["verilog"]).items()
    assert read_timing(text).latency == 2 * 5 + 3 + 3
    hasty = replace(trial, sources={file: text.replace("at most 16 cycles", "at most 15 cycles")})
    assert_agree(outcomes("verilog", "icarus", [trial]))
    assert "within the stated 15 cycles" in str(outcomes("verilog", "icarus", [hasty])[0].error)


@pytest.mark.parametrize("target", ["vhdl", "verilog"])
def test_synthesis_puts_the_splits_in_block_ram(target):
    tools = [YOSYS, GHDL] if target == "vhdl" else [YOSYS]
    need_tools(*tools)
    trial = Trial(grown("vote", trees=2, splits=120), number_format("q12.4"), np.zeros((1, 3)), COMPACT)
    found = {tool.name: tool.find() for tool in tools}
    with BuildPool(Settings()) as builds, synthesis_build(builds, trial, LANGUAGES[target], found) as build:
        cells = measure(build, ICE40)
    assert cells["ram_blocks"] >= 2
    assert cells["luts"] < 300


@pytest.mark.parametrize("target", ["vhdl", "verilog"])
def test_rows_have_names_and_real_values(target):
    forest = stumps("average", [(-1.5, 300.5)]).replace(feature_names=["mean radius"], threshold=[12.5, 0, 0])
    (text,) = Trial(forest, Q, np.zeros((1, 1)), COMPACT).files(LANGUAGES[target]).values()
    assert {'feature "mean radius" (0) <= 12.5', "-1.5", "300.5"} <= set(
        re.findall(r"  (?:--|//) (.*)", text)
    )
