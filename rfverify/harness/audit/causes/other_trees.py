"""Tell whether the code has trees that the model lacks: more of them, or those of another fit.

No fault model can give such code's answers, so the code is questioned. Each question rules out some rivals:

- Does its answer change between inputs that reach the same leaves of the model? Then it has splits of its own,
  and not just other leaves, another link or another scale.
- Across each of the model's thresholds, does its answer jump as the model's does? If in every tree it does, it has
  the model's trees and more. If it mostly does not, it lacks them, or reads its inputs otherwise.
- Does it differ even where every input is beyond all thresholds, and where all inputs are equal? Then neither
  scaled inputs or moved thresholds, nor another order of the features, can be the cause.

Say the model's sum rises by 3 at u[0] = 2.5. Code whose sum does so too, and also rises at 7, has more trees.
"""

from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats
from rfverify.harness.audit import constants
from rfverify.harness.audit.arithmetic import Fault, FaultSet
from rfverify.harness.audit.calling import Caller
from rfverify.harness.audit.causes.fault_models import FaultModels
from rfverify.harness.audit.causes.faults import ANOTHER_FIT, MORE_TREES
from rfverify.harness.audit.causes.locating import split_visits
from rfverify.harness.audit.inputs import INTERIOR
from rfverify.oracle.ports import nearest
from rfverify.oracle.witnesses.regions import Domain

_PAIRS, _FEWEST_PAIRS, _FEWEST_IN_A_TREE = 1_500, 12, 8
_SAME_JUMP = 2e-3


class _Jumps(NamedTuple):
    same: Flags
    """For each pair of inputs across a threshold, whether the code's sums jump as the model's do."""
    absent: Flags
    """Whether the code's answer does not change at all."""
    in_every_tree: bool


def other_trees(models: FaultModels, faults: FaultSet, call: Caller) -> Fault | None:
    """For code that has `faults` besides."""
    if models.evidence.shows_only_class:
        return None
    questions = _Questions(models, faults, call)
    differing = questions.differs(questions.pool)
    if differing.mean() < 0.5 or not questions.has_own_splits():
        return None
    if len((jumps := questions.jumps()).same) < _FEWEST_PAIRS:
        return None
    if jumps.in_every_tree and not jumps.absent.any():
        return MORE_TREES
    lacks_them = jumps.same.mean() < 1 / 3 and jumps.absent.mean() > 0.1
    return ANOTHER_FIT if lacks_them and questions.is_alike() and questions.has_own_leaves() else None


