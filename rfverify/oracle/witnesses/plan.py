"""The samples that a forest is checked on: witnesses, close races, special and random values, and repeats."""

from dataclasses import dataclass

import numpy as np

from rfverify.common.arrays import Flags, Floats, distinct
from rfverify.model.codes import on_codes
from rfverify.model.forest import Forest
from rfverify.oracle.ports import representable
from rfverify.oracle.witnesses.bounds import filled
from rfverify.oracle.witnesses.bulk import Bulk
from rfverify.oracle.witnesses.coverage import FaultSimulation
from rfverify.oracle.witnesses.margins import margin_samples
from rfverify.oracle.witnesses.masking import unmask
from rfverify.oracle.witnesses.packing import pack
from rfverify.oracle.witnesses.redrawing import redraw
from rfverify.oracle.witnesses.regions import Domain, Regions
from rfverify.oracle.witnesses.search import Witness, Witnesses
from rfverify.oracle.witnesses.sweep import Sweep
from rfverify.oracle.witnesses.turning_points import turning_samples

_REPEATS = 4
_WORTH_PACKING = 32
# Of a large forest's samples, only so many lend their values or are searched for duplicates.
_LATEST = 4_096
_WALKS_FOR_A_NODE = 4


@dataclass(frozen=True)
class SamplePlan:
    regions: Regions
    witnesses: Witnesses
    samples: Floats

    @property
    def packed(self) -> int:
        """How many of the samples, from the first, are the packed witnesses."""
        return self.witnesses.sample_count


def plan_samples(
    forest: Forest,
    domain: Domain,
    *,
    seed: int = 0,
    random_count: int = 8,
    runs_slowly: bool = False,
    thorough: bool = False,
    looked_up: Flags | None = None,
) -> SamplePlan:
    """If the code `runs_slowly`, a large forest gets a longer search for fewer samples.

    A `thorough` plan searches longer for close races between the classes. The splits that the code has only as
    look-ups are swept, and the samples for that come last.
    """
    random = np.random.default_rng(seed)
    regions = Regions(forest, domain)
    sweep = Sweep(regions, looked_up, random)
    witnesses = Witnesses(regions, Bulk(regions, random, ~sweep.settled, runs_slowly=runs_slowly), sweep)
    packed = _witness_samples(witnesses, random)
    special = _special(forest, domain, random)
    split_on = on_codes(forest) if domain.numbers.is_integer else forest
    extras = np.concatenate([special, _random(split_on, domain, random_count, random)])
    extras = extras[representable(extras, domain.numbers)]
    # Code that keeps state shows it when a sample comes twice running, or again after others.
    repeats = np.repeat(packed[random.permutation(len(packed))[:_REPEATS]], 2, axis=0)
    latest = packed[-_LATEST:]
    races = margin_samples(regions.effects, packed, random, thorough=thorough)
    witnesses.races = races if thorough else None
    turns = turning_samples(regions.effects, np.concatenate([packed, races]), random, thorough=thorough)
    more = np.concatenate([latest, races, turns, extras])
    parts = packed, _without_duplicates(more, len(latest)), repeats, sweep.samples
    return SamplePlan(regions, witnesses, np.concatenate(parts))


def further_witnesses(
    regions: Regions, nodes: Flags, earlier: Floats, random: np.random.Generator
) -> tuple[Floats, Flags]:
    """Samples for those witnesses of the nodes that are not among the earlier samples, and which nodes are masked."""
    witnesses = Witnesses(regions, Bulk(regions, random, nodes), Sweep(regions, None, random), earlier)
    wanted = witnesses.first_pass() + witnesses.far_probes(np.zeros_like(witnesses.testable))
    wanted += witnesses.unpaired_ends()
    samples, hidden_pairs = _samples_for(witnesses, [], wanted, earlier, random)
    last, _ = _samples_for(witnesses, [], witnesses.singles_for(hidden_pairs), earlier, random)
    return np.concatenate([witnesses.bulk.samples, samples, last]), witnesses.masked


