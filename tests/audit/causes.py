"""Plant faults in a program, audit it, and compare the causes that are named with those that were planted."""

from collections import Counter

import numpy as np

from tests.audit.planting import KINDS, planted
from tests.audit.programs import audited, causes
from tests.support import fitted_forest, grown

GROUPS = ("a known fault", "one to three wrong nodes", "a known fault and a wrong node", "an unlisted fault")


def _forest(random):
    """Small ones, since the less evidence there is, the easier it is to name a wrong cause."""
    trees, depth = int(random.choice([1, 2, 5, 10])), int(random.integers(1, 5))
    data, mode = [
        ("diabetes", "average"),
        ("breast_cancer", "soft_vote"),
        ("breast_cancer", "vote"),
        ("digits", "soft_vote"),
    ][random.integers(4)]
    if random.random() < 0.3:
        return grown(mode, trees=trees, splits=2**depth - 1, seed=int(random.integers(1000)))
    return fitted_forest(data, trees, depth, mode)


def _known(forest, random):
    """(the cause, the program's switches)."""
    choices = [
        ("less_than", {"strict": True}),
        ("rounded_thresholds", {"digits": str(random.choice([".4g", ".6g", ".7g", ".3f", ".6f"]))}),
        ("nan_direction", {"nan_left": bool(random.integers(2))}),
    ]
    if forest.combining.gives_class:
        choices.append(("tie_rule", {"last": True}))
    if forest.combining.leaf == "vector":
        choices.append(("hard_vote", {"hard": True}))
    if forest.combining.divisor:
        choices += [("reciprocal", {"reciprocal": True}), ("rounded_output", {"print": ".6f"})]
    if forest.combining.leaf == "number":
        choices.append(("float32_sums", {"single": True}))
    return choices[random.integers(len(choices))]


def with_sibling_leaves_swapped(forest, row):
    order, pair = np.arange(forest.row_count), [forest.left_child[row], forest.right_child[row]]
    order[pair] = pair[::-1]
    field = "leaf_probabilities" if forest.combining.leaf == "vector" else "leaf_value"
    return forest.replace(**{field: getattr(forest, field)[order]})


def with_wrong_row(forest, random):
    if random.random() < 0.25:
        is_leaf = forest.left_child < 0
        twigs = [
            row for row in forest.splits if is_leaf[[forest.left_child[row], forest.right_child[row]]].all()
        ]
        return with_sibling_leaves_swapped(forest, random.choice(twigs))
    return forest.replace(**planted(forest, random.choice(KINDS), random)[1])


def _with_unlisted_fault(forest, random):
    """Every threshold is moved, in a way that has no name."""
    size = random.choice([-1, 1]) * 10.0 ** -random.integers(3, 13)
    return forest.replace(threshold=forest.threshold + size * np.abs(forest.threshold))


def pointing(report, forest, changed):
    """Whether a finding without a cause points to a node, and whether to a changed one, or to the parent of two."""
    wrong = np.zeros(forest.row_count, dtype=bool)
    for name in ("threshold", "feature_index", "left_child", "missing_left", "leaf_cells"):
        first, second = (getattr(one, name).reshape(forest.row_count, -1) for one in (forest, changed))
        wrong |= (first != second).any(axis=1)
    splits = forest.splits
    wrong[splits] |= wrong[forest.left_child[splits]] & wrong[forest.right_child[splits]]
    nodes = [one["row"] for one in report["audit"]["findings"] if "row" in one and not one["cause"]]
    return {"node": int(bool(nodes)), "located": int(wrong[nodes].any())}


def trial(seed):
    """(group, the planted cause if it has a name, the causes named, `pointing`); None if the fault did not show."""
    random, group = np.random.default_rng(seed), seed % len(GROUPS)
    code = forest = _forest(random)
    cause, switches = _known(forest, random) if group in (0, 2) else (None, {})
    for _ in range((0, random.integers(1, 4), 1, 0)[group]):
        code = with_wrong_row(code, random)
    changed = code
    if group == 3:
        code = _with_unlisted_fault(code, random)
    report = audited(forest, code=code, class_only=random.random() < 0.4, **switches)
    named = {name for _, name in causes(report) if name}
    if cause in ("reciprocal", "float32_sums", "rounded_output"):
        named.discard("rounding_at_tie")  # A true consequence of those.
    return (GROUPS[group], cause, named, pointing(report, forest, changed)) if report["exit_code"] else None


def tally(seeds):
    """For each group, how many audits failed, named the planted cause, and named a wrong one."""
    counts = {group: Counter() for group in GROUPS}
    for seed in seeds:
        if outcome := trial(seed):
            group, cause, named, nodes = outcome
            counts[group].update(nodes, failed=1, right=int(cause in named), wrong=int(bool(named - {cause})))
            if named - {cause}:
                print(f"seed {seed}: planted {cause or group}, named {', '.join(sorted(named))}", flush=True)
    return counts
