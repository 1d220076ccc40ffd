"""Samples that test what is made of the sums: ties, margins on and beside a cut-off, and extremes.

These depend on all the trees at once, so the search is a short climb that borrows features from other samples.
"""

from collections.abc import Callable

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.model.forest import Forest
from rfverify.model.numbers import FixedFormat, IntegerFormat, NumberFormat
from rfverify.oracle.reference import as_model_values, evaluate

_CLIMBERS, _CLIMBS, _KEPT = 64, 12, 2
_MOST_SUMS_PUSHED = 4

Aim = Callable[[Floats], Floats]
"""How far each row of scores is from what is sought. At zero it can get no closer."""


def margin_samples(
    forest: Forest, numbers: NumberFormat, pool: Floats, random: np.random.Generator
) -> Floats:
    # With one feature, a sample that borrows it is the lender.
    if forest.feature_count == 1 or not (aims := _aims(forest, numbers)):
        return pool[:0]
    meaning = forest.meaning
    # A regressor shows its sums only without its link.
    judged = (
        forest.replace(link=None, link_divisor=None) if meaning.link and not meaning.gives_class else forest
    )

    def scores(samples: Floats) -> Floats:
        answers = evaluate(judged, samples, numbers)
        return answers.scores if meaning.gives_class else answers.y.reshape(len(samples), -1)

    def distances(groups: Floats) -> Floats:
        """By aim and sample, given the scores of each aim's own samples."""
        with np.errstate(over="ignore", invalid="ignore"):
            far = np.stack([aim(group) for aim, group in zip(aims, groups, strict=True)])
        return np.where(np.isnan(far), np.inf, far)

    known = scores(pool)
    at_first = distances(np.broadcast_to(known, (len(aims), *known.shape)))
    closest = np.argsort(at_first, axis=1, kind="stable")[:, np.arange(_CLIMBERS) % len(pool)]
    climbers, best = pool[closest], np.take_along_axis(at_first, closest, axis=1)
    for _ in range(_CLIMBS if len(pool) > 2 else 0):
        if (best == 0).any(axis=1).all():
            break
        donors = pool[random.integers(len(pool), size=best.shape)]
        tries = np.where(random.random(climbers.shape) < 0.25, donors, climbers)
        new = distances(scores(tries.reshape(-1, pool.shape[1])).reshape(*best.shape, -1))
        better = new <= best
        climbers[better], best[better] = tries[better], new[better]
    aim, kept = np.arange(len(aims))[:, None], np.argsort(best, axis=1, kind="stable")[:, :_KEPT]
    return np.asarray(climbers[aim, kept][best[aim, kept] < at_first.min(axis=1, keepdims=True)])


def _aims(forest: Forest, numbers: NumberFormat) -> list[Aim]:
    meaning, is_fixed = forest.meaning, isinstance(numbers, FixedFormat)
    aims: list[Aim] = []
    if meaning.decision == "argmax" and meaning.sum_count > 1:
        aims.append(lambda scores: np.diff(np.partition(scores, -2, axis=1)[:, -2:])[:, 0])
    if meaning.decision == "cutoff":
        with np.errstate(all="ignore"):  # An integer format's scale can lie beyond binary64.
            cutoff = meaning.cutoff / as_model_values(np.ones(1), forest, numbers)[0]
        aims.append(lambda scores: np.where(scores[:, -1] <= cutoff, cutoff - scores[:, -1], np.inf))
        aims.append(lambda scores: np.where(scores[:, -1] > cutoff, scores[:, -1] - cutoff, np.inf))
    if (meaning.link and not is_fixed) or isinstance(numbers, IntegerFormat):
        # A sum's two extremes take `exp` through the branches that the forest can reach, and overflow an integer
        # type that is too narrow.
        relative = meaning.link == "softmax" and not is_fixed
        pushed = range(min(meaning.sum_count, _MOST_SUMS_PUSHED))
        aims += [_pushing(index, sign, relative=relative) for index in pushed for sign in (1, -1)]
    return aims


def _pushing(index: int, sign: int, *, relative: bool) -> Aim:
    return lambda scores: sign * (scores[:, index] - (scores.mean(axis=1) if relative else 0))
