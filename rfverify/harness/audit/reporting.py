"""Put a diagnosis into the report."""

from dataclasses import asdict, replace
from typing import cast

import numpy as np

from rfverify.common.arrays import Flags
from rfverify.common.text import counted
from rfverify.harness.audit.causes.findings import KINDS, Diagnosis, Finding
from rfverify.harness.audit.evidence import Evidence
from rfverify.harness.failures.explain import differences
from rfverify.harness.report import Failure, Report
from rfverify.harness.sections import AuditFinding, Extent
from rfverify.model.codes import on_codes
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.reference import as_model_values
from rfverify.oracle.witnesses.steering import Steering


def report_diagnosis(report: Report, diagnosis: Diagnosis, findings: list[Finding]) -> None:
    evidence, (result,), section = diagnosis.evidence, report.results, report.sections["audit"]
    result.count(evidence.forest, samples=len(evidence.samples), mismatches=int(diagnosis.failing.sum()))
    section |= {
        "reference": evidence.numbers.name,
        "shows_scores": evidence.shows_scores,
        "shows": _names(evidence),
        "own_samples": evidence.own_count,
        "own_samples_affected": int((evidence.wrong & evidence.is_own).sum()),
        "kinds": {kind: _counts(evidence, mask) for kind, mask in diagnosis.kinds.items()},
        "findings": [],
    }
    for finding in findings:
        counts, accepted = _counts(evidence, finding.samples), not diagnosis.failing[finding.samples].any()
        entry = cast(AuditFinding, counts) | {
            "kind": finding.kind,
            "cause": finding.cause,
            "text": finding.text,
            "advice": finding.advice,
            "accepted": accepted,
            "candidates": list(dict.fromkeys(fault.name for fault in finding.candidates)),
        }
        if finding.divergence:
            entry["tree"], entry["row"] = finding.divergence.tree, finding.divergence.row
        section["findings"].append(entry)
        sentence = f"{KINDS[finding.kind]}: {finding.text} ({_extent(evidence, counts)})"
        if accepted:
            report.findings.append(f"Accepted, {sentence}.")
        else:
            report.failures.append(_failure(report, evidence, finding, sentence))
    for kind in diagnosis.failing_kinds:
        extent = _extent(evidence, section["kinds"][kind])
        report.findings.append(f"In all, {KINDS[kind]}: {extent}{_advice(evidence, kind)}.")
    shown = "the class" if evidence.shows_only_class else "every bit"
    agreement = f"rounding is within {evidence.tolerance}, and all else" if evidence.wrong.any() else shown
    reference = f"the {evidence.numbers.name} reference" + " with thresholds rounded down" * evidence.floors
    report.conclusion = f"{agreement} agrees with {reference} on {counted(result.samples, 'sample')}"
    if evidence.numbers != FLOAT64:
        values, first = evidence.expected.copy(), int(evidence.forest.combining.gives_class)
        values[:, first:] = as_model_values(values[:, first:], evidence.forest, evidence.numbers)
        model = replace(evidence, forest=on_codes(evidence.given), got=values, numbers=FLOAT64)
        section["reference_against_model"] = counts = _counts(model, model.wrong)
        report.findings.append(
            f"The code was held to {reference}, which differs from the model on {_extent(model, counts)}."
        )


def _names(evidence: Evidence) -> list[str]:
    return list(map(evidence.forest.combining.outputs().name, evidence.columns))


def _advice(evidence: Evidence, kind: str) -> str:
    if kind == "missing":
        own_nan = np.isnan(evidence.samples[evidence.is_own]).any()
        return "; your own samples hold NaN" if own_nan else "; if no input can be NaN, add --no-missing"
    return "; --tolerance accepts it" if kind == "rounding" else ""


def report_steering(report: Report, steering: Steering) -> None:
    report.sections["audit"]["steering"] = asdict(steering) | {"samples": len(steering.samples)}
    report.findings.append(
        f"The code shows no scores. Steering made {steering.splits_decisive:,} of "
        f"{counted(steering.splits, 'split')} and {steering.leaves_decisive:,} of "
        f"{counted(steering.leaves, 'leaf')} decisive."
    )
    if (steering.splits_decisive, steering.leaves_decisive) != (steering.splits, steering.leaves):
        report.notes.append(
            "no input was found on which the other splits and leaves decide the class, so a fault there could pass"
        )


def _counts(evidence: Evidence, mask: Flags) -> Extent:
    got, expected = evidence.got[mask], evidence.expected[mask]
    changed, own = evidence.other_class(got, expected), evidence.is_own[mask]
    return {
        "samples": len(got),
        "classes_changed": int(changed.sum()),
        "own_samples": int(own.sum()),
        "own_classes_changed": int((changed & own).sum()),
        "largest_error": float(evidence.error(got, expected).max(initial=0.0)),
    }


def _extent(evidence: Evidence, counts: Extent) -> str:
    def classes(count: int) -> str:
        return f", {count:,} with another class" if evidence.shows_scores else ""

    text = f"{counts['samples']:,} of {counted(len(evidence.samples), 'sample')}{classes(counts['classes_changed'])}"
    if counts["largest_error"]:
        text += f", off by up to {counts['largest_error']:.3g}"
    if evidence.own_count:
        text += f"; {counts['own_samples']:,} of your {evidence.own_count:,}{classes(counts['own_classes_changed'])}"
    return text


def _failure(report: Report, evidence: Evidence, finding: Finding, sentence: str) -> Failure:
    (result,), forest, sample = report.results, evidence.forest, evidence.samples[finding.example]
    expected, got = (table[finding.example].view(np.uint64) for table in (evidence.expected, evidence.got))
    if finding.cause and (divergence := finding.divergence):
        feature = int(forest.feature_index[divergence.row])
        way = "left" if forest.left_child[divergence.row] in divergence.reference_path else "right"
        sentence += (
            f". For one, feature {feature} = {float(sample[feature])!r} should go {way} "
            f"at tree {divergence.tree}, node {divergence.row}"
        )
    if finding.advice:
        sentence += f". {finding.advice}"
    return result.failure(
        sentence,
        sample=list(map(repr, sample.tolist())),
        differences=differences(_names(evidence), expected, got, FLOAT64),
        parting=finding.divergence,
    )
