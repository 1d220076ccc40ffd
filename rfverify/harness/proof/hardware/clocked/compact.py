"""Prove a core that walks one tree after another, by running its netlist on all inputs at once.

From a reset it is followed along every way through the first tree, up to the cycle that adds to its accumulators.
What the registers have in common at the ends of those ways is the start for the next tree. Nothing here knows how
the tables are laid out or what a signal is called.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

from rfverify.harness.proof.errors import Deadline, NotProved
from rfverify.harness.proof.hardware.clocked.machine import Bit, Cycle, Machine, State, Undecided, Unrolled
from rfverify.harness.proof.hardware.logic.netlist import Gate, Word, constant
from rfverify.harness.proof.model.paths import leaf_amounts, left_turn, rounded
from rfverify.harness.proof.model.sets import InputSet
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat


class Walked(NamedTuple):
    accumulators: list[list[Word]]
    """For each of the model's sums, the registers that end up equal to it, modulo 2 to their width."""
    gates: list[Gate]
    inputs: Word
    result: Word
    """These gates make `m_axis_tdata` from the accumulators' nets."""


class _Way(NamedTuple):
    box: InputSet
    state: State
    totals: dict[Word, int | None]
    """For each accumulator, its value in the first tree, and what it has gained in a later one."""
    cycles: int = 0
    has_added: bool = False


