"""The clocked cores, placed and routed: `compact` on a large forest, and `fast` beside conifer's VHDL.

python -m benchmarks.clocked [CORE...] [--part ECP5-45k] [--target vhdl]

conifer needs Xilinx's ap_fixed.h. Set XILINX_AP_INCLUDE to its folder; the package hls4ml has a copy.
"""

import math
import tempfile
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn import datasets, ensemble

from rfverify import load
from rfverify.common.options import CodeOptions
from rfverify.generators.hardware.streams import read_timing
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.engine.backends import find_tools
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.hardware.synthesis import synthesis_build
from rfverify.harness.settings import Settings
from rfverify.model.numbers import Q16_16
from rfverify.runners.fpga import ECP5, PARTS, described, measure
from rfverify.runners.ghdl import GHDL
from rfverify.runners.tools import Found
from rfverify.runners.yosys import YOSYS

SECONDS = 3_600
TREES, DEPTH = 25, 6
VHDL = LANGUAGES["vhdl"]


def digits() -> Any:
    return ensemble.RandomForestClassifier(100, random_state=0).fit(*datasets.load_digits(return_X_y=True))


def breast_cancer() -> Any:
    estimator = ensemble.RandomForestClassifier(TREES, max_depth=DEPTH, random_state=0)
    return estimator.fit(*datasets.load_breast_cancer(return_X_y=True))


def trial_of(estimator: Any, mode: str, shape: str) -> Trial:
    forest = load(estimator, mode=mode)
    return Trial(forest, Q16_16, np.zeros((1, forest.feature_count)), CodeOptions(shape=shape))


def ours(fit: Any, mode: str, shape: str) -> tuple[Trial, int]:
    """A core, and its cycles."""
    trial = trial_of(fit(), mode, shape)
    timing = read_timing(*trial.files(VHDL).values())
    return trial, timing.latency if timing else 1


def conifers() -> tuple[Trial, int]:
    import conifer

    estimator = breast_cancer()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        config = conifer.backends.vhdl.auto_config() | {"OutputDir": ".", "Precision": "ap_fixed<32,16>"}
        conifer.converters.convert_from_sklearn(estimator, config).write()
        units = "Constants", "Types", "Split", "Tree", "AddReduce", "Arrays0", "BDT", "BDTTop"
        *parts, top = (Path(f"firmware/{unit}.vhd").read_text() for unit in units)
    # Its top level gets the names of ours.
    top = top.replace("BDTTop", "forest").replace("clk : in", "aclk : in").replace("=> clk", "=> aclk")
    trial = replace(
        trial_of(estimator, "soft_vote", "fast"), sources={"forest.vhd": "\n".join([*parts, top])}
    )
    # The registers that its valid signal passes: in a tree, in the adders, and after them.
    return trial, DEPTH + 3 + math.ceil(math.log2(TREES + 1)) + 1


CORES = {
    "compact-digits": partial(ours, digits, "vote", "compact"),
    "fast": partial(ours, breast_cancer, "soft_vote", "fast"),
    "conifer": conifers,
    "nested": partial(ours, breast_cancer, "soft_vote", "nested"),
    "compact": partial(ours, breast_cancer, "soft_vote", "compact"),
}


@click.command()
@click.argument("cores", nargs=-1, type=click.Choice(list(CORES)))
@click.option("--part", "part_name", default=ECP5.name, type=click.Choice([part.name for part in PARTS]))
@click.option("--target", default="vhdl", type=click.Choice(["vhdl", "verilog", "sv"]), help="For our cores.")
def main(cores: list[str], part_name: str, target: str) -> None:
    (part,) = (part for part in PARTS if part.name == part_name)
    tools = {tool.name: tool.find() for tool in (YOSYS, GHDL)}
    tools |= {
        tool.name: one for tool, one in find_tools(part.placers, None).items() if isinstance(one, Found)
    }
    print(f"{part.name}, Yosys {tools['yosys'].version}")
    with BuildPool(Settings(timeout=SECONDS)) as builds:
        for core in cores or CORES:
            trial, cycles = CORES[core]()
            language = VHDL if trial.sources else LANGUAGES[target]
            with synthesis_build(builds, trial, language, tools) as build:
                figures = measure(build, part)
            time = f", {1000 * cycles / figures['mhz']:,.0f} ns" if "mhz" in figures else ""
            print(
                f"{core}, {trial.forest.summary()}\n  {described(figures)}; {cycles:,} cycles{time}",
                flush=True,
            )


if __name__ == "__main__":
    main()
