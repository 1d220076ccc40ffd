"""The token game: guards decide what fires, for many inputs at once or for one, step by step."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.oracle.petri.combining import combined
from rfverify.oracle.petri.guards import ANYTHING, Span
from rfverify.oracle.petri.invariants import Violation
from rfverify.oracle.petri.net import Net, Transition

# One bit of a machine word for each input.
_TOGETHER = 64


class Unplayable(Exception):
    def __init__(self, violation: Violation) -> None:
        super().__init__(str(violation))
        self.violation = violation


class Game:
    """Evaluates every guard on every input, so a gap or an overlap that an input meets cannot be missed."""

    def __init__(self, net: Net) -> None:
        self.net = net
        numbered: dict[tuple[int, Span], int] = {(0, ANYTHING): 0}
        # Each guard starts with the condition that always holds, since `reduceat` takes no empty run.
        members: list[int] = []
        starts = []
        for transition in net.transitions:
            starts.append(len(members))
            members.append(0)
            members += [numbered.setdefault(item, len(numbered)) for item in transition.guard.items()]
        self._members, self._starts = np.array(members, dtype=np.intp), np.array(starts, dtype=np.intp)
        features, spans = zip(*numbered, strict=True)
        self._features = np.array(features)
        columns = np.array([span[:3] for span in spans], dtype=np.float64)[:, :, None]
        self._low, self._high, self._missing = columns[:, 0], columns[:, 1], columns[:, 2] > 0
        self._gaps = [(index, np.array(span.gaps)) for index, span in enumerate(spans) if span.gaps]
        self._trees = np.array([transition.tree for transition in net.transitions], dtype=np.intp)
        self._colours = np.array([transition.colour for transition in net.transitions])

    def outputs(self, samples: Floats) -> Floats:
        """The output token for each sample: `y`, the scores, then any probabilities. Raises `Unplayable`."""
        outputs = np.empty((len(samples), self.net.combining.outputs().total))
        for first in range(0, len(samples), _TOGETHER):
            some = samples[first : first + _TOGETHER]
            holds = self.guards_hold(some)
            transition, sample = np.divmod(np.flatnonzero(holds), len(some))
            slots = self._trees[transition] * len(some) + sample
            enabled = np.bincount(slots, minlength=self.net.tree_count * len(some))
            if (enabled != 1).any():
                tree, culprit = divmod(int((enabled != 1).argmax()), len(some))
                rivals = np.flatnonzero(holds[:, culprit] & (self._trees == tree))
                nodes = tuple(self.net.transitions[index].node for index in rivals)
                raise Unplayable(Violation(tree, tuple(some[culprit].tolist()), nodes))
            fired = np.empty_like(slots)
            fired[slots] = transition
            tokens = (self._colours[of_tree] for of_tree in fired.reshape(-1, len(some)))
            outputs[first : first + _TOGETHER] = combined(self.net.combining, tokens, len(some))
        return outputs

    def guards_hold(self, samples: Floats) -> Flags:
        """A row for each transition and a column for each of at most 64 samples."""
        values = samples.T[self._features]
        met = np.zeros((len(values), _TOGETHER), dtype=np.bool_)
        within = (self._low <= values) & (values <= self._high)
        met[:, : len(samples)] = within | (np.isnan(values) & self._missing)
        for index, gaps in self._gaps:
            in_gap = (gaps[:, :1] <= values[index]) & (values[index] <= gaps[:, 1:])
            met[index, : len(samples)] &= ~in_gap.any(axis=0)
        words = np.bitwise_and.reduceat(np.packbits(met).view(np.uint64)[self._members], self._starts)
        return np.unpackbits(words.view(np.uint8)).view(np.bool_).reshape(-1, _TOGETHER)[:, : len(samples)]


class Marking:
    """Where the tokens are, for one input. The caller chooses what fires next."""

    def __init__(self, game: Game, sample: Floats) -> None:
        self.net = game.net
        self.ready: dict[int, list[Transition]] = {tree: [] for tree in range(self.net.tree_count)}
        """The trees that still have their token, each with the transitions whose guards hold."""
        self.collector: list[tuple[int, tuple[float, ...]]] = []
        for index in np.flatnonzero(game.guards_hold(sample[None])):
            transition = self.net.transitions[index]
            self.ready[transition.tree].append(transition)

    def enabled(self) -> Iterator[Transition]:
        return chain.from_iterable(self.ready.values())

    def fire(self, transition: Transition) -> None:
        if transition not in self.ready.get(transition.tree, ()):
            raise ValueError(f"the transition of node {transition.node} is not enabled")
        del self.ready[transition.tree]
        self.collector.append((transition.tree, transition.colour))

    def combine(self) -> list[float]:
        tokens = sorted(self.collector)
        if [tree for tree, _ in tokens] != list(range(self.net.tree_count)):
            raise ValueError("the combining transition is not enabled")
        self.collector = []
        colours = (np.array([colour]) for _, colour in tokens)
        output: list[float] = combined(self.net.combining, colours, 1)[0].tolist()
        return output