class Walk:
    def __init__(
        self,
        machine: Machine,
        forest: Forest,
        numbers: FixedFormat,
        unit: Fraction,
        latency: int,
        deadline: Deadline,
    ) -> None:
        self.machine, self.forest, self.unit, self.latency, self.deadline = (
            machine,
            forest,
            unit,
            latency,
            deadline,
        )
        self.turn = cache(partial(left_turn, forest, numbers=numbers, sets=machine.sets))
        self.accumulators = _accumulators(machine)
        self.other_registers = [
            pair
            for now, following in machine.registers.items()
            if now not in self.accumulators
            for pair in zip(now, following, strict=True)
        ]
        sample = machine.ports["s_axis_tdata"][: numbers.bits * forest.feature_count]
        self.sample: State = {
            net: (place // numbers.bits, machine.sets.bit(place % numbers.bits))
            for place, net in enumerate(sample)
        }

    def prove(self) -> Walked:
        """Raises `NotProved`."""
        idle = self._next(self._cycle({}, aresetn=0))
        waiting = self._cycle(idle, aresetn=1, s_axis_tvalid=0)
        _require(waiting.port("m_axis_tvalid") == 0, "m_axis_tvalid may be high after a reset")
        _require(_covers(idle, self._next(waiting)), "the core may not stay idle without a sample")

        state, cycles = idle, 1  # The one that gives the result before.
        sums_of = {register: set(range(self.forest.meaning.sum_count)) for register in self.accumulators}
        for tree in range(self.forest.tree_count):
            state, longest = self._tree(tree, state, sums_of)
            cycles += longest
        ending = self._ending(state)
        cycles += len(ending)
        _require(
            cycles <= self.latency, f"a sample may take {cycles} cycles, and the file states {self.latency}"
        )
        self._give(self._next(ending[-1]), idle)

        unrolled = Unrolled(self.machine, ending)
        result = tuple(unrolled.net(net, len(ending)) for net in self.machine.ports["m_axis_tdata"])
        accumulators = [
            [register for register, sums in sums_of.items() if index in sums]
            for index in range(self.forest.meaning.sum_count)
        ]
        inputs = tuple(net for register in self.accumulators for net in register)
        return Walked(accumulators, unrolled.gates, inputs, result)

    def _tree(self, tree: int, start: State, sums_of: dict[Word, set[int]]) -> tuple[State, int]:
        """The state after it, and its most cycles. `sums_of` loses each sum that an accumulator does not follow."""
        starts = [0 if tree else rounded(value, self.unit) for value in self.forest.meaning.starts]
        common: State | None = None
        longest = 0
        for way in self._ways(tree, start):
            for row, box in self._leaves(tree, way.box):
                amounts = leaf_amounts(self.forest, tree, row, self.unit)
                for register, total in way.totals.items():
                    sums_of[register] = {
                        index
                        for index in sums_of[register]
                        if total == (starts[index] + amounts.get(index, 0)) % (1 << len(register))
                    }
                    if not sums_of[register]:
                        raise NotProved(f"the core does not add what tree {tree} has in row {row}", [box])
            common = way.state if common is None else _common(common, way.state)
            longest = max(longest, way.cycles)
        assert common is not None
        return common, longest

    def _ways(self, tree: int, start: State) -> Iterator[_Way]:
        """Their boxes make up all inputs."""
        todo = [_Way({}, start, dict.fromkeys(self.accumulators, 0 if tree else None))]
        while todo:
            self.deadline.check()
            way = todo.pop()
            if way.has_added:
                yield way
                continue
            if way.cycles > self.latency:
                raise NotProved(f"tree {tree} may not end within the stated {self.latency} cycles", [way.box])
            try:
                todo.append(self._step(way, is_first=tree == 0))
            except Undecided as test:
                halves = self.machine.sets.split(way.box, test.feature, test.values)
                todo += [way._replace(box=half) for half in halves if half]

    def _step(self, way: _Way, *, is_first: bool) -> _Way:
        # AXI4-Stream holds an offer and its data until it is taken.
        cycle = self._cycle(self.sample | way.state, way.box, aresetn=1, s_axis_tvalid=1)
        if cycle.port("s_axis_tready") != 0 or cycle.port("m_axis_tvalid") != 0:
            raise NotProved(
                "s_axis_tready or m_axis_tvalid may be high before the last tree is added", [way.box]
            )
        totals, has_added = way.totals.copy(), False
        for register, total in way.totals.items():
            source = cycle.source(self.machine.registers[register])
            if addend := _addend(self.machine, register, source):
                amount, has_added = cycle.number(addend), True
                totals[register] = (
                    None if total is None or amount is None else (total + amount) % (1 << len(register))
                )
            elif source != register:
                totals[register] = cycle.number(source) if is_first else None
        return _Way(way.box, self._next(cycle), totals, way.cycles + 1, has_added)

    def _leaves(self, tree: int, box: InputSet) -> Iterator[tuple[int, InputSet]]:
        """The model's leaves that inputs in the box reach, each with those inputs."""
        forest, todo = self.forest, [(int(self.forest.tree_roots[tree]), box)]
        while todo:
            row, part = todo.pop()
            if forest.left_child[row] < 0:
                yield row, part
                continue
            halves = self.machine.sets.split(part, *self.turn(row))
            children = int(forest.left_child[row]), int(forest.right_child[row])
            todo += [(child, half) for child, half in zip(children, halves, strict=True) if half]

    def _ending(self, state: State) -> list[Cycle]:
        """The cycles after the last tree, up to the one that takes the sample. No input may steer them."""
        state = {net: bit for net, bit in state.items() if bit in (0, 1)}
        cycles: list[Cycle] = []
        while len(cycles) < self.latency:
            self.deadline.check()
            cycles.append(cycle := self._cycle(state, aresetn=1, s_axis_tvalid=1))
            _require(cycle.port("m_axis_tvalid") == 0, "m_axis_tvalid may be high before the sample is taken")
            if (ready := cycle.port("s_axis_tready")) == 1:
                return cycles
            _require(ready == 0, "the sample may not be taken at a known time after its last tree")
            state = self._next(cycle)
        raise NotProved("the sample may not be taken after its last tree")

    def _give(self, giving: State, idle: State) -> None:
        stalled, accepted = (self._cycle(giving, aresetn=1, m_axis_tready=ready) for ready in (0, 1))
        for cycle in (stalled, accepted):
            ports = cycle.port("s_axis_tready"), cycle.port("m_axis_tvalid")
            _require(ports == (0, 1), "the result may not be offered, alone, once the sample is taken")
        _require(_covers(giving, self._next(stalled)), "the core may not wait for m_axis_tready")
        _require(_covers(idle, self._next(accepted)), "the core may not be idle once its result is taken")

        following = {0: 0, 1: 1} | self.machine.following
        data = self.machine.ports["m_axis_tdata"]
        _require(set(data) <= following.keys(), "m_axis_tdata is not the output of registers")
        loaded = tuple(following[net] for net in data)
        _require(stalled.source(loaded) == data, "m_axis_tdata may change while it is stalled")

    def _cycle(self, state: State, box: InputSet | None = None, **inputs: int) -> Cycle:
        """The inputs that are not given are unknown."""
        given: dict[int, Bit] = {self.machine.ports[name][0]: bit for name, bit in inputs.items()}
        return Cycle(self.machine, state | given, box or {})

    def _next(self, cycle: Cycle) -> State:
        return {
            now: bit for now, following in self.other_registers if (bit := cycle.bit(following)) is not None
        }


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise NotProved(otherwise)


def _covers(wide: State, narrow: State) -> bool:
    return wide.items() <= narrow.items()


def _common(first: State, second: State) -> State:
    return dict(first.items() & second.items())


def _addend(machine: Machine, register: Word, word: Word) -> Word | None:
    """What is added to the register, if the word is such a sum."""
    gate = machine.drivers.get(word[0])
    if gate and (gate.kind, gate.y) == ("$add", word) and register in (gate.a, gate.b):
        return gate.b if gate.a == register else gate.a
    return None


def _accumulators(machine: Machine) -> list[Word]:
    """The registers to which something other than a constant is added. A wrong choice can only fail the proof."""
    found = []
    for register, following in machine.registers.items():
        adders = (gate for gate in _cone(machine, following) if gate.kind == "$add")
        addends = (_addend(machine, register, gate.y) for gate in adders)
        if any(addend and constant(addend) is None for addend in addends):
            found.append(register)
    return found


def _cone(machine: Machine, nets: Sequence[int]) -> list[Gate]:
    """The gates that feed these nets within one cycle."""
    gates: dict[Gate, None] = {}
    todo = list(nets)
    while todo:
        if (gate := machine.drivers.get(todo.pop())) and gate not in gates:
            gates[gate] = None
            todo += gate.inputs
    return list(gates)
