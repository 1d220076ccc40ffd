"""Faults of the whole model that have a setting, which is read from the code's answers.

These are only proposals. `fitting` and `rivals` then hold each to all the samples, like any other fault.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from rfverify.common.arrays import Floats, Indices
from rfverify.harness.audit.arithmetic import Fault, FaultSet, any_of
from rfverify.harness.audit.calling import Caller
from rfverify.harness.audit.causes.fault_models import FaultModels
from rfverify.harness.audit.causes.faults import (
    HARD_VOTE,
    NO_BASE,
    feature_order,
    fewer_trees,
    other_base_score,
)
from rfverify.harness.audit.inputs import INTERIOR
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.reference import as_model_values

_COMPARED = 600
_ROUNDS, _DRAWN, _PROBES_EACH = 6, 3_000, 6
_MOST_SAMPLES, _MOST_CELLS = 8_000, 2_000_000
# The share of answers that may be off, since the code can have a second fault.
_SPOILT = 0.25


def proposals(models: FaultModels, call: Caller) -> list[FaultSet]:
    found = [*_other_base_scores(models)]
    found += [frozenset([fault]) for fault in (*_fewer_trees(models), *_feature_orders(models, call))]
    return list(dict.fromkeys(found))


def _other_base_scores(models: FaultModels) -> Iterator[FaultSet]:
    """Under the model's link or another, the sums are off by a constant."""
    evidence, combining = models.evidence, models.forest.combining
    if evidence.shows_only_class or evidence.numbers != FLOAT64 or models.forest.aggregation != "sum":
        return
    sums = evidence.contributions.count(evidence.samples[:INTERIOR])[1][:, -combining.sum_count :]
    for faults in any_of(models.links):
        link = next((fault.setting.link for fault in faults), combining.link)
        shown = evidence.got[:INTERIOR]
        by = 1.0 if faults else combining.link_divisor
        errors = evidence.margins(shown, link, by, of_scores=not combining.link) - sums
        if link == "softmax" and (evidence.is_linked.all() or not combining.link):
            errors -= errors.mean(axis=1, keepdims=True)
        if len(errors := errors[np.isfinite(errors).all(axis=1)]):
            offsets = np.median(errors, axis=0)
            size = np.abs(offsets).max()
            if size > 1e-4 * np.abs(sums).mean() and np.median(np.abs(errors - offsets)) < 1e-2 * size:
                yield faults | {other_base_score(tuple(offsets.tolist()))}


def _fewer_trees(models: FaultModels) -> Iterator[Fault]:
    """The numbers of leading trees that give most of the answers, with the base score and without."""
    evidence, forest, combining = models.evidence, models.forest, models.forest.combining
    index = np.random.default_rng(0).permutation(len(evidence.samples))[:_COMPARED]
    got, first = evidence.got[index], int(combining.gives_class)
    if evidence.numbers != FLOAT64:
        got[:, first:] = as_model_values(got[:, first:], forest, evidence.numbers)
    model = replace(evidence, numbers=FLOAT64)
    totals, amounts = np.zeros((len(index), combining.sum_count)), evidence.amounts
    starts, misses = np.outer([1, 0], combining.starts), []
    leaves_by_tree = evidence.contributions.traversal.leaves_by_tree(evidence.samples[index])
    with np.errstate(over="ignore", invalid="ignore"):
        for count, (fed, leaves) in enumerate(zip(combining.tree_sums, leaves_by_tree, strict=False), 1):
            totals[:, fed : fed + amounts.shape[1]] += amounts[leaves]
            tables = [model.table((totals + start) / model.divisor_of(count)) for start in starts]
            misses.append([(model.error(got, t) + model.other_class(got, t)).mean() for t in tables])
    for count in np.nan_to_num(misses, nan=np.inf).argmin(axis=0).tolist():
        if count + 1 < forest.tree_count:
            yield fewer_trees(count + 1, forest.tree_count)


