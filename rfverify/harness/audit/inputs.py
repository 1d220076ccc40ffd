"""The samples of an audit beyond those of `verify`. Other people's code has other ways to go wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.harness.audit.constants import SourceConstant
from rfverify.harness.engine.planning import RANDOM_SAMPLES
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT64, FixedFormat, NumberFormat
from rfverify.oracle.ports import nearest, representable
from rfverify.oracle.witnesses.effects import Effects
from rfverify.oracle.witnesses.plan import SamplePlan, plan_samples
from rfverify.oracle.witnesses.regions import Domain

INTERIOR = 64
_MOST_CONSTANT_SAMPLES = 8_000
_MOST_NESTED = 6
_PATTERNED = 128


@dataclass(frozen=True)
class InputDomain(Domain):
    """The inputs of another tool's code, whose type need not be the format that it computes in."""

    inputs: NumberFormat = FLOAT64

    @property
    def _of_inputs(self) -> Domain:
        return Domain(self.inputs, self.nan, self.largest)

    @property
    def has_nan(self) -> bool:
        return self._of_inputs.has_nan

    @property
    def ends(self) -> tuple[float, float]:
        return self._of_inputs.ends

    def around(self, thresholds: Floats) -> tuple[Floats, Floats]:
        return self._of_inputs.around(thresholds)


def plan(forest: Forest, domain: Domain, reference: NumberFormat, seed: int) -> SamplePlan:
    """The samples of `verify`, as values of the feature type."""
    # Planned in whole numbers, leaves of 0.1 and 0.4 would look alike and get no witness. Planned in float32, the
    # witnesses also survive sums in float32, which most code with such features has.
    return plan_in(
        forest, domain, reference if isinstance(domain.numbers, FixedFormat) else domain.numbers, seed
    )


def plan_in(forest: Forest, domain: Domain, numbers: NumberFormat, seed: int) -> SamplePlan:
    """For code that takes the domain's values and computes in `numbers`."""
    if numbers == domain.numbers:
        return plan_samples(forest, domain, seed=seed, random_count=RANDOM_SAMPLES, thorough=True)
    mixed = InputDomain(numbers, domain.nan, domain.largest, inputs=domain.numbers)
    found = plan_samples(forest, mixed, seed=seed, random_count=RANDOM_SAMPLES, thorough=True)
    return replace(found, samples=delivered(found.samples, domain.numbers))


def merges_leaves(forest: Forest, numbers: NumberFormat) -> bool:
    """Whether some leaves that differ in the model are equal in the format."""
    narrow, exact = (len(np.unique(Effects(forest, each).keys)) for each in (numbers, FLOAT64))
    return narrow < exact


def delivered(samples: Floats, numbers: NumberFormat) -> Floats:
    """The samples as the feature type delivers them, without those that it cannot hold."""
    return nearest(samples[representable(samples, numbers)], numbers)


def within(samples: Floats, domain: Domain) -> Floats:
    """Those of the delivered samples that lie in the domain."""
    samples = delivered(samples, domain.numbers)
    return np.asarray(samples[domain.holds(samples)])


def interior(forest: Forest, domain: Domain, random: np.random.Generator) -> Floats:
    """Samples well away from every threshold. What the code gets wrong on most of them is its rounding."""
    samples = np.zeros((INTERIOR, forest.feature_count))
    splits = forest.splits[np.abs(forest.threshold[forest.splits]) < 1e300]
    for feature in np.unique(forest.feature_index[splits]).tolist():
        cuts = np.unique(forest.threshold[splits[forest.feature_index[splits] == feature]])
        cuts = np.concatenate([[cuts[0] - 2 - abs(cuts[0])], cuts, [cuts[-1] + 2 + abs(cuts[-1])]])
        gaps = np.diff(cuts)
        wide = np.flatnonzero(gaps > 1e-4 * np.maximum(np.abs(cuts[1:]), 0.1))
        chosen = random.choice(wide, INTERIOR)
        samples[:, feature] = cuts[chosen] + gaps[chosen] / 2
    # Tools agree only on whole categories, so a feature that is split on sets alone gets those.
    categories: dict[int, set[float]] = {}
    for node, intervals in forest.set_splits.items():
        ends = [end for low, high in intervals for end in (np.ceil(low), np.floor(high) + 1)]
        found = categories.setdefault(int(forest.feature_index[node]), set())
        found.update(end + 0.0 for end in ends if 0 <= end < 1e9)
    for feature in categories.keys() - set(forest.feature_index[splits].tolist()):
        samples[:, feature] = random.choice(sorted(categories[feature]) or [1.0], INTERIOR)
    return nearest(np.clip(samples, *domain.ends), domain.numbers)


def patterned(pool: Floats, random: np.random.Generator) -> Floats:
    """Doubles whose low 32 bits are all ones, which code that overlays an `int` on them reads as -1."""
    samples = pool[random.integers(len(pool), size=_PATTERNED)]
    marked = (samples.view(np.uint64) | np.uint64(0xFFFF_FFFF)).view(np.float64)
    return np.where(random.random(samples.shape) < random.random((_PATTERNED, 1)), marked, samples)


def on_constants(
    lines: Sequence[Sequence[SourceConstant]], pool: Floats, domain: Domain, random: np.random.Generator
) -> Floats:
    """Samples from the pool, moved onto and beside the constants of one line each.

    A test that was slipped into one leaf needs a sample that reaches the leaf, so each line gets as much of
    the pool as the budget allows. A line that names no feature may be a loop's, and gets little.
    """
    parts = [pool[:0]]
    if 1 < len(named := [one for line in lines for one in line if one.feature is not None]) <= _MOST_NESTED:
        lines = [*lines, named]  # The lines may be nested tests, which all have to hold.
    naming = [any(one.feature is not None for one in line) for line in lines]
    budget = _MOST_CONSTANT_SAMPLES // max(1, sum(naming))
    for line, names_feature in zip(lines, naming, strict=True):
        if not names_feature and len(parts) > _MOST_CONSTANT_SAMPLES // _PATTERNED:
            continue
        count = max(3, min(budget, 6 * len(pool) * 3 ** min(len(line) - 1, 4) + 64)) if names_feature else 64
        samples = pool[np.resize(random.permutation(len(pool)), count)]
        for position, feature in enumerate(dict.fromkeys(one.feature for one in line)):
            values = np.array([one.value for one in line if one.feature == feature])
            around = domain.around(np.concatenate([np.nextafter(values, -np.inf), values]))
            choices = np.unique(np.concatenate(around))
            choices = choices[~np.isnan(choices)]
            picks = random.integers(len(choices), size=count)
            if position == 0:  # Each pass over the pool gives a sample the next choice, so none is left out.
                picks = (np.resize(picks[: len(pool)], count) + np.arange(count) // len(pool)) % len(choices)
            columns = random.integers(pool.shape[1], size=count) if feature is None else feature
            samples[np.arange(count), columns] = choices[picks]
        parts.append(samples)
    return np.concatenate(parts)
