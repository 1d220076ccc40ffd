"""What passes. Commands only count what happened; every status and exit code is derived here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["pass", "fail", "error", "refused", "skipped"]


@dataclass(kw_only=True)
class Counts:
    """All that a result's status depends on."""

    samples: int = 0
    """Those that ran and were compared with the reference."""
    mismatches: int = 0
    faults: int = field(default=0, metadata={"json": False})
    """What is wrong although no sample shows it, such as a mutant that survived."""
    changed: int = 0
    """The user's samples that get another answer than from their model."""
    max_changed: int = 0
    errors: int = 0
    """Builds and runs that broke, and proofs that did not go through."""
    refused: int = 0
    """Forests that the target cannot hold."""
    lacks_tool: bool = field(default=False, metadata={"json": False})
    required: bool = True
    """The user asked for it, so it may not be skipped or refused."""

    @property
    def status(self) -> Status:
        if self.errors:
            return "error"
        if self.mismatches or self.faults:
            return "fail"
        if self.lacks_tool:
            return "skipped"
        if self.samples:
            return "pass" if self.changed <= self.max_changed else "fail"
        return "refused" if self.refused else "skipped"


def exit_code(results: Sequence[Counts], *, failures: int) -> int:
    """0 only if something passed, nothing failed, and all that the user asked for ran."""
    statuses = {result.status for result in results}
    required = {result.status for result in results if result.required}
    if failures or statuses & {"fail", "error"}:
        return 1
    if "skipped" in required:
        return 3
    return 0 if "pass" in statuses and "refused" not in required else 2
