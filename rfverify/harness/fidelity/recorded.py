"""Hold the model as it was read against answers that the user recorded where it lives. That finds what a file omits."""

import numpy as np

from rfverify.common.text import counted
from rfverify.harness.fidelity.importer_check import formula_bounds, link_tolerance
from rfverify.harness.fidelity.judge import Judge, label
from rfverify.harness.report import Failure, Report
from rfverify.samples.recorded import Recorded

_COARSEST = 20
"""No tolerance is over this part of the range of the answers, however few digits were written."""


def check_recorded(report: Report, judge: Judge, recorded: Recorded) -> None:
    """The code is held to the model's answers in turn, so `--max-changed` excuses nothing here."""
    assert judge.samples is not None
    forest, answers, tolerance = judge.model.given, judge.exact, recorded.tolerance
    if recorded.kind == "probability":
        ours = answers.probabilities if forest.link or forest.formula else answers.scores
        ours = ours[:, -recorded.values.shape[1] :]
    else:
        ours = answers.y.reshape(len(answers.y), -1)
    # A column of whole numbers would match answers from 0 to 0.4 otherwise.
    spread = np.ptp(ours, axis=0)
    tolerance = np.minimum(tolerance, np.where(spread > 0, spread, np.abs(ours[0])) / _COARSEST)
    if forest.link and recorded.kind != "class":
        tolerance = tolerance + link_tolerance(forest, ours)
    elif forest.formula and recorded.kind != "class":
        tolerance = tolerance + np.ptp(formula_bounds(forest, judge.samples), axis=0)[:, -ours.shape[1] :] / 2
    wrong = np.asarray(~(np.abs(ours - recorded.values) <= tolerance).all(axis=1))
    report.sections["expected"] = {
        "samples": len(wrong),
        "mismatches": int(wrong.sum()),
        "tolerance": float(tolerance.max()),
    }
    if wrong.any():
        first = int(wrong.argmax())
        theirs, read = (
            label(forest, row[0]) if recorded.kind == "class" else ", ".join(map(repr, row.tolist()))
            for row in (recorded.values[first], ours[first])
        )
        cause = (
            f"The model, as it was read, differs from {wrong.sum():,} of the {counted(len(wrong), 'answer')} "
            "that you recorded. "
            f"Sample {first + 1:,} has {theirs}, and the model gives {read}. {_likely_causes(judge)}"
        )
        report.failures.append(Failure(cause, sample=list(map(repr, judge.samples[first].tolist()))))


def _likely_causes(judge: Judge) -> str:
    options = ["the order of the columns"]
    if judge.model.absent_is_missing:
        options += "--missing-value (0 if it was fitted on a sparse matrix)", "--rounds"
    if judge.model.scalers:
        options.append("--input-type")
    return f"Check that it is the same model, the digits written, {', '.join(options)}"
