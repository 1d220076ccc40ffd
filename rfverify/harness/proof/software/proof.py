"""Prove the entry points of one program against a forest."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from rfverify.harness.proof.errors import Deadline, NotProved
from rfverify.harness.proof.software.claims import Entry, Proved
from rfverify.harness.proof.software.equivalence.checking import Checking
from rfverify.harness.proof.software.equivalence.specification import Specification, nans
from rfverify.harness.proof.software.execution.executor import Executor
from rfverify.harness.proof.software.machine.image import Image
from rfverify.harness.proof.software.machine.lifting import Lifter
from rfverify.harness.proof.software.symbolic.boxes import Patterns, split
from rfverify.harness.proof.software.symbolic.cases import Cases
from rfverify.harness.proof.software.symbolic.terms import Terms
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.model.types import types_of

_DEEPEST = 1_000_000  # A sum of trees is as deep as it is long. Calls from Python to Python need no C stack.
_NEVER = 1 << 30
_ASSUMPTIONS = (
    "The processor does what its specification says, in the default floating-point mode.",
    "Where that leaves an instruction unpredictable, it does what the emulator Unicorn does.",
    "No other code, such as a constructor in the file, changes that mode, the code or its constants.",
    "The caller keeps the calling convention, with aligned arrays that overlap nothing, and enough stack.",
)


@contextmanager
def _room_for_terms() -> Iterator[None]:
    """Terms last as long as the proof, so only the newest objects are worth a search for garbage."""
    limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    sys.setrecursionlimit(max(limit, _DEEPEST))
    gc.set_threshold(20_000, _NEVER, _NEVER)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        gc.set_threshold(*thresholds)


@_room_for_terms()
def prove_entries(
    image: Image,
    forest: Forest,
    numbers: NumberFormat,
    entries: Sequence[Entry],
    deadline: Deadline,
    *,
    progress: Callable[[str], None] = lambda _: None,
    gaps: bool = True,
) -> Proved:
    """Raises `NotProved`. Without `gaps`, no input is NaN."""
    intervals = sum(map(len, forest.set_splits.values()))
    largest_tree = int(np.bincount(forest.tree_of_nodes() + 1)[1:].max())
    cases = Cases(_terms(forest, numbers, gaps=gaps), 4096 + 8 * (largest_tree + intervals), deadline)
    specification = Specification(forest, numbers, cases)
    checking, lifter = Checking(specification), Lifter(image)
    most_blocks = 100_000 + 100 * (forest.row_count + intervals) * (4 + forest.combining.sum_count)
    executor = Executor(lifter, cases, forest.feature_count, most_blocks, has_sets=bool(intervals))
    outputs, claims, left_out = forest.combining.outputs(numbers), [], []
    lengths = {"predict": outputs.y, "scores": outputs.scores, "probabilities": outputs.probabilities}
    # The scores come first, since they show every fault in a tree and the class only some.
    for entry in sorted(entries, key=lambda entry: entry.gives != "scores"):
        name = entry.symbol
        if name not in image.symbols:
            raise NotProved(
                f"{name} cannot be found: {image.doubtful.get(name, 'the file has no such function')}"
            )
        progress(f"running {name}")
        found = executor.run(entry, lengths[entry.gives])
        progress(f"checking {name}")
        checking.always(executor.obligations.discharge())
        if (expected := specification.of_entry(entry)) is None:
            checking.settled_by_sums(entry, found)
            claims.append(f"{name} depends only on the model's sums")
            step = "formula" if forest.formula else "link"
            step += " and so the class" * (entry.gives == "predict" and forest.combining.gives_class)
            left_out.append(f"the {step}, which may be wrong for sums that were not tested, in {name}")
        else:
            checking.equal(name, found, expected, entry.size)
            claims.append(f"{name} gives the reference's bits")
    assumptions = (*_ASSUMPTIONS, *sorted(lifter.assumptions))
    return Proved(tuple(claims), tuple(left_out), assumptions, len(executor.executed), executor.stack_bytes)


def _terms(forest: Forest, numbers: NumberFormat, *, gaps: bool) -> Terms:
    inputs = types_of(forest, numbers).inputs
    everything: Patterns = 0, 1 << inputs.bits
    if inputs.is_float and not gaps:
        everything = split(everything, nans(inputs.bits // 8))[1]
    return Terms(inputs.bits // 8, inputs.is_float, everything)
