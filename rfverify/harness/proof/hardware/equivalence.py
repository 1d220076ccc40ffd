"""The whole argument, from the output ports back to `u`, and where to look when it does not go through."""

import math
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any, assert_never

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.harness.proof.errors import Deadline, NotProved
from rfverify.harness.proof.hardware.clocked.compact import Walk
from rfverify.harness.proof.hardware.clocked.machine import Machine
from rfverify.harness.proof.hardware.clocked.unrolling import unroll
from rfverify.harness.proof.hardware.logic.circuit import Circuit
from rfverify.harness.proof.hardware.logic.decision import prove_argmax, prove_cutoff
from rfverify.harness.proof.hardware.logic.mean import prove_mean
from rfverify.harness.proof.hardware.logic.netlist import Netlist, Word, read_gate, read_ports
from rfverify.harness.proof.hardware.logic.sums import Score, Wanted, prove_port
from rfverify.harness.proof.model.paths import Path, left_turn, paths, rounded, unit_of_sums
from rfverify.harness.proof.model.sets import InputSet, Sets
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat, IntegerFormat
from rfverify.oracle.ports import nearest

_MOST_SUSPECTS, _TRIES = 64, 2_048


class Equivalence:
    def __init__(self, forest: Forest, numbers: FixedFormat) -> None:
        self.forest, self.numbers, self.sets = forest, numbers, Sets(numbers.bits, signed=numbers.lowest < 0)
        self._input_bits, self._shows = numbers.bits * forest.feature_count, forest.meaning.outputs(numbers)

    def read(self, module: Mapping[str, Any]) -> Netlist:
        """Yosys's module, if it has this forest's ports. Raises `NotProved`."""
        word_bits, shows = self.numbers.result.bits, self._shows
        outputs = {"y": word_bits * shows.y} | ({"scores": word_bits * shows.scores} if shows.scores else {})
        ports = read_ports(module, {"u": self._input_bits}, outputs)
        gates = [read_gate(cell) for cell in module["cells"].values()]
        return Netlist(
            gates, ports["u"], ports["y"] + ports.get("scores", ()), word_bits=word_bits, shows=shows
        )

    def read_pipeline(self, module: Mapping[str, Any], latency: int, deadline: Deadline) -> Netlist:
        """What a pipeline computes from each sample, if it is one of this latency. Raises `NotProved`."""
        word_bits, shows = self.numbers.result.bits, self._shows
        output_bits = word_bits * (shows.y + shows.scores)
        unrolled = unroll(
            module, input_bits=self._input_bits, output_bits=output_bits, latency=latency, deadline=deadline
        )
        return Netlist(*unrolled, word_bits=word_bits, shows=shows)

    def prove(self, netlist: Netlist, deadline: Deadline) -> dict[str, str]:
        """How each stage was proved. Raises `NotProved`."""
        forest, circuit = self.forest, Circuit(netlist, self.sets, deadline)
        unit = unit_of_sums(forest, self.numbers)
        trees = paths(forest, self.numbers, self.sets, unit)
        try:
            combining = self._combining(circuit, trees, unit)
        except RecursionError:
            raise NotProved("the choice of the class is nested too deeply to follow") from None
        except NotProved as obstacle:
            with suppress(NotProved):  # The first obstacle is the one to report.
                obstacle.suspects += self._foreign_conditions(circuit)
            raise
        leaves = sum(map(len, trees))
        return {
            "trees": f"each equals the table on all inputs of each reachable leaf ({leaves:,} in all)",
            "combining": combining,
        }

    def prove_walk(self, module: Mapping[str, Any], latency: int, deadline: Deadline) -> dict[str, str]:
        """The same for a core that walks its trees in at most this many cycles."""
        forest, word_bits, shows = self.forest, self.numbers.result.bits, self._shows
        output_bits, unit = word_bits * (shows.y + shows.scores), unit_of_sums(forest, self.numbers)
        machine = Machine(module, self.sets, input_bits=self._input_bits, output_bits=output_bits)
        trees = paths(forest, self.numbers, self.sets, unit)
        try:
            accumulators, gates, sums, result = Walk(
                machine, forest, self.numbers, unit, latency, deadline
            ).prove()
            if any(result[output_bits:]):
                raise NotProved("the padding of m_axis_tdata is not wired to zero")
            netlist = Netlist(gates, sums, result[:output_bits], word_bits=word_bits, shows=shows)
            combining = self._combining(Circuit(netlist, self.sets, deadline), trees, unit, accumulators)
        except RecursionError:
            raise NotProved("the logic is nested too deeply to follow") from None
        leaves = sum(map(len, trees))
        return {
            "synthesis": "one clock edge; only gates, registers and ROMs",
            "handshake": "after a reset, each sample is taken once and gives one result, which is steady while stalled",
            "cycles": f"no sample takes more than {latency:,}",
            "trees": f"the walk adds the table's amounts on all inputs of each reachable leaf ({leaves:,} in all)",
            "combining": combining,
        }

    def _combining(
        self,
        circuit: Circuit,
        trees: list[list[Path]],
        unit: Fraction,
        accumulators: list[list[Word]] | None = None,
    ) -> str:
        meaning, netlist, one = self.forest.meaning, circuit.netlist, 1 << self.numbers.fraction_bits
        kind = "score" if netlist.scores else "sum"
        sums = [
            Wanted(f"{kind} {n}", trees, n, rounded(start, unit), accumulators[n] if accumulators else None)
            for n, start in enumerate(meaning.starts)
        ]
        # Votes are counted, so their sums lie above the port's fraction bits.
        shift = self.numbers.fraction_bits if meaning.leaf == "class" else 0

        def exact(ports: list[Word]) -> list[Score]:
            return [prove_port(circuit, *pair, shift) for pair in zip(ports, sums, strict=True)]

        match meaning.decision:
            case "value" if meaning.link:
                raise NotProved(f"y needs {meaning.link}, which hardware does not have")
            case "value" if meaning.divisor and not isinstance(self.numbers, IntegerFormat):
                for port, wanted in zip(netlist.y, sums, strict=True):
                    prove_mean(circuit, port, wanted, meaning.divisor)
                shown = "a constant multiplier gives the rounded mean of every sum in range"
            case "value":
                exact(netlist.y)
                shown = "y holds each of them"
            case "argmax":
                prove_argmax(circuit, exact(netlist.scores), one)
                shown = "y is the first class with the highest, for each possible winner"
            case "cutoff":
                # The scores are not divided, so the cut-off is multiplied.
                limit = math.floor(Fraction(meaning.cutoff) * (meaning.divisor or 1) / unit)
                prove_cutoff(circuit, exact(netlist.scores)[-1], limit, one)
                shown = "y is 1 for every score above the cut-off, and 0 for every other"
            case _:
                assert_never(meaning.decision)
        return f"the adders give each exact {kind}; {shown}"

    def probes(self, obstacle: NotProved, pool: Floats) -> Floats:
        """Samples in each suspect box. The other features vary, since rounding can hide one tree's fault."""
        boxes = [*obstacle.suspects[:_MOST_SUSPECTS], {}]
        shape = len(boxes), _TRIES // len(boxes), self.forest.feature_count
        donors = np.random.default_rng(0).integers(len(pool), size=shape)
        words = (nearest(pool, self.numbers) / self.numbers.quantum).astype(np.int64)[donors, range(shape[2])]
        for box, samples in zip(boxes, words, strict=True):
            for feature, values in box.items():
                samples[:, feature] = [
                    self.sets.member(values, like) for like in samples[:, feature].tolist()
                ]
        return np.asarray(words.reshape(-1, shape[2]) * self.numbers.quantum)

    def _foreign_conditions(self, circuit: Circuit) -> list[InputSet]:
        """Both sides of each test that the core makes and the table does not."""
        turns = {left_turn(self.forest, row, self.numbers, self.sets) for row in self.forest.splits.tolist()}
        foreign = [test for test in dict.fromkeys(circuit.conditions()) if test not in turns]
        return [side for test in foreign for side in self.sets.split({}, *test) if side]
