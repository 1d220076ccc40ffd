"""The emitted core beside a plain cascade: iCE40 area, and the CPU time of a simulation.

python benchmarks/area.py [--target verilog] [--measure area] [--mode vote]
"""

import re
import resource
from dataclasses import replace

import click
import numpy as np
from sklearn import datasets, ensemble

from rfverify import load
from rfverify.generators.languages import Language
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.proof.hardware.synthesis import synthesis_build
from rfverify.harness.settings import Settings
from rfverify.model.numbers import Q16_16
from rfverify.runners.fpga import ICE40
from rfverify.runners.fpga import measure as measured
from rfverify.runners.ghdl import GHDL
from rfverify.runners.yosys import YOSYS

MODES = "vote", "soft_vote", "average"
SAMPLES = 5_000
SECONDS = 900


def fitted(mode: str) -> Trial:
    """About 570 rows, with the data set's own rows as samples."""
    if mode == "average":
        rows, truth = datasets.load_diabetes(return_X_y=True)
        estimator = ensemble.RandomForestRegressor(19, max_depth=4, random_state=0)
    else:
        rows, truth = datasets.load_breast_cancer(return_X_y=True)
        estimator = ensemble.RandomForestClassifier(25, max_depth=4, random_state=0)
    forest = load(estimator.fit(rows, truth), mode=mode if mode == "vote" else None)
    return Trial(forest, Q16_16, np.resize(rows, (SAMPLES, forest.feature_count)))


def plain(trial: Trial, language: Language) -> Trial:
    """The same cascades with `<=` on whole words, and sums as wide as the ports allow."""
    forest = trial.forest
    bits = {"vote": 15, "soft_vote": 31, "average": 32 + forest.tree_count.bit_length()}[forest.aggregation]
    ((file, text),) = replace(trial, mutant=replace(trial.program, sum_bits=bits)).files(language).items()
    test = r"signed(\1) <= signed'(\2)" if language.name == "vhdl" else r"\1 <= \2"
    return replace(trial, sources={file: re.sub(r"at_most\((u_\d+), ([^)]+)\)", test, text)})


@click.command()
@click.option("--target", default="verilog", type=click.Choice(["vhdl", "verilog", "sv"]))
@click.option("--measure", default="area", type=click.Choice(["area", "simulation"]))
@click.option("--mode", "modes", multiple=True, default=MODES, type=click.Choice(MODES))
def main(target: str, measure: str, modes: list[str]) -> None:
    settings = Settings(targets=[target], timeout=SECONDS)
    cell = next(cell for cell in choose_backends(settings) if not cell.missing)

    def area(trial: Trial) -> str:
        tools = {tool.name: tool.find() for tool in (YOSYS, *[GHDL] * (target == "vhdl"))}
        with synthesis_build(builds, trial, cell.language, tools) as build:
            cells = measured(build, ICE40)
        return (
            f"Yosys {tools['yosys'].version}: {cells['luts']:,} look-up tables, {cells['carries']:,} carries"
        )

    def simulation(trial: Trial) -> str:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        if builds.build(cell, [trial])[0].failed:
            raise click.ClickException("the core does not agree with the reference")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return f"{cell.versions}: {seconds:.1f} CPU s for {SAMPLES:,} samples"

    with BuildPool(settings) as builds:
        for trial in map(fitted, modes):
            print(trial.forest.summary())
            for label, core in (("emitted", trial), ("plain", plain(trial, cell.language))):
                print(f"  {label:8}{(area if measure == 'area' else simulation)(core)}", flush=True)


if __name__ == "__main__":
    main()
