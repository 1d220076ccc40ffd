"""Evaluate a netlist on a whole box of inputs at once.

Logic that reads one feature becomes an exact set of that feature's values. The rest is evaluated on plain
bits, and the box is cut in two wherever such a set does not cover all of it or none of it.
"""

from collections import Counter
from collections.abc import Iterator

from rfverify.harness.proof.errors import Deadline
from rfverify.harness.proof.hardware.logic.gates import outputs
from rfverify.harness.proof.hardware.logic.netlist import Netlist, Word
from rfverify.harness.proof.model.sets import EVERYTHING, NOTHING, InputSet, Sets, Undecided

_SEVERAL = -1
_MANY_READERS = 8


class Circuit:
    def __init__(self, netlist: Netlist, sets: Sets, deadline: Deadline) -> None:
        self.netlist, self.sets, self.deadline = netlist, sets, deadline
        self._sets_of = {0: 0, 1: 1} | {net: sets.bit(n) for word in netlist.u for n, net in enumerate(word)}
        reads = {net: feature for feature, word in enumerate(netlist.u) for net in word}
        self._tests = reads.copy()
        """The feature of each net that is taken as a set."""
        for gate in netlist.gates:
            if features := {reads[net] for net in gate.inputs if net in reads}:
                feature = features.pop() if len(features) == 1 else _SEVERAL
                reads |= dict.fromkeys(gate.y, feature)
                # It is quicker to follow a cascade's multiplexers than to make a set for each of their bits.
                if feature != _SEVERAL and not (gate.select and len(gate.y) > 1):
                    self._tests |= dict.fromkeys(gate.y, feature)
        readers = Counter(net for gate in netlist.gates for net in gate.inputs if net not in self._tests)
        self._popular = {net for net, count in readers.items() if count >= _MANY_READERS}

    def values(
        self, word: Word, box: InputSet, memory: dict[int, int] | None = None
    ) -> Iterator[tuple[InputSet, int]]:
        """Parts that make up the whole box, each with the word's one unsigned value on it.

        `memory` belongs to the box. It keeps much-read nets that have one value on all of it, such as a tree's choice.
        """
        todo, memory = [box], {} if memory is None else memory
        while todo:
            part, known = todo.pop(), {0: 0, 1: 1} | memory
            try:
                self._settle(word, known, part)
            except Undecided as test:
                todo += [half for half in self.sets.split(part, test.feature, test.values) if half]
            else:
                if part is box:
                    memory |= {net: known[net] for net in self._popular.intersection(known)}
                yield part, sum(known[net] << place for place, net in enumerate(word))

    def conditions(self) -> Iterator[tuple[int, int]]:
        """Each (feature, set) that steers logic beyond that one feature."""
        drivers = self.netlist.drivers
        for gate in self.netlist.gates:
            if gate.y[0] not in self._tests:
                nets = (net for net in gate.inputs if net in self._tests and net in drivers)
                yield from ((self._tests[net], self._set_of(net)) for net in nets if len(drivers[net].y) == 1)

    def _set_of(self, net: int) -> int:
        if net not in self._sets_of:
            self._settle((net,), self._sets_of, None)
        return self._sets_of[net]

    def _settle(self, word: Word, known: dict[int, int], box: InputSet | None) -> None:
        """Add the word's nets to `known`: as bits on a box, or without one as sets. Nothing here recurses."""
        self.deadline.check()
        todo = list(word)
        while todo:
            net = todo[-1]
            if net in known:
                todo.pop()
                continue
            if box is not None and net in self._tests:
                known[net] = self.sets.decide(box, self._tests[net], self._set_of(net))
                continue
            gate = self.netlist.drivers[net]
            if gate.select and gate.select[0] not in known:
                todo += gate.select
                continue
            decided = bool(gate.select) and known[gate.select[0]] in (NOTHING, EVERYTHING)
            needed = (gate.b if known[gate.select[0]] else gate.a) if decided else gate.inputs
            if missing := [source for source in needed if source not in known]:
                todo += missing
            elif decided:
                known.update(zip(gate.y, [known[source] for source in needed], strict=True))
            else:
                self.deadline.check()
                operands = ([known[source] for source in port] for port in (gate.a, gate.b, gate.select))
                known.update(zip(gate.y, outputs(self.sets, gate, *operands), strict=True))
