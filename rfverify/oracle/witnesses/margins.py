"""Samples that test what is made of the sums: close races, leads that are lost, and extremes.

These depend on all the trees at once, so they are found by climbing. Each *climber* is a sample with an aim and two
classes: the `winner`, and the `rival` that is to lose narrowly. A step borrows features from another sample, a *donor*:
a few at random, or just those that bring one tree to the donor's leaf. The best of many tries is kept.

Climbers take only their donors' values, so they stay in the domain. Rough totals guide them, and the reference's own
sums choose what is kept. The search is not exhaustive, and the report says how close it came.

Say class 0 is to win narrowly, and leads by 5 votes to 0. Borrowing the features that take one tree to a leaf of
class 1 gives 4 to 1. Another tree gives 3 to 2, which is as close as five votes can be.
"""

from typing import NamedTuple

import numpy as np

from rfverify.common.arrays import Flags, Floats, Indices
from rfverify.model.numbers import IntegerFormat
from rfverify.oracle.witnesses.effects import Effects
from rfverify.oracle.witnesses.races import Race, has_race, samples_at_once

_NARROW_WIN, _COMEBACK, _MANY_VOTES, _HIGHEST, _LOWEST = range(5)
"""The aims. The winner wins by as little as possible; after the rival has led by as much as possible; or after the
rival has had as many votes as possible, and had them first. Or the winner's sum is as high, or as low, as can be."""
_MOST_SUMS_PUSHED, _DONORS_COMPARED = 4, 10


class _Effort(NamedTuple):
    pairs: int
    tries: int
    """In each round, among all the climbers."""
    rounds: int


_QUICK, _THOROUGH = _Effort(6, 128, 4), _Effort(24, 768, 48)
# In a large forest a round has fewer tries, so that it takes at most about so many walks down a tree.
# Copying eight features costs as much as one.
_WALKS_PER_ROUND = 60_000


