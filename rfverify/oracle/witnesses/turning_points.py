"""Samples on either side of the places where a formula turns: a lookup's cuts, a `min` or `max`, and the class.

Each such place divides the samples into *cells*, such as a lookup's entries, and gives each a value, such as the
lookup's operand. The lowest and the highest sample of every cell are kept, as they are the nearest to its edges.
A round lets the kept samples borrow features from others, and keeps the best again. The search is not exhaustive.
"""

from collections.abc import Iterator

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.model.formula import Formula
from rfverify.oracle.formula import worked_out
from rfverify.oracle.reference import combine
from rfverify.oracle.witnesses.effects import Effects

_ROUNDS, _QUICK_ROUNDS, _MOST_TRIES, _LEAST_TRIES = 12, 2, 2_048, 64
_STEPS_PER_ROUND = 400_000
"""Walks down a tree and operations, among all of a round's tries."""


def turning_samples(effects: Effects, pool: Floats, random: np.random.Generator, *, thorough: bool) -> Floats:
    """Every value comes from the `pool` of witnesses, so the samples stay in the domain."""
    forest, formula = effects.forest, effects.forest.formula
    if not (formula and effects.numbers.is_float and len(pool) and len(forest.splits)):
        return pool[:0]
    plain = forest.without_formula()

    def sums_of(samples: Floats) -> Floats:
        leaves = effects.traversal.leaves_by_tree(samples)
        return combine(plain, leaves, len(samples), effects.numbers).table()

    steps = forest.tree_count + forest.feature_count + len(formula.operations)
    count = int(np.clip(_STEPS_PER_ROUND // steps, _LEAST_TRIES, _MOST_TRIES if thorough else _LEAST_TRIES))
    kept, sums = pool[:0], np.zeros((0, forest.combining.sum_count))
    tried = pool[random.permutation(len(pool))[:count]]
    for _ in range(_ROUNDS if thorough else _QUICK_ROUNDS):
        kept, sums = np.concatenate([kept, tried]), np.concatenate([sums, sums_of(tried)])
        places = _places(formula, sums.astype(effects.types.outputs.name))
        if not (ends := [_ends(*place) for place in places]):
            return pool[:0]
        best = np.unique(np.concatenate(ends))
        kept, sums = kept[best], sums[best]
        # Mostly few features are borrowed, which moves the sums little.
        own, lent = (some[random.integers(len(some), size=count)] for some in (kept, pool))
        draws = random.random(own.shape)
        shares = np.maximum(random.random((count, 1)) ** 3, draws.min(axis=1, keepdims=True))
        tried = np.where(draws <= shares, lent, own)
    return kept


def _places(formula: Formula, sums: Floats) -> Iterator[tuple[Indices, Floats]]:
    """For each, every sample's cell and value."""
    lookups = dict.fromkeys((one.operands[0], one.cuts) for one in formula.operations if one.cuts)
    pairs = dict.fromkeys(one.operands for one in formula.operations if one.operator in ("min", "max"))
    watched = (*(operand for operand, _ in lookups), *(operand for pair in pairs for operand in pair))
    values, ranks = worked_out(Formula(formula.operations, watched, formula.ranks), sums)
    value_of = dict(zip(watched, values.T.astype(np.float64), strict=True))
    for operand, cuts in lookups:
        yield np.searchsorted(cuts, value_of[operand]), value_of[operand]
    for first, second in pairs:  # Halves cannot overflow.
        lead = value_of[first] / 2 - value_of[second] / 2
        yield np.sign(lead).astype(np.intp), lead
    if len(formula.ranks) > 1:
        order = np.argsort(-ranks, axis=1, kind="stable")[:, :2]
        won, lost = np.take_along_axis(ranks, order, axis=1).T.astype(np.float64)
        yield order[:, 0] * len(formula.ranks) + order[:, 1], won / 2 - lost / 2


def _ends(cells: Indices, values: Floats) -> Indices:
    """The samples with the lowest and the highest value of each cell."""
    order = np.lexsort((values, cells))
    changes = np.flatnonzero(np.diff(cells[order]))
    return np.asarray(order[np.concatenate([[0, -1], changes, changes + 1])])
