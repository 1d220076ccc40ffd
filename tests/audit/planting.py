"""Plant single faults in a forest, and see which of them some samples expose by the class alone."""

from collections import Counter

import numpy as np

from rfverify.oracle.reference import Traversal, evaluate
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain
from rfverify.oracle.witnesses.search import ABOVE, AT, NAN

KINDS = ("less_than", "threshold_up", "nan_direction", "wrong_feature", "swapped_children", "wrong_leaf")


def plans_for(forest):
    largest = float(np.finfo(np.float32).max)
    return [plan_samples(forest, Domain(nan=nan, largest=largest)) for nan in (False, True)]


def planted(forest, kind, random):
    """(row, the fields that differ) for one fault."""
    row = int(random.choice(forest.leaves if kind == "wrong_leaf" else forest.splits))

    def changed(name, value):
        column = getattr(forest, name).copy()
        column[row] = value
        return {name: column}

    def another(value, count):
        return (value + random.integers(1, count)) % count

    if kind == "less_than":
        return row, changed("threshold", np.nextafter(forest.threshold[row], -np.inf))
    if kind == "threshold_up":
        return row, changed("threshold", np.nextafter(forest.threshold[row], np.inf))
    if kind == "nan_direction":
        return row, changed("missing_left", not forest.missing_left[row])
    if kind == "wrong_feature":
        return row, changed("feature_index", another(forest.feature_index[row], forest.feature_count))
    if kind == "swapped_children":
        left, right = forest.left_child[row], forest.right_child[row]
        return row, changed("left_child", right) | changed("right_child", left)
    if forest.combining.leaf == "number":
        return row, changed("leaf_value", forest.leaf_value[row] * (1 + 10.0 ** -random.integers(9)))
    if forest.combining.leaf == "class":
        return row, changed("leaf_value", another(forest.leaf_value[row], forest.class_count))
    shift = random.integers(1, forest.class_count)
    return row, changed("leaf_probabilities", np.roll(forest.leaf_probabilities[row], shift))


def found_by_class(plan, samples, each, seed=0):
    """For each kind, how many of `each` faults change the class of a sample.

    A fault is drawn again only if no input at all gives its tree another leaf value. The rest are counted,
    though some may be unable to change the class, so the share is a lower bound.
    """
    forest, random, found = plan.regions.forest, np.random.default_rng(seed), Counter()
    probes = {"less_than": AT, "threshold_up": ABOVE, "nan_direction": NAN}
    right, trees, traversal = evaluate(forest, samples).y, forest.tree_of_nodes(), Traversal(forest)
    index, leaves = np.arange(len(samples)), list(traversal.leaves_by_tree(samples))
    for kind in KINDS:
        tried = 0
        while tried < each:
            row, fields = planted(forest, kind, random)
            if kind != "wrong_leaf" and not plan.witnesses.testable[row, probes.get(kind, slice(3))].any():
                continue
            tried += 1
            faulty, tree = forest.replace(**fields), trees[row]
            ends = Traversal(faulty).descend(samples, index, np.full(len(index), forest.tree_roots[tree]))
            touched = np.flatnonzero((ends != leaves[tree]) | (ends == row))
            parts = (touched[:200], touched[200:])
            found[kind] += any((evaluate(faulty, samples[part]).y != right[part]).any() for part in parts)
    return found
