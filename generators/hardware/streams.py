"""The AXI4-Stream ports of a clocked core, and the timing that its file states."""

import re
from typing import NamedTuple

from rfverify.model.numbers import NumberFormat

PORTS = (
    ("aclk", "input"),
    ("aresetn", "input"),
    ("s_axis_tvalid", "input"),
    ("s_axis_tready", "output"),
    ("s_axis_tdata", "input"),
    ("m_axis_tvalid", "output"),
    ("m_axis_tready", "input"),
    ("m_axis_tdata", "output"),
)


def is_clocked(shape: str) -> bool:
    """Whether a core of this shape has these ports."""
    return shape != "nested"


class Stream(NamedTuple):
    """How many bits of each `tdata` carry values. The port is padded to whole bytes."""

    sample_bits: int
    result_bits: int

    @classmethod
    def of(cls, numbers: NumberFormat, features: int, outputs: int) -> "Stream":
        return cls(numbers.bits * features, numbers.result.bits * outputs)

    @property
    def in_bits(self) -> int:
        return -(-self.sample_bits // 8) * 8

    @property
    def out_bits(self) -> int:
        return -(-self.result_bits // 8) * 8

    @property
    def ports(self) -> list[tuple[str, str, int]]:
        """As (name, direction, bits)."""
        widths = {"s_axis_tdata": self.in_bits, "m_axis_tdata": self.out_bits}
        return [(name, direction, widths.get(name, 1)) for name, direction in PORTS]


class Timing(NamedTuple):
    latency: int
    """Rising edges from the first that sees a sample to the first that sees its result, if the core is empty."""
    pipelined: bool
    """It takes a sample at every edge and its latency is exact. Otherwise that is the worst case."""

    def __str__(self) -> str:
        if self.pipelined:
            return f"Latency: {self.latency} cycles, at one sample a cycle"
        return f"Latency: at most {self.latency} cycles"


def read_timing(text: str) -> Timing | None:
    """What a core's header states."""
    stated = re.search(r"(?m)^[^\w\r\n]*Latency: (at most )?([1-9][0-9]{0,8}) cycles", text)
    return Timing(int(stated[2]), pipelined=not stated[1]) if stated else None
