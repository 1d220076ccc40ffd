"""Faults in how the class is chosen from right sums. They show only in close races, where a node fits by chance."""

import numpy as np

from rfverify.common.arrays import Flags
from rfverify.harness.audit.arithmetic import Fault
from rfverify.harness.audit.evidence import Evidence
from rfverify.oracle.reference import as_model_values
from rfverify.oracle.witnesses.effects import Effects
from rfverify.oracle.witnesses.races import Race


def wrong_decision(evidence: Evidence, mismatches: Flags) -> Fault | None:
    """Another cut-off or majority that gives just these mismatches, and spoils no right answer."""
    forest, tried = evidence.forest, mismatches | ~evidence.wrong
    if not evidence.other_class(evidence.got, evidence.expected)[mismatches].all():
        return None
    race, got = Race(Effects(forest, evidence.numbers)), evidence.got[tried, 0]
    answers = race.answers(leaves := race.leaves(evidence.samples[tried]))
    if forest.combining.decision == "cutoff" and set(got) == {0, 1}:
        scores = as_model_values(answers.scores, forest, evidence.numbers)[:, -1]
        if (low := scores[got == 0].max()) < (high := scores[got == 1].min()):
            text = f"the cut-off is between {low:.9g} and {high:.9g}"
            return Fault("other_cutoff", text, advice=f"Give class 1 only above {forest.combining.cutoff!r}")
    if forest.combining.leaf == "class":
        # Code may look for a majority only from the first tree that can complete one.
        for first_tree in (0, forest.tree_count // 2):
            upsets = race.upsets(leaves, answers.y.astype(np.intp), first_tree)
            if len(votes := np.flatnonzero((upsets == mismatches[tried, None]).all(axis=0))):
                text = f"the first class with about {votes[-1]} of the {forest.tree_count} votes wins"
                return Fault(
                    "early_majority", text, advice=f"Stop only at {forest.tree_count // 2 + 1} votes"
                )
    return None
