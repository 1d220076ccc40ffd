"""One core through every stage: synthesis, the proof, simulation of its source and netlist, lint and area."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rfverify.common.text import counted
from rfverify.generators.hardware.streams import Timing, is_clocked, read_timing
from rfverify.harness.engine.backends import Backend
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.constants import expected_constants
from rfverify.harness.engine.header import misstated
from rfverify.harness.engine.trials import Outcome, Trial
from rfverify.harness.proof.errors import Deadline, NotProved, WrongPorts
from rfverify.harness.proof.hardware.admission.design import admit
from rfverify.harness.proof.hardware.equivalence import Equivalence
from rfverify.harness.proof.hardware.logic.netlist import Netlist
from rfverify.harness.proof.hardware.synthesis import synthesis_build
from rfverify.oracle.encoder import wrong_splits
from rfverify.runners.base import Build, WrongConstant
from rfverify.runners.fpga import PARTS, Part, measure
from rfverify.runners.process import ToolError
from rfverify.runners.streams import BrokenStream
from rfverify.runners.tools import Found
from rfverify.runners.yosys import synthesize


@dataclass
class ProofResult:
    source: Outcome
    """The file itself in a simulator: on the witnesses, and on the suspects if there is an obstacle."""
    netlist: Outcome | None = None
    obstacle: NotProved | ToolError | None = None
    steps: dict[str, Any] = field(default_factory=dict)
    """What each step that went through showed."""
    synthesis: Sequence[str] = ()
    """The commands of synthesis, lint and area."""

    @property
    def commands(self) -> list[str]:
        return [*self.synthesis, *self.source.commands, *(self.netlist.commands if self.netlist else ())]

    @property
    def status(self) -> str:
        is_wrong = len(self.source.mismatches) or isinstance(self.source.error, BrokenStream | WrongConstant)
        if is_wrong and not isinstance(self.obstacle, WrongPorts):
            return "refuted"
        agreed = all(run and run.got is not None and not run.failed for run in (self.source, self.netlist))
        return "proved" if agreed and not self.obstacle else "not proved"


@dataclass(frozen=True)
class Prover:
    builds: BuildPool
    tools: Mapping[str, Found]
    netlist_backend: Backend
    area: bool

    def examine(self, backend: Backend, trial: Trial) -> ProofResult:
        forest, numbers = trial.forest, trial.numbers
        equivalence, steps = Equivalence(forest, numbers, trial.code), dict[str, Any]()
        self._say(backend, "synthesizing and proving")
        with synthesis_build(self.builds, trial, backend.language, self.tools) as build:
            # As given sources, so that a saved counterexample keeps these very bytes.
            fixed = replace(trial, sources=build.units[0].files)
            try:
                if trial.code.shape == "compact":
                    verilog = _prove_compact(equivalence, build, trial, steps)
                else:
                    verilog = _prove_logic(equivalence, build, trial, steps)
                if forest.feature_encodings:
                    for problem in wrong_splits(forest):
                        raise NotProved(problem)
                    if wrong := _misstated(build, trial):
                        raise NotProved(wrong)
                    steps["codes"] = "the proof is of the codes; what makes them is outside the core"
                if carried := " and ".join(trial.code.sideband_bits):
                    steps["sideband"] = f"each result has the {carried} of its sample"
                steps["lint"] = _lint(build, strict=trial.sources is None)
                if self.area:
                    steps["area"] = {part.name: self._area(backend, build, part) for part in PARTS}
            except (NotProved, ToolError) as obstacle:
                if isinstance(obstacle, NotProved):
                    probes = equivalence.probes(obstacle, trial.samples)
                    fixed = replace(fixed, samples=np.concatenate([trial.samples, probes]))
                return ProofResult(self._simulate(backend, fixed), None, obstacle, steps, build.commands)
        (file,) = self.netlist_backend.language.file_names(trial.name)
        synthesized = self._simulate(self.netlist_backend, replace(trial, sources={file: verilog}))
        found = ProofResult(self._simulate(backend, fixed), synthesized, None, steps, build.commands)
        if found.status == "proved":
            steps["simulation"] = (
                f"the file and its netlist agree with the reference on {len(trial.samples):,} samples"
            )
            # They depend on no input, so one reading shows them for all.
            if constants := expected_constants(trial, backend.language, build.units[0].files):
                # Such as FEATURE_i_OFFSET, for all features.
                names = ", ".join(dict.fromkeys(re.sub(r"_[0-9]+_", "_i_", name) for name in constants))
                steps["constants"] = f"a design that uses the core reads the right {names}"
        return found

    def _say(self, backend: Backend, step: str) -> None:
        self.builds.settings.status(f"{backend.language.name}: {step}")

    def _area(self, backend: Backend, build: Build, part: Part) -> object:
        self._say(backend, f"synthesizing and placing for {part.name}")
        return measure(build, part)

    def _simulate(self, backend: Backend, trial: Trial) -> Outcome:
        self._say(backend, f"simulating {len(trial.samples):,} samples with {backend.runner.name}")
        return self.builds.attempt(backend, [trial])[0]


def _prove_logic(equivalence: Equivalence, build: Build, trial: Trial, steps: dict[str, Any]) -> str:
    """A combinational core or a pipeline. Returns its netlist as Verilog."""
    text = build.units[0].files[build.sources[0]]
    clocked = is_clocked(trial.code.shape)
    admit(text, build.language, as_emitted=clocked and _is_as_emitted(build, trial))
    steps["source"] = "only constructs that mean the same in simulation and synthesis"
    module, verilog = synthesize(build)
    deadline = Deadline(build.timeout, build.stop)
    if clocked:
        timing = read_timing(text)
        netlist = _read_pipeline(equivalence, module, timing, deadline, steps)
        verilog = f"// {timing}\n{verilog}"  # The bench holds the netlist to it too.
    else:
        netlist = equivalence.read(module)
        steps["synthesis"] = f"no latch, register, divider, X or undriven bit; {_multipliers(netlist)}"
    steps |= equivalence.prove(netlist, deadline)
    return verilog


def _prove_compact(equivalence: Equivalence, build: Build, trial: Trial, steps: dict[str, Any]) -> str:
    """The same for a compact core."""
    text = build.units[0].files[build.sources[0]]
    timing = read_timing(text)
    if not timing or timing.pipelined:
        raise NotProved("no comment states the worst case, as in 'Latency: at most 99 cycles'")
    module, verilog = synthesize(build)
    shown = equivalence.prove_walk(module, timing.latency, Deadline(build.timeout, build.stop))
    # The admitted subset has no memories, so nothing would stop an edit that tools read differently.
    if not _is_as_emitted(build, trial):
        raise NotProved(
            "the circuit that Yosys makes of it is right, but a compact core is proved only as it is emitted"
        )
    steps["source"] = "as emitted; that it means the same in simulation and synthesis is only simulated"
    steps |= shown
    return f"// {timing}\n{verilog}"


def _is_as_emitted(build: Build, trial: Trial) -> bool:
    if trial.sources is None:
        return True
    file = build.sources[0]
    emitted = replace(trial, sources=None).files(build.language)[file]
    return trial.sources[file].replace("\r\n", "\n") == emitted


def _misstated(build: Build, trial: Trial) -> str | None:
    file = build.sources[0]
    if trial.sources is None:
        return None
    return misstated(trial.sources[file], replace(trial, sources=None).files(build.language)[file])


def _multipliers(netlist: Netlist) -> str:
    count = len(netlist.multipliers)
    return f"{counted(count, 'multiplier')}, by a constant" if count else "no multiplier"


def _read_pipeline(
    equivalence: Equivalence,
    module: Mapping[str, Any],
    timing: Timing | None,
    deadline: Deadline,
    steps: dict[str, Any],
) -> Netlist:
    if not (timing and timing.pipelined):
        raise NotProved("no comment states the pipeline's exact latency, as in 'Latency: 9 cycles'")
    netlist = equivalence.read_pipeline(module, timing.latency, deadline)
    steps["synthesis"] = f"one clock edge; no latch, divider, X or undriven bit; {_multipliers(netlist)}"
    steps["handshake"] = (
        "idle in a reset; after it, no result is lost, doubled or reordered, and a stalled one is steady"
    )
    steps["stages"] = f"every path from a sample to its result has {timing.latency} registers"
    return netlist


def _lint(build: Build, *, strict: bool) -> str:
    """As in every build, a warning is an error only in code that rfverify emitted."""
    if build.language.hdl == "vhdl":
        return "not run: Verilator does not read VHDL"
    if "verilator" not in build.tools:
        return "not run: Verilator is not installed"
    options = "--lint-only", "-Wall", "+1364-2005ext+v", *([] if strict else ["-Wno-fatal"])
    warnings = build.execute("verilator", *options, *build.sources).stderr.count(b"%Warning")
    return f"warnings from Verilator -Wall: {warnings}" if warnings else "Verilator -Wall is clean"