class _Questions:
    def __init__(self, models: FaultModels, faults: FaultSet, call: Caller) -> None:
        self.evidence, self.forest, self.call = models.evidence, models.forest, call
        self.models, self.faults, self.random = models, faults, np.random.default_rng(0)
        self.pool = self.evidence.samples[:INTERIOR]
        self.noise = self.evidence.model_noise[:INTERIOR].max()
        self.domain = Domain(self.evidence.code.numbers)
        self.which, self.splits = split_visits(self.evidence.contributions.traversal, self.pool)
        self.features = self.forest.feature_index[self.splits]
        self.thresholds = self.forest.threshold[self.splits]

    def _model(self, samples: Floats) -> Floats:
        return self.models.predict(self.faults, samples)

    def _inputs(self, values: Floats) -> Floats:
        return nearest(np.clip(values, *np.clip(self.domain.ends, -1e38, 1e38)), self.domain.numbers)

    def differs(self, samples: Floats) -> Flags:
        return np.asarray(self.evidence.error(self.call(samples), self._model(samples)) > self.noise)

    def has_own_splits(self) -> bool:
        """Move each sample toward both corners of the box in which it keeps all its leaves."""
        own = self.evidence.samples[: INTERIOR + self.evidence.own_count]
        own = np.where(np.isfinite(own), own, self.pool[0])
        low, high = (np.tile(end, (INTERIOR, 1)) for end in (own.min(axis=0), own.max(axis=0)))
        place = self.which, self.features
        values, cuts = self.pool[place], self.thresholds
        np.maximum.at(low, place, np.select([np.isnan(cuts), values > cuts], [values, cuts], -np.inf))
        np.minimum.at(high, place, np.select([np.isnan(cuts), values <= cuts], [values, cuts], np.inf))
        ends = self._inputs(np.concatenate([0.1 * self.pool + 0.9 * end for end in (low, high)]))
        in_code = self.evidence.error(*np.split(self.call(ends), 2))
        in_model = self.evidence.error(*np.split(self._model(ends), 2))
        return bool(((in_code > self.noise) & (in_model == 0)).sum() >= 3)

    def jumps(self) -> _Jumps:
        evidence, usable = self.evidence, np.flatnonzero(np.abs(self.thresholds) < 1e30)
        visits = self.random.permutation(usable)
        once = np.unique(self.splits[visits], return_index=True)[1]  # Every split comes before any repeats.
        visits = np.concatenate([self.random.permutation(visits[once]), np.delete(visits, once)])[:_PAIRS]
        if not len(visits):
            return _Jumps(visits > 0, visits > 0, in_every_tree=False)
        thresholds, place = self.thresholds[visits], (np.arange(len(visits)), self.features[visits])
        clear = 1e-6 * (np.abs(thresholds) + 1)  # Of `<` for `<=`, and of thresholds that are rounded.
        below, above = self.pool[self.which[visits]], self.pool[self.which[visits]]
        for samples, side, bound in ((below, 0, thresholds - clear), (above, 1, thresholds + clear)):
            values = self.domain.around(bound)[side]
            samples[place] = np.where(np.isnan(values), samples[place], values)
        pairs = np.concatenate([below, above])
        got, expected = np.split(self.call(pairs), 2), np.split(self._model(pairs), 2)
        with np.errstate(invalid="ignore", over="ignore"):
            in_code, in_model = (evidence.sums(high) - evidence.sums(low) for low, high in (got, expected))
            telling = np.isfinite(in_code + in_model).all(axis=1)
            telling &= evidence.error(*expected) > 20 * self.noise
            in_code, in_model = in_code[telling], in_model[telling]
            apart = np.abs(in_code - self._weight(in_code, in_model) * in_model).max(axis=1)
            same = apart <= _SAME_JUMP * np.abs(in_model).max(axis=1, initial=0)
        trees = self.forest.tree_of_nodes()[self.splits[visits[telling]]]
        lacking = np.setdiff1d(np.flatnonzero(np.bincount(trees) >= _FEWEST_IN_A_TREE), trees[same])
        absent = (evidence.error(*got) == 0)[telling]
        return _Jumps(same, absent, in_every_tree=not len(lacking) and same.sum() >= _FEWEST_PAIRS)

    def _weight(self, in_code: Floats, in_model: Floats) -> float:
        """In a mean of more trees, each weighs less. The commonest weight that a number of trees explains."""
        if self.evidence.divisor_of(1) == self.evidence.divisor:
            return 1.0
        with np.errstate(divide="ignore"):
            counts = self.forest.tree_count * (in_model**2).sum(axis=1) / (in_code * in_model).sum(axis=1)
        counts = np.round(counts[np.isfinite(counts) & (counts > self.forest.tree_count + 0.5)])
        distinct, times = np.unique(counts, return_counts=True)
        return float(self.forest.tree_count / distinct[times.argmax()]) if len(counts) else np.nan

    def is_alike(self) -> bool:
        """Another fit to the same task still rises and falls with the model."""
        evidence, count = self.evidence, INTERIOR + self.evidence.own_count
        got, expected = evidence.sums(evidence.got[:count]), evidence.sums(evidence.expected[:count])
        if (finite := np.isfinite(got + expected).all(axis=1)).sum() < _FEWEST_PAIRS:
            return False
        got, expected = (each[finite] - each[finite].mean(axis=0) for each in (got, expected))
        return bool((got * expected).sum() > 0.5 * np.sqrt((got**2).sum() * (expected**2).sum()))

    def has_own_leaves(self) -> bool:
        far = 1e6 * (1 + np.abs(self.pool).max())
        corners = self._inputs(self.random.choice([-far, far], self.pool.shape))
        used = self.random.choice(self.features, INTERIOR)
        level = np.tile(self.pool[np.arange(INTERIOR), used][:, None], self.forest.feature_count)
        return all(part.mean() > 0.5 for part in np.split(self.differs(np.concatenate([corners, level])), 2))


def seen_in_source(models: FaultModels, faults: FaultSet) -> tuple[str, Fault] | None:
    """What the source's thresholds suggest, where the answers settle nothing. It is a hint, and never a cause."""
    forest, code = models.faulty_forest(faults), models.evidence.code
    if code.target == "onnx" or forest.set_splits:
        return None
    lines = constants.comparisons(constants.lines_of(code.files.values()), code, forest)
    tests = np.array([*{one for line in lines for one in line if one.feature is not None}]).reshape(-1, 2)
    splits = forest.splits[np.abs(forest.threshold[forest.splits]) < 1e30]
    own = np.unique(np.column_stack([forest.feature_index[splits], forest.threshold[splits]]), axis=0)
    kept, foreign = _count_among(own, tests), len(tests) - _count_among(tests, own)
    if foreign <= 3 or 0.75 * len(own) < kept < len(own):
        return None
    words = f"the source has {kept:,} of the model's {len(own):,} thresholds, and {foreign:,} others"
    return words, MORE_TREES if kept == len(own) else ANOTHER_FIT


def _count_among(tests: Floats, others: Floats) -> int:
    """How many pairs (feature, threshold) are among the others, give or take six decimals."""
    count = 0
    for feature in np.unique(tests[:, 0]):
        wanted, there = tests[tests[:, 0] == feature, 1], np.sort(others[others[:, 0] == feature, 1])
        slack = 1e-6 * (1 + np.abs(wanted))
        count += int((there.searchsorted(wanted - slack) < there.searchsorted(wanted + slack)).sum())
    return count
