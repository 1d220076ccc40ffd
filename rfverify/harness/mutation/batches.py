"""Faults in the tables that only the calls for many samples read. The single calls stay right.

As in tables.py, they are planted on small forests, where each shows and none leads outside a table.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from rfverify.common.options import CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.lowering.program import Constant
from rfverify.harness.engine.stumps import stumps
from rfverify.harness.engine.trials import Trial
from rfverify.harness.mutation.mutant import Mutant, stepped
from rfverify.harness.mutation.tables import changed_at, column_mutant, small_trial
from rfverify.model.numbers import NumberFormat
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain

WRONG_BLOCK_TABLE = "wrong value in a table for many samples"

_Change = Callable[[Constant], Constant]


def block_mutants(numbers: NumberFormat, code: CodeOptions) -> Iterator[tuple[Trial, list[Mutant]]]:
    """Trees of any shape and symmetric ones, with the samples that rfverify makes for each, and their mutants."""
    if code.shape != "fast":
        return

    # By column: the place of the value, and what becomes of it.
    of_splits: dict[str, tuple[int, _Change]] = {
        "feature": (-1, _less),
        "cut": (-1, partial(stepped, numbers, 1)),
        "base": (-1, _less),
        "nan": (-1, lambda rank: -1 - rank),
        "first_pass": (-1, _less),
        "member": (-1, _less),
        "row": (-1, _less),
        "limit": (-1, _more),
        "parted": (-1, _more),
        "first_leaf": (1, _more),
    }
    yield small_trial("vote", numbers, code), _mutants(of_splits)
    forest = stumps("average", [(1, 2), (4, 8)], threshold=10)
    symmetric = Trial(forest, numbers, plan_samples(forest, Domain(numbers), seed=0).samples, code)
    yield symmetric, _mutants({"limit": (-1, _more), "start": (0, _more), "amount": (3, _less)})


def _less(value: Constant) -> Constant:
    return value - 1


def _more(value: Constant) -> Constant:
    return value + 1


def _mutants(faults: dict[str, tuple[int, _Change]]) -> list[Mutant]:
    return [
        replace(
            column_mutant(WRONG_BLOCK_TABLE, f"block_{name}", partial(changed_at, *fault)),
            only=[target for target, language in LANGUAGES.items() if language.batch_name],
            is_optional=True,
        )
        for name, fault in faults.items()
    ]
