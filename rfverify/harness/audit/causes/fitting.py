"""Find the set of known faults that explains what the code answered.

A greedy search on a few samples takes from each family of faults the member that predicts the answers best. Then all
samples prune the set: a fault stays only if it explains some answers and contradicts at most 2 for every 100 of those.

Say the code tests `<` and adds in float32. `less_than` brings the samples on thresholds within rounding, and
`float32_sums` then makes every sample exact. Without either, some are explained worse, so both stay.
"""

from dataclasses import dataclass

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.harness.audit.arithmetic import Fault, FaultSet, improved
from rfverify.harness.audit.causes.fault_models import FaultModels
from rfverify.harness.audit.causes.faults import STATED

_SAMPLES_A_ROUND, _ROUNDS = 120, 4
# A cause may mispredict this share of what it explains, since an unknown second fault can cancel it.
EXCEPTIONS = 0.02


@dataclass(frozen=True)
class Fit:
    faults: FaultSet
    predicted: Floats
    affected: dict[Fault, Flags]
    """For each fault, the samples whose answers it has a part in."""
    support: dict[Fault, Flags]
    """For each fault, the samples whose answers are explained better with it than without."""
    other_leaves: Flags
    """The samples that the faults change by more than rounding."""


def fit(models: FaultModels) -> Fit:
    evidence, random = models.evidence, np.random.default_rng(0)

    def some(mask: Flags) -> Indices:
        return random.permutation(np.flatnonzero(mask))[:_SAMPLES_A_ROUND]

    # The search runs on a few samples, and each round adds some that the faults so far get wrong.
    faults, predicted, index = frozenset[Fault](), evidence.expected, some(~evidence.wrong)
    for _ in range(_ROUNDS):
        if (found := evidence.points(predicted)).min() == 3:
            break
        index = np.union1d(index, np.concatenate([some(found == 0), some(found == 2)[::2]]))
        before, faults = faults, improved(faults, models.families, models.scorer(index))
        if faults == before:
            break
        predicted = models.predict(faults, evidence.samples)

    while True:
        found, affected, support, unfit = evidence.points(predicted), {}, {}, {}
        for fault in sorted(faults - {STATED}, key=lambda fault: fault.name):
            without = evidence.points(rest := models.predict(faults - {fault}, evidence.samples))
            gained = found > without
            lost = (found < without) & (without == 3 if fault.is_rounding else found == 0)
            if not gained.any() or lost.sum() > EXCEPTIONS * gained.sum():
                unfit[fault] = int(gained.sum()) - int(lost.sum())
            affected[fault], support[fault] = (rest != predicted).any(axis=1), gained
        if not unfit:
            break
        faults -= {min(unfit, key=unfit.__getitem__)}  # The worst first: it may be what spoils the others.
        predicted = models.predict(faults, evidence.samples)
    beyond_rounding = frozenset(fault for fault in faults if not fault.is_rounding)
    other_leaves = (models.predict(beyond_rounding, evidence.samples) != evidence.expected).any(axis=1)
    # Where two faults have the same effect, taking away either changes nothing.
    masks = {fault: affected[fault] for fault in beyond_rounding - {STATED}}
    shared = other_leaves & ~np.any([*masks.values()], axis=0)
    for fault, mask in masks.items():
        alone = models.predict(faults & {fault, STATED}, evidence.samples[shared])
        mask[shared] = (alone != evidence.expected[shared]).any(axis=1)
    return Fit(faults, predicted, affected, support, other_leaves)