def margin_samples(effects: Effects, pool: Floats, random: np.random.Generator, *, thorough: bool) -> Floats:
    """The `pool` holds the forest's witnesses, which are the donors."""
    forest, effort = effects.forest, _THOROUGH if thorough else _QUICK
    # A sum's two extremes take `exp` through the branches that the forest can reach, and overflow an integer type
    # that is too narrow.
    is_floating = effects.numbers.is_float
    has_extremes = isinstance(effects.numbers, IntegerFormat) or (
        is_floating and bool(forest.link or forest.formula)
    )
    # With one feature, or one tree, the witnesses already give every outcome.
    is_simple = min(forest.feature_count, forest.tree_count, len(pool), len(forest.splits)) <= 1
    if is_simple or not (has_extremes or has_race(forest)):
        return pool[:0]
    donors = pool[random.permutation(len(pool))[: samples_at_once(forest)]]
    with np.errstate(over="ignore", invalid="ignore"):
        climb = _Climb(Race(effects), donors, random, effort.pairs, has_extremes=has_extremes)
        # A small forest has few outcomes, and the search soon meets them all.
        walks = forest.tree_count + forest.feature_count // 8
        tries = min(effort.tries, _WALKS_PER_ROUND // walks, 64 + 8 * len(forest.splits))
        rounds, idle = min(effort.rounds, 2 + len(forest.splits) // 2), 0
        for number in range(rounds):
            if (idle := 0 if climb.round(number, tries) else idle + 1) > rounds // 3:
                break
        return climb.harvest()


class _Climb:
    def __init__(
        self, race: Race, donors: Floats, random: np.random.Generator, pairs: int, *, has_extremes: bool
    ) -> None:
        self.race, self.forest, self.random = race, race.forest, random
        self._is_vote = self.forest.combining.leaf == "class"
        self._tested = self.forest.feature_index[self.forest.splits]
        self.donors, self.donor_leaves = donors, race.leaves(donors)
        totals = race.totals(self.donor_leaves)
        climbers: list[tuple[int, int, int]] = []
        if has_race(self.forest):
            chosen = _rivals(totals, pairs)
            few = (chosen * pairs)[: pairs // 3]
            climbers += [(_NARROW_WIN, *pair) for pair in chosen]
            climbers += [(_COMEBACK, *pair) for pair in few]
            climbers += [(_MANY_VOTES, *pair) for pair in few if self._is_vote]
        if has_extremes:
            sums = [1] if self.forest.combining.decision == "cutoff" else range(totals.shape[1])
            climbers += [(aim, one, one) for one in sums[:_MOST_SUMS_PUSHED] for aim in (_HIGHEST, _LOWEST)]
        self.aim, self.winner, self.rival = np.array(climbers).T
        # Each starts on a donor that is near its aim, by the totals alone.
        won, lost = totals[:, self.winner], totals[:, self.rival]
        far = np.select(
            [self.aim == _HIGHEST, self.aim == _LOWEST],
            [-won, won],
            2 * totals.max(axis=1, keepdims=True) - won - lost,
        )
        places = np.array([climbers[:index].count(one) for index, one in enumerate(climbers)]) % len(donors)
        starts = np.argsort(far, axis=0, kind="stable")[places, np.arange(len(climbers))]
        self.samples, self.leaves = donors[starts], self.donor_leaves[:, starts]
        self.distance, self.needs, self.lead = self._judge(self.leaves, np.arange(len(climbers)))
        self.record = self.distance.copy()
        """The least distance that each climber has had."""
        self.met: Floats = np.zeros(0)
        """The leads at which climbers have stood."""
        self.visited = [(self.samples.copy(), self.leaves.copy())]

    def _judge(self, leaves: Indices, who: Indices) -> tuple[Floats, Floats, Floats]:
        """How far each sample is from its aim, what its winner lacks to win, and the winner's lead over the rival."""
        race, aim, winner, rival = self.race, self.aim[who], self.winner[who], self.rival[who]
        totals, samples = race.totals(leaves), np.arange(len(who))
        won, lost, mean = totals[samples, winner], totals[samples, rival], totals.mean(axis=1)
        totals[samples, winner] = -np.inf
        best_other = totals.max(axis=1)
        # A tie goes to the earlier class, so a later one must win by a step.
        is_whole = self._is_vote or not race.effects.numbers.is_float
        step = 1.0 if is_whole else np.abs(won) * 1e-15 + 1e-300
        shortfall = np.maximum(best_other - won + step * (winner > totals.argmax(axis=1)), 0)
        leads = (race.gains(leaves, rival) - race.gains(leaves, winner)).cumsum(axis=0)
        lead = np.maximum(leads.max(axis=0), 0)
        height = won - (mean if self.forest.combining.link == "softmax" else 0)
        trees = self.forest.tree_count
        # A shortfall costs more than it gains, so that the winner does win. Among many votes, the rival's count most,
        # then the winner's, and last how early the rival has its own.
        distance = aim.choose(
            [
                np.abs(won - lost) + best_other - lost + 3 * shortfall,
                1.5 * shortfall - lead,
                1.5 * shortfall - lost - 0.4 * won - leads.mean(axis=0) / trees,
                -height,
                height,
            ]
        )
        return np.where(np.isnan(distance), np.inf, distance), shortfall, won - lost

    def round(self, number: int, tries: int) -> bool:
        """Returns whether any climber got nearer than it had been."""
        before = self.record.copy()
        # A fine margin is found by luck, which grows with the square of the tries. So those climbers take turns.
        is_fine = (self.aim == _NARROW_WIN) & (not self._is_vote)
        if len(fine := np.flatnonzero(is_fine)):
            self._step(fine[(2 * number + np.arange(2)) % len(fine)], tries * 2 // 3, is_fine=True)
        is_there = (self.aim == _NARROW_WIN) & (self.distance <= (self.winner > self.rival))
        if len(others := np.flatnonzero(~is_fine & ~is_there)):
            self._step(others, tries // 3 if len(fine) else tries, is_fine=False)
        return bool((self.record < before).any())

    def _step(self, climbers: Indices, tries: int, *, is_fine: bool) -> None:
        who = np.repeat(climbers, each := max(2, tries // len(climbers)))
        samples = self._with_stray_features(who)
        is_aimed = self.random.random(len(who)) < (0.1 if is_fine else 0.7)
        samples[is_aimed] = self._to_better_leaves(who[is_aimed])
        leaves = self.race.leaves(samples)
        distance, needs, lead = self._judge(leaves, who)
        if is_fine:
            places, joined = self._two_steps(climbers, samples, leaves, lead)
            samples[places], leaves[:, places] = joined, self.race.leaves(joined)
            distance[places], needs[places], lead[places] = self._judge(leaves[:, places], who[places])
            # Soon no sample that is near has a smaller margin, so the climber always moves on to a new one.
            self.met = np.append(self.met, self.lead[climbers])
            distance[np.isin(lead, self.met)] = np.inf
        best = distance.reshape(-1, each).argmin(axis=1) + each * np.arange(len(climbers))
        nearer = best[distance[best] < self.record[climbers]]
        self.visited.append((samples[nearer], leaves[:, nearer]))
        self.record[who[nearer]] = distance[nearer]
        best = best[distance[best] < np.inf if is_fine else distance[best] <= self.distance[climbers]]
        moved = who[best]
        self.samples[moved], self.leaves[:, moved] = samples[best], leaves[:, best]
        self.distance[moved], self.needs[moved], self.lead[moved] = distance[best], needs[best], lead[best]

    def _with_stray_features(self, who: Indices) -> Floats:
        """Mostly one feature is borrowed, and often a value near its own, since that moves the sums least."""
        random, donors, count = self.random, self.donors, len(who)
        shares = np.where(random.random(count) < 0.15, 0.3 * random.random(count), 0)
        borrows = random.random((count, donors.shape[1]), dtype=np.float32) < shares[:, None]
        samples = np.where(borrows, donors[random.integers(len(donors), size=count)], self.samples[who])
        own, features = np.arange(count), random.choice(self._tested, count)
        values = donors[random.integers(len(donors), size=(_DONORS_COMPARED, count)), features]
        away = np.abs(values - samples[own, features])
        nearest = np.where(away > 0, away, np.inf).argmin(axis=0)
        samples[own, features] = values[nearest * (random.random(count) < 0.7), own]
        return samples

    def _two_steps(
        self, climbers: Indices, samples: Floats, leaves: Indices, lead: Floats
    ) -> tuple[Indices, Floats]:
        """Steps that change different trees add up, so n tries tell the margins of about n * n / 2 samples.

        Returns the places of the climbers' worst tries, and samples to put there.
        """
        tries = np.arange(len(samples)).reshape(len(climbers), -1)
        count, each = tries.shape
        own = np.arange(count)[:, None]
        changed = (leaves[:, tries] != self.leaves[:, climbers, None]).transpose(1, 2, 0).astype(np.float32)
        is_apart = np.triu(changed @ changed.transpose(0, 2, 1) == 0, 1)
        is_apart &= (moves := changed.any(axis=2))[:, :, None] & moves[:, None, :]
        both = lead[tries][:, :, None] + lead[tries][:, None, :] - self.lead[climbers, None, None]
        far = np.where(is_apart & (both >= 0), both, np.inf).reshape(count, -1)
        kept = max(1, each // 8)
        first, second = (
            samples[tries[own, one]] for one in np.divmod(far.argpartition(kept)[:, :kept], each)
        )
        joined = np.where(
            second.view(np.uint64) == self.samples[climbers, None].view(np.uint64), first, second
        )
        worst = tries[own, np.abs(lead[tries]).argsort(axis=1)[:, -kept:]]
        return worst.ravel(), joined.reshape(-1, samples.shape[1])

    def _to_better_leaves(self, who: Indices) -> Floats:
        """The climbers' samples, each changed so that one tree ends in a leaf that should bring it nearer."""
        race, random, traversal = self.race, self.random, self.race.effects.traversal
        aim, winner, rival = self.aim[who], self.winner[who], self.rival[who]
        shape = _DONORS_COMPARED, len(who)
        trees = random.integers(self.forest.tree_count, size=shape)
        donors = random.integers(len(self.donors), size=shape)
        # The rival is to have the early trees, and the winner the late ones.
        is_late = 2 * trees >= self.forest.tree_count
        helps_winner = np.where(aim == _COMEBACK, is_late, self.needs[who] > 0)
        helped = np.where(helps_winner, winner, rival)
        lowers = aim == _LOWEST
        if (
            self.forest.combining.decision == "cutoff"
        ):  # No leaf adds to class 0, so class 1 must lose instead.
            lowers, helped = lowers | (helped == 0), np.ones_like(helped)
        gains = race.gains(self.donor_leaves[trees, donors], helped, trees)
        gains -= race.gains(self.leaves[trees, who], helped, trees)
        best = (np.where(lowers, -gains, gains).argmax(axis=0), np.arange(len(who)))
        samples, lent = self.samples[who], self.donors[donors[best]]
        which, nodes = best[1], self.forest.tree_roots[trees[best]]
        while len(which := which[(inside := traversal.is_split[nodes])]):
            nodes = nodes[inside]
            features = traversal.feature[nodes]
            left = traversal.goes_left(nodes, lent[which, features])
            strays = left != traversal.goes_left(nodes, samples[which, features])
            samples[which[strays], features[strays]] = lent[which[strays], features[strays]]
            nodes = traversal.child(nodes, left)
        return np.asarray(samples)

    def harvest(self) -> Floats:
        """The best of all that was visited, by the reference's own sums."""
        race, forest = self.race, self.forest
        parts = [self.samples[self.aim >= _HIGHEST]]
        if has_race(forest):
            samples = np.concatenate([some for some, _ in self.visited])
            answers = race.answers(leaves := np.hstack([some for _, some in self.visited]))
            winners, (gaps, seconds) = answers.y.astype(np.intp), race.gaps(answers)
            # The closest race of each pair, as in hardware each has a comparison of its own.
            order = np.argsort(gaps, kind="stable")
            firsts = np.unique((winners * forest.class_count + seconds)[order], return_index=True)[1]
            parts.append(samples[order[np.sort(firsts)[: len(self.aim)]]])
            comebacks = np.flatnonzero(self.aim == _COMEBACK)
            comebacks = comebacks[np.lexsort((self.distance[comebacks], self.needs[comebacks] > 0))]
            parts.append(self.samples[comebacks[np.unique(self.winner[comebacks], return_index=True)[1]]])
            if self._is_vote:
                # Code may look for a majority only from the first tree that can complete one.
                upsets = [race.upsets(leaves, winners, first) for first in (0, forest.tree_count // 2)]
                parts.append(samples[_covering(np.hstack(upsets))])
        return np.concatenate(parts)


def _rivals(totals: Floats, count: int) -> list[tuple[int, int]]:
    """Pairs of classes, each both ways round: first those that most often lead together, then any others."""
    first, second = np.sort(np.argsort(-totals, axis=1, kind="stable")[:, :2], axis=1).T
    width = totals.shape[1]
    codes, counts = np.unique(first * width + second, return_counts=True)
    pairs = [divmod(code, width) for code in codes[np.argsort(-counts, kind="stable")].tolist()]
    # Each class has a pair before any has two.
    seen: set[int] = set()
    fresh = []
    for pair in pairs:
        if not seen.issuperset(pair):
            fresh.append(pair)
            seen.update(pair)
    return [way for pair in dict.fromkeys(fresh + pairs) for way in (pair, pair[::-1])][:count]


def _covering(shows: Flags) -> list[int]:
    """A few rows that between them have a flag in every column in which any row has."""
    chosen = []
    while shows.any():
        chosen.append(best := int(shows.sum(axis=1).argmax()))
        shows = shows[:, ~shows[best]]
    return chosen
