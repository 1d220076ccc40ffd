"""How far the shipped code's answers are from those that the user gets in Python, on their own samples."""

from collections.abc import Sequence

import numpy as np

from rfverify.common.arrays import Floats
from rfverify.harness.importer_check import compare
from rfverify.harness.report import Cost, Report
from rfverify.importers.loading import Model
from rfverify.model.numbers import FLOAT64, NumberFormat
from rfverify.oracle.ports import carried
from rfverify.oracle.reference import as_model_values, evaluate
from rfverify.samples.loading import Samples


def report_costs(report: Report, model: Model, samples: Samples, formats: Sequence[NumberFormat]) -> None:
    """float64 is listed only if it can cost something: as a hard vote, or where the estimator disagrees."""
    expected, against = evaluate(model.given, samples.values).table(), "model"
    differs = False
    if model.own_answers:
        accepted, theirs = model.own_answers(samples.values)
        _, wrong, tied = compare(model.given, samples.values[accepted], theirs)
        differs = bool((wrong | tied).any())
        if accepted.any():
            expected[accepted] = theirs[:, : expected.shape[1]]
        against = "estimator" if accepted.any() else "model"
        if refused := int((~accepted).sum()):
            report.notes.append(
                f"the estimator refuses {refused:,} of your samples, so the imported forest stands in for it there"
            )
    for numbers in formats:
        cost = _cost(model, samples.values, numbers, expected, against)
        if numbers != FLOAT64 or cost.hard_vote or differs:
            report.costs.append(cost)


def _cost(model: Model, samples: Floats, numbers: NumberFormat, expected: Floats, against: str) -> Cost:
    forest, fits = model.forest, carried(samples, numbers)
    answers, theirs = evaluate(forest, samples[fits], numbers), expected[fits]
    is_classifier, hard_vote = forest.meaning.gives_class, model.soft_forest is not None
    ours = as_model_values(answers.scores if is_classifier else answers.table(), forest, numbers)
    if hard_vote:
        ours = ours / forest.tree_count  # Votes, to be held against probabilities.
    wanted = theirs[:, int(is_classifier) :][:, : ours.shape[1]]
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(ours == wanted, 0.0, np.abs(ours - wanted)).max(axis=1)
    changed = int(np.count_nonzero(answers.y != theirs[:, 0])) if is_classifier else 0
    largest = float(errors.max(initial=0))
    return Cost(numbers.name, len(ours), int((~fits).sum()), largest, changed, errors, against, hard_vote)