def _feature_orders(models: FaultModels, call: Caller) -> Iterator[Fault]:
    """The usual slips, and the order that questioning the code reveals."""
    forest, own = models.forest, np.arange(models.forest.feature_count)
    by_name = np.argsort(forest.feature_names or [f"f{index}" for index in own])
    used = np.unique(forest.feature_index[forest.splits])
    for order in (own[::-1], by_name, np.argsort(by_name), _asked_order(models, call, used)):
        if moved := [feature for feature in used.tolist() if order[feature] != feature]:
            yield feature_order({feature: int(order[feature]) for feature in moved}, forest)


def _asked_order(models: FaultModels, call: Caller, used: Indices) -> Indices:
    """For each feature, the input from which the code takes it, as far as that can be found.

    No order changes a sample whose inputs are all equal, such as (5, 5, 5). If the code answers (5, 9, 5) as the
    model answers (5, 5, 9), it takes feature 2 from input 1. Features that are placed are then set freely, which
    leads to nodes where others matter.
    """
    evidence, random = models.evidence, np.random.default_rng(0)
    pool, count = evidence.samples[:INTERIOR], models.forest.feature_count
    order, noise = np.full(count, -1), evidence.model_noise[:INTERIOR].max()

    def differ(first: Floats, second: Floats) -> Indices:
        return np.asarray(evidence.distance(first, second) > noise, dtype=np.intp)

    def each_changed(bases: Floats, values: Floats, columns: Indices) -> Floats:
        samples = np.tile(bases, (len(columns), 1))
        samples[np.arange(len(samples)), np.repeat(columns, len(bases))] = np.tile(values, len(columns))
        return samples

    for _ in range(_ROUNDS):
        unplaced, placed = used[order[used] < 0], np.flatnonzero(order >= 0)
        free = np.setdiff1d(np.arange(count), order)
        if not len(unplaced):
            break
        # Pairs of a sample and a new value for one feature, on which the model's answer depends.
        drawn = min(_DRAWN, _MOST_CELLS // count)
        drawn_from, features = random.integers(INTERIOR, size=(3, drawn)), random.choice(unplaced, (2, drawn))
        bases, values = pool[drawn_from[0]], pool[drawn_from[2], features[1]]
        bases[:, order < 0] = pool[drawn_from[1], features[0]][:, None]
        changed = bases.copy()
        changed[np.arange(drawn), features[1]] = values
        telling = differ(*(models.predict(frozenset(), each) for each in (bases, changed))) > 0
        picks = [np.flatnonzero(telling & (features[1] == one))[:_PROBES_EACH] for one in unplaced]
        most = min(_MOST_SAMPLES, _MOST_CELLS // count) // len(free)
        if not len(chosen := np.concatenate(picks)[:most]):
            break
        bases, values = bases[chosen], values[chosen]
        inputs = np.empty_like(bases)
        inputs[:, order[placed]], inputs[:, free] = bases[:, placed], bases[:, unplaced[:1]]
        got = call(np.concatenate([inputs, each_changed(inputs, values, free)]))
        at_bases, *by_input = np.split(got, 1 + len(free))
        sums = [frozenset(), *({fault} & models.possible for fault in (HARD_VOTE, NO_BASE))]
        faults = min(map(frozenset, sums), key=lambda one: differ(at_bases, models.predict(one, bases)).sum())
        if differ(at_bases, before := models.predict(faults, bases)).mean() > _SPOILT:
            break
        by_feature = np.split(models.predict(faults, each_changed(bases, values, unplaced)), len(unplaced))
        misses = np.array([differ(*pair).sum() for pair in product(by_feature, by_input)])
        for feature, answers, missed in zip(unplaced, by_feature, misses.reshape(-1, len(free)), strict=True):
            is_clear = (missed == missed.min()).sum() == 1 and missed.min() < _SPOILT * differ(
                answers, before
            ).sum()
            if is_clear and free[missed.argmin()] not in order:
                order[feature] = free[missed.argmin()]
        if (order >= 0).sum() == len(placed):
            break
    return np.where(order < 0, np.arange(count), order)
