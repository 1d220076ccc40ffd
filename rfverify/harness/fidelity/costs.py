"""How far the shipped code's answers are from those that the user gets in Python, on their own samples."""

from collections.abc import Sequence

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.harness.fidelity.importer_check import OwnCall
from rfverify.harness.fidelity.judge import Judge
from rfverify.harness.report import Cost, Report
from rfverify.model.numbers import FLOAT64, NumberFormat
from rfverify.oracle.reference import as_model_values

_NEAR_TIES_SHOWN = 20


def report_costs(
    report: Report, judge: Judge, called: OwnCall | None, formats: Sequence[NumberFormat]
) -> None:
    """float64 is listed only if it can cost something: as a hard vote, or where the estimator disagrees."""
    model, expected, against = judge.model, judge.exact.table(), "model"
    differs = False
    if called:
        accepted, _, theirs, (_, wrong, tied) = called
        differs = bool((wrong | tied).any())
        if accepted.any():
            theirs = theirs[:, : expected.shape[1]]  # NaN stands for a sum that the library does not show.
            expected[accepted] = np.where(np.isnan(theirs), expected[accepted], theirs)
        against = "estimator" if accepted.any() else "model"
        if refused := int((~accepted).sum()):
            report.notes.append(
                f"the estimator refuses {refused:,} of your samples, so the imported forest stands in for it there"
            )
    for numbers in formats:
        if numbers != FLOAT64 or model.soft_forest or differs:
            report.costs.append(_cost(judge, numbers, expected, against))
            report.near_ties += (
                f"In {numbers.name}, sample {place + 1:,} has scores so close that rounding the leaves turns its class."
                for place in judge.changes(numbers).near_ties[:_NEAR_TIES_SHOWN].tolist()
            )


def _cost(judge: Judge, numbers: NumberFormat, expected: Floats, against: str) -> Cost:
    forest, changes = judge.model.forest, judge.changes(numbers)
    answers, theirs = changes.answers, expected[changes.fits]
    is_classifier, hard_vote = forest.combining.gives_class, judge.model.soft_forest is not None
    ours = as_model_values(answers.scores if is_classifier else answers.table(), forest, numbers)
    if hard_vote:
        ours = ours / forest.tree_count  # Votes, to be held against probabilities.
    wanted = theirs[:, int(is_classifier) :][:, : ours.shape[1]]
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(ours == wanted, 0.0, np.abs(ours - wanted)).max(axis=1)
    return Cost(
        numbers.name,
        samples=len(ours),
        left_out=int((~changes.fits).sum()),
        largest_error=float(errors.max(initial=0)),
        classes_changed=int(np.count_nonzero(answers.y != theirs[:, 0])) if is_classifier else 0,
        errors=errors,
        against=against,
        hard_vote=hard_vote,
        changed=len(changes.changed),
        near_ties=len(changes.near_ties),
    )