def _witness_samples(witnesses: Witnesses, random: np.random.Generator) -> Floats:
    """The first pass meets most far probes by chance, so the second asks only for the rest."""
    regions, in_bulk, swept = witnesses.regions, witnesses.bulk.samples, witnesses.sweep.samples
    first, hidden_pairs = _samples_for(witnesses, witnesses.first_pass(), [], in_bulk, random)
    # In a large forest, looking through the later samples takes longer than asking for what they meet.
    looked_at = first[
        : max(_LATEST // 4, _WALKS_FOR_A_NODE * regions.forest.row_count // regions.forest.tree_count)
    ]
    met = FaultSimulation(
        witnesses, looked_at, regions.effects.traversal, thorough=np.zeros_like(witnesses.masked)
    ).shown
    counted = witnesses.far_probes(met) + witnesses.singles_for(hidden_pairs)
    rest, _ = _samples_for(witnesses, counted, witnesses.unpaired_ends(first), first, random)
    # A few of the sweeps' samples stand for them all, where later steps look for some to start from.
    some = swept[random.integers(len(swept), size=_WORTH_PACKING)] if len(swept) else swept
    samples = np.concatenate([in_bulk, _without_duplicates(np.concatenate([first, rest, some]))])
    witnesses.sample_count = len(samples)
    return samples


def _without_duplicates(samples: Floats, earlier: int = 0) -> Floats:
    """Without duplicates, in order. The first `earlier` are left out, with all that equal them."""
    first = {sample.tobytes(): index for index, sample in reversed(list(enumerate(samples)))}
    return samples[sorted(index for index in first.values() if index >= earlier)]


def _samples_for(
    witnesses: Witnesses,
    counted: list[Witness],
    others: list[Witness],
    earlier: Floats,
    random: np.random.Generator,
) -> tuple[Floats, list[Witness]]:
    """Pack and unmask. Returns the samples, and the pairs that stay hidden, for single witnesses to replace.

    A hidden single witness makes its node masked. Its sample is kept only if it is one of those `counted` in coverage.
    """
    regions, wanted = witnesses.regions, counted + others
    if not wanted:
        return earlier[:0], []
    first, useful, hidden = _packed(regions, wanted, random, kept=len(counted))
    parts = [useful]
    # Packed anew, a witness meets other leaves in the other trees. That is worth it while it shows many.
    before = sum(one.wider_box is not None for one in wanted)
    while _WORTH_PACKING < len(hidden) < 0.95 * before:
        before = len(hidden)
        _, useful, hidden = _packed(regions, hidden, random)
        parts.append(useful)
    if hidden:
        samples, hidden = unmask(regions, hidden, np.concatenate([first, earlier[-_LATEST:]]), random)
        parts.append(samples)
    witnesses.masked[[one.node for one in hidden if one.pair_feature is None]] = True
    return np.concatenate(parts), [one for one in hidden if one.pair_feature is not None]


def _packed(
    regions: Regions, wanted: list[Witness], random: np.random.Generator, kept: int = 0
) -> tuple[Floats, Floats, list[Witness]]:
    """The bins' first samples, the useful ones among all that were drawn, and the maskable witnesses that none shows.

    A sample is useful if it shows a witness, or holds one of the first `kept`.
    """
    bins, bin_of = pack(regions, wanted)
    samples, spans = filled(regions, bins, random)
    is_pair = np.array([one.pair_feature is not None for one in wanted], dtype=np.intp)
    sample_of = np.stack([spans[0, bin_of], spans[is_pair, bin_of]])
    seen = np.array([one.wider_box is None for one in wanted])
    if len(maskable := np.flatnonzero(~seen)):
        nodes = np.tile([wanted[index].node for index in maskable], 2)
        shows = regions.effects.node_shows(samples, sample_of[:, maskable].ravel(), nodes)
        seen[maskable] = shows.reshape(2, -1).all(axis=0)
    useful = samples[distinct(np.hstack([sample_of[:, seen], sample_of[:, :kept]]))]
    if len(hidden := np.flatnonzero(~seen)) > _WORTH_PACKING:
        more, seen[hidden] = redraw(
            regions, [wanted[index] for index in hidden], bins, bin_of[hidden], random
        )
        useful = np.concatenate([useful, more])
    return samples, useful, [wanted[index] for index in np.flatnonzero(~seen)]


def _special(forest: Forest, domain: Domain, random: np.random.Generator) -> Floats:
    """Each special value in every feature at once, then two mixtures of them."""
    values = [*domain.ends, 0.0, -0.0, *([np.nan] if domain.has_nan else [])]
    if domain.numbers.is_float:
        limits = np.finfo(domain.numbers.name)
        largest, smallest = min(float(limits.max), domain.largest), float(limits.smallest_subnormal)
        values += [largest, -largest, smallest, -smallest]
    alike = np.repeat(np.array(values)[:, None], forest.feature_count, axis=1)
    return np.concatenate([alike, random.choice(values, (2, forest.feature_count))])


def _random(forest: Forest, domain: Domain, count: int, random: np.random.Generator) -> Floats:
    """Values between each feature's thresholds, and on them as the table gives them.

    A narrower format must round these, which tests that rounding.
    """
    ends = [(node, end) for node, pairs in forest.set_splits.items() for pair in pairs for end in pair]
    nodes, cuts = np.concatenate(
        [np.column_stack([forest.splits, forest.threshold[forest.splits]]), np.reshape(ends, (-1, 2))]
    ).T
    features, cuts = forest.feature_index[nodes.astype(np.intp)][np.isfinite(cuts)], cuts[np.isfinite(cuts)]
    order = np.argsort(features, kind="stable")
    starts = np.searchsorted(features[order], np.arange(forest.feature_count + 1))
    shape = (count, forest.feature_count)
    picks = starts[:-1] + (random.random((2, *shape)) * np.diff(starts)).astype(np.intp)
    first, second = np.append(cuts[order], 0.0)[picks]
    share = np.where(random.random(shape) < 0.4, 1.0, random.random(shape))
    with np.errstate(over="ignore"):
        values = np.where(
            np.diff(starts) > 0, first * share + second * (1 - share), random.normal(size=shape)
        )
    return np.asarray(np.clip(values, *domain.ends))
