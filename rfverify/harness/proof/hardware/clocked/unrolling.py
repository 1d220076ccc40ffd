"""Turn a pipeline into the combinational netlist that gives its results, proving on the way that it is one.

Wires are followed back from `m_axis_tdata` as they are while the stages advance. Each register on the way is
one cycle earlier, and must keep its value during a stall. Every way must reach `s_axis_tdata` after exactly
the stated latency, or end at a constant within it. So all that makes a result comes from one sample.

Take `a <= u0 < 5; b <= u1; y <= a ? b : 0`, with a latency of 2. `y` now is the multiplexer of one advance ago, whose
inputs are the comparison and `u1` of two advances ago. That gives `y = u0 < 5 ? u1 : 0`. If the multiplexer read `u1`
itself, that way would have one register, and the result would mix two samples.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from rfverify.harness.proof.errors import Deadline, NotProved
from rfverify.harness.proof.hardware.clocked.handshake import Clocked, Control, prove_handshake
from rfverify.harness.proof.hardware.logic.netlist import (
    Gate,
    Word,
    in_order,
    read_gate,
    read_register,
    read_stream_ports,
)


def unroll(
    module: Mapping[str, Any], *, input_bits: int, output_bits: int, latency: int, deadline: Deadline
) -> tuple[list[Gate], Word, Word]:
    """The gates, and the nets of a sample without its padding, and those of its result. Raises `NotProved`."""
    core = _clocked(module, read_stream_ports(module, input_bits, output_bits))
    sample = core.ports["s_axis_tdata"][:input_bits]
    past = _Past(core, prove_handshake(core, latency, deadline), sample, latency)
    result = tuple(past.net(bit, 0) for bit in core.ports["m_axis_tdata"])
    for bit, flowing in zip(core.ports["m_axis_tdata"], result, strict=True):
        held = past.source(bit, advancing=False)
        if held in core.registers:
            held = past.net(past.next_value(held), 0)
        elif held > 1:
            raise NotProved("during a stall, m_axis_tdata is not the output of a register")
        if held != flowing:
            raise NotProved("during a stall, m_axis_tdata is not the result that it showed before")
    return past.gates(deadline), tuple(past.inputs.values()), result


def _clocked(module: Mapping[str, Any], ports: dict[str, Word]) -> Clocked:
    inputs = "aresetn", "s_axis_tvalid", "s_axis_tdata", "m_axis_tready"
    outputs = "s_axis_tready", "m_axis_tvalid", "m_axis_tdata"
    gates, registers = [], list[tuple[int, int]]()
    for cell in module["cells"].values():
        if cell["type"] != "$dff":
            gates.append(read_gate(cell))
            continue
        registers += zip(*read_register(cell, ports["aclk"]), strict=True)
    # The clock is left out, so logic that reads it has an undriven bit.
    sources = [net for name in inputs for net in ports[name]] + [now for now, _ in registers]
    sinks = [net for name in outputs for net in ports[name]] + [following for _, following in registers]
    drivers = {net: gate for gate in gates for net in gate.y}
    return Clocked(ports, in_order(gates, sources, sinks), drivers, dict(registers))


class _Past:
    """Gives a new number to each net at each age, which is how many advances ago it had the value."""

    def __init__(self, core: Clocked, control: Control, sample: Word, latency: int) -> None:
        self.core, self.control, self.latency = core, control, latency
        self.places = {net: place for gate in core.gates for place, net in enumerate(gate.y)}
        self.numbers = count(2)
        self.inputs = {net: next(self.numbers) for net in sample}
        self.copies: dict[tuple[Gate, int], dict[int, int]] = {}
        self.todo: list[tuple[Gate, int]] = []

    def source(self, net: int, *, advancing: bool) -> int:
        """What the net is behind the multiplexers that `advance` steers."""
        sides = self.control.when_advancing
        while (gate := self.core.drivers.get(net)) and gate.select and gate.select[0] in sides:
            net = (gate.b if sides[gate.select[0]] == advancing else gate.a)[self.places[net]]
        if net in self.control.nets:
            raise NotProved("a result depends on the handshake or the reset, other than by s_axis_tready")
        return net

    def next_value(self, register: int) -> int:
        following = self.core.registers[register]
        if self.source(following, advancing=False) != register:
            raise NotProved("a register does not keep its value while s_axis_tready is low")
        return following

    def net(self, net: int, age: int) -> int:
        while (net := self.source(net, advancing=True)) in self.core.registers:
            net, age = self.next_value(net), age + 1
            if age > self.latency:
                raise NotProved(f"a path to m_axis_tdata has more than the stated {self.latency} registers")
        if net <= 1:
            return net
        if gate := self.core.drivers.get(net):
            if (gate, age) not in self.copies:
                self.copies[gate, age] = {own: next(self.numbers) for own in gate.y}
                self.todo.append((gate, age))
            return self.copies[gate, age][net]
        if net not in self.inputs:
            raise NotProved("a result depends on the padding of s_axis_tdata")
        if age < self.latency:
            raise NotProved(
                f"a path from s_axis_tdata has {age} registers, and the stated latency is {self.latency}"
            )
        return self.inputs[net]

    def gates(self, deadline: Deadline) -> list[Gate]:
        """All that the nets so far depend on."""
        found = []
        for gate, age in self.todo:  # The list grows on the way.
            deadline.check()
            a, b, select = (
                tuple(self.net(net, age) for net in port) for port in (gate.a, gate.b, gate.select)
            )
            found.append(replace(gate, a=a, b=b, select=select, y=tuple(self.copies[gate, age].values())))
        return found
