"""Code that equals its reference can still change the user's answers: by its feature type, its sums or a hard vote."""

from dataclasses import replace

import numpy as np

from rfverify.common.options import Allowance
from rfverify.common.text import counted
from rfverify.generators.languages import LANGUAGES
from rfverify.harness.audit.edited import GENERATOR
from rfverify.harness.audit.evidence import Evidence
from rfverify.harness.audit.references import floored
from rfverify.harness.audit.subjects import Subject
from rfverify.harness.fidelity.changes import find_changes
from rfverify.harness.fidelity.importer_check import check_importer, own_call
from rfverify.harness.fidelity.judge import Judge
from rfverify.harness.report import Report
from rfverify.importers.loading import Model
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.encoder import as_taken
from rfverify.oracle.ports import nearest, representable
from rfverify.samples.loading import Samples


def judge_import(
    report: Report, model: Model, samples: Samples | None, subject: Subject, evidence: Evidence
) -> None:
    """The code equals the imported forest, which has to equal the user's own call in turn, as in `verify`."""
    inputs = np.where(np.isnan(evidence.samples), np.nan, evidence.samples)[~evidence.is_own]  # Quiet NaNs.
    if subject.model is not model:  # Only the last step was audited, so those are not the pipeline's inputs.
        inputs = samples.values[:1] if samples else inputs[:0]
    if model.own_answers and len(inputs):
        check_importer(report, model, inputs, own_call(model, samples))


def judge_changes(report: Report, subject: Subject, evidence: Evidence, allowance: Allowance) -> None:
    """Apply the rule of `verify` to code with no failing sample, whose classes and leaves are the reference's."""
    (result,), code, samples = report.results, subject.code, subject.samples
    judge = Judge(subject.model, samples, allowance)
    fits = representable(as_taken(subject.model.forest, samples, code.numbers), code.numbers)
    forest = floored(evidence.given) if evidence.floors else evidence.given
    # Other formats round the samples themselves. Code that computes in float64 may still take a narrower type.
    inputs = nearest(samples[fits], code.numbers) if evidence.numbers == FLOAT64 else samples[fits]
    changes = find_changes(forest, evidence.numbers, inputs, judge.exact.y[fits])
    changed = np.union1d(np.flatnonzero(~fits), np.flatnonzero(fits)[changes.changed])
    result.changed, result.max_changed = len(changed), judge.allowed
    result.near_ties = len(changes.near_ties)
    if len(changed) <= judge.allowed:
        return
    if code.generator == GENERATOR:
        objection = judge.objection(code.numbers, hardware=LANGUAGES[code.target].is_hardware)
        report.failures.append(result.failure(str(objection)))
        return
    place = int(changed[0])
    numbers = evidence.numbers if fits[place] else code.numbers
    example = judge.example(replace(changes, fits=fits, changed=changed), numbers)
    cause = f"a hard vote in {code.numbers.name}" if subject.model.soft_forest else f"in {code.numbers.name}"
    report.failures.append(
        result.failure(
            f"the code computes {cause} without a fault, but that changes {len(changed):,} of your "
            f"{counted(len(samples), 'sample')}. {example}. To accept this, give --max-changed {len(changed)}",
            sample=list(map(repr, samples[place].tolist())),
        )
    )
