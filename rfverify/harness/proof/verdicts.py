"""What proofs of hardware and of software both put in a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rfverify.common.errors import InputError
from rfverify.harness.report import Failure, Report, Result
from rfverify.harness.settings import Settings
from rfverify.model.forest import Forest
from rfverify.oracle.encoder import wrong_splits


def require_format(source: Path, text: str, settings: Settings, advice: str = "") -> None:
    if not settings.numbers and "Numbers: " not in text:
        raise InputError(
            f"--source {source} has no header that states its number format; give --numbers{advice}"
        )


def note_other_model(report: Report, source: Path | None) -> None:
    report.notes.append(f"{source} was emitted for another model: its header has a different SHA-256.")


def check_codes(report: Report, forest: Forest) -> None:
    """With encodings the proof is of the splits on codes, which must be the model's."""
    if forest.feature_encodings:
        report.failures += map(Failure, wrong_splits(forest))


def record_verdict(report: Report, result: Result, name: str, status: str, steps: Mapping[str, Any]) -> None:
    """Anything but "proved" makes the result fail. The caller words the steps."""
    result.faults = int(status == "refuted")
    result.errors = int(status not in ("proved", "refuted"))
    report.sections.setdefault("proof", {})[name] = {"status": status, **steps}
    report.findings.append(f"{name}: {status}.")
