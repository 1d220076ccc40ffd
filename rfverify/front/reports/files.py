"""A report as a file: JSON, HTML or JUnit."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from rfverify.common.arrays import default_float_errors
from rfverify.common.errors import InputError
from rfverify.common.writing import GENERATED, require_writable, write_files
from rfverify.front.reports.html import html_text
from rfverify.front.reports.junit import junit_text
from rfverify.front.reports.terminal import report_text
from rfverify.harness.report import Report

Destination = str | os.PathLike[str] | None


def _json(report: Report) -> str:
    return json.dumps(report.to_json(), indent=2, allow_nan=False) + "\n"


def report_writer(*, json: Destination, html: Destination, junit: Destination) -> Callable[[Report], None]:
    """Refuses a bad path at once, so that it is not found out after long work."""
    asked = ((json, _json), (html, html_text), (junit, junit_text))
    writers = [(Path(path), writer) for path, writer in asked if path is not None]
    if len({path.resolve() for path, _ in writers}) < len(writers):
        raise InputError("two reports cannot go to the same file")
    for path, writer in writers:
        require_writable(path, like=_json(Report("")) if writer is _json else GENERATED)
    return lambda report: write_files({path: writer(report) for path, writer in writers})


class PrintableReport(Report):
    """What the Python API returns: it shows as it would in a terminal, and can write its files."""

    def __repr__(self) -> str:
        return report_text(self)

    @default_float_errors
    def write(self, *, json: Destination = None, html: Destination = None, junit: Destination = None) -> None:
        if json is html is junit is None:
            raise InputError("name a file to write: json=, html= or junit=")
        report_writer(json=json, html=html, junit=junit)(self)
